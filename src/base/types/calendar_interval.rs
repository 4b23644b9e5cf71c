//! Spark's older kind of interval, which may mix months with days, and its text.

use std::fmt;

use datafusion::arrow::datatypes::IntervalMonthDayNano;

use super::interval::{Unit, parse_amounts};
use super::text::decimal_text;
use super::time::MICROS_PER_DAY;

/// A value of the type INTERVAL. Its parts stay apart, since months and days vary in length.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CalendarInterval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl CalendarInterval {
    /// Reads amounts with their units, such as `1 month -2 days`.
    pub fn parse(text: &str) -> Option<CalendarInterval> {
        let mut sum = CalendarInterval::default();
        for (unit, amount) in parse_amounts(text)? {
            match unit {
                Unit::Year | Unit::Month => {
                    sum.months = sum.months.checked_add(amount.try_into().ok()?)?;
                }
                Unit::Day => {
                    let days = amount / i128::from(MICROS_PER_DAY);
                    sum.days = sum.days.checked_add(days.try_into().ok()?)?;
                }
                _ => sum.micros = sum.micros.checked_add(amount.try_into().ok()?)?,
            }
        }
        Some(sum)
    }

    /// The months, the days and the microseconds, in a type in which they add without overflow.
    pub fn parts(self) -> [i128; 3] {
        [self.months.into(), self.days.into(), self.micros.into()]
    }

    /// The interval with these [`parts`](Self::parts), if each fits.
    pub fn from_parts([months, days, micros]: [i128; 3]) -> Option<CalendarInterval> {
        Some(CalendarInterval {
            months: months.try_into().ok()?,
            days: days.try_into().ok()?,
            micros: micros.try_into().ok()?,
        })
    }
}

/// Arrow's third part holds our microseconds as they are.
impl From<CalendarInterval> for IntervalMonthDayNano {
    fn from(interval: CalendarInterval) -> Self {
        IntervalMonthDayNano::new(interval.months, interval.days, interval.micros)
    }
}

impl From<IntervalMonthDayNano> for CalendarInterval {
    fn from(held: IntervalMonthDayNano) -> Self {
        CalendarInterval {
            months: held.months,
            days: held.days,
            micros: held.nanoseconds,
        }
    }
}

/// Writes the units that are not zero, always in the plural: `1 years 2 days 0.5 seconds`.
impl fmt::Display for CalendarInterval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hour = Unit::Hour.size();
        let minute = Unit::Minute.size();
        let counts = [
            (i64::from(self.months / 12), "years"),
            (i64::from(self.months % 12), "months"),
            (i64::from(self.days), "days"),
            (self.micros / hour, "hours"),
            (self.micros % hour / minute, "minutes"),
        ];
        let mut words = Vec::new();
        for (count, unit) in counts {
            if count != 0 {
                words.push(format!("{count} {unit}"));
            }
        }
        if self.micros % minute != 0 || words.is_empty() {
            let seconds = decimal_text((self.micros % minute).into(), 6);
            let seconds = seconds.trim_end_matches('0').trim_end_matches('.');
            words.push(format!("{seconds} seconds"));
        }
        f.write_str(&words.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(2000))]

        #[test]
        fn an_interval_is_read_back_from_its_text(
            months in prop_oneof![Just(0), any::<i32>()],
            days in prop_oneof![Just(0), any::<i32>()],
            micros in prop_oneof![Just(0), -2_000_000..2_000_000i64, any::<i64>()],
        ) {
            let interval = CalendarInterval { months, days, micros };
            prop_assert_eq!(CalendarInterval::parse(&interval.to_string()), Some(interval));
        }
    }
}
