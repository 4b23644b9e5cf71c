//! Ranges of numbers: those that a column's values lie in, and those that conditions ask for.
//!
//! Dates count as days and timestamps as microseconds. Strings have no ranges.

use itertools::Itertools;

use super::attribute::without_lossless_casts;
use crate::base::types::Type;
use crate::expr::{Comparison, Expr};
use crate::statistics::number;

/// The smallest and the largest of some values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueRange {
    pub min: f64,
    pub max: f64,
}

/// The numbers between two ends, each of which may be infinite.
#[derive(Clone, Copy)]
pub struct Interval {
    pub low: Endpoint,
    pub high: Endpoint,
}

#[derive(Clone, Copy)]
pub struct Endpoint {
    pub value: f64,
    pub is_included: bool,
}

/// Conditions that confine one operand to an interval, as `x > 1 AND x <= 5` does.
#[derive(Clone, Copy)]
pub struct RangeCondition<'a> {
    pub operand: &'a Expr,
    pub interval: Interval,
}

/// Whether the values of an expression can be counted, or only measured.
#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    /// Whole numbers, dates and booleans.
    Discrete,
    Continuous,
}

impl Domain {
    pub fn of_expr(expr: &Expr) -> Domain {
        let data_type = without_lossless_casts(expr).data_type();
        if data_type.is_integral() || matches!(data_type, Type::Date | Type::Boolean) {
            Domain::Discrete
        } else {
            Domain::Continuous
        }
    }
}

impl ValueRange {
    pub const UNBOUNDED: ValueRange = ValueRange {
        min: f64::NEG_INFINITY,
        max: f64::INFINITY,
    };

    pub fn single(value: f64) -> ValueRange {
        ValueRange {
            min: value,
            max: value,
        }
    }

    /// The range of some values, if there are any.
    pub fn spanning(values: impl Iterator<Item = f64>) -> Option<ValueRange> {
        let (min, max) = values.minmax().into_option()?;
        Some(ValueRange { min, max })
    }

    /// The range from `min` to `max`, if they are in that order.
    pub fn checked(min: f64, max: f64) -> Option<ValueRange> {
        (min <= max).then_some(ValueRange { min, max })
    }

    /// The smallest range that holds both.
    pub fn union(self, other: ValueRange) -> ValueRange {
        ValueRange {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        }
    }

    pub fn intersection(self, other: ValueRange) -> Option<ValueRange> {
        ValueRange::checked(self.min.max(other.min), self.max.min(other.max))
    }

    pub fn contains(self, value: f64) -> bool {
        (self.min..=self.max).contains(&value)
    }

    pub fn length(self) -> f64 {
        self.max - self.min
    }

    /// The number of whole numbers in a range whose ends are whole.
    pub fn integer_count(self) -> f64 {
        self.length() + 1.0
    }
}

impl Endpoint {
    pub fn included(value: f64) -> Endpoint {
        Endpoint {
            value,
            is_included: true,
        }
    }
}

impl Interval {
    /// The interval that includes both of its ends.
    pub fn closed(low: f64, high: f64) -> Interval {
        Interval {
            low: Endpoint::included(low),
            high: Endpoint::included(high),
        }
    }

    /// The numbers that are less than `value`.
    pub fn below(value: f64) -> Interval {
        Interval {
            low: Endpoint::included(f64::NEG_INFINITY),
            high: Endpoint {
                value,
                is_included: false,
            },
        }
    }

    /// The length of the part that lies in `range`. In a discrete domain, that is the number of
    /// values that it holds.
    pub fn length_within(self, range: ValueRange, domain: Domain) -> f64 {
        let Interval { low, high } = self;
        if domain == Domain::Continuous {
            return (high.value.min(range.max) - low.value.max(range.min)).max(0.0);
        }

        let first = if low.is_included {
            low.value.ceil()
        } else {
            low.value.floor() + 1.0
        };
        let last = if high.is_included {
            high.value.floor()
        } else {
            high.value.ceil() - 1.0
        };
        (last.min(range.max) - first.max(range.min) + 1.0).max(0.0)
    }

    pub fn contains(self, value: f64) -> bool {
        let Interval { low, high } = self;
        let passes_low = value > low.value || (low.is_included && value == low.value);
        let passes_high = value < high.value || (high.is_included && value == high.value);
        passes_low && passes_high
    }

    /// How far a value lies outside the interval, or 0 if it lies inside.
    pub fn distance_to(self, value: f64) -> f64 {
        (self.low.value - value)
            .max(value - self.high.value)
            .max(0.0)
    }
}

impl<'a> RangeCondition<'a> {
    /// Recognizes conditions that are all inequalities between one operand and a number.
    pub fn recognize(conditions: &'a [Expr]) -> Option<RangeCondition<'a>> {
        let Expr::Compare(_, operand, _) = conditions.first()? else {
            return None;
        };

        let mut interval = Interval::closed(f64::NEG_INFINITY, f64::INFINITY);
        for condition in conditions {
            let Expr::Compare(comparison, left, right) = condition else {
                return None;
            };
            let value = number(right.as_literal()?)?;
            if left != operand {
                return None;
            }

            let is_included = matches!(comparison, Comparison::GtEq | Comparison::LtEq);
            let is_stricter_at = |end: Endpoint| value == end.value && !is_included;
            match comparison {
                Comparison::Gt | Comparison::GtEq
                    if value > interval.low.value || is_stricter_at(interval.low) =>
                {
                    interval.low = Endpoint { value, is_included };
                }
                Comparison::Lt | Comparison::LtEq
                    if value < interval.high.value || is_stricter_at(interval.high) =>
                {
                    interval.high = Endpoint { value, is_included };
                }
                Comparison::Eq | Comparison::NotEq | Comparison::NullSafeEq => return None,
                // An earlier condition is at least as strict.
                _ => {}
            }
        }
        Some(RangeCondition { operand, interval })
    }
}
