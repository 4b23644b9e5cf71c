//! `make_timestamp` and its relatives, which give a timestamp with or without a zone, and fail or
//! give NULL.

use chrono::{NaiveDateTime, NaiveTime, TimeDelta};

use super::construction::{field_out_of_bounds, make_date};
use super::time_of_day::time_or_null_at;
use super::{date_operand, parse_zone};
use crate::base::error::Result;
use crate::base::types::Type::{self, Date, Int, String as Text, Timestamp, TimestampNtz};
use crate::base::types::interval::Unit;
use crate::base::types::time::{MICROS_PER_SECOND, out_of_range};
use crate::expr::kernel::{Kernel, Row, per_row};
use crate::expr::{Call, Expr, Function, Mode};
use crate::functions::{Definition, Invocation};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["make_timestamp"])
        .usage("(year, month, day, hour, minute, second[, zone]) or (date[, time[, zone]]): that timestamp")
        .example("make_timestamp(2025, 3, 9, 8, 5, 0)", "2025-03-09 08:05:00")
        .bind(|call| bind_make_timestamp(call.null_on_error_unless_ansi())),
    Definition::named(&["make_timestamp_ltz"])
        .usage("(year, month, day, hour, minute, second[, zone]) or (date, time[, zone]): that timestamp")
        .example("make_timestamp_ltz(2025, 3, 9, 8, 5, 0.5)", "2025-03-09 08:05:00.5")
        .bind(|call| bind_with_zone(call.null_on_error_unless_ansi()))
        .helpers(&[&FROM_FIELDS, &FROM_DATE_AND_TIME]),
    Definition::named(&["make_timestamp_ntz"])
        .usage("(year, month, day, hour, minute, second) or (date, time): that timestamp without a zone")
        .example("make_timestamp_ntz(2025, 3, 9, 8, 5, 60)", "2025-03-09 08:06:00")
        .bind(|call| bind_without_zone(call.null_on_error_unless_ansi())),
    Definition::named(&["try_make_timestamp"])
        .usage("(year, month, day, hour, minute, second[, zone]) or (date[, time[, zone]]): or NULL")
        .example("try_make_timestamp(2025, 2, 30, 8, 5, 0)", "NULL")
        .bind(|call| bind_make_timestamp(call.with_mode(Mode::Try))),
    Definition::named(&["try_make_timestamp_ltz"])
        .usage("(year, month, day, hour, minute, second[, zone]): as make_timestamp_ltz, or NULL")
        .example("try_make_timestamp_ltz(2025, 3, 9, 24, 0, 0)", "NULL")
        .bind(|call| bind_with_zone(call.with_mode(Mode::Try))),
    Definition::named(&["try_make_timestamp_ntz"])
        .usage("(year, month, day, hour, minute, second): as make_timestamp_ntz, or NULL")
        .example("try_make_timestamp_ntz(2025, 3, 9, 8, 5, 61)", "NULL")
        .bind(|call| bind_without_zone(call.with_mode(Mode::Try))),
];

/// Its operands are the six fields and the zone. It reads the mode itself, because an unknown zone
/// fails even in try mode.
static FROM_FIELDS: Function = Function::new("timestamp_from_fields")
    .can_fail()
    .reads_mode()
    .kernel(from_fields_kernel);

/// Its operands are the date, the time and the zone. An unknown zone fails in every mode.
static FROM_DATE_AND_TIME: Function = Function::new("timestamp_from_date_and_time")
    .can_fail()
    .reads_mode()
    .kernel(|call| per_row(call, from_date_and_time));

fn bind_make_timestamp(call: Invocation) -> Result<Expr> {
    if call.operands.len() == 1 {
        if !matches!(call.type_of(0), Date | Type::Null) {
            return Err(call.wrong_type(0, "DATE"));
        }
        return call.environment.cast(call.operand(0), &Timestamp);
    }
    bind_with_zone(call)
}

fn bind_with_zone(call: Invocation) -> Result<Expr> {
    let default_zone = Expr::string(call.environment.zone.to_string());
    if matches!(call.operands.len(), 2 | 3) {
        return bind_date_and_time(call.defaults(2, &[default_zone])?, Timestamp);
    }
    bind_fields(call.defaults(6, &[default_zone])?, Timestamp)
}

fn bind_without_zone(call: Invocation) -> Result<Expr> {
    if call.operands.len() == 2 {
        return bind_date_and_time(call.defaults(2, &[Expr::string("UTC")])?, TimestampNtz);
    }
    let call = call.arity(6..=6)?.defaults(6, &[Expr::string("UTC")])?;
    bind_fields(call, TimestampNtz)
}

fn bind_fields(call: Invocation, returns: Type) -> Result<Expr> {
    call.takes(&[Int, Int, Int, Int, Int, Type::Decimal(16, 6), Text])?
        .with_function(&FROM_FIELDS)
        .returns(returns)
}

fn bind_date_and_time(call: Invocation, returns: Type) -> Result<Expr> {
    if !matches!(call.type_of(0), Date | Type::Null) {
        return Err(call.wrong_type(0, "DATE"));
    }
    time_or_null_at(call, 1)?
        .convert(0, &Date)?
        .convert(2, &Text)?
        .with_function(&FROM_DATE_AND_TIME)
        .returns(returns)
}

fn from_date_and_time(row: &Row) -> Result<i64> {
    let local = NaiveDateTime::from(date_operand(row, 0)?)
        .checked_add_signed(TimeDelta::nanoseconds(row.int(1)))
        .ok_or_else(out_of_range)?;
    Ok(parse_zone(row.text(2))?.instant(local))
}

fn from_fields_kernel(call: &Call) -> Result<Kernel> {
    let fails = call.mode == Mode::Ansi;
    per_row(call, move |row| -> Result<Option<i64>> {
        let zone = parse_zone(row.text(6))?;
        match local_time(row) {
            Ok(local) => Ok(Some(zone.instant(local))),
            Err(error) if fails => Err(error),
            Err(_) => Ok(None),
        }
    })
}

/// The seconds may be exactly 60, which is the start of the next minute.
fn local_time(row: &Row) -> Result<NaiveDateTime> {
    let hour = row.int(3);
    let minute = row.int(4);
    // The seconds have six decimals, so their unscaled value counts microseconds.
    let micros = row.decimal(5) as i64;
    let whole_minute = match NaiveTime::from_hms_opt(hour as u32, minute as u32, 0) {
        Some(time) if (0..=Unit::Minute.size()).contains(&micros) => time,
        _ => {
            let seconds = micros as f64 / MICROS_PER_SECOND as f64;
            return Err(field_out_of_bounds(format!(
                "time {hour}:{minute}:{seconds}"
            )));
        }
    };

    make_date(row)?
        .and_time(whole_minute)
        .checked_add_signed(TimeDelta::microseconds(micros))
        .ok_or_else(out_of_range)
}
