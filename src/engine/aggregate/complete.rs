//! The final and the complete phase, which must see all of a group before they output it.
//!
//! When the pool refuses, the states go to disk, in parts by the hash of their keys, and the table
//! starts anew. At the end each part is aggregated by itself, and may spill in its turn. A group's
//! states stay in the order in which they were made, which `first` and `collect_list` need.
//!
//! That cannot divide a single group, and in `SELECT count(DISTINCT x), sum(y) FROM t` the values of
//! `x` are what does not fit. So the values of a DISTINCT call go to disk as *pairs* of a key and a
//! value, in parts by the hash of both. Equal pairs meet in one part, so each part's count is exact,
//! and the counts can be added up. Such a state of the call without its DISTINCT is *settled*:
//!
//! ```text
//! in memory            on disk                       settled states
//! {a, b}, sum 5   =>   others:  sum 5, sum 7    =>   (-, 5), (-, 7)      =>   count 3, sum 12
//! {b, c}, sum 7        part 0:  a, c                 (2, -)
//!                      part 1:  b, b                 (1, -)
//! ```
//!
//! The counts of `mode` spill in the same way, and a part's settled state is its most frequent value.
//! The values of a single group's quantiles need no parts (`accumulators/quantiles.rs`).

use std::sync::Arc;
use std::{iter, mem};

use datafusion::arrow::array::{ArrayRef, AsArray, ListArray, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result as EngineResult;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::coop::consume_budget;

use super::Task;
use super::accumulators::Output;
use super::groups::Groups;
use super::inputs::Inputs;
use super::layout::{Layout, list_pieces};
use crate::base::error::Result;
use crate::engine::custom::BatchStream;
use crate::engine::keys::KeyTable;
use crate::engine::spill::{PartitionedSpill, SpillWriter, SpilledRows};
use crate::expr::compile::batch_of;

/// A part is divided at most so often. By then, what is left together has one hash.
const MAX_LEVEL: usize = 8;

/// What a job's input holds.
#[derive(Clone)]
pub enum Intake {
    Rows(Arc<Inputs>),
    States,
}

/// The aggregation of one partition, or of one part of it that was spilled.
#[derive(Clone)]
pub struct Job {
    pub task: Task,
    pub layout: Arc<Layout>,
    pub intake: Intake,
    pub output: Output,
    /// The columns of the output.
    pub schema: SchemaRef,
    /// How often the input has been divided.
    pub level: usize,
    /// Whether all of the input is known to have one key.
    pub is_single_group: bool,
}

enum Spill {
    States {
        parts: PartitionedSpill,
        /// The keys that have been spilled, until there are two.
        first_keys: Box<KeyTable>,
    },
    Pairs {
        settled: Arc<Layout>,
        /// The states of the other calls. A job for one call's pairs has none.
        others: Option<Box<SpillWriter>>,
        calls: Vec<SpilledCall>,
    },
}

/// The pairs of the call with this number. Each is a state that lists one value.
struct SpilledCall {
    number: usize,
    /// The layout of this call alone.
    layout: Arc<Layout>,
    pairs: PartitionedSpill,
}

impl Job {
    pub fn run(self, input: BatchStream) -> BatchStream {
        stream::once(self.consume(input)).try_flatten().boxed()
    }

    async fn consume(self, mut input: BatchStream) -> EngineResult<BatchStream> {
        let task = &self.task;
        let mut groups = Groups::new(task, &self.layout)?;
        let mut spill = None;
        while let Some(batch) = input.try_next().await? {
            consume_budget().await;
            if batch.num_rows() == 0 {
                continue;
            }
            task.timed(|| self.take(&batch, &mut groups))?;
            if groups.reserve() {
                continue;
            }
            let is_divisible = !self.is_single_group || self.layout.compares_values();
            if !is_divisible {
                task.timed(|| groups.unload())?;
            }
            if !is_divisible || self.level >= MAX_LEVEL {
                if !groups.reserve() {
                    groups.insist()?;
                }
                continue;
            }
            let full = mem::replace(&mut groups, Groups::new(task, &self.layout)?);
            spill = Some(self.spill(full, spill).await?);
        }
        drop(input);

        if spill.is_none() {
            let batches = task.timed(|| groups.finish(self.output, self.schema.clone()))?;
            return Ok(task.stream(batches));
        }
        let spill = self.spill(groups, spill).await?;
        self.read_back(spill)
    }

    fn take(&self, batch: &RecordBatch, groups: &mut Groups) -> Result<()> {
        match &self.intake {
            Intake::Rows(inputs) => groups.add(&inputs.evaluate(batch)?),
            Intake::States => groups.merge(batch),
        }
    }

    /// Adds the states of `groups` to a spill, which is started if there is none.
    async fn spill(&self, groups: Groups, spill: Option<Spill>) -> EngineResult<Spill> {
        let mut spill = match spill {
            Some(spill) => spill,
            None => self.start_spill()?,
        };
        let mut batches = self.task.timed(|| match &spill {
            Spill::States { .. } => groups.into_states(),
            Spill::Pairs { .. } => groups.finish(Output::States, self.layout.states.clone()),
        })?;
        while let Some(batch) = self.task.timed(|| batches.next().transpose())? {
            self.task.timed(|| spill.push(&self.layout, &batch))?;
            consume_budget().await;
        }
        Ok(spill)
    }

    fn start_spill(&self) -> Result<Spill> {
        let Task {
            context, spilled, ..
        } = &self.task;
        let layout = &self.layout;
        let in_parts = |schema: &SchemaRef| {
            PartitionedSpill::new(schema.clone(), context, self.level, spilled.clone())
        };
        let mut calls = Vec::new();
        for (number, method) in layout.methods.iter().enumerate() {
            if method.compares_values() {
                let layout = Arc::new(Layout::new(layout.keys.clone(), vec![method.clone()])?);
                calls.push(SpilledCall {
                    number,
                    pairs: in_parts(&layout.states),
                    layout,
                });
            }
        }
        if calls.is_empty() {
            return Ok(Spill::States {
                parts: in_parts(&layout.states),
                first_keys: Box::new(KeyTable::new(&layout.key_types())?),
            });
        }
        let settled = Arc::new(layout.settled()?);
        let writer = || SpillWriter::new(settled.states.clone(), context, spilled.clone());
        let others = (self.output == Output::Results).then(|| Box::new(writer()));
        Ok(Spill::Pairs {
            settled,
            others,
            calls,
        })
    }

    fn read_back(&self, spill: Spill) -> EngineResult<BatchStream> {
        let (settled, others, calls) = match spill {
            Spill::States { parts, first_keys } => {
                let job = Job {
                    intake: Intake::States,
                    is_single_group: first_keys.len() == 1,
                    ..self.clone()
                };
                return Ok(job.run_on_each(parts.finish()?));
            }
            Spill::Pairs {
                settled,
                others,
                calls,
            } => (settled, others, calls),
        };

        let mut streams = Vec::new();
        if let Some(others) = others {
            streams.push(others.finish()?.read()?);
        }
        for call in calls {
            streams.push(self.settle(call, settled.clone())?);
        }
        let states = stream::iter(streams).flatten().boxed();
        if self.output != Output::Results {
            return Ok(states);
        }
        let job = Job {
            layout: settled,
            intake: Intake::States,
            ..self.clone()
        };
        Ok(job.run(states))
    }

    /// The states that a call's pairs give, in the `settled` layout.
    fn settle(&self, call: SpilledCall, settled: Arc<Layout>) -> EngineResult<BatchStream> {
        let number = call.number;
        let job = Job {
            schema: call.layout.settled()?.states,
            layout: call.layout,
            intake: Intake::States,
            output: Output::SettledStates,
            ..self.clone()
        };
        let widen = move |batch: EngineResult<RecordBatch>| -> EngineResult<RecordBatch> {
            let batch = batch?;
            let (keys, state) = batch.columns().split_at(settled.keys.len());
            let state_of = |other: usize| (other == number).then(|| state.to_vec());
            Ok(settled.assemble(keys, batch.num_rows(), state_of)?)
        };
        Ok(job.run_on_each(call.pairs.finish()?).map(widen).boxed())
    }

    fn run_on_each(mut self, mut parts: Vec<SpilledRows>) -> BatchStream {
        self.level += 1;
        parts.retain(|part| part.rows() > 0);
        let run = move |part: SpilledRows| part.read().map(|rows| self.clone().run(rows));
        stream::iter(parts).map(run).try_flatten().boxed()
    }
}

impl Spill {
    fn push(&mut self, layout: &Layout, states: &RecordBatch) -> Result<()> {
        let columns = states.columns();
        let keys = &columns[..layout.keys.len()];
        let (settled, others, calls) = match self {
            Spill::States { parts, first_keys } => {
                if first_keys.len() < 2 {
                    first_keys.intern(keys, &mut Vec::new())?;
                }
                return Ok(parts.push(states, keys)?);
            }
            Spill::Pairs {
                settled,
                others,
                calls,
            } => (settled, others, calls),
        };
        if let Some(others) = others {
            let plain = settled.assemble(keys, states.num_rows(), |call| {
                let state = &columns[layout.positions[call].clone()];
                (!layout.methods[call].compares_values()).then(|| state.to_vec())
            })?;
            for batch in settled.with_short_lists(plain) {
                others.push(&batch?)?;
            }
        }
        for call in calls {
            call.push(keys, &columns[layout.positions[call.number].start])?;
        }
        Ok(())
    }
}

impl SpilledCall {
    fn push(&mut self, keys: &[ArrayRef], lists: &ArrayRef) -> Result<()> {
        for piece in list_pieces(lists.as_list::<i32>().clone()) {
            let (first_row, lists) = piece?;
            let lengths = lists.offsets().lengths().zip(first_row as u32..);
            let rows = lengths.flat_map(|(length, row)| iter::repeat_n(row, length));
            let mut arrays = take_arrays(keys, &UInt32Array::from_iter_values(rows), None)?;
            let (field, _, values, _) = lists.into_parts();
            let mut hashed = arrays.clone();
            hashed.push(self.layout.methods[0].compared_part(&values).clone());

            let count = values.len();
            let offsets = OffsetBuffer::from_lengths(iter::repeat_n(1, count));
            arrays.push(Arc::new(ListArray::try_new(field, offsets, values, None)?));
            let pairs = batch_of(self.layout.states.clone(), arrays, count)?;
            self.pairs.push(&pairs, &hashed)?;
        }
        Ok(())
    }
}
