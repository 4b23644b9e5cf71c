//! Rows that are computed once and read several times. They are held in memory as far as they fit,
//! and on disk beyond that.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, SpillMetrics};
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::Exec;
use super::custom::{self, BatchStream, partition_count};
use super::exchange::{RESULT_BUFFER_BATCHES, read_ahead};
use super::pool::compact_batches;

/// One result may hold the memory limit divided by this. Its share is small because it cannot give
/// any memory back.
const RESULT_MEMORY_DIVISOR: usize = 8;

/// The whole output of an operator.
pub struct StoredRows {
    partitions: Vec<StoredPartition>,
    spill_manager: SpillManager,
    reservation: MemoryReservation,
}

struct StoredPartition {
    /// The first rows.
    in_memory: Vec<RecordBatch>,
    /// The remaining rows, if not all fitted.
    on_disk: Option<Arc<dyn SpillFile>>,
    row_count: usize,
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

/// The memory that holding `batch` is counted as. Rows without columns count too, or there would be
/// no end to how many are held.
pub fn held_bytes(batch: &RecordBatch) -> usize {
    batch.get_array_memory_size().max(batch.num_rows())
}

/// The memory that one stored result may hold.
pub fn max_held_bytes(context: &TaskContext) -> usize {
    match context.memory_pool().memory_limit() {
        MemoryLimit::Finite(limit) => limit / RESULT_MEMORY_DIVISOR,
        _ => usize::MAX,
    }
}

impl StoredRows {
    /// Runs `input` to its end. The bytes that go to disk are added to `spilled`.
    pub async fn collect(
        input: Exec,
        context: Arc<TaskContext>,
        spilled: Count,
    ) -> EngineResult<Arc<StoredRows>> {
        let metrics = SpillMetrics {
            spilled_bytes: spilled,
            ..SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0)
        };
        let consumer = MemoryConsumer::new("a result that is read several times");
        let mut stored = StoredRows {
            partitions: Vec::new(),
            spill_manager: SpillManager::new(context.runtime_env(), metrics, input.schema()),
            reservation: consumer.register(context.memory_pool()),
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
            stored.store(batches, max_held_bytes(&context))
        };
        stored.partitions = try_join_all((0..partition_count(&input)).map(store_partition)).await?;
        Ok(Arc::new(stored))
    }

    /// Holds `batches` in memory until the result has `max_bytes` or the pool is full. From then on
    /// it writes them to a file, which keeps their order.
    async fn store(
        &self,
        batches: SendableRecordBatchStream,
        max_bytes: usize,
    ) -> EngineResult<StoredPartition> {
        let row_count = Count::new();
        let counter = row_count.clone();
        let counted = batches.inspect_ok(move |batch| counter.add(batch.num_rows()));
        let mut batches = counted.boxed();
        let mut in_memory = Vec::new();
        let mut on_disk = None;
        while let Some(batch) = batches.try_next().await? {
            if !self.try_reserve(held_bytes(&batch), max_bytes) {
                on_disk = self.spill(batch, batches).await?;
                break;
            }
            in_memory.push(batch);
        }
        Ok(StoredPartition {
            in_memory,
            on_disk,
            row_count: row_count.value(),
        })
    }

    fn try_reserve(&self, bytes: usize, max_bytes: usize) -> bool {
        self.reservation.size() + bytes <= max_bytes && self.reservation.try_grow(bytes).is_ok()
    }

    async fn spill(
        &self,
        first: RecordBatch,
        mut rest: BatchStream,
    ) -> EngineResult<Option<Arc<dyn SpillFile>>> {
        let mut file = self
            .spill_manager
            .create_in_progress_file("keeping a result")?;
        file.append_batch(&first)?;
        while let Some(batch) = rest.try_next().await? {
            file.append_batch(&batch)?;
        }
        file.finish()
    }

    pub fn row_count(&self) -> usize {
        let partitions = self.partitions.iter();
        partitions.map(|partition| partition.row_count).sum()
    }

    pub fn is_in_memory(&self) -> bool {
        let mut partitions = self.partitions.iter();
        partitions.all(|partition| partition.on_disk.is_none())
    }

    /// An operator that outputs the rows, in their partitions, as often as it is run.
    pub fn reader(self: Arc<Self>) -> Exec {
        let schema = self.spill_manager.schema().clone();
        let partitions = self.partitions.len();
        custom::operator(schema, partitions, move |partition, _, _| {
            self.read(partition)
        })
    }

    fn read(&self, partition: usize) -> EngineResult<BatchStream> {
        let StoredPartition {
            in_memory, on_disk, ..
        } = &self.partitions[partition];
        let first_rows = stream::iter(in_memory.clone()).map(Ok);
        let Some(file) = on_disk else {
            return Ok(first_rows.boxed());
        };
        let remaining_rows = self
            .spill_manager
            .read_spill_as_stream(file.clone(), None)?;
        Ok(first_rows.chain(remaining_rows).boxed())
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
