//! What a catalog records of a database, a table or a view.
//!
//! The types that are serialized are part of the warehouse's format: a change to one needs a
//! default, or a new format version.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Catalog, DatabaseName, SharedRecord, TEMPORARY_CATALOG, TableName};
use crate::base::constraint::Constraint;
use crate::base::error::{Error, Result, bail, did_you_mean, error};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::schema_mode::SchemaMode;
use crate::base::settings::Semantics;
use crate::base::settings::user_name;
use crate::base::types::same_name;
use crate::statistics::Statistics;
use crate::storage::Location;
use crate::tables::{Contents, FileTable, LogState, Storage, TableId, now};

/// Hive's property that makes a table without a LOCATION external.
pub const EXTERNAL: &str = "EXTERNAL";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Database {
    pub comment: Option<String>,
    pub properties: Properties,
    pub owner: String,
    /// The folder for its new managed tables, unless that is the usual one in the warehouse.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
}

/// A table or a view.
#[derive(Clone)]
pub struct Table {
    /// `None` unless its catalog has stored and numbered it. Only then can it keep statistics.
    pub id: Option<TableId>,
    pub full_name: TableName,
    pub lifetime: Lifetime,
    pub definition: TableDefinition,
    pub contents: Contents,
    pub statistics: Statistics,
    /// What else its catalog records of it, if that is a metastore.
    pub shared: Option<Arc<SharedRecord>>,
}

/// For how long a table has its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    Permanent,
    /// It is a temporary view.
    Session,
    /// It is some files that a statement names by their path. Its database is the name of their
    /// format, and its name is the path.
    Statement,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TableDefinition {
    /// The data columns, then the partition columns.
    pub columns: Vec<ColumnDefinition>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub constraints: Vec<Constraint>,
    pub body: Body,
    pub comment: Option<String>,
    pub properties: Properties,
    pub owner: String,
    /// Milliseconds since 1970, or 0 if its catalog does not say.
    pub created_at: i64,
    pub created_by: String,
}

/// Where a table's rows come from.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Files(Storage),
    View(View),
    /// It is one of the `sys` tables.
    System,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct View {
    pub text: String,
    /// The database that was current when the view was made.
    pub database: DatabaseName,
    /// The query's own name for each column. Without them, the columns are matched by position.
    pub outputs: Vec<String>,
    #[serde(default, skip_serializing_if = "SchemaMode::is_default")]
    pub schema_mode: SchemaMode,
    /// The session's time zone when the view was made. A view without one follows its reader's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// The other settings that it was made under. A view without them has Spark 4's defaults.
    #[serde(default, skip_serializing_if = "Semantics::is_default")]
    pub semantics: Semantics,
    /// The names that stood for temporary views when the view was made. Any other stands for a
    /// table or a permanent view, whatever temporary view takes that name later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub temporary: Vec<String>,
    /// Likewise, the names that stood for variables.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub variables: BTreeSet<String>,
    /// Likewise, the names that stood for temporary functions.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub temporary_functions: BTreeSet<String>,
}

impl View {
    /// Refuses it as the text of a permanent object of this `kind`, if it reads a temporary one.
    pub fn require_lasting(&self, kind: &str, owner: &TableName) -> Result<()> {
        let temporary = [
            ("temporary view", self.temporary.last()),
            ("temporary function", self.temporary_functions.last()),
            ("variable", self.variables.last()),
        ];
        for (read_kind, name) in temporary {
            if let Some(name) = name {
                bail!(
                    "INVALID_TEMP_OBJ_REFERENCE",
                    "The {kind} {owner} would outlast the {read_kind} {name} that it reads."
                );
            }
        }
        Ok(())
    }
}

/// What kind of thing a table is, as DESCRIBE tells it.
#[derive(Clone, Copy, PartialEq)]
pub enum TableKind {
    Managed,
    External,
    View,
    System,
}

impl TableKind {
    /// Spark's word for it.
    pub fn name(self) -> &'static str {
        match self {
            TableKind::Managed => "MANAGED",
            TableKind::External => "EXTERNAL",
            TableKind::View => "VIEW",
            TableKind::System => "SYSTEM",
        }
    }
}

impl TableDefinition {
    /// A definition that the current user makes now.
    pub fn new(columns: Vec<ColumnDefinition>, body: Body) -> Self {
        Self {
            columns,
            constraints: Vec::new(),
            body,
            comment: None,
            properties: Properties::new(),
            owner: user_name(),
            created_at: now(),
            created_by: concat!("costql ", env!("CARGO_PKG_VERSION")).to_owned(),
        }
    }
}

/// The error for a table that is no longer the one that a statement read.
pub(super) fn dropped_meanwhile(name: &TableName) -> Error {
    error!(
        "TABLE_OR_VIEW_NOT_FOUND",
        "{name} was dropped or replaced while the statement ran."
    )
}

/// The identity that a log gives each column, by the column's name.
fn identities<'a>(
    columns: &'a [ColumnDefinition],
    log: &'a LogState,
) -> HashMap<&'a String, &'a String> {
    let names = columns.iter().map(|column| &column.name);
    names.zip(&log.identities).collect()
}

impl Table {
    /// A permanent table without an id, recorded files or statistics.
    pub fn new(full_name: TableName, definition: TableDefinition) -> Self {
        Self {
            id: None,
            full_name,
            lifetime: Lifetime::Permanent,
            definition,
            contents: Contents::default(),
            statistics: Statistics::default(),
            shared: None,
        }
    }

    /// The last part of its name.
    pub fn name(&self) -> &str {
        &self.full_name.name
    }

    /// The name of its database, which is empty for a temporary view.
    pub fn database(&self) -> &str {
        &self.full_name.namespace
    }

    /// Its name in messages.
    pub fn qualified_name(&self) -> String {
        self.full_name.to_string()
    }

    /// Its name with quotes, for a message. A statement needs [`TableName::to_sql`].
    pub fn sql_name(&self) -> String {
        self.full_name.to_sql(&DatabaseName::default())
    }

    pub(super) fn require_id(&self) -> Result<TableId> {
        self.id
            .ok_or_else(|| Error::internal(format_args!("{} is not stored", self.full_name)))
    }

    pub fn is_temporary(&self) -> bool {
        self.lifetime == Lifetime::Session
    }

    /// Whether it is a temporary view or a temporary table.
    pub fn ends_with_session(&self) -> bool {
        self.is_temporary() || self.full_name.catalog == TEMPORARY_CATALOG
    }

    /// Whether it is a view. A temporary one counts as such even if it is defined over files.
    pub fn is_view(&self) -> bool {
        self.is_temporary() || matches!(self.definition.body, Body::View(_))
    }

    pub fn kind(&self) -> TableKind {
        if self.is_view() {
            TableKind::View
        } else if self.owns_files() || self.storage().is_some_and(|own| own.owns_folder) {
            TableKind::Managed
        } else if self.storage().is_some() {
            TableKind::External
        } else {
            TableKind::System
        }
    }

    pub fn storage(&self) -> Option<&Storage> {
        match &self.definition.body {
            Body::Files(storage) => Some(storage),
            Body::View(_) | Body::System => None,
        }
    }

    pub fn require_storage(&self) -> Result<&Storage> {
        self.storage()
            .ok_or_else(|| Error::internal("A view has no files"))
    }

    /// What is needed to find, read and write the files of this table of `catalog`.
    pub fn file_table(&self, catalog: &(impl Catalog + ?Sized)) -> Result<FileTable> {
        self.require_readable()?;
        let storage = self.require_storage()?;
        Ok(FileTable {
            id: self.id,
            name: self.name().to_owned(),
            qualified_name: self.qualified_name(),
            columns: self.definition.columns.clone(),
            storage: storage.clone(),
            location: catalog.locate(&storage.location),
        })
    }

    /// Whether its catalog lists its files.
    pub fn is_listed(&self) -> bool {
        self.storage().is_some_and(|storage| storage.managed)
    }

    /// Whether DROP and TRUNCATE delete its files. The property 'EXTERNAL'='TRUE' stops that.
    pub fn owns_files(&self) -> bool {
        let marks_external = |(key, value): (&String, &String)| {
            key.eq_ignore_ascii_case(EXTERNAL) && value.eq_ignore_ascii_case("true")
        };
        self.is_listed() && !self.definition.properties.iter().any(marks_external)
    }

    /// Records that a managed table has files which it did not write.
    pub fn admit_foreign_files(&mut self) {
        if let Body::Files(storage) = &mut self.definition.body {
            storage.has_foreign_files = storage.managed;
        }
    }

    /// Whether it was imported as statistics alone.
    pub fn has_no_data(&self) -> bool {
        self.storage().is_some_and(Storage::has_no_data)
    }

    pub fn require_data(&self) -> Result<()> {
        self.require_readable()?;
        if self.has_no_data() {
            bail!(
                "TABLE_HAS_NO_DATA",
                "{} was imported as statistics alone. EXPLAIN can plan with it, but it has no rows \
                 to read or change.",
                self.sql_name()
            );
        }
        Ok(())
    }

    /// Refuses a `change`, such as `INSERT`, if the table's format is only read.
    pub fn check_change(&self, change: &str) -> Result<()> {
        self.require_readable()?;
        match self.storage() {
            Some(storage) => storage
                .table_format()
                .check_change(&self.qualified_name(), change),
            None => Ok(()),
        }
    }

    /// Whether a log says what its columns and files are, at each of its versions.
    pub fn has_log(&self) -> bool {
        self.storage()
            .is_some_and(|storage| storage.provider.has_log())
    }

    /// What its log said when it was last read.
    pub fn log(&self) -> Option<&LogState> {
        self.storage()?.log.as_ref()
    }

    /// Takes on the columns and the storage that the table's log gives it, and forgets the
    /// statistics of the columns that were replaced. It does nothing without a log.
    pub(super) fn follow_log(&mut self, columns: &[ColumnDefinition], storage: &Storage) {
        let Some(new_log) = &storage.log else {
            return;
        };
        let new_partitioning = &columns[columns.len() - storage.partition_columns..];
        let old_names = self.partition_columns().iter().map(|column| &column.name);
        let keeps_partitioning = old_names.eq(new_partitioning.iter().map(|column| &column.name));
        // The local record of a shared catalog's table has the identities of its columns itself.
        let is_shared = self.is_shared();
        let Body::Files(own) = &mut self.definition.body else {
            return;
        };

        let new = identities(columns, new_log);
        let old = match &own.log {
            Some(old_log) => identities(&self.definition.columns, old_log),
            None => HashMap::new(),
        };
        let column_statistics = &mut self.statistics.columns;
        column_statistics.retain(|name, _| is_shared || old.get(name) == new.get(name));
        if !keeps_partitioning {
            self.contents.partitions.clear();
        }

        self.definition.columns = columns.to_vec();
        *own = Storage {
            options: std::mem::take(&mut own.options),
            owns_folder: own.owns_folder,
            ..storage.clone()
        };
    }

    /// The indexes of the columns, in the order in which `*` gives them.
    pub fn order(&self) -> Vec<usize> {
        match self.storage() {
            Some(Storage { log: Some(log), .. }) => log.order.clone(),
            Some(storage) if !storage.order.is_empty() => storage.order.clone(),
            _ => (0..self.definition.columns.len()).collect(),
        }
    }

    /// The columns, in the order in which `*` gives them.
    pub fn shown_columns(&self) -> impl Iterator<Item = &ColumnDefinition> {
        let order = self.order().into_iter();
        order.map(|index| &self.definition.columns[index])
    }

    pub fn data_columns(&self) -> &[ColumnDefinition] {
        let columns = &self.definition.columns;
        let partition_columns = self
            .storage()
            .map_or(0, |storage| storage.partition_columns);
        &columns[..columns.len() - partition_columns]
    }

    pub fn partition_columns(&self) -> &[ColumnDefinition] {
        &self.definition.columns[self.data_columns().len()..]
    }

    /// The index of the column that has a name, in any case.
    pub fn column(&self, name: &str) -> Result<usize> {
        let names = || self.definition.columns.iter().map(|column| &column.name);
        let index = names().position(|candidate| same_name(candidate, name));
        index.ok_or_else(|| {
            error!(
                "COLUMN_NOT_FOUND",
                "{} has no column `{name}`.{}",
                self.full_name,
                did_you_mean(name, names())
            )
        })
    }
}
