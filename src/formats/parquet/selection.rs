//! The rows of a batch that have passed the predicates so far.

use std::ops::Range;

use datafusion::arrow::buffer::BooleanBuffer;

use crate::formats::bits::set_positions;

/// Some of the rows in a range of a row group. It starts with all of them, and only shrinks.
pub struct RowSelection {
    range: Range<usize>,
    /// The selected rows in ascending order, as offsets from the start of `range`. `None` stands
    /// for all of them.
    offsets: Option<Vec<u32>>,
}

impl RowSelection {
    pub fn all(range: Range<usize>) -> Self {
        Self {
            range,
            offsets: None,
        }
    }

    /// The rows that were selected at first, counted from the row group's first.
    pub fn range(&self) -> &Range<usize> {
        &self.range
    }

    /// The number of selected rows.
    pub fn count(&self) -> usize {
        match &self.offsets {
            Some(offsets) => offsets.len(),
            None => self.range.len(),
        }
    }

    /// Whether every row of the range is still selected.
    pub fn is_whole_range(&self) -> bool {
        self.offsets.is_none()
    }

    /// Keeps the rows whose bits are set in `mask`, which has a bit for each selected row.
    pub fn retain(&mut self, mask: &BooleanBuffer) {
        let count = mask.count_set_bits();
        if count == mask.len() {
            return;
        }
        let mut offsets = set_positions(mask, count);
        // The mask counts selected rows, which are not the range's rows once some are gone.
        if let Some(previous) = &self.offsets {
            for offset in &mut offsets {
                *offset = previous[*offset as usize];
            }
        }
        self.offsets = Some(offsets);
    }

    /// The first selected row that is not before `row`.
    pub fn first_row_from(&self, row: usize) -> Option<usize> {
        let Some(offsets) = &self.offsets else {
            let first = row.max(self.range.start);
            return (first < self.range.end).then_some(first);
        };
        let offset = offsets.get(self.count_before(offsets, row))?;
        Some(self.range.start + *offset as usize)
    }

    /// The selected rows among `rows`, as offsets from the start of [`range`](Self::range).
    /// Returns `None` if the whole range is selected.
    pub fn offsets_among(&self, rows: &Range<usize>) -> Option<&[u32]> {
        let offsets = self.offsets.as_ref()?;
        let first = self.count_before(offsets, rows.start);
        let end = self.count_before(offsets, rows.end);
        Some(&offsets[first..end])
    }

    /// How many of `offsets` stand for rows before `row`.
    fn count_before(&self, offsets: &[u32], row: usize) -> usize {
        offsets.partition_point(|offset| self.range.start + (*offset as usize) < row)
    }
}
