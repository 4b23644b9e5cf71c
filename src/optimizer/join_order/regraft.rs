//! Improves an order by the costs of `shortcuts.rs`. Each step cuts off one subtree and grafts it
//! on wherever the whole tree then costs least, until no such step helps.

use super::shortcuts::{Doubt, Shortcuts, TreeCosts};
use super::{Candidate, JoinGraph, Search};
use crate::optimizer::region::JoinTree;
use crate::optimizer::set::LeafSet;
use crate::plan::reasons::{OrderCosts, OrderSearch, SearchMethod, Shortcut};

/// DPhyp's order keeps its joins small even if an estimate is wrong. It is replaced only by one that
/// saves this many nanoseconds, and a share of its cost. That share is larger for run-time filters,
/// which may be given up as the query runs. All three are arbitrary.
const MIN_GAIN: f64 = 2e6;
const MIN_SHARE_BY_AGGREGATION: f64 = 0.2;
const MIN_SHARE_BY_FILTERS: f64 = 0.25;
/// A step must save this share of the cost, so that it moves nothing to no purpose.
const MIN_STEP_SHARE: f64 = 0.03;
const MAX_STEPS: usize = 6;
/// A step looks at a number of trees that grows with the square of the leaves.
const MAX_LEAVES: usize = 16;

/// An order that the shortcuts make clearly cheaper than `best`, if one is found.
pub(super) fn improved_order(
    search: &Search,
    shortcuts: &Shortcuts,
    best: &Candidate,
    written: &JoinTree,
) -> Option<(JoinTree, OrderSearch)> {
    if !(3..=MAX_LEAVES).contains(&best.leaves.len()) || best.cost < MIN_GAIN {
        return None;
    }
    let costs = TreeCosts::new(search, shortcuts);
    let mut tree = best.tree.clone();
    let mut way = costs.cheapest_way(&tree, Doubt::Hopeful);
    if way.cost < MIN_GAIN {
        return None;
    }

    for _ in 0..MAX_STEPS {
        let cheapest = neighbours(search.graph, &tree)
            .map(|tree| (costs.cheapest_way(&tree, Doubt::Wary), tree))
            .min_by(|(a, _), (b, _)| a.cost.total_cmp(&b.cost));
        match cheapest {
            Some(next) if next.0.cost < (1.0 - MIN_STEP_SHARE) * way.cost => (way, tree) = next,
            _ => break,
        }
    }
    if !is_clear_gain(&costs, &best.tree, &tree)
        || !gains_if_hedged(search, shortcuts, &best.tree, &tree)
    {
        return None;
    }

    let shortcut = if way.groups_early() {
        Shortcut::EarlyAggregation
    } else {
        Shortcut::RuntimeFilters
    };
    let order_costs = OrderCosts {
        chosen: way.cost,
        written: costs.cheapest_way(written, Doubt::Wary).cost,
    };
    let report = OrderSearch {
        tables: best.leaves.len(),
        method: SearchMethod::Regrafted(shortcut, order_costs),
        avoided_risk: None,
    };
    Some((search.costed(&tree).tree, report))
}

fn is_clear_gain(costs: &TreeCosts, before: &JoinTree, after: &JoinTree) -> bool {
    let before = costs.cheapest_way(before, Doubt::Hopeful);
    let after = costs.cheapest_way(after, Doubt::Wary);
    let share = if after.groups_early() {
        MIN_SHARE_BY_AGGREGATION
    } else {
        MIN_SHARE_BY_FILTERS
    };
    before.cost - after.cost >= MIN_GAIN.max(share * before.cost)
}

/// Whether a change still gains if the estimates are somewhat too low (see `risk.rs`).
fn gains_if_hedged(
    search: &Search,
    shortcuts: &Shortcuts,
    before: &JoinTree,
    after: &JoinTree,
) -> bool {
    let sizer = |set: LeafSet, depth: usize| (search.sizer)(set, depth).hedged();
    let hedged = Search {
        sizer: &sizer,
        ..*search
    };
    is_clear_gain(&TreeCosts::new(&hedged, shortcuts), before, after)
}

/// The legal trees that are one step away from `tree`.
pub(super) fn neighbours(graph: &JoinGraph, tree: &JoinTree) -> impl Iterator<Item = JoinTree> {
    cuts(graph, tree)
        .into_iter()
        .flat_map(move |(rest, branch)| grafts(graph, &rest, &branch))
        .filter(move |tree| leaves_if_legal(graph, tree).is_some())
}

/// Each way to cut `tree` in two: what is left of it, and the branch.
fn cuts(graph: &JoinGraph, tree: &JoinTree) -> Vec<(JoinTree, JoinTree)> {
    let JoinTree::Join(sides) = tree else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for (side, other) in [(&sides[0], &sides[1]), (&sides[1], &sides[0])] {
        found.push((other.clone(), side.clone()));
        for (rest, branch) in cuts(graph, side) {
            found.push((joined(graph, rest, other.clone()), branch));
        }
    }
    found
}

/// `tree` with `branch` joined to each of its subtrees that it may be joined to.
fn grafts(graph: &JoinGraph, tree: &JoinTree, branch: &JoinTree) -> Vec<JoinTree> {
    let mut found = Vec::new();
    if may_join(graph, tree.leaves(), branch.leaves()) {
        found.push(joined(graph, tree.clone(), branch.clone()));
    }
    if let JoinTree::Join(sides) = tree {
        for (side, other) in [(&sides[0], &sides[1]), (&sides[1], &sides[0])] {
            for grown in grafts(graph, side, branch) {
                found.push(joined(graph, grown, other.clone()));
            }
        }
    }
    found
}

/// Joins two trees, with an attached leaf on the right.
fn joined(graph: &JoinGraph, a: JoinTree, b: JoinTree) -> JoinTree {
    match a {
        JoinTree::Leaf(leaf) if graph.attached.contains(leaf) => JoinTree::join(b, a),
        _ => JoinTree::join(a, b),
    }
}

/// The same test as DPhyp makes of a pair.
fn may_join(graph: &JoinGraph, a: LeafSet, b: LeafSet) -> bool {
    graph.can_join(a, b) && graph.are_connected(a, b)
}

fn leaves_if_legal(graph: &JoinGraph, tree: &JoinTree) -> Option<LeafSet> {
    let JoinTree::Join(sides) = tree else {
        return Some(tree.leaves());
    };
    let left = leaves_if_legal(graph, &sides[0])?;
    let right = leaves_if_legal(graph, &sides[1])?;
    may_join(graph, left, right).then_some(left | right)
}
