//! Predicate pushdown: moves each condition as close to the scans as it can go.
//!
//! The pass walks down the plan with the conditions that it has collected so far. At each node it
//! divides them into those that can be restated over the node's input, which travel on, and those
//! that stay above the node as a filter. A condition that can fail may pass what guards it only as
//! a tentative copy: see [`guards`](super::guards).

use datafusion::arrow::array::new_empty_array;
use indexmap::IndexSet;
use itertools::Itertools;

use super::Style;
use super::guards::{is_movable, split_off_recheck};
use super::inference::{implied_condition, infer_across_keys, not_null_conditions};
use crate::expr::{Column, Expr};
use crate::plan::{Join, JoinKey, JoinKind, Node, Plan, Side};

/// The most nodes to which a condition may grow as it passes a projection. Without a limit, nested
/// projections could double it at each level.
const MAX_SUBSTITUTED_SIZE: usize = 2_000;

pub fn push_down_filters(plan: Plan, style: Style) -> Plan {
    push(plan, Vec::new(), style)
}

/// Returns `plan` filtered by `conditions`, with those and its own conditions pushed down.
fn push(mut plan: Plan, conditions: Vec<Expr>, style: Style) -> Plan {
    let mut conditions = conditions
        .into_iter()
        .flat_map(Expr::conjuncts)
        .collect_vec();
    // `conjuncts` drops TRUE, so a literal that is left is FALSE or NULL.
    if conditions
        .iter()
        .any(|condition| condition.as_literal().is_some())
    {
        return empty_plan(plan.columns);
    }

    match &mut plan.node {
        Node::Filter(earlier) => {
            conditions.splice(0..0, earlier.drain(..));
            push(plan.inputs.remove(0), conditions, style)
        }
        Node::Join(_) => push_into_join(plan, conditions, style),
        Node::Union => push_into_union(plan, conditions, style),
        _ => {
            let Division { below, above } = divide_at(&plan, conditions, style);
            plan.map_inputs(|input| push(input, below.clone(), style))
                .filter(above)
        }
    }
}

fn empty_plan(columns: Vec<Column>) -> Plan {
    let arrays = columns
        .iter()
        .map(|column| new_empty_array(&column.data_type.to_arrow()))
        .collect();
    Plan::new(Node::Values { arrays, rows: 0 }, Vec::new(), columns)
}

/// The conditions that have reached a node, divided by where they go.
struct Division {
    /// The conditions that go below the node, restated over its input.
    below: Vec<Expr>,
    /// The conditions that stay above the node.
    above: Vec<Expr>,
}

/// Divides `conditions` at the top node of `plan`, which has at most one input.
fn divide_at(plan: &Plan, conditions: Vec<Expr>, style: Style) -> Division {
    match &plan.node {
        // The id or the seeded value that a row gets depends on the rows before it.
        node if node.exprs().into_iter().any(Expr::is_seeded) => divide(plan, conditions, |_| None),
        Node::Project(exprs) => divide(plan, conditions, |condition| {
            restate_over_input(condition, &plan.columns, exprs)
        }),
        Node::Aggregate { keys, .. } if !keys.is_empty() => divide(plan, conditions, |condition| {
            restate_over_input(condition, &plan.columns, keys)
        }),
        Node::Expand(lists) => {
            let same_in_all_copies = (0..plan.columns.len())
                .filter(|index| lists.iter().map(|list| &list[*index]).all_equal())
                .map(|index| plan.columns[index].clone())
                .collect_vec();
            divide(plan, conditions, |condition| {
                let restated = restate_over_input(condition, &plan.columns, &lists[0])?;
                condition
                    .reads_only(&same_in_all_copies)
                    .then_some(restated)
            })
        }
        Node::Window { partition, .. } => {
            // A condition may pass if it keeps or drops whole partitions. One on a float might
            // not, since it could tell 0.0 from -0.0.
            let keys = partition
                .iter()
                .filter_map(Expr::as_column)
                .filter(|column| !column.data_type.is_floating())
                .cloned()
                .collect_vec();
            divide(plan, conditions, |condition| {
                if_reads_only(condition, &keys)
            })
        }
        Node::Generate { .. } => divide(plan, conditions, |condition| {
            if_reads_only(condition, &plan.input().columns)
        }),
        Node::Sort { .. } | Node::Repartition(_) => {
            divide(plan, conditions, |condition| Some(condition.clone()))
        }
        Node::Scan(_) if style == Style::Spark => {
            let mut all = conditions
                .iter()
                .flat_map(not_null_conditions)
                .collect_vec();
            all.extend(conditions);
            Division {
                below: Vec::new(),
                above: deduplicate(all),
            }
        }
        _ => Division {
            below: Vec::new(),
            above: deduplicate(conditions),
        },
    }
}

fn if_reads_only(condition: &Expr, columns: &[Column]) -> Option<Expr> {
    condition.reads_only(columns).then(|| condition.clone())
}

/// Restates `condition` over the input of a node whose first `columns` are computed by `exprs`.
/// Gives `None` if it reads another column, would grow too large, or would draw random values.
fn restate_over_input(condition: &Expr, columns: &[Column], exprs: &[Expr]) -> Option<Expr> {
    if !condition.reads_only(&columns[..exprs.len()]) {
        return None;
    }
    let restated = condition.substituted(columns, exprs);
    let size_limit = MAX_SUBSTITUTED_SIZE.max(condition.size());
    if restated.size() > size_limit || restated.is_volatile() {
        return None;
    }
    Some(restated.simplified())
}

/// Divides `conditions` at the top node of `plan`. `restate` gives the form that a condition takes
/// below that node, or `None` if it cannot pass.
fn divide(plan: &Plan, conditions: Vec<Expr>, restate: impl Fn(&Expr) -> Option<Expr>) -> Division {
    // A generator drops the rows whose collection is empty, and so guards what is above it.
    let node_drops_rows = matches!(plan.node, Node::Generate { .. });
    let mut below = Vec::new();
    let mut above = Vec::new();
    for condition in conditions {
        let restated = if is_movable(&condition) {
            restate(&condition)
        } else {
            None
        };
        let Some(restated) = restated else {
            above.push(condition);
            continue;
        };

        let overtakes_guard = node_drops_rows || !above.is_empty();
        if !overtakes_guard || !condition.can_fail() {
            below.push(restated);
            continue;
        }

        let (tentative, recheck) = split_off_recheck(condition.clone());
        match restate(&tentative) {
            Some(restated) => {
                below.push(restated);
                above.extend(recheck);
            }
            None => above.push(condition),
        }
    }
    Division {
        below,
        above: deduplicate(above),
    }
}

/// Drops the conditions that repeat an earlier one. Random conditions all stay, since each draws
/// its own values.
fn deduplicate(conditions: Vec<Expr>) -> Vec<Expr> {
    let mut seen = IndexSet::new();
    conditions
        .into_iter()
        .filter(|condition| condition.is_volatile() || seen.insert(condition.clone()))
        .collect()
}

fn push_into_union(plan: Plan, conditions: Vec<Expr>, style: Style) -> Plan {
    let Division { below, above } = divide(&plan, conditions, |condition| Some(condition.clone()));
    let union_columns = plan.columns.clone();
    let push_into_input = |input: Plan| {
        let input_columns = input.columns.iter().map(Column::expr).collect_vec();
        let restated = below
            .iter()
            .map(|condition| condition.substituted(&union_columns, &input_columns))
            .collect();
        push(input, restated, style)
    };
    plan.map_inputs(push_into_input).filter(above)
}

/// An input of a join, with the conditions that are to be pushed into it.
struct FilteredInput {
    side: Side,
    plan: Plan,
    conditions: Vec<Expr>,
}

impl FilteredInput {
    fn new(side: Side, plan: Plan) -> Self {
        Self {
            side,
            plan,
            conditions: Vec::new(),
        }
    }
}

/// Whether a condition above a join, as in WHERE, may filter the input on `side`. It may if the
/// join outputs that side's columns, and never pads them with NULLs.
pub(super) fn where_can_enter(kind: &JoinKind, side: Side) -> bool {
    let is_output = side == Side::Left || kind.outputs_right();
    is_output && !kind.pads(side)
}

/// Whether a join's own condition, as in ON, may filter the input on `side`. It may if that side's
/// unmatched rows are dropped. In NOT IN, a row for which the condition is NULL still counts.
pub(super) fn on_can_enter(kind: &JoinKind, side: Side) -> bool {
    !kind.keeps_unmatched(side) && *kind != JoinKind::NullAwareAnti
}

fn push_into_join(mut plan: Plan, mut above: Vec<Expr>, style: Style) -> Plan {
    let (Node::Join(mut join), Some([left, right])) =
        (plan.node, plan.inputs.drain(..).collect_array())
    else {
        unreachable!("a join has two inputs")
    };
    let mut inputs = [
        FilteredInput::new(Side::Left, left),
        FilteredInput::new(Side::Right, right),
    ];

    // For an inner join, WHERE and ON mean the same.
    if join.kind == JoinKind::Inner {
        join.conditions.append(&mut above);
    }
    let above = distribute(above, &mut inputs, |side| where_can_enter(&join.kind, side));
    if join.kind != JoinKind::NullAwareAnti {
        let remaining = distribute(join.conditions, &mut inputs, |side| {
            on_can_enter(&join.kind, side)
        });
        join.conditions = guard_keys(remaining, &inputs);
    }
    let immovable = if join.kind == JoinKind::Inner {
        extract_immovable(&mut join.conditions)
    } else {
        Vec::new()
    };

    let [left, right] = push_into_inputs(&join, inputs, style);
    left.join(join, right).filter(immovable).filter(above)
}

/// Gives each input that conditions `can_enter` those that read only it, and what the others imply
/// for it. Returns the conditions that must still be checked where they were.
fn distribute(
    conditions: Vec<Expr>,
    inputs: &mut [FilteredInput; 2],
    can_enter: impl Fn(Side) -> bool,
) -> Vec<Expr> {
    let mut open_inputs = inputs
        .iter_mut()
        .filter(|input| can_enter(input.side))
        .collect_vec();
    let mut remaining = Vec::new();
    for condition in conditions {
        if !is_movable(&condition) {
            remaining.push(condition);
            continue;
        }
        let sole_input = open_inputs
            .iter_mut()
            .find(|input| condition.reads_only(&input.plan.columns));
        if let Some(input) = sole_input {
            let (tentative, recheck) = split_off_recheck(condition);
            input.conditions.push(tentative);
            remaining.extend(recheck);
        } else {
            for input in &mut open_inputs {
                input
                    .conditions
                    .extend(implied_condition(&condition, &input.plan.columns));
            }
            remaining.push(condition);
        }
    }
    deduplicate(remaining)
}

/// Makes the equalities between the two sides tentative if they can fail, since a join computes
/// its keys before any other condition.
fn guard_keys(conditions: Vec<Expr>, [left, right]: &[FilteredInput; 2]) -> Vec<Expr> {
    let mut guarded = Vec::new();
    for condition in conditions {
        if JoinKey::of(&condition, &left.plan.columns, &right.plan.columns).is_some() {
            let (tentative, recheck) = split_off_recheck(condition);
            guarded.push(tentative);
            guarded.extend(recheck);
        } else {
            guarded.push(condition);
        }
    }
    guarded
}

/// Takes the conditions that must not move out of those of an inner join, which may be reordered.
/// They are returned for a filter above the join.
fn extract_immovable(conditions: &mut Vec<Expr>) -> Vec<Expr> {
    let mut immovable = conditions
        .extract_if(.., |condition| !is_movable(condition))
        .collect_vec();
    if immovable.is_empty() {
        return immovable;
    }
    // The conditions that stay in the join run ahead of those, and must not fail ahead of them.
    for condition in conditions {
        let (tentative, recheck) = split_off_recheck(condition.clone());
        *condition = tentative;
        immovable.extend(recheck);
    }
    immovable
}

/// Filters both inputs of a join, and lets what is known of a key on one side filter the other.
fn push_into_inputs(join: &Join, mut inputs: [FilteredInput; 2], style: Style) -> [Plan; 2] {
    let (keys, _) = join.split(&inputs[0].plan.columns, &inputs[1].plan.columns);
    if style == Style::Spark {
        for input in &mut inputs {
            if on_can_enter(&join.kind, input.side) {
                input.conditions.extend(not_null_keys(&keys, input.side));
            }
        }
    }
    let [left, mut right] = inputs;

    let mut left = push(left.plan, left.conditions, style);
    if on_can_enter(&join.kind, Side::Right) {
        let inferred = infer_across_keys(&keys, Side::Left, &left, &right.plan);
        right.conditions.extend(inferred);
    }
    let right = push(right.plan, right.conditions, style);
    if on_can_enter(&join.kind, Side::Left) {
        let inferred = infer_across_keys(&keys, Side::Right, &right, &left);
        if !inferred.is_empty() {
            left = push(left, inferred, style);
        }
    }
    [left, right]
}

/// The `isnotnull` conditions that Spark puts on the key columns of one side of a join.
fn not_null_keys(keys: &[JoinKey], side: Side) -> Vec<Expr> {
    keys.iter()
        .filter(|key| !key.null_safe)
        .filter_map(|key| key.side(side).unwidened().as_column())
        .map(|column| column.expr().present())
        .collect()
}
