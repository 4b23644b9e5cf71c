//! What is stored of each column apart from the samples, in as much detail as there is room for.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use itertools::Itertools;

use super::{Collector, settings_signature};
use crate::base::error::Result;
use crate::base::settings;
use crate::base::threads::map_concurrently;
use crate::base::types::Type;
use crate::base::types::text::value_text;
use crate::base::types::time::Zone;
use crate::statistics::budget::{Blobs, stored_size};
use crate::statistics::column::ColumnCollector;
use crate::statistics::nested::is_nested_column;
use crate::statistics::sketches::{ColumnBlob, encode_blob};
use crate::statistics::{ColumnStatistics, Coverage, Histogram};

/// How much of a column is kept.
struct Detail {
    /// A column with at most so many values lists them all, which makes its filters exact.
    all_values: usize,
    /// Any other lists so many.
    common_values: usize,
    /// The distinct sketch has 2 to this power of registers, at half a byte each. It only has to tell
    /// by what factor later rows raise the count. Without it, the next ANALYZE reads every file.
    sketch_bits: Option<u8>,
    /// The bytes of a string's minimum, and of its maximum.
    bound_bytes: usize,
}

/// The levels of detail, from the fullest down.
#[rustfmt::skip]
const LEVELS: [Detail; 6] = [
    Detail { all_values: 1024, common_values: 1024, sketch_bits: Some(13), bound_bytes: usize::MAX },
    Detail { all_values: 1024, common_values: 256, sketch_bits: Some(11), bound_bytes: usize::MAX },
    Detail { all_values: 256, common_values: 256, sketch_bits: Some(11), bound_bytes: 256 },
    Detail { all_values: 64, common_values: 64, sketch_bits: Some(10), bound_bytes: 64 },
    Detail { all_values: 16, common_values: 16, sketch_bits: Some(8), bound_bytes: 32 },
    Detail { all_values: 0, common_values: 0, sketch_bits: None, bound_bytes: 32 },
];

/// The statistics of a column, and all its blobs but the samples.
pub(super) struct ColumnSummary {
    pub statistics: ColumnStatistics,
    pub blobs: Blobs,
    /// Its position in [`LEVELS`].
    level: usize,
    /// The bytes that it takes in a warehouse. A histogram and a KLL sketch do not count, since they
    /// are kept only on request, and would crowd out the sample.
    size: f64,
}

impl ColumnSummary {
    pub fn total_size(summaries: &[ColumnSummary]) -> f64 {
        summaries.iter().map(|summary| summary.size).sum()
    }
}

impl Collector<'_> {
    /// The summaries of all columns, in full detail. `sample` has an array for each.
    pub(super) fn summaries(
        &self,
        sample: &[ArrayRef],
        counted: Coverage,
        now: i64,
    ) -> Result<Vec<ColumnSummary>> {
        let indices = (0..self.columns.len()).collect_vec();
        map_concurrently(&indices, self.settings.threads(), |&index| {
            let statistics = self.figures(&self.columns[index], &sample[index], counted, now);
            self.summary(index, statistics, 0)
        })
    }

    /// Takes every summary down one level, and then those that take more than an equal share of
    /// `room`, until they all fit in it or have nothing left to lose.
    pub(super) fn shrink_summaries(
        &self,
        summaries: &mut [ColumnSummary],
        room: f64,
    ) -> Result<()> {
        let equal_share = room / summaries.len() as f64;
        let can_shrink = |summary: &ColumnSummary| {
            summary.size > equal_share && summary.level + 1 < LEVELS.len()
        };
        let mut indices = (0..summaries.len()).collect_vec();
        while !indices.is_empty() {
            let shrunken = map_concurrently(&indices, self.settings.threads(), |&index| {
                let old = &summaries[index];
                self.summary(index, old.statistics.clone(), old.level + 1)
            })?;
            for (index, summary) in indices.into_iter().zip(shrunken) {
                summaries[index] = summary;
            }
            if ColumnSummary::total_size(summaries) <= room {
                break;
            }
            indices = summaries.iter().positions(can_shrink).collect();
        }
        Ok(())
    }

    /// The summary of the column at `index`, which has these `statistics`, at a level of detail.
    fn summary(
        &self,
        index: usize,
        mut statistics: ColumnStatistics,
        level: usize,
    ) -> Result<ColumnSummary> {
        let column = &self.columns[index];
        let name = &self.definitions[index].name;
        let detail = &LEVELS[level];
        if column.data_type == Type::String {
            for bound in statistics.min.iter_mut().chain(&mut statistics.max) {
                bound.truncate(bound.floor_char_boundary(detail.bound_bytes));
            }
        }

        let mut blobs = Vec::new();
        if !is_nested_column(&column.data_type) {
            let limit = if !self.settings.is_on(settings::MCV) {
                0
            } else if statistics.distinct <= detail.all_values as u64 {
                detail.all_values
            } else {
                detail.common_values
            };
            let (values, counts): (Vec<_>, Vec<_>) =
                column.frequencies.most_common(limit).into_iter().unzip();
            statistics.has_common_values = counts.iter().any(|count| *count > 1);

            // Where the common values are all the values, they give the distinct count themselves.
            let has_other_values =
                counts.iter().sum::<u64>() + column.nulls < statistics.counted.rows;
            if has_other_values && let Some(bits) = detail.sketch_bits {
                let blob = column.frequencies.encode_sketch(bits);
                blobs.push((ColumnBlob::Distinct.name(name), blob));
            }
            if !counts.is_empty() {
                let blob = encode_blob(&[column.to_array(&values), int64_array(counts)])?;
                blobs.push((ColumnBlob::CommonValues.name(name), blob));
            }
        }

        let histogram = statistics.histogram.take();
        let record =
            serde_json::to_vec(&(name, &statistics)).expect("figures can be written as JSON");
        statistics.histogram = histogram;
        let size = record.len() as f64 + stored_size(&blobs);
        if let Some(sketch) = column.kll_sketch() {
            blobs.push((ColumnBlob::Kll.name(name), sketch.serialize()));
        }
        Ok(ColumnSummary {
            statistics,
            blobs,
            level,
            size,
        })
    }

    /// The statistics of a column, as if it had no common values and no sample.
    fn figures(
        &self,
        column: &ColumnCollector,
        sample: &ArrayRef,
        counted: Coverage,
        now: i64,
    ) -> ColumnStatistics {
        let data_type = &column.data_type;
        if is_nested_column(data_type) {
            let average_length = column.total_length.div_ceil(counted.rows.max(1));
            return ColumnStatistics {
                nulls: column.nulls,
                total_length: column.total_length,
                method: settings_signature(self.settings),
                ..ColumnStatistics::of_nested(data_type, average_length, counted, now)
            };
        }
        let non_null_rows = counted.rows.saturating_sub(column.nulls);
        let distinct = column.frequencies.distinct().min(non_null_rows);

        let bounds = column.bounds();
        // A time that is too far off to be written leaves that bound unknown.
        let bound_text = |index| value_text(bounds.as_ref()?, index, data_type, Zone::UTC).ok()?;

        let mut average_length = data_type.default_size();
        let mut max_length = data_type.default_size();
        if matches!(data_type, Type::String | Type::Binary) && non_null_rows > 0 {
            average_length = column.total_length.div_ceil(non_null_rows);
            max_length = column.max_length;
        }

        let mut histogram = None;
        if self.settings.is_on(settings::HISTOGRAMS)
            && column.has_numeric_values()
            && let Some(bounds) = &bounds
        {
            let bin_count = self.settings.count(settings::HISTOGRAM_BINS);
            histogram = Histogram::from_sample(sample, bounds, non_null_rows, distinct, bin_count);
        }

        ColumnStatistics {
            min: bound_text(0),
            max: bound_text(1),
            distinct,
            nulls: column.nulls,
            average_length,
            max_length,
            total_length: column.total_length,
            histogram,
            has_common_values: false,
            has_kll_sketch: column.kll_sketch().is_some(),
            is_sampled: false,
            counted,
            collected_at: now,
            method: settings_signature(self.settings),
            hidden: false,
            nested_type: None,
        }
    }
}

pub(super) fn int64_array(numbers: impl IntoIterator<Item = u64>) -> ArrayRef {
    let numbers = numbers.into_iter().map(|number| number as i64);
    Arc::new(Int64Array::from_iter_values(numbers))
}
