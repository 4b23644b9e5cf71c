//! The definition of a table over files that exist already.

use itertools::Itertools;

use super::discovery::{self, Listing, ListingScope, passed_over_notice};
use crate::base::error::{Result, bail};
use crate::base::schema::{ColumnDefinition, position_of};
use crate::formats::{DataFile, Options};
use crate::storage::listing::before_pattern;
use crate::tables::guards::refuse_remote_tables_above;
use crate::tables::partitions::{infer_columns, partitioned};
use crate::tables::{DefineRequest, Discovered, Sources, Storage};

/// The indexes of the table's columns in the order of `*`. As in Spark, a partition column that the
/// files hold too keeps its place among theirs. The list is empty if the files hold none.
fn shown_order(in_files: &[ColumnDefinition], partitioning: &[ColumnDefinition]) -> Vec<usize> {
    let data_columns = in_files
        .iter()
        .filter(|column| position_of(partitioning, &column.name).is_none())
        .count();
    if data_columns == in_files.len() {
        return Vec::new();
    }

    let mut order = Vec::new();
    let mut next_data_column = 0;
    for column in in_files {
        match position_of(partitioning, &column.name) {
            Some(key) => order.push(data_columns + key),
            None => {
                order.push(next_data_column);
                next_data_column += 1;
            }
        }
    }
    order.extend(data_columns..data_columns + partitioning.len());
    order.into_iter().unique().collect()
}

/// Lists a location for the first time. That also makes sure that a remote folder is no part of a
/// table with a log, which takes too many requests to do for every statement.
fn first_listing(storage: &Storage, options: &Options, sources: &Sources) -> Result<Listing> {
    let location = &storage.location;
    let scope = ListingScope {
        summary_names: storage.file_format().summary_names(),
        ..ListingScope::default()
    };
    let listing = discovery::list(location, options, &scope, sources)?;

    let mut files = listing.found.iter().map(|found| &found.file.location);
    if location.is_remote() && files.any(|file| file != location) {
        refuse_remote_tables_above(&sources.store(location)?, &before_pattern(location))?;
    }
    Ok(listing)
}

pub fn define(request: DefineRequest, sources: &Sources) -> Result<Discovered> {
    let mut storage = request.storage;
    let mut columns = request.columns;
    let mut partitioning = columns.split_off(columns.len() - storage.partition_columns);
    let options = sources.as_read(&storage).parse_options()?;

    let listing = first_listing(&storage, &options, sources)?;
    // A table that declares its columns and partitions may be given its folders later, with ADD
    // PARTITION.
    if partitioning.is_empty() || columns.is_empty() {
        listing.refuse_only_passed_over()?;
    }

    let folder_zone = sources.folder_zone(&options);
    if partitioning.is_empty() {
        for inferred in infer_columns(&listing.found, folder_zone) {
            partitioning.push(match position_of(&columns, &inferred.name) {
                Some(declared) => columns[declared].clone(),
                None => inferred,
            });
        }
    }
    let files = partitioned(listing.found, &partitioning, folder_zone)?;

    let mut notices = Vec::new();
    if columns.is_empty() {
        let format = storage.file_format();
        let summary = listing.summary.map(DataFile::from);
        let readable = summary.filter(|file| format.stored_rows(file).is_ok());
        let described = readable.iter().chain(&files).cloned().collect_vec();
        let inferred = format.infer(&described, &options, request.zone)?;
        columns = inferred.columns;
        notices.extend(inferred.notice);
        storage.order = shown_order(&columns, &partitioning);
    }
    notices.extend(listing.passed_over.as_ref().map(passed_over_notice));

    columns.retain(|column| position_of(&partitioning, &column.name).is_none());
    if columns.is_empty() {
        bail!(
            "UNABLE_TO_INFER_SCHEMA",
            "{} has no {} data to take the columns from. List them in CREATE TABLE.",
            storage.location,
            storage.provider.name()
        );
    }
    storage.partition_columns = partitioning.len();
    Ok(Discovered {
        columns: [columns, partitioning].concat(),
        storage,
        files,
        notice: (!notices.is_empty()).then(|| notices.join(" ")),
    })
}
