//! ALTER TABLE, REFRESH and MSCK REPAIR.

use super::create::check_properties;
use super::{Command, refuse_system, require_distinct_names};
use crate::catalog::{Partition, Selection, Table, check_name, qualify};
use crate::error::{Error, Result, bail, error};
use crate::files::listing::{partition_name, partitioned};
use crate::files::write::check_writable;
use crate::files::{Options, PartitionValues};
use crate::sql::{Alteration, ColumnDefinition, Name, PartitionSpec};

pub fn require_partitioned(table: &Table) -> Result<()> {
    if table.partition_columns().is_empty() {
        bail!(
            "INVALID_PARTITION_OPERATION.PARTITION_SCHEMA_IS_EMPTY",
            "{} is not partitioned.",
            table.qualified_name()
        );
    }
    Ok(())
}

/// The one partition that `spec` names.
pub fn named_partition(table: &Table, spec: &PartitionSpec) -> Result<PartitionValues> {
    let names = || table.partition_columns().iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ");
    table.select(spec)?.complete().ok_or_else(|| {
        error!(
            "INVALID_PARTITION_SPEC",
            "Give a value for each partition column of {}: {}.",
            table.qualified_name(),
            names()
        )
    })
}

impl Command<'_> {
    /// Fails if there is none.
    pub(super) fn matching_partitions(&self, table: &Table, selection: &Selection) -> Result<Vec<PartitionValues>> {
        let matching: Vec<_> = self
            .catalog()
            .snapshot(table.clone())?
            .partitions()
            .into_iter()
            .filter(|values| selection.matches(values))
            .collect();
        if matching.is_empty() {
            bail!(
                "PARTITIONS_NOT_FOUND",
                "{} has no such partition. SHOW PARTITIONS lists those that it has.",
                table.qualified_name()
            );
        }
        Ok(matching)
    }

    pub(super) fn alter(&mut self, name: &Name, change: Alteration) -> Result<()> {
        let permanent = || match self.table(name)? {
            table if table.is_temporary() => {
                bail!("EXPECT_PERMANENT_VIEW_NOT_TEMP", "{} is a temporary view, which has no properties.", table.name)
            }
            table => refuse_system(&table.database).map(|()| table),
        };
        match change {
            Alteration::Rename(new_name) => self.rename(self.table(name)?, &new_name),
            Alteration::SetProperties(_) | Alteration::UnsetProperties(_)
                if let Err(error) = self.table(name)?.refuse_delta("a change of its properties") =>
            {
                Err(error)
            }
            Alteration::SetProperties(properties) => self.catalog().update(&permanent()?, |table, _| {
                check_properties(&properties).map(|()| table.definition.properties.extend(properties))
            }),
            Alteration::UnsetProperties(keys) => self.catalog().update(&permanent()?, |table, _| {
                table.definition.properties.retain(|key, _| !keys.contains(key));
                Ok(())
            }),
            Alteration::Statistics(wanted) => self.change_statistics(&self.stored_table(name, "STATISTICS")?, wanted),
            Alteration::AddColumns(columns) => self
                .catalog()
                .update(&self.changeable_table(name, "ADD COLUMNS")?, |table, _| add_columns(table, columns)),
            Alteration::AddPartitions { partitions, if_not_exists } => {
                self.add_partitions(self.changeable_table(name, "ADD PARTITION")?, partitions, if_not_exists)
            }
            Alteration::DropPartitions { partitions, if_exists } => {
                self.drop_partitions(self.changeable_table(name, "DROP PARTITION")?, &partitions, if_exists)
            }
        }
    }

    /// One whose columns and partitions are the metastore's to say.
    fn changeable_table(&self, name: &Name, statement: &str) -> Result<Table> {
        let table = self.stored_table(name, statement)?;
        table.refuse_delta(statement).map(|()| table)
    }

    /// A managed table keeps its folder, since moving that could not be part of the transaction.
    fn rename(&mut self, table: Table, new_name: &Name) -> Result<()> {
        let (database, name) = qualify(new_name, &table.database)?;
        refuse_system(&table.database)?;
        if database != table.database {
            return Err(Error::unsupported("renaming into another database"));
        }
        if !table.is_temporary() {
            check_name(&name)?;
            return self
                .catalog()
                .update(&table, |table, change| change.require_free(&database, &name).map(|()| table.name = name));
        }
        let views = &mut self.state.catalog.temporary;
        if views.contains_key(&name) {
            bail!("TEMP_TABLE_OR_VIEW_ALREADY_EXISTS", "The temporary view {name} already exists.");
        }
        views.remove(&table.name);
        views.insert(name.clone(), Table { name, ..table });
        Ok(())
    }

    fn add_partitions(
        &mut self,
        table: Table,
        partitions: Vec<(PartitionSpec, Option<String>)>,
        if_not_exists: bool,
    ) -> Result<()> {
        require_partitioned(&table)?;
        let (snapshot, mut added) = (self.catalog().snapshot(table.clone())?, Vec::new());
        let (mut existing, folder) = (snapshot.partitions(), self.catalog().path(&snapshot.storage.location));
        for (spec, location) in partitions {
            let values = named_partition(&table, &spec)?;
            let name = partition_name(table.partition_columns(), &values);
            let location = location
                .as_deref()
                .map(crate::files::location::parse)
                .transpose()?
                .filter(|location| snapshot.storage.managed || *location != folder.join(&name));
            if let Some(location) = &location {
                partitioned(
                    self.catalog()
                        .sources
                        .list(location, &Options::new(snapshot.storage.format, &snapshot.storage.options)?)?,
                    &[],
                )?;
                if snapshot.storage.managed && location.starts_with(&folder) {
                    return Err(Error::unsupported(
                        "a partition LOCATION inside a managed table's folder. Leave it out, and run REFRESH TABLE",
                    ));
                }
            }
            // An external table already holds every folder under it, so Hive's habit of adding one is no error.
            let is_found =
                location.is_none() && !snapshot.storage.managed && table.contents.recorded(&values).is_none();
            if existing.insert(values.clone()) || is_found {
                added.push((values, location));
            } else if !if_not_exists {
                bail!("PARTITIONS_ALREADY_EXIST", "{} already has the partition {name}.", table.qualified_name());
            }
        }
        self.rewrite_table(&table, None, |table, _| {
            for (values, location) in added {
                let partition = table.contents.partition(&values);
                (partition.dropped, partition.location) = (false, location);
            }
            table.contents.version += 1;
            Ok(())
        })
    }

    fn drop_partitions(&mut self, table: Table, specs: &[PartitionSpec], if_exists: bool) -> Result<()> {
        require_partitioned(&table)?;
        let mut dropped = std::collections::BTreeSet::new();
        for spec in specs {
            // A partition whose own LOCATION is gone cannot be listed, and must still be droppable.
            let selection = table.select(spec)?;
            match selection
                .complete()
                .filter(|values| table.contents.recorded(values).is_some_and(|partition| !partition.dropped))
                .map_or_else(|| self.matching_partitions(&table, &selection), |values| Ok(vec![values]))
            {
                Err(error) if if_exists && error.class() == "PARTITIONS_NOT_FOUND" => {}
                matching => dropped.extend(matching?),
            }
        }
        if dropped.is_empty() {
            return Ok(());
        }
        self.rewrite_table(&table, None, |table, change| {
            if table.kind() == "MANAGED" {
                table.contents.partitions.retain(|partition| !dropped.contains(&partition.values));
                return change.remove_files(table, |values| dropped.contains(values));
            }
            dropped.iter().for_each(|values| {
                *table.contents.partition(values) =
                    Partition { values: values.clone(), dropped: true, ..Partition::default() }
            });
            table.contents.version += 1;
            Ok(())
        })
    }

    /// Every statement lists an external table anew, so only a managed one has anything to refresh.
    pub(super) fn refresh(&mut self, name: &Name) -> Result<()> {
        let table = self.table(name)?;
        if table.kind() == "MANAGED" {
            self.catalog().update(&table, |table, change| change.adopt_files(table))
        } else {
            Ok(())
        }
    }

    pub(super) fn repair(&mut self, name: &Name) -> Result<()> {
        let table = self.changeable_table(name, "MSCK REPAIR")?;
        require_partitioned(&table)?;
        self.catalog().update(&table, |table, change| {
            table.contents.partitions.retain(|partition| !partition.dropped);
            if table.kind() == "MANAGED" { change.adopt_files(table) } else { Ok(()) }
        })
    }
}

fn add_columns(table: &mut Table, columns: Vec<ColumnDefinition>) -> Result<()> {
    if let Some(column) = columns.iter().find(|column| column.not_null) {
        return Err(Error::unsupported(format_args!(
            "adding `{}` as NOT NULL, since the rows so far have no value for it",
            column.name
        )));
    }
    if let Some(storage) = table.storage().filter(|storage| storage.managed) {
        check_writable(storage.format, &Options::new(storage.format, &storage.options)?, &columns)?;
    }
    let end = table.data_columns().len();
    table.definition.columns.splice(end..end, columns);
    require_distinct_names(table.definition.columns.iter().map(|column| &column.name))
}
