//! Grouping before an expansion.
//!
//! ROLLUP, CUBE and grouping sets are an aggregate over an expansion, which copies each row once
//! for each set. Where the rows can first be grouped by the keys of all the sets, only those groups
//! need copying. For `SELECT sum(x) FROM t GROUP BY ROLLUP(a, b)`:
//!
//! ```text
//! Aggregate a, b, set: sum(x)            totals:     Aggregate a, b, set: sum(s)
//!   Expand (a, b), (a, -), (-, -)   =>   expansion:    Expand (a, b), (a, -), (-, -)
//!     t                                  groups:         Aggregate a, b: sum(x) AS s
//!                                                          t
//! ```
//!
//! The planner estimates both forms and keeps the better.

use itertools::Itertools;

use crate::expr::{AggregateCall, Column, Expr};
use crate::plan::{Node, Plan};

/// The three operators of the second form above, without their inputs.
pub struct Pregrouped {
    pub groups: Plan,
    pub expansion: Plan,
    pub totals: Plan,
}

/// An expansion, which computes its `columns` once with each of its `projections`.
struct Expansion<'a> {
    columns: &'a [Column],
    projections: &'a [Vec<Expr>],
}

impl<'a> Expansion<'a> {
    fn recognize(plan: &'a Plan) -> Option<Self> {
        let Node::Expand(projections) = &plan.node else {
            return None;
        };
        Some(Expansion {
            columns: &plan.columns,
            projections,
        })
    }

    fn position_of(&self, column: &Column) -> Option<usize> {
        self.columns
            .iter()
            .position(|candidate| candidate == column)
    }

    /// Whether a column has the same value in every copy of a row.
    fn passes_through(&self, column: &Column) -> bool {
        let Some(position) = self.position_of(column) else {
            return false;
        };
        self.projections
            .iter()
            .map(|projection| &projection[position])
            .all_equal()
    }

    /// The expressions, other than constants, that any projection has at some positions.
    fn exprs_at(&self, positions: &[usize]) -> Vec<Expr> {
        self.projections
            .iter()
            .flat_map(|projection| positions.iter().map(|position| &projection[*position]))
            .filter(|expr| expr.as_literal().is_none())
            .unique()
            .cloned()
            .collect()
    }

    /// An aggregate's calls, rewritten to read the expansion's input.
    fn calls_on_input(&self, calls: &[AggregateCall]) -> Vec<AggregateCall> {
        let mut calls = calls.to_vec();
        for expr in calls.iter_mut().flat_map(AggregateCall::exprs_mut) {
            *expr = expr.substituted(self.columns, &self.projections[0]);
        }
        calls
    }
}

/// The pregrouped form of `plan`, if that is an aggregate over an expansion and can have one.
pub fn pregrouped(plan: &Plan) -> Option<Pregrouped> {
    let Node::Aggregate { keys, calls } = &plan.node else {
        return None;
    };
    let expansion = Expansion::recognize(plan.input())?;

    let mut operands = calls
        .iter()
        .flat_map(AggregateCall::exprs)
        .flat_map(Expr::columns);
    let mut exprs = plan
        .node
        .exprs()
        .into_iter()
        .chain(plan.input().node.exprs());
    if !operands.all(|column| expansion.passes_through(&column)) || exprs.any(Expr::is_volatile) {
        return None;
    }

    let key_positions: Vec<usize> = keys
        .iter()
        .map(|key| expansion.position_of(key.as_column()?))
        .collect::<Option<_>>()?;
    let group_keys = expansion.exprs_at(&key_positions);
    if group_keys.is_empty() || !key_positions.iter().all_unique() {
        return None;
    }

    // Each call has a column for its partial result, and one for that result once expanded.
    let key_columns = group_keys.iter().map(Column::holding).collect_vec();
    let results = &plan.columns[keys.len()..];
    let partial_results = results.iter().map(Column::twin).collect_vec();
    let expanded_results = results.iter().map(Column::twin).collect_vec();
    let merging_calls = calls
        .iter()
        .zip(&expanded_results)
        .map(|(call, column)| call.merging(column.expr()))
        .collect::<Option<_>>()?;

    let on_groups = |expr: &Expr| match group_keys.iter().position(|key| key == expr) {
        Some(index) => key_columns[index].expr(),
        None => expr.clone(),
    };
    let mut projections = Vec::new();
    for projection in expansion.projections {
        let keys = key_positions
            .iter()
            .map(|position| on_groups(&projection[*position]));
        projections.push(
            keys.chain(partial_results.iter().map(Column::expr))
                .collect(),
        );
    }
    let expanded_keys = key_positions
        .iter()
        .map(|position| expansion.columns[*position].clone());
    let expanded_columns = expanded_keys.chain(expanded_results).collect();

    let groups = Node::Aggregate {
        keys: group_keys,
        calls: expansion.calls_on_input(calls),
    };
    let totals = Node::Aggregate {
        keys: keys.clone(),
        calls: merging_calls,
    };
    Some(Pregrouped {
        groups: Plan::new(groups, Vec::new(), [key_columns, partial_results].concat()),
        expansion: Plan::new(Node::Expand(projections), Vec::new(), expanded_columns),
        totals: Plan::new(totals, Vec::new(), plan.columns.clone()),
    })
}
