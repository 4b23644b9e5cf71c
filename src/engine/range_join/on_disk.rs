//! A range join whose build side does not fit in memory.
//!
//! Both sides go to disk. If all branches share some keys, the rows are dealt by those into parts
//! that are joined by themselves. The build rows of a part are taken a block at a time, and each
//! block meets all the part's probe rows. A build row's fate is known at the end of its block. A
//! probe row's is kept in one bit until the last block is done.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::error::Result as EngineResult;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::SendableRecordBatchStream;
use datafusion::physical_plan::metrics::Time;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::block::{Block, Gathered};
use super::probe::Carried;
use super::{Leftover, RangeJoin, probe_block};
use crate::engine::columns::evaluate;
use crate::engine::custom::{BatchStream, timed_stream};
use crate::engine::spill::{self, PartitionedSpill, SpillWriter, SpilledRows};
use crate::plan::Side;

/// Build rows, and all the probe rows that may match them.
#[derive(Clone)]
pub struct Part {
    pub build: SpilledRows,
    pub probe: SpilledRows,
}

impl RangeJoin {
    /// Writes the `rows` of one side to disk, in as many parts as the other side's.
    pub(super) async fn spill(
        &self,
        side: Side,
        mut rows: SendableRecordBatchStream,
        context: &TaskContext,
    ) -> EngineResult<Vec<SpilledRows>> {
        let keys = &self.shared_keys[side.index()];
        if keys.is_empty() {
            let mut writer = SpillWriter::new(rows.schema(), context, self.spilled.clone());
            while let Some(batch) = rows.try_next().await? {
                writer.push(&batch)?;
            }
            return Ok(vec![writer.finish()?]);
        }
        let mut parts = PartitionedSpill::new(rows.schema(), context, 0, self.spilled.clone());
        while let Some(batch) = rows.try_next().await? {
            let keys: Vec<ArrayRef> = keys.iter().map(|key| evaluate(key, &batch)).try_collect()?;
            parts.push(&batch, &keys)?;
        }
        parts.finish()
    }
}

impl Part {
    pub fn join(
        self,
        join: Arc<RangeJoin>,
        context: Arc<TaskContext>,
        time: Time,
    ) -> EngineResult<BatchStream> {
        let tracks_probe_rows = join.probe_leftover != Leftover::None;
        let tracked_rows = usize::from(tracks_probe_rows) * self.probe.rows();
        let reservation = spill::reservation("the matches of a range join", &context);
        reservation.grow(tracked_rows / 8);
        let mut matched = BooleanBufferBuilder::new(tracked_rows);
        matched.append_n(tracked_rows, false);
        let matched = Arc::new(Mutex::new(matched));

        let blocks = blocks_of(self.build.read()?, join.clone(), context, time.clone());
        let probe = self.probe.clone();
        let kept = matched.clone();
        let join_block = move |block: EngineResult<Arc<Block>>| -> EngineResult<BatchStream> {
            let block = block?;
            let kept = kept.clone();
            let mut next_row = 0;
            let carried = move |batch: &RecordBatch| {
                let first_row = next_row;
                next_row += batch.num_rows();
                let matched = kept.clone();
                tracks_probe_rows.then_some(Carried { matched, first_row })
            };
            let pairs = probe_block(block.clone(), probe.read()?, carried, time.clone());
            Ok(pairs
                .chain(timed_stream(block.leftover(), time.clone()))
                .boxed())
        };
        let joined = blocks.map(join_block).try_flatten();
        if !tracks_probe_rows {
            return Ok(joined.boxed());
        }

        let mut first_row = 0;
        let leftover = move |batch: EngineResult<RecordBatch>| -> EngineResult<RecordBatch> {
            // The bits are counted until the last of them has been read.
            let _held = &reservation;
            let batch = batch?;
            let matched = matched.lock().unwrap_or_else(PoisonError::into_inner);
            let is_matched = |row: usize| matched.get_bit(first_row + row);
            let matched = BooleanBuffer::collect_bool(batch.num_rows(), is_matched);
            first_row += batch.num_rows();
            Ok(join.leftover(Side::Right, &batch, matched)?)
        };
        Ok(joined.chain(self.probe.read()?.map(leftover)).boxed())
    }
}

/// Cuts `rows` into blocks, each of which is read only when the one before has been dropped.
fn blocks_of(
    rows: BatchStream,
    join: Arc<RangeJoin>,
    context: Arc<TaskContext>,
    time: Time,
) -> stream::BoxStream<'static, EngineResult<Arc<Block>>> {
    let next_block = move |mut rows: BatchStream| {
        let (join, context, time) = (join.clone(), context.clone(), time.clone());
        async move {
            let gathered = Gathered::read(&join, &mut rows, &context).await?;
            if gathered.batches.is_empty() {
                return EngineResult::Ok(None);
            }
            let _timer = time.timer();
            Ok(Some((Arc::new(Block::new(join, gathered)?), rows)))
        }
    };
    stream::try_unfold(rows.fuse().boxed(), next_block).boxed()
}
