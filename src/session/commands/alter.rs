//! ALTER TABLE, ALTER VIEW, COMMENT ON TABLE, CACHE TABLE, REFRESH TABLE and MSCK REPAIR TABLE.

use super::alter_columns::{add_columns, change_columns};
use super::constraints::drop_constraint;
use super::layout::{set_clustering, set_serde};
use super::partitions::require_partitioned;
use super::properties::set_properties;
use super::views::set_schema_mode;
use super::{Command, refuse_system};
use crate::base::error::{Error, Result, bail};
use crate::base::schema::Name;
use crate::catalog::{Body, Disposal, Table, TableName, check_name};
use crate::frontend::sql::{
    Alteration, ColumnAction, ColumnChange, CreateView, IfExists, Repair, ast,
};

impl Command<'_> {
    pub(super) fn alter(&mut self, name: &Name, alteration: Alteration) -> Result<()> {
        let is_in_metastore = self.is_in_metastore(&self.table(name)?)?;
        match alteration {
            Alteration::Rename(new_name) => self.rename(self.table(name)?, &new_name),
            Alteration::SetProperties(properties) => {
                let table = self.table_with_properties(name)?;
                self.reconfigure(&table, |table| set_properties(table, properties))
            }
            Alteration::UnsetProperties(keys) => {
                let table = self.table_with_properties(name)?;
                self.reconfigure(&table, |table| {
                    let properties = &mut table.definition.properties;
                    properties.retain(|key, _| !keys.contains(key));
                    Ok(())
                })
            }
            Alteration::SetSerde(serde) => {
                let table = self.changeable_table(name, "SET SERDE")?;
                self.reconfigure(&table, |table| set_serde(table, serde))
            }
            Alteration::ClusterBy(columns) => {
                let table = self.changeable_table(name, "CLUSTER BY")?;
                self.resolver().update(&table, |table, _| {
                    set_clustering(&mut table.definition, &columns)
                })
            }
            Alteration::Comment(comment) => {
                let table = self.table_with_properties(name)?;
                self.resolver().update(&table, |table, _| {
                    table.definition.comment = comment;
                    Ok(())
                })
            }
            Alteration::SchemaMode(mode) => {
                let view = self.table_with_properties(name)?;
                self.resolver()
                    .update(&view, |view, _| set_schema_mode(view, mode))
            }
            Alteration::Query { query, text } => self.redefine_view(name, query, text),
            Alteration::SetLocation {
                partition,
                location,
            } => {
                let table = self.changeable_table(name, "SET LOCATION")?;
                match partition {
                    Some(spec) if is_in_metastore => {
                        self.relocate_registered_partition(&table, &spec, &location)
                    }
                    None if is_in_metastore => self.relocate_in_metastore(&table, &location),
                    Some(spec) => self.relocate_partition(&table, &spec, &location),
                    None => self.relocate_table(&table, &location),
                }
            }
            Alteration::RenamePartition { from, to } => {
                let table = self.changeable_table(name, "RENAME PARTITION")?;
                if is_in_metastore {
                    return self.rename_registered_partition(&table, &from, &to);
                }
                self.rename_partition(&table, &from, &to)
            }
            Alteration::ChangeColumns(changes)
                if changes.iter().all(is_comment) && self.table(name)?.is_view() =>
            {
                let view = self.table_with_properties(name)?;
                self.resolver()
                    .update(&view, |view, _| change_columns(view, changes))
            }
            Alteration::ChangeColumns(changes) => {
                let table = self.changeable_table(name, "ALTER COLUMN")?;
                let conditions = self.check_column_changes(&table, &changes)?;
                self.update_if_rows_meet(&table, &conditions, |table| {
                    change_columns(table, changes)
                })
            }
            Alteration::AddConstraint(constraint) => {
                let table = self.changeable_table(name, "ADD CONSTRAINT")?;
                self.add_constraint(&table, constraint)
            }
            Alteration::DropConstraint {
                name: constraint,
                if_exists,
            } => {
                let table = self.changeable_table(name, "DROP CONSTRAINT")?;
                self.resolver().update(&table, |table, _| {
                    drop_constraint(table, constraint.as_deref(), if_exists)
                })
            }
            Alteration::Concatenate => {
                self.changeable_table(name, "CONCATENATE")?;
                let notice =
                    "CONCATENATE has no effect here. INSERT OVERWRITE rewrites small files.";
                self.notices.push(notice.to_owned());
                Ok(())
            }
            Alteration::Statistics(wanted) => {
                let table = self.stored_table(name, "STATISTICS")?;
                self.change_statistics(&table, wanted)
            }
            Alteration::AddColumns(columns) => {
                let table = self.changeable_table(name, "ADD COLUMNS")?;
                self.resolver()
                    .update(&table, |table, _| add_columns(table, columns))
            }
            Alteration::AddPartitions {
                partitions,
                if_not_exists,
            } => {
                let table = self.changeable_table(name, "ADD PARTITION")?;
                if is_in_metastore {
                    return self.add_registered_partitions(&table, partitions, if_not_exists);
                }
                self.add_partitions(table, partitions, if_not_exists)
            }
            Alteration::DropPartitions {
                partitions,
                if_exists,
                purge,
            } => {
                let table = self.changeable_table(name, "DROP PARTITION")?;
                if is_in_metastore {
                    let files = Disposal::of_drop(purge);
                    return self.drop_registered_partitions(&table, &partitions, if_exists, files);
                }
                self.drop_partitions(table, &partitions, if_exists)
            }
        }
    }

    /// The named table or view, whose properties must be the catalog's to change.
    fn table_with_properties(&self, name: &Name) -> Result<Table> {
        let table = self.table(name)?;
        self.check_change(&table, "a change of its properties")?;
        if table.is_temporary() {
            bail!(
                "EXPECT_PERMANENT_VIEW_NOT_TEMP",
                "{} is a temporary view, which has no properties.",
                table.name()
            );
        }
        refuse_system(table.database())?;
        Ok(table)
    }

    /// The named table, whose columns and partitions must be the catalog's to change. `statement`
    /// names what needs that.
    fn changeable_table(&self, name: &Name, statement: &str) -> Result<Table> {
        let table = self.stored_table(name, statement)?;
        self.check_change(&table, statement)?;
        Ok(table)
    }

    /// Gives a view another query. It keeps its comment, its properties and its schema mode.
    fn redefine_view(&mut self, name: &Name, query: Box<ast::Query>, text: String) -> Result<()> {
        let view = self.table(name)?;
        let Body::View(stored) = &view.definition.body else {
            bail!(
                "EXPECT_VIEW_NOT_TABLE.NO_ALTERNATIVE",
                "ALTER VIEW ... AS needs a view, and {} is a table.",
                view.qualified_name()
            );
        };
        self.create_view(CreateView {
            name: name.clone(),
            if_exists: IfExists::Replace,
            temporary: view.is_temporary(),
            columns: Vec::new(),
            schema_mode: stored.schema_mode,
            comment: view.definition.comment,
            properties: view.definition.properties,
            query,
            text,
        })
    }

    /// Renames a table or a view within its database. In a warehouse, a managed table keeps its
    /// folder, since moving that could not be part of the transaction.
    fn rename(&mut self, table: Table, new_name: &Name) -> Result<()> {
        let database = table.full_name.database();
        let new_name = self.resolver().table_name(new_name, &database)?;
        refuse_system(&database.name)?;
        if new_name.database() != database {
            return Err(Error::unsupported("renaming into another database"));
        }
        if table.is_temporary() {
            return self.rename_temporary_view(table, new_name);
        }

        check_name(&new_name.name)?;
        self.resolver().update(&table, |table, change| {
            change.require_free(&new_name)?;
            table.full_name = new_name;
            Ok(())
        })
    }

    fn rename_temporary_view(&mut self, mut view: Table, new_name: TableName) -> Result<()> {
        let views = &mut self.state.resolver.temporary_views;
        if views.contains_key(&new_name) {
            bail!(
                "TEMP_TABLE_OR_VIEW_ALREADY_EXISTS",
                "The temporary view {new_name} already exists."
            );
        }
        views.remove(&view.full_name);
        view.full_name = new_name;
        views.insert(view.full_name.clone(), view);
        Ok(())
    }

    /// CACHE and UNCACHE change no answer, and every query reads the files. So only the name is
    /// checked.
    pub(super) fn cache(&self, name: &Name, if_exists: bool) -> Result<()> {
        if !if_exists {
            let database = &self.state.database;
            let zone = self.environment.zone;
            self.resolver().resolve(name, None, database, zone)?;
        }
        Ok(())
    }

    /// Makes the catalog's list of a table's files agree with its folder. Every statement lists an
    /// external table anew, so only a managed one has anything to refresh.
    pub(super) fn refresh(&mut self, name: &Name) -> Result<()> {
        let table = self.table(name)?;
        if !table.is_listed() {
            return Ok(());
        }
        self.resolver()
            .update(&table, |table, change| change.adopt_files(table))
    }

    /// Takes in all the partitions that a table's folder has, including those that were dropped.
    pub(super) fn repair(&mut self, repair: &Repair) -> Result<()> {
        let table = self.changeable_table(&repair.name, "MSCK REPAIR")?;
        require_partitioned(&table)?;
        if self.is_in_metastore(&table)? {
            return self.repair_registered(&table, repair);
        }
        if !repair.adds {
            return Err(Error::unsupported(
                "MSCK REPAIR TABLE with DROP PARTITIONS outside a metastore. Write SYNC PARTITIONS",
            ));
        }
        self.resolver().update(&table, |table, change| {
            let records = &mut table.contents.partitions;
            records.retain(|partition| !partition.dropped);
            if table.is_listed() {
                change.adopt_files(table)?;
            }
            Ok(())
        })
    }
}

/// Whether a change is only to a comment, which the column of a view has too.
fn is_comment(change: &ColumnChange) -> bool {
    matches!(change.action, ColumnAction::Comment(_))
}
