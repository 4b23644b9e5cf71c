//! Reading the operands of one row, as Rust values.

use datafusion::arrow::array::{Array, AsArray, BinaryArray, BooleanArray, StringViewArray};
use datafusion::arrow::datatypes::*;

use super::Operand;
use crate::base::types::calendar_interval::CalendarInterval;

/// An array's values by their physical type.
enum Values<'a> {
    I8(&'a [i8]),
    I16(&'a [i16]),
    I32(&'a [i32]),
    I64(&'a [i64]),
    I128(&'a [i128]),
    F32(&'a [f32]),
    F64(&'a [f64]),
    Boolean(&'a BooleanArray),
    Text(&'a StringViewArray),
    Bytes(&'a BinaryArray),
    Other,
}

impl<'a> Values<'a> {
    fn new(array: &'a dyn Array) -> Self {
        match array.data_type() {
            DataType::Int8 => Values::I8(array.as_primitive::<Int8Type>().values()),
            DataType::Int16 => Values::I16(array.as_primitive::<Int16Type>().values()),
            DataType::Int32 => Values::I32(array.as_primitive::<Int32Type>().values()),
            DataType::Date32 => Values::I32(array.as_primitive::<Date32Type>().values()),
            DataType::Interval(IntervalUnit::YearMonth) => {
                Values::I32(array.as_primitive::<IntervalYearMonthType>().values())
            }
            DataType::Int64 => Values::I64(array.as_primitive::<Int64Type>().values()),
            DataType::Timestamp(..) => {
                Values::I64(array.as_primitive::<TimestampMicrosecondType>().values())
            }
            DataType::Time64(TimeUnit::Nanosecond) => {
                Values::I64(array.as_primitive::<Time64NanosecondType>().values())
            }
            DataType::Duration(_) => {
                Values::I64(array.as_primitive::<DurationMicrosecondType>().values())
            }
            DataType::Decimal128(..) => {
                Values::I128(array.as_primitive::<Decimal128Type>().values())
            }
            DataType::Float32 => Values::F32(array.as_primitive::<Float32Type>().values()),
            DataType::Float64 => Values::F64(array.as_primitive::<Float64Type>().values()),
            DataType::Boolean => Values::Boolean(array.as_boolean()),
            DataType::Utf8View => Values::Text(array.as_string_view()),
            DataType::Binary => Values::Bytes(array.as_binary()),
            _ => Values::Other,
        }
    }
}

struct Reader<'a> {
    values: Values<'a>,
    /// A row's index in `values` is its position under this mask, which is zero for a constant.
    mask: usize,
    array: &'a dyn Array,
}

impl<'a> Reader<'a> {
    fn new(operand: &'a Operand) -> Self {
        Self {
            values: Values::new(&*operand.array),
            mask: operand.index(usize::MAX),
            array: &*operand.array,
        }
    }
}

/// One row of a call's operands, read by position. The binder has checked their types.
pub struct Row<'a> {
    operands: Vec<Reader<'a>>,
    /// The row's position in the batch.
    pub index: usize,
}

impl<'a> Row<'a> {
    pub fn new(operands: &'a [Operand]) -> Self {
        let operands = operands.iter().map(Reader::new).collect();
        Self { operands, index: 0 }
    }

    #[inline]
    fn locate(&self, position: usize) -> (&Values<'a>, usize) {
        let reader = &self.operands[position];
        (&reader.values, self.index & reader.mask)
    }

    /// The number of operands.
    pub fn width(&self) -> usize {
        self.operands.len()
    }

    pub fn is_null(&self, position: usize) -> bool {
        let (array, index) = self.array_and_index(position);
        crate::base::types::text::is_null(array, index)
    }

    #[inline]
    pub fn boolean(&self, position: usize) -> bool {
        self.int(position) == 1
    }

    /// Reads an integer, a boolean, or the number that stands for a date, timestamp or interval.
    #[inline(always)]
    pub fn int(&self, position: usize) -> i64 {
        match self.locate(position) {
            (Values::I32(values), row) => values[row].into(),
            (Values::I64(values), row) => values[row],
            _ => self.narrow_int(position),
        }
    }

    /// The rarer types are read apart, which keeps [`Self::int`] small enough to inline everywhere.
    #[inline(never)]
    fn narrow_int(&self, position: usize) -> i64 {
        match self.locate(position) {
            (Values::I8(values), row) => values[row].into(),
            (Values::I16(values), row) => values[row].into(),
            (Values::Boolean(values), row) => values.value(row).into(),
            _ => unreachable!("the operand is not an integer"),
        }
    }

    /// Reads a decimal's unscaled value, or an integer.
    #[inline]
    pub fn decimal(&self, position: usize) -> i128 {
        match self.locate(position) {
            (Values::I128(values), row) => values[row],
            _ => self.int(position).into(),
        }
    }

    #[inline]
    pub fn double(&self, position: usize) -> f64 {
        match self.locate(position) {
            (Values::F64(values), row) => values[row],
            (Values::F32(values), row) => values[row].into(),
            _ => self.int(position) as f64,
        }
    }

    #[inline]
    pub fn text(&self, position: usize) -> &'a str {
        match self.locate(position) {
            (Values::Text(values), row) => values.value(row),
            _ => unreachable!("the operand is not a string"),
        }
    }

    #[inline]
    pub fn bytes(&self, position: usize) -> &'a [u8] {
        match self.locate(position) {
            (Values::Bytes(values), row) => values.value(row),
            _ => self.text(position).as_bytes(),
        }
    }

    pub fn calendar_interval(&self, position: usize) -> CalendarInterval {
        let (array, index) = self.array_and_index(position);
        array
            .as_primitive::<IntervalMonthDayNanoType>()
            .value(index)
            .into()
    }

    /// The operand's array, and this row's index in it.
    #[inline]
    pub fn array_and_index(&self, position: usize) -> (&'a dyn Array, usize) {
        let reader = &self.operands[position];
        (reader.array, self.index & reader.mask)
    }
}
