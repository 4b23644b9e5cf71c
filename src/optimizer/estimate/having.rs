//! The profile of a filter on an aggregate's results.
//!
//! A large group is likelier to be in the sample than a small one, so each sampled group counts by the
//! inverse of its chance. Those that pass are a new population. If only large groups pass, nearly all
//! of them are in its sample, and a join can look up their keys.

use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;

use super::attribute::{Attribute, RowMapping, lazy};
use super::guesses::{HITS_IF_NONE, MIN_JOINED_SHARE};
use super::parameters::assumed;
use super::profile::Profile;
use super::ranges;
use super::weights::Weights;
use crate::expr::{Column, Expr};
use crate::plan::Source;

/// What a filter needs to know of an aggregate's sampled groups.
pub struct DrawnGroups {
    /// For each group, the inverse of its chance to be sampled.
    pub weights: Vec<f32>,
    /// The keys whose samples are too thin for a join, with those samples.
    pub hidden_keys: HashMap<Column, Rc<Attribute>>,
}

impl DrawnGroups {
    /// The same groups after a projection that computes each of `columns` as one of `exprs`.
    pub fn projected(&self, exprs: &[Expr], columns: &[Column]) -> DrawnGroups {
        let hidden_key = |(expr, column): (&Expr, &Column)| {
            Some((
                column.clone(),
                self.hidden_keys.get(expr.as_column()?)?.clone(),
            ))
        };
        DrawnGroups {
            weights: self.weights.clone(),
            hidden_keys: exprs.iter().zip(columns).filter_map(hidden_key).collect(),
        }
    }
}

impl Profile {
    /// It is set if the sampled rows are an aggregate's drawn groups, and none has been dropped.
    pub(super) fn all_drawn_groups(&self) -> Option<&DrawnGroups> {
        let groups = self.drawn_groups.as_deref()?;
        let counts = [groups.weights.len(), self.weighted_row_count()];
        (counts == [self.sample_size; 2]).then_some(groups)
    }

    /// The weights, in which each drawn group counts by the inverse of its chance.
    pub(super) fn unbiased_weights(&self) -> Rc<Weights> {
        match self.all_drawn_groups() {
            Some(groups) => Rc::new(
                self.weights
                    .reweighted(|row| groups.weights[row], self.rows()),
            ),
            None => self.weights.clone(),
        }
    }

    /// This profile with the samples of its hidden keys, which are good enough to sort by.
    pub(super) fn with_hidden_keys(&self) -> Profile {
        match self.all_drawn_groups() {
            Some(groups) => self.clone().with_attributes(groups.hidden_keys.clone()),
            None => self.clone(),
        }
    }

    /// The groups that pass, if this is the profile of an aggregate whose results were drawn.
    pub fn having(&self, conditions: &[Expr]) -> Option<Profile> {
        let weights = &self.all_drawn_groups()?.weights;
        let checks = conditions.iter().filter_map(Expr::first_check);
        let checks = checks.map(assumed).collect_vec();
        let frame = self.sample_frame(checks.iter().flat_map(Expr::columns).unique().collect())?;
        let passing = frame.passing(&checks).ok()?;
        let passing = passing.values().set_indices_u32().collect_vec();

        let weight_of = |row: &u32| f64::from(weights[*row as usize]);
        let all_weight: f64 = weights.iter().copied().map(f64::from).sum();
        let share = match passing.len() {
            0 => HITS_IF_NONE / self.sample_size as f64,
            _ => passing.iter().map(weight_of).sum::<f64>() / all_weight,
        };
        let rows = self.rows() * share;
        // Results that were drawn around few real rows are no surer than a formula.
        let is_thin = (self.sample_size as f64) < MIN_JOINED_SHARE * self.rows();
        let ground = if is_thin {
            Source::Summary
        } else {
            Source::Sample
        };
        let spread = ranges::of_step(self, rows, ground);
        let mut filtered = self.filtered(conditions).with_rows(rows, ground);
        if passing.is_empty() {
            filtered.drawn_groups = None;
            filtered.weights = Rc::new(self.weights.with_total(rows));
            return Some(filtered.with_spread(spread.and(ranges::of_hits(0.0))));
        }
        Some(filtered.with_spread(spread).groups_at(passing))
    }

    /// A new population of the drawn groups that a step has left, which are these sampled rows.
    pub(super) fn groups_at(mut self, sampled_rows: Vec<u32>) -> Profile {
        let rows = self.rows();
        let sample_size = sampled_rows.len();
        let drawn_groups = self.drawn_groups.take();
        let mut source = self.clone();
        if let Some(groups) = drawn_groups
            && sample_size as f64 >= MIN_JOINED_SHARE * rows
        {
            source = source.with_attributes(groups.hidden_keys.clone());
        }
        let source = Rc::new(source);
        let passing: RowMapping = Rc::new(lazy(move || Some(sampled_rows.into())));
        let resampled = |column: &Column| {
            let attribute = source.resampled_attribute(&column.expr(), &passing);
            (column.clone(), Rc::new(attribute))
        };
        let attributes = self.attributes.keys().map(resampled).collect();
        let population = rows.max(sample_size as f64);
        let groups = Profile::new(population, sample_size, attributes, self.source);
        let groups = Profile {
            constraints: self.constraints.clone(),
            ..groups.with_rows(rows, self.source)
        };
        let columns = self.attributes.keys().cloned().collect_vec();
        let exprs = columns.iter().map(Column::expr).collect_vec();
        groups
            .with_spread(self.spread())
            .grouped_from(&source, &exprs, &columns)
    }
}
