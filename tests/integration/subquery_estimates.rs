//! Estimates that rest on the expected value of a scalar subquery, and those without a sample.

use crate::estimates::check;
use crate::harness::Sandbox;

/// There are 100 events a day, of which a tenth are sampled, and a calendar of many more days.
fn events() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "SET costql.statistics.sample.maxRows = 4000;
         CREATE TABLE events AS
         SELECT id, date_add(DATE '2020-01-01', CAST(id DIV 100 AS INT)) AS day,
                concat('load ', lpad(id DIV 4000, 2, '0')) AS batch, pmod(hash(id), 5000) AS shop,
                pow(pmod(hash(id, 1), 1000), 3) AS amount
         FROM range(40000);
         CREATE TABLE days AS
         SELECT date_add(DATE '2000-01-01', CAST(id AS INT)) AS day, id DIV 30 AS period
         FROM range(20000);
         CREATE TABLE marks AS SELECT * FROM VALUES ('events', 39000L), ('other', 5L) t(name, id);
         ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    sandbox
}

#[test]
fn a_subquery_counts_as_its_expected_value() {
    let cases = [
        ("day > (SELECT max(day) - 7 FROM events)", 1.0, "exact"),
        ("(SELECT min(day) FROM events) = day", 1.0, "exact"),
        (
            "day = (SELECT day FROM events ORDER BY day DESC LIMIT 1)",
            1.0,
            "exact",
        ),
        ("batch = (SELECT max(batch) FROM events)", 1.0, "sample"),
        (
            "id > (SELECT id FROM marks WHERE name = 'events')",
            1.3,
            "sample",
        ),
        ("id > (SELECT max(id) FROM events)", 1.0, "sample"),
        (
            "id > (SELECT max(id) FROM events WHERE batch < 'load 09')",
            1.2,
            "sample",
        ),
        (
            "amount > 3 * (SELECT avg(amount) FROM events)",
            1.3,
            "sample",
        ),
        ("id < (SELECT count(*) / 10 FROM events)", 1.5, "sample"),
        (
            "id = (SELECT max(id) FROM events WHERE amount < 1000)",
            1.5,
            "sample",
        ),
        (
            "(SELECT count(*) FROM events WHERE amount < 1000) > 0",
            1.0,
            "sample",
        ),
        (
            "day IN (SELECT day FROM days
                     WHERE period = (SELECT period FROM days WHERE day = '2020-06-15'))",
            3.0,
            "sample",
        ),
    ];
    let queries = cases.map(|(condition, ..)| format!("SELECT 1 FROM events WHERE {condition}"));
    let cases: Vec<_> = queries
        .iter()
        .zip(cases)
        .map(|(query, (_, error, source))| (query.as_str(), error, source))
        .collect();
    check(&events(), "", &cases);
}

#[test]
fn the_greatest_total_is_one_row() {
    let documents = events().documents(
        "SET cbo = on;
         EXPLAIN FORMAT JSON
         WITH totals AS (SELECT shop, sum(amount) AS total FROM events GROUP BY shop)
         SELECT shop FROM totals WHERE total = (SELECT max(total) FROM totals)",
    );
    assert!(documents[0]["plan"]["estimated_rows"].as_f64().unwrap() <= 2.0);
}

#[test]
fn a_shared_plan_knows_the_subqueries_that_it_reads() {
    let query = "WITH recent AS (SELECT shop, day, rand() AS r FROM events
                                 WHERE day > (SELECT max(day) - 3 FROM events))
                 SELECT r FROM recent UNION ALL SELECT r FROM recent";
    check(&events(), "", &[(query, 1.0, "exact")]);
}

#[test]
fn a_wrong_expectation_changes_no_answer() {
    let answer = events().sql(
        "SET cbo = on;
         ALTER TABLE events ALTER COLUMN id SET STATISTICS (min = 0, max = 10);
         SELECT count(*) FROM events WHERE id > (SELECT max(id) - 5 FROM events)",
    );
    assert_eq!(answer.trim(), "5");
}

#[test]
fn a_kll_sketch_stands_in_for_the_sample() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "SET costql.statistics.sample.maxRows = 0;
         SET costql.statistics.kll.enabled = true;
         CREATE TABLE t AS SELECT pow(id, 6) AS x FROM range(20000);
         ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    let cases = [("SELECT 1 FROM t WHERE x < pow(8000, 6)", 1.25, "summary")];
    check(&sandbox, "", &cases);
}

#[test]
fn the_stricter_of_two_equal_bounds_counts() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT id % 8 AS x FROM range(800)");
    let cases = [
        ("SELECT 1 FROM t WHERE x > 5 AND x >= 5", 1.0, "footer"),
        ("SELECT 1 FROM t WHERE x >= 5 AND x > 5", 1.0, "footer"),
        ("SELECT 1 FROM t WHERE x < 2 AND x <= 2", 1.0, "footer"),
    ];
    check(&sandbox, "", &cases);
}

#[test]
fn files_whose_footers_are_not_read_may_lie_beyond_the_others() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t PARTITIONED BY (p) AS
         SELECT id, IF(id DIV 20 = 1, 1000, id % 20) AS x, 1000 + id DIV 20 AS p FROM range(4000)",
    );
    let cases = [
        ("SELECT 1 FROM t WHERE id >= 3980", 2.5, "footer"),
        ("SELECT 1 FROM t WHERE x > 500", 2.5, "footer"),
    ];
    check(&sandbox, "", &cases);
}
