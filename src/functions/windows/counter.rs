//! `counter_diff`, which turns the readings of a cumulative counter into what each one added.
//!
//! It is bound as a scalar function of the row's reading and the last one that was not NULL, which
//! `lag` finds.

use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::kernel::{Kernel, Row, RowResult, map_rows_except, nulls_of, per_batch};
use crate::expr::{AggregateCall, AggregateFunction, Call, Expr, Function};
use crate::functions::{Emit, Invocation};

// These are the positions of the operands of `INCREASE`. The last two may be absent.
const VALUE: usize = 0;
const PREVIOUS_VALUE: usize = 1;
const START: usize = 2;
const PREVIOUS_START: usize = 3;

pub static INCREASE: Function = Function::new("counter_increase")
    .handles_nulls()
    .can_fail()
    .kernel(increase_kernel);

pub fn bind(call: Invocation, emit: Emit) -> Result<Expr> {
    let call = call.defaults(1, &[Expr::null(Type::Null)])?;
    if call.type_of(0) == Type::String {
        return Err(call.wrong_type(0, "a number"));
    }
    let call = call.numeric(0)?;
    let environment = call.environment;
    let value = call.operand(0);
    let mut operands = vec![value.clone(), emit(last_present(value.clone()))];
    match call.type_of(1) {
        Type::Null => {}
        Type::Timestamp | Type::TimestampNtz => {
            // The array keeps a NULL start from being skipped with the rows that have no reading.
            let start = environment.call("array", vec![call.operand(1)])?;
            let previous = emit(last_present(start.only_if(value.present())));
            operands.push(call.operand(1));
            operands.push(environment.call("get", vec![previous, Expr::int(0)])?);
        }
        _ => return Err(call.wrong_type(1, "a timestamp")),
    }
    Invocation::new(&INCREASE, operands, environment).returns_first_type()
}

/// `lag(value) IGNORE NULLS`
fn last_present(value: Expr) -> AggregateCall {
    let returns = value.data_type();
    let operands = vec![value, Expr::bigint(1)];
    AggregateCall {
        ignore_nulls: true,
        ..AggregateCall::new("lag", AggregateFunction::Lag, operands, returns)
    }
}

fn increase_kernel(call: &Call) -> Result<Kernel> {
    if call.returns.is_floating() {
        return for_each_reading(call, |row| -> Result<Option<f64>> {
            let value = row.double(VALUE);
            if !continues(row, value < 0.0)? {
                return Ok(None);
            }
            // NaN is larger than every other number.
            let previous = row.double(PREVIOUS_VALUE);
            Ok((value.is_nan() || value >= previous).then_some(value - previous))
        });
    }
    if call.returns.is_integral() {
        return for_each_reading(call, |row| -> Result<Option<i64>> {
            Ok(exact_increase(row)?.map(|increase| increase as i64))
        });
    }
    for_each_reading(call, exact_increase)
}

/// A kernel that applies `rule` to each row whose value is not NULL.
fn for_each_reading<R: RowResult + 'static>(call: &Call, rule: fn(&Row) -> R) -> Result<Kernel> {
    let returns = call.returns.clone();
    per_batch(move |operands, rows| {
        let skipped = nulls_of(&operands[..=VALUE], rows);
        map_rows_except(skipped, operands, rows, &returns, rule)
    })
}

fn exact_increase(row: &Row) -> Result<Option<i128>> {
    let value = row.decimal(VALUE);
    if !continues(row, value < 0)? {
        return Ok(None);
    }
    let increase = value.saturating_sub(row.decimal(PREVIOUS_VALUE));
    Ok((increase >= 0).then_some(increase))
}

/// Whether there is an earlier reading, and no later start shows that the counter was reset since.
fn continues(row: &Row, is_negative: bool) -> Result<bool> {
    if is_negative {
        bail!(
            "COUNTER_DIFF_NEGATIVE_COUNTER_VALUE",
            "The counter of `counter_diff` must not be negative."
        );
    }
    if row.is_null(PREVIOUS_VALUE) {
        return Ok(false);
    }
    if row.width() <= START || row.is_null(START) || row.is_null(PREVIOUS_START) {
        return Ok(true);
    }
    if row.int(START) < row.int(PREVIOUS_START) {
        bail!(
            "COUNTER_DIFF_START_TIME_DECREASED",
            "The start time of `counter_diff` must not decrease from one row to the next."
        );
    }
    Ok(row.int(START) == row.int(PREVIOUS_START))
}
