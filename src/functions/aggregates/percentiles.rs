//! Percentiles. Each share is a call of its own, and after GROUP BY the engine finds those of one
//! operand together. With frequencies, a group's result is read from a list of its values.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{Float64Type, Int64Type};
use itertools::Itertools;

use super::lists::list_of_structs;
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::compile::{evaluate_constant, with_one_nan};
use crate::expr::kernel::{Row, per_row};
use crate::expr::{
    AggregateCall, AggregateFunction, Comparison, Expr, Function, Notation, Quantile, SortKey,
};
use crate::functions::cast::OnFailure;
use crate::functions::{Definition, Emit, Invocation, Role};

/// A decimal of so many digits fits in 64 bits.
pub const MAX_WORD_DIGITS: u8 = 18;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["percentile"])
        .usage("(x, share or array of shares[, frequency]): the exact percentile, interpolated")
        .example(
            "SELECT percentile(x, 0.25) FROM VALUES 1, 3, 5 AS t(x)",
            "2.0",
        )
        .bind_aggregate(bind_percentile)
        .helpers(HELPERS),
    Definition::named(&["median"])
        .usage("(x): the middle value, interpolated")
        .example("SELECT median(x) FROM VALUES 1, 3, 5 AS t(x)", "3.0")
        .bind_aggregate(|call, emit| {
            let mut call = call.arity(1..=1)?;
            call.operands.push(Expr::double(0.5));
            bind_percentile(call, emit)
        }),
    Definition::named(&["percentile_cont"])
        .usage("(share) WITHIN GROUP (ORDER BY x): the exact percentile, interpolated")
        .example(
            "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id) FROM range(4)",
            "1.5",
        )
        .role(Role::WithinGroup { takes_frame: false })
        .bind_aggregate(|call, emit| bind_within_group(call, emit, true)),
    Definition::named(&["percentile_disc"])
        .usage("(share) WITHIN GROUP (ORDER BY x): the first value at which the share is reached")
        .example(
            "SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY id) FROM range(4)",
            "1.0",
        )
        .role(Role::WithinGroup { takes_frame: false })
        .bind_aggregate(|call, emit| bind_within_group(call, emit, false)),
    Definition::named(&["percentile_approx", "approx_percentile"])
        .usage(
            "(x, share or array of shares[, accuracy]): the value at that rank; costql finds \
             it exactly",
        )
        .example(
            "SELECT percentile_approx(x, 0.5) FROM VALUES 1, 3, 5 AS t(x)",
            "3",
        )
        .bind_aggregate(bind_approximate),
];

static HELPERS: &[&Function] = &[&WEIGHTED, &INTERVAL_AS_DOUBLE, &DOUBLE_AS_INTERVAL];

static WEIGHTED: Function = Function::new("weighted_percentile")
    .printed_as("percentile")
    .can_fail()
    .kernel(|call| per_row(call, interpolate_weighted));

/// An interval's number of months or microseconds, or a time's of nanoseconds.
static INTERVAL_AS_DOUBLE: Function = Function::new("interval_as_double")
    .notation(Notation::Hidden)
    .kernel(|call| per_row(call, |row| row.double(0)));

static DOUBLE_AS_INTERVAL: Function = Function::new("double_as_interval")
    .notation(Notation::Hidden)
    .kernel(|call| per_row(call, |row| row.double(0) as i64));

fn bind_percentile(call: Invocation, emit: Emit) -> Result<Expr> {
    let call = call.arity(2..=3)?;
    if call.operands.len() == 2 {
        return bind_exact(call, emit, true, false);
    }
    let (call, returns) = with_values_as_doubles(call.convert(2, &Type::BigInt)?)?;
    let value = call.operand(0);
    let frequency = call.operand(2);
    let occurs = frequency
        .clone()
        .compare(Comparison::NotEq, Expr::bigint(0));
    let filter = Expr::And(vec![value.clone().present(), occurs]);
    if call.is_over_window {
        let quantile = |share| Quantile::new(share, true, false);
        let mut emit_weighted = |quantile: AggregateCall| {
            emit(AggregateCall {
                operands: vec![value.clone(), frequency.clone()],
                filter: Some(filter.clone()),
                ..quantile
            })
        };
        return bind_quantiles(call, &mut emit_weighted, quantile, |result| {
            Ok(restored(result, &returns))
        });
    }
    let list = list_of_structs(&call, vec![value, frequency], Some(filter))?;
    for_each_share(call, emit, list, |pairs, share| {
        let result = WEIGHTED.call(vec![pairs, share], Type::Double);
        Ok(restored(result, &returns))
    })
}

fn bind_within_group(call: Invocation, emit: Emit, is_interpolated: bool) -> Result<Expr> {
    let mut call = call.arity(1..=1)?;
    let key = single_sort_key(&call)?;
    call.operands.insert(0, key.expr);
    bind_exact(call, emit, is_interpolated, key.descending)
}

/// The key of WITHIN GROUP, for a function that takes its values from there.
pub fn single_sort_key(call: &Invocation) -> Result<SortKey> {
    let name = call.name;
    match call.order.as_slice() {
        [] => bail!(
            "INVALID_WITHIN_GROUP_EXPRESSION.WITHIN_GROUP_MISSING",
            "`{name}` needs WITHIN GROUP (ORDER BY ...)."
        ),
        _ if call.is_distinct => bail!(
            "INVALID_WITHIN_GROUP_EXPRESSION.DISTINCT_UNSUPPORTED",
            "`{name}` takes no DISTINCT with WITHIN GROUP."
        ),
        [key] => Ok(key.clone()),
        _ => bail!(
            "INVALID_WITHIN_GROUP_EXPRESSION.WRONG_NUM_ORDERINGS",
            "`{name}` takes exactly one key in WITHIN GROUP."
        ),
    }
}

/// Binds a call whose operands are the values and the shares. As in Spark, it computes in doubles.
fn bind_exact(
    call: Invocation,
    emit: Emit,
    is_interpolated: bool,
    descending: bool,
) -> Result<Expr> {
    let (call, returns) = with_values_as_doubles(call)?;
    let quantile = |share| Quantile::new(share, is_interpolated, descending);
    bind_quantiles(call, emit, quantile, |result| {
        Ok(restored(result, &returns))
    })
}

fn bind_approximate(call: Invocation, emit: Emit) -> Result<Expr> {
    let mut call = call.arity(2..=3)?;
    let source = call.type_of(0);
    if !source.is_datetime() && !source.is_time() && !source.is_interval() {
        call = call.numeric(0)?;
    }
    if call.operands.len() == 3 {
        check_accuracy(&call)?;
    }
    let returns = call.type_of(0);
    // Spark takes every value as a double. Here only those are that need more than 64 bits.
    let environment = call.environment;
    if matches!(returns, Type::Decimal(precision, _) if precision > MAX_WORD_DIGITS) {
        call.operands[0] = environment.cast(call.operand(0), &Type::Double)?;
    }
    let restore = |result| environment.cast_or(result, &returns, OnFailure::Null);
    let quantile = |share| Quantile::new(share, false, false);
    bind_quantiles(call, emit, quantile, restore)
}

/// The result is exact whatever the accuracy, but that must still be one that Spark takes.
fn check_accuracy(call: &Invocation) -> Result<()> {
    if !call.type_of(2).is_integral() && call.type_of(2) != Type::Null {
        return Err(call.wrong_type(2, "an integer"));
    }
    match call.constant(2)?.as_integer() {
        Some(accuracy) if (1..=i32::MAX.into()).contains(&accuracy) => Ok(()),
        Some(_) => bail!(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            "The accuracy of `{}` must lie between 1 and {}.",
            call.name,
            i32::MAX
        ),
        None => bail!(
            "DATATYPE_MISMATCH.UNEXPECTED_NULL",
            "The accuracy of `{}` cannot be NULL.",
            call.name
        ),
    }
}

/// Converts the first operand to doubles, and gives the type of a percentile of it.
fn with_values_as_doubles(mut call: Invocation) -> Result<(Invocation, Type)> {
    let returns = match call.type_of(0) {
        Type::YearMonth(..) => Type::YEAR_TO_MONTH,
        Type::DayTime(..) => Type::DAY_TO_SECOND,
        time @ Type::Time(_) => time,
        _ => return Ok((call.convert(0, &Type::Double)?, Type::Double)),
    };
    call.operands[0] = INTERVAL_AS_DOUBLE.call(vec![call.operand(0)], Type::Double);
    Ok((call, returns))
}

/// A percentile that was computed as a double, in its own type.
fn restored(result: Expr, returns: &Type) -> Expr {
    if returns.is_interval() || returns.is_time() {
        DOUBLE_AS_INTERVAL.call(vec![result], returns.clone())
    } else {
        result
    }
}

/// Emits a quantile of the first operand for each share that the second asks for. `restore` gives a
/// result its type.
fn bind_quantiles(
    call: Invocation,
    emit: Emit,
    quantile: impl Fn(f64) -> Quantile,
    restore: impl Fn(Expr) -> Result<Expr>,
) -> Result<Expr> {
    let (call, shares, is_array) = with_shares(call)?;
    let mut at_share = |share: f64| {
        let function = AggregateFunction::Quantile(quantile(share));
        let operands = vec![call.operand(0)];
        let name = if call.name == "median" {
            "percentile"
        } else {
            call.name
        };
        restore(emit(AggregateCall::new(
            name,
            function,
            operands,
            call.type_of(0),
        )))
    };
    if shares.is_empty() {
        return Ok(Expr::null(Type::array_of(at_share(0.0)?.data_type())));
    }
    let results: Vec<Expr> = shares.into_iter().map(at_share).try_collect()?;
    let first = results[0].clone();
    if !is_array {
        return Ok(first);
    }
    Ok(call
        .environment
        .call("array", results)?
        .only_if(first.present()))
}

/// Gives the shares in the second operand, and whether that is an array.
fn with_shares(call: Invocation) -> Result<(Invocation, Vec<f64>, bool)> {
    let is_array = matches!(call.type_of(1), Type::Array(_));
    let shares_type = if is_array {
        Type::array_of(Type::Double)
    } else {
        Type::Double
    };
    let call = call.convert(1, &shares_type)?;
    let shares = constant_shares(&call)?;
    Ok((call, shares, is_array))
}

/// Calls `percentile` with the group's list, for each share that the second operand asks for.
fn for_each_share(
    call: Invocation,
    emit: Emit,
    list: AggregateCall,
    percentile: impl Fn(Expr, Expr) -> Result<Expr>,
) -> Result<Expr> {
    let (call, shares, is_array) = with_shares(call)?;
    let values = emit(list);
    let at_share = |share: f64| percentile(values.clone(), Expr::double(share));
    if !is_array {
        return at_share(shares[0]);
    }
    if shares.is_empty() {
        return Ok(Expr::null(Type::array_of(at_share(0.0)?.data_type())));
    }
    let results = shares.into_iter().map(at_share).try_collect()?;
    let array = call.environment.call("array", results)?;
    Ok(array.only_if(values.present()))
}

/// The shares in the second operand, which is a DOUBLE or an array of them.
fn constant_shares(call: &Invocation) -> Result<Vec<f64>> {
    let mut shares = evaluate_constant(&call.constant(1)?)?.to_array()?;
    if let Some(list) = shares.as_list_opt::<i32>() {
        shares = list.values().clone();
    }
    let checked = |share: Option<f64>| match share {
        Some(share @ 0.0..=1.0) => Ok(share),
        _ => bail!(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            "The percentiles of `{}` must lie between 0 and 1.",
            call.name
        ),
    };
    shares
        .as_primitive::<Float64Type>()
        .iter()
        .map(checked)
        .collect()
}

/// The value at `share` of the way through `count` values. `value_at` reads one by its rank from 0.
fn interpolate(count: f64, share: f64, value_at: impl Fn(f64) -> f64) -> f64 {
    let position = (count - 1.0) * share;
    let below = value_at(position.floor());
    let above = value_at(position.ceil());
    if below == above || position.fract() == 0.0 {
        return below;
    }
    below + position.fract() * (above - below)
}

pub fn check_frequency(frequency: i64) -> Result<()> {
    if frequency < 0 {
        bail!(
            "NEGATIVE_VALUES_IN_FREQUENCY_EXPRESSION",
            "A frequency of `percentile` cannot be negative, but one is {frequency}."
        );
    }
    Ok(())
}

/// The row holds a list of doubles with their frequencies, and a share.
fn interpolate_weighted(row: &Row) -> Result<f64> {
    let (lists, index) = row.array_and_index(0);
    let list = lists.as_list::<i32>().value(index);
    let values = with_one_nan(list.as_struct().column(0), -0.0);
    let values = values.as_primitive::<Float64Type>().values();
    let frequencies = list.as_struct().column(1).as_primitive::<Int64Type>();
    let pairs = values.iter().zip(frequencies.values());

    // Each value is kept with the number of those up to it.
    let mut steps = Vec::new();
    let mut count = 0.0;
    for (value, frequency) in pairs.sorted_by(|a, b| a.0.total_cmp(b.0)) {
        check_frequency(*frequency)?;
        count += *frequency as f64;
        steps.push((*value, count));
    }
    let value_at = |rank: f64| {
        let step = steps.partition_point(|(_, reached)| *reached <= rank);
        steps[step.min(steps.len() - 1)].0
    };
    Ok(interpolate(count, row.double(1), value_at))
}
