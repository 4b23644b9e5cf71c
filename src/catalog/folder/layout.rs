//! How Spark and Hive lay a warehouse out: `TABLE` for the default database, and `NAME.db/TABLE`.

use std::collections::BTreeMap;

use crate::base::error::Result;
use crate::catalog::DEFAULT_DATABASE;
use crate::storage::Location;
use crate::tables::commit::ownership::METASTORE_FILE;
use crate::tables::{Sources, is_log_name};

const DATABASE_SUFFIX: &str = ".db";
/// The file with which a writer marks a table that it has finished.
const SUCCESS_FILE: &str = "_SUCCESS";
/// Derby's files, which Spark may leave beside its tables.
const DERBY_FOLDER: &str = "metastore_db";
/// Ends the name of the empty folder that Spark registers for a table which lies elsewhere.
const PLACEHOLDER_SUFFIX: &str = "-__PLACEHOLDER__";
/// So many folders are looked into, to tell whether they are tables.
const MAX_PROBED_FOLDERS: usize = 20;

/// What a folder seems to be.
#[derive(Clone, Copy, PartialEq)]
pub enum FolderKind {
    /// It has a database's folder, or a table with the marks of Spark's or Hive's writers.
    SparkWarehouse,
    /// It has only folders, which can be read as tables.
    FolderOfTables,
    /// It is one of costql's own warehouses.
    OwnWarehouse,
    /// It is one table, or anything else.
    Other,
}

/// The names in a folder.
struct Contents {
    folders: Vec<String>,
    files: Vec<String>,
}

impl Contents {
    fn of(folder: &Location, sources: &Sources) -> Result<Contents> {
        let mut contents = Contents {
            folders: Vec::new(),
            files: Vec::new(),
        };
        for listed in sources.store(folder)?.list_folder(folder)? {
            let name = listed.location.name().into_owned();
            if listed.is_folder {
                contents.folders.push(name);
            } else {
                contents.files.push(name);
            }
        }
        Ok(contents)
    }

    fn data_files(&self) -> impl Iterator<Item = &String> {
        let files = self.files.iter();
        files.filter(|name| !name.starts_with(['.', '_']) && !name.ends_with("_$folder$"))
    }

    fn table_folders(&self) -> impl Iterator<Item = &String> {
        self.folders.iter().filter(|name| {
            let is_bookkeeping = name.starts_with('.')
                || ["_temporary", DERBY_FOLDER].contains(&name.as_str())
                || name.ends_with(PLACEHOLDER_SUFFIX);
            !is_bookkeeping && database_of(name).is_none()
        })
    }

    fn has_partitions(&self) -> bool {
        self.folders.iter().any(|name| name.contains('='))
    }

    /// Whether a writer has marked the folder itself as a table.
    fn is_marked(&self) -> bool {
        self.files.iter().any(|name| name == SUCCESS_FILE)
            || self.folders.iter().any(|name| is_log_name(name))
    }

    /// Whether a file is named as Spark or Hive names those that it writes.
    fn has_written_files(&self) -> bool {
        let mut files = self.data_files();
        files.any(|name| name.starts_with("part-") || name.starts_with("00000"))
    }
}

/// The database whose folder has this name, if it is one's.
fn database_of(folder_name: &str) -> Option<String> {
    let name = folder_name.to_lowercase();
    let database = name.strip_suffix(DATABASE_SUFFIX)?;
    (!database.is_empty() && !database.contains('=')).then(|| database.to_owned())
}

/// Tells a warehouse from a table by what the folder holds, with a few listings of one level.
pub fn kind_of_folder(folder: &Location, sources: &Sources) -> Result<FolderKind> {
    let top = Contents::of(folder, sources)?;
    if top.files.iter().any(|name| name == METASTORE_FILE) {
        return Ok(FolderKind::OwnWarehouse);
    }
    if top.is_marked() || top.has_partitions() || top.has_written_files() {
        return Ok(FolderKind::Other);
    }
    if top.folders.iter().any(|name| database_of(name).is_some()) {
        return Ok(FolderKind::SparkWarehouse);
    }
    // An Iceberg table has these two, and is refused by name when it is opened as one.
    let is_iceberg = top
        .table_folders()
        .all(|name| name == "data" || name == "metadata")
        && top.table_folders().any(|name| name == "metadata");
    if top.data_files().any(|name| !is_stray(name)) || is_iceberg {
        return Ok(FolderKind::Other);
    }

    let mut flat = 0;
    let mut partitioned = 0;
    for name in top.table_folders().take(MAX_PROBED_FOLDERS) {
        // One folder that cannot be listed says nothing of the others.
        let Ok(table) = Contents::of(&folder.join(name), sources) else {
            continue;
        };
        let is_transaction = name.starts_with("base_0") || name.starts_with("delta_0");
        if is_transaction {
            return Ok(FolderKind::Other);
        }
        if table.is_marked() || table.has_written_files() {
            return Ok(FolderKind::SparkWarehouse);
        }
        flat += usize::from(table.data_files().next().is_some());
        partitioned += usize::from(table.has_partitions());
    }
    // A table's partitions may start one folder down, and then only its name can tell.
    let is_named_so = folder.name().to_lowercase().contains("warehouse");
    Ok(match (flat, partitioned) {
        (0, 0) => FolderKind::Other,
        (0, 1..) if is_named_so => FolderKind::SparkWarehouse,
        (0, 1) => FolderKind::Other,
        _ => FolderKind::FolderOfTables,
    })
}

/// Whether a file is one that people and Derby leave beside tables.
fn is_stray(name: &str) -> bool {
    name.ends_with(".log") || name.ends_with(".md") || name.starts_with("README")
}

/// The folder of each database. That of `default` is the warehouse's own.
pub fn database_folders(root: &Location, sources: &Sources) -> Result<BTreeMap<String, Location>> {
    let mut folders = BTreeMap::new();
    for name in Contents::of(root, sources)?.folders {
        if let Some(database) = database_of(&name) {
            folders.insert(database, root.join(name));
        }
    }
    folders.insert(DEFAULT_DATABASE.to_owned(), root.clone());
    Ok(folders)
}

/// The folder of each table of a database, by the table's name in lower case.
pub fn table_folders(
    root: &Location,
    database: &str,
    sources: &Sources,
) -> Result<BTreeMap<String, Location>> {
    let top = Contents::of(root, sources)?;
    let mut folders = BTreeMap::new();
    let mut add = |parent: &Location, contents: &Contents| {
        for name in contents.table_folders() {
            folders.insert(name.to_lowercase(), parent.join(name));
        }
    };
    for name in &top.folders {
        if database_of(name).is_some_and(|named| named == database) {
            let parent = root.join(name);
            add(&parent, &Contents::of(&parent, sources)?);
        }
    }
    if database == DEFAULT_DATABASE {
        add(root, &top);
    }
    Ok(folders)
}
