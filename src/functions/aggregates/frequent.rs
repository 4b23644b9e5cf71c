//! Aggregates that ask which values a group has, and how often: `mode`, `approx_top_k` and
//! `collect_union`.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, StructArray};
use itertools::Itertools;

use super::lists::{from_list, list_of_structs};
use super::percentiles::single_sort_key;
use super::{ORDERED_BITS, list_of};
use crate::base::error::{Result, bail};
use crate::base::types::{Type, struct_fields};
use crate::expr::compile::normalized;
use crate::expr::kernel::{Operand, Row, per_batch};
use crate::expr::{AggregateCall, AggregateFunction, Commonest, Expr, Function};
use crate::functions::collections::{empty_array, member_of};
use crate::functions::elements::{ElementSource, Elements};
use crate::functions::map_order::{SORTED_MAPS, with_sorted_maps};
use crate::functions::{Definition, Emit, Invocation, Role};

/// The defaults of `approx_top_k`, and Spark's limit on the last of them.
const DEFAULT_TOP_COUNT: i32 = 5;
const DEFAULT_TRACKED_ITEMS: i32 = 10_000;
const MAX_TRACKED_ITEMS: i64 = 1_000_000;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["mode"])
        .usage(
            "(value[, deterministic]), or () WITHIN GROUP (ORDER BY value): the most frequent \
             value, and of several the first in order",
        )
        .example("SELECT mode(x) FROM VALUES 1, 2, 2 AS t(x)", "2")
        .role(Role::WithinGroup { takes_frame: true })
        .bind_aggregate(bind_mode)
        .helpers(&[&MOST_FREQUENT, &GREATEST_MOST_FREQUENT, &SORTED_MAPS]),
    Definition::named(&["approx_top_k"])
        .usage(
            "(value[, k[, tracked]]): the k most frequent values with their counts; costql counts \
             exactly",
        )
        .example(
            "SELECT approx_top_k(x, 1)[0].count FROM VALUES 1, 7, 7 AS t(x)",
            "2",
        )
        .bind_aggregate(bind_top_k)
        .helpers(&[&TOP_COUNTS]),
    Definition::named(&["collect_union"])
        .usage("(array): an array of the distinct elements of all the arrays")
        .example(
            "SELECT size(collect_union(x)) FROM VALUES array(1, 2), array(2, 3) AS t(x)",
            "3",
        )
        .bind_aggregate(bind_collect_union),
];

static MOST_FREQUENT: Function = Function::new("most_frequent")
    .printed_as("mode")
    .kernel(|_| per_batch(|operands, rows| most_frequent(operands, rows, false)));

static GREATEST_MOST_FREQUENT: Function = Function::new("greatest_most_frequent")
    .printed_as("greatest_mode")
    .kernel(|_| per_batch(|operands, rows| most_frequent(operands, rows, true)));

/// Takes a list of values that are each wrapped in a struct, and how many of them to keep.
static TOP_COUNTS: Function = Function::new("top_counts")
    .printed_as("approx_top_k")
    .kernel(|call| {
        let Type::Array(entry) = call.returns.clone() else {
            unreachable!("the result is an array")
        };
        per_batch(move |operands, rows| top_counts(operands, rows, &entry))
    });

fn bind_mode(call: Invocation, emit: Emit) -> Result<Expr> {
    let mut call = call.arity(0..=2)?;
    let mut function = &MOST_FREQUENT;
    if call.operands.is_empty() {
        let key = single_sort_key(&call)?;
        if key.descending {
            function = &GREATEST_MOST_FREQUENT;
        }
        call.operands.push(key.expr);
    } else if !call.order.is_empty() {
        bail!(
            "INVALID_WITHIN_GROUP_EXPRESSION.WRONG_NUM_ORDERINGS",
            "`mode` takes either an argument or WITHIN GROUP, and not both."
        );
    }
    // Ties always go to the least value, so the flag changes nothing.
    if call.operands.len() == 2 {
        if call.type_of(1) != Type::Boolean {
            return Err(call.wrong_type(1, "BOOLEAN"));
        }
        call.constant(1)?;
    }
    if !call.is_over_window {
        let value = normalized(&with_sorted_maps(call.operand(0)));
        let filter = Some(call.operand(0).present());
        let function = AggregateFunction::MostFrequent(Commonest {
            count: None,
            prefers_greatest: *function == GREATEST_MOST_FREQUENT,
        });
        let mode = AggregateCall::new("mode", function, vec![value], call.type_of(0));
        return Ok(emit(AggregateCall { filter, ..mode }));
    }
    let list = list_of(with_sorted_maps(call.operand(0)));
    from_list(&call, emit, list, |values| {
        Ok(function.call(vec![values], call.type_of(0)))
    })
}

fn bind_top_k(call: Invocation, emit: Emit) -> Result<Expr> {
    let defaults = [DEFAULT_TOP_COUNT, DEFAULT_TRACKED_ITEMS].map(Expr::int);
    let call = call.defaults(1, &defaults)?;
    let call = call.convert(1, &Type::Int)?.convert(2, &Type::Int)?;
    let item = call.type_of(0);
    if item.is_nested() || matches!(item, Type::Binary | Type::Null | Type::Variant) {
        return Err(call.wrong_type(0, "a boolean, a number, a time or a string"));
    }
    let count = checked_top_count(&call)?;
    let entry = entry_type(item.clone());
    if !call.is_over_window {
        let function = AggregateFunction::MostFrequent(Commonest {
            count: Some(count as u32),
            prefers_greatest: false,
        });
        let returns = Type::array_of(entry.clone());
        let top = AggregateCall::new(call.name, function, vec![call.operand(0)], returns);
        return Ok(emit(top).or_else(empty_array(entry)));
    }

    // A struct keeps a NULL in the list, where it is counted like any value.
    let mut members = vec![call.operand(0)];
    if item.is_floating() {
        // Unlike elsewhere, Spark tells 0.0 from -0.0 here.
        members.push(ORDERED_BITS.call(vec![call.operand(0)], Type::BigInt));
    }
    let list = list_of_structs(&call, members, None)?;

    from_list(&call, emit, list, |values| {
        let operands = vec![values, Expr::bigint(count)];
        let top = TOP_COUNTS.call(operands, Type::array_of(entry.clone()));
        Ok(top.or_else(empty_array(entry)))
    })
}

/// The type of a value with its count.
pub fn entry_type(item: Type) -> Type {
    let fields = [("item".into(), item), ("count".into(), Type::BigInt)];
    Type::Struct(fields.into())
}

fn checked_top_count(call: &Invocation) -> Result<i64> {
    let count = call.constant(1)?.as_integer();
    let tracked = call.constant(2)?.as_integer();
    match count.zip(tracked) {
        None => bail!(
            "APPROX_TOP_K_NULL_ARG",
            "The limits of `approx_top_k` cannot be NULL."
        ),
        Some((..=0, _) | (_, ..=0)) => bail!(
            "APPROX_TOP_K_NON_POSITIVE_ARG",
            "The limits of `approx_top_k` must be positive."
        ),
        Some((_, tracked)) if tracked > MAX_TRACKED_ITEMS => bail!(
            "APPROX_TOP_K_MAX_ITEMS_TRACKED_EXCEEDS_LIMIT",
            "`approx_top_k` tracks at most {MAX_TRACKED_ITEMS} items."
        ),
        Some((count, tracked)) if tracked < count => bail!(
            "APPROX_TOP_K_MAX_ITEMS_TRACKED_LESS_THAN_K",
            "`approx_top_k` cannot find {count} items among {tracked} that it tracks."
        ),
        Some((count, _)) => Ok(count),
    }
}

fn bind_collect_union(call: Invocation, emit: Emit) -> Result<Expr> {
    let call = call.arity(1..=1)?;
    let Type::Array(element) = call.type_of(0) else {
        return Err(call.wrong_type(0, "an ARRAY"));
    };
    let call = call.orderable(0)?;
    from_list(&call, emit, list_of(call.operand(0)), |arrays| {
        let mut union = call.environment.call("flatten", vec![arrays])?;
        if !call.respect_nulls {
            union = call.environment.call("array_compact", vec![union])?;
        }
        let distinct = call.environment.call("array_distinct", vec![union])?;
        Ok(distinct.or_else(empty_array((*element).clone())))
    })
}

/// For each distinct element of the row's list, in ascending order, its count and one index.
fn counted_elements(elements: &Elements, row: &Row) -> Vec<(usize, usize)> {
    elements
        .indexes(0, row)
        .sorted_by_key(|index| elements.key(*index))
        .dedup_by_with_count(|a, b| elements.key(*a) == elements.key(*b))
        .collect()
}

/// Of each list's most frequent values, the least or else the greatest.
fn most_frequent(operands: &[Operand], rows: usize, is_greatest: bool) -> Result<ArrayRef> {
    let elements = Elements::gather_comparable(operands, &[ElementSource::Array(0)])?;
    elements.pick_element(rows, |elements, row| {
        let mut counted = counted_elements(elements, row);
        if is_greatest {
            counted.reverse();
        }
        let first = counted.into_iter().min_by_key(|(count, _)| Reverse(*count));
        Ok(first.map(|(_, index)| index))
    })
}

fn top_counts(operands: &[Operand], rows: usize, entry: &Type) -> Result<ArrayRef> {
    let Type::Struct(fields) = entry else {
        unreachable!("an entry is a struct")
    };
    let counts = RefCell::new(Vec::new());
    let elements = Elements::gather_comparable(operands, &[ElementSource::Array(0)])?;
    let items = elements.pick_array(rows, |elements, row| {
        let mut counted = counted_elements(elements, row);
        counted.sort_by_key(|(count, _)| Reverse(*count));
        counted.truncate(row.int(1) as usize);
        let row_counts = counted.iter().map(|(count, _)| *count as i64);
        counts.borrow_mut().extend(row_counts);
        Ok(counted.into_iter().map(|(_, index)| index).collect())
    })?;

    let items = items.as_list::<i32>();
    let counts = Arc::new(Int64Array::from(counts.into_inner()));
    let columns = vec![member_of(items.values(), 0)?, counts];
    let entries = StructArray::try_new(struct_fields(fields), columns, None)?;
    Ok(Arc::new(ListArray::try_new(
        entry.list_field(),
        items.offsets().clone(),
        Arc::new(entries),
        items.nulls().cloned(),
    )?))
}
