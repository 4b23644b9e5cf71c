//! Builds dates from their fields, and truncates dates and timestamps.

use chrono::{Datelike, Days, NaiveDate, TimeDelta};

use super::{date_operand, date_result};
use crate::base::error::{Error, Result, error};
use crate::base::types::Type::{Date, Int, String as Text, Timestamp};
use crate::base::types::interval::Unit;
use crate::base::types::time::{
    MICROS_PER_MILLISECOND, MICROS_PER_SECOND, Zone, is_ordinary_instant, micros_since_epoch,
};
use crate::expr::Call;
use crate::expr::kernel::{Kernel, Row, map_rows, per_batch, per_row};
use crate::functions::Definition;

/// The last year whose days since 1970 fit in 32 bits.
const LAST_SPARK_YEAR: i64 = 5_881_580;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["trunc"])
        .usage("(date, unit): the first day of its year, quarter, month or week")
        .example("trunc(DATE '2024-02-29', 'month')", "2024-02-01")
        .bind(|call| call.takes(&[Date, Text])?.returns(Date))
        .can_fail()
        .kernel(|call| truncating_kernel(call, 1, truncate_date)),
    Definition::named(&["date_trunc"])
        .usage("(unit, timestamp): the start of its year, month, day, hour and so on")
        .example(
            "date_trunc('hour', TIMESTAMP '2024-02-29 10:30:05')",
            "2024-02-29 10:00:00",
        )
        .bind(|call| call.takes(&[Text, Timestamp])?.returns(Timestamp))
        .can_fail()
        .kernel(|call| {
            let zone = call.zone;
            truncating_kernel(call, 0, move |row, step| {
                truncate_timestamp(row.int(1), step, zone)
            })
        }),
    Definition::named(&["make_date"])
        .usage("(year, month, day): that date")
        .example("make_date(2024, 2, 29)", "2024-02-29")
        .bind(|call| {
            call.takes(&[Int, Int, Int])?
                .legacy_unless_ansi()
                .returns(Date)
        })
        .can_fail()
        .kernel(make_date_kernel),
];

/// The unit to which a date or a timestamp is truncated.
#[derive(Clone, Copy)]
enum Step {
    Year,
    Quarter,
    Month,
    Week,
    /// A unit of at most a day, in microseconds.
    Fixed(i64),
    /// It gives NULL, even in ANSI mode.
    Unknown,
}

impl Step {
    fn named(name: &str) -> Step {
        match name.to_uppercase().as_str() {
            "YEAR" | "YYYY" | "YY" => Step::Year,
            "QUARTER" => Step::Quarter,
            "MONTH" | "MM" | "MON" => Step::Month,
            "WEEK" => Step::Week,
            "DAY" | "DD" => Step::Fixed(Unit::Day.size()),
            "HOUR" => Step::Fixed(Unit::Hour.size()),
            "MINUTE" => Step::Fixed(Unit::Minute.size()),
            "SECOND" => Step::Fixed(MICROS_PER_SECOND),
            "MILLISECOND" => Step::Fixed(MICROS_PER_MILLISECOND),
            "MICROSECOND" => Step::Fixed(1),
            _ => Step::Unknown,
        }
    }
}

/// A kernel from a rule that is given the step which the operand at `position` names.
fn truncating_kernel(
    call: &Call,
    position: usize,
    rule: impl Fn(&Row, Step) -> Result<Option<i64>> + Send + Sync + 'static,
) -> Result<Kernel> {
    let returns = call.returns.clone();
    per_batch(move |operands, rows| {
        let mut constant_step = None;
        map_rows(operands, rows, &returns, |row| {
            let named = || Step::named(row.text(position));
            let step = if operands[position].constant {
                *constant_step.get_or_insert_with(named)
            } else {
                named()
            };
            rule(row, step)
        })
    })
}

fn truncate_date(row: &Row, step: Step) -> Result<Option<i64>> {
    Ok(first_day_of_period(date_operand(row, 0)?, step).map(date_result))
}

/// The first day of the year, quarter, month or week of `date`. A week starts on Monday.
fn first_day_of_period(date: NaiveDate, step: Step) -> Option<NaiveDate> {
    match step {
        Step::Year => date.with_ordinal(1),
        Step::Quarter => date.with_day(1)?.with_month0(date.month0() / 3 * 3),
        Step::Month => date.with_day(1),
        Step::Week => {
            date.checked_sub_days(Days::new(date.weekday().num_days_from_monday().into()))
        }
        Step::Fixed(_) | Step::Unknown => None,
    }
}

/// Truncates the time on the clocks of `zone`. If they show the resulting time twice, the result is
/// the one with the operand's own offset.
fn truncate_timestamp(instant: i64, step: Step, zone: Zone) -> Result<Option<i64>> {
    let offset = zone.offset_at(instant)?;
    if let Step::Fixed(size) = step {
        if zone.is_fixed() && is_ordinary_instant(instant) {
            let on_clocks = instant + i64::from(offset) * MICROS_PER_SECOND;
            return Ok(Some(instant - on_clocks.rem_euclid(size)));
        }
        let local = zone.local(instant)?;
        let excess = micros_since_epoch(local).rem_euclid(size);
        let truncated = local - TimeDelta::microseconds(excess);
        return Ok(Some(zone.instant_preferring(truncated, Some(offset))));
    }

    let Some(first_day) = first_day_of_period(zone.local(instant)?.date(), step) else {
        return Ok(None);
    };
    let midnight_at_same_offset =
        micros_since_epoch(first_day.into()) - i64::from(offset) * MICROS_PER_SECOND;
    if zone.offset_at(midnight_at_same_offset)? == offset {
        Ok(Some(midnight_at_same_offset))
    } else {
        Ok(Some(zone.start_of(first_day)))
    }
}

pub fn field_out_of_bounds(what: String) -> Error {
    error!(
        "DATETIME_FIELD_OUT_OF_BOUNDS.WITH_SUGGESTION",
        "There is no {what}."
    )
}

/// Outside ANSI mode an invalid date is NULL, but not one that is only too distant for costql.
fn make_date_kernel(call: &Call) -> Result<Kernel> {
    let mode = call.mode;
    let distant_years = i64::from(NaiveDate::MAX.year()) + 1..=LAST_SPARK_YEAR;
    per_row(call, move |row| match make_date(row) {
        Ok(date) => Ok(Some(date_result(date))),
        Err(error) if distant_years.contains(&row.int(0).abs()) => Err(error),
        Err(error) => mode.no_value(|| error),
    })
}

pub fn make_date(row: &Row) -> Result<NaiveDate> {
    let year = row.int(0);
    let month = row.int(1);
    let day = row.int(2);
    NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)
        .ok_or_else(|| field_out_of_bounds(format!("date {year}-{month}-{day}")))
}
