//! Rounds and prints numbers by their decimal digits, as Java's `BigDecimal` does.
//!
//! Both `round` and the formatting functions are built on this.

use std::cmp::Ordering;

use itertools::Itertools;

use super::decimal::power;
use crate::base::types::MAX_PRECISION;

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    /// To the nearest, and a half away from zero.
    HalfUp,
    /// To the nearest, and a half to the even neighbour.
    HalfEven,
    Floor,
    Ceiling,
}

/// Computes `value / 10^count`, rounded. A negative count drops nothing.
#[inline]
pub fn drop_digits(value: i128, count: i64, rounding: Rounding) -> i128 {
    if count > MAX_PRECISION.into() {
        // The divisor would overflow. The quotient is less than a half, so only its sign matters.
        return drop_digits(value.signum(), 1, rounding);
    }
    let divisor = power(count.max(0) as u8);
    let floor = match (i64::try_from(value), i64::try_from(divisor)) {
        // The processor divides these itself.
        (Ok(value), Ok(divisor)) => value.div_euclid(divisor).into(),
        _ => value.div_euclid(divisor),
    };
    let remainder = value.wrapping_sub(floor.wrapping_mul(divisor));
    let compared_to_half = remainder.cmp(&(divisor - remainder));

    let rounds_up = match (rounding, compared_to_half) {
        (Rounding::Floor, _) => false,
        (Rounding::Ceiling, _) => remainder > 0,
        (Rounding::HalfUp, Ordering::Equal) => value > 0,
        (Rounding::HalfEven, Ordering::Equal) => floor % 2 != 0,
        (Rounding::HalfUp | Rounding::HalfEven, order) => order.is_gt(),
    };
    floor + i128::from(rounds_up)
}

/// Rounds doubles to the nearest multiple of a power of ten, as if by their shortest digits, but
/// without finding those.
///
/// To keep two decimals of 2.675, we find that it lies between 267 and 268 hundredths, and compare
/// it with the double nearest to their midpoint, which is 267.5 / 100. Reading digits as a double
/// keeps their order, so if it is greater or less, so are its digits. If it is equal, as here, its
/// digits are the midpoint's, since no two numbers of at most 15 digits share a double.
#[derive(Clone, Copy)]
pub struct DoubleRounder {
    /// An exact power of ten, so that a product or a quotient with it is rounded only once.
    factor: f64,
    keeps_decimals: bool,
    rounds_to_even: bool,
}

impl DoubleRounder {
    /// A midpoint below so many units has at most 15 digits.
    const MAX_UNITS: f64 = 1e14;

    /// A double holds the powers of ten up to this one exactly.
    const MAX_EXACT_EXPONENT: u64 = 22;

    pub fn new(digits: i64, rounding: Rounding) -> Option<Self> {
        let is_to_nearest = matches!(rounding, Rounding::HalfUp | Rounding::HalfEven);
        let exponent = digits.unsigned_abs();
        (is_to_nearest && exponent <= Self::MAX_EXACT_EXPONENT).then(|| Self {
            factor: power(exponent as u8) as f64,
            keeps_decimals: digits >= 0,
            rounds_to_even: rounding == Rounding::HalfEven,
        })
    }

    /// The rounded value as a count of the last digit that is kept, unless `x` is too large.
    #[inline]
    pub fn units(self, x: f64) -> Option<i64> {
        let magnitude = x.abs();
        let estimate = if self.keeps_decimals {
            magnitude * self.factor
        } else {
            magnitude / self.factor
        };
        if estimate.is_nan() || estimate >= Self::MAX_UNITS {
            return None;
        }
        // This is off by one only beside a whole count, which is then the nearest either way.
        let below = estimate as i64;
        let midpoint = self.value_of(below as f64 + 0.5);
        let tie_goes_up = !self.rounds_to_even || below % 2 == 1;
        let goes_up = (magnitude > midpoint) | (tie_goes_up & (magnitude == midpoint));
        let units = below + i64::from(goes_up);
        Some(if x < 0.0 { -units } else { units })
    }

    /// The double nearest to so many units.
    #[inline]
    pub fn value_of(self, units: f64) -> f64 {
        if self.keeps_decimals {
            units / self.factor
        } else {
            units * self.factor
        }
    }
}

/// The number `unscaled` * 10^-`scale`. Unlike that of a DECIMAL, the scale may be anything.
#[derive(Clone, Copy)]
pub struct Digits {
    pub unscaled: i128,
    pub scale: i64,
}

impl Digits {
    pub fn from_decimal(unscaled: i128, scale: u8) -> Digits {
        Digits {
            unscaled,
            scale: scale.into(),
        }
    }

    /// The fewest digits that identify a finite double. Those of 2.675 are 2675, although the
    /// double's exact value is 2.67499999...
    pub fn from_double(x: f64) -> Digits {
        let text = format!("{x:e}");
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let (_, fraction) = mantissa.split_once('.').unwrap_or_default();
        Digits {
            unscaled: mantissa.replace('.', "").parse().unwrap_or(0),
            scale: fraction.len() as i64 - exponent.parse::<i64>().unwrap_or(0),
        }
    }

    /// Writes the number with exactly `decimals` digits after the point. A negative number keeps
    /// its sign even if it is rounded to zero.
    pub fn fixed_text(self, decimals: usize, rounding: Rounding) -> String {
        let surplus_decimals = self.scale - decimals as i64;
        let kept = drop_digits(self.unscaled, surplus_decimals, rounding).unsigned_abs();
        let missing_zeros = "0".repeat((-surplus_decimals).max(0) as usize);
        let digits = format!("{kept}{missing_zeros}");

        // There is one digit before the point even if it is a zero, and no other leading zero.
        let digits = format!(
            "{:0>width$}",
            digits.trim_start_matches('0'),
            width = decimals + 1
        );
        let (whole, fraction) = digits.split_at(digits.len() - decimals);
        let sign = if self.unscaled < 0 { "-" } else { "" };
        let point = if decimals > 0 { "." } else { "" };
        format!("{sign}{whole}{point}{fraction}")
    }

    /// Writes the number as `1.50e+03`, with `decimals` digits after the point and rounded half up.
    pub fn scientific_text(self, decimals: usize) -> String {
        let dropped = (digits_after_first(self.unscaled) - decimals as i64).max(0);
        let kept = drop_digits(self.unscaled, dropped, Rounding::HalfUp);

        // Rounding may have added a digit, so they are counted again.
        let mantissa = Digits {
            unscaled: kept,
            scale: digits_after_first(kept),
        };
        let exponent = if self.unscaled == 0 {
            0
        } else {
            mantissa.scale + dropped - self.scale
        };
        format!(
            "{}e{exponent:+03}",
            mantissa.fixed_text(decimals, Rounding::HalfUp)
        )
    }
}

fn digits_after_first(value: i128) -> i64 {
    value.unsigned_abs().checked_ilog10().unwrap_or(0).into()
}

/// Puts commas between the thousands of a number such as `-1234.5`.
pub fn group_thousands(number: &str) -> String {
    let (sign, unsigned) = number.split_at(usize::from(number.starts_with('-')));
    let point = unsigned.find('.').unwrap_or(unsigned.len());
    let (whole, fraction) = unsigned.split_at(point);
    let groups = whole.as_bytes().rchunks(3).rev();
    let whole = groups.map(String::from_utf8_lossy).join(",");
    format!("{sign}{whole}{fraction}")
}
