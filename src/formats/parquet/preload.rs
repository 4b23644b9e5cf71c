//! Decodes small tables as soon as a query starts, a column chunk on each free thread.
//!
//! Otherwise each join's build side would wait for the one before it, and the partitions of its
//! scan would each decode the same pages. [`preloads`] lists what a scan can preload, and the
//! engine calls [`Preload::pages`] in the background. The scan then takes its pages from there.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;

use super::Footer;
use super::calendar::RebaseDefaults;
use super::file::{FileColumn, OpenFile};
use super::page::Page;
use super::page_reader::PageReader;
use crate::base::error::Result;
use crate::expr::{Column, Expr};
use crate::formats::{BATCH_ROWS, DataFile, Reader};
use crate::storage::Location;

/// The footers of more files than this would take too long to read.
const MAX_FILES: usize = 4;
/// The most values, rows times columns, of a scan that is preloaded.
const MAX_VALUES: u64 = 4 << 20;
/// The most bytes that its columns may have once they are decompressed.
const MAX_BYTES: f64 = (8 << 20) as f64;

/// The preloads of one scan.
pub type Preloads = HashMap<PreloadKey, Arc<Preload>>;

/// Identifies a column chunk within a scan.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PreloadKey {
    pub location: Location,
    pub row_group: usize,
    pub column: Column,
}

/// All the pages of one column chunk, which are decoded once for all who read them.
pub struct Preload {
    file: DataFile,
    row_group: usize,
    column: Column,
    rebase_defaults: RebaseDefaults,
    pages: OnceLock<Result<Vec<Page>>>,
}

impl Preload {
    /// Returns the pages. The first caller decodes them, and any others wait for it.
    pub fn pages(&self) -> Result<&[Page]> {
        match self.pages.get_or_init(|| self.decode_pages()) {
            Ok(pages) => Ok(pages),
            Err(error) => Err(error.clone()),
        }
    }

    fn decode_pages(&self) -> Result<Vec<Page>> {
        // Threads that shared one open file would move each other's position in it.
        let file = OpenFile::open(&self.file, self.rebase_defaults)?;
        let rows = file.footer.row_groups()[self.row_group].num_rows() as usize;
        let Some(column) = FileColumn::find(&file, &self.column)? else {
            return Err(file.read_error("it has changed"));
        };
        let mut reader = PageReader::new(Arc::new(column), self.row_group, BATCH_ROWS, None);

        let mut pages = Vec::new();
        let mut next_row = 0;
        while next_row < rows {
            let mut page = reader.read_page_holding(next_row)?;
            page.unpack().ok_or_else(|| reader.damaged())?;
            next_row = page.rows.end;
            pages.push(page);
        }
        Ok(pages)
    }
}

/// Makes a preload, not yet started, for each column chunk that `reader` will read from `files`.
///
/// Returns `None` if the scan is large, if its footers would take requests to an object store, or
/// if a file lacks one of the columns or has one that is not flat.
pub fn preloads(reader: &Reader, files: &[DataFile]) -> Option<Preloads> {
    let is_remote = files.iter().any(|file| file.location.is_remote());
    if files.len() > MAX_FILES || is_remote {
        return None;
    }

    let columns = reader.decoded_columns();
    let rebase_defaults = RebaseDefaults::new(reader).ok()?;
    let mut preloads = Preloads::new();
    let mut total_values = 0;
    let mut total_bytes = 0.0;
    for file in files {
        let footer = Footer::load(file).ok()?;
        total_values += footer.rows() * columns.len() as u64;
        total_bytes += decompressed_bytes(&footer, &columns)?;
        if total_values > MAX_VALUES || total_bytes > MAX_BYTES {
            return None;
        }

        for row_group in unpruned_row_groups(&footer, &reader.pruning_predicates) {
            for column in &columns {
                let key = PreloadKey {
                    location: file.location.clone(),
                    row_group,
                    column: column.clone(),
                };
                let preload = Preload {
                    file: file.clone(),
                    row_group,
                    column: column.clone(),
                    rebase_defaults,
                    pages: OnceLock::new(),
                };
                preloads.insert(key, Arc::new(preload));
            }
        }
    }
    Some(preloads)
}

/// The decompressed size of `columns` in a file, or `None` if one is missing or is not flat.
fn decompressed_bytes(footer: &Footer, columns: &[Column]) -> Option<f64> {
    let mut bytes = 0.0;
    for column in columns {
        let Ok(Some(field_index)) = footer.field_index(column) else {
            return None;
        };
        let leaf = footer.flat_leaf(field_index)?;
        for row_group in footer.row_groups() {
            bytes += row_group.column(leaf).uncompressed_size() as f64;
        }
    }
    Some(bytes)
}

/// The row groups in which, by the footer's statistics, a row may meet all `predicates`.
fn unpruned_row_groups(footer: &Footer, predicates: &[Expr]) -> Vec<usize> {
    let mut row_groups = (0..footer.row_groups().len()).collect_vec();
    for predicate in predicates {
        if let Some(ruled_out) = footer.ruled_out(predicate) {
            row_groups.retain(|row_group| !ruled_out.value(*row_group));
        }
    }
    row_groups
}
