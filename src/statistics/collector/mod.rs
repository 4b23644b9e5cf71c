//! Collects the figures of some rows, which `finishing.rs` turns into statistics and blobs.
//!
//! Collectors merge, and one can be restored from what was stored, so that only the rows that were
//! added since need to be read.

mod finishing;
mod summaries;

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datasketches::kll::KllSketch;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Statistics;
use super::column::ColumnCollector;
use super::key_samples::KeySampler;
use super::nested::{is_nested_column, stored_type};
use super::sample::Sampler;
use super::sketches::Sketches;
use crate::base::error::Result;
use crate::base::schema::ColumnDefinition;
use crate::base::settings::{self, Settings};
pub use finishing::Collected;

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

/// The sample of a table with more columns than this has a bounded number of values, and so fewer
/// rows. That is still more than a stored sample has room for.
const MAX_NARROW_COLUMNS: usize = 64;
const WIDE_SAMPLE_VALUES: usize = 1 << 22;
const MIN_WIDE_SAMPLE_ROWS: usize = 2048;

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

        let max_sampled_rows = match definitions.len() {
            ..=MAX_NARROW_COLUMNS => usize::MAX,
            columns => (WIDE_SAMPLE_VALUES / columns).max(MIN_WIDE_SAMPLE_ROWS),
        };
        let types = definitions.iter().map(|column| column.data_type.clone());
        Self {
            settings,
            definitions,
            columns: types.clone().map(new_column).collect(),
            sampler: Sampler::new(types, sample_capacity(settings).min(max_sampled_rows)),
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
