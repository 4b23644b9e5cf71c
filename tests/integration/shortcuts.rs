//! What costql's planner does to save work. Each query must take the shortcut, or not, and answer
//! as with the CBO off.

use itertools::Itertools;

use crate::harness::Sandbox;

/// `day` rises through several row groups, `item` is scattered and has NULLs, and `code` has too
/// wide a range for a run-time filter to keep a bit for each value.
pub const TABLES: &str = "
    CREATE TABLE sale AS SELECT date_add(DATE'2020-01-01', int(id DIV 1000)) AS day, \
    int(nullif(id * 7 % 1000, 7)) AS item,
        xxhash64(id % 2000) AS code, CAST(id % 13 - 6 AS DECIMAL(5, 2)) AS price, \
        string(id % 7) AS note FROM range(280000);
    CREATE TABLE refund PARTITIONED BY (shop) AS \
    SELECT id % 1100 AS item, id % 5 - 2 AS amount, int(id % 8) AS shop FROM range(30000);
    CREATE TABLE small AS SELECT int(id) AS id, date_add(DATE'2020-01-01', int(id)) AS day, \
    xxhash64(id) AS code, id % 50 AS kind FROM range(1000);
    ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS";

/// Each case is the number of times that `mark` must be in a query's plan, and the query.
fn check(mark: &str, cases: &[(usize, &str)]) {
    let sandbox = Sandbox::new();
    sandbox.sql(TABLES);
    for (count, query) in cases {
        let answer = |cbo: &str| {
            sandbox
                .sql(&format!("SET cbo = {cbo}; {query}"))
                .lines()
                .sorted()
                .join("\n")
        };
        let plan = sandbox.sql(&format!("SET cbo = on; EXPLAIN {query}"));
        assert_eq!(plan.matches(mark).count(), *count, "{query}\n{plan}");
        let expected = answer("off");
        assert!(!expected.is_empty(), "{query}");
        assert!(answer("on") == expected, "{query}");
    }
}

#[test]
fn a_join_filters_the_scans_under_its_probe_side() {
    let totals = "(SELECT item, sum(amount) AS total FROM refund GROUP BY item)";
    check(
        "RuntimeFilters",
        &[
            (
                1,
                "SELECT note, sum(price), max(day) FROM sale JOIN small USING (day) \
                 WHERE id IN (3, 4, 270) GROUP BY note",
            ),
            (
                1,
                "SELECT note, sum(price), max(item) FROM sale JOIN small ON item = id \
                 WHERE kind = 7 GROUP BY note",
            ),
            (
                1,
                "SELECT count(*) FROM sale JOIN small USING (day) WHERE kind = 9",
            ),
            (
                1,
                "SELECT count(*) FROM sale JOIN small USING (code) WHERE kind < 5",
            ),
            (
                1,
                "SELECT count(*), sum(price) FROM sale JOIN small ON note = string(id) \
                 WHERE kind = 3",
            ),
            (
                1,
                "SELECT sum(amount), count(*) FROM refund JOIN small ON shop = id WHERE kind = 3",
            ),
            (
                1,
                "SELECT id FROM small WHERE kind = 1 AND NOT EXISTS (SELECT 1 FROM sale \
                 WHERE item = id AND note = '2' AND price > 5) OR id = 0",
            ),
            (
                1,
                &format!(
                    "SELECT id, total FROM small LEFT JOIN {totals} ON id = item WHERE kind = 9"
                ),
            ),
            (
                2,
                "SELECT count(*) FROM (SELECT item FROM sale UNION ALL SELECT item FROM refund) \
                 JOIN small ON item = id WHERE kind = 2",
            ),
            (
                1,
                "SELECT max(n) FROM (SELECT item, count(*) OVER (PARTITION BY item) n \
                 FROM refund) JOIN small ON item = id WHERE kind = 2",
            ),
            (
                0,
                "SELECT max(n) FROM (SELECT item, count(*) OVER (PARTITION BY shop) n \
                 FROM refund) JOIN small ON item = id WHERE kind = 2",
            ),
            (
                0,
                "SELECT count(*) FROM (SELECT item FROM refund ORDER BY item LIMIT 20000) \
                 JOIN small ON item = id WHERE kind = 2",
            ),
            (
                0,
                "SELECT count(*) FROM sale JOIN small ON item <=> nullif(id, 2) WHERE kind = 2",
            ),
            (
                0,
                "SELECT count(*), count(id) FROM sale LEFT JOIN small ON item = id AND kind = 2",
            ),
            (
                0,
                "SELECT count(*) FROM small WHERE kind = 7 AND id NOT IN (SELECT item FROM sale)",
            ),
            // With `refund` alone filtered, a dropped group would be left with no total but 0 to
            // divide by.
            (
                0,
                "SELECT round(sum(share), 9) FROM (SELECT item, 1 / sum(n) AS share \
                 FROM (SELECT item, 1 AS n FROM refund UNION ALL SELECT id, 0 FROM small)
                GROUP BY item) JOIN small ON item = id WHERE kind = 2",
            ),
        ],
    );
}

#[test]
fn rows_that_a_filter_dropped_do_not_count_against_the_estimate() {
    let sandbox = Sandbox::new();
    let query = "SELECT price FROM sale JOIN small USING (day) WHERE id IN (3, 5)";
    let plan = sandbox.sql(&format!("{TABLES}; SET cbo = on; EXPLAIN ANALYZE {query}"));
    let scan = plan
        .lines()
        .find(|line| line.contains("default.sale"))
        .unwrap();
    assert!(
        scan.contains("actual 2,000, cut short by a run-time filter"),
        "{plan}"
    );
    assert!(scan.contains("skipped 2 of 3"), "{plan}");
    assert_eq!(plan.matches("cut short").count(), 1);
}

#[test]
fn a_repeated_subplan_is_computed_once() {
    let totals = |call: &str| format!("(SELECT item, {call} AS n FROM refund GROUP BY item)");
    let pair = |a: &str, b: &str| {
        format!(
            "SELECT sum(a.n - 2 * b.n) FROM {} a JOIN {} b ON a.item = b.item + 1",
            totals(a),
            totals(b)
        )
    };
    check(
        "ReusedResult",
        &[
            (
                1,
                &format!(
                    "WITH t AS {} SELECT count(*) FROM t WHERE n = (SELECT max(n) FROM t)",
                    totals("sum(amount)")
                ),
            ),
            (
                2,
                &format!(
                    "WITH t AS {} FROM t UNION ALL FROM t UNION ALL FROM t",
                    totals("count(*)")
                ),
            ),
            (1, &pair("max(shop)", "max(shop)")),
            (0, &pair("max(shop)", "min(shop)")),
            (0, &pair("sum(amount + 1)", "sum(amount + 2)")),
            (
                0,
                &pair(
                    "count(*) FILTER (WHERE shop = 1)",
                    "count(*) FILTER (WHERE amount = 1)",
                ),
            ),
        ],
    );
}

#[test]
fn grouping_sets_are_computed_from_the_finest_groups() {
    check(
        "HashAggregate",
        &[
            (
                2,
                "SELECT note, item % 3, grouping_id(), count(item), avg(price), min(day), \
                 sum(item) FILTER (WHERE price > 0) FROM sale GROUP BY CUBE (note, item % 3)",
            ),
            (
                2,
                "SELECT item % 2, count(*), sum(item), max(note) FROM sale \
                 GROUP BY ROLLUP (item % 2)",
            ),
            (
                1,
                "SELECT note, median(price) FROM sale GROUP BY ROLLUP (note)",
            ),
        ],
    );
}

#[test]
fn duplicates_are_removed_ahead_of_a_semi_join() {
    check(
        "HashAggregate(keys=[note]",
        &[
            (
                1,
                "SELECT id FROM small WHERE string(kind) IN (SELECT note FROM sale)",
            ),
            (
                1,
                "SELECT id FROM small WHERE NOT EXISTS (SELECT 1 FROM sale \
                 WHERE string(kind) = note)",
            ),
        ],
    );
}

#[test]
fn a_scan_applies_the_conditions_that_cannot_fail() {
    check(
        "DecodeFilters",
        &[
            (
                1,
                "SELECT count(*), sum(code % 10) FROM sale WHERE note IN ('1', '5') \
                 AND item < 300 AND price > item",
            ),
            (
                1,
                "SELECT note, count(*) FROM sale WHERE item IS NULL OR item = 14 GROUP BY note",
            ),
            (
                1,
                "SELECT code, note FROM sale WHERE day = DATE'2020-05-03' AND price <> 0 \
                 AND item / price > 900",
            ),
            (
                1,
                "SELECT count(*) FROM sale WHERE price = (SELECT max(amount) FROM refund)",
            ),
            (0, "SELECT count(*) FROM sale WHERE 700 / (price + 7) > 100"),
            (0, "SELECT count(*) FROM refund WHERE shop = amount"),
            // pmod(-1.00, 99999) does not fit its type.
            (
                1,
                "SELECT count(*) FROM sale WHERE price >= 0 AND pmod(price, 99999) = 1",
            ),
        ],
    );
}

#[test]
fn rows_are_grouped_ahead_of_a_join_that_many_of_them_meet_alike() {
    let by_name = |calls: &str, join: &str| {
        format!(
            "SELECT name, {calls} FROM sale {join} (SELECT id, repeat(string(kind), 9) name \
             FROM small WHERE id <> 14) ON item = id GROUP BY name"
        )
    };
    check(
        "HashAggregate(keys=[item]",
        &[
            (
                1,
                &by_name(
                    "count(*), sum(price / 2), avg(item), min(note), \
                     count(*) FILTER (WHERE price > 0)",
                    "JOIN",
                ),
            ),
            (1, &by_name("count(*), max(day)", "LEFT JOIN")),
            (1, &by_name("1", "JOIN")),
            (2, "SELECT count(*) FROM sale JOIN refund USING (item)"),
            (
                1,
                "SELECT count(*) FROM sale JOIN refund USING (item) WHERE item < (SELECT max(id) \
                 FROM small WHERE kind = 99)",
            ),
            (
                1,
                "SELECT shop, sum(price) FROM sale JOIN refund USING (item) GROUP BY shop",
            ),
            (1, &by_name("count(*)", "RIGHT JOIN")),
            (
                0,
                &by_name("count(DISTINCT price, note), median(price)", "JOIN"),
            ),
            (0, &by_name("sum(price * id)", "JOIN")),
            // The rows that would divide by zero have no partner.
            (0, &by_name("sum(price / (item - 14))", "JOIN")),
        ],
    );
}

#[test]
fn a_sum_may_overflow_in_a_group_that_the_join_drops() {
    let script =
        "CREATE TABLE big AS SELECT id % 100 AS k, if(id % 100 = 0, 9000000000000000000, 1) AS n \
         FROM range(400000);
        CREATE TABLE names AS SELECT id AS k, repeat('a', 50) AS name FROM range(1, 100);
        ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS; SET cbo = on";
    let sandbox = Sandbox::new();
    let query = "SELECT sum(n) FROM big JOIN names USING (k) GROUP BY name";
    sandbox.assert_output_contains(
        &format!("{script}; EXPLAIN {query}"),
        "HashAggregate(keys=[k]",
    );
    assert_eq!(sandbox.sql(&format!("SET cbo = on; {query}")), "396000");
}

#[test]
fn a_partial_aggregate_and_an_exchange_must_pay() {
    let grouped = |key: &str, filter: &str| {
        format!("SELECT sum(n) FROM (SELECT max(id) n FROM range(600000) {filter} GROUP BY {key})")
    };
    let few = grouped("id % 7", "");
    let many = grouped("id % 9000", "");
    check(
        "partial_max",
        &[
            (1, &few),
            (1, &many),
            (0, &grouped("id", "")),
            (0, &grouped("id % 7", "WHERE id < 900")),
        ],
    );
    check("hashpartitioning", &[(0, &few), (1, &many)]);
}

#[test]
fn windows_over_whole_columns_agree_with_those_row_by_row() {
    let calls = "rank() OVER w, dense_rank() OVER w, count(v) OVER w, sum(v) OVER w, \
                 sum(double(v)) OVER w, min(string(v)) OVER w,
        max(v) OVER w, sum(decimal(v)) OVER w, avg(v) OVER (PARTITION BY p)";
    let by_rows =
        "row_number() OVER r, sum(v) OVER (PARTITION BY p ORDER BY id ROWS UNBOUNDED PRECEDING)";
    let queries = ["id % 3", "nullif(id DIV 7, 2)", "0"].map(|partition| {
        format!(
            "SELECT sum(hash(*)) FROM (SELECT id, {calls}, {by_rows}
            FROM (SELECT id, {partition} AS p, nullif(id % 5, 1) AS o, if(id % 4 = 0, NULL, \
            id * 7 % 11) AS v FROM range(20000))
            WINDOW w AS (PARTITION BY p ORDER BY o DESC), r AS (PARTITION BY p ORDER BY id))"
        )
    });
    check(
        "Range",
        &queries.each_ref().map(|query| (1, query.as_str())),
    );
}
