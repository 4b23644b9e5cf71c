//! What an INSERT or a LOAD DATA does to its table: which tables allow one, and which partitions it
//! changes. Where the new files come from is up to the statement.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::Command;
use crate::base::error::{Error, ErrorClass, Result, bail};
use crate::base::schema::PartitionSpec;
use crate::base::settings;
use crate::catalog::{Change, Resolver, Snapshot, Table, TableSource};
use crate::formats::{DataFile, PartitionValues};
use crate::frontend::sql::TableDestination;
use crate::tables::commit::{Commit, Overwrite, Removal, Removed, Staged, changed_meanwhile};
use crate::tables::partitions::{Selection, check_name, partition_name};
use crate::tables::{Sources, folder};

/// A table that may be given new files, and what is to become of those that it has.
pub struct TableInsert {
    pub table: Table,
    /// What the PARTITION clause selects.
    pub selection: Selection,
    pub mode: InsertMode,
    /// The table as it was when the statement began.
    pub before: TableSource,
    /// At least the files that the statement may replace, as they were then, if that matters.
    replaceable: Arc<[DataFile]>,
    /// Whether the commit must check that the files which it replaces are those of `before`.
    pub checks_replaced: bool,
    /// Whether IF NOT EXISTS has found the partition, so that nothing is to be done.
    pub is_skipped: bool,
}

/// What an INSERT does to the rows that the table has.
#[derive(Clone, Copy, PartialEq)]
pub enum InsertMode {
    Append,
    /// It replaces all partitions that its PARTITION clause selects, or the whole table.
    StaticOverwrite,
    /// It replaces only the partitions that it writes rows to.
    DynamicOverwrite,
}

/// The partitions that an INSERT changes.
struct AffectedPartitions<'a> {
    mode: InsertMode,
    /// What the PARTITION clause selects.
    selection: &'a Selection,
    /// The partitions of the new files.
    written: HashSet<&'a PartitionValues>,
}

impl AffectedPartitions<'_> {
    fn is_written(&self, values: &PartitionValues) -> bool {
        self.written
            .contains(&*self.selection.normalizer.normalize(values))
    }

    fn is_replaced(&self, values: &PartitionValues) -> bool {
        match self.mode {
            InsertMode::Append => false,
            InsertMode::StaticOverwrite => self.selection.matches(values),
            InsertMode::DynamicOverwrite => self.is_written(values),
        }
    }

    /// Refuses to change a partition that has a LOCATION of its own, or to write to one that was
    /// dropped and kept its files. A registered partition is written wherever it is.
    fn check(&self, table: &Table) -> Result<()> {
        if table.require_storage()?.has_registered_partitions {
            return Ok(());
        }
        for partition in &table.contents.partitions {
            let is_written = self.is_written(&partition.values);
            if partition.location.is_some() && (is_written || self.is_replaced(&partition.values)) {
                return Err(Error::unsupported(
                    "writing to a partition that has a LOCATION of its own",
                ));
            }
            if partition.dropped && is_written {
                bail!(
                    "UNSUPPORTED_INSERT.NOT_ALLOWED",
                    "The dropped partition {} may still have files, which would come back. \
                     Add it again first, with ALTER TABLE.",
                    partition_name(table.partition_columns(), &partition.values)
                );
            }
        }
        Ok(())
    }

    /// Forgets the partitions that were replaced by nothing. One that the statement names in full
    /// exists afterwards, even if it got no rows.
    fn update_records(&self, table: &mut Table) {
        // A registered partition keeps its location.
        let is_registered = table
            .storage()
            .is_some_and(|storage| storage.has_registered_partitions);
        let named = self.selection.complete();
        table.contents.partitions.retain(|partition| {
            partition.dropped
                || (is_registered && named.as_ref() == Some(&partition.values))
                || !self.is_replaced(&partition.values)
                || self.written.contains(&partition.values)
        });
        if let Some(values) = named
            && !values.is_empty()
        {
            table.contents.partition(&values);
        }
    }
}

impl TableInsert {
    /// The table, with the records of at least the `written` partitions that it has.
    pub fn known<'a>(&'a self, written: HashSet<&'a PartitionValues>) -> Result<Table> {
        let affected = self.affected(written);
        self.before
            .with_some_records(&self.selection, &|values| affected.is_written(values))
    }

    /// Decides whether the commit checks the files that it replaces. The statement's query
    /// `may_read` those under any name, and `names_table` if it reads them as the table's.
    pub fn watch_replaced(&mut self, may_read: bool, names_table: bool) -> Result<()> {
        self.checks_replaced = self.mode != InsertMode::Append && may_read;
        if lists_on_demand(self.mode, &self.table) {
            self.checks_replaced = names_table;
            if names_table {
                self.replaceable = self.before.list(&self.selection)?.1;
            }
        }
        Ok(())
    }

    fn affected<'a>(&'a self, written: HashSet<&'a PartitionValues>) -> AffectedPartitions<'a> {
        AffectedPartitions {
            mode: self.mode,
            selection: &self.selection,
            written,
        }
    }

    /// Makes those checks of [`Self::commit`] that do not depend on the rows, and changes nothing.
    pub fn check_commit(&self, resolver: &Resolver) -> Result<()> {
        let named = self.selection.complete();
        let affected = self.affected(named.iter().collect());
        affected.check(&self.table)?;
        let files = self.replaceable.iter();
        let replaced = files.filter(|file| affected.is_replaced(&file.partition));
        resolver.check_write(&self.table, &replaced.cloned().collect_vec())
    }

    /// Adds the `staged` files to the `table` as it is now, and removes those that they replace.
    pub fn commit(&self, table: &mut Table, change: &Change, staged: &Staged) -> Result<Removed> {
        if !takes_same_files(&self.table, table)? {
            return Err(changed_meanwhile(&table.qualified_name()));
        }
        let affected = self.affected(staged.files.iter().map(|file| &file.partition).collect());
        let is_replaced = |values: &PartitionValues| affected.is_replaced(values);
        let read_partitions = || change.partition_editor()?.read(&self.table, &|_| true);
        let mut commit = Commit::append(staged);
        if self.mode != InsertMode::Append {
            commit.removal = Removal::Partitions(Overwrite {
                is_replaced: &is_replaced,
                read: self.checks_replaced.then_some(&*self.replaceable),
                clause: (self.mode == InsertMode::StaticOverwrite).then_some(&self.selection),
                read_partitions: Some(&read_partitions),
            });
        }

        let named = self.selection.complete();
        let is_affected = |values: &PartitionValues| {
            affected.is_written(values) || is_replaced(values) || named.as_ref() == Some(values)
        };
        change.with_partitions(table, &is_affected, |table| {
            affected.check(table)?;
            let removed = change.commit(table, &commit)?;
            affected.update_records(table);
            Ok(removed)
        })
    }
}

impl Command<'_> {
    /// Checks that a table may be given new files. `statement` names what is to add them.
    pub(super) fn table_insert(
        &self,
        destination: &TableDestination,
        statement: &str,
    ) -> Result<TableInsert> {
        let table = self.stored_table(&destination.name, statement)?;
        table.require_data()?;
        self.check_change(&table, statement)?;
        require_writable(&table, &self.resolver().sources)?;
        let selection = self.insert_selection(&table, &destination.partition)?;
        let before = self.resolver().source(table.clone())?;
        if let TableSource::Whole(snapshot) = &before {
            require_partitions_at_top(snapshot)?;
        }

        let mode = self.insert_mode(destination, &before, &selection);
        let replaceable = match mode {
            InsertMode::Append => Arc::default(),
            _ if lists_on_demand(mode, &table) => Arc::default(),
            _ => before.list(&selection)?.1,
        };
        let is_skipped = destination.if_not_exists && has_partition(&before, &selection)?;
        Ok(TableInsert {
            replaceable,
            mode,
            table,
            selection,
            before,
            checks_replaced: false,
            is_skipped,
        })
    }

    /// What the PARTITION clause of an INSERT selects.
    fn insert_selection(&self, table: &Table, spec: &PartitionSpec) -> Result<Selection> {
        // Spark gives INSERT a class of error of its own for a column that is no partition column.
        let selection = match self.selection(table, spec) {
            Err(error) if error.is(ErrorClass::PartitionsNotFound) => {
                bail!("NON_PARTITION_COLUMN", "{}", error.message())
            }
            selection => selection?,
        };
        if let Some(values) = selection.complete() {
            check_name(table.partition_columns(), &values)?;
        }
        Ok(selection)
    }

    fn insert_mode(
        &self,
        destination: &TableDestination,
        source: &TableSource,
        selection: &Selection,
    ) -> InsertMode {
        if !destination.overwrite {
            return InsertMode::Append;
        }
        let has_dynamic_partitions = selection.complete().is_none();
        // As in Spark, a table's own option counts more than the setting.
        let mode = source.table().shown_option("partitionOverwriteMode");
        let mode = mode.unwrap_or(self.settings().text(settings::OVERWRITE_MODE));
        let overwrites_dynamically =
            source.storage().is_hive || mode.eq_ignore_ascii_case("dynamic");
        if has_dynamic_partitions && overwrites_dynamically {
            InsertMode::DynamicOverwrite
        } else {
            InsertMode::StaticOverwrite
        }
    }
}

/// Whether an overwrite would have to list all of a metastore's partitions, to replace perhaps one.
fn lists_on_demand(mode: InsertMode, table: &Table) -> bool {
    mode == InsertMode::DynamicOverwrite && table.has_registered_partitions()
}

/// Whether files that were written for a table as it was `before` suit it as it is `now`. Another
/// process may have added a constraint, or changed a delimiter.
fn takes_same_files(before: &Table, now: &Table) -> Result<bool> {
    let required_columns = |table: &Table| {
        let columns = table.definition.columns.iter();
        let required = columns.filter(|column| column.not_null);
        required.map(|column| column.name.clone()).collect_vec()
    };
    Ok(before.definition.constraints == now.definition.constraints
        && required_columns(before) == required_columns(now)
        && before.require_storage()?.reads_like(now.require_storage()?))
}

/// Whether the table has the one partition that a selection must name for IF NOT EXISTS.
fn has_partition(source: &TableSource, selection: &Selection) -> Result<bool> {
    if selection.complete().is_none() {
        bail!(
            "PARSE_SYNTAX_ERROR",
            "IF NOT EXISTS needs a value for each partition column."
        );
    }
    Ok(!source.partitions(selection)?.is_empty())
}

fn require_writable(table: &Table, sources: &Sources) -> Result<()> {
    let storage = table.require_storage()?;
    let location = &storage.location;
    folder::prepare_remote(location, sources)?;
    if storage.managed || storage.has_registered_partitions {
        return Ok(());
    }
    let may_be_created =
        || -> Result<bool> { Ok(storage.may_lack_folder && !folder::exists(location, sources)?) };
    if !sources.store(location)?.is_folder(location) && !may_be_created()? {
        bail!(
            "UNSUPPORTED_INSERT.NOT_ALLOWED",
            "{location} is not a folder, so no file can be added to it."
        );
    }
    Ok(())
}

/// Refuses a table whose partitions start in a folder below its own. New partitions go in the
/// table's folder, and could not be read together with those.
fn require_partitions_at_top(snapshot: &Snapshot) -> Result<()> {
    if let Some(base) = &snapshot.partition_base
        && *base != snapshot.file_table.location
    {
        bail!(
            "CONFLICTING_DIRECTORY_STRUCTURES",
            "The partitions of {} lie in {base}, and new ones would lie beside that folder. \
             To write to it, make it the table's LOCATION.",
            snapshot.table.qualified_name()
        );
    }
    Ok(())
}
