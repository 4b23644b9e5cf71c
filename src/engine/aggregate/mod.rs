//! The hash aggregate.
//!
//! A `KeyTable` gives each row the id of its group, and each call has an *accumulator* with a state
//! for each id (`groups.rs`). Groups are output in the order in which they first came, and an
//! accumulator sees a group's rows in their order, whether it spills or not.
//!
//! | Phase | Takes | Gives | When memory is short |
//! |---|---|---|---|
//! | Partial (`partial.rs`) | Rows | States | Outputs its states, and starts anew |
//! | Final (`complete.rs`) | States | Results | Spills its states |
//! | Complete (`complete.rs`) | Rows | Results | Spills its states |

mod accumulators;
mod calls;
mod complete;
mod groups;
mod inputs;
mod layout;
mod partial;

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::{Count, Gauge, Time};
use futures::{StreamExt, stream};

use super::Exec;
use super::columns::pick_columns;
use super::custom::{self, BatchStream, partition_count};
use super::lower::Lowering;
use crate::base::error::{Result, catch_panic};
use crate::expr::Column;
use crate::expr::compile::schema_of;
use crate::plan::physical::{Aggregate, AggregatePhase, PhysicalPlan};
use accumulators::Output;
use complete::{Intake, Job};
use inputs::Inputs;
use layout::Layout;

/// Batches that are made when they are asked for.
type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// One partition of an aggregate, and where its figures go.
#[derive(Clone)]
pub struct Task {
    context: Arc<TaskContext>,
    time: Time,
    spilled: Count,
    /// The most memory that this partition has held.
    own_peak: Count,
    /// The sum of that over all partitions.
    peak: Gauge,
}

impl Task {
    fn timed<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _timer = self.time.timer();
        catch_panic(work)
    }

    fn stream(&self, mut batches: Batches) -> BatchStream {
        let task = self.clone();
        let next = move || {
            let batch = task.timed(|| batches.next().transpose());
            batch.map_err(Into::into).transpose()
        };
        stream::iter(iter::from_fn(next)).boxed()
    }

    fn note_memory(&self, bytes: usize) {
        let growth = bytes.saturating_sub(self.own_peak.value());
        self.own_peak.add(growth);
        self.peak.add(growth);
    }
}

impl Lowering<'_> {
    pub(super) fn lower_aggregate(
        &mut self,
        plan: &PhysicalPlan,
        aggregate: &Aggregate,
        input: Exec,
    ) -> Result<Exec> {
        let phase = aggregate.phase;
        let key_columns = &plan.columns[..aggregate.keys.len()];
        let (calls, positions) = calls::share(&aggregate.calls);
        let layout = Arc::new(Layout::of(key_columns, &calls)?);
        let intake = if phase == AggregatePhase::Final {
            Intake::States
        } else {
            let inputs = Inputs::new(&aggregate.keys, &calls, &plan.input().columns)?;
            Intake::Rows(Arc::new(inputs))
        };

        // The accumulators may give their results in another order than the plan's, and fewer.
        let keys = key_columns.len();
        let results = positions.into_iter().map(|position| keys + position);
        let positions: Vec<usize> = (0..keys).chain(results).collect();
        let computed: BTreeMap<_, _> = positions.iter().zip(plan.columns.clone()).collect();
        let computed: Vec<Column> = computed.into_values().collect();
        let schema = match phase {
            AggregatePhase::Partial => layout.states.clone(),
            _ => schema_of(&computed),
        };

        let spilled = Count::new();
        let peak = Gauge::new();
        let instruments = self.instruments.node(plan.id);
        instruments.spilled_bytes = Some(spilled.clone());
        instruments.memory_bytes = Some(peak.clone());

        let partitions = partition_count(&input);
        let exec = custom::operator(schema.clone(), partitions, move |number, context, time| {
            let batches = input.execute(number, context.clone())?.boxed();
            let task = Task {
                context,
                time,
                spilled: spilled.clone(),
                own_peak: Count::new(),
                peak: peak.clone(),
            };
            if let (AggregatePhase::Partial, Intake::Rows(inputs)) = (phase, &intake) {
                return Ok(partial::run(task, layout.clone(), inputs.clone(), batches)?);
            }
            let job = Job {
                task,
                layout: layout.clone(),
                intake: intake.clone(),
                output: Output::Results,
                schema: schema.clone(),
                level: 0,
                is_single_group: layout.keys.is_empty(),
            };
            Ok(job.run(batches))
        });
        self.measure(plan, &exec);
        if phase == AggregatePhase::Partial || computed == plan.columns {
            return Ok(exec);
        }
        Ok(pick_columns(exec, positions, &plan.columns))
    }
}
