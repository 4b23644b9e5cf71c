//! The machine's own file system, as a store and as the place where tables are written.

mod writes;

use std::fs::{File, Metadata};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{SystemTime, UNIX_EPOCH};

use object_store::ObjectStore;
use object_store::local::LocalFileSystem;

use super::{Child, Entry, FileStatus, Handle, Location, Store, Tree, retired};
use crate::base::error::{Error, Result};
use crate::base::threads::map_concurrently;

#[derive(Debug)]
pub struct LocalStore;

pub fn store() -> Arc<dyn Store> {
    static STORE: LazyLock<Arc<dyn Store>> = LazyLock::new(|| Arc::new(LocalStore));
    STORE.clone()
}

/// The time of a file's last modification in nanoseconds since 1970, or 0 if it is not known.
pub(super) fn modification_time(metadata: &Metadata) -> i64 {
    let Ok(time) = metadata.modified() else {
        return 0;
    };
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |age| age.as_nanos() as i64)
}

pub fn file_status(path: &Path, metadata: &Metadata) -> FileStatus {
    FileStatus {
        modified: modification_time(metadata),
        ..FileStatus::new(Location::local(path), metadata.len())
    }
}

/// Whether an error says that nothing has the path. A glob may be too long for a name.
pub fn means_absent(kind: ErrorKind) -> bool {
    matches!(
        kind,
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename
    )
}

impl Store for LocalStore {
    fn tree(self: Arc<Self>, _top: &Location) -> Result<Box<dyn Tree>> {
        Ok(Box::new(LocalStore))
    }

    fn open(self: Arc<Self>, file: &FileStatus) -> Result<Handle> {
        Ok(Handle::Local(Arc::new(retired::open(file)?)))
    }

    fn modification_time(&self, file: &FileStatus) -> Result<SystemTime> {
        let metadata = retired::open(file)?.metadata();
        let time = metadata.and_then(|metadata| metadata.modified());
        time.map_err(|cause| file.location.read_error(cause))
    }

    fn try_is_folder(&self, folder: &Location) -> Result<bool> {
        Ok(Tree::is_folder(self, folder))
    }

    fn first_files(&self, folder: &Location) -> Vec<Location> {
        let children = self.children(folder).unwrap_or_default();
        children.into_iter().map(|child| child.location).collect()
    }

    fn client(&self) -> Arc<dyn ObjectStore> {
        Arc::new(LocalFileSystem::new())
    }
}

impl Tree for LocalStore {
    fn entry(&self, location: &Location) -> Result<Option<Entry>> {
        let path = location.require_local()?;
        let metadata = match std::fs::metadata(path) {
            Ok(metadata) => metadata,
            Err(cause) if means_absent(cause.kind()) => {
                let Ok(target) = path.read_link() else {
                    return Ok(None);
                };
                return Err(location.read_error(format_args!(
                    "it is a symbolic link to {}, where there is nothing.",
                    target.display()
                )));
            }
            Err(cause) => return Err(location.read_error(cause)),
        };

        if metadata.is_dir() {
            return Ok(Some(Entry::Folder));
        }
        // A table is read more than once, and from several places at a time.
        if !metadata.is_file() {
            let cause = "it is a pipe or a device. Save its data in a file first.";
            return Err(location.read_error(cause));
        }
        Ok(Some(Entry::File(file_status(path, &metadata))))
    }

    fn is_folder(&self, location: &Location) -> bool {
        location.as_local().is_some_and(Path::is_dir)
    }

    fn children(&self, folder: &Location) -> Result<Vec<Child>> {
        let failed = |cause| folder.read_error(cause);
        let mut children = Vec::new();
        for entry in std::fs::read_dir(folder.require_local()?).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            children.push(Child {
                location: Location::local(entry.path()),
                is_link: entry.file_type().is_ok_and(|kind| kind.is_symlink()),
                listed: None,
            });
        }
        children
            .sort_by_cached_key(|child| child.location.path().file_name().map(ToOwned::to_owned));
        Ok(children)
    }

    fn follow_links(&self, location: &Location) -> Location {
        match location.as_local().and_then(split_at_existing) {
            Some((real, missing)) => Location::local(real.join(missing)),
            None => location.clone(),
        }
    }
}

/// The canonical form of the longest start of a path that exists, and the rest of the path.
fn split_at_existing(path: &Path) -> Option<(PathBuf, &Path)> {
    path.ancestors()
        .find_map(|start| Some((start.canonicalize().ok()?, path.strip_prefix(start).ok()?)))
}

/// The path by which two locations are compared. Symbolic links are followed as far as the path
/// exists, and any `..` beyond that is taken to undo the name before it.
pub fn real_path(path: &Path) -> PathBuf {
    let (mut real, missing) = split_at_existing(path).unwrap_or((PathBuf::new(), path));
    for component in missing.components() {
        if component == Component::ParentDir {
            real.pop();
        } else {
            real.push(component);
        }
    }
    real
}

/// So many files or folders are synced at once. A file system can then commit them together.
pub const SYNC_THREADS: usize = 16;

/// Does what [`sync_folder`] does, for each of `folders`.
pub fn sync_folders<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    match folders.into_iter().collect::<Vec<_>>().as_slice() {
        [only] => sync_folder(only),
        all => map_concurrently(all, SYNC_THREADS, |folder| sync_folder(folder)).map(drop),
    }
}

/// Makes the names in a folder outlast a power cut. Not every system can open or sync a folder.
pub fn sync_folder(folder: &Path) -> Result<()> {
    let Ok(opened) = File::open(folder) else {
        return Ok(());
    };
    let Err(cause) = opened.sync_all() else {
        return Ok(());
    };
    match cause.kind() {
        ErrorKind::InvalidInput | ErrorKind::Unsupported => Ok(()),
        _ => Err(Error::writing(folder, cause)),
    }
}

/// Creates a folder and those above it, durably.
pub fn create_folder(folder: &Path) -> Result<()> {
    let missing = folder
        .ancestors()
        .take_while(|above| !above.exists())
        .count();
    std::fs::create_dir_all(folder).map_err(|cause| Error::writing(folder, cause))?;
    for parent in folder.ancestors().skip(1).take(missing) {
        sync_folder(parent)?;
    }
    Ok(())
}
