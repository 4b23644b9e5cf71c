//! What a join costs on this engine, in nanoseconds, and which strategy is cheapest.
//! `docs/optimizer.md` says how the constants were measured.

use super::hints::JoinFacts;
use crate::plan::{Estimate, JoinKind, Side, Strategy};
use crate::settings::{self, Settings};

/// For each row, and for each of its bytes.
struct Rate(f64, f64);

const BUILD: Rate = Rate(40.0, 0.06);
const PROBE: Rate = Rate(4.0, 0.08);
const OUTPUT: Rate = Rate(0.0, 0.2);
const EXCHANGE: Rate = Rate(2.0, 0.09);
const SORT: Rate = Rate(26.0, 1.7);
/// Finding a row's group, with the bytes of its keys. Each group costs as a row that is built, twice.
const GROUP: Rate = Rate(3.0, 0.45);
/// For each row and each aggregate function.
const ACCUMULATE: f64 = 1.5;
/// For each pair of rows in a nested loop.
const COMPARE: f64 = 1.5;
/// Arbitrary. It keeps a cross product from being chosen to save a few microseconds.
const START_LOOP: f64 = 100_000.0;

/// A hash join cannot spill, its table needs room too, and several may be held at once.
const MEMORY_SHARE_OF_ONE_BUILD: f64 = 0.125;

/// The size of a join's input or output.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub rows: f64,
    pub bytes: f64,
    /// The size to allow for, if the rows are a guess.
    pub safe_bytes: f64,
}

pub struct CostModel {
    pub broadcast_bytes: f64,
    pub hash_bytes: f64,
}

impl From<Estimate> for Input {
    fn from(estimate: Estimate) -> Self {
        Self { rows: estimate.rows.unwrap_or(0.0), bytes: estimate.bytes, safe_bytes: estimate.safe_bytes }
    }
}

impl Rate {
    fn of(&self, input: Input) -> f64 {
        self.0 * input.rows + self.1 * input.bytes
    }
}

pub fn time_text(nanoseconds: f64) -> String {
    match nanoseconds / 1e6 {
        small @ ..0.1 => format!("{small:.3} ms"),
        medium @ ..1e4 => format!("{medium:.1} ms"),
        large => format!("{} s", crate::types::text::count_text(large / 1e3)),
    }
}

impl CostModel {
    pub fn new(settings: &Settings) -> Self {
        let hash_bytes = settings.memory_limit() * MEMORY_SHARE_OF_ONE_BUILD;
        Self { broadcast_bytes: settings.number(settings::BROADCAST_THRESHOLD).min(hash_bytes), hash_bytes }
    }

    /// Sides are judged by their safe sizes, so nothing is broadcast on a guess.
    fn cheapest(&self, sides: [Input; 2], has_keys: bool) -> Strategy {
        let side = if sides[0].safe_bytes < sides[1].safe_bytes { Side::Left } else { Side::Right };
        match sides[side as usize].safe_bytes {
            _ if !has_keys => Strategy::NestedLoop(side),
            bytes if bytes <= self.broadcast_bytes => Strategy::BroadcastHash(side),
            bytes if bytes <= self.hash_bytes => Strategy::ShuffledHash(side),
            _ => Strategy::SortMerge,
        }
    }

    pub fn join(&self, sides: [Input; 2], output: Input, has_keys: bool) -> f64 {
        OUTPUT.of(output) + Self::running(self.cheapest(sides, has_keys), sides)
    }

    pub fn grouping(rows: f64, groups: f64, key_bytes: f64, calls: usize) -> f64 {
        rows * (GROUP.0 + GROUP.1 * key_bytes + ACCUMULATE * calls as f64)
            + 2.0 * groups * (BUILD.0 + GROUP.1 * key_bytes)
    }

    /// Without the output, which costs every strategy the same.
    pub fn running(strategy: Strategy, sides: [Input; 2]) -> f64 {
        let both = |rate: Rate| rate.of(sides[0]) + rate.of(sides[1]);
        let hashed = |side: Side| BUILD.of(sides[side as usize]) + PROBE.of(sides[side.other() as usize]);
        match strategy {
            Strategy::BroadcastHash(side) => hashed(side),
            Strategy::ShuffledHash(side) => hashed(side) + both(EXCHANGE),
            Strategy::SortMerge => both(EXCHANGE) + both(SORT),
            Strategy::NestedLoop(_) | Strategy::Cartesian(_) => {
                START_LOOP + both(PROBE) + COMPARE * sides[0].rows * sides[1].rows
            }
        }
    }

    pub fn strategy(&self, join: &JoinFacts) -> Strategy {
        match self.cheapest(join.sides.map(Input::from), join.has_keys) {
            Strategy::NestedLoop(side)
                if *join.kind == JoinKind::Inner && join.sides[side as usize].safe_bytes > self.broadcast_bytes =>
            {
                Strategy::Cartesian(side)
            }
            strategy => strategy,
        }
    }
}
