//! How far a sample is believed when it contradicts a prior.
//!
//! A sample never agrees exactly with what was expected. To take it at its word would add its
//! noise to every estimate, and would give zero whenever it has no hits. To ignore it would miss
//! every correlation. So the estimator measures how unlikely the difference is to be chance, and
//! moves the prior toward the sample accordingly:
//!
//! | Expected hits | Observed hits | The prior is multiplied by |
//! |---:|---:|---|
//! | 1,000 | 1,030 | 1, since chance explains the difference |
//! | 1,000 | 2,000 | nearly 2 |
//! | 0.2 | 0 | 1, since no hit was to be expected |
//! | 100 | 0 | about 0.5 / 100, and never 0 |
//!
//! Hits are taken to follow a Poisson distribution. The *deviance* is twice the logarithm of how
//! much likelier the observed hits are if the sample is right than if the prior is. For large
//! counts it is about the square of their difference in standard deviations.
//!
//! ```text
//! deviance   = 2 × (observed × ln(observed / expected) - observed + expected)
//! trust      = max(0, 1 - CHANCE_DEVIANCE / deviance)
//! correction = (observed / expected) ^ trust
//! ```
//!
//! The trust is the part of the deviance that chance does not account for. Statisticians know
//! this as the positive-part James-Stein rule.

use super::guesses::{CHANCE_DEVIANCE, GUESS_SPREAD, HITS_IF_NONE, INDEPENDENCE_SPREAD};
use super::ranges::plausible_hits;
use crate::plan::Spread;

/// A comparison of a sample with a prior.
///
/// Many quantities are weighted sums and not counts. Their precision is given as a number of
/// *effective hits*, mean² / variance, which is the count that would be as precise.
#[derive(Clone, Copy)]
pub struct Evidence {
    /// What the sample shows, divided by what the prior predicts.
    pub ratio: f64,
    /// The effective hits that the prior predicts. It is infinite if the sample has no noise.
    pub expected_hits: f64,
    /// The effective hits that stand behind the observation.
    pub observed_hits: f64,
}

impl Evidence {
    /// The factor by which to multiply the prior. It lies between 1 and the ratio, and is 1 if
    /// the evidence is undefined, as it is after a division by zero rows.
    pub fn correction(self) -> f64 {
        let ratio = self.ratio;
        let mut expected = self.expected_hits;
        if !ratio.is_finite() || expected.is_nan() || expected <= 0.0 {
            return 1.0;
        }
        if expected.is_infinite() {
            return ratio;
        }

        let mut observed = expected * ratio;
        if ratio > 1.0 {
            // An excess may come from one heavy row, which is one hit however much it weighs.
            observed = observed.min(self.observed_hits);
            expected = observed / ratio;
        }

        let log_term = if observed > 0.0 {
            observed * ratio.ln()
        } else {
            0.0
        };
        let deviance = 2.0 * (log_term - observed + expected);
        let trust = if deviance > CHANCE_DEVIANCE {
            1.0 - CHANCE_DEVIANCE / deviance
        } else {
            0.0
        };

        // A sample without hits is credited with a fraction of one, so that no estimate is 0.
        let lowest_ratio = (HITS_IF_NONE / expected).min(1.0);
        ratio.max(lowest_ratio).powf(trust)
    }

    /// How far the corrected prior may be off. The hits limit that, and where they are few, so does
    /// what priors are usually worth.
    pub fn spread(self) -> Spread {
        let of_prior = Spread::within(INDEPENDENCE_SPREAD);
        if self.expected_hits.is_infinite() {
            return Spread::NONE;
        }
        if !self.ratio.is_finite() || self.expected_hits.is_nan() || self.expected_hits <= 0.0 {
            return of_prior;
        }

        let mut hits = self.expected_hits * self.ratio;
        let mut ratio_per_hit = 1.0 / self.expected_hits;
        if self.ratio > 1.0 {
            hits = hits.min(self.observed_hits);
            ratio_per_hit = self.ratio / hits;
        }
        let (low, high) = plausible_hits(hits);
        Spread::between(low * ratio_per_hit, self.correction(), high * ratio_per_hit)
            .narrowed_by(of_prior)
    }
}

/// How many of some sampled rows pass a condition.
#[derive(Clone, Copy)]
pub struct SampleCount {
    pub hits: f64,
    pub rows: f64,
    /// The share of the population that is not in the sample. The smaller it is, the less room
    /// there is for chance.
    pub unsampled_share: f64,
}

impl SampleCount {
    /// The share of the population that passes, given the share that was expected to.
    pub fn corrected_share(self, prior: f64) -> f64 {
        let SampleCount {
            hits,
            rows,
            unsampled_share,
        } = self;
        if rows == 0.0 {
            return prior;
        }
        if unsampled_share <= 0.0 || prior <= 0.0 {
            return hits / rows;
        }

        // The Poisson model suits rare events, so if most rows pass, those that fail are counted.
        if prior > 0.5 && hits > rows / 2.0 {
            let misses = SampleCount {
                hits: rows - hits,
                ..self
            };
            return 1.0 - misses.corrected_share(1.0 - prior);
        }

        // Sampling without replacement multiplies a count's variance by the unsampled share, and
        // so divides its effective hits by it.
        let evidence = Evidence {
            ratio: hits / rows / prior,
            expected_hits: prior * rows / unsampled_share,
            observed_hits: hits / unsampled_share,
        };
        (prior * evidence.correction()).min(1.0)
    }

    /// How far the truth may be from `share`, which [`Self::corrected_share`] gave. A share of 0 or
    /// 1 is one that the summaries vouch for.
    pub fn spread(self, share: f64) -> Spread {
        if self.unsampled_share <= 0.0 || share <= 0.0 || share >= 1.0 {
            return Spread::NONE;
        }
        if self.rows == 0.0 {
            return Spread::within(GUESS_SPREAD).capped(share, 1.0);
        }

        let plausible_shares = |count: f64| {
            let (low, high) = plausible_hits(count / self.unsampled_share);
            let share_per_hit = self.unsampled_share / self.rows;
            (low * share_per_hit, (high * share_per_hit).min(1.0))
        };
        let (low, high) = if self.hits > self.rows / 2.0 {
            let (fewest_misses, most_misses) = plausible_shares(self.rows - self.hits);
            (1.0 - most_misses, 1.0 - fewest_misses)
        } else {
            plausible_shares(self.hits)
        };
        Spread::between(low.max(share / GUESS_SPREAD), share, high)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn correction(expected_hits: f64, observed_hits: f64) -> f64 {
        let ratio = observed_hits / expected_hits;
        Evidence {
            ratio,
            expected_hits,
            observed_hits,
        }
        .correction()
    }

    #[test]
    fn chance_is_ignored_and_proof_is_believed() {
        assert_eq!(correction(1000.0, 1030.0), 1.0);
        assert!((correction(1000.0, 2000.0) - 2.0).abs() < 0.01);
        assert_eq!(correction(0.2, 0.0), 1.0);
    }

    #[test]
    fn no_hits_count_as_half_a_hit() {
        assert!((correction(100.0, 0.0) - 0.005).abs() < 0.001);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(512))]

        #[test]
        fn a_correction_is_positive_and_never_overshoots(
            ratio in 0.0..100.0f64,
            expected_hits in 0.001..1e6f64,
            observed_hits in 1.0..1e6f64,
        ) {
            let factor = Evidence { ratio, expected_hits, observed_hits }.correction();
            prop_assert!(factor > 0.0);
            prop_assert!(factor >= ratio.min(1.0) - 1e-9);
            prop_assert!(factor <= ratio.max(1.0) + 1e-9);
        }
    }
}
