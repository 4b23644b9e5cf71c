//! The keys of a join's build side, with which a scan drops rows that cannot match.

use std::sync::{Arc, Mutex, OnceLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{Date32Type, Int32Type, Int64Type};
use datafusion::physical_plan::metrics::Count;
use datafusion::scalar::ScalarValue;

use crate::expr::{Column, Comparison, Expr};
use crate::types::Type;

/// A filter of more keys would not fit in a processor's cache, and is given up.
pub const MAX_KEYS: usize = 1 << 21;
/// Keys that span at most this many values get a bit for each, which is exact.
const MAX_DENSE_BITS: u64 = 1 << 26;
/// Other keys are hashed, and let about one in this many strangers pass.
const BITS_PER_KEY: u64 = 16;
const DENSE: (u64, u32) = (1, 0);

/// A scan's filters, with their columns.
pub type KeyFilters = Vec<(Column, Arc<KeyFilter>)>;

#[derive(Default)]
pub struct KeyFilter {
    gathering: Mutex<Gathering>,
    keys: OnceLock<Keys>,
    /// Whether it, or another filter of the same scan, has dropped any rows.
    pub dropped: Count,
}

#[derive(Default)]
struct Gathering {
    keys: Vec<i64>,
    finished_partitions: usize,
}

/// A superset of some keys.
pub struct Keys {
    min: i64,
    max: i64,
    /// A key's bit is its distance from `min`, times this and shifted by that.
    spread: (u64, u32),
    words: Vec<u64>,
}

enum Integers<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

fn integers(array: &ArrayRef) -> Integers<'_> {
    match (array.as_primitive_opt::<Int32Type>(), array.as_primitive_opt::<Date32Type>()) {
        (Some(numbers), _) => Integers::Narrow(numbers.values()),
        (_, Some(dates)) => Integers::Narrow(dates.values()),
        _ => Integers::Wide(array.as_primitive::<Int64Type>().values()),
    }
}

impl KeyFilter {
    /// Whether a `column` can be filtered by `keys` that it is compared with.
    pub fn suits(keys: &Type, column: &Type) -> bool {
        matches!((keys, column), (Type::Int | Type::BigInt, Type::Int | Type::BigInt) | (Type::Date, Type::Date))
    }

    pub fn add(&self, array: &ArrayRef) {
        let Ok(mut gathering) = self.gathering.lock() else { return };
        if gathering.keys.len() <= MAX_KEYS {
            let rows = (0..array.len()).filter(|row| array.is_valid(*row));
            match integers(array) {
                Integers::Narrow(values) => gathering.keys.extend(rows.map(|row| i64::from(values[row]))),
                Integers::Wide(values) => gathering.keys.extend(rows.map(|row| values[row])),
            }
        }
    }

    /// One of the build side's `partitions` has added all its keys.
    pub fn finish(&self, partitions: usize) {
        let Ok(mut gathering) = self.gathering.lock() else { return };
        gathering.finished_partitions += 1;
        if gathering.finished_partitions == partitions && gathering.keys.len() <= MAX_KEYS {
            _ = self.keys.set(Keys::of(&std::mem::take(&mut gathering.keys)));
        }
    }

    /// Nothing until all the keys are known.
    pub fn keys(&self) -> Option<&Keys> {
        self.keys.get()
    }
}

impl Keys {
    fn of(keys: &[i64]) -> Keys {
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        let (min, max) = (keys.iter().copied().min().unwrap_or(0), keys.iter().copied().max().unwrap_or(0));
        let (bits, spread) = match max.abs_diff(min) {
            span @ ..MAX_DENSE_BITS => (span + 1, DENSE),
            _ => {
                let bits = (keys.len() as u64 * BITS_PER_KEY).next_power_of_two();
                (bits, (GOLDEN_RATIO, u64::BITS - bits.ilog2()))
            }
        };
        let mut set = Keys { min, max, spread, words: vec![0; bits.div_ceil(64) as usize] };
        for key in keys {
            let bit = set.bit_of(*key);
            set.words[(bit / 64) as usize] |= 1 << (bit % 64);
        }
        set
    }

    fn bit_of(&self, key: i64) -> u64 {
        (key.wrapping_sub(self.min) as u64).wrapping_mul(self.spread.0) >> self.spread.1
    }

    /// Without branches, which could not be predicted.
    fn holds_bit(&self, bit: u64, is_within: bool) -> u64 {
        (self.words[((bit / 64) as usize).min(self.words.len() - 1)] >> (bit % 64)) & u64::from(is_within)
    }

    fn narrow<T: Copy + Into<i64>>(&self, keys: &[T], rows: &mut [u64]) {
        let (min, span) = (self.min, self.max.abs_diff(self.min));
        let distance = move |key: T| key.into().wrapping_sub(min) as u64;
        match self.spread {
            DENSE => keep_where(keys, rows, |key| self.holds_bit(distance(key), distance(key) <= span)),
            _ => keep_where(keys, rows, |key| self.holds_bit(self.bit_of(key.into()), distance(key) <= span)),
        }
    }

    /// Those of `rows` that may match. A NULL matches nothing.
    pub fn passing(&self, array: &ArrayRef, rows: &BooleanBuffer) -> BooleanBuffer {
        let present = array.nulls().map_or_else(|| rows.clone(), |nulls| nulls.inner() & rows);
        let mut words: Vec<u64> = present.bit_chunks().iter_padded().collect();
        match integers(array) {
            Integers::Narrow(keys) => self.narrow(keys, &mut words),
            Integers::Wide(keys) => self.narrow(keys, &mut words),
        }
        BooleanBuffer::new(words.into(), 0, array.len())
    }

    /// Conditions that every matching value of `column` meets.
    pub fn bounds(&self, column: &Column) -> impl Iterator<Item = Expr> {
        [(Comparison::GtEq, self.min), (Comparison::LtEq, self.max)].into_iter().filter_map(|(comparison, bound)| {
            let value = match column.data_type {
                Type::Int => ScalarValue::Int32(Some(bound.try_into().ok()?)),
                Type::Date => ScalarValue::Date32(Some(bound.try_into().ok()?)),
                _ => bound.into(),
            };
            Some(column.expr().compare(comparison, Expr::Literal(value, column.data_type.clone())))
        })
    }
}

/// Clears the bits of `rows` whose keys `test` gives 0 for.
fn keep_where<T: Copy>(keys: &[T], rows: &mut [u64], test: impl Fn(T) -> u64) {
    /// With more rows of 64 left, testing all is faster than finding them.
    const FEW: u32 = 24;
    for (keys, word) in keys.chunks(64).zip(rows) {
        if let Some(keys) = keys.first_chunk::<64>().filter(|_| word.count_ones() > FEW) {
            *word &= (0..64).fold(0, |passed, row| passed | (test(keys[row]) << row));
            continue;
        }
        let mut left = std::mem::take(word);
        while left != 0 {
            let row = left.trailing_zeros();
            *word |= test(keys[row as usize]) << row;
            left &= left - 1;
        }
    }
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
            let (all, exact) = (Keys::of(&[&wide[..], &close].concat()), Keys::of(&close));
            let probes: Vec<i64> = wide.iter().copied().chain(-300..300).chain([i64::MIN, i64::MAX]).collect();
            let array: ArrayRef = Arc::new(Int64Array::from(probes.clone()));
            let [all, exact] = [all, exact].map(|keys| keys.passing(&array, &BooleanBuffer::new_set(array.len())));
            for (probe, in_all, in_exact) in itertools::izip!(&probes, &all, &exact) {
                prop_assert!(in_all || !(wide.contains(probe) || close.contains(probe)));
                prop_assert_eq!(in_exact, close.contains(probe));
            }
        }
    }
}
