//! Reads a time as `SimpleDateFormat` does.
//!
//! A number may have any count of digits unless another follows it directly, and whatever comes
//! after the pattern's end is ignored. So `yyyy-MM-dd` reads `2020-1-5 12:00`. A field that is
//! repeated keeps its last value.
//!
//! The readers of CSV and JSON are *lenient*: what is too large for its field carries over, so that
//! 30 February is in March.

use chrono::{Datelike, Month, Months, NaiveDate, NaiveDateTime, TimeDelta, Weekday};

use super::calendar::CalendarDay;
use super::{LegacyPattern, Part};
use crate::base::error::{Error, Result};
use crate::base::types::time::{MICROS_PER_DAY, MICROS_PER_SECOND, Zone, micros_since_epoch};
use crate::functions::date_patterns::WEEKDAYS;

/// A year of two digits lies in the century that starts so many years ago.
const YEARS_BACK: i32 = 80;

/// The values that have been read.
#[derive(Default)]
struct Fields {
    is_lenient: bool,
    is_before_christ: bool,
    year: Option<u32>,
    year_has_two_digits: bool,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    weekday: Option<Weekday>,
    is_afternoon: Option<bool>,
    hour_of_day: Option<u32>,
    hour_of_half_day: Option<u32>,
    minute: u32,
    second: u32,
    millisecond: u32,
    /// How many times the pattern has the letter `S`.
    fraction_letters: u32,
    /// The seconds by which the time is ahead of UTC.
    offset: Option<i64>,
}

impl LegacyPattern {
    /// Refuses a pattern that finds its date by weeks, or reads a zone's name.
    pub fn check_can_parse(&self) -> Result<()> {
        let lone_weekday = self
            .find_letter("E")
            .filter(|_| self.find_letter("dD").is_none());
        match self.find_letter("YwWFuz").or(lone_weekday) {
            Some(letter) => Err(Error::unsupported(format_args!(
                "reading a time by the '{letter}' of a legacy pattern"
            ))),
            None => Ok(()),
        }
    }

    /// The instant that `text` stands for, if it fits the pattern. `now` is the time on the clocks.
    pub fn parse(&self, text: &str, zone: Zone, now: NaiveDateTime) -> Result<Option<i64>> {
        self.parse_into(Fields::default(), text, zone, now)
    }

    pub fn parse_leniently(
        &self,
        text: &str,
        zone: Zone,
        now: NaiveDateTime,
    ) -> Result<Option<i64>> {
        let fields = Fields {
            is_lenient: true,
            ..Fields::default()
        };
        self.parse_into(fields, text, zone, now)
    }

    fn parse_into(
        &self,
        mut fields: Fields,
        mut text: &str,
        zone: Zone,
        now: NaiveDateTime,
    ) -> Result<Option<i64>> {
        for (index, part) in self.parts.iter().enumerate() {
            let taken = match *part {
                Part::Literal(character) => text.strip_prefix(character).map(|rest| text = rest),
                Part::Field { letter: 'Z', .. } if starts_with_name(text) => {
                    return Err(Error::unsupported("a zone's name in a legacy date pattern"));
                }
                Part::Field { letter, count } => {
                    let abuts_number = self.parts.get(index + 1).is_some_and(Part::is_number);
                    fields.take(&mut text, letter, count, abuts_number)
                }
            };
            if taken.is_none() {
                return Ok(None);
            }
        }
        Ok(fields.instant(zone, now))
    }
}

impl Part {
    fn is_number(&self) -> bool {
        match *self {
            Part::Field {
                letter: 'M' | 'L',
                count,
            } => count < 3,
            Part::Field { letter, .. } => !"GEaZX".contains(letter),
            Part::Literal(_) => false,
        }
    }
}

fn starts_with_name(text: &str) -> bool {
    text.trim_start().starts_with(char::is_alphabetic)
}

impl Fields {
    /// Removes one field from the front of `text`, and keeps its value.
    fn take(
        &mut self,
        text: &mut &str,
        letter: char,
        count: usize,
        abuts_number: bool,
    ) -> Option<()> {
        let length = text.len();
        *text = text.trim_start_matches([' ', '\t']);
        match letter {
            'G' => self.is_before_christ = take_name(text, &["AD", "BC"])? == 1,
            'a' => self.is_afternoon = Some(take_name(text, &["AM", "PM"])? == 1),
            'E' => self.weekday = Weekday::try_from(take_name(text, &WEEKDAYS)?).ok(),
            'M' | 'L' if count >= 3 => {
                let months = (1..=12).filter_map(|month: u8| Month::try_from(month).ok());
                let names: Vec<&str> = months.map(|month| month.name()).collect();
                self.month = Some(u32::from(take_name(text, &names)?) + 1);
            }
            'Z' => self.offset = Some(take_offset(text, 2)?),
            'X' if let Some(rest) = text.strip_prefix('Z') => {
                *text = rest;
                self.offset = Some(0);
            }
            'X' => self.offset = Some(take_offset(text, count)?),
            _ => {
                // The blanks that were skipped count toward the width.
                let width = if abuts_number {
                    count.checked_sub(length - text.len())?
                } else {
                    text.len()
                };
                self.keep_number(letter, count, take_digits(text, width)?)?;
            }
        }
        Some(())
    }

    fn keep_number(&mut self, letter: char, count: usize, digits: &str) -> Option<()> {
        let number: u32 = digits.parse().ok()?;
        match letter {
            'y' => {
                self.year = Some(number);
                self.year_has_two_digits = count <= 2 && digits.len() == 2;
            }
            'M' | 'L' => self.month = Some(number),
            'd' => self.day = Some(number),
            'D' => self.day_of_year = Some(number),
            'H' if number < 24 => self.hour_of_day = Some(number),
            'k' if (1..=24).contains(&number) => self.hour_of_day = Some(number % 24),
            'K' if number < 12 => self.hour_of_half_day = Some(number),
            'h' if (1..=12).contains(&number) => self.hour_of_half_day = Some(number % 12),
            'H' | 'k' if self.is_lenient => self.hour_of_day = Some(number),
            'K' | 'h' if self.is_lenient => self.hour_of_half_day = Some(number),
            'm' => self.minute = number,
            's' => self.second = number,
            'S' if number < 1000 || self.is_lenient => {
                self.millisecond = number;
                self.fraction_letters = count as u32;
            }
            _ => return None,
        }
        Some(())
    }

    fn instant(&self, zone: Zone, now: NaiveDateTime) -> Option<i64> {
        let local = self.local_time(self.full_year(now)?)?;
        if let Some(offset) = self.offset {
            return Some(micros_since_epoch(local) - offset * MICROS_PER_SECOND);
        }
        // A time that the clocks repeat is the later one, and one that they skip does not exist.
        let next_day = zone.instant(local) + MICROS_PER_DAY;
        let instant = zone.instant_preferring(local, zone.offset_at(next_day).ok());
        (self.is_lenient || zone.local(instant).ok()? == local).then_some(instant)
    }

    fn full_year(&self, now: NaiveDateTime) -> Option<i32> {
        let mut year = i32::try_from(self.year.unwrap_or(1970)).ok()?;
        if self.year_has_two_digits {
            let first_year = now.year() - YEARS_BACK;
            year = first_year + (year - first_year).rem_euclid(100);
            if year == first_year && Some(self.local_time(year)?) < now.with_year(first_year) {
                year += 100;
            }
        }
        match year {
            0 => None,
            _ if self.is_before_christ => Some(1 - year),
            _ => Some(year),
        }
    }

    /// The time in `year`, with each field counted on from the start of the one above it. Here
    /// Spark takes `SS` for hundredths of a second, and `SSSSSS` for millionths.
    fn lenient_time(&self, year: i32, hour: u32) -> Option<NaiveDateTime> {
        let month_zero = NaiveDate::from_ymd_opt(year - 1, 12, 1)?;
        let (month, day) = match self.day_of_year {
            Some(day) => (1, day),
            None => (self.month.unwrap_or(1), self.day.unwrap_or(1)),
        };
        let first_day = month_zero.checked_add_months(Months::new(month))?;
        let hours = (i64::from(day) - 1) * 24 + i64::from(hour);
        let seconds = (hours * 60 + i64::from(self.minute)) * 60 + i64::from(self.second);
        let micros = i64::from(self.millisecond) * MICROS_PER_SECOND
            / 10_i64.checked_pow(self.fraction_letters)?;
        let elapsed = TimeDelta::try_seconds(seconds)? + TimeDelta::microseconds(micros);
        NaiveDateTime::from(first_day).checked_add_signed(elapsed)
    }

    /// The time in `year`, unless a field is out of range or contradicts another.
    fn local_time(&self, year: i32) -> Option<NaiveDateTime> {
        let noon = if self.is_afternoon == Some(true) {
            12
        } else {
            0
        };
        let hour = self
            .hour_of_day
            .unwrap_or(self.hour_of_half_day.unwrap_or(0).saturating_add(noon));
        if self.is_lenient {
            return self.lenient_time(year, hour);
        }
        let CalendarDay {
            month,
            day,
            weekday,
            date,
        } = match self.day_of_year {
            Some(day) => CalendarDay::from_day_of_year(year, day)?,
            None => CalendarDay::new(year, self.month.unwrap_or(1), self.day.unwrap_or(1))?,
        };
        let all_agree = agrees(self.month, month)
            && agrees(self.day, day)
            && agrees(self.weekday, weekday)
            && agrees(self.is_afternoon, hour >= 12)
            && agrees(self.hour_of_half_day, hour % 12);
        date.and_hms_milli_opt(hour, self.minute, self.second, self.millisecond)
            .filter(|_| all_agree)
    }
}

fn agrees<T: PartialEq>(read: Option<T>, resolved: T) -> bool {
    read.is_none_or(|read| read == resolved)
}

/// Takes one of `names` in any letter case, whole or as its first three letters. Returns its index.
fn take_name(text: &mut &str, names: &[&str]) -> Option<u8> {
    for (index, name) in (0..).zip(names) {
        for form in [*name, name.get(..3).unwrap_or(name)] {
            if let Some((start, rest)) = text.split_at_checked(form.len())
                && start.eq_ignore_ascii_case(form)
            {
                *text = rest;
                return Some(index);
            }
        }
    }
    None
}

/// Takes the digits among the first `width` bytes, which the text must have.
fn take_digits<'t>(text: &mut &'t str, width: usize) -> Option<&'t str> {
    let field = text.as_bytes().get(..width)?;
    let length = field
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let (digits, rest) = text.split_at(length);
    *text = rest;
    Some(digits)
}

/// Takes an offset in the form that `count` letters choose: `+09`, `+0930` or `+09:30`.
fn take_offset(text: &mut &str, count: usize) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    *text = text.strip_prefix(['+', '-'])?;
    let hours = take_two_digits(text).filter(|hours| *hours < 24)?;
    if count == 3 {
        *text = text.strip_prefix(':')?;
    }
    let minutes = match count {
        1 => 0,
        _ => take_two_digits(text).filter(|minutes| *minutes < 60)?,
    };
    Some(sign * (hours * 60 + minutes) * 60)
}

fn take_two_digits(text: &mut &str) -> Option<i64> {
    let digits = take_digits(text, 2).filter(|digits| digits.len() == 2)?;
    digits.parse().ok()
}
