//! A write to the metastore, as statements and commits see it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::claims::foreign_claims;
use super::records::Records;
use super::{Warehouse, database_folder, with_default_database};
use crate::base::error::Result;
use crate::catalog::interface::list_without_lock;
use crate::catalog::{Database, Disposal, SqlFunction, Table, TableName, Transaction};
use crate::statistics::StatisticsStore;
use crate::storage::Location;
use crate::storage::local::real_path;
use crate::tables::commit::journal::Move;
use crate::tables::commit::ownership::{Claim, real_name};
use crate::tables::commit::{Ledger, changed_meanwhile};
use crate::tables::{Sources, TableId, managed};

pub struct WarehouseTransaction<'a> {
    pub warehouse: &'a Warehouse,
    pub records: &'a Records<'a>,
    pub sources: &'a Sources,
}

impl WarehouseTransaction<'_> {
    /// Whether a table reads any of the files that have these real paths. One that cannot be listed
    /// reads none.
    fn reads_any(&self, table: &Table, real_paths: &HashSet<PathBuf>) -> bool {
        let Ok(list) = list_without_lock(self.warehouse, table, None, self.sources) else {
            return false;
        };
        let mut files = list.files.iter();
        files.any(|file| real_paths.contains(&real_name(&file.location)))
    }
}

impl Transaction for WarehouseTransaction<'_> {
    fn database(&self, name: &str) -> Result<Option<Database>> {
        Ok(with_default_database(self.records.databases()?).remove(name))
    }

    fn save_database(&self, name: &str, database: &Database) -> Result<()> {
        self.records.save_database(name, database)
    }

    fn remove_database(&self, name: &str, _cascade: bool) -> Result<()> {
        self.records.remove_database(name)
    }

    fn tables(&self, database: &str) -> Result<Vec<Table>> {
        self.records.tables(database)
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        self.records.table(name)
    }

    fn current(&self, table: &Table) -> Result<Table> {
        self.records.current(table)
    }

    fn add(&self, table: &Table) -> Result<()> {
        // The table that this one replaces may have been renamed, and kept its folder.
        if let Some(storage) = table.storage()
            && storage.managed
            && self.records.is_taken(&storage.location)?
        {
            return Err(changed_meanwhile(&table.qualified_name()));
        }
        self.records.save(table)
    }

    fn save(&self, table: &Table) -> Result<()> {
        self.records.save(table)
    }

    fn remove(&self, table: &Table, _files: Disposal) -> Result<()> {
        self.records.remove(table)
    }

    fn functions(&self, database: &str) -> Result<Vec<SqlFunction>> {
        self.records.functions(database)
    }

    fn function(&self, name: &TableName) -> Result<Option<SqlFunction>> {
        self.records.function(name)
    }

    fn save_function(&self, function: &SqlFunction) -> Result<()> {
        self.records.save_function(function)
    }

    fn remove_function(&self, name: &TableName) -> Result<()> {
        self.records.remove_function(name)
    }

    fn claim_folder(&self, name: &TableName) -> Result<Location> {
        let database = self.database(&name.namespace)?;
        let parent = match database.and_then(|database| database.location) {
            None => database_folder(&name.namespace),
            Some(location) => {
                managed::check_parent(&location, self)?;
                location.path().to_owned()
            }
        };
        managed::claim_folder(&parent, &name.name, self)
    }
}

impl Ledger for WarehouseTransaction<'_> {
    fn root(&self) -> &Path {
        self.records.root
    }

    fn sources(&self) -> &Sources {
        self.sources
    }

    fn claims(&self, is_wanted: &dyn Fn(&Claim) -> bool) -> Result<Vec<Claim>> {
        self.records.claims(is_wanted)
    }

    fn foreign_claims(&self, real_folder: &Path) -> Vec<Claim> {
        foreign_claims(real_folder, &real_path(self.records.root))
    }

    fn carry_out(&self, moves: &[Move]) -> Result<()> {
        self.records.carry_out(moves)
    }

    fn discard(&self, path: &Path, kept_folder: &Path) -> Result<()> {
        self.records.discard(path, kept_folder)
    }

    fn forget_values(&self, id: TableId, files: &HashSet<PathBuf>) -> Result<()> {
        let Some(mut table) = self.records.table_by_id(id)? else {
            return Ok(());
        };
        // A location around a file need not read it, as a glob or a folder above the warehouse
        // does not.
        if !table.statistics.columns.is_empty() && self.reads_any(&table, files) {
            self.records.forget_values(id, &mut table.statistics)?;
            self.records.save(&table)?;
        }
        Ok(())
    }
}
