//! Casts outside ANSI mode, where they do more than give NULL for an error.
//!
//! As in Java, an integer wraps around and a float stops at the end of its target's range. A few
//! casts exist only here, such as that of an integer to its bytes.

use datafusion::arrow::array::{Array, ArrayRef, new_null_array};

use super::{Cast, can_cast, in_range, is_lossless};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::base::types::time::{MICROS_PER_SECOND, trim_blanks};
use crate::functions::coercion::all_field_pairs;
use crate::functions::decimal::power;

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

impl Cast {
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
