//! Collects the figures of one column: its NULLs, lengths, bounds, frequencies and quantiles.
//!
//! Values of every type are turned into a [`Value`], a number or bytes, so one loop serves all
//! types. A dictionary array from Parquet is not expanded: its codes are counted, and each entry of
//! the dictionary is then added once, with its count.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{Int64Type, UInt32Type};
use datafusion::scalar::ScalarValue;
use datasketches::kll::{KllFloat, KllSketch};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::frequencies::{Frequencies, OwnedValue, Value};
use super::nested::{is_nested_column, value_bytes};
use super::sketches::{ColumnBlob, Sketches};
use super::{ColumnStatistics, MAX_VALUE_BYTES, expand_dictionary, numbers};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::expr::kernel::{ArrayValue, Operand, Row};
use crate::functions::aggregates::ordered_bits;

/// Some values that are not NULL, each with the number of rows that it stands for.
type Block<'a> = [(Value<&'a [u8]>, u64)];

/// The most values in a [`Block`].
const BLOCK_LENGTH: usize = 1024;

#[derive(Serialize, Deserialize)]
pub struct ColumnCollector {
    pub data_type: Type,
    pub nulls: u64,
    /// The sum of the lengths of strings, binary or nested values, in bytes.
    pub total_length: u64,
    pub max_length: u64,
    /// The minimum and the maximum.
    bounds: Option<(OwnedValue, OwnedValue)>,
    #[serde(skip)]
    pending: Option<DictionaryCounts>,
    pub frequencies: Frequencies,
    #[serde(with = "crate::base::wire::kll")]
    pub quantiles: Option<KllSketch<KllFloat<f64>>>,
}

/// Rows of dictionary arrays that have been counted, but not yet added to the figures.
struct DictionaryCounts {
    dictionary: ArrayRef,
    /// The number of rows with each entry of the dictionary.
    counts: Vec<u64>,
}

impl ColumnCollector {
    /// Starts a collector that counts up to `capacity` distinct values exactly.
    pub fn new(data_type: Type, capacity: usize) -> Self {
        Self {
            data_type,
            nulls: 0,
            total_length: 0,
            max_length: 0,
            bounds: None,
            pending: None,
            frequencies: Frequencies::new(capacity),
            quantiles: None,
        }
    }

    /// Whether the values lie on a number line, as histograms and KLL sketches need.
    pub fn has_numeric_values(&self) -> bool {
        self.data_type.is_numeric() || self.data_type.is_datetime() || self.data_type.is_time()
    }

    /// Takes up what was stored of the column `name`. Returns `None` if a part of that is missing.
    pub fn restore(
        &mut self,
        name: &str,
        known: &ColumnStatistics,
        sketches: &Sketches,
    ) -> Option<()> {
        let non_null_rows = known.counted.rows.checked_sub(known.nulls)?;
        self.nulls = known.nulls;
        self.total_length = known.total_length;
        if is_nested_column(&self.data_type) {
            return Some(());
        }
        self.max_length = if non_null_rows > 0 {
            known.max_length
        } else {
            0
        };

        if non_null_rows > 0 && self.data_type != Type::Binary {
            let (min, max) = known.bounds(&self.data_type)?;
            let bounds = ScalarValue::iter_to_array([min, max]).ok()?;
            self.for_each_block(&bounds, |_| 1, Self::widen_bounds);
        }

        let mut rows_with_common_values = 0;
        if let Some(common) = sketches.common_values(name, &self.data_type) {
            self.for_each_block(
                &common.values,
                |index| common.counts[index] as u64,
                |collector, block| collector.frequencies.add(block),
            );
            rows_with_common_values = common.counts.iter().map(|count| *count as u64).sum();
        } else if known.has_common_values {
            return None;
        }

        // A distinct sketch is stored only if the common values are not all the values.
        if rows_with_common_values != non_null_rows {
            let blob = sketches.blob(&ColumnBlob::Distinct.name(name))?;
            self.frequencies.restore_sketch(&blob, known.distinct)?;
        }
        if known.has_kll_sketch {
            let blob = sketches.blob(&ColumnBlob::Kll.name(name))?;
            self.quantiles = Some(KllSketch::deserialize(&blob).ok()?);
        }
        Some(())
    }

    pub fn add(&mut self, array: &ArrayRef) -> Result<()> {
        if is_nested_column(&self.data_type) {
            let array = expand_dictionary(array)?;
            self.nulls += array.logical_null_count() as u64;
            self.total_length += value_bytes(&array) as u64;
            return Ok(());
        }
        if let Some(coded) = array.as_dictionary_opt::<UInt32Type>() {
            self.count_codes(coded.values(), coded.keys().values());
        } else {
            self.nulls += array.logical_null_count() as u64;
            self.for_each_block(array, |_| 1, Self::add_block);
        }

        if let Some(quantiles) = &mut self.quantiles {
            for number in numbers(&expand_dictionary(array)?).into_iter().flatten() {
                if let Ok(number) = KllFloat::<f64>::new(number) {
                    quantiles.update(number);
                }
            }
        }
        Ok(())
    }

    /// Counts the rows of a dictionary array. The arrays of one row group share their dictionary.
    fn count_codes(&mut self, dictionary: &ArrayRef, codes: &[u32]) {
        if let Some(pending) = &self.pending
            && !Arc::ptr_eq(&pending.dictionary, dictionary)
        {
            self.flush();
        }

        let pending = self.pending.get_or_insert_with(|| DictionaryCounts {
            dictionary: dictionary.clone(),
            counts: vec![0; dictionary.len()],
        });
        match pending.counts.as_mut_slice() {
            // Such are partition columns. To raise one count again and again would be slow.
            [only, nulls] => {
                let null_rows = u64::from(codes.iter().sum::<u32>());
                *nulls += null_rows;
                *only += codes.len() as u64 - null_rows;
            }
            counts => {
                for code in codes {
                    counts[*code as usize] += 1;
                }
            }
        }
    }

    /// Adds the rows that were counted by their codes. This must follow the last dictionary array.
    pub fn flush(&mut self) {
        let Some(DictionaryCounts { dictionary, counts }) = self.pending.take() else {
            return;
        };
        // The last entry stands for NULL.
        let values = dictionary.slice(0, counts.len() - 1);
        let is_null = |index: &usize| *index == values.len() || values.is_null(*index);
        let null_entries = (0..counts.len()).filter(is_null);
        self.nulls += null_entries.map(|index| counts[index]).sum::<u64>();
        self.for_each_block(&values, |index| counts[index], Self::add_block);
    }

    /// Gives `visit` the values of an array a block at a time. `weight` says how many rows the
    /// value at an index stands for. NULLs and values of no rows are left out.
    #[inline]
    fn for_each_block(
        &mut self,
        array: &ArrayRef,
        weight: impl Fn(usize) -> u64,
        visit: fn(&mut Self, &Block),
    ) {
        let operands = [Operand::varying(array.clone())];
        let nulls = array.logical_nulls();
        let mut row = Row::new(&operands);
        let mut block = Vec::with_capacity(BLOCK_LENGTH);

        for start in (0..array.len()).step_by(BLOCK_LENGTH) {
            let end = array.len().min(start + BLOCK_LENGTH);
            let indices = (start..end).filter(|index| {
                weight(*index) > 0 && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*index))
            });
            // The macro gives each type a loop of its own, with no branch on the type inside it.
            macro_rules! fill_block {
                (|$index:ident| $value:expr) => {
                    block.extend(indices.map(|$index| {
                        row.index = $index;
                        ($value, weight($index))
                    }))
                };
            }
            match self.data_type {
                Type::String | Type::Binary => match array.as_string_view_opt() {
                    Some(array) => fill_block!(|index| Value::Bytes(array.value(index).as_bytes())),
                    None => fill_block!(|index| Value::Bytes(row.bytes(0))),
                },
                Type::Float | Type::Double => {
                    fill_block!(|index| Value::Number(double_to_number(row.double(0))))
                }
                _ => match array.as_primitive_opt::<Int64Type>() {
                    Some(array) => fill_block!(|index| Value::Number(array.value(index).into())),
                    None => fill_block!(|index| Value::Number(row.decimal(0))),
                },
            }
            visit(self, &block);
            block.clear();
        }
    }

    fn add_block(&mut self, block: &Block) {
        for (value, rows) in block {
            if let Value::Bytes(bytes) = value {
                self.total_length += bytes.len() as u64 * rows;
                self.max_length = self.max_length.max(bytes.len() as u64);
            }
        }
        self.frequencies.add(block);
        self.widen_bounds(block);
    }

    fn widen_bounds(&mut self, block: &Block) {
        let Some((first, _)) = block.first() else {
            return;
        };
        let (mut min, mut max) = match &self.bounds {
            Some((min, max)) => (min.borrowed(), max.borrowed()),
            None => (*first, *first),
        };

        // Most values are within the bounds, which their heads show without a call to compare bytes.
        let (mut low, mut high) = (head(min), head(max));
        for (value, _) in block {
            let own = head(*value);
            if own <= low && (own < low || *value < min) {
                (low, min) = (own, *value);
            }
            if own >= high && (own > high || *value > max) {
                (high, max) = (own, *value);
            }
        }
        self.bounds = Some((min.owned(), max.owned()));
    }

    pub fn merge(&mut self, other: ColumnCollector) {
        self.nulls += other.nulls;
        self.total_length += other.total_length;
        self.max_length = self.max_length.max(other.max_length);
        if let Some((min, max)) = &other.bounds {
            self.widen_bounds(&[(min.borrowed(), 1), (max.borrowed(), 1)]);
        }
        self.frequencies.merge(other.frequencies);
        if let (Some(quantiles), Some(other)) = (&mut self.quantiles, &other.quantiles) {
            quantiles.merge(other);
        }
    }

    /// An array of the smallest and the largest value. Binary values have no bounds, as in Spark.
    pub fn bounds(&self) -> Option<ArrayRef> {
        if self.data_type == Type::Binary {
            return None;
        }
        let (min, max) = self.bounds.as_ref()?;
        Some(self.to_array(&[min.borrowed(), max.borrowed()]))
    }

    /// The KLL sketch, if one is kept and has seen a value.
    pub fn kll_sketch(&self) -> Option<&KllSketch<KllFloat<f64>>> {
        self.quantiles.as_ref().filter(|sketch| !sketch.is_empty())
    }

    /// Turns values back into an array of the column's type. Long values are cut.
    pub fn to_array(&self, values: &[Value<&[u8]>]) -> ArrayRef {
        let numbers = values.iter().map(|value| match value {
            Value::Number(number) => *number,
            Value::Bytes(_) => 0,
        });
        let bytes = values.iter().map(|value| match value {
            Value::Bytes(bytes) => &bytes[..bytes.len().min(MAX_VALUE_BYTES)],
            Value::Number(_) => &[][..],
        });

        match self.data_type {
            Type::String => self.collect_array(bytes.map(valid_utf8_prefix)),
            Type::Binary => self.collect_array(bytes.map(<[u8]>::to_vec)),
            Type::Boolean => self.collect_array(numbers.map(|number| number == 1)),
            Type::Float | Type::Double => self.collect_array(numbers.map(number_to_double)),
            Type::Decimal(..) => self.collect_array(numbers),
            _ => self.collect_array(numbers.map(|number| number as i64)),
        }
    }

    fn collect_array<T: ArrayValue>(&self, values: impl Iterator<Item = T>) -> ArrayRef {
        T::collect(values.collect_vec(), None, &self.data_type)
    }
}

/// A number that orders as the value does, but may be the same for two: for bytes, it is made of
/// the first sixteen, filled up with zeros.
#[inline]
fn head(value: Value<&[u8]>) -> u128 {
    let bytes = match value {
        Value::Number(number) => return number.cast_unsigned() ^ (1 << 127),
        Value::Bytes(bytes) => bytes,
    };
    if let Some(all) = bytes.first_chunk() {
        return u128::from_be_bytes(*all);
    }
    let word = |bytes: &[u8; 8]| u128::from(u64::from_be_bytes(*bytes));
    match (bytes.first_chunk(), bytes.last_chunk()) {
        // The two words overlap, and agree where they do.
        (Some(first), Some(last)) => word(first) << 64 | word(last) << (8 * (16 - bytes.len())),
        _ => {
            let placed = bytes.iter().zip((0..16).rev());
            placed.fold(0, |all, (byte, place)| {
                all | u128::from(*byte) << (8 * place)
            })
        }
    }
}

/// An integer that orders as the double does. Both zeros give the same one, and so do all NaNs.
fn double_to_number(double: f64) -> i128 {
    let canonical = if double.is_nan() {
        f64::NAN
    } else {
        double + 0.0
    };
    ordered_bits(canonical.to_bits() as i64).into()
}

/// Undoes [`double_to_number`].
fn number_to_double(number: i128) -> f64 {
    f64::from_bits(ordered_bits(number as i64) as u64)
}

/// The text of a string that may have been cut in the middle of a character.
fn valid_utf8_prefix(bytes: &[u8]) -> String {
    match bytes.utf8_chunks().next() {
        Some(chunk) => chunk.valid().to_owned(),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn the_bounds_of_strings_are_found_whatever_they_begin_with(
            prefix in prop::collection::vec(any::<u8>(), 0..20),
            endings in prop::collection::vec(prop::collection::vec(0..3u8, 0..6), 1..20),
        ) {
            let strings = endings.iter().map(|ending| [&prefix[..], ending].concat()).collect_vec();
            let block = strings.iter().map(|bytes| (Value::Bytes(&bytes[..]), 1)).collect_vec();
            let mut collector = ColumnCollector::new(Type::String, 16);
            collector.widen_bounds(&block);

            let (min, max) = strings.iter().minmax().into_option().unwrap();
            let expected = (Value::Bytes(&min[..]).owned(), Value::Bytes(&max[..]).owned());
            prop_assert_eq!(collector.bounds, Some(expected));
        }
    }
}
