//! Partition discovery: which of the files at a location are a table's, and which `column=value`
//! folders each lies in. The rules are Spark's.

use std::path::{Path, PathBuf};

use super::sink;
use crate::base::error::{Error, Result, error};
use crate::formats::Options;
use crate::storage::listing::{self, NameFilter, Target, before_pattern};
use crate::storage::{Entry, FileStatus, Location};
use crate::tables::Sources;
use crate::tables::guards::{ForeignTableGuard, refuse_transactional};
use crate::tables::partitions::{FoundFile, PartitionFolder};

#[derive(Default)]
pub struct Listing {
    /// In the order of their paths.
    pub found: Vec<FoundFile>,
    /// A file that was left out, as in Spark, because its folder is no partition's.
    pub passed_over: Option<Location>,
    /// A file without rows, in which the writer of a folder left the columns of all its files.
    pub summary: Option<FileStatus>,
    /// The folder in which the partitions' folders start.
    pub partition_base: Option<Location>,
}

/// What the caller knows of a location.
#[derive(Default)]
pub struct ListingScope<'a> {
    /// Whether it is a managed table's folder, which is that table's whatever lies around it.
    pub is_managed: bool,
    /// Whether it is no error if nothing is there.
    pub may_be_missing: bool,
    /// Locations within it that are partitions' own, and so are listed by themselves.
    pub skipped: Vec<&'a Location>,
    /// The names that a summary file may have, with the best first.
    pub summary_names: &'a [&'a str],
}

/// Lists a location, which is a file, a folder or a glob.
pub fn list(
    location: &Location,
    options: &Options,
    scope: &ListingScope,
    sources: &Sources,
) -> Result<Listing> {
    let tree = sources.store(location)?.tree(&before_pattern(location))?;
    let tree = &*tree;
    if scope.may_be_missing
        && before_pattern(location) == *location
        && tree.entry(location)?.is_none()
    {
        return Ok(Listing::default());
    }
    let mut guard = ForeignTableGuard::new(tree, scope.is_managed.then_some(location));
    let mut files_below = |root: &Location, entry: Entry| {
        let mut check_folder = |folder: &Location| guard.refuse_tables_around(folder);
        listing::files_below(tree, root, entry, &mut check_folder)
    };

    let name_filter = match &options.name_filter {
        Some(pattern) => Some(NameFilter::new(pattern)?),
        None => None,
    };
    let is_wanted = |file: &FileStatus| {
        let location = &file.location;
        let is_skipped = scope.skipped.iter().any(|own| location.starts_with(own));
        let filter = name_filter.as_ref();
        !is_skipped && filter.is_none_or(|filter| filter.matches(&location.name()))
    };

    let mut listing = Listing::default();
    let mut add = |root: &Location, mut files: Vec<FileStatus>| {
        files.retain(is_wanted);
        refuse_transactional(root, &files)?;
        listing.add(root, files, options)
    };
    match listing::target(tree, location)? {
        // One file of a table with a log, named outright, is read as the plain file that it is.
        Target::File(file) => add(location, vec![file])?,
        Target::Folder => {
            let files = files_below(location, Entry::Folder)?;
            add(location, sink::committed(tree, location, files)?)?;
            for name in scope.summary_names {
                if let Ok(Some(Entry::File(file))) = tree.entry(&location.join(name)) {
                    listing.summary = Some(file);
                    break;
                }
            }
        }
        Target::Glob(matches) => {
            for (root, entry) in matches {
                add(&root, files_below(&root, entry)?)?;
            }
        }
    }
    Ok(listing)
}

fn not_a_partition(file: &Location) -> Error {
    error!(
        "CONFLICTING_DIRECTORY_STRUCTURES",
        "{file} lies in a folder that is not named column=value. To read all folders, add OPTIONS \
         (recursiveFileLookup 'true')."
    )
}

pub fn passed_over_notice(file: &Location) -> String {
    format!(
        "As in Spark, {file} is not read, since it lies in no folder named column=value. To read \
         all folders, add OPTIONS (recursiveFileLookup 'true')."
    )
}

/// The folders that name a file's partition.
struct PartitionPath<'a> {
    /// The folder that holds the first of them, from the root of the listing.
    base: &'a Path,
    folders: Vec<PartitionFolder>,
}

/// The last run of `column=value` folders in the path of a file from the root of its listing.
fn partition_path(file: &Path) -> Option<PartitionPath<'_>> {
    let mut base = None;
    let mut folders = Vec::new();
    for folder in file.ancestors().skip(1) {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        match PartitionFolder::parse(&name) {
            Some(named) => {
                folders.push(named);
                base = folder.parent();
            }
            None if folders.is_empty() => {}
            None => break,
        }
    }
    folders.reverse();
    Some(PartitionPath {
        base: base?,
        folders,
    })
}

impl Listing {
    /// A file that was left out, if no other has rows.
    pub fn only_passed_over(&self) -> Option<&Location> {
        let is_empty = self.found.iter().all(|found| found.file.size == 0);
        self.passed_over.as_ref().filter(|_| is_empty)
    }

    /// Refuses a location that would seem empty, though it has files in other folders.
    pub fn refuse_only_passed_over(&self) -> Result<()> {
        match self.only_passed_over() {
            Some(file) => Err(not_a_partition(file)),
            None => Ok(()),
        }
    }

    /// Adds the files below one root. All their partitions' folders must start in one folder.
    /// If there are no partitions, only the files of `root` itself count.
    fn add(&mut self, root: &Location, files: Vec<FileStatus>, options: &Options) -> Result<()> {
        let without_partition = |file| FoundFile {
            file,
            folders: Vec::new(),
        };
        if options.recursive {
            self.found.extend(files.into_iter().map(without_partition));
            return Ok(());
        }

        let mut common_base: Option<PathBuf> = None;
        let mut others = Vec::new();
        for file in files {
            let inside = file.location.strip_prefix(root);
            let Some(PartitionPath { base, folders }) = inside.and_then(partition_path) else {
                others.push(file);
                continue;
            };
            if common_base.get_or_insert_with(|| base.to_owned()) != base {
                return Err(not_a_partition(&file.location));
            }
            self.found.push(FoundFile { file, folders });
        }

        for file in others {
            let inside = file.location.strip_prefix(root);
            let is_at_top = inside.is_some_and(|path| path.components().count() <= 1);
            if common_base.is_none() && is_at_top {
                self.found.push(without_partition(file));
            } else if file.size > 0 {
                self.passed_over.get_or_insert(file.location);
            }
        }
        self.partition_base = common_base.map(|base| root.join(base));
        Ok(())
    }
}
