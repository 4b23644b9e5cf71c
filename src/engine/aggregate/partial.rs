//! The partial phase. It exists only to leave the final phase less to do, so it never spills.
//!
//! It groups on trial. If nearly each row has made a group of its own, it outputs the states and
//! passes rows on for a while, each as a state. The next trial is twice as long, since rows may repeat
//! only among more groups, or later in the input.
//!
//! Where the rows of a group come together, as the lines of an order do, old groups get no more. They
//! are output early, and the table stays in the cache.

use std::sync::Arc;
use std::{iter, mem};

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result as EngineResult;
use futures::{StreamExt, TryStreamExt, stream};

use super::groups::{Groups, ungrouped_states};
use super::inputs::Inputs;
use super::layout::Layout;
use super::{Batches, Task};
use crate::base::error::Result;
use crate::base::footprint::BATCH_ROWS;
use crate::engine::custom::BatchStream;

/// The first trial ends at so many groups, about where a table outgrows a core's cache.
const FIRST_TRIAL_GROUPS: usize = 1 << 17;
/// A trial fails with more groups than this for each row.
const MAX_GROUPS_PER_ROW: f64 = 0.9;
/// After a trial has failed, this many times its rows are passed on.
const PASSED_PER_TRIED_ROW: usize = 16;
/// Groups whose rows come together are output once there are so many, if they have this many rows
/// each. That then holds of the output even if their keys come again.
const MAX_CLUSTERED_GROUPS: usize = 1 << 15;
const MIN_CLUSTERED_ROWS_PER_GROUP: usize = 2;
/// A shorter batch may lack old groups by chance.
const MIN_TELLING_ROWS: usize = 256;

struct Partial {
    task: Task,
    layout: Arc<Layout>,
    inputs: Arc<Inputs>,
    groups: Groups,
    /// The rows that have gone into `groups`.
    grouped_rows: usize,
    trial_groups: usize,
    rows_to_pass: usize,
    /// The states that are output before more is read.
    pending: Batches,
}

pub fn run(
    task: Task,
    layout: Arc<Layout>,
    inputs: Arc<Inputs>,
    input: BatchStream,
) -> Result<BatchStream> {
    let partial = Partial {
        groups: Groups::new(&task, &layout)?,
        task,
        layout,
        inputs,
        grouped_rows: 0,
        trial_groups: FIRST_TRIAL_GROUPS,
        rows_to_pass: 0,
        pending: Box::new(iter::empty()),
    };
    let batches = stream::try_unfold((partial, Some(input)), |(mut partial, mut input)| async {
        let batch = partial.next(&mut input).await?;
        EngineResult::Ok(batch.map(|batch| (batch, (partial, input))))
    });
    Ok(batches.boxed())
}

impl Partial {
    /// `input` is taken away at its end.
    async fn next(&mut self, input: &mut Option<BatchStream>) -> EngineResult<Option<RecordBatch>> {
        let task = self.task.clone();
        loop {
            if let Some(batch) = task.timed(|| self.pending.next().transpose())? {
                return Ok(Some(batch));
            }
            self.pending = Box::new(iter::empty());
            let Some(batches) = input.as_mut() else {
                return Ok(None);
            };
            match batches.try_next().await? {
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => task.timed(|| self.take(&batch))?,
                None => {
                    *input = None;
                    task.timed(|| self.flush())?;
                }
            }
        }
    }

    fn take(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = self.inputs.evaluate(batch)?;
        if self.rows_to_pass > 0 {
            self.rows_to_pass = self.rows_to_pass.saturating_sub(rows.count);
            self.pending = Box::new(iter::once(ungrouped_states(&self.layout, rows)));
            return Ok(());
        }

        self.groups.add(&rows)?;
        self.grouped_rows += rows.count;
        let fits = self.groups.reserve();
        let groups = self.groups.len();
        let has_failed = (!fits || groups >= self.trial_groups)
            && !self.layout.keys.is_empty()
            && groups as f64 > MAX_GROUPS_PER_ROW * self.grouped_rows as f64;
        if has_failed {
            self.rows_to_pass = PASSED_PER_TRIED_ROW * self.grouped_rows;
            self.trial_groups = self.trial_groups.saturating_mul(2);
        }
        let is_clustered = groups >= MAX_CLUSTERED_GROUPS
            && self.grouped_rows >= MIN_CLUSTERED_ROWS_PER_GROUP * groups
            && rows.count >= MIN_TELLING_ROWS
            && self
                .groups
                .latest_rows_are_from(groups.saturating_sub(BATCH_ROWS));
        if has_failed || is_clustered || !fits {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let groups = mem::replace(&mut self.groups, Groups::new(&self.task, &self.layout)?);
        self.pending = groups.into_states()?;
        self.grouped_rows = 0;
        Ok(())
    }
}
