//! INSERT OVERWRITE DIRECTORY.
//!
//! The directory is written as an external table that lasts for the statement, so the one commit
//! replaces its files. No catalog says whose those are, so the folders that a slip of the hand
//! would name are refused.

use std::path::Path;

use super::declaration::columns_of_query;
use super::properties::refuse_secrets;
use super::{Command, require_distinct_names};
use crate::base::error::{Result, bail};
use crate::base::schema::Properties;
use crate::catalog::{Body, Change, DEFAULT_CATALOG, Lifetime, Table, TableDefinition, TableName};
use crate::formats::CHECKS_DELIMITERS;
use crate::frontend::sql::DirectoryDestination;
use crate::plan::Query;
use crate::storage::local::real_path;
use crate::storage::{Entry, Location};
use crate::tables::commit::{Commit, Staged};
use crate::tables::{Sources, Storage, folder};

/// The option with which a table has the files of all the folders within its own.
const RECURSIVE: &str = "recursiveFileLookup";

impl Command<'_> {
    /// Checks that a directory may be overwritten, and returns it as a table without columns.
    pub(super) fn directory(&self, destination: &DirectoryDestination) -> Result<Table> {
        // Without its variable, 'data/${day}' would name the folder of all days.
        if let Some(variable) = &self.unset_variable {
            bail!(
                "UNSUPPORTED_OVERWRITE.PATH",
                "{variable} is not set, so the wrong directory might be overwritten. Set it, even \
                 if to nothing."
            );
        }
        refuse_secrets(&destination.options)?;
        let mut storage = directory_storage(destination)?;

        let sources = &self.resolver().sources;
        let mut location = sources.qualified(Location::parse(&destination.path)?)?;
        let is_file = if let Some(written) = location.as_local() {
            // What `..` means must not depend on folders that the write itself creates.
            let path = real_path(written);
            refuse_common_folder(&path)?;
            location = Location::local(&path);
            path.symlink_metadata().is_ok() && !path.is_dir()
        } else if destination.is_local {
            bail!(
                "LOCAL_MUST_WITH_SCHEMA_FILE",
                "{location} is not on this machine. Leave LOCAL out."
            );
        } else {
            refuse_common_remote_folder(&location, sources)?;
            matches!(folder::entry_at(&location, sources)?, Some(Entry::File(_)))
        };
        if is_file {
            bail!(
                "UNSUPPORTED_INSERT.NOT_ALLOWED",
                "{location} is not a folder, so no file can be added to it."
            );
        }
        self.resolver().check_directory(&location)?;
        if location.is_remote() {
            folder::prepare_remote(&location, sources)?;
        } else {
            folder::check_writable(&location, sources)?;
        }

        storage.location = location;
        let name = TableName::new(DEFAULT_CATALOG, "", &storage.location.to_string());
        Ok(Table {
            lifetime: Lifetime::Statement,
            ..Table::new(name, TableDefinition::new(Vec::new(), Body::Files(storage)))
        })
    }

    /// Refuses a directory that holds a file which the statement's queries read.
    pub(super) fn refuse_read_directory(&self, directory: &Table) -> Result<()> {
        let location = &directory.require_storage()?.location;
        if self.resolver().has_read_within(location) {
            bail!(
                "UNSUPPORTED_OVERWRITE.PATH",
                "The query reads files in {location}, so that cannot be overwritten."
            );
        }
        Ok(())
    }
}

/// The storage of a directory, as yet without its location.
fn directory_storage(destination: &DirectoryDestination) -> Result<Storage> {
    let DirectoryDestination {
        provider,
        hive,
        options,
        ..
    } = destination;
    // No table reads these lines back, and jobs often put the delimiters in themselves.
    let properties = Properties::from([(CHECKS_DELIMITERS.to_owned(), false.to_string())]);
    let mut storage = Storage::declared(provider.as_deref(), hive, options, &properties)?;
    storage.provider.check_new_table()?;
    storage
        .options
        .retain(|key, _| !key.eq_ignore_ascii_case(RECURSIVE));
    storage
        .options
        .insert(RECURSIVE.to_owned(), true.to_string());
    Ok(storage)
}

/// Refuses the folders in which people keep files of all kinds, and those above them.
fn refuse_common_folder(real: &Path) -> Result<()> {
    let folders = [
        ("working directory", std::env::current_dir().ok()),
        ("home directory", std::env::home_dir()),
        ("temporary directory", Some(std::env::temp_dir())),
    ];
    for (title, folder) in folders {
        if folder.is_some_and(|folder| real_path(&folder).starts_with(real)) {
            bail!(
                "UNSUPPORTED_OVERWRITE.PATH",
                "{} is or holds the {title}, and all its files would be deleted. Name a folder \
                 for the result alone.",
                real.display()
            );
        }
    }
    Ok(())
}

/// Refuses the top of a store, and the folders that Hadoop's file systems have for general use.
fn refuse_common_remote_folder(folder: &Location, sources: &Sources) -> Result<()> {
    let names: Vec<&str> = folder.key().split_terminator('/').collect();
    let is_file_system = sources.store(folder)?.has_atomic_rename();
    let title = match names[..] {
        [] => "the top of its store",
        ["user"] | ["user", _] if is_file_system => "a home directory, or holds them",
        ["tmp"] if is_file_system => "the temporary directory",
        _ => return Ok(()),
    };
    bail!(
        "UNSUPPORTED_OVERWRITE.PATH",
        "{folder} is {title}, and all its files would be deleted. Name a folder for the result \
         alone."
    )
}

/// Gives a directory the columns of the query that is written to it.
pub fn take_columns(directory: &mut Table, query: &Query) -> Result<()> {
    require_distinct_names(&query.names)?;
    let mut columns = columns_of_query(query);
    directory
        .require_storage()?
        .impose_serde_types(&mut columns);
    directory.definition.columns = columns;
    Ok(())
}

/// Replaces all the files of a directory with the `staged` ones.
pub fn replace_directory(change: &Change, directory: &Table, staged: &Staged) -> Result<()> {
    let commit = Commit {
        added: Some(staged),
        ..Commit::delete(&|_| true)
    };
    change.commit(&mut directory.clone(), &commit)?;
    Ok(())
}
