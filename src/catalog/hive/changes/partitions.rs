//! Adds, changes and drops partitions.
//!
//! A change first reads the names of a table's partitions, and then only the records that it needs.

use std::collections::HashSet;

use itertools::Itertools;

use super::creation::now_in_seconds;
use super::{HiveTransaction, calls, edits, failed_drop};
use crate::base::error::{Error, Result};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::catalog::hive::partitions::{PartitionReader, PartitionRecord};
use crate::catalog::hive::thrift::fields::{partition, storage, table};
use crate::catalog::hive::thrift::{RESULT, Record, Value};
use crate::catalog::{Disposal, PartitionEditor, PartitionName, PartitionTest, Table, TableName};
use crate::formats::PartitionValues;
use crate::statistics::parameters::outdate;
use crate::storage::Location;
use crate::tables::Partition;
use crate::tables::commit::changed_meanwhile;
use crate::tables::partitions::{NULL_PARTITION, PartitionOnDisk, partition_name, written_values};

/// How many partitions one call changes. It is the default of Hive's own client.
const PARTITIONS_PER_CALL: usize = 300;

/// Some partitions of a table that are to be dropped at the end.
pub struct PartitionDrop {
    table: TableName,
    partitions: Vec<PartitionName>,
    files: Disposal,
    /// Whether a write has emptied them, which is committed by then and cannot fail any more.
    is_tidying: bool,
}

impl HiveTransaction<'_> {
    fn reader(&self, table: &Table) -> Result<PartitionReader> {
        PartitionReader::new(self.catalog.client.clone(), table, &self.catalog.sources)
    }

    fn records(&self, table: &Table, is_wanted: PartitionTest) -> Result<Vec<PartitionRecord>> {
        let names = self.names(table, is_wanted)?;
        self.reader(table)?.records(&names.iter().collect_vec())
    }

    /// The record of a partition that must exist. Of `p=1` and `p=01`, neither can be chosen.
    fn only_record(&self, table: &Table, values: &PartitionValues) -> Result<Record> {
        let records = self.records(table, &|other| other == values)?;
        match records.into_iter().at_most_one() {
            Ok(Some(found)) => Ok(found.record),
            Ok(None) => Err(changed_meanwhile(&table.qualified_name())),
            Err(_) => Err(Error::unsupported(format_args!(
                "changing {}, which the metastore has under several spellings",
                partition_name(table.partition_columns(), values)
            ))),
        }
    }

    /// Adds partitions, each with a copy of its table's storage descriptor, as Hive does.
    fn add_partitions(&self, owner: &Table, new: &[PartitionOnDisk]) -> Result<()> {
        if new.is_empty() {
            return Ok(());
        }
        let name = &owner.full_name;
        let descriptor = self.fresh_record(owner)?.take_record(table::STORAGE);
        let descriptor = descriptor.unwrap_or_default();
        let record_of = |new: &PartitionOnDisk| {
            let location = new.location.with_scheme();
            Record::new()
                .with(partition::VALUES, Value::texts(&new.written))
                .with(partition::DATABASE, &name.namespace)
                .with(partition::TABLE, &name.name)
                .with(partition::CREATE_TIME, now_in_seconds())
                .with(partition::LAST_ACCESS_TIME, 0_i32)
                .with(
                    partition::STORAGE,
                    descriptor.clone().with(storage::LOCATION, location),
                )
                .with(partition::PARAMETERS, &Properties::new())
        };

        let (plain, others): (Vec<_>, Vec<_>) = new.iter().partition(|one| is_ascii(one));
        for batch in plain.chunks(PARTITIONS_PER_CALL) {
            let records = batch.iter().copied().map(record_of).collect();
            let reply = self.send(calls::add_partitions(name, records))?;
            let added = reply
                .record(RESULT)
                .into_iter()
                .flat_map(|result| result.records(1));
            let added = added.map(|record| hive_name(owner, record)).collect_vec();
            if !added.is_empty() {
                self.undo_with(calls::drop_partitions(name, &added, Disposal::Keep));
            }
        }
        for batch in others.chunks(PARTITIONS_PER_CALL) {
            self.add_and_verify(owner, batch.iter().copied().map(record_of).collect())?;
        }
        Ok(())
    }

    /// Adds partitions with characters that the metastore's database may turn into others, which
    /// would give their rows other values or lose them.
    fn add_and_verify(&self, owner: &Table, records: Vec<Record>) -> Result<()> {
        let name = &owner.full_name;
        let outline = |record: &Record| {
            let values = record.texts(partition::VALUES).map(str::to_owned);
            let location = record.record(partition::STORAGE);
            let location = location.and_then(|descriptor| descriptor.text(storage::LOCATION));
            // The metastore may add a port to the host.
            let letters = location.unwrap_or_default().chars();
            let unusual: String = letters.filter(|letter| !letter.is_ascii()).collect();
            (values.collect_vec(), unusual)
        };
        let sent = records.iter().map(outline).collect_vec();
        let reader = self.reader(owner)?;
        let known: HashSet<_> = reader.names()?.into_iter().map(|one| one.text).collect();
        self.send(calls::add_partitions(name, records))?;

        let mut added = reader.names()?;
        added.retain(|one| !known.contains(&one.text));
        let added_names = added.iter().map(|one| one.text.clone()).collect_vec();
        if !added_names.is_empty() {
            self.undo_with(calls::drop_partitions(name, &added_names, Disposal::Keep));
        }
        let stored = reader.records(&added.iter().collect_vec())?;
        let stored: HashSet<_> = stored.iter().map(|one| outline(&one.record)).collect();
        if sent.iter().any(|one| !stored.contains(one)) {
            return Err(self.lost_characters(&format!("a partition of {name}")));
        }
        Ok(())
    }

    /// Sends those of the records that `change` changes.
    fn alter_partitions(
        &self,
        name: &TableName,
        records: Vec<Record>,
        change: impl Fn(&mut Record),
    ) -> Result<()> {
        let changed = records.into_iter().filter_map(|old| {
            let mut new = old.clone();
            change(&mut new);
            let is_changed = new != old;
            edits::touch(&mut new, partition::PARAMETERS);
            is_changed.then_some((old, new))
        });
        for batch in &changed.chunks(PARTITIONS_PER_CALL) {
            let (old, new) = batch.unzip();
            self.send(calls::alter_partitions(name, new))?;
            self.undo_with(calls::alter_partitions(name, old));
        }
        Ok(())
    }

    pub(super) fn drop_partitions(&self, drop: PartitionDrop) -> Result<()> {
        let names = drop
            .partitions
            .into_iter()
            .map(|one| one.text)
            .collect_vec();
        for batch in names.chunks(PARTITIONS_PER_CALL) {
            match self.send(calls::drop_partitions(&drop.table, batch, drop.files)) {
                Ok(_) => {}
                Err(fault) if drop.is_tidying => {
                    self.catalog.notices().push(format!(
                        "The rows are written, but the partitions of {} that are now empty may \
                         still be registered. {fault}",
                        drop.table
                    ));
                    break;
                }
                Err(fault) => return Err(failed_drop(fault)),
            }
        }
        Ok(())
    }
}

impl PartitionEditor for HiveTransaction<'_> {
    /// Those that are to be dropped are left out.
    fn names(&self, table: &Table, is_wanted: PartitionTest) -> Result<Vec<PartitionName>> {
        let drops = self.drops.borrow();
        let dropped: HashSet<&String> = drops
            .partitions
            .iter()
            .filter(|drop| drop.table == table.full_name)
            .flat_map(|drop| drop.partitions.iter().map(|partition| &partition.text))
            .collect();
        let mut names = self.reader(table)?.names()?;
        names.retain(|one| is_wanted(&one.values) && !dropped.contains(&one.text));
        Ok(names)
    }

    fn read(&self, table: &Table, is_wanted: PartitionTest) -> Result<Vec<Partition>> {
        let records = self.records(table, is_wanted)?.into_iter();
        Ok(records.map(|one| one.partition).collect())
    }

    fn register(&self, table: &Table, partitions: &[Partition]) -> Result<()> {
        // An earlier branch of the statement may have emptied one of them, which now stays.
        let added: HashSet<_> = partitions.iter().map(|one| &one.values).collect();
        let mut revived = HashSet::new();
        for drop in &mut self.drops.borrow_mut().partitions {
            if drop.table == table.full_name {
                let kept = drop
                    .partitions
                    .extract_if(.., |one| added.contains(&one.values));
                revived.extend(kept.map(|one| one.values));
            }
        }

        let existing = self.values(table)?;
        let top = &table.require_storage()?.location;
        let on_disk = |new: &Partition| {
            let usual = || top.join(partition_name(table.partition_columns(), &new.values));
            PartitionOnDisk {
                written: as_written(&new.values),
                location: new.location.clone().unwrap_or_else(usual),
            }
        };
        for partition in partitions
            .iter()
            .filter(|one| revived.contains(&one.values))
        {
            self.relocate(table, &partition.values, &on_disk(partition).location)?;
        }
        let new = partitions
            .iter()
            .filter(|one| !existing.contains(&one.values));
        self.add_partitions(table, &new.map(on_disk).collect_vec())
    }

    fn recover(&self, table: &Table, mut found: Vec<PartitionOnDisk>) -> Result<usize> {
        let spelling = |name: &str| {
            let values = written_values(name).into_iter();
            as_written(
                &values
                    .map(|text| (!text.is_empty()).then_some(text))
                    .collect(),
            )
        };
        let names = self.names(table, &|_| true)?;
        let mut known: HashSet<_> = names.iter().map(|one| spelling(&one.text)).collect();
        found.retain(|one| known.insert(one.written.clone()));
        self.add_partitions(table, &found)?;
        Ok(found.len())
    }

    fn outdate(&self, table: &Table, is_changed: PartitionTest) -> Result<()> {
        let records = self.records(table, is_changed)?.into_iter();
        let records = records.map(|one| one.record).collect();
        self.alter_partitions(&table.full_name, records, drop_figures)
    }

    fn relocate(&self, table: &Table, values: &PartitionValues, to: &Location) -> Result<()> {
        let record = self.only_record(table, values)?;
        self.alter_partitions(&table.full_name, vec![record], |record| {
            drop_figures(record);
            record.edit(partition::STORAGE, |descriptor| {
                descriptor.set(storage::LOCATION, to.with_scheme());
            });
        })
    }

    fn rename(&self, table: &Table, old: &PartitionValues, new: &PartitionValues) -> Result<()> {
        let mut record = self.only_record(table, old)?;
        let old_values = Value::texts(record.texts(partition::VALUES));
        let new_values = Value::texts(as_written(new));
        record.set(partition::VALUES, new_values.clone());
        edits::touch(&mut record, partition::PARAMETERS);
        self.send(calls::rename_partition(
            &table.full_name,
            old_values.clone(),
            record,
        ))?;

        let mut renamed = self.only_record(table, new)?;
        renamed.set(partition::VALUES, old_values);
        self.undo_with(calls::rename_partition(
            &table.full_name,
            new_values,
            renamed,
        ));
        Ok(())
    }

    fn unregister(&self, table: &Table, partitions: Vec<PartitionName>, files: Disposal) {
        let drop = PartitionDrop {
            table: table.full_name.clone(),
            partitions,
            files,
            is_tidying: false,
        };
        self.drops.borrow_mut().partitions.push(drop);
    }

    fn unregister_emptied(&self, table: &Table, is_emptied: PartitionTest) -> Result<()> {
        let drop = PartitionDrop {
            table: table.full_name.clone(),
            partitions: self.names(table, is_emptied)?,
            files: Disposal::Keep,
            is_tidying: true,
        };
        self.drops.borrow_mut().partitions.push(drop);
        Ok(())
    }
}

fn drop_figures(record: &mut Record) {
    let old = record.properties(partition::PARAMETERS);
    let mut parameters = old.clone();
    outdate(&mut parameters, None);
    if parameters != old {
        record.set(partition::PARAMETERS, &parameters);
    }
}

/// A partition's values as the metastore has them.
fn as_written(values: &PartitionValues) -> Vec<String> {
    let text = |value: &Option<String>| value.as_deref().unwrap_or(NULL_PARTITION).to_owned();
    values.iter().map(text).collect()
}

fn is_ascii(partition: &PartitionOnDisk) -> bool {
    partition.written.iter().all(|text| text.is_ascii()) && partition.location.key().is_ascii()
}

/// The metastore's name for the partition of a record, which has the columns in lower case.
fn hive_name(owner: &Table, record: &Record) -> String {
    let in_lower_case = |column: &ColumnDefinition| {
        ColumnDefinition::new(column.name.to_lowercase(), column.data_type.clone())
    };
    let columns = owner.partition_columns().iter().map(in_lower_case);
    let values = record.texts(partition::VALUES);
    let values = values.map(|text| (text != NULL_PARTITION).then(|| text.to_owned()));
    partition_name(&columns.collect_vec(), &values.collect())
}
