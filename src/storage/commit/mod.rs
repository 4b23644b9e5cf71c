//! Changes the files in remote folders whole or not at all.
//!
//! No remote store changes several files in one step, and its writers share no lock. So a write
//! keeps a [`record`] of itself in hidden files, in each folder that it changes. From that, any
//! reader knows which files count, and any writer can end what a dead one began.
//!
//! | Step | With renames, as in HDFS | In a bucket |
//! |---|---|---|
//! | 1. Upload | New files go to a hidden folder. | Their uploads are left incomplete. |
//! | 2. Move | They are renamed, and old files get hidden names. | The uploads are completed. |
//! | 3. Seal | One file is created, which says `committed`. | The same. |
//! | 4. Finish | The old files are deleted, and then the record. | The same. |
//!
//! Each step is recorded before it is taken. Until step 3 a reader's [`view`] has the old files, and
//! from then on the new ones. Whoever gives a write up creates the file of step 3 too, and a store
//! lets only one create it. So a writer that was wrongly taken for dead can no longer commit.
//!
//! A write to several folders of one store has that file in the first of them, its *leader*.

mod ending;
mod liveness;
mod record;
mod rivals;
pub(super) mod view;
mod write;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{FileStatus, Location, Store};
use crate::base::error::{Error, Result, catch_panic};
pub use ending::{keep_folder, recover};
use write::Write;

/// The most requests that a write has under way.
const REQUESTS_AT_ONCE: usize = 16;
/// The most small files that a write creates at a time. In HDFS, closing one mostly takes half a
/// second, which the client sleeps before it asks the NameNode again whether the block has arrived.
const SMALL_FILES_AT_ONCE: usize = 128;

/// A local file that is to be added to a remote folder.
pub struct NewFile {
    pub source: PathBuf,
    pub size: u64,
    /// The folder that readers list to find it.
    pub folder: Location,
    /// Its place in or below that folder. No other file ever has this name.
    pub target: Location,
}

/// What a write does in one folder.
#[derive(Default)]
pub struct FolderChange {
    pub folder: Location,
    /// The targets of files that were uploaded.
    pub added: Vec<Location>,
    pub removed: Vec<FileStatus>,
    /// Whether the folder must go on existing, though no file is left in it.
    pub is_emptied: bool,
    /// How many folders, from this one up, go if they are left empty.
    pub vacated_levels: usize,
}

/// The remote half of a session's next transaction: a write for each store that it changes.
#[derive(Default)]
pub struct RemoteCommit(Mutex<Vec<Write>>);

impl RemoteCommit {
    fn writes(&self) -> MutexGuard<'_, Vec<Write>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_write(
        &self,
        store: &Arc<dyn Store>,
        is_append: bool,
        work: impl FnOnce(&mut Write) -> Result<()>,
    ) -> Result<()> {
        let mut writes = self.writes();
        let known = writes.iter().position(|write| write.is_in(store));
        let index = known.unwrap_or_else(|| {
            writes.push(Write::new(store.clone(), is_append));
            writes.len() - 1
        });
        work(&mut writes[index])
    }

    /// Takes step 1. The next writer of the table will look for the record in the folder `home`.
    /// `is_append` promises that the transaction removes no file.
    pub fn upload(
        &self,
        store: &Arc<dyn Store>,
        home: &Location,
        files: &[NewFile],
        is_append: bool,
    ) -> Result<()> {
        self.with_write(store, is_append, |write| write.upload(home, files))
    }

    /// Takes step 2. The session's own listings show its effect at once.
    pub fn move_files(
        &self,
        store: &Arc<dyn Store>,
        home: &Location,
        changes: &[FolderChange],
    ) -> Result<()> {
        self.with_write(store, false, |write| write.move_files(home, changes))
    }

    /// Takes step 3, which cannot be taken back.
    pub fn seal(&self) -> Result<()> {
        let mut writes = self.writes();
        let writes = &mut *writes;
        if writes.is_empty() {
            return Ok(());
        }
        to_the_end(|| writes.iter_mut().try_for_each(Write::seal))
    }

    /// Runs `work`, which uploads, and takes the uploads back if it fails.
    pub fn prepare(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        catch_panic(work).or_else(|error| self.run(|| Err(error)))
    }

    /// Runs `work`, and then finishes the writes that it has sealed, and undoes the others.
    pub fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut result = catch_panic(work);
        let writes = std::mem::take(&mut *self.writes());
        for write in writes {
            let is_sealed = write.is_sealed();
            result = match (result, to_the_end(|| write.end())) {
                (Ok(value), ending) => ending.map(|()| value),
                (Err(error), _) if is_sealed => {
                    Err(error.with_note("The new files were committed before that, and stay."))
                }
                (Err(error), Ok(())) => Err(error),
                (Err(error), Err(failure)) => Err(error.with_note(failure.message())),
            };
        }
        result
    }
}

/// Runs `work` on a thread that the statement's interrupt does not reach.
fn to_the_end(work: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    std::thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|_| Err(Error::internal("A commit stopped unexpectedly")))
}
