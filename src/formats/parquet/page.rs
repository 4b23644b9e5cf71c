//! Decodes the pages of flat columns, in the common encodings.
//!
//! Unlike the `parquet` crate's Arrow reader, this leaves a dictionary-encoded page as indices, so
//! that a predicate can test each distinct value once and only the rows that pass are ever built.
//! If few rows are selected, even the indices of the others stay packed.
//!
//! Each function returns `None` for a page that is unusual or faulty. Where a page is declined at
//! the start, the [page reader](super::page_reader) turns to the Arrow reader, which decodes the
//! page or says what is wrong with it.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use datafusion::parquet::basic::Encoding;

use super::encoded_pages::EncodedPage;
use super::file::FileColumn;
use super::plain::Values;
use super::rle::{self, RunStart};
use super::selection::RowSelection;
use crate::formats::bits::{Ranks, bits_where, spread_bits, spread_over_rows};
use crate::formats::scratch;

/// A longer page is left to the Arrow reader, which goes by batches.
const MAX_PAGE_ROWS: usize = 1 << 21;
/// With at least this many rows for each that is selected, finding only their indices is faster
/// than unpacking all. The two were measured to be level at about 4.
pub const SPARSE_RATIO: usize = 5;

/// A data page, with values of the table's type.
///
/// The pages that are decoded here end their `values` with the *null slot*: an extra value, zero or
/// empty, to which the indices of NULL rows point. So every row has a valid index, and loops over
/// rows need no branch for NULLs. The rows `7, NULL, 7, 9` look like this:
///
/// ```text
///                       values         indices        nulls
/// dictionary-encoded    7 9 (0)        0 2 0 1        1 0 1 1
/// plain                 7 7 9 (0)      0 3 1 2        1 0 1 1
/// from an array         7 NULL 7 9     0 1 2 3        None
/// ```
#[derive(Clone)]
pub struct Page {
    /// The rows that it holds, counted from the row group's first.
    pub rows: Range<usize>,
    pub values: Values,
    /// Which rows have a value, if any points to the null slot.
    nulls: Option<NullBuffer>,
    /// The indices of the rows with a value, if `values` is the column chunk's dictionary.
    packed: Option<PackedIndices>,
    /// The index of each row, once most were needed.
    indices: Option<ScalarBuffer<u32>>,
    /// The ranks of `nulls`, once a few indices were needed.
    ranks: Option<Arc<Ranks>>,
}

#[derive(Clone)]
struct PackedIndices {
    runs: Bytes,
    bit_width: u8,
    /// No row before this run will be asked for.
    start: RunStart,
}

/// Decodes a dictionary page into its entries, followed by the null slot.
pub fn decode_dictionary_page(column: &FileColumn, page: &EncodedPage) -> Option<Values> {
    // On a dictionary page, PLAIN_DICTIONARY is the first format version's name for PLAIN.
    match page.encoding {
        Encoding::PLAIN | Encoding::PLAIN_DICTIONARY => {
            Values::decode(column, &page.values, page.count)
        }
        _ => None,
    }
}

impl Page {
    /// A page with a row for each element of `values`.
    pub fn from_array(first_row: usize, values: ArrayRef) -> Self {
        Self::new(first_row..first_row + values.len(), Values::Array(values))
    }

    fn new(rows: Range<usize>, values: Values) -> Self {
        Self {
            rows,
            values,
            nulls: None,
            packed: None,
            indices: None,
            ranks: None,
        }
    }

    /// Starts to decode a data page. `dictionary` is that of its column chunk, if any.
    pub fn decode(
        column: &FileColumn,
        page: &EncodedPage,
        first_row: usize,
        dictionary: Option<&Values>,
    ) -> Option<Self> {
        if page.count > MAX_PAGE_ROWS {
            return None;
        }
        let rows = first_row..first_row + page.count;

        let max_level = u16::try_from(column.flat_descriptor()?.max_def_level()).ok()?;
        let mut nulls = None;
        if max_level > 0 {
            let validity = rle::decode_validity(&page.levels, max_level, page.count)?;
            nulls = Some(NullBuffer::new(validity)).filter(|nulls| nulls.null_count() > 0);
        }
        let value_count = page.count - nulls.as_ref().map_or(0, NullBuffer::null_count);

        let mut decoded = match page.encoding {
            Encoding::PLAIN => Self::new(rows, Values::decode(column, &page.values, value_count)?),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                let mut runs = page.values.clone();
                // A page of NULLs may lack even the width of its indices.
                let bit_width = match value_count {
                    0 => 0,
                    _ => runs.try_get_u8().ok()?,
                };
                if bit_width > rle::MAX_BIT_WIDTH {
                    return None;
                }
                let packed = PackedIndices {
                    runs,
                    bit_width,
                    start: RunStart::default(),
                };
                Self {
                    packed: Some(packed),
                    ..Self::new(rows, dictionary?.clone())
                }
            }
            _ => return None,
        };
        decoded.nulls = nulls;
        Some(decoded)
    }

    pub fn is_dictionary_encoded(&self) -> bool {
        self.packed.is_some()
    }

    pub fn has_nulls(&self) -> bool {
        self.nulls.is_some()
    }

    /// Whether row n has value n.
    pub fn is_direct(&self) -> bool {
        self.packed.is_none() && self.nulls.is_none()
    }

    /// Its rows that lie in the selection's range, counted from its first.
    pub fn rows_in_range(&self, selection: &RowSelection) -> Range<usize> {
        let start = selection.range().start.max(self.rows.start);
        let end = selection.range().end.min(self.rows.end);
        start - self.rows.start..end - self.rows.start
    }

    /// For each selected row that it holds, the index of its value. A NULL row is NULL in the
    /// result only if `marks_nulls`, and in any case has the index of the null slot.
    pub fn selected_indices(
        &mut self,
        selection: &RowSelection,
        marks_nulls: bool,
    ) -> Option<UInt32Array> {
        let in_range = self.rows_in_range(selection);
        let Some(offsets) = selection.offsets_among(&self.rows) else {
            self.unpack()?;
            let indices = match &self.indices {
                Some(indices) => indices.slice(in_range.start, in_range.len()),
                None => (in_range.start as u32..in_range.end as u32).collect(),
            };
            let nulls = self.nulls.as_ref().filter(|_| marks_nulls);
            let nulls = nulls.map(|nulls| nulls.slice(in_range.start, in_range.len()));
            return Some(UInt32Array::new(indices, nulls));
        };

        // An offset counts from the start of the range, and `shift` makes it count from the start
        // of the page. If the page starts later, the shift wraps below zero, and adding an offset
        // wraps it back.
        let shift = selection.range().start.wrapping_sub(self.rows.start) as u32;
        let rows = offsets.iter().map(|offset| shift.wrapping_add(*offset));
        if offsets.len() * SPARSE_RATIO > in_range.len() || self.value_count() == 0 {
            self.unpack()?;
        }
        let indices: Vec<u32> = match self.indices.as_deref() {
            Some(indices) => rows.map(|row| indices[row as usize]).collect(),
            None => self.indices_of(rows)?,
        };

        let null_slot = self.null_slot();
        let nulls = (marks_nulls && self.has_nulls())
            .then(|| NullBuffer::new(bits_where(&indices, |index| index != null_slot)));
        Some(UInt32Array::new(indices.into(), nulls))
    }

    /// Gives for each of its rows the answer for its dictionary entry, straight from the packed
    /// indices. `answers` ends with that for NULL. Returns `None` if they are unpacked already.
    pub fn look_up(&self, answers: &[bool]) -> Option<BooleanBuffer> {
        let packed = self.packed.as_ref().filter(|_| self.indices.is_none())?;
        let (null_answer, answers) = answers.split_last()?;
        let bits = rle::look_up(&packed.runs, packed.bit_width, self.value_count(), answers)?;
        Some(match self.nulls.as_ref().map(NullBuffer::inner) {
            Some(validity) if *null_answer => &spread_bits(&bits, validity) | &!validity,
            Some(validity) => spread_bits(&bits, validity),
            None => bits,
        })
    }

    /// Finds the index of every row, unless that is known or trivial.
    pub fn unpack(&mut self) -> Option<()> {
        if self.indices.is_some() || self.is_direct() {
            return Some(());
        }
        let count = self.value_count();
        let mut indices = match &self.packed {
            Some(packed) => {
                let indices = rle::decode(&packed.runs, packed.bit_width, count)?;
                check_below(&indices, self.null_slot())?;
                indices
            }
            None => (0..count as u32).collect(),
        };
        if let Some(nulls) = &self.nulls {
            indices = spread_over_rows(indices, nulls.inner(), self.null_slot());
        }
        self.indices = Some(indices.into());
        Some(())
    }

    /// Finds the indices of only some ascending `rows`.
    fn indices_of(&mut self, rows: impl Iterator<Item = u32> + Clone) -> Option<Vec<u32>> {
        let count = self.value_count();
        let null_slot = self.null_slot();
        if let (Some(nulls), None) = (&self.nulls, &self.ranks) {
            self.ranks = Some(Arc::new(Ranks::new(nulls.inner())));
        }

        // A NULL row takes a neighbour's place among the values, until the last step.
        let mut indices: Vec<u32> = match self.ranks.as_deref() {
            Some(ranks) => {
                let place = |row| ranks.set_before(row).min(count as u32 - 1);
                rows.clone().map(place).collect()
            }
            None => rows.clone().collect(),
        };
        if let Some(packed) = &mut self.packed {
            let start = &mut packed.start;
            rle::decode_at(&packed.runs, packed.bit_width, count, start, &mut indices)?;
            check_below(&indices, null_slot)?;
        }
        if let Some(ranks) = self.ranks.as_deref() {
            for (index, row) in indices.iter_mut().zip(rows) {
                *index = select_unpredictable(ranks.is_set(row), *index, null_slot);
            }
        }
        Some(indices)
    }

    /// Ends the page, and keeps its buffer of indices for another unless that is shared.
    pub fn recycle(self) {
        if let Some(indices) = self.indices
            && let Ok(indices) = indices.into_inner().into_vec()
        {
            scratch::give_back_indices(indices);
        }
    }

    fn value_count(&self) -> usize {
        self.rows.len() - self.nulls.as_ref().map_or(0, NullBuffer::null_count)
    }

    fn null_slot(&self) -> u32 {
        self.values.slots().saturating_sub(1) as u32
    }
}

/// Checks that all `indices` are below `limit`.
///
/// Having no early exit and comparing signed numbers lets the loop be vectorized. No index is
/// negative as a signed number, since none has more than 24 bits.
fn check_below(indices: &[u32], limit: u32) -> Option<()> {
    let limit = i32::try_from(limit).ok()?;
    let reaches = |found, index: &u32| found | (index.cast_signed() >= limit);
    (!indices.iter().fold(false, reaches)).then_some(())
}
