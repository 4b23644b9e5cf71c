//! The *tangles* of a region: the small sets of its leaves that a tree of messages estimates badly.
//!
//! Each is given a trial (`trial/`), and the factor by which that corrects
//! it holds for every set that contains it. So a region needs a few trials, however many sets the
//! search looks at.

use std::cmp::Reverse;
use std::rc::Rc;

use itertools::Itertools;

use super::SetEstimator;
use crate::expr::Expr;
use crate::optimizer::estimate::trial::{Recipe, Verdict};
use crate::optimizer::set::LeafSet;
use crate::plan::{Join, JoinKey, JoinKind, Source};

/// The most leaves in a tangle. Samples of more tables seldom meet.
const MAX_TANGLE_LEAVES: usize = 5;
/// The most tangles that are tried in one region.
const MAX_TANGLES: usize = 6;
/// A larger region is not searched for tangles.
const MAX_SEARCHED_LEAVES: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Tangle {
    pub leaves: LeafSet,
    pub verdict: Verdict,
    /// Its verdict over its estimate, which the tangles within it have corrected already.
    factor: f64,
}

/// The factor by which some tangles correct a set.
pub(super) fn correction(tangles: &[Tangle], set: LeafSet) -> f64 {
    let within = tangles
        .iter()
        .filter(|tangle| set.contains_all(tangle.leaves));
    within.map(|tangle| tangle.factor).product()
}

impl SetEstimator<'_> {
    /// The tangles that have had their trials, the smallest first.
    pub(super) fn tangles(&self) -> &[Tangle] {
        self.memos.tangles.get_or_init(|| {
            let mut tangles = Vec::new();
            for leaves in self.tangled_sets() {
                let untried = self.untried_profile(leaves);
                let prior = untried.rows() * correction(&tangles, leaves);
                if untried.source <= Source::History || prior == 0.0 {
                    continue;
                }
                if let Some(verdict) = self.recipe(leaves).and_then(|recipe| recipe.try_out(prior))
                {
                    tangles.push(Tangle {
                        leaves,
                        verdict,
                        factor: verdict.rows / prior,
                    });
                }
            }
            tangles
        })
    }

    fn tangled_sets(&self) -> Vec<LeafSet> {
        let all = self.graph.all;
        if all.len() > MAX_SEARCHED_LEAVES {
            return Vec::new();
        }
        let mut sets = self.cycles();
        sets.extend(self.sets_with_second_conditions());
        sets.extend(self.self_joins());
        sets.retain(|set| (2..=MAX_TANGLE_LEAVES).contains(&set.len()));
        sets.sort_by_key(|set| set.len());
        let mut sets = sets.into_iter().unique().take(MAX_TANGLES).collect_vec();

        // A small region is tried whole too, which shows how its tangles depend on the rest.
        let is_tree = sets.is_empty() && self.graph.attached.is_empty();
        if !is_tree && self.input_count() <= MAX_TANGLE_LEAVES && !sets.contains(&all) {
            sets.push(all);
        }
        sets
    }

    /// The number of leaves, in which a padded side counts as all that it joins. Nested outer joins
    /// would otherwise be run again for each region around them.
    fn input_count(&self) -> usize {
        let leaves = self.leaves.iter().zip(&self.graph.attachments);
        let counts = leaves.map(|(leaf, join)| match (&leaf.recipe, join) {
            (Some(recipe), Some(join)) if join.kind.outputs_right() => recipe.joined_input_count(),
            _ => 1,
        });
        counts.sum()
    }

    /// Sets that have a cycle of keys, and would have none without any one of their leaves.
    fn cycles(&self) -> Vec<LeafSet> {
        let smallest_cycle = |set: LeafSet| {
            let shrink = |cycle: LeafSet, leaf| {
                let rest = cycle - LeafSet::single(leaf);
                if self.has_cycle(rest) { rest } else { cycle }
            };
            self.has_cycle(set).then(|| set.members().fold(set, shrink))
        };
        let inner = self.graph.all - self.graph.attached;
        let Some(first) = smallest_cycle(inner) else {
            return Vec::new();
        };
        let others = first.members().map(|leaf| inner - LeafSet::single(leaf));
        others.filter_map(smallest_cycle).chain([first]).collect()
    }

    fn has_cycle(&self, set: LeafSet) -> bool {
        let mut components = self.graph.components(set).into_iter();
        components.any(|component| self.closes_cycle(component.first(), component))
    }

    /// Whether the tree of some leaves leaves out any of their keys.
    fn closes_cycle(&self, root: usize, leaves: LeafSet) -> bool {
        let mut groups = self.graph.components_without(leaves, root).into_iter();
        groups.any(|group| {
            let child = self.child_in(root, group);
            let mut classes = self.graph.classes_of(root).map(|(_, class)| class.leaves);
            classes.any(|members| members.intersects(group) && !members.contains(child))
                || self.closes_cycle(child, group)
        })
    }

    /// The leaf by which a group hangs from a root: the one that shares most keys with it.
    pub(super) fn child_in(&self, root: usize, group: LeafSet) -> usize {
        let shared_keys = |leaf: usize| self.graph.keys_between(root, leaf).count();
        let members = group.members();
        let child = members.max_by_key(|leaf| (shared_keys(*leaf), Reverse(*leaf)));
        child.expect("a group has a leaf")
    }

    /// The sets in which a condition that is no key reads a partner that was drawn at random.
    fn sets_with_second_conditions(&self) -> Vec<LeafSet> {
        let mut sets = Vec::new();
        for predicate in &self.graph.residuals {
            let set = self.graph.spanning_set(predicate.leaves);
            let is_drawn = |column: &Expr| self.joined(set).attribute(column).origin.is_some();
            let columns = predicate.condition.columns();
            if set.len() <= MAX_TANGLE_LEAVES
                && columns.iter().any(|column| is_drawn(&column.expr()))
            {
                sets.push(set);
            }
        }
        for (leaf, join) in self.graph.attachments.iter().enumerate() {
            let is_equality = |condition: &Expr| {
                let own = self.leaves[leaf].attributes.keys().cloned().collect_vec();
                let mut others = condition.columns();
                others.retain(|column| !own.contains(column));
                JoinKey::of(condition, &others, &own).is_some()
            };
            if join
                .iter()
                .any(|join| !join.conditions.iter().all(is_equality))
            {
                sets.push(self.graph.spanning_set(LeafSet::single(leaf)));
            }
        }
        sets
    }

    /// The pairs in which a table meets itself on several keys, or meets its own groups.
    fn self_joins(&self) -> Vec<LeafSet> {
        let mut pairs = Vec::new();
        for [a, b] in self.graph.all.members().array_combinations() {
            let (Some(first), Some(second)) = (&self.leaves[a].recipe, &self.leaves[b].recipe)
            else {
                continue;
            };
            let is_tangled = match self.graph.keys_between(a, b).count() {
                0 => false,
                1 => first.has_group_results() || second.has_group_results(),
                _ => true,
            };
            if is_tangled && first.shares_a_table_with(second) {
                pairs.push(LeafSet::single(a) | LeafSet::single(b));
            }
        }
        pairs
    }

    /// The recipe of a set. It starts with the smallest leaf, and adds each time the one that gives the
    /// fewest rows.
    pub(super) fn recipe(&self, set: LeafSet) -> Option<Rc<Recipe>> {
        let graph = self.graph;
        let leaf_recipe = |leaf: usize| self.leaves[leaf].recipe.as_ref();
        if set.len() > MAX_SEARCHED_LEAVES || set.members().any(|leaf| leaf_recipe(leaf).is_none())
        {
            return None;
        }
        let inner = set - graph.attached;
        let growth = |placed: LeafSet, leaf: usize| {
            let pair_rows = |other: usize| {
                let pair = self.joined(LeafSet::single(leaf) | LeafSet::single(other));
                pair.rows() / self.leaves[other].rows().max(1.0)
            };
            let neighbours = (graph.key_neighbours[leaf] & placed).members();
            let least = neighbours.map(pair_rows).min_by(f64::total_cmp);
            (least.is_none(), least.unwrap_or(self.leaves[leaf].rows()))
        };
        let next_inner = |placed: LeafSet| {
            let rest = (inner - placed)
                .members()
                .map(|leaf| (leaf, growth(placed, leaf)));
            let least = rest.min_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            least.map(|(leaf, _)| leaf)
        };
        let next_attached = |placed: LeafSet| {
            let mut leaves = graph.attachment_order.iter().copied();
            leaves.find(|leaf| (set - placed).contains(*leaf))
        };

        let first = next_inner(LeafSet::EMPTY)?;
        let mut recipe = leaf_recipe(first)?.clone();
        let mut placed = LeafSet::single(first);
        let mut checked = LeafSet::EMPTY;
        while let Some(leaf) = next_inner(placed).or_else(|| next_attached(placed)) {
            let on_keys = || Join::new(JoinKind::Inner, self.equalities(placed, leaf));
            let join = graph.attachments[leaf].clone().unwrap_or_else(on_keys);
            placed = placed | LeafSet::single(leaf);
            let residuals = graph.residuals.iter().filter(|predicate| {
                placed.contains_all(predicate.leaves) && !checked.contains_all(predicate.leaves)
            });
            let conditions = residuals.map(|predicate| predicate.condition.clone());
            recipe = recipe
                .joined(&join, leaf_recipe(leaf)?)?
                .filtered(&conditions.collect_vec())?;
            checked = placed;
        }
        Some(recipe)
    }

    /// An equality for each key that a leaf shares with those that are placed.
    fn equalities(&self, placed: LeafSet, leaf: usize) -> Vec<Expr> {
        let classes = self.graph.classes_of(leaf);
        let predicates =
            classes.filter_map(|(_, class)| class.predicate_between(placed, LeafSet::single(leaf)));
        predicates.map(|predicate| predicate.condition).collect()
    }
}
