//! What an order costs once run-time filters and early aggregation are allowed for.
//!
//! Dynamic programming cannot price either, since both make a join's cost depend on the joins above
//! it. A filter from the last join thins the scan at the bottom, and with it every join in between
//! (Ding, Chaudhuri and Narasayya, "Bitvector-aware Query Optimization for Decision Support
//! Queries", 2020). So whole trees are costed here, from the top down, and `regraft.rs` looks for a
//! cheaper one near the best that DPhyp found.
//!
//! A filter is counted where `physical/runtime_filters.rs` would place one. It shrinks each subtree
//! that holds a filtered scan to the share of the probe side that its join keeps. Decoding is not
//! counted, since testing the keys takes about as long as skipping the other rows saves.
//!
//! That share is the filter's only if the join has one condition. Filters test each key by itself:
//! a join on item and week may keep a row in 20,000, while its two filters pass one in eight. Such
//! filters get the benefit of the [`Doubt`] in the order that is to be beaten, and in no other.
//!
//! A subtree may be grouped where `eager/` could group it. Whether that pays depends on the joins
//! above, so each subtree offers them a few [`Way`]s to compute it: dearer ones give fewer rows.

use std::cell::{Cell, RefCell};

use foldhash::HashMap;
use itertools::{Itertools, iproduct};

use super::Search;
use crate::optimizer::cost::{CostModel, Size};
use crate::optimizer::eager::{MIN_ROWS_PER_GROUP, MIN_SAVING};
use crate::optimizer::physical::runtime_filters::{filtering_side, kept_share, min_scanned_rows};
use crate::optimizer::region::JoinTree;
use crate::optimizer::set::LeafSet;
use crate::plan::{JoinKind, Side};

/// The most ways that a subtree offers.
const MAX_WAYS: usize = 4;
/// The groups of fewer rows than this are not counted, since that takes time.
const MIN_GROUPED_ROWS: f64 = 10_000.0;

/// The shortcuts that a region's joins could take.
pub struct Shortcuts<'a> {
    pub filter_paths: Vec<FilterPath>,
    pub aggregate: Option<AggregateAbove<'a>>,
}

/// A key by which a build side that holds the leaves `from` could filter a scan in the leaf `to`.
pub struct FilterPath {
    pub from: LeafSet,
    pub to: usize,
    pub scanned_rows: f64,
}

/// The aggregate that reads a region's output.
pub struct AggregateAbove<'a> {
    pub calls: usize,
    /// What it spends on each row that it reads.
    pub cost_per_row: f64,
    /// Whether both sides of a join may be grouped, as for a lone `count(*)`.
    pub may_group_both_sides: bool,
    /// The keys by which a set would be grouped, if it may be.
    pub keys_of: Box<dyn Fn(LeafSet) -> Option<GroupKeys> + 'a>,
}

#[derive(Clone, Copy)]
pub struct GroupKeys {
    /// The most groups that they can make.
    pub combinations: f64,
    /// Their bytes in each row.
    pub width: f64,
}

/// A way to compute a subtree.
#[derive(Clone, Copy)]
pub(super) struct Way {
    pub cost: f64,
    /// The rows that it gives, divided by those without any grouping.
    row_ratio: f64,
}

/// A run-time filter that leaves `share` of the rows of each subtree with one of the `targets`.
#[derive(Clone, Copy)]
struct Thinning {
    probe_side: Side,
    targets: LeafSet,
    share: f64,
}

/// What to assume of the filters of a join with several conditions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Doubt {
    /// They drop all that the join would.
    Hopeful,
    /// They drop nothing.
    Wary,
}

/// Costs whole trees.
pub(super) struct TreeCosts<'a> {
    search: &'a Search<'a>,
    shortcuts: &'a Shortcuts<'a>,
    doubt: Cell<Doubt>,
    sizes: RefCell<HashMap<LeafSet, Size>>,
    keys: RefCell<HashMap<LeafSet, Option<GroupKeys>>>,
}

impl Way {
    pub fn groups_early(self) -> bool {
        self.row_ratio < 1.0
    }
}

impl<'a> TreeCosts<'a> {
    pub fn new(search: &'a Search<'a>, shortcuts: &'a Shortcuts<'a>) -> Self {
        Self {
            search,
            shortcuts,
            doubt: Cell::new(Doubt::Wary),
            sizes: RefCell::default(),
            keys: RefCell::default(),
        }
    }

    /// The cheapest way to compute all of `tree`, and to feed its rows to the aggregate above.
    pub fn cheapest_way(&self, tree: &JoinTree, doubt: Doubt) -> Way {
        self.doubt.set(doubt);
        let leaves = self.search.graph.all;
        let aggregate = self.shortcuts.aggregate.as_ref();
        let cost_per_row = aggregate.map_or(0.0, |aggregate| aggregate.cost_per_row);
        let cost_above = cost_per_row * self.size(leaves).rows;
        let with_cost_above = |way: Way| Way {
            cost: way.cost + way.row_ratio * cost_above,
            ..way
        };
        self.ways(tree, leaves, &mut Vec::new())
            .into_iter()
            .map(with_cost_above)
            .min_by(|a, b| a.cost.total_cmp(&b.cost))
            .expect("a tree can be computed")
    }

    fn size(&self, leaves: LeafSet) -> Size {
        let mut sizes = self.sizes.borrow_mut();
        *sizes
            .entry(leaves)
            .or_insert_with(|| self.search.size(leaves))
    }

    /// The ways to compute a subtree of `leaves`, under the `filters` of the joins above it.
    fn ways(&self, tree: &JoinTree, leaves: LeafSet, filters: &mut Vec<Thinning>) -> Vec<Way> {
        let output = self.size(leaves).times(share_left(leaves, filters));
        let mut ways = match tree {
            JoinTree::Leaf(_) => vec![Way {
                cost: CostModel::output_cost(output),
                row_ratio: 1.0,
            }],
            JoinTree::Join(sides) => self.ways_to_join(sides, output, filters),
        };
        self.add_grouped_way(&mut ways, leaves, output.rows);
        ways
    }

    fn ways_to_join(
        &self,
        trees: &[JoinTree; 2],
        output: Size,
        filters: &mut Vec<Thinning>,
    ) -> Vec<Way> {
        let Search { graph, model, .. } = self.search;
        let sets = trees.each_ref().map(JoinTree::leaves);
        let sizes = sets.map(|set| self.size(set));
        let has_keys = graph.has_keys(sets[0], sets[1]);
        let kind = match &graph.attachments[sets[1].first()] {
            Some(join) if sets[1].len() == 1 => &join.kind,
            _ => &JoinKind::Inner,
        };

        let thinning = self.thinning(kind, sets, sizes, has_keys);
        let [(left_ways, left_share), (right_ways, right_share)] = Side::BOTH.map(|side| {
            let filters_above = filters.len();
            filters.extend(thinning.filter(|filter| filter.probe_side == side));
            let ways = self.ways(&trees[side.index()], sets[side.index()], filters);
            let share = share_left(sets[side.index()], filters);
            filters.truncate(filters_above);
            (ways, share)
        });

        let aggregate = self.shortcuts.aggregate.as_ref();
        let may_group_both = *kind == JoinKind::Inner
            && aggregate.is_some_and(|aggregate| aggregate.may_group_both_sides);
        let mut ways = Vec::new();
        for (left, right) in iproduct!(&left_ways, &right_ways) {
            if left.groups_early() && right.groups_early() && !may_group_both {
                continue;
            }
            // The strategy follows from the estimates, which know of groupings but not of filters.
            let estimated = [
                sizes[0].times(left.row_ratio),
                sizes[1].times(right.row_ratio),
            ];
            let strategy = model.cheapest_strategy(kind, estimated, has_keys);
            let thinned = [
                estimated[0].times(left_share),
                estimated[1].times(right_share),
            ];
            let row_ratio = left.row_ratio * right.row_ratio;
            let joined = output.times(row_ratio);
            let pairing_cost = if !has_keys && graph.can_index(sets[0], sets[1]) {
                model.cost_with_index(strategy, thinned, joined)
            } else {
                model.strategy_cost(strategy, thinned)
            };
            let own_cost = pairing_cost + CostModel::output_cost(joined);
            ways.push(Way {
                cost: left.cost + right.cost + own_cost,
                row_ratio,
            });
        }
        ways
    }

    /// The run-time filters of one join, taken together.
    fn thinning(
        &self,
        kind: &JoinKind,
        sets: [LeafSet; 2],
        sizes: [Size; 2],
        has_keys: bool,
    ) -> Option<Thinning> {
        let model = self.search.model;
        let strategy = model.cheapest_strategy(kind, sizes, has_keys);
        let rows = sizes.map(|size| size.rows);
        let output_rows = self.size(sets[0] | sets[1]).rows;
        let build_side = filtering_side(kind, strategy, rows, output_rows, !model.is_local())?;
        let probe_side = build_side.other();
        let share = kept_share(kind, build_side, rows[probe_side.index()], output_rows)?;

        if self.doubt.get() == Doubt::Wary
            && self.search.graph.condition_count(sets[0], sets[1]) > 1
        {
            return None;
        }

        let min_rows = min_scanned_rows(rows[build_side.index()]);
        let is_taken = |path: &&FilterPath| {
            sets[build_side.index()].contains_all(path.from)
                && sets[probe_side.index()].contains(path.to)
                && path.scanned_rows >= min_rows
        };
        let paths = self.shortcuts.filter_paths.iter().filter(is_taken);
        Some(Thinning {
            probe_side,
            targets: paths.map(|path| path.to).collect(),
            share,
        })
    }

    /// Adds the cheapest way that ends by grouping the subtree, which has `thinned_rows` if nothing
    /// in it is grouped. Then drops the ways that are not worth offering.
    fn add_grouped_way(&self, ways: &mut Vec<Way>, leaves: LeafSet, thinned_rows: f64) {
        let Some(aggregate) = &self.shortcuts.aggregate else {
            return;
        };
        if let Some(keys) = self.group_keys(aggregate, leaves) {
            let row_ratio = keys.combinations / self.size(leaves).rows;
            let groups = thinned_rows * row_ratio;
            let grouped = |way: &Way| {
                let rows = thinned_rows * way.row_ratio;
                let cost = CostModel::aggregate_cost(rows, groups, keys.width, aggregate.calls);
                // A grouping that saves less than the least saving will not be made.
                way.cost + cost + MIN_SAVING
            };
            let least_cost = ways
                .iter()
                .filter(|way| way.row_ratio >= MIN_ROWS_PER_GROUP * row_ratio)
                .map(grouped)
                .min_by(f64::total_cmp);
            ways.extend(least_cost.map(|cost| Way { cost, row_ratio }));
        }
        keep_best_ways(ways);
    }

    fn group_keys(&self, aggregate: &AggregateAbove, leaves: LeafSet) -> Option<GroupKeys> {
        let graph = self.search.graph;
        if leaves == graph.all
            || graph.is_lone_attachment(leaves)
            || self.size(leaves).rows < MIN_GROUPED_ROWS
        {
            return None;
        }
        let mut keys = self.keys.borrow_mut();
        *keys
            .entry(leaves)
            .or_insert_with(|| (aggregate.keys_of)(leaves))
    }
}

/// The share of the rows of a subtree that `filters` leave.
fn share_left(leaves: LeafSet, filters: &[Thinning]) -> f64 {
    let applied = filters
        .iter()
        .filter(|filter| filter.targets.intersects(leaves));
    applied.map(|filter| filter.share).product()
}

/// Keeps the ways that give fewer rows than every cheaper one: the cheapest few of them, and the
/// one with the fewest rows.
fn keep_best_ways(ways: &mut Vec<Way>) {
    if ways.len() < 2 {
        return;
    }
    let mut kept: Vec<Way> = Vec::new();
    for way in ways.iter().sorted_by(|a, b| a.cost.total_cmp(&b.cost)) {
        if kept
            .last()
            .is_none_or(|last| way.row_ratio < last.row_ratio)
        {
            kept.truncate(MAX_WAYS - 1);
            kept.push(*way);
        }
    }
    *ways = kept;
}
