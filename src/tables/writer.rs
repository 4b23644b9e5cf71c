//! Writes a table's new files, in Hive-style folders under a staging folder.
//!
//! Only a few files are open at a time, so a partition whose rows come far apart gets several.
//! `engine/regroup.rs` brings those rows together first.

use std::fs::{File, OpenOptions};
use std::path::{Path, PathBuf};

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::Int32Type;
use datafusion::arrow::row::{RowConverter, SortField};
use indexmap::IndexMap;
use itertools::Itertools;

use super::FileTable;
use super::commit::{Staged, StagedFile};
use super::partitions::{self, check_name, partition_name};
use super::write_options::max_rows_per_file;
use crate::base::error::{Error, Result};
use crate::base::footprint::{BATCH_BYTES, slices_of_size};
use crate::base::interrupt;
use crate::base::settings::Settings;
use crate::base::threads::map_concurrently;
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::expr::Column;
use crate::expr::compile::Frame;
use crate::formats::{FileWriter, Options, PartitionValues, WriteError};
use crate::storage::local::SYNC_THREADS;

/// The rows that the open files have not yet written may take the memory limit divided by this.
const BUFFER_DIVISOR: usize = 8;
/// With less, row groups would be too small to be read well.
const MIN_BUFFER_BYTES: usize = 32 << 20;
/// What an open file is expected to take: the state of a bzip2 encoder, which is the largest, and a
/// few pages for each column.
const BYTES_PER_FILE: usize = 8 << 20;
const BYTES_PER_COLUMN: usize = 256 << 10;
/// Half of the file descriptors that macOS gives a process by default.
const MAX_OPEN_FILES: usize = 128;

pub struct TableWriter<'a> {
    table: &'a FileTable,
    options: Options,
    /// The session's zone, which counts unless the options name another.
    zone: Zone,
    /// It is part of every file's name, and makes that unique.
    id: uuid::Uuid,
    /// In the order in which they were last written to.
    open: IndexMap<FileKey, FileInProgress>,
    /// With more, the file that was written to longest ago is closed.
    max_open_files: usize,
    max_buffered_bytes: usize,
    staged: Staged,
}

/// What the rows of one file have in common.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct FileKey {
    partition: PartitionValues,
    bucket: Option<i32>,
}

struct FileInProgress {
    /// Its index among the staged files.
    index: usize,
    writer: Box<dyn FileWriter>,
    /// What the writer said after its last rows.
    buffered_bytes: usize,
}

/// The indexes of the rows of each distinct key, in the order of the keys' first rows.
fn group_rows(keys: &[ArrayRef]) -> Result<Vec<Vec<u32>>> {
    // These bytes differ wherever the values do, even between 0.0 and -0.0.
    let fields = keys
        .iter()
        .map(|key| SortField::new(key.data_type().clone()))
        .collect();
    let encoded = RowConverter::new(fields)?.convert_columns(keys)?;

    let mut groups = IndexMap::<_, Vec<u32>>::new();
    for (key, run) in &encoded.iter().zip(0..).chunk_by(|(key, _)| *key) {
        let rows = run.map(|(_, row)| row);
        groups.entry(key).or_default().extend(rows);
    }
    Ok(groups.into_values().collect())
}

/// The values of `rows`, which are in rising order.
fn rows_of(arrays: &[ArrayRef], rows: Vec<u32>) -> Result<Vec<ArrayRef>> {
    let first = rows[0] as usize;
    let count = rows.len();
    if rows[count - 1] as usize == first + count - 1 {
        let slices = arrays.iter().map(|array| array.slice(first, count));
        return Ok(slices.collect());
    }
    Ok(take_arrays(arrays, &UInt32Array::from(rows), None)?)
}

/// The columns in which a file stores a value of a type.
fn leaf_count(data_type: &Type) -> usize {
    match data_type {
        Type::Array(element) => leaf_count(element),
        Type::Map(key, value) => leaf_count(key) + leaf_count(value),
        Type::Struct(members) => members.iter().map(|(_, member)| leaf_count(member)).sum(),
        _ => 1,
    }
}

/// Finishes a file, and returns its size.
fn close(writer: Box<dyn FileWriter>) -> Result<u64, WriteError> {
    Ok(writer.finish()?.metadata()?.len())
}

impl<'a> TableWriter<'a> {
    pub fn new(
        table: &'a FileTable,
        options: Options,
        settings: &Settings,
        zone: Zone,
        staging: PathBuf,
    ) -> Self {
        let max_buffered_bytes =
            (settings.memory_limit() as usize / BUFFER_DIVISOR).max(MIN_BUFFER_BYTES);
        let columns = table.data_columns().iter();
        let leaves: usize = columns.map(|column| leaf_count(&column.data_type)).sum();
        let file_bytes = BYTES_PER_FILE + leaves * BYTES_PER_COLUMN;
        Self {
            table,
            options,
            zone,
            id: uuid::Uuid::new_v4(),
            open: IndexMap::new(),
            max_open_files: (max_buffered_bytes / file_bytes).clamp(1, MAX_OPEN_FILES),
            max_buffered_bytes,
            staged: Staged {
                folder: staging,
                files: Vec::new(),
            },
        }
    }

    /// The rows of so many keys can come in any order, and each key still gets one file.
    pub fn max_open_files(&self) -> usize {
        self.max_open_files
    }

    /// What decides the file of each row: its partition values, and then any bucket.
    pub fn file_keys(&self, arrays: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let mut keys = arrays[self.table.data_columns().len()..].to_vec();
        keys.extend(self.buckets_of(arrays)?);
        Ok(keys)
    }

    /// Writes a batch. `arrays` has the data columns, then the partition columns.
    pub fn write(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        if arrays[0].is_empty() {
            return Ok(());
        }
        let (data, partition_keys) = arrays.split_at(self.table.data_columns().len());
        let keys = self.file_keys(arrays)?;
        if keys.is_empty() {
            return self.write_rows(&FileKey::default(), data);
        }

        for rows in group_rows(&keys)? {
            let first = rows[0] as usize;
            let key = FileKey {
                partition: self.partition_of(partition_keys, first)?,
                bucket: keys
                    .get(partition_keys.len())
                    .map(|numbers| numbers.as_primitive::<Int32Type>().value(first)),
            };
            self.write_rows(&key, &rows_of(data, rows)?)?;
        }
        Ok(())
    }

    /// The bucket of each row, if the table has buckets.
    fn buckets_of(&self, arrays: &[ArrayRef]) -> Result<Option<ArrayRef>> {
        if self.table.storage.buckets.is_none() {
            return Ok(None);
        }
        let definitions = &self.table.columns;
        let columns = definitions
            .iter()
            .map(|column| Column::new(column.name.as_str(), column.data_type.clone()));
        let columns = columns.collect_vec();
        let values = columns.iter().map(Column::expr).collect_vec();
        let bucket = self.table.storage.bucket_of(definitions, &values)?;
        let rows = Frame::new(columns, arrays.to_vec(), arrays[0].len())?;
        bucket.map(|bucket| rows.evaluate(&bucket)).transpose()
    }

    /// Makes sure that there is a file, which tells the columns even without rows. The table must
    /// not be partitioned.
    pub fn ensure_file(&mut self) -> Result<()> {
        if self.staged.files.is_empty() {
            let file = self.start_file(&FileKey::default())?;
            self.open.insert(FileKey::default(), file);
        }
        Ok(())
    }

    fn partition_of(&self, keys: &[ArrayRef], row: usize) -> Result<PartitionValues> {
        let zone = self.options.folder_zone.unwrap_or(self.zone);
        keys.iter()
            .zip(self.table.partition_columns())
            .map(|(key, column)| partitions::text_of(key, row, &column.data_type, zone))
            .collect()
    }

    /// Writes rows that have one key, and starts another file whenever one is full.
    fn write_rows(&mut self, key: &FileKey, arrays: &[ArrayRef]) -> Result<()> {
        let max_rows = max_rows_per_file(&self.options)?;
        let mut start = 0;
        while start < arrays[0].len() {
            let open = self.open.get(key);
            let room = max_rows - open.map_or(0, |file| self.staged.files[file.index].rows);
            let count = room.min((arrays[0].len() - start) as u64) as usize;
            let slices = arrays.iter().map(|array| array.slice(start, count));
            let rows = RecordBatch::try_from_iter(slices.map(|slice| ("", slice)))?;
            for slice in slices_of_size(rows, BATCH_BYTES) {
                self.write_file(key.clone(), slice.columns())?;
            }
            if count as u64 == room
                && let Some(full) = self.open.shift_remove(key)
            {
                self.close_file(full)?;
            }
            start += count;
        }
        Ok(())
    }

    fn write_file(&mut self, key: FileKey, arrays: &[ArrayRef]) -> Result<()> {
        let mut file = match self.open.shift_remove(&key) {
            Some(file) => file,
            None => self.start_file(&key)?,
        };
        file.writer.append(arrays).map_err(|cause| {
            // An error of our own is about a value, which no file could hold.
            let own = Error::wrapped_in(&*cause);
            own.unwrap_or_else(|| Error::writing(&self.path(file.index), cause))
        })?;
        self.staged.files[file.index].rows += arrays[0].len() as u64;

        file.buffered_bytes = file.writer.buffered_bytes();
        self.open.insert(key, file);
        self.flush_if_full()
    }

    /// Has the file that holds the most write its rows, if all together hold too much.
    fn flush_if_full(&mut self) -> Result<()> {
        let buffered_bytes: usize = self.open.values().map(|file| file.buffered_bytes).sum();
        if buffered_bytes > self.max_buffered_bytes
            && let Some(fullest) = self
                .open
                .values_mut()
                .max_by_key(|file| file.buffered_bytes)
        {
            fullest.buffered_bytes = 0;
            let index = fullest.index;
            let flushed = fullest.writer.flush();
            flushed.map_err(|cause| Error::writing(&self.path(index), cause))?;
        }
        Ok(())
    }

    fn path(&self, index: usize) -> PathBuf {
        self.staged.folder.join(&self.staged.files[index].path)
    }

    fn start_file(&mut self, key: &FileKey) -> Result<FileInProgress> {
        let partition = &key.partition;
        let columns = self.table.partition_columns();
        check_name(columns, partition)?;
        interrupt::checkpoint();
        if self.open.len() == self.max_open_files {
            self.close_oldest()?;
        }

        let index = self.staged.files.len();
        let extension = self.table.storage.file_format().extension(&self.options)?;
        let mut stem = format!("part-{index:05}-{}", self.id);
        if let Some(bucket) = key.bucket {
            stem = self.table.storage.bucket_file_stem(&stem, bucket);
        }
        let name = format!("{stem}.{extension}");
        self.staged.files.push(StagedFile {
            path: PathBuf::from(partition_name(columns, partition)).join(name),
            size: 0,
            rows: 0,
            partition: partition.clone(),
        });

        let path = self.path(index);
        let writer = self
            .create_file(&path)
            .map_err(|cause| Error::writing(&path, cause))?;
        Ok(FileInProgress {
            index,
            writer,
            buffered_bytes: 0,
        })
    }

    fn create_file(&self, path: &Path) -> Result<Box<dyn FileWriter>, WriteError> {
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder)?;
        }
        let file = File::create(path)?;
        let format = self.table.storage.file_format();
        format.writer(file, self.table.data_columns(), &self.options, self.zone)
    }

    fn close_oldest(&mut self) -> Result<()> {
        match self.open.shift_remove_index(0) {
            Some((_, oldest)) => self.close_file(oldest),
            None => Ok(()),
        }
    }

    fn close_file(&mut self, file: FileInProgress) -> Result<()> {
        let FileInProgress { index, writer, .. } = file;
        let size = close(writer).map_err(|cause| Error::writing(&self.path(index), cause))?;
        self.staged.files[index].size = size;
        Ok(())
    }

    /// Finishes all files durably.
    pub fn finish(mut self) -> Result<Staged> {
        while !self.open.is_empty() {
            self.close_oldest()?;
        }
        let paths = (0..self.staged.files.len()).map(|index| self.path(index));
        map_concurrently(&paths.collect_vec(), SYNC_THREADS, |path| {
            interrupt::checkpoint();
            let file = OpenOptions::new().write(true).open(path);
            let synced = file.and_then(|file| file.sync_all());
            synced.map_err(|cause| Error::writing(path, cause))
        })?;
        Ok(self.staged)
    }
}
