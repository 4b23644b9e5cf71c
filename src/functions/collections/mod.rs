//! Structs and maps, and the functions and operators that take any kind of collection.

pub mod entries;
pub mod maps;
mod shapes;
pub mod structs;

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, ListArray, new_empty_array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::scalar::ScalarValue;

use super::arrays::{array_at, bind_indexing, indexing_kernel};
use super::{Definition, Environment, Invocation};
use crate::base::error::{Error, Result, bail, error};
use crate::base::types::Type;
use crate::expr::kernel::{Row, per_row};
use crate::expr::{Expr, Function, Mode};
pub use structs::{member, member_of};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["size", "cardinality"])
        .usage("(array or map): its number of elements; outside ANSI mode, -1 for NULL")
        .example("size(array(4, 7))", "2")
        .bind(bind_size)
        .kernel(|call| per_row(call, size)),
    Definition::named(&["array_size"])
        .usage("(array): its number of elements")
        .bind(|call| array_at(call.arity(1..=1)?, 0)?.returns(Type::Int))
        .kernel(|call| per_row(call, size)),
    Definition::named(&["element_at"])
        .usage(
            "(array or map, position or key): the element at a position from 1 or from the \
             end, or a key's value",
        )
        .example("element_at(array(4, 7), -1)", "7")
        .bind(bind_element_at)
        .can_fail()
        .kernel(|call| match call.mode {
            Mode::Legacy => indexing_kernel(try_resolve_position),
            _ => indexing_kernel(resolve_position),
        }),
    Definition::named(&["try_element_at"])
        .usage("(array or map, position or key): as element_at, but NULL past the array's end")
        .example("try_element_at(array(4, 7), 3)", "NULL")
        .bind(bind_element_at)
        .can_fail()
        .kernel(|_| indexing_kernel(try_resolve_position)),
];

pub static OPERATORS: &[&Function] = &[&structs::STRUCT, &structs::FIELD, &ELEMENT];

/// The operator `array[index]`.
static ELEMENT: Function = Function::new("element")
    .can_fail()
    .kernel(|_| indexing_kernel(resolve_subscript));

/// A literal array without elements.
pub fn empty_array(element: Type) -> Expr {
    let list = ListArray::new(
        element.list_field(),
        OffsetBuffer::new_zeroed(1),
        new_empty_array(&element.to_arrow()),
        None,
    );
    Expr::Literal(ScalarValue::List(Arc::new(list)), Type::array_of(element))
}

/// Requires operands that come in pairs, such as a key and its value.
fn takes_pairs(call: Invocation) -> Result<Invocation> {
    if !call.operands.len().is_multiple_of(2) {
        bail!(
            "WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
            "`{}` takes an even number of arguments, not {}.",
            call.name,
            call.operands.len()
        );
    }
    Ok(call)
}

/// The size of a map is that of the array of its keys.
fn bind_size(call: Invocation) -> Result<Expr> {
    let mut call = call.arity(1..=1)?;
    let environment = call.environment;
    if matches!(call.type_of(0), Type::Map(..)) {
        call.operands[0] = environment.call("map_keys", vec![call.operand(0)])?;
    }
    let size = array_at(call, 0)?.returns(Type::Int)?;
    if environment.semantics.null_has_size {
        return environment.call("coalesce", vec![size.folded(), Expr::int(-1)]);
    }
    Ok(size)
}

fn size(row: &Row) -> i64 {
    let (arrays, index) = row.array_and_index(0);
    arrays.as_list::<i32>().value_length(index).into()
}

/// Binds `value[index]`, which is an array's element, a map's value, or a field named by a string.
pub fn element(environment: &Environment, value: Expr, index: Expr) -> Result<Expr> {
    match (value.data_type(), index.as_text()) {
        (Type::Map(key_type, _), _) => {
            // Unlike `element_at`, a subscript is converted to the type of the keys.
            let call = Invocation::new(&ELEMENT, vec![value, index], environment);
            let call = call.convert(1, &key_type)?;
            maps::look_up(environment, call.operand(0), call.operand(1))
        }
        (_, Some(name)) => member(environment, value, name),
        (Type::Array(_), None) if !environment.is_ansi() => {
            environment.call("get", vec![value, index])
        }
        (Type::Array(_), None) => {
            bind_indexing(Invocation::new(&ELEMENT, vec![value, index], environment))
        }
        (other, None) => bail!(
            "INVALID_EXTRACT_BASE_FIELD_TYPE",
            "\"{value}\" is {}, which cannot be indexed by \"{index}\".",
            other.sql()
        ),
    }
}

fn bind_element_at(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=2)?;
    match call.type_of(0) {
        Type::Map(..) => maps::look_up(call.environment, call.operand(0), call.operand(1)),
        _ if call.environment.is_ansi() => bind_indexing(call),
        // The position 0 is still an error.
        _ => bind_indexing(call.with_mode(Mode::Legacy)),
    }
}

/// A subscript counts from 0, and fails outside the array.
fn resolve_subscript(index: i64, length: i64) -> Result<Option<i64>> {
    if !(0..length).contains(&index) {
        return Err(out_of_bounds("INVALID_ARRAY_INDEX", index, length, "get"));
    }
    Ok(Some(index))
}

/// The position of `element_at` fails outside the array.
fn resolve_position(position: i64, length: i64) -> Result<Option<i64>> {
    let index = try_resolve_position(position, length)?;
    if index.is_none() {
        let class = "INVALID_ARRAY_INDEX_IN_ELEMENT_AT";
        return Err(out_of_bounds(class, position, length, "try_element_at"));
    }
    Ok(index)
}

/// A position counts from 1, or back from -1. Even `try_element_at` fails on 0.
fn try_resolve_position(position: i64, length: i64) -> Result<Option<i64>> {
    if position == 0 {
        bail!(
            "INVALID_INDEX_OF_ZERO",
            "Positions in an array count from 1, or back from -1."
        );
    }
    let index = if position > 0 {
        position - 1
    } else {
        length + position
    };
    Ok((0..length).contains(&index).then_some(index))
}

fn out_of_bounds(class: &'static str, index: i64, length: i64, alternative: &str) -> Error {
    error!(
        class,
        "The index {index} is outside an array of {length} elements. Use `{alternative}` to get \
         NULL instead."
    )
}
