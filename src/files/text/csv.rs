//! Reads CSV files. A row that does not fit is an error that gives its line, unless `mode` says otherwise.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use csv::StringRecord;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringViewArray};
use datafusion::arrow::compute::filter;
use itertools::Itertools;

use super::options::Mode;
use super::{BATCH_ROWS, DataFile, Options, Reader, RowStream, Rows, from_text, open_text};
use crate::error::{Error, Result, error};
use crate::expr::compile::Frame;
use crate::expr::{Column, Expr};
use crate::functions::Environment;
use crate::functions::cast::OnFailure;
use crate::types::time::Zone;
use crate::types::{Type, same_name};

/// A last line that is added to each file. The reader would silently end an open quote at the file's
/// end, and then this is found inside a field.
const END: &str = "\u{1}\u{2}\u{3}";

/// A file's rows, without blank ones.
pub struct Records {
    reader: csv::Reader<Box<dyn Read + Send>>,
    path: PathBuf,
    separator: u8,
    skips_empty_rows: bool,
    /// The first row's, once it has been read.
    pub width: usize,
}

pub fn malformed(path: &Path, line: u64, what: impl std::fmt::Display) -> Error {
    error!("MALFORMED_RECORD_IN_PARSING", "Line {line} of {}: {what}", path.display())
}

pub fn line_of(record: &StringRecord) -> u64 {
    record.position().map_or(0, csv::Position::line)
}

impl Records {
    pub fn open(file: &DataFile, options: &Options) -> Result<Records> {
        let (path, mut builder) = (&*file.path, csv::ReaderBuilder::new());
        builder.has_headers(false).flexible(true).delimiter(options.separator).comment(options.comment);
        builder
            .quoting(options.quote.is_some())
            .quote(options.quote.unwrap_or(b'"'))
            .escape(options.escape.filter(|escape| Some(*escape) != options.quote));
        let mut text = std::io::BufReader::new(open_text(file, options)?);
        for _ in 0..options.skip_rows {
            if std::io::BufRead::skip_until(&mut text, b'\n').map_err(|cause| Error::reading(path, cause))? == 0 {
                break;
            }
        }
        // Empty lines stand for the skipped ones, so that errors count lines as an editor does.
        let text = std::io::repeat(b'\n')
            .take(options.skip_rows.min(1 << 20) as u64)
            .chain(text)
            .chain(&b"\n"[..])
            .chain(END.as_bytes());
        Ok(Records {
            reader: builder.from_reader(Box::new(text)),
            path: path.to_owned(),
            separator: options.separator,
            skips_empty_rows: options.skips_empty_rows,
            width: 0,
        })
    }

    pub fn batch(&mut self, rows: usize) -> Result<Vec<StringRecord>> {
        let (mut records, mut record) = (Vec::new(), StringRecord::new());
        while records.len() < rows && self.reader.read_record(&mut record).map_err(|cause| self.failure(cause))? {
            match record.as_slice().strip_suffix(END) {
                Some("") => continue,
                Some(_) => {
                    return Err(malformed(
                        &self.path,
                        line_of(&record),
                        "a quote opens and is never closed. If quotes are plain text, add OPTIONS (quote '').",
                    ));
                }
                None if self.skips_empty_rows && record.as_slice().trim().is_empty() => continue,
                None => {}
            }
            let is_blank = record.len() == 1
                && self.width != 1
                && record[0]
                    .trim_matches(|character: char| character.is_whitespace() && character != self.separator as char)
                    .is_empty();
            if !is_blank {
                self.width = if self.width == 0 { record.len() } else { self.width };
                records.push(record.clone());
            }
        }
        Ok(records)
    }

    fn failure(&self, cause: csv::Error) -> Error {
        match cause.kind() {
            csv::ErrorKind::Utf8 { pos, .. } => malformed(
                &self.path,
                pos.as_ref().map_or(0, csv::Position::line),
                "it is not UTF-8. Name the encoding, as in OPTIONS (encoding 'windows-1252').",
            ),
            _ => Error::reading(&self.path, cause),
        }
    }
}

pub fn texts(records: &[StringRecord], position: usize, options: &Options) -> ArrayRef {
    let cell = |record| {
        let text = StringRecord::get(record, position)?;
        let text = if options.trim.0 { text.trim_start() } else { text };
        Some(if options.trim.1 { text.trim_end() } else { text })
            .filter(|text| !text.is_empty() && *text != options.null_value)
    };
    Arc::new(records.iter().map(cell).collect::<StringViewArray>())
}

/// A point becomes a comma, so that `1.234` is no number, and never 1.234.
pub fn with_decimal_point(text: &str) -> String {
    text.chars()
        .map(|character| match character {
            ',' => '.',
            '.' => ',',
            other => other,
        })
        .collect()
}

/// The values that `texts` spell, with NULL for each that spells none.
pub fn parsed(texts: &ArrayRef, data_type: &Type, options: &Options, zone: Zone) -> Result<ArrayRef> {
    let (function, pattern) = match (data_type, &options.date_format, &options.timestamp_format) {
        (Type::Date, Some(pattern), _) => ("try_to_date", pattern),
        (Type::Timestamp | Type::TimestampNtz, _, Some(pattern)) => ("try_to_timestamp", pattern),
        (number, ..) if options.has_decimal_comma && number.is_numeric() => {
            let texts: StringViewArray =
                texts.as_string_view().iter().map(|text| text.map(with_decimal_point)).collect();
            return from_text(&(Arc::new(texts) as ArrayRef), data_type, zone, OnFailure::Null);
        }
        _ => return from_text(texts, data_type, zone, OnFailure::Null),
    };
    let environment =
        Environment { zone: if *data_type == Type::Timestamp { zone } else { Zone::UTC }, ..Environment::default() };
    let column = Column::new("text", Type::String);
    let value = environment.cast(environment.call(function, vec![column.expr(), Expr::string(pattern)])?, data_type)?;
    Frame::new(vec![column], vec![texts.clone()], texts.len())?.evaluate(&value)
}

/// What may mend a value that is not of its column's type.
pub fn advice(text: &str, column: &Column) -> &'static str {
    match &column.data_type {
        _ if same_name(text, &column.name) => "If the row is a header, add OPTIONS (header 'true').",
        _ if !text.contains(|character: char| character.is_ascii_digit()) => {
            "If it stands for no value, name it in the option `nullValue`."
        }
        Type::Date => "Give its pattern in the option `dateFormat`.",
        Type::Timestamp | Type::TimestampNtz => "Give its pattern in the option `timestampFormat`.",
        _ if text.contains(',') && !text.contains('.') => {
            "If the comma is a decimal point, add OPTIONS (decimalSeparator ',')."
        }
        _ => "Read the column as STRING, or add OPTIONS (mode 'PERMISSIVE') to get NULL.",
    }
}

pub fn without_bad_rows(arrays: Vec<ArrayRef>, is_good: Vec<bool>, mode: Mode) -> Result<Rows> {
    if mode != Mode::Drop {
        return Ok(Rows { arrays, count: is_good.len() });
    }
    let is_good = BooleanArray::from(is_good);
    Ok(Rows { arrays: arrays.iter().map(|array| filter(array, &is_good)).try_collect()?, count: is_good.true_count() })
}

fn convert(reader: &Reader, path: &Path, width: usize, records: &[StringRecord]) -> Result<Rows> {
    let options = &reader.options;
    let mut is_good = records.iter().map(|record| record.len() == width).collect_vec();
    if let Some(record) = records.iter().find(|record| record.len() != width).filter(|_| options.mode == Mode::Fail) {
        let advice = "Check the options `sep`, `escape` and `skipRows`, or add OPTIONS (mode 'PERMISSIVE').";
        return Err(malformed(
            path,
            line_of(record),
            format_args!("it has {} fields where {width} are expected. {advice}", record.len()),
        ));
    }
    let mut arrays = Vec::new();
    for (position, column) in reader.stored() {
        let texts = texts(records, position, options);
        let values = parsed(&texts, &column.data_type, options, reader.zone)?;
        for row in (0..texts.len())
            .filter(|row| values.null_count() > texts.null_count() && values.is_null(*row) && texts.is_valid(*row))
        {
            let text = &records[row][position];
            if options.mode == Mode::Fail {
                return Err(malformed(
                    path,
                    line_of(&records[row]),
                    format_args!(
                        "'{text}' in column `{column}` is not {}. {}",
                        column.data_type.sql(),
                        advice(text, column)
                    ),
                ));
            }
            is_good[row] = false;
        }
        arrays.push(values);
    }
    without_bad_rows(arrays, is_good, options.mode)
}

pub fn read(reader: &Arc<Reader>, file: &DataFile) -> Result<RowStream> {
    let (path, mut records) = (&*file.path, Records::open(file, &reader.options)?);
    for header in records.batch(usize::from(reader.options.header))? {
        // Columns are matched by position, so a header that has them in another order would swap values.
        let moved = |(position, column): (usize, &Column)| {
            header.iter().any(|name| same_name(name, &column.name))
                && !header.get(position).is_some_and(|name| same_name(name, &column.name))
        };
        if let Some((_, column)) = reader.columns[..reader.data_columns]
            .iter()
            .enumerate()
            .find(|(position, column)| moved((*position, column)))
        {
            return Err(malformed(
                path,
                line_of(&header),
                format_args!("the header has `{column}` at another position than the table does."),
            ));
        }
    }
    let (reader, path) = (reader.clone(), path.to_owned());
    Ok(Box::new(std::iter::from_fn(move || match records.batch(BATCH_ROWS) {
        Ok(batch) if batch.is_empty() => None,
        // A file from before ADD COLUMNS is narrower throughout, but one field alone means another separator.
        batch => Some(batch.and_then(|batch| {
            convert(
                &reader,
                &path,
                if (2..reader.data_columns).contains(&records.width) { records.width } else { reader.data_columns },
                &batch,
            )
        })),
    })))
}
