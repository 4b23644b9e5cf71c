//! Writes a table's new files, in Hive-style folders under a staging folder.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use indexmap::IndexMap;
use itertools::Itertools;

use super::listing::{canonical, partition_name};
use super::{DataFile, Format, Options, PartitionValues};
use crate::error::{Error, Result};
use crate::expr::compile::Frame;
use crate::expr::ordering::sortable;
use crate::expr::{Column, Expr};
use crate::functions::Environment;
use crate::sql::ColumnDefinition;
use crate::types::Type;
use crate::types::text::cell_text;
use crate::types::time::Zone;

/// Small enough to skip by, and to share among threads.
const ROW_GROUP_ROWS: usize = 1 << 17;
/// Past this many partitions in one write, the file that was written to longest ago is closed.
const MAX_OPEN_FILES: usize = 200;

pub struct TableWriter<'a> {
    format: Format,
    options: Options,
    data: &'a [ColumnDefinition],
    partitioning: &'a [ColumnDefinition],
    staging: &'a Path,
    id: uuid::Uuid,
    open: IndexMap<PartitionValues, (usize, Sink)>,
    /// With paths from the staging folder.
    files: Vec<DataFile>,
    file_rows: Vec<u64>,
}

enum Sink {
    Parquet(Box<ArrowWriter<File>>),
    Csv(Box<csv::Writer<File>>),
    Json(BufWriter<File>),
}

type Failure = Box<dyn std::error::Error>;

/// Refuses a column that the format would not give back.
pub fn check_writable(format: Format, options: &Options, columns: &[ColumnDefinition]) -> Result<()> {
    let is_lost = |data_type: &Type| match format {
        Format::Csv => {
            data_type.is_nested() || data_type.is_interval() || matches!(data_type, Type::Binary | Type::Null)
        }
        _ => data_type.contains(&|inner| {
            *inner == Type::Null || (inner.is_interval() && (inner != data_type || format == Format::Json))
        }),
    };
    if let Some(column) = columns.iter().find(|column| is_lost(&column.data_type)) {
        crate::error::bail!(
            "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
            "A {} table cannot hold `{}`, which is {}. Cast it.",
            format.name(),
            column.name,
            column.data_type.sql()
        );
    }
    if options.encoding.is_some()
        || options.skip_rows > 0
        || options.comment.is_some()
        || options.has_decimal_comma
        || options.skips_empty_rows
        || options.date_format.is_some()
        || options.timestamp_format.is_some()
    {
        return Err(Error::unsupported(
            "writing to a table with the options encoding, skipRows, skipEmptyRows, comment, decimalSeparator, dateFormat or timestampFormat",
        ));
    }
    Ok(())
}

/// Spark stores intervals as plain integers.
fn stored_type(data_type: &Type) -> DataType {
    match data_type {
        Type::YearMonth(..) => DataType::Int32,
        Type::DayTime(..) => DataType::Int64,
        other => other.to_arrow(),
    }
}

impl<'a> TableWriter<'a> {
    pub fn new(
        format: Format,
        options: Options,
        data: &'a [ColumnDefinition],
        partitioning: &'a [ColumnDefinition],
        staging: &'a Path,
    ) -> Self {
        Self {
            format,
            options,
            data,
            partitioning,
            staging,
            id: uuid::Uuid::new_v4(),
            open: IndexMap::new(),
            files: Vec::new(),
            file_rows: Vec::new(),
        }
    }

    /// Takes the data columns, then the partition columns.
    pub fn write(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let (data, keys) = arrays.split_at(self.data.len());
        if keys.is_empty() {
            return if data[0].is_empty() { Ok(()) } else { self.write_to(Vec::new(), data) };
        }
        let (encoded, mut groups) = (sortable(keys)?, IndexMap::<_, Vec<u32>>::new());
        encoded.iter().enumerate().for_each(|(row, key)| groups.entry(key).or_default().push(row as u32));
        for rows in groups.into_values() {
            let value = |(array, column): (&ArrayRef, &ColumnDefinition)| {
                let text = cell_text(array, rows[0] as usize, &column.data_type, Zone::UTC)?;
                Ok(canonical([text.as_deref()], &column.data_type)?.remove(0))
            };
            let partition = keys.iter().zip(self.partitioning).map(value).collect::<Result<_>>()?;
            let rows = UInt32Array::from(rows);
            self.write_to(
                partition,
                &data.iter().map(|array| take(array, &rows, None)).try_collect::<_, Vec<_>, _>()?,
            )?;
        }
        Ok(())
    }

    fn write_to(&mut self, partition: PartitionValues, arrays: &[ArrayRef]) -> Result<()> {
        let (number, mut sink) = match self.open.shift_remove(&partition) {
            Some(open) => open,
            None => self.create(&partition)?,
        };
        self.append(&mut sink, arrays).map_err(|cause| Error::writing(&self.path(number), cause))?;
        self.file_rows.resize(self.files.len(), 0);
        self.file_rows[number] += arrays[0].len() as u64;
        self.open.insert(partition, (number, sink));
        if self.open.len() > MAX_OPEN_FILES { self.close_oldest() } else { Ok(()) }
    }

    fn path(&self, number: usize) -> PathBuf {
        self.staging.join(&self.files[number].path)
    }

    fn schema(&self) -> Arc<Schema> {
        Arc::new(Schema::new(
            self.data.iter().map(|column| Field::new(&column.name, stored_type(&column.data_type), true)).collect_vec(),
        ))
    }

    fn create(&mut self, partition: &PartitionValues) -> Result<(usize, Sink)> {
        let (number, extension) =
            (self.files.len(), if self.format == Format::Parquet { "snappy.parquet" } else { self.format.name() });
        let folder = PathBuf::from(partition_name(self.partitioning, partition));
        let path = folder.join(format!("part-{number:05}-{}.{extension}", self.id));
        self.files.push(DataFile { partition: partition.clone(), ..DataFile::new(path, 0) });
        let open = || -> Result<Sink, Failure> {
            std::fs::create_dir_all(self.staging.join(&folder))?;
            let (file, options) = (File::create(self.path(number))?, &self.options);
            Ok(match self.format {
                Format::Parquet | Format::Delta => {
                    let properties = WriterProperties::builder()
                        .set_compression(Compression::SNAPPY)
                        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
                        .build();
                    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
                    Sink::Parquet(Box::new(ArrowWriter::try_new_with_options(file, self.schema(), options)?))
                }
                Format::Csv => {
                    let mut builder = csv::WriterBuilder::new();
                    builder
                        .delimiter(options.separator)
                        .quote(options.quote.ok_or("a CSV table without a quote character cannot be written")?);
                    if let Some(escape) = options.escape.filter(|escape| Some(*escape) != options.quote) {
                        builder.double_quote(false).escape(escape);
                    }
                    let mut writer = builder.from_writer(file);
                    if options.header {
                        writer.write_record(self.data.iter().map(|column| &column.name))?;
                    }
                    Sink::Csv(Box::new(writer))
                }
                Format::Json => Sink::Json(BufWriter::new(file)),
            })
        };
        Ok((number, open().map_err(|cause| Error::writing(&self.path(number), cause))?))
    }

    fn append(&self, sink: &mut Sink, arrays: &[ArrayRef]) -> Result<(), Failure> {
        let rows = arrays[0].len();
        match sink {
            Sink::Parquet(writer) => {
                let stored = |(array, column): (&ArrayRef, &ColumnDefinition)| match column.data_type {
                    Type::YearMonth(..) => array
                        .to_data()
                        .into_builder()
                        .data_type(DataType::Int32)
                        .build()
                        .map(datafusion::arrow::array::make_array),
                    _ => cast(array, &stored_type(&column.data_type)),
                };
                writer.write(&RecordBatch::try_new(
                    self.schema(),
                    arrays.iter().zip(self.data).map(stored).try_collect()?,
                )?)?;
            }
            Sink::Csv(writer) => {
                for row in 0..rows {
                    let cell = |(array, column): (&ArrayRef, &ColumnDefinition)| {
                        let text = cell_text(array, row, &column.data_type, Zone::UTC)?;
                        Ok(text.map_or_else(
                            || self.options.null_value.clone(),
                            |text| if column.data_type == Type::Timestamp { text + "Z" } else { text },
                        ))
                    };
                    writer.write_record(arrays.iter().zip(self.data).map(cell).collect::<Result<Vec<_>>>()?)?;
                }
            }
            Sink::Json(writer) => {
                let columns = self
                    .data
                    .iter()
                    .map(|column| Column::new(column.name.as_str(), column.data_type.clone()))
                    .collect_vec();
                let members = columns.iter().flat_map(|column| [Expr::string(&*column.name), column.expr()]).collect();
                let object = Environment::default().call("named_struct", members)?;
                let objects = Frame::new(columns, arrays.to_vec(), rows)?.evaluate(&object)?;
                for row in 0..rows {
                    writeln!(
                        writer,
                        "{}",
                        crate::functions::json::to_json(&objects, row, &object.data_type(), Zone::UTC, "SSSSSS")?
                    )?;
                }
            }
        }
        Ok(())
    }

    fn close_oldest(&mut self) -> Result<()> {
        let Some((_, (number, sink))) = self.open.shift_remove_index(0) else { return Ok(()) };
        let close = || -> Result<u64, Failure> {
            let file = match sink {
                Sink::Parquet(writer) => writer.into_inner()?,
                Sink::Csv(writer) => writer.into_inner().map_err(|cause| cause.into_error())?,
                Sink::Json(writer) => writer.into_inner()?,
            };
            file.sync_all()?;
            Ok(file.metadata()?.len())
        };
        self.files[number].size = close().map_err(|cause| Error::writing(&self.path(number), cause))?;
        Ok(())
    }

    /// The files, each with its rows.
    pub fn finish(mut self) -> Result<Vec<(DataFile, u64)>> {
        while !self.open.is_empty() {
            self.close_oldest()?;
        }
        Ok(self.files.into_iter().zip(self.file_rows).collect())
    }
}
