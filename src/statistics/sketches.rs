//! The larger parts of a table's statistics, which are stored as named blobs and read on demand.
//!
//! Samples, common values and lists of files are small Parquet files, unless a sample is short of room
//! (`planes.rs`). The sketches of distinct
//! values and of quantiles are in the formats of Apache DataSketches.

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::basic::{Compression, Encoding, ZstdLevel};
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use datasketches::common::SearchCriteria;
use datasketches::kll::{KllFloat, KllSketch};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::nested::{NestedSample, is_nested_column, stored_type};
use super::planes;
use crate::base::error::{Error, Result, catch_panic};
use crate::base::types::Type;

/// The name of the blob that lists the files whose rows were last counted.
pub const FILES: &str = "files";
/// The name of the blob that lists the files which the columns were last collected from.
pub const SAMPLED_FILES: &str = "sampled files";
/// The name of the blob that lists the columns which have key samples, with their thresholds.
pub const KEY_THRESHOLDS: &str = "key thresholds";

/// The level of Zstandard at which blobs are stored.
const ZSTD_LEVEL: i32 = 5;
/// The faster level at which encodings are compared.
const TRIAL_ZSTD_LEVEL: i32 = 1;
/// The most values that [`Sketches::derived`] keeps for a table.
const MAX_DERIVED_VALUES: u64 = 128;

/// The kinds of blob that a column may have.
#[derive(Clone, Copy)]
pub enum ColumnBlob {
    /// The column's values in the sampled rows.
    Sample,
    /// Its values in the pool of the table's key samples.
    KeySample,
    /// The most common values, and their counts.
    CommonValues,
    /// A HyperLogLog sketch of the distinct values.
    Distinct,
    /// A KLL sketch of the quantiles.
    Kll,
}

impl ColumnBlob {
    /// The name under which this blob of a column is stored.
    pub fn name(self, column: &str) -> String {
        let kind = match self {
            ColumnBlob::Sample => "sample",
            ColumnBlob::KeySample => "keyed",
            ColumnBlob::CommonValues => "common",
            ColumnBlob::Distinct => "distinct",
            ColumnBlob::Kll => "kll",
        };
        format!("{kind}/{column}")
    }
}

/// Gives the bytes of the blob with a name, if there is one.
type Loader = Box<dyn Fn(&str) -> Option<Vec<u8>> + Send + Sync>;

/// The blobs of one table. Each is loaded and decoded once, when it is first needed.
pub struct Sketches {
    load: Loader,
    is_damaged: AtomicBool,
    /// The arrays of each blob by its name, or `None` for a blob that is missing or damaged.
    decoded: Mutex<HashMap<String, Option<Vec<ArrayRef>>>>,
    /// The cache of [`Self::derived`]. Most tables never need one, so it is built on first use.
    derived: OnceLock<Cache<String, Arc<dyn Any + Send + Sync>>>,
}

/// The most common values of a column, in ascending order.
pub struct CommonValues {
    pub values: ArrayRef,
    /// The number of rows with each value.
    pub counts: Vec<f64>,
}

impl Sketches {
    pub fn new(load: impl Fn(&str) -> Option<Vec<u8>> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            load: Box::new(load),
            is_damaged: AtomicBool::new(false),
            decoded: Mutex::default(),
            derived: OnceLock::new(),
        })
    }

    /// Computes something from these sketches, and caches it under `name` for later statements.
    pub fn derived<T: Any + Send + Sync>(
        &self,
        name: String,
        compute: impl FnOnce() -> T,
    ) -> Arc<T> {
        // The default policy may turn a new value away, though its statement is about to use it.
        let cache = self.derived.get_or_init(|| {
            Cache::builder()
                .max_capacity(MAX_DERIVED_VALUES)
                .eviction_policy(EvictionPolicy::lru())
                .build()
        });
        if let Some(cached) = cache.get(&name)
            && let Ok(value) = cached.downcast::<T>()
        {
            return value;
        }

        let value = Arc::new(compute());
        cache.insert(name, value.clone());
        value
    }

    /// The bytes of a blob, which are not cached.
    pub fn blob(&self, name: &str) -> Option<Vec<u8>> {
        (self.load)(name)
    }

    pub fn note_damage(&self) {
        self.is_damaged.store(true, Ordering::Relaxed);
    }

    /// Whether any blob that was asked for could not be read.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Ordering::Relaxed)
    }

    /// The column's values in the sampled rows, which are the same rows for every column.
    pub fn sample(&self, column: &str, data_type: &Type) -> Option<ArrayRef> {
        if is_nested_column(data_type) {
            return Some(self.nested_sample(column, data_type)?.values);
        }
        self.stored_sample(column, data_type)
    }

    /// The sample of a nested column, and what that lacks.
    pub fn nested_sample(&self, column: &str, data_type: &Type) -> Option<NestedSample> {
        let read = || NestedSample::from_stored(&self.stored_sample(column, data_type)?, data_type);
        Option::clone(&self.derived(ColumnBlob::Sample.name(column), read))
    }

    /// A column's sample as the sampler holds it.
    pub(super) fn stored_sample(&self, column: &str, data_type: &Type) -> Option<ArrayRef> {
        let name = ColumnBlob::Sample.name(column);
        self.arrays(name, &[stored_type(data_type).to_arrow()])?
            .pop()
    }

    /// The column's values in the pool of key samples, which has the same rows for every column.
    pub fn key_sample(&self, column: &str, data_type: &Type) -> Option<ArrayRef> {
        let name = ColumnBlob::KeySample.name(column);
        self.arrays(name, &[data_type.to_arrow()])?.pop()
    }

    /// The columns that have key samples, each with the greatest hash that its sample admits.
    pub fn key_thresholds(&self) -> Option<Vec<(String, u64)>> {
        let types = [DataType::Utf8View, DataType::Int64];
        let arrays = self.arrays(KEY_THRESHOLDS.to_owned(), &types)?;
        let names = arrays[0].as_string_view().iter().flatten();
        let thresholds = integers(&arrays[1]).map(i64::cast_unsigned);
        Some(names.map(str::to_owned).zip(thresholds).collect())
    }

    pub fn common_values(&self, column: &str, data_type: &Type) -> Option<CommonValues> {
        let name = ColumnBlob::CommonValues.name(column);
        let arrays = self.arrays(name, &[data_type.to_arrow(), DataType::Int64])?;
        Some(CommonValues {
            values: arrays[0].clone(),
            counts: integers(&arrays[1]).map(|count| count as f64).collect(),
        })
    }

    /// The percentiles of a column by its KLL sketch, from the minimum to the maximum.
    pub fn quantiles(&self, column: &str) -> Option<Vec<f64>> {
        /// The sketch's ranks are off by about one in a hundred, so more steps would add nothing.
        const STEPS: u32 = 100;

        let name = ColumnBlob::Kll.name(column);
        let read = || {
            let blob = self.blob(&name)?;
            let sketch = KllSketch::<KllFloat<f64>>::deserialize(&blob).ok()?;
            let ranks: Vec<f64> = (0..=STEPS)
                .map(|step| f64::from(step) / f64::from(STEPS))
                .collect();
            let quantiles = sketch.quantiles(&ranks, SearchCriteria::Inclusive).ok()??;
            Some(quantiles.into_iter().map(KllFloat::into_inner).collect())
        };
        let cached: Arc<Option<Vec<f64>>> = self.derived(name.clone(), read);
        Option::clone(&cached)
    }

    /// The rows of each file in a list, [`FILES`] or [`SAMPLED_FILES`], by the file's key.
    pub fn file_rows(&self, list: &str) -> HashMap<u64, u64> {
        let Some(arrays) = self.arrays(list.to_owned(), &[DataType::Int64, DataType::Int64]) else {
            return HashMap::new();
        };
        let keys = integers(&arrays[0]).map(|key| key as u64);
        let rows = integers(&arrays[1]).map(|rows| rows as u64);
        keys.zip(rows).collect()
    }

    /// The arrays of a blob. One that is missing or damaged is no error, since it only makes
    /// estimates worse.
    fn arrays(&self, name: String, types: &[DataType]) -> Option<Vec<ArrayRef>> {
        let mut decoded = self.decoded.lock().ok()?;
        let entry = decoded.entry(name);
        let arrays = entry.or_insert_with_key(|name| self.load_arrays(name, types));
        arrays.clone()
    }

    fn load_arrays(&self, name: &str, types: &[DataType]) -> Option<Vec<ArrayRef>> {
        let loaded = catch_panic(|| match self.blob(name) {
            Some(blob) => decode_blob(blob, types).map(Some),
            None => Ok(None),
        });
        if loaded.is_err() {
            self.note_damage();
        }
        loaded.ok()?
    }
}

fn integers(array: &ArrayRef) -> impl Iterator<Item = i64> {
    array.as_primitive::<Int64Type>().values().iter().copied()
}

/// Writes arrays of one length as a Parquet file, in whichever encoding makes it smallest.
pub fn encode_blob(arrays: &[ArrayRef]) -> Result<Vec<u8>> {
    let numbered = arrays.iter().enumerate();
    let columns = numbered.map(|(index, array)| (index.to_string(), array.clone()));
    let batch = RecordBatch::try_from_iter(columns)?;

    let mut trials = Vec::new();
    for &encoding in candidate_encodings(arrays) {
        trials.push((encoding, write_parquet(&batch, encoding, TRIAL_ZSTD_LEVEL)?));
    }
    let (encoding, best_trial) = trials
        .into_iter()
        .min_by_key(|(_, blob)| blob.len())
        .expect("there is an encoding for every type");

    // The higher level does not always give the smaller file.
    let blob = write_parquet(&batch, encoding, ZSTD_LEVEL)?;
    Ok(std::cmp::min_by_key(best_trial, blob, Vec::len))
}

/// Writes one array as the smaller of a Parquet file and its planes.
pub fn encode_tight_blob(array: &ArrayRef) -> Result<Vec<u8>> {
    let parquet = encode_blob(std::slice::from_ref(array))?;
    let planes = planes::encode(array).filter(|planes| planes.len() < parquet.len());
    Ok(planes.unwrap_or(parquet))
}

/// The encodings that are worth a trial. The first of those that tie is chosen.
fn candidate_encodings(arrays: &[ArrayRef]) -> &'static [Encoding] {
    match arrays[0].data_type() {
        DataType::Int8
        | DataType::Int16
        | DataType::Int32
        | DataType::Int64
        | DataType::Date32
        | DataType::Time64(_)
        | DataType::Timestamp(..)
        | DataType::Decimal128(..=18, _) => &[
            Encoding::DELTA_BINARY_PACKED,
            Encoding::BYTE_STREAM_SPLIT,
            Encoding::RLE_DICTIONARY,
        ],
        // The encoding applies to all the arrays, and any further one holds integers.
        DataType::Utf8View | DataType::Binary if arrays.len() == 1 => {
            &[Encoding::DELTA_BYTE_ARRAY, Encoding::RLE_DICTIONARY]
        }
        _ => &[Encoding::PLAIN, Encoding::RLE_DICTIONARY],
    }
}

/// Writes a Parquet file with as little metadata as it can have.
fn write_parquet(batch: &RecordBatch, encoding: Encoding, zstd_level: i32) -> Result<Vec<u8>> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(zstd_level)?))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_data_page_row_count_limit(usize::MAX)
        .set_offset_index_disabled(true)
        .set_created_by(String::new());
    // A dictionary is the writer's default, and cannot be set as an encoding.
    if encoding != Encoding::RLE_DICTIONARY {
        properties = properties
            .set_dictionary_enabled(false)
            .set_encoding(encoding);
    }
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);

    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options)?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

/// Reads a blob of [`encode_blob`] or [`encode_tight_blob`] as arrays of these types.
fn decode_blob(blob: Vec<u8>, types: &[DataType]) -> Result<Vec<ArrayRef>> {
    /// Nearly every blob is read as one batch of this many rows.
    const BATCH_ROWS: usize = 1 << 20;

    if let [data_type] = types
        && blob.starts_with(planes::MAGIC)
    {
        let array = planes::decode(&blob, data_type);
        return Ok(vec![
            array.ok_or_else(|| Error::internal("A sample is damaged"))?,
        ]);
    }

    let builder = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(blob))?;
    let schema = builder.schema().clone();
    let reader = builder.with_batch_size(BATCH_ROWS).build()?;
    let batches = reader.collect::<Result<Vec<_>, _>>()?;
    let batch = concat_batches(&schema, &batches)?;
    if batch.num_columns() != types.len() {
        return Err(Error::internal("A sketch has the wrong shape"));
    }

    batch
        .columns()
        .iter()
        .zip(types)
        .map(|(array, data_type)| Ok(cast(array, data_type)?))
        .collect()
}
