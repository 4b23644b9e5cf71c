//! What a catalog records of a table's files and partitions. These types are part of the
//! warehouse's format: a change to one needs a default, or a new format version.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::error::Error;
use crate::formats::{DataFile, PartitionValues};
use crate::storage::Location;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Contents {
    /// A managed table's files, in the order in which they were added.
    pub files: Vec<OwnedFile>,
    /// The partitions of which more is known than that they have files, sorted by their values.
    pub partitions: Vec<Partition>,
    /// Counts the changes to the table's files.
    pub version: u64,
}

/// A file of a managed table.
#[derive(Clone, Serialize, Deserialize)]
pub struct OwnedFile {
    /// The path from the table's folder.
    pub path: PathBuf,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partition: PartitionValues,
    /// A hash of its first and last bytes. Format 1 kept none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<i64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Partition {
    pub values: PartitionValues,
    /// Where its files are, if not under the table's folder.
    pub location: Option<Location>,
    /// Whether it was dropped from an external table, whose files stay where they are.
    pub dropped: bool,
    pub bytes: Option<u64>,
    pub rows: Option<u64>,
    /// Milliseconds since 1970.
    pub created_at: i64,
    /// Why a registered partition can be neither read nor written, such as a format of its own.
    #[serde(skip)]
    pub refusal: Option<Box<Error>>,
}

/// The time as a catalog records it, in milliseconds since 1970.
pub fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

impl OwnedFile {
    /// The file in the table's `folder`.
    pub fn in_folder(&self, folder: &Location) -> DataFile {
        DataFile {
            modified: self.mark.unwrap_or(0),
            partition: self.partition.clone(),
            ..DataFile::new(folder.join(&self.path), self.size)
        }
    }
}

impl Contents {
    fn search(&self, values: &PartitionValues) -> Result<usize, usize> {
        self.partitions
            .binary_search_by(|partition| partition.values.cmp(values))
    }

    /// The record of a partition, which is added if there is none.
    pub fn partition(&mut self, values: &PartitionValues) -> &mut Partition {
        let index = match self.search(values) {
            Ok(index) => index,
            Err(index) => {
                let partition = Partition {
                    values: values.clone(),
                    created_at: now(),
                    ..Partition::default()
                };
                self.partitions.insert(index, partition);
                index
            }
        };
        &mut self.partitions[index]
    }

    /// The record of a partition, if there is one.
    pub fn recorded(&self, values: &PartitionValues) -> Option<&Partition> {
        Some(&self.partitions[self.search(values).ok()?])
    }
}
