//! CSV and JSON files.

mod csv;
mod csv_notices;
mod csv_schema;
mod json;
mod write;

use std::io::Read;

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::*;
use crate::progress::Counted;
pub use csv::read as read_csv;
pub use csv_schema::infer as infer_csv;
pub use json::read as read_json;
pub use write::{TextSink, check_writable};

pub fn infer_json(files: &[DataFile], options: &Options, _: Zone) -> Result<(Vec<ColumnDefinition>, Option<String>)> {
    Ok((json::infer(files, options)?, None))
}

/// A text file's bytes: decompressed by its extension, in UTF-8, without a byte-order mark.
fn open_text(file: &DataFile, options: &Options) -> Result<impl Read + Send + use<>> {
    let compression = match file.path.extension().and_then(|extension| extension.to_str()) {
        Some("gz") => FileCompressionType::GZIP,
        Some("bz2") => FileCompressionType::BZIP2,
        Some("xz") => FileCompressionType::XZ,
        Some("zst") => FileCompressionType::ZSTD,
        _ => FileCompressionType::UNCOMPRESSED,
    };
    let bytes = compression.convert_read(Counted(handle::Handle::open(file)?.stream()))?;
    Ok(DecodeReaderBytesBuilder::new().encoding(options.encoding).utf8_passthru(true).strip_bom(true).build(bytes))
}
