//! The profile of an aggregate.
//!
//! Its groups are a new population, whose size is the distinct count of the keys. If the input's
//! sample shows nearly every group, then each of those becomes a sampled row of the output, with
//! the results of the calls scaled up from the sample. Otherwise the output has only summaries.

use std::collections::HashMap;
use std::rc::Rc;

use datafusion::arrow::array::{Array, ArrayRef, Float64Array, UInt32Array};
use datafusion::arrow::compute::cast;

use super::attribute::{Attribute, RowMapping, default_width, lazy};
use super::dictionary::Nulls;
use super::guesses::MOST_GROUPS;
use super::interval::ValueRange;
use super::profile::Profile;
use super::ranges;
use super::sourced::Sourced;
use super::summary::Summary;
use crate::expr::{AggregateCall, AggregateFunction, Column, Expr};
use crate::plan::Source;
use crate::statistics::numbers;

/// The groups that the weighted rows of a sample fall into.
struct SampledGroups {
    /// For each sampled row, the code of its group.
    row_codes: Vec<u32>,
    /// One more than the highest code.
    code_count: usize,
    /// The first weighted row of each group, which stands for the group.
    first_rows: Vec<u32>,
}

/// The profile of an aggregate, whose `columns` are its keys and then the results of its calls.
pub fn aggregate_profile(
    input: &Rc<Profile>,
    keys: &[Expr],
    calls: &[AggregateCall],
    columns: &[Column],
) -> Profile {
    let group_count = if keys.is_empty() {
        Sourced::exact(1.0)
    } else {
        input.group_count(keys)
    };
    let rows = group_count.value;
    let groups = SampledGroups::find(input, keys, rows).map(Rc::new);
    let sample_size = groups.as_ref().map_or(0, |groups| groups.first_rows.len());

    let mut attributes = HashMap::new();
    let first_rows = groups
        .as_ref()
        .map(|groups| UInt32Array::from(groups.first_rows.clone()));
    let first_rows: RowMapping = Rc::new(lazy(move || first_rows));
    for (column, key) in columns.iter().zip(keys) {
        let mut attribute = input.resampled_attribute(key, &first_rows);
        if keys.len() == 1 {
            attribute.summary = lazy(only_key_summary(input.clone(), key.clone(), rows));
        }
        attributes.insert(column.clone(), Rc::new(attribute));
    }
    for (column, call) in columns[keys.len()..].iter().zip(calls) {
        let attribute = result_attribute(input, call, column, rows, groups.clone());
        attributes.insert(column.clone(), Rc::new(attribute));
    }

    // The number of groups may be exact where the results in the sample are only scaled up.
    let is_input_known = input.source == Source::Exact && input.is_fully_sampled();
    let source = if calls.is_empty() || keys.is_empty() || is_input_known {
        group_count.source
    } else {
        group_count.source.max(Source::Sample)
    };

    let population = rows.max(sample_size as f64);
    Profile {
        constraints: input.renamed_constraints(keys, columns),
        ..Profile::new(population, sample_size, attributes, source).with_rows(rows, source)
    }
    .with_spread(ranges::of_groups(input, rows, group_count.source))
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
    group_count: f64,
    groups: Option<Rc<SampledGroups>>,
) -> Attribute {
    let summary = {
        let input = input.clone();
        let call = call.clone();
        move || result_summary(&input, &call, group_count)
    };
    let sample = {
        let input = input.clone();
        let call = call.clone();
        move || groups?.results(&input, &call)
    };
    Attribute::new(default_width(&column.data_type), summary, sample)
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
            return Summary::counting_up_to(largest_group, largest_group.min(group_count));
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

impl SampledGroups {
    /// The groups in the input's sample, if they are nearly all of the `group_count`. There are
    /// none if a key was sampled from a join's randomly drawn partners, which need not be the real
    /// ones.
    fn find(input: &Profile, keys: &[Expr], group_count: f64) -> Option<SampledGroups> {
        let is_enough = |count: usize| count as f64 >= MOST_GROUPS * group_count;
        let is_drawn_at_random = |key: &Expr| input.attribute(key).origin.is_some();
        if !is_enough(input.weighted_row_count()) || keys.iter().any(is_drawn_at_random) {
            return None;
        }

        let row_codes = if keys.is_empty() {
            vec![0; input.sample_size]
        } else {
            input.dictionary(keys, Nulls::Included).row_codes.clone()
        };
        let code_count = *row_codes.iter().max()? as usize + 1;

        let mut is_seen = vec![false; code_count];
        let mut first_rows = Vec::new();
        for entry in input.weights.entries.iter() {
            let code = row_codes[entry.row as usize] as usize;
            if !is_seen[code] {
                is_seen[code] = true;
                first_rows.push(entry.row);
            }
        }

        if first_rows.is_empty() || !is_enough(first_rows.len()) {
            return None;
        }
        Some(SampledGroups {
            row_codes,
            code_count,
            first_rows,
        })
    }

    /// The result of a count, a sum or an extreme for each group, scaled up from the sample.
    fn results(&self, input: &Profile, call: &AggregateCall) -> Option<ArrayRef> {
        let by_code = self.accumulate(input, call)?;
        let result_of = |row: &u32| {
            let result = by_code[self.row_codes[*row as usize] as usize];
            match result {
                Some(result) if call.returns.is_integral() => Some(result.round()),
                None if call.is_count() => Some(0.0),
                _ => result,
            }
        };
        let results: Float64Array = self.first_rows.iter().map(result_of).collect();
        cast(&results, &call.returns.to_arrow()).ok()
    }

    /// For each code, the call's result, or `None` if all of the group's operands are NULL.
    fn accumulate(&self, input: &Profile, call: &AggregateCall) -> Option<Vec<Option<f64>>> {
        let mut operand = call.operands.first()?.clone();
        if let Some(filter) = &call.filter {
            operand = operand.only_if(filter.clone());
        }
        let sample = input.attribute(&operand).sample.clone()?;
        let values = numbers(&sample);
        let nulls = sample.logical_nulls();
        let rows_per_weight = input.rows() / input.weights.sum();

        let mut results = vec![None::<f64>; self.code_count];
        for entry in input.weights.entries.iter() {
            let row = entry.row as usize;
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                continue;
            }
            let rows = f64::from(entry.weight) * rows_per_weight;
            let result = &mut results[self.row_codes[row] as usize];
            *result = Some(match call.function {
                AggregateFunction::Count => result.unwrap_or(0.0) + rows,
                AggregateFunction::Sum(_) => result.unwrap_or(0.0) + rows * values[row]?,
                AggregateFunction::Min => result.unwrap_or(f64::INFINITY).min(values[row]?),
                AggregateFunction::Max => result.unwrap_or(f64::NEG_INFINITY).max(values[row]?),
                _ => return None,
            });
        }
        Some(results)
    }
}
