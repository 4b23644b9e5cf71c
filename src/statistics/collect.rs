//! ANALYZE's pass over a table.
//!
//! The table is cut into a fixed number of lanes. Each is collected on a thread, and they are
//! merged in order, so the outcome depends on neither timing nor the number of cores.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use itertools::Itertools;
use twox_hash::XxHash3_64;

use super::column::ColumnCollector;
use super::sample::Sampler;
use super::sketches::{COMMON_VALUES, FILES, KLL, SAMPLE, encode};
use super::{ColumnStatistics, Count, Histogram, file_key, fingerprint};
use crate::error::{Error, Result};
use crate::files::parquet::{Footer, start_of};
use crate::files::{DataFile, Format, Reader, Split};
use crate::interrupt::Interrupt;
use crate::settings::{self, Settings};
use crate::types::Type;
use crate::types::text::cell_text;
use crate::types::time::Zone;

const LANES: usize = 16;
pub const MAX_COMMON_VALUES: usize = 1024;
/// The distinct values that are counted exactly: in one column, and in all columns together.
const COUNTED_PER_COLUMN: std::ops::RangeInclusive<usize> = 4096..=131_072;
const COUNTED_IN_ALL: usize = 1 << 21;
/// The rows that histograms are drawn from when no sample is kept.
const HISTOGRAM_ROWS: usize = 65_536;

pub struct Collected {
    pub count: Count,
    pub file_rows: Vec<u64>,
    /// One for each column that the reader wants.
    pub columns: Vec<ColumnStatistics>,
    pub blobs: Vec<(String, Vec<u8>)>,
}

struct Task {
    file: usize,
    split: Split,
    seed: u64,
}

struct Lane {
    /// A file's number, and rows read from it.
    rows: Vec<(usize, u64)>,
    columns: Vec<ColumnCollector>,
    sampler: Sampler,
}

pub struct Pass<'a> {
    /// Seeds the sample, so that the samples of two tables are independent.
    pub table: &'a str,
    pub reader: Arc<Reader>,
    pub files: &'a [DataFile],
    pub settings: &'a Settings,
    pub interrupt: &'a Interrupt,
    pub now: i64,
}

/// Applies `work` to each item on a thread of its own.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    std::thread::scope(|scope| {
        let threads = items.iter().map(|item| scope.spawn(|| work(item))).collect_vec();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|_| Err(Error::internal("ANALYZE stopped unexpectedly"))))
            .collect()
    })
}

impl Pass<'_> {
    fn types(&self) -> impl Iterator<Item = Type> {
        self.reader.wanted.iter().map(|position| self.reader.columns[*position].data_type.clone())
    }

    fn sample_rows(&self) -> usize {
        match self.settings.count(settings::SAMPLE_ROWS) {
            0 if self.settings.is_on(settings::HISTOGRAMS) => HISTOGRAM_ROWS,
            rows => rows,
        }
    }

    /// Seeds leave out files' names, which are random, so that the same rows give the same sample.
    fn tasks(&self) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for (number, file) in self.files.iter().enumerate().filter(|(_, file)| file.size > 0) {
            let starts = match self.reader.format {
                Format::Parquet => Footer::of(file)?.row_groups().iter().map(start_of).dedup().collect(),
                _ => vec![0],
            };
            let task = |start: u64| Task {
                file: number,
                split: Split { file: file.clone(), bytes: start..start + 1 },
                seed: XxHash3_64::oneshot(format!("{} {number} {start}", self.table).as_bytes()),
            };
            tasks.extend(starts.into_iter().map(task));
        }
        Ok(tasks)
    }

    fn new_lane(&self, threshold: u64) -> Lane {
        let capacity = (COUNTED_IN_ALL / self.reader.wanted.len().max(1))
            .clamp(*COUNTED_PER_COLUMN.start(), *COUNTED_PER_COLUMN.end());
        let columns = self
            .types()
            .map(|data_type| ColumnCollector::new(data_type, capacity, self.settings.is_on(settings::KLL)))
            .collect();
        Lane { rows: Vec::new(), columns, sampler: Sampler::new(self.types(), self.sample_rows(), threshold) }
    }

    fn read_lane(&self, tasks: &[Task], threshold: u64) -> Result<Lane> {
        let mut lane = self.new_lane(threshold);
        for task in tasks {
            let mut read = 0;
            for rows in self.reader.read(&task.split)? {
                self.interrupt.check()?;
                let rows = rows?;
                lane.columns.iter_mut().zip(&rows.arrays).for_each(|(column, array)| column.add(array));
                lane.sampler.add(&rows.arrays, task.seed, read)?;
                read += rows.count as u64;
            }
            lane.rows.push((task.file, read));
        }
        Ok(lane)
    }

    pub fn run(&self) -> Result<Collected> {
        crate::progress::expect(self.files.iter().map(|file| file.size).sum());
        let (tasks, mut whole, mut file_rows) = (self.tasks()?, self.new_lane(u64::MAX), vec![0; self.files.len()]);
        for wave in tasks.chunks(tasks.len().div_ceil(LANES).max(1)).collect_vec().chunks(self.settings.threads()) {
            let threshold = whole.sampler.threshold;
            for lane in in_parallel(wave, |tasks| self.read_lane(tasks, threshold))? {
                lane.rows.iter().for_each(|(file, rows)| file_rows[*file] += rows);
                whole.columns.iter_mut().zip(lane.columns).for_each(|(own, other)| own.merge(other));
                whole.sampler.merge(lane.sampler)?;
            }
        }
        let count = Count {
            rows: file_rows.iter().sum(),
            bytes: self.files.iter().map(|file| file.size).sum(),
            fingerprint: fingerprint(self.files),
        };
        let integers = |numbers: Vec<u64>| {
            Arc::new(Int64Array::from_iter_values(numbers.into_iter().map(|number| number as i64))) as ArrayRef
        };
        let mut blobs = vec![(
            FILES.to_owned(),
            encode(&[integers(self.files.iter().map(file_key).collect()), integers(file_rows.clone())])?,
        )];
        let (sample, mut columns) = (whole.sampler.thin(self.sample_rows())?, Vec::new());
        let names = self.reader.wanted.iter().map(|position| &self.reader.columns[*position].name).collect_vec();
        for ((collector, sample), name) in whole.columns.iter().zip(&sample).zip(&names) {
            let common = collector.frequencies.most_common(if self.settings.is_on(settings::MCV) {
                MAX_COMMON_VALUES
            } else {
                0
            });
            let (counts, values): (Vec<_>, Vec<_>) = common.into_iter().unzip();
            columns.push(ColumnStatistics {
                has_common_values: counts.iter().any(|count| *count > 1),
                ..self.summarize(collector, sample, count)
            });
            if !counts.is_empty() {
                blobs.push((
                    format!("{COMMON_VALUES}{name}"),
                    encode(&[collector.array_of(&values), integers(counts)])?,
                ));
            }
            blobs.extend(
                collector
                    .quantiles
                    .iter()
                    .filter(|sketch| !sketch.is_empty())
                    .map(|sketch| (format!("{KLL}{name}"), sketch.serialize())),
            );
        }
        if self.settings.count(settings::SAMPLE_ROWS) > 0 {
            blobs.extend(names.iter().map(|name| format!("{SAMPLE}{name}")).zip(self.encode_sample(whole.sampler)?));
        }
        Ok(Collected { count, file_rows, columns, blobs })
    }

    fn summarize(&self, collector: &ColumnCollector, sample: &ArrayRef, counted: Count) -> ColumnStatistics {
        let (data_type, bounds, present) = (&collector.data_type, collector.bounds(), counted.rows - collector.nulls);
        // A time too far off to be spelled leaves that bound unknown.
        let bound = |index| cell_text(bounds.as_ref()?, index, data_type, Zone::UTC).ok()?;
        let (distinct, is_measured) = (
            collector.frequencies.distinct().min(present),
            matches!(data_type, Type::String | Type::Binary) && present > 0,
        );
        let has_histogram =
            self.settings.is_on(settings::HISTOGRAMS) && (data_type.is_numeric() || data_type.is_datetime());
        ColumnStatistics {
            min: bound(0),
            max: bound(1),
            distinct,
            nulls: collector.nulls,
            average_length: if is_measured {
                collector.total_length.div_ceil(present)
            } else {
                data_type.default_size()
            },
            max_length: if is_measured { collector.max_length } else { data_type.default_size() },
            histogram: bounds.as_ref().filter(|_| has_histogram).and_then(|bounds| {
                Histogram::new(sample, bounds, present, distinct, self.settings.count(settings::HISTOGRAM_BINS))
            }),
            has_common_values: false,
            has_kll_sketch: collector.quantiles.as_ref().is_some_and(|sketch| !sketch.is_empty()),
            is_sampled: self.settings.count(settings::SAMPLE_ROWS) > 0,
            counted,
            collected_at: self.now,
            hidden: false,
        }
    }

    /// Thins the sample until it is stored within its target size, or has reached its fewest rows.
    fn encode_sample(&self, mut sampler: Sampler) -> Result<Vec<Vec<u8>>> {
        /// A thinner sample compresses a little worse.
        const MARGIN: f64 = 0.96;
        let (target, fewest, mut rows) =
            (self.settings.number(settings::SAMPLE_SIZE), self.sample_rows().div_ceil(4), sampler.rows());
        loop {
            let sample = sampler.thin(rows)?;
            let shares = sample.chunks(sample.len().div_ceil(self.settings.threads()).max(1)).collect_vec();
            let blobs =
                in_parallel(&shares, |arrays| arrays.chunks(1).map(encode).collect::<Result<Vec<_>>>())?.concat();
            let size = blobs.iter().map(Vec::len).sum::<usize>() as f64;
            if size <= target || rows <= fewest {
                return Ok(blobs);
            }
            rows = fewest.max((rows as f64 * MARGIN * target / size) as usize);
        }
    }
}
