//! Which files make up a table, and how they are added and removed.
//!
//! A [`FileTable`] is what a catalog records of a table's files: its columns, its location and its
//! [`Provider`]. Its [`TableFormat`] finds the files:
//!
//! - An external table has whatever its [`folder`] holds when a statement starts.
//! - A [`managed`] table has the files that the catalog lists in its [`Contents`].
//! - A table of a metastore has what the folders of its [`registered`] partitions hold.
//! - A table with a log, such as a Delta table, has those that the log names.
//!
//! Every change to a table's files is a [`commit::Commit`]. This layer knows nothing of catalogs or
//! statistics: what a commit needs of its transaction, it asks through a [`commit::Ledger`].

pub mod buckets;
pub mod commit;
mod contents;
pub mod copying;
mod definition;
mod delta;
pub mod detect;
pub mod folder;
mod format;
mod guards;
pub mod hive;
pub mod managed;
pub mod partitions;
mod provider;
pub mod registered;
mod sources;
pub mod write_options;
mod writer;

pub use buckets::Buckets;
pub use contents::{Contents, OwnedFile, Partition, now};
pub use definition::{FileTable, LogState, Storage, TableId};
pub use format::{DefineRequest, Discovered, FileList, ListRequest, TableFormat};
pub use guards::is_log_name;
pub use provider::Provider;
pub use sources::Sources;
pub use writer::TableWriter;
