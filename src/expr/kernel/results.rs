//! Building a result array from the Rust values that a rule returns for each row.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{DataType, IntervalUnit};

use crate::base::error::Result;
use crate::base::types::Type;
use crate::base::types::calendar_interval::CalendarInterval;

/// A Rust value that a result array is built from.
pub trait ArrayValue: Default + Sized {
    fn collect(values: Vec<Self>, nulls: Option<NullBuffer>, data_type: &Type) -> ArrayRef;
}

/// The same values under another type of the same layout.
fn retyped(array: impl Array, data_type: &Type) -> ArrayRef {
    let builder = array.into_data().into_builder();
    let data = builder.data_type(data_type.to_arrow()).build();
    make_array(data.expect("the types have one layout"))
}

/// An `i64` also stands for the narrower integers. The rule has checked that the value fits.
impl ArrayValue for i64 {
    fn collect(values: Vec<i64>, nulls: Option<NullBuffer>, data_type: &Type) -> ArrayRef {
        match data_type.to_arrow() {
            DataType::Int8 => {
                let narrowed = values.iter().map(|value| *value as i8).collect();
                Arc::new(Int8Array::new(narrowed, nulls))
            }
            DataType::Int16 => {
                let narrowed = values.iter().map(|value| *value as i16).collect();
                Arc::new(Int16Array::new(narrowed, nulls))
            }
            DataType::Int32 | DataType::Date32 | DataType::Interval(IntervalUnit::YearMonth) => {
                let narrowed = values.iter().map(|value| *value as i32).collect();
                retyped(Int32Array::new(narrowed, nulls), data_type)
            }
            _ => retyped(Int64Array::new(values.into(), nulls), data_type),
        }
    }
}

impl ArrayValue for i128 {
    fn collect(values: Vec<i128>, nulls: Option<NullBuffer>, data_type: &Type) -> ArrayRef {
        Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(data_type.to_arrow()))
    }
}

impl ArrayValue for f64 {
    fn collect(values: Vec<f64>, nulls: Option<NullBuffer>, data_type: &Type) -> ArrayRef {
        match data_type {
            Type::Float => Arc::new(Float32Array::new(
                values.iter().map(|value| *value as f32).collect(),
                nulls,
            )),
            _ => Arc::new(Float64Array::new(values.into(), nulls)),
        }
    }
}

impl ArrayValue for CalendarInterval {
    fn collect(values: Vec<Self>, nulls: Option<NullBuffer>, _: &Type) -> ArrayRef {
        let held = values.into_iter().map(Into::into).collect();
        Arc::new(IntervalMonthDayNanoArray::new(held, nulls))
    }
}

impl ArrayValue for bool {
    fn collect(values: Vec<bool>, nulls: Option<NullBuffer>, _: &Type) -> ArrayRef {
        let bits = BooleanBuffer::collect_bool(values.len(), |row| values[row]);
        Arc::new(BooleanArray::new(bits, nulls))
    }
}

impl ArrayValue for String {
    fn collect(values: Vec<String>, nulls: Option<NullBuffer>, _: &Type) -> ArrayRef {
        let is_valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let texts: StringViewArray = values
            .iter()
            .enumerate()
            .map(|(row, value)| is_valid(row).then_some(value))
            .collect();
        Arc::new(texts)
    }
}

impl ArrayValue for Vec<u8> {
    fn collect(values: Vec<Vec<u8>>, nulls: Option<NullBuffer>, _: &Type) -> ArrayRef {
        let offsets = OffsetBuffer::from_lengths(values.iter().map(Vec::len));
        Arc::new(BinaryArray::new(offsets, values.concat().into(), nulls))
    }
}

macro_rules! list_values {
    ($($element:ty),+) => {$(
        impl ArrayValue for Vec<$element> {
            fn collect(values: Vec<Self>, nulls: Option<NullBuffer>, data_type: &Type) -> ArrayRef {
                let Type::Array(element) = data_type else {
                    unreachable!("the result is an array")
                };
                let offsets = OffsetBuffer::from_lengths(values.iter().map(Vec::len));
                let flattened = values.into_iter().flatten().collect();
                let elements = <$element>::collect(flattened, None, element);
                Arc::new(ListArray::new(element.list_field(), offsets, elements, nulls))
            }
        }
    )+};
}

list_values!(String, i64);

/// What a rule returns for a row: a value, perhaps NULL, perhaps an error.
pub trait RowResult {
    type Value: ArrayValue;
    const CAN_FAIL: bool;
    fn resolve(self) -> Result<Option<Self::Value>>;
}

/// Implements [`RowResult`] for `T`, `Option<T>`, `Result<T>` and `Result<Option<T>>`.
macro_rules! row_results {
    ($($value:ty),+) => {$(
        row_results!(@ $value, $value, false, |value| Ok(Some(value)));
        row_results!(@ Option<$value>, $value, false, |value| Ok(value));
        row_results!(@ Result<$value>, $value, true, |value| value.map(Some));
        row_results!(@ Result<Option<$value>>, $value, true, |value| value);
    )+};
    (@ $result:ty, $value:ty, $can_fail:literal, |$name:ident| $resolved:expr) => {
        impl RowResult for $result {
            type Value = $value;
            const CAN_FAIL: bool = $can_fail;

            #[inline]
            fn resolve(self) -> Result<Option<$value>> {
                let $name = self;
                $resolved
            }
        }
    };
}

row_results!(i64, i128, f64, bool, String, Vec<u8>, Vec<String>, Vec<i64>);
row_results!(CalendarInterval);
