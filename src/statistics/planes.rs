//! A tighter form than Parquet for a sample of integers, dates or decimals.
//!
//! Each value is stored as its distance from the least one, plus 1, and NULL as 0. A *plane* is one
//! byte of every such code: all the lowest bytes, then all the next. Parquet's BYTE_STREAM_SPLIT does
//! the like, but its planes are compressed as one, under a Huffman code that fits none of them. Here
//! each has its own. That saves about 5% of a sample of keys and prices.
//!
//! A blob is [`MAGIC`], the rows and the least value, and then each plane after its length.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::{cast, max, min};
use datafusion::arrow::datatypes::{DataType, Decimal128Type};

/// What a blob starts with, where a Parquet file has `PAR1`.
pub const MAGIC: &[u8] = b"PLN1";
/// A sample has at most so many rows, so a blob that claims more is damaged.
const MAX_ROWS: usize = 1 << 24;
/// A higher level looks longer for repeats, which these planes seldom have.
const ZSTD_LEVEL: i32 = 1;

/// The blob of an array, if its type and its values allow one.
pub fn encode(array: &ArrayRef) -> Option<Vec<u8>> {
    let numbers: Int64Array = match array.data_type() {
        DataType::Int16 | DataType::Int32 | DataType::Int64 | DataType::Date32 => {
            cast(array, &DataType::Int64).ok()?.as_primitive().clone()
        }
        DataType::Decimal128(..) => {
            let decimals = array.as_primitive::<Decimal128Type>();
            decimals.try_unary(i64::try_from).ok()?
        }
        _ => return None,
    };
    let least = min(&numbers)?;
    let greatest_code = max(&numbers)?.abs_diff(least).checked_add(1)?;
    let code_of = |number: Option<i64>| number.map_or(0, |number| number.abs_diff(least) + 1);
    let codes: Vec<u64> = numbers.iter().map(code_of).collect();

    let mut blob = MAGIC.to_vec();
    blob.extend((numbers.len() as u32).to_le_bytes());
    blob.extend(least.to_le_bytes());
    for shift in (0..=greatest_code.ilog2()).step_by(8) {
        let plane: Vec<u8> = codes.iter().map(|code| (code >> shift) as u8).collect();
        let compressed = zstd::bulk::compress(&plane, ZSTD_LEVEL).ok()?;
        blob.extend((compressed.len() as u32).to_le_bytes());
        blob.extend(compressed);
    }
    Some(blob)
}

/// Reads a blob of [`encode`] as an array of this type. It is `None` if the blob is damaged.
pub fn decode(blob: &[u8], data_type: &DataType) -> Option<ArrayRef> {
    let (rows, rest) = blob.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (least, mut rest) = rest.split_first_chunk()?;
    let rows = u32::from_le_bytes(*rows) as usize;
    let least = i64::from_le_bytes(*least);
    if rows > MAX_ROWS || rest.is_empty() {
        return None;
    }

    let mut decompressor = zstd::bulk::Decompressor::new().ok()?;
    let mut codes = vec![0u64; rows];
    let mut shifts = (0..u64::BITS).step_by(8);
    while !rest.is_empty() {
        let shift = shifts.next()?;
        let (length, planes) = rest.split_first_chunk()?;
        let (compressed, later) = planes.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        let plane = decompressor.decompress(compressed, rows).ok()?;
        if plane.len() != rows {
            return None;
        }
        for (code, byte) in codes.iter_mut().zip(plane) {
            *code |= u64::from(byte) << shift;
        }
        rest = later;
    }

    let is_valid = BooleanBuffer::collect_bool(rows, |row| codes[row] != 0);
    let nulls = Some(NullBuffer::new(is_valid)).filter(|nulls| nulls.null_count() > 0);
    let value_of = |code: u64| least.wrapping_add_unsigned(code.saturating_sub(1));
    let numbers = Int64Array::new(codes.into_iter().map(value_of).collect(), nulls);
    if let DataType::Decimal128(..) = data_type {
        let decimals = numbers.unary::<_, Decimal128Type>(i128::from);
        return Some(Arc::new(decimals.with_data_type(data_type.clone())));
    }
    cast(&numbers, data_type).ok()
}
