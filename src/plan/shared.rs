//! Subplans that are written once and read in several places: a CTE, a view, or the outer side of a
//! correlated subquery.
//!
//! Copies of a subplan are best, since each is filtered and joined in its own way. But some
//! operators may give other rows each time: a LIMIT, a `row_number` with ties, or a sum of DOUBLEs,
//! whose last digit depends on the order in which threads finish. In
//!
//! ```sql
//! WITH totals AS (SELECT k, sum(d) AS total FROM t GROUP BY k)
//! SELECT k FROM totals WHERE total = (SELECT max(total) FROM totals)
//! ```
//!
//! two copies of the sum could find no row. Such an operator is not *repeatable*. It becomes one of
//! the query's *shared plans*, which is computed once, and each place gets a [`Node::Shared`] that
//! reads it.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::identity::Identity;
use super::{Estimate, Join, JoinKind, Node, Plan, Query};
use crate::expr::{AggregateCall, Column, Expr, WindowCall};

/// A subplan of more operators than this is shared and not copied. Otherwise each of a series of
/// subqueries could double the plan.
const MAX_COPIED_OPERATORS: usize = 10;

/// One read of a shared plan.
#[derive(Clone, Serialize, Deserialize)]
pub struct SharedRead {
    /// The index of the plan among the query's shared ones.
    pub number: usize,
    /// For each column of the reading node, the shared plan's column that it comes from.
    pub sources: Vec<Column>,
    /// The estimate for the shared plan, once that is planned.
    pub estimate: Option<Estimate>,
    /// It is set if the shared plan is a result that a running query has kept.
    #[serde(skip)]
    pub stands_for: Option<FinishedOriginal>,
}

/// The subplan whose place a kept result has taken.
#[derive(Clone)]
pub struct FinishedOriginal {
    /// Its identity, if it has one and the result holds all its rows. The result must never be known
    /// by its values, since they are a table's, and would outlive that table in the history.
    pub identity: Option<Arc<Identity>>,
}

impl Node {
    /// Whether this operator always gives the same rows for the same input, in whatever order that
    /// comes.
    pub fn is_repeatable(&self) -> bool {
        let ignores_input_order = match self {
            Node::Limit { .. } => false,
            Node::Aggregate { calls, .. } => calls.iter().all(AggregateCall::is_repeatable),
            Node::Window { calls, .. } => calls.iter().all(WindowCall::is_repeatable),
            _ => true,
        };
        ignores_input_order && !self.exprs().into_iter().any(Expr::is_volatile)
    }
}

impl Plan {
    /// Whether this plan reads no column of a query around it.
    pub fn is_self_contained(&self) -> bool {
        self.is_self_contained_but_for(&[])
    }

    /// Whether this plan reads no column of a query around it other than the `allowed` ones.
    pub fn is_self_contained_but_for(&self, allowed: &[Column]) -> bool {
        let mut inputs = self.inputs.iter();
        let is_known = |column: Column| {
            let mut inputs = self.inputs.iter();
            allowed.contains(&column) || inputs.any(|input| input.columns.contains(&column))
        };
        self.node
            .exprs()
            .into_iter()
            .flat_map(Expr::columns)
            .all(is_known)
            && inputs.all(|input| input.is_self_contained_but_for(allowed))
    }

    /// Whether this plan and one that is bound separately from the same text could give different
    /// rows.
    pub fn may_differ(&self) -> bool {
        self.contains(&mut |plan| {
            !plan.node.is_repeatable() || matches!(plan.node, Node::Shared(_))
        })
    }

    /// Calls `visit` on each node, after its inputs.
    pub fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Plan)) {
        for input in &mut self.inputs {
            input.visit_mut(visit);
        }
        visit(self);
    }

    /// The numbers of the shared plans that this plan reads, one for each read.
    pub fn shared_reads(&self) -> Vec<usize> {
        let mut numbers = Vec::new();
        self.contains(&mut |plan| {
            if let Node::Shared(read) = &plan.node {
                numbers.push(read.number);
            }
            false
        });
        numbers
    }

    /// A copy of a self-contained plan that has no column in common with it.
    pub fn with_new_columns(&self) -> Plan {
        self.with_twins(HashMap::new())
    }

    /// A copy of a self-contained plan, with `twins` for some of its columns and new ones for the
    /// rest.
    pub fn with_twins(&self, mut twins: HashMap<Column, Column>) -> Plan {
        let mut twin = |column: &Column| {
            twins
                .entry(column.clone())
                .or_insert_with(|| column.twin())
                .clone()
        };
        let mut copy = self.clone();
        copy.visit_mut(&mut |plan| {
            plan.columns = plan.columns.iter().map(&mut twin).collect();
            for expr in plan.node.exprs_mut() {
                expr.replace(&mut |node| Some(twin(node.as_column()?).expr()));
            }
            match &mut plan.node {
                Node::Scan(scan) => {
                    scan.table_columns = scan.table_columns.iter().map(&mut twin).collect();
                    for filter in &mut scan.partition_filters {
                        filter.replace(&mut |node| Some(twin(node.as_column()?).expr()));
                    }
                }
                Node::Join(Join {
                    kind: JoinKind::Mark(mark),
                    ..
                }) => *mark = twin(mark),
                _ => {}
            }
            if let Some(identity) = &mut plan.identity {
                *identity = Arc::new(identity.renamed(&mut twin));
            }
        });
        copy
    }

    fn operator_count(&self) -> usize {
        1 + self.inputs.iter().map(Plan::operator_count).sum::<usize>()
    }
}

/// The shared plans of a query while it is bound or rewritten, each at the index of its number.
#[derive(Default)]
pub struct SharedPlans(Vec<Plan>);

impl SharedPlans {
    pub fn new(plans: Vec<Plan>) -> Self {
        Self(plans)
    }

    pub fn plan_mut(&mut self, number: usize) -> &mut Plan {
        &mut self.0[number]
    }

    /// Whether `test` holds of a node of `plan`, or of a shared plan that it reads.
    pub fn reaches(&self, plan: &Plan, mut test: impl FnMut(&Plan) -> bool) -> bool {
        let mut is_seen = vec![false; self.0.len()];
        let mut pending = vec![plan];
        while let Some(plan) = pending.pop() {
            if plan.contains(&mut test) {
                return true;
            }
            for number in plan.shared_reads() {
                if !is_seen[number] {
                    is_seen[number] = true;
                    pending.push(&self.0[number]);
                }
            }
        }
        false
    }

    /// Makes `plan` a shared plan, and returns the node that reads it under the same columns.
    ///
    /// A plan that still reads an outer query only reserves its number. It stays below the node, as
    /// its input, until it is decorrelated and shared again.
    pub fn share(&mut self, plan: Plan) -> Plan {
        let columns = plan.columns.clone();
        let read = SharedRead {
            number: self.0.len(),
            sources: columns.clone(),
            estimate: None,
            stands_for: None,
        };
        let mut inputs = Vec::new();
        if plan.is_self_contained() {
            self.0.push(plan);
        } else {
            self.0.push(Plan::default());
            inputs.push(plan);
        }
        Plan::new(Node::Shared(read), inputs, columns)
    }

    /// Shares the operators of `plan` that are not repeatable, so that all copies of the result
    /// give the same rows. What lies above those is still copied, so that an expression is computed
    /// only for the rows of the reader that needs it.
    pub fn make_repeatable(&mut self, plan: Plan) -> Plan {
        match &plan.node {
            Node::Shared(_) => plan,
            // Each copy of a loop would run the step for itself, so the loop is shared as a whole.
            Node::Loop(_) if plan.may_differ() => self.share(plan),
            node if node.is_repeatable() => plan.map_inputs(|input| self.make_repeatable(input)),
            _ => self.share(plan),
        }
    }

    /// Like [`make_repeatable`](Self::make_repeatable), but also shares a plan that is too large to
    /// copy, apart from the projections at its top.
    pub fn make_copyable(&mut self, plan: Plan) -> Plan {
        if plan.operator_count() <= MAX_COPIED_OPERATORS {
            return self.make_repeatable(plan);
        }
        match &plan.node {
            Node::Shared(_) => plan,
            Node::Project(_) if plan.node.is_repeatable() => {
                plan.map_inputs(|input| self.make_copyable(input))
            }
            _ => self.share(plan),
        }
    }

    /// Gives `query` the plans that it reads more than once. A plan with one read takes that read's
    /// place, and a plan with none is dropped.
    pub fn finish(self, query: &mut Query) {
        let mut inliner = Inliner {
            read_counts: self.count_reads(query),
            unvisited: self.0.into_iter().map(Some).collect(),
            new_numbers: HashMap::new(),
            kept: Vec::new(),
        };
        for plan in query.plans_mut() {
            inliner.resolve_reads(plan);
        }
        query.shared = inliner.kept;
    }

    /// How often each plan is read by `query`, and by the shared plans that it reaches.
    fn count_reads(&self, query: &Query) -> Vec<usize> {
        let mut counts = vec![0; self.0.len()];
        let mut pending = query.plans().flat_map(Plan::shared_reads).collect_vec();
        while let Some(number) = pending.pop() {
            counts[number] += 1;
            if counts[number] == 1 {
                pending.extend(self.0[number].shared_reads());
            }
        }
        counts
    }
}

/// Inlines the shared plans that are read once, and numbers the others anew.
struct Inliner {
    read_counts: Vec<usize>,
    /// The plans of which no read has been met yet, by their old numbers.
    unvisited: Vec<Option<Plan>>,
    /// The indices in `kept`, by the old numbers.
    new_numbers: HashMap<usize, usize>,
    /// The plans that stay shared. Each reads only earlier ones.
    kept: Vec<Plan>,
}

impl Inliner {
    fn resolve_reads(&mut self, plan: &mut Plan) {
        for input in &mut plan.inputs {
            self.resolve_reads(input);
        }
        let Node::Shared(read) = &mut plan.node else {
            return;
        };

        if let Some(mut shared) = self.unvisited[read.number].take() {
            self.resolve_reads(&mut shared);
            if self.read_counts[read.number] == 1 {
                let columns = plan.columns.clone();
                let sources = read.sources.iter().map(Column::expr);
                let outputs = columns.iter().cloned().zip(sources).collect();
                // The read's columns carry the declared lengths, even where no projection is
                // needed.
                *plan = Plan {
                    columns,
                    ..shared.project(outputs)
                };
                return;
            }
            self.new_numbers.insert(read.number, self.kept.len());
            self.kept.push(shared);
        }
        read.number = self.new_numbers[&read.number];
    }
}
