//! Fuses aggregates whose inputs can be fused.
//!
//! A member's conditions must keep or drop whole groups, and it then checks them on the result. Where
//! there are no keys, they become the FILTER of its calls instead.

use indexmap::IndexMap;
use itertools::Itertools;

use super::fuse::{Fused, Member, fuse_inputs};
use crate::expr::{AggregateCall, AggregateFunction, Column, Comparison, Expr, Overflow};
use crate::plan::keys::agrees_exactly;
use crate::plan::{Node, Plan};

pub(super) fn fuse_groupings(plans: &[&Plan]) -> Option<Fused> {
    let mut input = fuse_inputs(plans, 0)?;
    let mut key_lists = Vec::new();
    // Each call, with the members that have it and their columns for it.
    let mut users: IndexMap<AggregateCall, Vec<(usize, &Column)>> = IndexMap::new();
    for (position, (plan, member)) in plans.iter().zip(&input.members).enumerate() {
        let Node::Aggregate { keys, calls } = &plan.node else {
            return None;
        };
        key_lists.push(member.restate_all(keys));
        for (call, result) in calls.iter().zip(&plan.columns[keys.len()..]) {
            let mut call = call.clone();
            for expr in call.exprs_mut() {
                *expr = member.restate(expr);
            }
            users.entry(call).or_default().push((position, result));
        }
    }
    let keys = common_keys(&key_lists, &input)?;

    let mut masks = Masks::default();
    let mut calls = IndexMap::new();
    let mut results = vec![IndexMap::new(); plans.len()];
    for (call, users) in &users {
        let rows_of = |user: usize| Expr::all(input.members[user].conditions.clone());
        let is_for_all = users.iter().map(|(user, _)| user).unique().count() == plans.len();
        let needed_groups = match may_fail(call) && !(is_for_all && input.is_exact) {
            true => Expr::any(users.iter().map(|(user, _)| rows_of(*user)).collect()).simplified(),
            false => Expr::boolean(true),
        };
        for (user, result) in users {
            let masked = match keys.is_empty() {
                true => masks.apply(call, rows_of(*user)),
                false => masks.apply(call, needed_groups.clone()),
            };
            let column = calls.entry(masked).or_insert_with(|| result.twin());
            results[*user].insert(Column::clone(result), column.clone());
        }
    }

    let key_columns = keys.iter().map(Column::holding).collect_vec();
    let members = plans.iter().zip(&mut input.members);
    for ((plan, member), (own_keys, results)) in members.zip(key_lists.iter().zip(results)) {
        member.conditions = match keys.is_empty() {
            true => Vec::new(),
            false => on_groups(&member.conditions, &keys, &key_columns)?,
        };
        let mut columns = IndexMap::new();
        for (column, key) in plan.columns.iter().zip(own_keys) {
            let position = keys.iter().position(|common| common == key)?;
            columns.insert(column.clone(), key_columns[position].clone());
        }
        for result in &plan.columns[own_keys.len()..] {
            columns.insert(result.clone(), Column::clone(&results[result]));
        }
        member.columns = columns;
    }
    let masks = masks.0.into_iter().map(|(mask, column)| (column, mask));
    let calls = calls.into_iter().map(|(call, column)| (column, call));
    let keys = key_columns.into_iter().zip(keys).collect();
    let masked = input.plan.with_columns(masks.collect());
    input.plan = masked.aggregate(keys, calls.collect());
    Some(input)
}

/// The keys that give each member its own groups, if there are such.
///
/// A member may lack a key that its conditions fix, as `year = 2001` does. A column that all of them
/// fix becomes a key, which tells their groups apart.
fn common_keys(key_lists: &[Vec<Expr>], input: &Fused) -> Option<Vec<Expr>> {
    if key_lists.iter().any(Vec::is_empty) {
        return key_lists.iter().all(Vec::is_empty).then(Vec::new);
    }
    let fixed_by = |member: &Member| -> Vec<Expr> {
        let conditions = member.conditions.iter();
        conditions.filter_map(fixed_operand).cloned().collect()
    };
    let fixed = input.members.iter().map(fixed_by).collect_vec();
    let is_for_all = |key: &Expr| {
        let mut members = key_lists.iter().zip(&fixed);
        members.all(|(own, fixed)| own.contains(key) || fixed.contains(key))
    };
    let mut keys = key_lists.concat();
    keys.extend(fixed[0].iter().filter(|key| is_for_all(key)).cloned());
    let keys = keys.into_iter().unique().collect_vec();

    let is_written_by_all = |key: &Expr| key_lists.iter().all(|own| own.contains(key));
    let is_safe = |key: &Expr| input.allows(key) || (input.is_exact && is_written_by_all(key));
    keys.iter()
        .all(|key| is_for_all(key) && is_safe(key))
        .then_some(keys)
}

/// The operand to which a condition leaves one value.
fn fixed_operand(condition: &Expr) -> Option<&Expr> {
    let Expr::Compare(Comparison::Eq, operand, value) = condition else {
        return None;
    };
    let is_fixed = value.as_literal().is_some() && agrees_exactly(&operand.data_type());
    is_fixed.then_some(operand)
}

/// The conditions that are computed once for each row, to filter calls by.
#[derive(Default)]
struct Masks(IndexMap<Expr, Column>);

impl Masks {
    /// `call`, confined to the rows that pass `condition`.
    fn apply(&mut self, call: &AggregateCall, condition: Expr) -> AggregateCall {
        let mut masked = call.clone();
        if condition.as_boolean() != Some(true) {
            let column = Column::holding(&condition);
            let mask = self.0.entry(condition).or_insert(column).expr();
            masked.filter = Some(match &call.filter {
                Some(filter) => filter.clone().only_if(mask),
                None => mask,
            });
        }
        masked
    }
}

fn may_fail(call: &AggregateCall) -> bool {
    use AggregateFunction::{Count, Max, Min, Sum};
    let is_total = matches!(
        call.function,
        Count | Min | Max | Sum(Overflow::Unchecked | Overflow::Legacy)
    );
    !is_total || call.exprs().any(Expr::can_fail)
}

/// Restates conditions on an aggregate's input over its output, if they keep or drop whole groups.
fn on_groups(conditions: &[Expr], keys: &[Expr], key_columns: &[Column]) -> Option<Vec<Expr>> {
    let mut restated = conditions.to_vec();
    for condition in &mut restated {
        condition.replace(&mut |node| {
            let position = keys.iter().position(|key| key == node)?;
            agrees_exactly(&node.data_type()).then(|| key_columns[position].expr())
        });
    }
    let is_on_keys = restated.iter().all(|expr| expr.reads_only(key_columns));
    is_on_keys.then_some(restated)
}
