//! Extrapolates a distinct count from how often each value occurs in a sample.
//!
//! A sample in which many values occur only once has missed many others, and one in which each value
//! occurs often has missed few. Two estimators turn that into a number. Both are right if all values
//! are equally common, and both run low otherwise, so the larger is taken.
//!
//! - Haas and Stokes's Duj1 is `distinct / (1 - (1 - coverage) × singletons / rows)`. With nothing
//!   but singletons it gives the sample's count divided by the coverage, as for a unique key.
//! - Chao's estimator, in its form for sampling without replacement, looks only at the values that
//!   occur once or twice. So common values do not mislead it. Let half of 100,000 rows have one value
//!   and the others be unique. From 10,000 of them Duj1 finds 9,093 values, and Chao's 49,831.

use foldhash::HashMap;

use crate::optimizer::estimate::dictionary::NULL_CODE;
use crate::optimizer::estimate::guesses::{CONCLUSIVE_REPEATS, REPEAT_DEVIATIONS};

#[derive(Clone, Copy)]
pub struct Frequencies {
    pub rows: f64,
    pub distinct: f64,
    /// The number of values that occur once.
    singletons: f64,
    /// The number of values that occur twice.
    doubletons: f64,
}

impl Frequencies {
    /// `counts` has the number of sampled rows for each value, which may be 0.
    pub fn new(counts: impl IntoIterator<Item = u32>) -> Frequencies {
        // Sums of integers can be vectorized, and those of floats cannot.
        let mut rows = 0;
        let mut distinct = 0;
        let mut singletons = 0;
        let mut doubletons = 0;
        for count in counts {
            rows += count;
            distinct += u32::from(count > 0);
            singletons += u32::from(count == 1);
            doubletons += u32::from(count == 2);
        }
        Frequencies {
            rows: f64::from(rows),
            distinct: f64::from(distinct),
            singletons: f64::from(singletons),
            doubletons: f64::from(doubletons),
        }
    }

    /// `counts` is indexed by a dictionary's codes. The rows with [`NULL_CODE`] have no value.
    pub fn by_code(counts: &[u32]) -> Frequencies {
        Frequencies::new(counts[NULL_CODE + 1..].iter().copied())
    }

    /// The frequencies of some rows' codes, which are below `code_count`.
    pub fn of_codes(codes: impl IntoIterator<Item = u32>, code_count: usize) -> Frequencies {
        let mut counts = vec![0; code_count];
        for code in codes {
            counts[code as usize] += 1;
        }
        Frequencies::by_code(&counts)
    }

    /// The frequencies of any numbers, such as hashes.
    pub fn of_values(values: impl IntoIterator<Item = u64>) -> Frequencies {
        let mut counts = HashMap::<u64, u32>::default();
        for value in values {
            *counts.entry(value).or_default() += 1;
        }
        Frequencies::new(counts.into_values())
    }

    /// The distinct count of the rows of which the sample holds the share `coverage`.
    pub fn extrapolated(self, coverage: f64) -> f64 {
        if self.singletons == 0.0 || coverage >= 1.0 {
            return self.distinct;
        }
        let unsampled = 1.0 - coverage;
        let singletons = self.singletons;
        let duj1 = self.rows * self.distinct / (self.rows - singletons + singletons * coverage);
        let missed = singletons * (singletons - 1.0) * unsampled
            / (2.0 * (self.doubletons + 1.0) * unsampled + singletons * coverage);
        duj1.max(self.distinct + missed)
    }

    /// If too few rows repeat a value to extrapolate from, the count below which more of them would.
    /// As with birthdays, `rows² / 2` pairs of rows each agree with the chance `1 / count`.
    pub fn lowest_if_inconclusive(self) -> Option<f64> {
        let repeats = self.rows - self.distinct;
        let lowest = self.rows * self.rows / 2.0 / (repeats + CONCLUSIVE_REPEATS);
        (repeats < CONCLUSIVE_REPEATS).then_some(lowest.max(self.distinct))
    }

    /// The most that the extrapolation could have been, had fewer rows met by chance.
    pub fn highest_extrapolation(self, coverage: f64) -> f64 {
        let repeats = self.rows - self.singletons;
        let margin = REPEAT_DEVIATIONS * (repeats + 1.0).sqrt();
        let singletons = (self.singletons + margin).min(self.rows);
        let duj1 = self.rows * self.distinct / (self.rows - singletons * (1.0 - coverage.min(1.0)));
        duj1.max(self.extrapolated(coverage))
    }
}

/// The number of values that are left when `kept_rows` are chosen at random from `rows` rows that
/// hold `distinct` equally common values.
pub fn surviving_values(distinct: f64, rows: f64, kept_rows: f64) -> f64 {
    if distinct <= 0.0 || kept_rows >= rows {
        return distinct;
    }
    // A value is lost if all of its rows are, which has the chance
    // (1 - kept_rows / rows) ^ (rows / distinct). Logarithms keep that precise for tiny shares.
    let log_chance_of_loss = (-kept_rows / rows).ln_1p() * rows / distinct;
    (-distinct * log_chance_of_loss.exp_m1()).min(kept_rows)
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::Frequencies;

    #[test]
    fn a_common_value_does_not_hide_the_unique_ones() {
        let frequencies = Frequencies::new(repeat_n(1, 5_000).chain([5_000]));
        assert_eq!(frequencies.extrapolated(0.1).round(), 49_831.0);
    }

    #[test]
    fn a_few_singletons_stand_for_a_unique_key() {
        let frequencies = Frequencies::new(repeat_n(1, 30));
        assert_eq!(frequencies.extrapolated(0.001).round(), 30_000.0);
    }
}
