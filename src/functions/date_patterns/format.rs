//! Writes a timestamp by a pattern, in English, as Spark does whatever the locale.

use chrono::{Datelike, NaiveDateTime, TimeDelta, Timelike};

use super::zones::{localized_offset_text, numeric_offset_text, zone_name};
use super::{ERAS, Field, Part, Pattern, WEEKDAYS, has_field, month_name};
use crate::base::error::{Result, bail};
use crate::base::types::time::Zone;

const QUARTERS: [&str; 4] = ["1st", "2nd", "3rd", "4th"];

impl Pattern {
    /// Writes an instant, given in microseconds since 1970, as the clocks of `zone` show it.
    pub fn format(&self, micros: i64, zone: Zone) -> Result<String> {
        let formatter = Formatter {
            time: zone.local(micros)?,
            offset: zone.offset_at(micros)?,
            has_era: has_field(&self.parts, |field| field == Field::Era),
            is_time_only: false,
            zone,
            instant: micros,
        };
        let mut text = String::new();
        formatter.write_parts(&mut text, &self.parts)?;
        Ok(text)
    }

    /// Writes a time of day, given in nanoseconds since midnight. An optional section that needs a
    /// date or a zone is left out.
    pub fn format_time(&self, nanos: i64) -> Result<String> {
        if needs_more_than_time(&self.parts) {
            bail!(
                "INVALID_PARAMETER_VALUE.PATTERN",
                "A TIME has no date and no zone for a pattern to write."
            );
        }
        let formatter = Formatter {
            time: NaiveDateTime::default() + TimeDelta::nanoseconds(nanos),
            offset: 0,
            has_era: false,
            is_time_only: true,
            zone: Zone::UTC,
            instant: 0,
        };
        let mut text = String::new();
        formatter.write_parts(&mut text, &self.parts)?;
        Ok(text)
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
    /// Whether the pattern shows the era. If so, the year before 1 is 1 BC and not 0.
    has_era: bool,
    is_time_only: bool,
    zone: Zone,
    instant: i64,
}

impl Formatter {
    fn write_parts(&self, out: &mut String, parts: &[Part]) -> Result<()> {
        for part in parts {
            match part {
                Part::Literal(text) => *out += text,
                Part::Optional(parts) if self.is_time_only && needs_more_than_time(parts) => {}
                Part::Optional(parts) => self.write_parts(out, parts)?,
                Part::Field { field, count } => *out += &self.field_text(*field, *count)?,
            }
        }
        Ok(())
    }

    fn field_text(&self, field: Field, count: usize) -> Result<String> {
        let time = self.time;
        let padded = |number: u32| format!("{number:0count$}");
        Ok(match field {
            Field::Era if count == 4 => ERAS[usize::from(time.year() > 0)].to_owned(),
            Field::Era if time.year() > 0 => "AD".to_owned(),
            Field::Era => "BC".to_owned(),
            Field::Year => self.year_text(count),
            Field::Quarter => self.quarter_text(count),
            Field::Month if count >= 3 => month_name(time.month(), count).to_owned(),
            Field::Month => padded(time.month()),
            Field::DayOfYear => padded(time.ordinal()),
            Field::DayOfMonth => padded(time.day()),
            Field::DayOfWeek if count == 4 => WEEKDAYS[time.weekday() as usize].to_owned(),
            Field::DayOfWeek => WEEKDAYS[time.weekday() as usize][..3].to_owned(),
            Field::AlignedDayOfWeekInMonth => padded(time.day0() % 7 + 1),
            Field::AmPm if time.hour() < 12 => "AM".to_owned(),
            Field::AmPm => "PM".to_owned(),
            Field::HourOfDay => padded(time.hour()),
            Field::ClockHourOfDay if time.hour() == 0 => padded(24),
            Field::ClockHourOfDay => padded(time.hour()),
            Field::HourOfAmPm => padded(time.hour() % 12),
            Field::ClockHourOfAmPm => padded(time.hour12().1),
            Field::Minute => padded(time.minute()),
            Field::Second => padded(time.second()),
            Field::FractionOfSecond => format!("{:09}", time.nanosecond())[..count].to_owned(),
            Field::OffsetOrZ if self.offset == 0 => "Z".to_owned(),
            Field::Offset | Field::OffsetOrZ => numeric_offset_text(self.offset, count),
            Field::LocalizedOffset => localized_offset_text(self.offset, count),
            Field::ZoneId => self.zone.to_string(),
            Field::ZoneName => zone_name(self.zone, self.instant, count)?,
        })
    }

    /// Two letters give the year's last two digits. With four or more, a year that has more digits
    /// than letters gets a plus.
    fn year_text(&self, count: usize) -> String {
        let mut year = self.time.year();
        if self.has_era && year < 1 {
            year = 1 - year;
        }

        let magnitude = year.unsigned_abs();
        if count == 2 {
            format!("{:02}", magnitude % 100)
        } else if year < 0 {
            format!("-{magnitude:0count$}")
        } else if count >= 4 && magnitude >= 10u32.pow(count as u32) {
            format!("+{magnitude}")
        } else {
            format!("{magnitude:0count$}")
        }
    }

    fn quarter_text(&self, count: usize) -> String {
        let quarter = self.time.month0() / 3 + 1;
        match count {
            3 => format!("Q{quarter}"),
            4 => format!("{} quarter", QUARTERS[quarter as usize - 1]),
            _ => format!("{quarter:0count$}"),
        }
    }
}
