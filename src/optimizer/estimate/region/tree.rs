//! The profile of a set's joins on keys.
//!
//! A set's inner joins are laid out as a tree with one of the region's leaves at every node, and
//! messages pass up to its root. This tree is only a way to estimate, and has nothing to do with
//! the order that is run.
//!
//! The root is the leaf with the largest population. The rest of the set falls into the groups
//! that stay connected without the root's keys. Each group is a subtree, and hangs from the root
//! by the leaf that shares most keys with it:
//!
//! ```text
//! sales.item = returns.item AND sales.item = items.id                 sales
//! AND sales.shop = shops.id AND shops.city = cities.id              /    |    \
//!                                                             returns  items  shops
//!                                                                               |
//!                                                                             cities
//! ```
//!
//! So tables that join on one key all hang from the root, where their skew meets. If a subtree
//! shares a key with the root through another of its leaves, that key closes a cycle, and counts
//! as independent. Outer, semi and anti joins come after the inner joins, and the *residual*
//! conditions, which are not keys, come last. Trials then correct all these (`tangles.rs`).
//!
//! Subtrees recur in many sets, and each is estimated once.

use std::rc::Rc;

use itertools::Itertools;

use super::{LeafPair, Rooted, SetEstimator};
use crate::expr::Expr;
use crate::optimizer::estimate::join::{
    Edge, Link, cross_product, key_selectivity, rejoined_profile,
};
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::set::LeafSet;
use crate::plan::{JoinKey, Source};

/// In a region with more keys than this, those that close a cycle are judged by their distinct
/// counts, since comparing samples would take too long.
const MAX_SAMPLED_KEYS: usize = 64;

impl SetEstimator<'_> {
    /// The profile of a set with its keys and its outer, semi and anti joins, and without its
    /// residual conditions.
    pub(super) fn joined(&self, set: LeafSet) -> Rc<Profile> {
        let last_attached = self
            .graph
            .attachment_order
            .iter()
            .rfind(|leaf| set.contains(**leaf));
        if let Some(&last) = last_attached
            && set.len() > 1
        {
            return self.memos.attached_joins.get_or_compute(set, || {
                let join = self.graph.attachments[last]
                    .as_ref()
                    .expect("the leaf is attached");
                let left = self.joined(set - LeafSet::single(last));
                let links = self.memos.attached_links.get_or_compute(last, Rc::default);
                Rc::new(rejoined_profile(
                    &left,
                    &self.leaves[last],
                    &join.kind,
                    &join.conditions,
                    &links,
                ))
            });
        }

        let components = self.graph.components(set).into_iter();
        components
            .map(|component| self.subtree(component.first(), component))
            .reduce(|left, right| Rc::new(cross_product(&left, &right)))
            .expect("a set has a leaf")
    }

    /// The inner joins of connected leaves, as a weighting of the population of `root`.
    fn subtree(&self, root: usize, leaves: LeafSet) -> Rc<Profile> {
        self.memos
            .subtrees
            .get_or_compute(Rooted { root, leaves }, || {
                // The first group holds the largest table, whose sample is likely to cover least.
                // It is joined last, after the recursion has joined the others, so that its
                // message is compared with the root's weights once they reflect all of those.
                let groups = self.graph.components_without(leaves, root);
                let Some(&group) = groups.first() else {
                    return self.leaves[root].clone();
                };
                let child = self.child_in(root, group);
                let link = self.link(root, child, group);
                let joined = link.join(&self.subtree(root, leaves - group));

                let selectivity = self.cycle_selectivity(root, group, LeafSet::single(child));
                if selectivity == 1.0 {
                    return Rc::new(joined);
                }
                let rows = joined.rows() * selectivity;
                let source = match joined.source {
                    Source::Guess => Source::Guess,
                    _ => Source::Summary,
                };
                Rc::new(joined.with_rows(rows, source))
            })
    }

    /// The link by which a group of leaves, rooted at `child`, hangs from `parent`.
    fn link(&self, parent: usize, child: usize, group: LeafSet) -> Rc<Link> {
        self.memos.links.get_or_compute(
            Rooted {
                root: parent,
                leaves: group,
            },
            || {
                let keys = self.graph.keys_between(parent, child);
                let keys = keys
                    .map(|(left, right)| join_key(left, right))
                    .collect_vec();
                let edge = self
                    .memos
                    .edges
                    .get_or_compute(LeafPair { parent, child }, || {
                        Edge::between(&self.leaves[parent], &self.leaves[child], &keys)
                    });
                Rc::new(Link::new(
                    edge,
                    &self.leaves[parent],
                    self.subtree(child, group),
                    &keys,
                ))
            },
        )
    }

    /// The selectivity of the keys that close cycles: those that `leaf` shares with `others`, but
    /// not with the leaves whose keys are `counted` already.
    pub(super) fn cycle_selectivity(&self, leaf: usize, others: LeafSet, counted: LeafSet) -> f64 {
        let mut selectivity = 1.0;
        for (class_index, class) in self.graph.classes_of(leaf) {
            if class.leaves.intersects(others) && !class.leaves.intersects(counted) {
                let other = (class.leaves & others).first();
                let pair = LeafPair {
                    parent: leaf.min(other),
                    child: leaf.max(other),
                };
                selectivity *= self.class_selectivity(class_index, pair);
            }
        }
        selectivity
    }

    /// The selectivity of the equality that an equivalence class implies between two leaves.
    fn class_selectivity(&self, class_index: usize, pair: LeafPair) -> f64 {
        let class = &self.graph.classes[class_index];
        let (Some(parent_key), Some(child_key)) =
            (class.member(pair.parent), class.member(pair.child))
        else {
            return 1.0;
        };

        self.memos
            .cycle_selectivities
            .get_or_compute((class_index, pair), || {
                let parent = &self.leaves[pair.parent];
                let child = &self.leaves[pair.child];
                if self.graph.classes.len() <= MAX_SAMPLED_KEYS {
                    return key_selectivity(parent, child, join_key(parent_key, child_key));
                }
                let distinct = |leaf: &Profile, key: &Expr| {
                    leaf.attribute(key)
                        .summary
                        .distinct
                        .unwrap_or(leaf.population)
                };
                1.0 / distinct(parent, parent_key)
                    .max(distinct(child, child_key))
                    .max(1.0)
            })
    }
}

fn join_key(left: &Expr, right: &Expr) -> JoinKey {
    JoinKey {
        left: left.clone(),
        right: right.clone(),
        null_safe: false,
    }
}
