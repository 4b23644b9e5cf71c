//! Parquet, as other tools write it and as costql does. `tests/fixtures/parquet/make.sql` says what
//! Spark put in its files.

mod layouts;
mod round_trip;

use std::fs::File;

use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use itertools::Itertools;

use crate::harness::{ROOT, Sandbox};

fn fixture(name: &str) -> String {
    format!("{ROOT}/tests/fixtures/parquet/{name}.parquet")
}

#[test]
fn the_hybrid_calendar_reads_as_what_its_writer_meant() {
    let sandbox = Sandbox::new();
    let written = [
        "0001-01-01 00:00:00",
        "1500-02-28 23:59:59.999",
        "1582-10-04 12:00:00",
        "1582-10-15 00:00:00",
        "1850-06-01 12:00:00",
        "1899-12-31 23:59:59",
        "2024-07-01 10:00:00",
        "9999-12-31 00:00:00",
    ];
    let expected = written
        .map(|time| format!("{day}\t{day}\t{time}\t{time}\t{time}", day = &time[..10]))
        .join("\n");
    for name in ["hybrid_int96", "hybrid_millis", "hybrid_micros"] {
        let query = format!(
            "SELECT d, s.days[0], ts, s.times[id], ntz FROM parquet.`{}` WHERE id < 9",
            fixture(name)
        );
        assert_eq!(
            sandbox.sql(&format!("SET TIME ZONE 'America/Los_Angeles'; {query}")),
            expected,
            "{name}"
        );
    }
    // The writer's zone counts, and not the reader's.
    let query = format!(
        "SELECT ts FROM parquet.`{}` WHERE id = 5",
        fixture("hybrid_int96")
    );
    assert_eq!(sandbox.sql(&query), "1850-06-01 19:52:58");
}

#[test]
fn no_hybrid_row_is_skipped_by_its_bounds_or_by_a_joins_keys() {
    let sandbox = Sandbox::new();
    let script = format!(
        "SET TIME ZONE 'America/Los_Angeles'; CREATE TABLE t USING parquet LOCATION '{}';
        CREATE TABLE days AS SELECT DATE'1500-02-28' AS d;
        SELECT count(*) FROM t WHERE d < DATE'1500-03-01'; \
        SELECT count(*) FROM t WHERE ts < TIMESTAMP'1500-03-01';
        SELECT /*+ BROADCAST(days) */ count(*) FROM t JOIN days USING (d)",
        fixture("hybrid_one_day")
    );
    assert_eq!(sandbox.sql(&format!("SET cbo = on; {script}")), "1\n1\n1");
}

#[test]
fn a_collated_column_is_compared_by_its_collation_or_refused() {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "CREATE TABLE t USING parquet LOCATION '{}'",
        fixture("collated")
    ));
    let answered = [
        ("SELECT count(*) FROM t WHERE c = 'PARIS'", "2"),
        ("SELECT count(*) FROM t WHERE 'PARIS' = r", "3"),
        (
            "SELECT count(*) FROM (SELECT c AS x FROM t) WHERE x IN ('ROME', 'Berlin')",
            "2",
        ),
        ("SELECT count(*) FROM t WHERE c BETWEEN 'B' AND 'c'", "1"),
        (
            "SELECT count(c), count(u), count(DISTINCT c), count(DISTINCT r) FROM t",
            "5\t5\t4\t3",
        ),
        (
            "SELECT c FROM t WHERE id > 3 AND c IS NOT NULL ORDER BY c",
            "berlin\nRome",
        ),
        ("SELECT count(*) FROM t GROUP BY c HAVING c = 'paris'", "2"),
        (
            "SELECT count(*) FROM (SELECT c FROM t UNION SELECT c FROM t)",
            "5",
        ),
        ("SELECT count(*) FROM t a JOIN t b USING (c)", "7"),
        (
            "SELECT max(n) FROM (SELECT count(*) OVER (PARTITION BY r) AS n FROM t)",
            "3",
        ),
        (
            "SELECT count(*) FROM t WHERE CAST(c AS STRING) = 'PARIS' AND string(u) LIKE 'P%'",
            "1",
        ),
        (
            "SELECT u, a, typeof(id) FROM t WHERE id = 1",
            "Paris\t[Paris]\tint",
        ),
        (
            "CREATE TABLE copy LOCATION 'copy' AS SELECT c FROM t; \
             SELECT count(*) FROM copy WHERE c = 'rome'",
            "1",
        ),
        ("SELECT count(*) FROM parquet.`copy` WHERE c = 'rome'", "1"),
    ];
    let outputs = sandbox.transcript("raw", &answered.map(|(query, _)| query));
    for ((query, expected), output) in answered.iter().zip(outputs) {
        assert_eq!(output.trim_end(), *expected, "{query}");
    }
    let refused = [
        "SELECT id FROM t WHERE u = 'paris'",
        "SELECT id FROM t WHERE c = r",
        "SELECT id FROM t WHERE c LIKE 'p%'",
        "SELECT id FROM t WHERE a[0] = 'paris'",
        "SELECT id FROM t WHERE 'paris' = (SELECT c FROM t WHERE id = 1)",
        "SELECT max(c) FROM t",
        "SELECT id FROM t WHERE 'ROME' IN (c, 'rome')",
        "SELECT c FROM t UNION SELECT 'paris'",
        "SELECT count(*) FROM t GROUP BY ROLLUP (c)",
    ];
    for (query, output) in refused.iter().zip(sandbox.transcript("raw", &refused)) {
        assert!(
            output.contains("[UNSUPPORTED_FEATURE.COLLATION]"),
            "{query}: {output}"
        );
    }
}

#[test]
fn sparks_schema_gives_intervals_their_types_and_marks_a_variant() {
    let sandbox = Sandbox::new();
    let query = format!(
        "SELECT typeof(v), v FROM parquet.`{}`",
        fixture("intervals")
    );
    assert_eq!(sandbox.sql(&query), "variant\t1");
    let script = format!(
        "CREATE TABLE t (h INTERVAL HOUR, s STRUCT<m: INTERVAL YEAR TO MONTH, \
         a: ARRAY<INTERVAL DAY>>) USING parquet LOCATION '{}';
        CREATE TABLE copy LOCATION 'copy' AS FROM t; FROM parquet.`copy`",
        fixture("intervals")
    );
    assert_eq!(
        sandbox.sql(&script),
        "INTERVAL '36' HOUR\t{INTERVAL '1-2' YEAR TO MONTH, [INTERVAL '3' DAY]}"
    );
}

#[test]
fn a_written_footer_tells_spark_the_types_and_the_calendar() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t LOCATION 't' AS SELECT map(1, INTERVAL 1 DAY) AS m");
    let file = File::open(sandbox.first_file("t")).unwrap();
    let footer = ParquetMetaDataReader::new()
        .parse_and_finish(&file)
        .unwrap();
    let properties = footer.file_metadata().key_value_metadata().unwrap();
    let map =
        r#"{"type":"map","keyType":"integer","valueType":"interval day","valueContainsNull":true}"#;
    let schema = format!(
        r#"{{"type":"struct","fields":[{{"name":"m","type":{map},"nullable":true,"metadata":{{}}}}]}}"#
    );
    assert_eq!(
        properties
            .iter()
            .map(|entry| (entry.key.as_str(), entry.value.as_deref().unwrap()))
            .collect_vec(),
        [
            ("org.apache.spark.version", "4.0.0"),
            ("org.apache.spark.sql.parquet.row.metadata", &schema)
        ]
    );
}

#[test]
fn a_page_that_fails_its_checksum_is_an_error() {
    let sandbox = Sandbox::new();
    for (column, text) in [("f", "a flat value"), ("n", "a nested value")] {
        let mut bytes = std::fs::read(fixture("checksums")).unwrap();
        let offset = bytes
            .windows(text.len())
            .position(|window| window == text.as_bytes())
            .unwrap();
        bytes[offset] = b'A';
        sandbox.write("t.parquet", bytes);
        let error = sandbox.error(&format!("SELECT {column} FROM parquet.`t.parquet`"));
        assert!(error.starts_with("[FAILED_READ_FILE"), "{error}");
        assert!(error.contains("checksum"), "{error}");
    }
}

#[test]
fn merge_schema_merges_the_fields_of_nested_structs() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE a LOCATION 't/k=1' AS SELECT array(named_struct('x', 1, 'm', map(1, \
         named_struct('p', 1)))) AS s;
        CREATE TABLE b LOCATION 't/k=2' AS \
        SELECT array(named_struct('m', map(2, named_struct('q', 'b')), 'y', 2, 'X', 3)) AS S",
    );
    let create = "CREATE TEMP VIEW t USING parquet OPTIONS (path 't', mergeSchema true)";
    assert_eq!(
        sandbox.sql(&format!(
            "{create}; SELECT DISTINCT typeof(s) FROM t; SELECT s FROM t"
        )),
        "array<struct<x:int,m:map<int,struct<p:int,q:string>>,y:int>>\n[{1, {1 -> {1, null}}, \
         null}]\n[{3, {2 -> {null, b}}, 2}]"
    );
    sandbox.sql("CREATE TABLE c LOCATION 't/k=3' AS SELECT array(named_struct('x', 'text')) AS s");
    sandbox.assert_error_starts_with(create, "[CANNOT_MERGE_SCHEMAS]");
}

#[test]
fn a_summary_file_gives_the_columns_of_a_folder() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t LOCATION 't' AS SELECT 1 AS a; \
         CREATE TABLE wide LOCATION 'wide' AS SELECT 8 AS a, 9 AS b",
    );
    std::fs::copy(
        sandbox.first_file("wide"),
        sandbox.path("t/_common_metadata"),
    )
    .unwrap();
    assert_eq!(sandbox.sql("FROM parquet.`t`"), "1\tNULL");
}
