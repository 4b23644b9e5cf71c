//! Turns an outer join into an inner one where a later condition drops its padded rows anyway.
//!
//! In `t LEFT JOIN u ON t.k = u.k WHERE u.x > 0`, a row of `t` without a match is padded with a
//! NULL for `u.x`, and WHERE rejects it. A full join can likewise become a left or a right one.

use std::{mem, slice};

use super::pushdown::{on_can_enter, where_can_enter};
use super::redundancy::may_raise;
use crate::expr::{Column, Expr};
use crate::plan::{Join, JoinKind, Node, Plan, Side};

pub fn simplify_outer_joins(plan: Plan) -> Plan {
    simplify(plan, &[])
}

/// Makes an anti join of a left join of which only the padded rows are wanted, as in
/// `t LEFT JOIN u ON t.k = u.k WHERE u.k IS NULL`. The conditions must have been pushed down.
pub fn find_anti_joins(plan: Plan) -> Plan {
    let mut plan = plan.map_inputs(find_anti_joins);
    let (Node::Filter(conditions), [input]) = (&mut plan.node, &mut plan.inputs[..]) else {
        return plan;
    };
    let (Node::Join(join), [_, right]) = (&mut input.node, &input.inputs[..]) else {
        return plan;
    };
    let wants_padding = |condition: &Expr| match condition {
        Expr::IsNull(operand) if let Some(column) = operand.as_column() => {
            right.columns.contains(column)
                && any_rejects_nulls(&join.conditions, slice::from_ref(column))
        }
        _ => false,
    };
    let can_fail = conditions.iter().chain(&join.conditions).any(may_raise);
    if join.kind != JoinKind::Left || join.is_hinted() || can_fail {
        return plan;
    }
    let Some(position) = conditions.iter().position(wants_padding) else {
        return plan;
    };
    conditions.remove(position);
    join.kind = JoinKind::Anti;
    let null_for = |column: &Column| (column.clone(), Expr::null(column.data_type.clone()));
    let padding = right.columns.iter().map(null_for).collect();
    let padded = mem::take(input).refreshed().with_columns(padding);
    padded.filter(mem::take(conditions))
}

/// Simplifies the outer joins of `plan`, given that a row of it that fails one of the `required`
/// conditions has no effect on the query's result.
fn simplify(mut plan: Plan, required: &[Expr]) -> Plan {
    let required_of_inputs = match &mut plan.node {
        Node::Filter(conditions) => vec![[conditions, required].concat()],
        Node::Sort { .. } | Node::Repartition(_) => vec![required.to_vec()],
        Node::Project(exprs) => vec![required_below_projection(&plan.columns, exprs, required)],
        Node::Join(join) => {
            join.kind = simplified_kind(&join.kind, &plan.inputs, required);
            Side::BOTH
                .into_iter()
                .zip(&plan.inputs)
                .map(|(side, input)| required_of_side(join, side, input, required))
                .collect()
        }
        _ => Vec::new(),
    };
    let mut required_of_inputs = required_of_inputs.into_iter();
    plan.map_inputs(|input| simplify(input, &required_of_inputs.next().unwrap_or_default()))
}

/// The condition that an expression is not NULL, for each output whose NULLs are rejected above.
fn required_below_projection(columns: &[Column], exprs: &[Expr], required: &[Expr]) -> Vec<Expr> {
    columns
        .iter()
        .zip(exprs)
        .filter(|(column, _)| any_rejects_nulls(required, slice::from_ref(column)))
        .map(|(_, expr)| expr.clone().present())
        .collect()
}

/// The kind of join that pads only those sides whose padded rows could pass `required`.
fn simplified_kind(kind: &JoinKind, inputs: &[Plan], required: &[Expr]) -> JoinKind {
    if !kind.outputs_right() {
        return kind.clone();
    }
    let stays_padded = |side: Side| {
        let columns = &inputs[side.index()].columns;
        kind.pads(side)
            && !any_rejects_nulls(required, columns)
            && !required
                .iter()
                .any(|condition| is_false_when_padded(condition, columns))
    };
    match (stays_padded(Side::Left), stays_padded(Side::Right)) {
        (true, true) => JoinKind::Full,
        (false, true) => JoinKind::Left,
        (true, false) => JoinKind::Right,
        (false, false) => JoinKind::Inner,
    }
}

/// The conditions that a row of `input`, which is on `side` of `join`, must pass to matter.
fn required_of_side(join: &Join, side: Side, input: &Plan, required: &[Expr]) -> Vec<Expr> {
    let mut conditions = Vec::new();
    if on_can_enter(&join.kind, side) {
        conditions.extend(&join.conditions);
    }
    if where_can_enter(&join.kind, side) {
        conditions.extend(required);
    }
    conditions
        .into_iter()
        .filter(|condition| condition.reads_any(&input.columns))
        .cloned()
        .collect()
}

/// Whether a condition on `columns` alone does not hold if they are NULL, as `coalesce(x, 0) > 5`.
fn is_false_when_padded(condition: &Expr, columns: &[Column]) -> bool {
    if !condition.reads_any(columns) || !condition.reads_only(columns) || condition.is_volatile() {
        return false;
    }
    let mut padded = condition.unguarded().clone();
    padded.replace(&mut |node| Some(Expr::null(node.as_column()?.data_type.clone())));
    let padded = padded.simplified();
    !condition.is_recheck() && (padded.is_null_literal() || padded.as_boolean() == Some(false))
}

/// The number of sides that the joins of `plan` pad.
pub fn padded_sides(plan: &Plan) -> usize {
    let joins = plan.nodes().filter_map(Plan::as_join);
    let sides = joins.flat_map(|join| Side::BOTH.map(|side| join.kind.pads(side)));
    sides.filter(|is_padded| *is_padded).count()
}

fn any_rejects_nulls(conditions: &[Expr], columns: &[Column]) -> bool {
    conditions
        .iter()
        .any(|condition| condition.rejects_nulls(columns))
}
