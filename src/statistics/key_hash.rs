//! The hash by which the keys of a [key sample](super::key_samples) are chosen.
//!
//! A value has the same hash in every table and whatever the width of its type, so the samples of
//! two tables meet. Thresholds on it are stored, so it must never change.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use twox_hash::XxHash3_64;

use crate::base::types::Type;

/// The hash of NULL, which no threshold but that of a whole table admits.
const NULL_HASH: u64 = u64::MAX;

/// Whether columns of this type may be keys.
pub fn is_key_type(data_type: &Type) -> bool {
    matches!(
        data_type,
        Type::Int | Type::BigInt | Type::String | Type::Date | Type::Decimal(_, 0)
    )
}

/// The hash of each value of an array, if it is of a [key type](is_key_type).
pub fn key_hashes(array: &ArrayRef) -> Option<Vec<u64>> {
    let (mut hashes, nulls): (Vec<u64>, _) = if let Some(strings) = array.as_string_view_opt() {
        let hash_at = |row| hash_text(strings.value(row).as_bytes());
        let hashes = (0..strings.len()).map(hash_at);
        (hashes.collect(), strings.nulls().cloned())
    } else {
        let numbers = cast(array, &DataType::Int64).ok()?;
        let values = numbers.as_primitive::<Int64Type>().values().iter();
        let hashes = values.map(|value| mix(value.cast_unsigned()));
        (hashes.collect(), numbers.nulls().cloned())
    };
    if let Some(nulls) = nulls {
        for row in (!nulls.inner()).set_indices() {
            hashes[row] = NULL_HASH;
        }
    }
    Some(hashes)
}

/// The share of all keys whose hashes are within a threshold.
pub fn share_within(threshold: u64) -> f64 {
    threshold as f64 / u64::MAX as f64
}

/// The two rounds of SplitMix64 that decide its high bits, which are those that thresholds test.
#[inline]
fn mix(value: u64) -> u64 {
    let bits = value.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB)
}

/// Every row of a table is hashed, so a short text, as most keys are, is read as two words at most.
#[inline]
fn hash_text(bytes: &[u8]) -> u64 {
    if bytes.len() > 2 * size_of::<u64>() {
        return XxHash3_64::oneshot(bytes);
    }
    match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(first), Some(last)) => {
            mix(mix(u64::from_le_bytes(*first)) ^ u64::from_le_bytes(*last))
        }
        _ => mix(bytes
            .iter()
            .fold(1, |all, byte| all << 8 | u64::from(*byte))),
    }
}
