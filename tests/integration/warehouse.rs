//! A warehouse stays whole through failed writes, damage and several processes at once.

mod formats;
mod spark_folders;

use std::io::{BufRead, BufReader};

use crate::harness::Sandbox;

const METASTORE: &str = "costql-warehouse/metastore.sqlite";

#[test]
fn nothing_is_created_before_the_first_write_or_in_memory() {
    let sandbox = Sandbox::new();
    sandbox.sql("SELECT 1; SHOW TABLES; SELECT * FROM sys.tbls");
    sandbox.assert_error_contains(
        "SELECT * FROM t",
        sandbox.path("costql-warehouse").to_str().unwrap(),
    );
    assert_eq!(
        sandbox
            .run(
                &["--warehouse", ":memory:"],
                "CREATE TABLE t AS SELECT 1 AS a"
            )
            .code,
        0
    );
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 0);
}

#[test]
fn a_warehouse_can_be_moved() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE DATABASE d; CREATE TABLE d.t PARTITIONED BY (p) AS SELECT id, 'a/b' AS p \
         FROM range(3)",
    );
    std::fs::rename(sandbox.path("costql-warehouse"), sandbox.path("moved")).unwrap();
    assert!(sandbox.files("moved/d.db/t")[0].starts_with("p=a%2Fb/part-00000-"));
    assert_eq!(
        sandbox
            .run(
                &["--warehouse", "moved", "--format", "raw"],
                "SELECT sum(id), max(p) FROM d.t"
            )
            .out,
        "3\ta/b\n"
    );
}

#[test]
fn a_damaged_or_unwritable_warehouse_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write(
        METASTORE,
        "not a database, though long enough to be read as one",
    );
    sandbox.assert_error_contains("SHOW TABLES", METASTORE);
    sandbox.write("file", "");
    let output = sandbox.run(&["--warehouse", "file/inside"], "CREATE TABLE t (a INT)");
    assert_eq!(output.code, 1, "{}", output.err);
    assert!(output.err.contains("file/inside"), "{}", output.err);
}

#[test]
fn a_write_that_fails_half_way_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(4)");
    let before = sandbox.files("costql-warehouse");
    let failing = "SELECT 1 DIV (id - 90000) AS id, id % 3 AS p FROM range(100000)";
    for statement in [
        "INSERT OVERWRITE t",
        "CREATE OR REPLACE TABLE t AS",
        "CREATE TABLE u AS",
    ] {
        sandbox.assert_error_starts_with(&format!("{statement} {failing}"), "[DIVIDE_BY_ZERO]");
    }
    assert_eq!(sandbox.files("costql-warehouse"), before);
    assert_eq!(sandbox.sql("SELECT sum(id) FROM t"), "6");
    assert!(!sandbox.path("costql-warehouse/u").exists());
}

#[test]
fn a_killed_writer_is_cleared_up_after() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT 1L AS id");
    let before = sandbox.files("costql-warehouse");
    let mut writer = sandbox
        .command(&["-e", "INSERT INTO t SELECT * FROM range(1000000000000)"])
        .spawn()
        .unwrap();
    while !sandbox
        .files("costql-warehouse")
        .iter()
        .any(|file| file.contains("staging"))
    {
        std::thread::yield_now();
    }
    assert_eq!(sandbox.sql("SELECT count(*) FROM t"), "1");
    assert_ne!(
        sandbox.files("costql-warehouse"),
        before,
        "a live writer's files are spared"
    );
    writer.kill().unwrap();
    writer.wait().unwrap();
    assert_eq!(sandbox.sql("SELECT count(*) FROM t"), "1");
    assert_eq!(sandbox.files("costql-warehouse"), before);
}

#[test]
fn replaced_files_last_as_long_as_their_reader() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t PARTITIONED BY (p) AS SELECT id, id DIV 100000 AS p FROM range(400000)",
    );
    let mut reader = sandbox
        .command(&[
            "--format",
            "raw",
            "--conf",
            "costql.threads=1",
            "-e",
            "SELECT id FROM t",
        ])
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(reader.stdout.take().unwrap()).lines();
    lines.next();
    sandbox.sql("INSERT OVERWRITE t VALUES (1, 9)");
    let files = sandbox.files("costql-warehouse/t");
    assert_eq!(
        files
            .iter()
            .filter(|file| file.ends_with(".parquet"))
            .count(),
        1
    );
    assert_eq!(files.len(), 5);
    assert_eq!(lines.count(), 399_999);
    assert!(reader.wait().unwrap().success());
    assert_eq!(sandbox.files("costql-warehouse/t").len(), 1);
}

#[test]
fn eight_processes_that_insert_analyze_and_query_lose_no_row_and_see_no_half_of_a_write() {
    let round = "INSERT INTO t SELECT id, id % 4 FROM range(100); \
                 ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS;
        SELECT count(*) % 100, sum(a) / count(*) FROM t;";
    let script = format!(
        "SET cbo = on; CREATE TABLE IF NOT EXISTS t (a INT, p INT) PARTITIONED BY (p); {}",
        round.repeat(5)
    );
    let sandbox = Sandbox::new();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(sandbox.sql(&script), ["0\t49.5"; 5].join("\n")));
        }
    });
    let totals = "SELECT count(*) FROM t; ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS; \
                  SHOW STATISTICS t AS JSON";
    let documents = sandbox.documents(totals);
    assert_eq!(documents[0], 4000);
    assert_eq!(documents[1]["statistics"]["num_rows"], 4000);
}

#[test]
fn an_analyze_that_a_write_overtakes_stores_stale_figures() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT id, string(id) AS s FROM range(1500000)");
    let mut analyze = sandbox
        .command(&[
            "--format",
            "raw",
            "-e",
            "SELECT 1; ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS",
        ])
        .spawn()
        .unwrap();
    BufReader::new(analyze.stdout.as_mut().unwrap())
        .lines()
        .next();
    sandbox.sql("INSERT INTO t VALUES (-1, 'late')");
    assert!(analyze.wait().unwrap().success());
    // Whichever came first, figures without the new row never pass for fresh.
    let state = sandbox.sql("SELECT min = '-1', stale FROM sys.column_stats WHERE col_name = 'id'");
    assert!(["false\ttrue", "true\tfalse"].contains(&&*state), "{state}");
}

#[cfg(unix)]
#[test]
fn a_full_disk_is_an_error_and_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT xxhash64(id) AS id FROM range(60000)");
    let before = sandbox.files("costql-warehouse");
    let large = "SELECT xxhash64(id) AS id FROM range(200000)";
    let writes = ["INSERT INTO t", "INSERT OVERWRITE t", "CREATE TABLE u AS"]
        .map(|start| format!("{start} {large}"));
    for statement in writes
        .iter()
        .map(String::as_str)
        .chain(["ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS"])
    {
        let output = std::process::Command::new("sh")
            .args([
                "-c",
                r#"ulimit -f 128; exec "$0" -e "$1""#,
                env!("CARGO_BIN_EXE_costql"),
                statement,
            ])
            .current_dir(sandbox.path(""))
            .env_remove("COSTQL_WAREHOUSE")
            .output()
            .unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{statement}: {error}");
        assert!(error.contains("costql-warehouse"), "{statement}: {error}");
        let state = "SELECT count(*) FROM t; SELECT count(*) FROM sys.tbls; \
                     SELECT count(*) FROM sys.column_stats";
        assert_eq!(sandbox.sql(state), "60000\n1\n0");
        assert_eq!(sandbox.files("costql-warehouse"), before);
    }
}

#[test]
fn damaged_statistics_cost_a_notice_and_analyze_mends_them() {
    for damage in [
        "UPDATE blobs SET data = substr(data, 1, 40)",
        "UPDATE blobs SET data = zeroblob(length(data))",
        "UPDATE tables SET statistics = '{'",
    ] {
        let sandbox = Sandbox::new();
        let analyze = "ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS";
        sandbox.sql(&format!(
            "CREATE TABLE t AS SELECT id, id % 7 AS k FROM range(1000); {analyze}"
        ));
        rusqlite::Connection::open(sandbox.path(METASTORE))
            .unwrap()
            .execute(damage, [])
            .unwrap();
        let query = || {
            sandbox.run(
                &["--format", "raw"],
                "SET cbo = on; SELECT count(*) FROM t a JOIN t b USING (id) WHERE a.k = 1",
            )
        };
        let output = query();
        assert_eq!(output.out, "143\n", "{damage}: {}", output.err);
        assert!(output.err.contains("damaged"), "{damage}: {}", output.err);
        sandbox.sql(analyze);
        assert_eq!(query().err, "", "{damage}");
    }
}

#[test]
fn names_and_partition_values_stay_inside_the_warehouse() {
    let sandbox = Sandbox::new();
    for statement in [
        "CREATE TABLE `../t` (a INT)",
        "CREATE DATABASE `..`",
        "CREATE TABLE `/t` AS SELECT 1 AS a",
    ] {
        sandbox.assert_error_starts_with(statement, "[INVALID_SCHEMA_OR_RELATION_NAME]");
    }
    let script = "CREATE TABLE t PARTITIONED BY (`../p`) AS SELECT 1 AS a, '../../..' AS `../p`;
        INSERT INTO t PARTITION (`../p` = '/x') VALUES (2); SELECT * FROM t ORDER BY a";
    assert_eq!(sandbox.sql(script), "1\t../../..\n2\t/x");
    assert_eq!(
        sandbox
            .files("")
            .iter()
            .filter(|file| file.starts_with("costql-warehouse/t/%2E.%2Fp="))
            .count(),
        2
    );
}

#[test]
fn dropping_deletes_only_a_managed_tables_own_files() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE e LOCATION 'outside' AS SELECT 1 AS a; CREATE TABLE m AS SELECT 1 AS a; \
         CREATE TABLE n AS SELECT 1 AS a",
    );
    sandbox.write("costql-warehouse/m/notes.txt", "mine");
    sandbox.sql("DROP TABLE e; DROP TABLE m; DROP TABLE n");
    assert_eq!(sandbox.files("outside").len(), 1);
    assert_eq!(
        sandbox.files("costql-warehouse/m"),
        vec!["notes.txt".to_owned()]
    );
    assert!(!sandbox.path("costql-warehouse/n").exists());
}

#[test]
fn refresh_adopts_a_file_from_outside() {
    let sandbox = Sandbox::new();
    sandbox
        .sql("CREATE TABLE t AS SELECT 1 AS a; CREATE TABLE e LOCATION 'outside' AS SELECT 2 AS a");
    std::fs::copy(
        sandbox.first_file("outside"),
        sandbox.path("costql-warehouse/t/added.parquet"),
    )
    .unwrap();
    assert_eq!(
        sandbox.sql("SELECT sum(a) FROM t; REFRESH TABLE t; SELECT sum(a) FROM t"),
        "1\n3"
    );
}

#[test]
fn replacing_a_table_keeps_its_folder() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t AS SELECT 1 AS a; CREATE OR REPLACE TABLE t AS SELECT a + 1 AS b FROM t; \
         CREATE OR REPLACE TABLE t AS SELECT b + 1 AS c FROM t; \
         CREATE OR REPLACE TABLE t AS FROM t SELECT c",
    );
    assert_eq!(sandbox.files("costql-warehouse/t").len(), 1);
    assert_eq!(sandbox.sql("SELECT c FROM t"), "3");
}
