//! Reads and writes the schema that Spark keeps in a footer as JSON. It says what Parquet's own
//! types cannot: intervals, the lengths of CHAR and VARCHAR, the precision of TIME, collations and
//! comments.
//!
//! ```text
//! {"type": "struct", "fields": [
//!     {"name": "wait", "type": "interval day", "nullable": true, "metadata": {"comment": "..."}}]}
//! ```
//!
//! A tool that rewrites a file may copy this schema and change the columns. So the *stored* type,
//! which is Parquet's own, comes first, and the *declared* one is believed only where it fits that.

use datafusion::parquet::file::metadata::KeyValue;
use itertools::Itertools;
use serde_json::{Value, json};

use super::Footer;
use crate::base::error::{Error, Result};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::base::types::syntax::parse_stored_type;
use crate::formats::conform::map_child_types;
use crate::formats::shredding::may_hold_variant;

// These are keys of a footer's key-value metadata.
pub const VERSION_KEY: &str = "org.apache.spark.version";
const SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

// These are keys of a field's `metadata` in the schema.
const COLLATIONS_KEY: &str = "__COLLATIONS";
const LENGTH_KEY: &str = "__CHAR_VARCHAR_TYPE_STRING";

const DEFAULT_COLLATION: &str = "UTF8_BINARY";

/// The version of Spark that our files name. Only if it is 3.1 or later does Spark take their old
/// dates as they are, whatever its settings.
const WRITTEN_AS_VERSION: &str = "4.0.0";

/// The schema that Spark declared in one file.
pub struct SparkSchema {
    /// This is `Null` for a file without one. Indexing that gives `Null` again, as does indexing by
    /// a missing key, so nothing below has a special case for what is not declared.
    json: Value,
}

impl SparkSchema {
    pub fn from_footer(footer: &Footer) -> Self {
        let text = footer.property(SCHEMA_KEY);
        let json = text.and_then(|text| serde_json::from_str(text).ok());
        Self {
            json: json.unwrap_or_default(),
        }
    }

    /// Defines the file's column `name`, from its `stored` type and what Spark declared of it.
    pub fn define_column(&self, name: &str, stored: &Type) -> Result<ColumnDefinition> {
        let field = field_named(&self.json, name);
        let metadata = &field["metadata"];
        let mut column = ColumnDefinition::new(name, refine_type(stored, &field["type"])?);

        if let Some(declared) = metadata[LENGTH_KEY].as_str()
            && let Some((declared_type, length)) = parse_stored_type(declared)
            && declared_type == column.data_type
        {
            column.length = length;
        }
        if column.data_type.contains(&|inner| *inner == Type::String) {
            column.collation = spark_collation(field).map(str::to_owned);
        }
        column.comment = metadata["comment"].as_str().map(str::to_owned);
        Ok(column)
    }
}

/// The field `name` of a declared struct type, or `Null` if it has none.
fn field_named<'a>(declared: &'a Value, name: &str) -> &'a Value {
    let mut fields = declared["fields"].as_array().into_iter().flatten();
    fields
        .find(|field| field["name"] == name)
        .unwrap_or(&Value::Null)
}

/// Refines a `stored` type by the `declared` one, wherever that fits it.
fn refine_type(stored: &Type, declared: &Value) -> Result<Type> {
    // A user-defined type, such as a vector, is read as what it is stored as.
    if declared["type"] == "udt" {
        return refine_type(stored, &declared["sqlType"]);
    }

    // A type that holds no others is declared by its name alone.
    let name = declared.as_str().unwrap_or_default();
    let is_spatial = name.starts_with("geometry") || name.starts_with("geography");
    if is_spatial {
        return Err(Error::unsupported(format_args!("the type {name}")));
    }

    Ok(match stored {
        Type::Array(element) => Type::array_of(refine_type(element, &declared["elementType"])?),
        Type::Map(key, value) => Type::Map(
            refine_type(key, &declared["keyType"])?.into(),
            refine_type(value, &declared["valueType"])?.into(),
        ),
        // Spark 4.0 does not annotate a variant in Parquet's own schema.
        Type::Struct(members) if name == "variant" && may_hold_variant(members) => Type::Variant,
        Type::Struct(members) => {
            let mut refined = Vec::new();
            for (member_name, member_type) in members.iter() {
                let field = field_named(declared, member_name);
                let member_type = refine_type(member_type, &field["type"])?;
                refined.push((member_name.clone(), member_type));
            }
            Type::Struct(refined.into())
        }
        Type::Time(_) => match parse_stored_type(name) {
            Some((time @ Type::Time(_), _)) => time,
            _ => stored.clone(),
        },
        Type::Binary if name == "string" => Type::String,
        Type::Int | Type::BigInt if name.starts_with("interval ") => {
            match parse_stored_type(name) {
                Some((interval, _)) if stored_type(&interval) == *stored => interval,
                _ => stored.clone(),
            }
        }
        _ => stored.clone(),
    })
}

/// The first collation but the default one that any string in a declared field has.
pub fn spark_collation(field: &Value) -> Option<&str> {
    let mut all = collations(field).into_iter();
    all.find(|collation| *collation != DEFAULT_COLLATION)
}

/// The collations of the strings in a part of the schema, at any depth.
fn collations(declared: &Value) -> Vec<&str> {
    match declared {
        Value::Array(fields) => fields.iter().flat_map(collations).collect(),
        Value::Object(parts) => {
            let mut found = Vec::new();
            if let Some(by_path) = declared["metadata"][COLLATIONS_KEY].as_object() {
                // Each is named after its provider, as in `icu.UNICODE`.
                let qualified = by_path.values().filter_map(Value::as_str);
                found.extend(qualified.filter_map(|name| name.rsplit('.').next()));
            }
            found.extend(parts.values().flat_map(collations));
            found
        }
        _ => Vec::new(),
    }
}

/// The type that Spark stores values of `data_type` as. Intervals become plain integers.
pub fn stored_type(data_type: &Type) -> Type {
    match data_type {
        Type::YearMonth(..) => Type::Int,
        Type::DayTime(..) => Type::BigInt,
        other => map_child_types(other, stored_type),
    }
}

/// The key-value metadata with which a new file declares its `columns` to Spark. Like Spark's own,
/// it has no lengths of CHAR and VARCHAR, since the values are padded already.
pub fn footer_properties(columns: &[ColumnDefinition]) -> Vec<KeyValue> {
    let fields = columns.iter().map(spark_field).collect_vec();
    let schema = json!({ "type": "struct", "fields": fields });
    vec![
        KeyValue::new(VERSION_KEY.to_owned(), WRITTEN_AS_VERSION.to_owned()),
        KeyValue::new(SCHEMA_KEY.to_owned(), schema.to_string()),
    ]
}

/// A column as a field of Spark's schema, without its length and its comment.
pub fn spark_field(column: &ColumnDefinition) -> Value {
    let mut metadata = json!({});
    if let Some(collation) = &column.collation {
        let provider = if collation.starts_with("UTF8_") {
            "spark"
        } else {
            "icu"
        };
        metadata[COLLATIONS_KEY] = json!({ &column.name: format!("{provider}.{collation}") });
    }
    field_json(&column.name, &column.data_type, metadata)
}

fn field_json(name: &str, data_type: &Type, metadata: Value) -> Value {
    json!({ "name": name, "type": type_json(data_type), "nullable": true, "metadata": metadata })
}

fn type_json(data_type: &Type) -> Value {
    match data_type {
        Type::TinyInt => json!("byte"),
        Type::SmallInt => json!("short"),
        Type::Int => json!("integer"),
        Type::BigInt => json!("long"),
        Type::Array(element) => {
            json!({ "type": "array", "elementType": type_json(element), "containsNull": true })
        }
        Type::Map(key, value) => json!({
            "type": "map",
            "keyType": type_json(key),
            "valueType": type_json(value),
            "valueContainsNull": true
        }),
        Type::Struct(members) => {
            let fields = members
                .iter()
                .map(|(name, member)| field_json(name, member, json!({})));
            json!({ "type": "struct", "fields": fields.collect_vec() })
        }
        other => json!(other.to_string()),
    }
}
