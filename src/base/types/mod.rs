//! Spark's data types, and what the rest of the program needs to know about their values.
//!
//! This module defines [`Type`]. `arrow` maps each type to the one Arrow type that holds it, and
//! `syntax` parses a type's name. `text`, `time` and `interval` read and write values as Spark
//! does.

mod arrow;
pub mod calendar_interval;
pub mod interval;
pub mod json_string;
pub mod length;
pub mod numerals;
pub mod syntax;
pub mod text;
pub mod time;
pub mod time_of_day;
pub mod variant;
mod zone;

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use arrow::{map_entries_field, struct_fields};
use interval::Unit;
pub use length::Length;

/// The most digits that a DECIMAL can have.
pub const MAX_PRECISION: u8 = 38;

/// The most digits of a DECIMAL that Spark holds in eight bytes.
pub const MAX_LONG_PRECISION: u8 = 18;

/// A data type of Spark SQL. Every type, at every level of nesting, allows NULL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    /// The type of a bare NULL, which Spark calls VOID.
    Null,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    /// An exact number with a precision and a scale, in that order.
    Decimal(u8, u8),
    String,
    Binary,
    Date,
    /// An instant, which is shown in the session's time zone.
    Timestamp,
    /// A date and a time of day without a time zone.
    TimestampNtz,
    /// A time of day in nanoseconds since midnight, with this many decimals of a second.
    Time(u8),
    /// An interval in months, shown from the first unit to the second.
    YearMonth(Unit, Unit),
    /// An interval in microseconds, shown from the first unit to the second.
    DayTime(Unit, Unit),
    /// An interval of months, days and microseconds, none of which converts to another.
    CalendarInterval,
    /// A value that carries its own type, as JSON does.
    Variant,
    Array(Arc<Type>),
    Map(Arc<Type>, Arc<Type>),
    Struct(Arc<[(String, Type)]>),
}

impl Type {
    pub const DAY_TO_SECOND: Type = Type::DayTime(Unit::Day, Unit::Second);
    pub const TIME: Type = Type::Time(time_of_day::DEFAULT_TIME_PRECISION);
    pub const YEAR_TO_MONTH: Type = Type::YearMonth(Unit::Year, Unit::Month);

    pub fn array_of(element: Type) -> Type {
        Type::Array(Arc::new(element))
    }

    pub fn is_integral(&self) -> bool {
        matches!(
            self,
            Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt
        )
    }

    pub fn is_floating(&self) -> bool {
        matches!(self, Type::Float | Type::Double)
    }

    pub fn is_numeric(&self) -> bool {
        self.is_integral() || self.is_floating() || matches!(self, Type::Decimal(..))
    }

    pub fn is_datetime(&self) -> bool {
        matches!(self, Type::Date | Type::Timestamp | Type::TimestampNtz)
    }

    pub fn is_timestamp(&self) -> bool {
        matches!(self, Type::Timestamp | Type::TimestampNtz)
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Type::Time(_))
    }

    pub fn time_precision(&self) -> Option<u8> {
        match self {
            Type::Time(precision) => Some(*precision),
            _ => None,
        }
    }

    /// Whether this is one of the standard's intervals, which are one number each.
    pub fn is_interval(&self) -> bool {
        matches!(self, Type::YearMonth(..) | Type::DayTime(..))
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Type::Array(_) | Type::Map(..) | Type::Struct(_))
    }

    /// Whether ANALYZE collects statistics for a column of this type.
    pub fn has_statistics(&self) -> bool {
        !self.is_nested() && !self.is_interval() && self.is_orderable() && *self != Type::Null
    }

    /// Whether this type, or one nested in it, passes `test`.
    pub fn contains(&self, test: &impl Fn(&Type) -> bool) -> bool {
        if test(self) {
            return true;
        }
        match self {
            Type::Array(element) => element.contains(test),
            Type::Map(key, value) => key.contains(test) || value.contains(test),
            Type::Struct(fields) => fields.iter().any(|(_, field)| field.contains(test)),
            _ => false,
        }
    }

    pub fn contains_map(&self) -> bool {
        self.contains(&|inner| matches!(inner, Type::Map(..)))
    }

    pub fn contains_variant(&self) -> bool {
        self.contains(&|inner| *inner == Type::Variant)
    }

    /// Whether values can be compared and sorted.
    pub fn is_orderable(&self) -> bool {
        !self.contains(&|inner| {
            matches!(
                inner,
                Type::Map(..) | Type::Variant | Type::CalendarInterval
            )
        })
    }

    /// The precision and scale that hold every value of an exact numeric type.
    pub fn as_decimal(&self) -> Option<(u8, u8)> {
        match self {
            Type::TinyInt => Some((3, 0)),
            Type::SmallInt => Some((5, 0)),
            Type::Int => Some((10, 0)),
            Type::BigInt => Some((20, 0)),
            Type::Decimal(precision, scale) => Some((*precision, *scale)),
            _ => None,
        }
    }

    /// The bytes that Spark assumes for a value when it has no statistics.
    pub fn default_size(&self) -> u64 {
        match self {
            Type::Null | Type::Boolean | Type::TinyInt => 1,
            Type::SmallInt => 2,
            Type::Int | Type::Float | Type::Date | Type::YearMonth(..) => 4,
            Type::BigInt
            | Type::Double
            | Type::Timestamp
            | Type::TimestampNtz
            | Type::Time(_)
            | Type::DayTime(..) => 8,
            Type::Decimal(..=MAX_LONG_PRECISION, _) => 8,
            Type::Decimal(..) | Type::CalendarInterval => 16,
            Type::String => 20,
            Type::Binary => 100,
            Type::Variant => 2048,
            Type::Array(element) => element.default_size(),
            Type::Map(key, value) => key.default_size() + value.default_size(),
            Type::Struct(fields) => fields.iter().map(|(_, field)| field.default_size()).sum(),
        }
    }

    /// The type's name as DDL and error messages write it: `ARRAY<INT>`.
    pub fn sql(&self) -> String {
        match self {
            Type::Array(element) => format!("ARRAY<{}>", element.sql()),
            Type::Map(key, value) => format!("MAP<{}, {}>", key.sql(), value.sql()),
            Type::Struct(fields) => {
                let mut fields = fields
                    .iter()
                    .map(|(name, field)| format!("{}: {}", quote_name(name), field.sql()));
                format!("STRUCT<{}>", fields.join(", "))
            }
            other => other.to_string().to_uppercase(),
        }
    }
}

/// Whether two names are the same to Spark, which ignores letter case.
pub fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!a.is_ascii() && a.to_lowercase() == b.to_lowercase())
}

/// Writes a name for use in a statement, in backticks if it needs them.
pub fn quote_name(name: &str) -> String {
    let is_identifier = name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || character == '_');
    if is_identifier {
        name.to_owned()
    } else {
        format!("`{}`", name.replace('`', "``"))
    }
}

/// Writes text as a string literal.
pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// Writes the type's name as DESCRIBE and `typeof` do: `array<int>`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Null => f.write_str("void"),
            Type::Boolean => f.write_str("boolean"),
            Type::TinyInt => f.write_str("tinyint"),
            Type::SmallInt => f.write_str("smallint"),
            Type::Int => f.write_str("int"),
            Type::BigInt => f.write_str("bigint"),
            Type::Float => f.write_str("float"),
            Type::Double => f.write_str("double"),
            Type::Decimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            Type::String => f.write_str("string"),
            Type::Binary => f.write_str("binary"),
            Type::Date => f.write_str("date"),
            Type::Timestamp => f.write_str("timestamp"),
            Type::TimestampNtz => f.write_str("timestamp_ntz"),
            Type::Time(precision) => write!(f, "time({precision})"),
            Type::CalendarInterval => f.write_str("interval"),
            Type::Variant => f.write_str("variant"),
            Type::YearMonth(from, to) | Type::DayTime(from, to) => {
                let units = interval::units_text(*from, *to).to_lowercase();
                write!(f, "interval {units}")
            }
            Type::Array(element) => write!(f, "array<{element}>"),
            Type::Map(key, value) => write!(f, "map<{key},{value}>"),
            Type::Struct(fields) => {
                let mut fields = fields.iter().map(|(name, field)| format!("{name}:{field}"));
                write!(f, "struct<{}>", fields.join(","))
            }
        }
    }
}
