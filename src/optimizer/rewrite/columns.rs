//! Column pruning: drops the columns that nothing reads, and merges adjacent projections.
//!
//! As in Spark's plans, a scan keeps all its columns, and a projection above it says which are
//! read.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::expr::{Column, Expr};
use crate::plan::{Join, JoinKind, Node, Plan};

/// Projections are not merged if an expression of theirs has more nodes than this. That keeps a
/// long chain of projections from becoming one deep expression.
const MAX_MERGED_SIZE: usize = 200;

pub fn prune_columns(plan: Plan) -> Plan {
    let columns = plan.columns.clone();
    prune_to_exactly(plan, &columns)
}

/// Prunes `plan` so that it gives exactly `columns`, in that order.
fn prune_to_exactly(plan: Plan, columns: &[Column]) -> Plan {
    let needed = columns.iter().cloned().collect();
    merge_projections(prune(plan, &needed).select(columns))
}

/// Prunes `plan` so that it gives at least the `needed` ones among its columns.
fn prune(mut plan: Plan, needed: &HashSet<Column>) -> Plan {
    let mut keep = plan
        .columns
        .iter()
        .map(|column| needed.contains(column))
        .collect_vec();
    match &mut plan.node {
        Node::Scan(_) | Node::Range { .. } => return plan,
        Node::Union => return prune_union(plan, &keep),
        // The next round may read any column.
        Node::Loop(_) => return plan.map_inputs(prune_columns),
        Node::LoopRead(read) => retain_by_mask(&mut read.positions, &keep),
        Node::Join(Join {
            kind: JoinKind::Mark(mark),
            ..
        }) if !needed.contains(mark) => {
            return prune(plan.inputs.remove(0), needed);
        }
        Node::Shared(read) => retain_by_mask(&mut read.sources, &keep),
        Node::Values { arrays, .. } => retain_by_mask(arrays, &keep),
        Node::Project(exprs) => retain_by_mask(exprs, &keep),
        Node::Expand(lists) => {
            for list in lists {
                retain_by_mask(list, &keep);
            }
        }
        Node::Aggregate { keys, calls } => {
            // The keys decide which rows there are, whether or not they are read.
            keep[..keys.len()].fill(true);
            retain_by_mask(calls, &keep[keys.len()..]);
            if keys.is_empty() && calls.is_empty() {
                return Plan::one_row();
            }
        }
        Node::Window { calls, .. } => {
            let first_result = keep.len() - calls.len();
            retain_by_mask(calls, &keep[first_result..]);
            if calls.is_empty() {
                return prune(plan.inputs.remove(0), needed);
            }
        }
        _ => keep.fill(true),
    }
    retain_by_mask(&mut plan.columns, &keep);
    merge_projections(prune_inputs(plan, needed))
}

/// Keeps the items for which `keep` is true.
fn retain_by_mask<T>(items: &mut Vec<T>, keep: &[bool]) {
    let mut keep = keep.iter().copied();
    items.retain(|_| keep.next().unwrap_or(true));
}

/// A union matches its inputs' columns by position, so all inputs must keep the same positions.
fn prune_union(mut plan: Plan, keep: &[bool]) -> Plan {
    retain_by_mask(&mut plan.columns, keep);
    plan.map_inputs(|input| {
        let mut columns = input.columns.clone();
        retain_by_mask(&mut columns, keep);
        prune_to_exactly(input, &columns)
    })
}

/// Prunes the inputs of `plan` to what its top node reads, and to the `needed` columns that it
/// passes on.
fn prune_inputs(plan: Plan, needed: &HashSet<Column>) -> Plan {
    let mut needed_below: HashSet<Column> = plan
        .node
        .exprs()
        .into_iter()
        .flat_map(Expr::columns)
        .collect();
    let computes_all_columns = matches!(
        plan.node,
        Node::Project(_) | Node::Expand(_) | Node::Aggregate { .. }
    );
    if !computes_all_columns {
        let passed_on = plan
            .columns
            .iter()
            .filter(|column| needed.contains(*column));
        needed_below.extend(passed_on.cloned());
    }

    // Below a node that holds rows in memory, it is worth a projection to drop every spare column.
    let holds_rows = !matches!(plan.node, Node::Project(_) | Node::Filter(_));
    let prune_input = |input: Plan| {
        let columns = input
            .columns
            .iter()
            .filter(|column| needed_below.contains(*column))
            .cloned()
            .collect_vec();
        if holds_rows {
            prune_to_exactly(input, &columns)
        } else {
            prune(input, &columns.into_iter().collect())
        }
    };
    plan.map_inputs(prune_input).refreshed()
}

/// Merges a projection at the top of `plan` with one right below it, and drops a projection that
/// changes nothing.
fn merge_projections(mut plan: Plan) -> Plan {
    let Node::Project(upper) = &plan.node else {
        return plan;
    };
    let input = plan.input();
    let exprs = match &input.node {
        Node::Project(lower) if !can_merge(upper, &input.columns, lower) => return plan,
        Node::Project(lower) => {
            let merged = upper
                .iter()
                .map(|expr| expr.substituted(&input.columns, lower))
                .collect_vec();
            plan.inputs = plan.inputs.remove(0).inputs;
            merged
        }
        _ => upper.clone(),
    };
    let outputs = plan.columns.into_iter().zip(exprs).collect();
    plan.inputs.remove(0).project(outputs)
}

/// Whether the expressions `lower`, which compute `lower_columns`, can be written into `upper`
/// without computing anything twice.
fn can_merge(upper: &[Expr], lower_columns: &[Column], lower: &[Expr]) -> bool {
    let mut reads = HashMap::new();
    for expr in upper {
        count_reads(expr, &mut reads);
    }
    let can_inline = |(column, expr): (&Column, &Expr)| {
        let is_leaf = expr.children().is_empty();
        let is_read_twice = reads.get(column).is_some_and(|count| *count > 1);
        (is_leaf || !is_read_twice) && !expr.is_volatile()
    };
    lower_columns.iter().zip(lower).all(can_inline)
        && lower
            .iter()
            .chain(upper)
            .all(|expr| expr.size() <= MAX_MERGED_SIZE)
}

/// Adds to `reads` how often `expr` reads each column.
fn count_reads<'a>(expr: &'a Expr, reads: &mut HashMap<&'a Column, usize>) {
    if let Some(column) = expr.as_column() {
        *reads.entry(column).or_default() += 1;
    }
    for child in expr.children() {
        count_reads(child, reads);
    }
}
