//! The sets whose rows have been counted, and what that says of their supersets.
//!
//! Say that A ⋈ B was estimated at 100 rows and gave 50,000. If only that set were corrected,
//! A ⋈ B ⋈ C would still look tiny, and the search would reach it by another order and build on the
//! same error. So each superset is taken to be off by the same factor of 500.
//!
//! A set may hold several counted ones. Their factors are multiplied, from the largest set down,
//! as long as each shares at most one leaf with those before it. Two that share a join may well be
//! off for the same reason.

use std::cmp::Reverse;

use super::{SetEstimate, SetEstimator};
use crate::optimizer::estimate::guesses::HITS_IF_NONE;
use crate::optimizer::estimate::weights::MAX_ROWS;
use crate::optimizer::set::LeafSet;
use crate::plan::{Source, Spread};

impl SetEstimator<'_> {
    /// The same estimator, knowing the rows of these sets.
    pub fn with_counts(mut self, mut counts: Vec<(LeafSet, f64)>) -> Self {
        counts.sort_by_key(|(set, _)| (Reverse(set.len()), *set));
        self.counts = counts;
        self
    }

    /// The expected cardinality of a set.
    pub fn estimate(&self, set: LeafSet, depth: usize) -> SetEstimate {
        let mut estimate = self.predicted(set, depth);
        let source = estimate.rounded.source;
        if source == Source::Exact {
            return estimate;
        }

        let mut covered = LeafSet::EMPTY;
        for (part, rows) in self.counts_within(set) {
            if part == set {
                return SetEstimate::new(rows, Spread::NONE, Source::Sample);
            }
            if (part & covered).len() > 1 {
                continue;
            }
            covered = covered | part;

            let predict = || self.predicted(part, depth);
            let predicted = self.memos.counted.get_or_compute((part, depth), predict);
            let spread = estimate.spread.without(predicted.spread);
            let corrected = corrected_rows(estimate.rows, predicted.rows, rows);
            estimate = SetEstimate::new(corrected, spread, source);
        }
        estimate
    }

    /// The counted sets in `set`, from the largest down.
    pub(super) fn counts_within(&self, set: LeafSet) -> impl Iterator<Item = (LeafSet, f64)> {
        let counts = self.counts.iter().copied();
        counts.filter(move |(part, _)| set.contains_all(*part))
    }
}

/// The `rows` of a set, given that a part of it was `predicted` to have some and was `counted`.
fn corrected_rows(rows: f64, predicted: f64, counted: f64) -> f64 {
    if counted == 0.0 {
        rows * (HITS_IF_NONE / predicted).min(1.0)
    } else if predicted > 0.0 {
        (rows / predicted * counted).min(MAX_ROWS)
    } else {
        rows.max(counted)
    }
}
