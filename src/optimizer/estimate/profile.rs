//! What the estimator knows of a relation.

use std::collections::HashMap;
use std::rc::Rc;
use std::slice;

use datafusion::arrow::array::UInt32Array;
use itertools::Itertools;

use super::attribute::{Attribute, default_width, lazy};
use super::having::DrawnGroups;
use super::join::FullJoin;
use super::lineage::Lineage;
use super::random::uniform;
use super::ranges::{self, Factor};
use super::top::SampleOrder;
use super::trial::Recipe;
use super::weights::{WeightedRow, Weights};
use crate::expr::compile::Frame;
use crate::expr::{Column, Expr};
use crate::plan::{Estimate, Source, Spread};

/// The bytes that a row takes beyond its values. It is Spark's figure, so that the broadcast
/// threshold means the same to every planner.
pub const ROW_OVERHEAD: f64 = 8.0;

/// A relation, described as a weighting of a population's sample.
///
/// Filters and joins change the weights, and leave the population and its attributes as they are.
/// Aggregates, unions and cross products start a new population.
#[derive(Clone)]
pub struct Profile {
    /// The number of rows that the sample was drawn from.
    pub population: f64,
    /// The number of rows in the sample, with or without weight. It is 0 if there is no sample.
    pub sample_size: usize,
    pub attributes: Rc<HashMap<Column, Rc<Attribute>>>,
    pub weights: Rc<Weights>,
    /// Comparisons of a column with constants that every row of the relation is known to pass.
    pub constraints: Vec<Expr>,
    pub lineage: Lineage,
    /// What the cardinality rests on.
    pub source: Source,
    /// How to compute the relation from the samples, if a trial can.
    pub recipe: Option<Rc<Recipe>>,
    /// Set if the sampled rows are an aggregate's groups, with results that were drawn.
    pub drawn_groups: Option<Rc<DrawnGroups>>,
    /// The order that the latest sort gave to the sampled rows. Only a limit above it reads this.
    pub order: Option<SampleOrder>,
    /// The inputs of the latest full outer join. Only a filter right above it reads this.
    pub full_join: Option<Rc<FullJoin>>,
}

impl Profile {
    /// The profile of a whole population, with the range that is usual for its source.
    pub fn new(
        population: f64,
        sample_size: usize,
        attributes: HashMap<Column, Rc<Attribute>>,
        source: Source,
    ) -> Profile {
        Profile {
            population,
            sample_size,
            attributes: Rc::new(attributes),
            weights: Rc::new(Weights::even(sample_size, population)),
            constraints: Vec::new(),
            lineage: Lineage::default(),
            source,
            recipe: None,
            drawn_groups: None,
            order: None,
            full_join: None,
        }
        .with_spread(ranges::usual(source))
    }

    /// The relation's cardinality.
    pub fn rows(&self) -> f64 {
        self.weights.total
    }

    /// How far the true cardinality may be from the estimate.
    pub fn spread(&self) -> Spread {
        self.weights.spread
    }

    /// The low end of the cardinality's range.
    pub fn fewest_rows(&self) -> f64 {
        self.spread().low_end(self.rows())
    }

    /// The high end of the cardinality's range.
    pub fn most_rows(&self) -> f64 {
        self.spread().high_end(self.rows())
    }

    /// The number of sampled rows that still have any weight.
    pub fn weighted_row_count(&self) -> usize {
        self.weights.entries.len()
    }

    /// The share of the population that is not in the sample.
    pub fn unsampled_share(&self) -> f64 {
        if self.population > 0.0 {
            (1.0 - self.sample_size as f64 / self.population).max(0.0)
        } else {
            0.0
        }
    }

    pub fn is_fully_sampled(&self) -> bool {
        self.unsampled_share() == 0.0
    }

    /// What a figure that is read off the sample rests on.
    pub fn sample_source(&self) -> Source {
        if self.is_fully_sampled() {
            Source::Exact
        } else {
            Source::Sample
        }
    }

    /// The same weights with another cardinality, which rests on `source` too. The range moves
    /// with it, and widens by what is usual for such a step.
    pub fn with_rows(mut self, rows: f64, source: Source) -> Profile {
        let spread = ranges::of_step(&self, rows, source);
        self.source = self.source.max(source);
        Rc::make_mut(&mut self.weights).total = rows;
        self.with_spread(spread)
    }

    /// The same weights with the cardinality multiplied by a factor.
    pub fn scaled(self, factor: Factor) -> Profile {
        let rows = self.rows() * factor.value;
        let spread = self.spread().and(factor.spread);
        self.with_rows(rows, factor.source).with_spread(spread)
    }

    /// The same weights with a cardinality that was measured on samples, with so many effective
    /// hits. It replaces the estimate, its range and its source.
    pub fn with_measured_rows(self, rows: f64, effective_hits: f64) -> Profile {
        self.with_known_rows(rows, Source::Sample)
            .with_spread(ranges::of_trial(effective_hits))
    }

    /// The same weights with a cardinality that was counted. It replaces the estimate, its range
    /// and its source.
    pub fn with_known_rows(mut self, rows: f64, source: Source) -> Profile {
        self.weights = Rc::new(Weights::new(self.weights.entries.clone(), rows));
        self.source = source;
        self
    }

    pub fn with_spread(mut self, spread: Spread) -> Profile {
        Rc::make_mut(&mut self.weights).spread = spread;
        self
    }

    /// Notes that results which were drawn by chance have decided which sampled rows are left.
    pub fn with_drawn_weights(mut self) -> Profile {
        Rc::make_mut(&mut self.weights).are_drawn = true;
        self
    }

    pub fn with_attributes(
        mut self,
        added: impl IntoIterator<Item = (Column, Rc<Attribute>)>,
    ) -> Profile {
        Rc::make_mut(&mut self.attributes).extend(added);
        self
    }

    /// The mean size in bytes of a column's values.
    pub fn width_of(&self, column: &Column) -> f64 {
        match self.attributes.get(column) {
            Some(attribute) => attribute.width,
            None => default_width(&column.data_type),
        }
    }

    pub fn estimate(&self) -> Estimate {
        rounded_estimate(self.rows(), self.spread(), self.source)
    }

    /// The sampled values of some columns, on which expressions can be evaluated.
    pub fn sample_frame(&self, columns: Vec<Column>) -> Option<Frame> {
        let arrays = columns
            .iter()
            .map(|column| self.attributes.get(column)?.sample.clone())
            .collect::<Option<_>>()?;
        if self.sample_size == 0 {
            return None;
        }
        let frame = Frame::new(columns, arrays, self.sample_size).ok()?;
        Some(frame.into_sample())
    }

    /// The profile of a projection that computes each of `columns` as one of `exprs`.
    pub fn projected(&self, exprs: &[Expr], columns: &[Column]) -> Profile {
        let attributes = exprs.iter().map(|expr| self.attribute(expr)).collect_vec();
        let groups = self.drawn_groups.as_ref();
        Profile {
            drawn_groups: groups.map(|groups| Rc::new(groups.projected(exprs, columns))),
            full_join: None,
            lineage: self.projected_lineage(exprs, &attributes),
            attributes: Rc::new(columns.iter().cloned().zip(attributes).collect()),
            constraints: self.renamed_constraints(exprs, columns),
            ..self.clone()
        }
    }

    /// The constraints on those of `exprs` that are columns, each restated for the column at the
    /// same position in `columns`.
    pub fn renamed_constraints(&self, exprs: &[Expr], columns: &[Column]) -> Vec<Expr> {
        let mut renamed = Vec::new();
        for (expr, new) in exprs.iter().zip(columns) {
            let Some(old) = expr.as_column() else {
                continue;
            };
            let old = slice::from_ref(old);
            for constraint in &self.constraints {
                if constraint.reads_any(old) {
                    renamed.push(constraint.substituted(old, &[new.expr()]));
                }
            }
        }
        renamed
    }

    /// This relation as a population without a sample, so that its joins are estimated by formulas.
    pub fn summarized(self: &Rc<Self>) -> Rc<Profile> {
        let attributes = self.attributes.iter().map(|(column, attribute)| {
            let (profile, expr) = (self.clone(), column.expr());
            let summary = move || profile.output_summary(&expr);
            let unsampled = Attribute::new(attribute.width, summary, || None);
            (column.clone(), Rc::new(unsampled))
        });
        let source = self.source.max(Source::Summary);
        let profile = Profile::new(self.rows(), 0, attributes.collect(), source);
        Rc::new(profile.with_spread(self.spread()))
    }

    /// This relation with a sample of about `target_size` rows, which is cheaper to estimate
    /// with. If that makes the sample smaller, the most common values are dropped too.
    pub fn thinned(self: &Rc<Self>, target_size: usize) -> Rc<Profile> {
        if self.sample_size <= target_size {
            return self.clone();
        }

        let salt = self.population as u64;
        let kept_rows = (0..self.sample_size)
            .filter(|row| uniform(*row, salt) * (self.sample_size as f64) < target_size as f64)
            .map(|row| row as u32)
            .collect_vec();
        let renumbered = |entry: &WeightedRow| {
            let row = kept_rows.binary_search(&entry.row).ok()? as u32;
            Some(WeightedRow { row, ..*entry })
        };
        let weights = Weights {
            entries: self.weights.entries.iter().filter_map(renumbered).collect(),
            ..*self.weights
        };

        let kept_rows = UInt32Array::from(kept_rows);
        let attributes = self
            .attributes
            .iter()
            .map(|(column, attribute)| (column.clone(), thinned_attribute(attribute, &kept_rows)))
            .collect();
        Rc::new(Profile {
            sample_size: kept_rows.len(),
            lineage: Lineage::default(),
            attributes: Rc::new(attributes),
            weights: Rc::new(weights),
            ..Profile::clone(self)
        })
    }
}

fn thinned_attribute(original: &Rc<Attribute>, kept_rows: &UInt32Array) -> Rc<Attribute> {
    let summary = {
        let original = original.clone();
        move || original.summary.clone()
    };
    let sample = {
        let original = original.clone();
        let kept_rows = kept_rows.clone();
        move || original.sample_at(&kept_rows)
    };
    let mut thinned = Attribute::new(original.width, summary, sample);
    let original = original.clone();
    let kept_rows = kept_rows.clone();
    thinned.omissions = lazy(move || original.omissions.at(&kept_rows));
    Rc::new(thinned)
}

/// An estimate in whole rows. Only a relation that is certain to be empty is estimated as empty.
///
/// The rows' width is not known until the planner has decided which columns are passed on. Until
/// then each row counts as one byte, so `bytes` holds a number of rows.
pub fn rounded_estimate(rows: f64, spread: Spread, source: Source) -> Estimate {
    let fewest_rows = if source == Source::Exact { 0.0 } else { 1.0 };
    let rounded = rows.round().max(fewest_rows);
    let low = spread.low_end(rows).round();
    let high = spread.high_end(rows).round();
    Estimate {
        rows: Some(rounded),
        bytes: rounded.max(1.0),
        spread: Spread::between(low, rounded, high),
        source,
    }
}
