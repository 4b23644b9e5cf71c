//! The `sys` tables, which show the default catalog as tables to query.

use std::collections::HashMap;

use datafusion::arrow::array::ArrayRef;

use super::table::TableKind;
use super::{
    Body, DEFAULT_CATALOG, Database, Resolver, SYSTEM_DATABASE, Table, TableDefinition, TableName,
};
use crate::base::error::{Error, Result};
use crate::base::schema::ColumnDefinition;
use crate::base::settings::secrets::shown_properties;
use crate::base::types::Type;
use crate::base::types::time::timestamp_text;
use crate::formats::parse_stored_values;
use crate::statistics::{Totals, spark_keys};

/// A row's values, as a cast to STRING writes them.
type Row = Vec<Option<String>>;

struct SystemTable {
    name: &'static str,
    columns: &'static [(&'static str, Type)],
    /// The rows that it has about one table or view.
    rows: fn(&Resolver, &Table) -> Result<Vec<Row>>,
}

/// In the order of their names.
const SYSTEM_TABLES: &[SystemTable] = &[
    SystemTable {
        name: "column_stats",
        columns: &[
            ("tbl_id", Type::BigInt),
            ("db_name", Type::String),
            ("tbl_name", Type::String),
            ("col_name", Type::String),
            ("data_type", Type::String),
            ("min", Type::String),
            ("max", Type::String),
            ("num_rows", Type::BigInt),
            ("num_nulls", Type::BigInt),
            ("distinct_count", Type::BigInt),
            ("avg_len", Type::BigInt),
            ("max_len", Type::BigInt),
            ("has_histogram", Type::Boolean),
            ("has_mcv", Type::Boolean),
            ("has_kll_sketch", Type::Boolean),
            ("has_sample", Type::Boolean),
            ("collected_at", Type::Timestamp),
            ("stale", Type::Boolean),
            ("change", Type::String),
        ],
        rows: column_rows,
    },
    SystemTable {
        name: "table_params",
        columns: &[
            ("tbl_id", Type::BigInt),
            ("param_key", Type::String),
            ("param_value", Type::String),
        ],
        rows: parameter_rows,
    },
    SystemTable {
        name: "tbls",
        columns: &[
            ("tbl_id", Type::BigInt),
            ("db_name", Type::String),
            ("tbl_name", Type::String),
            ("tbl_type", Type::String),
            ("owner", Type::String),
            ("create_time", Type::Timestamp),
            ("provider", Type::String),
            ("location", Type::String),
            ("view_text", Type::String),
        ],
        rows: table_rows,
    },
];

pub fn database() -> Database {
    Database {
        comment: Some("the metastore, as tables".to_owned()),
        ..Database::default()
    }
}

pub fn tables() -> Vec<Table> {
    let mut tables = Vec::new();
    for system in SYSTEM_TABLES {
        let columns = system
            .columns
            .iter()
            .map(|(name, data_type)| ColumnDefinition::new(*name, data_type.clone()))
            .collect();
        let name = TableName::new(DEFAULT_CATALOG, SYSTEM_DATABASE, system.name);
        tables.push(Table::new(
            name,
            TableDefinition::new(columns, Body::System),
        ));
    }
    tables
}

/// The rows of one of the [`tables`], as an array for each column.
pub fn rows(resolver: &Resolver, table: &Table) -> Result<Vec<ArrayRef>> {
    let system = SYSTEM_TABLES
        .iter()
        .find(|system| system.name == table.name())
        .ok_or_else(|| Error::internal(format_args!("{} is no system table", table.full_name)))?;

    let mut rows = Vec::new();
    let tables = resolver.catalog(DEFAULT_CATALOG)?.all_tables()?;
    for described in resolver.with_local_records(tables)? {
        rows.extend((system.rows)(resolver, &described)?);
    }

    let mut arrays = Vec::new();
    for (index, (_, data_type)) in system.columns.iter().enumerate() {
        let texts = rows.iter().map(|row| row[index].as_deref());
        arrays.push(parse_stored_values(texts, data_type)?);
    }
    Ok(arrays)
}

fn text(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

fn time(milliseconds: i64) -> Option<String> {
    let time = chrono::DateTime::from_timestamp_millis(milliseconds)?;
    Some(timestamp_text(time.naive_utc()))
}

fn table_rows(resolver: &Resolver, table: &Table) -> Result<Vec<Row>> {
    let definition = &table.definition;
    let hive_type = match table.kind() {
        TableKind::View => "VIRTUAL_VIEW".to_owned(),
        kind => format!("{}_TABLE", kind.name()),
    };
    let view_text = match &definition.body {
        Body::View(view) => text(&view.text),
        Body::Files(_) | Body::System => None,
    };
    let catalog = resolver.catalog(&table.full_name.catalog)?;
    let storage = table.storage();
    let provider = match table.require_readable() {
        Ok(()) => storage.map(|storage| storage.provider.name()),
        Err(_) => table.shown_provider(),
    };
    let location = storage.and_then(|storage| text(catalog.locate(&storage.location)));
    Ok(vec![vec![
        table.id.and_then(text),
        text(table.database()),
        text(table.name()),
        text(hive_type),
        text(&definition.owner),
        time(definition.created_at).filter(|_| definition.created_at != 0),
        provider.and_then(text),
        table.refused_location().and_then(text).or(location),
        view_text,
    ]])
}

/// A table's properties, and then its statistics as Spark would store them. A metastore's table has
/// all that the metastore holds, and nothing that is only kept locally.
fn parameter_rows(_resolver: &Resolver, table: &Table) -> Result<Vec<Row>> {
    let mut statistics = Vec::new();
    let mut properties = table.definition.properties.clone();
    if let Some(shared) = &table.shared {
        properties.clone_from(&shared.parameters);
        // These keys hold columns' names, which must not be taken for signs of a secret.
        statistics.extend(properties.extract_if(.., |key, _| key.starts_with(spark_keys::PREFIX)));
    } else {
        statistics = spark_keys::encode(&table.statistics, &table.definition.columns);
    }
    let rows = shown_properties(&properties)
        .into_iter()
        .chain(statistics)
        .map(|(key, value)| vec![table.id.and_then(text), Some(key), Some(value)]);
    Ok(rows.collect())
}

fn column_rows(resolver: &Resolver, table: &Table) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    if table.statistics.columns.is_empty() {
        return Ok(rows);
    }
    let table = &resolver.with_checked_statistics(table.clone());
    let snapshot = resolver.snapshot(table.clone());

    // Most columns were collected from the same files, and so share their change.
    let mut changes_by_fingerprint = HashMap::new();
    for column in &table.definition.columns {
        let Some(statistics) = table.statistics.atomic_column(&column.name) else {
            continue;
        };
        let change = changes_by_fingerprint
            .entry(statistics.counted.fingerprint)
            .or_insert_with(|| match &snapshot {
                Ok(snapshot) => snapshot.change_since(statistics.counted),
                // Files that cannot be listed are not the ones that were analyzed.
                Err(_) => text("the files cannot be listed"),
            });
        rows.push(vec![
            table.id.and_then(text),
            text(table.database()),
            text(table.name()),
            text(&column.name),
            text(column.type_name()),
            statistics.min.clone(),
            statistics.max.clone(),
            text(statistics.counted.rows),
            text(statistics.nulls),
            text(statistics.distinct),
            text(statistics.average_length),
            text(statistics.max_length),
            text(statistics.histogram.is_some()),
            text(statistics.has_common_values),
            text(statistics.has_kll_sketch),
            text(statistics.is_sampled),
            time(statistics.collected_at)
                .filter(|_| statistics.collected_at != Totals::UNKNOWN_TIME),
            text(statistics.hidden || change.is_some()),
            change.clone(),
        ]);
    }
    Ok(rows)
}
