//! ORC as a [`FileFormat`], and its options.

use std::fs::File;
use std::sync::Arc;

use super::footer::Footer;
use super::schema::{self, Projection};
use super::write::{self, OrcWriter};
use super::{scan, statistics};
use crate::base::error::Result;
use crate::base::schema::ColumnDefinition;
use crate::base::types::time::Zone;
use crate::expr::Column;
use crate::formats::blocks::Codec;
use crate::formats::bounds::Bounds;
use crate::formats::merge::merge_file;
use crate::formats::{
    Capabilities, DataFile, FileFormat, FileWriter, Inferred, Options, Reader, RowStream, Split,
    WriteError,
};

const CODECS: &[(&str, Codec)] = &[
    ("zstd", Codec::Zstd),
    ("snappy", Codec::Snappy),
    ("zlib", Codec::Deflate),
    ("lz4", Codec::Lz4),
    ("lzo", Codec::Lzo),
    ("none", Codec::None),
    ("uncompressed", Codec::None),
];

/// The options that tune the layout of the files that Java writes, and change no row.
const TUNING_OPTIONS: &[&str] = &[
    "orc.block.padding",
    "orc.block.size",
    "orc.bloom.filter.columns",
    "orc.bloom.filter.fpp",
    "orc.column.encoding.direct",
    "orc.compress.size",
    "orc.compression.strategy",
    "orc.create.index",
    "orc.dictionary.key.threshold",
    "orc.encoding.strategy",
    "orc.row.index.stride",
    "orc.stripe.size",
];

/// The ORC file format.
pub struct Orc;

/// The OPTIONS of an ORC table.
pub(super) struct OrcOptions {
    /// Whether a table gets the columns of all its files, and not only of the first.
    merge_schema: bool,
    /// Whether columns are found by position, whatever their names in a file.
    pub by_position: bool,
    /// What new files are compressed with.
    codec: Codec,
}

impl OrcOptions {
    pub fn parse(options: &Options) -> Result<OrcOptions> {
        let spark_codec = options.choice("compression", CODECS)?;
        let hive_codec = options.choice("orc.compress", CODECS)?;
        Ok(OrcOptions {
            merge_schema: options.flag("mergeSchema")?,
            by_position: options.flag("orc.force.positional.evolution")?,
            codec: spark_codec.or(hive_codec).unwrap_or(Codec::Zstd),
        })
    }
}

impl FileFormat for Orc {
    fn name(&self) -> &'static str {
        "orc"
    }

    fn infer(&self, files: &[DataFile], options: &Options, _zone: Zone) -> Result<Inferred> {
        let merges_schemas = OrcOptions::parse(options)?.merge_schema;
        let mut columns = Vec::new();
        for file in files.iter().filter(|file| file.size > 0) {
            let footer = Footer::load(file)?;
            let file_columns = schema::define_columns(&footer).map_err(|error| {
                error.with_note(format_args!(
                    "It is in {}. List the other columns in CREATE TABLE.",
                    file.location
                ))
            })?;
            merge_file(&mut columns, file_columns, file)?;
            // Hive gives a file without rows no columns either.
            if !merges_schemas && !columns.is_empty() {
                break;
            }
        }
        Ok(Inferred {
            columns,
            notice: None,
        })
    }

    fn read(&self, reader: &Arc<Reader>, split: &Split) -> Result<RowStream> {
        scan::read(reader, split)
    }

    fn option_names(&self) -> Vec<&'static str> {
        vec![
            "mergeSchema",
            "compression",
            "orc.compress",
            "orc.force.positional.evolution",
        ]
    }

    fn ignores_option(&self, name: &str, _value: &str) -> bool {
        TUNING_OPTIONS.contains(&name.to_lowercase().as_str())
    }

    fn check_options(&self, options: &Options) -> Result<()> {
        OrcOptions::parse(options).map(drop)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_splittable: true,
            evaluates_predicates: true,
            has_footer: true,
            ..Capabilities::default()
        }
    }

    fn split_offsets(&self, file: &DataFile) -> Result<Vec<u64>> {
        let footer = Footer::load(file)?;
        Ok(footer
            .stripes
            .iter()
            .map(|stripe| stripe.offset())
            .collect())
    }

    fn stored_rows(&self, file: &DataFile) -> Result<u64> {
        Ok(Footer::load(file)?.rows)
    }

    fn bounds(&self, file: &DataFile, column: &Column) -> Option<Bounds> {
        let footer = Footer::load(file).ok()?;
        let id = footer.member_named(schema::ROOT, &column.name).ok()??;
        let projection = Projection::new(&footer, id, &column.data_type).ok()?;
        statistics::stripe_bounds(&footer, &projection, Zone::UTC)
    }

    fn check_writable(&self, columns: &[ColumnDefinition], _options: &Options) -> Result<()> {
        write::check_writable(columns)
    }

    fn writer(
        &self,
        file: File,
        columns: &[ColumnDefinition],
        options: &Options,
        _zone: Zone,
    ) -> Result<Box<dyn FileWriter>, WriteError> {
        let codec = OrcOptions::parse(options)?.codec;
        Ok(Box::new(OrcWriter::new(file, columns, codec)?))
    }
}
