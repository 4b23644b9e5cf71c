//! Changes to a catalog, with the rules that hold in every one. Each happens whole or not at all.

use std::sync::Arc;

use super::interface::list_without_lock;
use super::warehouse::WarehouseTransaction;
use super::{Catalog, Database, Disposal, Snapshot, SqlFunction, Table, TableName, Transaction};
use crate::base::error::{Error, ErrorClass, Result, bail, error};
use crate::base::settings::user_name;
use crate::formats::{DataFile, fingerprint};
use crate::statistics::StatisticsStore;
use crate::statistics::sketches::Sketches;
use crate::tables::commit::{Commit, Heir, Removal, Removed, changed_meanwhile};
use crate::tables::{Sources, managed};

/// One transaction of one catalog. A method that takes a `&mut Table` leaves it to the caller to
/// save that.
pub struct Change<'a> {
    pub(super) catalog: &'a dyn Catalog,
    pub(super) transaction: &'a dyn Transaction,
    /// The transaction of the warehouse that moves the files and keeps the blobs. For a warehouse's
    /// own tables, it is the same as `transaction`.
    pub(super) local: &'a WarehouseTransaction<'a>,
    pub(super) sources: &'a Sources,
}

pub fn already_exists(table: &Table) -> Error {
    let kind = if table.is_view() { "view" } else { "table" };
    error!(
        "TABLE_OR_VIEW_ALREADY_EXISTS",
        "The {kind} {} already exists.", table.full_name
    )
}

/// Databases.
impl Change<'_> {
    pub fn has_database(&self, name: &str) -> Result<bool> {
        Ok(self.transaction.database(name)?.is_some())
    }

    fn require_database(&self, name: &str) -> Result<()> {
        if !self.has_database(name)? {
            bail!(ErrorClass::SchemaNotFound, "There is no database `{name}`.");
        }
        Ok(())
    }

    pub fn create_database(&self, name: &str, database: &Database) -> Result<()> {
        if self.has_database(name)? {
            bail!(
                "SCHEMA_ALREADY_EXISTS",
                "The database `{name}` already exists."
            );
        }
        self.transaction.save_database(name, database)
    }

    /// Creates a database unless it exists.
    pub fn ensure_database(&self, name: &str) -> Result<()> {
        if self.has_database(name)? {
            return Ok(());
        }
        let database = Database {
            owner: user_name(),
            ..Database::default()
        };
        self.transaction.save_database(name, &database)
    }

    /// Changes a database as it is now.
    pub fn update_database(
        &self,
        name: &str,
        work: impl FnOnce(&mut Database) -> Result<()>,
    ) -> Result<()> {
        let Some(mut database) = self.transaction.database(name)? else {
            bail!(ErrorClass::SchemaNotFound, "There is no database `{name}`.");
        };
        work(&mut database)?;
        self.transaction.save_database(name, &database)
    }

    /// Drops a database with all its tables and functions. Without `cascade`, the caller has found
    /// it empty, and a catalog that knows of more in it refuses.
    pub fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        let mut tables = self.tables(name)?;
        // A managed table leaves the files that an external one reads, so those go first.
        tables.sort_by_key(Table::owns_files);
        for table in &tables {
            self.drop_table(table, None, Disposal::Delete)?;
        }
        for function in self.functions(name)? {
            self.transaction.remove_function(&function.name)?;
        }
        self.transaction.remove_database(name, cascade)
    }
}

/// The definitions of tables and views.
impl Change<'_> {
    pub fn tables(&self, database: &str) -> Result<Vec<Table>> {
        self.transaction.tables(database)
    }

    pub fn table(&self, name: &TableName) -> Result<Option<Table>> {
        let found = self.transaction.table(name)?;
        found.map(|table| self.with_local_record(table)).transpose()
    }

    fn current(&self, table: &Table) -> Result<Table> {
        self.with_local_record(self.transaction.current(table)?)
    }

    pub fn save(&self, table: &Table) -> Result<()> {
        match self.catalog.shared_address() {
            Some(address) => self.save_shared(address, table),
            None => self.transaction.save(table),
        }
    }

    /// Changes a table as it is now, which another process may have changed since it was read.
    pub fn update<T>(
        &self,
        table: &Table,
        work: impl FnOnce(&mut Table) -> Result<T>,
    ) -> Result<T> {
        let mut current = self.current(table)?;
        if let Some(storage) = table.storage() {
            current.follow_log(&table.definition.columns, storage);
        }
        let result = work(&mut current)?;
        self.save(&current)?;
        Ok(result)
    }

    /// Fails unless a new table could have this name.
    pub fn require_free(&self, name: &TableName) -> Result<()> {
        self.require_database(&name.namespace)?;
        match self.table(name)? {
            Some(taken) => Err(already_exists(&taken)),
            None => Ok(()),
        }
    }

    /// Records a new table, and returns it as it is stored.
    pub fn create(&self, table: &Table) -> Result<Table> {
        self.require_free(&table.full_name)?;
        self.remove_local_record(&table.full_name)?;
        self.transaction.add(table)?;
        self.table(&table.full_name)?
            .ok_or_else(|| Error::internal("A new table is gone"))
    }

    /// The table as it is now, which must still have the name that the statement called it by.
    pub fn still_named(&self, table: &Table) -> Result<Table> {
        let current = self.current(table)?;
        if current.name() != table.name() {
            return Err(changed_meanwhile(&table.qualified_name()));
        }
        Ok(current)
    }

    /// Fails unless `current` is the table that a statement read, with the same files.
    pub fn require_unchanged(&self, current: &Table, read: &Snapshot) -> Result<()> {
        if current.id != read.table.id
            || fingerprint(&self.files_of(current)?) != fingerprint(&read.files)
        {
            return Err(changed_meanwhile(&current.qualified_name()));
        }
        Ok(())
    }

    /// Drops a table or a view. A managed table's files go with it, but for those that its `heir`
    /// is defined over. An external table's are never touched.
    pub fn drop_table(&self, table: &Table, heir: Option<Heir>, files: Disposal) -> Result<()> {
        let mut table = self.still_named(table)?;
        if table.owns_files() {
            let commit = Commit {
                added: None,
                removal: Removal::Table { heir },
            };
            self.commit(&mut table, &commit)?;
        } else if let Some(heir) = heir
            && let Some(storage) = table.storage()
            && heir.takes_folder_of(storage)
        {
            // The table owned its folder when the statement chose that for the heir.
            return Err(changed_meanwhile(&table.qualified_name()));
        }
        self.remove_local_record(&table.full_name)?;
        self.transaction.remove(&table, files)
    }
}

/// SQL functions.
impl Change<'_> {
    pub fn functions(&self, database: &str) -> Result<Vec<SqlFunction>> {
        self.transaction.functions(database)
    }

    pub fn function(&self, name: &TableName) -> Result<Option<SqlFunction>> {
        self.transaction.function(name)
    }

    /// Records a function, in place of any of its name.
    pub fn save_function(&self, function: &SqlFunction) -> Result<()> {
        self.require_database(&function.name.namespace)?;
        self.transaction.save_function(function)
    }

    /// Drops a function, and returns whether there was one.
    pub fn drop_function(&self, name: &TableName) -> Result<bool> {
        let exists = self.function(name)?.is_some();
        if exists {
            self.transaction.remove_function(name)?;
        }
        Ok(exists)
    }
}

/// The files of tables.
impl Change<'_> {
    pub fn files_of(&self, table: &Table) -> Result<Vec<DataFile>> {
        if table.storage().is_none() {
            return Ok(Vec::new());
        }
        let whole = self.with_all_partitions(table)?;
        let table = whole.as_ref().unwrap_or(table);
        // The transaction keeps all writers waiting already.
        Ok(list_without_lock(self.catalog, table, None, self.sources)?.files)
    }

    /// Adds and removes a table's files. Nothing else ever does.
    pub fn commit(&self, table: &mut Table, commit: &Commit) -> Result<Removed> {
        let file_table = table.file_table(self.catalog)?;
        let format = file_table.storage.table_format();
        format.commit(&file_table, &mut table.contents, commit, self.local)
    }

    /// Makes a managed table's list of files agree with its folder.
    pub fn adopt_files(&self, table: &mut Table) -> Result<()> {
        let file_table = table.file_table(self.catalog)?;
        let has_foreign_files =
            managed::adopt_files(&file_table, &mut table.contents, self.sources)?;
        if has_foreign_files {
            table.admit_foreign_files();
        }
        Ok(())
    }
}

/// The blobs of tables' statistics. See [`crate::statistics::StatisticsStore`].
impl Change<'_> {
    pub fn sketches_of(&self, table: &Table) -> Result<Arc<Sketches>> {
        let store = self.local.records;
        store.sketches(table.require_id()?)
    }

    /// Replaces a blob, or deletes it if there is no `data`.
    pub fn set_blob(&self, table: &Table, name: &str, data: Option<&[u8]>) -> Result<()> {
        let store = self.local.records;
        store.set_blob(table.require_id()?, name, data)
    }

    /// Deletes all of a table's blobs. Call it while the table still has its columns' statistics.
    pub fn remove_blobs(&self, table: &Table) -> Result<()> {
        let store = self.local.records;
        store.erase(table.require_id()?, &table.statistics)
    }

    /// Erases all statistics that hold values of a table's rows.
    pub fn forget_values(&self, table: &mut Table) -> Result<()> {
        let store = self.local.records;
        store.forget_values(table.require_id()?, &mut table.statistics)
    }
}
