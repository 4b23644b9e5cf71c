//! The cardinality of a set, given that it is not empty.

use std::iter::successors;

use itertools::Itertools;

use super::{SetEstimate, SetEstimator};
use crate::optimizer::estimate::guesses::SURELY_NOT_EMPTY;
use crate::optimizer::estimate::ranges;
use crate::optimizer::set::LeafSet;
use crate::plan::Source;

/// The *scarcest* part of a set is the connected subset that is likeliest to give no row. This is
/// the number of leaves from which it is looked for.
const SCARCE_PART_STARTS: usize = 3;
/// The number of parts that look scarcest by a quick estimate, and are then estimated in full.
const SCARCE_PART_CANDIDATES: usize = 4;
/// The depth of that quick estimate, which looks at two leaves at a time.
const PAIRWISE: usize = 2;

impl SetEstimator<'_> {
    /// The expected cardinality of a set, given that it has any row at all.
    ///
    /// Say one order in twenty is expected to match, and an order has 200 lines. The mean of 10
    /// lines never happens: there are none, or 200. People ask what they expect to have an answer,
    /// and a plan must allow for it. So the rows are divided by the chance that the scarcest part
    /// of the set has a row.
    pub fn estimate_if_not_empty(&self, set: LeafSet, depth: usize) -> SetEstimate {
        let mean = self.estimate(set, depth);
        let is_full_estimate_of_join = (2..=depth).contains(&set.len());
        if !is_full_estimate_of_join || mean.rounded.source == Source::Exact || mean.rows == 0.0 {
            return mean;
        }

        // A count has settled whether its part is empty.
        if self.counts_within(set).next().is_some() {
            return mean;
        }

        // An expected cardinality below 1 is about the chance of having a row.
        let mut chance = mean.rows.min(1.0);
        for part in self.scarcest_parts(set - self.graph.attached) {
            chance = chance.min(self.profile(part).rows());
        }
        if chance <= 0.0 || chance >= 1.0 {
            return mean;
        }
        let rows = mean.rows / chance;
        let spread = ranges::if_not_empty(mean.rows, mean.spread, rows);
        SetEstimate::new(rows, spread, mean.rounded.source)
    }

    /// The connected parts of a set that are likeliest to be empty. They are found by starting
    /// from a small leaf, and adding again and again the neighbour that gives the fewest rows.
    fn scarcest_parts(&self, set: LeafSet) -> Vec<LeafSet> {
        let with_rows = |part: LeafSet| (part, self.estimate(part, PAIRWISE).rows);
        let grow = |part: &LeafSet| {
            let neighbours = (set - *part).members();
            let (grown, _) = neighbours
                .filter(|leaf| self.graph.key_neighbours[*leaf].intersects(*part))
                .map(|leaf| with_rows(*part | LeafSet::single(leaf)))
                .min_by(|(_, a), (_, b)| a.total_cmp(b))?;
            Some(grown)
        };

        let smallest_leaves = set
            .members()
            .sorted_by(|a, b| self.leaves[*a].rows().total_cmp(&self.leaves[*b].rows()))
            .take(SCARCE_PART_STARTS);
        let parts = smallest_leaves
            .flat_map(|leaf| successors(Some(LeafSet::single(leaf)), grow))
            .unique();
        parts
            .map(with_rows)
            .filter(|(_, rows)| *rows < SURELY_NOT_EMPTY)
            .sorted_by(|(_, a), (_, b)| a.total_cmp(b))
            .take(SCARCE_PART_CANDIDATES)
            .map(|(part, _)| part)
            .collect()
    }
}
