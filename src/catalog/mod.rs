//! Databases, tables, views, functions and variables, by their names.
//!
//! A [`Catalog`] keeps definitions. Every session has the [`warehouse`], a SQLite file and a
//! folder, as `spark_catalog`. The session's [`Resolver`] stands before all its catalogs: it turns
//! a typed name into a [`TableName`], adds temporary views, the `sys` tables and files that are
//! named by their path, and gives each statement one [`Snapshot`] of each table. Statements change
//! a catalog through a [`Change`].
//!
//! To add a catalog, implement [`Catalog`] in a new module and list it in [`all_catalogs`].

mod change;
mod function;
mod interface;
mod names;
mod resolver;
mod shared;
mod snapshot;
mod system;
mod table;
mod variables;
mod warehouse;

use std::sync::Arc;

pub use change::{Change, already_exists};
pub use function::{FunctionParameter, Returns, SqlFunction};
pub use interface::{Catalog, Publication, Transaction};
pub use names::{
    DEFAULT_CATALOG, DEFAULT_DATABASE, DatabaseName, GLOBAL_DATABASE, SYSTEM_DATABASE,
    TEMPORARY_CATALOG, TableName, check_name,
};
pub use resolver::{Resolved, Resolver, ScratchFolders};
pub use shared::shared_table_id;
pub use snapshot::Snapshot;
pub use table::{Body, Database, EXTERNAL, Lifetime, Table, TableDefinition, View};
pub use variables::{LocalScope, Variable, Variables, session_name};
pub use warehouse::Lease;

/// The catalogs of a new session. The first part of a three-part name chooses among them.
fn all_catalogs(warehouse: Arc<dyn Catalog>) -> Vec<Arc<dyn Catalog>> {
    vec![warehouse]
}
