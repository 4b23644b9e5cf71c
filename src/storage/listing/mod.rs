//! The one lister. It finds the files at a location by Spark's rules, in any store's [`Tree`].

mod glob;

use std::collections::BTreeMap;

use super::commit::view::FoundWrites;
use super::{Child, Entry, FileStatus, Location, Tree};
use crate::base::error::{Error, Result, error};
use crate::base::interrupt;
pub use glob::{NameFilter, before_pattern, is_pattern};

/// Ends the name of a file that Hadoop has not finished copying.
pub const COPYING: &str = "._COPYING_";
/// The folder in which a streaming query logs the files that it has committed.
pub const SINK_FOLDER: &str = "_spark_metadata";
/// Ends the name of the object with which Hadoop's older S3 clients mark a folder.
const FOLDER_MARKER: &str = "_$folder$";

/// Whether an entry is hidden or is bookkeeping, as `_SUCCESS` and `.part-0.crc` are.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || name.ends_with(COPYING)
}

pub fn not_found(location: &Location) -> Error {
    error!("PATH_NOT_FOUND", "There is nothing at {location}.")
}

/// What a location names.
pub enum Target {
    File(FileStatus),
    Folder,
    /// The files and the folders that a glob matches. There is at least one.
    Glob(BTreeMap<Location, Entry>),
}

/// Finds out what a location names. A name that exists as it is written is no glob.
pub fn target(tree: &dyn Tree, location: &Location) -> Result<Target> {
    match tree.entry(location)? {
        Some(Entry::File(file)) => Ok(Target::File(file)),
        Some(Entry::Folder) => Ok(Target::Folder),
        None => {
            let matches = glob::matches(tree, location)?;
            if matches.is_empty() {
                return Err(not_found(location));
            }
            Ok(Target::Glob(matches))
        }
    }
}

/// Fails for a folder whose files must not be listed.
pub type FolderCheck<'a> = dyn FnMut(&Location) -> Result<()> + 'a;

/// The files at or below `root` that are not hidden, in the order of their paths. Like Spark, it
/// follows symbolic links. `check_folder` is asked about every folder from which it takes a file.
pub fn files_below<'a>(
    tree: &'a dyn Tree,
    root: &Location,
    entry: Entry,
    check_folder: &'a mut FolderCheck<'a>,
) -> Result<Vec<FileStatus>> {
    let mut walk = Walk {
        tree,
        check_folder,
        open_folders: Vec::new(),
        files: Vec::new(),
    };
    walk.check_folders_of_file(root, &entry)?;
    tree.prefetch(root)?;
    walk.visit(root, entry)?;
    Ok(walk.files)
}

fn is_data_file(location: &Location, entry: &Entry) -> bool {
    matches!(entry, Entry::File(_)) && !location.name().ends_with(FOLDER_MARKER)
}

struct Walk<'a> {
    tree: &'a dyn Tree,
    check_folder: &'a mut FolderCheck<'a>,
    /// The folders that the walk is in, with their links followed.
    open_folders: Vec<Location>,
    files: Vec<FileStatus>,
}

impl Walk<'_> {
    /// Checks the folder in which a file seems to lie, and the one in which it really does. That is
    /// needed for a link, and for a file that the walk did not reach through its folder.
    fn check_folders_of_file(&mut self, location: &Location, entry: &Entry) -> Result<()> {
        if !is_data_file(location, entry) {
            return Ok(());
        }
        for file in [location, &self.tree.follow_links(location)] {
            let folder = file.parent().unwrap_or_else(|| location.clone());
            (self.check_folder)(&folder)?;
        }
        Ok(())
    }

    fn visit(&mut self, location: &Location, entry: Entry) -> Result<()> {
        interrupt::checkpoint();
        let is_data = is_data_file(location, &entry);
        match entry {
            Entry::Folder => self.descend(location)?,
            Entry::File(file) if is_data => self.files.push(file),
            Entry::File(_) => {}
        }
        Ok(())
    }

    fn descend(&mut self, folder: &Location) -> Result<()> {
        (self.check_folder)(folder)?;
        let real = self.tree.follow_links(folder);
        if self.open_folders.contains(&real) {
            return Err(folder.read_error(format_args!("a symbolic link leads back to {real}.")));
        }

        self.open_folders.push(real);
        let children = self.tree.children(folder)?;
        match FoundWrites::among(&children) {
            None => self.visit_all(children)?,
            Some(writes) => {
                let mut files = if writes.has_foreign {
                    writes.committed_files(folder, |tree| self.list_again(tree, folder))?
                } else {
                    let start = self.files.len();
                    self.visit_all(children)?;
                    self.files.split_off(start)
                };
                files.retain(|file| writes.keeps(file));
                self.files.extend(files);
            }
        }
        self.open_folders.pop();
        Ok(())
    }

    /// The files that a newer tree has in and below a folder, whatever writes are under way there.
    fn list_again(&mut self, tree: &dyn Tree, folder: &Location) -> Result<Vec<FileStatus>> {
        let mut check_folder = |folder: &Location| (self.check_folder)(folder);
        let mut walk = Walk {
            tree,
            check_folder: &mut check_folder,
            open_folders: Vec::new(),
            files: Vec::new(),
        };
        tree.prefetch(folder)?;
        walk.visit_all(tree.children(folder)?)?;
        Ok(walk.files)
    }

    fn visit_all(&mut self, children: Vec<Child>) -> Result<()> {
        for child in children {
            if is_hidden(&child.location.name()) {
                continue;
            }
            let entry = child.entry(self.tree)?;
            if child.is_link {
                self.check_folders_of_file(&child.location, &entry)?;
            }
            self.visit(&child.location, entry)?;
        }
        Ok(())
    }
}
