//! The textbook's formulas: selectivities from summaries alone, with conditions taken to be
//! independent. They give the prior that a sample corrects, and the estimate where there is no
//! sample.

use std::slice;

use indexmap::IndexMap;
use itertools::Itertools;

use super::guesses::{UNKNOWN_EQUALITY, UNKNOWN_INEQUALITY, UNKNOWN_NULL_SHARE, UNKNOWN_PREDICATE};
use super::interval::{Domain, Interval, RangeCondition};
use super::profile::Profile;
use super::sourced::Sourced;
use super::summary::Summary;
use crate::expr::{Comparison, Expr};
use crate::plan::Source;

/// The number of values at which one column is compared with another.
const COMPARISON_POINTS: usize = 32;

impl Profile {
    /// The selectivity of conditions that must all hold.
    pub fn formula_selectivity(&self, conditions: &[Expr]) -> Sourced {
        // The bounds on one operand make one interval, and are far from independent. All other
        // conditions are gathered under `None`.
        let mut by_bounded_operand = IndexMap::<Option<&Expr>, Vec<Expr>>::new();
        for condition in conditions {
            let bound = RangeCondition::recognize(slice::from_ref(condition));
            let operand = bound.map(|bound| bound.operand);
            by_bounded_operand
                .entry(operand)
                .or_default()
                .push(condition.clone());
        }

        let mut selectivity = Sourced::exact(1.0);
        for group in by_bounded_operand.values() {
            if let Some(range) = RangeCondition::recognize(group) {
                selectivity = selectivity.times(self.range_selectivity(range));
            } else {
                for condition in group {
                    selectivity = selectivity.times(self.condition_selectivity(condition));
                }
            }
        }
        selectivity
    }

    fn range_selectivity(&self, range: RangeCondition) -> Sourced {
        let summary = &self.attribute(range.operand).summary;
        let holds_a_bound = summary.range.is_some_and(|bounds| {
            range.interval.contains(bounds.min) || range.interval.contains(bounds.max)
        });
        match summary.share_within(range.interval, Domain::of_expr(range.operand)) {
            // A bound is known to occur, though it has no length.
            Some(0.0) if holds_a_bound => Sourced::guessed(UNKNOWN_EQUALITY),
            Some(share) => Sourced::from_summary(share * summary.non_null_share()),
            None => Sourced::guessed(UNKNOWN_INEQUALITY),
        }
    }

    /// The selectivity of one condition that is not a bound on an operand.
    fn condition_selectivity(&self, condition: &Expr) -> Sourced {
        match condition {
            Expr::And(terms) => self.formula_selectivity(terms),
            Expr::Or(terms) => self.disjunction_selectivity(condition, terms),
            Expr::Not(negated) => self.negation_selectivity(negated),
            Expr::IsNull(operand) => match self.attribute(operand).summary.null_share {
                Some(share) => Sourced::from_summary(share),
                None => Sourced::guessed(UNKNOWN_NULL_SHARE),
            },
            Expr::In(operand, values) => {
                let summary = &self.attribute(operand).summary;
                let shares = values.iter().map(|value| summary.share_equal_to(value));
                membership_selectivity(summary, shares)
            }
            Expr::Compare(Comparison::NotEq, left, right) => {
                let equality = left.as_ref().clone().equals(right.as_ref().clone());
                self.negation_selectivity(&equality)
            }
            Expr::Compare(Comparison::Eq | Comparison::NullSafeEq, left, right) => {
                self.equality_selectivity(left, right)
            }
            Expr::Compare(comparison, left, right) => {
                match self.inequality_selectivity(left, *comparison, right) {
                    Some(share) => Sourced::from_summary(share),
                    None => Sourced::guessed(UNKNOWN_INEQUALITY),
                }
            }
            Expr::Column(_) => self.equality_selectivity(condition, &Expr::boolean(true)),
            Expr::Literal(..) => Sourced::exact(f64::from(condition.as_boolean() == Some(true))),
            _ => Sourced::guessed(UNKNOWN_PREDICATE),
        }
    }

    fn disjunction_selectivity(&self, disjunction: &Expr, terms: &[Expr]) -> Sourced {
        let parts = terms
            .iter()
            .map(|term| self.formula_selectivity(slice::from_ref(term)))
            .collect_vec();

        let share = if disjunction.columns().len() == 1 {
            // Alternatives on one column seldom overlap.
            parts.iter().map(|part| part.value).sum::<f64>().min(1.0)
        } else {
            1.0 - parts.iter().map(|part| 1.0 - part.value).product::<f64>()
        };
        let source = parts.iter().map(|part| part.source).max();
        Sourced::new(share, source.unwrap_or(Source::Guess))
    }

    /// The selectivity of `NOT condition`. Rows for which the condition is NULL pass neither it
    /// nor its negation.
    fn negation_selectivity(&self, condition: &Expr) -> Sourced {
        let passing = self.formula_selectivity(slice::from_ref(condition));
        let decided_share: f64 = condition
            .columns()
            .into_iter()
            .filter(|column| condition.is_null_without(slice::from_ref(column)))
            .map(|column| self.attribute(&column.expr()).summary.non_null_share())
            .product();
        Sourced::new((decided_share - passing.value).max(0.0), passing.source)
    }

    fn equality_selectivity(&self, left: &Expr, right: &Expr) -> Sourced {
        if let Some(value) = right.as_literal() {
            let summary = &self.attribute(left).summary;
            return membership_selectivity(summary, [summary.share_equal_to(value)]);
        }

        // The side that is better known decides, and then the one with more distinct values.
        let judged_by = |side: &Expr| {
            let summary = &self.attribute(side).summary;
            membership_selectivity(summary, [summary.share_of_typical_value()])
        };
        [left, right]
            .into_iter()
            .filter(|side| !side.columns().is_empty())
            .map(judged_by)
            .min_by(|a, b| a.source.cmp(&b.source).then(a.value.total_cmp(&b.value)))
            .unwrap_or(Sourced::guessed(UNKNOWN_EQUALITY))
    }

    /// The selectivity of an inequality between two columns. The left one is compared with
    /// evenly spaced values from the range of the right one.
    fn inequality_selectivity(
        &self,
        left: &Expr,
        comparison: Comparison,
        right: &Expr,
    ) -> Option<f64> {
        let left = self.attribute(left);
        let right = self.attribute(right);
        let range = right.summary.range?;

        let share_below_point = |point: usize| {
            let offset = range.length() * (point as f64 + 0.5) / COMPARISON_POINTS as f64;
            left.summary
                .share_within(Interval::below(range.min + offset), Domain::Continuous)
        };
        let sum = (0..COMPARISON_POINTS)
            .map(share_below_point)
            .sum::<Option<f64>>()?;
        let share_below = sum / COMPARISON_POINTS as f64;

        let share = match comparison {
            Comparison::Lt | Comparison::LtEq => share_below,
            _ => 1.0 - share_below,
        };
        Some(share * left.summary.non_null_share() * right.summary.non_null_share())
    }
}

/// The selectivity of being one of some values, given each one's share of the non-NULL values.
fn membership_selectivity(summary: &Summary, shares: impl IntoIterator<Item = Sourced>) -> Sourced {
    let sum = shares
        .into_iter()
        .fold(Sourced::from_summary(0.0), Sourced::plus);
    Sourced::new(sum.value.min(1.0) * summary.non_null_share(), sum.source)
}
