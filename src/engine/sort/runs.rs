//! Sorts a stream of any length.
//!
//! Rows are held until the pool refuses more. They are then sorted and written to disk as a *run*.
//! At the end the runs are merged. So that few files are open at once, and few of their batches are
//! in memory, several runs of one *level* are merged into one of the next as soon as they exist.
//!
//! Where only the first `n` rows are wanted, those that are held are cut to `n` whenever they have
//! doubled. A later row whose first key lies beyond that of the last of them is not held at all.

use std::mem;

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::error::Result as EngineResult;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::CompiledSort;
use super::gather::in_order;
use super::integers::codes_of;
use super::merge::merge;
use super::order::{KeyColumn, WORKING_BYTES_PER_ROW, sorted_rows};
use crate::base::error::Result;
use crate::base::footprint::{compact, held_bytes, rows_per_batch};
use crate::engine::columns::evaluate;
use crate::engine::custom::BatchStream;
use crate::engine::spill::SpilledRows;
use crate::engine::workspace::Workspace;

/// A row's number in its run must fit in 32 bits.
const MAX_RUN_ROWS: usize = 1 << 31;
/// Fewer rows than this are not worth a sort that only cuts them. The figure is arbitrary.
const MIN_CUT_ROWS: usize = 2048;
/// The bounds on the number of runs that are merged at once. The figures are arbitrary.
const MIN_FAN_IN: usize = 4;
const MAX_FAN_IN: usize = 64;
/// A merge holds this many batches of each run: two of rows, and the keys.
const BATCHES_PER_MERGED_RUN: usize = 3;

/// The rows of `input` in their order. Rows with equal keys keep their order.
pub fn sort_stream(
    mut input: BatchStream,
    sort: CompiledSort,
    workspace: Workspace,
) -> BatchStream {
    let sorted = async move {
        let mut sort = ExternalSort {
            compiled: sort,
            last_code: None,
            batches: Vec::new(),
            rows: 0,
            bytes: 0,
            reservation: workspace.reservation("a sort"),
            runs: Vec::new(),
            largest_reservation: 0,
            workspace,
        };
        while let Some(batch) = input.try_next().await? {
            if !sort.hold(batch)? && sort.rows > 0 {
                sort.spill().await?;
            }
        }
        drop(input);
        sort.finish().await
    };
    stream::once(sorted).try_flatten().boxed()
}

struct ExternalSort {
    compiled: CompiledSort,
    /// No wanted row has a greater code than this in its first key.
    last_code: Option<u64>,
    /// The rows of the next run, with their number and their size.
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    reservation: MemoryReservation,
    /// The runs on disk in the order of their rows, each with its level.
    runs: Vec<(SpilledRows, usize)>,
    /// The most memory that the pool has granted, which is what a merge may take.
    largest_reservation: usize,
    workspace: Workspace,
}

impl ExternalSort {
    /// Holds `batch`, and says whether there is room for more.
    fn hold(&mut self, batch: RecordBatch) -> Result<bool> {
        let workspace = self.workspace.clone();
        workspace.timed(|| {
            self.add(&self.wanted_rows(batch)?)?;
            match self.compiled.fetch {
                Some(fetch) if self.rows >= MIN_CUT_ROWS.max(fetch.saturating_mul(2)) => self.cut(),
                _ => Ok(()),
            }
        })?;

        // After the order has been found, one column at a time is copied.
        let needed = self.bytes + (self.rows * WORKING_BYTES_PER_ROW).max(self.bytes / 2);
        let has_room = self.reservation.try_resize(needed).is_ok();
        self.largest_reservation = self.largest_reservation.max(self.reservation.size());
        self.workspace.note_memory(self.reservation.size());
        Ok(has_room && self.rows < MAX_RUN_ROWS)
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            let batch = compact(batch)?;
            self.rows += batch.num_rows();
            self.bytes += held_bytes(&batch);
            self.batches.push(batch);
        }
        Ok(())
    }

    fn codes(&self, batch: &RecordBatch) -> Result<Vec<u64>> {
        let key = self.compiled.ordering.first();
        Ok(codes_of(&evaluate(&key.expr, batch)?, key.options))
    }

    fn wanted_rows(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(last_code) = self.last_code else {
            return Ok(batch);
        };
        let codes = self.codes(&batch)?;
        let is_wanted = BooleanBuffer::collect_bool(codes.len(), |row| codes[row] <= last_code);
        Ok(filter_record_batch(
            &batch,
            &BooleanArray::new(is_wanted, None),
        )?)
    }

    /// Keeps only the wanted number of the rows that are held.
    fn cut(&mut self) -> Result<()> {
        for batch in self.sort_held()? {
            self.add(&batch?)?;
        }
        if let Some(last) = self.batches.last() {
            self.last_code = self.codes(&last.slice(last.num_rows() - 1, 1))?.pop();
        }
        Ok(())
    }

    /// Gives up the rows that are held, in their order.
    fn sort_held(&mut self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let batches = mem::take(&mut self.batches);
        let rows = mem::take(&mut self.rows);
        let bytes = mem::take(&mut self.bytes);
        let mut keys = Vec::new();
        for key in self.compiled.ordering.iter() {
            let parts = batches.iter().map(|batch| evaluate(&key.expr, batch));
            keys.push(KeyColumn {
                parts: parts.try_collect()?,
                options: key.options,
            });
        }
        let mut order = sorted_rows(&keys, rows)?;
        drop(keys);
        order.truncate(self.compiled.fetch.unwrap_or(rows));

        self.reservation.resize(bytes + rows * size_of::<u32>());
        let batch_rows = rows_per_batch(bytes / rows.max(1));
        in_order(batches, order, self.compiled.schema.clone(), batch_rows)
    }

    fn stream_held(&mut self) -> Result<BatchStream> {
        let workspace = self.workspace.clone();
        Ok(workspace.stream(workspace.timed(|| self.sort_held())?))
    }

    async fn spill(&mut self) -> EngineResult<()> {
        let sorted = self.stream_held()?;
        self.write_run(sorted, 0).await?;
        loop {
            let fan_in = self.fan_in();
            let Some(first) = self.runs.len().checked_sub(fan_in) else {
                return Ok(());
            };
            if !self.runs[first..].iter().map(|run| run.1).all_equal() {
                return Ok(());
            }
            self.merge_last_runs(fan_in).await?;
        }
    }

    async fn write_run(&mut self, mut sorted: BatchStream, level: usize) -> EngineResult<()> {
        let mut writer = self.workspace.spill_writer(self.compiled.schema.clone());
        while let Some(batch) = sorted.try_next().await? {
            self.workspace.timed(|| Ok(writer.push(&batch)?))?;
            tokio::task::coop::consume_budget().await;
        }
        self.runs.push((writer.finish()?, level));
        self.reservation.free();
        Ok(())
    }

    async fn merge_last_runs(&mut self, count: usize) -> EngineResult<()> {
        let first = self.runs.len() - count;
        let level = self.runs[first].1 + 1;
        let merged = self.merge_from(first).await?;
        self.write_run(merged, level).await
    }

    fn bytes_per_row(&self) -> usize {
        let sizes = self.runs.iter().map(|run| run.0.bytes() / run.0.rows());
        sizes.max().unwrap_or(0).max(1)
    }

    fn bytes_per_merged_run(&self) -> usize {
        let bytes_per_row = self.bytes_per_row();
        BATCHES_PER_MERGED_RUN * bytes_per_row * rows_per_batch(bytes_per_row)
    }

    fn fan_in(&self) -> usize {
        (self.largest_reservation / self.bytes_per_merged_run()).clamp(MIN_FAN_IN, MAX_FAN_IN)
    }

    /// Takes the runs from the `first` on, and merges them.
    async fn merge_from(&mut self, first: usize) -> EngineResult<BatchStream> {
        let bytes = (self.runs.len() - first) * self.bytes_per_merged_run();
        self.reservation.resize(bytes);
        let streams = self.runs.drain(first..).map(|(run, _)| run.read());
        let streams = streams.try_collect()?;
        let merged = merge(streams, self.compiled.clone()).await?;
        Ok(self.workspace.timed_polls(merged))
    }

    async fn finish(mut self) -> EngineResult<BatchStream> {
        let sorted = if self.runs.is_empty() {
            self.stream_held()?
        } else {
            if self.rows > 0 {
                self.spill().await?;
            }
            while self.runs.len() > self.fan_in() {
                let fan_in = self.fan_in();
                let count = fan_in.min(self.runs.len() - fan_in + 1);
                self.merge_last_runs(count).await?;
            }
            self.merge_from(0).await?
        };
        // The memory is given back as soon as the last row has been read.
        let reservation = self.reservation;
        let release = stream::once(async move { drop(reservation) });
        let nothing = release.flat_map(|()| stream::empty());
        Ok(sorted.chain(nothing).boxed())
    }
}
