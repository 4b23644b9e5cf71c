//! Counts and sums.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int32Type, Int64Type};

use super::assignment::with_values;
use super::{Accumulate, Assignment, Finished, Output};
use crate::base::error::Result;
use crate::base::types::{MAX_PRECISION, Type};
use crate::expr::Overflow;
use crate::functions::arithmetic::overflow;
use crate::functions::checked_sum::checked_totals;

/// An exact sum's state has all 128 bits, so that only the whole sum must fit its type.
pub const EXACT_STATE: DataType = DataType::Decimal128(MAX_PRECISION, 0);

#[derive(Default)]
pub struct Counts(Vec<i64>);

impl Accumulate for Counts {
    fn add(
        &mut self,
        operands: &[ArrayRef],
        passing: Option<&BooleanBuffer>,
        rows: &Assignment,
    ) -> Result<()> {
        self.0.resize(rows.groups, 0);
        let counts = &mut self.0[..];
        let included = match operands.first() {
            Some(values) => with_values(values, passing),
            None => passing.cloned(),
        };
        match (&included, rows.rows_by_group) {
            (None, _) if rows.groups == 1 => counts[0] += rows.ids.len() as i64,
            (Some(included), _) if rows.groups == 1 => {
                counts[0] += included.count_set_bits() as i64;
            }
            (None, Some(lists)) => {
                for (count, rows) in counts.iter_mut().zip(lists) {
                    *count += rows.len() as i64;
                }
            }
            _ => rows.for_each(included.as_ref(), |_, group| counts[group] += 1),
        }
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Assignment) -> Result<()> {
        self.0.resize(rows.groups, 0);
        let counts = states[0].as_primitive::<Int64Type>().values();
        let included = with_values(&states[0], None);
        rows.fold(counts, included.as_ref(), &mut self.0, i64::wrapping_add);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<i64>()
    }

    fn finish(self: Box<Self>, groups: usize, _: Output) -> Result<Finished> {
        let mut counts = self.0;
        counts.resize(groups, 0);
        Ok(Box::new(move |ids: Range<usize>| {
            let array: ArrayRef = Arc::new(Int64Array::from(counts[ids].to_vec()));
            Ok(vec![array])
        }))
    }
}

/// Which groups have had a value. The sum of the others is NULL.
#[derive(Default)]
struct Seen {
    flags: Vec<bool>,
    /// The flags that are false. While there is none, no row need be looked at.
    missing: usize,
}

impl Seen {
    fn note(&mut self, included: Option<&BooleanBuffer>, rows: &Assignment) {
        if self.missing == 0 && included.is_none() && !rows.has_empty_groups {
            return self.flags.resize(rows.groups, true);
        }
        self.grow(rows.groups);
        if self.missing > 0 {
            let flags = &mut self.flags[..];
            let mut found = 0;
            rows.for_each(included, |_, group| {
                found += usize::from(!flags[group]);
                flags[group] = true;
            });
            self.missing -= found;
        }
    }

    fn grow(&mut self, groups: usize) {
        self.missing += groups - self.flags.len();
        self.flags.resize(groups, false);
    }

    fn nulls(&self, ids: Range<usize>) -> Option<NullBuffer> {
        (self.missing > 0).then(|| NullBuffer::from(&self.flags[ids]))
    }
}

/// Sums of integers or decimals.
pub struct ExactSums {
    returns: Type,
    on_overflow: Overflow,
    totals: Totals,
    seen: Seen,
}

/// Totals have 64 bits until one needs more, since half the memory misses the cache less often.
enum Totals {
    Narrow(Vec<i64>),
    Wide(Vec<i128>),
}

impl Totals {
    /// Returns whether all of them still fit in 128 bits.
    fn add<Value: Copy + Into<i128>>(
        &mut self,
        values: &[Value],
        included: Option<&BooleanBuffer>,
        rows: &Assignment,
    ) -> bool {
        self.resize(rows.groups);
        let mut fits = true;
        match self {
            Totals::Narrow(totals) => {
                rows.fold(values, included, totals, |total, value| {
                    let value: i128 = value.into();
                    let (total, has_wrapped) = total.overflowing_add(value as i64);
                    fits &= !has_wrapped & (i128::from(value as i64) == value);
                    total
                });
                if fits {
                    return true;
                }
                // Sums that wrap around can be undone exactly.
                rows.fold(values, included, totals, |total, value| {
                    total.wrapping_sub(Into::<i128>::into(value) as i64)
                });
                *self = Totals::Wide(self.widened(0..rows.groups));
                self.add(values, included, rows)
            }
            Totals::Wide(totals) => {
                rows.fold(values, included, totals, |total, value| {
                    let (total, has_wrapped) = total.overflowing_add(value.into());
                    fits &= !has_wrapped;
                    total
                });
                fits
            }
        }
    }

    fn resize(&mut self, groups: usize) {
        match self {
            Totals::Narrow(totals) => totals.resize(groups, 0),
            Totals::Wide(totals) => totals.resize(groups, 0),
        }
    }

    fn widened(&self, ids: Range<usize>) -> Vec<i128> {
        match self {
            Totals::Narrow(totals) => totals[ids].iter().copied().map(i128::from).collect(),
            Totals::Wide(totals) => totals[ids].to_vec(),
        }
    }
}

impl ExactSums {
    pub fn new(returns: Type, on_overflow: Overflow) -> Self {
        Self {
            returns,
            on_overflow,
            totals: Totals::Narrow(Vec::new()),
            seen: Seen::default(),
        }
    }
}

impl Accumulate for ExactSums {
    fn add(
        &mut self,
        operands: &[ArrayRef],
        passing: Option<&BooleanBuffer>,
        rows: &Assignment,
    ) -> Result<()> {
        let values = &operands[0];
        let included = with_values(values, passing);
        let included = included.as_ref();
        self.seen.note(included, rows);
        let fits = if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>() {
            self.totals.add(&decimals.values()[..], included, rows)
        } else if let Some(integers) = values.as_primitive_opt::<Int32Type>() {
            self.totals.add(&integers.values()[..], included, rows)
        } else {
            let integers = cast(values, &DataType::Int64)?;
            let integers = integers.as_primitive::<Int64Type>();
            self.totals.add(&integers.values()[..], included, rows)
        };
        if !fits {
            return Err(overflow("sum", &self.returns));
        }
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Assignment) -> Result<()> {
        self.add(states, None, rows)
    }

    fn bytes(&self) -> usize {
        let total_bytes = match &self.totals {
            Totals::Narrow(totals) => totals.capacity() * size_of::<i64>(),
            Totals::Wide(totals) => totals.capacity() * size_of::<i128>(),
        };
        total_bytes + self.seen.flags.capacity()
    }

    fn finish(mut self: Box<Self>, groups: usize, output: Output) -> Result<Finished> {
        self.totals.resize(groups);
        self.seen.grow(groups);
        Ok(Box::new(move |ids: Range<usize>| {
            let totals = self.totals.widened(ids.clone());
            let nulls = self.seen.nulls(ids);
            let array: ArrayRef = if output == Output::Results {
                checked_totals(totals, nulls, &self.returns, self.on_overflow)?
            } else {
                Arc::new(Decimal128Array::new(totals.into(), nulls).with_data_type(EXACT_STATE))
            };
            Ok(vec![array])
        }))
    }
}

#[derive(Default)]
pub struct DoubleSums {
    totals: Vec<f64>,
    seen: Seen,
}

impl Accumulate for DoubleSums {
    fn add(
        &mut self,
        operands: &[ArrayRef],
        passing: Option<&BooleanBuffer>,
        rows: &Assignment,
    ) -> Result<()> {
        let included = with_values(&operands[0], passing);
        self.seen.note(included.as_ref(), rows);
        self.totals.resize(rows.groups, 0.0);
        let values = operands[0].as_primitive::<Float64Type>().values();
        let add = |total: f64, value: f64| total + value;
        rows.fold(values, included.as_ref(), &mut self.totals, add);
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Assignment) -> Result<()> {
        self.add(states, None, rows)
    }

    fn bytes(&self) -> usize {
        self.totals.capacity() * size_of::<f64>() + self.seen.flags.capacity()
    }

    fn finish(mut self: Box<Self>, groups: usize, _: Output) -> Result<Finished> {
        self.totals.resize(groups, 0.0);
        self.seen.grow(groups);
        Ok(Box::new(move |ids: Range<usize>| {
            let totals = self.totals[ids.clone()].to_vec();
            let array: ArrayRef = Arc::new(Float64Array::new(totals.into(), self.seen.nulls(ids)));
            Ok(vec![array])
        }))
    }
}
