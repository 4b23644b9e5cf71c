//! Estimates that need whole groups, or several rows of one key, against the truth.

use crate::estimates::check;
use crate::harness::Sandbox;

const NO_HISTORY: &str = "SET costql.statistics.history.enabled = false";
/// A uniform sample of 2,000 rows has a sixtieth of the lines, and so seldom two of one order.
const SMALL_SAMPLES: &str = "SET costql.statistics.sample.maxRows = 2000";
/// Orders have from one to seven lines, and one in four has a single supplier.
const LINES: &str = "SELECT o AS order_id, n, 1 + pmod(hash(o, n), 50) AS quantity,
        if(o % 4 = 0, o % 500, pmod(hash(n, o), 500)) AS supplier
    FROM (SELECT id AS o, explode(sequence(1, 1 + int(id % 7))) AS n FROM range(30000))";
const LARGE_ORDERS: &str =
    "SELECT order_id FROM lines GROUP BY order_id HAVING sum(quantity) > 180";
const BEST_LINES: &str = "SELECT 1 FROM lines JOIN
    (SELECT order_id, max(quantity) AS most FROM lines GROUP BY order_id) USING (order_id)
    WHERE quantity = most";
const MIXED_ORDERS: &str = "SELECT 1 FROM lines a WHERE EXISTS
    (SELECT 1 FROM lines b WHERE a.order_id = b.order_id AND a.supplier <> b.supplier)";

fn with_lines() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "{SMALL_SAMPLES}; CREATE TABLE lines AS {LINES};
         ANALYZE TABLE lines COMPUTE STATISTICS FOR ALL COLUMNS"
    ));
    sandbox
}

#[test]
fn a_key_sample_shows_whole_groups() {
    let cases = [
        (LARGE_ORDERS, 1.6, "sample"),
        (BEST_LINES, 1.2, "sample"),
        (MIXED_ORDERS, 1.2, "sample"),
        (
            "SELECT 1 FROM lines a WHERE NOT EXISTS
             (SELECT 1 FROM lines b WHERE a.order_id = b.order_id AND b.n > a.n)",
            1.2,
            "sample",
        ),
        (
            "SELECT 1 FROM (SELECT n, rank() OVER (PARTITION BY order_id ORDER BY n) AS place FROM lines)
             WHERE place = n",
            1.2,
            "sample",
        ),
        (
            "SELECT order_id FROM lines GROUP BY order_id HAVING count(DISTINCT supplier) = 1",
            1.3,
            "sample",
        ),
        (
            "SELECT order_id FROM lines WHERE n = 6 INTERSECT SELECT order_id FROM lines WHERE n = 7",
            1.5,
            "sample",
        ),
    ];
    check(&with_lines(), NO_HISTORY, &cases);
}

#[test]
fn key_samples_follow_an_append_and_go_with_the_rows() {
    let sandbox = with_lines();
    sandbox.sql(&format!(
        "{SMALL_SAMPLES}; INSERT INTO lines SELECT order_id, n + 7, 50, -1 FROM lines WHERE n < 3;
         ANALYZE TABLE lines COMPUTE STATISTICS FOR ALL COLUMNS"
    ));
    let cases = [(BEST_LINES, 1.2, "sample"), (LARGE_ORDERS, 1.3, "sample")];
    check(&sandbox, NO_HISTORY, &cases);

    sandbox.sql("INSERT OVERWRITE lines VALUES (1, 1, 1, 1)");
    let metastore =
        rusqlite::Connection::open(sandbox.path("costql-warehouse/metastore.sqlite")).unwrap();
    let count = "SELECT count(*) FROM blobs WHERE name LIKE 'key%'";
    assert_eq!(metastore.query_row(count, [], |row| row.get(0)), Ok(0));
}

#[test]
fn key_samples_are_not_trusted_once_as_many_other_rows_replace_the_files() {
    // The estimates before and after another engine has overwritten the table.
    let estimates = |target_size: &str| {
        let sandbox = Sandbox::new();
        sandbox.sql(&format!(
            "{SMALL_SAMPLES}; SET costql.statistics.targetSize = {target_size};
             CREATE TABLE lines USING parquet LOCATION 'lines' AS {LINES};
             ANALYZE TABLE lines COMPUTE STATISTICS FOR ALL COLUMNS;
             CREATE TABLE other USING parquet LOCATION 'other' AS
             SELECT order_id, n, quantity, order_id % 500 AS supplier FROM lines"
        ));
        let script = format!("SET cbo = on; {NO_HISTORY}; EXPLAIN FORMAT JSON {MIXED_ORDERS}");
        let estimate = || sandbox.documents(&script)[0]["plan"]["estimated_rows"].clone();
        let before = estimate();
        std::fs::remove_dir_all(sandbox.path("lines")).unwrap();
        std::fs::rename(sandbox.path("other"), sandbox.path("lines")).unwrap();
        [before, estimate()]
    };
    let (with_key_samples, without) = (estimates("1m"), estimates("0"));
    assert_ne!(with_key_samples[0], without[0]);
    assert_eq!(with_key_samples[1], without[1]);
}

#[test]
fn without_key_samples_the_groups_are_drawn() {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "SET costql.statistics.targetSize = 0; CREATE TABLE lines AS {LINES};
         ANALYZE TABLE lines COMPUTE STATISTICS FOR ALL COLUMNS"
    ));
    let cases = [
        (LARGE_ORDERS, 1.5, "sample"),
        (
            "SELECT supplier FROM lines GROUP BY supplier HAVING count(*) > 250",
            1.1,
            "sample",
        ),
    ];
    check(&sandbox, NO_HISTORY, &cases);
}

#[test]
fn a_condition_that_closes_a_cycle_is_not_independent() {
    let sandbox = Sandbox::new();
    // Half of the links join two posts of one owner.
    sandbox.sql(
        "CREATE TABLE posts AS SELECT id, id DIV 4 AS owner FROM range(20000);
         CREATE TABLE links AS
         SELECT id AS source, if(id % 8 < 4, id ^ 1, pmod(hash(id), 20000)) AS target FROM range(4000);
         ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    let cycle = "SELECT 1 FROM links, posts a, posts b
        WHERE source = a.id AND target = b.id AND a.owner = b.owner";
    check(&sandbox, NO_HISTORY, &[(cycle, 1.0, "sample")]);
}

#[test]
fn null_keys_long_keys_and_ties_are_counted() {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "{SMALL_SAMPLES};
         CREATE TABLE t AS SELECT id, if(id % 10 < 9, NULL, id DIV 20) AS n_id, id % 3 AS g, id % 7 AS v,
           concat('customer-', id DIV 5, '@example.com') AS m_id FROM range(50000);
         CREATE TABLE u AS SELECT id DIV 2 AS k_id FROM range(20000);
         ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS"
    ));
    let queries = [
        "FROM t WHERE NOT EXISTS (SELECT 1 FROM u WHERE n_id = k_id)",
        "FROM t LEFT JOIN u ON n_id = k_id",
        "FROM t QUALIFY row_number() OVER (PARTITION BY n_id ORDER BY id) > 1",
        "FROM t a WHERE EXISTS (SELECT 1 FROM t b WHERE a.m_id = b.m_id AND a.v <> b.v)",
        "FROM t QUALIFY dense_rank() OVER (ORDER BY g) <= 2",
        "FROM t QUALIFY rank() OVER (PARTITION BY v ORDER BY g) = 1",
        "FROM t QUALIFY lag(v, 1, -1) OVER (PARTITION BY m_id ORDER BY id) = -1",
    ];
    let queries = queries.map(|query| format!("SELECT 1 {query}"));
    let cases = queries.each_ref().map(|query| (&**query, 1.3, "sample"));
    check(&sandbox, NO_HISTORY, &cases);
}

#[test]
fn thirty_nested_windows_are_planned() {
    let nest = |inner, depth| {
        format!(
            "(SELECT order_id, n, sum(quantity) OVER (PARTITION BY n, order_id % {depth}) AS quantity FROM {inner})"
        )
    };
    let nested = (2..32).fold("lines".to_owned(), nest);
    let plan = with_lines().sql(&format!(
        "SET cbo = on; EXPLAIN SELECT * FROM {nested} WHERE quantity > 5"
    ));
    assert_eq!(plan.matches("Window [").count(), 30);
}

/// Forty days of visits to pages, of which a few are far the most popular. No two last equally long.
fn with_visits() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "{SMALL_SAMPLES};
         CREATE TABLE visits AS SELECT int(id / 1500) AS day, pmod(hash(id, 1), 1000000000) AS nanos,
             int(pow(pmod(hash(id), 10000) / 10000, 4) * 5000) AS page FROM range(60000);
         ANALYZE TABLE visits COMPUTE STATISTICS FOR ALL COLUMNS"
    ));
    sandbox
}

#[test]
fn the_first_rows_of_an_order_are_not_typical() {
    let cases = [
        (
            "SELECT 1 FROM visits JOIN
             (SELECT page FROM visits GROUP BY page ORDER BY count(*) DESC LIMIT 10) USING (page)",
            1.5,
            "sample",
        ),
        (
            "SELECT 1 FROM visits JOIN
             (SELECT page, rank() OVER (ORDER BY count(*) DESC, page) AS place FROM visits GROUP BY page)
             USING (page) WHERE place <= 10",
            1.5,
            "summary",
        ),
        (
            "SELECT 1 FROM (SELECT day FROM visits ORDER BY day DESC LIMIT 3000) WHERE day > 35",
            1.1,
            "sample",
        ),
        (
            "SELECT 1 FROM (SELECT day FROM visits ORDER BY day LIMIT 6000 OFFSET 30000) WHERE day >= 22",
            1.5,
            "sample",
        ),
    ];
    check(&with_visits(), NO_HISTORY, &cases);
}

#[test]
fn the_extreme_of_a_large_group_is_seldom_in_the_sample() {
    let cases = [(
        "SELECT 1 FROM visits JOIN (SELECT day, max(nanos) AS nanos FROM visits GROUP BY day)
         USING (day, nanos)",
        3.0,
        "sample",
    )];
    check(&with_visits(), NO_HISTORY, &cases);
}

#[test]
fn a_few_large_groups_do_not_make_the_single_rows_repeat() {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "{SMALL_SAMPLES};
         CREATE TABLE readings AS
         SELECT if(id < 2000, int(id / 40), id) % 1000 AS a, int(if(id < 2000, 0, id) / 1000) AS b
         FROM range(20000);
         SET costql.statistics.targetSize = 1;
         ANALYZE TABLE readings COMPUTE STATISTICS FOR ALL COLUMNS"
    ));
    let cases = [(
        "SELECT 1 FROM readings GROUP BY a, b HAVING count(*) = 1",
        1.3,
        "summary",
    )];
    check(&sandbox, NO_HISTORY, &cases);
}

#[test]
fn whole_groups_have_extremes_of_text_and_moving_frames() {
    let cases = [
        (
            "SELECT order_id FROM lines GROUP BY order_id
             HAVING min(string(supplier)) = max(string(supplier))",
            1.3,
            "sample",
        ),
        (
            "SELECT order_id FROM lines GROUP BY order_id HAVING max_by(quantity, n) > 45",
            1.3,
            "sample",
        ),
        (
            "SELECT 1 FROM (SELECT sum(quantity) OVER
             (PARTITION BY order_id ORDER BY n ROWS BETWEEN 2 PRECEDING AND CURRENT ROW) AS total FROM lines)
             WHERE total > 110",
            1.3,
            "sample",
        ),
        (
            "SELECT 1 FROM (SELECT quantity, max(quantity) OVER (PARTITION BY order_id ORDER BY n) AS record
             FROM lines) WHERE quantity = record",
            1.2,
            "sample",
        ),
    ];
    check(&with_lines(), NO_HISTORY, &cases);
}

#[test]
fn a_filter_finds_the_unmatched_rows_of_either_side_of_a_full_join() {
    let unmatched = |side: &str| {
        format!(
            "SELECT 1 FROM (SELECT * FROM lines WHERE quantity > 10) a
             FULL JOIN (SELECT * FROM lines WHERE n > 2) b ON a.order_id = b.order_id AND a.n = b.n
             WHERE {side}.order_id IS NULL"
        )
    };
    let (right_only, left_only) = (unmatched("a"), unmatched("b"));
    let cases = [(&*right_only, 1.3, "sample"), (&*left_only, 1.3, "sample")];
    check(&with_lines(), NO_HISTORY, &cases);
}
