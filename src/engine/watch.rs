//! Counts and holds the rows that pass a plan's checkpoints, and reports a count that is out of its
//! range. `optimizer/adaptive/mod.rs` explains what for.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::arrow::array::{ArrayData, RecordBatch};
use datafusion::error::Result as EngineResult;
use datafusion::execution::SendableRecordBatchStream;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::channel::oneshot;
use futures::future::Shared;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::{Exec, custom};
use crate::plan::Checkpoint;
use crate::plan::physical::NodeId;

/// The checkpoints of one program. Dropping it frees their rows, and lets all pass from then on.
pub struct Watch {
    pub(super) taps: Arc<Taps>,
    pub(super) surprises: UnboundedReceiver<Surprise>,
}

/// A count that is out of its range. The checkpoint lets nothing pass until this is dropped.
pub struct Surprise {
    pub checkpoint: Checkpoint,
    pub rows: usize,
    /// Whether all its rows have come.
    pub is_finished: bool,
    _resume: oneshot::Sender<()>,
}

/// A checkpoint that all rows have passed.
pub struct FinishedCheckpoint {
    pub checkpoint: Checkpoint,
    /// The rows, unless there was no room for them.
    pub batches: Option<Vec<RecordBatch>>,
    pub bytes: usize,
}

/// Adds up the memory that holding some batches takes. Batches that are cut from one array share
/// its buffers, which count once.
#[derive(Default)]
pub struct HeldBytes {
    buffers: HashSet<usize>,
    pub total: usize,
}

/// What the operators share with their [`Watch`].
pub struct Taps {
    checkpoints: Vec<Checkpoint>,
    surprises: UnboundedSender<Surprise>,
    /// It is `None` once nobody watches.
    state: Mutex<Option<State>>,
}

struct State {
    /// What has passed each checkpoint.
    passed: Vec<Passed>,
    free_bytes: usize,
}

struct Passed {
    rows: usize,
    /// The batches of each partition, while there is room for all.
    batches: Option<Vec<Vec<RecordBatch>>>,
    bytes: HeldBytes,
    running_partitions: usize,
    /// It is set by the checkpoint's one surprise.
    pause: Option<Pause>,
}

/// Ends when a surprise has been dealt with.
type Pause = Shared<oneshot::Receiver<()>>;

impl Watch {
    /// The checkpoints may together hold `max_bytes`.
    pub fn new(checkpoints: Vec<Checkpoint>, max_bytes: usize) -> Self {
        let nothing_yet = |checkpoint: &Checkpoint| Passed {
            rows: 0,
            batches: Some(vec![Vec::new(); checkpoint.partitions]),
            bytes: HeldBytes::default(),
            running_partitions: checkpoint.partitions,
            pause: None,
        };
        let state = State {
            passed: checkpoints.iter().map(nothing_yet).collect(),
            free_bytes: max_bytes,
        };
        let (sender, surprises) = unbounded();
        let taps = Arc::new(Taps {
            checkpoints,
            surprises: sender,
            state: Mutex::new(Some(state)),
        });
        Self { taps, surprises }
    }

    /// The checkpoints that have finished. They are read at one moment, so each comes with all that
    /// it has waited for.
    pub(super) fn finished(&self) -> Vec<FinishedCheckpoint> {
        let state = self.taps.lock();
        let passed = state.iter().flat_map(|state| &state.passed);
        passed
            .zip(&self.taps.checkpoints)
            .filter(|(passed, _)| passed.running_partitions == 0)
            .map(|(passed, checkpoint)| FinishedCheckpoint {
                checkpoint: checkpoint.clone(),
                batches: passed.batches.as_ref().map(|batches| batches.concat()),
                bytes: passed.bytes.total,
            })
            .collect()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        *self.taps.lock() = None;
    }
}

impl Taps {
    /// Passes on the rows of `input`, which is what `node` was lowered to, by way of any checkpoint.
    pub(super) fn attach(self: &Arc<Self>, node: NodeId, input: Exec) -> Exec {
        let mut checkpoints = self.checkpoints.iter();
        let Some(index) = checkpoints.position(|checkpoint| checkpoint.node == node) else {
            return input;
        };
        let taps = self.clone();
        let partitions = self.checkpoints[index].partitions;
        custom::operator(input.schema(), partitions, move |partition, context, _| {
            let tap = Tap {
                batches: input.execute(partition, context)?,
                taps: taps.clone(),
                index,
                partition,
            };
            Ok(stream::try_unfold(tap, Tap::pass_batch).fuse().boxed())
        })
    }

    /// Notes a batch of one partition, or its end. Returns what the partition must then wait for.
    fn note(&self, index: usize, partition: usize, batch: Option<&RecordBatch>) -> Option<Pause> {
        let mut state = self.lock();
        let State { passed, free_bytes } = state.as_mut()?;
        let passed = &mut passed[index];
        match batch {
            Some(batch) => passed.add(partition, batch, free_bytes),
            None => passed.running_partitions -= 1,
        }

        let checkpoint = &self.checkpoints[index];
        let range = checkpoint.range?;
        let is_finished = passed.running_partitions == 0;
        let is_surprise = if is_finished {
            range.is_upset_by(passed.rows as f64)
        } else {
            passed.rows as f64 > range.stop_rows
        };
        if is_surprise && passed.pause.is_none() {
            let (resume, pause) = oneshot::channel();
            passed.pause = Some(pause.shared());
            // If nobody listens, the surprise is dropped, which ends the pause.
            _ = self.surprises.unbounded_send(Surprise {
                checkpoint: checkpoint.clone(),
                rows: passed.rows,
                is_finished,
                _resume: resume,
            });
        }
        passed.pause.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Option<State>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Passed {
    fn add(&mut self, partition: usize, batch: &RecordBatch, free_bytes: &mut usize) {
        self.rows += batch.num_rows();
        let Some(batches) = &mut self.batches else {
            return;
        };
        let available = *free_bytes + self.bytes.total;
        self.bytes.add(batch);
        if self.bytes.total <= available {
            batches[partition].push(batch.clone());
        } else {
            self.batches = None;
            self.bytes = HeldBytes::default();
        }
        *free_bytes = available - self.bytes.total;
    }
}

impl HeldBytes {
    /// Counts `batch`, which must be held for as long as more are counted.
    pub fn add(&mut self, batch: &RecordBatch) {
        // Rows without columns count too, or there would be no end to how many are held.
        self.total += batch.num_rows();
        for array in batch.columns() {
            self.add_buffers(&array.to_data());
        }
    }

    fn add_buffers(&mut self, data: &ArrayData) {
        let nulls = data.nulls().map(|nulls| nulls.buffer());
        for buffer in data.buffers().iter().chain(nulls) {
            if self.buffers.insert(buffer.data_ptr().as_ptr() as usize) {
                self.total += buffer.capacity().max(buffer.len());
            }
        }
        for child in data.child_data() {
            self.add_buffers(child);
        }
    }
}

/// One partition of a checkpoint.
struct Tap {
    batches: SendableRecordBatchStream,
    taps: Arc<Taps>,
    index: usize,
    partition: usize,
}

impl Tap {
    /// Returns the next batch, with the state for the one after it. An error leaves the checkpoint
    /// unfinished.
    async fn pass_batch(mut self) -> EngineResult<Option<(RecordBatch, Self)>> {
        let batch = self.batches.try_next().await?;
        let pause = self.taps.note(self.index, self.partition, batch.as_ref());
        if let Some(pause) = pause {
            _ = pause.await;
        }
        Ok(batch.map(|batch| (batch, self)))
    }
}
