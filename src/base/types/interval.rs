//! ANSI intervals: their units, and their text.
//!
//! An interval is one number. It counts months in the year-month family, and microseconds in the
//! day-time family. The units in its type only say how it is read and written.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Type;
use super::text::decimal_text;
use super::time::{MICROS_PER_DAY, MICROS_PER_SECOND, trim_blanks};

/// Spark accepts nanoseconds in an interval's text, though it keeps only microseconds.
const MAX_FRACTION_DIGITS: usize = 9;

/// A field of an interval. The units are ordered from the largest to the smallest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

impl Unit {
    const ALL: [Unit; 6] = [
        Unit::Year,
        Unit::Month,
        Unit::Day,
        Unit::Hour,
        Unit::Minute,
        Unit::Second,
    ];

    /// The unit that has this name, in any letter case.
    pub fn named(word: &str) -> Option<Unit> {
        Unit::ALL
            .into_iter()
            .find(|unit| unit.name().eq_ignore_ascii_case(word))
    }

    fn name(self) -> &'static str {
        match self {
            Unit::Year => "YEAR",
            Unit::Month => "MONTH",
            Unit::Day => "DAY",
            Unit::Hour => "HOUR",
            Unit::Minute => "MINUTE",
            Unit::Second => "SECOND",
        }
    }

    /// The months or microseconds in one of this unit.
    pub fn size(self) -> i64 {
        match self {
            Unit::Year => 12,
            Unit::Month => 1,
            Unit::Day => MICROS_PER_DAY,
            Unit::Hour => 3600 * MICROS_PER_SECOND,
            Unit::Minute => 60 * MICROS_PER_SECOND,
            Unit::Second => MICROS_PER_SECOND,
        }
    }

    /// The character between the previous field and this one, as in `1-2` and `3 04:05:06`.
    fn separator(self) -> char {
        match self {
            Unit::Month => '-',
            Unit::Minute | Unit::Second => ':',
            Unit::Year | Unit::Day | Unit::Hour => ' ',
        }
    }
}

/// The units from `from` to `to`, including both.
fn units_between(from: Unit, to: Unit) -> &'static [Unit] {
    let all: &'static [Unit] = &Unit::ALL;
    all.get(from as usize..=to as usize).unwrap_or_default()
}

/// The interval type from one unit to another, if they are of one family and in order.
pub fn spanning(from: Unit, to: Unit) -> Option<Type> {
    if from > to {
        None
    } else if to <= Unit::Month {
        Some(Type::YearMonth(from, to))
    } else if from >= Unit::Day {
        Some(Type::DayTime(from, to))
    } else {
        None
    }
}

/// The unit that a word such as `weeks` counts in, and the word's size in months or microseconds.
pub fn unit_word(word: &str) -> Option<(Unit, i64)> {
    let word = word.to_ascii_lowercase();
    match word.strip_suffix('s').unwrap_or(&word) {
        "week" => Some((Unit::Day, 7 * MICROS_PER_DAY)),
        "millisecond" => Some((Unit::Second, 1000)),
        "microsecond" => Some((Unit::Second, 1)),
        other => Unit::named(other).map(|unit| (unit, unit.size())),
    }
}

/// Writes the units of an interval type: `DAY`, or `DAY TO SECOND`.
pub fn units_text(from: Unit, to: Unit) -> String {
    if from == to {
        from.name().to_owned()
    } else {
        format!("{} TO {}", from.name(), to.name())
    }
}

/// Reads seconds such as `-1.5` as microseconds. Digits after the sixth decimal are dropped.
fn parse_seconds(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let has_digit = text.contains(|character: char| character.is_ascii_digit());
    let is_valid_fraction = fraction.len() <= MAX_FRACTION_DIGITS
        && fraction.bytes().all(|digit| digit.is_ascii_digit());
    if !has_digit || !is_valid_fraction {
        return None;
    }
    format!("{whole}{fraction:0<6.6}").parse().ok()
}

/// Reads one or more amounts with their units, such as `1 day 2 hours`. Each amount is given in
/// months or microseconds.
pub(super) fn parse_amounts(text: &str) -> Option<Vec<(Unit, i128)>> {
    let mut amounts = Vec::new();
    let mut words = text.split_whitespace().peekable();
    words.next_if(|word| word.eq_ignore_ascii_case("interval"));
    while let Some(word) = words.next() {
        // A sign may stand apart from its number.
        let number = match word {
            "+" | "-" => format!("{word}{}", words.next()?),
            _ => word.to_owned(),
        };
        let (unit, size) = unit_word(words.next()?)?;
        // Only seconds may have a fraction.
        let amount = if size == MICROS_PER_SECOND {
            parse_seconds(&number)?
        } else {
            i128::from(number.parse::<i64>().ok()?) * i128::from(size)
        };
        amounts.push((unit, amount));
    }
    (!amounts.is_empty()).then_some(amounts)
}

/// Reads amounts with their units. Returns their sum, and the type that spans those units.
pub fn parse_units(text: &str) -> Option<(i64, Type)> {
    let amounts = parse_amounts(text)?;
    let mut total = 0i64;
    for (_, amount) in &amounts {
        total = total.checked_add(i64::try_from(*amount).ok()?)?;
    }
    let units = amounts.iter().map(|(unit, _)| *unit);
    let (from, to) = units.minmax().into_option()?;
    Some((total, spanning(from, to)?))
}

/// Reads `1-2` or `3 04:05:06.7`, which has one field for each unit from `from` to `to`.
pub fn parse_fields(text: &str, from: Unit, to: Unit) -> Option<i64> {
    let text = trim_blanks(text);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);

    let mut total = 0i128;
    let mut previous_unit = None;
    let mut units = units_between(from, to).iter().copied().peekable();
    while let Some(unit) = units.next() {
        let (field, after) = match units.peek() {
            Some(next_unit) => rest.split_once(next_unit.separator())?,
            None => (rest, ""),
        };
        total = total.checked_add(parse_field(field, unit, previous_unit)?)?;
        previous_unit = Some(unit);
        rest = after;
    }
    i64::try_from(sign * total).ok()
}

/// Reads one field as months or microseconds. The first field may be of any size. A later one must
/// be less than one of the previous unit, and has at most two digits unless it counts months.
fn parse_field(field: &str, unit: Unit, previous_unit: Option<Unit>) -> Option<i128> {
    static FIELD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)^(\d+)(\.\d+)?$").expect("a valid pattern"));

    let whole_digits = FIELD.captures(field)?[1].len();
    let amount = match unit {
        Unit::Second => parse_seconds(field)?,
        _ => i128::from(field.parse::<i64>().ok()?) * i128::from(unit.size()),
    };
    if let Some(previous_unit) = previous_unit {
        let has_too_many_digits = whole_digits > 2 && unit != Unit::Month;
        if has_too_many_digits || amount >= i128::from(previous_unit.size()) {
            return None;
        }
    }
    Some(amount)
}

/// Reads an interval as CAST does: its fields alone, or a literal with these very units.
pub fn parse_interval(text: &str, from: Unit, to: Unit) -> Option<i64> {
    static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^INTERVAL\s+([+-]?)'([^']*)'\s+(.+)$").expect("a valid pattern")
    });

    let Some(literal) = LITERAL.captures(trim_blanks(text)) else {
        return parse_fields(text, from, to);
    };
    let (_, [sign, fields, units]) = literal.extract();
    let units = units.split_whitespace().join(" ");
    if !units.eq_ignore_ascii_case(&units_text(from, to)) {
        return None;
    }

    let value = parse_fields(fields, from, to)?;
    if sign == "-" {
        value.checked_neg()
    } else {
        Some(value)
    }
}

/// Writes an interval as Spark does: `INTERVAL '1 02:03' DAY TO MINUTE`.
pub fn interval_text(value: i64, from: Unit, to: Unit) -> String {
    let mut fields = String::from(if value < 0 { "-" } else { "" });
    let mut rest = i128::from(value).abs();
    for &unit in units_between(from, to) {
        if unit != from {
            fields.push(unit.separator());
        }

        let size = i128::from(unit.size());
        let count = rest / size;
        let has_two_digits = matches!(unit, Unit::Hour | Unit::Minute | Unit::Second);
        if has_two_digits && count < 10 {
            fields.push('0');
        }
        if unit == Unit::Second {
            let seconds = decimal_text(rest, 6);
            fields += seconds.trim_end_matches('0').trim_end_matches('.');
        } else {
            fields += &count.to_string();
        }
        rest %= size;
    }
    format!("INTERVAL '{fields}' {}", units_text(from, to))
}
