//! Variances, covariances, regressions, skewness and kurtosis, by Welford's method.
//!
//! The steps are taken in Spark's order, which decides the last digit, and whether an infinity or a
//! square that overflows gives NaN. DataFusion's aggregates differ in both, and take the variance
//! of any one value for 0.
//!
//! A group's state is a few doubles, which are also the columns of a partial result:
//!
//! | Variables | State |
//! |---|---|
//! | one | count, mean, squares |
//! | one, for its shape | count, mean, squares, cubes, fourth powers |
//! | two | count, mean of x, squares of x, mean of y, squares of y, products |
//!
//! *Squares* is the sum of the squared distances from the mean, and *products* the sum of the
//! products of the two variables' distances.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use crate::base::types::Type;
use crate::expr::{Basis, Statistic};

/// The number of doubles in the state of one variable.
const SINGLE_WIDTH: usize = 3;

/// The number of doubles in the state from which skewness and kurtosis are read.
const SHAPE_WIDTH: usize = 5;

/// The number of doubles in the state of two variables.
pub const PAIRED_WIDTH: usize = 6;

pub fn moments(statistic: Statistic) -> Arc<AggregateUDF> {
    let signature = Signature::any(statistic.operands(), Volatility::Immutable);
    let function = MomentFunction {
        statistic,
        signature,
    };
    Arc::new(function.into())
}

impl Statistic {
    /// The number of variables.
    pub fn operands(self) -> usize {
        if self.width() == PAIRED_WIDTH { 2 } else { 1 }
    }

    /// The number of doubles in a group's state.
    pub fn width(self) -> usize {
        use Statistic::*;
        match self {
            Variance(_) | Deviation(_) | Squares => SINGLE_WIDTH,
            Skewness | Kurtosis => SHAPE_WIDTH,
            Covariance(_) | Correlation | Products => PAIRED_WIDTH,
            Slope | Intercept | Determination => PAIRED_WIDTH,
        }
    }

    /// The result for a group's state, or nothing if the group has too few rows.
    pub fn value(self, state: &[f64]) -> Option<f64> {
        match (self, state) {
            (Statistic::Variance(basis), &[count, _, squares]) => {
                per_degree_of_freedom(squares, count, basis)
            }
            (Statistic::Deviation(basis), &[count, _, squares]) => {
                per_degree_of_freedom(squares, count, basis).map(f64::sqrt)
            }
            (Statistic::Covariance(basis), &[count, .., products]) => {
                per_degree_of_freedom(products, count, basis)
            }
            (Statistic::Correlation, &[count, _, x_squares, _, y_squares, products]) => {
                let varies = count > 1.0 && x_squares != 0.0 && y_squares != 0.0;
                let spread = match x_squares * y_squares {
                    // The product underflows, and Spark fails.
                    0.0 => x_squares.sqrt() * y_squares.sqrt(),
                    product => product.sqrt(),
                };
                varies.then(|| products / spread)
            }
            (Statistic::Squares | Statistic::Products, &[count, .., sum]) => {
                (count > 0.0).then_some(sum)
            }
            (Statistic::Skewness, &[count, _, squares, cubes, _]) => {
                let spread = (squares * squares * squares).sqrt();
                (squares != 0.0).then(|| count.sqrt() * cubes / spread)
            }
            (Statistic::Kurtosis, &[count, _, squares, _, fourth_powers]) => {
                (squares != 0.0).then(|| count * fourth_powers / (squares * squares) - 3.0)
            }
            (Statistic::Slope, &[_, _, x_squares, .., products]) => {
                (x_squares != 0.0).then(|| products / x_squares)
            }
            (Statistic::Intercept, &[_, x_mean, _, y_mean, ..]) => {
                Some(y_mean - Statistic::Slope.value(state)? * x_mean)
            }
            // Unlike the line's, this state has y first, as it has in Spark.
            (Statistic::Determination, &[_, _, y_squares, _, x_squares, _]) => {
                if x_squares != 0.0 && y_squares == 0.0 {
                    return Some(1.0);
                }
                Some(Statistic::Correlation.value(state)?.powi(2))
            }
            _ => unreachable!("the state has the statistic's width"),
        }
    }
}

fn per_degree_of_freedom(sum: f64, count: f64, basis: Basis) -> Option<f64> {
    let degrees = match basis {
        Basis::Population => count,
        Basis::Sample => count - 1.0,
    };
    (degrees > 0.0).then(|| sum / degrees)
}

/// Adds a row to a state. That of one variable ignores `y`.
#[inline]
pub fn add(state: &mut [f64], x: f64, y: f64) {
    match state {
        [count, mean, squares] => {
            *count += 1.0;
            let delta = x - *mean;
            let step = delta / *count;
            *mean += step;
            *squares += delta * (delta - step);
        }
        [count, mean, squares, cubes, fourth_powers] => {
            *count += 1.0;
            let delta = x - *mean;
            let step = delta / *count;
            *mean += step;
            *squares += delta * (delta - step);
            *cubes = *cubes - 3.0 * step * *squares + delta * (delta * delta - step * step);
            *fourth_powers = *fourth_powers - 4.0 * step * *cubes - 6.0 * (step * step) * *squares
                + delta * (delta.powi(3) - step.powi(3));
        }
        [count, x_mean, x_squares, y_mean, y_squares, products] => {
            *count += 1.0;
            let x_delta = x - *x_mean;
            let y_delta = y - *y_mean;
            *x_mean += x_delta / *count;
            *y_mean += y_delta / *count;
            *x_squares += x_delta * (x - *x_mean);
            *y_squares += y_delta * (y - *y_mean);
            *products += x_delta * (y - *y_mean);
        }
        _ => unreachable!("a state is of one variable or of two"),
    }
}

/// Chan, Golub and LeVeque's rule for the state of two sets of rows together.
pub fn merge(state: &mut [f64], other: &[f64]) {
    let count = state[0];
    let other_count = other[0];
    if count == 0.0 {
        state.copy_from_slice(other);
        return;
    }
    if other_count == 0.0 {
        return;
    }
    if state.len() == SHAPE_WIDTH {
        merge_higher_powers(state, other);
        return merge(&mut state[..SINGLE_WIDTH], &other[..SINGLE_WIDTH]);
    }
    let total = count + other_count;
    // What a sum gains because the two sets' means lie these distances apart.
    let between_sets =
        |x_delta: f64, y_delta: f64| x_delta * (y_delta / total) * count * other_count;

    if let [_, x_mean, _, y_mean, _, products] = state
        && let [_, other_x_mean, _, other_y_mean, _, other_products] = *other
    {
        let gain = between_sets(other_x_mean - *x_mean, other_y_mean - *y_mean);
        *products = *products + other_products + gain;
    }
    let (variables, _) = state[1..].as_chunks_mut::<2>();
    let (other_variables, _) = other[1..].as_chunks::<2>();
    for ([mean, squares], [other_mean, other_squares]) in variables.iter_mut().zip(other_variables)
    {
        let delta = other_mean - *mean;
        *mean += delta / total * other_count;
        *squares = *squares + other_squares + between_sets(delta, delta);
    }
    state[0] = total;
}

/// Pébay's rule for the cubes and the fourth powers. It reads the lower moments before they merge.
fn merge_higher_powers(state: &mut [f64], other: &[f64]) {
    let &mut [left, mean, squares, cubes, fourth_powers] = state else {
        unreachable!("the state is that of a shape")
    };
    let &[
        right,
        right_mean,
        right_squares,
        right_cubes,
        right_fourth_powers,
    ] = other
    else {
        unreachable!("the state is that of a shape")
    };
    let delta = right_mean - mean;
    let step = delta / (left + right);
    let between_sets = delta * step * left * right;
    state[3] = cubes
        + right_cubes
        + between_sets * step * (left - right)
        + 3.0 * step * (left * right_squares - right * squares);
    state[4] = fourth_powers
        + right_fourth_powers
        + between_sets * step * step * (left * left - left * right + right * right)
        + 6.0 * step * step * (left * left * right_squares + right * right * squares)
        + 4.0 * step * (left * right_cubes - right * cubes);
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct MomentFunction {
    statistic: Statistic,
    signature: Signature,
}

impl AggregateUDFImpl for MomentFunction {
    fn name(&self) -> &str {
        "moments"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> EngineResult<Vec<FieldRef>> {
        let field = |index| Arc::new(Type::Double.field(format!("{}[{index}]", args.name)));
        Ok((0..self.statistic.width()).map(field).collect())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> EngineResult<Box<dyn Accumulator>> {
        Ok(Box::new(Moments::new(self.statistic, 1)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        _: AccumulatorArgs,
    ) -> EngineResult<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Moments::new(self.statistic, 0)))
    }
}

/// The states of all groups, one after the other.
#[derive(Debug)]
struct Moments {
    statistic: Statistic,
    states: Vec<f64>,
}

impl Moments {
    fn new(statistic: Statistic, groups: usize) -> Self {
        Self {
            statistic,
            states: vec![0.0; groups * statistic.width()],
        }
    }

    fn grow(&mut self, groups: usize) {
        self.states.resize(groups * self.statistic.width(), 0.0);
    }

    fn add_rows(
        &mut self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
        group_of: impl Fn(usize) -> usize,
    ) {
        let width = self.statistic.width();
        let xs = values[0].as_primitive::<Float64Type>();
        let ys = values[values.len() - 1].as_primitive::<Float64Type>();
        let nulls = NullBuffer::union(xs.nulls(), ys.nulls());
        let is_included = |row: &usize| {
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row))
                && filter.is_none_or(|filter| filter.is_valid(*row) && filter.value(*row))
        };
        for row in (0..xs.len()).filter(is_included) {
            let state = &mut self.states[group_of(row) * width..][..width];
            add(state, xs.value(row), ys.value(row));
        }
    }

    fn merge_rows(&mut self, states: &[ArrayRef], group_of: impl Fn(usize) -> usize) {
        let width = self.statistic.width();
        let columns = states
            .iter()
            .map(|column| column.as_primitive::<Float64Type>().values())
            .collect_vec();
        let mut other = [0.0; PAIRED_WIDTH];
        for row in 0..states[0].len() {
            for (slot, column) in other.iter_mut().zip(&columns) {
                *slot = column[row];
            }
            let state = &mut self.states[group_of(row) * width..][..width];
            merge(state, &other[..width]);
        }
    }

    /// Removes the states of the groups that are emitted.
    fn take(&mut self, emit: EmitTo) -> Vec<f64> {
        match emit {
            EmitTo::All => std::mem::take(&mut self.states),
            EmitTo::First(groups) => self
                .states
                .drain(..groups * self.statistic.width())
                .collect(),
        }
    }
}

impl GroupsAccumulator for Moments {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total_groups: usize,
    ) -> EngineResult<()> {
        self.grow(total_groups);
        self.add_rows(values, filter, |row| groups[row]);
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        total_groups: usize,
    ) -> EngineResult<()> {
        self.grow(total_groups);
        self.merge_rows(states, |row| groups[row]);
        Ok(())
    }

    fn evaluate(&mut self, emit: EmitTo) -> EngineResult<ArrayRef> {
        let states = self.take(emit);
        let values = states
            .chunks_exact(self.statistic.width())
            .map(|state| self.statistic.value(state));
        Ok(Arc::new(values.collect::<Float64Array>()))
    }

    fn state(&mut self, emit: EmitTo) -> EngineResult<Vec<ArrayRef>> {
        let states = self.take(emit);
        let width = self.statistic.width();
        let column = |index: usize| -> ArrayRef {
            let values = states.chunks_exact(width).map(|state| state[index]);
            Arc::new(Float64Array::from_iter_values(values))
        };
        Ok((0..width).map(column).collect())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> EngineResult<Vec<ArrayRef>> {
        let mut moments = Moments::new(self.statistic, values[0].len());
        moments.add_rows(values, filter, |row| row);
        GroupsAccumulator::state(&mut moments, EmitTo::All)
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<f64>()
    }
}

impl Accumulator for Moments {
    fn update_batch(&mut self, values: &[ArrayRef]) -> EngineResult<()> {
        self.add_rows(values, None, |_| 0);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> EngineResult<()> {
        self.merge_rows(states, |_| 0);
        Ok(())
    }

    fn evaluate(&mut self) -> EngineResult<ScalarValue> {
        Ok(self.statistic.value(&self.states).into())
    }

    fn state(&mut self) -> EngineResult<Vec<ScalarValue>> {
        Ok(self
            .states
            .iter()
            .map(|number| ScalarValue::from(*number))
            .collect())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + GroupsAccumulator::size(self)
    }
}
