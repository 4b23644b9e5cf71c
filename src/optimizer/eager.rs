//! Aggregation below joins (Yan and Larson, "Eager Aggregation and Lazy Aggregation", 1995).
//!
//! In `SELECT c.name, sum(s.price) FROM sale s JOIN customer c ON s.buyer = c.id GROUP BY c.name`,
//! all sales of one buyer meet the same customers. So the sales can be summed by `buyer` first, and
//! the join and the grouping by name get a row for each buyer, not for each sale. The groups must
//! keep every column that anything above reads. A lone `count(*)` can be taken on both sides of a
//! join, and the counts multiplied.
//!
//! The side of an outer join that is padded with NULLs is left alone: `count(*)` must count a
//! padded row once, and the sum of its missing partial count would not.
//!
//! There are two passes. The first carries a [`PartialAggregate`] down from the aggregate, and
//! returns the [`Placement`] that saves most. The second rewrites the plan accordingly.

use std::mem;
use std::rc::Rc;

use itertools::Itertools;

use super::cost::{CostModel, Size};
use super::estimate::{Profile, ROW_OVERHEAD};
use super::region::Reach;
use crate::expr::{AggregateCall, Column, Expr};
use crate::functions::Environment;
use crate::functions::arithmetic::Operator;
use crate::plan::{Estimate, Join, JoinKind, Node, Plan, Side, Source, Spread};

/// The least saving, in nanoseconds, that is worth a grouping. Less is within the error of the
/// estimates.
pub const MIN_SAVING: f64 = 2e6;
/// A grouping must have at least this many rows for each group. It is arbitrary.
pub const MIN_ROWS_PER_GROUP: f64 = 3.0;
/// The most nodes that an operand may grow to. Each projection that it is moved below can double
/// it.
const MAX_OPERAND_SIZE: usize = 500;

pub struct EagerAggregation<'a> {
    pub model: &'a CostModel,
    /// The profile of a subplan, if the planner has kept it.
    pub profile_of: &'a dyn Fn(&Plan) -> Option<Rc<Profile>>,
    /// The mean size in bytes of a column's values.
    pub width_of: &'a dyn Fn(&Column) -> f64,
}

/// The aggregate that could be put on top of a subplan, and what that would gain.
#[derive(Clone)]
pub struct PartialAggregate {
    /// The columns that the operators above read, other than for the calls.
    pub keys: Vec<Column>,
    pub calls: Vec<AggregateCall>,
    /// What the operators above spend on each row of the subplan, in nanoseconds.
    cost_per_row: f64,
    /// Whether there is a join among those operators. Without one, nothing is gained.
    is_below_join: bool,
}

/// Where to group, at or below a subplan.
struct Placement {
    aggregate: PartialAggregate,
    /// For each input, where to group within it. It may be empty if no input is grouped.
    inputs: Vec<Option<Placement>>,
    /// The number of groups, if the subplan's own output is grouped.
    groups: Option<f64>,
    /// The time that all of these groupings save, in nanoseconds.
    saving: f64,
    /// The subplan's cardinality with these groupings, divided by that without.
    row_ratio: f64,
}

/// A subplan with groupings in it.
struct Grouped {
    plan: Plan,
    /// Each call's partial result, over the plan's columns.
    partial_results: Vec<Expr>,
}

impl PartialAggregate {
    /// The partial form of `plan`, if that is an aggregate whose results can be merged.
    fn of(plan: &Plan) -> Option<PartialAggregate> {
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

    /// The same over the columns of a region of joins, if `plan` reads one through projections.
    pub fn on_region_under(plan: &Plan) -> Option<PartialAggregate> {
        let mut aggregate = PartialAggregate::of(plan)?;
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

    /// Whether its operands may be computed early. They must not fail on a row that a join would
    /// have dropped.
    fn can_move(&self) -> bool {
        self.operands().all(|operand| {
            !operand.can_fail() && !operand.is_volatile() && operand.size() <= MAX_OPERAND_SIZE
        })
    }

    /// This aggregate, moved to the `input` of a filter or a join that has `conditions`.
    fn below_conditions(&self, conditions: &[Expr], input: &Plan) -> PartialAggregate {
        let read = columns_of(conditions);
        let is_key = |column: &&Column| self.keys.contains(column) || read.contains(column);
        let keys = input.columns.iter().filter(is_key).cloned().collect();
        PartialAggregate {
            keys,
            ..self.clone()
        }
    }

    /// This aggregate, moved below a projection that computes `columns` as `exprs`.
    fn below_projection(&self, columns: &[Column], exprs: &[Expr]) -> PartialAggregate {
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
    fn sides_to_group(&self, plan: &Plan, join: &Join) -> Vec<Side> {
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

impl EagerAggregation<'_> {
    /// If `plan` is an aggregate, groups its rows below its joins too, wherever that is cheaper.
    pub fn apply(&self, plan: Plan) -> Plan {
        let Some(mut aggregate) = PartialAggregate::of(&plan) else {
            return plan;
        };
        let key_bytes = self.width(&aggregate.keys);
        aggregate.cost_per_row =
            CostModel::aggregate_cost(1.0, 0.0, key_bytes, aggregate.calls.len());
        match self.place(plan.input(), aggregate) {
            Some(placement) => rewrite_aggregate(plan, placement),
            None => plan,
        }
    }

    fn width(&self, columns: &[Column]) -> f64 {
        columns.iter().map(self.width_of).sum()
    }

    /// Finds the best of three placements, if any saves time: within the inputs of `plan`, on top
    /// of it, or both.
    fn place(&self, plan: &Plan, aggregate: PartialAggregate) -> Option<Placement> {
        if !aggregate.can_move() {
            return None;
        }
        let inputs = self
            .aggregates_for_inputs(plan, &aggregate)
            .into_iter()
            .zip(&plan.inputs)
            .map(|(aggregate, input)| self.place(input, aggregate?))
            .collect_vec();
        let mut placement = Placement {
            saving: inputs.iter().flatten().map(|input| input.saving).sum(),
            row_ratio: combined_row_ratio(&inputs),
            groups: None,
            inputs,
            aggregate,
        };

        if let Some(groups) = self.count_groups_if_promising(plan, &placement) {
            let all_rows = rows_of(plan);
            let rows_left = all_rows * placement.row_ratio;
            // Grouping here either replaces the groupings within the inputs, and gets all the rows,
            // or follows them, and gets the rows that they leave.
            let saving_instead = self.saving(&placement.aggregate, all_rows, groups);
            let further_saving = self.saving(&placement.aggregate, rows_left, groups);

            if let Some(saving) = saving_instead
                && saving >= placement.saving + further_saving.unwrap_or(0.0)
            {
                placement.inputs.clear();
                placement.saving = saving;
                placement.groups = Some(groups);
            } else if let Some(saving) = further_saving {
                placement.saving += saving;
                placement.groups = Some(groups);
            }
            if placement.groups.is_some() {
                placement.row_ratio = groups / all_rows;
            }
        }
        (placement.saving > 0.0).then_some(placement)
    }

    /// The time saved by grouping `rows` into `groups`, if it is enough to be worth it.
    fn saving(&self, aggregate: &PartialAggregate, rows: f64, groups: f64) -> Option<f64> {
        let key_bytes = self.width(&aggregate.keys);
        let cost = CostModel::aggregate_cost(rows, groups, key_bytes, aggregate.calls.len());
        let saving = (rows - groups) * aggregate.cost_per_row - cost;
        (saving >= MIN_SAVING && rows >= MIN_ROWS_PER_GROUP * groups).then_some(saving)
    }

    /// Counting the groups takes time. So it is done only if grouping `plan` could improve on the
    /// placement `below` it in the best case, which is that of no groups at all.
    fn count_groups_if_promising(&self, plan: &Plan, below: &Placement) -> Option<f64> {
        let could_beat = |rows: f64, to_beat: f64| {
            self.saving(&below.aggregate, rows, 0.0)
                .is_some_and(|most| most > to_beat)
        };
        let rows = rows_of(plan);
        if could_beat(rows, below.saving) || could_beat(rows * below.row_ratio, 0.0) {
            self.count_groups(plan, &below.aggregate)
        } else {
            None
        }
    }

    /// The groups that `aggregate` would make of `plan`, if it may and their number is no guess.
    fn count_groups(&self, plan: &Plan, aggregate: &PartialAggregate) -> Option<f64> {
        // Grouping without keys would turn an empty input into one row.
        let keys = &aggregate.keys;
        if !aggregate.is_below_join || keys.is_empty() || !keys.iter().all(can_group_by) {
            return None;
        }

        let profile = (self.profile_of)(plan)?;
        let groups = profile.group_count(&keys.iter().map(Column::expr).collect_vec());
        (groups.source != Source::Guess).then_some(groups.value.max(1.0))
    }

    /// For each input of `plan`, the aggregate that could be put on it. It is empty if none can.
    fn aggregates_for_inputs(
        &self,
        plan: &Plan,
        aggregate: &PartialAggregate,
    ) -> Vec<Option<PartialAggregate>> {
        if plan.node.exprs().into_iter().any(Expr::is_volatile) {
            return Vec::new();
        }
        match &plan.node {
            // A filter directly on a scan stays there.
            Node::Filter(conditions) if !plan.input().inputs.is_empty() => {
                let mut below = aggregate.below_conditions(conditions, plan.input());
                below.cost_per_row = aggregate.cost_per_row * rows_of(plan) / rows_of(plan.input());
                vec![Some(below)]
            }
            Node::Project(exprs) => vec![Some(aggregate.below_projection(&plan.columns, exprs))],
            Node::Join(join) if !join.is_hinted() => {
                let mut below = vec![None, None];
                for side in aggregate.sides_to_group(plan, join) {
                    below[side.index()] = Some(self.below_join(plan, join, side, aggregate));
                }
                below
            }
            _ => Vec::new(),
        }
    }

    /// An aggregate, moved to one side of the join at the top of `plan`.
    fn below_join(
        &self,
        plan: &Plan,
        join: &Join,
        side: Side,
        aggregate: &PartialAggregate,
    ) -> PartialAggregate {
        let input = &plan.inputs[side.index()];
        let operand_columns = columns_of(aggregate.operands());
        let output_width =
            ROW_OVERHEAD + self.width(&aggregate.keys) + self.width(&operand_columns);
        let (keys, _) = join.split(&plan.inputs[0].columns, &plan.inputs[1].columns);

        // The cost of the join if it got only a share of that side's rows.
        let join_cost = |share: f64| {
            let mut input_rows = [rows_of(&plan.inputs[0]), rows_of(&plan.inputs[1])];
            input_rows[side.index()] *= share;
            let sides = input_rows.map(|rows| Size::new(rows, ROW_OVERHEAD));
            let output = Size::new(share * rows_of(plan), output_width);
            self.model.join_cost(sides, output, !keys.is_empty())
        };
        let cost_of_side = join_cost(1.0) - join_cost(0.0);

        // Each row of the side costs its share of the join, and then becomes `fan_out` rows for the
        // operators above. If that is below 1, only so many rows are charged for the join, since
        // its run-time filter mostly drops the others for free.
        let fan_out = rows_of(plan) / rows_of(input);
        let cost_in_join = cost_of_side / rows_of(input) * fan_out.min(1.0);
        PartialAggregate {
            cost_per_row: cost_in_join + fan_out * aggregate.cost_per_row,
            is_below_join: true,
            ..aggregate.below_conditions(&join.conditions, input)
        }
    }
}

/// Grouping by a float, even a nested one, would merge -0.0 with 0.0.
pub fn can_group_by(column: &Column) -> bool {
    !column.data_type.is_nested() && !column.data_type.is_floating()
}

/// Groups the input of an aggregate as `placement` says, and makes the aggregate merge the partial
/// results.
fn rewrite_aggregate(mut plan: Plan, placement: Placement) -> Plan {
    let Node::Aggregate { keys, calls } = plan.node else {
        return plan;
    };
    let input = group_subplan(plan.inputs.remove(0), placement);

    // A count of no rows is 0, but the sum of no partial counts is NULL. That can happen only
    // without keys, and a projection then puts the 0 back.
    let mut columns = plan.columns.clone();
    let mut outputs = columns.iter().map(Column::expr).collect_vec();
    if keys.is_empty() {
        for (position, call) in calls.iter().enumerate() {
            if call.is_count() {
                columns[position] = columns[position].twin();
                outputs[position] = columns[position].expr().or_else(call.on_empty());
            }
        }
    }

    let calls = merging_calls(&calls, input.partial_results);
    let mut merged = Plan::new(Node::Aggregate { keys, calls }, vec![input.plan], columns);
    merged.estimate = plan.estimate;
    let mut projected = merged.project(plan.columns.into_iter().zip(outputs).collect());
    projected.estimate = plan.estimate;
    projected
}

/// Puts the groupings of a placement into a subplan.
fn group_subplan(mut plan: Plan, placement: Placement) -> Grouped {
    let Placement {
        aggregate,
        inputs,
        groups,
        ..
    } = placement;
    let old_estimate = plan.estimate;
    let rows_left = rows_of(&plan) * combined_row_ratio(&inputs);

    let from_inputs = group_inputs(&mut plan, inputs);
    if let Some(partial_results) = &from_inputs {
        pass_through_projection(&mut plan, &aggregate.keys, partial_results);
        plan = with_rows(plan.refreshed(), rows_left, old_estimate);
    }
    let Some(groups) = groups else {
        return Grouped {
            plan,
            partial_results: from_inputs.unwrap_or_default(),
        };
    };

    let results = aggregate
        .calls
        .iter()
        .map(|call| Column::new(call.to_string(), call.returns.clone()))
        .collect_vec();
    let calls = match from_inputs {
        Some(partial_results) => merging_calls(&aggregate.calls, partial_results),
        None => aggregate.calls,
    };
    let keys = aggregate
        .keys
        .iter()
        .map(|column| (column.clone(), column.expr()))
        .collect();
    let grouped = plan.aggregate(keys, results.iter().cloned().zip(calls).collect());
    Grouped {
        plan: with_rows(grouped, groups, old_estimate),
        partial_results: results.iter().map(Column::expr).collect(),
    }
}

/// Groups the inputs of `plan` that have a placement. Returns the partial results, if any has.
fn group_inputs(plan: &mut Plan, placements: Vec<Option<Placement>>) -> Option<Vec<Expr>> {
    let mut partial_results = None;
    for (position, placement) in placements.into_iter().enumerate() {
        let Some(placement) = placement else {
            continue;
        };
        let grouped = group_subplan(mem::take(&mut plan.inputs[position]), placement);
        plan.inputs[position] = grouped.plan;
        if let Node::Join(join) = &mut plan.node {
            join.is_grouped_early[position] = true;
        }

        partial_results = Some(match partial_results {
            Some(left_counts) => multiplied_counts(left_counts, grouped.partial_results),
            None => grouped.partial_results,
        });
    }
    partial_results
}

/// Where both sides of a join are counted, a joined row stands for the product of the counts.
fn multiplied_counts(left: Vec<Expr>, right: Vec<Expr>) -> Vec<Expr> {
    let multiply = |(left, right)| {
        let product = Environment::default().arithmetic(left, Operator::Multiply, right);
        product.expect("counts are numbers")
    };
    left.into_iter().zip(right).map(multiply).collect()
}

/// If `plan` is a projection, makes it give only the keys and what the partial results read.
fn pass_through_projection(plan: &mut Plan, keys: &[Column], partial_results: &[Expr]) {
    let Node::Project(exprs) = &mut plan.node else {
        return;
    };
    let old_outputs = mem::take(&mut plan.columns)
        .into_iter()
        .zip(mem::take(exprs));
    for (column, expr) in old_outputs.filter(|(column, _)| keys.contains(column)) {
        plan.columns.push(column);
        exprs.push(expr);
    }
    for column in columns_of(partial_results) {
        exprs.push(column.expr());
        plan.columns.push(column);
    }
}

/// The calls that merge the partial results of `calls`.
fn merging_calls(calls: &[AggregateCall], partial_results: Vec<Expr>) -> Vec<AggregateCall> {
    calls
        .iter()
        .zip(partial_results)
        .map(|(call, result)| {
            call.merging(result)
                .expect("a partial result can be merged")
        })
        .collect()
}

/// The factor by which the groupings of an operator's inputs shrink its output.
fn combined_row_ratio(inputs: &[Option<Placement>]) -> f64 {
    inputs
        .iter()
        .flatten()
        .map(|input| input.row_ratio)
        .product()
}

/// How far the count of an early aggregate's groups may be off. It was fitted to TPC-DS.
const REGROUPED_SPREAD: Spread = Spread {
    low: 0.5,
    high: 1.25,
};

/// Gives `plan` the estimate of the subplan that it replaces, with another cardinality.
fn with_rows(plan: Plan, rows: f64, old_estimate: Option<Estimate>) -> Plan {
    let estimate = old_estimate.map(|old| Estimate {
        rows: Some(rows.round().max(1.0)),
        spread: old.spread.and(REGROUPED_SPREAD),
        source: old.source.max(Source::Sample),
        ..old
    });
    Plan { estimate, ..plan }
}

/// The estimated rows of a subplan, and at least 1. An operator without an estimate has its
/// input's.
fn rows_of(plan: &Plan) -> f64 {
    match plan.estimate.and_then(|estimate| estimate.rows) {
        Some(rows) => rows.max(1.0),
        None => plan.inputs.first().map_or(1.0, rows_of),
    }
}

fn columns_of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Column> {
    exprs.into_iter().flat_map(Expr::columns).unique().collect()
}
