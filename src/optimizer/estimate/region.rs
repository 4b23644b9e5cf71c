//! One estimate for each set of a region's leaves, whatever order joins them. Two plans of a set
//! then compare fairly.
//!
//! A *leaf* is an input of the region's joins, usually a filtered table. It is *attached* if it is
//! the right side of an outer, semi or anti join. A *key* is a class of expressions that the
//! region's equalities make equal.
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
//! conditions, which are not keys, come last. Trials then correct all these (`region/tangles.rs`).
//!
//! Subtrees recur in many sets, and each is estimated once.

mod counted;
mod tangles;

use std::cell::{OnceCell, RefCell};
use std::hash::Hash;
use std::iter::successors;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::guesses::SURELY_NOT_EMPTY;
use super::join::{Edge, Link, cross_product, join_profile, key_selectivity};
use super::profile::{Profile, rounded_estimate};
use super::ranges::{self, Factor};
use super::weights::MAX_ROWS;
use crate::expr::Expr;
use crate::optimizer::join_order::{JoinGraph, WalkStep};
use crate::optimizer::set::LeafSet;
use crate::plan::{Estimate, JoinKey, Source, Spread};
use tangles::{Tangle, correction};

/// In a region with more keys than this, those that close a cycle are judged by their distinct
/// counts, since comparing samples would take too long.
const MAX_SAMPLED_KEYS: usize = 64;
/// The *scarcest* part of a set is the connected subset that is likeliest to give no row. This is
/// the number of leaves from which it is looked for.
const SCARCE_PART_STARTS: usize = 3;
/// The number of parts that look scarcest by a quick estimate, and are then estimated in full.
const SCARCE_PART_CANDIDATES: usize = 4;
/// The depth of that quick estimate, which looks at two leaves at a time.
const PAIRWISE: usize = 2;

/// Estimates the sets of one region's leaves.
///
/// Several methods take a `depth`: the most leaves that may be looked at together. A set within it
/// is estimated in full, and a larger one is pieced together from such sets, which is cheaper.
pub struct SetEstimator<'a> {
    graph: &'a JoinGraph,
    /// The leaves in falling order of population, so that the first of a set is its root.
    leaves: &'a [Rc<Profile>],
    /// The sets whose rows the history has counted, from the largest down.
    counts: Vec<(LeafSet, f64)>,
    memos: Memos,
}

/// The estimate of a set, with its cardinality before rounding.
#[derive(Clone, Copy)]
pub struct SetEstimate {
    pub rounded: Estimate,
    pub rows: f64,
    /// The spread of `rows`.
    pub spread: Spread,
}

/// What has been computed so far.
#[derive(Default)]
struct Memos {
    edges: Memo<LeafPair, Arc<Edge>>,
    /// What was predicted of each counted set, at some depth.
    counted: Memo<(LeafSet, usize), SetEstimate>,
    /// The key is a root and one group that hangs from it.
    links: Memo<Rooted, Rc<Link>>,
    subtrees: Memo<Rooted, Rc<Profile>>,
    /// The sets whose last join is an outer, semi or anti join.
    attached_joins: Memo<LeafSet, Rc<Profile>>,
    /// The key is the index of an equivalence class, and two of its leaves.
    cycle_selectivities: Memo<(usize, LeafPair), f64>,
    residual_selectivities: Memo<LeafSet, Factor>,
    untried_profiles: Memo<LeafSet, Rc<Profile>>,
    profiles: Memo<LeafSet, Rc<Profile>>,
    tangles: OnceCell<Vec<Tangle>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LeafPair {
    parent: usize,
    child: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Rooted {
    root: usize,
    leaves: LeafSet,
}

/// A map that computes its missing values. A computation may use the map in turn.
struct Memo<K, V>(RefCell<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    fn get_or_compute(&self, key: K, compute: impl FnOnce() -> V) -> V {
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        crate::base::interrupt::checkpoint();
        let value = compute();
        self.0.borrow_mut().insert(key, value.clone());
        value
    }
}

impl SetEstimate {
    fn new(rows: f64, spread: Spread, source: Source) -> SetEstimate {
        SetEstimate {
            rounded: rounded_estimate(rows, spread, source),
            rows,
            spread,
        }
    }

    /// Another cardinality on the same grounds.
    fn with_rows(self, rows: f64) -> SetEstimate {
        SetEstimate::new(rows, self.spread, self.rounded.source)
    }
}

impl<'a> SetEstimator<'a> {
    pub fn new(graph: &'a JoinGraph, leaves: &'a [Rc<Profile>]) -> Self {
        Self {
            graph,
            leaves,
            counts: Vec::new(),
            memos: Memos::default(),
        }
    }

    /// The profile of a set. Its residual conditions and its trials change its cardinality, and not
    /// its weights.
    pub fn profile(&self, set: LeafSet) -> Rc<Profile> {
        let untried = self.untried_profile(set);
        let tangles = self.tangles();
        if !tangles.iter().any(|tangle| set.contains_all(tangle.leaves)) {
            return untried;
        }
        self.memos.profiles.get_or_compute(set, || {
            let profile = Profile::clone(&untried);
            Rc::new(match tangles.iter().find(|tangle| tangle.leaves == set) {
                Some(tangle) => profile.with_verdict(tangle.verdict),
                None => {
                    let rows = untried.rows() * correction(tangles, set);
                    profile
                        .with_rows(rows, Source::Sample)
                        .with_spread(untried.spread())
                }
            })
        })
    }

    fn untried_profile(&self, set: LeafSet) -> Rc<Profile> {
        self.memos.untried_profiles.get_or_compute(set, || {
            let joined = self.joined(set);
            let residual_sets = self.residual_sets(set, LeafSet::EMPTY).collect_vec();
            // A residual condition that reads an attached leaf is checked above that leaf's join,
            // and so does not filter the leaf alone.
            if residual_sets.is_empty() || self.graph.is_lone_attachment(set) {
                return joined;
            }

            let mut profile = Profile::clone(&joined).with_rows(joined.rows(), Source::Sample);
            for leaves in residual_sets {
                profile = profile.scaled(self.residual_selectivity(leaves));
            }
            Rc::new(profile)
        })
    }

    /// The cardinality of a set by the statistics alone, without the history's counts.
    fn predicted(&self, set: LeafSet, depth: usize) -> SetEstimate {
        if set.len() <= depth {
            let profile = self.profile(set);
            return SetEstimate::new(profile.rows(), profile.spread(), profile.source);
        }

        // The leaves are added one at a time. Each is joined in full to only a few neighbours among
        // the earlier ones, and is taken to multiply the rows of all the earlier ones by the same
        // factor. With a depth of 2, the chain A - B - C gives |A| × |AB| / |A| × |BC| / |B|.
        let mut rows = 1.0f64;
        let mut spread = Spread::NONE;
        let mut most_rows = 0.0f64;
        let mut source = Source::Summary;
        let mut placed = LeafSet::EMPTY;
        for WalkStep { leaf, neighbours } in self.graph.walk(set, depth - 1) {
            let with_leaf = self.joined(neighbours | LeafSet::single(leaf));
            let (rows_without_leaf, spread_without_leaf) = if neighbours.is_empty() {
                (1.0, Spread::NONE)
            } else {
                let joined = self.joined(neighbours);
                (joined.rows().max(f64::MIN_POSITIVE), joined.spread())
            };
            let growth = with_leaf.rows() / rows_without_leaf;

            rows = (rows * growth * self.cycle_selectivity(leaf, placed, neighbours)).min(MAX_ROWS);
            spread = spread.and(with_leaf.spread().without(spread_without_leaf));
            most_rows = most_rows.max(with_leaf.most_rows());
            source = source.max(with_leaf.source);
            placed = placed | LeafSet::single(leaf);
        }
        rows *= self.new_residuals_selectivity(set, LeafSet::EMPTY);
        rows *= correction(self.tangles(), set);
        SetEstimate::new(
            rows,
            ranges::of_pieces(rows, spread, most_rows, source),
            source,
        )
    }

    /// The expected cardinality of a set, given that it has any row at all.
    ///
    /// Say one order in twenty is expected to match, and an order has 200 lines. The mean of 10
    /// lines never happens: there are none, or 200. People ask what they expect to have an answer,
    /// and a plan must allow for it. So the rows are divided by the chance that the scarcest part
    /// of the set has a row.
    pub fn estimate_if_not_empty(&self, set: LeafSet, depth: usize) -> SetEstimate {
        let mean = self.estimate(set, depth);
        let is_full_estimate_of_join = (2..=depth).contains(&set.len());
        if !is_full_estimate_of_join || mean.rounded.source == Source::Exact || mean.rows == 0.0 {
            return mean;
        }

        // A count has settled whether its part is empty.
        if self.counts_within(set).next().is_some() {
            return mean;
        }

        // An expected cardinality below 1 is about the chance of having a row.
        let mut chance = mean.rows.min(1.0);
        for part in self.scarcest_parts(set - self.graph.attached) {
            chance = chance.min(self.profile(part).rows());
        }
        if chance <= 0.0 || chance >= 1.0 {
            return mean;
        }
        let rows = mean.rows / chance;
        let spread = ranges::if_not_empty(mean.rows, mean.spread, rows);
        SetEstimate::new(rows, spread, mean.rounded.source)
    }

    /// The estimate of the outer, semi or anti join that makes `set` of `left`, before the filter
    /// that follows it.
    pub fn estimate_before_filter(&self, set: LeafSet, left: LeafSet, depth: usize) -> Estimate {
        let filtered = self.estimate_if_not_empty(set, depth);
        let selectivity = self.new_residuals_selectivity(set, left);
        if selectivity == 1.0 {
            filtered.rounded
        } else if selectivity == 0.0 {
            self.estimate(left, depth).rounded
        } else {
            filtered.with_rows(filtered.rows / selectivity).rounded
        }
    }

    /// The profile of the whole region, in which the residual conditions shape the weights too.
    pub fn output_profile(&self, depth: usize) -> Rc<Profile> {
        let estimate = self.estimate_if_not_empty(self.graph.all, depth);
        let source = estimate.rounded.source;
        let residuals = self.graph.residuals.iter();
        let conditions = residuals
            .map(|predicate| predicate.condition.clone())
            .collect_vec();

        let filtered = self.joined(self.graph.all).filtered(&conditions);
        Rc::new(Profile {
            source,
            recipe: self.recipe(self.graph.all),
            ..filtered
                .with_rows(estimate.rows, source)
                .with_spread(estimate.spread)
        })
    }

    /// The connected parts of a set that are likeliest to be empty. They are found by starting
    /// from a small leaf, and adding again and again the neighbour that gives the fewest rows.
    fn scarcest_parts(&self, set: LeafSet) -> Vec<LeafSet> {
        let with_rows = |part: LeafSet| (part, self.estimate(part, PAIRWISE).rows);
        let grow = |part: &LeafSet| {
            let neighbours = (set - *part).members();
            let (grown, _) = neighbours
                .filter(|leaf| self.graph.key_neighbours[*leaf].intersects(*part))
                .map(|leaf| with_rows(*part | LeafSet::single(leaf)))
                .min_by(|(_, a), (_, b)| a.total_cmp(b))?;
            Some(grown)
        };

        let smallest_leaves = set
            .members()
            .sorted_by(|a, b| self.leaves[*a].rows().total_cmp(&self.leaves[*b].rows()))
            .take(SCARCE_PART_STARTS);
        let parts = smallest_leaves
            .flat_map(|leaf| successors(Some(LeafSet::single(leaf)), grow))
            .unique();
        parts
            .map(with_rows)
            .filter(|(_, rows)| *rows < SURELY_NOT_EMPTY)
            .sorted_by(|(_, a), (_, b)| a.total_cmp(b))
            .take(SCARCE_PART_CANDIDATES)
            .map(|(part, _)| part)
            .collect()
    }

    /// The profile of a set with its keys and its outer, semi and anti joins, and without its
    /// residual conditions.
    fn joined(&self, set: LeafSet) -> Rc<Profile> {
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
                Rc::new(join_profile(
                    &left,
                    &self.leaves[last],
                    &join.kind,
                    &join.conditions,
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
    fn cycle_selectivity(&self, leaf: usize, others: LeafSet, counted: LeafSet) -> f64 {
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

    /// The sets of leaves that are read by the residual conditions which `set` can check and its
    /// part `before` cannot.
    fn residual_sets(&self, set: LeafSet, before: LeafSet) -> impl Iterator<Item = LeafSet> {
        let read_sets = self
            .graph
            .residuals
            .iter()
            .map(|predicate| predicate.leaves);
        read_sets
            .filter(move |leaves| set.contains_all(*leaves) && !before.contains_all(*leaves))
            .unique()
    }

    /// The selectivity of the residual conditions that `set` can check and `before` cannot.
    fn new_residuals_selectivity(&self, set: LeafSet, before: LeafSet) -> f64 {
        let sets = self.residual_sets(set, before);
        sets.map(|leaves| self.residual_selectivity(leaves).value)
            .product()
    }

    /// The selectivity of the residual conditions that read exactly these leaves. It is measured
    /// on the smallest join that holds them.
    fn residual_selectivity(&self, leaves: LeafSet) -> Factor {
        self.memos
            .residual_selectivities
            .get_or_compute(leaves, || {
                let conditions = self
                    .graph
                    .residuals
                    .iter()
                    .filter(|predicate| predicate.leaves == leaves)
                    .map(|predicate| predicate.condition.clone())
                    .collect_vec();
                let before = self.joined(self.graph.spanning_set(leaves));
                Factor::between(&before, &before.filtered(&conditions))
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
