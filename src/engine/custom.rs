//! One DataFusion operator for all that costql runs itself.
//!
//! DataFusion's `ExecutionPlan` trait asks for much that only its optimizer needs. That optimizer
//! never runs here, so an operator of ours is just a function that starts a partition. It holds its
//! inputs itself, and DataFusion cannot see them.

use std::fmt;
use std::iter;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as EngineResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, Time,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};

use super::Exec;
use crate::base::error::{Result, catch_panic};
use crate::base::footprint::{self, BATCH_ROWS};

/// The output of one partition.
pub type BatchStream = BoxStream<'static, EngineResult<RecordBatch>>;

type StartPartition =
    Box<dyn Fn(usize, Arc<TaskContext>, Time) -> EngineResult<BatchStream> + Send + Sync>;

struct CustomExec {
    properties: Arc<PlanProperties>,
    start: StartPartition,
    /// An [`observer`] has none.
    metrics: Option<ExecutionPlanMetricsSet>,
}

/// What the partitions of one run of an operator share. It is forgotten once each has taken it, so
/// that it is freed when they end and not when the query does.
pub struct PerRun<T> {
    partitions: usize,
    /// The value, with the number of partitions that have taken it.
    slot: Mutex<Option<(T, usize)>>,
}

impl<T: Clone> PerRun<T> {
    pub fn new(partitions: usize) -> Self {
        let slot = Mutex::new(None);
        Self { partitions, slot }
    }

    /// Each partition calls this once. The first has the value made.
    pub fn get(&self, make: impl FnOnce() -> T) -> T {
        let mut slot = self.slot.lock().unwrap_or_else(PoisonError::into_inner);
        let (value, takers) = slot.take().unwrap_or_else(|| (make(), 0));
        if takers + 1 < self.partitions {
            *slot = Some((value.clone(), takers + 1));
        }
        value
    }
}

pub fn partition_count(exec: &Exec) -> usize {
    exec.properties().output_partitioning().partition_count()
}

/// The properties of an operator that promises nothing about the order or the partitioning of its
/// rows.
pub fn unordered_properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

/// An operator that calls `start` for each partition that is run. `start` gets the partition's
/// number, the query's context, and the clock to which it should add the time of its own work.
pub fn operator(
    schema: SchemaRef,
    partitions: usize,
    start: impl Fn(usize, Arc<TaskContext>, Time) -> EngineResult<BatchStream> + Send + Sync + 'static,
) -> Exec {
    Arc::new(CustomExec {
        properties: unordered_properties(schema, partitions),
        start: Box::new(start),
        metrics: Some(ExecutionPlanMetricsSet::new()),
    })
}

/// An operator that passes each partition of `input` through `observe`, which must leave its rows
/// as they are. It has the properties of its input, so that the operator above it runs as it would
/// without it.
pub fn observer(
    input: Exec,
    observe: impl Fn(SendableRecordBatchStream) -> BatchStream + Send + Sync + 'static,
) -> Exec {
    Arc::new(CustomExec {
        properties: input.properties().clone(),
        start: Box::new(move |partition, context, _| {
            Ok(observe(input.execute(partition, context)?))
        }),
        metrics: None,
    })
}

/// An operator without inputs, which outputs the `batches` of each partition.
pub fn source<I>(
    schema: SchemaRef,
    partitions: usize,
    batches: impl Fn(usize) -> I + Send + Sync + 'static,
) -> Exec
where
    I: Iterator<Item = Result<RecordBatch>> + Send + 'static,
{
    operator(schema, partitions, move |partition, _, time| {
        Ok(timed_stream(batches(partition), time))
    })
}

/// An operator that turns each batch of `input` into any number of others.
pub fn flat_map<I>(
    input: Exec,
    schema: SchemaRef,
    transform: impl Fn(RecordBatch) -> Result<I> + Clone + Send + Sync + 'static,
) -> Exec
where
    I: Iterator<Item = Result<RecordBatch>> + Send + 'static,
{
    let partitions = partition_count(&input);
    operator(schema, partitions, move |partition, context, time| {
        let transform = transform.clone();
        let outputs_of = move |batch: EngineResult<RecordBatch>| -> EngineResult<BatchStream> {
            Ok(timed_stream(transform(batch?)?, time.clone()))
        };
        let batches = input.execute(partition, context)?;
        Ok(batches.map(outputs_of).try_flatten().boxed())
    })
}

/// Cuts `batch` into batches of the usual length, without copying it.
pub fn split_batch(batch: RecordBatch) -> impl Iterator<Item = RecordBatch> {
    footprint::slices(batch, BATCH_ROWS)
}

/// Streams `batches`, and adds the time that each takes to `time`. A panic, such as a library's on
/// a damaged file, becomes an error.
pub fn timed_stream(
    mut batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    time: Time,
) -> BatchStream {
    let next = move || {
        let _timer = time.timer();
        let batch = catch_panic(|| batches.next().transpose());
        batch.map_err(Into::into).transpose()
    };
    stream::iter(iter::from_fn(next)).boxed()
}

impl ExecutionPlan for CustomExec {
    fn name(&self) -> &str {
        "costql"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Exec> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Exec>) -> EngineResult<Exec> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let Some(metrics) = &self.metrics else {
            let batches = (self.start)(partition, context, Time::new())?;
            let adapter = RecordBatchStreamAdapter::new(self.schema(), batches);
            return Ok(Box::pin(adapter));
        };
        let metrics = BaselineMetrics::new(metrics, partition);
        let batches = (self.start)(partition, context, metrics.elapsed_compute().clone())?;
        let counted = batches.inspect_ok(move |batch| metrics.record_output(batch.num_rows()));

        // Tokio makes a task yield its thread once it has spent a budget, and each batch spends one
        // unit here, after it is made. DataFusion's `make_cooperative` spends before it polls, so a
        // pipeline that is deeper than the budget would never reach its source.
        let cooperative = counted.then(|batch| async {
            tokio::task::coop::consume_budget().await;
            batch
        });
        let output = cooperative.try_filter(|batch| future::ready(batch.num_rows() > 0));
        let adapter = RecordBatchStreamAdapter::new(self.schema(), output);
        Ok(Box::pin(adapter))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.as_ref()?.clone_inner())
    }
}

impl fmt::Debug for CustomExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for CustomExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
