//! Joins: their kinds, their keys, and the ways to run them.

use serde::{Deserialize, Serialize};

use super::reasons::{OrderCosts, OrderSearch, Review};
use crate::expr::{Column, Comparison, Expr};

#[derive(Clone, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinKind,
    pub conditions: Vec<Expr>,
    /// For the mark join of IN, how many of the last conditions are its equalities. Only the binder
    /// reads it.
    pub compared: usize,
    /// The strategies that the query asks for, for the left and the right side.
    pub hints: [Option<JoinHint>; 2],
    /// Whether the query says CROSS JOIN, or the join is one that costql added.
    pub may_cross: bool,
    /// For each side, whether costql's planner has put an aggregate in it that the query has above
    /// the join.
    pub is_grouped_early: [bool; 2],
    /// The optimizer chooses it.
    pub strategy: Option<Strategy>,
    /// On the topmost join of a group, how the group was ordered.
    pub search: Option<Box<OrderSearch>>,
    /// On the topmost of some outer joins that can be nested in other ways, how one was chosen.
    pub nesting: Option<Box<NestingSearch>>,
    /// Why it has its strategy. It is worked out only for EXPLAIN.
    #[serde(skip)]
    pub review: Option<Review>,
}

/// How some outer joins came to be nested as they are.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct NestingSearch {
    /// How many inputs they and the joins among them have.
    pub tables: usize,
    /// How many nestings were planned, the written one among them.
    pub compared: usize,
    pub costs: OrderCosts<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
    /// NOT IN: an anti join on one equality, in which a NULL on either side counts as a match.
    NullAwareAnti,
    /// Gives each left row, and in this column whether it has a match.
    Mark(Column),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    Left,
    Right,
}

/// A strategy that a query asks for. Where the two sides disagree, the earlier variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum JoinHint {
    Broadcast,
    Merge,
    ShuffleHash,
    ReplicateNestedLoop,
}

/// How a join is run. The side that a variant names is the build side, which is held in memory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Strategy {
    BroadcastHash(Side),
    ShuffledHash(Side),
    SortMerge,
    NestedLoop(Side),
    Cartesian(Side),
    /// Searches a sorted index of the build side by inequalities, within any equal keys.
    Range(Side),
    /// Searches an index of the build side for each branch of an OR.
    Disjunctive(Side),
}

/// An equality between an expression on each side of a join.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JoinKey {
    pub left: Expr,
    pub right: Expr,
    /// Whether NULL equals NULL, as with `<=>`.
    pub null_safe: bool,
}

impl Side {
    pub const BOTH: [Side; 2] = [Side::Left, Side::Right];

    /// Its position among a join's inputs.
    pub fn index(self) -> usize {
        self as usize
    }

    pub fn other(self) -> Side {
        if self == Side::Left {
            Side::Right
        } else {
            Side::Left
        }
    }
}

impl Strategy {
    /// Spark's name.
    pub fn name(self) -> &'static str {
        match self {
            Strategy::BroadcastHash(_) => "BroadcastHashJoin",
            Strategy::ShuffledHash(_) => "ShuffledHashJoin",
            Strategy::SortMerge => "SortMergeJoin",
            Strategy::NestedLoop(_) => "BroadcastNestedLoopJoin",
            Strategy::Cartesian(_) => "CartesianProduct",
            Strategy::Range(_) => "BroadcastRangeJoin",
            Strategy::Disjunctive(_) => "BroadcastDisjunctiveJoin",
        }
    }

    /// Whether both sides are partitioned by their keys.
    pub fn is_shuffled(self) -> bool {
        matches!(self, Strategy::ShuffledHash(_) | Strategy::SortMerge)
    }

    /// Whether it takes the conditions as they are, and needs no equality. It compares every pair
    /// of rows, unless it is indexed.
    pub fn is_nested_loop(self) -> bool {
        self.is_indexed() || matches!(self, Strategy::NestedLoop(_) | Strategy::Cartesian(_))
    }

    /// Whether it finds its pairs as a [`Lookup`](super::lookup::Lookup) says.
    pub fn is_indexed(self) -> bool {
        matches!(self, Strategy::Range(_) | Strategy::Disjunctive(_))
    }

    pub fn build_side(self) -> Option<Side> {
        match self {
            Strategy::BroadcastHash(side)
            | Strategy::ShuffledHash(side)
            | Strategy::NestedLoop(side)
            | Strategy::Cartesian(side)
            | Strategy::Range(side)
            | Strategy::Disjunctive(side) => Some(side),
            Strategy::SortMerge => None,
        }
    }
}

impl JoinHint {
    pub const NAMES: [(&str, JoinHint); 8] = [
        ("BROADCAST", JoinHint::Broadcast),
        ("BROADCASTJOIN", JoinHint::Broadcast),
        ("MAPJOIN", JoinHint::Broadcast),
        ("MERGE", JoinHint::Merge),
        ("SHUFFLE_MERGE", JoinHint::Merge),
        ("MERGEJOIN", JoinHint::Merge),
        ("SHUFFLE_HASH", JoinHint::ShuffleHash),
        ("SHUFFLE_REPLICATE_NL", JoinHint::ReplicateNestedLoop),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES
            .iter()
            .find(|(_, hint)| *hint == self)
            .map_or("", |(name, _)| name)
    }
}

impl JoinKind {
    /// The columns that it outputs, given those of its inputs.
    pub fn output(&self, left: &[Column], right: &[Column]) -> Vec<Column> {
        match self {
            JoinKind::Semi | JoinKind::Anti | JoinKind::NullAwareAnti => left.to_vec(),
            JoinKind::Mark(mark) => [left, std::slice::from_ref(mark)].concat(),
            _ => [left, right].concat(),
        }
    }

    /// Whether a row of `side` can be output without a match.
    pub fn keeps_unmatched(&self, side: Side) -> bool {
        match self {
            JoinKind::Inner | JoinKind::Semi => false,
            JoinKind::Full => true,
            JoinKind::Right => side == Side::Right,
            _ => side == Side::Left,
        }
    }

    /// Whether the columns of `side` can be filled with NULLs.
    pub fn pads(&self, side: Side) -> bool {
        self.outputs_right() && self.keeps_unmatched(side.other())
    }

    /// Whether `side` may be copied to every worker. It may not if its rows are output by whether
    /// they have a match, since no worker could tell whether another found one.
    pub fn can_broadcast(&self, side: Side) -> bool {
        !self.keeps_unmatched(side) && (side == Side::Right || self.outputs_right())
    }

    pub fn outputs_right(&self) -> bool {
        matches!(
            self,
            JoinKind::Inner | JoinKind::Left | JoinKind::Right | JoinKind::Full
        )
    }

    /// The name that Spark gives it.
    pub fn name(&self) -> &'static str {
        match self {
            JoinKind::Inner => "Inner",
            JoinKind::Left => "LeftOuter",
            JoinKind::Right => "RightOuter",
            JoinKind::Full => "FullOuter",
            JoinKind::Semi => "LeftSemi",
            JoinKind::Anti | JoinKind::NullAwareAnti => "LeftAnti",
            JoinKind::Mark(_) => "ExistenceJoin",
        }
    }
}

impl JoinKey {
    /// `condition` as a key, if each of its sides reads one input.
    pub fn of(condition: &Expr, left: &[Column], right: &[Column]) -> Option<JoinKey> {
        let Expr::Compare(comparison, first, second) = condition else {
            return None;
        };
        let null_safe = match comparison {
            Comparison::Eq => false,
            Comparison::NullSafeEq => true,
            _ => return None,
        };
        let is_key_of = |expr: &Expr, input: &[Column]| {
            expr.reads_any(input) && expr.reads_only(input) && !expr.is_volatile()
        };
        for (left_key, right_key) in [(first, second), (second, first)] {
            if is_key_of(left_key, left) && is_key_of(right_key, right) {
                return Some(JoinKey {
                    left: Expr::clone(left_key),
                    right: Expr::clone(right_key),
                    null_safe,
                });
            }
        }
        None
    }

    pub fn side(&self, side: Side) -> &Expr {
        if side == Side::Left {
            &self.left
        } else {
            &self.right
        }
    }
}

impl Join {
    pub fn new(kind: JoinKind, conditions: Vec<Expr>) -> Join {
        Join {
            kind,
            conditions,
            compared: 0,
            is_grouped_early: [false, false],
            hints: [None, None],
            may_cross: true,
            strategy: None,
            search: None,
            nesting: None,
            review: None,
        }
    }

    pub fn is_hinted(&self) -> bool {
        self.hints.iter().any(Option::is_some)
    }

    /// Splits the conditions into the keys and the rest, given the columns of the inputs.
    pub fn split(&self, left: &[Column], right: &[Column]) -> (Vec<JoinKey>, Vec<Expr>) {
        let mut keys = Vec::new();
        let mut rest = Vec::new();
        for condition in &self.conditions {
            match JoinKey::of(condition, left, right) {
                Some(key) => keys.push(key),
                None => rest.push(condition.clone()),
            }
        }
        (keys, rest)
    }
}
