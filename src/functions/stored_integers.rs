//! Converts between arrays and the 64-bit integers as which ORC and Avro store whole numbers,
//! dates, times and intervals.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, make_array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;

use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::kernel::ArrayValue;

/// The integer type that Arrow lays out as it does `data_type`.
fn layout_of(data_type: &DataType) -> DataType {
    match data_type.primitive_width() {
        Some(1) => DataType::Int8,
        Some(2) => DataType::Int16,
        Some(4) => DataType::Int32,
        _ => DataType::Int64,
    }
}

/// An array of `data_type` that holds `values`. Fails if one does not fit.
pub fn from_integers(
    values: Vec<i64>,
    nulls: Option<NullBuffer>,
    data_type: &Type,
) -> Result<ArrayRef> {
    let bytes = data_type.to_arrow().primitive_width().unwrap_or(8);
    let unused_bits = 64 - 8 * bytes;
    let is_too_wide = |value: &&i64| (**value << unused_bits) >> unused_bits != **value;
    if let Some(value) = values.iter().find(is_too_wide) {
        bail!("CAST_OVERFLOW", "{value} does not fit {}.", data_type.sql());
    }
    Ok(i64::collect(values, nulls, data_type))
}

/// The integers that stand for the values of `array`.
pub fn to_integers(array: &dyn Array) -> Result<Int64Array> {
    let layout = layout_of(array.data_type());
    let integers = make_array(array.to_data().into_builder().data_type(layout).build()?);
    Ok(cast(&integers, &DataType::Int64)?.as_primitive().clone())
}
