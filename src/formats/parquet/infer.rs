//! Infers the columns of a table from the footers of its Parquet files.

use datafusion::arrow::datatypes::Field;
use datafusion::parquet::basic::LogicalType;
use datafusion::parquet::schema::types::Type as Node;

use super::Footer;
use super::format::ParquetOptions;
use super::spark_schema::SparkSchema;
use crate::base::error::{Error, Result};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::formats::DataFile;
use crate::formats::conform::map_child_types;
use crate::formats::merge::merge_file;

/// Returns the columns of the first file that is not empty or, with `mergeSchema`, those of all.
pub fn infer(files: &[DataFile], options: &ParquetOptions) -> Result<Vec<ColumnDefinition>> {
    let mut columns = Vec::new();
    for file in files.iter().filter(|file| file.size > 0) {
        merge_file(&mut columns, file_columns(file)?, file)?;
        if !options.merge_schema {
            break;
        }
    }
    for column in &mut columns {
        column.data_type = void_as_int(&column.data_type);
    }
    Ok(columns)
}

fn file_columns(file: &DataFile) -> Result<Vec<ColumnDefinition>> {
    let footer = Footer::load(file)?;
    let spark_schema = SparkSchema::from_footer(&footer);
    let mut columns = Vec::new();
    for field in footer.arrow_schema().fields() {
        let column = define_column(field, &footer, &spark_schema).map_err(|error| {
            error.with_note(format_args!(
                "It is that of `{}` in {}. List the other columns in CREATE TABLE.",
                field.name(),
                file.location
            ))
        })?;
        columns.push(column);
    }
    Ok(columns)
}

/// Defines the column for one field of a file. Fails if its type is not supported.
fn define_column(
    field: &Field,
    footer: &Footer,
    spark_schema: &SparkSchema,
) -> Result<ColumnDefinition> {
    // A variant's Arrow type is an ordinary struct, so only the Parquet schema shows it.
    let mut nodes = footer.parquet_schema().root_schema().get_fields().iter();
    if nodes.any(|node| node.name() == field.name() && holds_variant(node)) {
        return Err(Error::unsupported("the type variant"));
    }
    let stored = Type::from_arrow(field.data_type())?;
    spark_schema.define_column(field.name(), &stored)
}

fn holds_variant(node: &Node) -> bool {
    if let Some(LogicalType::Variant(_)) = node.get_basic_info().logical_type_ref() {
        return true;
    }
    node.is_group() && node.get_fields().iter().any(|field| holds_variant(field))
}

/// Replaces VOID by INT, at any depth. Arrow's writers store a column of nothing but NULLs as an
/// INT32, and Spark reads it as that.
fn void_as_int(data_type: &Type) -> Type {
    if *data_type == Type::Null {
        Type::Int
    } else {
        map_child_types(data_type, void_as_int)
    }
}
