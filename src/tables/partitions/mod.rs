//! Partition values, and the `column=value` folders that hold them.
//!
//! A value is kept as text, written as a cast to STRING writes it. As in Spark, a TIMESTAMP is the
//! time on the clocks of the *folder zone*: the table's `partitionTimeZone` or `timeZone`, or else
//! the session's. When the clocks go back they show an hour twice, and text alone means the first
//! pass. So a time in the second pass also has its offset, as in `2024-11-03 01:30:00-08:00`.

mod folders;
mod inference;
mod recovery;
mod selection;

use std::borrow::Cow;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::TimestampMicrosecondType;
use itertools::Itertools;

use crate::base::error::{Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::base::types::text::value_text;
use crate::base::types::time::{Zone, offset_text, timestamp_text};
use crate::formats::{PartitionValues, parse_partition_values};
use crate::functions::lengths::padded_text;
pub use folders::{
    FoundFile, NULL_PARTITION, PartitionFolder, check_name, partition_name, partitioned,
    written_values,
};
pub use inference::infer_columns;
pub use recovery::{PartitionOnDisk, partitions_on_disk};
pub use selection::Selection;

fn instant_text(micros: i64, zone: Zone) -> Result<String> {
    let local = zone.local(micros)?;
    let mut text = timestamp_text(local);
    if zone.instant(local) != micros {
        text.push_str(&offset_text(zone.offset_at(micros)?));
    }
    Ok(text)
}

/// The text that is kept for a value. As in Spark, an empty string becomes NULL.
pub(super) fn text_of(
    array: &ArrayRef,
    row: usize,
    data_type: &Type,
    zone: Zone,
) -> Result<Option<String>> {
    if *data_type == Type::Timestamp && array.is_valid(row) {
        let micros = array.as_primitive::<TimestampMicrosecondType>().value(row);
        return Ok(Some(instant_text(micros, zone)?));
    }
    if *data_type == Type::Binary
        && array.is_valid(row)
        && str::from_utf8(array.as_binary::<i32>().value(row)).is_err()
    {
        bail!(
            "INVALID_PARTITION_VALUE",
            "A BINARY partition value must be UTF-8 text, to be a folder's name."
        );
    }
    let text = value_text(array, row, data_type, zone)?;
    Ok(text.filter(|text| !text.is_empty()))
}

/// The one text of each value that the catalog uses: `07` in an INT column is `7`.
pub(super) fn canonical_texts<'a>(
    texts: impl IntoIterator<Item = Option<&'a str>>,
    data_type: &Type,
    zone: Zone,
) -> Result<Vec<Option<String>>> {
    let array = parse_partition_values(texts, data_type, zone)?;
    (0..array.len())
        .map(|row| text_of(&array, row, data_type, zone))
        .collect()
}

/// The values of partitions as a metastore writes them, each as the one text that the catalog uses.
/// A text that is no value of its column's type stays as it is, and fails when it is read.
pub fn registered_values(
    written: Vec<Vec<String>>,
    columns: &[ColumnDefinition],
    zone: Zone,
) -> Vec<PartitionValues> {
    let mut partitions = vec![PartitionValues::new(); written.len()];
    for (index, column) in columns.iter().enumerate() {
        let texts = written.iter().map(|values| {
            let text = values.get(index).map(String::as_str);
            text.filter(|text| !folders::means_null(text))
        });
        let one_by_one = |text: Option<&str>| match canonical_texts([text], &column.data_type, zone)
        {
            Ok(mut canonical) => canonical.remove(0),
            Err(_) => text.map(str::to_owned),
        };
        let canonical = canonical_texts(texts.clone(), &column.data_type, zone)
            .unwrap_or_else(|_| texts.map(one_by_one).collect());
        for (values, text) in partitions.iter_mut().zip(canonical) {
            values.push(text);
        }
    }
    let padded = |values| padded_values(values, columns);
    partitions.into_iter().map(padded).collect()
}

/// A partition's values, with those of CHAR columns at their full lengths.
pub fn padded_values(mut values: PartitionValues, columns: &[ColumnDefinition]) -> PartitionValues {
    for (value, column) in values.iter_mut().zip(columns) {
        if let Some(text) = value
            && let Some(length) = &column.length
        {
            *text = padded_text(text, length);
        }
    }
    values
}

/// Gives a table's stored values the text that they have in the current folder zone.
///
/// A TIMESTAMP may have been stored under another folder zone, and so have an offset that it does
/// not need in this one, or be a time that these clocks skip.
#[derive(Default)]
pub struct Normalizer {
    /// The indexes of the TIMESTAMP columns.
    timestamps: Vec<usize>,
    zone: Zone,
}

impl Normalizer {
    pub fn new(columns: &[ColumnDefinition], zone: Zone) -> Self {
        let is_timestamp = |column: &ColumnDefinition| column.data_type == Type::Timestamp;
        Self {
            timestamps: columns.iter().positions(is_timestamp).collect(),
            zone,
        }
    }

    pub fn normalize<'a>(&self, stored: &'a PartitionValues) -> Cow<'a, PartitionValues> {
        let mut values = Cow::Borrowed(stored);
        for &index in &self.timestamps {
            if let Some(text) = stored.get(index)
                && let Ok(mut texts) =
                    canonical_texts([text.as_deref()], &Type::Timestamp, self.zone)
            {
                values.to_mut()[index] = texts.remove(0);
            }
        }
        values
    }
}
