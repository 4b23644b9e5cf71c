//! Merges sorted streams, by DataFusion's tree of losers.

use std::pin::Pin;
use std::sync::Arc;

use datafusion::error::Result as EngineResult;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, UnboundedMemoryPool};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::CompiledSort;
use crate::base::footprint::{rows_per_batch, used_bytes};
use crate::engine::Exec;
use crate::engine::custom::{self, BatchStream, partition_count};
use crate::engine::exchange::read_ahead;

/// How many batches each sorted partition may run ahead of the merge. The figure is arbitrary.
const MERGE_BUFFER_BATCHES: usize = 4;

/// Merges the sorted partitions of `input` into one.
pub fn merge_partitions(input: Exec, sort: CompiledSort) -> Exec {
    custom::operator(sort.schema.clone(), 1, move |_, context, _| {
        let start = |partition| {
            read_ahead(
                input.clone(),
                partition,
                context.clone(),
                MERGE_BUFFER_BATCHES,
            )
            .boxed()
        };
        let streams = (0..partition_count(&input)).map(start).collect_vec();
        Ok(stream::once(merge(streams, sort.clone()))
            .try_flatten()
            .boxed())
    })
}

/// Merges `streams`. Of rows with equal keys, those of an earlier stream come first.
pub async fn merge(streams: Vec<BatchStream>, sort: CompiledSort) -> EngineResult<BatchStream> {
    let mut inputs: Vec<SendableRecordBatchStream> = Vec::new();
    let mut bytes_per_row = 0;
    for stream in streams {
        let mut stream = stream.peekable();
        if let Some(Ok(first)) = Pin::new(&mut stream).peek().await {
            bytes_per_row = bytes_per_row.max(used_bytes(first) / first.num_rows().max(1));
        }
        inputs.push(Box::pin(RecordBatchStreamAdapter::new(
            sort.schema.clone(),
            stream,
        )));
    }

    // It holds only a few batches of each stream, and would fail if it were refused those.
    let unbounded: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
    let merged = StreamingMergeBuilder::new()
        .with_streams(inputs)
        .with_schema(sort.schema.clone())
        .with_expressions(&sort.ordering)
        .with_fetch(sort.fetch)
        .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
        .with_batch_size(rows_per_batch(bytes_per_row))
        .with_reservation(MemoryConsumer::new("a merge").register(&unbounded))
        .with_round_robin_tie_breaker(false)
        .build()?;
    Ok(merged.boxed())
}
