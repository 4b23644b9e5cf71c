//! Parses the texts of a column as the column's type.
//!
//! CAST does the parsing. Where the options or Spark's readers differ from CAST, each text is
//! first rewritten for it, or is replaced by NULL if it is not to be accepted.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, Date32Array, StringViewArray, TimestampMicrosecondArray, new_null_array,
};

use crate::base::error::{Error, Result};
use crate::base::options::Options;
use crate::base::types::Type;
use crate::base::types::time::{MICROS_PER_DAY, Zone, parse_timestamp};
use crate::base::types::time_of_day::MAX_TIME_PRECISION;
use crate::expr::compile::Frame;
use crate::expr::{Column, Expr};
use crate::functions::cast::{Cast, OnFailure};
use crate::functions::date_patterns::Pattern;
use crate::functions::date_patterns::legacy::LegacyPattern;
use crate::functions::{Environment, fill_nulls};

/// The option by which a reader learns the session's `spark.sql.legacy.timeParserPolicy`.
pub const TIME_PARSER: &str = "timeParserPolicy";

/// Whether the options say that `dateFormat` and `timestampFormat` are patterns of Spark 2.
pub fn has_legacy_patterns(options: &Options) -> Result<bool> {
    let choices = [("LEGACY", true), ("CORRECTED", false)];
    Ok(options.choice(TIME_PARSER, &choices)?.unwrap_or(false))
}

/// How the values of a record are written.
#[derive(Default)]
pub struct ValueSyntax {
    /// The zone of the times that name none.
    pub zone: Zone,
    /// Whether a value that has one plain meaning, such as ` 1`, is refused if Spark refuses it.
    pub follows_spark: bool,
    pub has_decimal_comma: bool,
    pub date_format: Option<String>,
    pub time_format: Option<String>,
    pub timestamp_format: Option<String>,
    pub timestamp_ntz_format: Option<String>,
    /// A pattern that is tried first for a TIMESTAMP_NTZ that has none of its own.
    pub tentative_ntz_format: Option<String>,
    /// Whether the patterns of DATE and TIMESTAMP are those of Spark 2.
    pub has_legacy_patterns: bool,
    /// Whether a date or a time that does not fit its pattern is cast.
    pub casts_misfits: bool,
}

impl ValueSyntax {
    /// The syntax that `from_json` and `from_csv` read under these options.
    pub fn of_function(options: &Options, session_zone: Zone) -> Result<ValueSyntax> {
        let is_legacy = has_legacy_patterns(options)?;
        let pattern = |name| -> Result<Option<String>> {
            if !is_legacy {
                options.text(name).map(Pattern::for_parsing).transpose()?;
            }
            Ok(options.text(name).map(str::to_owned))
        };
        Ok(ValueSyntax {
            zone: options.zone.unwrap_or(session_zone),
            follows_spark: true,
            has_legacy_patterns: is_legacy,
            casts_misfits: is_legacy,
            date_format: pattern("dateFormat")?,
            time_format: pattern("timeFormat")?,
            timestamp_format: pattern("timestampFormat")?,
            timestamp_ntz_format: pattern("timestampNTZFormat")?,
            ..ValueSyntax::default()
        })
    }
}

/// Casts strings to a type.
pub fn from_text(
    texts: &ArrayRef,
    data_type: &Type,
    zone: Zone,
    on_failure: OnFailure,
) -> Result<ArrayRef> {
    match data_type {
        Type::String => Ok(texts.clone()),
        // A cast would make every value a string, where Spark infers the type of each.
        Type::Variant => Err(Error::unsupported("a VARIANT in delimited text")),
        Type::Null => Ok(new_null_array(&data_type.to_arrow(), texts.len())),
        _ => {
            let cast = Cast {
                source: Type::String,
                target: data_type.clone(),
                zone,
                on_failure,
            };
            cast.apply(texts)
        }
    }
}

/// Parses `texts` as `data_type`. A text that is no value of that type gives NULL.
pub fn parse_values(texts: &ArrayRef, data_type: &Type, syntax: &ValueSyntax) -> Result<ArrayRef> {
    let zone = syntax.zone;
    let pattern = match data_type {
        Type::Date => syntax.date_format.as_ref(),
        Type::Time(_) => syntax.time_format.as_ref(),
        Type::Timestamp => syntax.timestamp_format.as_ref(),
        Type::TimestampNtz => syntax.timestamp_ntz_format.as_ref(),
        _ => None,
    };
    if let Some(pattern) = pattern {
        if !syntax.has_legacy_patterns || !matches!(data_type, Type::Date | Type::Timestamp) {
            return parse_by_pattern(texts, data_type, pattern, zone);
        }
        let by_pattern = parse_by_legacy_pattern(texts, data_type, pattern, zone)?;
        if !syntax.casts_misfits {
            return Ok(by_pattern);
        }
        return fill_nulls(
            &by_pattern,
            &from_text(texts, data_type, zone, OnFailure::Null)?,
        );
    }
    // Spark's readers keep every decimal of a time, whatever its type declares.
    if data_type.is_time() {
        return from_text(
            texts,
            &Type::Time(MAX_TIME_PRECISION),
            zone,
            OnFailure::Null,
        );
    }
    if *data_type == Type::TimestampNtz {
        return parse_local_timestamps(texts, syntax);
    }

    let is_numeric = data_type.is_numeric();
    let texts = if is_numeric && syntax.has_decimal_comma {
        rewrite_texts(texts, |text| Some(swap_comma_and_point(text).into()))
    } else if (is_numeric || *data_type == Type::Boolean) && syntax.follows_spark {
        rewrite_texts(texts, |text| as_spark_reads(text, data_type))
    } else {
        texts.clone()
    };
    from_text(&texts, data_type, zone, OnFailure::Null)
}

/// Parses TIMESTAMP_NTZ values that have no pattern of their own. The tentative pattern is tried
/// first, if there is one. Otherwise a text is cast, but only if it names no zone.
fn parse_local_timestamps(texts: &ArrayRef, syntax: &ValueSyntax) -> Result<ArrayRef> {
    let zone = syntax.zone;
    let zoneless = rewrite_texts(texts, |text| match parse_timestamp(text) {
        Some((_, None)) => Some(text.into()),
        _ => None,
    });
    let by_cast = from_text(&zoneless, &Type::TimestampNtz, zone, OnFailure::Null)?;
    let tentative = syntax.tentative_ntz_format.as_ref();
    let Some(pattern) = tentative.filter(|_| !syntax.has_legacy_patterns) else {
        return Ok(by_cast);
    };
    let by_pattern = parse_by_pattern(texts, &Type::TimestampNtz, pattern, zone)?;
    fill_nulls(&by_pattern, &by_cast)
}

/// Parses dates or times by a pattern such as `dd/MM/yyyy`, with the SQL function that does so.
fn parse_by_pattern(
    texts: &ArrayRef,
    data_type: &Type,
    pattern: &str,
    zone: Zone,
) -> Result<ArrayRef> {
    let function = match data_type {
        Type::Date => "try_to_date",
        Type::Time(_) => "try_to_time",
        _ => "try_to_timestamp",
    };
    // A type without a zone goes through UTC, whose clocks never skip or repeat a time.
    let zone = match data_type {
        Type::Timestamp => zone,
        _ => Zone::UTC,
    };
    let environment = Environment {
        zone,
        ..Environment::default()
    };

    let column = Column::new("text", Type::String);
    let value = environment.call(function, vec![column.expr(), Expr::string(pattern)])?;
    let value = if data_type.is_time() {
        value
    } else {
        environment.cast(value, data_type)?
    };
    Frame::new(vec![column], vec![texts.clone()], texts.len())?.evaluate(&value)
}

fn parse_by_legacy_pattern(
    texts: &ArrayRef,
    data_type: &Type,
    pattern: &str,
    zone: Zone,
) -> Result<ArrayRef> {
    let pattern = LegacyPattern::new(pattern)?;
    pattern.check_can_parse()?;
    let zone = match data_type {
        Type::Date => Zone::UTC,
        _ => zone,
    };
    let now = chrono::Utc::now().naive_utc();
    let parse =
        |text: Option<&str>| text.map_or(Ok(None), |text| pattern.parse_leniently(text, zone, now));
    let instants = texts.as_string_view().iter().map(parse);
    let instants = instants.collect::<Result<TimestampMicrosecondArray>>()?;
    if *data_type == Type::Date {
        let days: Date32Array = instants.unary(|micros| micros.div_euclid(MICROS_PER_DAY) as i32);
        return Ok(Arc::new(days));
    }
    Ok(Arc::new(instants.with_data_type(data_type.to_arrow())))
}

/// Replaces each text by what `rewrite` gives for it, where `None` is NULL.
fn rewrite_texts<'a>(
    texts: &'a ArrayRef,
    rewrite: impl Fn(&'a str) -> Option<Cow<'a, str>>,
) -> ArrayRef {
    let rewritten = texts.as_string_view().iter().map(|text| rewrite(text?));
    Arc::new(rewritten.collect::<StringViewArray>())
}

/// Turns a decimal comma into a point. A point becomes a comma, so that `1.234`, which may mean
/// 1234 in such a file, is no number at all.
pub fn swap_comma_and_point(text: &str) -> String {
    text.chars()
        .map(|character| match character {
            ',' => '.',
            '.' => ',',
            other => other,
        })
        .collect()
}

/// What CAST must be given to read a number or a boolean as Spark's file readers do, or `None` if
/// they refuse it. They accept fewer forms than CAST, except for decimals with grouping commas.
fn as_spark_reads<'a>(text: &'a str, data_type: &Type) -> Option<Cow<'a, str>> {
    let is_padded = text.starts_with(|first| first <= ' ') || text.ends_with(|last| last <= ' ');
    let is_accepted = match data_type {
        Type::Boolean => text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false"),
        Type::Float | Type::Double => {
            let unsigned = text.trim_ascii().trim_start_matches(['+', '-']);
            let is_word = unsigned.starts_with(char::is_alphabetic);
            !is_word || matches!(unsigned, "NaN" | "Infinity") || matches!(text, "Inf" | "-Inf")
        }
        Type::Decimal(..) if !is_padded && text.contains(',') => {
            return Some(text.replace(',', "").into());
        }
        _ => !is_padded,
    };
    is_accepted.then_some(text.into())
}
