//! Writes rows to a table with any number of partitions, in bounded memory, and with one file for
//! each partition and bucket.
//!
//! An open file takes memory for each of its columns, so only a few can be open. The rows of the
//! first few keys go straight to their files. Those of later keys are held, and are written key by
//! key at the end. If they outgrow their memory, they are dealt to disk by the hash of their keys,
//! and each part is then written in the same way. This is Shapiro's hybrid hashing ("Join Processing
//! in Database Systems with Large Main Memories", 1986). The rows of one key keep their order.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{filter_record_batch, interleave_record_batch};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::Count;
use itertools::Itertools;

use super::keys::KeyTable;
use super::program::task_context;
use super::spill::PartitionedSpill;
use crate::base::error::Result;
use crate::base::footprint::{compact, held_bytes, rows_per_batch};
use crate::base::interrupt;
use crate::base::settings::Settings;
use crate::tables::TableWriter;
use crate::tables::commit::Staged;

/// The rows that wait for their files may take the memory limit divided by this. With the open
/// files, that fills the quarter of the limit which operators that can spill leave free.
const HELD_DIVISOR: usize = 8;
/// Holding more would only make the rows slower to gather.
const MAX_HELD_BYTES: usize = 256 << 20;

/// A writer that reorders its rows so that few files are open at a time.
pub struct RegroupingWriter<'a> {
    writer: TableWriter<'a>,
    context: Arc<TaskContext>,
    max_held_bytes: usize,
    pass: Pass,
}

/// One reading of the input, or of a part of it that was spilled.
#[derive(Default)]
struct Pass {
    /// How often its rows have been spilled.
    level: usize,
    /// This is made once the types of the keys are known.
    keys: Option<KeyTable>,
    held: Vec<RecordBatch>,
    places: Vec<Place>,
    held_bytes: usize,
    /// Once there is one, it has all the rows that wait.
    spill: Option<PartitionedSpill>,
}

/// Where a held row is. Places sort in the order in which the rows are written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    key: u32,
    batch: u32,
    row: u32,
}

impl<'a> RegroupingWriter<'a> {
    pub fn new(writer: TableWriter<'a>, settings: &Settings) -> Result<Self> {
        Ok(Self {
            writer,
            context: task_context(settings)?,
            max_held_bytes: (settings.memory_limit() as usize / HELD_DIVISOR).min(MAX_HELD_BYTES),
            pass: Pass::default(),
        })
    }

    /// Takes a batch. `arrays` has the data columns, then the partition columns.
    pub fn write(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let keys = self.writer.file_keys(arrays)?;
        if keys.is_empty() {
            return self.writer.write(arrays);
        }
        let ids = self.pass.number(&keys)?;
        let open_files = self.writer.max_open_files() as u32;
        if ids.iter().all(|id| *id < open_files) {
            return self.writer.write(arrays);
        }

        let columns = arrays.iter().map(|array| ("", array.clone(), true));
        let batch = RecordBatch::try_from_iter_with_nullable(columns)?;
        let rows_with_file = |has_file: bool| {
            let mask = ids.iter().map(|id| (*id < open_files) == has_file);
            filter_record_batch(&batch, &BooleanArray::from(mask.collect_vec()))
        };
        self.writer.write(rows_with_file(true)?.columns())?;
        let waiting_ids = ids.iter().copied().filter(|id| *id >= open_files);
        self.hold(&rows_with_file(false)?, waiting_ids)
    }

    fn hold(&mut self, batch: &RecordBatch, ids: impl Iterator<Item = u32>) -> Result<()> {
        let pass = &mut self.pass;
        if let Some(spill) = &mut pass.spill {
            return Ok(spill.push(batch, &self.writer.file_keys(batch.columns())?)?);
        }

        let batch = compact(batch)?;
        let number = pass.held.len() as u32;
        pass.places.extend(ids.zip(0..).map(|(key, row)| Place {
            key,
            batch: number,
            row,
        }));
        pass.held_bytes += held_bytes(&batch) + batch.num_rows() * size_of::<Place>();
        let schema = batch.schema();
        pass.held.push(batch);
        if pass.held_bytes <= self.max_held_bytes {
            return Ok(());
        }

        let mut spill = PartitionedSpill::new(schema, &self.context, pass.level, Count::new());
        pass.places = Vec::new();
        for batch in pass.held.drain(..) {
            spill.push(&batch, &self.writer.file_keys(batch.columns())?)?;
        }
        pass.spill = Some(spill);
        Ok(())
    }

    /// Writes the rows that wait, and finishes all files.
    pub fn finish(mut self) -> Result<Staged> {
        self.finish_pass()?;
        self.writer.finish()
    }

    /// Each pass writes some keys at once, so even keys with one hash come to an end.
    fn finish_pass(&mut self) -> Result<()> {
        let mut pass = std::mem::take(&mut self.pass);
        let Some(spill) = pass.spill.take() else {
            return self.write_held(pass);
        };
        for part in spill.finish()? {
            self.pass.level = pass.level + 1;
            for batch in part.batches() {
                interrupt::checkpoint();
                self.write(batch?.columns())?;
            }
            self.finish_pass()?;
        }
        Ok(())
    }

    fn write_held(&mut self, mut pass: Pass) -> Result<()> {
        pass.places.sort_unstable();
        let batches = pass.held.iter().collect_vec();
        let batch_rows = rows_per_batch(pass.held_bytes / pass.places.len().max(1));
        for places in pass.places.chunks(batch_rows) {
            interrupt::checkpoint();
            let index_of = |place: &Place| (place.batch as usize, place.row as usize);
            let indexes = places.iter().map(index_of).collect_vec();
            let rows = interleave_record_batch(&batches, &indexes)?;
            self.writer.write(rows.columns())?;
        }
        Ok(())
    }
}

impl Pass {
    /// The number of each row's key, in the order in which the keys first came.
    fn number(&mut self, keys: &[ArrayRef]) -> Result<Vec<u32>> {
        let table = match self.keys.take() {
            Some(table) => table,
            None => KeyTable::new(&keys.iter().map(|key| key.data_type().clone()).collect_vec())?,
        };
        let mut ids = Vec::new();
        self.keys.insert(table).intern(keys, &mut ids)?;
        Ok(ids)
    }
}
