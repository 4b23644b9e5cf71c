//! Aggregation below joins (Yan and Larson, "Eager Aggregation and Lazy Aggregation", 1995).
//!
//! In `SELECT c.name, sum(s.price) FROM sale s JOIN customer c ON s.buyer = c.id GROUP BY c.name`,
//! all sales of one buyer meet the same customers. So the sales can be summed by `buyer` first, and
//! the join and the grouping by name get a row for each buyer, not for each sale. The groups must
//! keep every column that anything above reads. A lone `count(*)` can be taken on both sides of a
//! join, and the counts multiplied.
//!
//! A [`PartialAggregate`] (`partial.rs`) is carried down from the aggregate, to find the
//! [`Placement`] that saves most. The plan is then rewritten accordingly (`grouping.rs`).
//!
//! That covers the *plain* groupings, which compute all the calls and are never padded. The others
//! need more care: `count(*)` must count a padded row once, and the sum of its missing partial count
//! would not. `weighted.rs` looks for those afterwards.

mod grouping;
mod partial;
mod parts;
mod weighted;

use std::rc::Rc;

use itertools::Itertools;

use super::cost::{CostModel, Size};
use super::estimate::{Profile, ROW_OVERHEAD};
use crate::expr::{Column, Expr};
use crate::plan::{Join, Node, Plan, Side, Source};
use grouping::rewrite_aggregate;
pub use partial::PartialAggregate;

/// The least saving, in nanoseconds, that is worth a grouping. Less is within the error of the
/// estimates.
pub const MIN_SAVING: f64 = 2e6;
/// A grouping must have at least this many rows for each group. It is arbitrary.
pub const MIN_ROWS_PER_GROUP: f64 = 3.0;

pub struct EagerAggregation<'a> {
    pub model: &'a CostModel,
    /// The profile of a subplan, if the planner has kept it.
    pub profile_of: &'a dyn Fn(&Plan) -> Option<Rc<Profile>>,
    /// The mean size in bytes of a column's values.
    pub width_of: &'a dyn Fn(&Column) -> f64,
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

impl EagerAggregation<'_> {
    /// If `plan` is an aggregate, groups its rows below its joins too, wherever that is cheaper.
    pub fn apply(&self, plan: Plan) -> Plan {
        if !matches!(plan.node, Node::Aggregate { .. }) {
            return plan;
        }
        let plan = self.group_plainly(plan);
        match plan.node {
            // The aggregate has been given a projection that mends its counts.
            Node::Project(_) => plan.map_inputs(|input| self.group_with_weights(input)),
            _ => self.group_with_weights(plan),
        }
    }

    /// Like [`apply`](Self::apply), but makes only the plain groupings.
    pub fn group_plainly(&self, plan: Plan) -> Plan {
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
        let width = self.width(&aggregate.keys) + self.width(&operand_columns);
        PartialAggregate {
            cost_per_row: self.cost_below_join(plan, join, side, width, aggregate.cost_per_row),
            is_below_join: true,
            ..aggregate.below_conditions(&join.conditions, input)
        }
    }

    /// What a row of one side costs, in the join at the top of `plan` and above it. An output row has
    /// `width` bytes of values, and costs `cost_above`.
    fn cost_below_join(
        &self,
        plan: &Plan,
        join: &Join,
        side: Side,
        width: f64,
        cost_above: f64,
    ) -> f64 {
        let input = &plan.inputs[side.index()];
        let output_width = ROW_OVERHEAD + width;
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
        let fan_out = (rows_of(plan) - fewest_rows(plan, join, side)).max(0.0) / rows_of(input);
        let cost_in_join = cost_of_side / rows_of(input) * fan_out.min(1.0);
        cost_in_join + fan_out * cost_above
    }
}

/// The rows that the join at the top of `plan` outputs however few one `side` has.
fn fewest_rows(plan: &Plan, join: &Join, side: Side) -> f64 {
    if join.kind.pads(side) {
        rows_of(&plan.inputs[side.other().index()])
    } else {
        0.0
    }
}

/// Grouping by a float, even a nested one, would merge -0.0 with 0.0.
pub fn can_group_by(column: &Column) -> bool {
    !column.data_type.is_nested() && !column.data_type.is_floating()
}

/// The factor by which the groupings of an operator's inputs shrink its output.
fn combined_row_ratio(inputs: &[Option<Placement>]) -> f64 {
    inputs
        .iter()
        .flatten()
        .map(|input| input.row_ratio)
        .product()
}

/// The estimated rows of a subplan, and at least 1. An operator without an estimate has its
/// input's.
pub fn rows_of(plan: &Plan) -> f64 {
    match plan.estimate.and_then(|estimate| estimate.rows) {
        Some(rows) => rows.max(1.0),
        None => plan.inputs.first().map_or(1.0, rows_of),
    }
}

/// For each input of the joins at the top of `plan`, whether any of `columns` is made of it.
pub fn leaves_read(plan: &Plan, columns: &[Column]) -> Vec<bool> {
    match &plan.node {
        Node::Project(exprs) => {
            let outputs = plan.columns.iter().zip(exprs);
            let wanted = outputs.filter(|(column, _)| columns.contains(column));
            leaves_read(plan.input(), &columns_of(wanted.map(|(_, expr)| expr)))
        }
        Node::Filter(_) | Node::Join(_) => {
            let inputs = plan.inputs.iter();
            inputs
                .flat_map(|input| leaves_read(input, columns))
                .collect()
        }
        _ => vec![plan.columns.iter().any(|column| columns.contains(column))],
    }
}

fn columns_of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Column> {
    exprs.into_iter().flat_map(Expr::columns).unique().collect()
}
