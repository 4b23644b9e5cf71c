//! The profile of a union. It is a new population, with a sample in which each input has its share
//! of the rows.

use std::collections::HashMap;
use std::rc::Rc;

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array};
use datafusion::arrow::compute::concat;
use itertools::Itertools;

use super::attribute::{Attribute, RowMapping, lazy};
use super::guesses::LARGE_UNION_INPUT;
use super::interval::ValueRange;
use super::lineage::{Branch, Population};
use super::profile::Profile;
use super::random::salt;
use super::summary::Summary;
use crate::expr::Column;
use crate::plan::{Source, Spread};

/// The most rows that are sampled from a union.
const MAX_UNION_SAMPLE: f64 = 65_536.0;

pub struct UnionInput<'a> {
    pub profile: Rc<Profile>,
    /// The input's columns, in the order of the union's.
    pub columns: &'a [Column],
}

/// One input's part of a column of the union.
struct ColumnPart {
    /// The share of the union's rows that come from the input.
    share: f64,
    attribute: Attribute,
}

pub fn union_profile(inputs: &[UnionInput], columns: &[Column]) -> Profile {
    let rows: f64 = inputs.iter().map(|input| input.profile.rows()).sum();
    let rate = sampling_rate(inputs, rows);

    let mut sampled_counts = Vec::new();
    let mut drawn_rows = Vec::new();
    for input in inputs {
        let count = (input.profile.rows() * rate).round() as usize;
        sampled_counts.push(count);
        drawn_rows.push(draw_rows(&input.profile, count));
    }

    let mut attributes = HashMap::new();
    for (position, column) in columns.iter().enumerate() {
        let parts = inputs
            .iter()
            .zip(&drawn_rows)
            .map(|(input, drawn)| ColumnPart {
                share: input.profile.rows() / rows.max(1.0),
                attribute: input
                    .profile
                    .resampled_attribute(&input.columns[position].expr(), drawn),
            });
        attributes.insert(column.clone(), Rc::new(merged_attribute(parts.collect())));
    }

    let source = inputs
        .iter()
        .map(|input| input.profile.source)
        .max()
        .unwrap_or(Source::Exact);
    let terms = inputs
        .iter()
        .map(|input| (input.profile.rows(), input.profile.spread()));
    let sample_size = sampled_counts.iter().sum();
    let mut union =
        Profile::new(rows, sample_size, attributes, source).with_spread(Spread::of_sum(terms));

    let branches = inputs
        .iter()
        .zip(sampled_counts)
        .map(|(input, sampled_rows)| {
            let exprs = input.columns.iter().map(Column::expr).collect_vec();
            Branch {
                input: union.upstream(&input.profile, &exprs, columns),
                sampled_rows,
            }
        });
    union.lineage.population = Population::Union(branches.collect());
    union
}

/// The share of the union's `rows` to sample. The thinnest sample among the large inputs sets it,
/// so that none of their rows has to be drawn twice.
fn sampling_rate(inputs: &[UnionInput], rows: f64) -> f64 {
    let mut rate = 1.0f64;
    for UnionInput { profile, .. } in inputs {
        let is_large = profile.rows() * inputs.len() as f64 > LARGE_UNION_INPUT * rows;
        if is_large {
            rate = rate.min(profile.weighted_row_count() as f64 / profile.rows());
        }
    }
    rate.min(MAX_UNION_SAMPLE / rows.max(1.0))
}

fn draw_rows(profile: &Profile, count: usize) -> RowMapping {
    let weights = profile.weights.clone();
    Rc::new(lazy(move || {
        let drawn = weights.draw(count, salt::LEFT_ROWS);
        (drawn.len() == count).then(|| UInt32Array::from(drawn))
    }))
}

fn merged_attribute(parts: Rc<[ColumnPart]>) -> Attribute {
    let width = parts
        .iter()
        .map(|part| part.share * part.attribute.width)
        .sum();
    let summary = {
        let parts = parts.clone();
        move || merged_summary(&parts)
    };
    Attribute::new(width, summary, move || merged_sample(&parts))
}

fn merged_sample(parts: &[ColumnPart]) -> Option<ArrayRef> {
    let samples: Vec<&dyn Array> = parts
        .iter()
        .filter(|part| part.share > 0.0)
        .map(|part| part.attribute.sample.as_deref())
        .collect::<Option<_>>()?;
    concat(&samples).ok()
}

fn merged_summary(parts: &[ColumnPart]) -> Summary {
    let null_share = parts
        .iter()
        .map(|part| Some(part.share * part.attribute.summary.null_share?))
        .sum();

    let with_values: Vec<&Summary> = parts
        .iter()
        .filter(|part| part.share > 0.0 && part.attribute.summary.distinct != Some(0.0))
        .map(|part| &*part.attribute.summary)
        .collect_vec();
    let ranges: Option<Vec<ValueRange>> = with_values.iter().map(|summary| summary.range).collect();
    let counts: Option<Vec<f64>> = with_values.iter().map(|summary| summary.distinct).collect();

    let mut summary = Summary {
        null_share,
        ..Summary::default()
    };
    let domains = with_values.iter().filter_map(|summary| summary.domain);
    summary.domain = domains.max_by(f64::total_cmp);
    summary.max_distinct = counts.as_ref().map(|counts| counts.iter().sum());
    if let Some(ranges) = ranges {
        summary.range = ranges.iter().copied().reduce(ValueRange::union);
        if let Some(whole_range) = summary.range
            && let Some(counts) = counts
        {
            summary.distinct = Some(merged_distinct_count(&counts, &ranges, whole_range));
        }
    }
    summary
}

/// The inputs are taken to share their values as far as their ranges overlap. So their counts add
/// up if the ranges are disjoint, and the largest count stands if the ranges are all the same.
fn merged_distinct_count(counts: &[f64], ranges: &[ValueRange], whole_range: ValueRange) -> f64 {
    let summed_lengths: f64 = ranges.iter().map(|range| range.integer_count()).sum();
    let disjoint_share = (whole_range.integer_count() / summed_lengths).min(1.0);
    let largest = counts.iter().copied().fold(0.0, f64::max);
    (counts.iter().sum::<f64>() * disjoint_share).max(largest)
}
