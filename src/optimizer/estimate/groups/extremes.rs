//! The least or the greatest value of each group.
//!
//! The extreme of a large group is most likely not in a thin sample. Were the sample's taken for it,
//! a join on `price = max(price)` would find that sampled row in every group, and scale each of them
//! up. With 1% of the rows sampled, it would expect 100 rows for a group that has one.

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::{sort_to_indices, take};

use super::results::{MAX_DRAWS, Operand, Totals, typed_results};
use super::{Group, Groups};
use crate::expr::{AggregateCall, AggregateFunction, Extreme};
use crate::optimizer::estimate::guesses::{MIN_ROWS_FOR_TAIL, TIES_OF_TRUE_EXTREME};
use crate::optimizer::estimate::random::{salt, uniform};
use crate::optimizer::estimate::weights::WeightedRow;

/// The extreme that a function picks, if it picks one.
pub(super) fn extreme_of(function: AggregateFunction) -> Option<Extreme> {
    match function {
        AggregateFunction::Min | AggregateFunction::MinBy => Some(Extreme::Least),
        AggregateFunction::Max | AggregateFunction::MaxBy => Some(Extreme::Greatest),
        _ => None,
    }
}

impl Groups {
    /// The extremes of values that are no numbers, by way of their ranks in the sample. It is `None`
    /// if they cannot be sorted.
    pub(super) fn ranked_extremes(&self, operand: &Operand, extreme: Extreme) -> Option<ArrayRef> {
        let order = sort_to_indices(&operand.array, None, None).ok()?;
        let mut ranks = Operand {
            array: operand.array.clone(),
            numbers: vec![None; operand.numbers.len()],
        };
        for (rank, row) in order.values().iter().enumerate() {
            let row = *row as usize;
            ranks.numbers[row] = operand.numbers[row].map(|_| rank as f64);
        }
        let row_of = |totals: Totals| Some(order.value(totals.extreme(extreme)? as usize));
        let rows: UInt32Array = self.totals(&ranks).into_iter().map(row_of).collect();
        take(&operand.array, &rows, None).ok()
    }

    /// The extremes of numbers. None lies beyond that of all the sampled rows.
    pub(super) fn numeric_extremes(
        &self,
        call: &AggregateCall,
        operand: &Operand,
        extreme: Extreme,
    ) -> Option<ArrayRef> {
        // The least value is the greatest of the negated ones.
        let sign = match extreme {
            Extreme::Least => -1.0,
            Extreme::Greatest => 1.0,
        };
        let value_of = |member: &WeightedRow| Some(sign * operand.numbers[member.row as usize]?);
        let all = self.members.iter().filter_map(value_of);
        let bound = all.fold(f64::NEG_INFINITY, f64::max);

        let result = |(position, (group, totals)): (usize, (&Group, Totals))| {
            let mut greatest = sign * totals.extreme(extreme)?;
            let members = self.members_of(group);
            // The totals already allow for the missing rows that were drawn.
            let counted_rows = group.sampled_rows + MAX_DRAWS as f64;
            let is_unsampled =
                uniform(position, salt::UNSAMPLED_EXTREME) * group.rows > counted_rows;
            if is_unsampled
                && members.len() >= MIN_ROWS_FOR_TAIL
                && let Some(beyond) = beyond_greatest(members.iter().filter_map(value_of))
            {
                greatest = greatest.max(beyond.min(bound));
            }
            Some(sign * greatest)
        };
        let groups = self.groups.iter().zip(self.totals(operand));
        typed_results(groups.enumerate().map(result).collect(), call)
    }
}

/// The greatest value that some sampled ones suggest: as far above theirs as that is above the next.
/// It is Robson and Whitlock's estimator of a truncation point, and `None` if their greatest is so
/// common that it is likely the true one.
fn beyond_greatest(values: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    let greatest = values.clone().reduce(f64::max)?;
    let ties = values.clone().filter(|value| *value == greatest).count();
    let next = values.filter(|value| *value < greatest).reduce(f64::max)?;
    (ties < TIES_OF_TRUE_EXTREME).then_some(2.0 * greatest - next)
}
