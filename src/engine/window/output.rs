//! Outputs the rows of a complete segment with their results, a block at a time.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, new_empty_array};
use datafusion::arrow::datatypes::{DataType, SchemaRef};

use super::calls::with_type;
use super::evaluators::Evaluator;
use super::frames::{Counter, FrameFinder, PlaceFinder, Span};
use super::held::HeldRows;
use super::ranks::Ranking;
use crate::base::error::Result;
use crate::expr::compile::batch_of;

pub struct Segment {
    schema: SchemaRef,
    payload: Arc<HeldRows>,
    places: PlaceFinder,
    finders: Vec<FrameFinder>,
    calls: Vec<RunningCall>,
    /// The rows of the current block that are yet to be output, and their number in the segment.
    rows: Span,
    /// For each column of the output, its values in the first of those rows.
    ready: Vec<ArrayRef>,
}

pub enum RunningCall {
    Ranking(Ranking),
    Framed(Box<FramedResults>),
}

pub struct FramedResults {
    /// The index of its frame's finder.
    pub finder: usize,
    /// If some rows do not count, these follow the frames' starts and their ends.
    pub counters: Option<[Counter; 2]>,
    pub evaluator: Box<dyn Evaluator>,
    pub returns: DataType,
    /// The frames of the current block, in terms of the rows that count.
    pub frames: Arc<Vec<Span>>,
}

impl FramedResults {
    fn start_block(&mut self, frames: &Arc<Vec<Span>>) -> Result<()> {
        let Some([starts, ends]) = &mut self.counters else {
            self.frames = frames.clone();
            return Ok(());
        };
        let mut counted = Vec::with_capacity(frames.len());
        for frame in frames.iter() {
            counted.push(starts.before(frame.start)?..ends.before(frame.end)?);
        }
        self.frames = Arc::new(counted);
        Ok(())
    }

    /// The results for the first of the block's last `rows` rows.
    fn next_results(&mut self, rows: usize) -> Result<ArrayRef> {
        let frames = &self.frames[self.frames.len() - rows..];
        with_type(self.evaluator.evaluate(frames)?, &self.returns)
    }
}

impl Segment {
    pub fn new(
        schema: SchemaRef,
        payload: Arc<HeldRows>,
        places: PlaceFinder,
        finders: Vec<FrameFinder>,
        calls: Vec<RunningCall>,
    ) -> Self {
        Self {
            schema,
            payload,
            places,
            finders,
            calls,
            rows: 0..0,
            ready: Vec::new(),
        }
    }

    fn start_block(&mut self) -> Result<()> {
        let (block, rows) = self.payload.block_at(self.rows.end)?;
        let places = self.places.find(rows.clone())?;
        let mut frames = Vec::new();
        for finder in &mut self.finders {
            frames.push(Arc::new(finder.find(&places)?));
        }

        self.rows = rows;
        self.ready = block.columns().to_vec();
        for call in &mut self.calls {
            self.ready.push(match call {
                RunningCall::Ranking(ranking) => ranking.evaluate(&places),
                RunningCall::Framed(call) => {
                    call.start_block(&frames[call.finder])?;
                    new_empty_array(&DataType::Null)
                }
            });
        }
        Ok(())
    }

    /// Outputs as many rows as all the calls have results for.
    fn next_batch(&mut self) -> Result<RecordBatch> {
        if self.rows.is_empty() {
            self.start_block()?;
        }
        let first_result = self.ready.len() - self.calls.len();
        for (call, ready) in self.calls.iter_mut().zip(&mut self.ready[first_result..]) {
            if let RunningCall::Framed(call) = call
                && ready.is_empty()
            {
                *ready = call.next_results(self.rows.len())?;
            }
        }

        let lengths = self.ready.iter().map(|ready| ready.len());
        let rows = lengths.fold(self.rows.len(), usize::min);
        let mut arrays = Vec::with_capacity(self.ready.len());
        for ready in &mut self.ready {
            arrays.push(ready.slice(0, rows));
            *ready = ready.slice(rows, ready.len() - rows);
        }
        self.rows.start += rows;
        batch_of(self.schema.clone(), arrays, rows)
    }
}

impl Iterator for Segment {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.rows.start < self.payload.rows()).then(|| self.next_batch())
    }
}
