//! What costql's planner does to save work. Each query must take the shortcut, or not, and answer as with the CBO off.

use itertools::Itertools;

use crate::harness::Sandbox;

/// `day` rises through several row groups, `item` is scattered and has NULLs, and `code` is too wide for a bit each.
const TABLES: &str = "
    CREATE TABLE sale AS SELECT date_add(DATE'2020-01-01', int(id DIV 1000)) AS day, int(nullif(id * 7 % 1000, 7)) AS item,
        xxhash64(id % 2000) AS code, CAST(id % 13 - 6 AS DECIMAL(5, 2)) AS price, string(id % 7) AS note FROM range(280000);
    CREATE TABLE refund PARTITIONED BY (shop) AS SELECT id % 1100 AS item, id % 5 - 2 AS amount, int(id % 8) AS shop FROM range(30000);
    CREATE TABLE small AS SELECT int(id) AS id, date_add(DATE'2020-01-01', int(id)) AS day, xxhash64(id) AS code, id % 50 AS kind FROM range(1000);
    ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS";

/// Each case says how often `mark` is in its plan.
fn check(mark: &str, cases: &[(usize, &str)]) {
    let sandbox = Sandbox::new();
    sandbox.sql(TABLES);
    for (count, query) in cases {
        let answer = |cbo: &str| sandbox.sql(&format!("SET cbo = {cbo}; {query}")).lines().sorted().join("\n");
        let plan = sandbox.sql(&format!("SET cbo = on; EXPLAIN {query}"));
        assert_eq!(plan.matches(mark).count(), *count, "{query}\n{plan}");
        assert!(answer("on") == answer("off") && !answer("off").is_empty(), "{query}");
    }
}

#[test]
fn a_join_filters_the_scans_under_its_probe_side() {
    let totals = "(SELECT item, sum(amount) AS total FROM refund GROUP BY item)";
    check(
        "RuntimeFilters",
        &[
            (1, "SELECT note, sum(price), max(day) FROM sale JOIN small USING (day) WHERE id IN (3, 4, 270) GROUP BY note"),
            (1, "SELECT note, sum(price), max(item) FROM sale JOIN small ON item = id WHERE kind = 7 GROUP BY note"),
            (1, "SELECT count(*) FROM sale JOIN small USING (day) WHERE kind = 9"),
            (1, "SELECT count(*) FROM sale JOIN small USING (code) WHERE kind < 5"),
            (1, "SELECT sum(amount), count(*) FROM refund JOIN small ON shop = id WHERE kind = 3"),
            (1, "SELECT id FROM small WHERE kind = 1 AND NOT EXISTS (SELECT 1 FROM sale WHERE item = id AND note = '2' AND price > 5) OR id = 0"),
            (1, &format!("SELECT id, total FROM small LEFT JOIN {totals} ON id = item WHERE kind = 9")),
            (2, "SELECT count(*) FROM (SELECT item FROM sale UNION ALL SELECT item FROM refund) JOIN small ON item = id WHERE kind = 2"),
            (1, "SELECT max(n) FROM (SELECT item, count(*) OVER (PARTITION BY item) n FROM refund) JOIN small ON item = id WHERE kind = 2"),
            (0, "SELECT max(n) FROM (SELECT item, count(*) OVER (PARTITION BY shop) n FROM refund) JOIN small ON item = id WHERE kind = 2"),
            (0, "SELECT count(*) FROM (SELECT item FROM refund ORDER BY item LIMIT 20000) JOIN small ON item = id WHERE kind = 2"),
            (0, "SELECT count(*) FROM sale JOIN small ON item <=> nullif(id, 2) WHERE kind = 2"),
            (0, "SELECT count(*), count(id) FROM sale LEFT JOIN small ON item = id AND kind = 2"),
            (0, "SELECT count(*) FROM small WHERE kind = 7 AND id NOT IN (SELECT item FROM sale)"),
            // With `refund` alone filtered, a dropped group would be left with no total but 0 to divide by.
            (
                0,
                "SELECT sum(share) FROM (SELECT item, 1 / sum(n) AS share FROM (SELECT item, 1 AS n FROM refund UNION ALL SELECT id, 0 FROM small)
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
    let scan = plan.lines().find(|line| line.contains("default.sale")).unwrap();
    assert!(scan.contains("actual 2,000, cut short by a run-time filter") && scan.contains("skipped 2 of 3"), "{plan}");
    assert_eq!(plan.matches("cut short").count(), 1);
}

#[test]
fn a_repeated_subplan_is_computed_once() {
    let totals = |call: &str| format!("(SELECT item, {call} AS n FROM refund GROUP BY item)");
    let pair = |a: &str, b: &str| {
        format!("SELECT sum(a.n - 2 * b.n) FROM {} a JOIN {} b ON a.item = b.item + 1", totals(a), totals(b))
    };
    check(
        "ReusedResult",
        &[
            (
                1,
                &format!("WITH t AS {} SELECT count(*) FROM t WHERE n = (SELECT max(n) FROM t)", totals("sum(amount)")),
            ),
            (2, &format!("WITH t AS {} FROM t UNION ALL FROM t UNION ALL FROM t", totals("count(*)"))),
            (1, &pair("max(shop)", "max(shop)")),
            (0, &pair("max(shop)", "min(shop)")),
            (0, &pair("sum(amount + 1)", "sum(amount + 2)")),
            (0, &pair("count(*) FILTER (WHERE shop = 1)", "count(*) FILTER (WHERE amount = 1)")),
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
                "SELECT note, item % 3, grouping_id(), count(item), avg(price), min(day), sum(item) FILTER (WHERE price > 0) FROM sale GROUP BY CUBE (note, item % 3)",
            ),
            (2, "SELECT item % 2, count(*), sum(item), max(note) FROM sale GROUP BY ROLLUP (item % 2)"),
            (1, "SELECT note, median(price) FROM sale GROUP BY ROLLUP (note)"),
        ],
    );
}

#[test]
fn duplicates_are_removed_ahead_of_a_semi_join() {
    check(
        "HashAggregate(keys=[note]",
        &[
            (1, "SELECT id FROM small WHERE string(kind) IN (SELECT note FROM sale)"),
            (1, "SELECT id FROM small WHERE NOT EXISTS (SELECT 1 FROM sale WHERE string(kind) = note)"),
        ],
    );
}
