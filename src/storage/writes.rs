//! The plain steps from which a commit to any store is made.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::SystemTime;

use bytes::Bytes;

use super::Location;
use crate::base::error::{Error, Result, error};

/// The most that [`Writes::read_small`] takes into memory.
pub(super) const MAX_SMALL_BYTES: u64 = 256 << 20;

/// The half of a [`Store`](super::Store) that changes it, from which [`commit`](super::commit) makes
/// a write. A store has the steps of a file system or those of a bucket. The local one has few,
/// since the warehouse's journal moves its files.
///
/// An interrupt stops an upload, a read or a listing. Any other step runs to its end, so that its
/// caller knows what happened.
pub trait Writes {
    /// Whether folders exist by themselves, and a file is renamed in one step.
    fn has_atomic_rename(&self) -> bool;

    /// Copies a local file to `target`, and creates the folders above it. It fails if something is
    /// there already. In a bucket the file must be small, and appears whole. Elsewhere it is seen
    /// while it grows.
    fn upload(&self, _source: &Path, target: &Location) -> Result<()> {
        Err(no_such_step(target))
    }

    /// Writes a small file, which appears whole, and creates the folders above it. It returns false
    /// and changes nothing if the name is taken.
    fn put_if_absent(&self, target: &Location, _bytes: Bytes) -> Result<bool> {
        Err(no_such_step(target))
    }

    /// The whole of a small file, or `None` if there is none.
    fn read_small(&self, file: &Location) -> Result<Option<Bytes>> {
        Err(no_such_step(file))
    }

    /// All that a folder holds, hidden or not, in the order of the names. A missing one is empty.
    fn list_folder(&self, folder: &Location) -> Result<Vec<Listed>> {
        Err(no_such_step(folder))
    }

    /// Deletes files, several at a time. One that is missing counts as deleted.
    fn delete_files(&self, files: &[Location]) -> Result<()> {
        files.iter().try_for_each(|file| Err(no_such_step(file)))
    }

    // The steps of a file system.

    /// Creates a folder and those above it.
    fn create_folder(&self, folder: &Location) -> Result<()> {
        Err(no_such_step(folder))
    }

    /// Moves a file, and creates the folders above `to`. It returns false if there is no such file,
    /// and fails if something is at `to`.
    fn rename(&self, from: &Location, _to: &Location) -> Result<bool> {
        Err(no_such_step(from))
    }

    /// Deletes a folder with all that it holds. One that is missing counts as deleted.
    fn delete_folder(&self, folder: &Location) -> Result<()> {
        Err(no_such_step(folder))
    }

    /// Deletes a folder if it exists by itself and holds nothing, and returns whether it did.
    fn delete_empty_folder(&self, _folder: &Location) -> Result<bool> {
        Ok(false)
    }

    // The steps of a bucket.

    /// Starts an upload that no listing shows until it is completed, and returns its id.
    fn begin_upload(&self, target: &Location) -> Result<String> {
        Err(no_such_step(target))
    }

    /// Sends a local file, in bounded memory, and returns the ids of its parts.
    fn upload_parts(&self, _source: &Path, target: &Location, _id: &str) -> Result<Vec<String>> {
        Err(no_such_step(target))
    }

    fn complete_upload(&self, target: &Location, _id: &str, _parts: &[String]) -> Result<()> {
        Err(no_such_step(target))
    }

    /// Drops the parts of an upload. One that is not known counts as aborted.
    fn abort_upload(&self, target: &Location, _id: &str) -> Result<()> {
        Err(no_such_step(target))
    }
}

fn no_such_step(location: &Location) -> Error {
    Error::internal(format_args!("The store of {location} has no such step"))
}

/// A name in a folder.
#[derive(Clone, Debug)]
pub struct Listed {
    pub location: Location,
    pub is_folder: bool,
    /// By the store's clock. The folder of a bucket has none.
    pub modified: Option<SystemTime>,
}

pub(super) fn already_exists(target: &Location) -> Error {
    error!("PATH_ALREADY_EXISTS", "{target} exists already.")
}

/// Refuses a file that is too large for [`Writes::read_small`].
pub(super) fn check_small(file: &Location, size: u64) -> Result<()> {
    if size > MAX_SMALL_BYTES {
        return Err(file.read_error(format_args!("it has more than {MAX_SMALL_BYTES} bytes.")));
    }
    Ok(())
}

/// Refuses to delete everything in a store, which no statement means to do.
pub(super) fn check_not_root(folder: &Location) -> Result<()> {
    if folder.parent().is_none() {
        return Err(folder.write_error("the root of a store is never deleted."));
    }
    Ok(())
}

/// Reads a local file in parts.
pub(super) struct Parts<'a> {
    path: &'a Path,
    file: std::fs::File,
    pub size: u64,
}

impl<'a> Parts<'a> {
    pub fn open(path: &'a Path) -> Result<Parts<'a>> {
        let failed = |cause| Error::reading(path, cause);
        let file = std::fs::File::open(path).map_err(failed)?;
        let size = file.metadata().map_err(failed)?.len();
        Ok(Parts { path, file, size })
    }

    /// Goes on reading at an offset from the file's start.
    pub fn skip(&mut self, offset: u64) -> Result<()> {
        let moved = self.file.seek(SeekFrom::Start(offset));
        moved.map_err(|cause| Error::reading(self.path, cause))?;
        Ok(())
    }

    /// The next `length` bytes, or fewer at the end, or `None` after the end.
    pub fn next(&mut self, length: u64) -> Result<Option<Bytes>> {
        let mut part = Vec::with_capacity(length.min(self.size) as usize);
        let read = (&mut self.file).take(length).read_to_end(&mut part);
        read.map_err(|cause| Error::reading(self.path, cause))?;
        Ok((!part.is_empty()).then(|| part.into()))
    }
}
