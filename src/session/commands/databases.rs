//! CREATE, ALTER and DROP DATABASE.

use super::properties::refuse_secrets;
use super::{Command, refuse_system};
use crate::base::error::{ErrorClass, Result, bail};
use crate::base::schema::Name;
use crate::base::settings::user_name;
use crate::catalog::{DEFAULT_DATABASE, Database, DatabaseName, check_name};
use crate::frontend::sql::{CreateDatabase, DatabaseChange};
use crate::storage::Location;

impl Command<'_> {
    pub(super) fn create_database(&mut self, create: CreateDatabase) -> Result<()> {
        let full_name = self.database_name(&create.name)?;
        let DatabaseName { catalog, name } = &full_name;
        check_name(name)?;
        refuse_system(name)?;
        refuse_secrets(&create.properties)?;

        let database = Database {
            location: self.database_location(&full_name, create.location.as_deref())?,
            comment: create.comment,
            properties: create.properties,
            owner: user_name(),
        };
        self.resolver().change(catalog, |change| {
            if create.if_not_exists && change.has_database(name)? {
                return Ok(());
            }
            if full_name.is_global() {
                bail!(
                    "RESERVED_DATABASE_NAME",
                    "`{name}` is where global temporary views are, and cannot name a database."
                );
            }
            change.create_database(name, &database)
        })?;
        if database.location.is_some() {
            self.warn_of_lasting_files(catalog)?;
        }
        Ok(())
    }

    /// The folder of a database with or without a `written` LOCATION, unless its catalog chooses it.
    fn database_location(
        &self,
        name: &DatabaseName,
        written: Option<&str>,
    ) -> Result<Option<Location>> {
        if self.resolver().catalog(&name.catalog)?.is_metastore() {
            return self.database_location_in_metastore(name, written);
        }
        let qualified = |text| self.resolver().sources.qualified(Location::parse(text)?);
        written.map(qualified).transpose()
    }

    /// A job that names a LOCATION means its files to be there afterwards, as they are in Spark.
    fn warn_of_lasting_files(&mut self, catalog: &str) -> Result<()> {
        if self.resolver().is_in_memory() && !self.resolver().catalog(catalog)?.is_metastore() {
            let notice = "The files of tables in this LOCATION will outlast the :memory: \
                warehouse, unless the tables are dropped.";
            self.notices.push(notice.to_owned());
        }
        Ok(())
    }

    /// A new LOCATION counts only for the tables that are created from then on.
    pub(super) fn alter_database(&mut self, name: &Name, wanted: DatabaseChange) -> Result<()> {
        let full_name = self.database_or_current(Some(name))?;
        let DatabaseName { catalog, name } = full_name.clone();
        refuse_system(&name)?;
        if matches!(wanted, DatabaseChange::SetLocation(_)) {
            self.warn_of_lasting_files(&catalog)?;
        }
        self.resolver().change(&catalog, |change| {
            change.update_database(&name, |database| {
                match wanted {
                    DatabaseChange::SetProperties(properties) => {
                        refuse_secrets(&properties)?;
                        database.properties.extend(properties);
                    }
                    DatabaseChange::UnsetProperties(keys) => {
                        database.properties.retain(|key, _| !keys.contains(key));
                    }
                    DatabaseChange::SetLocation(text) => {
                        database.location = self.database_location(&full_name, Some(&text))?;
                    }
                    DatabaseChange::Comment(comment) => database.comment = comment,
                }
                Ok(())
            })
        })
    }

    pub(super) fn drop_database(
        &mut self,
        name: &Name,
        if_exists: bool,
        cascade: bool,
    ) -> Result<()> {
        let database = match self.database_or_current(Some(name)) {
            Err(error) if if_exists && error.is(ErrorClass::SchemaNotFound) => return Ok(()),
            found => found?,
        };
        let temporary_tables = self.resolver().temporary_tables_in(&database)?;
        let DatabaseName { catalog, name } = database.clone();
        refuse_system(&name)?;
        if name == DEFAULT_DATABASE {
            bail!(
                "UNSUPPORTED_FEATURE.DROP_DATABASE",
                "The default database cannot be dropped."
            );
        }

        if cascade && !temporary_tables.is_empty() {
            self.resolver().catalog(&catalog)?.check_change()?;
            self.resolver().drop_temporary_tables_in(&database)?;
        }
        self.resolver().change(&catalog, |change| {
            if !cascade
                && let Some(table) = change.tables(&name)?.first().or(temporary_tables.first())
            {
                bail!(
                    "SCHEMA_NOT_EMPTY",
                    "`{name}` still holds {}. Add CASCADE to drop its tables too.",
                    table.name()
                );
            }
            if !cascade && let Some(function) = change.functions(&name)?.first() {
                bail!(
                    "SCHEMA_NOT_EMPTY",
                    "`{name}` still holds the function {}. Add CASCADE to drop it too.",
                    function.name.name
                );
            }
            change.drop_database(&name, cascade)
        })
    }
}
