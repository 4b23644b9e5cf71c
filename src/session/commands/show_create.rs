//! SHOW CREATE TABLE, whose statement would create the table or the view again.

use itertools::Itertools;

use super::refuse_system;
use crate::base::error::{Result, bail};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::schema_mode::SchemaMode;
use crate::base::settings::secrets::shown_properties;
use crate::base::types::{Type, quote_name, quote_text};
use crate::catalog::{Body, DatabaseName, Table};
use crate::tables::hive::HiveFormat;
use crate::tables::{Buckets, Storage};

pub fn create_statement(table: &Table, current: &DatabaseName) -> Result<String> {
    require_permanent(table)?;
    let definition = &table.definition;
    let kind = if table.is_view() { "VIEW" } else { "TABLE" };
    // A list of columns would stop a view from following its query.
    let is_evolving = matches!(&definition.body, Body::View(view)
        if view.schema_mode == SchemaMode::Evolution);
    let mut clauses = vec![if is_evolving {
        format!("CREATE {kind} {}", table.full_name.to_sql(current))
    } else {
        heading(kind, table, current, table.shown_columns())
    }];
    if let Some(storage) = table.storage() {
        clauses.extend(format_clauses(table, storage)?);
        if !table.partition_columns().is_empty() {
            let names = table.partition_columns().iter().map(|column| &column.name);
            clauses.push(format!("PARTITIONED BY ({})", name_list(names)));
        }
        clauses.extend(
            storage
                .buckets
                .as_ref()
                .map(|buckets| buckets_clause(buckets, "")),
        );
    }
    clauses.extend(comment_clause(&definition.comment));
    clauses.extend(last_clauses(table));
    Ok(clauses.join("\n"))
}

/// The statement in Hive's grammar, as SHOW CREATE TABLE ... AS SERDE gives it.
pub fn hive_create_statement(table: &Table, current: &DatabaseName) -> Result<String> {
    require_permanent(table)?;
    let Some(storage) = table.storage() else {
        return create_statement(table, current);
    };
    let Some(format) = &storage.hive_format else {
        bail!(
            "UNSUPPORTED_SHOW_CREATE_TABLE.ON_DATA_SOURCE_TABLE_WITH_AS_SERDE",
            "{} has no serde. Leave out AS SERDE.",
            table.qualified_name()
        );
    };
    let kind = if storage.managed || storage.owns_folder {
        "TABLE"
    } else {
        "EXTERNAL TABLE"
    };
    let mut clauses = vec![heading(kind, table, current, table.data_columns().iter())];
    clauses.extend(comment_clause(&table.definition.comment));
    if !table.partition_columns().is_empty() {
        let columns = table.partition_columns().iter();
        let columns = columns.map(|column| column_text(table, column)).join(", ");
        clauses.push(format!("PARTITIONED BY ({columns})"));
    }
    clauses.extend(
        storage
            .buckets
            .as_ref()
            .map(|buckets| buckets_clause(buckets, " ASC")),
    );
    clauses.extend(row_format_clauses(format));
    clauses.push(format!(
        "STORED AS\n  INPUTFORMAT {}\n  OUTPUTFORMAT {}",
        quote_text(&format.input_format),
        quote_text(&format.output_format)
    ));
    clauses.extend(last_clauses(table));
    Ok(clauses.join("\n"))
}

fn require_permanent(table: &Table) -> Result<()> {
    refuse_system(table.database())?;
    table.require_readable()?;
    if table.is_temporary() {
        bail!(
            "EXPECT_PERMANENT_VIEW_NOT_TEMP",
            "{} is a temporary view, which is not in the metastore.",
            table.name()
        );
    }
    Ok(())
}

fn heading<'a>(
    kind: &str,
    table: &Table,
    current: &DatabaseName,
    columns: impl Iterator<Item = &'a ColumnDefinition>,
) -> String {
    let columns = columns
        .map(|column| column_text(table, column))
        .chain(table.definition.constraints.iter().map(ToString::to_string))
        .join(",\n  ");
    format!(
        "CREATE {kind} {} (\n  {columns})",
        table.full_name.to_sql(current)
    )
}

/// A column as CREATE declares it. A view's columns are declared without types.
fn column_text(table: &Table, column: &ColumnDefinition) -> String {
    let mut words = vec![quote_name(&column.name)];
    if !table.is_view() {
        words.push(column.type_sql());
        let collation = column
            .collation
            .iter()
            .filter(|_| column.data_type == Type::String);
        words.extend(collation.map(|name| format!("COLLATE {name}")));
    }
    if column.not_null {
        words.push("NOT NULL".to_owned());
    }
    words.extend(column.generation.iter().map(ToString::to_string));
    words.extend(comment_clause(&column.comment));
    words.join(" ")
}

fn name_list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| quote_name(name)).join(", ")
}

fn comment_clause(comment: &Option<String>) -> Option<String> {
    Some(format!("COMMENT {}", quote_text(comment.as_ref()?)))
}

/// Spark shows a Hive table with USING, which would create another kind of table.
fn format_clauses(table: &Table, storage: &Storage) -> Result<Vec<String>> {
    let mut clauses = Vec::new();
    if let Some(format) = &storage.hive_format {
        let (name, usual_serde) = format.short_name()?;
        // A metastore gives this property to every table.
        let is_usual =
            |(key, value): (&String, &String)| key == "serialization.format" && value == "1";
        if format.serde != usual_serde || !format.properties.iter().all(is_usual) {
            clauses.extend(row_format_clauses(format));
        }
        clauses.push(format!("STORED AS {name}"));
    } else {
        let keyword = if storage.is_hive {
            "STORED AS"
        } else {
            "USING"
        };
        clauses.push(format!("{keyword} {}", storage.provider.name()));
        let options = table.shown_options().unwrap_or(&storage.options);
        clauses.extend(properties_clause("OPTIONS", options));
    }
    Ok(clauses)
}

fn row_format_clauses(format: &HiveFormat) -> Vec<String> {
    let mut clauses = vec![format!("ROW FORMAT SERDE {}", quote_text(&format.serde))];
    clauses.extend(properties_clause(
        "WITH SERDEPROPERTIES",
        &format.properties,
    ));
    clauses
}

/// `direction` follows each of the columns by which the buckets are sorted.
fn buckets_clause(buckets: &Buckets, direction: &str) -> String {
    let mut lines = vec![format!("CLUSTERED BY ({})", name_list(&buckets.columns))];
    if !buckets.sort_columns.is_empty() {
        let keys = buckets.sort_columns.iter();
        let keys = keys.map(|name| quote_name(name) + direction).join(", ");
        lines.push(format!("SORTED BY ({keys})"));
    }
    lines.push(format!("INTO {} BUCKETS", buckets.count));
    lines.join("\n")
}

/// LOCATION, TBLPROPERTIES and AS, as far as the table has them.
fn last_clauses(table: &Table) -> Vec<String> {
    let mut clauses = Vec::new();
    if let Some(storage) = table.storage()
        && !storage.managed
        && !storage.owns_folder
    {
        let location = storage.location.with_scheme();
        clauses.push(format!("LOCATION {}", quote_text(&location)));
    }
    clauses.extend(properties_clause(
        "TBLPROPERTIES",
        &table.definition.properties,
    ));
    if let Body::View(view) = &table.definition.body {
        if !view.schema_mode.is_default() {
            clauses.push(format!("WITH SCHEMA {}", view.schema_mode.words()));
        }
        clauses.push(format!("AS {}", view.text));
    }
    clauses
}

/// A clause that lists properties, with secrets hidden, if there are any.
fn properties_clause(keyword: &str, properties: &Properties) -> Option<String> {
    if properties.is_empty() {
        return None;
    }
    let lines = shown_properties(properties)
        .iter()
        .map(|(key, value)| format!("  {} = {}", quote_text(key), visible(&quote_text(value))))
        .join(",\n");
    Some(format!("{keyword} (\n{lines})"))
}

/// Writes the control characters of a text as escapes, since delimiters often are such.
pub fn visible(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '\t' | '\n' | '\r' => shown.extend(character.escape_default()),
            _ if character.is_control() => shown += &format!("\\u{:04X}", u32::from(character)),
            _ => shown.push(character),
        }
    }
    shown
}
