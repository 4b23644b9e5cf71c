//! The steps on the machine's own folders that callers take in any store.

use std::io::{self, ErrorKind};

use super::{LocalStore, means_absent};
use crate::base::error::Result;
use crate::storage::{Listed, Location, Writes};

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
                    modified: metadata.modified().ok(),
                });
            }
        }
        listed.sort_by(|left, right| left.location.cmp(&right.location));
        Ok(listed)
    }

    fn delete_empty_folder(&self, folder: &Location) -> Result<bool> {
        match unless_absent(std::fs::remove_dir(folder.require_local()?)) {
            Ok(removed) => Ok(removed.is_some()),
            Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty => Ok(false),
            Err(cause) => Err(folder.write_error(cause)),
        }
    }
}
