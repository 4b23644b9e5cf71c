//! The array functions that compare elements: searching, set operations and sorting.
//!
//! Elements are compared as GROUP BY and ORDER BY compare them. So NULL equals NULL in the set
//! operations, which keep their elements in the order of first appearance.

use foldhash::HashSet;
use itertools::Itertools;

use super::{array_at, element_type, takes_array, takes_array_and_element, takes_two_arrays};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::expr::kernel::{Kernel, Row, RowResult, map_rows, per_batch};
use crate::expr::{Call, Expr};
use crate::functions::elements::{ComparableElement, ElementSource, Elements};
use crate::functions::{Definition, Invocation};

const ONE_ARRAY: &[ElementSource] = &[ElementSource::Array(0)];
const TWO_ARRAYS: &[ElementSource] = &[ElementSource::Array(0), ElementSource::Array(1)];
const ARRAY_AND_VALUE: &[ElementSource] = &[ElementSource::Array(0), ElementSource::Value(1)];

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["array_contains"])
        .usage("(array, value): whether it holds the value")
        .example("array_contains(array(4, 7), 7)", "true")
        .bind(|call| {
            takes_array_and_element(call)?
                .orderable(0)?
                .returns(Type::Boolean)
        })
        .kernel(|call| scalar_kernel(call, ARRAY_AND_VALUE, contains)),
    Definition::named(&["array_position"])
        .usage("(array, value): the value's position from 1, or 0")
        .example("array_position(array(4, 7), 7)", "2")
        .bind(|call| {
            takes_array_and_element(call)?
                .orderable(0)?
                .returns(Type::BigInt)
        })
        .kernel(|call| scalar_kernel(call, ARRAY_AND_VALUE, position_of_value)),
    Definition::named(&["arrays_overlap"])
        .usage("(a, b): whether they share an element")
        .example("arrays_overlap(array(4, 7), array(7, 9))", "true")
        .bind(|call| takes_two_arrays(call)?.orderable(0)?.returns(Type::Boolean))
        .kernel(|call| scalar_kernel(call, TWO_ARRAYS, overlap)),
    Definition::named(&["array_remove"])
        .usage("(array, value): the array without the value")
        .example("array_remove(array(4, 7, 4), 4)", "[7]")
        .bind(|call| {
            takes_array_and_element(call)?
                .orderable(0)?
                .returns_first_type()
        })
        .kernel(|_| array_kernel(ARRAY_AND_VALUE, remove)),
    Definition::named(&["array_distinct"])
        .usage("(array): the array without repeats")
        .example("array_distinct(array(4, 7, 4))", "[4, 7]")
        .bind(|call| takes_array(call)?.orderable(0)?.returns_first_type())
        .kernel(|_| array_kernel(ONE_ARRAY, distinct)),
    Definition::named(&["array_union"])
        .usage("(a, b): the distinct elements of either")
        .example("array_union(array(4, 7), array(7, 9))", "[4, 7, 9]")
        .bind(bind_set_operation)
        .kernel(|_| array_kernel(TWO_ARRAYS, union)),
    Definition::named(&["array_intersect"])
        .usage("(a, b): the distinct elements of both")
        .example("array_intersect(array(4, 7), array(7, 9))", "[7]")
        .bind(bind_set_operation)
        .kernel(|_| array_kernel(TWO_ARRAYS, intersect)),
    Definition::named(&["array_except"])
        .usage("(a, b): the distinct elements of a that b lacks")
        .example("array_except(array(4, 7), array(7, 9))", "[4]")
        .bind(bind_set_operation)
        .kernel(|_| array_kernel(TWO_ARRAYS, except)),
    Definition::named(&["sort_array"])
        .usage("(array[, ascending]): the array in order, NULL being the smallest")
        .example("sort_array(array(7, 4, 9), false)", "[9, 7, 4]")
        .bind(bind_sort)
        .kernel(|_| array_kernel(ONE_ARRAY, sort)),
    Definition::named(&["array_min"])
        .usage("(array): the smallest element")
        .example("array_min(array(7, 4, 9))", "4")
        .bind(bind_min_or_max)
        .kernel(|_| element_kernel(min)),
    Definition::named(&["array_max"])
        .usage("(array): the largest element")
        .example("array_max(array(7, 4, 9))", "9")
        .bind(bind_min_or_max)
        .kernel(|_| element_kernel(max)),
];

fn bind_set_operation(call: Invocation) -> Result<Expr> {
    takes_two_arrays(call)?.orderable(0)?.returns_first_type()
}

fn bind_sort(call: Invocation) -> Result<Expr> {
    let call = call.defaults(1, &[Expr::boolean(true)])?;
    if call.type_of(1) == Type::String {
        return Err(call.wrong_type(1, "BOOLEAN"));
    }
    let call = array_at(call, 0)?.convert(1, &Type::Boolean)?;
    call.orderable(0)?.returns_first_type()
}

fn bind_min_or_max(call: Invocation) -> Result<Expr> {
    let call = takes_array(call)?.orderable(0)?;
    let returns = element_type(&call, 0)?;
    call.returns(returns)
}

/// A kernel from a rule that computes a number or a boolean from the elements of `sources`.
fn scalar_kernel<R: RowResult + 'static>(
    call: &Call,
    sources: &'static [ElementSource],
    rule: fn(&Elements, &Row) -> R,
) -> Result<Kernel> {
    let returns = call.returns.clone();
    per_batch(move |operands, rows| {
        let elements = Elements::gather_comparable(operands, sources)?;
        map_rows(operands, rows, &returns, |row| rule(&elements, row))
    })
}

/// A kernel from a rule that picks an array from the elements of `sources`.
fn array_kernel(
    sources: &'static [ElementSource],
    rule: fn(&Elements, &Row) -> Vec<usize>,
) -> Result<Kernel> {
    per_batch(move |operands, rows| {
        let elements = Elements::gather_comparable(operands, sources)?;
        elements.pick_array(rows, |elements, row| Ok(rule(elements, row)))
    })
}

/// A kernel from a rule that picks one element of the first operand.
fn element_kernel(rule: fn(&Elements, &Row) -> Option<usize>) -> Result<Kernel> {
    per_batch(move |operands, rows| {
        let elements = Elements::gather_comparable(operands, ONE_ARRAY)?;
        elements.pick_element(rows, |elements, row| Ok(rule(elements, row)))
    })
}

/// As with IN, the answer is NULL if the value is not found and the array holds a NULL.
fn contains(elements: &Elements, row: &Row) -> Option<bool> {
    if position_of_value(elements, row) > 0 {
        Some(true)
    } else if elements.has_null(0, row) {
        None
    } else {
        Some(false)
    }
}

fn position_of_value(elements: &Elements, row: &Row) -> i64 {
    let wanted = key_of_value(elements, row);
    let found = elements
        .indexes(0, row)
        .position(|index| elements.key(index) == wanted);
    found.map_or(0, |offset| offset as i64 + 1)
}

/// A NULL is no shared element. But if nothing is shared, a NULL makes the answer NULL unless one
/// of the arrays is empty.
fn overlap(elements: &Elements, row: &Row) -> Option<bool> {
    let in_second = keys_of_second(elements, row);
    let mut first = elements.non_null_indexes(0, row);
    if first.any(|index| in_second.contains(&elements.key(index))) {
        return Some(true);
    }

    let either_is_empty = elements.indexes(0, row).is_empty() || in_second.is_empty();
    if !either_is_empty && (elements.has_null(0, row) || elements.has_null(1, row)) {
        return None;
    }
    Some(false)
}

fn remove(elements: &Elements, row: &Row) -> Vec<usize> {
    let unwanted = key_of_value(elements, row);
    let all = elements.indexes(0, row);
    all.filter(|index| elements.key(*index) != unwanted)
        .collect()
}

fn distinct(elements: &Elements, row: &Row) -> Vec<usize> {
    without_repeats(elements, elements.indexes(0, row))
}

fn union(elements: &Elements, row: &Row) -> Vec<usize> {
    let both = elements.indexes(0, row).chain(elements.indexes(1, row));
    without_repeats(elements, both)
}

fn intersect(elements: &Elements, row: &Row) -> Vec<usize> {
    let in_second = keys_of_second(elements, row);
    let first = elements.indexes(0, row);
    let shared = first.filter(|index| in_second.contains(&elements.key(*index)));
    without_repeats(elements, shared)
}

fn except(elements: &Elements, row: &Row) -> Vec<usize> {
    let in_second = keys_of_second(elements, row);
    let first = elements.indexes(0, row);
    let unshared = first.filter(|index| !in_second.contains(&elements.key(*index)));
    without_repeats(elements, unshared)
}

fn sort(elements: &Elements, row: &Row) -> Vec<usize> {
    let is_ascending = row.boolean(1);
    let sorted = elements
        .indexes(0, row)
        .sorted_by_key(|index| elements.key(*index));
    if is_ascending {
        sorted.collect()
    } else {
        sorted.rev().collect()
    }
}

fn min(elements: &Elements, row: &Row) -> Option<usize> {
    elements
        .non_null_indexes(0, row)
        .min_by_key(|index| elements.key(*index))
}

fn max(elements: &Elements, row: &Row) -> Option<usize> {
    elements
        .non_null_indexes(0, row)
        .max_by_key(|index| elements.key(*index))
}

/// The key of the second operand, where that is one value.
fn key_of_value<'a>(elements: &'a Elements, row: &Row) -> ComparableElement<'a> {
    elements.key(elements.indexes(1, row).start)
}

/// The keys of the second operand's elements, where that is an array.
fn keys_of_second<'a>(elements: &'a Elements, row: &Row) -> HashSet<ComparableElement<'a>> {
    elements
        .indexes(1, row)
        .map(|index| elements.key(index))
        .collect()
}

fn without_repeats(elements: &Elements, indexes: impl Iterator<Item = usize>) -> Vec<usize> {
    indexes.unique_by(|index| elements.key(*index)).collect()
}
