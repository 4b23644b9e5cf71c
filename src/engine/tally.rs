//! Counts the rows of the partitions that run to their end.
//!
//! An operator's own metrics cannot say whether it has given all its rows. A LIMIT, a join with an
//! empty build side and a merge whose other side has ended all just stop reading. So the operators
//! that the history wants counted are wrapped in one that sees the end of each stream.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, ready};

use datafusion::execution::SendableRecordBatchStream;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::Exec;
use super::custom::{self, BatchStream};

/// The partitions of an operator that have ended without an error, and the rows of those.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Finished {
    pub partitions: usize,
    pub rows: usize,
}

/// Where the partitions of one operator report their end. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Tally(Arc<Mutex<Finished>>);

impl Finished {
    pub fn add(&mut self, other: Finished) {
        self.partitions += other.partitions;
        self.rows += other.rows;
    }
}

impl Tally {
    /// An operator that passes `input` on, and reports here.
    pub fn count(&self, input: Exec) -> Exec {
        let tally = self.clone();
        custom::observer(input, move |batches| tally.clone().count_partition(batches))
    }

    fn count_partition(self, mut batches: SendableRecordBatchStream) -> BatchStream {
        // This is `None` after an error or the end.
        let mut rows_so_far = Some(0);
        stream::poll_fn(move |context| {
            let next = ready!(batches.poll_next_unpin(context));
            rows_so_far = match (&next, rows_so_far) {
                (Some(Ok(batch)), Some(rows)) => Some(rows + batch.num_rows()),
                (None, Some(rows)) => {
                    let partitions = 1;
                    self.lock().add(Finished { partitions, rows });
                    None
                }
                _ => None,
            };
            Poll::Ready(next)
        })
        .boxed()
    }

    pub fn read(&self) -> Finished {
        *self.lock()
    }

    fn lock(&self) -> MutexGuard<'_, Finished> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
