//! The functions that ask which values a frame has, and how often. A table of counts follows the
//! frame.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StructArray, new_null_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::execution::memory_pool::MemoryReservation;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use itertools::Itertools;

use super::evaluators::{Evaluator, MAX_LIST_ELEMENTS, lists_of};
use super::frames::Span;
use super::held::{Cursor, HeldRows};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::engine::workspace::Workspace;
use crate::expr::Commonest;
use crate::expr::compile::with_one_nan;
use crate::functions::aggregates::frequent::entry_type;

/// What a distinct value takes beside its bytes: its entries in the table and the heap, and its
/// allocation.
const BYTES_PER_VALUE: usize = 112;
/// A step that changes more than one in so many counts looks through them all. The
/// figure is arbitrary.
const COUNTS_PER_CHANGE: usize = 8;

#[derive(Clone, Copy)]
pub enum Question {
    /// How many distinct values there are.
    Count,
    /// Which they are.
    Set,
    /// Which are the most frequent.
    Commonest(Commonest),
}

/// A value as bytes that sort as it does.
type Value = Arc<[u8]>;

pub struct Tallies {
    question: Question,
    value_type: Type,
    entering: Cursor<Rows>,
    leaving: Cursor<Rows>,
    frame: Span,
    table: Table,
    reservation: MemoryReservation,
}

#[derive(Default)]
struct Table {
    counts: IndexMap<Value, usize, RandomState>,
    value_bytes: usize,
    /// While it is kept, it has each value with its count, among entries that are out of date.
    ranking: Option<BinaryHeap<Candidate>>,
    prefers_greatest: bool,
}

/// A value with its count. The greatest candidate is the most frequent.
#[derive(Clone, PartialEq, Eq)]
struct Candidate {
    count: usize,
    value: Value,
    prefers_greatest: bool,
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_value = || match self.value.cmp(&other.value) {
            order if self.prefers_greatest => order,
            order => order.reverse(),
        };
        self.count.cmp(&other.count).then_with(by_value)
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Table {
    fn candidate(&self, value: &Value, count: usize) -> Candidate {
        Candidate {
            count,
            value: value.clone(),
            prefers_greatest: self.prefers_greatest,
        }
    }

    fn add(&mut self, value: &[u8]) {
        let index = self.counts.get_index_of(value).unwrap_or_else(|| {
            self.value_bytes += value.len();
            self.counts.insert_full(value.into(), 0).0
        });
        self.counts[index] += 1;
        self.rank(index);
    }

    fn remove(&mut self, value: &[u8]) {
        let Some(index) = self.counts.get_index_of(value) else {
            return;
        };
        self.counts[index] -= 1;
        if self.counts[index] > 0 {
            return self.rank(index);
        }
        self.value_bytes -= value.len();
        self.counts.swap_remove_index(index);
    }

    fn rank(&mut self, index: usize) {
        if self.ranking.is_some()
            && let Some((value, count)) = self.counts.get_index(index)
        {
            let candidate = self.candidate(value, *count);
            self.ranking.get_or_insert_default().push(candidate);
        }
    }

    fn candidates(&self) -> impl Iterator<Item = Candidate> {
        let counts = self.counts.iter();
        counts.map(|(value, count)| self.candidate(value, *count))
    }

    /// Decides whether the ranking is worth keeping through so many `changes`.
    fn prepare_ranking(&mut self, changes: usize) {
        let is_bloated = |ranking: &BinaryHeap<_>| ranking.len() > 2 * self.counts.len();
        if changes * COUNTS_PER_CHANGE > self.counts.len() {
            self.ranking = None;
        } else if self.ranking.as_ref().is_none_or(is_bloated) {
            self.ranking = Some(self.candidates().collect());
        }
    }

    /// At most `count` values, from the most frequent down.
    fn commonest(&mut self, count: usize) -> Vec<Candidate> {
        let Some(ranking) = &mut self.ranking else {
            return self.candidates().k_largest(count).collect();
        };
        let mut found = Vec::new();
        while found.len() < count
            && let Some(top) = ranking.pop()
        {
            if self.counts.get(&top.value) == Some(&top.count) && found.last() != Some(&top) {
                found.push(top);
            }
        }
        ranking.extend(found.iter().cloned());
        found
    }
}

impl Tallies {
    pub fn new(
        question: Question,
        value_type: Type,
        rows: &Arc<HeldRows>,
        workspace: &Workspace,
    ) -> Self {
        let prefers_greatest =
            matches!(question, Question::Commonest(wanted) if wanted.prefers_greatest);
        Self {
            question,
            value_type,
            entering: Cursor::new(rows, encode),
            leaving: Cursor::new(rows, encode),
            frame: 0..0,
            table: Table {
                prefers_greatest,
                ..Table::default()
            },
            reservation: workspace.reservation("a window's distinct values"),
        }
    }

    fn enter(&mut self, frame: &Span) -> Result<()> {
        let table = &mut self.table;
        if frame.start >= self.frame.end {
            self.frame = frame.start..frame.start;
            // Clearing takes the time of the table's capacity, which one large frame may have left.
            table.counts.shrink_to(2 * table.counts.len());
            table.counts.clear();
            table.value_bytes = 0;
            table.ranking = None;
        }
        let leaving = self.frame.start..frame.start;
        let entering = self.frame.end..frame.end;
        self.frame = frame.clone();
        if matches!(self.question, Question::Commonest(_)) {
            table.prepare_ranking(leaving.len() + entering.len());
        }
        self.entering.scan(entering, |values, indexes| {
            indexes.for_each(|index| table.add(values.row(index).data()));
        })?;
        self.leaving.scan(leaving, |values, indexes| {
            indexes.for_each(|index| table.remove(values.row(index).data()));
        })?;

        let bytes = table.value_bytes + table.counts.len() * BYTES_PER_VALUE;
        if bytes > self.reservation.size() {
            self.reservation.resize(bytes + bytes / 2);
        }
        Ok(())
    }

    /// The array of `values`.
    fn decode(&self, values: &[Option<Value>]) -> Result<ArrayRef> {
        let data_type = self.value_type.to_arrow();
        let converter = converter_for(&data_type)?;
        let null = converter.convert_columns(&[new_null_array(&data_type, 1)])?;
        let parser = converter.parser();
        let rows = values.iter().map(|value| match value {
            Some(bytes) => parser.parse(bytes),
            None => null.row(0),
        });
        Ok(converter.convert_rows(rows)?.remove(0))
    }
}

fn converter_for(data_type: &DataType) -> Result<RowConverter> {
    Ok(RowConverter::new(vec![SortField::new(data_type.clone())])?)
}

/// The operand has already made -0.0 zero, unless its function tells the two apart.
fn encode(operands: &RecordBatch) -> Result<Rows> {
    let values = with_one_nan(operands.column(0), -0.0);
    Ok(converter_for(values.data_type())?.convert_columns(&[values])?)
}

impl Evaluator for Tallies {
    fn evaluate(&mut self, frames: &[Span]) -> Result<ArrayRef> {
        let mut lengths = Vec::with_capacity(frames.len());
        let mut values = Vec::new();
        let mut counts = Vec::new();
        for frame in frames {
            self.enter(frame)?;
            let earlier_values = values.len();
            match self.question {
                Question::Count => counts.push(self.table.counts.len() as i64),
                Question::Set => values.extend(self.table.counts.keys().cloned().map(Some)),
                Question::Commonest(Commonest { count: None, .. }) => {
                    values.push(self.table.commonest(1).pop().map(|mode| mode.value));
                }
                Question::Commonest(Commonest {
                    count: Some(count), ..
                }) => {
                    for found in self.table.commonest(count as usize) {
                        values.push(Some(found.value));
                        counts.push(found.count as i64);
                    }
                }
            }
            lengths.push(values.len() - earlier_values);
            if values.len() > MAX_LIST_ELEMENTS {
                break;
            }
        }

        let counts: ArrayRef = Arc::new(Int64Array::from(counts));
        match self.question {
            Question::Count => Ok(counts),
            Question::Set => lists_of(
                &self.value_type.list_field(),
                self.decode(&values)?,
                &lengths,
            ),
            Question::Commonest(Commonest { count: None, .. }) => self.decode(&values),
            Question::Commonest(_) => {
                let entry = entry_type(self.value_type.clone()).list_field();
                let DataType::Struct(fields) = entry.data_type().clone() else {
                    unreachable!("an entry is a struct")
                };
                let entries =
                    StructArray::try_new(fields, vec![self.decode(&values)?, counts], None)?;
                lists_of(&entry, Arc::new(entries), &lengths)
            }
        }
    }
}
