//! Joins small batches into large ones, which are bounded in bytes as well as in rows.

use std::task::{Poll, ready};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::BatchCoalescer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result as EngineResult;
use futures::{StreamExt, stream};

use super::{Exec, custom};
use crate::base::footprint::{BATCH_BYTES, least_row_bytes, rows_per_batch, used_bytes};

/// A batch with more than a full one's rows or bytes divided by this is passed on without a copy.
const PASSED_DIVISOR: usize = 4;

/// Takes batches of any size, and gives their rows back in order, as an iterator.
pub struct Coalescer {
    gathered: BatchCoalescer,
    max_copied_rows: usize,
    /// The bytes of the rows that are not yet part of a finished batch.
    gathered_bytes: usize,
}

impl Coalescer {
    pub fn new(schema: SchemaRef) -> Self {
        let batch_rows = rows_per_batch(least_row_bytes(&schema));
        Self {
            gathered: BatchCoalescer::new(schema, batch_rows),
            max_copied_rows: batch_rows / PASSED_DIVISOR,
            gathered_bytes: 0,
        }
    }

    pub fn push(&mut self, batch: RecordBatch) -> EngineResult<()> {
        if batch.num_rows() > self.max_copied_rows {
            return self.pass_on(batch);
        }
        let bytes = used_bytes(&batch);
        if bytes > BATCH_BYTES / PASSED_DIVISOR {
            return self.pass_on(batch);
        }

        let rows = batch.num_rows();
        self.gathered.set_biggest_coalesce_batch_size(None);
        self.gathered.push_batch(batch)?;
        // Arrow has finished a batch if the earlier rows are gone.
        if self.gathered.get_buffered_rows() <= rows {
            self.gathered_bytes = 0;
        }
        self.gathered_bytes += bytes;
        if self.gathered_bytes >= BATCH_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    fn pass_on(&mut self, batch: RecordBatch) -> EngineResult<()> {
        self.flush()?;
        self.gathered.set_biggest_coalesce_batch_size(Some(0));
        Ok(self.gathered.push_batch(batch)?)
    }

    /// Makes a batch of the rows that wait for more.
    pub fn flush(&mut self) -> EngineResult<()> {
        self.gathered_bytes = 0;
        Ok(self.gathered.finish_buffered_batch()?)
    }
}

impl Iterator for Coalescer {
    type Item = RecordBatch;

    /// The next finished batch. There may be more after the next push or flush.
    fn next(&mut self) -> Option<RecordBatch> {
        self.gathered.next_completed_batch()
    }
}

/// Outputs the rows of `input` in their order, with small batches joined.
pub fn coalesced(input: Exec) -> Exec {
    custom::observer(input, |batches| {
        let mut coalescer = Coalescer::new(batches.schema());
        // The input is dropped at its end, which frees what it holds.
        let mut batches = Some(batches);
        let joined = stream::poll_fn(move |context| {
            loop {
                if let Some(batch) = coalescer.next() {
                    return Poll::Ready(Some(Ok(batch)));
                }
                let Some(input) = &mut batches else {
                    return Poll::Ready(None);
                };
                let outcome = match ready!(input.poll_next_unpin(context)) {
                    Some(batch) => batch.and_then(|batch| coalescer.push(batch)),
                    None => {
                        batches = None;
                        coalescer.flush()
                    }
                };
                if let Err(error) = outcome {
                    return Poll::Ready(Some(Err(error)));
                }
            }
        });
        joined.boxed()
    })
}
