//! Computes what an aggregate needs of a small table before the joins multiply that table's rows.
//!
//! In `SELECT upper(c.name), sum(s.price) FROM sale s JOIN country c ON ... GROUP BY 1`, the name is
//! then put in upper case once for each country, and not once for each sale.

use std::mem;

use itertools::Itertools;

use crate::base::types::Type;
use crate::expr::{Column, Expr};
use crate::optimizer::eager::rows_of;
use crate::plan::{Node, Plan, Side};

/// A value must be computed for this many times fewer rows, to pay for carrying it through the joins.
const MIN_REDUCTION: f64 = 3.0;
/// An aggregate of fewer rows spends too little on its expressions. Both figures are arbitrary.
const MIN_ROWS: f64 = 100_000.0;

/// Applies to the aggregates of a plan whose joins are ordered and estimated.
pub(super) fn compute_values_early(plan: &mut Plan) {
    plan.visit_mut(&mut |plan| {
        let (node @ Node::Aggregate { .. }, [input]) = (&mut plan.node, &mut plan.inputs[..])
        else {
            return;
        };
        let max_rows = rows_of(input) / MIN_REDUCTION;
        if rows_of(input) < MIN_ROWS {
            return;
        }
        let mut moved: Vec<(Expr, Column)> = Vec::new();
        let mut read_early = |expr: &Expr| {
            if let Some((_, column)) = moved.iter().find(|(known, _)| known == expr) {
                return Some(column.expr());
            }
            let column = is_worth_moving(expr).then(|| Column::holding(expr))?;
            add_below(input, &column, expr, max_rows).then(|| {
                moved.push((expr.clone(), column.clone()));
                column.expr()
            })
        };
        for expr in node.exprs_mut() {
            expr.replace(&mut read_early);
        }
    });
}

/// Whether an expression may be computed for rows that a join drops, and takes longer than it takes
/// to carry its value. Functions of text and of times do.
fn is_worth_moving(expr: &Expr) -> bool {
    let is_dear = |data_type: &Type| *data_type == Type::String || data_type.is_datetime();
    let has_dear_call = expr.contains(&mut |node| match node {
        Expr::Call(call, _) => call.operand_types.iter().any(is_dear),
        _ => false,
    });
    has_dear_call
        && !reads_outer_local(expr, &mut Vec::new())
        && !expr.can_fail()
        && !expr.is_volatile()
        && !expr.columns().is_empty()
}

/// Whether `expr` reads the value of a `Let` around it, other than those with the numbers `bound`.
fn reads_outer_local(expr: &Expr, bound: &mut Vec<u32>) -> bool {
    match expr {
        Expr::Local(number, _) => !bound.contains(number),
        Expr::Let(number, value, body) => {
            let in_value = reads_outer_local(value, bound);
            bound.push(*number);
            let in_body = reads_outer_local(body, bound);
            bound.pop();
            in_value || in_body
        }
        _ => {
            let mut children = expr.children().into_iter();
            children.any(|child| reads_outer_local(child, bound))
        }
    }
}

/// Makes `plan` output `value` as `column`, if an input of its joins with at most `max_rows` can
/// compute it. Returns whether one can.
fn add_below(plan: &mut Plan, column: &Column, value: &Expr, max_rows: f64) -> bool {
    match &mut plan.node {
        Node::Project(exprs) => {
            let passed = plan.columns.iter().zip(&*exprs);
            let passed = passed.filter(|(output, expr)| expr.as_column() == Some(output));
            let passed = passed.map(|(output, _)| output.clone()).collect_vec();
            let is_added = value.reads_only(&passed)
                && add_below(&mut plan.inputs[0], column, value, max_rows);
            if is_added {
                exprs.push(column.expr());
                plan.columns.push(column.clone());
            }
            return is_added;
        }
        Node::Filter(_) => {
            if !add_below(&mut plan.inputs[0], column, value, max_rows) {
                return false;
            }
        }
        Node::Join(join) => {
            let has_columns = |side: &Side| value.reads_only(&plan.inputs[side.index()].columns);
            let Some(side) = Side::BOTH.into_iter().find(has_columns) else {
                return false;
            };
            let input = &mut plan.inputs[side.index()];
            if join.kind.pads(side) && !value.is_null_without(&input.columns) {
                return false;
            }
            // A projection between two joins would keep them from being ordered again.
            if !add_below(input, column, value, max_rows) {
                if is_join(input) || rows_of(input) > max_rows {
                    return false;
                }
                *input = mem::take(input).with_columns(vec![(column.clone(), value.clone())]);
            }
        }
        _ => return false,
    }
    *plan = mem::take(plan).refreshed();
    true
}

fn is_join(plan: &Plan) -> bool {
    match plan.node {
        Node::Project(_) | Node::Filter(_) => is_join(plan.input()),
        _ => plan.as_join().is_some(),
    }
}
