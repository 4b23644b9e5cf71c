//! Reads the values that are not runs of integers: floats, decimals and strings.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, Decimal128Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{Decimal128Type, DecimalType};

use super::damaged;
use super::rle::IntegerReader;
use super::stream::{Stream, from_zigzag};
use crate::base::error::{Result, error};
use crate::base::types::Type;
use crate::formats::conform::conform;

pub fn read_fixed<T, const BYTES: usize>(
    data: &mut Stream,
    count: usize,
    from_bytes: impl Fn([u8; BYTES]) -> T,
) -> Result<Vec<T>> {
    let bytes = data.bytes(count * BYTES)?;
    let (values, _) = bytes.as_chunks::<BYTES>();
    Ok(values.iter().copied().map(from_bytes).collect())
}

/// Each value has a scale of its own, since Hive drops the zeros at the end of a fraction.
pub fn read_decimals(
    digits: &mut Stream,
    scales: &[i64],
    precision: u8,
    scale: u8,
) -> Result<ArrayRef> {
    let mut values = Vec::with_capacity(scales.len());
    for stored_scale in scales {
        let stored = from_zigzag(digits.varint()?);
        let value = rescale(stored, i64::from(scale).saturating_sub(*stored_scale))
            .filter(|value| Decimal128Type::is_valid_decimal_precision(*value, precision));
        values.push(value.ok_or_else(|| damaged("a decimal has more digits than its type"))?);
    }
    let data_type = Type::Decimal(precision, scale).to_arrow();
    Ok(Arc::new(
        Decimal128Array::from(values).with_data_type(data_type),
    ))
}

/// Gives a number `added_digits` more decimals. If that is negative, a half is rounded away from 0.
fn rescale(value: i128, added_digits: i64) -> Option<i128> {
    if added_digits == 0 {
        return Some(value);
    }
    let factor = 10_i128.checked_pow(added_digits.unsigned_abs().try_into().ok()?)?;
    if added_digits > 0 {
        return value.checked_mul(factor);
    }
    Some(value.checked_add(value.signum() * (factor / 2))? / factor)
}

/// Reads `count` lengths, and gives the offsets that they add up to, and the last of those.
pub fn read_offsets(
    lengths: &mut IntegerReader,
    count: usize,
) -> Result<(OffsetBuffer<i32>, usize)> {
    let lengths = lengths.read(count)?;
    let mut offsets = Vec::with_capacity(lengths.len() + 1);
    let mut total = 0_i32;
    offsets.push(total);
    for length in lengths {
        let length = i32::try_from(length as u64).ok();
        let end = length.and_then(|length| total.checked_add(length));
        total = end.ok_or_else(|| {
            error!(
                "FAILED_READ_FILE",
                "it is damaged, or a batch of its rows has over 2 GiB in one column."
            )
        })?;
        offsets.push(total);
    }
    Ok((OffsetBuffer::new(offsets.into()), total as usize))
}

fn read_bytes(data: &mut Stream, lengths: &mut IntegerReader, count: usize) -> Result<ArrayRef> {
    let (offsets, total) = read_offsets(lengths, count)?;
    Ok(Arc::new(BinaryArray::try_new(
        offsets,
        data.bytes(total)?.into(),
        None,
    )?))
}

/// Reads `count` strings or binaries as the `wanted` one of those types.
pub fn read_bytes_as(
    wanted: &Type,
    data: &mut Stream,
    lengths: &mut IntegerReader,
    count: usize,
) -> Result<ArrayRef> {
    conform(&read_bytes(data, lengths, count)?, wanted).map_err(|_| {
        error!(
            "FAILED_READ_FILE",
            "a string is not UTF-8. To read its bytes, declare the column as BINARY."
        )
    })
}
