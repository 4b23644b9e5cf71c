//! Build rows that are held in memory together, with their indexes.

use std::iter;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::concat_batches;
use datafusion::error::Result as EngineResult;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::TryStreamExt;
use itertools::Itertools;

use super::index::Index;
use super::operands::Values;
use super::{Leftover, RangeJoin};
use crate::base::error::Result;
use crate::base::footprint::{compact, held_bytes, used_bytes};
use crate::engine::custom::{BatchStream, split_batch};
use crate::engine::spill;
use crate::plan::Side;

/// About what a row takes of an index, and of the arrays that it is built from.
const INDEX_BYTES_PER_ROW: usize = 56;
/// Room is kept for this many indexes at most. A join with more branches seldom builds them all.
const MAX_EXPECTED_INDEXES: usize = 4;
/// A block is never larger, so that 32 bits number its rows and the bytes of a column.
const MAX_BLOCK_BYTES: usize = i32::MAX as usize;

/// The batches of a block that is being read.
pub struct Gathered {
    pub batches: Vec<RecordBatch>,
    /// Whether the input has ended.
    pub is_complete: bool,
    reservation: MemoryReservation,
}

pub struct Block {
    pub join: Arc<RangeJoin>,
    pub rows: RecordBatch,
    /// The mean size of a row.
    pub row_bytes: usize,
    pub values: Values,
    /// For each branch, the rows that it may find, unless there are none.
    eligible: Vec<Option<BooleanBuffer>>,
    /// A branch is indexed when the first probe row needs it.
    indexes: Vec<Mutex<Option<Arc<Index>>>>,
    /// Whether each row has found a partner. It is empty if the join does not ask.
    matched: Vec<AtomicBool>,
    reservation: MemoryReservation,
}

impl Gathered {
    /// Reads `input` until it ends or the memory is full. It takes at least one batch.
    pub async fn read(
        join: &RangeJoin,
        input: &mut BatchStream,
        context: &TaskContext,
    ) -> EngineResult<Gathered> {
        let unfiltered = join.branches.iter().filter(|it| !it.build.has_filters());
        let indexes = unfiltered.count().clamp(1, MAX_EXPECTED_INDEXES);
        let mut gathered = Gathered {
            batches: Vec::new(),
            is_complete: false,
            reservation: spill::reservation("the build side of a range join", context),
        };
        while let Some(batch) = input.try_next().await? {
            let batch = compact(&batch)?;
            // The batches are copied into one.
            let bytes = 2 * held_bytes(&batch) + indexes * INDEX_BYTES_PER_ROW * batch.num_rows();
            gathered.batches.push(batch);
            let reservation = &gathered.reservation;
            if reservation.size() > MAX_BLOCK_BYTES || reservation.try_grow(bytes).is_err() {
                return Ok(gathered);
            }
        }
        gathered.is_complete = true;
        Ok(gathered)
    }
}

impl Block {
    pub fn new(join: Arc<RangeJoin>, gathered: Gathered) -> Result<Block> {
        let rows = match gathered.batches.first() {
            Some(first) => concat_batches(&first.schema(), &gathered.batches)?,
            None => RecordBatch::new_empty(join.build_schema.clone()),
        };
        drop(gathered.batches);
        let values = join.build_operands.evaluate(&rows)?;
        let eligible = join.branches.iter().map(|it| values.eligible(&it.build));
        let eligible = eligible.map(|rows| (rows.count_set_bits() > 0).then_some(rows));
        let eligible = eligible.collect_vec();

        let tracked_rows = match join.build_leftover {
            Leftover::None => 0,
            _ => rows.num_rows(),
        };
        let matched = iter::repeat_with(AtomicBool::default).take(tracked_rows);
        let bytes = held_bytes(&rows) + tracked_rows + eligible.len() * rows.num_rows() / 8;
        gathered.reservation.resize(bytes);
        join.peak_bytes.set_max(bytes);
        Ok(Block {
            indexes: eligible.iter().map(|_| Mutex::default()).collect(),
            eligible,
            matched: matched.collect(),
            row_bytes: used_bytes(&rows) / rows.num_rows().max(1),
            join,
            rows,
            values,
            reservation: gathered.reservation,
        })
    }

    pub fn has_rows_for(&self, branch: usize) -> bool {
        self.eligible[branch].is_some()
    }

    /// The index of a branch that [has rows](Self::has_rows_for).
    pub fn index(&self, branch: usize) -> Result<Arc<Index>> {
        let slot = self.indexes[branch].lock();
        let mut slot = slot.unwrap_or_else(PoisonError::into_inner);
        if let Some(index) = &*slot {
            return Ok(index.clone());
        }
        let join = &self.join;
        let eligible = self.eligible[branch].as_ref().expect("the branch has rows");
        let mut index = Index::new(&join.branches[branch], &self.values, eligible)?;
        if join.asks_only_for_existence(Side::Left) {
            index.allow_removal();
        }
        if join.outputs_pairs && branch + 1 < join.branches.len() {
            index.locate_rows(self.rows.num_rows());
        }
        self.reservation.grow(index.bytes());
        join.peak_bytes.set_max(self.reservation.size());
        Ok(slot.insert(Arc::new(index)).clone())
    }

    pub fn is_matched(&self, row: u32) -> bool {
        self.matched[row as usize].load(Relaxed)
    }

    pub fn note_matches(&self, rows: &[u32]) {
        if self.matched.is_empty() {
            return;
        }
        for row in rows {
            // A write would take the cache line away from the other threads.
            if !self.is_matched(*row) {
                self.matched[*row as usize].store(true, Relaxed);
            }
        }
    }

    /// What the join outputs of these rows once they have met all probe rows.
    pub fn leftover(self: Arc<Self>) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut start = 0;
        let batches = split_batch(self.rows.slice(0, self.matched.len()));
        batches.map(move |batch| {
            let rows = start..start + batch.num_rows() as u32;
            start = rows.end;
            let matched = rows.map(|row| self.is_matched(row)).collect();
            self.join.leftover(Side::Left, &batch, matched)
        })
    }
}
