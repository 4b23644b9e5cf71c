//! Writes values as text and as JSON, and sizes and counts for people, all in Spark's formats.

use std::fmt::{Display, UpperExp};
use std::ops::Range;

use datafusion::arrow::array::{Array, AsArray, StructArray};
use datafusion::arrow::datatypes::*;
use datafusion::scalar::ScalarValue;

use super::Type;
use super::calendar_interval::CalendarInterval;
use super::interval::interval_text;
use super::numerals::{write_decimal, write_integer};
use super::time::{Zone, date_from_days, trim_blanks, write_date, write_timestamp};
use super::time_of_day::time_of_day_text;
use super::variant::Variant;
use crate::base::error::Result;

/// Java writes a float of this magnitude without an exponent.
const PLAIN_FLOATS: Range<f64> = 1e-3..1e7;

/// This power of ten is the first that overflows an `i128`.
const I128_DIGITS: i64 = 39;

/// A count from this one on has too many digits to read.
const UNREADABLE_COUNT: f64 = 1e15;

/// Writes a float as Java does, with the fewest digits that identify it: `1.0`, `0.25`, `1.0E-4`.
pub fn float_text<F: UpperExp + Display + Into<f64> + Copy>(value: F) -> String {
    let wide: f64 = value.into();
    if wide.is_nan() {
        return "NaN".to_owned();
    }
    if wide.is_infinite() {
        return if wide > 0.0 { "Infinity" } else { "-Infinity" }.to_owned();
    }
    if wide == 0.0 || PLAIN_FLOATS.contains(&wide.abs()) {
        let mut plain = value.to_string();
        if !plain.contains('.') {
            plain += ".0";
        }
        return plain;
    }

    let scientific = format!("{value:E}");
    if scientific.contains('.') {
        return scientific;
    }
    // Java always writes two digits, and takes the nearest two: the smallest double is 4.9E-324.
    format!("{value:.1E}")
}

/// Writes the decimal `unscaled` * 10^-`scale` with all its places and no exponent.
pub fn decimal_text(unscaled: i128, scale: u8) -> String {
    let mut text = String::new();
    write_decimal(&mut text, unscaled, scale);
    text
}

/// Reads a number such as `-12.5e3` as the unscaled value of a decimal of this `scale`. It rounds
/// half up, and saturates if the number is too large.
pub fn parse_decimal(text: &str, scale: u8) -> Option<i128> {
    parse_plain_decimal(text.as_bytes(), scale).or_else(|| parse_any_decimal(text, scale))
}

/// Reads a number such as `-12.5` that needs no rounding, and fits in 64 bits.
fn parse_plain_decimal(text: &[u8], scale: u8) -> Option<i128> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    if !unsigned.first()?.is_ascii_digit() {
        return None;
    }
    let mut value = 0i64;
    let mut decimals = None;
    for (position, byte) in unsigned.iter().enumerate() {
        match byte {
            b'0'..=b'9' => value = value.checked_mul(10)?.checked_add((byte - b'0').into())?,
            b'.' if decimals.is_none() => decimals = Some(unsigned.len() - position - 1),
            _ => return None,
        }
    }
    let missing_zeros = usize::from(scale).checked_sub(decimals.unwrap_or(0))?;
    let value = i128::from(value) * i128::from(10i64.checked_pow(missing_zeros as u32)?);
    let is_negative = unsigned.len() < text.len();
    Some(if is_negative { -value } else { value })
}

fn parse_any_decimal(text: &str, scale: u8) -> Option<i128> {
    let text = trim_blanks(text);
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = whole.bytes().chain(fraction.bytes());
    let digit_count = (whole.len() + fraction.len()) as i64;
    if digit_count == 0 || !digits.clone().all(|digit| digit.is_ascii_digit()) {
        return None;
    }

    // The unscaled value has this many digits. The one after them decides the rounding, and zeros
    // make up for those that the text lacks.
    let kept_digits = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut value = 0i128;
    for (position, digit) in (0..).zip(digits) {
        let digit = i128::from(digit - b'0');
        if position < kept_digits {
            value = value.saturating_mul(10).saturating_add(digit);
        } else if position == kept_digits && digit >= 5 {
            value = value.saturating_add(1);
        }
    }
    let missing_zeros = (kept_digits - digit_count).clamp(0, I128_DIGITS);
    value = value.saturating_mul(10i128.saturating_pow(missing_zeros as u32));

    let is_negative = mantissa.starts_with('-');
    Some(if is_negative { -value } else { value })
}

/// Appends one value as `CAST(value AS STRING)` gives it. A nested NULL reads `null`.
pub fn write_text(
    out: &mut String,
    array: &dyn Array,
    row: usize,
    data_type: &Type,
    zone: Zone,
) -> Result<()> {
    match data_type {
        Type::Null => *out += "null",
        _ if array.is_null(row) => *out += "null",
        Type::Boolean if array.as_boolean().value(row) => *out += "true",
        Type::Boolean => *out += "false",
        Type::TinyInt => write_integer(out, primitive::<Int8Type>(array, row).into()),
        Type::SmallInt => write_integer(out, primitive::<Int16Type>(array, row).into()),
        Type::Int => write_integer(out, primitive::<Int32Type>(array, row).into()),
        Type::BigInt => write_integer(out, primitive::<Int64Type>(array, row)),
        Type::Float => *out += &float_text(primitive::<Float32Type>(array, row)),
        Type::Double => write_double(out, primitive::<Float64Type>(array, row)),
        Type::Decimal(_, scale) => {
            let unscaled = primitive::<Decimal128Type>(array, row);
            write_decimal(out, unscaled, *scale);
        }
        Type::String => *out += array.as_string_view().value(row),
        Type::Binary => *out += &String::from_utf8_lossy(array.as_binary::<i32>().value(row)),
        Type::Date => {
            let days = primitive::<Date32Type>(array, row);
            write_date(out, date_from_days(days)?);
        }
        Type::Timestamp => {
            let micros = primitive::<TimestampMicrosecondType>(array, row);
            write_timestamp(out, zone.local(micros)?);
        }
        Type::TimestampNtz => {
            let micros = primitive::<TimestampMicrosecondType>(array, row);
            write_timestamp(out, Zone::UTC.local(micros)?);
        }
        Type::YearMonth(from, to) => {
            let months = primitive::<IntervalYearMonthType>(array, row);
            *out += &interval_text(months.into(), *from, *to);
        }
        Type::DayTime(from, to) => {
            let micros = primitive::<DurationMicrosecondType>(array, row);
            *out += &interval_text(micros, *from, *to);
        }
        Type::Time(_) => *out += &time_of_day_text(primitive::<Time64NanosecondType>(array, row)),
        Type::CalendarInterval => {
            let held = primitive::<IntervalMonthDayNanoType>(array, row);
            *out += &CalendarInterval::from(held).to_string();
        }
        // Spark shows the timestamps within a VARIANT in UTC, unless it converts that to a string.
        Type::Variant => Variant::at(array, row).write_json(out, Zone::UTC)?,
        Type::Array(element) => {
            write_array_text(out, &array.as_list::<i32>().value(row), element, zone)?;
        }
        Type::Map(key, value) => write_map_text(out, &array.as_map().value(row), key, value, zone)?,
        Type::Struct(fields) => write_struct_text(out, array.as_struct(), row, fields, zone)?,
    }
    Ok(())
}

fn primitive<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
    array.as_primitive::<T>().value(row)
}

/// Appends a double as [`float_text`] gives it.
fn write_double(out: &mut String, value: f64) {
    /// A plain float with so many decimals has at most 15 digits. No two such numbers share a
    /// double, so one that reads back as the value is its shortest form.
    const DECIMALS: u8 = 8;
    const FACTOR: f64 = 1e8;

    let mut unscaled = (value * FACTOR + 0.5f64.copysign(value)) as i64;
    if !PLAIN_FLOATS.contains(&value.abs()) || unscaled as f64 / FACTOR != value {
        *out += &float_text(value);
        return;
    }
    let mut decimals = DECIMALS;
    while decimals > 1 && unscaled % 10 == 0 {
        unscaled /= 10;
        decimals -= 1;
    }
    write_decimal(out, unscaled.into(), decimals);
}

/// Appends an array as `[1, 2]`.
fn write_array_text(
    out: &mut String,
    elements: &dyn Array,
    element_type: &Type,
    zone: Zone,
) -> Result<()> {
    out.push('[');
    for index in 0..elements.len() {
        if index > 0 {
            *out += ", ";
        }
        write_text(out, elements, index, element_type, zone)?;
    }
    out.push(']');
    Ok(())
}

/// Appends a map as `{a -> 1, b -> 2}`.
fn write_map_text(
    out: &mut String,
    entries: &StructArray,
    key_type: &Type,
    value_type: &Type,
    zone: Zone,
) -> Result<()> {
    out.push('{');
    for index in 0..entries.len() {
        if index > 0 {
            *out += ", ";
        }
        write_text(out, entries.column(0), index, key_type, zone)?;
        *out += " -> ";
        write_text(out, entries.column(1), index, value_type, zone)?;
    }
    out.push('}');
    Ok(())
}

/// Appends a struct as `{1, a}`, without the names of its fields.
fn write_struct_text(
    out: &mut String,
    structs: &StructArray,
    row: usize,
    fields: &[(String, Type)],
    zone: Zone,
) -> Result<()> {
    out.push('{');
    for (index, (_, field_type)) in fields.iter().enumerate() {
        if index > 0 {
            *out += ", ";
        }
        write_text(out, structs.column(index), row, field_type, zone)?;
    }
    out.push('}');
    Ok(())
}

/// Whether a value is NULL. Arrow's own `is_null` is false for an array of the type `Null`, which
/// has no validity bitmap.
pub fn is_null(array: &dyn Array, row: usize) -> bool {
    array.is_null(row) || array.data_type() == &DataType::Null
}

/// One value of an array as `CAST(value AS STRING)` gives it, or `None` for NULL. A VARIANT is its
/// JSON, in which a string keeps its quotes.
pub fn value_text(
    array: &dyn Array,
    row: usize,
    data_type: &Type,
    zone: Zone,
) -> Result<Option<String>> {
    if is_null(array, row) {
        return Ok(None);
    }
    let mut text = String::new();
    write_text(&mut text, array, row, data_type, zone)?;
    Ok(Some(text))
}

/// A scalar as `CAST(value AS STRING)` gives it, or `None` for NULL.
pub fn scalar_text(value: &ScalarValue, data_type: &Type, zone: Zone) -> Result<Option<String>> {
    value_text(&value.to_array()?, 0, data_type, zone)
}

/// Writes `text` as a JSON string, with its quotes.
pub fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Appends one value as JSON. What JSON has no form for becomes a string. So does a VARIANT, whose
/// `null` would otherwise pass for NULL.
pub fn write_json(
    out: &mut String,
    array: &dyn Array,
    row: usize,
    data_type: &Type,
    zone: Zone,
) -> Result<()> {
    if is_null(array, row) {
        *out += "null";
        return Ok(());
    }
    match data_type {
        Type::Array(element) => {
            let elements = array.as_list::<i32>().value(row);
            out.push('[');
            for index in 0..elements.len() {
                if index > 0 {
                    out.push(',');
                }
                write_json(out, &elements, index, element, zone)?;
            }
            out.push(']');
        }
        Type::Struct(fields) => {
            out.push('{');
            for (index, (name, field)) in fields.iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                *out += &json_string(name);
                out.push(':');
                write_json(out, array.as_struct().column(index), row, field, zone)?;
            }
            out.push('}');
        }
        _ => {
            let start = out.len();
            write_text(out, array, row, data_type, zone)?;
            // NaN and the infinities are the numbers that do not end in a digit.
            let is_finite_number =
                data_type.is_numeric() && out.ends_with(|last: char| last.is_ascii_digit());
            if !is_finite_number && *data_type != Type::Boolean {
                let text = out.split_off(start);
                *out += &json_string(&text);
            }
        }
    }
    Ok(())
}

/// Writes a size as Spark's plans do: `76.2 KiB`. It takes the largest unit of which there are at
/// least two, and scientific notation for a size that outgrows all units.
pub fn bytes_text(bytes: f64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = (1..UNITS.len() as i32)
        .rev()
        .find(|power| bytes >= 2.0 * 1024f64.powi(*power))
        .unwrap_or(0);
    let scaled = bytes / 1024f64.powi(power);
    if scaled >= 2.0 * 1024.0 {
        format!("{} B", three_digits(bytes))
    } else {
        format!("{scaled:.1} {}", UNITS[power as usize])
    }
}

/// Writes a count with three significant digits, as Spark's plans do: `812`, `2.00E+4`.
pub fn three_digits(count: f64) -> String {
    let rounds_below_thousand = count < 999.5;
    if rounds_below_thousand {
        format!("{count:.0}")
    } else {
        format!("{count:.2E}").replace('E', "E+")
    }
}

/// Writes a count as `336,776`, or with three significant digits if it is too large to read.
pub fn count_text(count: f64) -> String {
    if count >= UNREADABLE_COUNT {
        return three_digits(count);
    }
    let digits = format!("{count:.0}");
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// Writes a count with its noun: `1 row`, `2 rows`.
pub fn plural(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", count_text(count as f64))
}
