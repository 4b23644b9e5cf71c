//! Rebases dates and times from the hybrid calendar, which Java's old classes have, to the proleptic
//! Gregorian calendar that costql uses.
//!
//! A date is stored as a count of days since 1970. The hybrid calendar is Julian up to 4 October
//! 1582, so the day that it calls 1500-01-01 has the count of the Gregorian 1500-01-10. What the
//! writer meant is the year, month and day. To *rebase* a value is to replace its count by that of
//! the Gregorian date that is written alike.
//!
//! For a timestamp, the writer meant what its clocks showed. Java's old classes took those to keep
//! today's standard time before 1900, where the zone's true history has local mean time. So in most
//! zones every earlier timestamp also moves by some minutes.

use std::sync::Arc;

use chrono::{Days, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::Date32Type;

use crate::base::error::Result;
use crate::base::types::time::{
    MICROS_PER_DAY, MICROS_PER_SECOND, Zone, days_since_epoch, out_of_range,
};

/// 15 October 1582, in days since 1970.
pub const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// 1 January 1900, from which on the two calendars agree in every zone.
pub const FIRST_MODERN_DAY: i64 = -25_567;

// Spark notes under these keys of a file that it wrote the hybrid calendar, and in which zone.
pub const LEGACY_DATES_KEY: &str = "org.apache.spark.legacyDateTime";
pub const TIME_ZONE_KEY: &str = "org.apache.spark.timeZone";

/// Rebases an instant before 1900, by way of what the clocks of the writer's `zone` showed.
pub fn rebase_instant(micros: i64, zone: Zone) -> Result<i64> {
    let offset = i64::from(standard_offset(zone)?) * MICROS_PER_SECOND;
    Ok(zone.instant(rebase_local_time(micros.saturating_add(offset))?))
}

/// Rebases what a clock showed, which is given in microseconds since it showed the start of 1970.
pub fn rebase_local_time(micros: i64) -> Result<NaiveDateTime> {
    let date = rebase_day(micros.div_euclid(MICROS_PER_DAY))?;
    let time_of_day = TimeDelta::microseconds(micros.rem_euclid(MICROS_PER_DAY));
    Ok(date.and_time(NaiveTime::MIN) + time_of_day)
}

pub fn rebase_dates(array: &ArrayRef) -> Result<ArrayRef> {
    let rebase = |day: i32| {
        if i64::from(day) >= FIRST_GREGORIAN_DAY {
            return Ok(day);
        }
        rebase_day(day.into()).map(days_since_epoch)
    };
    let days = array.as_primitive::<Date32Type>();
    Ok(Arc::new(days.try_unary::<_, Date32Type, _>(rebase)?))
}

/// The Gregorian date with the year, month and day that the hybrid calendar gives to `day`. A
/// 29 February that the Gregorian calendar lacks becomes 1 March.
fn rebase_day(day: i64) -> Result<NaiveDate> {
    /// The Julian 1 March of the year 0. A year that is counted from March has its leap day last.
    const MARCH_OF_YEAR_ZERO: i64 = -719_470;
    const DAYS_IN_FOUR_YEARS: i64 = 4 * 365 + 1;
    /// From March on, the months' lengths repeat after five: 31, 30, 31, 30, 31.
    const DAYS_IN_FIVE_MONTHS: i64 = 153;

    if day >= FIRST_GREGORIAN_DAY {
        let date = i32::try_from(day).ok().and_then(NaiveDate::from_epoch_days);
        return date.ok_or_else(out_of_range);
    }

    // In these five numbers, years start in March, and months and days are counted from 0.
    let days = day - MARCH_OF_YEAR_ZERO;
    let year = (4 * days + 3).div_euclid(DAYS_IN_FOUR_YEARS);
    let day_of_year = days - (DAYS_IN_FOUR_YEARS * year).div_euclid(4);
    let month = (5 * day_of_year + 2) / DAYS_IN_FIVE_MONTHS;
    let day_of_month = day_of_year - (DAYS_IN_FIVE_MONTHS * month + 2) / 5;

    let months_since_january = month + 2;
    let calendar_year = (year + months_since_january / 12) as i32;
    let calendar_month = (months_since_january % 12 + 1) as u32;
    NaiveDate::from_ymd_opt(calendar_year, calendar_month, 1)
        .and_then(|first| first.checked_add_days(Days::new(day_of_month as u64)))
        .ok_or_else(out_of_range)
}

/// The seconds that a zone's standard time is ahead of UTC under today's rules. In either
/// hemisphere, one of January and July has no daylight saving time.
pub fn standard_offset(zone: Zone) -> Result<i32> {
    const JANUARY_2037: i64 = 24_472 * MICROS_PER_DAY;
    const JULY_2037: i64 = JANUARY_2037 + 181 * MICROS_PER_DAY;
    let in_january = zone.offset_at(JANUARY_2037)?;
    let in_july = zone.offset_at(JULY_2037)?;
    Ok(in_january.min(in_july))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn each_julian_day_keeps_its_name() {
        // The walk goes back from October 1582, so it skips that year's December and November.
        let years = (-500..=1582).rev();
        let months = years.cartesian_product((1..=12).rev()).skip(2);

        let mut day = FIRST_GREGORIAN_DAY;
        for (year, month) in months {
            let length = match month {
                10 if year == 1582 => 4,
                2 => 28 + u64::from(year % 4 == 0),
                4 | 6 | 9 | 11 => 30,
                _ => 31,
            };
            let first_of_month = NaiveDate::from_ymd_opt(year, month, 1).unwrap();
            for day_of_month in (0..length).rev() {
                day -= 1;
                let expected = first_of_month + Days::new(day_of_month);
                assert_eq!(rebase_day(day).unwrap(), expected);
            }
        }
    }
}
