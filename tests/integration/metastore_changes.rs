//! Changes to a Hive metastore, beside Spark's.

use std::process::Command;

use crate::harness::Output;
use crate::metastore_database::Shared;
use crate::servers::{hdfs, mariadb, unique_name};

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_script_leaves_the_records_that_spark_leaves() {
    let (ours, theirs) = (Shared::new(), Shared::new());
    let script = format!(
        "CREATE TABLE p (Id INT COMMENT 'key', c CHAR(3), s STRUCT<A: VARCHAR(2)>, Dt DATE)
           USING parquet OPTIONS (mergeSchema 'true') PARTITIONED BY (Dt)
           CLUSTERED BY (Id) SORTED BY (c) INTO 4 BUCKETS COMMENT 'c' TBLPROPERTIES ('a' = 'b');
         ALTER TABLE p ADD PARTITION (Dt = '2020-01-01') PARTITION (Dt = NULL);
         ALTER TABLE p DROP PARTITION (Dt = NULL);
         ALTER TABLE p ADD COLUMNS (More DECIMAL(5, 2));
         ALTER TABLE p ALTER COLUMN c COMMENT 'new';
         ALTER TABLE p RENAME TO q;
         CREATE TABLE n (t TIMESTAMP_NTZ, v VARIANT) USING parquet;
         CREATE TABLE c (a INT, p STRING) USING csv OPTIONS (header 'true') PARTITIONED BY (p)
           LOCATION '{}/tmp/{}';
         ALTER TABLE c ADD PARTITION (p = 'a b/c') PARTITION (p = 'd') LOCATION 'elsewhere';
         ALTER TABLE c PARTITION (p = 'd') RENAME TO PARTITION (p = 'e');
         CREATE TABLE h (A INT, b STRING) ROW FORMAT DELIMITED FIELDS TERMINATED BY ','
           PARTITIONED BY (p INT) CLUSTERED BY (b) INTO 2 BUCKETS;
         ALTER TABLE h SET SERDEPROPERTIES ('serialization.null.format' = '');
         CREATE TABLE o (a INT) STORED AS ORC TBLPROPERTIES ('x' = '1', 'y' = '2');
         ALTER TABLE o UNSET TBLPROPERTIES ('x');
         CREATE TABLE l LIKE q;
         CREATE VIEW v (X COMMENT 'x') COMMENT 'v' AS SELECT Id FROM q;",
        hdfs(),
        unique_name("ddl"),
    );
    ours.sql(&script);
    theirs.spark.run(&script);
    assert_eq!(ours.records().join("\n"), theirs.records().join("\n"));
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn both_engines_write_and_read_the_same_tables() {
    for shared in [Shared::new(), Shared::local()] {
        shared.sql(
            "CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(4);
             CREATE TABLE h (a INT, b STRING DEFAULT 'none') PARTITIONED BY (p STRING) STORED AS TEXTFILE;
             INSERT INTO h (a, p) VALUES (1, 'x:y'), (2, 'é');",
        );
        shared.spark.run(
            "INSERT INTO t VALUES (10, 1), (20, 2); INSERT INTO h PARTITION (p = 'z') (a) VALUES (3)",
        );
        shared.sql("INSERT OVERWRITE t PARTITION (p = 0) VALUES (7); ALTER TABLE t RENAME TO u");
        shared.assert_both(
            "SELECT p, sum(id) FROM u GROUP BY p ORDER BY p",
            "0\t7\n1\t14\n2\t20",
        );
        shared.assert_both(
            "SELECT * FROM h ORDER BY a",
            "1\tnone\tx:y\n2\tnone\té\n3\tnone\tz",
        );

        shared.sql("INSERT OVERWRITE u VALUES (1, 1), (5, 5); TRUNCATE TABLE u PARTITION (p = 1)");
        shared.sql(
            "SET spark.sql.sources.partitionOverwriteMode = dynamic;
             INSERT OVERWRITE u SELECT id + 1, p FROM u; INSERT OVERWRITE u VALUES (7, 7);",
        );
        shared.spark.run("REFRESH TABLE u");
        shared.assert_both("SHOW PARTITIONS u", "p=1\np=5\np=7");
        shared.assert_both("SELECT * FROM u ORDER BY p", "6\t5\n7\t7");
    }
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn only_a_managed_table_loses_its_files() {
    let shared = Shared::local();
    let outside = shared.sandbox.path("outside");
    shared.sql(&format!(
        "CREATE TABLE m USING parquet PARTITIONED BY (p) AS SELECT id, id AS p FROM range(3);
         CREATE TABLE e USING parquet PARTITIONED BY (p) LOCATION '{}' AS SELECT * FROM m;
         ALTER TABLE m DROP PARTITION (p = 0) PURGE;
         ALTER TABLE m PARTITION (p = 1) RENAME TO PARTITION (p = 9);
         ALTER TABLE e DROP PARTITION (p = 0);",
        outside.display()
    ));
    assert_eq!(shared.sql("SELECT * FROM m ORDER BY id"), "1\t9\n2\t2");
    assert!(!shared.sandbox.path("db/m/p=0").exists());
    shared.assert_refused("TRUNCATE TABLE e", "TRUNCATE_EXTERNAL_TABLE");

    std::fs::remove_dir_all(outside.join("p=2")).unwrap();
    assert_eq!(
        shared.sql("MSCK REPAIR TABLE e; SHOW PARTITIONS e"),
        "p=0\np=1\np=2"
    );
    assert_eq!(
        shared.sql("MSCK REPAIR TABLE e SYNC PARTITIONS; SHOW PARTITIONS e"),
        "p=0\np=1"
    );

    shared.assert_refused(
        &format!("DROP DATABASE {}", shared.database),
        "SCHEMA_NOT_EMPTY",
    );
    shared.sql("DROP TABLE m PURGE");
    assert!(!shared.sandbox.path("db/m").exists());
    shared.sql(&format!("DROP DATABASE {} CASCADE", shared.database));
    shared.assert_refused("SHOW TABLES", "SCHEMA_NOT_FOUND");
    assert!(!shared.sandbox.path("db").exists());
    assert_eq!(shared.sandbox.files("outside").len(), 2);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn of_two_spellings_of_a_value_only_the_usual_one_is_dropped() {
    let shared = Shared::local();
    shared.sql("CREATE TABLE t (a INT, p INT) USING csv PARTITIONED BY (p)");
    for folder in ["p=1", "p=01", "p=2", "p=02"] {
        shared.sandbox.write(&format!("db/t/{folder}/0.csv"), "7");
    }
    let drop_first = "MSCK REPAIR TABLE t; ALTER TABLE t DROP PARTITION (p = '01')";
    shared.spark.run(drop_first);
    shared.sql("ALTER TABLE t DROP PARTITION (p = '02')");
    shared.assert_both("SHOW PARTITIONS t", "p=01\np=02");

    shared.sql("ALTER TABLE t DROP PARTITION (p = 1)");
    shared.assert_both("SELECT * FROM t", "7\t2");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn views_and_functions_go_both_ways() {
    let shared = Shared::new();
    let definitions = |prefix: &str| {
        format!(
            "CREATE FUNCTION {prefix}f(x INT COMMENT 'it\\'s', `y z` STRING DEFAULT concat('a,', '漢'))
               RETURN concat(x, `y z`);
             CREATE FUNCTION {prefix}g(n INT) RETURNS TABLE (a INT, s STRUCT<b: INT>)
               RETURN SELECT n, named_struct('b', 2);
             CREATE VIEW {prefix}v AS SELECT 0 AS old;
             SET spark.sql.ansi.enabled = false;
             CREATE OR REPLACE VIEW {prefix}v (q, n) AS SELECT 1 / 0 AS x, count(*) AS y FROM range(3);
             SET spark.sql.ansi.enabled = true;"
        )
    };
    shared.sql(&definitions("our"));
    shared.spark.run(&definitions("their").replace('漢', "é"));
    shared.assert_both(
        "SELECT ourf(1), theirf(2), ourv.*, theirv.*, a.a, b.a, a.s.b + b.s.b
         FROM ourv, theirv, ourg(4) AS a, theirg(5) AS b",
        "1a,漢\t2a,é\tNULL\t3\tNULL\t3\t4\t5\t4",
    );
    shared.sql("DROP FUNCTION theirf; DROP VIEW theirv");
    shared.assert_refused("SELECT theirf(1)", "UNRESOLVED_ROUTINE");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_long_schema_is_split() {
    let shared = Shared::new();
    let columns: Vec<_> = (0..200)
        .map(|index| format!("{index} AS `列{index}`"))
        .collect();
    shared.sql(&format!(
        "CREATE TABLE wide USING json AS SELECT {}; ALTER TABLE wide ADD COLUMNS (last INT)",
        columns.join(", ")
    ));
    shared.assert_both("SELECT `列199`, last FROM wide", "199\tNULL");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_change_keeps_what_it_does_not_know_and_drops_stale_figures() {
    let shared = Shared::new();
    shared.spark.run(
        "CREATE TABLE t (s STRUCT<a: INT COMMENT 'inner'>, d INT DEFAULT 1 + 2)
           USING parquet OPTIONS (someones 'option');
         ANALYZE TABLE t COMPUTE STATISTICS NOSCAN",
    );
    let figures = format!(
        "SELECT count(*) FROM TABLE_PARAMS JOIN TBLS USING (TBL_ID) JOIN DBS USING (DB_ID)
         WHERE NAME = '{}' AND PARAM_KEY LIKE 'spark.sql.statistics%'",
        shared.database
    );
    let before = shared.records();
    shared.sql(
        "ALTER TABLE t SET TBLPROPERTIES ('k' = 'v'); ALTER TABLE t UNSET TBLPROPERTIES ('k');
         COMMENT ON COLUMN t.s IS 'outer'; COMMENT ON COLUMN t.s IS NULL;",
    );
    assert_eq!(shared.records(), before);
    assert_ne!(mariadb(&figures), "0");
    shared.sql("INSERT INTO t (s) VALUES (NULL)");
    assert_eq!(mariadb(&figures), "0");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_new_database_lies_in_the_warehouse_folder_that_is_given() {
    let shared = Shared::local();
    let database = &shared.database;
    shared.sql(&format!("DROP DATABASE {database}"));
    let setting = format!(
        "spark.sql.warehouse.dir={}",
        shared.sandbox.path("all").display()
    );
    let script = format!("CREATE DATABASE {database}; CREATE TABLE {database}.t AS SELECT 1 AS a");
    let mut command = shared.command(&["--conf", &setting, "-e", &script]);
    let output = Output::from(command.output().unwrap());
    assert_eq!((output.code, output.err.as_str()), (0, ""));
    assert_eq!(
        shared.sandbox.files(&format!("all/{database}.db/t")).len(),
        1
    );
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn the_metastore_is_told_the_name_of_the_account() {
    let shared = Shared::local();
    let script = format!("CREATE TABLE {}.t (n INT)", shared.database);
    let mut command = shared.command(&["-e", &script]);
    command.env_remove("HADOOP_USER_NAME").env_remove("USER");
    assert_eq!(Output::from(command.output().unwrap()).code, 0);
    let account = Output::from(Command::new("id").arg("-un").output().unwrap()).out;
    let owner = format!("Owner\t{}", account.trim());
    assert!(shared.sql("DESC FORMATTED t").contains(&owner));
}
