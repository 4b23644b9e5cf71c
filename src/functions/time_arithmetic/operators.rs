//! The arithmetic operators where an operand is a date, a timestamp or an interval.
//!
//! ```text
//! date      ± integer, or interval of months or whole days   a date
//! date      ± any other interval                             a timestamp
//! timestamp ± interval                                       a timestamp
//! string    ± day-time interval                              a string, by way of a timestamp
//! date      - date                                           an interval of days
//! timestamp - timestamp                                      an interval of days to seconds
//! interval  ± interval of the same family                    an interval
//! interval  DIV interval of the same family                  a BIGINT
//! interval  * number, interval / number                      an interval
//! ```

use super::{add_months_to_date, calendar, clock_zone, time_of_day};
use crate::base::error::{Error, Result, error};
use crate::base::types::Type::{
    self, Date, DayTime, String as Text, Timestamp, TimestampNtz, YearMonth,
};
use crate::base::types::interval::Unit;
use crate::base::types::time::{MICROS_PER_DAY, Zone, add_interval, micros_since_epoch};
use crate::expr::kernel::{Kernel, Row, per_row};
use crate::expr::{Call, Expr, Failure, Function, Notation};
use crate::functions::arithmetic::Operator;
use crate::functions::cast::in_range;
use crate::functions::coercion::common_type;
use crate::functions::decimal::{divide_rounding, power};
use crate::functions::{Environment, Invocation};

pub static OPERATORS: &[&Function] = &[
    &ADD,
    &SUBTRACT,
    &MULTIPLY,
    &DIVIDE,
    &calendar::ADD,
    &calendar::SUBTRACT,
    &calendar::MULTIPLY,
    &calendar::DIVIDE,
    &calendar::DISTANCE,
    &calendar::NEGATE,
    &time_of_day::LATER,
    &time_of_day::EARLIER,
    &time_of_day::DISTANCE,
];

static ADD: Function = Function::new("time +")
    .printed_as("+")
    .notation(Notation::Infix)
    .failure(Failure::OnOverflow)
    .commutative()
    .kernel(|call| additive_kernel(call, 1));

static SUBTRACT: Function = Function::new("time -")
    .printed_as("-")
    .notation(Notation::Infix)
    .failure(Failure::OnOverflow)
    .kernel(|call| additive_kernel(call, -1));

static MULTIPLY: Function = Function::new("interval *")
    .printed_as("*")
    .notation(Notation::Infix)
    .failure(Failure::OnOverflow)
    .kernel(|call| scaling_kernel(call, Operator::Multiply));

static DIVIDE: Function = Function::new("interval /")
    .printed_as("/")
    .notation(Notation::Infix)
    .can_fail()
    .kernel(|call| scaling_kernel(call, Operator::Divide));

/// The types to which an operator's operands are cast, and the type of its result.
struct Signature {
    left: Type,
    right: Type,
    returns: Type,
}

impl Environment {
    /// Binds an arithmetic operator of which an operand is a date, a timestamp or an interval.
    pub fn time_arithmetic(&self, left: Expr, operator: Operator, right: Expr) -> Result<Expr> {
        use Operator::{Add, Divide, Multiply, Subtract};

        let left_type = left.data_type();
        let right_type = right.data_type();
        if left_type.is_time() || right_type.is_time() {
            return self.time_of_day_arithmetic(left, operator, right);
        }
        if left_type == Type::CalendarInterval || right_type == Type::CalendarInterval {
            return self.calendar_arithmetic(left, operator, right);
        }
        if needs_swapping(&left_type, operator, &right_type) {
            return self.time_arithmetic(right, operator, left);
        }

        // These cases are bound to other functions.
        match (&left_type, operator, &right_type) {
            // Spark takes the NULL for an interval of hours.
            (Date, Add, Type::Null) => return Ok(Expr::null(Timestamp)),
            (Date, Add, days) if days.is_integral() => {
                return self.call("date_add", vec![left, right]);
            }
            (Timestamp | TimestampNtz, Add, Type::Null) => return Ok(Expr::null(left_type)),
            (YearMonth(..), Operator::IntegerDivide, YearMonth(..))
            | (DayTime(..), Operator::IntegerDivide, DayTime(..)) => {
                let dividend = self.interval_as_number(left)?;
                return self.arithmetic(dividend, operator, self.interval_as_number(right)?);
            }
            (Date, Subtract, days) if days.is_integral() => {
                return self.call("date_sub", vec![left, right]);
            }
            // Outside ANSI mode, a string is read as a time only where a date is taken from it.
            (Text, Subtract, Timestamp | TimestampNtz) | (_, Subtract, Text) if !self.is_ansi() => {
                return Err(wrong_types(&left, operator, &right));
            }
            (Text, Add | Subtract, DayTime(..)) => {
                let timestamp = self.cast(left, &Timestamp)?;
                let moved = self.time_arithmetic(timestamp, operator, right)?;
                return self.cast(moved, &Text);
            }
            _ => {}
        }

        let (function, signature) = match operator {
            Add => (&ADD, additive_signature(&left_type, operator, &right_type)),
            Subtract => (
                &SUBTRACT,
                additive_signature(&left_type, operator, &right_type),
            ),
            Multiply => (&MULTIPLY, scaling_signature(&left_type, &right_type)),
            Divide => (&DIVIDE, scaling_signature(&left_type, &right_type)),
            _ => return Err(wrong_types(&left, operator, &right)),
        };
        let Some(signature) = signature else {
            return Err(wrong_types(&left, operator, &right));
        };
        let operands = vec![
            self.cast(left, &signature.left)?,
            self.cast(right, &signature.right)?,
        ];
        let is_distance = signature.right.is_datetime();
        if is_distance && self.semantics.has_legacy_intervals {
            let call = Invocation::new(&calendar::DISTANCE, operands, self);
            return call.returns(Type::CalendarInterval);
        }
        Invocation::new(function, operands, self).returns(signature.returns)
    }

    /// The months or the seconds in an interval, exactly.
    fn interval_as_number(&self, interval: Expr) -> Result<Expr> {
        let smallest_unit = match interval.data_type() {
            YearMonth(..) => YearMonth(Unit::Month, Unit::Month),
            _ => DayTime(Unit::Second, Unit::Second),
        };
        self.cast(self.cast(interval, &smallest_unit)?, &Type::Decimal(19, 6))
    }
}

pub(super) fn wrong_types(left: &Expr, operator: Operator, right: &Expr) -> Error {
    error!(
        "DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES",
        "Cannot compute \"({left} {} {right})\", on {} and {}.",
        operator.symbol(),
        left.data_type().sql(),
        right.data_type().sql()
    )
}

/// Whether the operands must change places, so that the time that is moved, or the interval that is
/// scaled, comes first.
fn needs_swapping(left: &Type, operator: Operator, right: &Type) -> bool {
    match operator {
        Operator::Add if right.is_datetime() => !left.is_datetime() && *left != Text,
        Operator::Add => left.is_interval() && *right == Text,
        Operator::Multiply => right.is_interval() && !left.is_interval(),
        _ => false,
    }
}

/// The signature of `+` or `-`, if it takes these types.
fn additive_signature(left: &Type, operator: Operator, right: &Type) -> Option<Signature> {
    if left.is_datetime() && right.is_interval() {
        let moved_type = match (left, right) {
            (Date, YearMonth(..) | DayTime(Unit::Day, Unit::Day)) => Date,
            (Date, _) => Timestamp,
            _ => left.clone(),
        };
        return Some(Signature {
            left: moved_type.clone(),
            right: right.clone(),
            returns: moved_type,
        });
    }

    let common = common_type(left, right)?;
    if operator == Operator::Add && !common.is_interval() {
        return None;
    }
    let returns = match &common {
        Date => DayTime(Unit::Day, Unit::Day),
        Timestamp | TimestampNtz => Type::DAY_TO_SECOND,
        interval => interval.clone(),
    };
    Some(Signature {
        left: common.clone(),
        right: common,
        returns,
    })
}

/// The signature of `*` or `/`, if it takes these types. The result has all the units of its
/// family.
fn scaling_signature(interval: &Type, factor: &Type) -> Option<Signature> {
    let returns = match interval {
        YearMonth(..) => Type::YEAR_TO_MONTH,
        DayTime(..) => Type::DAY_TO_SECOND,
        _ => return None,
    };
    let factor = match factor {
        Text | Type::Null => Type::Double,
        number if number.is_numeric() => number.clone(),
        _ => return None,
    };
    Some(Signature {
        left: interval.clone(),
        right: factor,
        returns,
    })
}

/// The kernel of `+` if `sign` is 1, and of `-` if it is -1.
fn additive_kernel(call: &Call, sign: i64) -> Result<Kernel> {
    let left = &call.operand_types[0];
    let right = &call.operand_types[1];
    let zone = clock_zone(left, call.zone);
    match (left, right) {
        (Date, YearMonth(..)) => {
            per_row(call, move |row| add_months_to_date(row, sign * row.int(1)))
        }
        (Date, DayTime(..)) => per_row(call, move |row| {
            let days = row.int(1) / MICROS_PER_DAY;
            row.int(0) + sign * days
        }),
        (Date, _) => per_row(call, subtract_dates),
        (Timestamp | TimestampNtz, YearMonth(..)) => per_row(call, move |row| {
            let months = sign * row.int(1);
            add_interval(row.int(0), months, 0, zone)
        }),
        (Timestamp | TimestampNtz, DayTime(..)) => per_row(call, move |row| {
            let micros = sign.saturating_mul(row.int(1));
            add_interval(row.int(0), 0, micros, zone)
        }),
        (Timestamp | TimestampNtz, _) => per_row(call, move |row| subtract_timestamps(row, zone)),
        _ => {
            let interval_type = call.returns.clone();
            per_row(call, move |row| {
                let sum = row.decimal(0) + i128::from(sign) * row.decimal(1);
                in_range(sum, &interval_type).ok_or_else(interval_overflow)
            })
        }
    }
}

fn subtract_dates(row: &Row) -> Result<i64> {
    let days = row.int(0) - row.int(1);
    days.checked_mul(MICROS_PER_DAY)
        .ok_or_else(interval_overflow)
}

/// Spark subtracts the times on the clocks, so a day on which they change still has 24 hours.
fn subtract_timestamps(row: &Row, zone: Zone) -> Result<i64> {
    let end = micros_since_epoch(zone.local(row.int(0))?);
    let start = micros_since_epoch(zone.local(row.int(1))?);
    end.checked_sub(start).ok_or_else(interval_overflow)
}

/// The kernel of `*` or `/`. The result is rounded half up to whole months or microseconds.
fn scaling_kernel(call: &Call, operator: Operator) -> Result<Kernel> {
    let factor_as_decimal = call.operand_types[1].as_decimal();
    let returns = call.returns.clone();
    per_row(call, move |row| {
        let interval = row.decimal(0);
        let scaled = match factor_as_decimal {
            Some((_, scale)) => scale_exactly(interval, operator, row.decimal(1), scale)?,
            None => scale_by_float(interval, operator, row.double(1))?,
        };
        in_range(scaled, &returns).ok_or_else(interval_overflow)
    })
}

/// Multiplies or divides by the decimal `unscaled` * 10^-`scale`.
fn scale_exactly(interval: i128, operator: Operator, unscaled: i128, scale: u8) -> Result<i128> {
    let mut numerator = unscaled;
    let mut denominator = power(scale);
    if operator == Operator::Divide {
        std::mem::swap(&mut numerator, &mut denominator);
    }
    if denominator == 0 {
        return Err(interval_divided_by_zero());
    }
    let product = interval
        .checked_mul(numerator)
        .ok_or_else(interval_overflow)?;
    Ok(divide_rounding(product, denominator))
}

fn scale_by_float(interval: i128, operator: Operator, factor: f64) -> Result<i128> {
    let scaled = match operator {
        Operator::Divide if factor == 0.0 => return Err(interval_divided_by_zero()),
        Operator::Divide => interval as f64 / factor,
        _ => interval as f64 * factor,
    };
    if !scaled.is_finite() {
        return Err(interval_overflow());
    }
    Ok(scaled.round() as i128)
}

pub(super) fn interval_divided_by_zero() -> Error {
    error!(
        "INTERVAL_DIVIDED_BY_ZERO",
        "An interval cannot be divided by zero."
    )
}

fn interval_overflow() -> Error {
    error!(
        "INTERVAL_ARITHMETIC_OVERFLOW.WITHOUT_SUGGESTION",
        "The result does not fit in an interval."
    )
}
