//! A call with DISTINCT, which finds the distinct values of each group without hashing the pairs.
//!
//! A `KeyTable` gives each value a *code*, whatever its group. Integers in a range need no hash for
//! that. Each row leaves a *pair* of its group and its code, and from time to time the pairs are
//! *sifted*: they are sorted by group, which takes two passes since groups are numbered. The repeats
//! of a code are then in one stretch, so it is enough to remember the group in which each code was
//! last met:
//!
//! ```text
//! pairs    (0, a) (1, a) (0, b) (0, a) (1, a)
//! sorted   (0, a) (0, b) (0, a) (1, a) (1, a)
//! last(a)    -             0      0      1
//! kept       yes    yes    no     yes    no
//! ```
//!
//! The same test drops many repeats as the rows come, and all of them if each value belongs to one
//! group. A pair takes 8 bytes, and the passes read memory in order, where a hash table of pairs would
//! miss the cache for each row.
//!
//! With at most 32 groups, each code has a bit for each group instead, and no repeat gets through.
//!
//! The state is the list of a group's values. The call itself sees them only at the end.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Int64Array, new_empty_array};
use datafusion::arrow::buffer::BooleanBuffer;

use super::assignment::{sort_by_group, with_values};
use super::lists::{listed_values, lists_of, pick};
use super::{Accumulate, Assignment, Finished, Method, Output};
use crate::base::error::Result;
use crate::base::footprint::BATCH_ROWS;
use crate::base::types::Type;
use crate::engine::keys::{ABSENT, KeyTable};

/// Fewer pairs are not sifted. So many fit in a core's cache.
const MIN_SIFTED_PAIRS: usize = 1 << 15;
/// The pairs may grow by the first factor before they are sifted again, or by the second if the last
/// sifting kept more than three quarters. So all siftings together cost little more than the last.
const GROWTH: usize = 3;
const GROWTH_WITHOUT_REPEATS: usize = 8;

pub struct Distinct {
    operand: Type,
    /// The call without its DISTINCT.
    plain: Method,
    values: KeyTable,
    /// For each code, a bit for each group that has it among the pairs, or else one such group.
    marks: Vec<u32>,
    has_bits: bool,
    /// The two halves of the pairs.
    ids: Vec<u32>,
    codes: Vec<u32>,
    /// The number of pairs at which they are next sifted.
    max_pairs: usize,
}

impl Distinct {
    pub fn new(operand: &Type, plain: &Method) -> Result<Self> {
        Ok(Self {
            operand: operand.clone(),
            plain: plain.clone(),
            values: KeyTable::new(&[operand.to_arrow()])?,
            marks: Vec::new(),
            has_bits: true,
            ids: Vec::new(),
            codes: Vec::new(),
            max_pairs: MIN_SIFTED_PAIRS,
        })
    }

    fn insert(&mut self, values: ArrayRef, ids: &[u32], groups: usize) -> Result<()> {
        let mut codes = Vec::with_capacity(ids.len());
        self.values.intern(&[values], &mut codes)?;
        let code_count = self.values.len();
        if groups == 1 {
            self.marks.resize(code_count, 1);
            self.ids.resize(code_count, 0);
            self.codes
                .extend(self.codes.len() as u32..code_count as u32);
            return Ok(());
        }
        if self.has_bits && groups > u32::BITS as usize {
            self.has_bits = false;
            self.marks.fill(ABSENT);
        }

        // The marks are read in a loop of their own, so that many cache misses overlap.
        let unmarked = if self.has_bits { 0 } else { ABSENT };
        self.marks.resize(code_count, unmarked);
        let marks = &mut self.marks[..];
        let pairs = ids.iter().zip(&codes);
        let are_new: Vec<bool> = if self.has_bits {
            let set_bit = |(id, code): (&u32, &u32)| {
                let mark = &mut marks[*code as usize];
                let is_new = *mark & (1 << id) == 0;
                *mark |= 1 << id;
                is_new
            };
            pairs.map(set_bit).collect()
        } else {
            let set_group =
                |(id, code): (&u32, &u32)| mem::replace(&mut marks[*code as usize], *id) != *id;
            pairs.map(set_group).collect()
        };
        extend_where(&mut self.ids, ids, &are_new);
        extend_where(&mut self.codes, &codes, &are_new);

        let pairs = self.codes.len();
        if pairs >= self.max_pairs.max(groups) && self.may_have_repeats() {
            let starts = self.sift(groups);
            self.ids.clear();
            for (end, id) in starts[1..].iter().zip(0..) {
                self.ids.resize(*end, id);
            }
            let growth = match 4 * self.codes.len() > 3 * pairs {
                true => GROWTH_WITHOUT_REPEATS,
                false => GROWTH,
            };
            self.max_pairs = MIN_SIFTED_PAIRS.max(growth * self.codes.len());
        }
        Ok(())
    }

    /// If there is one pair for each value, none is a repeat.
    fn may_have_repeats(&self) -> bool {
        !self.has_bits && self.codes.len() > self.values.len()
    }

    /// Leaves in `codes` each group's distinct ones, and returns where each group starts in them.
    /// `ids` no longer goes with them.
    fn sift(&mut self, groups: usize) -> Vec<usize> {
        if groups == 1 {
            return vec![0, self.codes.len()];
        }
        let (sorted, mut starts) = sort_by_group(self.codes.iter().copied(), &self.ids, groups);
        if !self.may_have_repeats() {
            self.codes = sorted;
            return starts;
        }

        self.marks.fill(ABSENT);
        let marks = &mut self.marks[..];
        let codes = &mut self.codes[..];
        let mut next = 0;
        let mut kept = 0;
        for (end, id) in starts[1..].iter_mut().zip(0..) {
            for code in &sorted[next..*end] {
                codes[kept] = *code;
                kept += usize::from(mem::replace(&mut marks[*code as usize], id) != id);
            }
            next = mem::replace(end, kept);
        }
        self.codes.truncate(kept);
        starts
    }
}

/// Appends the items that are wanted, without a branch that could be mispredicted.
fn extend_where(list: &mut Vec<u32>, items: &[u32], are_wanted: &[bool]) {
    let start = list.len();
    list.resize(start + items.len(), 0);
    let room = &mut list[start..];
    let mut kept = 0;
    for (item, is_wanted) in items.iter().zip(are_wanted) {
        room[kept] = *item;
        kept += usize::from(*is_wanted);
    }
    list.truncate(start + kept);
}

impl Accumulate for Distinct {
    fn add(
        &mut self,
        operands: &[ArrayRef],
        passing: Option<&BooleanBuffer>,
        rows: &Assignment,
    ) -> Result<()> {
        let included = match self.plain {
            Method::Count => with_values(&operands[0], passing),
            _ => passing.cloned(),
        };
        let (values, ids) = rows.select(&operands[0], included.as_ref())?;
        self.insert(values, &ids, rows.groups)
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Assignment) -> Result<()> {
        let (values, ids) = listed_values(&states[0], rows);
        self.insert(values, &ids, rows.groups)
    }

    /// Sifting copies the codes.
    fn bytes(&self) -> usize {
        let pair_words = self.ids.capacity() + self.codes.capacity() + self.codes.len();
        self.values.bytes() + (self.marks.capacity() + pair_words) * size_of::<u32>()
    }

    fn finish(mut self: Box<Self>, groups: usize, output: Output) -> Result<Finished> {
        let starts = self.sift(groups);
        let Distinct {
            operand,
            plain,
            values,
            codes,
            ..
        } = *self;
        if matches!(plain, Method::Count) && output != Output::States {
            return Ok(Box::new(move |ids: Range<usize>| {
                let counts = ids.map(|id| (starts[id + 1] - starts[id]) as i64);
                let counts: ArrayRef = Arc::new(Int64Array::from_iter_values(counts));
                Ok(vec![counts])
            }));
        }

        let values = match values.len() {
            0 => new_empty_array(&operand.to_arrow()),
            count => values.finish()?.arrays(0..count)?.remove(0),
        };
        Ok(Box::new(move |ids: Range<usize>| {
            let starts = &starts[ids.start..=ids.end];
            let picked = pick(&values, &codes[starts[0]..starts[ids.len()]])?;
            if output == Output::States {
                return Ok(vec![lists_of(&operand.list_field(), starts, picked)?]);
            }
            apply(&plain, &picked, starts, output)
        }))
    }
}

/// Runs `method` on groups whose `values` are as many as the steps between `starts`.
fn apply(
    method: &Method,
    values: &ArrayRef,
    starts: &[usize],
    output: Output,
) -> Result<Vec<ArrayRef>> {
    let groups = starts.len() - 1;
    let mut ids = Vec::with_capacity(values.len());
    for (end, id) in starts[1..].iter().zip(0..) {
        ids.resize(end - starts[0], id);
    }
    let mut accumulator = method.start()?;
    // Even without values, the accumulator must learn of the groups.
    for start in (0..ids.len().max(1)).step_by(BATCH_ROWS) {
        let count = BATCH_ROWS.min(ids.len() - start);
        let rows = Assignment {
            has_empty_groups: true,
            ..Assignment::new(&ids[start..][..count], groups)
        };
        accumulator.add(&[values.slice(start, count)], None, &rows)?;
    }
    accumulator.finish(groups, output)?(0..groups)
}
