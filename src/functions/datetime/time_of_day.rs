//! The functions that build a TIME, cut it, and turn it into a count since midnight and back.
//!
//! A kernel sees a TIME as nanoseconds since midnight.

use chrono::Timelike;
use datafusion::scalar::ScalarValue;

use crate::base::error::{Error, Result, bail, error};
use crate::base::types::Type::{self, BigInt, Int, String as Text};
use crate::base::types::time_of_day::*;
use crate::expr::kernel::{Kernel, Row, per_row};
use crate::expr::{Call, Expr};
use crate::functions::decimal::{divide_rounding, power};
use crate::functions::{Definition, Invocation};

const NANOS_PER_MILLISECOND: i64 = 1_000_000;

/// The units of `time_diff` and `time_trunc`, with their nanoseconds.
const UNITS: [(&str, i64); 5] = [
    ("HOUR", NANOS_PER_HOUR),
    ("MINUTE", NANOS_PER_MINUTE),
    ("SECOND", NANOS_PER_SECOND),
    ("MILLISECOND", NANOS_PER_MILLISECOND),
    ("MICROSECOND", NANOS_PER_MICROSECOND),
];

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["current_time", "localtime"])
        .usage("([precision]): the time of day at which the statement started")
        .example("typeof(current_time(3))", "time(3)")
        .bind(bind_current_time),
    Definition::named(&["make_time"])
        .usage("(hour, minute, second): that time of day")
        .example("make_time(8, 5, 1.25)", "08:05:01.25")
        .bind(|call| {
            call.takes(&[Int, Int, Type::Decimal(16, 6)])?
                .returns(Type::TIME)
        })
        .can_fail()
        .kernel(|call| per_row(call, make_time)),
    Definition::named(&["time_diff"])
        .usage("(unit, start, end): the whole units between two times of day")
        .example("time_diff('MINUTE', TIME '08:05', TIME '09:00:30')", "55")
        .bind(bind_time_diff)
        .can_fail()
        .kernel(|call| per_row(call, time_diff)),
    Definition::named(&["time_trunc"])
        .usage("(unit, time): the start of its hour, minute, second, millisecond or microsecond")
        .example("time_trunc('HOUR', TIME '08:05')", "08:00:00")
        .bind(bind_time_trunc)
        .can_fail()
        .kernel(|call| per_row(call, time_trunc)),
    Definition::named(&["time_from_seconds"])
        .usage("(seconds): the time so long after midnight")
        .example("time_from_seconds(90.5)", "00:01:30.5")
        .bind(|call| bind_from_count(call, Type::is_numeric, "a number"))
        .can_fail()
        .kernel(|call| from_count_kernel(call, NANOS_PER_SECOND)),
    Definition::named(&["time_from_millis"])
        .usage("(milliseconds): the time so long after midnight")
        .example("time_from_millis(90500)", "00:01:30.5")
        .bind(|call| bind_from_count(call, Type::is_integral, "an integer"))
        .can_fail()
        .kernel(|call| from_count_kernel(call, NANOS_PER_MILLISECOND)),
    Definition::named(&["time_from_micros"])
        .usage("(microseconds): the time so long after midnight")
        .example("time_from_micros(1500)", "00:00:00.0015")
        .bind(|call| bind_from_count(call, Type::is_integral, "an integer"))
        .can_fail()
        .kernel(|call| from_count_kernel(call, NANOS_PER_MICROSECOND)),
    Definition::named(&["time_to_seconds"])
        .usage("(time): the seconds since midnight, with six decimals")
        .example("time_to_seconds(TIME '00:01:30.5')", "90.500000")
        .bind(|call| bind_to_count(call, Type::Decimal(14, 6)))
        .kernel(|call| {
            per_row(call, |row| {
                divide_rounding(row.decimal(0), NANOS_PER_MICROSECOND.into())
            })
        }),
    Definition::named(&["time_to_millis"])
        .usage("(time): the milliseconds since midnight")
        .example("time_to_millis(TIME '00:01:30.5')", "90500")
        .bind(|call| bind_to_count(call, BigInt))
        .kernel(|call| per_row(call, |row| row.int(0) / NANOS_PER_MILLISECOND)),
    Definition::named(&["time_to_micros"])
        .usage("(time): the microseconds since midnight")
        .example("time_to_micros(TIME '00:00:01')", "1000000")
        .bind(|call| bind_to_count(call, BigInt))
        .kernel(|call| per_row(call, |row| row.int(0) / NANOS_PER_MICROSECOND)),
];

/// The result is a literal, so every row and every worker sees the same time.
fn bind_current_time(call: Invocation) -> Result<Expr> {
    let call = call.defaults(0, &[Expr::int(DEFAULT_TIME_PRECISION.into())])?;
    let call = call.takes(&[Int])?;
    let written = call.constant(0)?.as_integer();
    let precision = written.and_then(|precision| u8::try_from(precision).ok());
    let Some(precision @ ..=MAX_TIME_PRECISION) = precision else {
        bail!(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            "The precision of `{}` must be from 0 to {MAX_TIME_PRECISION}.",
            call.name
        );
    };
    let now = call.environment.zone.local(call.environment.now)?;
    let nanos =
        i64::from(now.num_seconds_from_midnight()) * NANOS_PER_SECOND + i64::from(now.nanosecond());
    let value = ScalarValue::Time64Nanosecond(Some(truncate_time(nanos, precision)));
    Ok(Expr::Literal(value, Type::Time(precision)))
}

fn make_time(row: &Row) -> Result<i64> {
    // The seconds have six decimals, so their unscaled value counts microseconds.
    let nanos = (row.decimal(2) as i64).saturating_mul(NANOS_PER_MICROSECOND);
    time_from_fields(row.int(0), row.int(1), nanos).ok_or_else(|| {
        let seconds = nanos as f64 / NANOS_PER_SECOND as f64;
        no_such_time(format!("{}:{}:{seconds}", row.int(0), row.int(1)))
    })
}

fn no_such_time(what: String) -> Error {
    error!(
        "DATETIME_FIELD_OUT_OF_BOUNDS.WITHOUT_SUGGESTION",
        "There is no time of day {what}."
    )
}

/// Leaves a TIME of any precision as it is, and converts any other operand to one.
fn time_at(call: Invocation, position: usize) -> Result<Invocation> {
    if call.type_of(position).is_time() {
        return Ok(call);
    }
    call.convert(position, &Type::TIME)
}

fn unit_size(name: &str) -> Result<i64> {
    match UNITS
        .iter()
        .find(|(unit, _)| unit.eq_ignore_ascii_case(name))
    {
        Some((_, size)) => Ok(*size),
        None => bail!(
            "INVALID_PARAMETER_VALUE.TIME_UNIT",
            "'{name}' is none of HOUR, MINUTE, SECOND, MILLISECOND and MICROSECOND."
        ),
    }
}

fn bind_time_diff(call: Invocation) -> Result<Expr> {
    let call = call.arity(3..=3)?.convert(0, &Text)?;
    let call = time_at(call, 1)?;
    time_at(call, 2)?.returns(BigInt)
}

fn time_diff(row: &Row) -> Result<i64> {
    Ok(row.int(2).saturating_sub(row.int(1)) / unit_size(row.text(0))?)
}

fn bind_time_trunc(call: Invocation) -> Result<Expr> {
    let call = time_at(call.arity(2..=2)?.convert(0, &Text)?, 1)?;
    let returns = call.type_of(1);
    call.returns(returns)
}

fn time_trunc(row: &Row) -> Result<i64> {
    Ok(row.int(1) - row.int(1) % unit_size(row.text(0))?)
}

fn bind_from_count(call: Invocation, is_count: fn(&Type) -> bool, wanted: &str) -> Result<Expr> {
    let call = call.arity(1..=1)?;
    match call.type_of(0) {
        Type::Null => call.takes(&[BigInt])?.returns(Type::TIME),
        count if is_count(&count) => call.returns(Type::TIME),
        _ => Err(call.wrong_type(0, wanted)),
    }
}

/// Parts of a nanosecond are dropped.
fn from_count_kernel(call: &Call, nanos_per_unit: i64) -> Result<Kernel> {
    let as_decimal = call.operand_types[0].as_decimal();
    per_row(call, move |row| -> Result<i64> {
        let nanos = match as_decimal {
            Some((_, scale @ MAX_TIME_PRECISION..)) => {
                Some(row.decimal(0) / power(scale - MAX_TIME_PRECISION))
            }
            Some((_, scale)) => {
                let scaled = row.decimal(0).saturating_mul(nanos_per_unit.into());
                Some(scaled / power(scale))
            }
            None if row.double(0).is_nan() => None,
            None => Some((row.double(0) * nanos_per_unit as f64) as i128),
        };
        let time = nanos.and_then(within_day);
        time.ok_or_else(|| no_such_time("that far from midnight".to_owned()))
    })
}

fn bind_to_count(call: Invocation, returns: Type) -> Result<Expr> {
    time_or_null_at(call.arity(1..=1)?, 0)?.returns(returns)
}

/// Requires a TIME where Spark converts nothing else to one.
pub fn time_or_null_at(call: Invocation, position: usize) -> Result<Invocation> {
    if !matches!(call.type_of(position), Type::Time(_) | Type::Null) {
        return Err(call.wrong_type(position, "TIME"));
    }
    time_at(call, position)
}
