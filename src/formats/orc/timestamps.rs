//! Converts timestamps to and from ORC's seconds and nanoseconds.
//!
//! The seconds count from the start of 2015 in the writer's zone, and what the writer meant is the
//! time on that zone's clocks. Java gives a reader the instant at which its own machine's clocks
//! show the same. Here the session's zone stands for the machine's. A file that was written in UTC
//! is taken to hold instants, as it does on a cluster whose sessions set their zones.

use chrono::{DateTime, NaiveDate};

use super::damaged;
use crate::base::error::{Result, bail, error};
use crate::base::types::time::{
    MICROS_PER_DAY, MICROS_PER_MILLISECOND, MICROS_PER_SECOND, Zone, out_of_range,
};
use crate::formats::calendar::{FIRST_MODERN_DAY, rebase_local_time, standard_offset};

/// The start of 2015 in UTC, in seconds since 1970.
const EPOCH_SECONDS: i64 = 1_420_070_400;
const NANOS_PER_MICRO: i64 = 1000;
const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// The low bits of the stored nanoseconds say how many decimal zeros were cut off their end.
const ZEROS_BITS: u32 = 3;
const MAX_ZEROS_CODE: i64 = (1 << ZEROS_BITS) - 1;

/// The names under which machines know UTC.
const UTC_NAMES: [&str; 6] = ["UTC", "GMT", "Etc/UTC", "Etc/GMT", "Universal", "Zulu"];

/// How the timestamps of one column of a stripe are read.
pub struct Clock {
    writer: Zone,
    reader: Zone,
    /// The start of 2015 in the writer's zone, in seconds since 1970.
    epoch_seconds: i64,
    is_hybrid: bool,
}

impl Clock {
    /// The clock of a TIMESTAMP WITH LOCAL TIME ZONE, which is an instant wherever it was written.
    pub fn of_instants(is_hybrid: bool) -> Clock {
        Clock {
            writer: Zone::UTC,
            reader: Zone::UTC,
            epoch_seconds: EPOCH_SECONDS,
            is_hybrid,
        }
    }

    /// The clock of a TIMESTAMP. An old writer that does not name its zone had the `reader`'s.
    pub fn new(writer_name: Option<&str>, reader: Zone, is_hybrid: bool) -> Result<Clock> {
        let writer = match writer_name {
            Some(name) if UTC_NAMES.contains(&name) => return Ok(Clock::of_instants(is_hybrid)),
            Some(name) => Zone::parse(name).ok_or_else(|| {
                error!(
                    "FAILED_READ_FILE",
                    "its timestamps are in the time zone {name}, which is not known."
                )
            })?,
            None => reader,
        };
        let first_day = NaiveDate::from_yo_opt(2015, 1).ok_or_else(out_of_range)?;
        Ok(Clock {
            writer,
            reader,
            epoch_seconds: writer.start_of(first_day) / MICROS_PER_SECOND,
            is_hybrid,
        })
    }

    /// The microseconds since 1970 of a stored timestamp.
    pub fn decode(&self, stored_seconds: i64, stored_nanos: i64) -> Result<i64> {
        let fraction = decode_nanos(stored_nanos)?.div_euclid(NANOS_PER_MICRO);
        let mut seconds = stored_seconds.saturating_add(self.epoch_seconds);
        // Java finds the seconds by dividing milliseconds, which rounds toward zero.
        if seconds < 0 && fraction >= MICROS_PER_MILLISECOND {
            seconds = seconds.saturating_sub(1);
        }
        let whole = seconds.checked_mul(MICROS_PER_SECOND);
        let written = whole.and_then(|whole| whole.checked_add(fraction));
        self.to_reader(written.ok_or_else(out_of_range)?)
    }

    fn to_reader(&self, written: i64) -> Result<i64> {
        let is_modern = written >= FIRST_MODERN_DAY * MICROS_PER_DAY;
        let has_same_rules = is_modern || (self.writer.is_fixed() && !self.is_hybrid);
        if self.writer == self.reader && has_same_rules {
            return Ok(written);
        }
        let offset = if is_modern {
            self.writer.offset_at(written)?
        } else {
            standard_offset(self.writer)?
        };
        let shown = written.saturating_add(i64::from(offset) * MICROS_PER_SECOND);
        let local = if self.is_hybrid {
            rebase_local_time(shown)?
        } else {
            let time = DateTime::from_timestamp_micros(shown);
            time.ok_or_else(out_of_range)?.naive_utc()
        };
        Ok(self.reader.instant(local))
    }
}

/// Some writers in C++ store a negative fraction for a time before 1970.
fn decode_nanos(stored: i64) -> Result<i64> {
    let scale = match stored & MAX_ZEROS_CODE {
        0 => 1,
        code => 10_i64.pow(code as u32 + 1),
    };
    let nanos = (stored >> ZEROS_BITS).saturating_mul(scale);
    if nanos.unsigned_abs() >= NANOS_PER_SECOND {
        return Err(damaged("a timestamp's fraction is over a second"));
    }
    Ok(nanos)
}

/// The seconds and nanoseconds that a writer in UTC stores for an instant.
pub fn encode(micros: i64) -> Result<(i64, i64)> {
    let mut seconds = micros.div_euclid(MICROS_PER_SECOND);
    let fraction = micros.rem_euclid(MICROS_PER_SECOND);
    if seconds < 0 && fraction >= MICROS_PER_MILLISECOND {
        seconds += 1;
        if seconds == 0 {
            bail!(
                "DATETIME_OVERFLOW",
                "ORC cannot hold a TIMESTAMP within the last second of 1969 in UTC, which would be \
                 read as one of 1970. Use TIMESTAMP_NTZ."
            );
        }
    }

    // A code of 1 stands for two zeros, and whole microseconds end in three.
    let mut digits = fraction;
    let mut zeros_code = if fraction == 0 { 0 } else { 2 };
    while digits != 0 && digits % 10 == 0 {
        digits /= 10;
        zeros_code += 1;
    }
    Ok((seconds - EPOCH_SECONDS, digits << ZEROS_BITS | zeros_code))
}
