//! `sequence`, which makes an array of integers, dates or timestamps.

use crate::base::error::{Error, Result, bail, error};
use crate::base::types::Type;
use crate::base::types::calendar_interval::CalendarInterval;
use crate::base::types::time::{
    MICROS_PER_DAY, Zone, add_interval, date_from_days, days_since_epoch,
};
use crate::expr::kernel::{Kernel, Row, per_row};
use crate::expr::{Call, Expr};
use crate::functions::elements::check_length;
use crate::functions::{Definition, Invocation};

/// No month is shorter, so this bounds the length of a sequence of months.
const SHORTEST_MONTH: i64 = 28 * MICROS_PER_DAY;
const LONGEST_MONTH: i64 = 31 * MICROS_PER_DAY;

pub static FUNCTIONS: &[Definition] = &[Definition::named(&["sequence"])
    .usage("(start, stop[, step]): the integers, dates or timestamps from start to stop")
    .example("sequence(1, 7, 3)", "[1, 4, 7]")
    .bind(bind_sequence)
    .can_fail()
    .kernel(sequence_kernel)];

fn bind_sequence(call: Invocation) -> Result<Expr> {
    let mut call = call.arity(2..=3)?;
    let has_interval = call.operands.len() == 3
        && (call.type_of(2).is_interval() || call.type_of(2) == Type::CalendarInterval);

    // An interval keeps its type, and all other operands get a common one.
    let interval = if has_interval {
        call.operands.pop()
    } else {
        None
    };
    let mut call = call.unified_from(0)?;
    call.operands.extend(interval);

    let element = call.type_of(0);
    let is_of_integers = element.is_integral() && !has_interval;
    if !is_of_integers && !element.is_datetime() {
        bail!(
            "DATATYPE_MISMATCH.SEQUENCE_WRONG_INPUT_TYPES",
            "`sequence` takes integers, or dates or timestamps with an interval."
        );
    }
    call.returns(Type::array_of(element))
}

fn sequence_kernel(call: &Call) -> Result<Kernel> {
    let element = call.operand_types[0].clone();
    if !element.is_datetime() {
        return per_row(call, |row| {
            integers(row.int(0), row.int(1), step_or_default(row, 1))
        });
    }

    let zone = if element == Type::TimestampNtz {
        Zone::UTC
    } else {
        call.zone
    };
    let step_type = call.operand_types.get(2).cloned();
    per_row(call, move |row| {
        let step = time_step(row, step_type.as_ref());
        match element {
            Type::Date => dates(row.int(0), row.int(1), step, zone),
            _ => timestamps(row.int(0), row.int(1), step, zone),
        }
    })
}

/// The step between dates or timestamps, from an interval of any kind.
fn time_step(row: &Row, step_type: Option<&Type>) -> CalendarInterval {
    match step_type {
        Some(Type::CalendarInterval) => row.calendar_interval(2),
        Some(Type::YearMonth(..)) => CalendarInterval {
            months: row.int(2) as i32,
            ..CalendarInterval::default()
        },
        _ => {
            let micros = step_or_default(row, MICROS_PER_DAY);
            CalendarInterval {
                months: 0,
                days: (micros / MICROS_PER_DAY) as i32,
                micros: micros % MICROS_PER_DAY,
            }
        }
    }
}

/// The call's step. If it has none, the step is one `unit` from the start toward the stop.
fn step_or_default(row: &Row, unit: i64) -> i64 {
    if row.width() == 3 {
        row.int(2)
    } else if row.int(1) < row.int(0) {
        -unit
    } else {
        unit
    }
}

fn step_leads_nowhere() -> Error {
    error!(
        "INVALID_PARAMETER_VALUE",
        "The step of `sequence` does not lead from its start to its stop."
    )
}

/// Counts the steps that fit between the ends. It fails if the step has the wrong sign, or if the
/// array would be too long. Where the ends are equal, any step will do.
fn count_steps(start: i64, stop: i64, step: i128) -> Result<i64> {
    if start == stop {
        return Ok(0);
    }
    if stop.cmp(&start) != step.cmp(&0) {
        return Err(step_leads_nowhere());
    }
    let steps = (i128::from(stop) - i128::from(start)) / step;
    check_length(usize::try_from(steps).unwrap_or(usize::MAX))?;
    Ok(steps as i64)
}

fn integers(start: i64, stop: i64, step: i64) -> Result<Vec<i64>> {
    let steps = count_steps(start, stop, step.into())?;
    // Each value lies between the two ends, so a product that wraps is made good by the sum.
    let values = (0..=steps).map(|count| start.wrapping_add(count.wrapping_mul(step)));
    Ok(values.collect())
}

/// Each value is reached from the start, so that a short month or a change of the clocks does not
/// carry over to the next.
fn timestamps(start: i64, stop: i64, step: CalendarInterval, zone: Zone) -> Result<Vec<i64>> {
    let [months, days, micros] = step.parts();
    let length_with =
        |month: i64| months * i128::from(month) + days * i128::from(MICROS_PER_DAY) + micros;
    let shortest_step = length_with(SHORTEST_MONTH);
    if shortest_step.signum() != length_with(LONGEST_MONTH).signum() {
        return Err(step_leads_nowhere());
    }
    count_steps(start, stop, shortest_step)?;
    if shortest_step == 0 {
        return Ok(vec![start]);
    }

    let values = (0..).map_while(|count| take_steps(start, step, count, zone));
    if shortest_step > 0 {
        Ok(values.take_while(|value| *value <= stop).collect())
    } else {
        Ok(values.take_while(|value| *value >= stop).collect())
    }
}

/// The timestamp `count` steps after `start`, unless it overflows. The whole days of one step move
/// the calendar. The rest is time that passes, even where several steps add up to a day.
fn take_steps(start: i64, step: CalendarInterval, count: i64, zone: Zone) -> Option<i64> {
    let whole_days = MICROS_PER_DAY.checked_mul(step.days.into())?;
    let months = count.checked_mul(step.months.into())?;
    let moved = add_interval(start, months, count.checked_mul(whole_days)?, zone).ok()?;
    moved.checked_add(count.checked_mul(step.micros)?)
}

/// A step must be at least a day. One that is not whole days goes through the instants at which the
/// two dates start.
fn dates(start: i64, stop: i64, step: CalendarInterval, zone: Zone) -> Result<Vec<i64>> {
    if step.months == 0 {
        if step.days == 0 {
            return Err(step_leads_nowhere());
        }
        if step.micros == 0 {
            return integers(start, stop, step.days.into());
        }
    }

    let start = zone.start_of(date_from_days(start as i32)?);
    let stop = zone.start_of(date_from_days(stop as i32)?);
    let mut values = timestamps(start, stop, step, zone)?;
    for value in &mut values {
        *value = days_since_epoch(zone.local(*value)?.date()).into();
    }
    Ok(values)
}
