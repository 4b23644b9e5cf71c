//! A table with registered partitions, of which a statement fetches and lists only those it needs.
//!
//! There are three steps, each dearer than the last: the names of partitions, the records of
//! some, and a listing of their folders. None is taken twice, so a statement sees one state of each
//! partition however often it reads the table.

mod names;
mod part;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use itertools::Itertools;

use super::warehouse::Warehouse;
use super::{Snapshot, Table, TableSource};
use crate::base::error::{Error, Result, bail};
use crate::base::types::time::Zone;
use crate::formats::PartitionValues;
use crate::statistics::sketches::Sketches;
use crate::storage::Location;
use crate::tables::partitions::partition_name;
use crate::tables::registered::{self, Extent, PartitionFiles};
use crate::tables::{FileList, FileTable, Partition, Sources};
use names::KnownNames;
pub use names::{NamePattern, PartitionName, PartitionRegistry};
pub use part::Part;

pub struct RegisteredTable {
    /// Its list of partitions is empty.
    pub table: Table,
    pub file_table: FileTable,
    pub sketches: Arc<Sketches>,
    /// The zone in which its partitions name timestamps.
    pub zone: Zone,
    registry: Box<dyn PartitionRegistry>,
    sources: Arc<Sources>,
    /// It keeps the table's local statistics.
    warehouse: Arc<Warehouse>,
    known: Mutex<Known>,
}

/// What has been found out so far.
#[derive(Default)]
struct Known {
    names: KnownNames,
    records: BTreeMap<PartitionValues, Vec<Partition>>,
    listings: BTreeMap<PartitionValues, Vec<PartitionFiles>>,
    whole: Option<Arc<Snapshot>>,
}

impl Table {
    /// Whether its partitions are those that its catalog lists, and so are fetched on demand.
    pub fn has_registered_partitions(&self) -> bool {
        let storage = self.storage();
        storage.is_some_and(|storage| storage.has_registered_partitions)
    }
}

impl RegisteredTable {
    pub(super) fn new(
        table: Table,
        file_table: FileTable,
        registry: Box<dyn PartitionRegistry>,
        sources: Arc<Sources>,
        warehouse: Arc<Warehouse>,
    ) -> Result<Self> {
        Ok(Self {
            zone: sources.folder_zone(&file_table.storage.parse_options()?),
            sketches: warehouse.sketches(&table),
            table,
            file_table,
            registry,
            sources,
            warehouse,
            known: Mutex::default(),
        })
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_table_name(&self, error: Error) -> Error {
        error.with_note(format_args!("This is the table {}.", self.table.full_name))
    }

    /// The names of all its partitions.
    pub fn all_names(&self) -> Result<Vec<Arc<PartitionName>>> {
        self.names(NamePattern::default())
    }

    /// The names of the partitions that match a pattern, and perhaps of others.
    pub fn names(&self, mut pattern: NamePattern) -> Result<Vec<Arc<PartitionName>>> {
        // Invented figures are shared out by the number of all partitions.
        let needs_all = self.table.statistics.is_invented;
        let demands = &mut pattern.0;
        demands.retain(|(index, value)| !needs_all && self.registry.can_match(*index, value));
        let names = self.known().names.matching(&pattern, &*self.registry);
        names.map_err(|error| self.with_table_name(error))
    }

    /// The records of the partitions with the `wanted` values, in the order of those. Their names
    /// must have been asked for.
    pub(super) fn records(&self, wanted: &BTreeSet<&PartitionValues>) -> Result<Vec<Partition>> {
        let Known { names, records, .. } = &mut *self.known();
        let is_missing = |name: &&PartitionName| {
            wanted.contains(&name.values) && !records.contains_key(&name.values)
        };
        let missing = names
            .names
            .iter()
            .map(Arc::as_ref)
            .filter(is_missing)
            .collect_vec();
        let fetched = self.registry.partitions(&missing);
        let fetched = fetched.map_err(|error| self.with_table_name(error))?;

        let asked = missing.iter().map(|name| (name.values.clone(), Vec::new()));
        let mut answers: BTreeMap<_, _> = asked.collect();
        for partition in fetched {
            // Pruning goes by the names, and so cannot be trusted with such a table.
            let Some(alike) = answers.get_mut(&partition.values) else {
                bail!(
                    "INVALID_PARTITION_VALUE",
                    "The catalog has the partition {} of {} under a name with other values.",
                    partition_name(self.table.partition_columns(), &partition.values),
                    self.table.full_name
                );
            };
            alike.push(partition);
        }
        records.append(&mut answers);

        let found = wanted.iter().filter_map(|values| records.get(*values));
        Ok(found.flatten().cloned().collect())
    }

    /// The table with the `wanted` partitions alone, and the files of those.
    fn list(&self, wanted: &BTreeSet<&PartitionValues>) -> Result<(Table, FileList)> {
        let partitions = self.records(wanted)?;
        let Known {
            names, listings, ..
        } = &mut *self.known();
        let is_missing = |partition: &&Partition| !listings.contains_key(&partition.values);
        let missing = partitions.iter().filter(is_missing).collect_vec();

        let extent = names
            .total()
            .map_or(Extent::Few, |total| Extent::of(missing.len(), total));
        let listed = registered::list(&self.file_table, &missing, extent, &self.sources)
            .map_err(|error| self.with_table_name(error))?;
        for (partition, files) in missing.into_iter().zip(listed) {
            let alike = listings.entry(partition.values.clone()).or_default();
            alike.push(files);
        }

        let found = wanted.iter().filter_map(|values| listings.get(*values));
        let list = found.flatten().cloned().collect();
        let mut table = self.table.clone();
        table.contents.partitions = partitions;
        Ok((table, list))
    }

    pub(super) fn whole_if_listed(&self) -> Option<Arc<Snapshot>> {
        self.known().whole.clone()
    }

    /// Lists all its partitions.
    pub fn whole(&self) -> Result<Arc<Snapshot>> {
        if let Some(whole) = self.whole_if_listed() {
            return Ok(whole);
        }
        let names = self.all_names()?;
        let (table, list) = self.list(&names.iter().map(|name| &name.values).collect())?;
        let mut snapshot = Snapshot {
            sketches: self.sketches.clone(),
            notice: list.notice,
            zone: self.zone,
            ..Snapshot::new(table, self.file_table.clone(), list.files)
        };
        snapshot.check_local_statistics(&self.warehouse);
        Ok(self.known().whole.insert(Arc::new(snapshot)).clone())
    }

    /// Lists the partitions with the `wanted` values, which may be all. Their names must have been
    /// asked for.
    pub fn listed(self: &Arc<Self>, wanted: BTreeSet<&PartitionValues>) -> Result<TableSource> {
        let wants_all = {
            let known = &self.known().names;
            let mut names = known.names.iter();
            known.total().is_some() && names.all(|name| wanted.contains(&name.values))
        };
        if wants_all {
            return Ok(TableSource::Whole(self.whole()?));
        }
        Ok(TableSource::Part(Arc::new(self.part(&wanted)?)))
    }

    fn part(self: &Arc<Self>, wanted: &BTreeSet<&PartitionValues>) -> Result<Part> {
        let (table, list) = self.list(wanted)?;
        let mut part = Part {
            of: self.clone(),
            table,
            sketches: self.sketches.clone(),
            files: list.files.into(),
            notice: list.notice,
            all_partitions: self.known().names.total(),
        };
        part.check_local_statistics();
        Ok(part)
    }

    /// The table's folder, and the files that have been listed so far.
    pub(super) fn read_locations(&self) -> Vec<Location> {
        let known = self.known();
        let listings = known.listings.values().flatten();
        let files = listings.flat_map(|listed| &listed.files);
        let locations = files.map(|file| &file.location);
        locations
            .chain([&self.file_table.location])
            .cloned()
            .collect()
    }
}
