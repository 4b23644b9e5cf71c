//! Builds the values of selected rows from a column chunk. This is where materialization is late:
//! a page is loaded only if it holds a selected row, and only such rows' values are copied.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, DictionaryArray, UInt32Array};
use datafusion::arrow::compute::concat;
use itertools::Itertools;

use super::page::Page;
use super::page_reader::PageReader;
use super::plain::Values;
use super::selection::RowSelection;
use crate::base::error::Result;

/// Reads one column of one row group.
///
/// It only moves forward. Each selection that it is given must be the previous one, perhaps with
/// fewer rows, or lie after that one. No selection may be empty.
pub struct ColumnChunkReader {
    page_reader: PageReader,
    /// The loaded pages that reach into the last selection's range, in order. They are kept because
    /// a predicate and the output may read the same rows, and a page may reach into the next batch.
    loaded: VecDeque<Page>,
    /// The dictionary, once a dictionary array has been made. All those share it.
    dictionary_array: Option<ArrayRef>,
}

impl ColumnChunkReader {
    pub fn new(page_reader: PageReader) -> Self {
        Self {
            page_reader,
            loaded: VecDeque::new(),
            dictionary_array: None,
        }
    }

    /// Loads the page that holds `row`, and returns the row after that page's last.
    pub fn end_of_page(&mut self, row: usize) -> Result<usize> {
        self.load_pages(&RowSelection::all(row..row + 1))?;
        Ok(self.loaded[0].rows.end)
    }

    /// The column chunk's dictionary with its null slot, if all the selection's pages use it. A
    /// writer falls back to plain pages when a dictionary grows too large.
    pub fn dictionary(&mut self, selection: &RowSelection) -> Result<Option<Values>> {
        self.load_pages(selection)?;
        let is_shared = self.loaded.iter().all(Page::is_dictionary_encoded);
        Ok(is_shared.then(|| self.loaded[0].values.clone()))
    }

    /// The page that holds all the rows of the last selection, if one does.
    pub fn only_page(&self) -> Option<&Page> {
        self.loaded.iter().exactly_one().ok()
    }

    /// Whether any row of the last selection may point to the null slot.
    pub fn may_have_nulls(&self) -> bool {
        self.loaded.iter().any(Page::has_nulls)
    }

    /// The selected rows' indices into the [`dictionary`](Self::dictionary), which must have been
    /// found. A NULL row has the index of the null slot, and is NULL too if `marks_nulls`.
    pub fn dictionary_indices(
        &mut self,
        selection: &RowSelection,
        marks_nulls: bool,
    ) -> Result<UInt32Array> {
        let mut parts: Vec<ArrayRef> = Vec::new();
        for page in &mut self.loaded {
            let indices = page.selected_indices(selection, marks_nulls);
            parts.push(Arc::new(indices.ok_or_else(|| self.page_reader.damaged())?));
        }
        Ok(concatenate(parts)?.as_primitive().clone())
    }

    /// The values of the selected rows.
    pub fn values(&mut self, selection: &RowSelection) -> Result<ArrayRef> {
        if let Some(dictionary) = self.dictionary(selection)? {
            return dictionary.take(&self.dictionary_indices(selection, true)?);
        }
        let mut parts = Vec::new();
        for page in &mut self.loaded {
            if page.is_direct() && selection.is_whole_range() {
                parts.push(page.values.slice(page.rows_in_range(selection))?);
                continue;
            }
            let indices = page.selected_indices(selection, true);
            let indices = indices.ok_or_else(|| self.page_reader.damaged())?;
            parts.push(page.values.take(&indices)?);
        }
        concatenate(parts)
    }

    /// The values of the selected rows, as a dictionary array if their pages use a dictionary.
    pub fn values_keeping_dictionary(&mut self, selection: &RowSelection) -> Result<ArrayRef> {
        let Some(dictionary) = self.dictionary(selection)? else {
            return self.values(selection);
        };
        let entries = match &self.dictionary_array {
            Some(entries) => entries.clone(),
            None => self.dictionary_array.insert(dictionary.to_array()?).clone(),
        };
        let indices = self.dictionary_indices(selection, true)?;
        Ok(Arc::new(DictionaryArray::try_new(indices, entries)?))
    }

    /// Drops the pages before the selection, and loads those that hold its rows.
    fn load_pages(&mut self, selection: &RowSelection) -> Result<()> {
        let is_past = |page: &mut Page| page.rows.end <= selection.range().start;
        while let Some(page) = self.loaded.pop_front_if(is_past) {
            page.recycle();
        }

        let mut loaded_end = self.loaded.back().map_or(0, |page| page.rows.end);
        while let Some(row) = selection.first_row_from(loaded_end) {
            let page = self.page_reader.read_page_holding(row)?;
            loaded_end = page.rows.end;
            self.loaded.push_back(page);
        }
        Ok(())
    }
}

/// Concatenates arrays. A single one is not copied.
fn concatenate(mut parts: Vec<ArrayRef>) -> Result<ArrayRef> {
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    let parts = parts.iter().map(AsRef::as_ref).collect_vec();
    Ok(concat(&parts)?)
}
