//! The profile of `explode` and its kin, which give a row for each element of a collection.
//!
//! The elements are a new population, and its sample is drawn from the collections in the input's.
//! Each element is as likely to be drawn as its row's weight says, so a long collection gives more
//! than a short one. With the sampled rows `(1, [a, b, c])`, `(2, [])` and `(3, [a])` out of 300:
//!
//! ```text
//! sample     (1, 0, a)  (1, 1, b)  (1, 2, c)  (3, 0, a)
//! rows       300 × 4 / 3 = 400
//! ```
//!
//! Filters, joins and groups on the elements are then estimated as those on a table's columns are.

use std::rc::Rc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int32Array, UInt32Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{cast, take};
use itertools::Itertools;

use super::attribute::{Attribute, Origin, RowMapping, default_width, lazy};
use super::guesses::{MIN_OWN_ROWS, UNKNOWN_ELEMENTS};
use super::nested::{offsets_of, summarized_by_sample};
use super::parameters::assumed;
use super::profile::Profile;
use super::random::{salt, uniform};
use super::ranges;
use super::sourced::Sourced;
use super::summary::Summary;
use super::weights::{MAX_ROWS, WeightedRow};
use crate::expr::{Column, Expr};
use crate::plan::Source;
use crate::statistics::nested::Omissions;

/// The most elements that are sampled.
const MAX_SAMPLED_ELEMENTS: usize = 65_536;
/// Beyond this many, a sample of part of the input gives about one element for each of its rows.
/// More would come in clusters, which joins on the input's columns would take for skew.
const ENOUGH_SAMPLED_ELEMENTS: usize = 4096;
/// An input without a sample counts as at most this many sampled rows if its collection is a
/// constant.
const MAX_STAND_IN_ROWS: f64 = 256.0;

/// The collections in the sampled rows of a generator's input.
struct Collections {
    /// One for each sampled row, or one for all if they are a constant.
    values: ArrayRef,
    is_constant: bool,
    offsets: OffsetBuffer<i32>,
    omissions: Omissions,
}

/// One sampled row of the output.
#[derive(Clone, Copy)]
struct Draw {
    /// The input's sampled row.
    row: u32,
    /// How far into the row's collection the element lies, from 0 to 1.
    fraction: f64,
}

/// The profile of a generator that adds a position, and an element or a key and a value.
pub fn generate_profile(
    input: &Rc<Profile>,
    collection: &Expr,
    is_outer: bool,
    added: &[Column],
) -> Profile {
    let collection = assumed(collection);
    let sampled = Collections::new(input, &collection)
        .and_then(|collections| exploded(input, Rc::new(collections), is_outer, added));
    sampled.unwrap_or_else(|| without_sample(input, &collection, is_outer, added))
}

/// Nothing is known of the elements, and their number is at best that of their bytes.
fn without_sample(input: &Profile, collection: &Expr, is_outer: bool, added: &[Column]) -> Profile {
    let element_width = default_width(&collection.data_type()).max(1.0);
    let by_width = input.attribute(collection).width / element_width;
    let elements = match collection.listed_length() {
        Some(length) => Sourced::from_sample(length.max(usize::from(is_outer)) as f64),
        None => Sourced::guessed(by_width.max(UNKNOWN_ELEMENTS)),
    };
    let unknown = |column: &Column| (column.clone(), Rc::new(Attribute::unknown(column)));
    input
        .clone()
        .with_rows(input.rows() * elements.value, elements.source)
        .with_attributes(added.iter().map(unknown))
}

fn exploded(
    input: &Rc<Profile>,
    collections: Rc<Collections>,
    is_outer: bool,
    added: &[Column],
) -> Option<Profile> {
    let entries = collections.weighted_rows(input)?;
    let output_rows = |row: u32| collections.size(row).max(usize::from(is_outer)) as f64;
    let weight_sum: f64 = entries.iter().map(|entry| f64::from(entry.weight)).sum();
    let spans = entries
        .iter()
        .map(|entry| f64::from(entry.weight) * output_rows(entry.row))
        .collect_vec();
    let mean_size = spans.iter().sum::<f64>() / weight_sum;
    let rows = (input.rows() * mean_size).min(MAX_ROWS);

    let items = |entry: &WeightedRow| collections.items(entry.row).max(usize::from(is_outer));
    let count = entries.iter().map(items).sum::<usize>();
    let max_count = if input.is_fully_sampled() {
        MAX_SAMPLED_ELEMENTS
    } else {
        let one_for_each_row = input.weighted_row_count();
        one_for_each_row.clamp(ENOUGH_SAMPLED_ELEMENTS, MAX_SAMPLED_ELEMENTS)
    };
    let draws: Rc<[Draw]> = draw(&entries, &spans, count.min(max_count)).into();

    // The sample is the whole output only if it holds each element of each row once.
    let is_whole = input.is_fully_sampled()
        && collections.omissions.is_empty()
        && draws.len() == count
        && rows.round() <= count as f64
        && entries.iter().map(|entry| entry.weight).all_equal();
    let (population, source) = if is_whole {
        (count as f64, input.source)
    } else {
        // A condition that was not run on the sample has left it more rows than the input has.
        let weighted_share = input.weighted_row_count() as f64 / input.sample_size.max(1) as f64;
        let sampled_from = input.population * weighted_share * mean_size;
        let population = sampled_from.max(rows).max(draws.len() as f64 + 1.0);
        (population, input.source.max(Source::Sample))
    };

    let mut attributes = input_attributes(input, &draws, is_whole);
    for (index, column) in added.iter().enumerate() {
        let attribute = generated_attribute(&collections, &draws, index, column);
        let attribute = if column.data_type.has_statistics() {
            summarized_by_sample(attribute, column.data_type.clone(), population)
        } else {
            attribute
        };
        attributes.push((column.clone(), Rc::new(attribute)));
    }

    let attributes = attributes.into_iter().collect();
    let mut profile = Profile::new(population, draws.len(), attributes, source);
    profile.constraints = input.constraints.clone();
    let mut spread = input.spread();
    if !is_whole && !collections.is_constant {
        spread = spread.and(ranges::of_hits(effective_rows(&spans)));
    }
    Some(profile.with_known_rows(rows, source).with_spread(spread))
}

/// The number of hits that would be as precise as the mean of `spans`.
fn effective_rows(spans: &[f64]) -> f64 {
    let sum: f64 = spans.iter().sum();
    let mean = sum / spans.len() as f64;
    let deviations: f64 = spans.iter().map(|span| (span - mean).powi(2)).sum();
    // One more row might have been as far from the mean as that is from 0.
    sum * sum / (deviations + mean * mean).max(f64::MIN_POSITIVE)
}

/// Lays the rows' `spans` end to end, and draws one point from each of `count` equal stretches. If
/// there are as many stretches as elements, and the weights are even, that draws each element once.
fn draw(entries: &[WeightedRow], spans: &[f64], count: usize) -> Vec<Draw> {
    let step = spans.iter().sum::<f64>() / count as f64;
    let point = |stretch: usize| (stretch as f64 + uniform(stretch, salt::ELEMENT)) * step;
    let mut draws = Vec::with_capacity(count);
    let mut start = 0.0;
    for (entry, span) in entries.iter().zip(spans) {
        while draws.len() < count && point(draws.len()) < start + span {
            draws.push(Draw {
                row: entry.row,
                fraction: (point(draws.len()) - start) / span,
            });
        }
        start += span;
    }
    draws
}

/// The input's columns at the drawn rows. A row may be drawn many times, which would make its
/// values look common, so their distinct counts are left to the input.
fn input_attributes(
    input: &Rc<Profile>,
    draws: &Rc<[Draw]>,
    is_whole: bool,
) -> Vec<(Column, Rc<Attribute>)> {
    let has_sample = input.weighted_row_count() > 0;
    let draws = draws.clone();
    let rows: RowMapping = Rc::new(lazy(move || {
        has_sample.then(|| UInt32Array::from_iter_values(draws.iter().map(|draw| draw.row)))
    }));

    let mut attributes = Vec::new();
    for (column, in_input) in input.attributes.iter() {
        let mut attribute = input.resampled_attribute(&column.expr(), &rows);
        attribute.drawn_from = in_input.stored.clone().or(in_input.drawn_from.clone());
        attribute.origin = in_input.origin.clone();
        if attribute.origin.is_none() && !is_whole {
            attribute.origin = Some(Origin {
                profile: input.clone(),
                expr: column.expr(),
            });
        }
        attributes.push((column.clone(), Rc::new(attribute)));
    }
    attributes
}

/// The attribute of the column at `index` among those that the generator adds.
fn generated_attribute(
    collections: &Rc<Collections>,
    draws: &Rc<[Draw]>,
    index: usize,
    column: &Column,
) -> Attribute {
    let sample = {
        let collections = collections.clone();
        let draws = draws.clone();
        let data_type = column.data_type.to_arrow();
        move || {
            let Some(part) = index.checked_sub(1) else {
                return cast(&collections.positions(&draws), &data_type).ok();
            };
            let items = collections.item_indices(&draws, &collections.offsets);
            take(collections.part(part)?, &items, None).ok()
        }
    };
    let mut attribute = Attribute::new(default_width(&column.data_type), Summary::default, sample);
    if let Some(part) = index.checked_sub(1) {
        let collections = collections.clone();
        let draws = draws.clone();
        attribute.omissions =
            lazy(move || collections.inner_cuts(part, &draws).unwrap_or_default());
    }
    attribute
}

impl Collections {
    fn new(input: &Profile, collection: &Expr) -> Option<Collections> {
        let constant = collection.as_literal();
        let (values, omissions) = match constant {
            Some(value) => (value.to_array().ok()?, Omissions::default()),
            None => {
                let attribute = input.attribute(collection);
                (attribute.sample.clone()?, attribute.omissions.clone())
            }
        };
        Some(Collections {
            offsets: offsets_of(&values)?.clone(),
            is_constant: constant.is_some(),
            values,
            omissions,
        })
    }

    /// The input's sampled rows to draw from. It is `None` if there are none.
    fn weighted_rows(&self, input: &Profile) -> Option<Vec<WeightedRow>> {
        let entries = &input.weights.entries;
        if entries.is_empty() {
            let count = input.rows().ceil().min(MAX_STAND_IN_ROWS) as usize;
            let stand_in = WeightedRow {
                row: 0,
                weight: 1.0,
            };
            return (self.is_constant && count > 0).then(|| vec![stand_in; count]);
        }
        if let Some(own_rows) = &self.omissions.own_rows {
            let is_own = |entry: &&WeightedRow| own_rows.values().binary_search(&entry.row).is_ok();
            let own = entries.iter().filter(is_own).copied().collect_vec();
            if own.len() >= MIN_OWN_ROWS {
                return Some(own);
            }
        }
        Some(entries.to_vec())
    }

    fn index_of(&self, row: u32) -> usize {
        if self.is_constant { 0 } else { row as usize }
    }

    /// The number of elements that the sample holds of a row's collection.
    fn items(&self, row: u32) -> usize {
        let index = self.index_of(row);
        let length = self.offsets[index + 1] - self.offsets[index];
        usize::from(self.values.is_valid(index)) * length as usize
    }

    /// The number of elements that a row's collection really has.
    fn size(&self, row: u32) -> usize {
        let items = self.items(row);
        let packed = self.omissions.packed.as_ref();
        match packed.and_then(|packed| packed.sizes()) {
            Some(sizes) if items > 0 => items.max(sizes.value(row as usize).max(0) as usize),
            _ => items,
        }
    }

    /// The elements of all the arrays, or the keys or the values of all the maps.
    fn part(&self, part: usize) -> Option<&ArrayRef> {
        match self.values.as_map_opt() {
            Some(maps) => maps.entries().columns().get(part),
            None => Some(self.values.as_list_opt::<i32>()?.values()),
        }
    }

    fn positions(&self, draws: &[Draw]) -> Int32Array {
        let position = |draw: &Draw| draw.index_among(self.size(draw.row));
        draws.iter().map(position).collect()
    }

    /// The index of each drawn element among all the items, which start at `offsets`.
    fn item_indices(&self, draws: &[Draw], offsets: &[i32]) -> UInt32Array {
        let index = |draw: &Draw| {
            let start = offsets[self.index_of(draw.row)];
            Some((start + draw.index_among(self.items(draw.row))?) as u32)
        };
        draws.iter().map(index).collect()
    }

    /// The true sizes of the collections inside the drawn elements.
    fn inner_cuts(&self, part: usize, draws: &[Draw]) -> Option<Omissions> {
        let (mut items, offsets) = self.omissions.packed.as_ref()?.items()?;
        if !self.part(part)?.data_type().is_nested() {
            return None;
        }
        if self.values.as_map_opt().is_some() {
            items = items.field(part)?;
        }
        Some(Omissions {
            packed: items.at(&self.item_indices(draws, &offsets)),
            own_rows: None,
        })
    }
}

impl Draw {
    /// The element's index in a collection of this size. An outer generator's padding has none.
    fn index_among(self, size: usize) -> Option<i32> {
        let last = size.checked_sub(1)?;
        Some(last.min((self.fraction * size as f64) as usize) as i32)
    }
}
