//! The definition of a table over files that exist already.

use std::path::Path;

use itertools::Itertools;

use super::table::{Body, Definition, LogState, Storage};
use crate::error::{Result, bail};
use crate::files::listing::{Found, infer_partition_columns, partitioned};
use crate::files::{DataFile, Format, Options, Sources, delta};
use crate::sql::ColumnDefinition;
use crate::types::same_name;
use crate::types::time::Zone;

pub(super) fn define_delta(log: &delta::Log, location: &Path) -> Definition {
    let state = LogState {
        version: log.version,
        order: log.schema.order.clone(),
        identities: log.schema.identities().collect(),
    };
    let storage = Storage {
        partition_columns: log.schema.partition_count,
        log: Some(state),
        ..Storage::external(Format::Delta, location.to_owned())
    };
    Definition::new(log.schema.columns.iter().map(|column| column.definition.clone()).collect(), Body::Files(storage))
}

/// Defines a table over existing files, and gives those and perhaps a notice. What `columns` and
/// `storage` leave open, the files say.
pub fn define_external(
    sources: &Sources,
    mut columns: Vec<ColumnDefinition>,
    mut storage: Storage,
    zone: Zone,
) -> Result<(Definition, Vec<DataFile>, Option<String>)> {
    if storage.format == Format::Delta {
        let log = sources.delta(&storage.location, None)?;
        let definition = define_delta(&log, &storage.location);
        let shape = |columns: &[ColumnDefinition]| {
            columns
                .iter()
                .map(|column| format!("{} {}", column.name.to_lowercase(), column.data_type))
                .sorted()
                .join(", ")
        };
        if !columns.is_empty() && shape(&columns) != shape(&definition.columns) {
            bail!(
                "DELTA_CREATE_TABLE_SCHEME_MISMATCH",
                "The Delta table has other columns: {}. Leave the list out.",
                shape(&definition.columns)
            );
        }
        return Ok((definition, log.files.clone(), None));
    }
    let options = Options::new(storage.format, &storage.options)?;
    let found: Vec<Found> = sources.first_list(&storage.location, &options)?;
    let mut partitioning = columns.split_off(columns.len() - storage.partition_columns);
    if partitioning.is_empty() {
        let declared = |inferred: ColumnDefinition| {
            columns.iter().find(|column| same_name(&column.name, &inferred.name)).cloned().unwrap_or(inferred)
        };
        partitioning = infer_partition_columns(&found).into_iter().map(declared).collect();
    }
    let (files, mut notice) = (partitioned(found, &partitioning)?, None);
    if columns.is_empty() {
        (columns, notice) = storage.format.infer(&files, &options, zone)?;
    }
    columns.retain(|column| !partitioning.iter().any(|other| same_name(&column.name, &other.name)));
    if columns.is_empty() {
        bail!(
            "UNABLE_TO_INFER_SCHEMA",
            "{} has no {} data to take the columns from. List them in CREATE TABLE.",
            storage.location.display(),
            storage.format.name()
        );
    }
    storage.partition_columns = partitioning.len();
    Ok((Definition::new([columns, partitioning].concat(), Body::Files(storage)), files, notice))
}
