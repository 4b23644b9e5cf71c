//! The partial form of an aggregate, and how it changes as it moves down a plan.

use itertools::Itertools;

use super::parts::CallState;
use super::{columns_of, rows_of};
use crate::expr::{AggregateCall, Column, Expr};
use crate::optimizer::region::Reach;
use crate::plan::{Join, JoinKind, Node, Plan, Side};

/// The most nodes that an operand may grow to. Each projection that it is moved below can double
/// it.
const MAX_OPERAND_SIZE: usize = 500;

/// The aggregate that could be put on top of a subplan, and what that would gain.
#[derive(Clone)]
pub struct PartialAggregate {
    /// The columns that the operators above read, other than for the calls.
    pub keys: Vec<Column>,
    pub calls: Vec<AggregateCall>,
    /// What the operators above spend on each row of the subplan, in nanoseconds.
    pub(super) cost_per_row: f64,
    /// Whether there is a join among those operators. Without one, nothing is gained.
    pub(super) is_below_join: bool,
}

/// Whether an operand may be computed early. It must not fail on a row that a join would have dropped.
pub(super) fn can_move_operand(operand: &Expr) -> bool {
    !operand.can_fail() && !operand.is_volatile() && operand.size() <= MAX_OPERAND_SIZE
}

impl PartialAggregate {
    /// The partial form of `plan`, if that is an aggregate whose results can be merged.
    pub(super) fn of(plan: &Plan) -> Option<PartialAggregate> {
        let Node::Aggregate { keys, calls } = &plan.node else {
            return None;
        };
        if keys.iter().any(Expr::is_volatile) {
            return None;
        }
        Some(PartialAggregate {
            keys: columns_of(keys),
            calls: calls
                .iter()
                .map(AggregateCall::partial)
                .collect::<Option<_>>()?,
            cost_per_row: 0.0,
            is_below_join: false,
        })
    }

    /// What a grouping by `weighted.rs` would compute if it took all the calls that it can. It serves
    /// only to cost join orders.
    fn of_weighted(plan: &Plan) -> Option<PartialAggregate> {
        let Node::Aggregate { keys, calls } = &plan.node else {
            return None;
        };
        if keys.iter().any(Expr::is_volatile) {
            return None;
        }
        // Distinct values are counted early only where the query groups by the key of a join.
        let mut joins = plan.input().nodes().filter_map(Plan::as_join);
        let mut keys = columns_of(keys);
        let groups_by_join_key =
            joins.any(|join| join.conditions.iter().any(|expr| expr.reads_any(&keys)));

        let mut early_calls = Vec::new();
        for call in calls {
            let can_move = CallState::new(call, plan.input())?.early_call(0).is_some();
            if can_move && (!call.distinct || groups_by_join_key) {
                early_calls.push(call.clone());
            } else {
                keys.extend(columns_of(call.exprs()));
            }
        }
        let moves_all_totals = calls
            .iter()
            .all(|call| call.ignores_duplicates() || early_calls.contains(call));
        moves_all_totals.then(|| PartialAggregate {
            keys: keys.into_iter().unique().collect(),
            calls: early_calls,
            cost_per_row: 0.0,
            is_below_join: false,
        })
    }

    /// The partial form of `plan` over the columns of a region of joins, if it reads one through
    /// projections.
    pub fn on_region_under(plan: &Plan) -> Option<PartialAggregate> {
        let mut aggregate = Self::of(plan).or_else(|| Self::of_weighted(plan))?;
        let mut input = plan.input();
        while aggregate.can_move() {
            if Reach::Everything.includes(input) {
                return Some(aggregate);
            }
            match &input.node {
                Node::Project(exprs) if !exprs.iter().any(Expr::is_volatile) => {
                    aggregate = aggregate.below_projection(&input.columns, exprs);
                }
                _ => break,
            }
            input = input.input();
        }
        None
    }

    pub fn operands(&self) -> impl Iterator<Item = &Expr> {
        self.calls.iter().flat_map(AggregateCall::exprs)
    }

    /// Whether its only call is `count(*)`.
    pub fn only_counts_rows(&self) -> bool {
        matches!(&self.calls[..], [call] if call.is_count())
            && self
                .operands()
                .all(|operand| operand.as_integer().is_some())
    }

    pub(super) fn can_move(&self) -> bool {
        self.operands().all(can_move_operand)
    }

    /// This aggregate, moved to the `input` of a filter or a join that has `conditions`.
    pub(super) fn below_conditions(&self, conditions: &[Expr], input: &Plan) -> PartialAggregate {
        let read = columns_of(conditions);
        let is_key = |column: &&Column| self.keys.contains(column) || read.contains(column);
        let keys = input.columns.iter().filter(is_key).cloned().collect();
        PartialAggregate {
            keys,
            ..self.clone()
        }
    }

    /// This aggregate, moved below a projection that computes `columns` as `exprs`.
    pub(super) fn below_projection(&self, columns: &[Column], exprs: &[Expr]) -> PartialAggregate {
        let mut calls = self.calls.clone();
        for operand in calls.iter_mut().flat_map(AggregateCall::exprs_mut) {
            *operand = operand.substituted(columns, exprs);
        }
        let key_exprs = columns
            .iter()
            .zip(exprs)
            .filter(|(column, _)| self.keys.contains(column))
            .map(|(_, expr)| expr);
        PartialAggregate {
            keys: columns_of(key_exprs),
            calls,
            ..*self
        }
    }

    /// The sides of a join that this aggregate is to be tried on. A side must supply all the
    /// operands and must not be padded with NULLs. Only the larger such side is tried, unless the
    /// aggregate just counts the rows of an inner join.
    pub(super) fn sides_to_group(&self, plan: &Plan, join: &Join) -> Vec<Side> {
        let can_group = |side: &Side| {
            let columns = &plan.inputs[side.index()].columns;
            let is_output = *side == Side::Left || join.kind.outputs_right();
            is_output
                && !join.kind.pads(*side)
                && self.operands().all(|operand| operand.reads_only(columns))
        };
        let sides = Side::BOTH.into_iter().filter(can_group);
        if self.only_counts_rows() && join.kind == JoinKind::Inner {
            return sides.collect();
        }
        sides
            .k_largest_by_key(1, |side| rows_of(&plan.inputs[side.index()]) as u64)
            .collect()
    }
}
