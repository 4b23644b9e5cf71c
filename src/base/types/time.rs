//! Dates and timestamps: their text, and moves along the calendar.
//!
//! A DATE is held as days since 1970, and a timestamp as microseconds since 1970. An "instant" is
//! such a count in UTC. A "local" time is what the clocks of some zone show, as a `NaiveDateTime`.

use std::ops::RangeInclusive;

use chrono::{Datelike, Months, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike};

use super::numerals::{fraction_value, write_padded};
pub use super::zone::{Zone, offset_text};
use crate::base::error::{Error, Result, error};

pub const SECONDS_PER_DAY: i64 = 86_400;
pub const MICROS_PER_MILLISECOND: i64 = 1000;
pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = SECONDS_PER_DAY * MICROS_PER_SECOND;

/// Days since 1970 that lie well within the range of `chrono`, so that plain arithmetic on them
/// hides no error.
pub const ORDINARY_DAYS: RangeInclusive<i64> = -90_000_000..=90_000_000;

/// Whether an instant falls on one of the [`ORDINARY_DAYS`].
#[inline]
pub fn is_ordinary_instant(micros: i64) -> bool {
    micros.unsigned_abs() <= (*ORDINARY_DAYS.end() * MICROS_PER_DAY) as u64
}

/// The error for a date or time beyond what `chrono` can hold.
pub fn out_of_range() -> Error {
    error!(
        "DATETIME_OVERFLOW",
        "The date or time lies outside the years -262143 to 262142."
    )
}

/// The date that lies `days` after 1970-01-01.
#[inline]
pub fn date_from_days(days: i32) -> Result<NaiveDate> {
    NaiveDate::from_epoch_days(days).ok_or_else(out_of_range)
}

/// The days from 1970-01-01 to `date`.
pub fn days_since_epoch(date: NaiveDate) -> i32 {
    date.to_epoch_days()
}

/// The microseconds from the start of 1970 to `time`, with both in the same fixed zone.
pub fn micros_since_epoch(time: NaiveDateTime) -> i64 {
    time.and_utc().timestamp_micros()
}

/// Moves `time` by whole months. A day that the new month lacks becomes its last.
pub fn add_months(time: NaiveDateTime, months: i64) -> Result<NaiveDateTime> {
    let distance = u32::try_from(months.unsigned_abs()).map_err(|_| out_of_range())?;
    let moved = if months < 0 {
        time.checked_sub_months(Months::new(distance))
    } else {
        time.checked_add_months(Months::new(distance))
    };
    moved.ok_or_else(out_of_range)
}

/// Adds an interval to an instant. Months and whole days move the zone's calendar and keep the time
/// on its clocks, and the rest is time that passes. An instant that lands in a repeated hour keeps
/// its offset if it can.
pub fn add_interval(instant: i64, months: i64, micros: i64, zone: Zone) -> Result<i64> {
    let days = micros / MICROS_PER_DAY;
    if months == 0 && (days == 0 || zone.is_fixed()) {
        return instant.checked_add(micros).ok_or_else(out_of_range);
    }

    let local = add_months(zone.local(instant)?, months)?;
    let local = local
        .checked_add_signed(TimeDelta::days(days))
        .ok_or_else(out_of_range)?;
    let offset_before = zone.offset_at(instant)?;
    Ok(zone.instant_preferring(local, Some(offset_before)) + micros % MICROS_PER_DAY)
}

/// Takes all the digits off the front of `text`. There may be none.
pub(super) fn take_digits<'t>(text: &mut &'t str) -> &'t str {
    let length = text.bytes().take_while(u8::is_ascii_digit).count();
    let (digits, rest) = text.split_at(length);
    *text = rest;
    digits
}

/// Takes a number off the front of `text`. It fails unless the count of digits is in `lengths`.
pub(super) fn take_number(text: &mut &str, lengths: RangeInclusive<usize>) -> Option<u32> {
    let digits = take_digits(text);
    if !lengths.contains(&digits.len()) {
        return None;
    }
    digits.parse().ok()
}

/// Takes `separator` and a number of one or two digits off the front of `text`. Where the text has
/// ended, the field has its `default`.
pub(super) fn take_field(text: &mut &str, separator: char, default: u32) -> Option<u32> {
    if text.is_empty() {
        return Some(default);
    }
    *text = text.strip_prefix(separator)?;
    take_number(text, 1..=2)
}

/// Takes `[+-]yyyy[-[m]m[-[d]d]]` off the front of `text`. Only a whole date may be followed by
/// more.
fn take_date(text: &mut &str) -> Option<NaiveDate> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    *text = text.strip_prefix(['-', '+']).unwrap_or(text);
    let year = sign * take_number(text, 4..=7)? as i32;
    let month = take_field(text, '-', 1)?;
    let day = take_field(text, '-', 1)?;
    NaiveDate::from_ymd_opt(year, month, day)
}

fn is_blank(character: char) -> bool {
    character <= ' ' || character == '\x7f'
}

/// Trims `text` as Spark does before it parses, of control characters as well as spaces.
#[inline]
pub fn trim_blanks(text: &str) -> &str {
    text.trim_matches(is_blank)
}

/// Reads a date as CAST does. Whatever follows a space or a `T` is ignored.
pub fn parse_date(text: &str) -> Option<i32> {
    let mut rest = trim_blanks(text);
    let date = take_date(&mut rest)?;
    let is_complete = rest.is_empty() || rest.starts_with([' ', 'T']);
    is_complete.then(|| days_since_epoch(date))
}

/// Reads a timestamp as CAST does, with the zone that it names, if any.
pub fn parse_timestamp(text: &str) -> Option<(NaiveDateTime, Option<Zone>)> {
    let mut rest = trim_blanks(text);
    let date = take_date(&mut rest)?;
    if rest.is_empty() {
        return Some((date.and_time(NaiveTime::MIN), None));
    }
    let (time, zone) = parse_time(rest.strip_prefix([' ', 'T'])?)?;
    Some((date.and_time(time), zone))
}

/// Reads a TIMESTAMP as CAST does, in `zone` unless it names another. A time without a date is
/// today's.
pub fn parse_instant(text: &str, zone: Zone) -> Option<i64> {
    if let Some((local, named_zone)) = parse_timestamp(text) {
        return Some(named_zone.unwrap_or(zone).instant(local));
    }

    let time_text = match text.strip_prefix('T') {
        Some(rest) => rest.trim_end_matches(is_blank),
        None if text.contains(':') => trim_blanks(text),
        None => return None,
    };
    let (time, named_zone) = parse_time(time_text)?;
    let zone = named_zone.unwrap_or(zone);
    let now = chrono::Utc::now().timestamp_micros();
    let today = zone.local(now).ok()?.date();
    Some(zone.instant(today.and_time(time)))
}

/// Reads `h[:m[:s[.fraction][zone]]]`.
fn parse_time(mut rest: &str) -> Option<(NaiveTime, Option<Zone>)> {
    let hour = take_number(&mut rest, 1..=2)?;
    let minute = take_field(&mut rest, ':', 0)?;
    let second = take_field(&mut rest, ':', 0)?;

    let mut micros = 0;
    if let Some(after_point) = rest.strip_prefix('.') {
        rest = after_point;
        micros = fraction_value(take_digits(&mut rest), 6);
    }

    let zone = if rest.is_empty() {
        None
    } else {
        Some(Zone::parse(rest.trim())?)
    };
    let time = NaiveTime::from_hms_micro_opt(hour, minute, second, micros)?;
    Some((time, zone))
}

/// The text of [`write_date`].
pub fn date_text(date: NaiveDate) -> String {
    let mut text = String::new();
    write_date(&mut text, date);
    text
}

/// Appends a date as `2020-01-02`. A year that is negative or has over four digits has a sign.
pub fn write_date(out: &mut String, date: NaiveDate) {
    let year = date.year();
    match year {
        ..0 => out.push('-'),
        0..=9999 => {}
        _ => out.push('+'),
    }
    write_padded(out, year.unsigned_abs().into(), 4);
    out.push('-');
    write_padded(out, date.month().into(), 2);
    out.push('-');
    write_padded(out, date.day().into(), 2);
}

/// Appends the whole seconds of a time as `03:04:05`.
pub fn write_clock(out: &mut String, time: NaiveTime) {
    write_padded(out, time.hour().into(), 2);
    out.push(':');
    write_padded(out, time.minute().into(), 2);
    out.push(':');
    write_padded(out, time.second().into(), 2);
}

/// The text of [`write_timestamp`].
pub fn timestamp_text(time: NaiveDateTime) -> String {
    let mut text = String::new();
    write_timestamp(&mut text, time);
    text
}

/// Appends a local time as `2020-01-02 03:04:05.12`. The fraction has no trailing zeros.
pub fn write_timestamp(out: &mut String, time: NaiveDateTime) {
    write_date(out, time.date());
    out.push(' ');
    write_clock(out, time.time());
    let micros = time.nanosecond() / 1000;
    if micros > 0 {
        out.push('.');
        write_padded(out, micros.into(), 6);
        out.truncate(out.trim_end_matches('0').len());
    }
}
