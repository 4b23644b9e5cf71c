//! Runs the two aggregates of a `count(DISTINCT x)` as one.
//!
//! The logical plan groups by `k, x` and then by `k` (`rewrite/distinct.rs`), since each of those can
//! be estimated, dropped or moved below a join. If both are still there, one aggregate with DISTINCT
//! calls does the same with one exchange less, and hashes no pairs.

use itertools::Itertools;

use super::PhysicalPlanner;
use super::subplan::Subplan;
use crate::expr::{AggregateCall, Expr};
use crate::plan::Node;

/// One aggregate shares out its work by the keys alone, so it needs this many groups for each thread.
const MIN_GROUPS_PER_THREAD: f64 = 2.0;

impl PhysicalPlanner {
    /// The keys and the calls that give the rows of `outer` from the input of its input.
    pub(super) fn fuse_with_input(
        &self,
        outer: &Subplan,
        keys: &[Expr],
        calls: &[AggregateCall],
    ) -> Option<(Vec<Expr>, Vec<AggregateCall>)> {
        let inner = outer.input();
        let Node::Aggregate {
            keys: inner_keys,
            calls: inner_calls,
        } = &inner.node
        else {
            return None;
        };
        let tasks = self.cluster.map_or(1, |cluster| cluster.tasks);
        let min_groups = MIN_GROUPS_PER_THREAD * (tasks * self.threads) as f64;
        if self.trusted_rows(outer)? < min_groups
            || !inner_calls.is_empty()
            || inner.repeat.is_some()
            || inner.is_invariant
            || inner_keys.iter().any(Expr::is_volatile)
            || !keys.iter().all(|key| key.as_column().is_some())
        {
            return None;
        }

        let columns = inner.columns.iter().map(|column| column.expr());
        let others = columns.filter(|column| !keys.contains(column));
        let operands = [others.exactly_one().ok()?];
        let reads_operand =
            |call: &AggregateCall| call.operands == operands && call.filter.is_none();
        if calls.is_empty() || !calls.iter().all(reads_operand) {
            return None;
        }
        let on_input = |expr: &Expr| expr.substituted(&inner.columns, inner_keys);
        let with_distinct = |call: &AggregateCall| AggregateCall {
            operands: vec![on_input(&operands[0])],
            distinct: true,
            ..call.clone()
        };
        let calls = calls.iter().map(with_distinct).collect();
        Some((keys.iter().map(on_input).collect(), calls))
    }
}
