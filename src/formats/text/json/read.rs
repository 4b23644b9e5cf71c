//! Reads a JSON file as a table's rows. A document that is broken, or has a value that is not of
//! its column's type, is an error that gives its line, unless `mode` says otherwise.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringViewArray, UInt32Array};
use datafusion::arrow::compute::take;
use itertools::{Either, Itertools};

use super::documents::{Document, DocumentBatch, DocumentReader, row_objects};
use super::splits::{line_at, part_of};
use crate::base::error::{Error, Result, bail};
use crate::base::progress::Progress;
use crate::base::types::Type;
use crate::expr::Column;
use crate::formats::text::advice::{GENERAL_ADVICE, pattern_advice};
use crate::formats::text::context::ReadContext;
use crate::formats::text::line_buffer::{LineBuffer, count_line_ends};
use crate::formats::text::{excerpt, malformed};
use crate::formats::{BATCH_ROWS, DataFile, Reader, RowStream, Rows, Split};
use crate::functions::json::Value;
use crate::functions::json::columns::{ColumnBuilder, Conversion, Slot, member_columns};

pub fn read(reader: &Arc<Reader>, split: &Split) -> Result<RowStream> {
    let context = ReadContext::new(reader, &split.file)?;
    check_single_variant_column(&context)?;
    let Some(part) = part_of(split, &context.options)? else {
        return Ok(Box::new(std::iter::empty()));
    };
    let progress = reader.progress.clone();
    let input = LineBuffer::open_part(&split.file, part.clone(), &context.options, progress)?;
    let batches = read_documents(context, input);
    if part.start == 0 {
        return Ok(batches);
    }

    let reader = reader.clone();
    let file = split.file.clone();
    let renumbered = move |error| {
        find_error(&reader, &file, part.clone())
            .err()
            .unwrap_or(error)
    };
    Ok(Box::new(
        batches.map(move |batch| batch.map_err(&renumbered)),
    ))
}

fn read_documents(context: ReadContext, input: LineBuffer) -> RowStream {
    let mut documents = DocumentReader::new(input, &context.options);
    let batches = std::iter::from_fn(move || documents.read_batch().transpose())
        .map(move |batch| convert(&context, &batch?))
        .map_ok(split_into_batches)
        .flatten_ok();
    Box::new(batches)
}

/// Reads a part that has failed again, now with the lines before it counted, so that the error
/// names the right one.
fn find_error(reader: &Reader, file: &DataFile, part: Range<u64>) -> Result<()> {
    let context = ReadContext::new(reader, file)?;
    let first_line = line_at(file, part.start)?;
    let mut input = LineBuffer::open_part(file, part, &context.options, Progress::default())?;
    input.line = first_line;
    read_documents(context, input).try_for_each(|batch| batch.map(drop))
}

fn check_single_variant_column(context: &ReadContext) -> Result<()> {
    let is_one_variant = matches!(&context.columns[..], [only] if only.data_type == Type::Variant);
    if context.options.single_variant_column.is_some() && !is_one_variant {
        bail!(
            "INVALID_SINGLE_VARIANT_COLUMN",
            "With the option `singleVariantColumn`, a table has one VARIANT column, and at most \
             a corrupt record column besides."
        );
    }
    Ok(())
}

/// Cuts `rows` into batches of the usual size, since one document may hold any number of rows.
fn split_into_batches(rows: Rows) -> impl Iterator<Item = Rows> {
    (0..rows.count).step_by(BATCH_ROWS).map(move |start| {
        let count = BATCH_ROWS.min(rows.count - start);
        let arrays = rows.arrays.iter().map(|array| array.slice(start, count));
        Rows {
            arrays: arrays.collect(),
            count,
        }
    })
}

/// Builds the wanted columns of `batch`. As in Spark, one malformed row makes all rows of its
/// document malformed.
fn convert(context: &ReadContext, batch: &DocumentBatch) -> Result<Rows> {
    let is_read_whole = context.options.single_variant_column.is_some();
    let rows = row_slots(batch, is_read_whole);
    let mut is_document_well_formed = batch
        .documents
        .iter()
        .map(|document| batch.value(document).is_some())
        .collect_vec();

    let conversion = Conversion {
        syntax: context.options.value_syntax(context.zone),
        is_case_sensitive: context.options.is_case_sensitive,
        accepts_non_finite: true,
        compacts_strings: false,
    };
    let names = context.wanted_columns().map(|(_, column)| &*column.name);
    let columns_of_slots = if is_read_whole {
        Either::Left(std::iter::once(rows.clone()))
    } else {
        Either::Right(member_columns(&rows, names, &conversion))
    };
    let mut arrays = Vec::new();
    for (slots, (_, column)) in columns_of_slots.zip(context.wanted_columns()) {
        let mut builder = ColumnBuilder::new(&conversion);
        let values = builder.build(&slots, &column.data_type)?;
        let members = slots.iter().zip(&rows);
        let is_missing = members.map(|(slot, row)| slot.written.is_none() && row.value.is_some());
        arrays.push(context.defaults.fill(column, values, is_missing)?);
        for mismatch in builder.mismatches {
            if context.options.mode.fails()
                && let Some(value) = mismatch.value
            {
                let document = &batch.documents[mismatch.document];
                return Err(mismatch_error(context, batch, document, value, column));
            }
            is_document_well_formed[mismatch.document] = false;
        }
    }

    let is_row_well_formed = rows
        .iter()
        .map(|row| is_document_well_formed[row.document])
        .collect_vec();
    context.finish_batch(arrays, &is_row_well_formed, || {
        corrupt_records(batch, &is_document_well_formed, &rows)
    })
}

/// The value of each row in `batch`. A broken document is one row without any, and so all NULL.
fn row_slots(batch: &DocumentBatch, is_read_whole: bool) -> Vec<Slot<'_>> {
    let mut rows = Vec::new();
    for (index, document) in batch.documents.iter().enumerate() {
        let empty = Slot::empty(index);
        match batch.value(document) {
            Some(value) if is_read_whole => rows.push(empty.holding(value)),
            Some(value) => rows.extend(row_objects(value).map(|object| empty.holding(object))),
            None => rows.push(empty),
        }
    }
    rows
}

/// The error for a `value` in `document` that is not of its type within `column`.
fn mismatch_error(
    context: &ReadContext,
    batch: &DocumentBatch,
    document: &Document,
    value: Value,
    column: &Column,
) -> Error {
    let text_before = &batch.text(document).as_bytes()[..value.position()];
    let line = document.line + count_line_ends(text_before);
    let problem = format!(
        "{} does not fit `{column}`, which is {}. {}",
        excerpt(value.raw()),
        column.data_type.sql(),
        pattern_advice(&column.data_type).unwrap_or(GENERAL_ADVICE)
    );
    malformed(&context.location, line, problem)
}

/// For each of `rows`, the text of its document if that is malformed, and else NULL.
fn corrupt_records(
    batch: &DocumentBatch,
    is_document_well_formed: &[bool],
    rows: &[Slot],
) -> Result<ArrayRef> {
    let texts: StringViewArray = batch
        .documents
        .iter()
        .zip(is_document_well_formed)
        .map(|(document, is_well_formed)| (!is_well_formed).then(|| batch.text(document)))
        .collect();
    let documents = UInt32Array::from_iter_values(rows.iter().map(|row| row.document as u32));
    Ok(take(&texts, &documents, None)?)
}
