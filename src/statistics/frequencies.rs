//! Counts how often each value of a column occurs, in bounded memory.
//!
//! Counts are exact until the table of them is full. Then its rarer half is forgotten, and goes
//! into a HyperLogLog sketch, so that it still counts among the distinct values.

use std::cmp::Reverse;

use datasketches::hll::{HllSketch, HllType, HllUnion};
use foldhash::HashMap;
use itertools::Itertools;
use twox_hash::XxHash3_64;

use super::MAX_VALUE_BYTES;

/// 2^16 registers give a standard error of 0.4%.
const SKETCH_BITS: u8 = 16;
/// The stored sketch takes 4 KiB. It only has to tell by what factor later rows raise the count.
const STORED_BITS: u8 = 13;

/// A value in a form that orders as the value does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value<Bytes> {
    Number(i128),
    Bytes(Bytes),
}

pub type Owned = Value<Box<[u8]>>;

impl Value<&[u8]> {
    #[inline]
    fn hash(self) -> u64 {
        match self {
            Value::Number(number) => XxHash3_64::oneshot(&number.to_le_bytes()),
            Value::Bytes(bytes) => XxHash3_64::oneshot(bytes),
        }
    }

    /// Keeps one byte more than the limit, which shows that the value was cut.
    pub fn owned(self) -> Owned {
        match self {
            Value::Number(number) => Value::Number(number),
            Value::Bytes(bytes) => Value::Bytes(bytes[..bytes.len().min(MAX_VALUE_BYTES + 1)].into()),
        }
    }
}

impl Owned {
    pub fn borrowed(&self) -> Value<&[u8]> {
        match self {
            Value::Number(number) => Value::Number(*number),
            Value::Bytes(bytes) => Value::Bytes(bytes),
        }
    }
}

pub struct Frequencies {
    capacity: usize,
    /// By the value's hash.
    counts: HashMap<u64, (u64, Owned)>,
    forgotten: Option<HllSketch>,
    /// The known count of a restored sketch over its own estimate.
    correction: f64,
}

fn new_sketch() -> HllSketch {
    HllSketch::new(SKETCH_BITS, HllType::Hll8).expect("a valid size")
}

impl Frequencies {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, counts: HashMap::default(), forgotten: None, correction: 1.0 }
    }

    /// Returns whether the value is new to the table.
    #[inline]
    pub fn add(&mut self, value: Value<&[u8]>) -> bool {
        let count = &mut self.counts.entry(value.hash()).or_insert_with(|| (0, value.owned())).0;
        *count += 1;
        *count == 1
    }

    pub fn add_many(&mut self, value: Value<&[u8]>, count: u64) {
        self.counts.entry(value.hash()).or_insert_with(|| (0, value.owned())).0 += count;
    }

    /// Takes up a stored sketch of `distinct` values.
    pub fn restore_sketch(&mut self, blob: &[u8], distinct: u64) -> Option<()> {
        let sketch = HllSketch::deserialize(blob).ok()?;
        self.correction = distinct as f64 / sketch.composite_estimate().max(1.0);
        self.forgotten = Some(sketch);
        Some(())
    }

    pub fn stored_sketch(&self) -> Vec<u8> {
        let mut union = HllUnion::new(STORED_BITS).expect("a valid size");
        union.update(&self.sketch_of_all());
        union.to_sketch(HllType::Hll4).serialize()
    }

    fn sketch_of_all(&self) -> HllSketch {
        let mut sketch = self.forgotten.clone().unwrap_or_else(new_sketch);
        self.counts.keys().for_each(|hash| sketch.update(*hash));
        sketch
    }

    /// Called between batches. Ties are broken by hash, so that the outcome repeats.
    pub fn trim(&mut self) {
        if self.counts.len() <= self.capacity {
            return;
        }
        let mut ranks = self.counts.iter().map(|(hash, (count, _))| (Reverse(*count), *hash)).collect_vec();
        let cut = *ranks.select_nth_unstable(self.capacity / 2).1;
        let forgotten = self.forgotten.get_or_insert_with(new_sketch);
        self.counts
            .extract_if(|hash, (count, _)| (Reverse(*count), *hash) >= cut)
            .for_each(|(hash, _)| forgotten.update(hash));
    }

    pub fn merge(&mut self, other: Frequencies) {
        for (hash, (count, value)) in other.counts {
            self.counts.entry(hash).or_insert((0, value)).0 += count;
        }
        self.forgotten = [self.forgotten.take(), other.forgotten].into_iter().flatten().reduce(|a, b| {
            let mut union = HllUnion::new(SKETCH_BITS).expect("a valid size");
            union.update(&a);
            union.update(&b);
            union.to_sketch(HllType::Hll8)
        });
        self.trim();
    }

    pub fn distinct(&self) -> u64 {
        match self.forgotten {
            None => self.counts.len() as u64,
            // Unlike `estimate`, this does not depend on the order of the updates.
            Some(_) => (self.sketch_of_all().composite_estimate() * self.correction).round() as u64,
        }
    }

    /// The `limit` most frequent values, with their counts. Values that occur once are listed
    /// only if that makes the list complete.
    pub fn most_common(&self, limit: usize) -> Vec<(u64, &Owned)> {
        let fewest = if self.forgotten.is_none() && self.counts.len() <= limit { 1 } else { 2 };
        let is_whole = |value: &Owned| !matches!(value, Value::Bytes(bytes) if bytes.len() > MAX_VALUE_BYTES);
        let listed = self.counts.iter().filter(|(_, (count, value))| *count >= fewest && is_whole(value));
        listed
            .k_smallest_by_key(limit, |(hash, (count, _))| (Reverse(*count), **hash))
            .map(|(_, (count, value))| (*count, value))
            .sorted_by_key(|(_, value)| *value)
            .collect()
    }
}
