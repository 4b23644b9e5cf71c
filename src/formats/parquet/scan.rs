//! Reads one split of a Parquet file, batch by batch. [The module's overview](super) follows an
//! example through these steps.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanBufferBuilder, new_empty_array};
use itertools::Itertools;

use super::Footer;
use super::calendar::RebaseDefaults;
use super::column::{ColumnReader, NullArrays, Source};
use super::column_chunk::ColumnChunkReader;
use super::file::{FileColumn, OpenFile};
use super::page_reader::PageReader;
use super::preload::PreloadKey;
use super::row_filter::RowFilter;
use super::selection::RowSelection;
use super::slices::{self, Slice};
use super::top_filter::TopFilter;
use crate::base::error::Result;
use crate::base::footprint::rows_per_batch;
use crate::expr::Column;
use crate::formats::runtime_filter::{RuntimeFilter, complete_filters};
use crate::formats::{BATCH_ROWS, Reader, RowStream, Rows, Split};

/// A batch ends where a page does, unless that would leave it fewer rows than this.
const MIN_BATCH_ROWS: usize = 1024;

/// Starts reading `split`. Row groups are pruned at once, and pages are read as batches are taken.
pub fn read(reader: &Arc<Reader>, split: &Split) -> Result<RowStream> {
    let footer = Footer::load(&split.file)?;
    let columns = reader.decoded_columns();
    let runtime_filters = complete_filters(&reader.runtime_filters, &columns);

    let mut slices = slices_to_read(reader, split, &footer, &columns, &runtime_filters);
    let top_filter = TopFilter::new(reader, &footer, &columns);
    if let Some(top_filter) = &top_filter {
        top_filter.put_best_first(&mut slices);
    }

    let rebase_defaults = RebaseDefaults::new(reader)?;
    let file = OpenFile::open(&split.file, rebase_defaults)?;
    let deleted_rows = match &split.file.logged {
        Some(logged) => logged.deleted_rows()?,
        None => Arc::default(),
    };
    let mut sources = Vec::new();
    for column in &columns {
        let found = FileColumn::find(&file, column)?;
        let parts = reader.parts_of(column);
        sources.push(Source::new(found, &column.data_type, parts)?);
    }
    let mut scan = SplitScan {
        reader: reader.clone(),
        file,
        deleted_rows,
        sources,
        output_column_count: reader.stored_columns().count(),
        filter: RowFilter::new(&reader.predicates, &runtime_filters, &columns)?,
        top_filter,
        columns,
        slices: slices.into_iter(),
        unread_rows: 0..0,
        row_group: None,
        row_group_first_row: 0,
        batch_rows: BATCH_ROWS,
        readers: Vec::new(),
    };
    let batches = std::iter::from_fn(move || scan.next_batch().transpose());
    Ok(Box::new(batches))
}

/// The slices of `split` that the footer's statistics do not rule out. The row groups that were met
/// and skipped are added to the counters of `reader`.
fn slices_to_read(
    reader: &Reader,
    split: &Split,
    footer: &Footer,
    columns: &[Column],
    runtime_filters: &[(usize, Arc<RuntimeFilter>)],
) -> Vec<Slice> {
    let mut slices = slices::assigned_slices(footer, split);
    let assigned_row_groups = slices::count_row_groups(&slices);
    for predicate in &reader.pruning_predicates {
        slices::prune(&mut slices, footer, predicate, &reader.progress);
    }
    for (index, filter) in runtime_filters {
        for predicate in filter.range_predicates(&columns[*index]) {
            let pruned = slices::prune(&mut slices, footer, &predicate, &reader.progress);
            // These are slices and not rows, but EXPLAIN asks only whether anything was dropped.
            filter.dropped.add(pruned);
        }
    }
    let skipped_row_groups = assigned_row_groups - slices::count_row_groups(&slices);
    reader.row_groups.add(assigned_row_groups);
    reader.row_groups_skipped.add(skipped_row_groups);
    slices
}

/// The state of one thread's reading of one split.
struct SplitScan {
    reader: Arc<Reader>,
    file: Arc<OpenFile>,
    /// The rows that a deletion vector removes, counted from the file's first, in ascending order.
    deleted_rows: Arc<[u64]>,
    /// The output columns, followed by those that only predicates read.
    columns: Vec<Column>,
    /// Where each of them comes from.
    sources: Vec<Source>,
    output_column_count: usize,
    filter: RowFilter,
    top_filter: Option<TopFilter>,
    /// The slices after the current one.
    slices: std::vec::IntoIter<Slice>,
    /// What is left of the current slice.
    unread_rows: Range<usize>,
    /// The row group of the current slice.
    row_group: Option<usize>,
    /// The number of rows before that row group. It is only kept up if there are deleted rows.
    row_group_first_row: u64,
    /// The most rows of a batch in that row group. Wide rows make it lower.
    batch_rows: usize,
    /// A reader for each of `columns` in that row group.
    readers: Vec<ColumnReader>,
}

impl SplitScan {
    /// Reads the next batch, or returns `None` at the end. A batch in which no row passes is given
    /// too, so that a long search can be interrupted.
    fn next_batch(&mut self) -> Result<Option<Rows>> {
        while self.unread_rows.is_empty() {
            let Some(slice) = self.slices.next() else {
                return Ok(None);
            };
            slice.report_progress(&self.file.footer, &self.reader.progress);
            if let Some(top_filter) = &self.top_filter
                && top_filter.rules_out(slice.row_group)
            {
                let skipped = slices::count_row_groups(&[slice]);
                self.reader.row_groups_skipped.add(skipped);
                continue;
            }
            self.unread_rows = slice.rows;
            if self.row_group != Some(slice.row_group) {
                self.start_row_group(slice.row_group)?;
            }
        }

        self.filter.reorder();
        let mut selection = RowSelection::all(self.take_batch_rows()?);
        self.deselect_deleted_rows(&mut selection);
        self.reader.rows_scanned.add(selection.count());
        self.filter.apply(&mut self.readers, &mut selection)?;
        if let Some(top_filter) = &self.top_filter {
            top_filter.apply(&mut self.readers, &mut selection)?;
        }

        Ok(Some(Rows {
            arrays: self.materialize(&selection)?,
            count: selection.count(),
        }))
    }

    fn start_row_group(&mut self, row_group: usize) -> Result<()> {
        self.row_group = Some(row_group);
        let footer = &self.file.footer;

        // Knowing all the ranges ahead lets a remote file fetch neighbours in one request.
        let stored = self.sources.iter().flat_map(Source::stored);
        let leaves = stored.flat_map(|column| &column.leaves).copied();
        let leaves = leaves.sorted().dedup().collect_vec();
        let ranges = footer.column_chunk_ranges(row_group, &leaves);
        self.file.handle.prefetch(ranges)?;

        if !self.deleted_rows.is_empty() {
            let earlier = &footer.row_groups()[..row_group];
            self.row_group_first_row = earlier.iter().map(|group| group.num_rows() as u64).sum();
        }
        let decoded_bytes = |source: &Source| source.decoded_bytes_per_row(row_group);
        let row_bytes: f64 = self.sources.iter().map(decoded_bytes).sum();
        self.batch_rows = rows_per_batch(row_bytes as usize);

        let mut nulls = NullArrays::new(self.batch_rows);
        self.readers.clear();
        for (column, source) in self.columns.iter().zip(&self.sources) {
            let open = |stored: &Arc<FileColumn>| self.chunk_reader(column, stored, row_group);
            let reader = source.reader(&mut nulls, &open);
            self.readers.push(reader);
        }

        let rows = footer.row_groups()[row_group].num_rows() as usize;
        let bytes_per_row = |column: usize| {
            let stored = self.sources[column].stored().into_iter();
            stored.map(|stored| stored.bytes_per_row(row_group)).sum()
        };
        self.filter.start_row_group(rows, bytes_per_row);
        Ok(())
    }

    fn chunk_reader(
        &self,
        column: &Column,
        stored: &Arc<FileColumn>,
        row_group: usize,
    ) -> ColumnChunkReader {
        let key = PreloadKey {
            location: self.file.location.clone(),
            row_group,
            column: column.clone(),
        };
        let preload = self.reader.preloads.get(&key).cloned();
        let pages = PageReader::new(stored.clone(), row_group, self.batch_rows, preload);
        ColumnChunkReader::new(pages)
    }

    /// Takes the rows of the next batch off the current slice.
    ///
    /// If it can, the batch ends with the page of the column that is read first. Most writers end
    /// all columns' pages at the same rows, and values from one page need not be concatenated.
    fn take_batch_rows(&mut self) -> Result<Range<usize>> {
        let start = self.unread_rows.start;
        let mut end = self.unread_rows.end.min(start + self.batch_rows);

        let first_column = self.filter.first_column().unwrap_or(0);
        let first_reader = self.readers.get_mut(first_column);
        if let Some(chunk) = first_reader.and_then(ColumnReader::first_chunk) {
            let page_end = chunk.end_of_page(start)?;
            if page_end - start >= MIN_BATCH_ROWS {
                end = end.min(page_end);
            }
        }
        self.unread_rows.start = end;
        Ok(start..end)
    }

    /// Removes the deleted rows from a `selection` that still has all the rows of its range.
    fn deselect_deleted_rows(&self, selection: &mut RowSelection) {
        let start = self.row_group_first_row + selection.range().start as u64;
        let end = self.row_group_first_row + selection.range().end as u64;
        let deleted_before = |row: u64| self.deleted_rows.partition_point(|deleted| *deleted < row);
        let deleted = &self.deleted_rows[deleted_before(start)..deleted_before(end)];
        if deleted.is_empty() {
            return;
        }

        let mut is_live = BooleanBufferBuilder::new(selection.count());
        is_live.append_n(selection.count(), true);
        for row in deleted {
            is_live.set_bit((row - start) as usize, false);
        }
        selection.retain(&is_live.finish());
    }

    /// Builds the output columns for the selected rows.
    fn materialize(&mut self, selection: &RowSelection) -> Result<Vec<ArrayRef>> {
        let mut arrays = Vec::with_capacity(self.output_column_count);
        let output_columns = &self.columns[..self.output_column_count];
        for (column, reader) in output_columns.iter().zip(&mut self.readers) {
            let array = if selection.count() == 0 {
                new_empty_array(&column.data_type.to_arrow())
            } else if self.reader.keeps_dictionaries
                && let ColumnReader::Stored(chunk) = reader
            {
                chunk.values_keeping_dictionary(selection)?
            } else {
                reader.values(selection)?
            };
            arrays.push(array);
        }
        Ok(arrays)
    }
}
