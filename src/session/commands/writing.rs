//! The two halves of every write to a table.
//!
//! [`Command::write_files`] runs a query into staged files, which takes long and holds no lock.
//! [`Command::change_files`] is the short transaction that changes which files the table has, and
//! brings its statistics in line with them.

use twox_hash::XxHash3_64;

use super::Command;
use super::assignment::{Assignment, Assignments};
use super::collecting::{WriteStatistics, is_collected};
use super::layout::in_bucket_order;
use super::recording::forget_values;
use crate::base::error::{Error, Result};
use crate::base::schema::ColumnDefinition;
use crate::base::settings::{self, Settings};
use crate::catalog::{Change, Lifetime, Table};
use crate::engine::RegroupingWriter;
use crate::expr::Column;
use crate::formats::Options;
use crate::frontend::sql::{InsertColumns, ast};
use crate::plan::Query;
use crate::statistics::{CollectionSource, Totals};
use crate::tables::commit::{Removed, Staged};
use crate::tables::partitions::Selection;
use crate::tables::{Storage, TableWriter, now};

/// Why the query of a write is bound.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Run,
    /// Nothing may be changed, not even statistics.
    Explain,
}

/// A query whose rows are to become files. It has passed the checks that need no rows.
pub struct Write<'a> {
    pub table: &'a Table,
    /// It outputs the value of each assignment.
    pub query: Query,
    pub assignments: Assignments<'a>,
    /// Its place among the writes of its statement, from 0.
    pub number: u64,
    /// The columns that it collects statistics for, or `None` if it collects none.
    analyzed_columns: Option<Vec<ColumnDefinition>>,
}

impl<'a> Write<'a> {
    pub fn new(
        table: &'a Table,
        mut query: Query,
        assignments: Assignments<'a>,
        settings: &Settings,
    ) -> Result<Self> {
        let storage = table.require_storage()?;
        let options = storage.parse_options()?;
        storage
            .file_format()
            .check_writable(table.data_columns(), &options)?;
        check_listing_options(storage, &options)?;

        let projection = assignments
            .columns
            .iter()
            .map(|Assignment { column, value, .. }| {
                (Column::named(column.name.as_str(), value), value.clone())
            });
        query.plan = in_bucket_order(query.plan.project(projection.collect()), table)?;
        let columns = table.definition.columns.iter();
        query.names = columns.map(|column| column.name.clone()).collect();
        Ok(Write {
            table,
            query,
            assignments,
            number: 0,
            analyzed_columns: auto_statistics_columns(table, settings),
        })
    }

    /// The statistics that it is to collect from its rows, if any.
    pub fn new_statistics<'s>(&'s self, settings: &'s Settings) -> Option<WriteStatistics<'s>> {
        let columns = self.analyzed_columns.as_ref()?;
        Some(WriteStatistics::new(columns, settings))
    }
}

impl Command<'_> {
    pub(super) fn bind_for(&mut self, purpose: Purpose, query: &ast::Query) -> Result<Query> {
        match purpose {
            Purpose::Run => self.bind_to_run(query),
            Purpose::Explain => self.bind_with(query, |binder| binder.keeping_from_clauses()),
        }
    }

    /// The write of a query to a table that has taken its columns from that query.
    pub(super) fn write_to_new<'a>(&self, table: &'a Table, query: &Query) -> Result<Write<'a>> {
        let no_partition_clause = Selection::default();
        let mut assignments =
            self.assignments(table, query, &InsertColumns::ByName, &no_partition_clause)?;
        for assignment in &mut assignments.columns {
            assignment.checks_length = false;
        }
        Write::new(table, query.clone(), assignments, self.settings())
    }

    /// Runs a query into new files, which are garbage until a transaction adds them to the table.
    /// If `statistics` are given, they are collected from the rows on the way.
    pub(super) fn write_files(
        &mut self,
        write: &Write,
        mut statistics: Option<&mut WriteStatistics>,
    ) -> Result<Staged> {
        let table = write.table;
        let options = table.require_storage()?.parse_options()?;
        let file_table = self.resolver().file_table(table)?;
        let folder = self.resolver().create_staging_folder(table)?;
        let zone = self.environment.zone;
        let mut writer = TableWriter::new(&file_table, options, self.settings(), zone, folder);
        // A directory has no catalog to tell its columns.
        if table.lifetime == Lifetime::Statement {
            writer.ensure_file()?;
        }
        let mut writer = RegroupingWriter::new(writer, self.settings())?;

        // Each write to a table samples its rows independently of the others.
        let write_name = format!("{} {}", table.name(), table.contents.version + write.number);
        let sample_seed = XxHash3_64::oneshot(write_name.as_bytes());
        self.resume_counters(table, &write.assignments.rules)?;
        let mut rows_written = 0;
        for batch in self.start(write.query.clone())? {
            let batch = batch?;
            let arrays = write.assignments.column_values(&batch)?;
            writer.write(&arrays)?;
            if let Some(statistics) = &mut statistics {
                let arrays = statistics.collected_arrays(arrays, &table.definition.columns);
                statistics
                    .collector
                    .add(&arrays, sample_seed, rows_written)?;
            }
            rows_written += batch.num_rows() as u64;
        }

        let staged = writer.finish()?;
        if let Some(statistics) = statistics {
            statistics.file_rows = staged
                .files
                .iter()
                .filter_map(|file| Some((file.path.file_name()?.to_owned(), file.rows)))
                .collect();
        }
        self.state.interrupt.check()?;
        self.keep_counters(table, &write.assignments.rules)?;
        Ok(staged)
    }

    /// Changes a table's files in one transaction, and with them its statistics. `work` makes the
    /// change, and says how much of the table it removed.
    pub(super) fn change_files(
        &mut self,
        table: &Table,
        work: impl FnOnce(&mut Table, &Change) -> Result<Removed>,
    ) -> Result<()> {
        table.require_data()?;
        let needs_analysis = self.resolver().change(&table.full_name.catalog, |change| {
            change_files_within(change, table, None, self.settings(), work)
        })?;
        if needs_analysis {
            self.advise_analysis(table);
        }
        Ok(())
    }

    /// Like [`Self::change_files`], for `work` that may find nothing to change. It then returns
    /// `None`, and the statistics stay.
    pub(super) fn change_files_if(
        &mut self,
        table: &Table,
        work: impl FnOnce(&mut Table, &Change) -> Result<Option<Removed>>,
    ) -> Result<()> {
        let needs_analysis = self.resolver().update(table, |current, change| {
            let Some(removed) = work(current, change)? else {
                return Ok(false);
            };
            forget_values(current, change, removed)?;
            update_statistics(current, change, self.settings(), None)
        })?;
        if needs_analysis {
            self.advise_analysis(table);
        }
        Ok(())
    }

    pub(super) fn advise_analysis(&mut self, table: &Table) {
        let name = table.full_name.to_sql(&self.state.database);
        self.notices.push(format!(
            "The statistics of {name} are now stale, and hidden as in Spark. \
             Run ANALYZE TABLE {name} COMPUTE STATISTICS FOR ALL COLUMNS."
        ));
    }
}

/// Does what [`Command::change_files`] does, as a part of a transaction. Returns whether to advise
/// an ANALYZE.
pub fn change_files_within(
    change: &Change,
    table: &Table,
    statistics: Option<WriteStatistics>,
    settings: &Settings,
    work: impl FnOnce(&mut Table, &Change) -> Result<Removed>,
) -> Result<bool> {
    change.update(table, |current| {
        let removed = work(current, change)?;
        // A table that was renamed meanwhile may be someone's backup.
        if removed != Removed::Nothing {
            change.still_named(table)?;
        }
        forget_values(current, change, removed)?;
        update_statistics(current, change, settings, statistics)
    })
}

/// The columns that a write collects statistics for, or `None` if writes do not collect any.
fn auto_statistics_columns(table: &Table, settings: &Settings) -> Option<Vec<ColumnDefinition>> {
    if !settings.is_on(settings::AUTO_STATS) || table.lifetime != Lifetime::Permanent {
        return None;
    }
    let mut columns = table.definition.columns.clone();
    columns.retain(|column| is_collected(&column.data_type, settings));
    Some(columns)
}

/// Hides a table's statistics after a write, or renews them with those that the write `collected`.
/// Returns whether to advise an ANALYZE: the user has lost statistics, or expects new ones that
/// cannot be had.
pub fn update_statistics(
    table: &mut Table,
    change: &Change,
    settings: &Settings,
    collected: Option<WriteStatistics>,
) -> Result<bool> {
    let had_statistics = table.statistics.hide();
    let expects_statistics = collected.is_some();
    if let Some(collected) = collected {
        let is_stored = collected.store(table, change, settings)?;
        if is_stored {
            return Ok(false);
        }
    }

    if expects_statistics || settings.is_on(settings::SIZE_AUTO_UPDATE) {
        let bytes = change.files_of(table)?.iter().map(|file| file.size).sum();
        table.statistics.shown = Some(Totals {
            bytes,
            rows: None,
            source: CollectionSource::Auto,
            collected_at: now(),
        });
    }
    Ok(had_statistics || expects_statistics)
}

/// Refuses the options under which written files would not be read back as they were written.
pub fn check_listing_options(storage: &Storage, options: &Options) -> Result<()> {
    if options.recursive && !storage.managed && storage.partition_columns > 0 {
        return Err(Error::unsupported(
            "writing to a partitioned table with recursiveFileLookup, which ignores partitions",
        ));
    }
    if options.name_filter.is_some() {
        return Err(Error::unsupported(
            "writing to a table with pathGlobFilter, which could hide the new files",
        ));
    }
    Ok(())
}
