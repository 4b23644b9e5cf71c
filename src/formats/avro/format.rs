//! Avro as a [`FileFormat`], and its options.

use std::fs::File;
use std::sync::Arc;

use super::container::CODECS;
use super::scan::{self, OpenFile};
use super::write::{AvroWriter, Layout};
use crate::base::error::{Error, Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::time::Zone;
use crate::formats::blocks::Codec;
use crate::formats::{
    Capabilities, DataFile, FileFormat, FileWriter, Inferred, Options, Reader, RowStream, Split,
    WriteError,
};
use crate::functions::avro::Schema;
use crate::functions::avro::declaration::Style;

/// ANALYZE reads a file in parts of this size.
const PART_BYTES: usize = 16 << 20;

/// The Avro file format.
pub struct Avro;

impl Avro {
    /// The option that has files written as Hive's serde can read them.
    pub const HIVE_OPTION: &str = "hiveCompatible";
}

/// The OPTIONS of an Avro table.
pub(super) struct AvroOptions<'a> {
    /// The JSON of the schema that files are written under, and that older ones are read as.
    pub schema_text: Option<&'a str>,
    pub record_name: &'a str,
    pub record_namespace: &'a str,
    pub style: Style,
    /// What new files are compressed with.
    pub codec: Codec,
    /// Whether a file that does not say so has its dates and times in the hybrid calendar.
    pub rebases_dates: bool,
}

impl AvroOptions<'_> {
    pub fn parse(options: &Options) -> Result<AvroOptions<'_>> {
        // Hive can read a table's schema from a URL too, and takes "none" for no value.
        let given = |name| options.text(name).filter(|text| *text != "none");
        if given("avro.schema.url").is_some() && given("avro.schema.literal").is_none() {
            let error = Error::unsupported("`avro.schema.url`");
            return Err(error.with_note("Give the schema's text as `avro.schema.literal`."));
        }
        let codecs = [&CODECS[..], &[("uncompressed", Codec::None)]].concat();
        let spark_codec = options.choice("compression", &codecs)?;
        let hive_codec = options.choice("avro.output.codec", &codecs)?;
        let rebase_modes = [("LEGACY", true), ("CORRECTED", false)];
        let is_for_hive = options.flag(Avro::HIVE_OPTION)?;
        Ok(AvroOptions {
            schema_text: given("avroSchema").or(given("avro.schema.literal")),
            record_name: options.text("recordName").unwrap_or("topLevelRecord"),
            record_namespace: options.text("recordNamespace").unwrap_or_default(),
            style: if is_for_hive {
                Style::Hive
            } else {
                Style::Spark
            },
            codec: spark_codec.or(hive_codec).unwrap_or(Codec::Snappy),
            rebases_dates: options
                .choice("datetimeRebaseMode", &rebase_modes)?
                .unwrap_or(is_for_hive),
        })
    }

    pub fn schema(&self) -> Result<Option<Schema>> {
        self.schema_text.map(Schema::parse).transpose()
    }
}

/// The columns for the fields of a record.
fn define_columns(schema: &Schema) -> Result<Vec<ColumnDefinition>> {
    let Some(Schema::Record(fields)) = schema.widest() else {
        bail!(
            "UNABLE_TO_INFER_SCHEMA",
            "The Avro schema of a table must be a record, and not {}.",
            schema.data_type().sql()
        );
    };
    let columns = fields.iter().map(|field| ColumnDefinition {
        comment: field.doc.clone(),
        ..ColumnDefinition::new(&field.name, field.schema.data_type())
    });
    Ok(columns.collect())
}

impl FileFormat for Avro {
    fn name(&self) -> &'static str {
        "avro"
    }

    fn infer(&self, files: &[DataFile], options: &Options, _zone: Zone) -> Result<Inferred> {
        let first_file = files.iter().find(|file| file.size > 0);
        let columns = match (self.columns_in_options(options)?, first_file) {
            (Some(columns), _) => columns,
            (None, Some(file)) => define_columns(&OpenFile::open(file)?.header.schema)?,
            (None, None) => Vec::new(),
        };
        Ok(Inferred {
            columns,
            notice: None,
        })
    }

    fn columns_in_options(&self, options: &Options) -> Result<Option<Vec<ColumnDefinition>>> {
        let schema = AvroOptions::parse(options)?.schema()?;
        schema.as_ref().map(define_columns).transpose()
    }

    fn read(&self, reader: &Arc<Reader>, split: &Split) -> Result<RowStream> {
        scan::read(reader, split)
    }

    fn option_names(&self) -> Vec<&'static str> {
        vec![
            "avroSchema",
            "avro.schema.literal",
            "avro.schema.url",
            "compression",
            "avro.output.codec",
            "recordName",
            "recordNamespace",
            "datetimeRebaseMode",
            Avro::HIVE_OPTION,
        ]
    }

    /// Files are read whatever their names end in.
    fn ignores_option(&self, name: &str, value: &str) -> bool {
        name.eq_ignore_ascii_case("ignoreExtension") && value.eq_ignore_ascii_case("true")
    }

    fn check_options(&self, options: &Options) -> Result<()> {
        self.columns_in_options(options).map(drop)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_splittable: true,
            ..Capabilities::default()
        }
    }

    /// A split may start anywhere, since it looks for the next sync marker.
    fn split_offsets(&self, file: &DataFile) -> Result<Vec<u64>> {
        Ok((0..file.size.max(1)).step_by(PART_BYTES).collect())
    }

    fn check_writable(&self, columns: &[ColumnDefinition], options: &Options) -> Result<()> {
        Layout::new(columns, &AvroOptions::parse(options)?).map(drop)
    }

    fn writer(
        &self,
        file: File,
        columns: &[ColumnDefinition],
        options: &Options,
        _zone: Zone,
    ) -> Result<Box<dyn FileWriter>, WriteError> {
        let options = AvroOptions::parse(options)?;
        Ok(Box::new(AvroWriter::new(file, columns, &options)?))
    }
}
