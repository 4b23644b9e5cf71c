//! Finds the value at a rank by reading a frame anew, in a fixed amount of memory.

use std::sync::Arc;

use super::{RankedValues, Values};
use crate::base::error::Result;
use crate::engine::window::frames::Span;
use crate::engine::window::held::{Cursor, HeldRows};

/// A value is selected among at most this many in memory, which take 4 MiB.
const MAX_SELECTED_VALUES: usize = 1 << 19;
/// Each pass over more values narrows the range of the wanted one by this many bits.
const HISTOGRAM_BITS: u32 = 16;

pub struct Selection {
    values: Cursor<Values>,
    frame: Span,
    candidates: Vec<i64>,
}

impl Selection {
    pub fn new(rows: &Arc<HeldRows>) -> Self {
        Self {
            values: Cursor::new(rows, Values::decode),
            frame: 0..0,
            candidates: Vec::new(),
        }
    }

    fn for_each_key(&mut self, mut visit: impl FnMut(i64)) -> Result<()> {
        self.values.scan(self.frame.clone(), |values, indexes| {
            values.keys[indexes].iter().copied().for_each(&mut visit);
        })
    }

    /// The value at `rank` in a large frame. Each pass counts the values in the buckets of a range,
    /// and goes on with the bucket that has the rank.
    pub fn value_at(&mut self, mut rank: usize) -> Result<i64> {
        let (mut low, mut high) = (i64::MAX, i64::MIN);
        self.for_each_key(|key| (low, high) = (low.min(key), high.max(key)))?;
        let mut count = self.frame.len();
        while count > MAX_SELECTED_VALUES && low < high {
            let bits = u64::BITS - high.abs_diff(low).leading_zeros();
            let shift = bits.saturating_sub(HISTOGRAM_BITS);
            let mut counts = vec![0; 1 << HISTOGRAM_BITS];
            self.for_each_key(|key| {
                if (low..=high).contains(&key) {
                    counts[(key.abs_diff(low) >> shift) as usize] += 1;
                }
            })?;
            let mut bucket = 0;
            while rank >= counts[bucket] {
                rank -= counts[bucket];
                bucket += 1;
            }
            count = counts[bucket];
            low = low.saturating_add_unsigned((bucket as u64) << shift);
            high = high.min(low.saturating_add_unsigned((1 << shift) - 1));
        }
        if low == high {
            return Ok(low);
        }

        let mut candidates = Vec::with_capacity(count);
        self.for_each_key(|key| candidates.extend((low..=high).contains(&key).then_some(key)))?;
        Ok(*candidates.select_nth_unstable(rank).1)
    }
}

impl RankedValues for Selection {
    fn enter(&mut self, frame: &Span) -> Result<usize> {
        self.frame = frame.clone();
        Ok(frame.len())
    }

    fn pair_at(&mut self, rank: usize) -> Result<[i64; 2]> {
        if self.frame.len() <= MAX_SELECTED_VALUES {
            self.candidates.clear();
            self.values.scan(self.frame.clone(), |values, indexes| {
                self.candidates.extend_from_slice(&values.keys[indexes]);
            })?;
            let (_, value, above) = self.candidates.select_nth_unstable(rank);
            return Ok([*value, above.iter().copied().min().unwrap_or(*value)]);
        }

        let value = self.value_at(rank)?;
        let (mut reached, mut next) = (0, i64::MAX);
        self.for_each_key(|key| {
            reached += usize::from(key <= value);
            next = next.min(if key > value { key } else { i64::MAX });
        })?;
        let has_greater_next = reached == rank + 1 && reached < self.frame.len();
        Ok([value, if has_greater_next { next } else { value }])
    }
}
