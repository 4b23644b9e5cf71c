//! Which files of a remote folder count, while it has the record of a write.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::ending::succeed;
use super::liveness::{Liveness, removed_by_own};
use super::record::{Outcome, Record, RemovedFile, split_name};
use super::rivals::{files_to_restore, look_up};
use crate::base::error::{Result, bail};
use crate::storage::{Child, Entry, FileStatus, Location, Store, Tree};

/// For how long a folder is listed again and again, while writes keep replacing its files.
const MAX_RELISTING: Duration = Duration::from_secs(30);

/// The writes that a listing has found in a folder.
pub struct FoundWrites {
    store: Arc<dyn Store>,
    /// The files that the session's own write has removed, if it has one there.
    own_removed: Option<Arc<HashSet<Location>>>,
    /// Whether any is another's.
    pub has_foreign: bool,
}

type Files = BTreeMap<Location, FileStatus>;

impl FoundWrites {
    /// The writes whose plans are among a folder's `children`, if there are any.
    pub fn among(children: &[Child]) -> Option<FoundWrites> {
        let mut found: Option<FoundWrites> = None;
        for (id, file) in children.iter().filter_map(plan_in) {
            let writes = found.get_or_insert_with(|| FoundWrites {
                store: file.store.clone(),
                own_removed: None,
                has_foreign: false,
            });
            match removed_by_own(&file.store, &id) {
                Some(removed) => writes.own_removed = Some(removed),
                None => writes.has_foreign = true,
            }
        }
        found
    }

    /// Whether the session's own write leaves a file in place.
    pub fn keeps(&self, file: &FileStatus) -> bool {
        let removed = self.own_removed.as_ref();
        removed.is_none_or(|removed| !removed.contains(&file.location))
    }

    /// The files that count in and below the folder, in the order of their paths. `list` gives all
    /// that a tree has there.
    ///
    /// A listing takes time, in which a write may commit. So the records are read both before and
    /// after it, and it is repeated if a write that removes files has got further in between, or if
    /// any has come and gone.
    pub fn committed_files(
        &self,
        folder: &Location,
        mut list: impl FnMut(&dyn Tree) -> Result<Vec<FileStatus>>,
    ) -> Result<Vec<FileStatus>> {
        let started = Instant::now();
        let mut before = self.after_recovery(folder)?;
        loop {
            let tree = self.store.clone().tree(folder)?;
            let listed = list(&*tree)?.into_iter();
            let mut files: Files = listed.map(|file| (file.location.clone(), file)).collect();
            for record in &before {
                self.apply(record, &mut files)?;
            }

            let after = self.foreign_records(folder)?;
            let is_known = |id: &str| {
                let mut records = before.iter().chain(&after);
                records.any(|record| record.id == id) || removed_by_own(&self.store, id).is_some()
            };
            let children = tree.children(folder)?;
            let knows_all = children
                .iter()
                .filter_map(plan_in)
                .all(|(id, _)| is_known(&id));
            if knows_all && progress_of_replacing(&before) == progress_of_replacing(&after) {
                // An append that had not committed when the listing began may be in it in part.
                for record in &after {
                    let had_committed =
                        |earlier: &Record| earlier.id == record.id && is_committed(earlier);
                    if !before.iter().any(had_committed) {
                        remove_added(record, &mut files);
                    }
                }
                return Ok(files.into_values().collect());
            }
            if started.elapsed() > MAX_RELISTING {
                bail!(
                    "CONCURRENT_MODIFICATION",
                    "Other processes kept changing files in {folder} while it was listed. Run \
                     the statement again."
                );
            }
            before = after;
        }
    }

    /// The records of others' writes, each with the outcome that holds for it.
    fn foreign_records(&self, folder: &Location) -> Result<Vec<Record>> {
        let store = &self.store;
        let is_foreign = |id: &str| removed_by_own(store, id).is_none();
        let mut records = Record::read_all(&**store, folder, is_foreign)?;
        records.retain(|record| record.parts > 0);
        for record in &mut records {
            record.outcome = record.effective_outcome(&**store)?;
        }
        Ok(records)
    }

    /// Those records, after an attempt to end the writes of processes that are known to be dead.
    /// That is for the sake of other engines. This reader needs no right to write.
    fn after_recovery(&self, folder: &Location) -> Result<Vec<Record>> {
        let records = self.foreign_records(folder)?;
        let is_dead = |record: &&Record| Liveness::of(record) == Liveness::Dead;
        let dead = records.iter().filter(is_dead).collect_vec();
        if dead.is_empty() {
            return Ok(records);
        }
        for record in dead {
            _ = succeed(&self.store, record);
        }
        self.foreign_records(folder)
    }

    /// Turns a listing that may show a write in part into one that shows all of it, or nothing.
    fn apply(&self, record: &Record, files: &mut Files) -> Result<()> {
        let location_of = |removed: &RemovedFile| record.folder.join(&removed.path);
        if is_committed(record) {
            for removed in &record.plan.removed {
                let location = location_of(removed);
                if files.get(&location).is_some_and(|file| removed.is(file)) {
                    files.remove(&location);
                }
            }
            return Ok(());
        }

        remove_added(record, files);
        let is_listed = |removed| files.contains_key(&location_of(removed));
        if !self.store.has_atomic_rename() || record.plan.removed.iter().all(is_listed) {
            return Ok(());
        }
        for removed in files_to_restore(&*self.store, record)? {
            let location = location_of(removed);
            if files.contains_key(&location) {
                continue;
            }
            // It is retired, unless it has just been given its name back.
            let found = match look_up(&self.store, &record.retired(&removed.path))? {
                Some(retired) => Some(retired),
                None => look_up(&self.store, &location)?,
            };
            files.extend(found.map(|file| (location, file)));
        }
        Ok(())
    }
}

/// The id of the write whose plan a child is a part of, and that file.
fn plan_in(child: &Child) -> Option<(String, &FileStatus)> {
    let Some(Entry::File(file)) = &child.listed else {
        return None;
    };
    let name = file.location.name();
    let (id, suffix) = split_name(&name)?;
    suffix.parse::<usize>().ok()?;
    Some((id.to_owned(), file))
}

fn is_committed(record: &Record) -> bool {
    record.outcome == Some(Outcome::Committed)
}

fn remove_added(record: &Record, files: &mut Files) {
    for added in &record.plan.added {
        files.remove(&record.folder.join(&added.path));
    }
}

/// How far each of the writes that may remove files has got.
fn progress_of_replacing(records: &[Record]) -> Vec<(&str, usize, Option<Outcome>)> {
    records
        .iter()
        .filter(|record| !record.plan.is_append)
        .map(|record| (record.id.as_str(), record.parts, record.outcome))
        .collect()
}
