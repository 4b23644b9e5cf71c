//! The patterns of Java's `SimpleDateFormat`, which `spark.sql.legacy.timeParserPolicy` can choose.
//!
//! Any letter may be repeated any number of times, there are letters for weeks but no optional
//! sections, and `S` counts milliseconds where it is otherwise a fraction. This module compiles and
//! writes such a pattern, and `parse` reads by one.

mod calendar;
mod parse;

use chrono::{Datelike, Days, NaiveDate, NaiveDateTime, Timelike};
use itertools::Itertools;

use super::zones::{numeric_offset_text, zone_name};
use crate::base::error::{Error, Result, bail};
use crate::base::types::time::Zone;

/// The letters that stand for a field.
const LETTERS: &str = "GyYMLwWDdFEuaHkKhmsSzZX";

/// The letters whose values come from the calendar or the zone, and not from the time on the clock.
const CALENDAR_LETTERS: &str = "YwWDEuzZX";

/// Before this year Java's older classes have another calendar, or other offsets from UTC.
const FIRST_MODERN_YEAR: i32 = 1900;

pub struct LegacyPattern {
    parts: Vec<Part>,
}

#[derive(Clone, Copy)]
enum Part {
    Literal(char),
    Field { letter: char, count: usize },
}

impl LegacyPattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let mut parts = Vec::new();
        let mut characters = pattern.chars().peekable();
        let mut is_quoted = false;
        while let Some(character) = characters.next() {
            if character == '\'' && characters.next_if_eq(&'\'').is_none() {
                is_quoted = !is_quoted;
            } else if is_quoted || !character.is_ascii_alphabetic() {
                parts.push(Part::Literal(character));
            } else {
                let repetitions = characters.peeking_take_while(|next| *next == character);
                parts.push(field(character, 1 + repetitions.count(), pattern)?);
            }
        }
        if is_quoted {
            bail!(
                "INVALID_DATETIME_PATTERN.WITH_SUGGESTION",
                "A quote in the pattern '{pattern}' is not closed."
            );
        }
        Ok(Self { parts })
    }

    /// The first letter of the pattern that is one of `letters`.
    fn find_letter(&self, letters: &str) -> Option<char> {
        self.parts.iter().find_map(|part| match *part {
            Part::Field { letter, .. } if letters.contains(letter) => Some(letter),
            _ => None,
        })
    }

    /// Writes an instant, given in microseconds since 1970, as the clocks of `zone` show it.
    pub fn format(&self, micros: i64, zone: Zone) -> Result<String> {
        let time = zone.local(micros)?;
        if time.year() < FIRST_MODERN_YEAR
            && let Some(letter) = self.find_letter(CALENDAR_LETTERS)
        {
            return Err(Error::unsupported(format_args!(
                "'{letter}' in a legacy date pattern, for a year before {FIRST_MODERN_YEAR}"
            )));
        }
        let offset = zone.offset_at(micros)?;
        let mut text = String::new();
        for part in &self.parts {
            match *part {
                Part::Literal(character) => text.push(character),
                Part::Field { letter: 'z', count } => {
                    text += &zone_name(zone, micros, count.min(4))?
                }
                Part::Field { letter, count } => text += &field_text(letter, count, time, offset),
            }
        }
        Ok(text)
    }
}

fn field(letter: char, count: usize, pattern: &str) -> Result<Part> {
    if !LETTERS.contains(letter) || (letter == 'X' && count > 3) {
        bail!(
            "INVALID_DATETIME_PATTERN.WITH_SUGGESTION",
            "The legacy pattern '{pattern}' cannot have this '{letter}'."
        );
    }
    Ok(Part::Field { letter, count })
}

fn field_text(letter: char, count: usize, time: NaiveDateTime, offset: i32) -> String {
    let padded = |number: u32| zero_padded(number, count);
    let year = |date: NaiveDate| match date.year_ce() {
        (_, year) if count == 2 => padded(year % 100),
        (_, year) => padded(year),
    };
    match letter {
        'G' if time.year() > 0 => "AD".to_owned(),
        'G' => "BC".to_owned(),
        'y' => year(time.date()),
        'Y' => year(end_of_week(time.date())),
        'M' | 'L' if count > 3 => time.format("%B").to_string(),
        'M' | 'L' if count == 3 => time.format("%b").to_string(),
        'M' | 'L' => padded(time.month()),
        'w' => padded(end_of_week(time.date()).ordinal0() / 7 + 1),
        'W' => padded((time.day0() + days_to_saturday(time.date())) / 7 + 1),
        'D' => padded(time.ordinal()),
        'd' => padded(time.day()),
        'F' => padded(time.day0() / 7 + 1),
        'E' if count > 3 => time.format("%A").to_string(),
        'E' => time.weekday().to_string(),
        'u' => padded(time.weekday().number_from_monday()),
        'a' => time.format("%p").to_string(),
        'k' if time.hour() == 0 => padded(24),
        'H' | 'k' => padded(time.hour()),
        'K' => padded(time.hour() % 12),
        'h' => padded(time.hour12().1),
        'm' => padded(time.minute()),
        's' => padded(time.second()),
        'S' => padded(time.nanosecond() / 1_000_000),
        'X' if offset == 0 => "Z".to_owned(),
        'X' if count == 1 => numeric_offset_text(offset / 3600 * 3600, count),
        'X' => numeric_offset_text(offset, count),
        _ => numeric_offset_text(offset, 2),
    }
}

/// A pattern may ask for more digits than `format!` can pad to.
fn zero_padded(number: u32, width: usize) -> String {
    let digits = number.to_string();
    "0".repeat(width.saturating_sub(digits.len())) + &digits
}

fn days_to_saturday(date: NaiveDate) -> u32 {
    6 - date.weekday().num_days_from_sunday()
}

/// Weeks are those of the United States: they end on a Saturday, and belong to its year.
fn end_of_week(date: NaiveDate) -> NaiveDate {
    let days = Days::new(days_to_saturday(date).into());
    date.checked_add_days(days).unwrap_or(date)
}
