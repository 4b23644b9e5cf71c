//! A table as one statement sees it: its definition, its files and its statistics.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::{Body, Table, TableDefinition, TableName};
use crate::base::types::text::{bytes_text, plural};
use crate::base::types::time::Zone;
use crate::formats::{DataFile, PartitionValues, file_key, fingerprint};
use crate::statistics::Coverage;
use crate::statistics::sketches::{FILES, SAMPLED_FILES, Sketches};
use crate::storage::Location;
use crate::tables::partitions::Normalizer;
use crate::tables::{FileTable, Storage};

#[derive(Clone)]
pub struct Snapshot {
    pub table: Table,
    /// The part of the table that a scan needs beside the files.
    pub file_table: FileTable,
    pub files: Arc<[DataFile]>,
    pub sketches: Arc<Sketches>,
    /// What the user should know of how the files were read.
    pub notice: Option<String>,
    /// Whether it is a version that a query asked for, for which no statistics are to be collected.
    pub is_pinned: bool,
    /// The zone in which its folders name timestamps.
    pub zone: Zone,
    /// The folder in which an external table's partitions start.
    pub partition_base: Option<Location>,
}

impl Snapshot {
    /// A snapshot without the blobs of its statistics.
    pub fn new(table: Table, file_table: FileTable, files: Vec<DataFile>) -> Snapshot {
        Snapshot {
            table,
            file_table,
            files: files.into(),
            sketches: Sketches::new(|_| None),
            notice: None,
            is_pinned: false,
            zone: Zone::UTC,
            partition_base: None,
        }
    }

    /// All that a worker knows of a table. It has neither files nor statistics.
    pub fn without_catalog(name: TableName, file_table: FileTable) -> Snapshot {
        let body = Body::Files(file_table.storage.clone());
        let table = Table::new(name, TableDefinition::new(file_table.columns.clone(), body));
        Snapshot::new(table, file_table, Vec::new())
    }

    pub fn storage(&self) -> &Storage {
        &self.file_table.storage
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    /// How the files have changed since the oldest of the table's statistics were collected, if
    /// they have.
    pub fn staleness(&self) -> Option<String> {
        let statistics = &self.table.statistics;
        let current = fingerprint(&self.files);
        let bytes = self.bytes();
        let oldest_stale = statistics
            .columns
            .values()
            .sorted_by_key(|column| column.collected_at)
            .map(|column| column.counted)
            .filter(|count| !count.is_foreign())
            .chain(statistics.counted)
            .find(|count| !count.describes(current, bytes))?;
        self.change_since(oldest_stale)
    }

    /// A text such as `2 files added, +15% in bytes`, unless `then` describes the files as they
    /// are.
    pub fn change_since(&self, then: Coverage) -> Option<String> {
        if then.describes(fingerprint(&self.files), self.bytes()) {
            return None;
        }
        let statistics = &self.table.statistics;
        let mut changes = Vec::new();

        if let Some(old_version) = statistics.version
            && let Some(log) = self.table.log()
            && old_version != log.version
        {
            changes.push(format!("version {old_version} to {}", log.version));
        }

        if let Some(old_keys) = self.stored_file_keys(then.fingerprint) {
            let keys: HashSet<u64> = self.files.iter().map(file_key).collect();
            let added = keys.difference(&old_keys).count();
            let removed = old_keys.difference(&keys).count();
            if added > 0 {
                changes.push(format!("{} added", plural(added, "file")));
            }
            if removed > 0 {
                changes.push(format!("{} removed", plural(removed, "file")));
            }
        }

        let bytes = self.bytes() as f64;
        if then.bytes == 0 || statistics.is_invented {
            changes.push(format!("now {}", bytes_text(bytes)));
        } else {
            let growth = bytes / then.bytes as f64 - 1.0;
            changes.push(format!("{:+.1}% in bytes", growth * 100.0));
        }
        Some(changes.join(", "))
    }

    /// The keys of the files that had this fingerprint, if the statistics list them.
    fn stored_file_keys(&self, fingerprint: u64) -> Option<HashSet<u64>> {
        for list in [SAMPLED_FILES, FILES] {
            let keys: HashSet<u64> = self.sketches.file_rows(list).into_keys().collect();
            if keys.iter().copied().fold(0, u64::wrapping_add) == fingerprint {
                return Some(keys);
            }
        }
        None
    }

    /// The partitions that have files, and those that the catalog records without any.
    pub fn partitions(&self) -> BTreeSet<PartitionValues> {
        let with_files: BTreeSet<_> = self.files.iter().map(|file| &file.partition).collect();
        let mut all = with_files.clone();

        // A log alone says which partitions its table has.
        if !self.table.has_log() {
            let normalizer = Normalizer::new(self.table.partition_columns(), self.zone);
            for partition in &self.table.contents.partitions {
                let values = &partition.values;
                if !partition.dropped && !with_files.contains(&*normalizer.normalize(values)) {
                    all.insert(values);
                }
            }
        }
        all.into_iter()
            .filter(|values| !values.is_empty())
            .cloned()
            .collect()
    }
}
