//! The statements that add rows: INSERT and LOAD DATA.

use crate::base::schema::{Name, PartitionSpec, Properties};
use crate::frontend::sql::ast::Query;
use crate::tables::hive::HiveClauses;

/// An INSERT, or one branch of a multi-insert.
pub struct Insert {
    pub destination: Destination,
    /// The whole query, with the WITH and FROM clauses that stood before INSERT.
    pub query: Box<Query>,
}

pub enum Destination {
    Table(TableDestination),
    Directory(DirectoryDestination),
}

pub struct TableDestination {
    pub name: Name,
    pub overwrite: bool,
    pub partition: PartitionSpec,
    /// Whether a partition that exists is left as it is.
    pub if_not_exists: bool,
    pub columns: InsertColumns,
}

/// How the columns of an INSERT's query are matched with the table's.
#[derive(Clone)]
pub enum InsertColumns {
    ByPosition,
    ByName,
    Listed(Vec<String>),
}

pub struct DirectoryDestination {
    pub path: String,
    /// Whether LOCAL was given.
    pub is_local: bool,
    /// The name after USING, as it was written.
    pub provider: Option<String>,
    pub hive: HiveClauses,
    pub options: Properties,
}

/// LOAD DATA.
pub struct Load {
    pub path: String,
    /// Whether LOCAL was given, without which Spark moves the files.
    pub is_local: bool,
    pub destination: TableDestination,
}
