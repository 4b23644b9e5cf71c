//! `aggregate`, which folds an array into one value.
//!
//! Each state depends on the one before it, so the arrays of a batch are folded side by side: step
//! `i` evaluates the lambda once, on the `i`th elements of all the arrays that have one.

use std::cmp::Reverse;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array, new_null_array};
use datafusion::arrow::compute::{interleave, take};
use itertools::Itertools;

use super::body::{CompiledBody, lists_of, values_in};
use super::{Arguments, element_type, full_lambda, takes_values};
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::kernel::{Kernel, Operand, compacted, per_batch};
use crate::expr::{Call, Expr};
use crate::functions::arrays::array_at;
use crate::functions::coercion::all_field_pairs;
use crate::functions::elements::element_of;
use crate::functions::{Definition, Invocation};

pub static FUNCTIONS: &[Definition] = &[Definition::named(&["aggregate", "reduce"])
    .usage("(array, start, (state, x) -> state[, state -> result]): the elements folded into one")
    .example(
        "aggregate(array(2, 3, 4), 1, (product, x) -> product * x)",
        "24",
    )
    .bind_with_lambda(bind_aggregate)
    .handles_nulls()
    .can_fail()
    .kernel(aggregate_kernel)];

fn bind_aggregate(call: Invocation, arguments: &mut dyn Arguments) -> Result<Expr> {
    let mut call = array_at(takes_values(call, arguments, 2, 1..=2)?, 0)?;
    let state = call.type_of(1);
    let types = [state.clone(), element_type(&call, 0)?];
    let mut merge = full_lambda(&call, arguments, 2, &types)?;
    if !have_same_shape(&merge.body.data_type(), &state) {
        bail!(
            "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
            "The lambda of `{}` gives {}, but the start is {}. Cast one to the other.",
            call.name,
            merge.body.data_type().sql(),
            state.sql()
        );
    }
    merge.body = call.environment.cast(merge.body, &state)?;
    if arguments.count() == 3 {
        return merge.attach_to(call)?.returns_unless_first_is_null(state);
    }

    let finish = arguments.lambda(3, std::slice::from_ref(&state))?;
    Expr::once(call.operand(0), |array| {
        call.operands[0] = array.clone();
        let folded = merge.attach_to(call)?.returns(state)?;
        let result = finish.body.given_all(&finish.parameters, &[folded]);
        if result.data_type() == Type::Null {
            return Ok(result);
        }
        Ok(result.only_if(array.present()))
    })
}

/// Whether the types are equal but for the names of their fields.
fn have_same_shape(a: &Type, b: &Type) -> bool {
    match (a, b) {
        (Type::Array(a), Type::Array(b)) => have_same_shape(a, b),
        (Type::Map(key1, value1), Type::Map(key2, value2)) => {
            have_same_shape(key1, key2) && have_same_shape(value1, value2)
        }
        (Type::Struct(a), Type::Struct(b)) => all_field_pairs(a, b, have_same_shape),
        _ => a == b,
    }
}

fn aggregate_kernel(call: &Call) -> Result<Kernel> {
    let types = [call.returns.clone(), element_of(&call.operand_types[0])];
    let body = CompiledBody::new(call, &types)?;
    per_batch(move |operands, rows| fold(&lists_of(&operands[0], rows)?, &body, operands))
}

fn fold(lists: &ListArray, body: &CompiledBody, operands: &[Operand]) -> Result<ArrayRef> {
    // With the longest arrays first, those that are not finished are always the first ones.
    let length = |row: u32| lists.value_length(row as usize);
    let mut open_rows: UInt32Array = (0..lists.len() as u32)
        .filter(|row| lists.is_valid(*row as usize))
        .sorted_by_key(|row| Reverse(length(*row)))
        .collect();
    let mut states = values_in(&operands[1], &open_rows)?;
    let mut closure = body.capture(operands, &open_rows)?;
    let mut captured_rows = open_rows.len();

    // The place of a row's result is a part, and an index in it.
    let mut parts = vec![new_null_array(states.data_type(), 1)];
    let mut places = vec![(0, 0); lists.len()];
    for step in 0.. {
        let open = open_rows
            .values()
            .partition_point(|row| length(*row) > step);
        if open < open_rows.len() {
            for (index, row) in open_rows.values()[open..].iter().enumerate() {
                places[*row as usize] = (parts.len(), index);
            }
            parts.push(detached(&states.slice(open, states.len() - open))?);
            states = compacted(&states.slice(0, open))?;
            open_rows = open_rows.slice(0, open);
        }
        if open == 0 {
            break;
        }
        // A kernel may read what a slice leaves behind, so that is dropped now and then.
        if open <= captured_rows / 2 {
            closure = body.capture(operands, &open_rows)?;
            captured_rows = open;
        }

        let indexes: UInt32Array =
            open_rows.unary(|row| (lists.offsets()[row as usize] + step) as u32);
        let elements = take(lists.values(), &indexes, None)?;
        states = closure.evaluate(vec![states, elements], open)?;
    }
    let parts = parts.iter().map(AsRef::as_ref).collect_vec();
    Ok(interleave(&parts, &places)?)
}

/// A copy of a slice, which does not keep the states of the other rows in memory.
fn detached(slice: &ArrayRef) -> Result<ArrayRef> {
    match slice.as_string_view_opt() {
        Some(texts) => Ok(Arc::new(texts.gc())),
        None => compacted(slice),
    }
}
