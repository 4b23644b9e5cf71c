//! The order in which a region's leaves are numbered.
//!
//! The estimator wants them by falling population. Both it and the search break ties by a leaf's
//! number, so that must never depend on the leaf's place in FROM. Every written order then gives
//! the same plan.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::fast::FixedState;
use itertools::Itertools;

use crate::optimizer::estimate::Profile;
use crate::optimizer::region::Region;
use crate::plan::{Node, Plan};

/// The number of joins across which a leaf's surroundings are hashed. It is enough to tell apart
/// the leaves of a short chain of self-joins.
const ROUNDS: usize = 3;

/// The indices of the leaves by falling population, and then by falling cardinality. Ties go by
/// what a leaf reads, and then by how it is joined.
pub fn canonical_order(region: &Region, profiles: &[Rc<Profile>]) -> Vec<usize> {
    let hasher = FixedState::default();
    let contents = region
        .leaves
        .iter()
        .map(|leaf| hasher.hash_one(describe(leaf)))
        .collect_vec();
    let mut surroundings = contents.clone();
    for _ in 0..ROUNDS {
        surroundings = mix_in_neighbours(region, &surroundings, &hasher);
    }

    let sizes = |leaf: usize| (profiles[leaf].population, profiles[leaf].rows());
    let hashes = |leaf: usize| (contents[leaf], surroundings[leaf]);
    let compare = |a: &usize, b: &usize| {
        let larger_first = sizes(*b).partial_cmp(&sizes(*a)).unwrap_or(Ordering::Equal);
        larger_first.then(hashes(*a).cmp(&hashes(*b)))
    };
    (0..profiles.len()).sorted_by(compare).collect()
}

/// Adds to each leaf's hash the columns that predicates read of it, each with the hashes of the
/// predicate's leaves. They are summed, so that their order does not matter.
fn mix_in_neighbours(region: &Region, hashes: &[u64], hasher: &FixedState) -> Vec<u64> {
    let mut mixed = hashes.to_vec();
    for predicate in &region.predicates {
        let leaf_hashes = predicate.leaves.members().map(|leaf| hashes[leaf]);
        let predicate_hash = leaf_hashes.fold(0, u64::wrapping_add);
        for column in predicate.condition.columns() {
            let column_hash = hasher.hash_one((&column.name, predicate_hash));
            for leaf in region.leaves_read(&column.expr()).members() {
                mixed[leaf] = mixed[leaf].wrapping_add(column_hash);
            }
        }
    }
    mixed
}

/// The names of the tables that a plan reads and the text of its filters, sorted.
fn describe(plan: &Plan) -> Vec<String> {
    let mut parts = Vec::new();
    for plan in plan.nodes() {
        match &plan.node {
            Node::Scan(scan) => parts.push(scan.source.table().qualified_name()),
            Node::Filter(conditions) => parts.extend(conditions.iter().map(ToString::to_string)),
            _ => {}
        }
    }
    parts.sort();
    parts
}
