//! The history of row counts: which subplans it takes for the same, and which counts it believes.
//! `keeping.rs` tests where the counts are kept, and for how long.

mod keeping;

use serde_json::Value;

use crate::harness::{Sandbox, join_tree};
use crate::workers::Workers;

const TABLES: &str = "
    CREATE TABLE trips AS SELECT id, id % 50 AS start, id % 7 AS goal, id % 13 AS fare FROM range(30000);
    CREATE TABLE cities AS SELECT id, id % 5 AS zone, concat('c', id) AS name FROM range(50);
    CREATE TABLE zones AS SELECT id, id % 2 AS is_odd FROM range(5)";

const CHEAP_TRIPS: &str = "SELECT id FROM trips WHERE fare % 5 = 1";

fn with_tables() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql(TABLES);
    sandbox
}

/// Runs a script under costql's planner, and returns its last line.
#[track_caller]
fn last_line(sandbox: &Sandbox, script: &str) -> String {
    let output = sandbox.run(&["--cbo", "--format", "raw"], script).rows();
    output.lines().last().unwrap_or_default().to_owned()
}

#[track_caller]
fn run(sandbox: &Sandbox, query: &str) {
    last_line(sandbox, &format!("EXPLAIN ANALYZE {query}"));
}

#[track_caller]
fn plan_after(sandbox: &Sandbox, setup: &str, query: &str) -> Value {
    let line = last_line(sandbox, &format!("{setup}; EXPLAIN FORMAT JSON {query}"));
    serde_json::from_str::<Value>(&line).unwrap()["plan"].take()
}

fn counted_rows(node: &Value) -> Option<u64> {
    let rows = node["estimated_rows"].as_f64()? as u64;
    (node["estimate_source"] == "history").then_some(rows)
}

/// The rows that the history has for a query, in a new process that has run `setup`.
#[track_caller]
fn recalled_after(sandbox: &Sandbox, setup: &str, query: &str) -> Option<u64> {
    counted_rows(&plan_after(sandbox, setup, query))
}

#[track_caller]
fn recalled(sandbox: &Sandbox, query: &str) -> Option<u64> {
    recalled_after(sandbox, "", query)
}

#[track_caller]
fn true_rows(sandbox: &Sandbox, query: &str) -> Option<u64> {
    let count = sandbox.sql(&format!("SELECT count(*) FROM ({query})"));
    Some(count.parse().unwrap())
}

#[test]
fn every_kind_of_operator_is_known_after_one_run() {
    let sandbox = with_tables();
    for query in [
        CHEAP_TRIPS,
        "SELECT start FROM trips GROUP BY start HAVING sum(fare) % 3 = 0",
        "SELECT zone FROM trips t JOIN cities c ON start = c.id GROUP BY zone HAVING count(*) > 9",
        "SELECT start, goal, sum(fare) FROM trips GROUP BY ROLLUP (start, goal)",
        "SELECT c.id FROM cities c FULL JOIN zones z ON c.id = z.id + 47",
        "SELECT c.id FROM cities c LEFT JOIN zones z ON c.id = z.id WHERE z.id IS NULL",
        "SELECT id FROM cities WHERE id IN (SELECT goal FROM trips) OR zone = 1",
        "SELECT id FROM cities WHERE id NOT IN (SELECT goal FROM trips)",
        "SELECT id FROM trips WHERE fare > (SELECT avg(zone) FROM cities)",
        "SELECT id FROM cities WHERE 10 / (zone + 1) > 3 UNION SELECT goal FROM trips",
        "SELECT goal FROM trips INTERSECT SELECT zone FROM cities",
        "SELECT explode(sequence(0, zone)) FROM cities",
        "SELECT id FROM (SELECT id, rank() OVER (ORDER BY fare) AS r FROM trips) WHERE r = 1",
        "SELECT id FROM (SELECT * FROM trips ORDER BY id LIMIT 100) WHERE fare % 2 = 0",
        "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 37) FROM t",
        "WITH s AS (SELECT goal, sum(fare / 2) AS x FROM trips GROUP BY goal) \
         SELECT goal FROM s WHERE x = (SELECT max(x) FROM s)",
    ] {
        assert_eq!(recalled(&sandbox, query), None, "{query}");
        last_line(&sandbox, query);
        assert_eq!(
            recalled(&sandbox, query),
            true_rows(&sandbox, query),
            "{query}"
        );
    }
}

#[test]
fn a_subplan_is_known_however_it_is_written() {
    let sandbox = with_tables();
    let query = "SELECT t.id FROM trips t, cities a, cities b, zones z \
                 WHERE start = a.id AND goal = b.id AND a.zone = z.id AND b.zone = z.id \
                 AND a.name IN ('c1', 'c2', 'c11') AND fare > 3";
    last_line(&sandbox, &format!("CREATE TABLE copy AS {query}"));
    let truth = true_rows(&sandbox, query);

    let rewritten = "SELECT y.name, f * 2 FROM zones JOIN cities y ON y.zone = zones.id \
                     JOIN (SELECT start AS s, goal AS g, fare AS f FROM trips) ON y.id = g \
                     JOIN cities x ON x.zone = y.zone AND x.id = s \
                     WHERE 3 < f AND x.name IN ('c11', 'c2', 'c1')";
    assert_eq!(recalled(&sandbox, rewritten), truth);
    let unordered = "SET spark.sql.cbo.joinReorder.enabled = false";
    assert_eq!(recalled_after(&sandbox, unordered, rewritten), truth);

    // The two uses of `cities` are not taken for each other.
    assert_eq!(recalled(&sandbox, &query.replace("a.name", "b.name")), None);
}

#[test]
fn whatever_changes_the_rows_changes_the_fingerprint() {
    let sandbox = with_tables();
    let by_hour = "SELECT id FROM trips WHERE hour(timestamp_seconds(id)) = 1";
    let by_cast = "SELECT id FROM trips WHERE cast(fare AS TINYINT) = 1";
    let by_subquery = "SELECT id FROM trips WHERE fare > (SELECT max(zone) FROM cities)";
    let by_view = "SELECT id FROM trips WHERE fare IN (SELECT x FROM v)";
    let cases = [
        ("SET TIME ZONE 'UTC'", "SET TIME ZONE 'Asia/Tokyo'", by_hour),
        ("", "SET spark.sql.ansi.enabled = false", by_cast),
        (
            "DECLARE n = 1",
            "DECLARE n = 2",
            "SELECT id FROM trips WHERE fare = n",
        ),
        (
            "CREATE TEMP VIEW v AS SELECT 1 x",
            "CREATE TEMP VIEW v AS SELECT 2 x",
            by_view,
        ),
        ("", "INSERT INTO cities VALUES (50, 9, 'c50')", by_subquery),
        ("", "INSERT INTO trips VALUES (1, 1, 1, 1)", CHEAP_TRIPS),
    ];
    for (before, after, query) in cases {
        last_line(&sandbox, &format!("{before}; {query}"));
        assert!(recalled_after(&sandbox, before, query).is_some(), "{query}");
        assert_eq!(recalled_after(&sandbox, after, query), None, "{query}");
    }
}

#[test]
fn files_are_known_by_their_contents_and_their_options() {
    let sandbox = Sandbox::new();
    sandbox.write("data.csv", "1\n2\n3\n");
    let view = |header: bool| {
        format!("CREATE TEMP VIEW v (x INT) USING csv OPTIONS (path 'data.csv', header '{header}')")
    };
    let query = "SELECT x FROM v WHERE x < 3";
    sandbox.sql("CREATE DATABASE warehouse_exists");
    last_line(&sandbox, &format!("{}; {query}", view(false)));

    assert_eq!(recalled_after(&sandbox, &view(false), query), Some(2));
    assert_eq!(recalled_after(&sandbox, &view(true), query), None);
    sandbox.write("data.csv", "1\n1\n1\n1\n");
    assert_eq!(recalled_after(&sandbox, &view(false), query), None);
}

#[test]
fn nothing_volatile_is_learned() {
    let sandbox = with_tables();
    for query in [
        "SELECT id FROM trips WHERE rand() < 0.5",
        "SELECT id FROM trips WHERE fare < (SELECT rand() * 13)",
        "SELECT id FROM trips TABLESAMPLE (10 PERCENT)",
        "SELECT DISTINCT r FROM (SELECT floor(rand() * 1000) AS r FROM cities)",
        "SELECT id FROM (SELECT * FROM trips LIMIT 100) WHERE fare = 1",
    ] {
        run(&sandbox, query);
        assert_eq!(recalled(&sandbox, query), None, "{query}");
    }
}

#[test]
fn a_repeatable_sample_is_the_same_in_every_run() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE small AS SELECT id FROM range(40000);
         CREATE TABLE large AS SELECT id, int(id * 7 % 40000) AS k FROM range(300000)",
    );
    let join = "SELECT l.id FROM small s JOIN large l ON s.id = l.k WHERE l.id % 300 < 1";
    let query = format!("SELECT sum(id) FROM ({join}) TABLESAMPLE (10 PERCENT) REPEATABLE (1)");
    let first = last_line(&sandbox, &query);
    run(&sandbox, join);
    assert_eq!(last_line(&sandbox, &query), first);
}

#[test]
fn an_operator_that_was_cut_short_or_thinned_leaves_no_count() {
    let sandbox = with_tables();
    sandbox.sql("ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS");
    let endless = "SELECT id FROM range(1000000000) WHERE id % 3 = 0";
    last_line(&sandbox, &format!("{endless} LIMIT 5"));
    assert_eq!(recalled(&sandbox, endless), None);

    let failing = format!("SET cbo = on; SELECT sum(1 / (id - 1)) FROM ({CHEAP_TRIPS})");
    sandbox.assert_error_starts_with(&failing, "[DIVIDE_BY_ZERO]");
    assert_eq!(recalled(&sandbox, CHEAP_TRIPS), None);

    // The first has a run-time filter, and the second an empty build side.
    for name in ["c3", "nowhere"] {
        let join = format!(
            "SELECT fare FROM trips JOIN cities c ON start = c.id \
             WHERE fare % 5 = 1 AND name = '{name}'"
        );
        run(&sandbox, &join);
        assert_eq!(recalled(&sandbox, &join), true_rows(&sandbox, &join));
        assert_eq!(recalled(&sandbox, CHEAP_TRIPS), None);
    }
}

#[test]
fn a_count_corrects_what_builds_on_it() {
    // All keys but one are the same, which the bounds in a footer do not show.
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE a AS SELECT id, (id DIV 299) * 999 AS k FROM range(300);
         CREATE TABLE b AS SELECT * FROM a;
         CREATE TABLE c AS SELECT id FROM range(300)",
    );
    let pair = "SELECT a.id FROM a JOIN b ON a.k = b.k";
    let triple = format!("{pair} JOIN c ON b.id = c.id");
    let estimate = |query: &str| {
        let plan = plan_after(&sandbox, "", query);
        plan["estimated_rows"].as_f64().unwrap()
    };
    let union = format!("SELECT id + 1 FROM ({pair}) UNION ALL SELECT 1");
    assert!(estimate(&triple) < 9_000.0);

    run(&sandbox, pair);
    assert_eq!(recalled(&sandbox, pair), Some(299 * 299 + 1));
    assert!(estimate(&triple) > 40_000.0);
    assert!(estimate(&union) > 40_000.0);
    assert_eq!(join_tree(&plan_after(&sandbox, "", &triple)), "((b c) a)");
}

/// Holds each join of a plan to its count. It may give fewer rows, if it is cut short.
fn check_counts(node: &Value, query: &str) {
    let children = node["children"].as_array().unwrap();
    if let (Some(counted), [_, _]) = (counted_rows(node), &children[..]) {
        let actual = node["actual_rows"].as_u64().unwrap();
        assert!(actual <= counted, "{query}\n{node}");
    }
    for child in children {
        check_counts(child, query);
    }
}

/// The queries share many subplans, so a fingerprint that said too little would mix their counts up.
#[test]
fn recalled_counts_are_true_and_plans_settle() {
    const JOINS: [&str; 5] = ["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"];
    const COLUMNS: [&str; 3] = ["x", "y", "z"];
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT id % 9 AS x, id * id % 11 AS y, id AS z FROM range(20)");

    let mut state = 17u64;
    let mut pick = |choices: &[&'static str]| {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        choices[(state >> 33) as usize % choices.len()]
    };
    let mut queries = Vec::new();
    for _ in 0..60 {
        let first = format!("{} t b ON a.{} = b.x", pick(&JOINS), pick(&COLUMNS));
        let (join, earlier) = (pick(&JOINS), pick(&["a", "b"]));
        let second = format!("{join} t c ON {earlier}.x = c.{}", pick(&COLUMNS));
        let filter = pick(&["true", "a.y < 4", "b.y < 4", "a.y < c.y", "c.y < a.y"]);
        queries.push(format!(
            "SELECT a.z FROM t a {first} {second} WHERE {filter}"
        ));
    }

    let rounds = 5;
    let explain = |query: &String| format!("EXPLAIN ANALYZE FORMAT JSON {query};");
    let script = queries
        .iter()
        .map(explain)
        .collect::<String>()
        .repeat(rounds);
    let output = sandbox.run(&["--cbo", "--format", "raw"], script).rows();
    let plans = output
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["plan"].take());
    let plans: Vec<Value> = plans.collect();
    assert_eq!(plans.len(), rounds * queries.len());

    for (index, plan) in plans.iter().enumerate() {
        let query = &queries[index % queries.len()];
        check_counts(plan, query);
        let counted = counted_rows(plan);
        if index >= queries.len() || counted.is_some() {
            assert_eq!(counted, plan["actual_rows"].as_u64(), "{query}");
        }
        if index >= (rounds - 1) * queries.len() {
            assert_eq!(
                estimates(plan),
                estimates(&plans[index - queries.len()]),
                "{query}"
            );
        }
    }
}

/// The estimates of a plan, from the top down.
fn estimates(node: &Value) -> Vec<String> {
    let mut all = vec![node["estimated_rows"].to_string()];
    all.extend(
        node["children"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(estimates),
    );
    all
}

#[test]
fn only_costqls_planner_learns_and_only_from_real_statistics() {
    let sandbox = with_tables();
    let off = "SET costql.statistics.history.enabled = false";
    let what_if = "ALTER TABLE trips SET STATISTICS (num_rows = 1000000000)";
    for setup in [
        "SET cbo = off",
        "SET costql.optimizer = spark",
        off,
        what_if,
    ] {
        last_line(&sandbox, &format!("{setup}; {CHEAP_TRIPS}"));
        assert!(
            !sandbox.path("costql-warehouse/.history").exists(),
            "{setup}"
        );
    }

    sandbox.sql("ALTER TABLE trips DROP STATISTICS");
    run(&sandbox, CHEAP_TRIPS);
    assert!(recalled(&sandbox, CHEAP_TRIPS).is_some());
    for setup in ["SET costql.optimizer = spark", off, what_if] {
        assert_eq!(
            recalled_after(&sandbox, setup, CHEAP_TRIPS),
            None,
            "{setup}"
        );
    }
}

#[test]
fn workers_send_their_counts_back() {
    let sandbox = with_tables();
    let workers = Workers::start(2);
    let cheap_starts = "SELECT DISTINCT start FROM trips WHERE fare % 5 = 1";
    let join = format!("SELECT name FROM ({cheap_starts}) LEFT JOIN cities ON start = id");
    last_line(&sandbox, &format!("{}; {join}", workers.setup()));
    for query in [CHEAP_TRIPS, cheap_starts, &join] {
        assert_eq!(
            recalled(&sandbox, query),
            true_rows(&sandbox, query),
            "{query}"
        );
    }
}
