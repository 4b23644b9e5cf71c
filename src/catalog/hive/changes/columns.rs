//! Writes a table's columns, as Hive lists them and as Spark keeps them in the parameters.

use std::fmt::Write;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::base::constraint::Generation;
use crate::base::error::Result;
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::types::length::type_name;
use crate::base::types::{Type, same_name};
use crate::catalog::hive::thrift::Record;
use crate::catalog::hive::thrift::fields::column;
use crate::catalog::hive::{keys, schema};
use crate::catalog::{SharedRecord, Table};
use crate::formats::parquet::spark_field;

/// The longest value of a parameter that every metastore can hold.
pub const MAX_VALUE_LENGTH: usize = 4000;

/// The one type that a metastore takes without knowing it.
const UNKNOWN_TYPE: &str = "<derived from deserializer>";

/// Whether Hive has a type, and can parse the names of its fields.
pub fn has_hive_type(column: &ColumnDefinition) -> bool {
    let is_word = |name: &str| {
        let mut letters = name.chars();
        letters.all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    !column.data_type.contains(&|inner| match inner {
        Type::Struct(fields) => fields.is_empty() || !fields.iter().all(|(name, _)| is_word(name)),
        Type::TimestampNtz | Type::Time(_) | Type::Variant | Type::CalendarInterval => true,
        other => other.is_interval(),
    })
}

/// A `FieldSchema`.
pub fn hive_field(definition: &ColumnDefinition) -> Record {
    let data_type = if has_hive_type(definition) {
        type_name(&definition.data_type, definition.length.as_ref())
    } else {
        UNKNOWN_TYPE.to_owned()
    };
    let field = Record::new()
        .with(column::NAME, definition.name.to_lowercase())
        .with(column::TYPE, data_type);
    with_comment(field, definition)
}

fn with_comment(mut field: Record, definition: &ColumnDefinition) -> Record {
    match &definition.comment {
        Some(comment) => field.set(column::COMMENT, comment),
        None => _ = field.remove(column::COMMENT),
    }
    field
}

/// The one column that Spark gives Hive for a table that Hive could not read.
pub fn placeholder_field() -> Record {
    Record::new()
        .with(column::NAME, "col")
        .with(column::TYPE, "array<string>")
        .with(column::COMMENT, "from deserializer")
}

/// Whether Hive's `fields` stand for these columns, and are no placeholder.
pub fn lists(fields: &[Record], columns: &[ColumnDefinition]) -> bool {
    let is_field_of = |(field, column): (&Record, &ColumnDefinition)| {
        same_name(field.text(column::NAME).unwrap_or_default(), &column.name)
    };
    fields != [placeholder_field()]
        && fields.len() == columns.len()
        && fields.iter().zip(columns).all(is_field_of)
}

/// Hive's fields for the `new` columns. Those of the `old` columns are kept as far as they hold.
pub fn edited_hive_fields(
    fields: &[Record],
    old: &[ColumnDefinition],
    new: &[ColumnDefinition],
) -> Vec<Record> {
    let field_for = |column: &ColumnDefinition| {
        let mut known = old.iter().zip(fields);
        match known.find(|(old, _)| is_same_column(old, column)) {
            Some((old, field)) if old.comment == column.comment => field.clone(),
            Some((_, field)) => with_comment(field.clone(), column),
            None => hive_field(column),
        }
    };
    new.iter().map(field_for).collect()
}

pub fn is_same_column(one: &ColumnDefinition, other: &ColumnDefinition) -> bool {
    one.name == other.name && one.data_type == other.data_type && one.length == other.length
}

/// Writes Spark's description of a table's columns, partitions and buckets. A field that is among
/// the parameters already keeps what costql does not know of it.
pub fn write_spark_schema(table: &Table, parameters: &mut Properties) -> Result<()> {
    let known = schema::spark_fields(parameters)?.unwrap_or_default();
    parameters.retain(|key, _| !key.starts_with(keys::SCHEMA));

    // A log alone has the columns of its table, and Delta refuses a second list.
    if table.has_log() {
        write_fields(Vec::new(), parameters);
        return Ok(());
    }
    let columns = table.definition.columns.iter();
    let fields = columns.map(|column| field_json(column, &known));
    write_fields(fields.collect(), parameters);

    let partition_columns = table.partition_columns().iter();
    let partition_names = partition_columns.map(|column| column.name.clone());
    keys::PARTITION_COLUMNS.write(&partition_names.collect_vec(), parameters);
    if let Some(buckets) = table.storage().and_then(|storage| storage.buckets.as_ref()) {
        parameters.insert(keys::BUCKET_COUNT.to_owned(), buckets.count.to_string());
        keys::BUCKET_COLUMNS.write(&buckets.columns, parameters);
        keys::SORT_COLUMNS.write(&buckets.sort_columns, parameters);
    }
    Ok(())
}

fn write_fields(fields: Vec<Value>, parameters: &mut Properties) {
    let text = ascii_json(&json!({ "type": "struct", "fields": fields }));
    if text.len() <= MAX_VALUE_LENGTH {
        parameters.insert(keys::SCHEMA.to_owned(), text);
    } else {
        keys::SCHEMA_PARTS.write(&split(&text, MAX_VALUE_LENGTH), parameters);
    }
}

fn field_json(column: &ColumnDefinition, known: &[Value]) -> Value {
    let is_own = |field: &&Value| {
        field["name"] == column.name
            && field["metadata"].is_object()
            && is_same_column(
                &schema::spark_column(field, &mut SharedRecord::default()),
                column,
            )
    };
    let mut field = match known.iter().find(is_own) {
        Some(field) => field.clone(),
        None => spark_field(column),
    };
    let Some(metadata) = field["metadata"].as_object_mut() else {
        return field;
    };

    let mut set = |key: &str, value: Option<&String>| match value {
        Some(value) => metadata.insert(key.to_owned(), json!(value)),
        None => metadata.remove(key),
    };
    set("comment", column.comment.as_ref());
    let default = match &column.generation {
        Some(Generation::Default(text)) => Some(text),
        _ => None,
    };
    set("CURRENT_DEFAULT", default);
    if let Some(length) = &column.length {
        let declared = type_name(&column.data_type, Some(length));
        set("__CHAR_VARCHAR_TYPE_STRING", Some(&declared));
    }
    field
}

/// JSON with all other characters than ASCII escaped. A metastore in MySQL would turn those that
/// Latin-1 lacks into question marks.
pub fn ascii_json(value: &Value) -> String {
    let mut text = String::new();
    for letter in value.to_string().chars() {
        if letter.is_ascii() {
            text.push(letter);
            continue;
        }
        for unit in letter.encode_utf16(&mut [0; 2]) {
            _ = write!(text, "\\u{unit:04x}");
        }
    }
    text
}

/// Cuts a text into parts of at most `length` characters.
pub fn split(text: &str, length: usize) -> Vec<String> {
    let chunks = text.chars().chunks(length);
    chunks.into_iter().map(String::from_iter).collect()
}
