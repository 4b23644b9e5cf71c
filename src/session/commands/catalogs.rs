//! The current catalog and database: USE, what the settings do to them, and DESCRIBE CATALOG.

use super::reply::row;
use super::{Command, Reply, State};
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::schema::Name;
use crate::base::settings::{self, Settings};
use crate::catalog::{DEFAULT_DATABASE, DatabaseName, read_hive_site};
use crate::frontend::binder::Binder;
use crate::frontend::sql::{Use, ast, parse_expr};

impl State {
    /// Takes on other settings, with the catalogs that they ask for. After an error, nothing has
    /// changed. Returns a notice if a database that USE chose is no longer the current one.
    pub fn apply_settings(&mut self, mut settings: Settings) -> Result<Option<String>> {
        read_hive_site(&mut settings)?;
        let source_before = self.current_source();
        self.resolver.configure(&settings)?;
        let default_before = self.default_database();
        self.settings = settings;
        let default = self.default_database();

        let catalog = &self.database.catalog;
        // As in Spark, the setting counts until USE has chosen another catalog.
        let follows_default = *catalog == default_before.catalog && default != default_before;
        let database = if follows_default || !self.resolver.may_have_catalog(catalog) {
            default
        } else if source_before.is_some() && self.current_source() != source_before {
            // The same name must not come to mean another server's database unnoticed.
            DatabaseName::new(catalog, DEFAULT_DATABASE)
        } else {
            return Ok(None);
        };

        let left = std::mem::replace(&mut self.database, database);
        let is_notable = left != default_before && left != self.database;
        Ok(is_notable.then(|| {
            format!(
                "The catalog of {left} has changed, so the current database is now {}.",
                self.database
            )
        }))
    }

    /// The database in which a session with these settings starts.
    fn default_database(&self) -> DatabaseName {
        let catalog = self.settings.text(settings::CURRENT_CATALOG).to_lowercase();
        DatabaseName::new(&catalog, DEFAULT_DATABASE)
    }

    /// What stands behind the current catalog's name, if the settings alone tell.
    fn current_source(&self) -> Option<String> {
        let catalog = self.resolver.configured_catalog(&self.database.catalog)?;
        Some(catalog.description())
    }
}

impl Command<'_> {
    pub(super) fn run_use(&mut self, chosen: Use) -> Result<()> {
        self.state.database = match chosen {
            Use::Catalog(name) => self.database_on_entering(&name)?,
            Use::CatalogOf(expression) => {
                let name = self.computed_catalog(&expression)?;
                self.database_on_entering(&name)?
            }
            Use::Database(name) => self.used_database(&name)?,
            Use::Either(name) => self.catalog_or_database(&name)?,
        };
        Ok(())
    }

    /// What follows SET CATALOG is an expression. A bare name that is no variable's stands for itself.
    fn computed_catalog(&self, expression: &str) -> Result<String> {
        let syntax = parse_expr(expression)?;
        if let ast::Expr::Identifier(name) = &syntax
            && self
                .resolver()
                .variables
                .find(&[name.value.to_lowercase()])
                .is_none()
        {
            return Ok(name.value.clone());
        }
        Binder::new(self.resolver(), self.environment.clone()).evaluate_name(&syntax)
    }

    /// To USE, a database in a catalog that does not exist is one that is not found.
    fn used_database(&self, name: &Name) -> Result<DatabaseName> {
        if let [catalog, _, ..] = &name.0[..] {
            self.require_namespace(catalog)?;
        }
        self.database_or_current(Some(name))
    }

    /// Refuses a catalog that does not exist where Spark would take its name for a database's.
    fn require_namespace(&self, catalog: &str) -> Result<()> {
        if self.resolver().find_catalog(catalog)?.is_some() {
            return Ok(());
        }
        let message = self.resolver().missing_catalog(catalog);
        Err(Error::new(ErrorClass::SchemaNotFound, message))
    }

    /// The databases in a catalog, or else in the current one. As in Spark, a database may be named
    /// too, and has none in it.
    pub(super) fn databases_in(&self, name: Option<&Name>) -> Result<Vec<String>> {
        let Some(name) = name else {
            let current = self.resolver().catalog(&self.state.database.catalog)?;
            return current.database_names();
        };
        if let [only] = &name.0[..]
            && let Some(catalog) = self.resolver().find_catalog(only)?
        {
            return catalog.database_names();
        }
        if let Err(missing) = self.used_database(name) {
            self.require_namespace(&name.0[0])?;
            return Err(missing);
        }
        Ok(Vec::new())
    }

    /// The current database after USE CATALOG. As in Spark, naming the current catalog changes
    /// nothing, and another's `default` need not exist.
    fn database_on_entering(&self, catalog: &str) -> Result<DatabaseName> {
        let catalog = self.resolver().catalog(catalog)?;
        if catalog.name() == self.state.database.catalog {
            return Ok(self.state.database.clone());
        }
        Ok(DatabaseName::new(catalog.name(), DEFAULT_DATABASE))
    }

    /// A catalog that the settings name goes before a database, and that before a catalog which
    /// only a server knows.
    fn catalog_or_database(&self, name: &Name) -> Result<DatabaseName> {
        let [only] = &name.0[..] else {
            return self.used_database(name);
        };
        if self.resolver().configured_catalog(only).is_some() {
            return self.database_on_entering(only);
        }
        match self.database_or_current(Some(name)) {
            Err(missing) if missing.is(ErrorClass::SchemaNotFound) => {
                self.database_on_entering(only).map_err(|_| missing)
            }
            found => found,
        }
    }

    pub(super) fn describe_catalog(&self, name: &str) -> Result<Reply> {
        let catalog = self.resolver().catalog(name)?;
        let rows = [
            row(["Catalog Name", catalog.name()]),
            row(["Source", &catalog.description()]),
        ];
        Reply::strings(&["info_name", "info_value"], rows)
    }
}
