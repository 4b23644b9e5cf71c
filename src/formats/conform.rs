//! Converts a column from the type that a file holds it in to the type that its table has.
//!
//! A table's files may have been written at different times, with different schemas. To *conform*
//! a column is to convert it without changing a value: types are only widened, struct members are
//! matched by name, and a member that the file lacks is NULL.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array,
};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    DataType, Int32Type, IntervalUnit, IntervalYearMonthType, TimeUnit, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use itertools::Itertools;

use super::shredding::{may_hold_variant, unshred};
use crate::base::error::{Result, bail};
use crate::base::types::{Type, map_entries_field, same_name, struct_fields};
use crate::functions::cast::is_lossless;

/// Whether values of the `stored` type can be conformed to the `wanted` one.
pub fn can_conform(stored: &Type, wanted: &Type) -> bool {
    use Type::*;
    match (stored, wanted) {
        (Null, _) => true,
        // In each of these pairs, both types are stored alike.
        (Binary, String)
        | (String, Binary)
        | (Timestamp | TimestampNtz, Timestamp | TimestampNtz)
        | (Time(_), Time(_))
        | (Int | YearMonth(..), YearMonth(..))
        | (BigInt | DayTime(..), DayTime(..)) => true,
        (Array(stored), Array(wanted)) => can_conform(stored, wanted),
        (Map(stored_key, stored_value), Map(wanted_key, wanted_value)) => {
            can_conform(stored_key, wanted_key) && can_conform(stored_value, wanted_value)
        }
        (Struct(stored), Struct(wanted)) => wanted
            .iter()
            .all(|(name, wanted)| can_conform_member(stored, name, wanted)),
        (Struct(stored), Variant) => may_hold_variant(stored),
        // Making anything else a TIMESTAMP would take a time zone.
        _ => stored == wanted || (is_lossless(stored, wanted) && *wanted != Timestamp),
    }
}

fn can_conform_member(stored_members: &[(String, Type)], name: &str, wanted: &Type) -> bool {
    match index_of_name(stored_members.iter().map(|(name, _)| name), name) {
        Ok(Some(index)) => {
            let (_, stored) = &stored_members[index];
            can_conform(stored, wanted)
        }
        Ok(None) => true,
        Err(_ambiguous) => false,
    }
}

/// Converts `array` to the `wanted` type.
pub fn conform(array: &ArrayRef, wanted: &Type) -> Result<ArrayRef> {
    let target = wanted.to_arrow();
    if *array.data_type() == target {
        return Ok(array.clone());
    }
    match (array.data_type(), wanted) {
        (DataType::Null, _) => Ok(new_null_array(&target, array.len())),
        (DataType::List(_), Type::Array(element)) => conform_list(array.as_list(), element),
        (DataType::Map(..), Type::Map(key, value)) => conform_map(array.as_map(), key, value),
        (DataType::Struct(_), Type::Struct(members)) => conform_struct(array.as_struct(), members),
        (DataType::Struct(_), Type::Variant) => unshred(array.as_struct()),
        // A writer stores such an interval as its number of months.
        (DataType::Interval(IntervalUnit::YearMonth), Type::Int) => {
            let intervals = array.as_primitive::<IntervalYearMonthType>();
            Ok(Arc::new(intervals.reinterpret_cast::<Int32Type>()))
        }
        // Arrow's cast would round an instant before 1970 up.
        (DataType::Timestamp(TimeUnit::Nanosecond, _), _) => {
            let micros = array
                .as_primitive::<TimestampNanosecondType>()
                .unary::<_, TimestampMicrosecondType>(|nanos| nanos.div_euclid(1000));
            Ok(Arc::new(micros.with_data_type(target)))
        }
        _ => {
            let fail_on_bad_value = CastOptions {
                safe: false,
                ..CastOptions::default()
            };
            Ok(cast_with_options(array, &target, &fail_on_bad_value)?)
        }
    }
}

fn conform_list(list: &ListArray, element: &Type) -> Result<ArrayRef> {
    let conformed = ListArray::try_new(
        element.list_field(),
        list.offsets().clone(),
        conform(list.values(), element)?,
        list.nulls().cloned(),
    )?;
    Ok(Arc::new(conformed))
}

fn conform_map(map: &MapArray, key: &Type, value: &Type) -> Result<ArrayRef> {
    let fields = vec![key.field("key").with_nullable(false), value.field("value")];
    let arrays = vec![conform(map.keys(), key)?, conform(map.values(), value)?];
    let entries = StructArray::try_new(fields.into(), arrays, None)?;
    let is_sorted = false;
    let conformed = MapArray::try_new(
        map_entries_field(key, value),
        map.offsets().clone(),
        entries,
        map.nulls().cloned(),
        is_sorted,
    )?;
    Ok(Arc::new(conformed))
}

fn conform_struct(stored: &StructArray, members: &[(String, Type)]) -> Result<ArrayRef> {
    let mut arrays = Vec::with_capacity(members.len());
    for (name, wanted) in members {
        let stored_names = stored.fields().iter().map(|field| field.name());
        arrays.push(match index_of_name(stored_names, name)? {
            Some(index) => conform(stored.column(index), wanted)?,
            None => new_null_array(&wanted.to_arrow(), stored.len()),
        });
    }
    let conformed = StructArray::try_new(struct_fields(members), arrays, stored.nulls().cloned())?;
    Ok(Arc::new(conformed))
}

/// Finds `name` among the `names` of a file's columns or members. Letter case counts only where it
/// must tell several apart, and it is an error if even that does not.
pub fn index_of_name<'a>(
    names: impl Iterator<Item = &'a String>,
    name: &str,
) -> Result<Option<usize>> {
    let candidates = names
        .enumerate()
        .filter(|(_, candidate)| same_name(candidate, name))
        .collect_vec();
    if candidates.len() <= 1 {
        return Ok(candidates.first().map(|(index, _)| *index));
    }

    let exact = candidates
        .iter()
        .filter(|(_, candidate)| *candidate == name);
    if let Ok((index, _)) = exact.exactly_one() {
        return Ok(Some(*index));
    }
    let listed = candidates
        .iter()
        .map(|(_, candidate)| format!("`{candidate}`"))
        .join(" and ");
    bail!(
        "FAILED_READ_FILE.AMBIGUOUS_COLUMN",
        "`{name}` could be any of {listed} in a file."
    )
}

/// Applies `change` to each type that `data_type` directly holds: its element, its key and value,
/// or its members.
pub fn map_child_types(data_type: &Type, change: fn(&Type) -> Type) -> Type {
    match data_type {
        Type::Array(element) => Type::array_of(change(element)),
        Type::Map(key, value) => Type::Map(change(key).into(), change(value).into()),
        Type::Struct(members) => {
            let changed = members
                .iter()
                .map(|(name, member)| (name.clone(), change(member)));
            Type::Struct(changed.collect())
        }
        other => other.clone(),
    }
}
