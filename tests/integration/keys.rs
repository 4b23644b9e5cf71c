//! Keys and dependencies: the group counts that they give, and the work that the certain ones save.

use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::Sandbox;

/// Each receipt has ten lines, one buyer and one day. The sales cover 700 of the calendar's 14,000
/// days. A buyer shops only in the stores of one region.
const SHOP: &str = "
    CREATE TABLE lines AS
    SELECT id, receipt, buyer, 7000 + pmod(hash(receipt, 1), 700) AS day,
        buyer % 25 * 4 + receipt % 4 AS store
    FROM (SELECT id, id DIV 10 AS receipt, pmod(hash(id DIV 10), 5000) AS buyer FROM range(100000));
    CREATE TABLE days AS SELECT id AS day, id DIV 7 AS week, id DIV 350 AS year FROM range(14000);
    CREATE TABLE buyers AS
    SELECT id AS buyer, concat('buyer ', id) AS name, id % 25 AS region, pmod(hash(id), 5) AS segment
    FROM range(12000);
    CREATE TABLE regions AS SELECT id AS region, concat('region ', id) AS title FROM range(25);
    CREATE TABLE stores AS SELECT id AS store, id DIV 4 AS town FROM range(100);";

/// Checks that each query's estimate is within its factor of the truth.
fn check(sandbox: &Sandbox, cases: &[(&str, f64)]) {
    let mut script = "SET cbo = on; SET costql.statistics.history.enabled = false;".to_owned();
    for (query, _) in cases {
        script += &format!("EXPLAIN FORMAT JSON {query}; SELECT count(*) FROM ({query});");
    }
    let documents = sandbox.documents(&script);
    assert_eq!(documents.len(), 2 * cases.len());

    let mut misses = String::new();
    for ((query, max_error), pair) in cases.iter().zip(documents.chunks(2)) {
        let estimate = pair[0]["plan"]["estimated_rows"].as_f64().unwrap();
        let truth = pair[1].as_f64().unwrap();
        if (estimate / truth).max(truth / estimate) > *max_error {
            misses += &format!("{estimate} for {truth}: {query}\n");
        }
    }
    assert_eq!(misses, "");
}

fn shop(sample_rows: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "{SHOP} SET costql.statistics.sample.maxRows = {sample_rows}; \
         ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS"
    ));
    sandbox
}

#[test]
fn dependent_keys_add_no_groups() {
    let cases = [
        ("SELECT DISTINCT region, title FROM regions", 1.0),
        (
            "SELECT DISTINCT region, title FROM buyers JOIN regions USING (region)",
            1.0,
        ),
        (
            "SELECT DISTINCT b.region, r.region, r.region * 2, upper(title) \
             FROM buyers b JOIN regions r ON b.region = r.region",
            1.0,
        ),
        (
            "SELECT DISTINCT buyer, name, title FROM lines JOIN buyers USING (buyer) \
             JOIN regions USING (region)",
            1.1,
        ),
        (
            "SELECT DISTINCT buyer, name FROM buyers LEFT JOIN lines USING (buyer)",
            1.1,
        ),
        (
            "SELECT DISTINCT title, region FROM (SELECT DISTINCT title, region, day \
             FROM lines JOIN buyers USING (buyer) JOIN regions USING (region))",
            1.0,
        ),
    ];
    check(&shop(5000), &cases);
    // Summaries alone show these, since a unique column has a value for each row.
    check(&shop(0), &cases);
}

#[test]
fn a_dimension_has_the_values_that_the_facts_reach() {
    let cases = [
        ("SELECT DISTINCT week FROM lines JOIN days USING (day)", 1.3),
        (
            "SELECT DISTINCT year, store FROM lines JOIN days USING (day)",
            1.2,
        ),
        (
            "SELECT DISTINCT name, week FROM lines JOIN days USING (day) JOIN buyers USING (buyer)",
            1.3,
        ),
        (
            "SELECT DISTINCT region, town FROM lines JOIN buyers USING (buyer) \
             JOIN stores USING (store)",
            1.2,
        ),
        (
            "SELECT DISTINCT receipt FROM lines JOIN buyers USING (buyer) WHERE segment = 1",
            1.3,
        ),
        (
            "SELECT DISTINCT buyer FROM lines WHERE buyer IN \
             (SELECT buyer FROM buyers WHERE segment = 1)",
            1.3,
        ),
    ];
    check(&shop(5000), &cases);
}

#[test]
fn unions_and_grouping_sets_are_counted_by_their_inputs() {
    let cases = [
        (
            "SELECT 1 FROM lines GROUP BY ROLLUP (store, buyer, receipt)",
            1.3,
        ),
        (
            "SELECT 1 FROM lines JOIN days USING (day) JOIN stores USING (store) \
             GROUP BY CUBE (year, week, town)",
            1.3,
        ),
        (
            "SELECT DISTINCT store FROM (SELECT store, receipt FROM lines \
             GROUP BY ROLLUP (store, receipt))",
            1.05,
        ),
        (
            "SELECT DISTINCT kind FROM (SELECT 'receipt' AS kind, receipt FROM lines \
             GROUP BY receipt UNION ALL SELECT 'buyer', buyer FROM lines GROUP BY buyer)",
            1.0,
        ),
        (
            "SELECT buyer FROM lines UNION SELECT buyer FROM buyers",
            1.3,
        ),
        ("SELECT id FROM lines UNION SELECT -receipt FROM lines", 1.2),
        (
            "SELECT count(DISTINCT day), count(DISTINCT store), sum(id) FROM lines \
             WHERE buyer < 500 GROUP BY buyer",
            1.3,
        ),
    ];
    check(&shop(5000), &cases);
}

#[test]
fn a_declared_key_guides_estimates_and_never_an_answer() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE honest (id BIGINT PRIMARY KEY); \
         INSERT INTO honest SELECT id * 1000 FROM range(500); \
         CREATE TABLE lying (id BIGINT PRIMARY KEY); INSERT INTO lying VALUES (0), (0)",
    );
    check(&sandbox, &[("SELECT DISTINCT id + 0, id FROM honest", 1.0)]);

    let answers = sandbox.sql(
        "SET cbo = on; SELECT DISTINCT id FROM lying; \
         SELECT count(*) FROM honest LEFT JOIN lying USING (id)",
    );
    assert_eq!(answers, "0\n501");
}

/// A query with the INT columns `a`, `b` and `c`, in which keys are made, kept and broken.
fn relation() -> impl Strategy<Value = String> {
    let leaves = select(vec![
        "SELECT a, b, c FROM t",
        "SELECT DISTINCT a, b, 1 AS c FROM t",
        "SELECT a, min(b) AS b, max(c) AS c FROM t GROUP BY a",
        "SELECT int(id) AS a, int(id % 2) AS b, nullif(int(id), 1) AS c FROM range(4)",
        "SELECT min(a) AS a, max(b) AS b, min(c) AS c FROM t",
    ]);
    leaves.prop_map(str::to_owned).prop_recursive(3, 8, 2, |input| {
        let unary = select(vec![
            "SELECT DISTINCT a, b, c FROM (#)",
            "SELECT DISTINCT a, b, 0 AS c FROM (#)",
            "SELECT DISTINCT b AS a, b % 2 AS b, c FROM (#)",
            "SELECT DISTINCT a, a AS b, 2 AS c FROM (#)",
            "SELECT a, int(count(*)) AS b, 1 AS c FROM (#) GROUP BY a, b",
            "SELECT b AS a, c AS b, int(count(*)) AS c FROM (#) GROUP BY a, b, c",
            "SELECT a, isnull(a)::INT AS b, int(count(DISTINCT b)) AS c FROM (#) GROUP BY 1, 2",
            "SELECT a, b, int(count(*)) AS c FROM (#) GROUP BY ROLLUP (a, b)",
            "SELECT * FROM (#) WHERE a = 1",
            "SELECT * FROM (#) WHERE b <=> c",
            "SELECT * FROM (#) WHERE b IS NULL",
            "SELECT a, row_number() OVER (PARTITION BY a ORDER BY b, c) AS b, c FROM (#)",
            "SELECT a, rank() OVER (PARTITION BY a ORDER BY b) AS b, c FROM (#)",
            "SELECT a, posexplode(array(b, c)) AS (b, c) FROM (#)",
        ]);
        let kind = select(vec!["INNER", "LEFT", "LEFT", "RIGHT", "FULL"]);
        let condition = select(vec![
            "l.a = r.a",
            "l.b = r.a",
            "l.b <=> r.a",
            "l.a = r.a AND l.b = r.b",
            "l.b = r.a AND l.c < r.c",
            "l.a = r.a AND r.b = 1",
        ]);
        let output = select(vec![
            "l.a, l.b, l.c",
            "r.a, r.b, r.c",
            "l.a, r.b, r.c",
            "r.a, l.b, r.c",
            "l.b AS a, r.a AS b, l.c",
        ]);
        let pair = (input.clone(), input.clone());
        prop_oneof![
            4 => (unary, input).prop_map(|(query, input)| query.replace('#', &input)),
            3 => (pair.clone(), kind, condition, output).prop_map(|((l, r), kind, on, output)| {
                format!("SELECT {output} FROM ({l}) l {kind} JOIN ({r}) r ON {on}")
            }),
            1 => (pair, 1..3).prop_map(|((l, r), tag)| {
                format!("SELECT a, 1 AS b, c FROM ({l}) UNION ALL SELECT a, {tag}, c FROM ({r})")
            }),
        ]
    })
}

#[test]
fn dropping_redundant_work_changes_no_answer() {
    let top = select(vec![
        "SELECT DISTINCT a FROM (#)",
        "SELECT DISTINCT a, b FROM (#)",
        "SELECT count(*) FROM (#) GROUP BY a, c",
        "SELECT b, count(*) FROM (#) GROUP BY a, b, c",
        "SELECT t.* FROM t LEFT JOIN (#) r ON t.a <=> r.a",
        "SELECT t.* FROM t LEFT JOIN (#) r ON t.a = r.a AND t.b = r.b",
    ]);
    let query = (top, relation()).prop_map(|(top, input)| {
        format!("SELECT * FROM ({}) ORDER BY ALL", top.replace('#', &input))
    });
    let mut runner = TestRunner::deterministic();
    let queries = (0..300)
        .map(|_| query.new_tree(&mut runner).unwrap().current())
        .collect_vec();

    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t AS SELECT * FROM VALUES (0, 0, 0), (0, 0, 0), (0, 1, 2), (1, 1, 1), \
         (1, NULL, 2), (2, 1, NULL), (NULL, 1, 3), (NULL, NULL, 1), (7, 2, 2) AS t(a, b, c)",
    );
    let expected = sandbox.transcript_after("raw", "SET cbo = off", &queries);
    let actual = sandbox.transcript_after("raw", "SET cbo = on", &queries);
    for ((query, expected), actual) in queries.iter().zip(&expected).zip(&actual) {
        assert!(!expected.contains('['), "{query}\n{expected}");
        assert_eq!(actual, expected, "{query}");
    }
}

#[test]
fn equal_copies_of_an_aggregate_keep_their_estimates_and_their_own_columns() {
    let spent = "WITH spent AS (
        SELECT buyer, region, count(*) AS n FROM lines JOIN buyers USING (buyer) GROUP BY 1, 2)";
    let queries = [
        "SELECT * FROM spent a JOIN spent b USING (buyer) WHERE a.n > b.n - 1",
        "SELECT * FROM spent a JOIN spent b USING (region)",
        "SELECT buyer FROM spent WHERE n > 30 UNION ALL SELECT buyer FROM spent WHERE n > 30",
    ];
    let queries = queries.map(|query| format!("{spent} {query}"));
    let sandbox = shop(20_000);
    check(&sandbox, &queries.each_ref().map(|query| (&query[..], 2.0)));

    for query in queries {
        let digest = format!("SELECT sum(hash(*)) FROM ({query})");
        let answers = sandbox.documents(&format!("{digest}; SET cbo = on; {digest}; {digest}"));
        assert_eq!(answers, vec![answers[0].clone(); 3]);
    }
}

#[test]
fn without_statistics_a_filtered_calendar_is_taken_to_meet_the_days_of_the_sales() {
    let sandbox = Sandbox::new();
    sandbox.sql(SHOP);
    // Chance would give 2,500 rows, for a true 50,000.
    let query = "SELECT id FROM lines JOIN days USING (day) WHERE year = 20";
    check(&sandbox, &[(query, 3.0)]);
}
