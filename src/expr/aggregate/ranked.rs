//! The parameters of aggregates that pick values by their order or their frequency.

use serde::{Deserialize, Serialize};

/// The value at a share of the way through a group's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Quantile {
    /// The bits of the share, which is a double from 0 to 1.
    share_bits: u64,
    /// Whether it may lie between two values, which must be doubles. Otherwise it is the first value
    /// at which the share is reached.
    is_interpolated: bool,
    is_descending: bool,
}

/// Which of a group's most frequent values are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Commonest {
    /// An array of so many values with their counts, or else the one value itself.
    pub count: Option<u32>,
    /// Whether a tie goes to the greater value.
    pub prefers_greatest: bool,
}

impl Quantile {
    pub fn new(share: f64, is_interpolated: bool, is_descending: bool) -> Self {
        Self {
            share_bits: share.to_bits(),
            is_interpolated,
            is_descending,
        }
    }

    pub fn share(self) -> f64 {
        f64::from_bits(self.share_bits)
    }

    /// Among `count` values, which must be some, the ranks from 0 of the two between which it lies,
    /// and how far it is from the first to the second.
    pub fn ranks(self, count: usize) -> ([usize; 2], f64) {
        let position = if self.is_interpolated {
            (count - 1) as f64 * self.share()
        } else {
            (count as f64 * self.share()).ceil().max(1.0) - 1.0
        };
        let ascending = |rank: f64| match self.is_descending {
            true => count - 1 - rank as usize,
            false => rank as usize,
        };
        let ranks = [position.floor(), position.ceil()].map(ascending);
        (ranks, position.fract())
    }
}
