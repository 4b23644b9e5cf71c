//! The arithmetic operators on the type INTERVAL, which may mix months with days.
//!
//! ```text
//! date      ± interval                   a date
//! timestamp ± interval                   a timestamp
//! string    ± interval                   a string, by way of a timestamp
//! interval  ± interval                   an interval, part by part
//! interval  * number, interval / number  an interval
//! ```
//!
//! Unlike the standard's intervals, these do not fail on overflow outside ANSI mode.

use chrono::Datelike;

use super::operators::{interval_divided_by_zero, wrong_types};
use super::{calendar_months, clock_zone};
use crate::base::error::{Result, bail};
use crate::base::types::Type::{self, Date, Null, String as Text, Timestamp, TimestampNtz};
use crate::base::types::calendar_interval::CalendarInterval;
use crate::base::types::time::{
    MICROS_PER_DAY, Zone, add_interval, add_months, days_since_epoch, out_of_range,
};
use crate::expr::kernel::{Kernel, Row, per_row};
use crate::expr::{Call, Expr, Function, Mode, Notation};
use crate::functions::arithmetic::{Operator, overflow};
use crate::functions::datetime::{date_operand, date_result};
use crate::functions::{Environment, Invocation};

const INTERVAL: Type = Type::CalendarInterval;

const fn operator(id: &'static str, symbol: &'static str) -> Function {
    Function::new(id)
        .printed_as(symbol)
        .notation(Notation::Infix)
        .can_fail()
}

pub static ADD: Function = operator("calendar +", "+").kernel(|call| additive_kernel(call, 1));
pub static SUBTRACT: Function =
    operator("calendar -", "-").kernel(|call| additive_kernel(call, -1));
pub static MULTIPLY: Function =
    operator("calendar *", "*").kernel(|call| scaling_kernel(call, Operator::Multiply));
pub static DIVIDE: Function =
    operator("calendar /", "/").kernel(|call| scaling_kernel(call, Operator::Divide));

/// The difference of two dates or timestamps under `spark.sql.legacy.interval.enabled`.
pub static DISTANCE: Function = operator("calendar distance", "-").kernel(distance_kernel);

pub static NEGATE: Function = Function::new("calendar negative")
    .printed_as("negative")
    .can_fail()
    .kernel(|call| {
        let mode = call.mode;
        per_row(call, move |row| {
            fitted(row.calendar_interval(0).parts().map(|part| -part), mode)
        })
    });

impl Environment {
    pub(super) fn calendar_arithmetic(
        &self,
        left: Expr,
        operator: Operator,
        right: Expr,
    ) -> Result<Expr> {
        use Operator::{Add, Divide, Multiply, Subtract};
        use Type::CalendarInterval as Interval;

        let left_type = left.data_type();
        let right_type = right.data_type();
        let is_factor = right_type.is_numeric() || matches!(right_type, Text | Null);
        let types = match (&left_type, operator, &right_type) {
            (Interval | Null, Add | Subtract, Interval | Null) => [INTERVAL, INTERVAL],
            (Interval, Multiply | Divide, _) if is_factor => [INTERVAL, Type::Double],
            (Interval, Add, Date | Timestamp | TimestampNtz | Text) => {
                return self.calendar_arithmetic(right, operator, left);
            }
            (other, Multiply, Interval) if *other != INTERVAL => {
                return self.calendar_arithmetic(right, operator, left);
            }
            (Date | Timestamp | TimestampNtz, Add | Subtract, Interval) => [left_type, INTERVAL],
            (Text, Add | Subtract, Interval) => {
                let timestamp = self.cast(left, &Timestamp)?;
                return self.cast(self.calendar_arithmetic(timestamp, operator, right)?, &Text);
            }
            _ => return Err(wrong_types(&left, operator, &right)),
        };
        let function = match operator {
            Add => &ADD,
            Subtract => &SUBTRACT,
            Multiply => &MULTIPLY,
            _ => &DIVIDE,
        };
        let call = Invocation::new(function, vec![left, right], self).takes(&types)?;
        call.with_mode(self.calendar_mode()).returns_first_type()
    }

    /// Binds `-interval`, for the type INTERVAL.
    pub fn negate_calendar_interval(&self, interval: Expr) -> Result<Expr> {
        Invocation::new(&NEGATE, vec![interval], self)
            .with_mode(self.calendar_mode())
            .returns(INTERVAL)
    }

    fn calendar_mode(&self) -> Mode {
        if self.is_ansi() {
            Mode::Ansi
        } else {
            Mode::Legacy
        }
    }
}

/// The interval with these parts. Outside ANSI mode, a part that is too large wraps around.
fn fitted(parts: [i128; 3], mode: Mode) -> Result<CalendarInterval> {
    if mode == Mode::Legacy {
        let [months, days, micros] = parts;
        return Ok(CalendarInterval {
            months: months as i32,
            days: days as i32,
            micros: micros as i64,
        });
    }
    CalendarInterval::from_parts(parts).ok_or_else(|| overflow("the operation", &INTERVAL))
}

/// The kernel of `+` if `sign` is 1, and of `-` if it is -1.
fn additive_kernel(call: &Call, sign: i128) -> Result<Kernel> {
    let mode = call.mode;
    let signed_parts = move |row: &Row| row.calendar_interval(1).parts().map(|part| sign * part);
    match call.returns {
        Type::CalendarInterval => per_row(call, move |row| {
            let left = row.calendar_interval(0).parts();
            let right = signed_parts(row);
            fitted(std::array::from_fn(|part| left[part] + right[part]), mode)
        }),
        Date => {
            let zone = call.zone;
            per_row(call, move |row| {
                move_date(row, fitted(signed_parts(row), mode)?, zone, mode)
            })
        }
        _ => {
            let zone = clock_zone(&call.returns, call.zone);
            per_row(call, move |row| {
                move_instant(row.int(0), fitted(signed_parts(row), mode)?, zone)
            })
        }
    }
}

/// Months and days move the zone's calendar. The rest is time that passes, even if it is 24 hours.
fn move_instant(instant: i64, interval: CalendarInterval, zone: Zone) -> Result<i64> {
    let days = i64::from(interval.days)
        .checked_mul(MICROS_PER_DAY)
        .ok_or_else(out_of_range)?;
    let moved = add_interval(instant, interval.months.into(), days, zone)?;
    moved.checked_add(interval.micros).ok_or_else(out_of_range)
}

/// Only outside ANSI mode may a date be moved by hours. They count from the start of its day.
fn move_date(row: &Row, interval: CalendarInterval, zone: Zone, mode: Mode) -> Result<i64> {
    if interval.micros != 0 && mode != Mode::Legacy {
        bail!(
            "INVALID_INTERVAL_WITH_MICROSECONDS_ADDITION",
            "A date cannot be moved by '{interval}'. Cast it to a timestamp first."
        );
    }
    let zone = if interval.micros == 0 {
        Zone::UTC
    } else {
        zone
    };
    let moved = move_instant(zone.start_of(date_operand(row, 0)?), interval, zone)?;
    Ok(date_result(zone.local(moved)?.date()))
}

/// A fraction of a month is dropped, and one of a day becomes hours. Outside ANSI mode, a part that
/// is too large stops at the end of its range.
fn scaling_kernel(call: &Call, operator: Operator) -> Result<Kernel> {
    let mode = call.mode;
    per_row(call, move |row| -> Result<Option<CalendarInterval>> {
        let factor = row.double(1);
        if operator == Operator::Divide && factor == 0.0 {
            return match mode {
                Mode::Legacy => Ok(None),
                _ => Err(interval_divided_by_zero()),
            };
        }
        let scale = |part: i128| match operator {
            Operator::Divide => part as f64 / factor,
            _ => part as f64 * factor,
        };
        let [months, days, micros] = row.calendar_interval(0).parts().map(scale);
        if mode != Mode::Legacy {
            fitted([months as i128, days as i128, 0], mode)?;
        }
        let whole_days = days as i32;
        let micros = micros + MICROS_PER_DAY as f64 * (days - f64::from(whole_days));
        Ok(Some(CalendarInterval {
            months: months as i32,
            days: whole_days,
            // Java rounds a half toward positive infinity.
            micros: (micros.floor() as i64).saturating_add((micros - micros.floor() >= 0.5).into()),
        }))
    })
}

/// Two dates are months and days apart, and two timestamps only microseconds.
fn distance_kernel(call: &Call) -> Result<Kernel> {
    if call.operand_types[0] == Date {
        return per_row(call, dates_apart);
    }
    per_row(call, |row| {
        fitted([0, 0, row.decimal(0) - row.decimal(1)], Mode::Ansi)
    })
}

/// As in Java's `Period`, the months and the days have one sign.
fn dates_apart(row: &Row) -> Result<CalendarInterval> {
    let end = date_operand(row, 0)?;
    let start = date_operand(row, 1)?;
    let mut months = calendar_months(start.into(), end.into());
    let mut days = end.day() as i32 - start.day() as i32;
    if months > 0 && days < 0 {
        months -= 1;
        let after_months = add_months(start.into(), months)?.date();
        days = days_since_epoch(end) - days_since_epoch(after_months);
    } else if months < 0 && days > 0 {
        months += 1;
        days -= i32::from(end.num_days_in_month());
    }
    fitted([months.into(), days.into(), 0], Mode::Ansi)
}
