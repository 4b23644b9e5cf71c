//! Databases, tables, views, functions and variables, by their names.
//!
//! A [`Catalog`] keeps definitions. Every session has the local [`warehouse`], a SQLite file and a
//! folder. Its settings add other catalogs, and the warehouse is `spark_catalog` unless one of those
//! takes that name. The session's [`Resolver`] stands before them all: it turns a typed name into a
//! [`TableName`], adds temporary views, the `sys` tables and files that are named by their path, and
//! gives each statement one [`TableSource`] for each table, and through that one [`Snapshot`].
//! Statements change a catalog through a [`Change`].
//!
//! To add a catalog, implement [`Catalog`] in a new module and list its connector in [`CONNECTORS`].

mod change;
mod connections;
mod folder;
mod function;
mod grants;
mod hive;
mod interface;
mod names;
mod partition_changes;
mod registered;
mod resolver;
mod shared;
mod shared_record;
mod snapshot;
mod source;
mod system;
mod table;
mod unity;
mod variables;
mod warehouse;

pub use change::{Change, already_exists};
use connections::Connector;
pub use connections::{CatalogServer, Connections, Local};
pub use folder::{FolderKind, kind_of_folder};
pub use function::{FunctionParameter, Returns, SqlFunction};
pub use grants::{Grant, GrantChange, Grants, Securable, SecurableKind};
pub use hive::read_hive_site;
pub use interface::{Catalog, Publication, Transaction};
pub use names::{
    DEFAULT_CATALOG, DEFAULT_DATABASE, DatabaseName, GLOBAL_DATABASE, SYSTEM_DATABASE,
    TEMPORARY_CATALOG, TableName, check_name,
};
pub use partition_changes::{Disposal, PartitionEditor, PartitionTest};
pub use registered::{NamePattern, Part, PartitionName, PartitionRegistry, RegisteredTable};
pub use resolver::{Resolved, Resolver, ScratchFolders};
pub use shared::shared_table_id;
pub use shared_record::SharedRecord;
pub use snapshot::Snapshot;
pub use source::TableSource;
pub use table::{Body, Database, EXTERNAL, Lifetime, Table, TableDefinition, TableKind, View};
pub use variables::{LocalScope, Variable, Variables, session_name};
pub use warehouse::Lease;

/// Each kind of catalog that settings can add to a session. A folder gives way to a metastore, and
/// so comes after it.
const CONNECTORS: &[Connector] = &[hive::connect, unity::connect, folder::connect];
