//! The profile of an aggregate.
//!
//! Its groups are a new population, whose size is the distinct count of the keys. Each group that the
//! input's sample shows becomes a sampled row of the output, with results from `groups/`.
//!
//! If that is a small share of the groups, a key with many values is left without a sample. A join
//! with the same table would find every one of them, and take that for a correlation.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::datatypes::Int64Type;
use itertools::Itertools;

use super::attribute::{Attribute, RowMapping, default_width, lazy};
use super::groups::{Group, Groups};
use super::guesses::{MIN_JOINED_SHARE, ROWS_TO_TELL_GROUPS};
use super::having::DrawnGroups;
use super::interval::ValueRange;
use super::profile::Profile;
use super::random::{salt, uniform};
use super::ranges;
use super::sourced::Sourced;
use super::summary::Summary;
use crate::expr::{AggregateCall, AggregateFunction, Column, Expr};
use crate::plan::Source;

/// The most groups that are made up where the sample does not show the real ones.
const MAX_TYPICAL_GROUPS: usize = 4096;

/// A thin sample shows a key only if so many rows would hold all its values. Such keys are for filters,
/// as a year is, and do not single out a group.
const MAX_THIN_KEY_ROWS: usize = 400;

/// The groups that stand for an aggregate's output.
struct GroupSample {
    groups: Groups,
    /// Whether they are groups of the input's sample, and not made up around single rows.
    are_seen: bool,
}

/// What is asked of an aggregate's profile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Detail {
    /// Only the number of groups. Their sample is dear to draw, and nothing above would read it.
    Size,
    Sample,
}

/// The profile of an aggregate, whose `columns` are its keys and then the results of its calls.
pub fn aggregate_profile(
    input: &Rc<Profile>,
    keys: &[Expr],
    calls: &[AggregateCall],
    columns: &[Column],
    detail: Detail,
) -> Profile {
    let group_count = if keys.is_empty() {
        Sourced::exact(1.0)
    } else {
        input.group_count(keys)
    };
    let rows = group_count.value;
    let sample = match detail {
        Detail::Size => None,
        Detail::Sample => GroupSample::find(input, keys, rows).map(Rc::new),
    };
    let sample_size = sample
        .as_ref()
        .map_or(0, |sample| sample.groups.list().len());

    let mut attributes = HashMap::new();
    let mut hidden_keys = HashMap::new();
    for (column, key) in columns.iter().zip(keys) {
        let attribute = |sample: Option<Rc<GroupSample>>| {
            let first_rows = move || Some(UInt32Array::from(sample?.groups.first_rows()));
            let first_rows: RowMapping = Rc::new(lazy(first_rows));
            let mut attribute = input.resampled_attribute(key, &first_rows);
            if keys.len() == 1 {
                attribute.summary = lazy(only_key_summary(input.clone(), key.clone(), rows));
            }
            Rc::new(attribute)
        };
        let mut shown = sample.clone().filter(|_| has_real_values(input, key));
        let is_thin = (sample_size as f64) < MIN_JOINED_SHARE * rows;
        if is_thin
            && shown.is_some()
            && !has_few_values(input, key, sample_size.min(MAX_THIN_KEY_ROWS))
        {
            hidden_keys.insert(column.clone(), attribute(shown.take()));
        }
        attributes.insert(column.clone(), attribute(shown));
    }
    for (column, call) in columns[keys.len()..].iter().zip(calls) {
        let attribute = result_attribute(input, call, column, keys, rows, sample.clone());
        attributes.insert(column.clone(), Rc::new(attribute));
    }

    // The number of groups may be exact where the results in the sample are only drawn.
    let is_input_known = input.source == Source::Exact && input.is_fully_sampled();
    let source = if calls.is_empty() || keys.is_empty() || is_input_known {
        group_count.source
    } else {
        group_count.source.max(Source::Sample)
    };

    let population = rows.max(sample_size as f64);
    let is_drawn = !is_input_known && !keys.is_empty();
    Profile {
        constraints: input.renamed_constraints(keys, columns),
        drawn_groups: sample.filter(|_| is_drawn).map(|sample| {
            Rc::new(DrawnGroups {
                weights: sample.weights(input),
                hidden_keys,
            })
        }),
        ..Profile::new(population, sample_size, attributes, source).with_rows(rows, source)
    }
    .with_spread(ranges::of_groups(input, rows, group_count.source))
    .grouped_from(input, keys, columns)
}

impl GroupSample {
    fn find(input: &Profile, keys: &[Expr], group_count: f64) -> Option<GroupSample> {
        let is_scattered = keys.iter().any(|key| input.attribute(key).origin.is_some());
        let is_visible = keys.iter().all(|key| has_real_values(input, key));
        let Some(mut groups) = is_visible
            .then(|| input.sampled_groups(keys, group_count))
            .flatten()
        else {
            let count = (group_count.round() as usize).clamp(1, MAX_TYPICAL_GROUPS);
            return Some(GroupSample {
                groups: input.typical_groups(count, group_count)?,
                are_seen: false,
            });
        };

        // A weight below one row is only a chance that the row is there.
        let sampled_rows = || groups.list().iter().map(|group| group.sampled_rows);
        let sure_rows = sampled_rows().fold(0.0, f64::max).min(1.0);
        // Groups beyond the number that there can be have come from wrong partners, and are small.
        let mut least_rows = 0.0;
        if is_scattered {
            let mut falling = sampled_rows().sorted_by(|a, b| b.total_cmp(a));
            least_rows = falling
                .nth((group_count as usize).saturating_sub(1))
                .unwrap_or(0.0);
        }
        groups.retain(|position, group| {
            let is_there = group.sampled_rows >= sure_rows * uniform(position, salt::GROUP_EXISTS);
            is_there && group.sampled_rows >= least_rows
        });
        Some(GroupSample {
            groups,
            are_seen: true,
        })
    }

    /// For each group, the inverse of its chance to be in the sample.
    fn weights(&self, input: &Profile) -> Vec<f32> {
        let log_miss = input.unsampled_share().ln();
        let weight = |group: &Group| match self.are_seen {
            true => -1.0 / (group.rows.max(1.0) * log_miss).exp_m1() as f32,
            false => 1.0,
        };
        self.groups.list().iter().map(weight).collect()
    }
}

/// Whether so many sampled rows hold nearly all the values of a key.
fn has_few_values(input: &Profile, key: &Expr, sampled_rows: usize) -> bool {
    input.distinct_count(key).value * ROWS_TO_TELL_GROUPS <= sampled_rows as f64
}

/// Whether a key's sampled values are spread as the real ones. Partners are drawn from the child's
/// sample alone, so they are not if that lacks many of the values.
fn has_real_values(input: &Profile, key: &Expr) -> bool {
    input.attribute(key).origin.as_ref().is_none_or(|origin| {
        let child = &origin.profile;
        child.is_fully_sampled() || has_few_values(child, &origin.expr, child.weighted_row_count())
    })
}

/// The only key of an aggregate is unique in its output.
fn only_key_summary(input: Rc<Profile>, key: Expr, group_count: f64) -> impl FnOnce() -> Summary {
    move || Summary {
        distinct: Some(group_count),
        null_share: Some(0.0),
        ..input.output_summary(&key)
    }
}

fn result_attribute(
    input: &Rc<Profile>,
    call: &AggregateCall,
    column: &Column,
    keys: &[Expr],
    group_count: f64,
    sample: Option<Rc<GroupSample>>,
) -> Attribute {
    let summary = {
        let input = input.clone();
        let call = call.clone();
        move || result_summary(&input, &call, group_count)
    };
    let sample = {
        let input = input.clone();
        let call = call.clone();
        let keys = keys.to_vec();
        move || {
            let drawn = || {
                let groups = &sample.as_ref()?.groups;
                let results = groups.results(&call, &|expr| input.sample_of(expr));
                results.or_else(|| distinct_counts(&input, &keys, &call, groups))
            };
            let tried = keys.is_empty().then(|| tried_total(&input, &call));
            tried.flatten().or_else(drawn)
        }
    };
    Attribute::new(default_width(&column.data_type), summary, sample)
}

/// The results of `count(DISTINCT x)` for groups that the sample does not hold whole. Each is taken
/// to have the same share of distinct values among its rows.
fn distinct_counts(
    input: &Profile,
    keys: &[Expr],
    call: &AggregateCall,
    groups: &Groups,
) -> Option<ArrayRef> {
    if !call.distinct || !call.is_count() {
        return None;
    }
    let mut plain = call.clone();
    plain.distinct = false;
    let counts = groups.results(&plain, &|expr| input.sample_of(expr))?;
    let pairs = input.group_count(&[keys, &call.operands].concat()).value;
    let share = (pairs / input.rows().max(1.0)).min(1.0);
    let most = input.distinct_count(&call.operands[0]).value;
    let scaled = |rows: i64| ((rows as f64 * share).min(most).round() as i64).max(rows.min(1));
    let counts = counts.as_primitive_opt::<Int64Type>()?;
    Some(Arc::new(counts.unary::<_, Int64Type>(scaled)))
}

/// A total over the results of other groups is better found from whole ones. An extreme is not, since
/// a trial has few groups.
fn tried_total(input: &Profile, call: &AggregateCall) -> Option<ArrayRef> {
    let is_sum = matches!(
        call.function,
        AggregateFunction::Count | AggregateFunction::Sum(_)
    );
    let recipe = input
        .recipe
        .as_ref()
        .filter(|recipe| recipe.has_group_results())?;
    (is_sum && !call.distinct).then(|| recipe.total(call, input.rows()))?
}

/// The sizes of the groups are taken to be spread evenly from 1 to twice their mean. That bounds
/// counts and sums. An extreme lies in its operand's range.
fn result_summary(input: &Profile, call: &AggregateCall, group_count: f64) -> Summary {
    let largest_group = (2.0 * input.rows() / group_count.max(1.0) - 1.0)
        .round()
        .max(1.0);
    let operand_range = call
        .operands
        .first()
        .and_then(|operand| input.attribute(operand).summary.range);

    let range = match call.function {
        AggregateFunction::Count if call.filter.is_none() => {
            let mut most = largest_group;
            if call.distinct {
                most = most.min(input.distinct_count(&call.operands[0]).value.max(1.0));
            }
            return Summary::counting_up_to(most, most.min(group_count));
        }
        AggregateFunction::Sum(_) => operand_range.map(|ValueRange { min, max }| ValueRange {
            min: min.min(min * largest_group),
            max: max.max(max * largest_group),
        }),
        function if function.picks_a_value() => operand_range,
        _ => None,
    };
    Summary {
        range,
        ..Summary::default()
    }
}
