//! The part of a commit that concerns remote folders: which files go where, and whose they are.
//!
//! [`crate::storage::commit`] moves them. The files are staged on this machine, uploaded while no
//! lock is held, and put in place by the transaction, which seals the write as its last step.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use super::ownership::{Territory, name_of};
use super::{Ledger, Staged, forget_shared_values};
use crate::base::error::Result;
use crate::storage::commit::{FolderChange, NewFile};
use crate::storage::{Location, Store};
use crate::tables::{Contents, FileTable, Sources};

/// Some of a write's items, which lie in one store.
struct InStore<T> {
    store: Arc<dyn Store>,
    /// The table's folder if that is in the store too, or else any of the items'.
    home: Location,
    items: Vec<T>,
}

fn by_store<T>(
    table: &FileTable,
    items: Vec<T>,
    folder_of: fn(&T) -> &Location,
    sources: &Sources,
) -> Result<Vec<InStore<T>>> {
    let top_of = |location: &Location| name_of(&location.with_path("/"));
    let mut groups: Vec<InStore<T>> = Vec::new();
    for item in items {
        let folder = folder_of(&item);
        let top = top_of(folder);
        if let Some(group) = groups.iter_mut().find(|group| top_of(&group.home) == top) {
            group.items.push(item);
            continue;
        }
        let is_table_there = top_of(&table.location) == top;
        let home = if is_table_there {
            &table.location
        } else {
            folder
        };
        groups.push(InStore {
            store: sources.store(folder)?,
            home: home.clone(),
            items: vec![item],
        });
    }
    Ok(groups)
}

/// Sends those of a table's staged files that go to remote folders. No reader sees them yet.
pub fn upload(
    table: &FileTable,
    contents: &Contents,
    staged: &Staged,
    is_append: bool,
    sources: &Sources,
) -> Result<()> {
    let format = table.storage.table_format();
    let mut files = Vec::new();
    for file in &staged.files {
        let destination = format.destination(table, contents, file)?;
        if destination.folder.is_remote() {
            files.push(NewFile {
                source: staged.folder.join(&file.path),
                size: file.size,
                folder: destination.folder,
                target: destination.file,
            });
        }
    }
    for group in by_store(table, files, |file| &file.folder, sources)? {
        let commit = sources.remote_commit();
        commit.upload(&group.store, &group.home, &group.items, is_append)?;
    }
    Ok(())
}

/// Puts uploaded files in place and removes old ones, if those are the table's to remove.
pub(in crate::tables) fn move_files(
    table: &FileTable,
    changes: Vec<FolderChange>,
    ledger: &dyn Ledger,
) -> Result<()> {
    for change in &changes {
        check_ownership(&table.in_folder(&change.folder), change, ledger)?;
    }
    let sources = ledger.sources();
    for group in by_store(table, changes, |change| &change.folder, sources)? {
        let commit = sources.remote_commit();
        commit.move_files(&group.store, &group.home, &group.items)?;
    }
    Ok(())
}

fn check_ownership(table: &FileTable, change: &FolderChange, ledger: &dyn Ledger) -> Result<()> {
    let mut territory = Territory::new(table, ledger)?;
    let folders: BTreeSet<_> = change.added.iter().filter_map(Location::parent).collect();
    for folder in &folders {
        territory.check_addition(&name_of(folder))?;
    }

    let removed = change.removed.iter().map(|file| name_of(&file.location));
    let removed = removed.collect_vec();
    for file in &removed {
        territory.check_removal(file)?;
    }
    forget_shared_values(removed.iter().map(PathBuf::as_path), &territory, ledger)
}
