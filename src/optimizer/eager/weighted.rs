//! Groups rows below a join although they do not feed all the aggregate's calls, or may be padded.
//!
//! ```sql
//! SELECT p.brand, sum(s.price), sum(r.stars), count(DISTINCT p.id)
//! FROM product p LEFT JOIN sale s ON s.product = p.id LEFT JOIN review r ON r.product = p.id
//! GROUP BY p.brand
//! ```
//!
//! A product with 30 sales and 4 reviews gives 120 rows. Its sales can be grouped into one row, with
//! their sum and their number, which is the row's *weight*. The calls that read other tables then
//! count each row as often as its weight says. This is Yan and Larson's "eager count". With the
//! reviews grouped too, the product gives one row, and the aggregate computes
//!
//! ```text
//! sum(prices * coalesce(reviews, 1)), sum(stars * coalesce(sales, 1)), count(DISTINCT p.id)
//! ```
//!
//! A padded row has no weight, and stands for one row. A call that ignores duplicates needs no weight,
//! but the groups must keep its columns. An exception is `count(DISTINCT x)` where each final group
//! meets just one early group, as in `GROUP BY p.id, p.name`. It is then the count of that group.
//!
//! One subplan is grouped at a time: the one that saves most. `parts.rs` restates the calls.

use std::mem;

use itertools::Itertools;

use super::grouping::with_rows;
use super::parts::{CallState, EarlyCall, column_for, merged_aggregate};
use super::{EagerAggregation, MIN_ROWS_PER_GROUP, MIN_SAVING, can_group_by, columns_of, rows_of};
use crate::expr::{AggregateCall, Column, Expr};
use crate::functions::aggregates::count_rows;
use crate::optimizer::cost::CostModel;
use crate::plan::keys::Keys;
use crate::plan::{Join, Node, Plan, Side, Source};

/// The most subplans that are grouped for one aggregate. It bounds the time of planning.
const MAX_GROUPINGS: usize = 4;
/// A side is worth a look only if its join gives this many rows for each of the other side. It is
/// arbitrary, and spares counting the groups of every dimension table.
const MIN_FAN_OUT: f64 = 1.5;
/// Of two groupings, one within the other, only one is made. The outer one must save this many times as
/// much if a join between them fans out, whose other side could be grouped too. The inner one must if it
/// has far more groups, which take longer to find than the costs say. It is arbitrary.
const HANDICAP: f64 = 2.0;

/// What a grouping on top of some subplan would have to do, and would gain.
#[derive(Clone)]
struct Candidate {
    /// The way from the aggregate's input to the subplan, as positions of inputs.
    path: Vec<usize>,
    /// The columns that the operators above read, other than for `calls`.
    keys: Vec<Column>,
    calls: Vec<EarlyCall>,
    /// The columns that have one value in all the rows that reach one final group.
    pinned: Vec<Column>,
    is_below_join: bool,
    may_be_padded: bool,
    /// What the operators above spend on each row, in nanoseconds.
    cost_per_row: f64,
}

struct Choice {
    candidate: Candidate,
    rows: f64,
    groups: f64,
    saving: f64,
}

impl Choice {
    /// Whether it is to be made in place of another that was found before it.
    fn beats(&self, other: &Choice) -> bool {
        let contains_other = other.candidate.path.starts_with(&self.candidate.path);
        let handicap = if contains_other && self.rows >= MIN_FAN_OUT * other.rows {
            HANDICAP
        } else if contains_other && other.groups >= MIN_ROWS_PER_GROUP * self.groups {
            1.0 / HANDICAP
        } else {
            1.0
        };
        self.saving > handicap * other.saving
    }
}

impl Candidate {
    /// Leaves the calls that do not pass `test` to the aggregate above, and keeps their columns.
    fn retain_calls(&mut self, test: impl Fn(&EarlyCall) -> Option<EarlyCall>) {
        for early in mem::take(&mut self.calls) {
            match test(&early) {
                Some(moved) => self.calls.push(moved),
                None => self.keys.extend(columns_of(early.call.exprs())),
            }
        }
    }

    /// This candidate, moved to the input at `position` of a filter or a join.
    fn below_conditions(mut self, plan: &Plan, position: usize) -> Candidate {
        let columns = &plan.inputs[position].columns;
        self.retain_calls(|early| {
            let is_here = early.call.exprs().all(|expr| expr.reads_only(columns));
            is_here.then(|| early.clone())
        });
        self.keys.extend(columns_of(plan.node.exprs()));
        self.keys.retain(|column| columns.contains(column));
        self.pinned.retain(|column| columns.contains(column));
        self.path.push(position);
        self
    }

    fn below_projection(mut self, columns: &[Column], exprs: &[Expr]) -> Candidate {
        self.retain_calls(|early| early.below_projection(columns, exprs));
        let exprs_for = |wanted: &[Column]| {
            let outputs = columns.iter().zip(exprs);
            let outputs = outputs.filter(|(column, _)| wanted.contains(column));
            outputs.map(|(_, expr)| expr).collect_vec()
        };
        self.keys = columns_of(exprs_for(&self.keys));
        let pinned = exprs_for(&self.pinned).into_iter();
        self.pinned = pinned.filter_map(Expr::as_column).cloned().collect();
        self.path.push(0);
        self
    }

    fn below_join(mut self, plan: &Plan, join: &Join, side: Side) -> Candidate {
        let input = &plan.inputs[side.index()];
        if self.calls.iter().any(|early| early.call.distinct) {
            self.pinned = pinned_below(plan, join, side, &self.pinned);
        }
        if join.kind.pads(side) {
            self.may_be_padded = true;
            self.retain_calls(|early| early.below_padding(&input.columns));
        }
        self.is_below_join = true;
        self.below_conditions(plan, side.index())
    }

    /// The grouping right here. It counts distinct values only if it parts no final group.
    fn settled(&self) -> Candidate {
        let mut settled = self.clone();
        if !self.keys.iter().all(|key| self.pinned.contains(key)) {
            settled.retain_calls(|early| (!early.call.distinct).then(|| early.clone()));
        }
        settled.keys = settled.keys.into_iter().unique().collect();
        settled
    }
}

/// The columns that are pinned in one side of a join, given those that are in its output.
fn pinned_below(plan: &Plan, join: &Join, side: Side, pinned: &[Column]) -> Vec<Column> {
    let known = Keys::of(plan);
    let pinned = pinned.iter().map(Column::expr).collect_vec();
    let is_pinned = |column: &&Column| known.determines(&pinned, &column.expr());
    let mut below = plan.columns.iter().filter(is_pinned).cloned().collect_vec();
    // The rows of this side that have no partner are not bound by the equalities.
    if !join.kind.keeps_unmatched(side) {
        let (keys, _) = join.split(&plan.inputs[0].columns, &plan.inputs[1].columns);
        for key in keys {
            if let Some(other) = key.side(side.other()).as_column()
                && below.contains(other)
            {
                below.extend(key.side(side).as_column().cloned());
            }
        }
    }
    below
}

impl EagerAggregation<'_> {
    /// If `plan` is an aggregate, makes the groupings with weights that save time.
    pub(super) fn group_with_weights(&self, mut plan: Plan) -> Plan {
        let (Node::Aggregate { keys, calls }, [input]) = (&plan.node, &mut plan.inputs[..]) else {
            return plan;
        };
        let states: Option<Vec<_>> = calls
            .iter()
            .map(|call| CallState::new(call, input))
            .collect();
        let Some(mut states) = states.filter(|_| !keys.iter().any(Expr::is_volatile)) else {
            return plan;
        };
        let key_bytes = self.width(&columns_of(keys));
        let call_count = CostModel::plain_calls_for(calls);
        let cost_per_row = CostModel::aggregate_cost(1.0, 0.0, key_bytes, call_count);

        let mut has_changed = false;
        for _ in 0..MAX_GROUPINGS {
            let mut top = Candidate {
                path: Vec::new(),
                keys: columns_of(keys),
                calls: Vec::new(),
                pinned: keys.iter().filter_map(Expr::as_column).cloned().collect(),
                is_below_join: false,
                may_be_padded: false,
                cost_per_row,
            };
            for (position, state) in states.iter().enumerate() {
                let early = state.early_call(position);
                top.keys.extend(state.fixed_columns(early.is_some()));
                top.calls.extend(early);
            }
            let mut best = None;
            self.search(input, top, &states, &mut best);
            let Some(choice) = best else {
                break;
            };
            *input = group_at(mem::take(input), 0, &choice, &mut states).0;
            has_changed = true;
        }
        if has_changed {
            merged_aggregate(plan, states)
        } else {
            plan
        }
    }

    /// Replaces `best` by any better grouping at or below `plan`.
    fn search(
        &self,
        plan: &Plan,
        here: Candidate,
        states: &[CallState],
        best: &mut Option<Choice>,
    ) {
        self.search_inputs(plan, here.clone(), states, best);
        let least_saving = best.as_ref().map_or(0.0, |best| best.saving / HANDICAP);
        if let Some(choice) = self.evaluate(plan, &here, states, least_saving.max(MIN_SAVING))
            && best.as_ref().is_none_or(|best| choice.beats(best))
        {
            *best = Some(choice);
        }
    }

    fn search_inputs(
        &self,
        plan: &Plan,
        here: Candidate,
        states: &[CallState],
        best: &mut Option<Choice>,
    ) {
        if plan.node.exprs().into_iter().any(Expr::is_volatile) {
            return;
        }
        match &plan.node {
            // A filter directly on a scan stays there.
            Node::Filter(_) if !plan.input().inputs.is_empty() => {
                let mut below = here.below_conditions(plan, 0);
                below.cost_per_row *= rows_of(plan) / rows_of(plan.input());
                self.search(plan.input(), below, states, best);
            }
            Node::Project(exprs) => {
                let below = here.below_projection(&plan.columns, exprs);
                self.search(plan.input(), below, states, best);
            }
            Node::Join(join) if !join.is_hinted() => {
                for side in Side::BOTH {
                    let other_rows = rows_of(&plan.inputs[side.other().index()]);
                    let is_output = side == Side::Left || join.kind.outputs_right();
                    let fans_out = rows_of(plan) >= MIN_FAN_OUT * other_rows;
                    if !is_output || (join.kind.outputs_right() && !fans_out) {
                        continue;
                    }
                    let operands = here.calls.iter().flat_map(|early| early.call.exprs());
                    let carried = here.keys.iter().cloned().chain(columns_of(operands));
                    let width = self.width(&carried.unique().collect_vec());
                    let mut below = here.clone().below_join(plan, join, side);
                    below.cost_per_row =
                        self.cost_below_join(plan, join, side, width, here.cost_per_row);
                    self.search(&plan.inputs[side.index()], below, states, best);
                }
            }
            _ => {}
        }
    }

    /// The grouping of `plan` itself, if it is possible and saves more than `to_beat`.
    fn evaluate(
        &self,
        plan: &Plan,
        here: &Candidate,
        states: &[CallState],
        to_beat: f64,
    ) -> Option<Choice> {
        let candidate = here.settled();
        let Candidate { keys, calls, .. } = &candidate;
        // The plain groupings have been weighed already.
        let is_plain = !here.may_be_padded
            && !states.iter().any(CallState::has_mask)
            && calls.len() == states.len()
            && calls.iter().all(|early| early.call.partial().is_some());
        if !here.is_below_join || is_plain || keys.is_empty() || !keys.iter().all(can_group_by) {
            return None;
        }

        let rows = rows_of(plan);
        let call_count = CostModel::plain_calls_for(calls.iter().map(|early| &early.call));
        let saving_with = |groups: f64| {
            let cost = CostModel::aggregate_cost(rows, groups, self.width(keys), call_count + 1);
            (rows - groups) * here.cost_per_row - cost
        };
        if saving_with(0.0) <= to_beat {
            return None;
        }
        let profile = (self.profile_of)(plan)?;
        let count = profile.group_count(&keys.iter().map(Column::expr).collect_vec());
        let groups = count.value.max(1.0);
        let saving = saving_with(groups);
        let is_worthwhile = saving > to_beat && rows >= MIN_ROWS_PER_GROUP * groups;
        (is_worthwhile && count.source != Source::Guess).then_some(Choice {
            candidate,
            rows,
            groups,
            saving,
        })
    }
}

/// Makes the grouping within `plan`, which is `depth` steps along the path to it. Also returns the
/// columns that it adds.
fn group_at(
    mut plan: Plan,
    depth: usize,
    choice: &Choice,
    states: &mut [CallState],
) -> (Plan, Vec<Column>) {
    let estimate = plan.estimate;
    let Some(&position) = choice.candidate.path.get(depth) else {
        let (grouped, added) = group(plan, &choice.candidate, states);
        return (with_rows(grouped, choice.groups, estimate), added);
    };
    let old_rows = rows_of(&plan);
    let input = mem::take(&mut plan.inputs[position]);
    let old_input_rows = rows_of(&input);
    let (input, added) = group_at(input, depth + 1, choice, states);
    let mut rows = old_rows * rows_of(&input) / old_input_rows;

    match &mut plan.node {
        Node::Project(exprs) => {
            let outputs = mem::take(&mut plan.columns)
                .into_iter()
                .zip(mem::take(exprs));
            let kept = outputs.filter(|(_, expr)| expr.reads_only(&input.columns));
            let passed = added.iter().map(|column| (column.clone(), column.expr()));
            (plan.columns, *exprs) = kept.chain(passed).unzip();
        }
        Node::Join(join) => {
            join.is_grouped_early[position] = true;
            if join.kind.pads(Side::BOTH[position]) {
                let unshrinkable = rows_of(&plan.inputs[1 - position]);
                rows = rows.max(unshrinkable);
            }
        }
        _ => {}
    }
    plan.inputs[position] = input;
    (with_rows(plan.refreshed(), rows, estimate), added)
}

/// Groups `plan`, and tells each call what has become of it. Also returns the new columns.
fn group(plan: Plan, candidate: &Candidate, states: &mut [CallState]) -> (Plan, Vec<Column>) {
    let mut results: Vec<(Column, AggregateCall)> = Vec::new();
    let mut result_of = |call: AggregateCall| {
        let known = results.iter().position(|(_, known)| *known == call);
        let position = known.unwrap_or(results.len());
        if known.is_none() {
            results.push((column_for(&call), call));
        }
        results[position].0.expr()
    };

    for (position, state) in states.iter_mut().enumerate() {
        match candidate
            .calls
            .iter()
            .find(|early| early.position == position)
        {
            Some(early) => state.take_part(early, &mut result_of),
            None if state.needs_weights() => {
                let weight = result_of(count_rows(None));
                state.add_weight(match candidate.may_be_padded {
                    true => weight.or_else(Expr::bigint(1)),
                    false => weight,
                });
            }
            None => {}
        }
    }
    let added = results.iter().map(|(column, _)| column.clone()).collect();
    let keys = candidate.keys.iter();
    let keys = keys.map(|column| (column.clone(), column.expr())).collect();
    (plan.aggregate(keys, results), added)
}
