//! Parses the values that hold no others as Hive 2.3 does, whose serdes Spark uses. The rules are
//! mostly those of Java's `valueOf` methods, and not those of CAST. What breaks them is NULL.

use std::str::FromStr;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use chrono::{Days, NaiveDate, NaiveDateTime, TimeDelta};
use datafusion::arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int64Array, StringViewArray, StringViewBuilder, TimestampMicrosecondArray, new_null_array,
};
use datafusion::arrow::compute::cast;
use itertools::Itertools;

use super::Text;
use crate::base::error::Result;
use crate::base::types::text::parse_decimal;
use crate::base::types::time::{MICROS_PER_MILLISECOND, Zone, days_since_epoch};
use crate::base::types::{Length, Type};
use crate::formats::Options;
use crate::functions::fill_nulls;
use crate::functions::records::values::{ValueSyntax, parse_values};

const SHORT_BOOLEANS: &str = "hive.lazysimple.extended_boolean_literal";
const TIMESTAMP_FORMATS: &str = "timestamp.formats";
pub const PROPERTIES: &[&str] = &[SHORT_BOOLEANS, TIMESTAMP_FORMATS];

/// Among the formats of timestamps, this stands for milliseconds since 1970.
const MILLIS: &str = "millis";

pub struct Primitives {
    zone: Zone,
    /// Whether T, F, 1 and 0 are booleans too.
    has_short_booleans: bool,
    /// The patterns that are tried before the usual form of a timestamp.
    timestamp_formats: Vec<String>,
}

/// An array of strings. Hive cuts one that is longer than its CHAR or VARCHAR.
pub fn strings(
    texts: impl Iterator<Item = Option<impl AsRef<[u8]>>>,
    length: Option<&Length>,
) -> ArrayRef {
    let mut builder = StringViewBuilder::with_capacity(texts.size_hint().0);
    for text in texts {
        let Some(bytes) = text else {
            builder.append_null();
            continue;
        };
        let text = String::from_utf8_lossy(bytes.as_ref());
        let excess = match length {
            Some(Length::Char(limit) | Length::Varchar(limit)) => text.char_indices().nth(*limit),
            _ => None,
        };
        builder.append_value(&text[..excess.map_or(text.len(), |(start, _)| start)]);
    }
    Arc::new(builder.finish())
}

/// Parses each text that is UTF-8.
fn each<'a, T, A: FromIterator<Option<T>>>(
    texts: &[Text<'a>],
    parse: impl Fn(&'a str) -> Option<T>,
) -> A {
    let values = texts
        .iter()
        .map(|text| parse(std::str::from_utf8((*text)?).ok()?));
    values.collect()
}

impl Primitives {
    pub fn new(options: &Options, zone: Zone) -> Result<Primitives> {
        let formats = options.text(TIMESTAMP_FORMATS).unwrap_or_default();
        // A comma within a pattern is escaped.
        let formats = formats.replace("\\,", "\0");
        let formats = formats.split(',').filter(|format| !format.is_empty());
        Ok(Primitives {
            zone,
            has_short_booleans: options.flag(SHORT_BOOLEANS)?,
            timestamp_formats: formats.map(|format| format.replace('\0', ",")).collect(),
        })
    }

    /// Parses `texts` as a type that is neither nested nor STRING.
    pub fn parse(&self, texts: &[Text], data_type: &Type) -> Result<ArrayRef> {
        Ok(match data_type {
            Type::Boolean => Arc::new(each::<_, BooleanArray>(texts, |text| self.boolean(text))),
            Type::Float => Arc::new(each::<_, Float32Array>(texts, float)),
            Type::Double => Arc::new(each::<_, Float64Array>(texts, float)),
            Type::Decimal(precision, scale) => {
                let decimals: Decimal128Array =
                    each(texts, |text| decimal(text, *precision, *scale));
                Arc::new(decimals.with_data_type(data_type.to_arrow()))
            }
            Type::Binary => {
                let values = texts.iter().map(|text| text.map(binary));
                Arc::new(values.collect::<BinaryArray>())
            }
            Type::Date => {
                let days: Date32Array = each(texts, |text| date(text).map(days_since_epoch));
                Arc::new(days)
            }
            Type::Timestamp | Type::TimestampNtz => self.timestamps(texts, data_type)?,
            // Arrow's cast makes NULL of what is too large.
            _ if data_type.is_integral() => cast(
                &each::<_, Int64Array>(texts, integer),
                &data_type.to_arrow(),
            )?,
            _ => new_null_array(&data_type.to_arrow(), texts.len()),
        })
    }

    fn boolean(&self, text: &str) -> Option<bool> {
        match text {
            "t" | "T" | "1" if self.has_short_booleans => Some(true),
            "f" | "F" | "0" if self.has_short_booleans => Some(false),
            _ if text.eq_ignore_ascii_case("true") => Some(true),
            _ => text.eq_ignore_ascii_case("false").then_some(false),
        }
    }

    fn timestamps(&self, texts: &[Text], data_type: &Type) -> Result<ArrayRef> {
        let zone = match data_type {
            Type::Timestamp => self.zone,
            _ => Zone::UTC,
        };
        let parse_each = |parse: &dyn Fn(&str) -> Option<i64>| -> ArrayRef {
            let micros: TimestampMicrosecondArray = each(texts, parse);
            Arc::new(micros.with_data_type(data_type.to_arrow()))
        };
        let mut values = parse_each(&|text| timestamp(text, zone));
        for format in self.timestamp_formats.iter().rev() {
            let by_format = if format.eq_ignore_ascii_case(MILLIS) {
                parse_each(&|text| integer(text)?.checked_mul(MICROS_PER_MILLISECOND))
            } else {
                let syntax = ValueSyntax {
                    zone,
                    timestamp_format: Some(format.clone()),
                    timestamp_ntz_format: Some(format.clone()),
                    ..ValueSyntax::default()
                };
                let texts: ArrayRef = Arc::new(each::<_, StringViewArray>(texts, Some));
                parse_values(&texts, data_type, &syntax)?
            };
            values = fill_nulls(&by_format, &values)?;
        }
        Ok(values)
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Removes what Java's `trim` does.
fn trimmed(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ')
}

/// A fraction is dropped, and no blank is allowed.
fn integer(text: &str) -> Option<i64> {
    match text.split_once('.') {
        None => text.parse().ok(),
        Some((_, fraction)) if !is_digits(fraction) => None,
        Some(("" | "+" | "-", _)) => Some(0),
        Some((whole, _)) => whole.parse().ok(),
    }
}

fn float<F: FromStr>(text: &str) -> Option<F> {
    let text = trimmed(text);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if unsigned.starts_with(char::is_alphabetic) {
        return text
            .parse()
            .ok()
            .filter(|_| matches!(unsigned, "NaN" | "Infinity"));
    }
    text.strip_suffix(['d', 'D', 'f', 'F'])
        .unwrap_or(text)
        .parse()
        .ok()
}

fn decimal(text: &str, precision: u8, scale: u8) -> Option<i128> {
    let unscaled = parse_decimal(text, scale).filter(|_| trimmed(text) == text)?;
    (unscaled.unsigned_abs() < 10_u128.pow(precision.into())).then_some(unscaled)
}

/// Decodes what looks like Base64, in either alphabet. Anything else stands for itself.
fn binary(text: &[u8]) -> Vec<u8> {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/-_= \t\r\n".contains(byte);
    if !text.iter().all(is_base64) {
        return text.to_vec();
    }
    let digits = text.iter().take_while(|byte| **byte != b'=');
    let mut digits = digits
        .filter(|byte| !byte.is_ascii_whitespace())
        .map(|byte| match byte {
            b'-' => b'+',
            b'_' => b'/',
            other => *other,
        })
        .collect_vec();
    // The decoder wants whole groups, so zeros fill the last one, and their bytes are dropped.
    let length = digits.len() * 6 / 8;
    digits.resize(digits.len().next_multiple_of(4), b'A');
    match BASE64_STANDARD_NO_PAD.decode(digits) {
        Ok(mut bytes) if length > 0 => {
            bytes.truncate(length);
            bytes
        }
        _ => text.to_vec(),
    }
}

/// Whether the text of a date or a timestamp starts with a year from 0001 to 9999.
pub fn has_plain_year(text: &str) -> bool {
    let year = text.split('-').next().unwrap_or_default();
    year.len() == 4 && is_digits(year) && year != "0000"
}

/// Reads `yyyy-[m]m-[d]d`. A day up to 31 that its month lacks is one of the next month.
fn date(text: &str) -> Option<NaiveDate> {
    let (year, month, day) = text.split('-').collect_tuple()?;
    if !has_plain_year(text) || month.len() > 2 || day.len() > 2 {
        return None;
    }
    let day: u64 = day.parse().ok().filter(|day| (1..=31).contains(day))?;
    let first = NaiveDate::from_ymd_opt(year.parse().ok()?, month.parse().ok()?, 1)?;
    first.checked_add_days(Days::new(day - 1))
}

/// Reads a date, a space and `h:m:s[.fffffffff]`, whose numbers may be of any size.
fn timestamp(text: &str, zone: Zone) -> Option<i64> {
    let (day, time) = trimmed(text).split_once(' ')?;
    let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
    if !(1..=9).contains(&fraction.len()) || !is_digits(fraction) {
        return None;
    }
    let nanos = fraction.parse::<i64>().ok()? * 10_i64.pow(9 - fraction.len() as u32);
    let numbers = time
        .split(':')
        .map(|part| part.parse::<i32>().ok().map(i64::from));
    let (hours, minutes, seconds) = numbers.collect_tuple()?;
    let elapsed = TimeDelta::try_seconds(hours? * 3600 + minutes? * 60 + seconds?)?;
    let local = NaiveDateTime::from(date(day)?).checked_add_signed(elapsed)?;
    Some(zone.instant(local) + nanos / 1000)
}
