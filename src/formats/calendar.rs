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

use chrono::{Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use datafusion::arrow::array::{ArrayRef, AsArray, make_array};
use datafusion::arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};

use crate::base::error::{Result, bail};
use crate::base::types::time::{
    MICROS_PER_DAY, MICROS_PER_SECOND, Zone, date_from_days, days_since_epoch, out_of_range,
};

/// 15 October 1582, in days since 1970.
pub const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// 1 January 1900, from which on the two calendars agree in every zone.
pub const FIRST_MODERN_DAY: i64 = -25_567;

/// The Julian 1 March of the year 0. A year that is counted from March has its leap day last.
const MARCH_OF_YEAR_ZERO: i64 = -719_470;
const DAYS_IN_FOUR_YEARS: i64 = 4 * 365 + 1;
/// From March on, the months' lengths repeat after five: 31, 30, 31, 30, 31.
const DAYS_IN_FIVE_MONTHS: i64 = 153;

// Spark notes under these keys of a file that it wrote the hybrid calendar, and in which zone.
pub const LEGACY_DATES_KEY: &str = "org.apache.spark.legacyDateTime";
pub const TIME_ZONE_KEY: &str = "org.apache.spark.timeZone";

/// Rebases the dates and instants in `array`, at any depth. `zone` is the writer's.
pub fn rebase_all(array: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
    let change_day = |day| Ok(days_since_epoch(rebase_day(day)?).into());
    change_early_values(array, &change_day, &|micros| rebase_instant(micros, zone))
}

/// Undoes [`rebase_all`], for a writer in UTC.
pub fn to_hybrid(array: &ArrayRef) -> Result<ArrayRef> {
    let change_instant = |micros: i64| {
        let day = hybrid_day(micros.div_euclid(MICROS_PER_DAY))?;
        Ok(day * MICROS_PER_DAY + micros.rem_euclid(MICROS_PER_DAY))
    };
    change_early_values(array, &hybrid_day, &change_instant)
}

/// Changes the dates before October 1582 and the instants before 1900, at any depth.
fn change_early_values(
    array: &ArrayRef,
    change_day: &dyn Fn(i64) -> Result<i64>,
    change_instant: &dyn Fn(i64) -> Result<i64>,
) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Date32 => {
            let change = |day: i32| match i64::from(day) {
                FIRST_GREGORIAN_DAY.. => Ok(day),
                early => change_day(early).map(|day| day as i32),
            };
            let days = array.as_primitive::<Date32Type>();
            Ok(Arc::new(days.try_unary::<_, Date32Type, _>(change)?))
        }
        DataType::Timestamp(_, Some(_)) => {
            let change = |micros: i64| match micros.div_euclid(MICROS_PER_DAY) {
                FIRST_MODERN_DAY.. => Ok(micros),
                _ => change_instant(micros),
            };
            let instants = array.as_primitive::<TimestampMicrosecondType>();
            let changed = instants.try_unary::<_, TimestampMicrosecondType, _>(change)?;
            Ok(Arc::new(changed.with_data_type(array.data_type().clone())))
        }
        nested if nested.is_nested() => {
            let data = array.to_data();
            let mut children = Vec::new();
            for child in data.child_data() {
                let child = make_array(child.clone());
                children.push(change_early_values(&child, change_day, change_instant)?.to_data());
            }
            Ok(make_array(
                data.into_builder().child_data(children).build()?,
            ))
        }
        _ => Ok(array.clone()),
    }
}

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
    rebase_all(array, Zone::UTC)
}

/// The Gregorian date with the year, month and day that the hybrid calendar gives to `day`. A
/// 29 February that the Gregorian calendar lacks becomes 1 March.
fn rebase_day(day: i64) -> Result<NaiveDate> {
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

/// The day to which the hybrid calendar gives the year, month and day of the Gregorian `day`.
fn hybrid_day(day: i64) -> Result<i64> {
    if day >= FIRST_GREGORIAN_DAY {
        return Ok(day);
    }
    let date = date_from_days(day.try_into().map_err(|_| out_of_range())?)?;
    // As in `rebase_day`, years start in March.
    let year = i64::from(date.year()) - i64::from(date.month() < 3);
    let month = i64::from(date.month() + 9) % 12;
    let day_of_year = (DAYS_IN_FIVE_MONTHS * month + 2) / 5 + i64::from(date.day0());
    let hybrid = MARCH_OF_YEAR_ZERO + (DAYS_IN_FOUR_YEARS * year).div_euclid(4) + day_of_year;
    if hybrid >= FIRST_GREGORIAN_DAY {
        bail!(
            "DATETIME_OVERFLOW",
            "Hive's calendar lacks {date}, since it skips from 4 to 15 October 1582."
        );
    }
    Ok(hybrid)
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
                if expected.month() == month {
                    assert_eq!(hybrid_day(days_since_epoch(expected).into()), Ok(day));
                }
            }
        }
    }
}
