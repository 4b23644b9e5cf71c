//! The types of partition columns that only the names of folders declare. The rules are Spark's.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::FoundFile;
use crate::base::schema::ColumnDefinition;
use crate::base::types::text::parse_decimal;
use crate::base::types::time::Zone;
use crate::base::types::{MAX_PRECISION, Type};
use crate::formats::parse_partition_values;

/// Captures the digits of the fraction, in one of two groups, and the exponent.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[+-]?(?:[0-9]+\.?([0-9]*)|\.([0-9]+))(?:[eE]([+-]?[0-9]+))?$")
        .expect("a valid pattern")
});

/// Matches a date, and captures any time of day after it.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let date = r"(?:[0-9]{4}|[+-][0-9]{4,})-[0-9]{2}-[0-9]{2}";
    let time = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9])?";
    Regex::new(&format!("^{date}( {time})?$")).expect("a valid pattern")
});

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,6})?$").expect("a valid pattern")
});

/// The DECIMAL type of a number that is written as a whole one, if any holds it.
fn whole_decimal_type(text: &str, parts: &Captures) -> Option<Type> {
    let fraction = parts.get(1).or(parts.get(2));
    let fraction_digits = fraction.map_or(0, |digits| digits.len() as i64);
    let exponent = parts.get(3).and_then(|digits| digits.as_str().parse().ok());
    if fraction_digits > exponent.unwrap_or(0) {
        return None;
    }
    let magnitude = parse_decimal(text, 0)?.unsigned_abs();
    let digits = magnitude.max(1).ilog10() as u8 + 1;
    (digits <= MAX_PRECISION).then_some(Type::Decimal(digits, 0))
}

/// Java reads a double between blanks, and with the suffix of a literal.
fn is_java_double(text: &str) -> bool {
    let text = text.trim_matches(' ');
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let without_suffix = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    matches!(unsigned, "NaN" | "Infinity") || NUMBER.is_match(without_suffix)
}

/// The type that Spark gives one folder's value.
fn type_of(text: &str) -> Type {
    if text.parse::<i32>().is_ok() {
        return Type::Int;
    }
    if text.parse::<i64>().is_ok() {
        return Type::BigInt;
    }
    if let Some(parts) = NUMBER.captures(text) {
        return whole_decimal_type(text, &parts).unwrap_or(Type::Double);
    }
    if is_java_double(text) {
        return Type::Double;
    }
    match DATE.captures(text) {
        Some(parts) if parts.get(1).is_some() => Type::Timestamp,
        Some(_) => Type::Date,
        None if TIME.is_match(text) => Type::TIME,
        None => Type::String,
    }
}

/// The type that holds the values of both. A double does not hold every BIGINT or decimal, so with
/// those it makes a string.
fn wider(left: Type, right: Type) -> Type {
    if left == right {
        return left;
    }
    match (&left, &right) {
        (Type::Int, Type::BigInt | Type::Double) | (Type::Date, Type::Timestamp) => right,
        (Type::BigInt | Type::Double, Type::Int) | (Type::Timestamp, Type::Date) => left,
        _ => match (left.as_decimal(), right.as_decimal()) {
            (Some((left, _)), Some((right, _))) => Type::Decimal(left.max(right), 0),
            _ => Type::String,
        },
    }
}

/// The widest type of a column's values, or STRING if one of them is not valid as that.
fn column_type(texts: &[&str], zone: Zone) -> Type {
    let widest = texts.iter().copied().map(type_of).reduce(wider);
    let values = texts.iter().copied().map(Some);
    match widest {
        Some(widest) if parse_partition_values(values, &widest, zone).is_ok() => widest,
        _ => Type::String,
    }
}

/// The partition columns that the folders name.
pub fn infer_columns(found: &[FoundFile], zone: Zone) -> Vec<ColumnDefinition> {
    let Some(first) = found.iter().find(|found| !found.folders.is_empty()) else {
        return Vec::new();
    };
    let mut columns = Vec::new();
    for (index, folder) in first.folders.iter().enumerate() {
        let texts = found
            .iter()
            .filter_map(|found| found.folders.get(index)?.value.as_deref())
            .unique()
            .collect_vec();
        let data_type = column_type(&texts, zone);
        columns.push(ColumnDefinition::new(&folder.column, data_type));
    }
    columns
}
