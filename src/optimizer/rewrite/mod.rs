//! The rewrites that need no statistics. Every planner starts from their result.
//!
//! Each rewrite is a function from a plan to a plan with the same rows. [`rewrite`] lists them in
//! the order in which they run.

mod columns;
mod distinct;
mod fusion;
mod generators;
pub mod guards;
mod indifference;
mod inference;
mod limits;
mod loops;
mod outer_joins;
mod partitions;
mod pushdown;
mod redundancy;
mod semi_joins;
mod shared;

use crate::base::error::Result;
use crate::expr::Expr;
use crate::plan::{Join, JoinKind, Node, Plan, Query, SharedPlans};
pub use columns::prune_columns;
pub use redundancy::drop_redundant_work;
use shared::{ReadPhase, Readers};

/// Whose plans the rewritten plan should resemble.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Adds two rewrites that Spark's plans show and costql's planner has no use for: `isnotnull`
    /// conditions are inferred, and semi joins move below inner joins.
    Spark,
    /// Adds the rewrites that drop needless work, and that compute similar aggregates together.
    Costql,
}

/// Rewrites the main plan of `query`, its scalar subqueries and its shared plans.
pub fn rewrite_query(query: &mut Query, style: Style) -> Result<()> {
    let mut shared_plans = std::mem::take(&mut query.shared);
    let mut readers = Readers::new(shared_plans.len());

    for (_, subquery) in &mut query.subqueries {
        *subquery = rewrite(std::mem::take(subquery), style)?;
        readers.collect(subquery, ReadPhase::Subqueries);
    }
    query.plan = rewrite(std::mem::take(&mut query.plan), style)?;
    readers.collect(&query.plan, ReadPhase::MainPlan);

    // A shared plan is narrowed to what its readers need, so it is rewritten after all of them.
    // It reads only earlier shared plans, hence the reverse order.
    for (number, plan) in shared_plans.iter_mut().enumerate().rev() {
        let plan_readers = readers.of_plan(number);
        if plan_readers.is_empty() {
            continue;
        }
        let phase = shared::earliest_phase(plan_readers);
        let narrowed = shared::narrow(std::mem::take(plan), plan_readers);
        *plan = rewrite(narrowed, style)?;
        readers.collect(plan, phase);
    }
    SharedPlans::new(shared_plans).finish(query);
    if style == Style::Costql {
        fusion::fuse_aggregates(query);
    }
    Ok(())
}

/// Applies all rewrites to one plan. It fails only if a table's partitions cannot be listed.
fn rewrite(mut plan: Plan, style: Style) -> Result<Plan> {
    plan = simplify_expressions(plan);
    if style == Style::Costql && plan.contains(&mut has_distinct_calls) {
        // A call that nothing reads must not shape the plan of the others.
        plan = prune_columns(plan);
    }
    plan = distinct::split_distinct_calls(plan, style);
    // This comes before the pushdown, since more conditions can pass an inner join.
    plan = outer_joins::simplify_outer_joins(plan);
    plan = pushdown::push_down_filters(plan, style);
    if style == Style::Spark {
        plan = semi_joins::push_down_semi_joins(plan);
    } else {
        plan = simplify_outer_joins_again(plan);
        plan = outer_joins::find_anti_joins(plan);
    }
    plan = limits::limit_existence_tests(plan);
    // These come after the pushdown, which brings the conditions to the scans.
    partitions::list_needed_partitions(&mut plan)?;
    plan = partitions::prune_partitions(plan);
    plan = loops::push_limits_into_loops(plan);
    plan = prune_columns(plan);
    if style == Style::Costql {
        plan = generators::compute_before_generators(plan);
        plan = drop_redundant_work(plan);
        plan = limits::push_limits_below_joins(plan);
    }
    Ok(plan)
}

/// The pushdown brings conditions to outer joins from above aggregates, windows and unions. If one
/// then makes a join an inner one, it can go further.
fn simplify_outer_joins_again(plan: Plan) -> Plan {
    let padded_sides = outer_joins::padded_sides(&plan);
    if padded_sides == 0 {
        return plan;
    }
    let plan = outer_joins::simplify_outer_joins(plan);
    if outer_joins::padded_sides(&plan) < padded_sides {
        pushdown::push_down_filters(plan, Style::Costql)
    } else {
        plan
    }
}

fn has_distinct_calls(plan: &Plan) -> bool {
    matches!(&plan.node, Node::Aggregate { calls, .. } if calls.iter().any(|call| call.distinct))
}

/// Simplifies every expression, and splits the conditions of filters and joins at their ANDs.
fn simplify_expressions(plan: Plan) -> Plan {
    let mut plan = plan.map_inputs(simplify_expressions);
    for expr in plan.node.exprs_mut() {
        let placeholder = Expr::And(Vec::new());
        *expr = std::mem::replace(expr, placeholder).simplified();
    }

    // A NOT IN whose comparison became a constant has no key left in which to look for NULLs. It
    // becomes a plain anti join, on a condition that counts NULL as a match.
    if let (Node::Join(join), [left, right]) = (&mut plan.node, &plan.inputs[..])
        && join.kind == JoinKind::NullAwareAnti
    {
        let (keys, _) = join.split(&left.columns, &right.columns);
        if keys.is_empty() {
            let may_match = Expr::all(join.conditions.clone()).or_else(Expr::boolean(true));
            join.kind = JoinKind::Anti;
            join.conditions = vec![may_match.simplified()];
        }
    }

    if let Node::Filter(conditions) | Node::Join(Join { conditions, .. }) = &mut plan.node {
        *conditions = conditions.drain(..).flat_map(Expr::conjuncts).collect();
    }
    plan
}
