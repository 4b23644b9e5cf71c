//! Rows that are computed once and read several times. They are held in memory as far as they fit,
//! and on disk beyond that.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::Count;
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::Exec;
use super::custom::{self, BatchStream, partition_count};
use super::exchange::{RESULT_BUFFER_BATCHES, read_ahead};
use super::pool::{compact_batches, memory_limit};
use super::spill::{self, SpillWriter, SpilledRows};
pub use crate::base::footprint::held_bytes;

/// One result may hold the memory limit divided by this. Its share is small because it cannot give
/// any memory back.
const RESULT_MEMORY_DIVISOR: usize = 8;

/// The whole output of an operator.
pub struct StoredRows {
    partitions: Vec<StoredPartition>,
    schema: SchemaRef,
    reservation: MemoryReservation,
}

struct StoredPartition {
    /// The first rows.
    in_memory: Vec<RecordBatch>,
    /// The rows that did not fit.
    on_disk: SpilledRows,
}

/// Work that its first user starts, and that all its users wait for.
pub struct SharedWork<T>(OnceLock<Shared<BoxFuture<'static, SharedOutcome<T>>>>);

type SharedOutcome<T> = Result<T, Arc<DataFusionError>>;

/// Runs `input` for its first reader, and gives every reader all its rows. The bytes that go to
/// disk are added to `spilled`.
pub fn compute_once(input: Exec, spilled: Count) -> Exec {
    let result = SharedWork::new();
    let partitions = partition_count(&input);
    custom::operator(input.schema(), partitions, move |partition, context, _| {
        let stored = result.get(|| StoredRows::collect(input.clone(), context, spilled.clone()));
        let batches = stored.and_then(move |stored| async move { stored.read(partition) });
        Ok(batches.try_flatten_stream().boxed())
    })
}

/// The memory that one stored result may hold.
pub fn max_held_bytes(context: &TaskContext) -> usize {
    memory_limit(context) / RESULT_MEMORY_DIVISOR
}

impl StoredRows {
    /// Runs `input` to its end. The bytes that go to disk are added to `spilled`.
    pub async fn collect(
        input: Exec,
        context: Arc<TaskContext>,
        spilled: Count,
    ) -> EngineResult<Arc<StoredRows>> {
        let mut stored = StoredRows {
            partitions: Vec::new(),
            schema: input.schema(),
            reservation: spill::reservation("a result that is read several times", &context),
        };

        // The partitions may wait for each other, so all are read at once.
        let input = compact_batches(input);
        let store_partition = |partition| {
            let batches = read_ahead(
                input.clone(),
                partition,
                context.clone(),
                RESULT_BUFFER_BATCHES,
            );
            let file = SpillWriter::new(input.schema(), &context, spilled.clone());
            stored.store(batches, max_held_bytes(&context), file)
        };
        stored.partitions = try_join_all((0..partition_count(&input)).map(store_partition)).await?;
        Ok(Arc::new(stored))
    }

    /// Holds `batches` in memory until the result has `max_bytes` or the pool is full. From then on
    /// it writes them to `file`, which keeps their order.
    async fn store(
        &self,
        mut batches: SendableRecordBatchStream,
        max_bytes: usize,
        mut file: SpillWriter,
    ) -> EngineResult<StoredPartition> {
        let mut in_memory = Vec::new();
        let mut has_room = true;
        while let Some(batch) = batches.try_next().await? {
            has_room = has_room && self.try_reserve(held_bytes(&batch), max_bytes);
            if has_room {
                in_memory.push(batch);
            } else {
                file.push(&batch)?;
            }
        }
        Ok(StoredPartition {
            in_memory,
            on_disk: file.finish()?,
        })
    }

    fn try_reserve(&self, bytes: usize, max_bytes: usize) -> bool {
        self.reservation.size() + bytes <= max_bytes && self.reservation.try_grow(bytes).is_ok()
    }

    pub fn row_count(&self) -> usize {
        let rows_of = |partition: &StoredPartition| {
            let in_memory = partition.in_memory.iter().map(RecordBatch::num_rows);
            in_memory.sum::<usize>() + partition.on_disk.rows()
        };
        self.partitions.iter().map(rows_of).sum()
    }

    pub fn is_in_memory(&self) -> bool {
        let mut partitions = self.partitions.iter();
        partitions.all(|partition| partition.on_disk.rows() == 0)
    }

    /// An operator that outputs the rows, in their partitions, as often as it is run.
    pub fn reader(self: Arc<Self>) -> Exec {
        let schema = self.schema.clone();
        let partitions = self.partitions.len();
        custom::operator(schema, partitions, move |partition, _, _| {
            self.read(partition)
        })
    }

    fn read(&self, partition: usize) -> EngineResult<BatchStream> {
        let StoredPartition { in_memory, on_disk } = &self.partitions[partition];
        let first_rows = stream::iter(in_memory.clone()).map(Ok);
        Ok(first_rows.chain(on_disk.read()?).boxed())
    }
}

impl<T: Clone + Send + Sync + 'static> SharedWork<T> {
    pub fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The outcome of the work, which `start` begins unless another caller has.
    pub fn get<Work>(&self, start: impl FnOnce() -> Work) -> BoxFuture<'static, EngineResult<T>>
    where
        Work: Future<Output = EngineResult<T>> + Send + 'static,
    {
        let work = self
            .0
            .get_or_init(|| start().map_err(Arc::new).boxed().shared());
        work.clone().map_err(DataFusionError::Shared).boxed()
    }
}
