//! Applies to a table's record what a statement has changed in its definition.
//!
//! A definition has less than its record: no hidden parameters, no options that mean nothing to
//! costql, and no fields of a newer Hive. So only the difference is carried over, and all else goes
//! back as it came.

use itertools::Itertools;

use super::columns::{
    edited_hive_fields, has_hive_type, lists, placeholder_field, write_spark_schema,
};
use crate::base::error::Result;
use crate::base::schema::Properties;
use crate::base::schema_mode::SchemaMode;
use crate::catalog::hive::keys;
use crate::catalog::hive::thrift::fields::{serde_info, storage, table};
use crate::catalog::hive::thrift::{Record, Value};
use crate::catalog::{Body, Table, View};
use crate::statistics::parameters::outdate;
use crate::storage::Location;
use crate::tables::Storage;

/// Whether `after` has other columns. Those of a table with a log are not the metastore's.
pub fn changes_columns(before: &Table, after: &Table) -> bool {
    !after.has_log() && before.definition.columns != after.definition.columns
}

pub fn apply(record: &mut Record, before: &Table, after: &Table) -> Result<()> {
    let old_parameters = record.properties(table::PARAMETERS);
    let mut parameters = old_parameters.clone();
    let properties = &after.definition.properties;
    apply_difference(&mut parameters, &before.definition.properties, properties);
    if before.definition.comment != after.definition.comment {
        parameters.remove(keys::COMMENT);
        let comment = after.definition.comment.clone();
        parameters.extend(comment.map(|text| (keys::COMMENT.to_owned(), text)));
    }
    if after.statistics.is_outdated {
        outdate(&mut parameters, after.statistics.size_after_write());
    }
    if changes_columns(before, after) {
        write_spark_schema(after, &mut parameters)?;
        record.edit(table::STORAGE, |descriptor| {
            edit_columns(descriptor, before, after);
        });
    }

    match (&before.definition.body, &after.definition.body) {
        (Body::View(old), Body::View(new)) => edit_view(&mut parameters, old, new, after),
        (Body::Files(old), Body::Files(new)) => {
            if new.has_registered_partitions && !old.has_registered_partitions {
                let provider = keys::PARTITION_PROVIDER.to_owned();
                parameters.insert(provider, keys::IN_CATALOG.to_owned());
            }
            record.edit(table::STORAGE, |descriptor| {
                edit_storage(descriptor, old, new);
            });
        }
        _ => {}
    }
    if before.name() != after.name() {
        record.set(table::NAME, after.name());
    }
    if parameters != old_parameters {
        record.set(table::PARAMETERS, &parameters);
    }
    Ok(())
}

fn apply_difference(target: &mut Properties, old: &Properties, new: &Properties) {
    target.retain(|key, _| new.contains_key(key) || !old.contains_key(key));
    for (key, value) in new {
        if old.get(key) != Some(value) {
            target.insert(key.clone(), value.clone());
        }
    }
}

fn edit_columns(descriptor: &mut Record, before: &Table, after: &Table) {
    let fields = descriptor.records(storage::COLUMNS).cloned().collect_vec();
    let is_hive = after.storage().is_some_and(|own| own.is_hive);
    let new = after.data_columns();
    let fields = if lists(&fields, before.data_columns()) {
        if is_hive || new.iter().all(has_hive_type) {
            edited_hive_fields(&fields, before.data_columns(), new)
        } else {
            vec![placeholder_field()]
        }
    } else if is_hive {
        edited_hive_fields(&[], &[], new)
    } else {
        fields
    };
    descriptor.set(storage::COLUMNS, Value::records(fields));
}

fn edit_view(parameters: &mut Properties, old: &View, new: &View, after: &Table) {
    if old.schema_mode == new.schema_mode {
        return;
    }
    let mode = new.schema_mode.words().to_owned();
    parameters.insert(keys::VIEW_SCHEMA_MODE.to_owned(), mode);
    // Such a view has no outputs of its own, since its columns are always the query's.
    if old.schema_mode == SchemaMode::Evolution {
        let columns = after.definition.columns.iter();
        let names = columns.map(|column| column.name.clone()).collect_vec();
        keys::VIEW_OUTPUTS.write(&names, parameters);
    }
}

fn edit_storage(descriptor: &mut Record, old: &Storage, new: &Storage) {
    if old.location != new.location {
        descriptor.set(storage::LOCATION, new.location.with_scheme());
        set_path(descriptor, &new.location);
    }
    if let (Some(old), Some(new)) = (&old.hive_format, &new.hive_format)
        && old.serde != new.serde
    {
        descriptor.edit(storage::SERDE, |serde| {
            serde.set(serde_info::CLASS, &new.serde);
        });
    }
    if old.declared_options() != new.declared_options() {
        edit_serde_parameters(descriptor, |parameters| {
            apply_difference(parameters, old.declared_options(), new.declared_options());
        });
    }
}

/// Sets the `path` at which Spark looks for a data source table, if the table has one.
pub fn set_path(descriptor: &mut Record, location: &Location) {
    edit_serde_parameters(descriptor, |parameters| {
        for (key, value) in parameters {
            if key.eq_ignore_ascii_case(keys::PATH) {
                *value = location.with_scheme();
            }
        }
    });
}

fn edit_serde_parameters(descriptor: &mut Record, change: impl FnOnce(&mut Properties)) {
    descriptor.edit(storage::SERDE, |serde| {
        let mut parameters = serde.properties(serde_info::PARAMETERS);
        change(&mut parameters);
        serde.set(serde_info::PARAMETERS, &parameters);
    });
}

/// Lets the metastore note the time of a change, which it does only where none is noted.
pub fn touch(record: &mut Record, parameters_field: i16) {
    let mut parameters = record.properties(parameters_field);
    parameters.remove(keys::LAST_DDL_TIME);
    record.set(parameters_field, &parameters);
}
