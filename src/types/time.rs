//! Dates and timestamps: days and microseconds since 1970, and the session's time zone.

use std::sync::LazyLock;

use chrono::{
    DateTime, Datelike, LocalResult, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone, Timelike,
};
use datafusion::arrow::array::timezone::Tz;
use regex::Regex;

use crate::error::{Error, Result, error};

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

pub fn out_of_range() -> Error {
    error!("DATETIME_OVERFLOW", "The date or time lies outside the years -262143 to 262142.")
}

pub fn date_of(days: i32) -> Result<NaiveDate> {
    NaiveDate::from_epoch_days(days).ok_or_else(out_of_range)
}

pub fn days_of(date: NaiveDate) -> i32 {
    date.to_epoch_days()
}

pub fn micros_of(time: NaiveDateTime) -> i64 {
    time.and_utc().timestamp_micros()
}

/// A time zone. Timestamps without a zone are handled as if they were in [`Zone::UTC`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Zone(Option<Tz>);

impl Zone {
    pub const UTC: Zone = Zone(None);

    /// Reads a region (`Asia/Tokyo`) or an offset (`+09:00`, `GMT+9`).
    pub fn parse(name: &str) -> Option<Zone> {
        static OFFSET: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(?:UTC|GMT|UT)?([+-])([0-9]{1,2})(?::?([0-9]{2}))?$").expect("a valid pattern")
        });
        if matches!(name, "UTC" | "Z" | "GMT" | "UT") {
            return Some(Zone::UTC);
        }
        let name = match OFFSET.captures(name) {
            Some(parts) => {
                format!("{}{:0>2}:{}", &parts[1], &parts[2], parts.get(3).map_or("00", |minutes| minutes.as_str()))
            }
            None => name.to_owned(),
        };
        name.parse().ok().map(|zone| Zone(Some(zone)))
    }

    /// Seconds that the zone is ahead of UTC at an instant.
    pub fn offset_at(self, micros: i64) -> Result<i32> {
        let Some(zone) = self.0 else { return Ok(0) };
        Ok(zone.offset_from_utc_datetime(&Zone::UTC.local(micros)?).fix().local_minus_utc())
    }

    pub fn is_utc(self) -> bool {
        self.0.is_none()
    }

    /// What the zone's clocks show at an instant.
    pub fn local(self, micros: i64) -> Result<NaiveDateTime> {
        let shifted = micros.checked_add(i64::from(self.offset_at(micros)?) * MICROS_PER_SECOND);
        shifted.and_then(DateTime::from_timestamp_micros).map(|time| time.naive_utc()).ok_or_else(out_of_range)
    }

    /// The instant at which the zone's clocks show `local`. As in Java, a repeated time means
    /// the earlier instant, and a skipped time is read with the offset before the gap.
    pub fn instant(self, local: NaiveDateTime) -> i64 {
        let Some(zone) = self.0 else { return micros_of(local) };
        let offset = match zone.offset_from_local_datetime(&local) {
            LocalResult::Single(offset) | LocalResult::Ambiguous(offset, _) => offset,
            LocalResult::None => {
                zone.offset_from_utc_datetime(&local.checked_sub_signed(TimeDelta::days(1)).unwrap_or(local))
            }
        };
        micros_of(local) - i64::from(offset.fix().local_minus_utc()) * MICROS_PER_SECOND
    }
}

/// Takes a number of `min` to `max` digits off the front of `text`.
fn take_number(text: &mut &str, min: usize, max: usize) -> Option<u32> {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let (number, rest) = text.split_at(digits);
    *text = rest;
    (min..=max).contains(&digits).then(|| number.parse().ok())?
}

fn take_prefix(text: &mut &str, prefix: &[char]) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

/// Takes `yyyy[-[m]m[-[d]d]]` off the front of `text`. Only a whole date may be followed by more.
fn take_date(text: &mut &str) -> Option<NaiveDate> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    take_prefix(text, &['-', '+']);
    let year = sign * take_number(text, 4, 7)? as i32;
    let mut next = || match text.is_empty() {
        true => Some(1),
        false => take_prefix(text, &['-']).then(|| take_number(text, 1, 2))?,
    };
    NaiveDate::from_ymd_opt(year, next()?, next()?)
}

/// Spark trims control characters as well as spaces before it parses.
pub fn trim_blanks(text: &str) -> &str {
    text.trim_matches(|c: char| c <= ' ' || c == '\x7f')
}

/// Reads a date as CAST does. Whatever follows a space or a `T` is ignored.
pub fn parse_date(text: &str) -> Option<i32> {
    let mut rest = trim_blanks(text);
    let date = take_date(&mut rest)?;
    (rest.is_empty() || rest.starts_with([' ', 'T'])).then(|| days_of(date))
}

/// Reads a timestamp as CAST does, with the zone that it names, if any.
pub fn parse_timestamp(text: &str) -> Option<(NaiveDateTime, Option<Zone>)> {
    let mut rest = trim_blanks(text);
    let date = take_date(&mut rest)?;
    if rest.is_empty() {
        return Some((date.and_time(NaiveTime::MIN), None));
    }
    take_prefix(&mut rest, &[' ', 'T']).then_some(())?;
    let mut fields = [take_number(&mut rest, 1, 2)?, 0, 0];
    for field in &mut fields[1..] {
        if !rest.is_empty() {
            *field = take_prefix(&mut rest, &[':']).then(|| take_number(&mut rest, 1, 2))??;
        }
    }
    let mut micros = 0;
    if take_prefix(&mut rest, &['.']) {
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        micros = format!("{:0<6.6}", &rest[..digits]).parse().ok()?;
        rest = &rest[digits..];
    }
    let zone = if rest.is_empty() { None } else { Some(Zone::parse(rest.trim())?) };
    Some((date.and_hms_micro_opt(fields[0], fields[1], fields[2], micros)?, zone))
}

pub fn date_text(date: NaiveDate) -> String {
    let (year, month, day) = (date.year(), date.month(), date.day());
    match year {
        0..=9999 => format!("{year:04}-{month:02}-{day:02}"),
        _ => format!("{year:+05}-{month:02}-{day:02}"),
    }
}

/// `2020-01-02 03:04:05.12`: the fraction has no trailing zeros.
pub fn timestamp_text(time: NaiveDateTime) -> String {
    let whole = format!("{} {:02}:{:02}:{:02}", date_text(time.date()), time.hour(), time.minute(), time.second());
    match time.nanosecond() / 1000 {
        0 => whole,
        micros => format!("{whole}.{micros:06}").trim_end_matches('0').to_owned(),
    }
}
