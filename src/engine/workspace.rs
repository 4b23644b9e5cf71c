//! What one partition of a sort or a window works with: the pool, the disk, and its node's meters.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::metrics::{Count, Gauge, Time};
use futures::{StreamExt, stream};

use super::Exec;
use super::custom::{self, BatchStream, partition_count};
use super::lower::Lowering;
use super::spill::{self, PartitionedSpill, SpillWriter};
use crate::base::error::{Result, catch_panic};
use crate::expr::compile::schema_of;
use crate::plan::physical::PhysicalPlan;

#[derive(Clone)]
pub struct Workspace {
    context: Arc<TaskContext>,
    time: Time,
    spilled: Count,
    /// The most memory that this partition has held, and the sum of that over all partitions.
    peak_bytes: Arc<AtomicUsize>,
    total_peak_bytes: Gauge,
}

impl Lowering<'_> {
    /// The operator of `plan`, which passes each partition of `input` through `process`.
    pub(super) fn lower_with_workspace(
        &mut self,
        plan: &PhysicalPlan,
        input: Exec,
        process: impl Fn(BatchStream, Workspace) -> Result<BatchStream> + Send + Sync + 'static,
    ) -> Exec {
        let spilled = Count::new();
        let total_peak_bytes = Gauge::new();
        let instruments = self.instruments.node(plan.id);
        instruments.spilled_bytes = Some(spilled.clone());
        instruments.memory_bytes = Some(total_peak_bytes.clone());

        let schema = schema_of(&plan.columns);
        let partitions = partition_count(&input);
        let exec = custom::operator(schema, partitions, move |partition, context, time| {
            let batches = input.execute(partition, context.clone())?.boxed();
            let workspace = Workspace {
                context,
                time,
                spilled: spilled.clone(),
                peak_bytes: Arc::default(),
                total_peak_bytes: total_peak_bytes.clone(),
            };
            Ok(process(batches, workspace)?)
        });
        self.measure(plan, &exec);
        exec
    }
}

impl Workspace {
    pub fn reservation(&self, holder: &str) -> MemoryReservation {
        spill::reservation(holder, &self.context)
    }

    pub fn spill_writer(&self, schema: SchemaRef) -> SpillWriter {
        SpillWriter::new(schema, &self.context, self.spilled.clone())
    }

    pub fn partitioned_spill(&self, schema: SchemaRef, level: usize) -> PartitionedSpill {
        PartitionedSpill::new(schema, &self.context, level, self.spilled.clone())
    }

    /// Notes that so many `bytes` are held now.
    pub fn note_memory(&self, bytes: usize) {
        let peak = self.peak_bytes.fetch_max(bytes, Ordering::Relaxed);
        self.total_peak_bytes.add(bytes.saturating_sub(peak));
    }

    /// Does `work` on the node's clock. A panic becomes an error.
    pub fn timed<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _timer = self.time.timer();
        catch_panic(work)
    }

    /// Streams `batches`, each of which is made on the node's clock. They are dropped at their end.
    pub fn stream(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> BatchStream {
        let workspace = self.clone();
        let mut remaining = Some(batches);
        let next = move || {
            let batches = remaining.as_mut()?;
            let batch = workspace.timed(|| batches.next().transpose());
            if !matches!(batch, Ok(Some(_))) {
                remaining = None;
            }
            batch.map_err(Into::into).transpose()
        };
        stream::iter(iter::from_fn(next)).boxed()
    }

    /// Polls `batches`, which read no other operator, on the node's clock.
    pub fn timed_polls(&self, mut batches: BatchStream) -> BatchStream {
        let time = self.time.clone();
        let polls = stream::poll_fn(move |task| {
            let _timer = time.timer();
            batches.poll_next_unpin(task)
        });
        polls.boxed()
    }
}
