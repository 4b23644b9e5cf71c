//! The result of an aggregate function for each group.
//!
//! A row that a group is missing is drawn from the group's own sampled rows, or from all sampled
//! rows. The more alike the rows of one group are, the likelier it is one of its own.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Float64Array, Int64Array, UInt32Array};
use datafusion::arrow::compute::{cast, take};
use foldhash::HashSet;

use super::extremes::extreme_of;
use super::{Evaluate, Group, Groups, row_codes};
use crate::expr::{AggregateCall, AggregateFunction, Basis, Extreme, Statistic};
use crate::optimizer::estimate::guesses::MIN_REPEATED_ROWS;
use crate::optimizer::estimate::random::{salt, uniform};
use crate::optimizer::estimate::weights::WeightedRow;
use crate::statistics::numbers;

/// So many of a group's missing rows are drawn, and stand for all of them.
pub(super) const MAX_DRAWS: usize = 12;

/// A call's operand in each sampled row. It is NULL where the call's filter drops the row.
pub(super) struct Operand {
    pub array: ArrayRef,
    /// A value that is no number counts as 0.
    pub numbers: Vec<Option<f64>>,
}

/// All that the functions need to know of some values.
#[derive(Clone, Copy)]
pub(super) struct Totals {
    count: f64,
    sum: f64,
    squares: f64,
    min: f64,
    max: f64,
}

impl Operand {
    pub fn of(call: &AggregateCall, evaluate: Evaluate) -> Option<Operand> {
        let mut operand = call.operands.first()?.clone();
        if let Some(filter) = &call.filter {
            operand = operand.only_if(filter.clone());
        }
        let array = evaluate(&operand)?;
        let nulls = array.logical_nulls();
        let mut numbers = numbers(&array);
        for (row, number) in numbers.iter_mut().enumerate() {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                number.get_or_insert(0.0);
            }
        }
        Some(Operand { array, numbers })
    }

    fn totals(&self, rows: &[WeightedRow]) -> Totals {
        let mut totals = Totals::NONE;
        for row in rows {
            totals.add(self.numbers[row.row as usize], row.weight.into());
        }
        totals
    }
}

impl Totals {
    pub const NONE: Totals = Totals {
        count: 0.0,
        sum: 0.0,
        squares: 0.0,
        min: f64::INFINITY,
        max: f64::NEG_INFINITY,
    };

    pub fn add(&mut self, value: Option<f64>, rows: f64) {
        if let Some(value) = value {
            self.count += rows;
            self.sum += rows * value;
            self.squares += rows * value * value;
            self.min = self.min.min(value);
            self.max = self.max.max(value);
        }
    }

    /// Adds the sums of other values so many times, and leaves the extremes.
    pub fn add_times(&mut self, other: &Totals, times: f64) {
        self.count += times * other.count;
        self.sum += times * other.sum;
        self.squares += times * other.squares;
    }

    pub fn scaled(&self, factor: f64) -> Totals {
        let mut scaled = *self;
        scaled.add_times(self, factor - 1.0);
        scaled
    }

    pub fn extreme(&self, extreme: Extreme) -> Option<f64> {
        let function = match extreme {
            Extreme::Least => AggregateFunction::Min,
            Extreme::Greatest => AggregateFunction::Max,
        };
        self.result(function).flatten()
    }

    /// A function's result, which may be NULL. The outer `None` is for one that these do not give.
    pub fn result(&self, function: AggregateFunction) -> Option<Option<f64>> {
        let variance = |basis| {
            let divisor = self.count - f64::from(basis == Basis::Sample);
            let deviations = (self.squares - self.sum * self.sum / self.count).max(0.0);
            (divisor > 0.0).then(|| deviations / divisor)
        };
        let result = match function {
            AggregateFunction::Count => return Some(Some(self.count.max(0.0))),
            AggregateFunction::Sum(_) => Some(self.sum),
            AggregateFunction::Min | AggregateFunction::BoolAnd => Some(self.min),
            AggregateFunction::Max | AggregateFunction::BoolOr => Some(self.max),
            AggregateFunction::Moment(Statistic::Variance(basis)) => variance(basis),
            AggregateFunction::Moment(Statistic::Deviation(basis)) => {
                variance(basis).map(f64::sqrt)
            }
            _ => return None,
        };
        Some(result.filter(|_| self.count > 0.0 && self.min <= self.max))
    }
}

/// Numbers as values of a call's result type.
pub(super) fn typed_results(results: Vec<Option<f64>>, call: &AggregateCall) -> Option<ArrayRef> {
    let mut array: ArrayRef = Arc::new(Float64Array::from(results));
    if call.returns.is_integral() || !call.returns.is_numeric() {
        let rounded = numbers(&array).into_iter();
        let rounded = rounded.map(|number| Some(number?.round() as i64));
        array = Arc::new(rounded.collect::<Int64Array>());
    }
    cast(&array, &call.returns.to_arrow()).ok()
}

impl Groups {
    /// A call's result for each group, if it is of a function that can be estimated.
    pub fn results(&self, call: &AggregateCall, evaluate: Evaluate) -> Option<ArrayRef> {
        let mut operand = Operand::of(call, evaluate)?;
        if let Some(extreme) = extreme_of(call.function) {
            if operand.array.data_type().is_primitive() {
                return self.numeric_extremes(call, &operand, extreme);
            }
            let ranked = self.ranked_extremes(&operand, extreme);
            return ranked.or_else(|| self.any_values(&operand));
        }
        if call.function.picks_a_value() {
            return self.any_values(&operand);
        }
        if call.distinct {
            self.drop_repeats(&mut operand)?;
        }
        let totals = self.totals(&operand).into_iter();
        let results = totals.map(|totals| totals.result(call.function));
        typed_results(results.collect::<Option<_>>()?, call)
    }

    /// One value of each group, which is NULL only if all its sampled ones are.
    fn any_values(&self, operand: &Operand) -> Option<ArrayRef> {
        let row_with_value = |group: &Group| {
            let mut rows = self.members_of(group).iter().map(|member| member.row);
            rows.find(|row| operand.numbers[*row as usize].is_some())
        };
        let rows: UInt32Array = self.groups.iter().map(row_with_value).collect();
        take(&operand.array, &rows, None).ok()
    }

    /// Leaves each value once in each group. That tells nothing unless the groups are whole.
    fn drop_repeats(&self, operand: &mut Operand) -> Option<()> {
        let codes = row_codes(std::slice::from_ref(&operand.array), operand.array.len());
        let mut seen = HashSet::default();
        for (position, group) in self.groups.iter().enumerate() {
            let members = self.members_of(group);
            if group.rows != members.len() as f64 {
                return None;
            }
            for row in members.iter().map(|member| member.row as usize) {
                if !seen.insert((position, codes[row])) {
                    operand.numbers[row] = None;
                }
            }
        }
        Some(())
    }

    /// The totals of each group, with its missing rows.
    pub(super) fn totals(&self, operand: &Operand) -> Vec<Totals> {
        let own = self.groups.iter();
        let own: Vec<Totals> = own
            .map(|group| operand.totals(self.members_of(group)))
            .collect();
        if self
            .groups
            .iter()
            .all(|group| group.rows == group.sampled_rows)
        {
            return own;
        }

        let all = operand.totals(&self.members);
        let all_rows: f64 = self.members.iter().map(|row| f64::from(row.weight)).sum();
        let typical_row = all.scaled(1.0 / all_rows);
        let likeness = likeness(&own, &all);
        let completed = |(position, (group, own)): (usize, (&Group, Totals))| {
            let members = self.members_of(group);
            let own_row = own.scaled(1.0 / group.sampled_rows);
            let known_rows = group.sampled_rows.max(1.0).min(group.rows);
            let mut totals = own_row.scaled(known_rows);
            let missing_rows = group.rows - known_rows;
            let draws = (missing_rows.ceil() as usize).min(MAX_DRAWS);
            if draws == 0 {
                return totals;
            }

            // A group that holds much of the sample is its own best evidence, however alike it is.
            let evidence = members.len() as f64 * likeness;
            let own_share =
                (evidence / (evidence + 1.0 - likeness)).max(group.sampled_rows / all_rows);
            let mut drawn = Totals::NONE;
            for draw in 0..draws {
                let random = |salt| uniform(position * MAX_DRAWS + draw, salt);
                let is_own = random(salt::OWN_ROW) < own_share;
                let pool = if is_own { members } else { &self.members };
                let row = pool[(random(salt::MISSING_ROW) * pool.len() as f64) as usize].row;
                drawn.add(operand.numbers[row as usize], 1.0);
            }
            // A sum of many rows strays from its mean by the square root of their number.
            let spread = (missing_rows / draws as f64)
                .sqrt()
                .min(missing_rows / draws as f64);
            let expected_rows = missing_rows - spread * draws as f64;
            totals.add_times(&drawn, spread);
            totals.add_times(&own_row, expected_rows * own_share);
            totals.add_times(&typical_row, expected_rows * (1.0 - own_share));
            totals.min = totals.min.min(drawn.min);
            totals.max = totals.max.max(drawn.max);
            totals
        };
        self.groups
            .iter()
            .zip(own)
            .enumerate()
            .map(completed)
            .collect()
    }
}

/// The share of the values' variance that lies between groups, or the *intraclass correlation*.
fn likeness(groups: &[Totals], all: &Totals) -> f64 {
    let mut repeated_rows = 0.0;
    let mut deviations = 0.0;
    for group in groups.iter().filter(|group| group.count > 1.0) {
        repeated_rows += group.count - 1.0;
        deviations += group.squares - group.sum * group.sum / group.count;
    }
    let variance = all.squares / all.count - (all.sum / all.count).powi(2);
    if repeated_rows < MIN_REPEATED_ROWS || variance.is_nan() || variance <= 0.0 {
        return 0.0;
    }
    (1.0 - deviations / repeated_rows / variance).clamp(0.0, 1.0)
}
