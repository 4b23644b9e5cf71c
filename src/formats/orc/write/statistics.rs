//! Gathers the statistics of one column, for a stripe or for the whole file.

use std::ops::AddAssign;

use datafusion::arrow::datatypes::{Decimal128Type, DecimalType};
use orc_rust::proto::{self, ColumnStatistics};

use crate::base::types::Type;
use crate::base::types::time::MICROS_PER_MILLISECOND;

/// As in Java, a longer string is not recorded as a bound.
const MAX_BOUND_BYTES: usize = 1024;

/// The smallest and the largest of some values, if there are any.
#[derive(Clone, Default)]
pub struct Extent<T>(Option<(T, T)>);

impl<T: PartialOrd + Clone> Extent<T> {
    pub fn include(&mut self, values: impl IntoIterator<Item = T>) {
        for value in values {
            match &mut self.0 {
                Some((min, _)) if value < *min => *min = value,
                Some((_, max)) if value > *max => *max = value,
                Some(_) => {}
                None => self.0 = Some((value.clone(), value)),
            }
        }
    }

    pub fn ends(&self) -> impl Iterator<Item = T> {
        self.0.clone().into_iter().flat_map(<[T; 2]>::from)
    }

    /// The minimum and the maximum in the form in which they are stored.
    fn stored<U>(&self, store: impl Fn(&T) -> U) -> (Option<U>, Option<U>) {
        let ends = self.0.as_ref();
        ends.map(|(min, max)| (store(min), store(max))).unzip()
    }
}

/// What is known of the values so far. A column uses only the fields that suit its type.
#[derive(Default)]
pub struct Summary {
    /// The number of values that are not NULL.
    pub count: u64,
    pub has_null: bool,
    pub integers: Extent<i64>,
    pub decimals: Extent<i128>,
    /// This leaves out NaN, which readers detect by the sum.
    pub doubles: Extent<f64>,
    pub sum_of_doubles: f64,
    pub strings: Extent<String>,
    /// The number of values that are true, or the bytes of strings.
    pub total: u64,
}

impl AddAssign<&Summary> for Summary {
    fn add_assign(&mut self, other: &Summary) {
        self.count += other.count;
        self.has_null |= other.has_null;
        self.integers.include(other.integers.ends());
        self.decimals.include(other.decimals.ends());
        self.doubles.include(other.doubles.ends());
        self.sum_of_doubles += other.sum_of_doubles;
        self.strings.include(other.strings.ends());
        self.total += other.total;
    }
}

impl Summary {
    pub fn to_message(&self, data_type: &Type) -> ColumnStatistics {
        let mut message = ColumnStatistics {
            number_of_values: Some(self.count),
            has_null: Some(self.has_null),
            ..ColumnStatistics::default()
        };
        match data_type {
            Type::Array(_) | Type::Map(..) | Type::Struct(_) => {}
            Type::Boolean => {
                let count = vec![self.total];
                message.bucket_statistics = Some(proto::BucketStatistics { count });
            }
            Type::Binary => {
                let sum = Some(self.total as i64);
                message.binary_statistics = Some(proto::BinaryStatistics { sum });
            }
            Type::Date => {
                let (minimum, maximum) = self.integers.stored(|day| *day as i32);
                message.date_statistics = Some(proto::DateStatistics { minimum, maximum });
            }
            Type::Float | Type::Double => message.double_statistics = Some(self.of_doubles()),
            Type::Decimal(precision, scale) => {
                message.decimal_statistics = Some(self.of_decimals(*precision, *scale));
            }
            Type::String => message.string_statistics = self.of_strings(),
            Type::Timestamp => message.timestamp_statistics = Some(self.of_timestamps()),
            _ => message.int_statistics = Some(self.of_integers()),
        }
        message
    }

    fn of_integers(&self) -> proto::IntegerStatistics {
        let (minimum, maximum) = self.integers.stored(|value| *value);
        proto::IntegerStatistics {
            minimum,
            maximum,
            sum: None,
        }
    }

    fn of_doubles(&self) -> proto::DoubleStatistics {
        // Java orders -0.0 before 0.0, which are equal here.
        let (minimum, maximum) = self.doubles.stored(|value| *value);
        proto::DoubleStatistics {
            minimum: minimum.map(|value| if value == 0.0 { -0.0 } else { value }),
            maximum: maximum.map(|value| if value == 0.0 { 0.0 } else { value }),
            sum: Some(self.sum_of_doubles),
        }
    }

    fn of_decimals(&self, precision: u8, scale: u8) -> proto::DecimalStatistics {
        let text = |value: &i128| Decimal128Type::format_decimal(*value, precision, scale as i8);
        let (minimum, maximum) = self.decimals.stored(text);
        proto::DecimalStatistics {
            minimum,
            maximum,
            sum: None,
        }
    }

    fn of_strings(&self) -> Option<proto::StringStatistics> {
        if self.strings.ends().any(|end| end.len() > MAX_BOUND_BYTES) {
            return None;
        }
        let (minimum, maximum) = self.strings.stored(String::clone);
        Some(proto::StringStatistics {
            minimum,
            maximum,
            sum: Some(self.total as i64),
            ..proto::StringStatistics::default()
        })
    }

    /// A bound is its milliseconds, and one more than its nanoseconds beyond those.
    fn of_timestamps(&self) -> proto::TimestampStatistics {
        let millis = |micros: &i64| micros.div_euclid(MICROS_PER_MILLISECOND);
        let nanos = |micros: &i64| 1000 * micros.rem_euclid(MICROS_PER_MILLISECOND) as i32 + 1;
        let (minimum_utc, maximum_utc) = self.integers.stored(millis);
        let (minimum_nanos, maximum_nanos) = self.integers.stored(nanos);
        proto::TimestampStatistics {
            minimum_utc,
            maximum_utc,
            minimum_nanos,
            maximum_nanos,
            ..proto::TimestampStatistics::default()
        }
    }
}
