//! What the CSV and the JSON reader share: which columns are wanted from a file, and what the
//! option `mode` does with a malformed record.
//!
//! A table may have a *corrupt record column*, by default `_corrupt_record`. No file holds it. It
//! is set aside here, and is filled with the text of the malformed records once a batch is parsed.

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::compute::filter;
use itertools::Itertools;

use super::Origin;
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::expr::Column;
use crate::formats::text::options::{ParseMode, TextOptions};
use crate::formats::{DataFile, Defaults, Reader, Rows};
use crate::storage::Location;

/// All that stays the same while one text file is read.
pub struct ReadContext {
    pub location: Location,
    pub origin: Origin,
    pub options: TextOptions,
    /// The zone of the times that name none.
    pub zone: Zone,
    /// The columns that the file should hold.
    pub columns: Vec<Column>,
    /// The indices of the wanted ones among those, in ascending order.
    pub wanted: Vec<usize>,
    pub defaults: Defaults,
    /// The index of the corrupt record column in the output, if it is wanted.
    corrupt_output_index: Option<usize>,
}

impl ReadContext {
    pub fn new(reader: &Reader, file: &DataFile) -> Result<ReadContext> {
        let mut context = ReadContext {
            location: file.location.clone(),
            origin: Origin::from_file_name(&file.location),
            options: TextOptions::parse(&reader.options)?,
            zone: reader.options.zone.unwrap_or(reader.zone),
            columns: reader.columns[..reader.data_columns].to_vec(),
            wanted: reader.stored_columns().map(|(index, _)| index).collect(),
            defaults: reader.defaults.clone(),
            corrupt_output_index: None,
        };
        // In the files of format 1, a column of that name is an ordinary one.
        if context.origin != Origin::Format1 {
            context.set_aside_corrupt_column()?;
        }
        Ok(context)
    }

    /// Takes the corrupt record column, if the table has one, out of `columns` and `wanted`.
    fn set_aside_corrupt_column(&mut self) -> Result<()> {
        let is_corrupt_column = |column: &Column| *column.name == *self.options.corrupt_column;
        let Some(corrupt) = self.columns.iter().position(is_corrupt_column) else {
            return Ok(());
        };
        let column = self.columns.remove(corrupt);
        if column.data_type != Type::String {
            bail!(
                "INVALID_CORRUPT_RECORD_TYPE",
                "The column `{column}` holds malformed records, and must be a STRING."
            );
        }

        self.corrupt_output_index = self.wanted.iter().position(|index| *index == corrupt);
        self.wanted.retain(|index| *index != corrupt);
        for index in &mut self.wanted {
            if *index > corrupt {
                *index -= 1;
            }
        }

        // Whoever declares that column wants malformed records in it.
        if self.options.mode == ParseMode::Default {
            self.options.mode = ParseMode::Permissive;
        }
        Ok(())
    }

    /// The wanted columns, each with its index among those that the file should hold.
    pub fn wanted_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.wanted
            .iter()
            .map(|index| (*index, &self.columns[*index]))
    }

    pub fn wants_corrupt_records(&self) -> bool {
        self.corrupt_output_index.is_some()
    }

    /// Makes the output from the `arrays` of the wanted columns. It adds the corrupt record column
    /// if that is wanted, which `corrupt_records` then builds, and drops the malformed rows if the
    /// mode says so.
    pub fn finish_batch(
        &self,
        mut arrays: Vec<ArrayRef>,
        is_well_formed: &[bool],
        corrupt_records: impl FnOnce() -> Result<ArrayRef>,
    ) -> Result<Rows> {
        if let Some(index) = self.corrupt_output_index {
            arrays.insert(index, corrupt_records()?);
        }
        let mut count = is_well_formed.len();
        if self.options.mode == ParseMode::DropMalformed {
            let is_kept = BooleanArray::from(is_well_formed.to_vec());
            arrays = arrays
                .iter()
                .map(|array| filter(array, &is_kept))
                .try_collect()?;
            count = is_kept.true_count();
        }
        Ok(Rows { arrays, count })
    }
}
