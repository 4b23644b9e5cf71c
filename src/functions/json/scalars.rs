//! Builds arrays of the types that hold no others from JSON values. A value that does not fit the
//! type gives NULL. Numbers are read from their digits, so none is rounded on the way.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::arrow::array::{
    ArrayRef, BinaryArray, Date32Array, Float32Array, Float64Array, Int8Array, StringViewArray,
    Time64NanosecondArray, TimestampMicrosecondArray,
};

use super::columns::{Conversion, Slot};
use super::path::write_compact;
use super::{Kind, Value};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::base::types::time::{MICROS_PER_SECOND, Zone};
use crate::base::types::time_of_day::within_day;
use crate::functions::cast::OnFailure;
use crate::functions::fill_nulls;
use crate::functions::records::values::{from_text, parse_values};

/// Builds an array of `data_type` with an element for each of `slots`.
pub fn build_scalars(
    slots: &[Slot],
    data_type: &Type,
    conversion: &Conversion,
) -> Result<ArrayRef> {
    let syntax = &conversion.syntax;
    // Takes the values of the `expected` kind, and any in quotes that Spark alone would refuse.
    let cast = |expected: Kind| {
        let is_accepted =
            |kind| kind == expected || (kind == Kind::String && !syntax.follows_spark);
        let texts = texts_where(slots, is_accepted);
        from_text(&texts, data_type, syntax.zone, OnFailure::Null)
    };
    let parse_strings = || {
        let texts = texts_where(slots, |kind| kind == Kind::String);
        parse_values(&texts, data_type, syntax)
    };

    match data_type {
        Type::String if conversion.compacts_strings => {
            let texts = slots.iter().map(|slot| slot.value.map(compact_text));
            Ok(Arc::new(texts.collect::<StringViewArray>()))
        }
        Type::String => Ok(texts_where(slots, |_| true)),
        Type::Binary => {
            let bytes = slots.iter().map(|slot| decode_base64(*slot));
            Ok(Arc::new(bytes.collect::<BinaryArray>()))
        }
        Type::Boolean => cast(Kind::Boolean),
        Type::Float => {
            let numbers = slots
                .iter()
                .map(|slot| parse_float(slot.value?, conversion));
            Ok(Arc::new(numbers.collect::<Float32Array>()))
        }
        Type::Double => {
            let numbers = slots
                .iter()
                .map(|slot| parse_float(slot.value?, conversion));
            Ok(Arc::new(numbers.collect::<Float64Array>()))
        }
        Type::Decimal(..) => {
            let is_accepted = |kind| matches!(kind, Kind::Integer | Kind::Fraction | Kind::String);
            parse_values(&texts_where(slots, is_accepted), data_type, syntax)
        }
        Type::TinyInt if syntax.follows_spark => {
            let numbers = slots.iter().map(|slot| parse_byte(slot.value?));
            Ok(Arc::new(numbers.collect::<Int8Array>()))
        }
        _ if data_type.is_integral() => cast(Kind::Integer),
        Type::Timestamp => {
            let from_strings = parse_strings()?;
            let micros = slots.iter().map(|slot| epoch_seconds_as_micros(*slot));
            fill_nulls(&from_strings, &timestamp_array(micros, data_type))
        }
        _ => parse_strings(),
    }
}

/// Builds the keys of maps, which JSON writes as strings. Spark writes a date there as its days
/// since 1970, a timestamp as its microseconds, and a time as its nanoseconds.
pub fn build_map_keys(keys: &[Cow<str>], data_type: &Type) -> Result<ArrayRef> {
    let texts: ArrayRef = Arc::new(keys.iter().map(Some).collect::<StringViewArray>());
    let from_texts = from_text(&texts, data_type, Zone::UTC, OnFailure::Null)?;
    let from_counts: ArrayRef = match data_type {
        Type::Date => {
            let days = keys.iter().map(|key| key.parse().ok());
            Arc::new(days.collect::<Date32Array>())
        }
        Type::Time(_) => {
            let nanos = keys.iter().map(|key| within_day(key.parse().ok()?));
            Arc::new(nanos.collect::<Time64NanosecondArray>())
        }
        Type::Timestamp | Type::TimestampNtz => {
            let micros = keys.iter().map(|key| key.parse().ok());
            timestamp_array(micros, data_type)
        }
        _ => return Ok(from_texts),
    };
    fill_nulls(&from_counts, &from_texts)
}

/// A string's characters, or any other value as Jackson writes it.
fn compact_text(value: Value<'_>) -> Cow<'_, str> {
    if value.kind() == Kind::String {
        return value.text();
    }
    let mut json = String::new();
    write_compact(&mut json, value);
    json.into()
}

/// The text of each value whose kind `is_accepted`, and NULL for the others.
fn texts_where(slots: &[Slot], is_accepted: impl Fn(Kind) -> bool) -> ArrayRef {
    let texts = slots.iter().map(|slot| match slot.value {
        Some(value) if is_accepted(value.kind()) => Some(value.text()),
        _ => None,
    });
    Arc::new(texts.collect::<StringViewArray>())
}

fn decode_base64(slot: Slot) -> Option<Vec<u8>> {
    let text = slot.value_of_kind(Kind::String)?.text();
    BASE64_STANDARD.decode(&*text).ok()
}

/// Jackson also takes a byte without a sign, so that 255 is -1.
fn parse_byte(value: Value) -> Option<i8> {
    if value.kind() != Kind::Integer {
        return None;
    }
    let text = value.text();
    let unsigned = || text.parse().ok().map(u8::cast_signed);
    text.parse().ok().or_else(unsigned)
}

fn parse_float<F: FromStr>(value: Value, conversion: &Conversion) -> Option<F> {
    let text = value.text();
    let is_non_finite = || conversion.accepts_non_finite && Kind::NON_FINITE.contains(&&*text);
    match value.kind() {
        // An integer has no negative zero.
        Kind::Integer if text == "-0" => "0".parse().ok(),
        Kind::Integer | Kind::Fraction | Kind::NonFinite => text.parse().ok(),
        Kind::String if !conversion.syntax.follows_spark || is_non_finite() => {
            text.trim_ascii().parse().ok()
        }
        _ => None,
    }
}

/// Reads an integer as seconds since 1970, and returns them as microseconds.
fn epoch_seconds_as_micros(slot: Slot) -> Option<i64> {
    let seconds: i64 = slot.value_of_kind(Kind::Integer)?.raw().parse().ok()?;
    seconds.checked_mul(MICROS_PER_SECOND)
}

fn timestamp_array(micros: impl Iterator<Item = Option<i64>>, data_type: &Type) -> ArrayRef {
    let array: TimestampMicrosecondArray = micros.collect();
    Arc::new(array.with_data_type(data_type.to_arrow()))
}
