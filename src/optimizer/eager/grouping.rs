//! Rewrites a plan so that it groups its rows where a [`Placement`] says.

use std::mem;

use itertools::Itertools;

use super::parts::column_for;
use super::{Placement, columns_of, combined_row_ratio, rows_of};
use crate::expr::{AggregateCall, Column, Expr};
use crate::functions::Environment;
use crate::functions::arithmetic::Operator;
use crate::plan::{Estimate, Node, Plan, Source, Spread};

/// How far the count of an early aggregate's groups may be off. It was fitted to TPC-DS.
const REGROUPED_SPREAD: Spread = Spread {
    low: 0.5,
    high: 1.25,
};

/// A subplan with groupings in it.
struct Grouped {
    plan: Plan,
    /// Each call's partial result, over the plan's columns.
    partial_results: Vec<Expr>,
}

/// Groups the input of an aggregate as `placement` says, and makes the aggregate merge the partial
/// results.
pub(super) fn rewrite_aggregate(mut plan: Plan, placement: Placement) -> Plan {
    let Node::Aggregate { keys, calls } = plan.node else {
        return plan;
    };
    let input = group_subplan(plan.inputs.remove(0), placement);

    // A count of no rows is 0, but the sum of no partial counts is NULL. That can happen only
    // without keys, and a projection then puts the 0 back.
    let mut columns = plan.columns.clone();
    let mut outputs = columns.iter().map(Column::expr).collect_vec();
    if keys.is_empty() {
        for (position, call) in calls.iter().enumerate() {
            if call.is_count() {
                columns[position] = columns[position].twin();
                outputs[position] = columns[position].expr().or_else(call.on_empty());
            }
        }
    }

    let calls = merging_calls(&calls, input.partial_results);
    let mut merged = Plan::new(Node::Aggregate { keys, calls }, vec![input.plan], columns);
    merged.estimate = plan.estimate;
    let mut projected = merged.project(plan.columns.into_iter().zip(outputs).collect());
    projected.estimate = plan.estimate;
    projected
}

/// Puts the groupings of a placement into a subplan.
fn group_subplan(mut plan: Plan, placement: Placement) -> Grouped {
    let Placement {
        aggregate,
        inputs,
        groups,
        ..
    } = placement;
    let old_estimate = plan.estimate;
    let rows_left = rows_of(&plan) * combined_row_ratio(&inputs);

    let from_inputs = group_inputs(&mut plan, inputs);
    if let Some(partial_results) = &from_inputs {
        pass_through_projection(&mut plan, &aggregate.keys, partial_results);
        plan = with_rows(plan.refreshed(), rows_left, old_estimate);
    }
    let Some(groups) = groups else {
        return Grouped {
            plan,
            partial_results: from_inputs.unwrap_or_default(),
        };
    };

    let results = aggregate.calls.iter().map(column_for).collect_vec();
    let calls = match from_inputs {
        Some(partial_results) => merging_calls(&aggregate.calls, partial_results),
        None => aggregate.calls,
    };
    let keys = aggregate
        .keys
        .iter()
        .map(|column| (column.clone(), column.expr()))
        .collect();
    let grouped = plan.aggregate(keys, results.iter().cloned().zip(calls).collect());
    Grouped {
        plan: with_rows(grouped, groups, old_estimate),
        partial_results: results.iter().map(Column::expr).collect(),
    }
}

/// Groups the inputs of `plan` that have a placement. Returns the partial results, if any has.
fn group_inputs(plan: &mut Plan, placements: Vec<Option<Placement>>) -> Option<Vec<Expr>> {
    let mut partial_results = None;
    for (position, placement) in placements.into_iter().enumerate() {
        let Some(placement) = placement else {
            continue;
        };
        let grouped = group_subplan(mem::take(&mut plan.inputs[position]), placement);
        plan.inputs[position] = grouped.plan;
        if let Node::Join(join) = &mut plan.node {
            join.is_grouped_early[position] = true;
        }

        partial_results = Some(match partial_results {
            Some(left_counts) => multiplied_counts(left_counts, grouped.partial_results),
            None => grouped.partial_results,
        });
    }
    partial_results
}

/// Where both sides of a join are counted, a joined row stands for the product of the counts.
fn multiplied_counts(left: Vec<Expr>, right: Vec<Expr>) -> Vec<Expr> {
    let multiply = |(left, right)| {
        let product = Environment::default().arithmetic(left, Operator::Multiply, right);
        product.expect("counts are numbers")
    };
    left.into_iter().zip(right).map(multiply).collect()
}

/// If `plan` is a projection, makes it give only the keys and what the partial results read.
fn pass_through_projection(plan: &mut Plan, keys: &[Column], partial_results: &[Expr]) {
    let Node::Project(exprs) = &mut plan.node else {
        return;
    };
    let old_outputs = mem::take(&mut plan.columns)
        .into_iter()
        .zip(mem::take(exprs));
    for (column, expr) in old_outputs.filter(|(column, _)| keys.contains(column)) {
        plan.columns.push(column);
        exprs.push(expr);
    }
    for column in columns_of(partial_results) {
        exprs.push(column.expr());
        plan.columns.push(column);
    }
}

/// The calls that merge the partial results of `calls`.
fn merging_calls(calls: &[AggregateCall], partial_results: Vec<Expr>) -> Vec<AggregateCall> {
    calls
        .iter()
        .zip(partial_results)
        .map(|(call, result)| {
            call.merging(result)
                .expect("a partial result can be merged")
        })
        .collect()
}

/// Gives `plan` the estimate of the subplan that it replaces, with another cardinality.
pub(super) fn with_rows(plan: Plan, rows: f64, old_estimate: Option<Estimate>) -> Plan {
    let estimate = old_estimate.map(|old| Estimate {
        rows: Some(rows.round().max(1.0)),
        spread: old.spread.and(REGROUPED_SPREAD),
        source: old.source.max(Source::Sample),
        ..old
    });
    Plan { estimate, ..plan }
}
