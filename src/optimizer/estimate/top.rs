//! The profiles of a sort and of a limit.
//!
//! The first rows in some order are seldom typical. The ten customers with the most orders join far
//! more orders than any other ten, and the latest day's rows fail a filter on last year. So a limit
//! above a sort keeps the weights of only the sampled rows that come first.

use std::rc::Rc;

use datafusion::arrow::compute::{SortColumn, SortOptions, lexsort_to_indices};

use super::attribute::{Lazy, lazy};
use super::guesses::MIN_TOP_ROWS;
use super::profile::Profile;
use crate::expr::SortKey;
use crate::plan::{Node, Plan, Source, Spread};

/// A relation's sampled rows, in the order of a sort. It is `None` if the first key has no sample.
pub type SampleOrder = Rc<Lazy<Option<Vec<u32>>>>;

pub fn sort_profile(input: &Rc<Profile>, keys: &[SortKey]) -> Profile {
    let (unsorted, keys) = (input.clone(), keys.to_vec());
    let order = move || {
        let shown = unsorted.with_hidden_keys();
        let column = |key: &SortKey| {
            Some(SortColumn {
                values: shown.sample_of(&key.expr)?,
                options: Some(SortOptions::new(key.descending, key.nulls_first)),
            })
        };
        let columns: Vec<SortColumn> = keys.iter().map_while(column).collect();
        Some(lexsort_to_indices(&columns, None).ok()?.values().to_vec())
    };
    Profile {
        order: Some(Rc::new(lazy(order))),
        ..Profile::clone(input)
    }
}

/// Whether a plan's rows are in the order of a sort, which its profile then has.
pub fn is_sorted(plan: &Plan) -> bool {
    match &plan.node {
        Node::Sort { global, .. } => *global,
        Node::Project(_) => is_sorted(plan.input()),
        _ => false,
    }
}

/// The profile of a limit that may keep any of its input's rows.
pub fn limit_profile(input: &Profile, skip: usize, fetch: Option<usize>) -> Profile {
    let max_rows = fetch.map_or(f64::INFINITY, |fetch| fetch as f64);
    let limited = |rows: f64| (rows - skip as f64).max(0.0).min(max_rows);
    let rows = limited(input.rows());

    // Which rows are kept is not certain, so the sample stops being the whole truth.
    let source = if rows < input.rows() {
        Source::Sample
    } else {
        Source::Exact
    };
    let spread = Spread::between(
        limited(input.fewest_rows()),
        rows,
        limited(input.most_rows()),
    );
    input.clone().with_rows(rows, source).with_spread(spread)
}

/// The profile of a limit whose input is sorted.
pub fn top_profile(input: &Profile, skip: usize, fetch: Option<usize>) -> Profile {
    let mut top = limit_profile(input, skip, fetch);
    let rows = top.rows();
    if rows == 0.0 || rows == input.rows() {
        return top;
    }
    let Some(kept) = rows_in_stretch(input, skip as f64, rows) else {
        return top;
    };
    let is_kept = |row: usize| f32::from(kept.binary_search(&(row as u32)).is_ok());
    top.weights = Rc::new(top.weights.reweighted(is_kept, rows));
    match input.all_drawn_groups() {
        Some(_) => top.groups_at(kept),
        None => top,
    }
}

/// The sampled rows that stand for so many `rows` of the order, after the `skipped` ones.
fn rows_in_stretch(input: &Profile, skipped: f64, rows: f64) -> Option<Vec<u32>> {
    let order = Option::as_ref(input.order.as_deref()?)?;
    let weights = input.unbiased_weights();
    let scale = input.rows() / weights.sum();
    let mut rows_given = vec![0.0; input.sample_size];
    for entry in weights.entries.iter() {
        rows_given[entry.row as usize] = f64::from(entry.weight) * scale;
    }

    let is_thin = !input.is_fully_sampled() && input.all_drawn_groups().is_none();
    let fewest = if is_thin { MIN_TOP_ROWS } else { 1 };
    let mut kept = Vec::new();
    let mut start = 0.0;
    for row in order {
        let given = *rows_given.get(*row as usize)?;
        let middle = start + given / 2.0;
        start += given;
        if middle > skipped + rows && kept.len() >= fewest {
            break;
        }
        if given > 0.0 && middle > skipped {
            kept.push(*row);
        }
    }
    kept.sort_unstable();
    (!kept.is_empty()).then_some(kept)
}
