//! Collects the figures of one column.

use datafusion::arrow::array::{Array, ArrayRef};
use datasketches::kll::{KllFloat, KllSketch};
use itertools::Itertools;

use super::frequencies::{Frequencies, Owned, Value};
use super::{MAX_VALUE_BYTES, numbers};
use crate::expr::kernel::{Cell, Operand, Row};
use crate::functions::aggregates::ordered_bits;
use crate::types::Type;

pub struct ColumnCollector {
    pub data_type: Type,
    pub nulls: u64,
    pub total_length: u64,
    pub max_length: u64,
    bounds: Option<(Owned, Owned)>,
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
            frequencies: Frequencies::new(capacity),
            quantiles,
        }
    }

    pub fn add(&mut self, array: &ArrayRef) {
        let (operands, nulls) = ([Operand::varying(array.clone())], array.logical_nulls());
        let (mut row, is_bytes, is_float) =
            (Row::over(&operands), matches!(self.data_type, Type::String | Type::Binary), self.data_type.is_floating());
        self.nulls += array.logical_null_count() as u64;
        for index in (0..array.len()).filter(|index| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*index))) {
            row.index = index;
            let value = if is_bytes {
                let bytes = row.bytes(0);
                self.total_length += bytes.len() as u64;
                self.max_length = self.max_length.max(bytes.len() as u64);
                Value::Bytes(bytes)
            } else if is_float {
                Value::Number(
                    ordered_bits(if row.double(0).is_nan() { f64::NAN } else { row.double(0) + 0.0 }.to_bits() as i64)
                        .into(),
                )
            } else {
                Value::Number(row.decimal(0))
            };
            if self.frequencies.add(value) {
                self.widen(value);
            }
        }
        self.frequencies.trim();
        if let Some(quantiles) = &mut self.quantiles {
            numbers(array)
                .into_iter()
                .flatten()
                .filter_map(|number| KllFloat::<f64>::new(number).ok())
                .for_each(|number| quantiles.update(number));
        }
    }

    fn widen(&mut self, value: Value<&[u8]>) {
        let (min, max) = self.bounds.get_or_insert_with(|| (value.owned(), value.owned()));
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
        self.bounds.as_ref().filter(|_| self.data_type != Type::Binary).map(|(min, max)| self.array_of(&[min, max]))
    }

    pub fn array_of(&self, values: &[&Owned]) -> ArrayRef {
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
