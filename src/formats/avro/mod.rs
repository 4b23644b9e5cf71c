//! Reads and writes Avro's container files.
//!
//! A file has a header with its writer's schema, and then blocks of records, each compressed by
//! itself. The header and every block end with the same random *sync marker*, by which a split finds
//! its first block. [`crate::functions::avro`] encodes and decodes the records.
//!
//! The crate `arrow-avro` is not used, since its reader takes a file that was cut short for a whole
//! one, and never returns from a block with surplus bytes.

mod container;
mod format;
mod scan;
mod write;

pub use format::Avro;
