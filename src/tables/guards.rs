//! Keeps the files of a table with a log from being read or changed as plain files.
//!
//! The folder of a Delta, Iceberg or Hudi table also holds files whose rows were deleted, and a
//! file that is added to it is in no table until the log names it.

use std::collections::{HashMap, HashSet};
use std::io::BufReader;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use regex::Regex;
use serde::de::IgnoredAny;

use super::provider::LOG_FORMATS;
use crate::base::error::{Error, ErrorClass, Result, error};
use crate::base::threads::map_concurrently;
use crate::storage::listing::SINK_FOLDER;
use crate::storage::local::LocalStore;
use crate::storage::{Entry, FileStatus, Location, Store, Tree};

const HUDI_FOLDER: &str = ".hoodie";
const ICEBERG_FOLDER: &str = "metadata";

/// Checks folders during one listing, and remembers those that it has found to be no table's.
pub struct ForeignTableGuard<'a> {
    tree: &'a dyn Tree,
    cleared: HashSet<Location>,
}

/// Whether a file is named like Iceberg's metadata: `v3.metadata.json` or
/// `00003-<uuid>.metadata.json`, which may be compressed, or a manifest `<uuid>-m0.avro`.
fn has_iceberg_name(file: &Location) -> bool {
    const PATTERN: &str =
        r"^((v[0-9]+|[0-9]+-.+)(\.gz)?\.metadata\.json(\.gz)?|[0-9a-f-]{36}-m[0-9]+\.avro)$";
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(PATTERN).expect("a valid pattern"));
    NAME.is_match(&file.name())
}

/// Whether a file with such a name is some other document. One that is empty or cannot be read may
/// be Iceberg's.
fn is_other_document(file: &FileStatus) -> bool {
    let Ok(handle) = file.open() else {
        return false;
    };
    let members: Result<HashMap<String, IgnoredAny>, _> =
        serde_json::from_reader(BufReader::new(handle.stream()));
    members.is_ok_and(|members| !members.is_empty() && !members.contains_key("format-version"))
}

fn holds_iceberg_metadata(tree: &dyn Tree, folder: &Location) -> bool {
    let children = tree.children(folder).unwrap_or_default();
    children
        .iter()
        .filter(|child| has_iceberg_name(&child.location))
        .any(|child| match child.entry(tree) {
            Ok(Entry::File(file)) => !is_other_document(&file),
            _ => true,
        })
}

/// `kind` has its article, as in "an Iceberg".
fn refusal(folder: &Location, kind: &str, remedy: &str) -> Error {
    error!(
        ErrorClass::UnsupportedTableFormat,
        "{folder} is {kind} table, and read as plain files it would include deleted rows. {remedy}."
    )
}

fn refuse_table_at(
    folder: &Location,
    is_folder: impl Fn(&Location) -> bool,
    is_iceberg_metadata: impl Fn(&Location) -> bool,
) -> Result<()> {
    const NO_REMEDY: &str = "costql does not read those";

    for format in LOG_FORMATS {
        if is_folder(&folder.join(format.log_folder())) {
            let name = format.name();
            let remedy = format!("Write USING {name}, or {name}.`path`");
            return Err(refusal(folder, &format!("a {}", format.title()), &remedy));
        }
    }
    if is_folder(&folder.join(HUDI_FOLDER)) {
        return Err(refusal(folder, "a Hudi", NO_REMEDY));
    }
    if is_iceberg_metadata(&folder.join(ICEBERG_FOLDER)) {
        return Err(refusal(folder, "an Iceberg", NO_REMEDY));
    }
    Ok(())
}

/// A folder and those above it, both as it is written and behind any symbolic links.
fn folders_around(tree: &dyn Tree, folder: &Location) -> Vec<Location> {
    let written = folder
        .ancestors()
        .take_while(|above| above.path().file_name().is_some());
    let real = tree.follow_links(folder);
    written.chain(real.ancestors()).collect()
}

impl<'a> ForeignTableGuard<'a> {
    /// The folders above a `managed` table's are not asked about, since the catalog says whose its
    /// files are.
    pub fn new(tree: &'a dyn Tree, managed: Option<&Location>) -> Self {
        let mut cleared = HashSet::new();
        if let Some(parent) = managed.and_then(Location::parent) {
            cleared.extend(folders_around(tree, &parent));
        }
        Self { tree, cleared }
    }

    /// Fails if `folder` is a table with a log, or lies in one.
    pub fn refuse_tables_around(&mut self, folder: &Location) -> Result<()> {
        let tree = self.tree;
        for above in folders_around(tree, folder) {
            if !self.cleared.contains(&above) {
                refuse_table_at(
                    &above,
                    |folder| tree.is_folder(folder),
                    |folder| holds_iceberg_metadata(tree, folder),
                )?;
                self.cleared.insert(above);
            }
        }
        Ok(())
    }
}

/// Fails if one of the `files` below `root` is in a folder of one of Hive's transactions, such as
/// `base_0000005` or `delta_0000006_0000006_0000`. Only the metastore knows which of those count.
pub fn refuse_transactional(root: &Location, files: &[FileStatus]) -> Result<()> {
    const PATTERN: &str = r"^(base|(delete_)?delta_0[0-9]{6})_0[0-9]{6}(_[0-9]+)?(_v[0-9]+)?$";
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(PATTERN).expect("a valid pattern"));

    let mut folders = files.iter().filter_map(|file| {
        let inside = file.location.strip_prefix(root)?;
        inside.parent()?.file_name()?.to_str()
    });
    if folders.any(|name| NAME.is_match(name)) {
        let remedy = "Have Hive copy its rows to a table that is not transactional";
        return Err(refusal(root, "a transactional (ACID) Hive", remedy));
    }
    Ok(())
}

/// Whether a folder of this name makes the one that holds it pass for another engine's table.
pub fn is_log_name(name: &str) -> bool {
    [SINK_FOLDER, HUDI_FOLDER].contains(&name)
        || LOG_FORMATS.iter().any(|format| format.log_folder() == name)
}

/// The listing of a remote store shows only what lies below `top`. This asks about each folder
/// above it.
pub fn refuse_remote_tables_above(store: &Arc<dyn Store>, top: &Location) -> Result<()> {
    let mut above = top.ancestors().skip(1);
    above.try_for_each(|folder| refuse_remote_table_at(store, &folder))
}

/// Fails if a remote folder, which need not exist yet, lies in one whose files a log lists.
pub fn refuse_remote_writing(store: &Arc<dyn Store>, folder: &Location) -> Result<()> {
    let around = folder.ancestors().collect_vec();
    map_concurrently(&around, around.len(), |above| {
        refuse_remote_table_at(store, above)?;
        if store.is_folder(&above.join(SINK_FOLDER)) {
            return Err(sink_refusal(above));
        }
        Ok(())
    })?;
    Ok(())
}

fn refuse_remote_table_at(store: &Arc<dyn Store>, folder: &Location) -> Result<()> {
    let is_iceberg_metadata = |folder: &Location| {
        if !store.first_files(folder).iter().any(has_iceberg_name) {
            return false;
        }
        match store.clone().tree(folder) {
            Ok(tree) => holds_iceberg_metadata(&*tree, folder),
            Err(_) => true,
        }
    };
    refuse_table_at(
        folder,
        |folder| store.is_folder(folder),
        is_iceberg_metadata,
    )
}

fn sink_refusal(sink: &Location) -> Error {
    error!(
        "UNSUPPORTED_INSERT.NOT_ALLOWED",
        "{sink} is the output of a streaming query. Only the files in its {SINK_FOLDER} count, so \
         none can be added or replaced."
    )
}

/// Fails if a local folder, which need not exist yet, lies in one whose files a log lists.
/// `managed` is the folder of the table that is written, if that is a managed one.
pub fn refuse_writing(folder: &Path, managed: Option<&Path>) -> Result<()> {
    let folder = Location::local(folder);
    let mut guard = ForeignTableGuard::new(&LocalStore, managed.map(Location::local).as_ref());
    let sink = folders_around(&LocalStore, &folder)
        .into_iter()
        .find(|above| !guard.cleared.contains(above) && above.path().join(SINK_FOLDER).is_dir());

    guard.refuse_tables_around(&folder)?;
    sink.map_or(Ok(()), |sink| Err(sink_refusal(&sink)))
}
