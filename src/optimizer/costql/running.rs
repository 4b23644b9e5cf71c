//! Turns an aggregate over an inequality join into running totals, so that the pairs are never made.
//!
//! ```sql
//! SELECT d.day, sum(s.amount) FROM days d JOIN sales s ON s.day <= d.day GROUP BY d.day
//! ```
//!
//! Each day is paired with all earlier sales, which is quadratic however the pairs are found. Here
//! `sales` is the *summed* side, which the calls read, and `days` is the *asking* side, which the
//! keys read. The sales are totalled by day and sorted together with the asking rows. A window then
//! gives each asking row the total of all that come before it:
//!
//! ```text
//! day      1      2      2       3      5
//! row      sales  sales  asking  sales  asking
//! amount   10     5              7
//! running  10     15     15      22     22
//! ```
//!
//! For `<=` the sales of a day come before its asking rows, and for `<` after them. The join's
//! equalities partition the window. A correlated aggregate on an inequality has this form too.

use itertools::Itertools;

use crate::base::types::Type;
use crate::expr::frame::WindowFrame;
use crate::expr::{AggregateCall, Column, Expr, SortKey, WindowCall};
use crate::functions::aggregates::count_rows;
use crate::optimizer::rewrite::guards::can_fail_without_overflow;
use crate::plan::lookup::{Bound, Branch, Lookup};
use crate::plan::{Estimate, Join, JoinKey, JoinKind, Node, Plan, Side};

/// Grouping and sorting a row is assumed to cost as much as making and adding up this many pairs.
const PAIRS_PER_SORTED_ROW: f64 = 40.0;
/// Fewer pairs take under a millisecond, which is not worth the longer plan.
const MIN_PAIRS: f64 = 200_000.0;

/// An aggregate, restated over the inputs of the join below it.
struct Summation<'a> {
    keys: Vec<Expr>,
    calls: Vec<AggregateCall>,
    summed: &'a Plan,
    asking: &'a Plan,
    /// Their left sides, and the bound's build side, are the summed side.
    equalities: Vec<JoinKey>,
    bound: Bound,
    keeps_unmatched: bool,
}

pub fn use_running_totals(plan: Plan) -> Plan {
    let plan = plan.map_inputs(use_running_totals);
    let rewritten = Summation::find(&plan).and_then(|found| found.in_place_of(&plan));
    rewritten.unwrap_or(plan)
}

/// Whether `plan` is an aggregate that running totals could replace.
pub fn can_use_running_totals(plan: &Plan) -> bool {
    Summation::find(plan).is_some()
}

impl<'a> Summation<'a> {
    fn find(aggregate: &'a Plan) -> Option<Summation<'a>> {
        let Node::Aggregate { keys, calls } = &aggregate.node else {
            return None;
        };
        let mut projections = Vec::new();
        let mut rechecks = Vec::new();
        let mut below = aggregate.input();
        let join = loop {
            match &below.node {
                Node::Project(exprs) if rechecks.is_empty() => {
                    projections.push((&below.columns, exprs))
                }
                Node::Filter(conditions) => rechecks.extend(conditions),
                Node::Join(join) => break join,
                _ => return None,
            }
            below = below.input();
        };
        let input_rows = rows_of(&below.inputs[0]) + rows_of(&below.inputs[1]);
        let has_few_pairs = rows_of(below) < MIN_PAIRS.max(PAIRS_PER_SORTED_ROW * input_rows);
        if has_few_pairs || join.is_hinted() {
            return None;
        }

        let conditions = plain_conditions(join, rechecks)?;
        let (mut keys, mut calls) = (keys.clone(), calls.clone());
        for (columns, exprs) in projections {
            let operands = calls.iter_mut().flat_map(AggregateCall::exprs_mut);
            for expr in keys.iter_mut().chain(operands) {
                *expr = expr.clone().given_all(columns, exprs);
            }
        }
        let summing = |side| Self::on_side(below, side, &conditions, &keys, &calls);
        summing(Side::Right).or_else(|| summing(Side::Left))
    }

    /// The summation in which this `side` of `join` is summed, if there is one.
    fn on_side(
        join: &'a Plan,
        side: Side,
        conditions: &[Expr],
        keys: &[Expr],
        calls: &[AggregateCall],
    ) -> Option<Summation<'a>> {
        let kind = &join.as_join()?.kind;
        let [summed, asking] = [side, side.other()].map(|side| &join.inputs[side.index()]);
        let keeps_unmatched = kind.pads(side);
        let can_ask = |key: &Expr| key.reads_only(&asking.columns) && !key.is_volatile();
        let can_sum = |call: &AggregateCall| {
            let is_safe = |expr: &Expr| !expr.can_fail() && !expr.is_volatile();
            let skips_padding = |operand: &Expr| operand.is_null_without(&summed.columns);
            call.exprs()
                .all(|expr| expr.reads_only(&summed.columns) && is_safe(expr))
                && (!keeps_unmatched || call.operands.iter().all(skips_padding))
        };
        let is_joined_plainly =
            *kind == JoinKind::Inner || (keeps_unmatched && *kind != JoinKind::Full);
        if !is_joined_plainly || !keys.iter().all(can_ask) || !calls.iter().all(can_sum) {
            return None;
        }

        let lookup = Lookup::new(conditions, &summed.columns, &asking.columns);
        let branch: Branch = lookup.branches.into_iter().exactly_one().ok()?;
        let has_other_conditions = !lookup.residual.is_empty()
            || branch.pruning.is_some()
            || branch.filters.iter().any(|filters| !filters.is_empty());
        // The equalities guard the inequality, which a row without a partner never reaches.
        let can_fail = |bound: &Bound| bound.build.can_fail() || bound.probe.can_fail();
        let needs_guard = !branch.keys.is_empty() && branch.sorted.iter().any(can_fail);
        if has_other_conditions || needs_guard {
            return None;
        }
        Some(Summation {
            keys: keys.to_vec(),
            calls: calls.to_vec(),
            summed,
            asking,
            equalities: branch.keys,
            bound: branch.sorted.into_iter().exactly_one().ok()?,
            keeps_unmatched,
        })
    }

    /// A plan with the rows and the columns of `aggregate`, if its calls can be taken in parts.
    fn in_place_of(self, aggregate: &Plan) -> Option<Plan> {
        // A last count tells whether an asking row has a match.
        let partials = self.calls.iter().map(AggregateCall::partial);
        let partials: Vec<AggregateCall> = partials
            .chain([Some(count_rows(None))])
            .collect::<Option<_>>()?;
        let (running, totals) = self.running_totals(&partials)?;

        let (key_columns, results) = aggregate.columns.split_at(self.keys.len());
        let mut outputs = key_columns
            .iter()
            .map(|key| (key.clone(), key.expr()))
            .collect_vec();
        let mut merging = Vec::new();
        for ((call, total), result) in self.calls.iter().zip(&totals).zip(results) {
            let merged = result.twin();
            // A count of no rows is 0, but the sum of no counts is NULL.
            let value = match call.is_count() {
                true => merged.expr().or_else(call.on_empty()),
                false => merged.expr(),
            };
            outputs.push((result.clone(), value));
            merging.push((merged, call.merging(total.expr())?));
        }
        let keys = key_columns.iter().cloned().zip(self.keys).collect();
        let mut merged = running.aggregate(keys, merging);
        merged.estimate = aggregate.estimate;
        let mut plan = merged.project(outputs);
        plan.estimate = aggregate.estimate;
        Some(plan)
    }

    /// The asking rows that the join keeps, and the columns that hold each one's `partials`.
    fn running_totals(&self, partials: &[AggregateCall]) -> Option<(Plan, Vec<Column>)> {
        let (union, is_asking) = self.both_sides(partials);
        let (partition, rest) = union.columns.split_at(self.equalities.len());
        let mut totals = Vec::new();
        let mut calls = Vec::new();
        for (partial, part) in partials.iter().zip(&rest[1..]) {
            totals.push(part.twin());
            calls.push(WindowCall {
                call: partial.merging(part.expr())?,
                frame: WindowFrame::UP_TO_ROW,
            });
        }
        // An asking row whose value is NULL comes first, and so has no match.
        let key = |column: &Column, descending: bool| SortKey {
            descending,
            ..SortKey::ascending(column.expr())
        };
        let window = Node::Window {
            partition: partition.iter().map(Column::expr).collect(),
            order: vec![
                key(&rest[0], !self.bound.is_upper()),
                key(&is_asking, self.bound.is_strict()),
            ],
            calls,
        };

        let has_match = totals.last()?.expr().present();
        let mut conditions = vec![is_asking.expr()];
        conditions.extend((!self.keeps_unmatched).then_some(has_match));
        let mut kept = union.extended(window, totals.clone()).filter(conditions);
        kept.estimate = self.asking.estimate;
        Some((kept, totals))
    }

    /// The union of the two sides, and its column that tells them apart. It has the keys of the
    /// equalities, the bounded value, the `partials`, that column, and last the asking columns.
    fn both_sides(&self, partials: &[AggregateCall]) -> (Plan, Column) {
        let null_like = |column: &Column| Expr::null(column.data_type.clone());
        let summed_keys = self.equalities.iter().map(|key| &key.left);
        let summed_keys = summed_keys.chain([&self.bound.build]);
        let summed_keys = summed_keys.map(|key| (Column::holding(key), key.clone()));
        let parts = partials.iter();
        let parts = parts.map(|call| {
            (
                Column::new(call.to_string(), call.returns.clone()),
                call.clone(),
            )
        });
        let groups = self
            .summed
            .clone()
            .aggregate(summed_keys.collect(), parts.collect());

        let (key_columns, part_columns) = groups.columns.split_at(self.equalities.len() + 1);
        let may_be_null = self
            .equalities
            .iter()
            .map(|key| key.null_safe)
            .chain([false]);
        let required = key_columns
            .iter()
            .zip(may_be_null)
            .filter(|(_, may_be_null)| !may_be_null);
        let required = required.map(|(key, _)| key.expr().present()).collect();

        let is_asking = Column::new("is_asking", Type::Boolean);
        let mut columns = groups.columns.iter().map(Column::twin).collect_vec();
        columns.push(is_asking.clone());
        columns.extend(self.asking.columns.iter().cloned());

        let mut summed_values = groups.columns.iter().map(Column::expr).collect_vec();
        summed_values.push(Expr::boolean(false));
        summed_values.extend(self.asking.columns.iter().map(null_like));
        let mut asking_values = self
            .equalities
            .iter()
            .map(|key| key.right.clone())
            .collect_vec();
        asking_values.push(self.bound.probe.clone());
        asking_values.extend(part_columns.iter().map(null_like));
        asking_values.push(Expr::boolean(true));
        asking_values.extend(self.asking.columns.iter().map(Column::expr));

        let as_input = |plan: Plan, values: Vec<Expr>| {
            plan.project(columns.iter().map(Column::twin).zip(values).collect())
        };
        let inputs = vec![
            as_input(groups.filter(required), summed_values),
            as_input(self.asking.clone(), asking_values),
        ];
        let mut union = Plan::new(Node::Union, inputs, columns);
        union.estimate = self.summed.estimate.map(|estimate| Estimate {
            rows: Some(rows_of(self.summed) + rows_of(self.asking)),
            ..estimate
        });
        (union, is_asking)
    }
}

/// The conditions of `join` without their guards, if the `filters` above it only recheck those.
/// Their operands are then computed for every row, as the keys of a hash join are. So only an
/// overflow may make them fail.
fn plain_conditions(join: &Join, filters: Vec<&Expr>) -> Option<Vec<Expr>> {
    let conditions = join.conditions.iter().filter_map(Expr::first_check);
    let conditions = conditions.cloned().collect_vec();
    let own_rechecks = join.conditions.iter().filter(|it| it.is_recheck());
    let repeats_one =
        |filter: &Expr| filter.is_recheck() && conditions.contains(filter.children()[0]);
    let is_plain = own_rechecks.chain(filters).all(repeats_one)
        && !conditions.iter().any(can_fail_without_overflow);
    is_plain.then_some(conditions)
}

fn rows_of(plan: &Plan) -> f64 {
    plan.estimate
        .and_then(|estimate| estimate.rows)
        .unwrap_or(0.0)
}
