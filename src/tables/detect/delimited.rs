//! Guesses how the text files of a table are to be read, from their first lines.

use itertools::Itertools;

use super::{Detected, HEAD_BYTES, extension, head, infer, properties};
use crate::base::error::{ErrorClass, Result, bail};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::formats::DataFile;
use crate::storage::Location;
use crate::tables::hive::{HiveClauses, RowFormat};
use crate::tables::{Provider, Storage};

/// The extensions that only text has.
pub const EXTENSIONS: [&str; 6] = ["csv", "tsv", "json", "jsonl", "ndjson", "txt"];

/// What lies between the fields of a Hive table that names no delimiter.
const HIVE_DELIMITER: char = '\x01';
/// The other delimiters that are tried, with the one that is rarest within values first.
const DELIMITERS: [char; 4] = ['\t', '|', ';', ','];

/// So many files, and lines of each, are looked at.
const SAMPLED_FILES: usize = 3;
const SAMPLED_LINES: usize = 200;

/// The first lines of each of a table's first files that have any.
struct Sample(Vec<Vec<String>>);

pub fn detect(files: &[DataFile], zone: Zone) -> Result<Detected> {
    let sample = Sample::take(files)?;
    match extension(&files[0]).as_str() {
        "json" | "jsonl" | "ndjson" => json(files, zone),
        "csv" | "tsv" => csv(&sample, files, zone),
        "txt" if !sample.has(HIVE_DELIMITER) => {
            let storage = storage("text", &[])?;
            Ok(Detected {
                columns: infer(&storage, files, zone)?,
                storage,
                guesses: Vec::new(),
            })
        }
        _ if sample.is_json() => json(files, zone),
        _ => hive_text(&sample, files, zone),
    }
}

fn storage(provider: &str, options: &[(&str, &str)]) -> Result<Storage> {
    Ok(Storage {
        options: properties(options),
        ..Storage::external(Provider::named(provider)?, Location::default())
    })
}

fn json(files: &[DataFile], zone: Zone) -> Result<Detected> {
    let storage = storage("json", &[])?;
    let guess = "JSON does not record its columns' types or order, so they are inferred.";
    Ok(Detected {
        columns: infer(&storage, files, zone)?,
        storage,
        guesses: vec![guess.to_owned()],
    })
}

fn csv(sample: &Sample, files: &[DataFile], zone: Zone) -> Result<Detected> {
    let delimiter = sample.delimiter(quoted_fields).unwrap_or(',');
    let has_header = sample.has_header(delimiter);
    let storage = storage(
        "csv",
        &[
            ("sep", &delimiter.to_string()),
            ("header", &has_header.to_string()),
            ("inferSchema", "true"),
        ],
    )?;
    let names = if has_header {
        "Their names are taken from the first line"
    } else {
        "They are named _c0, _c1 and so on"
    };
    let guess = format!(
        "CSV does not record its columns. {names}, and their types are inferred. The delimiter \
         seems to be {}.",
        delimiter_name(delimiter)
    );
    Ok(Detected {
        columns: infer(&storage, files, zone)?,
        storage,
        guesses: vec![guess],
    })
}

fn hive_text(sample: &Sample, files: &[DataFile], zone: Zone) -> Result<Detected> {
    if sample.has('\0') {
        bail!(
            "UNABLE_TO_INFER_SCHEMA",
            "{} is not text, Parquet, ORC or Avro.",
            files[0].location
        );
    }
    let delimiter = match sample.delimiter(plain_fields) {
        Some(delimiter) if !sample.has(HIVE_DELIMITER) => delimiter,
        _ => HIVE_DELIMITER,
    };
    let separator = delimiter.to_string();
    let hive = HiveClauses {
        row_format: Some(RowFormat {
            serde: None,
            properties: properties(&[("field.delim", &separator)]),
        }),
        stored_as: None,
    };

    // Lines that are not CSV of one width still have their fields, as strings.
    let widths = sample
        .lines()
        .map(|line| plain_fields(line, delimiter).len());
    let width = widths.max().unwrap_or(1);
    let as_csv = storage(
        "csv",
        &[
            ("sep", &separator),
            ("quote", ""),
            ("nullValue", r"\N"),
            ("inferSchema", "true"),
        ],
    )?;
    let inferred = match infer(&as_csv, files, zone) {
        Err(error) if !error.is(ErrorClass::OperationCanceled) => Vec::new(),
        inferred => inferred?,
    };
    let columns = (0..width.max(inferred.len())).map(|index| {
        let data_type = match inferred.get(index).map(|column| &column.data_type) {
            Some(data_type) if sample.suits_hive(delimiter, index, data_type) => data_type.clone(),
            _ => Type::String,
        };
        ColumnDefinition::new(format!("_c{index}"), data_type)
    });

    let guess = format!(
        "Hive's text does not record its columns, so they are named _c0, _c1 and so on, and their \
         types are inferred. The delimiter seems to be {}.",
        delimiter_name(delimiter)
    );
    Ok(Detected {
        columns: columns.collect(),
        storage: Storage::declared(None, &hive, &Properties::new(), &Properties::new())?,
        guesses: vec![guess],
    })
}

fn delimiter_name(delimiter: char) -> String {
    match delimiter {
        HIVE_DELIMITER => "Ctrl-A".to_owned(),
        other => format!("{other:?}"),
    }
}

fn plain_fields(line: &str, delimiter: char) -> Vec<&str> {
    line.split(delimiter).collect()
}

/// The fields of a line of CSV, with their quotes.
fn quoted_fields(line: &str, delimiter: char) -> Vec<&str> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let ends_field = |character: char| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = is_quoted && character == '\\' && !is_escaped;
        character == delimiter && !is_quoted
    };
    line.split(ends_field).collect()
}

/// Whether a field is a number, a time or a truth value, and so is no column's name.
fn is_value(field: &str) -> bool {
    let starts_as_number = field.starts_with(|first: char| first.is_ascii_digit() || first == '-');
    starts_as_number || field == "true" || field == "false"
}

impl Sample {
    fn take(files: &[DataFile]) -> Result<Sample> {
        let mut sampled = Vec::new();
        // The first and the last file are the likeliest to differ.
        let spread = files.iter().interleave(files.iter().rev());
        for file in spread.take(files.len().min(SAMPLED_FILES)) {
            let bytes = head(file, true)?;
            let text = String::from_utf8_lossy(&bytes);
            let mut lines = text.lines().filter(|line| !line.is_empty()).collect_vec();
            if bytes.len() as u64 == HEAD_BYTES && lines.len() > 1 {
                lines.pop();
            }
            let lines = lines.into_iter().take(SAMPLED_LINES).map(str::to_owned);
            sampled.push(lines.collect_vec());
        }
        sampled.retain(|lines| !lines.is_empty());
        Ok(Sample(sampled))
    }

    fn lines(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flatten()
    }

    fn has(&self, character: char) -> bool {
        self.lines().any(|line| line.contains(character))
    }

    fn is_json(&self) -> bool {
        let is_object = |line: &String| {
            serde_json::from_str::<serde_json::Map<String, serde_json::Value>>(line).is_ok()
        };
        !self.0.is_empty() && self.lines().all(is_object)
    }

    /// Of the delimiters that cut all lines into one number of fields, the one that gives the most.
    fn delimiter(&self, fields: fn(&str, char) -> Vec<&str>) -> Option<char> {
        let width = |delimiter: char| {
            let widths = self.lines().map(|line| fields(line, delimiter).len());
            let width = widths.dedup().exactly_one().ok()?;
            (width > 1).then_some((delimiter, width))
        };
        let candidates = DELIMITERS.into_iter().rev().filter_map(width);
        let (delimiter, _) = candidates.max_by_key(|(_, width)| *width)?;
        Some(delimiter)
    }

    /// A header has distinct names, and is the same in all files. It takes a second sign too, since
    /// a row that is mistaken for one is lost: a column of values below it, or a second file.
    fn has_header(&self, delimiter: char) -> bool {
        let Ok(first) = self.0.iter().map(|lines| &lines[0]).all_equal_value() else {
            return false;
        };
        let names = quoted_fields(first, delimiter);
        if !names.iter().all_unique() || names.iter().any(|name| name.is_empty() || is_value(name))
        {
            return false;
        }

        let rows = self.0.iter().flat_map(|lines| &lines[1..]);
        let rows = rows
            .map(|line| quoted_fields(line, delimiter))
            .collect_vec();
        let has_values = |index: usize| {
            let fields = rows.iter().filter_map(|row| row.get(index));
            let mut fields = fields.filter(|field| !field.is_empty()).peekable();
            fields.peek().is_some() && fields.all(|field| is_value(field))
        };
        let recurs = self.0.len() > 1 && !rows.is_empty() && !rows.contains(&names);
        (0..names.len()).any(has_values) || recurs
    }

    /// Hive reads fewer spellings of a value than CSV does, and makes the others NULL.
    fn suits_hive(&self, delimiter: char, index: usize, data_type: &Type) -> bool {
        self.lines()
            .filter_map(|line| line.split(delimiter).nth(index))
            .filter(|field| *field != r"\N" && !field.is_empty())
            .all(|field| {
                field == field.trim() && (*data_type != Type::Timestamp || field.contains(' '))
            })
    }
}
