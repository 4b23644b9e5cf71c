//! Casts from strings to the other types.

use std::str::FromStr;

use chrono::Days;
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::cast as arrow_cast;
use datafusion::scalar::ScalarValue;

use super::{Cast, in_range};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::base::types::calendar_interval::CalendarInterval;
use crate::base::types::interval::parse_interval;
use crate::base::types::text::parse_decimal;
use crate::base::types::time::{
    Zone, date_from_days, days_since_epoch, micros_since_epoch, parse_date, parse_instant,
    parse_timestamp, trim_blanks,
};
use crate::base::types::time_of_day::{parse_time_of_day, truncate_time};
use crate::expr::Expr;
use crate::expr::kernel::ArrayValue;
use crate::functions::Environment;
use crate::functions::decimal::fit;

/// Parses a number as Java does, which allows a suffix such as `d` or `F`.
///
/// A FLOAT is read as one, because rounding to a DOUBLE first may land on the other side of a half.
pub fn parse_float<F: FromStr + Into<f64>>(text: &str) -> Option<f64> {
    let text = trim_blanks(text);
    let number = match text.strip_suffix(['d', 'D', 'f', 'F']) {
        Some(digits) if digits.ends_with(|last: char| last.is_ascii_digit() || last == '.') => {
            digits
        }
        _ => text,
    };
    let value: f64 = number.parse::<F>().ok()?.into();

    // NaN may be written in any case, but after a sign only as Java writes it.
    let has_sign = text.len() > "NaN".len();
    if value.is_nan() && has_sign && !text.ends_with("NaN") {
        return None;
    }
    Some(value)
}

fn parse_boolean(text: &str) -> Option<bool> {
    match trim_blanks(text).to_ascii_lowercase().as_str() {
        "t" | "true" | "y" | "yes" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "0" => Some(false),
        _ => None,
    }
}

impl Cast {
    pub(super) fn parse(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let target = &self.target;
        match target {
            Type::Binary => Ok(arrow_cast(array, &target.to_arrow())?),
            Type::Boolean => self.map_checked(array, |row| parse_boolean(row.text(0))),
            Type::Float => self.map_checked(array, |row| parse_float::<f32>(row.text(0))),
            Type::Double => self.map_checked(array, |row| parse_float::<f64>(row.text(0))),
            Type::Decimal(precision, scale) => self.map_checked(array, |row| {
                fit(parse_decimal(row.text(0), *scale)?, *precision)
            }),
            Type::Date => self.map_checked(array, |row| parse_date(row.text(0)).map(i64::from)),
            Type::Timestamp => self.map_checked(array, |row| parse_instant(row.text(0), self.zone)),
            Type::TimestampNtz => self.map_checked(array, |row| {
                parse_timestamp(row.text(0)).map(|(time, _)| micros_since_epoch(time))
            }),
            Type::Time(precision) => self.map_checked(array, |row| {
                parse_time_of_day(row.text(0)).map(|nanos| truncate_time(nanos, *precision))
            }),
            // Even in ANSI mode, a malformed text is NULL.
            Type::CalendarInterval => {
                self.map_values(array, |row| CalendarInterval::parse(row.text(0)))
            }
            Type::YearMonth(from, to) | Type::DayTime(from, to) => self.map_checked(array, |row| {
                in_range(parse_interval(row.text(0), *from, *to)?.into(), target)
            }),
            _ => self.map_checked(array, |row| {
                let value: i64 = trim_blanks(row.text(0)).parse().ok()?;
                in_range(value.into(), target)
            }),
        }
    }
}

impl Environment {
    /// The literal for a word such as `today`, which stands for a date or a time in a constant,
    /// though not in a column. A zone may follow any word but `now`, and is ignored.
    pub(super) fn named_moment(&self, text: &str, target: &Type) -> Option<Expr> {
        let text = text.trim();
        let (word, zone) = text.split_once(' ').unwrap_or((text, ""));
        let word = word.to_ascii_lowercase();
        if !zone.is_empty() && (word == "now" || Zone::parse(zone.trim()).is_none()) {
            return None;
        }
        let now = self.zone.local(self.now).ok()?;
        let local = match word.as_str() {
            "epoch" => date_from_days(0).ok()?.into(),
            "now" => now,
            "today" => now.date().into(),
            "tomorrow" => (now.date() + Days::new(1)).into(),
            "yesterday" => (now.date() - Days::new(1)).into(),
            _ => return None,
        };
        let value = match (target, word.as_str()) {
            (Type::Date, _) => days_since_epoch(local.date()).into(),
            (Type::Timestamp, "epoch") => 0,
            (Type::Timestamp, "now") => self.now,
            (Type::Timestamp, _) => self.zone.instant(local),
            _ => micros_since_epoch(local),
        };
        let array = ArrayValue::collect(vec![value], None, target);
        let value = ScalarValue::try_from_array(&array, 0).ok()?;
        Some(Expr::Literal(value, target.clone()))
    }
}
