//! What each statement does.
//!
//! [`run`] parses a statement and hands it to a method of [`Command`]. Those methods are spread
//! over this folder, with a file for each family of statements.

mod adaptive;
mod alter;
mod alter_columns;
mod analyze;
mod assignment;
mod bulky_columns;
mod catalogs;
mod collecting;
mod constraints;
mod create;
mod databases;
mod declaration;
mod declared_variables;
mod default_keyword;
mod describe;
mod describe_function;
mod describe_json;
mod details;
mod directory;
mod execute;
mod explain;
mod explain_writes;
mod functions;
mod grants;
mod insert;
mod layout;
mod learning;
mod load;
mod metastore_tables;
mod partitions;
mod placement;
mod profile;
mod properties;
mod query;
mod recording;
mod registered_partitions;
mod registering;
mod relocate;
mod reply;
mod row_rules;
mod scripts;
mod set;
mod show;
mod show_create;
mod show_details;
mod show_statistics;
mod show_workers;
mod table_insert;
mod truncate;
mod variables;
mod views;
mod what_if;
mod writing;

use std::collections::{HashMap, HashSet};

use crate::base::error::{Error, Result, bail};
use crate::base::interrupt::Interrupt;
use crate::base::progress::Progress;
use crate::base::schema::Name;
use crate::base::settings::{self, Settings};
use crate::catalog::{DatabaseName, Disposal, Resolver, SYSTEM_DATABASE, Table};
use crate::cluster::Cluster;
use crate::frontend::sql::Statement;
use crate::frontend::sql::secrets::has_secret;
use crate::functions::Environment;
pub use reply::{Reply, Shape};
use variables::{Substituted, substitute_variables};

/// What a session keeps between statements.
pub struct State {
    pub resolver: Resolver,
    pub cluster: Cluster,
    /// They change only through [`State::apply_settings`].
    pub settings: Settings,
    /// What a bare RESET goes back to.
    pub initial_settings: Settings,
    /// The default of each widget, by its name.
    pub widgets: HashMap<String, String>,
    /// The current database.
    pub database: DatabaseName,
    pub interrupt: Interrupt,
    pub progress: Progress,
    /// Whether ANALYZE has said that the cost-based optimizer is off.
    pub has_mentioned_cbo: bool,
    /// The width that EXPLAIN fits its text to.
    pub terminal_width: Option<usize>,
}

/// One statement's view of its session.
struct Command<'a> {
    state: &'a mut State,
    environment: Environment,
    notices: Vec<String>,
    /// A variable in its text that was not set, and so stood for nothing.
    unset_variable: Option<String>,
    /// How many EXECUTE IMMEDIATEs are running.
    nesting: usize,
}

impl State {
    /// What the functions of a statement that starts now can see of the session.
    fn environment(&self) -> Environment {
        Environment {
            zone: self.settings.zone(),
            zone_name: self.settings.text(settings::TIME_ZONE).to_owned(),
            now: chrono::Utc::now().timestamp_micros(),
            catalog: self.database.catalog.clone(),
            database: self.database.name.clone(),
            user: settings::user_name(),
            semantics: self.settings.semantics(),
        }
    }
}

/// Runs one statement, which `adapt` may change once it is parsed. Returns its reply and its
/// notices.
pub fn run(
    state: &mut State,
    text: &str,
    adapt: fn(Statement) -> Statement,
) -> Result<(Reply, Vec<String>)> {
    state.resolver.sources.configure(&state.settings);
    let mut notices = Vec::new();
    let Substituted { text, unset } = substitute_variables(text, state, &mut notices);
    let mut command = Command {
        environment: state.environment(),
        state,
        notices,
        unset_variable: unset,
        nesting: 0,
    };

    let result = command.retry_after_worker_loss(|command| match command.parse(&text) {
        Ok(statement) => command.dispatch(adapt(statement)),
        Err(error) => Err(hide_secret(error, &text)),
    });
    command.notices.extend(command.state.cluster.take_notices());
    let reply = result.map_err(|error| quote_statement(error, &text))?;

    for table in command.resolver().tables_with_damaged_statistics() {
        let table = table.to_sql(&command.state.database);
        command.notices.push(format!(
            "The stored statistics of {table} are damaged, and were passed over. \
             Run ANALYZE TABLE {table} COMPUTE STATISTICS FOR ALL COLUMNS."
        ));
    }
    Ok((reply, command.notices))
}

/// A syntax error quotes what it found, which must not be a secret.
fn hide_secret(syntax_error: Error, text: &str) -> Error {
    if !has_secret(text) {
        return syntax_error;
    }
    syntax_error.with_message(
        "A statement that may hold a secret is not well formed. \
         A secret is given with SET key=value.",
    )
}

/// Lets an error quote the line of `text` that it points at, unless that may show a secret.
fn quote_statement(error: Error, text: &str) -> Error {
    if has_secret(text) {
        error.without_position()
    } else {
        error.with_statement(text)
    }
}

impl Command<'_> {
    fn dispatch(&mut self, statement: Statement) -> Result<Reply> {
        let is_explain = matches!(statement, Statement::Explain(_));
        let uses_statistics = is_explain || self.settings().is_on(settings::CBO);
        self.resolver().plans_with_statistics.set(uses_statistics);

        match statement {
            // These statements have a result.
            Statement::Query(query) => return self.query(&query),
            Statement::Explain(explain) => return self.explain(explain),
            Statement::Set(set) => return self.set(set),
            Statement::Describe(describe) => return self.describe(describe),
            Statement::DescribeDatabase(name) => return self.describe_database(&name),
            Statement::DescribeCatalog(name) => return self.describe_catalog(&name),
            Statement::Function(statement) => return self.run_function_statement(statement),
            Statement::ExecuteImmediate(execute) => return self.execute_immediate(&execute),
            Statement::Script(script) => return self.run_script(&script),
            Statement::DescribeQuery(query) => return self.describe_query(&query),
            Statement::Show(show) => return self.show(show),
            Statement::ShowStatistics { name, columns } => {
                return self.show_statistics(&name, columns);
            }
            Statement::Grants(statement) => return self.run_grant_statement(statement),
            Statement::Profile(name) => return self.profile(&name),

            // These have a plan, which the shell can draw.
            Statement::Insert(inserts) => {
                let inserts = self.with_defaults(inserts)?;
                return self.insert(&inserts);
            }
            Statement::CreateTable(table) => return self.create_table(*table),

            // The others have neither.
            Statement::ExportStatistics {
                database,
                path,
                with_samples,
            } => self.export_statistics(database.as_ref(), &path, with_samples)?,
            Statement::ImportStatistics {
                path,
                database,
                table,
            } => self.import_statistics(&path, database.as_ref(), table.as_ref())?,
            Statement::Reset(key) => self.reset(key)?,
            Statement::Variable(statement) => self.change_variables(statement)?,
            Statement::Use(chosen) => self.run_use(chosen)?,
            Statement::CreateDatabase(database) => self.create_database(database)?,
            Statement::AlterDatabase { name, change } => self.alter_database(&name, change)?,
            Statement::DropDatabase {
                name,
                if_exists,
                cascade,
            } => self.drop_database(&name, if_exists, cascade)?,
            Statement::CreateView(view) => self.create_view(view)?,
            Statement::Drop {
                name,
                view,
                if_exists,
                purge,
            } => self.drop_table(&name, view, if_exists, Disposal::of_drop(purge))?,
            Statement::Alter { name, change } => self.alter(&name, change)?,
            Statement::Load(load) => self.load(&load)?,
            Statement::Truncate { name, partition } => self.truncate(&name, partition)?,
            Statement::Cache { name, if_exists } => self.cache(&name, if_exists)?,
            Statement::ClearCache => {}
            Statement::AddResource => {
                let notice = "ADD has no effect here, since costql runs no classes and no scripts.";
                self.notices.push(notice.to_owned());
            }
            Statement::CreateWidget { name, default } => {
                self.state.widgets.entry(name).or_insert(default);
            }
            Statement::RemoveWidget(name) => _ = self.state.widgets.remove(&name),
            Statement::Refresh(name) => self.refresh(&name)?,
            Statement::Repair(repair) => self.repair(&repair)?,
            Statement::Analyze {
                name,
                partition,
                depth,
            } => self.analyze(&name, partition, &depth)?,
            Statement::AnalyzeTables { database, depth } => {
                self.analyze_tables(database.as_ref(), &depth)?
            }
        }
        Ok(Reply::nothing())
    }

    fn resolver(&self) -> &Resolver {
        &self.state.resolver
    }

    fn settings(&self) -> &Settings {
        &self.state.settings
    }

    /// The table or view that a statement names.
    fn table(&self, name: &Name) -> Result<Table> {
        let table = self.resolver().table(name, &self.state.database)?;
        Ok(self.with_current_columns(table))
    }

    /// Gives a table with a log the columns that the log has at present, if that can be read.
    fn with_current_columns(&self, table: Table) -> Table {
        if table.has_log()
            && let Ok(snapshot) = self.resolver().snapshot(table.clone())
        {
            return snapshot.table.clone();
        }
        table
    }

    /// Refuses a `change`, such as `INSERT`, if the table's catalog or its format is only read.
    fn check_change(&self, table: &Table, change: &str) -> Result<()> {
        if !table.is_temporary() {
            self.resolver().catalog_of(table)?.check_change()?;
        }
        table.check_change(change)
    }

    /// The named table, which must have files of its own. `statement` names what needs that.
    fn stored_table(&self, name: &Name, statement: &str) -> Result<Table> {
        let table = self.table(name)?;
        if table.is_view() {
            bail!(
                "EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE",
                "{statement} needs a table, and {} is a view. \
                 DESCRIBE EXTENDED shows what is known of it.",
                table.qualified_name()
            );
        }
        refuse_system(table.database())?;
        Ok(table)
    }

    /// The full name of a database, which need not exist.
    fn database_name(&self, name: &Name) -> Result<DatabaseName> {
        self.resolver().database_name(name, &self.state.database)
    }

    /// The name of the given database, or else of the current one. It must exist.
    fn database_or_current(&self, name: Option<&Name>) -> Result<DatabaseName> {
        let name = match name {
            Some(name) => self.database_name(name)?,
            None => self.state.database.clone(),
        };
        self.resolver().database(&name)?;
        Ok(name)
    }
}

fn refuse_system(database: &str) -> Result<()> {
    if database == SYSTEM_DATABASE {
        bail!(
            "UNSUPPORTED_FEATURE.SYSTEM_DATABASE",
            "The database `{database}` shows the metastore, and can only be queried."
        );
    }
    Ok(())
}

fn require_distinct_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        if !seen.insert(name.to_lowercase()) {
            bail!(
                "COLUMN_ALREADY_EXISTS",
                "The column `{name}` is given twice."
            );
        }
    }
    Ok(())
}
