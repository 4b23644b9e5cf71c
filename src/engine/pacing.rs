//! Gives an operator fewer rows at a time where its expressions make large values of them.
//!
//! `sequence(1, 100000)` of one full batch takes 3 GB, even inside `size(...)`. No estimate could
//! tell that in general, so it is measured. The operator's expressions are first tried on a few rows
//! of each batch, and the batch is then cut so that no value of theirs is much over
//! [`BATCH_BYTES`](crate::base::footprint::BATCH_BYTES).
//!
//! The trial has no effect on the answer. It uses a compiled copy of its own, with its own random
//! sequences, and its errors are ignored.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result as EngineResult;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::columns::{evaluate, positions_in};
use super::{Exec, custom};
use crate::base::error::Result;
use crate::base::footprint::{self, BATCH_ROWS, least_value_bytes, rows_per_batch, used_bytes_of};
use crate::expr::compile::{Compiled, compile};
use crate::expr::{AggregateCall, Column, Expr};
use crate::plan::physical::{AggregatePhase, Operator, PhysicalPlan};

/// The rows of a batch that are tried. They are a five-hundredth of a full one.
const SAMPLE_ROWS: usize = 16;

/// Measures what an operator's expressions make of a row.
struct Gauge {
    /// The expressions whose sizes depend on the data.
    exprs: Vec<Expr>,
    /// The columns that those read, and their positions in the input.
    columns: Vec<Column>,
    positions: Vec<usize>,
    /// They are compiled at the first batch of several rows.
    compiled: OnceLock<Result<Vec<Compiled>>>,
    /// The bytes that the other expressions make of each row.
    fixed_bytes: usize,
}

/// The rows of `input`, in batches that suit the expressions of `plan`.
pub fn paced(plan: &PhysicalPlan, input: Exec) -> Result<Exec> {
    let mut computed = evaluated_by(&plan.operator);
    computed.retain(|expr| expr.as_column().is_none());
    let (exprs, fixed): (Vec<Expr>, Vec<Expr>) =
        computed.into_iter().partition(Expr::may_make_large_values);
    let bytes_of = |expr: &Expr| least_value_bytes(&expr.data_type().to_arrow());
    let fixed_bytes = fixed.iter().map(bytes_of).sum();
    if exprs.is_empty() && rows_per_batch(fixed_bytes) == BATCH_ROWS {
        return Ok(input);
    }

    let columns = exprs.iter().flat_map(Expr::columns).unique().collect_vec();
    let gauge = Arc::new(Gauge {
        positions: positions_in(&plan.input().columns, &columns)?,
        columns,
        exprs,
        compiled: OnceLock::new(),
        fixed_bytes,
    });
    Ok(custom::observer(input, move |batches| {
        let gauge = gauge.clone();
        let mut batch_rows = 1;
        let slices = batches.map_ok(move |batch| {
            batch_rows = gauge.rows_at_a_time(&batch, batch_rows);
            // A batch of large values takes long, so other tasks get a turn between its slices.
            stream::iter(footprint::slices(batch, batch_rows)).then(|slice| async {
                tokio::task::coop::consume_budget().await;
                EngineResult::Ok(slice)
            })
        });
        slices.try_flatten().boxed()
    }))
}

/// What an operator computes from each batch of its only input, with any guards.
fn evaluated_by(operator: &Operator) -> Vec<Expr> {
    match operator {
        Operator::Project { exprs, .. } => exprs.clone(),
        Operator::Filter { residual, .. } => vec![Expr::all(residual.clone())],
        Operator::Generate { collection, .. } => vec![collection.clone()],
        Operator::Aggregate(aggregate) if aggregate.phase != AggregatePhase::Final => {
            let operands = aggregate.calls.iter().flat_map(evaluated_for);
            aggregate.keys.iter().cloned().chain(operands).collect()
        }
        Operator::Window(window) => {
            let calls = window.calls.iter();
            calls
                .flat_map(|window| evaluated_for(&window.call))
                .collect()
        }
        Operator::GroupLimit(limit) => {
            let keys = limit.partition_by.iter().chain([&limit.first_key.expr]);
            keys.cloned().collect()
        }
        _ => Vec::new(),
    }
}

fn evaluated_for(call: &AggregateCall) -> impl Iterator<Item = Expr> {
    call.guarded_operands().chain(call.filter.clone())
}

impl Gauge {
    /// How many rows of `batch` to pass at a time. `earlier` is the answer for the batch before.
    fn rows_at_a_time(&self, batch: &RecordBatch, earlier: usize) -> usize {
        let rows = batch.num_rows();
        if self.exprs.is_empty() {
            return rows_per_batch(self.fixed_bytes);
        }
        if rows <= 1 {
            return earlier;
        }
        // Even the sample could be too large, unless a single row or the batch before says no.
        let by_sample_of = |sample_rows: usize| {
            let bytes = self.bytes_per_row(batch, sample_rows).unwrap_or(0);
            rows_per_batch(self.fixed_bytes + bytes)
        };
        let safe_rows = match earlier {
            1 => by_sample_of(1),
            _ => earlier,
        };
        // A small batch is not computed twice.
        match SAMPLE_ROWS.min(safe_rows).min(rows / SAMPLE_ROWS) {
            0 | 1 if earlier == 1 => safe_rows,
            sample_rows => by_sample_of(sample_rows.max(1)),
        }
    }

    /// The mean size of all results, or of the largest value on the way to them, for so many rows
    /// that are spread evenly over `batch`.
    fn bytes_per_row(&self, batch: &RecordBatch, rows: usize) -> Result<usize> {
        let sample = footprint::spread_rows(&batch.project(&self.positions)?, rows)?;
        let compile_all = || {
            let exprs = self.exprs.iter();
            exprs.map(|expr| compile(expr, &self.columns)).collect()
        };
        let compiled = self.compiled.get_or_init(compile_all).clone()?;
        let mut result_bytes = 0;
        let largest_bytes = footprint::largest_noted(|| {
            let results = compiled.iter().flat_map(|expr| evaluate(expr, &sample));
            result_bytes = results.map(|array| used_bytes_of(array.as_ref())).sum();
        });
        Ok(largest_bytes.max(result_bytes) / rows)
    }
}
