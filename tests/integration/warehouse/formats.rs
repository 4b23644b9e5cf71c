//! Warehouses of each format. Each fixture was written once, by the script beside it, and is never
//! written again.

use super::METASTORE;
use crate::harness::{ROOT, Sandbox};

const WRITE: &str = "CREATE TABLE later (id INT)";
const TEXT_QUERIES: &str = "SET spark.sql.session.timeZone = Asia/Tokyo; \
    SELECT to_json(array(said)) FROM quotes ORDER BY id;
    SELECT * FROM hours ORDER BY id; \
    SELECT id FROM hours WHERE at = TIMESTAMP'2024-01-01 09:00:00'; FROM events";
const TEXT_ROWS: &str = r#"["say \"hi\""]
["C:\\dir\\"]
["a\\\"b, c"]
[null]
[null]
[" two\nlines "]
1	2024-01-01 09:00:00
2	2024-01-01 18:00:00
1
1	2024-01-01 10:00:00	2024-01-01 09:00:00"#;

fn fixture(name: &str) -> Sandbox {
    Sandbox::with_warehouse(format!("{ROOT}/tests/fixtures/{name}").as_ref())
}

fn metastore(sandbox: &Sandbox) -> rusqlite::Connection {
    rusqlite::Connection::open(sandbox.path(METASTORE)).unwrap()
}

fn version(sandbox: &Sandbox) -> i64 {
    metastore(sandbox)
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .unwrap()
}

#[test]
fn a_warehouse_of_format_1_opens_whole() {
    let sandbox = fixture("warehouse-1");
    let script = "SELECT count(*), sum(price) FROM shop.orders; SHOW PARTITIONS shop.orders; \
                  SELECT * FROM shop.dear;
        SHOW TBLPROPERTIES shop.orders ('owner.team'); SELECT * FROM notes;
        SELECT col_name, min, max, distinct_count, stale FROM sys.column_stats \
        WHERE tbl_name = 'orders' ORDER BY 1";
    assert_eq!(
        sandbox
            .sql(script)
            .replace('\t', " ")
            .lines()
            .collect::<Vec<_>>(),
        [
            "300 1350.00",
            "day=2024-01-01",
            "day=2024-01-02",
            "30",
            "owner.team sales",
            "1 é",
            "day 2024-01-01 2024-01-02 2 false",
            "id 0 299 300 false",
            "price 0.00 9.00 10 false",
        ]
    );
    let append = "INSERT INTO shop.orders VALUES (300, 9, DATE'2024-01-03'); \
                  ANALYZE TABLE shop.orders COMPUTE STATISTICS FOR ALL COLUMNS";
    for settings in ["SELECT 1 LIMIT 0", append] {
        crate::estimates::check(
            &sandbox,
            settings,
            &[(
                "SELECT 1 FROM shop.orders WHERE id % 10 = price",
                1.01,
                "exact",
            )],
        );
    }
    assert_eq!(
        sandbox.documents("SHOW STATISTICS imagined AS JSON")[0]["statistics"]["num_rows"],
        1_000_000
    );
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t (a INT)");
    rusqlite::Connection::open(sandbox.path(METASTORE))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let before = std::fs::read(sandbox.path(METASTORE)).unwrap();
    sandbox.assert_error_starts_with("DROP TABLE t", "[UNSUPPORTED_WAREHOUSE_VERSION]");
    assert_eq!(std::fs::read(sandbox.path(METASTORE)).unwrap(), before);
}

#[test]
fn format_1_is_read_untouched_and_gives_the_same_rows_once_migrated() {
    let sandbox = fixture("warehouse-1-text");
    let before = std::fs::read(sandbox.path(METASTORE)).unwrap();
    assert_eq!(sandbox.sql(TEXT_QUERIES), TEXT_ROWS);
    assert_eq!(std::fs::read(sandbox.path(METASTORE)).unwrap(), before);
    sandbox.sql(WRITE);
    assert_eq!(version(&sandbox), 2);
    assert_eq!(sandbox.sql(TEXT_QUERIES), TEXT_ROWS);
}

#[test]
fn migrated_tables_take_new_writes() {
    let sandbox = fixture("warehouse-1-text");
    let script = r#"SET spark.sql.session.timeZone = Asia/Tokyo;
        INSERT OVERWRITE hours PARTITION (at = '2024-01-01 09:00:00') VALUES (3); SELECT * FROM hours ORDER BY id;
        INSERT INTO quotes SELECT * FROM quotes; SELECT count(*), count(DISTINCT said) FROM quotes;
        ALTER TABLE codes DROP PARTITION (code = 'b'); SELECT id FROM codes WHERE code = 'abc';
        DROP TABLE kept; DROP TABLE events"#;
    assert_eq!(
        sandbox.sql(script),
        "2\t2024-01-01 18:00:00\n3\t2024-01-01 09:00:00\n12\t4\n1"
    );
    assert_eq!(sandbox.files("costql-warehouse/kept").len(), 1);
    assert!(!sandbox.path("costql-warehouse/events").exists());
}

/// Checks an external table as format 1 recorded it, before and after the migration.
#[track_caller]
fn check_external(files: &[(&str, &str)], definition: &str, location: &str, expected: &str) {
    let sandbox = Sandbox::new();
    for (file, text) in files {
        sandbox.write(file, text);
    }
    sandbox.sql(&format!("CREATE TABLE e {definition} LOCATION 'empty'"));
    let connection = metastore(&sandbox);
    let relocate =
        "UPDATE tables SET definition = json_set(definition, '$.body.files.location', ?)";
    connection
        .execute(relocate, [sandbox.path(location).to_str().unwrap()])
        .unwrap();
    connection
        .execute_batch("DROP TABLE commits; PRAGMA user_version = 1")
        .unwrap();
    for script in ["RESET", WRITE] {
        let output = sandbox.run(&["--format", "raw"], format!("{script}; FROM e ORDER BY 1"));
        let is_refused = expected.starts_with('[') && output.err.contains(expected);
        assert!(
            is_refused || output.out.trim_end() == expected,
            "{location}: {}{}",
            output.out,
            output.err
        );
    }
    sandbox.sql("DROP TABLE e");
}

#[test]
fn text_files_of_format_1_keep_their_keys_and_backslashes() {
    let json = [("a.json", r#"{"ID":1,"S":{"Name":"a"}}"#)];
    check_external(
        &json,
        "(id INT, s STRUCT<name: STRING>) USING json",
        "a.json",
        "1\t{a}",
    );
    for end in ["\n", "\r\n"] {
        let row = format!(r#"1,"\\\\srv\\x, y"{end}"#);
        check_external(
            &[("a.csv", &row)],
            "(id INT, s STRING) USING csv",
            "a.csv",
            "1\t\\\\\\\\srv\\\\x, y",
        );
    }
}

#[test]
fn a_glob_of_format_1_finds_the_same_files_or_fails() {
    let files = [
        ("d/a.csv", "1"),
        ("d/x/a.csv", "2"),
        ("d/x/y/a.csv", "3"),
        ("d/x/a.txt", "4"),
        ("d/x/b{1}.txt", "5"),
    ];
    for (location, expected) in [
        ("d/**/*.csv", "1\n2\n3"),
        ("d/*/*.csv", "2"),
        ("d/*/b{1}.txt", "5"),
        ("d/*/[^a].txt", "4"),
        ("d/**/y/*.csv", "[INVALID_GLOB_PATTERN]"),
        ("d/*/**/*.csv", "[INVALID_GLOB_PATTERN]"),
        ("d/**/y", "[INVALID_GLOB_PATTERN]"),
    ] {
        check_external(&files, "(id INT) USING csv", location, expected);
    }
}

/// A warehouse of format 1 with an external table `e`, whose replaced files still wait to be
/// deleted.
fn with_pending_garbage() -> Sandbox {
    const OWN: &str = "e/part-00000-7507bc20-bead-47e0-b345-82a8b6192d30.csv";
    let sandbox = fixture("warehouse-1-text");
    for file in [
        OWN,
        "e/old.csv",
        "e/new.csv",
        "e/kept.csv",
        "costql-warehouse/.costql-staging-1/part.csv",
    ] {
        sandbox.write(file, "1,a\n");
    }
    let folder = sandbox.path("e").display().to_string();
    let connection = metastore(&sandbox);
    let external = "INSERT INTO tables SELECT NULL, database, 'e', stamp,
            json_set(definition, '$.body.files.location', ?, '$.body.files.managed', \
            json('false')),
            json_set(contents, '$.files', json('[]')), statistics FROM tables \
            WHERE name = 'quotes'";
    connection.execute(external, [&folder]).unwrap();
    let live = format!(
        "costql-warehouse/quotes/{}",
        sandbox.files("costql-warehouse/quotes")[0]
    );
    for file in [OWN, "e/old.csv", "e/new.csv", METASTORE, &live] {
        connection
            .execute(
                "INSERT INTO garbage VALUES (?, ?)",
                [sandbox.path(file).to_str().unwrap(), &folder],
            )
            .unwrap();
    }
    connection
        .execute("INSERT INTO garbage VALUES ('.costql-staging-1', '')", [])
        .unwrap();
    // Someone puts a file where a replaced one was.
    sandbox.write("e/new.csv", "10,b\n");
    let later = std::time::SystemTime::now() + std::time::Duration::from_secs(3600);
    std::fs::File::open(sandbox.path("e/new.csv"))
        .unwrap()
        .set_modified(later)
        .unwrap();
    sandbox
}

#[test]
#[cfg_attr(not(feature = "test-hooks"), ignore = "needs --features test-hooks")]
fn the_garbage_of_format_1_is_deleted_only_if_costql_wrote_it_whenever_the_migration_dies() {
    for step in 1.. {
        let sandbox = with_pending_garbage();
        let output = sandbox
            .command(&["-e", WRITE])
            .env("COSTQL_CRASH_AT", step.to_string())
            .output()
            .unwrap();
        assert_eq!(
            sandbox.sql("SELECT sum(id) FROM e; SELECT sum(id) FROM e"),
            "11\n11",
            "step {step}"
        );
        assert_eq!(sandbox.sql(TEXT_QUERIES), TEXT_ROWS);
        let files = sandbox.files("e");
        assert!(files[0].starts_with(".costql-set-aside-"), "{files:?}");
        assert!(files[1..] == ["kept.csv", "new.csv"], "{files:?}");
        assert!(!sandbox.path("costql-warehouse/.costql-staging-1").exists());
        if output.status.success() {
            assert!(step > 1, "the migration was never killed");
            break;
        }
    }
}

#[test]
fn a_warehouse_of_format_2_opens_whole() {
    let sandbox = fixture("warehouse-2");
    let script =
        "SELECT to_json(struct(*)) FROM notes ORDER BY id; SELECT id FROM notes WHERE code = 'a';
        SELECT length(tags[0]) FROM shop.items; FROM shop.opening;
        SELECT col_name, max, stale FROM sys.column_stats WHERE tbl_name = 'hours' \
        AND col_name = 'id';
        INSERT OVERWRITE hours VALUES (3, TIMESTAMP'2024-01-01 18:00:00'); \
        SELECT * FROM hours ORDER BY id";
    assert_eq!(
        sandbox
            .sql(script)
            .replace('\t', " ")
            .lines()
            .collect::<Vec<_>>(),
        [
            r#"{"id":1,"code":"a  ","said":"\"C:\\dir\\\""}"#,
            r#"{"id":2,"said":""}"#,
            "1",
            "3",
            "9",
            "id 2 false",
            "1 2024-01-01 09:00:00",
            "3 2024-01-01 18:00:00",
        ]
    );
    sandbox.sql("DROP DATABASE shop CASCADE");
    assert!(!sandbox.path("costql-warehouse/shop.db").exists());
}

#[test]
fn a_view_opens_although_its_generated_names_have_changed() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE VIEW v (member, id, whole) AS SELECT max(s.a), 7 AS id, max(a) \
         FROM (SELECT named_struct('a', 1) AS s, 2 AS a)",
    );
    let as_first_released = "UPDATE tables SET definition = \
        json_set(definition, '$.body.view.outputs', json_array('max(a)', 'id', 'max(a)'))";
    assert_eq!(metastore(&sandbox).execute(as_first_released, []), Ok(1));
    assert_eq!(sandbox.sql("SELECT whole, id, member FROM v"), "2\t7\t1");
}

#[test]
fn a_view_opens_although_a_generated_name_has_become_that_of_another_column() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE VIEW v (before, number, after) AS SELECT string(n), n, double(n) \
         FROM (SELECT 7 AS n)",
    );
    let as_first_released = "UPDATE tables SET definition = \
        json_set(definition, '$.body.view.outputs', json_array('string(n)', 'n', 'double(n)'))";
    assert_eq!(metastore(&sandbox).execute(as_first_released, []), Ok(1));
    let query = "SELECT before || '!', number + 1, after FROM v";
    assert_eq!(sandbox.sql(query), "7!\t8\t7.0");
}
