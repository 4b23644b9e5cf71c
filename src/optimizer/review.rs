//! A second look at a finished plan, for EXPLAIN. Whichever planner made the plan, it records why
//! each join has its strategy, and has costql's estimator look for skewed shuffles.

use std::rc::Rc;

use super::Planner;
use super::cost::{CostModel, Size};
use super::estimate::{CommonKey, Profile, ROW_OVERHEAD, most_common_key, profile_of};
use super::hints::{JoinFacts, required_strategy};
use crate::base::settings::{self, Settings};
use crate::expr::Expr;
use crate::plan::reasons::{
    Alternative, BroadcastCandidate, Review, SizeVerdict, StrategyCost, StrategyReason,
};
use crate::plan::{Join, JoinKind, Node, Plan, Query, Side, Strategy};

/// A shuffle is skewed if one value has at least this share of its rows.
const MIN_SKEWED_SHARE: f64 = 0.2;
/// Skew in a shuffle of fewer rows than this does no harm.
const MIN_SKEWED_ROWS: f64 = 1000.0;

/// A common value of a shuffle's keys, all of whose rows would go to one task.
pub struct Skew {
    pub keys: Vec<Expr>,
    /// The value as text, unless it is NULL.
    pub value: Option<String>,
    /// Its share of the shuffled rows.
    pub share: f64,
    pub is_join: bool,
}

struct Reviewer<'a> {
    settings: &'a Settings,
    is_costql: bool,
    model: CostModel,
    skews: Vec<Skew>,
}

/// Gives each join of `query` its [`Review`], and returns the skews that were found.
pub fn review(query: &mut Query, settings: &Settings) -> Vec<Skew> {
    let mut reviewer = Reviewer {
        settings,
        is_costql: Planner::chosen_by(settings) == Planner::Costql,
        model: CostModel::new(settings),
        skews: Vec::new(),
    };
    for plan in query.plans_mut() {
        reviewer.visit(plan, false);
    }
    reviewer.skews
}

/// For each input of `plan`, the keys by which it is shuffled. It is empty if none is shuffled.
fn shuffle_keys(plan: &Plan) -> Vec<Vec<Expr>> {
    match &plan.node {
        Node::Join(join) if join.strategy.is_some_and(Strategy::is_shuffled) => {
            let (keys, _) = join.split(&plan.inputs[0].columns, &plan.inputs[1].columns);
            let keys_of = |side| keys.iter().map(|key| key.side(side).clone()).collect();
            Side::BOTH.map(keys_of).to_vec()
        }
        Node::Window {
            partition: keys, ..
        }
        | Node::Repartition(keys)
            if !keys.is_empty() =>
        {
            vec![keys.clone()]
        }
        _ => Vec::new(),
    }
}

impl Reviewer<'_> {
    /// Reviews `plan`, and estimates it if it `is_below_shuffle`. Nothing else needs an estimate.
    fn visit(&mut self, plan: &mut Plan, is_below_shuffle: bool) -> Option<Rc<Profile>> {
        let shuffles = shuffle_keys(plan);
        let mut profiles = Vec::new();
        for input in &mut plan.inputs {
            profiles.extend(self.visit(input, is_below_shuffle || !shuffles.is_empty()));
        }

        for (keys, profile) in shuffles.into_iter().zip(&profiles) {
            self.look_for_skew(keys, profile, plan.as_join().is_some());
        }
        if let (Node::Join(join), [left, right]) = (&mut plan.node, &plan.inputs[..]) {
            let facts = JoinFacts::new(&join.kind, &join.conditions, [left, right]);
            join.review = Some(Review {
                sides: facts.sides,
                alternatives: self.alternatives(join, &facts),
                broadcast_candidates: broadcast_candidates(join, &plan.inputs, &profiles),
            });
        }
        is_below_shuffle.then(|| Rc::new(profile_of(plan, &profiles)))
    }

    fn look_for_skew(&mut self, keys: Vec<Expr>, input: &Profile, is_join: bool) {
        if input.rows() >= MIN_SKEWED_ROWS
            && let Some(CommonKey { value, share }) = most_common_key(input, &keys)
            && share >= MIN_SKEWED_SHARE
        {
            self.skews.push(Skew {
                keys,
                value,
                share,
                is_join,
            });
        }
    }

    fn alternatives(&self, join: &Join, facts: &JoinFacts) -> Vec<Alternative> {
        let Some(chosen) = join.strategy else {
            return Vec::new();
        };
        if let Some(reason) = reason_for_no_choice(join, facts) {
            return vec![Alternative {
                strategy: chosen,
                is_chosen: true,
                reason: Some(reason),
                cost: None,
            }];
        }

        // The hash joins are judged with the side that was built, or else that would have been.
        let build_side = chosen.build_side().or_else(|| {
            facts.smaller_side(|side| self.is_costql || facts.kind.can_broadcast(side))
        });
        let side = build_side.unwrap_or(Side::Right);
        let strategies = [
            Strategy::BroadcastHash(side),
            Strategy::ShuffledHash(side),
            Strategy::SortMerge,
        ];
        let judge = |strategy: Strategy| Alternative {
            strategy,
            is_chosen: strategy == chosen,
            reason: match strategy {
                Strategy::BroadcastHash(_) => Some(self.broadcast_reason(facts, build_side)),
                _ => self.shuffle_reason(strategy, chosen, facts),
            },
            cost: self.is_costql.then(|| self.cost(strategy, facts)),
        };
        strategies.map(judge).to_vec()
    }

    fn cost(&self, strategy: Strategy, facts: &JoinFacts) -> StrategyCost {
        let sides = facts.sides.map(Size::from);
        StrategyCost {
            nanoseconds: self.model.strategy_cost(strategy, sides),
            network_bytes: self.model.sent_bytes(strategy, sides),
        }
    }

    /// What speaks for or against broadcasting `side`.
    fn broadcast_reason(&self, facts: &JoinFacts, side: Option<Side>) -> StrategyReason {
        let Some(side) = side else {
            return StrategyReason::SparkCannotBroadcast;
        };
        if self.is_costql && !self.model.may_broadcast(facts.kind, side) {
            return StrategyReason::UnmatchedRowsUnknown(side);
        }
        let threshold = self.settings.number(settings::BROADCAST_THRESHOLD);
        if threshold < 0.0 {
            return StrategyReason::BroadcastsOff;
        }

        let size = facts.sides[side.index()];
        let safe_bytes = size.safe_bytes();
        let compared = |verdict, bytes, limit| StrategyReason::BroadcastSize {
            side,
            bytes,
            limit,
            verdict,
        };
        if size.bytes > threshold {
            compared(SizeVerdict::OverThreshold, size.bytes, threshold)
        } else if safe_bytes > threshold {
            compared(SizeVerdict::RangeOverThreshold, safe_bytes, threshold)
        } else if self.is_costql && safe_bytes > self.model.hash_bytes {
            compared(SizeVerdict::OverMemory, safe_bytes, self.model.hash_bytes)
        } else {
            compared(SizeVerdict::WithinThreshold, size.bytes, threshold)
        }
    }

    /// What speaks for or against a shuffled `strategy`, beside its cost.
    fn shuffle_reason(
        &self,
        strategy: Strategy,
        chosen: Strategy,
        facts: &JoinFacts,
    ) -> Option<StrategyReason> {
        let is_chosen = strategy == chosen;
        let is_broadcast_chosen = matches!(chosen, Strategy::BroadcastHash(_));
        if self.is_costql {
            return match strategy {
                _ if is_broadcast_chosen => None,
                Strategy::ShuffledHash(side) => Some(StrategyReason::HashTableMemory {
                    fits: self
                        .model
                        .fits_in_memory(facts.sides[side.index()].safe_bytes()),
                    limit: self.model.hash_bytes * self.model.workers,
                    has_workers: self.model.workers > 1.0,
                }),
                _ => None,
            };
        }
        Some(match strategy {
            _ if is_broadcast_chosen => StrategyReason::BroadcastComesFirst,
            Strategy::SortMerge if is_chosen => StrategyReason::WorksAtAnySize,
            Strategy::SortMerge => StrategyReason::HashJoinComesFirst,
            _ if self.settings.is_on(settings::PREFER_SORT_MERGE) => {
                StrategyReason::PrefersSortMerge
            }
            _ => StrategyReason::HasMuchSmallerSide(is_chosen),
        })
    }
}

/// Why the planner had only one strategy for a join, if so.
fn reason_for_no_choice(join: &Join, facts: &JoinFacts) -> Option<StrategyReason> {
    // The notices about hints were given when the plan was made.
    let mut notices = Vec::new();
    if join.kind == JoinKind::NullAwareAnti && facts.has_keys {
        Some(StrategyReason::NotIn)
    } else if join.strategy.is_some_and(Strategy::is_indexed) {
        Some(StrategyReason::IndexSparesPairs)
    } else if required_strategy(facts, join.hints, &mut notices).is_some() {
        Some(StrategyReason::Hinted)
    } else if !facts.has_keys {
        Some(StrategyReason::NoEquality)
    } else {
        None
    }
}

/// The sides that Spark's adaptive execution may broadcast if they turn out to be small.
fn broadcast_candidates(
    join: &Join,
    inputs: &[Plan],
    profiles: &[Rc<Profile>],
) -> Vec<BroadcastCandidate> {
    if join.strategy != Some(Strategy::SortMerge) || join.is_hinted() {
        return Vec::new();
    }
    let mut candidates = Vec::new();
    for (side, profile) in Side::BOTH.into_iter().zip(profiles) {
        if join.kind.can_broadcast(side) {
            let columns = inputs[side.index()].columns.iter();
            let value_bytes: f64 = columns.map(|column| profile.width_of(column)).sum();
            candidates.push(BroadcastCandidate {
                side,
                rows: profile.rows(),
                bytes_per_row: ROW_OVERHEAD + value_bytes,
            });
        }
    }
    candidates
}
