//! Prefers a safe order to one that is slightly cheaper, but only as long as its estimates hold.
//!
//! Say a table can be joined first to A or to B. The first join is estimated at 9,000 rows, with a
//! range up to 900,000, and the second at exactly 10,000. The search takes the first, which saves a
//! tenth if the estimate is right and costs 90 times as much if it is not.
//!
//! So the best order is costed again with every size at the high end of its range. If that makes it
//! far dearer, the search is repeated with *hedged* sizes, which lie a part of the way toward the
//! high ends. Those are 187,200 and 10,000 here, and B comes first. That order is taken if what
//! it saves at the high ends, times their chance, pays for what it adds as estimated. Babcock and Chaudhuri plan for a
//! quantile of each estimate to the same end ("Towards a Robust Query Optimizer", 2005).

use super::{Candidate, Search};
use crate::optimizer::region::JoinTree;
use crate::optimizer::set::LeafSet;
use crate::plan::reasons::{AvoidedRisk, CostRange};

/// A cost explodes if it grows by this factor. It is arbitrary.
const EXPLOSION: f64 = 2.0;
/// A safe order may cost this many times as much as the cheapest. It is arbitrary.
const MAX_PREMIUM: f64 = 2.0;
/// The chance that the truth is at the high end of a range or beyond it.
const CHANCE_OF_HIGH_END: f64 = 0.05;

/// An order that is much safer than the `cheapest` and slightly dearer, if there is one.
pub(super) fn safer_order(
    search: &Search,
    cheapest: &Candidate,
    max_exhaustive: usize,
) -> Option<(Candidate, AvoidedRisk)> {
    let high_sizer = |set: LeafSet, depth: usize| (search.sizer)(set, depth).at_high_end();
    let at_high_ends = Search {
        sizer: &high_sizer,
        ..*search
    };
    let rejected = CostRange {
        estimated: cheapest.cost,
        high: at_high_ends.costed(&cheapest.tree).cost,
    };
    if rejected.high < EXPLOSION * rejected.estimated {
        return None;
    }

    let hedged_sizer = |set: LeafSet, depth: usize| (search.sizer)(set, depth).hedged();
    let mut hedged = Search {
        sizer: &hedged_sizer,
        ..*search
    };
    let (rival, _) = hedged.best_order(max_exhaustive);
    let safe = search.costed(&rival.tree);
    let chosen = CostRange {
        estimated: safe.cost,
        high: at_high_ends.costed(&rival.tree).cost,
    };

    let premium = chosen.estimated - rejected.estimated;
    let saving = rejected.high - chosen.high;
    let is_slightly_dearer = chosen.estimated <= MAX_PREMIUM * rejected.estimated
        && premium <= CHANCE_OF_HIGH_END * saving;
    let is_much_safer = saving >= rejected.estimated;
    (is_slightly_dearer && is_much_safer).then_some((safe, AvoidedRisk { chosen, rejected }))
}

impl Search<'_> {
    /// Sizes and costs a given order.
    pub(super) fn costed(&self, tree: &JoinTree) -> Candidate {
        match tree {
            JoinTree::Leaf(leaf) => self.leaf(*leaf),
            JoinTree::Join(sides) => {
                let left = self.costed(&sides[0]);
                let right = self.costed(&sides[1]);
                self.join(&left, &right, self.size(left.leaves | right.leaves))
            }
        }
    }
}
