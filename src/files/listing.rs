//! Finds a table's files, and the partition values in their folders' names.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use itertools::Itertools;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use walkdir::WalkDir;

use super::delta::LOG_FOLDER;
use super::{DataFile, Options, PartitionValues, from_text, partition_array};
use crate::error::{Error, Result, bail, error};
use crate::functions::cast::OnFailure;
use crate::sql::ColumnDefinition;
use crate::types::text::cell_text;
use crate::types::time::Zone;
use crate::types::{Type, same_name};

pub(super) const HUDI_FOLDER: &str = ".hoodie";
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// What Hive escapes in a folder's name.
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'\'')
    .add(b'*')
    .add(b'/')
    .add(b':')
    .add(b'=')
    .add(b'?')
    .add(b'\\')
    .add(b'{')
    .add(b'[')
    .add(b']')
    .add(b'^');

/// A file, with the `name=value` folders above it.
pub struct Found {
    pub file: DataFile,
    pub folders: Vec<(String, Option<String>)>,
}

fn escape(text: &str) -> String {
    text.chars()
        .map(|character| {
            if character.is_ascii() {
                utf8_percent_encode(&character.to_string(), ESCAPED).to_string()
            } else {
                character.to_string()
            }
        })
        .collect()
}

/// `dt=2020-01-02/dn=a`.
pub fn partition_name(columns: &[ColumnDefinition], values: &PartitionValues) -> String {
    columns
        .iter()
        .zip(values)
        .map(|(column, value)| {
            format!("{}={}", escape(&column.name), value.as_deref().map_or(NULL_PARTITION.to_owned(), escape))
        })
        .join("/")
}

fn folder_value(name: &str) -> Option<(String, Option<String>)> {
    let (column, value) = name.split_once('=')?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(column), (value != NULL_PARTITION && !value.is_empty()).then(|| decode(value))))
}

/// Hidden and bookkeeping entries, such as `_SUCCESS` and `.part-0.crc`.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('=')) || name.ends_with("._COPYING_")
}

pub fn refuse_table_formats(folder: &Path) -> Result<()> {
    let is_iceberg = |folder: &Path| {
        std::fs::read_dir(folder.join("metadata"))
            .into_iter()
            .flatten()
            .flatten()
            .any(|entry| entry.file_name().to_string_lossy().ends_with("metadata.json"))
    };
    match folder {
        _ if folder.join(LOG_FOLDER).is_dir() => Err(table_format("Delta", folder)),
        _ if folder.join(HUDI_FOLDER).is_dir() => Err(table_format("Hudi", folder)),
        _ if is_iceberg(folder) => Err(table_format("Iceberg", folder)),
        _ => Ok(()),
    }
}

pub(super) fn table_format(format: &str, folder: &Path) -> Error {
    let remedy = if format == "Delta" { "Write USING delta, or delta.`path`" } else { "costql does not read those" };
    error!(
        "UNSUPPORTED_FEATURE.TABLE_FORMAT",
        "{} is a {format} table, and read as plain files it would include deleted rows. {remedy}.",
        folder.display()
    )
}

impl Found {
    /// `file` lies `depth` levels below the location that was listed.
    pub(super) fn new(file: DataFile, depth: usize, options: &Options) -> Result<Found> {
        let names = file.path.iter().rev().skip(1).take(depth.saturating_sub(1)).collect_vec();
        let folders = match names.iter().rev().map(|name| folder_value(&name.to_string_lossy())).collect() {
            _ if options.recursive => Vec::new(),
            Some(folders) => folders,
            None => bail!(
                "CONFLICTING_DIRECTORY_STRUCTURES",
                "{} lies in a folder that is not named column=value. To read all folders, add OPTIONS (recursiveFileLookup 'true').",
                file.path.display()
            ),
        };
        Ok(Found { file, folders })
    }
}

pub fn local_file(path: PathBuf, metadata: &std::fs::Metadata) -> DataFile {
    let age = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    DataFile { modified: age.map_or(0, |age| age.as_nanos() as i64), ..DataFile::new(path, metadata.len()) }
}

pub fn list_local(location: &Path, options: &Options) -> Result<Vec<Found>> {
    let pattern = location.to_string_lossy();
    let roots = match location.try_exists().map_err(|cause| Error::reading(location, cause))? {
        true => vec![location.to_owned()],
        false => glob::glob(&pattern)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|path| !path.file_name().is_some_and(|name| is_hidden(&name.to_string_lossy())))
            .collect(),
    };
    if roots.is_empty() {
        bail!("PATH_NOT_FOUND", "There is nothing at {pattern}.");
    }
    let mut found = Vec::new();
    for root in &roots {
        // One file of such a table, named outright, is read as the plain file that it is.
        if root.is_dir() || root != location {
            root.ancestors().try_for_each(refuse_table_formats)?;
        }
        let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        for entry in
            entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy()))
        {
            crate::interrupt::checkpoint();
            let entry = entry.map_err(|cause| Error::reading(root, cause))?;
            if entry.file_type().is_dir() {
                refuse_table_formats(entry.path())?;
                continue;
            }
            let (metadata, depth) =
                (entry.metadata().map_err(|cause| Error::reading(entry.path(), cause))?, entry.depth());
            found.push(Found::new(local_file(entry.into_path(), &metadata), depth, options)?);
        }
    }
    Ok(found)
}

/// The partition columns that the first file's folders name, typed as Spark would.
pub fn infer_partition_columns(found: &[Found]) -> Vec<ColumnDefinition> {
    let column = |(position, (name, _)): (usize, &(String, Option<String>))| {
        let values = || found.iter().filter_map(|found| found.folders.get(position)?.1.as_deref());
        let Ok(texts) = partition_array(values().map(Some), &Type::String) else {
            return ColumnDefinition::new(name, Type::String);
        };
        let fits = |candidate: &Type| {
            let has_shape = |value: &str| match candidate {
                Type::Date => value.len() == 10,
                Type::Timestamp => value.len() >= 19,
                _ => value.ends_with(|last: char| last.is_ascii_digit()),
            };
            values().all(has_shape) && from_text(&texts, candidate, Zone::UTC, OnFailure::Fail).is_ok()
        };
        let candidates = [Type::Int, Type::BigInt, Type::Decimal(38, 0), Type::Double, Type::Date, Type::Timestamp];
        let is_whole = values().all(|value| !value.contains(['.', 'e', 'E']));
        let inferred =
            candidates.into_iter().filter(|candidate| is_whole || candidate.as_decimal().is_none()).find(fits);
        ColumnDefinition::new(name, inferred.filter(|_| !texts.is_empty()).unwrap_or(Type::String))
    };
    found.first().map_or(Vec::new(), |first| first.folders.iter().enumerate().map(column).collect())
}

/// The one spelling of partition values that the catalog uses: `07` in an INT column is `7`.
pub fn canonical<'a>(values: impl IntoIterator<Item = Option<&'a str>>, data_type: &Type) -> Result<PartitionValues> {
    let array = partition_array(
        values.into_iter().map(|value| value.filter(|value| !value.is_empty() && *value != NULL_PARTITION)),
        data_type,
    )?;
    (0..array.len()).map(|row| cell_text(&array, row, data_type, Zone::UTC)).collect()
}

/// Gives each file its values of the table's partition columns.
pub fn partitioned(found: Vec<Found>, columns: &[ColumnDefinition]) -> Result<Vec<DataFile>> {
    let fits = |found: &Found| {
        found.folders.len() == columns.len()
            && found.folders.iter().zip(columns).all(|((name, _), column)| same_name(name, &column.name))
    };
    if let Some(stray) = found.iter().find(|found| !fits(found)) {
        let expected = if columns.is_empty() {
            "no partition columns".to_owned()
        } else {
            format!("the partition columns {}", columns.iter().map(|column| &column.name).join(", "))
        };
        bail!(
            "CONFLICTING_PARTITION_COLUMN_NAMES",
            "The table has {expected}, which the folders of {} do not match.",
            stray.file.path.display()
        );
    }
    let values = |(position, column): (usize, &ColumnDefinition)| {
        canonical(found.iter().map(|found| found.folders[position].1.as_deref()), &column.data_type)
    };
    let values = columns.iter().enumerate().map(values).collect::<Result<Vec<_>>>()?;
    let file = |(row, found): (usize, Found)| DataFile {
        partition: values.iter().map(|column| column[row].clone()).collect(),
        ..found.file
    };
    Ok(found.into_iter().enumerate().map(file).collect())
}
