//! Finds a table's files among a bucket's keys, by the rules for local folders.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::Bucket;
use crate::error::{Result, bail};
use crate::files::delta::LOG_FOLDER;
use crate::files::listing::{Found, HUDI_FOLDER, is_hidden, table_format};
use crate::files::{Options, location};

/// The folder of the table format that a listed file is bookkeeping of, and that format.
fn table_format_of(file: &Path) -> Option<(&'static str, &Path)> {
    file.ancestors().skip(1).find_map(|folder| {
        let format = match folder.file_name()?.to_str()? {
            LOG_FOLDER => "Delta",
            HUDI_FOLDER => "Hudi",
            "metadata" if file.to_string_lossy().ends_with("metadata.json") => "Iceberg",
            _ => return None,
        };
        Some((format, folder.parent()?))
    })
}

/// The part of a location before any pattern.
fn before_pattern(location: &Path) -> PathBuf {
    location.to_string_lossy().split('/').take_while(|part| !part.contains(['*', '?', '['])).join("/").into()
}

/// A listing shows what lies below a location. This asks about each folder above it.
pub fn refuse_remote_table_above(bucket: &Bucket, location: &Path) -> Result<()> {
    let (prefix, has_log) = (before_pattern(location), |folder: &&Path| bucket.has_objects(&folder.join(LOG_FOLDER)));
    let mut folders = prefix.ancestors().skip(1).filter(|folder| location::in_s3(folder).is_some());
    folders.find(has_log).map_or(Ok(()), |table| Err(table_format("Delta", table)))
}

pub fn list_remote(bucket: &Arc<Bucket>, location: &Path, options: &Options) -> Result<Vec<Found>> {
    let (written, prefix) = (location.to_string_lossy(), before_pattern(location));
    let listed = bucket.objects(&prefix)?.into_iter().map(|listed| bucket.file(location, listed)).collect_vec();
    // As for local files, a name that is there as it is written is no pattern.
    let is_literal = listed.iter().any(|file| file.path.starts_with(location));
    let parts = written.split('/').collect_vec();
    let plain = if is_literal { parts.len() } else { prefix.to_string_lossy().split('/').count() };
    // A folder is an empty object, if it is one at all.
    let files = listed.into_iter().filter(|file| file.size > 0).sorted_by(|a, b| a.path.cmp(&b.path)).collect_vec();
    let tables = files.iter().filter_map(|file| table_format_of(&file.path)).dedup().collect_vec();
    let patterns = parts[plain..].iter().map(|part| glob::Pattern::new(part).ok()).collect_vec();
    let mut found = Vec::new();
    for file in files.iter().filter(|file| !is_literal || file.path.starts_with(location)) {
        let path = file.path.to_string_lossy();
        let names = path.split('/').skip(plain).collect_vec();
        let is_match = |(pattern, name): (&Option<glob::Pattern>, &&str)| {
            pattern.as_ref().is_some_and(|pattern| pattern.matches(name))
        };
        if names.len() < patterns.len()
            || !patterns.iter().zip(&names).all(is_match)
            || names.iter().any(|name| is_hidden(name))
        {
            continue;
        }
        if let Some((format, folder)) =
            tables.iter().find(|(_, folder)| !names.is_empty() && file.path.starts_with(folder))
        {
            return Err(table_format(format, folder));
        }
        found.push(Found::new(file.clone(), names.len() - patterns.len(), options)?);
    }
    if found.is_empty() && !is_literal {
        bail!("PATH_NOT_FOUND", "There is nothing at {written}.");
    }
    Ok(found)
}
