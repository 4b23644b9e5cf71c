//! One estimate for each set of a region's leaves, whatever order joins them. Two plans of a set
//! then compare fairly.
//!
//! A *leaf* is an input of the region's joins, usually a filtered table. It is *attached* if it is
//! the right side of an outer, semi or anti join. A *key* is a class of expressions that the
//! region's equalities make equal.
//!
//! | File | Its job |
//! |---|---|
//! | `tree.rs` | Lays a set's joins out as a tree, and passes messages up it. |
//! | `tangles.rs` | Corrects by trials what a tree estimates badly. |
//! | `counted.rs` | Corrects by the rows that were counted. |
//! | `scarcity.rs` | Allows for the chance that a set is empty. |

mod counted;
mod scarcity;
mod tangles;
mod tree;

use std::cell::{OnceCell, RefCell};
use std::hash::Hash;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::join::{Edge, Link, Links};
use super::profile::{Profile, rounded_estimate};
use super::ranges::{self, Factor};
use super::weights::MAX_ROWS;
use crate::optimizer::join_order::{JoinGraph, WalkStep};
use crate::optimizer::set::LeafSet;
use crate::plan::{Estimate, Source, Spread};
use tangles::{Tangle, correction};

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
    /// The key is an attached leaf.
    attached_links: Memo<usize, Rc<Links>>,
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
