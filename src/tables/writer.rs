//! Writes a table's new files, in Hive-style folders under a staging folder.

use std::fs::File;
use std::path::{Path, PathBuf};

use datafusion::arrow::array::{ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::Int32Type;
use datafusion::arrow::row::{RowConverter, SortField};
use indexmap::IndexMap;
use itertools::Itertools;

use super::FileTable;
use super::commit::{Staged, StagedFile};
use super::partitions::{self, check_name, partition_name};
use super::write_options::max_rows_per_file;
use crate::base::error::{Error, Result};
use crate::base::types::time::Zone;
use crate::expr::Column;
use crate::expr::compile::Frame;
use crate::formats::{FileWriter, Options, PartitionValues, WriteError};

/// Past this many partitions and buckets in one write, the file that was written to longest ago is closed.
const MAX_OPEN_FILES: usize = 200;

pub struct TableWriter<'a> {
    table: &'a FileTable,
    options: Options,
    /// The session's zone, which counts unless the options name another.
    zone: Zone,
    /// It is part of every file's name, and makes that unique.
    id: uuid::Uuid,
    /// In the order in which they were last written to.
    open: IndexMap<FileKey, FileInProgress>,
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
    for (row, key) in encoded.iter().enumerate() {
        groups.entry(key).or_default().push(row as u32);
    }
    Ok(groups.into_values().collect())
}

/// Finishes a file durably, and returns its size.
fn close(writer: Box<dyn FileWriter>) -> Result<u64, WriteError> {
    let file = writer.finish()?;
    file.sync_all()?;
    Ok(file.metadata()?.len())
}

impl<'a> TableWriter<'a> {
    pub fn new(table: &'a FileTable, options: Options, zone: Zone, staging: PathBuf) -> Self {
        Self {
            table,
            options,
            zone,
            id: uuid::Uuid::new_v4(),
            open: IndexMap::new(),
            staged: Staged {
                folder: staging,
                files: Vec::new(),
            },
        }
    }

    /// Writes a batch. `arrays` has the data columns, then the partition columns.
    pub fn write(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        if arrays[0].is_empty() {
            return Ok(());
        }
        let (data, partition_keys) = arrays.split_at(self.table.data_columns().len());
        let buckets = self.buckets_of(arrays)?;
        let keys = partition_keys.iter().chain(&buckets).cloned().collect_vec();
        if keys.is_empty() {
            return self.write_rows(&FileKey::default(), data);
        }

        for rows in group_rows(&keys)? {
            let first = rows[0] as usize;
            let key = FileKey {
                partition: self.partition_of(partition_keys, first)?,
                bucket: buckets
                    .as_ref()
                    .map(|numbers| numbers.as_primitive::<Int32Type>().value(first)),
            };
            let rows = UInt32Array::from(rows);
            let taken = data.iter().map(|array| take(array, &rows, None));
            let taken: Vec<ArrayRef> = taken.try_collect()?;
            self.write_rows(&key, &taken)?;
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
            self.write_file(key.clone(), &slices.collect_vec())?;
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

        self.open.insert(key, file);
        if self.open.len() > MAX_OPEN_FILES {
            self.close_oldest()?;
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
        Ok(FileInProgress { index, writer })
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
        let FileInProgress { index, writer } = file;
        let size = close(writer).map_err(|cause| Error::writing(&self.path(index), cause))?;
        self.staged.files[index].size = size;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Staged> {
        while !self.open.is_empty() {
            self.close_oldest()?;
        }
        Ok(self.staged)
    }
}
