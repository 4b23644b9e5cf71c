//! What CREATE TABLE declares of a new table: its storage, its columns and their checks.

use super::layout::set_clustering;
use super::properties::{FilePlacement, check_properties, refuse_secrets};
use super::require_distinct_names;
use crate::base::error::{Error, Result, bail};
use crate::base::schema::{ColumnDefinition, position_of};
use crate::base::types::Type;
use crate::catalog::{Body, Table, TableDefinition};
use crate::formats::Options;
use crate::frontend::sql::CreateTable;
use crate::plan::Query;
use crate::storage::Location;
use crate::tables::hive::HiveClauses;
use crate::tables::{Sources, Storage, folder};

/// Adds to a table's columns and storage the rest of what the statement says.
pub fn complete(mut definition: TableDefinition, create: &CreateTable) -> Result<TableDefinition> {
    definition.comment = create.comment.clone();
    definition.properties = create.properties.clone();
    if let Body::Files(storage) = &mut definition.body
        && let Some(mut buckets) = create.buckets.clone()
    {
        if storage.provider.has_log() {
            return Err(Error::unsupported("buckets in a table with a log"));
        }
        let columns = &definition.columns;
        buckets.resolve(columns, columns.len() - storage.partition_columns)?;
        storage.buckets = Some(Box::new(buckets));
    }
    if !create.clustering.is_empty() {
        set_clustering(&mut definition, &create.clustering)?;
    }
    Ok(definition)
}

/// Fills in what CREATE TABLE LIKE takes from the `source`. As in Spark, that is neither its
/// location, nor its comment, nor its properties.
pub fn copy_definition(source: &Table, create: &mut CreateTable) {
    create.columns = source.definition.columns.clone();
    let partition_columns = source.partition_columns().iter();
    create.partitioned_by = partition_columns
        .map(|column| column.name.clone())
        .collect();

    let Some(storage) = source.storage() else {
        return;
    };
    if create.buckets.is_none() {
        create.buckets = storage.buckets.as_deref().cloned();
    }
    if create.provider.is_none() && create.hive.is_empty() {
        create.hive = HiveClauses::of(storage);
        create.provider = (!storage.is_hive).then(|| storage.provider.name().to_owned());
        if create.options.is_empty() && storage.hive_format.is_none() {
            create.options = storage.options.clone();
        }
    }
}

/// Checks what a statement says of the table's format, location and properties. Returns the storage
/// that it declares, and that storage's parsed options. A managed table has no location yet.
pub fn declared_storage(create: &CreateTable) -> Result<(Storage, Options)> {
    refuse_secrets(&create.options)?;
    let provider = create.provider.as_deref();
    let declared = Storage::declared(provider, &create.hive, &create.options, &create.properties)?;
    refuse_secrets(declared.declared_options())?;
    let options = declared.parse_options()?;
    let location = match &create.location {
        Some(text) => Some(Location::parse(text)?),
        None => None,
    };

    if location.is_none() || create.query.is_some() {
        declared.provider.check_new_table()?;
    }
    let placement = match location {
        Some(_) => FilePlacement::AtLocation,
        None => FilePlacement::InWarehouse,
    };
    check_properties(&create.properties, placement)?;

    let storage = Storage {
        managed: location.is_none(),
        partition_columns: create.partitioned_by.len(),
        location: location.unwrap_or_default(),
        ..declared
    };
    Ok((storage, options))
}

/// The columns that a statement lists or that its query gives, with the partition columns last.
pub fn declared_columns(
    create: &CreateTable,
    query: Option<&Query>,
) -> Result<Vec<ColumnDefinition>> {
    let Some(query) = query else {
        return partitions_last(create.columns.clone(), &create.partitioned_by);
    };
    if !create.columns.is_empty() || create.temporary {
        bail!(
            "PARSE_SYNTAX_ERROR",
            "AS SELECT cannot follow a list of columns, nor a temporary view's USING."
        );
    }
    partitions_last(columns_of_query(query), &create.partitioned_by)
}

/// Lets a new table's serde, or a schema among its options, have its say on the `columns`.
pub fn follow_format(
    columns: &mut Vec<ColumnDefinition>,
    create: &CreateTable,
    storage: &Storage,
    options: &Options,
) -> Result<()> {
    let data_columns = columns.len() - storage.partition_columns;
    if create.query.is_some() {
        storage.impose_serde_types(&mut columns[..data_columns]);
    } else if data_columns > 0 {
        storage.impose_serde_columns(columns)?;
    } else if let Some(fields) = storage.file_format().columns_in_options(options)? {
        columns.splice(..0, fields);
    }
    require_distinct_names(columns.iter().map(|column| &column.name))
}

/// Whether a table starts with no files, rather than being defined over files that exist.
pub fn starts_without_files(
    create: &CreateTable,
    storage: &Storage,
    columns: &[ColumnDefinition],
    sources: &Sources,
) -> Result<bool> {
    if storage.managed || storage.owns_folder || create.query.is_some() {
        return Ok(true);
    }
    let has_data_columns = columns.len() > storage.partition_columns;
    Ok(has_data_columns
        && !create.temporary
        && !storage.provider.has_log()
        && folder::is_folder_to_create(&storage.location, sources)?)
}

/// Checks that a table with these columns can be given files.
pub fn check_new_columns(
    columns: &[ColumnDefinition],
    storage: &Storage,
    options: &Options,
) -> Result<()> {
    if columns.is_empty() {
        bail!(
            "UNABLE_TO_INFER_SCHEMA",
            "A table needs a list of columns, a LOCATION or AS SELECT."
        );
    }
    let data_columns = &columns[..columns.len() - storage.partition_columns];
    if data_columns.is_empty() {
        bail!(
            "ALL_PARTITION_COLUMNS_NOT_ALLOWED",
            "At least one column must not be a partition column."
        );
    }
    storage.file_format().check_columns(data_columns, options)
}

/// The columns of a table or a view that a query defines. They keep their lengths and collations.
pub fn columns_of_query(query: &Query) -> Vec<ColumnDefinition> {
    let mut columns = Vec::new();
    for (index, (name, column)) in query.names.iter().zip(&query.plan.columns).enumerate() {
        columns.push(ColumnDefinition {
            length: column.length.as_deref().cloned(),
            collation: query.collations.get(index).cloned().flatten(),
            ..ColumnDefinition::new(name, column.data_type.clone())
        });
    }
    columns
}

/// Moves the partition columns to the end, in the order of PARTITIONED BY.
pub fn partitions_last(
    mut columns: Vec<ColumnDefinition>,
    partitioned_by: &[String],
) -> Result<Vec<ColumnDefinition>> {
    require_distinct_names(columns.iter().map(|column| &column.name))?;
    require_distinct_names(partitioned_by)?;

    for name in partitioned_by {
        let Some(index) = position_of(&columns, name) else {
            bail!(
                "COLUMN_NOT_DEFINED_IN_TABLE",
                "The partition column `{name}` is not among the table's columns."
            );
        };
        let column = columns.remove(index);
        if column.data_type.is_nested()
            || matches!(
                column.data_type,
                Type::Null | Type::Binary | Type::Variant | Type::CalendarInterval
            )
        {
            bail!(
                "INVALID_PARTITION_COLUMN_DATA_TYPE",
                "`{name}` is {}, which cannot name a folder.",
                column.data_type.sql()
            );
        }
        columns.push(column);
    }
    Ok(columns)
}
