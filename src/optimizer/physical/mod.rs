//! Physical planning: turns an optimized logical plan into a physical plan.
//!
//! The logical plan already has its join order, its join strategies and its estimates. One walk
//! decides the rest. On the way down, each operator tells its inputs what it needs of them (a
//! [`Request`]). On the way up, it looks at how their rows are distributed, and adds an exchange
//! only where that will not do.
//!
//! For `SELECT k, sum(v) FROM t GROUP BY k` on four threads, the scan has four partitions. If the
//! estimates say that groups are far fewer than rows, the plan is
//!
//! ```text
//! Scan -> Aggregate(Partial) -> Exchange(Hash(k)) -> Aggregate(Final)
//! ```
//!
//! If nearly each row is a group of its own, the partial phase would save nothing, and the plan is
//!
//! ```text
//! Scan -> Exchange(Hash(k)) -> Aggregate(Complete)
//! ```
//!
//! Estimates steer only costql's own planner in this way. The models of Spark always aggregate in
//! two phases, and get no run-time filters, no shared repeats and no results kept between rounds.

mod aggregates;
mod copies;
mod distinct;
mod exchanges;
mod joins;
mod loops;
mod projections;
pub(super) mod runtime_filters;
mod scans;
mod sharing;
mod sorts;
mod subplan;
#[cfg(test)]
mod tests;
mod top_rows;
mod windows;

use std::collections::HashMap;

use itertools::Itertools;

use super::Planner;
use crate::base::error::{Error, Result};
use crate::base::interrupt;
use crate::base::settings::{self, Settings};
use crate::expr::{Column, Expr};
use crate::plan::fingerprint::Fingerprint;
use crate::plan::physical::{
    Distribution, ExchangeReason, Operator, PhysicalPlan, PhysicalQuery, RuntimeFilterId,
    with_columns_of,
};
use crate::plan::{Node, Query, Scan, Source};
pub use copies::planned_copies;
use exchanges::gather_to_one_task;
use projections::{columns_among, project_implicitly, select_output_of};
use sharing::PlannedResult;
use subplan::{Subplan, SubplanId, Subplans};
use windows::WantedRanks;

/// The share of the memory limit that one result may take where holding it is merely faster. It is
/// small because such a result cannot spill, and its estimate may be low.
const MEMORY_SHARE_OF_ONE_RESULT: f64 = 1.0 / 32.0;

/// Fewer rows than this are not worth spreading over partitions. The figure is arbitrary.
const MIN_PARTITIONED_ROWS: f64 = 4096.0;

/// How a query is spread over the workers of a cluster.
#[derive(Clone, Copy)]
pub struct ClusterLayout {
    /// The number of tasks in a stage that runs on every worker. It is at least 2.
    pub tasks: usize,
    /// A scan that is expected to give fewer bytes than this is read by a single task.
    pub min_scan_bytes: f64,
}

/// A union has the partitions of all its inputs, and each takes memory while it runs. Beyond so many
/// for each thread, they take turns. That leaves enough to even out inputs of unequal sizes.
const UNION_PARTITIONS_PER_THREAD: usize = 4;

/// What an operator needs of its input.
#[derive(Clone)]
struct Request {
    /// The columns that must be output. The input may output others too, and in any order.
    columns: Vec<Column>,
    /// Whether the order of the rows cannot show in the result.
    ignores_order: bool,
}

struct PhysicalPlanner {
    /// Whether the planner is costql's own rather than a model of Spark.
    is_costql: bool,
    cluster: Option<ClusterLayout>,
    /// Whether the query draws seeded random values. A seed gives the same rows the same values
    /// only if they all come, in one order, on one thread.
    is_seeded: bool,
    threads: usize,
    /// The number of partitions in each task after a hash exchange.
    shuffle_partitions: usize,
    /// The memory that may go to a repeated subplan's result, or to preloaded column chunks.
    /// Both are held only for speed, so the models of Spark get 0.
    max_held_bytes: f64,
    /// The rounds and the rows that the settings allow a loop.
    max_loop_rounds: Option<usize>,
    max_loop_rows: Option<usize>,
    /// The scans that have been planned, at the indexes of their ids.
    scans: Vec<Scan>,
    /// The results that are computed once, by their numbers.
    results: Vec<PlannedResult>,
    /// The number of the result of each of the query's shared plans.
    required_results: Vec<usize>,
    /// The number of the result of each repeated subplan that has been planned.
    repeated_results: HashMap<Fingerprint, usize>,
    runtime_filter_count: usize,
    /// The run-time filters that may be applied to only some rows.
    optional_filters: Vec<RuntimeFilterId>,
    /// The run-time filters that joins have promised to scans that are not planned yet.
    promised_filters: HashMap<SubplanId, Vec<(RuntimeFilterId, Column)>>,
    /// The ranks that filters want of windows that are not planned yet.
    wanted_ranks: HashMap<SubplanId, WantedRanks>,
}

/// Makes the physical plan of an optimized query, for this process or for a `cluster`.
pub fn plan_physically(
    query: &Query,
    settings: &Settings,
    cluster: Option<ClusterLayout>,
) -> Result<PhysicalQuery> {
    if cluster.is_some() && query.has_loop() {
        return Err(Error::internal("Workers cannot run a loop"));
    }
    let mut planner = PhysicalPlanner::new(query, settings, cluster);
    let mut subplans = Subplans::number(query);
    if planner.is_costql {
        sharing::mark_repeats(query, &mut subplans, planner.max_held_bytes);
        loops::mark_invariants(&mut subplans, planner.max_held_bytes);
    }

    for shared in &subplans.shared {
        planner.plan_required_result(shared)?;
    }
    let mut subqueries = Vec::new();
    for (parameter, subquery) in &subplans.subqueries {
        subqueries.push(((*parameter).clone(), planner.plan_root(subquery)?));
    }
    let main = planner.plan_root(&subplans.main)?;

    let mut physical = PhysicalQuery {
        subqueries,
        main,
        scans: planner.scans,
        runtime_filters: planner.runtime_filter_count,
        preload_bytes: planner.max_held_bytes,
    };
    physical.number_nodes();
    physical.find_partial_columns();
    if planner.is_costql && !planner.is_seeded {
        top_rows::bound_scans(&mut physical);
    }
    if cluster.is_some() {
        recheck_guarded_conditions(&mut physical);
    }
    Ok(physical)
}

/// A condition that was moved ahead of its guard raises a flag where it fails, and only then is it
/// checked again in its original place (`rewrite/guards.rs`). A flag does not reach other
/// processes, so on a cluster all are raised from the start.
fn recheck_guarded_conditions(query: &mut PhysicalQuery) {
    query.visit_exprs_mut(&mut |expr| {
        if let Expr::Guarded(_, has_failed, _) = expr {
            has_failed.raise();
        }
    });
}

impl Request {
    /// A request for all the columns of `subplan`, in rows whose order may matter.
    fn all_of(subplan: &Subplan) -> Self {
        Self {
            columns: subplan.columns.clone(),
            ignores_order: false,
        }
    }

    /// The request for `columns` that `subplan` makes of its input, where `self` is the request
    /// made of `subplan`. Whether order matters is inherited, unless the operator settles it.
    fn for_input_of(&self, subplan: &Subplan, columns: Vec<Column>) -> Self {
        let ignores_order = match &subplan.node {
            node if node.exprs().into_iter().any(Expr::is_volatile) => false,
            Node::Aggregate { calls, .. } => !calls.iter().any(|call| call.depends_on_order()),
            Node::Limit { .. } | Node::Window { .. } => false,
            _ => self.ignores_order,
        };
        Self {
            columns,
            ignores_order,
        }
    }

    /// What is asked of the input by an operator that passes its input's columns on.
    fn passed_through(&self, subplan: &Subplan) -> Self {
        let columns = with_columns_of(&self.columns, subplan.node.exprs());
        self.for_input_of(subplan, columns)
    }

    /// What is asked of the input by an operator that computes all its own columns.
    fn consumed_by(&self, subplan: &Subplan) -> Self {
        let columns = with_columns_of(&[], subplan.node.exprs());
        self.for_input_of(subplan, columns)
    }
}

impl PhysicalPlanner {
    fn new(query: &Query, settings: &Settings, cluster: Option<ClusterLayout>) -> Self {
        let is_costql = Planner::chosen_by(settings) == Planner::Costql;
        let is_seeded = query.plans().any(|plan| plan.has_expr(Expr::is_seeded));
        let threads = if is_seeded { 1 } else { settings.threads() };
        let max_held_bytes = if is_costql {
            settings.memory_limit() * MEMORY_SHARE_OF_ONE_RESULT
        } else {
            0.0
        };
        let limit = |setting| usize::try_from(settings.number(setting) as i64).ok();
        Self {
            is_costql,
            cluster,
            is_seeded,
            threads,
            shuffle_partitions: threads.min(settings.count(settings::SHUFFLE_PARTITIONS)),
            max_held_bytes,
            max_loop_rounds: limit(settings::RECURSION_LEVEL_LIMIT),
            max_loop_rows: limit(settings::RECURSION_ROW_LIMIT),
            scans: Vec::new(),
            results: Vec::new(),
            required_results: Vec::new(),
            repeated_results: HashMap::new(),
            runtime_filter_count: 0,
            optional_filters: Vec::new(),
            promised_filters: HashMap::new(),
            wanted_ranks: HashMap::new(),
        }
    }

    /// Whether the plan may rely on threads sharing a table or a file's pages, which the workers
    /// of a cluster cannot.
    fn shares_memory(&self) -> bool {
        self.is_costql && self.cluster.is_none()
    }

    /// The rows that costql's planner expects of `subplan`, unless that is a guess.
    fn trusted_rows(&self, subplan: &Subplan) -> Option<f64> {
        let estimate = subplan.estimate?;
        if !self.is_costql || estimate.source == Source::Guess {
            return None;
        }
        estimate.rows
    }

    /// Whether `subplan` gives too few rows for several partitions. Only an exact count or one from
    /// a sample is believed, since one from column statistics can be a thousand times too low.
    fn has_few_rows(&self, subplan: &Subplan) -> bool {
        let is_measured = subplan
            .estimate
            .is_some_and(|estimate| estimate.source <= Source::Sample);
        let rows = self.trusted_rows(subplan);
        is_measured && rows.is_some_and(|rows| rows < MIN_PARTITIONED_ROWS)
    }

    /// Plans the main query or a scalar subquery, whose rows must end up in the shell.
    fn plan_root(&mut self, subplan: &Subplan) -> Result<PhysicalPlan> {
        let planned = self.plan(subplan, &Request::all_of(subplan))?;
        let selected = select_output_of(planned, subplan);
        Ok(gather_to_one_task(selected, ExchangeReason::Result))
    }

    fn plan(&mut self, subplan: &Subplan, request: &Request) -> Result<PhysicalPlan> {
        match subplan.repeat {
            Some(fingerprint) => self.plan_repeat(subplan, fingerprint, request),
            None if subplan.is_invariant => self.plan_invariant(subplan),
            None => self.plan_operator(subplan, request),
        }
    }

    /// Plans the topmost operator of `subplan`, and says what the history is to count it as.
    fn plan_operator(&mut self, subplan: &Subplan, request: &Request) -> Result<PhysicalPlan> {
        let mut planned = self.plan_node(subplan, request)?;
        if let Some(subject) = subplan.subject_to_count() {
            planned.subject = Some(Box::new(subject.clone()));
        }
        Ok(planned)
    }

    fn plan_node(&mut self, subplan: &Subplan, request: &Request) -> Result<PhysicalPlan> {
        interrupt::checkpoint();
        match &subplan.node {
            Node::Scan(scan) => Ok(self.plan_scan(subplan, scan, request, &[])),
            Node::Values { arrays, rows } => Ok(self.plan_values(subplan, arrays, *rows)),
            Node::Range { start, step, rows } => Ok(self.plan_range(subplan, *start, *step, *rows)),
            Node::Shared(read) => self.plan_shared_read(subplan, read),
            Node::Filter(conditions) => {
                self.note_wanted_ranks(subplan, conditions);
                self.plan_filter(subplan, conditions, request)
            }
            Node::Project(exprs) => self.plan_project(subplan, exprs, request),
            Node::Aggregate { keys, calls } => self.plan_aggregate(subplan, keys, calls, request),
            Node::Expand(lists) => self.plan_expand(subplan, lists, request),
            Node::Generate { collection, outer } => {
                self.plan_generate(subplan, collection, *outer, request)
            }
            Node::Window {
                partition,
                order,
                calls,
            } => self.plan_window(subplan, partition, order, calls, request),
            Node::Sort { keys, global } => {
                let input = self.plan(subplan.input(), &request.passed_through(subplan))?;
                if *global {
                    Ok(sorts::sort_globally(input, keys, None))
                } else {
                    Ok(sorts::sort_partitions(input, keys))
                }
            }
            Node::Limit { skip, fetch } => self.plan_limit(subplan, *skip, *fetch, request),
            Node::Repartition(keys) => {
                let input = self.plan(subplan.input(), &request.passed_through(subplan))?;
                Ok(self.shuffle(input, keys, ExchangeReason::Requested))
            }
            Node::Union => self.plan_union(subplan, request),
            Node::Join(join) => self.plan_join(subplan, join, request),
            Node::Loop(recursion) => self.plan_loop(subplan, recursion),
            Node::LoopRead(read) => Ok(loops::plan_loop_read(subplan, read)),
        }
    }

    fn plan_expand(
        &mut self,
        subplan: &Subplan,
        lists: &[Vec<Expr>],
        request: &Request,
    ) -> Result<PhysicalPlan> {
        let input = self.plan(subplan.input(), &request.consumed_by(subplan))?;
        let mut expand = input.then(Operator::Expand(lists.to_vec()));
        expand.columns = subplan.columns.clone();
        expand.distribution.hash_keys.clear();
        expand.estimate = subplan.estimate;
        Ok(expand)
    }

    fn plan_generate(
        &mut self,
        subplan: &Subplan,
        collection: &Expr,
        outer: bool,
        request: &Request,
    ) -> Result<PhysicalPlan> {
        // The logical node outputs all its input's columns, and then those that it generates.
        let (passed, generated) = subplan.columns.split_at(subplan.input().columns.len());
        let needed = with_columns_of(&columns_among(passed, &request.columns), [collection]);
        let input = self.plan(subplan.input(), &request.for_input_of(subplan, needed))?;

        let mut columns = columns_among(&input.columns, &request.columns);
        columns.extend_from_slice(generated);
        let collection = collection.clone();
        Ok(PhysicalPlan {
            columns,
            estimate: subplan.estimate,
            ..input.then(Operator::Generate { collection, outer })
        })
    }

    fn plan_union(&mut self, subplan: &Subplan, request: &Request) -> Result<PhysicalPlan> {
        let mut inputs = Vec::new();
        for input in &subplan.inputs {
            let input_request = request.for_input_of(subplan, input.columns.clone());
            let planned = self.plan(input, &input_request)?;
            let exprs = input.columns.iter().map(Column::expr).collect();
            inputs.push(project_implicitly(planned, subplan.columns.clone(), exprs));
        }

        // Each task runs a part of every input. An input with fewer tasks is shuffled by no keys,
        // which gives it the tasks that it lacks.
        let task_counts = inputs.iter().map(|input| input.distribution.tasks);
        let tasks = task_counts.max().unwrap_or(1);
        let widen = |input: PhysicalPlan| {
            if input.distribution.tasks < tasks {
                self.shuffle_to_tasks(input, &[], tasks, ExchangeReason::Union)
            } else {
                input
            }
        };
        let inputs = inputs.into_iter().map(widen).collect_vec();

        let mut distribution = Distribution::source(tasks, 0);
        for input in &inputs {
            distribution.partitions_per_task += input.distribution.partitions_per_task;
            distribution.has_independent_partitions &=
                input.distribution.has_independent_partitions;
        }
        let may_interleave = request.ignores_order && !self.is_seeded && self.cluster.is_none();
        if may_interleave && distribution.has_independent_partitions {
            let most = UNION_PARTITIONS_PER_THREAD * self.threads;
            distribution.partitions_per_task = distribution.partitions_per_task.min(most);
        }
        let columns = subplan.columns.clone();
        Ok(PhysicalPlan {
            inputs,
            ..PhysicalPlan::leaf(Operator::Union, columns, distribution, subplan.estimate)
        })
    }
}
