//! DESCRIBE EXTENDED ... AS JSON, in Spark's layout.

use chrono::{DateTime, SecondsFormat};
use itertools::Itertools;
use serde_json::{Value, json};

use super::details::totals_text;
use super::layout::clustering_columns;
use super::{Command, Reply, Shape};
use crate::base::constraint::Generation;
use crate::base::error::Result;
use crate::base::schema::ColumnDefinition;
use crate::base::settings::secrets::shown_properties;
use crate::base::types::{Length, Type};
use crate::catalog::{Body, Table};
use crate::tables::Partition;

/// The collation of a string that names no other.
const DEFAULT_COLLATION: &str = "UTF8_BINARY";

impl Command<'_> {
    /// Describes a table, or one of its partitions. A key that has no value is left out.
    pub(super) fn describe_json(
        &self,
        table: &Table,
        partition: Option<&Partition>,
    ) -> Result<Reply> {
        let definition = &table.definition;
        let partition_columns = table.partition_columns().iter();
        let partition_columns = partition_columns.map(|column| &column.name).collect_vec();

        let mut document = table_document(table);
        document["columns"] = table.shown_columns().map(column_json).collect();
        if let Some(partition) = partition {
            let names = partition_columns.iter().copied();
            document["partition_values"] = names.zip(partition.values.clone()).collect();
            if let Some(bytes) = partition.bytes {
                document["partition_statistics"] = json!(totals_text(bytes, partition.rows));
            }
        }
        if let Some(buckets) = table.storage().and_then(|storage| storage.buckets.as_ref()) {
            document["num_buckets"] = json!(buckets.count);
            document["bucket_columns"] = json!(buckets.columns);
            document["sort_columns"] = json!(buckets.sort_columns);
        }
        let clustering = clustering_columns(&definition.columns, &definition.properties);
        if !clustering.is_empty() {
            document["clustering_columns"] =
                clustering.into_iter().map(|column| column.name).collect();
        }
        if let Some(location) = self.location_text(table, partition) {
            document["location"] = json!(location);
        }
        add_format(&mut document, table);

        document["owner"] = json!(definition.owner);
        if definition.created_at != 0
            && let Some(time) = time_text(definition.created_at, SecondsFormat::Secs)
        {
            document["created_time"] = json!(time);
        }
        document["last_access"] = json!("UNKNOWN");
        document["created_by"] = json!(definition.created_by);
        document["type"] = json!(table.kind().name());
        if let Some(provider) = table.shown_provider() {
            document["provider"] = json!(provider);
        }
        if let Some(comment) = &definition.comment {
            document["comment"] = json!(comment);
        }
        if let Body::View(view) = &definition.body {
            document["view_text"] = json!(view.text);
            if !view.schema_mode.is_default() {
                document["view_schema_mode"] = json!(view.schema_mode.words());
            }
        }
        if !definition.properties.is_empty() {
            document["table_properties"] = json!(shown_properties(&definition.properties));
        }

        if let Some(totals) = &table.statistics.shown {
            document["statistics"] =
                json!({ "size_in_bytes": totals.bytes, "num_rows": totals.rows });
        }
        if !partition_columns.is_empty() {
            document["partition_provider"] = json!("Catalog");
            document["partition_columns"] = json!(partition_columns);
        }
        document["collation"] = json!(DEFAULT_COLLATION);
        Reply::cell("json_metadata", &document.to_string(), Shape::Json)
    }
}

fn add_format(document: &mut Value, table: &Table) {
    if let Some(format) = table.shown_format() {
        document["serde_library"] = json!(format.serde);
        document["input_format"] = json!(format.input_format);
        document["output_format"] = json!(format.output_format);
    }
    if let Some(options) = table.shown_options().filter(|options| !options.is_empty()) {
        document["storage_properties"] = json!(shown_properties(options));
    }
}

/// Starts a document about a table with the keys that name it.
pub fn table_document(table: &Table) -> Value {
    json!({
        "table_name": table.name(),
        "catalog_name": table.full_name.catalog,
        "namespace": [table.database()],
        "schema_name": table.database(),
    })
}

/// Milliseconds since 1970, as `2026-03-03T09:15:00Z`.
pub fn time_text(milliseconds: i64, precision: SecondsFormat) -> Option<String> {
    let time = DateTime::from_timestamp_millis(milliseconds)?;
    Some(time.to_rfc3339_opts(precision, true))
}

fn column_json(column: &ColumnDefinition) -> Value {
    let data_type = match column.length {
        Some(Length::Char(length)) => json!({ "name": "char", "length": length }),
        Some(Length::Varchar(length)) => json!({ "name": "varchar", "length": length }),
        _ => type_json(&column.data_type),
    };
    let mut document =
        json!({ "name": column.name, "type": data_type, "nullable": !column.not_null });
    if let Some(comment) = &column.comment {
        document["comment"] = json!(comment);
    }
    if let Some(Generation::Default(value)) = &column.generation {
        document["default"] = json!(value);
    }
    document
}

fn type_json(data_type: &Type) -> Value {
    match data_type {
        Type::String => json!({ "name": "string", "collation": DEFAULT_COLLATION }),
        Type::Timestamp => json!({ "name": "timestamp_ltz" }),
        Type::Decimal(precision, scale) => {
            json!({ "name": "decimal", "precision": precision, "scale": scale })
        }
        Type::Array(element) => json!({
            "name": "array",
            "element_type": type_json(element),
            "element_nullable": true,
        }),
        Type::Map(key, value) => json!({
            "name": "map",
            "key_type": type_json(key),
            "value_type": type_json(value),
            "value_nullable": true,
        }),
        Type::Struct(fields) => {
            let fields: Value = fields
                .iter()
                .map(|(name, data_type)| {
                    column_json(&ColumnDefinition::new(name, data_type.clone()))
                })
                .collect();
            json!({ "name": "struct", "fields": fields })
        }
        other => json!({ "name": other.to_string() }),
    }
}
