//! The value that a scalar subquery is expected to give. `parameters.rs` estimates with it.
//!
//! The subquery's one column is traced down through its plan, to the relation from whose rows the
//! value is taken:
//!
//! | The subquery | Its expected value |
//! |---|---|
//! | `max(x)`, or `x ... ORDER BY x DESC LIMIT 1` | The column's bound, or else the sample's |
//! | `y ... ORDER BY x LIMIT 1` | That of the sampled row with the least `x` |
//! | `count`, `sum`, `avg` and the like | That in the aggregate's sample of one row |
//! | `y ... WHERE x = 7` | That of the sampled row which passes, or else which comes nearest |
//!
//! The nearest row only stands in for the real one. But where `y` follows `x`, as a week follows
//! its day, it is nearly right, and elsewhere it is a value that `y` often has.

use std::rc::Rc;

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array};
use datafusion::arrow::compute::{SortOptions, concat, sort_to_indices};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::parameters::{assumed, is_certain};
use super::profile::Profile;
use super::table::typed_values;
use crate::expr::{
    AggregateCall, AggregateFunction, Column, Comparison, Expectation, Expr, Extreme, Notation,
};
use crate::functions::internal::at_most_one;
use crate::plan::{Node, Plan, Source};
use crate::statistics::{number, numbers};

/// A value is traced while its expression has at most this many nodes. Each projection can
/// multiply them.
const MAX_TRACED_NODES: usize = 200;

/// Traces values through a subquery that has been planned.
pub struct SubqueryTracer<'a> {
    /// The profile of a part of the subquery, if it is known.
    pub profile_of: &'a dyn Fn(&Plan) -> Option<Rc<Profile>>,
}

/// Asks for the value of `expr` in one row of a relation.
#[derive(Clone)]
struct Wanted {
    expr: Expr,
    /// The row is the one with this extreme of this key. Without it, any row will do.
    rank: Option<(Extreme, Expr)>,
}

impl Wanted {
    fn in_any_row(expr: Expr) -> Wanted {
        Wanted { expr, rank: None }
    }

    /// The extreme that is asked for, if the value is its own key.
    fn extreme(&self) -> Option<Extreme> {
        let (extreme, key) = self.rank.as_ref()?;
        (*key == self.expr).then_some(*extreme)
    }

    /// The same question for the input of an operator that computes `columns` as `exprs`.
    fn below(&self, columns: &[Column], exprs: &[Expr]) -> Option<Wanted> {
        let traced = |expr: &Expr| {
            let is_traceable = expr.reads_only(columns) && expr.size() <= MAX_TRACED_NODES;
            is_traceable.then(|| expr.substituted(columns, exprs))
        };
        let rank = match &self.rank {
            Some((extreme, key)) => Some((*extreme, traced(key)?)),
            None => None,
        };
        Some(Wanted {
            expr: traced(&self.expr)?,
            rank,
        })
    }
}

impl SubqueryTracer<'_> {
    /// What is expected of a subquery that has one column and at most one row.
    pub fn expectation(&self, plan: &Plan) -> Expectation {
        match plan.columns.first() {
            Some(column) => self.trace(plan, Wanted::in_any_row(column.expr())),
            None => Expectation::default(),
        }
    }

    fn trace(&self, plan: &Plan, wanted: Wanted) -> Expectation {
        let below = match &plan.node {
            Node::Aggregate { keys, calls } if keys.is_empty() => {
                return self.of_totals(plan, calls, wanted.expr);
            }
            Node::Project(exprs) | Node::Aggregate { keys: exprs, .. } => {
                wanted.below(&plan.columns[..exprs.len()], exprs)
            }
            Node::Limit { skip: 0, .. } if wanted.rank.is_none() => Some(wanted.clone()),
            Node::Sort { keys, .. } if wanted.rank.is_none() => keys.first().map(|key| {
                let extreme = if key.descending {
                    Extreme::Greatest
                } else {
                    Extreme::Least
                };
                Wanted {
                    expr: wanted.expr.clone(),
                    rank: Some((extreme, key.expr.clone())),
                }
            }),
            _ => None,
        };
        match below {
            Some(below) => self.trace(plan.input(), below),
            None => self.read(plan, &wanted),
        }
    }

    /// Reads a value off the profile of `plan`.
    fn read(&self, plan: &Plan, wanted: &Wanted) -> Expectation {
        let found = (self.profile_of)(plan).map(|profile| profile.expectation(wanted));
        Expectation {
            extreme: wanted.extreme(),
            ..found.unwrap_or_default()
        }
    }

    /// The value of an expression over the results of an aggregate without keys.
    fn of_totals(&self, plan: &Plan, calls: &[AggregateCall], mut expr: Expr) -> Expectation {
        // A subquery that gives a value at all has passed the check of its number of rows.
        for column in &plan.columns {
            let check = at_most_one(column.expr());
            expr.replace(&mut |node| (*node == check).then(|| Expr::boolean(true)));
        }
        let mut expr = expr.simplified();

        let mut is_exact = true;
        let mut extreme = None;
        for (column, call) in plan.columns.iter().zip(calls) {
            if !expr.columns().contains(column) {
                continue;
            }
            let result = self.of_call(plan, call, column);
            if unconverted(&expr).as_column().is_some() {
                extreme = result.extreme;
            }
            let Some(value) = result.value else {
                return Expectation {
                    extreme,
                    ..Expectation::default()
                };
            };
            is_exact &= result.is_exact;
            let literal = Expr::Literal(value, column.data_type.clone());
            expr = expr.substituted(std::slice::from_ref(column), &[literal]);
        }

        let value = assumed(&expr).simplified().as_literal().cloned();
        Expectation {
            is_exact: is_exact && value.is_some() && is_certain(&expr),
            value,
            extreme,
        }
    }

    /// The result of a call of the aggregate `plan`, which outputs it as `column`.
    fn of_call(&self, plan: &Plan, call: &AggregateCall, column: &Column) -> Expectation {
        let mut traced = Expectation::default();
        if let Some(operand) = call.operands.first()
            && call.function.picks_a_value()
            && call.filter.is_none()
            && operand.data_type() == call.returns
        {
            let extreme = match call.function {
                AggregateFunction::Min => Some(Extreme::Least),
                AggregateFunction::Max => Some(Extreme::Greatest),
                _ => None,
            };
            let plain = unconverted(operand);
            let wanted = Wanted {
                expr: plain.clone(),
                rank: extreme.map(|extreme| (extreme, plain.clone())),
            };
            traced = self.trace(plan.input(), wanted);
            traced.value = traced.value.and_then(|value| {
                let literal = Expr::Literal(value, plain.data_type());
                let mut converted = operand.clone();
                converted.replace(&mut |node| (node == plain).then(|| literal.clone()));
                converted.folded().as_literal().cloned()
            });
        }
        if traced.value.is_some() {
            return traced;
        }

        // The aggregate's one row is certain even where its results are only scaled up.
        let input = (self.profile_of)(plan.input());
        Expectation {
            value: self.read(plan, &Wanted::in_any_row(column.expr())).value,
            is_exact: input.is_some_and(|input| input.is_known_in_full()),
            extreme: traced.extreme,
        }
    }
}

impl Profile {
    fn is_known_in_full(&self) -> bool {
        self.source == Source::Exact && self.is_fully_sampled()
    }

    fn expectation(&self, wanted: &Wanted) -> Expectation {
        let attribute = self.attribute(&wanted.expr);
        let is_exact = self.is_known_in_full() && is_certain(&wanted.expr);
        if !is_exact && let Some(extreme) = wanted.extreme() {
            let is_whole_table = attribute.stored.is_some() && self.rows() == self.population;
            if (is_whole_table || attribute.sample.is_none())
                && let Some(value) = self.bound(&wanted.expr, extreme)
            {
                return Expectation {
                    value: Some(value),
                    is_exact: is_whole_table
                        && self.source == Source::Exact
                        && !wanted.expr.data_type().is_floating()
                        && attribute.summary.range.is_some(),
                    extreme: None,
                };
            }
        }

        let row = match &wanted.rank {
            Some((extreme, key)) => self.extreme_row(key, *extreme),
            None => self.likeliest_row(),
        };
        let value = row
            .zip(attribute.sample.as_ref())
            .and_then(|(row, sample)| ScalarValue::try_from_array(sample, row as usize).ok());
        Expectation {
            is_exact: is_exact && value.is_some(),
            value,
            extreme: None,
        }
    }

    /// One end of an expression's range. Strings have none, and take the extreme of their sample
    /// and their common values.
    fn bound(&self, expr: &Expr, extreme: Extreme) -> Option<ScalarValue> {
        let attribute = self.attribute(expr);
        let range = if self.constraints.is_empty() {
            attribute.summary.range
        } else {
            self.output_summary(expr).range
        };
        if let Some(range) = range {
            let end = match extreme {
                Extreme::Least => range.min,
                Extreme::Greatest => range.max,
            };
            let values = typed_values(vec![end], &expr.data_type())?;
            return ScalarValue::try_from_array(&values, 0).ok();
        }

        let common = attribute.common_values.as_ref()?;
        let sample = attribute.sample.as_ref()?;
        let values = concat(&[common.values.as_ref(), sample.as_ref()]).ok()?;
        ScalarValue::try_from_array(&values, extreme_position(&values, extreme)?).ok()
    }

    /// The weighted row of the sample that has an extreme of `key`.
    fn extreme_row(&self, key: &Expr, extreme: Extreme) -> Option<u32> {
        let rows = self.weights.entries.iter().map(|entry| entry.row);
        let rows = UInt32Array::from_iter_values(rows);
        let keys = self.attribute(key).sample_at(&rows)?;
        Some(rows.value(extreme_position(&keys, extreme)?))
    }

    /// The sampled row that best stands for a relation of one row, or for any row of a larger one.
    fn likeliest_row(&self) -> Option<u32> {
        let entries = &self.weights.entries;
        // A step that leaves no sampled row keeps the weights from before it, which then are more
        // than the relation has rows.
        let are_rows_real = entries.len() as f64 <= 2.0 * self.rows().max(1.0);

        let mut distances = vec![0.0; entries.len()];
        let mut has_distances = false;
        for constraint in &self.constraints {
            if let Expr::Compare(Comparison::Eq, operand, value) = constraint
                && let Some(target) = value.as_literal().and_then(number)
                && let attribute = self.attribute(operand)
                && let Some(sample) = attribute.sample.as_ref()
                && let Some(range) = attribute.summary.range
            {
                let values = numbers(sample);
                for (distance, entry) in distances.iter_mut().zip(entries.iter()) {
                    let gap = values[entry.row as usize].map(|value| (value - target).abs());
                    *distance += gap.unwrap_or(f64::INFINITY) / range.length().max(1.0);
                }
                has_distances = true;
            }
        }
        if !are_rows_real && !has_distances {
            return None;
        }
        let nearest = distances.iter().position_min_by(|a, b| a.total_cmp(b))?;
        Some(entries[nearest].row)
    }
}

/// The operand of a hidden conversion. One turns floats into integers of the same order for `min`
/// and `max`, and another turns the result back.
fn unconverted(expr: &Expr) -> &Expr {
    match expr {
        Expr::Call(call, operands)
            if matches!(call.notation, Notation::Hidden) && operands.len() == 1 =>
        {
            &operands[0]
        }
        _ => expr,
    }
}

/// The position of the least or the greatest value, other than NULL.
fn extreme_position(values: &ArrayRef, extreme: Extreme) -> Option<usize> {
    let options = SortOptions {
        descending: extreme == Extreme::Greatest,
        nulls_first: false,
    };
    let positions = sort_to_indices(values, Some(options), Some(1)).ok()?;
    let position = *positions.values().first()? as usize;
    values.is_valid(position).then_some(position)
}
