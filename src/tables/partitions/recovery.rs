//! Finds the folders of a table's partitions, for MSCK REPAIR TABLE.

use super::folders::NULL_PARTITION;
use super::{PartitionFolder, canonical_texts};
use crate::base::error::Result;
use crate::base::interrupt::checkpoint;
use crate::base::schema::ColumnDefinition;
use crate::base::types::same_name;
use crate::base::types::time::Zone;
use crate::storage::{Entry, Location, Tree};

/// A folder that is named after a partition.
#[derive(Clone)]
pub struct PartitionOnDisk {
    /// The values as the folders spell them, in which `07` is not `7`.
    pub written: Vec<String>,
    pub location: Location,
}

/// The folders below `top` that name a value for each of the partition `columns`, in their order.
/// As in Spark, an empty one counts, and one with another name is passed over.
pub fn partitions_on_disk(
    tree: &dyn Tree,
    top: &Location,
    columns: &[ColumnDefinition],
    zone: Zone,
) -> Result<Vec<PartitionOnDisk>> {
    if !matches!(tree.entry(top)?, Some(Entry::Folder)) {
        return Ok(Vec::new());
    }
    let mut level = vec![PartitionOnDisk {
        written: Vec::new(),
        location: top.clone(),
    }];
    for column in columns {
        let mut next = Vec::new();
        for parent in &level {
            checkpoint();
            for child in tree.children(&parent.location)? {
                let folder = PartitionFolder::parse(&child.location.name());
                let Some(folder) = folder.filter(|named| same_name(&named.column, &column.name))
                else {
                    continue;
                };
                if !matches!(child.entry(tree)?, Entry::Folder) {
                    continue;
                }
                // Such a partition would make every query of the table fail.
                canonical_texts([folder.value.as_deref()], &column.data_type, zone).map_err(
                    |error| error.with_note(format_args!("This is the folder {}.", child.location)),
                )?;
                let mut written = parent.written.clone();
                written.push(folder.value.unwrap_or_else(|| NULL_PARTITION.to_owned()));
                next.push(PartitionOnDisk {
                    written,
                    location: child.location,
                });
            }
        }
        level = next;
    }
    Ok(level)
}
