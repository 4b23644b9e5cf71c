//! Lowers the operators without inputs: scans of files, literal rows and ranges.

use std::iter;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use itertools::{Either, Itertools};

use super::columns::positions_in;
use super::lower::Lowering;
use super::rebatch::Coalescer;
use super::runtime_filters::wait_for_filters;
use super::splits::split_files;
use super::{Exec, custom};
use crate::base::error::{Error, Result};
use crate::base::progress::Progress;
use crate::expr::compile::{batch_of, schema_of};
use crate::formats::top_rows::{Leaders, TopRows};
use crate::formats::{BATCH_ROWS, DataFile, Reader, Split};
use crate::plan::physical::{FileScan, PhysicalPlan};

/// The memory that a preloaded column chunk is taken to need.
const BYTES_PER_PRELOAD: f64 = 1e6;

impl Lowering<'_> {
    pub(super) fn lower_scan(&mut self, plan: &PhysicalPlan, scan: &FileScan) -> Result<Exec> {
        let table = self.query.scan(scan.scan);
        let mut reader = self.reader_for(plan, scan)?;
        if scan.may_preload {
            self.add_preloads(&mut reader, table.files());
        }
        let reader = Arc::new(reader);

        // A table of imported statistics can be planned, and fails only when it is read.
        let missing_data = table.source.table().require_data().err();
        let splits = self.splits_of_this_task(plan, scan);
        let schema = schema_of(&plan.columns);
        let exec = read_splits(
            reader.clone(),
            scan.top_rows.clone(),
            splits,
            schema,
            missing_data,
        );

        let instruments = self.measure(plan, &exec);
        if !scan.decode_conditions.is_empty() {
            instruments.rows = Some(reader.rows_scanned.clone());
        }
        if table.reader_evaluates_conditions() {
            instruments.row_groups = Some(reader.row_groups.clone());
            instruments.skipped_row_groups = Some(reader.row_groups_skipped.clone());
        }

        // On a cluster, a scan is started by the stage above it rather than by its join.
        if self.task.is_some() {
            let filters = reader
                .runtime_filters
                .iter()
                .map(|(_, filter)| filter.clone());
            return Ok(wait_for_filters(exec, filters.collect()));
        }
        reader.progress.expect(table.bytes());
        Ok(exec)
    }

    fn reader_for(&self, plan: &PhysicalPlan, scan: &FileScan) -> Result<Reader> {
        let table = self.query.scan(scan.scan);
        let table_columns = table.table_columns.clone();
        let wanted = positions_in(&table_columns, &plan.columns)?;
        let mut reader = table
            .source
            .file_table()
            .reader(table_columns, wanted, self.zone)?;
        reader.pruning_predicates = scan.pruning_conditions.clone();
        reader.predicates = scan.decode_conditions.clone();
        reader.defaults = table.defaults.clone();
        reader.partial_columns = scan.partial_columns.clone();
        for (id, column) in &scan.runtime_filters {
            let filter = self.runtime_filter(*id);
            if scan.optional_filters.contains(id) {
                filter.make_optional();
            }
            reader.runtime_filters.push((column.clone(), filter));
        }
        Ok(reader)
    }

    /// Has the reader's column chunks decoded early, if the query has room for all of them.
    fn add_preloads(&mut self, reader: &mut Reader, files: &[DataFile]) {
        let max_preloads = (self.query.preload_bytes / BYTES_PER_PRELOAD) as usize;
        if let Some(chunks) = reader.format.preloads(reader, files)
            && self.preloads.len() + chunks.len() <= max_preloads
        {
            self.preloads.extend(chunks.values().cloned());
            reader.preloads = chunks;
        }
    }

    /// Every process splits the files in the same way, and takes the partitions of its own task.
    fn splits_of_this_task(&self, plan: &PhysicalPlan, scan: &FileScan) -> Vec<Vec<Split>> {
        let distribution = &plan.distribution;
        let files = self.query.scan(scan.scan).files();
        let all = split_files(files, distribution.partitions(), scan.splitting);
        all.into_iter()
            .skip(self.task_of(plan) * distribution.partitions_per_task)
            .take(distribution.partitions_per_task)
            .collect()
    }

    /// Each partition counts through one stretch of the range.
    pub(super) fn lower_range(
        &self,
        plan: &PhysicalPlan,
        start: i64,
        step: i64,
        rows: u64,
    ) -> Exec {
        let progress = Progress::current();
        if self.task.is_none() {
            progress.expect(rows);
        }
        let partitions = plan.distribution.partitions_per_task;
        let first_partition = self.task_of(plan) * partitions;
        let stretch_rows = rows.div_ceil(plan.distribution.partitions() as u64);
        let schema = schema_of(&plan.columns);

        custom::source(schema.clone(), partitions, move |partition| {
            let schema = schema.clone();
            let progress = progress.clone();
            let first_row = ((first_partition + partition) as u64).saturating_mul(stretch_rows);
            let end_row = rows.min(first_row.saturating_add(stretch_rows));
            (first_row..end_row)
                .step_by(BATCH_ROWS)
                .map(move |batch_start| {
                    let batch_end = end_row.min(batch_start.saturating_add(BATCH_ROWS as u64));
                    let value_at = |row: u64| start.wrapping_add(step.wrapping_mul(row as i64));
                    let values =
                        Int64Array::from_iter_values((batch_start..batch_end).map(value_at));
                    let count = values.len();
                    progress.advance(count as u64);
                    batch_of(schema.clone(), vec![Arc::new(values)], count)
                })
        })
    }
}

/// Each partition outputs one stretch of the rows.
pub fn values(plan: &PhysicalPlan, arrays: &[ArrayRef], rows: usize) -> Result<Exec> {
    let batch = batch_of(schema_of(&plan.columns), arrays.to_vec(), rows)?;
    let partitions = plan.distribution.partitions_per_task;
    Ok(custom::source(
        batch.schema(),
        partitions,
        move |partition| {
            let start = partition * rows / partitions;
            let end = (partition + 1) * rows / partitions;
            custom::split_batch(batch.slice(start, end - start)).map(Ok)
        },
    ))
}

/// An operator whose partitions each read one list of `splits`, and then fail with any `error`.
fn read_splits(
    reader: Arc<Reader>,
    top_rows: Option<TopRows>,
    splits: Vec<Vec<Split>>,
    schema: SchemaRef,
    error: Option<Error>,
) -> Exec {
    let drops_rows =
        !reader.predicates.is_empty() || !reader.runtime_filters.is_empty() || top_rows.is_some();
    custom::source(schema.clone(), splits.len(), move |partition| {
        let mut reader = reader.clone();
        if let Some(top) = &top_rows {
            Arc::make_mut(&mut reader).leaders = Some(Leaders::new(top.clone()));
        }
        let batch_schema = schema.clone();
        let batches = splits[partition]
            .clone()
            .into_iter()
            .map(move |split| reader.read(&split))
            .flatten_ok()
            .map(move |rows| {
                let rows = rows??;
                batch_of(batch_schema.clone(), rows.arrays, rows.count)
            })
            .chain(error.clone().map(Err));
        if drops_rows {
            Either::Left(coalesce_batches(batches, schema.clone()))
        } else {
            Either::Right(batches)
        }
    })
}

/// Joins small batches into large ones. While it waits for enough rows it gives empty batches, so
/// that a scan which finds nothing can still be stopped.
fn coalesce_batches(
    mut batches: impl Iterator<Item = Result<RecordBatch>>,
    schema: SchemaRef,
) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut coalescer = Coalescer::new(schema.clone());
    let empty = RecordBatch::new_empty(schema);
    let mut is_input_done = false;

    let mut next_batch = move || -> Result<Option<RecordBatch>> {
        if let Some(batch) = coalescer.next() {
            return Ok(Some(batch));
        }
        if is_input_done {
            return Ok(None);
        }
        match batches.next() {
            Some(batch) => coalescer.push(batch?)?,
            None => {
                is_input_done = true;
                coalescer.flush()?;
            }
        }
        let completed = coalescer.next();
        Ok(Some(completed.unwrap_or_else(|| empty.clone())))
    };
    iter::from_fn(move || next_batch().transpose())
}
