//! Changes to the catalog. Each happens whole or not at all.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::garbage::{Lease, STAGING};
use super::snapshot::{files_of, files_on_disk};
use super::store::Records;
use super::table::{Body, Database, Storage, Table};
use super::{Catalog, DEFAULT_DATABASE};
use crate::error::{Error, Result, bail};
use crate::files::{DataFile, PartitionValues};
use crate::statistics::sketches::Sketches;

/// One transaction.
pub struct Change<'a> {
    pub records: &'a Records<'a>,
    root: &'a Path,
    sources: &'a crate::files::Sources,
}

fn storage_of(table: &Table) -> Result<Storage> {
    table.storage().cloned().ok_or_else(|| Error::internal("A view has no files"))
}

fn create_folder(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).map_err(|cause| Error::writing(folder, cause))
}

impl Catalog {
    pub fn change<T>(&self, work: impl FnOnce(&Change) -> Result<T>) -> Result<T> {
        // The warehouse may not have existed when the statement began.
        if self.lease.borrow().as_ref().is_some_and(|lease| !lease.is_held()) {
            self.store.write(|_| Ok(()))?;
            self.lease.replace(Some(Lease::take(&self.store)?));
        }
        self.store.write(|records| work(&Change { records, root: &self.store.root, sources: &self.sources }))
    }

    /// Changes a table as it is now, which another process may have changed since it was read.
    pub fn update<T>(&self, table: &Table, work: impl FnOnce(&mut Table, &Change) -> Result<T>) -> Result<T> {
        self.change(|change| {
            let (seen, mut table) = (&table.definition, change.records.current(table)?);
            table.follow(seen);
            let outcome = work(&mut table, change)?;
            change.records.save(&table)?;
            Ok(outcome)
        })
    }

    /// A folder for a write to fill, which no reader sees. It is on the file system of `storage`,
    /// so that its files can be moved into place.
    pub fn stage(&self, storage: &Storage) -> Result<PathBuf> {
        let parent = if storage.managed { Path::new("") } else { &storage.location };
        let folder = parent.join(format!("{STAGING}{}", uuid::Uuid::new_v4()));
        self.change(|change| change.records.discard(&folder, parent))?;
        let folder = self.store.root.join(folder);
        create_folder(&folder)?;
        Ok(folder)
    }

    /// Moves staged files into a table's folder, where they are garbage until [`Change::add_files`].
    pub fn place(&self, staging: &Path, files: &[DataFile], storage: &Storage) -> Result<()> {
        self.change(|change| {
            files
                .iter()
                .try_for_each(|file| change.records.discard(&storage.location.join(&file.path), &storage.location))
        })?;
        let mut folders = std::collections::BTreeSet::new();
        for file in files {
            let target = self.store.root.join(&storage.location).join(&file.path);
            if let Some(folder) = target.parent().filter(|folder| folders.insert(folder.to_path_buf())) {
                create_folder(folder)?;
            }
            super::crash::step();
            std::fs::rename(staging.join(&file.path), &target).map_err(|cause| Error::writing(&target, cause))?;
        }
        // The new names must outlast a power cut if the commit does. Not every system can sync a folder.
        folders.iter().flat_map(std::fs::File::open).for_each(|folder| _ = folder.sync_all());
        Ok(())
    }

    /// Creates a folder for a new managed table: its own name, unless that is in use. It goes
    /// again if it is still empty and unused when garbage is next deleted.
    pub fn claim_folder(&self, database: &str, name: &str) -> Result<PathBuf> {
        let parent = if database == DEFAULT_DATABASE { PathBuf::new() } else { format!("{database}.db").into() };
        self.change(|change| {
            create_folder(&self.store.root.join(&parent))?;
            for attempt in 1.. {
                let folder = parent.join(if attempt == 1 { name.to_owned() } else { format!("{name}-{attempt}") });
                match std::fs::create_dir(self.store.root.join(&folder)) {
                    _ if change.records.is_taken(&folder)? => {}
                    Ok(()) => return change.records.discard(&placeholder(&folder), Path::new("")).map(|()| folder),
                    Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => {}
                    Err(cause) => return Err(Error::writing(&self.store.root.join(folder), cause)),
                }
            }
            Err(Error::internal("No folder is free"))
        })
    }
}

/// A file that never exists. As garbage, it takes its folder with it if that is empty.
fn placeholder(folder: &Path) -> PathBuf {
    folder.join("_unused")
}

impl Change<'_> {
    fn require_database(&self, name: &str) -> Result<()> {
        if name != DEFAULT_DATABASE && !self.records.databases()?.iter().any(|(candidate, _)| candidate == name) {
            bail!("SCHEMA_NOT_FOUND", "There is no database `{name}`.");
        }
        Ok(())
    }

    pub fn create_database(&self, name: &str, database: &Database) -> Result<()> {
        if self.require_database(name).is_ok() {
            bail!("SCHEMA_ALREADY_EXISTS", "The database `{name}` already exists.");
        }
        self.records.add_database(name, database)
    }

    pub fn ensure_database(&self, name: &str) -> Result<()> {
        self.require_database(name).or_else(|_| {
            self.records.add_database(name, &Database { owner: crate::settings::user_name(), ..Database::default() })
        })
    }

    pub fn require_free(&self, database: &str, name: &str) -> Result<()> {
        self.require_database(database)?;
        self.records.table(database, name)?.map_or(Ok(()), |taken| Err(super::already_exists(&taken)))
    }

    pub fn create(&self, table: &Table) -> Result<()> {
        self.require_free(&table.database, &table.name)?;
        if let Body::Files(Storage { managed: true, location, .. }) = &table.definition.body {
            if self.records.is_taken(location)? {
                bail!(
                    "CONCURRENT_MODIFICATION",
                    "Another process renamed {} while it was being replaced.",
                    table.qualified_name()
                );
            }
            self.records.keep(&placeholder(location))?;
        }
        self.records.save(table)
    }

    /// A managed table's files go with it. An external table's are never touched.
    pub fn drop_table(&self, table: &Table) -> Result<()> {
        let table = self.records.current(table)?;
        if let Body::Files(Storage { managed: true, location, .. }) = &table.definition.body {
            let files = table.contents.files.iter().map(|file| location.join(&file.path));
            files.chain([placeholder(location)]).try_for_each(|path| self.records.discard(&path, Path::new("")))?;
        }
        self.records.remove(&table)
    }

    /// Makes files that were put in place part of the table.
    pub fn add_files(&self, table: &mut Table, files: &[DataFile]) -> Result<()> {
        let storage = storage_of(table)?;
        for file in files {
            self.records.keep(&storage.location.join(&file.path))?;
            if !file.partition.is_empty() {
                table.contents.partition(&file.partition).dropped = false;
            }
        }
        table.contents.files.extend(files.iter().filter(|_| storage.managed).cloned());
        table.contents.version += 1;
        Ok(())
    }

    /// Deletes the files of some partitions, but none that lie outside the table's folder.
    pub fn remove_files(&self, table: &mut Table, is_removed: impl Fn(&PartitionValues) -> bool) -> Result<()> {
        let storage = storage_of(table)?;
        let paths: Vec<PathBuf> = match storage.managed {
            true => table
                .contents
                .files
                .extract_if(.., |file| is_removed(&file.partition))
                .map(|file| storage.location.join(file.path))
                .collect(),
            false => files_on_disk(self.sources, Some(self.records), self.root, table, &storage)?
                .into_iter()
                .filter(|file| is_removed(&file.partition))
                .map(|file| file.path)
                .collect(),
        };
        table.contents.version += 1;
        paths.iter().try_for_each(|path| self.records.discard(path, &storage.location))
    }

    /// Makes a managed table's list of files agree with its folder.
    pub fn adopt_files(&self, table: &mut Table) -> Result<()> {
        let storage = storage_of(table)?;
        let folder = self.root.join(&storage.location);
        create_folder(&folder)?;
        let relative = |file: DataFile| DataFile {
            path: file.path.strip_prefix(&folder).unwrap_or(&file.path).to_owned(),
            modified: 0,
            ..file
        };
        let mut found: indexmap::IndexMap<_, _> =
            files_on_disk(self.sources, Some(self.records), self.root, table, &storage)?
                .into_iter()
                .map(relative)
                .map(|file| (file.path.clone(), file))
                .collect();
        // Known files keep their order, which is that of the inserts.
        let known: Vec<_> = table.contents.files.iter().filter_map(|file| found.swap_remove(&file.path)).collect();
        found.sort_keys();
        table.contents.files = known.into_iter().chain(found.into_values()).collect();
        table.contents.version += 1;
        Ok(())
    }

    pub fn files_of(&self, table: &Table) -> Result<Vec<DataFile>> {
        files_of(self.sources, Some(self.records), self.root, table)
    }

    pub fn sketches_of(&self, table: &Table) -> Result<Arc<Sketches>> {
        let blobs = self.records.blobs(table)?;
        Ok(Sketches::new(move |name| blobs.get(name).cloned()))
    }
}
