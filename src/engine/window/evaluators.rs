//! What computes a function over frames, and the simplest of those.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, Int64Array, ListArray, UInt32Array, new_empty_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{concat, interleave, take};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use itertools::Itertools;

use super::frames::Span;
use super::held::{Cursor, schema_for};
use crate::base::error::Result;
use crate::base::footprint::{BATCH_BYTES, used_bytes_of};
use crate::engine::columns::evaluate;
use crate::expr::compile::{Compiled, batch_of};

/// One array of results is cut short once its lists have this many elements, which take about as
/// much memory as a batch may.
pub const MAX_LIST_ELEMENTS: usize = 1 << 18;
/// One array of results takes its values from at most this many blocks, which may come from disk.
const MAX_PICKED_BLOCKS: usize = 8;

/// Computes one function over the frames of a segment. It sees only the rows that count for its
/// call, and the frames are in terms of those. Neither end of the frames ever moves back.
pub trait Evaluator: Send {
    /// The results for the first of `frames`. They are at least one, and fewer than all only where
    /// all would take much memory.
    fn evaluate(&mut self, frames: &[Span]) -> Result<ArrayRef>;
}

pub struct Counts;

impl Evaluator for Counts {
    fn evaluate(&mut self, frames: &[Span]) -> Result<ArrayRef> {
        let counts = frames.iter().map(|frame| frame.len() as i64);
        Ok(Arc::new(Int64Array::from_iter_values(counts)))
    }
}

/// Which of a frame's values is the result.
#[derive(Clone)]
pub struct Pick {
    /// So many values are passed over, from the frame's start or from its end.
    pub skipped: usize,
    pub is_from_end: bool,
    /// The one value that stands in where the frame has too few.
    pub default: ArrayRef,
}

pub struct Picks {
    pub pick: Pick,
    pub values: Cursor<ArrayRef>,
}

/// Whether each row that has a value of this type needs a copy of it. Strings share their bytes.
fn is_copied(data_type: &DataType) -> bool {
    data_type.is_nested() || *data_type == DataType::Binary
}

/// Adds up the sizes of values that are picked again. The others take no more than their blocks do.
#[derive(Default)]
struct Repeats {
    bytes: usize,
    /// The size of the last value, once it has been repeated.
    value_bytes: Option<usize>,
}

impl Repeats {
    /// Counts the last of `places`, each of which is a block and an index in it.
    fn are_too_large(&mut self, blocks: &[ArrayRef], places: &[(usize, usize)]) -> bool {
        match *places {
            [.., earlier, (block, index)] if earlier == (block, index) => {
                let measure = || used_bytes_of(&blocks[block].slice(index, 1));
                self.bytes += *self.value_bytes.get_or_insert_with(measure);
            }
            _ => self.value_bytes = None,
        }
        self.bytes > BATCH_BYTES
    }
}

impl Evaluator for Picks {
    fn evaluate(&mut self, frames: &[Span]) -> Result<ArrayRef> {
        let skipped = self.pick.skipped;
        let mut blocks = vec![self.pick.default.clone()];
        let mut last_span = 0..0;
        let mut places = Vec::with_capacity(frames.len());
        let mut repeats = is_copied(self.pick.default.data_type()).then(Repeats::default);
        for frame in frames {
            if repeats
                .as_mut()
                .is_some_and(|repeats| repeats.are_too_large(&blocks, &places))
            {
                break;
            }
            if frame.len() <= skipped {
                places.push((0, 0));
                continue;
            }
            let row = if self.pick.is_from_end {
                frame.end - 1 - skipped
            } else {
                frame.start + skipped
            };
            if !last_span.contains(&row) {
                if blocks.len() > MAX_PICKED_BLOCKS {
                    break;
                }
                let (block, span) = self.values.seek(row)?;
                blocks.push(block.clone());
                last_span = span;
            }
            places.push((blocks.len() - 1, row - last_span.start));
        }
        let blocks = blocks.iter().map(AsRef::as_ref).collect_vec();
        Ok(interleave(&blocks, &places)?)
    }
}

/// Gives each frame's values as a list, which is NULL if there are none, or what `finish` makes of
/// that.
pub struct Lists {
    pub element: FieldRef,
    pub finish: Option<Compiled>,
    pub values: Cursor<ArrayRef>,
}

impl Evaluator for Lists {
    fn evaluate(&mut self, frames: &[Span]) -> Result<ArrayRef> {
        let first_row = frames[0].start;
        let mut elements = 0;
        let fits = |frame: &&Span| {
            elements += frame.len();
            elements.max(frame.end - first_row) <= MAX_LIST_ELEMENTS
        };
        let frames = &frames[..frames.iter().take_while(fits).count().max(1)];

        let mut parts = vec![new_empty_array(self.element.data_type())];
        let rows = first_row..frames[frames.len() - 1].end;
        self.values.scan(rows, |block, indexes| {
            parts.push(block.slice(indexes.start, indexes.len()));
        })?;
        let mut values = concat(&parts.iter().map(AsRef::as_ref).collect_vec())?;
        if frames.len() > 1 {
            let rows = frames.iter().cloned().flatten();
            let indexes = UInt32Array::from_iter_values(rows.map(|row| (row - first_row) as u32));
            values = take(&values, &indexes, None)?;
        }

        let lengths = frames.iter().map(Span::len).collect_vec();
        let lists = lists_of(&self.element, values, &lengths)?;
        let Some(finish) = &self.finish else {
            return Ok(lists);
        };
        let schema = schema_for([lists.data_type().clone()]);
        evaluate(finish, &batch_of(schema, vec![lists], frames.len())?)
    }
}

/// Cuts `values` into lists of these `lengths`. An empty one is NULL.
pub fn lists_of(element: &FieldRef, values: ArrayRef, lengths: &[usize]) -> Result<ArrayRef> {
    let offsets = OffsetBuffer::from_lengths(lengths.iter().copied());
    let nulls = lengths.iter().map(|length| *length > 0).collect();
    let lists = ListArray::try_new(element.clone(), offsets, values, Some(nulls))?;
    Ok(Arc::new(lists))
}

/// Has a costly evaluator see each frame once, however many rows share it.
pub struct Repeating {
    inner: Box<dyn Evaluator>,
    /// The frames that `inner` has evaluated last, and their results.
    frames: Vec<Span>,
    results: ArrayRef,
    /// The index of the frame of the last row.
    position: usize,
}

impl Repeating {
    pub fn around(inner: impl Evaluator + 'static) -> Box<dyn Evaluator> {
        Box::new(Self {
            inner: Box::new(inner),
            frames: Vec::new(),
            results: new_empty_array(&DataType::Null),
            position: 0,
        })
    }

    /// The bytes that a copy of the current result takes.
    fn result_bytes(&self) -> usize {
        if is_copied(self.results.data_type()) {
            used_bytes_of(&self.results.slice(self.position, 1))
        } else {
            0
        }
    }
}

impl Evaluator for Repeating {
    fn evaluate(&mut self, frames: &[Span]) -> Result<ArrayRef> {
        if self.frames.get(self.position) != Some(&frames[0]) {
            self.position += 1;
        }
        if self.position >= self.frames.len() {
            self.frames = frames.iter().dedup().cloned().collect();
            self.results = self.inner.evaluate(&self.frames)?;
            self.frames.truncate(self.results.len());
            self.position = 0;
        }

        let mut indexes = Vec::with_capacity(frames.len());
        let mut result_bytes = self.result_bytes();
        let mut bytes = 0;
        for frame in frames {
            if *frame != self.frames[self.position] {
                if self.position + 1 == self.frames.len() {
                    break;
                }
                self.position += 1;
                result_bytes = self.result_bytes();
            }
            indexes.push(self.position as u32);
            bytes += result_bytes;
            if bytes > BATCH_BYTES {
                break;
            }
        }
        Ok(take(&self.results, &UInt32Array::from(indexes), None)?)
    }
}
