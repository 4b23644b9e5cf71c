//! The order in which the plans of a query are optimized.

use std::collections::HashSet;

use crate::expr::Expr;
use crate::plan::{Node, Plan, Query};

/// The position of each plan among [`Query::plans`], in the order in which to optimize them.
///
/// The shared plans keep their order, and the main plan is last. A subquery comes as early as what
/// it reads allows, so that its expected value is known to the shared plans that read it.
pub fn planning_order(query: &Query) -> Vec<usize> {
    let shared_count = query.shared.len();
    let mut order = Vec::new();
    let mut is_planned = vec![false; query.subqueries.len()];
    let mut planned_parameters = HashSet::new();
    for planned_shared in 0..=shared_count {
        for (index, (parameter, plan)) in query.subqueries.iter().enumerate() {
            let is_due = planned_shared == shared_count
                || reads_only_planned(plan, planned_shared, &planned_parameters);
            if is_due && !is_planned[index] {
                is_planned[index] = true;
                planned_parameters.insert(parameter.number);
                order.push(shared_count + index);
            }
        }
        if planned_shared < shared_count {
            order.push(planned_shared);
        }
    }
    order.push(shared_count + query.subqueries.len());
    order
}

/// Whether a plan reads only the first `shared_count` shared plans, and only these parameters.
fn reads_only_planned(plan: &Plan, shared_count: usize, parameters: &HashSet<usize>) -> bool {
    let reads_later_plan =
        |plan: &Plan| matches!(&plan.node, Node::Shared(read) if read.number >= shared_count);
    let reads_later_parameter = |expr: &Expr| {
        expr.contains(&mut |node| match node {
            Expr::Parameter(parameter) => !parameters.contains(&parameter.number),
            _ => false,
        })
    };
    !plan.nodes().any(reads_later_plan) && !plan.has_expr(reads_later_parameter)
}
