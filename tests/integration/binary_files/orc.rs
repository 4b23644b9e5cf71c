//! ORC's types, its schemas that change, and pruning.

use itertools::Itertools;

use super::{fixture, table};
use crate::harness::Sandbox;

/// The query by which Spark made the fixture `name`.
fn source_of(name: &str) -> String {
    let script = std::fs::read_to_string(fixture("orc", "make").replace(".orc", ".sql")).unwrap();
    let (_, statement) = script.split_once(&format!("CREATE TABLE {name} ")).unwrap();
    let query = &statement[statement.find("SELECT").unwrap()..statement.find(';').unwrap()];
    format!("({query})")
}

#[test]
fn sparks_files_hold_the_rows_of_the_queries_that_made_them() {
    let sandbox = Sandbox::new();
    for name in ["types", "groups"] {
        let [read, computed] = [table("orc", name), source_of(name)].map(|rows| {
            sandbox.sql(&format!(
                "SET costql.threads = 3; SELECT typeof(struct(*)) FROM {rows} LIMIT 1;
                SELECT * FROM {rows} ORDER BY id"
            ))
        });
        assert!(read == computed, "{name}");
    }
}

#[test]
fn old_dates_and_fractions_before_1970_read_as_in_spark() {
    let sandbox = Sandbox::new();
    let times = table("orc", "times");
    // Spark cannot store these two as they are.
    assert_eq!(
        sandbox.sql(&format!(
            "SELECT t, d FROM {times} WHERE string(t) <> s OR d <> date(s)"
        )),
        "1970-01-01 00:00:00.5\t1969-12-31\n1582-10-15 00:00:00\t1582-10-15"
    );
    assert_eq!(
        sandbox.sql(&format!(
            "SELECT count(*) FROM {times} WHERE d = '0001-01-01' AND t < '0001-01-02'"
        )),
        "1"
    );
    sandbox.assert_error_contains(
        "CREATE TABLE t USING orc AS SELECT TIMESTAMP'1969-12-31 23:59:59.5' AS t",
        "the last second of 1969",
    );
}

#[test]
fn other_writers_files_are_read() {
    let sandbox = Sandbox::new();
    let over = |name: &str, columns: &str| {
        format!(
            "CREATE OR REPLACE TABLE t {columns} USING orc LOCATION '{}'",
            fixture("orc", name)
        )
    };
    assert_eq!(
        sandbox
            .sql(&format!(
                "{}; DESCRIBE t; SELECT * FROM t",
                over("hive", "")
            ))
            .replace("\tNULL", ""),
        "c\tchar(3)\nv\tvarchar(5)\nt\ttimestamp\nd\tdate\np\tdecimal(5,2)\n\
         a  \tbb\t1500-01-01 00:00:00\t1500-01-01\t1.50"
    );
    assert_eq!(
        sandbox.sql(&format!("SELECT v FROM {}", table("orc", "lzo"))),
        "bb"
    );

    let positional = over("positional", "(id BIGINT, name STRING, added INT)");
    assert_eq!(
        sandbox.sql(&format!(
            "{positional}; SELECT name, added, id FROM t WHERE id > 0"
        )),
        "one\tNULL\t1\nNULL\tNULL\t2"
    );

    // The file's maximum is U+FFFD, which is less than the byte that it stands for.
    let bytes = over("bytes", "(s BINARY)");
    assert_eq!(
        sandbox.sql(&format!("{bytes}; SELECT hex(s) FROM t WHERE s = X'FF'")),
        "FF"
    );

    sandbox.assert_error_contains(&over("others", ""), "uniontype");
    let others = over("others", "(instant TIMESTAMP, nanos TIMESTAMP_NTZ)");
    assert_eq!(
        sandbox.sql(&format!(
            "SET TIME ZONE 'Asia/Tokyo'; {others}; SELECT * FROM t"
        )),
        "2024-07-01 21:00:00\t1969-12-31 23:59:58.499999"
    );
}

#[test]
fn a_transactional_table_is_refused_by_its_files_and_by_its_folders() {
    let sandbox = Sandbox::new();
    sandbox.assert_error_contains(&format!("FROM {}", table("orc", "acid")), "transactional");
    let rows = std::fs::read(fixture("orc", "types")).unwrap();
    sandbox.write("t/000000_0", &rows);
    sandbox.write("t/delta_0000001_0000001_0000/000000_0", &rows);
    sandbox.assert_error_contains("FROM orc.`t`", "transactional");
}

#[test]
fn pruning_skips_row_groups_and_drops_no_row() {
    // Each predicate comes with how many of the nine row groups it rules out.
    let predicates = [
        ("id = 4321", 8),
        ("id IN (999, 1000, 6499)", 6),
        ("id >= 2000 AND falling > -16000000", 6),
        ("flag", 0),
        ("tiny > 99", 9),
        ("outliers > 6000000000000", 6),
        ("wide < 15", 7),
        ("wide > 100", 0),
        ("price = 100.25", 8),
        ("city = 'city 4'", 7),
        ("city IS NULL", 0),
        ("text IS NULL", 9),
        ("day = '2020-02-15'", 8),
        ("moment = timestamp_millis(750000)", 8),
    ];
    let sandbox = Sandbox::new();
    for (predicate, skipped) in predicates {
        let query = |rows: &str| format!("SELECT * FROM {rows} WHERE {predicate} ORDER BY id");
        let read = query(&table("orc", "groups"));
        let statements = [
            &read,
            &query(&source_of("groups")),
            &format!("EXPLAIN ANALYZE {read}"),
        ];
        let outputs = sandbox.transcript_after("raw", "SET cbo = on", statements);
        assert!(outputs[0] == outputs[1], "{predicate}");
        let counted = format!("row groups skipped {skipped} of 9");
        assert!(outputs[2].contains(&counted), "{predicate}: {}", outputs[2]);
    }
}

#[test]
fn our_own_stripes_are_pruned_by_each_type_and_by_a_join() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "SET costql.threads = 1;
        CREATE TABLE t USING orc AS SELECT id, id > 9 AS late, double(id) AS d,
          CAST(id / 100 AS DECIMAL(9,2)) AS price, lpad(id, 6, '0') AS s, timestamp_seconds(id) AS t,
          date_from_unix_date(int(id)) AS day, CAST(timestamp_seconds(id) AS TIMESTAMP_NTZ) AS ntz
        FROM range(140000);
        CREATE TABLE few AS SELECT id FROM range(3);
        ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    let conditions = [
        "WHERE id < 3",
        "WHERE late = false AND id % 4 = 0",
        "WHERE d <= 2",
        "WHERE price < 0.03",
        "WHERE s < '000003'",
        "WHERE t < '1970-01-01 00:00:03'",
        "WHERE day < '1970-01-04'",
        "WHERE ntz < TIMESTAMP_NTZ'1970-01-01 00:00:03'",
        "JOIN few USING (id)",
    ];
    for condition in conditions {
        let query = format!("SELECT count(*) FROM t {condition}");
        let output = sandbox.sql(&format!("SET cbo = on; EXPLAIN ANALYZE {query}; {query}"));
        assert!(output.contains("row groups skipped 1 of 2"), "{output}");
        assert_eq!(output.lines().collect_vec().pop(), Some("3"), "{condition}");
    }
}
