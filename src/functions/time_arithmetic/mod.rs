//! The functions that add to dates and timestamps, and that measure the distance between two.
//!
//! `operators` does the same for `+`, `-`, `*` and `/`. It leaves the type TIME to `time_of_day`,
//! and the type INTERVAL to `calendar`.

mod calendar;
mod operators;
mod time_of_day;

use std::cmp::Ordering;

use chrono::{Datelike, Days, NaiveDate, NaiveDateTime, Weekday};

use super::cast::{OnFailure, in_range};
use super::datetime::{date_operand, date_result};
use super::{Definition, Environment, Invocation, Role};
use crate::base::error::{Result, bail};
use crate::base::types::Type::{self, BigInt, Date, Int, String as Text, Timestamp, TimestampNtz};
use crate::base::types::interval::{Unit, unit_word};
use crate::base::types::time::{
    MICROS_PER_SECOND, SECONDS_PER_DAY, Zone, add_interval, add_months, micros_since_epoch,
    out_of_range,
};
use crate::expr::kernel::{Kernel, Row, per_row};
use crate::expr::{Call, Constant, Expr};
pub use operators::OPERATORS;

/// A constant shift by at most so many days is taken never to overflow, as no guard is written
/// against it. Any other stays behind a join's other keys, which may keep a huge value from it.
const MAX_HARMLESS_DAYS: i64 = 1_000_000;

/// `months_between` takes every month to have this many days.
const DAYS_PER_MONTH: i64 = 31;

/// `months_between` rounds to eight decimals.
const MONTHS_ROUNDING_FACTOR: f64 = 1e8;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["date_add"])
        .usage("(date, days): so many days later")
        .example("date_add(DATE '2024-02-29', 1)", "2024-03-01")
        .role(Role::TakesUnit("timestampadd"))
        .bind(bind_add_days)
        .can_fail()
        .kernel(|call| per_row(call, |row| add_days(row.int(0), row.int(1)))),
    Definition::named(&["dateadd"])
        .usage("(date, days): so many days later")
        .example(
            "dateadd(HOUR, 2, TIMESTAMP '2024-02-29 10:30:05')",
            "2024-02-29 12:30:05",
        )
        .role(Role::TakesUnit("timestampadd"))
        .bind(bind_add_days)
        .can_fail()
        .kernel(|call| per_row(call, |row| add_days(row.int(0), row.int(1)))),
    Definition::named(&["date_sub"])
        .usage("(date, days): so many days earlier")
        .example("date_sub(DATE '2024-02-29', 7)", "2024-02-22")
        .bind(bind_add_days)
        .can_fail()
        .kernel(|call| per_row(call, |row| add_days(row.int(0), -row.int(1)))),
    Definition::named(&["datediff", "date_diff"])
        .usage("(end, start): the days between two dates")
        .example("datediff(DATE '2024-02-29', DATE '2024-01-01')", "59")
        .role(Role::TakesUnit("timestampdiff"))
        .bind(|call| call.takes(&[Date, Date])?.returns(Int))
        .kernel(|call| per_row(call, |row| row.int(0) - row.int(1))),
    Definition::named(&["add_months"])
        .usage("(date, months): so many months later")
        .example("add_months(DATE '2024-02-29', 12)", "2025-02-28")
        .bind(|call| call.takes(&[Date, Int])?.returns(Date))
        .can_fail()
        .kernel(|call| per_row(call, |row| add_months_to_date(row, row.int(1)))),
    Definition::named(&["last_day"])
        .usage("(date): the last day of its month")
        .example("last_day(DATE '2024-02-01')", "2024-02-29")
        .bind(|call| call.takes(&[Date])?.returns(Date))
        .can_fail()
        .kernel(|call| per_row(call, last_day)),
    Definition::named(&["next_day"])
        .usage("(date, weekday): the next date that is that day of the week")
        .example("next_day(DATE '2024-02-29', 'Monday')", "2024-03-04")
        .bind(|call| {
            call.takes(&[Date, Text])?
                .null_on_error_unless_ansi()
                .returns(Date)
        })
        .can_fail()
        .kernel(|call| per_row(call, next_day)),
    Definition::named(&["months_between"])
        .usage("(end, start[, round]): the months between them, of 31 days each")
        .example(
            "months_between(DATE '2024-02-29', DATE '2023-12-31')",
            "2.0",
        )
        .bind(bind_months_between)
        .can_fail()
        .kernel(months_between_kernel),
    Definition::named(&["timestampadd"])
        .usage("(unit, count, timestamp): so many units later")
        .example(
            "timestampadd(HOUR, 2, TIMESTAMP '2024-02-29 10:30:05')",
            "2024-02-29 12:30:05",
        )
        .role(Role::TakesUnit("timestampadd"))
        .bind(bind_timestamp_add)
        .can_fail()
        .kernel(timestamp_add_kernel),
    Definition::named(&["timestampdiff", "timediff"])
        .usage("(unit, start, end): the whole units between them")
        .example(
            "timestampdiff(HOUR, DATE '2024-02-29', TIMESTAMP '2024-02-29 10:30:05')",
            "10",
        )
        .role(Role::TakesUnit("timestampdiff"))
        .bind(bind_timestamp_diff)
        .can_fail()
        .kernel(timestamp_diff_kernel),
];

/// The zone whose clocks show the values of a type. Only TIMESTAMP has the session's.
fn clock_zone(data_type: &Type, session_zone: Zone) -> Zone {
    if *data_type == Timestamp {
        session_zone
    } else {
        Zone::UTC
    }
}

impl Environment {
    /// The zone whose clocks show the values of a type.
    pub fn zone_of(&self, data_type: &Type) -> Zone {
        clock_zone(data_type, self.zone)
    }
}

/// Unlike most functions that take an INT, these refuse a BIGINT or a fraction.
fn bind_add_days(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=2)?;
    match call.type_of(1) {
        Text if !call.environment.is_ansi() => bind_add_days(days_from_constant(call)?),
        Type::TinyInt | Type::SmallInt | Int | Text | Type::Null => {
            let call = call.takes(&[Date, Int])?;
            let days = call.operand(1).as_integer();
            let is_near = days.is_some_and(|days| days.abs() <= MAX_HARMLESS_DAYS);
            call.safe_if(is_near).returns(Date)
        }
        _ => Err(call.wrong_type(1, "an INT")),
    }
}

/// Outside ANSI mode a string may count the days only if it is a constant, and strictly an integer.
fn days_from_constant(mut call: Invocation) -> Result<Invocation> {
    let text = call.operand(1).simplified();
    if text.as_literal().is_none() {
        return Err(call.wrong_type(1, "an INT"));
    }
    let is_null = text.is_null_literal();
    call.operands[1] = call.environment.cast_or(text, &Int, OnFailure::Null)?;
    if call.operands[1].is_null_literal() && !is_null {
        bail!(
            "SECOND_FUNCTION_ARGUMENT_NOT_INTEGER",
            "The second argument of `{}` must be an integer.",
            call.name
        );
    }
    Ok(call)
}

fn add_days(date: i64, days: i64) -> Result<i64> {
    in_range((date + days).into(), &Date).ok_or_else(out_of_range)
}

/// Moves the date in the first operand. A day that the new month lacks becomes its last.
fn add_months_to_date(row: &Row, months: i64) -> Result<i64> {
    let date = date_operand(row, 0)?;
    let moved = add_months(date.into(), months)?;
    Ok(date_result(moved.date()))
}

fn days_left_in_month(date: NaiveDate) -> u32 {
    u32::from(date.num_days_in_month()) - date.day()
}

fn last_day(row: &Row) -> Result<i64> {
    let days_left = days_left_in_month(date_operand(row, 0)?);
    Ok(row.int(0) + i64::from(days_left))
}

/// A date that is the wanted day of the week itself gives the one a week later.
fn next_day(row: &Row) -> Result<i64> {
    let wanted = parse_weekday(row.text(1))?;
    let tomorrow = date_operand(row, 0)?.weekday().succ();
    Ok(row.int(0) + 1 + i64::from(wanted.days_since(tomorrow)))
}

/// Reads an English name in any letter case, or its first two or three letters.
fn parse_weekday(name: &str) -> Result<Weekday> {
    if let Ok(weekday) = name.parse() {
        return Ok(weekday);
    }
    Ok(match name.to_ascii_uppercase().as_str() {
        "MO" => Weekday::Mon,
        "TU" => Weekday::Tue,
        "WE" => Weekday::Wed,
        "TH" => Weekday::Thu,
        "FR" => Weekday::Fri,
        "SA" => Weekday::Sat,
        "SU" => Weekday::Sun,
        _ => bail!("ILLEGAL_DAY_OF_WEEK", "'{name}' is not a day of the week."),
    })
}

/// How many months the calendar turns over from `start` to `end`, whatever their days are.
fn calendar_months(start: NaiveDateTime, end: NaiveDateTime) -> i64 {
    let years = i64::from(end.year()) - i64::from(start.year());
    years * 12 + i64::from(end.month()) - i64::from(start.month())
}

fn bind_months_between(call: Invocation) -> Result<Expr> {
    call.defaults(2, &[Expr::boolean(true)])?
        .takes(&[Timestamp, Timestamp, Type::Boolean])?
        .returns(Type::Double)
}

fn months_between_kernel(call: &Call) -> Result<Kernel> {
    let zone = call.zone;
    per_row(call, move |row| -> Result<f64> {
        let months = months_between(row.int(0), row.int(1), zone)?;
        let rounds = row.boolean(2);
        if !rounds {
            return Ok(months);
        }
        // Java's `Math.round` rounds a half toward positive infinity.
        Ok((months * MONTHS_ROUNDING_FACTOR + 0.5).floor() / MONTHS_ROUNDING_FACTOR)
    })
}

/// The result is whole, and the times of day are ignored, if both are the same day of the month or
/// both are the last day of theirs.
fn months_between(end_instant: i64, start_instant: i64, zone: Zone) -> Result<f64> {
    let end = zone.local(end_instant)?;
    let start = zone.local(start_instant)?;
    let months = calendar_months(start, end) as f64;
    let is_last_day = |time: NaiveDateTime| days_left_in_month(time.date()) == 0;
    if end.day() == start.day() || (is_last_day(end) && is_last_day(start)) {
        return Ok(months);
    }

    let seconds = seconds_into_month(end_instant, end.date(), zone)
        - seconds_into_month(start_instant, start.date(), zone);
    Ok(months + seconds as f64 / (DAYS_PER_MONTH * SECONDS_PER_DAY) as f64)
}

/// The day of the month in seconds, plus the seconds that have passed since that day began. On a
/// day when the clocks change, those differ from the time on the clocks.
fn seconds_into_month(instant: i64, date: NaiveDate, zone: Zone) -> i64 {
    let since_midnight = (instant - zone.start_of(date)) / MICROS_PER_SECOND;
    i64::from(date.day()) * SECONDS_PER_DAY + since_midnight
}

/// Looks up the unit that the first operand names, and keeps it for the kernel.
fn keep_unit(call: Invocation) -> Result<Invocation> {
    let word = call
        .constant(0)?
        .as_text()
        .unwrap_or_default()
        .to_lowercase();
    let unit_and_size = match word.as_str() {
        "quarter" => Some((Unit::Month, 3)),
        "dayofyear" => unit_word("day"),
        other => unit_word(other),
    };
    let Some((unit, size)) = unit_and_size else {
        bail!(
            "INVALID_PARAMETER_VALUE.DATETIME_UNIT",
            "`{word}` is not a unit of time."
        );
    };
    Ok(call.with_constant(Constant::TimeUnit { unit, size }))
}

fn bind_timestamp_add(call: Invocation) -> Result<Expr> {
    let call = keep_unit(call.arity(3..=3)?)?;
    let returns = if call.type_of(2) == TimestampNtz {
        TimestampNtz
    } else {
        Timestamp
    };
    call.takes(&[Text, BigInt, returns.clone()])?
        .returns(returns)
}

fn timestamp_add_kernel(call: &Call) -> Result<Kernel> {
    let Some(Constant::TimeUnit { unit, size }) = call.constant else {
        return Err(call.missing_constant());
    };
    let zone = clock_zone(&call.returns, call.zone);
    per_row(call, move |row| {
        let amount = row.int(1).checked_mul(size).ok_or_else(out_of_range)?;
        let timestamp = row.int(2);
        match unit {
            Unit::Year | Unit::Month => add_interval(timestamp, amount, 0, zone),
            Unit::Day => add_interval(timestamp, 0, amount, zone),
            // Here 24 hours are time that passes, where in an interval they are a calendar day.
            Unit::Hour | Unit::Minute | Unit::Second => {
                add_interval(timestamp, 0, amount, Zone::UTC)
            }
        }
    })
}

fn bind_timestamp_diff(call: Invocation) -> Result<Expr> {
    let call = call.takes(&[Text, Timestamp, Timestamp])?;
    keep_unit(call)?.returns(BigInt)
}

/// Spark measures the distance on the clocks, so a day on which they change still has 24 hours.
fn timestamp_diff_kernel(call: &Call) -> Result<Kernel> {
    let Some(Constant::TimeUnit { unit, size }) = call.constant else {
        return Err(call.missing_constant());
    };
    let zone = call.zone;
    per_row(call, move |row| -> Result<i64> {
        let start = zone.local(row.int(1))?;
        let end = zone.local(row.int(2))?;
        let distance = match unit {
            Unit::Year | Unit::Month => whole_months(start, end),
            _ => micros_since_epoch(end)
                .checked_sub(micros_since_epoch(start))
                .ok_or_else(out_of_range)?,
        };
        Ok(distance / size)
    })
}

/// As in Java, a last day that is not whole is dropped first, and then the dates alone count.
fn whole_months(start: NaiveDateTime, end: NaiveDateTime) -> i64 {
    let end = match (end.date().cmp(&start.date()), end.time().cmp(&start.time())) {
        (Ordering::Greater, Ordering::Less) => end - Days::new(1),
        (Ordering::Less, Ordering::Greater) => end + Days::new(1),
        _ => end,
    };
    let months = calendar_months(start, end);
    if months > 0 && end.day() < start.day() {
        months - 1
    } else if months < 0 && end.day() > start.day() {
        months + 1
    } else {
        months
    }
}
