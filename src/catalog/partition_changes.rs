//! Changes to the partitions that a catalog registers one by one, as a Hive metastore does.
//!
//! A table may have very many, so a transaction's tables come without them. A statement asks for
//! those that it changes.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Change, Database, PartitionName, Table};
use crate::base::error::{Error, Result};
use crate::formats::PartitionValues;
use crate::storage::Location;
use crate::tables::Partition;
use crate::tables::partitions::PartitionOnDisk;

/// Chooses partitions by their values.
pub type PartitionTest<'a> = &'a dyn Fn(&PartitionValues) -> bool;

/// What becomes of the files of a dropped table or partition, where the catalog's server deletes
/// them. It never deletes an external table's.
#[derive(Clone, Copy, PartialEq)]
pub enum Disposal {
    Keep,
    /// They go to the trash, if their store has one.
    Delete,
    Purge,
}

impl Disposal {
    /// That of a DROP with or without PURGE.
    pub fn of_drop(purge: bool) -> Disposal {
        if purge {
            Disposal::Purge
        } else {
            Disposal::Delete
        }
    }
}

/// The part of a [`Transaction`](super::Transaction) that changes registered partitions.
pub trait PartitionEditor {
    /// The names of the wanted partitions, which are cheaper to read than their records.
    fn names(&self, table: &Table, is_wanted: PartitionTest) -> Result<Vec<PartitionName>>;

    fn values(&self, table: &Table) -> Result<BTreeSet<PartitionValues>> {
        let names = self.names(table, &|_| true)?;
        Ok(names.into_iter().map(|one| one.values).collect())
    }

    /// The wanted partitions, in the order of their values.
    fn read(&self, table: &Table, is_wanted: PartitionTest) -> Result<Vec<Partition>>;

    /// Registers those of the partitions that the table does not have.
    fn register(&self, table: &Table, partitions: &[Partition]) -> Result<()>;

    /// Likewise, with their values just as their folders spell them. Returns how many were new.
    fn recover(&self, table: &Table, found: Vec<PartitionOnDisk>) -> Result<usize>;

    /// Notes that the files of some partitions have changed.
    fn outdate(&self, table: &Table, is_changed: PartitionTest) -> Result<()>;

    fn relocate(&self, table: &Table, values: &PartitionValues, to: &Location) -> Result<()>;

    /// Gives a partition other values. A table that owns its folder has the files moved too.
    fn rename(&self, table: &Table, old: &PartitionValues, new: &PartitionValues) -> Result<()>;

    fn unregister(&self, table: &Table, partitions: Vec<PartitionName>, files: Disposal);

    /// Drops partitions that a write has left without files. The table has the same rows if they
    /// stay, so a failure is only a notice.
    fn unregister_emptied(&self, table: &Table, is_emptied: PartitionTest) -> Result<()>;
}

impl Database {
    /// The folder for the managed tables of the shared database of this `name`.
    pub fn require_location(self, name: &str) -> Result<Location> {
        self.location.ok_or_else(|| {
            Error::unsupported(format_args!("the location of the database `{name}`"))
        })
    }
}

impl Change<'_> {
    pub fn partition_editor(&self) -> Result<&dyn PartitionEditor> {
        let editor = self.transaction.partition_editor();
        editor.ok_or_else(|| Error::internal("The catalog registers no partitions"))
    }

    /// Runs `work`, which changes the files of some of a table's partitions. If the partitions are
    /// registered, the table's contents have those that are `affected` meanwhile. The catalog then
    /// gets the ones that `work` has added to them, and loses the ones that it has taken out.
    pub fn with_partitions<T>(
        &self,
        table: &mut Table,
        is_affected: PartitionTest,
        work: impl FnOnce(&mut Table) -> Result<T>,
    ) -> Result<T> {
        if !table.has_registered_partitions() {
            return work(table);
        }
        let editor = self.partition_editor()?;
        table.contents.partitions = editor.read(table, is_affected)?;
        let partitions = table.contents.partitions.iter();
        let before: BTreeSet<_> = partitions.map(|one| one.values.clone()).collect();
        let result = work(table)?;

        let is_kept = |values: &PartitionValues| table.contents.recorded(values).is_some();
        let partitions = table.contents.partitions.iter();
        let added = partitions.filter(|one| !before.contains(&one.values));
        let added = added.cloned().collect_vec();
        if !added.is_empty() {
            editor.register(table, &added)?;
        }
        // An emptied one loses its figures too, for the case that it cannot be dropped.
        if !before.is_empty() {
            editor.outdate(table, &|values| before.contains(values))?;
        }
        if !before.iter().all(is_kept) {
            let is_emptied = |values: &PartitionValues| before.contains(values) && !is_kept(values);
            editor.unregister_emptied(table, &is_emptied)?;
        }
        Ok(result)
    }

    /// A table with all its partitions as this transaction has left them, if they are registered.
    pub(super) fn with_all_partitions(&self, table: &Table) -> Result<Option<Table>> {
        let editor = self.transaction.partition_editor();
        let Some(editor) = editor.filter(|_| table.has_registered_partitions()) else {
            return Ok(None);
        };
        let mut whole = table.clone();
        whole.contents.partitions = editor.read(table, &|_| true)?;
        Ok(Some(whole))
    }
}
