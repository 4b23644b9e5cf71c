//! Chooses the joins that search an index of their build side: range joins and disjunctive joins.
//!
//! Each join has a strategy by now. A nested loop is replaced if the index is cheaper. A hash join
//! is replaced if its keys have so few values that it would pair most rows with many others, only
//! for the other conditions to reject them.

use itertools::Itertools;

use super::{CostqlPlanner, Signature};
use crate::expr::Expr;
use crate::optimizer::cost::Size;
use crate::optimizer::estimate::Profile;
use crate::plan::lookup::Lookup;
use crate::plan::{Join, JoinKey, JoinKind, Node, Plan, Side, Source, Strategy};

/// Checking a condition on a pair of rows with equal keys, in nanoseconds. It is assumed: the
/// operands are gathered first, which a nested loop need not do.
const CHECK_PAIR: f64 = 4.0;
/// A hash join is given up only if it would make this many pairs for each row that it reads or
/// outputs. The margin is arbitrary, and stands for the run-time filters that are lost with it.
const MIN_PAIRS_PER_ROW: f64 = 8.0;

impl CostqlPlanner<'_> {
    pub(super) fn choose_indexes(&self, plan: &mut Plan) {
        plan.visit_mut(&mut |plan| {
            let chosen = self.indexed_strategy(plan);
            if let (Node::Join(join), Some(_)) = (&mut plan.node, chosen) {
                join.strategy = chosen;
            }
        });
    }

    fn indexed_strategy(&self, plan: &Plan) -> Option<Strategy> {
        let (Some(join), [left, right]) = (plan.as_join(), &plan.inputs[..]) else {
            return None;
        };
        let (keys, rest) = join.split(&left.columns, &right.columns);
        let strategy = join.strategy?;
        // A hint to broadcast a side of a join without keys only says which side is built.
        let is_fixed = join.is_hinted() && !matches!(strategy, Strategy::NestedLoop(_));
        if is_fixed || rest.is_empty() || join.kind == JoinKind::NullAwareAnti {
            return None;
        }

        let sides = [Size::from(left.estimate?), Size::from(right.estimate?)];
        let side = if keys.is_empty() {
            strategy.build_side()?
        } else {
            self.side_to_index(join, sides)?
        };
        let [build, probe] = [side, side.other()].map(|side| &plan.inputs[side.index()].columns);
        let lookup = Lookup::new(&join.conditions, build, probe);
        let indexed = match lookup.branches.len() {
            1 => Strategy::Range(side),
            _ => Strategy::Disjunctive(side),
        };
        if !lookup.beats_hashing() {
            return None;
        }

        // The index loses little if the sides are small, and a nested loop much if they are large.
        let is_cheaper = if keys.is_empty() {
            let cost = |way| self.model.strategy_cost(way, sides.map(Size::at_high_end));
            cost(indexed) < cost(strategy)
        } else {
            let pairs = self.pairs_with_equal_keys(plan, &keys, sides)?;
            let rows = sides[0].rows + sides[1].rows + plan.estimate?.rows?;
            let hashing = self.model.strategy_cost(strategy, sides) + CHECK_PAIR * pairs;
            pairs >= MIN_PAIRS_PER_ROW * rows && self.model.strategy_cost(indexed, sides) < hashing
        };
        is_cheaper.then_some(indexed)
    }

    /// The smaller side of those that each worker may be given whole.
    fn side_to_index(&self, join: &Join, sides: [Size; 2]) -> Option<Side> {
        let bytes = |side: &Side| sides[side.index()].hedged().bytes;
        [Side::Right, Side::Left]
            .into_iter()
            .filter(|side| self.model.may_broadcast(&join.kind, *side))
            .min_by(|a, b| bytes(a).total_cmp(&bytes(b)))
    }

    /// How many pairs of rows the `keys` of a `join` match, if their values are spread evenly.
    fn pairs_with_equal_keys(
        &self,
        join: &Plan,
        keys: &[JoinKey],
        sides: [Size; 2],
    ) -> Option<f64> {
        let mut values: f64 = 1.0;
        for side in Side::BOTH {
            let keys = keys.iter().map(|key| key.side(side).clone()).collect_vec();
            values = values.max(self.key_count(&join.inputs[side.index()], &keys)?);
        }
        Some(sides[0].rows * sides[1].rows / values)
    }

    /// The number of distinct `keys` in `plan`. It has lost its unused columns since it was
    /// estimated, so its profile is known by its cardinality and by the columns of the keys.
    fn key_count(&self, plan: &Plan, keys: &[Expr]) -> Option<f64> {
        let row_bits = Signature::new(plan).row_bits;
        let matching = self.profiles.iter().filter(|(signature, _)| {
            let has_columns = |key: &Expr| key.reads_only(&signature.columns);
            signature.row_bits == row_bits && keys.iter().all(has_columns)
        });
        let count_in = |profile: &Profile| match profile.group_count(keys) {
            // An index loses far less by many values than a hash join does by few.
            count if count.source == Source::Guess => count.value.min(profile.rows().sqrt()),
            count => count.value,
        };
        let counts = matching.map(|(_, profile)| count_in(profile));
        counts.reduce(f64::min)
    }
}
