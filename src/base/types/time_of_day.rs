//! Times of day, and their text.
//!
//! A TIME is held as nanoseconds since midnight, whatever its precision. As in Spark, a cast cuts a
//! value to the precision of its type, but a function such as `to_time` keeps every digit it reads.

use super::text::decimal_text;
use super::time::{SECONDS_PER_DAY, take_digits, take_field, take_number, trim_blanks};

/// The decimals of a TIME that declares none.
pub const DEFAULT_TIME_PRECISION: u8 = 6;
pub const MAX_TIME_PRECISION: u8 = 9;

pub const NANOS_PER_MICROSECOND: i64 = 1000;
pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub const NANOS_PER_MINUTE: i64 = 60 * NANOS_PER_SECOND;
pub const NANOS_PER_HOUR: i64 = 60 * NANOS_PER_MINUTE;
pub const NANOS_PER_DAY: i64 = SECONDS_PER_DAY * NANOS_PER_SECOND;

/// The nanoseconds in the last digit of a TIME of this precision.
pub fn nanos_per_digit(precision: u8) -> i64 {
    10i64.pow(MAX_TIME_PRECISION.saturating_sub(precision).into())
}

/// Drops the decimals that a TIME of this precision lacks.
pub fn truncate_time(nanos: i64, precision: u8) -> i64 {
    nanos - nanos % nanos_per_digit(precision)
}

/// `nanos`, if that is a time of day.
pub fn within_day(nanos: i128) -> Option<i64> {
    (0..i128::from(NANOS_PER_DAY))
        .contains(&nanos)
        .then_some(nanos as i64)
}

/// The time with these fields, if each is in its range. `nanos` counts from the minute's start.
pub fn time_from_fields(hour: i64, minute: i64, nanos: i64) -> Option<i64> {
    let is_valid = (0..24).contains(&hour)
        && (0..60).contains(&minute)
        && (0..NANOS_PER_MINUTE).contains(&nanos);
    is_valid.then(|| hour * NANOS_PER_HOUR + minute * NANOS_PER_MINUTE + nanos)
}

/// Reads `[T]h:m[:s[.fraction]] [AM | PM]`, as CAST does. After a `T`, the hour is enough.
pub fn parse_time_of_day(text: &str) -> Option<i64> {
    let mut rest = match text.strip_prefix('T') {
        Some(rest) if rest.starts_with(|first: char| first.is_ascii_digit()) => trim_blanks(rest),
        None if text.contains(':') => trim_blanks(text),
        _ => return None,
    };
    let half_day_start = take_half_of_day(&mut rest);

    let mut hour = i64::from(take_number(&mut rest, 1..=2)?);
    let minute = i64::from(take_field(&mut rest, ':', 0)?);
    let mut nanos = i64::from(take_field(&mut rest, ':', 0)?) * NANOS_PER_SECOND;
    if let Some(after_point) = rest.strip_prefix('.') {
        rest = after_point;
        // The fraction is padded or cut to nine digits.
        let fraction = format!("{:0<9.9}", take_digits(&mut rest));
        nanos += fraction.parse::<i64>().ok()?;
    }
    if !rest.is_empty() {
        return None;
    }

    if let Some(start) = half_day_start {
        if !(1..=12).contains(&hour) {
            return None;
        }
        hour = start + hour % 12;
    }
    time_from_fields(hour, minute, nanos)
}

/// Takes AM or PM off the end of `text`, and returns the hour at which that half of the day starts.
fn take_half_of_day(text: &mut &str) -> Option<i64> {
    let (clock, suffix) = text.split_at_checked(text.len().checked_sub(2)?)?;
    let start = match suffix.to_ascii_uppercase().as_str() {
        "AM" => 0,
        "PM" => 12,
        _ => return None,
    };
    *text = trim_blanks(clock);
    Some(start)
}

/// Writes a time as `03:04:05.12`. The fraction has no trailing zeros.
pub fn time_of_day_text(nanos: i64) -> String {
    let hour = nanos / NANOS_PER_HOUR;
    let minute = nanos % NANOS_PER_HOUR / NANOS_PER_MINUTE;
    let seconds = decimal_text((nanos % NANOS_PER_MINUTE).into(), MAX_TIME_PRECISION);
    let text = format!("{hour:02}:{minute:02}:{seconds:0>12}");
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(2000))]

        #[test]
        fn a_time_is_read_back_from_its_text(nanos in 0..NANOS_PER_DAY, precision in 0..=9u8) {
            let time = truncate_time(nanos, precision);
            prop_assert_eq!(parse_time_of_day(&time_of_day_text(time)), Some(time));
        }

        #[test]
        fn any_text_is_a_time_within_the_day_or_none(text in "[T0-9:. aPmMé]{0,12}") {
            let time = parse_time_of_day(&text);
            prop_assert!(time.is_none_or(|nanos| (0..NANOS_PER_DAY).contains(&nanos)));
        }
    }
}
