//! Deleting files that no table holds, once nobody can be reading or writing them.
//!
//! Every statement shares a lock on the warehouse. Files that a write replaces are listed as
//! garbage, and so are its new ones until it commits. Whoever next finds the lock free deletes
//! what is listed, which also clears up after a process that died.

use std::collections::HashSet;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::store::{Records, Store};
use crate::error::{Error, Result};

const LOCK_NAME: &str = ".lock";
/// The start of the name of a folder that is deleted with all that it holds.
pub const STAGING: &str = ".costql-staging-";

/// Keeps every file that a statement may read or write from being deleted.
pub struct Lease {
    store: Arc<Store>,
    lock: Option<File>,
}

impl Lease {
    pub fn take(store: &Arc<Store>) -> Result<Lease> {
        let path = store.root.join(LOCK_NAME);
        // A warehouse that cannot be written to and has no lock file has no writers either.
        let lock = store.read(|_| Ok(File::open(&path).or_else(|_| File::create(&path)).ok()))?;
        lock.iter().try_for_each(File::lock_shared).map_err(|cause| Error::reading(&path, cause))?;
        Ok(Lease { store: store.clone(), lock })
    }

    pub fn is_held(&self) -> bool {
        self.lock.is_some()
    }

    fn sweep(&self) -> Result<()> {
        let Some(lock) = &self.lock else { return Ok(()) };
        if self.store.read(|records| records.garbage())?.is_empty()
            || lock.unlock().is_err()
            || lock.try_lock().is_err()
        {
            return Ok(());
        }
        self.store.write(|records| {
            for (path, kept_folder) in records.garbage()? {
                super::crash::step();
                if delete(&self.store.root.join(&path), &self.store.root.join(kept_folder)) {
                    records.keep(&path)?;
                }
            }
            Ok(())
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // What cannot be deleted now stays listed for the next statement.
        _ = self.sweep();
    }
}

/// Deletes a file, and the folders below `kept_folder` that this empties. Returns whether it is gone.
fn delete(path: &Path, kept_folder: &Path) -> bool {
    let is_staging = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(STAGING));
    let outcome = if is_staging { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) };
    for folder in
        path.ancestors().skip(1).take_while(|folder| *folder != kept_folder && folder.starts_with(kept_folder))
    {
        _ = std::fs::remove_dir(folder);
    }
    outcome.err().is_none_or(|cause| {
        matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename)
    })
}

impl Records<'_> {
    fn garbage(&self) -> Result<Vec<(PathBuf, PathBuf)>> {
        let mut query = self.0.prepare_cached("SELECT path, kept_folder FROM garbage")?;
        query
            .query_and_then([], |row| Ok((row.get::<_, String>(0)?.into(), row.get::<_, String>(1)?.into())))?
            .collect()
    }

    pub(super) fn garbage_under(&self, root: &Path) -> Result<HashSet<PathBuf>> {
        Ok(self.garbage()?.into_iter().map(|(path, _)| root.join(path)).collect())
    }

    /// Lists a file as garbage. Paths are absolute, or from the warehouse.
    pub(super) fn discard(&self, path: &Path, kept_folder: &Path) -> Result<()> {
        let name = path.to_str().ok_or_else(|| Error::writing(path, "its name is not UTF-8"))?;
        self.0
            .prepare_cached("INSERT OR REPLACE INTO garbage VALUES (?, ?)")?
            .execute([name, &kept_folder.to_string_lossy()])?;
        Ok(())
    }

    pub(super) fn keep(&self, path: &Path) -> Result<()> {
        self.0.prepare_cached("DELETE FROM garbage WHERE path = ?")?.execute([path.to_string_lossy()])?;
        Ok(())
    }
}
