//! The steps of a write to the machine's own file system.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use bytes::Bytes;

use super::{LocalStore, create_folder, means_absent, sync_folder};
use crate::base::error::{Error, Result};
use crate::storage::writes::{already_exists, check_not_root, check_small};
use crate::storage::{Listed, Location, Writes};

/// Creates the folder in which `file` is to lie, and returns it.
fn create_parent(file: &Location) -> Result<&Path> {
    let parent = file.require_local()?.parent();
    let parent = parent.ok_or_else(|| already_exists(file))?;
    create_folder(parent)?;
    Ok(parent)
}

/// Writes a file under a hidden name, and gives it its own unless that is taken.
fn write_new(target: &Location, mut contents: impl Read) -> Result<bool> {
    let failed = |cause| target.write_error(cause);
    let folder = create_parent(target)?;
    let mut file = tempfile::Builder::new()
        .make_in(folder, |path| File::create_new(path))
        .map_err(failed)?;
    io::copy(&mut contents, file.as_file_mut()).map_err(failed)?;
    file.as_file().sync_all().map_err(failed)?;
    match file.persist_noclobber(target.path()) {
        Ok(_) => sync_folder(folder).map(|()| true),
        Err(cause) if cause.error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(cause) => Err(failed(cause.error)),
    }
}

fn unless_absent<T>(answer: io::Result<T>) -> io::Result<Option<T>> {
    match answer {
        Err(cause) if means_absent(cause.kind()) => Ok(None),
        answer => answer.map(Some),
    }
}

impl Writes for LocalStore {
    fn has_atomic_rename(&self) -> bool {
        true
    }

    fn upload(&self, source: &Path, target: &Location) -> Result<()> {
        let file = File::open(source).map_err(|cause| Error::reading(source, cause))?;
        if !write_new(target, file)? {
            return Err(already_exists(target));
        }
        Ok(())
    }

    fn put_if_absent(&self, target: &Location, bytes: Bytes) -> Result<bool> {
        write_new(target, &bytes[..])
    }

    fn read_small(&self, file: &Location) -> Result<Option<Bytes>> {
        let failed = |cause| file.read_error(cause);
        let path = file.require_local()?;
        if let Some(metadata) = unless_absent(path.metadata()).map_err(failed)? {
            check_small(file, metadata.len())?;
        }
        let bytes = unless_absent(std::fs::read(path)).map_err(failed)?;
        Ok(bytes.map(Bytes::from))
    }

    fn list_folder(&self, folder: &Location) -> Result<Vec<Listed>> {
        let failed = |cause| folder.read_error(cause);
        let entries = unless_absent(folder.require_local()?.read_dir()).map_err(failed)?;
        let mut listed = Vec::new();
        for entry in entries.into_iter().flatten() {
            let path = entry.map_err(failed)?.path();
            let metadata = path.metadata().or_else(|_| path.symlink_metadata());
            if let Some(metadata) = unless_absent(metadata).map_err(failed)? {
                listed.push(Listed {
                    location: Location::local(path),
                    is_folder: metadata.is_dir(),
                    size: metadata.len(),
                    modified: metadata.modified().ok(),
                });
            }
        }
        listed.sort_by(|left, right| left.location.cmp(&right.location));
        Ok(listed)
    }

    fn create_folder(&self, folder: &Location) -> Result<()> {
        create_folder(folder.require_local()?)
    }

    fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        let folder = create_parent(to)?;
        if to.path().symlink_metadata().is_ok() {
            return Err(already_exists(to));
        }
        std::fs::rename(from.require_local()?, to.path()).map_err(|cause| to.write_error(cause))?;
        sync_folder(folder)
    }

    fn delete_files(&self, files: &[Location]) -> Result<()> {
        for file in files {
            let removed = std::fs::remove_file(file.require_local()?);
            unless_absent(removed).map_err(|cause| file.write_error(cause))?;
        }
        Ok(())
    }

    fn delete_folder(&self, folder: &Location) -> Result<()> {
        check_not_root(folder)?;
        let removed = std::fs::remove_dir_all(folder.require_local()?);
        unless_absent(removed).map_err(|cause| folder.write_error(cause))?;
        Ok(())
    }

    fn delete_empty_folder(&self, folder: &Location) -> Result<bool> {
        match unless_absent(std::fs::remove_dir(folder.require_local()?)) {
            Ok(removed) => Ok(removed.is_some()),
            Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty => Ok(false),
            Err(cause) => Err(folder.write_error(cause)),
        }
    }
}
