//! Whole jobs: their command lines, their notebooks, and the files that their writes may touch.

#![cfg(unix)]

use std::os::unix::fs::symlink;

use crate::harness::Sandbox;

const OVERLAP: &str = "[UNSUPPORTED_FEATURE.OVERLAPPING_LOCATIONS]";

/// Each file of the sandbox with its contents.
fn contents(sandbox: &Sandbox) -> Vec<(String, Vec<u8>)> {
    let read = |name: String| {
        let bytes = std::fs::read(sandbox.path(&name)).unwrap();
        (name, bytes)
    };
    sandbox.files("").into_iter().map(read).collect()
}

#[test]
fn no_form_of_explain_writes_anything() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT id FROM range(9)");
    let before = contents(&sandbox);
    let query = "SELECT a.id FROM t a JOIN t b ON a.id = b.id";

    // EXPLAIN ANALYZE would leave its counts in the history.
    let mut script = "SET cbo = auto; SET costql.statistics.history.enabled = false;".to_owned();
    for form in [
        "ANALYZE",
        "ANALYZE COST",
        "COMPARE ANALYZE",
        "ANALYZE FORMAT JSON",
        "COMPARE FORMAT HTML",
        "FORMAT MERMAID",
    ] {
        for write in [
            "INSERT OVERWRITE t",
            "CREATE TABLE u AS",
            "CREATE OR REPLACE TABLE t LOCATION 'new' AS",
            "INSERT OVERWRITE DIRECTORY 'new' USING csv",
        ] {
            script += &format!("EXPLAIN {form} {write} {query};");
        }
        let branches = "INSERT INTO t SELECT 1 INSERT INTO t SELECT 2";
        script += &format!("EXPLAIN {form} FROM range(9) {branches};");
    }
    let plans = sandbox.sql(&script);
    assert!(plans.matches("Execute ").count() >= 6 * 6, "{plans}");
    assert!(contents(&sandbox) == before);
    assert!(!sandbox.path("new").exists() && !sandbox.path("costql-warehouse/u").exists());
}

#[test]
fn picture_draws_a_write_that_has_run() {
    let sandbox = Sandbox::new();
    let script = "CREATE TABLE t LOCATION 't' AS SELECT 1 AS id; picture a.html;
                  INSERT INTO t VALUES (2); picture b.html;
                  SELECT count(*) FROM t";
    assert_eq!(sandbox.sql(script), "2");
    for (page, operator) in [("a.html", "AsSelectCommand"), ("b.html", "InsertInto")] {
        let text = std::fs::read_to_string(sandbox.path(page)).unwrap();
        assert!(text.contains(operator));
    }
}

#[test]
fn a_branch_that_cannot_commit_undoes_the_others() {
    let sandbox = Sandbox::new();
    sandbox.write("outer/p=1/a.csv", "1\n");
    sandbox.sql(
        "CREATE TABLE t AS SELECT 5 AS id;
         CREATE TABLE whole (id INT, p INT) USING csv PARTITIONED BY (p) LOCATION 'outer';
         CREATE TABLE part (id INT) USING csv LOCATION 'outer/p=1'",
    );
    let files = sandbox.files("");
    let insert = "FROM range(1) INSERT OVERWRITE t SELECT 6 INSERT OVERWRITE whole SELECT 7, 1";
    sandbox.assert_error_starts_with(&format!("EXPLAIN {insert}"), OVERLAP);
    sandbox.assert_error_starts_with(insert, OVERLAP);
    assert_eq!(sandbox.files(""), files);
    assert_eq!(sandbox.sql("SELECT * FROM t, part"), "5\t1");
}

#[test]
fn a_directory_is_replaced_whole_or_not_at_all() {
    let sandbox = Sandbox::new();
    sandbox.write("out/deep/old.csv", "1\n");
    sandbox.write("out/.hidden", "");
    sandbox.write("kept/a.csv", "1\n");
    symlink("../kept", sandbox.path("out/link")).unwrap();
    let files = sandbox.files("out");

    for folder in ["out", "new/folder"] {
        sandbox.error(&format!(
            "INSERT OVERWRITE DIRECTORY '{folder}' USING csv SELECT 1 / (id - 1) FROM range(2)"
        ));
    }
    assert_eq!(sandbox.files("out"), files);
    assert!(!sandbox.path("new").exists());

    sandbox.sql("INSERT OVERWRITE DIRECTORY 'out' USING csv SELECT 2");
    assert_eq!(sandbox.sql("SELECT * FROM csv.`out`"), "2");
    assert_eq!(sandbox.files("out").len(), 2);
    assert_eq!(sandbox.files("kept"), ["a.csv"]);
}

#[test]
fn a_directory_is_never_a_table_or_a_warehouse() {
    let sandbox = Sandbox::new();
    sandbox.write("data/t/a.csv", "1\n");
    sandbox.write("viewed/a.csv", "1\n");
    sandbox.write("read/a.csv", "1\n");
    sandbox.write("others/warehouse/metastore.sqlite", "x");
    symlink("data", sandbox.path("link")).unwrap();
    sandbox.sql("CREATE TABLE t USING csv LOCATION 'data/t'; CREATE TABLE m AS SELECT 1 AS id");
    let files = sandbox.files("");

    for folder in [
        "data",
        "data/t/inner",
        "link/t",
        "missing/../data",
        "viewed",
        "others",
        "costql-warehouse",
        "costql-warehouse/m",
    ] {
        let script = format!(
            "CREATE TEMPORARY VIEW v USING csv OPTIONS (path 'viewed');
             INSERT OVERWRITE DIRECTORY '{folder}' USING csv SELECT 2"
        );
        sandbox.assert_error_starts_with(&script, OVERLAP);
    }
    sandbox.assert_error_starts_with(
        "INSERT OVERWRITE DIRECTORY 'read/${day}' USING csv SELECT 2",
        "[UNSUPPORTED_OVERWRITE.PATH]",
    );
    sandbox.assert_error_starts_with(
        "INSERT OVERWRITE DIRECTORY 'read' USING csv SELECT (SELECT max(_c0) FROM csv.`read`)",
        "[UNSUPPORTED_OVERWRITE.PATH]",
    );
    assert_eq!(sandbox.files(""), files);
}

#[test]
fn a_directory_is_never_where_people_keep_their_files() {
    let sandbox = Sandbox::new();
    for folder in ["work/here", "home/ada", "temporary"] {
        sandbox.write(&format!("{folder}/notes.txt"), "mine");
    }
    for folder in [".", "..", "../../home/ada", "../../home", "../../temporary"] {
        let insert = format!("INSERT OVERWRITE DIRECTORY '{folder}' USING csv SELECT 1");
        let output = sandbox
            .command(&["--warehouse", "../../warehouse", "-e", &insert])
            .current_dir(sandbox.path("work/here"))
            .env("HOME", sandbox.path("home/ada"))
            .env("TMPDIR", sandbox.path("temporary"))
            .output()
            .unwrap();
        assert!(output.stderr.starts_with(b"[UNSUPPORTED_OVERWRITE.PATH]"));
    }
    assert_eq!(sandbox.files("").len(), 3);
}

#[test]
fn a_loaded_file_stays_its_owners() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.csv", "1\n");
    sandbox.sql(
        "CREATE TABLE t (id INT) USING csv; CREATE TABLE p (id INT);
         LOAD DATA INPATH 'in' INTO TABLE t; LOAD DATA INPATH 'in/a.csv' INTO TABLE t",
    );
    sandbox.write("in/a.csv", "5\n");
    assert_eq!(sandbox.sql("SELECT sum(id) FROM t; DROP TABLE t"), "2");
    assert_eq!(sandbox.files("in"), ["a.csv"]);
    sandbox.assert_error_contains("LOAD DATA INPATH 'in' OVERWRITE INTO TABLE p", "a.csv");
}

#[test]
fn a_database_deletes_only_its_tables_files_from_its_location() {
    let sandbox = Sandbox::new();
    sandbox.write("lake/t/theirs.csv", "1\n");
    sandbox.sql(
        "CREATE DATABASE d LOCATION 'lake'; CREATE DATABASE e LOCATION 'empty/e';
         CREATE TABLE d.t AS SELECT 1 AS id; CREATE TABLE e.t AS SELECT 1 AS id;
         CREATE OR REPLACE TABLE d.t AS SELECT id + 1 AS id FROM d.t",
    );
    assert_eq!(sandbox.sql("SELECT * FROM parquet.`lake/t-2`"), "2");
    sandbox.assert_error_starts_with(
        "CREATE DATABASE f LOCATION 'lake/t-2'; CREATE TABLE f.t (id INT)",
        OVERLAP,
    );

    sandbox.assert_error_starts_with("EXPLAIN CREATE TABLE f.t AS SELECT 1", OVERLAP);

    sandbox.sql("DROP DATABASE d CASCADE; DROP DATABASE e CASCADE");
    assert_eq!(sandbox.files("lake"), ["t/theirs.csv"]);
    assert!(sandbox.path("empty/e").exists() && !sandbox.path("empty/e/t").exists());
}

#[test]
fn the_command_line_of_spark_sql_works() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE DATABASE shop");
    sandbox.write(
        "job.conf",
        "# Defaults\nspark.sql.session.timeZone  Asia/Tokyo \nspark.sql.warehouse.dir=/x\nf: é\n",
    );
    let flags = "--format raw -S --master yarn --driver-java-options -Xss4m --database shop \
                 --properties-file job.conf --hivevar a=1 -d b=2 --define c=3 -hiveconf d=4";
    let script = "SET b = 6; SET hivevar:b = 7; SET c = 8;
                  SELECT ${hivevar:a}${b}${hivevar:c}${hiveconf:d}, '${f}${unset}',
                      current_database(), current_timezone()";
    let output = sandbox.run(&flags.split(' ').collect::<Vec<_>>(), script);
    assert_eq!(output.out, "1784\té\tshop\tAsia/Tokyo\n");
    assert_eq!(output.err, "");
    assert_eq!(sandbox.run(&["--database", "missing"], "SELECT 1").code, 1);
}

#[test]
fn a_notebook_runs_its_sql_cells() {
    let cells = [
        "-- Databricks notebook source\n-- MAGIC %md\n-- MAGIC It's a title; no more.",
        "SELECT 1",
        "-- MAGIC %sql\n-- MAGIC SELECT 2",
        "-- DBTITLE 1,Last\nSELECT 3; SELECT 4",
    ];
    let notebook = cells.join("\n\n-- COMMAND ----------\n\n");
    for text in [notebook.replace('\n', "\r\n"), notebook] {
        let output = Sandbox::new().run(&["--format", "raw"], text);
        assert_eq!(output.out, "1\n2\n3\n4\n");
        assert!(output.err.starts_with("Notice: A %md cell"));
    }
}

#[test]
fn even_a_silent_run_tells_of_code_that_it_skips() {
    let cells = ["-- MAGIC %md", "-- MAGIC %run ./setup", "SELECT 1"];
    let notebook = cells.join("\n-- COMMAND ----------\n");
    let output = Sandbox::new().run(&["-S"], notebook);
    assert_eq!(output.err.lines().count(), 1, "{}", output.err);
    assert!(output.err.starts_with("Notice: A %run cell"));
}

#[test]
fn files_in_a_databases_location_outlast_a_warehouse_in_memory() {
    let sandbox = Sandbox::new();
    let script = "CREATE DATABASE d LOCATION 'lake'; CREATE TABLE d.t AS SELECT 7";
    let output = sandbox.run(&["--warehouse", ":memory:"], script);
    assert!(output.err.contains("will outlast"), "{}", output.err);
    assert_eq!(sandbox.sql("SELECT * FROM parquet.`lake/t`"), "7");
}

#[test]
fn load_data_leaves_no_file_out_and_deletes_no_original() {
    let sandbox = Sandbox::new();
    sandbox.write("t/own.csv", "1\n");
    sandbox.write("in/top.csv", "2\n");
    sandbox.write("in/2024/deep.csv", "3\n");
    sandbox.write("late._COPYING_", "4\n");
    sandbox.sql("CREATE TABLE t (a INT) USING csv LOCATION 't'");
    let load = |path: &str| format!("LOAD DATA LOCAL INPATH '{path}' OVERWRITE INTO TABLE t");

    sandbox.assert_error_contains(&load("in"), "deep.csv lies in a folder within");
    sandbox.assert_error_contains(&load("t/own.csv"), "lies in the table's own folder");
    assert_eq!(sandbox.sql("SELECT * FROM t"), "1");
    sandbox.sql(&load("late._COPYING_"));
    assert_eq!(sandbox.sql("SELECT * FROM t"), "4");
}

#[test]
fn new_statements_leave_another_tables_rows_alone() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t USING parquet PARTITIONED BY (k) LOCATION 't' AS SELECT 1 AS a, 1 AS k;
         CREATE TABLE kept USING parquet PARTITIONED BY (k) AS SELECT * FROM t;
         ALTER TABLE kept SET TBLPROPERTIES ('EXTERNAL' = 'TRUE');
         CREATE DATABASE inside LOCATION 't/k=1'",
    );
    sandbox.assert_error_starts_with("CREATE TABLE inside.u AS SELECT 5 AS a", OVERLAP);
    sandbox.assert_error_contains("CREATE OR REPLACE TABLE t LIKE t", "OR REPLACE");
    sandbox.assert_error_contains(
        "ALTER TABLE kept PARTITION (k = 1) RENAME TO PARTITION (k = 2)",
        "cannot be moved",
    );
    assert_eq!(sandbox.sql("TABLE t; TABLE kept"), "1\t1\n1\t1");
}
