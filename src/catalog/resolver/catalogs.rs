//! Finds the catalog that a name stands for, and splits typed names by Spark's rules.

use std::sync::Arc;

use super::Resolver;
use crate::base::error::{Error, Result, did_you_mean, error};
use crate::base::schema::Name;
use crate::base::settings::Settings;
use crate::base::types::same_name;
use crate::catalog::{
    Catalog, DEFAULT_CATALOG, DEFAULT_DATABASE, DatabaseName, GLOBAL_DATABASE, Lifetime,
    TEMPORARY_CATALOG, Table, TableName,
};

impl Resolver {
    /// Takes on the catalogs that the settings ask for, and sends no request. After an error it
    /// has those that it had.
    pub fn configure(&mut self, settings: &Settings) -> Result<()> {
        self.connections = self.connections.following(settings)?;
        self.sources.configure(settings);
        Ok(())
    }

    /// Whether a lookup may have to wait for something beyond the local warehouse.
    pub fn has_connections(&self) -> bool {
        self.connections.has_any()
    }

    /// Whether a name may be a catalog's, as far as that is known without a request.
    pub fn may_have_catalog(&self, name: &str) -> bool {
        self.connections.has_servers() || self.configured_catalog(name).is_some()
    }

    /// The catalog that has a name by the settings alone.
    pub fn configured_catalog(&self, name: &str) -> Option<Arc<dyn Catalog>> {
        self.connections.named(name)
    }

    /// The catalog of a name, if there is one. A server may be asked.
    pub fn find_catalog(&self, name: &str) -> Result<Option<Arc<dyn Catalog>>> {
        match &self.temporary_tables {
            Some(warehouse) if same_name(name, TEMPORARY_CATALOG) => Ok(Some(warehouse.clone())),
            _ => self.connections.find(name),
        }
    }

    /// The catalog of a name, which must exist.
    pub fn catalog(&self, name: &str) -> Result<Arc<dyn Catalog>> {
        self.find_catalog(name)?
            .ok_or_else(|| error!("CATALOG_NOT_FOUND", "{}", self.missing_catalog(name)))
    }

    /// The catalog that lists and changes a table's files. For a temporary view and for files that
    /// are named by their path, that is the local warehouse, whichever is `spark_catalog`.
    pub fn catalog_of(&self, table: &Table) -> Result<Arc<dyn Catalog>> {
        if table.lifetime != Lifetime::Permanent {
            return Ok(self.warehouse.clone());
        }
        let catalog = self.catalog(&table.full_name.catalog)?;
        Ok(catalog.owner_of(table).unwrap_or(catalog))
    }

    /// The names of all catalogs, in order. Servers are asked for theirs.
    pub fn catalog_names(&self) -> Result<Vec<String>> {
        self.connections.names()
    }

    /// Says that there is no such catalog, and which there are.
    pub fn missing_catalog(&self, name: &str) -> String {
        const MAX_LISTED: usize = 8;

        let names = self.catalog_names();
        let names = names.unwrap_or_else(|_| self.connections.configured_names());
        let mut hint = did_you_mean(name, &names);
        if hint.is_empty() {
            hint = match names.len() {
                ..=MAX_LISTED => format!(" The session has {}.", names.join(", ")),
                _ => " SHOW CATALOGS lists them.".to_owned(),
            };
        }
        format!("There is no catalog `{name}`.{hint}")
    }

    /// Spark takes a first part that is no catalog's name for a database, and then finds that the
    /// name has too many parts.
    fn too_many_parts(&self, name: &Name, form: &str) -> String {
        let reason = match self.find_catalog(&name.0[0]) {
            Ok(None) => self.missing_catalog(&name.0[0]),
            _ => format!("A full name is {form}."),
        };
        format!("{name} has too many parts. {reason}")
    }

    /// The full name of a database, which need not exist. It is in the catalog of the `current` one
    /// unless `name` says otherwise.
    pub fn database_name(&self, name: &Name, current: &DatabaseName) -> Result<DatabaseName> {
        match &lower_case(name)[..] {
            [database] if database == GLOBAL_DATABASE => {
                Ok(DatabaseName::in_default_catalog(database))
            }
            [database] => Ok(DatabaseName::new(&current.catalog, database)),
            [catalog, database] if let Some(catalog) = self.find_catalog(catalog)? => {
                Ok(DatabaseName::new(catalog.name(), database))
            }
            _ => Err(Error::new(
                "NESTED_DATABASE_UNSUPPORTED_BY_V1_SESSION_CATALOG",
                self.too_many_parts(name, "catalog.database"),
            )),
        }
    }

    /// The full name of a table, which need not exist. What `name` leaves out is taken from the
    /// `current` database.
    pub fn table_name(&self, name: &Name, current: &DatabaseName) -> Result<TableName> {
        match &lower_case(name)[..] {
            [table] => Ok(TableName::new(&current.catalog, &current.name, table)),
            [database, table] if database == GLOBAL_DATABASE => {
                Ok(TableName::new(DEFAULT_CATALOG, database, table))
            }
            // As in Spark, a catalog that the settings name goes before a database.
            [catalog, table] if self.configured_catalog(catalog).is_some() => Err(error!(
                "REQUIRES_SINGLE_PART_NAMESPACE",
                "{name} has no database, since `{catalog}` is a catalog. Write all three parts, as \
                 in {catalog}.{DEFAULT_DATABASE}.{table} or {}.{catalog}.{table}.",
                current.catalog
            )),
            [database, table] => Ok(TableName::new(&current.catalog, database, table)),
            [catalog, database, table] if let Some(catalog) = self.find_catalog(catalog)? => {
                Ok(TableName::new(catalog.name(), database, table))
            }
            _ => Err(Error::new(
                "REQUIRES_SINGLE_PART_NAMESPACE",
                self.too_many_parts(name, "catalog.database.table"),
            )),
        }
    }
}

fn lower_case(name: &Name) -> Vec<String> {
    name.0.iter().map(|part| part.to_lowercase()).collect()
}
