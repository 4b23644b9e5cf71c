//! ALTER TABLE's SET LOCATION and RENAME TO PARTITION.
//!
//! Only a managed table's own files are ever moved, and then by a commit. Any other files stay
//! where they are, and the catalog points at them or away from them.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Command;
use super::constraints::refuse_foreign_rows;
use super::partitions::{
    NewPartition, mark_as_dropped, record_partitions, refuse_overlap, require_partitioned,
};
use crate::base::error::{Error, Result, bail};
use crate::base::schema::PartitionSpec;
use crate::catalog::{Body, Snapshot, Table};
use crate::formats::{DataFile, PartitionValues};
use crate::storage::Location;
use crate::tables::commit::{Commit, Overwrite, Removal, Removed};
use crate::tables::copying::{Originals, stage_files};
use crate::tables::folder;
use crate::tables::partitions::{Normalizer, check_name, partition_name};

impl Command<'_> {
    /// Points an external table at other files.
    pub(super) fn relocate_table(&mut self, table: &Table, text: &str) -> Result<()> {
        if table.is_listed() {
            return Err(Error::unsupported(
                "SET LOCATION of a managed table, which would take on files that are not its own. \
                 Create an external table there",
            ));
        }
        // A table whose files are gone has the best reason to be given others.
        let snapshot = self.resolver().snapshot(table.clone());
        if snapshot.is_ok_and(|snapshot| !snapshot.partitions().is_empty()) {
            return Err(Error::unsupported(
                "SET LOCATION of a table with partitions, which Spark would leave where they are. \
                 Drop the table, which keeps its files, and create it again",
            ));
        }

        let sources = &self.resolver().sources;
        let location = sources.qualified(Location::parse(text)?)?;
        if folder::is_folder_to_create(&location, sources)? {
            folder::create(&location, sources)?;
        }
        self.change_files(table, |table, change| {
            if let Body::Files(storage) = &mut table.definition.body {
                storage.location = location;
                storage.has_outdated_glob = false;
            }
            table.contents.partitions.clear();
            table.contents.version += 1;
            // The new location must be one that the table can be read from.
            if !change.files_of(table)?.is_empty() {
                refuse_foreign_rows(table)?;
            }
            Ok(Removed::All)
        })
    }

    /// Points a partition at other files, unless the table owns its present ones.
    pub(super) fn relocate_partition(
        &mut self,
        table: &Table,
        spec: &PartitionSpec,
        text: &str,
    ) -> Result<()> {
        let values = self.existing_partition(table, spec)?;
        let snapshot = self.resolver().snapshot(table.clone())?;
        let name = partition_name(table.partition_columns(), &values);
        let location = self.partition_location(&snapshot, &name, text)?;
        if let Some(location) = &location {
            refuse_overlap(&snapshot, location)?;
        }

        let normalizer = Normalizer::new(table.partition_columns(), snapshot.zone);
        self.change_files(table, |table, change| {
            let owned_files = &table.contents.files;
            if owned_files.iter().any(|file| file.partition == values) {
                return Err(Error::unsupported(
                    "SET LOCATION of a managed partition that has files. Drop it, which deletes \
                     them, and add it with the LOCATION",
                ));
            }
            record_partitions(
                table,
                change,
                vec![NewPartition { values, location }],
                &normalizer,
            )?;
            Ok(Removed::Some)
        })
    }

    pub(super) fn rename_partition(
        &mut self,
        table: &Table,
        from: &PartitionSpec,
        to: &PartitionSpec,
    ) -> Result<()> {
        let old = self.existing_partition(table, from)?;
        let new = self.named_partition(table, to)?;
        check_name(table.partition_columns(), &new)?;
        let snapshot = self.resolver().snapshot(table.clone())?;
        let selection = self.selection(table, to)?;
        // The files of a dropped partition are still there, and would come back or be hidden.
        let recorded = table
            .contents
            .partitions
            .iter()
            .map(|record| &record.values);
        if snapshot
            .partitions()
            .iter()
            .chain(recorded)
            .any(|values| selection.matches(values))
        {
            bail!(
                "PARTITIONS_ALREADY_EXIST",
                "{} already has the partition {}, or the files that it left.",
                table.qualified_name(),
                partition_name(table.partition_columns(), &new)
            );
        }

        let files = snapshot.files.iter().filter(|file| file.partition == old);
        let files = files.cloned().collect_vec();
        let own_location = table
            .contents
            .recorded(&old)
            .and_then(|record| record.location.clone());
        if own_location.is_none() && table.is_listed() {
            if !table.owns_files() {
                bail!(
                    "UNSUPPORTED_FEATURE.TABLE_OPERATION",
                    "{} has the property 'EXTERNAL'='TRUE', so its files cannot be moved.",
                    table.qualified_name()
                );
            }
            return self.move_partition(&snapshot, &files, &old, &new);
        }

        let location = match own_location {
            Some(location) => Some(location),
            None => common_folder(&files)?,
        };
        self.change_files(table, |table, change| {
            change.require_unchanged(table, &snapshot)?;
            if table.is_listed() {
                table
                    .contents
                    .partitions
                    .retain(|record| record.values != old);
            } else {
                mark_as_dropped(table, &BTreeSet::from([old]));
            }
            let renamed = NewPartition {
                values: new,
                location,
            };
            record_partitions(table, change, vec![renamed], &selection.normalizer)?;
            Ok(Removed::Some)
        })
    }

    /// Moves the `files` of a managed table's partition to the folder of its `new` values.
    fn move_partition(
        &mut self,
        snapshot: &Snapshot,
        files: &[DataFile],
        old: &PartitionValues,
        new: &PartitionValues,
    ) -> Result<()> {
        let table = &snapshot.table;
        let folder = self.resolver().create_staging_folder(table)?;
        let staged = stage_files(&snapshot.file_table, files, Originals::Removed, new, folder)?;
        let commit = Commit {
            added: Some(&staged),
            removal: Removal::Partitions(Overwrite {
                is_replaced: &|values| values == old,
                read: None,
                clause: None,
                read_partitions: None,
            }),
        };
        self.change_files(table, |table, change| {
            change.require_unchanged(table, snapshot)?;
            change.commit(table, &commit)?;
            table
                .contents
                .partitions
                .retain(|record| record.values != *old);
            table.contents.partition(new);
            Ok(Removed::Some)
        })
    }

    /// The values of the one partition that `spec` names, as the table has them.
    fn existing_partition(&self, table: &Table, spec: &PartitionSpec) -> Result<PartitionValues> {
        require_partitioned(table)?;
        let named = self.named_partition(table, spec)?;
        let mut matching = self.matching_partitions(table, &self.selection(table, spec)?)?;
        Ok(matching.pop().unwrap_or(named))
    }
}

/// The one folder that holds a partition's files, if it has any.
fn common_folder(files: &[DataFile]) -> Result<Option<Location>> {
    let folders = files.iter().filter_map(|file| file.location.parent());
    let folder = folders.unique().at_most_one();
    folder
        .map_err(|_| Error::unsupported("renaming a partition whose files lie in several folders"))
}
