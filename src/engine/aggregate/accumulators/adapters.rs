//! Runs the accumulators that have DataFusion's interfaces.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::take_arrays;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::assignment::with_values;
use super::{Accumulate, Assignment, Finished, Output};
use crate::base::error::Result;
use crate::base::footprint::compact_array;

pub struct AllGroups {
    accumulator: Box<dyn GroupsAccumulator>,
    /// The groups of the latest batch's rows.
    ids: Vec<usize>,
}

impl AllGroups {
    pub fn new(function: &AggregateFunctionExpr) -> Result<Self> {
        Ok(Self {
            accumulator: function.create_groups_accumulator()?,
            ids: Vec::new(),
        })
    }

    fn assign(&mut self, rows: &Assignment) {
        self.ids.clear();
        self.ids.extend(rows.ids.iter().map(|id| *id as usize));
    }
}

impl Accumulate for AllGroups {
    fn add(
        &mut self,
        operands: &[ArrayRef],
        passing: Option<&BooleanBuffer>,
        rows: &Assignment,
    ) -> Result<()> {
        self.assign(rows);
        // Without a filter, DataFusion takes it that each group has had a row.
        let all_rows = || BooleanBuffer::new_set(rows.ids.len());
        let passing = passing.cloned();
        let passing = passing.or_else(|| rows.has_empty_groups.then(all_rows));
        let filter = passing.map(|passing| BooleanArray::new(passing, None));
        let accumulator = &mut self.accumulator;
        Ok(accumulator.update_batch(operands, &self.ids, filter.as_ref(), rows.groups)?)
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Assignment) -> Result<()> {
        self.assign(rows);
        let accumulator = &mut self.accumulator;
        Ok(accumulator.merge_batch(states, &self.ids, rows.groups)?)
    }

    fn bytes(&self) -> usize {
        self.accumulator.size()
    }

    fn finish(mut self: Box<Self>, _: usize, output: Output) -> Result<Finished> {
        let arrays = match output {
            Output::Results => vec![self.accumulator.evaluate(EmitTo::All)?],
            Output::States | Output::SettledStates => self.accumulator.state(EmitTo::All)?,
        };
        Ok(Box::new(move |ids: Range<usize>| {
            let part_of = |array: &ArrayRef| compact_array(&array.slice(ids.start, ids.len()));
            arrays.iter().map(part_of).collect()
        }))
    }
}

pub struct EachGroup {
    function: Arc<AggregateFunctionExpr>,
    accumulators: Vec<Box<dyn Accumulator>>,
    /// The sum of their sizes.
    bytes: usize,
}

type Feed = fn(&mut dyn Accumulator, &[ArrayRef]) -> EngineResult<()>;

impl EachGroup {
    pub fn new(function: &Arc<AggregateFunctionExpr>) -> Self {
        Self {
            function: function.clone(),
            accumulators: Vec::new(),
            bytes: 0,
        }
    }

    fn grow(&mut self, groups: usize) -> Result<()> {
        while self.accumulators.len() < groups {
            let accumulator = self.function.create_accumulator()?;
            self.bytes += accumulator.size();
            self.accumulators.push(accumulator);
        }
        Ok(())
    }

    /// Gives each group its `included` rows of `arrays`.
    fn deal(
        &mut self,
        arrays: &[ArrayRef],
        included: Option<&BooleanBuffer>,
        rows: &Assignment,
        feed: Feed,
    ) -> Result<()> {
        self.grow(rows.groups)?;
        if rows.groups == 1 && included.is_none() {
            return self.feed(0, arrays, feed);
        }
        let mut order = Vec::with_capacity(rows.ids.len());
        rows.for_each(included, |row, group| {
            order.push((group as u32, row as u32))
        });
        order.sort_unstable();
        let indexes = UInt32Array::from_iter_values(order.iter().map(|(_, row)| *row));
        let sorted = take_arrays(arrays, &indexes, None)?;

        let mut start = 0;
        for run in order.chunk_by(|a, b| a.0 == b.0) {
            let slices = sorted.iter().map(|array| array.slice(start, run.len()));
            self.feed(run[0].0 as usize, &slices.collect_vec(), feed)?;
            start += run.len();
        }
        Ok(())
    }

    fn feed(&mut self, group: usize, arrays: &[ArrayRef], feed: Feed) -> Result<()> {
        let accumulator = self.accumulators[group].as_mut();
        self.bytes -= accumulator.size();
        feed(accumulator, arrays)?;
        self.bytes += accumulator.size();
        Ok(())
    }
}

impl Accumulate for EachGroup {
    fn add(
        &mut self,
        operands: &[ArrayRef],
        passing: Option<&BooleanBuffer>,
        rows: &Assignment,
    ) -> Result<()> {
        self.deal(operands, passing, rows, |one, rows| one.update_batch(rows))
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Assignment) -> Result<()> {
        // A state that is all NULL stands for no rows, which not every accumulator knows.
        let masks = states.iter().map(|state| with_values(state, None));
        let masks: Option<Vec<BooleanBuffer>> = masks.collect();
        let included = masks.and_then(|masks| masks.into_iter().reduce(|a, b| &a | &b));
        let feed: Feed = |one, states| one.merge_batch(states);
        self.deal(states, included.as_ref(), rows, feed)
    }

    fn bytes(&self) -> usize {
        self.bytes + self.accumulators.capacity() * size_of::<Box<dyn Accumulator>>()
    }

    fn finish(mut self: Box<Self>, groups: usize, output: Output) -> Result<Finished> {
        self.grow(groups)?;
        let mut accumulators = self.accumulators.into_iter();
        Ok(Box::new(move |ids: Range<usize>| {
            let mut columns: Vec<Vec<ScalarValue>> = Vec::new();
            for mut accumulator in accumulators.by_ref().take(ids.len()) {
                let row = match output {
                    Output::Results => vec![accumulator.evaluate()?],
                    Output::States | Output::SettledStates => accumulator.state()?,
                };
                columns.resize_with(row.len(), Vec::new);
                for (column, value) in columns.iter_mut().zip(row) {
                    column.push(value);
                }
            }
            let arrays = columns.into_iter().map(ScalarValue::iter_to_array);
            Ok(arrays.collect::<EngineResult<_>>()?)
        }))
    }
}
