//! Nested-loop joins of any size.
//!
//! DataFusion's operator pairs the rows, but its own way to spill must never run. That way runs the
//! build side a second time, which an exchange cannot do, and has each thread report the build rows
//! for which it alone found no match.
//!
//! So the build side is stored first. If it fits in memory, it is joined whole. If not, the join
//! becomes a block nested loop. The side whose unmatched rows matter is taken a block at a time,
//! and each block meets all of the other side, which is stored too. A row's fate is then known at
//! the end of its block.
//!
//! DataFusion's operator runs in a context of its own, which has no memory limit, so that it never
//! tries to spill. Its batches are as long as suits the first rows of the two sides.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use datafusion::arrow::array::{RecordBatch, new_null_array};
use datafusion::common::JoinType;
use datafusion::error::Result as EngineResult;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::metrics::{Count, MetricValue, Time};
use datafusion::prelude::SessionConfig;
use futures::stream::FuturesUnordered;
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::Exec;
use super::custom::{self, BatchStream, partition_count};
use super::stored::{SharedWork, StoredRows, held_bytes, max_held_bytes};
use crate::base::error::Error;
use crate::base::footprint::{rows_per_batch, used_bytes};
use crate::expr::Column;
use crate::expr::compile::{batch_of, schema_of};

/// A nested-loop join whose build side is the left one.
#[derive(Clone)]
pub struct NestedLoop {
    pub join_type: JoinType,
    pub filter: Option<JoinFilter>,
    pub build_columns: Vec<Column>,
    pub probe_columns: Vec<Column>,
    /// The column in which a mark join says whether a row has a match.
    pub mark: Option<Column>,
    pub output: Vec<Column>,
}

impl NestedLoop {
    /// The join as an operator. It has the partitions of `probe`, but a row need not stay in its
    /// own. The bytes that go to disk are added to `spilled`.
    pub fn into_exec(self, build: Exec, probe: Exec, spilled: Count) -> Exec {
        let join = Arc::new(self);
        let prepared = SharedWork::new();
        let schema = schema_of(&join.output);
        let partitions = partition_count(&probe);
        custom::operator(schema, partitions, move |partition, context, time| {
            let prepare = || {
                let join = join.clone();
                join.prepare(build.clone(), probe.clone(), context, spilled.clone())
            };
            let join = join.clone();
            let run = move |(exec, own_context)| async move {
                let batches = run_timed(exec, partition, own_context, time)?;
                Ok(join.to_output_columns(batches))
            };
            let started = prepared.get(prepare).and_then(run);
            Ok(started.try_flatten_stream().boxed())
        })
    }

    /// Stores the build side, and returns the operator that suits its size, with its context.
    async fn prepare(
        self: Arc<Self>,
        build: Exec,
        probe: Exec,
        context: Arc<TaskContext>,
        spilled: Count,
    ) -> EngineResult<(Exec, Arc<TaskContext>)> {
        let build = StoredRows::collect(build, context.clone(), spilled.clone()).await?;
        let (_, build_row_bytes) = start_and_measure(build.clone().reader(), &context).await?;
        let (probe, probe_row_bytes) = start_and_measure(probe, &context).await?;
        let batch_rows = rows_per_batch(build_row_bytes + probe_row_bytes);
        let config = SessionConfig::new().with_batch_size(batch_rows);
        let own_context = Arc::new(TaskContext::default().with_session_config(config));
        if build.is_in_memory() {
            return Ok((self.pair_rows(build.reader(), probe)?, own_context));
        }

        let partitions = partition_count(&probe);
        let probe = if self.takes_blocks_of_probe_side() {
            probe
        } else {
            // It is read once for each block of the build side.
            let stored = StoredRows::collect(probe, context.clone(), spilled).await?;
            stored.reader()
        };
        let build = build.reader();
        let block_bytes = max_held_bytes(&context);
        let schema = schema_of(&self.output);
        // The first partition joins all the blocks, one at a time, and the others stay empty.
        let start = move |partition: usize, own_context, _| -> EngineResult<BatchStream> {
            if partition > 0 {
                return Ok(stream::empty().boxed());
            }
            self.join_in_blocks(&build, &probe, block_bytes, &own_context)
        };
        Ok((custom::operator(schema, partitions, start), own_context))
    }

    /// Whether blocks are taken of the probe side alone. An inner join could take them of either
    /// side, and this way it need not store the probe side.
    fn takes_blocks_of_probe_side(&self) -> bool {
        matches!(
            self.join_type,
            JoinType::Inner
                | JoinType::Right
                | JoinType::RightSemi
                | JoinType::RightAnti
                | JoinType::RightMark
        )
    }

    fn join_in_blocks(
        &self,
        build: &Exec,
        probe: &Exec,
        block_bytes: usize,
        context: &Arc<TaskContext>,
    ) -> EngineResult<BatchStream> {
        if self.join_type == JoinType::Full {
            // The unmatched rows of both sides matter, so each side is taken in blocks once.
            let left_join = self.with_type(JoinType::Left);
            let anti_join = self.with_type(JoinType::RightAnti);
            let with_build_rows = left_join.join_in_blocks(build, probe, block_bytes, context)?;
            let unmatched_probe_rows =
                anti_join.join_in_blocks(build, probe, block_bytes, context)?;
            Ok(with_build_rows.chain(unmatched_probe_rows).boxed())
        } else if self.takes_blocks_of_probe_side() {
            self.mirrored()
                .join_build_blocks(probe, build, block_bytes, context.clone())
        } else {
            self.clone()
                .join_build_blocks(build, probe, block_bytes, context.clone())
        }
    }

    /// Joins each block of `build` with all of `probe`.
    fn join_build_blocks(
        self,
        build: &Exec,
        probe: &Exec,
        block_bytes: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<BatchStream> {
        let schema = build.schema();
        let probe = probe.clone();
        let join_block = move |block: EngineResult<Vec<RecordBatch>>| -> EngineResult<BatchStream> {
            let batches = block?;
            let block = custom::source(schema.clone(), 1, move |_| {
                batches.clone().into_iter().map(Ok)
            });
            let pairs = CoalescePartitionsExec::new(self.pair_rows(block, probe.clone())?);
            let pairs = execute_stream(Arc::new(pairs), context.clone())?;
            Ok(self.to_output_columns(pairs.boxed()))
        };
        let batches = execute_stream(build.clone(), Arc::default())?.boxed();
        let joined_blocks = split_into_blocks(batches, block_bytes).map(join_block);
        Ok(joined_blocks.try_flatten().boxed())
    }

    fn with_type(&self, join_type: JoinType) -> Self {
        Self {
            join_type,
            ..self.clone()
        }
    }

    /// The same join with its sides swapped.
    fn mirrored(&self) -> Self {
        Self {
            join_type: self.join_type.swap(),
            filter: self.filter.as_ref().map(JoinFilter::swap),
            build_columns: self.probe_columns.clone(),
            probe_columns: self.build_columns.clone(),
            ..self.clone()
        }
    }

    /// DataFusion's join of the two inputs, with those output columns that its type gives.
    fn pair_rows(&self, build: Exec, probe: Exec) -> EngineResult<Exec> {
        let projection = self.output_positions().into_iter().flatten().collect();
        Ok(Arc::new(NestedLoopJoinExec::try_new(
            build,
            probe,
            self.filter.clone(),
            &self.join_type,
            Some(projection),
        )?))
    }

    /// The position of each output column among all that DataFusion's join gives. A column has none
    /// in the anti join that finds the unmatched rows of a full join.
    fn output_positions(&self) -> Vec<Option<usize>> {
        let mut given = match self.join_type {
            JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {
                self.build_columns.clone()
            }
            JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
                self.probe_columns.clone()
            }
            _ => [&self.build_columns[..], &self.probe_columns[..]].concat(),
        };
        given.extend(self.mark.clone());
        let position_of = |wanted: &Column| given.iter().position(|column| column == wanted);
        self.output.iter().map(position_of).collect()
    }

    /// Gives the rows of [`Self::pair_rows`] the output's schema, with NULLs for missing columns.
    fn to_output_columns(&self, batches: BatchStream) -> BatchStream {
        let schema = schema_of(&self.output);
        let positions = self.output_positions();
        let pad = move |batch: EngineResult<RecordBatch>| {
            let batch = batch?;
            // The batch has only the columns that have a position, already in the output's order.
            let mut given = batch.columns().iter();
            let mut arrays = Vec::new();
            for (position, field) in positions.iter().zip(schema.fields()) {
                if position.is_some() {
                    arrays.extend(given.next().cloned());
                } else {
                    arrays.push(new_null_array(field.data_type(), batch.num_rows()));
                }
            }
            Ok(batch_of(schema.clone(), arrays, batch.num_rows())?)
        };
        batches.map(pad).boxed()
    }
}

/// Starts `input` in the query's `context`. Returns an operator that gives its rows once, whatever
/// its reader's context is, and the mean size of the first rows that came.
async fn start_and_measure(input: Exec, context: &Arc<TaskContext>) -> EngineResult<(Exec, usize)> {
    let partitions = partition_count(&input);
    let mut streams = Vec::new();
    for partition in 0..partitions {
        streams.push(input.execute(partition, context.clone())?.peekable());
    }
    // The partitions may wait for each other, so whichever is first will do.
    let mut row_bytes = 0;
    let peeks = streams.iter_mut().map(|rows| Pin::new(rows).peek());
    let mut peeks: FuturesUnordered<_> = peeks.collect();
    while let Some(first) = peeks.next().await {
        if let Some(first) = first {
            let mean_bytes = |batch: &RecordBatch| used_bytes(batch) / batch.num_rows().max(1);
            row_bytes = first.as_ref().map_or(0, mean_bytes);
            break;
        }
    }
    drop(peeks);

    let streams: Vec<_> = streams.into_iter().map(Some).collect();
    let streams = Mutex::new(streams);
    let started = custom::operator(input.schema(), partitions, move |partition, _, _| {
        let rows = streams.lock().unwrap_or_else(PoisonError::into_inner)[partition].take();
        let rows = rows.ok_or_else(|| Error::internal("A partition of a join was run twice"))?;
        Ok(rows.boxed())
    });
    Ok((started, row_bytes))
}

/// Runs a partition of `join`, and adds the time that it computes for to `time`. The build side has
/// been counted toward the limit already, so the `context` needs none.
fn run_timed(
    join: Exec,
    partition: usize,
    context: Arc<TaskContext>,
    time: Time,
) -> EngineResult<BatchStream> {
    let mut batches = join.execute(partition, context)?;
    let metrics = join.metrics().unwrap_or_default();
    let clock = metrics.iter().find_map(|metric| match metric.value() {
        MetricValue::ElapsedCompute(clock) if metric.partition() == Some(partition) => {
            Some(clock.clone())
        }
        _ => None,
    });

    let mut nanoseconds_added = 0;
    let timed = stream::poll_fn(move |context| {
        let next = batches.poll_next_unpin(context);
        let nanoseconds = clock.as_ref().map_or(0, Time::value);
        time.add_duration(Duration::from_nanos(
            (nanoseconds - nanoseconds_added) as u64,
        ));
        nanoseconds_added = nanoseconds;
        next
    });
    Ok(timed.boxed())
}

/// Groups the batches into blocks of about `block_bytes`.
fn split_into_blocks(
    batches: BatchStream,
    block_bytes: usize,
) -> impl Stream<Item = EngineResult<Vec<RecordBatch>>> {
    stream::try_unfold(batches.fuse(), move |mut batches| async move {
        let mut block = Vec::new();
        let mut bytes = 0;
        while bytes <= block_bytes
            && let Some(batch) = batches.try_next().await?
        {
            bytes += held_bytes(&batch);
            block.push(batch);
        }
        if block.is_empty() {
            Ok(None)
        } else {
            Ok(Some((block, batches)))
        }
    })
}
