//! The rewrites that need no statistics, and that every planner gets.

mod columns;
mod distinct;
pub mod guards;
mod inference;
mod outer_joins;
mod partitions;
mod pushdown;
mod semi_joins;

use crate::expr::Expr;
use crate::plan::{Join, JoinKind, Node, Plan};
pub use columns::prune_columns;

/// Whether to add the two rewrites that Spark's plans show and costql's planner has no use for.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Spark,
    Costql,
}

pub fn rewrite(plan: Plan, style: Style) -> Plan {
    let plan = simplify(plan);
    let plan = distinct::split_distinct_calls(plan);
    let plan = outer_joins::strengthen(plan, &[]);
    let plan = pushdown::push(plan, Vec::new(), style);
    let plan = if style == Style::Spark { semi_joins::sink(plan) } else { plan };
    let plan = partitions::prune_partitions(plan);
    prune_columns(plan)
}

fn simplify(plan: Plan) -> Plan {
    let mut plan = plan.map_inputs(simplify);
    for expr in plan.node.exprs_mut() {
        *expr = std::mem::replace(expr, Expr::And(Vec::new())).simplified();
    }
    // NOT IN whose comparison became a constant has no key to be aware of NULLs in.
    if let (Node::Join(join), [left, right]) = (&mut plan.node, &plan.inputs[..])
        && join.kind == JoinKind::NullAwareAnti
        && join.split(&left.columns, &right.columns).0.is_empty()
    {
        join.kind = JoinKind::Anti;
        join.conditions = vec![Expr::all(join.conditions.clone()).or_else(Expr::boolean(true)).simplified()];
    }
    if let Node::Filter(conditions) | Node::Join(Join { conditions, .. }) = &mut plan.node {
        *conditions = conditions.drain(..).flat_map(Expr::conjuncts).collect();
    }
    plan
}
