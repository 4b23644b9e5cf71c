//! Writes the rows of one CSV or JSON file.

use std::fs::File;
use std::io::{BufWriter, Write};

use datafusion::arrow::array::ArrayRef;
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::expr::compile::Frame;
use crate::expr::{Column, Expr};
use crate::files::write::Failure;
use crate::files::{Format, Options};
use crate::functions::Environment;
use crate::sql::ColumnDefinition;
use crate::types::Type;
use crate::types::text::cell_text;
use crate::types::time::Zone;

pub struct TextSink {
    sink: Sink,
    options: Options,
    data: Vec<ColumnDefinition>,
}

enum Sink {
    Csv(Box<csv::Writer<File>>),
    Json(BufWriter<File>),
}

/// Refuses options under which the rows would not read back.
pub fn check_writable(_: Format, options: &Options, _: &[ColumnDefinition]) -> Result<()> {
    if options.encoding.is_some()
        || options.skip_rows > 0
        || options.comment.is_some()
        || options.has_decimal_comma
        || options.skips_empty_rows
        || options.date_format.is_some()
        || options.timestamp_format.is_some()
    {
        return Err(Error::unsupported(
            "writing to a table with the options encoding, skipRows, skipEmptyRows, comment, decimalSeparator, dateFormat or timestampFormat",
        ));
    }
    Ok(())
}

impl TextSink {
    pub fn extension(format: Format, _: &Options) -> String {
        format.name().to_owned()
    }

    pub fn new(
        format: Format,
        file: File,
        options: &Options,
        data: &[ColumnDefinition],
        _: Zone,
    ) -> Result<Self, Failure> {
        let sink = match format {
            Format::Csv => {
                let mut builder = csv::WriterBuilder::new();
                builder
                    .delimiter(options.separator)
                    .quote(options.quote.ok_or("a CSV table without a quote character cannot be written")?);
                if let Some(escape) = options.escape.filter(|escape| Some(*escape) != options.quote) {
                    builder.double_quote(false).escape(escape);
                }
                let mut writer = builder.from_writer(file);
                if options.header {
                    writer.write_record(data.iter().map(|column| &column.name))?;
                }
                Sink::Csv(Box::new(writer))
            }
            _ => Sink::Json(BufWriter::new(file)),
        };
        Ok(Self { sink, options: options.clone(), data: data.to_vec() })
    }

    pub fn append(&mut self, arrays: &[ArrayRef]) -> Result<(), Failure> {
        let rows = arrays[0].len();
        match &mut self.sink {
            Sink::Csv(writer) => {
                for row in 0..rows {
                    let cell = |(array, column): (&ArrayRef, &ColumnDefinition)| {
                        let text = cell_text(array, row, &column.data_type, Zone::UTC)?;
                        Ok(text.map_or_else(
                            || self.options.null_value.clone(),
                            |text| if column.data_type == Type::Timestamp { text + "Z" } else { text },
                        ))
                    };
                    writer.write_record(arrays.iter().zip(&self.data).map(cell).collect::<Result<Vec<_>>>()?)?;
                }
            }
            Sink::Json(writer) => {
                let columns = self
                    .data
                    .iter()
                    .map(|column| Column::new(column.name.as_str(), column.data_type.clone()))
                    .collect_vec();
                let members = columns.iter().flat_map(|column| [Expr::string(&*column.name), column.expr()]).collect();
                let object = Environment::default().call("named_struct", members)?;
                let objects = Frame::new(columns, arrays.to_vec(), rows)?.evaluate(&object)?;
                for row in 0..rows {
                    writeln!(
                        writer,
                        "{}",
                        crate::functions::json::to_json(&objects, row, &object.data_type(), Zone::UTC, "SSSSSS")?
                    )?;
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<File, Failure> {
        Ok(match self.sink {
            Sink::Csv(writer) => writer.into_inner().map_err(|cause| cause.into_error())?,
            Sink::Json(writer) => writer.into_inner()?,
        })
    }
}
