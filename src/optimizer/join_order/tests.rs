//! Lessons on the search, with made-up row counts.
//!
//! That every order which it may choose gives the right rows is tested in
//! `session/join_order_tests.rs`, which can run plans.

use std::collections::HashMap;

use itertools::Itertools;
use proptest::prelude::*;

use super::exhaustive::every_tree;
use super::*;
use crate::base::types::Type;
use crate::expr::Column;
use crate::optimizer::region::{Reach, Region};
use crate::plan::{Join, JoinKind, Plan};

const MODEL: CostModel = CostModel {
    broadcast_bytes: 1e7,
    hash_bytes: 1e9,
    workers: 1.0,
};

/// A threshold that no region here exceeds.
const ALWAYS_EXHAUSTIVE: usize = 12;

fn size(rows: f64) -> Size {
    Size::new(rows, 16.0)
}

fn left_deep(tables: usize) -> JoinTree {
    (0..tables)
        .map(JoinTree::Leaf)
        .reduce(JoinTree::join)
        .unwrap()
}

/// The graph of inner joins in which each edge has a key of its own.
fn graph_with_edges(tables: usize, edges: &[(usize, usize)]) -> JoinGraph {
    // Each table has a column for each other table.
    let new_columns = |_| {
        (0..tables)
            .map(|_| Column::new("k", Type::Int))
            .collect_vec()
    };
    let columns = (0..tables).map(new_columns).collect_vec();

    let product = columns
        .iter()
        .map(|columns| Plan {
            columns: columns.clone(),
            ..Plan::one_row()
        })
        .reduce(|left, right| left.join(Join::new(JoinKind::Inner, Vec::new()), right))
        .unwrap();
    let keys = edges
        .iter()
        .map(|(a, b)| columns[*a][*b].expr().equals(columns[*b][*a].expr()));
    let region = Region::extract(product.filter(keys.collect()), Reach::Everything);
    JoinGraph::new(&region.ok().unwrap())
}

fn chain(tables: usize) -> JoinGraph {
    graph_with_edges(tables, &(0..tables).tuple_windows().collect_vec())
}

/// Table 0 is the centre.
fn star(tables: usize) -> JoinGraph {
    graph_with_edges(tables, &(1..tables).map(|point| (0, point)).collect_vec())
}

fn clique(tables: usize) -> JoinGraph {
    let edges = (0..tables).array_combinations().map(|[a, b]| (a, b));
    graph_with_edges(tables, &edges.collect_vec())
}

/// Writes a tree with the letters A, B, C and so on for its leaves.
fn tree_text(tree: &JoinTree) -> String {
    match tree {
        JoinTree::Leaf(leaf) => char::from(b'A' + *leaf as u8).to_string(),
        JoinTree::Join(sides) => format!("({} {})", tree_text(&sides[0]), tree_text(&sides[1])),
    }
}

/// The best order of a graph, given the rows of each connected set, such as `("AB", 10.0)`.
fn best_order(graph: &JoinGraph, row_counts: &[(&str, f64)]) -> String {
    let set_of = |name: &str| {
        name.bytes()
            .map(|letter| usize::from(letter - b'A'))
            .collect()
    };
    let rows: HashMap<LeafSet, f64> = row_counts
        .iter()
        .map(|(name, rows)| (set_of(name), *rows))
        .collect();
    let sizer = |set, _| size(rows[&set]);
    let (tree, _) = search(
        graph,
        &MODEL,
        &sizer,
        ALWAYS_EXHAUSTIVE,
        &left_deep(graph.all.len()),
        None,
    );
    tree_text(&tree)
}

#[test]
fn the_join_that_drops_most_rows_comes_first_and_the_smaller_side_is_built() {
    let row_counts = [
        ("A", 1e6),
        ("B", 1e5),
        ("C", 10.0),
        ("AB", 1e6),
        ("BC", 100.0),
        ("ABC", 1e3),
    ];
    assert_eq!(best_order(&chain(3), &row_counts), "(A (B C))");
}

#[test]
fn a_bushy_order_wins_where_both_ends_of_a_chain_are_selective() {
    let tables = [("A", 10.0), ("B", 1e6), ("C", 2e6), ("D", 10.0)];
    let pairs = [("AB", 1e3), ("BC", 1e9), ("CD", 2e3)];
    let larger = [("ABC", 1e6), ("BCD", 1e6), ("ABCD", 1e3)];
    let row_counts = [&tables[..], &pairs, &larger].concat();
    assert_eq!(best_order(&chain(4), &row_counts), "((C D) (B A))");
}

#[test]
fn dphyp_lists_as_many_pairs_as_theory_says() {
    // Moerkotte and Neumann (2006) give the three formulas.
    let pair_count = |graph| dphyp::enumerate_pairs(&graph).unwrap().len();
    // (n^3 - n) / 6
    assert_eq!(pair_count(chain(8)), 84);
    // (n - 1) 2^(n - 2)
    assert_eq!(pair_count(star(8)), 448);
    // (3^n - 2^(n + 1) + 1) / 2
    assert_eq!(pair_count(clique(8)), 3025);
}

#[test]
fn past_the_threshold_the_search_is_greedy_and_says_so() {
    // Only table 3 shrinks the centre.
    let sizer = |set: LeafSet, _| match (set.contains(0), set.contains(3)) {
        (false, _) => size(100.0),
        (true, true) => size(1e3),
        (true, false) => size(1e6),
    };
    let (mut tree, how) = search(&star(5), &MODEL, &sizer, 4, &left_deep(5), None);
    assert_eq!(how.tables, 5);
    assert!(matches!(
        how.method,
        SearchMethod::Greedy(SearchObstacle::OverThreshold(4), _)
    ));

    while let JoinTree::Join(sides) = tree.clone()
        && tree.leaves().len() > 2
    {
        tree = sides
            .iter()
            .find(|side| side.leaves().contains(0))
            .unwrap()
            .clone();
    }
    assert_eq!(tree.leaves(), LeafSet::from_iter([0, 3]));
}

#[test]
fn a_regraft_joins_only_what_is_connected_and_loses_no_table() {
    let graph = chain(4);
    let legal = every_tree(&graph, graph.all, &|a, b| graph.are_connected(a, b));
    let sets_of = |tree: &JoinTree| {
        let mut sets = Vec::new();
        let mut pending = vec![tree];
        while let Some(tree) = pending.pop() {
            sets.push(tree.leaves());
            if let JoinTree::Join(sides) = tree {
                pending.extend(sides.iter());
            }
        }
        sets.sort();
        sets
    };
    let legal = legal.iter().map(sets_of).collect_vec();
    let written = left_deep(4);
    let reached = regraft::neighbours(&graph, &written).map(|tree| sets_of(&tree));
    let reached = reached.unique().collect_vec();
    assert!(reached.len() > 2);
    assert!(reached.iter().all(|sets| legal.contains(sets)));
}

fn tree_cost(tree: &JoinTree, rows: &HashMap<LeafSet, f64>) -> f64 {
    let JoinTree::Join(sides) = tree else {
        return 0.0;
    };
    let size_of = |tree: &JoinTree| size(rows[&tree.leaves()]);
    let join_cost = MODEL.join_cost(
        [size_of(&sides[0]), size_of(&sides[1])],
        size_of(tree),
        true,
    );
    tree_cost(&sides[0], rows) + tree_cost(&sides[1], rows) + join_cost
}

proptest! {
    #![proptest_config(crate::seeded_cases(200))]

    #[test]
    fn dphyp_finds_the_cheapest_tree(
        parents in prop::collection::vec(0..6usize, 5),
        extra_edge in (0..3usize, 3..6usize),
        row_counts in prop::collection::vec(1.0..1e6f64, 64),
    ) {
        // A random tree of six tables, with one more edge that may close a cycle.
        let tree_edges = (1..).zip(parents).map(|(child, parent)| (parent % child, child));
        let graph = graph_with_edges(6, &tree_edges.chain([extra_edge]).unique().collect_vec());
        let rows: HashMap<LeafSet, f64> = graph.all.subsets().zip(row_counts).collect();

        let least_cost = every_tree(&graph, graph.all, &|a, b| graph.are_connected(a, b))
            .iter()
            .map(|tree| tree_cost(tree, &rows))
            .fold(f64::INFINITY, f64::min);
        let sizer = |set, _| size(rows[&set]);
        let (found, _) = search(&graph, &MODEL, &sizer, ALWAYS_EXHAUSTIVE, &left_deep(6), None);
        prop_assert!((tree_cost(&found, &rows) - least_cost).abs() <= 1e-9 * least_cost);
    }
}
