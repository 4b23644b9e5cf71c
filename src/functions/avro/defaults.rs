//! Encodes the default of a field, which a schema gives as JSON, as a writer would have.

use serde_json::Value;

use super::Schema;
use super::binary::{write_bytes, write_items, write_long};
use super::schema::Field;
use crate::base::error::{Result, error};

pub fn encode_default(field: &Field, default: &Value) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write_value(&field.schema, default, &mut bytes).ok_or_else(|| {
        error!(
            "INVALID_AVRO_SCHEMA",
            "The default {default} of the Avro field `{}` is not of its type.", field.name
        )
    })?;
    Ok(bytes)
}

/// Returns `None` if `value` does not suit `schema`.
fn write_value(schema: &Schema, value: &Value, output: &mut Vec<u8>) -> Option<()> {
    match schema {
        Schema::Null => value.as_null()?,
        Schema::Boolean => output.push(value.as_bool()?.into()),
        Schema::Integer(_) | Schema::Millis(_) => write_long(value.as_i64()?, output),
        Schema::Float => output.extend((value.as_f64()? as f32).to_le_bytes()),
        Schema::Double => output.extend(value.as_f64()?.to_le_bytes()),
        Schema::String => write_bytes(value.as_str()?.as_bytes(), output),
        Schema::Bytes(size) | Schema::Decimal(_, _, size) => {
            // Each character stands for the byte of its number.
            let bytes = value
                .as_str()?
                .chars()
                .map(|character| u8::try_from(character).ok());
            let bytes = bytes.collect::<Option<Vec<u8>>>()?;
            match size {
                Some(size) => output.extend((bytes.len() == *size).then_some(bytes)?),
                None => write_bytes(&bytes, output),
            }
        }
        Schema::Enum { symbols, .. } => {
            let index = symbols.iter().position(|symbol| value == symbol)?;
            write_long(index as i64, output);
        }
        Schema::Array(items) => {
            let write_item =
                |item, output: &mut Vec<u8>| write_value(items, item, output).ok_or(());
            write_items(value.as_array()?.iter(), output, write_item).ok()?;
        }
        Schema::Map(values) => {
            let write_entry = |(key, value): (&String, &Value), output: &mut Vec<u8>| {
                write_bytes(key.as_bytes(), output);
                write_value(values, value, output).ok_or(())
            };
            write_items(value.as_object()?.iter(), output, write_entry).ok()?;
        }
        Schema::Record(fields) => {
            for field in fields {
                let member = value
                    .as_object()?
                    .get(&field.name)
                    .or(field.default.as_ref());
                write_value(&field.schema, member?, output)?;
            }
        }
        Schema::Union(branches) => {
            let encoded = branches.iter().enumerate().find_map(|(index, branch)| {
                let mut bytes = Vec::new();
                write_long(index as i64, &mut bytes);
                write_value(branch, value, &mut bytes).map(|()| bytes)
            });
            output.extend(encoded?);
        }
    }
    Some(())
}
