//! Outer joins that costql's planner nests in another way give the rows of the written nesting.

use itertools::{Itertools, izip};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::Sandbox;

/// Tables of very different sizes, so that the nesting matters. Each has NULLs, repeated keys, and
/// keys that the others lack.
fn sandbox() -> Sandbox {
    let mut script = String::new();
    for (table, rows) in [400, 150, 12, 5].into_iter().enumerate() {
        script += &format!(
            "CREATE TABLE t{table} AS SELECT
                 CAST(IF(id % 50 = 3, NULL, (id * 7 + {table}) % ({rows} - 2) - {table}) AS INT) AS a,
                 CAST(IF(id % 60 = 1, NULL, id DIV 2 - {table} % 2) AS INT) AS b
             FROM range({rows});"
        );
    }
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "{script} ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS"
    ));
    sandbox
}

const KINDS: &[&str] = &["LEFT", "LEFT", "LEFT", "FULL", "FULL", "FULL", "RIGHT", ""];
const CONSTRAINTS: &[&str] = &[
    "ON l.a = r.a",
    "ON l.b = r.a",
    "ON l.b = r.b",
    "ON l.a = r.b AND l.b > 1",
    "ON l.b <=> r.a",
    "ON coalesce(l.b, 0) = r.a",
    "ON l.a = coalesce(r.a, 0)",
    "ON l.b = r.a AND r.b <> 0 AND 60 / r.b > 2",
];
/// Some of these are not NULL on a padded row, and so must not be computed above a join.
const OUTPUTS: &[&str] = &[
    "l.a, r.b",
    "l.a, r.b",
    "r.a, l.b",
    "l.b AS a, r.a AS b",
    "coalesce(l.a, r.a) AS a, r.b",
    "l.a, coalesce(r.b, 0) AS b",
    "l.a, IF(r.a IS NULL, 1, r.b) AS b",
];
const FILTERS: &[&str] = &[
    "true",
    "true",
    "true",
    "true",
    "l.a IS NULL OR l.a > 2",
    "r.b IS NULL OR r.b = 0 OR 60 / r.b > 1",
    "NOT EXISTS (SELECT 1 FROM t3 WHERE t3.b = l.a)",
];

/// A query of joins with the columns `a` and `b`, which reads as many tables as `tables` says.
fn query(tables: usize) -> BoxedStrategy<String> {
    if tables == 1 {
        let table = (0..4).prop_map(|table| format!("SELECT a, b FROM t{table}"));
        return table.boxed();
    }
    let sides = (1..tables).prop_flat_map(move |left| (query(left), query(tables - left)));
    let parts = (
        sides,
        select(KINDS),
        select(CONSTRAINTS),
        select(OUTPUTS),
        select(FILTERS),
    );
    let text = parts.prop_map(|((left, right), kind, on, outputs, filter)| {
        format!("SELECT {outputs} FROM ({left}) l {kind} JOIN ({right}) r {on} WHERE {filter}")
    });
    text.boxed()
}

/// Checks the queries against the planner that keeps the written order. Returns how many of them
/// were nested in another way.
fn check(queries: &[String]) -> usize {
    let sandbox = sandbox();
    let expected = sandbox.transcript_after("raw", "SET cbo = off", queries);
    let actual = sandbox.transcript_after("raw", "SET cbo = on", queries);
    for (query, actual, expected) in izip!(queries, &actual, &expected) {
        assert!(!expected.contains("Error"), "{query}\n{expected}");
        let are_equal = actual.lines().sorted().eq(expected.lines().sorted());
        assert!(are_equal, "{query}");
    }

    let explains = queries.iter().map(|query| format!("EXPLAIN {query}"));
    let plans = sandbox.transcript_after("raw", "SET cbo = on", &explains.collect_vec());
    let is_changed = |plan: &&String| plan.contains("were compared. The chosen order");
    plans.iter().filter(is_changed).count()
}

#[test]
fn random_outer_joins_give_the_rows_of_their_written_nesting() {
    let mut runner = TestRunner::deterministic();
    let strategy = (3..6usize).prop_flat_map(query);
    let queries = (0..200).map(|_| strategy.new_tree(&mut runner).unwrap().current());
    let changed = check(&queries.collect_vec());
    assert!(changed >= 10, "{changed}");
}

#[test]
fn a_long_chain_is_nested_anew_by_its_summaries() {
    let chain = |kind: &str| {
        let joins = (1..8).map(|next| {
            let (table, last) = (2 + next % 2, next - 1);
            format!("{kind} JOIN t{table} x{next} ON x{last}.a = x{next}.a")
        });
        let joins = joins.collect_vec().join(" ");
        format!("SELECT x0.a, x4.b, x7.b FROM (SELECT id AS a FROM range(12000)) x0 {joins}")
    };
    assert_eq!(check(&["LEFT", "FULL"].map(chain)), 2);
}

#[test]
fn full_joins_with_using_give_the_rows_of_their_written_nesting() {
    let mut queries = Vec::new();
    for tables in (0..4).permutations(4).step_by(3) {
        for keys in [["a"; 3], ["a, b"; 3], ["a, b", "a", "a"]] {
            let joins = izip!(&tables[1..], keys)
                .map(|(table, keys)| format!("FULL JOIN t{table} USING ({keys})"))
                .join(" ");
            let first = tables[0];
            queries.push(format!("SELECT *, t0.a, t2.a FROM t{first} {joins}"));
        }
    }
    let changed = check(&queries);
    assert!(changed >= 5, "{changed}");
}
