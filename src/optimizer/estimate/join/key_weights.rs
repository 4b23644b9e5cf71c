//! What a child's sample says of the weights of each key's rows.
//!
//! Here a weight is in absolute terms: the number of rows of the child's output that one row of
//! its population becomes. After a filter that is 0 or 1, and after joins it can be any number.
//!
//! The child's unsampled rows have no known weights, so means stand in for them. There are three
//! levels, and each is the prior of the next:
//!
//! 1. The mean of all rows, which follows from the child's cardinality.
//! 2. The mean of a *class* of keys. The common values are one class. The rare values are divided
//!    into *strata* of keys with similar fan-outs (see `fan_out.rs`).
//! 3. The mean of one key.
//!
//! `message.rs` explains how these figures are used, with an example.

use super::edge::{Edge, KeyDistribution};
use super::fan_out::{KeyMatch, STRATA};
use crate::optimizer::estimate::dictionary::{KeyDictionary, NULL_CODE};
use crate::optimizer::estimate::evidence::Evidence;
use crate::optimizer::estimate::guesses::{
    MIN_PRIOR_ROWS, MIN_REPEATED_ROWS, RANGE_DEVIATIONS, UNKNOWN_PRIOR_ROWS,
};
use crate::optimizer::estimate::profile::Profile;

/// The weights of the child's sampled rows, added up for each code of a dictionary.
pub struct KeyWeights {
    /// For each code, the sum of the weights of its sampled rows.
    pub sums: Vec<f32>,
    /// The codes that have any weight. After a filter they are few.
    weighted_codes: Vec<u32>,
    /// The mean weight of a row with an eligible key.
    pub mean: f64,
    /// The sum of the squared weights divided by that of the weights: the mean weight, if each row
    /// counts as often as it is output. It is about 1 after a filter, whatever its selectivity, and
    /// is large if a few rows hold most of the weight.
    pub size_biased_mean: f64,
    /// The number of rows that a prior counts as, beside a key's own sampled rows. It is small if
    /// the rows of one key have like weights, and large if a row's key says nothing of its weight.
    prior_rows: f64,
    /// The correlation between the weights of two rows of one key, less what chance may explain.
    proven_likeness: f64,
}

/// The mean weight of a row, for each class of keys. These are the priors for single keys.
pub struct ClassMeans {
    /// The mean for the child's most common values.
    pub common: f64,
    /// The mean for all of its rare values.
    pub rare: f64,
    /// The mean for its rare values in each stratum.
    strata: [f64; STRATA],
}

/// Sums over the sampled rows of some keys.
#[derive(Clone, Copy, Default)]
struct WeightTally {
    rows: f64,
    sum: f64,
    /// The sum of the squared weights, with each row given the mean weight of its key.
    squares: f64,
}

impl WeightTally {
    fn add_key(&mut self, sampled_rows: u32, weight_sum: f32) {
        self.rows += f64::from(sampled_rows);
        self.sum += f64::from(weight_sum);
        self.squares += f64::from(weight_sum).powi(2) / f64::from(sampled_rows.max(1));
    }
}

impl KeyWeights {
    /// Adds up the weights by `dictionary`, which is that of the child's keys or of their families.
    pub fn new(child: &Profile, keys: &KeyDistribution, dictionary: &KeyDictionary) -> KeyWeights {
        let mean = child.rows() / (child.population * keys.eligible_share).max(f64::MIN_POSITIVE);
        let mut weights = KeyWeights {
            sums: vec![0.0; dictionary.code_count()],
            weighted_codes: Vec::new(),
            mean,
            size_biased_mean: mean,
            prior_rows: UNKNOWN_PRIOR_ROWS,
            proven_likeness: 0.0,
        };
        if !dictionary.has_sample() || child.weighted_row_count() == 0 {
            return weights;
        }

        // A profile's weights are only proportions, and are scaled to have the known mean.
        let rows = keys.sampled_rows.total();
        let moments = child.weights.moments();
        let scale = mean * rows / moments.sum;
        let squares = moments.squares * scale * scale;

        weights.add_rows(child, dictionary, scale as f32);
        weights.size_biased_mean = squares / (mean * rows).max(f64::MIN_POSITIVE);
        weights.prior_rows = weights.fit_prior_rows(dictionary, rows, squares);
        weights.proven_likeness = weights.fit_likeness(dictionary, rows);
        weights
    }

    /// The evidence that a key's rows are alike lies in the pairs of them that both have weight.
    fn fit_likeness(&self, dictionary: &KeyDictionary, rows: f64) -> f64 {
        let keys = dictionary.sampled_code_count as f64 * rows / dictionary.row_codes.len() as f64;
        let pairs = rows - keys;
        let share = self.mean / self.size_biased_mean;
        if pairs < MIN_REPEATED_ROWS || !(share > 0.0 && share < 1.0) {
            return 0.0;
        }
        let likeness = 1.0 / (1.0 + self.prior_rows);
        let joint_hits = pairs * share * (share + likeness * (1.0 - share));
        let noise = joint_hits.sqrt() / (pairs * share * (1.0 - share).sqrt());
        (likeness - RANGE_DEVIATIONS * noise).max(0.0)
    }

    /// Fills `sums` and `weighted_codes`. The loop has no branches, since it is a hot one.
    fn add_rows(&mut self, child: &Profile, dictionary: &KeyDictionary, scale: f32) {
        let sums = &mut self.sums[..];
        let mut weighted_codes = vec![0; child.weighted_row_count()];
        let mut weighted_count = 0;
        for entry in child.weights.entries.iter() {
            let code = dictionary.row_codes[entry.row as usize];
            let weight = entry.weight * scale;
            // The code is always written, but kept only if this is its first weight.
            weighted_codes[weighted_count] = code;
            weighted_count += usize::from((sums[code as usize] == 0.0) & (weight > 0.0));
            sums[code as usize] += weight;
        }
        weighted_codes.truncate(weighted_count);
        self.weighted_codes = weighted_codes;
    }

    /// Divides the variance of the weights within keys by that between keys, as a one-way analysis
    /// of variance gives them. The sample has `rows` eligible rows, whose squared weights add up
    /// to `squares`.
    fn fit_prior_rows(&self, dictionary: &KeyDictionary, rows: f64, squares: f64) -> f64 {
        // The eligible rows are taken to have their share of the sampled keys. Only the rows beyond
        // the first of each key show any variance within it.
        let keys = dictionary.sampled_code_count as f64 * rows / dictionary.row_codes.len() as f64;
        let repeated_rows = rows - keys;
        if repeated_rows < MIN_REPEATED_ROWS {
            return UNKNOWN_PRIOR_ROWS;
        }

        // What the squares would add up to if each row had the mean weight of its key. The rest is
        // due to differences within keys.
        let explained_by_key = |code: &u32| {
            let code = *code as usize;
            f64::from(self.sums[code]).powi(2) / f64::from(dictionary.sample_counts[code])
        };
        let explained_squares: f64 = self.weighted_codes.iter().map(explained_by_key).sum();
        let variance_within = (squares - explained_squares).max(0.0) / repeated_rows;
        let variance_between = squares / rows - self.mean * self.mean - variance_within;

        // If the keys do not differ, the ratio is infinite, and the prior counts as all the rows.
        (variance_within / variance_between.max(0.0))
            .min(rows)
            .max(MIN_PRIOR_ROWS)
    }

    /// The mean weight of a key's rows: that of its sampled rows, shrunk toward a prior.
    pub fn shrunk_mean(&self, sampled_rows: f64, weight_sum: f64, prior: f64) -> f64 {
        (weight_sum + self.prior_rows * prior) / (sampled_rows + self.prior_rows)
    }

    /// The number of independent rows that are as likely to include one with any weight as `rows`
    /// unsampled rows of one key are. The more alike a key's rows are, the fewer that is. It
    /// follows from the beta-binomial distribution that [`Self::shrunk_mean`] assumes.
    pub fn independent_rows(&self, rows: f64, sampled_rows: f64) -> f64 {
        if self.proven_likeness == 0.0 {
            return rows;
        }
        let concentration = 1.0 / self.proven_likeness - 1.0 + sampled_rows;
        (rows / concentration).ln_1p() / concentration.recip().ln_1p()
    }

    /// The codes of the eligible keys that have any weight, other than NULL.
    pub fn eligible_codes_with_weight(
        &self,
        keys: &KeyDistribution,
    ) -> impl Iterator<Item = usize> {
        let codes = self.weighted_codes.iter().map(|code| *code as usize);
        codes.filter(|code| *code != NULL_CODE && keys.is_eligible[*code])
    }

    /// The mean weight of some rows: a prior, corrected by their sampled weights.
    fn corrected_mean(&self, prior: f64, tally: WeightTally, unsampled_share: f64) -> f64 {
        // The variance of a row's weight divided by its mean, reduced as far as the sample covers
        // the population. The variance of a sum of weights is that sum times the dispersion.
        let dispersion = (self.size_biased_mean - self.mean).max(0.0) * unsampled_share;
        let expected_sum = tally.rows * prior;

        // The observed sum rests on this many rows of equal weight, which are few if one key holds
        // most of it. After a selective filter on a thin sample, each is about one effective hit.
        // It is worth more if the weights vary less, or if the sample covers more.
        let effective_rows = tally.sum * tally.sum / tally.squares;
        let evidence = Evidence {
            ratio: tally.sum / expected_sum,
            expected_hits: expected_sum / dispersion,
            observed_hits: effective_rows / (dispersion / self.size_biased_mean),
        };
        prior * evidence.correction()
    }
}

impl ClassMeans {
    /// `weights` are those of the child's keys.
    pub fn new(edge: &Edge, weights: &KeyWeights) -> ClassMeans {
        let keys = &edge.child;
        let dictionary = &keys.dictionary;
        let unsampled_share = 1.0 - keys.coverage;

        let mut common = WeightTally::default();
        let mut rare = WeightTally::default();
        let mut strata = [WeightTally::default(); STRATA];
        // In a fully sampled child, there are no rows for a mean to stand in for.
        if unsampled_share > 0.0 {
            for code in weights.eligible_codes_with_weight(keys) {
                let tally = if dictionary.is_common(code) {
                    &mut common
                } else {
                    &mut rare
                };
                tally.add_key(dictionary.sample_counts[code], weights.sums[code]);
            }
            // That loop passed over the keys without weight, whose rows count too.
            common.rows = keys.sampled_rows.common;
            rare.rows = keys.sampled_rows.rare;

            for key in &edge.matches {
                let code = key.child_code as usize;
                if dictionary.is_rare(code) {
                    let tally = &mut strata[key.stratum as usize];
                    tally.add_key(dictionary.sample_counts[code], weights.sums[code]);
                }
            }
        }

        let common = weights.corrected_mean(weights.mean, common, unsampled_share);
        let rare = weights.corrected_mean(weights.mean, rare, unsampled_share);
        // Each stratum takes the mean of the one below it as its prior.
        let mut mean = rare;
        let strata = strata.map(|tally| {
            mean = weights.corrected_mean(mean, tally, unsampled_share);
            mean
        });
        ClassMeans {
            common,
            rare,
            strata,
        }
    }

    /// The mean weight in the class of one of the parent's keys.
    pub fn for_key(&self, key: &KeyMatch, child: &KeyDictionary) -> f64 {
        if child.is_common(key.child_code as usize) {
            self.common
        } else {
            self.strata[key.stratum as usize]
        }
    }
}
