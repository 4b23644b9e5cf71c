//! Compares two physical plans of one query. Neither comparison can change an answer, so both go by
//! hashes.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::mem::discriminant;

use foldhash::quality::FixedState;
use itertools::Itertools;

use crate::expr::Expr;
use crate::plan::physical::{AggregatePhase, NodeId, Operator, PhysicalPlan, PhysicalQuery};
use crate::plan::{Estimate, JoinKind};

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// Whether two plans do the same work, whatever their estimates and the order of their columns.
pub fn runs_alike(first: &PhysicalQuery, second: &PhysicalQuery) -> bool {
    let first_shapes = first.roots().map(|root| shape(root, first));
    first_shapes.eq(second.roots().map(|root| shape(root, second)))
}

fn shape(plan: &PhysicalPlan, query: &PhysicalQuery) -> u64 {
    let inputs = plan.inputs.iter().map(|input| shape(input, query));
    let mut inputs = inputs.collect_vec();
    let own = match &plan.operator {
        Operator::Project { .. } | Operator::FillRuntimeFilters(_) => return inputs[0],
        Operator::Scan(scan) => hash((
            query.scan(scan.scan).identity(),
            scan.runtime_filters.len(),
            plan.distribution.partitions(),
        )),
        Operator::Join(join) => {
            inputs.rotate_left(join.first_side().index());
            hash(join.strategy.name())
        }
        Operator::SharedResult(shared) => hash(shared.number),
        Operator::Aggregate(aggregate) => hash(discriminant(&aggregate.phase)),
        Operator::Exchange(exchange) => hash(discriminant(&exchange.routing)),
        _ => 0,
    };
    hash((discriminant(&plan.operator), own, inputs))
}

/// Gives each operator of `last` the estimate of the one in `first` that computes the same rows, if
/// there is one. EXPLAIN ANALYZE then judges the estimates that were made without hindsight.
pub fn restore_first_estimates(last: &mut PhysicalQuery, first: &PhysicalQuery) {
    let first_meanings = Meanings::of(first);
    let mut estimates: HashMap<u64, Option<Estimate>> = HashMap::new();
    for plan in first.nodes() {
        if let Some(meaning) = first_meanings.get(&plan.id) {
            // Operators that cannot be told apart lend an estimate only if they agree on it.
            let estimate = estimates.entry(*meaning).or_insert(plan.estimate);
            if *estimate != plan.estimate {
                *estimate = None;
            }
        }
    }

    let meanings = Meanings::of(last);
    let first_estimate = |id: NodeId| *estimates.get(meanings.get(&id)?)?;
    for (_, subquery) in &mut last.subqueries {
        restore(subquery, &first_estimate);
    }
    restore(&mut last.main, &first_estimate);
}

fn restore(plan: &mut PhysicalPlan, first_estimate: &impl Fn(NodeId) -> Option<Estimate>) {
    let rows_of = |plan: &PhysicalPlan| plan.estimate.and_then(|estimate| estimate.rows);
    let passes_rows_on = matches!(
        plan.operator,
        Operator::Project { .. }
            | Operator::Exchange(_)
            | Operator::FillRuntimeFilters(_)
            | Operator::Sort(_)
    ) && rows_of(plan) == rows_of(plan.input());

    for input in &mut plan.inputs {
        restore(input, first_estimate);
    }
    if passes_rows_on {
        plan.estimate = plan.input().estimate;
    } else {
        plan.estimate = first_estimate(plan.id).or(plan.estimate);
    }
}

/// Hashes of what the nodes of a query compute. A node's hash is the sum of those of the tables,
/// conditions and groupings at or below it, so the order of its joins does not matter.
struct Meanings<'a> {
    query: &'a PhysicalQuery,
    /// The nodes that have estimates of their own.
    of_nodes: HashMap<NodeId, u64>,
    of_results: HashMap<usize, u64>,
}

impl Meanings<'_> {
    fn of(query: &PhysicalQuery) -> HashMap<NodeId, u64> {
        let mut meanings = Meanings {
            query,
            of_nodes: HashMap::new(),
            of_results: HashMap::new(),
        };
        for root in query.roots() {
            meanings.visit(root);
        }
        meanings.of_nodes
    }

    fn visit(&mut self, plan: &PhysicalPlan) -> u64 {
        let mut below = 0u64;
        for input in &plan.inputs {
            below = below.wrapping_add(self.visit(input));
        }
        let text_of = |exprs: &[Expr]| {
            let evaluated = exprs.iter().filter(|expr| !expr.is_recheck());
            let hashes = evaluated.map(|expr| hash(expr.to_string()));
            hashes.fold(0, u64::wrapping_add)
        };
        let sum = match &plan.operator {
            Operator::SharedResult(shared) => {
                return *self.of_results.entry(shared.number).or_insert(below);
            }
            Operator::Project { .. }
            | Operator::Exchange(_)
            | Operator::FillRuntimeFilters(_)
            | Operator::Sort(_)
            | Operator::MergeSorted { .. } => return below,
            Operator::Aggregate(aggregate) if aggregate.phase == AggregatePhase::Partial => {
                let meaning = hash((below, text_of(&aggregate.keys), "partial"));
                self.of_nodes.insert(plan.id, meaning);
                return below;
            }
            Operator::Aggregate(aggregate) => hash((below, text_of(&aggregate.keys))),
            Operator::Scan(scan) => {
                let scan = self.query.scan(scan.scan);
                let table = scan.source.table().qualified_name();
                hash((table, &scan.alias, text_of(&scan.partition_filters)))
            }
            Operator::Filter { conditions, .. } => below.wrapping_add(text_of(conditions)),
            Operator::Join(join) if join.logical.kind == JoinKind::Inner => below,
            Operator::Join(join) => below.wrapping_add(text_of(&join.logical.conditions)),
            Operator::Values { rows, .. } => hash(rows),
            Operator::Range { rows, .. } => hash(rows),
            other => hash((below, discriminant(other))),
        };
        let meaning = hash((sum, discriminant(&plan.operator)));
        self.of_nodes.insert(plan.id, meaning);
        sum
    }
}
