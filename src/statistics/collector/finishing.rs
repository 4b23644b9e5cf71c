//! Turns what a collector has found into statistics and blobs.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use itertools::Itertools;

use super::{Collector, sample_capacity, settings_signature};
use crate::base::error::Result;
use crate::base::settings;
use crate::base::threads::map_concurrently;
use crate::base::types::Type;
use crate::base::types::text::value_text;
use crate::base::types::time::Zone;
use crate::formats::DataFile;
use crate::statistics::column::ColumnCollector;
use crate::statistics::key_samples::PoolBudget;
use crate::statistics::nested::is_nested_column;
use crate::statistics::sketches::{ColumnBlob, encode_blob};
use crate::statistics::{ColumnStatistics, Coverage, Histogram, file_key, fingerprint};

/// The most common values that are stored for a column.
const MAX_COMMON_VALUES: usize = 1024;

/// A sample that is too large to store is thinned to no less than one in this many of the rows that
/// were asked for.
const MAX_THINNING: usize = 4;
/// The share of a table's stored statistics that blobs may take. The rest is left to its record and
/// to SQLite's pages.
const BLOB_SHARE: f64 = 0.92;

/// Blobs with their names.
type Blobs = Vec<(String, Vec<u8>)>;

/// All that a collector has found, ready to be stored.
pub struct Collected {
    pub count: Coverage,
    /// The rows of each file, in the order of the files.
    pub file_rows: Vec<u64>,
    /// The blob that lists each file's key and rows.
    pub files: Vec<u8>,
    pub columns: Vec<(String, ColumnStatistics)>,
    /// The columns' blobs.
    pub blobs: Blobs,
}

impl Collector<'_> {
    /// Computes the statistics and encodes the blobs. `files` are all that the rows came from, and
    /// `file_rows` has the number of rows of each.
    pub fn finish(
        mut self,
        files: &[DataFile],
        file_rows: Vec<u64>,
        now: i64,
    ) -> Result<Collected> {
        let count = Coverage {
            rows: file_rows.iter().sum(),
            bytes: files.iter().map(|file| file.size).sum(),
            fingerprint: fingerprint(files),
        };
        let sample = self.sampler.thin(sample_capacity(self.settings))?;

        let indices = (0..self.columns.len()).collect_vec();
        let finished = map_concurrently(&indices, self.settings.threads(), |&index| {
            self.finish_column(index, &sample[index], count, now)
        })?;
        let mut columns = Vec::new();
        let mut blobs = Vec::new();
        for (definition, (statistics, column_blobs)) in self.definitions.iter().zip(finished) {
            columns.push((definition.name.clone(), statistics));
            blobs.extend(column_blobs);
        }

        if self.stores_sample() {
            let fewest_rows = sample_capacity(self.settings).div_ceil(MAX_THINNING);
            let target_size = self.settings.number(settings::SAMPLE_SIZE);
            self.sampler
                .reduce_nested_columns(fewest_rows, target_size)?;
            let (sample_rows, sample_blobs) = self.encode_fitting_sample()?;
            // The pool has no nested columns, so theirs say nothing of its rows' size.
            let sizes = self.definitions.iter().zip(&sample_blobs);
            let sizes = sizes.filter(|(column, _)| column.data_type.has_statistics());
            let sample_bytes = sizes.map(|(_, blob)| blob.len() as f64).sum();
            for (definition, blob) in self.definitions.iter().zip(sample_blobs) {
                blobs.push((ColumnBlob::Sample.name(&definition.name), blob));
            }
            let stored: usize = blobs.iter().map(|(_, blob)| blob.len()).sum();
            let budget = PoolBudget {
                columns: &columns,
                table_rows: count.rows,
                sample_rows,
                sample_bytes,
                room: BLOB_SHARE * self.settings.number(settings::STATISTICS_SIZE) - stored as f64,
            };
            if !self.lacks_key_samples {
                let threads = self.settings.threads();
                blobs.extend(
                    self.key_sampler
                        .finish(self.definitions, &budget, threads)?,
                );
            }
        }

        for name in &self.lacking_columns {
            columns.retain(|(column, _)| column != name);
            blobs.retain(|(blob, _)| *blob != ColumnBlob::Sample.name(name));
        }

        let keys = int64_array(files.iter().map(file_key));
        let rows = int64_array(file_rows.iter().copied());
        Ok(Collected {
            count,
            file_rows,
            files: encode_blob(&[keys, rows])?,
            columns,
            blobs,
        })
    }

    fn stores_sample(&self) -> bool {
        self.settings.count(settings::SAMPLE_ROWS) > 0
    }

    /// The statistics of the column at `index`, and all its blobs but the sample.
    fn finish_column(
        &self,
        index: usize,
        sample: &ArrayRef,
        counted: Coverage,
        now: i64,
    ) -> Result<(ColumnStatistics, Blobs)> {
        let column = &self.columns[index];
        let name = &self.definitions[index].name;
        if is_nested_column(&column.data_type) {
            let average_length = column.total_length.div_ceil(counted.rows.max(1));
            let statistics = ColumnStatistics {
                nulls: column.nulls,
                total_length: column.total_length,
                is_sampled: self.stores_sample(),
                method: settings_signature(self.settings),
                ..ColumnStatistics::of_nested(&column.data_type, average_length, counted, now)
            };
            return Ok((statistics, Vec::new()));
        }
        let limit = if self.settings.is_on(settings::MCV) {
            MAX_COMMON_VALUES
        } else {
            0
        };
        let (values, counts): (Vec<_>, Vec<_>) =
            column.frequencies.most_common(limit).into_iter().unzip();

        let mut statistics = self.summarize(column, sample, counted, now);
        statistics.has_common_values = counts.iter().any(|count| *count > 1);

        let mut blobs = Vec::new();
        // Where the common values are all the values, they give the distinct count themselves.
        let has_other_values = counts.iter().sum::<u64>() + column.nulls < counted.rows;
        if has_other_values {
            let blob = column.frequencies.encode_sketch();
            blobs.push((ColumnBlob::Distinct.name(name), blob));
        }
        if !counts.is_empty() {
            let blob = encode_blob(&[column.to_array(&values), int64_array(counts)])?;
            blobs.push((ColumnBlob::CommonValues.name(name), blob));
        }
        if let Some(sketch) = column.kll_sketch() {
            blobs.push((ColumnBlob::Kll.name(name), sketch.serialize()));
        }
        Ok((statistics, blobs))
    }

    /// The statistics of a column, as if it had no common values.
    fn summarize(
        &self,
        column: &ColumnCollector,
        sample: &ArrayRef,
        counted: Coverage,
        now: i64,
    ) -> ColumnStatistics {
        let data_type = &column.data_type;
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
            is_sampled: self.stores_sample(),
            counted,
            collected_at: now,
            method: settings_signature(self.settings),
            hidden: false,
            nested_type: None,
        }
    }

    /// Encodes the sample, as a blob for each column. It is thinned until the blobs fit in their
    /// target size, or until it may be thinned no further. Returns its rows too.
    fn encode_fitting_sample(&self) -> Result<(usize, Vec<Vec<u8>>)> {
        /// Each attempt aims a little low, since a thinner sample compresses a little worse.
        const MARGIN: f64 = 0.96;

        let target_size = self.settings.number(settings::SAMPLE_SIZE);
        let fewest_rows = sample_capacity(self.settings).div_ceil(MAX_THINNING);
        let mut rows = self.sampler.rows();
        if let Some(fitting_rows) = self.fitting_rows {
            rows = rows.min(fitting_rows.max(fewest_rows));
        }

        // Compressing is slow, and the smallest sample shows how many more rows could fit at all.
        let smallest = self.encode_sample(fewest_rows.min(rows))?;
        let room = target_size / total_size(&smallest);
        rows = rows.min((fewest_rows as f64 * room.powi(2)) as usize);

        while rows > fewest_rows {
            let blobs = self.encode_sample(rows)?;
            let size = total_size(&blobs);
            if size <= target_size {
                return Ok((rows, blobs));
            }
            rows = (rows as f64 * MARGIN * target_size / size) as usize;
        }
        Ok((fewest_rows.min(self.sampler.rows()), smallest))
    }

    /// Encodes at most `rows` rows of the sample, as a blob for each column.
    fn encode_sample(&self, rows: usize) -> Result<Vec<Vec<u8>>> {
        let arrays = self.sampler.subsample(rows)?;
        map_concurrently(&arrays, self.settings.threads(), |array| {
            encode_blob(std::slice::from_ref(array))
        })
    }
}

fn int64_array(numbers: impl IntoIterator<Item = u64>) -> ArrayRef {
    let numbers = numbers.into_iter().map(|number| number as i64);
    Arc::new(Int64Array::from_iter_values(numbers))
}

fn total_size(blobs: &[Vec<u8>]) -> f64 {
    blobs.iter().map(Vec::len).sum::<usize>() as f64
}
