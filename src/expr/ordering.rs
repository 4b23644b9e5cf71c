//! Values as bytes that sort in Spark's order.
//!
//! To Spark, a NULL inside an array or a struct is always the smallest. DataFusion's extremes and
//! window frames skip it or take it as the largest, and Arrow's sorts move it with NULLS LAST.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryArray, new_null_array};
use datafusion::arrow::row::{RowConverter, Rows, SortField};

use super::compile::{normalize_floats, normalized};
use super::kernel::{Operand, map_rows, nulls_of, per_batch};
use super::{Call, Expr, Function, Notation};
use crate::base::error::Result;
use crate::base::types::Type;

fn row_converter(arrays: &[ArrayRef]) -> Result<RowConverter> {
    let fields = arrays
        .iter()
        .map(|array| SortField::new(array.data_type().clone()));
    Ok(RowConverter::new(fields.collect())?)
}

/// Converts values to bytes that compare and sort as the values do, NULLs first.
pub fn sortable(arrays: &[ArrayRef]) -> Result<Rows> {
    let normalized: Vec<ArrayRef> = arrays.iter().map(normalize_floats).collect();
    Ok(row_converter(arrays)?.convert_columns(&normalized)?)
}

/// `key` in the form in which it is sorted.
pub fn sort_value(key: &Expr) -> Expr {
    if key.data_type().is_nested() {
        SORTABLE.call(vec![key.clone()], Type::Binary)
    } else {
        normalized(key)
    }
}

pub static SORTABLE: Function = Function::new("sortable")
    .notation(Notation::Hidden)
    .kernel(|_| per_batch(encode_sortable));

fn encode_sortable(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let encoded = sortable(&[operands[0].expanded(rows)?])?;
    let (offsets, bytes, _) = encoded.try_into_binary()?.into_parts();
    let nulls = nulls_of(operands, rows);
    Ok(Arc::new(BinaryArray::new(offsets, bytes, nulls)))
}

/// Bytes that sort by `key` and carry a `value` of any type, or NULL if the key is.
///
/// They are the key's bytes, the value's bytes, and the number of the latter. No key's bytes begin
/// another's, so what follows them only breaks ties.
pub fn keyed(key: Expr, value: Expr, notation: Notation) -> Expr {
    let operands = vec![key, value];
    let mut call = Call::new(&KEYED, &operands, Type::Binary);
    call.notation = notation;
    call.into_expr(operands)
}

pub static KEYED: Function = Function::new("keyed")
    .handles_nulls()
    .kernel(|_| per_batch(pack));

fn pack(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let keys = sortable(&[operands[0].expanded(rows)?])?;
    let values = [operands[1].expanded(rows)?];
    let values = row_converter(&values)?.convert_columns(&values)?;
    map_rows(&operands[..1], rows, &Type::Binary, |row| {
        let key = keys.row(row.index).data();
        let value = values.row(row.index).data();
        let length = (value.len() as u32).to_le_bytes();
        [key, value, &length].concat()
    })
}

/// The value that bytes from [`keyed`] carry.
pub fn carried(bytes: Expr, data_type: Type) -> Expr {
    CARRIED.call(vec![bytes], data_type)
}

pub static CARRIED: Function = Function::new("carried")
    .notation(Notation::Hidden)
    .kernel(|call| {
        let null = [new_null_array(&call.returns.to_arrow(), 1)];
        per_batch(move |operands, rows| unpack(&operands[0].expanded(rows)?, &null))
    });

/// The bytes of the key, among bytes from [`keyed`].
pub fn key_bytes(packed: &[u8]) -> &[u8] {
    split_packed(packed).map_or(packed, |(key, _)| key)
}

/// The bytes of the key, and those of the value.
fn split_packed(packed: &[u8]) -> Option<(&[u8], &[u8])> {
    let (key_and_value, length) = packed.split_last_chunk()?;
    Some(key_and_value.split_at(key_and_value.len() - u32::from_le_bytes(*length) as usize))
}

/// The values that an array of bytes from [`keyed`] carries. `null` holds one NULL of the carried type.
pub fn unpack(packed: &ArrayRef, null: &[ArrayRef]) -> Result<ArrayRef> {
    let converter = row_converter(null)?;
    let parser = converter.parser();
    let null = converter.convert_columns(null)?;
    let values = packed
        .as_binary::<i32>()
        .iter()
        .map(|bytes| match bytes.and_then(split_packed) {
            Some((_, value)) => parser.parse(value),
            None => null.row(0),
        });
    Ok(converter.convert_rows(values)?.remove(0))
}
