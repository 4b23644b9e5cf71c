//! Plans the results that are computed once and read in several places.
//!
//! Some are required: the binder shared them, because copies might disagree. Others are repeats,
//! which this module finds: a CTE or a view that is named twice is two copies of one subplan, and
//! if they are still equal after optimization, computing one of them is enough.

use std::collections::{HashMap, HashSet};

use super::projections::select_output_of;
use super::subplan::{Subplan, SubplanId, Subplans};
use super::{PhysicalPlanner, Request};
use crate::base::error::{Error, Result};
use crate::expr::Column;
use crate::plan::fingerprint::{Fingerprint, Fingerprinter};
use crate::plan::physical::{
    Distribution, ExchangeReason, Operator, PhysicalPlan, SharedResult, SharingReason, Stage,
};
use crate::plan::{Node, Query, SharedRead};

/// A result that is computed once.
pub struct PlannedResult {
    reason: SharingReason,
    columns: Vec<Column>,
    partitions: usize,
    /// The plan that computes it, until the first reader takes that as its input.
    plan: Option<PhysicalPlan>,
}

impl PhysicalPlanner {
    /// Plans one of the query's shared plans. They must be planned first, and in order.
    pub(super) fn plan_required_result(&mut self, subplan: &Subplan) -> Result<()> {
        let request = Request::all_of(subplan);
        let number = self.plan_result(subplan, &request, SharingReason::Required)?;
        self.required_results.push(number);
        Ok(())
    }

    pub(super) fn plan_shared_read(
        &mut self,
        subplan: &Subplan,
        read: &SharedRead,
    ) -> Result<PhysicalPlan> {
        let number = self.required_results[read.number];
        let columns = &self.results[number].columns;
        let position_of = |source| columns.iter().position(|column| column == source);
        let Some(positions) = read.sources.iter().map(position_of).collect() else {
            return Err(Error::internal("A shared result lacks a column"));
        };
        Ok(self.read_result(number, subplan, positions))
    }

    /// Plans a repeated subplan as a read of its result, which is planned when it is first met.
    pub(super) fn plan_repeat(
        &mut self,
        subplan: &Subplan,
        fingerprint: Fingerprint,
        request: &Request,
    ) -> Result<PhysicalPlan> {
        let number = match self.repeated_results.get(&fingerprint) {
            Some(number) => *number,
            None => {
                let request = Request {
                    ignores_order: request.ignores_order,
                    ..Request::all_of(subplan)
                };
                self.plan_result(subplan, &request, SharingReason::Repeated)?
            }
        };
        self.repeated_results.insert(fingerprint, number);
        let positions = (0..subplan.columns.len()).collect();
        Ok(self.read_result(number, subplan, positions))
    }

    /// Plans a part of a loop's step as a read of a result that the first round computes.
    pub(super) fn plan_invariant(&mut self, subplan: &Subplan) -> Result<PhysicalPlan> {
        let request = Request::all_of(subplan);
        let number = self.plan_result(subplan, &request, SharingReason::Invariant)?;
        let positions = (0..subplan.columns.len()).collect();
        Ok(self.read_result(number, subplan, positions))
    }

    /// Returns the number of the new result.
    fn plan_result(
        &mut self,
        subplan: &Subplan,
        request: &Request,
        reason: SharingReason,
    ) -> Result<usize> {
        let mut plan = select_output_of(self.plan_operator(subplan, request)?, subplan);
        // A single task may run in the shell or on a worker, so its readers could not find a result
        // that it kept. A shuffle by no keys gives the result all tasks, and its rows to the first.
        if let Some(cluster) = self.cluster
            && plan.distribution.tasks < cluster.tasks
        {
            plan = self.shuffle_to_tasks(plan, &[], cluster.tasks, ExchangeReason::SharedResult);
        }
        self.results.push(PlannedResult {
            reason,
            columns: plan.columns.clone(),
            partitions: plan.distribution.partitions_per_task,
            plan: Some(plan),
        });
        Ok(self.results.len() - 1)
    }

    fn read_result(
        &mut self,
        number: usize,
        reader: &Subplan,
        positions: Vec<usize>,
    ) -> PhysicalPlan {
        let result = &mut self.results[number];
        let tasks = self.cluster.map_or(1, |cluster| cluster.tasks);
        let has_stage = tasks > 1 && result.plan.is_some();
        let operator = Operator::SharedResult(SharedResult {
            number,
            reason: result.reason,
            positions,
            stage: has_stage.then_some(Stage { number: 0, tasks }),
        });
        let columns = reader.columns.clone();
        let distribution = Distribution::source(tasks, result.partitions);
        PhysicalPlan {
            inputs: result.plan.take().into_iter().collect(),
            ..PhysicalPlan::leaf(operator, columns, distribution, reader.estimate)
        }
    }
}

/// Marks the subplans that occur more than once and are worth computing once. Only results that are
/// expected to take at most `max_bytes` are kept.
pub fn mark_repeats(query: &Query, subplans: &mut Subplans, max_bytes: f64) {
    let mut finder = RepeatFinder {
        fingerprinter: Fingerprinter::new(query),
        max_bytes,
        summaries: HashMap::new(),
        seen: HashSet::new(),
        repeated: HashSet::new(),
    };
    for (parameter, subquery) in &subplans.subqueries {
        if let Some(fingerprint) = finder.summarize(subquery).fingerprint {
            finder.fingerprinter.define(parameter, fingerprint);
        }
    }
    for root in subplans.shared.iter().chain([&subplans.main]) {
        finder.summarize(root);
    }

    let shared_count = subplans.shared.len();
    let subqueries = subplans.subqueries.iter_mut().map(|(_, plan)| plan);
    let shared = subplans.shared.iter_mut();
    let mut roots: Vec<_> = shared
        .chain(subqueries)
        .chain([&mut subplans.main])
        .collect();
    for (position, root) in roots.iter().enumerate() {
        if position < shared_count {
            root.inputs.iter().for_each(|input| finder.find(input));
        } else {
            finder.find(root);
        }
    }
    for root in &mut roots {
        finder.mark(root);
    }
    // A shared plan is a result of its own, and is planned as one.
    for shared in &mut subplans.shared {
        shared.repeat = None;
    }
}

struct RepeatFinder {
    fingerprinter: Fingerprinter,
    max_bytes: f64,
    summaries: HashMap<SubplanId, SubplanFacts>,
    /// The subplans that are worth keeping and have been met.
    seen: HashSet<Fingerprint>,
    /// Those among them that have been met again.
    repeated: HashSet<Fingerprint>,
}

/// What decides whether a subplan is worth keeping.
#[derive(Clone, Copy)]
struct SubplanFacts {
    fingerprint: Option<Fingerprint>,
    /// Whether it has an aggregate or a window.
    has_aggregate: bool,
    /// The rows that its scans are expected to give.
    scanned_rows: f64,
}

impl RepeatFinder {
    fn summarize(&mut self, subplan: &Subplan) -> SubplanFacts {
        let mut input_fingerprints = Vec::new();
        let mut has_aggregate =
            matches!(subplan.node, Node::Aggregate { .. } | Node::Window { .. });
        let mut scanned_rows = 0.0;
        for input in &subplan.inputs {
            let summary = self.summarize(input);
            input_fingerprints.push(summary.fingerprint);
            has_aggregate |= summary.has_aggregate;
            scanned_rows += summary.scanned_rows;
        }
        if subplan.inputs.is_empty() {
            scanned_rows = subplan.estimated_rows();
        }

        let summary = SubplanFacts {
            fingerprint: self.fingerprinter.fingerprint(subplan, &input_fingerprints),
            has_aggregate,
            scanned_rows,
        };
        self.summaries.insert(subplan.id, summary);
        summary
    }

    /// Finds the largest repeats: the parts of a copy that will not be computed do not count.
    fn find(&mut self, subplan: &Subplan) {
        if let Some(fingerprint) = self.fingerprint_if_worth_keeping(subplan)
            && !self.seen.insert(fingerprint)
        {
            self.repeated.insert(fingerprint);
            return;
        }
        for input in &subplan.inputs {
            self.find(input);
        }
    }

    /// A result is worth keeping if it fits in memory, has no more rows than were scanned for it,
    /// and involves an aggregate or a window. Any other subplan gains more from its readers'
    /// run-time filters than from being kept.
    fn fingerprint_if_worth_keeping(&self, subplan: &Subplan) -> Option<Fingerprint> {
        let summary = self.summaries[&subplan.id];
        let estimate = subplan.estimate?;
        // A result that outgrows its estimate goes to disk, so the high end of its range is no danger.
        let is_small = estimate.bytes <= self.max_bytes && estimate.rows? <= summary.scanned_rows;
        if summary.has_aggregate && is_small {
            summary.fingerprint
        } else {
            None
        }
    }

    fn mark(&self, subplan: &mut Subplan) {
        let fingerprint = self.summaries[&subplan.id].fingerprint;
        subplan.repeat = fingerprint.filter(|fingerprint| self.repeated.contains(fingerprint));
        for input in &mut subplan.inputs {
            self.mark(input);
        }
    }
}
