//! Plans aggregates, which need the rows of a group in one partition.

use itertools::Itertools;

use super::exchanges::{always_gather, gather};
use super::subplan::Subplan;
use super::{PhysicalPlanner, Request};
use crate::base::error::Result;
use crate::expr::{AggregateCall, Column, Expr};
use crate::plan::Estimate;
use crate::plan::physical::{Aggregate, AggregatePhase, ExchangeReason, Operator, PhysicalPlan};

/// With more groups than this for each row, a partial phase does more work than it saves.
const MAX_GROUPS_PER_ROW: f64 = 0.6;
/// The same where a call keeps its values, which a partial phase mostly has to pass on. It is
/// arbitrary.
const MAX_GROUPS_PER_KEPT_ROW: f64 = 0.01;

impl PhysicalPlanner {
    pub(super) fn plan_aggregate(
        &mut self,
        subplan: &Subplan,
        keys: &[Expr],
        calls: &[AggregateCall],
        request: &Request,
    ) -> Result<PhysicalPlan> {
        let fused = self.fuse_with_input(subplan, keys, calls);
        let (reader, keys, calls) = match &fused {
            Some((keys, calls)) => (subplan.input(), &keys[..], &calls[..]),
            None => (subplan, keys, calls),
        };
        let source = reader.input();
        let input = self.plan(source, &request.consumed_by(reader))?;
        let keeps_values = calls.iter().any(AggregateCall::keeps_values);
        let input = self.exchange_before_grouping(input, source, subplan, keys, keeps_values);
        let is_clustered = input.distribution.is_clustered_by(keys);
        let add_phase = |input: PhysicalPlan, phase: AggregatePhase| {
            let operator = Operator::Aggregate(Aggregate {
                keys: keys.to_vec(),
                calls: calls.to_vec(),
                phase,
            });
            PhysicalPlan {
                columns: subplan.columns.clone(),
                estimate: subplan.estimate,
                ..input.then(operator)
            }
        };

        let key_columns = &subplan.columns[..keys.len()];
        let output_keys = key_columns.iter().map(Column::expr).collect_vec();
        let hash_keys = grouped_hash_keys(&input, keys, &output_keys);
        if self.is_costql && (is_clustered || input.distribution.partitions() == 1) {
            let mut complete = add_phase(input, AggregatePhase::Complete);
            complete.distribution.hash_keys = hash_keys;
            return Ok(complete);
        }

        let partial_estimate = subplan
            .estimate
            .map(|groups| estimate_partial_groups(groups, &input, keys));
        let mut partial = add_phase(input, AggregatePhase::Partial);
        partial.distribution.hash_keys = hash_keys;
        partial.estimate = partial_estimate;

        let exchanged = if keys.is_empty() {
            always_gather(partial, ExchangeReason::Grouping)
        } else if self.has_few_rows(subplan) && !keeps_values {
            always_gather(partial, ExchangeReason::FewRows)
        } else if is_clustered {
            partial
        } else {
            self.shuffle(partial, &output_keys, ExchangeReason::Grouping)
        };
        Ok(add_phase(exchanged, AggregatePhase::Final))
    }

    /// Brings each group's rows into one partition where the estimates say that a partial phase
    /// would not pay. Otherwise the input, which computes `source`, is returned as it is.
    fn exchange_before_grouping(
        &self,
        input: PhysicalPlan,
        source: &Subplan,
        aggregate: &Subplan,
        keys: &[Expr],
        keeps_values: bool,
    ) -> PhysicalPlan {
        let Some(groups) = self.trusted_rows(aggregate) else {
            return input;
        };
        let Some(rows) = self.trusted_rows(source) else {
            return input;
        };
        if input.distribution.partitions() == 1
            || keys.is_empty()
            || keys.iter().any(Expr::is_volatile)
            || input.distribution.is_clustered_by(keys)
        {
            return input;
        }

        let max_groups_per_row = if keeps_values {
            MAX_GROUPS_PER_KEPT_ROW
        } else {
            MAX_GROUPS_PER_ROW
        };
        if self.has_few_rows(source) {
            gather(input, ExchangeReason::FewRows)
        } else if groups > max_groups_per_row * rows {
            self.shuffle(input, keys, ExchangeReason::Grouping)
        } else {
            input
        }
    }
}

/// The hash keys of `input` that are among the grouping `keys`, in terms of the `output_keys`.
fn grouped_hash_keys(input: &PhysicalPlan, keys: &[Expr], output_keys: &[Expr]) -> Vec<Vec<Expr>> {
    let output_of = |hashed: &Expr| {
        let position = keys.iter().position(|key| key == hashed)?;
        Some(output_keys[position].clone())
    };
    let hash_keys = input.distribution.hash_keys.iter();
    hash_keys
        .filter_map(|hashed| hashed.iter().map(output_of).collect())
        .collect()
}

/// The output of a partial phase. Each partition may have every one of the `groups`, but it cannot
/// have more groups than rows.
fn estimate_partial_groups(groups: Estimate, input: &PhysicalPlan, keys: &[Expr]) -> Estimate {
    let copies = if input.distribution.is_clustered_by(keys) {
        1.0
    } else {
        input.distribution.partitions() as f64
    };
    // Without keys, even a partition with no rows outputs a state.
    let max_rows = match input.estimate.and_then(|estimate| estimate.rows) {
        Some(rows) if !keys.is_empty() => rows,
        _ => f64::INFINITY,
    };
    let Some(group_count) = groups.rows else {
        return groups;
    };
    // The two estimates may disagree, and the partial phase outputs each group at least once.
    let max_rows = max_rows.max(group_count);
    let rows = Some((group_count * copies).min(max_rows));
    Estimate { rows, ..groups }
}
