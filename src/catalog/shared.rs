//! The tables of shared catalogs, which other engines change too.
//!
//! Such a table's id is a hash of its identity, so that reading it needs no write. The local
//! warehouse keeps statistics under that id, as [`crate::statistics::overlay`] describes. Samples
//! and common values are real data, so they count only while the table has all the files and
//! columns that they came from.

use std::collections::{BTreeMap, HashSet};

use twox_hash::XxHash3_64;

use super::warehouse::LocalRecord;
use super::warehouse::Warehouse;
use super::{Change, Snapshot, Table, TableName};
use crate::base::error::Result;
use crate::formats::{PartitionValues, file_key, fingerprint};
use crate::statistics::sketches::{SAMPLED_FILES, Sketches};
use crate::tables::TableId;

/// The id of a table in the shared catalog at `address`. Its `incarnation`, such as its creation
/// time, tells it from earlier tables of its name. The id is negative, as no warehouse's is.
pub fn shared_table_id(address: &str, name: &TableName, incarnation: &str) -> TableId {
    let parts = [
        address,
        &name.catalog,
        &name.namespace,
        &name.name,
        incarnation,
    ];
    TableId(XxHash3_64::oneshot(parts.join("\0").as_bytes()) as i64 | i64::MIN)
}

pub(super) fn is_shared_id(id: TableId) -> bool {
    id.0 < 0
}

impl Table {
    /// Whether it is a table of a shared catalog.
    pub fn is_shared(&self) -> bool {
        self.id.is_some_and(is_shared_id)
    }

    /// Lays the local record under its name over its statistics. Returns the id and the stamp of a
    /// record that is of no use any more.
    pub(super) fn lay_over(&mut self, record: Option<LocalRecord>) -> Option<(TableId, i64)> {
        let found = record
            .as_ref()
            .map(|record| (record.id, record.statistics.stamp));
        let own = record.filter(|record| Some(record.id) == self.id);
        let is_used = self
            .statistics
            .lay_over(own.map(|record| record.statistics));
        found.filter(|_| !is_used)
    }

    /// Leaves only the catalog's own figures, and has the local record erased.
    pub(super) fn discard_local_record(&mut self, warehouse: &Warehouse) {
        if let Some(id) = self.id {
            warehouse.mark_obsolete(id, self.statistics.stamp);
        }
        self.statistics.fall_back();
    }

    /// Gives its partitions the totals that were kept locally, unless the catalog's are newer.
    pub fn apply_partition_totals(&mut self) {
        for local in &self.statistics.overlay.partitions {
            let recorded = self.contents.recorded(&local.values);
            if recorded.is_some_and(|shared| (shared.bytes, shared.rows) == local.replaced) {
                let partition = self.contents.partition(&local.values);
                (partition.bytes, partition.rows) = local.totals;
            }
        }
    }

    /// For each column, what must stay the same for its statistics to hold.
    fn column_identities(&self) -> BTreeMap<&String, String> {
        let mut identities = BTreeMap::new();
        for (index, column) in self.definition.columns.iter().enumerate() {
            let logged = self.log().and_then(|log| log.identities.get(index));
            let identity = logged.cloned().unwrap_or_else(|| column.data_type.sql());
            identities.insert(&column.name, identity);
        }
        identities
    }

    /// Whether the columns that were analyzed locally are still the same ones.
    pub(super) fn has_analyzed_columns(&self) -> bool {
        let identities = self.column_identities();
        let mut analyzed = self.statistics.overlay.identities.iter();
        analyzed.all(|(name, identity)| identities.get(name) == Some(identity))
    }

    fn local_record(&self, id: TableId) -> LocalRecord {
        let mut statistics = self.statistics.local_record();
        let mut known = std::mem::take(&mut statistics.overlay.identities);
        let mut current = self.column_identities();
        for (name, column) in &statistics.columns {
            if !column.counted.is_foreign()
                && let Some(identity) = known.remove(name).or_else(|| current.remove(name))
            {
                statistics.overlay.identities.insert(name.clone(), identity);
            }
        }
        LocalRecord {
            id,
            name: self.full_name.clone(),
            statistics,
        }
    }
}

impl Snapshot {
    /// Drops a shared table's local figures and blobs, if they hold the values of files that are
    /// gone.
    pub(super) fn check_local_statistics(&mut self, warehouse: &Warehouse) {
        if !self.table.is_shared() {
            return;
        }
        if !self.table.has_analyzed_columns() || !self.has_sampled_files() {
            // An earlier version of a table says nothing against the statistics of the latest.
            if self.is_pinned {
                self.table.statistics.fall_back();
            } else {
                self.table.discard_local_record(warehouse);
            }
            self.sketches = Sketches::new(|_| None);
        }
        self.apply_partition_totals();
    }

    /// Whether all the files that its samples and common values came from are still there.
    pub(super) fn has_sampled_files(&self) -> bool {
        let statistics = &self.table.statistics;
        let Some(sampled) = statistics.sampled else {
            return true;
        };
        // What-if figures take on the fingerprint of the files at hand.
        if !statistics.is_invented && sampled.fingerprint == fingerprint(&self.files) {
            return true;
        }
        let sampled_keys = self.sketches.file_rows(SAMPLED_FILES);
        let keys: HashSet<u64> = self.files.iter().map(file_key).collect();
        !self.sketches.is_damaged() && sampled_keys.keys().all(|key| keys.contains(key))
    }

    /// Like [`Table::apply_partition_totals`], and for partitions that only their files tell of.
    pub(super) fn apply_partition_totals(&mut self) {
        let table = &mut self.table;
        let files = self.files.iter();
        let with_files: HashSet<&PartitionValues> = files.map(|file| &file.partition).collect();
        for local in &table.statistics.overlay.partitions {
            let values = &local.values;
            if with_files.contains(values) && table.contents.recorded(values).is_none() {
                table.contents.partition(values).created_at = table.definition.created_at;
            }
        }
        table.apply_partition_totals();
    }
}

/// The local records of the tables that a change touches. In a warehouse there are none.
impl Change<'_> {
    /// Lays its local record over a table that the catalog gave.
    pub(super) fn with_local_record(&self, mut table: Table) -> Result<Table> {
        if let Some(address) = self.catalog.shared_address() {
            let records = self.local.records;
            let record = records.shared_named(address, &table.full_name)?;
            if let Some((obsolete, _)) = table.lay_over(record) {
                records.remove_shared(obsolete)?;
            }
        }
        Ok(table)
    }

    /// Stores the statistics of a table that is saved under the name that it had.
    pub(super) fn save_local_record(&self, table: &Table) -> Result<()> {
        let (Some(address), Some(id)) = (self.catalog.shared_address(), table.id) else {
            return Ok(());
        };
        let records = self.local.records;
        if table.statistics.has_local_figures() {
            records.save_shared(address, &table.local_record(id))
        } else {
            records.remove_shared(id)
        }
    }

    /// Saves a table of the shared catalog at `address`, with its local record.
    pub(super) fn save_shared(&self, address: &str, table: &Table) -> Result<()> {
        let records = self.local.records;
        let id = table.require_id()?;
        let old = records.shared_by_id(id)?;
        if old.is_none_or(|old| old.name == table.full_name) {
            // The catalog goes last, since only the local transaction can be undone.
            self.save_local_record(table)?;
            return self.transaction.save(table);
        }

        self.transaction.save(table)?;
        let renamed = self.transaction.table(&table.full_name)?;
        match renamed.and_then(|renamed| renamed.id) {
            Some(new_id) => records.move_shared(id, address, &table.local_record(new_id)),
            None => records.remove_shared(id),
        }
    }

    /// Erases the local record under a name, whichever table's it is.
    pub(super) fn remove_local_record(&self, name: &TableName) -> Result<()> {
        let records = self.local.records;
        if let Some(address) = self.catalog.shared_address()
            && let Some(record) = records.shared_named(address, name)?
        {
            records.remove_shared(record.id)?;
        }
        Ok(())
    }
}
