//! Defines a table of which nothing is known but its folder, as in a warehouse of Spark's whose
//! metastore is gone.
//!
//! Parquet, ORC, Avro and Delta say what their columns are. For text, and for the types of
//! partition columns, there are only guesses, and the table's notice says which were made.

mod delimited;

use std::io::Read;

use itertools::Itertools;

use super::folder::every_file_at;
use crate::base::error::{Error, Result, bail};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::types::time::Zone;
use crate::base::types::{Type, same_name};
use crate::formats::{DataFile, Options, decompress, is_compression};
use crate::storage::Location;
use crate::tables::partitions::{FoundFile, infer_columns, partitioned};
use crate::tables::{DefineRequest, Provider, Sources, Storage};

/// So much of a file is read to tell its format.
const MAGIC_BYTES: u64 = 256;
/// So much of a text file is read to tell how its lines are cut.
const HEAD_BYTES: u64 = 256 << 10;

/// What the files of each format start with.
const MAGIC: [(&[u8], &str); 3] = [(b"PAR1", "parquet"), (b"ORC", "orc"), (b"Obj\x01", "avro")];

/// The same for the formats of Hive's that are not read.
const UNREAD_MAGIC: [(&[u8], &str); 2] = [(b"SEQ\x06", "sequence files"), (b"RCF\x01", "RC files")];

/// A table as its files define it.
#[derive(Clone)]
pub struct Detected {
    /// The data columns, then the partition columns.
    pub columns: Vec<ColumnDefinition>,
    pub storage: Storage,
    /// Sentences on what had to be guessed.
    pub guesses: Vec<String>,
}

/// A table's folder, as one listing found it.
pub struct Survey {
    location: Location,
    found: Vec<FoundFile>,
}

/// Defines the table in a folder by its log, if it has one.
pub fn detect_logged(location: &Location, sources: &Sources) -> Result<Option<Detected>> {
    let Some(provider) = Provider::of_log_at(location, sources) else {
        return Ok(None);
    };
    let storage = Storage::external(provider, location.clone());
    let format = storage.table_format();
    let request = DefineRequest {
        columns: Vec::new(),
        storage,
        version: None,
        zone: sources.folder_zone(&Options::default()),
    };
    let found = format.define(request, sources)?;
    Ok(Some(Detected {
        columns: found.columns,
        storage: found.storage,
        guesses: Vec::new(),
    }))
}

impl Survey {
    /// Lists a folder. It is refused if it has a log, or files in folders that are no partitions:
    /// only the metastore knew whether those count.
    pub fn take(location: &Location, sources: &Sources) -> Result<Survey> {
        Ok(Survey {
            location: location.clone(),
            found: every_file_at(location, sources)?,
        })
    }

    /// A number that changes with the files.
    pub fn fingerprint(&self) -> u64 {
        let files = self.found.iter().map(|found| found.file.clone().into());
        crate::formats::fingerprint(&files.collect_vec())
    }

    /// Reads as much of the files as is needed to define their table.
    pub fn detect(self, sources: &Sources) -> Result<Detected> {
        let zone = sources.folder_zone(&Options::default());
        let partitioning = partition_columns(&self.found, zone);
        let mut files = partitioned(self.found, &partitioning, zone)?;
        files.retain(|file| file.size > 0);
        let mut detected = detect_data(&self.location, &files, zone)?;

        let is_data = |column: &ColumnDefinition| {
            let mut keys = partitioning.iter();
            !keys.any(|key| same_name(&key.name, &column.name))
        };
        detected.columns.retain(is_data);
        if detected.columns.is_empty() {
            return Err(has_no_columns(&self.location));
        }
        if !partitioning.is_empty() {
            let keys = partitioning
                .iter()
                .map(|key| format!("{} {}", key.name, key.type_name()));
            detected.guesses.push(format!(
                "Its partitions' types are guessed from their folders' names: {}.",
                keys.format(", ")
            ));
        }

        detected.storage.location = self.location;
        detected.storage.partition_columns = partitioning.len();
        detected.columns.extend(partitioning);
        Ok(detected)
    }
}

fn has_no_columns(location: &Location) -> Error {
    let message = format!(
        "{location} has no data to take the columns from. Only the metastore knows those of an \
         empty table."
    );
    Error::new("UNABLE_TO_INFER_SCHEMA", message)
}

/// The partition columns that the folders name. A writer names a number's folder in one way only,
/// so a column with a value such as `01` was a string.
fn partition_columns(found: &[FoundFile], zone: Zone) -> Vec<ColumnDefinition> {
    let mut columns = infer_columns(found, zone);
    for (index, column) in columns.iter_mut().enumerate() {
        let mut texts = found
            .iter()
            .filter_map(|found| found.folders.get(index)?.value.as_deref());
        let is_faithful = match column.data_type {
            Type::Int | Type::BigInt | Type::Decimal(..) => texts.all(|text| {
                let number = text.parse::<i128>();
                number.is_ok_and(|number| number.to_string() == text)
            }),
            Type::Double => texts.all(|text| {
                let number = text.parse::<f64>();
                number.is_ok_and(|number| format!("{number:?}") == text)
            }),
            _ => true,
        };
        if !is_faithful {
            column.data_type = Type::String;
        }
    }
    columns
}

/// A file's extension in lower case, without that of any compression.
fn extension(file: &DataFile) -> String {
    let name = file.location.name().to_lowercase();
    let mut parts = name.split('.').skip(1).collect_vec();
    parts.pop_if(|last| is_compression(last));
    parts.pop().unwrap_or_default().to_owned()
}

/// The first bytes of a file, as it is stored or once it is unpacked.
fn head(file: &DataFile, unpacks: bool) -> Result<Vec<u8>> {
    let mut stream = file.open()?.stream();
    if unpacks {
        stream = decompress(&file.location, stream)?;
    }
    let mut bytes = Vec::new();
    let length = if unpacks { HEAD_BYTES } else { MAGIC_BYTES };
    let read = stream.take(length).read_to_end(&mut bytes);
    read.map_err(|cause| file.location.read_error(cause))?;
    Ok(bytes)
}

/// The format of a file that says what its columns are, or `None` for text.
fn binary_format(file: &DataFile) -> Result<Option<&'static str>> {
    let extension = extension(file);
    if let Some((_, format)) = MAGIC.iter().find(|(_, format)| *format == extension) {
        return Ok(Some(format));
    }
    if delimited::EXTENSIONS.contains(&extension.as_str()) {
        return Ok(None);
    }

    let start = head(file, false)?;
    if let Some((_, kind)) = UNREAD_MAGIC
        .iter()
        .find(|(magic, _)| start.starts_with(magic))
    {
        let location = &file.location;
        return Err(Error::unsupported(format_args!(
            "{kind}, such as {location}"
        )));
    }
    // Text may start with a word such as ORCHID. Its only control characters are delimiters.
    let is_text = start
        .iter()
        .all(|byte| !byte.is_ascii_control() || b"\t\n\r\x01\x02\x03".contains(byte));
    let known = MAGIC.iter().find(|(magic, _)| start.starts_with(magic));
    Ok(known.filter(|_| !is_text).map(|(_, format)| *format))
}

/// Finds the format and the data columns of `files`, none of which is empty.
fn detect_data(location: &Location, files: &[DataFile], zone: Zone) -> Result<Detected> {
    let (Some(first), Some(last)) = (files.first(), files.last()) else {
        return Err(has_no_columns(location));
    };
    // Columns are only ever added to such a table, so its newest file has them all.
    let newest = files
        .iter()
        .max_by_key(|file| file.modified)
        .unwrap_or(last);
    let by_extension = files.iter().unique_by(|file| extension(file)).take(8);
    let examples = [first, newest, last].into_iter().chain(by_extension);
    let examples = examples.unique_by(|file| &file.location).collect_vec();

    let format = binary_format(first)?;
    for other in &examples[1..] {
        if binary_format(other)? != format {
            bail!(
                "UNABLE_TO_INFER_SCHEMA",
                "{} and {} have different formats.",
                first.location,
                other.location
            );
        }
    }
    let Some(format) = format else {
        return delimited::detect(files, zone);
    };

    let storage = Storage::external(Provider::named(format)?, Location::default());
    let mut columns = Vec::new();
    for file in examples {
        let own = infer(&storage, std::slice::from_ref(file), zone)?;
        if own.len() > columns.len() {
            columns = own;
        }
    }
    Ok(Detected {
        columns,
        storage,
        guesses: Vec::new(),
    })
}

fn infer(storage: &Storage, files: &[DataFile], zone: Zone) -> Result<Vec<ColumnDefinition>> {
    let options = storage.parse_options()?;
    Ok(storage.file_format().infer(files, &options, zone)?.columns)
}

fn properties(pairs: &[(&str, &str)]) -> Properties {
    let pairs = pairs.iter();
    pairs
        .map(|(key, value)| ((*key).to_owned(), (*value).to_owned()))
        .collect()
}
