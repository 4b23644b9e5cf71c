//! Makes VARIANTs of SQL's values.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::*;

use crate::base::error::{Error, Result};
use crate::base::types::Type;
use crate::base::types::variant::{Scalar, Variant, VariantBuilder, collect_variants, malformed};

/// Whether a type has its like in a variant, where a struct or a map is an object.
pub fn has_variant_form(data_type: &Type) -> bool {
    use Type::*;
    !data_type.contains(&|inner| match inner {
        Map(key, _) => **key != String,
        Array(_) | Struct(_) | Variant | Boolean | String | Binary => false,
        Date | Timestamp | TimestampNtz => false,
        other => !other.is_numeric(),
    })
}

/// Whether CAST makes a VARIANT of a type. It makes no object, which would lose the order of the
/// fields or the entries.
pub fn casts_to_variant(source: &Type) -> bool {
    let is_object = |inner: &Type| matches!(inner, Type::Struct(_) | Type::Map(..));
    has_variant_form(source) && !source.contains(&is_object)
}

/// Converts an array of a type that [`has_variant_form`].
pub fn to_variants(array: &dyn Array, source: &Type) -> Result<ArrayRef> {
    let rows = (0..array.len()).map(|row| array.is_valid(row).then_some(row));
    collect_variants(rows, |builder, row| write(builder, array, row, source))
}

/// A NULL within the value becomes JSON's `null`.
fn write(builder: &mut VariantBuilder, array: &dyn Array, row: usize, source: &Type) -> Result<()> {
    match source {
        _ if array.is_null(row) => builder.scalar(Scalar::Null),
        Type::Variant => builder.copy(Variant::at(array, row)),
        Type::Array(element_type) => {
            let elements = array.as_list::<i32>().value(row);
            builder.array(0..elements.len(), |builder, index| {
                write(builder, &elements, index, element_type)
            })
        }
        Type::Map(_, value_type) => {
            let entries = array.as_map().value(row);
            let keys = entries.column(0).as_string_view().iter().flatten();
            builder.object(keys.zip(0..), |builder, index| {
                write(builder, entries.column(1), index, value_type)
            })
        }
        Type::Struct(fields) => {
            let columns = fields.iter().zip(array.as_struct().columns());
            let members = columns.map(|((name, data_type), column)| (name, (column, data_type)));
            builder.object(members, |builder, (column, data_type)| {
                write(builder, column, row, data_type)
            })
        }
        _ => builder.scalar(scalar_at(array, row)?),
    }
}

/// The value at `row`, which is not NULL. The array may be one that a Parquet file holds.
pub fn scalar_at(array: &dyn Array, row: usize) -> Result<Scalar<'_>> {
    fn value<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
        array.as_primitive::<T>().value(row)
    }
    Ok(match array.data_type() {
        DataType::Boolean => Scalar::Boolean(array.as_boolean().value(row)),
        DataType::Int8 => Scalar::Integer(value::<Int8Type>(array, row).into()),
        DataType::Int16 => Scalar::Integer(value::<Int16Type>(array, row).into()),
        DataType::Int32 => Scalar::Integer(value::<Int32Type>(array, row).into()),
        DataType::Int64 => Scalar::Integer(value::<Int64Type>(array, row)),
        DataType::Float32 => Scalar::Float(value::<Float32Type>(array, row)),
        DataType::Float64 => Scalar::Double(value::<Float64Type>(array, row)),
        DataType::Decimal128(_, scale) => {
            let unscaled = value::<Decimal128Type>(array, row);
            Scalar::decimal(unscaled, *scale as u8).ok_or_else(malformed)?
        }
        DataType::Date32 => Scalar::Date(value::<Date32Type>(array, row)),
        DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => {
            Scalar::Timestamp(value::<TimestampMicrosecondType>(array, row))
        }
        DataType::Timestamp(TimeUnit::Microsecond, None) => {
            Scalar::TimestampNtz(value::<TimestampMicrosecondType>(array, row))
        }
        DataType::Utf8View => Scalar::String(array.as_string_view().value(row)),
        DataType::Binary => Scalar::Binary(array.as_binary::<i32>().value(row)),
        DataType::FixedSizeBinary(_) => {
            let uuid = uuid::Uuid::from_slice(array.as_fixed_size_binary().value(row));
            Scalar::Uuid(uuid.map_err(|_| malformed())?)
        }
        other => {
            let feature = format!("the type {other} within a VARIANT");
            return Err(Error::unsupported(feature));
        }
    })
}
