//! How many rows a group has, of which a uniform sample shows a few.
//!
//! The mean size follows from the number of groups. The variance shows in how often two sampled rows
//! share a group: if a share `q` of the rows is sampled, then so is a share `q²` of those pairs.
//!
//! With both, a group's size is a linear regression on its sampled rows. Say that groups have 80 rows
//! with a variance of 6,400, and that a tenth of the rows is sampled. The slope is
//! `q × 6400 / (q² × 6400 + q × (1 - q) × 80) = 9`, so a group with 20 sampled rows where 8 are usual
//! is expected to have 80 + 9 × 12 = 188 rows. Were all groups of one size, the slope would be 0.
//!
//! A straight line suits the smallest groups badly: a few large groups make it steep, although nearly
//! all the rows that are alone in the sample may be alone in the table too. Robbins's formula corrects
//! that. If `f(k)` groups have `k` sampled rows,
//! they lack `(k + 1) × f(k + 1) × (1 - q) / q` rows together, however the sizes are distributed.

use std::f64::consts::TAU;

use super::{Group, Groups};
use crate::expr::Expr;
use crate::optimizer::estimate::attribute::MostCommonValues;
use crate::optimizer::estimate::dictionary::Nulls;
use crate::optimizer::estimate::evidence::Evidence;
use crate::optimizer::estimate::guesses::{
    CARDINALITY_TOLERANCE, GROUP_SIZE_VARIATION, PRIOR_PAIRS,
};
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::estimate::random::{salt, uniform};
use crate::optimizer::estimate::weights::WeightedRow;

/// Above this mean, a Poisson distribution is as good as normal.
const MAX_POISSON_MEAN: f64 = 30.0;
/// The most variance, over the squared mean, that a gamma distribution can be drawn with.
const MAX_RELATIVE_VARIANCE: f64 = 4.0;
/// The groups with up to this many sampled rows are corrected by Robbins's formula.
const MAX_CORRECTED_ROWS: usize = 3;

/// The sizes of the groups that were not counted.
struct SizeModel {
    mean: f64,
    variance: f64,
    coverage: f64,
    /// For each small number of sampled rows, the factor on the rows that such a group lacks.
    corrections: [f64; MAX_CORRECTED_ROWS + 1],
}

impl Profile {
    /// The share of the population that is sampled.
    pub fn coverage(&self) -> f64 {
        1.0 - self.unsampled_share()
    }

    /// The weighted rows, each with the number of the relation's rows that it gives itself.
    fn rows_given(&self) -> Vec<WeightedRow> {
        let scale = (self.rows() * self.coverage() / self.weights.sum()) as f32;
        let scaled = |entry: &WeightedRow| WeightedRow {
            weight: entry.weight * scale,
            ..*entry
        };
        self.weights.entries.iter().map(scaled).collect()
    }

    /// The groups that the sample shows of the `group_count` that `keys` make, each with a size.
    pub fn sampled_groups(&self, keys: &[Expr], group_count: f64) -> Option<Groups> {
        if self.weighted_row_count() == 0 || self.rows() == 0.0 {
            return None;
        }
        if keys.is_empty() {
            let mut groups = Groups::new(&self.rows_given(), &vec![0; self.sample_size]);
            groups.groups[0].rows = self.rows();
            return Some(groups);
        }
        let dictionary = self.dictionary(keys, Nulls::Included);
        if !dictionary.has_sample() {
            return None;
        }
        let mut groups = Groups::new(&self.rows_given(), &dictionary.row_codes);

        // The counts of a key's common values are its groups' sizes, unless rows have been dropped.
        let attribute = self.attribute(&keys[0]);
        let is_whole =
            self.rows() == self.population && self.weighted_row_count() == self.sample_size;
        let is_counted = keys.len() == 1 && is_whole;
        let common = attribute.common_values.as_ref().filter(|_| is_counted);
        let counted_rows = |row: u32| {
            let code = dictionary.row_codes[row as usize] as usize;
            let is_counted = common.is_some() && dictionary.is_common(code);
            is_counted.then(|| (dictionary.common_shares[code] * self.population).round())
        };
        if !self.is_fully_sampled() {
            groups.draw_sizes(self, group_count, common, counted_rows);
        }
        Some(groups)
    }

    /// Groups of a typical size, each around one of about `count` rows that are drawn by weight. They
    /// stand in where the sample does not tell which rows belong together.
    pub fn typical_groups(&self, count: usize, group_count: f64) -> Option<Groups> {
        let mut rows = self.weights.draw(count, salt::LEFT_ROWS);
        rows.sort_unstable();
        rows.dedup();
        let entries = rows.iter().map(|row| WeightedRow {
            row: *row,
            weight: 1.0,
        });
        let codes: Vec<u32> = (0..self.sample_size as u32).collect();
        let mut groups = Groups::new(&entries.collect::<Vec<_>>(), &codes);
        let other_rows = (self.rows() / group_count.max(1.0) - 1.0).max(0.0);
        for (position, group) in groups.groups.iter_mut().enumerate() {
            group.rows = 1.0 + draw_count(other_rows, usual_variance(other_rows), position);
        }
        (!rows.is_empty()).then_some(groups)
    }
}

/// The variance that is assumed of the rows that groups have beyond their first.
fn usual_variance(other_rows: f64) -> f64 {
    other_rows + (GROUP_SIZE_VARIATION * other_rows).powi(2)
}

impl Groups {
    fn draw_sizes(
        &mut self,
        relation: &Profile,
        group_count: f64,
        common: Option<&MostCommonValues>,
        counted_rows: impl Fn(u32) -> Option<f64>,
    ) {
        let common_share: f64 = common.map_or(0.0, |common| common.shares.iter().sum());
        let common_count = common.map_or(0, |common| common.shares.len());
        let first_rows = self.first_rows();
        let uncounted = self.groups.iter().zip(&first_rows);
        let uncounted = uncounted.filter(|(_, row)| counted_rows(**row).is_none());
        let uncounted = uncounted.map(|(group, _)| group);
        let mut model = self.size_model(
            uncounted.clone(),
            relation.rows() * (1.0 - common_share).max(0.0),
            (group_count - common_count as f64).max(1.0),
            relation.coverage(),
        );
        // The formula counts rows, and so holds only if each sampled row gives about one.
        let once = 1.0 / CARDINALITY_TOLERANCE..=CARDINALITY_TOLERANCE;
        if self
            .members
            .iter()
            .all(|row| once.contains(&f64::from(row.weight)))
        {
            model.correct_small_groups(uncounted);
        }
        // The group of NULL is not among the common values, and may be far larger than those.
        let max_rare_rows = common.map_or(f64::INFINITY, |common| {
            common.max_rare_share * relation.population
        });

        for (position, group) in self.groups.iter_mut().enumerate() {
            let limit = max_rare_rows.max(group.sampled_rows / model.coverage / 2.0);
            let drawn = || model.draw(group, position).min(limit);
            let rows = counted_rows(first_rows[position]).unwrap_or_else(drawn);
            group.rows = rows.max(group.sampled_rows.round()).max(1.0);
        }
    }

    /// The model of `group_count` groups with so many `rows`, of which the sample shows some.
    fn size_model<'a>(
        &self,
        sampled: impl Iterator<Item = &'a Group>,
        rows: f64,
        group_count: f64,
        coverage: f64,
    ) -> SizeModel {
        // Both are sums of products of two weights: of two rows in one group, and of a row with itself.
        let mut pairs = 0.0;
        let mut squares = 0.0;
        for group in sampled {
            let weights = self
                .members_of(group)
                .iter()
                .map(|row| f64::from(row.weight));
            let own_squares: f64 = weights.map(|weight| weight * weight).sum();
            pairs += (group.sampled_rows.powi(2) - own_squares).max(0.0);
            squares += own_squares;
        }

        let mean = (rows / group_count).max(1.0);
        let from_own_rows = (squares / coverage / group_count).max(mean);
        let usual_from_pairs = (usual_variance(mean - 1.0) + mean * mean - from_own_rows).max(0.0);
        let usual_pairs = usual_from_pairs * group_count * coverage * coverage;
        let from_pairs = usual_from_pairs * (pairs + PRIOR_PAIRS) / (usual_pairs + PRIOR_PAIRS);
        SizeModel {
            mean,
            variance: (from_own_rows + from_pairs - mean * mean).max(0.0),
            coverage,
            corrections: [1.0; _],
        }
    }
}

impl SizeModel {
    /// The mean and the variance of the rows that a group has beyond those that are known.
    fn missing_rows(&self, sampled_rows: f64) -> (f64, f64) {
        let SizeModel {
            mean,
            variance,
            coverage,
            ..
        } = *self;
        let slope = variance / (coverage * variance + (1.0 - coverage) * mean);
        let expected = mean + slope * (sampled_rows - coverage * mean);
        let unexplained = variance * (1.0 - coverage * slope) * expected / mean;
        ((expected - known_rows(sampled_rows)).max(0.0), unexplained)
    }

    /// Compares the regression with Robbins's formula, and follows that as far as chance allows.
    fn correct_small_groups<'a>(&mut self, sampled: impl Iterator<Item = &'a Group>) {
        let mut groups_with = [0.0; MAX_CORRECTED_ROWS + 2];
        for group in sampled {
            if let Some(count) = groups_with.get_mut(group.end - group.start) {
                *count += 1.0;
            }
        }
        let odds = self.coverage / (1.0 - self.coverage);
        for rows in 1..=MAX_CORRECTED_ROWS {
            let (missing_rows, _) = self.missing_rows(rows as f64);
            let expected_hits = groups_with[rows] * missing_rows * odds / (rows + 1) as f64;
            let evidence = Evidence {
                ratio: groups_with[rows + 1] / expected_hits,
                expected_hits,
                observed_hits: groups_with[rows + 1],
            };
            self.corrections[rows] = evidence.correction();
        }
    }

    /// A size for a group, drawn from those that agree with its sampled rows.
    fn draw(&self, group: &Group, position: usize) -> f64 {
        let (mean, variance) = self.missing_rows(group.sampled_rows);
        let factor = *self
            .corrections
            .get(group.end - group.start)
            .unwrap_or(&1.0);
        known_rows(group.sampled_rows) + draw_count(mean * factor, variance * factor, position)
    }
}

/// The rows that a sampled group is sure to have.
fn known_rows(sampled_rows: f64) -> f64 {
    sampled_rows.round().max(1.0)
}

/// Draws a whole number that is not negative. With a variance above the mean, it is negative binomial:
/// a Poisson count whose rate has a gamma distribution.
fn draw_count(mean: f64, variance: f64, position: usize) -> f64 {
    if mean <= 0.0 {
        return 0.0;
    }
    let random = |part: usize| uniform(4 * position + part, salt::GROUP_SIZE);
    let radius = (-2.0 * (1.0 - random(0)).ln()).sqrt();
    let (first_normal, second_normal) = (TAU * random(1)).sin_cos();
    let rounded = |mean: f64, variance: f64| {
        let value = mean + radius * second_normal * variance.max(0.0).sqrt();
        (value + random(2)).floor().max(0.0)
    };
    // Rounding at random adds a variance of about a sixth.
    if variance < mean / 2.0 {
        return rounded(mean, variance - 1.0 / 6.0);
    }

    // By Wilson and Hilferty's approximation, the cube root of a gamma variable is normal.
    let root_variance =
        ((variance - mean).max(0.0) / (mean * mean)).min(MAX_RELATIVE_VARIANCE) / 9.0;
    let root = 1.0 - root_variance + radius * first_normal * root_variance.sqrt();
    let rate = mean * root.max(0.0).powi(3);
    if rate > MAX_POISSON_MEAN {
        return rounded(rate, rate);
    }
    let mut count = 0.0;
    let mut chance = (-rate).exp();
    let mut rest = random(3) - chance;
    while rest > 0.0 && chance > 0.0 {
        count += 1.0;
        chance *= rate / count;
        rest -= chance;
    }
    count
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(32))]

        #[test]
        fn drawn_counts_have_the_mean_and_the_variance_that_were_asked_for(
            mean in 2.0..200.0f64,
            dispersion in 1.0..3.0f64,
        ) {
            let counts = (0..20_000).map(|position| draw_count(mean, mean * dispersion, position));
            let counts: Vec<f64> = counts.collect();
            let found_mean = counts.iter().sum::<f64>() / counts.len() as f64;
            let squares = counts.iter().map(|count| (count - found_mean).powi(2));
            let found_variance = squares.sum::<f64>() / counts.len() as f64;
            prop_assert!((found_mean / mean - 1.0).abs() < 0.05);
            prop_assert!((found_variance / (mean * dispersion) - 1.0).abs() < 0.2);
        }
    }
}
