//! The estimator's view of a table's statistics, and the profile of a whole table.
//!
//! The view knows nothing of catalogs, files or formats. `scan/` implements it for real tables,
//! and `made_up.rs` for tests.

use std::rc::Rc;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, new_empty_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;

use super::appended::AppendedRows;
use super::attribute::{Attribute, MostCommonValues, StoredSample, lazy};
use super::guesses::{NEARLY_UNIQUE, RARE_VALUE_SPREAD};
use super::interval::ValueRange;
use super::profile::Profile;
use super::ranges;
use super::sourced::Sourced;
use super::summary::Summary;
use crate::base::types::Type;
use crate::expr::Column;
use crate::statistics::Histogram;
use crate::statistics::nested::{Omissions, is_nested_column};
use crate::statistics::sketches::CommonValues;

/// The bytes that a string takes beyond its text. It is Spark's figure, so that the broadcast
/// threshold means the same to every planner.
pub const STRING_OVERHEAD: f64 = 12.0;

/// All that the estimator asks about a table.
///
/// The methods with defaults describe what a table may lack. Those that may be slow are called
/// only for the columns that a query decides by.
pub trait TableStatistics {
    /// The number of rows that the table has now.
    fn rows(&self) -> Sourced;

    /// What ANALYZE counted in a column, or `None` if it has not analyzed the column.
    fn counts(&self, column: &Column) -> Option<ColumnCounts>;

    /// The range of an analyzed column's values.
    fn range(&self, column: &Column) -> Option<ValueRange>;

    /// A column's values in the sampled rows, which are the same rows for every column.
    fn sample(&self, column: &Column) -> Option<ArrayRef>;

    /// A column's most common values, with the number of rows that had each.
    fn common_values(&self, column: &Column) -> Option<CommonValues>;

    fn histogram(&self, _column: &Column) -> Option<Histogram> {
        None
    }

    /// What the sample of a nested column lacks.
    fn omissions(&self, _column: &Column) -> Option<Omissions> {
        None
    }

    /// Whether the table has changed since its sample was drawn.
    fn is_sample_stale(&self) -> bool {
        false
    }

    /// The files that were added since a column was analyzed, if they hold any rows.
    fn added_files(&self, _column: &Column) -> Option<AddedFiles> {
        None
    }

    /// What the metadata of the table's files says of a column that is not analyzed.
    fn summary_from_files(&self, _column: &Column) -> Option<Summary> {
        None
    }

    /// Names a column's sample, so that what is derived from it can be kept for later queries.
    fn stored_sample(&self, _column: &Column) -> Option<StoredSample> {
        None
    }

    /// Reports that the samples of two columns differ in length, and so cannot both be right.
    fn report_damaged_sample(&self) {}
}

/// The counts of a column at the time that it was analyzed.
#[derive(Clone, Copy)]
pub struct ColumnCounts {
    pub rows: f64,
    pub nulls: f64,
    /// The number of distinct values, without NULL.
    pub distinct: f64,
    /// The mean size of a value in bytes.
    pub average_length: f64,
}

/// The files that a table has gained since a column was analyzed.
pub struct AddedFiles {
    pub rows: f64,
    /// What their metadata says of the column, if they have any.
    pub summary: Option<Summary>,
}

impl ColumnCounts {
    fn non_null_rows(&self) -> f64 {
        self.rows - self.nulls
    }

    fn is_unique(&self) -> bool {
        self.distinct >= NEARLY_UNIQUE * self.non_null_rows()
    }

    /// A number of rows as a share of those that were analyzed.
    fn share_of(&self, rows: f64) -> f64 {
        rows / self.rows.max(1.0)
    }
}

/// A column that has statistics, from which the parts of its attribute are computed on demand.
struct AnalyzedColumn {
    table: Rc<dyn TableStatistics>,
    column: Column,
    counts: ColumnCounts,
}

/// The profile of a whole table, which has these columns.
pub fn table_profile(table: Rc<dyn TableStatistics>, columns: &[Column]) -> Profile {
    let rows = table.rows();
    let first_sample = columns.iter().find_map(|column| table.sample(column));
    let sample_size = first_sample.map_or(0, |sample| sample.len());
    let attributes = columns
        .iter()
        .map(|column| {
            (
                column.clone(),
                Rc::new(column_attribute(&table, column, sample_size)),
            )
        })
        .collect();

    // A stale sample is never the whole table, however small that has become.
    let population = if table.is_sample_stale() {
        rows.value.max(sample_size as f64 + 1.0)
    } else {
        rows.value
    };
    Profile::new(population, sample_size, attributes, rows.source)
        .with_known_rows(rows.value, rows.source)
        .with_spread(ranges::of_table(rows.source))
}

fn column_attribute(
    table: &Rc<dyn TableStatistics>,
    column: &Column,
    sample_size: usize,
) -> Attribute {
    let Some(counts) = table.counts(column) else {
        let table = table.clone();
        let unanalyzed = column.clone();
        let summary = move || table.summary_from_files(&unanalyzed).unwrap_or_default();
        return Attribute::unsampled(column, summary);
    };

    let analyzed = Rc::new(AnalyzedColumn {
        table: table.clone(),
        column: column.clone(),
        counts,
    });
    let summary = {
        let analyzed = analyzed.clone();
        move || analyzed.summary()
    };
    let sample = {
        let analyzed = analyzed.clone();
        move || analyzed.sample(sample_size)
    };

    let overhead = if column.data_type == Type::String {
        STRING_OVERHEAD
    } else {
        0.0
    };
    let mut attribute = Attribute::new(counts.average_length + overhead, summary, sample);
    if is_nested_column(&column.data_type) {
        let omissions = move || analyzed.table.omissions(&analyzed.column);
        attribute.omissions = lazy(move || omissions().unwrap_or_default());
    } else {
        attribute.common_values = lazy(move || analyzed.common_values());
    }
    attribute.stored = table.stored_sample(column);
    attribute
}

impl AnalyzedColumn {
    fn sample(&self, sample_size: usize) -> Option<ArrayRef> {
        let sample = self.table.sample(&self.column)?;
        if sample.len() != sample_size {
            self.table.report_damaged_sample();
            return None;
        }
        Some(sample)
    }

    fn summary(&self) -> Summary {
        let counts = &self.counts;
        let table_rows = self.table.rows().value;
        if is_nested_column(&self.column.data_type) {
            return Summary {
                null_share: Some(counts.share_of(counts.nulls)),
                ..Summary::default()
            };
        }

        // A unique column stays unique as its table grows.
        let distinct = if counts.is_unique() {
            counts.distinct * table_rows / counts.rows.max(1.0)
        } else {
            counts.distinct
        };
        let mut summary = Summary {
            distinct: (counts.rows > 0.0).then_some(distinct),
            null_share: Some(counts.share_of(counts.nulls)),
            range: self.table.range(&self.column),
            histogram: self.table.histogram(&self.column).map(Rc::new),
            ..Summary::default()
        };

        if let Some(old_range) = summary.range
            && let Some(added) = self.table.added_files(&self.column)
            && let Some(appended) =
                AppendedRows::beyond_range(&self.column, counts, old_range, added, table_rows)
        {
            summary.range = appended
                .summary
                .range
                .map(|new_range| old_range.union(new_range));
            summary.appended = Some(Rc::new(appended));
        }
        summary
    }

    /// The most common values: those that ANALYZE listed, or else those that a histogram shows.
    fn common_values(&self) -> Option<MostCommonValues> {
        let data_type = &self.column.data_type;
        let listed = self.table.common_values(&self.column).or_else(|| {
            let histogram = self.table.histogram(&self.column)?;
            values_filling_bins(&histogram, data_type)
        });

        match listed {
            Some(listed) => Some(MostCommonValues {
                shares: listed
                    .counts
                    .iter()
                    .map(|count| self.counts.share_of(*count))
                    .collect(),
                max_rare_share: self.counts.share_of(self.max_rare_count(&listed.counts)),
                values: listed.values,
            }),
            // An empty list still tells that no value has more than one row.
            None if self.counts.is_unique() => Some(MostCommonValues {
                values: new_empty_array(&data_type.to_arrow()),
                shares: Vec::new(),
                max_rare_share: self.counts.share_of(1.0),
            }),
            None => None,
        }
    }

    /// The most rows that a value is taken to have if it is not among the common ones, whose counts
    /// are given. It is 0 if the common values are all that the column has.
    fn max_rare_count(&self, common_counts: &[f64]) -> f64 {
        let counts = &self.counts;
        let common_rows: f64 = common_counts.iter().sum();
        let has_not_grown = self.table.rows().value <= counts.rows.max(1.0);
        if common_rows >= counts.non_null_rows() && has_not_grown {
            return 0.0;
        }

        let rare_values = (counts.distinct - common_counts.len() as f64).max(1.0);
        let mean_rare_count = (counts.non_null_rows() - common_rows) / rare_values;
        let are_rare_values_unique = mean_rare_count * NEARLY_UNIQUE <= 1.0;
        if are_rare_values_unique {
            return 1.0;
        }

        // A value with more rows than a listed one should have been listed itself. The limit is
        // still kept well above the rare values' mean count.
        let lowest_common_count = common_counts.iter().copied().fold(f64::INFINITY, f64::min);
        lowest_common_count.max(RARE_VALUE_SPREAD * mean_rare_count)
    }
}

/// The values that are so common that they fill whole bins of an equi-height histogram.
fn values_filling_bins(histogram: &Histogram, data_type: &Type) -> Option<CommonValues> {
    let filled_bins = histogram.bins.iter().filter(|bin| bin.lower == bin.upper);
    let mut values = Vec::new();
    let mut counts = Vec::new();
    for (bin_count, value) in filled_bins.map(|bin| bin.lower).dedup_with_count() {
        values.push(value);
        // On average, such a value also has half of the bin on either side.
        counts.push((bin_count as f64 + 1.0) * histogram.height);
    }
    if values.is_empty() {
        return None;
    }

    // Together they must leave at least half a bin to the other values.
    let max_rows = histogram.height * (histogram.bins.len() as f64 - 0.5);
    let scale = (max_rows / counts.iter().sum::<f64>()).min(1.0);
    Some(CommonValues {
        values: typed_values(values, data_type)?,
        counts: counts.iter().map(|count| count * scale).collect(),
    })
}

/// Turns the numbers of a histogram or a range back into values of their column's type.
pub fn typed_values(numbers: Vec<f64>, data_type: &Type) -> Option<ArrayRef> {
    let mut values: ArrayRef = Arc::new(Float64Array::from(numbers));
    if *data_type == Type::Date {
        values = cast(&values, &DataType::Int32).ok()?;
    } else if data_type.is_datetime() || data_type.is_time() {
        values = cast(&values, &DataType::Int64).ok()?;
    }
    let values = cast(&values, &data_type.to_arrow()).ok()?;
    (values.null_count() == 0).then_some(values)
}
