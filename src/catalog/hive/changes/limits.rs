//! Refuses what the metastore could not hold, or Spark would not follow. Other engines write to the
//! same tables, so a rule that only costql kept would soon be broken.

use std::fmt;

use super::columns::has_hive_type;
use crate::base::error::{Error, Result, bail, error};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::catalog::hive::keys;
use crate::catalog::{EXTERNAL, Table};
use crate::formats::{Avro, Options};
use crate::tables::Storage;

/// The options that Spark does not have. It would ignore them, and read other values than costql.
const OWN_OPTIONS: &[&str] = &[
    "decimalSeparator",
    "partitionTimeZone",
    "preferDoubledQuotes",
    "readerCaseSensitive",
    "skipEmptyRows",
    "skipRows",
    Avro::HIVE_OPTION,
];

/// The properties that stand for a clause in Spark, or that it keeps for itself.
const RESERVED_PROPERTIES: &[&str] = &[EXTERNAL, "owner", "provider", "location", keys::COLLATION];

fn refusal(what: impl fmt::Display) -> Error {
    error!(
        "UNSUPPORTED_FEATURE.TABLE_OPERATION",
        "As in Spark, a table in a Hive metastore cannot have {what}."
    )
}

/// Checks a table or a view that is to be created.
pub fn check_new(new: &Table) -> Result<()> {
    check_difference(None, new)
}

/// Checks what a table has `after` a change and did not have `before`. Whatever another engine has
/// stored may stay.
pub fn check_difference(before: Option<&Table>, after: &Table) -> Result<()> {
    if !after.definition.constraints.is_empty() {
        return Err(refusal("constraints"));
    }
    let old_properties = before.map(|before| &before.definition.properties);
    for key in changed_keys(old_properties, &after.definition.properties) {
        check_property(key, after.is_view())?;
    }

    let Some(storage) = after.storage() else {
        return Ok(());
    };
    if storage.is_hive && storage.hive_format.is_none() {
        let name = storage.provider.name();
        return Err(refusal(format_args!(
            "STORED AS {name}. Write USING {name}"
        )));
    }
    let old_options = before.and_then(Table::storage);
    let old_options = old_options.map(Storage::declared_options);
    for key in changed_keys(old_options, storage.declared_options()) {
        check_option(key, storage)?;
    }

    // A log has its own say on its table's columns.
    if after.has_log() {
        return Ok(());
    }
    let old_columns = before.map_or(&[][..], |before| &before.definition.columns);
    for column in &after.definition.columns {
        let old = old_columns.iter().find(|old| old.name == column.name);
        if old != Some(column) {
            check_column(old, column, storage)?;
        }
    }
    Ok(())
}

fn changed_keys<'a>(
    old: Option<&'a Properties>,
    new: &'a Properties,
) -> impl Iterator<Item = &'a String> {
    let keys = new.keys();
    keys.filter(move |key| old.and_then(|old| old.get(*key)) != new.get(*key))
}

fn check_property(key: &str, is_view: bool) -> Result<()> {
    let is_reserved = RESERVED_PROPERTIES.contains(&key)
        || key.eq_ignore_ascii_case(EXTERNAL)
        || (is_view && key.starts_with(keys::VIEW_PREFIX));
    if is_reserved {
        bail!(
            "UNSUPPORTED_FEATURE.SET_TABLE_PROPERTY",
            "As in Spark, the property `{key}` is reserved in a Hive metastore."
        );
    }
    Ok(())
}

fn check_option(key: &str, storage: &Storage) -> Result<()> {
    let is_among = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(key));
    // Spark gives a Hive table's options only to its serde, which knows none of a data source's.
    let is_for_data_sources = is_among(Options::LISTING) || is_among(Options::ZONES);
    if is_among(OWN_OPTIONS) || (storage.is_hive && is_for_data_sources) {
        return Err(refusal(format_args!(
            "the option `{key}`, without which Spark would read other values"
        )));
    }
    Ok(())
}

fn check_column(
    old: Option<&ColumnDefinition>,
    column: &ColumnDefinition,
    storage: &Storage,
) -> Result<()> {
    let name = &column.name;
    if column.is_generated() {
        return Err(refusal(format_args!(
            "a generated or an identity column, such as `{name}`"
        )));
    }
    if column.not_null != old.is_some_and(|old| old.not_null) {
        return Err(refusal(format_args!(
            "NOT NULL set or dropped for `{name}`"
        )));
    }
    if storage.is_hive && old.is_none() && (!has_hive_type(column) || name.contains(',')) {
        return Err(refusal(format_args!(
            "the column `{name}` {} in one of Hive's formats. Create it with USING",
            column.type_sql()
        )));
    }
    Ok(())
}
