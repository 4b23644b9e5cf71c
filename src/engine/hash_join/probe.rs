//! Finds the matches of one probe batch, a bounded number of pairs at a time.
//!
//! A semi, anti or mark join needs only one match for a row, however many rows share its key:
//!
//! - Without a condition, no pairs are made at all.
//! - If its rows are on the probe side, each tries 1 partner, then 4 more, then 16, until one passes.
//! - If they are on the build side, those that have a match are skipped from then on.

use std::collections::VecDeque;
use std::iter;
use std::ops::Range;

use datafusion::arrow::array::{Array, AsArray, RecordBatch, UInt32Array};
use datafusion::error::Result as EngineResult;

use super::output::{Output, Pairs, bytes_per_row, positions};
use super::shape::{Kept, Shape};
use super::table::Table;
use crate::base::footprint::rows_per_batch;
use crate::engine::columns::evaluate;
use crate::engine::keys::ABSENT;

/// A row that needs one match tries this many times more partners in each round.
const TRIES_GROWTH: u32 = 4;

pub struct Probe<'a> {
    shape: &'a Shape,
    table: &'a Table,
    batch: RecordBatch,
    /// Whether each row has a match. It is empty if that is not needed.
    pub matched: Vec<bool>,
    /// Whether rows without a match are output among the pairs, which keeps their order.
    pads_in_place: bool,
    /// The rows that have partners left to try.
    pending: VecDeque<Candidates>,
    max_pairs: usize,
}

/// A probe row, with the build rows that have its key. Only a row that is padded starts with none.
struct Candidates {
    row: u32,
    partners: Range<u32>,
    /// How many to try next, if one match is enough.
    tries: u32,
}

impl<'a> Probe<'a> {
    /// If the table is only a block of the build side, `earlier` says which rows have had a match in
    /// the blocks before it.
    pub fn new(
        shape: &'a Shape,
        table: &'a Table,
        batch: RecordBatch,
        earlier: Option<Vec<bool>>,
    ) -> Self {
        let pads_in_place = shape.outputs_pairs
            && shape.probe_rows == Kept::Unmatched
            && shape.residual.is_none()
            && earlier.is_none();
        let needs_flags = shape.probe_rows != Kept::None && !pads_in_place;
        let flags = if needs_flags { batch.num_rows() } else { 0 };
        Self {
            shape,
            table,
            batch,
            matched: earlier.unwrap_or_else(|| vec![false; flags]),
            pads_in_place,
            pending: VecDeque::new(),
            max_pairs: 0,
        }
    }

    /// Looks the keys up, and does all that takes at most one pair for each row.
    pub fn start(&mut self, output: &mut Output) -> EngineResult<()> {
        let ids = self.table.find(self.shape, &self.batch)?;
        if self.shape.residual.is_none() {
            for (is_matched, id) in self.matched.iter_mut().zip(&ids) {
                *is_matched |= *id != ABSENT;
            }
            if self.shape.build_rows != Kept::None {
                let found = ids.iter().filter(|id| **id != ABSENT);
                found.for_each(|id| self.table.mark_key(*id));
            }
            if !self.shape.outputs_pairs {
                return Ok(());
            }
        }

        let takes_all = self.pads_in_place || !ids.contains(&ABSENT);
        if takes_all && self.table.has_unique_keys() {
            let pairs = Pairs {
                probe: None,
                build: ids,
            };
            return self.take_pairs(pairs, output);
        }
        let rows = positions(ids.iter().map(|id| takes_all | (*id != ABSENT)));
        let ids = rows.iter().map(|row| ids[*row as usize]);
        if self.table.has_unique_keys() {
            let build = ids.collect();
            let probe = Some(rows.into());
            return self.take_pairs(Pairs { probe, build }, output);
        }

        let candidates = rows.iter().zip(ids).map(|(row, id)| Candidates {
            row: *row,
            partners: match id {
                ABSENT => 0..0,
                _ => self.table.rows_of(id),
            },
            tries: 1,
        });
        self.pending = candidates.collect();
        let probe_bytes = bytes_per_row(self.batch.columns());
        self.max_pairs = rows_per_batch(self.table.bytes_per_row + probe_bytes);
        Ok(())
    }

    pub fn has_pairs_left(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Goes through at most one batch of pairs.
    pub fn step(&mut self, output: &mut Output) -> EngineResult<()> {
        let mut probe = Vec::with_capacity(self.max_pairs);
        let mut build = Vec::with_capacity(self.max_pairs);
        if self.shape.outputs_pairs {
            self.pair_with_all(&mut probe, &mut build);
        } else if self.shape.probe_rows != Kept::None {
            self.pair_until_matched(&mut probe, &mut build);
        } else {
            self.pair_with_unmarked(&mut probe, &mut build);
        }
        let probe = Some(probe.into());
        self.take_pairs(Pairs { probe, build }, output)
    }

    fn pair_with_all(&mut self, probe: &mut Vec<u32>, build: &mut Vec<u32>) {
        while build.len() < self.max_pairs
            && let Some(Candidates { row, partners, .. }) = self.pending.front_mut()
        {
            let room = (self.max_pairs - build.len()) as u32;
            match (partners.end - partners.start).min(room) {
                0 => {
                    probe.push(*row);
                    build.push(ABSENT);
                }
                count => {
                    probe.extend(iter::repeat_n(*row, count as usize));
                    build.extend(partners.start..partners.start + count);
                    partners.start += count;
                }
            }
            if partners.start == partners.end {
                self.pending.pop_front();
            }
        }
    }

    fn pair_until_matched(&mut self, probe: &mut Vec<u32>, build: &mut Vec<u32>) {
        // No row has two turns in a step, since the first may be enough.
        let mut turns = self.pending.len();
        while turns > 0
            && build.len() < self.max_pairs
            && let Some(mut next) = self.pending.pop_front()
        {
            turns -= 1;
            if self.matched[next.row as usize] {
                continue;
            }
            let Range { start, end } = next.partners;
            let room = (self.max_pairs - build.len()) as u32;
            let count = (end - start).min(next.tries).min(room);
            probe.extend(iter::repeat_n(next.row, count as usize));
            build.extend(start..start + count);
            if start + count < end {
                next.partners.start += count;
                next.tries = next.tries.saturating_mul(TRIES_GROWTH);
                self.pending.push_back(next);
            }
        }
    }

    fn pair_with_unmarked(&mut self, probe: &mut Vec<u32>, build: &mut Vec<u32>) {
        while build.len() < self.max_pairs
            && let Some(Candidates { row, partners, .. }) = self.pending.front_mut()
        {
            partners.start = self.table.first_unmarked(partners.clone());
            match partners.next() {
                Some(partner) => {
                    probe.push(*row);
                    build.push(partner);
                }
                None => _ = self.pending.pop_front(),
            }
        }
    }

    /// Checks pairs whose keys are equal, and notes and outputs those that match.
    fn take_pairs(&mut self, mut pairs: Pairs, output: &mut Output) -> EngineResult<()> {
        if pairs.build.is_empty() {
            return Ok(());
        }
        if let Some((condition, projection)) = &self.shape.residual {
            let results = evaluate(
                condition,
                &pairs.project(projection, self.table, &self.batch)?,
            )?;
            let passing = match results.nulls() {
                Some(nulls) => results.as_boolean().values() & nulls.inner(),
                None => results.as_boolean().values().clone(),
            };
            if passing.count_set_bits() < pairs.build.len() {
                let passing: Vec<usize> = passing.set_indices().collect();
                let probe = passing.iter().map(|pair| pairs.probe_row(*pair));
                pairs = Pairs {
                    probe: Some(UInt32Array::from_iter_values(probe)),
                    build: passing.iter().map(|pair| pairs.build[*pair]).collect(),
                };
            }
            if !self.matched.is_empty() {
                for pair in 0..pairs.build.len() {
                    self.matched[pairs.probe_row(pair) as usize] = true;
                }
            }
            if self.shape.build_rows != Kept::None {
                pairs.build.iter().for_each(|row| self.table.mark(*row));
            }
        }
        if self.shape.outputs_pairs {
            output.push(&self.batch, pairs, &[])?;
        }
        Ok(())
    }

    /// Outputs the probe rows that are kept without a partner. All the pairs must have been tried.
    pub fn finish(&self, output: &mut Output) -> EngineResult<()> {
        if self.matched.is_empty() {
            return Ok(());
        }
        let kept = self.shape.probe_rows;
        let if_matched = kept.includes(true);
        let if_unmatched = kept.includes(false);
        let is_kept = |is_matched: &bool| (*is_matched & if_matched) | (!is_matched & if_unmatched);
        let rows = positions(self.matched.iter().map(is_kept));
        let pairs = Pairs {
            build: vec![ABSENT; rows.len()],
            probe: (rows.len() < self.matched.len()).then(|| rows.into()),
        };
        output.push(&self.batch, pairs, &self.matched)
    }
}
