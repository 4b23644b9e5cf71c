//! Plans a join by the strategy that was chosen for it: its keys, and the exchanges of its inputs.

use itertools::Itertools;

use super::exchanges::{broadcast, gather_to_one_task};
use super::projections::{columns_among, select_output_of};
use super::sorts::sort_partitions;
use super::subplan::Subplan;
use super::{PhysicalPlanner, Request};
use crate::base::error::{Error, Result};
use crate::expr::{Expr, SortKey};
use crate::plan::physical::{
    Distribution, ExchangeReason, Operator, PhysicalJoin, PhysicalPlan, RuntimeFilterId,
};
use crate::plan::{Join, JoinKey, JoinKind, Side, Strategy};

/// One thread numbers the keys of a shared table, at up to 100 ns a row if it must hash them and the
/// table outgrows the cache. Exchanges cost about 5 ns a row of both sides, and let all threads build.
/// On joins of TPC-H's tables on two cores, they paid from about this many build rows.
const MIN_PARTITIONED_BUILD_ROWS: f64 = 250_000.0;
/// On the same joins they broke even at 7.5 probe rows for each build row.
const MAX_PARTITIONED_PROBE_RATIO: f64 = 4.0;

impl PhysicalPlanner {
    pub(super) fn plan_join(
        &mut self,
        subplan: &Subplan,
        logical: &Join,
        request: &Request,
    ) -> Result<PhysicalPlan> {
        let Some(strategy) = logical.strategy else {
            return Err(Error::internal("A join has no strategy"));
        };
        // Every partition must know whether the subquery holds a NULL before it outputs a row.
        if logical.kind == JoinKind::NullAwareAnti
            && strategy != Strategy::BroadcastHash(Side::Right)
        {
            return Err(Error::internal("NOT IN must broadcast its subquery"));
        }
        let (keys, residual) = if strategy.is_nested_loop() {
            (Vec::new(), logical.conditions.clone())
        } else {
            logical.split(&subplan.inputs[0].columns, &subplan.inputs[1].columns)
        };

        // The scans must know of their filters before they are planned.
        let filters = self.promise_runtime_filters(subplan, logical, &keys);
        let left = self.plan_join_input(subplan, Side::Left, request)?;
        let right = self.plan_join_input(subplan, Side::Right, request)?;

        // A shuffled join runs in as many tasks as its wider input. Any other runs in the tasks of
        // its probe side, or is confined to one task if its build side cannot be copied to each.
        let probe_tasks = match strategy.build_side() {
            Some(Side::Left) => right.distribution.tasks,
            _ => left.distribution.tasks,
        };
        let can_broadcast = strategy
            .build_side()
            .is_none_or(|side| logical.kind.can_broadcast(side));
        let is_confined = !strategy.is_shuffled() && probe_tasks > 1 && !can_broadcast;
        let tasks = if strategy.is_shuffled() {
            left.distribution.tasks.max(right.distribution.tasks)
        } else if is_confined {
            1
        } else {
            probe_tasks
        };

        let join = PhysicalJoin {
            logical: logical.clone(),
            strategy,
            shares_table: self.shares_table(subplan, logical, &keys, [&left, &right]),
            keys,
            residual,
            runtime_filters: filters.iter().map(|(filter, _)| *filter).collect(),
            is_confined,
        };
        let inputs = vec![
            self.prepare_join_input(left, Side::Left, &join, tasks, &filters),
            self.prepare_join_input(right, Side::Right, &join, tasks, &filters),
        ];

        let distribution = output_distribution(&join, &inputs, tasks);
        let outputs = logical
            .kind
            .output(&subplan.inputs[0].columns, &subplan.inputs[1].columns);
        let columns = columns_among(&outputs, &request.columns);
        let operator = Operator::Join(Box::new(join));
        Ok(PhysicalPlan {
            inputs,
            ..PhysicalPlan::leaf(operator, columns, distribution, subplan.estimate)
        })
    }

    /// Whether the threads of a shuffled hash join are to share one table. They do not if a hint asks
    /// for the shuffle, if both sides are partitioned by their keys already, or if one thread would
    /// take long to build the table.
    fn shares_table(
        &self,
        subplan: &Subplan,
        join: &Join,
        keys: &[JoinKey],
        inputs: [&PhysicalPlan; 2],
    ) -> bool {
        let Some(Strategy::ShuffledHash(build_side)) = join.strategy else {
            return false;
        };
        let is_partitioned = |side: Side| {
            let hash_keys = &inputs[side.index()].distribution.hash_keys;
            hash_keys.contains(&keys_of(keys, side))
        };

        // A lone integer is mostly dense enough to index an array.
        let is_hashed = !matches!(keys, [key] if key.left.data_type().is_integral());
        let rows_of = |side: Side| subplan.inputs[side.index()].estimated_rows();
        let build_rows = rows_of(build_side);
        let is_slow_to_build = is_hashed
            && self.shuffle_partitions > 1
            && build_rows >= MIN_PARTITIONED_BUILD_ROWS
            && rows_of(build_side.other()) <= MAX_PARTITIONED_PROBE_RATIO * build_rows;

        self.shares_memory()
            && !join.is_hinted()
            && !Side::BOTH.into_iter().all(is_partitioned)
            && !is_slow_to_build
    }

    fn plan_join_input(
        &mut self,
        join: &Subplan,
        side: Side,
        request: &Request,
    ) -> Result<PhysicalPlan> {
        let input = &join.inputs[side.index()];
        let planned = self.plan(input, &request.for_input_of(join, input.columns.clone()))?;
        Ok(select_output_of(planned, input))
    }

    /// Exchanges one `side` of a join, and has it fill the `filters` if it is the build side.
    fn prepare_join_input(
        &self,
        input: PhysicalPlan,
        side: Side,
        join: &PhysicalJoin,
        tasks: usize,
        filters: &[(RuntimeFilterId, Expr)],
    ) -> PhysicalPlan {
        if filters.is_empty() || join.strategy.build_side() != Some(side) {
            return self.exchange_join_input(input, side, join, tasks);
        }
        // A filter must be filled in the process that joins. Where that is the only process, the
        // filter is complete sooner if it is filled before the exchange.
        let fill = Operator::FillRuntimeFilters(filters.to_vec());
        if self.cluster.is_some() {
            self.exchange_join_input(input, side, join, tasks)
                .then(fill)
        } else {
            self.exchange_join_input(input.then(fill), side, join, tasks)
        }
    }

    fn exchange_join_input(
        &self,
        input: PhysicalPlan,
        side: Side,
        join: &PhysicalJoin,
        tasks: usize,
    ) -> PhysicalPlan {
        if join.shares_table {
            input
        } else if join.strategy.is_shuffled() {
            let keys = keys_of(&join.keys, side);
            let shuffled = self.shuffle_to_tasks(input, &keys, tasks, ExchangeReason::JoinKeys);
            if join.strategy != Strategy::SortMerge {
                return shuffled;
            }
            let sort_keys = keys.into_iter().map(SortKey::ascending).collect_vec();
            sort_partitions(shuffled, &sort_keys)
        } else if join.strategy.build_side() == Some(side) {
            broadcast(input, tasks)
        } else if join.is_confined {
            gather_to_one_task(input, ExchangeReason::ConfinedJoin)
        } else {
            input
        }
    }
}

fn keys_of(keys: &[JoinKey], side: Side) -> Vec<Expr> {
    keys.iter().map(|key| key.side(side).clone()).collect()
}

/// A join has the partitions of its probe side.
fn output_distribution(join: &PhysicalJoin, inputs: &[PhysicalPlan], tasks: usize) -> Distribution {
    let kind = &join.logical.kind;
    let first_side = join.first_side();
    let probe = &inputs[first_side.other().index()].distribution;

    // The output is still partitioned by the hash keys of an input, with three exceptions. The rows
    // of a shared table turn up in every partition. So do the NULLs with which an outer join pads
    // a side. And a nested loop that outgrows memory outputs all its rows in its first partition.
    let mut hash_keys = Vec::new();
    for side in Side::BOTH {
        let is_broadcast = !join.is_partitioned() && side == first_side;
        let is_output = side == Side::Left || kind.outputs_right();
        if is_output && !is_broadcast && !kind.pads(side) && !join.strategy.is_nested_loop() {
            hash_keys.extend_from_slice(&inputs[side.index()].distribution.hash_keys);
        }
    }

    // Whether a build row has a match is known only when all partitions have probed. They then wait
    // for each other, if the join outputs unmatched build rows or is a semi, anti or mark join that
    // builds its left side.
    let outputs_build_rows_last =
        kind.keeps_unmatched(first_side) || (first_side == Side::Left && !kind.outputs_right());
    Distribution {
        tasks,
        partitions_per_task: probe.partitions_per_task,
        hash_keys,
        has_independent_partitions: probe.has_independent_partitions
            && !join.is_partitioned()
            && !outputs_build_rows_last,
    }
}
