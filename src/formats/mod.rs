//! File formats: learning the columns of a file, and reading and writing its rows.
//!
//! A [`FileFormat`] knows one kind of file, and nothing of tables or catalogs. A scan describes
//! what it wants in a [`Reader`], and reads each [`DataFile`] in one or more [`Split`]s.
//!
//! To add a format, implement [`FileFormat`] in a new module and list it in [`FILE_FORMATS`].

mod avro;
mod batch_filter;
mod bits;
mod blocks;
pub mod bounds;
mod calendar;
mod conform;
mod data_file;
mod defaults;
mod facts;
mod format;
mod key_set;
mod mapping;
mod merge;
mod orc;
pub mod parquet;
pub mod parts;
mod reader;
pub mod runtime_filter;
mod scratch;
mod shredding;
mod text;
pub mod top_rows;
mod values;

pub use crate::base::footprint::BATCH_ROWS;
pub use crate::base::options::Options;
pub use crate::functions::records::values::from_text;
pub use avro::Avro;
pub use data_file::{DataFile, LoggedFile, PartitionValues, file_key, fingerprint};
pub use defaults::Defaults;
pub use format::{Capabilities, FileFormat, FileWriter, Inferred, WriteError};
pub use mapping::{ColumnMapping, StoredField};
pub use reader::{Reader, RowStream, Rows, SliceShare, Split};
pub use text::{CHECKS_DELIMITERS, Serde, decompress, is_compression};
use text::{PlainText, TextFormat};
pub use values::{parse_partition_values, parse_stored_values};

/// The file formats that USING can name. The first is the default.
pub const FILE_FORMATS: &[&dyn FileFormat] = &[
    &parquet::Parquet,
    &TextFormat::Csv,
    &TextFormat::Json,
    &PlainText,
    &orc::Orc,
    &Avro,
];
