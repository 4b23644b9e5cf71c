//! Where a replaced file waits for its last reader.
//!
//! The commit that replaces a file gives it a hidden name in the same folder, so that other engines
//! stop reading it. That name follows from what a listing says of the file, so a statement that
//! listed it earlier still finds it, in any process, even when another file has taken its place.

use std::fs::File;
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_64;

use super::DataFile;
use super::listing::local_file;
use crate::error::{Error, Result, bail};

pub const PREFIX: &str = ".costql-replaced-";

fn hidden_beside(path: &Path, version: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let hash = XxHash3_64::oneshot(&[name, b"/", version.as_bytes()].concat());
    path.with_file_name(format!("{PREFIX}{hash:016x}"))
}

pub fn path_of_file(file: &DataFile) -> PathBuf {
    hidden_beside(&file.path, &format!("{} {}", file.size, file.modified))
}

/// A symbolic link to a folder is retired in place of the files behind it.
pub fn path_of_link(link: &Path) -> PathBuf {
    hidden_beside(link, "link")
}

/// Nothing, unless `path` holds the file that was listed.
fn open_same(path: &Path, file: &DataFile) -> Option<File> {
    let opened = File::open(path).ok()?;
    let found = local_file(PathBuf::new(), &opened.metadata().ok()?);
    let is_same = found.size == file.size && (file.modified == 0 || found.modified == file.modified);
    is_same.then_some(opened)
}

fn open_retired(file: &DataFile) -> Option<File> {
    let behind_link = |link: &Path| Some(path_of_link(link).join(file.path.strip_prefix(link).ok()?));
    let behind_links = file.path.ancestors().skip(1).filter_map(behind_link);
    // A managed table knows its files without their times, and this reader may have listed its folder.
    let as_managed = path_of_file(&DataFile::new(file.path.clone(), file.size));
    [path_of_file(file), as_managed].into_iter().chain(behind_links).find_map(|path| open_same(&path, file))
}

/// Opens a local file, wherever a commit has moved it since it was listed.
pub fn open(file: &DataFile) -> Result<File> {
    let failed = |cause| Error::reading(&file.path, cause);
    // A pipe must be opened only once.
    if std::fs::metadata(&file.path).is_ok_and(|metadata| !metadata.is_file()) {
        return File::open(&file.path).map_err(failed);
    }
    if let Some(opened) = open_same(&file.path, file).or_else(|| open_retired(file)) {
        return Ok(opened);
    }
    let opened = File::open(&file.path).map_err(failed)?;
    let size = opened.metadata().map_err(failed)?.len();
    if file.modified == 0 && size != file.size {
        bail!(
            "FAILED_READ_FILE",
            "{} has {size} bytes, and its table recorded {}. Restore it, or accept a managed table's file as it is with REFRESH TABLE.",
            file.path.display(),
            file.size
        );
    }
    Ok(opened)
}
