//! Stores what was collected of a table, and erases it again, by Spark's rules of what stays shown.
//!
//! Collecting takes long and holds no lock. So the table that is changed here, in a transaction,
//! may have moved on from the snapshot that was read.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::Command;
use crate::base::error::Result;
use crate::base::settings;
use crate::catalog::{Change, Publication, Snapshot, Table};
use crate::formats::{DataFile, PartitionValues};
use crate::statistics::budget::packing_order;
use crate::statistics::collector::Collected;
use crate::statistics::overlay::LocalPartition;
use crate::statistics::parameters::Size;
use crate::statistics::sketches::{ColumnBlob, FILES, KEY_THRESHOLDS, SAMPLED_FILES};
use crate::statistics::{CollectionSource, Statistics, Totals, file_key, fingerprint};
use crate::tables::commit::Removed;
use crate::tables::now;

impl Command<'_> {
    /// Stores what was learned of a snapshot, whose `chosen` columns were asked for. Without
    /// `collected`, that is only its size.
    pub(super) fn record_statistics(
        &self,
        snapshot: &Snapshot,
        collected: Option<Collected>,
        chosen: &[usize],
        source: CollectionSource,
        publication: &Publication,
    ) -> Result<()> {
        let analyzed = &snapshot.table;
        self.resolver()
            .update_statistics(analyzed, |table, change| {
                let was_written_meanwhile = table.contents.version != analyzed.contents.version;
                // The values of rows that another process has deleted must not be kept.
                if was_written_meanwhile && has_lost_files(snapshot, &change.files_of(table)?) {
                    return Ok(());
                }
                if table.statistics.is_invented {
                    drop_statistics(table, change)?;
                }

                let mut rows = collected.as_ref().map(|collected| collected.count.rows);
                if let Some(old) = unchanged_totals(&table.statistics, snapshot, rows) {
                    rows = rows.or(old.rows);
                } else if chosen.is_empty() {
                    table.statistics.hide_columns();
                }
                table.statistics.shown = Some(Totals {
                    bytes: snapshot.bytes(),
                    rows,
                    source,
                    collected_at: now(),
                });

                let partitions = self.partitions_measured_along(snapshot, collected.as_ref());
                record_partition_totals(table, partitions, publication);

                if let Some(collected) = collected {
                    let columns = &analyzed.definition.columns;
                    let is_asked =
                        |name: &str| chosen.iter().any(|index| columns[*index].name == name);
                    store_collected(table, change, collected, is_asked, source)?;
                    table.statistics.version = analyzed.log().map(|log| log.version);
                }
                if was_written_meanwhile {
                    table.statistics.hide();
                }
                Ok(())
            })
    }

    /// The sizes of a table's partitions, if an analysis of the whole table is to update them.
    pub(super) fn partitions_measured_along(
        &self,
        snapshot: &Snapshot,
        collected: Option<&Collected>,
    ) -> Vec<(PartitionValues, Size)> {
        if !self.settings().is_on(settings::UPDATE_PARTITION_STATS) {
            return Vec::new();
        }
        let file_rows = collected.map(|collected| &collected.file_rows[..]);
        measure_partitions(snapshot.partitions(), &snapshot.files, file_rows)
    }
}

/// Whether any file of the snapshot is not among the table's current files.
fn has_lost_files(snapshot: &Snapshot, current_files: &[DataFile]) -> bool {
    let current_keys: HashSet<u64> = current_files.iter().map(file_key).collect();
    let mut keys = snapshot.files.iter().map(file_key);
    keys.any(|key| !current_keys.contains(&key))
}

/// The totals that are shown, if they still hold for a snapshot. `rows` are the snapshot's, if they
/// were counted.
fn unchanged_totals<'a>(
    statistics: &'a Statistics,
    snapshot: &Snapshot,
    rows: Option<u64>,
) -> Option<&'a Totals> {
    let totals = statistics.shown.as_ref()?;
    let has_same_files = statistics
        .counted
        .is_none_or(|count| count.describes(fingerprint(&snapshot.files), snapshot.bytes()));
    let has_same_rows = totals.rows.is_none() || rows.is_none() || totals.rows == rows;
    (has_same_files && has_same_rows && totals.bytes == snapshot.bytes()).then_some(totals)
}

/// Stores the count, the columns' figures and the blobs.
///
/// A column that was not asked for was read only to keep the sample whole. It stays as hidden as it
/// was. If its figures are stale, a manual ANALYZE gives it only a new sample, since Spark's would
/// leave those figures alone.
pub fn store_collected(
    table: &mut Table,
    change: &Change,
    collected: Collected,
    is_asked: impl Fn(&str) -> bool,
    source: CollectionSource,
) -> Result<()> {
    let statistics = &mut table.statistics;
    let has_columns = !collected.columns.is_empty();
    // Each of these blobs is replaced by the collected one, or removed if there is none.
    let mut outdated_blobs = Vec::new();

    if has_columns {
        // Another process may have sampled other columns meanwhile, and so other rows.
        for (name, column) in &mut statistics.columns {
            if column.is_sampled {
                column.is_sampled = false;
                outdated_blobs.push(ColumnBlob::Sample.name(name));
                outdated_blobs.push(ColumnBlob::KeySample.name(name));
            }
        }
        outdated_blobs.push(KEY_THRESHOLDS.to_owned());
        statistics.sampled = Some(collected.count);
    }

    for (name, mut new) in collected.columns {
        outdated_blobs.push(ColumnBlob::Sample.name(&name));
        outdated_blobs.push(ColumnBlob::KeySample.name(&name));
        if !is_asked(&name)
            && let Some(old) = statistics.columns.get_mut(&name)
        {
            new.hidden = old.hidden;
            if old.counted == new.counted {
                new.histogram = old.histogram.clone();
                new.collected_at = old.collected_at;
            } else if source == CollectionSource::Manual {
                old.is_sampled = new.is_sampled;
                continue;
            }
        }
        for kind in [
            ColumnBlob::CommonValues,
            ColumnBlob::Distinct,
            ColumnBlob::Kll,
        ] {
            outdated_blobs.push(kind.name(&name));
        }
        statistics.columns.insert(name, new);
    }
    statistics.counted = Some(collected.count);
    statistics.stamp += 1;

    change.set_blob(table, FILES, Some(&collected.files))?;
    if has_columns {
        change.set_blob(table, SAMPLED_FILES, Some(&collected.files))?;
    }
    let new_blobs: BTreeMap<_, _> = collected.blobs.into_iter().collect();
    let changes = outdated_blobs.iter().unique();
    let changes = changes.map(|name| (name, new_blobs.get(name).map(Vec::as_slice)));
    for (name, blob) in
        changes.sorted_by_key(|(name, blob)| blob.map(|blob| packing_order(name, blob)))
    {
        change.set_blob(table, name, blob)?;
    }
    Ok(())
}

/// The bytes of each partition and, if `file_rows` has those of its files, its rows.
pub fn measure_partitions(
    partitions: impl IntoIterator<Item = PartitionValues>,
    files: &[DataFile],
    file_rows: Option<&[u64]>,
) -> Vec<(PartitionValues, Size)> {
    let empty = Size {
        bytes: 0,
        rows: file_rows.map(|_| 0),
    };
    let partitions = partitions.into_iter();
    let mut sizes: BTreeMap<_, _> = partitions.map(|values| (values, empty)).collect();
    for (index, file) in files.iter().enumerate() {
        if let Some(size) = sizes.get_mut(&file.partition) {
            size.bytes += file.size;
            size.rows = size
                .rows
                .zip(file_rows)
                .map(|(sum, rows)| sum + rows[index]);
        }
    }
    sizes.into_iter().collect()
}

/// Stores the sizes of partitions. One whose rows were not counted keeps its number of rows as long
/// as its size has not changed. Those that a shared catalog did not take are kept locally.
pub fn record_partition_totals(
    table: &mut Table,
    sizes: Vec<(PartitionValues, Size)>,
    publication: &Publication,
) {
    let keeps_locally = table.is_shared() && !matches!(publication, Publication::Done);
    let kept = table.statistics.overlay.partitions.drain(..);
    let mut kept: BTreeMap<_, _> = kept.map(|local| (local.values.clone(), local)).collect();

    for (values, size) in sizes {
        let partition = table.contents.partition(&values);
        let old_totals = (partition.bytes, partition.rows);
        if size.rows.is_some() || partition.bytes != Some(size.bytes) {
            partition.rows = size.rows;
        }
        partition.bytes = Some(size.bytes);

        let earlier = kept.remove(&values);
        if keeps_locally {
            let shown = earlier.filter(|earlier| earlier.totals == old_totals);
            let local = LocalPartition {
                values: values.clone(),
                totals: (partition.bytes, partition.rows),
                replaced: shown.map_or(old_totals, |shown| shown.replaced),
            };
            kept.insert(values, local);
        }
    }
    table.statistics.overlay.partitions = kept.into_values().collect();
}

/// Forgets the totals of all partitions, but for those that a shared catalog has.
pub fn forget_partition_totals(table: &mut Table) {
    if table.is_shared() {
        table.statistics.overlay.partitions.clear();
        return;
    }
    for partition in &mut table.contents.partitions {
        partition.bytes = None;
        partition.rows = None;
    }
}

/// Erases the columns' statistics after rows were removed. Samples, common values and bounds hold
/// the values of rows, and must not outlast those.
pub fn forget_values(table: &mut Table, change: &Change, removed: Removed) -> Result<()> {
    if removed == Removed::Nothing {
        return Ok(());
    }
    change.forget_values(table)?;
    if removed == Removed::All {
        table.statistics.counted = None;
        table.statistics.is_invented = false;
    }
    Ok(())
}

/// Erases all that is known of a table and of its partitions, but for what a shared catalog has.
pub fn drop_statistics(table: &mut Table, change: &Change) -> Result<()> {
    change.remove_blobs(table)?;
    let stamp = table.statistics.stamp + 1;
    table.statistics.fall_back();
    table.statistics.stamp = stamp;
    forget_partition_totals(table);
    Ok(())
}
