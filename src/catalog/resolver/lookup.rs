//! Finds the database, table or view that a name stands for.

use itertools::Itertools;

use super::Resolver;
use crate::base::error::{Error, ErrorClass, Result, bail, did_you_mean, error};
use crate::base::schema::Name;
use crate::base::types::same_name;
use crate::catalog::{Catalog, DEFAULT_CATALOG, Database, DatabaseName, Table, TableName, system};

impl Resolver {
    /// The catalog of a full name.
    pub fn catalog(&self, name: &str) -> Result<&dyn Catalog> {
        self.find_catalog(name)
            .ok_or_else(|| Error::internal(format_args!("There is no catalog {name}")))
    }

    fn find_catalog(&self, name: &str) -> Option<&dyn Catalog> {
        let temporary = self
            .temporary_tables
            .iter()
            .map(|warehouse| &**warehouse as &dyn Catalog);
        let mut catalogs = self
            .catalogs
            .iter()
            .map(|catalog| &**catalog)
            .chain(temporary);
        catalogs.find(|catalog| same_name(catalog.name(), name))
    }

    pub fn catalog_names(&self) -> impl Iterator<Item = &str> {
        self.catalogs.iter().map(|catalog| catalog.name())
    }

    /// Splits a typed name into the catalog that it starts with, if any, and at most `count` more
    /// parts, in lower case.
    fn split_catalog(&self, name: &Name, count: usize) -> Result<(Option<&str>, Vec<String>)> {
        let (leading, rest) = name.0.split_at(name.0.len().saturating_sub(count));
        let parts = rest.iter().map(|part| part.to_lowercase()).collect();
        if leading.is_empty() {
            return Ok((None, parts));
        }
        if let [first] = leading
            && let Some(catalog) = self.find_catalog(first)
        {
            return Ok((Some(catalog.name()), parts));
        }
        bail!(
            "UNSUPPORTED_FEATURE.CATALOG",
            "{name} is in another catalog. costql has only {}.",
            self.catalog_names().join(" and ")
        )
    }

    /// The full name of a database, which need not exist.
    pub fn database_name(&self, name: &Name) -> Result<DatabaseName> {
        let (catalog, parts) = self.split_catalog(name, 1)?;
        let catalog = catalog.unwrap_or(DEFAULT_CATALOG);
        Ok(DatabaseName::new(catalog, &parts.concat()))
    }

    /// The full name of a table, which need not exist. What `name` leaves out is taken from the
    /// `current` database.
    pub fn table_name(&self, name: &Name, current: &DatabaseName) -> Result<TableName> {
        let (catalog, mut parts) = self.split_catalog(name, 2)?;
        let last = parts.pop().unwrap_or_default();
        Ok(TableName {
            catalog: catalog.unwrap_or(&current.catalog).to_owned(),
            namespace: parts.pop().unwrap_or_else(|| current.name.clone()),
            name: last,
        })
    }

    /// The names of the default catalog's databases, without `sys`.
    pub fn database_names(&self) -> Result<Vec<String>> {
        let databases = self.catalog(DEFAULT_CATALOG)?.databases()?;
        Ok(databases.into_keys().collect())
    }

    /// A database, which must exist.
    pub fn database(&self, name: &DatabaseName) -> Result<Database> {
        let mut databases = self.catalog(&name.catalog)?.databases()?;
        match databases.remove(&name.name) {
            Some(database) => Ok(database),
            None if name.is_system() => Ok(system::database()),
            None => bail!(
                ErrorClass::SchemaNotFound,
                "There is no database `{name}`.{}",
                did_you_mean(&name.name, databases.keys())
            ),
        }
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
        self.with_local_record(name, self.catalog(&name.catalog)?.table(name)?)
    }

    /// The table or view that a typed name stands for, in the `current` database of the default
    /// catalog. A temporary view hides a table of its name.
    pub fn find(&self, name: &Name, current: &str) -> Result<Option<Table>> {
        let full_name = self.table_name(name, &DatabaseName::in_default_catalog(current))?;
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
    pub fn table(&self, name: &Name, current: &str) -> Result<Table> {
        if let Some(table) = self.find(name, current)? {
            return Ok(table);
        }
        let missing = self.table_name(name, &DatabaseName::in_default_catalog(current))?;
        let hint = self.hint_for(&missing)?;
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
        let mut all = self.catalog(&missing.catalog)?.all_tables()?;
        all.extend(self.temporary_views.values().cloned());
        if let Some(elsewhere) = all.iter().find(|table| table.name() == missing.name) {
            return Ok(format!(" Did you mean `{}`?", elsewhere.full_name));
        }
        let neighbours = self.tables(&missing.database())?;
        let candidates = neighbours.iter().chain(self.temporary_views.values());
        Ok(did_you_mean(&missing.name, candidates.map(Table::name)))
    }
}

/// The error for VERSION AS OF on something that has no log.
pub(super) fn has_no_versions(name: &Name) -> Error {
    error!(
        "UNSUPPORTED_FEATURE.TIME_TRAVEL",
        "{name} is not a Delta table, and so has no versions."
    )
}
