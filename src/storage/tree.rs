//! The tree of folders that a listing walks: a file system's, or one made of a bucket's keys.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{FileStatus, Location};
use crate::base::error::Result;

/// A store's folders and files, as one listing sees them.
pub trait Tree {
    /// What is at a location, behind any symbolic link.
    fn entry(&self, location: &Location) -> Result<Option<Entry>>;

    fn is_folder(&self, location: &Location) -> bool;

    /// What a folder holds, in the order of the names.
    fn children(&self, folder: &Location) -> Result<Vec<Child>>;

    /// Says that all below `root` that is not hidden is about to be walked. A tree that asks a
    /// server about each folder can then ask about many at once.
    fn prefetch(&self, _root: &Location) -> Result<()> {
        Ok(())
    }

    /// The location without symbolic links, as far as it exists.
    fn follow_links(&self, location: &Location) -> Location {
        location.clone()
    }
}

#[derive(Clone)]
pub enum Entry {
    File(FileStatus),
    Folder,
}

/// A name in a folder.
pub struct Child {
    pub location: Location,
    pub is_link: bool,
    /// What it is, if the listing told. A local one is looked at only when it is wanted, since a
    /// hidden file may be gone by then.
    pub(super) listed: Option<Entry>,
}

impl Child {
    pub fn entry(&self, tree: &dyn Tree) -> Result<Entry> {
        if let Some(entry) = &self.listed {
            return Ok(entry.clone());
        }
        tree.entry(&self.location)?.ok_or_else(|| {
            self.location
                .read_error("it was removed while its folder was listed. Run the statement again.")
        })
    }
}

/// The folders that the keys of an object store imply.
#[derive(Default)]
pub(super) struct KeyTree {
    files: BTreeMap<Location, FileStatus>,
    /// Each folder, with the locations of its children.
    folders: HashMap<Location, BTreeSet<Location>>,
}

impl KeyTree {
    pub fn insert(&mut self, file: FileStatus) {
        let mut child = file.location.clone();
        while let Some(folder) = child.parent() {
            let children = self.folders.entry(folder.clone()).or_default();
            let is_new = children.insert(child);
            if !is_new {
                break;
            }
            child = folder;
        }

        // A folder is an empty object, if it is an object at all.
        if file.size == 0 {
            self.folders.entry(file.location).or_default();
        } else {
            self.files.insert(file.location.clone(), file);
        }
    }
}

impl Tree for KeyTree {
    fn entry(&self, location: &Location) -> Result<Option<Entry>> {
        if self.is_folder(location) {
            return Ok(Some(Entry::Folder));
        }
        Ok(self.files.get(location).cloned().map(Entry::File))
    }

    fn is_folder(&self, location: &Location) -> bool {
        self.folders.contains_key(location)
    }

    fn children(&self, folder: &Location) -> Result<Vec<Child>> {
        let mut children = Vec::new();
        for location in self.folders.get(folder).into_iter().flatten() {
            let child = |entry| Child {
                location: location.clone(),
                is_link: false,
                listed: Some(entry),
            };
            // In a bucket, one name can be both a file and a folder.
            if let Some(file) = self.files.get(location) {
                children.push(child(Entry::File(file.clone())));
            }
            if self.is_folder(location) {
                children.push(child(Entry::Folder));
            }
        }
        Ok(children)
    }
}
