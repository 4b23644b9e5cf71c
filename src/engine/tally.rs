//! Counts the rows of the partitions that run to their end.
//!
//! An operator's own metrics cannot say whether it has given all its rows. A LIMIT, a join with an
//! empty build side and a merge whose other side has ended all just stop reading. So the operators
//! that the history wants counted are wrapped in one that sees the end of each stream.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, ready};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as EngineResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::Exec;

/// The partitions of an operator that have ended without an error, and the rows of those.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Finished {
    pub partitions: usize,
    pub rows: usize,
}

/// Where the partitions of one operator report their end. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Tally(Arc<Mutex<Finished>>);

/// It has the properties of its input, so that the operator above it runs as it would without it.
#[derive(Debug)]
struct TallyExec {
    input: Exec,
    tally: Tally,
}

impl Finished {
    pub fn add(&mut self, other: Finished) {
        self.partitions += other.partitions;
        self.rows += other.rows;
    }
}

impl Tally {
    /// An operator that passes `input` on, and reports here.
    pub fn count(&self, input: Exec) -> Exec {
        let tally = self.clone();
        Arc::new(TallyExec { input, tally })
    }

    pub fn read(&self) -> Finished {
        *self.lock()
    }

    fn lock(&self) -> MutexGuard<'_, Finished> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ExecutionPlan for TallyExec {
    fn name(&self) -> &str {
        "tally"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Exec> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Exec>) -> EngineResult<Exec> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let mut batches = self.input.execute(partition, context)?;
        let tally = self.tally.clone();
        // This is `None` after an error or the end.
        let mut rows_so_far = Some(0);
        let counted = stream::poll_fn(move |context| {
            let next = ready!(batches.poll_next_unpin(context));
            rows_so_far = match (&next, rows_so_far) {
                (Some(Ok(batch)), Some(rows)) => Some(rows + batch.num_rows()),
                (None, Some(rows)) => {
                    let partitions = 1;
                    tally.lock().add(Finished { partitions, rows });
                    None
                }
                _ => None,
            };
            Poll::Ready(next)
        });
        let adapter = RecordBatchStreamAdapter::new(self.schema(), counted);
        Ok(Box::pin(adapter))
    }
}

impl DisplayAs for TallyExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
