//! The tables of a folder. Each is defined from its files when a statement first names it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use itertools::Itertools;

use super::layout::{database_folders, table_folders};
use crate::base::error::{Error, ErrorClass, Result, error};
use crate::catalog::interface::list_without_lock;
use crate::catalog::shared_record::SharedRecord;
use crate::catalog::{
    Body, Catalog, DEFAULT_CATALOG, Database, Table, TableDefinition, TableName, shared_table_id,
};
use crate::storage::Location;
use crate::storage::local::real_path;
use crate::tables::detect::{Detected, Survey, detect_logged};
use crate::tables::{FileList, Provider, Sources, Storage};

pub struct FolderTables {
    root: Location,
    /// The root as text, the same however it was typed, since statistics are kept under it.
    address: String,
    sources: Arc<Sources>,
    /// By their folders. Finding the columns of text takes reading all of it.
    known: Mutex<HashMap<Location, Known>>,
}

/// What was found of a table without a log.
struct Known {
    /// That of the files that it was found from.
    fingerprint: u64,
    detected: Detected,
    has_told_guesses: bool,
}

impl FolderTables {
    pub fn new(root: Location, sources: Arc<Sources>) -> FolderTables {
        let address = match root.as_local() {
            Some(path) => real_path(path).display().to_string(),
            None => root.to_string(),
        };
        FolderTables {
            address: address.trim_end_matches('/').to_owned(),
            root,
            sources,
            known: Mutex::default(),
        }
    }

    /// Whether a location holds the warehouse, or lies in one of its folders. A new name at its top
    /// is no table's.
    pub fn overlaps(&self, location: &Location) -> Result<bool> {
        let root = self.resolved(&self.root)?;
        let location = self.resolved(location)?;
        if root.starts_with(&location) {
            return Ok(true);
        }
        let Some(top) = location
            .strip_prefix(&root)
            .and_then(|inside| inside.iter().next())
        else {
            return Ok(false);
        };
        let listed = self.sources.store(&root)?.list_folder(&root)?;
        let mut folders = listed.iter().filter(|entry| entry.is_folder);
        Ok(folders.any(|entry| entry.location.path().file_name() == Some(top)))
    }

    /// The one spelling of a location: without links, or with its server's name.
    fn resolved(&self, location: &Location) -> Result<Location> {
        Ok(match location.as_local() {
            Some(path) => Location::local(real_path(path)),
            None => self.sources.store(location)?.qualified(location),
        })
    }

    /// The error for any change to what the folder holds.
    pub fn refusal(&self) -> Error {
        error!(
            "UNSUPPORTED_FEATURE.CATALOG",
            "costql only reads {}, since Spark's metastore would not learn of a change. Change a \
             copy that CREATE TABLE ... AS SELECT makes under another name, or connect to the \
             metastore.",
            self.description()
        )
    }

    pub fn has_table(&self, name: &TableName) -> Result<bool> {
        Ok(self.folders(&name.namespace)?.contains_key(&name.name))
    }

    fn folders(&self, database: &str) -> Result<BTreeMap<String, Location>> {
        table_folders(&self.root, database, &self.sources)
    }

    fn known(&self) -> MutexGuard<'_, HashMap<Location, Known>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn detect(&self, folder: &Location) -> Result<Detected> {
        if let Some(logged) = detect_logged(folder, &self.sources)? {
            return Ok(logged);
        }
        let survey = Survey::take(folder, &self.sources)?;
        let fingerprint = survey.fingerprint();
        if let Some(known) = self.known().get(folder)
            && known.fingerprint == fingerprint
        {
            return Ok(known.detected.clone());
        }

        let detected = survey.detect(&self.sources)?;
        let known = Known {
            fingerprint,
            detected: detected.clone(),
            has_told_guesses: false,
        };
        self.known().insert(folder.clone(), known);
        Ok(detected)
    }

    /// A table that cannot be read has a definition too, which keeps the reason.
    fn define(&self, name: TableName, folder: Location) -> Result<Table> {
        let reason = match self.detect(&folder) {
            Ok(detected) => return Ok(self.table_of(name, detected)),
            Err(error) if error.is(ErrorClass::OperationCanceled) => return Err(error),
            Err(reason) => reason,
        };
        // A store that has stopped answering is no fault of one table's.
        self.databases()?;

        let placeholder = Detected {
            columns: Vec::new(),
            storage: Storage::external(Provider::default(), folder),
            guesses: Vec::new(),
        };
        let record = SharedRecord {
            refusal: Some(reason),
            provider: Some("unknown".to_owned()),
            ..SharedRecord::default()
        };
        Ok(Table {
            shared: Some(Arc::new(record)),
            ..self.table_of(name, placeholder)
        })
    }

    fn table_of(&self, name: TableName, detected: Detected) -> Table {
        let definition = TableDefinition {
            comment: (!detected.guesses.is_empty()).then(|| detected.guesses.join(" ")),
            owner: String::new(),
            created_at: 0,
            created_by: "unknown".to_owned(),
            ..TableDefinition::new(detected.columns, Body::Files(detected.storage))
        };
        // A folder does not say when its table was made. Statistics are checked against the files.
        let id = shared_table_id(&self.address, &name, "");
        Table {
            id: Some(id),
            ..Table::new(name, definition)
        }
    }

    /// What was guessed of a table, the first time that this is asked.
    fn untold_guesses(&self, table: &Table) -> Option<String> {
        let mut all_known = self.known();
        let known = all_known.get_mut(&table.storage()?.location)?;
        let guesses = table.definition.comment.as_ref()?;
        let has_told = std::mem::replace(&mut known.has_told_guesses, true);
        (!has_told).then(|| format!("{} is read without a metastore. {guesses}", table.full_name))
    }
}

impl Catalog for FolderTables {
    fn name(&self) -> &str {
        DEFAULT_CATALOG
    }

    fn databases(&self) -> Result<BTreeMap<String, Database>> {
        let names = database_folders(&self.root, &self.sources)?.into_keys();
        Ok(names.map(|name| (name, Database::default())).collect())
    }

    fn tables(&self, database: &str) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for (name, folder) in self.folders(database)? {
            let name = TableName::new(self.name(), database, &name);
            tables.push(self.define(name, folder)?);
        }
        Ok(tables)
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        let folder = self.folders(&name.namespace)?.remove(&name.name);
        folder
            .map(|folder| self.define(name.clone(), folder))
            .transpose()
    }

    fn table_names(&self, database: &str) -> Result<Vec<String>> {
        Ok(self.folders(database)?.into_keys().collect_vec())
    }

    fn description(&self) -> String {
        format!("the Spark warehouse {}", self.root)
    }

    fn database_location(&self, database: &str) -> Option<Location> {
        database_folders(&self.root, &self.sources)
            .ok()?
            .remove(database)
    }

    fn list_files(
        &self,
        table: &mut Table,
        version: Option<u64>,
        sources: &Sources,
    ) -> Result<FileList> {
        let mut list = list_without_lock(self, table, version, sources)?;
        let notices = [self.untold_guesses(table), list.notice];
        list.notice = notices
            .into_iter()
            .flatten()
            .reduce(|all, next| all + "\n" + &next);
        Ok(list)
    }

    fn shared_address(&self) -> Option<&str> {
        Some(&self.address)
    }

    fn check_change(&self) -> Result<()> {
        Err(self.refusal())
    }
}
