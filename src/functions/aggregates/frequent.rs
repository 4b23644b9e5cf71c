//! Aggregates that ask which values a group has, and how often: `mode`, `approx_top_k` and
//! `collect_union`.

use super::list_of;
use super::lists::from_list;
use super::percentiles::single_sort_key;
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::compile::normalized;
use crate::expr::{AggregateCall, AggregateFunction, Commonest, Expr};
use crate::functions::collections::empty_array;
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
        .helpers(&[&SORTED_MAPS]),
    Definition::named(&["approx_top_k"])
        .usage(
            "(value[, k[, tracked]]): the k most frequent values with their counts; costql counts \
             exactly",
        )
        .example(
            "SELECT approx_top_k(x, 1)[0].count FROM VALUES 1, 7, 7 AS t(x)",
            "2",
        )
        .bind_aggregate(bind_top_k),
    Definition::named(&["collect_union"])
        .usage("(array): an array of the distinct elements of all the arrays")
        .example(
            "SELECT size(collect_union(x)) FROM VALUES array(1, 2), array(2, 3) AS t(x)",
            "3",
        )
        .bind_aggregate(bind_collect_union),
];

fn bind_mode(call: Invocation, emit: Emit) -> Result<Expr> {
    let mut call = call.arity(0..=2)?;
    let mut prefers_greatest = false;
    if call.operands.is_empty() {
        let key = single_sort_key(&call)?;
        prefers_greatest = key.descending;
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
    let value = normalized(&with_sorted_maps(call.operand(0)));
    let filter = Some(call.operand(0).present());
    let function = AggregateFunction::MostFrequent(Commonest {
        count: None,
        prefers_greatest,
    });
    let mode = AggregateCall::new("mode", function, vec![value], call.type_of(0));
    Ok(emit(AggregateCall { filter, ..mode }))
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
    let entry = entry_type(item);
    let function = AggregateFunction::MostFrequent(Commonest {
        count: Some(count as u32),
        prefers_greatest: false,
    });
    let returns = Type::array_of(entry.clone());
    let top = AggregateCall::new(call.name, function, vec![call.operand(0)], returns);
    Ok(emit(top).or_else(empty_array(entry)))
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
