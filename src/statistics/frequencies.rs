//! Counts how often each value of a column occurs, in bounded memory.
//!
//! Counts are exact until the table of them *overflows*. Then only the commoner values are kept,
//! and the others go into a HyperLogLog sketch, so that they still count among the distinct values.
//! From there on a new value is admitted only by chance, which a frequent one soon has ("sample and
//! hold": Estan and Varghese, 2002). So a count may be a little low, and is never high.
//!
//! For example, a value that first occurs after the overflow is admitted at about its 32nd row, and
//! is counted exactly from then on. If it has 10,000 rows, its count is about 0.3% low. A value
//! with only one row is passed over 31 times in 32, at the cost of a hash and an update of the
//! sketch.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;

use datasketches::hll::{Coupon, HllSketch, HllType, HllUnion};
use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::MAX_VALUE_BYTES;
use crate::formats::runtime_filter::GOLDEN_RATIO;

/// The sketch has 2^16 registers, which give a standard error of 0.4%.
const SKETCH_BITS: u8 = 16;

/// After an overflow, about one in this many rows with a new value is admitted.
const ADMISSION_ODDS: u64 = 32;
/// After an overflow, the table holds this many times fewer values, to stay in the processor's
/// cache.
const SHRINKAGE: usize = 4;
/// The length of [`Frequencies::filter`].
const FILTER_SLOTS: usize = 1 << 17;

/// A value of any atomic type, in a form that orders as the value does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Value<Bytes> {
    Number(i128),
    Bytes(Bytes),
}

pub type OwnedValue = Value<Box<[u8]>>;

impl Value<&[u8]> {
    #[inline]
    fn hash(self) -> u64 {
        match self {
            Value::Number(number) => XxHash3_64::oneshot(&number.to_le_bytes()),
            Value::Bytes(bytes) => XxHash3_64::oneshot(bytes),
        }
    }

    /// Copies the value, and cuts it if it is long.
    pub fn owned(self) -> OwnedValue {
        match self {
            Value::Number(number) => Value::Number(number),
            Value::Bytes(bytes) => Value::Bytes(truncate(bytes).into()),
        }
    }
}

impl OwnedValue {
    pub fn borrowed(&self) -> Value<&[u8]> {
        match self {
            Value::Number(number) => Value::Number(*number),
            Value::Bytes(bytes) => Value::Bytes(bytes),
        }
    }
}

/// Cuts a long value. It keeps one byte more than the limit, which shows that the value was cut.
fn truncate(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(MAX_VALUE_BYTES + 1)]
}

/// The count of one value, and where that value lies in the arena.
#[derive(Serialize, Deserialize)]
struct Counter {
    count: u64,
    start: u32,
    length: u16,
    is_number: bool,
}

impl Counter {
    /// Appends the value to the arena, and starts its counter.
    fn new(value: Value<&[u8]>, count: u64, arena: &mut Vec<u8>) -> Self {
        let start = arena.len();
        match value {
            Value::Number(number) => arena.extend(number.to_le_bytes()),
            Value::Bytes(bytes) => arena.extend_from_slice(truncate(bytes)),
        }
        Self {
            count,
            start: start as u32,
            length: (arena.len() - start) as u16,
            is_number: matches!(value, Value::Number(_)),
        }
    }

    fn value<'a>(&self, arena: &'a [u8]) -> Value<&'a [u8]> {
        let bytes = &arena[self.start as usize..][..self.length.into()];
        match bytes.first_chunk() {
            Some(number) if self.is_number => Value::Number(i128::from_le_bytes(*number)),
            _ => Value::Bytes(bytes),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Frequencies {
    /// The table overflows when it has more values than this.
    capacity: usize,
    /// The table of counts, by the values' hashes.
    counters: HashMap<u64, Counter>,
    /// The bytes of the counted values, one after another.
    #[serde(with = "serde_bytes")]
    arena: Vec<u8>,
    /// A sketch that has every value which was seen and is not in the table, if there is any.
    #[serde(with = "crate::base::wire::hll")]
    uncounted: Option<HllSketch>,
    /// A filter with a slot set for each hash in the table, by its low bits. It is empty while
    /// every new value is admitted.
    #[serde(skip)]
    filter: Vec<bool>,
    /// The number of values that were offered, which gives each a different chance of admission.
    draws: u64,
    /// The known distinct count of a restored sketch, divided by that sketch's own estimate.
    correction: f64,
}

impl Frequencies {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            counters: HashMap::default(),
            arena: Vec::new(),
            uncounted: None,
            filter: Vec::new(),
            draws: 0,
            correction: 1.0,
        }
    }

    /// Lowers the capacity, if it is above this one.
    pub fn limit(&mut self, capacity: usize) {
        self.capacity = self.capacity.min(capacity);
    }

    /// Adds values, each with its number of rows.
    pub fn add(&mut self, values: &[(Value<&[u8]>, u64)]) {
        let hashes = values.iter().map(|(value, _)| value.hash()).collect_vec();
        let mut candidates = (0..values.len()).collect_vec();
        let first_draw = self.draws;
        // A value wins if a pseudo-random number below `ADMISSION_ODDS` is less than its rows.
        let wins_admission = |index: usize| {
            let random = (hashes[index] ^ (first_draw + index as u64)).wrapping_mul(GOLDEN_RATIO);
            let (_, rows) = values[index];
            random >> (u64::BITS - ADMISSION_ODDS.ilog2()) < rows
        };

        let admits_all = self.filter.is_empty();
        if !admits_all {
            let coupons = hashes.iter().copied().map(Coupon::from_value).collect_vec();
            let uncounted = self.uncounted.get_or_insert_with(new_sketch);
            uncounted.update_with_coupons(coupons);

            // Nearly all values are neither in the table nor admitted. This loop passes them over
            // without a branch or a look at the table.
            let mut kept = 0;
            for (index, hash) in hashes.iter().enumerate() {
                candidates[kept] = index;
                kept += usize::from(self.filter[filter_slot(*hash)] | wins_admission(index));
            }
            candidates.truncate(kept);
        }

        for index in candidates {
            let hash = hashes[index];
            let (value, rows) = values[index];
            match self.counters.entry(hash) {
                Entry::Occupied(entry) => entry.into_mut().count += rows,
                Entry::Vacant(entry) if admits_all || wins_admission(index) => {
                    entry.insert(Counter::new(value, rows, &mut self.arena));
                    if let Some(slot) = self.filter.get_mut(filter_slot(hash)) {
                        *slot = true;
                    }
                }
                Entry::Vacant(_) => {}
            }
        }
        self.draws += values.len() as u64;

        let shrunken_capacity = self.capacity / SHRINKAGE;
        let capacity = if admits_all {
            self.capacity
        } else {
            shrunken_capacity
        };
        if self.counters.len() > capacity {
            self.keep_commonest(shrunken_capacity / 2);
            self.rebuild_filter();
        }
    }

    fn rebuild_filter(&mut self) {
        self.filter = vec![false; FILTER_SLOTS];
        for hash in self.counters.keys() {
            self.filter[filter_slot(*hash)] = true;
        }
    }

    /// Keeps so many values in the table, and moves the others to the sketch.
    fn keep_commonest(&mut self, kept: usize) {
        let mut counters = self.counters.drain().collect_vec();
        counters.select_nth_unstable_by_key(kept, |(hash, counter)| rank(*hash, counter));

        let uncounted = self.uncounted.get_or_insert_with(new_sketch);
        for (hash, _) in counters.drain(kept..) {
            uncounted.update(hash);
        }

        let old_arena = std::mem::take(&mut self.arena);
        let move_to_new_arena = |(hash, counter): (u64, Counter)| {
            let value = counter.value(&old_arena);
            (hash, Counter::new(value, counter.count, &mut self.arena))
        };
        self.counters = counters.into_iter().map(move_to_new_arena).collect();
    }

    pub fn merge(&mut self, other: Frequencies) {
        self.filter.clear();
        let certainly_new = other.counters.len().saturating_sub(self.counters.len());
        self.counters.reserve(certainly_new);
        for (hash, other_counter) in &other.counters {
            let counter = self.counters.entry(*hash).or_insert_with(|| {
                Counter::new(other_counter.value(&other.arena), 0, &mut self.arena)
            });
            counter.count += other_counter.count;
        }

        self.uncounted = match (self.uncounted.take(), other.uncounted) {
            (Some(first), Some(second)) => {
                let mut union = HllUnion::new(SKETCH_BITS).expect("a valid size");
                union.update(&first);
                union.update(&second);
                Some(union.to_sketch(HllType::Hll8))
            }
            (first, second) => first.or(second),
        };

        if self.counters.len() > self.capacity {
            self.keep_commonest(self.capacity / 2);
        }
    }

    /// The number of distinct values, which is exact unless the table has overflowed.
    pub fn distinct(&self) -> u64 {
        if self.uncounted.is_none() {
            return self.counters.len() as u64;
        }
        // Unlike `estimate`, this does not depend on the order of the updates.
        let estimate = self.sketch_of_all_values().composite_estimate();
        (estimate * self.correction).round() as u64
    }

    /// The `limit` most frequent values with their counts, in the order of the values. Values that
    /// occur once are listed only if that makes the list complete.
    pub fn most_common(&self, limit: usize) -> Vec<(Value<&[u8]>, u64)> {
        let can_list_all = self.uncounted.is_none() && self.counters.len() <= limit;
        let min_count = if can_list_all { 1 } else { 2 };
        let can_be_listed = |counter: &Counter| {
            counter.count >= min_count && usize::from(counter.length) <= MAX_VALUE_BYTES
        };
        self.counters
            .iter()
            .filter(|(_, counter)| can_be_listed(counter))
            .k_smallest_relaxed_by_key(limit, |(hash, counter)| rank(**hash, counter))
            .map(|(_, counter)| (counter.value(&self.arena), counter.count))
            .sorted_by_key(|(value, _)| *value)
            .collect()
    }

    /// A sketch of all the values with at most 2^`bits` registers, as a blob.
    pub fn encode_sketch(&self, bits: u8) -> Vec<u8> {
        let mut union = HllUnion::new(bits).expect("a valid size");
        union.update(&self.sketch_of_all_values());
        union.to_sketch(HllType::Hll4).serialize()
    }

    /// Takes up a blob of [`Self::encode_sketch`], whose values were counted as `distinct`. Returns
    /// `None` if it is damaged.
    pub fn restore_sketch(&mut self, blob: &[u8], distinct: u64) -> Option<()> {
        let sketch = HllSketch::deserialize(blob).ok()?;
        self.correction = distinct as f64 / sketch.composite_estimate().max(1.0);
        self.uncounted = Some(sketch);
        Some(())
    }

    fn sketch_of_all_values(&self) -> HllSketch {
        let mut sketch = self.uncounted.clone().unwrap_or_else(new_sketch);
        for hash in self.counters.keys() {
            sketch.update(*hash);
        }
        sketch
    }
}

fn new_sketch() -> HllSketch {
    HllSketch::new(SKETCH_BITS, HllType::Hll8).expect("a valid size")
}

#[inline]
fn filter_slot(hash: u64) -> usize {
    hash as usize % FILTER_SLOTS
}

/// A sort key that puts the commonest values first. Ties are broken by hash, so that every run
/// gives the same order.
#[inline]
fn rank(hash: u64, counter: &Counter) -> (Reverse<u64>, u64) {
    (Reverse(counter.count), hash)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(16))]

        #[test]
        fn a_value_that_turns_frequent_late_is_found_among_many_rare_ones(
            period in 2..200i128,
            quiet_rows in 0..50_000i128,
        ) {
            const ROWS: i128 = 150_000;
            const FREQUENT: i128 = -1;
            let is_frequent = |row: i128| row >= quiet_rows && row % period == 0;
            let value = |row| Value::Number(if is_frequent(row) { FREQUENT } else { row });
            let values = (0..ROWS).map(|row| (value(row), 1)).collect_vec();

            let mut frequencies = Frequencies::new(4096);
            for block in values.chunks(1000) {
                frequencies.add(block);
            }

            let true_count = (0..ROWS).filter(|row| is_frequent(*row)).count() as u64;
            let common = frequencies.most_common(10);
            prop_assert_eq!(common.len(), 1);
            let (found, count) = common[0];
            prop_assert_eq!(found, Value::Number(FREQUENT));
            prop_assert!(count <= true_count && count + 200 > true_count);

            let true_distinct = (ROWS as u64 - true_count) as f64;
            prop_assert!((frequencies.distinct() as f64 / true_distinct - 1.0).abs() < 0.02);
        }
    }
}
