//! How a query is planned for workers: its stages, broadcasts, run-time filters and shared results.

use itertools::Itertools;
use serde_json::Value;

use super::with_sales;
use crate::harness::{PLANNERS, Sandbox};
use crate::workers::Workers;

#[test]
fn explain_shows_stages_rows_and_bytes() {
    let sandbox = with_sales();
    let workers = Workers::start(3);
    let query = "SELECT max(n + id) FROM (SELECT id AS n, id % 1000 AS item FROM range(600000)) \
                 JOIN small ON item = id";
    let script = format!(
        "{}; SET cbo = on; EXPLAIN ANALYZE FORMAT JSON {query}; \
         SET spark.sql.autoBroadcastJoinThreshold = -1; EXPLAIN ANALYZE FORMAT JSON {query}",
        workers.setup()
    );
    let [broadcast, shuffled] = sandbox.documents(&script).try_into().unwrap();
    let figure = |value: &Value| value.as_u64().unwrap();
    assert!(
        figure(&broadcast["cluster"]["bytes_sent"]) * 20
            < figure(&shuffled["cluster"]["bytes_sent"])
    );
    for document in [broadcast, shuffled] {
        let shares = document["cluster"]["workers"].as_array().unwrap();
        let rows_read = shares
            .iter()
            .map(|worker| figure(&worker["rows_read"]))
            .collect_vec();
        assert!(rows_read.iter().all(|rows| *rows >= 200_000));
        assert_eq!(rows_read.iter().sum::<u64>(), 601_000);

        let mut join = &document["plan"];
        while !join["operator"].as_str().unwrap().contains("Join") {
            join = &join["children"][0];
        }
        assert_eq!(join["actual_rows"], 600_000);
    }
    let explain = |rest: &str| sandbox.sql(&format!("{}; SET cbo = on; {rest}", workers.setup()));
    assert!(
        explain(&format!("EXPLAIN {query}")).contains("Stage 1: 3 tasks, from small; broadcast")
    );
    let confined = "EXPLAIN SELECT * FROM small FULL JOIN refund ON id < item";
    assert!(explain(confined).contains("runs as a single task"));
    assert!(
        explain("RESET costql.cluster.minBytes; EXPLAIN FROM small")
            .contains("stays in the shell: its tables hold about")
    );
    let recursive = "WITH RECURSIVE t(n) AS \
                     (SELECT min(id) FROM small UNION ALL SELECT id FROM small JOIN t ON id = n + 1) \
                     SELECT count(*) FROM (FROM t LIMIT 3)";
    let plan = explain(&format!("EXPLAIN {recursive}"));
    assert!(plan.contains("stays in the shell: a recursive CTE"));
    assert_eq!(explain(recursive), "3");
}

#[test]
fn a_filter_passes_below_an_aggregate_only_if_half_a_group_can_do_no_harm() {
    let sandbox = with_sales();
    let workers = Workers::start(2);
    for (having, is_filtered) in [("count(*) > 3", true), ("100 / (count(*) - 1) > 0", false)] {
        let totals =
            format!("SELECT item, sum(price) AS total FROM sale GROUP BY item HAVING {having}");
        let query = format!(
            "SELECT id, total FROM small JOIN ({totals}) ON id = item WHERE kind = 9 ORDER BY id"
        );
        let on_workers = |verb: &str| {
            sandbox.sql(&format!(
                "{}; SET cbo = on; {verb} {query}",
                workers.setup()
            ))
        };
        assert_eq!(
            on_workers("EXPLAIN").contains("RuntimeFilters: [item]"),
            is_filtered,
            "{having}"
        );
        assert_eq!(on_workers(""), sandbox.sql(&query));
    }
}

#[test]
fn the_keys_of_a_shuffled_join_filter_the_scans_of_every_worker() {
    let sandbox = with_sales();
    let workers = Workers::start(3);
    let setup = format!(
        "{}; SET cbo = on; SET spark.sql.autoBroadcastJoinThreshold = -1",
        workers.setup()
    );
    for condition in ["s.code = m.code", "s.item = m.id", "s.note = string(m.id)"] {
        let query = format!(
            "SELECT count(*), sum(price) FROM sale s JOIN small m ON {condition} WHERE kind = 3"
        );
        assert_eq!(
            sandbox.sql(&format!("{setup}; {query}")),
            sandbox.sql(&query)
        );
    }

    let query = "SELECT max(price + id) FROM sale s JOIN small m USING (code) WHERE kind = 3";
    let plan = sandbox.sql(&format!("{setup}; EXPLAIN {query}"));
    assert!(plan.contains("ShuffledHashJoin"), "{plan}");
    assert!(plan.contains("RuntimeFilters: [code]"), "{plan}");
    // Whether the keys come before a scan stops waiting is up to the machine's load.
    let is_filtered = |_| {
        let run = sandbox.documents(&format!("{setup}; EXPLAIN ANALYZE FORMAT JSON {query}"));
        let loads = run[0]["cluster"]["workers"].as_array().unwrap().iter();
        loads
            .filter_map(|load| load["rows_read"].as_u64())
            .sum::<u64>()
            < 50_000
    };
    assert!((0..5).any(is_filtered));
}

#[test]
fn workers_compute_a_shared_result_once() {
    let sandbox = with_sales();
    let workers = Workers::start(3);
    let totals = "totals AS (SELECT item, count(*) AS n FROM refund GROUP BY item)";
    let some = "some AS (SELECT uuid() AS u, id FROM small)";
    let queries = [
        format!("WITH {totals} SELECT sum(a.n * b.n) FROM totals a JOIN totals b ON a.item = b.n"),
        format!("WITH {some} SELECT count(*) FROM some a JOIN some b USING (u)"),
        format!("WITH {some} SELECT count(*) FROM some WHERE u > (SELECT min(u) FROM some)"),
        format!(
            "WITH {some}, few AS (SELECT a.u FROM some a JOIN some b USING (u) LIMIT 7) \
             SELECT count(*), count(DISTINCT u) FROM (FROM few UNION ALL FROM few)"
        ),
        "WITH top AS (SELECT id, rand() AS r FROM small ORDER BY id DESC LIMIT 5) \
         SELECT id FROM top WHERE r <= (SELECT max(r) FROM top)"
            .to_owned(),
        "WITH none AS (SELECT rand() AS r FROM small WHERE id % 2 > 1) \
         SELECT count(*) FROM none a JOIN none b USING (r)"
            .to_owned(),
    ];
    let script = queries.join(";");
    let expected = sandbox.sql(&script);
    for planner in PLANNERS {
        let setup = format!("{}; {planner}", workers.setup());
        assert_eq!(sandbox.sql(&format!("{setup}; {script}")), expected);
    }
    for query in &queries[..2] {
        let explain = format!("{}; SET cbo = on; EXPLAIN ANALYZE {query}", workers.setup());
        let plan = sandbox.sql(&explain);
        assert_eq!(plan.matches("FileScan").count(), 1, "{plan}");
        assert!(plan.contains("kept for its readers"), "{plan}");
    }
}

#[test]
fn more_workers_make_a_broadcast_dearer() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE a AS FROM range(20000); CREATE TABLE b AS FROM range(200000); \
         ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    let strategy = |count: usize| {
        let workers = Workers::start(count);
        let explain = "SET cbo = on; EXPLAIN FORMAT JSON SELECT * FROM a JOIN b USING (id)";
        let plan =
            sandbox.documents(&format!("{}; {explain}", workers.setup()))[0]["plan"].to_string();
        ["BroadcastHashJoin", "ShuffledHashJoin"]
            .into_iter()
            .find(|name| plan.contains(name))
    };
    assert_eq!(
        [strategy(2), strategy(6)],
        [Some("BroadcastHashJoin"), Some("ShuffledHashJoin")]
    );
}
