//! Runs a loop, as `plan/recursion.rs` defines it.
//!
//! DataFusion's operators run only once. So the step is lowered anew for each round, which also
//! gives it empty hash tables and run-time filters. Only the shared results that do not read the
//! round are lowered beforehand, and serve all rounds.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::error::Result as EngineResult;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::metrics::Count;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::Exec;
use super::columns::{opaque, pick_columns};
use super::custom::{self, BatchStream};
use super::lower::Lowering;
use super::metrics::{FinishedRounds, Instruments};
use super::stored::StoredRows;
use crate::base::error::{Error, Result, bail, catch_panic};
use crate::base::settings::{RECURSION_LEVEL_LIMIT, RECURSION_ROW_LIMIT};
use crate::base::types::time::Zone;
use crate::expr::ordering::sortable;
use crate::expr::{Constant, Expr};
use crate::plan::LoopRead;
use crate::plan::physical::{NodeId, Operator, PhysicalLoop, PhysicalPlan, PhysicalQuery};

/// What a set takes for each of its rows, beside the row's own bytes.
const BYTES_PER_SEEN_ROW: usize = 48;

/// All that is needed to lower a loop's step while the query runs.
#[derive(Clone)]
struct Step {
    query: Arc<PhysicalQuery>,
    root: NodeId,
    zone: Zone,
    /// The shared results that the step reads and that are the same in all its rounds.
    shared_results: HashMap<usize, Exec>,
    /// The previous round of each loop around the step, by the loop's number.
    previous_rounds: HashMap<usize, Exec>,
}

/// A loop between two of its rounds.
struct RunningLoop {
    definition: PhysicalLoop,
    anchor: Exec,
    step: Step,
    context: Arc<TaskContext>,
    /// The rows so far, if the loop is to output each only once.
    seen: Option<Arc<Mutex<SeenRows>>>,
    rounds: usize,
    rows: usize,
    spilled: Count,
    finished_rounds: FinishedRounds,
}

impl<'a> Lowering<'a> {
    pub(super) fn lower_loop(
        &mut self,
        plan: &'a PhysicalPlan,
        definition: &PhysicalLoop,
    ) -> Result<Exec> {
        // DataFusion may know that the anchor has no NULLs, which says nothing of the step.
        let anchor = opaque(self.lower(&plan.inputs[0])?, &plan.columns);
        self.lower_invariant_results(&plan.inputs[1], &mut HashSet::new())?;
        let query = self.query;
        let owned_query = self
            .owned_query
            .get_or_insert_with(|| Arc::new(query.clone()));
        let step = Step {
            query: owned_query.clone(),
            root: plan.inputs[1].id,
            zone: self.zone,
            shared_results: self.shared_results.clone(),
            previous_rounds: self.previous_rounds.clone(),
        };

        let definition = definition.clone();
        let spilled = Count::new();
        let spilled_by_rounds = spilled.clone();
        let finished_rounds = self.instruments.finished_rounds.clone();
        let exec = custom::operator(anchor.schema(), 1, move |_, context, _| {
            let is_distinct = definition.logical.is_distinct;
            let running = RunningLoop {
                definition: definition.clone(),
                anchor: anchor.clone(),
                step: step.clone(),
                seen: is_distinct.then(|| Arc::new(Mutex::new(SeenRows::new(&context)))),
                context,
                rounds: 0,
                rows: 0,
                spilled: spilled_by_rounds.clone(),
                finished_rounds: finished_rounds.clone(),
            };
            let rounds = stream::try_unfold(running, RunningLoop::next_round);
            Ok(rounds.try_flatten().fuse().boxed())
        });
        self.measure(plan, &exec).spilled_bytes = Some(spilled);
        Ok(exec)
    }

    pub(super) fn lower_loop_read(&self, plan: &PhysicalPlan, read: &LoopRead) -> Result<Exec> {
        let Some(round) = self.previous_rounds.get(&read.number) else {
            return Err(Error::internal("A round is read outside its loop"));
        };
        let positions = read.positions.clone();
        Ok(pick_columns(round.clone(), positions, &plan.columns))
    }

    /// Lowers the shared results in `plan`, a part of a step, that can be computed before the loop
    /// starts. The numbers of those that cannot are added to `postponed`.
    fn lower_invariant_results(
        &mut self,
        plan: &'a PhysicalPlan,
        postponed: &mut HashSet<usize>,
    ) -> Result<()> {
        let Operator::SharedResult(shared) = &plan.operator else {
            let mut inputs = plan.inputs.iter();
            return inputs.try_for_each(|input| self.lower_invariant_results(input, postponed));
        };
        let number = shared.number;
        if self.shared_results.contains_key(&number) || postponed.contains(&number) {
            return Ok(());
        }

        let source = self.owner_of_result(number)?.input();
        self.lower_invariant_results(source, postponed)?;
        let mut known_loops = self.previous_rounds.keys().copied().collect_vec();
        if self.reads_unknown_round(source, &mut known_loops)? {
            postponed.insert(number);
        } else {
            self.lower_result_source(number)?;
        }
        Ok(())
    }

    /// Whether `plan` reads a round of a loop that is neither inside it nor among the `known` ones.
    fn reads_unknown_round(&self, plan: &PhysicalPlan, known: &mut Vec<usize>) -> Result<bool> {
        match &plan.operator {
            Operator::LoopRead(read) => return Ok(!known.contains(&read.number)),
            Operator::SharedResult(shared) if self.shared_results.contains_key(&shared.number) => {
                return Ok(false);
            }
            Operator::SharedResult(shared) => {
                let source = self.owner_of_result(shared.number)?.input();
                return self.reads_unknown_round(source, known);
            }
            Operator::Loop(inner) => known.push(inner.logical.number),
            _ => {}
        }
        for input in &plan.inputs {
            if self.reads_unknown_round(input, known)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Step {
    /// Lowers the step for one round.
    fn lower(&self) -> Result<(Exec, Instruments)> {
        let Some(root) = self.query.nodes().find(|plan| plan.id == self.root) else {
            return Err(Error::internal("A loop has lost its step"));
        };
        let mut lowering = Lowering::new(&self.query, self.zone, None);
        lowering.owned_query = Some(self.query.clone());
        lowering.shared_results = self.shared_results.clone();
        lowering.previous_rounds = self.previous_rounds.clone();
        let exec = opaque(lowering.lower(root)?, &root.columns);
        Ok((exec, lowering.instruments))
    }

    /// A kernel starts its sequence afresh, so with the same seeds each round would draw the same
    /// random values.
    fn change_seeds(&mut self) {
        Arc::make_mut(&mut self.query).visit_exprs_mut(&mut change_seed);
    }
}

impl RunningLoop {
    /// Runs a round. Returns its rows with the state for the next one, unless the loop has ended.
    async fn next_round(mut self) -> EngineResult<Option<(BatchStream, Self)>> {
        let fetch = self.definition.logical.wanted_rows.fetch();
        let missing_rows = fetch.map(|fetch| fetch.saturating_sub(self.rows));
        if missing_rows == Some(0) {
            return Ok(None);
        }

        let round = if self.rounds == 0 {
            self.collect(self.anchor.clone(), missing_rows).await?
        } else {
            let (step, instruments) = catch_panic(|| self.step.lower())?;
            let round = self.collect(step, missing_rows).await?;
            self.finished_rounds.add(&instruments);
            self.step.change_seeds();
            round
        };
        if round.row_count() == 0 {
            return Ok(None);
        }
        self.rounds += 1;
        self.rows += round.row_count();
        self.check_limits()?;

        let reader = round.reader();
        let batches = reader.execute(0, self.context.clone())?.boxed();
        let number = self.definition.logical.number;
        self.step.previous_rounds.insert(number, reader);
        Ok(Some((batches, self)))
    }

    /// Stores the rows of `round`. It stops once it has the `missing_rows` that a LIMIT wants, or
    /// has exceeded the limit on the loop's rows.
    async fn collect(
        &self,
        mut round: Exec,
        missing_rows: Option<usize>,
    ) -> EngineResult<Arc<StoredRows>> {
        if let Some(seen) = self.seen.clone() {
            round = custom::flat_map(round.clone(), round.schema(), move |batch| {
                let mut seen = seen.lock().unwrap_or_else(PoisonError::into_inner);
                Ok(std::iter::once(seen.keep_new_rows(&batch)))
            });
        }
        let too_many_rows = self.definition.max_rows.map(|max| max - self.rows + 1);
        if let Some(rows) = missing_rows.or(too_many_rows) {
            round = Arc::new(GlobalLimitExec::new(round, 0, Some(rows)));
        }
        StoredRows::collect(round, self.context.clone(), self.spilled.clone()).await
    }

    fn check_limits(&self) -> Result<()> {
        let name = &self.definition.logical.name;
        if let Some(max) = self.definition.max_rounds.filter(|max| self.rounds > *max) {
            bail!(
                "RECURSION_LEVEL_LIMIT_EXCEEDED",
                "`{name}` still gives rows after {max} levels. If it does end, allow more with MAX \
                 RECURSION LEVEL or {}.",
                RECURSION_LEVEL_LIMIT.name
            );
        }
        if let Some(max) = self.definition.max_rows.filter(|max| self.rows > *max) {
            bail!(
                "RECURSION_ROW_LIMIT_EXCEEDED",
                "`{name}` gives more than {max} rows. If it does end, allow more with LIMIT ALL or {}.",
                RECURSION_ROW_LIMIT.name
            );
        }
        Ok(())
    }
}

/// Gives a random call its seed for the next round. One of the user's goes up by one, as in Spark.
fn change_seed(expr: &mut Expr) {
    let Expr::Call(call, _) = expr else {
        return;
    };
    match &mut Arc::make_mut(call).constant {
        Some(Constant::Random {
            seed,
            is_repeatable: true,
            ..
        }) => *seed = seed.wrapping_add(1),
        Some(Constant::Random { seed, .. }) => *seed = RandomState::new().hash_one(*seed) as i64,
        Some(Constant::Lambda { body, .. }) => {
            let mut pending = vec![body];
            while let Some(part) = pending.pop() {
                change_seed(part);
                pending.extend(part.children_mut());
            }
        }
        _ => {}
    }
}

/// The rows that a loop has output, in a form in which equal rows have equal bytes.
struct SeenRows {
    rows: foldhash::HashSet<Box<[u8]>>,
    reservation: MemoryReservation,
}

impl SeenRows {
    fn new(context: &TaskContext) -> Self {
        let consumer = MemoryConsumer::new("the rows that a recursive UNION has given");
        Self {
            rows: foldhash::HashSet::default(),
            reservation: consumer.register(context.memory_pool()),
        }
    }

    /// Drops the rows of `batch` that have been seen, and remembers the others.
    fn keep_new_rows(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut is_new = Vec::with_capacity(batch.num_rows());
        let mut added_bytes = 0;
        for row in &sortable(batch.columns())? {
            let is_first = !self.rows.contains(row.data()) && self.rows.insert(row.data().into());
            if is_first {
                added_bytes += row.data().len() + BYTES_PER_SEEN_ROW;
            }
            is_new.push(is_first);
        }
        self.reservation.try_grow(added_bytes)?;
        Ok(filter_record_batch(batch, &BooleanArray::from(is_new))?)
    }
}
