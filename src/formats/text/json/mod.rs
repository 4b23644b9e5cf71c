//! Reads JSON files.
//!
//! A file is a sequence of *documents*. Each is an object, which is one row, or an array of
//! objects, which are several. A document that is neither, or is not JSON, is *broken*.
//!
//! | File | Its job |
//! |---|---|
//! | [`documents`] | Finds and parses the documents of a file. |
//! | [`read`](mod@read) | Converts documents to the table's rows, and finds the malformed ones. |
//! | [`splits`] | Finds where the part of a file that one thread reads can start and end. |
//! | [`infer`](mod@infer) | Infers the columns' names and types. |
//!
//! `functions::json` parses the documents, and converts their values.

mod documents;
mod infer;
mod read;
mod splits;

pub use infer::infer;
pub use read::read;
