//! Notices what other processes and engines have done to a folder while a write was under way.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::REQUESTS_AT_ONCE;
use super::liveness::MAX_SILENCE;
use super::record::{Record, RemovedFile};
use crate::base::error::{Error, Result, error};
use crate::base::threads::map_concurrently;
use crate::storage::listing::is_hidden;
use crate::storage::{Entry, FileStatus, Location, Store};

pub fn changed_meanwhile(folder: &Location) -> Error {
    error!(
        "CONCURRENT_MODIFICATION",
        "Another process changed the table at {folder} while the statement ran, so the statement \
         changed nothing. Run it again."
    )
}

pub fn rival_error(folder: &Location) -> Error {
    error!(
        "CONCURRENT_MODIFICATION",
        "Another process is replacing files in {folder}, so the statement changed nothing. Run it \
         again. If that process is dead, its write is undone after {} seconds.",
        MAX_SILENCE.as_secs()
    )
}

/// Refuses to remove files that another write removes too, since the new files of both would
/// stay. Each writes its plan before it looks, so at least one of two sees the other.
pub fn refuse_rivals(
    store: &Arc<dyn Store>,
    own_id: &str,
    folder: &Location,
    files: &[RemovedFile],
) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let paths: HashSet<&PathBuf> = files.iter().map(|file| &file.path).collect();
    for rival in Record::read_all(&**store, folder, |id| id != own_id)? {
        let mut removed = rival.plan.removed.iter();
        if removed.any(|file| paths.contains(&file.path)) {
            return Err(rival_error(folder));
        }
    }
    // A rival that has ended since the listing has left no plan. A rename would notice that.
    if !store.has_atomic_rename() && still_in_place(store, folder, files)?.len() < files.len() {
        return Err(changed_meanwhile(folder));
    }
    Ok(())
}

/// What a write adds and removes directly in one folder.
#[derive(Default)]
struct InFolder<'a> {
    added: Vec<&'a Path>,
    removed: Vec<&'a RemovedFile>,
}

/// The files that an uncommitted write to a store with renames must give back.
///
/// Hive's overwrite deletes all but the hidden files in a folder, and so misses the retired ones.
/// Those must not come back beside its rows.
pub fn files_to_restore<'a>(store: &dyn Store, record: &'a Record) -> Result<Vec<&'a RemovedFile>> {
    let folder_of = |path: &Path| record.folder.join(path).parent().unwrap_or_default();
    let mut folders = BTreeMap::<Location, InFolder>::new();
    for file in &record.plan.removed {
        let changes = folders.entry(folder_of(&file.path)).or_default();
        changes.removed.push(file);
    }
    for file in &record.plan.added {
        if let Some(changes) = folders.get_mut(&folder_of(&file.path)) {
            changes.added.push(&file.path);
        }
    }

    let folders = folders.into_iter().collect_vec();
    let restored = map_concurrently(&folders, REQUESTS_AT_ONCE, |(folder, changes)| {
        let is_gone = was_overwritten(store, record, folder, changes)?;
        Ok((!is_gone).then(|| changes.removed.clone()))
    })?;
    Ok(restored.into_iter().flatten().flatten().collect())
}

/// Whether a folder has a retired file, none of the write's new files, and a stranger's. Only
/// another engine brings that about: no file is retired before all new ones are in place, and no new
/// one is taken back before all are restored.
fn was_overwritten(
    store: &dyn Store,
    record: &Record,
    folder: &Location,
    changes: &InFolder,
) -> Result<bool> {
    if changes.added.is_empty() {
        return Ok(false);
    }
    let listed = store.list_folder(folder)?.into_iter();
    let files = listed.filter(|listed| !listed.is_folder);
    let mut files: HashSet<Location> = files.map(|file| file.location).collect();

    let mut has_retired = false;
    for old in &changes.removed {
        if files.contains(&record.retired(&old.path)) {
            has_retired = true;
        } else {
            files.remove(&record.folder.join(&old.path));
        }
    }
    let mut added = changes.added.iter();
    let has_added = added.any(|path| files.contains(&record.folder.join(path)));
    Ok(has_retired && !has_added && files.iter().any(|file| !is_hidden(&file.name())))
}

/// The file that is at a location at this moment.
pub fn look_up(store: &Arc<dyn Store>, location: &Location) -> Result<Option<FileStatus>> {
    match store.clone().tree(location)?.entry(location)? {
        Some(Entry::File(file)) => Ok(Some(file)),
        Some(Entry::Folder) | None => Ok(None),
    }
}

/// The locations of those of a folder's `files` that are still there, unchanged.
pub fn still_in_place(
    store: &Arc<dyn Store>,
    folder: &Location,
    files: &[RemovedFile],
) -> Result<Vec<Location>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let tree = store.clone().tree(folder)?;
    let mut in_place = Vec::new();
    for file in files {
        if let Some(Entry::File(found)) = tree.entry(&folder.join(&file.path))?
            && file.is(&found)
        {
            in_place.push(found.location);
        }
    }
    Ok(in_place)
}
