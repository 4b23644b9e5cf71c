//! An operator that spills gives the rows that it would have given in memory.

use itertools::Itertools;

use crate::harness::Sandbox;

/// `wide` takes 6 MB, in several batches.
const TABLES: &str = "
    CREATE TEMPORARY VIEW wide AS
    SELECT DISTINCT id, repeat('x', 200) || id AS s FROM range(30000);
    CREATE TEMPORARY VIEW few AS SELECT id * 9000 AS id FROM range(20000) WHERE id < 5 \
    OR id = 19999";

#[test]
fn a_nested_loop_join_of_every_kind_spills_either_side() {
    let on = "w.id BETWEEN f.id - 2 AND f.id + 2";
    let summary = "count(*), count(w.id), count(f.id), sum(length(s))";
    let cases = [
        (
            format!("SELECT /*+ BROADCAST(w) */ {summary} FROM wide w JOIN few f ON {on}"),
            "18\t18\t18\t3673",
        ),
        (
            format!("SELECT /*+ BROADCAST(w) */ {summary} FROM wide w LEFT JOIN few f ON {on}"),
            "30000\t30000\t18\t6138890",
        ),
        (
            format!("SELECT /*+ BROADCAST(w) */ {summary} FROM wide w RIGHT JOIN few f ON {on}"),
            "20\t18\t20\t3673",
        ),
        (
            format!("SELECT /*+ BROADCAST(w) */ {summary} FROM wide w FULL JOIN few f ON {on}"),
            "30002\t30000\t20\t6138890",
        ),
        (
            format!("SELECT /*+ BROADCAST(w) */ count(s) FROM wide w SEMI JOIN few f ON {on}"),
            "18",
        ),
        (
            format!("SELECT /*+ BROADCAST(w) */ count(s) FROM wide w ANTI JOIN few f ON {on}"),
            "29982",
        ),
        (
            format!(
                "SELECT /*+ BROADCAST(w) */ count(*) FROM few f SEMI JOIN wide w ON {on} \
                 AND length(s) > f.id - 30000"
            ),
            "4",
        ),
        (
            format!(
                "SELECT /*+ BROADCAST(w) */ count(*) FROM few f ANTI JOIN wide w ON {on} \
                 AND length(s) > f.id - 30000"
            ),
            "2",
        ),
    ];
    let sandbox = Sandbox::new();
    for (query, answer) in &cases {
        let script = format!(
            "{TABLES}; SET costql.threads = 3; SET costql.memory.limit = 40m; {query}; \
             EXPLAIN ANALYZE {query}"
        );
        let output = sandbox.sql(&script);
        assert_eq!(output.lines().next(), Some(*answer), "{query}");
        assert!(
            output
                .lines()
                .any(|line| line.contains("NestedLoop") && line.contains("spill")),
            "{output}"
        );
    }
}

#[test]
fn a_nested_loop_pairs_wide_rows_in_short_batches() {
    let wide = "(SELECT id, binary(repeat(lpad(id, 10, '0'), 10000)) AS v FROM range(3)) b";
    for built in ["a", "b"] {
        let query = format!(
            "SELECT /*+ BROADCAST({built}) */ count(*), sum(octet_length(v) + a.id * 0) \
             FROM range(300) a JOIN {wide} ON a.id % 3 <> b.id"
        );
        assert_eq!(Sandbox::new().sql(&query), "600\t60000000");
    }
}

#[test]
fn a_nested_loop_that_spills_stops_at_a_limit() {
    let query = "SELECT a.id >= 0 FROM range(1500000) a, range(100000000000) b LIMIT 1";
    assert_eq!(
        Sandbox::new().sql(&format!("SET costql.memory.limit = 16m; {query}")),
        "true"
    );
}

#[test]
fn a_result_with_several_readers_spills() {
    let query = "WITH c AS (SELECT id, repeat('x', 200) || rand() AS s FROM range(50000))
        SELECT count(*), count(DISTINCT hash(id, s)) > 49900 FROM (SELECT * FROM c UNION ALL \
        SELECT * FROM c)
        HAVING count(DISTINCT hash(id, s)) <= 50000";
    let output = Sandbox::new().sql(&format!(
        "SET costql.memory.limit = 40m; {query}; EXPLAIN ANALYZE {query}"
    ));
    assert_eq!(output.lines().next(), Some("100000\ttrue"));
    assert!(
        output
            .lines()
            .any(|line| line.contains("Materialize") && line.contains("spill")),
        "{output}"
    );
}

/// Sorts, aggregates, exchanges and sort-merge joins of every kind, with keys so common that one
/// does not fit.
#[test]
fn tight_memory_changes_no_answer() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE l AS SELECT id, nullif(id % 50000, 7) AS k, repeat('l', 60) || id AS s \
         FROM range(100000);
        CREATE TABLE r AS
        SELECT id, nullif(if(id < 70000, 3, id - 40000), 30001) AS k, repeat('r', 60) || id AS s \
        FROM range(100000)",
    );
    let mut queries =
        vec![
        "SELECT count(*), sum(hash(s, n, m)) FROM (SELECT s, count(*) AS n, max(k) AS m FROM l \
         GROUP BY s)".to_owned(),
        "SELECT count(DISTINCT s), count(DISTINCT k) FROM r".to_owned(),
        "SELECT sum(hash(s, n)) FROM (SELECT s, row_number() OVER (PARTITION BY k \
         ORDER BY s) AS n FROM l)".to_owned(),
        "SELECT id FROM r ORDER BY s DESC LIMIT 2 OFFSET 99000".to_owned(),
    ];
    for on in [
        "l.k = r.k",
        "l.k = r.k AND substr(l.s, -1) < substr(r.s, -1)",
    ] {
        for kind in ["", "LEFT", "RIGHT", "FULL"] {
            queries.push(format!(
                "SELECT /*+ MERGE(l) */ count(*), sum(hash(l.s, r.s)) FROM l {kind} JOIN r \
                 ON {on}"
            ));
        }
        for kind in ["SEMI", "ANTI"] {
            queries.push(format!(
                "SELECT /*+ MERGE(l) */ count(*), sum(hash(s)) FROM l {kind} JOIN r ON {on}"
            ));
        }
    }
    let script = queries.iter().join(";");
    let expected = sandbox.sql(&script);
    let tight = "SET costql.memory.limit = 24m";
    assert_eq!(sandbox.sql(&format!("{tight}; {script}")), expected);
    sandbox.assert_output_contains(
        &format!("{tight}; EXPLAIN ANALYZE {}", queries[4]),
        "spilled",
    );
}
