//! The statistics among the parameters of a shared catalog's table or partition: Spark's keys, and
//! Hive's own.
//!
//! Anyone may have written these, so reading never fails: what is damaged or absurd is passed
//! over. Writing takes only what ANALYZE has just [`Measured`], never a table's record, which may
//! hold what-if figures.

use super::figures::ColumnFigures;
use super::spark_keys::{self, NUM_ROWS, PREFIX, TOTAL_SIZE};
use super::{CollectionSource, ColumnStatistics, Coverage, Statistics, Totals};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::formats::PartitionValues;

const HIVE_TOTAL_SIZE: &str = "totalSize";
const HIVE_RAW_SIZE: &str = "rawDataSize";
const HIVE_ROWS: &str = "numRows";
/// All that Hive derives from a table's files. While the last is there, Hive may answer `count(*)`
/// from the others.
const HIVE_KEYS: [&str; 5] = [
    HIVE_TOTAL_SIZE,
    HIVE_RAW_SIZE,
    HIVE_ROWS,
    "numFiles",
    "COLUMN_STATS_ACCURATE",
];

/// The size of a table or a partition, with its rows if they were counted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    pub bytes: u64,
    pub rows: Option<u64>,
}

/// What one ANALYZE has found in a table's files.
#[derive(Default)]
pub struct Measured {
    /// `None` if only partitions were analyzed.
    pub table: Option<Size>,
    pub columns: Vec<(ColumnDefinition, ColumnStatistics)>,
    pub partitions: Vec<(PartitionValues, Size)>,
}

/// The number under a key, unless that is missing, damaged or negative.
fn count(parameters: &Properties, key: &str) -> Option<u64> {
    spark_keys::parse_number(parameters.get(key)?)
}

fn spark_size(parameters: &Properties) -> Option<Size> {
    Some(Size {
        bytes: count(parameters, &format!("{PREFIX}{TOTAL_SIZE}"))?,
        rows: count(parameters, &format!("{PREFIX}{NUM_ROWS}")),
    })
}

/// Hive writes 0 or -1 for what it does not know, so Spark believes only positive figures.
fn hive_size(parameters: &Properties) -> Option<Size> {
    let positive = |key| count(parameters, key).filter(|number| *number > 0);
    Some(Size {
        bytes: positive(HIVE_TOTAL_SIZE).or_else(|| positive(HIVE_RAW_SIZE))?,
        rows: positive(HIVE_ROWS),
    })
}

fn size(parameters: &Properties) -> Option<Size> {
    spark_size(parameters).or_else(|| hive_size(parameters))
}

/// The bytes and the rows of the partition with these parameters.
pub fn partition_totals(parameters: &Properties) -> (Option<u64>, Option<u64>) {
    match size(parameters) {
        Some(size) => (Some(size.bytes), size.rows),
        None => (None, None),
    }
}

/// The statistics of the table with these parameters and columns.
pub fn table_statistics(parameters: &Properties, columns: &[ColumnDefinition]) -> Statistics {
    let mut statistics = Statistics::default();
    let Some(size) = size(parameters) else {
        return statistics;
    };
    statistics.shown = Some(Totals {
        bytes: size.bytes,
        rows: size.rows,
        source: CollectionSource::Unknown,
        collected_at: Totals::UNKNOWN_TIME,
    });
    statistics.counted = size.rows.map(|rows| Coverage::foreign(rows, size.bytes));

    for column in columns {
        if let Some(figures) = spark_keys::column_figures(parameters, &column.name) {
            statistics.add_foreign_column(column, figures);
        }
    }
    statistics
}

impl Statistics {
    /// Adds what another engine found of a column, as far as it makes sense.
    pub fn add_foreign_column(&mut self, column: &ColumnDefinition, figures: ColumnFigures) {
        // The rows may be unknown or out of date, which says nothing against the NULLs.
        let unlimited = Coverage::foreign(u64::MAX, 0);
        let check = |figures: ColumnFigures| {
            figures.into_statistics(column, unlimited, Totals::UNKNOWN_TIME)
        };
        let without_bounds = ColumnFigures {
            min: None,
            max: None,
            histogram: None,
            ..figures.clone()
        };
        let Ok(mut known) = check(figures).or_else(|_| check(without_bounds)) else {
            return;
        };

        let totals = self.shown.as_ref();
        let rows = totals.and_then(|totals| totals.rows).unwrap_or(0);
        known.counted = Coverage::foreign(rows, totals.map_or(0, |totals| totals.bytes));
        known.histogram.take_if(|histogram| histogram.height <= 0.0);
        self.columns.insert(column.name.clone(), known);
    }
}

/// Writes Spark's keys for a size. As in Spark, a size without rows keeps the stored rows as long
/// as the bytes are the same. Returns whether the old figures have turned out to be wrong.
pub fn store_size(parameters: &mut Properties, new: Size) -> bool {
    let old = size(parameters).filter(|old| {
        old.bytes == new.bytes && (new.rows.is_none() || old.rows.is_none() || old.rows == new.rows)
    });
    parameters.insert(format!("{PREFIX}{TOTAL_SIZE}"), new.bytes.to_string());
    let rows_key = format!("{PREFIX}{NUM_ROWS}");
    match new.rows.or(old.and_then(|old| old.rows)) {
        Some(rows) => parameters.insert(rows_key, rows.to_string()),
        None => parameters.remove(&rows_key),
    };
    old.is_none()
}

/// Writes Spark's keys for what was measured of a table and its columns. As in Spark, the other
/// columns keep their figures, unless an ANALYZE without columns finds that the table has changed.
pub fn store_table(parameters: &mut Properties, measured: &Measured) {
    let Some(size) = measured.table else {
        return;
    };
    if store_size(parameters, size) && measured.columns.is_empty() {
        spark_keys::remove_all_columns(parameters);
    }
    for (column, known) in &measured.columns {
        spark_keys::remove_column(parameters, &column.name);
        if spark_keys::suits_spark(column, known) {
            parameters.extend(spark_keys::encode_column(column, known));
        }
    }
}

/// Removes the figures of a table or a partition whose files have changed, and notes its new size
/// if that is given.
pub fn outdate(parameters: &mut Properties, new_bytes: Option<u64>) {
    parameters.retain(|key, _| !key.starts_with(PREFIX) && !HIVE_KEYS.contains(&key.as_str()));
    if let Some(bytes) = new_bytes {
        store_size(parameters, Size { bytes, rows: None });
    }
}
