//! What can be learned of a table's files without reading their rows: from their sizes, the names
//! of their folders, their footers and a table's log.

use itertools::Itertools;

use crate::catalog::TableSource;
use crate::expr::Column;
use crate::expr::file_facts::FileFact;
use crate::formats::bounds::Bounds;
use crate::formats::{DataFile, parse_partition_values};
use crate::optimizer::estimate::guesses::{UNKNOWN_CSV_BYTES, UNKNOWN_JSON_BYTES};
use crate::optimizer::estimate::interval::{Domain, ValueRange};
use crate::optimizer::estimate::sourced::Sourced;
use crate::optimizer::estimate::summary::Summary;
use crate::plan::Source;
use crate::statistics::sketches::FILES;
use crate::statistics::{file_key, numbers};

/// The most footers that are read for one figure.
pub const MAX_FOOTERS: usize = 64;

/// The files whose footers are read: all of them, or an evenly spaced choice if there are many.
/// That has the first and the last, which hold the ends of a column that rises with the files.
fn files_to_open<'a>(files: &[&'a DataFile]) -> impl Iterator<Item = &'a DataFile> {
    let count = files.len().min(MAX_FOOTERS);
    (0..count).map(move |index| files[index * (files.len() - 1) / (count - 1).max(1)])
}

/// The rows of some of a table's files. Those that ANALYZE or the writer of a table's log counted
/// are known exactly, and the others are judged by their sizes.
pub fn count_rows(source: &TableSource, files: &[DataFile]) -> Sourced {
    let analyzed_rows = source.sketches().file_rows(FILES);
    let mut counted_rows = 0.0;
    let mut uncounted = Vec::new();
    for file in files.iter().filter(|file| file.size > 0) {
        match analyzed_rows
            .get(&file_key(file))
            .copied()
            .or(file.logged_rows())
        {
            Some(rows) => counted_rows += rows as f64,
            None => uncounted.push(file),
        }
    }
    if uncounted.is_empty() {
        return Sourced::exact(counted_rows);
    }

    let uncounted_bytes: f64 = uncounted.iter().map(|file| file.size as f64).sum();
    let density = rows_per_byte(source, &uncounted);
    Sourced::new(
        counted_rows + (uncounted_bytes * density.value).round(),
        density.source,
    )
}

/// The rows of some of a table's files, if ANALYZE, a log or local footers have counted them.
pub fn rows_in_metadata(source: &TableSource, files: &[DataFile]) -> Option<f64> {
    if files.first()?.location.is_remote() && !source.table().has_log() {
        return None;
    }
    let rows = count_rows(source, files);
    matches!(rows.source, Source::Exact | Source::Footer).then_some(rows.value)
}

/// The rows for each byte of some files: by their footers, else by the last count of the table
/// or of its partitions, else by a guess.
fn rows_per_byte(source: &TableSource, files: &[&DataFile]) -> Sourced {
    let format = source.file_format();
    if format.capabilities().has_footer
        && let Ok(rows) = files_to_open(files)
            .map(|file| file.rows(format))
            .sum::<Result<u64, _>>()
    {
        let bytes: f64 = files_to_open(files).map(|file| file.size as f64).sum();
        return Sourced::new(rows as f64 / bytes, Source::Footer);
    }

    if let Some(count) = source.table().statistics.counted
        && count.rows > 0
        && count.bytes > 0
    {
        return Sourced::from_summary(count.rows as f64 / count.bytes as f64);
    }

    let mut counted_rows = 0.0;
    let mut counted_bytes = 0.0;
    for partition in &source.table().contents.partitions {
        if let Some((rows, bytes)) = partition.rows.zip(partition.bytes) {
            counted_rows += rows as f64;
            counted_bytes += bytes as f64;
        }
    }
    if counted_rows > 0.0 && counted_bytes > 0.0 {
        return Sourced::from_summary(counted_rows / counted_bytes);
    }

    let value_bytes = if format.capabilities().repeats_column_names {
        UNKNOWN_JSON_BYTES
    } else {
        UNKNOWN_CSV_BYTES
    };
    let column_count = source.table().data_columns().len() as f64;
    Sourced::guessed(1.0 / (column_count * value_bytes))
}

/// A column's bounds in some files, from a table's log or else from their footers. The remote
/// footers of an analyzed table are not worth a request each.
pub fn column_bounds(
    source: &TableSource,
    files: &[DataFile],
    column: &Column,
) -> Option<Vec<Bounds>> {
    let files = files.iter().filter(|file| file.size > 0).collect_vec();
    if source.table().has_log() {
        let table_format = source.storage().table_format();
        return Some(vec![table_format.file_bounds(&files, column)?]);
    }

    let format = source.file_format();
    let is_analyzed = source.table().statistics.counted.is_some();
    if !format.capabilities().has_footer || (is_analyzed && files.first()?.location.is_remote()) {
        return None;
    }
    files_to_open(&files)
        .map(|file| format.bounds(file, column))
        .collect()
}

/// What the folders' names, the log or the footers of some files say of a column.
pub fn summarize_column(
    source: &TableSource,
    files: &[DataFile],
    column: &Column,
) -> Option<Summary> {
    if files.is_empty() {
        return None;
    }
    if FileFact::of_column(column).is_some() {
        return Some(Summary {
            distinct: Some(files.len() as f64),
            ..Summary::default()
        });
    }
    let partition_columns = source.table().partition_columns();
    match partition_columns
        .iter()
        .position(|candidate| *candidate.name == *column.name)
    {
        Some(position) => Some(summarize_partition_values(source, files, column, position)),
        None => Some(Summary {
            share_beyond_range: share_beyond_footers(source, files),
            ..summarize_bounds(&column_bounds(source, files, column)?, column)
        }),
    }
}

/// The share of a column's values to expect beyond each end of the range that the opened footers
/// give. Of one more file than were opened, any is as likely as another to reach furthest.
fn share_beyond_footers(source: &TableSource, files: &[DataFile]) -> f64 {
    let file_count = files.iter().filter(|file| file.size > 0).count();
    if source.table().has_log() || file_count <= MAX_FOOTERS {
        return 0.0;
    }
    let unopened_share = 1.0 - MAX_FOOTERS as f64 / file_count as f64;
    unopened_share / (MAX_FOOTERS + 1) as f64
}

/// The summary of the partition column at `position`, whose values the files' folders name.
fn summarize_partition_values(
    source: &TableSource,
    files: &[DataFile],
    column: &Column,
    position: usize,
) -> Summary {
    let texts = files
        .iter()
        .filter_map(|file| file.partition[position].as_deref())
        .unique()
        .collect_vec();
    let values = parse_partition_values(
        texts.iter().copied().map(Some),
        &column.data_type,
        source.zone(),
    );
    let range = match values {
        Ok(values) => ValueRange::spanning(numbers(&values).into_iter().flatten()),
        Err(_) => None,
    };
    Summary {
        distinct: Some(texts.len() as f64),
        range,
        ..Summary::default()
    }
}

fn summarize_bounds(bounds: &[Bounds], column: &Column) -> Summary {
    let rows: u64 = bounds
        .iter()
        .flat_map(|bounds| bounds.rows.iter().flatten())
        .sum();
    let nulls: Option<u64> = bounds.iter().flat_map(|bounds| bounds.nulls.iter()).sum();

    let ends = bounds.iter().flat_map(|bounds| [&bounds.min, &bounds.max]);
    let range = ValueRange::spanning(ends.flat_map(numbers).flatten());
    let max_distinct = match Domain::of_expr(&column.expr()) {
        Domain::Discrete => range.map(ValueRange::integer_count),
        Domain::Continuous => None,
    };

    // Keys, codes and dates leave few gaps. So if there are rows enough to fill the range, they are
    // taken to fill it.
    let values = rows.saturating_sub(nulls.unwrap_or(0)) as f64;
    Summary {
        distinct: max_distinct.filter(|count| *count <= values),
        max_distinct,
        null_share: nulls.map(|nulls| nulls as f64 / (rows as f64).max(1.0)),
        range,
        ..Summary::default()
    }
}
