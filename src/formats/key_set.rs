//! The keys of a join's build side, as a bitmap that a scan can test quickly.
//!
//! Keys that lie close together get a bit each, and the test is exact. Others get a Bloom filter
//! in which all the bits of a key lie in one word, so that a test is one load (Putze, Sanders and
//! Singler, "Cache-, Hash- and Space-Efficient Bloom Filters").

use std::borrow::Cow;
use std::hash::BuildHasher;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Int8Type, Int16Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use foldhash::fast::FixedState;

use super::bits::bits_where;
use super::runtime_filter::GOLDEN_RATIO;

/// Keys that lie less than this far apart get an exact bitmap, which fits in a core's cache.
const SMALL_SPAN: u64 = 1 << 23;
/// So do those that need no more bits than this for each key, up to [`MAX_EXACT_SPAN`]. Such keys
/// are often tested in ascending order, which an exact bitmap rewards.
const MAX_EXACT_BITS_PER_KEY: u64 = 1024;
const MAX_EXACT_SPAN: u64 = 1 << 27;
/// A Bloom filter has at least this many bits for each key, of which each sets four. Under one in
/// a hundred values that are not keys then pass.
const BLOOM_BITS_PER_KEY: usize = 16;
/// The number of the different sets of bits that a key may set in its word.
const PATTERN_COUNT: usize = 1024;

/// Sets of up to four bits. Looking one up is faster than making it from a hash.
static PATTERNS: [u64; PATTERN_COUNT] = {
    let mut patterns = [0; PATTERN_COUNT];
    let mut state = GOLDEN_RATIO;
    // A constant cannot have `for` loops.
    let mut drawn = 0;
    while drawn < 4 * PATTERN_COUNT {
        // This is Marsaglia's xorshift generator.
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        patterns[drawn / 4] |= 1 << (state >> 58);
        drawn += 1;
    }
    patterns
};

/// The values of an array as integers. A string is represented by its hash, and a decimal by its
/// low bits.
enum IntegerKeys<'a> {
    Int32(&'a [i32]),
    Int64(Cow<'a, [i64]>),
}

impl<'a> IntegerKeys<'a> {
    /// Takes an array of a type that run-time filters support.
    fn from_array(array: &'a ArrayRef) -> Self {
        fn converted<T: Copy>(values: &[T], convert: impl Fn(T) -> i64) -> IntegerKeys<'static> {
            IntegerKeys::Int64(values.iter().map(|value| convert(*value)).collect())
        }
        match array.data_type() {
            DataType::Int8 => converted(array.as_primitive::<Int8Type>().values(), i64::from),
            DataType::Int16 => converted(array.as_primitive::<Int16Type>().values(), i64::from),
            DataType::Int32 => Self::Int32(array.as_primitive::<Int32Type>().values()),
            DataType::Date32 => Self::Int32(array.as_primitive::<Date32Type>().values()),
            DataType::Decimal128(..) => {
                let decimals = array.as_primitive::<Decimal128Type>();
                converted(decimals.values(), |decimal| decimal as i64)
            }
            DataType::Timestamp(..) => {
                let times = array.as_primitive::<TimestampMicrosecondType>();
                Self::Int64(Cow::Borrowed(times.values()))
            }
            DataType::Utf8View => {
                let strings = array.as_string_view().bytes_iter();
                let hashes = strings.map(|text| FixedState::default().hash_one(text) as i64);
                Self::Int64(hashes.collect())
            }
            _ => Self::Int64(Cow::Borrowed(array.as_primitive::<Int64Type>().values())),
        }
    }
}

/// Some keys that are to go into a [`KeySet`].
pub struct KeyBatch {
    keys: Vec<i64>,
    min: i64,
    max: i64,
}

impl KeyBatch {
    /// NULLs are left out, since they match nothing.
    pub fn new(array: &ArrayRef) -> Self {
        let mut keys = match IntegerKeys::from_array(array) {
            IntegerKeys::Int32(keys) => keys.iter().map(|key| i64::from(*key)).collect(),
            IntegerKeys::Int64(keys) => keys.into_owned(),
        };
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            keys = nulls.valid_indices().map(|row| keys[row]).collect();
        }
        let widen = |(min, max): (i64, i64), key: &i64| (min.min(*key), max.max(*key));
        let (min, max) = keys.iter().fold((i64::MAX, i64::MIN), widen);
        Self { keys, min, max }
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }
}

/// A bitmap that holds all of a build side's keys, and perhaps some other values.
pub struct KeySet {
    pub min: i64,
    pub max: i64,
    addressing: Addressing,
    bitmap: Vec<u64>,
}

/// How a value gives its bits.
#[derive(Clone, Copy)]
enum Addressing {
    /// Its distance from the smallest key is its bit. One more bit, which is never set, stands for
    /// all values outside the keys' range, so that a lookup needs no branch.
    Exact,
    /// Its hash gives a word, of which there are a power of two, and a pattern within that.
    Bloom,
}

impl KeySet {
    pub fn new(batches: &[KeyBatch]) -> KeySet {
        let filled = || batches.iter().filter(|batch| batch.count() > 0);
        let min = filled().map(|batch| batch.min).min().unwrap_or(0);
        let max = filled().map(|batch| batch.max).max().unwrap_or(0);
        let count: usize = filled().map(KeyBatch::count).sum();
        let keys = filled().flat_map(|batch| &batch.keys);

        let span = max.abs_diff(min);
        let max_span = (count as u64 * MAX_EXACT_BITS_PER_KEY).clamp(SMALL_SPAN, MAX_EXACT_SPAN);
        let (addressing, bitmap) = if span < max_span {
            let mut bitmap = vec![0; (span + 2).div_ceil(64) as usize];
            keys.for_each(|key| {
                let bit = key.abs_diff(min);
                bitmap[(bit / 64) as usize] |= 1 << (bit % 64);
            });
            (Addressing::Exact, bitmap)
        } else {
            // A small filter costs nothing, and is made sparser.
            let words = (count * BLOOM_BITS_PER_KEY / 64).max(PATTERN_COUNT);
            let mut bitmap = vec![0; words.next_power_of_two()];
            keys.for_each(|key| {
                let (word, pattern) = bloom_bits(*key, bitmap.len());
                bitmap[word] |= pattern;
            });
            (Addressing::Bloom, bitmap)
        };
        KeySet {
            min,
            max,
            addressing,
            bitmap,
        }
    }

    /// Gives a bit for each value of `array`, which is set if it may be a key. NULL is never one.
    pub fn may_contain(&self, array: &ArrayRef) -> BooleanBuffer {
        let found = match IntegerKeys::from_array(array) {
            IntegerKeys::Int32(values) => self.look_up(values),
            IntegerKeys::Int64(values) => self.look_up(&values),
        };
        match array.nulls() {
            Some(nulls) => &found & nulls.inner(),
            None => found,
        }
    }

    /// Every value outside the keys' range fails. A row group is pruned by that range, and all rows
    /// with one value must meet the same fate.
    fn look_up<T: Copy + Into<i64>>(&self, values: &[T]) -> BooleanBuffer {
        let min = self.min;
        let span = self.max.abs_diff(min);
        let bitmap = &self.bitmap[..];
        // For a value below `min`, this wraps around to more than `span`.
        let distance = move |value: T| value.into().wrapping_sub(min) as u64;

        match self.addressing {
            Addressing::Exact => bits_where(values, move |value| {
                let bit = distance(value).min(span + 1);
                (bitmap[(bit / 64) as usize] >> (bit % 64)) & 1 == 1
            }),
            Addressing::Bloom => bits_where(values, move |value| {
                let (word, pattern) = bloom_bits(value.into(), bitmap.len());
                (bitmap[word] & pattern == pattern) & (distance(value) <= span)
            }),
        }
    }
}

/// The word of a key in a Bloom filter of `words`, and its bits there.
#[inline]
fn bloom_bits(key: i64, words: usize) -> (usize, u64) {
    // Folding the product's halves lets every bit of the key reach every bit of the hash.
    let product = u128::from(key.cast_unsigned()) * u128::from(GOLDEN_RATIO);
    let hash = (product >> 64) as u64 ^ product as u64;
    let pattern = PATTERNS[(hash >> (u64::BITS - PATTERN_COUNT.ilog2())) as usize];
    ((hash >> 16) as usize & (words - 1), pattern)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::arrow::array::Int64Array;
    use proptest::prelude::*;

    use super::*;

    fn array_of(keys: impl IntoIterator<Item = i64>) -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(keys))
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn no_key_is_lost_and_close_keys_admit_no_other(
            wide in prop::collection::vec(any::<i64>(), 0..50),
            close in prop::collection::vec(-200..200i64, 0..50),
        ) {
            let mut probes = wide.clone();
            probes.extend(-300..300);
            probes.extend([i64::MIN, i64::MAX]);
            let array = array_of(probes.clone());

            let batches = [&wide, &close].map(|keys| KeyBatch::new(&array_of(keys.clone())));
            let found_in_all = KeySet::new(&batches).may_contain(&array);
            let found_in_close = KeySet::new(&batches[1..]).may_contain(&array);
            for (row, probe) in probes.iter().enumerate() {
                let is_key = wide.contains(probe) || close.contains(probe);
                prop_assert!(found_in_all.value(row) || !is_key);
                prop_assert_eq!(found_in_close.value(row), close.contains(probe));
            }
        }
    }

    #[test]
    fn a_full_bloom_filter_admits_few_other_values() {
        for stride in [10_007, 1 << 20, 1 << 40] {
            let keys = array_of((0..16_384).map(|number| number * 2 * stride));
            let others = array_of((0..16_384).map(|number| (number * 2 + 1) * stride));
            let admitted = KeySet::new(&[KeyBatch::new(&keys)]).may_contain(&others);
            assert!(admitted.count_set_bits() < 400, "stride {stride}");
        }
    }
}
