//! The forms of SHOW that list what the catalog has.

use itertools::Itertools;
use regex::{Regex, RegexBuilder};

use super::partitions::require_partitioned;
use super::reply::row;
use super::show_create::{create_statement, hive_create_statement};
use super::{Command, Reply, Shape};
use crate::base::error::Result;
use crate::base::schema::{Name, PartitionSpec};
use crate::base::settings::secrets::shown_properties;
use crate::base::types::Type;
use crate::catalog::{DEFAULT_CATALOG, Table};
use crate::frontend::sql::{FunctionChoice, Show};
use crate::functions;
use crate::tables::partitions::partition_name;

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
            Show::Databases { pattern } => {
                let pattern = NamePattern::new(pattern);
                let names = self.resolver().database_names()?.into_iter();
                list_names("namespace", names.filter(|name| pattern.matches(name)))
            }
            Show::Catalogs { pattern } => {
                let pattern = NamePattern::new(pattern);
                let names = self.resolver().catalog_names().sorted();
                list_names("catalog", names.filter(|name| pattern.matches(name)))
            }
            Show::CurrentDatabase => {
                let current = row([DEFAULT_CATALOG, &self.state.database]);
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
                let table = self.table(&name)?;
                list_names("col_name", table.shown_columns().map(|column| &column.name))
            }
            Show::Tables {
                database,
                pattern,
                views_only,
            } => {
                let mut tables =
                    self.matching_tables(database.as_ref(), NamePattern::new(pattern))?;
                if views_only {
                    tables.retain(Table::is_view);
                    list_tables("viewName", &tables)
                } else {
                    list_tables("tableName", &tables)
                }
            }
            Show::Partitions(name, spec) => self.show_partitions(&name, &spec),
            Show::Properties(name, key) => show_properties(&self.table(&name)?, key.as_deref()),
            Show::CreateTable { name, as_serde } => {
                let table = self.table(&name)?;
                let statement = if as_serde {
                    hive_create_statement(&table)?
                } else {
                    create_statement(&table)?
                };
                Reply::cell("createtab_stmt", &statement, Shape::Text)
            }
        }
    }

    /// The tables and views of a database that match, and then the temporary views that do.
    fn matching_tables(&self, database: Option<&Name>, pattern: NamePattern) -> Result<Vec<Table>> {
        let named = database.map(|name| self.resolver().database_name(name));
        let database = match named.transpose()? {
            Some(named) if named.is_global() => named,
            _ => self.database_or_current(database)?,
        };
        let mut tables = self.resolver().tables(&database)?;
        tables.extend(self.resolver().temporary_tables_in(&database)?);
        tables.extend(self.resolver().temporary_views_with(&database));
        tables.retain(|table| pattern.matches(table.name()));
        Ok(tables)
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
        let partitions = self.resolver().snapshot(table.clone())?.partitions();
        let names = partitions
            .iter()
            .filter(|values| selection.matches(values))
            .map(|values| partition_name(table.partition_columns(), values))
            .sorted();
        list_names("partition", names)
    }
}

fn list_names(heading: &str, names: impl Iterator<Item = impl AsRef<str>>) -> Result<Reply> {
    Reply::strings(&[heading], names.map(|name| row([name.as_ref()])))
}

fn list_tables(name_heading: &str, tables: &[Table]) -> Result<Reply> {
    let columns = [
        ("namespace", Type::String),
        (name_heading, Type::String),
        ("isTemporary", Type::Boolean),
    ];
    let rows = tables.iter().map(|table| {
        let is_temporary = table.ends_with_session().to_string();
        row([table.database(), table.name(), &is_temporary])
    });
    Reply::typed(&columns, rows)
}

/// Lists one property of a table, or all of them.
fn show_properties(table: &Table, key: Option<&str>) -> Result<Reply> {
    let properties = shown_properties(&table.definition.properties);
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
