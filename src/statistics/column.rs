//! Collects the figures of one column.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::UInt32Type;
use datafusion::scalar::ScalarValue;
use datasketches::kll::{KllFloat, KllSketch};
use itertools::Itertools;

use super::frequencies::{Frequencies, Owned, Value};
use super::sketches::{DISTINCT, KLL, Sketches};
use super::{ColumnStatistics, MAX_VALUE_BYTES, decoded, numbers};
use crate::error::Result;
use crate::expr::kernel::{Cell, Operand, Row};
use crate::functions::aggregates::ordered_bits;
use crate::types::Type;

pub struct ColumnCollector {
    pub data_type: Type,
    pub nulls: u64,
    pub total_length: u64,
    pub max_length: u64,
    bounds: Option<(Owned, Owned)>,
    /// A Parquet dictionary, and the rows with each of its values that have yet to be taken in.
    tally: Option<(ArrayRef, Vec<u64>)>,
    pub frequencies: Frequencies,
    pub quantiles: Option<KllSketch<KllFloat<f64>>>,
}

impl ColumnCollector {
    pub fn new(data_type: Type, capacity: usize, with_quantiles: bool) -> Self {
        let quantiles =
            (with_quantiles && (data_type.is_numeric() || data_type.is_datetime())).then(KllSketch::default);
        Self {
            data_type,
            nulls: 0,
            total_length: 0,
            max_length: 0,
            bounds: None,
            tally: None,
            frequencies: Frequencies::new(capacity),
            quantiles,
        }
    }

    /// Gives `visit` each value that is not NULL, with its place.
    #[inline]
    fn each_value(&mut self, array: &ArrayRef, mut visit: impl FnMut(&mut Self, usize, Value<&[u8]>)) {
        let (operands, nulls) = ([Operand::varying(array.clone())], array.logical_nulls());
        let (mut row, is_bytes, is_float) =
            (Row::over(&operands), matches!(self.data_type, Type::String | Type::Binary), self.data_type.is_floating());
        for index in (0..array.len()).filter(|index| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*index))) {
            row.index = index;
            let value = if is_bytes {
                Value::Bytes(row.bytes(0))
            } else if is_float {
                Value::Number(
                    ordered_bits(if row.double(0).is_nan() { f64::NAN } else { row.double(0) + 0.0 }.to_bits() as i64)
                        .into(),
                )
            } else {
                Value::Number(row.decimal(0))
            };
            visit(self, index, value);
        }
    }

    /// Takes up what was stored of a column. Nothing, if part of that is missing.
    pub fn restore(&mut self, name: &str, known: &ColumnStatistics, sketches: &Sketches) -> Option<()> {
        let (present, mut listed) = (known.counted.rows.checked_sub(known.nulls)?, 0);
        (self.nulls, self.total_length) = (known.nulls, known.total_length);
        self.max_length = if present > 0 { known.max_length } else { 0 };
        if present > 0 && self.data_type != Type::Binary {
            let (min, max) = known.bounds(&self.data_type)?;
            self.each_value(&ScalarValue::iter_to_array([min, max]).ok()?, |own, _, value| own.widen(value));
        }
        match sketches.common_values(name, &self.data_type) {
            Some(common) => self.each_value(&common.values, |own, place, value| {
                own.frequencies.add(value, common.counts[place] as u64);
                listed += common.counts[place] as u64;
            }),
            None if known.has_common_values => return None,
            None => {}
        }
        if listed != present {
            self.frequencies.restore_sketch(&sketches.blob(&format!("{DISTINCT}{name}"))?, known.distinct)?;
        }
        if known.has_kll_sketch {
            self.quantiles = Some(KllSketch::deserialize(&sketches.blob(&format!("{KLL}{name}"))?).ok()?);
        }
        Some(())
    }

    pub fn add(&mut self, array: &ArrayRef) -> Result<()> {
        self.nulls += array.logical_null_count() as u64;
        match array.as_dictionary_opt::<UInt32Type>() {
            Some(coded) => self.count_codes(coded.values(), coded.keys().values()),
            None => self.each_value(array, |own, _, value| own.take_in(value, 1)),
        }
        if let Some(quantiles) = &mut self.quantiles {
            numbers(&decoded(array)?)
                .into_iter()
                .flatten()
                .filter_map(|number| KllFloat::<f64>::new(number).ok())
                .for_each(|number| quantiles.update(number));
        }
        Ok(())
    }

    fn count_codes(&mut self, dictionary: &ArrayRef, codes: &[u32]) {
        if self.tally.as_ref().is_some_and(|(own, _)| !Arc::ptr_eq(own, dictionary)) {
            self.settle();
        }
        let (_, counts) = self.tally.get_or_insert_with(|| (dictionary.clone(), vec![0; dictionary.len()]));
        codes.iter().for_each(|code| counts[*code as usize] += 1);
    }

    /// Must follow the last dictionary array.
    pub fn settle(&mut self) {
        let Some((dictionary, counts)) = self.tally.take() else { return };
        // The last entry stands for NULL.
        self.each_value(&dictionary.slice(0, counts.len() - 1), |own, place, value| {
            if counts[place] > 0 {
                own.take_in(value, counts[place]);
            }
        });
    }

    #[inline]
    fn take_in(&mut self, value: Value<&[u8]>, count: u64) {
        if let Value::Bytes(bytes) = value {
            self.total_length += bytes.len() as u64 * count;
            self.max_length = self.max_length.max(bytes.len() as u64);
        }
        if self.frequencies.add(value, count) {
            self.widen(value);
        }
    }

    #[inline]
    fn widen(&mut self, value: Value<&[u8]>) {
        let (min, max) = self.bounds.get_or_insert_with(|| (value.owned(), value.owned()));
        // Most strings are placed by their first byte.
        if let (Value::Bytes([own, ..]), Value::Bytes([low, ..]), Value::Bytes([high, ..])) =
            (value, min.borrowed(), max.borrowed())
            && (low < own) & (own < high)
        {
            return;
        }
        if value < min.borrowed() {
            *min = value.owned();
        } else if value > max.borrowed() {
            *max = value.owned();
        }
    }

    pub fn merge(&mut self, other: ColumnCollector) {
        self.nulls += other.nulls;
        self.total_length += other.total_length;
        self.max_length = self.max_length.max(other.max_length);
        other.bounds.iter().flat_map(|(min, max)| [min, max]).for_each(|bound| self.widen(bound.borrowed()));
        self.frequencies.merge(other.frequencies);
        if let (Some(own), Some(other)) = (&mut self.quantiles, &other.quantiles) {
            own.merge(other);
        }
    }

    /// The smallest and the largest value. Binary values have none, as in Spark.
    pub fn bounds(&self) -> Option<ArrayRef> {
        self.bounds
            .as_ref()
            .filter(|_| self.data_type != Type::Binary)
            .map(|(min, max)| self.array_of(&[min.borrowed(), max.borrowed()]))
    }

    pub fn array_of(&self, values: &[Value<&[u8]>]) -> ArrayRef {
        let numbers = values.iter().map(|value| if let Value::Number(number) = value { *number } else { 0 });
        let bytes = values.iter().map(|value| {
            if let Value::Bytes(bytes) = value { &bytes[..bytes.len().min(MAX_VALUE_BYTES)] } else { &[][..] }
        });
        match &self.data_type {
            Type::String => Cell::collect(
                bytes
                    .map(|bytes| bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned())
                    .collect_vec(),
                None,
                &self.data_type,
            ),
            Type::Binary => Cell::collect(bytes.map(<[u8]>::to_vec).collect_vec(), None, &self.data_type),
            Type::Boolean => Cell::collect(numbers.map(|number| number == 1).collect_vec(), None, &self.data_type),
            Type::Float | Type::Double => Cell::collect(
                numbers.map(|number| f64::from_bits(ordered_bits(number as i64) as u64)).collect_vec(),
                None,
                &self.data_type,
            ),
            Type::Decimal(..) => Cell::collect(numbers.collect_vec(), None, &self.data_type),
            _ => Cell::collect(numbers.map(|number| number as i64).collect_vec(), None, &self.data_type),
        }
    }
}
