//! A hash table from 64-bit keys to ids, with linear probing.
//!
//! A general table looks up one key at a time, and waits for memory at each. This one can first
//! [`peek`](Slots::peek) at the slots of many keys without a branch, so that the loads overlap.

use super::ABSENT;

/// The odd multiplier of Fibonacci hashing.
const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
const MIN_SLOTS: usize = 64;

pub struct Slots {
    /// Their number is a power of two, and at most two thirds are taken.
    slots: Vec<Slot>,
    /// A key's first slot is its hash without this many low bits. The table can then be doubled in
    /// one sweep.
    shift: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Slot {
    key: u64,
    /// It is 1 more than the id, and 0 if the slot is free.
    entry: u32,
}

/// The two halves of a product, mixed. Each bit of the result depends on most bits of `value`.
#[inline]
pub fn fold(value: u64, multiplier: u64) -> u64 {
    let product = u128::from(value) * u128::from(multiplier);
    product as u64 ^ (product >> 64) as u64
}

/// One of a series of unrelated odd multipliers.
pub fn multiplier(number: usize) -> u64 {
    fold(fold(number as u64 + 1, GOLDEN_RATIO), GOLDEN_RATIO) | 1
}

impl Slots {
    /// An empty table with room for so many keys.
    pub fn new(keys: usize) -> Slots {
        let count = (keys + keys / 2 + 1).next_power_of_two().max(MIN_SLOTS);
        Slots {
            slots: vec![Slot::default(); count],
            shift: u64::BITS - count.ilog2(),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }

    #[inline]
    pub fn holds(&self, keys: usize) -> bool {
        keys + keys / 2 < self.slots.len()
    }

    /// Makes room for so many keys in all.
    pub fn reserve(&mut self, keys: usize) {
        if self.holds(keys) {
            return;
        }
        let old = std::mem::replace(self, Slots::new(keys));
        for slot in old.slots.into_iter().filter(|slot| slot.entry != 0) {
            self.find_or_insert(slot.key, slot.entry - 1, |_| false);
        }
    }

    /// One multiplication would crowd keys that are multiples of certain steps.
    #[inline]
    fn home(&self, key: u64) -> usize {
        (fold(key, GOLDEN_RATIO).wrapping_mul(GOLDEN_RATIO) >> self.shift) as usize
    }

    /// Appends an id for each key: the one in its first slot if that has the key, or else [`ABSENT`].
    pub fn peek(&self, keys: &[u64], ids: &mut Vec<u32>) {
        ids.extend(keys.iter().map(|key| {
            let slot = self.slots[self.home(*key)];
            std::hint::select_unpredictable(slot.key == *key, slot.entry, 0).wrapping_sub(1)
        }));
    }

    /// The first slot that is free, or has the key and an id that passes `is_same`.
    #[inline]
    fn position(&self, key: u64, is_same: impl Fn(u32) -> bool) -> usize {
        let mut position = self.home(key);
        loop {
            let slot = self.slots[position];
            if slot.entry == 0 || (slot.key == key && is_same(slot.entry - 1)) {
                return position;
            }
            position = (position + 1) & (self.slots.len() - 1);
        }
    }

    /// The id that has this key and passes `is_same`, or [`ABSENT`].
    #[inline]
    pub fn find(&self, key: u64, is_same: impl Fn(u32) -> bool) -> u32 {
        let entry = self.slots[self.position(key, is_same)].entry;
        entry.checked_sub(1).unwrap_or(ABSENT)
    }

    /// Like [`find`](Self::find), but gives a missing key `new_id`. There must be room for it.
    #[inline]
    pub fn find_or_insert(&mut self, key: u64, new_id: u32, is_same: impl Fn(u32) -> bool) -> u32 {
        let position = self.position(key, is_same);
        let slot = &mut self.slots[position];
        if slot.entry == 0 {
            let entry = new_id + 1;
            *slot = Slot { key, entry };
        }
        slot.entry - 1
    }

    /// Adds keys whose ids are all new.
    pub fn insert_all(&mut self, keys: Vec<u64>, ids: impl Iterator<Item = u32>) {
        for (key, id) in keys.into_iter().zip(ids) {
            self.find_or_insert(key, id, |_| false);
        }
    }
}
