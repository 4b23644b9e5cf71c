//! Evaluating a lambda's body.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array, new_empty_array};
use datafusion::arrow::compute::{concat, take};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use itertools::Itertools;

use super::FIRST_ARGUMENT;
use crate::base::error::Result;
use crate::base::types::Type;
use crate::expr::compile::{Compiled, batch_of, compile, schema_of};
use crate::expr::kernel::{Operand, compacted};
use crate::expr::{Call, Column, Constant};

/// Each element gets its own copy of a captured array, as of `a` in `transform(a, (x, i) -> a[i])`.
/// So the elements are evaluated in chunks, whose copies hold about this many values.
const MAX_COPIED_VALUES: usize = 1 << 20;

/// A lambda's body, compiled for batches of its arguments.
pub struct CompiledBody {
    expr: Compiled,
    schema: SchemaRef,
    returns: Type,
    /// The number of parameters that the lambda names.
    pub parameters: usize,
    /// The position of the first captured value among the call's operands.
    first_captured: usize,
}

impl CompiledBody {
    /// Compiles the lambda that follows `values` operands, and may name parameters of `types`.
    pub fn new(call: &Call, values: usize, types: &[Type]) -> Result<Self> {
        let Some(Constant::Lambda { body, parameters }) = &call.constant else {
            return Err(call.missing_constant());
        };
        let first_captured = values + 1;
        let arguments = types[..*parameters]
            .iter()
            .chain(&call.operand_types[first_captured..])
            .map(|data_type| Column::new("argument", data_type.clone()))
            .collect_vec();

        let mut body = body.clone();
        for (number, argument) in (FIRST_ARGUMENT..).zip(&arguments) {
            body.fill_local(number, &argument.expr());
        }
        Ok(Self {
            expr: compile(&body, &arguments)?,
            schema: schema_of(&arguments),
            returns: body.data_type(),
            parameters: *parameters,
            first_captured,
        })
    }

    /// Evaluates the body once for each of `rows`, which say whose captured values it reads.
    pub fn evaluate(
        &self,
        mut parameters: Vec<ArrayRef>,
        operands: &[Operand],
        rows: &UInt32Array,
    ) -> Result<ArrayRef> {
        // A constant part of the body would be computed, and could fail, even for no element.
        if rows.is_empty() {
            return Ok(new_empty_array(&self.returns.to_arrow()));
        }
        parameters.truncate(self.parameters);
        let captured = &operands[self.first_captured..];

        let mut results = Vec::new();
        let mut start = 0;
        while start < rows.len() {
            let length = chunk_length(captured, &rows.values()[start..]);
            let chunk = |parameter: &ArrayRef| parameter.slice(start, length);
            let mut arguments = parameters.iter().map(chunk).collect_vec();
            for operand in captured {
                arguments.push(values_in(operand, &rows.slice(start, length))?);
            }
            let batch = batch_of(self.schema.clone(), arguments, length)?;
            results.push(self.expr.evaluate(&batch)?.into_array(length)?);
            start += length;
        }
        Ok(concat(&results.iter().map(AsRef::as_ref).collect_vec())?)
    }
}

/// How many of the first `rows` to evaluate together. It is at least one.
fn chunk_length(captured: &[Operand], rows: &[u32]) -> usize {
    let has_any_size = |operand: &&Operand| {
        let data_type = operand.array.data_type();
        data_type.is_nested() || *data_type == DataType::Binary
    };
    let large = captured.iter().filter(has_any_size).collect_vec();
    if large.is_empty() {
        return rows.len();
    }

    let mut copied = 0;
    for (position, row) in rows.iter().enumerate() {
        for operand in &large {
            let index = operand.index(*row as usize);
            copied += count_values(&operand.array, index..index + 1);
        }
        if copied > MAX_COPIED_VALUES {
            return position + 1;
        }
    }
    rows.len()
}

/// The values in some `rows` of an array, at every depth. A byte of a BINARY counts as one. A copy
/// of a string shares its bytes.
fn count_values(array: &dyn Array, rows: Range<usize>) -> usize {
    let within = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    let inner = if let Some(lists) = array.as_list_opt::<i32>() {
        count_values(lists.values(), within(lists.value_offsets()))
    } else if let Some(maps) = array.as_map_opt() {
        count_values(maps.entries(), within(maps.value_offsets()))
    } else if let Some(structs) = array.as_struct_opt() {
        let members = structs.columns().iter();
        members
            .map(|member| count_values(member, rows.clone()))
            .sum()
    } else if let Some(binaries) = array.as_binary_opt::<i32>() {
        within(binaries.value_offsets()).len()
    } else {
        0
    };
    rows.len() + inner
}

/// The operand's value in each of `rows`.
pub fn values_in(operand: &Operand, rows: &UInt32Array) -> Result<ArrayRef> {
    if operand.constant {
        return operand.expanded(rows.len());
    }
    Ok(take(&operand.array, rows, None)?)
}

/// An array for each row, with no elements but theirs.
pub fn lists_of(operand: &Operand, rows: usize) -> Result<ListArray> {
    Ok(compacted(&operand.expanded(rows)?)?.as_list().clone())
}

/// The row of each element, for arrays of these lengths.
pub fn rows_of_elements(lengths: impl Iterator<Item = usize>) -> UInt32Array {
    lengths
        .enumerate()
        .flat_map(|(row, length)| std::iter::repeat_n(row as u32, length))
        .collect()
}
