//! Reads a CSV file as a table's rows. A row with the wrong number of fields, or with a value that
//! is not of its column's type, is an error that gives its line, unless `mode` says otherwise.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use itertools::Itertools;

use super::batch::{Row, RowBatch};
use super::records::RecordReader;
use crate::base::error::{Error, Result};
use crate::base::types::same_name;
use crate::base::types::text::plural;
use crate::expr::Column;
use crate::formats::text::advice::{GENERAL_ADVICE, pattern_advice};
use crate::formats::text::context::ReadContext;
use crate::formats::text::options::ParseMode;
use crate::formats::text::{Origin, excerpt, malformed};
use crate::formats::{BATCH_ROWS, DataFile, Reader, RowStream, Rows};
use crate::functions::records::values::parse_values;

pub fn read(reader: &Arc<Reader>, file: &DataFile) -> Result<RowStream> {
    let context = ReadContext::new(reader, file)?;
    let mut records = RecordReader::open(
        file,
        &context.options,
        Some(context.columns.len()),
        reader.progress.clone(),
    )?;
    records.keeps_raw_text = context.wants_corrupt_records();
    let mut scan = CsvScan {
        context,
        records,
        header_width: None,
        narrow_first_row: None,
        has_read_rows: false,
    };
    scan.read_header()?;
    let batches = std::iter::from_fn(move || scan.next_batch().transpose());
    Ok(Box::new(batches))
}

/// The state of the reading of one file. A row's *width* is its number of fields.
struct CsvScan {
    context: ReadContext,
    records: RecordReader,
    header_width: Option<usize>,
    /// This is set if the file may have been written before ADD COLUMNS. All its rows must then be
    /// as wide as its first, and not as the table.
    narrow_first_row: Option<NarrowRow>,
    has_read_rows: bool,
}

/// A row with fewer fields than its table has columns.
#[derive(Clone, Copy)]
struct NarrowRow {
    line: u64,
    width: usize,
}

impl CsvScan {
    /// Reads the header, if the options say that there is one. Columns are matched by position, so
    /// a header that has them in another order is refused: it would swap their values.
    fn read_header(&mut self) -> Result<()> {
        let header_rows = usize::from(self.context.options.header);
        let batch = self.records.read_batch(header_rows)?;
        let Some(header) = batch.rows.first() else {
            return Ok(());
        };
        self.header_width = Some(header.width);

        let names = batch.field_texts(header);
        for (index, column) in self.context.columns.iter().enumerate() {
            let is_its_name = |name: &&str| same_name(name.trim(), column.name.trim());
            let is_in_place = names.get(index).is_some_and(is_its_name);
            if !is_in_place && names.iter().any(is_its_name) {
                let problem =
                    format!("the header has `{column}` at another position than the table does.");
                return Err(malformed(&self.context.location, header.line, problem));
            }
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<Rows>> {
        let batch = self.records.read_batch(BATCH_ROWS)?;
        let Some(first) = batch.rows.first() else {
            return Ok(None);
        };
        if !self.has_read_rows && self.may_predate_added_columns(&batch, first) {
            self.narrow_first_row = Some(NarrowRow {
                line: first.line,
                width: first.width,
            });
        }
        self.has_read_rows = true;
        self.convert(&batch).map(Some)
    }

    /// Whether the file's `first` row suggests that it was written for fewer columns.
    fn may_predate_added_columns(&self, batch: &RowBatch, first: &Row) -> bool {
        let is_narrow = first.width < self.context.columns.len();
        let fits_header = self.header_width.is_none_or(|width| width == first.width);
        if !is_narrow || !fits_header || first.stray_quote_field.is_some() {
            return false;
        }
        if self.context.origin != Origin::Other {
            return true;
        }
        // Another writer's row may be narrow only because the option `sep` is wrong.
        let has_other_separator =
            first.width == 1 && batch.field_texts(first)[0].contains([',', ';', '\t', '|']);
        self.context.options.mode == ParseMode::Default && !has_other_separator
    }

    /// Parses the wanted columns of `batch`.
    fn convert(&self, batch: &RowBatch) -> Result<Rows> {
        let mut is_well_formed = batch
            .rows
            .iter()
            .map(|row| self.has_acceptable_width(row))
            .collect_vec();
        if self.context.options.mode.fails()
            && let Some(row) = is_well_formed.iter().position(|is_fine| !is_fine)
        {
            return Err(self.width_error(&batch.rows[row]));
        }

        let mut arrays = Vec::new();
        for (index, column) in self.context.wanted_columns() {
            let values = self.parse_column(batch, index, column, &mut is_well_formed)?;
            let is_missing = batch.rows.iter().map(|row| row.width <= index);
            arrays.push(self.context.defaults.fill(column, values, is_missing)?);
        }
        self.context.finish_batch(arrays, &is_well_formed, || {
            Ok(corrupt_records(batch, &is_well_formed))
        })
    }

    fn has_acceptable_width(&self, row: &Row) -> bool {
        let ReadContext {
            options,
            columns,
            wanted,
            ..
        } = &self.context;
        let expected_width = match self.narrow_first_row {
            Some(first) => first.width,
            None => columns.len(),
        };
        if row.width == expected_width {
            return true;
        }
        if options.mode == ParseMode::Default {
            // The fields before a stray quote are where they belong.
            let are_wanted_before = |field: usize| wanted.iter().all(|index| *index < field);
            return row.stray_quote_field.is_some_and(are_wanted_before);
        }
        // Spark counts the fields only if it reads them all, as it does under `multiLine`.
        wanted.len() < columns.len() && options.multi_line != Some(true)
    }

    fn width_error(&self, row: &Row) -> Error {
        // If the file is not narrow throughout after all, its first row is the one to blame.
        let (line, width) = match self.narrow_first_row {
            Some(first) => (first.line, first.width),
            None => (row.line, row.width),
        };
        let advice = if row.stray_quote_field.is_some() && line == row.line {
            "It has a stray quote. If quotes are plain text, add OPTIONS (quote '')"
        } else {
            "Check the options `sep`, `escape` and `skipRows`"
        };
        let fields = plural(width, "field");
        let expected = self.context.columns.len();
        let problem = format!(
            "it has {fields}, and the table {expected}. {advice}, or add OPTIONS (mode \
             'PERMISSIVE')."
        );
        malformed(&self.context.location, line, problem)
    }

    /// Parses field `index` of each row as a value of `column`. A text that is no such value is an
    /// error if the mode fails. Otherwise it gives NULL, and clears its row in `is_well_formed`.
    fn parse_column(
        &self,
        batch: &RowBatch,
        index: usize,
        column: &Column,
        is_well_formed: &mut [bool],
    ) -> Result<ArrayRef> {
        let context = &self.context;
        let options = &context.options;
        let texts = batch.column_texts(index, options, context.origin);
        let values = parse_values(
            &texts,
            &column.data_type,
            &options.value_syntax(context.zone),
        )?;
        if values.null_count() <= texts.null_count() {
            return Ok(values);
        }

        let failed = (0..texts.len()).filter(|row| values.is_null(*row) && texts.is_valid(*row));
        for row in failed {
            let text = texts.as_string_view().value(row);
            // Writers that quote every field write NULL as `""`.
            if text.is_empty() && options.mode == ParseMode::Default {
                continue;
            }
            if options.mode.fails() {
                let problem = format!(
                    "'{}' in column `{column}` is not {}. {}",
                    excerpt(text),
                    column.data_type.sql(),
                    value_advice(text, column)
                );
                return Err(malformed(&context.location, batch.rows[row].line, problem));
            }
            is_well_formed[row] = false;
        }
        Ok(values)
    }
}

/// The raw text of each malformed row, and NULL for the others.
fn corrupt_records(batch: &RowBatch, is_well_formed: &[bool]) -> ArrayRef {
    let rows = batch.rows.iter().zip(is_well_formed);
    let texts = rows.map(|(row, is_well_formed)| {
        if *is_well_formed {
            None
        } else {
            row.raw_text.as_deref()
        }
    });
    Arc::new(texts.collect::<StringViewArray>())
}

/// Says what may mend a `text` that is not of its column's type.
fn value_advice(text: &str, column: &Column) -> &'static str {
    if same_name(text, &column.name) {
        "If the row is a header, add OPTIONS (header 'true')."
    } else if !text.contains(|character: char| character.is_ascii_digit()) {
        "If it stands for no value, name it in the option `nullValue`."
    } else if let Some(advice) = pattern_advice(&column.data_type) {
        advice
    } else if text.contains(',') && !text.contains('.') {
        "If the comma is a decimal point, add OPTIONS (decimalSeparator ',')."
    } else {
        GENERAL_ADVICE
    }
}
