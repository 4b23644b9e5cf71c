//! The message that a child sends to its parent: for each of the parent's keys, an *answer* to the
//! question how many rows the child gives for it.
//!
//! The edge knows each key's fan-out in the child's population. But the child has been filtered
//! and joined to its own children, so each of those rows now has a weight, and only the weights
//! of the sampled rows are known. The answer adds an estimate for the others:
//!
//! ```text
//! answer = sampled weight + unsampled rows × their mean weight
//! ```
//!
//! That mean is estimated from two things: the key's own sampled rows, which may be few or none,
//! and the rows of all keys in its *class*, which give a prior. The child's common values are one
//! class, and its rare values fall into the strata of `fan_out.rs`. The two are mixed as if the
//! prior were some more sampled rows, which *shrinks* the key's own mean toward it. How many rows
//! depends on how much the keys differ, which the sample also shows.
//!
//! ```text
//! mean weight = (sampled weight + prior rows × prior) / (sampled rows + prior rows)
//! ```
//!
//! # An example
//!
//! ```sql
//! SELECT * FROM shops JOIN sales ON shops.id = sales.shop WHERE sales.is_online
//! ```
//!
//! Let `sales` be the child. It has 1,000 rows, of which 100 are sampled, and half pass the
//! filter. So a row's weight is 0 or 1, and the prior is 0.5. Its three shops are common values,
//! so their fan-outs are known. The variance of the weights is 0.206 within a shop and 0.044
//! between shops, which makes the prior count as 0.206 / 0.044 = 4.7 rows.
//!
//! | Shop | Fan-out | Sampled | Passing | Mean weight | Answer |
//! |---|---:|---:|---:|---|---|
//! | 1 | 600 | 60 | 20 | (20 + 2.35) / 64.7 = 0.345 | 20 + 540 × 0.345 = 207 |
//! | 2 | 300 | 30 | 20 | (20 + 2.35) / 34.7 = 0.644 | 20 + 270 × 0.644 = 194 |
//! | 3 | 100 | 10 | 10 | (10 + 2.35) / 14.7 = 0.840 | 10 + 90 × 0.840 = 86 |
//!
//! Independence would answer 300, 150 and 50, and the scaled-up sample 200, 200 and 100. Shop 1
//! has many sampled rows, which are almost taken at their word. Shop 3 has few, and is pulled
//! further toward the prior. Each sampled row of `shops` is then multiplied by its key's answer.
//!
//! # Beyond the answers
//!
//! - A semi join asks instead for the chance that a key has any row. See [`Question`].
//! - The parent's sample lacks most of its keys. So the message also holds the mean answer over
//!   the parent's whole population, which `mean_answer.rs` computes.
//! - Shrinking toward a prior hides some of the correlation between the parent's weights and the
//!   child's. [`UnbiasedAnswers`] restores it to the cardinality.

use itertools::izip;

use super::edge::{Edge, KeyDistribution};
use super::fan_out::KeyMatch;
use super::key_weights::{ClassMeans, KeyWeights};
use super::mean_answer::{AnswerTotals, answer_statistics, mean_spread};
use crate::optimizer::estimate::dictionary::NULL_CODE;
use crate::optimizer::estimate::evidence::Evidence;
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::estimate::ranges;
use crate::optimizer::estimate::weights::{FactorStatistics, MAX_ROWS, Weights};
use crate::plan::Spread;

/// What a parent asks of its child about each key.
#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    /// How many rows have the key?
    RowCount,
    /// What is the chance that any row has the key and passes the join's other conditions?
    AnyRow { residual_selectivity: f64 },
}

pub struct Message {
    /// The answer for each of the parent's codes.
    pub answers: Vec<f32>,
    statistics: FactorStatistics,
    unbiased: Option<UnbiasedAnswers>,
}

/// The child's sampled weights, simply scaled up. They are far noisier than the answers, but they
/// owe nothing to a prior, so a sum over many keys has no bias.
struct UnbiasedAnswers {
    /// One for each of the parent's codes. It is NaN for one of the child's common values, whose
    /// answer rests on a count and needs no correction.
    answers: Vec<f32>,
    /// The variance of one of these answers, divided by its expected value.
    dispersion: f64,
}

/// Answers a question on behalf of a child.
struct Responder<'a> {
    question: Question,
    edge: &'a Edge,
    /// The child's side of the edge.
    keys: &'a KeyDistribution,
    population: f64,
    weights: KeyWeights,
    /// The weights of each family: the values of a composite key that agree in one chosen column.
    family_weights: Option<KeyWeights>,
    class_means: ClassMeans,
    /// The mean fan-out of the rare keys that the child has.
    typical_fan_out: f64,
}

/// What the child's sample shows of one key's rows.
struct KeyRows {
    sampled: f64,
    /// The sum of the sampled rows' weights.
    sampled_weight: f64,
    unsampled: f64,
}

impl Message {
    pub fn new(edge: &Edge, child: &Profile, question: Question) -> Message {
        let responder = Responder::new(edge, child, question);
        let answers: Vec<f32> = edge
            .matches
            .iter()
            .map(|key| responder.answer_for_match(key))
            .collect();
        Message {
            statistics: answer_statistics(edge, &answers, responder.totals()),
            answers,
            unbiased: responder.unbiased_answers(),
        }
    }

    /// The parent's weights, each multiplied by the answer for its row's key.
    pub fn apply(&self, edge: &Edge, parent: &Profile) -> Weights {
        let dictionary = &edge.parent.dictionary;
        if !dictionary.has_sample() {
            let rows = parent.rows() * self.statistics.population_mean;
            return parent.weights.with_total(rows.min(MAX_ROWS));
        }

        let codes = &dictionary.row_codes;
        let answer_for_row = |row: usize| self.answers[codes[row] as usize];
        let mut weights =
            parent
                .weights
                .multiplied(answer_for_row, self.statistics, parent.unsampled_share());

        if let Some(unbiased) = &self.unbiased {
            let parent_weights = parent.weights.sum_by_code(codes, self.answers.len());
            let (correction, spread) = unbiased.correction(&parent_weights, &self.answers);
            weights.total *= correction;
            weights.spread = weights.spread.and(spread);
        }
        weights.spread = weights.spread.and(mean_spread(edge, self.statistics));
        weights
    }
}

impl<'a> Responder<'a> {
    fn new(edge: &'a Edge, child: &Profile, question: Question) -> Self {
        let keys = &edge.child;
        let weights = KeyWeights::new(child, keys, &keys.dictionary);
        let family_weights = edge
            .families
            .as_ref()
            .map(|families| KeyWeights::new(child, keys, &families.child));
        Responder {
            question,
            edge,
            keys,
            population: child.population,
            class_means: ClassMeans::new(edge, &weights),
            weights,
            family_weights,
            typical_fan_out: (keys.rare_share * child.population / keys.rare_distinct).max(1.0),
        }
    }

    /// The answer for one of the parent's keys.
    fn answer_for_match(&self, key: &KeyMatch) -> f32 {
        if key.fan_out > 0.0 {
            let prior = self.prior_weight(key);
            self.answer(key.child_code as usize, f64::from(key.fan_out), prior) as f32
        } else {
            0.0
        }
    }

    /// The weight that a key's rows are expected to have: the mean of its class or, if it has a
    /// family, that of the family shrunk toward the class's.
    #[inline]
    fn prior_weight(&self, key: &KeyMatch) -> f64 {
        let class_mean = self.class_means.for_key(key, &self.keys.dictionary);
        let family = key.child_family as usize;
        if family != NULL_CODE
            && let Some(families) = &self.edge.families
            && let Some(weights) = &self.family_weights
        {
            let sampled_rows = f64::from(families.child.sample_counts[family]);
            return weights.shrunk_mean(sampled_rows, f64::from(weights.sums[family]), class_mean);
        }
        class_mean
    }

    /// The answer for the key with the child's `code`, which is [`NULL_CODE`] for a key that the
    /// child's dictionary lacks.
    #[inline]
    fn answer(&self, code: usize, fan_out: f64, prior_weight: f64) -> f64 {
        let rows = self.key_rows(code, fan_out);
        // If all of a key's rows are sampled, their weight is its row count. If that is 0, then so
        // is the chance of any row.
        let is_weight_the_answer =
            self.question == Question::RowCount || rows.sampled_weight == 0.0;
        if rows.unsampled == 0.0 && is_weight_the_answer {
            return rows.sampled_weight;
        }

        let mean_weight = self
            .weights
            .shrunk_mean(rows.sampled, rows.sampled_weight, prior_weight);
        match self.question {
            Question::RowCount => rows.sampled_weight + rows.unsampled * mean_weight,
            Question::AnyRow {
                residual_selectivity,
            } => self.chance_of_any_row(code, rows, mean_weight, residual_selectivity),
        }
    }

    #[inline]
    fn key_rows(&self, code: usize, fan_out: f64) -> KeyRows {
        let mut sampled = 0.0;
        let mut sampled_weight = 0.0;
        if code != NULL_CODE {
            sampled = f64::from(self.keys.dictionary.sample_counts[code]);
            sampled_weight = f64::from(self.weights.sums[code]);
        }
        KeyRows {
            sampled,
            sampled_weight,
            unsampled: (fan_out - sampled).max(0.0),
        }
    }

    /// The chance that any of a key's rows, sampled or not, reaches the child's output and passes
    /// the join's other conditions.
    fn chance_of_any_row(
        &self,
        code: usize,
        rows: KeyRows,
        mean_weight: f64,
        residual_selectivity: f64,
    ) -> f64 {
        // The sampled rows give `sampled_weight` rows of output, each of which may pass. A weight
        // below 1 is instead spread over the sampled rows, as each one's chance to be output.
        let none_sampled = if rows.sampled_weight >= 1.0 {
            chance_of_none(rows.sampled_weight, residual_selectivity)
        } else {
            let survival = rows.sampled_weight / rows.sampled.max(1.0);
            chance_of_none(rows.sampled, survival * residual_selectivity)
        };

        // A fan-out of 2 where keys typically have 10 rows stands for a key that has 10 rows with
        // a chance of a fifth, and is otherwise absent.
        let is_known_to_exist = rows.sampled > 0.0 || self.keys.dictionary.is_common(code);
        let least_rows = if is_known_to_exist {
            1.0
        } else {
            self.typical_fan_out
        };
        let rows_if_present = rows.unsampled.max(least_rows);
        let presence = rows.unsampled / rows_if_present;

        // Likewise, a mean weight of 2 where the surviving rows weigh 10 means that a fifth
        // survive.
        let survival = mean_weight / self.weights.size_biased_mean.max(1.0);
        let passing = survival * residual_selectivity;
        let independent_rows = if survival < 1.0 && passing > 0.0 {
            // Rows that tend to survive together, as the lines of one order do, are fewer chances.
            // That does not hold for the other conditions, so it counts only as far as `survival`
            // is what drops rows.
            let clustered = self.weights.independent_rows(rows_if_present, rows.sampled);
            let share = (1.0 - survival) / (1.0 - passing);
            rows_if_present + share * (clustered - rows_if_present)
        } else {
            rows_if_present
        };
        let any_if_present = 1.0 - chance_of_none(independent_rows, passing);
        let none_unsampled = 1.0 - presence * any_if_present;

        1.0 - none_sampled * none_unsampled
    }

    /// Adds up the answers for all the keys of the child, whether the parent knows them or not.
    fn totals(&self) -> AnswerTotals {
        let keys = self.keys;
        let dictionary = &keys.dictionary;
        let mut totals = AnswerTotals::default();

        if keys.coverage == 1.0 {
            for code in self.weights.eligible_codes_with_weight(keys) {
                let fan_out = f64::from(dictionary.sample_counts[code]);
                totals.add(1.0, self.answer(code, fan_out, self.class_means.common));
            }
            // That loop passed over the keys without weight, whose answers are 0.
            totals.count = keys.eligible_key_count;
            return totals;
        }

        for code in dictionary
            .common_codes()
            .filter(|code| keys.is_eligible[*code])
        {
            let fan_out = dictionary.common_shares[code] * self.population;
            totals.add(1.0, self.answer(code, fan_out, self.class_means.common));
        }
        if keys.rare_share > 0.0 {
            let rare_keys = keys.rare_share * self.population / self.typical_fan_out;
            let answer = self.answer(NULL_CODE, self.typical_fan_out, self.class_means.rare);
            totals.add(rare_keys.min(keys.rare_distinct), answer);
        }
        totals
    }

    /// Scales up the sampled weight of each key, for a question about row counts. It gives `None`
    /// if the child has no rare keys, if it is sampled fully or not at all, and in a self-join,
    /// whose two samples are not independent.
    fn unbiased_answers(&self) -> Option<UnbiasedAnswers> {
        let KeyDistribution {
            coverage,
            max_rare_share,
            ..
        } = *self.keys;
        let has_partly_sampled_keys = coverage > 0.0 && coverage < 1.0 && max_rare_share > 0.0;
        if self.question != Question::RowCount || self.edge.is_self_join || !has_partly_sampled_keys
        {
            return None;
        }

        let scaled_up = |key: &KeyMatch| {
            let code = key.child_code as usize;
            if self.keys.dictionary.is_common(code) {
                f32::NAN
            } else {
                let is_sampled = f32::from(u8::from(code != NULL_CODE));
                is_sampled * self.weights.sums[code] / coverage as f32
            }
        };
        // Each row is sampled with the chance `coverage`. A scaled-up sum then has the variance
        // sum(weight²) × (1 - coverage) / coverage, and its expected value is sum(weight).
        Some(UnbiasedAnswers {
            answers: self.edge.matches.iter().map(scaled_up).collect(),
            dispersion: self.weights.size_biased_mean * (1.0 - coverage) / coverage,
        })
    }
}

impl UnbiasedAnswers {
    /// The factor by which to correct a join's cardinality. It compares the join of the parent's
    /// weights to the shrunk `answers` with their join to these. Both are indexed by the parent's
    /// codes. The factor comes with its spread.
    fn correction(&self, parent_weights: &[f32], answers: &[f32]) -> (f64, Spread) {
        let mut all_rows = 0.0;
        // These four are sums over the keys that are rare in the child.
        let mut expected = 0.0;
        let mut expected_variance = 0.0;
        let mut observed = 0.0;
        let mut observed_squares = 0.0;

        let keys = izip!(parent_weights, answers, &self.answers);
        for (weight, answer, unbiased) in keys.filter(|(weight, ..)| **weight > 0.0) {
            let weight = f64::from(*weight);
            let answer = f64::from(*answer);
            all_rows += weight * answer;

            // Adding zeros for a common value keeps the loop free of a branch.
            let is_common = unbiased.is_nan();
            let weight = if is_common { 0.0 } else { weight };
            let unbiased = if is_common { 0.0 } else { f64::from(*unbiased) };
            expected += weight * answer;
            expected_variance += weight * weight * answer;
            observed += weight * unbiased;
            observed_squares += (weight * unbiased).powi(2);
        }
        expected_variance *= self.dispersion;

        if expected > 0.0 {
            let evidence = Evidence {
                ratio: observed / expected,
                expected_hits: expected * expected / expected_variance,
                observed_hits: observed * observed / observed_squares,
            };
            // Only the rare keys' part of the join is corrected.
            let rare_share = expected / all_rows;
            let corrected = rare_share * evidence.correction();
            let parts = [
                (1.0 - rare_share, Spread::NONE),
                (corrected, ranges::of_shrunk_answers(evidence.spread())),
            ];
            (1.0 - rare_share + corrected, Spread::of_sum(parts))
        } else {
            (1.0, Spread::NONE)
        }
    }
}

/// The chance that none of `trials` succeeds, if each does with the chance `success`.
fn chance_of_none(trials: f64, success: f64) -> f64 {
    let failure = 1.0 - success.min(1.0);
    // The usual cases are spared the slow power.
    if trials == 1.0 || failure == 1.0 || (failure == 0.0 && trials > 0.0) {
        failure
    } else {
        failure.powf(trials)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::optimizer::estimate::made_up::{MadeUpColumn, MadeUpTable, repeated};
    use crate::plan::JoinKey;

    /// The answers for the three shops of the module's example.
    fn answers(question: Question) -> Vec<f32> {
        let shops = MadeUpTable::new(3).column("id", MadeUpColumn::complete(1..=3));
        let shop = MadeUpColumn::counted(&[(1, 600), (2, 300), (3, 100)]).sampled(repeated(&[
            (1, 60),
            (2, 30),
            (3, 10),
        ]));
        let is_online = MadeUpColumn::counted(&[(0, 500), (1, 500)]).sampled(repeated(&[
            (1, 20),
            (0, 40),
            (1, 20),
            (0, 10),
            (1, 10),
        ]));
        let sales = MadeUpTable::new(1000)
            .column("shop", shop)
            .column("is_online", is_online);

        let key = JoinKey {
            left: shops.expr("id"),
            right: sales.expr("shop"),
            null_safe: false,
        };
        let child = sales.profile().filtered(&[sales.equals("is_online", 1)]);
        let edge = Edge::between(&shops.profile(), &child, &[key]);
        Message::new(&edge, &child, question).answers[NULL_CODE + 1..].to_vec()
    }

    #[test]
    fn a_key_with_few_sampled_rows_is_pulled_toward_the_prior() {
        let rounded: Vec<f32> = answers(Question::RowCount)
            .into_iter()
            .map(f32::round)
            .collect();
        assert_eq!(rounded, [207.0, 194.0, 86.0]);
    }

    #[test]
    fn a_key_with_a_passing_sampled_row_is_sure_to_match() {
        let question = Question::AnyRow {
            residual_selectivity: 1.0,
        };
        assert_eq!(answers(question), [1.0, 1.0, 1.0]);
    }
}
