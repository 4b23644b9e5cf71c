//! Greedy operator ordering (Fegaras, 1998): start with a tree for each leaf, join the two trees
//! with the smallest result, and repeat until one is left.

use foldhash::HashMap;
use itertools::Itertools;

use super::{Candidate, Search};
use crate::optimizer::cost::Size;
use crate::optimizer::set::LeafSet;

/// In a dense graph, a tree is tried with only this many of its neighbours, the smallest.
const MAX_PARTNERS: usize = 4;

/// The positions of two trees in the list, the lower first.
#[derive(Clone, Copy)]
struct TreePair {
    first: usize,
    second: usize,
}

/// A join that could be done next.
struct NextJoin {
    pair: TreePair,
    output: Size,
    /// The rows that the join gives or, without keys, the pairs that it looks at if those are more.
    work: f64,
}

pub(super) fn best_order(search: &Search) -> Candidate {
    let mut sizes = HashMap::default();
    let mut trees = search
        .graph
        .all
        .members()
        .map(|leaf| search.leaf(leaf))
        .collect_vec();
    while trees.len() > 1 {
        trees.sort_by(|a, b| {
            a.output
                .rows
                .total_cmp(&b.output.rows)
                .then(a.leaves.cmp(&b.leaves))
        });

        let NextJoin { pair, output, .. } = joinable_pairs(search, &trees)
            .into_iter()
            .map(|pair| weigh(search, &trees, pair, &mut sizes))
            .min_by(|a, b| a.work.total_cmp(&b.work))
            .expect("the written order is always legal");
        let second = trees.remove(pair.second);
        trees[pair.first] = search.join(&trees[pair.first], &second, output);
    }
    trees.remove(0)
}

/// The pairs worth trying. Cross products are among them only if there is nothing else.
fn joinable_pairs(search: &Search, trees: &[Candidate]) -> Vec<TreePair> {
    let graph = search.graph;
    let connected = pairs_where(trees, |a, b| {
        graph.can_join(a, b) && graph.are_connected(a, b)
    });
    if connected.is_empty() {
        pairs_where(trees, |a, b| graph.can_join(a, b))
    } else {
        connected
    }
}

/// Pairs each tree with the first few others that `allows` accepts.
fn pairs_where(trees: &[Candidate], allows: impl Fn(LeafSet, LeafSet) -> bool) -> Vec<TreePair> {
    let mut pairs = Vec::new();
    for (a, tree) in trees.iter().enumerate() {
        let partners =
            (0..trees.len()).filter(|b| a != *b && allows(tree.leaves, trees[*b].leaves));
        for b in partners.take(MAX_PARTNERS) {
            pairs.push(TreePair {
                first: a.min(b),
                second: a.max(b),
            });
        }
    }
    pairs
}

/// Sizes the join of a pair. `sizes` keeps the sets that were sized in earlier rounds.
fn weigh(
    search: &Search,
    trees: &[Candidate],
    pair: TreePair,
    sizes: &mut HashMap<LeafSet, Size>,
) -> NextJoin {
    let a = &trees[pair.first];
    let b = &trees[pair.second];
    let leaves = a.leaves | b.leaves;
    let output = *sizes.entry(leaves).or_insert_with(|| search.size(leaves));

    let graph = search.graph;
    let work = if graph.has_keys(a.leaves, b.leaves) || graph.can_index(a.leaves, b.leaves) {
        output.rows
    } else {
        output.rows.max(a.output.rows * b.output.rows)
    };
    NextJoin { pair, output, work }
}
