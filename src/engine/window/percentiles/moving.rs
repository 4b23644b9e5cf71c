//! Follows the values of a frame that moves.
//!
//! The heaps hold all of them if the pool allows. Otherwise they hold only a *band* of values around
//! the wanted rank, and the others are merely counted. A row that enters or leaves moves the rank by
//! at most one place. So a wide band serves for many rows before the frame must be read again.

use std::array;
use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryReservation;

use super::heaps::{Entry, Heaps};
use super::selection::Selection;
use super::{RankedValues, Values};
use crate::base::error::Result;
use crate::engine::window::frames::Span;
use crate::engine::window::held::{Cursor, HeldRows};
use crate::engine::workspace::Workspace;

/// For each value the heaps have this many places, for those that have left and for growing.
const PLACES_PER_VALUE: usize = 3;
/// The heaps may always hold so many values. The figure is arbitrary.
const MIN_CAPACITY: usize = 1 << 14;

pub struct Moving<const WEIGHTS: usize> {
    entering: Cursor<Values>,
    leaving: Cursor<Values>,
    selection: Selection,
    frame: Span,
    held: HeldValues<WEIGHTS>,
    /// Whether `held` is to be made anew from the frame, once the wanted rank is known.
    is_stale: bool,
    /// The number of values that the heaps may hold.
    capacity: usize,
    reservation: MemoryReservation,
}

#[derive(Default)]
struct HeldValues<const WEIGHTS: usize> {
    heaps: Heaps<WEIGHTS>,
    band: Option<Band>,
}

/// The heaps hold only the values strictly between `low` and `high`.
struct Band {
    low: i64,
    high: i64,
    /// The numbers of values below `low`, at `low`, at `high` and above it.
    counts: [usize; 4],
}

impl Band {
    /// The count that `key` belongs to, unless the heaps are to hold it.
    fn count_of(&mut self, key: i64) -> Option<&mut usize> {
        if key <= self.low {
            Some(&mut self.counts[usize::from(key == self.low)])
        } else if key >= self.high {
            Some(&mut self.counts[2 + usize::from(key > self.high)])
        } else {
            None
        }
    }
}

impl<const WEIGHTS: usize> HeldValues<WEIGHTS> {
    /// Adds the values of `rows`, or else removes them.
    fn update<const ADDS: bool>(&mut self, values: &mut Cursor<Values>, rows: Span) -> Result<()> {
        let mut row = rows.start;
        values.scan(rows, |values, indexes| {
            for index in indexes {
                let key = values.keys[index];
                let weights = array::from_fn(|_| values.weights[index] as u64);
                let entry = Entry { key, row, weights };
                match self.band.as_mut().and_then(|band| band.count_of(key)) {
                    Some(count) if ADDS => *count += 1,
                    Some(count) => *count -= 1,
                    None if ADDS => self.heaps.add(entry),
                    None => self.heaps.remove(entry),
                }
                row += 1;
            }
        })
    }

    /// The value at `rank`, if it lies in the band.
    fn value_in_band(&mut self, rank: usize) -> Option<i64> {
        let band = self.band.as_ref()?;
        let [below, at_low, at_high, _] = band.counts;
        let Some(rank) = rank.checked_sub(below)?.checked_sub(at_low) else {
            return Some(band.low);
        };
        match rank.checked_sub(self.heaps.count()) {
            Some(beyond) => (beyond < at_high).then_some(band.high),
            None => Some(self.heaps.pair_at(rank)[0]),
        }
    }
}

impl<const WEIGHTS: usize> Moving<WEIGHTS> {
    pub fn new(rows: &Arc<HeldRows>, workspace: &Workspace) -> Self {
        Self {
            entering: Cursor::new(rows, Values::decode),
            leaving: Cursor::new(rows, Values::decode),
            selection: Selection::new(rows),
            frame: 0..0,
            held: HeldValues::default(),
            is_stale: false,
            capacity: MIN_CAPACITY,
            reservation: workspace.reservation("a window's percentile"),
        }
    }

    /// Raises the capacity toward so many `values`, and says whether it has reached them.
    fn make_room(&mut self, values: usize) -> bool {
        while self.capacity < values {
            let bytes = 2 * self.capacity * PLACES_PER_VALUE * size_of::<Entry<WEIGHTS>>();
            if WEIGHTS > 0 {
                // A heavy value may move the rank past any band.
                self.reservation.resize(bytes);
            } else if self.reservation.try_resize(bytes).is_err() {
                return false;
            }
            self.capacity *= 2;
        }
        true
    }

    /// Fills half of the capacity with the values around `rank`.
    fn center_band(&mut self, rank: usize) -> Result<()> {
        let last_rank = self.selection.enter(&self.frame)? - 1;
        let reach = self.capacity / 4;
        self.held.band = Some(Band {
            low: self.selection.value_at(rank.saturating_sub(reach))?,
            high: self.selection.value_at(last_rank.min(rank + reach))?,
            counts: [0; 4],
        });
        self.held.heaps.clear();
        self.is_stale = false;
        self.held
            .update::<true>(&mut self.entering, self.frame.clone())
    }
}

impl<const WEIGHTS: usize> RankedValues for Moving<WEIGHTS> {
    fn enter(&mut self, frame: &Span) -> Result<usize> {
        if frame.start >= self.frame.end {
            self.frame = frame.start..frame.start;
            self.held.heaps.clear();
            self.held.band = None;
            self.is_stale = false;
        }
        let leaving = self.frame.start..frame.start;
        let entering = self.frame.end..frame.end;
        self.frame = frame.clone();

        self.is_stale |= match self.held.band {
            Some(_) => self.held.heaps.count() + entering.len() > self.capacity,
            None => !self.make_room(frame.len()),
        };
        if !self.is_stale {
            self.held.update::<false>(&mut self.leaving, leaving)?;
            self.held.update::<true>(&mut self.entering, entering)?;
        }
        Ok(if WEIGHTS > 0 {
            self.held.heaps.count()
        } else {
            frame.len()
        })
    }

    fn pair_at(&mut self, rank: usize) -> Result<[i64; 2]> {
        if self.held.band.is_none() && !self.is_stale {
            return Ok(self.held.heaps.pair_at(rank));
        }
        let next_rank = (rank + 1).min(self.frame.len() - 1);
        loop {
            if !self.is_stale
                && let Some(value) = self.held.value_in_band(rank)
                && let Some(next) = self.held.value_in_band(next_rank)
            {
                return Ok([value, next]);
            }
            self.center_band(rank)?;
        }
    }
}
