//! Finishes or undoes a write, by what its records say.
//!
//! Its own writer does that, or whoever finds that writer dead. Several may do it at once, and any
//! may die too. So every step can be taken again, and a plan is deleted only when all that it says
//! is done: a follower's before its leader's, and each before its outcome.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::slice;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use itertools::Itertools;

use super::liveness::{Liveness, MAX_SILENCE, is_older_than};
use super::record::{AddedFile, Outcome, Record, RemovedFile};
use super::rivals::{files_to_restore, look_up, still_in_place};
use super::{REQUESTS_AT_ONCE, SMALL_FILES_AT_ONCE};
use crate::base::error::Result;
use crate::base::test_hooks;
use crate::base::threads::map_concurrently;
use crate::storage::{Location, Store};

/// The file that makes a bucket's folder exist while it has no other.
const FOLDER_MARKER: &str = ".costql-folder";
/// For how long the outcome of an evicted write stays, to keep its writer from committing.
const EVICTION_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Who ends a write.
#[derive(Clone, Copy, PartialEq)]
pub enum Ender {
    Writer,
    /// It comes at any later time, when old files' names may be those of others.
    Successor,
}

/// Makes sure that a folder exists, even without files.
pub fn keep_folder(store: &dyn Store, folder: &Location) -> Result<()> {
    if store.has_atomic_rename() {
        return store.create_folder(folder);
    }
    store.put_if_absent(&folder.join(FOLDER_MARKER), Bytes::from_static(b"\n"))?;
    Ok(())
}

/// Ends the writes to a remote folder whose writers are dead or have long been silent.
pub fn recover(store: &Arc<dyn Store>, folder: &Location) -> Result<()> {
    for record in Record::read_all(&**store, folder, |_| true)? {
        if record.parts == 0 {
            // They do no harm, and may be another user's.
            _ = delete_remains(&**store, &record);
        } else if Liveness::of(&record) != Liveness::Alive {
            succeed(store, &record).map_err(|error| {
                error.with_note(format_args!(
                    "That was to clear up after a write to {folder} that broke off."
                ))
            })?;
        }
    }
    Ok(())
}

/// Deletes the files of a record without a plan, unless they may be those of one being written.
fn delete_remains(store: &dyn Store, record: &Record) -> Result<()> {
    let is_unused = match record.outcome {
        Some(Outcome::Committed | Outcome::Undone) => true,
        Some(Outcome::Evicted) => is_older_than(record, EVICTION_LIFETIME),
        None => is_older_than(record, MAX_SILENCE),
    };
    if !is_unused {
        return Ok(());
    }
    delete(
        store,
        &[&record.files[..], &[record.outcome_file()]].concat(),
    )
}

/// Ends another's write in all its folders, unless its leader shows it to be alive.
pub fn succeed(store: &Arc<dyn Store>, found: &Record) -> Result<()> {
    // The threads that list a table's partitions all come upon the same write.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);

    let read = |folder: Location| Record::read(&**store, folder, &found.id);
    let leader = read(found.leader_folder())?;
    if leader.parts == 0 {
        // The write has ended meanwhile, or its leader's folder was deleted.
        let follower = read(found.folder.clone())?;
        if follower.parts == 0 {
            return Ok(());
        }
        let outcome = leader.outcome.unwrap_or(Outcome::Undone);
        return end_in_folder(store, &follower, outcome, Ender::Successor);
    }
    let outcome = match Liveness::of(&leader) {
        Liveness::Alive => return Ok(()),
        Liveness::Silent => leader.decide(&**store, Outcome::Evicted)?,
        Liveness::Dead => leader.decide(&**store, Outcome::Undone)?,
    };

    // If another successor has finished the write meanwhile, that outcome is void, and the plan is
    // gone. So only what is read after it counts.
    let leader = read(leader.folder)?;
    let mut followers = map_concurrently(&leader.plan.followers, REQUESTS_AT_ONCE, |link| {
        read(leader.linked(link))
    })?;
    // A plan that was copied or made up has no say over the folders of another leader.
    followers.retain(|follower| follower.parts == 0 || follower.leader_folder() == leader.folder);
    end(store, &leader, &followers, outcome, Ender::Successor)
}

/// Carries a write's outcome out in all its folders, and deletes its records.
pub fn end(
    store: &Arc<dyn Store>,
    leader: &Record,
    followers: &[Record],
    outcome: Outcome,
    ender: Ender,
) -> Result<()> {
    let end_in = |record: &Record| end_in_folder(store, record, outcome, ender);
    map_concurrently(followers, SMALL_FILES_AT_ONCE, end_in)?;
    end_in(leader)
}

fn end_in_folder(
    store: &Arc<dyn Store>,
    record: &Record,
    outcome: Outcome,
    ender: Ender,
) -> Result<()> {
    let plan = &record.plan;
    let outcome = record.outcome.unwrap_or(outcome);
    let levels = if outcome == Outcome::Committed {
        finish(store, record, ender)?;
        plan.vacated_levels
    } else {
        undo(store, record)?;
        plan.created_levels
    };
    if store.has_atomic_rename() && !plan.added.is_empty() {
        store.delete_folder(&record.upload_folder())?;
    }

    delete(&**store, &record.files)?;
    let is_leader = plan.leader.is_none();
    let may_have_outcome = is_leader || !plan.removed.is_empty();
    let must_stay = is_leader && outcome == Outcome::Evicted && ender == Ender::Successor;
    if may_have_outcome && !must_stay {
        delete(&**store, slice::from_ref(&record.outcome_file()))?;
    }
    delete_empty_folders(&**store, record.folder.ancestors().take(levels));
    Ok(())
}

/// Deletes the files that a committed write has removed.
fn finish(store: &Arc<dyn Store>, record: &Record, ender: Ender) -> Result<()> {
    let plan = &record.plan;
    // From here on it cannot be undone, even if its leader's folder is deleted.
    if plan.leader.is_some() && !plan.removed.is_empty() {
        record.decide(&**store, Outcome::Committed)?;
    }

    let paths = plan.removed.iter().map(|file| &file.path);
    if store.has_atomic_rename() {
        let retired = paths.clone().map(|path| record.retired(path));
        delete(&**store, &retired.collect_vec())?;
        delete_empty_folders(&**store, folders_between(record, paths));
        return Ok(());
    }

    let mut old = match ender {
        Ender::Writer => paths.map(|path| record.folder.join(path)).collect(),
        Ender::Successor => still_in_place(store, &record.folder, &plan.removed)?,
    };
    if plan.is_emptied {
        keep_folder(&**store, &record.folder)?;
    } else if !plan.added.is_empty() && plan.leader.is_none() {
        old.push(record.folder.join(FOLDER_MARKER));
    }
    delete(&**store, &old)
}

/// Takes back all that a write has done. The old files come back before the new ones go.
fn undo(store: &Arc<dyn Store>, record: &Record) -> Result<()> {
    let plan = &record.plan;
    if store.has_atomic_rename() {
        let files = files_to_restore(&**store, record)?;
        map_concurrently(&files, REQUESTS_AT_ONCE, |file| {
            restore(store, record, file)
        })?;
    }
    let abort = |file: &AddedFile| match &file.upload {
        Some(id) => store.abort_upload(&record.folder.join(&file.path), id),
        None => Ok(()),
    };
    // An upload that is left incomplete is in no table, and a store may refuse to abort one that
    // was completed.
    map_concurrently(&plan.added, REQUESTS_AT_ONCE, abort).ok();

    let paths = plan.added.iter().map(|file| &file.path);
    let added = paths.clone().map(|path| record.folder.join(path));
    delete(&**store, &added.collect_vec())?;
    delete_empty_folders(&**store, folders_between(record, paths));
    Ok(())
}

/// Gives a retired file its name back. If another file has taken that, it stays hidden for good.
fn restore(store: &Arc<dyn Store>, record: &Record, file: &RemovedFile) -> Result<()> {
    let hidden = record.retired(&file.path);
    let original = record.folder.join(&file.path);
    if look_up(store, &hidden)?.is_none() || look_up(store, &original)?.is_some() {
        return Ok(());
    }
    test_hooks::crash_point();
    match store.rename(&hidden, &original) {
        // Another successor may have been quicker.
        Err(error) if look_up(store, &hidden)?.is_some() => Err(error),
        _ => Ok(()),
    }
}

fn delete(store: &dyn Store, files: &[Location]) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    test_hooks::crash_point();
    store.delete_files(files)
}

/// The folders between a record's and some of its files, each before those above it.
fn folders_between<'a>(
    record: &Record,
    paths: impl Iterator<Item = &'a PathBuf>,
) -> impl Iterator<Item = Location> {
    let folders: BTreeSet<Location> = paths
        .flat_map(|path| path.ancestors().skip(1))
        .filter(|folder| folder.file_name().is_some())
        .map(|folder| record.folder.join(folder))
        .collect();
    folders.into_iter().rev()
}

/// An empty folder that stays does no harm, so a failure only ends the attempt.
fn delete_empty_folders(store: &dyn Store, mut folders: impl Iterator<Item = Location>) {
    if store.has_atomic_rename() {
        _ = folders.try_for_each(|folder| store.delete_empty_folder(&folder).map(|_| ()));
    }
}
