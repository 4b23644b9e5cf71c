//! Casts outside ANSI mode, where they do more than give NULL for an error.
//!
//! As in Java, an integer wraps around and a float stops at the end of its target's range. A few
//! casts exist only here, such as that of an integer to its bytes.

use datafusion::arrow::array::{Array, ArrayRef, new_null_array};

use super::{Cast, can_cast, in_range, is_lossless};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::base::types::text::decimal_text;
use crate::base::types::time::{MICROS_PER_SECOND, trim_blanks};
use crate::functions::coercion::all_field_pairs;
use crate::functions::decimal::power;

/// Java writes a decimal with an exponent if its first digit lies further behind the point.
const MAX_PLAIN_PLACES: u8 = 6;

pub fn exists(source: &Type, target: &Type) -> bool {
    use Type::*;
    match (source, target) {
        (Array(source), Array(target)) => exists(source, target),
        (Map(key1, value1), Map(key2, value2)) => {
            exists(key1, key2) && !may_give_null(key1, key2) && exists(value1, value2)
        }
        (Struct(source), Struct(target)) => all_field_pairs(source, target, exists),
        (Date | Timestamp, Boolean) | (Boolean, Timestamp) => true,
        (Date, number) if number.is_numeric() => true,
        (integer, Binary) if integer.is_integral() => true,
        _ => can_cast(source, target),
    }
}

/// Whether Spark allows that a cast makes a value NULL, which a map's key must never be.
fn may_give_null(source: &Type, target: &Type) -> bool {
    use Type::*;
    match (source, target) {
        _ if source == target => false,
        (Null, _) | (_, String) | (String, Binary) => false,
        (String, _) => true,
        (Date, _) => !target.is_datetime(),
        (_, Decimal(..)) => !is_lossless(source, target),
        (Float | Double, Timestamp) => true,
        (Float | Double | Decimal(..), _) => target.is_integral(),
        _ => source.is_nested(),
    }
}

/// Whether a cast raises its errors even outside ANSI mode, as those of intervals and from
/// VARIANT do.
pub fn can_fail(source: &Type, target: &Type) -> bool {
    source.contains_variant()
        || source.contains(&Type::is_interval)
        || target.contains(&Type::is_interval)
}

/// Reads an integer, and drops a fraction such as that of `1.9`.
fn parse_whole_part(text: &str) -> Option<i128> {
    let text = trim_blanks(text);
    let Some((whole, fraction)) = text.split_once('.') else {
        return text.parse().ok();
    };
    if !fraction.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    match whole {
        "" | "+" | "-" => Some(0),
        _ => whole.parse().ok(),
    }
}

/// A decimal as Java's `BigDecimal.toString` writes it, such as `1.5E-7` or `0E-10`.
fn java_decimal_text(unscaled: i128, scale: u8) -> String {
    let further_digits = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8;
    let first_place = scale.saturating_sub(further_digits);
    if first_place <= MAX_PLAIN_PLACES {
        return decimal_text(unscaled, scale);
    }
    format!("{}E-{first_place}", decimal_text(unscaled, further_digits))
}

fn may_have_exponent(data_type: &Type) -> bool {
    matches!(data_type, Type::Decimal(_, scale) if *scale > MAX_PLAIN_PLACES)
}

/// The type with STRING in place of each decimal that may be written with an exponent.
fn with_decimals_as_text(data_type: &Type) -> Type {
    match data_type {
        Type::Array(element) => Type::array_of(with_decimals_as_text(element)),
        Type::Map(key, value) => Type::Map(
            with_decimals_as_text(key).into(),
            with_decimals_as_text(value).into(),
        ),
        Type::Struct(fields) => {
            let fields = fields.iter();
            let fields = fields.map(|(name, field)| (name.clone(), with_decimals_as_text(field)));
            Type::Struct(fields.collect())
        }
        _ if may_have_exponent(data_type) => Type::String,
        other => other.clone(),
    }
}

impl Cast {
    /// Writes a nested value as text, after the decimals in it.
    fn write_nested_decimals(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let halfway = with_decimals_as_text(&self.source);
        let written = self.cast_member(array, &self.source, &halfway)?;
        self.cast_member(&written, &halfway, &self.target)
    }

    /// Converts the array, if this is one of the casts that have rules of their own.
    ///
    /// A rule's `i64` wraps around as it is narrowed to the target.
    pub(super) fn convert_by_legacy_rule(&self, array: &ArrayRef) -> Option<Result<ArrayRef>> {
        use Type::*;
        let source = &self.source;
        let target = &self.target;
        Some(match (source, target) {
            (Date, _) if target.is_numeric() || *target == Boolean => {
                Ok(new_null_array(&target.to_arrow(), array.len()))
            }
            (Timestamp, Boolean) => self.map_values(array, |row| row.int(0) != 0),
            (Boolean, Timestamp) => self.map_values(array, |row| i64::from(row.boolean(0))),
            (Float | Double, Timestamp) => self.map_values(array, |row| {
                let seconds = row.double(0);
                let micros = seconds * MICROS_PER_SECOND as f64;
                seconds.is_finite().then_some(micros as i64)
            }),
            (_, Timestamp) if source.is_integral() => {
                self.map_values(array, |row| row.int(0).saturating_mul(MICROS_PER_SECOND))
            }
            (_, Binary) if source.is_integral() => {
                let skipped = size_of::<i64>() - source.default_size() as usize;
                self.map_values(array, |row| row.int(0).to_be_bytes()[skipped..].to_vec())
            }
            (Decimal(_, scale), String) if may_have_exponent(source) => {
                self.map_values(array, |row| java_decimal_text(row.decimal(0), *scale))
            }
            (_, String) if source.contains(&may_have_exponent) => self.write_nested_decimals(array),
            _ if !target.is_integral() => return None,
            (String, _) => self.map_values(array, |row| {
                in_range(parse_whole_part(row.text(0))?, target)
            }),
            (Float | Double, BigInt) => self.map_values(array, |row| row.double(0) as i64),
            // The narrower integers go by way of INT.
            (Float | Double, _) => self.map_values(array, |row| i64::from(row.double(0) as i32)),
            (Decimal(_, scale), _) => {
                let one = power(*scale);
                self.map_values(array, |row| (row.decimal(0) / one) as i64)
            }
            _ if source.is_integral() => self.map_values(array, |row| row.int(0)),
            _ => return None,
        })
    }
}
