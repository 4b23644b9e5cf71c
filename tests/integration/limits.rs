//! Large and deep statements either work or are refused by name.

use itertools::Itertools;

use crate::harness::Sandbox;

#[test]
fn long_lists_and_chains_work() {
    let cases = [
        (
            format!(
                "SELECT count(*) FROM range(5000) WHERE id IN ({})",
                (3..10_003).join(",")
            ),
            "4997",
        ),
        (
            format!(
                "SELECT count(*) FROM range(5000) WHERE {}",
                (0..3000).map(|n| format!("id * 2 = {n}")).join(" OR ")
            ),
            "1500",
        ),
        (
            format!(
                "SELECT count(*) FROM VALUES {}",
                (0..100_000).map(|n| format!("({n}, 'a')")).join(",")
            ),
            "100000",
        ),
        (
            format!(
                "SELECT sum(n) FROM ({})",
                (0..500)
                    .map(|n| format!("SELECT {n} AS n"))
                    .join(" UNION ALL ")
            ),
            "124750",
        ),
        (
            format!("SELECT id{} FROM range(1)", " + 1".repeat(500)),
            "500",
        ),
        (
            format!(
                "SELECT count(*) FROM range(3) t0 {}",
                (1..140)
                    .map(|n| format!("JOIN range(3) t{n} USING (id)"))
                    .join(" ")
            ),
            "3",
        ),
    ];
    for planner in ["off", "on"] {
        let script = cases.iter().map(|(query, _)| query).join(";");
        assert_eq!(
            Sandbox::new().sql(&format!("SET cbo = {planner}; {script}")),
            cases.iter().map(|(_, answer)| answer).join("\n")
        );
    }
}

#[test]
fn absurd_nesting_is_refused() {
    let nested = |open: &str, middle: &str, close: &str| {
        format!("{}{middle}{}", open.repeat(50_000), close.repeat(50_000))
    };
    let doubling = (1..40)
        .map(|n| {
            format!(
                ", t{n} AS (SELECT * FROM t{0} UNION ALL SELECT * FROM t{0})",
                n - 1
            )
        })
        .join("");
    let statements = [
        format!("SELECT {}", nested("(", "1", ")")),
        format!("SELECT {}", nested("", "1", " + 1")),
        format!("SELECT CAST(NULL AS {})", nested("ARRAY<", "INT", "> ")),
        nested("SELECT * FROM (", "SELECT 1", ")"),
        format!("WITH t0 AS (SELECT 1){doubling} SELECT * FROM t39"),
    ];
    for statement in statements {
        let error = Sandbox::new().error(&statement);
        assert!(
            error.starts_with("[QUERY_TOO_COMPLEX]") || error.contains("Types may nest at most"),
            "{}",
            &error[..error.len().min(200)]
        );
    }
}

#[test]
fn a_hinted_broadcast_that_outgrows_the_memory_limit_spills() {
    let sandbox = Sandbox::new();
    let join = "count(*) FROM range(500000) a JOIN range(500000) b ON a.id * 7919 = b.id * 7919";
    assert_eq!(
        sandbox.sql(&format!(
            "SET costql.memory.limit = 16m; SELECT /*+ BROADCAST(a) */ {join}"
        )),
        "500000"
    );
}

#[test]
fn many_files_and_many_columns_work() {
    let sandbox = Sandbox::new();
    let analyze = "ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS";
    sandbox.sql("CREATE TABLE one LOCATION 'one' AS SELECT 7 AS a");
    let file = std::fs::read(sandbox.first_file("one")).unwrap();
    for n in 0..10_000 {
        sandbox.write(&format!("many/p={}/{n}.parquet", n % 100), &file);
    }
    let script = format!(
        "CREATE TABLE t USING parquet LOCATION 'many'; {analyze}; \
         SELECT sum(a), count(DISTINCT p) FROM t"
    );
    assert_eq!(sandbox.sql(&script), "70000\t100");
    let columns = (0..1000).map(|n| format!("id + {n} AS c{n}")).join(",");
    let script = format!(
        "DROP TABLE t; CREATE TABLE t AS SELECT {columns} FROM range(5); {analyze}; SET cbo = on;
        SELECT max(c999) FROM (SELECT DISTINCT * FROM t); SELECT count(*) FROM sys.column_stats"
    );
    assert_eq!(sandbox.sql(&script), "1003\n1000");
}

#[test]
fn a_hash_join_that_a_wrong_estimate_chose_spills() {
    let script = "CREATE TABLE t AS SELECT id * 7919 AS k FROM range(2000000); \
                  ALTER TABLE t SET STATISTICS (num_rows = 10);
        SET costql.memory.limit = 32m; SET cbo = on; SET spark.sql.adaptive.enabled = false";
    let query = "SELECT count(*) FROM t a JOIN t b USING (k)";
    let output = Sandbox::new().run(
        &["--format", "raw"],
        format!("{script}; {query}; EXPLAIN ANALYZE {query}"),
    );
    assert!(output.out.starts_with("2000000\n"), "{}", output.out);
    let is_spilling_join = |line: &str| line.contains("HashJoin") && line.contains("spilled");
    assert!(output.out.lines().any(is_spilling_join), "{}", output.out);
}
