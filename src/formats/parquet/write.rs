//! Writes one Parquet file, with the types and the footer that Spark gives its own.

use std::fs::File;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, make_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use itertools::{Itertools, izip};

use super::spark_schema::{footer_properties, stored_type};
use super::variants::{annotated_schema, written_variant};
use crate::base::error::{Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::base::types::time_of_day::DEFAULT_TIME_PRECISION;
use crate::formats::conform::conform;
use crate::formats::{FileWriter, Options, WriteError};

/// Row groups of this many rows are small enough to prune by, and to share among threads.
const ROW_GROUP_ROWS: usize = 1 << 17;
/// A row group ends sooner if it takes this much memory.
const ROW_GROUP_BYTES: usize = 64 << 20;
/// The library gives each column's dictionary a hash table of this size before its first value.
const EMPTY_DICTIONARY_BYTES: usize = 72 << 10;
/// A file with more columns than this gets no dictionaries, which would take over 80 MiB empty.
const MAX_DICTIONARIES: usize = 1200;

/// The options that name the codec of new files. The first that is given counts.
pub const CODEC_OPTIONS: &[&str] = &["compression", "parquet.compression"];

#[derive(Clone, Copy)]
pub struct Codec {
    compression: Compression,
    /// How Spark ends the names of such files.
    pub extension: &'static str,
}

/// Only a write asks for the codec, so that a table with one that we lack can still be read.
pub fn codec(options: &Options) -> Result<Codec> {
    let codec = |compression, extension| Codec {
        compression,
        extension,
    };
    let snappy = codec(Compression::SNAPPY, "snappy.parquet");
    let none = codec(Compression::UNCOMPRESSED, "parquet");
    let gzip = codec(Compression::GZIP(Default::default()), "gz.parquet");
    let zstd = codec(Compression::ZSTD(Default::default()), "zstd.parquet");
    let lz4_raw = codec(Compression::LZ4_RAW, "lz4raw.parquet");
    let brotli = codec(Compression::BROTLI(Default::default()), "br.parquet");
    let codecs = [
        ("snappy", snappy),
        ("gzip", gzip),
        ("zstd", zstd),
        // The library's plain LZ4 has blocks that are too long for Spark to read.
        ("lz4", lz4_raw),
        ("lz4_raw", lz4_raw),
        ("brotli", brotli),
        // The library lacks LZO. Each file names its own codec, so every reader can read these.
        ("lzo", snappy),
        ("none", none),
        ("uncompressed", none),
    ];
    for name in CODEC_OPTIONS {
        if let Some(chosen) = options.choice(name, &codecs)? {
            return Ok(chosen);
        }
    }
    Ok(snappy)
}

/// Fails if a file would not give back one of `columns` as it was written.
pub fn check_writable(columns: &[ColumnDefinition]) -> Result<()> {
    for column in columns {
        let fault = if let Some(collation) = &column.collation
            && column.data_type.is_nested()
        {
            format!("has strings of the collation {collation} within it")
        } else if column.data_type.contains(&is_unstorable) {
            format!("is {}", column.data_type.sql())
        } else {
            continue;
        };
        bail!(
            "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
            "A parquet table cannot hold `{}`, which {fault}. Cast it.",
            column.name
        );
    }
    Ok(())
}

/// Whether a type is VOID or INTERVAL, or is a struct that has no members or two of one name.
fn is_unstorable(data_type: &Type) -> bool {
    match data_type {
        Type::Null | Type::CalendarInterval => true,
        Type::Struct(members) => {
            members.is_empty() || !members.iter().map(|(name, _)| name).all_unique()
        }
        _ => false,
    }
}

/// The field in which a file holds a `stored` type. Spark gives nanoseconds only to a TIME that
/// needs them.
fn written_field(name: &str, stored: &Type) -> Field {
    let data_type = match stored {
        Type::Time(..=DEFAULT_TIME_PRECISION) => DataType::Time64(TimeUnit::Microsecond),
        Type::Array(element) => {
            DataType::List(written_field(Field::LIST_FIELD_DEFAULT_NAME, element).into())
        }
        Type::Map(key, value) => {
            let pair = vec![
                written_field("key", key).with_nullable(false),
                written_field("value", value),
            ];
            DataType::Map(Field::new_struct("entries", pair, false).into(), false)
        }
        Type::Struct(members) => {
            let fields = members
                .iter()
                .map(|(name, member)| written_field(name, member));
            DataType::Struct(fields.collect())
        }
        Type::Variant => written_variant(),
        other => other.to_arrow(),
    };
    Field::new(name, data_type, true)
}

/// `array` under the type that [`written_field`] gave its field.
fn as_written(array: ArrayRef, written: &DataType) -> Result<ArrayRef, ArrowError> {
    let inner_fields = match written {
        _ if array.data_type() == written => return Ok(array),
        DataType::Struct(members) => members.to_vec(),
        DataType::List(inner) | DataType::Map(inner, _) => vec![inner.clone()],
        _ => return cast(&array, written),
    };
    let data = array.to_data();
    let mut children = Vec::new();
    for (child, field) in data.child_data().iter().zip(inner_fields) {
        children.push(as_written(make_array(child.clone()), field.data_type())?.to_data());
    }
    let builder = data.into_builder().data_type(written.clone());
    Ok(make_array(builder.child_data(children).build()?))
}

/// A Parquet file that is being written.
pub struct ParquetWriter {
    writer: ArrowWriter<File>,
    schema: SchemaRef,
    /// The type that each column is converted to before it is written.
    stored_types: Vec<Type>,
    /// The memory that a row group takes however few rows it has.
    least_bytes: usize,
}

impl ParquetWriter {
    pub fn new(file: File, columns: &[ColumnDefinition], codec: Codec) -> Result<Self, WriteError> {
        let stored_types = columns
            .iter()
            .map(|column| stored_type(&column.data_type))
            .collect_vec();
        let fields = columns
            .iter()
            .zip(&stored_types)
            .map(|(column, stored)| written_field(&column.name, stored));
        let schema = Arc::new(Schema::new(fields.collect_vec()));

        let parquet_schema = annotated_schema(&schema)?;
        let leaves = parquet_schema.num_columns();
        let has_dictionaries = leaves <= MAX_DICTIONARIES;
        let properties = WriterProperties::builder()
            .set_dictionary_enabled(has_dictionaries)
            .set_compression(codec.compression)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_key_value_metadata(Some(footer_properties(columns)))
            .build();
        let options = ArrowWriterOptions::new()
            .with_properties(properties)
            .with_parquet_schema(parquet_schema)
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(file, schema.clone(), options)?;
        Ok(Self {
            writer,
            schema,
            stored_types,
            least_bytes: usize::from(has_dictionaries) * leaves * EMPTY_DICTIONARY_BYTES,
        })
    }
}

impl FileWriter for ParquetWriter {
    fn append(&mut self, arrays: &[ArrayRef]) -> Result<(), WriteError> {
        let mut stored_arrays = Vec::with_capacity(arrays.len());
        for (array, stored, field) in izip!(arrays, &self.stored_types, self.schema.fields()) {
            stored_arrays.push(as_written(conform(array, stored)?, field.data_type())?);
        }
        let batch = RecordBatch::try_new(self.schema.clone(), stored_arrays)?;
        self.writer.write(&batch)?;
        if self.buffered_bytes() >= ROW_GROUP_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.writer.memory_size().saturating_sub(self.least_bytes)
    }

    fn flush(&mut self) -> Result<(), WriteError> {
        Ok(self.writer.flush()?)
    }

    /// Writes the last row group and the footer.
    fn finish(self: Box<Self>) -> Result<File, WriteError> {
        Ok(self.writer.into_inner()?)
    }
}
