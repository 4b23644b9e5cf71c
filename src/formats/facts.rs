//! The values of a file's [`FileFact`]s.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::arrow::array::{ArrayRef, Int64Array, StringViewArray, TimestampMicrosecondArray};
use percent_encoding::percent_encode_byte;

use super::{DataFile, Reader};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::base::types::time::MICROS_PER_MILLISECOND;
use crate::expr::file_facts::{FileFact, listed_name};

/// The characters that Java escapes in the path of a URI, beside the controls.
const ESCAPED: &str = " \"#%<>?[\\]^`{|}";

fn escaped(path: &str) -> String {
    let mut text = String::new();
    for character in path.chars() {
        if character.is_ascii_control() || ESCAPED.contains(character) {
            text += percent_encode_byte(character as u8);
        } else {
            text.push(character);
        }
    }
    text
}

/// A file's time of modification in microseconds, cut to milliseconds as Hadoop's is.
fn modification_time(file: &DataFile) -> Result<i64> {
    let time = DateTime::<Utc>::from(file.store.modification_time(&file.status())?);
    Ok(time.timestamp_millis() * MICROS_PER_MILLISECOND)
}

/// The names of a file's own columns, each as [`listed_name`] writes it.
pub fn column_names(file: &DataFile, reader: &Reader) -> Result<String> {
    let files = std::slice::from_ref(file);
    let columns = reader
        .format
        .infer(files, &reader.options, reader.zone)?
        .columns;
    let names: Vec<_> = columns
        .iter()
        .map(|column| listed_name(&column.name))
        .collect();
    Ok(names.join("\n"))
}

/// The value of a fact for a file, as an array of one.
pub fn fact_value(fact: FileFact, file: &DataFile, reader: &Reader) -> Result<ArrayRef> {
    let location = &file.location;
    let text = |text: &str| Arc::new(StringViewArray::from(vec![escaped(text)]));
    Ok(match fact {
        FileFact::Url if !location.is_remote() => text(&format!("file://{location}")),
        FileFact::Url | FileFact::Path => text(&location.with_scheme()),
        FileFact::Name => text(&location.name()),
        FileFact::Size => Arc::new(Int64Array::from(vec![file.size as i64])),
        FileFact::ColumnNames => Arc::new(StringViewArray::from(vec![column_names(file, reader)?])),
        FileFact::BlockStart => Arc::new(Int64Array::from(vec![0])),
        FileFact::ModificationTime => {
            let times = TimestampMicrosecondArray::from(vec![modification_time(file)?]);
            Arc::new(times.with_data_type(Type::Timestamp.to_arrow()))
        }
    })
}
