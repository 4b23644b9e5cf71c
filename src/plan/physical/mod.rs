//! The physical plan: how a query runs, with every decision made.
//!
//! A logical plan says what to compute, in which order to join, and by which strategy. The physical
//! plan adds how the rows are partitioned and where they are exchanged, whether an aggregate takes
//! one step or two, which results are computed once for several readers, and which joins filter
//! which scans at run time.
//!
//! It is plain data. `optimizer::physical` makes it, the engine lowers it node by node, EXPLAIN
//! renders it, and a cluster's workers are sent it. What is measured of a run refers to its nodes
//! by [`NodeId`].

mod distribution;
mod operator;
mod parts;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Estimate, Scan, SubplanId};
use crate::expr::{Column, Expr, Parameter};
use crate::statistics::history::Subject;
pub use distribution::{Distribution, Exchange, ExchangeReason, Routing, Stage};
pub use operator::*;

/// The physical plans of a query and of its scalar subqueries.
#[derive(Clone, Serialize, Deserialize)]
pub struct PhysicalQuery {
    /// The uncorrelated scalar subqueries. They run first, in this order.
    pub subqueries: Vec<(Parameter, PhysicalPlan)>,
    pub main: PhysicalPlan,
    /// The tables and the files that the scans read, at the indexes of their [`ScanId`]s. Files are
    /// opened through the stores of one process, so a cluster sends these beside the plan.
    #[serde(skip)]
    pub scans: Vec<Scan>,
    /// How many run-time filters the joins fill. Each [`RuntimeFilterId`] is less than this.
    pub runtime_filters: usize,
    /// The memory that the scans together may fill with column chunks that are decoded early.
    pub preload_bytes: f64,
}

/// The number of a node among all those of its query, from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeId(pub usize);

/// An operator, with the plans of its inputs.
#[derive(Clone, Serialize, Deserialize)]
pub struct PhysicalPlan {
    /// [`PhysicalQuery::number_nodes`] sets it, once the query's plans are complete.
    pub id: NodeId,
    /// The subplan whose rows it gives, if the history is to count them.
    pub subject: Option<Box<Subject>>,
    pub operator: Operator,
    pub inputs: Vec<PhysicalPlan>,
    /// Exactly the columns that it outputs, in their order.
    pub columns: Vec<Column>,
    pub distribution: Distribution,
    pub estimate: Option<Estimate>,
    /// The logical node whose very columns it outputs, if it is a join's input or a plan's root.
    #[serde(skip)]
    pub origin: Option<SubplanId>,
}

impl PhysicalQuery {
    /// The root of each plan, in the order in which they run.
    pub fn roots(&self) -> impl Iterator<Item = &PhysicalPlan> {
        let subqueries = self.subqueries.iter().map(|(_, plan)| plan);
        subqueries.chain([&self.main])
    }

    /// Every node, in the order of their ids.
    pub fn nodes(&self) -> impl Iterator<Item = &PhysicalPlan> {
        self.roots().flat_map(PhysicalPlan::nodes)
    }

    pub fn scan(&self, id: ScanId) -> &Scan {
        &self.scans[id.0]
    }

    /// The plan that computes a shared result.
    pub fn result_source(&self, number: usize) -> Option<&PhysicalPlan> {
        self.nodes().find_map(|plan| match &plan.operator {
            Operator::SharedResult(shared) if shared.number == number => plan.inputs.first(),
            _ => None,
        })
    }

    /// The run-time filters whose scans may run in a process that does not see all their keys, each
    /// with the number of tasks that have some.
    pub fn relayed_filters(&self) -> Vec<(RuntimeFilterId, usize)> {
        let mut relayed = Vec::new();
        for plan in self.nodes() {
            let Operator::Join(join) = &plan.operator else {
                continue;
            };
            let tasks = plan.distribution.tasks;
            let is_relayed = if tasks > 1 {
                join.strategy.is_shuffled()
            } else {
                let probe = plan.inputs[join.first_side().other().index()].nodes();
                probe.iter().any(|node| node.stage().is_some())
            };
            if is_relayed {
                relayed.extend(join.runtime_filters.iter().map(|filter| (*filter, tasks)));
            }
        }
        relayed
    }

    /// Repairs a plan that has been deserialized. A scalar subquery writes its value into a slot
    /// that all uses of its parameter share, and deserializing gives each use a slot of its own.
    /// This points them all at the subquery's slot again.
    pub fn link_parameters(&mut self) {
        let subqueries = self.subqueries.iter();
        let parameters = subqueries
            .map(|(parameter, _)| parameter.clone())
            .collect_vec();
        self.visit_exprs_mut(&mut |expr| {
            if let Expr::Parameter(parameter) = expr
                && let Some(linked) = parameters.iter().find(|linked| *linked == parameter)
            {
                *parameter = linked.clone();
            }
        });
    }

    /// Calls `visit` on every node of every expression that is evaluated.
    pub fn visit_exprs_mut(&mut self, visit: &mut impl FnMut(&mut Expr)) {
        self.visit_mut(&mut |plan| {
            let mut pending = plan.operator.evaluated_exprs_mut();
            while let Some(expr) = pending.pop() {
                visit(expr);
                pending.extend(expr.children_mut());
            }
        });
    }

    /// Calls `visit` on every node, after its inputs.
    fn visit_mut(&mut self, visit: &mut impl FnMut(&mut PhysicalPlan)) {
        for (_, plan) in &mut self.subqueries {
            plan.visit_mut(visit);
        }
        self.main.visit_mut(visit);
    }

    /// Gives the nodes their ids and the stages their numbers, from the bottom up.
    pub fn number_nodes(&mut self) {
        let mut nodes = 0;
        let mut stages = 0;
        self.visit_mut(&mut |plan| {
            plan.id = NodeId(nodes);
            nodes += 1;
            if let Operator::Exchange(Exchange { stage, .. })
            | Operator::SharedResult(SharedResult { stage, .. }) = &mut plan.operator
                && let Some(stage) = stage
            {
                stages += 1;
                stage.number = stages;
            }
        });
    }
}

impl PhysicalPlan {
    /// An operator without inputs.
    pub fn leaf(
        operator: Operator,
        columns: Vec<Column>,
        distribution: Distribution,
        estimate: Option<Estimate>,
    ) -> Self {
        Self {
            id: NodeId::default(),
            subject: None,
            operator,
            inputs: Vec::new(),
            columns,
            distribution,
            estimate,
            origin: None,
        }
    }

    /// Puts an operator on top. It starts with this plan's columns, distribution and estimate, and
    /// the caller changes those that the operator changes.
    pub fn then(self, operator: Operator) -> Self {
        Self {
            id: NodeId::default(),
            subject: None,
            operator,
            columns: self.columns.clone(),
            distribution: self.distribution.clone(),
            estimate: self.estimate,
            origin: None,
            inputs: vec![self],
        }
    }

    /// The input of an operator that has one.
    pub fn input(&self) -> &PhysicalPlan {
        &self.inputs[0]
    }

    /// The stage below this node, if it is an exchange that crosses the network.
    pub fn stage(&self) -> Option<Stage> {
        match &self.operator {
            Operator::Exchange(exchange) => exchange.stage,
            _ => None,
        }
    }

    /// The stage below this node, if workers compute a shared result in it.
    pub fn result_stage(&self) -> Option<Stage> {
        match &self.operator {
            Operator::SharedResult(shared) => shared.stage,
            _ => None,
        }
    }

    /// This node and all below it, each after its inputs.
    pub fn nodes(&self) -> Vec<&PhysicalPlan> {
        self.nodes_down_to(|_| false)
    }

    /// This node and those below it that run in the same stage, each after its inputs. The
    /// exchanges that read other stages are included.
    pub fn nodes_in_stage(&self) -> Vec<&PhysicalPlan> {
        self.nodes_down_to(|plan| plan.stage().or(plan.result_stage()).is_some())
    }

    fn nodes_down_to(&self, is_boundary: impl Fn(&PhysicalPlan) -> bool) -> Vec<&PhysicalPlan> {
        let mut nodes = Vec::new();
        let mut pending = vec![self];
        while let Some(plan) = pending.pop() {
            nodes.push(plan);
            if !is_boundary(plan) {
                pending.extend(&plan.inputs);
            }
        }
        nodes.reverse();
        nodes
    }

    fn visit_mut(&mut self, visit: &mut impl FnMut(&mut PhysicalPlan)) {
        for input in &mut self.inputs {
            input.visit_mut(visit);
        }
        visit(self);
    }
}

/// The `columns`, followed by any others that `exprs` read.
pub fn with_columns_of<'a>(
    columns: &[Column],
    exprs: impl IntoIterator<Item = &'a Expr>,
) -> Vec<Column> {
    let read = exprs.into_iter().flat_map(Expr::columns);
    columns.iter().cloned().chain(read).unique().collect()
}
