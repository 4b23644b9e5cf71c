//! The build side of a join in memory, and how it gets there.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, UInt32Array, new_empty_array,
};
use datafusion::arrow::compute::{concat, take};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::metrics::{Gauge, Time};
use itertools::Itertools;

use super::output::bytes_per_row;
use super::run::Run;
use super::shape::{Kept, Shape};
use crate::base::footprint::{
    BATCH_BYTES, BATCH_ROWS, compact, held_bytes, rows_per_batch, used_bytes_of,
};
use crate::engine::keys::{ABSENT, KeyTable};
use crate::engine::spill;
use crate::expr::compile::batch_of;

/// A table of so few rows is kept even if the pool refuses it, since spilling would take as much.
const MIN_SPILLED_ROWS: usize = 2 * BATCH_ROWS;
/// Rows are numbered in 32 bits, and one more batch must fit.
const MAX_ROWS: usize = 1 << 31;
/// The columns of a table of this many rows are each put together by a task of their own.
const MIN_PARALLEL_ROWS: usize = 8 * BATCH_ROWS;
/// Each output batch lists all the buffers of a string column, which takes about 20 ns for each. So
/// strings that lie in more buffers than this are copied together.
const MAX_STRING_BUFFERS: usize = 1024;

/// The memory that all the tables of one join hold.
#[derive(Clone, Default)]
pub struct MemoryUse {
    current: Arc<AtomicUsize>,
    pub peak: Gauge,
}

/// The memory of one table.
struct Held {
    reservation: MemoryReservation,
    total: MemoryUse,
}

pub struct Builder {
    shape: Arc<Shape>,
    keys: KeyTable,
    /// The carried columns, unless only the keys are needed.
    batches: Vec<RecordBatch>,
    batch_bytes: usize,
    rows: usize,
    /// The id of each row's key. It is `None` for as long as all keys differ.
    ids: Option<Vec<u32>>,
    has_unmatchable_keys: bool,
    held: Held,
}

pub struct Table {
    keys: KeyTable,
    /// Whether some key has a NULL that must not match.
    has_unmatchable_keys: bool,
    /// The first row of each key, and then the number of rows. If it is `None`, an id is its row.
    starts: Option<Vec<u32>>,
    pub rows: usize,
    /// The carried columns, in the order of their keys' ids.
    pub columns: Vec<ArrayRef>,
    pub bytes_per_row: usize,
    /// It is empty unless build rows are output by whether they have a match. A row without one has
    /// 0. Any other has a later row's number, and all the rows in between have a match too.
    marks: Vec<AtomicU32>,
    _held: Held,
}

impl Held {
    /// Counts `bytes` as held, since they are. Returns whether the pool had room for them.
    fn resize(&self, bytes: usize) -> bool {
        let current = &self.total.current;
        current.fetch_sub(self.reservation.size(), Ordering::Relaxed);
        let others = current.fetch_add(bytes, Ordering::Relaxed);
        self.total.peak.set_max(others + bytes);
        let has_room = self.reservation.try_resize(bytes).is_ok();
        self.reservation.resize(bytes);
        has_room
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.resize(0);
    }
}

impl Builder {
    pub fn new(run: &Run) -> EngineResult<Builder> {
        Ok(Builder {
            shape: run.shape.clone(),
            keys: KeyTable::new(&run.shape.build.key_types())?,
            batches: Vec::new(),
            batch_bytes: 0,
            rows: 0,
            ids: None,
            has_unmatchable_keys: false,
            held: Held {
                reservation: spill::reservation("the build side of a join", &run.context),
                total: run.memory.clone(),
            },
        })
    }

    /// Adds a prepared batch. Returns whether there is room for more.
    pub fn add(&mut self, batch: &RecordBatch) -> EngineResult<bool> {
        let keys = self.shape.build.keys(batch);
        self.has_unmatchable_keys |= self.shape.matchable(&keys).is_some();
        let mut ids = Vec::new();
        self.keys.intern(&keys, &mut ids)?;
        if self.shape.needs_only_keys() {
            self.rows = self.keys.len();
        } else {
            if self.keys.len() < self.rows + ids.len() {
                let earlier_ids = || (0..self.rows as u32).collect();
                self.ids.get_or_insert_with(earlier_ids).extend(&ids);
            }
            self.rows += ids.len();
            let carried = batch.project(&(0..self.shape.build.carried).collect_vec())?;
            let carried = compact(&carried)?;
            self.batch_bytes += held_bytes(&carried);
            self.batches.push(carried);
        }

        // Finishing takes a start for each key, a place for each row, and perhaps a mark.
        let mut numbers = self
            .ids
            .as_ref()
            .map_or(0, |ids| 2 * ids.len() + self.keys.len());
        if self.shape.build_rows != Kept::None {
            numbers += self.rows;
        }
        let bytes = self.batch_bytes + self.keys.bytes() + numbers * size_of::<u32>();
        let is_small = self.rows <= MIN_SPILLED_ROWS && bytes <= BATCH_BYTES;
        Ok((self.held.resize(bytes) || is_small) && self.rows < MAX_ROWS)
    }

    /// Gives the rows back as prepared batches, but for repeats where only the keys are needed.
    pub fn into_batches(
        self,
    ) -> EngineResult<impl Iterator<Item = EngineResult<RecordBatch>> + Send> {
        let Builder {
            shape,
            keys,
            batches,
            rows,
            ids,
            held,
            ..
        } = self;
        let key_count = keys.len();
        let keys = keys.finish()?.arrays(0..key_count)?;
        let mut batches = batches.into_iter();
        let mut start = 0;
        let mut next = move || -> EngineResult<Option<RecordBatch>> {
            if start == rows {
                held.resize(0);
                return Ok(None);
            }
            let (mut arrays, count) = match batches.next() {
                Some(batch) => (batch.columns().to_vec(), batch.num_rows()),
                None => (Vec::new(), BATCH_ROWS.min(rows - start)),
            };
            let ids = match &ids {
                Some(ids) => UInt32Array::from(ids[start..start + count].to_vec()),
                None => UInt32Array::from_iter_values(start as u32..(start + count) as u32),
            };
            start += count;
            for (key, position) in keys.iter().zip(&shape.build.key_positions) {
                if *position >= shape.build.carried {
                    arrays.push(take(key, &ids, None)?);
                }
            }
            Ok(Some(batch_of(shape.build.schema.clone(), arrays, count)?))
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }

    pub async fn finish(mut self, time: &Time) -> EngineResult<Table> {
        let timer = time.timer();
        let mut starts = None;
        let mut order = None;
        if let Some(ids) = self.ids.take() {
            let starts = starts.insert(starts_of(&ids, self.keys.len()));
            if self.shape.build.carried > 0 && !ids.is_sorted() {
                order = Some(order_of(&ids, starts));
            }
        }
        let mut pieces = vec![Vec::new(); self.shape.build.carried];
        for batch in mem::take(&mut self.batches) {
            for (pieces, array) in pieces.iter_mut().zip(batch.columns()) {
                pieces.push(array.clone());
            }
        }
        drop(timer);

        let mut columns = Vec::new();
        let mut tasks = Vec::new();
        for (pieces, field) in pieces.into_iter().zip(self.shape.build.schema.fields()) {
            let order = order.clone();
            let time = time.clone();
            if pieces.is_empty() {
                columns.push(new_empty_array(field.data_type()));
            } else if self.rows < MIN_PARALLEL_ROWS {
                columns.push(put_together(pieces, order, time)?);
            } else {
                let column = async move { put_together(pieces, order, time) };
                tasks.push(SpawnedTask::spawn(column));
            }
        }
        for task in tasks {
            let column = task.join_unwind().await;
            columns.push(column.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))??);
        }

        let _timer = time.timer();
        let bytes_per_row = bytes_per_row(&columns);
        let mut marks = Vec::new();
        if self.shape.build_rows != Kept::None {
            marks.resize_with(self.rows, AtomicU32::default);
        }
        Ok(Table {
            keys: self.keys,
            has_unmatchable_keys: self.has_unmatchable_keys,
            starts,
            rows: self.rows,
            columns,
            bytes_per_row,
            marks,
            _held: self.held,
        })
    }
}

/// Where the rows of each key start when they are sorted by their `ids`.
fn starts_of(ids: &[u32], keys: usize) -> Vec<u32> {
    let mut starts = vec![0; keys + 1];
    for id in ids {
        starts[*id as usize] += 1;
    }
    let mut total = 0;
    for start in &mut starts {
        total += mem::replace(start, total);
    }
    starts
}

/// The rows, sorted by their `ids`. Those of one key keep their order.
fn order_of(ids: &[u32], starts: &[u32]) -> UInt32Array {
    let mut places = starts.to_vec();
    let mut order = vec![0; ids.len()];
    for (row, id) in ids.iter().enumerate() {
        let place = &mut places[*id as usize];
        order[*place as usize] = row as u32;
        *place += 1;
    }
    UInt32Array::from(order)
}

/// One column from its `pieces`, with its rows in this `order`.
fn put_together(
    pieces: Vec<ArrayRef>,
    order: Option<UInt32Array>,
    time: Time,
) -> EngineResult<ArrayRef> {
    let _timer = time.timer();
    let mut column = concat(&pieces.iter().map(AsRef::as_ref).collect_vec())?;
    drop(pieces);
    if let Some(order) = order {
        column = take(&column, &order, None)?;
    }
    // Rows that share long strings would grow by being copied.
    if let Some(strings) = column.as_string_view_opt()
        && strings.data_buffers().len() > MAX_STRING_BUFFERS
        && used_bytes_of(strings) <= strings.get_buffer_memory_size()
    {
        return Ok(Arc::new(strings.gc()));
    }
    Ok(column)
}

impl Table {
    /// The id of each row's key, or [`ABSENT`] if it has no match.
    pub fn find(&self, shape: &Shape, probe: &RecordBatch) -> EngineResult<Vec<u32>> {
        if self.rows == 0 {
            return Ok(vec![ABSENT; probe.num_rows()]);
        }
        let keys = shape.probe.keys(probe);
        let mut ids = Vec::new();
        self.keys.find(&keys, &mut ids)?;
        if self.has_unmatchable_keys
            && let Some(matchable) = shape.matchable(&keys)
        {
            for row in (!matchable.inner()).set_indices() {
                ids[row] = ABSENT;
            }
        }
        Ok(ids)
    }

    pub fn has_unique_keys(&self) -> bool {
        self.starts.is_none()
    }

    #[inline]
    pub fn rows_of(&self, id: u32) -> Range<u32> {
        match &self.starts {
            Some(starts) => starts[id as usize]..starts[id as usize + 1],
            None => id..id + 1,
        }
    }

    /// How many of its rows make a batch.
    pub fn batch_rows(&self) -> usize {
        rows_per_batch(self.bytes_per_row)
    }

    #[inline]
    pub fn is_marked(&self, row: u32) -> bool {
        self.marks[row as usize].load(Ordering::Relaxed) != 0
    }

    /// Notes that `row` has a match. A mark is written once, so that threads do not fight over it.
    #[inline]
    pub fn mark(&self, row: u32) {
        if !self.is_marked(row) {
            self.marks[row as usize].store(row + 1, Ordering::Relaxed);
        }
    }

    /// Notes that all the rows of a key have a match.
    #[inline]
    pub fn mark_key(&self, id: u32) {
        let rows = self.rows_of(id);
        if !self.is_marked(rows.start) {
            rows.for_each(|row| self.mark(row));
        }
    }

    /// The first of a key's `rows` that has no match yet, or their end. The next search skips the
    /// same rows in one step. Threads may overwrite each other's marks, since all are true.
    #[inline]
    pub fn first_unmarked(&self, rows: Range<u32>) -> u32 {
        let mut row = rows.start;
        let mut steps = 0;
        while row < rows.end && self.is_marked(row) {
            row = self.marks[row as usize].load(Ordering::Relaxed);
            steps += 1;
        }
        if steps > 1 {
            self.marks[rows.start as usize].store(row, Ordering::Relaxed);
        }
        row
    }
}
