//! ANALYZE's pass over a table's files.
//!
//! The files are cut into a fixed number of lanes. Each is collected on a thread, and they are
//! merged in order, so the outcome depends on neither timing nor the number of cores.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use twox_hash::XxHash3_64;

use super::collector::{Collected, Collector};
use super::file_key;
use crate::error::{Error, Result};
use crate::files::parquet::{Footer, start_of};
use crate::files::{DataFile, Format, Reader, Split};
use crate::interrupt::Interrupt;
use crate::settings::Settings;
use crate::sql::ColumnDefinition;

const LANES: usize = 16;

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

/// Applies `work` to each item on a thread of its own.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    std::thread::scope(|scope| {
        let threads = items.iter().map(|item| scope.spawn(|| work(item))).collect_vec();
        let stopped = |_| Err(Error::internal("ANALYZE stopped unexpectedly"));
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(stopped)).collect()
    })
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
        for (number, file) in self.unread() {
            let starts = match self.reader.format {
                Format::Parquet => Footer::of(file)?.row_groups().iter().map(start_of).dedup().collect(),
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

    /// Also returns the rows of each task.
    fn read_lane(&self, tasks: &[Task], threshold: u64) -> Result<(Collector<'a>, Vec<u64>)> {
        let (mut lane, mut counts) = (Collector::new(self.columns, self.settings, threshold), Vec::new());
        for task in tasks {
            let mut read = 0;
            for rows in self.reader.read(&task.split)? {
                self.interrupt.check()?;
                let rows = rows?;
                lane.add(&rows.arrays, task.seed, read)?;
                read += rows.count as u64;
            }
            counts.push(read);
        }
        Ok((lane, counts))
    }

    /// `earlier` holds the known files' rows.
    pub fn run(&self, earlier: Option<Collector<'a>>, now: i64) -> Result<Collected> {
        crate::progress::expect(self.bytes());
        let (tasks, mut whole) =
            (self.tasks()?, earlier.unwrap_or_else(|| Collector::new(self.columns, self.settings, u64::MAX)));
        let mut file_rows =
            self.files.iter().map(|file| self.known.get(&file_key(file)).copied().unwrap_or(0)).collect_vec();
        for wave in tasks.chunks(tasks.len().div_ceil(LANES).max(1)).collect_vec().chunks(self.settings.threads()) {
            let threshold = whole.sampler.threshold;
            for (tasks, (lane, counts)) in wave.iter().zip(in_parallel(wave, |tasks| self.read_lane(tasks, threshold))?)
            {
                tasks.iter().zip(counts).for_each(|(task, rows)| file_rows[task.file] += rows);
                whole.merge(lane)?;
            }
        }
        whole.finish(self.files, file_rows, now)
    }
}
