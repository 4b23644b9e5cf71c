//! Recursive CTEs against a model, and at the limits of memory.

use std::collections::BTreeSet;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::{PLANNERS, Sandbox};

const NODES: u32 = 12;
const MAX_HOPS: usize = 4;

/// Ways to write a step from the nodes of `walk` along `edges`. The first two give a row for each
/// path, and the others may merge paths.
const STEPS: [&str; 5] = [
    "SELECT target, hops + 1 FROM walk JOIN edges ON node = source",
    "SELECT target, hops + 1 FROM walk, LATERAL (SELECT target FROM edges WHERE source = node)",
    "SELECT DISTINCT target, hops + 1 FROM edges JOIN walk ON node <= source AND node >= source",
    "SELECT target, hops + 1 FROM (SELECT source, target FROM edges GROUP BY ALL) JOIN walk ON node = source",
    "SELECT target, next FROM edges, (SELECT DISTINCT hops + 1 AS next FROM walk) \
     WHERE source IN (SELECT node FROM walk)",
];

/// The end and the length of every path from node 0 of at most [`MAX_HOPS`] edges.
fn paths(edges: &[(u32, u32)]) -> Vec<(u32, usize)> {
    let mut paths = vec![(0, 0)];
    let mut extended = 0;
    while let Some(&(node, hops)) = paths.get(extended) {
        let onward = edges
            .iter()
            .filter(|edge| edge.0 == node && hops < MAX_HOPS);
        paths.extend(onward.map(|edge| (edge.1, hops + 1)));
        extended += 1;
    }
    paths
}

fn reachable(edges: &[(u32, u32)]) -> BTreeSet<u32> {
    let mut reached = BTreeSet::from([0]);
    for _ in 0..NODES {
        let onward = edges.iter().filter(|edge| reached.contains(&edge.0));
        reached.extend(onward.map(|edge| edge.1).collect_vec());
    }
    reached
}

#[test]
fn walks_through_random_graphs_agree_with_a_model() {
    let graphs = prop::collection::vec((0..NODES, 0..NODES), 10..30);
    let cases = (graphs, prop::sample::select(PLANNERS.to_vec()), 1..4);
    let mut runner = TestRunner::deterministic();
    for _ in 0..12 {
        let (edges, planner, threads) = cases.new_tree(&mut runner).unwrap().current();
        let rows = edges.iter().map(|edge| format!("{edge:?}")).join(", ");
        let mut script = format!(
            "{planner}; SET costql.threads = {threads};
             CREATE TABLE edges AS VALUES {rows} AS v(source, target);
             ANALYZE TABLE edges COMPUTE STATISTICS FOR ALL COLUMNS;
             WITH RECURSIVE walk(node) AS
               (SELECT 0 UNION SELECT target FROM walk JOIN edges ON node = source)
             SELECT node FROM walk ORDER BY node;"
        );
        let mut expected = reachable(&edges).iter().map(u32::to_string).collect_vec();

        let all_paths = paths(&edges).into_iter().sorted().collect_vec();
        for (index, step) in STEPS.iter().enumerate() {
            let counts_paths = index < 2;
            let distinct = if counts_paths { "" } else { "DISTINCT" };
            script += &format!(
                "WITH RECURSIVE walk(node, hops) AS
                   (SELECT 0, 0 UNION ALL SELECT * FROM ({step}) s(n, h) WHERE h <= {MAX_HOPS})
                 SELECT {distinct} node, hops FROM walk ORDER BY ALL;"
            );
            let ends = all_paths.iter().dedup_by(|a, b| a == b && !counts_paths);
            expected.extend(ends.map(|(node, hops)| format!("{node}\t{hops}")));
        }
        assert_eq!(Sandbox::new().sql(&script), expected.join("\n"), "{script}");
    }
}

/// The table is too large to keep, so each round scans it with its own keys as a run-time filter.
#[test]
fn each_round_has_its_own_run_time_filter() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE links AS SELECT id, id + 20000 AS next FROM range(200000);
         ANALYZE TABLE links COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    let settings = "SET cbo = on; SET costql.memory.limit = 64m;";
    let query =
        "WITH RECURSIVE t(n) AS (SELECT 5L UNION ALL SELECT next FROM t JOIN links ON n = id)
                 SELECT count(*), max(n) FROM t";
    sandbox.assert_output_contains(
        &format!("{settings} EXPLAIN {query}"),
        "RuntimeFilters: [id]",
    );
    assert_eq!(sandbox.sql(&format!("{settings} {query}")), "11\t200005");
}

#[test]
fn a_round_that_outgrows_memory_goes_to_disk() {
    let sandbox = Sandbox::new();
    let script = |explain: &str, union: &str| {
        format!(
            "SET costql.memory.limit = 16m; {explain}
             WITH RECURSIVE t(n, level) AS
               (SELECT id, 1 FROM range(400000) {union} SELECT n, level + 1 FROM t WHERE level < 3)
             SELECT count(*), sum(level) FROM t LIMIT ALL"
        )
    };
    assert_eq!(sandbox.sql(&script("", "UNION ALL")), "1200000\t2400000");
    sandbox.assert_output_contains(&script("EXPLAIN ANALYZE", "UNION ALL"), "spilled");
    // The rows that have been seen cannot spill.
    sandbox.assert_error_contains(&script("", "UNION"), "costql.memory.limit");
}

#[test]
fn an_endless_recursion_can_be_interrupted() {
    let mut session = costql::Session::in_memory().unwrap();
    let endless = "WITH RECURSIVE t(n) MAX RECURSION LEVEL 2000000000 AS
                   (SELECT 1 UNION ALL SELECT n FROM t) SELECT * FROM t LIMIT ALL";
    let interrupter = session.interrupter();
    let mut outcome = session.execute(endless).unwrap();
    outcome.nth(10).unwrap().unwrap();
    interrupter.raise();
    let error = outcome.next().unwrap().unwrap_err();
    assert_eq!(error.class(), "OPERATION_CANCELED");
}
