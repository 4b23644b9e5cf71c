//! Reads and writes CSV and JSON files, as Spark does. `docs/text-files.md` gives the rules.
//!
//! One thread reads a CSV file, or a part of a JSON file, from start to end, in these steps:
//!
//! 1. [`codecs`] decompresses its bytes.
//! 2. [`line_buffer`] decodes them to UTF-8, and holds whole lines for a parser to look at.
//! 3. [`csv`] or [`json`] finds a batch of records in those, and takes them apart.
//! 4. `functions::records::values` parses the texts of each wanted column as its type.
//! 5. [`context`] does with malformed records what the option `mode` says.
//!
//! [`write`](mod@write) writes both formats, into an [`output`].
//! [`format`](mod@format) is the entry point of all this, and [`options`] parses a table's OPTIONS.
//!
//! In the format [`plain`] and under Hive's [`serdes`] no row spans lines, so several threads can
//! share a file. Those read through [`lines`].

mod advice;
mod codecs;
mod context;
mod csv;
mod format;
mod json;
mod line_buffer;
mod lines;
mod options;
mod output;
mod plain;
mod serdes;
mod write;

use std::sync::LazyLock;

use regex::Regex;

use crate::base::error::{Error, error};
use crate::storage::Location;
pub use codecs::{decompress, is_compression};
pub use format::TextFormat;
pub use plain::PlainText;
pub use serdes::{CHECKS_DELIMITERS, Serde};

/// A batch of long rows ends once it holds this much text.
const BATCH_BYTES: usize = 16 << 20;

/// What is said of a record whose bytes are not UTF-8.
const NOT_UTF8: &str =
    "it is not UTF-8. Name the encoding, as in OPTIONS (encoding 'windows-1252').";

/// Who wrote a file, as its name tells. Nothing need be guessed about the files that costql wrote.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Costql,
    /// The costql of warehouse format 1, which doubled quotes, and wrote the empty string as it
    /// wrote NULL.
    Format1,
    Other,
}

impl Origin {
    /// The extension that marks costql's CSV files.
    const CSV_EXTENSION: &str = "costql.csv";

    fn from_file_name(location: &Location) -> Origin {
        /// costql names a file `part-<number>-<uuid>[_<bucket>].<extension>`.
        static COSTQL_NAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(?:[0-9]+_0_)?part-[0-9]{5,}-[0-9a-f-]{36}(?:_[0-9]+)?\.(.+)$")
                .expect("a valid pattern")
        });
        let name = location.name();
        let Some(captures) = COSTQL_NAME.captures(&name) else {
            return Origin::Other;
        };
        match &captures[1] {
            // A codec's extension may follow.
            extension if extension.starts_with(Origin::CSV_EXTENSION) => Origin::Costql,
            "csv" | "json" => Origin::Format1,
            _ => Origin::Other,
        }
    }
}

/// The error for a malformed record that starts on `line`.
fn malformed(location: &Location, line: u64, problem: impl std::fmt::Display) -> Error {
    error!(
        "MALFORMED_RECORD_IN_PARSING",
        "Line {line} of {location}: {problem}"
    )
}

/// The start of a value, short enough for a message.
fn excerpt(text: &str) -> String {
    const SHOWN_CHARACTERS: usize = 80;
    match text.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
