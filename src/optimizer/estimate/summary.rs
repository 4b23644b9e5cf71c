//! A column's summary: its distinct count, share of NULLs, range and histogram.

use std::rc::Rc;
use std::slice;

use datafusion::scalar::ScalarValue;

use super::appended::AppendedRows;
use super::attribute::{Attribute, without_lossless_casts};
use super::guesses::UNKNOWN_EQUALITY;
use super::interval::{Domain, Interval, RangeCondition, ValueRange};
use super::profile::Profile;
use super::sourced::Sourced;
use crate::base::types::Type;
use crate::expr::{Comparison, Expr};
use crate::plan::Source;
use crate::statistics::{Histogram, number};

/// The figures of one column of a population. Any of them may be unknown.
#[derive(Clone, Default)]
pub struct Summary {
    /// The number of distinct values, without NULL.
    pub distinct: Option<f64>,
    /// A number that the distinct count cannot exceed, for use where that is unknown.
    pub max_distinct: Option<f64>,
    /// The number of values that the column had before filters and joins dropped some.
    pub domain: Option<f64>,
    /// The share of the rows that are NULL.
    pub null_share: Option<f64>,
    pub range: Option<ValueRange>,
    /// The share of the values that is expected beyond each end of the range. It is 0 unless the
    /// range is that of only some of the files.
    pub share_beyond_range: f64,
    pub histogram: Option<Rc<Histogram>>,
    /// The rows that were added since ANALYZE, if they lie beyond the column's old range.
    pub appended: Option<Rc<AppendedRows>>,
}

impl Summary {
    /// The summary of a column that holds the numbers from 1 to `max`, or `distinct` of them.
    pub fn counting_up_to(max: f64, distinct: f64) -> Summary {
        Summary {
            distinct: Some(distinct),
            null_share: Some(0.0),
            range: Some(ValueRange { min: 1.0, max }),
            ..Summary::default()
        }
    }

    /// The summary of an expression, given the attributes of the columns that it reads.
    pub fn of_computed(expr: &Expr, inputs: &[Rc<Attribute>]) -> Summary {
        if let Some(value) = expr.as_literal() {
            return Summary::of_constant(value);
        }

        // A function has no more values than its operands have combinations.
        let combinations: Option<f64> = inputs
            .iter()
            .map(|input| input.summary.distinct_or_max())
            .product();
        let max_distinct = if expr.data_type() == Type::Boolean {
            Some(2.0)
        } else if expr.is_volatile() {
            None
        } else {
            combinations
        };
        Summary {
            max_distinct,
            ..Summary::default()
        }
    }

    fn of_constant(value: &ScalarValue) -> Summary {
        if value.is_null() {
            return Summary {
                distinct: Some(0.0),
                null_share: Some(1.0),
                ..Summary::default()
            };
        }
        Summary {
            distinct: Some(1.0),
            null_share: Some(0.0),
            range: number(value).map(ValueRange::single),
            ..Summary::default()
        }
    }

    /// The distinct count, or else its upper bound.
    pub fn distinct_or_max(&self) -> Option<f64> {
        self.distinct.or(self.max_distinct)
    }

    /// The share of the rows that are not NULL, which is all of them unless more is known.
    pub fn non_null_share(&self) -> f64 {
        1.0 - self.null_share.unwrap_or(0.0)
    }

    /// The share of the non-NULL values that lie in an interval. Without a histogram, the values
    /// are taken to be spread evenly over their range.
    pub fn share_within(&self, interval: Interval, domain: Domain) -> Option<f64> {
        let range = self.range.filter(|range| range.length().is_finite())?;
        let holds_min = interval.contains(range.min);
        let holds_max = interval.contains(range.max);
        if holds_min && holds_max {
            return Some(1.0);
        }

        let share = if let Some(histogram) = &self.histogram {
            let Interval { low, high } = interval;
            histogram.share_below(high.value, high.is_included)
                - histogram.share_below(low.value, !low.is_included)
        } else {
            let full_length = match domain {
                Domain::Discrete => range.integer_count(),
                Domain::Continuous => range.length(),
            };
            interval.length_within(range, domain) / full_length.max(f64::MIN_POSITIVE)
        };

        // The minimum and the maximum are known to occur.
        let least_share = if holds_min || holds_max {
            1.0 / self.distinct.unwrap_or(f64::INFINITY).max(1.0)
        } else {
            0.0
        };
        let reaches_beyond = interval.low.value < range.min || interval.high.value > range.max;
        if reaches_beyond && self.share_beyond_range > 0.0 {
            // The values beyond are taken to be spread like the others, so a narrow interval there
            // holds no more of them than it would hold within the range.
            let length = interval.length_within(ValueRange::UNBOUNDED, domain);
            let beyond = self.share_beyond_range.min(length / range.integer_count());
            return Some(share.max(beyond).clamp(least_share, 1.0));
        }
        Some(share.clamp(least_share, 1.0))
    }

    /// The share of the non-NULL values that equal a constant.
    pub fn share_equal_to(&self, value: &ScalarValue) -> Sourced {
        let Some(value) = number(value) else {
            return self.share_of_typical_value();
        };
        let is_outside = |range: ValueRange| value < range.min || value > range.max;
        if self.share_beyond_range == 0.0 && self.range.is_some_and(is_outside) {
            return Sourced::from_summary(0.0);
        }
        if let Some(histogram) = &self.histogram {
            let share = histogram.share_of(value);
            if share > 0.0 {
                return Sourced::from_summary(share);
            }
        }
        self.share_of_typical_value()
    }

    /// The share of the non-NULL values that equal any one of them, if all are equally common.
    pub fn share_of_typical_value(&self) -> Sourced {
        match (self.distinct, self.max_distinct) {
            (Some(distinct), _) => Sourced::from_summary(1.0 / distinct.max(1.0)),
            (None, Some(max_distinct)) => Sourced::guessed(1.0 / max_distinct.max(1.0)),
            (None, None) => Sourced::guessed(UNKNOWN_EQUALITY),
        }
    }
}

impl Profile {
    /// The summary of an expression over the relation's output. An attribute's own summary
    /// describes the whole population, before any filter or join.
    pub fn output_summary(&self, expr: &Expr) -> Summary {
        let attribute = self.attribute(expr);
        let distinct = self.distinct_count(expr);

        let mut summary = attribute.summary.clone();
        summary.domain = match &attribute.origin {
            Some(origin) => Some(origin.profile.distinct_count(&origin.expr).value),
            None => summary.domain.or(summary.distinct),
        };
        summary.distinct = (distinct.source != Source::Guess).then_some(distinct.value);
        summary.max_distinct = summary.max_distinct.map(|max| max.min(self.rows()));

        let Some(column) = without_lossless_casts(expr).as_column() else {
            return summary;
        };
        for constraint in &self.constraints {
            if constraint.reads_any(slice::from_ref(column)) {
                let allowed = allowed_range(constraint).unwrap_or(ValueRange::UNBOUNDED);
                summary.range = summary.range.and_then(|range| range.intersection(allowed));
                summary.null_share = Some(0.0);
                summary.domain = None;
                summary.histogram = None;
                summary.appended = None;
            }
        }
        summary
    }
}

/// The range of the values that pass a constraint, if they are numbers.
fn allowed_range(constraint: &Expr) -> Option<ValueRange> {
    match constraint {
        Expr::In(_, values) => ValueRange::spanning(values.iter().filter_map(number)),
        Expr::Compare(Comparison::Eq, _, value) => {
            number(value.as_literal()?).map(ValueRange::single)
        }
        _ => {
            let interval = RangeCondition::recognize(slice::from_ref(constraint))?.interval;
            Some(ValueRange {
                min: interval.low.value,
                max: interval.high.value,
            })
        }
    }
}
