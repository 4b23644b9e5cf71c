//! Every strategy of a join on keys gives the rows of a naive model, in memory and through disk.

use std::collections::HashMap;

use itertools::Itertools;

use crate::harness::Sandbox;

const KINDS: [&str; 7] = ["INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI", "MARK"];

/// A table of the columns `id`, `k` and `j`. Its keys are formulas, so that the model has them too.
#[derive(Clone, Copy)]
struct Table {
    rows: i64,
    /// So many first rows have the key 0.
    hot_rows: i64,
    /// The others have `id * step % modulus`, but for NULL in every 11th.
    step: i64,
    modulus: i64,
}

#[derive(Clone, Copy)]
struct Condition {
    sql: &'static str,
    /// Whether a NULL in `k` equals another.
    is_null_safe: bool,
    residual: fn(i64, i64) -> bool,
}

/// How a join is made to run: the settings, and a hint.
type Way = (&'static str, &'static str);

const PLAIN: Condition = Condition {
    sql: "l.k = r.k",
    is_null_safe: false,
    residual: |_, _| true,
};
const WITH_RESIDUAL: Condition = Condition {
    sql: "l.k = r.k AND nullif((l.id + r.id) % 5, 1) < 3",
    is_null_safe: false,
    residual: |left, right| matches!((left + right) % 5, 0 | 2),
};
/// Only one of its keys is null-safe.
const MIXED: Condition = Condition {
    sql: "l.k <=> r.k AND l.j = r.j",
    is_null_safe: true,
    residual: |left, right| left % 3 == right % 3 && left % 3 != 0,
};
const NESTED: Condition = Condition {
    sql: "array(l.k, 1) = array(r.k, 1) AND named_struct('j', l.j) = named_struct('j', r.j)",
    is_null_safe: true,
    residual: |left, right| left % 3 == right % 3,
};

const BROADCAST: Way = ("SET cbo = on", "");
const SHARED: Way = (
    "SET cbo = on; SET spark.sql.autoBroadcastJoinThreshold = -1",
    "",
);
const SHUFFLED: Way = ("", "/*+ SHUFFLE_HASH(r) */");
const MERGED: Way = ("", "/*+ MERGE(r) */");

impl Table {
    fn new(rows: i64, hot_rows: i64, step: i64, modulus: i64) -> Self {
        Self {
            rows,
            hot_rows,
            step,
            modulus,
        }
    }

    fn key(&self, id: i64) -> Option<i64> {
        if id < self.hot_rows {
            return Some(0);
        }
        (id % 11 != 0).then_some(id * self.step % self.modulus)
    }

    /// It has three partitions.
    fn view(&self, name: &str) -> String {
        let third = |start| format!("SELECT id FROM range({start}, {}, 3)", self.rows);
        format!(
            "CREATE TEMPORARY VIEW {name} AS SELECT id, nullif(id % 3, 0) AS j, \
             if(id % 4 = 0, 'longer than a view', 'short') AS s, \
             CASE WHEN id < {} THEN 0 WHEN id % 11 <> 0 THEN id * {} % {} END AS k FROM ({})",
            self.hot_rows,
            self.step,
            self.modulus,
            (0..3).map(third).join(" UNION ALL ")
        )
    }
}

/// A query that counts the rows of a join, and sums a figure of both ids. An id counts as -1 if it
/// is missing, or comes with another row's string.
fn query(kind: &str, on: &str, hint: &str) -> String {
    let id =
        |table: &str| format!("if(({table}.s = 'short') = ({table}.id % 4 > 0), {table}.id, -1)");
    let (right_id, from) = match kind {
        "SEMI" | "ANTI" => ("-1".to_owned(), format!("l {kind} JOIN r ON {on}")),
        "MARK" => {
            let exists = format!("EXISTS (SELECT {hint} 1 FROM r WHERE {on})");
            (
                "mark".to_owned(),
                format!("(SELECT id, s, if({exists}, 0, -1) AS mark FROM l) l"),
            )
        }
        _ => (id("r"), format!("l {kind} JOIN r ON {on}")),
    };
    let hint = if kind == "MARK" { "" } else { hint };
    let figure = format!("({} + 2) * ({right_id} + 3)", id("l"));
    format!("SELECT {hint} count(*), coalesce(sum({figure}), 0) FROM {from}")
}

fn model(kind: &str, [left, right]: [Table; 2], condition: Condition) -> String {
    let by_key: HashMap<_, _> = (0..right.rows).into_group_map_by(|id| right.key(*id));
    let mut rows = Vec::new();
    let mut is_matched = vec![false; right.rows as usize];
    for id in 0..left.rows {
        let key = left.key(id);
        let same_key = by_key
            .get(&key)
            .filter(|_| key.is_some() || condition.is_null_safe);
        let mut matches = same_key.cloned().unwrap_or_default();
        matches.retain(|other| (condition.residual)(id, *other));
        for other in &matches {
            is_matched[*other as usize] = true;
        }
        match (kind, matches.is_empty()) {
            ("LEFT" | "FULL" | "ANTI" | "MARK", true) | ("SEMI", false) => rows.push((id, -1)),
            ("MARK", false) => rows.push((id, 0)),
            ("SEMI" | "ANTI", _) => {}
            _ => rows.extend(matches.iter().map(|other| (id, *other))),
        }
    }
    if matches!(kind, "RIGHT" | "FULL") {
        let unmatched = is_matched.iter().positions(|is_matched| !is_matched);
        rows.extend(unmatched.map(|other| (-1, other as i64)));
    }
    let sum: i64 = rows
        .iter()
        .map(|(left, right)| (left + 2) * (right + 3))
        .sum();
    format!("{}\t{sum}", rows.len())
}

fn prelude(tables: [Table; 2], settings: &str) -> String {
    let views = [tables[0].view("l"), tables[1].view("r")].join(";");
    format!("{views}; SET costql.threads = 3; {settings}")
}

fn check(tables: [Table; 2], conditions: &[Condition], way: Way, limit: &str) {
    let (settings, hint) = way;
    let cases = KINDS.iter().cartesian_product(conditions).collect_vec();
    let queries = cases
        .iter()
        .map(|(kind, condition)| query(kind, condition.sql, hint));
    let queries = queries.collect_vec();
    let prelude = prelude(tables, settings);
    let script = format!(
        "{prelude}; SET costql.memory.limit = {limit}; {}",
        queries.join(";")
    );
    let output = Sandbox::new().sql(&script);
    for ((answer, query), (kind, condition)) in output.lines().zip_eq(queries).zip(cases) {
        assert_eq!(
            answer,
            model(kind, tables, *condition),
            "{prelude}; {query}"
        );
    }
}

#[test]
fn every_kind_and_strategy_agrees_with_a_naive_join() {
    let unique = Table::new(300, 0, 1, 1000);
    let repeated = Table::new(900, 40, 7, 401);
    let empty = Table::new(0, 0, 1, 1);
    let pairs = [
        [unique, repeated],
        [repeated, unique],
        [repeated, repeated],
        [empty, repeated],
        [repeated, empty],
    ];
    for (tables, way) in pairs
        .into_iter()
        .cartesian_product([BROADCAST, SHUFFLED, MERGED])
    {
        check(tables, &[PLAIN, WITH_RESIDUAL, MIXED, NESTED], way, "1g");
    }
}

#[test]
fn a_join_spills_either_side_and_a_key_that_does_not_fit() {
    let hot = Table::new(50_000, 35_000, 7, 9001);
    let other = Table::new(60_000, 2, 1, 100_000);
    check([other, hot], &[WITH_RESIDUAL], SHARED, "2m");
    check([hot, other], &[PLAIN], SHARED, "2m");
    check([other, hot], &[PLAIN], SHUFFLED, "2m");
    let (settings, hint) = SHARED;
    let prelude = prelude([other, hot], settings);
    let query = query("FULL", PLAIN.sql, hint);
    let plan = Sandbox::new().sql(&format!(
        "{prelude}; SET costql.memory.limit = 2m; EXPLAIN ANALYZE {query}"
    ));
    let is_spilling_join = |line: &str| line.contains("HashJoin") && line.contains("spilled");
    assert!(plan.lines().any(is_spilling_join), "{plan}");
    assert!(!plan.contains("hashpartitioning"), "{plan}");
}

#[test]
fn a_sort_merge_join_takes_many_windows() {
    let tables = [
        Table::new(50_000, 2, 3, 40_001),
        Table::new(60_000, 20_000, 7, 30_011),
    ];
    check(tables, &[MIXED], MERGED, "1g");
}

#[test]
fn a_sort_merge_join_spills_a_key_that_does_not_fit() {
    let query = "SELECT /*+ MERGE(r) */ count(*), sum(length(s)) FROM range(3) l
        LEFT JOIN (SELECT id DIV 1000000 AS k, repeat('x', 400) || id AS s FROM range(100000)) r
        ON l.id = r.k";
    let output = Sandbox::new().sql(&format!(
        "SET costql.threads = 1; SET costql.memory.limit = 64m; {query}; EXPLAIN ANALYZE {query}"
    ));
    assert!(output.starts_with("100002\t40488890\n"), "{output}");
    let is_spilling_join = |line: &str| line.contains("SortMergeJoin") && line.contains("spilled");
    assert!(output.lines().any(is_spilling_join), "{output}");
}

#[test]
fn each_side_keeps_its_own_form_of_an_equal_key() {
    let query = "SELECT /*+ BROADCAST(r) */ l.d, r.d, l.n, r.n
        FROM VALUES (0.0D, 7), (1.0D, 8) l(d, n) JOIN VALUES (double('-0.0'), 7) r(d, n)
        ON l.d = r.d AND l.n = r.n";
    assert_eq!(Sandbox::new().sql(query), "0.0\t-0.0\t7\t7");
}

#[test]
fn a_shuffled_join_shares_its_table_unless_that_is_slow_to_build() {
    let shares_table = |probe_rows: usize, on: &str| {
        let plan = Sandbox::new().sql(&format!(
            "{}; SET costql.threads = 2;
            EXPLAIN SELECT * FROM range({probe_rows}) l JOIN range(300000) r ON {on}",
            SHARED.0
        ));
        assert_ne!(
            plan.contains("SharedTable"),
            plan.contains("hashpartitioning"),
            "{plan}"
        );
        plan.contains("SharedTable")
    };
    assert!(shares_table(400_000, "l.id = r.id"));
    assert!(!shares_table(400_000, "string(l.id) = string(r.id)"));
    assert!(shares_table(4_000_000, "string(l.id) = string(r.id)"));
}

#[test]
fn a_long_list_is_repeated_over_several_batches() {
    let query = "SELECT /*+ BROADCAST(r) */ count(*), sum(size(a)) FROM range(2000) l
        JOIN (SELECT id, sequence(1, if(id = 0, 20000, 1)) AS a FROM range(5000)) r
        ON l.id % 2 = r.id";
    assert_eq!(Sandbox::new().sql(query), "2000\t20001000");
}

#[test]
fn not_in_spills_and_still_sees_a_null() {
    let query = |subquery: &str| {
        format!("SELECT count(*) FROM range(1000) WHERE nullif(id, 5) * 7919 NOT IN ({subquery})")
    };
    let plain = query("SELECT nullif(id, -1) * 2 * 7919 FROM range(200000)");
    let with_null = query("SELECT nullif(id, 199999) * 2 * 7919 FROM range(200000)");
    let output = Sandbox::new().sql(&format!(
        "SET costql.memory.limit = 2m; {plain}; {with_null}; EXPLAIN ANALYZE {plain}"
    ));
    assert!(output.starts_with("499\n0\n"), "{output}");
    assert!(output.contains("spilled"), "{output}");
}

/// Pairing all rows with equal keys would take 10^10 steps.
#[test]
fn a_semi_join_stops_at_the_first_match() {
    let query = |left: usize, right: usize, residual: &str| {
        format!(
            "SELECT count(*) FROM (SELECT id, id % 2 AS k FROM range({left})) l \
             SEMI JOIN (SELECT id, id % 2 AS k FROM range({right})) r ON l.k = r.k {residual}"
        )
    };
    let residual = "AND (l.id + r.id) % 3 = 0";
    let queries = [
        query(100_000, 200_000, ""),
        query(100_000, 200_000, residual),
        query(200_000, 100_000, residual),
    ];
    let output = Sandbox::new().sql(&format!("SET cbo = on; {}", queries.join(";")));
    assert_eq!(output, "100000\n100000\n200000");
}

#[test]
fn an_error_in_one_partition_ends_a_join_whose_partitions_wait_for_each_other() {
    let script = "SET cbo = on; SET costql.threads = 3;
        SELECT * FROM range(10) l FULL JOIN range(100000) r ON l.id = 7 DIV (r.id - 99000)
        ORDER BY 1, 2";
    Sandbox::new().assert_error_starts_with(script, "[DIVIDE_BY_ZERO]");
}

/// The short partitions come to the spilled parts first, but are read only after the long one.
#[test]
fn a_spilled_join_does_not_wait_for_partitions_that_a_nested_loop_reads_later() {
    let short = " UNION ALL SELECT id FROM range(100)".repeat(4);
    let script = format!(
        "SET costql.threads = 1; SET costql.memory.limit = 24m;
        SELECT count(*) FROM (
          SELECT /*+ BROADCAST(c) */ j.x, c.id FROM (
            SELECT /*+ BROADCAST(b) */ a.id AS x, b.s FROM (SELECT id FROM range(300000){short}) a
            JOIN (SELECT id AS k, id AS s FROM range(1100000)) b ON a.id = b.k) j
          JOIN range(2) c ON (j.x + c.id + j.s) % 50000 = 7
          LIMIT 10000000)"
    );
    assert_eq!(Sandbox::new().sql(&script), "16");
}
