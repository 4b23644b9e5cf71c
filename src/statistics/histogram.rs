//! Spark's equi-height histograms, drawn from the sample, and the doubles that they are made of.

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::expr::kernel::{Operand, Row};

/// A column's values in bins that each hold the same number of rows. NULLs are in none. A frequent
/// value may fill several bins, which then have it as both their bounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// The number of rows in each bin.
    pub height: f64,
    pub bins: Vec<Bin>,
}

/// A bin holds the values above `lower` up to `upper`. The first bin also holds `lower`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bin {
    #[serde(with = "as_text")]
    pub lower: f64,
    #[serde(with = "as_text")]
    pub upper: f64,
    pub distinct: u64,
}

/// Stores a double as text, since JSON's numbers have no infinities.
mod as_text {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format!("{number:?}"))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<f64, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

/// An array's values as Spark's estimator sees them: dates as days, and timestamps as microseconds.
/// NULLs and strings give `None`.
pub fn numbers(array: &ArrayRef) -> Vec<Option<f64>> {
    let is_numeric = array.data_type().is_primitive() || *array.data_type() == DataType::Boolean;
    if !is_numeric {
        return vec![None; array.len()];
    }

    let operands = [Operand::varying(array.clone())];
    let mut row = Row::new(&operands);
    let number_at = |index| {
        if !array.is_valid(index) {
            return None;
        }
        row.index = index;
        Some(match array.data_type() {
            DataType::Decimal128(_, scale) => row.decimal(0) as f64 / 10f64.powi((*scale).into()),
            // Adding zero turns -0.0 into 0.0.
            _ => row.double(0) + 0.0,
        })
    };
    (0..array.len()).map(number_at).collect()
}

/// One value as Spark's estimator sees it, by the rules of [`numbers`].
pub fn number(value: &ScalarValue) -> Option<f64> {
    numbers(&value.to_array().ok()?).pop()?
}

impl Histogram {
    /// Draws a histogram from a column's sample. `bounds` (its minimum and maximum), `rows` and
    /// `distinct` are those of the whole column, without its NULLs. Returns `None` if the sample
    /// has no number.
    pub fn from_sample(
        sample: &ArrayRef,
        bounds: &ArrayRef,
        rows: u64,
        distinct: u64,
        bin_count: usize,
    ) -> Option<Histogram> {
        let values = numbers(sample)
            .into_iter()
            .flatten()
            .filter(|value| !value.is_nan())
            .sorted_by(f64::total_cmp)
            .collect_vec();
        if values.is_empty() {
            return None;
        }
        let (min, max) = numbers(bounds).into_iter().flatten().collect_tuple()?;

        // The edges between bins are quantiles of the sample. The outer ones are exact.
        let edge = |index: usize| {
            if index == 0 {
                min
            } else if index == bin_count && !max.is_nan() {
                max
            } else {
                values[(index * values.len()).div_ceil(bin_count) - 1]
            }
        };

        // The values that the sample missed are taken to be spread like those that it saw once.
        let runs = ValueRun::find_all(&values);
        let missed_values = distinct.saturating_sub(runs.len() as u64);
        let missed_per_singleton = missed_values as f64 / count_singletons(&runs).max(1) as f64;
        let runs_up_to = |edge: f64| runs.partition_point(|run| run.value <= edge);

        let mut bins = Vec::with_capacity(bin_count);
        for index in 0..bin_count {
            let lower = edge(index);
            let upper = edge(index + 1);
            let start = if index == 0 { 0 } else { runs_up_to(lower) };
            let inside = &runs[start..runs_up_to(upper).max(start)];
            let missed = missed_per_singleton * count_singletons(inside) as f64;
            let distinct = if lower == upper {
                1
            } else {
                (inside.len() as f64 + missed).round() as u64
            };
            bins.push(Bin {
                lower,
                upper,
                distinct,
            });
        }
        Some(Histogram {
            height: rows as f64 / bin_count as f64,
            bins,
        })
    }

    /// The histogram whose bins lie between evenly spaced `quantiles`, of which there are at least
    /// two. The `distinct` values are taken to be spread evenly over the bins.
    pub fn from_quantiles(quantiles: &[f64], rows: u64, distinct: u64) -> Histogram {
        let edges = || quantiles.iter().copied().tuple_windows::<(f64, f64)>();
        let wide_bins = edges().filter(|(lower, upper)| lower < upper).count();
        let distinct_per_bin = distinct.div_ceil(wide_bins.max(1) as u64);
        let bin = |(lower, upper): (f64, f64)| Bin {
            lower,
            upper,
            distinct: if lower < upper { distinct_per_bin } else { 1 },
        };
        Histogram {
            height: rows as f64 / edges().count() as f64,
            bins: edges().map(bin).collect(),
        }
    }

    /// Whether the histogram has a height and bins, and its bins are in order.
    pub fn is_well_formed(&self) -> bool {
        let edges = self.bins.iter().flat_map(|bin| [bin.lower, bin.upper]);
        !self.bins.is_empty() && self.height.is_finite() && edges.is_sorted()
    }

    /// The share of the values that lie below `value`, or up to it if `inclusive`.
    pub fn share_below(&self, value: f64, inclusive: bool) -> f64 {
        let shares = self
            .bins
            .iter()
            .map(|bin| bin.share_below(value, inclusive));
        shares.sum::<f64>() / self.bins.len() as f64
    }

    /// The share of the values that equal `value`.
    pub fn share_of(&self, value: f64) -> f64 {
        let holds_value = |&(index, bin): &(usize, &Bin)| {
            let holds_lower = index == 0 || bin.lower == bin.upper;
            value <= bin.upper && (value > bin.lower || (value == bin.lower && holds_lower))
        };
        let bins = self.bins.iter().enumerate().filter(holds_value);
        let shares = bins.map(|(_, bin)| bin.share_per_value());
        shares.sum::<f64>() / self.bins.len() as f64
    }
}

impl Bin {
    /// The share of the bin's rows that one of its values has, if all are equally common.
    fn share_per_value(&self) -> f64 {
        1.0 / self.distinct.max(1) as f64
    }

    /// The share of the bin's rows that lie below `value`, or up to it if `inclusive`.
    fn share_below(&self, value: f64, inclusive: bool) -> f64 {
        if value > self.upper || (inclusive && value == self.upper) {
            return 1.0;
        }
        if value < self.lower || self.lower == self.upper {
            return 0.0;
        }
        if value == self.upper {
            return 1.0 - self.share_per_value();
        }
        let share = (value - self.lower) / (self.upper - self.lower);
        // Where an infinity leaves nothing to interpolate, half is a guess.
        if share.is_finite() { share } else { 0.5 }
    }
}

/// A run of equal values in a sorted sample.
struct ValueRun {
    value: f64,
    length: usize,
}

impl ValueRun {
    fn find_all(sorted: &[f64]) -> Vec<ValueRun> {
        let runs = sorted.iter().copied().dedup_with_count();
        runs.map(|(length, value)| ValueRun { value, length })
            .collect()
    }
}

/// The number of values that occur once.
fn count_singletons(runs: &[ValueRun]) -> usize {
    runs.iter().filter(|run| run.length == 1).count()
}
