//! Changes to a Hive metastore that are refused, or that fail.

use crate::harness::Output;
use crate::metastore_database::Shared;
use crate::servers::refusing_metastore;

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_refused_or_failed_statement_changes_nothing() {
    let shared = Shared::local();
    shared
        .sql("CREATE TABLE t (a INT, p STRING) PARTITIONED BY (p); INSERT INTO t VALUES (1, 'x')");
    shared.sandbox.write("db/taken/notes.txt", "mine");
    let (records, files) = (shared.records(), shared.sandbox.files("db"));

    for (script, part) in [
        ("CREATE TABLE taken (a INT)", "LOCATION_ALREADY_EXISTS"),
        ("CREATE OR REPLACE TABLE t (b INT)", "cannot be replaced"),
        ("CREATE TABLE n (a INT CHECK (a > 0))", "constraints"),
        (
            "CREATE TABLE n (a INT, b BIGINT GENERATED ALWAYS AS IDENTITY)",
            "identity",
        ),
        (
            "CREATE TABLE n (a INT) USING csv OPTIONS (skipRows 1)",
            "skipRows",
        ),
        (
            "CREATE TABLE n (a TIMESTAMP_NTZ) STORED AS PARQUET",
            "TIMESTAMP_NTZ",
        ),
        (
            "CREATE TABLE n AS SELECT 1 / (id - 1) AS a FROM range(2)",
            "DIVIDE_BY_ZERO",
        ),
        (
            "CREATE TABLE n PARTITIONED BY (p) AS SELECT 1 AS a, '漢' AS p",
            "metastore",
        ),
        ("CREATE VIEW n AS SELECT '漢' AS a", "some characters"),
        (
            "INSERT INTO t VALUES (2, 'x'), (3, 'y'), (4, '漢')",
            "metastore",
        ),
        ("ALTER TABLE t ALTER COLUMN a SET NOT NULL", "NOT NULL"),
        (
            "ALTER TABLE t SET TBLPROPERTIES ('EXTERNAL' = 'TRUE')",
            "reserved",
        ),
        (
            "ALTER TABLE t SET TBLPROPERTIES ('transactional' = 'true')",
            "ACID",
        ),
        (
            "ALTER TABLE t ADD PARTITION (p = 'y') PARTITION (p = 'x')",
            "PARTITIONS_ALREADY_EXIST",
        ),
        (
            "ALTER TABLE t DROP PARTITION (p = 'x'), PARTITION (p = 'y')",
            "PARTITIONS_NOT_FOUND",
        ),
        ("ALTER TABLE t RENAME TO taken", "already exists"),
    ] {
        shared.assert_refused(script, part);
    }
    assert_eq!(shared.sql("SELECT * FROM t"), "1\tx");
    assert_eq!(shared.records(), records);
    assert_eq!(shared.sandbox.files("db"), files);
    assert_eq!(
        shared.sql("CREATE TABLE n AS SELECT 1 AS a; SELECT * FROM n"),
        "1"
    );
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_table_that_cannot_be_read_is_not_changed() {
    let shared = Shared::new();
    shared
        .spark
        .run("CREATE TABLE t (a INT) STORED AS ORC TBLPROPERTIES ('TABLE_TYPE' = 'ICEBERG')");
    for script in [
        "DROP TABLE t",
        "ALTER TABLE t RENAME TO u",
        "ALTER TABLE t UNSET TBLPROPERTIES ('TABLE_TYPE')",
        "INSERT INTO t VALUES (1)",
        &format!("DROP DATABASE {} CASCADE", shared.database),
    ] {
        shared.assert_refused(script, "Iceberg");
    }
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_write_to_a_table_that_was_created_again_changes_nothing() {
    if !cfg!(feature = "test-hooks") {
        panic!("The write would not pause. Run this test with --features test-hooks.");
    }
    let shared = Shared::local();
    let location = shared.sandbox.path("t");
    let create = |column: &str| {
        let location = location.display();
        format!("CREATE TABLE t ({column} INT) USING parquet LOCATION '{location}'")
    };
    shared.sql(&create("a"));

    let insert = format!("INSERT INTO {}.t VALUES (1)", shared.database);
    let mut command = shared.command(&["-e", &insert]);
    let mut writer = command.env("COSTQL_PAUSE_STAGED", "1").spawn().unwrap();
    while location.read_dir().unwrap().next().is_none() && writer.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    shared.sql(&format!("DROP TABLE t; {}", create("b")));

    let output = Output::from(writer.wait_with_output().unwrap());
    assert!(
        output.err.contains("CONCURRENT_MODIFICATION"),
        "{}",
        output.err
    );
    assert_eq!(shared.sql("SELECT count(*) FROM t"), "0");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn an_overwrite_stands_if_its_emptied_partitions_cannot_be_dropped() {
    let shared = Shared::local();
    shared.sql(
        "CREATE TABLE t (n INT, p INT) USING parquet PARTITIONED BY (p);
         INSERT INTO t VALUES (1, 1), (2, 2)",
    );
    let output = shared.run(&format!(
        "SET hive.metastore.uris={}; INSERT OVERWRITE {}.t VALUES (3, 3)",
        refusing_metastore("drop_"),
        shared.database
    ));
    assert_eq!(output.code, 0, "{}", output.err);
    assert!(output.err.contains("may still be registered"));
    shared.assert_both("SELECT * FROM t", "3\t3");
}
