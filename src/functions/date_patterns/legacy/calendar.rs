//! The calendar of `SimpleDateFormat`, which is the Julian one until October 1582.

use chrono::{Datelike, Days, NaiveDate, Weekday};

/// The last day of the Julian calendar, and the day after it, as a year, a month and a day.
const LAST_JULIAN_DAY: (i32, u32, u32) = (1582, 10, 4);
const FIRST_GREGORIAN_DAY: (i32, u32, u32) = (1582, 10, 15);

pub struct CalendarDay {
    pub month: u32,
    pub day: u32,
    pub weekday: Weekday,
    /// The date that is written alike. A leap day that only the Julian calendar has is 1 March.
    pub date: NaiveDate,
}

impl CalendarDay {
    pub fn new(year: i32, month: u32, day: u32) -> Option<Self> {
        if (year, month, day) >= FIRST_GREGORIAN_DAY {
            let date = NaiveDate::from_ymd_opt(year, month, day)?;
            let weekday = date.weekday();
            return Some(Self {
                month,
                day,
                weekday,
                date,
            });
        }
        NaiveDate::from_ymd_opt(year_of_julian_length(year), month, day)
            .filter(|_| (year, month, day) <= LAST_JULIAN_DAY)?;
        let date = NaiveDate::from_ymd_opt(year, month, 1)? + Days::new((day - 1).into());

        // The calendars drift apart by a day in three centuries out of four.
        let century = (year - i32::from(month <= 2)).div_euclid(100);
        let drift = century - century.div_euclid(4) - 2;
        let days_from_monday = date.weekday().num_days_from_monday() as i32 + drift;
        let weekday = Weekday::try_from(days_from_monday.rem_euclid(7) as u8).ok()?;
        Some(Self {
            month,
            day,
            weekday,
            date,
        })
    }

    pub fn from_day_of_year(year: i32, day_of_year: u32) -> Option<Self> {
        let mut date = if year > LAST_JULIAN_DAY.0 {
            NaiveDate::from_yo_opt(year, day_of_year)?
        } else {
            NaiveDate::from_yo_opt(year_of_julian_length(year), day_of_year)?
        };
        if year == LAST_JULIAN_DAY.0 && (year, date.month(), date.day()) > LAST_JULIAN_DAY {
            let skipped_days = FIRST_GREGORIAN_DAY.2 - LAST_JULIAN_DAY.2 - 1;
            date = NaiveDate::from_yo_opt(year, day_of_year + skipped_days)?;
        }
        Self::new(year, date.month(), date.day())
    }
}

/// A Gregorian year with as many days as this Julian one.
fn year_of_julian_length(year: i32) -> i32 {
    2000 + year.rem_euclid(4)
}
