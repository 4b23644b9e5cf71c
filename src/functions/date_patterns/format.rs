//! Writes a timestamp by a pattern, in English, as Spark does whatever the locale.

use chrono::{Datelike, NaiveDateTime, TimeDelta, Timelike};

use super::zones::{localized_offset_text, numeric_offset_text, zone_name};
use super::{ERAS, Field, Part, Pattern, WEEKDAYS, has_field, month_name};
use crate::base::error::{Result, bail};
use crate::base::types::numerals::write_padded;
use crate::base::types::time::Zone;

const QUARTERS: [&str; 4] = ["1st", "2nd", "3rd", "4th"];

impl Pattern {
    /// Appends an instant, given in microseconds since 1970, as the clocks of `zone` show it.
    pub fn write(&self, out: &mut String, micros: i64, zone: Zone) -> Result<()> {
        let time = zone.local(micros)?;
        let formatter = Formatter {
            time,
            offset: zone.offset_at(micros)?,
            counts_back: time.year() < 1 && has_field(&self.parts, |field| field == Field::Era),
            is_time_only: false,
            zone,
            instant: micros,
        };
        formatter.write_parts(out, &self.parts)
    }

    /// Appends a time of day, given in nanoseconds since midnight. An optional section that needs a
    /// date or a zone is left out.
    pub fn write_time(&self, out: &mut String, nanos: i64) -> Result<()> {
        if needs_more_than_time(&self.parts) {
            bail!(
                "INVALID_PARAMETER_VALUE.PATTERN",
                "A TIME has no date and no zone for a pattern to write."
            );
        }
        let formatter = Formatter {
            time: NaiveDateTime::default() + TimeDelta::nanoseconds(nanos),
            offset: 0,
            counts_back: false,
            is_time_only: true,
            zone: Zone::UTC,
            instant: 0,
        };
        formatter.write_parts(out, &self.parts)
    }
}

/// Whether a field outside the optional sections of `parts` is one of a date or a zone.
fn needs_more_than_time(parts: &[Part]) -> bool {
    !parts.iter().filter_map(Part::field).all(Field::is_of_time)
}

/// Writes the fields of one local time.
struct Formatter {
    time: NaiveDateTime,
    /// The seconds by which `time` is ahead of UTC.
    offset: i32,
    /// Whether the year is one BC, and the pattern shows the era. The year before 1 is then 1.
    counts_back: bool,
    is_time_only: bool,
    zone: Zone,
    instant: i64,
}

impl Formatter {
    fn write_parts(&self, out: &mut String, parts: &[Part]) -> Result<()> {
        for part in parts {
            match part {
                // A copy of unknown length would take longer than a whole field.
                Part::Literal(text) if let [byte] = text.as_bytes() => out.push(char::from(*byte)),
                Part::Literal(text) => *out += text,
                Part::Optional(parts) if self.is_time_only && needs_more_than_time(parts) => {}
                Part::Optional(parts) => self.write_parts(out, parts)?,
                Part::Field { field, count } => self.write_field(out, *field, *count)?,
            }
        }
        Ok(())
    }

    fn write_field(&self, out: &mut String, field: Field, count: usize) -> Result<()> {
        let time = self.time;
        let mut padded = |number: u32| write_padded(out, number.into(), count);
        match field {
            Field::Era if count == 4 => *out += ERAS[usize::from(time.year() > 0)],
            Field::Era if time.year() > 0 => *out += "AD",
            Field::Era => *out += "BC",
            Field::Year => self.write_year(out, count),
            Field::Quarter if count == 3 => *out += &format!("Q{}", time.quarter()),
            Field::Quarter if count == 4 => {
                *out += QUARTERS[time.quarter() as usize - 1];
                *out += " quarter";
            }
            Field::Quarter => padded(time.quarter()),
            Field::Month if count >= 3 => *out += month_name(time.month(), count),
            Field::Month => padded(time.month()),
            Field::DayOfYear => padded(time.ordinal()),
            Field::DayOfMonth => padded(time.day()),
            Field::DayOfWeek if count == 4 => *out += WEEKDAYS[time.weekday() as usize],
            Field::DayOfWeek => *out += &WEEKDAYS[time.weekday() as usize][..3],
            Field::AlignedDayOfWeekInMonth => padded(time.day0() % 7 + 1),
            Field::AmPm if time.hour() < 12 => *out += "AM",
            Field::AmPm => *out += "PM",
            Field::HourOfDay => padded(time.hour()),
            Field::ClockHourOfDay if time.hour() == 0 => padded(24),
            Field::ClockHourOfDay => padded(time.hour()),
            Field::HourOfAmPm => padded(time.hour() % 12),
            Field::ClockHourOfAmPm => padded(time.hour12().1),
            Field::Minute => padded(time.minute()),
            Field::Second => padded(time.second()),
            Field::FractionOfSecond => padded(time.nanosecond() / 10u32.pow(9 - count as u32)),
            Field::OffsetOrZ if self.offset == 0 => out.push('Z'),
            Field::Offset | Field::OffsetOrZ => *out += &numeric_offset_text(self.offset, count),
            Field::LocalizedOffset => *out += &localized_offset_text(self.offset, count),
            Field::ZoneId => *out += &self.zone.to_string(),
            Field::ZoneName => *out += &zone_name(self.zone, self.instant, count)?,
        }
        Ok(())
    }

    /// Two letters give the year's last two digits. With four or more, a year that has more digits
    /// than letters gets a plus.
    fn write_year(&self, out: &mut String, count: usize) {
        let mut year = self.time.year();
        if self.counts_back {
            year = 1 - year;
        }

        let mut magnitude = year.unsigned_abs();
        if count == 2 {
            magnitude %= 100;
        } else if year < 0 {
            out.push('-');
        } else if count >= 4 && magnitude >= 10u32.pow(count as u32) {
            out.push('+');
        }
        write_padded(out, magnitude.into(), count);
    }
}
