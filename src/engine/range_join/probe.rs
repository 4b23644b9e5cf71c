//! Joins one batch of the probe side with a block.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{BooleanBufferBuilder, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;

use super::Leftover;
use super::block::Block;
use super::index::{Index, Span};
use crate::base::error::Result;
use crate::base::footprint::{rows_per_batch, used_bytes};
use crate::plan::Side;

/// Where the matches of a probe batch are kept from one block to the next.
pub struct Carried {
    /// A bit for each row of the whole probe side.
    pub matched: Arc<Mutex<BooleanBufferBuilder>>,
    /// The number there of the batch's first row.
    pub first_row: usize,
}

/// Gives the output for one probe batch. Each batch of it takes a bounded time, and may be empty.
pub struct Probe {
    block: Arc<Block>,
    batch: RecordBatch,
    carried: Option<Carried>,
    /// Whether an operand has failed on either side, so that all conditions must be checked.
    has_failures: bool,
    searches: Vec<Search>,
    /// How many of the searches have been started.
    started: usize,
    /// The rows that have candidates left in the latest search.
    cursors: VecDeque<Cursor>,
    matched: Vec<bool>,
    /// How many pairs make a batch.
    capacity: usize,
    is_done: bool,
}

/// The candidates that one index has for each probe row.
struct Search {
    index: Arc<Index>,
    spans: Vec<Span>,
    /// Whether an earlier search may have found the same pairs.
    may_repeat: bool,
}

struct Cursor {
    span: Span,
    row: u32,
    /// How many candidates the row may try at its next turn.
    quota: u32,
}

impl Probe {
    pub fn new(block: Arc<Block>, batch: RecordBatch, carried: Option<Carried>) -> Result<Probe> {
        let join = &block.join;
        let values = join.probe_operands.evaluate(&batch)?;
        let mut searches = Vec::new();
        for (number, branch) in join.branches.iter().enumerate() {
            if !block.has_rows_for(number) {
                continue;
            }
            let eligible = values.eligible(&branch.probe);
            if eligible.count_set_bits() > 0 {
                let index = block.index(number)?;
                searches.push(Search {
                    spans: index.search(branch, &values, &eligible)?,
                    index,
                    may_repeat: join.outputs_pairs && !searches.is_empty(),
                });
            }
        }

        let has_failures = values.has_failures() || block.values.has_failures();
        if has_failures {
            let all_build_rows = BooleanBuffer::new_set(block.rows.num_rows());
            searches.push(Search::every_pair(&all_build_rows, &!&values.sound));
            searches.push(Search::every_pair(&!&block.values.sound, &values.sound));
        }

        let mut matched = vec![false; batch.num_rows()];
        if let Some(carried) = &carried {
            let earlier = carried.matched.lock();
            let earlier = earlier.unwrap_or_else(PoisonError::into_inner);
            for (row, is_matched) in matched.iter_mut().enumerate() {
                *is_matched = earlier.get_bit(carried.first_row + row);
            }
        }
        let probe_row_bytes = used_bytes(&batch) / batch.num_rows().max(1);
        Ok(Probe {
            capacity: rows_per_batch(probe_row_bytes + block.row_bytes),
            block,
            batch,
            carried,
            has_failures,
            searches,
            started: 0,
            cursors: VecDeque::new(),
            matched,
            is_done: false,
        })
    }

    /// Gives a cursor to each row that has candidates in the next search.
    fn start_search(&mut self) {
        // One match settles a row of a semi, anti or mark join. It tries twice as many candidates
        // at each turn, and so checks at most twice as many as it must.
        let stops_early = self.block.join.asks_only_for_existence(Side::Right);
        let quota = if stops_early { 1 } else { u32::MAX };
        for (row, span) in self.searches[self.started].spans.iter().enumerate() {
            if !span.is_empty() {
                self.cursors.push_back(Cursor {
                    span: *span,
                    row: row as u32,
                    quota,
                });
            }
        }
        self.started += 1;
    }

    /// The next candidates, as a build row and a probe row for each.
    fn next_pairs(&mut self) -> (Vec<u32>, Vec<u32>) {
        let block = &self.block;
        let stops_early = block.join.asks_only_for_existence(Side::Right);
        let settles_build_rows = block.join.asks_only_for_existence(Side::Left);
        let is_exact = block.join.residual.is_none() && !self.has_failures;
        let index = &self.searches[self.started - 1].index;

        let mut build_rows = Vec::with_capacity(self.capacity);
        let mut probe_rows = Vec::with_capacity(self.capacity);
        for _ in 0..self.cursors.len() {
            let taken = build_rows.len();
            let room = self.capacity - taken;
            let Some(mut cursor) = self.cursors.pop_front_if(|_| room > 0) else {
                break;
            };
            if stops_early && self.matched[cursor.row as usize] {
                continue;
            }
            let count = room.min(cursor.quota as usize);
            let is_settled = |row: u32| settles_build_rows && block.is_matched(row);
            index.take_rows(&mut cursor.span, count, &mut build_rows, is_settled);
            probe_rows.resize(build_rows.len(), cursor.row);
            if settles_build_rows && is_exact {
                block.note_matches(&build_rows[taken..]);
            }

            if cursor.span.is_empty() {
                continue;
            }
            if stops_early {
                cursor.quota = cursor.quota.saturating_mul(2);
                self.cursors.push_back(cursor);
            } else {
                self.cursors.push_front(cursor);
            }
        }
        (build_rows, probe_rows)
    }

    /// Drops the pairs that an earlier search has found.
    fn drop_repeats(&self, build_rows: Vec<u32>, probe_rows: Vec<u32>) -> (Vec<u32>, Vec<u32>) {
        let earlier = &self.searches[..self.started - 1];
        let is_new = |(build_row, probe_row): &(u32, u32)| {
            let has_found = |it: &Search| it.index.holds(it.spans[*probe_row as usize], *build_row);
            !earlier.iter().any(has_found)
        };
        let pairs = build_rows.into_iter().zip(probe_rows);
        pairs.filter(is_new).unzip()
    }

    fn join_next_pairs(&mut self) -> Result<RecordBatch> {
        let (mut build_rows, mut probe_rows) = self.next_pairs();
        if self.searches[self.started - 1].may_repeat {
            (build_rows, probe_rows) = self.drop_repeats(build_rows, probe_rows);
        }
        let join = &self.block.join;
        let sides = [&self.block.rows, &self.batch];
        let mut pairs = [build_rows, probe_rows].map(UInt32Array::from);
        let check = if self.has_failures {
            &join.conditions
        } else {
            &join.residual
        };
        if let Some(check) = check {
            pairs = check.passing(sides, pairs)?;
        }

        self.block.note_matches(pairs[0].values());
        if join.probe_leftover != Leftover::None {
            for row in pairs[1].values() {
                self.matched[*row as usize] = true;
            }
        }
        if join.outputs_pairs {
            join.output.of_pairs(sides, &pairs)
        } else {
            Ok(join.output.empty())
        }
    }

    /// Outputs the rows that are due by whether they have matched, or keeps that for later.
    fn finish(&mut self) -> Result<RecordBatch> {
        self.is_done = true;
        let join = &self.block.join;
        if let Some(carried) = &self.carried {
            let kept = carried.matched.lock();
            let mut kept = kept.unwrap_or_else(PoisonError::into_inner);
            for (row, is_matched) in self.matched.iter().enumerate() {
                kept.set_bit(carried.first_row + row, *is_matched);
            }
            return Ok(join.output.empty());
        }
        join.leftover(Side::Right, &self.batch, self.matched[..].into())
    }
}

impl Iterator for Probe {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        if self.is_done {
            return None;
        }
        while self.cursors.is_empty() {
            if self.started == self.searches.len() {
                return Some(self.finish());
            }
            self.start_search();
        }
        Some(self.join_next_pairs())
    }
}

impl Search {
    fn every_pair(build_rows: &BooleanBuffer, probe_rows: &BooleanBuffer) -> Search {
        let mut index = Index::of_rows(build_rows);
        index.allow_removal();
        Search {
            spans: index.whole_spans(probe_rows),
            index: Arc::new(index),
            may_repeat: false,
        }
    }
}
