//! Filters on partitions that hold few of the sampled rows.
//!
//! One day of three years has a thousandth of the sample. For most columns the whole table's
//! figures serve. For one that follows the partitioning, such as the time of day or a rising id,
//! they do not, and the footers of the day's files give that away by their narrow bounds. Such a
//! column's conditions are judged among the table's rows within those bounds.

use std::rc::Rc;
use std::slice;

use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::files::{MAX_FOOTERS, column_bounds};
use crate::expr::{Column, Comparison, Expr};
use crate::optimizer::estimate::guesses::{ENOUGH_PARTITION_ROWS, NARROW_BOUNDS};
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::estimate::ranges;
use crate::plan::{Scan, Source};

/// The profile of a filter directly above a scan, whose own profile is `scanned`.
pub fn filtered_scan_profile(scan: &Scan, scanned: &Profile, conditions: &[Expr]) -> Profile {
    let expected_sampled_rows = scanned.rows() * (1.0 - scanned.unsampled_share());
    let is_thinly_sampled =
        !scanned.is_fully_sampled() && expected_sampled_rows < ENOUGH_PARTITION_ROWS;
    if scan.partition_filters.is_empty() || !is_thinly_sampled || scan.files().len() > MAX_FOOTERS {
        return scanned.filtered(conditions);
    }

    let mut profile = scanned.clone();
    let mut remaining = conditions.to_vec();
    for column in conditions.iter().filter_map(tested_column).unique() {
        let Some(bounds) = bounds_as_conditions(scan, &column) else {
            continue;
        };
        let non_null_share = scanned.attribute(&column.expr()).summary.non_null_share();
        let share_within_bounds = scanned.selectivity(&bounds);
        let are_bounds_narrow =
            share_within_bounds > 0.0 && share_within_bounds < NARROW_BOUNDS * non_null_share;
        if !are_bounds_narrow {
            continue;
        }

        let on_column = remaining
            .extract_if(.., |condition| {
                tested_column(condition).as_ref() == Some(&column)
            })
            .map(|condition| condition.unguarded().clone())
            .collect_vec();
        let share_passing_both = scanned.selectivity(&[&on_column[..], &bounds].concat());
        let selectivity = non_null_share * (share_passing_both / share_within_bounds).min(1.0);
        profile = filtered_with_selectivity(&profile, &on_column, selectivity);
    }
    profile.filtered(&remaining)
}

/// The one column that a condition reads, if it can be run on a sample and drops the column's
/// NULLs.
fn tested_column(condition: &Expr) -> Option<Column> {
    let column = condition.columns().into_iter().exactly_one().ok()?;
    if condition.is_recheck() || condition.has_parameter() {
        return None;
    }
    condition
        .rejects_nulls(slice::from_ref(&column))
        .then_some(column)
}

/// The two comparisons that, by the metadata of the scanned files, every value of a column passes.
fn bounds_as_conditions(scan: &Scan, column: &Column) -> Option<[Expr; 2]> {
    let bounds = column_bounds(&scan.source, scan.files(), column)?;
    let (min, max) = bounds
        .iter()
        .flat_map(|bounds| [&bounds.min, &bounds.max])
        .flat_map(|ends| (0..ends.len()).flat_map(|index| ScalarValue::try_from_array(ends, index)))
        .filter(|value| !value.is_null())
        .minmax()
        .into_option()?;

    let literal = |value| Expr::Literal(value, column.data_type.clone());
    Some([
        column.expr().compare(Comparison::GtEq, literal(min)),
        column.expr().compare(Comparison::LtEq, literal(max)),
    ])
}

/// Filters the weights by `conditions`, and takes the cardinality from `selectivity`.
fn filtered_with_selectivity(profile: &Profile, conditions: &[Expr], selectivity: f64) -> Profile {
    let filtered = profile.filtered(conditions);
    let rows = profile.rows() * selectivity;
    Profile {
        weights: Rc::new(filtered.weights.with_total(rows)),
        source: filtered.source.max(Source::Sample),
        ..filtered
    }
    .with_spread(ranges::of_step(profile, rows, Source::Summary))
}
