//! Ends the process at every step of each kind of write, through the hook `COSTQL_CRASH_AT`.

use crate::harness::Sandbox;

const KILLED: i32 = 137;
const ROWS: &str = "SELECT id, id % 6 AS p FROM range(80)";

/// What a new process finds in a warehouse.
#[derive(Debug, PartialEq)]
struct State {
    /// The tables, their rows and their statistics.
    output: String,
    /// The files that are left after it has run, without their random names.
    files: Vec<String>,
}

fn observe(sandbox: &Sandbox) -> State {
    let script = "SHOW TABLES; SELECT count(*), sum(id) FROM t; SELECT count(*), sum(id) FROM u;
        SELECT tbl_name, col_name, max, stale FROM sys.column_stats";
    let output = sandbox
        .run(&["--format", "raw", "--continue-on-error"], script)
        .out;

    // If SQLite's journal has nothing to undo, it stays until the next write.
    let files = sandbox
        .files("costql-warehouse")
        .iter()
        .filter(|file| !file.ends_with("-journal"))
        .map(|file| file.split("part-").next().unwrap().to_owned())
        .collect();
    State { output, files }
}

/// Kills a statement at each of its steps in turn, of which there must be at least `min_steps`.
/// Every kill up to some step must leave the old state, and every later one the new state.
fn kill_at_each_step(statement: &str, min_steps: usize) {
    let original = Sandbox::new();
    original.sql(&format!("CREATE TABLE t PARTITIONED BY (p) AS {ROWS}"));
    let old = observe(&original);

    let mut after_kills = Vec::new();
    let new = loop {
        let step = after_kills.len() + 1;
        let sandbox = Sandbox::with_warehouse(&original.path("costql-warehouse"));
        let output = sandbox
            .command(&["-e", statement])
            .env("COSTQL_CRASH_AT", step.to_string())
            .output()
            .unwrap();
        if output.status.code() != Some(KILLED) {
            assert!(output.status.success());
            break observe(&sandbox);
        }
        after_kills.push(observe(&sandbox));
    };

    let kills = after_kills.len();
    let before_commit = after_kills
        .iter()
        .take_while(|state| **state == old)
        .count();
    println!("{kills} kills, {before_commit} of them before the commit: {statement}");
    assert_ne!(old, new);
    assert!(kills >= min_steps);
    assert!((1..kills).contains(&before_commit));
    for state in &after_kills[before_commit..] {
        assert_eq!(*state, new);
    }
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn insert() {
    kill_at_each_step(&format!("INSERT INTO t {ROWS}"), 10);
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn overwrite_from_itself() {
    kill_at_each_step("INSERT OVERWRITE t SELECT id + 1, p FROM t", 20);
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn multi_insert_that_replaces_its_own_files() {
    kill_at_each_step(
        "FROM range(9) INSERT INTO t SELECT id, id % 2 \
         INSERT OVERWRITE t PARTITION (p = 1) SELECT max(id)",
        10,
    );
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn rename_partition() {
    kill_at_each_step(
        "ALTER TABLE t PARTITION (p = 1) RENAME TO PARTITION (p = 9)",
        5,
    );
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn create_as_select() {
    kill_at_each_step("CREATE TABLE u PARTITIONED BY (p) AS SELECT * FROM t", 10);
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn rename() {
    kill_at_each_step("ALTER TABLE t RENAME TO u", 3);
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn drop() {
    kill_at_each_step("DROP TABLE t", 10);
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn analyze() {
    kill_at_each_step("ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS", 3);
}

#[cfg(unix)]
#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn overwrite_of_an_external_table_with_a_link() {
    for step in 1.. {
        let sandbox = Sandbox::new();
        sandbox.write("t/p=1/data.csv", "1\n");
        sandbox.write("archive/data.csv", "2\n");
        std::os::unix::fs::symlink("../archive", sandbox.path("t/p=2")).unwrap();
        sandbox.sql("CREATE TABLE t (id INT, p INT) USING csv PARTITIONED BY (p) LOCATION 't'");
        let mut overwrite =
            sandbox.command(&["-e", "INSERT OVERWRITE t SELECT id * 10, p + 1 FROM t"]);
        let output = overwrite
            .env("COSTQL_CRASH_AT", step.to_string())
            .output()
            .unwrap();
        // The repair may die too.
        sandbox
            .command(&["-e", "FROM t"])
            .env("COSTQL_CRASH_AT", "2")
            .output()
            .unwrap();
        let rows = sandbox.sql("SELECT id FROM t ORDER BY id");
        let files = sandbox.files("t");
        match &*rows {
            "1\n2" => assert_eq!(files, ["p=1/data.csv"], "step {step}"),
            "10\n20" => assert_eq!(files.len(), 2, "step {step}"),
            _ => panic!("step {step} left {rows}"),
        }
        assert_eq!(sandbox.files("archive"), ["data.csv"]);
        if output.status.success() {
            assert!(step > 10);
            assert_eq!(rows, "10\n20");
            break;
        }
    }
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn replace_from_itself() {
    kill_at_each_step(
        "CREATE OR REPLACE TABLE t AS SELECT id + 1 AS id FROM t",
        20,
    );
}
