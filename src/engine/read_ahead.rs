//! Bounds how far partitions run ahead of their readers, and how many run at once.

use std::collections::VecDeque;
use std::iter;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use super::Exec;
use super::custom::{self, BatchStream, partition_count};
use super::pool::memory_limit;
use crate::base::footprint::{BATCH_BYTES, used_bytes};

/// The batches that all partitions of one operator have made ahead may take the memory limit divided
/// by this, within the bounds below.
const AHEAD_DIVISOR: usize = 16;
const MIN_AHEAD_BYTES: usize = 2 * BATCH_BYTES;
const MAX_AHEAD_BYTES: usize = 256 << 20;
/// Of partitions that are read in order, so many for each thread run ahead.
const RUNNING_PER_THREAD: usize = 2;

/// Runs one partition in the background, up to `buffer` batches ahead of its reader, or fewer if
/// they are large.
pub fn read_ahead(
    exec: Exec,
    partition: usize,
    context: Arc<TaskContext>,
    buffer: usize,
) -> SendableRecordBatchStream {
    let all_bytes =
        (memory_limit(&context) / AHEAD_DIVISOR).clamp(MIN_AHEAD_BYTES, MAX_AHEAD_BYTES);
    let own_bytes = all_bytes / partition_count(&exec).min(max_running(&context));
    // A batch that is larger than all the room passes when it has that room to itself.
    let room_for = move |batch: &RecordBatch| used_bytes(batch).min(own_bytes);
    let room = Arc::new(Semaphore::new(own_bytes));

    let schema = exec.schema();
    let mut builder = RecordBatchReceiverStream::builder(schema.clone(), buffer);
    let sender = builder.tx();
    let senders_room = room.clone();
    builder.spawn(async move {
        let mut batches = exec.execute(partition, context)?;
        while let Some(batch) = batches.try_next().await? {
            if let Ok(taken) = senders_room.acquire_many(room_for(&batch) as u32).await {
                taken.forget();
            }
            let is_reader_gone = sender.send(Ok(batch)).await.is_err();
            if is_reader_gone {
                break;
            }
        }
        Ok(())
    });
    let batches = builder.build().inspect(move |batch| {
        if let Ok(batch) = batch {
            room.add_permits(room_for(batch));
        }
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}

fn max_running(context: &TaskContext) -> usize {
    RUNNING_PER_THREAD * context.session_config().target_partitions()
}

/// The partitions of `exec` one after the other, while the next few run ahead. None of them may wait
/// for another.
pub fn read_in_order(exec: Exec, context: Arc<TaskContext>, buffer: usize) -> BatchStream {
    let max_running = max_running(&context);
    let partitions = 0..partition_count(&exec);
    let start = move |partition| read_ahead(exec.clone(), partition, context.clone(), buffer);
    let mut unstarted = partitions.map(start);
    let mut running: VecDeque<_> = unstarted.by_ref().take(max_running).collect();
    let next_partition = move || {
        running.extend(unstarted.by_ref().take(max_running - running.len()));
        running.pop_front()
    };
    stream::iter(iter::from_fn(next_partition))
        .flatten()
        .boxed()
}

/// Outputs the rows of `exec` in so many `partitions`, each of which runs some of its own one after
/// the other. If there are fewer than it has, none of those may wait for another.
pub fn in_turns(exec: Exec, partitions: usize) -> Exec {
    let all = partition_count(&exec);
    if all <= partitions {
        return exec;
    }
    custom::operator(exec.schema(), partitions, move |partition, context, _| {
        let exec = exec.clone();
        let turns = stream::iter((partition..all).step_by(partitions));
        let started = turns.map(move |turn| exec.execute(turn, context.clone()));
        Ok(started.try_flatten().boxed())
    })
}
