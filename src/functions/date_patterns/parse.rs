//! Reads a date and time by a pattern, in two phases as Java does.
//!
//! The first phase matches the text against the pattern's parts, and collects a number for each
//! field. The second resolves those numbers to one time, and fails if they contradict each other.
//! Fields that the pattern lacks are those of 1970-01-01 00:00:00.
//!
//! A `take_` function removes what it reads from the front of the text, and returns `None` if the
//! text does not match.

use chrono::{Datelike, NaiveDate, NaiveDateTime};

use super::zones::{take_localized_offset, take_numeric_offset, take_zone_id, take_zone_name};
use super::{ERAS, Field, Part, Pattern, month_name};
use crate::base::error::{Error, Result};
use crate::base::types::numerals::fraction_value;
use crate::base::types::time::Zone;
use crate::base::types::time_of_day::{NANOS_PER_SECOND, time_from_fields};

/// No field with more digits than this could be in range.
const MAX_DIGITS: usize = 9;

/// The year that `yy` counts from.
const TWO_DIGIT_YEAR_BASE: i64 = 2000;

impl Pattern {
    /// Returns the local time that `text` stands for, and the zone that it names, if any. It fails
    /// only where Java, which knows more names of zones, might read the text.
    pub fn parse(&self, text: &str) -> Result<Option<(NaiveDateTime, Option<Zone>)>> {
        let mut parsed = ParsedFields::default();
        let mut rest = text;
        if take_parts(&mut rest, &self.parts, &mut parsed).is_some() && rest.is_empty() {
            return Ok(parsed.resolve().map(|local| (local, parsed.zone)));
        }
        if parsed.met_unknown_zone {
            let feature = format!("the name of the zone in '{text}'");
            return Err(Error::unsupported(feature));
        }
        Ok(None)
    }

    /// The nanoseconds since midnight that `text` stands for. A date or a zone in it is ignored.
    pub fn parse_time(&self, text: &str) -> Option<i64> {
        let mut parsed = ParsedFields::default();
        let mut rest = text;
        take_parts(&mut rest, &self.parts, &mut parsed)?;
        if !rest.is_empty() || parsed.has_contradiction {
            return None;
        }
        let field = |field| parsed.get_signed(field).unwrap_or(0);
        let nanos = field(Field::Second) * NANOS_PER_SECOND + field(Field::FractionOfSecond);
        time_from_fields(parsed.resolve_hour()?.into(), field(Field::Minute), nanos)
    }
}

fn take_parts(text: &mut &str, parts: &[Part], parsed: &mut ParsedFields) -> Option<()> {
    for (index, part) in parts.iter().enumerate() {
        match *part {
            Part::Literal(ref literal) => take_literal(text, literal)?,
            Part::Optional(ref section) => take_optional(text, section, parsed),
            Part::Field { field, count } => {
                take_field(text, field, count, &parts[index + 1..], parsed)?;
            }
        }
    }
    Some(())
}

/// Takes `literal` in any letter case. The text is unchanged if it does not match.
#[inline]
pub fn take_literal(text: &mut &str, literal: &str) -> Option<()> {
    let (start, rest) = text.split_at_checked(literal.len())?;
    if !start.eq_ignore_ascii_case(literal) {
        return None;
    }
    *text = rest;
    Some(())
}

/// Takes the whole of an optional section, or nothing.
fn take_optional(text: &mut &str, section: &[Part], parsed: &mut ParsedFields) {
    let text_before = *text;
    let parsed_before = parsed.clone();
    if take_parts(text, section, parsed).is_none() {
        *text = text_before;
        *parsed = ParsedFields {
            met_unknown_zone: parsed.met_unknown_zone,
            ..parsed_before
        };
    }
}

/// Takes one field, and records its value. `following` are the parts that come after it.
fn take_field(
    text: &mut &str,
    field: Field,
    count: usize,
    following: &[Part],
    parsed: &mut ParsedFields,
) -> Option<()> {
    let number = match field {
        _ if field.is_zone() => {
            let zone = take_zone(text, field, count);
            parsed.met_unknown_zone |=
                zone.is_none() && field == Field::ZoneName && text.starts_with(char::is_alphabetic);
            parsed.zone = Some(zone?);
            return Some(());
        }
        Field::Era if count == 4 => take_one_of(text, ERAS)?,
        Field::Era => take_one_of(text, ["BC", "AD"])?,
        Field::AmPm => take_one_of(text, ["AM", "PM"])?,
        Field::Month if count >= 3 => {
            let names = (1..=12).map(|month| month_name(month, count));
            1 + take_one_of(text, names)?
        }
        Field::Year if count != 2 => take_full_year(text, count, following)?,
        _ => {
            let digits = take_digits(text, Width::of_field(field, count)?, following)?;
            match field {
                // The fraction is padded to nine digits, which makes it nanoseconds.
                Field::FractionOfSecond => fraction_value(digits, 9).into(),
                Field::Year => TWO_DIGIT_YEAR_BASE + value_of(digits),
                _ => value_of(digits),
            }
        }
    };
    parsed.set(field, number);
    Some(())
}

/// The value of at most [`MAX_DIGITS`] digits.
fn value_of(digits: &str) -> i64 {
    fraction_value(digits, digits.len()).into()
}

/// Takes the first of `words` that matches, and returns its index.
fn take_one_of(text: &mut &str, words: impl IntoIterator<Item = &'static str>) -> Option<i64> {
    for (index, word) in (0..).zip(words) {
        if take_literal(text, word).is_some() {
            return Some(index);
        }
    }
    None
}

fn take_zone(text: &mut &str, field: Field, count: usize) -> Option<Zone> {
    match field {
        Field::OffsetOrZ if take_literal(text, "Z").is_some() => Some(Zone::UTC),
        Field::LocalizedOffset => take_localized_offset(text, count),
        Field::ZoneId => take_zone_id(text),
        Field::ZoneName => take_zone_name(text, count),
        _ => take_numeric_offset(text, count),
    }
}

/// How many digits a numeric field may have.
#[derive(Clone, Copy)]
struct Width {
    min: usize,
    max: usize,
}

impl Width {
    /// Returns `None` for a field that is no plain number.
    fn of_field(field: Field, count: usize) -> Option<Width> {
        Some(match (field, count) {
            (Field::Era | Field::AmPm, _) => return None,
            _ if field.is_zone() => return None,
            (Field::Month, 3..) => return None,
            (Field::FractionOfSecond, _) => Width { min: 1, max: count },
            (Field::DayOfYear, 2 | 3) => Width { min: count, max: 3 },
            (_, 2) => Width { min: 2, max: 2 },
            _ => Width {
                min: count,
                max: MAX_DIGITS,
            },
        })
    }
}

/// The number of digits in a part, if that is always the same.
fn fixed_width(part: &Part) -> Option<usize> {
    let Part::Field { field, count } = *part else {
        return None;
    };
    let width = Width::of_field(field, count)?;
    (width.min == width.max).then_some(width.min)
}

/// Takes as many digits as `width` allows, but leaves those that the fields of fixed width right
/// after it need. That is how the year of `yyyyMMdd` ends in time.
#[inline]
fn take_digits<'t>(text: &mut &'t str, width: Width, following: &[Part]) -> Option<&'t str> {
    let available = text.bytes().take_while(u8::is_ascii_digit).count();
    let mut length = width.min;
    if available > length {
        let reserved: usize = following.iter().map_while(fixed_width).sum();
        length = available.saturating_sub(reserved).clamp(length, width.max);
    }
    if length > available {
        return None;
    }
    let (digits, rest) = text.split_at(length);
    *text = rest;
    Some(digits)
}

/// Takes a year that is not abbreviated to two digits. It may be negative. With four letters or
/// more it must have a plus if it has more digits than letters, and no other year may have one.
fn take_full_year(text: &mut &str, count: usize, following: &[Part]) -> Option<i64> {
    let has_minus = take_literal(text, "-").is_some();
    let has_plus = !has_minus && take_literal(text, "+").is_some();

    // Java would let the year of `yyyyMMddHHmmssSSS` swallow the fraction's digits, and so fail on
    // every text. Before a fraction, an unsigned year therefore has a fixed width.
    let mut adjacent_fields = following.iter().map_while(Part::field);
    let is_fixed = count >= 4
        && !has_minus
        && !has_plus
        && adjacent_fields.any(|field| field == Field::FractionOfSecond);
    let max = if is_fixed { count } else { MAX_DIGITS };
    let digits = take_digits(text, Width { min: count, max }, following)?;
    let year = value_of(digits);

    if has_minus {
        return (year > 0).then_some(-year);
    }
    let needs_plus = count >= 4 && digits.len() > count;
    (has_plus == needs_plus).then_some(year)
}

/// The values that have been read.
#[derive(Clone, Default)]
struct ParsedFields {
    /// The first value of each field, by its number. None has more than [`MAX_DIGITS`] digits.
    numbers: [Option<i32>; Field::FractionOfSecond as usize + 1],
    /// Whether a field that the pattern repeats has two values.
    has_contradiction: bool,
    zone: Option<Zone>,
    /// Whether a word stood where the name of a zone was expected, and is none that we know.
    met_unknown_zone: bool,
}

impl ParsedFields {
    /// Records the value of a field that is no zone.
    fn set(&mut self, field: Field, number: i64) {
        let first = *self.numbers[field as usize].get_or_insert(number as i32);
        self.has_contradiction |= i64::from(first) != number;
    }

    fn get_signed(&self, field: Field) -> Option<i64> {
        self.numbers[field as usize].map(i64::from)
    }

    /// The value of any field but the year, which alone has a sign.
    fn get(&self, field: Field) -> Option<u32> {
        self.get_signed(field).map(|number| number as u32)
    }

    /// Whether `field` has this value, or was not read at all.
    fn agrees(&self, field: Field, value: u32) -> bool {
        self.get(field).is_none_or(|read| read == value)
    }

    fn resolve(&self) -> Option<NaiveDateTime> {
        if self.has_contradiction {
            return None;
        }

        let date = self.resolve_date()?;
        let hour = self.resolve_hour()?;
        let minute = self.get(Field::Minute).unwrap_or(0);
        let second = self.get(Field::Second).unwrap_or(0);
        let micros = self.get(Field::FractionOfSecond).unwrap_or(0) / 1000;
        date.and_hms_micro_opt(hour, minute, second, micros)
    }

    fn resolve_year(&self) -> Option<i32> {
        const BC: u32 = 0;
        let Some(year) = self.get_signed(Field::Year) else {
            return Some(1970);
        };
        let year = match self.get(Field::Era) {
            // The years of an era count from 1.
            Some(_) if year <= 0 => return None,
            Some(BC) => 1 - year,
            _ => year,
        };
        i32::try_from(year).ok()
    }

    fn resolve_date(&self) -> Option<NaiveDate> {
        let year = self.resolve_year()?;
        if let Some(day_of_year) = self.get(Field::DayOfYear) {
            let date = NaiveDate::from_yo_opt(year, day_of_year)?;
            let agrees = self.agrees(Field::Month, date.month())
                && self.agrees(Field::DayOfMonth, date.day());
            return agrees.then_some(date);
        }
        let month = self.get(Field::Month).unwrap_or(1);
        let day = self.get(Field::DayOfMonth).unwrap_or(1);
        NaiveDate::from_ymd_opt(year, month, day)
    }

    /// Works out the hour of the day from the five fields that bear on it, which must all agree.
    fn resolve_hour(&self) -> Option<u32> {
        let is_valid = self.is_valid_hour(Field::HourOfDay, Field::ClockHourOfDay, 24)
            && self.is_valid_hour(Field::HourOfAmPm, Field::ClockHourOfAmPm, 12);
        if !is_valid {
            return None;
        }
        let of_day = self
            .get(Field::HourOfDay)
            .or(self.get(Field::ClockHourOfDay));
        let of_am_pm = self
            .get(Field::HourOfAmPm)
            .or(self.get(Field::ClockHourOfAmPm));

        // The remainders turn a clock's 24 and 12 into 0.
        let Some(of_day) = of_day else {
            let am_pm = self.get(Field::AmPm).unwrap_or(0);
            return Some(12 * am_pm + of_am_pm.unwrap_or(0) % 12);
        };
        let hour = of_day % 24;
        let agrees = self.agrees(Field::AmPm, hour / 12)
            && of_am_pm.is_none_or(|of_am_pm| of_am_pm % 12 == hour % 12);
        agrees.then_some(hour)
    }

    /// Checks two fields for the same hour of a period of `hours`, of which the first counts from 0
    /// and the second from 1. Each that was read must be in range, and they must agree.
    fn is_valid_hour(&self, from_zero: Field, from_one: Field, hours: u32) -> bool {
        match self.get(from_one) {
            Some(clock) => (1..=hours).contains(&clock) && self.agrees(from_zero, clock % hours),
            None => self.get(from_zero).is_none_or(|hour| hour < hours),
        }
    }
}
