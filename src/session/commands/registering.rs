//! Gives a new table or view its name, and takes a name away with DROP.
//!
//! CREATE has two steps, since a long query may run between them. [`Command::check_target`] looks
//! the name up before any work is done. [`Command::register`] then records the table in a
//! transaction, in which it looks again.

use std::sync::Arc;

use super::{Command, refuse_system};
use crate::base::error::{Result, bail};
use crate::base::schema::Name;
use crate::base::settings;
use crate::catalog::{
    Change, Disposal, Lifetime, Snapshot, Table, TableDefinition, TableName, already_exists,
    check_name,
};
use crate::formats::DataFile;
use crate::frontend::sql::{CreateTable, IfExists};
use crate::tables::commit::Heir;
use crate::tables::hive::RowFormat;

/// What a CREATE makes.
#[derive(Clone, Copy, PartialEq)]
pub enum ObjectKind {
    Table,
    View,
    TemporaryView,
}

/// The name that a new table or view is to get.
pub struct Target {
    pub name: TableName,
    lifetime: Lifetime,
    if_exists: IfExists,
    /// What had the name when the statement began.
    pub replaced: Option<Table>,
    pub is_in_metastore: bool,
}

impl Target {
    /// The table or view that has this name and a definition.
    pub fn table(&self, definition: TableDefinition) -> Table {
        Table {
            lifetime: self.lifetime,
            ..Table::new(self.name.clone(), definition)
        }
    }
}

/// How a new table depends on the one that it replaces.
#[derive(Default)]
pub struct Dependencies {
    /// The existing files that the new table is defined over. They stay when the old one is
    /// dropped.
    pub files: Vec<DataFile>,
    /// The old table as the statement saw it, if the new rows may come from there.
    pub read: Option<Arc<Snapshot>>,
}

impl Command<'_> {
    /// Fills in what a CREATE TABLE leaves to the session: its format, and the full name of a
    /// temporary table. It then runs as any other.
    pub(super) fn fill_from_session(&mut self, create: &mut CreateTable) -> Result<()> {
        let has_format = create.provider.is_some() || !create.hive.is_empty();
        if !has_format && self.settings().is_on(settings::HIVE_TABLES) {
            create.hive.row_format = Some(RowFormat::default());
        }
        if std::mem::take(&mut create.is_temporary_table) {
            let name = self
                .resolver()
                .table_name(&create.name, &self.state.database)?;
            let name = self.state.resolver.prepare_temporary_table(&name)?;
            create.name = Name(vec![name.catalog, name.namespace, name.name]);
        }
        Ok(())
    }

    /// Checks that a new table or view may have this name. Returns `None` if there is nothing to
    /// do, since the name is taken and IF NOT EXISTS was given.
    pub(super) fn check_target(
        &self,
        typed_name: &Name,
        kind: ObjectKind,
        if_exists: IfExists,
    ) -> Result<Option<Target>> {
        let name = self
            .resolver()
            .table_name(typed_name, &self.state.database)?;

        let target = if kind == ObjectKind::TemporaryView {
            let is_global = typed_name.0.len() > 1;
            let name = if is_global {
                name
            } else {
                TableName::temporary(&name.name)
            };
            Target {
                replaced: self.resolver().temporary_views.get(&name).cloned(),
                name,
                lifetime: Lifetime::Session,
                is_in_metastore: false,
                if_exists,
            }
        } else {
            check_name(&name.name)?;
            refuse_system(&name.namespace)?;
            self.resolver().catalog(&name.catalog)?.check_change()?;
            self.resolver().database(&name.database())?;
            Target {
                is_in_metastore: self.resolver().catalog(&name.catalog)?.is_metastore(),
                replaced: self.resolver().permanent(&name)?,
                name,
                lifetime: Lifetime::Permanent,
                if_exists,
            }
        };

        let Some(existing) = &target.replaced else {
            return Ok(Some(target));
        };
        // A table replaces only a table, and a view only a view.
        let is_same_kind = existing.is_view() == (kind != ObjectKind::Table);
        match if_exists {
            IfExists::Keep => Ok(None),
            IfExists::Replace if is_same_kind => {
                if !existing.is_temporary() {
                    self.resolver().catalog_of(existing)?.check_change()?;
                }
                Ok(Some(target))
            }
            IfExists::Fail if kind == ObjectKind::TemporaryView => bail!(
                "TEMP_TABLE_OR_VIEW_ALREADY_EXISTS",
                "The temporary view {} already exists.",
                existing.full_name
            ),
            IfExists::Fail | IfExists::Replace => Err(already_exists(existing)),
        }
    }

    /// Records a table or a view under its target's name. `complete` runs in the same transaction,
    /// on the table as it was stored.
    pub(super) fn register(
        &mut self,
        target: &Target,
        table: Table,
        dependencies: &Dependencies,
        complete: impl FnOnce(&mut Table, &Change) -> Result<()>,
    ) -> Result<()> {
        if table.is_temporary() {
            let views = &mut self.state.resolver.temporary_views;
            views.insert(table.full_name.clone(), table);
            return Ok(());
        }

        self.resolver().change(&target.name.catalog, |change| {
            // Another process may have taken the name since it was looked up.
            match (change.table(&target.name)?, target.if_exists) {
                (Some(_), IfExists::Keep) => return Ok(()),
                (Some(old), IfExists::Replace) if old.is_view() == table.is_view() => {
                    if let Some(read) = &dependencies.read {
                        change.require_unchanged(&old, read)?;
                    }
                    let heir = table.storage().map(|storage| Heir {
                        storage,
                        files: &dependencies.files,
                    });
                    change.drop_table(&old, heir, Disposal::Delete)?;
                }
                // If the name is taken, creating the table fails.
                _ => {}
            }

            let mut stored = change.create(&table)?;
            change.with_partitions(&mut stored, &|_| false, |stored| complete(stored, change))?;
            change.save(&stored)
        })
    }

    /// Runs DROP VIEW if `is_drop_view`, or else DROP TABLE. As in Spark, either drops a view.
    pub(super) fn drop_table(
        &mut self,
        name: &Name,
        is_drop_view: bool,
        if_exists: bool,
        files: Disposal,
    ) -> Result<()> {
        if if_exists && self.resolver().find(name, &self.state.database)?.is_none() {
            return Ok(());
        }
        let table = self.resolver().table(name, &self.state.database)?;
        refuse_system(table.database())?;
        if table.is_temporary() {
            self.state.resolver.temporary_views.remove(&table.full_name);
            return Ok(());
        }

        if is_drop_view && !table.is_view() {
            bail!(
                "WRONG_COMMAND_FOR_OBJECT_TYPE",
                "{} is a table. Use DROP TABLE.",
                table.qualified_name()
            );
        }
        self.resolver()
            .change_for(&table, |change| change.drop_table(&table, None, files))
    }
}
