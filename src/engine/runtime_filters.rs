//! Fills run-time filters, and holds scans back until theirs are complete.
//! `optimizer/physical/runtime_filters.rs` explains what they are and where they go.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result as EngineResult;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt, stream};

use super::columns::evaluate;
use super::custom::{self, partition_count};
use super::{Exec, spill};
use crate::base::error::Result;
use crate::expr::compile::{Compiled, compile};
use crate::expr::{Column, Expr};
use crate::formats::runtime_filter::RuntimeFilter;

/// How long a scan on a cluster waits for its filters. The first task to finish its build side
/// starts the stages below on all workers. The others' filters follow soon, or never, if their
/// join is not run.
const MAX_WAIT: Duration = Duration::from_millis(500);
/// How often a waiting scan looks at its filters.
const POLL_PERIOD: Duration = Duration::from_millis(2);

/// Passes on a join's build side, and adds the values of `key` to `filter`.
pub fn fill(
    input: Exec,
    columns: &[Column],
    key: &Expr,
    filter: Arc<RuntimeFilter>,
) -> Result<Exec> {
    let key = compile(key, columns)?;
    let partitions = partition_count(&input);
    let schema = input.schema();
    Ok(custom::operator(
        schema,
        partitions,
        move |partition, context, _| {
            let filling = Filling {
                memory: Some(spill::reservation("a run-time filter", &context)),
                batches: input.execute(partition, context)?,
                key: key.clone(),
                filter: filter.clone(),
                partitions,
            };
            Ok(stream::try_unfold(filling, Filling::pass_batch)
                .fuse()
                .boxed())
        },
    ))
}

/// One partition of a build side, whose keys go into a filter as its batches pass.
struct Filling {
    batches: SendableRecordBatchStream,
    key: Compiled,
    /// The memory of its keys, or `None` once the filter has been given up.
    memory: Option<MemoryReservation>,
    filter: Arc<RuntimeFilter>,
    /// The filter is complete when this many partitions have finished.
    partitions: usize,
}

impl Filling {
    /// Returns the next batch, with the state for the one after it. An error ends the stream and
    /// leaves the filter unfinished, since keys are missing.
    async fn pass_batch(mut self) -> EngineResult<Option<(RecordBatch, Self)>> {
        let Some(batch) = self.batches.try_next().await? else {
            self.filter.finish_partition(self.partitions);
            return Ok(None);
        };
        if let Some(memory) = &self.memory {
            let has_room = memory.try_grow(batch.num_rows() * size_of::<i64>()).is_ok();
            if !has_room || !self.filter.add_keys(&evaluate(&self.key, &batch)?) {
                self.filter.discard_keys();
                self.memory = None;
            }
        }
        Ok(Some((batch, self)))
    }
}

/// Starts a join's probe side only when the join first asks it for rows. By then the join has read
/// its build side, and the filters are complete.
pub fn start_on_demand(input: Exec) -> Exec {
    wait_for_filters(input, Vec::new())
}

/// Starts `input` when it is first asked for rows and `filters` are complete, or have taken too
/// long.
pub fn wait_for_filters(input: Exec, filters: Vec<Arc<RuntimeFilter>>) -> Exec {
    let partitions = partition_count(&input);
    custom::operator(input.schema(), partitions, move |partition, context, _| {
        let input = input.clone();
        let filters = filters.clone();
        let start = async move {
            let deadline = Instant::now() + MAX_WAIT;
            while filters.iter().any(|filter| filter.is_pending()) && Instant::now() < deadline {
                tokio::time::sleep(POLL_PERIOD).await;
            }
            input.execute(partition, context)
        };
        Ok(stream::once(start).try_flatten().boxed())
    })
}
