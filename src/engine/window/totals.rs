//! Totals of whole partitions, over rows that come in any order.
//!
//! Each partition gets an id and a state, as a group of an aggregate does. The rows are held with
//! their ids, and are output in the order in which they came. If the states outgrow the memory, the
//! rows are sorted after all.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{filter, take};
use datafusion::arrow::datatypes::{DataType, UInt32Type};
use datafusion::error::Result as EngineResult;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::CompiledWindow;
use super::held::{Holder, schema_for};
use super::monoids::AnyMonoid;
use super::segments::over_sorted;
use super::sliding::Monoid;
use crate::base::error::Result;
use crate::base::footprint::compact;
use crate::engine::columns::evaluate;
use crate::engine::custom::BatchStream;
use crate::engine::keys::KeyTable;
use crate::engine::sort::{CompiledSort, sort_stream};
use crate::engine::workspace::Workspace;
use crate::expr::compile::batch_of;

/// A window whose input is not sorted.
pub struct UnsortedWindow {
    pub window: Arc<CompiledWindow>,
    /// The aggregate of each call.
    pub monoids: Vec<Box<dyn AnyMonoid>>,
    /// The sort of the input by the keys of PARTITION BY.
    pub sort: CompiledSort,
}

/// The states of one call in all partitions.
pub trait GroupTotals: Send {
    /// Adds each row of `operands` to the partition that `ids` has for it, among so many `groups`.
    fn add(&mut self, operands: &RecordBatch, ids: &[u32], groups: usize) -> Result<()>;

    fn bytes(&self) -> usize;

    fn finish(self: Box<Self>) -> Result<ArrayRef>;
}

pub struct GroupStates<M: Monoid> {
    monoid: M,
    states: Vec<M::State>,
    has_rows: Vec<bool>,
}

impl<M: Monoid> GroupStates<M> {
    pub fn new(monoid: M) -> Self {
        Self {
            monoid,
            states: Vec::new(),
            has_rows: Vec::new(),
        }
    }
}

impl<M: Monoid> GroupTotals for GroupStates<M> {
    fn add(&mut self, operands: &RecordBatch, ids: &[u32], groups: usize) -> Result<()> {
        self.states.resize(groups, self.monoid.empty());
        self.has_rows.resize(groups, false);
        let values = M::decode(operands)?;
        for (index, id) in ids.iter().enumerate() {
            self.monoid
                .add(&mut self.states[*id as usize], &values, index);
            self.has_rows[*id as usize] = true;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.states.capacity() * size_of::<M::State>() + self.has_rows.capacity()
    }

    fn finish(self: Box<Self>) -> Result<ArrayRef> {
        let has_rows = BooleanBuffer::collect_bool(self.states.len(), |id| self.has_rows[id]);
        self.monoid.results(self.states, has_rows.into())
    }
}

struct Totals {
    window: Arc<CompiledWindow>,
    table: KeyTable,
    calls: Vec<Box<dyn GroupTotals>>,
    reservation: MemoryReservation,
    /// The input's columns, and then each row's id.
    rows: Holder,
}

impl UnsortedWindow {
    pub fn process(self: Arc<Self>, input: BatchStream, workspace: Workspace) -> BatchStream {
        stream::once(self.read(input, workspace))
            .try_flatten()
            .boxed()
    }

    /// Reads `input` as far as is needed before the first row of the output.
    async fn read(
        self: Arc<Self>,
        mut input: BatchStream,
        workspace: Workspace,
    ) -> EngineResult<BatchStream> {
        let mut totals = self.start(&workspace)?;
        while let Some(batch) = input.try_next().await? {
            if !workspace.timed(|| totals.add(&batch, &workspace))? {
                return Ok(self.sort_after_all(totals, input, workspace)?);
            }
        }
        Ok(workspace.stream(workspace.timed(|| totals.finish())?))
    }

    fn start(&self, workspace: &Workspace) -> Result<Totals> {
        let keys = self.window.partition_by.iter();
        let key_types = keys.map(|key| key.data_type(&self.sort.schema));
        let key_types: Vec<DataType> = key_types.try_collect()?;
        let fields = self.sort.schema.fields().iter();
        let input_types = fields.map(|field| field.data_type().clone());
        Ok(Totals {
            window: self.window.clone(),
            table: KeyTable::new(&key_types)?,
            calls: self.monoids.iter().map(|call| call.over_groups()).collect(),
            reservation: workspace.reservation("a window's totals"),
            rows: Holder::new(schema_for(input_types.chain([DataType::UInt32])), workspace),
        })
    }

    /// Computes the window over the rows of `totals` and the `rest` of the input.
    fn sort_after_all(
        &self,
        totals: Totals,
        rest: BatchStream,
        workspace: Workspace,
    ) -> Result<BatchStream> {
        let schema = self.sort.schema.clone();
        let without_ids = move |block: Result<RecordBatch>| {
            let block = block?;
            let arrays = block.columns()[..block.num_columns() - 1].to_vec();
            batch_of(schema.clone(), arrays, block.num_rows())
        };
        let held = workspace.stream(totals.rows.finish()?.blocks().map(without_ids));
        let sorted = sort_stream(
            held.chain(rest).boxed(),
            self.sort.clone(),
            workspace.clone(),
        );
        Ok(over_sorted(self.window.clone(), sorted, workspace))
    }
}

impl Totals {
    /// Adds `batch`, and says whether the states still fit in memory.
    fn add(&mut self, batch: &RecordBatch, workspace: &Workspace) -> Result<bool> {
        let keys = self.window.partition_by.iter();
        let keys: Vec<ArrayRef> = keys.map(|key| evaluate(key, batch)).try_collect()?;
        let mut ids = Vec::new();
        self.table.intern(&keys, &mut ids)?;
        let ids: ArrayRef = Arc::new(UInt32Array::from(ids));

        for (call, totals) in self.window.framed_calls().zip(&mut self.calls) {
            let counted = call.counted_rows(batch)?;
            let counted_ids = match &counted.flags {
                Some(flags) => filter(&ids, flags)?,
                None => ids.clone(),
            };
            let counted_ids = counted_ids.as_primitive::<UInt32Type>().values();
            totals.add(&counted.operands, counted_ids, self.table.len())?;
        }
        let mut arrays = compact(batch)?.columns().to_vec();
        arrays.push(ids);
        self.rows.push(arrays, batch.num_rows())?;

        let state_bytes: usize = self.calls.iter().map(|totals| totals.bytes()).sum();
        let bytes = self.table.bytes() + state_bytes;
        workspace.note_memory(bytes + self.rows.bytes());
        Ok(self.reservation.try_resize(bytes).is_ok())
    }

    fn finish(self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let results = self.calls.into_iter().map(|totals| totals.finish());
        let results: Vec<ArrayRef> = results.try_collect()?;
        let (window, reservation) = (self.window, self.reservation);
        reservation.resize(reservation.size().saturating_sub(self.table.bytes()));
        Ok(self.rows.finish()?.blocks().map(move |block| {
            // The results are counted for as long as they are read.
            let _counted = &reservation;
            let block = block?;
            let ids = block.column(block.num_columns() - 1);
            let mut arrays = window.passed_arrays(&block);
            for totals in &results {
                arrays.push(take(totals, ids, None)?);
            }
            batch_of(window.schema.clone(), arrays, block.num_rows())
        }))
    }
}
