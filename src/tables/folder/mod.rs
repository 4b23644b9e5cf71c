//! External tables, whose files are whatever their location holds when a statement starts.

mod define;
mod discovery;
mod sink;

use std::collections::HashSet;

use super::commit::{Commit, Ledger, Removal, Removed, Replacement, move_files};
use super::guards::{refuse_remote_writing, refuse_writing};
use super::partitions::{FoundFile, Normalizer, padded_values, partitioned};
use super::{
    Contents, DefineRequest, Discovered, FileList, FileTable, ListRequest, Sources, TableFormat,
};
use crate::base::error::{Result, bail, error};
use crate::formats::{DataFile, Options};
use crate::storage::commit::{keep_folder, recover};
use crate::storage::listing::is_pattern;
use crate::storage::local::create_folder;
use crate::storage::{Entry, Location};
use discovery::{ListingScope, passed_over_notice};

pub(super) struct Folder;

impl TableFormat for Folder {
    fn define(&self, request: DefineRequest, sources: &Sources) -> Result<Discovered> {
        define::define(request, sources)
    }

    fn list_files(
        &self,
        table: &FileTable,
        contents: &Contents,
        request: &ListRequest,
        sources: &Sources,
    ) -> Result<FileList> {
        let mut list = files_in_folder(table, contents, request, sources)?;
        add_located_partitions(&mut list, table, contents, sources)?;
        Ok(list)
    }

    fn check_change(&self, _table_name: &str, _change: &str) -> Result<()> {
        Ok(())
    }

    fn commit(
        &self,
        table: &FileTable,
        contents: &mut Contents,
        commit: &Commit,
        ledger: &dyn Ledger,
    ) -> Result<Removed> {
        let replacement = match &commit.removal {
            // An external table's files are not its own to delete.
            Removal::Table { .. } => return Ok(Removed::Nothing),
            Removal::Nothing => Replacement::default(),
            Removal::Partitions(overwrite) => {
                if let Some(folder) = table.location.as_local() {
                    refuse_writing(folder, None)?;
                }
                let request = ListRequest::default();
                let list = files_in_folder(table, contents, &request, ledger.sources())?;
                overwrite.split(table, list.files)?
            }
        };
        move_files(table, &replacement, commit.added, ledger)?;
        commit.record(contents);
        Ok(replacement.removed)
    }
}

/// The files that a table's own folder holds now, whatever the catalog lists.
pub(super) fn files_in_folder(
    table: &FileTable,
    contents: &Contents,
    request: &ListRequest,
    sources: &Sources,
) -> Result<FileList> {
    let storage = &table.storage;
    if storage.has_outdated_glob {
        bail!(
            "INVALID_GLOB_PATTERN",
            "In {}, `**` meant any depth when the table was made, and now means one folder. Create \
             the table again, with OPTIONS (recursiveFileLookup 'true', pathGlobFilter '...') or \
             with a choice of depths such as {{*,*/*}}.",
            storage.location
        );
    }

    let options = storage.parse_options()?;
    let partitions = &contents.partitions;
    let own_locations = partitions.iter().flat_map(|partition| &partition.location);
    let scope = ListingScope {
        is_managed: storage.managed,
        may_be_missing: storage.may_lack_folder,
        skipped: own_locations.collect(),
        ..ListingScope::default()
    };
    let listing = discovery::list(&table.location, &options, &scope, sources)?;
    let notice = listing.only_passed_over().map(passed_over_notice);
    let mut found = listing.found;
    found.retain(|found| !request.replaced.contains(&found.file.location));

    let columns = table.partition_columns();
    let zone = sources.folder_zone(&options);
    let mut files = partitioned(found, columns, zone)?;
    for file in &mut files {
        file.partition = padded_values(std::mem::take(&mut file.partition), columns);
    }

    let normalizer = Normalizer::new(columns, zone);
    let not_in_folder: HashSet<_> = partitions
        .iter()
        .filter(|partition| partition.dropped || partition.location.is_some())
        .map(|partition| normalizer.normalize(&partition.values).into_owned())
        .collect();
    files.retain(|file| !not_in_folder.contains(&file.partition));

    Ok(FileList {
        files,
        notice,
        partition_base: listing.partition_base,
        logged: None,
    })
}

/// Adds the files of the partitions that have a LOCATION of their own.
pub(super) fn add_located_partitions(
    list: &mut FileList,
    table: &FileTable,
    contents: &Contents,
    sources: &Sources,
) -> Result<()> {
    for partition in &contents.partitions {
        let Some(location) = &partition.location else {
            continue;
        };
        let options = table.storage.parse_options()?;
        let listing = discovery::list(location, &options, &ListingScope::default(), sources)?;
        if list.notice.is_none() {
            list.notice = listing.only_passed_over().map(passed_over_notice);
        }
        for file in partitioned(listing.found, &[], sources.folder_zone(&options))? {
            list.files.push(DataFile {
                partition: partition.values.clone(),
                ..file
            });
        }
    }
    Ok(())
}

/// The files that a table at a location would have, in the order of their paths.
pub fn files_at(
    location: &Location,
    options: &Options,
    sources: &Sources,
) -> Result<Vec<FoundFile>> {
    let listing = discovery::list(location, options, &ListingScope::default(), sources)?;
    listing.refuse_only_passed_over()?;
    Ok(listing.found)
}

/// The files at a location, which must have none in a folder that a table would pass over.
pub fn every_file_at(location: &Location, sources: &Sources) -> Result<Vec<FoundFile>> {
    let listing = discovery::list(
        location,
        &Options::default(),
        &ListingScope::default(),
        sources,
    )?;
    if let Some(file) = listing.passed_over {
        return Err(error!(
            "CONFLICTING_DIRECTORY_STRUCTURES",
            "{file} lies in a folder within {location}, and would be left out. Name the files \
             with a glob."
        ));
    }
    Ok(listing.found)
}

/// What is at a location, if anything.
pub fn entry_at(location: &Location, sources: &Sources) -> Result<Option<Entry>> {
    let store = sources.store(location)?;
    // That takes one request, where a tree may take a listing of the whole folder.
    if store.try_is_folder(location)? {
        return Ok(Some(Entry::Folder));
    }
    store.tree(location)?.entry(location)
}

/// Whether CREATE TABLE is to make a folder at a location where there is nothing.
///
/// No store can say what is missing there, so the name decides. One that looks like a file's or a
/// glob is taken for a mistake.
pub fn is_folder_to_create(location: &Location, sources: &Sources) -> Result<bool> {
    let path = location.path();
    let is_plain = path.to_str().is_some_and(|text| !is_pattern(text));
    Ok(is_plain && path.extension().is_none() && !exists(location, sources)?)
}

pub fn exists(location: &Location, sources: &Sources) -> Result<bool> {
    match location.as_local() {
        Some(path) => Ok(path.exists()),
        None => Ok(entry_at(location, sources)?.is_some()),
    }
}

/// Creates the folder of a new external table, unless it would lie in a table with a log.
pub fn create(folder: &Location, sources: &Sources) -> Result<()> {
    check_writable(folder, sources)?;
    match folder.as_local() {
        Some(path) => create_folder(path),
        None => keep_folder(&*sources.store(folder)?, folder),
    }
}

/// Refuses a folder, which need not exist yet, if it is a table with a log or lies in one.
pub fn check_writable(folder: &Location, sources: &Sources) -> Result<()> {
    match folder.as_local() {
        Some(path) => refuse_writing(path, None),
        None => refuse_remote_writing(&sources.store(folder)?, folder),
    }
}

/// Readies a remote folder for a statement that changes it, before that lists it or holds a lock.
/// The warehouse does as much for a local one.
pub fn prepare_remote(folder: &Location, sources: &Sources) -> Result<()> {
    if !folder.is_remote() {
        return Ok(());
    }
    // Unlike the check, this tells why a store cannot be reached.
    recover(&sources.store(folder)?, folder)?;
    check_writable(folder, sources)
}

/// A file at or below a location, even a hidden one, that no write of costql's has left there.
pub fn any_file_in(folder: &Location, sources: &Sources) -> Result<Option<Location>> {
    const OWN_PREFIX: &str = ".costql-";

    if let Some(Entry::File(file)) = entry_at(folder, sources)? {
        return Ok(Some(file.location));
    }
    prepare_remote(folder, sources)?;
    let store = sources.store(folder)?;
    let mut unlisted = vec![folder.clone()];
    while let Some(next) = unlisted.pop() {
        let children = store.list_folder(&next)?.into_iter();
        for child in children.filter(|child| !child.location.name().starts_with(OWN_PREFIX)) {
            if !child.is_folder {
                return Ok(Some(child.location));
            }
            unlisted.push(child.location);
        }
    }
    Ok(None)
}
