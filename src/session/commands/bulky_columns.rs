//! Finds the nested columns that ANALYZE does better not to read.
//!
//! A column of embeddings or documents can be nearly all of its table. To sample it would multiply
//! the time that ANALYZE takes, so only the mean size of its first values is noted.

use std::sync::Arc;

use itertools::Itertools;

use crate::base::schema::ColumnDefinition;
use crate::base::types::time::Zone;
use crate::catalog::TableSource;
use crate::formats::{DataFile, Split};
use crate::statistics::nested::{is_nested_column, value_bytes};
use crate::statistics::pass::reader_columns;

/// A table of at most this size is quickly read, whatever it holds.
const MAX_CHEAP_BYTES: u64 = 128 << 20;
/// A column is bulky if its values have more than this many bytes on average, and more than
/// `BULK_RATIO` times those of all the atomic columns together.
const BULKY_VALUE_BYTES: usize = 512;
const BULK_RATIO: usize = 4;

pub struct BulkyColumn {
    /// Its index among the table's columns.
    pub index: usize,
    pub average_length: u64,
}

/// The bulky columns among those at `indices`, by the first rows of the largest file. If those
/// cannot be read there are none, and the error is left to the pass.
pub fn bulky_columns(
    source: &TableSource,
    files: &[DataFile],
    indices: &[usize],
    zone: Zone,
) -> Option<Vec<BulkyColumn>> {
    let columns: &[ColumnDefinition] = &source.table().definition.columns;
    let is_nested = |index: usize| is_nested_column(&columns[index].data_type);
    let bytes: u64 = files.iter().map(|file| file.size).sum();
    if bytes <= MAX_CHEAP_BYTES || !indices.iter().copied().any(is_nested) {
        return None;
    }

    let table = source.file_table();
    let reader = table.reader(reader_columns(columns), indices.to_vec(), zone);
    let largest = files.iter().max_by_key(|file| file.size)?;
    let split = Split::new(largest, 0..u64::MAX);
    let rows = Arc::new(reader.ok()?).read(&split).ok()?.next()?.ok()?;

    let widths = rows.arrays.iter().map(value_bytes);
    let widths = widths.map(|bytes| bytes / rows.count.max(1));
    let (nested, atomic): (Vec<_>, Vec<_>) = indices
        .iter()
        .copied()
        .zip(widths)
        .partition(|(index, _)| is_nested(*index));
    let atomic_width: usize = atomic.iter().map(|(_, width)| width).sum();
    let bulky = nested
        .into_iter()
        .filter(|(_, width)| *width > BULKY_VALUE_BYTES.max(BULK_RATIO * atomic_width))
        .map(|(index, width)| BulkyColumn {
            index,
            average_length: width as u64,
        });
    Some(bulky.collect_vec())
}
