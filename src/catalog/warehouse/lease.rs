//! Deletes what commits have left behind, once nobody can be reading or writing it.
//!
//! Every statement shares a lock on the warehouse. Replaced files and staging folders are listed as
//! garbage, and whoever next finds the lock free deletes them. That also clears up after a process
//! that died.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use super::metastore::Metastore;
use super::records::Records;
use crate::base::error::{Error, Result};
use crate::base::test_hooks;
use crate::storage::local::sync_folder;
use crate::tables::commit::garbage::Garbage;

const LOCK_FILE: &str = ".lock";

/// Keeps every file that a statement may read or write from being deleted.
pub struct Lease {
    metastore: Arc<Metastore>,
    /// `None` if there is no metastore yet, or no lock file can be had.
    lock: Option<File>,
    /// The lease on another warehouse, which ends with this one.
    pub companion: Option<Box<Lease>>,
}

impl Lease {
    pub(super) fn take(metastore: &Arc<Metastore>) -> Result<Lease> {
        let path = metastore.root.join(LOCK_FILE);
        // A warehouse that cannot be written to and has no lock file has no writers either.
        let open_lock = || File::open(&path).or_else(|_| File::create(&path)).ok();
        let lock = metastore.read(|_| Ok(open_lock()))?;
        if let Some(lock) = &lock {
            lock.lock_shared()
                .map_err(|cause| Error::reading(&path, cause))?;
        }
        Ok(Lease {
            metastore: metastore.clone(),
            lock,
            companion: None,
        })
    }

    pub fn is_held(&self) -> bool {
        self.lock.is_some()
    }

    /// Deletes the garbage, if there is any and no other statement is running.
    fn sweep(&self) -> Result<()> {
        let Some(lock) = &self.lock else {
            return Ok(());
        };
        let has_garbage = self.metastore.read_settled(|records| {
            records.last_journal()?.clear()?;
            Ok(!records.garbage()?.is_empty())
        })?;
        if !has_garbage {
            return Ok(());
        }
        let is_alone = lock.unlock().is_ok() && lock.try_lock().is_ok();
        if !is_alone {
            return Ok(());
        }

        // A power cut must not undo the commit that listed a file, once that file is deleted.
        sync_folder(&self.metastore.root)?;
        self.metastore.write(delete_garbage)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // What cannot be deleted now stays listed for the next statement.
        _ = self.sweep();
    }
}

fn delete_garbage(records: &Records) -> Result<()> {
    let listed = records.garbage()?;
    // An append leaves only its staging folder, and need not look at every table.
    let mut claimed: HashSet<PathBuf> = HashSet::new();
    if !listed.iter().all(Garbage::is_staging_folder) {
        let claims = records.claims(|_| true)?;
        claimed.extend(claims.into_iter().map(|claim| claim.path));
    }

    let mut changed_folders = BTreeSet::new();
    for garbage in &listed {
        test_hooks::crash_point();
        if garbage.delete(&claimed) {
            records.forget_garbage(&garbage.path)?;
            let mut folders_above = garbage.path.ancestors().skip(1);
            changed_folders.extend(folders_above.find(|folder| folder.exists()));
        }
    }
    changed_folders.into_iter().try_for_each(sync_folder)
}
