//! The interface of a table format, which says what files a table has.
//!
//! To add one that keeps a log, implement [`TableFormat`] and [`LogFormat`], and list it in
//! `LOG_FORMATS`, in `provider.rs`.

use std::collections::HashSet;

use super::commit::{Commit, Destination, Ledger, Removed, StagedFile};
use super::{Contents, FileTable, Sources, Storage};
use crate::base::error::{Error, Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::time::Zone;
use crate::expr::Column;
use crate::formats::bounds::Bounds;
use crate::formats::{DataFile, FileFormat};
use crate::storage::Location;

/// A way to know which files make up a table. One that only reads needs `define` and `list_files`.
pub trait TableFormat: Sync {
    /// Defines a table over files that exist. What the request leaves open, the files say.
    fn define(&self, request: DefineRequest, sources: &Sources) -> Result<Discovered>;

    /// The files that make up the table now, or at the version that the request names.
    fn list_files(
        &self,
        table: &FileTable,
        contents: &Contents,
        request: &ListRequest,
        sources: &Sources,
    ) -> Result<FileList>;

    /// A column's bounds in each of `files`, if they are known without opening any. A scan leaves
    /// out the files whose bounds rule out one of its predicates.
    fn file_bounds(&self, _files: &[&DataFile], _column: &Column) -> Option<Bounds> {
        None
    }

    /// Makes files readable that another process has listed and sent. They come without their
    /// stores and without what a log says of them.
    fn receive_files(
        &self,
        _table: &FileTable,
        files: Vec<DataFile>,
        sources: &Sources,
    ) -> Result<Vec<DataFile>> {
        let received = files.into_iter().map(|file| receive_file(file, sources));
        received.collect()
    }

    /// Refuses a `change` to a table's rows, columns or properties, such as `INSERT`, before any
    /// work is done for it.
    fn check_change(&self, table_name: &str, change: &str) -> Result<()> {
        Err(Error::unsupported(format_args!(
            "{change} for {table_name}, whose format it only reads"
        )))
    }

    /// Where a commit will put a staged file.
    fn destination(
        &self,
        table: &FileTable,
        _contents: &Contents,
        file: &StagedFile,
    ) -> Result<Destination> {
        Ok(Destination {
            folder: table.location.clone(),
            file: table.location.join(&file.path),
        })
    }

    /// Adds and removes files as one step of the `ledger`'s transaction, and records that in
    /// `contents`, which the caller saves.
    fn commit(
        &self,
        table: &FileTable,
        _contents: &mut Contents,
        _commit: &Commit,
        _ledger: &dyn Ledger,
    ) -> Result<Removed> {
        Err(Error::unsupported(format_args!(
            "writing to {}, whose format it only reads",
            table.qualified_name
        )))
    }
}

/// A table format that USING names, whose log gives a table's columns and files at each version.
pub trait LogFormat: TableFormat {
    /// What follows USING, in lower case.
    fn name(&self) -> &'static str;

    /// What messages call it.
    fn title(&self) -> &'static str;

    /// The name of the log's folder within a table's. The files around such a folder are never read
    /// or changed as plain files.
    fn log_folder(&self) -> &'static str;

    /// The format of the files that hold the rows.
    fn file_format(&self) -> &'static dyn FileFormat;

    /// Whether a location is the folder of such a table.
    fn has_log_at(&self, location: &Location, sources: &Sources) -> bool;

    /// Refuses CREATE TABLE for a table that does not exist yet, or that is to be given rows.
    fn check_new_table(&self) -> Result<()>;
}

/// What a statement says of a table over existing files.
pub struct DefineRequest {
    /// The declared columns, with any partition columns last. It may be empty.
    pub columns: Vec<ColumnDefinition>,
    pub storage: Storage,
    /// The version of a table with a log, or `None` for the latest.
    pub version: Option<u64>,
    /// The zone of times in text files, unless the table's options name one.
    pub zone: Zone,
}

/// A table as its files define it.
pub struct Discovered {
    /// The data columns, then the partition columns.
    pub columns: Vec<ColumnDefinition>,
    pub storage: Storage,
    pub files: Vec<DataFile>,
    /// What the user should know of how the files were read.
    pub notice: Option<String>,
}

/// Which of a table's files are wanted. The default asks for all that it has now.
#[derive(Default)]
pub struct ListRequest {
    /// The version of a table with a log, or `None` for the latest.
    pub version: Option<u64>,
    /// Files that a warehouse of format 1 has replaced, and that still have their names.
    pub replaced: HashSet<Location>,
}

/// A table's files, and what else was learned while they were found.
#[derive(Default)]
pub struct FileList {
    pub files: Vec<DataFile>,
    /// What the user should know of files that were left out.
    pub notice: Option<String>,
    /// The folder in which an external table's partitions start.
    pub partition_base: Option<Location>,
    /// The columns and the storage as a log gives them, which may be newer than the catalog's.
    pub logged: Option<(Vec<ColumnDefinition>, Storage)>,
}

/// Connects a remote file to its store, or makes sure that a local one is what the sender saw.
fn receive_file(file: DataFile, sources: &Sources) -> Result<DataFile> {
    const UNSHARED: &str = "A worker must see the shell's files, at the same paths.";

    let location = &file.location;
    if location.is_remote() {
        let store = sources.store(location)?;
        return Ok(DataFile { store, ..file });
    }

    let opened =
        crate::storage::retired::open(&file.status()).map_err(|error| error.with_note(UNSHARED))?;
    let metadata = opened
        .metadata()
        .map_err(|cause| location.read_error(cause))?;
    if metadata.len() != file.size {
        bail!(
            "FAILED_READ_FILE",
            "{location} has {} bytes for the shell, and {} for a worker. {UNSHARED}",
            file.size,
            metadata.len()
        );
    }
    Ok(file)
}
