//! Adaptive execution: whatever a query learns as it runs, it gives the rows of its first plan.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::Value;

use crate::harness::Sandbox;

const TABLE_NAMES: [&str; 4] = ["sale", "refund", "item", "shop"];

/// Nearly all rows have 0 for `kind` and for `tax`, whose bounds suggest that few do.
/// `refund` has no footers to count its rows.
const TABLES: &str = "
    CREATE TABLE sale AS SELECT id, int(nullif(id * 7 % 2000, 7)) AS item, int(id % 40) AS shop,
        id % 13 - 6 AS price, concat('a note that is not inlined ', id % 7) AS note,
        if(id = 0, 30000, 0) AS tax FROM range(40000);
    CREATE TABLE refund USING csv AS
    SELECT id, int(id * 3 % 2200) AS item, int(id % 50) AS shop, id % 5 AS amount FROM range(12000);
    CREATE TABLE item AS SELECT int(id) AS id, if(id % 20 = 0, id, 0) AS kind,
        string(if(id % 500 = 0, 'rare', 'usual')) AS label, id % 10 AS size FROM range(2000);
    CREATE TABLE shop AS SELECT int(id) AS id, string(id % 2) AS city FROM range(40)";

/// Every surprise is acted on.
const EAGER: &str = "SET cbo = on; SET costql.adaptive.minRows = 0;
    SET costql.statistics.history.enabled = false";

/// Each `$i` stands for a condition on `item`, and each `$s` for one on `sale`.
const QUERIES: &[&str] = &[
    "SELECT city, count(*), sum(price), max(note) FROM sale s JOIN item i ON s.item = i.id
     JOIN shop h ON s.shop = h.id WHERE $i AND $s GROUP BY city",
    "SELECT size, count(*), sum(amount) FROM sale s JOIN item i ON s.item = i.id
     JOIN refund r ON r.id = s.id AND r.item < 1500 WHERE $i AND $s GROUP BY size",
    "SELECT count(*), count(amount), sum(price) FROM sale s JOIN item i ON s.item = i.id
     LEFT JOIN refund r ON r.item = s.item AND r.shop = s.shop WHERE $i AND $s",
    "SELECT count(*), sum(s.id) FROM sale s WHERE $s AND item IN (SELECT id FROM item i WHERE $i)
     AND NOT EXISTS (SELECT 1 FROM refund r WHERE r.id = s.id AND amount > 0)",
    "SELECT count(*) FROM sale s WHERE $s AND item NOT IN (SELECT id FROM item i WHERE $i)",
    "SELECT count(s.id), count(i.id) FROM (SELECT * FROM sale s WHERE $s) s
     FULL JOIN (SELECT * FROM item i WHERE $i) i ON s.item = i.id",
    "WITH totals AS (SELECT s.shop, size, sum(price) AS total FROM sale s JOIN item i ON s.item = i.id
                     WHERE $i AND $s GROUP BY s.shop, size)
     SELECT count(*), sum(a.total * b.total) FROM totals a JOIN totals b ON a.shop = b.shop + 1",
    "SELECT count(*), min(note) FROM sale s JOIN item i ON s.item = i.id WHERE $i
     AND price > (SELECT avg(price) FROM sale s JOIN item i ON s.item = i.id WHERE $i AND $s)",
    "SELECT size, sum(total) FROM item i JOIN (SELECT item, sum(v) AS total FROM
       (SELECT item, price AS v FROM sale s JOIN shop h ON s.shop = h.id WHERE $s
        UNION ALL SELECT item, amount FROM refund) GROUP BY item) t ON t.item = i.id
     WHERE $i GROUP BY ROLLUP(size)",
    "SELECT s.id, i.id, note FROM sale s JOIN item i ON s.item = i.id JOIN shop h ON h.id = s.shop
     WHERE $i AND $s AND s.id % 97 = 0",
    // Only the join keeps the division from a size of 0.
    "SELECT count(*) FROM sale s JOIN item i ON s.item = i.id
     JOIN (SELECT id FROM item WHERE size > 0) j ON j.id = i.id WHERE $i AND $s AND 9 / i.size > 2",
    // Both readers must see the same random rows.
    "WITH drawn AS (SELECT id, rand() AS r FROM item i WHERE $i)
     SELECT count_if(a.r <> b.r) FROM drawn a JOIN sale s ON s.item = a.id JOIN drawn b ON b.id = s.item
     WHERE $s",
    "WITH RECURSIVE up(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < 5)
     SELECT count(*) FROM up JOIN item i ON size = n JOIN sale s ON s.item = i.id WHERE $i AND $s",
];

const ITEM_CONDITIONS: &[&str] = &[
    "i.kind = 0",
    "i.kind = 0 AND rand() < 2",
    "i.kind = 20",
    "i.label = 'usual' AND upper(i.label) = 'USUAL'",
    "i.label <> 'usual'",
    "i.id < 1000 AND i.label LIKE '%ar%'",
    "i.kind < 0",
];
const SALE_CONDITIONS: &[&str] = &[
    "true",
    "s.tax = 0",
    "s.tax = 0 AND s.price > -6",
    "s.note LIKE 'a%' AND s.note LIKE '%not%' AND s.note LIKE '%that%'",
    "s.note LIKE '%3' AND hash(s.id) % 50 <> 1",
    "s.note NOT LIKE '%inlined _' OR s.id = 1400",
];
const SETTINGS: &[&str] = &[
    "SET spark.sql.autoBroadcastJoinThreshold = 10m",
    "SET spark.sql.autoBroadcastJoinThreshold = -1",
    "SET costql.memory.limit = 8m",
    "SET costql.threads = 3",
];
const LIES: &[&str] = &[
    "DROP STATISTICS",
    "SCALE STATISTICS BY 1000",
    "SCALE STATISTICS BY 0.001",
    "SCALE STATISTICS BY 0.3",
];

/// Knuth's linear congruential generator.
struct Random(u64);

impl Random {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        self.0 = (self.0)
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        choices[(self.0 >> 33) as usize % choices.len()]
    }
}

fn with_tables() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql(TABLES);
    sandbox
}

fn causes(document: &Value) -> impl Iterator<Item = &Value> {
    document["adaptive"]["causes"]
        .as_array()
        .into_iter()
        .flatten()
}

fn has_replanned_for(document: &Value, kind: &str) -> bool {
    causes(document).any(|cause| cause["kind"] == kind && cause["replanned"] == true)
}

fn nodes(node: &Value) -> Vec<&Value> {
    let children = node["children"].as_array().unwrap();
    children.iter().flat_map(nodes).chain([node]).collect()
}

fn analyze(sandbox: &Sandbox, setup: &str, query: &str) -> Value {
    let script = format!("{setup}; EXPLAIN ANALYZE FORMAT JSON {query}");
    sandbox.documents(&script).remove(0)
}

#[test]
fn answers_are_the_same_with_and_without_adaptation_under_wrong_statistics() {
    let sandbox = with_tables();
    let mut random = Random(17);
    let mut seen_causes = HashSet::new();
    for (round, setting) in SETTINGS.iter().enumerate() {
        let choices = if round % 2 == 0 { &LIES[..1] } else { LIES };
        let lies = TABLE_NAMES.map(|table| format!("ALTER TABLE {table} {}", random.pick(choices)));
        let lies = lies.join("; ");
        sandbox.sql(&format!(
            "ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS; {lies}"
        ));

        let instance = |query: &&str| {
            let query = query.replace("$i", &format!("({})", random.pick(ITEM_CONDITIONS)));
            query.replace("$s", &format!("({})", random.pick(SALE_CONDITIONS)))
        };
        let queries = QUERIES.iter().map(instance).collect_vec();
        let setup = format!("{EAGER}; {setting}");
        let fixed_setup = format!("{setup}; SET spark.sql.adaptive.enabled = false");
        let fixed = sandbox.transcript_after("raw", &fixed_setup, &queries);
        let adaptive = sandbox.transcript_after("raw", &setup, &queries);
        let rows_of = |output: &str| {
            let lines = output.lines().filter(|line| !line.starts_with("Notice"));
            lines.sorted().join("\n")
        };
        for (query, (fixed, adaptive)) in queries.iter().zip(fixed.iter().zip(&adaptive)) {
            assert!(!fixed.contains('['), "{query}\n{fixed}");
            assert_eq!(
                rows_of(adaptive),
                rows_of(fixed),
                "{lies}; {setup}; {query}"
            );
        }

        let explained = queries.iter().join("; EXPLAIN ANALYZE FORMAT JSON ");
        let script = format!("{setup}; EXPLAIN ANALYZE FORMAT JSON {explained}");
        for document in sandbox.documents(&script) {
            let replanned = causes(&document).filter(|cause| cause["replanned"] == true);
            seen_causes.extend(replanned.map(|cause| cause["kind"].to_string()));
        }
    }
    assert_eq!(seen_causes.len(), 4, "{seen_causes:?}");
}

/// Nearly all items pass, where one is expected. A random condition is never a pilot.
const MISJUDGED: &str = "SELECT count(*), sum(price) FROM sale s
    JOIN (SELECT * FROM item WHERE kind = 0 AND rand() < 2) i ON s.item = i.id";

#[test]
fn a_finished_input_is_computed_once_and_keeps_its_estimate() {
    let sandbox = with_tables();
    let first = sandbox.documents(&format!("{EAGER}; EXPLAIN FORMAT JSON {MISJUDGED}"));
    assert!(first[0].get("adaptive").is_none());
    let ran = analyze(&sandbox, EAGER, MISJUDGED);
    assert!(has_replanned_for(&ran, "finished"), "{ran}");

    let filter_of = |document: &Value| {
        let nodes = nodes(&document["plan"]).into_iter();
        let filters = nodes.filter(|node| node["operator"] == "Filter");
        filters.exactly_one().unwrap().clone()
    };
    let filter = filter_of(&ran);
    assert_eq!(
        filter["estimated_rows"],
        filter_of(&first[0])["estimated_rows"]
    );
    assert_eq!(filter["actual_rows"], 1901);
    assert_eq!(filter["children"][0]["actual_rows"], 2000);
}

#[test]
fn nothing_adapts_if_it_is_off_or_cannot_pay_or_under_a_model_of_spark() {
    let sandbox = with_tables();
    for setup in [
        format!("{EAGER}; SET spark.sql.adaptive.enabled = false"),
        format!("{EAGER}; SET costql.optimizer = spark"),
        format!("{EAGER}; SET cbo = off"),
        format!("{EAGER}; SET costql.adaptive.minRows = 100000000"),
        format!("{EAGER}; ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS"),
    ] {
        let ran = analyze(&sandbox, &setup, MISJUDGED);
        assert!(ran.get("adaptive").is_none(), "{setup}\n{ran}");
    }
}

#[test]
fn a_huge_build_side_is_given_up_before_it_fills_the_memory() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE big AS SELECT id, if(id = 0, 1000000, 0) AS a FROM range(1500000);
         ALTER TABLE big SET STATISTICS (num_rows = 1500000);
         ALTER TABLE big ALTER COLUMN a SET STATISTICS (distinct_count = 1000000)",
    );
    let setup = "SET cbo = on; SET costql.memory.limit = 16m;
        SET costql.statistics.history.enabled = false";
    let query = "SELECT count(*) FROM big JOIN range(20000) r ON r.id = big.id
        WHERE a = 0";

    let output = sandbox.run(&["--format", "raw"], format!("{setup}; {query}"));
    assert_eq!(output.rows(), "19999");
    assert_eq!(output.err, "");
    let ran = analyze(&sandbox, setup, query);
    assert!(has_replanned_for(&ran, "overflowed"), "{ran}");
    let seen_rows = causes(&ran).next().unwrap()["actual_rows"].as_u64();
    assert!(seen_rows.unwrap() < 500_000, "{ran}");
}

#[test]
fn a_condition_that_fails_on_a_joined_row_still_fails() {
    let sandbox = with_tables();
    let query =
        "SELECT count(*) FROM sale s JOIN item i ON s.item = i.id JOIN shop h ON h.id = s.shop
        WHERE kind = 0 AND 9 / size > 0";
    sandbox.assert_error_starts_with(&format!("{EAGER}; {query}"), "[DIVIDE_BY_ZERO]");
}

#[test]
fn a_write_gets_each_row_once() {
    let sandbox = with_tables();
    let query = MISJUDGED.replace("count(*), sum(price)", "s.id, price");
    let written = sandbox.sql(&format!(
        "{EAGER}; CREATE TABLE copy AS {query}; SELECT count(*), sum(price) FROM copy"
    ));
    assert_eq!(written, sandbox.sql(MISJUDGED));
}

#[test]
fn a_limit_still_stops_a_replanned_query_early() {
    let sandbox = with_tables();
    let query = "SELECT r.id FROM range(1000000000000) r JOIN item i ON r.id % 2000 = i.id
        WHERE kind = 0 LIMIT 3";
    let ran = analyze(&sandbox, EAGER, query);
    assert!(
        causes(&ran).any(|cause| cause["kind"] == "finished"),
        "{ran}"
    );
    assert_eq!(ran["plan"]["actual_rows"], 3);
}

#[test]
fn the_history_learns_of_the_joins_above_a_pilot() {
    let sandbox = with_tables();
    let setup = "SET cbo = on; SET costql.adaptive.minRows = 0";
    let query = "SELECT s.id FROM sale s JOIN item i ON s.item = i.id WHERE kind = 0";
    let ran = analyze(&sandbox, setup, query);
    assert!(has_replanned_for(&ran, "pilot"), "{ran}");
    let planned = sandbox.documents(&format!("{setup}; EXPLAIN FORMAT JSON {query}"));
    let join = &planned[0]["plan"];
    assert_eq!(join["estimate_source"], "history");
    assert_eq!(join["estimated_rows"], ran["plan"]["actual_rows"]);
}
