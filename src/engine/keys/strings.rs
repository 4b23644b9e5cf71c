//! Gives the distinct strings of one column small codes.
//!
//! Arrow holds a string as a *view* of 16 bytes, which is the string itself if that has at most 12,
//! and else says where it is. Rows that came from one entry of a file's dictionary, or from one row of
//! a join's build side, have equal views. So a small cache of views finds most rows' codes without
//! reading their strings.

use std::hash::BuildHasher;

use datafusion::arrow::array::{Array, BinaryViewArray, ByteView, make_view};
use datafusion::arrow::buffer::{Buffer, NullBuffer};
use foldhash::fast::FixedState;
use itertools::izip;

use super::slots::{Slots, fold, multiplier};
use super::{ABSENT, CHUNK_ROWS};
use crate::base::error::Result;

const NULL_CODE: u32 = 0;
const MAX_INLINE_BYTES: u32 = 12;
/// The cache has 2 to the power of this many entries.
const CACHE_BITS: u32 = 10;
/// Long strings are kept in blocks, each twice as large as the last, between these sizes.
const MIN_BLOCK_BYTES: usize = 4 << 10;
const MAX_BLOCK_BYTES: usize = 1 << 20;

pub struct StringTable {
    slots: Slots,
    strings: Strings,
}

/// The string of each code.
struct Strings {
    views: Vec<u128>,
    blocks: Vec<Vec<u8>>,
}

/// A string to look up.
#[derive(Clone, Copy)]
struct Sought<'a> {
    view: u128,
    /// It is empty if the view holds the string.
    bytes: &'a [u8],
}

impl StringTable {
    pub fn new() -> StringTable {
        StringTable {
            slots: Slots::new(0),
            strings: Strings {
                views: vec![0],
                blocks: Vec::new(),
            },
        }
    }

    pub fn bytes(&self) -> usize {
        let Strings { views, blocks } = &self.strings;
        let block_bytes: usize = blocks.iter().map(Vec::capacity).sum();
        self.slots.bytes() + views.capacity() * size_of::<u128>() + block_bytes
    }

    /// The code of each row. Strings that are new are added.
    pub fn intern(&mut self, array: &BinaryViewArray) -> Vec<i64> {
        let StringTable { slots, strings } = self;
        codes_of(array, |all_sought, hashes, codes| {
            slots.reserve(strings.views.len() + hashes.len());
            for (code, sought, hash) in strings.unconfirmed(slots, all_sought, hashes, codes) {
                let new_code = strings.views.len() as u32;
                *code = slots.find_or_insert(hash, new_code, |code| strings.is_at(code, sought));
                if *code == new_code {
                    strings.push(sought);
                }
            }
        })
    }

    /// The code of each row. A string that is not in the table gets one that no string has.
    pub fn find(&self, array: &BinaryViewArray) -> Vec<i64> {
        let StringTable { slots, strings } = self;
        codes_of(array, |all_sought, hashes, codes| {
            for (code, sought, hash) in strings.unconfirmed(slots, all_sought, hashes, codes) {
                *code = slots.find(hash, |code| strings.is_at(code, sought));
            }
        })
    }

    /// The strings, each at its code.
    pub fn finish(self) -> Result<BinaryViewArray> {
        let Strings { views, blocks } = self.strings;
        let is_valid = (0..views.len()).map(|code| code != NULL_CODE as usize);
        let nulls = NullBuffer::from_iter(is_valid);
        let buffers: Vec<Buffer> = blocks.into_iter().map(Buffer::from_vec).collect();
        Ok(BinaryViewArray::try_new(
            views.into(),
            buffers,
            Some(nulls),
        )?)
    }
}

impl Strings {
    /// Appends the codes of the strings that are in their first slots. Returns the places of the other
    /// codes, each with its string and hash.
    fn unconfirmed<'a>(
        &self,
        slots: &Slots,
        all_sought: &'a [Sought<'a>],
        hashes: &'a [u64],
        codes: &'a mut Vec<u32>,
    ) -> impl Iterator<Item = (&'a mut u32, Sought<'a>, u64)> + use<'a> {
        let start = codes.len();
        slots.peek(hashes, codes);
        for (code, sought) in codes[start..].iter_mut().zip(all_sought) {
            if *code != ABSENT && !self.is_at(*code, *sought) {
                *code = ABSENT;
            }
        }
        let strings = izip!(&mut codes[start..], all_sought, hashes);
        strings
            .filter(|(code, ..)| **code == ABSENT)
            .map(|(code, sought, hash)| (code, *sought, *hash))
    }

    #[inline]
    fn is_at(&self, code: u32, sought: Sought) -> bool {
        let view = self.views[code as usize];
        if sought.bytes.is_empty() {
            return view == sought.view;
        }
        // The low half of a view is the length and the first four bytes.
        view as u64 == sought.view as u64 && {
            let place = ByteView::from(view);
            let block = &self.blocks[place.buffer_index as usize];
            block[place.offset as usize..][..sought.bytes.len()] == *sought.bytes
        }
    }

    fn push(&mut self, Sought { view, bytes }: Sought) {
        if bytes.is_empty() {
            return self.views.push(view);
        }
        let (used, capacity) = match self.blocks.last() {
            Some(block) => (block.len(), block.capacity()),
            None => (0, 0),
        };
        if used + bytes.len() > capacity {
            let size = (2 * capacity).clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES);
            self.blocks.push(Vec::with_capacity(size.max(bytes.len())));
        }
        let number = self.blocks.len() - 1;
        let block = &mut self.blocks[number];
        let view = make_view(bytes, number as u32, block.len() as u32);
        self.views.push(view);
        block.extend_from_slice(bytes);
    }
}

/// The code of each row. `look_up` gets some strings with their hashes, and appends their codes.
fn codes_of(
    array: &BinaryViewArray,
    mut look_up: impl FnMut(&[Sought], &[u64], &mut Vec<u32>),
) -> Vec<i64> {
    let multipliers = [multiplier(0), multiplier(1)];
    let mixed = |view: u128| (view as u64).wrapping_mul(multipliers[0]) ^ (view >> 64) as u64;

    // At first a row gets its view's place among those to look up, counted from 1. No view is all
    // ones, since no string is that long.
    let mut cache = [(u128::MAX, 0); 1 << CACHE_BITS];
    let mut first_rows = Vec::new();
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let mut places = vec![0; array.len()];
    for (row, (place, view)) in places.iter_mut().zip(array.views()).enumerate() {
        if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            continue;
        }
        let hash = mixed(*view).wrapping_mul(multipliers[1]);
        let cached = &mut cache[(hash >> (u64::BITS - CACHE_BITS)) as usize];
        if cached.0 != *view {
            first_rows.push(row);
            *cached = (*view, first_rows.len() as i64);
        }
        *place = cached.1;
    }

    let sought_in = |row: &usize| {
        let view = array.views()[*row];
        let is_inline = view as u32 <= MAX_INLINE_BYTES;
        let bytes = if is_inline { &[] } else { array.value(*row) };
        Sought { view, bytes }
    };
    let hash_of = |sought: &Sought| match sought.bytes {
        [] => fold(mixed(sought.view), multipliers[1]),
        bytes => FixedState::default().hash_one(bytes),
    };
    let mut codes = vec![NULL_CODE];
    for rows in first_rows.chunks(CHUNK_ROWS) {
        let sought: Vec<Sought> = rows.iter().map(sought_in).collect();
        let hashes: Vec<u64> = sought.iter().map(hash_of).collect();
        look_up(&sought, &hashes, &mut codes);
    }
    for place in &mut places {
        *place = i64::from(codes[*place as usize]);
    }
    places
}
