//! Expressions that read the value of a scalar subquery.
//!
//! They are estimated as if the value that `subquery.rs` expects had been written as a literal. The
//! plan keeps the parameter, so a wrong expectation never changes an answer.
//!
//! That is safe for a bound, since a value that is a little off passes nearly the same rows. It is
//! not for an equality:
//!
//! ```sql
//! SELECT * FROM totals WHERE revenue = (SELECT max(revenue) FROM totals)
//! ```
//!
//! Say that 100 of 10,000 totals are sampled. The expected value is the greatest of those 100, so
//! one sampled row equals it, which would pass for 100 rows. A value from elsewhere would equal
//! none, and pass for no row at all. So an equality with a value that is not exact is run only if
//! several sampled rows have that value. Otherwise it counts as the rows of one typical value or,
//! for the extreme of computed values, as one row.

use datafusion::arrow::buffer::BooleanBuffer;

use super::filter::Selection;
use super::guesses::MIN_HITS_OF_EXPECTED_VALUE;
use super::profile::Profile;
use super::sourced::Sourced;
use crate::expr::{Comparison, Expr, Extreme};
use crate::plan::Source;

/// An expression with the expected value in place of each parameter that has one.
pub fn assumed(expr: &Expr) -> Expr {
    with_expected_values(expr).unwrap_or_else(|| expr.clone())
}

/// Like [`assumed`], but `None` if there is nothing to replace.
pub fn with_expected_values(expr: &Expr) -> Option<Expr> {
    if !expr.has_parameter() {
        return None;
    }
    let mut replaced = expr.clone();
    replaced.replace(&mut |node| match node {
        Expr::Parameter(parameter) => {
            let value = parameter.expectation().value?;
            Some(Expr::Literal(value, parameter.data_type.clone()))
        }
        _ => None,
    });
    (replaced != *expr).then(|| replaced.simplified())
}

/// Whether the values of all its parameters are known exactly.
pub fn is_certain(expr: &Expr) -> bool {
    !expr.contains(&mut |node| match node {
        Expr::Parameter(parameter) => !parameter.expectation().is_exact,
        _ => false,
    })
}

/// Whether any of `conditions` asks for the rows that have an extreme which is not known exactly.
/// Drawn groups and trials cannot count those, since the real extreme is seldom among theirs.
pub fn matches_uncertain_extreme(conditions: &[Expr]) -> bool {
    conditions.iter().map(Expr::unguarded).any(|condition| {
        let found = SubqueryMatch::recognize(condition);
        found.is_some_and(|found| found.is_extreme) && !is_certain(condition)
    })
}

/// A condition that asks for the rows in which `operand` has the value of a subquery.
struct SubqueryMatch<'a> {
    operand: &'a Expr,
    is_extreme: bool,
}

impl<'a> SubqueryMatch<'a> {
    fn recognize(condition: &'a Expr) -> Option<SubqueryMatch<'a>> {
        let Expr::Compare(comparison, left, right) = condition else {
            return None;
        };
        let is_constant = |side: &Expr| side.has_parameter() && side.columns().is_empty();
        let (operand, comparison, value) = match (is_constant(left), is_constant(right)) {
            (false, true) => (&**left, *comparison, right),
            (true, false) => (&**right, comparison.mirrored(), left),
            _ => return None,
        };
        let expectation = match value.unwidened() {
            Expr::Parameter(parameter) => parameter.expectation(),
            _ => Default::default(),
        };

        // `x >= (SELECT max(x) ...)` is a common way to write the equality.
        let is_match = match (comparison, expectation.extreme) {
            (Comparison::Eq | Comparison::NullSafeEq, _) => true,
            (Comparison::GtEq, Some(Extreme::Greatest))
            | (Comparison::LtEq, Some(Extreme::Least)) => expectation.value.is_none(),
            _ => false,
        };
        is_match.then_some(SubqueryMatch {
            operand,
            is_extreme: expectation.extreme.is_some(),
        })
    }
}

impl Profile {
    /// The effect of a condition whose parameters are not certain. It is `None` if their expected
    /// values serve as well as literals.
    pub(super) fn uncertain_selection(&self, condition: &Expr) -> Option<Selection> {
        // Such a condition keeps all rows or none, and a plan must allow for all.
        if condition.columns().is_empty() && !condition.is_volatile() {
            return Some(Selection::new(Sourced::from_sample(1.0), None));
        }

        let found = SubqueryMatch::recognize(condition)?;
        let passing_rows = with_expected_values(condition)
            .filter(|condition| !condition.has_parameter())
            .and_then(|condition| self.run_on_sample(&[condition]));
        let hits = passing_rows
            .as_ref()
            .map_or(0, BooleanBuffer::count_set_bits);
        if hits >= MIN_HITS_OF_EXPECTED_VALUE {
            return None;
        }

        let attribute = self.attribute(found.operand);
        let summary = &attribute.summary;
        let is_computed = attribute.stored.is_none() && attribute.sample.is_some();
        let one_row = 1.0 / self.population.max(1.0);
        let selectivity = if found.is_extreme && is_computed {
            Sourced::from_sample(one_row)
        } else if found.is_extreme && summary.distinct_or_max().is_none() {
            Sourced::guessed(one_row)
        } else {
            let typical = summary.share_of_typical_value();
            let share = typical.value * summary.non_null_share();
            match passing_rows {
                // A value that is common would have had more hits.
                Some(_) => {
                    let most = MIN_HITS_OF_EXPECTED_VALUE as f64 / self.sample_size as f64;
                    Sourced::new(share.min(most), Source::Sample)
                }
                None => Sourced::new(share, typical.source),
            }
        };
        let passing_rows = passing_rows.filter(|_| hits > 0);
        Some(Selection::new(selectivity, passing_rows))
    }
}
