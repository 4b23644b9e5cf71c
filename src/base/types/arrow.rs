//! Maps Spark's types to Arrow's and back.
//!
//! Each Spark type is held in exactly one Arrow type, so a kernel can downcast an array without
//! looking. Files bring many more Arrow types, which their readers convert.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, TimeUnit};

use super::time_of_day::MAX_TIME_PRECISION;
use super::{MAX_PRECISION, Type};
use crate::base::error::{Error, Result};

/// The key of the Arrow metadata that tells a VARIANT from a user's struct of the same fields.
const VARIANT_MARK: &str = "costql.variant";

impl Type {
    /// The Arrow type that holds values of this type.
    pub fn to_arrow(&self) -> DataType {
        match self {
            Type::Null => DataType::Null,
            Type::Boolean => DataType::Boolean,
            Type::TinyInt => DataType::Int8,
            Type::SmallInt => DataType::Int16,
            Type::Int => DataType::Int32,
            Type::BigInt => DataType::Int64,
            Type::Float => DataType::Float32,
            Type::Double => DataType::Float64,
            Type::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
            Type::String => DataType::Utf8View,
            Type::Binary => DataType::Binary,
            Type::Date => DataType::Date32,
            Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Type::TimestampNtz => DataType::Timestamp(TimeUnit::Microsecond, None),
            Type::Time(_) => DataType::Time64(TimeUnit::Nanosecond),
            Type::YearMonth(..) => DataType::Interval(IntervalUnit::YearMonth),
            Type::DayTime(..) => DataType::Duration(TimeUnit::Microsecond),
            // The third part holds microseconds, since nanoseconds lack Spark's range. So a file's
            // column of this Arrow type is not read as an INTERVAL.
            Type::CalendarInterval => DataType::Interval(IntervalUnit::MonthDayNano),
            Type::Variant => DataType::Struct(Type::variant_fields()),
            Type::Array(element) => DataType::List(element.list_field()),
            Type::Map(key, value) => DataType::Map(map_entries_field(key, value), false),
            Type::Struct(fields) => DataType::Struct(struct_fields(fields)),
        }
    }

    /// The Arrow fields of a VARIANT: the binaries `value` and `metadata`, in Spark's order.
    pub fn variant_fields() -> Fields {
        static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
            let mark = HashMap::from([(VARIANT_MARK.to_owned(), "true".to_owned())]);
            let metadata = Type::Binary.field("metadata").with_metadata(mark);
            Fields::from(vec![Type::Binary.field("value"), metadata])
        });
        FIELDS.clone()
    }

    /// A nullable Arrow field of this type.
    pub fn field(&self, name: impl Into<String>) -> Field {
        Field::new(name, self.to_arrow(), true)
    }

    /// The field of a list whose elements have this type.
    pub fn list_field(&self) -> FieldRef {
        Arc::new(Field::new_list_field(self.to_arrow(), true))
    }

    /// The type as which a file's column of this Arrow type is read. Spark has no unsigned
    /// integers, so those take the next wider type.
    pub fn from_arrow(arrow: &DataType) -> Result<Type> {
        use DataType::*;
        Ok(match arrow {
            Null => Type::Null,
            Boolean => Type::Boolean,
            Int8 => Type::TinyInt,
            Int16 | UInt8 => Type::SmallInt,
            Int32 | UInt16 => Type::Int,
            Int64 | UInt32 => Type::BigInt,
            UInt64 => Type::Decimal(20, 0),
            Float16 | Float32 => Type::Float,
            Float64 => Type::Double,
            Decimal32(precision @ ..=MAX_PRECISION, scale @ 0..)
            | Decimal64(precision @ ..=MAX_PRECISION, scale @ 0..)
            | Decimal128(precision @ ..=MAX_PRECISION, scale @ 0..)
            | Decimal256(precision @ ..=MAX_PRECISION, scale @ 0..) => {
                Type::Decimal(*precision, *scale as u8)
            }
            Utf8 | LargeUtf8 | Utf8View => Type::String,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::Binary,
            Date32 | Date64 => Type::Date,
            Timestamp(_, Some(_)) => Type::Timestamp,
            Timestamp(_, None) => Type::TimestampNtz,
            Time32(_) | Time64(TimeUnit::Microsecond) => Type::TIME,
            Time64(_) => Type::Time(MAX_TIME_PRECISION),
            Duration(_) => Type::DAY_TO_SECOND,
            Interval(IntervalUnit::YearMonth) => Type::YEAR_TO_MONTH,
            Dictionary(_, values) => Type::from_arrow(values)?,
            List(element) | LargeList(element) | FixedSizeList(element, _) => {
                Type::array_of(Type::from_arrow(element.data_type())?)
            }
            Map(entries, _) => map_from_arrow(entries)?,
            Struct(fields) if *fields == Type::variant_fields() => Type::Variant,
            Struct(fields) => struct_from_arrow(fields)?,
            other => return Err(Error::unsupported(format_args!("the type {other}"))),
        })
    }
}

fn map_from_arrow(entries: &Field) -> Result<Type> {
    if let Type::Struct(fields) = Type::from_arrow(entries.data_type())?
        && let [(_, key), (_, value)] = &*fields
    {
        return Ok(Type::Map(key.clone().into(), value.clone().into()));
    }
    Err(Error::unsupported("a map without values"))
}

fn struct_from_arrow(fields: &Fields) -> Result<Type> {
    let mut converted = Vec::with_capacity(fields.len());
    for field in fields {
        converted.push((field.name().clone(), Type::from_arrow(field.data_type())?));
    }
    Ok(Type::Struct(converted.into()))
}

/// The Arrow fields of a struct with these names and types.
pub fn struct_fields(fields: &[(String, Type)]) -> Fields {
    fields
        .iter()
        .map(|(name, field)| field.field(name))
        .collect()
}

/// The field of a map's entries, which Arrow holds as structs of a key and a value.
pub fn map_entries_field(key: &Type, value: &Type) -> FieldRef {
    let pair = vec![key.field("key").with_nullable(false), value.field("value")];
    Arc::new(Field::new("entries", DataType::Struct(pair.into()), false))
}
