//! What is written once is planned and evaluated once, and no answer depends on the threads.

use itertools::Itertools;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::{PLANNERS, Sandbox};

/// Wraps `core` so many times. `wrap` gets the text so far and the number of its level.
fn nested(depth: usize, core: &str, wrap: impl Fn(&str, usize) -> String) -> String {
    (0..depth).fold(core.to_owned(), |inner, level| wrap(&inner, level))
}

/// Each of these would have 2^40 nodes if it copied what it reads twice.
#[test]
fn nesting_does_not_double_the_plan() {
    let value = |wrap: fn(&str, usize) -> String| {
        format!("SELECT {} FROM t WHERE id = 1", nested(40, "id", wrap))
    };
    let aliases = (0..40)
        .map(|n| format!("c{n} + c{n} AS c{}", n + 1))
        .join(", ");
    let tiers = (0..40)
        .map(|n| format!("(SELECT count(*) FROM t u WHERE u.id < t.id + {n})"))
        .join(" + ");
    let layers = nested(40, "SELECT id, d FROM t", |inner, _| {
        format!("SELECT id, d + d AS d FROM ({inner})")
    });
    let cases = [
        (value(|inner, n| format!("nullif({inner}, {})", n + 2)), "1"),
        (
            value(|inner, _| format!("int({inner} BETWEEN 0 AND 5)")),
            "1",
        ),
        (
            value(|inner, _| format!("CASE {inner} WHEN 0 THEN 1 WHEN 1 THEN 0 END")),
            "1",
        ),
        (
            value(|inner, _| format!("coalesce({inner}, 1 DIV id)")),
            "1",
        ),
        (value(|inner, _| format!("nanvl({inner}, 0)")), "1.0"),
        (
            value(|inner, _| format!("int({inner} IN (id, id + 1))")),
            "1",
        ),
        (
            value(|inner, _| format!("int(string({inner}) LIKE ANY ('1', '2'))")),
            "1",
        ),
        (
            format!("SELECT c40 FROM (SELECT id AS c0, {aliases} FROM t) WHERE c0 = 1 AND c40 > 0"),
            "1099511627776",
        ),
        (
            format!("SELECT c40 FROM (SELECT max(id) AS c0, {aliases} FROM t)"),
            "2199023255552",
        ),
        (format!("SELECT {tiers} FROM t WHERE id = 0"), "114"),
        (
            format!("SELECT bigint(sum(a.d)) FROM ({layers}) a JOIN t USING (id) WHERE a.d > 0"),
            "3298534883328",
        ),
        (
            nested(40, "SELECT id FROM t", |inner, _| {
                format!("SELECT id FROM t WHERE id NOT IN ({inner}) OR id = 5 OR id + 1 = 0")
            }) + " ORDER BY id",
            "0\n1\n2",
        ),
    ];
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t AS SELECT id, double(id) AS d FROM range(3); \
         ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    for planner in PLANNERS {
        for (query, answer) in &cases {
            assert_eq!(
                sandbox.sql(&format!("{planner}; {query}")),
                *answer,
                "{planner}; {query}"
            );
        }
    }
}

/// A query of `k` and `v` that may give other rows each time it runs, but always has 13 of them.
fn nondeterministic_source() -> impl Strategy<Value = &'static str> {
    prop::sample::select(vec![
        "SELECT id % 13 AS k, sum(amount) AS v FROM sales GROUP BY 1",
        "SELECT id % 13 AS k, stddev(amount) AS v FROM sales GROUP BY 1",
        "SELECT id % 13 AS k, first(amount) AS v FROM (SELECT * FROM sales DISTRIBUTE BY amount) \
         GROUP BY 1",
        "SELECT id AS k, amount AS v FROM (SELECT * FROM sales DISTRIBUTE BY amount) LIMIT 13",
        "SELECT id AS k, amount AS v FROM sales QUALIFY row_number() OVER (PARTITION BY id % 13 \
         ORDER BY id % 2) = 1",
        "SELECT id AS k, rand() AS v FROM range(13)",
    ])
}

/// A query that counts 13 if all its uses of `c` see the same rows.
fn counting_query() -> impl Strategy<Value = &'static str> {
    prop::sample::select(vec![
        "SELECT count(tier) FROM (SELECT (SELECT max(id) FROM range(5) \
         WHERE id - 9 < c.v) AS tier FROM c)",
        "SELECT count(*) FROM c WHERE EXISTS (SELECT 1 FROM range(5) WHERE id - 9 < c.v \
         HAVING count(*) > 0)",
        "SELECT count(*) FROM c, LATERAL (SELECT id FROM range(5) WHERE id - 9 < c.v \
         ORDER BY id LIMIT 1)",
        "SELECT count(*) FROM c a JOIN c b USING (k, v)",
        "SELECT count(*) FROM (SELECT * FROM c UNION SELECT * FROM c)",
        "SELECT 12 + count(DISTINCT v) FROM c WHERE v = (SELECT max(v) FROM c)",
        "SELECT count(*) FROM c WHERE NOT (v NOT IN (SELECT v FROM c) OR k < 0)",
    ])
}

#[test]
fn no_answer_depends_on_the_number_of_threads() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE sales (id BIGINT, amount DOUBLE, part INT) USING parquet \
         PARTITIONED BY (part);
        INSERT INTO sales SELECT id, pmod(hash(id), 1000000) / 7D, id DIV 15000 \
        FROM range(120000);
        ANALYZE TABLE sales COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    let cases = (
        nondeterministic_source(),
        counting_query(),
        prop::sample::select(PLANNERS.to_vec()),
        1..9,
        any::<bool>(),
    );
    let mut runner = TestRunner::deterministic();
    for _ in 0..40 {
        let (source, query, planner, threads, is_view) =
            cases.new_tree(&mut runner).unwrap().current();
        // Each use of a view draws its own random values, so those must be in a CTE.
        let definition = if is_view && !source.contains("rand") {
            format!("CREATE TEMPORARY VIEW c AS {source};")
        } else {
            format!("WITH c AS ({source})")
        };
        let script = format!("{planner}; SET costql.threads = {threads}; {definition} {query}");
        assert_eq!(sandbox.sql(&script), "13", "{script}");
    }
}

/// The answers are Spark's.
#[test]
fn a_seeded_term_draws_only_for_the_rows_that_reach_it() {
    let sandbox = Sandbox::new();
    let kept = |rows: usize, condition: &str| {
        sandbox.sql(&format!(
            "SELECT sum(id) FROM range(0, {rows}, 1, 1) WHERE {condition}"
        ))
    };
    assert_eq!(kept(300, "id % 2 = 0 AND rand(3) < 0.5"), "10738");
    assert_eq!(
        kept(30000, "id % 10000 > 9000 AND rand(3) < 0.5"),
        "29496228"
    );

    let equalities = (1..=8).map(|id| format!("id = {id}")).join(" OR ");
    let before_a_list = format!("rand(3) < 0.5 OR {equalities}");
    assert_eq!(kept(300, &before_a_list), "21361");

    let projected = "SELECT sum(b) FROM \
        (SELECT if(id % 2 = 0 OR rand(4) < 0.5, 1, 0) AS b FROM range(0, 30000, 1, 1))";
    assert_eq!(sandbox.sql(projected), "22444");
}
