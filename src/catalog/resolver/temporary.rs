//! Temporary tables. They are the tables of a second warehouse, which is made when the first one is
//! and is deleted with the session. So they are written and analyzed as any other table is.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use tempfile::TempDir;

use super::Resolver;
use crate::base::error::{Error, Result};
use crate::catalog::warehouse::Warehouse;
use crate::catalog::{Catalog, DatabaseName, TEMPORARY_CATALOG, Table, TableName};

/// The folders that are deleted with a session.
#[derive(Default)]
pub struct ScratchFolders(Mutex<Vec<TempDir>>);

impl ScratchFolders {
    /// Makes a warehouse in a folder that only its user can read. The tables and samples in it may
    /// come from files that others cannot.
    pub(super) fn new_warehouse(&self, catalog: &'static str) -> Result<Warehouse> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("costql-").tempdir();
        let folder = folder.map_err(|cause| Error::writing(&std::env::temp_dir(), cause))?;

        let warehouse = Warehouse::new(folder.path(), catalog, Some(":memory:"))?;
        let mut folders = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        folders.push(folder);
        Ok(warehouse)
    }

    /// Deletes them now, for a process that will end without dropping its session.
    pub fn delete(&self) {
        let mut folders = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        folders.clear();
    }
}

impl Resolver {
    pub fn scratch_folders(&self) -> Weak<ScratchFolders> {
        Arc::downgrade(&self.scratch)
    }

    /// Makes room for a temporary table that is to go by `name`, and returns its full name.
    pub fn prepare_temporary_table(&mut self, name: &TableName) -> Result<TableName> {
        self.database(&name.database())?;
        if self.temporary_tables.is_none() {
            let mut warehouse = self.scratch.new_warehouse(TEMPORARY_CATALOG)?;
            warehouse.share_history(&self.warehouse);
            warehouse.set_companion(&self.warehouse);
            self.warehouse.set_companion(&warehouse);
            self.temporary_tables = Some(Arc::new(warehouse));
        }
        let database = &temporary_database(&name.database());
        self.change(TEMPORARY_CATALOG, |change| change.ensure_database(database))?;
        Ok(TableName::new(TEMPORARY_CATALOG, database, &name.name))
    }

    /// The warehouse, and then that of the temporary tables if there is one.
    pub(super) fn warehouses(&self) -> impl Iterator<Item = &Warehouse> {
        let all = std::iter::once(&self.warehouse).chain(&self.temporary_tables);
        all.map(Arc::as_ref)
    }

    /// The temporary table that goes by `name`. As in Hive, it hides a permanent one.
    pub(super) fn temporary_table(&self, name: &TableName) -> Result<Option<Table>> {
        match &self.temporary_tables {
            Some(warehouse) => {
                let database = temporary_database(&name.database());
                warehouse.table(&TableName::new(TEMPORARY_CATALOG, &database, &name.name))
            }
            None => Ok(None),
        }
    }

    /// The temporary tables that go by names in a database.
    pub fn temporary_tables_in(&self, database: &DatabaseName) -> Result<Vec<Table>> {
        match &self.temporary_tables {
            Some(warehouse) => warehouse.tables(&temporary_database(database)),
            None => Ok(Vec::new()),
        }
    }

    /// Drops the temporary tables that go by names in a database.
    pub fn drop_temporary_tables_in(&self, database: &DatabaseName) -> Result<()> {
        let database = temporary_database(database);
        self.change(TEMPORARY_CATALOG, |change| {
            change.drop_database(&database, true)
        })
    }
}

/// Where the temporary tables that go by names in a database are kept. It has the catalog's name in
/// it, unless that is the default one, and is safe as a folder's name.
fn temporary_database(database: &DatabaseName) -> String {
    database.to_string().replace('%', "%25").replace('/', "%2f")
}
