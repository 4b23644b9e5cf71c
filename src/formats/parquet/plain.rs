//! Decodes Parquet's PLAIN encoding, in which dictionary pages and some data pages hold values.
//!
//! The values lie back to back. Numbers are little-endian, a string follows its length in four
//! bytes, and a decimal of a fixed length is big-endian.
//!
//! Each decoder appends one more value, zero or empty: the [null slot](super::page::Page).

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{
    ArrayData, ArrayRef, MAX_INLINE_VIEW_LEN, StringViewArray, make_array, make_view,
};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::schema::types::ColumnDescriptor;

/// Decodes `count` values of `column` as `data_type`, and appends the null slot. Returns `None` if
/// the bytes are faulty, or the type is too rare to have a decoder here.
pub fn decode(
    bytes: &Bytes,
    count: usize,
    column: &ColumnDescriptor,
    data_type: &DataType,
) -> Option<ArrayRef> {
    use PhysicalType::{BYTE_ARRAY, DOUBLE, FIXED_LEN_BYTE_ARRAY, FLOAT, INT32, INT64};

    let buffer = match (column.physical_type(), data_type) {
        (BYTE_ARRAY, DataType::Utf8View) => return decode_strings(bytes, count),
        (INT32, DataType::Int8) => {
            decode_numbers(bytes, count, |bytes| i32::from_le_bytes(bytes) as i8)
        }
        (INT32, DataType::Int16) => {
            decode_numbers(bytes, count, |bytes| i32::from_le_bytes(bytes) as i16)
        }
        // A buffer has no type, so floats are copied as integers of their size.
        (INT32, DataType::Int32 | DataType::Date32) | (FLOAT, DataType::Float32) => {
            decode_numbers(bytes, count, i32::from_le_bytes)
        }
        (INT64, DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..))
        | (DOUBLE, DataType::Float64) => decode_numbers(bytes, count, i64::from_le_bytes),
        (INT32, DataType::Decimal128(..)) => {
            decode_numbers(bytes, count, |bytes| i128::from(i32::from_le_bytes(bytes)))
        }
        (INT64, DataType::Decimal128(..)) => {
            decode_numbers(bytes, count, |bytes| i128::from(i64::from_le_bytes(bytes)))
        }
        (FIXED_LEN_BYTE_ARRAY, DataType::Decimal128(..)) => {
            decode_fixed_length_decimals(bytes, count, column.type_length() as usize)
        }
        _ => None,
    }?;

    let data = ArrayData::builder(data_type.clone())
        .len(count + 1)
        .buffers(vec![buffer])
        .build();
    data.ok().map(make_array)
}

/// Decodes numbers that take `SIZE` bytes each.
fn decode_numbers<const SIZE: usize, T: ArrowNativeType>(
    bytes: &[u8],
    count: usize,
    from_bytes: impl Fn([u8; SIZE]) -> T,
) -> Option<Buffer> {
    let (encoded, _) = bytes.as_chunks();
    let numbers = encoded.get(..count)?.iter().map(|bytes| from_bytes(*bytes));
    let null_slot = T::default();
    Some(Buffer::from_vec(numbers.chain([null_slot]).collect()))
}

/// Decodes decimals that take `size` bytes each.
fn decode_fixed_length_decimals(bytes: &[u8], count: usize, size: usize) -> Option<Buffer> {
    if !(1..=size_of::<i128>()).contains(&size) {
        return None;
    }
    let encoded = bytes.get(..count * size)?.chunks_exact(size);
    let decimals = encoded.map(from_big_endian);
    let null_slot = 0;
    Some(Buffer::from_vec(decimals.chain([null_slot]).collect()))
}

/// Reads a number in two's complement, whose first byte is the highest and has the sign.
#[inline]
fn from_big_endian(bytes: &[u8]) -> i128 {
    let highest = i128::from(bytes[0].cast_signed());
    bytes[1..]
        .iter()
        .fold(highest, |high, low| high << 8 | i128::from(*low))
}

/// Decodes strings as Arrow's views. A view holds a short string itself, and points into the page
/// for a longer one, so the text is not copied.
fn decode_strings(bytes: &Bytes, count: usize) -> Option<ArrayRef> {
    const LENGTH_BYTES: usize = size_of::<u32>();
    /// The index of the page among the array's data buffers.
    const PAGE_BUFFER: u32 = 0;
    const EMPTY_STRING_VIEW: u128 = 0;

    // A faulty page may claim more strings than it has bytes.
    let mut views = Vec::with_capacity(count.min(bytes.len()) + 1);
    let is_page_ascii = bytes.is_ascii();
    let mut end = 0;
    for _ in 0..count {
        let length = u32::from_le_bytes(*bytes.get(end..)?.first_chunk()?);
        let start = end + LENGTH_BYTES;
        end = start + length as usize;
        let text = bytes.get(start..end)?;
        let is_utf8 = is_page_ascii || text.is_ascii() || str::from_utf8(text).is_ok();
        if !is_utf8 {
            return None;
        }
        views.push(make_view(text, PAGE_BUFFER, start.try_into().ok()?));
    }
    views.push(EMPTY_STRING_VIEW);

    // If no view points into the page, the array need not keep it alive. The low 32 bits of a view
    // are its length.
    let are_all_inline = views.iter().all(|view| *view as u32 <= MAX_INLINE_VIEW_LEN);
    let buffers = if are_all_inline {
        Vec::new()
    } else {
        vec![Buffer::from(bytes.clone())]
    };

    // Arrow's own validation would take as long again as all the decoding.
    //
    // SAFETY: `new_unchecked` requires what `try_new` would check.
    // - Each view is well formed: it is zero, which is the empty string, or `make_view` made it.
    // - Each is valid UTF-8: the loop returns unless `is_utf8`, and any part of ASCII is UTF-8.
    // - Each that is not inline lies within its buffer: it names `start..end` of buffer 0, which
    //   `bytes.get` found in bounds, and buffer 0 is `bytes` unless all views are inline.
    // - There is no null buffer whose length could differ.
    let strings = unsafe { StringViewArray::new_unchecked(views.into(), buffers, None) };
    Some(Arc::new(strings))
}
