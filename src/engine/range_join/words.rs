//! Values of any ordered type as 64-bit *words* in the same order, so that the index compares only
//! integers.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type};
use datafusion::arrow::row::Rows;

use crate::base::error::Result;
use crate::expr::ordering::sortable;

/// Gives the words of one value of the build side, and of the probe side's values that it is
/// compared with. The word of a NULL means nothing.
pub enum Scale {
    /// The word follows from the value alone.
    Direct,
    /// The build side's values are numbered 1, 3, 5 and so on. Any other value gets the even number
    /// between its neighbours.
    Ranked {
        values: Rows,
        /// The position in `values` of each distinct value, in their order.
        distinct: Vec<u32>,
    },
}

impl Scale {
    /// The scale for the build side's `values`, and their words.
    pub fn new(values: &ArrayRef) -> Result<(Scale, Vec<i64>)> {
        if let Some(words) = direct_words(values) {
            let is_clamped = |word: &i64| *word == i64::MIN || *word == i64::MAX;
            let is_decimal = matches!(values.data_type(), DataType::Decimal128(..));
            if !(is_decimal && words.iter().any(is_clamped)) {
                return Ok((Scale::Direct, words));
            }
        }

        let values = sortable(std::slice::from_ref(values))?;
        let value = |at: u32| values.row(at as usize);
        let mut order: Vec<u32> = (0..values.num_rows() as u32).collect();
        order.sort_unstable_by_key(|at| value(*at));
        let mut words = vec![0; order.len()];
        let mut distinct: Vec<u32> = Vec::new();
        for at in order {
            if distinct.last().is_none_or(|last| value(*last) != value(at)) {
                distinct.push(at);
            }
            words[at as usize] = 2 * distinct.len() as i64 - 1;
        }
        Ok((Scale::Ranked { values, distinct }, words))
    }

    pub fn words(&self, probed: &ArrayRef) -> Result<Vec<i64>> {
        let Scale::Ranked { values, distinct } = self else {
            return Ok(direct_words(probed).expect("both sides have one type"));
        };
        let probed = sortable(std::slice::from_ref(probed))?;
        let word_of = |bytes: &[u8]| match distinct
            .binary_search_by(|at| values.row(*at as usize).data().cmp(bytes))
        {
            Ok(rank) => 2 * rank as i64 + 1,
            Err(rank) => 2 * rank as i64,
        };
        Ok(probed.iter().map(|row| word_of(row.data())).collect())
    }

    pub fn bytes(&self) -> usize {
        match self {
            Scale::Direct => 0,
            Scale::Ranked { values, distinct } => values.size() + size_of_val(&distinct[..]),
        }
    }
}

/// The words of numbers and times. A decimal that is too large gets the first or the last word.
fn direct_words(values: &ArrayRef) -> Option<Vec<i64>> {
    let data = values.to_data();
    let rows = values.len();
    Some(match values.data_type() {
        DataType::Float32 => {
            let floats = values.as_primitive::<Float32Type>().values().iter();
            floats.map(|float| float_word(f64::from(*float))).collect()
        }
        DataType::Float64 => {
            let floats = values.as_primitive::<Float64Type>().values().iter();
            floats.map(|float| float_word(*float)).collect()
        }
        DataType::Decimal128(..) => {
            let clamp =
                |unscaled: &i128| (*unscaled).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            let decimals = values.as_primitive::<Decimal128Type>().values().iter();
            decimals.map(clamp).collect()
        }
        // Every other type of a fixed width is a signed integer.
        other => match other.primitive_width()? {
            1 => widened(&data.buffer::<i8>(0)[..rows]),
            2 => widened(&data.buffer::<i16>(0)[..rows]),
            4 => widened(&data.buffer::<i32>(0)[..rows]),
            8 => data.buffer::<i64>(0)[..rows].to_vec(),
            _ => return None,
        },
    })
}

fn widened<T: Copy + Into<i64>>(values: &[T]) -> Vec<i64> {
    values.iter().map(|value| (*value).into()).collect()
}

/// The float must be normalized. The bits of a negative one grow as it falls, so they are flipped.
fn float_word(float: f64) -> i64 {
    let bits = float.to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}
