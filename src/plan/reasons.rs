//! Why joins have their order and their strategies. The optimizer records these facts, and EXPLAIN
//! puts them into words.

use serde::{Deserialize, Serialize};

use super::{Estimate, Side, Strategy};

/// How a group of joins came to be in its order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderSearch {
    /// How many inputs the group joins.
    pub tables: usize,
    pub method: SearchMethod,
    /// Set if the cheapest order was given up for a safer one.
    pub avoided_risk: Option<AvoidedRisk>,
}

/// What a safe order costs, and the cheaper one that lost to it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AvoidedRisk {
    pub chosen: CostRange,
    pub rejected: CostRange,
}

/// An order's cost if its estimates hold, and if they are all at the high ends of their ranges.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CostRange {
    pub estimated: f64,
    pub high: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SearchMethod {
    /// costql tried every order without a cross product.
    Exhaustive(OrderCosts<f64>),
    /// costql joined the pair with the smallest result first, again and again.
    Greedy(SearchObstacle, OrderCosts<f64>),
    /// costql tried every order, and then changed the best so that it gains by a shortcut. The
    /// costs allow for the shortcuts.
    Regrafted(Shortcut, OrderCosts<f64>),
    /// The model of Spark ran its dynamic programming.
    Spark(OrderCosts<SparkCost>),
    /// The model of Spark left the order as it is written.
    SparkKeptWritten(SearchObstacle),
}

/// What makes an order cheaper than its joins alone would be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shortcut {
    RuntimeFilters,
    EarlyAggregation,
}

/// What the chosen and the written order cost. costql's costs are nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderCosts<Cost> {
    pub chosen: Cost,
    pub written: Cost,
}

/// Spark's cost of an order: what passes between its joins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SparkCost {
    pub rows: f64,
    pub bytes: f64,
}

/// What ruled out an exhaustive search.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SearchObstacle {
    /// There are more tables than this value of the setting `dp.threshold`.
    OverThreshold(usize),
    /// There are more tables than this, which no setting can raise.
    OverFixedLimit(usize),
    TooManyOrders,
    NeedsCrossProduct,
    MissingRowCount,
}

/// A second look at a join's strategy.
#[derive(Clone)]
pub struct Review {
    /// The estimates of the left and the right input.
    pub sides: [Estimate; 2],
    /// The strategies that were considered, the chosen one among them.
    pub alternatives: Vec<Alternative>,
    /// The sides of a sort-merge join that Spark could still decide to broadcast as it ran.
    pub broadcast_candidates: Vec<BroadcastCandidate>,
}

#[derive(Clone)]
pub struct Alternative {
    pub strategy: Strategy,
    pub is_chosen: bool,
    pub reason: Option<StrategyReason>,
    /// Only costql's planner has costs.
    pub cost: Option<StrategyCost>,
}

#[derive(Clone, Copy)]
pub struct StrategyCost {
    pub nanoseconds: f64,
    pub network_bytes: f64,
}

/// What speaks for or against a strategy.
#[derive(Clone, Copy)]
pub enum StrategyReason {
    /// NOT IN needs its whole subquery in one place.
    NotIn,
    Hinted,
    /// There is no equality to hash or sort on.
    NoEquality,
    /// An index answers conditions that would else be checked on many pairs of rows.
    IndexSparesPairs,
    /// If this side were broadcast, no worker could tell which of its rows have no match anywhere.
    UnmatchedRowsUnknown(Side),
    /// Spark broadcasts neither side of this kind of join.
    SparkCannotBroadcast,
    /// The broadcast threshold is negative.
    BroadcastsOff,
    /// How the size of the side to be broadcast compares with a limit.
    BroadcastSize {
        side: Side,
        bytes: f64,
        limit: f64,
        verdict: SizeVerdict,
    },
    /// Spark takes a broadcast wherever it can.
    BroadcastComesFirst,
    /// Whether the smaller side fits in the memory of the hash tables, one on each worker.
    HashTableMemory {
        fits: bool,
        limit: f64,
        has_workers: bool,
    },
    /// The setting `preferSortMergeJoin` is true.
    PrefersSortMerge,
    /// Whether one side is much the smaller and small in each partition, as Spark asks of a
    /// shuffled hash join.
    HasMuchSmallerSide(bool),
    /// Spark takes a hash join wherever it can.
    HashJoinComesFirst,
    WorksAtAnySize,
}

#[derive(Clone, Copy)]
pub enum SizeVerdict {
    WithinThreshold,
    OverThreshold,
    /// The estimate is within the threshold, but the high end of its range is not.
    RangeOverThreshold,
    /// It is over the memory that one hash table may take.
    OverMemory,
}

/// A side of a join, as costql's estimator sees it.
#[derive(Clone, Copy)]
pub struct BroadcastCandidate {
    pub side: Side,
    pub rows: f64,
    pub bytes_per_row: f64,
}
