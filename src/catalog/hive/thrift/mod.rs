//! The metastore's protocol: values, their encoding, and the client that sends them.
//!
//! Records are trees of [`Value`]s and not generated structs. A record is changed by editing the
//! tree that was read, so the fields that a newer Hive added go back to it unchanged.

mod client;
mod codec;
mod connection;
mod fault;
pub mod fields;
mod value;

pub use client::{Client, Method, RESULT, Server};
pub use fault::{Fault, FaultKind};
pub use value::{Record, Value};
