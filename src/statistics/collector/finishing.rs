//! Turns what a collector has found into statistics and blobs that fit the table's [`Budget`].
//!
//! The parts give way in this order:
//!
//! 1. Key samples get only what the rest leaves.
//! 2. The columns' summaries lose detail, until they fit beside the sample or take half of the room.
//! 3. The sample is packed tighter, then loses rows, and is dropped if hardly any fit.
//!
//! No sampled value is cut for room. Fewer rows make an estimate less sure, which its range shows,
//! but shorter values would make it wrong.

use datafusion::arrow::array::ArrayRef;
use itertools::Itertools;

use super::summaries::{ColumnSummary, int64_array};
use super::{Collector, sample_capacity};
use crate::base::error::Result;
use crate::base::settings;
use crate::base::threads::map_concurrently;
use crate::formats::DataFile;
use crate::statistics::budget::{Blobs, Budget, stored_size};
use crate::statistics::key_samples::PoolBudget;
use crate::statistics::sketches::{ColumnBlob, encode_blob, encode_tight_blob};
use crate::statistics::{ColumnStatistics, Coverage, file_key, fingerprint};

/// For its own target size, a sample is thinned to no less than one in this many of the rows that
/// were asked for.
const MAX_THINNING: usize = 4;
/// For the table's budget, it is thinned to no fewer rows than these. The figure is arbitrary.
const MIN_SAMPLE_ROWS: usize = 32;
/// Each attempt to thin a sample aims a little low, since a thinner one compresses a little worse.
const MARGIN: f64 = 0.96;
/// Where rows are scarce, the first attempt aims only this low, and each further one lower.
const FIRST_MARGIN: f64 = 0.99;
/// The share of the budget that the summaries keep, however large the sample is.
const SUMMARY_SHARE: f64 = 0.5;

/// All that a collector has found, ready to be stored.
pub struct Collected {
    pub count: Coverage,
    /// The rows of each file, in the order of the files.
    pub file_rows: Vec<u64>,
    /// The blob that lists each file's key and rows.
    pub files: Vec<u8>,
    pub columns: Vec<(String, ColumnStatistics)>,
    /// The columns' blobs.
    pub blobs: Blobs,
}

/// A sample as it is stored, with a blob for each column.
struct EncodedSample {
    rows: usize,
    blobs: Blobs,
}

impl Collector<'_> {
    /// Computes the statistics and encodes the blobs. `files` are all that the rows came from, and
    /// `file_rows` has the number of rows of each.
    pub fn finish(
        mut self,
        files: &[DataFile],
        file_rows: Vec<u64>,
        now: i64,
    ) -> Result<Collected> {
        let count = Coverage {
            rows: file_rows.iter().sum(),
            bytes: files.iter().map(|file| file.size).sum(),
            fingerprint: fingerprint(files),
        };
        let keys = int64_array(files.iter().map(file_key));
        let file_list = encode_blob(&[keys, int64_array(file_rows.iter().copied())])?;
        let budget = Budget::new(self.settings, &file_list);

        let sampled = self.sampler.thin(sample_capacity(self.settings))?;
        let mut summaries = self.summaries(&sampled, count, now)?;
        let mut sample = self.sample_of_target_size()?;
        let sample_size = sample
            .as_ref()
            .map_or(0.0, |sample| stored_size(&sample.blobs));
        if ColumnSummary::total_size(&summaries) + sample_size > budget.limit {
            let room = (budget.limit - sample_size).max(SUMMARY_SHARE * budget.limit);
            self.shrink_summaries(&mut summaries, room)?;
            let room = budget.limit - ColumnSummary::total_size(&summaries);
            sample = self.thinned_to_fit(sample, room)?;
        }

        let room = budget.target - ColumnSummary::total_size(&summaries);
        let mut columns = Vec::new();
        let mut blobs = Vec::new();
        for (definition, mut summary) in self.definitions.iter().zip(summaries) {
            summary.statistics.is_sampled = sample.is_some();
            columns.push((definition.name.clone(), summary.statistics));
            blobs.extend(summary.blobs);
        }

        if let Some(sample) = sample {
            // The pool has no nested columns, so theirs say nothing of its rows' size.
            let pooled = self.definitions.iter().zip(&sample.blobs);
            let pooled = pooled.filter(|(column, _)| column.data_type.has_statistics());
            let pool_budget = PoolBudget {
                columns: &columns,
                table_rows: count.rows,
                sample_rows: sample.rows,
                sample_bytes: pooled.map(|(_, (_, blob))| blob.len() as f64).sum(),
                room: room - stored_size(&sample.blobs),
            };
            blobs.extend(sample.blobs);
            if !self.lacks_key_samples {
                let threads = self.settings.threads();
                blobs.extend(
                    self.key_sampler
                        .finish(self.definitions, &pool_budget, threads)?,
                );
            }
        }

        for name in &self.lacking_columns {
            columns.retain(|(column, _)| column != name);
            blobs.retain(|(blob, _)| *blob != ColumnBlob::Sample.name(name));
        }
        Ok(Collected {
            count,
            file_rows,
            files: file_list,
            columns,
            blobs,
        })
    }

    /// Encodes the sample, if one is to be stored. It is thinned until it has its target size, or
    /// until it may be thinned no further.
    fn sample_of_target_size(&mut self) -> Result<Option<EncodedSample>> {
        let capacity = self.settings.count(settings::SAMPLE_ROWS);
        if capacity == 0 {
            return Ok(None);
        }
        let target_size = self.settings.number(settings::SAMPLE_SIZE);
        let fewest_rows = capacity.div_ceil(MAX_THINNING);
        self.sampler
            .reduce_nested_columns(fewest_rows, target_size)?;

        let mut rows = self.sampler.rows();
        if let Some(fitting_rows) = self.fitting_rows {
            rows = rows.min(fitting_rows.max(fewest_rows));
        }

        let encode = |array: &ArrayRef| encode_blob(std::slice::from_ref(array));
        // Compressing is slow, and the smallest sample shows how many more rows could fit at all.
        let smallest = self.encode_sample(fewest_rows.min(rows), encode)?;
        let room = target_size / smallest.bytes();
        rows = rows.min((fewest_rows as f64 * room.powi(2)) as usize);

        while rows > fewest_rows {
            let sample = self.encode_sample(rows, encode)?;
            if sample.bytes() <= target_size {
                return Ok(Some(sample));
            }
            rows = (rows as f64 * MARGIN * target_size / sample.bytes()) as usize;
        }
        Ok(Some(smallest))
    }

    /// Packs a sample tighter, and then thins it, until it is stored in `room`. There is none if too
    /// few rows would be left.
    fn thinned_to_fit(
        &self,
        sample: Option<EncodedSample>,
        room: f64,
    ) -> Result<Option<EncodedSample>> {
        let mut rows = match sample {
            Some(large) if stored_size(&large.blobs) > room => large.rows,
            fitting => return Ok(fitting),
        };
        let mut margin = FIRST_MARGIN;
        loop {
            let sample = self.encode_sample(rows, encode_tight_blob)?;
            let size = stored_size(&sample.blobs);
            if size <= room || rows <= MIN_SAMPLE_ROWS {
                return Ok((size <= room).then_some(sample));
            }
            rows = ((rows as f64 * margin * room / size) as usize).max(MIN_SAMPLE_ROWS);
            margin *= FIRST_MARGIN;
        }
    }

    /// Encodes so many rows of the sample.
    fn encode_sample(
        &self,
        rows: usize,
        encode: fn(&ArrayRef) -> Result<Vec<u8>>,
    ) -> Result<EncodedSample> {
        let arrays = self.sampler.subsample(rows)?;
        let columns = self.definitions.iter().zip(arrays).collect_vec();
        let blobs = map_concurrently(&columns, self.settings.threads(), |(column, array)| {
            Ok((ColumnBlob::Sample.name(&column.name), encode(array)?))
        })?;
        Ok(EncodedSample { rows, blobs })
    }
}

impl EncodedSample {
    fn bytes(&self) -> f64 {
        self.blobs.iter().map(|(_, blob)| blob.len() as f64).sum()
    }
}
