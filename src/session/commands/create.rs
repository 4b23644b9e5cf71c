//! CREATE TABLE, with or without AS SELECT, and CREATE TEMPORARY VIEW ... USING.
//!
//! A table either starts with no files, in a folder that is prepared for it, or is defined over
//! files that exist. In the second case its format finds out what the statement leaves out, such as
//! the columns and the partitions.

use super::constraints::refuse_foreign_rows;
use super::layout::set_clustering;
use super::metastore_tables::{is_fully_declared, metastore_notices};
use super::properties::{FilePlacement, check_properties, refuse_secrets};
use super::registering::{Dependencies, ObjectKind, Target};
use super::writing::{Purpose, update_statistics};
use super::{Command, Reply, require_distinct_names};
use crate::base::error::{Error, Result, bail};
use crate::base::schema::{ColumnDefinition, position_of};
use crate::base::types::Type;
use crate::catalog::{Body, Table, TableDefinition};
use crate::formats::Options;
use crate::frontend::sql::{CreateTable, ast};
use crate::plan::Query;
use crate::storage::Location;
use crate::tables::commit::Commit;
use crate::tables::hive::HiveClauses;
use crate::tables::{DefineRequest, Sources, Storage, folder};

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

/// Adds to a table's columns and storage the rest of what the statement says.
fn complete(mut definition: TableDefinition, create: &CreateTable) -> Result<TableDefinition> {
    definition.comment = create.comment.clone();
    definition.properties = create.properties.clone();
    if let Body::Files(storage) = &mut definition.body
        && let Some(mut buckets) = create.buckets.clone()
    {
        if storage.provider.has_log() {
            return Err(Error::unsupported("buckets in a table with a log"));
        }
        let columns = &definition.columns;
        buckets.resolve(columns, columns.len() - storage.partition_columns)?;
        storage.buckets = Some(Box::new(buckets));
    }
    if !create.clustering.is_empty() {
        set_clustering(&mut definition, &create.clustering)?;
    }
    Ok(definition)
}

/// Fills in what CREATE TABLE LIKE takes from the `source`. As in Spark, that is neither its
/// location, nor its comment, nor its properties.
fn copy_definition(source: &Table, create: &mut CreateTable) {
    create.columns = source.definition.columns.clone();
    let partition_columns = source.partition_columns().iter();
    create.partitioned_by = partition_columns
        .map(|column| column.name.clone())
        .collect();

    let Some(storage) = source.storage() else {
        return;
    };
    if create.buckets.is_none() {
        create.buckets = storage.buckets.as_deref().cloned();
    }
    if create.provider.is_none() && create.hive.is_empty() {
        create.hive = HiveClauses::of(storage);
        create.provider = (!storage.is_hive).then(|| storage.provider.name().to_owned());
        if create.options.is_empty() && storage.hive_format.is_none() {
            create.options = storage.options.clone();
        }
    }
}

/// Checks what a statement says of the table's format, location and properties. Returns the storage
/// that it declares, and that storage's parsed options. A managed table has no location yet.
fn declared_storage(create: &CreateTable) -> Result<(Storage, Options)> {
    refuse_secrets(&create.options)?;
    let provider = create.provider.as_deref();
    let declared = Storage::declared(provider, &create.hive, &create.options, &create.properties)?;
    refuse_secrets(declared.declared_options())?;
    let options = declared.parse_options()?;
    let location = match &create.location {
        Some(text) => Some(Location::parse(text)?),
        None => None,
    };

    if location.is_none() || create.query.is_some() {
        declared.provider.check_new_table()?;
    }
    let placement = match location {
        Some(_) => FilePlacement::AtLocation,
        None => FilePlacement::InWarehouse,
    };
    check_properties(&create.properties, placement)?;

    let storage = Storage {
        managed: location.is_none(),
        partition_columns: create.partitioned_by.len(),
        location: location.unwrap_or_default(),
        ..declared
    };
    Ok((storage, options))
}

/// The columns that a statement lists or that its query gives, with the partition columns last.
fn declared_columns(create: &CreateTable, query: Option<&Query>) -> Result<Vec<ColumnDefinition>> {
    let Some(query) = query else {
        return partitions_last(create.columns.clone(), &create.partitioned_by);
    };
    if !create.columns.is_empty() || create.temporary {
        bail!(
            "PARSE_SYNTAX_ERROR",
            "AS SELECT cannot follow a list of columns, nor a temporary view's USING."
        );
    }
    partitions_last(columns_of_query(query), &create.partitioned_by)
}

/// Lets a new table's serde, or a schema among its options, have its say on the `columns`.
fn follow_format(
    columns: &mut Vec<ColumnDefinition>,
    create: &CreateTable,
    storage: &Storage,
    options: &Options,
) -> Result<()> {
    let data_columns = columns.len() - storage.partition_columns;
    if create.query.is_some() {
        storage.impose_serde_types(&mut columns[..data_columns]);
    } else if data_columns > 0 {
        storage.impose_serde_columns(columns)?;
    } else if let Some(fields) = storage.file_format().columns_in_options(options)? {
        columns.splice(..0, fields);
    }
    require_distinct_names(columns.iter().map(|column| &column.name))
}

/// Whether a table starts with no files, rather than being defined over files that exist.
fn starts_without_files(
    create: &CreateTable,
    storage: &Storage,
    columns: &[ColumnDefinition],
    sources: &Sources,
) -> Result<bool> {
    if storage.managed || storage.owns_folder || create.query.is_some() {
        return Ok(true);
    }
    let has_data_columns = columns.len() > storage.partition_columns;
    Ok(has_data_columns
        && !create.temporary
        && !storage.provider.has_log()
        && folder::is_folder_to_create(&storage.location, sources)?)
}

/// Checks that a table with these columns can be given files.
fn check_new_columns(
    columns: &[ColumnDefinition],
    storage: &Storage,
    options: &Options,
) -> Result<()> {
    if columns.is_empty() {
        bail!(
            "UNABLE_TO_INFER_SCHEMA",
            "A table needs a list of columns, a LOCATION or AS SELECT."
        );
    }
    let data_columns = &columns[..columns.len() - storage.partition_columns];
    if data_columns.is_empty() {
        bail!(
            "ALL_PARTITION_COLUMNS_NOT_ALLOWED",
            "At least one column must not be a partition column."
        );
    }
    storage.file_format().check_columns(data_columns, options)
}

/// The columns of a table or a view that a query defines. They keep their lengths and collations.
pub fn columns_of_query(query: &Query) -> Vec<ColumnDefinition> {
    let mut columns = Vec::new();
    for (index, (name, column)) in query.names.iter().zip(&query.plan.columns).enumerate() {
        columns.push(ColumnDefinition {
            length: column.length.as_deref().cloned(),
            collation: query.collations.get(index).cloned().flatten(),
            ..ColumnDefinition::new(name, column.data_type.clone())
        });
    }
    columns
}

/// Moves the partition columns to the end, in the order of PARTITIONED BY.
pub fn partitions_last(
    mut columns: Vec<ColumnDefinition>,
    partitioned_by: &[String],
) -> Result<Vec<ColumnDefinition>> {
    require_distinct_names(columns.iter().map(|column| &column.name))?;
    require_distinct_names(partitioned_by)?;

    for name in partitioned_by {
        let Some(index) = position_of(&columns, name) else {
            bail!(
                "COLUMN_NOT_DEFINED_IN_TABLE",
                "The partition column `{name}` is not among the table's columns."
            );
        };
        let column = columns.remove(index);
        if column.data_type.is_nested()
            || matches!(
                column.data_type,
                Type::Null | Type::Binary | Type::Variant | Type::CalendarInterval
            )
        {
            bail!(
                "INVALID_PARTITION_COLUMN_DATA_TYPE",
                "`{name}` is {}, which cannot name a folder.",
                column.data_type.sql()
            );
        }
        columns.push(column);
    }
    Ok(columns)
}
