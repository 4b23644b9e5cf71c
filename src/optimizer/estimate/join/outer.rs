//! Outer, semi, anti and mark joins.
//!
//! Each turns on the *semi-join reduction* of the left side: those of its rows that have any
//! partner. A semi join gives those rows, and an anti join the others. A left outer join gives the
//! inner join's rows and the anti join's.

use std::rc::Rc;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use itertools::Itertools;

use super::partners::{PartnerChoice, choose_partners, partner_attributes};
use super::{InnerJoin, Link};
use crate::expr::{Column, Expr};
use crate::optimizer::estimate::attribute::{Attribute, lazy};
use crate::optimizer::estimate::lineage::{Joined, Lookup, Upstream};
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::estimate::random::{salt, uniform};
use crate::optimizer::estimate::ranges::{self, LeftRows};
use crate::optimizer::estimate::summary::Summary;
use crate::optimizer::estimate::weights::Weights;
use crate::plan::Source;

/// Gives a number for each of the left side's sampled rows.
type PerRow = Rc<dyn Fn(usize) -> f32>;

/// Which rows of the left side find a partner.
struct Reduction {
    /// The weights of the rows that do.
    matched: Weights,
    /// The number of rows that do not.
    unmatched_rows: f64,
    /// The chance that a row has any partner.
    match_chance: PerRow,
    /// The number of partners that a row is expected to have.
    partner_count: PerRow,
    /// For each code of the left side's key, the chance that it has any partner. It is empty if the
    /// key is not sampled, or does not decide alone.
    key_chances: Vec<f32>,
}

impl InnerJoin<'_> {
    pub fn semi_join(&self) -> Profile {
        let reduction = self.reduction();
        let matched = self.left_with_weights(reduction.matched, LeftRows::Matched);
        matched.after_join(self.reducing_join(reduction.key_chances, true))
    }

    pub fn anti_join(&self) -> Profile {
        let reduction = self.reduction();
        self.unmatched_left(&reduction, reduction.unmatched_rows)
    }

    /// The anti join of NOT IN. A NULL key on the right drops every row, and one on the left
    /// drops its own.
    pub fn null_aware_anti_join(&self) -> Profile {
        let null_rows = |side: &Profile, key: &Expr| side.filtered(&[key.clone().missing()]).rows();
        let right_has_null = self
            .keys
            .iter()
            .any(|key| null_rows(self.right, &key.right) >= 1.0);
        let left_nulls: f64 = self
            .keys
            .iter()
            .map(|key| null_rows(self.left, &key.left))
            .sum();

        let reduction = self.reduction();
        let rows = if right_has_null {
            0.0
        } else {
            (reduction.unmatched_rows - left_nulls).max(0.0)
        };
        self.unmatched_left(&reduction, rows)
    }

    /// Every left row, with a column that says whether it has a partner.
    pub fn mark_join(&self, mark: &Column) -> Profile {
        let match_chance = self.reduction().match_chance;
        let sample_size = self.left.sample_size;
        // Two marks of one row must be drawn independently, whichever is joined first.
        let salt = salt::MARK ^ self.right.rows().to_bits();
        let sample = move || {
            let marks: BooleanArray = (0..sample_size)
                .map(|row| uniform(row, salt) < f64::from(match_chance(row)))
                .collect();
            Some(Arc::new(marks) as ArrayRef)
        };
        let summary = || Summary {
            distinct: Some(2.0),
            null_share: Some(0.0),
            ..Summary::default()
        };
        let attribute = Attribute::new(1.0, summary, sample);

        self.left_with_weights(Weights::clone(&self.left.weights), LeftRows::All)
            .with_attributes([(mark.clone(), Rc::new(attribute))])
    }

    pub fn left_outer_join(&self) -> Profile {
        self.outer_join(0.0)
    }

    /// A left outer join that also gives some rows of the right side alone, as a full one does.
    pub fn outer_join(&self, unmatched_right_rows: f64) -> Profile {
        let Reduction {
            unmatched_rows,
            match_chance,
            partner_count,
            ..
        } = self.reduction();
        let rows = self.output.rows() + unmatched_rows + unmatched_right_rows;

        // A row comes out once for each partner, or once if it has none.
        let output_count = {
            let partner_count = partner_count.clone();
            move |row: usize| partner_count(row) + 1.0 - match_chance(row)
        };
        let weights = self.left.weights.reweighted(&output_count, rows);

        // A sampled row stands for all of its output rows. It takes a partner's columns with the
        // chance that one of those has a partner, and is otherwise padded with NULLs.
        let is_matched = move |row: usize| {
            uniform(row, salt::OUTER_MATCH) * f64::from(output_count(row))
                < f64::from(partner_count(row))
        };
        let partners = match &self.link {
            Some(link) => choose_partners(&link.edge, self.right, is_matched),
            None => Rc::new(lazy(|| None)),
        };

        let padded_share = unmatched_rows / rows.max(1.0);
        let attributes = partner_attributes(self.right, &partners, PartnerChoice::Random)
            .into_iter()
            .map(|(column, attribute)| (column, padded_with_nulls(attribute, padded_share)))
            .collect_vec();

        // The right side's unmatched rows are reached by no key.
        let link = self.link.as_ref().filter(|_| unmatched_right_rows < 1.0);
        let joined = Joined {
            child: Upstream::child(self.right, &attributes),
            lookup: link.map(|link| {
                Lookup::new(
                    &link.edge,
                    self.left,
                    &self.keys,
                    Some(partners),
                    Vec::new(),
                )
            }),
            padded_share,
            drops_unmatched: false,
        };
        self.left_with_weights(weights, LeftRows::All)
            .with_attributes(attributes)
            .after_join(Rc::new(joined))
    }

    /// The left rows that have no partner, of which there are `rows`.
    fn unmatched_left(&self, reduction: &Reduction, rows: f64) -> Profile {
        let miss_chance = |row: usize| 1.0 - (reduction.match_chance)(row);
        let weights = self.left.weights.reweighted(miss_chance, rows);
        let miss_chances = reduction
            .key_chances
            .iter()
            .map(|chance| (1.0 - chance).max(0.0));
        self.left_with_weights(weights, LeftRows::Unmatched)
            .after_join(self.reducing_join(miss_chances.collect(), false))
    }

    /// A semi or an anti join, for the lineage of its output.
    fn reducing_join(&self, keep_chances: Vec<f32>, drops_unmatched: bool) -> Rc<Joined> {
        let lookup =
            |link: &Link| Lookup::new(&link.edge, self.left, &self.keys, None, keep_chances);
        Rc::new(Joined {
            child: Upstream::child(self.right, &[]),
            lookup: self.link.as_deref().map(lookup),
            padded_share: 0.0,
            drops_unmatched,
        })
    }

    fn left_with_weights(&self, mut weights: Weights, kept: LeftRows) -> Profile {
        // A residual condition is taken to pass each pair by chance, which is never exact.
        let source = if self.has_residual {
            self.output.source.max(Source::Sample)
        } else {
            self.output.source
        };
        weights.spread = ranges::of_reduction(self.left, &self.output, kept, weights.total, source);
        Profile {
            weights: Rc::new(weights),
            source,
            recipe: None,
            drawn_groups: None,
            ..Profile::clone(self.left)
        }
    }

    fn reduction(&self) -> Reduction {
        match &self.link {
            Some(link) => self.reduction_by_key(link),
            None => {
                let miss_chance = (1.0 - self.residual_selectivity).powf(self.right.rows());
                self.even_reduction(1.0 - miss_chance)
            }
        }
    }

    fn reduction_by_key(&self, link: &Link) -> Reduction {
        let chances = link.chances(self.residual_selectivity);
        let mut matched = chances.apply(&link.edge, self.left);
        matched.total = matched.total.min(self.left.rows()).min(self.output.rows());

        let dictionary = &link.edge.parent.dictionary;
        if !dictionary.has_sample() {
            return self.even_reduction(matched.total / self.left.rows().max(f64::MIN_POSITIVE));
        }

        let per_row = |by_code: Vec<f32>, scale: f32| -> PerRow {
            let dictionary = dictionary.clone();
            Rc::new(move |row| by_code[dictionary.row_codes[row] as usize] * scale)
        };
        Reduction {
            unmatched_rows: self.unmatched_rows(&matched),
            matched,
            key_chances: if self.has_residual {
                Vec::new()
            } else {
                chances.answers.clone()
            },
            match_chance: per_row(chances.answers.clone(), 1.0),
            partner_count: per_row(
                link.message.answers.clone(),
                self.residual_selectivity as f32,
            ),
        }
    }

    /// The reduction in which every row has the same chance of one partner.
    fn even_reduction(&self, chance: f64) -> Reduction {
        let matched = self.left.weights.with_total(self.left.rows() * chance);
        let match_chance: PerRow = Rc::new(move |_| chance as f32);
        Reduction {
            unmatched_rows: self.unmatched_rows(&matched),
            matched,
            key_chances: Vec::new(),
            partner_count: match_chance.clone(),
            match_chance,
        }
    }

    fn unmatched_rows(&self, matched: &Weights) -> f64 {
        (self.left.rows() - matched.total).max(0.0)
    }
}

/// A column of the right side, after an outer join has filled `padded_share` of it with NULLs.
fn padded_with_nulls(original: Rc<Attribute>, padded_share: f64) -> Rc<Attribute> {
    let summary = {
        let original = original.clone();
        move || Summary {
            null_share: Some(1.0 - original.summary.non_null_share() * (1.0 - padded_share)),
            ..original.summary.clone()
        }
    };
    let origin = original.origin.clone();
    let width = original.width;
    Rc::new(Attribute {
        origin,
        ..Attribute::new(width, summary, move || original.sample.clone())
    })
}
