//! Run-time filters, with which a scan drops the rows that a join above it cannot match.
//!
//! A hash join reads its build side first, and adds each key to a [`RuntimeFilter`]. When all are
//! there, they become a [`KeySet`]. The scans on the probe side then use it to skip partitions and
//! row groups, and to drop rows before their other columns are decoded. A key set may let a row
//! pass that has no match, which the join then drops, but it never drops one that has.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, OnceLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{DataType, Date32Type, Int32Type, Int64Type};
use datafusion::physical_plan::metrics::Count;
use datafusion::scalar::ScalarValue;
use foldhash::fast::FixedState;

use crate::base::types::Type;
use crate::expr::{Column, Comparison, Expr};

/// A filter of more keys would not fit in a processor's cache, and is given up.
pub const MAX_KEYS: usize = 1 << 21;
/// Keys that lie less than this far apart get an exact bitmap.
const MAX_EXACT_SPAN: u64 = 1 << 26;
/// A hashed bitmap has at least this many bits for each key. So about one in this many values that
/// are not keys passes.
const BITS_PER_KEY: u64 = 16;
/// This is 2^64 divided by the golden ratio. Multiplying by it spreads numbers evenly over the high
/// bits, which is known as Fibonacci hashing.
pub const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;

/// The run-time filters of a scan, each with the column that it applies to.
pub type RuntimeFilters = Vec<(Column, Arc<RuntimeFilter>)>;

/// The run-time filters on `columns` that have all their keys, each with its column's index.
pub fn complete_filters(
    runtime_filters: &RuntimeFilters,
    columns: &[Column],
) -> Vec<(usize, Arc<RuntimeFilter>)> {
    let mut filters = Vec::new();
    for (filtered, filter) in runtime_filters {
        if let Some(index) = columns.iter().position(|column| column == filtered)
            && filter.keys().is_some()
        {
            filters.push((index, filter.clone()));
        }
    }
    filters
}

/// The filter for one key of one join. The join fills it, and scans read it.
#[derive(Default)]
pub struct RuntimeFilter {
    build_state: Mutex<BuildState>,
    keys: OnceLock<KeySet>,
    /// This is above zero once the filter has dropped anything. It is no exact count of rows: a
    /// skipped file or slice adds only one, and a row adds to only the first filter that drops it.
    pub dropped: Count,
}

/// What the build side has added so far.
#[derive(Default)]
struct BuildState {
    keys: Vec<i64>,
    finished_partitions: usize,
    is_finished: bool,
}

impl RuntimeFilter {
    /// Whether keys of `key_type` can filter a column of `column_type` that they are joined with.
    pub fn supports(key_type: &Type, column_type: &Type) -> bool {
        matches!(
            (key_type, column_type),
            (Type::Int | Type::BigInt, Type::Int | Type::BigInt)
                | (Type::Date, Type::Date)
                | (Type::String, Type::String)
        )
    }

    /// Adds a batch of the build side's keys. NULLs are left out, since they match nothing.
    pub fn add_keys(&self, array: &ArrayRef) {
        let Ok(mut state) = self.build_state.lock() else {
            return;
        };
        if state.keys.len() > MAX_KEYS {
            return;
        }
        let rows = (0..array.len()).filter(|row| array.is_valid(*row));
        match IntegerKeys::from_array(array) {
            IntegerKeys::Int32(keys) => state.keys.extend(rows.map(|row| i64::from(keys[row]))),
            IntegerKeys::Int64(keys) => state.keys.extend(rows.map(|row| keys[row])),
        }
    }

    /// Notes that one of the build side's `partition_count` partitions has added all its keys. The
    /// last one completes the filter.
    pub fn finish_partition(&self, partition_count: usize) {
        let Ok(mut state) = self.build_state.lock() else {
            return;
        };
        state.finished_partitions += 1;
        state.is_finished = state.finished_partitions == partition_count;
        if state.is_finished && state.keys.len() <= MAX_KEYS {
            let keys = std::mem::take(&mut state.keys);
            _ = self.keys.set(KeySet::new(&keys));
        }
    }

    /// Ends the filter without keys, so that it lets every row pass.
    pub fn give_up(&self) {
        if let Ok(mut state) = self.build_state.lock() {
            state.is_finished = true;
        }
    }

    /// Whether the build side is still adding keys.
    pub fn is_pending(&self) -> bool {
        self.build_state
            .lock()
            .is_ok_and(|state| !state.is_finished)
    }

    /// Returns the keys once all are known, unless there were too many.
    pub fn keys(&self) -> Option<&KeySet> {
        self.keys.get()
    }

    /// The predicates `column >= smallest key` and `column <= largest key`, to prune by. There are
    /// none for strings or before the keys are known, and none with a key beyond the column's type.
    pub fn range_predicates(&self, column: &Column) -> Vec<Expr> {
        let Some(keys) = self.keys() else {
            return Vec::new();
        };
        let mut predicates = Vec::new();
        for (comparison, key) in [(Comparison::GtEq, keys.min), (Comparison::LtEq, keys.max)] {
            if let Some(literal) = key_literal(key, &column.data_type) {
                predicates.push(column.expr().compare(comparison, literal));
            }
        }
        predicates
    }
}

fn key_literal(key: i64, data_type: &Type) -> Option<Expr> {
    let value = match data_type {
        Type::Int => ScalarValue::Int32(Some(key.try_into().ok()?)),
        Type::Date => ScalarValue::Date32(Some(key.try_into().ok()?)),
        Type::BigInt => ScalarValue::Int64(Some(key)),
        _ => return None,
    };
    Some(Expr::Literal(value, data_type.clone()))
}

/// The values of an array as integers. A string is represented by its hash.
enum IntegerKeys<'a> {
    Int32(&'a [i32]),
    Int64(Cow<'a, [i64]>),
}

impl<'a> IntegerKeys<'a> {
    /// Takes an array of a type that [`RuntimeFilter::supports`].
    fn from_array(array: &'a ArrayRef) -> Self {
        match array.data_type() {
            DataType::Int32 => Self::Int32(array.as_primitive::<Int32Type>().values()),
            DataType::Date32 => Self::Int32(array.as_primitive::<Date32Type>().values()),
            DataType::Utf8View => {
                let strings = array.as_string_view().bytes_iter();
                let hashes = strings.map(|text| FixedState::default().hash_one(text) as i64);
                Self::Int64(hashes.collect())
            }
            _ => Self::Int64(Cow::Borrowed(array.as_primitive::<Int64Type>().values())),
        }
    }
}

/// A bitmap that holds all of a build side's keys, and perhaps some other values.
pub struct KeySet {
    min: i64,
    max: i64,
    addressing: Addressing,
    bitmap: Vec<u64>,
}

/// How a value's distance from the smallest key gives its bit.
#[derive(Clone, Copy)]
enum Addressing {
    /// The distance is the bit. One more bit, which is never set, stands for all values outside the
    /// keys' range, so that a lookup needs no branch.
    Exact,
    /// The distance is hashed, and `shift` drops all but the hash's highest bits. This is a Bloom
    /// filter with one hash function.
    Hashed { shift: u32 },
}

impl KeySet {
    fn new(keys: &[i64]) -> KeySet {
        let min = keys.iter().copied().min().unwrap_or(0);
        let max = keys.iter().copied().max().unwrap_or(0);
        let span = max.abs_diff(min);
        let (bit_count, addressing) = if span < MAX_EXACT_SPAN {
            (span + 2, Addressing::Exact)
        } else {
            let bit_count = (keys.len() as u64 * BITS_PER_KEY).next_power_of_two();
            let shift = u64::BITS - bit_count.ilog2();
            (bit_count, Addressing::Hashed { shift })
        };

        let mut bitmap = vec![0; bit_count.div_ceil(64) as usize];
        for key in keys {
            let distance = key.wrapping_sub(min) as u64;
            let bit = match addressing {
                Addressing::Exact => distance,
                Addressing::Hashed { shift } => hashed_bit(distance, shift),
            };
            bitmap[(bit / 64) as usize] |= 1 << (bit % 64);
        }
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

    fn look_up<T: Copy + Into<i64>>(&self, values: &[T]) -> BooleanBuffer {
        let min = self.min;
        let span = self.max.abs_diff(min);
        let bitmap = &self.bitmap[..];
        // For a value below `min`, this wraps around to more than `span`.
        let distance = move |value: T| value.into().wrapping_sub(min) as u64;
        let is_set = |bit: u64| (bitmap[(bit / 64) as usize] >> (bit % 64)) & 1 == 1;

        match self.addressing {
            Addressing::Exact => bits_where(values, |value| is_set(distance(value).min(span + 1))),
            Addressing::Hashed { shift } => bits_where(values, |value| {
                is_set(hashed_bit(distance(value), shift)) & (distance(value) <= span)
            }),
        }
    }
}

#[inline]
fn hashed_bit(distance: u64, shift: u32) -> u64 {
    distance.wrapping_mul(GOLDEN_RATIO) >> shift
}

/// Gives a bit for each of `values`, which is set if it passes `test`. The loop has no branch on
/// the results, which a processor could not predict.
pub fn bits_where<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    // The first of up to eight values gets the lowest bit.
    let to_byte = |values: &[T]| {
        values
            .iter()
            .rfold(0, |byte, value| byte << 1 | u8::from(test(*value)))
    };
    let (octets, rest) = values.as_chunks::<8>();
    let bytes: Vec<u8> = octets
        .iter()
        .map(|octet| to_byte(octet))
        .chain([to_byte(rest)])
        .collect();
    BooleanBuffer::new(bytes.into(), 0, values.len())
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::Int64Array;
    use proptest::prelude::*;

    use super::*;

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
            let array: ArrayRef = Arc::new(Int64Array::from(probes.clone()));

            let all = [&wide[..], &close].concat();
            let found_in_all = KeySet::new(&all).may_contain(&array);
            let found_in_close = KeySet::new(&close).may_contain(&array);
            for (row, probe) in probes.iter().enumerate() {
                prop_assert!(found_in_all.value(row) || !all.contains(probe));
                prop_assert_eq!(found_in_close.value(row), close.contains(probe));
            }
        }
    }
}
