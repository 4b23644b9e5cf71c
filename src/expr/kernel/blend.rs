//! Builds an array whose rows come from several operands, as bitmaps choose.

use datafusion::arrow::array::{Array, ArrayData, ArrayRef, UInt32Array, make_array};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use datafusion::arrow::compute::{concat, interleave, take};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType};

use super::{Operand, nulls_of};
use crate::base::error::Result;

/// An operand, and the rows that take their values from it.
pub type Choice = (BooleanBuffer, Operand);

/// Whether [`blend`] is quick for this type.
pub fn can_blend(data_type: &DataType) -> bool {
    data_type.is_primitive() || matches!(data_type, DataType::Boolean | DataType::Utf8View)
}

/// Gives each row the value of the first of `choices` that has the row, or else of `otherwise`.
pub fn blend(choices: &[Choice], otherwise: &Operand, rows: usize) -> Result<ArrayRef> {
    if choices.is_empty() {
        return otherwise.expanded(rows);
    }
    let data_type = otherwise.array.data_type();
    let values = match data_type.primitive_width() {
        Some(4) => blend_values::<u32>(choices, otherwise, rows),
        Some(8) => blend_values::<u64>(choices, otherwise, rows),
        _ if matches!(data_type, DataType::Decimal128(..)) => {
            blend_values::<i128>(choices, otherwise, rows)
        }
        _ => return blend_by_index(choices, otherwise, rows),
    };
    let data = ArrayData::builder(data_type.clone())
        .len(rows)
        .add_buffer(values)
        .nulls(blend_nulls(choices, otherwise, rows));
    Ok(make_array(data.build()?))
}

/// The choices are written from the last to the first, so that the first prevails.
fn blend_values<T: ArrowNativeType>(
    choices: &[Choice],
    otherwise: &Operand,
    rows: usize,
) -> Buffer {
    let data = otherwise.array.to_data();
    let mut blended = if otherwise.constant {
        vec![data.buffer::<T>(0)[0]; rows]
    } else {
        data.buffer::<T>(0)[..rows].to_vec()
    };
    for (taken, operand) in choices.iter().rev() {
        let data = operand.array.to_data();
        let values = data.buffer::<T>(0);
        for row in taken.set_indices() {
            blended[row] = values[operand.index(row)];
        }
    }
    Buffer::from_vec(blended)
}

fn blend_nulls(choices: &[Choice], otherwise: &Operand, rows: usize) -> Option<NullBuffer> {
    let validity_of = |operand: &Operand| match nulls_of(std::slice::from_ref(operand), rows) {
        Some(nulls) => nulls.into_inner(),
        None => BooleanBuffer::new_set(rows),
    };
    let mut validity = validity_of(otherwise);
    for (taken, operand) in choices.iter().rev() {
        validity = &(taken & &validity_of(operand)) | &(&!taken & &validity);
    }
    Some(NullBuffer::new(validity)).filter(|nulls| nulls.null_count() > 0)
}

fn blend_by_index(choices: &[Choice], otherwise: &Operand, rows: usize) -> Result<ArrayRef> {
    let mut chosen = vec![choices.len() as u32; rows];
    for (number, (taken, _)) in choices.iter().enumerate().rev() {
        for row in taken.set_indices() {
            chosen[row] = number as u32;
        }
    }

    let operands = choices.iter().map(|(_, operand)| operand);
    let operands: Vec<&Operand> = operands.chain([otherwise]).collect();
    let arrays: Vec<&dyn Array> = operands.iter().map(|operand| &*operand.array).collect();
    if operands.iter().all(|operand| operand.constant) {
        return Ok(take(&concat(&arrays)?, &UInt32Array::from(chosen), None)?);
    }
    let place = |(row, number): (usize, &u32)| {
        let number = *number as usize;
        (number, operands[number].index(row))
    };
    let places: Vec<_> = chosen.iter().enumerate().map(place).collect();
    Ok(interleave(&arrays, &places)?)
}
