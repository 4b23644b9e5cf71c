//! The ranges of estimates against the truth.

use itertools::{Itertools, iproduct};
use serde_json::Value;

use crate::harness::Sandbox;

const JOINS: [&str; 6] = [
    "",
    "JOIN planes p USING (tailnum) WHERE p.seats > 200",
    "JOIN airports a ON dest = faa WHERE a.alt BETWEEN 500 AND 1500",
    "JOIN weather w USING (origin, month, day, hour) WHERE w.visib < 5",
    "SEMI JOIN planes p ON flights.tailnum = p.tailnum AND manufacturer = 'EMBRAER' WHERE true",
    "LEFT JOIN planes p USING (tailnum) WHERE p.year IS NULL",
];
const FILTERS: [&str; 6] = [
    "dep_delay > 120",
    "carrier = 'UA' AND month = 7",
    "distance < 800 AND arr_delay > 30",
    "dest LIKE 'S%' AND hour >= 18",
    "day = 13 AND air_time BETWEEN 100 AND 140",
    "origin = 'EWR' AND dep_time < 700 AND arr_delay < -10",
];

fn range_of(node: &Value) -> (f64, f64) {
    let end = |name: &str| node[name].as_f64().unwrap();
    (end("estimated_rows_low"), end("estimated_rows_high"))
}

/// Checks that every operator's range holds its estimate, and is nothing more if that is exact.
fn check_operators(node: &Value) {
    let (low, high) = range_of(node);
    let rows = node["estimated_rows"].as_f64().unwrap();
    assert!(low <= rows && rows <= high, "{node}");
    if node["estimate_source"] == "exact" {
        assert_eq!(low, high, "{node}");
    }
    let children = node["children"].as_array().unwrap();
    children.iter().for_each(check_operators);
}

/// The share of the queries whose true rows lie within their ranges, and the median of the high end
/// divided by the low end.
fn coverage_and_width(sandbox: &Sandbox, queries: &[String], truths: &[Value]) -> (f64, f64) {
    let explain = |query| format!("EXPLAIN FORMAT JSON SELECT 1 {query};");
    let script = queries.iter().map(explain).join("");
    let documents = sandbox.documents(&format!("SET cbo = on; {script}"));
    assert_eq!(documents.len(), queries.len());

    let mut covered = 0;
    let mut widths = Vec::new();
    for (document, truth) in documents.iter().zip(truths) {
        check_operators(&document["plan"]);
        let (low, high) = range_of(&document["plan"]);
        covered += usize::from((low..=high).contains(&truth.as_f64().unwrap()));
        widths.push(high / low.max(1.0));
    }
    widths.sort_by(f64::total_cmp);
    (
        covered as f64 / queries.len() as f64,
        widths[widths.len() / 2],
    )
}

#[test]
fn most_truths_lie_within_their_ranges_with_and_without_statistics() {
    let query = |(join, filter): (&str, &str)| {
        let keyword = if join.is_empty() { "WHERE" } else { "AND" };
        format!("FROM flights {join} {keyword} {filter}")
    };
    let queries = iproduct!(JOINS, FILTERS).map(query).collect_vec();
    let sandbox = Sandbox::with_flights();
    let count = |query| format!("SELECT count(*) {query};");
    let truths = sandbox.documents(&queries.iter().map(count).join(""));

    // With so few queries, chance alone moves the coverage by a tenth.
    let (coverage, width) = coverage_and_width(&sandbox, &queries, &truths);
    assert!(coverage >= 0.8 && width <= 1.6, "{coverage}, {width}");

    for table in ["flights", "planes", "airports", "weather"] {
        sandbox.sql(&format!("ALTER TABLE {table} DROP STATISTICS"));
    }
    let (coverage, width) = coverage_and_width(&sandbox, &queries, &truths);
    assert!(coverage >= 0.8 && width >= 10.0, "{coverage}, {width}");
}

#[test]
fn a_join_after_a_filter_on_ranks_is_less_sure_than_its_hits() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE badges AS
         SELECT id, CAST(pow(pmod(hash(id), 100000) / 100000, 3) * 30000 AS BIGINT) AS owner
         FROM range(80000);
         CREATE TABLE users AS SELECT id, pmod(hash(id, 1), 30000) AS age FROM range(30000);
         ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    let query = |(rank, filter): (usize, &str)| {
        format!(
            "FROM (SELECT *, row_number() OVER (PARTITION BY owner ORDER BY id) AS nth FROM badges)
             JOIN users u ON owner = u.id WHERE nth <= {rank} AND u.id + age % 2 {filter}"
        )
    };
    let queries = iproduct!(2..4, ["< 5000", "> 15000"]);
    let queries = queries.map(query).collect_vec();
    let count = |query| format!("SELECT count(*) {query};");
    let truths = sandbox.documents(&queries.iter().map(count).join(""));

    let (coverage, width) = coverage_and_width(&sandbox, &queries, &truths);
    assert!(coverage == 1.0 && width <= 1.3, "{coverage}, {width}");
}

#[test]
fn only_costqls_planner_gives_ranges() {
    let documents = Sandbox::new().documents(
        "SET cbo = on; SET costql.optimizer = spark; EXPLAIN FORMAT JSON SELECT * FROM range(10)",
    );
    let plan = &documents[0]["plan"];
    assert_eq!(plan["estimated_rows"], 10);
    assert_eq!(plan["estimated_rows_high"], Value::Null);
}
