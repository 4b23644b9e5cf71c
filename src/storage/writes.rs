//! The plain steps from which a commit to any store is made.

use std::path::Path;
use std::time::SystemTime;

use bytes::Bytes;

use super::Location;
use crate::base::error::{Error, Result, error};

/// The most that [`Writes::read_small`] takes into memory.
pub(super) const MAX_SMALL_BYTES: u64 = 256 << 20;

/// The half of a [`Store`](super::Store) that changes it.
///
/// An interrupt stops an upload, a read or a listing. Any other step runs to its end, so that its
/// caller knows what happened. To undo a write after an interrupt, use
/// [`uninterrupted`](super::runtime::uninterrupted).
pub trait Writes {
    /// Whether folders exist by themselves, and a file or a folder is renamed in one step.
    fn has_atomic_rename(&self) -> bool;

    /// Copies a local file to `target`, in bounded memory, and creates the folders above it. It
    /// fails if something is there already. If it fails or is interrupted, it takes back what it
    /// has sent. In a bucket the file appears whole. Elsewhere it is seen while it grows.
    fn upload(&self, source: &Path, target: &Location) -> Result<()>;

    /// Writes a small file, which appears whole, and creates the folders above it. It returns false
    /// and changes nothing if the name is taken.
    fn put_if_absent(&self, target: &Location, bytes: Bytes) -> Result<bool>;

    /// The whole of a small file, or `None` if there is none.
    fn read_small(&self, file: &Location) -> Result<Option<Bytes>>;

    /// All that a folder holds, hidden or not, in the order of the names. A missing one is empty.
    fn list_folder(&self, folder: &Location) -> Result<Vec<Listed>>;

    /// Creates a folder and those above it. In a bucket this does nothing, since a folder exists
    /// there only while it holds a file.
    fn create_folder(&self, folder: &Location) -> Result<()>;

    /// Moves a file, or with [`Writes::has_atomic_rename`] also a folder, and creates the folders
    /// above `to`. It fails if something is at `to`. A bucket copies the file and then deletes it.
    fn rename(&self, from: &Location, to: &Location) -> Result<()>;

    /// Deletes files, several at a time. One that is missing counts as deleted.
    fn delete_files(&self, files: &[Location]) -> Result<()>;

    /// Deletes a folder with all that it holds. One that is missing counts as deleted.
    fn delete_folder(&self, folder: &Location) -> Result<()>;

    /// Deletes a folder if it holds nothing, and returns whether it did.
    fn delete_empty_folder(&self, folder: &Location) -> Result<bool>;
}

/// A name in a folder.
#[derive(Clone, Debug)]
pub struct Listed {
    pub location: Location,
    pub is_folder: bool,
    pub size: u64,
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

    /// The next `length` bytes, or fewer at the end, or `None` after the end.
    pub fn next(&mut self, length: u64) -> Result<Option<Bytes>> {
        use std::io::Read;

        let mut part = Vec::with_capacity(length.min(self.size) as usize);
        let read = (&mut self.file).take(length).read_to_end(&mut part);
        read.map_err(|cause| Error::reading(self.path, cause))?;
        Ok((!part.is_empty()).then(|| part.into()))
    }
}
