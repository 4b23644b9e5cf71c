//! Learns the names and types of a CSV file's columns.

use std::sync::LazyLock;

use csv::StringRecord;
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use itertools::Itertools;
use regex::RegexSet;

use super::csv::{Records, line_of, malformed, parsed, texts};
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

const OTHER_SEPARATORS: [(char, &str); 3] = [(';', ";"), ('\t', "\\t"), ('|', "|")];

/// What is known of one column so far.
#[derive(Clone)]
struct Guess {
    candidates: Vec<usize>,
    has_values: bool,
    /// The first value that left no candidate, after others had fitted one.
    spoiler: Option<String>,
}

impl Guess {
    fn narrow(&mut self, texts: &ArrayRef, options: &Options, zone: Zone) -> Result<()> {
        static SHAPES: LazyLock<RegexSet> =
            LazyLock::new(|| RegexSet::new(CANDIDATES.map(|(_, shape)| shape)).expect("valid patterns"));
        let has_pattern = |candidate: usize| {
            matches!(
                (&CANDIDATES[candidate].0, &options.date_format, &options.timestamp_format),
                (Type::Date, Some(_), _) | (Type::Timestamp, _, Some(_))
            )
        };
        for text in texts.as_string_view().iter().flatten() {
            if self.candidates.is_empty() {
                break;
            }
            let shapes = SHAPES.matches(text);
            self.candidates.retain(|candidate| shapes.matched(*candidate) || has_pattern(*candidate));
            if self.candidates.is_empty() && self.has_values {
                self.spoiler = Some(text.to_owned());
            }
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

pub fn infer(files: &[DataFile], options: &Options, zone: Zone) -> Result<(Vec<ColumnDefinition>, Option<String>)> {
    const PEEKED_ROWS: usize = 20;
    let peek = |file| Ok((file, Records::open(&DataFile::clone(file).path, options)?.batch(PEEKED_ROWS)?));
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
        vec![Guess { candidates: (0..CANDIDATES.len()).collect(), has_values: false, spoiler: None }; names.len()];
    for file in files.iter().filter(|_| options.infer_schema) {
        let mut records = Records::open(&file.path, options)?;
        records.batch(usize::from(options.header))?;
        while let batch @ [_, ..] = records.batch(BATCH_ROWS)?.as_slice() {
            for (position, guess) in guesses.iter_mut().enumerate().filter(|(_, guess)| !guess.candidates.is_empty()) {
                guess.narrow(&texts(batch, position, options), options, zone)?;
            }
        }
    }
    let is_wordy = |cell: &str| cell.starts_with(|first: char| first.is_alphabetic() || first == '_');
    let notice = match names.iter().zip(&guesses).find_map(|(name, guess)| Some((name, guess.spoiler.as_ref()?))) {
        _ if !options.header && rows[0].iter().all(is_wordy) && rows[0].iter().all_unique() => Some(format!(
            "The first row of {} looks like a header, but is read as data, as in Spark. To name the columns by it, add OPTIONS (header 'true').",
            file.path.display()
        )),
        Some((name, text)) => Some(format!(
            "The column `{name}` is a STRING because of the value '{text}'. If that stands for no value, name it in the option `nullValue`."
        )),
        None => None,
    };
    Ok((
        names.into_iter().zip(&guesses).map(|(name, guess)| ColumnDefinition::new(name, guess.data_type())).collect(),
        notice,
    ))
}
