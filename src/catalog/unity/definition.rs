//! Turns the server's record of a table or a view into a definition, or says why it is refused.

use std::sync::Arc;

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::api::{ColumnInfo, RemoteName, TableInfo, properties};
use crate::base::error::{Error, ErrorClass, Result, bail, error};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::schema_mode::SchemaMode;
use crate::base::settings::ANSI;
use crate::base::types::same_name;
use crate::catalog::hive::{keys, schema, storages, views};
use crate::catalog::{Body, SharedRecord, Table, TableDefinition, TableName, View};
use crate::storage::Location;
use crate::tables::{Provider, Storage};

pub const VIEW: &str = "VIEW";
const EXTERNAL_TYPES: [&str; 2] = ["EXTERNAL", "EXTERNAL_SHALLOW_CLONE"];
const MANAGED_TYPES: [&str; 4] = [
    "MANAGED",
    "MANAGED_SHALLOW_CLONE",
    "MATERIALIZED_VIEW",
    "STREAMING_TABLE",
];
/// How the properties start by which a Delta table leaves its commits to the catalog.
const CATALOG_COMMIT_KEYS: [&str; 3] = [
    "delta.feature.catalogManaged",
    "delta.feature.catalogOwned",
    "delta.coordinatedCommits.commitCoordinator",
];
/// Spark gives each of a table's OPTIONS to a catalog with and without this.
const OPTION_PREFIX: &str = "option.";

/// A table of `catalog`, without its id and its statistics.
pub fn read_table(name: &TableName, catalog: &RemoteName, info: &TableInfo) -> Result<Table> {
    let parameters = properties(&info.properties);
    refuse_policies(name, info)?;
    refuse_kind(name, info, &parameters)?;

    let mut shared = SharedRecord::default();
    let (columns, partition_columns) = read_columns(info, &mut shared);
    let is_view = info.table_type.as_deref() == Some(VIEW);
    let body = if is_view {
        read_view(name, catalog, info, &columns, &parameters).map(Body::View)
    } else {
        read_storage(info, partition_columns, &parameters).map(Body::Files)
    };
    let about_table = |error: Error| error.with_note(format_args!("This is the table {name}."));
    let body = body.map_err(about_table)?;

    // A log has the columns that count, and the server's copy may be old or missing.
    if matches!(&body, Body::Files(storage) if storage.provider.has_log()) {
        shared = SharedRecord::default();
    } else if let Some(refusal) = shared.refusal {
        return Err(about_table(refusal));
    } else if columns.is_empty() {
        return Err(unreadable(name, "is recorded without columns"));
    }

    let definition = TableDefinition {
        comment: info.comment.clone(),
        properties: keys::shown_properties(&parameters, is_view),
        owner: info.owner.clone().unwrap_or_default(),
        created_at: info.created_at.unwrap_or_default(),
        created_by: info.created_by.clone().unwrap_or_default(),
        ..TableDefinition::new(columns, body)
    };
    shared.parameters = parameters;
    Ok(Table {
        shared: Some(Arc::new(shared)),
        ..Table::new(name.clone(), definition)
    })
}

/// What stands in a listing for a table that may not or cannot be read.
pub fn refused_table(name: TableName, reason: Error) -> Table {
    let storage = Storage::external(Provider::default(), Location::local("unknown"));
    let definition = TableDefinition {
        owner: String::new(),
        created_at: 0,
        created_by: String::new(),
        ..TableDefinition::new(Vec::new(), Body::Files(storage))
    };
    let shared = SharedRecord {
        refusal: Some(reason),
        provider: Some("unknown".to_owned()),
        ..SharedRecord::default()
    };
    Table {
        shared: Some(Arc::new(shared)),
        ..Table::new(name, definition)
    }
}

/// A table with its columns and nothing else, for a token that may see it but not read it.
pub fn outline(name: &TableName, info: &TableInfo, denial: Error) -> Result<Table> {
    refuse_policies(name, info)?;
    let mut shared = SharedRecord::default();
    shared.refuse(denial.clone());
    let (columns, partition_columns) = read_columns(info, &mut shared);
    if columns.is_empty() {
        return Err(denial);
    }
    let mut table = refused_table(name.clone(), denial);
    table.definition.columns = columns;
    if let Body::Files(storage) = &mut table.definition.body {
        storage.partition_columns = partition_columns;
    }
    table.shared = Some(Arc::new(shared));
    Ok(table)
}

fn unreadable(name: &TableName, predicate: impl std::fmt::Display) -> Error {
    error!(
        ErrorClass::UnsupportedTableFormat,
        "{name} {predicate}, so costql cannot read it."
    )
}

/// The files of such a table hold what its policy hides, and so do its statistics.
fn refuse_policies(name: &TableName, info: &TableInfo) -> Result<()> {
    let mut columns = info.columns.iter().flatten();
    let policy = match columns.find(|column| column.mask.is_some()) {
        _ if info.row_filter.is_some() => "a row filter".to_owned(),
        Some(column) => format!("a column mask on `{}`", column.name),
        None => return Ok(()),
    };
    bail!(
        "UNSUPPORTED_FEATURE.ROW_FILTER_OR_COLUMN_MASK",
        "{name} has {policy}, which costql cannot apply, so the table is refused."
    )
}

fn refuse_kind(name: &TableName, info: &TableInfo, parameters: &Properties) -> Result<()> {
    let kind = info.table_type.as_deref().unwrap_or(EXTERNAL_TYPES[0]);
    let format = info.data_source_format.as_deref().unwrap_or_default();
    let is_commit_key = |key: &String| CATALOG_COMMIT_KEYS.iter().any(|own| key.starts_with(own));
    let predicate = match kind {
        VIEW => return Ok(()),
        _ if format.contains("ICEBERG") => "is an Iceberg table".to_owned(),
        "FOREIGN" => "is a foreign table".to_owned(),
        "METRIC_VIEW" => "is a metric view".to_owned(),
        _ if !EXTERNAL_TYPES.contains(&kind) && !MANAGED_TYPES.contains(&kind) => {
            format!("is of the type {kind}")
        }
        _ if parameters.keys().any(is_commit_key) => {
            "is a catalog-managed Delta table, whose commits the catalog owns".to_owned()
        }
        _ if !format.is_empty() && !matches!(Provider::find(format), Ok(Some(_))) => {
            format!("has the format {format}")
        }
        _ if format.is_empty() || info.storage_location.is_none() => {
            format!("is of the type {kind}, and the server gives no format or location for it")
        }
        _ => return Ok(()),
    };
    Err(unreadable(name, predicate))
}

/// The columns with the partition columns last, as Spark reads them, and the number of those.
fn read_columns(info: &TableInfo, shared: &mut SharedRecord) -> (Vec<ColumnDefinition>, usize) {
    let partition_index = |column: &ColumnInfo| column.partition_index.filter(|index| *index >= 0);
    let all = info.columns.iter().flatten();
    let partition_columns = all.clone().filter_map(partition_index).count();
    let ordered = all.sorted_by_key(|column| (partition_index(column), column.position));
    let columns = ordered.map(|column| read_column(column, shared));
    (columns.collect(), partition_columns)
}

/// `type_json` says most, but clients have stored a whole field there, or a type, or `{}`.
fn read_column(info: &ColumnInfo, shared: &mut SharedRecord) -> ColumnDefinition {
    let text = info.type_json.as_deref().unwrap_or_default();
    let mut field: Value = serde_json::from_str(text).unwrap_or_default();
    if field.get("name").is_none() {
        field = json!({ "type": field });
    }
    field["name"] = json!(info.name);

    let mut trial = SharedRecord::default();
    schema::spark_column(&field, &mut trial);
    if trial.refusal.is_some() {
        field["type"] = json!(type_text(info));
    }
    let column = schema::spark_column(&field, shared);
    // JSON has CHAR and VARCHAR as plain strings, with their lengths only in optional metadata.
    let declared = info.type_text.as_deref().and_then(schema::parse_hive_type);
    let same_type = declared.filter(|(data_type, _)| *data_type == column.data_type);
    ColumnDefinition {
        length: same_type.and_then(|(_, length)| length).or(column.length),
        not_null: info.nullable == Some(false),
        comment: info.comment.clone().or(column.comment),
        ..column
    }
}

/// A column's type in SQL. Without its text, the name will do for a type that holds no others.
fn type_text(info: &ColumnInfo) -> Option<String> {
    if let Some(text) = info.type_text.as_ref().filter(|text| !text.is_empty()) {
        return Some(text.clone());
    }
    Some(match info.type_name.as_deref()? {
        "DECIMAL" => format!("decimal({},{})", info.type_precision?, info.type_scale?),
        name => name.to_lowercase(),
    })
}

fn read_storage(
    info: &TableInfo,
    partition_columns: usize,
    parameters: &Properties,
) -> Result<Storage> {
    let provider = Provider::named(info.data_source_format.as_deref().unwrap_or_default())?;
    let location = parse_location(info.storage_location.as_deref().unwrap_or_default())?;
    let unprefixed = parameters.iter().map(|(key, value)| {
        let option = key.strip_prefix(OPTION_PREFIX).unwrap_or(key);
        (option.to_owned(), value.clone())
    });
    let kind = info.table_type.as_deref().unwrap_or_default();
    let storage = Storage {
        options: storages::options_in_effect(provider, &unprefixed.collect()),
        partition_columns,
        owns_folder: MANAGED_TYPES.contains(&kind),
        ..Storage::external(provider, location)
    };
    storage.parse_options()?;
    Ok(storage)
}

/// Spark takes a location as it is written, but the open-source server encodes a local path.
pub fn parse_location(written: &str) -> Result<Location> {
    let location = storages::parse_location(written)?;
    if location.as_local().is_some_and(|path| !path.exists()) {
        return storages::parse_location(&percent_decode_str(written).decode_utf8_lossy());
    }
    Ok(location)
}

fn read_view(
    name: &TableName,
    catalog: &RemoteName,
    info: &TableInfo,
    columns: &[ColumnDefinition],
    parameters: &Properties,
) -> Result<View> {
    let Some(text) = &info.view_definition else {
        return Err(Error::unsupported(
            "a view whose query the server withholds",
        ));
    };
    // A metastore's view that says nothing is an old one. Here it has the defaults of Spark 4.
    let ansi_key = format!("{}{}", keys::VIEW_SETTING_PREFIX, ANSI.name);
    let schema_mode = SchemaMode::default().words();
    let mut all = Properties::from([
        (ansi_key, ANSI.default.to_owned()),
        (keys::VIEW_SCHEMA_MODE.to_owned(), schema_mode.to_owned()),
    ]);
    all.extend(parameters.clone());

    let mut view = views::read_view(name, text, columns, &all)?;
    if same_name(&view.database.catalog, &catalog.to_string()) {
        view.database.catalog = name.catalog.clone();
    }
    Ok(view)
}
