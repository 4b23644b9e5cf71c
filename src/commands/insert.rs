//! INSERT and TRUNCATE.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use itertools::Itertools;

use super::collecting::{AUTO, Written};
use super::{Command, require_distinct_names};
use crate::catalog::{Change, DataFile, Selection, Table, now};
use crate::error::{Error, Result, bail, error};
use crate::expr::{Column, Expr};
use crate::files::write::{TableWriter, check_writable};
use crate::files::{Options, PartitionValues};
use crate::functions::cast::OnFailure;
use crate::functions::coercion::can_assign;
use crate::plan::Query;
use crate::settings::{self, Settings};
use crate::sql::{ColumnDefinition, Insert, InsertColumns, Length, Name, PartitionSpec};
use crate::statistics::Totals;
use crate::types::{Type, same_name};

/// After a write. Returns whether the user had statistics to lose, or expects new ones that cannot be had.
pub fn update_statistics(
    table: &mut Table,
    change: &Change,
    settings: &Settings,
    written: Option<Written>,
) -> Result<bool> {
    let (had_any, is_expected) = (table.statistics.hide(), written.is_some());
    if written.map(|written| written.store(table, change, settings)).transpose()? == Some(true) {
        return Ok(false);
    }
    if is_expected || settings.is_on(settings::SIZE_AUTO_UPDATE) {
        let bytes = change.files_of(table)?.iter().map(|file| file.size).sum();
        table.statistics.shown = Some(Totals { bytes, rows: None, source: AUTO.to_owned(), collected_at: now() });
    }
    Ok(had_any || is_expected)
}

/// The columns that a write collects statistics for, if it is to.
pub fn auto_columns(table: &Table, settings: &Settings) -> Option<Vec<ColumnDefinition>> {
    let columns = table.definition.columns.iter().filter(|column| column.data_type.has_statistics());
    settings.is_on(settings::AUTO_STATS).then(|| columns.cloned().collect())
}

/// Applies NOT NULL, CHAR and VARCHAR.
fn constrained(array: &ArrayRef, column: &ColumnDefinition) -> Result<ArrayRef> {
    if column.not_null && array.logical_null_count() > 0 {
        bail!("NOT_NULL_ASSERT_VIOLATION", "`{}` is NOT NULL, and a row has NULL for it.", column.name);
    }
    let Some(length @ (Length::Char(limit) | Length::Varchar(limit))) = column.length.clone() else {
        return Ok(array.clone());
    };
    let fit = |text: &str| {
        let (kept, excess) = text.split_at(text.char_indices().nth(limit).map_or(text.len(), |(offset, _)| offset));
        if !excess.trim_start_matches(' ').is_empty() {
            bail!("EXCEED_LIMIT_LENGTH", "A value is too long for `{}`, which is {}.", column.name, column.type_name());
        }
        Ok(kept.chars().pad_using(if length == Length::Char(limit) { limit } else { 0 }, |_| ' ').collect::<String>())
    };
    Ok(Arc::new(
        array.as_string_view().iter().map(|text| text.map(fit).transpose()).collect::<Result<StringViewArray>>()?,
    ))
}

impl Command<'_> {
    /// Changes a table's files, and with them its statistics.
    pub(super) fn rewrite_table(
        &mut self,
        table: &Table,
        written: Option<Written>,
        work: impl FnOnce(&mut Table, &Change) -> Result<()>,
    ) -> Result<()> {
        table.require_data()?;
        if self.catalog().update(table, |table, change| {
            work(table, change).and_then(|()| update_statistics(table, change, self.settings(), written))
        })? {
            let name = table.qualified_name();
            self.notices.push(format!("The statistics of {name} are now stale, and hidden as in Spark. Run ANALYZE TABLE {name} COMPUTE STATISTICS FOR ALL COLUMNS."));
        }
        Ok(())
    }

    pub(super) fn insert(&mut self, insert: Insert) -> Result<()> {
        let table = self.stored_table(&insert.name, "INSERT")?;
        table.require_data().and_then(|()| table.refuse_delta("INSERT"))?;
        if table.storage().and_then(|storage| crate::files::location::in_s3(&storage.location)).is_some() {
            bail!(
                "UNSUPPORTED_FEATURE.S3_WRITE",
                "{} is in S3, which costql only reads, so INSERT is refused.",
                table.qualified_name()
            );
        }
        let fixed = table.select(&insert.partition).map_err(|error| {
            if error.class() == "PARTITIONS_NOT_FOUND" {
                error!("NON_PARTITION_COLUMN", "{}", error.message())
            } else {
                error
            }
        })?;
        if let Some(storage) = table.storage().filter(|storage| !storage.managed && !storage.location.is_dir()) {
            bail!(
                "UNSUPPORTED_INSERT.NOT_ALLOWED",
                "{} is not a folder, so no file can be added to it.",
                storage.location.display()
            );
        }
        // Refuses a folder that has become another format's since the table was created.
        self.catalog().snapshot(table.clone())?;
        let query = self.bind_to_run(&insert.query)?;
        let (settings, columns) = (self.settings().clone(), auto_columns(&table, self.settings()));
        let mut collected = columns.as_ref().map(|columns| Written::new(columns, &settings));
        let files = self.write_files(&table, query, &insert.columns, &fixed, collected.as_mut())?;
        let written: std::collections::HashSet<&PartitionValues> = files.iter().map(|file| &file.partition).collect();
        let (named, is_dynamic) = (fixed.complete(), self.settings().is(settings::OVERWRITE_MODE, "dynamic"));
        let is_replaced = |values: &PartitionValues| {
            insert.overwrite
                && if is_dynamic && named.is_none() { written.contains(values) } else { fixed.matches(values) }
        };
        self.rewrite_table(&table, collected, |table, change| {
 if table.contents.partitions.iter().any(|partition| partition.location.is_some() && (written.contains(&partition.values) || is_replaced(&partition.values))) {
                return Err(Error::unsupported("writing to a partition that has a LOCATION of its own"));
            }
            if let Some(dropped) = table.contents.partitions.iter().find(|partition| partition.dropped && written.contains(&partition.values)) {
                let name = crate::files::listing::partition_name(table.partition_columns(), &dropped.values);
                bail!("UNSUPPORTED_INSERT.NOT_ALLOWED", "The dropped partition {name} may still have files, which would come back. Add it again first, with ALTER TABLE.");
            }
            if insert.overwrite {
                change.remove_files(table, is_replaced)?;
                table.contents.partitions.retain(|partition| partition.dropped || !is_replaced(&partition.values) || written.contains(&partition.values));
            }
            named.iter().filter(|values| !values.is_empty()).for_each(|values| _ = table.contents.partition(values));
            change.add_files(table, &files)
        })
    }

    pub(super) fn truncate(&mut self, name: &Name, partition: Option<PartitionSpec>) -> Result<()> {
        let table = self.stored_table(name, "TRUNCATE")?;
        table.refuse_delta("TRUNCATE")?;
        if table.kind() == "EXTERNAL" {
            bail!(
                "UNSUPPORTED_FEATURE.TRUNCATE_EXTERNAL_TABLE",
                "{} is external, and TRUNCATE would delete files that costql does not own.",
                table.qualified_name()
            );
        }
        let selection = table.select(&partition.clone().unwrap_or_default())?;
        if partition.is_some() {
            self.matching_partitions(&table, &selection)?;
        }
        self.rewrite_table(&table, None, |table, change| {
            table
                .contents
                .partitions
                .iter_mut()
                .filter(|partition| selection.matches(&partition.values))
                .for_each(|partition| partition.location = None);
            change.remove_files(table, |values| selection.matches(values))
        })
    }

    /// For each of the table's columns, its value: from the PARTITION clause, the query, or NULL.
    fn assignments(
        &self,
        table: &Table,
        query: &Query,
        naming: &InsertColumns,
        fixed: &Selection,
    ) -> Result<Vec<Expr>> {
        let columns = &table.definition.columns;
        let fixed = |position: usize| fixed.0.get(position.checked_sub(table.data_columns().len())?)?.as_ref();
        let open = (0..columns.len()).filter(|position| fixed(*position).is_none()).collect_vec();
        let named = |names: &[String]| {
            require_distinct_names(names)?;
            let missing = |name| {
                error!(
                    "UNRESOLVED_COLUMN.WITH_SUGGESTION",
                    "{} has no column `{name}` to insert into.{}",
                    table.qualified_name(),
                    crate::error::did_you_mean(name, columns.iter().map(|column| &column.name))
                )
            };
            names
                .iter()
                .map(|name| {
                    open.iter()
                        .copied()
                        .find(|position| same_name(&columns[*position].name, name))
                        .ok_or_else(|| missing(name))
                })
                .collect::<Result<Vec<_>>>()
        };
        let targets = match naming {
            InsertColumns::ByPosition => open.clone(),
            InsertColumns::ByName => named(&query.names)?,
            InsertColumns::Listed(names) => named(names)?,
        };
        if targets.len() != query.names.len() {
            let class = if targets.len() < query.names.len() {
                "INSERT_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS"
            } else {
                "INSERT_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS"
            };
            bail!(
                class,
                "{} takes the columns {}, and the query gives {}.",
                table.qualified_name(),
                targets.iter().map(|position| &columns[*position].name).join(", "),
                query.names.len()
            );
        }
        let value = |(position, column): (usize, &ColumnDefinition)| match (
            fixed(position),
            targets.iter().position(|target| *target == position),
        ) {
            (Some(text), _) => crate::functions::Environment::default()
                .cast(text.clone().map_or(Expr::null(Type::String), Expr::string), &column.data_type),
            (_, None) => Ok(Expr::null(column.data_type.clone())),
            (_, Some(source)) if can_assign(&query.plan.columns[source].data_type, &column.data_type) => {
                self.environment.cast_or(query.plan.columns[source].expr(), &column.data_type, OnFailure::FailInsert)
            }
            (_, Some(source)) => {
                bail!(
                    "INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST",
                    "`{}` is {}, and the query gives {}. Cast it.",
                    column.name,
                    column.data_type.sql(),
                    query.plan.columns[source].data_type.sql()
                )
            }
        };
        columns.iter().enumerate().map(value).collect()
    }

    /// Runs a query into new files in the table's folder. They are garbage until a transaction adds them.
    pub(super) fn write_files(
        &mut self,
        table: &Table,
        mut query: Query,
        naming: &InsertColumns,
        fixed: &Selection,
        mut written: Option<&mut Written>,
    ) -> Result<Vec<DataFile>> {
        let storage = table.storage().ok_or_else(|| Error::internal("A view has no files"))?;
        let options = Options::new(storage.format, &storage.options)?;
        check_writable(storage.format, &options, table.data_columns())?;
        let values = self.assignments(table, &query, naming, fixed)?;
        query.plan = query.plan.project(values.into_iter().map(|value| (Column::holding(&value), value)).collect());
        let staging = self.catalog().stage(storage)?;
        let mut writer =
            TableWriter::new(storage.format, options, table.data_columns(), table.partition_columns(), &staging);
        let (seed, mut rows) =
            (twox_hash::XxHash3_64::oneshot(format!("{} {}", table.name, table.contents.version).as_bytes()), 0);
        for batch in self.start(query)? {
            let batch = batch?;
            let arrays =
                batch.columns().iter().zip(&table.definition.columns).map(|(array, column)| constrained(array, column));
            let arrays = arrays.collect::<Result<Vec<_>>>()?;
            writer.write(&arrays)?;
            if let Some(written) = &mut written {
                let atomic = arrays
                    .into_iter()
                    .zip(&table.definition.columns)
                    .filter(|(_, column)| column.data_type.has_statistics());
                written.collector.add(&atomic.map(|(array, _)| array).collect_vec(), seed, rows)?;
            }
            rows += batch.num_rows() as u64;
        }
        let (files, file_rows): (Vec<_>, Vec<_>) = writer.finish()?.into_iter().unzip();
        if let Some(written) = written {
            written.file_rows =
                files.iter().filter_map(|file| Some(file.path.file_name()?.to_owned())).zip(file_rows).collect();
        }
        self.state.interrupt.check()?;
        self.catalog().place(&staging, &files, storage)?;
        Ok(files)
    }
}
