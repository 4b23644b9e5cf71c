//! How a table's rows lie in its files: changes to its serde, its buckets' order, and CLUSTER BY.

use itertools::Itertools;

use super::constraints::checks_rows;
use super::properties::refuse_secrets;
use super::recording::drop_statistics;
use super::{Command, require_distinct_names};
use crate::base::error::{Result, bail, error};
use crate::base::schema::{ColumnDefinition, Name, Properties};
use crate::base::types::{Type, same_name};
use crate::catalog::{Body, Table, TableDefinition};
use crate::expr::{Column, Expr, SortKey};
use crate::functions::lengths::pad;
use crate::plan::{Node, Plan};
use crate::tables::buckets::column_indexes;
use crate::tables::hive::RowFormat;

/// The property in which Spark keeps the columns of CLUSTER BY, as in `[["a"],["b","c"]]`.
const CLUSTERING_COLUMNS: &str = "clusteringColumns";

impl Command<'_> {
    /// Changes a table's properties or its serde, and with those how its files are read.
    pub(super) fn reconfigure(
        &mut self,
        table: &Table,
        change_table: impl FnOnce(&mut Table) -> Result<()>,
    ) -> Result<()> {
        self.resolver().update(table, |table, change| {
            let before = table.storage().cloned();
            let had_checks = checks_rows(table);
            change_table(table)?;
            let TableDefinition {
                columns,
                body,
                properties,
                ..
            } = &mut table.definition;
            let (Some(before), Body::Files(storage)) = (before, body) else {
                return Ok(());
            };
            storage.follow_hive_format(properties)?;
            if before.reads_like(storage) {
                return Ok(());
            }

            let old_columns = columns.clone();
            storage.impose_serde_columns(columns)?;
            require_distinct_names(columns.iter().map(|column| &column.name))?;
            let has_new_columns = *columns != old_columns;
            if has_new_columns {
                storage.order.clear();
            }
            let has_rules = had_checks || before.buckets.is_some();
            let would_break_rules = if has_new_columns {
                has_rules || !table.definition.constraints.is_empty()
            } else {
                has_rules && !change.files_of(table)?.is_empty()
            };
            if would_break_rules {
                bail!(
                    "UNSUPPORTED_FEATURE.TABLE_OPERATION",
                    "The rows of {} would be read in another way, and might no longer fit its \
                     buckets, constraints or generated columns.",
                    table.qualified_name()
                );
            }
            table.admit_foreign_files();
            table.contents.version += 1;
            drop_statistics(table, change)
        })
    }
}

/// SET SERDE or SET SERDEPROPERTIES. As in Spark, the latter sets the options of a table that was
/// made with USING.
pub fn set_serde(table: &mut Table, wanted: RowFormat) -> Result<()> {
    refuse_secrets(&wanted.properties)?;
    let Body::Files(storage) = &mut table.definition.body else {
        return table.require_storage().map(drop);
    };
    match (&mut storage.hive_format, wanted.serde) {
        (Some(format), serde) => {
            if let Some(serde) = serde {
                format.serde = serde;
            }
            format.properties.extend(wanted.properties);
        }
        (None, None) => {
            for (key, value) in wanted.properties {
                storage
                    .options
                    .retain(|old, _| !old.eq_ignore_ascii_case(&key));
                storage.options.insert(key, value);
            }
        }
        (None, Some(_)) => bail!(
            "UNSUPPORTED_FEATURE.ALTER_TABLE_SERDE_FOR_DATASOURCE_TABLE",
            "{} was made with USING, and has no serde.",
            table.qualified_name()
        ),
    }
    Ok(())
}

/// Records the columns of CLUSTER BY. As in Spark, they do not change how rows are written.
pub fn set_clustering(definition: &mut TableDefinition, names: &[Name]) -> Result<()> {
    if let Body::Files(storage) = &definition.body
        && !names.is_empty()
    {
        if storage.buckets.is_some() {
            bail!(
                "SPECIFY_CLUSTER_BY_WITH_BUCKETING_IS_NOT_ALLOWED",
                "A table cannot have both CLUSTER BY and buckets."
            );
        }
        if storage.partition_columns > 0 {
            bail!(
                "SPECIFY_CLUSTER_BY_WITH_PARTITIONED_BY_IS_NOT_ALLOWED",
                "A table cannot have both CLUSTER BY and partitions."
            );
        }
    }
    let mut paths = Vec::new();
    for name in names {
        let missing = || {
            error!(
                "COLUMN_NOT_DEFINED_IN_TABLE",
                "{name} is not among the table's columns."
            )
        };
        let (path, _) = find_path(&definition.columns, &name.0).ok_or_else(missing)?;
        if paths.contains(&path) {
            bail!("COLUMN_ALREADY_EXISTS", "The column {name} is named twice.");
        }
        paths.push(path);
    }
    let text = serde_json::json!(paths).to_string();
    definition
        .properties
        .insert(CLUSTERING_COLUMNS.to_owned(), text);
    Ok(())
}

/// The column or the field that `parts` name, with those parts as the table spells them.
fn find_path(
    columns: &[ColumnDefinition],
    parts: &[String],
) -> Option<(Vec<String>, ColumnDefinition)> {
    let (first, rest) = parts.split_first()?;
    let mut found = columns
        .iter()
        .find(|column| same_name(&column.name, first))?
        .clone();
    let mut path = vec![found.name.clone()];
    for part in rest {
        let Type::Struct(fields) = &found.data_type else {
            return None;
        };
        let (name, data_type) = fields.iter().find(|(name, _)| same_name(name, part))?;
        path.push(name.clone());
        found = ColumnDefinition::new(path.join("."), data_type.clone());
    }
    Some((path, found))
}

/// The columns and fields of a table's CLUSTER BY.
pub fn clustering_columns(
    columns: &[ColumnDefinition],
    properties: &Properties,
) -> Vec<ColumnDefinition> {
    let text = properties
        .get(CLUSTERING_COLUMNS)
        .map_or("", String::as_str);
    let paths: Vec<Vec<String>> = serde_json::from_str(text).unwrap_or_default();
    let found = paths.iter().filter_map(|parts| find_path(columns, parts));
    found.map(|(_, column)| column).collect()
}

/// Sorts the rows that `plan` gives a table with buckets, so that those of each file come together
/// and in the order of SORTED BY.
pub fn in_bucket_order(plan: Plan, table: &Table) -> Result<Plan> {
    let storage = table.require_storage()?;
    let Some(buckets) = &storage.buckets else {
        return Ok(plan);
    };
    let columns = &table.definition.columns;
    let as_stored = |(value, column): (&Column, &ColumnDefinition)| match &column.length {
        Some(length) if length.pads() => pad(value.expr(), length),
        _ => value.expr(),
    };
    let values = plan
        .columns
        .iter()
        .zip(columns)
        .map(as_stored)
        .collect_vec();

    let mut keys: Vec<Expr> = values[table.data_columns().len()..].to_vec();
    keys.extend(storage.bucket_of(columns, &values)?);
    let sorted = column_indexes(&buckets.sort_columns, columns)?.into_iter();
    keys.extend(sorted.map(|index| values[index].clone()));
    let keys = keys.into_iter().map(SortKey::ascending).collect();
    Ok(plan.under(Node::Sort { keys, global: true }))
}
