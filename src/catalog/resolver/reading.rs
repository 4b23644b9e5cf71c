//! Takes the snapshots that a statement reads, each once.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use itertools::Itertools;

use super::Resolver;
use super::lookup::has_no_versions;
use crate::base::error::Result;
use crate::base::schema::Name;
use crate::base::types::time::Zone;
use crate::catalog::{
    Body, Catalog, DEFAULT_CATALOG, DatabaseName, Lifetime, RegisteredTable, Snapshot, Table,
    TableDefinition, TableName, TableSource, View, system,
};
use crate::storage::Location;
use crate::tables::commit::ownership::real_name;
use crate::tables::{DefineRequest, Provider, Storage};

/// What a name in a query stands for.
#[derive(Clone)]
pub enum Resolved {
    Files(TableSource),
    View(Table, View),
    /// A `sys` table, with an array for each of its columns.
    Rows(Table, Vec<ArrayRef>),
}

impl Resolved {
    pub fn table(&self) -> &Table {
        match self {
            Resolved::Files(source) => source.table(),
            Resolved::View(table, _) | Resolved::Rows(table, _) => table,
        }
    }
}

/// What a statement has asked for. A version of `None` is the latest.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum SnapshotKey {
    Table {
        name: TableName,
        version: Option<u64>,
    },
    Path {
        provider: &'static str,
        location: Location,
        version: Option<u64>,
    },
}

impl Resolver {
    /// What a name in a query stands for, in the `current` database. `zone` is that of times in
    /// text files which the name gives by their path.
    pub fn resolve(
        &self,
        name: &Name,
        version: Option<u64>,
        current: &DatabaseName,
        zone: Zone,
    ) -> Result<Resolved> {
        // A name such as parquet.`path` stands for files, unless a database is called `parquet`.
        if let [first, path] = &name.0[..]
            && !matches!(Provider::find(first), Ok(None))
            && !self.is_in_database(first, path, current)?
            && let Some(provider) = Provider::find(first)?
        {
            if version.is_some() && !provider.has_log() {
                return Err(has_no_versions(name));
            }
            let source = self.source_at_path(provider, path, version, zone)?;
            return Ok(Resolved::Files(source));
        }

        let mut table = self.table(name, current)?;
        if self.plans_with_statistics.get() {
            table = self.with_column_figures(table)?;
        }
        table.require_readable()?;
        if version.is_some() && !table.has_log() {
            return Err(has_no_versions(name));
        }
        match &table.definition.body {
            Body::Files(_) => Ok(Resolved::Files(self.source_at(table, version)?)),
            Body::View(view) => {
                let view = view.clone();
                Ok(Resolved::View(table, view))
            }
            Body::System => {
                let arrays = system::rows(self, &table)?;
                Ok(Resolved::Rows(table, arrays))
            }
        }
    }

    /// Whether `database.table` is in a database that exists. The catalog is not asked about what
    /// could be no table's name, so that files can be read while its server is down.
    fn is_in_database(&self, database: &str, table: &str, current: &DatabaseName) -> Result<bool> {
        if table.contains(['/', '.']) {
            return Ok(false);
        }
        let catalog = self.catalog(&current.catalog)?;
        Ok(catalog.database(&database.to_lowercase())?.is_some())
    }

    /// A table with all the files that it has for this statement.
    pub fn snapshot(&self, table: Table) -> Result<Arc<Snapshot>> {
        self.source(table)?.snapshot()
    }

    /// A table as this statement sees it. One with registered partitions is not listed yet.
    pub fn source(&self, table: Table) -> Result<TableSource> {
        self.source_at(table, None)
    }

    fn source_at(&self, mut table: Table, version: Option<u64>) -> Result<TableSource> {
        let name = table.full_name.clone();
        let key = SnapshotKey::Table {
            name: name.clone(),
            version,
        };
        if table.has_registered_partitions() {
            return self.source_once(key, || self.unlisted(table));
        }
        self.snapshot_once(key, || {
            let catalog = self.catalog_of(&table)?;
            let list = catalog
                .list_files(&mut table, version, &self.sources)
                .map_err(|error| error.with_note(format_args!("This is the table {name}.")))?;
            if let Some((columns, storage)) = &list.logged {
                table.follow_log(columns, storage);
            }

            let file_table = table.file_table(&*catalog)?;
            let mut snapshot = Snapshot {
                notice: list.notice,
                is_pinned: version.is_some(),
                partition_base: list.partition_base,
                ..Snapshot::new(table, file_table, list.files)
            };
            self.attach_statistics(&mut snapshot);
            Ok(snapshot)
        })
    }

    fn unlisted(&self, table: Table) -> Result<TableSource> {
        let catalog = self.catalog_of(&table)?;
        let mut file_table = table.file_table(&*catalog)?;
        file_table.storage = self.sources.as_read(&file_table.storage);
        let registry = catalog.partition_registry(&table)?;
        let sources = self.sources.clone();
        let warehouse = self.warehouse.clone();
        let registered = RegisteredTable::new(table, file_table, registry, sources, warehouse)?;
        Ok(TableSource::Unlisted(Arc::new(registered)))
    }

    fn source_at_path(
        &self,
        provider: Provider,
        path: &str,
        version: Option<u64>,
        zone: Zone,
    ) -> Result<TableSource> {
        let location = self.sources.qualified(Location::parse(path)?)?;
        let key = SnapshotKey::Path {
            provider: provider.name(),
            location: location.clone(),
            version,
        };
        self.snapshot_once(key, || {
            let commits = self.warehouse.commit_count()?;
            let storage = Storage::external(provider, location.clone());
            let format = storage.table_format();
            let request = DefineRequest {
                columns: Vec::new(),
                storage,
                version,
                zone,
            };
            let found = format.define(request, &self.sources)?;

            let name = TableName::new(DEFAULT_CATALOG, provider.name(), path);
            let definition = TableDefinition::new(found.columns, Body::Files(found.storage));
            let mut table = Table::new(name, definition);
            table.lifetime = Lifetime::Statement;

            // Reading for the columns takes too long to hold writers up, so one may have moved
            // files meanwhile.
            let mut files = found.files;
            let local = location.as_local();
            let is_one_file = local.is_some_and(|path| path.exists() && !path.is_dir());
            if !provider.has_log() && !is_one_file && self.warehouse.commit_count()? != commits {
                let list = self.warehouse.list_files(&mut table, None, &self.sources)?;
                files = list.files;
            }

            let file_table = self.file_table(&table)?;
            Ok(Snapshot {
                notice: found.notice,
                ..Snapshot::new(table, file_table, files)
            })
        })
    }

    /// The snapshot that the statement has under `key`, which is taken if there is none yet.
    fn snapshot_once(
        &self,
        key: SnapshotKey,
        take: impl FnOnce() -> Result<Snapshot>,
    ) -> Result<TableSource> {
        self.source_once(key, || {
            let mut snapshot = take()?;
            snapshot.file_table.storage = self.sources.as_read(snapshot.storage());
            let options = snapshot.storage().parse_options()?;
            snapshot.zone = self.sources.folder_zone(&options);
            Ok(TableSource::Whole(Arc::new(snapshot)))
        })
    }

    fn source_once(
        &self,
        key: SnapshotKey,
        make: impl FnOnce() -> Result<TableSource>,
    ) -> Result<TableSource> {
        if let Some(source) = self.snapshots.borrow().get(&key) {
            return Ok(source.clone());
        }
        let source = make()?;
        self.snapshots.borrow_mut().insert(key, source.clone());
        Ok(source)
    }

    /// Makes the statement see its own changes.
    pub fn forget_snapshots(&self) {
        self.snapshots.borrow_mut().clear();
        self.fetched.borrow_mut().clear();
    }

    /// Whether the statement has read files that may be the table's, under any name. Only another
    /// managed table that wrote all its files itself cannot have any of them.
    pub fn may_have_read(&self, table: &Table) -> bool {
        self.snapshots.borrow().values().any(|read| {
            let storage = read.storage();
            read.table().id == table.id || !storage.managed || storage.has_foreign_files
        })
    }

    /// Whether the statement has read a file in a folder. The files of registered partitions count
    /// only once the query that reads them has been planned.
    pub fn has_read_within(&self, folder: &Location) -> bool {
        let real_folder = real_name(folder);
        let snapshots = self.snapshots.borrow();
        let read = snapshots
            .values()
            .flat_map(TableSource::read_locations)
            .collect_vec();
        // The folders above a file count too, since a link may lead out of the folder again.
        let mut entries = read.iter().flat_map(Location::ancestors).unique();
        entries.any(|entry| real_name(&entry).starts_with(&real_folder))
    }

    /// The names of the tables that the statement has read whose stored statistics are damaged.
    pub fn tables_with_damaged_statistics(&self) -> Vec<TableName> {
        let snapshots = self.snapshots.borrow();
        snapshots
            .values()
            .filter(|read| read.table().statistics.is_damaged || read.sketches().is_damaged())
            .map(|read| read.table().full_name.clone())
            .collect()
    }
}
