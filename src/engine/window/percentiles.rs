//! Percentiles over frames.
//!
//! A percentile is read from the value at one rank, and from the next. Over whole partitions those
//! are selected without sorting. Over a frame that moves, two heaps hold the values up to that rank
//! and those beyond it (Härdle and Steiger, "Optimal Median Smoothing", 1995). For the median:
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
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::execution::memory_pool::MemoryReservation;

use super::evaluators::{Evaluator, Repeating};
use super::frames::Span;
use super::held::{Cursor, HeldRows};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::engine::sort::integers::{from_double, from_wide_integers, to_double, wide_integers};
use crate::engine::workspace::Workspace;
use crate::expr::Quantile;
use crate::functions::aggregates::percentiles::check_frequency;

/// A value is selected among at most this many in memory, which take 8 MiB.
const MAX_SELECTED_VALUES: usize = 1 << 19;
/// Each pass over more values narrows the range of the wanted one by this many bits.
const HISTOGRAM_BITS: u32 = 16;
/// Heaps are not purged for fewer values that have left than this. The figure is arbitrary.
const MIN_PURGED_VALUES: usize = 64;

/// The evaluator of `percentile`. Its `rows` have values, and perhaps their frequencies.
pub fn percentiles(
    percentile: Quantile,
    returns: &Type,
    rows: &Arc<HeldRows>,
    is_moving_or_weighted: bool,
    workspace: &Workspace,
) -> Box<dyn Evaluator> {
    let values = Cursor::new(rows, Values::decode);
    let ranks: Box<dyn RankedValues> = if is_moving_or_weighted {
        Box::new(Moving {
            entering: values,
            leaving: Cursor::new(rows, Values::decode),
            heaps: Heaps::default(),
            reservation: workspace.reservation("a window's percentile"),
        })
    } else {
        Box::new(Selection {
            values,
            frame: 0..0,
            candidates: Vec::new(),
        })
    };
    Repeating::around(Percentiles {
        percentile,
        returns: returns.clone(),
        ranks,
    })
}

struct Values {
    keys: ScalarBuffer<i128>,
    weights: Option<ScalarBuffer<i64>>,
}

impl Values {
    fn decode(operands: &RecordBatch) -> Result<Self> {
        let weights = operands.columns().get(1);
        let weights = weights.map(|array| array.as_primitive::<Int64Type>().values().clone());
        for weight in weights.iter().flat_map(|weights| weights.iter()) {
            check_frequency(*weight)?;
        }
        let keys = wide_integers(operands.column(0))?;
        Ok(Self { keys, weights })
    }

    fn entry(&self, index: usize, row: usize) -> Entry {
        let weight = self.weights.as_ref().map_or(1, |weights| weights[index]);
        Entry {
            key: self.keys[index],
            row,
            weight: weight as u64,
        }
    }
}

/// The values of one frame at a time, by their ranks from 0.
trait RankedValues: Send {
    /// Moves to `frame`, and gives the number of its values.
    fn enter(&mut self, frame: &Span) -> Result<u128>;

    /// The value at `rank`, and the next one. The last value is its own next.
    fn pair_at(&mut self, rank: u128) -> Result<[i128; 2]>;
}

struct Percentiles {
    percentile: Quantile,
    returns: Type,
    ranks: Box<dyn RankedValues>,
}

impl Percentiles {
    /// The percentile of the `count` values of the current frame.
    fn of_frame(&mut self, count: u128) -> Result<i128> {
        let count = usize::try_from(count).unwrap_or(usize::MAX);
        let (ranks, fraction) = self.percentile.ranks(count);
        let lower_rank = ranks[0].min(ranks[1]).min(count - 1);
        let pair = self.ranks.pair_at(lower_rank as u128)?;
        let [from, to] = ranks.map(|rank| pair[usize::from(rank > lower_rank)]);
        let [start, end] = [from, to].map(|value| to_double(value as i64));
        if from == to || start == end {
            return Ok(from);
        }
        Ok(from_double(start + fraction * (end - start)).into())
    }
}

impl Evaluator for Percentiles {
    fn evaluate(&mut self, frames: &[Span]) -> Result<ArrayRef> {
        let mut results = Vec::with_capacity(frames.len());
        for frame in frames {
            let count = self.ranks.enter(frame)?;
            results.push(if count > 0 { self.of_frame(count)? } else { 0 });
        }
        let has_rows = frames.iter().map(|frame| !frame.is_empty()).collect();
        Ok(from_wide_integers(results, has_rows, &self.returns))
    }
}

/// Reads each frame anew, in a fixed amount of memory.
struct Selection {
    values: Cursor<Values>,
    frame: Span,
    candidates: Vec<i128>,
}

impl Selection {
    fn for_each_key(&mut self, mut visit: impl FnMut(i128)) -> Result<()> {
        self.values.scan(self.frame.clone(), |values, indexes| {
            values.keys[indexes].iter().copied().for_each(&mut visit);
        })
    }

    /// The value at `rank` in a large frame. Each pass counts the values in the buckets of a range,
    /// and goes on with the bucket that has the rank.
    fn narrow_to(&mut self, mut rank: usize) -> Result<i128> {
        let (mut low, mut high) = (i128::MAX, i128::MIN);
        self.for_each_key(|key| (low, high) = (low.min(key), high.max(key)))?;
        let mut count = self.frame.len();
        while count > MAX_SELECTED_VALUES && low < high {
            let bits = u128::BITS - high.abs_diff(low).leading_zeros();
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
            low = low.saturating_add_unsigned((bucket as u128) << shift);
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
    fn enter(&mut self, frame: &Span) -> Result<u128> {
        self.frame = frame.clone();
        Ok(frame.len() as u128)
    }

    fn pair_at(&mut self, rank: u128) -> Result<[i128; 2]> {
        let rank = rank as usize;
        if self.frame.len() > MAX_SELECTED_VALUES {
            let value = self.narrow_to(rank)?;
            let (mut reached, mut next) = (0, None::<i128>);
            self.for_each_key(|key| {
                if key <= value {
                    reached += 1;
                } else if next.is_none_or(|next| key < next) {
                    next = Some(key);
                }
            })?;
            return Ok([value, next.filter(|_| reached == rank + 1).unwrap_or(value)]);
        }

        self.candidates.clear();
        self.values.scan(self.frame.clone(), |values, indexes| {
            self.candidates.extend_from_slice(&values.keys[indexes]);
        })?;
        let (_, value, above) = self.candidates.select_nth_unstable(rank);
        Ok([*value, above.iter().copied().min().unwrap_or(*value)])
    }
}

/// Follows a frame that moves, and holds its values.
struct Moving {
    entering: Cursor<Values>,
    leaving: Cursor<Values>,
    heaps: Heaps,
    reservation: MemoryReservation,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    key: i128,
    row: usize,
    weight: u64,
}

/// The top of each heap is always a row of `frame`.
#[derive(Default)]
struct Heaps {
    frame: Span,
    lower: BinaryHeap<Entry>,
    upper: BinaryHeap<Reverse<Entry>>,
    /// The weight of the frame's rows, and of those of them that are in `lower`.
    weight: u128,
    lower_weight: u128,
}

impl Heaps {
    fn is_lower(&self, entry: &Entry) -> bool {
        self.lower.peek().is_some_and(|top| entry <= top)
    }

    fn add_last(&mut self, values: &Values, index: usize) {
        let entry = values.entry(index, self.frame.end);
        self.frame.end += 1;
        self.weight += u128::from(entry.weight);
        if self.is_lower(&entry) {
            self.lower_weight += u128::from(entry.weight);
            self.lower.push(entry);
        } else {
            self.upper.push(Reverse(entry));
        }
    }

    fn remove_first(&mut self, values: &Values, index: usize) {
        let entry = values.entry(index, self.frame.start);
        self.frame.start += 1;
        self.weight -= u128::from(entry.weight);
        if self.is_lower(&entry) {
            self.lower_weight -= u128::from(entry.weight);
        }
        if self.lower.len() + self.upper.len() > 2 * self.frame.len() + MIN_PURGED_VALUES {
            self.lower.retain(|entry| entry.row >= self.frame.start);
            self.upper.retain(|entry| entry.0.row >= self.frame.start);
        }
        self.drop_departed_tops();
    }

    fn drop_departed_tops(&mut self) {
        let start = self.frame.start;
        while self.lower.peek().is_some_and(|top| top.row < start) {
            self.lower.pop();
        }
        while self.upper.peek().is_some_and(|top| top.0.row < start) {
            self.upper.pop();
        }
    }

    fn pair_at(&mut self, rank: u128) -> [i128; 2] {
        while self.lower_weight <= rank
            && let Some(Reverse(entry)) = self.upper.pop()
        {
            self.lower_weight += u128::from(entry.weight);
            self.lower.push(entry);
            self.drop_departed_tops();
        }
        while let Some(&top) = self.lower.peek()
            && self.lower_weight - u128::from(top.weight) > rank
        {
            self.lower.pop();
            self.lower_weight -= u128::from(top.weight);
            self.upper.push(Reverse(top));
            self.drop_departed_tops();
        }
        let value = self.lower.peek().map_or(0, |top| top.key);
        let next = self.upper.peek().filter(|_| self.lower_weight == rank + 1);
        [value, next.map_or(value, |next| next.0.key)]
    }
}

impl RankedValues for Moving {
    fn enter(&mut self, frame: &Span) -> Result<u128> {
        let heaps = &mut self.heaps;
        if frame.start >= heaps.frame.end {
            heaps.frame = frame.start..frame.start;
            heaps.lower.clear();
            heaps.upper.clear();
            heaps.weight = 0;
            heaps.lower_weight = 0;
        }
        self.leaving
            .scan(heaps.frame.start..frame.start, |values, indexes| {
                indexes.for_each(|index| heaps.remove_first(values, index));
            })?;
        self.entering
            .scan(heaps.frame.end..frame.end, |values, indexes| {
                indexes.for_each(|index| heaps.add_last(values, index));
            })?;

        let bytes = (heaps.lower.capacity() + heaps.upper.capacity()) * size_of::<Entry>();
        if bytes > self.reservation.size() {
            self.reservation.resize(bytes);
        }
        Ok(heaps.weight)
    }

    fn pair_at(&mut self, rank: u128) -> Result<[i128; 2]> {
        Ok(self.heaps.pair_at(rank))
    }
}
