//! Writes the rows of one CSV or JSON file, so that they read back the same.

use std::fs::File;

use datafusion::arrow::array::{Array, ArrayRef};
use itertools::Itertools;

use super::TextFormat;
use super::csv::CsvEncoder;
use super::output::TextOutput;
use crate::base::error::{Error, Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::base::types::text::{is_null, value_text};
use crate::base::types::time::Zone;
use crate::formats::text::options::TextOptions;
use crate::formats::{FileFormat, FileWriter, WriteError};
use crate::functions::json::JsonWriter;
use crate::functions::records::times::TimeWriter;

/// Fails if rows of these columns, written under these options, would not read back.
pub fn check_writable(
    format: TextFormat,
    options: &TextOptions,
    columns: &[ColumnDefinition],
) -> Result<()> {
    for column in columns {
        if !can_hold(format, &column.data_type) {
            bail!(
                "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
                "A {} table cannot hold `{}`, which is {}. Cast it.",
                format.name(),
                column.name,
                column.data_type.sql()
            );
        }
    }
    if let Some(what) = read_only_option(options) {
        let feature = format!("writing to a table with {what}");
        return Err(Error::unsupported(feature));
    }
    Ok(())
}

/// Whether `format` gives back the values of a type.
fn can_hold(format: TextFormat, data_type: &Type) -> bool {
    if data_type.contains(&|inner| *inner == Type::CalendarInterval) {
        return false;
    }
    if format == TextFormat::Csv {
        return survives_as_string(data_type);
    }
    // The keys of a JSON object are strings.
    let is_lost_in_json = |inner: &Type| match inner {
        Type::Map(key, _) => !survives_as_string(key),
        _ => *inner == Type::Null,
    };
    !data_type.contains(&is_lost_in_json)
}

/// Whether a value of a type can be read back from its text alone.
fn survives_as_string(data_type: &Type) -> bool {
    !data_type.is_nested() && !matches!(data_type, Type::Binary | Type::Null | Type::Variant)
}

/// Describes the first of `options` under which files can be read but not written, if any is set.
fn read_only_option(options: &TextOptions) -> Option<&'static str> {
    let markers = [Some(options.separator), options.quote, options.comment];
    if options.encoding.is_some() {
        Some("the option `encoding`")
    } else if options.single_variant_column.is_some() {
        Some("the option `singleVariantColumn`")
    } else if options.skip_rows > 0 {
        Some("the option `skipRows`")
    } else if options.skips_empty_rows {
        Some("the option `skipEmptyRows`")
    } else if options.has_decimal_comma {
        Some("the option `decimalSeparator`")
    } else if !options.empty_value.is_empty() {
        Some("the option `emptyValue`")
    } else if options.date_format.is_some() {
        Some("the option `dateFormat`")
    } else if options.time_format.is_some() {
        Some("the option `timeFormat`")
    } else if options.timestamp_format.is_some() {
        Some("the option `timestampFormat`")
    } else if options.timestamp_ntz_format.is_some() {
        Some("the option `timestampNTZFormat`")
    } else if options.quote.is_none() {
        Some("an empty `quote`")
    } else if !markers.into_iter().flatten().all_unique() {
        Some("one character as two of `sep`, `quote` and `comment`")
    } else {
        None
    }
}

/// A CSV or JSON file that is being written.
pub struct TextWriter {
    file: TextOutput,
    line_format: LineFormat,
    /// This writes JSON's rows, and also CSV's timestamps, which look the same.
    json_writer: JsonWriter,
    /// The columns that the file holds.
    columns: Vec<ColumnDefinition>,
    /// The index, among the table's columns, of the corrupt record column, which no file holds.
    corrupt_index: Option<usize>,
}

enum LineFormat {
    Csv(CsvEncoder),
    Json,
}

impl TextWriter {
    /// Starts a file for a table's data `columns`, with a header if the options ask for one.
    pub fn new(
        format: TextFormat,
        mut file: TextOutput,
        options: &TextOptions,
        columns: &[ColumnDefinition],
        zone: Zone,
        keeps_nulls: bool,
    ) -> Result<Self, WriteError> {
        let mut columns = columns.to_vec();
        let corrupt_index = columns
            .iter()
            .position(|column| column.name == options.corrupt_column);
        if let Some(index) = corrupt_index {
            columns.remove(index);
        }

        let line_format = match format {
            TextFormat::Csv => LineFormat::Csv(CsvEncoder::new(options)),
            TextFormat::Json => LineFormat::Json,
        };
        if let LineFormat::Csv(encoder) = &line_format
            && options.header
        {
            let names = columns.iter().map(|column| Some(column.name.clone()));
            let mut header = String::new();
            encoder.write_row(&mut header, &names.collect_vec());
            file.write_all(header.as_bytes())?;
        }

        Ok(TextWriter {
            file,
            line_format,
            json_writer: JsonWriter {
                times: TimeWriter::exact(options.zone.unwrap_or(zone)),
                keeps_nulls,
            },
            columns,
            corrupt_index,
        })
    }

    fn write_line(
        &self,
        line: &mut String,
        arrays: &[ArrayRef],
        row: usize,
    ) -> Result<(), WriteError> {
        match &self.line_format {
            LineFormat::Csv(encoder) => {
                let fields = self.csv_fields(encoder, arrays, row)?;
                encoder.write_row(line, &fields);
            }
            LineFormat::Json => {
                let members = self
                    .columns
                    .iter()
                    .map(|column| (&*column.name, &column.data_type));
                self.json_writer.write_object(line, members, arrays, row)?;
                line.push('\n');
            }
        }
        Ok(())
    }

    /// The texts of one row's values, with `None` for NULL. Fails if one would not read back.
    fn csv_fields(
        &self,
        encoder: &CsvEncoder,
        arrays: &[ArrayRef],
        row: usize,
    ) -> Result<Vec<Option<String>>, WriteError> {
        let mut fields = Vec::with_capacity(arrays.len());
        for (array, column) in arrays.iter().zip(&self.columns) {
            let data_type = &column.data_type;
            let text = if is_null(array, row) {
                None
            } else if matches!(data_type, Type::Timestamp | Type::TimestampNtz) {
                Some(self.json_writer.times.text(array, row, data_type)?)
            } else {
                value_text(array, row, data_type, Zone::UTC)?
            };
            if let Some(text) = &text {
                encoder.check_reads_back(text, &column.name)?;
            }
            fields.push(text);
        }
        Ok(fields)
    }
}

impl FileWriter for TextWriter {
    fn append(&mut self, arrays: &[ArrayRef]) -> Result<(), WriteError> {
        const CORRUPT_COLUMN_REFUSAL: &str = "the column for malformed records is not stored. \
            Rename it, or name another in the option `columnNameOfCorruptRecord`.";

        let rows = arrays[0].len();
        let mut arrays = arrays.to_vec();
        if let Some(index) = self.corrupt_index {
            let corrupt_records = arrays.remove(index);
            let has_values = corrupt_records.null_count() < rows;
            let is_only_column = arrays.is_empty();
            if has_values || is_only_column {
                return Err(CORRUPT_COLUMN_REFUSAL.into());
            }
        }

        let mut line = String::new();
        for row in 0..rows {
            line.clear();
            self.write_line(&mut line, &arrays, row)?;
            self.file.write_all(line.as_bytes())?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<File, WriteError> {
        Ok(self.file.finish()?)
    }
}
