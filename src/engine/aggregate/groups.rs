//! The groups that an aggregate holds in memory.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use itertools::Itertools;

use super::accumulators::{Accumulate, Assignment, Method, Output};
use super::inputs::Rows;
use super::layout::{Layout, conformed};
use super::{Batches, Task};
use crate::base::error::Result;
use crate::base::footprint::{compact_array, rows_per_batch};
use crate::engine::keys::KeyTable;
use crate::engine::spill;

/// What the pool's messages call an aggregate.
const HOLDER: &str = "an aggregate";
/// So much is held whatever the pool says. The groups of a single batch may need it.
const MIN_HELD_BYTES: usize = 2 << 20;
/// With at most so many groups, and at least so many sums and counts, a batch's rows are first
/// listed by group. Each total then stays in a register, and a count is the length of a list.
const MAX_LISTED_GROUPS: usize = 64;
const MIN_LISTING_CALLS: usize = 3;

pub struct Groups {
    task: Task,
    layout: Arc<Layout>,
    /// Without keys there is none, and always one group.
    keys: Option<KeyTable>,
    accumulators: Vec<Box<dyn Accumulate>>,
    reservation: MemoryReservation,
    /// The group of each row of the latest batch.
    ids: Vec<u32>,
    /// The rows of each group in that batch, if listing them could pay.
    rows_by_group: Option<Vec<Vec<u32>>>,
}

impl Groups {
    pub fn new(task: &Task, layout: &Arc<Layout>) -> Result<Groups> {
        let types = layout.key_types();
        let keys = (!types.is_empty()).then(|| KeyTable::new(&types));
        let totals = layout.methods.iter().filter(|method| method.is_total());
        Ok(Groups {
            task: task.clone(),
            layout: layout.clone(),
            keys: keys.transpose()?,
            accumulators: layout.methods.iter().map(Method::start).try_collect()?,
            reservation: spill::reservation(HOLDER, &task.context),
            ids: Vec::new(),
            rows_by_group: (totals.count() >= MIN_LISTING_CALLS).then(Vec::new),
        })
    }

    pub fn len(&self) -> usize {
        self.keys.as_ref().map_or(1, KeyTable::len)
    }

    pub fn add(&mut self, rows: &Rows) -> Result<()> {
        self.assign(&rows.keys, rows.count)?;
        let groups = self.len();
        let mut assignment = Assignment::new(&self.ids[..rows.count], groups);
        if let Some(lists) = &mut self.rows_by_group
            && (2..=MAX_LISTED_GROUPS).contains(&groups)
        {
            lists.resize_with(groups, Vec::new);
            lists.iter_mut().for_each(Vec::clear);
            for (id, row) in assignment.ids.iter().zip(0..) {
                lists[*id as usize].push(row);
            }
            assignment.rows_by_group = Some(lists.as_slice());
        }
        for (accumulator, call) in self.accumulators.iter_mut().zip(&rows.calls) {
            accumulator.add(&call.operands, call.passing.as_ref(), &assignment)?;
        }
        Ok(())
    }

    pub fn merge(&mut self, states: &RecordBatch) -> Result<()> {
        let columns = states.columns();
        self.assign(&columns[..self.layout.keys.len()], states.num_rows())?;
        let assignment = Assignment::new(&self.ids[..states.num_rows()], self.len());
        for (accumulator, positions) in self.accumulators.iter_mut().zip(&self.layout.positions) {
            accumulator.merge(&columns[positions.clone()], &assignment)?;
        }
        Ok(())
    }

    /// Whether the latest batch had rows only for groups from this id on.
    pub fn latest_rows_are_from(&self, first_id: usize) -> bool {
        self.ids.iter().all(|id| *id as usize >= first_id)
    }

    /// Sets the first `rows` of `ids`.
    fn assign(&mut self, keys: &[ArrayRef], rows: usize) -> Result<()> {
        match &mut self.keys {
            Some(table) => table.intern(keys, &mut self.ids)?,
            None => self.ids.resize(self.ids.len().max(rows), 0),
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        let states = self.accumulators.iter().map(|states| states.bytes());
        self.keys.as_ref().map_or(0, KeyTable::bytes) + states.sum::<usize>()
    }

    /// Asks the pool for the memory that it holds, and says whether it may keep that.
    pub fn reserve(&mut self) -> bool {
        let bytes = self.bytes();
        self.task.note_memory(bytes);
        if bytes <= MIN_HELD_BYTES {
            self.reservation.resize(bytes);
            return true;
        }
        self.reservation.try_resize(bytes).is_ok()
    }

    /// Moves to disk what it can of its only group.
    pub fn unload(&mut self) -> Result<()> {
        let mut accumulators = self.accumulators.iter_mut();
        accumulators.try_for_each(|accumulator| accumulator.unload(&self.task))
    }

    /// Asks as an operator that cannot spill, which is refused only at the limit itself.
    pub fn insist(&mut self) -> Result<()> {
        self.reservation = MemoryConsumer::new(HOLDER).register(self.task.context.memory_pool());
        Ok(self.reservation.try_resize(self.bytes())?)
    }

    /// Outputs a row for each group. The memory is given back after the last.
    pub fn finish(self, output: Output, schema: SchemaRef) -> Result<Batches> {
        let groups = self.len();
        if groups == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
        let step = rows_per_batch(self.bytes() / groups);
        let keys = self.keys.map(KeyTable::finish).transpose()?;
        let accumulators = self.accumulators.into_iter();
        let finished = accumulators.map(|accumulator| accumulator.finish(groups, output));
        let mut finished: Vec<_> = finished.try_collect()?;
        let reservation = self.reservation;

        let batch_at = move |start: usize| -> Result<RecordBatch> {
            let ids = start..groups.min(start + step);
            let mut arrays = Vec::new();
            if let Some(keys) = &keys {
                for array in keys.arrays(ids.clone())? {
                    arrays.push(compact_array(&array)?);
                }
            }
            for arrays_of in &mut finished {
                arrays.extend(arrays_of(ids.clone())?);
            }
            if ids.end == groups {
                reservation.free();
            }
            conformed(&schema, arrays, ids.len())
        };
        Ok(Box::new((0..groups).step_by(step).map(batch_at)))
    }

    /// Outputs the states, in batches of a bounded size.
    pub fn into_states(self) -> Result<Batches> {
        let layout = self.layout.clone();
        let batches = self.finish(Output::States, layout.states.clone())?;
        let cut = batches.map_ok(move |batch| layout.with_short_lists(batch));
        Ok(Box::new(cut.flatten_ok().map(|batch| batch?)))
    }
}

/// The states of `rows` if each were a group of its own.
pub fn ungrouped_states(layout: &Layout, rows: Rows) -> Result<RecordBatch> {
    let ids = (0..rows.count as u32).collect_vec();
    let assignment = Assignment::new(&ids, rows.count);
    let mut arrays = rows.keys;
    for (method, call) in layout.methods.iter().zip(&rows.calls) {
        let mut accumulator = method.start()?;
        accumulator.add(&call.operands, call.passing.as_ref(), &assignment)?;
        let mut states_of = accumulator.finish(rows.count, Output::States)?;
        arrays.extend(states_of(0..rows.count)?);
    }
    conformed(&layout.states, arrays, rows.count)
}
