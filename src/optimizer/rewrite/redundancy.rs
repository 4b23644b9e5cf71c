//! Drops the work that keys make needless. It relies only on those that are certain (`plan/keys.rs`).
//!
//! - A left join gives each left row exactly once if the right side is unique in the join's key. If
//!   nothing reads that side, the join does nothing. A view often has such joins for other queries.
//! - A DISTINCT does nothing if its columns include a key.
//! - A grouping key that the others determine splits no group. It is dropped if nothing reads it, and
//!   is computed once for each group if it is a function of the others.
//!
//! A join or a grouping key stays if it could raise an error, which the other planners would raise.

use std::collections::HashSet;
use std::mem;

use itertools::Itertools;

use super::prune_columns;
use crate::expr::{Column, Expr};
use crate::plan::keys::{Keys, agrees_exactly, is_function_of_columns};
use crate::plan::{JoinKind, Node, Plan, Side};

/// Takes a plan whose columns are pruned, and gives one.
pub fn drop_redundant_work(plan: Plan) -> Plan {
    let needed = plan.columns.iter().cloned().collect();
    let mut rewriter = Rewriter { has_changed: false };
    let columns = plan.columns.clone();
    let plan = rewriter.visit(plan, &needed);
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
    fn visit(&mut self, mut plan: Plan, needed: &HashSet<Column>) -> Plan {
        if let Some(kept) = only_useful_side(&plan, needed) {
            self.has_changed = true;
            return self.visit(plan.inputs.swap_remove(kept.index()), needed);
        }
        if is_redundant_distinct(&plan)
            && let Node::Aggregate { keys, .. } = &mut plan.node
        {
            self.has_changed = true;
            plan.node = Node::Project(mem::take(keys));
        }
        let computed_later = self.drop_dependent_keys(&mut plan, needed);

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
                    self.visit(input, &needed).select(&columns)
                });
            }
            _ => needed_below.extend(needed.iter().cloned()),
        }
        let plan = plan.map_inputs(|input| self.visit(input, &needed_below));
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

/// The side of an outer join that gives all that is needed of it, each row once.
fn only_useful_side(plan: &Plan, needed: &HashSet<Column>) -> Option<Side> {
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
    (!must_run && Keys::of(padded).matches_at_most_once(&join.conditions)).then_some(kept)
}

/// Whether an operator can fail, or belongs to a loop, whose step must go on reading its rounds.
fn has_effects(plan: &Plan) -> bool {
    let is_part_of_loop = matches!(plan.node, Node::Loop(_) | Node::LoopRead(_));
    is_part_of_loop || plan.node.exprs().into_iter().any(may_raise)
}

/// Whether an expression can fail, or raise the flag that makes its recheck fail.
fn may_raise(expr: &Expr) -> bool {
    expr.unguarded().can_fail()
}

/// Whether a plan is an aggregate without calls, each of whose groups has one row. Grouping would also
/// turn -0.0 into 0.0, so floats still need it.
fn is_redundant_distinct(plan: &Plan) -> bool {
    let Node::Aggregate { keys, calls } = &plan.node else {
        return false;
    };
    let mut types = plan.columns.iter().map(|column| &column.data_type);
    calls.is_empty()
        && !keys.is_empty()
        && types.all(agrees_exactly)
        && !keys.iter().any(|key| key.can_fail() || key.is_volatile())
        && Keys::of(plan.input()).is_key(keys)
}
