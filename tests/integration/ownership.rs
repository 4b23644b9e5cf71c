//! Which files a statement may delete or replace, and which it must leave.

#![cfg(unix)]

mod processes;
mod sequences;

use std::os::unix::fs::symlink;

use crate::harness::Sandbox;

const OVERLAP: &str = "[UNSUPPORTED_FEATURE.OVERLAPPING_LOCATIONS]";

/// An external table `t`, whose partition `y=2023` is a link to `archive`.
fn with_linked_partition() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("archive/m=1/a.csv", "1\n");
    sandbox.write("archive/m=2/a.csv", "2\n");
    sandbox.write("t/y=2024/m=1/a.csv", "3\n");
    symlink("../archive", sandbox.path("t/y=2023")).unwrap();
    sandbox
        .sql("CREATE TABLE t (id INT, y INT, m INT) USING csv PARTITIONED BY (y, m) LOCATION 't'");
    sandbox
}

#[test]
fn an_overwrite_removes_a_link_and_nothing_behind_it() {
    for (statement, ids) in [
        ("INSERT OVERWRITE t VALUES (9, 2025, 1)", "9"),
        ("INSERT OVERWRITE t VALUES (9, 2023, 1)", "9"),
        (
            "INSERT OVERWRITE t PARTITION (y = 2023, m) VALUES (9, 1)",
            "3\n9",
        ),
    ] {
        let sandbox = with_linked_partition();
        assert_eq!(
            sandbox.sql(&format!("{statement}; SELECT id FROM t ORDER BY id")),
            ids
        );
        assert_eq!(
            sandbox.files("archive"),
            ["m=1/a.csv", "m=2/a.csv"],
            "{statement}"
        );
        assert!(!sandbox.path("t/y=2023").is_symlink());
    }
}

#[test]
fn part_of_what_lies_behind_a_link_cannot_be_replaced() {
    let sandbox = with_linked_partition();
    let error = sandbox.error("INSERT OVERWRITE t PARTITION (y = 2023, m = 1) VALUES (9)");
    assert!(
        error.starts_with("[UNSUPPORTED_FEATURE.DELETE_THROUGH_LINK]"),
        "{error}"
    );
    assert_eq!(sandbox.sql("SELECT sum(id) FROM t"), "6");
    assert_eq!(sandbox.files("archive").len(), 2);
}

#[test]
fn a_managed_table_deletes_nothing_that_it_adopted_through_a_link() {
    for statement in [
        "DROP TABLE d.t",
        "DROP DATABASE d CASCADE",
        "TRUNCATE TABLE d.t",
        "ALTER TABLE d.t DROP PARTITION (p = 1), PARTITION (p = 2)",
        "INSERT OVERWRITE d.t VALUES (9, 1)",
        "CREATE OR REPLACE TABLE d.t PARTITIONED BY (p) AS SELECT 9 AS id, 1 AS p",
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("archive/a.csv", "1\n");
        sandbox.write("single.csv", "2\n");
        sandbox.sql(
            "CREATE DATABASE d; CREATE TABLE d.t USING csv PARTITIONED BY (p) AS \
             SELECT 3 AS id, 2 AS p",
        );
        symlink(
            sandbox.path("archive"),
            sandbox.path("costql-warehouse/d.db/t/p=1"),
        )
        .unwrap();
        symlink(
            sandbox.path("single.csv"),
            sandbox.path("costql-warehouse/d.db/t/p=2/b.csv"),
        )
        .unwrap();
        assert_eq!(
            sandbox.sql("MSCK REPAIR TABLE d.t; SELECT sum(id) FROM d.t"),
            "6"
        );
        sandbox.sql(statement);
        assert_eq!(sandbox.files("archive"), ["a.csv"], "{statement}");
        assert!(sandbox.path("single.csv").exists());
        assert!(!sandbox.path("costql-warehouse/d.db/t/p=2").exists());
    }
}

#[test]
fn a_managed_folder_that_became_a_link_is_only_unlinked() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT 1 AS id");
    std::fs::rename(sandbox.path("costql-warehouse/t"), sandbox.path("moved")).unwrap();
    symlink("../moved", sandbox.path("costql-warehouse/t")).unwrap();
    assert_eq!(
        sandbox.sql("FROM t; DROP TABLE t; FROM parquet.`moved`"),
        "1\n1"
    );
    assert!(!sandbox.path("costql-warehouse/t").is_symlink());
}

#[test]
fn an_external_table_never_changes_a_warehouse_or_a_managed_table() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE m USING csv PARTITIONED BY (p) AS SELECT 1 AS id, 1 AS p");
    symlink("costql-warehouse/m", sandbox.path("alias")).unwrap();
    std::fs::create_dir(sandbox.path("other")).unwrap();
    let before = sandbox.files("");
    for location in [
        ".",
        "costql-warehouse",
        "costql-warehouse/m",
        "costql-warehouse/m/p=1",
        "alias",
        "other/../alias/p=1",
    ] {
        let script = format!(
            "CREATE OR REPLACE TABLE e (id INT) USING csv OPTIONS (recursiveFileLookup 'true') \
             LOCATION '{location}';
            INSERT OVERWRITE e VALUES (9)"
        );
        for warehouse in ["costql-warehouse", ":memory:"] {
            let output = sandbox.run(&["--warehouse", warehouse], &script);
            assert!(
                output.err.contains(OVERLAP),
                "{location} from {warehouse}: {}",
                output.err
            );
            assert_eq!(sandbox.files(""), before);
        }
    }
    sandbox.assert_error_starts_with("INSERT INTO e VALUES (9)", OVERLAP);
    assert_eq!(sandbox.sql("FROM e; DROP TABLE e; FROM m"), "1\n1\t1");
}

#[test]
fn a_file_belongs_to_the_innermost_location() {
    for inner in [
        "CREATE TABLE i (id INT) USING csv LOCATION 'data/inner'",
        "CREATE TABLE i (id INT) USING csv LOCATION 'data/inner/*.csv'",
        "CREATE TABLE i (id INT, p INT) USING csv PARTITIONED BY (p); \
         ALTER TABLE i ADD PARTITION (p = 1) LOCATION 'data/inner'",
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("data/inner/a.csv", "1\n");
        sandbox.sql(
            "CREATE TABLE o (id INT) USING csv OPTIONS (recursiveFileLookup 'true') \
             LOCATION 'data'",
        );
        sandbox.sql(inner);
        sandbox.assert_error_starts_with("INSERT OVERWRITE o VALUES (9)", OVERLAP);
        assert_eq!(
            sandbox.sql("SELECT id FROM i; DROP TABLE i; INSERT OVERWRITE o VALUES (9); FROM o"),
            "1\n9"
        );
    }
}

#[test]
fn a_partition_is_not_written_into_the_location_of_another() {
    let sandbox = Sandbox::new();
    sandbox.write("t/p=1/_SUCCESS", "");
    sandbox.sql(
        "CREATE TABLE t (id INT, p INT) USING csv PARTITIONED BY (p) LOCATION 't';
        ALTER TABLE t ADD PARTITION (p = 7) LOCATION 't/../t/p=1'",
    );
    sandbox.write("t/p=1/a.csv", "1\n");
    sandbox.assert_error_starts_with("INSERT OVERWRITE t PARTITION (p = 1) VALUES (9)", OVERLAP);
    assert_eq!(sandbox.sql("FROM t"), "1\t7");
}

#[test]
fn a_partition_does_not_take_the_files_of_another() {
    let sandbox = Sandbox::new();
    sandbox.write("t/p=1/a.csv", "1\n");
    sandbox.sql("CREATE TABLE t (id INT, p INT) USING csv PARTITIONED BY (p) LOCATION 't'");
    for location in ["t/p=1", "t/p=1/a.csv"] {
        sandbox.assert_error_starts_with(
            &format!("ALTER TABLE t ADD PARTITION (p = 2) LOCATION '{location}'"),
            OVERLAP,
        );
    }
    assert_eq!(sandbox.sql("FROM t"), "1\t1");
}

#[test]
fn a_link_stays_while_another_table_is_reached_through_it() {
    for location in ["t/y=2023", "t/y=2023/m=1", "alias"] {
        let sandbox = with_linked_partition();
        symlink("t/y=2023/m=1", sandbox.path("alias")).unwrap();
        let before = sandbox.sql(&format!(
            "CREATE TABLE b USING csv LOCATION '{location}'; FROM b ORDER BY 1"
        ));
        sandbox.assert_error_starts_with("INSERT OVERWRITE t VALUES (9, 2023, 1)", OVERLAP);
        assert_eq!(sandbox.sql("FROM b ORDER BY 1"), before);
    }
}

#[test]
fn no_log_around_a_managed_table_has_a_say_in_it() {
    for log in ["_delta_log", "_spark_metadata"] {
        let sandbox = Sandbox::new();
        sandbox.sql(&format!(
            "CREATE TABLE a (x INT); CREATE TABLE {log} AS SELECT 1 AS x; \
             INSERT INTO a VALUES (1)"
        ));
        assert_eq!(sandbox.sql("FROM parquet.`costql-warehouse/a`"), "1");
        sandbox.write(&format!("costql-warehouse/{log}/0"), "");
        sandbox.write(&format!("{log}/0"), "");
        assert_eq!(
            sandbox.sql("INSERT OVERWRITE a VALUES (2); REFRESH TABLE a; FROM a; DROP TABLE a"),
            "2"
        );
        assert!(!sandbox.path("costql-warehouse/a").exists());
    }
}

#[test]
fn a_database_is_dropped_with_all_but_the_files_that_a_table_of_another_reads() {
    let sandbox = Sandbox::new();
    let script =
        "CREATE DATABASE d; CREATE TABLE d.a AS SELECT 1 AS x; CREATE TABLE d.b AS SELECT 2 AS x;
        CREATE TABLE d.c (x INT); CREATE TABLE d.over_a LOCATION 'costql-warehouse/d.db/a';
        CREATE TABLE over_b LOCATION 'costql-warehouse/d.db/b'; DROP DATABASE d CASCADE; \
        FROM over_b";
    assert_eq!(sandbox.sql(script), "2");
    assert_eq!(sandbox.files("costql-warehouse/d.db").len(), 1);
}

#[test]
fn a_timestamp_partition_is_found_in_another_zone_than_it_was_written_in() {
    let cases = [
        (
            "America/Los_Angeles",
            "2024-11-03 01:30:00-08:00",
            "UTC",
            "2024-11-03 09:30:00",
        ),
        (
            "UTC",
            "2024-03-10 02:30:00",
            "America/Los_Angeles",
            "2024-03-10 03:30:00",
        ),
    ];
    for (written_in, written, zone, time) in cases {
        let drop = format!("ALTER TABLE t DROP PARTITION (ts = '{time}')");
        let dynamic = "SET spark.sql.sources.partitionOverwriteMode = dynamic";
        for (location, statement, expected) in [
            (
                "",
                format!("INSERT OVERWRITE t PARTITION (ts = '{time}') VALUES (6)"),
                "1\n6",
            ),
            (
                "",
                format!("{dynamic}; INSERT OVERWRITE t VALUES (6, TIMESTAMP'{time}')"),
                "1\n6",
            ),
            (
                "",
                format!("TRUNCATE TABLE t PARTITION (ts = '{time}')"),
                "1",
            ),
            ("", drop.clone(), "1"),
            ("LOCATION 't'", drop.clone(), "1"),
            (
                "LOCATION 't'",
                format!("{drop}; SET TIME ZONE '{written_in}'"),
                "1",
            ),
            (
                "LOCATION 't'",
                format!("{drop}; ALTER TABLE t ADD PARTITION (ts = '{time}')"),
                "1\n2",
            ),
        ] {
            let script = format!(
                "SET TIME ZONE '{written_in}'; \
                 CREATE TABLE t (x INT, ts TIMESTAMP) PARTITIONED BY (ts) {location};
                INSERT INTO t VALUES (1, TIMESTAMP'2024-01-01'), (2, TIMESTAMP'{written}');
                SET TIME ZONE '{zone}'; {statement}; SELECT x FROM t ORDER BY x"
            );
            assert_eq!(Sandbox::new().sql(&script), expected, "{script}");
        }
    }
}

#[test]
fn a_dropped_table_leaves_the_files_that_another_is_defined_over() {
    for location in [
        "costql-warehouse/t",
        "costql-warehouse/t/*.parquet",
        "alias",
        "costql-warehouse/t/../t",
    ] {
        for script in [
            format!("CREATE OR REPLACE TABLE t LOCATION '{location}'; FROM t; DROP TABLE t"),
            format!(
                "CREATE TABLE e LOCATION '{location}'; DROP TABLE t; \
                 CREATE TABLE t AS SELECT 2 AS id; FROM e"
            ),
        ] {
            let sandbox = Sandbox::new();
            sandbox.sql("CREATE TABLE t AS SELECT 1 AS id");
            symlink("costql-warehouse/t", sandbox.path("alias")).unwrap();
            assert_eq!(sandbox.sql(&script), "1", "{script}");
            assert_eq!(sandbox.files("costql-warehouse/t").len(), 1);
        }
    }
}

#[test]
fn the_external_property_keeps_a_tables_files() {
    let rows = "PARTITIONED BY (p) AS SELECT id, id AS p FROM range(2)";
    for create in [
        format!("CREATE TABLE t TBLPROPERTIES ('EXTERNAL' = 'TRUE') {rows}"),
        format!("CREATE TABLE t {rows}; ALTER TABLE t SET TBLPROPERTIES ('external' = 'true')"),
    ] {
        let sandbox = Sandbox::new();
        assert_eq!(
            sandbox.sql(&format!("{create}; SELECT tbl_type FROM sys.tbls")),
            "EXTERNAL_TABLE"
        );
        sandbox.assert_error_starts_with("TRUNCATE TABLE t", "[CANNOT_TRUNCATE_EXTERNAL_TABLE]");
        let script =
            "ALTER TABLE t DROP PARTITION (p = 1); REFRESH TABLE t; SELECT count(*) FROM t;
            ALTER TABLE t ADD PARTITION (p = 1); SELECT count(*) FROM t;
            CREATE OR REPLACE TABLE t AS SELECT 5 AS id; DROP TABLE t; \
            SELECT count(*) FROM parquet.`costql-warehouse/t`";
        assert_eq!(sandbox.sql(script), "1\n2\n2");
    }
    let error = Sandbox::new()
        .error("CREATE TABLE e (id INT) LOCATION 'e' TBLPROPERTIES ('EXTERNAL' = 'FALSE')");
    assert!(error.contains("cannot become managed"), "{error}");
}

#[test]
fn a_file_that_took_the_place_of_a_managed_one_is_not_deleted() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t USING csv AS SELECT 1 AS id");
    let name = format!(
        "costql-warehouse/t/{}",
        sandbox.files("costql-warehouse/t")[0]
    );
    sandbox.write(&name, "2\n");
    sandbox.assert_error_contains("FROM t", "is not the file that its table recorded");
    sandbox.sql("DROP TABLE t");
    assert_eq!(std::fs::read(sandbox.path(&name)).unwrap(), b"2\n");
}

#[test]
fn a_managed_file_of_the_wrong_size_is_an_error_until_it_is_accepted() {
    for format in ["csv", "json", "parquet"] {
        let sandbox = Sandbox::new();
        sandbox.sql(&format!(
            "CREATE TABLE t USING {format} AS SELECT id FROM range(10)"
        ));
        sandbox.write(
            &format!(
                "costql-warehouse/t/{}",
                sandbox.files("costql-warehouse/t")[0]
            ),
            "",
        );
        for query in [
            "FROM t",
            "SELECT count(*) FROM t",
            "ANALYZE TABLE t COMPUTE STATISTICS",
        ] {
            sandbox.assert_error_contains(query, "has 0 bytes");
        }
        assert_eq!(sandbox.sql("REFRESH TABLE t; SELECT count(*) FROM t"), "0");
    }
}

#[test]
fn a_folder_that_became_a_delta_table_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT 1 AS id");
    sandbox.write(
        "costql-warehouse/t/_delta_log/00000000000000000000.json",
        "",
    );
    sandbox.assert_error_starts_with("TRUNCATE TABLE t", "[UNSUPPORTED_FEATURE.TABLE_FORMAT]");
    sandbox.sql("DROP TABLE t");
    assert_eq!(sandbox.files("costql-warehouse/t").len(), 2);
}

#[test]
fn a_session_forgets_what_it_knew_of_a_managed_file_that_is_replaced() {
    let sandbox = Sandbox::new();
    let mut session = costql::Session::open(sandbox.path("w")).unwrap();
    let mut rows = |statement: &str| -> Result<usize, costql::Error> {
        session
            .execute(statement)?
            .map(|batch| Ok(batch?.num_rows()))
            .sum()
    };
    rows("CREATE TABLE t AS SELECT 1 AS id").unwrap();
    rows("CREATE TABLE u AS SELECT 2 AS id").unwrap();
    assert_eq!(rows("SELECT id FROM t WHERE id = 2"), Ok(0));
    let [t, u] = ["w/t", "w/u"].map(|folder| sandbox.first_file(folder));
    std::fs::copy(u, t).unwrap();
    assert!(rows("SELECT count(*) FROM t").is_err());
    assert!(rows("SELECT id FROM t WHERE id = 2").is_err());
    rows("REFRESH TABLE t").unwrap();
    assert_eq!(rows("SELECT id FROM t WHERE id = 2"), Ok(1));
}

#[test]
fn no_output_is_written_over_a_warehouse_or_into_a_managed_table() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT 1 AS id");
    symlink("costql-warehouse/metastore.sqlite", sandbox.path("alias")).unwrap();
    for path in [
        "costql-warehouse/metastore.sqlite",
        "costql-warehouse/metastore.sqlite-journal",
        "costql-warehouse/t/x",
        "alias",
    ] {
        for command in [
            format!("output {path}"),
            format!("picture {path}"),
            format!("EXPORT STATISTICS TO '{path}'"),
        ] {
            sandbox.assert_error_starts_with(&format!("SELECT 1;\n{command}\n"), OVERLAP);
        }
        assert_eq!(
            sandbox
                .run(&["--warehouse", ":memory:"], format!("output {path}\n"))
                .code,
            1
        );
    }
    assert_eq!(
        sandbox.sql("EXPORT STATISTICS TO 'costql-warehouse/export.json'; FROM t"),
        "1"
    );
}
