//! Writes values as JSON the way Spark does, for `to_json` and for JSON files. By default NULL
//! members are left out. A map is an object.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, StructArray};
use datafusion::arrow::datatypes::{
    Date32Type, Decimal128Type, Int32Type, Int64Type, Time64NanosecondType,
    TimestampMicrosecondType,
};

use crate::base::error::Result;
use crate::base::types::Type;
use crate::base::types::json_string::write_string;
use crate::base::types::numerals::write_integer;
use crate::base::types::text::{decimal_text, is_null, value_text, write_json};
use crate::base::types::time::Zone;
use crate::base::types::variant::Variant;
use crate::functions::records::times::TimeWriter;

/// Java's `BigDecimal` uses an exponent if the first digit is this many places after the point.
const PLACES_FOR_EXPONENT: u8 = 7;

pub struct JsonWriter {
    pub times: TimeWriter,
    /// Whether a struct's NULL member is written as `null`.
    pub keeps_nulls: bool,
}

/// The text of a decimal as Java's `BigDecimal` gives it: 0.00000012 is `1.2E-7`.
pub fn java_decimal_text(array: &dyn Array, index: usize, scale: u8) -> String {
    let unscaled = array.as_primitive::<Decimal128Type>().value(index);
    let digits_after_first = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8;
    let exponent = scale.saturating_sub(digits_after_first);
    if exponent >= PLACES_FOR_EXPONENT {
        format!("{}E-{exponent}", decimal_text(unscaled, digits_after_first))
    } else {
        decimal_text(unscaled, scale)
    }
}

/// The text of a map's key. Spark writes a key as it holds it internally, so a date or a timestamp
/// is a count since 1970, and a struct is a list of its fields.
fn key_text(keys: &ArrayRef, index: usize, data_type: &Type) -> Result<String> {
    if is_null(keys, index) {
        return Ok("null".to_owned());
    }
    Ok(match data_type {
        Type::Date => keys.as_primitive::<Date32Type>().value(index).to_string(),
        Type::Time(_) => keys
            .as_primitive::<Time64NanosecondType>()
            .value(index)
            .to_string(),
        Type::Timestamp | Type::TimestampNtz => keys
            .as_primitive::<TimestampMicrosecondType>()
            .value(index)
            .to_string(),
        Type::Array(element_type) => {
            let elements = keys.as_list::<i32>().value(index);
            let texts = (0..elements.len()).map(|index| key_text(&elements, index, element_type));
            bracketed_list(texts)?
        }
        Type::Struct(fields) => {
            let columns = keys.as_struct().columns().iter().zip(fields.iter());
            let texts =
                columns.map(|(column, (_, field_type))| key_text(column, index, field_type));
            bracketed_list(texts)?
        }
        _ => value_text(keys, index, data_type, Zone::UTC)?.unwrap_or_default(),
    })
}

fn bracketed_list(texts: impl Iterator<Item = Result<String>>) -> Result<String> {
    let texts = texts.collect::<Result<Vec<_>>>()?;
    Ok(format!("[{}]", texts.join(",")))
}

impl JsonWriter {
    /// Appends row `index` of `arrays` as an object. `members` gives each array's name and type.
    pub fn write_object<'a>(
        &self,
        out: &mut String,
        members: impl Iterator<Item = (&'a str, &'a Type)>,
        arrays: &[ArrayRef],
        index: usize,
    ) -> Result<()> {
        out.push('{');
        let present = members
            .zip(arrays.iter().map(|array| &**array))
            .filter(|(_, array)| self.keeps_nulls || !is_null(*array, index));
        for (number, ((name, data_type), array)) in present.enumerate() {
            if number > 0 {
                out.push(',');
            }
            write_string(out, name);
            out.push(':');
            if self.keeps_nulls {
                self.write(out, array, index, data_type)?;
            } else {
                self.write_present(out, array, index, data_type)?;
            }
        }
        out.push('}');
        Ok(())
    }

    /// Appends the value at `index` of `array`.
    pub fn write(
        &self,
        out: &mut String,
        array: &dyn Array,
        index: usize,
        data_type: &Type,
    ) -> Result<()> {
        if is_null(array, index) {
            *out += "null";
            return Ok(());
        }
        self.write_present(out, array, index, data_type)
    }

    /// Appends a value that is not NULL.
    fn write_present(
        &self,
        out: &mut String,
        array: &dyn Array,
        index: usize,
        data_type: &Type,
    ) -> Result<()> {
        match data_type {
            Type::Int => write_integer(out, array.as_primitive::<Int32Type>().value(index).into()),
            Type::BigInt => write_integer(out, array.as_primitive::<Int64Type>().value(index)),
            Type::Array(element_type) => {
                let lists = array.as_list::<i32>();
                let offsets = &lists.value_offsets()[index..];
                let range = offsets[0] as usize..offsets[1] as usize;
                self.write_array(out, lists.values().as_ref(), range, element_type)?;
            }
            Type::Struct(fields) => {
                let members = fields
                    .iter()
                    .map(|(name, data_type)| (name.as_str(), data_type));
                self.write_object(out, members, array.as_struct().columns(), index)?;
            }
            Type::Map(key_type, value_type) => {
                self.write_map(out, &array.as_map().value(index), key_type, value_type)?;
            }
            Type::String => write_string(out, array.as_string_view().value(index)),
            Type::Date | Type::Time(_) | Type::Timestamp | Type::TimestampNtz => {
                if self.times.has_patterns() {
                    write_string(out, &self.times.text(array, index, data_type)?);
                } else {
                    out.push('"');
                    self.times.write(out, array, index, data_type)?;
                    out.push('"');
                }
            }
            Type::Decimal(_, scale @ PLACES_FOR_EXPONENT..) => {
                *out += &java_decimal_text(array, index, *scale)
            }
            Type::Variant => Variant::at(array, index).write_json(out, self.times.zone)?,
            Type::Binary => {
                let bytes = array.as_binary::<i32>().value(index);
                write_string(out, &BASE64_STANDARD.encode(bytes));
            }
            _ => write_json(out, array, index, data_type, self.times.zone)?,
        }
        Ok(())
    }

    fn write_array(
        &self,
        out: &mut String,
        elements: &dyn Array,
        range: Range<usize>,
        element_type: &Type,
    ) -> Result<()> {
        out.push('[');
        for index in range.clone() {
            if index > range.start {
                out.push(',');
            }
            self.write(out, elements, index, element_type)?;
        }
        out.push(']');
        Ok(())
    }

    fn write_map(
        &self,
        out: &mut String,
        entries: &StructArray,
        key_type: &Type,
        value_type: &Type,
    ) -> Result<()> {
        out.push('{');
        for index in 0..entries.len() {
            if index > 0 {
                out.push(',');
            }
            write_string(out, &key_text(entries.column(0), index, key_type)?);
            out.push(':');
            self.write(out, entries.column(1), index, value_type)?;
        }
        out.push('}');
        Ok(())
    }
}
