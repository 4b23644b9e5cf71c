//! The optimizer: turns a bound logical plan into the plan that runs.
//!
//! [`optimize`] applies the rules that need no statistics (`rewrite/`), and hands the result to one
//! of three planners. Each orders the joins, estimates the operators and chooses the joins'
//! strategies. `physical/` then makes the physical plan. They read statistics, listings and
//! footers, and never a table's rows.

pub mod adaptive;
mod cost;
mod costql;
mod eager;
mod estimate;
mod hints;
mod join_order;
mod needs;
pub mod physical;
mod region;
mod review;
pub mod rewrite;
mod rollup;
mod schedule;
mod set;
mod spark;

use crate::base::error::{Result, bail};
use crate::base::settings::{self, Settings};
use crate::optimizer::rewrite::{Style, rewrite_query};
use crate::plan::{Node, Plan, Query, Strategy};
use costql::Role;
use hints::JoinFacts;
#[cfg(test)]
pub use join_order::exhaustive::{ConflictRules, every_order};
pub use needs::deciding_columns;
pub use review::{Skew, review};
pub use spark::MAX_SEARCHED_TABLES as MAX_SEARCHED_BY_SPARK;

#[derive(Clone, Copy, PartialEq)]
pub enum Planner {
    /// The model of Spark with its CBO off, which knows only the sizes of files.
    SizeOnly,
    /// The model of Spark's own CBO.
    Spark,
    Costql,
}

impl Planner {
    pub fn chosen_by(settings: &Settings) -> Planner {
        if !settings.is_on(settings::CBO) {
            Planner::SizeOnly
        } else if settings.is(settings::OPTIMIZER, "spark") {
            Planner::Spark
        } else {
            Planner::Costql
        }
    }

    /// What EXPLAIN calls it in its text.
    pub fn title(self) -> &'static str {
        match self {
            Planner::SizeOnly => "CBO off",
            Planner::Spark => "Spark's CBO",
            Planner::Costql => "costql's CBO",
        }
    }

    /// What EXPLAIN calls it in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Planner::SizeOnly => "size-only",
            Planner::Spark => "spark",
            Planner::Costql => "costql",
        }
    }
}

/// Rewrites a bound query, and gives it its join order, its estimates and its joins' strategies.
/// What the user should know, such as a hint that is ignored, is added to `notices`.
pub fn optimize(query: Query, settings: &Settings, notices: &mut Vec<String>) -> Result<Query> {
    plan_rewritten(rewritten(query, settings, notices)?, settings, notices)
}

/// The first half of [`optimize`], which needs no statistics.
pub fn rewritten(
    mut query: Query,
    settings: &Settings,
    notices: &mut Vec<String>,
) -> Result<Query> {
    let style = match Planner::chosen_by(settings) {
        Planner::Costql => Style::Costql,
        Planner::SizeOnly | Planner::Spark => Style::Spark,
    };
    rewrite_query(&mut query, style)?;
    // Some tables have been listed only now.
    for plan in query.plans().flat_map(Plan::nodes) {
        if let Node::Scan(scan) = &plan.node {
            notices.extend(scan.source.notice());
        }
    }
    Ok(query)
}

/// The second half of [`optimize`]. Adaptive execution applies it again to its own result.
pub fn plan_rewritten(
    mut query: Query,
    settings: &Settings,
    notices: &mut Vec<String>,
) -> Result<Query> {
    let planner = Planner::chosen_by(settings);
    let recall = costql::Recall::prepare(&mut query, settings);
    let mut copies = costql::PlannedCopies::new(&query);

    // The shared plans come in their order, so each one's number is its index in these lists.
    let shared_count = query.shared.len();
    let mut estimates = Vec::new();
    let mut shared_profiles = Vec::new();
    for position in schedule::planning_order(&query) {
        let is_shared = position < shared_count;
        let (role, plan) = match position.checked_sub(shared_count) {
            None => (Role::Shared, &mut query.shared[position]),
            Some(index) => match query.subqueries.get_mut(index) {
                Some((parameter, plan)) => (Role::Subquery(parameter), plan),
                None => (Role::Main, &mut query.plan),
            },
        };
        let mut rewritten = std::mem::take(plan);
        rewritten.visit_mut(&mut |plan| {
            if let Node::Shared(read) = &mut plan.node {
                read.estimate = estimates[read.number];
            }
        });

        if planner == Planner::Costql {
            let planned = costql::plan(
                rewritten,
                role,
                &shared_profiles,
                recall.as_ref(),
                &mut copies,
                settings,
                notices,
            );
            *plan = planned.plan;
            if is_shared {
                shared_profiles.push(planned.profile);
            }
        } else {
            *plan = spark::plan(rewritten, settings, notices);
        }
        if is_shared {
            estimates.push(plan.estimate);
        }
        check_cross_joins(plan, settings)?;
    }
    Ok(query)
}

/// Refuses a cross product that the query does not ask for, if the settings say so.
fn check_cross_joins(plan: &Plan, settings: &Settings) -> Result<()> {
    if settings.is_on(settings::CROSS_JOIN) {
        return Ok(());
    }
    let mut joins = plan.nodes().filter_map(Plan::as_join);
    if joins.any(|join| join.conditions.is_empty() && !join.may_cross) {
        bail!(
            "IMPLICIT_CARTESIAN_PRODUCT",
            "A join has no condition, and {} is false. Write CROSS JOIN if that is meant.",
            settings::CROSS_JOIN.name
        );
    }
    Ok(())
}

/// Gives each join of an estimated plan what its hints ask for, or else what `choose` does.
fn choose_strategies(
    plan: &mut Plan,
    choose: &mut impl FnMut(&JoinFacts) -> Strategy,
    notices: &mut Vec<String>,
) {
    plan.visit_mut(&mut |plan| {
        if let (Node::Join(join), [left, right]) = (&mut plan.node, &plan.inputs[..]) {
            let facts = JoinFacts::new(&join.kind, &join.conditions, [left, right]);
            let required = hints::required_strategy(&facts, join.hints, notices);
            join.strategy = Some(required.unwrap_or_else(|| choose(&facts)));
        }
    });
}
