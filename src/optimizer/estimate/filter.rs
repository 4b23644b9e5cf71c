//! The profile of a filter.
//!
//! Conditions are grouped by the columns that they read, and each group gets a selectivity of its
//! own. That is found by running the real conditions, so LIKE and functions need no formula:
//!
//! - On the most common values and on NULL, whose shares are known. This part is exact.
//! - On the sample, for the rare values. The hits correct a prior from `formulas.rs`.
//!
//! The groups are then applied to the weights one after another, the most selective first. The
//! sample shows at each step how the group depends on those before it.

use std::rc::Rc;

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;
use indexmap::IndexMap;
use itertools::Itertools;

use super::dictionary::Nulls;
use super::evidence::SampleCount;
use super::guesses::{HITS_IF_NONE, NEAREST_VALUES};
use super::interval::{Domain, Interval, RangeCondition};
use super::parameters::{assumed, is_certain};
use super::profile::Profile;
use super::ranges;
use super::sourced::Sourced;
use super::summary::Summary;
use super::weights::FactorStatistics;
use crate::expr::compile::Frame;
use crate::expr::{Column, Comparison, Expr};
use crate::plan::{Source, Spread};
use crate::statistics::numbers;

/// The effect of some conditions on a whole population, whatever its weights.
#[derive(Clone)]
pub(super) struct Selection {
    selectivity: f64,
    /// Which sampled rows pass. It is `None` if the conditions could not be run on a sample.
    passing_rows: Option<BooleanBuffer>,
    source: Source,
    spread: Spread,
}

impl Selection {
    pub fn new(selectivity: Sourced, passing_rows: Option<BooleanBuffer>) -> Selection {
        Selection {
            selectivity: selectivity.value,
            passing_rows,
            source: selectivity.source,
            spread: ranges::of_share(selectivity.value, selectivity.source.max(Source::Summary)),
        }
    }
}

/// Conditions that are estimated together.
struct ConditionGroup {
    conditions: Vec<Expr>,
    selection: Selection,
}

/// A selectivity that the most common values gave.
#[derive(Clone, Copy)]
struct CountedSelectivity {
    selectivity: f64,
    /// Whether they are all the values that the column has.
    is_exact: bool,
    spread: Spread,
}

/// How conditions on one column divide its rows. The shares are of the whole population.
struct CommonValueCounts {
    /// The share of the rows that pass with a NULL or a common value.
    passing_share: f64,
    /// The share of the rows that have a rare value, whether they pass or not.
    rare_share: f64,
    /// The number of common values that the column has.
    common_values: f64,
    /// The number of rare values that pass, if the conditions list them with `=` or IN.
    listed_rare_values: Option<f64>,
}

impl CommonValueCounts {
    /// The share of the rows with rare values that is expected to pass, before any sample is read.
    /// `prior` is the selectivity that was expected among all rows.
    fn rare_prior(
        &self,
        summary: &Summary,
        conditions: &[Expr],
        prior: f64,
        has_sample: bool,
    ) -> f64 {
        if let Some(listed) = self.listed_rare_values
            && let Some(distinct) = summary.distinct
            && prior > 0.0
        {
            // The rare values are taken to be equally common. A prior of 0 is not overruled: it
            // arises if the listed values lie outside the column's range.
            return listed / (distinct - self.common_values).max(1.0);
        }
        if matches!(conditions, [Expr::IsNull(operand)] if operand.as_column().is_some()) {
            return 0.0;
        }

        // A histogram's prior includes the common values that pass. If there is no sample to
        // correct it, their rows are subtracted. Otherwise the prior is taken to hold for all
        // non-NULL rows alike, rare or not.
        let is_range = RangeCondition::recognize(conditions).is_some();
        if is_range && summary.histogram.is_some() && !has_sample {
            return (prior - self.passing_share).max(0.0) / self.rare_share;
        }
        prior.max(0.0) / summary.non_null_share()
    }
}

impl Profile {
    /// The profile of the rows that pass all of `conditions`.
    pub fn filtered(&self, conditions: &[Expr]) -> Profile {
        // Two kinds of condition have been counted already: a known constraint, and a recheck,
        // whose tentative copy ran further down in the plan.
        let written = conditions
            .iter()
            .filter(|condition| !condition.is_recheck())
            .flat_map(|condition| condition.unguarded().clone().conjuncts())
            .filter(|condition| !self.constraints.contains(condition));

        let mut profile = self.clone();
        let mut groups = Vec::new();
        let mut conditions = Vec::new();
        for condition in written {
            if !is_certain(&condition) {
                profile.source = profile.source.max(Source::Sample);
                if let Some(selection) = self.uncertain_selection(&condition) {
                    if condition.columns().len() == 1 {
                        profile.constraints.push(condition.clone());
                    }
                    groups.push(ConditionGroup {
                        conditions: vec![condition],
                        selection,
                    });
                    continue;
                }
            }
            conditions.extend(assumed(&condition).conjuncts());
        }
        conditions.retain(|condition| !self.constraints.contains(condition));

        // Ties go by the text, so that the written order of the conditions does not matter.
        groups.extend(self.condition_groups(&conditions));
        groups.sort_by(|a, b| {
            let by_text = || {
                a.conditions[0]
                    .to_string()
                    .cmp(&b.conditions[0].to_string())
            };
            a.selection
                .selectivity
                .total_cmp(&b.selection.selectivity)
                .then_with(by_text)
        });

        // Borrowed values blur how a nested column goes with the others, so the rows that have
        // their own give the cardinality.
        let own_rows = profile.with_own_values_only(&conditions);
        profile = profile.apply_groups(&groups);
        if let Some(own_rows) = own_rows {
            let counted = own_rows.apply_groups(&groups);
            profile = profile
                .with_known_rows(counted.rows(), counted.source)
                .with_spread(counted.spread());
        }
        profile
            .constraints
            .extend(conditions.into_iter().filter(is_constraint));
        profile
    }

    fn apply_groups(mut self, groups: &[ConditionGroup]) -> Profile {
        for group in groups {
            let rows_before = self.rows();
            self = self.apply_selection(group.selection.clone());
            if group.selection.passing_rows.is_some() {
                self = self.allowing_for_omissions(&group.conditions, rows_before);
            }
        }
        self
    }

    /// The share of the whole population that passes all of `conditions`.
    pub fn selectivity(&self, conditions: &[Expr]) -> f64 {
        self.selection(conditions).selectivity
    }

    /// Groups conditions by the columns that they read. Those with a parameter of unknown value
    /// cannot be run, and are kept apart so that the others can.
    fn condition_groups(&self, conditions: &[Expr]) -> Vec<ConditionGroup> {
        let mut by_columns = IndexMap::<_, Vec<Expr>>::new();
        for condition in conditions {
            let columns = condition
                .columns()
                .iter()
                .map(Column::field_name)
                .sorted()
                .collect_vec();
            let key = (columns, condition.has_parameter());
            by_columns.entry(key).or_default().push(condition.clone());
        }
        let estimated = |conditions: Vec<Expr>| ConditionGroup {
            selection: self.selection(&conditions),
            conditions,
        };
        let groups = by_columns.into_values().map(estimated).collect_vec();

        // A group may have raised an error on the sample only because its guard is in another
        // group, as in `b <> 0 AND a / b > 1`. All the conditions are then run as one group.
        let may_lack_its_guard = |group: &ConditionGroup| {
            group.selection.passing_rows.is_none() && group.conditions.iter().any(Expr::can_fail)
        };
        if groups.len() > 1 && groups.iter().any(may_lack_its_guard) {
            let all_together = estimated(conditions.to_vec());
            if all_together.selection.passing_rows.is_some() {
                return vec![all_together];
            }
        }
        groups
    }

    /// Takes the weight from the sampled rows that fail, and estimates the new cardinality.
    fn apply_selection(self, selection: Selection) -> Profile {
        let selectivity = selection.selectivity;
        let Some(passing_rows) = selection.passing_rows else {
            let rows = self.rows() * selectivity;
            let spread = ranges::of_unsampled_filter(&self, selectivity, selection.spread);
            return self.with_rows(rows, selection.source).with_spread(spread);
        };

        let sample_size = self.sample_size as f64;
        let sample_selectivity = passing_rows.count_set_bits() as f64 / sample_size;
        let factor = |row: usize| f32::from(u8::from(passing_rows.value(row)));
        let statistics = FactorStatistics {
            population_mean: selectivity,
            sample_mean: sample_selectivity,
            sample_variance: sample_selectivity * (1.0 - sample_selectivity),
            sample_size,
        };
        let mut weights = self
            .weights
            .multiplied(factor, statistics, self.unsampled_share());

        // If 10% of the population passes and by luck 12% of the sample, `multiplied` has scaled
        // what the sample shows by about 10 / 12. That is wrong if earlier conditions imply this
        // one, since all their rows pass whatever the luck. So the scaling is undone to the degree
        // of the implication. That is 0 if the weighted rows pass only as often as all sampled
        // rows do, and 1 if they all pass.
        if selectivity > 0.0 && self.rows() < self.population {
            let passing_weight: f64 = self
                .weights
                .entries
                .iter()
                .map(|entry| f64::from(entry.weight * factor(entry.row as usize)))
                .sum();
            let weighted_selectivity = passing_weight / self.weights.sum();
            if weighted_selectivity > sample_selectivity {
                let implication =
                    (weighted_selectivity - sample_selectivity) / (1.0 - sample_selectivity);
                weights.total *= (sample_selectivity / selectivity).powf(implication);
            }
        }
        weights.total = weights.total.min(self.rows());

        // An exact selectivity is exact only for the whole population.
        let is_whole = self.rows() == self.population;
        let source = match selection.source {
            Source::Exact if is_whole => Source::Exact,
            source if is_whole => source.max(weights.best_source()),
            _ => self.sample_source().max(weights.best_source()),
        };
        let spread = weights.spread.and(selection.spread);
        weights.spread = spread.capped(weights.total, self.most_rows());
        Profile {
            weights: Rc::new(weights),
            source: self.source.max(source),
            ..self
        }
    }

    /// Estimates conditions by the best means that the statistics allow: a sample that holds the
    /// whole population, else the most common values, else a prior that the sample corrects.
    fn selection(&self, conditions: &[Expr]) -> Selection {
        let columns = conditions
            .iter()
            .flat_map(Expr::columns)
            .unique()
            .collect_vec();
        let is_volatile = conditions.iter().any(Expr::is_volatile);
        let passing_rows = self.run_on_sample(conditions);
        let hits = passing_rows
            .as_ref()
            .map(|rows| rows.count_set_bits() as f64);

        if let Some(hits) = hits
            && self.is_fully_sampled()
        {
            return Selection {
                selectivity: hits / self.sample_size as f64,
                passing_rows,
                source: if is_volatile {
                    Source::Sample
                } else {
                    Source::Exact
                },
                spread: if is_volatile {
                    ranges::of_hits(hits)
                } else {
                    Spread::NONE
                },
            };
        }

        let formula = self.formula_selectivity(conditions);
        let prior = self
            .narrow_range_selectivity(conditions, hits)
            .unwrap_or(formula.value);
        let mut source = if hits.is_some() {
            Source::Sample
        } else {
            formula.source
        };

        let counted = match &columns[..] {
            [column] if !is_volatile => {
                self.count_common_values(column, conditions, passing_rows.as_ref(), prior)
            }
            _ => None,
        };
        let mut selectivity = match (counted, hits) {
            (Some(counted), _) => counted.selectivity,
            (None, Some(hits)) => self
                .sample_count(hits, self.sample_size as f64)
                .corrected_share(prior),
            (None, None) => prior,
        };

        let mut spread = match (counted, hits) {
            (Some(counted), _) => counted.spread,
            (None, Some(hits)) => self
                .sample_count(hits, self.sample_size as f64)
                .spread(selectivity),
            (None, None) => ranges::of_formula(self, conditions, prior, source),
        };

        // Rows that were appended beyond the column's old range are in none of those statistics.
        if let [column] = &columns[..]
            && let Some(appended) = &self.attribute(&column.expr()).summary.appended
        {
            if let Some(hits) = hits {
                let among_old_rows = self.selectivity_among_old_rows(hits, selectivity);
                selectivity = appended.overall_selectivity(column, conditions, among_old_rows);
            }
            source = source.max(Source::Footer);
            spread = ranges::of_share(selectivity, Source::Summary);
        } else if counted.is_some_and(|counted| counted.is_exact) {
            source = Source::Exact;
        }
        Selection {
            selectivity,
            passing_rows,
            source,
            spread,
        }
    }

    /// Which sampled rows pass all of `conditions`, if those can be run.
    pub(super) fn run_on_sample(&self, conditions: &[Expr]) -> Option<BooleanBuffer> {
        let (frame, conditions) = self.frame_for(conditions)?;
        run_conditions(&frame, &conditions)
    }

    fn sample_count(&self, hits: f64, rows: f64) -> SampleCount {
        SampleCount {
            hits,
            rows,
            unsampled_share: self.unsampled_share(),
        }
    }

    /// The selectivity among the rows that ANALYZE saw. A summary's range takes in the appended
    /// rows too, so only the sample speaks of the old ones alone. If it has no hits, `estimated` is
    /// kept, but capped at what a sample without hits allows.
    fn selectivity_among_old_rows(&self, hits: f64, estimated: f64) -> f64 {
        if hits == 0.0 {
            estimated.min(HITS_IF_NONE / self.sample_size as f64)
        } else {
            hits / self.sample_size as f64
        }
    }

    /// Counts the NULLs and the common values that pass conditions on one column, and leaves only
    /// the rare values to the sample. `prior` is the selectivity that was expected in all.
    fn count_common_values(
        &self,
        column: &Column,
        conditions: &[Expr],
        passing_rows: Option<&BooleanBuffer>,
        prior: f64,
    ) -> Option<CountedSelectivity> {
        let attribute = self.attribute(&column.expr());
        let common = attribute.common_values.as_ref()?;
        let summary = &attribute.summary;
        let null_share = summary.null_share?;

        let run_on = |values: ArrayRef| {
            let count = values.len();
            run_conditions(
                &Frame::new(vec![column.clone()], vec![values], count).ok()?,
                conditions,
            )
        };
        let passing_values = run_on(common.values.clone())?;
        let null_passes = run_on(new_null_array(common.values.data_type(), 1))?.value(0);
        let common_part: f64 = passing_values
            .set_indices()
            .map(|index| common.shares[index])
            .sum();
        let counts = CommonValueCounts {
            passing_share: common_part + if null_passes { null_share } else { 0.0 },
            rare_share: (1.0 - null_share - common.shares.iter().sum::<f64>()).max(0.0),
            common_values: common.shares.len() as f64,
            listed_rare_values: listed_value_count(conditions)
                .map(|listed| listed - passing_values.count_set_bits() as f64),
        };

        let is_exact = common.max_rare_share == 0.0;
        if is_exact || counts.rare_share == 0.0 {
            return Some(CountedSelectivity {
                selectivity: counts.passing_share,
                is_exact,
                spread: Spread::NONE,
            });
        }

        let rare_prior = counts
            .rare_prior(summary, conditions, prior, passing_rows.is_some())
            .min(1.0);
        let (rare_selectivity, rare_spread) = match passing_rows {
            Some(rows) => {
                let count = self.count_rare_hits(column, rows);
                let share = count.corrected_share(rare_prior);
                (share, count.spread(share))
            }
            None => (
                rare_prior,
                ranges::of_formula(self, conditions, rare_prior, Source::Summary),
            ),
        };
        // No listed value can have more rows than the most common of the rare values.
        let max_rare_part = match counts.listed_rare_values {
            Some(listed) => listed * common.max_rare_share,
            None => 1.0,
        };
        let rare_part = (counts.rare_share * rare_selectivity).min(max_rare_part);
        Some(CountedSelectivity {
            selectivity: counts.passing_share + rare_part,
            is_exact: false,
            spread: Spread::of_sum([
                (counts.passing_share, Spread::NONE),
                (rare_part, rare_spread.capped(rare_part, max_rare_part)),
            ]),
        })
    }

    /// Counts the passing rows among the sampled rows that have a rare value in `column`.
    fn count_rare_hits(&self, column: &Column, passing_rows: &BooleanBuffer) -> SampleCount {
        let dictionary = self.dictionary(&[column.expr()], Nulls::Excluded);
        let hits = passing_rows
            .set_indices()
            .filter(|row| dictionary.is_rare(dictionary.row_codes[*row] as usize))
            .count();
        self.sample_count(hits as f64, dictionary.rare_sample_rows)
    }

    /// The selectivity of a range with too few hits to go by. The range is widened until it holds
    /// enough sampled values, and those are taken to be spread evenly over it.
    fn narrow_range_selectivity(&self, conditions: &[Expr], hits: Option<f64>) -> Option<f64> {
        if hits? >= NEAREST_VALUES as f64 {
            return None;
        }
        let RangeCondition { operand, interval } = RangeCondition::recognize(conditions)?;
        let attribute = self.attribute(operand);
        let mut values = numbers(attribute.sample.as_ref()?)
            .into_iter()
            .flatten()
            .filter(|value| value.is_finite())
            .collect_vec();
        let range = attribute.summary.range?;
        if values.len() <= NEAREST_VALUES {
            return None;
        }

        let (_, first_left_out, _) = values.select_nth_unstable_by(NEAREST_VALUES, |a, b| {
            interval
                .distance_to(*a)
                .total_cmp(&interval.distance_to(*b))
        });
        let margin = interval.distance_to(*first_left_out);
        let widened = Interval::closed(interval.low.value - margin, interval.high.value + margin);

        let domain = Domain::of_expr(operand);
        let widened_selectivity = NEAREST_VALUES as f64 / self.sample_size as f64;
        let selectivity = widened_selectivity * interval.length_within(range, domain)
            / widened.length_within(range, domain);
        selectivity.is_finite().then_some(selectivity)
    }
}

/// Which rows of a frame pass. It is `None` if a condition raises an error on some row, and the
/// caller then falls back on the summaries.
fn run_conditions(frame: &Frame, conditions: &[Expr]) -> Option<BooleanBuffer> {
    Some(frame.passing(conditions).ok()?.values().clone())
}

/// Whether a condition confines a column to some constants or to a range.
fn is_constraint(condition: &Expr) -> bool {
    match condition {
        Expr::Compare(Comparison::NotEq, ..) => false,
        Expr::Compare(_, operand, value) => {
            operand.as_column().is_some() && value.as_literal().is_some()
        }
        Expr::In(operand, _) => operand.as_column().is_some(),
        _ => false,
    }
}

/// The number of values that can pass conditions on one column, if they list them with `=` or IN.
pub fn listed_value_count(conditions: &[Expr]) -> Option<f64> {
    let listed_by = |condition: &Expr| match condition {
        Expr::Compare(Comparison::Eq | Comparison::NullSafeEq, ..) => Some(1),
        Expr::In(_, values) => Some(values.len()),
        _ => None,
    };
    let constraints = conditions
        .iter()
        .filter(|condition| is_constraint(condition));
    Some(constraints.filter_map(listed_by).min()? as f64)
}
