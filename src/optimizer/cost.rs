//! What a join or an aggregate costs on this engine, and which strategy of a join is cheapest.
//!
//! A cost is a time in nanoseconds, summed over all threads and workers. `docs/optimizer.md` says
//! how the constants were measured.

use super::hints::JoinFacts;
use crate::base::settings::{self, Settings};
use crate::expr::AggregateCall;
use crate::plan::{Estimate, JoinKind, Side, Strategy};

/// What one step of an operator costs.
struct Rate {
    per_row: f64,
    per_byte: f64,
}

/// Putting a row into a hash table.
const BUILD: Rate = Rate {
    per_row: 40.0,
    per_byte: 0.06,
};
/// Looking a row up in a hash table.
const PROBE: Rate = Rate {
    per_row: 4.0,
    per_byte: 0.08,
};
/// Writing a row of a join's output.
const OUTPUT: Rate = Rate {
    per_row: 0.0,
    per_byte: 0.2,
};
/// Moving a row to the partition of its key.
const EXCHANGE: Rate = Rate {
    per_row: 2.0,
    per_byte: 0.09,
};
/// Writing a row to disk and reading it back, as a join does with both sides if it spills. It is
/// assumed from a hash, two copies, and a disk of 2 GB/s.
const SPILL: Rate = Rate {
    per_row: 15.0,
    per_byte: 1.0,
};
const SORT: Rate = Rate {
    per_row: 26.0,
    per_byte: 1.7,
};
/// Finding a row's group. Only the bytes of its keys count.
const FIND_GROUP: Rate = Rate {
    per_row: 3.0,
    per_byte: 0.45,
};
/// Adding one row to one aggregate function.
const ACCUMULATE: f64 = 1.5;
/// A DISTINCT call costs as much as this many others, since it looks each value up. It is assumed.
const DISTINCT_CALL: usize = 12;
/// Sending one byte from one worker to another. It is assumed from a 10-gigabit link.
const SEND_BYTE: f64 = 1.0;
/// Comparing one pair of rows in a nested loop.
const COMPARE_PAIR: f64 = 1.5;
/// One step of sorting the rows of a range join, or of searching them. It is assumed to be a
/// little dearer than a comparison, since each step waits for the one before.
const SEARCH_STEP: f64 = 3.0;
/// Starting a nested loop. It is arbitrary, and keeps a cross product from being chosen to save a
/// few microseconds.
const START_NESTED_LOOP: f64 = 100_000.0;

/// A join is expected to spill if its build side takes more than this share of the memory limit. Its
/// index needs room too, and several tables may be held at once.
const MEMORY_SHARE_OF_ONE_BUILD: f64 = 0.125;

/// A hedged size lies this share of the way from the estimate to the high end of its range. That is
/// about the mean of a log-normal distribution whose 95th percentile is ten times its median.
const HEDGE: f64 = 0.2;

/// The size of a join's input or output.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub rows: f64,
    pub bytes: f64,
    /// The bytes to allow for: those at the high end of the estimate's range.
    pub safe_bytes: f64,
}

pub struct CostModel {
    /// The most bytes that may be broadcast.
    pub broadcast_bytes: f64,
    /// The most bytes that one hash table may hold in each process.
    pub hash_bytes: f64,
    /// The number of workers, which is 1 without a cluster.
    pub workers: f64,
}

impl Size {
    /// The size of rows of `width` bytes each, whose number is certain.
    pub fn new(rows: f64, width: f64) -> Size {
        Size {
            rows,
            bytes: rows * width,
            safe_bytes: rows * width,
        }
    }

    /// The size of `factor` times as many rows.
    pub fn times(self, factor: f64) -> Size {
        Size {
            rows: self.rows * factor,
            bytes: self.bytes * factor,
            safe_bytes: self.safe_bytes * factor,
        }
    }

    /// The size to plan for, which allows for the chance that the estimate is too low.
    pub fn hedged(self) -> Size {
        self.with_bytes(self.bytes + HEDGE * (self.safe_bytes - self.bytes))
    }

    pub fn at_high_end(self) -> Size {
        self.with_bytes(self.safe_bytes)
    }

    /// As many rows of the same width as take `bytes`.
    fn with_bytes(self, bytes: f64) -> Size {
        let growth = if self.bytes > 0.0 {
            bytes / self.bytes
        } else {
            1.0
        };
        Size {
            rows: self.rows * growth,
            bytes,
            ..self
        }
    }
}

impl From<Estimate> for Size {
    fn from(estimate: Estimate) -> Size {
        Size {
            rows: estimate.rows.unwrap_or(0.0),
            bytes: estimate.bytes,
            safe_bytes: estimate.safe_bytes(),
        }
    }
}

impl Rate {
    fn cost(&self, size: Size) -> f64 {
        self.per_row * size.rows + self.per_byte * size.bytes
    }
}

impl CostModel {
    pub fn new(settings: &Settings) -> Self {
        let hash_bytes = settings.memory_limit() * MEMORY_SHARE_OF_ONE_BUILD;
        let threshold = settings.number(settings::BROADCAST_THRESHOLD);
        Self {
            broadcast_bytes: threshold.min(hash_bytes),
            hash_bytes,
            workers: settings.workers().count().max(1) as f64,
        }
    }

    pub fn is_local(&self) -> bool {
        self.workers == 1.0
    }

    /// Whether a side of a join can be broadcast. In one process any can, since the threads share
    /// one hash table and so know which of its rows found a match.
    pub fn may_broadcast(&self, kind: &JoinKind, side: Side) -> bool {
        self.is_local() || kind.can_broadcast(side)
    }

    /// The strategy for a join whose sides have been estimated. An inner join without keys is a
    /// Cartesian product, in place of a nested loop, if neither side is small enough to broadcast.
    pub fn choose_strategy(&self, join: &JoinFacts) -> Strategy {
        let strategy = self.cheapest_strategy(join.kind, join.sides.map(Size::from), join.has_keys);
        if let Strategy::NestedLoop(side) = strategy
            && *join.kind == JoinKind::Inner
            && join.sides[side.index()].safe_bytes() > self.broadcast_bytes
        {
            return Strategy::Cartesian(side);
        }
        strategy
    }

    /// Sides are compared by their hedged sizes, and are held to a limit by their safe sizes. So
    /// nothing is broadcast that may well be too large, and the side that is built is one that will
    /// not spill, if there is one. A hash join that spills still costs less than two sorts.
    pub fn cheapest_strategy(&self, kind: &JoinKind, sides: [Size; 2], has_keys: bool) -> Strategy {
        let bytes = |side: Side| sides[side.index()].safe_bytes;
        let [left, right] = sides.map(Size::hedged);
        let smaller = if left.bytes < right.bytes {
            Side::Left
        } else {
            Side::Right
        };
        let broadcast_side = [smaller, smaller.other()]
            .into_iter()
            .find(|side| bytes(*side) <= self.broadcast_bytes && self.may_broadcast(kind, *side));
        if !has_keys {
            return Strategy::NestedLoop(broadcast_side.unwrap_or(smaller));
        }

        let fitting_side = [smaller, smaller.other()]
            .into_iter()
            .find(|side| self.fits_in_memory(bytes(*side)));
        let shuffle = Strategy::ShuffledHash(fitting_side.unwrap_or(smaller));
        let Some(broadcast) = broadcast_side.map(Strategy::BroadcastHash) else {
            return shuffle;
        };
        if self.is_local()
            || self.strategy_cost(broadcast, sides) <= self.strategy_cost(shuffle, sides)
        {
            broadcast
        } else {
            shuffle
        }
    }

    /// Whether a shuffled join can hold a build side of so many bytes.
    pub fn fits_in_memory(&self, bytes: f64) -> bool {
        bytes <= self.hash_bytes * self.workers
    }

    /// The cost of an inner join by its cheapest strategy.
    pub fn join_cost(&self, sides: [Size; 2], output: Size, has_keys: bool) -> f64 {
        let strategy = self.cheapest_strategy(&JoinKind::Inner, sides, has_keys);
        OUTPUT.cost(output) + self.strategy_cost(strategy, sides)
    }

    /// The cost of an inner join without keys, whose conditions an index can answer.
    pub fn indexed_join_cost(&self, sides: [Size; 2], output: Size) -> f64 {
        let nested_loop = self.cheapest_strategy(&JoinKind::Inner, sides, false);
        OUTPUT.cost(output) + self.cost_with_index(nested_loop, sides, output)
    }

    /// The cost of a `nested_loop`, or of the range join in its place if that is less.
    pub fn cost_with_index(&self, nested_loop: Strategy, sides: [Size; 2], output: Size) -> f64 {
        let indexed = nested_loop
            .build_side()
            .map_or(nested_loop, Strategy::Range);
        let with_index = self.strategy_cost(indexed, sides) + COMPARE_PAIR * output.rows;
        with_index.min(self.strategy_cost(nested_loop, sides))
    }

    /// The cost of writing the rows that an operator outputs.
    pub fn output_cost(output: Size) -> f64 {
        OUTPUT.cost(output)
    }

    /// The number of calls without DISTINCT that cost as much as `calls`.
    pub fn plain_calls_for<'a>(calls: impl IntoIterator<Item = &'a AggregateCall>) -> usize {
        let calls = calls.into_iter();
        let weights = calls.map(|call| if call.distinct { DISTINCT_CALL } else { 1 });
        weights.sum()
    }

    /// The cost of an aggregate with `calls` functions, whose keys take `key_bytes` in each row.
    /// Each group is put into a hash table twice, by the partial step and by the final one.
    pub fn aggregate_cost(rows: f64, groups: f64, key_bytes: f64, calls: usize) -> f64 {
        let key_cost = FIND_GROUP.per_byte * key_bytes;
        let row_cost = FIND_GROUP.per_row + key_cost + ACCUMULATE * calls as f64;
        rows * row_cost + 2.0 * groups * (BUILD.per_row + key_cost)
    }

    /// The cost of a join without that of its output, which is the same for every strategy.
    pub fn strategy_cost(&self, strategy: Strategy, sides: [Size; 2]) -> f64 {
        SEND_BYTE * self.sent_bytes(strategy, sides) + self.processor_cost(strategy, sides)
    }

    /// The bytes that a join sends over the network. A broadcast goes to every other worker, and a
    /// shuffled row goes to another unless it is at its own already.
    pub fn sent_bytes(&self, strategy: Strategy, sides: [Size; 2]) -> f64 {
        if self.is_local() {
            return 0.0;
        }
        let other_workers = self.workers - 1.0;
        match strategy.build_side() {
            Some(side) if !strategy.is_shuffled() => sides[side.index()].bytes * other_workers,
            _ => (sides[0].bytes + sides[1].bytes) * other_workers / self.workers,
        }
    }

    fn processor_cost(&self, strategy: Strategy, sides: [Size; 2]) -> f64 {
        let on_both_sides = |rate: Rate| rate.cost(sides[0]) + rate.cost(sides[1]);
        let build = |side: Side| BUILD.cost(sides[side.index()]);
        let hash_join = |side: Side| build(side) + PROBE.cost(sides[side.other().index()]);

        match strategy {
            Strategy::BroadcastHash(side) if self.is_local() => hash_join(side),
            // Every other worker builds a table of its own.
            Strategy::BroadcastHash(side) => hash_join(side) + build(side) * (self.workers - 1.0),
            Strategy::ShuffledHash(side) => {
                let mut cost = hash_join(side);
                // In one process the threads share a table, and no row is moved.
                if !self.is_local() {
                    cost += on_both_sides(EXCHANGE);
                }
                if !self.fits_in_memory(sides[side.index()].bytes) {
                    cost += on_both_sides(SPILL);
                }
                cost
            }
            Strategy::SortMerge => on_both_sides(EXCHANGE) + on_both_sides(SORT),
            Strategy::Range(side) | Strategy::Disjunctive(side) => {
                let [built, probed] = [side, side.other()].map(|side| sides[side.index()].rows);
                let steps = built.max(1.0).log2() * (built * self.workers + probed);
                START_NESTED_LOOP + hash_join(side) + SEARCH_STEP * steps
            }
            Strategy::NestedLoop(_) | Strategy::Cartesian(_) => {
                let comparisons = COMPARE_PAIR * sides[0].rows * sides[1].rows;
                START_NESTED_LOOP + on_both_sides(PROBE) + comparisons
            }
        }
    }
}
