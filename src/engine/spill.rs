//! Rows that an operator puts on disk because the pool has refused it memory.
//!
//! A [`SpillWriter`] keeps rows in their order. A [`PartitionedSpill`] deals them into parts by the
//! hash of a key, so that an operator can finish one part at a time. Both give [`SpilledRows`].
//!
//! Rows are gathered into *chunks*, each of which is one batch in Arrow's IPC format. All the parts
//! of a spill append their chunks to one file, so that many spills do not use up the process's file
//! descriptors. The file has no name, and so the system removes it even if the process is killed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{env, mem};

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::{Buffer, MutableBuffer};
use datafusion::arrow::compute::{concat_batches, take_arrays};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result as EngineResult;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::metrics::Count;
use futures::{StreamExt, stream};

use super::custom::BatchStream;
use super::pool::memory_limit;
use crate::base::error::{Error, error};
use crate::base::footprint::{self, BATCH_BYTES, BATCH_ROWS, compact, held_bytes};
use crate::expr::compile::batch_of;

/// The number of parts of a [`PartitionedSpill`].
pub const FAN_OUT: usize = 16;
/// The buffers of one spill may take the memory limit divided by this.
const BUFFER_DIVISOR: usize = 64;
/// A smaller chunk would cost more for its header and its system calls than for its rows.
const MIN_CHUNK_BYTES: usize = 32 << 10;
/// 2^64 divided by the golden ratio. Multiplying by it moves every bit of a hash into the top ones.
const HASH_MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// An empty reservation for an operator that spills when it is refused more.
pub fn reservation(holder: &str, context: &TaskContext) -> MemoryReservation {
    let consumer = MemoryConsumer::new(holder).with_can_spill(true);
    consumer.register(context.memory_pool())
}

/// Writes rows to disk, in their order.
pub struct SpillWriter {
    schema: SchemaRef,
    file: Arc<SpillFile>,
    chunks: Vec<Chunk>,
    /// The rows of the next chunk.
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    /// The memory that `pending` holds.
    reservation: MemoryReservation,
    chunk_bytes: usize,
    spilled: Count,
}

/// Deals rows to [`FAN_OUT`] parts by the hash of their keys. Each part keeps the order of its rows.
pub struct PartitionedSpill {
    parts: Vec<SpillWriter>,
    hasher: RandomState,
}

/// Rows on disk. They are removed when the last copy and the last reader of their spill are dropped.
#[derive(Clone)]
pub struct SpilledRows {
    schema: SchemaRef,
    file: Arc<SpillFile>,
    chunks: Arc<[Chunk]>,
}

#[derive(Clone, Copy)]
struct Chunk {
    offset: u64,
    bytes: usize,
    rows: usize,
}

/// A temporary file, which is made at the first write.
#[derive(Default)]
struct SpillFile(Mutex<Option<File>>);

impl SpillWriter {
    /// The bytes that go to disk are added to `spilled`.
    pub fn new(schema: SchemaRef, context: &TaskContext, spilled: Count) -> Self {
        Self::sharing(Arc::default(), 1, schema, context, spilled)
    }

    /// One of so many `writers` that share a file, and the memory for its buffers.
    fn sharing(
        file: Arc<SpillFile>,
        writers: usize,
        schema: SchemaRef,
        context: &TaskContext,
        spilled: Count,
    ) -> Self {
        let buffer_bytes = (memory_limit(context) / BUFFER_DIVISOR).min(4 * BATCH_BYTES);
        Self {
            schema,
            file,
            chunks: Vec::new(),
            pending: Vec::new(),
            pending_rows: 0,
            reservation: reservation("the buffer of a spill file", context),
            chunk_bytes: (buffer_bytes / writers).clamp(MIN_CHUNK_BYTES, BATCH_BYTES),
            spilled,
        }
    }

    pub fn push(&mut self, batch: &RecordBatch) -> EngineResult<()> {
        for rows in footprint::slices(batch.clone(), BATCH_ROWS) {
            let rows = compact(&rows)?;
            let bytes = held_bytes(&rows);
            // Rows that share long strings are left together, so that those are written once.
            if bytes <= BATCH_BYTES || footprint::used_bytes(&rows) > 2 * bytes {
                self.gather(rows, bytes)?;
                continue;
            }
            for slice in footprint::slices_of_size(rows, BATCH_BYTES) {
                let slice = compact(&slice)?;
                let bytes = held_bytes(&slice);
                self.gather(slice, bytes)?;
            }
        }
        Ok(())
    }

    /// Adds `rows`, which hold so many `bytes`, to the next chunk.
    fn gather(&mut self, rows: RecordBatch, bytes: usize) -> EngineResult<()> {
        if self.pending_rows + rows.num_rows() > BATCH_ROWS {
            self.flush()?;
        }
        self.reservation.grow(bytes);
        self.pending_rows += rows.num_rows();
        self.pending.push(rows);
        if self.pending_rows == BATCH_ROWS || self.reservation.size() >= self.chunk_bytes {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> EngineResult<()> {
        let pending = mem::take(&mut self.pending);
        let rows = mem::take(&mut self.pending_rows);
        let batch = match pending.as_slice() {
            [] => return Ok(()),
            [only] => batch_of(self.schema.clone(), only.columns().to_vec(), rows)?,
            several => compact(&concat_batches(&self.schema, several)?)?,
        };
        drop(pending);

        let encoded = Vec::with_capacity(self.reservation.size() + MIN_CHUNK_BYTES);
        let mut encoder = StreamWriter::try_new(encoded, &self.schema)?;
        encoder.write(&batch)?;
        let encoded = encoder.into_inner()?;
        self.chunks.push(Chunk {
            offset: self.file.append(&encoded).map_err(disk_error)?,
            bytes: encoded.len(),
            rows,
        });
        self.spilled.add(encoded.len());
        self.reservation.free();
        Ok(())
    }

    pub fn finish(mut self) -> EngineResult<SpilledRows> {
        self.flush()?;
        Ok(SpilledRows {
            schema: self.schema,
            file: self.file,
            chunks: self.chunks.into(),
        })
    }
}

impl PartitionedSpill {
    /// Two spills of one `level` put equal keys into the same part. Another level divides the rows
    /// of such a part anew.
    pub fn new(schema: SchemaRef, context: &TaskContext, level: usize, spilled: Count) -> Self {
        let file = Arc::<SpillFile>::default();
        let new_part = |_| {
            let schema = schema.clone();
            SpillWriter::sharing(file.clone(), FAN_OUT, schema, context, spilled.clone())
        };
        Self {
            parts: (0..FAN_OUT).map(new_part).collect(),
            hasher: RandomState::with_seed(HASH_MIXER.wrapping_mul(level as u64 + 1)),
        }
    }

    /// `keys` has a value for each row of `batch`.
    pub fn push(&mut self, batch: &RecordBatch, keys: &[ArrayRef]) -> EngineResult<()> {
        let mut hashes = vec![0; batch.num_rows()];
        create_hashes(keys, &self.hasher, &mut hashes)?;
        let mut rows_of_parts = vec![Vec::new(); FAN_OUT];
        for (row, hash) in hashes.into_iter().enumerate() {
            let part = hash.wrapping_mul(HASH_MIXER) >> (u64::BITS - FAN_OUT.ilog2());
            rows_of_parts[part as usize].push(row as u32);
        }

        for (part, rows) in self.parts.iter_mut().zip(rows_of_parts) {
            let count = rows.len();
            if count > 0 {
                let arrays = take_arrays(batch.columns(), &UInt32Array::from(rows), None)?;
                part.push(&batch_of(part.schema.clone(), arrays, count)?)?;
            }
        }
        Ok(())
    }

    /// All the parts, in the order of their numbers. Some may be empty.
    pub fn finish(self) -> EngineResult<Vec<SpilledRows>> {
        self.parts.into_iter().map(SpillWriter::finish).collect()
    }
}

impl SpilledRows {
    pub fn rows(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.rows).sum()
    }

    /// The memory that holding all the rows would take.
    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.bytes).sum()
    }

    /// Reads the rows, one chunk at a time. It may be called any number of times.
    pub fn read(&self) -> EngineResult<BatchStream> {
        // An operator may read many chunks without output, and must still let others run.
        let batches = stream::iter(self.batches()).then(|batch| async {
            tokio::task::coop::consume_budget().await;
            batch
        });
        Ok(batches.boxed())
    }

    /// The same as [`Self::read`], for code that is not asynchronous.
    pub fn batches(&self) -> impl Iterator<Item = EngineResult<RecordBatch>> + Send + use<> {
        let spilled = self.clone();
        (0..self.chunks.len()).map(move |number| spilled.read_chunk(spilled.chunks[number]))
    }

    /// The number of rows in each chunk.
    pub fn chunk_rows(&self) -> impl Iterator<Item = usize> {
        self.chunks.iter().map(|chunk| chunk.rows)
    }

    pub fn chunk(&self, number: usize) -> EngineResult<RecordBatch> {
        self.read_chunk(self.chunks[number])
    }

    fn read_chunk(&self, chunk: Chunk) -> EngineResult<RecordBatch> {
        let mut encoded = self.file.read(chunk).map_err(disk_error)?;
        let Some(batch) = StreamDecoder::new().decode(&mut encoded)? else {
            return Err(Error::internal("A spill file has lost some of its rows").into());
        };
        let arrays = batch.columns().to_vec();
        Ok(batch_of(self.schema.clone(), arrays, chunk.rows)?)
    }
}

impl SpillFile {
    /// Returns the offset at which `bytes` start.
    fn append(&self, bytes: &[u8]) -> io::Result<u64> {
        let mut slot = self.lock();
        let file = match slot.take() {
            Some(file) => slot.insert(file),
            None => slot.insert(tempfile::tempfile()?),
        };
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(bytes)?;
        Ok(offset)
    }

    /// The buffer is aligned, so that the arrays in it need no copy.
    fn read(&self, chunk: Chunk) -> io::Result<Buffer> {
        let mut bytes = MutableBuffer::from_len_zeroed(chunk.bytes);
        let mut slot = self.lock();
        let file = slot.as_mut().ok_or(io::ErrorKind::NotFound)?;
        file.seek(SeekFrom::Start(chunk.offset))?;
        file.read_exact(bytes.as_slice_mut())?;
        Ok(bytes.into())
    }

    fn lock(&self) -> MutexGuard<'_, Option<File>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn disk_error(cause: io::Error) -> Error {
    error!(
        "FAILED_SPILL",
        "The rows that do not fit in costql.memory.limit could not be kept in {}: {cause}. Raise \
         the limit, or set TMPDIR to a folder with more room.",
        env::temp_dir().display()
    )
}
