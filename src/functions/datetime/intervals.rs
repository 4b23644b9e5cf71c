//! Builds intervals from their fields.

use crate::base::error::{Result, error};
use crate::base::types::Type::{self, Int};
use crate::base::types::calendar_interval::CalendarInterval;
use crate::base::types::interval::Unit;
use crate::expr::kernel::{Row, per_row};
use crate::expr::{Expr, Failure, Function, Mode};
use crate::functions::arithmetic::overflow;
use crate::functions::cast::in_range;
use crate::functions::{Definition, Invocation};

/// The unscaled value of seconds of this type counts microseconds.
const SECONDS_TYPE: Type = Type::Decimal(18, 6);

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["make_ym_interval"])
        .usage("([years[, months]]): that interval")
        .example("make_ym_interval(1, 18)", "INTERVAL '2-6' YEAR TO MONTH")
        .bind(|call| bind_fields(call, &[Int, Int], Type::YEAR_TO_MONTH))
        .failure(Failure::OnOverflow)
        .kernel(|call| per_row(call, |row| sum_fields(row, &[12, 1], &Type::YEAR_TO_MONTH))),
    Definition::named(&["make_dt_interval"])
        .usage("([days[, hours[, minutes[, seconds]]]]): that interval")
        .example(
            "make_dt_interval(0, 36, 5)",
            "INTERVAL '1 12:05:00' DAY TO SECOND",
        )
        .bind(|call| bind_fields(call, &[Int, Int, Int, SECONDS_TYPE], Type::DAY_TO_SECOND))
        .failure(Failure::OnOverflow)
        .kernel(|call| {
            let sizes = [Unit::Day.size(), Unit::Hour.size(), Unit::Minute.size(), 1];
            per_row(call, move |row| {
                sum_fields(row, &sizes, &Type::DAY_TO_SECOND)
            })
        }),
    Definition::named(&["make_interval"])
        .usage("([years[, months[, weeks[, days[, hours[, minutes[, seconds]]]]]]]): that INTERVAL")
        .example("make_interval(0, 14, 1, 2)", "1 years 2 months 9 days")
        .bind(|call| bind_mixed(call.null_on_error_unless_ansi()))
        .helpers(&[&MIXED]),
    Definition::named(&["try_make_interval"])
        .usage("([years[, months[, weeks[, days[, hours[, minutes[, seconds]]]]]]]): or NULL")
        .example("try_make_interval(2000000000)", "NULL")
        .bind(|call| bind_mixed(call.with_mode(Mode::Try))),
];

static MIXED: Function = Function::new("mixed_interval")
    .failure(Failure::OnOverflow)
    .kernel(|call| per_row(call, mixed_interval));

fn bind_mixed(call: Invocation) -> Result<Expr> {
    let fields = [Int, Int, Int, Int, Int, Int, SECONDS_TYPE];
    bind_fields(call.with_function(&MIXED), &fields, Type::CalendarInterval)
}

fn mixed_interval(row: &Row) -> Result<CalendarInterval> {
    let months = row.decimal(0) * 12 + row.decimal(1);
    let days = row.decimal(2) * 7 + row.decimal(3);
    let minutes = row.decimal(4) * 60 + row.decimal(5);
    let micros = minutes * i128::from(Unit::Minute.size()) + row.decimal(6);
    CalendarInterval::from_parts([months, days, micros])
        .ok_or_else(|| overflow("`make_interval`", &Type::CalendarInterval))
}

/// The fields that a call leaves out are zero.
fn bind_fields(call: Invocation, fields: &[Type], returns: Type) -> Result<Expr> {
    call.defaults(0, &vec![Expr::int(0); fields.len()])?
        .takes(fields)?
        .returns(returns)
}

/// Adds up the operands, each of which counts units of its size.
fn sum_fields(row: &Row, sizes: &[i64], interval_type: &Type) -> Result<i64> {
    let mut total = 0;
    for (position, size) in sizes.iter().enumerate() {
        total += row.decimal(position) * i128::from(*size);
    }
    in_range(total, interval_type).ok_or_else(|| {
        error!(
            "INTERVAL_ARITHMETIC_OVERFLOW.WITHOUT_SUGGESTION",
            "These fields are too large for an interval."
        )
    })
}
