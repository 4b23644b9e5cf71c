//! Functions that choose among their operands. Most are CASE expressions, and as lazy.

use std::cmp::Ordering;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, Datum, make_comparator};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp;
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{SortOptions, is_not_null, is_null};
use itertools::Itertools;

use super::raising::null_after;
use super::{Definition, Invocation, Role};
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::compile::normalize_floats;
use crate::expr::kernel::{Operand, blend, can_blend, per_batch};
use crate::expr::{Comparison, Expr, Function};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["coalesce"])
        .usage("(value, ...): the first value that is not NULL")
        .example("coalesce(NULL, 4, 7)", "4")
        .bind(|call| coalesce(call.arity(1..=usize::MAX)?))
        .helpers(&[&FIRST_PRESENT]),
    Definition::named(&["ifnull", "nvl"])
        .usage("(value, fallback): the fallback if the value is NULL")
        .example("ifnull(NULL, 4)", "4")
        .bind(|call| coalesce(call.arity(2..=2)?)),
    Definition::named(&["zeroifnull"])
        .usage("(value): 0 if the value is NULL")
        .example("zeroifnull(NULL)", "0")
        .bind(|call| coalesce(call.arity(1..=1)?.defaults(1, &[Expr::int(0)])?)),
    Definition::named(&["nullif"])
        .usage("(a, b): NULL if a equals b, else a")
        .example("nullif(4, 4)", "NULL")
        .bind(|call| null_if(call.arity(2..=2)?)),
    Definition::named(&["nullifzero"])
        .usage("(value): NULL if the value is 0")
        .example("nullifzero(0)", "NULL")
        .bind(|call| null_if(call.arity(1..=1)?.defaults(1, &[Expr::int(0)])?)),
    Definition::named(&["if", "iff"])
        .usage("(condition, a, b): a if the condition is true, else b")
        .example("if(4 > 7, 'yes', 'no')", "no")
        .bind(|call| {
            let call = call.arity(3..=3)?;
            choose(&call, call.operand(0))
        }),
    Definition::named(&["nvl2"])
        .usage("(value, a, b): a if the value is not NULL, else b")
        .example("nvl2(NULL, 4, 7)", "7")
        .bind(|call| {
            let call = call.arity(3..=3)?;
            choose(&call, call.operand(0).present())
        }),
    Definition::named(&["isnull"])
        .usage("(value): whether it is NULL")
        .example("isnull(4)", "false")
        .bind(|call| Ok(call.arity(1..=1)?.operand(0).missing())),
    Definition::named(&["isnotnull"])
        .usage("(value): whether it is not NULL")
        .example("isnotnull(4)", "true")
        .bind(|call| Ok(call.arity(1..=1)?.operand(0).present())),
    Definition::named(&["equal_null"])
        .usage("(a, b): a <=> b")
        .example("equal_null(NULL, NULL)", "true")
        .bind(|call| {
            let call = call.arity(2..=2)?;
            call.environment
                .compare(call.operand(0), Comparison::NullSafeEq, call.operand(1))
        })
        .role(Role::Comparison),
    Definition::named(&["isnan"])
        .usage("(x): whether it is NaN")
        .example("isnan(sqrt(-1))", "true")
        .bind(|call| Ok(is_nan(call.takes(&[Type::Double])?.operand(0)))),
    Definition::named(&["nanvl"])
        .usage("(x, fallback): the fallback if x is NaN")
        .example("nanvl(sqrt(-1), 0)", "0.0")
        .bind(nan_fallback),
    Definition::named(&["greatest"])
        .usage("(a, b, ...): the largest value that is not NULL")
        .example("greatest(4, NULL, 7)", "7")
        .bind(extreme)
        .handles_nulls()
        .kernel(|_| per_batch(|operands, rows| extreme_values(operands, rows, Ordering::Greater))),
    Definition::named(&["least"])
        .usage("(a, b, ...): the smallest value that is not NULL")
        .example("least(4, NULL, 7)", "4")
        .bind(extreme)
        .handles_nulls()
        .kernel(|_| per_batch(|operands, rows| extreme_values(operands, rows, Ordering::Less))),
];

/// The call's second operand where `condition` holds, and its third elsewhere.
fn choose(call: &Invocation, condition: Expr) -> Result<Expr> {
    let branches = vec![(condition, call.operand(1))];
    call.environment.case(branches, call.operand(2))
}

fn coalesce(call: Invocation) -> Result<Expr> {
    let environment = call.environment;
    let mut values = call.unified_from(0)?.operands;
    let last = values.remove(values.len() - 1);
    let returns = last.data_type();
    if values.is_empty() {
        return Ok(last);
    }
    if returns == Type::Null {
        // Every value is NULL, so each one that can fail gets its turn.
        values.push(last);
        let any_present = Expr::Or(values.into_iter().map(Expr::present).collect());
        return Ok(null_after(any_present, Type::Null));
    }

    // A CASE would compute each value twice, and nested calls would double again. The kernel
    // computes each once, but for all rows, so only the first may be one that can fail.
    let has_computed_value = values.iter().any(|value| !value.children().is_empty());
    let fallback_can_fail = values[1..].iter().chain([&last]).any(Expr::can_fail);
    if has_computed_value && !fallback_can_fail {
        values.push(last);
        return Invocation::new(&FIRST_PRESENT, values, environment).returns(returns);
    }

    if values.iter().all(Expr::may_be_copied) {
        let branches = values
            .into_iter()
            .map(|value| (value.clone().present(), value));
        return Ok(Expr::Case(branches.collect(), Box::new(last)));
    }

    // The tree is balanced, since each level reads through all that lies below it.
    values.push(last);
    let tree = values.into_iter().tree_reduce(Expr::or_else);
    Ok(tree.expect("there is a last value"))
}

static FIRST_PRESENT: Function = Function::new("first_present")
    .printed_as("coalesce")
    .handles_nulls()
    .kernel(|_| per_batch(first_present));

fn first_present(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let mut result = operands[0].expanded(rows)?;
    for fallback in &operands[1..] {
        let Some(nulls) = result.logical_nulls() else {
            break;
        };
        result = if can_blend(result.data_type()) {
            let filled = [(!nulls.inner(), fallback.clone())];
            blend(&filled, &Operand::varying(result), rows)?
        } else {
            fill_nulls(&result, fallback)?
        };
    }
    Ok(result)
}

/// Replaces each NULL in `values` by the same row of `fallback`.
pub fn fill_nulls(values: &ArrayRef, fallback: &dyn Datum) -> Result<ArrayRef> {
    Ok(zip(&is_not_null(values)?, values, fallback)?)
}

fn null_if(call: Invocation) -> Result<Expr> {
    let environment = call.environment;
    Expr::once(call.operand(0), |value| {
        let is_equal = environment.compare(value.clone(), Comparison::Eq, call.operand(1))?;
        environment.case(vec![(is_equal, Expr::null(Type::Null))], value)
    })
}

fn is_nan(value: Expr) -> Expr {
    value.compare(Comparison::NullSafeEq, Expr::double(f64::NAN))
}

fn nan_fallback(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=2)?;
    let returns = match (call.type_of(0), call.type_of(1)) {
        (Type::Float, Type::Float) => Type::Float,
        _ => Type::Double,
    };
    let call = call.takes(&[returns.clone(), returns])?;
    Expr::once(call.operand(0), |value| {
        let as_double = call.environment.cast(value.clone(), &Type::Double)?;
        Ok(Expr::when(is_nan(as_double), call.operand(1), value))
    })
}

fn extreme(call: Invocation) -> Result<Expr> {
    let types = call
        .operands
        .iter()
        .map(Expr::data_type)
        .filter(|data_type| *data_type != Type::Null);
    if !types.map(|data_type| data_type == Type::String).all_equal() {
        bail!(
            "DATATYPE_MISMATCH.DATA_DIFF_TYPES",
            "`{}` cannot compare a STRING with another type. Cast it.",
            call.name
        );
    }
    call.arity(2..=usize::MAX)?
        .unified_from(0)?
        .orderable(0)?
        .returns_first_type()
}

/// For each row, the value that compares to the others as `winning`. NULLs are passed over.
fn extreme_values(operands: &[Operand], rows: usize, winning: Ordering) -> Result<ArrayRef> {
    let mut best = operands[0].expanded(rows)?;
    for operand in &operands[1..] {
        let next = operand.expanded(rows)?;
        let beats = beats(&next, &best, winning)?;
        let has_next = is_not_null(&next)?;
        let lacks_best = is_null(&best)?;
        let wins = has_next.values() & &(lacks_best.values() | &beats);
        best = if can_blend(best.data_type()) {
            let choices = [(wins, Operand::varying(next))];
            blend(&choices, &Operand::varying(best), rows)?
        } else {
            zip(&BooleanArray::new(wins, None), &next, &best)?
        };
    }
    Ok(best)
}

/// The rows in which `next` compares to `best` as `winning`. A row with a NULL may be either way.
fn beats(next: &ArrayRef, best: &ArrayRef, winning: Ordering) -> Result<BooleanBuffer> {
    let next = normalize_floats(next);
    let best = normalize_floats(best);
    if can_blend(best.data_type()) {
        let compare = if winning.is_gt() { cmp::gt } else { cmp::lt };
        return Ok(compare(&next, &best)?.values().clone());
    }
    let compare = make_comparator(&next, &best, SortOptions::default())?;
    let wins = |row| compare(row, row) == winning;
    Ok(BooleanBuffer::collect_bool(next.len(), wins))
}
