//! Turns one column of a key into words, and back.
//!
//! A column has three lanes: the low 64 bits of its values, their high bits, and 1 for each NULL. The
//! high bits are stored less the low word's sign, so that they are 0 for a decimal that fits in 64 bits.

use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, BooleanArray, UInt32Array, make_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::arrow::row::{RowConverter, SortField};

use super::strings::StringTable;
use crate::base::error::Result;

pub const LANES_PER_COLUMN: usize = 3;

/// A word for each row of a batch. `None` stands for zeros.
pub type Words = Option<ScalarBuffer<i64>>;

pub enum KeyColumn {
    /// Values of a fixed width, or booleans.
    Fixed {
        data_type: DataType,
        /// The low word that a NULL gets. It is that of an early value, so as not to widen the lane.
        filler: Option<i64>,
    },
    Text(StringTable),
    /// Any other values, as strings in Arrow's row format.
    Encoded(RowConverter, StringTable),
}

pub enum StoredColumn {
    Fixed(DataType),
    /// The values, each at its code.
    Coded(ArrayRef),
}

impl KeyColumn {
    pub fn new(data_type: &DataType) -> Result<KeyColumn> {
        let is_fixed = matches!(data_type.primitive_width(), Some(1 | 2 | 4 | 8 | 16));
        Ok(match data_type {
            DataType::Utf8View => KeyColumn::Text(StringTable::new()),
            _ if is_fixed || *data_type == DataType::Boolean => KeyColumn::Fixed {
                data_type: data_type.clone(),
                filler: None,
            },
            _ => {
                let converter = RowConverter::new(vec![SortField::new(data_type.clone())])?;
                KeyColumn::Encoded(converter, StringTable::new())
            }
        })
    }

    pub fn bytes(&self) -> usize {
        match self {
            KeyColumn::Fixed { .. } => 0,
            KeyColumn::Text(table) | KeyColumn::Encoded(_, table) => table.bytes(),
        }
    }

    /// The words of a batch whose keys are being added.
    pub fn intern(&mut self, array: &ArrayRef) -> Result<[Words; LANES_PER_COLUMN]> {
        let codes = match self {
            KeyColumn::Fixed { filler, .. } => {
                let (low, high) = split(array);
                let first_value = || (0..array.len()).find(|row| array.is_valid(*row));
                let filler = *filler.get_or_insert_with(|| first_value().map_or(0, |row| low[row]));
                return Ok(with_nulls(low, high, array.nulls(), filler));
            }
            KeyColumn::Text(table) => table.intern(&as_bytes(array)),
            KeyColumn::Encoded(converter, table) => table.intern(&encoded(converter, array)?),
        };
        Ok([Some(codes.into()), None, None])
    }

    /// The words of a batch whose keys are only looked up.
    pub fn find(&self, array: &ArrayRef) -> Result<[Words; LANES_PER_COLUMN]> {
        let codes = match self {
            KeyColumn::Fixed { filler, .. } => {
                let (low, high) = split(array);
                return Ok(with_nulls(low, high, array.nulls(), filler.unwrap_or(0)));
            }
            KeyColumn::Text(table) => table.find(&as_bytes(array)),
            KeyColumn::Encoded(converter, table) => table.find(&encoded(converter, array)?),
        };
        Ok([Some(codes.into()), None, None])
    }

    pub fn finish(self) -> Result<StoredColumn> {
        Ok(match self {
            KeyColumn::Fixed { data_type, .. } => StoredColumn::Fixed(data_type),
            KeyColumn::Text(table) => {
                StoredColumn::Coded(Arc::new(table.finish()?.to_string_view()?))
            }
            KeyColumn::Encoded(converter, table) => {
                // NULL is encoded like any value, so its own code is unused, and repeats the next.
                let strings = table.finish()?;
                let values = || strings.iter().flatten();
                let parser = converter.parser();
                let rows = values()
                    .take(1)
                    .chain(values())
                    .map(|row| parser.parse(row));
                StoredColumn::Coded(converter.convert_rows(rows)?.remove(0))
            }
        })
    }
}

impl StoredColumn {
    /// The values of so many rows, from their words.
    pub fn array(
        &self,
        words: [Option<&[i64]>; LANES_PER_COLUMN],
        rows: usize,
    ) -> Result<ArrayRef> {
        let [low, high, is_null] = words;
        let low = low.unwrap_or_default();
        let data_type = match self {
            StoredColumn::Fixed(data_type) => data_type,
            StoredColumn::Coded(values) => {
                let codes = UInt32Array::from_iter_values(low.iter().map(|code| *code as u32));
                return Ok(take(values, &codes, None)?);
            }
        };

        let nulls =
            is_null.map(|is_null| BooleanBuffer::collect_bool(rows, |row| is_null[row] == 0));
        let nulls = nulls.map(NullBuffer::new);
        let values: Buffer = match data_type.primitive_width() {
            None => {
                let values = BooleanBuffer::collect_bool(rows, |row| low[row] != 0);
                return Ok(Arc::new(BooleanArray::new(values, nulls)));
            }
            Some(1) => buffer_of(low.iter().map(|word| *word as i8)),
            Some(2) => buffer_of(low.iter().map(|word| *word as i16)),
            Some(4) => buffer_of(low.iter().map(|word| *word as i32)),
            Some(8) => buffer_of(low.iter().copied()),
            Some(_) => buffer_of(low.iter().enumerate().map(|(row, low)| {
                let high = high.map_or(0, |high| high[row]);
                i128::from(*low).wrapping_add(i128::from(high) << 64)
            })),
        };
        let data = ArrayData::builder(data_type.clone()).len(rows);
        Ok(make_array(data.add_buffer(values).nulls(nulls).build()?))
    }
}

fn buffer_of<T: ArrowNativeType>(values: impl Iterator<Item = T>) -> Buffer {
    Buffer::from_vec(values.collect())
}

fn as_bytes(text: &ArrayRef) -> BinaryViewArray {
    text.as_string_view().clone().to_binary_view()
}

fn encoded(converter: &RowConverter, array: &ArrayRef) -> Result<BinaryViewArray> {
    let rows = converter.convert_columns(slice::from_ref(array))?;
    Ok(BinaryViewArray::from(&rows.try_into_binary()?))
}

/// The low and the high words of fixed-width values. Those of a NULL are arbitrary.
fn split(array: &ArrayRef) -> (ScalarBuffer<i64>, Words) {
    let Some(width) = array.data_type().primitive_width() else {
        let values = array.as_boolean().values().iter();
        return (values.map(i64::from).collect(), None);
    };
    let data = array.to_data();
    let values = |count: usize| {
        ScalarBuffer::new(
            data.buffers()[0].clone(),
            data.offset() * count,
            data.len() * count,
        )
    };
    let low = match width {
        1 => widened::<i8>(&data),
        2 => widened::<i16>(&data),
        4 => widened::<i32>(&data),
        8 => values(1),
        _ => {
            let halves: ScalarBuffer<i64> = values(2);
            let (pairs, _) = halves.as_chunks::<2>();
            let highs = || pairs.iter().map(|[low, high]| high.wrapping_sub(low >> 63));
            let is_narrow = highs().fold(0, |all, high| all | high) == 0;
            let low = pairs.iter().map(|[low, _]| *low).collect();
            return (low, (!is_narrow).then(|| highs().collect()));
        }
    };
    (low, None)
}

fn widened<T: ArrowNativeType + Into<i64>>(data: &ArrayData) -> ScalarBuffer<i64> {
    let values = data.buffer::<T>(0)[..data.len()].iter();
    values.map(|value| (*value).into()).collect()
}

/// Gives each NULL the same words.
fn with_nulls(
    low: ScalarBuffer<i64>,
    high: Words,
    nulls: Option<&NullBuffer>,
    filler: i64,
) -> [Words; LANES_PER_COLUMN] {
    let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else {
        return [Some(low), high, None];
    };
    let is_null = !nulls.inner();
    let replaced = |mut words: Vec<i64>, word: i64| {
        for row in is_null.set_indices() {
            words[row] = word;
        }
        ScalarBuffer::from(words)
    };
    let rows = low.len();
    [
        Some(replaced(low.into(), filler)),
        high.map(|high| replaced(high.into(), 0)),
        Some(replaced(vec![0; rows], 1)),
    ]
}
