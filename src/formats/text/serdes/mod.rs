//! Hive's serdes of text files. Each makes one row of each line. `docs/hive.md` gives the rules.
//!
//! | File | Its job |
//! |---|---|
//! | [`format`](mod@format) | Makes a file format of each serde, with the properties that all share. |
//! | [`delimiters`] | The delimiters of LazySimpleSerDe and MultiDelimitSerDe. |
//! | [`delimited`] | Reads the lines of those two. |
//! | [`delimited_writer`] | Writes them. |
//! | [`open_csv`], [`json`], [`regex`](mod@regex) | The other serdes. |
//! | [`primitives`] | Parses the values that hold no others, by Hive's rules. |

mod delimited;
mod delimited_writer;
mod delimiters;
mod format;
mod json;
mod open_csv;
mod primitives;
mod regex;

use datafusion::arrow::array::ArrayRef;

use crate::base::error::Result;
use crate::formats::WriteError;
use crate::formats::text::excerpt;
pub use format::Serde;

/// The property that says whether a write fails on a value that would break its row.
pub const CHECKS_DELIMITERS: &str = "costql.check.delimiters";

/// The bytes of a value, or `None` if it is missing.
type Text<'a> = Option<&'a [u8]>;

/// Makes an array for each wanted column from a batch of lines.
trait LineParser: Send {
    fn parse(&self, lines: &[&[u8]]) -> Result<Vec<ArrayRef>>;
}

/// Appends one row to a line, without the line's end.
trait LineEncoder {
    fn encode(&self, line: &mut Vec<u8>, arrays: &[ArrayRef], row: usize)
    -> Result<(), WriteError>;
}

/// The error for a value that would shift the fields after it, or split its row.
fn breaks_row(text: &str, remedy: &str) -> WriteError {
    format!(
        "the value {:?} holds a delimiter or a line break, and would not read back. {remedy}, or \
         set the property '{CHECKS_DELIMITERS}' to 'false' to write it as Spark does.",
        excerpt(text)
    )
    .into()
}
