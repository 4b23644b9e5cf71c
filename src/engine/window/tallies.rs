//! The functions that ask which values a frame has, and how often.
//!
//! A table of counts follows the frame. If that of a whole partition outgrows the memory, the rows are
//! dealt to parts on disk by the hash of their values, and each part is counted by itself.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StructArray, new_null_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::execution::memory_pool::MemoryReservation;

use super::counts::{Candidate, Table, Value};
use super::evaluators::{Evaluator, MAX_LIST_ELEMENTS, lists_of};
use super::frames::Span;
use super::held::{Cursor, HeldRows, schema_for};
use crate::base::error::Result;
use crate::base::footprint::BATCH_ROWS;
use crate::base::types::Type;
use crate::engine::spill::SpilledRows;
use crate::engine::workspace::Workspace;
use crate::expr::Commonest;
use crate::expr::compile::{batch_of, with_one_nan};
use crate::functions::aggregates::frequent::entry_type;

/// A table of at most this many values is kept whatever the pool says. The figure is arbitrary.
const MIN_DIVIDED_VALUES: usize = 2 * BATCH_ROWS;

#[derive(Clone, Copy)]
pub enum Question {
    /// How many distinct values there are.
    Count,
    /// Which they are.
    Set,
    /// Which are the most frequent.
    Commonest(Commonest),
}

pub struct Tallies {
    question: Question,
    value_type: Type,
    /// Whether no frame needs the counts of the one before it.
    has_whole_partitions: bool,
    rows: Arc<HeldRows>,
    entering: Cursor<Rows>,
    leaving: Cursor<Rows>,
    frame: Span,
    table: Table,
    reservation: MemoryReservation,
    workspace: Workspace,
}

/// What has been found of one frame.
#[derive(Default)]
struct Findings {
    distinct: usize,
    commonest: Vec<Candidate>,
}

impl Tallies {
    pub fn new(
        question: Question,
        value_type: Type,
        has_whole_partitions: bool,
        rows: &Arc<HeldRows>,
        workspace: &Workspace,
    ) -> Self {
        let prefers_greatest =
            matches!(question, Question::Commonest(wanted) if wanted.prefers_greatest);
        Self {
            question,
            value_type,
            has_whole_partitions,
            rows: rows.clone(),
            entering: Cursor::new(rows, encode),
            leaving: Cursor::new(rows, encode),
            frame: 0..0,
            table: Table::new(prefers_greatest),
            reservation: workspace.reservation("a window's distinct values"),
            workspace: workspace.clone(),
        }
    }

    /// Moves to `frame`. The table then has its counts, if the question is that of the set.
    fn enter(&mut self, frame: &Span) -> Result<Findings> {
        if frame.start >= self.frame.end {
            self.frame = frame.start..frame.start;
            self.table.clear();
        }
        let leaving = self.frame.start..frame.start;
        let entering = self.frame.end..frame.end;
        self.frame = frame.clone();
        if matches!(self.question, Question::Commonest(_)) {
            self.table.prepare_ranking(leaving.len() + entering.len());
        }

        self.leaving.scan(leaving, |values, indexes| {
            indexes.for_each(|index| self.table.remove(values.row(index).data()));
        })?;
        let mut findings = Findings::default();
        for start in entering.step_by(BATCH_ROWS) {
            let rows = start..frame.end.min(start + BATCH_ROWS);
            self.entering.scan(rows, |values, indexes| {
                indexes.for_each(|index| self.table.add(values.row(index).data()));
            })?;
            if !self.reserve() {
                self.count_in_parts(&mut self.blocks_of(frame.clone()), 0, &mut findings)?;
                return Ok(findings);
            }
        }
        self.read_table(&mut findings);
        Ok(findings)
    }

    /// Counts the table's memory, unless the pool refuses and the values can be counted in parts.
    fn reserve(&mut self) -> bool {
        let bytes = self.table.bytes();
        let can_divide = self.has_whole_partitions
            && !matches!(self.question, Question::Set)
            && self.table.values().len() > MIN_DIVIDED_VALUES;
        if bytes <= self.reservation.size() {
            return true;
        }
        if can_divide {
            return self.reservation.try_resize(bytes).is_ok();
        }
        self.reservation.resize(bytes + bytes / 2);
        true
    }

    /// Adds what the table says to `findings`, which are of other values.
    fn read_table(&mut self, findings: &mut Findings) {
        findings.distinct += self.table.values().len();
        if let Question::Commonest(wanted) = self.question {
            let count = wanted.count.unwrap_or(1) as usize;
            findings.commonest.extend(self.table.commonest(count));
            findings.commonest.sort_by(|a, b| b.cmp(a));
            findings.commonest.truncate(count);
        }
    }

    fn blocks_of(&self, mut frame: Span) -> impl Iterator<Item = Result<RecordBatch>> + use<> {
        let rows = self.rows.clone();
        std::iter::from_fn(move || {
            let block = (!frame.is_empty()).then(|| rows.block_at(frame.start))?;
            Some(block.map(|(block, span)| {
                let length = span.end.min(frame.end) - frame.start;
                let slice = block.slice(frame.start - span.start, length);
                frame.start += length;
                slice
            }))
        })
    }

    /// Deals the values of `blocks` to parts, and adds those to `findings` one at a time.
    fn count_in_parts(
        &mut self,
        blocks: &mut dyn Iterator<Item = Result<RecordBatch>>,
        level: usize,
        findings: &mut Findings,
    ) -> Result<()> {
        self.table.clear();
        let schema = schema_for([self.value_type.to_arrow()]);
        let mut spill = self.workspace.partitioned_spill(schema.clone(), level);
        for block in blocks {
            let values = with_one_nan(block?.column(0), -0.0);
            let block = batch_of(schema.clone(), vec![values.clone()], values.len())?;
            spill.push(&block, &[values])?;
        }
        for part in spill.finish()? {
            if self.count_part(&part)? {
                self.read_table(findings);
            } else {
                let mut blocks = part.batches().map(|block| Ok(block?));
                self.count_in_parts(&mut blocks, level + 1, findings)?;
            }
        }
        Ok(())
    }

    /// Fills the table with the values of `part` alone, and says whether they fit.
    fn count_part(&mut self, part: &SpilledRows) -> Result<bool> {
        self.table.clear();
        for block in part.batches() {
            for value in encode(&block?)?.iter() {
                self.table.add(value.data());
            }
            if !self.reserve() {
                return Ok(false);
            }
        }
        Ok(true)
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
            let mut findings = self.enter(frame)?;
            let earlier_values = values.len();
            match self.question {
                Question::Count => counts.push(findings.distinct as i64),
                Question::Set => values.extend(self.table.values().cloned().map(Some)),
                Question::Commonest(Commonest { count: None, .. }) => {
                    values.push(findings.commonest.pop().map(|mode| mode.value));
                }
                Question::Commonest(_) => {
                    for found in findings.commonest {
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
