//! Collects the figures of some rows, and turns them into statistics and blobs.
//!
//! Collectors merge, and one can be restored from what was stored, so that only the rows that were
//! added since need to be read.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, new_null_array};
use datasketches::kll::KllSketch;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::column::ColumnCollector;
use super::key_samples::{KeySampler, PoolBudget};
use super::nested::{is_nested_column, stored_type};
use super::sample::Sampler;
use super::sketches::{ColumnBlob, Sketches, encode_blob};
use super::{ColumnStatistics, Coverage, Histogram, Statistics, file_key, fingerprint};
use crate::base::error::Result;
use crate::base::schema::ColumnDefinition;
use crate::base::settings::{self, Settings};
use crate::base::threads::map_concurrently;
use crate::base::types::Type;
use crate::base::types::text::value_text;
use crate::base::types::time::Zone;
use crate::formats::DataFile;

/// The most common values that are stored for a column.
const MAX_COMMON_VALUES: usize = 1024;

/// The distinct values that are counted exactly, in all columns together. Each column gets an equal
/// share of them, within the next two limits.
const EXACT_VALUES_IN_ALL: usize = 1 << 21;
const MIN_EXACT_VALUES_PER_COLUMN: usize = 4096;
const MAX_EXACT_VALUES_PER_COLUMN: usize = 131_072;
/// The limit for a column in one lane of a large table, whose counts must stay in the processor's
/// cache.
const MAX_EXACT_VALUES_IN_A_LANE: usize = 28_000;

/// The rows that histograms are drawn from when no sample is stored.
const HISTOGRAM_ROWS: usize = 65_536;
/// A sample that is too large to store is thinned to no less than one in this many of the rows that
/// were asked for.
const MAX_THINNING: usize = 4;
/// The share of a table's stored statistics that blobs may take. The rest is left to its record and
/// to SQLite's pages.
const BLOB_SHARE: f64 = 0.92;

pub struct Collector<'a> {
    settings: &'a Settings,
    definitions: &'a [ColumnDefinition],
    columns: Vec<ColumnCollector>,
    pub(super) sampler: Sampler,
    pub(super) key_sampler: KeySampler,
    /// Whether it was restored from statistics that are older than key samples.
    pub lacks_key_samples: bool,
    /// The rows of a restored sample that held only a part of its table. It may have been thinned
    /// for its size, so no more rows than these are tried when the sample is stored again.
    fitting_rows: Option<usize>,
    /// The nested columns that restored statistics had no sample of. Nothing is stored of them.
    pub lacking_columns: Vec<String>,
}

/// A collector's figures alone, to be merged into another collector.
#[derive(Serialize, Deserialize)]
pub struct Partial {
    columns: Vec<ColumnCollector>,
    sampler: Sampler,
    key_sampler: KeySampler,
}

impl Partial {
    /// Prepares the figures to be serialized.
    pub fn into_sendable(mut self) -> Result<Self> {
        self.sampler.compact()?;
        self.key_sampler.compact()?;
        Ok(self)
    }
}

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

impl<'a> Collector<'a> {
    pub fn new(definitions: &'a [ColumnDefinition], settings: &'a Settings) -> Self {
        let share = EXACT_VALUES_IN_ALL / definitions.len().max(1);
        let capacity = share.clamp(MIN_EXACT_VALUES_PER_COLUMN, MAX_EXACT_VALUES_PER_COLUMN);
        let new_column = |data_type| {
            let mut column = ColumnCollector::new(data_type, capacity);
            if settings.is_on(settings::KLL) && column.has_numeric_values() {
                column.quantiles = Some(KllSketch::default());
            }
            column
        };

        let types = definitions.iter().map(|column| column.data_type.clone());
        Self {
            settings,
            definitions,
            columns: types.clone().map(new_column).collect(),
            sampler: Sampler::new(types, sample_capacity(settings)),
            key_sampler: KeySampler::new(definitions, settings.count(settings::SAMPLE_ROWS)),
            lacks_key_samples: false,
            fitting_rows: None,
            lacking_columns: Vec::new(),
        }
    }

    /// Takes up a table's stored statistics. Returns `None` unless all the atomic ones of these
    /// columns were collected together, under these settings.
    pub fn restore(
        definitions: &'a [ColumnDefinition],
        settings: &'a Settings,
        statistics: &Statistics,
        sketches: &Sketches,
    ) -> Option<Self> {
        if statistics.is_invented {
            return None;
        }
        let count = statistics.sampled?;

        let mut collector = Self::new(definitions, settings);
        let mut sample = Vec::new();
        for (column, definition) in collector.columns.iter_mut().zip(definitions) {
            let is_nested = is_nested_column(&definition.data_type);
            let known = statistics.columns.get(&definition.name).filter(|known| {
                known.counted == count
                    && known.method == settings_signature(settings)
                    && known.nested_type.as_ref() == is_nested.then_some(&definition.data_type)
            });
            match known {
                Some(known) => column.restore(&definition.name, known, sketches)?,
                None if is_nested => collector.lacking_columns.push(definition.name.clone()),
                None => return None,
            }
            if sample_capacity(settings) > 0 {
                sample.push(match known {
                    Some(_) => {
                        Some(sketches.stored_sample(&definition.name, &definition.data_type)?)
                    }
                    None => None,
                });
            }
        }

        let sampled_rows = sample
            .iter()
            .flatten()
            .next()
            .map_or(0, |values| values.len());
        let or_blanks = |(values, definition): (Option<ArrayRef>, &ColumnDefinition)| {
            let data_type = stored_type(&definition.data_type).to_arrow();
            values.unwrap_or_else(|| new_null_array(&data_type, sampled_rows))
        };
        let sample = sample
            .into_iter()
            .zip(definitions)
            .map(or_blanks)
            .collect_vec();
        if sample.iter().any(|values| values.len() != sampled_rows) {
            return None;
        }
        if (sampled_rows as u64) < count.rows {
            collector.fitting_rows = Some(sampled_rows);
        }
        let is_whole = collector.fitting_rows.is_none() && !sample.is_empty();
        let whole = is_whole.then_some(&sample[..]);
        collector.lacks_key_samples = !collector.key_sampler.restore(definitions, sketches, whole);
        collector.sampler.restore(sample, count.rows);
        Some(collector)
    }

    /// Counts fewer values exactly, as suits one lane of a large table.
    pub fn limit_exact_counts(&mut self) {
        for column in &mut self.columns {
            column.frequencies.limit(MAX_EXACT_VALUES_IN_A_LANE);
        }
    }

    /// Adds rows, given as an array for each column. They are those from `first_row` on of a stream
    /// of rows, which `seed` tells apart from the table's other streams.
    pub fn add(&mut self, arrays: &[ArrayRef], seed: u64, first_row: u64) -> Result<()> {
        for (column, array) in self.columns.iter_mut().zip(arrays) {
            column.add(array)?;
        }
        self.key_sampler.add(arrays)?;
        self.sampler.add(arrays, seed, first_row)
    }

    /// Adds the rows of dictionary arrays to the figures. This must follow the last such array.
    pub fn flush(&mut self) {
        for column in &mut self.columns {
            column.flush();
        }
    }

    pub fn into_partial(self) -> Partial {
        Partial {
            columns: self.columns,
            sampler: self.sampler,
            key_sampler: self.key_sampler,
        }
    }

    /// Merges in the figures of rows that come after this collector's.
    pub fn merge(&mut self, later: Partial) -> Result<()> {
        for (column, later_column) in self.columns.iter_mut().zip(later.columns) {
            column.merge(later_column);
        }
        self.key_sampler.merge(later.key_sampler)?;
        self.sampler.merge(later.sampler)
    }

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

/// The settings that decide what is kept of a column. Figures merge only if these are equal. The
/// text is stored, so its form must not change.
fn settings_signature(settings: &Settings) -> String {
    format!(
        "[{}, {}] {} {}",
        settings.is_on(settings::MCV),
        settings.is_on(settings::KLL),
        settings.number(settings::SAMPLE_ROWS),
        settings.number(settings::SAMPLE_SIZE)
    )
}

/// The number of rows to sample, be it only for histograms.
fn sample_capacity(settings: &Settings) -> usize {
    match settings.count(settings::SAMPLE_ROWS) {
        0 if settings.is_on(settings::HISTOGRAMS) => HISTOGRAM_ROWS,
        rows => rows,
    }
}

fn int64_array(numbers: impl IntoIterator<Item = u64>) -> ArrayRef {
    let numbers = numbers.into_iter().map(|number| number as i64);
    Arc::new(Int64Array::from_iter_values(numbers))
}

fn total_size(blobs: &[Vec<u8>]) -> f64 {
    blobs.iter().map(Vec::len).sum::<usize>() as f64
}
