//! Lowering: turns each node of a physical plan into operators that can run.
//!
//! The result for a node has exactly the node's columns, in their order and with their declared
//! types, and the number of partitions that the node states. Larger operators have files of their
//! own, which add methods to [`Lowering`].

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::physical_plan::filter::FilterExecBuilder;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::metrics::Count;
use datafusion::physical_plan::union::UnionExec;

use super::clock::clocked;
use super::columns::{opaque, pick_columns, positions_in, project};
use super::custom::partition_count;
use super::exchange::single_partition;
use super::metrics::{Instruments, NodeInstruments};
use super::pacing::paced;
use super::program::Root;
use super::read_ahead::in_turns;
use super::rebatch::coalesced;
use super::relay::Relay;
use super::stages::LoweredStage;
use super::stored::compute_once;
use super::watch::Taps;
use super::{Exec, expand, runtime_filters, scan};
use crate::base::error::{Error, Result};
use crate::base::interrupt;
use crate::base::types::time::Zone;
use crate::expr::Expr;
use crate::expr::compile::compile_filter;
use crate::formats::parquet::preload::Preload;
use crate::formats::runtime_filter::RuntimeFilter;
use crate::plan::physical::{Operator, PhysicalPlan, PhysicalQuery, RuntimeFilterId, SharedResult};

/// The state of lowering one query.
pub struct Lowering<'a> {
    pub query: &'a PhysicalQuery,
    pub zone: Zone,
    /// The task of each stage that this process runs, if the query is on a cluster.
    pub task: Option<usize>,
    pub instruments: Instruments,
    pub stages: Vec<LoweredStage>,
    /// On a cluster, what computes the shared results that the current root is the first to read.
    pub result_roots: Vec<Root>,
    /// The run-time filters whose keys are relayed among the processes of a cluster.
    pub relays: Vec<Arc<Relay>>,
    /// The column chunks that are decoded as soon as the query starts.
    pub preloads: Vec<Arc<Preload>>,
    /// The shared results that have been lowered, by their numbers.
    pub shared_results: HashMap<usize, Exec>,
    /// The previous round of each loop whose step is being lowered, by the loop's number.
    pub previous_rounds: HashMap<usize, Exec>,
    /// A copy of the query that lasts while it runs, once a loop has needed one.
    pub owned_query: Option<Arc<PhysicalQuery>>,
    /// The checkpoints, if the query is watched.
    pub taps: Option<Arc<Taps>>,
}

impl<'a> Lowering<'a> {
    pub fn new(query: &'a PhysicalQuery, zone: Zone, task: Option<usize>) -> Self {
        let instruments = Instruments::for_query(query);
        let relay = |(id, shares): (RuntimeFilterId, usize)| {
            Arc::new(Relay::new(
                id,
                shares,
                instruments.runtime_filters[id.0].clone(),
            ))
        };
        let relayed_filters = task.into_iter().flat_map(|_| query.relayed_filters());
        Self {
            query,
            zone,
            task,
            relays: relayed_filters.map(relay).collect(),
            instruments,
            stages: Vec::new(),
            result_roots: Vec::new(),
            preloads: Vec::new(),
            shared_results: HashMap::new(),
            previous_rounds: HashMap::new(),
            owned_query: None,
            taps: None,
        }
    }

    pub fn lower(&mut self, plan: &'a PhysicalPlan) -> Result<Exec> {
        interrupt::checkpoint();
        let mut exec = match &plan.operator {
            Operator::SharedResult(shared) => self.lower_shared_result(plan, shared)?,
            Operator::Loop(definition) => self.lower_loop(plan, definition)?,
            _ => {
                let inputs = plan.inputs.iter();
                let inputs = inputs.map(|input| paced(plan, self.lower(input)?));
                let inputs = inputs.collect::<Result<Vec<_>>>()?;
                self.lower_operator(plan, &inputs)?
            }
        };
        // The planner has placed exchanges by this number, so another would give wrong rows.
        if partition_count(&exec) != plan.distribution.partitions_per_task {
            return Err(Error::internal(
                "An operator does not have the partitions that its plan states",
            ));
        }
        if plan.subject.is_some() {
            exec = self.instruments.node(plan.id).tally.count(exec);
        }
        if let Some(taps) = &self.taps {
            exec = taps.attach(plan.id, exec);
        }
        let time = self.instruments.node(plan.id).polled_time.clone();
        Ok(clocked(exec, time))
    }

    fn lower_operator(&mut self, plan: &PhysicalPlan, inputs: &[Exec]) -> Result<Exec> {
        let input = || inputs[0].clone();
        let exec = match &plan.operator {
            // These return at once, since they call `measure` themselves where it applies.
            Operator::Scan(scan) => return self.lower_scan(plan, scan),
            Operator::Aggregate(aggregate) => {
                return self.lower_aggregate(plan, aggregate, input());
            }
            Operator::Window(window) => return self.lower_window(plan, window, input()),
            Operator::GroupLimit(limit) => return self.lower_group_limit(plan, limit, input()),
            Operator::Sort(sort) => return self.lower_sort(plan, sort, input()),
            Operator::Exchange(exchange) => return self.lower_exchange(plan, exchange, input()),
            Operator::Join(join) => return self.lower_join(plan, join, inputs),
            Operator::Filter { residual, .. } => return self.lower_filter(plan, residual, input()),
            Operator::FillRuntimeFilters(filters) => {
                return self.lower_filter_filling(plan, filters, input());
            }
            Operator::SharedResult(_) | Operator::Loop(_) => {
                unreachable!("it lowers its inputs itself")
            }

            // The rest are measured below, by the metrics of the operator that they give.
            Operator::Values { arrays, rows } => scan::values(plan, arrays, *rows)?,
            Operator::Range { start, step, rows } => self.lower_range(plan, *start, *step, *rows),
            Operator::LoopRead(read) => self.lower_loop_read(plan, read)?,
            Operator::Project { exprs, is_implicit } => {
                let exec = project(input(), &plan.input().columns, exprs, &plan.columns)?;
                if *is_implicit {
                    return Ok(exec);
                }
                exec
            }
            Operator::Expand(lists) => expand::expand(plan, lists, input())?,
            Operator::Generate { collection, outer } => {
                expand::generate(plan, collection, *outer, input())?
            }
            Operator::MergeSorted { order, fetch } => {
                super::sort::merge_sorted(plan, order, *fetch, input())?
            }
            Operator::Limit { skip, fetch, .. } => {
                let rows = single_partition(input(), &plan.input().distribution);
                Arc::new(GlobalLimitExec::new(rows, *skip, *fetch))
            }
            // DataFusion would take a column that is constant in each input to be sorted in all.
            Operator::Union => {
                let all = UnionExec::try_new(inputs.to_vec())?;
                let chained = in_turns(all, plan.distribution.partitions_per_task);
                opaque(chained, &plan.columns)
            }
        };
        self.measure(plan, &exec);
        Ok(exec)
    }

    /// Has the node's rows, time and memory read from the metrics of `exec`.
    pub fn measure(&mut self, plan: &PhysicalPlan, exec: &Exec) -> &mut NodeInstruments {
        let instruments = self.instruments.node(plan.id);
        instruments.exec = Some(exec.clone());
        instruments
    }

    /// The task of `plan` that this process runs.
    pub fn task_of(&self, plan: &PhysicalPlan) -> usize {
        match self.task {
            Some(task) if plan.distribution.tasks > 1 => task,
            _ => 0,
        }
    }

    pub fn runtime_filter(&self, id: RuntimeFilterId) -> Arc<RuntimeFilter> {
        self.instruments.runtime_filters[id.0].clone()
    }

    /// Keeps the rows that meet `conditions`, and the columns of `plan`.
    fn lower_filter(
        &mut self,
        plan: &PhysicalPlan,
        conditions: &[Expr],
        input: Exec,
    ) -> Result<Exec> {
        let input_columns = &plan.input().columns;
        let positions = positions_in(input_columns, &plan.columns)?;
        if conditions.is_empty() {
            let picked = pick_columns(input, positions, &plan.columns);
            self.measure(plan, &picked);
            return Ok(picked);
        }
        // DataFusion would gather a full batch of rows, however wide they are.
        let filter = FilterExecBuilder::new(compile_filter(conditions, input_columns)?, input)
            .with_batch_size(1)
            .apply_projection(Some(positions))?
            .build()?;
        let filter: Exec = Arc::new(filter);
        self.measure(plan, &filter);
        Ok(coalesced(filter))
    }

    fn lower_filter_filling(
        &self,
        plan: &PhysicalPlan,
        filters: &[(RuntimeFilterId, Expr)],
        mut input: Exec,
    ) -> Result<Exec> {
        for (id, key) in filters {
            input = match self.relays.iter().find(|relay| relay.id == *id) {
                Some(relay) => relay.clone().collect(input, &plan.columns, key)?,
                None => runtime_filters::fill(input, &plan.columns, key, self.runtime_filter(*id))?,
            };
        }
        Ok(input)
    }

    fn lower_shared_result(&mut self, plan: &PhysicalPlan, shared: &SharedResult) -> Result<Exec> {
        let result = match self.shared_results.get(&shared.number) {
            Some(result) => result.clone(),
            None => self.lower_result_source(shared.number)?,
        };
        let exec = pick_columns(result, shared.positions.clone(), &plan.columns);
        self.measure(plan, &exec);
        Ok(exec)
    }

    /// The reader of a shared result that has the plan which computes it as its input. It need not
    /// be the first one that is met.
    pub(super) fn owner_of_result(&self, number: usize) -> Result<&'a PhysicalPlan> {
        let has_source = |plan: &&PhysicalPlan| match &plan.operator {
            Operator::SharedResult(shared) => shared.number == number && !plan.inputs.is_empty(),
            _ => false,
        };
        let owner = self.query.nodes().find(has_source);
        owner.ok_or_else(|| Error::internal("No plan computes a shared result"))
    }

    /// Lowers the plan that computes a shared result.
    pub(super) fn lower_result_source(&mut self, number: usize) -> Result<Exec> {
        let owner = self.owner_of_result(number)?;
        let spilled = Count::new();
        let result = compute_once(self.lower(owner.input())?, spilled.clone());
        self.instruments.node(owner.id).spilled_bytes = Some(spilled);
        self.shared_results.insert(number, result.clone());
        if let Some(stage) = owner.result_stage() {
            self.lower_result_stage(owner.input(), stage, result.clone())?;
        }
        Ok(result)
    }
}
