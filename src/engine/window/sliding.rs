//! Any aggregate whose partial states can be merged, over frames that rows leave as well as enter.
//!
//! Subtracting the rows that leave is impossible for `min`, and wrong for floats: they drift, and
//! an infinity never goes away. So the frame is a queue of two stacks, which meet at the *pivot*
//! (Tangwongsan, Hirzel and Schneider, "Low-Latency Sliding-Window Aggregation in Worst-Case
//! Constant Time", 2017). The *newer* rows, from the pivot on, have one state together.
//! Each *older* row has the state of all the rows from it up to the pivot. When a newer row must
//! leave, the pivot moves to the frame's end. With `min`:
//!
//! ```text
//!                  older                              newer           result
//! 5, 1, 7 enter                                       min(5, 1, 7)    1
//! 5 leaves         min(1, 7)  min(7)                                  1
//! 9 enters         min(1, 7)  min(7)                  min(9)          1
//! 1 leaves                    min(7)                  min(9)          7
//! ```
//!
//! The result merges the first older state with the newer one, and each row is added a constant
//! number of times. A frame may be larger than memory. So the older states are made for one block
//! at a time, from a *checkpoint* at the block's end.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};

use super::evaluators::Evaluator;
use super::frames::Span;
use super::held::{Cursor, HeldRows};
use crate::base::error::Result;
use crate::base::footprint::BATCH_BYTES;

/// An aggregate as a state to which rows and other states can be added.
pub trait Monoid: Send + 'static {
    /// The operands in a block.
    type Values: Send;
    type State: Clone + Send;

    fn decode(operands: &RecordBatch) -> Result<Self::Values>;

    fn empty(&self) -> Self::State;

    fn add(&self, state: &mut Self::State, values: &Self::Values, index: usize);

    #[inline]
    fn add_all(&self, state: &mut Self::State, values: &Self::Values, indexes: Range<usize>) {
        for index in indexes {
            self.add(state, values, index);
        }
    }

    /// Adds a row that comes before those of `state`.
    #[inline]
    fn prepend(&self, state: &mut Self::State, values: &Self::Values, index: usize) {
        self.add(state, values, index);
    }

    fn merge(&self, state: &mut Self::State, later: &Self::State);

    /// The bytes of a state, and of its result, where those may be many.
    #[inline]
    fn large_bytes(_: &Self::State) -> usize {
        0
    }

    /// The result of each state. `has_rows` says whether any row was added to it.
    fn results(&self, states: Vec<Self::State>, has_rows: NullBuffer) -> Result<ArrayRef>;
}

pub struct TwoStacks<M: Monoid> {
    monoid: M,
    older_values: Cursor<M::Values>,
    newer_values: Cursor<M::Values>,
    /// The rows from the pivot to the frame's end, and their state.
    newer_rows: Span,
    newer_state: M::State,
    /// The states of the older rows before `older_end`, from the last to the first.
    older_states: Vec<M::State>,
    older_end: usize,
    /// Some older rows with their states, from the last to the first.
    checkpoints: Vec<(usize, M::State)>,
}

impl<M: Monoid> TwoStacks<M> {
    pub fn new(monoid: M, rows: &Arc<HeldRows>) -> Self {
        Self {
            older_values: Cursor::new(rows, M::decode),
            newer_values: Cursor::new(rows, M::decode),
            newer_rows: 0..0,
            newer_state: monoid.empty(),
            older_states: Vec::new(),
            older_end: 0,
            checkpoints: Vec::new(),
            monoid,
        }
    }

    #[inline]
    fn state_of(&mut self, frame: &Span) -> Result<M::State> {
        if frame.start > self.newer_rows.start {
            // A frame without any of the rows so far is added up from its start, as in Spark.
            let is_fresh = frame.start >= self.newer_rows.end;
            let pivot = if is_fresh { frame.start } else { frame.end };
            self.newer_rows = pivot..pivot;
            self.newer_state = self.monoid.empty();
            self.checkpoints.clear();
            self.older_end = 0;
        }
        let entering = self.newer_rows.end..frame.end;
        if entering.len() == 1 {
            let (values, span) = self.newer_values.seek(entering.start)?;
            self.monoid
                .add(&mut self.newer_state, values, entering.start - span.start);
        } else {
            self.newer_values.scan(entering, |values, indexes| {
                self.monoid.add_all(&mut self.newer_state, values, indexes);
            })?;
        }
        self.newer_rows.end = frame.end;
        if frame.start == self.newer_rows.start {
            return Ok(self.newer_state.clone());
        }

        if frame.start >= self.older_end {
            self.make_older_states(frame.start)?;
        }
        let mut state = self.older_states[self.older_end - 1 - frame.start].clone();
        self.monoid.merge(&mut state, &self.newer_state);
        Ok(state)
    }

    /// Makes the states of the older rows from `start` to the end of its block.
    fn make_older_states(&mut self, start: usize) -> Result<()> {
        while self
            .checkpoints
            .last()
            .is_some_and(|(row, _)| *row <= start)
        {
            self.checkpoints.pop();
        }
        let (mut end, mut state) = match self.checkpoints.last() {
            Some(checkpoint) => checkpoint.clone(),
            None => (self.newer_rows.start, self.monoid.empty()),
        };
        loop {
            let (values, span) = self.older_values.seek(end - 1)?;
            if span.start <= start {
                self.older_states.clear();
                self.older_end = end;
                for row in (start..end).rev() {
                    self.monoid.prepend(&mut state, values, row - span.start);
                    self.older_states.push(state.clone());
                }
                return Ok(());
            }
            let mut earlier = self.monoid.empty();
            self.monoid
                .add_all(&mut earlier, values, 0..end - span.start);
            self.monoid.merge(&mut earlier, &state);
            (end, state) = (span.start, earlier);
            self.checkpoints.push((end, state.clone()));
        }
    }
}

impl<M: Monoid> Evaluator for TwoStacks<M> {
    fn evaluate(&mut self, frames: &[Span]) -> Result<ArrayRef> {
        let mut states = Vec::with_capacity(frames.len());
        let mut bytes = 0;
        for frame in frames {
            let state = self.state_of(frame)?;
            bytes += M::large_bytes(&state);
            states.push(state);
            if bytes > BATCH_BYTES {
                break;
            }
        }
        let has_rows = BooleanBuffer::collect_bool(states.len(), |at| !frames[at].is_empty());
        self.monoid.results(states, has_rows.into())
    }
}
