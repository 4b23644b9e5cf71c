//! Adds limits where only the first rows of a subplan can show in the result.

use std::mem;

use itertools::Itertools;

use super::redundancy::may_raise;
use crate::expr::{Expr, SortKey};
use crate::plan::{JoinKind, Node, Plan};

/// A limit of more rows than this is not copied below a join. It is arbitrary.
const MAX_PUSHED_ROWS: usize = 10_000;

/// Reads one row of a subquery if all its rows would serve alike, as in an uncorrelated EXISTS.
pub fn limit_existence_tests(mut plan: Plan) -> Plan {
    plan.visit_mut(&mut |plan| {
        let (Node::Join(join), [_, right]) = (&plan.node, &mut plan.inputs[..]) else {
            return;
        };
        let tells_rows_apart =
            |condition: &Expr| condition.reads_any(&right.columns) || condition.is_volatile();
        if !join.kind.outputs_right()
            && !join.conditions.iter().any(tells_rows_apart)
            && !right.has_at_most_one_row()
        {
            *right = mem::take(right).select(&[]).limit(1);
        }
    });
    plan
}

/// Copies a LIMIT, and an ORDER BY under it, to the side of outer joins that has all the sort keys.
///
/// Each row of that side gives at least one row of the joins, so its first ten rows give their first
/// ten. Those few then make a run-time filter for the other side.
pub fn push_limits_below_joins(mut plan: Plan) -> Plan {
    plan.visit_mut(&mut |plan| {
        let Node::Limit {
            skip,
            fetch: Some(fetch),
        } = plan.node
        else {
            return;
        };
        let rows = fetch.saturating_add(skip);
        if (1..=MAX_PUSHED_ROWS).contains(&rows) {
            push_through_sort(&mut plan.inputs[0], rows);
        }
    });
    plan
}

fn push_through_sort(plan: &mut Plan, rows: usize) {
    match &plan.node {
        Node::Project(exprs) if !exprs.iter().any(Expr::is_volatile) => {
            push_through_sort(&mut plan.inputs[0], rows);
        }
        Node::Sort { keys, global: true } if !keys.iter().any(|key| has_effect(&key.expr)) => {
            let keys = keys.clone();
            push(&mut plan.inputs[0], keys, rows);
        }
        Node::Join(_) => _ = push(plan, Vec::new(), rows),
        _ => {}
    }
}

/// Limits the lowest input of the joins at the top of `plan` that can be. Returns whether one can.
fn push(plan: &mut Plan, mut keys: Vec<SortKey>, rows: usize) -> bool {
    if plan.node.exprs().into_iter().any(has_effect) {
        return false;
    }
    let input = match &plan.node {
        Node::Project(exprs) => {
            for key in &mut keys {
                key.expr = key.expr.clone().given_all(&plan.columns, exprs);
            }
            return push(&mut plan.inputs[0], keys, rows);
        }
        Node::Join(join) if !join.is_hinted() => match join.kind {
            JoinKind::Left | JoinKind::Mark(_) => &mut plan.inputs[0],
            JoinKind::Right => &mut plan.inputs[1],
            _ => return false,
        },
        _ => return false,
    };
    if !keys.iter().all(|key| key.expr.reads_only(&input.columns)) {
        return false;
    }
    if !push(input, keys.clone(), rows) && !input.has_at_most_one_row() {
        let is_constant = |key: &SortKey| key.expr.as_literal().is_some();
        let keys = keys
            .into_iter()
            .filter(|key| !is_constant(key))
            .collect_vec();
        if !keys.is_empty() {
            *input = mem::take(input).under(Node::Sort { keys, global: true });
        }
        *input = mem::take(input).limit(rows);
    }
    true
}

/// Whether it could show that an expression is evaluated for fewer rows.
fn has_effect(expr: &Expr) -> bool {
    may_raise(expr) || expr.is_volatile()
}
