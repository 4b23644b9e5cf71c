//! Buckets: the files of a partition, each with the rows whose keys hash to its number.
//!
//! Spark trusts a file's name to tell its bucket, and skips files and exchanges by that. So every
//! write follows Spark's hash and names exactly. costql's own scans trust neither.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Storage;
use crate::base::error::{Result, bail};
use crate::base::schema::{ColumnDefinition, position_of};
use crate::expr::Expr;
use crate::functions::Environment;
use crate::functions::hive_hash;

/// Spark's default of `spark.sql.sources.bucketing.maxBuckets`.
const MAX_BUCKETS: u32 = 100_000;

/// A table's CLUSTERED BY clause. It is part of the warehouse's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Buckets {
    pub count: u32,
    pub columns: Vec<String>,
    /// The columns by which each file is sorted, in rising order.
    pub sort_columns: Vec<String>,
}

/// The index of each of `names` among a table's `columns`.
pub fn column_indexes(names: &[String], columns: &[ColumnDefinition]) -> Result<Vec<usize>> {
    let mut indexes = Vec::new();
    for name in names {
        let Some(index) = position_of(columns, name) else {
            bail!(
                "COLUMN_NOT_DEFINED_IN_TABLE",
                "`{name}` is not among the table's columns, which are {}.",
                columns.iter().map(|column| &column.name).join(", ")
            );
        };
        if indexes.contains(&index) {
            bail!(
                "COLUMN_ALREADY_EXISTS",
                "The column `{name}` is named twice."
            );
        }
        indexes.push(index);
    }
    Ok(indexes)
}

impl Buckets {
    /// Checks the clause against a table's `columns`, of which so many are data columns, and spells
    /// its names as those do.
    pub fn resolve(&mut self, columns: &[ColumnDefinition], data_columns: usize) -> Result<()> {
        if !(1..=MAX_BUCKETS).contains(&self.count) {
            bail!(
                "INVALID_BUCKET_COUNT",
                "A table may have 1 to {MAX_BUCKETS} buckets, and not {}.",
                self.count
            );
        }
        for names in [&mut self.columns, &mut self.sort_columns] {
            let indexes = column_indexes(names, columns)?;
            for (name, index) in names.iter_mut().zip(indexes) {
                check_key(&columns[index], index >= data_columns)?;
                name.clone_from(&columns[index].name);
            }
        }
        // A write sorts its rows before it generates their values.
        for index in column_indexes(&self.sort_columns, columns)? {
            if columns[index].is_generated() {
                bail!(
                    "INVALID_BUCKET_COLUMN",
                    "`{}` is generated, so buckets cannot be sorted by it.",
                    columns[index].name
                );
            }
        }
        Ok(())
    }
}

fn check_key(column: &ColumnDefinition, is_partition_column: bool) -> Result<()> {
    if is_partition_column {
        bail!(
            "INVALID_BUCKET_COLUMN",
            "`{}` is a partition column, so buckets can be neither made nor sorted by it.",
            column.name
        );
    }
    if !column.data_type.is_orderable() || column.collation.is_some() {
        bail!(
            "INVALID_BUCKET_COLUMN_DATA_TYPE",
            "`{}` is {}, so buckets can be neither made nor sorted by it.",
            column.name,
            column.type_name()
        );
    }
    Ok(())
}

impl Storage {
    /// The number of a row's bucket, as an INT, given its `values` for the table's `columns`. It is
    /// `None` for a table without buckets.
    pub fn bucket_of(&self, columns: &[ColumnDefinition], values: &[Expr]) -> Result<Option<Expr>> {
        let Some(buckets) = &self.buckets else {
            return Ok(None);
        };
        let indexes = column_indexes(&buckets.columns, columns)?.into_iter();
        let keys = indexes.map(|index| values[index].clone()).collect();
        let environment = Environment::default();
        let count = Expr::int(buckets.count as i32);
        let hash = if self.is_hive {
            hive_hash(keys, &environment)?
        } else {
            environment.call("hash", keys)?
        };
        environment.call("pmod", vec![hash, count]).map(Some)
    }

    /// Puts the number of a bucket into a file's `stem`. Spark finds it at the end, and Hive at the
    /// start.
    pub(super) fn bucket_file_stem(&self, stem: &str, bucket: i32) -> String {
        if self.is_hive {
            format!("{bucket:05}_0_{stem}_{bucket:05}")
        } else {
            format!("{stem}_{bucket:05}")
        }
    }
}
