//! Spark's estimate of each operator. One whose inputs have no row count gets only a size.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::filter::{estimate_filter, estimate_pruning};
use super::join::{JoinInput, estimate_join};
use super::statistics::{ColumnStats, PlanStats, round_up};
use crate::expr::{Column, Expr};
use crate::optimizer::estimate::{ValueRange, share_of_partitions};
use crate::plan::{Estimate, Node, Plan, Scan, Source, Spread};

/// The bytes of a BIGINT, which is all that a row of `range` counts as.
const RANGE_ROW_BYTES: f64 = 8.0;
/// The size of a relation of which Spark knows nothing: its `spark.sql.defaultSizeInBytes`.
const UNKNOWN_BYTES: f64 = i64::MAX as f64;

pub struct Estimator {
    /// Whether Spark's CBO is on. Without it, only sizes are known.
    pub uses_statistics: bool,
}

impl Estimator {
    /// Gives every operator its estimate, and returns the statistics of the topmost.
    pub fn annotate(&self, plan: &mut Plan) -> PlanStats {
        let inputs = plan
            .inputs
            .iter_mut()
            .map(|input| self.annotate(input))
            .collect_vec();
        let mut stats = self.estimate_operator(plan, &inputs);
        if !self.uses_statistics {
            stats.rows = None;
        }

        plan.estimate = Some(Estimate {
            rows: stats.rows,
            bytes: stats.bytes,
            spread: Spread::NONE,
            source: if stats.rows.is_some() {
                Source::Summary
            } else {
                Source::Guess
            },
        });
        stats
    }

    fn estimate_operator(&self, plan: &Plan, inputs: &[PlanStats]) -> PlanStats {
        let output = &plan.columns;
        let by_size = || inputs[0].resized(&plan.input().columns, output);
        let by_rows = |rows: f64| PlanStats::from_rows(rows, output, HashMap::new());

        match &plan.node {
            Node::Scan(scan) => self.estimate_scan(scan),
            Node::Values { rows, .. } => by_rows(*rows as f64),
            Node::Range { start, step, rows } => estimate_range(output, *start, *step, *rows),
            Node::Shared(read) => {
                let estimate = read
                    .estimate
                    .expect("a shared plan is planned before its readers");
                PlanStats {
                    rows: estimate.rows,
                    ..PlanStats::from_bytes(estimate.bytes)
                }
            }
            Node::Filter(conditions) => {
                estimate_filter(plan, conditions, &inputs[0]).unwrap_or_else(by_size)
            }
            Node::Project(exprs) => inputs[0].projected(&plan.input().columns, output, exprs),
            Node::Aggregate { keys, .. } if keys.is_empty() => by_rows(1.0),
            Node::Aggregate { keys, .. } => estimate_groups(&inputs[0], keys, output)
                .unwrap_or_else(|| PlanStats {
                    rows: inputs[0].rows,
                    ..by_size()
                }),
            Node::Expand(projections) => {
                let copies = projections.len() as f64;
                PlanStats {
                    rows: inputs[0].rows.map(|rows| rows * copies),
                    ..PlanStats::from_bytes(by_size().bytes * copies)
                }
            }
            Node::Limit { skip, fetch } => match limited_rows(inputs[0].rows, *skip, *fetch) {
                Some(rows) => by_rows(rows),
                None => by_size(),
            },
            Node::Sort { .. } | Node::Repartition(_) => inputs[0].clone(),
            Node::Window { .. } => match inputs[0].rows {
                Some(rows) => PlanStats::from_rows(rows, output, inputs[0].columns.clone()),
                None => by_size(),
            },
            Node::Generate { .. } => by_size(),
            Node::Union => PlanStats {
                rows: inputs.iter().map(|input| input.rows).sum(),
                ..PlanStats::from_bytes(inputs.iter().map(|input| input.bytes).sum())
            },
            // Spark has no rule for a loop, and then multiplies the sizes of the inputs.
            Node::Loop(_) => PlanStats::from_bytes(inputs[0].bytes * inputs[1].bytes),
            Node::LoopRead(_) => PlanStats::from_bytes(UNKNOWN_BYTES),
            Node::Join(join) => {
                let left = JoinInput {
                    stats: &inputs[0],
                    columns: &plan.inputs[0].columns,
                };
                let right = JoinInput {
                    stats: &inputs[1],
                    columns: &plan.inputs[1].columns,
                };
                estimate_join(join, left, right)
            }
        }
    }

    fn estimate_scan(&self, scan: &Scan) -> PlanStats {
        let statistics = &scan.source.table().statistics;
        let is_pruned = !scan.partition_filters.is_empty();
        let kept_share = share_of_partitions(scan);

        // The stored size is that of the whole table, so the files of the remaining partitions are
        // measured, unless the statistics were not taken from those files.
        let by_size = PlanStats::from_bytes(match &statistics.shown {
            Some(totals) if !is_pruned || statistics.is_invented => {
                totals.bytes as f64 * kept_share
            }
            // Spark does not list all partitions of a metastore's table only to learn its size.
            None if !is_pruned && scan.source.storage().has_registered_partitions => UNKNOWN_BYTES,
            _ => scan.bytes() as f64,
        });
        if !self.uses_statistics {
            return by_size;
        }

        let mut columns = HashMap::new();
        for column in scan.table_columns.iter() {
            if let Some(analyzed) = statistics.shown_column(&column.name) {
                let stats = ColumnStats::from_analyzed(analyzed, &column.data_type);
                columns.insert(column.clone(), stats);
            }
        }
        let table_rows = statistics.shown.as_ref().and_then(|totals| totals.rows);
        let table_rows = table_rows.map(|rows| rows as f64);
        if !is_pruned {
            return match table_rows {
                Some(rows) => PlanStats::from_rows(rows, &scan.table_columns, columns),
                None => by_size,
            };
        }

        // Of a metastore's table, Spark estimates the partition filters as it does any others.
        if scan.source.storage().has_registered_partitions {
            let whole =
                table_rows.map(|rows| PlanStats::from_rows(rows, &scan.table_columns, columns));
            return whole
                .and_then(|whole| estimate_pruning(scan, &whole))
                .unwrap_or(by_size);
        }

        let scaled_rows = table_rows.map(|rows| round_up(rows * kept_share));
        let Some(rows) = partition_rows(scan).or(scaled_rows) else {
            return by_size;
        };
        let share = rows / table_rows.unwrap_or(rows).max(1.0);
        for stats in columns.values_mut() {
            *stats = stats.shrunk(stats, share);
        }
        PlanStats::from_rows(rows, &scan.table_columns, columns)
    }
}

/// The rows of the partitions that a scan reads, if each of them has been counted.
fn partition_rows(scan: &Scan) -> Option<f64> {
    let table = &scan.source.table();
    if table.has_no_data() || table.statistics.is_invented {
        return None;
    }
    let partitions: HashSet<_> = scan.files().iter().map(|file| &file.partition).collect();
    partitions
        .into_iter()
        .map(|values| Some(table.contents.recorded(values)?.rows? as f64))
        .sum()
}

fn estimate_range(output: &[Column], start: i64, step: i64, rows: u64) -> PlanStats {
    let rows = rows as f64;
    let first = start as f64;
    let last = first + step as f64 * (rows - 1.0);
    let id = ColumnStats {
        distinct: rows,
        nulls: 0.0,
        range: Some(ValueRange {
            min: first.min(last),
            max: first.max(last),
        }),
        average_length: RANGE_ROW_BYTES,
        histogram: None,
    };
    PlanStats {
        rows: Some(rows),
        bytes: RANGE_ROW_BYTES * rows,
        columns: output
            .iter()
            .map(|column| (column.clone(), id.clone()))
            .collect(),
    }
}

/// An aggregate has a group for each combination of its keys' values, NULL among them. It is `None`
/// if the input or any key lacks statistics.
fn estimate_groups(input: &PlanStats, keys: &[Expr], output: &[Column]) -> Option<PlanStats> {
    let mut combinations = 1.0;
    for key in keys {
        let stats = input.column(key)?;
        combinations *= stats.distinct + stats.nulls.min(1.0);
    }
    let rows = input.rows?.min(combinations);
    Some(PlanStats::from_rows(
        rows,
        output,
        input.projected_columns(output, keys),
    ))
}

/// The rows of a limit. Its `fetch` gives it a count even where its input has none.
fn limited_rows(input_rows: Option<f64>, skip: usize, fetch: Option<usize>) -> Option<f64> {
    let fetch = fetch.map(|fetch| fetch as f64);
    let Some(input_rows) = input_rows else {
        return fetch;
    };
    Some(
        (input_rows - skip as f64)
            .max(0.0)
            .min(fetch.unwrap_or(f64::MAX)),
    )
}
