//! The moves of files that a commit makes, written down first so that they can be undone.
//!
//! The metastore counts the commits that moved files, and a journal is named after the count that
//! its commit would reach. A writer keeps the metastore locked from its first move to its commit.
//! So whoever can read the count, and finds the journal of the next, knows that its writer failed.

use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::test_hooks;
use crate::storage::local::{sync_folder, sync_folders};

pub const PREFIX: &str = ".journal-";

/// One change to a folder. Journals hold these as JSON.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Move {
    CreateFolder(PathBuf),
    /// Moves a staged file, whose name is unique, into place.
    Add {
        from: PathBuf,
        to: PathBuf,
    },
    /// Gives a file or a link a hidden name in its folder.
    Retire {
        from: PathBuf,
        to: PathBuf,
    },
}

/// The journal of one commit, which need not exist.
pub struct Journal<'a> {
    /// The warehouse's folder.
    root: &'a Path,
    path: PathBuf,
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The hidden name under which a staged file is copied to a partition on another file system.
fn unfinished_copy(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default();
    path.with_file_name(format!(".{}", name.display()))
}

fn add_file(from: &Path, to: &Path) -> io::Result<()> {
    match std::fs::rename(from, to) {
        Err(cause) if cause.kind() == ErrorKind::CrossesDevices => {
            let copy = unfinished_copy(to);
            std::fs::copy(from, &copy)?;
            File::open(&copy)?.sync_all()?;
            std::fs::rename(copy, to)
        }
        renamed => renamed,
    }
}

/// A path as it is stored: from the warehouse if it lies there, so that the warehouse can be moved.
pub fn relative_to_warehouse<'a>(path: &'a Path, root: &Path) -> &'a Path {
    path.strip_prefix(root).unwrap_or(path)
}

impl Move {
    fn map_paths(&self, change: impl Fn(&Path) -> PathBuf) -> Move {
        match self {
            Move::CreateFolder(folder) => Move::CreateFolder(change(folder)),
            Move::Add { from, to } => Move::Add {
                from: change(from),
                to: change(to),
            },
            Move::Retire { from, to } => Move::Retire {
                from: change(from),
                to: change(to),
            },
        }
    }

    /// The name that it adds to a table's folder, or takes from it.
    fn subject(&self) -> &Path {
        match self {
            Move::CreateFolder(folder) => folder,
            Move::Add { to, .. } => to,
            Move::Retire { from, .. } => from,
        }
    }

    fn apply(&self) -> io::Result<()> {
        match self {
            Move::CreateFolder(folder) => std::fs::create_dir_all(folder),
            Move::Add { from, to } => add_file(from, to),
            Move::Retire { from, to } => std::fs::rename(from, to),
        }
    }

    /// Does nothing if the move was never made, or has been undone already.
    fn undo(&self) -> io::Result<()> {
        match self {
            // A folder stays if someone has put a file in it.
            Move::CreateFolder(folder) => std::fs::remove_dir(folder).or(Ok(())),
            Move::Add { to, .. } if exists(to) => std::fs::remove_file(to),
            Move::Add { to, .. } => std::fs::remove_file(unfinished_copy(to)).or(Ok(())),
            // If someone has put a file in its place, the old one stays hidden, and is never
            // deleted.
            Move::Retire { from, to } if exists(to) && !exists(from) => std::fs::rename(to, from),
            Move::Retire { .. } => Ok(()),
        }
    }
}

/// Applies or undoes moves, and then syncs the folders that they changed.
fn run_durably<'a>(
    moves: impl Iterator<Item = &'a Move>,
    action: fn(&Move) -> io::Result<()>,
) -> Result<()> {
    let mut folders = BTreeSet::new();
    for next in moves {
        test_hooks::crash_point();
        action(next).map_err(|cause| Error::writing(next.subject(), cause))?;
        folders.extend(next.subject().parent());
    }
    sync_folders(folders)
}

impl<'a> Journal<'a> {
    /// The journal of the commit that brings the metastore's count to `commit`.
    pub fn new(root: &'a Path, commit: i64) -> Self {
        Journal {
            root,
            path: root.join(format!("{PREFIX}{commit}")),
        }
    }

    pub fn exists(&self) -> bool {
        exists(&self.path)
    }

    /// Writes moves down durably, and then makes them.
    pub fn carry_out(&self, moves: &[Move]) -> Result<()> {
        self.append(moves)
            .map_err(|cause| Error::writing(&self.path, cause))?;
        sync_folder(self.root)?;
        run_durably(moves.iter(), Move::apply)
    }

    fn append(&self, moves: &[Move]) -> io::Result<()> {
        let stored: Vec<Move> = moves
            .iter()
            .map(|next| next.map_paths(|path| relative_to_warehouse(path, self.root).to_owned()))
            .collect();
        let mut file = OpenOptions::new()
            .create(true)
            .append(true)
            .open(&self.path)?;
        file.write_all(&serde_json::to_vec(&stored)?)?;
        file.sync_all()
    }

    /// Puts back what a failed writer moved. Returns whether there was one.
    pub fn undo(&self) -> Result<bool> {
        let text = match std::fs::read(&self.path) {
            Ok(text) => text,
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
            Err(cause) => return Err(Error::reading(&self.path, cause)),
        };
        // No move of a list was made before the list was written whole.
        let whole_lists = serde_json::Deserializer::from_slice(&text)
            .into_iter::<Vec<Move>>()
            .map_while(Result::ok);
        let moves: Vec<Move> = whole_lists
            .flatten()
            .map(|stored| stored.map_paths(|path| self.root.join(path)))
            .collect();

        run_durably(moves.iter().rev(), Move::undo)?;
        std::fs::remove_file(&self.path).map_err(|cause| Error::writing(&self.path, cause))?;
        Ok(true)
    }

    /// Deletes the journal of a commit that succeeded, which nothing will undo.
    pub fn clear(&self) -> Result<()> {
        if self.exists() {
            sync_folder(self.root)?;
            _ = std::fs::remove_file(&self.path);
        }
        Ok(())
    }
}
