//! Finds the database, table or view that a name stands for.

use super::Resolver;
use crate::base::error::{Error, ErrorClass, Result, bail, did_you_mean, error};
use crate::base::schema::Name;
use crate::catalog::{Database, DatabaseName, Table, TableName, system};

/// A hint looks through a shared catalog only if it has at most so many databases, since each
/// takes a request.
const MAX_SEARCHED_DATABASES: usize = 20;

impl Resolver {
    /// A database, which must exist.
    pub fn database(&self, name: &DatabaseName) -> Result<Database> {
        if name.is_system() {
            return Ok(system::database());
        }
        let catalog = self.catalog(&name.catalog)?;
        if let Some(database) = catalog.database(&name.name)? {
            return Ok(database);
        }
        let mut candidates = catalog.database_names().unwrap_or_default();
        candidates.extend(self.connections.configured_names());
        candidates.retain(|candidate| *candidate != name.name);
        bail!(
            ErrorClass::SchemaNotFound,
            "There is no database `{name}`.{}",
            did_you_mean(&name.name, candidates)
        )
    }

    /// The names of a database's tables and permanent views, in order.
    pub fn table_names(&self, database: &DatabaseName) -> Result<Vec<String>> {
        if database.is_system() {
            let tables = system::tables().into_iter();
            return Ok(tables.map(|table| table.full_name.name).collect());
        }
        self.catalog(&database.catalog)?.table_names(&database.name)
    }

    /// The names of a database's permanent views, in order.
    pub fn view_names(&self, database: &DatabaseName) -> Result<Vec<String>> {
        if database.is_system() {
            return Ok(Vec::new());
        }
        self.catalog(&database.catalog)?.view_names(&database.name)
    }

    /// The tables and permanent views of a database.
    pub fn tables(&self, database: &DatabaseName) -> Result<Vec<Table>> {
        if database.is_system() {
            return Ok(system::tables());
        }
        self.with_local_records(self.catalog(&database.catalog)?.tables(&database.name)?)
    }

    /// A table or a permanent view.
    pub fn permanent(&self, name: &TableName) -> Result<Option<Table>> {
        if name.database().is_system() {
            let mut tables = system::tables().into_iter();
            return Ok(tables.find(|table| table.full_name == *name));
        }
        self.with_local_record(name, self.fetch_once(name)?)
    }

    /// A table as its catalog has it. A shared one is asked once in a statement.
    fn fetch_once(&self, name: &TableName) -> Result<Option<Table>> {
        if let Some(known) = self.fetched.borrow().get(name) {
            return Ok(known.clone());
        }
        let catalog = self.catalog(&name.catalog)?;
        let table = catalog.table(name)?;
        if catalog.shared_address().is_some() && self.lease.borrow().is_some() {
            self.fetched
                .borrow_mut()
                .insert(name.clone(), table.clone());
        }
        Ok(table)
    }

    /// The table or view that a typed name stands for, in the `current` database. A temporary view
    /// hides a table of its name.
    pub fn find(&self, name: &Name, current: &DatabaseName) -> Result<Option<Table>> {
        let full_name = self.table_name(name, current)?;
        let view = match name.0.len() {
            1 => self
                .temporary_views
                .get(&TableName::temporary(&full_name.name)),
            2 if full_name.database().is_global() => self.temporary_views.get(&full_name),
            _ => None,
        };
        if let Some(view) = view {
            return Ok(Some(view.clone()));
        }
        match self.temporary_table(&full_name)? {
            Some(table) => Ok(Some(table)),
            None => self.permanent(&full_name),
        }
    }

    /// The temporary views that are listed with the tables of a database: the global ones if that
    /// is theirs, and then the others.
    pub fn temporary_views_with(&self, database: &DatabaseName) -> Vec<Table> {
        let views = self.temporary_views.values();
        let global = views
            .clone()
            .filter(|view| view.full_name.database() == *database);
        let local = views.filter(|view| view.database().is_empty());
        global.chain(local).cloned().collect()
    }

    /// Like [`Self::find`], for a table or view that must exist.
    pub fn table(&self, name: &Name, current: &DatabaseName) -> Result<Table> {
        if let Some(table) = self.find(name, current)? {
            return Ok(table);
        }
        let missing = self.table_name(name, current)?;
        let hint = self.hint_for(&missing).unwrap_or_default();
        bail!(
            "TABLE_OR_VIEW_NOT_FOUND",
            "There is no table or view `{}`.`{}` in {}.{hint}",
            missing.namespace,
            missing.name,
            self.catalog(&missing.catalog)?.description()
        )
    }

    /// Suggests a table of the same name in another database, or else one of a similar name.
    fn hint_for(&self, missing: &TableName) -> Result<String> {
        let catalog = self.catalog(&missing.catalog)?;
        let databases = catalog.database_names()?;
        if catalog.shared_address().is_none() || databases.len() <= MAX_SEARCHED_DATABASES {
            for database in &databases {
                if *database != missing.namespace
                    && catalog.table_names(database)?.contains(&missing.name)
                {
                    let elsewhere = TableName::new(&missing.catalog, database, &missing.name);
                    return Ok(format!(" Did you mean `{elsewhere}`?"));
                }
            }
        }
        let views = || self.temporary_views.keys();
        if let Some(view) = views().find(|view| view.name == missing.name) {
            return Ok(format!(" Did you mean `{view}`?"));
        }
        let mut candidates = self.table_names(&missing.database())?;
        candidates.extend(views().map(|view| view.name.clone()));
        Ok(did_you_mean(&missing.name, candidates))
    }
}

/// The error for VERSION AS OF on something that has no log.
pub(super) fn has_no_versions(name: &Name) -> Error {
    error!(
        "UNSUPPORTED_FEATURE.TIME_TRAVEL",
        "{name} is not a Delta table, and so has no versions."
    )
}
