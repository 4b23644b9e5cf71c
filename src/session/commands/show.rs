//! The forms of SHOW that list what the catalog has.

use itertools::Itertools;
use regex::{Regex, RegexBuilder};

use super::partitions::require_partitioned;
use super::reply::row;
use super::show_create::{create_statement, hive_create_statement};
use super::{Command, Reply, Shape};
use crate::base::error::{ErrorClass, Result, bail};
use crate::base::schema::{Name, PartitionSpec};
use crate::base::settings::secrets::shown_properties;
use crate::base::types::Type;
use crate::catalog::{DatabaseName, Table, TableName};
use crate::frontend::sql::{FunctionChoice, Show};
use crate::functions;

/// The pattern after LIKE. As in Spark, `*` stands for anything and `|` lies between alternatives.
/// The rest is a regular expression, and an alternative that is not a valid one matches nothing.
struct NamePattern {
    /// `None` if there is no pattern, so that every name matches.
    alternatives: Option<Vec<Regex>>,
}

impl NamePattern {
    fn new(pattern: Option<String>) -> Self {
        let compile = |alternative: &str| {
            let whole_name = format!("^(?:{})$", alternative.replace('*', ".*"));
            RegexBuilder::new(&whole_name)
                .case_insensitive(true)
                .build()
                .ok()
        };
        let alternatives = pattern.map(|text| text.trim().split('|').filter_map(compile).collect());
        Self { alternatives }
    }

    fn matches(&self, name: &str) -> bool {
        match &self.alternatives {
            Some(alternatives) => alternatives.iter().any(|regex| regex.is_match(name)),
            None => true,
        }
    }
}

impl Command<'_> {
    pub(super) fn show(&mut self, show: Show) -> Result<Reply> {
        match show {
            Show::Workers => self.show_workers(),
            Show::Databases { catalog, pattern } => {
                let pattern = NamePattern::new(pattern);
                let names = self.databases_in(catalog.as_ref())?.into_iter();
                list_names("namespace", names.filter(|name| pattern.matches(name)))
            }
            Show::Catalogs { pattern } => {
                let pattern = NamePattern::new(pattern);
                let names = self.resolver().catalog_names()?.into_iter();
                list_names("catalog", names.filter(|name| pattern.matches(name)))
            }
            Show::CurrentDatabase => {
                let DatabaseName { catalog, name } = &self.state.database;
                let current = row([catalog, name]);
                Reply::strings(&["catalog", "namespace"], [current])
            }
            Show::TableDetails {
                database,
                pattern,
                partition,
            } => {
                let pattern = NamePattern::new(Some(pattern));
                let tables = self.matching_tables(database.as_ref(), pattern)?;
                self.show_details(tables, partition.as_ref())
            }
            Show::Functions {
                choice,
                database,
                pattern,
            } => self.show_functions(choice, database.as_ref(), NamePattern::new(pattern)),
            Show::Columns(name) => {
                let table = self.table_or_outline(&name)?;
                list_names("col_name", table.shown_columns().map(|column| &column.name))
            }
            Show::Tables {
                database,
                pattern,
                views_only,
            } => self.show_tables(database.as_ref(), NamePattern::new(pattern), views_only),
            Show::Partitions(name, spec) => self.show_partitions(&name, &spec),
            Show::Properties(name, key) => show_properties(&self.table(&name)?, key.as_deref()),
            Show::CreateTable { name, as_serde } => {
                let table = self.table(&name)?;
                let statement = if as_serde {
                    hive_create_statement(&table, &self.state.database)?
                } else {
                    create_statement(&table, &self.state.database)?
                };
                Reply::cell("createtab_stmt", &statement, Shape::Text)
            }
        }
    }

    /// The database whose tables are listed, which may be that of the global temporary views.
    fn listed_database(&self, database: Option<&Name>) -> Result<DatabaseName> {
        if let Some([only]) = database.map(|name| &name.0[..])
            && self.resolver().configured_catalog(only).is_some()
        {
            bail!(
                "MISSING_DATABASE_FOR_V1_SESSION_CATALOG",
                "`{only}` is a catalog. Name one of the databases that SHOW SCHEMAS IN {only} lists."
            );
        }
        match database.map(|name| self.database_name(name)).transpose()? {
            Some(named) if named.is_global() => Ok(named),
            _ => self.database_or_current(database),
        }
    }

    /// The temporary tables and views that are listed with a database's own, if they match.
    fn matching_temporaries(
        &self,
        database: &DatabaseName,
        pattern: &NamePattern,
    ) -> Result<Vec<Table>> {
        let mut tables = self.resolver().temporary_tables_in(database)?;
        tables.extend(self.resolver().temporary_views_with(database));
        tables.retain(|table| pattern.matches(table.name()));
        Ok(tables)
    }

    /// The tables and views of a database that match, and then the temporary ones that do.
    /// A table that cannot be read is left out, with a notice.
    fn matching_tables(
        &mut self,
        database: Option<&Name>,
        pattern: NamePattern,
    ) -> Result<Vec<Table>> {
        let database = self.listed_database(database)?;
        let mut tables = Vec::new();
        for name in self.resolver().table_names(&database)? {
            if !pattern.matches(&name) {
                continue;
            }
            let name = TableName::new(&database.catalog, &database.name, &name);
            match self.resolver().permanent(&name) {
                Ok(table) => tables.extend(table),
                Err(error) if error.is(ErrorClass::OperationCanceled) => return Err(error),
                Err(error) => {
                    // If the catalog itself has stopped answering, so would the other tables fail.
                    self.resolver().database(&database)?;
                    self.notices.push(format!("{name} is left out. {error}"));
                }
            }
        }
        tables.extend(self.matching_temporaries(&database, &pattern)?);
        Ok(tables)
    }

    /// Reads no definition, so that a large database is listed quickly.
    fn show_tables(
        &self,
        database: Option<&Name>,
        pattern: NamePattern,
        views_only: bool,
    ) -> Result<Reply> {
        let database = self.listed_database(database)?;
        let names = if views_only {
            self.resolver().view_names(&database)?
        } else {
            self.resolver().table_names(&database)?
        };
        let mut rows = Vec::new();
        for name in names.iter().filter(|name| pattern.matches(name)) {
            rows.push(row([database.name.as_str(), name, "false"]));
        }
        for table in self.matching_temporaries(&database, &pattern)? {
            if table.is_temporary() {
                rows.push(row([table.database(), table.name(), "true"]));
            } else if !views_only {
                rows.push(row([database.name.as_str(), table.name(), "true"]));
            }
        }

        let name_heading = if views_only { "viewName" } else { "tableName" };
        let columns = [
            ("namespace", Type::String),
            (name_heading, Type::String),
            ("isTemporary", Type::Boolean),
        ];
        Reply::typed(&columns, rows)
    }

    /// The pattern is matched without the database that a permanent function is shown with.
    fn show_functions(
        &self,
        choice: FunctionChoice,
        database: Option<&Name>,
        pattern: NamePattern,
    ) -> Result<Reply> {
        let database = self.database_or_current(database)?;
        let mut names = Vec::new();
        if choice != FunctionChoice::User {
            names.extend(functions::all().map(|(name, _)| name.to_owned()));
            names.retain(|name| pattern.matches(name));
        }
        if choice != FunctionChoice::System {
            let mut defined = self.resolver().functions_with(&database)?;
            defined.retain(|function| pattern.matches(&function.name.name));
            names.extend(defined.iter().map(|function| function.shown_name()));
        }
        list_names("function", names.into_iter().sorted().dedup())
    }

    fn show_partitions(&self, name: &Name, spec: &PartitionSpec) -> Result<Reply> {
        let table = self.stored_table(name, "SHOW PARTITIONS")?;
        require_partitioned(&table)?;
        let selection = self.selection(&table, spec)?;
        let names = self.resolver().source(table)?.partition_names(&selection)?;
        list_names("partition", names.iter().sorted())
    }
}

fn list_names(heading: &str, names: impl Iterator<Item = impl AsRef<str>>) -> Result<Reply> {
    Reply::strings(&[heading], names.map(|name| row([name.as_ref()])))
}

/// Lists one property of a table, or all of them.
fn show_properties(table: &Table, key: Option<&str>) -> Result<Reply> {
    let mut properties = table.definition.properties.clone();
    // Spark lists the options of a metastore's table among them.
    if table.shared.is_some() {
        let options = table.shown_options().into_iter().flatten();
        properties.extend(options.map(|(key, value)| (format!("option.{key}"), value.clone())));
    }
    let properties = shown_properties(&properties);
    let rows = match key {
        None => properties
            .iter()
            .map(|(key, value)| row([key, value]))
            .collect(),
        Some(key) => {
            let missing = format!(
                "Table {} does not have property: {key}",
                table.qualified_name()
            );
            vec![row([key, properties.get(key).unwrap_or(&missing)])]
        }
    };
    Reply::strings(&["key", "value"], rows)
}
