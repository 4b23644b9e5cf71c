//! Functions on arrays.
//!
//! This module builds an array and reads one element, and has the ways to bind the operands that
//! its submodules share. The kernels work on elements of any type through [`Elements`].

pub mod comparing;
pub mod reshaping;
mod searching;
pub mod sequence;
pub mod vectors;
pub mod zipping;

use datafusion::arrow::array::ArrayRef;
use itertools::Itertools;

use super::collections::empty_array;
use super::elements::{ElementSource, Elements};
use super::{Definition, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::Expr;
use crate::expr::kernel::{Kernel, Operand, Row, per_batch};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["array"])
        .usage("(value, ...): an array of the values")
        .example("array(4, 7)", "[4, 7]")
        .bind(bind_array)
        .handles_nulls()
        .kernel(|_| per_batch(array_of_operands)),
    Definition::named(&["get"])
        .usage("(array, index): the element at an index from 0, or NULL")
        .example("get(array(4, 7), 1)", "7")
        .bind(bind_get)
        .kernel(|_| indexing_kernel(index_from_zero)),
];

/// The type of the elements of an operand, which must be an array or a bare NULL.
fn element_type(call: &Invocation, position: usize) -> Result<Type> {
    match call.type_of(position) {
        Type::Array(element) => Ok((*element).clone()),
        Type::Null => Ok(Type::Null),
        _ => Err(call.wrong_type(position, "an ARRAY")),
    }
}

/// Requires an array at `position`. A bare NULL is converted to one.
pub fn array_at(call: Invocation, position: usize) -> Result<Invocation> {
    let element = element_type(&call, position)?;
    call.convert(position, &Type::array_of(element))
}

fn takes_array(call: Invocation) -> Result<Invocation> {
    array_at(call.arity(1..=1)?, 0)
}

/// Requires an array and a value, and converts the elements and the value to one type.
fn takes_array_and_element(call: Invocation) -> Result<Invocation> {
    let call = call.arity(2..=2)?;
    let element = common_element_type(&call, &call.type_of(1))?;
    call.takes(&[Type::array_of(element.clone()), element])
}

/// Requires two arrays, and converts them to one type.
fn takes_two_arrays(call: Invocation) -> Result<Invocation> {
    let call = call.arity(2..=2)?;
    let element = common_element_type(&call, &element_type(&call, 1)?)?;
    let array = Type::array_of(element);
    call.takes(&[array.clone(), array])
}

/// The common type of the first operand's elements and `other`. Unlike a comparison, an array
/// function never converts a string to another type.
fn common_element_type(call: &Invocation, other: &Type) -> Result<Type> {
    let element = element_type(call, 0)?;
    let mixes_text = match (&element, other) {
        (Type::Null, _) | (_, Type::Null) | (Type::String, Type::String) => false,
        (Type::String, _) | (_, Type::String) => true,
        _ => false,
    };
    match call.environment.common_type(&element, other) {
        Some(common) if !mixes_text => Ok(common),
        _ => bail!(
            "DATATYPE_MISMATCH.ARRAY_FUNCTION_DIFF_TYPES",
            "`{}` cannot match {} with {}.",
            call.name,
            element.sql(),
            other.sql()
        ),
    }
}

fn bind_array(call: Invocation) -> Result<Expr> {
    if call.operands.is_empty() {
        return Ok(empty_array(Type::Null));
    }
    let call = call.unified_from(0)?;
    let returns = Type::array_of(call.type_of(0));
    call.returns(returns)
}

fn array_of_operands(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let sources = (0..operands.len()).map(ElementSource::Value).collect_vec();
    let elements = Elements::gather(operands, &sources)?;
    elements.pick_array_handling_nulls(rows, |elements, row| Ok(Some(all_indexes(elements, row))))
}

/// The kernel of `concat` for arrays.
pub fn concatenate(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let sources = (0..operands.len()).map(ElementSource::Array).collect_vec();
    let elements = Elements::gather(operands, &sources)?;
    elements.pick_array(rows, |elements, row| Ok(all_indexes(elements, row)))
}

/// The indexes of the elements of every operand, in order.
fn all_indexes(elements: &Elements, row: &Row) -> Vec<usize> {
    (0..row.width())
        .flat_map(|position| elements.indexes(position, row))
        .collect()
}

/// Binds a call that takes an array and an index, and gives an element.
pub fn bind_indexing(call: Invocation) -> Result<Expr> {
    let call = array_at(call.arity(2..=2)?, 0)?.convert(1, &Type::BigInt)?;
    let returns = element_type(&call, 0)?;
    call.returns(returns)
}

/// The kernel for [`bind_indexing`]. `resolve` is given the call's index and the array's length. It
/// returns an index from 0, or `None` for a result of NULL.
pub fn indexing_kernel(resolve: fn(i64, i64) -> Result<Option<i64>>) -> Result<Kernel> {
    per_batch(move |operands, rows| {
        let elements = Elements::gather(operands, &[ElementSource::Array(0)])?;
        elements.pick_element(rows, |elements, row| {
            let array = elements.indexes(0, row);
            let index = resolve(row.int(1), array.len() as i64)?;
            Ok(index.map(|index| array.start + index as usize))
        })
    })
}

/// A bare NULL is refused, since it would leave the type of the result open.
fn bind_get(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=2)?;
    if call.type_of(0) == Type::Null {
        return Err(call.wrong_type(0, "an ARRAY"));
    }
    bind_indexing(call)
}

fn index_from_zero(index: i64, length: i64) -> Result<Option<i64>> {
    Ok((0..length).contains(&index).then_some(index))
}
