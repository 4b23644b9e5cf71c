//! Writes the Avro schema under which values of a type are stored when the user gives none.

use serde_json::{Value, json};

use super::schema::SPARK_TYPE_KEY;
use crate::base::error::{Result, bail};
use crate::base::types::Type;

/// Whose schemas to imitate.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Spark,
    /// Hive reads every timestamp as milliseconds, and looks for names in lower case.
    Hive,
}

/// The schema of a record called `name` with these `members`, each of which may be null.
pub fn record(
    name: &str,
    namespace: &str,
    members: &[(String, Type)],
    style: Style,
) -> Result<Value> {
    // A record within is named after its field, in this namespace, so that no two share a name.
    let inner_namespace = format!("{namespace}.{name}");
    let inner_namespace = inner_namespace.trim_start_matches('.');

    let mut fields: Vec<Value> = Vec::new();
    for (member_name, data_type) in members {
        let field_name = match style {
            Style::Spark => member_name.clone(),
            Style::Hive => member_name.to_lowercase(),
        };
        check_name(&field_name)?;
        if fields.iter().any(|field| field["name"] == field_name) {
            bail!(
                "COLUMN_ALREADY_EXISTS",
                "An Avro record cannot have two fields called `{field_name}`."
            );
        }
        let schema = nullable(data_type, &field_name, inner_namespace, style)?;
        fields.push(json!({ "name": field_name, "type": schema, "default": null }));
    }
    check_name(name)?;
    Ok(json!({ "type": "record", "name": name, "namespace": namespace, "fields": fields }))
}

fn check_name(name: &str) -> Result<()> {
    let is_allowed = |character: char| character.is_alphanumeric() || character == '_';
    if !name.starts_with(|first: char| !first.is_numeric()) || !name.chars().all(is_allowed) {
        bail!(
            "INVALID_COLUMN_NAME_AS_PATH",
            "Avro cannot hold the name `{name}`. Use letters, digits and `_`, with no digit first."
        );
    }
    Ok(())
}

/// The schema of a type that is part of the field `name`.
fn nullable(data_type: &Type, name: &str, namespace: &str, style: Style) -> Result<Value> {
    let within = |child: &Type| nullable(child, name, namespace, style);
    let logical = |stored: &str, name: &str| json!({ "type": stored, "logicalType": name });
    let interval = |stored: &str| json!({ "type": stored, SPARK_TYPE_KEY: data_type.to_string() });
    let schema = match data_type {
        Type::Null => return Ok(json!("null")),
        Type::Boolean => json!("boolean"),
        Type::TinyInt | Type::SmallInt | Type::Int => json!("int"),
        Type::BigInt => json!("long"),
        Type::Float => json!("float"),
        Type::Double => json!("double"),
        // Spark would choose a fixed size, which Hive cannot read.
        Type::Decimal(precision, scale) => json!({
            "type": "bytes",
            "logicalType": "decimal",
            "precision": precision,
            "scale": scale
        }),
        Type::String => json!("string"),
        Type::Binary => json!("bytes"),
        Type::Date => logical("int", "date"),
        Type::Timestamp if style == Style::Hive => logical("long", "timestamp-millis"),
        Type::Timestamp => logical("long", "timestamp-micros"),
        Type::TimestampNtz => logical("long", "local-timestamp-micros"),
        Type::YearMonth(..) => interval("int"),
        Type::DayTime(..) => interval("long"),
        Type::Array(element) => json!({ "type": "array", "items": within(element)? }),
        Type::Map(key, value) if **key == Type::String => {
            json!({ "type": "map", "values": within(value)? })
        }
        Type::Struct(members) => record(name, namespace, members, style)?,
        Type::Map(..) | Type::Time(_) | Type::CalendarInterval | Type::Variant => bail!(
            "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
            "An avro table cannot hold the {} in `{name}`. Cast it.",
            data_type.sql()
        ),
    };
    Ok(json!(["null", schema]))
}
