//! Collects a table's statistics: for ANALYZE, unasked before a query, or during a write.
//!
//! Each of the three reads as little as it can. Where the stored statistics describe some of the
//! table's files exactly, only the other files' rows are collected, and the two are merged.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use itertools::Itertools;

use super::Command;
use super::bulky_columns::{BulkyColumn, bulky_columns};
use super::recording::store_collected;
use crate::base::error::Result;
use crate::base::schema::ColumnDefinition;
use crate::base::settings::{self, Settings};
use crate::base::types::Type;
use crate::base::types::text::bytes_text;
use crate::base::types::time::Zone;
use crate::catalog::{Change, Publication, Snapshot, Table, TableSource};
use crate::cluster::read_lanes;
use crate::formats::DataFile;
use crate::frontend::binder::Binder;
use crate::optimizer::deciding_columns;
use crate::plan::Query;
use crate::statistics::collector::{Collected, Collector};
use crate::statistics::nested::is_nested_column;
use crate::statistics::pass::{Pass, reader_columns};
use crate::statistics::sketches::{FILES, SAMPLED_FILES};
use crate::statistics::{CollectionSource, ColumnStatistics, Totals, file_key, fingerprint};
use crate::tables::now;

/// Whether anything is collected of a column of this type. Of a nested one that is only a sample.
pub fn is_collected(data_type: &Type, settings: &Settings) -> bool {
    data_type.has_statistics()
        || (is_nested_column(data_type) && settings.count(settings::SAMPLE_ROWS) > 0)
}

/// The columns that a pass reads, in the table's order.
#[derive(Default)]
struct Projection {
    indices: Vec<usize>,
    columns: Vec<ColumnDefinition>,
    /// The columns that were wanted too, but are too large to read.
    bulky: Vec<BulkyColumn>,
}

impl Projection {
    /// The `chosen` columns, and with them those that were sampled before. These are sampled again,
    /// so that all the columns' samples hold the same rows.
    fn new(source: &TableSource, files: &[DataFile], chosen: &[usize], zone: Zone) -> Self {
        let table = source.table();
        let mut projection = Projection::default();
        if chosen.is_empty() {
            return projection;
        }
        for (index, column) in table.definition.columns.iter().enumerate() {
            let known = table.statistics.columns.get(&column.name);
            if chosen.contains(&index) || known.is_some_and(|known| known.is_sampled) {
                projection.indices.push(index);
            }
        }

        let bulky = bulky_columns(source, files, &projection.indices, zone).unwrap_or_default();
        let is_bulky = |index: &usize| bulky.iter().any(|column| column.index == *index);
        projection.indices.retain(|index| !is_bulky(index));
        let column_at = |index: &usize| table.definition.columns[*index].clone();
        projection.columns = projection.indices.iter().map(column_at).collect();
        projection.bulky = bulky;
        projection
    }
}

/// A pass that is ready to run, so that it is known how much it will read.
struct PreparedPass<'a> {
    source: &'a TableSource,
    projection: &'a Projection,
    pass: Pass<'a>,
    /// The figures of the files that the pass will skip.
    earlier: Option<Collector<'a>>,
}

/// How an unasked analysis of a table ended, if it did not fail.
enum Prediction {
    Collected,
    OverBudget,
}

impl Command<'_> {
    /// Counts the rows of `files`, and collects the statistics of the `chosen` columns.
    pub(super) fn collect_statistics(
        &self,
        source: &TableSource,
        files: &[DataFile],
        chosen: &[usize],
    ) -> Result<Collected> {
        let projection = Projection::new(source, files, chosen, self.settings().zone());
        self.run_pass(self.prepare_pass(source, files, &projection)?)
    }

    /// Finds out which of the `files` are known already, and need not be read again.
    fn prepare_pass<'a>(
        &'a self,
        source: &'a TableSource,
        files: &'a [DataFile],
        projection: &'a Projection,
    ) -> Result<PreparedPass<'a>> {
        let table = source.table();
        let sketches = source.sketches();
        let columns = &projection.columns;

        let sampled_rows = sketches.file_rows(SAMPLED_FILES);
        let mut earlier = None;
        let mut known_rows = HashMap::new();
        if columns.is_empty() {
            known_rows = sketches.file_rows(FILES);
        } else if !sampled_rows.is_empty() && includes_all(files, &sampled_rows) {
            earlier = Collector::restore(columns, self.settings(), &table.statistics, sketches);
            earlier.take_if(|earlier| {
                earlier.lacks_key_samples || !earlier.lacking_columns.is_empty()
            });
            if earlier.is_some() {
                known_rows = sampled_rows;
            }
        }

        let mut binder = Binder::new(self.resolver(), self.environment.clone());
        let pass = Pass {
            table_name: table.name(),
            format: source.file_format(),
            columns,
            defaults: binder.existence_defaults(source)?,
            files,
            known_rows,
            settings: self.settings(),
            interrupt: &self.state.interrupt,
        };
        Ok(PreparedPass {
            source,
            projection,
            pass,
            earlier,
        })
    }

    /// Runs a pass, and adds the sizes of the columns that it does not read.
    fn run_pass(&self, prepared: PreparedPass) -> Result<Collected> {
        let definitions = &prepared.source.table().definition.columns;
        let bulky = &prepared.projection.bulky;
        let mut collected = self.read_files(prepared)?;
        for column in bulky {
            let ColumnDefinition {
                name, data_type, ..
            } = &definitions[column.index];
            let length = column.average_length;
            let known = ColumnStatistics::of_nested(data_type, length, collected.count, now());
            collected.columns.push((name.clone(), known));
        }
        Ok(collected)
    }

    /// Runs a pass on the workers if it reads enough for them, or else here.
    fn read_files(&self, prepared: PreparedPass) -> Result<Collected> {
        let PreparedPass {
            source,
            projection,
            pass,
            earlier,
        } = prepared;
        let data_bytes = if pass.reads_data() {
            pass.unread_bytes()
        } else {
            0
        };
        let Some(workers) = self.workers_for_reading(source, data_bytes)? else {
            let columns = reader_columns(&source.table().definition.columns);
            let zone = self.settings().zone();
            let reader = source
                .file_table()
                .reader(columns, projection.indices.clone(), zone)?;
            return pass.run(reader, earlier, now());
        };

        let threads = workers.tasks() * workers.settings.threads();
        pass.run_remotely(earlier, now(), threads, |lanes, merge| {
            read_lanes(
                &workers,
                source.file_table(),
                &projection.indices,
                &pass,
                lanes,
                merge,
            )
        })
    }

    /// Predictive Analyze: analyzes the columns that decide a query's plan, where their statistics
    /// are missing or stale. Returns whether it analyzed any.
    pub(super) fn predict(&mut self, query: &Query) -> Result<bool> {
        const SOURCE: CollectionSource = CollectionSource::Predictive;
        let max_bytes = self.settings().number(settings::PREDICTIVE_BUDGET);
        let mut budget = max_bytes as u64;
        let mut has_analyzed = false;

        let mut tables = Vec::new();
        for (source, names) in deciding_columns(query) {
            if names.is_empty() {
                continue;
            }
            // Statistics are those of a whole table, whichever partitions the query reads.
            match source.snapshot() {
                Ok(snapshot) => tables.push((snapshot, names)),
                Err(error) => {
                    self.state.interrupt.check()?;
                    let name = source.table().sql_name();
                    let notice = format!("{SOURCE} failed for {name}: {}", error.message());
                    self.notices.push(notice);
                }
            }
        }

        // The smallest tables go first, so that the budget serves as many as it can.
        tables.sort_by_key(|(snapshot, _)| snapshot.bytes());
        for (snapshot, names) in tables {
            if !needs_prediction(&snapshot, &names) {
                continue;
            }
            let table = &snapshot.table;
            let chosen: Vec<usize> = names.iter().map(|name| table.column(name)).try_collect()?;
            let what = format!("{} of {}", names.join(", "), table.sql_name());

            let notice = match self.analyze_within_budget(&snapshot, &chosen, &mut budget) {
                Ok(Prediction::Collected) => {
                    has_analyzed = true;
                    format!("{SOURCE} collected statistics for {what}.")
                }
                Ok(Prediction::OverBudget) => format!(
                    "{SOURCE} skipped {what}: that would read more than {}, {}. Run ANALYZE TABLE.",
                    settings::PREDICTIVE_BUDGET.name,
                    bytes_text(max_bytes)
                ),
                // The query may well do without, as in a warehouse that cannot be written to.
                Err(error) => {
                    self.state.interrupt.check()?;
                    format!("{SOURCE} failed for {what}: {}", error.message())
                }
            };
            self.notices.push(notice);
        }
        Ok(has_analyzed)
    }

    /// Analyzes the `chosen` columns if that fits in a `budget` of bytes, and takes it from there.
    fn analyze_within_budget(
        &self,
        snapshot: &Arc<Snapshot>,
        chosen: &[usize],
        budget: &mut u64,
    ) -> Result<Prediction> {
        let source = TableSource::Whole(snapshot.clone());
        let projection = Projection::new(&source, &snapshot.files, chosen, self.settings().zone());
        let prepared = self.prepare_pass(&source, &snapshot.files, &projection)?;
        let bytes = prepared.pass.unread_bytes();
        if bytes > *budget {
            return Ok(Prediction::OverBudget);
        }
        *budget -= bytes;

        let collected = self.run_pass(prepared)?;
        self.record_statistics(
            snapshot,
            Some(collected),
            chosen,
            CollectionSource::Predictive,
            &Publication::None,
        )?;
        Ok(Prediction::Collected)
    }
}

/// Whether a table may be analyzed unasked, and lacks fresh statistics for any of these columns.
fn needs_prediction(snapshot: &Snapshot, columns: &[String]) -> bool {
    let table = &snapshot.table;
    let is_stored = table.id.is_some();
    if !is_stored || snapshot.is_pinned || table.statistics.is_invented || table.has_no_data() {
        return false;
    }

    let current_files = fingerprint(&snapshot.files);
    let bytes = snapshot.bytes();
    let is_fresh = |name: &String| {
        let known = table.statistics.columns.get(name);
        known.is_some_and(|known| !known.hidden && known.counted.describes(current_files, bytes))
    };
    !columns.iter().all(is_fresh)
}

/// Whether all the `known` files are among `files`, and their keys tell those apart.
fn includes_all(files: &[DataFile], known: &HashMap<u64, u64>) -> bool {
    let keys: HashSet<u64> = files.iter().map(file_key).collect();
    keys.len() == files.len() && known.keys().all(|key| keys.contains(key))
}

/// The statistics that a write collects from its rows as it goes.
pub struct WriteStatistics<'a> {
    columns: &'a [ColumnDefinition],
    pub collector: Collector<'a>,
    /// The rows of each written file, by its name.
    pub file_rows: HashMap<OsString, u64>,
}

impl<'a> WriteStatistics<'a> {
    pub fn new(columns: &'a [ColumnDefinition], settings: &'a Settings) -> Self {
        Self {
            columns,
            collector: Collector::new(columns, settings),
            file_rows: HashMap::new(),
        }
    }

    /// Of the arrays of all a table's `columns`, those that are collected.
    pub fn collected_arrays(
        &self,
        arrays: Vec<ArrayRef>,
        columns: &[ColumnDefinition],
    ) -> Vec<ArrayRef> {
        let mut collected = self.columns.iter().peekable();
        let mut is_next = |column: &ColumnDefinition| {
            let next = collected.next_if(|next| next.name == column.name);
            next.is_some()
        };
        let pairs = arrays.into_iter().zip(columns);
        pairs
            .filter_map(|(array, column)| is_next(column).then_some(array))
            .collect()
    }

    /// Merges these statistics with those of the table's other files, and stores the result. The
    /// table's list of files must be final. Returns false, and stores nothing, if no statistics
    /// describe exactly those other files.
    pub fn store(self, table: &mut Table, change: &Change, settings: &Settings) -> Result<bool> {
        let files = change.files_of(table)?;
        let sketches = change.sketches_of(table)?;
        let sampled_rows = sketches.file_rows(SAMPLED_FILES);
        let written_rows = |file: &DataFile| {
            self.file_rows
                .get(file.location.path().file_name()?)
                .copied()
        };
        let old_files = files
            .iter()
            .filter(|file| written_rows(file).is_none())
            .cloned()
            .collect_vec();

        let mut collector = self.collector;
        if !old_files.is_empty() {
            if sampled_rows.len() != old_files.len() || !includes_all(&old_files, &sampled_rows) {
                return Ok(false);
            }
            let restored = Collector::restore(self.columns, settings, &table.statistics, &sketches);
            let Some(mut earlier) = restored else {
                return Ok(false);
            };
            earlier.merge(collector.into_partial())?;
            collector = earlier;
        }

        let rows_of = |file: &DataFile| {
            let old_rows = sampled_rows.get(&file_key(file)).copied();
            written_rows(file).or(old_rows).unwrap_or(0)
        };
        let file_rows = files.iter().map(rows_of).collect();
        let collected = collector.finish(&files, file_rows, now())?;

        table.statistics.shown = Some(Totals {
            bytes: collected.count.bytes,
            rows: Some(collected.count.rows),
            source: CollectionSource::Auto,
            collected_at: now(),
        });
        table.statistics.is_invented = false;
        store_collected(table, change, collected, |_| true, CollectionSource::Auto)?;
        Ok(true)
    }
}
