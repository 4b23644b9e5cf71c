//! The folders of HDFS, each listed once and only when it is wanted.
//!
//! So a hidden folder such as `_temporary`, which may be large or unreadable, is never entered.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::{CALLS_AT_ONCE, Failure, Hdfs, Repeat, Status, child_location, list, path_of};
use crate::base::error::Result;
use crate::storage::listing::is_hidden;
use crate::storage::runtime::{checkpoint, wait};
use crate::storage::{Child, Entry, FileStatus, Location, Tree};

type Children = Rc<BTreeMap<Location, Entry>>;

pub(super) struct FolderTree {
    store: Arc<Hdfs>,
    top: Location,
    top_entry: Option<Entry>,
    listed: RefCell<HashMap<Location, Children>>,
}

impl FolderTree {
    pub fn new(store: Arc<Hdfs>, top: &Location) -> Result<FolderTree> {
        let listing = store.listing(top, usize::MAX)?;
        let mut tree = FolderTree {
            store,
            top: top.clone(),
            top_entry: None,
            listed: RefCell::default(),
        };
        tree.top_entry = listing.map(|listing| match &listing[..] {
            [file] if file.path == path_of(top) => tree.to_entry(top.clone(), file),
            _ => {
                tree.keep(top.clone(), &listing);
                Entry::Folder
            }
        });
        Ok(tree)
    }

    fn to_entry(&self, location: Location, status: &Status) -> Entry {
        if status.isdir {
            return Entry::Folder;
        }
        Entry::File(FileStatus {
            location,
            size: status.length as u64,
            modified: status.modification_time as i64,
            tag: None,
            store: self.store.clone(),
        })
    }

    fn keep(&self, folder: Location, listing: &[Status]) {
        let children = listing.iter().map(|status| {
            let location = child_location(&folder, status);
            (location.clone(), self.to_entry(location, status))
        });
        let children = Rc::new(children.collect());
        self.listed.borrow_mut().insert(folder, children);
    }

    /// Lists those of some existing folders that are not listed yet, many at a time.
    fn list_all(&self, folders: &[Location]) -> Result<()> {
        let mut wanted = folders.to_vec();
        wanted.retain(|folder| !self.listed.borrow().contains_key(folder));
        if wanted.is_empty() {
            return Ok(());
        }
        checkpoint();

        let name_nodes = self.store.name_nodes.clone();
        let listings = stream::iter(wanted).map(move |folder: Location| {
            let name_nodes = name_nodes.clone();
            async move {
                let path = path_of(&folder);
                let call = |client| list(client, path.clone(), usize::MAX);
                match name_nodes.call(Repeat::Freely, call).await {
                    Ok(listing) => Ok((folder, listing)),
                    Err(failure) => Err((folder, failure)),
                }
            }
        });
        let listings = wait(
            listings
                .buffer_unordered(CALLS_AT_ONCE)
                .try_collect::<Vec<_>>(),
        )?;
        let listings = listings.map_err(|(folder, failure)| match failure {
            Failure::Missing => folder
                .read_error("it was removed while its folder was listed. Run the statement again."),
            failure => self.store.explain(&failure, &folder),
        })?;
        for (folder, listing) in listings {
            self.keep(folder, &listing);
        }
        Ok(())
    }

    /// What a location holds. That is nothing unless it is a folder at or below the top.
    fn contents(&self, folder: &Location) -> Result<Children> {
        let kept = || self.listed.borrow().get(folder).cloned();
        if kept().is_none() && matches!(self.entry(folder)?, Some(Entry::Folder)) {
            self.list_all(std::slice::from_ref(folder))?;
        }
        Ok(kept().unwrap_or_default())
    }
}

impl Tree for FolderTree {
    fn entry(&self, location: &Location) -> Result<Option<Entry>> {
        if *location == self.top {
            return Ok(self.top_entry.clone());
        }
        match location.parent() {
            Some(parent) if parent.starts_with(&self.top) => {
                Ok(self.contents(&parent)?.get(location).cloned())
            }
            _ => Ok(None),
        }
    }

    fn is_folder(&self, location: &Location) -> bool {
        matches!(self.entry(location), Ok(Some(Entry::Folder)))
    }

    fn children(&self, folder: &Location) -> Result<Vec<Child>> {
        let contents = self.contents(folder)?;
        let children = contents.iter().map(|(location, entry)| Child {
            location: location.clone(),
            is_link: false,
            listed: Some(entry.clone()),
        });
        Ok(children.collect())
    }

    fn prefetch(&self, root: &Location) -> Result<()> {
        let mut level = vec![root.clone()];
        while !level.is_empty() {
            let mut next = Vec::new();
            for folder in &level {
                for (location, entry) in self.contents(folder)?.iter() {
                    if matches!(entry, Entry::Folder) && !is_hidden(&location.name()) {
                        next.push(location.clone());
                    }
                }
            }
            self.list_all(&next)?;
            level = next;
        }
        Ok(())
    }
}
