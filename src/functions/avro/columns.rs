//! Collects decoded values one by one, and makes an array of them.

use std::mem::take;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, ListArray, MapArray, NullArray, StringArray,
    StringViewArray, StructArray, new_null_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use itertools::Itertools;

use crate::base::error::{Error, Result};
use crate::base::types::{Type, map_entries_field, struct_fields};
use crate::expr::kernel::ArrayValue;

/// The values of one type so far. It uses only the fields that suit that type. Whoever adds a value
/// to those then calls [`end_value`](Self::end_value).
pub struct ColumnBuilder {
    pub data_type: Type,
    is_valid: Vec<bool>,
    /// Whole numbers, dates, times and intervals, and booleans as 0 and 1.
    pub integers: Vec<i64>,
    pub doubles: Vec<f64>,
    pub decimals: Vec<i128>,
    pub bytes: Vec<u8>,
    /// Where each string ends in `bytes`, or each array or map in the `children`.
    pub ends: Vec<usize>,
    /// An array's elements, a map's keys and values, or a struct's members.
    pub children: Vec<ColumnBuilder>,
}

impl ColumnBuilder {
    pub fn new(data_type: &Type) -> Self {
        let children = match data_type {
            Type::Array(element) => vec![Self::new(element)],
            Type::Map(key, value) => vec![Self::new(key), Self::new(value)],
            Type::Struct(members) => members
                .iter()
                .map(|(_, member)| Self::new(member))
                .collect(),
            _ => Vec::new(),
        };
        Self {
            data_type: data_type.clone(),
            is_valid: Vec::new(),
            integers: Vec::new(),
            doubles: Vec::new(),
            decimals: Vec::new(),
            bytes: Vec::new(),
            ends: Vec::new(),
            children,
        }
    }

    pub fn count(&self) -> usize {
        self.is_valid.len()
    }

    pub fn end_value(&mut self) {
        self.is_valid.push(true);
    }

    pub fn push_null(&mut self) {
        self.is_valid.push(false);
        match self.data_type {
            Type::Float | Type::Double => self.doubles.push(0.0),
            Type::Decimal(..) => self.decimals.push(0),
            Type::String | Type::Binary | Type::Array(_) | Type::Map(..) => {
                self.ends.push(self.last_end());
            }
            Type::Struct(_) => self.children.iter_mut().for_each(Self::push_null),
            _ => self.integers.push(0),
        }
    }

    fn last_end(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Drops all that was added after the first `count` values, such as half of a malformed one.
    pub fn truncate(&mut self, count: usize) {
        self.is_valid.truncate(count);
        self.integers.truncate(count);
        self.doubles.truncate(count);
        self.decimals.truncate(count);
        self.ends.truncate(count);
        self.bytes.truncate(self.last_end());
        let child_count = match self.data_type {
            Type::Struct(_) => count,
            _ => self.last_end(),
        };
        for child in &mut self.children {
            child.truncate(child_count);
        }
    }

    /// Takes the values.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        let count = self.count();
        let nulls = Some(NullBuffer::from(take(&mut self.is_valid)));
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let integers = take(&mut self.integers);
        let offsets = self.take_offsets()?;
        let mut children: Vec<ArrayRef> =
            self.children.iter_mut().map(Self::finish).try_collect()?;

        let data_type = &self.data_type;
        Ok(match data_type {
            Type::Null => Arc::new(NullArray::new(count)),
            Type::Boolean => {
                let bits = integers.iter().map(|integer| *integer != 0).collect();
                Arc::new(BooleanArray::new(bits, nulls))
            }
            Type::Float | Type::Double => f64::collect(take(&mut self.doubles), nulls, data_type),
            Type::Decimal(..) => i128::collect(take(&mut self.decimals), nulls, data_type),
            Type::String => {
                let texts = StringArray::try_new(offsets, take(&mut self.bytes).into(), nulls)?;
                Arc::new(StringViewArray::from(&texts))
            }
            Type::Binary => Arc::new(BinaryArray::try_new(
                offsets,
                take(&mut self.bytes).into(),
                nulls,
            )?),
            Type::Array(element) => {
                let elements = children.remove(0);
                Arc::new(ListArray::try_new(
                    element.list_field(),
                    offsets,
                    elements,
                    nulls,
                )?)
            }
            Type::Map(key, value) => {
                let fields = vec![key.field("key").with_nullable(false), value.field("value")];
                let entries = StructArray::try_new(fields.into(), children, None)?;
                let field = map_entries_field(key, value);
                let is_sorted = false;
                Arc::new(MapArray::try_new(
                    field, offsets, entries, nulls, is_sorted,
                )?)
            }
            Type::Struct(members) => {
                let fields = struct_fields(members);
                Arc::new(StructArray::try_new_with_length(
                    fields, children, nulls, count,
                )?)
            }
            // Nothing is decoded as one of these, but a table may have one that its files lack.
            Type::Variant | Type::CalendarInterval => new_null_array(&data_type.to_arrow(), count),
            _ => i64::collect(integers, nulls, data_type),
        })
    }

    fn take_offsets(&mut self) -> Result<OffsetBuffer<i32>> {
        if i32::try_from(self.last_end()).is_err() {
            return Err(Error::unsupported(
                "over 2 GiB in one column of a batch of Avro values",
            ));
        }
        let ends = self.ends.drain(..).map(|end| end as i32);
        Ok(OffsetBuffer::new(std::iter::once(0).chain(ends).collect()))
    }
}
