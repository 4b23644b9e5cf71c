//! Learns the names and types of a CSV file's columns.

use std::sync::LazyLock;

use csv::StringRecord;
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use itertools::Itertools;
use regex::RegexSet;

use super::csv::{Records, line_of, malformed, parsed, texts, with_decimal_point};
use super::csv_notices::Oddities;
use super::options::Mode;
use super::{BATCH_ROWS, DataFile, Options};
use crate::error::Result;
use crate::sql::ColumnDefinition;
use crate::types::time::Zone;
use crate::types::{Type, same_name};

/// The types that inference tries, narrowest first, each with the shape of its values. A number
/// with a leading zero is a code, and stays a string.
const CANDIDATES: [(Type, &str); 7] = [
    (Type::Int, r"^\s*[+-]?(0|[1-9]\d*)\s*$"),
    (Type::BigInt, r"^\s*[+-]?(0|[1-9]\d*)\s*$"),
    (Type::Decimal(38, 0), r"^\s*[+-]?(0|[1-9]\d*)\s*$"),
    (Type::Double, r"^\s*[+-]?(((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?|NaN|Inf|Infinity)\s*$"),
    (Type::Date, r"^\s*\d{4}-\d\d?-\d\d?\s*$"),
    (Type::Timestamp, r"^\s*\d{4}-\d\d?-\d\d?([ T]\d\d?:|\s*$)"),
    (Type::Boolean, r"(?i)^\s*(true|false)\s*$"),
];

/// About columns that stayed strings.
const MAX_NOTICES: usize = 5;

const OTHER_SEPARATORS: [(char, &str); 3] = [(';', ";"), ('\t', "\\t"), ('|', "|")];

/// What is known of one column so far.
#[derive(Clone)]
struct Guess {
    candidates: Vec<usize>,
    has_values: bool,
    oddities: Oddities,
}

impl Guess {
    fn narrow(&mut self, records: &[StringRecord], texts: &ArrayRef, options: &Options, zone: Zone) -> Result<()> {
        static SHAPES: LazyLock<RegexSet> =
            LazyLock::new(|| RegexSet::new(CANDIDATES.map(|(_, shape)| shape)).expect("valid patterns"));
        let has_pattern = |candidate: usize| {
            matches!(
                (&CANDIDATES[candidate].0, &options.date_format, &options.timestamp_format),
                (Type::Date, Some(_), _) | (Type::Timestamp, _, Some(_))
            )
        };
        for (text, record) in
            texts.as_string_view().iter().zip(records).filter_map(|(text, record)| Some((text?, record)))
        {
            if self.oddities.is_text() && self.candidates.is_empty() {
                break;
            }
            let is_numeric = options.has_decimal_comma && !text.contains(':');
            let shapes = if is_numeric { SHAPES.matches(&with_decimal_point(text)) } else { SHAPES.matches(text) };
            self.candidates.retain(|candidate| shapes.matched(*candidate) || has_pattern(*candidate));
            self.oddities.add(text, shapes.matched_any(), line_of(record));
            self.has_values = true;
        }
        let fits = |candidate: usize| {
            parsed(texts, &CANDIDATES[candidate].0, options, zone)
                .map(|values| (values.null_count() == texts.null_count()).then_some(candidate))
        };
        self.candidates = self.candidates.iter().copied().map(fits).flatten_ok().try_collect()?;
        Ok(())
    }

    fn data_type(&self) -> Type {
        self.candidates
            .first()
            .filter(|_| self.has_values)
            .map_or(Type::String, |candidate| CANDIDATES[*candidate].0.clone())
    }
}

/// Spark's names: an empty one is `_c` and its position, and a repeated one gets its position appended.
fn names(first: &StringRecord, is_header: bool) -> Vec<String> {
    let name = |(position, name): (usize, &str)| match name.trim() {
        name if !is_header || name.is_empty() => format!("_c{position}"),
        name if first.iter().filter(|other| same_name(other.trim(), name)).count() > 1 => format!("{name}{position}"),
        name => name.to_owned(),
    };
    first.iter().enumerate().map(name).collect()
}

fn check_layout(file: &DataFile, rows: &[StringRecord], options: &Options) -> Result<()> {
    let first = &rows[0];
    let splits_evenly = |separator: char| {
        let counts = rows.iter().map(|row| row.as_slice().matches(separator).count());
        counts.take(2).all_equal_value().is_ok_and(|count| count > 0) && first.len() == 1
    };
    if let Some((_, written)) =
        OTHER_SEPARATORS.iter().find(|(separator, _)| !options.has_separator && splits_evenly(*separator))
    {
        return Err(malformed(
            &file.path,
            line_of(first),
            format_args!(
                "its fields seem to be separated by '{written}'. Add OPTIONS (sep '{written}'), or sep ',' to read one column."
            ),
        ));
    }
    let is_title = |row: &StringRecord| {
        row.len() < rows[rows.len() - 1].len()
            || (options.header && row.len() > 2 && row.iter().skip(1).all(str::is_empty))
    };
    match rows.iter().find(|row| !is_title(row)) {
        Some(start) if is_title(first) && options.mode == Mode::Fail => Err(malformed(
            &file.path,
            line_of(first),
            format_args!(
                "it has fewer fields than line {0}. If it is a title, add OPTIONS (skipRows '{1}').",
                line_of(start),
                line_of(start) - 1
            ),
        )),
        _ => Ok(()),
    }
}

/// What is read as Spark reads it, and probably not as the user means it.
fn layout_notices(file: &DataFile, rows: &[StringRecord], options: &Options) -> impl Iterator<Item = String> {
    let (first, is_wordy) =
        (&rows[0], |cell: &str| cell.trim_start().starts_with(|first: char| first.is_alphabetic() || first == '_'));
    let names = || first.iter().filter(|cell| !cell.is_empty());
    let findings = [
        (
            !options.header && names().next().is_some() && names().all(is_wordy) && names().all_unique(),
            "the first row looks like a header, but is read as data, as in Spark. To name the columns by it, add OPTIONS (header 'true')",
        ),
        (
            options.header && first.iter().any(|name| name.trim().is_empty()),
            "the header leaves a column unnamed, so it is called _c and its position. If the names are on a later line, add the option `skipRows`",
        ),
        (
            options.header && !first.iter().filter(|name| !name.is_empty()).map(str::to_lowercase).all_unique(),
            "the header repeats a name, so each of those has its position appended",
        ),
        (
            !options.trim.0 && first.len() > 1 && first.iter().skip(1).all(|cell| cell.starts_with(' ')),
            "a space follows each separator. To drop those, add OPTIONS (ignoreLeadingWhiteSpace 'true')",
        ),
        (
            rows.iter().any(|row| row.as_slice().is_empty()),
            "a row of empty fields is read as NULLs. To pass over those, add OPTIONS (skipEmptyRows 'true')",
        ),
    ];
    findings
        .into_iter()
        .filter(|(is_found, _)| *is_found)
        .map(|(_, text)| format!("In {}, {text}.", file.path.display()))
        .collect_vec()
        .into_iter()
}

pub fn infer(files: &[DataFile], options: &Options, zone: Zone) -> Result<(Vec<ColumnDefinition>, Option<String>)> {
    const PEEKED_ROWS: usize = 20;
    let peek = |file| Ok((file, Records::open(file, options)?.batch(PEEKED_ROWS)?));
    let Some((file, rows)) = files
        .iter()
        .map(peek)
        .find(|peeked: &Result<(&DataFile, Vec<_>)>| !matches!(peeked, Ok((_, rows)) if rows.is_empty()))
        .transpose()?
    else {
        return Ok((Vec::new(), None));
    };
    check_layout(file, &rows, options)?;
    let names = names(&rows[0], options.header);
    let mut guesses =
        vec![
            Guess { candidates: (0..CANDIDATES.len()).collect(), has_values: false, oddities: Oddities::default() };
            names.len()
        ];
    for file in files.iter().filter(|_| options.infer_schema) {
        let mut records = Records::open(file, options)?;
        records.batch(usize::from(options.header))?;
        while let batch @ [_, ..] = records.batch(BATCH_ROWS)?.as_slice() {
            for (position, guess) in guesses
                .iter_mut()
                .enumerate()
                .filter(|(_, guess)| !guess.candidates.is_empty() || !guess.oddities.is_text())
            {
                guess.narrow(batch, &texts(batch, position, options), options, zone)?;
            }
        }
    }
    let strings = names.iter().zip(&guesses).filter(|(_, guess)| guess.candidates.is_empty());
    let notices = layout_notices(file, &rows, options)
        .chain(strings.filter_map(|(name, guess)| guess.oddities.notice(name)).take(MAX_NOTICES));
    let notice = Some(notices.collect_vec().join("\n")).filter(|notice| !notice.is_empty());
    Ok((
        names.into_iter().zip(&guesses).map(|(name, guess)| ColumnDefinition::new(name, guess.data_type())).collect(),
        notice,
    ))
}
