//! Stages files that exist already, as they are, for one partition of a table.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::FileTable;
use super::commit::{Staged, StagedFile};
use super::partitions::partition_name;
use crate::base::error::{Error, Result};
use crate::base::interrupt;
use crate::formats::{DataFile, PartitionValues};
use crate::storage::listing::COPYING;

/// What becomes of the files that are staged.
#[derive(Clone, Copy, PartialEq)]
pub enum Originals {
    /// They stay and may be edited, so the table needs copies.
    Kept,
    /// The same commit removes them, so a second name for each will do.
    Removed,
}

/// Puts `files` into the staging `folder` under new names, unless they are buckets. Their rows are not counted.
pub fn stage_files(
    table: &FileTable,
    files: &[DataFile],
    originals: Originals,
    partition: &PartitionValues,
    folder: PathBuf,
) -> Result<Staged> {
    let partition_folder = PathBuf::from(partition_name(table.partition_columns(), partition));
    let parent = folder.join(&partition_folder);
    std::fs::create_dir_all(&parent).map_err(|cause| Error::writing(&parent, cause))?;

    let id = uuid::Uuid::new_v4();
    let mut staged = Vec::new();
    for (index, file) in files.iter().enumerate() {
        interrupt::checkpoint();
        // The name of a bucket's file tells its number.
        let name = match table.storage.buckets {
            Some(_) => file.location.name().into_owned(),
            None => format!("part-{index:05}-{id}{}", extensions(file)),
        };
        staged.push(StagedFile {
            size: stage_file(file, originals, &parent.join(&name))?,
            path: partition_folder.join(name),
            rows: 0,
            partition: partition.clone(),
        });
    }
    Ok(Staged {
        folder,
        files: staged,
    })
}

/// A file's name from its first dot on. That tells how it is compressed, and whether costql wrote it.
fn extensions(file: &DataFile) -> String {
    let name = file.location.name();
    // With this ending, no reader would see the copy.
    let name = name.trim_end_matches(COPYING);
    name[name.find('.').unwrap_or(name.len())..].to_owned()
}

/// Gives a file's bytes the new `path`, durably, and returns how many they are.
fn stage_file(file: &DataFile, originals: Originals, path: &Path) -> Result<u64> {
    // Opening a file checks that it is still the one that was listed.
    let mut bytes = file.open()?.stream();
    if originals == Originals::Removed
        && let Some(original) = file.location.as_local()
        && !original.is_symlink()
        && std::fs::hard_link(original, path).is_ok()
    {
        return Ok(file.size);
    }

    let mut copy = || -> io::Result<u64> {
        let mut copy = File::create(path)?;
        let size = io::copy(&mut bytes, &mut copy)?;
        copy.sync_all()?;
        Ok(size)
    };
    copy().map_err(|cause| Error::writing(path, cause))
}
