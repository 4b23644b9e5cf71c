//! CREATE TABLE, with or without AS SELECT, and CREATE TEMPORARY VIEW ... USING.
//!
//! A table either starts with no files, in a folder that is prepared for it, or is defined over
//! files that exist. In the second case its format finds out what the statement leaves out, such as
//! the columns and the partitions.

use super::constraints::refuse_foreign_rows;
use super::declaration::{
    check_new_columns, complete, copy_definition, declared_columns, declared_storage,
    follow_format, starts_without_files,
};
use super::metastore_tables::{is_fully_declared, metastore_notices};
use super::registering::{Dependencies, ObjectKind, Target};
use super::writing::{Purpose, update_statistics};
use super::{Command, Reply, require_distinct_names};
use crate::base::error::{Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::catalog::{Body, Table, TableDefinition};
use crate::formats::Options;
use crate::frontend::sql::{CreateTable, ast};
use crate::plan::Query;
use crate::storage::Location;
use crate::tables::commit::Commit;
use crate::tables::{DefineRequest, Storage, folder};

/// A table that has passed the checks of CREATE TABLE, and is not recorded yet.
pub struct NewTable {
    target: Target,
    pub table: Table,
    dependencies: Dependencies,
    /// The query of AS SELECT.
    pub query: Option<Query>,
}

impl Command<'_> {
    pub(super) fn create_table(&mut self, mut create: CreateTable) -> Result<Reply> {
        if let Some(name) = create.like.take() {
            let source = self.table(&name)?;
            source.require_readable()?;
            copy_definition(&source, &mut create);
        }
        self.fill_from_session(&mut create)?;
        let Some(new) = self.new_table(&create, Purpose::Run)? else {
            return Ok(Reply::nothing());
        };
        if let Some(query) = &new.query {
            self.write_and_register(&new, query)?;
            return Ok(Reply::written());
        }
        self.register(&new.target, new.table, &new.dependencies, |_, _| Ok(()))?;
        Ok(Reply::nothing())
    }

    /// Checks a CREATE TABLE and defines its table, which gets a folder only if it is to run.
    /// Returns `None` if IF NOT EXISTS finds the name taken.
    pub(super) fn new_table(
        &mut self,
        create: &CreateTable,
        purpose: Purpose,
    ) -> Result<Option<NewTable>> {
        let kind = if create.temporary {
            ObjectKind::TemporaryView
        } else {
            ObjectKind::Table
        };
        let Some(target) = self.check_target(&create.name, kind, create.if_exists)? else {
            return Ok(None);
        };
        let (mut storage, options) = declared_storage(create)?;
        if target.is_in_metastore {
            self.place_in_metastore(&mut storage, &target, create)?;
        }
        storage.location = self.resolver().sources.qualified(storage.location)?;

        let mut dependencies = Dependencies::default();
        let query = match &create.query {
            Some(query) => Some(self.bind_as_select(query, &target, purpose, &mut dependencies)?),
            None => None,
        };
        let mut columns = declared_columns(create, query.as_ref())?;
        follow_format(&mut columns, create, &storage, &options)?;

        let sources = &self.resolver().sources;
        let definition = if starts_without_files(create, &storage, &columns, sources)? {
            check_new_columns(&columns, &storage, &options)?;
            // A statement that fails must leave no folder.
            let draft = TableDefinition::new(columns.clone(), Body::Files(storage.clone()));
            self.declare_table(draft, &target, create)?;
            if storage.managed && purpose == Purpose::Run {
                storage.location = self.managed_folder(&target)?;
            } else if storage.owns_folder {
                // The metastore or the write creates the folder.
                folder::check_writable(&storage.location, &self.resolver().sources)?;
            } else if !storage.managed {
                self.prepare_external_folder(create, &storage.location, &options, purpose)?;
            }
            TableDefinition::new(columns, Body::Files(storage))
        } else if target.is_in_metastore && is_fully_declared(&storage, &columns) {
            TableDefinition::new(columns, Body::Files(storage))
        } else {
            self.define_over_files(columns, storage, &mut dependencies)?
        };
        let table = self.declare_table(definition, &target, create)?;
        if target.is_in_metastore {
            self.notices
                .extend(metastore_notices(&table, create, &self.state.database));
        }
        if !dependencies.files.is_empty() || table.has_log() {
            refuse_foreign_rows(&table)?;
        }
        Ok(Some(NewTable {
            target,
            table,
            dependencies,
            query,
        }))
    }

    /// The table that has a `definition` of its columns and storage, and all else that the statement
    /// declares.
    fn declare_table(
        &self,
        definition: TableDefinition,
        target: &Target,
        create: &CreateTable,
    ) -> Result<Table> {
        let mut table = target.table(complete(definition, create)?);
        self.declare_rules(&mut table, create)?;
        if target.is_in_metastore {
            self.fit_to_metastore(&mut table, create)?;
        }
        Ok(table)
    }

    /// Binds the query of CREATE TABLE AS, and notes whether it may read the table that it
    /// replaces.
    fn bind_as_select(
        &mut self,
        query: &ast::Query,
        target: &Target,
        purpose: Purpose,
        dependencies: &mut Dependencies,
    ) -> Result<Query> {
        // A table whose files cannot be listed can still be replaced, though not from its own rows.
        let replaced = target.replaced.clone();
        let before = replaced.and_then(|table| self.resolver().snapshot(table).ok());

        // From here on, the resolver's snapshots are those that the query reads.
        self.resolver().forget_snapshots();
        let query = self.bind_for(purpose, query)?;
        dependencies.read = before.filter(|before| self.resolver().may_have_read(&before.table));
        Ok(query)
    }

    /// The folder of a new managed table, which is that of the table it replaces if it can be.
    fn managed_folder(&self, target: &Target) -> Result<Location> {
        match &target.replaced {
            Some(old) if old.owns_files() => Ok(old.require_storage()?.location.clone()),
            _ => self.resolver().claim_folder(&target.name),
        }
    }

    /// Creates the folder at a new table's LOCATION. One that exists must hold no data.
    fn prepare_external_folder(
        &mut self,
        create: &CreateTable,
        location: &Location,
        options: &Options,
        purpose: Purpose,
    ) -> Result<()> {
        let sources = &self.state.resolver.sources;
        // The write creates a remote folder, and takes it away again if it fails.
        let is_left_to_write = create.query.is_some() && location.is_remote();
        if is_left_to_write {
            folder::prepare_remote(location, sources)?;
        }
        if !folder::exists(location, sources)? {
            if is_left_to_write {
                return Ok(());
            }
            if purpose == Purpose::Explain {
                return folder::check_writable(location, sources);
            }
            folder::create(location, sources)?;
            if create.query.is_none() {
                self.notices.push(format!(
                    "There was nothing at {location}, so the table starts as an empty folder."
                ));
            }
        } else if !folder::files_at(location, options, sources)?.is_empty() {
            bail!(
                "LOCATION_ALREADY_EXISTS",
                "{location} is not empty. Create the table without AS SELECT, then INSERT into it."
            );
        }
        Ok(())
    }

    /// Defines a table over the files at its LOCATION, and notes that it depends on those.
    fn define_over_files(
        &mut self,
        columns: Vec<ColumnDefinition>,
        storage: Storage,
        dependencies: &mut Dependencies,
    ) -> Result<TableDefinition> {
        let format = storage.table_format();
        let request = DefineRequest {
            columns,
            storage,
            version: None,
            zone: self.environment.zone,
        };
        let found = format.define(request, &self.resolver().sources)?;
        require_distinct_names(found.columns.iter().map(|column| &column.name))?;

        self.notices.extend(found.notice);
        dependencies.files = found.files;
        Ok(TableDefinition::new(
            found.columns,
            Body::Files(found.storage),
        ))
    }

    /// Writes the rows of CREATE TABLE AS, and records the table together with them.
    fn write_and_register(&mut self, new: &NewTable, query: &Query) -> Result<()> {
        let write = self.write_to_new(&new.table, query)?;
        let settings = self.settings().clone();
        let mut statistics = write.new_statistics(&settings);
        let staged = self.write_files(&write, statistics.as_mut())?;

        let location = &new.table.require_storage()?.location;
        if staged.files.is_empty() && location.is_remote() {
            folder::create(location, &self.resolver().sources)?;
        }
        self.resolver().upload(&[(&new.table, &staged)], true)?;

        let table = new.table.clone();
        self.register(&new.target, table, &new.dependencies, |table, change| {
            change.commit(table, &Commit::append(&staged))?;
            update_statistics(table, change, &settings, statistics)?;
            Ok(())
        })
    }
}
