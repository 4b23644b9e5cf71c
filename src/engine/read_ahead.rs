//! Runs a partition in the background, a bounded way ahead of its reader.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::Semaphore;

use super::Exec;
use super::custom::partition_count;
use super::pool::memory_limit;
use crate::base::footprint::{BATCH_BYTES, used_bytes};

/// The batches that all partitions of one operator have made ahead may take the memory limit divided
/// by this, within the bounds below.
const AHEAD_DIVISOR: usize = 16;
const MIN_AHEAD_BYTES: usize = 2 * BATCH_BYTES;
const MAX_AHEAD_BYTES: usize = 256 << 20;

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
    let own_bytes = all_bytes / partition_count(&exec);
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
