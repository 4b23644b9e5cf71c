//! Two heaps, which hold the values up to a rank and those beyond it (Härdle and Steiger, "Optimal
//! Median Smoothing", 1995). For the median:
//!
//! ```text
//!                   lower, top last    upper, top first    result
//! 5, 1, 7 enter     1 5                7                   5
//! 9 enters          1 5                7 9                 6
//! 5 leaves          1 7                9                   7
//! ```
//!
//! A value that leaves stays in its heap until it comes to the top, or until most have left.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The heaps are not purged for fewer values that have left than this. The figure is arbitrary.
const MIN_PURGED_VALUES: usize = 64;

/// A value, with no frequency or with one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry<const WEIGHTS: usize> {
    pub key: i64,
    pub row: usize,
    pub weights: [u64; WEIGHTS],
}

/// Rows leave in their order. The top of a heap is never one that has left.
#[derive(Default)]
pub struct Heaps<const WEIGHTS: usize> {
    lower: BinaryHeap<Entry<WEIGHTS>>,
    upper: BinaryHeap<Reverse<Entry<WEIGHTS>>>,
    /// The rows before this one have left.
    first_row: usize,
    /// The number and the weight of the others, and the weight of those of them that are in `lower`.
    rows: usize,
    weight: u128,
    lower_weight: u128,
}

impl<const WEIGHTS: usize> Entry<WEIGHTS> {
    fn weight(&self) -> u128 {
        self.weights.first().copied().unwrap_or(1).into()
    }
}

impl<const WEIGHTS: usize> Heaps<WEIGHTS> {
    /// The number of values, each counted as often as it occurs.
    pub fn count(&self) -> usize {
        usize::try_from(self.weight).unwrap_or(usize::MAX)
    }

    pub fn clear(&mut self) {
        self.lower.clear();
        self.upper.clear();
        self.rows = 0;
        self.weight = 0;
        self.lower_weight = 0;
    }

    fn is_lower(&self, entry: &Entry<WEIGHTS>) -> bool {
        self.lower.peek().is_some_and(|top| entry <= top)
    }

    pub fn add(&mut self, entry: Entry<WEIGHTS>) {
        self.rows += 1;
        self.weight += entry.weight();
        if self.is_lower(&entry) {
            self.lower_weight += entry.weight();
            self.lower.push(entry);
        } else {
            self.upper.push(Reverse(entry));
        }
    }

    pub fn remove(&mut self, entry: Entry<WEIGHTS>) {
        self.first_row = entry.row + 1;
        self.rows -= 1;
        self.weight -= entry.weight();
        if self.is_lower(&entry) {
            self.lower_weight -= entry.weight();
        }
        if self.lower.len() + self.upper.len() > 2 * self.rows + MIN_PURGED_VALUES {
            self.lower.retain(|entry| entry.row >= self.first_row);
            self.upper.retain(|entry| entry.0.row >= self.first_row);
        }
        self.drop_departed_tops();
    }

    fn drop_departed_tops(&mut self) {
        let first_row = self.first_row;
        while self.lower.peek().is_some_and(|top| top.row < first_row) {
            self.lower.pop();
        }
        while self.upper.peek().is_some_and(|top| top.0.row < first_row) {
            self.upper.pop();
        }
    }

    /// The value at `rank`, and the next one. The last value is its own next.
    pub fn pair_at(&mut self, rank: usize) -> [i64; 2] {
        let rank = rank as u128;
        while self.lower_weight <= rank
            && let Some(Reverse(entry)) = self.upper.pop()
        {
            self.lower_weight += entry.weight();
            self.lower.push(entry);
            self.drop_departed_tops();
        }
        while let Some(&top) = self.lower.peek()
            && self.lower_weight - top.weight() > rank
        {
            self.lower.pop();
            self.lower_weight -= top.weight();
            self.upper.push(Reverse(top));
            self.drop_departed_tops();
        }
        let value = self.lower.peek().map_or(0, |top| top.key);
        let next = self.upper.peek().filter(|_| self.lower_weight == rank + 1);
        [value, next.map_or(value, |next| next.0.key)]
    }
}
