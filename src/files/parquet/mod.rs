//! Parquet footers: the columns, and the row groups whose bounds rule them out.

mod chunk;
mod pages;
mod plain;
pub mod preload;
mod rows;
mod runs;
mod sieve;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};

use datafusion::arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::datasource::physical_plan::parquet::Int96Coercer;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use datafusion::parquet::basic::SortOrder;
use datafusion::parquet::file::metadata::RowGroupMetaData;
use itertools::Itertools;

use super::conform::{can_conform, conform};
use super::{DataFile, Options};
use crate::error::{Error, Result, bail, error};
use crate::expr::compile::Frame;
use crate::expr::{Column, Comparison, Expr};
use crate::functions::coercion::common_type;
use crate::sql::ColumnDefinition;
use crate::types::{Type, same_name};
pub(super) use rows::read;

/// The footers that are kept between statements, in bytes.
const CACHE_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub struct Footer(ArrowReaderMetadata);

/// A column's bounds and NULLs in each row group, where the footer has them.
pub struct Bounds {
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub nulls: UInt64Array,
}

fn unreadable(file: &DataFile, cause: impl std::fmt::Display) -> Error {
    error!(
        "FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER",
        "{} is not a Parquet file, or is damaged ({cause}).",
        file.path.display()
    )
}

impl Footer {
    pub fn of(file: &DataFile) -> Result<Footer> {
        type Cache = (HashMap<(PathBuf, u64, i64), Footer>, usize);
        static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
        crate::interrupt::checkpoint();
        let key = (file.path.clone(), file.size, file.modified);
        if let Some(footer) = CACHE.lock().ok().and_then(|cache| cache.0.get(&key).cloned()) {
            return Ok(footer);
        }
        let handle = File::open(&file.path).map_err(|cause| Error::reading(&file.path, cause))?;
        let footer = Footer::load(&handle).map_err(|cause| unreadable(file, cause))?;
        if let Ok(mut cache) = CACHE.lock() {
            if cache.1 > CACHE_BYTES {
                *cache = Cache::default();
            }
            cache.1 += footer.0.metadata().memory_size();
            cache.0.insert(key, footer.clone());
        }
        Ok(footer)
    }

    /// Like Spark, goes by Parquet's own types and ignores an embedded Arrow schema.
    fn load(handle: &File) -> datafusion::parquet::errors::Result<Footer> {
        let plain = ArrowReaderMetadata::load(handle, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
        let instants = Int96Coercer::new(plain.parquet_schema(), plain.schema(), &TimeUnit::Microsecond)
            .with_timezone(Some("UTC".into()))
            .coerce();
        let as_view = |field: &Arc<Field>| {
            Field::clone(field).with_data_type(if *field.data_type() == DataType::Utf8 {
                DataType::Utf8View
            } else {
                field.data_type().clone()
            })
        };
        let schema =
            Schema::new(instants.as_ref().unwrap_or(plain.schema()).fields().iter().map(as_view).collect_vec());
        ArrowReaderMetadata::try_new(plain.metadata().clone(), ArrowReaderOptions::new().with_schema(schema.into()))
            .map(Footer)
    }

    pub fn row_groups(&self) -> &[RowGroupMetaData] {
        self.0.metadata().row_groups()
    }

    pub fn rows(&self) -> u64 {
        self.row_groups().iter().map(|group| group.num_rows().max(0) as u64).sum()
    }

    fn position(&self, name: &str) -> Option<usize> {
        let fields = self.0.schema().fields();
        fields
            .iter()
            .position(|field| field.name() == name)
            .or_else(|| fields.iter().position(|field| same_name(field.name(), name)))
    }

    /// The chunk in each row group of the column at `position`, if that is neither nested nor repeated.
    fn flat_leaf(&self, position: usize) -> Option<usize> {
        let schema = self.0.parquet_schema();
        let leaf = (position..schema.num_columns()).find(|leaf| schema.get_column_root_idx(*leaf) == position)?;
        (schema.get_column_root(leaf).is_primitive() && schema.column(leaf).max_rep_level() == 0).then_some(leaf)
    }

    /// Spark's legacy mode writes dates before 1582 in the Julian calendar.
    fn has_julian_dates(&self) -> bool {
        self.0
            .metadata()
            .file_metadata()
            .key_value_metadata()
            .into_iter()
            .flatten()
            .any(|entry| entry.key == "org.apache.spark.legacyDateTime")
    }

    pub fn bounds(&self, column: &Column) -> Option<Bounds> {
        let field = self.0.schema().field(self.position(&column.name)?);
        let converter = StatisticsConverter::try_new(field.name(), self.0.schema(), self.0.parquet_schema())
            .ok()?
            .with_missing_null_counts_as_zero(false);
        let leaf = converter.parquet_column_index()?;
        // Old writers ordered strings, decimals and unsigned numbers by their signed bytes.
        let is_signed = matches!(
            field.data_type(),
            DataType::Int8
                | DataType::Int16
                | DataType::Int32
                | DataType::Int64
                | DataType::Float32
                | DataType::Float64
                | DataType::Date32
                | DataType::Timestamp(..)
        );
        let is_old = self.row_groups().iter().any(|group| {
            group
                .column(leaf)
                .statistics()
                .is_some_and(|statistics| statistics.is_min_max_deprecated() && statistics.min_bytes_opt().is_some())
        });
        let is_int96 = self.0.parquet_schema().column(leaf).physical_type() == datafusion::parquet::basic::Type::INT96;
        if (is_old && !is_signed)
            || is_int96
            || self.0.parquet_schema().column(leaf).sort_order() == SortOrder::UNDEFINED
            || !can_conform(&Type::from_arrow(field.data_type()).ok()?, &column.data_type)
        {
            return None;
        }
        Some(Bounds {
            min: conform(&converter.row_group_mins(self.row_groups()).ok()?, &column.data_type).ok()?,
            max: conform(&converter.row_group_maxes(self.row_groups()).ok()?, &column.data_type).ok()?,
            nulls: converter.row_group_null_counts(self.row_groups()).ok()?,
        })
    }

    /// The row groups in which no row can meet `condition`, if the footer can tell.
    pub fn ruled_out(&self, condition: &Expr) -> Option<BooleanArray> {
        let column = skipping_column(condition)?;
        let Bounds { min, max, nulls } = self.bounds(column)?;
        let (low, high, empty) = (column.twin(), column.twin(), Column::new("empty", Type::Boolean));
        let beyond = |comparison, value: &Expr| match comparison {
            Comparison::Lt => low.expr().compare(Comparison::GtEq, value.clone()),
            Comparison::LtEq => low.expr().compare(Comparison::Gt, value.clone()),
            Comparison::Gt => high.expr().compare(Comparison::LtEq, value.clone()),
            _ => high.expr().compare(Comparison::Lt, value.clone()),
        };
        let outside = |value: &Expr| Expr::Or(vec![beyond(Comparison::LtEq, value), beyond(Comparison::GtEq, value)]);
        let impossible = match condition {
            Expr::IsNull(_) => return Some(nulls.iter().map(|count| count == Some(0)).collect()),
            Expr::Compare(Comparison::Eq, _, value) => outside(value),
            Expr::Compare(comparison, _, value) => beyond(*comparison, value),
            Expr::In(_, values) => Expr::all(
                values.iter().map(|value| outside(&Expr::Literal(value.clone(), column.data_type.clone()))).collect(),
            ),
            _ => Expr::boolean(false),
        };
        // Some writers let a NaN into the bounds, which then say nothing.
        let is_number = |bound: &Column| {
            if column.data_type.is_floating() {
                bound.expr().compare(Comparison::Lt, nan(&column.data_type))
            } else {
                Expr::boolean(true)
            }
        };
        let impossible = Expr::Or(vec![empty.expr(), Expr::And(vec![is_number(&low), is_number(&high), impossible])]);
        let all_null: BooleanArray =
            nulls.iter().zip(self.row_groups()).map(|(count, group)| count == Some(group.num_rows() as u64)).collect();
        Frame::new(vec![low, high, empty], vec![min, max, Arc::new(all_null)], nulls.len())
            .ok()?
            .passing(&[impossible])
            .ok()
    }
}

fn nan(data_type: &Type) -> Expr {
    if *data_type == Type::Float { Expr::Literal(f32::NAN.into(), Type::Float) } else { Expr::double(f64::NAN) }
}

/// The column by whose bounds `condition` can skip row groups. A float's bounds leave out NaN,
/// the largest of all, so they cannot rule out a condition that NaN meets.
pub fn skipping_column(condition: &Expr) -> Option<&Column> {
    const MAX_LIST: usize = 100;
    let (operand, nan_may_pass) = match condition {
        Expr::IsNull(operand) => (operand, false),
        Expr::Not(negated) if let Expr::IsNull(operand) = &**negated => (operand, false),
        Expr::In(operand, values) if values.len() <= MAX_LIST => (operand, true),
        Expr::Compare(Comparison::NotEq | Comparison::NullSafeEq, ..) => return None,
        Expr::Compare(comparison, operand, value) if value.as_literal().is_some() => {
            (operand, matches!(comparison, Comparison::Gt | Comparison::GtEq) || value.to_string() == "NaN")
        }
        _ => return None,
    };
    operand
        .as_column()
        .filter(|column| !(column.data_type.is_nested() || (nan_may_pass && column.data_type.is_floating())))
}

/// Where a row group starts in its file.
pub fn start_of(group: &RowGroupMetaData) -> u64 {
    group.columns().first().map_or(0, |chunk| {
        chunk.dictionary_page_offset().filter(|offset| *offset > 0).unwrap_or(chunk.data_page_offset()).max(0) as u64
    })
}

/// The first file's columns or, with `mergeSchema`, those of all.
pub fn infer(files: &[DataFile], options: &Options) -> Result<Vec<ColumnDefinition>> {
    let mut columns: Vec<ColumnDefinition> = Vec::new();
    for (number, file) in
        files.iter().filter(|file| file.size > 0).take(if options.merge_schema { usize::MAX } else { 1 }).enumerate()
    {
        for field in Footer::of(file)?.0.schema().fields() {
            let data_type = Type::from_arrow(field.data_type()).map_err(|error| {
                error.with_note(format_args!(
                    "It is that of `{}` in {}. List the other columns in CREATE TABLE.",
                    field.name(),
                    file.path.display()
                ))
            })?;
            match columns.iter_mut().find(|column| number > 0 && same_name(&column.name, field.name())) {
                None => columns.push(ColumnDefinition::new(field.name(), data_type)),
                Some(known) => match common_type(&known.data_type, &data_type)
                    .filter(|both| can_conform(&known.data_type, both) && can_conform(&data_type, both))
                {
                    Some(both) => known.data_type = both,
                    None => bail!(
                        "CANNOT_MERGE_SCHEMAS",
                        "`{}` is {} in {}, but {} in an earlier file.",
                        known.name,
                        data_type.sql(),
                        file.path.display(),
                        known.data_type.sql()
                    ),
                },
            }
        }
    }
    Ok(columns)
}
