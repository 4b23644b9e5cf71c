//! Parquet as a [`FileFormat`], and its options.

use std::fs::File;
use std::sync::Arc;

use itertools::Itertools;

use super::footer::{Footer, row_group_offset};
use super::preload::{self, Preloads};
use super::write::{self, CODEC_OPTIONS, ParquetWriter};
use super::{infer, scan};
use crate::base::error::Result;
use crate::base::schema::ColumnDefinition;
use crate::base::types::time::Zone;
use crate::expr::Column;
use crate::formats::bounds::Bounds;
use crate::formats::{
    Capabilities, DataFile, FileFormat, FileWriter, Inferred, Options, Reader, RowStream, Split,
    WriteError,
};

/// The options that tune the layout of the files that Java writes, and change no row. A name may end
/// in `#column`.
const TUNING_OPTIONS: &[&str] = &[
    "parquet.block.size",
    "parquet.bloom.filter.enabled",
    "parquet.bloom.filter.expected.ndv",
    "parquet.bloom.filter.fpp",
    "parquet.bloom.filter.max.bytes",
    "parquet.compression.codec.zstd.level",
    "parquet.dictionary.page.size",
    "parquet.enable.dictionary",
    "parquet.page.row.count.limit",
    "parquet.page.size",
    "parquet.page.write-checksum.enabled",
    "parquet.writer.version",
];

/// The Parquet file format.
pub struct Parquet;

/// The OPTIONS of a Parquet table.
pub(super) struct ParquetOptions {
    /// Whether a table gets the columns of all its files, and not only of the first.
    pub merge_schema: bool,
    /// Whether a file that does not say so has its dates and times in the hybrid calendar.
    pub rebases_dates: bool,
    /// Whether such a file has its INT96 times in that calendar.
    pub rebases_int96: bool,
}

impl ParquetOptions {
    pub fn parse(options: &Options) -> Result<ParquetOptions> {
        let is_legacy = |name| -> Result<bool> {
            let choice = options.choice(name, &[("LEGACY", true), ("CORRECTED", false)])?;
            Ok(choice.unwrap_or(false))
        };
        Ok(ParquetOptions {
            merge_schema: options.flag("mergeSchema")?,
            rebases_dates: is_legacy("datetimeRebaseMode")?,
            rebases_int96: is_legacy("int96RebaseMode")?,
        })
    }
}

impl FileFormat for Parquet {
    fn name(&self) -> &'static str {
        "parquet"
    }

    fn infer(&self, files: &[DataFile], options: &Options, _zone: Zone) -> Result<Inferred> {
        Ok(Inferred {
            columns: infer::infer(files, &ParquetOptions::parse(options)?)?,
            notice: None,
        })
    }

    fn read(&self, reader: &Arc<Reader>, split: &Split) -> Result<RowStream> {
        scan::read(reader, split)
    }

    fn option_names(&self) -> Vec<&'static str> {
        let reading = ["mergeSchema", "datetimeRebaseMode", "int96RebaseMode"];
        [&reading, CODEC_OPTIONS].concat()
    }

    fn ignores_option(&self, name: &str, _value: &str) -> bool {
        let name = name.split_once('#').map_or(name, |(name, _column)| name);
        TUNING_OPTIONS.contains(&name.to_lowercase().as_str())
    }

    fn check_options(&self, options: &Options) -> Result<()> {
        ParquetOptions::parse(options).map(drop)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_splittable: true,
            evaluates_predicates: true,
            has_footer: true,
            reads_parts: true,
            keeps_top_rows: true,
            repeats_column_names: false,
        }
    }

    fn split_offsets(&self, file: &DataFile) -> Result<Vec<u64>> {
        let footer = Footer::load(file)?;
        let offsets = footer.row_groups().iter().map(row_group_offset);
        Ok(offsets.dedup().collect())
    }

    fn stored_rows(&self, file: &DataFile) -> Result<u64> {
        Ok(Footer::load(file)?.rows())
    }

    fn bounds(&self, file: &DataFile, column: &Column) -> Option<Bounds> {
        Footer::load(file).ok()?.bounds(column)
    }

    /// The summary files are listed in the order in which Spark prefers them.
    fn summary_names(&self) -> &'static [&'static str] {
        &["_common_metadata", "_metadata"]
    }

    fn preloads(&self, reader: &Reader, files: &[DataFile]) -> Option<Preloads> {
        preload::preloads(reader, files)
    }

    fn check_writable(&self, columns: &[ColumnDefinition], options: &Options) -> Result<()> {
        write::codec(options)?;
        write::check_writable(columns)
    }

    fn extension(&self, options: &Options) -> Result<String> {
        Ok(write::codec(options)?.extension.to_owned())
    }

    fn writer(
        &self,
        file: File,
        columns: &[ColumnDefinition],
        options: &Options,
        _zone: Zone,
    ) -> Result<Box<dyn FileWriter>, WriteError> {
        let codec = write::codec(options)?;
        Ok(Box::new(ParquetWriter::new(file, columns, codec)?))
    }
}
