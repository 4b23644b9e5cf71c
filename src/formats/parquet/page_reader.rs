//! Moves forward through the pages of a column chunk, and decodes those that are asked for.
//!
//! There are two decoders. [Our own](super::page) takes flat columns in the common encodings, and
//! the `parquet` crate only finds the pages for it. That crate's Arrow reader
//! decodes every other column, and takes over for good at the first page that ours declines.

use std::sync::Arc;

use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};

use super::encoded_pages::EncodedPages;
use super::file::FileColumn;
use super::page::{Page, decode_dictionary_page};
use super::plain::Values;
use super::preload::Preload;
use crate::base::error::{Error, Result, catch_panic};
use crate::formats::BATCH_ROWS;
use crate::functions::collections::member_of;
use crate::storage::Handle;

/// To skip up to this many rows, the Arrow reader decodes and discards them. To skip more, it is
/// opened anew at the wanted row.
const MAX_DISCARDED_ROWS: usize = 8 * BATCH_ROWS;

/// Gives the decoded pages of one column in one row group.
pub struct PageReader {
    column: Arc<FileColumn>,
    row_group: usize,
    /// The rows in each of the Arrow reader's batches.
    batch_rows: usize,
    decoder: Decoder,
    /// The first row that the decoder has neither read nor skipped.
    next_row: usize,
}

enum Decoder {
    /// No page has been asked for.
    Unopened,
    /// All pages are decoded ahead, and shared with other scans of the column chunk.
    Preloaded(Arc<Preload>),
    /// Our own decoder.
    Native {
        encoded_pages: Box<EncodedPages>,
        /// The decoded dictionary page, once it has been passed.
        dictionary: Option<Values>,
    },
    /// The `parquet` crate's Arrow reader, each of whose batches stands in for a page.
    Arrow(ParquetRecordBatchReader),
}

impl PageReader {
    /// Makes a reader, which reads nothing until a page is asked for. With a `preload` of the
    /// column chunk, it takes the pages from that.
    pub fn new(
        column: Arc<FileColumn>,
        row_group: usize,
        batch_rows: usize,
        preload: Option<Arc<Preload>>,
    ) -> Self {
        let decoder = match preload {
            Some(preload) => Decoder::Preloaded(preload),
            None => Decoder::Unopened,
        };
        Self {
            column,
            row_group,
            batch_rows,
            decoder,
            next_row: 0,
        }
    }

    /// Returns the page that holds `row`, which must lie beyond all pages returned so far.
    pub fn read_page_holding(&mut self, row: usize) -> Result<Page> {
        if let Decoder::Preloaded(preload) = &self.decoder {
            let pages = preload.pages()?;
            let index = pages.partition_point(|page| page.rows.end <= row);
            return Ok(pages[index].clone());
        }

        // The `parquet` crate panics on some damaged files.
        match catch_panic(|| Ok(self.decode(row))) {
            Ok(result) => result,
            Err(_panic) => Err(self.damaged()),
        }
    }

    pub fn damaged(&self) -> Error {
        self.column.file.read_error("its data is damaged")
    }

    fn decode(&mut self, row: usize) -> Result<Page> {
        match self.decode_natively(row) {
            Some(page) => Ok(page),
            None => self.decode_with_arrow_reader(row),
        }
    }

    /// Decodes the page that holds `row` with our own decoder, or returns `None` if that declines
    /// or has been replaced. The data pages before it are skipped without being decompressed.
    fn decode_natively(&mut self, row: usize) -> Option<Page> {
        if let Decoder::Unopened = self.decoder {
            self.decoder = self.open_native_decoder()?;
        }
        let Decoder::Native {
            encoded_pages,
            dictionary,
        } = &mut self.decoder
        else {
            return None;
        };

        loop {
            let header = encoded_pages.peek()?;
            if header.is_dict {
                let page = encoded_pages.read()?;
                *dictionary = Some(decode_dictionary_page(&self.column, &page)?);
                continue;
            }

            // A flat column has one level for each row.
            let first_row = self.next_row;
            self.next_row += header.num_levels?;
            if row < self.next_row {
                let page = encoded_pages.read()?;
                return Page::decode(&self.column, &page, first_row, dictionary.as_ref());
            }
            encoded_pages.skip()?;
        }
    }

    fn open_native_decoder(&self) -> Option<Decoder> {
        self.column.flat_descriptor()?;
        let file = &self.column.file;
        let row_group = &file.footer.row_groups()[self.row_group];
        let chunk = row_group.column(self.column.leaves[0]);
        let rows = row_group.num_rows() as usize;
        Some(Decoder::Native {
            encoded_pages: Box::new(EncodedPages::open(&file.handle, chunk, rows)?),
            dictionary: None,
        })
    }

    /// Returns the Arrow reader's batch that holds `row`, as a page.
    fn decode_with_arrow_reader(&mut self, row: usize) -> Result<Page> {
        let file = &self.column.file;
        loop {
            let batches = match &mut self.decoder {
                Decoder::Arrow(batches) if row - self.next_row <= MAX_DISCARDED_ROWS => batches,
                _ => {
                    self.decoder = Decoder::Arrow(self.open_arrow_reader(row)?);
                    self.next_row = row;
                    continue;
                }
            };
            let Some(batch) = batches.next() else {
                return Err(file.read_error("it has fewer rows than its footer says"));
            };
            let batch = batch.map_err(|cause| file.read_error(cause))?;

            let first_row = self.next_row;
            self.next_row += batch.num_rows();
            if row < self.next_row {
                // A member comes within its structs, each of which has no other.
                let mut stored = batch.column(0).clone();
                for _ in 0..self.column.depth {
                    stored = member_of(&stored, 0)?;
                }
                let values = self.column.to_table_type(&stored)?;
                return Ok(Page::from_array(first_row, values));
            }
        }
    }

    fn open_arrow_reader(&self, first_row: usize) -> Result<ParquetRecordBatchReader> {
        let file = &self.column.file;
        let handle = Handle::clone(&file.handle);
        let metadata = file.footer.arrow_metadata().clone();
        let leaves = self.column.leaves.iter().copied();
        let projection = ProjectionMask::leaves(file.footer.parquet_schema(), leaves);

        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(handle, metadata)
            .with_projection(projection)
            .with_row_groups(vec![self.row_group])
            .with_batch_size(self.batch_rows);
        if first_row > 0 {
            builder = builder.with_offset(first_row);
        }
        builder.build().map_err(|cause| file.read_error(cause))
    }
}
