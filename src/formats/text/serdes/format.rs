//! Hive's serdes as [`FileFormat`]s, whose options are the serdes' properties.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use encoding_rs::Encoding;
use itertools::Itertools;

use super::delimited::DelimitedParser;
use super::delimited_writer::DelimitedEncoder;
use super::delimiters::{self, Delimiters};
use super::json::{self, JsonEncoder, JsonParser};
use super::open_csv::{self, CsvParser, CsvSyntax};
use super::primitives::{self, Primitives};
use super::regex::{self, RegexParser};
use super::{CHECKS_DELIMITERS, LineEncoder, LineParser};
use crate::base::error::{Error, Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::formats::text::lines::{LineLayout, block_offsets, read_lines};
use crate::formats::{
    Capabilities, DataFile, FileFormat, FileWriter, Inferred, Options, Reader, RowStream, Rows,
    Split, WriteError,
};

const HEADER_LINES: &str = "skip.header.line.count";
const FOOTER_LINES: &str = "skip.footer.line.count";
const ENCODING: &str = "serialization.encoding";

/// It marks the files that costql wrote, which have neither a header nor a footer.
const EXTENSION: &str = "costql.txt";

#[derive(Clone, Copy, PartialEq)]
pub enum Serde {
    LazySimple,
    MultiDelimit,
    OpenCsv,
    Json,
    Regex,
}

fn line_layout(options: &Options) -> Result<LineLayout> {
    let count = |name| options.parse(name, "a number of lines", |text| text.parse().ok());
    Ok(LineLayout {
        separator: None,
        header_lines: count(HEADER_LINES)?.unwrap_or(0),
        footer_lines: count(FOOTER_LINES)?.unwrap_or(0),
    })
}

/// The files' encoding, or `None` for UTF-8. Lines are found before they are decoded.
fn encoding(options: &Options) -> Result<Option<&'static Encoding>> {
    let expected = "an encoding that includes ASCII, such as GBK or ISO-8859-1";
    let encoding = options.parse(ENCODING, expected, |label| {
        Encoding::for_label(label.as_bytes()).filter(|found| found.is_ascii_compatible())
    })?;
    Ok(encoding.filter(|encoding| *encoding != encoding_rs::UTF_8))
}

fn is_primitive(data_type: &Type) -> bool {
    data_type.is_numeric()
        || data_type.is_datetime()
        || matches!(
            data_type,
            Type::String | Type::Binary | Type::Boolean | Type::Null
        )
}

/// Whether Hive has a type.
fn is_hives(data_type: &Type) -> bool {
    !data_type.contains(&|inner| match inner {
        Type::Map(key, _) => !is_primitive(key),
        _ => !inner.is_nested() && !is_primitive(inner),
    })
}

impl Serde {
    fn delimiters(self, options: &Options) -> Result<Delimiters> {
        match self {
            Serde::MultiDelimit => Delimiters::with_long_field_delimiter(options),
            _ => Delimiters::new(options),
        }
    }

    fn check_column(self, name: &str, data_type: &Type, options: &Options) -> Result<()> {
        let can_hold = match self {
            Serde::LazySimple | Serde::MultiDelimit => {
                self.delimiters(options)?.check_nesting(name, data_type)?;
                is_hives(data_type)
            }
            Serde::OpenCsv => *data_type == Type::String,
            Serde::Json => is_hives(data_type),
            Serde::Regex => is_primitive(data_type) && *data_type != Type::Binary,
        };
        if !can_hold {
            bail!(
                "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
                "The table's serde cannot hold `{name}`, which is {}. Cast it.",
                data_type.sql()
            );
        }
        Ok(())
    }

    fn parser(self, reader: &Reader, file: &DataFile) -> Result<Box<dyn LineParser>> {
        let options = &reader.options;
        let wanted = reader.stored_columns();
        let wanted = wanted
            .map(|(index, column)| (index, column.clone()))
            .collect_vec();
        for (_, column) in &wanted {
            self.check_column(&column.name, &column.data_type, options)?;
        }
        let primitives = Primitives::new(options, options.zone.unwrap_or(reader.zone))?;
        Ok(match self {
            Serde::LazySimple | Serde::MultiDelimit => Box::new(DelimitedParser {
                delimiters: self.delimiters(options)?,
                primitives,
                column_count: reader.data_columns,
                wanted,
            }),
            Serde::OpenCsv => Box::new(CsvParser {
                syntax: CsvSyntax::new(options)?,
                wanted: wanted.into_iter().map(|(index, _)| index).collect(),
            }),
            Serde::Json => Box::new(JsonParser::new(reader, file)?),
            Serde::Regex => Box::new(RegexParser::new(
                options,
                primitives,
                reader.data_columns,
                wanted,
            )?),
        })
    }
}

impl FileFormat for Serde {
    fn name(&self) -> &'static str {
        match self {
            Serde::LazySimple => "textfile",
            Serde::MultiDelimit => "multidelimit",
            Serde::OpenCsv => "opencsv",
            Serde::Json => "jsonfile",
            Serde::Regex => "regex",
        }
    }

    fn infer(&self, _: &[DataFile], _: &Options, _: Zone) -> Result<Inferred> {
        Ok(Inferred {
            columns: Vec::new(),
            notice: None,
        })
    }

    fn read(&self, reader: &Arc<Reader>, split: &Split) -> Result<RowStream> {
        let layout = if split.file.location.name().ends_with(EXTENSION) {
            LineLayout::default()
        } else {
            line_layout(&reader.options)?
        };
        let encoding = encoding(&reader.options)?;
        let parser = self.parser(reader, &split.file)?;
        read_lines(split, &layout, &reader.progress, move |lines| {
            let arrays = match encoding {
                None => parser.parse(lines)?,
                Some(encoding) => {
                    let decoded = lines
                        .iter()
                        .map(|line| encoding.decode_without_bom_handling(line).0);
                    let decoded = decoded.collect_vec();
                    parser.parse(&decoded.iter().map(|line| line.as_bytes()).collect_vec())?
                }
            };
            Ok(Rows {
                arrays,
                count: lines.len(),
            })
        })
    }

    fn option_names(&self) -> Vec<&'static str> {
        let own_names = match self {
            Serde::LazySimple | Serde::MultiDelimit => delimiters::PROPERTIES,
            Serde::OpenCsv => open_csv::PROPERTIES,
            Serde::Json => json::PROPERTIES,
            Serde::Regex => regex::PROPERTIES,
        };
        let common_names = [HEADER_LINES, FOOTER_LINES, ENCODING, CHECKS_DELIMITERS];
        [&common_names, primitives::PROPERTIES, own_names].concat()
    }

    fn takes_option(&self, name: &str) -> bool {
        let mut names = self.option_names().into_iter();
        names.any(|known| known.eq_ignore_ascii_case(name))
            || (*self == Serde::Json && name.starts_with(json::MAPPING_PREFIX))
    }

    fn check_options(&self, options: &Options) -> Result<()> {
        line_layout(options)?;
        encoding(options)?;
        options.boolean(CHECKS_DELIMITERS)?;
        Primitives::new(options, Zone::UTC)?;
        match self {
            Serde::LazySimple | Serde::MultiDelimit => self.delimiters(options).map(drop),
            Serde::OpenCsv => CsvSyntax::new(options).map(drop),
            Serde::Json => json::check_options(options),
            Serde::Regex => regex::compile(options).map(drop),
        }
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_splittable: true,
            repeats_column_names: *self == Serde::Json,
            ..Capabilities::default()
        }
    }

    fn split_offsets(&self, file: &DataFile) -> Result<Vec<u64>> {
        Ok(block_offsets(file))
    }

    fn check_columns(&self, columns: &[ColumnDefinition], options: &Options) -> Result<()> {
        let check =
            |column: &ColumnDefinition| self.check_column(&column.name, &column.data_type, options);
        columns.iter().try_for_each(check)
    }

    fn check_writable(&self, columns: &[ColumnDefinition], options: &Options) -> Result<()> {
        if *self == Serde::Regex {
            return Err(regex::cannot_write());
        }
        self.check_columns(columns, options)
    }

    fn extension(&self, _options: &Options) -> Result<String> {
        Ok(EXTENSION.to_owned())
    }

    fn writer(
        &self,
        file: File,
        columns: &[ColumnDefinition],
        options: &Options,
        zone: Zone,
    ) -> Result<Box<dyn FileWriter>, WriteError> {
        let zone = options.zone.unwrap_or(zone);
        let checks_delimiters = options.boolean(CHECKS_DELIMITERS)?.unwrap_or(true);
        let encoder: Box<dyn LineEncoder> = match self {
            Serde::LazySimple | Serde::MultiDelimit => Box::new(DelimitedEncoder {
                delimiters: self.delimiters(options)?,
                types: columns
                    .iter()
                    .map(|column| column.data_type.clone())
                    .collect(),
                zone,
                checks_delimiters,
            }),
            Serde::OpenCsv => Box::new(open_csv::CsvEncoder {
                syntax: CsvSyntax::new(options)?,
                checks_delimiters,
            }),
            Serde::Json => Box::new(JsonEncoder::new(columns, options, zone)?),
            Serde::Regex => return Err(regex::cannot_write().into()),
        };
        Ok(Box::new(LineWriter {
            file: BufWriter::new(file),
            encoder,
            encoding: encoding(options)?,
        }))
    }
}

struct LineWriter {
    file: BufWriter<File>,
    encoder: Box<dyn LineEncoder>,
    encoding: Option<&'static Encoding>,
}

fn encoded<'a>(line: &'a [u8], encoding: &'static Encoding) -> Result<Cow<'a, [u8]>> {
    match std::str::from_utf8(line).map(|text| encoding.encode(text)) {
        Ok((bytes, _, false)) => Ok(bytes),
        _ => Err(Error::unsupported(format_args!(
            "writing a character that {} lacks",
            encoding.name()
        ))),
    }
}

impl FileWriter for LineWriter {
    fn append(&mut self, arrays: &[ArrayRef]) -> Result<(), WriteError> {
        let mut line = Vec::new();
        for row in 0..arrays[0].len() {
            line.clear();
            self.encoder.encode(&mut line, arrays, row)?;
            line.push(b'\n');
            match self.encoding {
                Some(encoding) => self.file.write_all(&encoded(&line, encoding)?)?,
                None => self.file.write_all(&line)?,
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<File, WriteError> {
        Ok(self.file.into_inner()?)
    }
}
