//! Changes the files of registered partitions, each in its own folder, by Spark's rules.
//!
//! A folder that is not registered is not read, but a write does not spare it. An append registers
//! it with the files that it has, and an overwrite empties it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use itertools::Itertools;

use super::{Extent, folder_of, list};
use crate::base::error::{Result, bail};
use crate::base::types::same_name;
use crate::formats::{DataFile, PartitionValues};
use crate::storage::commit::FolderChange;
use crate::storage::listing::files_below;
use crate::storage::{Entry, Location};
use crate::tables::commit::ownership::name_of;
use crate::tables::commit::{
    Commit, Destination, Ledger, Overwrite, Removal, Removed, Replacement, Staged, StagedFile,
    move_files, remote,
};
use crate::tables::guards::ForeignTableGuard;
use crate::tables::partitions::{PartitionFolder, Selection, partition_name};
use crate::tables::{Contents, FileTable, Partition, Sources};

/// What a commit does in the folder of one partition.
#[derive(Default)]
struct FolderCommit<'a> {
    added: Vec<&'a StagedFile>,
    /// By their locations, since two partitions may have the same folder.
    old: BTreeMap<Location, DataFile>,
    /// Whether no partition has the folder afterwards, unless it gets files.
    is_given_up: bool,
}

type Folders<'a> = BTreeMap<Location, FolderCommit<'a>>;

/// The partition that gets the rows with some values. It need not be registered yet. Of two with
/// the same values, as `p=1` and `p=01` have, it is the one in the usual folder.
fn partition_for(contents: &Contents, values: &PartitionValues) -> Partition {
    let partitions = &contents.partitions;
    let start = partitions.partition_point(|partition| partition.values < *values);
    let equal = partitions[start..]
        .iter()
        .take_while(|partition| partition.values == *values);
    let registered = equal.min_by_key(|partition| &partition.location);
    registered.cloned().unwrap_or_else(|| Partition {
        values: values.clone(),
        ..Partition::default()
    })
}

pub fn destination(
    table: &FileTable,
    contents: &Contents,
    file: &StagedFile,
) -> Result<Destination> {
    let folder = folder_of(table, &partition_for(contents, &file.partition))?;
    Ok(Destination {
        file: folder.join(file.name()),
        folder,
    })
}

pub fn commit(
    table: &FileTable,
    contents: &mut Contents,
    commit: &Commit,
    ledger: &dyn Ledger,
) -> Result<Removed> {
    let overwrite = match &commit.removal {
        // The metastore deletes the folders of a table that owns them.
        Removal::Table { .. } => return Ok(Removed::Nothing),
        Removal::Nothing => None,
        Removal::Partitions(overwrite) => Some(overwrite),
    };
    let mut folders = Folders::new();
    for file in commit.added_files() {
        let folder = destination(table, contents, file)?.folder;
        folders.entry(folder).or_default().added.push(file);
    }
    if let Some(overwrite) = overwrite {
        add_replaced(&mut folders, table, contents, overwrite, ledger.sources())?;
    }

    let clause = overwrite.and_then(|overwrite| overwrite.clause);
    let removed = if clause.is_some_and(|clause| clause.values.iter().all(Option::is_none)) {
        Removed::All
    } else if folders.values().any(|folder| !folder.old.is_empty()) {
        Removed::Some
    } else {
        Removed::Nothing
    };
    carry_out(folders, table, commit.added, ledger)?;
    commit.record(contents);
    Ok(removed)
}

/// Finds the files that an overwrite removes.
fn add_replaced(
    folders: &mut Folders,
    table: &FileTable,
    contents: &Contents,
    overwrite: &Overwrite,
    sources: &Sources,
) -> Result<()> {
    let files_of = |partitions: &[&Partition]| -> Result<Vec<DataFile>> {
        let listed = list(table, partitions, Extent::Few, sources)?;
        Ok(listed.into_iter().flat_map(|listed| listed.files).collect())
    };
    let partitions = contents.partitions.iter();
    let replaced = partitions.filter(|partition| (overwrite.is_replaced)(&partition.values));
    let replaced = replaced.collect_vec();
    let mut old = overwrite.split(table, files_of(&replaced)?)?.old;

    let named = overwrite.clause.and_then(Selection::complete);
    let added = folders.values().flat_map(|folder| &folder.added);
    let filled: BTreeSet<_> = added.map(|file| &file.partition).chain(&named).collect();
    let new = filled
        .into_iter()
        .filter(|values| contents.recorded(values).is_none())
        .map(|values| partition_for(contents, values))
        .collect_vec();
    let in_new = files_of(&new.iter().collect_vec())?;

    // A static overwrite that leaves a column open drops the partitions that get no rows.
    let open_clause = overwrite.clause.filter(|_| named.is_none());
    let mut in_selected = Vec::new();
    if let Some(clause) = open_clause {
        in_selected = unregistered_files(table, contents, clause, sources)?;
        for partition in replaced {
            let folder = folders.entry(folder_of(table, partition)?).or_default();
            folder.is_given_up = true;
        }
    }

    // Renaming a partition of an external table leaves it in the folder of its old name.
    if !in_new.is_empty() || !in_selected.is_empty() {
        let kept = kept_folders(table, overwrite)?;
        let owner = |file: &DataFile| kept.get_key_value(&name_of(&file.location.parent()?));
        if let Some((folder, values)) = in_new.iter().find_map(owner) {
            bail!(
                "UNSUPPORTED_FEATURE.OVERLAPPING_LOCATIONS",
                "{} is the folder of the partition {} of {}, whose files would be deleted. \
                 Add the new partition with a LOCATION first.",
                folder.display(),
                partition_name(table.partition_columns(), values),
                table.qualified_name
            );
        }
        in_selected.retain(|file| owner(file).is_none());
    }
    old.extend(in_new);
    old.extend(in_selected);

    for file in old {
        let parent = file.location.parent().unwrap_or_default();
        let folder = folders.entry(parent).or_default();
        folder.is_given_up = open_clause.is_some();
        folder.old.insert(file.location.clone(), file);
    }
    Ok(())
}

/// The values of the partitions that an overwrite does not replace, by their folders.
fn kept_folders(
    table: &FileTable,
    overwrite: &Overwrite,
) -> Result<HashMap<PathBuf, PartitionValues>> {
    let all = overwrite.read_partitions.map(|read| read()).transpose()?;
    Ok(all
        .into_iter()
        .flatten()
        .filter(|partition| !(overwrite.is_replaced)(&partition.values))
        .map(|partition| (place_of(table, &partition), partition.values))
        .collect())
}

/// The name by which a partition's folder is compared, even if the partition cannot be read.
fn place_of(table: &FileTable, partition: &Partition) -> PathBuf {
    let name = || partition_name(table.partition_columns(), &partition.values);
    let own = partition.location.clone();
    name_of(&own.unwrap_or_else(|| table.location.join(name())))
}

/// The files in the folders that a clause selects by their names, and that none of the partitions in
/// `contents` has.
fn unregistered_files(
    table: &FileTable,
    contents: &Contents,
    clause: &Selection,
    sources: &Sources,
) -> Result<Vec<DataFile>> {
    let leading: PartitionValues = clause.values.iter().map_while(Clone::clone).collect();
    if clause.values[leading.len()..].iter().any(Option::is_some) {
        return Ok(Vec::new());
    }
    let columns = table.partition_columns();
    let top = match leading.len() {
        0 => table.location.clone(),
        count => table
            .location
            .join(partition_name(&columns[..count], &leading)),
    };
    let tree = sources.store(&top)?.tree(&top)?;
    let Some(Entry::Folder) = tree.entry(&top)? else {
        return Ok(Vec::new());
    };
    let mut guard = ForeignTableGuard::new(&*tree, None);
    let mut check_folder = |folder: &Location| guard.refuse_tables_around(folder);
    let files = files_below(&*tree, &top, Entry::Folder, &mut check_folder)?;

    let partitions = contents.partitions.iter();
    let registered: HashSet<_> = partitions
        .map(|partition| place_of(table, partition))
        .collect();
    let real_table = tree.follow_links(&table.location);
    let is_unregistered = |folder: Location| {
        let Some(inside) = folder.strip_prefix(&table.location) else {
            return false;
        };
        let names = inside
            .iter()
            .map(|name| PartitionFolder::parse(&name.to_string_lossy()));
        let is_named_like_partition = inside.iter().count() == columns.len()
            && names.zip(columns).all(|(name, column)| {
                name.is_some_and(|name| same_name(&name.column, &column.name))
            });
        let is_behind_link = || tree.follow_links(&folder) != real_table.join(inside);
        is_named_like_partition && !registered.contains(&name_of(&folder)) && !is_behind_link()
    };
    Ok(files
        .into_iter()
        .filter(|file| file.location.parent().is_some_and(is_unregistered))
        .map(DataFile::from)
        .collect())
}

/// Moves the files, in whatever store each folder is.
fn carry_out(
    folders: Folders,
    table: &FileTable,
    staged: Option<&Staged>,
    ledger: &dyn Ledger,
) -> Result<()> {
    let mut remote_changes = Vec::new();
    for (location, folder) in folders {
        // An empty folder would be registered again by MSCK REPAIR TABLE.
        let vacated_levels = match location.strip_prefix(&table.location) {
            _ if !folder.is_given_up || !folder.added.is_empty() => 0,
            Some(inside) => inside.iter().count(),
            None => 1,
        };
        if location.is_remote() {
            remote_changes.push(FolderChange {
                added: folder
                    .added
                    .iter()
                    .map(|file| location.join(file.name()))
                    .collect(),
                removed: folder.old.values().map(DataFile::status).collect(),
                is_emptied: false,
                vacated_levels,
                folder: location,
            });
            continue;
        }

        let replacement = Replacement {
            old: folder.old.into_values().collect(),
            ..Replacement::default()
        };
        let added = staged.map(|staged| staged_for_folder(staged, &folder.added));
        move_files(
            &table.in_folder(&location),
            &replacement,
            added.as_ref(),
            ledger,
        )?;
        if vacated_levels > 0
            && let Some(kept_folder) = location.path().ancestors().nth(vacated_levels)
        {
            ledger.discard(location.path(), kept_folder)?;
        }
    }
    remote::move_files(table, remote_changes, ledger)
}

/// The staged `files` of one partition, as if they were those of a table in its folder.
fn staged_for_folder(staged: &Staged, files: &[&StagedFile]) -> Staged {
    let inside = files.first().and_then(|file| file.path.parent());
    let without_folders = |file: &&StagedFile| StagedFile {
        path: PathBuf::from(file.name()),
        partition: PartitionValues::new(),
        ..**file
    };
    Staged {
        folder: staged.folder.join(inside.unwrap_or("".as_ref())),
        files: files.iter().map(without_folders).collect(),
    }
}
