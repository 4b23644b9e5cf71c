//! Drops the work that keys make needless, or that nothing above could notice (`indifference.rs`). It
//! relies only on the keys that are certain (`plan/keys.rs`).
//!
//! - A left join gives each left row exactly once if the right side is unique in the join's key. If
//!   nothing reads that side, the join does nothing. A view often has such joins for other queries.
//!   Where duplicates do not matter, the right side need not be unique.
//! - A DISTINCT does nothing if its columns include a key, or if another removes its duplicates anyway.
//! - An input of a union does nothing if it has no rows, but it would stop run-time filters.
//! - A sort does nothing if the order of its rows cannot show.
//! - A grouping key that the others determine splits no group. It is dropped if nothing reads it, and
//!   is computed once for each group if it is a function of the others.
//!
//! A join or a grouping key stays if it could raise an error, which the other planners would raise.

use std::collections::HashSet;
use std::mem;

use itertools::Itertools;

use super::indifference::Indifference;
use super::prune_columns;
use crate::expr::{Column, Expr};
use crate::plan::keys::{Keys, agrees_exactly, is_function_of_columns};
use crate::plan::{JoinKind, Node, Plan, Side};

/// Takes a plan whose columns are pruned, and gives one.
pub fn drop_redundant_work(plan: Plan) -> Plan {
    let needed = plan.columns.iter().cloned().collect();
    let mut rewriter = Rewriter { has_changed: false };
    let columns = plan.columns.clone();
    let plan = rewriter.visit(plan, &needed, Indifference::default());
    if rewriter.has_changed {
        prune_columns(plan.select(&columns))
    } else {
        plan
    }
}

struct Rewriter {
    has_changed: bool,
}

impl Rewriter {
    /// Gives a plan with the same rows in the `needed` columns. It may lack any other column.
    fn visit(&mut self, mut plan: Plan, needed: &HashSet<Column>, above: Indifference) -> Plan {
        if let Some(kept) = only_useful_side(&plan, needed, above) {
            self.has_changed = true;
            return self.visit(plan.inputs.swap_remove(kept.index()), needed, above);
        }
        if above.to_order && is_harmless_sort(&plan) {
            self.has_changed = true;
            return self.visit(plan.inputs.remove(0), needed, above);
        }
        if matches!(plan.node, Node::Union) && plan.inputs.iter().any(is_empty) {
            plan = without_empty_inputs(plan);
            self.has_changed = true;
        }
        if is_redundant_distinct(&plan, above)
            && let Node::Aggregate { keys, .. } = &mut plan.node
        {
            self.has_changed = true;
            plan.node = Node::Project(mem::take(keys));
        }
        let computed_later = self.drop_dependent_keys(&mut plan, needed);

        let positions = 0..plan.inputs.len();
        let below = positions.map(|position| above.to_input(&plan, position));
        let mut below = below.collect_vec().into_iter();

        // What a projection computes in vain is pruned at the end.
        let mut exprs = plan.node.exprs();
        if matches!(plan.node, Node::Project(_)) {
            let mut columns = plan.columns.iter();
            exprs.retain(|_| columns.next().is_some_and(|column| needed.contains(column)));
        }
        let mut needed_below: HashSet<Column> = exprs.into_iter().flat_map(Expr::columns).collect();
        match plan.node {
            Node::Project(_) | Node::Expand(_) | Node::Aggregate { .. } => {}
            // These match their inputs' columns by position.
            Node::Union | Node::Loop(_) => {
                return plan.map_inputs(|input| {
                    let columns = input.columns.clone();
                    let needed = columns.iter().cloned().collect();
                    let above = below.next().unwrap_or_default();
                    self.visit(input, &needed, above).select(&columns)
                });
            }
            _ => needed_below.extend(needed.iter().cloned()),
        }
        let plan = plan
            .map_inputs(|input| self.visit(input, &needed_below, below.next().unwrap_or_default()));
        plan.refreshed().with_columns(computed_later)
    }

    /// Takes the dependent keys out of an aggregate, but never its last: without keys it would turn no
    /// rows into one. Returns those that must be computed from its output.
    fn drop_dependent_keys(
        &mut self,
        plan: &mut Plan,
        needed: &HashSet<Column>,
    ) -> Vec<(Column, Expr)> {
        let Node::Aggregate { keys, .. } = &mut plan.node else {
            return Vec::new();
        };
        let mut computed_later = Vec::new();
        for position in (0..keys.len()).rev() {
            let (operands, values): (Vec<Column>, Vec<Expr>) = keys
                .iter()
                .zip(&plan.columns)
                .filter_map(|(key, column)| Some((key.as_column()?.clone(), column.expr())))
                .unzip();
            let key = &keys[position];
            let is_function = key.as_column().is_none()
                && key.reads_only(&operands)
                && is_function_of_columns(key);
            if keys.len() > 1 && is_function && !key.can_fail() && agrees_exactly(&key.data_type())
            {
                let value = keys.remove(position).substituted(&operands, &values);
                computed_later.push((plan.columns.remove(position), value));
                self.has_changed = true;
            }
        }

        let is_unread = |column: &Column| {
            let mut later = computed_later.iter().flat_map(|(_, value)| value.columns());
            !needed.contains(column) && !later.contains(column)
        };
        if keys.len() > 1 && plan.columns[..keys.len()].iter().any(is_unread) {
            let input = Keys::of(&plan.inputs[0]);
            for position in (0..keys.len()).rev() {
                let mut others = keys.clone();
                let key = others.remove(position);
                let is_spare = is_unread(&plan.columns[position]) && !key.can_fail();
                if is_spare && !others.is_empty() && input.determines(&others, &key) {
                    *keys = others;
                    plan.columns.remove(position);
                    self.has_changed = true;
                }
            }
        }
        computed_later
    }
}

/// The side of an outer join that gives all that is needed of it, each row once if that matters.
fn only_useful_side(plan: &Plan, needed: &HashSet<Column>, above: Indifference) -> Option<Side> {
    let join = plan.as_join().filter(|join| !join.is_hinted())?;
    let kept = match join.kind {
        JoinKind::Left => Side::Left,
        JoinKind::Right => Side::Right,
        _ => return None,
    };
    let padded = &plan.inputs[kept.other().index()];
    if padded.columns.iter().any(|column| needed.contains(column)) {
        return None;
    }
    let must_run = padded.contains(&mut has_effects) || join.conditions.iter().any(may_raise);
    let keeps_counts = || Keys::of(padded).matches_at_most_once(&join.conditions);
    (!must_run && (above.to_duplicates || keeps_counts())).then_some(kept)
}

fn is_empty(plan: &Plan) -> bool {
    match plan.node {
        Node::Project(_) | Node::Filter(_) => is_empty(plan.input()),
        Node::Values { rows, .. } => rows == 0,
        _ => false,
    }
}

/// Drops the inputs of a union that have no rows, but never all. With one left, it is a projection.
fn without_empty_inputs(mut union: Plan) -> Plan {
    let first_with_rows = union.inputs.iter().position(|input| !is_empty(input));
    union.inputs.drain(..first_with_rows.unwrap_or(0));
    let rest = union.inputs.split_off(1);
    union
        .inputs
        .extend(rest.into_iter().filter(|input| !is_empty(input)));
    if let [only] = &union.inputs[..] {
        union.node = Node::Project(only.columns.iter().map(Column::expr).collect());
    }
    union
}

/// Whether a plan is a sort that does nothing but order its rows.
fn is_harmless_sort(plan: &Plan) -> bool {
    let Node::Sort { keys, .. } = &plan.node else {
        return false;
    };
    let mut exprs = keys.iter().map(|key| &key.expr);
    !exprs.any(|expr| expr.can_fail() || expr.is_volatile())
}

/// Whether an operator can fail, or belongs to a loop, whose step must go on reading its rounds.
fn has_effects(plan: &Plan) -> bool {
    let is_part_of_loop = matches!(plan.node, Node::Loop(_) | Node::LoopRead(_));
    is_part_of_loop || plan.node.exprs().into_iter().any(may_raise)
}

/// Whether an expression can fail, or raise the flag that makes its recheck fail.
pub(super) fn may_raise(expr: &Expr) -> bool {
    expr.unguarded().can_fail()
}

/// Whether a plan is an aggregate without calls, each of whose groups has one row or is formed again
/// above. Grouping would also turn -0.0 into 0.0, so floats still need it.
fn is_redundant_distinct(plan: &Plan, above: Indifference) -> bool {
    let Node::Aggregate { keys, calls } = &plan.node else {
        return false;
    };
    let mut types = plan.columns.iter().map(|column| &column.data_type);
    calls.is_empty()
        && !keys.is_empty()
        && types.all(agrees_exactly)
        && !keys.iter().any(|key| key.can_fail() || key.is_volatile())
        && (above.is_regrouped && !reads_join(plan.input()) || Keys::of(plan.input()).is_key(keys))
}

/// Whether an aggregate over `input` might gain by grouping early, below a join.
fn reads_join(input: &Plan) -> bool {
    match input.node {
        Node::Project(_) | Node::Filter(_) => reads_join(input.input()),
        _ => input.as_join().is_some(),
    }
}
