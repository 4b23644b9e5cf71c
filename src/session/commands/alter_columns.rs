//! ALTER TABLE's ADD COLUMNS and ALTER COLUMN. Neither may change how the table's files are read.

use super::constraints::is_in_primary_key;
use super::require_distinct_names;
use crate::base::constraint::Generation;
use crate::base::error::{Error, Result, bail, error};
use crate::base::schema::ColumnDefinition;
use crate::base::types::same_name;
use crate::catalog::{Body, Table};
use crate::frontend::sql::{ColumnAction, ColumnChange};

/// Adds columns after a table's data columns, and so before its partition columns.
pub fn add_columns(table: &mut Table, mut columns: Vec<ColumnDefinition>) -> Result<()> {
    if let Some(column) = columns.iter().find(|column| column.not_null) {
        return Err(Error::unsupported(format_args!(
            "adding `{}` as NOT NULL, since the rows so far have no value for it",
            column.name
        )));
    }
    if let Some(storage) = table.storage() {
        storage.impose_serde_types(&mut columns);
        if storage.managed {
            let all = [table.data_columns(), &columns].concat();
            storage
                .file_format()
                .check_columns(&all, &storage.parse_options()?)?;
        }
    }

    let start = table.data_columns().len();
    // Where `*` has an order of its own, the new columns come last in that.
    if let Body::Files(storage) = &mut table.definition.body
        && !storage.order.is_empty()
    {
        for index in &mut storage.order {
            if *index >= start {
                *index += columns.len();
            }
        }
        storage.order.extend(start..start + columns.len());
    }
    table.definition.columns.splice(start..start, columns);
    require_distinct_names(table.definition.columns.iter().map(|column| &column.name))
}

pub fn change_columns(table: &mut Table, changes: Vec<ColumnChange>) -> Result<()> {
    for ColumnChange { name, action } in changes {
        let index = table.column(&name).map_err(|missing| {
            error!("UNRESOLVED_COLUMN.WITH_SUGGESTION", "{}", missing.message())
        })?;
        if index >= table.data_columns().len() {
            bail!(
                "CANNOT_ALTER_PARTITION_COLUMN",
                "`{name}` is a partition column of {}, and cannot be changed.",
                table.qualified_name()
            );
        }
        if matches!(action, ColumnAction::NotNull(false)) && is_in_primary_key(table, &name) {
            bail!(
                "UNSUPPORTED_FEATURE.TABLE_OPERATION",
                "`{name}` is in the primary key, and so is NOT NULL. Drop the key first."
            );
        }
        let column = &mut table.definition.columns[index];
        match action {
            ColumnAction::Comment(comment) => column.comment = comment,
            ColumnAction::Default(text) => set_default(column, text)?,
            ColumnAction::NotNull(not_null) => column.not_null = not_null,
            ColumnAction::Redefine(wanted) => redefine(column, *wanted)?,
        }
    }
    Ok(())
}

fn set_default(column: &mut ColumnDefinition, text: Option<String>) -> Result<()> {
    if column.is_generated() {
        bail!(
            "GENERATED_COLUMN_WITH_DEFAULT_VALUE",
            "`{}` is generated, and so has no DEFAULT.",
            column.name
        );
    }
    column.generation = text.map(Generation::Default);
    Ok(())
}

/// Files hold a column under its name and in its type, so only its comment can be new.
fn redefine(column: &mut ColumnDefinition, wanted: ColumnDefinition) -> Result<()> {
    let is_same = same_name(&wanted.name, &column.name)
        && wanted.data_type == column.data_type
        && wanted.length == column.length
        && (column.not_null || !wanted.not_null);
    if !is_same {
        bail!(
            "NOT_SUPPORTED_CHANGE_COLUMN",
            "`{}` {} cannot become `{}` {}{}. As in Spark, only its comment can be changed.",
            column.name,
            column.type_sql(),
            wanted.name,
            wanted.type_sql(),
            if wanted.not_null { " NOT NULL" } else { "" }
        );
    }
    column.comment = wanted.comment.or(column.comment.take());
    Ok(())
}
