//! The aggregates whose partial states can be merged.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, BinaryArray, Float64Array, Int64Array, RecordBatch, StringViewArray,
};
use datafusion::arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::evaluators::Evaluator;
use super::held::HeldRows;
use super::sliding::{Monoid, TwoStacks};
use super::totals::{GroupStates, GroupTotals};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::engine::sort::integers::{from_wide_integers, wide_integers};
use crate::expr::{AggregateCall, AggregateFunction, Overflow, Statistic};
use crate::functions::checked_sum::{add_unless_lost, checked_totals};
use crate::functions::moments::{self, PAIRED_WIDTH};

/// A [`Monoid`] of any type, and the two ways to use it.
pub trait AnyMonoid: Send + Sync {
    fn over_frames(&self, rows: &Arc<HeldRows>) -> Box<dyn Evaluator>;

    fn over_groups(&self) -> Box<dyn GroupTotals>;
}

impl<M: Monoid + Clone + Sync> AnyMonoid for M {
    fn over_frames(&self, rows: &Arc<HeldRows>) -> Box<dyn Evaluator> {
        Box::new(TwoStacks::new(self.clone(), rows))
    }

    fn over_groups(&self) -> Box<dyn GroupTotals> {
        Box::new(GroupStates::new(self.clone()))
    }
}

/// The monoid of `call`, unless it is a fold or has none.
pub fn monoid_of(call: &AggregateCall) -> Option<Box<dyn AnyMonoid>> {
    use AggregateFunction::*;
    let returns = &call.returns;
    Some(match call.function {
        Count => Box::new(Counting),
        Sum(_) if returns.is_floating() => Box::new(DoubleSum),
        Sum(Overflow::Unchecked) => integers(call, 0, i128::wrapping_add),
        Sum(_) => integers(call, 0, add_unless_lost),
        Min | Max | MinBy | MaxBy if matches!(returns, Type::String | Type::Binary) => {
            Box::new(ExtremeBytes {
                is_greatest: matches!(call.function, Max | MaxBy),
                is_text: *returns == Type::String,
            })
        }
        Min | BoolAnd => integers(call, i128::MAX, i128::min),
        Max | BoolOr => integers(call, i128::MIN, i128::max),
        BitAnd => integers(call, -1, |a, b| a & b),
        BitOr => integers(call, 0, |a, b| a | b),
        BitXor => integers(call, 0, |a, b| a ^ b),
        Moment(statistic) => Box::new(Moments(statistic)),
        _ => return None,
    })
}

#[derive(Clone)]
struct Counting;

impl Monoid for Counting {
    type Values = ();
    type State = i64;

    fn decode(_: &RecordBatch) -> Result<()> {
        Ok(())
    }

    fn empty(&self) -> i64 {
        0
    }

    fn add(&self, count: &mut i64, _: &(), _: usize) {
        *count += 1;
    }

    fn merge(&self, count: &mut i64, later: &i64) {
        *count += later;
    }

    fn results(&self, counts: Vec<i64>, _: NullBuffer) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(counts)))
    }
}

/// Combines values that are read as integers.
#[derive(Clone)]
struct Integers<F> {
    combine: F,
    identity: i128,
    function: AggregateFunction,
    returns: Type,
}

fn integers(
    call: &AggregateCall,
    identity: i128,
    combine: impl Fn(i128, i128) -> i128 + Clone + Send + Sync + 'static,
) -> Box<dyn AnyMonoid> {
    Box::new(Integers {
        combine,
        identity,
        function: call.function,
        returns: call.returns.clone(),
    })
}

impl<F: Fn(i128, i128) -> i128 + Send + 'static> Monoid for Integers<F> {
    type Values = ScalarBuffer<i128>;
    type State = i128;

    fn decode(operands: &RecordBatch) -> Result<Self::Values> {
        wide_integers(operands.column(0))
    }

    fn empty(&self) -> i128 {
        self.identity
    }

    #[inline]
    fn add(&self, state: &mut i128, values: &Self::Values, index: usize) {
        self.merge(state, &values[index]);
    }

    #[inline]
    fn merge(&self, state: &mut i128, later: &i128) {
        *state = (self.combine)(*state, *later);
    }

    fn results(&self, states: Vec<i128>, has_rows: NullBuffer) -> Result<ArrayRef> {
        match self.function {
            AggregateFunction::Sum(overflow) if overflow != Overflow::Unchecked => {
                checked_totals(states, Some(has_rows), &self.returns, overflow)
            }
            _ => Ok(from_wide_integers(states, has_rows, &self.returns)),
        }
    }
}

fn doubles(array: &ArrayRef) -> Result<ScalarBuffer<f64>> {
    let doubles = cast(array, &DataType::Float64)?;
    Ok(doubles.as_primitive::<Float64Type>().values().clone())
}

#[derive(Clone)]
struct DoubleSum;

impl Monoid for DoubleSum {
    type Values = ScalarBuffer<f64>;
    type State = f64;

    fn decode(operands: &RecordBatch) -> Result<Self::Values> {
        doubles(operands.column(0))
    }

    fn empty(&self) -> f64 {
        0.0
    }

    #[inline]
    fn add(&self, sum: &mut f64, values: &Self::Values, index: usize) {
        *sum += values[index];
    }

    fn merge(&self, sum: &mut f64, later: &f64) {
        *sum += later;
    }

    fn results(&self, sums: Vec<f64>, has_rows: NullBuffer) -> Result<ArrayRef> {
        Ok(Arc::new(Float64Array::new(sums.into(), Some(has_rows))))
    }
}

#[derive(Clone)]
struct Moments(Statistic);

impl Monoid for Moments {
    /// The two variables, or the one twice.
    type Values = [ScalarBuffer<f64>; 2];
    type State = [f64; PAIRED_WIDTH];

    fn decode(operands: &RecordBatch) -> Result<Self::Values> {
        let last = operands.column(operands.num_columns() - 1);
        Ok([doubles(operands.column(0))?, doubles(last)?])
    }

    fn empty(&self) -> Self::State {
        [0.0; PAIRED_WIDTH]
    }

    #[inline]
    fn add(&self, state: &mut Self::State, [xs, ys]: &Self::Values, index: usize) {
        moments::add(&mut state[..self.0.width()], xs[index], ys[index]);
    }

    fn merge(&self, state: &mut Self::State, later: &Self::State) {
        let width = self.0.width();
        moments::merge(&mut state[..width], &later[..width]);
    }

    fn results(&self, states: Vec<Self::State>, _: NullBuffer) -> Result<ArrayRef> {
        let value = |state: &Self::State| self.0.value(&state[..self.0.width()]);
        Ok(Arc::new(states.iter().map(value).collect::<Float64Array>()))
    }
}

/// The least or the greatest of strings or of binary values.
#[derive(Clone)]
struct ExtremeBytes {
    is_greatest: bool,
    is_text: bool,
}

impl ExtremeBytes {
    fn improves(&self, best: &Option<Arc<[u8]>>, value: &[u8]) -> bool {
        match best {
            Some(best) if self.is_greatest => *value > **best,
            Some(best) => *value < **best,
            None => true,
        }
    }
}

impl Monoid for ExtremeBytes {
    type Values = BinaryArray;
    type State = Option<Arc<[u8]>>;

    fn decode(operands: &RecordBatch) -> Result<BinaryArray> {
        let values = operands.column(0);
        Ok(match values.as_string_view_opt() {
            Some(strings) => strings.iter().collect(),
            None => values.as_binary().clone(),
        })
    }

    fn empty(&self) -> Self::State {
        None
    }

    fn large_bytes(best: &Self::State) -> usize {
        best.as_ref().map_or(0, |bytes| bytes.len())
    }

    fn add(&self, best: &mut Self::State, values: &BinaryArray, index: usize) {
        if self.improves(best, values.value(index)) {
            *best = Some(values.value(index).into());
        }
    }

    fn merge(&self, best: &mut Self::State, later: &Self::State) {
        if later
            .as_ref()
            .is_some_and(|later| self.improves(best, later))
        {
            best.clone_from(later);
        }
    }

    fn results(&self, states: Vec<Self::State>, _: NullBuffer) -> Result<ArrayRef> {
        let values = states.iter().map(Option::as_deref);
        if !self.is_text {
            return Ok(Arc::new(values.collect::<BinaryArray>()));
        }
        let strings = values.map(|bytes| bytes.map(String::from_utf8_lossy));
        Ok(Arc::new(strings.collect::<StringViewArray>()))
    }
}

/// An aggregate of DataFusion's form, as the folds are.
pub struct Accumulated(pub Arc<AggregateFunctionExpr>);

/// An accumulator's state as arrays of one value, once it has a row, or the error that it has met.
type PartialState = Result<Option<Vec<ArrayRef>>>;

impl Accumulated {
    fn resume(&self, state: &PartialState) -> Result<Box<dyn Accumulator>> {
        let mut accumulator = self.0.create_accumulator()?;
        if let Some(state) = state.clone()? {
            accumulator.merge_batch(&state)?;
        }
        Ok(accumulator)
    }

    fn updated(
        &self,
        state: &PartialState,
        update: impl FnOnce(&mut dyn Accumulator) -> Result<()>,
    ) -> PartialState {
        let mut accumulator = self.resume(state)?;
        update(&mut *accumulator)?;
        let state = accumulator.state()?;
        Ok(Some(state.iter().map(ScalarValue::to_array).try_collect()?))
    }
}

impl Monoid for Accumulated {
    type Values = RecordBatch;
    type State = PartialState;

    fn decode(operands: &RecordBatch) -> Result<RecordBatch> {
        Ok(operands.clone())
    }

    fn empty(&self) -> PartialState {
        Ok(None)
    }

    fn large_bytes(state: &PartialState) -> usize {
        let arrays = state.iter().flatten().flatten();
        arrays.map(|array| array.get_buffer_memory_size()).sum()
    }

    fn add(&self, state: &mut PartialState, values: &RecordBatch, index: usize) {
        self.add_all(state, values, index..index + 1);
    }

    fn add_all(&self, state: &mut PartialState, values: &RecordBatch, indexes: Range<usize>) {
        let rows = values.slice(indexes.start, indexes.len());
        *state = self.updated(state, |fold| Ok(fold.update_batch(rows.columns())?));
    }

    fn prepend(&self, state: &mut PartialState, values: &RecordBatch, index: usize) {
        let later = std::mem::replace(state, self.empty());
        self.add(state, values, index);
        self.merge(state, &later);
    }

    fn merge(&self, state: &mut PartialState, later: &PartialState) {
        *state = match later {
            Ok(None) => return,
            Ok(Some(later)) => self.updated(state, |fold| Ok(fold.merge_batch(later)?)),
            Err(error) => Err(error.clone()),
        };
    }

    fn results(&self, states: Vec<PartialState>, _: NullBuffer) -> Result<ArrayRef> {
        let mut results = Vec::with_capacity(states.len());
        for state in &states {
            results.push(self.resume(state)?.evaluate()?);
        }
        Ok(ScalarValue::iter_to_array(results)?)
    }
}
