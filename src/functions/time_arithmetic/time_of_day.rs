//! The arithmetic operators where an operand is a TIME.
//!
//! ```text
//! time ± day-time interval   a time, which must fall on the same day
//! time - time                an interval of hours to seconds
//! ```

use super::operators::wrong_types;
use crate::base::error::{Result, error};
use crate::base::types::Type::{self, DayTime, Null, String as Text, Time};
use crate::base::types::interval::Unit;
use crate::base::types::time_of_day::{
    DEFAULT_TIME_PRECISION, NANOS_PER_MICROSECOND, time_of_day_text, truncate_time, within_day,
};
use crate::expr::kernel::{Kernel, per_row};
use crate::expr::{Call, Expr, Function, Notation};
use crate::functions::arithmetic::Operator;
use crate::functions::{Environment, Invocation};

pub static LATER: Function = Function::new("time of day +")
    .printed_as("+")
    .notation(Notation::Infix)
    .can_fail()
    .kernel(|call| move_kernel(call, 1));

pub static EARLIER: Function = Function::new("time of day -")
    .printed_as("-")
    .notation(Notation::Infix)
    .can_fail()
    .kernel(|call| move_kernel(call, -1));

pub static DISTANCE: Function = Function::new("times of day -")
    .printed_as("-")
    .notation(Notation::Infix)
    .kernel(|call| {
        per_row(call, |row| {
            row.int(0).saturating_sub(row.int(1)) / NANOS_PER_MICROSECOND
        })
    });

impl Environment {
    pub(super) fn time_of_day_arithmetic(
        &self,
        left: Expr,
        operator: Operator,
        right: Expr,
    ) -> Result<Expr> {
        use Operator::{Add, Subtract};

        match (left.data_type(), operator, right.data_type()) {
            (DayTime(..) | Null, Add, Time(_)) => self.time_of_day_arithmetic(right, Add, left),
            (time @ Time(_), Add, Null) => Ok(Expr::null(time)),
            (Time(mut precision), Add | Subtract, DayTime(_, last_unit)) => {
                if last_unit == Unit::Second {
                    precision = precision.max(DEFAULT_TIME_PRECISION);
                }
                let function = if operator == Add { &LATER } else { &EARLIER };
                Invocation::new(function, vec![left, right], self).returns(Time(precision))
            }
            (Text, _, _) | (_, _, Text) if !self.is_ansi() => {
                Err(wrong_types(&left, operator, &right))
            }
            (Time(_) | Null | Text, Subtract, Time(_) | Null | Text) => {
                Invocation::new(&DISTANCE, vec![left, right], self)
                    .unified_from(0)?
                    .returns(Type::DayTime(Unit::Hour, Unit::Second))
            }
            _ => Err(wrong_types(&left, operator, &right)),
        }
    }
}

/// The kernel of `+` if `sign` is 1, and of `-` if it is -1.
fn move_kernel(call: &Call, sign: i128) -> Result<Kernel> {
    let precision = call.returns.time_precision().unwrap_or_default();
    per_row(call, move |row| -> Result<i64> {
        let distance = sign * row.decimal(1) * i128::from(NANOS_PER_MICROSECOND);
        let moved = within_day(row.decimal(0) + distance).ok_or_else(|| {
            error!(
                "DATETIME_OVERFLOW",
                "The interval takes the time {} past midnight.",
                time_of_day_text(row.int(0))
            )
        })?;
        Ok(truncate_time(moved, precision))
    })
}
