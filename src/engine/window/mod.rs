//! Window functions.
//!
//! A *partition* here is a window partition: the rows that agree on PARTITION BY. *Peers* are the
//! rows of a partition that also agree on ORDER BY. Sorted rows are cut into *segments* of whole
//! partitions (`segments.rs`), which are held in memory or on disk (`held.rs`). Each function then
//! takes three steps, a block of rows at a time. For `sum(x)` from the row before to the current one:
//!
//! ```text
//! partition                            a      a      a      b      b
//! x                                    4      NULL   7      2      5
//! 1. each row's frame (`frames.rs`)    0..1   0..2   1..3   3..4   3..5
//! 2. the same among 4, 7, 2, 5         0..1   0..1   1..2   2..3   2..4
//! 3. its result (`evaluators.rs`)      4      4      7      2      7
//! ```
//!
//! The second step leaves out the rows that do not *count*, because of a NULL or a FILTER. So an
//! evaluator knows nothing of those, nor of partitions. Neither end of its frames ever moves back,
//! which lets it read the rows with a few cursors, wherever they are held.
//!
//! Totals of whole partitions need no sorted rows (`totals.rs`). `limit.rs` drops rows before they
//! are sorted, where only the first of each partition are wanted.

mod calls;
mod counts;
mod evaluators;
mod frames;
mod held;
mod limit;
mod monoids;
mod output;
mod percentiles;
mod ranks;
mod segments;
mod sliding;
mod tallies;
mod totals;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::Exec;
use super::columns::positions_in;
use super::custom::{self, partition_count};
use super::exchange::{RESULT_BUFFER_BATCHES, read_ahead};
use super::lower::Lowering;
use super::sort::{CompiledSort, compile_order};
use crate::base::error::{Error, Result};
use crate::expr::Column;
use crate::expr::compile::{Compiled, schema_of};
use crate::plan::physical::{PhysicalPlan, Window};
use calls::{CompiledCall, FramedCall};
use monoids::monoid_of;
use totals::UnsortedWindow;

struct CompiledWindow {
    schema: SchemaRef,
    /// The positions of the input's columns that are output, and their schema.
    passed: Vec<usize>,
    passed_schema: SchemaRef,
    partition_by: Vec<Compiled>,
    order_by: Vec<Compiled>,
    /// The type and the direction of the first key of ORDER BY, from which a RANGE is measured.
    first_key_type: DataType,
    is_descending: bool,
    calls: Vec<CompiledCall>,
}

impl Lowering<'_> {
    pub(super) fn lower_window(
        &mut self,
        plan: &PhysicalPlan,
        window: &Window,
        input: Exec,
    ) -> Result<Exec> {
        let input_columns = &plan.input().columns;
        let compiled = Arc::new(CompiledWindow::new(window, input_columns, &plan.columns)?);
        if window.is_input_sorted {
            let input = on_own_thread(input);
            return Ok(
                self.lower_with_workspace(plan, input, move |batches, workspace| {
                    Ok(segments::over_sorted(compiled.clone(), batches, workspace))
                }),
            );
        }

        let monoids = window.calls.iter().map(|call| monoid_of(&call.call));
        let Some(monoids) = monoids.collect() else {
            return Err(Error::internal("A window needs its rows sorted"));
        };
        let unsorted = Arc::new(UnsortedWindow {
            window: compiled,
            monoids,
            sort: CompiledSort::new(&window.order, input_columns, None)?,
        });
        Ok(
            self.lower_with_workspace(plan, input, move |batches, workspace| {
                Ok(unsorted.clone().process(batches, workspace))
            }),
        )
    }
}

/// Where all rows are in one partition of the plan, other threads are idle. One of them then copies
/// the sorted rows, while the window reads them.
fn on_own_thread(input: Exec) -> Exec {
    if partition_count(&input) > 1 {
        return input;
    }
    custom::operator(input.schema(), 1, move |partition, context, _| {
        if context.session_config().target_partitions() == 1 {
            return Ok(input.execute(partition, context)?.boxed());
        }
        // Nothing starts before the first row is asked for, as a run-time filter may be incomplete.
        let input = input.clone();
        let start = async move { read_ahead(input, partition, context, RESULT_BUFFER_BATCHES) };
        Ok(stream::once(start).flatten().boxed())
    })
}

impl CompiledWindow {
    fn new(window: &Window, input: &[Column], output: &[Column]) -> Result<Self> {
        let passed = &output[..output.len() - window.calls.len()];
        let keys = compile_order(&window.order, input)?;
        let mut partition_by = keys.into_iter().map(|key| key.expr).collect_vec();
        let order_by = partition_by.split_off(window.partition_keys);
        let first_key = window.order.columns.get(window.partition_keys);
        let calls = window.calls.iter();
        Ok(Self {
            schema: schema_of(output),
            passed: positions_in(input, passed)?,
            passed_schema: schema_of(passed),
            partition_by,
            order_by,
            first_key_type: first_key.map_or(DataType::Null, |key| key.data_type.to_arrow()),
            is_descending: window.order_by().first().is_some_and(|key| key.descending),
            calls: calls
                .map(|call| CompiledCall::new(call, input))
                .try_collect()?,
        })
    }

    fn framed_calls(&self) -> impl Iterator<Item = &FramedCall> {
        self.calls.iter().filter_map(CompiledCall::framed)
    }

    fn passed_arrays(&self, input: &RecordBatch) -> Vec<ArrayRef> {
        let positions = self.passed.iter();
        positions.map(|at| input.column(*at).clone()).collect()
    }
}
