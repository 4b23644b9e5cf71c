//! The names of partitions' folders, which are Hive's: `dt=2020-01-02/dn=a`.

use std::fmt::Write;

use itertools::Itertools;
use percent_encoding::percent_decode_str;

use super::canonical_texts;
use crate::base::error::{Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::same_name;
use crate::base::types::time::Zone;
use crate::formats::{DataFile, PartitionValues};
use crate::storage::FileStatus;
use crate::storage::listing::COPYING;

/// What Hive writes for NULL.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// What Hive escapes in a folder's name, beside control characters.
const ESCAPED: &str = "\"#%'*/:=?\\{[]^";
/// The longest name that common file systems allow.
const MAX_NAME_BYTES: usize = 255;

/// What the name of a `column=value` folder says.
pub struct PartitionFolder {
    pub column: String,
    /// `None` for NULL.
    pub value: Option<String>,
}

/// A listed file, with the folders that name its partition, from the outermost on.
pub struct FoundFile {
    pub file: FileStatus,
    pub folders: Vec<PartitionFolder>,
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_ascii_control() || ESCAPED.contains(character) {
            _ = write!(escaped, "%{:02X}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Arrow's writers escape the bytes of UTF-8, and Hive those of Latin-1.
fn unescape(text: &str) -> String {
    let bytes = percent_decode_str(text).collect_vec();
    match String::from_utf8(bytes) {
        Ok(text) => text,
        Err(latin1) => latin1.into_bytes().into_iter().map(char::from).collect(),
    }
}

pub(super) fn means_null(text: &str) -> bool {
    text.is_empty() || text == NULL_PARTITION
}

/// The name of one folder. One more character is escaped where the name would otherwise be hidden,
/// or stand for NULL.
fn folder_name(column: &str, value: Option<&str>) -> String {
    let value = match value {
        None => NULL_PARTITION.to_owned(),
        Some(NULL_PARTITION) => NULL_PARTITION.replacen('_', "%5F", 1),
        Some(text) => escape(text),
    };
    let mut name = format!("{}={value}", escape(column));
    if name.ends_with(COPYING) {
        name.replace_range(name.len() - 1.., "%5F");
    }
    if name.starts_with('.') {
        name.replace_range(..1, "%2E");
    }
    name
}

/// The path of a partition's folder from the table's.
pub fn partition_name(columns: &[ColumnDefinition], values: &PartitionValues) -> String {
    columns
        .iter()
        .zip(values)
        .map(|(column, value)| folder_name(&column.name, value.as_deref()))
        .join("/")
}

/// The values in a partition's name, as they are written there. That of NULL is empty.
pub fn written_values(name: &str) -> Vec<String> {
    let value = |folder| PartitionFolder::parse(folder)?.value;
    let values = name.split('/').map(value);
    values.map(Option::unwrap_or_default).collect()
}

/// Refuses a partition that no folder can be named after.
pub fn check_name(columns: &[ColumnDefinition], values: &PartitionValues) -> Result<()> {
    for (column, value) in columns.iter().zip(values) {
        let length = folder_name(&column.name, value.as_deref()).len();
        if length > MAX_NAME_BYTES {
            bail!(
                "INVALID_PARTITION_VALUE",
                "A value of the partition column `{}` needs a folder's name of {length} bytes, and \
                 {MAX_NAME_BYTES} is the most.",
                column.name
            );
        }
    }
    Ok(())
}

impl PartitionFolder {
    /// Reads a folder's name, if it is a partition's.
    pub fn parse(name: &str) -> Option<PartitionFolder> {
        let (column, value) = name.split_once('=')?;
        if column.is_empty() {
            return None;
        }
        Some(PartitionFolder {
            column: unescape(column),
            value: (!means_null(value)).then(|| unescape(value)),
        })
    }
}

impl FoundFile {
    /// Whether its folders name exactly these columns, in order.
    fn has_folders_for(&self, columns: &[ColumnDefinition]) -> bool {
        let mut pairs = self.folders.iter().zip(columns);
        self.folders.len() == columns.len()
            && pairs.all(|(folder, column)| same_name(&folder.column, &column.name))
    }
}

/// Gives each file its values of the table's partition columns.
pub fn partitioned(
    mut found: Vec<FoundFile>,
    columns: &[ColumnDefinition],
    zone: Zone,
) -> Result<Vec<DataFile>> {
    // An empty file beside the partitions is some tool's marker.
    found.retain(|found| found.file.size > 0 || found.has_folders_for(columns));
    if let Some(stray) = found.iter().find(|found| !found.has_folders_for(columns)) {
        let expected = if columns.is_empty() {
            "no partition columns".to_owned()
        } else {
            let names = columns.iter().map(|column| &column.name).join(", ");
            format!("the partition columns {names}")
        };
        bail!(
            "CONFLICTING_PARTITION_COLUMN_NAMES",
            "The table has {expected}, which the folders of {} do not match.",
            stray.file.location
        );
    }

    let mut partitions = vec![PartitionValues::new(); found.len()];
    for (index, column) in columns.iter().enumerate() {
        let texts = found
            .iter()
            .map(|found| found.folders[index].value.as_deref());
        let texts = canonical_texts(texts, &column.data_type, zone)?;
        for (partition, text) in partitions.iter_mut().zip(texts) {
            partition.push(text);
        }
    }

    let with_partition = |(found, partition): (FoundFile, PartitionValues)| DataFile {
        partition,
        ..DataFile::from(found.file)
    };
    Ok(found
        .into_iter()
        .zip(partitions)
        .map(with_partition)
        .collect())
}
