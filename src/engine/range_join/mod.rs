//! Range joins and disjunctive joins: nested loops whose inner loop is a search of an index.
//!
//! `plan/lookup.rs` turns the conditions into branches. The build side is held as one block
//! (`block.rs`), which has an index for each branch (`index.rs`). Each batch of the probe side
//! searches those (`probe.rs`), and the conditions that no index answers are checked on the pairs
//! that it finds (`pairs.rs`). A build side that outgrows memory is taken in several blocks
//! (`on_disk.rs`).
//!
//! In this module the *left* side is always the build side.

mod block;
mod index;
mod max_tree;
mod on_disk;
mod operands;
mod pairs;
mod probe;
mod words;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result as EngineResult;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::metrics::{Count, Gauge, Time};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use indexmap::IndexSet;
use itertools::Itertools;

use super::Exec;
use super::custom::{self, BatchStream, partition_count, timed_stream};
use super::lower::Lowering;
use super::stored::SharedWork;
use crate::base::error::{Error, Result};
use crate::expr::compile::{Compiled, compile_key, schema_of};
use crate::expr::{Column, Expr};
use crate::plan::lookup::{Branch, Lookup};
use crate::plan::physical::{PhysicalJoin, PhysicalPlan};
use crate::plan::{JoinKey, JoinKind, Side};
use block::{Block, Gathered};
use on_disk::Part;
use operands::{Operands, Slots};
use pairs::{Check, Layout};
use probe::{Carried, Probe};

pub struct RangeJoin {
    branches: Vec<CompiledBranch>,
    build_operands: Operands,
    probe_operands: Operands,
    /// The conditions that the indexes leave open.
    residual: Option<Check>,
    /// All conditions, for the rows on which an operand fails.
    conditions: Option<Check>,
    /// For each side, the keys that all matching rows agree in.
    shared_keys: [Vec<Compiled>; 2],
    outputs_pairs: bool,
    build_leftover: Leftover,
    probe_leftover: Leftover,
    build_schema: SchemaRef,
    output: Layout,
    spilled: Count,
    peak_bytes: Gauge,
}

pub struct CompiledBranch {
    branch: Branch,
    build: Slots,
    probe: Slots,
}

/// Which rows of one side are output by themselves, once it is known whether they have a match.
#[derive(Clone, Copy, PartialEq)]
enum Leftover {
    None,
    Matched,
    Unmatched,
    /// All, each with its mark.
    Marked,
}

/// The build side, once it has been read.
enum Built {
    InMemory {
        /// A reference for each partition to take, so that the block is freed with the last.
        shares: Mutex<Vec<Arc<Block>>>,
        /// The partitions that have yet to finish. The last one outputs the leftover build rows.
        unfinished: AtomicUsize,
    },
    OnDisk(Vec<Part>),
}

impl Lowering<'_> {
    pub(super) fn lower_range_join(
        &mut self,
        plan: &PhysicalPlan,
        join: &PhysicalJoin,
        inputs: &[Exec],
    ) -> Result<Exec> {
        let sides = [join.first_side(), join.first_side().other()].map(Side::index);
        let columns = sides.map(|side| &plan.inputs[side].columns[..]);
        let join = Arc::new(RangeJoin::new(join, columns, &plan.columns)?);
        let [build, probe] = sides.map(|side| inputs[side].clone());
        let exec = join.clone().into_exec(build, probe);

        let instruments = self.measure(plan, &exec);
        instruments.spilled_bytes = Some(join.spilled.clone());
        instruments.memory_bytes = Some(join.peak_bytes.clone());
        Ok(exec)
    }
}

impl Leftover {
    /// That of the plan's `side` of a join of this `kind`.
    fn of(kind: &JoinKind, side: Side) -> Leftover {
        match (kind, side) {
            (JoinKind::Semi, Side::Left) => Leftover::Matched,
            (JoinKind::Mark(_), Side::Left) => Leftover::Marked,
            _ if kind.keeps_unmatched(side) => Leftover::Unmatched,
            _ => Leftover::None,
        }
    }
}

impl RangeJoin {
    fn new(join: &PhysicalJoin, sides: [&[Column]; 2], output: &[Column]) -> Result<RangeJoin> {
        let [build, probe] = sides;
        let lookup = Lookup::new(&join.residual, build, probe);
        let shared_keys = |side: Side| -> Result<Vec<Compiled>> {
            let keys = lookup.shared_keys();
            let keys = keys.filter(|key| !key.left.can_fail() && !key.right.can_fail());
            keys.map(|key| compile_key(key.side(side), sides[side.index()]))
                .collect()
        };
        let shared_keys = [shared_keys(Side::Left)?, shared_keys(Side::Right)?];

        let mut build_exprs = IndexSet::new();
        let mut probe_exprs = IndexSet::new();
        let compile_branch = |branch: Branch| CompiledBranch {
            build: Slots::new(&branch, Side::Left, &mut build_exprs),
            probe: Slots::new(&branch, Side::Right, &mut probe_exprs),
            branch,
        };
        let branches = lookup.branches.into_iter().map(compile_branch).collect();

        // As in a hash join, the keys guard all other conditions.
        let is_no_key = |condition: &&Expr| JoinKey::of(condition, build, probe).is_none();
        let conditions = join.residual.iter().sorted_by_key(is_no_key);
        let kind = &join.logical.kind;
        Ok(RangeJoin {
            branches,
            build_operands: Operands::new(&build_exprs, build)?,
            probe_operands: Operands::new(&probe_exprs, probe)?,
            residual: Check::new(&lookup.residual, sides)?,
            conditions: Check::new(&conditions.cloned().collect_vec(), sides)?,
            shared_keys,
            outputs_pairs: kind.outputs_right(),
            build_leftover: Leftover::of(kind, join.first_side()),
            probe_leftover: Leftover::of(kind, join.first_side().other()),
            build_schema: schema_of(build),
            output: Layout::new(output, sides),
            spilled: Count::new(),
            peak_bytes: Gauge::new(),
        })
    }

    fn leftover_of(&self, side: Side) -> Leftover {
        [self.build_leftover, self.probe_leftover][side.index()]
    }

    /// Whether all that matters is which rows of `side` have a match.
    fn asks_only_for_existence(&self, side: Side) -> bool {
        !self.outputs_pairs && self.leftover_of(side) != Leftover::None
    }

    /// What is output of some `rows` of `side`, which have met the whole other side.
    fn leftover(
        &self,
        side: Side,
        rows: &RecordBatch,
        matched: BooleanBuffer,
    ) -> Result<RecordBatch> {
        let kept = |rows_kept| filter_record_batch(rows, &BooleanArray::new(rows_kept, None));
        let rows = match self.leftover_of(side) {
            Leftover::None => return Ok(self.output.empty()),
            Leftover::Matched => kept(matched.clone())?,
            Leftover::Unmatched => kept(!&matched)?,
            Leftover::Marked => rows.clone(),
        };
        let marks = BooleanArray::new(matched, None);
        self.output.of_side(side, &rows, marks)
    }

    /// The join as an operator. It has the partitions of `probe`, but a row need not stay in its
    /// own.
    fn into_exec(self: Arc<Self>, build: Exec, probe: Exec) -> Exec {
        let built = SharedWork::new();
        let partitions = partition_count(&probe);
        let schema = self.output.schema.clone();
        custom::operator(schema, partitions, move |partition, context, time| {
            let (join, probe) = (self.clone(), probe.clone());
            let built = built.get(|| {
                let inputs = [build.clone(), probe.clone()];
                join.clone().build(inputs, context.clone(), time.clone())
            });
            let run = move |built| async move { join.run(built, &probe, partition, context, time) };
            Ok(built.and_then(run).try_flatten_stream().boxed())
        })
    }

    async fn build(
        self: Arc<Self>,
        [build, probe]: [Exec; 2],
        context: Arc<TaskContext>,
        time: Time,
    ) -> EngineResult<Arc<Built>> {
        let partitions = partition_count(&probe);
        let schema = build.schema();
        let mut rows = execute_stream(build, context.clone())?.boxed();
        let mut gathered = Gathered::read(&self, &mut rows, &context).await?;
        if gathered.is_complete {
            let _timer = time.timer();
            let block = Arc::new(Block::new(self, gathered)?);
            return Ok(Arc::new(Built::InMemory {
                shares: Mutex::new(vec![block; partitions]),
                unfinished: AtomicUsize::new(partitions),
            }));
        }

        let first_rows = stream::iter(std::mem::take(&mut gathered.batches)).map(Ok);
        drop(gathered);
        let rows = Box::pin(RecordBatchStreamAdapter::new(
            schema,
            first_rows.chain(rows),
        ));
        let build_parts = self.spill(Side::Left, rows, &context).await?;
        let rows = execute_stream(probe, context.clone())?;
        let probe_parts = self.spill(Side::Right, rows, &context).await?;
        let parts = build_parts.into_iter().zip(probe_parts);
        let parts = parts.map(|(build, probe)| Part { build, probe });
        Ok(Arc::new(Built::OnDisk(parts.collect())))
    }

    fn run(
        self: Arc<Self>,
        built: Arc<Built>,
        probe: &Exec,
        partition: usize,
        context: Arc<TaskContext>,
        time: Time,
    ) -> EngineResult<BatchStream> {
        let block = match &*built {
            Built::InMemory { shares, .. } => {
                let share = shares.lock().unwrap_or_else(PoisonError::into_inner).pop();
                share.ok_or_else(|| Error::internal("A partition of a join was run twice"))?
            }
            Built::OnDisk(parts) => {
                let own_parts = parts.iter().skip(partition).step_by(partition_count(probe));
                let join_part =
                    move |part: Part| part.join(self.clone(), context.clone(), time.clone());
                let joined = stream::iter(own_parts.cloned().collect_vec()).map(join_part);
                return Ok(joined.try_flatten().boxed());
            }
        };

        let rows = probe.execute(partition, context)?.boxed();
        let pairs = probe_block(block.clone(), rows, |_| None, time.clone());
        let leftover = stream::once(async move {
            let is_last = matches!(&*built, Built::InMemory { unfinished, .. }
                if unfinished.fetch_sub(1, Ordering::AcqRel) == 1);
            let leftover = is_last.then(|| block.leftover());
            timed_stream(leftover.into_iter().flatten(), time)
        });
        Ok(pairs.chain(leftover.flatten()).boxed())
    }
}

/// Joins the probe `rows` with `block`. Each batch's matches are kept where `carried` says.
fn probe_block(
    block: Arc<Block>,
    rows: BatchStream,
    mut carried: impl FnMut(&RecordBatch) -> Option<Carried> + Send + 'static,
    time: Time,
) -> BatchStream {
    let join_batch = move |batch: EngineResult<RecordBatch>| -> EngineResult<BatchStream> {
        let batch = batch?;
        let carried = carried(&batch);
        let _timer = time.timer();
        let probe = Probe::new(block.clone(), batch, carried)?;
        Ok(timed_stream(probe, time.clone()))
    };
    rows.map(join_batch).try_flatten().boxed()
}
