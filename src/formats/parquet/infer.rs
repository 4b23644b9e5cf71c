//! Infers the columns of a table from the footers of its Parquet files.

use datafusion::arrow::datatypes::Field;

use super::Footer;
use super::format::ParquetOptions;
use super::spark_schema::SparkSchema;
use super::variants::with_annotated_variants;
use crate::base::error::Result;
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
    let mut stored = Type::from_arrow(field.data_type())?;
    let mut nodes = footer.parquet_schema().root_schema().get_fields().iter();
    if let Some(node) = nodes.find(|node| node.name() == field.name()) {
        stored = with_annotated_variants(&stored, node);
    }
    spark_schema.define_column(field.name(), &stored)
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
