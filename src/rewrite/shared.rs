//! Narrows a shared plan to the rows and the columns that any of its readers wants.

use itertools::Itertools;

use crate::expr::{Column, Expr};
use crate::plan::{Node, Plan};

/// What one reader wants, in the shared plan's own columns.
#[derive(Clone)]
pub struct Demand {
    columns: Vec<Column>,
    conditions: Vec<Expr>,
}

/// Adds the demands of a rewritten plan to those of each shared plan.
pub fn gather_demands(plan: &Plan, demands: &mut [Vec<Demand>]) {
    let (leaf, conditions) = match &plan.node {
        Node::Filter(conditions) => (plan.input(), conditions.as_slice()),
        _ => (plan, [].as_slice()),
    };
    let Node::Shared(read) = &leaf.node else {
        return plan.inputs.iter().for_each(|input| gather_demands(input, demands));
    };
    // A subquery's value may be computed after the shared plan, or from it.
    let is_safe = |condition: &&Expr| {
        !condition.can_fail() && !condition.is_volatile() && !condition.is_recheck() && !condition.has_parameter()
    };
    let sources = read.sources.iter().map(Column::expr).collect_vec();
    let safe = conditions.iter().map(Expr::unguarded).filter(is_safe);
    let conditions = safe.map(|condition| condition.substituted(&leaf.columns, &sources)).collect();
    demands[read.number].push(Demand { columns: read.sources.clone(), conditions });
}

/// The readers still check their own conditions.
pub fn narrowed(plan: Plan, demands: &[Demand]) -> Plan {
    let is_read = |column: &&Column| demands.iter().any(|demand| demand.columns.contains(column));
    let columns = plan.columns.iter().filter(is_read).cloned().collect_vec();
    let wanted = Expr::any(demands.iter().map(|demand| Expr::all(demand.conditions.clone())).collect());
    plan.filter(wanted.simplified().conjuncts()).select(&columns)
}
