//! Hive's serdes: any rows read back the same, and threads and workers share a large file.

use std::fmt::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::harness::Sandbox;
use crate::workers::Workers;

const SERDE: &str = "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2";

/// The clauses of tables that hold any string.
fn formats() -> Vec<String> {
    vec![
        r"ROW FORMAT DELIMITED FIELDS TERMINATED BY '\001' ESCAPED BY '\\'".to_owned(),
        r"ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' ESCAPED BY '#' COLLECTION ITEMS TERMINATED
          BY ',' MAP KEYS TERMINATED BY ';' NULL DEFINED AS 'none'"
            .to_owned(),
        format!(
            r"{SERDE}.MultiDelimitSerDe'
              WITH SERDEPROPERTIES ('field.delim' = '||', 'escape.delim' = '\\')"
        ),
        format!("{SERDE}.JsonSerDe'"),
    ]
}

fn text(pattern: &'static str) -> impl Strategy<Value = String> {
    pattern.prop_map(|text| {
        let digits: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
        format!("string(X'{digits}')")
    })
}

fn or_null(values: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    prop_oneof![3 => values, 1 => Just("NULL".to_owned())]
}

const COLUMNS: &str = "s STRING, d DOUBLE, m DECIMAL(38, 18), t TIMESTAMP, x BINARY, \
    n MAP<STRING, ARRAY<STRUCT<a: STRING, b: DATE>>>";

fn typed_row() -> impl Strategy<Value = String> {
    let any_text = || text(r#"[aN"\\,;#| \t\r\n\x01\x02\x03\x04\x05é😀]{0,4}"#);
    let nested =
        (any_text(), or_null(any_text()), -700_000..2_900_000).prop_map(|(key, a, days)| {
            format!(
                "map({key}, array(named_struct('a', {a}, 'b', date_from_unix_date({days})), NULL))"
            )
        });
    let values = vec![
        any_text().boxed(),
        any::<f64>()
            .prop_map(|value| format!("double('{value:e}')"))
            .boxed(),
        "-?[0-9]{1,20}\\.[0-9]{18}".boxed(),
        (-(1_i64 << 55)..1 << 57)
            .prop_map(|micros| format!("timestamp_micros({micros})"))
            .boxed(),
        "X'([0-9a-f]{2}){0,5}'".boxed(),
        nested.boxed(),
    ];
    let values: Vec<_> = values.into_iter().map(or_null).collect();
    values.prop_map(|values| values.join(", "))
}

/// Checks that tables with `clauses` give back what a Parquet table does.
fn assert_read_back(columns: &str, clauses: &[String], rows: &[String]) {
    let selects: Vec<_> = rows
        .iter()
        .enumerate()
        .map(|(id, row)| format!("SELECT {id}, {row}"))
        .collect();
    let sandbox = Sandbox::new();
    let expected = sandbox.sql(&format!(
        "CREATE TABLE p (id INT, {columns}); INSERT INTO p {}; FROM p ORDER BY int(id)",
        selects.join(" UNION ALL ")
    ));
    for clauses in clauses {
        let script =
            format!("CREATE OR REPLACE TABLE t {clauses} AS FROM p; FROM t ORDER BY int(id)");
        assert_eq!(sandbox.sql(&script), expected, "{clauses}");
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 2,
        max_shrink_iters: 0,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_serde_gives_back_what_parquet_does(rows in vec(typed_row(), 60)) {
        assert_read_back(COLUMNS, &formats(), &rows);
    }

    #[test]
    fn open_csv_gives_back_any_line(
        rows in vec(vec(text(r#"[a"'\\,;# é]{0,5}"#), 3), 100),
        properties in select(&["'a' = ''", r"'quoteChar' = '\'', 'escapeChar' = '#'"][..]),
    ) {
        let rows: Vec<_> = rows.iter().map(|row| row.join(", ")).collect();
        let clauses = format!("{SERDE}.OpenCSVSerde' WITH SERDEPROPERTIES ({properties})");
        assert_read_back("a STRING, b STRING, c STRING", &[clauses], &rows);
    }
}

/// Each line has 64 bytes. So the first line's length decides where in a line a block starts: at
/// its start, within its CRLF, or in its middle.
#[test]
fn every_line_of_a_large_file_is_read_once() {
    const ROWS: u64 = 70_000;
    let sandbox = Sandbox::new();
    for (name, header_length) in [("a", 62), ("b", 63), ("c", 9)] {
        let mut text = "h".repeat(header_length) + "\r\n";
        for id in 0..ROWS {
            write!(text, "{id:062}\r\n").unwrap();
        }
        sandbox.write(&format!("data/{name}"), text);
    }
    sandbox.sql(
        "CREATE TABLE t (id BIGINT) STORED AS TEXTFILE LOCATION 'data'
         TBLPROPERTIES ('skip.header.line.count' = '1');
         ANALYZE TABLE t COMPUTE STATISTICS",
    );
    sandbox.assert_output_contains("DESC FORMATTED t", &format!("{} rows", 3 * ROWS));

    let query = "SELECT _metadata.file_name, count(*), sum(id) FROM t GROUP BY 1 ORDER BY 1";
    let sum = ROWS * (ROWS - 1) / 2;
    let expected = ["a", "b", "c"].map(|name| format!("{name}\t{ROWS}\t{sum}"));
    let workers = Workers::start(2);
    for setup in [
        "SET costql.threads = 5",
        "SET cbo = on; SET costql.threads = 3",
        &workers.setup(),
    ] {
        let output = sandbox.sql(&format!("{setup}; {query}"));
        assert!(
            output.trim_end().ends_with(&expected.join("\n")),
            "{setup}: {output}"
        );
    }
    assert!(workers.have_all_worked());
}

#[test]
fn show_create_table_makes_the_same_table() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        r"CREATE TABLE t (a INT, b STRING) PARTITIONED BY (p INT) CLUSTERED BY (a) SORTED BY (b)
          INTO 2 BUCKETS ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t' ESCAPED BY '\\'
          COLLECTION ITEMS TERMINATED BY '\002' LINES TERMINATED BY '\n'",
    );
    let details = sandbox.sql("SHOW CREATE TABLE t AS SERDE");
    for show in ["SHOW CREATE TABLE t", "SHOW CREATE TABLE t AS SERDE"] {
        let create = sandbox.sql(show);
        let script = format!("DROP TABLE t; {create}; SHOW CREATE TABLE t AS SERDE");
        assert_eq!(sandbox.sql(&script), details);
    }
}

#[test]
fn a_value_that_would_break_its_row_is_refused_unless_the_table_allows_it() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t (s STRING, m MAP<STRING, STRING>) ROW FORMAT DELIMITED FIELDS TERMINATED BY
         '|' COLLECTION ITEMS TERMINATED BY ',' MAP KEYS TERMINATED BY ':';
         INSERT INTO t VALUES ('a,b:c', map('k', '12:00'))",
    );
    for row in [
        "'a|b', NULL",
        r"'a\nb', NULL",
        "'', map('k:', '')",
        "'', map('k', 'a,b')",
    ] {
        sandbox.assert_error_contains(
            &format!("INSERT INTO t VALUES ({row})"),
            "would not read back",
        );
    }
    sandbox.sql(
        "ALTER TABLE t SET TBLPROPERTIES ('costql.check.delimiters' = 'false');
         INSERT INTO t VALUES ('z|k:v', NULL)",
    );
    sandbox.assert_output_contains("SELECT s, m['k'] FROM t ORDER BY s", "a,b:c\t12:00\nz\tv");
}

#[test]
fn a_delimiter_that_serves_twice_cannot_shift_the_fields_after_it() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t (a ARRAY<STRING>, m MAP<STRING, INT>, s STRING) ROW FORMAT DELIMITED
         FIELDS TERMINATED BY ',' ESCAPED BY ','
         COLLECTION ITEMS TERMINATED BY ',' MAP KEYS TERMINATED BY ',';
         INSERT INTO t VALUES (array('a'), NULL, 'tea')",
    );
    for row in [
        "array('a', 'b'), NULL, 'jam'",
        "NULL, map('k', 1), 'jam'",
        "NULL, NULL, 'jam, red'",
    ] {
        sandbox.assert_error_contains(
            &format!("INSERT INTO t VALUES ({row})"),
            "would not read back",
        );
    }
    assert_eq!(sandbox.sql("SELECT * FROM t"), "[a]\tNULL\ttea");
}
