//! Where a table of a Hive metastore lies: CREATE TABLE and SET LOCATION, by Spark's rules.
//!
//! A metastore lists no files. A table without a LOCATION owns a whole folder in its database's,
//! and any table's partitions count only once they are registered.

use std::ffi::OsStr;
use std::path::Path;

use super::Command;
use super::registering::Target;
use crate::base::error::{Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::settings::WAREHOUSE_DIR;
use crate::catalog::{Body, DEFAULT_DATABASE, DatabaseName, Table, TableDefinition, TableName};
use crate::frontend::sql::CreateTable;
use crate::storage::listing::is_pattern;
use crate::storage::{Location, StoreSettings};
use crate::tables::commit::Removed;
use crate::tables::{Storage, folder};

impl Command<'_> {
    pub(super) fn is_in_metastore(&self, table: &Table) -> Result<bool> {
        Ok(self.resolver().catalog_of(table)?.is_metastore())
    }

    /// Reads a location as Spark does: a relative one starts in `parent`, and one without a scheme
    /// lies in Hadoop's default file system.
    pub(super) fn shared_location(
        &self,
        text: &str,
        parent: Option<&Location>,
    ) -> Result<Location> {
        let is_relative = !text.is_empty() && !text.starts_with('/') && !text.contains(":/");
        if let Some(parent) = parent.filter(|_| is_relative) {
            return Ok(Path::new(text).iter().fold(parent.clone(), step));
        }
        let mut url = text.to_owned();
        if text.starts_with('/')
            && let Some(default) =
                StoreSettings::of_session(self.settings()).default_file_system()?
        {
            url.insert_str(0, default.trim_end_matches('/'));
        }
        self.resolver().sources.qualified(Location::parse(&url)?)
    }

    /// A database's folder, unless the metastore is to choose one in its own warehouse.
    pub(super) fn database_location_in_metastore(
        &self,
        name: &DatabaseName,
        written: Option<&str>,
    ) -> Result<Option<Location>> {
        let warehouse = self.settings().unredacted(WAREHOUSE_DIR);
        let warehouse = warehouse
            .map(|text| self.shared_location(text, None))
            .transpose()?;
        let Some(text) = written else {
            return Ok(warehouse.map(|folder| folder.join(format!("{}.db", name.name))));
        };
        let default = DatabaseName::new(&name.catalog, DEFAULT_DATABASE);
        let parent = match warehouse {
            Some(folder) => Some(folder),
            None => self.resolver().database(&default)?.location,
        };
        self.shared_location(text, parent.as_ref()).map(Some)
    }

    fn database_folder(&self, table: &TableName) -> Result<Location> {
        let database = self.resolver().database(&table.database())?;
        database.require_location(&table.namespace)
    }

    /// Gives the `storage` that a statement declares its place in a metastore.
    pub(super) fn place_in_metastore(
        &self,
        storage: &mut Storage,
        target: &Target,
        create: &CreateTable,
    ) -> Result<()> {
        if target.replaced.is_some() {
            bail!(
                "UNSUPPORTED_FEATURE.TABLE_OPERATION",
                "As in Spark, {} cannot be replaced, since a metastore could not do that in one \
                 step. Use INSERT OVERWRITE, or drop the table first.",
                target.name
            );
        }
        storage.managed = false;
        storage.may_lack_folder = true;
        storage.has_registered_partitions =
            storage.partition_columns > 0 && !storage.provider.has_log();
        let parent = self.database_folder(&target.name);
        if let Some(text) = &create.location {
            storage.location = self.shared_location(text, parent.as_ref().ok())?;
            if storage.is_hive && is_pattern(storage.location.key()) {
                bail!(
                    "INVALID_LOCATION",
                    "A table in one of Hive's formats needs a folder, and '{text}' is a glob."
                );
            }
            return Ok(());
        }

        storage.owns_folder = true;
        storage.location = parent?.join(&target.name.name);
        if let Some(file) = folder::any_file_in(&storage.location, &self.resolver().sources)? {
            bail!(
                "LOCATION_ALREADY_EXISTS",
                "The folder of the managed table {} holds {file}, which DROP TABLE would delete. \
                 Remove the folder, or name it as the table's LOCATION.",
                target.name
            );
        }
        Ok(())
    }

    /// Brings a new table into the form that a metastore has, and checks that it can hold that.
    pub(super) fn fit_to_metastore(&self, table: &mut Table, create: &CreateTable) -> Result<()> {
        let TableDefinition { columns, body, .. } = &mut table.definition;
        if let Body::Files(storage) = body
            && !storage.provider.has_log()
        {
            storage.order.clear();
            // Spark goes by the folders only if a table lists its columns, and no partitions.
            if storage.partition_columns > 0 && (create.columns.is_empty() || storage.is_hive) {
                storage.has_registered_partitions = true;
            }
            for column in columns {
                column.not_null = false;
            }
        }
        let catalog = self.resolver().catalog(&table.full_name.catalog)?;
        catalog.check_definition(table)
    }

    /// Points a table at another folder. No file moves, and its partitions stay where they are.
    pub(super) fn relocate_in_metastore(&mut self, table: &Table, text: &str) -> Result<()> {
        let parent = self.database_folder(&table.full_name).ok();
        let location = self.shared_location(text, parent.as_ref())?;
        self.change_files(table, |table, _| {
            if let Body::Files(storage) = &mut table.definition.body {
                storage.location = location.clone();
            }
            Ok(Removed::All)
        })?;
        if table.require_storage()?.owns_folder {
            self.notices.push(format!(
                "{} is still a managed table, so DROP TABLE will delete {location}.",
                table.qualified_name()
            ));
        }
        Ok(())
    }
}

/// Whether a metastore's new table needs no look at the files that it is defined over.
pub fn is_fully_declared(storage: &Storage, columns: &[ColumnDefinition]) -> bool {
    let has_data_columns = columns.len() > storage.partition_columns;
    has_data_columns && (storage.has_registered_partitions || storage.is_hive)
}

/// What a user may not expect of a metastore's new table.
pub fn metastore_notices(
    table: &Table,
    create: &CreateTable,
    current: &DatabaseName,
) -> Vec<String> {
    let name = table.full_name.to_sql(current);
    let mut notices = Vec::new();
    if table.has_registered_partitions() && create.location.is_some() && create.query.is_none() {
        notices.push(format!(
            "As in Spark, {name} has no partitions yet. MSCK REPAIR TABLE {name} adds those in its \
             folder."
        ));
    }
    if create.columns.iter().any(|column| column.not_null) && !table.has_log() {
        notices
            .push("As in Spark, a table in a metastore neither keeps nor checks NOT NULL.".into());
    }
    notices
}

/// Follows one name of a relative path.
fn step(from: Location, name: &OsStr) -> Location {
    match name.to_str() {
        Some(".") => from,
        Some("..") => from.parent().unwrap_or(from),
        _ => from.join(name),
    }
}
