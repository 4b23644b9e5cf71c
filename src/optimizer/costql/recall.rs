//! Puts the counts of the history in the place of estimates.
//!
//! They come in at three points:
//!
//! 1. As each subplan is estimated, its count replaces the cardinality of its profile. So the
//!    operators above it build on the count.
//! 2. Before a region is searched, the sets of its leaves that have counts are found. The estimator
//!    corrects their supersets too (`estimate/region/counted.rs`).
//! 3. In the finished plan, each operator that has a count shows it, with the source `history`.
//!    That includes the operators which the planner has added.
//!
//! A plan depends only on the counts that are known, and a run only adds counts. So the plans of a
//! query settle: once one has run without teaching anything new, it is chosen every time.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;

use itertools::Itertools;

use super::{CostqlPlanner, Planned};
use crate::base::settings::Settings;
use crate::optimizer::estimate::{Detail, Profile};
use crate::optimizer::join_order::JoinGraph;
use crate::optimizer::region::Region;
use crate::optimizer::set::LeafSet;
use crate::plan::identity::{Draft, Identifier, relations_of};
use crate::plan::{Estimate, Plan, Query, Source, Spread};
use crate::statistics::history::Counts;

/// The uses of one table can stand for each other in very many ways. So the search for a region's
/// counted sets tries at most so many leaves, and takes the fingerprints of at most so many sets.
const MAX_TRIED_LEAVES: usize = 20_000;
const MAX_FINGERPRINTS: usize = 256;

/// The history, as the planner of one query asks it.
pub struct Recall {
    counts: Counts,
    identifier: Identifier,
}

impl Recall {
    /// Gives the operators of a rewritten query their identities, if it is to use the history.
    pub fn prepare(query: &mut Query, settings: &Settings) -> Option<Recall> {
        Some(Recall {
            counts: query.history.clone()?,
            identifier: Identifier::identify(query, settings),
        })
    }

    fn rows(&self, plan: &Plan) -> Option<f64> {
        self.counts.rows(&plan.identity.as_ref()?.subject)
    }

    /// Gives the operators of a finished plan their counts. Their sizes are yet to be assigned.
    pub fn label(&self, plan: &mut Plan) {
        self.identifier.update(plan);
        plan.visit_mut(&mut |plan| {
            if let Some(rows) = self.rows(plan) {
                plan.estimate = Some(Estimate {
                    rows: Some(rows),
                    bytes: rows.max(1.0),
                    spread: Spread::NONE,
                    source: Source::History,
                });
            }
        });
    }

    /// The sets of a region's leaves that have counts, with those.
    fn counted_sets(&self, region: &Region, graph: &JoinGraph) -> Vec<(LeafSet, f64)> {
        let leaves = region.leaves.iter().zip(&graph.attachments);
        let relations = leaves
            .map(|(leaf, join)| relations_of(leaf, join.as_ref()).unwrap_or_default())
            .collect_vec();
        let present: BTreeSet<u32> = relations.iter().flatten().copied().collect();
        let joins = self.counts.joins();
        let joins = joins.filter(|join| join.iter().all(|relation| present.contains(relation)));

        let mut matcher = Matcher {
            relations: &relations,
            tries_left: MAX_TRIED_LEAVES,
            found: vec![graph.all],
        };
        for join in joins.sorted_by_key(|join| (Reverse(join.len()), *join)) {
            matcher.extend(LeafSet::EMPTY, join, None);
        }
        let sets = matcher.found.into_iter().unique();
        sets.filter(|set| set.len() > 1 && (*set == graph.all || is_connected(graph, *set)))
            .take(MAX_FINGERPRINTS)
            .filter_map(|set| Some((set, self.rows_of_set(region, graph, set)?)))
            .collect()
    }

    /// The count of the join of some leaves, with every condition that they can check.
    fn rows_of_set(&self, region: &Region, graph: &JoinGraph, set: LeafSet) -> Option<f64> {
        let mut draft = Draft::new(&self.identifier);
        for leaf in (set - graph.attached).members() {
            draft.add(&region.leaves[leaf])?;
        }
        for &leaf in graph
            .attachment_order
            .iter()
            .filter(|leaf| set.contains(**leaf))
        {
            draft.attach(graph.attachments[leaf].as_ref()?, &region.leaves[leaf])?;
        }

        for class in &graph.classes {
            let members = (class.leaves & set).members().map(LeafSet::single);
            for (left, right) in members.tuple_windows() {
                draft.restrict(&class.predicate_between(left, right)?.condition)?;
            }
        }
        for residual in &graph.residuals {
            if set.contains_all(residual.leaves) {
                draft.restrict(&residual.condition)?;
            }
        }
        self.counts.rows(&draft.finish().subject)
    }
}

impl CostqlPlanner<'_> {
    pub(super) fn visit(&mut self, plan: Plan) -> Planned {
        self.visit_in_detail(plan, Detail::Sample)
    }

    /// Plans a subplan, and corrects its profile by its count.
    pub(super) fn visit_in_detail(&mut self, mut plan: Plan, detail: Detail) -> Planned {
        if let Some(observed) = plan.observed.take() {
            return self.plan_observed(plan, observed);
        }
        let Some(recall) = self.recall else {
            return self.plan_once(plan, detail);
        };
        if plan.identity.is_none() {
            recall.identifier.complete(&mut plan);
        }
        let identity = plan.identity.take();
        let mut planned = self.plan_once(plan, detail);
        planned.plan.identity = identity;

        let Some(rows) = recall.rows(&planned.plan) else {
            return planned;
        };
        let profile = &planned.profile;
        if profile.source == Source::Exact && profile.rows().round() == rows {
            return planned;
        }
        // The count says nothing of which rows they are, so what builds on it has only the sample.
        let profile = Profile::clone(profile).with_known_rows(rows, Source::Sample);
        self.record(planned.plan, Rc::new(profile))
    }

    /// The sets of a region's leaves that the history has counted, each with its rows.
    pub(super) fn counted_sets(&self, region: &Region, graph: &JoinGraph) -> Vec<(LeafSet, f64)> {
        let sets = self.recall.map(|recall| recall.counted_sets(region, graph));
        sets.unwrap_or_default()
    }
}

/// Finds the sets of leaves that consist of exactly some relations.
struct Matcher<'a> {
    /// The relations of each leaf, in order.
    relations: &'a [Vec<u32>],
    tries_left: usize,
    found: Vec<LeafSet>,
}

impl Matcher<'_> {
    /// Adds leaves to `set` in every way that supplies the `missing` relations, which are in order.
    /// `last` is the leaf that was added last.
    fn extend(&mut self, set: LeafSet, missing: &[u32], last: Option<usize>) {
        let Some(wanted) = missing.first() else {
            self.found.push(set);
            return;
        };
        let relations = self.relations;
        let supplies = |leaf: &usize| relations[*leaf].first() == Some(wanted);
        // Leaves that start with one relation are added in their order, so no set is found twice.
        let first = last.filter(supplies).map_or(0, |last| last + 1);
        for leaf in (first..relations.len()).filter(supplies) {
            let Some(tries_left) = self.tries_left.checked_sub(1) else {
                return;
            };
            self.tries_left = tries_left;
            if let Some(rest) = without(missing, &relations[leaf]) {
                self.extend(set | LeafSet::single(leaf), &rest, Some(leaf));
            }
        }
    }
}

/// What is left of `all` once each of `part` is taken out, if it has them all.
fn without(all: &[u32], part: &[u32]) -> Option<Vec<u32>> {
    let mut rest = all.to_vec();
    for relation in part {
        rest.remove(rest.binary_search(relation).ok()?);
    }
    Some(rest)
}

/// Whether the leaves of a set can be joined one by one, without a needless cross product.
fn is_connected(graph: &JoinGraph, set: LeafSet) -> bool {
    let Some(first) = (set - graph.attached).members().next() else {
        return false;
    };
    let mut joined = LeafSet::single(first);
    loop {
        let mut waiting = (set - joined).members().map(LeafSet::single);
        match waiting.find(|leaf| graph.are_connected(joined, *leaf)) {
            Some(leaf) => joined = joined | leaf,
            None => return joined == set,
        }
    }
}
