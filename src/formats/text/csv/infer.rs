//! Infers the names and types of the columns of CSV files.
//!
//! The first row gives the number of columns and, if it is a header, their names. Under
//! `inferSchema` all rows are then read. Each column starts with every type as a *candidate*, and a
//! value strikes out the candidates that cannot hold it. The narrowest that remains is the column's
//! type, and a column without any is a STRING.

use std::sync::LazyLock;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use itertools::Itertools;
use regex::RegexSet;

use super::batch::RowBatch;
use super::first_rows;
use super::records::RecordReader;
use super::survey::ValueSurvey;
use crate::base::error::Result;
use crate::base::progress::Progress;
use crate::base::schema::ColumnDefinition;
use crate::base::types::time::Zone;
use crate::base::types::{MAX_PRECISION, Type};
use crate::formats::text::Origin;
use crate::formats::text::options::TextOptions;
use crate::formats::{BATCH_ROWS, DataFile, Inferred};
use crate::functions::records::values::{parse_values, swap_comma_and_point};

/// This many rows are looked at for signs of wrong options.
const HEAD_ROWS: usize = 20;
/// The most notices that are given about columns that stayed strings.
const MAX_STRING_NOTICES: usize = 5;

/// A type that inference tries.
struct Candidate {
    data_type: Type,
    /// A value must match this as well as parse, since parsing accepts more than inference should.
    regex: &'static str,
}

/// A number with a leading zero is a code, and stays a string.
const INTEGER_REGEX: &str = r"^[+-]?(0|[1-9]\d*)$";

/// As in Spark, blanks around an integer make it a DOUBLE, but here only if that holds it exactly.
const DOUBLE_REGEX: &str = r"(?x)
      ^ [+-]? (0|[1-9]\d*) $
    | ^ -?Inf $
    | ^ \s* [+-]? (
          0 | [1-9]\d{0,14}
        | (0|[1-9]\d*) [eE][+-]?\d+
        | ((0|[1-9]\d*)\.\d* | \.\d+) ([eE][+-]?\d+)?
        | NaN | Infinity
      ) \s* $";

/// The candidates, narrowest first.
static CANDIDATES: [Candidate; 7] = [
    Candidate {
        data_type: Type::Int,
        regex: INTEGER_REGEX,
    },
    Candidate {
        data_type: Type::BigInt,
        regex: INTEGER_REGEX,
    },
    Candidate {
        data_type: Type::Decimal(MAX_PRECISION, 0),
        regex: INTEGER_REGEX,
    },
    Candidate {
        data_type: Type::Double,
        regex: DOUBLE_REGEX,
    },
    Candidate {
        data_type: Type::Date,
        regex: r"^(\d{4}|[+-]\d{4,})-\d\d-\d\d$",
    },
    Candidate {
        data_type: Type::Timestamp,
        regex: r"^\s*(\d{4}|[+-]\d{4,})-\d\d?(-\d\d?([ T]\d|\s*$)|\s*$)",
    },
    Candidate {
        data_type: Type::Boolean,
        regex: r"(?i)^(true|false)$",
    },
];

/// The index of a candidate whose regex any integer matches.
const INTEGER_CANDIDATE: usize = 0;

static CANDIDATE_REGEXES: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(CANDIDATES.iter().map(|candidate| candidate.regex)).expect("valid patterns")
});

impl Candidate {
    /// Whether an option gives a pattern for this type, which then counts in place of the regex.
    fn has_user_pattern(&self, options: &TextOptions) -> bool {
        match self.data_type {
            Type::Date => options.date_format.is_some(),
            Type::Timestamp => options.timestamp_format.is_some(),
            _ => false,
        }
    }
}

/// Returns the columns of `files`, and any notices about how they were read, one on each line.
pub fn infer(files: &[DataFile], options: &TextOptions, zone: Zone) -> Result<Inferred> {
    let Some((first_file, head)) = read_head(files, options)? else {
        return Ok(Inferred {
            columns: Vec::new(),
            notice: None,
        });
    };
    first_rows::check(&first_file.location, &head, options)?;
    let names = column_names(&head.field_texts(&head.rows[0]), options);

    let mut guesses = vec![TypeGuess::new(); names.len()];
    if options.infer_schema {
        let zone = options.zone.unwrap_or(zone);
        for file in files {
            observe_file(&mut guesses, file, options, zone)?;
        }
    }

    let mut columns = Vec::new();
    let mut string_notices = Vec::new();
    for (name, guess) in names.into_iter().zip(&guesses) {
        if guess.candidates.is_empty() {
            string_notices.extend(guess.survey.notice(&name));
        }
        columns.push(ColumnDefinition::new(name, guess.data_type()));
    }

    let mut notices = first_rows::notices(&first_file.location, &head, options);
    notices.extend(string_notices.into_iter().take(MAX_STRING_NOTICES));
    let notice = (!notices.is_empty()).then(|| notices.join("\n"));
    Ok(Inferred { columns, notice })
}

/// Finds the first file that has rows, and reads the first of those.
fn read_head<'a>(
    files: &'a [DataFile],
    options: &TextOptions,
) -> Result<Option<(&'a DataFile, RowBatch)>> {
    for file in files {
        let head =
            RecordReader::open(file, options, None, Progress::default())?.read_batch(HEAD_ROWS)?;
        if !head.rows.is_empty() {
            return Ok(Some((file, head)));
        }
    }
    Ok(None)
}

/// Names the columns as Spark does. One without a name is `_c` and its position, and a name that is
/// repeated gets its position appended.
fn column_names(first_row: &[&str], options: &TextOptions) -> Vec<String> {
    let written = first_row.iter().map(|name| name.trim()).collect_vec();
    let counts = written.iter().map(|name| name.to_lowercase()).counts();
    let mut names = Vec::new();
    for (position, name) in written.into_iter().enumerate() {
        if !options.header || name.is_empty() || name == options.null_value {
            names.push(format!("_c{position}"));
        } else if counts[&name.to_lowercase()] > 1 {
            names.push(format!("{name}{position}"));
        } else {
            names.push(name.to_owned());
        }
    }
    names
}

/// Narrows the guess for each column by all rows of `file`.
fn observe_file(
    guesses: &mut [TypeGuess],
    file: &DataFile,
    options: &TextOptions,
    zone: Zone,
) -> Result<()> {
    let mut records = RecordReader::open(file, options, Some(guesses.len()), Progress::default())?;
    if options.header {
        records.read_batch(1)?;
    }
    loop {
        let batch = records.read_batch(BATCH_ROWS)?;
        if batch.rows.is_empty() {
            return Ok(());
        }
        for (index, guess) in guesses.iter_mut().enumerate() {
            if !guess.is_final() {
                let texts = batch.column_texts(index, options, Origin::Other);
                guess.observe(&batch, &texts, options, zone)?;
            }
        }
    }
}

/// What is known of one column's type so far.
#[derive(Clone)]
struct TypeGuess {
    /// The indices of the [`CANDIDATES`] that hold all values so far.
    candidates: Vec<usize>,
    has_values: bool,
    /// The precision of the decimal that holds the values, should they all be integers.
    precision: u8,
    survey: ValueSurvey,
}

impl TypeGuess {
    fn new() -> TypeGuess {
        TypeGuess {
            candidates: (0..CANDIDATES.len()).collect(),
            has_values: false,
            precision: 0,
            survey: ValueSurvey::default(),
        }
    }

    /// Whether the column is a STRING that needs no notice, whatever its other values are.
    fn is_final(&self) -> bool {
        self.candidates.is_empty() && self.survey.is_surely_text()
    }

    /// Strikes out the candidates that cannot hold all of `texts`, the column's values in `batch`.
    fn observe(
        &mut self,
        batch: &RowBatch,
        texts: &ArrayRef,
        options: &TextOptions,
        zone: Zone,
    ) -> Result<()> {
        // An empty text is NULL in every candidate.
        let mut expected_nulls = texts.null_count();
        for (text, row) in texts.as_string_view().iter().zip(&batch.rows) {
            if self.is_final() {
                break;
            }
            match text {
                None => {}
                Some("") => expected_nulls += 1,
                Some(text) => self.match_regexes(text, row.line, options),
            }
        }

        // A text may match and yet not parse, as a number that is too large or a 30 February.
        let mut syntax = options.value_syntax(zone);
        syntax.casts_misfits = false;
        // A legacy pattern of dates also fits a timestamp, so Spark infers no date with those.
        if syntax.has_legacy_patterns {
            self.candidates
                .retain(|index| CANDIDATES[*index].data_type != Type::Date);
        }
        let mut parsing = Vec::new();
        for index in &self.candidates {
            let values = parse_values(texts, &CANDIDATES[*index].data_type, &syntax)?;
            if values.null_count() == expected_nulls {
                parsing.push(*index);
            }
        }
        self.candidates = parsing;
        Ok(())
    }

    /// Strikes out the candidates whose regex `text` does not match.
    fn match_regexes(&mut self, text: &str, line: u64, options: &TextOptions) {
        // The seconds of a time keep their point.
        let matches = if options.has_decimal_comma && !text.contains(':') {
            CANDIDATE_REGEXES.matches(&swap_comma_and_point(text))
        } else {
            CANDIDATE_REGEXES.matches(text)
        };
        self.candidates.retain(|index| {
            matches.matched(*index) || CANDIDATES[*index].has_user_pattern(options)
        });

        self.has_values = true;
        if matches.matched(INTEGER_CANDIDATE) {
            self.precision = self.precision.max(decimal_precision(text));
        }
        if matches.matched_any() {
            self.survey.add_typed();
        } else {
            self.survey.add_untyped(text, line);
        }
    }

    fn data_type(&self) -> Type {
        if !self.has_values {
            return Type::String;
        }
        let Some(narrowest) = self.candidates.first() else {
            return Type::String;
        };
        match &CANDIDATES[*narrowest].data_type {
            Type::Decimal(..) => Type::Decimal(self.precision, 0),
            other => other.clone(),
        }
    }
}

/// The precision of the decimal that Spark widens this integer's own type to.
fn decimal_precision(integer: &str) -> u8 {
    const INT_PRECISION: u8 = 10;
    const BIGINT_PRECISION: u8 = 20;
    match integer.parse::<i64>() {
        Ok(value) if i32::try_from(value).is_ok() => INT_PRECISION,
        Ok(_) => BIGINT_PRECISION,
        Err(_) => {
            let digits = integer.trim_start_matches(['+', '-']).len();
            digits.min(MAX_PRECISION.into()) as u8
        }
    }
}
