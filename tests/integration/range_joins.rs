//! Range joins and disjunctive joins give the rows of the nested loops that they replace.

use crate::harness::Sandbox;

/// Two tables with NULLs, duplicates, a few very long intervals and some that are empty.
fn tables(rows: [usize; 2]) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut script = String::new();
    for (seed, (name, rows)) in ["a", "b"].into_iter().zip(rows).enumerate() {
        let draw = |salt: usize, values: usize| {
            format!(
                "CASE WHEN pmod(hash(id, {seed}, {salt}, 1), 13) > 0
                 THEN pmod(hash(id, {seed}, {salt}), {values}) END"
            )
        };
        script += &format!(
            "CREATE TABLE {name} AS SELECT id, k, j, x, x + IF(id % 37 = 0, 1000, width - 2) AS y,
               CASE id % 9 WHEN 0 THEN double('NaN') WHEN 1 THEN -0.0D WHEN 2 THEN 0.0D
                 ELSE x / 7 - 9 END AS f,
               concat('a long name ', x) AS s, CAST(x * 1e17BD AS DECIMAL(30, 2)) AS d,
               array(k, x) AS list
             FROM (SELECT id, {} AS k, {} AS j, {} AS x, {} AS width FROM range({rows}));",
            draw(1, 3),
            draw(2, rows / 4),
            draw(3, rows / 2),
            draw(4, 9),
        );
    }
    sandbox.sql(&(script + "ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS"));
    sandbox
}

/// A digest of each kind of join on `condition`.
fn joins_on(condition: &str) -> Vec<String> {
    let pairs = "count(*), sum(hash(a.id, -1, b.id))";
    let rows = "count(*), sum(hash(a.id))";
    let kinds = [
        ("INNER", pairs),
        ("LEFT", pairs),
        ("FULL", pairs),
        ("SEMI", rows),
        ("ANTI", rows),
    ];
    let join = |(kind, digest)| format!("SELECT {digest} FROM a {kind} JOIN b ON {condition}");
    let mut queries = kinds.map(join).to_vec();
    queries.push(format!(
        "SELECT sum(hash(id, EXISTS (SELECT 1 FROM b WHERE {condition}))) FROM a"
    ));
    queries
}

/// Checks that `queries` give the same rows after `setup` as with the CBO off.
#[track_caller]
fn assert_same_rows(sandbox: &Sandbox, setup: &str, queries: &[String]) {
    let expected = sandbox.transcript_after("raw", "SET cbo = off", queries);
    let actual = sandbox.transcript_after("raw", setup, queries);
    for ((query, expected), actual) in queries.iter().zip(expected).zip(actual) {
        assert!(!expected.contains('['), "{query}\n{expected}");
        assert_eq!(actual, expected, "{query}");
    }
}

const CONDITIONS: [(&str, &str); 18] = [
    ("Range", "abs(a.x - b.x) <= 2"),
    ("Range", "a.f - b.f BETWEEN -1 / 7 AND b.k / 7"),
    ("Range", "abs(a.d - b.d) < 1e17BD * a.k"),
    (
        "Range",
        "datediff(date_from_unix_date(a.x), date_from_unix_date(b.y)) = 3",
    ),
    ("Range", "a.x BETWEEN b.x AND b.y"),
    ("Range", "b.x > a.x - 2 AND b.x < a.x + 2 AND a.k <> b.k"),
    ("Range", "a.x <= b.y AND b.x <= a.y AND a.j > b.j"),
    ("Range", "a.x > b.x + 50 AND (a.id + b.id) % 7 = 0"),
    ("Range", "a.f >= b.f AND a.k < b.k"),
    ("Range", "a.s < b.s AND a.d >= b.d"),
    ("Range", "a.list > b.list AND a.k = 0"),
    ("Range", "a.k = b.k AND a.x >= b.x AND a.x < b.y"),
    ("Range", "a.k <=> b.k AND a.x >= b.x AND a.x < b.y"),
    (
        "Range",
        "a.k <> 0 AND b.j <> 0 AND a.x DIV a.k < b.x DIV b.j",
    ),
    ("Range", "a.x < b.x AND b.id % 1000 < 0"),
    ("Disjunctive", "a.x = b.x OR a.j = b.j OR a.y = b.x"),
    ("Disjunctive", "a.x >= b.x AND (a.x < b.y OR b.y IS NULL)"),
    (
        "Disjunctive",
        "a.j = b.j AND a.k < b.k OR a.x BETWEEN b.x AND b.y",
    ),
];

#[test]
fn every_kind_of_join_gives_the_rows_of_a_nested_loop_with_either_side_built() {
    for rows in [[150, 400], [400, 150]] {
        let queries = CONDITIONS.map(|(_, condition)| joins_on(condition));
        assert_same_rows(&tables(rows), "SET cbo = on", &queries.concat());
    }
}

#[test]
fn explain_names_the_join() {
    let sandbox = tables([1500, 4000]);
    let explain = |(_, on): (&str, &str)| format!("EXPLAIN SELECT a.id FROM a FULL JOIN b ON {on}");
    let plans = sandbox.transcript_after("raw", "SET cbo = on", &CONDITIONS.map(explain));
    for ((name, condition), plan) in CONDITIONS.iter().zip(plans) {
        let name = format!("Broadcast{name}Join");
        assert!(plan.contains(&name), "{condition}\n{plan}");
    }
}

#[test]
fn not_in_keeps_the_logic_of_nulls() {
    let subqueries = [
        "(x, j) NOT IN (SELECT x, j FROM b WHERE x IS NOT NULL OR j IS NOT NULL)",
        "(x, j, k) NOT IN (SELECT x, j, k FROM b WHERE id < 60)",
        "(x, s) NOT IN (SELECT x, s FROM b WHERE id % 1000 < 0)",
        "x NOT IN (SELECT x FROM b WHERE b.k = a.k AND (x IS NOT NULL OR k = 1))",
        "(f, j) NOT IN (SELECT f, j FROM b WHERE b.x < a.x)",
    ];
    let uses = |test: &str| {
        [
            format!("SELECT count(*), sum(id) FROM a WHERE {test}"),
            format!("SELECT count(*), sum(id) FROM a WHERE id % 5 = 0 OR {test}"),
            format!("SELECT sum(hash(id, {test})) FROM a"),
        ]
    };
    let queries = subqueries.map(uses).concat();
    for rows in [[150, 400], [400, 150]] {
        let sandbox = tables(rows);
        assert_same_rows(&sandbox, "SET cbo = on", &queries);
        let explain = format!("SET cbo = on; EXPLAIN {}", queries[0]);
        sandbox.assert_output_contains(&explain, "BroadcastDisjunctiveJoin");
    }
}

#[test]
fn a_bound_that_fails_on_a_row_fails_the_query() {
    let query = "SET cbo = on; SELECT count(*) FROM a JOIN b ON a.x DIV a.k < b.x";
    tables([150, 400]).assert_error_starts_with(query, "[DIVIDE_BY_ZERO]");
}

#[test]
fn a_difference_that_overflows_fails_or_wraps_as_in_a_nested_loop() {
    let sandbox = tables([150, 400]);
    let query = "SELECT count(*) FROM a JOIN b \
                 ON abs(IF(a.id = 7, 2147483647, a.x) - IF(b.id = 9, -2147483647, b.x)) < 3";
    sandbox.assert_error_starts_with(&format!("SET cbo = on; {query}"), "[ARITHMETIC_OVERFLOW]");
    let wrapped = |cbo: &str| {
        sandbox.sql(&format!(
            "SET spark.sql.ansi.enabled = false; SET cbo = {cbo}; {query}"
        ))
    };
    assert_eq!(wrapped("on"), wrapped("off"));
}

#[test]
fn an_aggregate_over_an_inequality_makes_no_pairs() {
    let calls = "count(b.j), sum(b.y), min(b.s), max(b.f), avg(b.x)";
    let grouped = |join: &str| format!("SELECT a.j, {calls} FROM a {join} GROUP BY a.j ORDER BY 1");
    let queries = [
        grouped("JOIN b ON b.x < a.x"),
        grouped("JOIN b ON b.x <= a.x AND a.k = b.k"),
        grouped("LEFT JOIN b ON b.f >= a.f AND a.k <=> b.k"),
        grouped("LEFT JOIN b ON b.s > a.s"),
        "SELECT count(*) FROM a JOIN b ON a.x > b.y".to_owned(),
        "SELECT sum(hash(id, (SELECT count(*) FROM b WHERE b.x < a.x - 1))) FROM a".to_owned(),
    ];
    let sandbox = tables([1500, 1500]);
    assert_same_rows(&sandbox, "SET cbo = on", &queries);
    let explained = queries.each_ref().map(|query| format!("EXPLAIN {query}"));
    for plan in sandbox.transcript_after("raw", "SET cbo = on", &explained) {
        assert!(plan.contains("Window"), "{plan}");
    }
}

#[test]
fn a_build_side_beyond_the_memory_limit_is_joined_in_blocks() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE a AS SELECT id, id % 2 AS k, id * 5 AS x FROM range(40000);
         CREATE TABLE b AS SELECT id, id % 2 AS k, id * 2 AS x, id * 2 + 2 AS y FROM range(90000);
         ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    let tight = "SET cbo = on; SET costql.memory.limit = 4m";
    // Each is compared with the equalities that it comes to.
    for (condition, equalities) in [
        ("a.x >= b.x AND a.x < b.y", "a.x DIV 2 = b.id"),
        (
            "a.k = b.k AND a.x >= b.x AND a.x < b.y",
            "a.k = b.k AND a.x DIV 2 = b.id",
        ),
    ] {
        let expected = sandbox.sql(&joins_on(equalities).join(";"));
        let queries = joins_on(condition);
        let actual = sandbox.transcript_after("raw", tight, &queries).concat();
        assert_eq!(actual.trim_end(), expected, "{condition}");

        let plan = sandbox.sql(&format!("{tight}; EXPLAIN ANALYZE {}", queries[0]));
        let join = plan.lines().find(|line| line.contains("RangeJoin"));
        assert!(join.is_some_and(|line| line.contains("spill")), "{plan}");
    }
}

#[test]
fn an_inequality_does_not_overflow_on_a_row_whose_key_has_no_partner() {
    let script = "CREATE TABLE a AS SELECT id AS x, if(id = 2999, 9, id % 2) AS k,
        if(id = 2999, 2147483647, int(id)) AS v FROM range(3000);
        CREATE TABLE b AS SELECT int(id) AS y, id % 2 AS k FROM range(3000);
        ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
        SET cbo = on;
        SELECT count(*), sum(s) FROM (
        SELECT x, sum(y) AS s FROM a JOIN b ON a.k = b.k AND y < v + 1 GROUP BY x)";
    assert_eq!(Sandbox::new().sql(script), "2999\t2248874750");
}
