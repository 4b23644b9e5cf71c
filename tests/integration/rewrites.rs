//! The rewrites that save work in everyday queries. Each query must be rewritten, or not, and answer
//! as with the CBO off.

use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::{PLANNERS, Sandbox};

/// Two products share an id, one has none, and some have no sales or no reviews. `code` makes the
/// file of the sales large enough to be worth reading once.
const SHOP: &str = "
    CREATE TABLE product AS SELECT nullif(least(id, 1098), 5) AS id, concat('product ', id) AS name,
        nullif(id % 7, 3) AS brand FROM range(1100);
    CREATE TABLE sale AS SELECT nullif(id * 7 % 1000 + 99, 107) AS product, int(id % 11) AS day,
        id % 997 AS buyer, CAST(nullif(id % 13, 4) - 6 AS DECIMAL(15, 2)) AS price,
        CAST(id % 5 / 10 AS DECIMAL(15, 2)) AS discount, xxhash64(id) AS code FROM range(50000);
    CREATE TABLE review AS SELECT id % 900 AS product, nullif(id % 5, 0) AS stars,
        id % 601 AS author FROM range(5400);
    ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS";

const FANS: &str = "product p LEFT JOIN sale s ON s.product = p.id \
    LEFT JOIN review r ON r.product = p.id";

const OWN_PLANNER: &str = "SET cbo = on; SET costql.statistics.history.enabled = false";

fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql(SHOP);
    sandbox
}

/// Checks that the queries answer as with the CBO off, and returns their plans.
fn checked_plans(sandbox: &Sandbox, queries: &[String]) -> Vec<String> {
    let explained = queries.iter().map(|query| format!("EXPLAIN {query}"));
    let statements = queries.iter().cloned().chain(explained).collect_vec();
    let expected = sandbox.transcript_after("raw", "SET cbo = off", queries);
    let mut actual = sandbox.transcript_after("raw", OWN_PLANNER, &statements);
    let plans = actual.split_off(queries.len());

    let sorted = |rows: &str| rows.lines().sorted().join("\n");
    for (index, query) in queries.iter().enumerate() {
        let (actual, expected) = (sorted(&actual[index]), sorted(&expected[index]));
        assert!(!expected.contains('['), "{query}\n{expected}");
        assert!(actual == expected, "{query}\n{}{actual:.500}", plans[index]);
    }
    let tree = |plan: &String| plan.split("== Why ==").next().unwrap().to_owned();
    plans.iter().map(tree).collect()
}

/// Each case is a mark, the number of times that it must be in a query's plan, and the query.
fn check(cases: &[(&str, usize, &str)]) {
    let queries = cases.iter().map(|case| case.2.to_owned()).collect_vec();
    let plans = checked_plans(&shop(), &queries);
    let wrong = cases.iter().zip(plans).filter_map(|(case, plan)| {
        let (mark, count, query) = *case;
        (plan.matches(mark).count() != count).then(|| format!("{count} {mark}: {query}\n{plan}"))
    });
    let wrong = wrong.collect_vec();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn drawn(queries: impl Strategy<Value = String>, count: usize) -> Vec<String> {
    let mut runner = TestRunner::deterministic();
    let draw = |_| queries.new_tree(&mut runner).unwrap().current();
    (0..count).map(draw).collect()
}

#[test]
fn a_condition_that_no_padded_row_passes_makes_an_inner_join() {
    let totals = |condition: &str| {
        format!(
            "SELECT * FROM (SELECT coalesce(stars, 0) AS n, count(name) FROM product \
             LEFT JOIN review ON product = id GROUP BY 1) WHERE {condition}"
        )
    };
    check(&[
        ("LeftOuter", 0, &totals("n > 2")),
        ("LeftOuter", 0, &totals("n > 0 AND 6 DIV n > 2")),
        ("LeftOuter", 1, &totals("n < 2")),
    ]);
}

#[test]
fn work_that_cannot_show_is_dropped() {
    let joined = "product p LEFT JOIN review r ON r.product = p.id";
    check(&[
        (
            "default.review",
            0,
            &format!("SELECT brand, max(name) FROM {joined} GROUP BY brand"),
        ),
        (
            "default.review",
            1,
            &format!("SELECT brand, count(name) FROM {joined} GROUP BY brand"),
        ),
        (
            "LeftAnti",
            1,
            &format!("SELECT name, stars FROM {joined} WHERE r.product IS NULL"),
        ),
        (
            "LeftAnti",
            0,
            &format!("SELECT name, author FROM {joined} WHERE stars IS NULL"),
        ),
        (
            "Sort",
            0,
            "SELECT sum(stars) FROM (SELECT * FROM review ORDER BY author)",
        ),
        (
            "Sort",
            1,
            "SELECT first(author) FROM (SELECT * FROM review ORDER BY author DESC)",
        ),
        (
            "keys=[stars]",
            0,
            "SELECT max(stars) FROM (SELECT stars FROM review UNION SELECT brand FROM product)",
        ),
        (
            "author",
            0,
            "SELECT sum(n) FROM (SELECT count(*) n, count(DISTINCT author) FROM review \
             GROUP BY product)",
        ),
    ]);
}

#[test]
fn a_limit_is_copied_below_outer_joins() {
    let rated = "product p LEFT JOIN (SELECT product, sum(stars) AS stars FROM review \
        GROUP BY product) r ON r.product = p.id";
    let take = "TakeOrdered";
    check(&[
        (
            take,
            2,
            &format!("SELECT name, stars FROM {rated} ORDER BY name DESC LIMIT 7"),
        ),
        (
            take,
            2,
            &format!("SELECT stars FROM {rated} ORDER BY name LIMIT 3 OFFSET 4"),
        ),
        (
            take,
            1,
            &format!("SELECT name FROM {rated} ORDER BY stars, name LIMIT 7"),
        ),
        (
            take,
            1,
            &format!("SELECT name FROM {rated} WHERE stars <=> 12 ORDER BY name LIMIT 7"),
        ),
    ]);
}

#[test]
fn an_uncorrelated_exists_reads_one_row_under_every_planner() {
    let sandbox = Sandbox::new();
    let some = "EXISTS (SELECT 1 FROM range(1000000000000) WHERE id % 5 = 3)";
    let none = "EXISTS (SELECT 1 FROM range(10) WHERE id < 0)";
    for planner in PLANNERS {
        let answers = sandbox.sql(&format!(
            "{planner};
             SELECT count(*) FROM range(9) WHERE {some};
             SELECT count(*) FROM range(9) WHERE NOT {some};
             SELECT count(*) FROM range(9) WHERE NOT {none};
             SELECT count(*) FROM range(9) WHERE id < 2 OR {none};
             SELECT {some}, {none}"
        ));
        assert_eq!(answers, "9\n0\n9\n2\ntrue\tfalse");
    }
}

#[test]
fn a_long_list_of_tuples_answers_as_its_comparisons_do() {
    let table = "(SELECT id, nullif(id % 7, 6) AS a, string(nullif(id % 5, 0)) AS b, \
        CASE id % 3 WHEN 0 THEN -0.0D WHEN 1 THEN double('NaN') END AS c FROM range(105))";
    let terms = |term: fn(i32, i32) -> String| (0..12).map(|n| term(n % 6, n % 4)).collect_vec();
    let tuples = |operand: &str, tuples: Vec<String>| {
        let list = format!("{operand} IN ({})", tuples.join(", "));
        let tests = tuples.iter().map(|tuple| format!("{operand} = {tuple}"));
        (list, tests.collect_vec())
    };
    let chain = |terms: Vec<String>| (terms.join(" OR "), terms);
    let cases = [
        tuples("(a, b)", terms(|a, b| format!("({a}, '{b}')"))),
        tuples(
            "(a + 1, b)",
            terms(|a, b| format!("({a}L, nullif('{b}', '1'))")),
        ),
        tuples("(a, c)", terms(|a, b| format!("({a}, double('{b}.0'))"))),
        tuples(
            "if(id % 2 = 0, (a, id), NULL)",
            terms(|a, b| format!("({a}L, {b}L)")),
        ),
        chain(terms(|a, b| format!("a = {a} AND b = '{b}'"))),
        chain(terms(|a, b| {
            format!("a = {a} AND b = '{b}' AND c = {}D", a % 2)
        })),
        chain(terms(|a, b| {
            format!("id = {} OR a = {a} AND b = '{b}' OR c > {a}", a * 9 + b)
        })),
    ];

    let sandbox = Sandbox::new();
    for (condition, terms) in cases {
        // `exists` has the logic of OR, and looks nothing up.
        let expected = format!("exists(array({}), term -> term)", terms.join(", "));
        let answers = sandbox.sql(&format!(
            "SELECT count_if(({condition}) <=> {expected}), bool_or({condition}) FROM {table};
             SELECT count(*) = (SELECT count_if(NOT {expected}) FROM {table}) FROM {table}
             WHERE NOT ({condition})"
        ));
        assert_eq!(answers, "105\ttrue\ntrue", "{condition}");
    }
}

#[test]
fn groups_with_weights_give_the_same_totals() {
    let calls = vec![
        "count(*)",
        "count(price)",
        "count(stars) FILTER (WHERE author < 300)",
        "sum(CAST(price AS DECIMAL(30, 4)))",
        "sum(stars)",
        "sum(double(stars))",
        "avg(price)",
        "sum(coalesce(price, 3))",
        "sum(CASE WHEN stars > 2 THEN 1 ELSE 2 END)",
        "sum(brand)",
        "min(coalesce(day, -1))",
        "max(name)",
        "count(DISTINCT p.id)",
        "count(DISTINCT day)",
        "count(DISTINCT author)",
    ];
    let kind = || select(vec!["INNER", "LEFT", "LEFT", "RIGHT", "FULL"]);
    let keys = select(vec!["brand", "p.id, name", "s.product", "stars", "()"]);
    let rest = select(vec!["", "", "", "AND brand > 1", "AND name = 'none'"]);
    let query = (subsequence(calls, 1..5), kind(), kind(), keys, rest);
    let query = query.prop_map(|(calls, first, second, keys, rest)| {
        format!(
            "SELECT {} FROM product p {first} JOIN sale s ON s.product = p.id \
             {second} JOIN review r ON r.product = p.id {rest} GROUP BY {keys}",
            calls.join(", ")
        )
    });
    let plans = checked_plans(&shop(), &drawn(query, 30));
    let is_grouped_early = |plan: &&String| {
        let (_, below_join) = plan.split_once("Join").unwrap_or_default();
        below_join.contains("HashAggregate")
    };
    assert!(plans.iter().filter(is_grouped_early).count() >= 10);
}

#[test]
fn a_condition_on_another_table_is_applied_to_early_sums() {
    let query = |join: &str| {
        format!(
            "SELECT author % 3, sum(CASE WHEN stars = 1 THEN price END), \
             sum(CASE WHEN stars > 9 THEN day ELSE 0 END), avg(CASE WHEN stars < 3 THEN day END), \
             sum(CASE WHEN stars = 2 THEN price * 2 ELSE 0 END), sum(stars) \
             FROM review {join} JOIN sale USING (product) GROUP BY 1"
        )
    };
    let plans = checked_plans(&shop(), &[query("INNER"), query("FULL")]);
    for plan in plans {
        assert!(plan.contains("keys=[product]"), "{plan}");
    }
}

#[test]
fn wide_keys_are_joined_after_a_sum_of_38_digits() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE buyer AS SELECT id, repeat(string(id), 20) AS name FROM range(2000);
         CREATE TABLE basket AS SELECT id, id % 2000 AS buyer FROM range(40000);
         CREATE TABLE line AS SELECT id DIV 4 AS basket, CAST(id % 9 AS DECIMAL(15, 2)) AS price \
         FROM range(160000);
         ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    let query = "SELECT buyer.id, name, sum(price::DECIMAL(30, 4)), count(DISTINCT basket.id) \
        FROM buyer JOIN basket ON buyer = buyer.id JOIN line ON basket = basket.id GROUP BY 1, 2";
    let plan = checked_plans(&sandbox, &[query.to_owned()]).remove(0);
    assert!(plan.contains("HashAggregate(keys=[buyer]"), "{plan}");
}

#[test]
fn distinct_calls_on_two_fans_get_a_branch_each() {
    let calls = "count(DISTINCT code), count(DISTINCT author), sum(price)";
    check(&[
        (
            "default.product",
            2,
            &format!("SELECT brand, {calls} FROM {FANS} GROUP BY brand"),
        ),
        ("default.product", 2, &format!("SELECT {calls} FROM {FANS}")),
    ]);
}

#[test]
fn text_is_computed_before_a_join_multiplies_its_rows() {
    let query = |key: &str, join: &str| {
        format!(
            "SELECT {key}, median(n) FROM range(150000) AS t(n) {join} JOIN product \
             ON n % 1200 = id GROUP BY 1"
        )
    };
    check(&[
        (
            "Project [id, upper(name)]",
            1,
            &query("upper(name)", "LEFT"),
        ),
        (
            "Project [id, ",
            1,
            &query("coalesce(upper(name), '')", "INNER"),
        ),
        // A padded row has a value of its own, so only the function moves.
        (
            "Project [id, upper(name)]",
            1,
            &query("coalesce(upper(name), '')", "LEFT"),
        ),
    ]);
}

#[test]
fn a_sum_overflows_only_in_a_group_that_the_join_keeps() {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "CREATE TABLE big AS SELECT sign(id DIV 10) AS k, CAST('{}' AS DECIMAL(32, 0)) AS v \
         FROM range(1000100);
         CREATE TABLE kind AS SELECT double(id) AS k, id AS kind FROM range(2);
         ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS",
        "9".repeat(32)
    ));
    sandbox.sql("CREATE VIEW coded AS SELECT int(k) AS k, v FROM big");
    let query = |kept: i32| {
        format!(
            "SELECT sum(v) FROM coded JOIN kind ON coded.k = int(kind.k) \
             WHERE hash(coded.k, kind) = hash({kept}, {kept}L)"
        )
    };
    let total = sandbox.sql(&format!("{OWN_PLANNER}; {}", query(0)));
    assert_eq!(total, "9".repeat(32) + "0");
    let failing = format!("{OWN_PLANNER}; {}", query(1));
    sandbox.assert_error_starts_with(&failing, "[ARITHMETIC_OVERFLOW]");
}

#[test]
fn a_sum_does_not_overflow_in_groups_that_cancel_each_other() {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "CREATE TABLE big AS SELECT int(id % 2) AS k, CAST(CASE WHEN id >= 400 THEN '0' \
         WHEN id % 2 = 0 THEN '{0}' ELSE '-{0}' END AS DECIMAL(28, 0)) AS v FROM range(200000);
         CREATE TABLE kind AS SELECT int(id % 2) AS k, id FROM range(4);
         ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS",
        "9".repeat(28)
    ));
    let total = sandbox.sql(&format!(
        "{OWN_PLANNER}; SELECT sum(v::DECIMAL(38, 8)) FROM big JOIN kind USING (k)"
    ));
    assert_eq!(total, "0.00000000");
}

#[test]
fn aggregates_over_the_same_tables_are_computed_together() {
    let spend = "WITH spend AS (SELECT buyer, sum(price) AS total, max(day) AS last, \
        sum(100 DIV (buyer - 500)) AS risky FROM sale GROUP BY buyer)";
    let by_brand = |brand: i32| {
        format!(
            "(SELECT count(*), sum(price) FROM sale JOIN product ON product = id \
             WHERE brand = {brand})"
        )
    };
    let sale = "default.sale";
    check(&[
        (
            sale,
            1,
            &format!(
                "{spend} SELECT * FROM spend \
                 WHERE buyer < 100 AND total > (SELECT avg(total) FROM spend)"
            ),
        ),
        (
            sale,
            1,
            "SELECT (SELECT count(*) FROM sale WHERE day = 1), \
             (SELECT sum(100 DIV day) FROM sale WHERE day > 0), \
             (SELECT count(DISTINCT price) + max(day) FROM sale WHERE day < 5), \
             (SELECT max(price) FROM sale WHERE day > 50)",
        ),
        (
            sale,
            1,
            &format!(
                "SELECT * FROM {}, {}, {}",
                by_brand(1),
                by_brand(2),
                by_brand(9)
            ),
        ),
        (
            sale,
            1,
            "WITH daily AS (SELECT day, sum(price) AS total FROM \
                (SELECT buyer AS day, price FROM sale UNION ALL SELECT author, stars FROM review) \
                GROUP BY day) \
             SELECT * FROM daily WHERE day < 3 UNION ALL SELECT * FROM daily WHERE day > 8",
        ),
        // Each use has lost the key that its filter fixes.
        (
            sale,
            1,
            "WITH daily AS (SELECT buyer, day, sum(price DIV (day - 3)) AS total FROM sale GROUP BY 1, 2) \
             SELECT buyer, a.total, b.total FROM daily a JOIN daily b USING (buyer) \
             WHERE a.day = 1 AND b.day = 2",
        ),
        // The groups of one hold other rows than those of the other.
        (
            sale,
            2,
            "SELECT day, sum(price) FROM sale WHERE buyer < 9 GROUP BY day \
             UNION ALL SELECT day, sum(price) FROM sale GROUP BY day",
        ),
        // A filter on the padded side cannot be checked above the join.
        (
            sale,
            2,
            "SELECT * FROM (SELECT count(*) FROM product LEFT JOIN sale ON product = id AND day = 1), \
             (SELECT count(*) FROM product LEFT JOIN sale ON product = id AND day = 2)",
        ),
        // One aggregate needs the result of the other.
        (
            sale,
            2,
            "SELECT max(price), min(price - (SELECT max(price) FROM sale)) FROM sale",
        ),
    ]);
}
