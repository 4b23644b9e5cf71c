//! Decodes Parquet's PLAIN encoding, in which dictionary pages and some data pages hold values.
//!
//! The values lie back to back. Numbers are little-endian, a string follows its length in four
//! bytes, and a decimal of a fixed length is big-endian.
//!
//! Each decoder appends one more value, zero or empty: the [null slot](super::page::Page).

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, MAX_INLINE_VIEW_LEN, StringViewArray, UInt32Array, make_array,
    make_view,
};
use datafusion::arrow::buffer::{Buffer, NullBuffer};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, TimeUnit};
use datafusion::parquet::basic::Type as PhysicalType;

use super::file::FileColumn;
use crate::base::error::Result;
use crate::base::types::time::MICROS_PER_DAY;

const INT96_BYTES: usize = 12;

/// The values of a page, in the table's type.
#[derive(Clone)]
pub enum Values {
    Array(ArrayRef),
    /// Numbers stay in their page until they are picked. A dictionary often has nearly an entry for
    /// each row, of which few are selected.
    Numbers(Numbers),
}

#[derive(Clone)]
pub struct Numbers {
    /// Exactly the bytes of the numbers.
    bytes: Bytes,
    count: usize,
    data_type: DataType,
    convert: fn(&[u8], Picked) -> Buffer,
}

/// Which values are wanted.
enum Picked<'a> {
    Range(Range<usize>),
    Indices(&'a UInt32Array),
    /// All, and the null slot.
    Slots,
}

impl Values {
    /// Takes `count` values of a flat column. Returns `None` if the bytes are faulty, or the type
    /// is too rare to have a decoder here.
    pub fn decode(column: &FileColumn, bytes: &Bytes, count: usize) -> Option<Values> {
        let descriptor = column.flat_descriptor()?;
        let data_type = &column.stored_type;
        let stored = match (descriptor.physical_type(), data_type) {
            (PhysicalType::BYTE_ARRAY, DataType::Utf8View) => decode_strings(bytes, count)?,
            (PhysicalType::FIXED_LEN_BYTE_ARRAY, DataType::Decimal128(..)) => {
                let size = descriptor.type_length() as usize;
                let buffer = decode_fixed_length_decimals(bytes, count, size)?;
                array_of(data_type, count + 1, buffer, None).ok()?
            }
            (physical_type, _) => {
                let numbers = Numbers::new(bytes, count, physical_type, data_type)?;
                if column.is_stored_as_in_table() {
                    return Some(Values::Numbers(numbers));
                }
                numbers.pick(Picked::Slots).ok()?
            }
        };
        column.to_table_type(&stored).ok().map(Values::Array)
    }

    /// How many there are, with the null slot.
    pub fn slots(&self) -> usize {
        match self {
            Values::Array(array) => array.len(),
            Values::Numbers(numbers) => numbers.count + 1,
        }
    }

    /// All of them, with the null slot.
    pub fn to_array(&self) -> Result<ArrayRef> {
        match self {
            Values::Array(array) => Ok(array.clone()),
            Values::Numbers(numbers) => numbers.pick(Picked::Slots),
        }
    }

    pub fn slice(&self, range: Range<usize>) -> Result<ArrayRef> {
        match self {
            Values::Array(array) => Ok(array.slice(range.start, range.len())),
            Values::Numbers(numbers) => numbers.pick(Picked::Range(range)),
        }
    }

    /// The values at `indices`, of which exactly those that are NULL point to the null slot.
    pub fn take(&self, indices: &UInt32Array) -> Result<ArrayRef> {
        match self {
            Values::Array(array) => Ok(take(array, indices, None)?),
            Values::Numbers(numbers) => numbers.pick(Picked::Indices(indices)),
        }
    }
}

impl Numbers {
    fn new(
        bytes: &Bytes,
        count: usize,
        physical_type: PhysicalType,
        data_type: &DataType,
    ) -> Option<Self> {
        use PhysicalType::{DOUBLE, FLOAT, INT32, INT64, INT96};

        macro_rules! converter {
            ($from_bytes:expr) => {
                |bytes, picked| convert_numbers(bytes, picked, $from_bytes)
            };
        }
        let size = match physical_type {
            INT32 | FLOAT => size_of::<i32>(),
            INT96 => INT96_BYTES,
            _ => size_of::<i64>(),
        };
        let convert: fn(&[u8], Picked) -> Buffer = match (physical_type, data_type) {
            (INT32, DataType::Int8) => converter!(|bytes| i32::from_le_bytes(bytes) as i8),
            (INT32, DataType::Int16) => converter!(|bytes| i32::from_le_bytes(bytes) as i16),
            // A buffer has no type, so floats are copied as integers of their size.
            (INT32, DataType::Int32 | DataType::Date32) | (FLOAT, DataType::Float32) => {
                converter!(i32::from_le_bytes)
            }
            (INT64, DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..))
            | (DOUBLE, DataType::Float64) => converter!(i64::from_le_bytes),
            (INT96, DataType::Timestamp(TimeUnit::Microsecond, _)) => converter!(int96_micros),
            (INT32, DataType::Decimal128(..)) => {
                converter!(|bytes| i128::from(i32::from_le_bytes(bytes)))
            }
            (INT64, DataType::Decimal128(..)) => {
                converter!(|bytes| i128::from(i64::from_le_bytes(bytes)))
            }
            _ => return None,
        };
        (count * size <= bytes.len()).then(|| Self {
            bytes: bytes.slice(..count * size),
            count,
            data_type: data_type.clone(),
            convert,
        })
    }

    fn pick(&self, picked: Picked) -> Result<ArrayRef> {
        let (count, nulls) = match &picked {
            Picked::Range(range) => (range.len(), None),
            Picked::Indices(indices) => (indices.len(), indices.nulls().cloned()),
            Picked::Slots => (self.count + 1, None),
        };
        let buffer = (self.convert)(&self.bytes, picked);
        array_of(&self.data_type, count, buffer, nulls)
    }
}

fn array_of(
    data_type: &DataType,
    count: usize,
    buffer: Buffer,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let builder = ArrayData::builder(data_type.clone()).len(count);
    Ok(make_array(builder.add_buffer(buffer).nulls(nulls).build()?))
}

/// Converts some of the numbers in `bytes`, which take `SIZE` each.
#[inline(always)]
fn convert_numbers<const SIZE: usize, T: ArrowNativeType>(
    bytes: &[u8],
    picked: Picked,
    from_bytes: impl Fn([u8; SIZE]) -> T,
) -> Buffer {
    let (encoded, _) = bytes.as_chunks::<SIZE>();
    let convert = |bytes: &[u8; SIZE]| from_bytes(*bytes);
    let numbers: Vec<T> = match picked {
        Picked::Range(range) => encoded[range].iter().map(convert).collect(),
        Picked::Slots => encoded.iter().map(convert).chain([T::default()]).collect(),
        Picked::Indices(indices) if encoded.is_empty() => vec![T::default(); indices.len()],
        Picked::Indices(indices) if indices.null_count() == 0 => {
            let number = move |index: &u32| convert(&encoded[*index as usize]);
            indices.values().iter().map(number).collect()
        }
        Picked::Indices(indices) => {
            let last = encoded.len() - 1;
            let number = move |index: &u32| {
                let index = *index as usize;
                convert(select_unpredictable(
                    index <= last,
                    &encoded[index.min(last)],
                    &[0; SIZE],
                ))
            };
            indices.values().iter().map(number).collect()
        }
    };
    Buffer::from_vec(numbers)
}

/// Reads a timestamp as Spark writes it by default: the nanoseconds of the day, and a Julian day.
#[inline]
fn int96_micros(bytes: [u8; INT96_BYTES]) -> i64 {
    const JULIAN_DAY_OF_1970: i64 = 2_440_588;
    let [nanos @ .., day0, day1, day2, day3] = bytes;
    let days = i64::from(i32::from_le_bytes([day0, day1, day2, day3])) - JULIAN_DAY_OF_1970;
    let micros_of_day = i64::from_le_bytes(nanos) / 1000;
    days.wrapping_mul(MICROS_PER_DAY)
        .wrapping_add(micros_of_day)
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
    let mut are_all_inline = true;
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
        are_all_inline &= length <= MAX_INLINE_VIEW_LEN;
        views.push(make_view(text, PAGE_BUFFER, start.try_into().ok()?));
    }
    views.push(EMPTY_STRING_VIEW);

    // If no view points into the page, the array need not keep it alive.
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
