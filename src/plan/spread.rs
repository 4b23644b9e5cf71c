//! How far the truth may lie from an estimate.

use serde::{Deserialize, Serialize};

/// Factors multiply across joins, and are capped here so that they stay finite.
const MAX_FACTOR: f64 = 1e30;

/// The ends of an estimate's range, as multiples of the estimate. The truth should lie between
/// them nine times in ten.
///
/// An estimate of 0 has no multiples. If it is uncertain, its range runs from 0 to `high` itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    /// It lies between 0 and 1.
    pub low: f64,
    /// It is at least 1.
    pub high: f64,
}

impl Spread {
    /// That of a number that is certain.
    pub const NONE: Spread = Spread {
        low: 1.0,
        high: 1.0,
    };

    /// The ends are moved as far as it takes to hold the estimate. One that is NaN becomes 1.
    pub fn new(low: f64, high: f64) -> Spread {
        let or_one = |factor: f64| if factor.is_nan() { 1.0 } else { factor };
        Spread {
            low: or_one(low).clamp(0.0, 1.0),
            high: or_one(high).clamp(1.0, MAX_FACTOR),
        }
    }

    /// That of an estimate that may be off by `factor` in either direction.
    pub fn within(factor: f64) -> Spread {
        Spread::new(1.0 / factor, factor)
    }

    /// That of the estimate `value`, whose range runs from `low` to `high`.
    pub fn between(low: f64, value: f64, high: f64) -> Spread {
        if value > 0.0 {
            Spread::new(low / value, high / value)
        } else {
            Spread::new(1.0, high)
        }
    }

    /// That of a sum, given each term and its spread. The terms may all err in one direction.
    pub fn of_sum(terms: impl IntoIterator<Item = (f64, Spread)>) -> Spread {
        let mut low = 0.0;
        let mut sum = 0.0;
        let mut high = 0.0;
        for (value, spread) in terms {
            low += spread.low_end(value);
            sum += value;
            high += spread.high_end(value);
        }
        Spread::between(low, sum, high)
    }

    pub fn low_end(self, value: f64) -> f64 {
        value * self.low
    }

    pub fn high_end(self, value: f64) -> f64 {
        if value > 0.0 || self.high == 1.0 {
            (value * self.high).min(f64::MAX)
        } else {
            self.high
        }
    }

    /// That of a product whose two factors err independently. They seldom both err to the full, so
    /// the logarithms add as the sides of a right triangle do: twice 3 gives 4.7, and not 9.
    pub fn and(self, other: Spread) -> Spread {
        self.combined(other, f64::hypot)
    }

    /// What is left once `part` is taken out. It undoes [`Spread::and`].
    pub fn without(self, part: Spread) -> Spread {
        self.combined(part, |whole, part| {
            (whole * whole - part * part).max(0.0).sqrt()
        })
    }

    /// That of an estimate that has two independent grounds, and so is better than either.
    pub fn narrowed_by(self, other: Spread) -> Spread {
        self.combined(other, |a, b| a.recip().hypot(b.recip()).recip())
    }

    /// That of the estimate to the power of `exponent`.
    pub fn powered(self, exponent: f64) -> Spread {
        Spread::new(self.low.powf(exponent), self.high.powf(exponent))
    }

    /// The same, for an estimate `value` whose truth cannot exceed `max`.
    pub fn capped(self, value: f64, max: f64) -> Spread {
        Spread::between(self.low_end(value), value, self.high_end(value).min(max))
    }

    /// Combines the logarithms of the two low ends, and those of the two high ends.
    fn combined(self, other: Spread, combine: impl Fn(f64, f64) -> f64) -> Spread {
        let below = combine(-self.low.ln(), -other.low.ln());
        let above = combine(self.high.ln(), other.high.ln());
        Spread::new((-below).exp(), above.exp())
    }
}
