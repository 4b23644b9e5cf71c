//! Moves conditions that can fail, without letting them fail on rows that a guard keeps from them.
//!
//! A *guard* of a condition is whatever the query checks before it. In
//!
//! ```sql
//! SELECT * FROM t JOIN u ON t.id = u.id WHERE u.ok AND 6 / t.b > 1
//! ```
//!
//! the division may only fail on a row of `t` that has a partner with `ok`. Leaving it above the
//! join would be right and slow. So a *tentative* copy moves down to `t`. If that fails on a batch,
//! it lets the batch through and raises a flag. A *recheck* stays where the condition was written,
//! and does nothing until the flag is up. From then on it evaluates the condition, and so fails if
//! a bad row really gets that far.

use crate::expr::{Expr, FailureFlag, Guard};
use crate::plan::{Join, JoinKey, Node, Plan};

/// Splits a condition into the copy that may run ahead of its guards, and the recheck that must
/// then stay behind. A condition that cannot fail needs no recheck.
pub fn split_off_recheck(condition: Expr) -> (Expr, Option<Expr>) {
    if !condition.can_fail() {
        return (condition, None);
    }
    let flag = FailureFlag::unique();
    let tentative = Expr::Guarded(Guard::Tentative, flag.clone(), Box::new(condition.clone()));
    let recheck = Expr::Guarded(Guard::Recheck, flag, Box::new(condition));
    (tentative, Some(recheck))
}

/// Whether a condition may be evaluated elsewhere than where it stands. A random one would draw for
/// other rows, and a recheck exists to stay behind.
pub fn is_movable(condition: &Expr) -> bool {
    !condition.is_volatile() && !condition.is_recheck()
}

/// Makes join keys of tentative equalities, and drops the rechecks whose flags nothing can raise
/// any more. This runs once the joins are in their final order.
pub fn finalize(mut plan: Plan) -> Plan {
    let mut live_flags = Vec::new();
    plan.visit_mut(&mut |plan| {
        promote_keys(plan);
        for expr in plan.node.exprs() {
            if let Expr::Guarded(Guard::Tentative, flag, _) = expr {
                live_flags.push(flag.clone());
            }
        }
    });
    drop_idle_rechecks(plan, &live_flags)
}

/// If `plan` is a join, makes plain equalities of its tentative ones, so that they can be keys.
///
/// A key is computed for every row of its side, guard or no guard, as in Spark. That is accepted
/// where the join has no other key, or where only an overflow can make it fail.
fn promote_keys(plan: &mut Plan) {
    let (Node::Join(join), [left, right]) = (&mut plan.node, &plan.inputs[..]) else {
        return;
    };
    let is_key = |condition: &Expr| JoinKey::of(condition, &left.columns, &right.columns).is_some();
    let has_key = join.conditions.iter().any(is_key);
    for condition in &mut join.conditions {
        if is_key(condition.unguarded()) && !(has_key && can_fail_without_overflow(condition)) {
            *condition = condition.unguarded().clone();
        }
    }
}

pub fn can_fail_without_overflow(expr: &Expr) -> bool {
    expr.contains(
        &mut |node| matches!(node, Expr::Call(call, _) if call.can_fail_without_overflow()),
    )
}

fn drop_idle_rechecks(plan: Plan, live_flags: &[FailureFlag]) -> Plan {
    let mut plan = plan.map_inputs(|input| drop_idle_rechecks(input, live_flags));
    if let Node::Filter(conditions) | Node::Join(Join { conditions, .. }) = &mut plan.node {
        conditions.retain(|condition| match condition {
            Expr::Guarded(Guard::Recheck, flag, _) => live_flags.contains(flag),
            _ => true,
        });
    }
    match &plan.node {
        Node::Filter(conditions) if conditions.is_empty() => plan.inputs.remove(0),
        _ => plan,
    }
}
