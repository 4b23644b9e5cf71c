//! A uniform sample of rows that can be merged, known as a bottom-k sample.
//!
//! Each row gets a pseudo-random number: the hash of its position in its file. The sample is the
//! rows with the smallest hashes. The smallest of two samples together are then the sample of both
//! sets of rows, and dropping the largest gives a smaller sample that is still uniform.
//!
//! A *threshold* falls as rows arrive. No row with a larger hash can be among the smallest, so
//! nearly all rows are passed over without being copied.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, BinaryArray, BooleanArray, StringViewArray, UInt32Array, new_empty_array,
};
use datafusion::arrow::compute::{concat, filter, take};
use itertools::{Itertools, izip};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use twox_hash::XxHash3_64;

use super::nested::{self, is_nested_column};
use super::{MAX_VALUE_BYTES, expand_dictionary};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::base::wire;

/// A column's candidates are compacted once they are spread over more arrays than this.
const MAX_CHUNKS: usize = 1024;

/// Holds the candidates for a sample: the rows that were below the threshold when they came. There
/// may be up to twice as many as the sample will have.
#[derive(Serialize, Deserialize)]
pub struct Sampler {
    /// The number of rows that the sample should have.
    capacity: usize,
    /// The columns' types. A nested column is held in its [`nested::stored_type`].
    types: Vec<Type>,
    /// No row with a larger hash can be among the smallest.
    pub threshold: u64,
    /// The hash of each candidate, in the order of the files.
    hashes: Vec<u64>,
    /// For each column, the candidates' values in the same order, in one or more chunks.
    #[serde(serialize_with = "send_columns", deserialize_with = "receive_columns")]
    columns: Vec<Vec<ArrayRef>>,
}

impl Sampler {
    pub fn new(types: impl Iterator<Item = Type>, capacity: usize) -> Self {
        let types = types.collect_vec();
        let no_values =
            |data_type: &Type| vec![new_empty_array(&nested::stored_type(data_type).to_arrow())];
        Self {
            capacity,
            threshold: u64::MAX,
            hashes: Vec::new(),
            columns: types.iter().map(no_values).collect(),
            types,
        }
    }

    /// Takes up a stored sample of a table of `table_rows` rows. Its hashes were not stored, but
    /// any that are spread evenly below the threshold keep it uniform as it is thinned.
    pub fn restore(&mut self, arrays: Vec<ArrayRef>, table_rows: u64) {
        let Some(first) = arrays.first() else {
            return;
        };
        let rows = first.len() as u64;
        self.threshold = if rows < table_rows {
            threshold_for_share(rows as f64 / table_rows as f64)
        } else {
            u64::MAX
        };

        let threshold = u128::from(self.threshold);
        let scale_below_threshold = |hash: u64| ((u128::from(hash) * threshold) >> 64) as u64;
        self.hashes = (0..rows)
            .map(|row| scale_below_threshold(row_hash(table_rows, row)))
            .collect();
        self.columns = arrays.into_iter().map(|array| vec![array]).collect();
    }

    /// The number of candidates.
    pub fn rows(&self) -> usize {
        self.hashes.len()
    }

    /// Offers the rows from `first_row` on of the stream with this seed.
    pub fn add(&mut self, arrays: &[ArrayRef], seed: u64, first_row: u64) -> Result<()> {
        if arrays.is_empty() || self.capacity == 0 {
            return Ok(());
        }
        let rows = first_row..first_row + arrays[0].len() as u64;
        let hashes = rows.map(|row| row_hash(seed, row)).collect_vec();

        let chosen = hashes.iter().positions(|hash| *hash <= self.threshold);
        let chosen = UInt32Array::from_iter_values(chosen.map(|row| row as u32));
        if !chosen.is_empty() {
            let chosen_hashes = chosen.values().iter().map(|row| hashes[*row as usize]);
            let earlier_rows = self.hashes.len();
            self.hashes.extend(chosen_hashes);
            for (chunks, array, data_type) in izip!(&mut self.columns, arrays, &self.types) {
                let values = expand_dictionary(&take(array, &chosen, None)?)?;
                chunks.push(if is_nested_column(data_type) {
                    let new_hashes = &self.hashes[earlier_rows..];
                    nested::stored_values(&values, data_type, new_hashes, self.hashes.len())?
                } else {
                    detached_copy(values)
                });
            }
        }
        self.compact_if_large()
    }

    /// Merges in the candidates of rows that come after this sampler's.
    pub fn merge(&mut self, later: Sampler) -> Result<()> {
        self.threshold = self.threshold.min(later.threshold);
        self.hashes.extend(later.hashes);
        for (chunks, later_chunks) in self.columns.iter_mut().zip(later.columns) {
            chunks.extend(later_chunks);
        }
        self.compact_if_large()
    }

    fn compact_if_large(&mut self) -> Result<()> {
        let chunk_count = self.columns.first().map_or(0, Vec::len);
        if self.hashes.len() > 2 * self.capacity || chunk_count > MAX_CHUNKS {
            self.compact()?;
        }
        Ok(())
    }

    /// Keeps only the sample, in one chunk for each column, and frees the other candidates.
    pub fn compact(&mut self) -> Result<()> {
        let arrays = self.thin(self.capacity)?;
        for (chunks, array, data_type) in izip!(&mut self.columns, arrays, &self.types) {
            *chunks = vec![if is_nested_column(data_type) {
                nested::recut(&array, data_type, usize::MAX)?
            } else {
                detached_copy(array)
            }];
        }
        Ok(())
    }

    /// Reduces the nested columns that would take too much of `target_size` even in a sample of the
    /// `fewest_rows`.
    pub fn reduce_nested_columns(&mut self, fewest_rows: usize, target_size: f64) -> Result<()> {
        let indices = self.types.iter().positions(is_nested_column).collect_vec();
        if indices.is_empty() {
            return Ok(());
        }
        let all = self.thin(self.capacity)?;
        let smallest = self.subsample(fewest_rows)?;
        let columns = indices
            .iter()
            .map(|index| (&smallest[*index], &self.types[*index]))
            .collect_vec();
        let reductions = nested::choose_reductions(&columns, target_size)?;
        for (index, reduction) in indices.into_iter().zip(reductions) {
            if let Some(reduction) = reduction {
                self.columns[index] = vec![reduction.apply(&all[index], &self.types[index])?];
            }
        }
        Ok(())
    }

    /// A threshold that enough of so many `rows` are below to fill the sample, but for a chance of
    /// less than one in 10^15.
    pub fn sufficient_threshold(&self, rows: u64) -> u64 {
        // The number of rows below a threshold is nearly Poisson, with its mean as its variance.
        const STANDARD_DEVIATIONS: f64 = 9.0;
        // A small sample needs more room than its standard deviation suggests.
        const EXTRA_ROWS: f64 = 40.0;

        let capacity = self.capacity as f64;
        let expected_rows = capacity + STANDARD_DEVIATIONS * capacity.sqrt() + EXTRA_ROWS;
        threshold_for_share(expected_rows / rows as f64)
    }

    /// The threshold that at most `rows` of the candidates are within.
    fn threshold_for_rows(&self, rows: usize) -> u64 {
        if rows == 0 || self.hashes.len() <= rows {
            return self.threshold;
        }
        let mut hashes = self.hashes.clone();
        let (_, largest_kept, _) = hashes.select_nth_unstable(rows - 1);
        self.threshold.min(*largest_kept)
    }

    /// A sample of at most `rows` rows, as an array for each column.
    pub fn subsample(&self, rows: usize) -> Result<Vec<ArrayRef>> {
        let threshold = self.threshold_for_rows(rows);
        let is_kept: BooleanArray = self.hashes.iter().map(|hash| *hash <= threshold).collect();

        let mut arrays = Vec::with_capacity(self.columns.len());
        for chunks in &self.columns {
            let candidates = match &chunks[..] {
                [only] => only.clone(),
                _ => concat(&chunks.iter().map(AsRef::as_ref).collect_vec())?,
            };
            arrays.push(filter(&candidates, &is_kept)?);
        }
        Ok(arrays)
    }

    /// Keeps at most `rows` rows, and returns them. Their arrays may still hold on to the text of
    /// the other candidates.
    pub fn thin(&mut self, rows: usize) -> Result<Vec<ArrayRef>> {
        let arrays = self.subsample(rows)?;
        self.threshold = self.threshold_for_rows(rows);
        self.hashes.retain(|hash| *hash <= self.threshold);
        self.columns = arrays.iter().map(|array| vec![array.clone()]).collect();
        Ok(arrays)
    }
}

#[inline]
fn row_hash(seed: u64, row: u64) -> u64 {
    XxHash3_64::oneshot_with_seed(seed, &row.to_le_bytes())
}

/// The threshold that this share of all hashes is below.
fn threshold_for_share(share: f64) -> u64 {
    (share * u64::MAX as f64) as u64
}

/// A copy of an array that holds on to no buffer of the batch that it came from. Long values are
/// cut.
pub(super) fn detached_copy(array: ArrayRef) -> ArrayRef {
    if let Some(strings) = array.as_string_view_opt() {
        let is_short = |length: u32| length as usize <= MAX_VALUE_BYTES;
        if strings.lengths().all(is_short) {
            return Arc::new(strings.gc());
        }
        let cut = strings.iter().map(|text| text.map(truncate_text));
        return Arc::new(cut.collect::<StringViewArray>());
    }
    if let Some(values) = array.as_binary_opt::<i32>() {
        let cut = values.iter().map(|bytes| bytes.map(truncate_bytes));
        return Arc::new(cut.collect::<BinaryArray>());
    }
    array
}

fn truncate_text(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_VALUE_BYTES)]
}

fn truncate_bytes(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(MAX_VALUE_BYTES)]
}

/// Serializes the columns, each of which must have been compacted into one chunk.
pub(super) fn send_columns<S: Serializer>(
    columns: &[Vec<ArrayRef>],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    wire::arrays::serialize(&columns.concat(), serializer)
}

pub(super) fn receive_columns<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Vec<ArrayRef>>, D::Error> {
    let arrays = wire::arrays::deserialize(deserializer)?;
    Ok(arrays.into_iter().map(|array| vec![array]).collect())
}
