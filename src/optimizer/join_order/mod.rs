//! costql's search for the order of a region's joins.
//!
//! A *leaf* is an input of those joins. It is *attached* if it is the right side of an outer, semi
//! or anti join.
//!
//! `graph.rs` turns the region into a hypergraph, which says which sets of leaves may be joined.
//! `dphyp.rs` then tries every order that needs no cross product. Where that would take too long
//! or finds none, `greedy.rs` builds one order step by step. `risk.rs` gives up that order for a
//! safer one if its cost would explode at the high ends of its estimates. Otherwise `regraft.rs`
//! may change it, by costs that allow for run-time filters and early aggregation (`shortcuts.rs`).
//!
//! The search knows nothing of statistics. It asks a [`Sizer`] for the size of each set, and the
//! cost model for the cost of each join, so it can be tested with made-up row counts.

mod dphyp;
mod equivalence;
#[cfg(test)]
pub mod exhaustive;
mod graph;
mod greedy;
mod regraft;
mod risk;
pub mod shortcuts;
#[cfg(test)]
mod tests;
mod traversal;

use std::collections::HashSet;

use super::cost::{CostModel, Size};
use super::region::JoinTree;
use super::set::LeafSet;
use crate::plan::reasons::{OrderCosts, OrderSearch, SearchMethod, SearchObstacle};
pub use graph::JoinGraph;
use shortcuts::Shortcuts;
pub use traversal::WalkStep;

/// How many sets of two or more leaves a search may have estimated in full, for the cheapest joins
/// and for the dearest. The least is enough for any five leaves.
const MIN_FULL_ESTIMATES: usize = 26;
const MAX_FULL_ESTIMATES: usize = 64;
/// Between those, one is allowed for each this many nanoseconds that the joins are expected to take.
/// An estimate takes about a tenth of that.
const COST_PER_FULL_ESTIMATE: f64 = 5e6;
/// The least depth of an estimate: two leaves at a time.
const MIN_DEPTH: usize = 2;

/// What a search asks of an estimator: the size of a set, when at most a given number of leaves,
/// the *depth*, may be looked at together. A greater depth is more accurate and slower.
pub type Sizer<'a> = &'a dyn Fn(LeafSet, usize) -> Size;

/// A way to join a set of leaves.
#[derive(Clone)]
struct Candidate {
    tree: JoinTree,
    leaves: LeafSet,
    output: Size,
    /// The cost of all the joins in the tree.
    cost: f64,
}

/// What both algorithms use to size and cost their candidates.
struct Search<'a> {
    graph: &'a JoinGraph,
    model: &'a CostModel,
    sizer: Sizer<'a>,
    depth: usize,
}

/// The best order found, and how it was found and compares with the `written` one. Only a region
/// of up to `max_exhaustive` leaves is searched exhaustively.
pub fn search(
    graph: &JoinGraph,
    model: &CostModel,
    sizer: Sizer,
    max_exhaustive: usize,
    written: &JoinTree,
    shortcuts: Option<&Shortcuts>,
) -> (JoinTree, OrderSearch) {
    let mut search = Search {
        graph,
        model,
        sizer,
        depth: MIN_DEPTH,
    };
    let (cheapest, obstacle) = search.best_order(max_exhaustive);
    let (safer, avoided_risk) = risk::safer_order(&search, &cheapest, max_exhaustive).unzip();
    let best = safer.unwrap_or(cheapest);

    let written = search.written_order(written);
    if let (None, None, Some(shortcuts)) = (obstacle, avoided_risk, shortcuts)
        && let Some(improved) = regraft::improved_order(&search, shortcuts, &best, &written.tree)
    {
        return improved;
    }

    let costs = OrderCosts {
        chosen: best.cost,
        written: written.cost,
    };
    let method = match obstacle {
        None => SearchMethod::Exhaustive(costs),
        Some(obstacle) => SearchMethod::Greedy(obstacle, costs),
    };
    (
        best.tree,
        OrderSearch {
            tables: graph.all.len(),
            method,
            avoided_risk,
        },
    )
}

/// The greatest depth at which at most `budget` of the `sets` are estimated in full.
fn affordable_depth(sets: &HashSet<LeafSet>, leaf_count: usize, budget: usize) -> usize {
    let full_estimates = |depth: usize| sets.iter().filter(|set| set.len() <= depth).count();

    let mut depth = MIN_DEPTH;
    while depth < leaf_count && full_estimates(depth + 1) <= budget {
        depth += 1;
    }
    depth
}

impl Search<'_> {
    /// The cheapest order that was found, and what ruled out trying all.
    fn best_order(&mut self, max_exhaustive: usize) -> (Candidate, Option<SearchObstacle>) {
        match self.try_every_order(max_exhaustive) {
            Ok(best) => (best, None),
            Err(obstacle) => (greedy::best_order(self), Some(obstacle)),
        }
    }

    /// Runs DPhyp, and sets the depth that it could afford.
    fn try_every_order(&mut self, max_leaves: usize) -> Result<Candidate, SearchObstacle> {
        let leaf_count = self.graph.all.len();
        if leaf_count > max_leaves {
            return Err(SearchObstacle::OverThreshold(max_leaves));
        }
        let pairs = dphyp::enumerate_pairs(self.graph).ok_or(SearchObstacle::TooManyOrders)?;
        let sets = pairs.iter().map(|pair| pair.leaves()).collect();
        let depth_for = |budget: usize| affordable_depth(&sets, leaf_count, budget);
        let best_at = |search: &Search| {
            dphyp::best_order(search, &pairs).ok_or(SearchObstacle::NeedsCrossProduct)
        };
        self.depth = depth_for(MIN_FULL_ESTIMATES);
        let best = best_at(self)?;
        if self.depth == depth_for(MAX_FULL_ESTIMATES) {
            return Ok(best);
        }

        // What that order costs is judged in full, since a shallow estimate may hide a large join.
        let thorough = Search {
            depth: leaf_count,
            ..*self
        };
        let earned = thorough.written_order(&best.tree).cost / COST_PER_FULL_ESTIMATE;
        let depth = depth_for((earned as usize).min(MAX_FULL_ESTIMATES));
        if depth <= self.depth {
            return Ok(best);
        }
        self.depth = depth;
        best_at(self)
    }

    fn size(&self, leaves: LeafSet) -> Size {
        (self.sizer)(leaves, self.depth)
    }

    fn leaf(&self, leaf: usize) -> Candidate {
        let leaves = LeafSet::single(leaf);
        Candidate {
            tree: JoinTree::Leaf(leaf),
            leaves,
            output: self.size(leaves),
            cost: 0.0,
        }
    }

    /// Costs the order that the query would run in with the CBO off: as written, except that a
    /// table waits until there is a condition to join it on.
    fn written_order(&self, mut tree: &JoinTree) -> Candidate {
        // The right sides are gathered from the top down, so the first to be joined comes last.
        let mut waiting = Vec::new();
        let mut joined = loop {
            match tree {
                JoinTree::Leaf(leaf) => break self.leaf(*leaf),
                JoinTree::Join(sides) => {
                    waiting.push(self.written_order(&sides[1]));
                    tree = &sides[0];
                }
            }
        };

        while !waiting.is_empty() {
            let is_ready = |next: &Candidate| {
                self.graph.can_join(joined.leaves, next.leaves)
                    && self.graph.are_connected(joined.leaves, next.leaves)
            };
            let position = waiting
                .iter()
                .rposition(is_ready)
                .unwrap_or(waiting.len() - 1);
            let next = waiting.remove(position);
            joined = self.join(&joined, &next, self.size(joined.leaves | next.leaves));
        }
        joined
    }

    /// The cost of two candidates and of their join.
    fn total_cost(&self, a: &Candidate, b: &Candidate, output: Size) -> f64 {
        let has_keys = self.graph.has_keys(a.leaves, b.leaves);
        let sides = [a.output, b.output];
        let own_cost = if !has_keys && self.graph.can_index(a.leaves, b.leaves) {
            self.model.indexed_join_cost(sides, output)
        } else {
            self.model.join_cost(sides, output, has_keys)
        };
        a.cost + b.cost + own_cost
    }

    /// Joins two candidates. An attached leaf must go on the right. Otherwise the smaller side
    /// does, as the build side.
    fn join(&self, a: &Candidate, b: &Candidate, output: Size) -> Candidate {
        // The side with the greater claim goes on the right. The leaves only break a tie.
        let claim_to_right = |side: &Candidate| {
            let is_attached = self.graph.is_lone_attachment(side.leaves);
            let smallness = -side.output.hedged().bytes;
            (is_attached, smallness, side.leaves)
        };
        let tree = if claim_to_right(a) < claim_to_right(b) {
            JoinTree::join(a.tree.clone(), b.tree.clone())
        } else {
            JoinTree::join(b.tree.clone(), a.tree.clone())
        };
        Candidate {
            tree,
            leaves: a.leaves | b.leaves,
            output,
            cost: self.total_cost(a, b, output),
        }
    }
}
