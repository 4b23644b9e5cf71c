//! The hash exchange within one process.
//!
//! A task for each input partition cuts its batches into a piece for each output partition, and
//! queues the pieces. Each row is copied once, and long strings not at all.
//!
//! The senders pause when a few megabytes are queued. They must go on, though, while any reader has
//! nothing, since another reader may be waiting for that one. The other queues then grow, and
//! overflow to disk.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll, Waker};

use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat_batches, take_arrays};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{TaskContext, TryEmitter, async_try_stream};
use datafusion::physical_plan::metrics::{Count, Time};
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::Exec;
use super::columns::evaluate;
use super::custom::{self, PerRun, partition_count};
use super::spill::{self, SpillWriter};
use super::stored::max_held_bytes;
use crate::base::error::{Result, catch_panic};
use crate::base::footprint::{BATCH_BYTES, BATCH_ROWS, used_bytes};
use crate::expr::compile::{Compiled, batch_of};

/// The senders pause at this many queued bytes for each reader, which the cache can hold.
const PAUSE_BYTES_PER_READER: usize = 1 << 20;
/// A reader copies the queued pieces together while they have fewer rows than this.
const SMALL_PIECE_ROWS: usize = BATCH_ROWS / 8;
/// An odd number with well mixed bits. It differs from that of spill files, so that the rows of one
/// partition still spread over all the parts of a spill.
const HASH_MIXER: u64 = 0xd6e8_feb8_6659_fd93;

/// One run of an exchange.
struct Shuffle {
    input: Exec,
    keys: Arc<[Compiled]>,
    partitions: usize,
    context: Arc<TaskContext>,
    time: Time,
    spilled: Count,
    state: Mutex<State>,
}

struct State {
    queues: Vec<Queue>,
    /// The memory of all the queued pieces.
    reservation: MemoryReservation,
    running_senders: usize,
    paused_senders: Vec<Waker>,
    error: Option<Arc<DataFusionError>>,
}

#[derive(Default)]
struct Queue {
    /// Each piece, with its bytes.
    pieces: VecDeque<(RecordBatch, usize)>,
    /// The rows that come after the pieces.
    overflow: Option<SpillWriter>,
    waiting_reader: Option<Waker>,
    is_closed: bool,
}

/// What a reader gets from its queue.
enum Delivery {
    Pieces(Vec<RecordBatch>),
    Overflow(Box<SpillWriter>),
    End,
}

struct Reader {
    shuffle: Arc<Shuffle>,
    partition: usize,
    /// They start with the first reading, and stop when all the readers are dropped.
    senders: Arc<OnceLock<Vec<SpawnedTask<()>>>>,
}

/// Deals the rows of `input` into `partitions` by the hash of `keys`. The bytes that go to disk are
/// added to `spilled`.
pub fn shuffle(input: Exec, keys: Vec<Compiled>, partitions: usize, spilled: Count) -> Exec {
    let keys: Arc<[Compiled]> = keys.into();
    let runs = PerRun::new(partitions);
    let schema = input.schema();
    custom::operator(schema, partitions, move |partition, context, time| {
        let (shuffle, senders) = runs.get(|| {
            let state = State {
                queues: (0..partitions).map(|_| Queue::default()).collect(),
                reservation: spill::reservation("the queues of an exchange", &context),
                running_senders: partition_count(&input),
                paused_senders: Vec::new(),
                error: None,
            };
            let shuffle = Shuffle {
                input: input.clone(),
                keys: keys.clone(),
                partitions,
                context,
                time,
                spilled: spilled.clone(),
                state: Mutex::new(state),
            };
            (Arc::new(shuffle), Arc::new(OnceLock::new()))
        });
        let reader = Reader {
            shuffle,
            partition,
            senders,
        };
        Ok(async_try_stream(move |out| reader.read(out)).boxed())
    })
}

impl Shuffle {
    async fn run_sender(self: Arc<Self>, partition: usize) {
        let outcome = match AssertUnwindSafe(self.send(partition)).catch_unwind().await {
            Ok(outcome) => outcome,
            Err(panic) => catch_panic(|| resume_unwind(panic)).map_err(Into::into),
        };
        let mut state = self.lock();
        state.running_senders -= 1;
        if let Err(error) = outcome {
            state.error.get_or_insert(Arc::new(error));
        }
        state.queues.iter_mut().for_each(Queue::wake_reader);
    }

    async fn send(&self, partition: usize) -> EngineResult<()> {
        let mut batches = self.input.execute(partition, self.context.clone())?;
        while let Some(batch) = batches.try_next().await? {
            if batch.num_rows() > 0 {
                self.deal(batch)?;
            }
            poll_fn(|context| self.poll_room(context)).await;
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    fn deal(&self, batch: RecordBatch) -> EngineResult<()> {
        let _timer = self.time.timer();
        let rows = batch.num_rows();
        let keys = self.keys.iter().map(|key| evaluate(key, &batch));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let mut hashes = vec![0; rows];
        create_hashes(&keys, &RandomState::with_seed(0), &mut hashes)?;

        let room_for_share = |_| Vec::with_capacity(2 * rows / self.partitions);
        let mut shares: Vec<Vec<u32>> = (0..self.partitions).map(room_for_share).collect();
        for (row, hash) in hashes.into_iter().enumerate() {
            let fraction = hash.wrapping_mul(HASH_MIXER) >> u32::BITS;
            let partition = (fraction * self.partitions as u64) >> u32::BITS;
            shares[partition as usize].push(row as u32);
        }

        for (partition, share) in shares.into_iter().enumerate() {
            let count = share.len();
            if count == rows {
                return self.enqueue(partition, batch);
            }
            if count > 0 {
                let arrays = take_arrays(batch.columns(), &UInt32Array::from(share), None)?;
                self.enqueue(partition, batch_of(batch.schema(), arrays, count)?)?;
            }
        }
        Ok(())
    }

    fn enqueue(&self, partition: usize, piece: RecordBatch) -> EngineResult<()> {
        let bytes = used_bytes(&piece).max(piece.num_rows());
        let mut state = self.lock();
        let State {
            queues,
            reservation,
            ..
        } = &mut *state;
        let queue = &mut queues[partition];
        if queue.is_closed {
            return Ok(());
        }
        queue.wake_reader();

        let total = reservation.size() + bytes;
        if queue.overflow.is_none() {
            // What is queued before the senders pause is too little to be worth a file.
            let has_room = queue.pieces.is_empty()
                || reservation.size() <= self.pause_bytes()
                || total <= max_held_bytes(&self.context) && reservation.try_grow(bytes).is_ok();
            if has_room {
                reservation.resize(total);
                queue.pieces.push_back((piece, bytes));
                return Ok(());
            }
        }
        let new_file = || SpillWriter::new(piece.schema(), &self.context, self.spilled.clone());
        queue.overflow.get_or_insert_with(new_file).push(&piece)
    }

    fn pause_bytes(&self) -> usize {
        let most = max_held_bytes(&self.context) / 4;
        most.min(PAUSE_BYTES_PER_READER * self.partitions)
    }

    fn must_pause(&self, state: &State) -> bool {
        let queues = || state.queues.iter();
        let is_full = state.reservation.size() > self.pause_bytes()
            || queues().any(|queue| queue.overflow.is_some());
        is_full && queues().all(|queue| queue.waiting_reader.is_none())
    }

    fn poll_room(&self, context: &mut Context) -> Poll<()> {
        let mut state = self.lock();
        if !self.must_pause(&state) {
            return Poll::Ready(());
        }
        state.paused_senders.push(context.waker().clone());
        Poll::Pending
    }

    fn resume_senders(&self, state: &mut State) {
        if !self.must_pause(state) {
            state.paused_senders.drain(..).for_each(Waker::wake);
        }
    }

    fn poll_delivery(
        &self,
        partition: usize,
        context: &mut Context,
    ) -> Poll<EngineResult<Delivery>> {
        let mut guard = self.lock();
        let state = &mut *guard;
        if let Some(error) = &state.error {
            return Poll::Ready(Err(DataFusionError::Shared(error.clone())));
        }
        let queue = &mut state.queues[partition];
        let delivery = if !queue.pieces.is_empty() {
            let (pieces, bytes) = queue.take_pieces();
            state.reservation.shrink(bytes);
            Poll::Ready(Ok(Delivery::Pieces(pieces)))
        } else if let Some(overflow) = queue.overflow.take() {
            Poll::Ready(Ok(Delivery::Overflow(Box::new(overflow))))
        } else if state.running_senders == 0 {
            Poll::Ready(Ok(Delivery::End))
        } else {
            queue.waiting_reader = Some(context.waker().clone());
            Poll::Pending
        };
        self.resume_senders(state);
        delivery
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    fn wake_reader(&mut self) {
        if let Some(reader) = self.waiting_reader.take() {
            reader.wake();
        }
    }

    /// The first piece, or several that are small, with their bytes.
    fn take_pieces(&mut self) -> (Vec<RecordBatch>, usize) {
        let mut taken = Vec::new();
        let mut rows = 0;
        let mut bytes = 0;
        while let Some((piece, piece_bytes)) = self.pieces.pop_front() {
            rows += piece.num_rows();
            bytes += piece_bytes;
            taken.push(piece);
            let is_small = |(next, _): &(RecordBatch, usize)| next.num_rows() < SMALL_PIECE_ROWS;
            let has_room = rows < BATCH_ROWS / 2 && bytes < BATCH_BYTES;
            if !has_room || !self.pieces.front().is_some_and(is_small) {
                break;
            }
        }
        (taken, bytes)
    }
}

impl Reader {
    async fn read(self, mut out: TryEmitter<RecordBatch, DataFusionError>) -> EngineResult<()> {
        self.start_senders();
        let shuffle = &self.shuffle;
        loop {
            match poll_fn(|context| shuffle.poll_delivery(self.partition, context)).await? {
                Delivery::Pieces(mut pieces) if pieces.len() == 1 => {
                    out.emit(pieces.swap_remove(0)).await;
                }
                Delivery::Pieces(pieces) => {
                    let timer = shuffle.time.timer();
                    let batch = concat_batches(pieces[0].schema_ref(), &pieces)?;
                    drop(timer);
                    out.emit(batch).await;
                }
                Delivery::Overflow(file) => {
                    let mut batches = file.finish()?.read()?;
                    while let Some(batch) = batches.try_next().await? {
                        out.emit(batch).await;
                    }
                }
                Delivery::End => return Ok(()),
            }
        }
    }

    fn start_senders(&self) {
        let start = |partition| SpawnedTask::spawn(self.shuffle.clone().run_sender(partition));
        let partitions = 0..partition_count(&self.shuffle.input);
        self.senders.get_or_init(|| partitions.map(start).collect());
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = self.shuffle.lock();
        let closed = Queue {
            is_closed: true,
            ..Queue::default()
        };
        let queue = std::mem::replace(&mut state.queues[self.partition], closed);
        let bytes = queue.pieces.iter().map(|(_, bytes)| bytes).sum();
        state.reservation.shrink(bytes);
        self.shuffle.resume_senders(&mut state);
    }
}
