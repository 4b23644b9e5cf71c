use std::io::{BufRead, BufReader};

use crate::harness::Sandbox;

const METASTORE: &str = "costql-warehouse/metastore.sqlite";

#[test]
fn nothing_is_created_before_the_first_write_or_in_memory() {
    let sandbox = Sandbox::new();
    sandbox.sql("SELECT 1; SHOW TABLES; SELECT * FROM sys.tbls");
    assert!(sandbox.error("SELECT * FROM t").contains(sandbox.path("costql-warehouse").to_str().unwrap()));
    assert_eq!(sandbox.run(&["--warehouse", ":memory:"], "CREATE TABLE t AS SELECT 1 AS a").code, 0);
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 0);
}

#[test]
fn a_warehouse_can_be_moved() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE DATABASE d; CREATE TABLE d.t PARTITIONED BY (p) AS SELECT id, 'a/b' AS p FROM range(3)");
    std::fs::rename(sandbox.path("costql-warehouse"), sandbox.path("moved")).unwrap();
    assert!(sandbox.files("moved/d.db/t")[0].starts_with("p=a%2Fb/part-00000-"));
    assert_eq!(
        sandbox.run(&["--warehouse", "moved", "--format", "raw"], "SELECT sum(id), max(p) FROM d.t").out,
        "3\ta/b\n"
    );
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t (a INT)");
    rusqlite::Connection::open(sandbox.path(METASTORE)).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(sandbox.path(METASTORE)).unwrap();
    assert!(sandbox.error("DROP TABLE t").starts_with("[UNSUPPORTED_WAREHOUSE_VERSION]"));
    assert_eq!(std::fs::read(sandbox.path(METASTORE)).unwrap(), before);
}

#[test]
fn a_damaged_or_unwritable_warehouse_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write(METASTORE, "not a database, though long enough to be read as one");
    assert!(sandbox.error("SHOW TABLES").contains(METASTORE));
    sandbox.write("file", "");
    let output = sandbox.run(&["--warehouse", "file/inside"], "CREATE TABLE t (a INT)");
    assert!(output.code == 1 && output.err.contains("file/inside"), "{}", output.err);
}

#[test]
fn a_write_that_fails_half_way_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(4)");
    let (before, failing) =
        (sandbox.files("costql-warehouse"), "SELECT 1 DIV (id - 90000) AS id, id % 3 AS p FROM range(100000)");
    for statement in ["INSERT OVERWRITE t", "CREATE OR REPLACE TABLE t AS", "CREATE TABLE u AS"] {
        assert!(sandbox.error(&format!("{statement} {failing}")).starts_with("[DIVIDE_BY_ZERO]"));
    }
    assert_eq!((sandbox.files("costql-warehouse"), sandbox.sql("SELECT sum(id) FROM t")), (before, "6".to_owned()));
    assert!(!sandbox.path("costql-warehouse/u").exists());
}

#[test]
fn a_killed_writer_is_cleared_up_after() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT 1L AS id");
    let before = sandbox.files("costql-warehouse");
    let mut writer = sandbox.command(&["-e", "INSERT INTO t SELECT * FROM range(1000000000000)"]).spawn().unwrap();
    while !sandbox.files("costql-warehouse").iter().any(|file| file.contains("staging")) {
        std::thread::yield_now();
    }
    assert_eq!(sandbox.sql("SELECT count(*) FROM t"), "1");
    assert_ne!(sandbox.files("costql-warehouse"), before, "a live writer's files are spared");
    writer.kill().and_then(|()| writer.wait()).unwrap();
    assert_eq!((sandbox.sql("SELECT count(*) FROM t"), sandbox.files("costql-warehouse")), ("1".to_owned(), before));
}

#[test]
fn replaced_files_last_as_long_as_their_reader() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t PARTITIONED BY (p) AS SELECT id, id DIV 100000 AS p FROM range(400000)");
    let mut reader =
        sandbox.command(&["--format", "raw", "--conf", "costql.threads=1", "-e", "SELECT id FROM t"]).spawn().unwrap();
    let mut lines = BufReader::new(reader.stdout.take().unwrap()).lines();
    lines.next();
    sandbox.sql("INSERT OVERWRITE t VALUES (1, 9)");
    assert_eq!((sandbox.files("costql-warehouse/t").len(), lines.count()), (5, 399_999));
    assert!(reader.wait().unwrap().success());
    assert_eq!(sandbox.files("costql-warehouse/t").len(), 1);
}

#[test]
fn writers_in_several_processes_lose_no_row() {
    let (sandbox, script) =
        (Sandbox::new(), format!("CREATE TABLE IF NOT EXISTS t (a INT); {}", "INSERT INTO t VALUES (1);".repeat(5)));
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| sandbox.sql(&script))));
    assert_eq!(sandbox.sql("SELECT count(*) FROM t"), "20");
}

#[test]
fn dropping_deletes_only_a_managed_tables_own_files() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE e LOCATION 'outside' AS SELECT 1 AS a; CREATE TABLE m AS SELECT 1 AS a; CREATE TABLE n AS SELECT 1 AS a");
    sandbox.write("costql-warehouse/m/notes.txt", "mine");
    sandbox.sql("DROP TABLE e; DROP TABLE m; DROP TABLE n");
    assert_eq!(
        (sandbox.files("outside").len(), sandbox.files("costql-warehouse/m")),
        (1, vec!["notes.txt".to_owned()])
    );
    assert!(!sandbox.path("costql-warehouse/n").exists());
}

#[test]
fn refresh_adopts_a_file_from_outside() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT 1 AS a; CREATE TABLE e LOCATION 'outside' AS SELECT 2 AS a");
    std::fs::copy(
        sandbox.path("outside").join(&sandbox.files("outside")[0]),
        sandbox.path("costql-warehouse/t/added.parquet"),
    )
    .unwrap();
    assert_eq!(sandbox.sql("SELECT sum(a) FROM t; REFRESH TABLE t; SELECT sum(a) FROM t"), "1\n3");
}

#[test]
fn replacing_a_table_keeps_its_folder() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT 1 AS a; CREATE OR REPLACE TABLE t AS SELECT a + 1 AS b FROM t; CREATE OR REPLACE TABLE t AS SELECT b + 1 AS c FROM t; CREATE OR REPLACE TABLE t AS FROM t SELECT c");
    assert_eq!((sandbox.files("costql-warehouse/t").len(), sandbox.sql("SELECT c FROM t")), (1, "3".to_owned()));
}
