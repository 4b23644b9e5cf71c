//! The mean of a message's answers over the parent's whole population. It is the factor by which
//! the join multiplies the parent's cardinality, unless the parent's weights are correlated with
//! the answers. A key's *answer* is the number of rows that the child gives for it or, in a semi
//! join, the chance that it gives any.
//!
//! The parent's common values are counted: each has a known share and an answer. Its rare values
//! are mostly not in its sample, and so have no answers. They are expected to share evenly what
//! the child has left once the common values have taken theirs. The answers for the sampled ones
//! then correct that prior.

use std::ops::Range;

use itertools::izip;

use super::edge::{Edge, KeyDistribution};
use crate::optimizer::estimate::evidence::Evidence;
use crate::optimizer::estimate::guesses::SELF_JOIN_SPREAD;
use crate::optimizer::estimate::ranges;
use crate::optimizer::estimate::weights::FactorStatistics;
use crate::plan::Spread;

/// Sums over some answers, each counted once for a key or once for a row.
#[derive(Clone, Copy, Default)]
pub struct AnswerTotals {
    pub count: f64,
    sum: f64,
    squares: f64,
}

impl AnswerTotals {
    /// Adds an answer `count` times.
    pub fn add(&mut self, count: f64, answer: f64) {
        self.count += count;
        self.sum += count * answer;
        self.squares += count * answer * answer;
    }

    fn plus(self, other: AnswerTotals) -> AnswerTotals {
        AnswerTotals {
            count: self.count + other.count,
            sum: self.sum + other.sum,
            squares: self.squares + other.squares,
        }
    }

    fn mean(self) -> f64 {
        self.sum / self.count
    }

    fn variance(self) -> f64 {
        (self.squares / self.count - self.mean() * self.mean()).max(0.0)
    }
}

/// The statistics of `answers` as a factor on the parent's rows. `child_totals` adds up the
/// answers for all the keys that the child has.
pub fn answer_statistics(
    edge: &Edge,
    answers: &[f32],
    child_totals: AnswerTotals,
) -> FactorStatistics {
    let parent = &edge.parent;
    let dictionary = &parent.dictionary;

    // Each of the parent's common values adds its part of the mean, and claims its key from the
    // child's totals. What stays unclaimed is left for the rare values.
    let mut common_part = 0.0;
    let mut unclaimed = child_totals;
    for code in dictionary
        .common_codes()
        .filter(|code| parent.is_eligible[*code])
    {
        let answer = f64::from(answers[code]);
        common_part += dictionary.common_shares[code] * answer;

        // A fan-out below 1 is the chance that the child has the key at all.
        unclaimed.count -= f64::from(edge.matches[code].fan_out.min(1.0));
        unclaimed.sum -= answer;
        unclaimed.squares -= answer * answer;
    }

    let rare_codes = dictionary.rare_codes();
    let sampled_null_or_common = sum_over_sample(parent, answers, 0..rare_codes.start);
    let sampled_rare = sum_over_sample(parent, answers, rare_codes);
    let rare_part = parent.rare_share * mean_for_rare_keys(edge, unclaimed, sampled_rare);

    // The parent's cardinality already allows for the constraints that both sides share, so the
    // mean is taken over the rows that pass them.
    let population_mean = if parent.eligible_share > 0.0 {
        (common_part + rare_part) / parent.eligible_share
    } else {
        0.0
    };
    let sampled = sampled_null_or_common.plus(sampled_rare);
    FactorStatistics {
        population_mean,
        sample_mean: sampled.mean(),
        sample_variance: sampled.variance(),
        sample_size: sampled.count,
    }
}

/// How far the mean answer may be off. The part of the common values is counted, and that of the
/// rare ones is as precise as the parent's sample.
pub fn mean_spread(edge: &Edge, answers: FactorStatistics) -> Spread {
    let unsampled_share = 1.0 - edge.parent.coverage;
    let variance = answers.sample_variance * unsampled_share * edge.parent.rare_share;
    let mut spread = Spread::NONE;
    if variance > 0.0 {
        spread = ranges::of_hits(answers.sample_size * answers.sample_mean.powi(2) / variance);
    }
    // A row that finds only itself is not in doubt.
    if edge.is_self_join && answers.sample_mean > 1.0 {
        let unseen_share = edge.parent.rare_share * unsampled_share;
        spread = spread.and(Spread::within(SELF_JOIN_SPREAD).powered(unseen_share));
    }
    spread
}

/// Adds up the answers for the parent's sampled rows whose keys are eligible and among `codes`.
fn sum_over_sample(parent: &KeyDistribution, answers: &[f32], codes: Range<usize>) -> AnswerTotals {
    let counts = &parent.dictionary.sample_counts[codes.clone()];
    let is_eligible = &parent.is_eligible[codes.clone()];

    let mut totals = AnswerTotals::default();
    for (count, is_eligible, answer) in izip!(counts, is_eligible, &answers[codes]) {
        totals.add(
            f64::from(count * u32::from(*is_eligible)),
            f64::from(*answer),
        );
    }
    totals
}

/// The mean answer for the parent's rows with rare keys. `unclaimed` adds up the child's keys that
/// are not among the parent's common values, and `sampled` the parent's sampled rare rows.
fn mean_for_rare_keys(edge: &Edge, unclaimed: AnswerTotals, sampled: AnswerTotals) -> f64 {
    let Edge { parent, child, .. } = edge;

    // A given key of the parent equals a given key of the child only if both lie in the range that
    // the sides share. There, each key of the side with fewer keys is taken to be on the other side
    // too, so the two are equal with a chance of 1 in the larger number of keys.
    let parent_keys = parent.rare_distinct * parent.overlap;
    let child_keys = unclaimed.count * child.overlap;
    let match_chance = child.overlap * parent.overlap / parent_keys.max(child_keys).max(1.0);
    let prior = unclaimed.sum.max(0.0) * match_chance;
    if sampled.count == 0.0 {
        return prior;
    }

    let observed = sampled.mean();
    let unsampled_share = 1.0 - parent.coverage;
    if unsampled_share == 0.0 || prior == 0.0 {
        return observed;
    }

    // The sample may have missed the few keys with large answers, so the variance that the child's
    // own keys predict is used if it exceeds the sample's. The last term keeps answers that are all
    // equal from passing for infinitely precise.
    let prior_variance = (unclaimed.squares * match_chance - prior * prior)
        .max(sampled.variance())
        .max(prior * prior / sampled.count);
    let evidence = Evidence {
        ratio: observed / prior,
        expected_hits: sampled.count * prior * prior / (prior_variance * unsampled_share),
        observed_hits: sampled.count * observed * observed / (sampled.variance() * unsampled_share),
    };
    prior * evidence.correction()
}
