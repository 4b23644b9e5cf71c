//! The profile of each operator, from those of its inputs. The simple operators are estimated
//! here, and the others have files of their own.

use std::rc::Rc;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use itertools::Itertools;

use super::aggregate::{Detail, aggregate_profile};
use super::attribute::{Attribute, default_width};
use super::generate::generate_profile;
use super::interval::ValueRange;
use super::join::join_profile;
use super::parameters::matches_uncertain_extreme;
use super::profile::Profile;
use super::random::uniform;
use super::recursion::{loop_profile, unknown_round_profile};
use super::scan::{filtered_scan_profile, scan_profile};
use super::summary::Summary;
use super::top::{is_sorted, limit_profile, sort_profile, top_profile};
use super::trial::Recipe;
use super::union::{UnionInput, union_profile};
use super::values::values_profile;
use super::window::window_profile;
use crate::expr::{Column, Expr};
use crate::plan::{JoinKind, Node, Plan, SharedRead, Source};

/// The most rows that are sampled from `range`.
const MAX_RANGE_SAMPLE: u64 = 16_384;

/// The profile of the topmost operator of `plan`, given that of each of its inputs. For a read of
/// a shared plan, `inputs` holds the profile of that plan if it is known.
pub fn profile_of(plan: &Plan, inputs: &[Rc<Profile>]) -> Profile {
    profile_in_detail(plan, inputs, Detail::Sample)
}

/// Like [`profile_of`], for a caller that may need less.
pub fn profile_in_detail(plan: &Plan, inputs: &[Rc<Profile>], detail: Detail) -> Profile {
    crate::base::interrupt::checkpoint();
    let mut profile = untried_profile(plan, inputs, detail);
    profile.recipe = Recipe::of(plan, inputs, &profile);

    if profile.source > Source::History
        && let Some(recipe) = profile
            .recipe
            .as_ref()
            .filter(|recipe| recipe.is_set_operation())
        && let Some(verdict) = recipe.try_out(profile.rows())
    {
        profile.population = verdict.rows.max(profile.sample_size as f64);
        return profile.with_verdict(verdict);
    }

    // Only whole groups tell which of them pass a filter on their results.
    let is_open_filter = profile.source > Source::History
        && matches!(&plan.node, Node::Filter(conditions) if !matches_uncertain_extreme(conditions));
    let recipe = profile.recipe.as_ref();
    let recipe = recipe.filter(|recipe| is_open_filter && recipe.has_group_results());
    match recipe.and_then(|recipe| recipe.try_out(profile.rows())) {
        Some(verdict) => profile.with_verdict(verdict).with_drawn_weights(),
        None => profile,
    }
}

/// The profile of a relation whose `old` columns have become `new` ones.
pub fn renamed_profile(profile: &Profile, old: &[Column], new: &[Column]) -> Profile {
    let exprs = old.iter().map(Column::expr).collect_vec();
    let recipe = profile.recipe.as_ref();
    Profile {
        recipe: recipe.and_then(|recipe| recipe.projected(exprs.clone(), new)),
        ..profile.projected(&exprs, new)
    }
}

fn untried_profile(plan: &Plan, inputs: &[Rc<Profile>], detail: Detail) -> Profile {
    let columns = &plan.columns;
    match &plan.node {
        Node::Scan(scan) => scan_profile(scan),
        Node::Values { arrays, rows } => values_profile(columns, arrays, *rows),
        Node::Range { start, step, rows } => range_profile(columns, *start, *step, *rows),
        Node::Shared(read) => shared_read_profile(read, inputs.first(), columns),
        Node::Filter(conditions) => match &plan.input().node {
            Node::Scan(scan) => filtered_scan_profile(scan, &inputs[0], conditions),
            Node::Join(join) if join.kind == JoinKind::Full => {
                inputs[0].filtered_full_join(conditions, columns)
            }
            _ if matches_uncertain_extreme(conditions) => inputs[0].filtered(conditions),
            _ => inputs[0]
                .having(conditions)
                .unwrap_or_else(|| inputs[0].filtered(conditions)),
        },
        Node::Project(exprs) => inputs[0].projected(exprs, columns),
        Node::Aggregate { keys, calls } => {
            aggregate_profile(&inputs[0], keys, calls, columns, detail)
        }
        Node::Expand(projections) => expand_profile(&inputs[0], projections, columns),
        Node::Union => {
            let inputs = inputs
                .iter()
                .zip(&plan.inputs)
                .map(|(profile, input)| UnionInput {
                    profile: profile.clone(),
                    columns: &input.columns,
                });
            union_profile(&inputs.collect_vec(), columns)
        }
        Node::Window {
            partition,
            order,
            calls,
        } => {
            let results = &columns[columns.len() - calls.len()..];
            window_profile(&inputs[0], partition, order, calls, results)
        }
        Node::Generate { collection, outer } => {
            let added = &columns[plan.input().columns.len()..];
            generate_profile(&inputs[0], collection, *outer, added)
        }
        Node::Limit { skip, fetch } if detail == Detail::Sample && is_sorted(plan.input()) => {
            top_profile(&inputs[0], *skip, *fetch)
        }
        Node::Limit { skip, fetch } => limit_profile(&inputs[0], *skip, *fetch),
        Node::Sort { keys, .. } => sort_profile(&inputs[0], keys),
        Node::Repartition(_) => Profile::clone(&inputs[0]),
        Node::Loop(recursion) => loop_profile(plan, recursion, &inputs[0], &inputs[1]),
        Node::LoopRead(_) => unknown_round_profile(plan),
        Node::Join(join) => join_profile(&inputs[0], &inputs[1], &join.kind, &join.conditions),
    }
}

/// A range is sampled by cutting it into equal stretches, and taking a random value from each.
fn range_profile(columns: &[Column], start: i64, step: i64, rows: u64) -> Profile {
    let sample_size = rows.min(MAX_RANGE_SAMPLE);
    let value_at = |row: u64| start.wrapping_add(step.wrapping_mul(row as i64));
    let first_row_of =
        |stretch: u64| (u128::from(stretch) * u128::from(rows) / u128::from(sample_size)) as u64;
    let random_value_in = |stretch: u64| {
        let first_row = first_row_of(stretch);
        let length = first_row_of(stretch + 1) - first_row;
        let offset = (uniform(stretch as usize, rows) * length as f64) as u64;
        value_at(first_row + offset)
    };
    let sample: ArrayRef = Arc::new(Int64Array::from_iter_values(
        (0..sample_size).map(random_value_in),
    ));

    let first = start as f64;
    let last = value_at(rows.saturating_sub(1)) as f64;
    let summary = Summary {
        distinct: Some(rows as f64),
        null_share: Some(0.0),
        range: Some(ValueRange {
            min: first.min(last),
            max: first.max(last),
        }),
        ..Summary::default()
    };

    let attributes = columns
        .iter()
        .map(|column| sampled_column(column, sample.clone(), summary.clone()));
    Profile::new(
        rows as f64,
        sample_size as usize,
        attributes.collect(),
        Source::Exact,
    )
}

/// Without the profile of the shared plan, only its cardinality is known.
fn shared_read_profile(
    read: &SharedRead,
    shared: Option<&Rc<Profile>>,
    columns: &[Column],
) -> Profile {
    if let Some(shared) = shared {
        let exprs = read.sources.iter().map(Column::expr).collect_vec();
        return shared.projected(&exprs, columns);
    }
    let rows = read
        .estimate
        .and_then(|estimate| estimate.rows)
        .unwrap_or(1.0);
    Profile::new(
        rows,
        0,
        columns.iter().map(unknown_column).collect(),
        Source::Guess,
    )
}

/// An expansion is the union of several projections of its input.
fn expand_profile(input: &Profile, projections: &[Vec<Expr>], columns: &[Column]) -> Profile {
    let inputs = projections
        .iter()
        .map(|exprs| UnionInput {
            profile: Rc::new(input.projected(exprs, columns)),
            columns,
        })
        .collect_vec();
    union_profile(&inputs, columns)
}

fn sampled_column(column: &Column, sample: ArrayRef, summary: Summary) -> (Column, Rc<Attribute>) {
    let width = default_width(&column.data_type);
    let attribute = Attribute::new(width, move || summary, move || Some(sample));
    (column.clone(), Rc::new(attribute))
}

fn unknown_column(column: &Column) -> (Column, Rc<Attribute>) {
    (column.clone(), Rc::new(Attribute::unknown(column)))
}
