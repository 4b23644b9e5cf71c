//! Expressions over arrays, maps, structs and variants.
//!
//! They are run on the sample like any others. Two things set them apart. A field has no summary,
//! so one is drawn from its sample. And the sample may have [`Omissions`]: a collection that was
//! cut must count with its true size, and a search in it misses some of what it would find.

use std::collections::HashMap;
use std::rc::Rc;
use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use datafusion::arrow::buffer::OffsetBuffer;
use itertools::{Itertools, izip};

use super::attribute::{Attribute, lazy};
use super::guesses::MIN_OWN_ROWS;
use super::interval::ValueRange;
use super::profile::Profile;
use super::summary::Summary;
use super::weights::{WeightedRow, Weights};
use crate::base::types::Type;
use crate::expr::compile::Frame;
use crate::expr::{Column, Expr};
use crate::plan::Source;
use crate::statistics::nested::{Omissions, Packed, is_nested_column};
use crate::statistics::numbers;

/// The part of a summary that a sample gives.
#[derive(Clone, Copy)]
struct SampledFigures {
    distinct: f64,
    null_share: f64,
    range: Option<ValueRange>,
}

pub fn reads_nested_column(expr: &Expr) -> bool {
    expr.contains(&mut |node| {
        let column = node.as_column();
        column.is_some_and(|column| is_nested_column(&column.data_type))
    })
}

/// Where the elements of each array or map start.
pub fn offsets_of(collections: &ArrayRef) -> Option<&OffsetBuffer<i32>> {
    match collections.as_map_opt() {
        Some(maps) => Some(maps.offsets()),
        None => Some(collections.as_list_opt::<i32>()?.offsets()),
    }
}

fn is_collection(expr: &Expr) -> bool {
    matches!(expr.data_type(), Type::Array(_) | Type::Map(..))
}

/// The same attribute, with a summary that is drawn from its sample of `population` rows.
pub fn summarized_by_sample(attribute: Attribute, data_type: Type, population: f64) -> Attribute {
    let inner = Rc::new(attribute);
    let summary = {
        let inner = inner.clone();
        move || {
            if let Some(origin) = &inner.origin {
                return origin.profile.output_summary(&origin.expr);
            }
            let compute = || sampled_figures(&inner, data_type, population);
            let figures = match &inner.stored {
                Some(stored) => {
                    let name = format!("summary of {} in {population}", stored.name);
                    *stored.sketches.derived(name, compute)
                }
                None => compute(),
            };
            match figures {
                Some(figures) => Summary {
                    distinct: Some(figures.distinct),
                    null_share: Some(figures.null_share),
                    range: figures.range,
                    ..Summary::default()
                },
                None => inner.summary.clone(),
            }
        }
    };
    let sample = {
        let inner = inner.clone();
        move || inner.sample.clone()
    };

    let mut attribute = Attribute::new(inner.width, summary, sample);
    attribute.stored = inner.stored.clone();
    attribute.origin = inner.origin.clone();
    attribute.omissions = lazy(move || inner.omissions.clone());
    attribute
}

fn sampled_figures(
    attribute: &Attribute,
    data_type: Type,
    population: f64,
) -> Option<SampledFigures> {
    // A borrowed value is a repeat, and would make every value look common.
    let values = match &attribute.omissions.own_rows {
        Some(own_rows) => attribute.sample_at(own_rows)?,
        None => attribute.sample.clone()?,
    };
    let rows = values.len();
    if rows == 0 {
        return None;
    }
    let null_share = values.logical_null_count() as f64 / rows as f64;
    let finite = numbers(&values).into_iter().flatten();
    let range = ValueRange::spanning(finite.filter(|value| value.is_finite()));

    let column = Column::new("value", data_type);
    let alone = Attribute::new(attribute.width, Summary::default, move || Some(values));
    let attributes = HashMap::from([(column.clone(), Rc::new(alone))]);
    let profile = Profile::new(population, rows, attributes, Source::Sample);
    let distinct = profile.distinct_count(&column.expr());
    (distinct.source != Source::Guess).then_some(SampledFigures {
        distinct: distinct.value,
        null_share,
        range,
    })
}

impl Attribute {
    /// The true size of each sampled collection, if any was cut.
    pub fn true_sizes(&self) -> Option<&Int32Array> {
        self.omissions.packed.as_ref()?.sizes()
    }
}

impl Profile {
    /// Completes the attribute of an expression that reads a nested column.
    pub(super) fn nested_attribute(&self, expr: &Expr, mut attribute: Attribute) -> Attribute {
        let profile = self.clone();
        let computed = expr.clone();
        attribute.omissions = lazy(move || profile.computed_omissions(&computed));
        if expr.data_type().has_statistics() {
            summarized_by_sample(attribute, expr.data_type(), self.population)
        } else {
            attribute
        }
    }

    fn computed_omissions(&self, expr: &Expr) -> Omissions {
        let columns = expr.columns();
        let inputs = columns.iter().map(|column| self.attribute(&column.expr()));
        let inputs = inputs.collect_vec();
        let own_rows = inputs
            .iter()
            .find_map(|input| input.omissions.own_rows.clone());
        if inputs.iter().all(|input| input.omissions.packed.is_none()) {
            return Omissions {
                packed: None,
                own_rows,
            };
        }

        let packed = if let Some((parent, position)) = expr.as_struct_field() {
            let parent = self.attribute(parent);
            let packed = parent.omissions.packed.as_ref();
            packed.and_then(|packed| packed.field(position))
        } else if is_collection(expr) {
            self.inherited_sizes(expr).and_then(Packed::of_sizes)
        } else {
            None
        };
        Omissions { packed, own_rows }
    }

    /// The true sizes of collections that are computed from cut ones. Where a result is as long as
    /// its operand, as in `transform` or `map_keys`, it is taken to have that one's true size.
    fn inherited_sizes(&self, expr: &Expr) -> Option<Int32Array> {
        let operands = expr.children().into_iter();
        let operand = operands
            .filter(|operand| is_collection(operand))
            .map(|operand| self.attribute(operand))
            .find(|operand| operand.true_sizes().is_some())?;
        let results = self.evaluated_on_sample(expr)?;
        let rows = izip!(
            0..,
            offsets_of(&results)?.lengths(),
            offsets_of(operand.sample.as_ref()?)?.lengths(),
            operand.true_sizes()?
        );
        let sizes = rows.map(|(row, length, operand_length, true_size)| {
            let inherited = true_size.filter(|_| length == operand_length);
            let size = inherited.unwrap_or(length as i32);
            results.is_valid(row).then_some(size)
        });
        Some(sizes.collect())
    }

    /// The values of an expression in the sampled rows.
    pub(super) fn evaluated_on_sample(&self, expr: &Expr) -> Option<ArrayRef> {
        let (frame, exprs) = self.frame_for(slice::from_ref(expr))?;
        frame.evaluate(&exprs[0]).ok()
    }

    /// The sampled values that `exprs` read, and the expressions to evaluate on them. In those, the
    /// size of a collection that was cut has become a column.
    pub(super) fn frame_for(&self, exprs: &[Expr]) -> Option<(Frame, Vec<Expr>)> {
        let mut exprs = exprs.to_vec();
        let mut sizes = Vec::new();
        for expr in exprs.iter_mut().filter(|expr| reads_nested_column(expr)) {
            expr.replace(&mut |node| {
                let collections = self.attribute(node.measured_array()?);
                let sample: ArrayRef = Arc::new(collections.true_sizes()?.clone());
                let column = Column::new("size", Type::Int);
                let width = Type::Int.default_size() as f64;
                let attribute = Attribute::new(width, Summary::default, move || Some(sample));
                sizes.push((column.clone(), Rc::new(attribute)));
                Some(column.expr())
            });
        }

        let columns = exprs.iter().flat_map(Expr::columns).unique().collect();
        let frame = if sizes.is_empty() {
            self.sample_frame(columns)
        } else {
            self.clone().with_attributes(sizes).sample_frame(columns)
        };
        Some((frame?, exprs))
    }

    /// The same relation, with weight only on the sampled rows that have values of their own in the
    /// columns of `conditions`. It is `None` if all have, or too few.
    pub(super) fn with_own_values_only(&self, conditions: &[Expr]) -> Option<Profile> {
        let columns = conditions.iter().flat_map(Expr::columns).unique();
        let own_rows = columns
            .filter(|column| !column.data_type.has_statistics())
            .filter_map(|column| self.attribute(&column.expr()).omissions.own_rows.clone())
            .collect_vec();
        if own_rows.is_empty() {
            return None;
        }
        let is_own = |entry: &&WeightedRow| {
            let mut lists = own_rows.iter();
            lists.all(|rows| rows.values().binary_search(&entry.row).is_ok())
        };
        let entries = self.weights.entries.iter().filter(is_own).copied();
        let weights = Weights {
            entries: entries.collect(),
            ..*self.weights
        };
        (weights.entries.len() >= MIN_OWN_ROWS).then(|| Profile {
            weights: Rc::new(weights),
            ..self.clone()
        })
    }

    /// Corrects the result of running `conditions` on a relation of `rows_before` rows for what
    /// their sample lacks. If a search finds its element in 1% of some arrays that have kept a
    /// quarter of their elements, it would find it in about 4% of the whole ones.
    pub(super) fn allowing_for_omissions(self, conditions: &[Expr], rows_before: f64) -> Profile {
        let columns = conditions.iter().flat_map(Expr::columns);
        let has_omissions = columns
            .filter(|column| is_nested_column(&column.data_type))
            .any(|column| !self.attribute(&column.expr()).omissions.is_empty());
        if !has_omissions || rows_before <= 0.0 {
            return self;
        }

        let searches = conditions.iter().filter(|condition| match condition {
            Expr::Not(negated) => matches!(**negated, Expr::IsNull(_)),
            other => !matches!(other, Expr::IsNull(_)),
        });
        let mut shortfall = 1.0f64;
        for condition in searches {
            condition.for_each_node(&mut |node| {
                if let Some(array) = node.searched_array() {
                    shortfall = shortfall.max(self.elements_per_item(array).unwrap_or(1.0));
                }
            });
        }
        let miss_chance = (1.0 - self.rows() / rows_before).max(0.0).powf(shortfall);
        self.with_rows(rows_before * (1.0 - miss_chance), Source::Sample)
    }

    /// The number of elements that each one in the sample of some cut arrays stands for.
    fn elements_per_item(&self, array: &Expr) -> Option<f64> {
        let attribute = self.attribute(array);
        let elements: f64 = attribute
            .true_sizes()?
            .iter()
            .flatten()
            .map(f64::from)
            .sum();
        let items: usize = offsets_of(attribute.sample.as_ref()?)?.lengths().sum();
        Some(elements / items.max(1) as f64)
    }
}
