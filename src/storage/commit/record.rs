//! The hidden files in which a write says what it does to a remote folder.
//!
//! | Name after `.costql-write-<id>.` | What it holds |
//! |---|---|
//! | `0`, `1`, ... | A part of the [`Plan`], as JSON |
//! | `outcome` | The [`Outcome`], once that is decided |
//! | `alive-<n>` | Nothing. Its time shows that the writer was still at work. |
//! | `files` | The uploaded files, in a store with renames |
//!
//! None is ever rewritten. Other versions of costql read them, so a new field needs a default.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::liveness::Process;
use crate::base::error::{Error, Result};
use crate::base::test_hooks;
use crate::storage::{FileStatus, Location, Store, retired};

pub const PREFIX: &str = ".costql-write-";
const OUTCOME: &str = "outcome";
const UPLOADS: &str = "files";

/// What a write does in one folder. The paths of files start there.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub process: Process,
    /// Whether the write will remove no file, in any folder.
    pub is_append: bool,
    /// The [`link`] to the folder that has the outcome, unless it is this one.
    pub leader: Option<PathBuf>,
    /// The links to the folders whose leader this one is.
    pub followers: Vec<PathBuf>,
    pub added: Vec<AddedFile>,
    pub removed: Vec<RemovedFile>,
    pub is_emptied: bool,
    /// How many folders, from this one up, the write has created.
    pub created_levels: usize,
    /// How many go if the write commits and leaves them empty.
    pub vacated_levels: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AddedFile {
    pub path: PathBuf,
    /// The id of its incomplete upload to a bucket.
    pub upload: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RemovedFile {
    pub path: PathBuf,
    pub size: u64,
    /// As in [`FileStatus`].
    pub modified: i64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Committed,
    Undone,
    /// It is undone, but its writer was only silent and may come back.
    Evicted,
}

/// All that one write has put down in one folder.
#[derive(Clone)]
pub struct Record {
    pub folder: Location,
    pub id: String,
    /// All its parts together.
    pub plan: Plan,
    /// How many parts the plan has. It has none once the write has ended.
    pub parts: usize,
    /// Those parts, and the signs of life.
    pub files: Vec<Location>,
    pub outcome: Option<Outcome>,
    /// The time of its newest file, by the store's clock.
    pub modified: Option<SystemTime>,
}

/// The id of the write that a file is part of the record of, and the rest of its name.
pub fn split_name(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(PREFIX)?.split_once('.')
}

/// How a plan in one folder names another folder. The path is relative if one lies in the other, so
/// that it still holds when the table is renamed or copied.
pub fn link(from: &Location, to: &Location) -> PathBuf {
    if let Ok(down) = to.path().strip_prefix(from.path()) {
        return down.to_owned();
    }
    match from.path().strip_prefix(to.path()) {
        Ok(up) => up.iter().map(|_| Component::ParentDir).collect(),
        Err(_) => to.path().to_owned(),
    }
}

fn read_json<T: DeserializeOwned>(store: &dyn Store, file: &Location) -> Result<Option<T>> {
    let Some(bytes) = store.read_small(file)? else {
        return Ok(None);
    };
    serde_json::from_slice(&bytes).map_err(|cause| {
        file.read_error(format_args!(
            "it is not the record of a write that its name says: {cause}."
        ))
    })
}

/// Creates a file of a record, and returns whether its name was free.
fn put_json(store: &dyn Store, file: &Location, value: &impl Serialize) -> Result<bool> {
    let bytes = serde_json::to_vec(value).map_err(Error::internal)?;
    test_hooks::crash_point();
    store.put_if_absent(file, bytes.into())
}

impl Plan {
    fn extend(&mut self, part: Plan) {
        self.process = part.process;
        self.is_append = part.is_append;
        self.leader = part.leader;
        self.followers.extend(part.followers);
        self.added.extend(part.added);
        self.removed.extend(part.removed);
        self.is_emptied |= part.is_emptied;
        self.created_levels = self.created_levels.max(part.created_levels);
        self.vacated_levels = self.vacated_levels.max(part.vacated_levels);
    }

    /// Whether all its files lie in its folder. Anyone who may write there could have made it up.
    fn stays_inside(&self) -> bool {
        let is_name = |component: Component| matches!(component, Component::Normal(_));
        let added = self.added.iter().map(|file| &file.path);
        let removed = self.removed.iter().map(|file| &file.path);
        let mut paths = added.chain(removed);
        paths.all(|path| path.file_name().is_some() && path.components().all(is_name))
    }
}

impl RemovedFile {
    /// Whether a file at its path is this one, and no later one of the same name.
    pub fn is(&self, file: &FileStatus) -> bool {
        self.size == file.size && self.modified == file.modified
    }
}

impl Record {
    /// A record of which nothing is written yet.
    pub fn new(folder: Location, id: &str) -> Record {
        Record {
            folder,
            id: id.to_owned(),
            plan: Plan::default(),
            parts: 0,
            files: Vec::new(),
            outcome: None,
            modified: None,
        }
    }

    /// The records in a folder of the writes whose ids are wanted, in the order of those.
    pub fn read_all(
        store: &dyn Store,
        folder: &Location,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Record>> {
        let mut records = BTreeMap::new();
        for listed in store.list_folder(folder)? {
            let name = listed.location.name();
            let Some((id, rest)) = split_name(&name) else {
                continue;
            };
            if listed.is_folder || !is_wanted(id) {
                continue;
            }
            let record = records
                .entry(id.to_owned())
                .or_insert_with(|| Record::new(folder.clone(), id));
            record.modified = record.modified.max(listed.modified);
            record.read_file(store, &listed.location, rest)?;
        }
        Ok(records.into_values().collect())
    }

    /// The record of one write, which is empty if the folder has none.
    pub fn read(store: &dyn Store, folder: Location, id: &str) -> Result<Record> {
        let found = Record::read_all(store, &folder, |other| other == id)?.pop();
        Ok(found.unwrap_or_else(|| Record::new(folder, id)))
    }

    fn read_file(&mut self, store: &dyn Store, file: &Location, suffix: &str) -> Result<()> {
        if suffix == OUTCOME {
            self.outcome = read_json(store, file)?;
            return Ok(());
        }
        self.files.push(file.clone());
        if suffix.parse::<usize>().is_ok()
            && let Some(part) = read_json::<Plan>(store, file)?
        {
            if !part.stays_inside() {
                return Err(file.read_error("it names a file outside its folder."));
            }
            self.plan.extend(part);
            self.parts += 1;
        }
        Ok(())
    }

    /// Adds a part to the plan. It is remembered even if that fails, since it may have arrived.
    pub fn append(&mut self, store: &dyn Store, part: Plan) -> Result<()> {
        let file = self.part(self.parts);
        let written = put_json(store, &file, &part);
        self.files.push(file);
        self.parts += 1;
        self.plan.extend(part);
        written.map(|_| ())
    }

    pub fn file(&self, suffix: &str) -> Location {
        self.folder.join(format!("{PREFIX}{}.{suffix}", self.id))
    }

    pub fn part(&self, number: usize) -> Location {
        self.file(&number.to_string())
    }

    pub fn outcome_file(&self) -> Location {
        self.file(OUTCOME)
    }

    pub fn upload_folder(&self) -> Location {
        self.file(UPLOADS)
    }

    /// The hidden name that a removed file has in a store with renames. It stays in its partition's
    /// folder and keeps its extension, so that it can still be read.
    pub fn retired(&self, path: &Path) -> Location {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let hidden = format!("{}{}-{name}", retired::PREFIX, self.id);
        self.folder.join(path.with_file_name(hidden))
    }

    /// The folder to which a [`link`] in its plan leads.
    pub fn linked(&self, link: &Path) -> Location {
        self.folder.join(link).without_dots()
    }

    pub fn leader_folder(&self) -> Location {
        match &self.plan.leader {
            Some(link) => self.linked(link),
            None => self.folder.clone(),
        }
    }

    /// The outcome that it has itself, or else the one that its leader has now.
    pub fn effective_outcome(&self, store: &dyn Store) -> Result<Option<Outcome>> {
        if self.outcome.is_some() || self.plan.leader.is_none() {
            return Ok(self.outcome);
        }
        let leader = Record::new(self.leader_folder(), &self.id);
        read_json(store, &leader.outcome_file())
    }

    /// Gives the write an outcome unless it has one, and returns the one that holds.
    pub fn decide(&self, store: &dyn Store, wanted: Outcome) -> Result<Outcome> {
        let file = self.outcome_file();
        if put_json(store, &file, &wanted)? {
            return Ok(wanted);
        }
        read_json(store, &file)?
            .ok_or_else(|| file.read_error("another process created it, and removed it again."))
    }
}
