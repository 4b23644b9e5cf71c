//! Tables whose partitions are those that their catalog has registered, as in a Hive metastore.
//!
//! The rules are Spark's. A partition's files are those that lie directly in its folder, wherever
//! that is. A folder that is not registered is not read, and a partition without a folder is empty.

mod commit;

use itertools::Itertools;

use super::commit::{Commit, Destination, Ledger, Removed, StagedFile};
use super::folder::Folder;
use super::guards::refuse_transactional;
use super::partitions::partition_name;
use super::{
    Contents, DefineRequest, Discovered, FileList, FileTable, ListRequest, Partition, Sources,
    TableFormat,
};
use crate::base::error::{Error, Result, bail};
use crate::base::threads::map_concurrently;
use crate::formats::DataFile;
use crate::storage::listing::files_below;
use crate::storage::{Location, Tree};

/// The most folders that are listed at a time.
const LISTINGS_AT_ONCE: usize = 32;

pub(super) struct Registered;

/// How many of a table's partitions are to be listed.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Few,
    /// So many that little is wasted by a listing of the table's whole folder.
    Most,
}

/// What one partition's folder holds.
#[derive(Clone, Default)]
pub struct PartitionFiles {
    /// In the order of their names.
    pub files: Vec<DataFile>,
    /// A file in a folder further down, if the partition seems empty without it.
    passed_over: Option<Location>,
}

impl TableFormat for Registered {
    fn define(&self, request: DefineRequest, sources: &Sources) -> Result<Discovered> {
        Folder.define(request, sources)
    }

    fn list_files(
        &self,
        table: &FileTable,
        contents: &Contents,
        _request: &ListRequest,
        sources: &Sources,
    ) -> Result<FileList> {
        let partitions = contents.partitions.iter();
        let partitions = partitions.filter(|partition| !partition.dropped);
        let listed = list(table, &partitions.collect_vec(), Extent::Most, sources)?;
        Ok(listed.into_iter().collect())
    }

    fn check_change(&self, _table_name: &str, _change: &str) -> Result<()> {
        Ok(())
    }

    fn destination(
        &self,
        table: &FileTable,
        contents: &Contents,
        file: &StagedFile,
    ) -> Result<Destination> {
        commit::destination(table, contents, file)
    }

    fn commit(
        &self,
        table: &FileTable,
        contents: &mut Contents,
        commit: &Commit,
        ledger: &dyn Ledger,
    ) -> Result<Removed> {
        commit::commit(table, contents, commit, ledger)
    }
}

impl Extent {
    pub fn of(wanted_partitions: usize, all_partitions: usize) -> Extent {
        if wanted_partitions > all_partitions / 2 {
            Extent::Most
        } else {
            Extent::Few
        }
    }
}

impl FromIterator<PartitionFiles> for FileList {
    fn from_iter<I: IntoIterator<Item = PartitionFiles>>(partitions: I) -> FileList {
        let mut list = FileList::default();
        for partition in partitions {
            list.files.extend(partition.files);
            if let Some(file) = partition.passed_over {
                list.notice.get_or_insert_with(|| {
                    format!(
                        "As in Spark, {file} is not read, since it does not lie directly in its \
                         partition's folder."
                    )
                });
            }
        }
        list
    }
}

/// The folder of a partition. One that can be neither read nor written as its table is, is refused.
pub fn folder_of(table: &FileTable, partition: &Partition) -> Result<Location> {
    let name = || partition_name(table.partition_columns(), &partition.values);
    if let Some(refusal) = &partition.refusal {
        return Err(Error::clone(refusal).with_note(format_args!(
            "This is the partition {}. A query whose filters leave it out can be run.",
            name()
        )));
    }
    Ok(match &partition.location {
        Some(location) => location.clone(),
        None => table.location.join(name()),
    })
}

/// Lists the folders of some of a table's partitions. The results are in the partitions' order.
pub fn list(
    table: &FileTable,
    partitions: &[&Partition],
    extent: Extent,
    sources: &Sources,
) -> Result<Vec<PartitionFiles>> {
    let folders: Vec<Location> = partitions
        .iter()
        .map(|partition| folder_of(table, partition))
        .try_collect()?;

    let mut listed = vec![PartitionFiles::default(); partitions.len()];
    let mut unlisted = (0..partitions.len()).collect_vec();
    let is_inside = |index: usize| folders[index].starts_with(&table.location);
    let inside_count = unlisted.iter().filter(|index| is_inside(**index)).count();
    if extent == Extent::Most && inside_count > LISTINGS_AT_ONCE {
        let store = sources.store(&table.location)?;
        if store.has_flat_keys() {
            let tree = store.tree(&table.location)?;
            for index in unlisted.extract_if(.., |index| is_inside(*index)) {
                listed[index] = files_in(&*tree, &folders[index], partitions[index], table)?;
            }
        }
    }

    let found = map_concurrently(&unlisted, LISTINGS_AT_ONCE, |&index| {
        let folder = &folders[index];
        let tree = sources.store(folder)?.tree(folder)?;
        files_in(&*tree, folder, partitions[index], table)
    })?;
    for (index, files) in unlisted.into_iter().zip(found) {
        listed[index] = files;
    }
    Ok(listed)
}

fn files_in(
    tree: &dyn Tree,
    folder: &Location,
    partition: &Partition,
    table: &FileTable,
) -> Result<PartitionFiles> {
    let Some(entry) = tree.entry(folder)? else {
        return Ok(PartitionFiles::default());
    };
    // The catalog says whose the files are, so no folder is searched for another table's log.
    let found = files_below(tree, folder, entry, &mut |_| Ok(()))?;
    refuse_transactional(folder, &found)?;

    let (own, others): (Vec<_>, Vec<_>) = found
        .into_iter()
        .partition(|file| file.location.parent().as_ref() == Some(folder));
    let other = others.into_iter().find(|file| file.size > 0);
    let other = other.map(|file| file.location);

    // Spark has readers of its own for the formats with footers. Hive's readers of the others fail.
    let storage = &table.storage;
    if let Some(file) = &other
        && storage.is_hive
        && !storage.file_format().capabilities().has_footer
    {
        bail!(
            "CONFLICTING_DIRECTORY_STRUCTURES",
            "{file} does not lie directly in its partition's folder, {folder}. Move it there."
        );
    }

    let is_empty = own.iter().all(|file| file.size == 0);
    let files = own.into_iter().map(|file| DataFile {
        partition: partition.values.clone(),
        ..DataFile::from(file)
    });
    Ok(PartitionFiles {
        files: files.collect(),
        passed_over: other.filter(|_| is_empty),
    })
}
