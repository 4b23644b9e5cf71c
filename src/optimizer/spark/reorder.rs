//! Spark's two rules for the order of inner joins. One always avoids cross products, and the other
//! searches for the cheapest order if the CBO is on.

use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::estimate::Estimator;
use super::join::{JoinInput, estimate_join};
use super::statistics::PlanStats;
use crate::base::settings::{self, Settings};
use crate::expr::Column;
use crate::optimizer::region::{JoinTree, Reach, Region};
use crate::optimizer::set::LeafSet;
use crate::plan::reasons::{OrderCosts, OrderSearch, SearchMethod, SearchObstacle, SparkCost};
use crate::plan::{Join, JoinKind, Plan};

/// The most tables that are searched. Spark has no such limit, and would search for hours.
pub const MAX_SEARCHED_TABLES: usize = 16;
/// Spark leaves a join of two tables as it is.
const MIN_SEARCHED_TABLES: usize = 3;

/// A way to join a set of leaves.
struct Candidate {
    tree: JoinTree,
    leaves: LeafSet,
    /// The columns that are still needed above it.
    output: Vec<Column>,
    stats: PlanStats,
    /// The summed outputs of the joins in the tree, other than the topmost.
    cost: SparkCost,
}

/// The best candidate for each set of one size.
type Level = IndexMap<LeafSet, Rc<Candidate>>;

/// Keeps the written order, except that the next table is the first with a join condition.
pub fn avoid_cross_products(plan: Plan) -> Plan {
    let mut region = match Region::extract(plan, Reach::LeftDeep) {
        Ok(region) => region,
        Err(plan) => return plan.map_inputs(avoid_cross_products),
    };
    region.leaves = region
        .leaves
        .into_iter()
        .map(avoid_cross_products)
        .collect();

    let mut tree = JoinTree::Leaf(0);
    let mut joined = LeafSet::single(0);
    let mut waiting = (1..region.leaves.len()).collect_vec();
    while !waiting.is_empty() {
        let is_connected =
            |leaf: &usize| region.has_condition_between(joined, LeafSet::single(*leaf));
        let next = waiting.remove(waiting.iter().position(is_connected).unwrap_or(0));
        tree = JoinTree::join(tree, JoinTree::Leaf(next));
        joined = joined | LeafSet::single(next);
    }
    region.build(&tree, None)
}

/// Gives each region of inner joins its cheapest order, where Spark would search for it.
pub fn reorder_by_cost(plan: Plan, estimator: &Estimator, settings: &Settings) -> Plan {
    let reorder = |plan| reorder_by_cost(plan, estimator, settings);
    let mut region = match Region::extract(plan, Reach::Conditioned) {
        Ok(region) => region,
        Err(plan) => return plan.map_inputs(reorder),
    };
    region.leaves = region.leaves.into_iter().map(reorder).collect();
    let leaf_stats = region
        .leaves
        .iter_mut()
        .map(|leaf| estimator.annotate(leaf))
        .collect_vec();

    let mut tree = region.written.clone();
    let tables = region.leaves.len();
    if tables < MIN_SEARCHED_TABLES {
        return region.build(&tree, None);
    }

    let method = match try_search(&region, &leaf_stats, settings) {
        Ok(best) => {
            let written = candidate_for(&region, &region.written, &leaf_stats);
            tree = best.tree.clone();
            SearchMethod::Spark(OrderCosts {
                chosen: best.cost,
                written: written.cost,
            })
        }
        Err(obstacle) => SearchMethod::SparkKeptWritten(obstacle),
    };
    let search = OrderSearch {
        tables,
        method,
        avoided_risk: None,
    };
    region.build(&tree, Some(search))
}

/// The cheapest order, or the reason why Spark keeps the written one.
fn try_search(
    region: &Region,
    leaf_stats: &[PlanStats],
    settings: &Settings,
) -> Result<Rc<Candidate>, SearchObstacle> {
    let threshold = settings.count(settings::DP_THRESHOLD);
    if threshold < MAX_SEARCHED_TABLES && leaf_stats.len() > threshold {
        return Err(SearchObstacle::OverThreshold(threshold));
    }
    if leaf_stats.len() > MAX_SEARCHED_TABLES {
        return Err(SearchObstacle::OverFixedLimit(MAX_SEARCHED_TABLES));
    }
    if leaf_stats.iter().any(|stats| stats.rows.is_none()) {
        return Err(SearchObstacle::MissingRowCount);
    }
    let row_weight = settings.number(settings::CARD_WEIGHT);
    search(region, leaf_stats, row_weight).ok_or(SearchObstacle::NeedsCrossProduct)
}

/// Compares two costs by a weighted geometric mean of the ratios of their rows and their bytes.
fn is_cheaper(new: SparkCost, old: SparkCost, row_weight: f64) -> bool {
    let row_factor = (new.rows / old.rows).powf(row_weight);
    let byte_factor = (new.bytes / old.bytes).powf(1.0 - row_weight);
    old.rows > 0.0 && old.bytes > 0.0 && row_factor * byte_factor < 1.0
}

/// The cost of the tree that joins two candidates.
fn join_cost(left: &Candidate, right: &Candidate) -> SparkCost {
    let left = left.cost_as_input();
    let right = right.cost_as_input();
    SparkCost {
        rows: left.rows + right.rows,
        bytes: left.bytes + right.bytes,
    }
}

impl Candidate {
    fn leaf(region: &Region, leaf: usize, stats: PlanStats) -> Candidate {
        Candidate {
            tree: JoinTree::Leaf(leaf),
            leaves: LeafSet::single(leaf),
            output: region.leaves[leaf].columns.clone(),
            stats,
            cost: SparkCost::default(),
        }
    }

    fn join(region: &Region, left: &Candidate, right: &Candidate) -> Candidate {
        let conditions = region
            .conditions_between(left.leaves, right.leaves)
            .map(|condition| condition.unguarded().clone());
        let join = Join::new(JoinKind::Inner, conditions.collect());
        let joined_stats = estimate_join(&join, left.as_input(), right.as_input());

        let leaves = left.leaves | right.leaves;
        let needed = region.needed_above(leaves);
        let all_columns = [&left.output[..], &right.output].concat();
        let output = all_columns
            .iter()
            .filter(|column| needed.contains(*column))
            .cloned();
        let output = output.collect_vec();
        let exprs = output.iter().map(Column::expr).collect_vec();

        Candidate {
            tree: JoinTree::join(left.tree.clone(), right.tree.clone()),
            leaves,
            stats: joined_stats.projected(&all_columns, &output, &exprs),
            output,
            cost: join_cost(left, right),
        }
    }

    fn as_input(&self) -> JoinInput<'_> {
        JoinInput {
            stats: &self.stats,
            columns: &self.output,
        }
    }

    /// The cost with this tree's own output, which counts once another join is put on top.
    fn cost_as_input(&self) -> SparkCost {
        match self.tree {
            JoinTree::Leaf(_) => SparkCost::default(),
            JoinTree::Join(_) => SparkCost {
                rows: self.cost.rows + self.stats.rows.unwrap_or(0.0),
                bytes: self.cost.bytes + self.stats.bytes,
            },
        }
    }
}

/// The candidate for one given order.
fn candidate_for(region: &Region, tree: &JoinTree, leaf_stats: &[PlanStats]) -> Candidate {
    match tree {
        JoinTree::Leaf(leaf) => Candidate::leaf(region, *leaf, leaf_stats[*leaf].clone()),
        JoinTree::Join(sides) => {
            let left = candidate_for(region, &sides[0], leaf_stats);
            let right = candidate_for(region, &sides[1], leaf_stats);
            Candidate::join(region, &left, &right)
        }
    }
}

/// Dynamic programming over bushy trees without cross products. Level `n` holds the sets that take
/// `n` joins, and is built from the levels below it.
fn search(region: &Region, leaf_stats: &[PlanStats], row_weight: f64) -> Option<Rc<Candidate>> {
    let mut leaves = Level::new();
    for (leaf, stats) in leaf_stats.iter().cloned().enumerate() {
        leaves.insert(
            LeafSet::single(leaf),
            Rc::new(Candidate::leaf(region, leaf, stats)),
        );
    }

    let mut levels = vec![leaves];
    while levels.len() < region.leaves.len() {
        levels.push(next_level(region, &levels, row_weight));
    }
    let (_, best) = levels.pop()?.pop()?;
    Some(best)
}

/// Of equally cheap candidates the first stays, so the order of these loops is part of the model.
fn next_level(region: &Region, levels: &[Level], row_weight: f64) -> Level {
    let mut next = Level::new();
    let top = levels.len() - 1;
    for low in 0..=top / 2 {
        let high = top - low;
        for (position, one) in levels[low].values().enumerate() {
            crate::base::interrupt::checkpoint();

            // Within one level, each pair is taken once.
            let already_paired = if low == high { position } else { 0 };
            for (other_leaves, other) in levels[high].iter().skip(already_paired) {
                if other_leaves.intersects(one.leaves) {
                    continue;
                }
                // The side with more tables goes on the left.
                if low == high {
                    consider_join(region, one, other, row_weight, &mut next);
                } else {
                    consider_join(region, other, one, row_weight, &mut next);
                }
            }
        }
    }
    next
}

/// Puts the join of two candidates into `level`, if it has a condition and is its set's cheapest.
fn consider_join(
    region: &Region,
    left: &Candidate,
    right: &Candidate,
    row_weight: f64,
    level: &mut Level,
) {
    let leaves = left.leaves | right.leaves;
    let cost = join_cost(left, right);
    let is_cheapest = level
        .get(&leaves)
        .is_none_or(|best| is_cheaper(cost, best.cost, row_weight));
    if is_cheapest && region.has_condition_between(left.leaves, right.leaves) {
        level.insert(leaves, Rc::new(Candidate::join(region, left, right)));
    }
}
