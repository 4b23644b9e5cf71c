//! The values of VARIANT, in the binary encoding that Spark and Parquet share.
//!
//! A variant is two strings of bytes. Its *metadata* is a dictionary of the keys of its objects.
//! Its *value* starts with a header, whose two lowest bits tell the four layouts apart:
//!
//! ```text
//! primitive      header with a type's number | the payload
//! short string   header with the length      | the text
//! array          header with the widths      | count |                | offsets | the elements
//! object         header with the widths      | count | numbers of keys | offsets | the members
//! ```
//!
//! `read` decodes that, `build` encodes it, and `json` prints it. The crate `parquet-variant` would
//! not do: it rejects the order in which Spark puts some keys, recurses without a limit, and panics
//! on damaged bytes unless all of a value has been validated first.

mod build;
mod json;
mod read;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use super::{MAX_PRECISION, Type};
use crate::base::error::{Error, error};
pub use build::{VariantArrayBuilder, VariantBuilder, collect_variants};
pub use read::{Content, Variant, variants_of};

/// Spark's limit on the bytes of a value, and on those of its metadata.
pub const MAX_BYTES: usize = 128 << 20;

/// Spark's limit on the nesting of the JSON that it parses. Here it holds for every variant.
const MAX_DEPTH: usize = 1000;

/// The one version of the encoding, which the first byte of the metadata names.
const VERSION: u8 = 1;

/// The two lowest bits of a header.
mod layout {
    pub const PRIMITIVE: u8 = 0;
    pub const SHORT_STRING: u8 = 1;
    pub const OBJECT: u8 = 2;
    pub const ARRAY: u8 = 3;
}

/// The numbers of the primitive types that Spark has.
mod primitive {
    pub const NULL: u8 = 0;
    pub const TRUE: u8 = 1;
    pub const FALSE: u8 = 2;
    pub const INT8: u8 = 3;
    pub const INT16: u8 = 4;
    pub const INT32: u8 = 5;
    pub const INT64: u8 = 6;
    pub const DOUBLE: u8 = 7;
    pub const DECIMAL32: u8 = 8;
    pub const DECIMAL64: u8 = 9;
    pub const DECIMAL128: u8 = 10;
    pub const DATE: u8 = 11;
    pub const TIMESTAMP: u8 = 12;
    pub const TIMESTAMP_NTZ: u8 = 13;
    pub const FLOAT: u8 = 14;
    pub const BINARY: u8 = 15;
    pub const STRING: u8 = 16;
    pub const UUID: u8 = 20;
}

/// A variant that is neither an array nor an object.
#[derive(Clone, Copy, PartialEq)]
pub enum Scalar<'a> {
    /// JSON's `null`, which is not SQL's NULL.
    Null,
    Boolean(bool),
    Integer(i64),
    /// An unscaled value and its scale. One that was read has no zeros at the end of its fraction.
    Decimal(i128, u8),
    Float(f32),
    Double(f64),
    Date(i32),
    Timestamp(i64),
    TimestampNtz(i64),
    Binary(&'a [u8]),
    String(&'a str),
    /// Only other programs write one.
    Uuid(uuid::Uuid),
}

impl Scalar<'_> {
    /// The narrowest decimal type, or else the widest type of its kind. SQL has none for a UUID.
    pub fn data_type(self) -> Option<Type> {
        Some(match self {
            Scalar::Null => Type::Null,
            Scalar::Boolean(_) => Type::Boolean,
            Scalar::Integer(_) => Type::BigInt,
            Scalar::Decimal(unscaled, scale) => Type::Decimal(precision(unscaled, scale), scale),
            Scalar::Float(_) => Type::Float,
            Scalar::Double(_) => Type::Double,
            Scalar::Date(_) => Type::Date,
            Scalar::Timestamp(_) => Type::Timestamp,
            Scalar::TimestampNtz(_) => Type::TimestampNtz,
            Scalar::Binary(_) => Type::Binary,
            Scalar::String(_) => Type::String,
            Scalar::Uuid(_) => return None,
        })
    }

    /// The decimal `unscaled` * 10^-`scale`, if a DECIMAL can hold it.
    pub fn decimal(unscaled: i128, scale: u8) -> Option<Self> {
        (precision(unscaled, scale) <= MAX_PRECISION).then_some(Scalar::Decimal(unscaled, scale))
    }
}

fn precision(unscaled: i128, scale: u8) -> u8 {
    let digits = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    digits.max(scale)
}

/// The order of an object's keys. It is that of Java's strings, by which Spark searches them.
pub fn compare_keys(a: &str, b: &str) -> Ordering {
    if a.is_ascii() || b.is_ascii() {
        return a.cmp(b);
    }
    a.encode_utf16().cmp(b.encode_utf16())
}

pub fn malformed() -> Error {
    error!(
        "MALFORMED_VARIANT",
        "The bytes of a VARIANT are damaged. `is_valid_variant` finds such values."
    )
}

pub fn too_large() -> Error {
    error!(
        "VARIANT_SIZE_LIMIT",
        "A VARIANT may take at most {} MiB.",
        MAX_BYTES >> 20
    )
}

fn too_deep() -> Error {
    error!(
        "VARIANT_SIZE_LIMIT",
        "A VARIANT may nest at most {MAX_DEPTH} levels deep."
    )
}
