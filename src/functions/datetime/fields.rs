//! The fields of dates, timestamps and intervals: `year`, `hour` and their like, and `extract`.

use chrono::{Datelike, NaiveDate, Timelike};

use super::date_operand;
use crate::base::error::{Error, Result, error};
use crate::base::types::Type::{self, Date, Int, String as Text, Timestamp, TimestampNtz};
use crate::base::types::interval::Unit;
use crate::base::types::time::{MICROS_PER_SECOND, Zone, is_ordinary_instant};
use crate::base::types::time_of_day::{NANOS_PER_MICROSECOND, NANOS_PER_MINUTE, nanos_per_digit};
use crate::expr::kernel::{Kernel, Row, per_row};
use crate::expr::{Call, Constant, Expr, Failure, Function, Notation};
use crate::functions::{Definition, Environment, Invocation};

/// The type of `extract(SECOND ...)`, which keeps the microseconds.
const SECONDS_TYPE: Type = Type::Decimal(8, 6);

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["year"])
        .usage("(date): its year")
        .example("year(DATE '2024-02-29')", "2024")
        .bind(bind_date_field)
        .failure(Failure::Negligible)
        .kernel(|call| date_field_kernel(call, |date| date.year())),
    Definition::named(&["quarter"])
        .usage("(date): its quarter, 1 to 4")
        .example("quarter(DATE '2024-02-29')", "1")
        .bind(bind_date_field)
        .failure(Failure::Negligible)
        .kernel(|call| date_field_kernel(call, |date| date.quarter())),
    Definition::named(&["month"])
        .usage("(date): its month, 1 to 12")
        .example("month(DATE '2024-02-29')", "2")
        .bind(bind_date_field)
        .failure(Failure::Negligible)
        .kernel(|call| date_field_kernel(call, |date| date.month())),
    Definition::named(&["day", "dayofmonth"])
        .usage("(date): its day of the month")
        .example("day(DATE '2024-02-29')", "29")
        .bind(bind_date_field)
        .failure(Failure::Negligible)
        .kernel(|call| date_field_kernel(call, |date| date.day())),
    Definition::named(&["dayofyear"])
        .usage("(date): its day of the year")
        .example("dayofyear(DATE '2024-02-29')", "60")
        .bind(bind_date_field)
        .failure(Failure::Negligible)
        .kernel(|call| date_field_kernel(call, |date| date.ordinal())),
    Definition::named(&["dayofweek"])
        .usage("(date): 1 for Sunday to 7 for Saturday")
        .example("dayofweek(DATE '2024-02-29')", "5")
        .bind(bind_date_field)
        .failure(Failure::Negligible)
        .kernel(|call| date_field_kernel(call, |date| date.weekday().number_from_sunday())),
    Definition::named(&["weekday"])
        .usage("(date): 0 for Monday to 6 for Sunday")
        .example("weekday(DATE '2024-02-29')", "3")
        .bind(bind_date_field)
        .failure(Failure::Negligible)
        .kernel(|call| date_field_kernel(call, |date| date.weekday().num_days_from_monday())),
    Definition::named(&["weekofyear"])
        .usage("(date): its ISO week")
        .example("weekofyear(DATE '2024-02-29')", "9")
        .bind(bind_date_field)
        .failure(Failure::Negligible)
        .kernel(|call| date_field_kernel(call, |date| date.iso_week().week())),
    Definition::named(&["dayname"])
        .usage("(date): its day of the week, in three letters")
        .example("dayname(DATE '2025-03-09')", "Sun")
        .bind(|call| call.takes(&[Date])?.returns(Text))
        .failure(Failure::Negligible)
        .kernel(|call| date_name_kernel(call, "%a")),
    Definition::named(&["monthname"])
        .usage("(date): its month, in three letters")
        .example("monthname(DATE '2025-03-09')", "Mar")
        .bind(|call| call.takes(&[Date])?.returns(Text))
        .failure(Failure::Negligible)
        .kernel(|call| date_name_kernel(call, "%b")),
    Definition::named(&["hour"])
        .usage("(timestamp or time): its hour")
        .example("hour(TIMESTAMP '2024-02-29 10:30:05')", "10")
        .bind(|call| takes_local_time(call)?.returns(Int))
        .failure(Failure::Negligible)
        .kernel(|call| time_field_kernel::<3600, 24>(call)),
    Definition::named(&["minute"])
        .usage("(timestamp or time): its minute")
        .example("minute(TIMESTAMP '2024-02-29 10:30:05')", "30")
        .bind(|call| takes_local_time(call)?.returns(Int))
        .failure(Failure::Negligible)
        .kernel(|call| time_field_kernel::<60, 60>(call)),
    Definition::named(&["second"])
        .usage("(timestamp or time): its second")
        .example("second(TIMESTAMP '2024-02-29 10:30:05')", "5")
        .bind(|call| takes_local_time(call)?.returns(Int))
        .failure(Failure::Negligible)
        .kernel(|call| time_field_kernel::<1, 60>(call)),
    Definition::named(&["extract", "date_part", "datepart"])
        .usage("(field, date, time, timestamp or interval): a field such as YEAR, DOW or SECOND")
        .example("extract(MONTH FROM DATE '2024-02-29')", "2")
        .bind(bind_extract)
        .helpers(&[
            &YEAR_OF_WEEK,
            &ISO_DAY_OF_WEEK,
            &SECONDS_WITH_FRACTION,
            &INTERVAL_FIELD,
            &ON_FIRST_DAY,
            &SECONDS_OF_TIME,
        ]),
];

/// The year to which a date's ISO week belongs.
static YEAR_OF_WEEK: Function = Function::new("yearofweek")
    .failure(Failure::Negligible)
    .kernel(|call| date_field_kernel(call, |date| date.iso_week().year()));

/// The day of the week, from 1 for Monday to 7 for Sunday.
static ISO_DAY_OF_WEEK: Function = Function::new("dayofweek_iso")
    .failure(Failure::Negligible)
    .kernel(|call| date_field_kernel(call, |date| date.weekday().number_from_monday()));

static SECONDS_WITH_FRACTION: Function = Function::new("seconds")
    .failure(Failure::Negligible)
    .kernel(|call| per_row(call, seconds_with_fraction));

/// A time as a TIMESTAMP_NTZ on 1970-01-01.
static ON_FIRST_DAY: Function = Function::new("time_on_first_day")
    .notation(Notation::Hidden)
    .kernel(|call| per_row(call, |row| row.int(0) / NANOS_PER_MICROSECOND));

/// The seconds of a time, with as many decimals as its type has.
static SECONDS_OF_TIME: Function = Function::new("seconds_of_time")
    .printed_as("seconds")
    .kernel(|call| {
        let digit = nanos_per_digit(call.operand_types[0].time_precision().unwrap_or_default());
        per_row(call, move |row| {
            i128::from(row.int(0) % NANOS_PER_MINUTE / digit)
        })
    });

/// The field of an interval that the call's constant names.
static INTERVAL_FIELD: Function = Function::new("interval_field").kernel(interval_field_kernel);

fn bind_date_field(call: Invocation) -> Result<Expr> {
    call.takes(&[Date])?.returns(Int)
}

fn date_field_kernel<N: Into<i64> + 'static>(
    call: &Call,
    field: impl Fn(NaiveDate) -> N + Send + Sync + 'static,
) -> Result<Kernel> {
    per_row(call, move |row| -> Result<i64> {
        Ok(field(date_operand(row, 0)?).into())
    })
}

/// `format` is one of `strftime`.
fn date_name_kernel(call: &Call, format: &'static str) -> Result<Kernel> {
    per_row(call, move |row| -> Result<String> {
        Ok(date_operand(row, 0)?.format(format).to_string())
    })
}

/// Requires one operand, and converts it to the time that the session's clocks show. The kernel
/// then needs no time zone.
fn takes_local_time(call: Invocation) -> Result<Invocation> {
    let mut call = call.arity(1..=1)?;
    if call.type_of(0).is_time() {
        call.operands[0] = ON_FIRST_DAY.call(vec![call.operand(0)], TimestampNtz);
    }
    if call.type_of(0) != TimestampNtz {
        call = call.convert(0, &Timestamp)?;
    }
    call.convert(0, &TimestampNtz)
}

/// The field whose unit has so many seconds, and that starts again after `COUNT` of them.
fn time_field_kernel<const SECONDS: i64, const COUNT: i64>(call: &Call) -> Result<Kernel> {
    per_row(call, |row| -> Result<i64> {
        let micros = row.int(0);
        if !is_ordinary_instant(micros) {
            Zone::UTC.local(micros)?;
        }
        let units = micros.div_euclid(SECONDS * MICROS_PER_SECOND);
        Ok(units.rem_euclid(COUNT))
    })
}

fn seconds_with_fraction(row: &Row) -> Result<i128> {
    let time = Zone::UTC.local(row.int(0))?;
    let micros = time.second() * 1_000_000 + time.nanosecond() / 1000;
    Ok(micros.into())
}

/// A field that `extract` can give.
#[derive(Clone, Copy)]
enum Field {
    /// A field that an interval may have too.
    Unit(Unit),
    Quarter,
    Week,
    DayOfWeek,
    DayOfYear,
    YearOfWeek,
    IsoDayOfWeek,
}

impl Field {
    /// The field that has this name in upper case.
    fn named(name: &str) -> Option<Field> {
        Some(match name {
            "YEAR" | "Y" | "YEARS" | "YR" | "YRS" => Field::Unit(Unit::Year),
            "MONTH" | "MON" | "MONS" | "MONTHS" => Field::Unit(Unit::Month),
            "DAY" | "D" | "DAYS" => Field::Unit(Unit::Day),
            "HOUR" | "H" | "HOURS" | "HR" | "HRS" => Field::Unit(Unit::Hour),
            "MINUTE" | "M" | "MIN" | "MINS" | "MINUTES" => Field::Unit(Unit::Minute),
            "SECOND" | "S" | "SEC" | "SECONDS" | "SECS" => Field::Unit(Unit::Second),
            "QUARTER" | "QTR" => Field::Quarter,
            "WEEK" | "W" | "WEEKS" => Field::Week,
            "DAYOFWEEK" | "DOW" => Field::DayOfWeek,
            "DOY" => Field::DayOfYear,
            "YEAROFWEEK" => Field::YearOfWeek,
            "DAYOFWEEK_ISO" | "DOW_ISO" => Field::IsoDayOfWeek,
            _ => return None,
        })
    }
}

/// The name of the function that gives this field of a timestamp.
fn function_for_unit(unit: Unit) -> &'static str {
    match unit {
        Unit::Year => "year",
        Unit::Month => "month",
        Unit::Day => "day",
        Unit::Hour => "hour",
        Unit::Minute => "minute",
        Unit::Second => SECONDS_WITH_FRACTION.name,
    }
}

/// Binds `extract` to the function for its field, which must be a constant. Spark gives a NULL of
/// the type DOUBLE if the field is NULL.
fn bind_extract(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=2)?.convert(0, &Text)?;
    let Some(name) = call.constant(0)?.as_text().map(str::to_uppercase) else {
        return Ok(Expr::null(Type::Double));
    };
    let environment = call.environment;
    let source = call.operand(1);
    let source_type = source.data_type();
    let Some(field) = Field::named(&name) else {
        return Err(no_such_field(&source_type, &name));
    };

    let operands = vec![source];
    match field {
        Field::YearOfWeek => bind_date_field(Invocation::new(&YEAR_OF_WEEK, operands, environment)),
        Field::IsoDayOfWeek => {
            bind_date_field(Invocation::new(&ISO_DAY_OF_WEEK, operands, environment))
        }
        Field::Unit(unit) if interval_has_unit(&source_type, unit) => {
            bind_interval_field(environment, operands, unit)
        }
        Field::Unit(Unit::Second) if let Type::Time(precision) = source_type => {
            Invocation::new(&SECONDS_OF_TIME, operands, environment)
                .returns(Type::Decimal(2 + precision, precision))
        }
        Field::Unit(unit @ (Unit::Hour | Unit::Minute)) if source_type.is_time() => {
            environment.call(function_for_unit(unit), operands)
        }
        _ if source_type.is_interval() => Err(no_such_field(&source_type, &name)),
        _ if matches!(source_type, Type::Time(_) | Type::CalendarInterval) => {
            Err(no_such_field(&source_type, &name))
        }
        Field::Unit(Unit::Second) => {
            let call = Invocation::new(&SECONDS_WITH_FRACTION, operands, environment);
            takes_local_time(call)?.returns(SECONDS_TYPE)
        }
        Field::Unit(unit) => environment.call(function_for_unit(unit), operands),
        Field::Quarter => environment.call("quarter", operands),
        Field::Week => environment.call("weekofyear", operands),
        Field::DayOfWeek => environment.call("dayofweek", operands),
        Field::DayOfYear => environment.call("dayofyear", operands),
    }
}

fn no_such_field(source_type: &Type, name: &str) -> Error {
    error!(
        "INVALID_EXTRACT_FIELD",
        "{} has no field {name}.",
        source_type.sql()
    )
}

/// Whether `data_type` is an interval that shows `unit`.
fn interval_has_unit(data_type: &Type, unit: Unit) -> bool {
    match *data_type {
        Type::YearMonth(from, to) | Type::DayTime(from, to) => (from..=to).contains(&unit),
        Type::CalendarInterval => true,
        _ => false,
    }
}

fn bind_interval_field(environment: &Environment, operands: Vec<Expr>, unit: Unit) -> Result<Expr> {
    let returns = match unit {
        Unit::Year | Unit::Day => Int,
        Unit::Month | Unit::Hour | Unit::Minute => Type::TinyInt,
        Unit::Second => SECONDS_TYPE,
    };
    let size = unit.size();
    let mut call = Invocation::new(&INTERVAL_FIELD, operands, environment);
    call.name = function_for_unit(unit);
    call.with_constant(Constant::TimeUnit { unit, size })
        .returns(returns)
}

/// A field has the interval's sign. It stays below the next larger unit even if the type does not
/// show that one, so the hours of `INTERVAL '30' HOUR` are 6.
fn interval_field_kernel(call: &Call) -> Result<Kernel> {
    let Some(Constant::TimeUnit { unit, size }) = call.constant else {
        return Err(call.missing_constant());
    };
    let is_mixed = call.operand_types[0] == Type::CalendarInterval;
    // The whole units in the interval, or for seconds the microseconds.
    let count = move |row: &Row| {
        let size = if unit == Unit::Second { 1 } else { size };
        if !is_mixed {
            return row.int(0) / size;
        }
        let interval = row.calendar_interval(0);
        match unit {
            Unit::Year | Unit::Month => i64::from(interval.months) / size,
            Unit::Day => i64::from(interval.days) + interval.micros / size,
            _ => interval.micros / size,
        }
    };
    match unit {
        Unit::Year | Unit::Day => per_row(call, count),
        Unit::Month => per_row(call, move |row| count(row) % 12),
        Unit::Hour => per_row(call, move |row| count(row) % 24),
        Unit::Minute => per_row(call, move |row| count(row) % 60),
        Unit::Second => per_row(call, move |row| {
            i128::from(count(row) % Unit::Minute.size())
        }),
    }
}
