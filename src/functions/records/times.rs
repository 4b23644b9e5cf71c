//! Writes the dates and times of JSON and CSV, in ISO 8601 unless an option gives a pattern.

use chrono::Timelike;
use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{Date32Type, Time64NanosecondType, TimestampMicrosecondType};

use super::values::has_legacy_patterns;
use crate::base::error::{Error, Result};
use crate::base::options::Options;
use crate::base::types::Type;
use crate::base::types::numerals::write_padded;
use crate::base::types::time::{
    Zone, date_from_days, micros_since_epoch, offset_text, write_clock, write_date,
};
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

    /// The text that [`Self::write`] appends.
    pub fn text(&self, array: &dyn Array, index: usize, data_type: &Type) -> Result<String> {
        let mut text = String::new();
        self.write(&mut text, array, index, data_type)?;
        Ok(text)
    }

    /// Whether the text may need escapes in JSON.
    pub fn has_patterns(&self) -> bool {
        self.date_pattern.is_some()
            || self.time_pattern.is_some()
            || self.timestamp_pattern.is_some()
            || self.timestamp_ntz_pattern.is_some()
    }

    /// Appends a date, a time or a timestamp, which is not NULL.
    pub fn write(
        &self,
        out: &mut String,
        array: &dyn Array,
        index: usize,
        data_type: &Type,
    ) -> Result<()> {
        if *data_type == Type::Date {
            let date = date_from_days(array.as_primitive::<Date32Type>().value(index))?;
            match &self.date_pattern {
                Some(pattern) => pattern.write(out, micros_since_epoch(date.into()), Zone::UTC)?,
                None => write_date(out, date),
            }
            return Ok(());
        }
        if data_type.is_time() {
            let nanos = array.as_primitive::<Time64NanosecondType>().value(index);
            match &self.time_pattern {
                Some(pattern) => pattern.write_time(out, nanos)?,
                None => *out += &time_of_day_text(nanos),
            }
            return Ok(());
        }
        let micros = array
            .as_primitive::<TimestampMicrosecondType>()
            .value(index);
        if *data_type == Type::TimestampNtz {
            return match &self.timestamp_ntz_pattern {
                Some(pattern) => pattern.write(out, micros, Zone::UTC),
                None => self.write_local_time(out, micros, Zone::UTC),
            };
        }
        match &self.timestamp_pattern {
            Some(pattern) => pattern.write(out, micros, self.zone),
            None => self.write_instant(out, micros),
        }
    }

    /// Appends a text such as `2020-01-02T03:04:05.678+09:00`.
    fn write_instant(&self, out: &mut String, micros: i64) -> Result<()> {
        // Few readers accept the seconds of an offset, which zones had before standard time.
        let zone = if self.is_exact && self.zone.offset_at(micros)? % 60 != 0 {
            Zone::UTC
        } else {
            self.zone
        };
        self.write_local_time(out, micros, zone)?;
        match zone.offset_at(micros)? {
            0 => out.push('Z'),
            offset => *out += &offset_text(offset),
        }
        Ok(())
    }

    /// Appends the time on the clocks of `zone`, with three decimals, or six if they are kept and
    /// needed.
    fn write_local_time(&self, out: &mut String, micros: i64, zone: Zone) -> Result<()> {
        let time = zone.local(micros)?;
        write_date(out, time.date());
        out.push('T');
        write_clock(out, time.time());
        out.push('.');
        let fraction = u64::from(time.nanosecond() / 1000);
        if self.is_exact && !fraction.is_multiple_of(1000) {
            write_padded(out, fraction, 6);
        } else {
            write_padded(out, fraction / 1000, 3);
        }
        Ok(())
    }
}
