//! What a query can ask of the file that a row comes from: `input_file_name()`, its two siblings,
//! and the fields of the column `_metadata`.
//!
//! The binder turns each use into a column of the scan, which is constant for a file as a partition
//! column is.

use super::Column;
use crate::base::types::Type;

#[derive(Clone, Copy, PartialEq)]
pub enum FileFact {
    /// For a local file, it starts with `file:///`.
    Url,
    /// The same URL as Hadoop writes it, with `file:/`.
    Path,
    Name,
    Size,
    BlockStart,
    ModificationTime,
    /// The [`listed_name`] of each column that the file has. Only the binder asks for it.
    ColumnNames,
}

/// The fields of `_metadata`. Spark's blocks depend on its cores, so here a file is one block.
pub const METADATA_FIELDS: [(&str, FileFact); 6] = [
    ("file_path", FileFact::Path),
    ("file_name", FileFact::Name),
    ("file_size", FileFact::Size),
    ("file_block_start", FileFact::BlockStart),
    ("file_block_length", FileFact::Size),
    ("file_modification_time", FileFact::ModificationTime),
];

/// A column's name as it stands in [`FileFact::ColumnNames`].
pub fn listed_name(name: &str) -> String {
    format!("`{}`", name.to_lowercase().replace('`', "\0"))
}

impl FileFact {
    const ALL: [FileFact; 7] = [
        FileFact::Url,
        FileFact::Path,
        FileFact::Name,
        FileFact::Size,
        FileFact::BlockStart,
        FileFact::ModificationTime,
        FileFact::ColumnNames,
    ];

    fn column_name(self) -> &'static str {
        match self {
            FileFact::Url => "_metadata.file_url",
            FileFact::Path => "_metadata.file_path",
            FileFact::Name => "_metadata.file_name",
            FileFact::Size => "_metadata.file_size",
            FileFact::BlockStart => "_metadata.file_block_start",
            FileFact::ModificationTime => "_metadata.file_modification_time",
            FileFact::ColumnNames => "_metadata.file_columns",
        }
    }

    /// A column for it, which a scan may have after those of its table.
    pub fn new_column(self) -> Column {
        let data_type = match self {
            FileFact::Url | FileFact::Path | FileFact::Name | FileFact::ColumnNames => Type::String,
            FileFact::Size | FileFact::BlockStart => Type::BigInt,
            FileFact::ModificationTime => Type::Timestamp,
        };
        Column::new(self.column_name(), data_type)
    }

    /// The fact that a column from [`Self::new_column`] holds.
    pub fn of_column(column: &Column) -> Option<FileFact> {
        let mut all = FileFact::ALL.into_iter();
        all.find(|fact| fact.column_name() == &*column.name)
    }
}
