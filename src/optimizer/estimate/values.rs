//! The profile of rows that are at hand: those that a query lists, or a result that has been kept.

use std::rc::Rc;

use datafusion::arrow::array::{Array, ArrayRef, UInt64Array};
use datafusion::arrow::compute::take;

use super::attribute::{Attribute, default_width};
use super::interval::ValueRange;
use super::profile::Profile;
use super::random::uniform;
use super::summary::Summary;
use crate::expr::Column;
use crate::plan::Source;
use crate::statistics::numbers;

/// The most rows that are sampled.
const MAX_SAMPLE: usize = 16_384;

/// The rows are their own sample. If they are many, they are cut into equal stretches, and a random
/// row is taken from each.
pub fn values_profile(columns: &[Column], arrays: &[ArrayRef], rows: usize) -> Profile {
    let random_row_in = |stretch: usize| {
        let first_row = stretch * rows / MAX_SAMPLE;
        let length = (stretch + 1) * rows / MAX_SAMPLE - first_row;
        first_row as u64 + (uniform(stretch, rows as u64) * length as f64) as u64
    };
    let sampled_rows = (rows > MAX_SAMPLE)
        .then(|| UInt64Array::from_iter_values((0..MAX_SAMPLE).map(random_row_in)));

    let attribute = |(column, array): (&Column, &ArrayRef)| {
        let summarized = array.clone();
        let array = array.clone();
        let sampled_rows = sampled_rows.clone();
        let sample = move || match sampled_rows {
            Some(rows) => take(&array, &rows, None).ok(),
            None => Some(array),
        };
        let width = default_width(&column.data_type);
        let attribute = Attribute::new(width, move || summarize(&summarized), sample);
        (column.clone(), Rc::new(attribute))
    };
    let attributes = columns.iter().zip(arrays).map(attribute).collect();
    Profile::new(rows as f64, rows.min(MAX_SAMPLE), attributes, Source::Exact)
}

/// The range says which part of a table without a sample the rows can be joined to.
fn summarize(array: &ArrayRef) -> Summary {
    Summary {
        null_share: Some(array.logical_null_count() as f64 / array.len().max(1) as f64),
        range: ValueRange::spanning(numbers(array).into_iter().flatten()),
        ..Summary::default()
    }
}
