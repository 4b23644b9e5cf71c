//! Writes the dates and times of JSON and CSV, in ISO 8601 unless an option gives a pattern.

use chrono::Timelike;
use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{Date32Type, Time64NanosecondType, TimestampMicrosecondType};

use super::values::has_legacy_patterns;
use crate::base::error::{Error, Result};
use crate::base::options::Options;
use crate::base::types::Type;
use crate::base::types::time::{Zone, date_from_days, date_text, micros_since_epoch, offset_text};
use crate::base::types::time_of_day::time_of_day_text;
use crate::functions::date_patterns::Pattern;

#[derive(Default)]
pub struct TimeWriter {
    pub zone: Zone,
    /// Whether a timestamp keeps its microseconds, which Spark cuts off.
    is_exact: bool,
    date_pattern: Option<Pattern>,
    time_pattern: Option<Pattern>,
    timestamp_pattern: Option<Pattern>,
    timestamp_ntz_pattern: Option<Pattern>,
}

impl TimeWriter {
    /// Writes timestamps without loss, as a file needs.
    pub fn exact(zone: Zone) -> TimeWriter {
        TimeWriter {
            zone,
            is_exact: true,
            ..TimeWriter::default()
        }
    }

    /// Writes as `to_json` and `to_csv` do under these options.
    pub fn of_function(options: &Options, session_zone: Zone) -> Result<TimeWriter> {
        let own_pattern = options
            .text("dateFormat")
            .or(options.text("timestampFormat"));
        if own_pattern.is_some() && has_legacy_patterns(options)? {
            return Err(Error::unsupported(
                "writing JSON or CSV by a pattern under the timeParserPolicy LEGACY",
            ));
        }
        let zone = options.zone.unwrap_or(session_zone);
        let pattern = |name| -> Result<Option<Pattern>> {
            let pattern = options.text(name).map(Pattern::new).transpose()?;
            if let Some(pattern) = &pattern {
                pattern.check_zone_is_named(zone, options.text("timeZone"))?;
            }
            Ok(pattern)
        };
        Ok(TimeWriter {
            zone,
            is_exact: false,
            date_pattern: pattern("dateFormat")?,
            time_pattern: pattern("timeFormat")?,
            timestamp_pattern: pattern("timestampFormat")?,
            timestamp_ntz_pattern: pattern("timestampNTZFormat")?,
        })
    }

    /// The text of a date, a time or a timestamp, which is not NULL.
    pub fn text(&self, array: &dyn Array, index: usize, data_type: &Type) -> Result<String> {
        if *data_type == Type::Date {
            let date = date_from_days(array.as_primitive::<Date32Type>().value(index))?;
            return match &self.date_pattern {
                Some(pattern) => pattern.format(micros_since_epoch(date.into()), Zone::UTC),
                None => Ok(date_text(date)),
            };
        }
        if data_type.is_time() {
            let nanos = array.as_primitive::<Time64NanosecondType>().value(index);
            return match &self.time_pattern {
                Some(pattern) => pattern.format_time(nanos),
                None => Ok(time_of_day_text(nanos)),
            };
        }
        let micros = array
            .as_primitive::<TimestampMicrosecondType>()
            .value(index);
        if *data_type == Type::TimestampNtz {
            return match &self.timestamp_ntz_pattern {
                Some(pattern) => pattern.format(micros, Zone::UTC),
                None => self.local_time_text(micros, Zone::UTC),
            };
        }
        match &self.timestamp_pattern {
            Some(pattern) => pattern.format(micros, self.zone),
            None => self.instant_text(micros),
        }
    }

    /// A text such as `2020-01-02T03:04:05.678+09:00`.
    fn instant_text(&self, micros: i64) -> Result<String> {
        // Few readers accept the seconds of an offset, which zones had before standard time.
        let zone = if self.is_exact && self.zone.offset_at(micros)? % 60 != 0 {
            Zone::UTC
        } else {
            self.zone
        };
        let mut text = self.local_time_text(micros, zone)?;
        match zone.offset_at(micros)? {
            0 => text.push('Z'),
            offset => text += &offset_text(offset),
        }
        Ok(text)
    }

    /// The time on the clocks of `zone`, with three decimals, or six if they are kept and needed.
    fn local_time_text(&self, micros: i64, zone: Zone) -> Result<String> {
        let time = zone.local(micros)?;
        let date = date_text(time.date());
        let mut fraction = time.nanosecond() / 1000;
        let mut decimals = 6;
        if !self.is_exact || fraction.is_multiple_of(1000) {
            fraction /= 1000;
            decimals = 3;
        }
        Ok(format!(
            "{date}T{:02}:{:02}:{:02}.{fraction:0decimals$}",
            time.hour(),
            time.minute(),
            time.second()
        ))
    }
}
