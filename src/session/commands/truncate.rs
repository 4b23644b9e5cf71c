//! TRUNCATE TABLE.

use super::Command;
use crate::base::error::{Result, bail};
use crate::base::schema::{Name, PartitionSpec};
use crate::catalog::{Table, TableKind};
use crate::formats::PartitionValues;
use crate::tables::commit::{Commit, Removed};
use crate::tables::folder;

impl Command<'_> {
    pub(super) fn truncate(&mut self, name: &Name, partition: Option<PartitionSpec>) -> Result<()> {
        let table = self.stored_table(name, "TRUNCATE")?;
        self.check_change(&table, "TRUNCATE")?;
        require_own_files(&table)?;
        folder::prepare_remote(&table.require_storage()?.location, &self.resolver().sources)?;
        let selection = self.selection(&table, &partition.clone().unwrap_or_default())?;
        if partition.is_some() {
            self.matching_partitions(&table, &selection)?;
        }

        self.change_files(&table, |table, change| {
            // Another process may have made the table external meanwhile.
            require_own_files(table)?;
            // A warehouse deletes no files at a partition's own LOCATION, so it lets go of them.
            for partition in &mut table.contents.partitions {
                if selection.matches(&partition.values) {
                    partition.location = None;
                }
            }

            let is_truncated = |values: &PartitionValues| selection.matches(values);
            let removed = change.with_partitions(table, &is_truncated, |table| {
                change.commit(table, &Commit::delete(&is_truncated))
            })?;
            // So rows may be gone even if no file was deleted.
            Ok(removed.max(Removed::Some))
        })
    }
}

fn require_own_files(table: &Table) -> Result<()> {
    if table.kind() != TableKind::Managed {
        bail!(
            "CANNOT_TRUNCATE_EXTERNAL_TABLE",
            "{} is external, and TRUNCATE would delete files that costql does not own.",
            table.qualified_name()
        );
    }
    Ok(())
}
