//! Samples that hold all the rows of some keys, where the uniform sample holds a sliver of each.
//!
//! A *key sample* of a column has the rows whose value in it has a hash within a threshold. With a
//! threshold at 1% of all hashes, it has one customer in a hundred with all his orders, and the
//! customers' own table has the same ones. This is correlated sampling (Vengerov, Menck, Zait and
//! Chakkappen, 2015).
//!
//! Which columns are keys shows only when the table has been read. So rows are collected for every
//! *candidate* column, and the likeliest few are kept. The rows of all its key samples are stored
//! together, in one *pool* for the table, with the thresholds that tell them apart again. The pool of
//! a table that is not much larger than its uniform sample is the whole table.

use std::cmp::Reverse;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, StringViewArray, UInt32Array, new_empty_array,
};
use datafusion::arrow::compute::{concat, take};
use datafusion::arrow::datatypes::UInt32Type;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::budget::{Blobs, stored_size};
use super::key_hash::{is_key_type, key_hashes};
use super::sample::{detached_copy, receive_columns, send_columns};
use super::sketches::{ColumnBlob, KEY_THRESHOLDS, Sketches, encode_blob};
use super::{ColumnStatistics, expand_dictionary};
use crate::base::error::Result;
use crate::base::schema::ColumnDefinition;
use crate::base::threads::map_concurrently;

/// The threshold of a pool that is the whole table.
pub const WHOLE_TABLE: u64 = u64::MAX;

const MAX_CANDIDATES: usize = 16;
const MAX_KEYS: usize = 4;
/// The values that are collected for one candidate, in all columns together.
const MAX_VALUES_PER_KEY: usize = 400_000;
/// The pool is compacted once it is spread over more arrays than this.
const MAX_CHUNKS: usize = 1024;
/// A key sample with fewer keys than this would prove nothing.
const MIN_SAMPLED_KEYS: f64 = 16.0;
/// A column needs no key sample if the uniform one has this many rows for each of its values.
const ENOUGH_ROWS_PER_KEY: f64 = 16.0;
/// Text that is longer than this on average is taken for prose.
const MAX_KEY_BYTES: u64 = 40;
/// The endings by which a column's name suggests a key.
const KEY_ENDINGS: [&str; 7] = ["id", "key", "sk", "num", "number", "no", "code"];

/// Collects the rows that may end up in a table's pool.
#[derive(Serialize, Deserialize)]
pub struct KeySampler {
    /// The number of rows that one key sample may have.
    capacity: usize,
    /// A table with at most this many rows is kept whole.
    max_whole_rows: usize,
    /// The indices among the collected columns of those that the pool has.
    pooled: Vec<usize>,
    candidates: Vec<Candidate>,
    /// For each pooled column, its values in one or more chunks.
    #[serde(serialize_with = "send_columns", deserialize_with = "receive_columns")]
    columns: Vec<Vec<ArrayRef>>,
}

#[derive(Serialize, Deserialize)]
struct Candidate {
    /// Its position among the pooled columns.
    position: usize,
    threshold: u64,
    /// The rows in the pool that were within the threshold when they came.
    rows: usize,
    /// The latest dictionary, with the hashes of its entries and the least of those.
    #[serde(skip)]
    dictionary: Option<(ArrayRef, Vec<u64>, u64)>,
}

/// What the choice of keys goes by.
pub struct PoolBudget<'a> {
    pub columns: &'a [(String, ColumnStatistics)],
    pub table_rows: u64,
    /// The rows and the bytes of the stored uniform sample.
    pub sample_rows: usize,
    pub sample_bytes: f64,
    /// The bytes that the pool may take.
    pub room: f64,
}

fn is_named_like_key(name: &str) -> bool {
    let name = name.to_lowercase();
    KEY_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

impl Candidate {
    /// Marks the rows of an array that are within the threshold.
    fn mark(&mut self, array: &ArrayRef, is_chosen: &mut [bool]) {
        let threshold = self.threshold;
        let mut rows = 0;
        let mut mark = |(is_chosen, hash): (&mut bool, u64)| {
            *is_chosen |= hash <= threshold;
            rows += usize::from(hash <= threshold);
        };
        if let Some(coded) = array.as_dictionary_opt::<UInt32Type>() {
            let entries = coded.values();
            self.dictionary
                .take_if(|(known, ..)| !Arc::ptr_eq(known, entries));
            let (_, hashes, least) = self.dictionary.get_or_insert_with(|| {
                let hashes = key_hashes(entries).unwrap_or_else(|| vec![u64::MAX; entries.len()]);
                let least = hashes.iter().copied().min().unwrap_or(u64::MAX);
                (entries.clone(), hashes, least)
            });
            if *least <= threshold {
                let codes = coded.keys().values().iter();
                let hashes = codes.map(|code| hashes[*code as usize]);
                is_chosen.iter_mut().zip(hashes).for_each(&mut mark);
            }
        } else if let Some(hashes) = key_hashes(array) {
            is_chosen.iter_mut().zip(hashes).for_each(&mut mark);
        }
        self.rows += rows;
    }

    /// Lowers the threshold until at most `rows` of these values are within it.
    fn limit(&mut self, values: &ArrayRef, rows: usize) {
        let mut hashes = key_hashes(values).unwrap_or_default();
        // The NULLs of a table that has been whole so far are in no key sample.
        self.threshold = self.threshold.min(WHOLE_TABLE - 1);
        hashes.retain(|hash| *hash <= self.threshold);
        if hashes.len() > rows {
            let (_, first_left_out, _) = hashes.select_nth_unstable(rows);
            self.threshold = first_left_out.saturating_sub(1);
        }
    }
}

impl KeySampler {
    /// `sample_rows` is the most that the uniform sample may have.
    pub fn new(definitions: &[ColumnDefinition], sample_rows: usize) -> Self {
        let is_pooled = |column: &ColumnDefinition| column.data_type.has_statistics();
        let pooled = definitions.iter().positions(is_pooled).collect_vec();
        let column_at = |position: usize| &definitions[pooled[position]];
        let candidates = (0..pooled.len())
            .filter(|position| sample_rows > 0 && is_key_type(&column_at(*position).data_type))
            .sorted_by_key(|position| !is_named_like_key(&column_at(*position).name))
            .take(MAX_CANDIDATES)
            .map(|position| Candidate {
                position,
                threshold: WHOLE_TABLE,
                rows: 0,
                dictionary: None,
            });
        let no_values = |position| vec![new_empty_array(&column_at(position).data_type.to_arrow())];
        Self {
            capacity: (sample_rows / 2).min(MAX_VALUES_PER_KEY / pooled.len().max(1)),
            max_whole_rows: 2 * sample_rows,
            candidates: candidates.collect(),
            columns: (0..pooled.len()).map(no_values).collect(),
            pooled,
        }
    }

    /// Starts with low thresholds if about so many rows are coming, so that few are copied in vain.
    pub fn expect(&mut self, rows: u64) {
        if rows > self.max_whole_rows as u64 {
            let threshold = (self.capacity as f64 / rows as f64 * u64::MAX as f64) as u64;
            for candidate in &mut self.candidates {
                candidate.threshold = candidate.threshold.min(threshold);
            }
        }
    }

    /// Takes up a stored pool, or else the uniform sample if that is the `whole` table. Returns
    /// false if the statistics have neither, and then collects nothing.
    pub fn restore(
        &mut self,
        definitions: &[ColumnDefinition],
        sketches: &Sketches,
        whole: Option<&[ArrayRef]>,
    ) -> bool {
        let mut arrays = whole.map(|all| self.pooled.iter().map(|at| all[*at].clone()).collect());
        let mut is_complete = true;
        if arrays.is_none() {
            let thresholds = sketches.key_thresholds();
            is_complete = thresholds.is_some() || self.candidates.is_empty();
            let thresholds = thresholds.unwrap_or_default();
            self.candidates.retain_mut(|candidate| {
                let name = &definitions[self.pooled[candidate.position]].name;
                let stored = thresholds.iter().find(|(key, _)| key == name);
                candidate.threshold = stored.map_or(0, |(_, threshold)| *threshold);
                stored.is_some()
            });
            let columns = self.pooled.iter().map(|index| &definitions[*index]);
            arrays = columns
                .map(|column| sketches.key_sample(&column.name, &column.data_type))
                .collect::<Option<Vec<_>>>();
        }
        match arrays.filter(|arrays| arrays.iter().map(Array::len).all_equal()) {
            Some(arrays) => self.columns = arrays.into_iter().map(|array| vec![array]).collect(),
            None => self.candidates.clear(),
        }
        is_complete
    }

    fn rows(&self) -> usize {
        let chunks = self.columns.first().into_iter().flatten();
        chunks.map(Array::len).sum()
    }

    /// Offers rows, given as an array for each collected column.
    pub fn add(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        if self.candidates.is_empty() {
            return Ok(());
        }
        let mut is_chosen = vec![false; arrays[0].len()];
        for candidate in &mut self.candidates {
            candidate.mark(&arrays[self.pooled[candidate.position]], &mut is_chosen);
        }
        let chosen = marked_rows(&is_chosen);
        if !chosen.is_empty() {
            for (chunks, index) in self.columns.iter_mut().zip(&self.pooled) {
                let values = expand_dictionary(&take(&arrays[*index], &chosen, None)?)?;
                chunks.push(detached_copy(values));
            }
        }
        self.compact_if_large()
    }

    pub fn merge(&mut self, later: KeySampler) -> Result<()> {
        self.candidates.retain_mut(|candidate| {
            let mut others = later.candidates.iter();
            let Some(other) = others.find(|other| other.position == candidate.position) else {
                return false;
            };
            candidate.threshold = candidate.threshold.min(other.threshold);
            candidate.rows += other.rows;
            true
        });
        if self.candidates.is_empty() {
            return Ok(());
        }
        for (chunks, later_chunks) in self.columns.iter_mut().zip(later.columns) {
            chunks.extend(later_chunks);
        }
        self.compact_if_large()
    }

    fn is_whole(&self) -> bool {
        let mut thresholds = self.candidates.iter().map(|candidate| candidate.threshold);
        thresholds.all(|threshold| threshold == WHOLE_TABLE) && self.rows() <= self.max_whole_rows
    }

    fn compact_if_large(&mut self) -> Result<()> {
        let is_over = |candidate: &Candidate| candidate.rows > 2 * self.capacity;
        let is_large = self.candidates.iter().any(is_over) && !self.is_whole();
        if is_large || self.columns[0].len() > MAX_CHUNKS {
            self.compact()?;
        }
        Ok(())
    }

    /// Keeps only the rows that a key sample can still have, in one chunk for each column.
    pub fn compact(&mut self) -> Result<()> {
        self.concatenate()?;
        if self.is_whole() {
            return Ok(());
        }
        self.thin(self.capacity)
    }

    fn concatenate(&mut self) -> Result<()> {
        for chunks in &mut self.columns {
            *chunks = vec![concat(&chunks.iter().map(AsRef::as_ref).collect_vec())?];
        }
        Ok(())
    }

    /// Leaves each candidate at most so many rows. The pool must be in one chunk.
    fn thin(&mut self, rows: usize) -> Result<()> {
        let mut is_kept = vec![false; self.rows()];
        for candidate in &mut self.candidates {
            let values = &self.columns[candidate.position][0];
            candidate.limit(values, rows);
            candidate.rows = 0;
            candidate.mark(values, &mut is_kept);
        }
        let kept = marked_rows(&is_kept);
        for chunks in &mut self.columns {
            chunks[0] = detached_copy(take(&chunks[0], &kept, None)?);
        }
        Ok(())
    }

    /// Chooses the keys, thins their samples until they fit, and returns the blobs. A table whose
    /// uniform sample is all of it has none.
    pub fn finish(
        mut self,
        definitions: &[ColumnDefinition],
        budget: &PoolBudget,
        threads: usize,
    ) -> Result<Blobs> {
        /// Each attempt aims a little low, since a thinner sample compresses a little worse.
        const MARGIN: f64 = 0.92;

        if budget.sample_rows as u64 >= budget.table_rows {
            return Ok(Vec::new());
        }
        self.concatenate()?;
        let mut row_bytes = budget.sample_bytes / budget.sample_rows.max(1) as f64;
        let mut keeps_all =
            self.is_whole() && self.rows() as f64 * row_bytes <= budget.room / MARGIN;
        let mut blobs = Vec::new();
        loop {
            if !keeps_all {
                let fitting_rows = MARGIN * budget.room.max(0.0) / row_bytes;
                self.choose_keys(definitions, budget, fitting_rows);
                let share = fitting_rows as usize / self.candidates.len().max(1);
                self.thin(share.min(self.capacity))?;
            }
            if self.candidates.is_empty() {
                blobs.clear();
                break;
            }
            blobs = self.encode(definitions, threads)?;
            let bytes = stored_size(&blobs);
            if bytes <= budget.room {
                break;
            }
            row_bytes = (bytes / self.rows().max(1) as f64).max(row_bytes / MARGIN);
            keeps_all = false;
        }

        let name_at = |position: usize| &definitions[self.pooled[position]].name;
        let keys = self.candidates.iter().map(|key| name_at(key.position));
        let thresholds = self
            .candidates
            .iter()
            .map(|key| key.threshold.cast_signed());
        let arrays: [ArrayRef; 2] = [
            Arc::new(StringViewArray::from_iter_values(keys)),
            Arc::new(Int64Array::from_iter_values(thresholds)),
        ];
        blobs.push((KEY_THRESHOLDS.to_owned(), encode_blob(&arrays)?));
        Ok(blobs)
    }

    /// The pool, as a blob for each column.
    fn encode(&self, definitions: &[ColumnDefinition], threads: usize) -> Result<Blobs> {
        let blobs = map_concurrently(&self.columns, threads, |chunks| encode_blob(chunks))?;
        let name_of = |index: &usize| ColumnBlob::KeySample.name(&definitions[*index].name);
        Ok(self.pooled.iter().map(name_of).zip(blobs).collect())
    }

    /// Keeps the candidates that are likeliest to be joined or grouped by, and whose groups the
    /// uniform sample does not show. So many rows fit in the pool.
    fn choose_keys(&mut self, definitions: &[ColumnDefinition], budget: &PoolBudget, rows: f64) {
        let known = |candidate: &Candidate| {
            let name = &definitions[self.pooled[candidate.position]].name;
            budget.columns.iter().find(|(other, _)| other == name)
        };
        let sampled_share = rows / MAX_KEYS as f64 / budget.table_rows as f64;
        self.candidates.retain(|candidate| {
            known(candidate).is_some_and(|(name, column)| {
                let distinct = column.distinct as f64;
                // A column that is nearly unique is more often a name or a measure than a key.
                let has_groups = 2 * column.distinct <= budget.table_rows - column.nulls;
                (has_groups || is_named_like_key(name))
                    && column.average_length <= MAX_KEY_BYTES
                    && distinct * sampled_share >= MIN_SAMPLED_KEYS
                    && distinct * ENOUGH_ROWS_PER_KEY > budget.sample_rows as f64
            })
        });
        self.candidates.sort_by_key(|candidate| {
            let rank = known(candidate);
            Reverse(rank.map(|(name, column)| (is_named_like_key(name), column.distinct)))
        });
        self.candidates.truncate(MAX_KEYS);
    }
}

fn marked_rows(is_marked: &[bool]) -> UInt32Array {
    let rows = is_marked.iter().positions(|is_marked| *is_marked);
    UInt32Array::from_iter_values(rows.map(|row| row as u32))
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::datatypes::Int64Type;
    use proptest::prelude::*;

    use super::*;
    use crate::base::types::Type;

    proptest! {
        #![proptest_config(crate::seeded_cases(16))]

        #[test]
        fn a_key_has_all_its_rows_or_none_however_they_arrive(
            keys in prop::collection::vec(0..300i64, 1000..3000),
            batch_rows in 10..500usize,
            lanes in 1..4usize,
        ) {
            let definitions = [ColumnDefinition::new("id", Type::BigInt)];
            let mut merged = KeySampler::new(&definitions, 200);
            for lane in keys.chunks(keys.len().div_ceil(lanes)) {
                let mut sampler = KeySampler::new(&definitions, 200);
                for batch in lane.chunks(batch_rows) {
                    sampler.add(&[Arc::new(Int64Array::from(batch.to_vec()))]).unwrap();
                }
                merged.merge(sampler).unwrap();
            }
            merged.compact().unwrap();

            let sampled = merged.columns[0][0].as_primitive::<Int64Type>().values().to_vec();
            let whole = keys.iter().copied().filter(|key| sampled.contains(key)).collect_vec();
            prop_assert!((50..=100).contains(&sampled.len()));
            prop_assert_eq!(sampled, whole);
        }
    }
}
