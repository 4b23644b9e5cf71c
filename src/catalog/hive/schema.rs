//! Columns, from Hive's list of them or from the schema that Spark keeps as JSON.
//!
//! ```text
//! {"type": "struct", "fields": [
//!     {"name": "Id", "type": "long", "nullable": true, "metadata": {"comment": "..."}}]}
//! ```

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use super::keys;
use super::thrift::Record;
use super::thrift::fields::column;
use crate::base::constraint::Generation;
use crate::base::error::{Error, Result};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::types::syntax::parse_stored_type;
use crate::base::types::{Length, Type};
use crate::catalog::SharedRecord;
use crate::formats::parquet::spark_collation;

/// A type, with the lengths of the CHARs and VARCHARs in it.
type Declared = (Type, Option<Length>);

/// Parses a type as Hive writes it, which does not quote the names of a struct's fields.
pub fn parse_hive_type(text: &str) -> Option<Declared> {
    static FIELD_NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"((?i:struct)<|,)\s*([^,<:`]+?)\s*:").expect("a valid pattern")
    });
    // Hive stores these with their zones, and Spark cannot read them either.
    if text.contains("with local time zone") {
        return None;
    }
    parse_stored_type(text).or_else(|| parse_stored_type(&FIELD_NAME.replace_all(text, "$1`$2`:")))
}

/// Defines a column. One whose type is not known has the type VOID, and gets its table refused.
fn define(
    name: &str,
    declared: Option<Declared>,
    written_type: impl FnOnce() -> String,
    shared: &mut SharedRecord,
) -> ColumnDefinition {
    let (data_type, length) = declared.unwrap_or_else(|| {
        let written = written_type();
        shared.refuse(Error::unsupported(format_args!(
            "the type {written} of the column `{name}`"
        )));
        shared.unknown_types.insert(name.to_owned(), written);
        (Type::Null, None)
    });
    ColumnDefinition {
        length,
        ..ColumnDefinition::new(name, data_type)
    }
}

/// Reads a `FieldSchema`.
pub fn hive_column(field: &Record, shared: &mut SharedRecord) -> ColumnDefinition {
    let name = field.text(column::NAME).unwrap_or_default();
    let written = field.text(column::TYPE).unwrap_or_default();
    let declared = parse_hive_type(written);
    ColumnDefinition {
        comment: field.text(column::COMMENT).map(str::to_owned),
        ..define(name, declared, || written.to_owned(), shared)
    }
}

/// The fields of the schema among a table's parameters, if Spark has left one.
pub fn spark_fields(parameters: &Properties) -> Result<Option<Vec<Value>>> {
    let text = match parameters.get(keys::SCHEMA) {
        Some(whole) => whole.clone(),
        None => keys::SCHEMA_PARTS.read(parameters)?.concat(),
    };
    if text.is_empty() {
        return Ok(None);
    }
    let mut schema: Value = serde_json::from_str(&text).unwrap_or_default();
    match schema.get_mut("fields").map(Value::take) {
        Some(Value::Array(fields)) => Ok(Some(fields)),
        _ => Err(keys::damaged(keys::SCHEMA)),
    }
}

/// Reads one field of Spark's schema.
pub fn spark_column(field: &Value, shared: &mut SharedRecord) -> ColumnDefinition {
    let name = field["name"].as_str().unwrap_or_default();
    let written = || match &field["type"] {
        Value::String(name) => name.clone(),
        nested => nested.to_string(),
    };
    let mut column = define(name, spark_type(&field["type"]), written, shared);

    let metadata = |key: &str| field["metadata"][key].as_str();
    let with_lengths = metadata("__CHAR_VARCHAR_TYPE_STRING").and_then(parse_hive_type);
    if let Some((data_type, length)) = with_lengths
        && data_type == column.data_type
    {
        column.length = length;
    }
    column.not_null = field["nullable"] == false;
    column.comment = metadata("comment").map(str::to_owned);
    column.collation = spark_collation(field).map(str::to_owned);
    column.generation = metadata("CURRENT_DEFAULT").map(|text| Generation::Default(text.into()));
    if let Some(value) = metadata("EXISTS_DEFAULT").filter(|value| !is_null(value)) {
        let defaults = &mut shared.existence_defaults;
        defaults.insert(name.to_owned(), value.to_owned());
    }
    column
}

/// Whether a constant that Spark has written is NULL.
fn is_null(constant: &str) -> bool {
    constant == "NULL" || constant.starts_with("CAST(NULL AS ")
}

fn spark_type(json: &Value) -> Option<Declared> {
    if let Some(name) = json.as_str() {
        // Spark 2 had another name for it.
        return parse_stored_type(if name == "null" { "void" } else { name });
    }
    Some(match json["type"].as_str()? {
        // A user-defined type, such as a vector, is read as what it is stored as.
        "udt" => spark_type(&json["sqlType"])?,
        "array" => {
            let (element, length) = spark_type(&json["elementType"])?;
            (Type::array_of(element), Length::of_members(vec![length]))
        }
        "map" => {
            let (key, key_length) = spark_type(&json["keyType"])?;
            let (value, value_length) = spark_type(&json["valueType"])?;
            let lengths = Length::of_members(vec![key_length, value_length]);
            (Type::Map(key.into(), value.into()), lengths)
        }
        "struct" => {
            let mut members = Vec::new();
            let mut lengths = Vec::new();
            for field in json["fields"].as_array()? {
                let (data_type, length) = spark_type(&field["type"])?;
                members.push((field["name"].as_str()?.to_owned(), data_type));
                lengths.push(length);
            }
            (Type::Struct(members.into()), Length::of_members(lengths))
        }
        _ => return None,
    })
}

/// Moves the partition columns to the end, where Spark has kept them only since 2.2.
pub fn put_last(columns: &mut Vec<ColumnDefinition>, names: &[String]) -> Result<()> {
    if !names.iter().all_unique() {
        return Err(keys::damaged(keys::PARTITION_COLUMNS.count));
    }
    for name in names {
        let position = columns.iter().position(|column| column.name == *name);
        let column = columns.remove(position.ok_or_else(|| keys::damaged(keys::SCHEMA))?);
        columns.push(column);
    }
    Ok(())
}

/// Whether two lists have the same names and types, apart from the case of their letters.
pub fn agree(one: &[ColumnDefinition], other: &[ColumnDefinition]) -> bool {
    let outline = |column: &ColumnDefinition| {
        // Hive has one kind of timestamp.
        let data_type = column.data_type.to_string().to_lowercase();
        let data_type = data_type.replace("timestamp_ntz", "timestamp");
        (column.name.to_lowercase(), data_type)
    };
    one.iter().map(outline).eq(other.iter().map(outline))
}
