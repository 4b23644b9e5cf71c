//! A table as a statement knows it, which need not be with all its files.
//!
//! A [`Snapshot`] always has the whole table. What needs that, as ANALYZE TABLE does, takes
//! one, and so cannot be given a part by mistake.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{NamePattern, Part, PartitionName, PartitionTest, RegisteredTable, Snapshot, Table};
use crate::base::error::{Error, Result};
use crate::base::types::time::Zone;
use crate::formats::{DataFile, FileFormat, PartitionValues};
use crate::statistics::sketches::Sketches;
use crate::storage::Location;
use crate::tables::partitions::{Selection, partition_name, written_values};
use crate::tables::{FileTable, Storage};

#[derive(Clone)]
pub enum TableSource {
    Whole(Arc<Snapshot>),
    /// It has registered partitions, and it is not yet known which of them are needed.
    Unlisted(Arc<RegisteredTable>),
    Part(Arc<Part>),
}

/// The definition.
impl TableSource {
    pub fn table(&self) -> &Table {
        match self {
            TableSource::Whole(snapshot) => &snapshot.table,
            TableSource::Unlisted(registered) => &registered.table,
            TableSource::Part(part) => &part.table,
        }
    }

    pub fn file_table(&self) -> &FileTable {
        match self {
            TableSource::Whole(snapshot) => &snapshot.file_table,
            TableSource::Unlisted(registered) => &registered.file_table,
            TableSource::Part(part) => &part.of.file_table,
        }
    }

    pub fn sketches(&self) -> &Arc<Sketches> {
        match self {
            TableSource::Whole(snapshot) => &snapshot.sketches,
            TableSource::Unlisted(registered) => &registered.sketches,
            TableSource::Part(part) => &part.sketches,
        }
    }

    /// The zone in which its partitions name timestamps.
    pub fn zone(&self) -> Zone {
        match self {
            TableSource::Whole(snapshot) => snapshot.zone,
            TableSource::Unlisted(registered) => registered.zone,
            TableSource::Part(part) => part.of.zone,
        }
    }

    pub fn storage(&self) -> &Storage {
        &self.file_table().storage
    }

    pub fn file_format(&self) -> &'static dyn FileFormat {
        self.storage().file_format()
    }

    /// Whether it is a version that a query asked for.
    pub fn is_pinned(&self) -> bool {
        matches!(self, TableSource::Whole(snapshot) if snapshot.is_pinned)
    }
}

/// What is known without asking the catalog or a store.
impl TableSource {
    /// The files that it has listed, which need not be all of the table's.
    pub fn listed_files(&self) -> Option<&Arc<[DataFile]>> {
        match self {
            TableSource::Whole(snapshot) => Some(&snapshot.files),
            TableSource::Unlisted(_) => None,
            TableSource::Part(part) => Some(&part.files),
        }
    }

    /// Where the statement is known to read it so far.
    pub(super) fn read_locations(&self) -> Vec<Location> {
        match self {
            TableSource::Whole(snapshot) => {
                let files = snapshot.files.iter();
                files.map(|file| file.location.clone()).collect()
            }
            TableSource::Unlisted(registered) => registered.read_locations(),
            TableSource::Part(part) => part.of.read_locations(),
        }
    }

    /// What the user should know of how the files were found.
    pub fn notice(&self) -> Option<String> {
        match self {
            TableSource::Whole(snapshot) => snapshot.notice.clone(),
            TableSource::Unlisted(_) => None,
            TableSource::Part(part) => part.notice.clone(),
        }
    }

    /// How the listed files have changed since the table was analyzed, if they have.
    pub fn staleness(&self) -> Option<String> {
        match self {
            TableSource::Whole(snapshot) => snapshot.staleness(),
            TableSource::Unlisted(registered) => registered.whole_if_listed()?.staleness(),
            TableSource::Part(part) => part.staleness(),
        }
    }
}

/// What may have to be asked for. Each method asks for no more than it needs.
impl TableSource {
    fn registered(&self) -> Option<&Arc<RegisteredTable>> {
        match self {
            TableSource::Whole(_) => None,
            TableSource::Unlisted(registered) => Some(registered),
            TableSource::Part(part) => Some(&part.of),
        }
    }

    /// The whole table.
    pub fn snapshot(&self) -> Result<Arc<Snapshot>> {
        match self {
            TableSource::Whole(snapshot) => Ok(snapshot.clone()),
            TableSource::Unlisted(registered) => registered.whole(),
            TableSource::Part(part) => part.of.whole(),
        }
    }

    /// The values of the partitions that a PARTITION clause selects.
    pub fn partitions(&self, selection: &Selection) -> Result<BTreeSet<PartitionValues>> {
        let Some(registered) = self.registered() else {
            let mut partitions = self.snapshot()?.partitions();
            partitions.retain(|values| selection.matches(values));
            return Ok(partitions);
        };
        let names = selected_names(registered, selection)?;
        Ok(names.iter().map(|name| name.values.clone()).collect())
    }

    /// The names of the partitions that a PARTITION clause selects. A registered one has its values
    /// as they were registered, such as `month=01`.
    pub fn partition_names(&self, selection: &Selection) -> Result<Vec<String>> {
        let columns = self.table().partition_columns();
        let Some(registered) = self.registered() else {
            let name = |values| partition_name(columns, &values);
            return Ok(self.partitions(selection)?.into_iter().map(name).collect());
        };
        // A metastore has the names of the columns in lower case.
        let in_case_of_columns = |name: &Arc<PartitionName>| {
            let texts = written_values(&name.text).into_iter();
            let values = texts.map(|text| (!text.is_empty()).then_some(text));
            partition_name(columns, &values.collect())
        };
        let names = selected_names(registered, selection)?;
        Ok(names.iter().map(in_case_of_columns).collect())
    }

    /// The table, with the records of at least those partitions that a PARTITION clause selects.
    pub fn with_records(&self, selection: &Selection) -> Result<Table> {
        self.with_some_records(selection, &|_| true)
    }

    /// Like [`Self::with_records`], for the wanted ones among those partitions.
    pub fn with_some_records(
        &self,
        selection: &Selection,
        is_wanted: PartitionTest,
    ) -> Result<Table> {
        let Some(registered) = self.registered() else {
            return Ok(self.table().clone());
        };
        let names = selected_names(registered, selection)?;
        let selected = names.iter().map(|name| &name.values);
        let wanted = selected.filter(|values| is_wanted(values)).collect();
        let mut table = registered.table.clone();
        table.contents.partitions = registered.records(&wanted)?;
        table.apply_partition_totals();
        Ok(table)
    }

    /// Lists at least the partitions that a PARTITION clause selects. Returns a source that has
    /// those, and its files.
    pub fn list(&self, selection: &Selection) -> Result<(TableSource, Arc<[DataFile]>)> {
        let source = match self.registered() {
            Some(registered) => {
                let names = selected_names(registered, selection)?;
                registered.listed(names.iter().map(|name| &name.values).collect())?
            }
            None => self.clone(),
        };
        let files = source.listed_files().cloned();
        let files = files.ok_or_else(|| Error::internal("A table was not listed"))?;
        Ok((source, files))
    }
}

fn selected_names(
    table: &RegisteredTable,
    selection: &Selection,
) -> Result<Vec<Arc<PartitionName>>> {
    let values = selection.values.iter().enumerate();
    let demands = values.filter_map(|(index, value)| Some((index, value.clone()??)));
    let mut names = table.names(NamePattern(demands.collect()))?;
    names.retain(|name| selection.matches(&name.values));
    Ok(names)
}
