//! What a catalog records of where a table's files are and how they are read.
//!
//! [`Storage`] and [`LogState`] are part of the warehouse's format: a change to one needs a
//! default, or a new format version.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::hive::HiveFormat;
use super::managed::Managed;
use super::registered::Registered;
use super::{Buckets, Contents, FileList, ListRequest, Provider, Sources, TableFormat};
use crate::base::error::Result;
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::types::time::Zone;
use crate::expr::{Column, Expr};
use crate::formats::bounds::pruning_column;
use crate::formats::{CHECKS_DELIMITERS, DataFile, FileFormat, Options, Reader};
use crate::storage::Location;

/// The number that a catalog gives a table. It stays when the table is renamed, and is never
/// reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableId(pub i64);

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Storage {
    #[serde(rename = "format")]
    pub provider: Provider,
    pub options: Properties,
    /// A managed table's location is relative to the warehouse, so that the warehouse can be moved,
    /// unless its database has a LOCATION. It is empty for a table that was imported without data.
    pub location: Location,
    /// Whether the catalog lists the table's files.
    pub managed: bool,
    /// How many of the table's last columns are partition columns.
    pub partition_columns: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<LogState>,
    /// The indexes of the columns in the order of `*`. It is empty unless the files hold a
    /// partition column too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<usize>,
    /// Whether it was made with STORED AS or ROW FORMAT, so that an overwrite replaces only the
    /// partitions that it writes, and its buckets have Hive's hash.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_hive: bool,
    /// What Hive would record of its format. The provider and the options follow from that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hive_format: Option<Box<HiveFormat>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buckets: Option<Box<Buckets>>,
    /// Whether a managed table has ever had files that it did not write.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_foreign_files: bool,
    /// Whether its location is a glob of format 1 that would find other files by today's rules, so
    /// that it must not be read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_outdated_glob: bool,
    /// Whether its partitions are exactly those that its catalog lists, as in a Hive metastore.
    /// Otherwise every folder with a partition's name is one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_registered_partitions: bool,
    /// Whether all in its folder is the table's own, though no catalog lists the files. Hive calls
    /// such a table managed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owns_folder: bool,
    /// Whether a missing folder means that it has no rows, as it does in a metastore. Otherwise that
    /// is taken for a mistake.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_lack_folder: bool,
    /// Whether a row that lacks some column has another value than NULL for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_existence_defaults: bool,
}

/// What a table's log said when it was last read.
#[derive(Clone, Serialize, Deserialize)]
pub struct LogState {
    pub version: u64,
    /// The indexes of the columns in the log's order, which has the partition columns anywhere.
    pub order: Vec<usize>,
    /// For each column, what must stay the same for its statistics to hold.
    pub identities: Vec<String>,
}

impl Storage {
    /// The storage of an external table without options or partitions.
    pub fn external(provider: Provider, location: Location) -> Self {
        Self {
            provider,
            options: Properties::new(),
            location,
            managed: false,
            partition_columns: 0,
            log: None,
            order: Vec::new(),
            is_hive: false,
            hive_format: None,
            buckets: None,
            has_foreign_files: false,
            has_outdated_glob: false,
            has_registered_partitions: false,
            owns_folder: false,
            may_lack_folder: false,
            has_existence_defaults: false,
        }
    }

    pub fn table_format(&self) -> &'static dyn TableFormat {
        match self.provider {
            Provider::Log(format) => format,
            Provider::Files(_) if self.managed => &Managed,
            Provider::Files(_) if self.has_registered_partitions => &Registered,
            Provider::Files(_) => &Folder,
        }
    }

    pub fn file_format(&self) -> &'static dyn FileFormat {
        self.provider.file_format()
    }

    pub fn parse_options(&self) -> Result<Options> {
        let mut options = self.provider.parse_options(&self.options)?;
        options.writes_nulls = self.has_existence_defaults;
        Ok(options)
    }

    /// Whether another storage finds the same values in the same files.
    pub fn reads_like(&self, other: &Storage) -> bool {
        let reading_options = |storage: &Storage| {
            let mut options = storage.options.clone();
            options.retain(|key, _| !key.eq_ignore_ascii_case(CHECKS_DELIMITERS));
            options
        };
        // The options of a format with typed values mostly tune how it is written.
        let is_typed = self.file_format().capabilities().has_footer;
        self.provider.name() == other.provider.name()
            && (is_typed || reading_options(self) == reading_options(other))
    }

    /// The name of its provider, as DESCRIBE shows it.
    pub fn shown_provider(&self) -> &'static str {
        match self.hive_format {
            Some(_) => "hive",
            None => self.provider.name(),
        }
    }

    /// Its options as they were declared, which for a Hive table are the properties of its serde.
    pub fn declared_options(&self) -> &Properties {
        match &self.hive_format {
            Some(format) => &format.properties,
            None => &self.options,
        }
    }

    /// Whether the table was imported as statistics alone.
    pub fn has_no_data(&self) -> bool {
        !self.managed && self.location.is_empty()
    }
}

/// All that is needed to find, read and write a table's files. It can be sent to a worker.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileTable {
    /// `None` if no catalog has numbered it.
    pub id: Option<TableId>,
    /// The last part of its name.
    pub name: String,
    /// Its name in messages.
    pub qualified_name: String,
    /// The data columns, then the partition columns.
    pub columns: Vec<ColumnDefinition>,
    pub storage: Storage,
    /// The absolute form of the storage's location.
    pub location: Location,
}

impl FileTable {
    pub fn data_columns(&self) -> &[ColumnDefinition] {
        &self.columns[..self.columns.len() - self.storage.partition_columns]
    }

    pub fn partition_columns(&self) -> &[ColumnDefinition] {
        &self.columns[self.data_columns().len()..]
    }

    /// The table as if it lay in one of its partitions' folders.
    pub(super) fn in_folder(&self, folder: &Location) -> FileTable {
        FileTable {
            location: folder.clone(),
            ..self.clone()
        }
    }

    pub fn list_files(
        &self,
        contents: &Contents,
        request: &ListRequest,
        sources: &Sources,
    ) -> Result<FileList> {
        if self.storage.has_no_data() {
            return Ok(FileList::default());
        }
        let format = self.storage.table_format();
        format.list_files(self, contents, request, sources)
    }

    /// Makes files readable that another process has listed and sent.
    pub fn receive_files(&self, files: Vec<DataFile>, sources: &Sources) -> Result<Vec<DataFile>> {
        let format = self.storage.table_format();
        format.receive_files(self, files, sources)
    }

    /// Leaves out the files in which, as far as is known without opening them, no row meets all
    /// `predicates`.
    pub fn files_for(&self, files: &[DataFile], predicates: &[Expr]) -> Vec<DataFile> {
        let format = self.storage.table_format();
        let mut files = files.iter().collect_vec();
        for predicate in predicates {
            let ruled_out = pruning_column(predicate)
                .and_then(|column| format.file_bounds(&files, column))
                .and_then(|bounds| bounds.ruled_out(predicate));
            if let Some(ruled_out) = ruled_out {
                let mut is_ruled_out = ruled_out.values().iter();
                files.retain(|_| is_ruled_out.next() == Some(false));
            }
        }
        files.into_iter().cloned().collect()
    }

    /// A reader of the `wanted` indexes among `columns`, which stand for the table's.
    pub fn reader(&self, columns: Arc<[Column]>, wanted: Vec<usize>, zone: Zone) -> Result<Reader> {
        let mut columns = columns.to_vec();
        for (column, definition) in columns.iter_mut().zip(&self.columns) {
            column.length = definition.length.clone().map(Arc::new);
        }
        Ok(Reader::new(
            self.storage.file_format(),
            self.storage.parse_options()?,
            zone,
            columns.into(),
            self.data_columns().len(),
            wanted,
        ))
    }
}
