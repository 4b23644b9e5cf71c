//! CSV and JSON as [`FileFormat`]s.

use std::fs::File;
use std::sync::Arc;

use super::lines::block_offsets;
use super::options::{COMMON_NAMES, CSV_NAMES, JSON_NAMES, TextOptions};
use super::output::{COMPRESSION, TextCodec, TextOutput};
use super::write::{TextWriter, check_writable};
use super::{Origin, csv, json};
use crate::base::error::Result;
use crate::base::schema::ColumnDefinition;
use crate::base::types::time::Zone;
use crate::formats::{
    Capabilities, DataFile, FileFormat, FileWriter, Inferred, Options, Reader, RowStream, Split,
    WriteError,
};

#[derive(Clone, Copy, PartialEq)]
pub enum TextFormat {
    Csv,
    Json,
}

impl FileFormat for TextFormat {
    fn name(&self) -> &'static str {
        match self {
            TextFormat::Csv => "csv",
            TextFormat::Json => "json",
        }
    }

    fn infer(&self, files: &[DataFile], options: &Options, zone: Zone) -> Result<Inferred> {
        let options = TextOptions::parse(options)?;
        match self {
            TextFormat::Csv => csv::infer(files, &options, zone),
            TextFormat::Json => json::infer(files, &options),
        }
    }

    fn read(&self, reader: &Arc<Reader>, split: &Split) -> Result<RowStream> {
        match self {
            TextFormat::Csv => csv::read(reader, &split.file),
            TextFormat::Json => json::read(reader, split),
        }
    }

    fn option_names(&self) -> Vec<&'static str> {
        match self {
            TextFormat::Csv => [COMMON_NAMES, CSV_NAMES, &[COMPRESSION]].concat(),
            TextFormat::Json => [COMMON_NAMES, JSON_NAMES, &[COMPRESSION]].concat(),
        }
    }

    fn check_options(&self, options: &Options) -> Result<()> {
        TextOptions::parse(options).map(drop)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_splittable: *self == TextFormat::Json,
            repeats_column_names: *self == TextFormat::Json,
            ..Capabilities::default()
        }
    }

    fn split_offsets(&self, file: &DataFile) -> Result<Vec<u64>> {
        Ok(match self {
            TextFormat::Csv => vec![0],
            TextFormat::Json => block_offsets(file),
        })
    }

    fn check_writable(&self, columns: &[ColumnDefinition], options: &Options) -> Result<()> {
        TextCodec::of(options)?;
        check_writable(*self, &TextOptions::parse(options)?, columns)
    }

    fn extension(&self, options: &Options) -> Result<String> {
        let own = match self {
            TextFormat::Csv => Origin::CSV_EXTENSION,
            TextFormat::Json => "json",
        };
        Ok(TextCodec::of(options)?.extension_after(own))
    }

    fn writer(
        &self,
        file: File,
        columns: &[ColumnDefinition],
        options: &Options,
        zone: Zone,
    ) -> Result<Box<dyn FileWriter>, WriteError> {
        let file = TextOutput::new(file, TextCodec::of(options)?);
        let parsed = TextOptions::parse(options)?;
        let writer = TextWriter::new(*self, file, &parsed, columns, zone, options.writes_nulls)?;
        Ok(Box::new(writer))
    }
}
