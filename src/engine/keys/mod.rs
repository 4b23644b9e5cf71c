//! Numbers the distinct keys of a join, an aggregate or a window.
//!
//! Each column of a key is first turned into integers, called *words*. A number or a date is its own
//! word, and a string's is its code in a table of that column's strings. The words at one position of
//! all keys are a *lane*, whose least and greatest word are known.
//!
//! Most lanes span a small range. A key is then read as a number with a digit for each lane, as in
//! Velox (Pedreira and others, "Velox: Meta's Unified Execution Engine", 2022). With years from 2020
//! to 2024 and three cities, the key `(2022, city 1)` is `2 + 5 × 1 = 7`, of 15 possible numbers.
//!
//! | The numbers | The index |
//! |---|---|
//! | Are few, or mostly in use | An array. Nothing is hashed or compared. |
//! | Fit in 64 bits | A hash table of the numbers, which need no second comparison |
//! | Do not fit | A hash table of the keys' hashes, and the lanes are compared |
//!
//! The index is made anew when a word falls outside its digit's range. A range then grows by at
//! least half, so that is seldom.

mod columns;
mod radix;
mod slots;
mod strings;
#[cfg(test)]
mod tests;

use std::ops::Range;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;

use crate::base::error::Result;
use columns::{KeyColumn, LANES_PER_COLUMN, StoredColumn, Words};
use radix::Radix;
use slots::{Slots, fold};

/// The id of a key that a table lacks.
pub const ABSENT: u32 = u32::MAX;

/// Keys get an array if it has at most this many entries, or this many for each key. An entry takes
/// 4 bytes, and a key in a hash table from 18 to 36.
const SMALL_ARRAY: u64 = 1 << 18;
const MAX_ENTRIES_PER_KEY: u64 = 16;
/// So many rows are looked up at once that the slots which they touch stay in the cache.
const CHUNK_ROWS: usize = 512;

/// Gives each distinct row of some columns an id, from 0 and in the order in which they first come.
/// NULL is a value like any other.
pub struct KeyTable {
    columns: Vec<KeyColumn>,
    lanes: Vec<Lane>,
    len: usize,
    index: Index,
}

#[derive(Clone, Default)]
struct Lane {
    /// Each key's word. It is `None` for as long as all are 0, as most lanes stay.
    words: Option<Vec<i64>>,
    /// The least and the greatest word, once there is one.
    bounds: Option<(i64, i64)>,
}

enum Index {
    /// For each number, 1 more than its key's id, or 0. One more entry stands for all that are out of
    /// range.
    Array(Radix, Vec<u32>),
    Packed(Radix, Slots),
    Hashed(Slots),
}

/// The keys of a finished table, by their ids.
pub struct StoredKeys {
    columns: Vec<StoredColumn>,
    lanes: Vec<Lane>,
}

/// The words of some rows in one lane, with the lane's number.
type LaneWords<'a> = (usize, &'a [i64]);

impl KeyTable {
    pub fn new(types: &[DataType]) -> Result<KeyTable> {
        Ok(KeyTable {
            columns: types.iter().map(KeyColumn::new).collect::<Result<_>>()?,
            lanes: vec![Lane::default(); types.len() * LANES_PER_COLUMN],
            len: 0,
            index: Index::Array(Radix::default(), vec![0; 2]),
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        let words = self.lanes.iter().filter_map(|lane| lane.words.as_ref());
        let word_count: usize = words.map(Vec::capacity).sum();
        let column_bytes: usize = self.columns.iter().map(KeyColumn::bytes).sum();
        let index_bytes = match &self.index {
            Index::Array(_, entries) => size_of_val(&entries[..]),
            Index::Packed(_, slots) | Index::Hashed(slots) => slots.bytes(),
        };
        word_count * size_of::<i64>() + column_bytes + index_bytes
    }

    /// Replaces `ids` by the id of each row of `keys`, and adds the keys that are new.
    pub fn intern(&mut self, keys: &[ArrayRef], ids: &mut Vec<u32>) -> Result<()> {
        ids.clear();
        let rows = keys[0].len();
        if rows == 0 {
            return Ok(());
        }
        let mut words = Vec::new();
        for (column, array) in self.columns.iter_mut().zip(keys) {
            words.extend(column.intern(array)?);
        }
        for (lane, words) in self.lanes.iter_mut().zip(&words) {
            lane.admit(words, self.len);
        }
        self.make_room(rows);

        let words = self.without_gaps(words, rows);
        let words = used_lanes(&words);
        let mut new_rows = Vec::new();
        match &mut self.index {
            Index::Array(radix, entries) => {
                let numbers = radix.numbers(&words, rows);
                let id_of = |(row, number): (usize, &u64)| {
                    let entry = &mut entries[*number as usize];
                    if *entry == 0 {
                        new_rows.push(row);
                        *entry = (self.len + new_rows.len()) as u32;
                    }
                    *entry - 1
                };
                ids.extend(numbers.iter().enumerate().map(id_of));
            }
            Index::Packed(radix, slots) => {
                for numbers in radix.numbers(&words, rows).chunks(CHUNK_ROWS) {
                    let start = ids.len();
                    slots.peek(numbers, ids);
                    for (row, number) in (start..).zip(numbers) {
                        if ids[row] == ABSENT {
                            let new_id = (self.len + new_rows.len()) as u32;
                            ids[row] = slots.find_or_insert(*number, new_id, |_| true);
                            new_rows.extend((ids[row] == new_id).then_some(row));
                        }
                    }
                }
            }
            Index::Hashed(slots) => {
                for hashes in hashes_of(&words, rows).chunks(CHUNK_ROWS) {
                    let start = ids.len();
                    peek_and_compare(slots, hashes, &self.lanes, &words, ids);
                    for (row, hash) in (start..).zip(hashes) {
                        if ids[row] == ABSENT {
                            let is_same = |id| is_key_of_row(&self.lanes, id, &words, row);
                            ids[row] = slots.find_or_insert(*hash, self.len as u32, is_same);
                            // A later row may have to be compared with this one.
                            if ids[row] as usize == self.len {
                                store(&mut self.lanes, &words, &[row]);
                                self.len += 1;
                            }
                        }
                    }
                }
            }
        }
        store(&mut self.lanes, &words, &new_rows);
        self.len += new_rows.len();
        Ok(())
    }

    /// Replaces `ids` by the id of each row of `keys`, or [`ABSENT`].
    pub fn find(&self, keys: &[ArrayRef], ids: &mut Vec<u32>) -> Result<()> {
        ids.clear();
        let rows = keys[0].len();
        let mut words = Vec::new();
        for (column, array) in self.columns.iter().zip(keys) {
            words.extend(column.find(array)?);
        }
        let words = self.without_gaps(words, rows);
        let words = used_lanes(&words);
        match &self.index {
            Index::Array(radix, entries) => {
                let last = entries.len() - 1;
                let id_of = |number: &u64| entries[(*number as usize).min(last)].wrapping_sub(1);
                ids.extend(radix.checked_numbers(&words, rows).iter().map(id_of));
            }
            Index::Packed(radix, slots) => {
                for numbers in radix.checked_numbers(&words, rows).chunks(CHUNK_ROWS) {
                    let start = ids.len();
                    slots.peek(numbers, ids);
                    for (id, number) in ids[start..].iter_mut().zip(numbers) {
                        if *id == ABSENT {
                            *id = slots.find(*number, |_| true);
                        }
                    }
                }
            }
            Index::Hashed(slots) => {
                for hashes in hashes_of(&words, rows).chunks(CHUNK_ROWS) {
                    let start = ids.len();
                    peek_and_compare(slots, hashes, &self.lanes, &words, ids);
                    for (row, hash) in (start..).zip(hashes) {
                        if ids[row] == ABSENT {
                            let is_same = |id| is_key_of_row(&self.lanes, id, &words, row);
                            ids[row] = slots.find(*hash, is_same);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives up the index, and keeps the keys.
    pub fn finish(self) -> Result<StoredKeys> {
        let columns = self.columns.into_iter().map(KeyColumn::finish);
        Ok(StoredKeys {
            columns: columns.collect::<Result<_>>()?,
            lanes: self.lanes,
        })
    }

    /// Writes out the zeros of a batch in the lanes where some key has another word.
    fn without_gaps(&self, mut words: Vec<Words>, rows: usize) -> Vec<Words> {
        for (lane, words) in self.lanes.iter().zip(&mut words) {
            if lane.words.is_some() {
                words.get_or_insert_with(|| vec![0; rows].into());
            }
        }
        words
    }

    /// Makes the index cover the lanes' bounds, and hold so many more keys.
    fn make_room(&mut self, added: usize) {
        let keys = self.len + added;
        let bounds = self.lanes.iter().map(|lane| lane.bounds.unwrap_or((0, 0)));
        let tight = match &mut self.index {
            Index::Hashed(slots) => return slots.reserve(keys),
            Index::Array(radix, _) if radix.covers(bounds.clone()) => return,
            Index::Packed(radix, slots) if radix.covers(bounds.clone()) && slots.holds(keys) => {
                return;
            }
            Index::Array(radix, _) => radix.widened(bounds.clone()),
            Index::Packed(..) => Radix::default().widened(bounds.clone()),
        };

        let max_entries = SMALL_ARRAY.max(MAX_ENTRIES_PER_KEY * keys as u64);
        match (tight, &mut self.index) {
            // Keys that come in order only raise the highest digit, and keep their numbers.
            (Some(radix), Index::Array(old, entries))
                if radix.size() <= max_entries && radix.extends(old) =>
            {
                let entry_count = radix.size() as usize + 1;
                entries.reserve_exact(entry_count - entries.len());
                entries.resize(entry_count, 0);
                *old = radix;
            }
            (Some(radix), _) if radix.size() <= max_entries => {
                let entries = vec![0; radix.size() as usize + 1];
                self.reindex(Index::Array(radix, entries));
            }
            (_, Index::Packed(radix, slots)) if radix.covers(bounds) => slots.reserve(keys),
            (tight, _) => self.reindex(match tight.and_then(|radix| radix.loosened()) {
                Some(radix) => Index::Packed(radix, Slots::new(keys)),
                None => Index::Hashed(Slots::new(keys)),
            }),
        }
    }

    /// Puts the keys so far into an empty index.
    fn reindex(&mut self, index: Index) {
        self.index = index;
        for start in (0..self.len).step_by(CHUNK_ROWS) {
            let rows = CHUNK_ROWS.min(self.len - start);
            let lanes = self.lanes.iter().enumerate();
            let words: Vec<LaneWords> = lanes
                .filter_map(|(number, lane)| Some((number, &lane.words.as_ref()?[start..][..rows])))
                .collect();
            let ids = start as u32..;
            match &mut self.index {
                Index::Array(radix, entries) => {
                    for (id, number) in ids.zip(radix.numbers(&words, rows)) {
                        entries[number as usize] = id + 1;
                    }
                }
                Index::Packed(radix, slots) => slots.insert_all(radix.numbers(&words, rows), ids),
                Index::Hashed(slots) => slots.insert_all(hashes_of(&words, rows), ids),
            }
        }
    }
}

impl Lane {
    /// Prepares for a batch, in a table that has `len` keys.
    fn admit(&mut self, words: &Words, len: usize) {
        let mut bounds = (0, 0);
        if let Some(words) = words {
            self.words.get_or_insert_with(|| vec![0; len]);
            bounds = (i64::MAX, i64::MIN);
            for word in words {
                bounds = (bounds.0.min(*word), bounds.1.max(*word));
            }
        }
        let (least, greatest) = self.bounds.unwrap_or(bounds);
        self.bounds = Some((least.min(bounds.0), greatest.max(bounds.1)));
    }

    /// The word of the key with this id. There is none for [`ABSENT`], unless all are 0.
    #[inline]
    fn word(&self, id: u32) -> Option<i64> {
        match &self.words {
            Some(words) => words.get(id as usize).copied(),
            None => Some(0),
        }
    }
}

impl StoredKeys {
    /// The columns of the keys with these ids.
    pub fn arrays(&self, ids: Range<usize>) -> Result<Vec<ArrayRef>> {
        let (lanes, _) = self.lanes.as_chunks::<LANES_PER_COLUMN>();
        let array_of = |(column, lanes): (&StoredColumn, &[Lane; LANES_PER_COLUMN])| {
            let words = lanes.each_ref();
            let words = words.map(|lane| Some(&lane.words.as_ref()?[ids.clone()]));
            column.array(words, ids.len())
        };
        self.columns.iter().zip(lanes).map(array_of).collect()
    }
}

fn used_lanes(words: &[Words]) -> Vec<LaneWords<'_>> {
    let lanes = words.iter().enumerate();
    lanes
        .filter_map(|(number, words)| Some((number, &words.as_ref()?[..])))
        .collect()
}

/// Adds the keys of some rows to the lanes.
fn store(lanes: &mut [Lane], words: &[LaneWords], rows: &[usize]) {
    for (number, words) in words {
        let stored = lanes[*number].words.get_or_insert_default();
        stored.extend(rows.iter().map(|row| words[*row]));
    }
}

/// A word of 0 adds nothing to a hash, so a lane can come into use without changing any.
fn hashes_of(words: &[LaneWords], rows: usize) -> Vec<u64> {
    let mut hashes = vec![0u64; rows];
    for (number, words) in words {
        let multiplier = slots::multiplier(*number);
        for (hash, word) in hashes.iter_mut().zip(*words) {
            *hash = hash.wrapping_add(fold(*word as u64, multiplier));
        }
    }
    hashes
}

/// Peeks at the slots of the next rows, and keeps no id whose key only shares a hash with its row.
fn peek_and_compare(
    slots: &Slots,
    hashes: &[u64],
    lanes: &[Lane],
    words: &[LaneWords],
    ids: &mut Vec<u32>,
) {
    let start = ids.len();
    slots.peek(hashes, ids);
    for (number, words) in words {
        let lane = &lanes[*number];
        for (id, word) in ids[start..].iter_mut().zip(&words[start..]) {
            if lane.word(*id) != Some(*word) {
                *id = ABSENT;
            }
        }
    }
}

fn is_key_of_row(lanes: &[Lane], id: u32, words: &[LaneWords], row: usize) -> bool {
    let mut words = words.iter();
    words.all(|(number, words)| lanes[*number].word(id) == Some(words[row]))
}
