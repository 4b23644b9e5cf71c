//! Plans windows, which need the rows of each window partition in one partition of the plan.

use itertools::Itertools;

use super::exchanges::gather;
use super::sorts::{sort_partitions_by, with_sort_columns};
use super::subplan::Subplan;
use super::{PhysicalPlanner, Request};
use crate::base::error::Result;
use crate::expr::{AggregateFunction, Column, Comparison, Expr, SortKey, WindowCall};
use crate::plan::physical::{ExchangeReason, GroupLimit, Operator, PhysicalPlan, Window};
use crate::plan::{Estimate, Node, Source};

/// Rows are dropped early only for a limit up to this rank. It is the default of Spark's
/// `spark.sql.optimizer.windowGroupLimitThreshold`.
const MAX_GROUP_LIMIT: i64 = 1000;

/// What a filter above a window lets the window leave out.
pub struct WantedRanks {
    limit: GroupLimit,
    /// The estimate of the filter, if its only condition is that on the rank.
    kept: Option<Estimate>,
}

impl PhysicalPlanner {
    pub(super) fn plan_window(
        &mut self,
        subplan: &Subplan,
        partition_by: &[Expr],
        order_by: &[SortKey],
        calls: &[WindowCall],
        request: &Request,
    ) -> Result<PhysicalPlan> {
        let source = subplan.input();
        let input_request = request.for_input_of(subplan, source.columns.clone());
        let mut input = self.plan(source, &input_request)?;
        let mut estimate = subplan.estimate;
        if let Some(wanted) = self.wanted_ranks.remove(&subplan.id) {
            let limited = wanted.estimate_after(&input);
            input = input.then(Operator::GroupLimit(wanted.limit));
            input.estimate = limited;
            estimate = limited;
        }

        let partition_by = partition_by.iter().unique().cloned().collect_vec();
        let distribution = &input.distribution;
        let exchanged = if partition_by.is_empty() {
            gather(input, ExchangeReason::Window)
        } else if distribution.is_clustered_by(&partition_by) || distribution.partitions() == 1 {
            input
        } else if self.has_few_rows(source) {
            gather(input, ExchangeReason::FewRows)
        } else {
            self.shuffle(input, &partition_by, ExchangeReason::Window)
        };

        let partition_keys = partition_by.len();
        let needs_no_sort = self.is_costql
            && partition_keys > 0
            && order_by.is_empty()
            && calls.iter().all(WindowCall::is_plain_total);
        let keys = partition_by.into_iter().map(SortKey::ascending);
        let keys = keys.chain(order_by.iter().cloned()).collect_vec();
        let (mut input, order) = with_sort_columns(exchanged, &keys);
        if !needs_no_sort {
            input = sort_partitions_by(input, order.clone());
        }

        let operator = Operator::Window(Window {
            order,
            partition_keys,
            calls: calls.to_vec(),
            is_input_sorted: !needs_no_sort,
        });
        Ok(PhysicalPlan {
            columns: subplan.columns.clone(),
            estimate,
            ..input.then(operator)
        })
    }

    /// Notes for a window below `filter` which of its rows the `conditions` are sure to drop.
    pub(super) fn note_wanted_ranks(&mut self, filter: &Subplan, conditions: &[Expr]) {
        if let Some(window) = window_below(filter).filter(|_| self.is_costql)
            && let Some(limit) = group_limit(window, conditions)
        {
            let kept = filter.estimate.filter(|_| conditions.len() == 1);
            self.wanted_ranks
                .insert(window.id, WantedRanks { limit, kept });
        }
    }
}

impl WantedRanks {
    /// The rows of `input` that pass the limit. Each partition may keep as many as the filter does.
    fn estimate_after(&self, input: &PhysicalPlan) -> Option<Estimate> {
        let all = input.estimate?;
        let Some(kept) = self.kept else {
            let source = Source::Guess;
            return Some(Estimate { source, ..all });
        };
        let distribution = &input.distribution;
        let copies = if distribution.is_clustered_by(&self.limit.partition_by) {
            1.0
        } else {
            distribution.partitions() as f64
        };
        let rows = all.rows?.min(kept.rows? * copies);
        Some(Estimate {
            rows: Some(rows),
            bytes: all.bytes * rows / all.rows?.max(1.0),
            source: kept.source.max(Source::Sample),
            ..kept
        })
    }
}

/// The window whose rows only `reader` gets, with nothing computed between the two.
fn window_below<'a, 'b>(reader: &'a Subplan<'b>) -> Option<&'a Subplan<'b>> {
    let input = reader.input();
    if input.repeat.is_some() || input.is_invariant {
        return None;
    }
    match &input.node {
        Node::Window { .. } => Some(input),
        Node::Project(exprs) if exprs.iter().all(|expr| expr.as_column().is_some()) => {
            window_below(input)
        }
        _ => None,
    }
}

/// The limit that `conditions` put on a rank of `window`. Dropping rows must change no result of
/// the others, and must hide no error.
fn group_limit(window: &Subplan, conditions: &[Expr]) -> Option<GroupLimit> {
    use AggregateFunction::{DenseRank, Rank, RowNumber};
    let Node::Window {
        partition,
        order,
        calls,
    } = &window.node
    else {
        return None;
    };
    let (first_key, later_keys) = order.split_first()?;
    let functions = calls.iter().map(|window| window.call.function);
    let is_rank = |function| matches!(function, RowNumber | Rank | DenseRank);
    if !functions.clone().all(is_rank)
        || window.node.exprs().into_iter().any(Expr::is_volatile)
        || later_keys.iter().any(|key| key.expr.can_fail())
    {
        return None;
    }

    let ranks = &window.columns[window.columns.len() - calls.len()..];
    let is_harmless = |condition: &&Expr| !condition.can_fail() && !condition.is_volatile();
    let conditions = conditions.iter().take_while(is_harmless);
    let limits = conditions.cartesian_product(ranks.iter().zip(functions));
    let (limit, is_dense) = limits
        .filter_map(|(condition, (rank, function))| {
            Some((highest_rank(condition, rank)?, function == DenseRank))
        })
        .min()?;
    (1..=MAX_GROUP_LIMIT).contains(&limit).then(|| GroupLimit {
        partition_by: partition.iter().unique().cloned().collect(),
        first_key: first_key.clone(),
        limit: limit as usize,
        is_dense,
    })
}

/// The highest `rank` that `condition` can accept, if it has one.
fn highest_rank(condition: &Expr, rank: &Column) -> Option<i64> {
    let is_rank = |expr: &Expr| expr.unwidened().as_column() == Some(rank);
    let (comparison, bound) = match condition {
        Expr::Compare(comparison, left, right) if is_rank(left) => (*comparison, right),
        Expr::Compare(comparison, left, right) if is_rank(right) => (comparison.mirrored(), left),
        Expr::In(operand, values) if is_rank(operand) => {
            let literal = |value: &_| Expr::Literal(Clone::clone(value), operand.data_type());
            let ranks = values.iter().map(|value| literal(value).as_integer());
            return ranks.collect::<Option<Vec<_>>>()?.into_iter().max();
        }
        _ => return None,
    };
    match comparison {
        Comparison::Eq | Comparison::NullSafeEq | Comparison::LtEq => bound.as_integer(),
        Comparison::Lt => bound.as_integer()?.checked_sub(1),
        _ => None,
    }
}
