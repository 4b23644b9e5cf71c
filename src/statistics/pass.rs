//! ANALYZE's pass over a table's files.
//!
//! The files are cut into *tasks*: a row group of a Parquet file, or a whole file of a format
//! that cannot be split. Runs of tasks make up *lanes*, whose number follows from the files' size.
//! Each lane is collected on a thread or a worker, and the lanes are merged in their order, so the
//! result depends on neither timing nor the number of cores.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::collector::{Collected, Collector, Partial};
use super::file_key;
use super::parallel::merge_in_order;
use crate::base::error::Result;
use crate::base::interrupt::Interrupt;
use crate::base::schema::ColumnDefinition;
use crate::base::settings::Settings;
use crate::base::threads::map_concurrently;
use crate::expr::Column;
use crate::formats::{DataFile, Defaults, FileFormat, Reader, Split};

/// The size that a lane aims at. Each lane fills tables of counts that must then be merged, so a
/// lane should be long.
const LANE_BYTES: u64 = 16 << 20;
/// The memory of a lane's counts, sample and pages, as measured on a table of 1,000 columns.
const LANE_BYTES_PER_COLUMN: usize = 400 << 10;
const MIN_LANES: u64 = 4;
/// The most lanes, unless a cluster has more threads than this.
const MAX_LANES: u64 = 32;
/// In a pass over at most this many bytes, as many values as possible are counted exactly.
const MAX_SMALL_BYTES: u64 = 8 << 20;
/// The footers of this many remote files are requested at once.
const REQUESTS_AT_ONCE: usize = 16;

/// One pass, which reads those of a table's files whose rows are not known yet.
pub struct Pass<'a> {
    /// The table's name, which seeds its sample.
    pub table_name: &'a str,
    pub format: &'a dyn FileFormat,
    /// The columns to collect. With none, the pass only counts rows.
    pub columns: &'a [ColumnDefinition],
    pub defaults: Defaults,
    pub files: &'a [DataFile],
    /// The rows of the files that need not be read, by their keys.
    pub known_rows: HashMap<u64, u64>,
    pub settings: &'a Settings,
    pub interrupt: &'a Interrupt,
}

/// A row group, or a whole file that has none.
#[derive(Clone, Serialize, Deserialize)]
struct Task {
    /// The file's index among the unread files.
    file: usize,
    /// The bytes of the file up to the start of the next task.
    bytes: Range<u64>,
    /// The seed of the hashes that decide which of its rows are sampled.
    seed: u64,
}

/// How the work of a pass is divided.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lanes {
    /// The tasks of each lane.
    tasks: Vec<Vec<Task>>,
    /// No row with a larger hash can be in the sample.
    pub threshold: u64,
    /// Whether the pass reads more than [`MAX_SMALL_BYTES`].
    is_large: bool,
    /// The rows of all lanes together, or 0 if no footers tell.
    rows: u64,
}

/// What was collected of a lane.
#[derive(Serialize, Deserialize)]
pub struct Lane {
    figures: Partial,
    task_rows: Vec<TaskRows>,
}

/// The number of rows that a task found in its file.
#[derive(Serialize, Deserialize)]
struct TaskRows {
    /// The file's index among the unread files.
    file: usize,
    rows: u64,
}

/// Reads lanes, in the shell or on a worker.
pub struct LaneReader {
    reader: Arc<Reader>,
    columns: Vec<ColumnDefinition>,
    unread_files: Vec<DataFile>,
    settings: Settings,
    interrupt: Interrupt,
}

/// A function that must be given the lanes in their order.
pub type MergeLane<'a> = &'a mut (dyn FnMut(Lane) -> Result<()> + Send);

/// A table's columns in the form that a [`Reader`] for a pass is made from.
pub fn reader_columns(columns: &[ColumnDefinition]) -> Arc<[Column]> {
    columns
        .iter()
        .map(|column| Column::new(column.name.as_str(), column.data_type.clone()))
        .collect()
}

impl Lanes {
    pub fn count(&self) -> usize {
        self.tasks.len()
    }
}

impl Lane {
    /// Prepares the lane to be serialized.
    pub fn into_sendable(self) -> Result<Lane> {
        Ok(Lane {
            figures: self.figures.into_sendable()?,
            ..self
        })
    }
}

impl LaneReader {
    /// `reader` must give the values of `columns`, in that order.
    pub fn new(
        mut reader: Reader,
        columns: Vec<ColumnDefinition>,
        unread_files: Vec<DataFile>,
        settings: Settings,
        interrupt: Interrupt,
    ) -> Self {
        reader.keeps_dictionaries = true;
        Self {
            reader: Arc::new(reader),
            columns,
            unread_files,
            settings,
            interrupt,
        }
    }

    /// Collects the lane with this `number`. It samples no row whose hash is above `threshold`.
    pub fn read(&self, lanes: &Lanes, number: usize, threshold: u64) -> Result<Lane> {
        let mut collector = Collector::new(&self.columns, &self.settings);
        collector.sampler.threshold = threshold;
        collector.key_sampler.expect(lanes.rows);
        if lanes.is_large {
            collector.limit_exact_counts();
        }

        let mut task_rows = Vec::new();
        for task in &lanes.tasks[number] {
            task_rows.push(TaskRows {
                file: task.file,
                rows: self.read_task(task, &mut collector)?,
            });
        }
        collector.flush();

        Ok(Lane {
            figures: collector.into_partial(),
            task_rows,
        })
    }

    /// Gives the task's rows to the collector, and returns their number.
    fn read_task(&self, task: &Task, collector: &mut Collector) -> Result<u64> {
        // A split reads the row groups that start within it.
        let split = Split::new(&self.unread_files[task.file], task.bytes.clone());
        let mut rows_read = 0;
        for rows in self.reader.read(&split)? {
            self.interrupt.check()?;
            let rows = rows?;
            collector.add(&rows.arrays, task.seed, rows_read)?;
            rows_read += rows.count as u64;
        }
        Ok(rows_read)
    }
}

impl<'a> Pass<'a> {
    /// The files that must be read, each with its index among all the files.
    pub fn unread_files(&self) -> impl Iterator<Item = (usize, &DataFile)> {
        let is_unread =
            |file: &DataFile| file.size > 0 && !self.known_rows.contains_key(&file_key(file));
        let files = self.files.iter().enumerate();
        files.filter(move |(_, file)| is_unread(file))
    }

    pub fn unread_bytes(&self) -> u64 {
        self.unread_files().map(|(_, file)| file.size).sum()
    }

    /// Whether more than footers must be read. Those alone give the rows of files that have them.
    pub fn reads_data(&self) -> bool {
        !self.columns.is_empty() || !self.has_footers()
    }

    fn has_footers(&self) -> bool {
        self.format.capabilities().has_footer
    }

    /// Runs the pass on this machine's threads. `reader` must give the values of the pass's
    /// columns, and `earlier` holds the figures of the known files.
    pub fn run(
        &self,
        mut reader: Reader,
        earlier: Option<Collector<'a>>,
        now: i64,
    ) -> Result<Collected> {
        reader.defaults = self.defaults.clone();
        reader.progress.expect(self.unread_bytes());
        let reader = LaneReader::new(
            reader,
            self.columns.to_vec(),
            self.unread_files().map(|(_, file)| file.clone()).collect(),
            self.settings.clone(),
            self.interrupt.clone(),
        );

        // A lane that starts late need not sample rows that the merged lanes have ruled out.
        let merged_threshold = AtomicU64::new(u64::MAX);
        let read_lanes = |lanes: &Lanes, merge: MergeLane| {
            let read_lane = |number: &usize| {
                let threshold = merged_threshold.load(Ordering::Relaxed);
                reader.read(lanes, *number, threshold.min(lanes.threshold))
            };
            let numbers = (0..lanes.count()).collect_vec();
            let lane_bytes = self.columns.len().max(1) * LANE_BYTES_PER_COLUMN;
            let fitting = (self.settings.memory_limit() as usize / lane_bytes).max(1);
            let threads = self.settings.threads().min(fitting);
            merge_in_order(&numbers, threads, read_lane, merge)
        };
        self.collect(earlier, now, MAX_LANES, &merged_threshold, read_lanes)
    }

    /// Runs the pass with lanes that `read_lanes` has read elsewhere, on so many `threads` in all.
    pub fn run_remotely(
        &self,
        earlier: Option<Collector<'a>>,
        now: i64,
        threads: usize,
        read_lanes: impl FnOnce(&Lanes, MergeLane) -> Result<()>,
    ) -> Result<Collected> {
        let max_lanes = MAX_LANES.max(threads as u64);
        let merged_threshold = AtomicU64::new(u64::MAX);
        self.collect(earlier, now, max_lanes, &merged_threshold, read_lanes)
    }

    /// Divides the work, has `read_lanes` do it, and merges the lanes into `earlier`. Meanwhile
    /// `merged_threshold` follows the threshold of the merged sample.
    fn collect(
        &self,
        earlier: Option<Collector<'a>>,
        now: i64,
        max_lanes: u64,
        merged_threshold: &AtomicU64,
        read_lanes: impl FnOnce(&Lanes, MergeLane) -> Result<()>,
    ) -> Result<Collected> {
        let mut merged = earlier.unwrap_or_else(|| Collector::new(self.columns, self.settings));
        let tasks = self.tasks()?;
        let rows = self.stated_rows()?;
        // A threshold that is low from the start samples few rows only to thin them out again.
        let sufficient_threshold = merged.sampler.sufficient_threshold(rows);
        let lanes = Lanes {
            tasks: self.divide_into_lanes(&tasks, max_lanes),
            threshold: merged.sampler.threshold.min(sufficient_threshold),
            rows,
            is_large: self.unread_bytes() > MAX_SMALL_BYTES,
        };

        let known_rows = |file| self.known_rows.get(&file_key(file)).copied().unwrap_or(0);
        let mut file_rows = self.files.iter().map(known_rows).collect_vec();
        let unread_indices = self.unread_files().map(|(index, _)| index).collect_vec();
        read_lanes(&lanes, &mut |lane| {
            for TaskRows { file, rows } in lane.task_rows {
                file_rows[unread_indices[file]] += rows;
            }
            merged.merge(lane.figures)?;
            merged_threshold.fetch_min(merged.sampler.threshold, Ordering::Relaxed);
            Ok(())
        })?;

        merged.finish(self.files, file_rows, now)
    }

    fn tasks(&self) -> Result<Vec<Task>> {
        if self.has_footers() {
            self.prefetch_remote_footers()?;
        }

        let mut tasks = Vec::new();
        for (unread_index, (index, file)) in self.unread_files().enumerate() {
            let offsets = self.format.split_offsets(file)?;
            for (start, end) in offsets.into_iter().chain([u64::MAX]).tuple_windows() {
                // The seed leaves out the file's name, which is random, so that the same rows give
                // the same sample. It has the table's, so that two tables' samples are independent.
                let identity = format!("{} {index} {start}", self.table_name);
                tasks.push(Task {
                    file: unread_index,
                    bytes: start..end,
                    seed: XxHash3_64::oneshot(identity.as_bytes()),
                });
            }
        }
        Ok(tasks)
    }

    /// Reads footers in parallel, since each takes a request. They are cached once read.
    fn prefetch_remote_footers(&self) -> Result<()> {
        let files = self.unread_files().map(|(_, file)| file);
        let remote = files.filter(|file| file.location.is_remote()).collect_vec();
        map_concurrently(&remote, REQUESTS_AT_ONCE, |file| {
            self.interrupt.check()?;
            self.format.stored_rows(file)?;
            Ok(())
        })?;
        Ok(())
    }

    /// Cuts the tasks into runs of nearly equal length, none of which is empty.
    fn divide_into_lanes(&self, tasks: &[Task], max_lanes: u64) -> Vec<Vec<Task>> {
        let by_size = (self.unread_bytes() / LANE_BYTES).next_power_of_two();
        let lane_count = by_size.clamp(MIN_LANES, max_lanes) as usize;
        (0..=lane_count)
            .map(|lane| lane * tasks.len() / lane_count)
            .dedup()
            .tuple_windows()
            .map(|(start, end)| tasks[start..end].to_vec())
            .collect()
    }

    /// The rows that are to be read, if footers give them, and otherwise 0.
    fn stated_rows(&self) -> Result<u64> {
        let files = self.unread_files().filter(|_| self.has_footers());
        files.map(|(_, file)| file.rows(self.format)).sum()
    }
}
