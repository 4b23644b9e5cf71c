//! A transaction of the local warehouse, in which the folder's databases and tables exist too, and
//! cannot be changed.

use super::tables::FolderTables;
use crate::base::error::Result;
use crate::catalog::{Catalog, Database, Disposal, SqlFunction, Table, TableName, Transaction};
use crate::storage::Location;

pub struct Guard<'a> {
    pub folder: &'a FolderTables,
    pub local: &'a dyn Transaction,
}

impl Guard<'_> {
    fn require_local_database(&self, name: &str) -> Result<()> {
        match self.folder.database(name)? {
            Some(_) => Err(self.folder.refusal()),
            None => Ok(()),
        }
    }

    fn require_local_table(&self, table: &Table) -> Result<()> {
        if table.is_shared() || self.folder.has_table(&table.full_name)? {
            return Err(self.folder.refusal());
        }
        Ok(())
    }

    /// Gives the local warehouse a database of the folder's, so that what is created in it can be
    /// found without the folder too.
    fn mirror_database(&self, name: &str) -> Result<()> {
        if self.local.database(name)?.is_none() {
            self.local.save_database(name, &Database::default())?;
        }
        Ok(())
    }
}

impl Transaction for Guard<'_> {
    fn database(&self, name: &str) -> Result<Option<Database>> {
        match self.folder.database(name)? {
            Some(database) => Ok(Some(database)),
            None => self.local.database(name),
        }
    }

    fn save_database(&self, name: &str, database: &Database) -> Result<()> {
        self.require_local_database(name)?;
        self.local.save_database(name, database)
    }

    fn remove_database(&self, name: &str, cascade: bool) -> Result<()> {
        self.require_local_database(name)?;
        self.local.remove_database(name, cascade)
    }

    /// Only a database that is to be dropped is listed in a transaction.
    fn tables(&self, database: &str) -> Result<Vec<Table>> {
        self.require_local_database(database)?;
        self.local.tables(database)
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        match self.folder.table(name)? {
            Some(table) => Ok(Some(table)),
            None => self.local.table(name),
        }
    }

    fn current(&self, table: &Table) -> Result<Table> {
        self.require_local_table(table)?;
        self.local.current(table)
    }

    fn add(&self, table: &Table) -> Result<()> {
        self.require_local_table(table)?;
        self.mirror_database(table.database())?;
        self.local.add(table)
    }

    fn save(&self, table: &Table) -> Result<()> {
        self.require_local_table(table)?;
        self.local.save(table)
    }

    fn remove(&self, table: &Table, files: Disposal) -> Result<()> {
        self.require_local_table(table)?;
        self.local.remove(table, files)
    }

    fn functions(&self, database: &str) -> Result<Vec<SqlFunction>> {
        self.local.functions(database)
    }

    fn function(&self, name: &TableName) -> Result<Option<SqlFunction>> {
        self.local.function(name)
    }

    fn save_function(&self, function: &SqlFunction) -> Result<()> {
        self.mirror_database(&function.name.namespace)?;
        self.local.save_function(function)
    }

    fn remove_function(&self, name: &TableName) -> Result<()> {
        self.local.remove_function(name)
    }

    fn claim_folder(&self, name: &TableName) -> Result<Location> {
        self.local.claim_folder(name)
    }
}
