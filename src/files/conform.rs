//! Makes a Parquet file's column into the table's: fields are matched by name, and types only widened.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType};

use crate::error::Result;
use crate::functions::cast::is_lossless;
use crate::types::{Type, map_entries_field, same_name, struct_fields};

pub fn can_conform(stored: &Type, wanted: &Type) -> bool {
    use Type::*;
    match (stored, wanted) {
        (Null, _) | (Binary, String) | (String, Binary) | (Timestamp | TimestampNtz, Timestamp | TimestampNtz) => true,
        (Int | YearMonth(..), YearMonth(..)) | (BigInt | DayTime(..), DayTime(..)) => true,
        (Array(stored), Array(wanted)) => can_conform(stored, wanted),
        (Map(key1, value1), Map(key2, value2)) => can_conform(key1, key2) && can_conform(value1, value2),
        (Struct(stored), Struct(wanted)) => wanted.iter().all(|(name, wanted)| {
            stored.iter().find(|(own, _)| same_name(own, name)).is_none_or(|(_, stored)| can_conform(stored, wanted))
        }),
        _ => stored == wanted || (is_lossless(stored, wanted) && *wanted != Timestamp),
    }
}

pub fn conform(array: &ArrayRef, wanted: &Type) -> Result<ArrayRef> {
    let (target, strict) = (wanted.to_arrow(), CastOptions { safe: false, ..CastOptions::default() });
    Ok(match (array.data_type(), wanted) {
        (own, _) if *own == target => array.clone(),
        (DataType::Null, _) => new_null_array(&target, array.len()),
        (DataType::List(_), Type::Array(element)) => {
            let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(element.list_field(), offsets, conform(&values, element)?, nulls)?)
        }
        (DataType::Map(..), Type::Map(key, value)) => {
            let map = array.as_map();
            let pair = vec![key.field("key").with_nullable(false), value.field("value")];
            let entries = StructArray::try_new(
                pair.into(),
                vec![conform(map.keys(), key)?, conform(map.values(), value)?],
                None,
            )?;
            Arc::new(MapArray::try_new(
                map_entries_field(key, value),
                map.offsets().clone(),
                entries,
                map.nulls().cloned(),
                false,
            )?)
        }
        (DataType::Struct(fields), Type::Struct(members)) => {
            let member =
                |(name, wanted): &(String, Type)| match fields.iter().position(|field| same_name(field.name(), name)) {
                    Some(position) => conform(array.as_struct().column(position), wanted),
                    None => Ok(new_null_array(&wanted.to_arrow(), array.len())),
                };
            Arc::new(StructArray::try_new(
                struct_fields(members),
                members.iter().map(member).collect::<Result<_>>()?,
                array.nulls().cloned(),
            )?)
        }
        // Arrow would round an instant before 1970 up.
        (DataType::Timestamp(TimeUnit::Nanosecond, _), _) => Arc::new(
            array
                .as_primitive::<TimestampNanosecondType>()
                .unary::<_, TimestampMicrosecondType>(|nanos| nanos.div_euclid(1000))
                .with_data_type(target),
        ),
        _ => cast_with_options(array, &target, &strict)?,
    })
}
