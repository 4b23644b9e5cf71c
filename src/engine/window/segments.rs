//! Cuts a sorted stream into segments, and holds each until it is complete.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result as EngineResult;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::CompiledWindow;
use super::calls::{CompiledCall, FramedCall};
use super::frames::{Counter, FrameFinder, PlaceFinder, reads_key};
use super::held::{Holder, schema_for};
use super::output::{FramedResults, RunningCall, Segment};
use crate::base::error::Result;
use crate::base::footprint::compact;
use crate::engine::columns::evaluate;
use crate::engine::custom::BatchStream;
use crate::engine::workspace::Workspace;
use crate::expr::compile::Compiled;

/// Computes `window` over `input`, which is sorted by its keys.
pub fn over_sorted(
    window: Arc<CompiledWindow>,
    input: BatchStream,
    workspace: Workspace,
) -> BatchStream {
    let mut cutter = Cutter {
        window,
        workspace: workspace.clone(),
        last_partition: Vec::new(),
        last_peers: Vec::new(),
        open: None,
    };
    let outputs_of = move |next: EngineResult<Option<RecordBatch>>| -> EngineResult<BatchStream> {
        let next = next?;
        let complete = workspace.timed(|| match next {
            Some(batch) => cutter.push(&batch),
            None => cutter.close(),
        })?;
        Ok(workspace.stream(complete.into_iter().flatten()))
    };
    let input_then_end = input.map_ok(Some).chain(stream::iter([Ok(None)]));
    input_then_end.map(outputs_of).try_flatten().boxed()
}

struct Cutter {
    window: Arc<CompiledWindow>,
    workspace: Workspace,
    /// The keys of PARTITION BY and of ORDER BY in the last row.
    last_partition: Vec<ArrayRef>,
    last_peers: Vec<ArrayRef>,
    open: Option<OpenSegment>,
}

/// A segment whose last partition may go on.
struct OpenSegment {
    rows: usize,
    partition_ends: Vec<usize>,
    /// The columns that the window passes on.
    payload: Holder,
    /// Whether each row is the first of its peers, and its key of ORDER BY, if a call needs those.
    first_peers: Option<Holder>,
    keys: Option<Holder>,
    /// There is one for each call that reads frames.
    calls: Vec<CallRows>,
}

/// The operands in the rows that count for a call, and which rows those are.
struct CallRows {
    operands: Holder,
    flags: Option<Holder>,
}

impl Cutter {
    /// Takes in `batch`, and returns the partitions that it completes.
    fn push(&mut self, batch: &RecordBatch) -> Result<Option<Segment>> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(None);
        }
        let batch = compact(batch)?;
        let starts = changes(&self.window.partition_by, &batch, &mut self.last_partition)?;
        let mut first_peers = None;
        if self.window.calls.iter().any(CompiledCall::reads_peers) {
            let changes = changes(&self.window.order_by, &batch, &mut self.last_peers)?;
            first_peers = Some(BooleanArray::new(changes, None));
        }
        let starts = starts.set_indices().collect_vec();

        let append = |cutter: &mut Self, start: usize, end: usize| {
            let first_peers = first_peers.as_ref();
            let first_peers = first_peers.map(|flags| flags.slice(start, end - start));
            cutter.append(&batch.slice(start, end - start), first_peers)
        };
        let Some((&cut, earlier_starts)) = starts.split_last() else {
            append(self, 0, rows)?;
            return Ok(None);
        };
        let earlier_rows = self.open.as_ref().map_or(0, |open| open.rows);
        append(self, 0, cut)?;
        if let Some(open) = &mut self.open {
            let ends = earlier_starts.iter().map(|start| earlier_rows + start);
            open.partition_ends = ends.filter(|end| *end > 0).collect();
        }
        let complete = self.close()?;
        append(self, cut, rows)?;
        Ok(complete)
    }

    fn append(&mut self, batch: &RecordBatch, first_peers: Option<BooleanArray>) -> Result<()> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(());
        }
        let window = &self.window;
        let new_segment = || OpenSegment::new(window, &self.workspace);
        let open = self.open.get_or_insert_with(new_segment);
        open.rows += rows;
        open.payload.push(window.passed_arrays(batch), rows)?;
        if let (Some(holder), Some(flags)) = (&mut open.first_peers, first_peers) {
            holder.push(vec![Arc::new(flags)], rows)?;
        }
        if let Some(holder) = &mut open.keys {
            holder.push(vec![evaluate(&window.order_by[0], batch)?], rows)?;
        }
        for (call, held) in window.framed_calls().zip(&mut open.calls) {
            held.push(call, batch)?;
        }

        let operand_bytes: usize = open.calls.iter().map(|call| call.operands.bytes()).sum();
        self.workspace
            .note_memory(open.payload.bytes() + operand_bytes);
        Ok(())
    }

    fn close(&mut self) -> Result<Option<Segment>> {
        let open = self.open.take();
        let segment = open.map(|open| open.finish(&self.window, &self.workspace));
        segment.transpose()
    }
}

/// Whether each row of `batch` differs in its `keys` from the row before it. `last` has the keys of
/// the row before the batch, if there is one, and is given those of the batch's last row.
fn changes(
    keys: &[Compiled],
    batch: &RecordBatch,
    last: &mut Vec<ArrayRef>,
) -> Result<BooleanBuffer> {
    let arrays: Vec<ArrayRef> = keys.iter().map(|key| evaluate(key, batch)).try_collect()?;
    let pairs = batch.num_rows() - 1;
    let mut first_differs = false;
    for (array, before) in arrays.iter().zip(last.iter()) {
        first_differs |= distinct(&array.slice(0, 1), before)?.value(0);
    }
    let mut others_differ = BooleanBuffer::new_unset(pairs);
    for array in &arrays {
        let differs = distinct(&array.slice(1, pairs), &array.slice(0, pairs))?;
        others_differ = &others_differ | differs.values();
    }
    *last = arrays.iter().map(|array| array.slice(pairs, 1)).collect();

    let mut changes = BooleanBufferBuilder::new(batch.num_rows());
    changes.append(first_differs);
    changes.append_buffer(&others_differ);
    Ok(changes.finish())
}

impl OpenSegment {
    fn new(window: &CompiledWindow, workspace: &Workspace) -> Self {
        let holder_of = |data_type| Holder::new(schema_for([data_type]), workspace);
        let rows_of = |call: &FramedCall| CallRows {
            operands: Holder::new(call.operand_schema.clone(), workspace),
            flags: call.skips_rows().then(|| holder_of(DataType::Boolean)),
        };
        let needs_peers = window.calls.iter().any(CompiledCall::reads_peers);
        let needs_keys = window.framed_calls().any(|call| reads_key(&call.frame));
        Self {
            rows: 0,
            partition_ends: Vec::new(),
            payload: Holder::new(window.passed_schema.clone(), workspace),
            first_peers: needs_peers.then(|| holder_of(DataType::Boolean)),
            keys: needs_keys.then(|| holder_of(window.first_key_type.clone())),
            calls: window.framed_calls().map(rows_of).collect(),
        }
    }

    fn finish(mut self, window: &CompiledWindow, workspace: &Workspace) -> Result<Segment> {
        self.partition_ends.push(self.rows);
        let first_peers = self.first_peers.map(Holder::finish).transpose()?;
        let keys = self.keys.map(Holder::finish).transpose()?;

        // Calls with the same frame share its finder.
        let frames = window.framed_calls().map(|call| call.frame);
        let frames = frames.unique().collect_vec();
        let mut held_calls = self.calls.into_iter();
        let mut calls = Vec::new();
        for call in &window.calls {
            calls.push(match call {
                CompiledCall::Ranking(ranking) => RunningCall::Ranking(*ranking),
                CompiledCall::Framed(call) => {
                    let held = held_calls.next().expect("each such call has its rows");
                    let finder = frames.iter().take_while(|frame| **frame != call.frame);
                    let results = held.finish(call, finder.count(), workspace)?;
                    RunningCall::Framed(Box::new(results))
                }
            });
        }

        let finder_of = |frame| FrameFinder::new(frame, keys.as_ref(), window.is_descending);
        Ok(Segment::new(
            window.schema.clone(),
            self.payload.finish()?,
            PlaceFinder::new(self.partition_ends, first_peers),
            frames.iter().map(finder_of).collect(),
            calls,
        ))
    }
}

impl CallRows {
    fn push(&mut self, call: &FramedCall, batch: &RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        let counted = call.counted_rows(batch)?;
        if let Some(holder) = &mut self.flags {
            let all = || BooleanArray::new(BooleanBuffer::new_set(rows), None);
            holder.push(vec![Arc::new(counted.flags.unwrap_or_else(all))], rows)?;
        }
        let operands = counted.operands;
        self.operands
            .push(operands.columns().to_vec(), operands.num_rows())
    }

    fn finish(
        self,
        call: &FramedCall,
        finder: usize,
        workspace: &Workspace,
    ) -> Result<FramedResults> {
        let operands = self.operands.finish()?;
        let flags = self.flags.map(Holder::finish).transpose()?;
        let flags = flags.filter(|flags| flags.rows() > operands.rows());
        Ok(FramedResults {
            finder,
            counters: flags.map(|flags| [Counter::new(&flags), Counter::new(&flags)]),
            evaluator: call.evaluator(&operands, workspace),
            returns: call.returns.to_arrow(),
            frames: Arc::default(),
        })
    }
}
