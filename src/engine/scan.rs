//! The operators without inputs.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use itertools::Itertools;

use super::lower::{Lowered, Lowering, list, projection};
use super::{Operator, Relation, custom};
use crate::error::Result;
use crate::expr::compile::{batch_of, schema_of};
use crate::expr::{Column, Expr};
use crate::files::parquet::skipping_column;
use crate::files::{BATCH_ROWS, DataFile, Format, Split};
use crate::plan::{Plan, Scan};

/// Less than this is not worth a thread.
const MIN_SPLIT_BYTES: u64 = 256 << 10;

/// Cuts the files, laid end to end, into equal stretches, so that partitions keep the rows' order.
fn splits(files: &[DataFile], threads: usize) -> Vec<Vec<Split>> {
    let total: u64 = files.iter().map(|file| file.size).sum();
    let count = (total / MIN_SPLIT_BYTES).clamp(1, threads as u64);
    let (length, mut partitions, mut offset) = (total.div_ceil(count).max(1), vec![Vec::new(); count as usize], 0);
    for file in files.iter().filter(|file| file.size > 0) {
        for partition in offset / length..=(offset + file.size - 1) / length {
            let (start, end) = ((partition * length).saturating_sub(offset), (partition + 1) * length - offset);
            partitions[partition as usize]
                .push(Split { file: file.clone(), bytes: start..if end >= file.size { u64::MAX } else { end } });
        }
        offset += file.size;
    }
    partitions
}

impl Lowering {
    /// `conditions` are checked above the scan. They only let it skip row groups.
    pub(super) fn scan(&self, plan: &Plan, scan: &Scan, needed: &[Column], conditions: &[Expr]) -> Result<Lowered> {
        let ((wanted, columns), format) = (projection(&scan.table_columns, needed), scan.source.storage.format);
        let mut reader = scan.source.reader(scan.table_columns.clone(), wanted, self.zone)?;
        let can_skip = |condition: &&Expr| {
            format == Format::Parquet
                && skipping_column(condition).is_some_and(|column| !scan.partition_columns().contains(column))
        };
        reader.skip_unless = conditions.iter().filter(can_skip).cloned().collect();
        reader.key_filters = self.key_filters.borrow_mut().remove(&std::ptr::from_ref(plan)).unwrap_or_default();
        let (filtered, key_filters): (Vec<_>, Vec<_>) = reader.key_filters.iter().cloned().unzip();
        let mut details = vec![
            ("Output", list(&columns)),
            ("PartitionFilters", list(&scan.partition_filters)),
            ("PushedFilters", list(&reader.skip_unless)),
            ("Files", format!("{} of {}", scan.files.len(), scan.source.files.len())),
        ];
        details.extend((!filtered.is_empty()).then(|| ("RuntimeFilters", list(filtered.iter().unique()))));
        details.extend(scan.source.staleness().map(|change| ("Statistics", format!("stale ({change})"))));
        let row_groups =
            (format == Format::Parquet).then(|| (reader.row_groups.clone(), reader.row_groups_skipped.clone()));
        let (reader, schema, splits) = (Arc::new(reader), schema_of(&columns), splits(&scan.files, self.threads));
        let refusal = scan.source.table.require_data().err();
        let exec = custom::source(schema.clone(), splits.len(), move |partition| {
            let (reader, schema) = (reader.clone(), schema.clone());
            splits[partition]
                .clone()
                .into_iter()
                .map(move |split| reader.read(&split))
                .flatten_ok()
                .map(move |rows| rows?.and_then(|rows| batch_of(schema.clone(), rows.arrays, rows.count)))
                .chain(refusal.clone().map(Err))
        });
        let table = scan.source.table.qualified_name();
        let label = format!("{} {table}", format.name());
        let shown = details[1..]
            .iter()
            .filter(|(_, value)| value != "[]")
            .map(|(name, value)| format!("{name}: {value}"))
            .join(", ");
        let operator =
            Operator::new("FileScan", format!("{label}{} {shown}", list(&columns)), &exec, plan.estimate, Vec::new());
        let own_name = scan.source.table.name.rsplit('/').next().unwrap_or_default().to_owned();
        let brief = std::iter::once(&own_name).chain(&scan.alias).unique().join(" ");
        let relation =
            Some(Relation { name: scan.alias.clone().unwrap_or(own_name), scan: Some(scan.identity().clone()) });
        crate::progress::expect(scan.bytes());
        Ok(Lowered::leaf(
            exec,
            columns,
            Operator { label, brief, details, table: Some(table), relation, row_groups, key_filters, ..operator },
        ))
    }

    pub(super) fn values(&self, plan: &Plan, arrays: &[ArrayRef], rows: usize) -> Result<Lowered> {
        let batch = batch_of(schema_of(&plan.columns), arrays.to_vec(), rows)?;
        let exec = custom::source(batch.schema(), 1, move |_| {
            let batch = batch.clone();
            (0..rows).step_by(BATCH_ROWS).map(move |start| Ok(batch.slice(start, BATCH_ROWS.min(rows - start))))
        });
        let operator = Operator::new("LocalTableScan", list(&plan.columns), &exec, plan.estimate, Vec::new());
        let relation = Some(Relation { name: "VALUES".to_owned(), scan: None });
        Ok(Lowered::leaf(exec, plan.columns.clone(), Operator { relation, ..operator }))
    }

    pub(super) fn range(&self, plan: &Plan, start: i64, step: i64, rows: u64) -> Lowered {
        let (schema, partitions) = (schema_of(&plan.columns), (rows / MIN_SPLIT_BYTES).clamp(1, self.threads as u64));
        let exec = custom::source(schema.clone(), partitions as usize, move |partition| {
            let (schema, length) = (schema.clone(), rows.div_ceil(partitions));
            let (first, end) = (partition as u64 * length, rows.min((partition as u64 + 1).saturating_mul(length)));
            (first..end).step_by(BATCH_ROWS).map(move |from| {
                let ids = Int64Array::from_iter_values(
                    (from..end.min(from.saturating_add(BATCH_ROWS as u64)))
                        .map(|place| start.wrapping_add(step.wrapping_mul(place as i64))),
                );
                let count = ids.len();
                crate::progress::advance(count as u64);
                batch_of(schema.clone(), vec![Arc::new(ids)], count)
            })
        });
        let operator = Operator::new(
            "Range",
            format!("(start={start}, step={step}, rows={rows})"),
            &exec,
            plan.estimate,
            Vec::new(),
        );
        let relation = Some(Relation { name: format!("range({rows})"), scan: None });
        crate::progress::expect(rows);
        Lowered::leaf(exec, plan.columns.clone(), Operator { relation, ..operator })
    }
}
