//! Values as integers that have the same order.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{
    ArrowNativeType, DataType, Decimal128Type, Float32Type, Float64Type, IntervalUnit,
};

use crate::base::error::{Error, Result};
use crate::base::types::Type;
use crate::expr::kernel::ArrayValue;
use crate::functions::aggregates::ordered_bits;
use crate::functions::aggregates::percentiles::MAX_WORD_DIGITS;

/// An integer for each slot of `array`, if its type fits in 64 bits. That of a NULL is arbitrary.
pub fn integers(array: &dyn Array) -> Option<ScalarBuffer<i64>> {
    Some(match array.data_type() {
        DataType::Boolean => array.as_boolean().values().iter().map(i64::from).collect(),
        DataType::Int8 => widened::<i8>(array),
        DataType::Int16 => widened::<i16>(array),
        DataType::Int32 | DataType::Date32 | DataType::Interval(IntervalUnit::YearMonth) => {
            widened::<i32>(array)
        }
        DataType::Int64 | DataType::Timestamp(..) | DataType::Time64(_) | DataType::Duration(_) => {
            let data = array.to_data();
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
        }
        DataType::Decimal128(precision, _) if *precision <= MAX_WORD_DIGITS => {
            let decimals = array.as_primitive::<Decimal128Type>().values().iter();
            decimals.map(|decimal| *decimal as i64).collect()
        }
        DataType::Float32 => {
            let floats = array.as_primitive::<Float32Type>().values().iter();
            floats.map(|float| from_double((*float).into())).collect()
        }
        DataType::Float64 => {
            let doubles = array.as_primitive::<Float64Type>().values().iter();
            doubles.map(|double| from_double(*double)).collect()
        }
        _ => return None,
    })
}

fn widened<T: ArrowNativeType + Into<i64>>(array: &dyn Array) -> ScalarBuffer<i64> {
    let data = array.to_data();
    let values = &data.buffer::<T>(0)[..data.len()];
    values.iter().map(|value| (*value).into()).collect()
}

/// As [`integers`], but for all decimals.
pub fn wide_integers(array: &dyn Array) -> Result<ScalarBuffer<i128>> {
    if let Some(decimals) = array.as_primitive_opt::<Decimal128Type>() {
        return Ok(decimals.values().clone());
    }
    match integers(array) {
        Some(values) => Ok(values.iter().map(|value| i128::from(*value)).collect()),
        None => Err(Error::internal("A value cannot be read as an integer")),
    }
}

/// The inverse of [`wide_integers`].
pub fn from_wide_integers(values: Vec<i128>, nulls: NullBuffer, data_type: &Type) -> ArrayRef {
    let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
    let narrowed = values.iter().map(|value| *value as i64);
    match data_type {
        Type::Decimal(..) => i128::collect(values, nulls, data_type),
        Type::Boolean => bool::collect(narrowed.map(|bit| bit != 0).collect(), nulls, data_type),
        Type::Float | Type::Double => {
            f64::collect(narrowed.map(to_double).collect(), nulls, data_type)
        }
        _ => i64::collect(narrowed.collect(), nulls, data_type),
    }
}

/// All NaNs are one value, above every number.
#[inline]
pub fn from_double(value: f64) -> i64 {
    let value = if value.is_nan() { f64::NAN } else { value };
    ordered_bits(value.to_bits() as i64)
}

#[inline]
pub fn to_double(integer: i64) -> f64 {
    f64::from_bits(ordered_bits(integer) as u64)
}

/// The bytes of each slot of `array`, if it holds strings or binary values. A NULL has none.
pub fn byte_strings(array: &dyn Array) -> Option<Vec<&[u8]>> {
    if let Some(strings) = array.as_string_view_opt() {
        let strings = strings.iter().map(Option::unwrap_or_default);
        return Some(strings.map(str::as_bytes).collect());
    }
    let values = array.as_binary_opt::<i32>()?;
    Some(values.iter().map(Option::unwrap_or_default).collect())
}

/// The first eight of `bytes` as a big-endian number, padded with zeros.
#[inline]
pub fn leading_bytes(bytes: &[u8]) -> u64 {
    if let Some(first) = bytes.first_chunk() {
        return u64::from_be_bytes(*first);
    }
    let shifted = bytes.iter().enumerate();
    shifted.fold(0, |word, (at, byte)| {
        word | u64::from(*byte) << (56 - 8 * at)
    })
}

/// A *code* for each of `keys`. A key with a smaller code is sorted earlier, and keys that differ may
/// have the same code.
pub fn codes_of(keys: &ArrayRef, options: SortOptions) -> Vec<u64> {
    let unsigned = |value: i64| (value ^ i64::MIN) as u64;
    let mut codes = if let Some(values) = integers(keys) {
        values.iter().copied().map(unsigned).collect::<Vec<_>>()
    } else if let Some(decimals) = keys.as_primitive_opt::<Decimal128Type>() {
        let clamped = |value: &i128| (*value).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        decimals
            .values()
            .iter()
            .map(clamped)
            .map(unsigned)
            .collect()
    } else if let Some(strings) = byte_strings(keys) {
        strings.into_iter().map(leading_bytes).collect()
    } else {
        vec![0; keys.len()]
    };
    if options.descending {
        codes.iter_mut().for_each(|code| *code = !*code);
    }
    if let Some(nulls) = keys.logical_nulls() {
        for row in (!nulls.inner()).set_indices() {
            codes[row] = if options.nulls_first { 0 } else { u64::MAX };
        }
    }
    codes
}
