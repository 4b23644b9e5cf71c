//! Evaluating a lambda's body.
//!
//! The body reads a batch with a row for each element, so each element gets a copy of the captured
//! values. In `transform(a, (x, i) -> a[i])` that would take quadratic time. So a row whose copies
//! would be many is evaluated alone, with its captured values as constants, which are not copied.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, UInt32Array, new_empty_array, new_null_array,
};
use datafusion::arrow::compute::{concat, take};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::expressions::{Column as EngineColumn, Literal};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::FIRST_ARGUMENT;
use crate::base::error::Result;
use crate::base::types::Type;
use crate::expr::compile::{Compiled, batch_of, compile, schema_of};
use crate::expr::kernel::{Operand, compacted};
use crate::expr::{Call, Column, Constant};

/// A row is evaluated alone if its elements would get copies of so many values.
const MIN_SHARED_VALUES: usize = 1 << 13;

/// The elements are evaluated in chunks, whose captured values hold about this many values. That
/// bounds the copies, also those that the body itself makes of a constant.
const MAX_COPIED_VALUES: usize = 1 << 20;

/// The fewest elements of one row that make a chunk, however large the captured values are.
const MIN_CHUNK_LENGTH: usize = 16;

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
    /// Compiles the call's lambda, which may name parameters of `types`.
    pub fn new(call: &Call, types: &[Type]) -> Result<Self> {
        let Some(Constant::Lambda {
            body,
            parameters,
            first_captured,
        }) = &call.constant
        else {
            return Err(call.missing_constant());
        };
        let first_captured = *first_captured;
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
        parameters: Vec<ArrayRef>,
        operands: &[Operand],
        rows: &UInt32Array,
    ) -> Result<ArrayRef> {
        // A constant part of the body would be computed, and could fail, even for no element.
        if rows.is_empty() {
            return Ok(new_empty_array(&self.returns.to_arrow()));
        }

        let mut results = Vec::new();
        for part in split_elements(&operands[self.first_captured..], rows.values()) {
            let operands = match part.only_row {
                Some(row) => self.with_constants_of(row, operands)?,
                None => operands.to_vec(),
            };
            for start in part.elements.clone().step_by(part.chunk_length) {
                let length = part.chunk_length.min(part.elements.end - start);
                let chunk = |parameter: &ArrayRef| parameter.slice(start, length);
                let closure = self.capture(&operands, &rows.slice(start, length))?;
                results.push(closure.evaluate(parameters.iter().map(chunk).collect(), length)?);
            }
        }
        Ok(concat(&results.iter().map(AsRef::as_ref).collect_vec())?)
    }

    /// The operands, with the values that `row` captures as constants.
    fn with_constants_of(&self, row: usize, operands: &[Operand]) -> Result<Vec<Operand>> {
        let mut operands = operands.to_vec();
        for operand in &mut operands[self.first_captured..] {
            if !operand.constant {
                operand.array = compacted(&operand.array.slice(row, 1))?;
                operand.constant = true;
            }
        }
        Ok(operands)
    }

    /// Gives the body the values that it captures in each of `rows`.
    pub fn capture(&self, operands: &[Operand], rows: &UInt32Array) -> Result<Closure<'_>> {
        let mut expr = self.expr.clone();
        let mut captured = Vec::new();
        for (position, operand) in (self.parameters..).zip(&operands[self.first_captured..]) {
            if operand.constant && has_any_size(operand) {
                expr = with_literal(expr, position, &operand.array)?;
                captured.push(new_null_array(operand.array.data_type(), rows.len()));
            } else {
                captured.push(values_in(operand, rows)?);
            }
        }
        Ok(Closure {
            body: self,
            expr,
            captured,
        })
    }
}

/// A body, with its captured values for some rows.
pub struct Closure<'a> {
    body: &'a CompiledBody,
    expr: Compiled,
    /// An array for each captured value. It holds only NULLs if `expr` has the value as a literal.
    captured: Vec<ArrayRef>,
}

impl Closure<'_> {
    /// Evaluates the body for the first `length` rows.
    pub fn evaluate(&self, mut arguments: Vec<ArrayRef>, length: usize) -> Result<ArrayRef> {
        arguments.truncate(self.body.parameters);
        arguments.extend(self.captured.iter().map(|array| array.slice(0, length)));
        let batch = batch_of(self.body.schema.clone(), arguments, length)?;
        Ok(self.expr.evaluate(&batch)?.into_array(length)?)
    }
}

/// Puts the one value of `constant` for the column at `position`. The kernels stay as they are, so
/// no pattern is compiled again, and no random sequence starts afresh.
fn with_literal(expr: Compiled, position: usize, constant: &ArrayRef) -> Result<Compiled> {
    let literal: Compiled = Arc::new(Literal::new(ScalarValue::try_from_array(constant, 0)?));
    let replaced = expr.transform_up(|node| {
        let column = node.downcast_ref::<EngineColumn>();
        if column.is_some_and(|column| column.index() == position) {
            return Ok(Transformed::yes(literal.clone()));
        }
        Ok(Transformed::no(node))
    })?;
    Ok(replaced.data)
}

fn has_any_size(operand: &Operand) -> bool {
    let data_type = operand.array.data_type();
    data_type.is_nested() || *data_type == DataType::Binary
}

/// Elements that follow each other, and are evaluated in one way.
struct Part {
    elements: Range<usize>,
    chunk_length: usize,
    /// The row that has all the elements, if it is evaluated alone.
    only_row: Option<usize>,
}

impl Part {
    fn of_several_rows(elements: Range<usize>) -> Option<Part> {
        (!elements.is_empty()).then(|| Part {
            chunk_length: elements.len(),
            elements,
            only_row: None,
        })
    }
}

/// Splits the elements, of which `rows` has the rows, by the size of what they capture.
fn split_elements(captured: &[Operand], rows: &[u32]) -> Vec<Part> {
    let large = captured
        .iter()
        .filter(|operand| has_any_size(operand))
        .collect_vec();
    if large.is_empty() {
        return Vec::from_iter(Part::of_several_rows(0..rows.len()));
    }

    let mut parts = Vec::new();
    let mut pending = 0..0;
    let mut copied = 0;
    for run in rows.chunk_by(|a, b| a == b) {
        let row = run[0] as usize;
        let values_of = |operand: &&Operand| {
            let index = operand.index(row);
            count_values(&operand.array, index..index + 1)
        };
        let size: usize = large.iter().map(values_of).sum();
        let elements = pending.end..pending.end + run.len();
        let end = elements.end;

        if run.len() > 1 && run.len() * size >= MIN_SHARED_VALUES {
            parts.extend(Part::of_several_rows(pending));
            parts.push(Part {
                elements,
                chunk_length: (MAX_COPIED_VALUES / size).max(MIN_CHUNK_LENGTH),
                only_row: Some(row),
            });
        } else {
            pending.end = end;
            copied += run.len() * size;
            if copied <= MAX_COPIED_VALUES {
                continue;
            }
            parts.extend(Part::of_several_rows(pending));
        }
        pending = end..end;
        copied = 0;
    }
    parts.extend(Part::of_several_rows(pending));
    parts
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
