//! Plans one region of joins: prepares its leaves, connects the estimator to the search, and builds
//! the chosen order with an estimate on each join.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::rc::Rc;
use std::slice;

use itertools::Itertools;

use super::leaf_order::canonical_order;
use super::{CostqlPlanner, Planned, Signature};
use crate::base::settings;
use crate::expr::{Column, Expr};
use crate::optimizer::cost::Size;
use crate::optimizer::eager::{can_group_by, rows_of};
use crate::optimizer::estimate::{Detail, Profile, ROW_OVERHEAD, SetEstimator, profile_in_detail};
use crate::optimizer::join_order::shortcuts::Shortcuts;
use crate::optimizer::join_order::{JoinGraph, search};
use crate::optimizer::region::{JoinTree, Region, RegionPart};
use crate::optimizer::set::LeafSet;
use crate::plan::reasons::OrderSearch;
use crate::plan::{Join, Node, Plan, Source};

/// The joins of a region with up to this many leaves are estimated in full. In a larger one, an
/// estimate is pieced together from sets of `LARGE_REGION_DEPTH` leaves.
const MAX_FULLY_ESTIMATED: usize = 16;
const LARGE_REGION_DEPTH: usize = 3;

/// In a region with up to this many leaves, two that have at most `MAX_CHEAP_PAIRS` pairs of rows
/// may be joined without a condition.
const MAX_LEAVES_FOR_CHEAP_PRODUCTS: usize = 6;
const MAX_CHEAP_PAIRS: f64 = 16.0;

/// The budget for comparing samples: the sampled rows of a region, each counted once for each leaf
/// that its own shares a key with.
const MAX_COMPARED_ROWS: usize = 2_000_000;
/// Thinned samples are not kept for the next query, so their budget is smaller.
const MAX_THINNED_ROWS: usize = MAX_COMPARED_ROWS / 4;

/// The right side of a semi or anti join loses its duplicates if it has at least this many rows,
/// and `MIN_COPIES` of each.
const MIN_ROWS_TO_DEDUPLICATE: f64 = 50_000.0;
const MIN_COPIES: f64 = 20.0;
/// A DISTINCT that the query has there is dropped if each row has at most this many copies.
const MAX_IDLE_COPIES: f64 = 2.0;

/// A column of a leaf that joins have to pass on.
struct CarriedColumn {
    leaf: usize,
    /// The leaves that must all be joined before it can be dropped. It is `None` if the region
    /// outputs the column.
    needed_until: Option<LeafSet>,
    width: f64,
}

impl CarriedColumn {
    fn is_output_of(&self, set: LeafSet) -> bool {
        let is_used_up = self
            .needed_until
            .is_some_and(|readers| set.contains_all(readers));
        set.contains(self.leaf) && !is_used_up
    }
}

impl CostqlPlanner<'_> {
    pub(super) fn plan_region(&mut self, mut region: Region) -> Planned {
        let aggregate = self.aggregate_above.take();
        let profiles = self.plan_leaves(&mut region);
        let order = canonical_order(&region, &profiles);
        region.renumber(&order);
        let profiles = order
            .iter()
            .map(|leaf| profiles[*leaf].clone())
            .collect_vec();

        let mut graph = JoinGraph::new(&region);
        let profiles = thinned_to_budget(&graph, profiles);
        allow_cheap_products(&mut graph, &profiles);
        let counts = self.counted_sets(&region, &graph);
        let estimator = SetEstimator::new(&graph, &profiles).with_counts(counts);

        let leaf_count = profiles.len();
        let mut tree = region.written.clone();
        let mut report = None;
        if self.settings.is_on(settings::JOIN_REORDER) {
            let shortcuts = self.shortcuts(&region, &graph, &profiles, aggregate);
            let (best, how) = self.search_order(&region, &graph, &estimator, shortcuts.as_ref());
            region.predicates = graph.predicates_for(&best);
            tree = best;
            // Two leaves have no order to speak of.
            report = (leaf_count > 2).then_some(how);
        }

        let depth = if leaf_count > MAX_FULLY_ESTIMATED {
            LARGE_REGION_DEPTH
        } else {
            leaf_count
        };
        let plan = region.build_annotated(&tree, report, &mut |plan, part| {
            self.estimate_part(plan, part, &estimator, depth);
        });
        self.record(plan, estimator.output_profile(depth))
    }

    /// Plans each leaf of a region, and returns their profiles.
    fn plan_leaves(&mut self, region: &mut Region) -> Vec<Rc<Profile>> {
        let mut profiles = Vec::new();
        for leaf in &mut region.leaves {
            let planned = self.visit(mem::take(leaf));
            *leaf = planned.plan;
            profiles.push(planned.profile);
        }

        for (index, leaf) in region.leaves.iter_mut().enumerate() {
            if let Some(join) = &region.attachments[index] {
                *leaf = self.deduplicated(mem::take(leaf), &profiles[index], join);
            }
        }
        profiles
    }

    /// The right side of a semi or anti join, without its duplicates if it is mostly those. A hash
    /// join would pair each of them with every left row of that key.
    fn deduplicated(&self, mut right: Plan, profile: &Rc<Profile>, join: &Join) -> Plan {
        let do_duplicates_matter =
            join.kind.outputs_right() || join.conditions.iter().any(Expr::is_volatile);
        let can_group = !right.columns.is_empty() && right.columns.iter().all(can_group_by);
        if do_duplicates_matter || !can_group || profile.rows() < MIN_ROWS_TO_DEDUPLICATE {
            return right;
        }
        if drop_idle_distinct(&mut right) {
            return right;
        }

        let mut distinct = right.distinct();
        let distinct_profile = profile_in_detail(&distinct, slice::from_ref(profile), Detail::Size);
        if distinct_profile.rows() * MIN_COPIES <= profile.rows() {
            distinct.estimate = Some(distinct_profile.estimate());
            self.aggregate_eagerly(distinct)
        } else {
            distinct.inputs.remove(0)
        }
    }

    fn search_order(
        &self,
        region: &Region,
        graph: &JoinGraph,
        estimator: &SetEstimator,
        shortcuts: Option<&Shortcuts>,
    ) -> (JoinTree, OrderSearch) {
        let columns = self.carried_columns(region, graph);
        let sizer = |set: LeafSet, depth: usize| {
            let output = columns.iter().filter(|column| column.is_output_of(set));
            let width = ROW_OVERHEAD + output.map(|column| column.width).sum::<f64>();
            let estimate = estimator.estimate(set, depth);
            Size {
                rows: estimate.rows,
                bytes: estimate.rows * width,
                safe_bytes: estimate.spread.high_end(estimate.rows) * width,
            }
        };
        let max_exhaustive = self.settings.count(settings::DP_THRESHOLD);
        search(
            graph,
            &self.model,
            &sizer,
            max_exhaustive,
            &region.written,
            shortcuts,
        )
    }

    /// The leaves' columns that the region's joins read or that it outputs.
    fn carried_columns(&self, region: &Region, graph: &JoinGraph) -> Vec<CarriedColumn> {
        let readers = column_readers(graph);
        let output: HashSet<&Column> = region.output.iter().collect();

        let mut carried = Vec::new();
        for (leaf, plan) in region.leaves.iter().enumerate() {
            for column in &plan.columns {
                let needed_until = if output.contains(column) {
                    None
                } else if let Some(leaves) = readers.get(column) {
                    Some(*leaves)
                } else {
                    continue;
                };
                carried.push(CarriedColumn {
                    leaf,
                    needed_until,
                    width: self.width(column),
                });
            }
        }
        carried
    }

    /// Gives an operator of a rebuilt region its estimate, and remembers its profile.
    fn estimate_part(
        &mut self,
        plan: &mut Plan,
        part: RegionPart,
        estimator: &SetEstimator,
        depth: usize,
    ) {
        plan.estimate = Some(match part {
            RegionPart::Complete(leaves) => estimator.estimate_if_not_empty(leaves, depth).rounded,
            RegionPart::BeforeFilter { leaves, left } => {
                estimator.estimate_before_filter(leaves, left, depth)
            }
        });

        let leaves = part.leaves();
        if leaves.len() <= depth {
            self.profiles
                .entry(Signature::new(plan))
                .or_insert_with(|| estimator.profile(leaves));
        }
    }
}

/// Makes a projection of a DISTINCT at the top of `plan` if it drops few rows. Returns whether it has.
fn drop_idle_distinct(plan: &mut Plan) -> bool {
    match &plan.node {
        Node::Project(exprs) if !exprs.iter().any(Expr::is_volatile) => {
            drop_idle_distinct(&mut plan.inputs[0])
        }
        Node::Aggregate { keys, calls }
            if calls.is_empty()
                && !keys.is_empty()
                && plan.observed.is_none()
                && plan.columns.iter().all(can_group_by)
                && rows_of(plan.input()) <= MAX_IDLE_COPIES * rows_of(plan) =>
        {
            plan.node = Node::Project(keys.clone());
            plan.identity = None;
            plan.estimate = plan.input().estimate;
            true
        }
        _ => false,
    }
}

/// For each column that a condition reads, the leaves that must be joined before all such
/// conditions have been checked.
fn column_readers(graph: &JoinGraph) -> HashMap<Column, LeafSet> {
    let mut readers = HashMap::<Column, LeafSet>::new();
    let mut add = |expr: &Expr, leaves: LeafSet| {
        for column in expr.columns() {
            let known = readers.entry(column).or_default();
            *known = *known | leaves;
        }
    };

    for predicate in &graph.residuals {
        add(&predicate.condition, predicate.leaves);
    }
    for (leaf, attachment) in graph.attachments.iter().enumerate() {
        for condition in attachment.iter().flat_map(|join| &join.conditions) {
            add(condition, LeafSet::single(leaf));
        }
    }
    for class in &graph.classes {
        for key in class.leaves.members().filter_map(|leaf| class.member(leaf)) {
            add(key, class.leaves);
        }
    }
    readers
}

/// Halves the largest samples until comparing those of all joined pairs takes little time.
fn thinned_to_budget(graph: &JoinGraph, profiles: Vec<Rc<Profile>>) -> Vec<Rc<Profile>> {
    let compared_rows = |max_size: usize| -> usize {
        let leaves = profiles.iter().zip(&graph.key_neighbours);
        leaves
            .map(|(profile, neighbours)| profile.sample_size.min(max_size) * neighbours.len())
            .sum()
    };
    if compared_rows(usize::MAX) <= MAX_COMPARED_ROWS {
        return profiles;
    }

    let mut falling_sizes = (0..usize::BITS).rev().map(|exponent| 1 << exponent);
    let max_size = falling_sizes
        .find(|size| compared_rows(*size) <= MAX_THINNED_ROWS)
        .unwrap_or(0);
    profiles
        .iter()
        .map(|profile| profile.thinned(max_size))
        .collect()
}

/// Lets the search try the cross product of two leaves that are known to be tiny. Joining both to
/// a large table at once can be cheaper than joining one after the other.
fn allow_cheap_products(graph: &mut JoinGraph, profiles: &[Rc<Profile>]) {
    if profiles.len() > MAX_LEAVES_FOR_CHEAP_PRODUCTS {
        return;
    }
    let is_well_known = |leaf: &usize| {
        let profile = &profiles[*leaf];
        profile.source <= Source::Sample || profile.most_rows() <= MAX_CHEAP_PAIRS
    };
    let leaves = (graph.all - graph.attached)
        .members()
        .filter(is_well_known)
        .collect_vec();
    for [a, b] in leaves.into_iter().array_combinations() {
        if profiles[a].rows().max(1.0) * profiles[b].rows().max(1.0) <= MAX_CHEAP_PAIRS {
            graph.connect(LeafSet::single(a), LeafSet::single(b));
        }
    }
}
