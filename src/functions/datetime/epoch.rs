//! Converts dates and timestamps to and from counts since 1970, and moves them between UTC and
//! other zones.

use super::{parse_zone, to_micros};
use crate::base::error::{Result, bail};
use crate::base::types::Type::{self, BigInt, Date, Int, String as Text, Timestamp, TimestampNtz};
use crate::base::types::time::{
    MICROS_PER_MILLISECOND, MICROS_PER_SECOND, Zone, micros_since_epoch, out_of_range,
};
use crate::expr::kernel::{Kernel, Row, per_row};
use crate::expr::{Call, Expr};
use crate::functions::decimal::power;
use crate::functions::{Definition, Invocation};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["unix_date"])
        .usage("(date): days since 1970")
        .example("unix_date(DATE '1970-02-01')", "31")
        .bind(|call| takes_non_numeric(call, Date)?.returns(Int))
        .kernel(|call| per_row(call, |row| row.int(0))),
    Definition::named(&["date_from_unix_date"])
        .usage("(days): the date so long after 1970")
        .example("date_from_unix_date(31)", "1970-02-01")
        .bind(|call| call.takes(&[Int])?.returns(Date))
        .kernel(|call| per_row(call, |row| row.int(0))),
    Definition::named(&["unix_seconds"])
        .usage("(timestamp): seconds since 1970")
        .example("unix_seconds(TIMESTAMP '1970-01-01 00:01:00Z')", "60")
        .bind(|call| takes_non_numeric(call, Timestamp)?.returns(BigInt))
        .kernel(|call| per_row(call, |row| row.int(0).div_euclid(MICROS_PER_SECOND))),
    Definition::named(&["unix_millis"])
        .usage("(timestamp): milliseconds since 1970")
        .example("unix_millis(TIMESTAMP '1970-01-01 00:01:00Z')", "60000")
        .bind(|call| takes_non_numeric(call, Timestamp)?.returns(BigInt))
        .kernel(|call| per_row(call, |row| row.int(0).div_euclid(MICROS_PER_MILLISECOND))),
    Definition::named(&["unix_micros"])
        .usage("(timestamp): microseconds since 1970")
        .example("unix_micros(TIMESTAMP '1970-01-01 00:01:00Z')", "60000000")
        .bind(|call| takes_non_numeric(call, Timestamp)?.returns(BigInt))
        .kernel(|call| per_row(call, |row| row.int(0))),
    Definition::named(&["timestamp_seconds"])
        .usage("(seconds): the instant so long after 1970")
        .example("timestamp_seconds(90)", "1970-01-01 00:01:30")
        .bind(bind_timestamp_seconds)
        .can_fail()
        .kernel(timestamp_seconds_kernel),
    Definition::named(&["timestamp_millis"])
        .usage("(milliseconds): the instant so long after 1970")
        .example("timestamp_millis(1500)", "1970-01-01 00:00:01.5")
        .bind(|call| call.takes(&[BigInt])?.returns(Timestamp))
        .can_fail()
        .kernel(|call| per_row(call, |row| to_micros(row.int(0), MICROS_PER_MILLISECOND))),
    Definition::named(&["timestamp_micros"])
        .usage("(microseconds): the instant so long after 1970")
        .example("timestamp_micros(1500)", "1970-01-01 00:00:00.0015")
        .bind(|call| call.takes(&[BigInt])?.returns(Timestamp))
        .kernel(|call| per_row(call, |row| row.int(0))),
    Definition::named(&["from_utc_timestamp"])
        .usage("(timestamp, zone): moved by the zone's offset from UTC")
        .example(
            "from_utc_timestamp(TIMESTAMP '2024-02-29 10:30:05', 'Asia/Tokyo')",
            "2024-02-29 19:30:05",
        )
        .bind(|call| call.takes(&[Timestamp, Text])?.returns(Timestamp))
        .can_fail()
        .kernel(|call| per_row(call, from_utc)),
    Definition::named(&["to_utc_timestamp"])
        .usage("(timestamp, zone): moved back by the zone's offset from UTC")
        .example(
            "to_utc_timestamp(TIMESTAMP '2024-02-29 10:30:05', 'Asia/Tokyo')",
            "2024-02-29 01:30:05",
        )
        .bind(|call| call.takes(&[Timestamp, Text])?.returns(Timestamp))
        .can_fail()
        .kernel(|call| per_row(call, to_utc)),
    Definition::named(&["convert_timezone"])
        .usage("([from, ]to, timestamp): what the clocks of one zone show when another's show that")
        .example(
            "convert_timezone('Europe/Berlin', 'Asia/Tokyo', TIMESTAMP_NTZ '2025-03-09 08:00:00')",
            "2025-03-09 16:00:00",
        )
        .bind(bind_convert_timezone)
        .can_fail()
        .kernel(|call| per_row(call, convert_timezone)),
];

/// Requires one operand that converts to `wanted`, and is no number.
fn takes_non_numeric(call: Invocation, wanted: Type) -> Result<Invocation> {
    let call = call.arity(1..=1)?;
    if call.type_of(0).is_numeric() {
        return Err(call.wrong_type(0, &wanted.sql()));
    }
    call.takes(&[wanted])
}

fn bind_timestamp_seconds(call: Invocation) -> Result<Expr> {
    let call = call.arity(1..=1)?.numeric(0)?;
    let is_safe = call.type_of(0).is_floating();
    call.safe_if(is_safe).returns(Timestamp)
}

fn timestamp_seconds_kernel(call: &Call) -> Result<Kernel> {
    if let Type::Decimal(_, scale) = call.operand_types[0] {
        per_row(call, move |row| exact_micros(row.decimal(0), scale))
    } else if call.operand_types[0].is_integral() {
        per_row(call, |row| to_micros(row.int(0), MICROS_PER_SECOND))
    } else {
        per_row(call, |row| float_seconds_to_micros(row.double(0)))
    }
}

/// Converts seconds that are a decimal, which Spark does not round.
fn exact_micros(unscaled: i128, scale: u8) -> Result<i64> {
    if scale <= 6 {
        let micros = unscaled.saturating_mul(power(6 - scale));
        return i64::try_from(micros).map_err(|_| out_of_range());
    }
    let micro = power(scale - 6);
    if unscaled % micro != 0 {
        bail!(
            "ARITHMETIC_OVERFLOW",
            "A timestamp holds no fraction of a microsecond."
        );
    }
    i64::try_from(unscaled / micro).map_err(|_| out_of_range())
}

/// NaN and the infinities give NULL. A number that is too large saturates, as a cast does in Java.
fn float_seconds_to_micros(seconds: f64) -> Option<i64> {
    let micros = seconds * MICROS_PER_SECOND as f64;
    seconds.is_finite().then_some(micros as i64)
}

/// The instant at which UTC shows the time that the zone shows at the given instant.
fn from_utc(row: &Row) -> Result<i64> {
    let zone = parse_zone(row.text(1))?;
    Ok(micros_since_epoch(zone.local(row.int(0))?))
}

/// The instant at which the zone shows the time that UTC shows at the given instant.
fn to_utc(row: &Row) -> Result<i64> {
    let zone = parse_zone(row.text(1))?;
    Ok(zone.instant(Zone::UTC.local(row.int(0))?))
}

/// A call that names one zone converts from the session's.
fn bind_convert_timezone(call: Invocation) -> Result<Expr> {
    let mut call = call.arity(2..=3)?;
    if call.operands.len() == 2 {
        let session_zone = Expr::string(&call.environment.zone_name);
        call.operands.insert(0, session_zone);
    }
    call.takes(&[Text, Text, TimestampNtz])?
        .returns(TimestampNtz)
}

fn convert_timezone(row: &Row) -> Result<i64> {
    let instant = parse_zone(row.text(0))?.instant(Zone::UTC.local(row.int(2))?);
    Ok(micros_since_epoch(parse_zone(row.text(1))?.local(instant)?))
}
