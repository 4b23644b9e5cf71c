//! A table as one statement sees it: its definition, its files and its statistics.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;

use super::records::Records;
use super::table::{Storage, Table};
use crate::error::Result;
use crate::expr::Column;
use crate::files::partitions::partitioned;
use crate::files::{DataFile, Format, Options, PartitionValues, Reader, Sources, location};
use crate::statistics::sketches::{FILES, SAMPLED_FILES, Sketches};
use crate::statistics::{Count, file_key, fingerprint};
use crate::types::text::{bytes_text, plural};
use crate::types::time::Zone;

pub struct Snapshot {
    pub table: Table,
    pub storage: Storage,
    /// With absolute paths.
    pub files: Arc<[DataFile]>,
    pub sketches: Arc<Sketches>,
    /// Something to say about how the files were read.
    pub notice: Option<String>,
    /// Whether it is a version that a query asked for, for which no statistics are to be collected.
    pub is_pinned: bool,
    /// The zone in which its folders name timestamps.
    pub zone: Zone,
}

impl Snapshot {
    pub fn new(table: Table, files: Vec<DataFile>, sketches: Arc<Sketches>) -> Result<Snapshot> {
        let storage = table.require_storage()?.clone();
        Ok(Snapshot { table, storage, files: files.into(), sketches, notice: None, is_pinned: false, zone: Zone::UTC })
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    /// How the files have changed since the oldest of the table's statistics were collected, if they have.
    pub fn staleness(&self) -> Option<String> {
        let statistics = &self.table.statistics;
        let oldest =
            statistics.columns.values().sorted_by_key(|column| column.collected_at).map(|column| column.counted);
        let current = fingerprint(&self.files);
        self.change_since(oldest.chain(statistics.counted).find(|count| count.fingerprint != current)?)
    }

    /// `2 files added, +15% in bytes`, unless `then` describes the files as they are.
    pub fn change_since(&self, then: Count) -> Option<String> {
        let keys: HashSet<u64> = self.files.iter().map(file_key).collect();
        if fingerprint(&self.files) == then.fingerprint {
            return None;
        }
        let lists = [SAMPLED_FILES, FILES]
            .into_iter()
            .map(|list| self.sketches.file_rows(list).into_keys().collect::<HashSet<_>>());
        let known = lists
            .into_iter()
            .find(|known| known.iter().fold(0u64, |sum, key| sum.wrapping_add(*key)) == then.fingerprint);
        let counts = known.iter().flat_map(|known| {
            [(keys.difference(known).count(), "added"), (known.difference(&keys).count(), "removed")]
        });
        let files =
            counts.filter(|(count, _)| *count > 0).map(|(count, verb)| format!("{} {verb}", plural(count, "file")));
        let size = match then.bytes as f64 {
            before if before == 0.0 || self.table.statistics.is_invented => {
                format!("now {}", bytes_text(self.bytes() as f64))
            }
            before => format!("{:+.1}% in bytes", (self.bytes() as f64 / before - 1.0) * 100.0),
        };
        let versions = self.table.statistics.version.zip(self.table.log()).filter(|(then, now)| *then != now.version);
        let versions = versions.map(|(then, now)| format!("version {then} to {}", now.version));
        Some(versions.into_iter().chain(files).chain([size]).join(", "))
    }

    pub fn partitions(&self) -> BTreeSet<PartitionValues> {
        let recorded = self
            .table
            .contents
            .partitions
            .iter()
            .filter(|partition| !partition.dropped && self.table.log().is_none())
            .map(|partition| &partition.values);
        self.files
            .iter()
            .map(|file| &file.partition)
            .chain(recorded)
            .filter(|values| !values.is_empty())
            .cloned()
            .collect()
    }

    /// A reader of the `wanted` places among `columns`, which stand for the table's.
    pub fn reader(&self, columns: Arc<[Column]>, wanted: Vec<usize>, zone: Zone) -> Result<Reader> {
        let (format, data_columns) = (self.storage.format, self.table.data_columns().len());
        let options = Options::new(format, &self.storage.options)?;
        Ok(Reader::new(format, options, zone, columns, data_columns, wanted))
    }
}

/// What a table's folder holds now, whatever the metastore lists.
pub(super) fn files_on_disk(
    sources: &Sources,
    records: Option<&Records>,
    root: &Path,
    table: &Table,
    storage: &Storage,
) -> Result<Vec<DataFile>> {
    let options = Options::new(storage.format, &storage.options)?;
    let mut found = sources.list(&location::resolved(root, &storage.location), &options)?;
    let replaced = records.map(Records::replaced_in_place).transpose()?.unwrap_or_default();
    let garbage: HashSet<_> = replaced.into_iter().map(|garbage| garbage.path).collect();
    let elsewhere: Vec<_> =
        table.contents.partitions.iter().filter_map(|partition| partition.location.as_ref()).collect();
    found.retain(|found| {
        !garbage.contains(&found.file.path) && !elsewhere.iter().any(|location| found.file.path.starts_with(location))
    });
    let mut files = partitioned(found, table.partition_columns(), sources.zone(&options))?;
    for file in &mut files {
        file.partition = table.padded(std::mem::take(&mut file.partition));
    }
    files.retain(|file| {
        table
            .contents
            .recorded(&file.partition)
            .is_none_or(|partition| !partition.dropped && partition.location.is_none())
    });
    Ok(files)
}

/// The files that make up a table.
pub(super) fn files_of(
    sources: &Sources,
    records: Option<&Records>,
    root: &Path,
    table: &Table,
) -> Result<Vec<DataFile>> {
    let Some(storage) = table.storage().filter(|_| !table.has_no_data()) else { return Ok(Vec::new()) };
    if storage.format == Format::Delta {
        return Ok(sources.delta(&storage.location, None)?.files.clone());
    }
    let folder = root.join(&storage.location);
    let mut files = match storage.managed {
        true => table.contents.files.iter().map(|owned| owned.within(&folder)).collect(),
        false => files_on_disk(sources, records, root, table, storage)?,
    };
    for partition in &table.contents.partitions {
        if let Some(location) = &partition.location {
            let options = Options::new(storage.format, &storage.options)?;
            let found = partitioned(sources.list(location, &options)?, &[], sources.zone(&options))?;
            files.extend(found.into_iter().map(|file| DataFile { partition: partition.values.clone(), ..file }));
        }
    }
    Ok(files)
}
