//! ANALYZE TABLE and ANALYZE TABLES: which tables, partitions and columns they are about.
//! [`super::collecting`] reads those, and [`super::recording`] stores the result.

use itertools::Itertools;

use super::collecting::is_collected;
use super::recording::{measure_partitions, record_partition_totals};
use super::{Command, refuse_system, require_distinct_names};
use crate::base::error::{Result, bail};
use crate::base::schema::{Name, PartitionSpec};
use crate::base::settings;
use crate::base::types::text::plural;
use crate::catalog::{Publication, Snapshot, Table, TableSource};
use crate::frontend::sql::{AnalyzeDepth, ColumnChoice};
use crate::statistics::CollectionSource;
use crate::statistics::collector::Collected;
use crate::statistics::parameters::{Measured, Size};
use crate::statistics::spark_keys::suits_spark;

/// ANALYZE TABLES gives up when so many tables fail one after another, since a server may be down.
const MAX_FAILURES_IN_A_ROW: usize = 3;

impl Command<'_> {
    pub(super) fn analyze(
        &mut self,
        name: &Name,
        partition: Option<PartitionSpec>,
        depth: &AnalyzeDepth,
    ) -> Result<()> {
        let table = self.table(name)?;
        refuse_view(&table, depth)?;
        refuse_system(table.database())?;
        self.check_statistics_change(&table.full_name.catalog)?;
        table.require_data()?;

        match (partition, depth) {
            (None, _) => self.analyze_table(table, depth)?,
            (Some(_), AnalyzeDepth::Columns(_)) => {
                let notice = "As in Spark, FOR COLUMNS ignores the PARTITION clause \
                              and reads the whole table.";
                self.notices.push(notice.to_owned());
                self.analyze_table(table, depth)?;
            }
            (Some(spec), _) => self.analyze_partitions(table, &spec, depth)?,
        }
        self.mention_cbo_once();
        Ok(())
    }

    pub(super) fn analyze_tables(
        &mut self,
        database: Option<&Name>,
        depth: &AnalyzeDepth,
    ) -> Result<()> {
        let database = self.database_or_current(database)?;
        refuse_system(&database.name)?;
        self.check_statistics_change(&database.catalog)?;
        let mut tables = self.resolver().tables(&database)?;
        tables.retain(|table| !table.is_view() && !table.has_no_data());
        tables.retain(|table| {
            let refusal = table.require_readable().err();
            let notice = refusal.as_ref().map(|reason| reason.message().to_owned());
            self.notices.extend(notice);
            refusal.is_none()
        });

        let count = plural(self.analyze_each(tables, depth)?, "table");
        self.notices
            .push(format!("Analyzed {count} in {database}."));
        self.mention_cbo_once();
        Ok(())
    }

    /// Returns how many of the tables were analyzed. As in Spark, one of a shared catalog that
    /// fails, perhaps since it is another user's, does not keep the rest from their statistics.
    fn analyze_each(&mut self, tables: Vec<Table>, depth: &AnalyzeDepth) -> Result<usize> {
        let most_in_a_row = MAX_FAILURES_IN_A_ROW.min(tables.len());
        let mut analyzed = 0;
        let mut failures_in_a_row = 0;
        for table in tables {
            let name = table.qualified_name();
            let is_shared = table.is_shared();
            let Err(error) = self.analyze_table(table, depth) else {
                analyzed += 1;
                failures_in_a_row = 0;
                continue;
            };
            self.state.interrupt.check()?;
            failures_in_a_row += 1;
            if !is_shared || failures_in_a_row == most_in_a_row {
                return Err(error);
            }
            self.notices
                .push(format!("Skipped {name}: {}", error.message()));
        }
        Ok(analyzed)
    }

    fn analyze_table(&mut self, table: Table, depth: &AnalyzeDepth) -> Result<()> {
        let snapshot = self.resolver().snapshot(table)?;
        let chosen = match depth {
            AnalyzeDepth::Columns(ColumnChoice::All) => self.all_columns(&snapshot.table),
            AnalyzeDepth::Columns(ColumnChoice::Listed(names)) => {
                listed_columns(&snapshot.table, names)?
            }
            AnalyzeDepth::NoScan | AnalyzeDepth::Rows => Vec::new(),
        };
        let collected = match depth {
            AnalyzeDepth::NoScan => None,
            _ => {
                let source = TableSource::Whole(snapshot.clone());
                Some(self.collect_statistics(&source, &snapshot.files, &chosen)?)
            }
        };
        let measured = self.measured(&snapshot, collected.as_ref(), &chosen);
        let publication = self.publish(&snapshot.table, &measured)?;
        let source = CollectionSource::Manual;
        self.record_statistics(&snapshot, collected, &chosen, source, &publication)?;
        self.resolver().forget_snapshots();
        Ok(())
    }

    /// Refuses a catalog whose tables can keep no statistics.
    fn check_statistics_change(&self, catalog: &str) -> Result<()> {
        let catalog = self.resolver().catalog(catalog)?;
        match catalog.shared_address() {
            Some(_) => Ok(()),
            None => catalog.check_change(),
        }
    }

    /// What was found of a whole table and of the `chosen` columns, and nothing that was stored.
    fn measured(
        &self,
        snapshot: &Snapshot,
        collected: Option<&Collected>,
        chosen: &[usize],
    ) -> Measured {
        let mut columns = Vec::new();
        for index in chosen {
            let column = &snapshot.table.definition.columns[*index];
            let mut found = collected.iter().flat_map(|collected| &collected.columns);
            if let Some((_, known)) = found.find(|(name, _)| *name == column.name)
                && known.nested_type.is_none()
            {
                columns.push((column.clone(), known.clone()));
            }
        }
        Measured {
            table: Some(Size {
                bytes: snapshot.bytes(),
                rows: collected.map(|collected| collected.count.rows),
            }),
            columns,
            partitions: self.partitions_measured_along(snapshot, collected),
        }
    }

    /// Offers figures to a table's catalog if that is shared. A notice says if they stay local.
    fn publish(&mut self, table: &Table, measured: &Measured) -> Result<Publication> {
        if !table.is_shared() {
            return Ok(Publication::None);
        }
        let catalog = self.resolver().catalog(&table.full_name.catalog)?;
        let publication = catalog.publish_statistics(table, measured)?;
        let place = catalog.description();
        let notice = match &publication {
            Publication::Done => {
                let columns = measured.columns.iter();
                let unsuited = columns.filter(|(column, known)| !suits_spark(column, known));
                let names = unsuited.map(|(column, _)| &column.name).join(", ");
                if names.is_empty() {
                    return Ok(publication);
                }
                format!(
                    "The statistics of {names} in {} are kept locally, since Spark cannot plan \
                     with them, as with a TIME, a TIMESTAMP_NTZ, a collation, or a bound that is \
                     NaN or infinite.",
                    table.qualified_name()
                )
            }
            Publication::None => format!(
                "costql writes no statistics to {place}. They are kept locally, \
                 where other engines do not see them."
            ),
            Publication::Refused(reason) => format!(
                "The statistics of {} are kept locally, where other engines do not see them. \
                 {reason}",
                table.qualified_name()
            ),
        };
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
        Ok(publication)
    }

    /// Measures the partitions that `spec` selects. The table's own statistics stay as they are.
    fn analyze_partitions(
        &mut self,
        table: Table,
        spec: &PartitionSpec,
        depth: &AnalyzeDepth,
    ) -> Result<()> {
        let selection = self.selection(&table, spec)?;
        let mut neighbours = selection.values.iter().tuple_windows();
        if neighbours.any(|(before, after)| before.is_none() && after.is_some()) {
            bail!(
                "INVALID_PARTITION_SPEC",
                "A partition column can have a value only if all those before it have one."
            );
        }

        let partitions = self.matching_partitions(&table, &selection)?;
        let (source, listed) = self.resolver().source(table)?.list(&selection)?;
        let files = listed
            .iter()
            .filter(|file| selection.matches(&file.partition))
            .cloned()
            .collect_vec();
        let file_rows = match depth {
            AnalyzeDepth::Rows => Some(self.collect_statistics(&source, &files, &[])?.file_rows),
            _ => None,
        };

        let measured = Measured {
            partitions: measure_partitions(partitions, &files, file_rows.as_deref()),
            ..Measured::default()
        };
        let publication = self.publish(source.table(), &measured)?;
        self.resolver()
            .update_statistics(source.table(), |table, _| {
                record_partition_totals(table, measured.partitions, &publication);
                Ok(())
            })
    }

    /// The indices of the columns that FOR ALL COLUMNS analyzes. A notice names those that get no
    /// statistics, of which the nested ones are still sampled.
    fn all_columns(&mut self, table: &Table) -> Vec<usize> {
        let mut chosen = Vec::new();
        let mut skipped = Vec::new();
        for (index, column) in table.definition.columns.iter().enumerate() {
            if is_collected(&column.data_type, self.settings()) {
                chosen.push(index);
            }
            if !column.data_type.has_statistics() {
                skipped.push(column.name.as_str());
            }
        }

        if !skipped.is_empty() {
            self.notices.push(format!(
                "Skipped {} of {}: only atomic columns have statistics.",
                skipped.join(", "),
                table.qualified_name()
            ));
        }
        chosen
    }

    /// Says that statistics go unused while the cost-based optimizer is off, once in a session.
    fn mention_cbo_once(&mut self) {
        if self.settings().is_on(settings::CBO) || self.state.has_mentioned_cbo {
            return;
        }
        self.state.has_mentioned_cbo = true;
        let notice = "The cost-based optimizer is off, as in Spark. \
                      To plan with these statistics, run SET cbo = on.";
        self.notices.push(notice.to_owned());
    }
}

/// Refuses to analyze a view, with the class of error that Spark gives.
fn refuse_view(table: &Table, depth: &AnalyzeDepth) -> Result<()> {
    if !table.is_view() {
        return Ok(());
    }
    let class = if !table.is_temporary() {
        "UNSUPPORTED_FEATURE.ANALYZE_VIEW"
    } else if matches!(depth, AnalyzeDepth::Columns(_)) {
        "UNSUPPORTED_FEATURE.ANALYZE_UNCACHED_TEMP_VIEW"
    } else {
        "EXPECT_PERMANENT_VIEW_NOT_TEMP"
    };
    bail!(
        class,
        "{} is a view, and only a table keeps statistics.",
        table.qualified_name()
    )
}

/// The indices of the columns that FOR COLUMNS names, all of which must be atomic.
fn listed_columns(table: &Table, names: &[String]) -> Result<Vec<usize>> {
    require_distinct_names(names)?;
    let indices: Vec<usize> = names.iter().map(|name| table.column(name)).try_collect()?;
    for index in &indices {
        let column = &table.definition.columns[*index];
        if !column.data_type.has_statistics() {
            bail!(
                "UNSUPPORTED_FEATURE.ANALYZE_UNSUPPORTED_COLUMN_TYPE",
                "`{}` is {}, and only atomic columns have statistics.",
                column.name,
                column.data_type.sql()
            );
        }
    }
    Ok(indices)
}
