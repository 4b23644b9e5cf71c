//! Where bytes are kept: locations, the stores that hold them, and listing.
//!
//! A [`Location`] names a place, on this machine or in a remote store. [`Stores`] gives the
//! [`Store`] that holds it. A store shows its folders as a [`Tree`], which [`listing`] walks, and
//! opens a listed file as a [`Handle`]. This layer knows nothing of rows, columns or tables.
//!
//! To add a store, implement [`Store`] and list its [`Scheme`] in `SCHEMES`, in `store.rs`. An
//! object store needs only a client and a description for `bucket`, as `google` shows.

mod azure;
mod bucket;
pub mod commit;
mod connection;
mod file;
mod google;
pub mod hadoop;
mod handle;
mod hdfs;
mod library_client;
pub mod listing;
pub mod local;
mod location;
pub mod retired;
pub mod runtime;
mod s3;
mod store;
mod tree;
pub mod vended;
mod writes;

pub use connection::StoreSettings;
pub use file::FileStatus;
pub use handle::Handle;
pub use location::Location;
pub use store::{Scheme, Store, Stores};
pub use tree::{Child, Entry, Tree};
pub use writes::{Listed, Writes};
