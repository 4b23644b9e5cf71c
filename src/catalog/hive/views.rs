//! Views, as Spark and Hive record them.

use super::keys;
use crate::base::error::{Error, Result};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::schema_mode::SchemaMode;
use crate::base::settings::{ANSI, Settings, TIME_ZONE};
use crate::catalog::{DEFAULT_CATALOG, DatabaseName, TableName, View};

/// Before Spark 3, this named the database that was current.
const OLD_DATABASE_KEY: &str = "view.default.database";

/// Presto and Trino mark their views so. The text is their own encoding of their own dialect.
const PRESTO_KEY: &str = "presto_view";

/// Reads the view `name`, which has `columns` and is defined by `text`.
pub fn read_view(
    name: &TableName,
    text: &str,
    columns: &[ColumnDefinition],
    parameters: &Properties,
) -> Result<View> {
    if parameters.contains_key(PRESTO_KEY) {
        return Err(Error::unsupported("the views of Presto and Trino"));
    }
    if let Some(collation) = parameters.get(keys::COLLATION)
        && !collation.eq_ignore_ascii_case("UTF8_BINARY")
    {
        return Err(Error::unsupported(format_args!(
            "a view with the DEFAULT COLLATION {collation}"
        )));
    }

    let settings = captured_settings(parameters)?;
    let schema_mode = match parameters.get(keys::VIEW_SCHEMA_MODE) {
        Some(words) => SchemaMode::ALL
            .into_iter()
            .find(|mode| mode.words() == words)
            .ok_or_else(|| keys::damaged(keys::VIEW_SCHEMA_MODE))?,
        None => SchemaMode::Binding,
    };
    Ok(View {
        text: text.to_owned(),
        database: captured_database(name, parameters)?,
        outputs: outputs(columns, parameters)?,
        schema_mode,
        zone: settings.unredacted(TIME_ZONE.name).map(str::to_owned),
        semantics: settings.semantics(),
        ..View::default()
    })
}

/// The settings that the view was made under. One that costql could not follow is an error.
fn captured_settings(parameters: &Properties) -> Result<Settings> {
    let mut settings = Settings::default();
    // Hive, and Spark before 4, are not in ANSI mode unless the view says so.
    let version = parameters.get(keys::CREATE_VERSION);
    let major = version.and_then(|version| version.split('.').next()?.parse::<u32>().ok());
    settings.set(ANSI.name, &(major >= Some(4)).to_string())?;

    for (key, value) in parameters {
        if let Some(key) = key.strip_prefix(keys::VIEW_SETTING_PREFIX) {
            settings.set_captured(key, value)?;
        }
    }
    Ok(settings)
}

/// The database that was current. Hive keeps none, since it writes every name in full.
fn captured_database(name: &TableName, parameters: &Properties) -> Result<DatabaseName> {
    let parts = keys::VIEW_NAMESPACE.read(parameters)?;
    let parts: Vec<_> = parts.iter().map(|part| part.to_lowercase()).collect();
    Ok(match (&parts[..], parameters.get(OLD_DATABASE_KEY)) {
        ([catalog, namespace @ ..], _) => DatabaseName::new(catalog, &namespace.join(".")),
        ([], Some(database)) => DatabaseName::new(DEFAULT_CATALOG, &database.to_lowercase()),
        ([], None) => name.database(),
    })
}

/// The query's own names for the columns. It is empty where they are matched by their positions.
fn outputs(columns: &[ColumnDefinition], parameters: &Properties) -> Result<Vec<String>> {
    let outputs = keys::VIEW_OUTPUTS.read(parameters)?;
    // Hive spells out each `*`, so the positions hold. Its names, such as `_c0`, are not ours.
    if outputs.is_empty() || outputs.len() == columns.len() {
        return Ok(outputs);
    }
    Err(keys::damaged(keys::VIEW_OUTPUTS.count))
}
