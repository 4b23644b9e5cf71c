//! Sorts words, each of which is a key followed by the `row_bits` of a row's number.

use std::mem;
use std::ops::Range;

/// With more buckets than 2^11, the places that a pass writes to no longer stay in the cache.
const MAX_RADIX_BITS: u32 = 11;
/// So few words are sorted faster by comparisons.
pub const MAX_COMPARED_WORDS: usize = 64;

/// Visits the place and the key of each run of several `words` that differ only in their rows. The
/// first word is at the place `start`.
pub fn for_each_tie(
    words: &[u64],
    mut start: u32,
    row_bits: u32,
    mut visit: impl FnMut(Range<u32>, u64),
) {
    for run in words.chunk_by(|a, b| (a ^ b) >> row_bits == 0) {
        let end = start + run.len() as u32;
        if run.len() > 1 {
            visit(start..end, run[0] >> row_bits);
        }
        start = end;
    }
}

/// Sorts `words`, whose rows ascend, from the highest digit down. Each pass keeps the order within
/// a bucket, so the rows' bits need none, and a bucket whose rows came in order needs no more.
pub fn sort_words(words: &mut [u64], scratch: &mut Vec<u64>, row_bits: u32) {
    if words.len() <= MAX_COMPARED_WORDS {
        return words.sort_unstable();
    }
    if words.is_sorted() {
        return;
    }
    let differing = words.iter().fold(0, |bits, word| bits | (word ^ words[0]));
    let top = u64::BITS - differing.leading_zeros();
    // A bucket gets about eight words.
    let bits = MAX_RADIX_BITS
        .min(words.len().ilog2() - 2)
        .min(top - row_bits);
    let shift = top - bits;
    let bucket_of = |word: u64| (word >> shift) as usize & ((1 << bits) - 1);

    if scratch.len() < words.len() {
        scratch.resize(words.len(), 0);
    }
    let mut places = vec![0u32; 1 << bits];
    for word in words.iter() {
        places[bucket_of(*word)] += 1;
    }
    let mut total = 0;
    for place in &mut places {
        total += mem::replace(place, total);
    }
    let buckets = &mut scratch[..words.len()];
    for word in words.iter() {
        let place = &mut places[bucket_of(*word)];
        buckets[*place as usize] = *word;
        *place += 1;
    }
    words.copy_from_slice(buckets);

    if shift > row_bits {
        let mut start = 0;
        for end in places {
            sort_words(&mut words[start..end as usize], scratch, row_bits);
            start = end as usize;
        }
    }
}
