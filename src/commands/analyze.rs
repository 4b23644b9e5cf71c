//! ANALYZE.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::{Command, refuse_system, require_distinct_names};
use crate::catalog::{Change, DataFile, Snapshot, Table, now};
use crate::error::{Result, bail};
use crate::expr::Column;
use crate::files::PartitionValues;
use crate::settings;
use crate::sql::{AnalyzeDepth, ColumnChoice, Name, PartitionSpec};
use crate::statistics::collect::{Collected, Pass};
use crate::statistics::sketches::{COMMON_VALUES, FILES, KLL, SAMPLE};
use crate::statistics::{Totals, fingerprint};
use crate::types::text::plural;

/// Each partition's bytes and, if its files were counted, rows.
fn record_partitions(
    table: &mut Table,
    partitions: impl IntoIterator<Item = PartitionValues>,
    files: &[DataFile],
    file_rows: Option<&[u64]>,
) {
    let mut totals: BTreeMap<_, _> = partitions.into_iter().map(|values| (values, (0, 0))).collect();
    for (position, file) in files.iter().enumerate() {
        totals.entry(file.partition.clone()).and_modify(|(bytes, rows)| {
            (*bytes, *rows) = (*bytes + file.size, *rows + file_rows.map_or(0, |rows| rows[position]))
        });
    }
    for (values, (bytes, rows)) in totals {
        let partition = table.contents.partition(&values);
        partition.rows = file_rows.map(|_| rows).or(partition.rows.filter(|_| partition.bytes == Some(bytes)));
        partition.bytes = Some(bytes);
    }
}

impl Command<'_> {
    pub(super) fn analyze(
        &mut self,
        name: &Name,
        partition: Option<PartitionSpec>,
        depth: &AnalyzeDepth,
    ) -> Result<()> {
        let (table, has_columns) = (self.table(name)?, matches!(depth, AnalyzeDepth::Columns(_)));
        let class = if has_columns {
            "UNSUPPORTED_FEATURE.ANALYZE_UNCACHED_TEMP_VIEW"
        } else {
            "EXPECT_PERMANENT_VIEW_NOT_TEMP"
        };
        if table.is_view() {
            bail!(
                if table.is_temporary() { class } else { "UNSUPPORTED_FEATURE.ANALYZE_VIEW" },
                "{} is a view, and only a table keeps statistics.",
                table.qualified_name()
            );
        }
        refuse_system(&table.database)?;
        match partition {
            Some(spec) if !has_columns => self.analyze_partitions(table, &spec, depth)?,
            _ => {
                self.notices.extend(partition.map(|_| {
                    "As in Spark, FOR COLUMNS ignores the PARTITION clause and reads the whole table.".to_owned()
                }));
                self.analyze_table(table, depth)?;
            }
        }
        self.mention_cbo();
        Ok(())
    }

    pub(super) fn analyze_tables(&mut self, database: Option<&Name>, depth: &AnalyzeDepth) -> Result<()> {
        let database = self.database_or_current(database)?;
        refuse_system(&database)?;
        let tables = self.catalog().tables(&database)?.into_iter().filter(|table| !table.is_view()).collect_vec();
        let count = tables.len();
        tables.into_iter().try_for_each(|table| self.analyze_table(table, depth))?;
        self.notices.push(format!("Analyzed {} in {database}.", plural(count, "table")));
        self.mention_cbo();
        Ok(())
    }

    fn mention_cbo(&mut self) {
        if !self.settings().is_on(settings::CBO) && !std::mem::replace(&mut self.state.has_mentioned_cbo, true) {
            self.notices.push(
                "The cost-based optimizer is off, as in Spark. To plan with these statistics, run SET cbo = on."
                    .to_owned(),
            );
        }
    }

    fn read(&self, snapshot: &Snapshot, files: &[DataFile], wanted: Vec<usize>) -> Result<Collected> {
        let columns = snapshot
            .table
            .definition
            .columns
            .iter()
            .map(|column| Column::new(column.name.as_str(), column.data_type.clone()))
            .collect();
        let reader = Arc::new(snapshot.reader(columns, wanted, self.environment.zone)?);
        Pass {
            table: &snapshot.table.name,
            reader,
            files,
            settings: self.settings(),
            interrupt: &self.state.interrupt,
            now: now(),
        }
        .run()
    }

    fn analyze_partitions(&mut self, table: Table, spec: &PartitionSpec, depth: &AnalyzeDepth) -> Result<()> {
        let selection = table.select(spec)?;
        if selection.0.iter().tuple_windows().any(|(before, after)| before.is_none() && after.is_some()) {
            bail!(
                "INVALID_PARTITION_SPEC",
                "A partition column can have a value only if all those before it have one."
            );
        }
        let (partitions, snapshot) =
            (self.matching_partitions(&table, &selection)?, self.catalog().snapshot(table.clone())?);
        let files = snapshot.files.iter().filter(|file| selection.matches(&file.partition)).cloned().collect_vec();
        let collected =
            matches!(depth, AnalyzeDepth::Rows).then(|| self.read(&snapshot, &files, Vec::new())).transpose()?;
        self.catalog().update(&table, |table, _| {
            record_partitions(table, partitions, &files, collected.as_ref().map(|collected| &collected.file_rows[..]));
            Ok(())
        })
    }

    fn chosen_columns(&mut self, table: &Table, choice: &ColumnChoice) -> Result<Vec<usize>> {
        let columns = &table.definition.columns;
        let ColumnChoice::Listed(names) = choice else {
            let (chosen, skipped): (Vec<_>, Vec<_>) =
                (0..columns.len()).partition(|position| columns[*position].data_type.has_statistics());
            let names = skipped.iter().map(|position| &columns[*position].name).join(", ");
            self.notices.extend((!skipped.is_empty()).then(|| {
                format!("Skipped {names} of {}: only atomic columns have statistics.", table.qualified_name())
            }));
            return Ok(chosen);
        };
        require_distinct_names(names)?;
        let chosen: Vec<usize> = names.iter().map(|name| table.column(name)).try_collect()?;
        if let Some(column) =
            chosen.iter().map(|position| &columns[*position]).find(|column| !column.data_type.has_statistics())
        {
            bail!(
                "UNSUPPORTED_FEATURE.ANALYZE_UNSUPPORTED_COLUMN_TYPE",
                "`{}` is {}, and only atomic columns have statistics.",
                column.name,
                column.data_type.sql()
            );
        }
        Ok(chosen)
    }

    fn analyze_table(&mut self, table: Table, depth: &AnalyzeDepth) -> Result<()> {
        let snapshot = self.catalog().snapshot(table)?;
        let table = &snapshot.table;
        let chosen =
            if let AnalyzeDepth::Columns(choice) = depth { self.chosen_columns(table, choice)? } else { Vec::new() };
        // Columns that were sampled before are sampled again, so that all hold the same rows.
        let was_sampled = |position: &usize| {
            table
                .statistics
                .columns
                .get(&table.definition.columns[*position].name)
                .is_some_and(|column| column.is_sampled)
        };
        let wanted = (0..table.definition.columns.len())
            .filter(|position| chosen.contains(position) || (!chosen.is_empty() && was_sampled(position)))
            .collect_vec();
        let collected = (!matches!(depth, AnalyzeDepth::NoScan))
            .then(|| self.read(&snapshot, &snapshot.files, wanted.clone()))
            .transpose()?;
        let with_partitions = self.settings().is_on(settings::UPDATE_PARTITION_STATS);
        self.catalog().update(table, |current, change| {
            let (bytes, rows) = (snapshot.bytes(), collected.as_ref().map(|collected| collected.count.rows));
            let is_counted =
                current.statistics.counted.is_none_or(|count| count.fingerprint == fingerprint(&snapshot.files));
            let unchanged = current.statistics.shown.take().filter(|old| {
                old.bytes == bytes && is_counted && old.rows.zip(rows).is_none_or(|(old, new)| old == new)
            });
            if unchanged.is_none() && chosen.is_empty() {
                current.statistics.hide_columns();
            }
            current.statistics.shown = Some(Totals {
                bytes,
                rows: rows.or(unchanged.and_then(|old| old.rows)),
                source: "Manual Analyze".to_owned(),
                collected_at: now(),
            });
            if with_partitions {
                record_partitions(
                    current,
                    snapshot.partitions(),
                    &snapshot.files,
                    collected.as_ref().map(|collected| &collected.file_rows[..]),
                );
            }
            if let Some(collected) = collected {
                let names = wanted
                    .iter()
                    .map(|position| (table.definition.columns[*position].name.as_str(), chosen.contains(position)));
                store(current, change, collected, &names.collect_vec())?;
            }
            // Another process wrote to the table meanwhile.
            if current.contents.version != table.contents.version {
                current.statistics.hide();
            }
            Ok(())
        })
    }
}

/// `columns` are those that were read, each with whether it was asked for. The others get only a new sample.
fn store(table: &mut Table, change: &Change, collected: Collected, columns: &[(&str, bool)]) -> Result<()> {
    let blobs: BTreeMap<String, Vec<u8>> = collected.blobs.into_iter().collect();
    let mut names = vec![FILES.to_owned()];
    for ((name, is_asked), figures) in columns.iter().zip(collected.columns) {
        names.extend(
            [SAMPLE, COMMON_VALUES, KLL].iter().take(if *is_asked { 3 } else { 1 }).map(|kind| format!("{kind}{name}")),
        );
        match table.statistics.columns.get_mut(*name).filter(|_| !is_asked) {
            Some(old) => old.is_sampled = figures.is_sampled,
            None => _ = table.statistics.columns.insert(name.to_string(), figures),
        }
    }
    table.statistics.sampled = if columns.is_empty() { table.statistics.sampled } else { Some(collected.count) };
    (table.statistics.counted, table.statistics.stamp) = (Some(collected.count), table.statistics.stamp + 1);
    names.iter().try_for_each(|name| change.records.set_blob(table, name, blobs.get(name).map(Vec::as_slice)))
}
