//! A warehouse of Spark's or Hive's that is opened without its metastore, by its folders alone.
//!
//! Its tables are only read. They appear in `spark_catalog` beside those of the local warehouse,
//! which takes all that a session creates.
//!
//! | File | Its job |
//! |---|---|
//! | `layout` | Which folders are databases and tables, and whether a folder is a warehouse at all. |
//! | `tables` | The folder's own tables, as a shared catalog that refuses every change. |
//! | `guard` | Keeps a change of the local warehouse off the folder's names. |

mod guard;
mod layout;
mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::warehouse::Warehouse;
use super::{
    Catalog, Connections, DEFAULT_CATALOG, Database, SqlFunction, Table, TableName, Transaction,
};
use crate::base::error::{Result, bail};
use crate::base::settings::{SPARK_WAREHOUSE, Settings};
use crate::storage::Location;
use crate::tables::{FileList, Sources};
use guard::Guard;
pub use layout::{FolderKind, kind_of_folder};
use tables::FolderTables;

/// Opens the folder that the settings name. A metastore knows more than the folders do, so this
/// gives way to one.
pub fn connect(settings: &Settings, connections: &mut Connections) -> Result<()> {
    let written = settings.text(SPARK_WAREHOUSE);
    if written.is_empty() || connections.has(DEFAULT_CATALOG) {
        return Ok(());
    }
    connections.add(Root(Location::parse(written)?), |Root(root), local| {
        Ok(SparkWarehouse {
            folder: Arc::new(FolderTables::new(root.clone(), local.sources.clone())),
            local: local.warehouse.clone(),
        })
    })
}

#[derive(PartialEq)]
struct Root(Location);

/// Where both have a table of one name, the folder's counts.
struct SparkWarehouse {
    folder: Arc<FolderTables>,
    local: Arc<Warehouse>,
}

impl SparkWarehouse {
    /// The local warehouse's tables that none of the folder's hides.
    fn local_tables(&self, database: &str) -> Result<Vec<Table>> {
        let taken = self.folder.table_names(database)?;
        let mut tables = self.local.tables(database)?;
        tables.retain(|table| taken.binary_search(&table.full_name.name).is_err());
        Ok(tables)
    }
}

impl Catalog for SparkWarehouse {
    fn name(&self) -> &str {
        DEFAULT_CATALOG
    }

    fn databases(&self) -> Result<BTreeMap<String, Database>> {
        let mut databases = self.local.databases()?;
        databases.extend(self.folder.databases()?);
        Ok(databases)
    }

    fn tables(&self, database: &str) -> Result<Vec<Table>> {
        let mut tables = self.folder.tables(database)?;
        tables.extend(self.local_tables(database)?);
        tables.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(tables)
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        match self.folder.table(name)? {
            Some(table) => Ok(Some(table)),
            None => self.local.table(name),
        }
    }

    fn table_names(&self, database: &str) -> Result<Vec<String>> {
        let names = self.folder.table_names(database)?.into_iter();
        let names = names.merge(self.local.table_names(database)?);
        Ok(names.dedup().collect())
    }

    fn view_names(&self, database: &str) -> Result<Vec<String>> {
        let views = self
            .local_tables(database)?
            .into_iter()
            .filter(Table::is_view);
        Ok(views.map(|view| view.full_name.name).collect())
    }

    fn functions(&self, database: &str) -> Result<Vec<SqlFunction>> {
        self.local.functions(database)
    }

    fn description(&self) -> String {
        self.folder.description()
    }

    fn locate(&self, stored: &Location) -> Location {
        self.local.locate(stored)
    }

    fn database_location(&self, database: &str) -> Option<Location> {
        let in_folder = self.folder.database_location(database);
        in_folder.or_else(|| self.local.database_location(database))
    }

    /// The folder's own tables are listed by their [owner](Self::owner_of).
    fn list_files(
        &self,
        table: &mut Table,
        version: Option<u64>,
        sources: &Sources,
    ) -> Result<FileList> {
        self.local.list_files(table, version, sources)
    }

    fn check_change(&self) -> Result<()> {
        Ok(())
    }

    fn owner_of(&self, table: &Table) -> Option<Arc<dyn Catalog>> {
        let folder: Arc<dyn Catalog> = self.folder.clone();
        table.is_shared().then_some(folder)
    }

    fn guard<'a>(&'a self, local: &'a dyn Transaction) -> Option<Box<dyn Transaction + 'a>> {
        let folder = &*self.folder;
        Some(Box::new(Guard { folder, local }))
    }

    fn check_overwrite(&self, location: &Location) -> Result<()> {
        if self.folder.overlaps(location)? {
            bail!(
                "UNSUPPORTED_FEATURE.OVERLAPPING_LOCATIONS",
                "{location} overlaps the tables of {}, which costql only reads.",
                self.description()
            );
        }
        Ok(())
    }
}
