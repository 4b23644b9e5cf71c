//! The query that is left to run, in which finished subplans have become leaves.
//!
//! A finished result joins the query's shared plans, as literal rows, and a [`Node::Shared`] takes
//! the place of its subplan. Its readers therefore keep their fingerprints equal, and a subplan that
//! was to be computed once for several readers still is.

use std::collections::HashMap;
use std::mem;

use datafusion::arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use datafusion::arrow::compute::concat;
use itertools::Itertools;

use super::nodes_of;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::expr::{Column, Expr};
use crate::optimizer::plan_rewritten;
use crate::plan::{
    FinishedOriginal, JoinKind, Node, ObservedRows, Plan, Query, ResultSource, SharedRead,
    SubplanId,
};

#[derive(Clone)]
pub struct Remainder {
    pub query: Query,
    /// The results that have been kept. They are the first of the query's shared plans.
    kept: Vec<KeptResult>,
}

#[derive(Clone)]
struct KeptResult {
    source: ResultSource,
    tables: Vec<String>,
    /// Comparisons with constants that all its rows have passed.
    constraints: Vec<Expr>,
}

/// The rows of a subplan that has run to its end.
pub struct FinishedSubplan {
    /// The subplan, and any copies of it that were not to be computed again.
    pub subplans: Vec<SubplanId>,
    pub source: ResultSource,
    pub batches: Vec<RecordBatch>,
    /// If not, run-time filters have dropped rows that the joins above would drop too.
    pub is_whole: bool,
}

/// One walk over a query, which replaces its outermost finished subplans.
struct Substitution<'a> {
    remainder: &'a Remainder,
    finished: &'a [FinishedSubplan],
    /// The position in `finished` of each subplan.
    positions: HashMap<SubplanId, usize>,
    visited: usize,
    /// The results that are read, each with its position in `finished`.
    added: Vec<(usize, KeptResult, Plan)>,
}

impl Remainder {
    /// All of a rewritten query.
    pub fn new(query: Query) -> Self {
        Self {
            query,
            kept: Vec::new(),
        }
    }

    /// Where each of the first shared plans was computed.
    pub fn sources(&self) -> Vec<ResultSource> {
        self.kept.iter().map(|result| result.source).collect()
    }

    /// The names of the tables that a subplan reads.
    pub fn tables_of(&self, subplan: SubplanId) -> Vec<String> {
        let plan = nodes_of(&self.query).nth(subplan.0);
        plan.map_or_else(Vec::new, |plan| self.tables_in(plan))
    }

    fn tables_in(&self, plan: &Plan) -> Vec<String> {
        let mut tables = Vec::new();
        for plan in plan.nodes() {
            match &plan.node {
                Node::Scan(scan) => tables.push(scan.source.table().name().to_owned()),
                Node::Range { rows, .. } => tables.push(format!("range({rows})")),
                Node::Shared(read) => match self.kept.get(read.number) {
                    Some(result) => tables.extend_from_slice(&result.tables),
                    None => tables.push("a shared result".to_owned()),
                },
                _ => {}
            }
        }
        tables.into_iter().sorted().dedup().collect()
    }

    /// Whether a condition has failed ahead of its guard. Its recheck must then stay, and the
    /// planner would drop it once the condition itself is gone into a finished result.
    pub fn has_pending_recheck(&self) -> bool {
        let is_raised = |expr: &Expr| {
            expr.contains(&mut |node| matches!(node, Expr::Guarded(_, flag, _) if flag.is_raised()))
        };
        self.query.plans().any(|plan| plan.has_expr(is_raised))
    }

    /// Tells the planner what has been seen of some subplans whose rows are not at hand.
    pub fn observe(&mut self, subplans: &[SubplanId], rows: ObservedRows) {
        fn visit(plan: &mut Plan, visited: &mut usize, ids: &[SubplanId], rows: ObservedRows) {
            if ids.contains(&SubplanId(*visited)) {
                below_projections(plan).observed = Some(rows);
            }
            *visited += 1;
            for input in &mut plan.inputs {
                visit(input, visited, ids, rows);
            }
        }
        let mut visited = 0;
        for plan in self.query.plans_mut() {
            visit(plan, &mut visited, subplans, rows);
        }
    }

    /// The query with `finished` as leaves. The rest keeps any estimates and strategies that it has.
    pub fn without(&self, finished: &[FinishedSubplan]) -> Result<Remainder> {
        let mut positions = HashMap::new();
        for (position, result) in finished.iter().enumerate() {
            positions.extend(result.subplans.iter().map(|id| (*id, position)));
        }
        let mut substitution = Substitution {
            remainder: self,
            finished,
            positions,
            visited: 0,
            added: Vec::new(),
        };
        let mut query = self.query.clone();
        for plan in query.plans_mut() {
            substitution.visit(plan)?;
        }

        // The new results were numbered after the old plans. They move to the front, since a shared
        // plan may read only earlier ones.
        let old_count = query.shared.len();
        let new_count = substitution.added.len();
        for plan in query.plans_mut() {
            plan.visit_mut(&mut |plan| {
                if let Node::Shared(read) = &mut plan.node {
                    read.number = (read.number + new_count) % (old_count + new_count);
                }
            });
        }
        let added = substitution.added.into_iter();
        let (mut kept, plans): (Vec<_>, Vec<_>) =
            added.map(|(_, result, plan)| (result, plan)).unzip();
        kept.extend_from_slice(&self.kept);
        query.shared.splice(0..0, plans);
        Ok(Remainder { query, kept })
    }

    /// Orders the joins, estimates the operators and chooses the strategies, whether or not that has
    /// been done before.
    pub fn planned(mut self, settings: &Settings, notices: &mut Vec<String>) -> Result<Remainder> {
        let observed_before = self.observed_count();
        for plan in self.query.plans_mut() {
            plan.visit_mut(&mut |plan| {
                plan.estimate = None;
                if let Node::Join(join) = &mut plan.node {
                    join.search = None;
                    join.nesting = None;
                }
            });
        }

        // A condition on a key is often copied to the other side of its join. The estimator counts
        // it once only if it sees it on both, so a result wears its constraints while it is planned.
        let results = self.query.shared[..self.kept.len()].to_vec();
        for (plan, result) in self.query.shared.iter_mut().zip(&self.kept) {
            if let Node::Values { rows, .. } = plan.node {
                *plan = mem::take(plan).filter(result.constraints.clone());
                plan.observed = Some(ObservedRows::Exactly(rows as f64));
            }
        }
        self.query = plan_rewritten(self.query, settings, notices)?;
        for (plan, result) in self.query.shared.iter_mut().zip(results) {
            let estimate = plan.estimate;
            *plan = Plan { estimate, ..result };
        }

        // A subplan whose count the estimator can do without need not stay whole. Its joins may well
        // be the ones to avoid.
        if self.observed_count() < observed_before {
            return self.planned(settings, notices);
        }
        Ok(self)
    }

    fn observed_count(&self) -> usize {
        let plans = nodes_of(&self.query);
        plans.filter(|plan| plan.observed.is_some()).count()
    }
}

impl Substitution<'_> {
    fn visit(&mut self, plan: &mut Plan) -> Result<()> {
        let Some(position) = self.positions.get(&SubplanId(self.visited)).copied() else {
            self.visited += 1;
            let mut inputs = plan.inputs.iter_mut();
            return inputs.try_for_each(|input| self.visit(input));
        };
        self.visited += plan.nodes().count();

        let known = self.added.iter().position(|added| added.0 == position);
        let index = known.unwrap_or(self.added.len());
        if known.is_none() {
            self.add(position, plan)?;
        }
        let is_whole = self.finished[position].is_whole;
        let read = SharedRead {
            number: self.remainder.query.shared.len() + index,
            sources: self.added[index].2.columns.clone(),
            estimate: plan.estimate,
            stands_for: Some(FinishedOriginal {
                identity: plan.identity.clone().filter(|_| is_whole),
            }),
        };
        *plan = Plan {
            estimate: plan.estimate,
            ..Plan::new(Node::Shared(read), Vec::new(), plan.columns.clone())
        };
        Ok(())
    }

    fn add(&mut self, position: usize, plan: &Plan) -> Result<()> {
        let FinishedSubplan {
            source, batches, ..
        } = &self.finished[position];
        let columns = plan.columns.iter().map(Column::twin).collect_vec();
        let mut arrays = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            arrays.push(whole_column(batches, index, column)?);
        }
        let rows = batches.iter().map(RecordBatch::num_rows).sum();

        let exprs = columns.iter().map(Column::expr).collect_vec();
        let constraints = constraints_of(plan)
            .into_iter()
            .filter(|constraint| constraint.reads_only(&plan.columns))
            .map(|constraint| constraint.substituted(&plan.columns, &exprs));
        let result = KeptResult {
            source: *source,
            tables: self.remainder.tables_in(plan),
            constraints: constraints.collect(),
        };
        let values = Plan::new(Node::Values { arrays, rows }, Vec::new(), columns);
        self.added.push((position, result, values));
        Ok(())
    }
}

fn below_projections(plan: &mut Plan) -> &mut Plan {
    match plan.node {
        Node::Project(_) => below_projections(&mut plan.inputs[0]),
        _ => plan,
    }
}

fn whole_column(batches: &[RecordBatch], index: usize, column: &Column) -> Result<ArrayRef> {
    if batches.is_empty() {
        return Ok(new_empty_array(&column.data_type.to_arrow()));
    }
    let parts = batches.iter().map(|batch| batch.column(index).as_ref());
    Ok(concat(&parts.collect_vec())?)
}

/// The comparisons of a column with constants that the filters in `plan` make of all its rows.
fn constraints_of(plan: &Plan) -> Vec<&Expr> {
    let is_constraint = |condition: &&Expr| match condition {
        Expr::Compare(_, operand, value) => {
            operand.unwidened().as_column().is_some() && value.as_literal().is_some()
        }
        Expr::In(operand, _) => operand.unwidened().as_column().is_some(),
        _ => false,
    };
    let mut constraints = match &plan.node {
        Node::Filter(conditions) => conditions.iter().filter(is_constraint).collect(),
        Node::Project(_) | Node::Aggregate { .. } => Vec::new(),
        Node::Join(join) if matches!(join.kind, JoinKind::Inner | JoinKind::Semi) => Vec::new(),
        _ => return Vec::new(),
    };
    constraints.extend(plan.inputs.iter().flat_map(constraints_of));
    constraints
}
