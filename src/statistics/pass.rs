//! ANALYZE's pass over a table's files.
//!
//! The files are cut into lanes, by their size alone. Each is collected on a thread, and they are
//! merged in order, so the outcome depends on neither timing nor the number of cores.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use itertools::Itertools;
use twox_hash::XxHash3_64;

use super::collector::{Collected, Collector};
use super::file_key;
use super::parallel::{self, merge_in_order};
use crate::error::Result;
use crate::files::parquet::{Footer, start_of};
use crate::files::{DataFile, Format, Reader, Split};
use crate::interrupt::Interrupt;
use crate::settings::Settings;
use crate::sql::ColumnDefinition;

/// Each lane fills tables of counts that must then be merged, so a lane should be long.
const LANE_BYTES: u64 = 16 << 20;
/// Up to here, as many values as possible are counted exactly.
const MAX_SMALL_BYTES: u64 = 8 << 20;
const REQUESTS_AT_ONCE: usize = 16;
const LANES: std::ops::RangeInclusive<u64> = 4..=32;

struct Task {
    file: usize,
    split: Split,
    seed: u64,
}

pub struct Pass<'a> {
    /// Seeds the sample, so that the samples of two tables are independent.
    pub table: &'a str,
    pub reader: Arc<Reader>,
    /// Those that the reader wants.
    pub columns: &'a [ColumnDefinition],
    pub files: &'a [DataFile],
    /// The rows of the files that need not be read, by their keys.
    pub known: HashMap<u64, u64>,
    pub settings: &'a Settings,
    pub interrupt: &'a Interrupt,
}

impl<'a> Pass<'a> {
    fn unread(&self) -> impl Iterator<Item = (usize, &DataFile)> {
        self.files.iter().enumerate().filter(|(_, file)| file.size > 0 && !self.known.contains_key(&file_key(file)))
    }

    pub fn bytes(&self) -> u64 {
        self.unread().map(|(_, file)| file.size).sum()
    }

    /// Seeds leave out files' names, which are random, so that the same rows give the same sample.
    fn tasks(&self) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        // Each footer takes a request, and they are kept once read.
        let remote = self.unread().filter(|(_, file)| file.object.is_some() && self.reader.format.is_in_parquet());
        parallel::map(&remote.collect_vec(), REQUESTS_AT_ONCE, |(_, file)| {
            self.interrupt.check().and_then(|()| Footer::of(file).map(drop))
        })?;
        for (number, file) in self.unread() {
            let starts = match self.reader.format {
                Format::Parquet | Format::Delta => {
                    Footer::of(file)?.row_groups().iter().map(start_of).dedup().collect()
                }
                _ => vec![0],
            };
            let task = |start: u64| Task {
                file: number,
                split: Split::new(file, start..start + 1),
                seed: XxHash3_64::oneshot(format!("{} {number} {start}", self.table).as_bytes()),
            };
            tasks.extend(starts.into_iter().map(task));
        }
        Ok(tasks)
    }

    /// Where footers give the rows, few need be sampled only to be thinned out again.
    fn sufficient_threshold(&self, whole: &Collector) -> Result<u64> {
        let known = self.unread().filter(|_| self.reader.format.is_in_parquet());
        let rows = known.map(|(_, file)| file.rows()).sum::<Result<u64>>()?;
        Ok(whole.sampler.sufficient_threshold(rows))
    }

    /// Also returns the file and the rows of each task.
    fn read_lane(&self, tasks: &[Task], threshold: u64) -> Result<(Collector<'a>, Vec<(usize, u64)>)> {
        let (lane, mut counts) = (Collector::new(self.columns, self.settings, threshold), Vec::new());
        let mut lane = if self.bytes() > MAX_SMALL_BYTES { lane.with_few_counts() } else { lane };
        for task in tasks {
            let mut read = 0;
            for rows in self.reader.read(&task.split)? {
                self.interrupt.check()?;
                let rows = rows?;
                lane.add(&rows.arrays, task.seed, read)?;
                read += rows.count as u64;
            }
            counts.push((task.file, read));
        }
        lane.settle();
        Ok((lane, counts))
    }

    /// `earlier` holds the known files' rows.
    pub fn run(&self, earlier: Option<Collector<'a>>, now: i64) -> Result<Collected> {
        crate::progress::expect(self.bytes());
        let (tasks, mut whole) =
            (self.tasks()?, earlier.unwrap_or_else(|| Collector::new(self.columns, self.settings, u64::MAX)));
        let mut file_rows =
            self.files.iter().map(|file| self.known.get(&file_key(file)).copied().unwrap_or(0)).collect_vec();
        let threshold = AtomicU64::new(whole.sampler.threshold.min(self.sufficient_threshold(&whole)?));
        let count = (self.bytes() / LANE_BYTES).next_power_of_two().clamp(*LANES.start(), *LANES.end()) as usize;
        let cuts = (0..=count).map(|lane| lane * tasks.len() / count).dedup();
        let lanes = cuts.tuple_windows().map(|(start, end)| &tasks[start..end]).collect_vec();
        let read = |tasks: &&[Task]| self.read_lane(tasks, threshold.load(Ordering::Relaxed));
        merge_in_order(&lanes, self.settings.threads(), read, |(lane, counts)| {
            counts.into_iter().for_each(|(file, rows)| file_rows[file] += rows);
            whole.merge(lane)?;
            threshold.fetch_min(whole.sampler.threshold, Ordering::Relaxed);
            Ok(())
        })?;
        whole.finish(self.files, file_rows, now)
    }
}
