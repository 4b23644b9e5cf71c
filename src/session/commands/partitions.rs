//! PARTITION clauses, and ALTER TABLE's ADD and DROP PARTITION.
//!
//! A partition exists if it has files, or if the catalog has a record of it. Dropping one deletes
//! its files only where the table owns them. Otherwise its record marks it as dropped, which hides
//! the files until the partition is added again.

use std::collections::BTreeSet;
use std::path::PathBuf;

use itertools::Itertools;

use super::Command;
use super::constraints::refuse_foreign_rows;
use crate::base::error::{Error, ErrorClass, Result, bail, error};
use crate::base::schema::PartitionSpec;
use crate::base::types::time::Zone;
use crate::catalog::{Change, Snapshot, Table};
use crate::formats::PartitionValues;
use crate::frontend::sql::AddedPartition;
use crate::storage::Location;
use crate::storage::local::real_path;
use crate::tables::commit::{Commit, Removed};
use crate::tables::partitions::{Normalizer, Selection, check_name, partition_name, partitioned};
use crate::tables::{Partition, folder};

/// A partition that ADD PARTITION is to record.
pub struct NewPartition {
    pub values: PartitionValues,
    /// Where its files are, unless that is the folder which its values name.
    pub location: Option<Location>,
}

impl Command<'_> {
    /// The zone in which a table's folders name timestamps.
    pub(super) fn folder_zone(&self, table: &Table) -> Result<Zone> {
        let Some(storage) = table.storage() else {
            return Ok(self.environment.zone);
        };
        let options = storage.parse_options()?;
        Ok(self.resolver().sources.folder_zone(&options))
    }

    /// What a PARTITION clause selects of a table.
    pub(super) fn selection(&self, table: &Table, spec: &PartitionSpec) -> Result<Selection> {
        Selection::new(
            spec,
            &table.qualified_name(),
            table.partition_columns(),
            self.environment.zone,
            self.folder_zone(table)?,
        )
    }

    /// The one partition that `spec` names, which need not exist.
    pub(super) fn named_partition(
        &self,
        table: &Table,
        spec: &PartitionSpec,
    ) -> Result<PartitionValues> {
        let Some(values) = self.selection(table, spec)?.complete() else {
            let columns = table.partition_columns().iter();
            bail!(
                "INVALID_PARTITION_SPEC",
                "Give a value for each partition column of {}: {}.",
                table.qualified_name(),
                columns.map(|column| &column.name).join(", ")
            );
        };
        Ok(values)
    }

    /// The partitions that a selection matches, of which there must be at least one.
    pub(super) fn matching_partitions(
        &self,
        table: &Table,
        selection: &Selection,
    ) -> Result<Vec<PartitionValues>> {
        let matching = self.find_partitions(table, selection)?;
        if matching.is_empty() {
            return Err(no_such_partition(table));
        }
        Ok(matching)
    }

    /// The partitions that a selection matches.
    fn find_partitions(
        &self,
        table: &Table,
        selection: &Selection,
    ) -> Result<Vec<PartitionValues>> {
        let source = self.resolver().source(table.clone())?;
        Ok(source.partitions(selection)?.into_iter().collect())
    }

    /// Adds partitions, each of which comes with the text of its LOCATION if it has one.
    pub(super) fn add_partitions(
        &mut self,
        table: Table,
        partitions: Vec<AddedPartition>,
        if_not_exists: bool,
    ) -> Result<()> {
        require_partitioned(&table)?;
        let snapshot = self.resolver().snapshot(table.clone())?;
        let normalizer = Normalizer::new(table.partition_columns(), snapshot.zone);
        let mut existing: BTreeSet<_> = snapshot
            .partitions()
            .iter()
            .map(|values| normalizer.normalize(values).into_owned())
            .collect();

        let mut added = Vec::new();
        for AddedPartition {
            spec,
            location: location_text,
        } in partitions
        {
            let values = self.named_partition(&table, &spec)?;
            check_name(table.partition_columns(), &values)?;
            let name = partition_name(table.partition_columns(), &values);
            let location = match location_text {
                Some(text) => self.partition_location(&snapshot, &name, &text)?,
                None => None,
            };

            let is_new = existing.insert(values.clone());
            // An external table holds every folder under it without being told, so Hive's habit of
            // adding one is no error.
            let is_only_a_folder = location.is_none()
                && !table.is_listed()
                && table.contents.recorded(&values).is_none();
            if is_new || is_only_a_folder {
                if let Some(location) = &location {
                    refuse_overlap(&snapshot, location)?;
                }
                added.push(NewPartition { values, location });
            } else if !if_not_exists {
                bail!(
                    "PARTITIONS_ALREADY_EXIST",
                    "{} already has the partition {name}.",
                    table.qualified_name()
                );
            }
        }

        self.change_files(&table, |table, change| {
            record_partitions(table, change, added, &normalizer)?;
            Ok(Removed::Nothing)
        })
    }

    /// Checks the LOCATION of the partition with this `name`. Returns `None` if that is where an
    /// external table has the partition anyway.
    pub(super) fn partition_location(
        &self,
        snapshot: &Snapshot,
        name: &str,
        text: &str,
    ) -> Result<Option<Location>> {
        let storage = snapshot.storage();
        let location = self.resolver().sources.qualified(Location::parse(text)?)?;
        let real = real_location(&location);
        let table_folder = &snapshot.file_table.location;
        if !storage.managed && real == real_location(&table_folder.join(name)) {
            return Ok(None);
        }

        // The files there must not lie in partitions' folders of their own.
        let options = storage.parse_options()?;
        let files = folder::files_at(&location, &options, &self.resolver().sources)?;
        if !files.is_empty() {
            refuse_foreign_rows(&snapshot.table)?;
        }
        partitioned(files, &[], snapshot.zone)?;

        let Some(inside) = real.strip_prefix(&real_location(table_folder)) else {
            return Ok(Some(location));
        };
        if storage.managed {
            return Err(Error::unsupported(
                "a partition LOCATION inside a managed table's folder. Leave it out, and run \
                 REFRESH TABLE",
            ));
        }
        // Written as the table's listing writes it, its files are not counted twice.
        let path: PathBuf = table_folder.path().join(inside).components().collect();
        Ok(Some(table_folder.with_path(path)))
    }

    pub(super) fn drop_partitions(
        &mut self,
        table: Table,
        specs: &[PartitionSpec],
        if_exists: bool,
    ) -> Result<()> {
        require_partitioned(&table)?;
        let mut dropped = BTreeSet::new();
        for spec in specs {
            let selection = self.selection(&table, spec)?;
            let in_catalog = partitions_in_catalog(&table, &selection);
            // A table cannot be listed once a partition's own LOCATION is gone. That partition must
            // still be droppable, so one that the catalog knows is taken without a listing.
            let matching = match selection.complete() {
                Some(values) if !in_catalog.is_empty() => vec![values],
                _ => self.find_partitions(&table, &selection)?,
            };
            if matching.is_empty() && !if_exists {
                return Err(no_such_partition(&table));
            }
            dropped.extend(in_catalog);
            dropped.extend(matching);
        }
        if dropped.is_empty() {
            return Ok(());
        }

        self.change_files(&table, |table, change| {
            if table.owns_files() {
                delete_partitions(table, change, &dropped)
            } else {
                mark_as_dropped(table, &dropped);
                Ok(Removed::Some)
            }
        })
    }
}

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

pub fn no_such_partition(table: &Table) -> Error {
    error!(
        ErrorClass::PartitionsNotFound,
        "{} has no such partition. SHOW PARTITIONS lists those that it has.",
        table.qualified_name()
    )
}

/// Refuses a LOCATION that would take files from another partition, which has them by the name of
/// their folder.
pub fn refuse_overlap(snapshot: &Snapshot, location: &Location) -> Result<()> {
    let table = &snapshot.table;
    let has_own_location = |values| {
        let record = table.contents.recorded(values);
        record.is_some_and(|partition| partition.location.is_some())
    };
    for file in snapshot.files.iter() {
        if file.location.starts_with(location) && !has_own_location(&file.partition) {
            bail!(
                "UNSUPPORTED_FEATURE.OVERLAPPING_LOCATIONS",
                "{location} holds files of the partition {} of {}. Drop that partition first, \
                 which leaves its files.",
                partition_name(table.partition_columns(), &file.partition),
                table.qualified_name()
            );
        }
    }
    Ok(())
}

/// The location by which two are compared, which for a local one is its real path.
fn real_location(location: &Location) -> Location {
    match location.as_local() {
        Some(path) => Location::local(real_path(path)),
        None => location.clone(),
    }
}

/// Records new partitions. One that was marked as dropped gets its files back.
pub fn record_partitions(
    table: &mut Table,
    change: &Change,
    added: Vec<NewPartition>,
    normalizer: &Normalizer,
) -> Result<()> {
    let mut has_restored = false;
    for NewPartition { values, location } in added {
        if location.is_some() {
            table.admit_foreign_files();
        }
        for partition in &mut table.contents.partitions {
            if partition.dropped && *normalizer.normalize(&partition.values) == values {
                partition.dropped = false;
                has_restored = true;
            }
        }
        table.contents.partition(&values).location = location;
    }

    if has_restored && table.is_listed() {
        change.adopt_files(table)?;
    }
    table.contents.version += 1;
    Ok(())
}

/// The selected partitions that the catalog knows of, by a record or by its list of files.
fn partitions_in_catalog(table: &Table, selection: &Selection) -> Vec<PartitionValues> {
    let records = table.contents.partitions.iter();
    let recorded = records
        .filter(|record| !record.dropped)
        .map(|record| &record.values);
    let with_files = table.contents.files.iter().map(|file| &file.partition);
    recorded
        .chain(with_files)
        .filter(|values| selection.matches(values))
        .cloned()
        .collect()
}

/// Drops partitions together with their files.
fn delete_partitions(
    table: &mut Table,
    change: &Change,
    dropped: &BTreeSet<PartitionValues>,
) -> Result<Removed> {
    let is_dropped = |values: &PartitionValues| dropped.contains(values);
    let records = &mut table.contents.partitions;
    records.retain(|partition| !is_dropped(&partition.values));
    let removed = change.commit(table, &Commit::delete(&is_dropped))?;
    // The rows at a partition's own LOCATION are gone from the table, though no file is deleted.
    Ok(removed.max(Removed::Some))
}

/// Drops partitions whose files must stay.
pub fn mark_as_dropped(table: &mut Table, dropped: &BTreeSet<PartitionValues>) {
    let contents = &mut table.contents;
    contents
        .files
        .retain(|file| !dropped.contains(&file.partition));
    for values in dropped {
        *contents.partition(values) = Partition {
            values: values.clone(),
            dropped: true,
            ..Partition::default()
        };
    }
    contents.version += 1;
}
