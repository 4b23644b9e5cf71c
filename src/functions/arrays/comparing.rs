//! The array functions that compare elements: searching, set operations and sorting.
//!
//! Elements are compared as GROUP BY and ORDER BY compare them. So NULL equals NULL in the set
//! operations, which keep their elements in the order of first appearance.

use datafusion::arrow::array::ArrayRef;
use itertools::Itertools;

use super::searching::{Haystack, contains_kernel, position_kernel};
use super::{array_at, element_type, takes_array, takes_array_and_element, takes_two_arrays};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::expr::Expr;
use crate::expr::kernel::{Kernel, Operand, Row, map_rows, per_batch};
use crate::functions::elements::{ComparableElement, ElementSource, Elements};
use crate::functions::{Definition, Invocation};

const ONE_ARRAY: &[ElementSource] = &[ElementSource::Array(0)];
const TWO_ARRAYS: &[ElementSource] = &[ElementSource::Array(0), ElementSource::Array(1)];
pub(super) const ARRAY_AND_VALUE: &[ElementSource] =
    &[ElementSource::Array(0), ElementSource::Value(1)];

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["array_contains"])
        .usage("(array, value): whether it holds the value")
        .example("array_contains(array(4, 7), 7)", "true")
        .bind(|call| {
            takes_array_and_element(call)?
                .orderable(0)?
                .returns(Type::Boolean)
        })
        .kernel(|call| contains_kernel(call)),
    Definition::named(&["array_position"])
        .usage("(array, value): the value's position from 1, or 0")
        .example("array_position(array(4, 7), 7)", "2")
        .bind(|call| {
            takes_array_and_element(call)?
                .orderable(0)?
                .returns(Type::BigInt)
        })
        .kernel(|call| position_kernel(call)),
    Definition::named(&["arrays_overlap"])
        .usage("(a, b): whether they share an element")
        .example("arrays_overlap(array(4, 7), array(7, 9))", "true")
        .bind(|call| takes_two_arrays(call)?.orderable(0)?.returns(Type::Boolean))
        .kernel(|_| per_batch(overlap)),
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
        .kernel(|_| per_batch(|operands, rows| sift(operands, rows, true))),
    Definition::named(&["array_except"])
        .usage("(a, b): the distinct elements of a that b lacks")
        .example("array_except(array(4, 7), array(7, 9))", "[4]")
        .bind(bind_set_operation)
        .kernel(|_| per_batch(|operands, rows| sift(operands, rows, false))),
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

/// A NULL is no shared element. But if nothing is shared, a NULL makes the answer NULL unless one
/// of the arrays is empty.
fn overlap(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let elements = Elements::gather_comparable(operands, TWO_ARRAYS)?;
    // A constant is the one that is searched, since it is indexed only once.
    let (scanned, searched) = if operands[0].constant { (1, 0) } else { (0, 1) };
    let haystack = Haystack::new(&elements, searched);
    map_rows(operands, rows, &Type::Boolean, |row| {
        let array = haystack.for_many_searches(row);
        let mut candidates = elements.non_null_indexes(scanned, row);
        if candidates.any(|index| array.position(elements.key(index)).is_some()) {
            return Some(true);
        }
        let either_is_empty = (0..2).any(|position| elements.indexes(position, row).is_empty());
        let has_null = elements.has_null(scanned, row) || haystack.has_null(row);
        (either_is_empty || !has_null).then_some(false)
    })
}

fn remove(elements: &Elements, row: &Row) -> Vec<usize> {
    let unwanted = key_of_value(elements, row);
    let all = elements.indexes(0, row);
    all.filter(|index| elements.key(*index) != unwanted)
        .collect()
}

fn distinct(elements: &Elements, row: &Row) -> Vec<usize> {
    elements.without_repeats(elements.indexes(0, row))
}

fn union(elements: &Elements, row: &Row) -> Vec<usize> {
    let both = elements.indexes(0, row).chain(elements.indexes(1, row));
    elements.without_repeats(both)
}

/// The distinct elements of the first array that the second has, if `keeps_shared`, or else lacks.
fn sift(operands: &[Operand], rows: usize, keeps_shared: bool) -> Result<ArrayRef> {
    let elements = Elements::gather_comparable(operands, TWO_ARRAYS)?;
    let haystack = Haystack::new(&elements, 1);
    elements.pick_array(rows, |elements, row| {
        let second = haystack.for_many_searches(row);
        let is_kept =
            |index: &usize| second.position(elements.key(*index)).is_some() == keeps_shared;
        Ok(elements.without_repeats(elements.indexes(0, row).filter(is_kept)))
    })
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
pub(super) fn key_of_value<'a>(elements: &'a Elements, row: &Row) -> ComparableElement<'a> {
    elements.key(elements.indexes(1, row).start)
}
