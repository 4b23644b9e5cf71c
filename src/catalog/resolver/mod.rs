//! A session's way to tables: its catalogs, its temporary objects, and what its statement has read.
//!
//! `catalogs` makes typed names full, `lookup` turns those into definitions, and `reading` turns
//! those into snapshots. This file has the life of a statement, and its changes.

mod catalogs;
mod functions;
mod lookup;
mod reading;
mod statistics;
mod temporary;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::warehouse::{Warehouse, WarehouseTransaction};
use super::{
    Catalog, Change, Connections, DEFAULT_CATALOG, Lease, Local, SqlFunction, TEMPORARY_CATALOG,
    Table, TableName, TableSource, Transaction, Variables,
};
use crate::base::error::{Error, Result, bail};
use crate::base::test_hooks;
use crate::formats::DataFile;
use crate::storage::Location;
use crate::tables::commit::ownership::real_name;
use crate::tables::commit::{Staged, check_write, remote, reserve_staging_folder};
use crate::tables::{FileTable, Sources, managed};
pub use reading::Resolved;
use reading::SnapshotKey;
pub use temporary::ScratchFolders;

pub struct Resolver {
    connections: Connections,
    /// The local warehouse, which is open even while another catalog has its name. Its lease covers
    /// every local file that a statement reads.
    warehouse: Arc<Warehouse>,
    pub sources: Arc<Sources>,
    /// By their names. The global ones are among them.
    pub temporary_views: BTreeMap<TableName, Table>,
    /// By their names.
    pub temporary_functions: BTreeMap<String, SqlFunction>,
    pub variables: Variables,
    /// `None` until the session has made a temporary table.
    temporary_tables: Option<Arc<Warehouse>>,
    /// What the statement has read, so that it sees the same files if it names a table twice.
    snapshots: RefCell<HashMap<SnapshotKey, TableSource>>,
    /// What shared catalogs have answered since the statement's last change, so that each is asked
    /// for a table once.
    fetched: RefCell<HashMap<TableName, Option<Table>>>,
    /// Whether the statement's queries are planned with the statistics of columns.
    pub plans_with_statistics: Cell<bool>,
    /// `None` between statements.
    lease: RefCell<Option<Lease>>,
    scratch: Arc<ScratchFolders>,
}

impl Resolver {
    /// Uses the warehouse in a folder, of which nothing is touched before the first write.
    pub fn open(folder: &Path) -> Result<Resolver> {
        let warehouse = Warehouse::new(folder, DEFAULT_CATALOG, None)?;
        Ok(Resolver::new(warehouse, ScratchFolders::default()))
    }

    /// Uses a warehouse that leaves nothing behind.
    pub fn in_memory() -> Result<Resolver> {
        let scratch = ScratchFolders::default();
        let warehouse = scratch.new_warehouse(DEFAULT_CATALOG)?;
        Ok(Resolver::new(warehouse, scratch))
    }

    fn new(warehouse: Warehouse, scratch: ScratchFolders) -> Resolver {
        let warehouse = Arc::new(warehouse);
        let sources = Arc::<Sources>::default();
        Resolver {
            connections: Connections::new(Local {
                warehouse: warehouse.clone(),
                sources: sources.clone(),
            }),
            warehouse,
            sources,
            temporary_views: BTreeMap::new(),
            temporary_functions: BTreeMap::new(),
            variables: Variables::default(),
            snapshots: RefCell::default(),
            fetched: RefCell::default(),
            plans_with_statistics: Cell::default(),
            lease: RefCell::default(),
            temporary_tables: None,
            scratch: Arc::new(scratch),
        }
    }

    /// Another resolver of the same tables, to look names up with between statements.
    pub fn for_lookups(&self) -> Resolver {
        Resolver {
            connections: self.connections.clone(),
            warehouse: self.warehouse.clone(),
            sources: self.sources.clone(),
            temporary_views: self.temporary_views.clone(),
            temporary_functions: self.temporary_functions.clone(),
            variables: self.variables.clone(),
            snapshots: RefCell::default(),
            fetched: RefCell::default(),
            plans_with_statistics: Cell::default(),
            lease: RefCell::default(),
            temporary_tables: self.temporary_tables.clone(),
            scratch: Arc::default(),
        }
    }

    /// Like [`Self::for_lookups`], with the local warehouse as its only catalog.
    pub fn for_local_lookups(&self) -> Resolver {
        Resolver {
            connections: self.connections.local_only(),
            ..self.for_lookups()
        }
    }

    /// Whether the warehouse is deleted with the session.
    pub fn is_in_memory(&self) -> bool {
        self.warehouse.has_alias()
    }

    /// Refuses a path for a file that the user asks for, such as an export, if a warehouse or a
    /// managed table owns it.
    pub fn check_output(&self, path: &Path) -> Result<()> {
        let absolute = std::path::absolute(path).map_err(|cause| Error::writing(path, cause))?;
        let location = Location::local(absolute);
        for catalog in self.connections.opened() {
            catalog.check_overwrite(&location)?;
        }
        self.warehouse.check_output(path)
    }

    /// Refuses a folder whose files are all to be replaced, if it holds or lies in the location of
    /// any table, or if it holds the warehouse or a metastore's database.
    pub fn check_directory(&self, folder: &Location) -> Result<()> {
        for catalog in self.connections.opened() {
            catalog.check_directory(folder)?;
        }
        let catalog = self.catalog(DEFAULT_CATALOG)?;
        let mut shared_tables = Vec::new();
        if catalog.is_metastore() {
            refuse_databases_within(folder, &*catalog)?;
            shared_tables = catalog.all_tables()?;
        }
        self.warehouses().try_for_each(|warehouse| {
            let others = self.temporary_views.values().chain(&shared_tables);
            warehouse.check_directory(folder, others)
        })
    }

    /// Refuses a write to a table that removes the `replaced` files, if its commit would be
    /// refused. This changes nothing.
    pub fn check_write(&self, table: &Table, replaced: &[DataFile]) -> Result<()> {
        let file_table = self.file_table(table)?;
        let warehouse = self.warehouse_for(&table.full_name.catalog);
        warehouse.dry_run(&self.sources, |ledger| {
            check_write(&file_table, replaced, ledger)
        })
    }

    /// The warehouse that moves the files of a catalog's tables, and keeps their blobs.
    fn warehouse_for(&self, catalog: &str) -> &Warehouse {
        match &self.temporary_tables {
            Some(temporary) if catalog == TEMPORARY_CATALOG => temporary,
            _ => &self.warehouse,
        }
    }

    /// Refuses a new managed table if its database's LOCATION cannot hold one. This changes nothing.
    pub fn check_new_folder(&self, name: &TableName) -> Result<()> {
        if self.catalog(&name.catalog)?.shared_address().is_some() {
            return Ok(());
        }
        let Some(location) = self.database(&name.database())?.location else {
            return Ok(());
        };
        self.warehouse.dry_run(&self.sources, |ledger| {
            managed::check_parent(&location, ledger)
        })
    }

    /// Starts a statement, which sees the catalogs afresh.
    pub fn begin(&self) -> Result<()> {
        self.take_lease()
    }

    fn take_lease(&self) -> Result<()> {
        let mut lease = self.warehouse.lease()?;
        if let Some(temporary_tables) = &self.temporary_tables {
            lease.companion = Some(Box::new(temporary_tables.lease()?));
        }
        self.lease.replace(Some(lease));
        Ok(())
    }

    /// Ends a statement, and returns what keeps its files alive while its rows are read.
    pub fn end(&self) -> Option<Lease> {
        self.forget_snapshots();
        self.lease.take()
    }

    /// What is needed to find, read and write a table's files.
    pub fn file_table(&self, table: &Table) -> Result<FileTable> {
        table.file_table(&*self.catalog_of(table)?)
    }

    /// Runs `work` as one transaction of the catalog of this name.
    pub fn change<T>(&self, catalog: &str, work: impl FnOnce(&Change) -> Result<T>) -> Result<T> {
        self.change_in(&*self.catalog(catalog)?, work)
    }

    /// Runs `work` as one transaction of the catalog that changes this table's files.
    pub fn change_for<T>(
        &self,
        table: &Table,
        work: impl FnOnce(&Change) -> Result<T>,
    ) -> Result<T> {
        self.change_in(&*self.catalog_of(table)?, work)
    }

    /// Files in remote folders are committed as the last step of `work`, and cleared up once no lock
    /// is held any more.
    fn change_in<T>(
        &self,
        catalog: &dyn Catalog,
        work: impl FnOnce(&Change) -> Result<T>,
    ) -> Result<T> {
        let remote = self.sources.remote_commit();
        remote.run(|| {
            self.transact(catalog, |change| {
                let result = work(change)?;
                remote.seal()?;
                Ok(result)
            })
        })
    }

    fn transact<T>(
        &self,
        catalog: &dyn Catalog,
        work: impl FnOnce(&Change) -> Result<T>,
    ) -> Result<T> {
        catalog.check_change()?;

        self.transact_locally(catalog.name(), |local| {
            let run = |transaction: &dyn Transaction| {
                work(&Change {
                    catalog,
                    transaction,
                    local,
                    sources: &self.sources,
                })
            };
            if catalog.shared_address().is_none() {
                let guarded = catalog.guard(local);
                return run(guarded.as_deref().unwrap_or(local));
            }
            let mut result = None;
            catalog.transact(
                &self.sources,
                Box::new(|transaction| {
                    result = Some(run(transaction)?);
                    Ok(())
                }),
            )?;
            result.ok_or_else(|| Error::internal("A catalog did not run a change"))
        })
    }

    /// Runs `work` as one transaction of the warehouse that serves the catalog of this name.
    fn transact_locally<T>(
        &self,
        catalog: &str,
        work: impl FnOnce(&WarehouseTransaction) -> Result<T>,
    ) -> Result<T> {
        let warehouse = self.warehouse_for(catalog);
        if catalog != TEMPORARY_CATALOG {
            self.hold_lease()?;
        }
        let result = warehouse.write(&self.sources, work);
        self.fetched.borrow_mut().clear();
        result
    }

    /// A lease holds nothing if the warehouse did not exist when the statement began. This creates
    /// the warehouse, and takes the lease again.
    fn hold_lease(&self) -> Result<()> {
        let is_idle = matches!(&*self.lease.borrow(), Some(lease) if !lease.is_held());
        if is_idle {
            self.warehouse.create()?;
            self.take_lease()?;
        }
        Ok(())
    }

    /// Changes a table as it is now, which another process may have changed since it was read.
    pub fn update<T>(
        &self,
        table: &Table,
        work: impl FnOnce(&mut Table, &Change) -> Result<T>,
    ) -> Result<T> {
        self.change_for(table, |change| {
            change.update(table, |current| work(current, change))
        })
    }

    /// Creates a folder for a write to fill, which no reader sees. It is garbage from the start, so
    /// it goes with all that a commit has not moved out of it.
    pub fn create_staging_folder(&self, table: &Table) -> Result<PathBuf> {
        let file_table = self.file_table(table)?;
        let staging = self.change_for(table, |change| {
            reserve_staging_folder(&file_table, change.local)
        })?;
        std::fs::create_dir_all(&staging).map_err(|cause| Error::writing(&staging, cause))?;
        test_hooks::pause_after_staging();
        Ok(staging)
    }

    /// Sends the staged files of tables to the remote folders that they go to, if any. The next
    /// change commits them or takes them back. `is_append` promises that it removes no file.
    pub fn upload(&self, writes: &[(&Table, &Staged)], is_append: bool) -> Result<()> {
        self.sources.remote_commit().prepare(|| {
            writes.iter().try_for_each(|(table, staged)| {
                let file_table = self.file_table(table)?;
                remote::upload(
                    &file_table,
                    &table.contents,
                    staged,
                    is_append,
                    &self.sources,
                )
            })
        })
    }

    /// Creates the folder of a new managed table, and returns the location to record for it.
    pub fn claim_folder(&self, name: &TableName) -> Result<Location> {
        self.change(&name.catalog, |change| {
            change.transaction.claim_folder(name)
        })
    }
}

fn refuse_databases_within(folder: &Location, catalog: &dyn Catalog) -> Result<()> {
    let real = real_name(folder);
    for (name, database) in catalog.databases()? {
        if database
            .location
            .is_some_and(|own| real_name(&own).starts_with(&real))
        {
            bail!(
                "UNSUPPORTED_FEATURE.OVERLAPPING_LOCATIONS",
                "{folder} is or holds the folder of the database {name}, so it cannot be \
                 overwritten as a directory."
            );
        }
    }
    Ok(())
}
