//! Functions that take dates and timestamps apart, build them, and convert them.
//!
//! A kernel sees a DATE as days since 1970, and a timestamp as microseconds since 1970. This module
//! has the current time, and the conversions that its submodules share. Adding to a time is the job
//! of `time_arithmetic`.

pub mod buckets;
pub mod construction;
pub mod epoch;
pub mod fields;
pub mod intervals;
mod legacy_text;
pub mod making;
pub mod text;
pub mod time_of_day;

use chrono::NaiveDate;
use datafusion::scalar::ScalarValue;

use super::{Definition, Environment, Invocation};
use crate::base::error::{Error, Result, error};
use crate::base::types::Type;
use crate::base::types::time::{Zone, date_from_days, days_since_epoch, out_of_range};
use crate::expr::Expr;
use crate::expr::kernel::Row;

/// The decimals of a timestamp's seconds.
const FRACTION_DIGITS: i32 = 6;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["current_timestamp", "now", "getdate"])
        .usage("(): when the statement started")
        .example(
            "current_timestamp() > TIMESTAMP '2024-02-29 10:30:05'",
            "true",
        )
        .bind(bind_now),
    Definition::named(&["current_date", "curdate"])
        .usage("(): the day on which the statement started")
        .example("current_date() > DATE '2024-02-29'", "true")
        .bind(bind_current_date),
    Definition::named(&["localtimestamp"])
        .usage("(): what the session's clocks showed when the statement started")
        .example("typeof(localtimestamp())", "timestamp_ntz")
        .bind(bind_local_timestamp),
];

/// The start of the statement. It is a literal, so every row and every worker sees the same time.
fn now(environment: &Environment) -> Expr {
    let value = ScalarValue::TimestampMicrosecond(Some(environment.now), Some("UTC".into()));
    Expr::Literal(value, Type::Timestamp)
}

fn bind_current_date(call: Invocation) -> Result<Expr> {
    let environment = call.takes(&[])?.environment;
    environment.cast(now(environment), &Type::Date)
}

/// A call may give the precision of the timestamp.
fn bind_now(call: Invocation) -> Result<Expr> {
    let call = call.defaults(0, &[Expr::int(FRACTION_DIGITS)])?;
    if call.constant(0)?.as_integer() != Some(FRACTION_DIGITS.into()) {
        return Err(Error::unsupported(
            "a timestamp of another precision than 6",
        ));
    }
    Ok(now(call.environment))
}

fn bind_local_timestamp(call: Invocation) -> Result<Expr> {
    let environment = call.environment;
    environment.cast(bind_now(call)?, &Type::TimestampNtz)
}

/// Reads an operand that is a DATE.
#[inline]
pub fn date_operand(row: &Row, position: usize) -> Result<NaiveDate> {
    date_from_days(row.int(position) as i32)
}

/// The number that a rule returns for a DATE.
#[inline]
pub fn date_result(date: NaiveDate) -> i64 {
    days_since_epoch(date).into()
}

/// Converts a `count` of some unit to microseconds.
fn to_micros(count: i64, micros_per_unit: i64) -> Result<i64> {
    count.checked_mul(micros_per_unit).ok_or_else(out_of_range)
}

fn parse_zone(name: &str) -> Result<Zone> {
    Zone::parse(name).ok_or_else(|| {
        error!(
            "INVALID_TIMEZONE",
            "'{name}' is neither a region such as Europe/Paris nor an offset such as +01:00."
        )
    })
}
