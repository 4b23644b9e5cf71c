//! Plans `count(DISTINCT x)` and its kin as two aggregates, both of which can spill.
//!
//! For `SELECT k, count(DISTINCT x) FROM t GROUP BY k`, the *inner* aggregate groups by `k, x`, and
//! so removes the duplicates. The *outer* one groups by `k`, and computes a plain `count(x)`.
//!
//! Where the calls differ in what they read, each row is first expanded into several copies, as in
//! Spark. Copy 0 is for the calls without DISTINCT, and there is one more for each *distinct
//! group*: the distinct calls that read the same inputs. A column `gid` holds the copy's number.
//! For `count(DISTINCT x), count(DISTINCT y), sum(z)` the copies of a row are
//!
//! ```text
//! k   NULL  NULL  gid = 0   z
//! k   x     NULL  gid = 1   NULL
//! k   NULL  y     gid = 2   NULL
//! ```
//!
//! The inner aggregate groups by `k, x, y, gid`, and computes `sum(z)` over copy 0. The outer one
//! counts `x` over copy 1 and `y` over copy 2, and takes the finished sum from copy 0.
//!
//! costql's planner makes no copies. It leaves such calls as they are, since the engine can drop the
//! repeats of one operand by itself (`engine/aggregate/accumulators/distinct.rs`). Without keys,
//! one thread would merge all the values, which is slow for strings. For `count(DISTINCT s), sum(z)`
//! the inner aggregate therefore sums `z` for each `s`, and the outer one adds up those sums.

use indexmap::IndexMap;
use itertools::Itertools;

use super::Style;
use crate::base::types::Type;
use crate::expr::{AggregateCall, Column, Expr};
use crate::functions::aggregates::any_value;
use crate::plan::{Node, Plan};

/// The number of the copy that the calls without DISTINCT read. The distinct groups follow it.
const PLAIN_COPY: usize = 0;

pub fn split_distinct_calls(plan: Plan, style: Style) -> Plan {
    let mut plan = plan.map_inputs(|input| split_distinct_calls(input, style));
    let Node::Aggregate { keys, calls } = &plan.node else {
        return plan;
    };
    if !calls.iter().any(|call| call.distinct) {
        return plan;
    }
    let (key_columns, results) = plan.columns.split_at(keys.len());
    let mut inner = InnerAggregate::new(keys, key_columns, calls);
    if style == Style::Costql && inner.copy_number.is_some() {
        if inner.is_better_merged() {
            inner.copy_number = None;
        } else if calls
            .iter()
            .all(|call| !call.distinct || call.operands.len() == 1)
        {
            return plan;
        }
    }

    let mut inner_calls = Vec::new();
    let mut outer_calls = Vec::new();
    let mut outputs = passed_through(key_columns);
    for (call, result) in calls.iter().zip(results) {
        let outer_result = result.twin();
        let mut value = outer_result.expr();
        if call.distinct {
            outer_calls.push((outer_result, inner.call_over_distinct_rows(call)));
        } else {
            let (inner_result, inner_call, outer_call) = inner.plain_call(call, result);
            inner_calls.push((inner_result, inner_call));
            outer_calls.push((outer_result, outer_call));

            // Over no rows there is no inner result to take, but a count must still be 0.
            if !call.on_empty().is_null_literal() {
                value = value.or_else(call.on_empty());
            }
        }
        outputs.push((result.clone(), value));
    }

    let inner_keys = inner.key_columns.iter().map(Column::expr);
    let outer_keys = key_columns.iter().cloned().zip(inner_keys).collect();
    let input = plan.inputs.remove(0);
    inner
        .apply(input, inner_calls)
        .aggregate(outer_keys, outer_calls)
        .project(outputs)
}

/// The aggregate that removes the duplicates.
struct InnerAggregate<'a> {
    /// The keys of the original aggregate.
    keys: &'a [Expr],
    /// This aggregate's columns for `keys`.
    key_columns: Vec<Column>,
    /// The inputs of each distinct group, and this aggregate's columns for them.
    groups: IndexMap<Vec<Expr>, Vec<Column>>,
    /// The calls without DISTINCT.
    plain_calls: Vec<&'a AggregateCall>,
    /// The column `gid`. There is none if one copy of each row is enough.
    copy_number: Option<Column>,
}

impl<'a> InnerAggregate<'a> {
    fn new(keys: &'a [Expr], key_columns: &[Column], calls: &'a [AggregateCall]) -> Self {
        let mut groups = IndexMap::new();
        for inputs in calls
            .iter()
            .filter(|call| call.distinct)
            .map(distinct_inputs)
        {
            let columns: Vec<Column> = inputs.iter().map(Column::holding).collect();
            groups.insert(inputs, columns);
        }
        let key_columns = key_columns.iter().map(Column::twin).collect();
        let plain_calls = calls.iter().filter(|call| !call.distinct).collect_vec();
        let needs_copies = groups.len() > 1 || !plain_calls.is_empty();
        let copy_number = needs_copies.then(|| Column::new("gid", Type::Int));
        Self {
            keys,
            key_columns,
            groups,
            plain_calls,
            copy_number,
        }
    }

    /// Whether the calls without DISTINCT should be computed for each distinct value, and merged.
    fn is_better_merged(&self) -> bool {
        let Ok(inputs) = self.groups.keys().exactly_one() else {
            return false;
        };
        let can_merge = |call: &&AggregateCall| call.partial().is_some();
        self.keys.is_empty()
            && inputs[0].data_type() == Type::String
            && self.plain_calls.iter().all(can_merge)
    }

    /// For a call without DISTINCT, this aggregate's column and call, and the call that reads it.
    fn plain_call(
        &self,
        call: &AggregateCall,
        result: &Column,
    ) -> (Column, AggregateCall, AggregateCall) {
        if self.copy_number.is_none() {
            let partial = call.partial().expect("without copies, each call has parts");
            let column = Column::new(partial.to_string(), partial.returns.clone());
            let merging = call
                .merging(column.expr())
                .expect("its parts can be merged");
            return (column, partial, merging);
        }
        let column = result.twin();
        let mut inner_call = call.clone();
        inner_call.filter = self.copy_filter(PLAIN_COPY, call.filter.clone());
        let mut outer_call = any_value(column.expr());
        outer_call.filter = self.copy_filter(PLAIN_COPY, None);
        (column, inner_call, outer_call)
    }

    /// The condition that a row belongs to the copy of this `number`, and passes `filter`.
    fn copy_filter(&self, number: usize, filter: Option<Expr>) -> Option<Expr> {
        let Some(copy_number) = &self.copy_number else {
            return filter;
        };
        let mut conditions = vec![copy_number.expr().equals(Expr::int(number as i32))];
        conditions.extend(filter);
        Some(Expr::all(conditions))
    }

    /// A distinct call restated as a plain one over this aggregate's output.
    fn call_over_distinct_rows(&self, call: &AggregateCall) -> AggregateCall {
        let (index, _, columns) = self
            .groups
            .get_full(&distinct_inputs(call))
            .expect("each distinct call has its group");
        let (operands, filter) = columns.split_at(call.operands.len());
        AggregateCall {
            operands: operands.iter().map(Column::expr).collect(),
            filter: self.copy_filter(group_copy(index), filter.first().map(Column::expr)),
            distinct: false,
            ..call.clone()
        }
    }

    /// Puts this aggregate on top of `input`, with the expansion if it needs one.
    fn apply(&self, input: Plan, calls: Vec<(Column, AggregateCall)>) -> Plan {
        let mut grouped = self.key_columns.clone();
        grouped.extend(self.groups.values().flatten().cloned());
        let Some(copy_number) = &self.copy_number else {
            let values = self
                .keys
                .iter()
                .chain(self.groups.keys().flatten())
                .cloned();
            return input.aggregate(grouped.into_iter().zip(values).collect(), calls);
        };
        grouped.push(copy_number.clone());

        let plain_operands = self
            .plain_calls
            .iter()
            .flat_map(|call| call.exprs())
            .flat_map(Expr::columns)
            .unique()
            .collect_vec();
        let mut copies = Vec::new();
        if !self.plain_calls.is_empty() {
            copies.push(self.copy(PLAIN_COPY, &plain_operands));
        }
        for index in 0..self.groups.len() {
            copies.push(self.copy(group_copy(index), &plain_operands));
        }
        let columns = [&grouped[..], &plain_operands].concat();
        let expanded = Plan::new(Node::Expand(copies), vec![input], columns);
        expanded.aggregate(passed_through(&grouped), calls)
    }

    /// The values of one copy of a row. Those that only other copies need are NULL.
    fn copy(&self, number: usize, plain_operands: &[Column]) -> Vec<Expr> {
        let if_needed = |value: Expr, needed_by: usize| {
            if needed_by == number {
                value
            } else {
                Expr::null(value.data_type())
            }
        };
        let mut values = self.keys.to_vec();
        for (index, inputs) in self.groups.keys().enumerate() {
            values.extend(
                inputs
                    .iter()
                    .map(|input| if_needed(input.clone(), group_copy(index))),
            );
        }
        values.push(Expr::int(number as i32));
        values.extend(
            plain_operands
                .iter()
                .map(|column| if_needed(column.expr(), PLAIN_COPY)),
        );
        values
    }
}

/// The number of the copy for the distinct group at `index`.
fn group_copy(index: usize) -> usize {
    PLAIN_COPY + 1 + index
}

/// What a distinct call reads: its operands, then its filter if it has one. The operands are
/// computed ahead of the call, so the filter guards each of them.
fn distinct_inputs(call: &AggregateCall) -> Vec<Expr> {
    let Some(filter) = &call.filter else {
        return call.operands.clone();
    };
    let guarded = call
        .operands
        .iter()
        .map(|operand| operand.clone().only_if(filter.clone()));
    guarded.chain([filter.clone()]).collect()
}

fn passed_through(columns: &[Column]) -> Vec<(Column, Expr)> {
    columns
        .iter()
        .map(|column| (column.clone(), column.expr()))
        .collect()
}
