//! CREATE and DROP.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::collecting::Written;
use super::insert::{auto_columns, update_statistics};
use super::query::output_of;
use super::{Command, refuse_system, require_distinct_names};
use crate::binder::Binder;
use crate::catalog::*;
use crate::error::{Error, Result, bail, error};
use crate::files::write::check_writable;
use crate::files::{Format, Options, location};
use crate::settings::secrets::has_secret;
use crate::settings::user_name;
use crate::sql::{ColumnDefinition, CreateTable, CreateView, IfExists, InsertColumns, Name, Properties};
use crate::types::same_name;

/// Where a new table or view goes.
struct Target {
    database: String,
    name: String,
    if_exists: IfExists,
    /// The folder of the managed table that is being replaced.
    folder: Option<PathBuf>,
}

/// Statistics are shown under these keys, so nobody may set them.
pub fn check_properties(properties: &Properties) -> Result<()> {
    if let Some(key) = properties.keys().find(|key| has_secret(key)) {
        bail!(
            "UNSUPPORTED_FEATURE.SET_TABLE_PROPERTY",
            "`{key}` is a secret, which costql never stores. Give it with SET."
        );
    }
    match properties.keys().find(|key| key.starts_with("spark.sql.")) {
        Some(key) => bail!(
            "UNSUPPORTED_FEATURE.SET_TABLE_PROPERTY",
            "The property `{key}` is reserved, as are all that start with spark.sql."
        ),
        None => Ok(()),
    }
}

/// Moves the partition columns to the end, in the order of PARTITIONED BY.
pub fn partitions_last(mut columns: Vec<ColumnDefinition>, partitioned_by: &[String]) -> Result<Vec<ColumnDefinition>> {
    require_distinct_names(columns.iter().map(|column| &column.name))?;
    require_distinct_names(partitioned_by)?;
    for name in partitioned_by {
        let missing =
            || error!("COLUMN_NOT_DEFINED_IN_TABLE", "The partition column `{name}` is not among the table's columns.");
        let column =
            columns.remove(columns.iter().position(|column| same_name(&column.name, name)).ok_or_else(missing)?);
        if column.data_type.is_nested()
            || matches!(column.data_type, crate::types::Type::Null | crate::types::Type::Binary)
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

impl Command<'_> {
    pub(super) fn create_database(
        &mut self,
        name: &Name,
        if_not_exists: bool,
        comment: Option<String>,
        properties: Properties,
    ) -> Result<()> {
        let name = database_name(name)?;
        check_name(&name)?;
        refuse_system(&name)?;
        match self
            .catalog()
            .change(|change| change.create_database(&name, &Database { comment, properties, owner: user_name() }))
        {
            Err(error) if if_not_exists && error.class() == "SCHEMA_ALREADY_EXISTS" => Ok(()),
            outcome => outcome,
        }
    }

    pub(super) fn drop_database(&mut self, name: &Name, if_exists: bool, cascade: bool) -> Result<()> {
        let name = match self.database_or_current(Some(name)) {
            Err(error) if if_exists && error.class() == "SCHEMA_NOT_FOUND" => return Ok(()),
            found => found?,
        };
        refuse_system(&name)?;
        if name == DEFAULT_DATABASE {
            bail!("UNSUPPORTED_FEATURE.DROP_DATABASE", "The default database cannot be dropped.");
        }
        self.catalog().change(|change| {
            let tables = change.records.tables(Some(&name))?;
            if let Some(table) = tables.first().filter(|_| !cascade) {
                bail!("SCHEMA_NOT_EMPTY", "`{name}` still holds {}. Add CASCADE to drop its tables too.", table.name);
            }
            tables.iter().try_for_each(|table| change.drop_table(table))?;
            change.records.remove_database(&name)
        })
    }

    pub(super) fn drop_table(&mut self, name: &Name, view: bool, if_exists: bool) -> Result<()> {
        if if_exists && self.catalog().find(name, &self.state.database)?.is_none() {
            return Ok(());
        }
        let table = self.catalog().table(name, &self.state.database)?;
        refuse_system(&table.database)?;
        if table.is_temporary() {
            self.state.catalog.temporary.remove(&table.name);
            return Ok(());
        }
        if table.is_view() != view {
            bail!(
                "WRONG_COMMAND_FOR_OBJECT_TYPE",
                "{} is a {}. Use DROP {}.",
                table.qualified_name(),
                if view { "table" } else { "view" },
                if view { "TABLE" } else { "VIEW" }
            );
        }
        self.catalog().change(|change| change.drop_table(&table))
    }

    /// Nothing, if the name is taken and IF NOT EXISTS was given.
    fn target(&self, name: &Name, if_exists: IfExists, temporary: bool, view: bool) -> Result<Option<Target>> {
        let (mut database, own) = qualify(name, &self.state.database)?;
        let existing = if temporary {
            if name.0.len() > 1 {
                bail!(
                    "TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS",
                    "A temporary view belongs to no database, so {name} cannot name one."
                );
            }
            database.clear();
            self.catalog().temporary.get(&own).cloned()
        } else {
            check_name(&own)?;
            refuse_system(&database)?;
            self.catalog().database(&database)?;
            self.catalog().stored(&database, &own)?
        };
        match (existing, if_exists) {
            (Some(_), IfExists::Keep) => Ok(None),
            (Some(table), IfExists::Fail) if temporary => {
                bail!("TEMP_TABLE_OR_VIEW_ALREADY_EXISTS", "The temporary view {} already exists.", table.name)
            }
            (Some(table), _) if if_exists == IfExists::Fail || table.is_view() != view => Err(already_exists(&table)),
            (existing, _) => {
                let managed = existing.as_ref().and_then(Table::storage).filter(|storage| storage.managed);
                Ok(Some(Target {
                    database,
                    name: own,
                    if_exists,
                    folder: managed.map(|storage| storage.location.clone()),
                }))
            }
        }
    }

    /// `complete` runs in the transaction that records the table.
    fn register(
        &mut self,
        target: &Target,
        mut table: Table,
        complete: impl FnOnce(&mut Table, &Change) -> Result<()>,
    ) -> Result<()> {
        if table.is_temporary() {
            self.state.catalog.temporary.insert(target.name.clone(), table);
            return Ok(());
        }
        self.catalog().change(|change| {
            // Another process may have taken the name since it was looked up.
            match (change.records.table(&target.database, &target.name)?, target.if_exists) {
                (Some(_), IfExists::Keep) => return Ok(()),
                (Some(old), IfExists::Replace) if old.is_view() == table.is_view() => change.drop_table(&old)?,
                _ => {}
            }
            change.create(&table)?;
            table = change
                .records
                .table(&target.database, &target.name)?
                .ok_or_else(|| Error::internal("A new table is gone"))?;
            complete(&mut table, change).and_then(|()| change.records.save(&table))
        })
    }

    pub(super) fn create_view(&mut self, view: CreateView) -> Result<()> {
        let Some(target) = self.target(&view.name, view.if_exists, view.temporary, true)? else { return Ok(()) };
        check_properties(&view.properties)?;
        let mut table = Table::new(&target.database, &target.name, Definition::new(Vec::new(), Body::System));
        let mut binder = Binder::new(&self.state.catalog, self.environment.clone()).defining(table.qualified_name());
        let query = binder.bind(&view.query)?;
        let read = binder.resolved.iter().map(Resolved::table);
        let temporary = read.filter(|read| read.is_temporary()).map(|read| read.name.clone()).unique().collect_vec();
        if let Some(temporary) = binder.temporary_view.filter(|_| !view.temporary) {
            bail!(
                "INVALID_TEMP_OBJ_REFERENCE",
                "The view {} would outlast the temporary view {temporary} that it reads.",
                table.qualified_name()
            );
        }
        self.notices.extend(binder.notices);
        let mut columns =
            output_of(&query).into_iter().map(|(name, data_type)| ColumnDefinition::new(name, data_type)).collect_vec();
        if !view.columns.is_empty() && view.columns.len() != columns.len() {
            let class = if view.columns.len() > columns.len() {
                "CREATE_VIEW_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS"
            } else {
                "CREATE_VIEW_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS"
            };
            bail!(class, "The view names {} columns, and its query gives {}.", view.columns.len(), columns.len());
        }
        columns.iter_mut().zip(view.columns).for_each(|(column, written)| (column.name, column.comment) = written);
        require_distinct_names(columns.iter().map(|column| &column.name))?;
        let body = Body::View(View {
            text: view.text,
            database: self.state.database.clone(),
            outputs: query.names,
            zone: Some(self.environment.zone_name.clone()),
            temporary,
        });
        table.definition =
            Definition { comment: view.comment, properties: view.properties, ..Definition::new(columns, body) };
        self.register(&target, table, |_, _| Ok(()))
    }

    pub(super) fn create_table(&mut self, create: CreateTable) -> Result<()> {
        let Some(target) = self.target(&create.name, create.if_exists, create.temporary, create.temporary)? else {
            return Ok(());
        };
        let format = create.provider.as_deref().map_or(Ok(Format::Parquet), Format::named)?;
        let (options, location) =
            (Options::new(format, &create.options)?, create.location.as_deref().map(location::parse).transpose()?);
        let is_remote = location.as_deref().and_then(location::in_s3).is_some();
        if format == Format::Delta && (location.is_none() || create.query.is_some()) {
            bail!(
                "UNSUPPORTED_FEATURE.DELTA_WRITE",
                "costql only reads Delta tables. Give the LOCATION of one that exists, without AS SELECT."
            );
        } else if is_remote && create.query.is_some() {
            bail!(
                "UNSUPPORTED_FEATURE.S3_WRITE",
                "costql only reads from S3, so CREATE TABLE AS SELECT there is refused."
            );
        }
        check_properties(&create.properties)?;
        let query = create.query.as_ref().map(|query| self.bind_to_run(query)).transpose()?;
        let columns = match &query {
            Some(_) if !create.columns.is_empty() || create.temporary => {
                bail!("PARSE_SYNTAX_ERROR", "AS SELECT cannot follow a list of columns, nor a temporary view's USING.")
            }
            Some(query) => {
                output_of(query).into_iter().map(|(name, data_type)| ColumnDefinition::new(name, data_type)).collect()
            }
            None => create.columns,
        };
        let columns = partitions_last(columns, &create.partitioned_by)?;
        let mut storage = Storage {
            options: create.options,
            managed: location.is_none(),
            partition_columns: create.partitioned_by.len(),
            is_hive: create.is_hive,
            ..Storage::external(format, location.unwrap_or_default())
        };
        let data_columns = &columns[..columns.len() - storage.partition_columns];
        if !storage.managed && storage.location.starts_with(self.catalog().path("".as_ref())) && query.is_some() {
            return Err(Error::unsupported("writing an external table into the warehouse's own folder"));
        }
        let is_new = storage.managed
            || query.is_some()
            || (!(data_columns.is_empty() || create.temporary || is_remote || format == Format::Delta)
                && is_plain_missing_folder(&storage.location));
        let definition = if is_new {
            match data_columns {
                [] if columns.is_empty() => {
                    bail!("UNABLE_TO_INFER_SCHEMA", "A table needs a list of columns, a LOCATION or AS SELECT.")
                }
                [] => bail!("ALL_PARTITION_COLUMNS_NOT_ALLOWED", "At least one column must not be a partition column."),
                _ => check_writable(format, &options, data_columns)?,
            }
            self.prepare_folder(&target, &mut storage, &options, query.is_some())?;
            Definition::new(columns, Body::Files(storage))
        } else {
            let (mut definition, _, notice) =
                define_external(&self.catalog().sources, columns, storage, self.environment.zone)?;
            require_distinct_names(definition.columns.iter().map(|column| &column.name))?;
            self.notices.extend(notice);
            // A table has its partition columns last, wherever its files have them.
            if let Body::Files(storage) = &mut definition.body
                && !create.temporary
            {
                storage.order.clear();
            }
            definition
        };
        let table = Table::new(
            &target.database,
            &target.name,
            Definition { comment: create.comment, properties: create.properties, ..definition },
        );
        let Some(query) = query else { return self.register(&target, table, |_, _| Ok(())) };
        let (settings, columns) = (self.settings().clone(), auto_columns(&table, self.settings()));
        let mut collected = columns.as_ref().map(|columns| Written::new(columns, &settings));
        let files =
            self.write_files(&table, query, &InsertColumns::ByName, &Selection(Vec::new()), collected.as_mut())?;
        self.register(&target, table, |table, change| {
            change.add_files(table, &files)?;
            update_statistics(table, change, &settings, collected).map(drop)
        })
    }

    fn prepare_folder(
        &mut self,
        target: &Target,
        storage: &mut Storage,
        options: &Options,
        is_written: bool,
    ) -> Result<()> {
        if storage.managed {
            let claim = || self.catalog().claim_folder(&target.database, &target.name);
            storage.location = target.folder.clone().map_or_else(claim, Ok)?;
        } else if !storage.location.exists() {
            storage.location.ancestors().try_for_each(crate::files::listing::refuse_table_formats)?;
            std::fs::create_dir_all(&storage.location).map_err(|cause| Error::writing(&storage.location, cause))?;
            self.notices.extend((!is_written).then(|| {
                format!("There was nothing at {}, so the table starts as an empty folder.", storage.location.display())
            }));
        } else if !self.catalog().sources.list(&storage.location, options)?.is_empty() {
            bail!(
                "LOCATION_ALREADY_EXISTS",
                "{} is not empty. Create the table without AS SELECT, then INSERT into it.",
                storage.location.display()
            );
        }
        Ok(())
    }
}

/// A missing path that looks like a file or a glob is a mistake, and not a folder to create.
fn is_plain_missing_folder(path: &Path) -> bool {
    !path.exists() && path.extension().is_none() && !path.to_string_lossy().contains(['*', '?', '['])
}
