//! Writes the values of an array under a schema. The two are matched once for each array, into a
//! tree of closures.

use std::collections::HashMap;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type};
use itertools::{Itertools, izip};
use serde_json::Value;

use super::Schema;
use super::binary::{write_bytes, write_items, write_long};
use super::decode::find_field;
use super::defaults::encode_default;
use super::schema::{Field, member_name};
use crate::base::error::{Error, Result, error};
use crate::base::types::Type;
use crate::functions::cast::{in_range, is_lossless};
use crate::functions::stored_integers::to_integers;

/// Adds the encoding of one row's value to some bytes.
pub type Encoder = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()>>;

/// The values that are to be written.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub array: &'a ArrayRef,
    pub data_type: &'a Type,
    /// The name of the field that they are part of, for errors.
    pub name: &'a str,
}

fn unwritable(name: &str, fault: impl std::fmt::Display) -> Error {
    error!(
        "AVRO_INCOMPATIBLE_WRITE_TYPE",
        "Cannot write `{name}` under its Avro schema: {fault}."
    )
}

fn null_error(name: &str) -> Error {
    error!(
        "AVRO_CANNOT_WRITE_NULL_FIELD",
        "`{name}` is NULL, which its Avro schema does not allow."
    )
}

/// Fails if no value of the source's type can be written under `schema`.
pub fn encoder(schema: &Schema, source: Source) -> Result<Encoder> {
    // In a union, the encoding of a null is its branch's index. Otherwise it is empty.
    let mut null_bytes = schema.is_nullable().then(Vec::new);
    if let (Schema::Union(branches), Some(bytes)) = (schema, &mut null_bytes) {
        let index = branches
            .iter()
            .take_while(|branch| **branch != Schema::Null)
            .count();
        write_long(index as i64, bytes);
    }
    let name = source.name.to_owned();
    let write_null: Encoder = Box::new(move |_, output| {
        output.extend_from_slice(null_bytes.as_ref().ok_or_else(|| null_error(&name))?);
        Ok(())
    });
    if *source.data_type == Type::Null {
        return Ok(write_null);
    }

    let (write_value, has_value) = match (schema, source.data_type) {
        (Schema::Union(branches), Type::Struct(members)) if schema.widest().is_none() => {
            union_of_members(branches, members, source)?
        }
        (Schema::Union(branches), _) => (
            first_branch(branches, source)?,
            source.array.nulls().cloned(),
        ),
        _ => (
            value_encoder(schema, source)?,
            source.array.nulls().cloned(),
        ),
    };
    let Some(has_value) = has_value else {
        return Ok(write_value);
    };
    Ok(Box::new(move |row, output| {
        if has_value.is_valid(row) {
            write_value(row, output)
        } else {
            write_null(row, output)
        }
    }))
}

fn in_branch(index: usize, write_value: Encoder) -> Encoder {
    Box::new(move |row, output| {
        write_long(index as i64, output);
        write_value(row, output)
    })
}

/// Writes values in the branch of their own type, or else in the first that can hold them.
fn first_branch(branches: &[Schema], source: Source) -> Result<Encoder> {
    let is_exact = |branch: &Schema| branch.data_type() == *source.data_type;
    let candidates = branches
        .iter()
        .enumerate()
        .filter(|(_, branch)| **branch != Schema::Null);
    let mut failure = unwritable(source.name, "that allows only NULL");
    for (index, branch) in candidates.sorted_by_key(|(_, branch)| !is_exact(branch)) {
        match value_encoder(branch, source) {
            Ok(write_value) => return Ok(in_branch(index, write_value)),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// Writes the first member of a struct that is not NULL. Also says which rows have such a one.
fn union_of_members(
    branches: &[Schema],
    members: &[(String, Type)],
    source: Source,
) -> Result<(Encoder, Option<NullBuffer>)> {
    let alternatives = branches
        .iter()
        .positions(|branch| *branch != Schema::Null)
        .collect_vec();
    let names = (0..alternatives.len()).map(member_name);
    if !names.eq(members.iter().map(|(name, _)| name.to_lowercase())) {
        let fault = "a union takes a struct of member0, member1 and so on, one for each branch";
        return Err(unwritable(source.name, fault));
    }

    let structs = source.array.as_struct();
    let mut choices = Vec::new();
    for (index, array, (_, data_type)) in izip!(alternatives, structs.columns(), members) {
        let member = Source {
            array,
            data_type,
            ..source
        };
        choices.push((
            array.logical_nulls(),
            in_branch(index, encoder(&branches[index], member)?),
        ));
    }
    let choice_at = |row: usize| {
        let is_set =
            |(nulls, _): &(Option<NullBuffer>, _)| nulls.as_ref().is_none_or(|it| it.is_valid(row));
        choices
            .iter()
            .position(is_set)
            .filter(|_| structs.is_valid(row))
    };
    let chosen = (0..structs.len()).map(choice_at).collect_vec();
    let has_value = chosen.iter().map(Option::is_some).collect();
    let write_value: Encoder = Box::new(move |row, output| {
        let (_, write_member) = &choices[chosen[row].unwrap_or_default()];
        write_member(row, output)
    });
    Ok((write_value, Some(has_value)))
}

/// The encoder of values that are not NULL, under a schema that is no union.
fn value_encoder(schema: &Schema, source: Source) -> Result<Encoder> {
    let Source {
        array,
        data_type,
        name,
    } = source;
    let written = schema.data_type();
    Ok(match (schema, data_type) {
        (Schema::Boolean, Type::Boolean) => {
            let values = array.as_boolean().clone();
            infallible(move |row, output| output.push(values.value(row).into()))
        }
        _ if let Some(factor) = schema.units_of(data_type) => integers(source, factor, written)?,
        (Schema::Float, Type::Float) => {
            let values = array.as_primitive::<Float32Type>().clone();
            infallible(move |row, output| output.extend(values.value(row).to_le_bytes()))
        }
        (Schema::Double, _) if *data_type == Type::Double || is_lossless(data_type, &written) => {
            let values = cast(array, &DataType::Float64)?
                .as_primitive::<Float64Type>()
                .clone();
            infallible(move |row, output| output.extend(values.value(row).to_le_bytes()))
        }
        (Schema::Decimal(_, _, size), _) if is_lossless(data_type, &written) => {
            decimals(&cast(array, &written.to_arrow())?, *size, name.to_owned())
        }
        (Schema::String, Type::String) => {
            let values = array.as_string_view().clone();
            infallible(move |row, output| write_bytes(values.value(row).as_bytes(), output))
        }
        (Schema::Bytes(size), Type::Binary) => bytes(array, *size, name.to_owned()),
        (Schema::Enum { symbols, .. }, Type::String) => enums(array, symbols, name.to_owned()),
        (Schema::Array(items), Type::Array(data_type)) => {
            let lists = array.as_list::<i32>();
            let elements = encoder(
                items,
                Source {
                    array: lists.values(),
                    data_type,
                    name,
                },
            )?;
            collections(lists.offsets().clone(), vec![elements])
        }
        (Schema::Map(values), Type::Map(key, value)) => {
            let maps = array.as_map();
            let keys = encoder(
                &Schema::String,
                Source {
                    array: maps.keys(),
                    data_type: key,
                    name,
                },
            )?;
            let values = encoder(
                values,
                Source {
                    array: maps.values(),
                    data_type: value,
                    name,
                },
            )?;
            collections(maps.offsets().clone(), vec![keys, values])
        }
        (Schema::Record(fields), Type::Struct(members)) => records(fields, members, array)?,
        _ => {
            let fault = format!(
                "it is {}, and the schema has {}",
                data_type.sql(),
                written.sql()
            );
            return Err(unwritable(name, fault));
        }
    })
}

fn infallible(write: impl Fn(usize, &mut Vec<u8>) + 'static) -> Encoder {
    Box::new(move |row, output| {
        write(row, output);
        Ok(())
    })
}

/// `factor` of the source's units make one of the `written` type's.
fn integers(source: Source, factor: i64, written: Type) -> Result<Encoder> {
    let values = to_integers(source.array)?;
    let name = source.name.to_owned();
    Ok(Box::new(move |row, output| {
        let value = values.value(row).div_euclid(factor);
        let too_large = || {
            unwritable(
                &name,
                format_args!("{value} does not fit {}", written.sql()),
            )
        };
        write_long(
            in_range(value.into(), &written).ok_or_else(too_large)?,
            output,
        );
        Ok(())
    }))
}

/// A decimal is its digits as a number in two's complement, with the highest byte first.
fn decimals(array: &ArrayRef, size: Option<usize>, name: String) -> Encoder {
    /// A fixed size beyond this is taken for a fault.
    const MAX_SIZE: usize = 1 << 10;

    let values = array.as_primitive::<Decimal128Type>().clone();
    Box::new(move |row, output| {
        let value = values.value(row);
        let sign = value >> 127;
        let sign_bytes = ((value ^ sign).leading_zeros() as usize - 1) / 8;
        let bytes = &value.to_be_bytes()[sign_bytes..];
        match size {
            None => write_bytes(bytes, output),
            Some(size) if (bytes.len()..=MAX_SIZE).contains(&size) => {
                output.extend(std::iter::repeat_n(sign as u8, size - bytes.len()));
                output.extend_from_slice(bytes);
            }
            Some(size) => {
                return Err(unwritable(
                    &name,
                    format_args!("a value does not suit {size} bytes"),
                ));
            }
        }
        Ok(())
    })
}

fn bytes(array: &ArrayRef, size: Option<usize>, name: String) -> Encoder {
    let values = array.as_binary::<i32>().clone();
    Box::new(move |row, output| {
        let bytes = values.value(row);
        match size {
            None => write_bytes(bytes, output),
            Some(size) if size == bytes.len() => output.extend_from_slice(bytes),
            Some(size) => {
                let fault = format!("a value has {} bytes, and not {size}", bytes.len());
                return Err(unwritable(&name, fault));
            }
        }
        Ok(())
    })
}

fn enums(array: &ArrayRef, symbols: &[String], name: String) -> Encoder {
    let values = array.as_string_view().clone();
    let indices: HashMap<String, i64> = symbols.iter().cloned().zip(0..).collect();
    Box::new(move |row, output| {
        let text = values.value(row);
        let unknown = || unwritable(&name, format_args!("'{text}' is not a symbol of its enum"));
        write_long(*indices.get(text).ok_or_else(unknown)?, output);
        Ok(())
    })
}

/// Arrays or maps, each item of which has these `parts`.
fn collections(offsets: OffsetBuffer<i32>, parts: Vec<Encoder>) -> Encoder {
    let write_item = in_order(parts);
    Box::new(move |row, output| {
        let items = offsets[row] as usize..offsets[row + 1] as usize;
        write_items(items, output, &write_item)
    })
}

fn in_order(parts: Vec<Encoder>) -> Encoder {
    Box::new(move |row, output| parts.iter().try_for_each(|write| write(row, output)))
}

/// Each member must have a field. A field without a member gets its default, or NULL.
fn records(fields: &[Field], members: &[(String, Type)], array: &ArrayRef) -> Result<Encoder> {
    let mut sources = vec![None; fields.len()];
    for ((name, data_type), array) in members.iter().zip(array.as_struct().columns()) {
        let position = find_field(fields, name)?;
        let position = position.ok_or_else(|| unwritable(name, "that has no such field"))?;
        if sources[position]
            .replace(Source {
                array,
                data_type,
                name,
            })
            .is_some()
        {
            return Err(unwritable(name, "two members have that name"));
        }
    }

    let mut parts = Vec::new();
    for (field, source) in fields.iter().zip(sources) {
        parts.push(match source {
            Some(source) => encoder(&field.schema, source)?,
            None if field.default.is_none() && !field.schema.is_nullable() => {
                return Err(unwritable(&field.name, "it is missing, and has no default"));
            }
            None => {
                let bytes = encode_default(field, field.default.as_ref().unwrap_or(&Value::Null))?;
                infallible(move |_, output| output.extend_from_slice(&bytes))
            }
        });
    }
    Ok(in_order(parts))
}
