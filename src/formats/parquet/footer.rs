//! A Parquet file's footer: its schema, its row groups and what its writer noted. Footers are
//! cached, since planning and each of a scan's threads ask for the same ones.
//!
//! A column has two kinds of index here. A *field index* counts the file's top-level columns. A
//! *leaf index* counts its leaf columns, and so also the column chunks of a row group.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;
use datafusion::parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use datafusion::parquet::schema::types::SchemaDescriptor;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::layout;
use crate::base::error::{Error, Result, error};
use crate::base::interrupt;
use crate::base::types::Type;
use crate::expr::Column;
use crate::formats::conform::index_of_name;
use crate::formats::{ColumnMapping, DataFile, StoredField};
use crate::storage::Location;

/// The most memory that cached footers may take.
const CACHE_BYTES: u64 = 256 << 20;
/// Most footers lie within this many bytes of the file's end, and so take one request.
const TAIL_BYTES: u64 = 64 << 10;

static CACHE: LazyLock<Cache<FileVersion, ArrowReaderMetadata>> = LazyLock::new(|| {
    let memory_size = |_: &FileVersion, footer: &ArrowReaderMetadata| {
        u32::try_from(footer.metadata().memory_size()).unwrap_or(u32::MAX)
    };
    // The default policy may turn away a new footer, though its scan is about to ask for it again.
    Cache::builder()
        .eviction_policy(EvictionPolicy::lru())
        .weigher(memory_size)
        .max_capacity(CACHE_BYTES)
        .build()
});

/// The key of a cached footer. It changes when the file does.
#[derive(PartialEq, Eq, Hash)]
struct FileVersion {
    location: Location,
    size: u64,
    modified: i64,
}

/// The footer of one file of a table.
#[derive(Clone)]
pub struct Footer {
    metadata: ArrowReaderMetadata,
    /// How the table's columns are named or numbered in its files, if its table format maps them.
    column_mapping: Option<Arc<ColumnMapping>>,
}

impl Footer {
    /// Reads the footer of `file`, unless it is cached.
    pub fn load(file: &DataFile) -> Result<Footer> {
        interrupt::checkpoint();
        let version = FileVersion {
            location: file.location.clone(),
            size: file.size,
            modified: file.modified,
        };
        let metadata = match CACHE.get(&version) {
            Some(metadata) => metadata,
            None => {
                let metadata = read_metadata(file)?;
                CACHE.insert(version, metadata.clone());
                metadata
            }
        };
        let logged = file.logged.as_ref();
        Ok(Footer {
            metadata,
            column_mapping: logged.map(|logged| logged.column_mapping().clone()),
        })
    }

    pub fn row_groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }

    /// The number of rows in the file.
    pub fn rows(&self) -> u64 {
        self.row_groups()
            .iter()
            .map(|row_group| row_group.num_rows().max(0) as u64)
            .sum()
    }

    /// The footer in the form that the `parquet` crate's Arrow reader takes.
    pub fn arrow_metadata(&self) -> &ArrowReaderMetadata {
        &self.metadata
    }

    /// The file's columns with the Arrow types that they are decoded as.
    pub fn arrow_schema(&self) -> &Schema {
        self.metadata.schema()
    }

    pub fn parquet_schema(&self) -> &SchemaDescriptor {
        self.metadata.parquet_schema()
    }

    /// What the writer noted under `key` in the key-value metadata.
    pub fn property(&self, key: &str) -> Option<&str> {
        let file_metadata = self.metadata.metadata().file_metadata();
        let entries = file_metadata.key_value_metadata()?;
        let entry = entries.iter().find(|entry| entry.key == key)?;
        Some(entry.value.as_deref().unwrap_or_default())
    }

    fn mapped_column(&self, column: &Column) -> Option<&StoredField> {
        self.column_mapping.as_ref()?.field(&column.name)
    }

    /// The field index of a table's column, or `None` if the file lacks the column.
    pub fn field_index(&self, column: &Column) -> Result<Option<usize>> {
        let fields = self.arrow_schema().fields();
        match self.mapped_column(column) {
            Some(mapped) => mapped.position(fields),
            None => index_of_name(fields.iter().map(|field| field.name()), &column.name),
        }
    }

    /// The type of a table's column, with its struct members named as in this file, which holds
    /// the column as `stored`.
    pub fn type_with_file_names(&self, column: &Column, stored: &DataType) -> Result<Type> {
        match self.mapped_column(column) {
            Some(mapped) => mapped.type_in_file(&column.data_type, stored),
            None => Ok(column.data_type.clone()),
        }
    }

    /// The index of the first leaf column of a field.
    pub fn first_leaf(&self, field_index: usize) -> Option<usize> {
        let schema = self.parquet_schema();
        (field_index..schema.num_columns())
            .find(|leaf| schema.get_column_root_idx(*leaf) == field_index)
    }

    /// The index of a flat field's only leaf column, or `None` if the field is not flat.
    pub fn flat_leaf(&self, field_index: usize) -> Option<usize> {
        let schema = self.parquet_schema();
        let leaf = self.first_leaf(field_index)?;
        let is_nested = !schema.get_column_root(leaf).is_primitive();
        let is_repeated = schema.column(leaf).max_rep_level() != 0;
        (!is_nested && !is_repeated).then_some(leaf)
    }

    /// The bytes of the file that hold the column chunks of some leaves in one row group.
    pub fn column_chunk_ranges(
        &self,
        row_group: usize,
        leaves: &[usize],
    ) -> impl Iterator<Item = Range<u64>> {
        let row_group = &self.row_groups()[row_group];
        let chunks = leaves.iter().map(|leaf| row_group.column(*leaf));
        chunks.map(column_chunk_range)
    }
}

fn read_metadata(file: &DataFile) -> Result<ArrowReaderMetadata> {
    let handle = file.open()?;
    let tail = file.size.saturating_sub(TAIL_BYTES)..file.size;
    handle.prefetch(std::iter::once(tail))?;

    // If a request failed, the library passes on only its text, and the handle has the error.
    ParquetMetaDataReader::new()
        .parse_and_finish(&handle)
        .and_then(layout::to_arrow_metadata)
        .map_err(|cause| handle.failure().unwrap_or_else(|| bad_footer(file, cause)))
}

fn bad_footer(file: &DataFile, cause: impl std::fmt::Display) -> Error {
    let location = &file.location;
    error!(
        "FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER",
        "{location} is not a Parquet file, or is damaged ({cause})."
    )
}

/// The offset in its file at which a row group starts.
pub fn row_group_offset(row_group: &RowGroupMetaData) -> u64 {
    row_group.columns().first().map_or(0, column_chunk_offset)
}

fn column_chunk_offset(chunk: &ColumnChunkMetaData) -> u64 {
    // No page starts at 0, where a file has its magic number.
    let offset = match chunk.dictionary_page_offset() {
        Some(offset) if offset > 0 => offset,
        _ => chunk.data_page_offset(),
    };
    offset.max(0) as u64
}

fn column_chunk_range(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let start = column_chunk_offset(chunk);
    let length = chunk.compressed_size().max(0) as u64;
    start..start.saturating_add(length)
}
