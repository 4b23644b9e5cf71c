//! The one commit, through which every write, drop and truncate changes a table's files.
//!
//! costql deletes only a file that the table owned, as the same file, inside the table's own
//! folder, in a commit that checked the version it read. A write goes through these steps:
//!
//! 1. Its rows go to files in a staging folder, which no reader lists.
//! 2. With the metastore locked, it checks that what it replaces is what it read, and asks
//!    [`ownership`] whether each file is the table's to replace.
//! 3. It writes its plan to the [`journal`], moves the new files into place, gives the old ones
//!    hidden names, and syncs the folders. If it dies here, the next statement undoes the moves.
//! 4. The metastore commits, with the hidden names listed as [`garbage`].
//! 5. Once no statement is running, the garbage is deleted. Only names that costql made up are
//!    ever unlinked, so a file that someone has since put in an old one's place is safe.
//!
//! A table format turns a [`Commit`] into a [`Replacement`], and [`move_files`] takes steps 2 and
//! 3. The [`Ledger`] is the metastore's side of them. In a [`remote`] folder, a record in the
//! folder itself stands in for the journal and the garbage.

pub mod garbage;
pub mod journal;
pub mod ownership;
pub mod remote;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::partitions::Selection;
use super::{Contents, FileTable, Partition, Sources, Storage, TableId};
use crate::base::error::{Error, Result, bail, error};
use crate::formats::{DataFile, PartitionValues, fingerprint};
use crate::storage::commit::FolderChange;
use crate::storage::{Location, retired};
use garbage::STAGING;
use journal::Move;
use ownership::{Claim, Territory, name_of};

/// What a commit needs of the transaction that it is part of, which keeps all other writers and
/// readers of the warehouse waiting.
pub trait Ledger {
    /// The warehouse's folder.
    fn root(&self) -> &Path;

    fn sources(&self) -> &Sources;

    /// The wanted ones among the locations of the warehouse's tables and partitions. A
    /// session's temporary tables and its permanent ones count for each other.
    fn claims(&self, is_wanted: &dyn Fn(&Claim) -> bool) -> Result<Vec<Claim>>;

    /// The folders of the managed tables of any other warehouse that holds `real_folder`.
    fn foreign_claims(&self, real_folder: &Path) -> Vec<Claim>;

    /// Makes moves durably, such that they are undone unless the transaction commits.
    fn carry_out(&self, moves: &[Move]) -> Result<()>;

    /// Lists `path` as [`garbage::Garbage`]. Both paths are absolute, or start in the warehouse.
    fn discard(&self, path: &Path, kept_folder: &Path) -> Result<()>;

    /// Erases the values in another table's statistics, if it reads any of the files that have
    /// these [real names](ownership::real_name).
    fn forget_values(&self, table: TableId, files: &HashSet<PathBuf>) -> Result<()>;
}

/// A change to a table's files.
pub struct Commit<'a> {
    pub added: Option<&'a Staged>,
    pub removal: Removal<'a>,
}

/// New files, and the staging folder that holds them.
pub struct Staged {
    pub folder: PathBuf,
    pub files: Vec<StagedFile>,
}

pub struct StagedFile {
    /// The path from the staging folder, which will be its path from the table's folder.
    pub path: PathBuf,
    pub size: u64,
    pub rows: u64,
    pub partition: PartitionValues,
}

/// Where a staged file goes.
pub struct Destination {
    /// The folder of its table, or of its partition if that is listed by itself.
    pub folder: Location,
    pub file: Location,
}

/// Which files a commit takes out of a table.
pub enum Removal<'a> {
    Nothing,
    Partitions(Overwrite<'a>),
    /// The table is dropped.
    Table {
        heir: Option<Heir<'a>>,
    },
}

/// The partitions whose files go. A table without partition columns is one partition.
pub struct Overwrite<'a> {
    pub is_replaced: &'a dyn Fn(&PartitionValues) -> bool,
    /// The table's files as the statement saw them, if its new rows may come from those.
    pub read: Option<&'a [DataFile]>,
    /// The PARTITION clause of a static overwrite. That empties the folders which it names, even if
    /// they are no registered partition's.
    pub clause: Option<&'a Selection>,
    /// Reads all the table's registered partitions, of which its contents may have only some.
    pub read_partitions: Option<&'a dyn Fn() -> Result<Vec<Partition>>>,
}

/// The table that replaces a dropped one.
#[derive(Clone, Copy)]
pub struct Heir<'a> {
    pub storage: &'a Storage,
    /// The existing files that it is defined over, which must stay.
    pub files: &'a [DataFile],
}

/// How many of a table's rows a commit took away.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Removed {
    #[default]
    Nothing,
    Some,
    All,
}

/// The files in a table's folder that a commit removes, and those that it leaves.
#[derive(Default)]
pub(super) struct Replacement {
    pub old: Vec<DataFile>,
    pub kept: Vec<DataFile>,
    pub removed: Removed,
}

pub fn changed_meanwhile(table_name: &str) -> Error {
    error!(
        "CONCURRENT_MODIFICATION",
        "Another process changed {table_name} while the statement ran, so the statement changed \
         nothing. Run it again."
    )
}

impl<'a> Commit<'a> {
    pub fn append(staged: &'a Staged) -> Self {
        Commit {
            added: Some(staged),
            removal: Removal::Nothing,
        }
    }

    /// Deletes the files of some partitions, and adds none.
    pub fn delete(is_deleted: &'a dyn Fn(&PartitionValues) -> bool) -> Self {
        Commit {
            added: None,
            removal: Removal::Partitions(Overwrite {
                is_replaced: is_deleted,
                read: None,
                clause: None,
                read_partitions: None,
            }),
        }
    }

    pub(super) fn added_files(&self) -> impl Iterator<Item = &StagedFile> {
        self.added.iter().flat_map(|staged| &staged.files)
    }

    /// Records the partitions that got files, and that the table has changed.
    pub(super) fn record(&self, contents: &mut Contents) {
        for file in self.added_files() {
            if !file.partition.is_empty() {
                contents.partition(&file.partition).dropped = false;
            }
        }
        contents.version += 1;
    }
}

impl StagedFile {
    pub fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }
}

impl Heir<'_> {
    /// Whether it is a managed table in the same folder as the `old` one.
    pub fn takes_folder_of(&self, old: &Storage) -> bool {
        self.storage.managed && self.storage.location == old.location
    }
}

impl Overwrite<'_> {
    /// Splits the files that a table has now. Fails if those that go are not the ones that the
    /// statement read.
    pub(super) fn split(&self, table: &FileTable, files: Vec<DataFile>) -> Result<Replacement> {
        let is_replaced = |file: &DataFile| (self.is_replaced)(&file.partition);
        let (old, kept): (Vec<_>, Vec<_>) = files.into_iter().partition(is_replaced);

        if let Some(read) = self.read {
            let seen: Vec<_> = read
                .iter()
                .filter(|file| is_replaced(file))
                .cloned()
                .collect();
            if fingerprint(&seen) != fingerprint(&old) {
                return Err(changed_meanwhile(&table.qualified_name));
            }
        }

        let removed = if kept.is_empty() {
            Removed::All
        } else if old.is_empty() {
            Removed::Nothing
        } else {
            Removed::Some
        };
        Ok(Replacement { old, kept, removed })
    }
}

/// Chooses a staging folder for a write, and lists it as garbage. The caller creates it once the
/// transaction has committed. It is on a local table's file system, so that files can be moved from
/// it into place. A remote table's is in the warehouse.
pub fn reserve_staging_folder(table: &FileTable, ledger: &dyn Ledger) -> Result<PathBuf> {
    let territory = Territory::new(table, ledger)?;
    territory.check_addition(&territory.folder)?;

    let is_in_warehouse = table.storage.managed && table.storage.location.path().is_relative();
    let parent = if is_in_warehouse || table.location.is_remote() {
        Path::new("")
    } else {
        &territory.folder
    };
    let staging = parent.join(format!("{STAGING}{}", uuid::Uuid::new_v4()));
    // The folders that are created for it go too, if the write leaves them empty.
    let kept_folder = parent.ancestors().find(|folder| folder.exists());
    ledger.discard(&staging, kept_folder.unwrap_or(parent))?;
    Ok(ledger.root().join(staging))
}

/// Refuses a write that adds files to a table and removes the `replaced` ones, if its commit would
/// be refused. This changes nothing.
pub fn check_write(table: &FileTable, replaced: &[DataFile], ledger: &dyn Ledger) -> Result<()> {
    let mut territory = Territory::new(table, ledger)?;
    territory.check_addition(&territory.folder)?;
    for file in replaced {
        // A registered partition may lie anywhere.
        if !table.storage.has_registered_partitions || file.location.starts_with(&table.location) {
            territory.check_removal(&name_of(&file.location))?;
        }
    }
    Ok(())
}

/// A file or a link that is to get a hidden name.
struct Retirement {
    path: PathBuf,
    hidden: PathBuf,
}

/// Moves staged files into a table's folder, and retires the old ones.
pub(super) fn move_files(
    table: &FileTable,
    replacement: &Replacement,
    staged: Option<&Staged>,
    ledger: &dyn Ledger,
) -> Result<()> {
    let staged = staged.filter(|staged| !staged.files.is_empty());
    if replacement.old.is_empty() && staged.is_none() {
        return Ok(());
    }
    if table.location.is_remote() {
        let added = staged.iter().flat_map(|staged| &staged.files);
        let change = FolderChange {
            folder: table.location.clone(),
            added: added.map(|file| table.location.join(&file.path)).collect(),
            removed: replacement.old.iter().map(DataFile::status).collect(),
            is_emptied: staged.is_none() && replacement.kept.is_empty(),
            vacated_levels: 0,
        };
        return remote::move_files(table, vec![change], ledger);
    }

    let mut territory = Territory::new(table, ledger)?;
    let mut links = BTreeSet::new();
    let mut files = Vec::new();
    for file in &replacement.old {
        let path = file.location.require_local()?;
        if let Some(link) = territory.check_removal(path)? {
            links.insert(link);
        } else {
            files.push(Retirement {
                path: path.to_owned(),
                hidden: retired::path_of_file(&file.status()),
            });
        }
    }
    refuse_kept_behind(&links, &replacement.kept)?;
    forget_shared_values(files.iter().map(|file| &*file.path), &territory, ledger)?;

    // Links go first, since new files may need folders of their names.
    let links = links.into_iter().map(|link| Retirement {
        hidden: retired::path_of_link(&link),
        path: link,
    });
    ledger.carry_out(&retiring_moves(links, &territory, ledger)?)?;

    // New files come before the old ones go, so that another engine never finds the table empty.
    let mut moves = match staged {
        Some(staged) => placing_moves(staged, &territory)?,
        None => Vec::new(),
    };
    moves.extend(retiring_moves(files, &territory, ledger)?);
    ledger.carry_out(&moves)
}

/// Refuses to remove a symbolic link behind which lie files that are to stay.
fn refuse_kept_behind(links: &BTreeSet<PathBuf>, kept: &[DataFile]) -> Result<()> {
    let mut folders = kept
        .iter()
        .flat_map(|file| file.location.path().ancestors());
    if let Some(link) = folders.find(|folder| links.contains(*folder)) {
        bail!(
            "UNSUPPORTED_FEATURE.DELETE_THROUGH_LINK",
            "{} is a symbolic link, and costql deletes no file behind one. It can only remove the \
             link, with all the partitions behind it.",
            link.display()
        );
    }
    Ok(())
}

/// Erases the values in the statistics of the other tables that read files which are about to go.
fn forget_shared_values<'a>(
    files: impl Iterator<Item = &'a Path>,
    territory: &Territory,
    ledger: &dyn Ledger,
) -> Result<()> {
    let real_paths: HashSet<PathBuf> = files
        .filter_map(|file| territory.real_entry(file).ok())
        .collect();
    for table in territory.tables_around(&real_paths) {
        ledger.forget_values(table, &real_paths)?;
    }
    Ok(())
}

/// The moves that give files their hidden names, which this lists as garbage.
fn retiring_moves(
    retirements: impl IntoIterator<Item = Retirement>,
    territory: &Territory,
    ledger: &dyn Ledger,
) -> Result<Vec<Move>> {
    let mut moves = Vec::new();
    for Retirement { path, hidden } in retirements {
        // A link that is the table's folder itself gets its hidden name beside that folder.
        let kept_folder = if hidden.starts_with(&territory.folder) {
            territory.folder.as_path()
        } else {
            hidden.parent().unwrap_or(&hidden)
        };
        ledger.discard(&hidden, kept_folder)?;
        moves.push(Move::Retire {
            from: path,
            to: hidden,
        });
    }
    Ok(moves)
}

/// The moves that put staged files into a table's folder, after creating the folders that they
/// need.
fn placing_moves(staged: &Staged, territory: &Territory) -> Result<Vec<Move>> {
    let mut seen_folders = HashSet::new();
    let mut moves = Vec::new();
    for file in &staged.files {
        let to = territory.folder.join(&file.path);
        let folder = to.parent().unwrap_or(&to);
        if !seen_folders.contains(folder) {
            territory.check_addition(folder)?;
            let unseen: Vec<&Path> = folder
                .ancestors()
                .take_while(|above| !seen_folders.contains(*above))
                .collect();
            for above in unseen.into_iter().rev() {
                seen_folders.insert(above.to_owned());
                if !above.exists() {
                    moves.push(Move::CreateFolder(above.to_owned()));
                }
            }
        }
        moves.push(Move::Add {
            from: staged.folder.join(&file.path),
            to,
        });
    }
    Ok(moves)
}
