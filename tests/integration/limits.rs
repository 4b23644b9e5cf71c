//! Large and deep statements either work or are refused by name.

use itertools::Itertools;

use crate::harness::Sandbox;

#[test]
fn long_lists_and_chains_work() {
    let numbers = || 0..3000;
    let cases = [
        (format!("SELECT count(*) FROM range(5000) WHERE id IN ({})", numbers().join(",")), "3000"),
        (
            format!(
                "SELECT count(*) FROM range(5000) WHERE {}",
                numbers().map(|n| format!("id * 2 = {n}")).join(" OR ")
            ),
            "1500",
        ),
        (format!("SELECT count(*) FROM VALUES {}", numbers().map(|n| format!("({n}, 'a')")).join(",")), "3000"),
        (
            format!("SELECT sum(n) FROM ({})", (0..500).map(|n| format!("SELECT {n} AS n")).join(" UNION ALL ")),
            "124750",
        ),
        (format!("SELECT id{} FROM range(1)", " + 1".repeat(500)), "500"),
        (
            format!(
                "SELECT count(*) FROM range(3) t0 {}",
                (1..140).map(|n| format!("JOIN range(3) t{n} USING (id)")).join(" ")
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
    let nested =
        |open: &str, middle: &str, close: &str| format!("{}{middle}{}", open.repeat(50_000), close.repeat(50_000));
    let doubling =
        (1..40).map(|n| format!(", t{n} AS (SELECT * FROM t{0} UNION ALL SELECT * FROM t{0})", n - 1)).join("");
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
fn a_hash_join_that_outgrows_the_memory_limit_says_so_and_a_planned_one_spills() {
    let (sandbox, join) =
        (Sandbox::new(), "count(*) FROM range(2000000) a JOIN range(2000000) b ON a.id * 7919 = b.id * 7919");
    assert!(
        sandbox
            .error(&format!("SET costql.memory.limit = 64m; SELECT /*+ BROADCAST(a) */ {join}"))
            .starts_with("[UNABLE_TO_ACQUIRE_MEMORY]")
    );
    assert_eq!(sandbox.sql(&format!("SET costql.memory.limit = 64m; SET cbo = on; SELECT {join}")), "2000000");
}
