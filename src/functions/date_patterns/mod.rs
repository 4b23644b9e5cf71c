//! Java's patterns for dates and times, such as `yyyy-MM-dd HH:mm`, as far as Spark allows them.
//!
//! This module compiles a pattern to a list of parts. `format` writes a time by those parts, and
//! `parse` reads one. `zones` has the offsets and the names of time zones for both.

mod format;
pub mod legacy;
mod parse;
mod zone_names;
mod zones;

use std::iter::Peekable;
use std::str::Chars;

use chrono::Month;
use itertools::Itertools;

use crate::base::error::{Error, Result, bail, error};
use crate::base::types::time::Zone;

/// How deeply optional sections may nest. The limit is arbitrary, and bounds the recursion.
const MAX_DEPTH: usize = 10;

/// The full names of BC and AD.
const ERAS: [&str; 2] = ["Before Christ", "Anno Domini"];

const WEEKDAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];

/// A compiled pattern.
pub struct Pattern {
    parts: Vec<Part>,
}

enum Part {
    Literal(String),
    /// A field, and how often its letter is repeated. The count chooses a width or a form: `M` is
    /// `7`, `MM` is `07`, `MMM` is `Jul` and `MMMM` is `July`.
    Field {
        field: Field,
        count: usize,
    },
    /// A section in brackets, which a parsed text may leave out.
    Optional(Vec<Part>),
}

/// What a letter of a pattern stands for. The names are those of Java's `ChronoField`. The fields
/// of zones come last, after `FractionOfSecond`.
#[derive(Clone, Copy, PartialEq)]
enum Field {
    /// BC is 0, and AD is 1.
    Era,
    Year,
    Quarter,
    Month,
    DayOfYear,
    DayOfMonth,
    DayOfWeek,
    /// The day, from 1 to 7, of a week that starts with the month.
    AlignedDayOfWeekInMonth,
    /// AM is 0, and PM is 1.
    AmPm,
    /// The hour from 0 to 23.
    HourOfDay,
    /// The hour from 1 to 24.
    ClockHourOfDay,
    /// The hour from 0 to 11.
    HourOfAmPm,
    /// The hour from 1 to 12.
    ClockHourOfAmPm,
    Minute,
    Second,
    FractionOfSecond,
    /// The offset from UTC. One letter is `+09` or `+0930`, two are `+0900`, and three `+09:00`.
    /// Four and five are as two and three, with any seconds.
    Offset,
    /// The offset from UTC, or `Z` if that is zero.
    OffsetOrZ,
    /// The offset after `GMT`. One letter is `GMT+9`, and four are `GMT+09:00`.
    LocalizedOffset,
    /// The zone as it is set, such as `Asia/Tokyo`.
    ZoneId,
    /// The zone as people call it: `JST`, or with four letters `Japan Standard Time`.
    ZoneName,
}

impl Field {
    /// The field that `count` repetitions of `letter` stand for, if they stand for any.
    fn from_letters(letter: char, count: usize) -> Option<Field> {
        Some(match (letter, count) {
            ('G', ..=4) => Field::Era,
            ('y', ..=6) => Field::Year,
            ('Q' | 'q', ..=4) => Field::Quarter,
            ('M' | 'L', ..=4) => Field::Month,
            ('D', ..=3) => Field::DayOfYear,
            ('d', ..=2) => Field::DayOfMonth,
            ('E', ..=4) => Field::DayOfWeek,
            ('F', 1) => Field::AlignedDayOfWeekInMonth,
            ('a', 1) => Field::AmPm,
            ('H', ..=2) => Field::HourOfDay,
            ('k', ..=2) => Field::ClockHourOfDay,
            ('K', ..=2) => Field::HourOfAmPm,
            ('h', ..=2) => Field::ClockHourOfAmPm,
            ('m', ..=2) => Field::Minute,
            ('s', ..=2) => Field::Second,
            ('S', ..=9) => Field::FractionOfSecond,
            ('x', ..=5) | ('Z', ..=3) => Field::Offset,
            ('X', ..=5) | ('Z', 5) => Field::OffsetOrZ,
            ('O', 1 | 4) | ('Z', 4) => Field::LocalizedOffset,
            ('V', 2) => Field::ZoneId,
            ('z', ..=4) => Field::ZoneName,
            _ => return None,
        })
    }

    fn is_zone(self) -> bool {
        use Field::{LocalizedOffset, Offset, OffsetOrZ, ZoneId, ZoneName};
        matches!(
            self,
            Offset | OffsetOrZ | LocalizedOffset | ZoneId | ZoneName
        )
    }

    fn is_of_time(self) -> bool {
        use Field::*;
        matches!(
            self,
            AmPm | HourOfDay
                | ClockHourOfDay
                | HourOfAmPm
                | ClockHourOfAmPm
                | Minute
                | Second
                | FractionOfSecond
        )
    }

    /// Spark writes, but does not read, the day of the week and the quarter.
    fn is_write_only(self) -> bool {
        matches!(
            self,
            Field::DayOfWeek | Field::AlignedDayOfWeekInMonth | Field::Quarter
        )
    }
}

impl Part {
    fn field(&self) -> Option<Field> {
        match self {
            Part::Field { field, .. } => Some(*field),
            Part::Literal(_) | Part::Optional(_) => None,
        }
    }
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Pattern> {
        let mut compiler = Compiler {
            pattern,
            characters: pattern.chars().peekable(),
        };
        let parts = compiler.read_parts(0)?;
        Ok(Pattern { parts })
    }

    /// Compiles a pattern that Spark allows for parsing as well as for formatting.
    pub fn for_parsing(text: &str) -> Result<Pattern> {
        let pattern = Pattern::new(text)?;
        if has_field(&pattern.parts, Field::is_write_only) {
            // Spark 2 could read the day of the week, but not the quarter.
            let class = if has_field(&pattern.parts, |field| field == Field::Quarter) {
                "INVALID_DATETIME_PATTERN.ILLEGAL_CHARACTER"
            } else {
                "INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_PATTERN_RECOGNITION"
            };
            bail!(
                class,
                "The letters E, F, q and Q of '{text}' only write dates."
            );
        }
        Ok(pattern)
    }

    /// Fails if the pattern would write a name of `zone` that may not be Java's. Java keeps how an
    /// offset was `written`, such as `GMT+8`, and a [`Zone`] does not.
    pub fn check_zone_is_named(&self, zone: Zone, written: Option<&str>) -> Result<()> {
        if !zone.is_fixed() || written == Some(&zone.to_string()) {
            return Ok(());
        }
        let shows_id = has_field(&self.parts, |field| field == Field::ZoneId);
        let shows_name = has_field(&self.parts, |field| field == Field::ZoneName);
        if shows_id || (shows_name && written != Some("Etc/UTC")) {
            return Err(Error::unsupported(format_args!(
                "the letters z and V here, unless the zone is a region or is set as '{zone}'"
            )));
        }
        Ok(())
    }
}

/// Whether a field of `parts`, or of an optional section among them, passes `test`.
fn has_field(parts: &[Part], test: fn(Field) -> bool) -> bool {
    parts.iter().any(|part| match part {
        Part::Optional(section) => has_field(section, test),
        _ => part.field().is_some_and(test),
    })
}

/// The name of a month from 1 to 12, which is abbreviated for a field of three letters.
fn month_name(month: u32, count: usize) -> &'static str {
    let name = Month::try_from(month as u8).map_or("", |month| month.name());
    if count == 3 { &name[..3] } else { name }
}

/// Reads the text of a pattern.
struct Compiler<'p> {
    pattern: &'p str,
    characters: Peekable<Chars<'p>>,
}

impl Compiler<'_> {
    /// Reads up to the end of the pattern, or of the optional section at `depth`.
    fn read_parts(&mut self, depth: usize) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        while let Some(character) = self.characters.next() {
            let part = match character {
                '[' if depth < MAX_DEPTH => Part::Optional(self.read_parts(depth + 1)?),
                ']' if depth > 0 => break,
                '[' | ']' | '{' | '}' | '#' => return Err(self.invalid()),
                '\'' => Part::Literal(self.read_quoted()?),
                'A'..='Z' | 'a'..='z' => self.read_field(character)?,
                _ => Part::Literal(character.to_string()),
            };
            parts.push(part);
        }
        Ok(parts)
    }

    /// Reads what follows a quote. Two quotes stand for one, both within quoted text and outside.
    fn read_quoted(&mut self) -> Result<String> {
        if self.skip_quote() {
            return Ok("'".to_owned());
        }
        let mut text = String::new();
        while let Some(character) = self.characters.next() {
            if character == '\'' && !self.skip_quote() {
                return Ok(text);
            }
            text.push(character);
        }
        Err(self.invalid())
    }

    fn skip_quote(&mut self) -> bool {
        self.characters.next_if_eq(&'\'').is_some()
    }

    /// Reads the remaining repetitions of `letter`.
    fn read_field(&mut self, letter: char) -> Result<Part> {
        let repetitions = self.characters.peeking_take_while(|next| *next == letter);
        let count = 1 + repetitions.count();
        if let Some(field) = Field::from_letters(letter, count) {
            // `Z`, `ZZ` and `ZZZ` all mean the same as `xx`.
            let count = if letter == 'Z' && count <= 3 {
                2
            } else {
                count
            };
            return Ok(Part::Field { field, count });
        }

        let pattern = self.pattern;
        match letter {
            'Y' | 'W' | 'w' | 'u' | 'e' | 'c' => bail!(
                "INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_WEEK_BASED_PATTERN",
                "Spark has no week-based letter '{letter}' in '{pattern}'. For the year, write y."
            ),
            _ if "GyMLDdEFaHkKhmsSzZ".contains(letter) => bail!(
                "INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_PATTERN_RECOGNITION",
                "Since version 3, Spark allows fewer than {count} of the letter '{letter}' in \
                 '{pattern}'."
            ),
            _ => Err(self.invalid()),
        }
    }

    fn invalid(&self) -> Error {
        error!(
            "INVALID_DATETIME_PATTERN.WITH_SUGGESTION",
            "'{}' is not a pattern for dates and times.", self.pattern
        )
    }
}
