//! Reads and writes ORC files.
//!
//! A file's rows are divided into *stripes*. Its type is a tree, whose nodes are its *columns*. They
//! are numbered from the root, which is the struct of the whole row. A stripe holds a few *streams*
//! for each column. PRESENT has a bit for each row, which is clear for NULL, and the other streams
//! hold nothing for such a row. Take a column `tags ARRAY<STRING>` of three rows:
//!
//! ```text
//! rows              ['a', 'bc']   NULL   []
//! column 1, tags    PRESENT 1 0 1   LENGTH 2 0
//! column 2, element                 LENGTH 1 2   DATA abc
//! ```
//!
//! A stripe may have a *row index*, which divides it into *row groups*, usually of 10,000 rows. For
//! each, it gives statistics and the *positions* at which the group starts in the streams. The
//! *footer* ends the file, and gives the type, the stripes, and their statistics.
//!
//! The crate `orc-rust` supplies the protobuf messages. Its decoders are not used: they panic at a
//! damaged block or a zone such as `GMT+08:00`, read a damaged PRESENT stream as having no NULLs,
//! and trust any length. Its writer has no decimals, nested types or statistics.
//!
//! | File | Its job |
//! |---|---|
//! | [`format`](mod@format) | The entry point: implements `FileFormat`, and parses the options. |
//! | [`footer`] | Reads, checks and caches footers. |
//! | [`schema`] | Maps ORC's types to ours, and finds a table's columns in a file. |
//! | [`scan`] | Reads one split. Start reading here. |
//! | [`statistics`] | Turns statistics into bounds to prune by. |
//! | [`stripe`] | Finds a stripe's streams, and their positions for a row group. |
//! | [`column`](mod@column), [`values`] | Build a column's arrays from its streams. |
//! | [`stream`], [`rle`] | Decompress a stream, and decode its runs. |
//! | [`timestamps`] | Converts timestamps to and from seconds and nanoseconds. |
//! | [`write`](mod@write) | Writes a file. |

mod column;
mod footer;
mod format;
mod rle;
mod scan;
mod schema;
mod statistics;
mod stream;
mod stripe;
#[cfg(test)]
mod tests;
mod timestamps;
mod values;
mod write;

pub use format::Orc;

use crate::base::error::{Error, error};

/// A file starts with this, and its postscript ends with it.
const MAGIC: &str = "ORC";

/// The error for bytes that break the specification. The caller names the file.
fn damaged(fault: impl std::fmt::Display) -> Error {
    error!("FAILED_READ_FILE", "it is damaged: {fault}.")
}
