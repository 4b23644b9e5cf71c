//! The warehouse: a folder with the files of managed tables, and a SQLite metastore that defines
//! them. Several processes may share one. `docs/storage.md` says what it guarantees.
//!
//! | File | Its job |
//! |---|---|
//! | `metastore` | Opens the SQLite file, and runs transactions on it. |
//! | `records`, `functions` | The SQL for each kind of record. |
//! | `shared` | The statistics that it keeps for the tables of shared catalogs. |
//! | `transaction` | The interfaces through which statements and commits change those. |
//! | `claims` | Which locations belong to which table. |
//! | `lease` | Keeps files alive while statements run, and then deletes the garbage. |
//! | `migration` | Reads and upgrades a warehouse of format 1. |

mod claims;
mod functions;
mod lease;
mod metastore;
mod migration;
mod records;
mod shared;
mod transaction;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::interface::list_without_lock;
use super::{
    Catalog, DEFAULT_DATABASE, Database, SqlFunction, TEMPORARY_CATALOG, Table, TableName,
};
use crate::base::error::{Error, Result};
use crate::statistics::history::{History, TableTag};
use crate::statistics::sketches::Sketches;
use crate::storage::Location;
use crate::tables::commit::Ledger;
use crate::tables::{FileList, ListRequest, Sources, TableId};
pub use lease::Lease;
use metastore::Metastore;
use records::Records;
pub use shared::LocalRecord;
pub use transaction::WarehouseTransaction;

pub struct Warehouse {
    metastore: Arc<Metastore>,
    /// What messages call it in place of its folder.
    alias: Option<&'static str>,
    sketches: Mutex<HashMap<TableId, KeptSketches>>,
    /// The stamps of the records of shared catalogs' tables that the next write erases.
    obsolete: Mutex<HashMap<TableId, i64>>,
    history: Arc<History>,
}

/// A table's blobs, which stay decoded between statements.
struct KeptSketches {
    /// The stamp of the statistics that they belong to.
    stamp: i64,
    sketches: Arc<Sketches>,
}

/// The folder of a database's managed tables, from the warehouse's.
fn database_folder(database: &str) -> PathBuf {
    if database == DEFAULT_DATABASE {
        PathBuf::new()
    } else {
        format!("{database}.db").into()
    }
}

fn with_default_database(mut stored: BTreeMap<String, Database>) -> BTreeMap<String, Database> {
    let default = Database {
        comment: Some("default database".to_owned()),
        ..Database::default()
    };
    stored.entry(DEFAULT_DATABASE.to_owned()).or_insert(default);
    stored
}

impl Warehouse {
    /// The warehouse in a folder, of which nothing is touched before the first write.
    pub fn new(
        folder: &Path,
        catalog: &'static str,
        alias: Option<&'static str>,
    ) -> Result<Warehouse> {
        let root = std::path::absolute(folder).map_err(|cause| Error::reading(folder, cause))?;
        Ok(Warehouse {
            history: Arc::new(History::new(&root)),
            metastore: Arc::new(Metastore::new(root.components().collect(), catalog)),
            alias,
            sketches: Mutex::default(),
            obsolete: Mutex::default(),
        })
    }

    /// Has this warehouse respect the locations of the `other` one's tables, as it does its own.
    pub fn set_companion(&self, other: &Warehouse) {
        let Metastore { root, catalog, .. } = &*other.metastore;
        let companion = || Box::new(Metastore::new(root.clone(), catalog));
        self.metastore.companion.get_or_init(companion);
    }

    /// Has the counts of this warehouse's tables kept with those of the `other` one's, since a query
    /// may read both.
    pub fn share_history(&mut self, other: &Warehouse) {
        self.history = other.history.clone();
    }

    /// The row counts of the subplans that have run.
    ///
    /// They get no file in a warehouse of format 1. That may still be used by an earlier costql,
    /// which would not erase them with their tables.
    pub fn history(&self) -> Arc<History> {
        let is_lasting = !self.has_alias() && self.metastore.is_current_and_writable();
        self.history.set_lasting(is_lasting);
        self.history.clone()
    }

    /// Whether it goes by another name than its folder, as one that does not last does.
    pub fn has_alias(&self) -> bool {
        self.alias.is_some()
    }

    /// Creates the folder and the metastore, unless they exist.
    pub fn create(&self) -> Result<()> {
        self.metastore.write(|_| Ok(()))
    }

    pub fn lease(&self) -> Result<Lease> {
        Lease::take(&self.metastore)
    }

    /// How many commits have moved files. A listing is whole if this did not change meanwhile.
    pub fn commit_count(&self) -> Result<i64> {
        self.metastore
            .read_settled(|records| records.commit_count())
    }

    /// Refuses a path for a file that the user asks for, if a warehouse or a managed table owns it.
    pub fn check_output(&self, path: &Path) -> Result<()> {
        claims::check_output(path, &self.metastore)
    }

    /// Refuses a folder that overlaps the location of a table or of one of the `others`, or
    /// that holds the warehouse.
    pub fn check_directory<'a>(
        &self,
        folder: &Location,
        others: impl Iterator<Item = &'a Table>,
    ) -> Result<()> {
        claims::check_directory(folder, others, &self.metastore)
    }

    /// Makes a `check` that needs what a commit knows, and changes nothing. It passes if there is no
    /// metastore yet.
    pub fn dry_run(
        &self,
        sources: &Sources,
        check: impl FnOnce(&dyn Ledger) -> Result<()>,
    ) -> Result<()> {
        self.metastore.read(|records| {
            check(&WarehouseTransaction {
                warehouse: self,
                records,
                sources,
            })
        })
    }

    /// The blobs that belong to a table's statistics, to be read on demand.
    pub fn sketches(&self, table: &Table) -> Arc<Sketches> {
        let Some(id) = table.id else {
            return Sketches::new(|_| None);
        };
        let stamp = table.statistics.stamp;
        let mut all_kept = self.sketches.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kept) = all_kept.get(&id)
            && kept.stamp == stamp
        {
            return kept.sketches.clone();
        }

        let metastore = self.metastore.clone();
        let sketches = Sketches::new(move |name| {
            let blob = metastore.read(|records| records.blob(id, stamp, name));
            blob.ok()?
        });
        let kept = KeptSketches {
            stamp,
            sketches: sketches.clone(),
        };
        all_kept.insert(id, kept);
        sketches
    }

    /// Runs `work` such that all its changes happen, or none.
    pub fn write<T>(
        &self,
        sources: &Sources,
        work: impl FnOnce(&WarehouseTransaction) -> Result<T>,
    ) -> Result<T> {
        self.metastore.write(|records| {
            self.erase_obsolete(records)?;
            let result = work(&WarehouseTransaction {
                warehouse: self,
                records,
                sources,
            })?;
            // This comes before the commit, so that no crash can leave the counts behind.
            self.forget_history(&records.forgotten.take());
            Ok(result)
        })
    }

    fn forget_history(&self, tables: &[TableId]) {
        let is_temporary = self.metastore.catalog == TEMPORARY_CATALOG;
        let tags = tables.iter().map(|id| TableTag::new(*id, is_temporary));
        if !tables.is_empty() {
            self.history.forget(&tags.collect::<Vec<_>>());
        }
    }

    /// Lists a table as the metastore has it now.
    fn list_current(
        &self,
        table: &Table,
        records: &Records,
        sources: &Sources,
    ) -> Result<(Table, FileList)> {
        let current = match table.id {
            Some(_) => records.current(table)?,
            None => table.clone(),
        };
        let replaced = migration::replaced_in_place(records)?.into_iter();
        let request = ListRequest {
            version: None,
            replaced: replaced.map(|file| Location::local(file.path)).collect(),
        };
        let file_table = current.file_table(self)?;
        let list = file_table.list_files(&current.contents, &request, sources)?;
        Ok((current, list))
    }
}

impl Catalog for Warehouse {
    fn name(&self) -> &str {
        self.metastore.catalog
    }

    fn databases(&self) -> Result<BTreeMap<String, Database>> {
        let stored = self.metastore.read(|records| records.databases())?;
        Ok(with_default_database(stored))
    }

    fn tables(&self, database: &str) -> Result<Vec<Table>> {
        self.metastore.read(|records| records.tables(database))
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        self.metastore.read(|records| records.table(name))
    }

    fn all_tables(&self) -> Result<Vec<Table>> {
        self.metastore.read(|records| records.all_tables())
    }

    fn functions(&self, database: &str) -> Result<Vec<SqlFunction>> {
        self.metastore.read(|records| records.functions(database))
    }

    fn function(&self, name: &TableName) -> Result<Option<SqlFunction>> {
        self.metastore.read(|records| records.function(name))
    }

    fn description(&self) -> String {
        match self.alias {
            Some(alias) => format!("the warehouse {alias}"),
            None => format!("the warehouse {}", self.metastore.root.display()),
        }
    }

    fn locate(&self, stored: &Location) -> Location {
        stored.resolved(&self.metastore.root)
    }

    fn database_location(&self, database: &str) -> Option<Location> {
        Some(self.locate(&Location::local(database_folder(database))))
    }

    /// Lists a local folder while the metastore is read, so that no commit moves files half-way
    /// through.
    fn list_files(
        &self,
        table: &mut Table,
        version: Option<u64>,
        sources: &Sources,
    ) -> Result<FileList> {
        let storage = table.require_storage()?;
        let is_local_folder = !storage.managed && !storage.location.is_remote() && !table.has_log();
        if is_local_folder {
            let list = |records: &Records| self.list_current(table, records, sources).map(Some);
            // Without a metastore there is no commit to wait for.
            if let Some((current, list)) = self.metastore.read_settled(list)? {
                *table = current;
                return Ok(list);
            }
        }
        list_without_lock(self, table, version, sources)
    }

    fn check_change(&self) -> Result<()> {
        Ok(())
    }
}
