//! The samples of arrays, maps, structs and variants, and the estimates that rest on them.

use crate::estimates::check;
use crate::harness::Sandbox;

const ANALYZE: &str = "ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS";

/// The rows of the table `orders` with the ids of a range.
fn order_rows(range: &str) -> String {
    format!(
        "SELECT id, id % 10 AS kind,
                named_struct('city', concat('c', pmod(hash(id), 40)), 'customer', id DIV 2,
                             'phones', array_repeat('p', CAST(id % 3 AS INT))) AS buyer,
                IF(id % 10 = 0, NULL, transform(array_repeat(id, CAST(id % 10 AS INT) - 1),
                   (x, i) -> concat('t', pmod(hash(x, i), 5 + 20 * i)))) AS tags,
                transform(sequence(0, CAST(id % 3 AS INT)),
                   i -> named_struct('item', pmod(hash(id, i), 200), 'count', i)) AS lines,
                map('os', IF(id % 20 = 0, 'bsd', 'linux'), concat('k', id % 4), 'x') AS labels,
                parse_json(concat('{{\"level\":', id % 25, '}}')) AS event
         FROM range({range})"
    )
}

fn orders(sample_rows: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "SET costql.statistics.sample.maxRows = {sample_rows};
         CREATE TABLE orders AS {};
         CREATE TABLE items AS SELECT id, id % 20 AS brand FROM range(200);
         {ANALYZE}",
        order_rows("6000")
    ));
    sandbox
}

const QUERIES: [&str; 18] = [
    "SELECT 1 FROM orders WHERE buyer.city = 'c7'",
    "SELECT 1 FROM orders WHERE buyer.customer < 300 AND id < 1000",
    "SELECT 1 FROM orders WHERE size(tags) > 3",
    "SELECT 1 FROM orders WHERE size(buyer.phones) = 2",
    "SELECT 1 FROM orders WHERE tags IS NULL",
    "SELECT 1 FROM orders WHERE array_contains(tags, 't3')",
    "SELECT 1 FROM orders WHERE labels['os'] = 'bsd' AND kind = 0",
    "SELECT 1 FROM orders WHERE event:level::int < 3",
    "SELECT DISTINCT buyer.city FROM orders",
    "SELECT 1 FROM orders JOIN items ON buyer.customer = items.id",
    "SELECT explode(tags) FROM orders WHERE kind = 9",
    "SELECT explode_outer(tags) FROM orders WHERE kind < 2",
    "SELECT 1 FROM orders LATERAL VIEW explode(tags) AS tag WHERE tag = 't3'",
    "SELECT 1 FROM orders LATERAL VIEW posexplode(tags) AS at, tag WHERE at >= 6",
    "SELECT DISTINCT tag FROM orders LATERAL VIEW explode(tags) AS tag",
    "SELECT DISTINCT id FROM orders LATERAL VIEW explode(lines) AS line",
    "SELECT 1 FROM orders LATERAL VIEW explode(labels) AS key, value WHERE key = 'k1'",
    "SELECT 1 FROM (SELECT inline(lines) FROM orders) JOIN items ON item = id WHERE brand = 3",
];

#[test]
fn a_table_that_is_sampled_in_full_is_estimated_exactly() {
    check(
        &orders(6000),
        "",
        &QUERIES.map(|query| (query, 1.0, "exact")),
    );
}

#[test]
fn a_sample_of_nested_values_is_estimated_like_any_other() {
    check(
        &orders(2000),
        "",
        &QUERIES.map(|query| (query, 1.35, "sample")),
    );
}

#[test]
fn exploded_rows_are_joined_back_to_their_table() {
    let query = "SELECT 1 FROM (SELECT id, explode(tags) FROM orders) JOIN orders USING (id)";
    check(&orders(1000), "", &[(query, 1.3, "sample")]);
}

#[test]
fn constant_and_computed_collections_are_exploded_too() {
    let cases = [
        (
            "SELECT explode(split(repeat('a ', brand), ' ')) FROM items",
            1.0,
            "exact",
        ),
        (
            "SELECT 1 FROM items LATERAL VIEW explode(array(1, 2, 2)) AS n WHERE n = 2",
            1.0,
            "exact",
        ),
        (
            "SELECT * FROM explode(sequence(1, 500)) WHERE col > 490",
            1.0,
            "exact",
        ),
        ("SELECT explode(array()) FROM items", 1.0, "exact"),
    ];
    check(&orders(1000), "", &cases);
}

#[test]
fn huge_collections_are_cut_and_keep_their_sizes() {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "SET costql.statistics.sample.targetSize = 40k;
         CREATE TABLE t AS
         SELECT id, vector, named_struct('deep', array(vector, vector)) AS s
         FROM (SELECT id, transform(sequence(1, IF(id % 7 < 2, 300, 100)),
                                    i -> pmod(hash(id, i), 1000)) AS vector FROM range(2000));
         {ANALYZE}"
    ));
    let cases = [
        ("SELECT 1 FROM t WHERE id % 100 = 1", 1.0, "exact"),
        (
            "SELECT 1 FROM t WHERE size(vector) > 200 AND id % 7 = 1",
            1.3,
            "sample",
        ),
        ("SELECT explode(vector) FROM t", 1.2, "sample"),
        ("SELECT 1 FROM t WHERE size(vector) > 200", 1.3, "sample"),
        (
            "SELECT explode(transform(vector, x -> x + 1)) FROM t",
            1.2,
            "sample",
        ),
        (
            "SELECT 1 FROM t LATERAL VIEW explode(vector) AS x WHERE x < 100",
            1.4,
            "sample",
        ),
        (
            "SELECT 1 FROM t LATERAL VIEW posexplode(vector) AS at, x WHERE at > 150",
            1.4,
            "sample",
        ),
        (
            "SELECT 1 FROM t WHERE exists(vector, x -> x < 5)",
            2.0,
            "sample",
        ),
        (
            "SELECT explode(v) FROM t LATERAL VIEW explode(s.deep) AS v",
            1.2,
            "sample",
        ),
    ];
    check(&sandbox, "", &cases);
}

#[test]
fn appended_rows_join_the_sample() {
    let query = "SELECT 1 FROM orders LATERAL VIEW explode(tags) AS tag WHERE buyer.customer > 400";
    let first = format!("CREATE TABLE orders AS {}", order_rows("1000"));
    let more = format!("INSERT INTO orders {}", order_rows("1000, 1500"));
    for script in [
        format!("{first}; {ANALYZE}; {more}; {ANALYZE}"),
        format!("SET costql.statistics.auto.enabled = true; {first}; {more}"),
        format!("{first}; SET cbo = on; SET costql.statistics.predictive.enabled = true; {query}"),
        format!(
            "{first}; ANALYZE TABLE orders COMPUTE STATISTICS FOR COLUMNS id, kind;
             SET costql.statistics.auto.enabled = true; {more}; {ANALYZE}"
        ),
        format!("{first}; {ANALYZE}; ANALYZE TABLE orders COMPUTE STATISTICS FOR COLUMNS id"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.sql(&script);
        check(&sandbox, "", &[(query, 1.0, "exact")]);
    }
}

#[test]
fn a_write_keeps_statistics_fresh_that_have_no_nested_sample() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t AS SELECT id, array(id) AS ids FROM range(100);
         ANALYZE TABLE t COMPUTE STATISTICS FOR COLUMNS id;
         SET costql.statistics.auto.enabled = true;
         INSERT INTO t VALUES (100, array(1, 2))",
    );
    let cases = [
        ("SELECT 1 FROM t WHERE id > 89", 1.0, "exact"),
        ("SELECT explode(ids) FROM t", 4.0, "guess"),
    ];
    check(&sandbox, "", &cases);
}

#[test]
fn nested_columns_show_no_statistics_and_go_with_their_rows() {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "CREATE TABLE t AS SELECT id, array('secret') AS words FROM range(100); {ANALYZE};
         EXPORT STATISTICS TO 'all.json' WITH SAMPLES; CREATE DATABASE copy;
         IMPORT STATISTICS FROM 'all.json' INTO copy"
    ));
    let shown = sandbox.sql(
        "SELECT * FROM sys.column_stats; SELECT * FROM sys.table_params WHERE param_key LIKE '%colStats%'",
    );
    assert!(shown.contains("id") && !shown.contains("words"), "{shown}");

    let query = "SELECT 1 FROM t WHERE array_contains(words, 'secret')";
    check(&sandbox, "", &[(query, 1.0, "exact")]);
    sandbox.sql("INSERT OVERWRITE t SELECT id, array('open') FROM range(100)");
    check(&sandbox, "", &[(query, 100.0, "guess")]);
}

#[test]
fn a_loop_is_replayed_on_the_samples() {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "CREATE TABLE staff AS SELECT id, IF(id > 0, (id - 1) DIV 4, NULL) AS boss FROM range(3000);
         {ANALYZE}"
    ));
    let reports = |root: usize, depth: usize| {
        format!(
            "WITH RECURSIVE r(id, depth) AS (
               SELECT id, 0 FROM staff WHERE id = {root} UNION ALL
               SELECT staff.id, depth + 1 FROM staff JOIN r ON boss = r.id WHERE depth < {depth})
             SELECT * FROM r"
        )
    };
    let counter = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 90)
                   SELECT * FROM t WHERE n > 30";
    let cases = [
        (counter, 1.0, "sample"),
        (&reports(0, 50), 1.0, "sample"),
        (&reports(7, 50), 1.0, "sample"),
        (&reports(0, 2), 1.0, "sample"),
    ];
    check(&sandbox, "", &cases);
}

#[test]
fn two_marks_are_independent() {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "SET costql.statistics.sample.maxRows = 2000;
         CREATE TABLE people AS SELECT id FROM range(10000);
         CREATE TABLE web AS SELECT pmod(hash(id DIV 10), 10000) AS who, id DIV 10 % 10 AS day
           FROM range(100000);
         CREATE TABLE shop AS SELECT pmod(hash(id, 7), 10000) AS who FROM range(3000);
         {ANALYZE}"
    ));
    let query = "SELECT 1 FROM people
                 WHERE EXISTS (SELECT 1 FROM web WHERE who = id AND day < 3)
                    OR EXISTS (SELECT 1 FROM shop WHERE who = id)";
    check(&sandbox, "", &[(query, 1.45, "sample")]);
}
