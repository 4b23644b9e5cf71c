//! Plans a loop, and finds the parts of its step that give the same rows in every round.

use std::collections::HashSet;

use super::exchanges::gather;
use super::projections::project_implicitly;
use super::subplan::{Subplan, Subplans};
use super::{PhysicalPlanner, Request};
use crate::base::error::Result;
use crate::expr::{Column, Expr};
use crate::plan::physical::{Distribution, ExchangeReason, Operator, PhysicalLoop, PhysicalPlan};
use crate::plan::{Loop, LoopRead, Node, WantedRows};

impl PhysicalPlanner {
    pub(super) fn plan_loop(&mut self, subplan: &Subplan, logical: &Loop) -> Result<PhysicalPlan> {
        let mut inputs = Vec::new();
        for input in &subplan.inputs {
            let planned = self.plan(input, &Request::all_of(input))?;
            let exprs = input.columns.iter().map(Column::expr).collect();
            let renamed = project_implicitly(planned, subplan.columns.clone(), exprs);
            inputs.push(gather(renamed, ExchangeReason::Round));
        }

        let is_row_count_stated = logical.wanted_rows != WantedRows::Unstated;
        let operator = Operator::Loop(PhysicalLoop {
            logical: logical.clone(),
            max_rounds: logical.max_rounds.or(self.max_loop_rounds),
            max_rows: self.max_loop_rows.filter(|_| !is_row_count_stated),
        });
        let columns = subplan.columns.clone();
        // There is one task, since a query with a loop never runs on a cluster.
        let distribution = Distribution::source(1, 1);
        Ok(PhysicalPlan {
            inputs,
            ..PhysicalPlan::leaf(operator, columns, distribution, subplan.estimate)
        })
    }
}

pub fn plan_loop_read(subplan: &Subplan, read: &LoopRead) -> PhysicalPlan {
    PhysicalPlan::leaf(
        Operator::LoopRead(read.clone()),
        subplan.columns.clone(),
        Distribution::source(1, 1),
        subplan.estimate,
    )
}

/// Marks the largest parts of each step that are the same in all rounds, and worth computing once.
pub fn mark_invariants(subplans: &mut Subplans, max_bytes: f64) {
    let mut finder = InvariantFinder {
        max_bytes,
        shared: Vec::new(),
    };
    for shared in &mut subplans.shared {
        let dependencies = finder.visit(shared, None);
        finder.shared.push(dependencies);
    }
    for (_, subquery) in &mut subplans.subqueries {
        finder.visit(subquery, None);
    }
    finder.visit(&mut subplans.main, None);
}

struct InvariantFinder {
    /// A scan that is expected to give more is repeated instead.
    max_bytes: f64,
    /// What each of the query's shared plans depends on.
    shared: Vec<Dependencies>,
}

/// Why a subplan may give other rows when it is run again.
#[derive(Clone, Default)]
struct Dependencies {
    /// The numbers of the loops whose rounds it reads.
    loops: HashSet<usize>,
    draws_random_values: bool,
}

impl Dependencies {
    fn changes_in(&self, loop_number: usize) -> bool {
        self.draws_random_values || self.loops.contains(&loop_number)
    }
}

impl InvariantFinder {
    /// `step_of` is the number of the innermost loop in whose step `subplan` lies.
    fn visit(&self, subplan: &mut Subplan, step_of: Option<usize>) -> Dependencies {
        let mut dependencies = Dependencies::default();
        let mut own_loop = None;
        match &subplan.node {
            Node::Loop(recursion) => own_loop = Some(recursion.number),
            Node::LoopRead(read) => _ = dependencies.loops.insert(read.number),
            // Its random values are drawn once, unless it reads a round too.
            Node::Shared(read) => dependencies.loops = self.shared[read.number].loops.clone(),
            node => {
                dependencies.draws_random_values = node.exprs().into_iter().any(Expr::is_volatile);
            }
        }

        let mut of_inputs = Vec::new();
        for (index, input) in subplan.inputs.iter_mut().enumerate() {
            let is_step = index == 1 && own_loop.is_some();
            let input_step_of = if is_step { own_loop } else { step_of };
            let of_input = self.visit(input, input_step_of);
            dependencies.loops.extend(&of_input.loops);
            dependencies.draws_random_values |= of_input.draws_random_values;
            of_inputs.push(of_input);
        }

        if let Some(number) = step_of
            && own_loop.is_none()
            && dependencies.changes_in(number)
        {
            for (input, of_input) in subplan.inputs.iter_mut().zip(of_inputs) {
                input.is_invariant = !of_input.changes_in(number) && self.is_worth_keeping(input);
            }
        }
        dependencies
    }

    /// Rows that are at hand gain nothing by being kept. Nor does a large table, which is better
    /// scanned with each round's keys as a run-time filter than read back from disk.
    fn is_worth_keeping(&self, subplan: &Subplan) -> bool {
        let mut source = subplan;
        while matches!(source.node, Node::Project(_) | Node::Filter(_)) {
            source = source.input();
        }
        match source.node {
            Node::Values { .. } | Node::Shared(_) => false,
            Node::Scan(_) | Node::Range { .. } => subplan
                .estimate
                .is_some_and(|estimate| estimate.bytes <= self.max_bytes),
            _ => true,
        }
    }
}
