//! Lists every order of some joins by brute force, for tests to compare with the search and to run.

use std::collections::HashSet;

use itertools::Itertools;

use super::JoinGraph;
use crate::optimizer::costql::nesting::{Nesting, NullRule};
use crate::optimizer::region::{JoinTree, Reach, Region};
use crate::optimizer::set::LeafSet;
use crate::plan::Plan;

/// The conflict rules, whole or with one left out to show that it is needed.
#[derive(Clone, Copy)]
pub enum ConflictRules {
    All,
    /// Two attached leaves may be joined to each other.
    WithoutLeftSideRule,
    /// An attached leaf may be joined to a set that lacks what it requires.
    WithoutRequirementRule,
    /// An outer join may be nested in another way, though its condition accepts a padded row.
    WithoutNullRule(NullRule),
}

impl ConflictRules {
    pub const WITHOUT_A_NULL_RULE: [ConflictRules; 4] = [
        ConflictRules::WithoutNullRule(NullRule::Raised),
        ConflictRules::WithoutNullRule(NullRule::Sunk),
        ConflictRules::WithoutNullRule(NullRule::UpperFull),
        ConflictRules::WithoutNullRule(NullRule::LowerFull),
    ];

    fn allow(self, graph: &JoinGraph, a: LeafSet, b: LeafSet) -> bool {
        let are_both_attached = graph.is_lone_attachment(a) && graph.is_lone_attachment(b);
        match self {
            ConflictRules::All | ConflictRules::WithoutNullRule(_) => graph.can_join(a, b),
            ConflictRules::WithoutLeftSideRule => graph.can_join(a, b) || are_both_attached,
            ConflictRules::WithoutRequirementRule => !are_both_attached,
        }
    }
}

/// The plan for each order that `rules` allow: each other nesting of the outer joins, and each
/// order of the topmost region of each nesting.
pub fn every_order(plan: &Plan, rules: ConflictRules) -> Vec<Plan> {
    let mut plans = every_order_of_region(plan, rules).unwrap_or_default();
    for nesting in other_nestings(plan, rules) {
        let orders = every_order_of_region(&nesting, rules);
        plans.extend(orders.unwrap_or_else(|| vec![nesting]));
    }
    plans
}

/// The nestings that any number of moves lead to.
fn other_nestings(plan: &Plan, rules: ConflictRules) -> Vec<Plan> {
    let waived = match rules {
        ConflictRules::WithoutNullRule(rule) => Some(rule),
        _ => None,
    };
    let mut pending = Vec::from_iter(Nesting::of(plan));
    let mut seen: HashSet<_> = pending.iter().map(Nesting::borders).collect();
    let mut plans = Vec::new();
    while let Some(nesting) = pending.pop() {
        for next in nesting.neighbours(waived) {
            if seen.insert(next.borders()) {
                plans.push(next.to_plan());
                pending.push(next);
            }
        }
    }
    plans
}

/// It is `None` if `plan` does not start with a region.
fn every_order_of_region(plan: &Plan, rules: ConflictRules) -> Option<Vec<Plan>> {
    let extract = || Region::extract(plan.clone(), Reach::Everything).ok();
    let graph = JoinGraph::new(&extract()?);

    let mut plans = Vec::new();
    for tree in every_tree(&graph, graph.all, &|a, b| rules.allow(&graph, a, b)) {
        let mut region = extract()?;
        region.predicates = graph.predicates_for(&tree);
        plans.push(region.build(&tree, None));
    }
    assert!(!plans.is_empty());
    Some(plans)
}

/// Every tree over `set` in which `allows` accepts each join. Mirror images count once.
pub(super) fn every_tree(
    graph: &JoinGraph,
    set: LeafSet,
    allows: &dyn Fn(LeafSet, LeafSet) -> bool,
) -> Vec<JoinTree> {
    if set.len() == 1 {
        return vec![JoinTree::Leaf(set.first())];
    }

    let mut trees = Vec::new();
    for part in set.subsets() {
        if part == set || !part.contains(set.first()) || !allows(part, set - part) {
            continue;
        }
        let left = if graph.is_lone_attachment(part) {
            set - part
        } else {
            part
        };
        let left_trees = every_tree(graph, left, allows);
        let right_trees = every_tree(graph, set - left, allows);
        for (left, right) in left_trees.into_iter().cartesian_product(right_trees) {
            trees.push(JoinTree::join(left, right));
        }
    }
    trees
}
