//! Writes beside other processes. Pipes hold each process at the point that a test needs.

use std::io::{BufRead, BufReader, Lines};
use std::os::unix::fs::symlink;
use std::process::{Child, ChildStdout};

use crate::harness::{Output, Sandbox};

/// This is more rows than a pipe holds.
const MANY: usize = 200_000;

/// Starts a query, and reads its first row. The query then waits for the rest to be read.
fn stalled_reader(sandbox: &Sandbox, query: &str) -> (Child, Lines<BufReader<ChildStdout>>) {
    let flags = ["--format", "raw", "--conf", "costql.threads=1", "-e", query];
    let mut reader = sandbox.command(&flags).spawn().unwrap();
    let mut lines = BufReader::new(reader.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();
    (reader, lines)
}

fn visible(files: Vec<String>) -> Vec<String> {
    files
        .into_iter()
        .filter(|file| !file.split('/').any(|name| name.starts_with('.')))
        .collect()
}

#[test]
fn a_reader_keeps_its_files_while_other_engines_lose_sight_of_them() {
    for query in ["SELECT id FROM t", "SELECT _c0 FROM csv.`t`"] {
        let sandbox = Sandbox::new();
        sandbox.write("t/p=1/data.csv", "1\n".repeat(MANY));
        sandbox.write("t/p=2/data.csv", "2\n");
        sandbox.write("archive/data.csv", "3\n");
        symlink("../archive", sandbox.path("t/p=3")).unwrap();
        sandbox.sql("CREATE TABLE t (id INT, p INT) USING csv PARTITIONED BY (p) LOCATION 't'");
        let (mut reader, lines) = stalled_reader(&sandbox, query);
        sandbox.sql("INSERT OVERWRITE t VALUES (7, 3)");
        assert_eq!(visible(sandbox.files("t")).len(), 1);

        // A new file in an old one's place is seen by new statements, and not by the running one.
        sandbox.write("t/p=2/data.csv", "8\n");
        assert_eq!(sandbox.sql("SELECT id FROM t ORDER BY id"), "7\n8");
        let rest: Vec<String> = lines
            .map(Result::unwrap)
            .filter(|line| line != "1")
            .collect();
        assert_eq!(rest, ["2", "3"]);
        assert!(reader.wait().unwrap().success());
        assert_eq!(sandbox.sql("SELECT id FROM t ORDER BY id"), "7\n8");
        assert_eq!(sandbox.files("t").len(), 2);
    }
}

/// Runs `meanwhile` after `statement` has read its tables and before it commits.
fn overtaken(sandbox: &Sandbox, statement: &str, meanwhile: &str) -> Output {
    if !cfg!(feature = "test-hooks") {
        panic!("The write would not pause. Run this test with --features test-hooks.");
    }
    let writer = sandbox
        .command(&["-e", statement])
        .env("COSTQL_PAUSE_STAGED", "1")
        .spawn()
        .unwrap();
    let is_staging = |entry: walkdir::DirEntry| {
        entry
            .file_name()
            .to_string_lossy()
            .starts_with(".costql-staging")
    };
    while !walkdir::WalkDir::new(sandbox.path(""))
        .into_iter()
        .flatten()
        .any(is_staging)
    {
        std::thread::yield_now();
    }
    sandbox.sql(meanwhile);
    writer.wait_with_output().unwrap().into()
}

fn with_table(location: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "CREATE TABLE t {location} PARTITIONED BY (p) AS SELECT 1 AS id, 1 AS p; \
         CREATE VIEW v AS SELECT * FROM t"
    ));
    sandbox
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn a_write_from_rows_that_have_changed_meanwhile_fails() {
    for (location, folder) in [("", "costql-warehouse/t"), ("LOCATION 't'", "t")] {
        for statement in [
            "INSERT OVERWRITE t SELECT id * 10, p FROM t",
            "INSERT OVERWRITE t PARTITION (p = 1) SELECT id * 10 FROM v",
            &format!("INSERT OVERWRITE t SELECT id * 10, p FROM parquet.`{folder}`"),
            "CREATE OR REPLACE TABLE t AS SELECT id * 10 AS id FROM v",
        ] {
            let sandbox = with_table(location);
            let output = overtaken(&sandbox, statement, "INSERT INTO t VALUES (2, 1)");
            assert!(
                output.err.contains("[CONCURRENT_MODIFICATION]"),
                "{statement} {location}: {}",
                output.err
            );
            assert_eq!(sandbox.sql("SELECT id FROM t ORDER BY id"), "1\n2");
            assert_eq!(sandbox.files(folder).len(), 2);
        }
    }
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn writes_that_cannot_lose_each_others_rows_both_succeed() {
    for location in ["", "LOCATION 't'"] {
        for (statement, ids) in [
            (
                "INSERT OVERWRITE t PARTITION (p = 1) SELECT id * 10 FROM t",
                "2\n10",
            ),
            ("INSERT INTO t SELECT id * 10, p FROM t", "1\n2\n10"),
            ("INSERT OVERWRITE t VALUES (10, 1)", "10"),
        ] {
            let sandbox = with_table(location);
            let output = overtaken(&sandbox, statement, "INSERT INTO t VALUES (2, 2)");
            assert_eq!(output.code, 0, "{}", output.err);
            assert_eq!(
                sandbox.sql("SELECT id FROM t ORDER BY id"),
                ids,
                "{statement} {location}"
            );
        }
    }
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn a_table_that_was_renamed_meanwhile_is_not_overwritten() {
    for statement in [
        "INSERT OVERWRITE t VALUES (9, 1)",
        "CREATE OR REPLACE TABLE t AS SELECT 9 AS id",
    ] {
        let sandbox = with_table("");
        let output = overtaken(&sandbox, statement, "ALTER TABLE t RENAME TO backup");
        assert!(
            output.err.contains("[CONCURRENT_MODIFICATION]"),
            "{statement}: {}",
            output.err
        );
        assert_eq!(sandbox.sql("SELECT id FROM backup"), "1");
        assert_eq!(sandbox.files("costql-warehouse/t").len(), 1);
    }
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn a_write_fails_if_the_rules_for_its_rows_have_changed_meanwhile() {
    for change in [
        "ADD CHECK (id > 0)",
        "ALTER COLUMN name SET NOT NULL",
        "SET SERDEPROPERTIES ('field.delim' = ',')",
    ] {
        let sandbox = Sandbox::new();
        sandbox.sql("CREATE TABLE t (id INT, name STRING) STORED AS TEXTFILE");
        let alter = format!("ALTER TABLE t {change}");
        let output = overtaken(&sandbox, "INSERT INTO t VALUES (-1, NULL)", &alter);
        assert!(
            output.err.contains("[CONCURRENT_MODIFICATION]"),
            "{change}: {}",
            output.err
        );
        assert_eq!(sandbox.sql("SELECT count(*) FROM t"), "0");
    }
}

#[test]
fn readers_see_one_whole_version_while_writers_overwrite() {
    for location in ["", "LOCATION 't'"] {
        let sandbox = Sandbox::new();
        let rows = "SELECT id, id % 5 AS p FROM range(10)";
        sandbox.sql(&format!(
            "CREATE TABLE t {location} PARTITIONED BY (p) AS {rows}"
        ));
        let script =
            format!("INSERT OVERWRITE t {rows}; SELECT count(*), sum(id) FROM t;").repeat(8);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert_eq!(sandbox.sql(&script), ["10\t45"; 8].join("\n")));
            }
        });
    }
}
