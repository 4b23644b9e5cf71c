//! Finds the order of rows in memory, without comparing their keys one by one.
//!
//! Each key becomes an integer with the same order, which takes only the bits that its range needs.
//! A string of few distinct values becomes its rank among them. The keys' bits and the row's number
//! are packed into one word, and the words are sorted by radix. For `ORDER BY year, city DESC`, with
//! years from 2020 to 2024, three cities and 1,000 rows:
//!
//! ```text
//! row 6 = (2022, 'Oslo')      010           00            0000000110
//!                             2022 - 2020   Oslo is last  the row
//! ```
//!
//! Keys that do not fit in a word are sorted in *rounds*. A later round sorts only the *ties*: the
//! runs of rows that agree on all earlier bits. This is the method of Xu, Feng and Lo ("Fast
//! Multi-Column Sorting in Main-Memory Column-Stores", 2016). The row's number breaks the last ties,
//! so the sort is stable.

use std::mem;
use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Decimal128Type};
use itertools::Itertools;

use super::integers::{byte_strings, integers, leading_bytes};
use super::radix::{MAX_COMPARED_WORDS, for_each_tie, sort_words};
use crate::base::error::Result;
use crate::engine::keys::KeyTable;
use crate::expr::ordering::sortable;

/// The most memory that finding the order takes for each row: three words, the ties, and one key as
/// integers or as slices of bytes.
pub const WORKING_BYTES_PER_ROW: usize = 44;
/// Strings are sorted by their ranks if each occurs this often on average. The figure is arbitrary.
const MIN_ROWS_PER_STRING: usize = 8;
/// The bits of a piece of a string that say how many bytes it has, and whether more follow.
const LENGTH_BITS: u32 = 3;
const MAX_PIECE_BYTES: usize = 6;

/// A key's values, in the batches in which they came.
pub struct KeyColumn {
    pub parts: Vec<ArrayRef>,
    pub options: SortOptions,
}

/// The numbers of all `rows`, in the order of `keys`.
pub fn sorted_rows(keys: &[KeyColumn], rows: usize) -> Result<Vec<u32>> {
    let mut sorter = Sorter::new(rows);
    for key in keys {
        if !sorter.ties.is_empty() {
            sorter.add_key(key)?;
        }
    }
    Ok(sorter.finish())
}

struct Sorter {
    rows: usize,
    /// The rows in their order so far, from the first round on. Each word ends with a row's number.
    words: Vec<u64>,
    row_bits: u32,
    ties: Vec<Range<u32>>,
    /// For each row, the bits by which the next round sorts.
    packed: Vec<u64>,
    packed_bits: u32,
    scratch: Vec<u64>,
}

impl Sorter {
    fn new(rows: usize) -> Self {
        Self {
            rows,
            words: Vec::new(),
            row_bits: usize::BITS - rows.leading_zeros(),
            ties: (rows > 1).then_some(0..rows as u32).into_iter().collect(),
            packed: Vec::new(),
            packed_bits: 0,
            scratch: Vec::new(),
        }
    }

    fn add_key(&mut self, key: &KeyColumn) -> Result<()> {
        let data_type = key.parts[0].data_type();
        if matches!(data_type, DataType::Utf8View | DataType::Binary)
            && let Some(ranks) = self.ranks_if_repetitive(key)?
        {
            self.add_integers(&[ranks], false);
            return Ok(());
        }

        self.add_nulls(key);
        let parts = key.parts.iter();
        let descending = key.options.descending;
        if let Some(values) = parts.clone().map(|part| integers(part)).collect() {
            self.add_integers(&with_nulls_filled(values, &key.parts), descending);
        } else if matches!(data_type, DataType::Decimal128(..)) {
            self.add_wide_decimals(key);
        } else if matches!(data_type, DataType::Utf8View | DataType::Binary) {
            let strings = parts.filter_map(|part| byte_strings(part)).flatten();
            self.add_strings(&strings.collect_vec(), descending);
        } else {
            let encoded = key.parts.chunks(1).map(sortable);
            let encoded = encoded.collect::<Result<Vec<_>>>()?;
            let strings = encoded.iter().flat_map(|rows| rows.iter());
            self.add_strings(&strings.map(|row| row.data()).collect_vec(), descending);
        }
        Ok(())
    }

    /// The rank of each row's value among the distinct ones, if those are few.
    fn ranks_if_repetitive(&self, key: &KeyColumn) -> Result<Option<ScalarBuffer<i64>>> {
        let tied_rows: usize = self.ties.iter().map(ExactSizeIterator::len).sum();
        if tied_rows < self.rows / 2 || tied_rows <= MAX_COMPARED_WORDS {
            return Ok(None);
        }
        let mut table = KeyTable::new(&[key.parts[0].data_type().clone()])?;
        let mut all_ids = Vec::with_capacity(self.rows);
        let mut ids = Vec::new();
        for part in key.parts.chunks(1) {
            table.intern(part, &mut ids)?;
            if table.len() > tied_rows / MIN_ROWS_PER_STRING {
                return Ok(None);
            }
            all_ids.extend_from_slice(&ids);
        }

        let count = table.len();
        let distinct = KeyColumn {
            parts: table.finish()?.arrays(0..count)?,
            options: key.options,
        };
        let mut ranks = vec![0; count];
        for (rank, id) in sorted_rows(&[distinct], count)?.into_iter().enumerate() {
            ranks[id as usize] = rank as i64;
        }
        Ok(Some(all_ids.iter().map(|id| ranks[*id as usize]).collect()))
    }

    /// Adds a bit that tells NULLs from values, if there are both.
    fn add_nulls(&mut self, key: &KeyColumn) {
        if key.parts.iter().all(|part| part.logical_null_count() == 0) {
            return;
        }
        let has_value = |part: &ArrayRef| -> ScalarBuffer<i64> {
            match part.logical_nulls() {
                Some(nulls) => nulls.iter().map(i64::from).collect(),
                None => vec![1; part.len()].into(),
            }
        };
        let bits = key.parts.iter().map(has_value).collect_vec();
        self.add_integers(&bits, !key.options.nulls_first);
    }

    fn add_wide_decimals(&mut self, key: &KeyColumn) {
        let parts = key.parts.iter();
        let parts = parts.map(|part| part.as_primitive::<Decimal128Type>().values());
        let fits =
            |part: &ScalarBuffer<i128>| part.iter().all(|value| i64::try_from(*value).is_ok());
        // The lower half has a sign only if it is the whole value.
        let halves: &[(u32, i64)] = match parts.clone().all(fits) {
            true => &[(0, 0)],
            false => &[(64, 0), (0, i64::MIN)],
        };
        for (shift, flip) in halves {
            let half = |value: &i128| (value >> shift) as i64 ^ flip;
            let of_part = |part: &ScalarBuffer<i128>| part.iter().map(half).collect();
            let values = with_nulls_filled(parts.clone().map(of_part).collect(), &key.parts);
            self.add_integers(&values, key.options.descending);
        }
    }

    /// Adds a key that has an integer for each row.
    fn add_integers(&mut self, parts: &[ScalarBuffer<i64>], descending: bool) {
        let Some(&first) = parts.iter().find_map(|part| part.first()) else {
            return;
        };
        let (mut least, mut greatest, mut differing) = (first, first, 0);
        for part in parts {
            for value in part.iter() {
                least = least.min(*value);
                greatest = greatest.max(*value);
                differing |= value ^ first;
            }
        }
        // Reversing all the bits of an integer reverses the order.
        let (flip, origin) = if descending {
            (-1, !greatest)
        } else {
            (0, least)
        };
        let lowest_bit = differing.trailing_zeros();
        let mut shift = u64::BITS - greatest.abs_diff(least).leading_zeros();

        while shift > lowest_bit && !self.ties.is_empty() {
            let bits = (u64::BITS - self.row_bits - self.packed_bits).min(shift - lowest_bit);
            shift -= bits;
            let mask = (1 << bits) - 1;
            let mut start = 0;
            self.packed.resize(self.rows, 0);
            for part in parts {
                for (packed, value) in self.packed[start..].iter_mut().zip(part.iter()) {
                    let distance = (value ^ flip).wrapping_sub(origin) as u64;
                    *packed = (*packed << bits) | ((distance >> shift) & mask);
                }
                start += part.len();
            }
            self.packed_bits += bits;
            if self.packed_bits + self.row_bits == u64::BITS {
                self.end_round();
            }
        }
    }

    /// Sorts the ties by a string for each row. Each round takes a few bytes, after those that all
    /// the strings of a tie share.
    fn add_strings(&mut self, strings: &[&[u8]], descending: bool) {
        self.end_round();
        if self.words.is_empty() {
            self.words = (0..self.rows as u64).collect();
        }
        let row_bits = self.row_bits;
        let row_mask = (1 << row_bits) - 1;
        let width = ((u64::BITS - row_bits - LENGTH_BITS) as usize / 8).min(MAX_PIECE_BYTES);
        let flip = if descending { u64::MAX } else { 0 };

        let ties = mem::take(&mut self.ties).into_iter();
        let mut pending = ties.map(|tie| (tie, 0)).collect_vec();
        while let Some((tie, depth)) = pending.pop() {
            let words = &mut self.words[tie.start as usize..tie.end as usize];
            let rest_of = |word: &u64| &strings[(word & row_mask) as usize][depth..];
            let shared = shared_prefix(words.iter().map(rest_of));
            for word in words.iter_mut() {
                let rest = &rest_of(word)[shared..];
                let bytes = leading_bytes(rest) >> (64 - 8 * width);
                let piece = (bytes << LENGTH_BITS) | rest.len().min(width + 1) as u64;
                *word = ((piece ^ flip) << row_bits) | (*word & row_mask);
            }
            sort_words(words, &mut self.scratch, row_bits);
            for_each_tie(words, tie.start, row_bits, |tie, piece| {
                let length = (piece ^ flip) & ((1 << LENGTH_BITS) - 1);
                if length as usize > width {
                    pending.push((tie, depth + shared + width));
                } else {
                    self.ties.push(tie);
                }
            });
        }
    }

    /// Sorts each tie by the packed bits.
    fn sort_ties(&mut self) {
        if self.words.is_empty() {
            // All rows are still in their places, so the bits become the words.
            self.words = mem::take(&mut self.packed);
            for (row, word) in self.words.iter_mut().enumerate() {
                *word = (*word << self.row_bits) | row as u64;
            }
            return sort_words(&mut self.words, &mut self.scratch, self.row_bits);
        }
        let row_mask = (1 << self.row_bits) - 1;
        for tie in &self.ties {
            let words = &mut self.words[tie.start as usize..tie.end as usize];
            for word in words.iter_mut() {
                let row = *word & row_mask;
                *word = (self.packed[row as usize] << self.row_bits) | row;
            }
            sort_words(words, &mut self.scratch, self.row_bits);
        }
    }

    fn end_round(&mut self) {
        if self.packed_bits == 0 {
            return;
        }
        self.sort_ties();
        for tie in mem::take(&mut self.ties) {
            let words = &self.words[tie.start as usize..tie.end as usize];
            for_each_tie(words, tie.start, self.row_bits, |tie, _| {
                self.ties.push(tie)
            });
        }
        self.packed.clear();
        self.packed_bits = 0;
    }

    fn finish(mut self) -> Vec<u32> {
        if self.packed_bits > 0 {
            self.sort_ties();
        }
        if self.words.is_empty() {
            return (0..self.rows as u32).collect();
        }
        // The result can then take this memory.
        drop(self.scratch);
        let row_mask = (1 << self.row_bits) - 1;
        let rows = self.words.iter().map(|word| (word & row_mask) as u32);
        rows.collect()
    }
}

/// Gives the slots that are NULL in `arrays` one value, which does not widen the range of `values`.
fn with_nulls_filled(
    mut values: Vec<ScalarBuffer<i64>>,
    arrays: &[ArrayRef],
) -> Vec<ScalarBuffer<i64>> {
    let first_value = |(part, array): (&ScalarBuffer<i64>, &ArrayRef)| {
        let row = (0..array.len()).find(|row| array.is_valid(*row))?;
        Some(part[row])
    };
    let filler = values.iter().zip(arrays).find_map(first_value).unwrap_or(0);
    for (part, array) in values.iter_mut().zip(arrays) {
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            let mut filled = part.to_vec();
            for row in (!nulls.inner()).set_indices() {
                filled[row] = filler;
            }
            *part = filled.into();
        }
    }
    values
}

/// The number of bytes with which all `strings` begin.
fn shared_prefix<'a>(mut strings: impl Iterator<Item = &'a [u8]>) -> usize {
    let mut prefix = strings.next().unwrap_or_default();
    for string in strings {
        if prefix.is_empty() {
            break;
        }
        if !string.starts_with(prefix) {
            let pairs = prefix.iter().zip(string);
            prefix = &prefix[..pairs.take_while(|(a, b)| a == b).count()];
        }
    }
    prefix.len()
}
