//! The profile of a filter.
//!
//! Conditions are grouped by the columns that they read, and each group gets a selectivity of its
//! own. That is found by running the real conditions, so LIKE and functions need no formula:
//!
//! - On the most common values and on NULL, whose shares are known. This part is exact
//!   (`common_values.rs`).
//! - On the sample, for the rare values. The hits correct a prior from `formulas.rs`
//!   (`selection.rs`).
//!
//! The groups are then applied to the weights one after another, the most selective first. The
//! sample shows at each step how the group depends on those before it.

mod common_values;
mod selection;

use std::rc::Rc;

use datafusion::arrow::buffer::BooleanBuffer;
use indexmap::IndexMap;
use itertools::Itertools;

use super::parameters::{assumed, is_certain};
use super::profile::Profile;
use super::ranges;
use super::sourced::Sourced;
use super::weights::FactorStatistics;
use crate::expr::{Column, Comparison, Expr};
use crate::plan::{Source, Spread};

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

impl Profile {
    /// The profile of the rows that pass all of `conditions`.
    pub fn filtered(&self, conditions: &[Expr]) -> Profile {
        // Two kinds of condition have been counted already: a known constraint, and a recheck,
        // whose tentative copy ran further down in the plan.
        let written = conditions
            .iter()
            .filter_map(Expr::first_check)
            .flat_map(|condition| condition.clone().conjuncts())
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
            .selected(&passing_rows, statistics, self.unsampled_share());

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
