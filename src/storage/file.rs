//! A file as a listing showed it.

use std::sync::Arc;

use super::{Handle, Location, Store, local};
use crate::base::error::{Error, Result, error};

/// What is needed to open a listed file, and to notice that another has taken its place.
#[derive(Clone, Debug)]
pub struct FileStatus {
    pub location: Location,
    pub size: u64,
    /// A number that changes with the contents. For a local file it is the positive time of
    /// modification, or the negative mark of a managed table's file. A remote store may give any
    /// number. It is 0 where nothing is known, as for a file that a log names.
    pub modified: i64,
    /// The store's name for this version of the file, such as an ETag.
    pub tag: Option<String>,
    /// The store that listed it, which holds the credentials to read it.
    pub store: Arc<dyn Store>,
}

pub(super) fn changed_while_read(file: &Location) -> Error {
    error!(
        "FAILED_READ_FILE",
        "{file} changed while it was read. Run the statement again."
    )
}

impl FileStatus {
    /// A local file of which only the size is known.
    pub fn new(location: Location, size: u64) -> FileStatus {
        FileStatus {
            location,
            size,
            modified: 0,
            tag: None,
            store: local::store(),
        }
    }

    pub fn open(&self) -> Result<Handle> {
        self.store.clone().open(self)
    }
}
