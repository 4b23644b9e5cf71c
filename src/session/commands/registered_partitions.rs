//! ALTER TABLE's statements on partitions, and MSCK REPAIR TABLE, for a table of a Hive metastore.
//!
//! Such a table has exactly the partitions that are registered. So these statements list no files,
//! and the metastore itself creates, moves and deletes the partitions' folders.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::Command;
use super::partitions::{no_such_partition, require_partitioned};
use crate::base::error::{Error, Result, bail, error};
use crate::base::schema::PartitionSpec;
use crate::catalog::{Body, Change, DatabaseName, Disposal, PartitionName, Table};
use crate::formats::PartitionValues;
use crate::frontend::sql::{AddedPartition, Repair};
use crate::storage::{Location, Tree};
use crate::tables::commit::Removed;
use crate::tables::partitions::{
    Selection, check_name, partition_name, partitions_on_disk, written_values,
};
use crate::tables::{Partition, Sources};

impl Command<'_> {
    pub(super) fn add_registered_partitions(
        &mut self,
        table: &Table,
        partitions: Vec<AddedPartition>,
        if_not_exists: bool,
    ) -> Result<()> {
        require_registered(table, &self.state.database, "ADD PARTITION")?;
        let mut added = BTreeMap::new();
        for AddedPartition { spec, location } in partitions {
            let values = self.named_partition(table, &spec)?;
            check_name(table.partition_columns(), &values)?;
            if added.contains_key(&values) && !if_not_exists {
                return Err(partition_exists(table, &values));
            }
            let location = location.map(|text| self.location_in_table(table, &text));
            added.entry(values.clone()).or_insert(Partition {
                values,
                location: location.transpose()?,
                ..Partition::default()
            });
        }

        self.change_files_if(table, |table, change| {
            let editor = change.partition_editor()?;
            for values in editor.values(table)? {
                if added.remove(&values).is_some() && !if_not_exists {
                    return Err(partition_exists(table, &values));
                }
            }
            let added: Vec<_> = added.into_values().collect();
            editor.register(table, &added)?;
            Ok((!added.is_empty()).then_some(Removed::Nothing))
        })
    }

    fn location_in_table(&self, table: &Table, text: &str) -> Result<Location> {
        self.shared_location(text, Some(&table.require_storage()?.location))
    }

    pub(super) fn drop_registered_partitions(
        &mut self,
        table: &Table,
        specs: &[PartitionSpec],
        if_exists: bool,
        files: Disposal,
    ) -> Result<()> {
        require_registered(table, &self.state.database, "DROP PARTITION")?;
        let selections = specs.iter().map(|spec| self.selection(table, spec));
        let selections = selections.collect::<Result<Vec<_>>>()?;

        self.change_files_if(table, |table, change| {
            let editor = change.partition_editor()?;
            let mut names = editor.names(table, &|_| true)?;
            let mut dropped = BTreeSet::new();
            for selection in &selections {
                let matching = names.iter().filter(|name| selection.matches(&name.values));
                // Of `p=1` and `p=01`, Spark drops only the first, however the clause spells it.
                let chosen = matching.max_set_by_key(|name| has_usual_spelling(name, selection));
                if chosen.is_empty() && !if_exists {
                    return Err(no_such_partition(table));
                }
                dropped.extend(chosen.iter().map(|name| name.text.clone()));
            }
            names.retain(|name| dropped.contains(&name.text));
            editor.unregister(table, names, files);
            Ok((!dropped.is_empty()).then_some(Removed::Some))
        })
    }

    pub(super) fn relocate_registered_partition(
        &mut self,
        table: &Table,
        spec: &PartitionSpec,
        text: &str,
    ) -> Result<()> {
        require_registered(table, &self.state.database, "SET LOCATION")?;
        let values = self.named_partition(table, spec)?;
        let location = self.location_in_table(table, text)?;
        self.change_files(table, |table, change| {
            let editor = change.partition_editor()?;
            if !editor.values(table)?.contains(&values) {
                return Err(no_such_partition(table));
            }
            editor.relocate(table, &values, &location)?;
            Ok(Removed::Some)
        })
    }

    pub(super) fn rename_registered_partition(
        &mut self,
        table: &Table,
        from: &PartitionSpec,
        to: &PartitionSpec,
    ) -> Result<()> {
        require_registered(table, &self.state.database, "RENAME PARTITION")?;
        let old = self.named_partition(table, from)?;
        let new = self.named_partition(table, to)?;
        check_name(table.partition_columns(), &new)?;
        self.change_files(table, |table, change| {
            let editor = change.partition_editor()?;
            let existing = editor.values(table)?;
            if !existing.contains(&old) {
                return Err(no_such_partition(table));
            }
            if existing.contains(&new) {
                return Err(partition_exists(table, &new));
            }
            editor.rename(table, &old, &new)?;
            Ok(Removed::Some)
        })
    }

    /// Registers the partitions that have folders, and drops those that have none, as far as
    /// `repair` asks for each.
    pub(super) fn repair_registered(&mut self, table: &Table, repair: &Repair) -> Result<()> {
        let sources = self.resolver().sources.clone();
        let top = self.resolver().file_table(table)?.location;
        let tree = sources.store(&top)?.tree(&top)?;
        let mut found = Vec::new();
        if repair.adds || !table.has_registered_partitions() {
            let zone = self.folder_zone(table)?;
            found = partitions_on_disk(&*tree, &top, table.partition_columns(), zone)?;
        }

        self.change_files_if(table, |table, change| {
            // A table that has had its partitions from its folders has them registered from now on.
            if let Body::Files(storage) = &mut table.definition.body {
                storage.has_registered_partitions = true;
            }
            let mut missing = BTreeSet::new();
            if repair.drops {
                missing = partitions_without_folders(table, change, &*tree, &sources)?;
            }
            let editor = change.partition_editor()?;
            let added = editor.recover(table, found)?;
            if missing.is_empty() {
                return Ok((added > 0).then_some(Removed::Nothing));
            }
            let names = editor.names(table, &|values| missing.contains(values))?;
            editor.unregister(table, names, Disposal::Keep);
            Ok(Some(Removed::Some))
        })
    }
}

/// Whether a partition's name spells the values of a clause as a write would.
fn has_usual_spelling(name: &PartitionName, selection: &Selection) -> bool {
    let mut pairs = selection.values.iter().zip(written_values(&name.text));
    pairs.all(|(wanted, text)| wanted.iter().flatten().all(|wanted| *wanted == text))
}

/// The partitions whose folders are gone. `tree` is that of the table's own folder.
fn partitions_without_folders(
    table: &Table,
    change: &Change,
    tree: &dyn Tree,
    sources: &Sources,
) -> Result<BTreeSet<PartitionValues>> {
    let top = &table.require_storage()?.location;
    let mut missing = BTreeSet::new();
    let mut present = BTreeSet::new();
    for partition in change.partition_editor()?.read(table, &|_| true)? {
        let usual = || top.join(partition_name(table.partition_columns(), &partition.values));
        let folder = partition.location.clone().unwrap_or_else(usual);
        // One that cannot be read may lie in a store that costql does not know.
        let exists = if partition.refusal.is_some() {
            true
        } else if folder.starts_with(top) {
            tree.entry(&folder)?.is_some()
        } else {
            let tree = sources.store(&folder)?.tree(&folder)?;
            tree.entry(&folder)?.is_some()
        };
        let kind = if exists { &mut present } else { &mut missing };
        kind.insert(partition.values);
    }
    // The partitions `p=01` and `p=1` have equal values, and neither goes while one has a folder.
    Ok(&missing - &present)
}

fn require_registered(table: &Table, current: &DatabaseName, statement: &str) -> Result<()> {
    require_partitioned(table)?;
    if !table.has_registered_partitions() {
        let name = table.full_name.to_sql(current);
        bail!(
            "UNSUPPORTED_FEATURE.TABLE_OPERATION",
            "The metastore does not list the partitions of {name}, as {statement} needs. Run MSCK \
             REPAIR TABLE {name} first."
        );
    }
    Ok(())
}

fn partition_exists(table: &Table, values: &PartitionValues) -> Error {
    error!(
        "PARTITIONS_ALREADY_EXIST",
        "{} already has the partition {}.",
        table.qualified_name(),
        partition_name(table.partition_columns(), values)
    )
}
