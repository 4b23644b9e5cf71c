//! One transaction's changes to one store, as its writer makes them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use itertools::Itertools;

use super::ending::{Ender, end, recover};
use super::liveness::{Heartbeat, Process, Registration};
use super::record::{AddedFile, Outcome, Plan, Record, RemovedFile, link};
use super::rivals::{changed_meanwhile, look_up, refuse_rivals, rival_error};
use super::{FolderChange, NewFile, REQUESTS_AT_ONCE, SMALL_FILES_AT_ONCE};
use crate::base::error::{Error, Result, error};
use crate::base::threads::map_concurrently;
use crate::base::{interrupt, test_hooks};
use crate::storage::{Location, Store, retired};

/// A file of up to this size is small. It is sent to a bucket only during the commit, since that
/// takes hardly longer than to complete an upload.
const MAX_SMALL_BYTES: u64 = 256 << 10;
/// The most files that are sent to a bucket at a time. Each has some large parts in memory.
const BUCKET_UPLOADS_AT_ONCE: usize = 6;

pub struct Write {
    store: Arc<dyn Store>,
    registration: Registration,
    is_append: bool,
    /// By their folders. The first is the leader's.
    records: IndexMap<Location, Mutex<Record>>,
    /// The paths of those folders.
    paths: HashSet<PathBuf>,
    /// The files that are not in place yet, by their targets.
    waiting: HashMap<Location, Waiting>,
    heartbeat: Option<Heartbeat>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Uploading,
    Moving,
    Sealed,
    /// The store did not say whether it has taken the outcome.
    InDoubt,
}

/// Where a new file waits for the commit.
enum Waiting {
    Hidden(Location),
    Incomplete { id: String, parts: Vec<String> },
    Local(PathBuf),
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes one step for each of some items, several at a time, unless the statement is interrupted.
fn step_each<T: Sync>(items: &[T], step: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    step_each_on(REQUESTS_AT_ONCE, items, step)
}

fn step_each_on<T: Sync>(
    threads: usize,
    items: &[T],
    step: impl Fn(&T) -> Result<()> + Sync,
) -> Result<()> {
    map_concurrently(items, threads, |item| {
        interrupt::checkpoint();
        test_hooks::crash_point();
        step(item)
    })?;
    Ok(())
}

fn path_in(folder: &Location, file: &Location) -> Result<PathBuf> {
    let path = file.strip_prefix(folder).map(PathBuf::from);
    path.ok_or_else(|| Error::internal(format_args!("{file} does not lie in {folder}")))
}

impl Write {
    pub fn new(store: Arc<dyn Store>, is_append: bool) -> Write {
        Write {
            registration: Registration::new(store.clone()),
            store,
            is_append,
            records: IndexMap::new(),
            paths: HashSet::new(),
            waiting: HashMap::new(),
            heartbeat: None,
            stage: Stage::Uploading,
        }
    }

    pub fn is_in(&self, store: &Arc<dyn Store>) -> bool {
        Arc::ptr_eq(&self.store, store)
    }

    pub fn is_sealed(&self) -> bool {
        self.stage == Stage::Sealed
    }

    fn record(&self, folder: &Location) -> MutexGuard<'_, Record> {
        lock(&self.records[folder])
    }

    /// Clears up in the folders that are new to the write, and gives each an empty record. Returns
    /// what the first part of each one's plan must say, and what the leader must add to its own.
    fn enter<'a>(
        &mut self,
        folders: impl Iterator<Item = &'a Location>,
    ) -> Result<BTreeMap<Location, Plan>> {
        let store = &self.store;
        let new = folders.filter(|folder| !self.records.contains_key(*folder));
        let new = new.unique().collect_vec();
        let created_levels = map_concurrently(&new, REQUESTS_AT_ONCE, |folder| {
            recover(store, folder)?;
            let is_missing =
                |above: &Location| store.has_atomic_rename() && !store.is_folder(above);
            Ok(folder.ancestors().take_while(is_missing).count())
        })?;

        let mut parts = BTreeMap::<Location, Plan>::new();
        for (folder, levels) in new.into_iter().zip(created_levels) {
            // Both would have the same record.
            if !self.paths.insert(folder.path().to_owned()) {
                return Err(Error::unsupported(format_args!(
                    "writing to {folder} under two schemes in one statement"
                )));
            }
            let record = Record::new(folder.clone(), &self.registration.id);
            if let Some((leader, _)) = self.records.first() {
                let followers = &mut parts.entry(leader.clone()).or_default().followers;
                followers.push(link(leader, folder));
            } else {
                // A bucket may allow writing and not deleting. Nothing could be undone then.
                store.delete_files(&[record.outcome_file()])?;
                self.heartbeat = Some(Heartbeat::start(store.clone(), &record));
            }
            parts.entry(folder.clone()).or_default().created_levels = levels;
            self.records.insert(folder.clone(), Mutex::new(record));
        }
        Ok(parts)
    }

    /// Adds a part to the plans in some folders. The leader's comes first, so that whoever finds it
    /// finds all the others.
    fn append(&self, mut parts: BTreeMap<Location, Plan>) -> Result<()> {
        let Some((leader, _)) = self.records.first() else {
            return Ok(());
        };
        let append_in = |(folder, part): &(Location, Plan)| {
            let part = Plan {
                process: Process::current(),
                is_append: self.is_append,
                leader: (folder != leader).then(|| link(folder, leader)),
                ..part.clone()
            };
            self.record(folder).append(&*self.store, part)
        };
        parts.remove_entry(leader).iter().try_for_each(append_in)?;
        let parts = parts.into_iter().collect_vec();
        step_each_on(SMALL_FILES_AT_ONCE, &parts, append_in)
    }

    pub fn upload(&mut self, home: &Location, files: &[NewFile]) -> Result<()> {
        let folders = files.iter().map(|file| &file.folder);
        let mut parts = self.enter([home].into_iter().chain(folders))?;
        let ids = self.begin_uploads(files)?;
        for file in files {
            let part = parts.entry(file.folder.clone()).or_default();
            part.added.push(AddedFile {
                path: path_in(&file.folder, &file.target)?,
                upload: ids.get(&file.target).cloned(),
            });
        }
        if let Err(error) = self.append(parts) {
            self.abort_uploads(ids);
            return Err(error);
        }

        let numbered = files.iter().zip(self.waiting.len()..);
        let (small, large): (Vec<_>, Vec<_>) =
            numbered.partition(|(file, _)| file.size <= MAX_SMALL_BYTES);
        let large_at_once = if self.store.has_atomic_rename() {
            REQUESTS_AT_ONCE
        } else {
            BUCKET_UPLOADS_AT_ONCE
        };
        for (numbered, threads) in [(large, large_at_once), (small, SMALL_FILES_AT_ONCE)] {
            let waiting = map_concurrently(&numbered, threads, |(file, number)| {
                test_hooks::crash_point();
                self.send(file, *number, ids.get(&file.target))
            })?;
            let targets = numbered.iter().map(|(file, _)| file.target.clone());
            self.waiting.extend(targets.zip(waiting));
        }
        Ok(())
    }

    /// The ids of the uploads that are to stay incomplete until the commit, by their targets.
    fn begin_uploads(&self, files: &[NewFile]) -> Result<HashMap<Location, String>> {
        let store = &self.store;
        let goes_in_parts = |file: &&NewFile| file.size > MAX_SMALL_BYTES;
        let mut large = files.iter().filter(goes_in_parts).collect_vec();
        if store.has_atomic_rename() {
            large.clear();
        }
        let ids = Mutex::new(HashMap::new());
        let begun = step_each(&large, |file| {
            let id = store.begin_upload(&file.target)?;
            lock(&ids).insert(file.target.clone(), id);
            Ok(())
        });
        let ids = ids.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Err(error) = begun {
            self.abort_uploads(ids);
            return Err(error);
        }
        Ok(ids)
    }

    /// Gives up uploads that may be in no plan. They have no bytes yet, so one may well stay.
    fn abort_uploads(&self, ids: HashMap<Location, String>) {
        let mut uploads = ids.iter();
        _ = uploads.try_for_each(|(target, id)| self.store.abort_upload(target, id));
    }

    fn send(&self, file: &NewFile, number: usize, id: Option<&String>) -> Result<Waiting> {
        if self.store.has_atomic_rename() {
            let folder = self.record(&file.folder).upload_folder();
            let hidden = folder.join(number.to_string());
            self.store.upload(&file.source, &hidden)?;
            return Ok(Waiting::Hidden(hidden));
        }
        let Some(id) = id else {
            return Ok(Waiting::Local(file.source.clone()));
        };
        Ok(Waiting::Incomplete {
            parts: self.store.upload_parts(&file.source, &file.target, id)?,
            id: id.clone(),
        })
    }

    pub fn move_files(&mut self, home: &Location, changes: &[FolderChange]) -> Result<()> {
        let mut added = Vec::new();
        for target in changes.iter().flat_map(|change| &change.added) {
            // The table or the partition was given another location after the upload.
            let waiting = self.waiting.remove(target);
            added.push((target, waiting.ok_or_else(|| changed_meanwhile(home))?));
        }

        let folders = changes.iter().map(|change| &change.folder);
        let mut parts = self.enter([home].into_iter().chain(folders))?;
        let mut removals = Vec::new();
        for change in changes {
            if change.removed.is_empty() && !change.is_emptied && change.vacated_levels == 0 {
                continue;
            }
            let part = parts.entry(change.folder.clone()).or_default();
            part.removed = removed_files(change)?;
            part.is_emptied = change.is_emptied;
            part.vacated_levels = change.vacated_levels;
            removals.push((&change.folder, part.removed.clone()));
        }
        self.append(parts)?;
        step_each(&removals, |(folder, files)| {
            refuse_rivals(&self.store, &self.registration.id, folder, files)
        })?;

        // New files come before the old ones go, so that another engine never finds the table empty.
        self.stage = Stage::Moving;
        step_each(&added, |(target, waiting)| self.publish(target, waiting))?;
        let removed = changes.iter().flat_map(|change| &change.removed);
        self.registration
            .note_removed(removed.map(|file| file.location.clone()));
        self.retire(&removals)
    }

    fn publish(&self, target: &Location, waiting: &Waiting) -> Result<()> {
        match waiting {
            Waiting::Hidden(hidden) => self.rename(hidden, target),
            Waiting::Incomplete { id, parts } => self.store.complete_upload(target, id, parts),
            Waiting::Local(source) => self.store.upload(source, target),
        }
    }

    /// Gives removed files their hidden names, in a store that can.
    fn retire(&self, removals: &[(&Location, Vec<RemovedFile>)]) -> Result<()> {
        if !self.store.has_atomic_rename() {
            return Ok(());
        }
        let mut renames = Vec::new();
        for (folder, files) in removals {
            let record = self.record(folder);
            let paths = files.iter().map(|file| &file.path);
            renames.extend(paths.map(|path| (folder.join(path), record.retired(path))));
        }
        step_each(&renames, |(from, to)| self.rename(from, to))
    }

    fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        if self.store.rename(from, to)? {
            return Ok(());
        }
        Err(changed_meanwhile(&to.parent().unwrap_or_default()))
    }

    pub fn seal(&mut self) -> Result<()> {
        let Some((folder, leader)) = self.records.first() else {
            return Ok(());
        };
        if self.stage != Stage::Moving {
            return Ok(());
        }
        if !self.waiting.is_empty() {
            return Err(changed_meanwhile(folder));
        }

        let leader = lock(leader);
        // The folder may have been moved or deleted, or the write undone and its outcome deleted.
        if look_up(&self.store, &leader.part(0))?.is_none() {
            return Err(changed_meanwhile(folder));
        }
        let outcome = match leader.decide(&*self.store, Outcome::Committed) {
            Ok(outcome) => outcome,
            // The request may have arrived, or may yet arrive, so only an outcome settles it.
            Err(error) => match leader.decide(&*self.store, Outcome::Undone) {
                Ok(Outcome::Committed) => Outcome::Committed,
                Ok(_) => return Err(error),
                Err(_) => {
                    self.stage = Stage::InDoubt;
                    return Err(error);
                }
            },
        };
        if outcome != Outcome::Committed {
            return Err(error!(
                "CONCURRENT_MODIFICATION",
                "The write to {folder} stalled for so long that another process undid it. Run the \
                 statement again."
            ));
        }
        self.stage = Stage::Sealed;
        Ok(())
    }

    /// Finishes the write if it is sealed, and otherwise undoes it. It fails only if it must leave
    /// files that other engines would wrongly read.
    pub fn end(self) -> Result<()> {
        let signs_of_life = self.heartbeat.map(Heartbeat::stop);
        let records = self.records.values().map(|record| lock(record).clone());
        let mut records = records.collect_vec();
        let removes_files = records.iter().any(|record| !record.plan.removed.is_empty());
        let Some((leader, followers)) = records.split_first_mut() else {
            return Ok(());
        };
        leader.files.extend(signs_of_life.into_iter().flatten());

        let folder = &leader.folder;
        let end_as = |outcome| end(&self.store, leader, followers, outcome, Ender::Writer);
        match self.stage {
            Stage::Uploading => end_as(Outcome::Undone).or(Ok(())),
            Stage::Moving => end_as(Outcome::Undone).map_err(|error| {
                error.with_message(format!(
                    "The write could not be undone. costql reads {folder} as it was, but other \
                     engines may see new files there until costql next uses the table."
                ))
            }),
            Stage::Sealed if !removes_files => end_as(Outcome::Committed).or(Ok(())),
            Stage::Sealed => end_as(Outcome::Committed).map_err(|error| {
                error.with_note(format_args!(
                    "The write is committed, and costql reads only the new files in {folder}. \
                     Other engines may see old ones too, until costql next uses the table."
                ))
            }),
            Stage::InDoubt => Err(error!(
                "FAILED_WRITE_FILE",
                "The write to {folder} may have been committed all the same. costql will find all \
                 of it there or none, and clears up when it next uses the table."
            )),
        }
    }
}

fn removed_files(change: &FolderChange) -> Result<Vec<RemovedFile>> {
    let mut files = Vec::new();
    for file in &change.removed {
        // A listing has a file under this name while the write that retired it may yet be undone.
        if file.location.name().starts_with(retired::PREFIX) {
            return Err(rival_error(&change.folder));
        }
        files.push(RemovedFile {
            path: path_in(&change.folder, &file.location)?,
            size: file.size,
            modified: file.modified,
        });
    }
    Ok(files)
}
