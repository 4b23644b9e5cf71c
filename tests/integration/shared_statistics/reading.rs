//! The statistics that Spark and Hive have stored.

use serde_json::json;

use super::{Database, HISTOGRAMS};
use crate::servers::mariadb;

#[track_caller]
fn assert_near(estimate: (f64, String), truth: f64) {
    let error = (estimate.0 / truth).max(truth / estimate.0);
    assert!(error < 1.3, "{estimate:?} for {truth}");
    assert_ne!(estimate.1, "exact");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn those_of_spark_are_shown_and_used() {
    let database = Database::with(&format!(
        "CREATE TABLE t USING csv PARTITIONED BY (p) AS
         SELECT id, if(id % 2 = 0, 7, id) AS Skewed, timestamp_seconds(id) AS at, 'x' || id % 9 AS s,
           cast(id / 4 AS DECIMAL(9, 2)) AS d, id % 2 AS p FROM range(0, 4000, 1, 1);
         {HISTOGRAMS}; SET spark.sql.statistics.histogram.numBins = 900;
         ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS;
         ANALYZE TABLE t PARTITION (p = 1) COMPUTE STATISTICS"
    ));
    assert!(database.spark_keys("t").contains("histogram.part.1="));
    for column in ["id", "skewed", "at", "s", "d"] {
        let describe = format!("DESC FORMATTED t {column}");
        assert_eq!(database.rows(&describe), database.spark.rows(&describe));
    }
    for describe in ["DESC FORMATTED t", "DESC FORMATTED t PARTITION (p = 1)"] {
        let line = |rows: String| {
            let found = rows.lines().find(|line| line.contains("Statistics\t"));
            found.unwrap().trim_end().to_owned()
        };
        let expected = line(database.spark.rows(describe));
        assert_eq!(line(database.rows(describe)), expected);
    }
    assert_eq!(database.shown("t")["created_at"], json!(null));

    assert_near(database.estimate("SELECT * FROM t"), 4000.0);
    assert_near(database.estimate("SELECT * FROM t WHERE p = 1"), 2000.0);
    assert_near(
        database.estimate("SELECT * FROM t WHERE skewed = 7"),
        2001.0,
    );
    assert_near(database.estimate("SELECT * FROM t WHERE d < 100"), 400.0);
    assert_near(database.estimate("SELECT s FROM t GROUP BY s"), 9.0);
    let join = "SELECT 1 FROM t a JOIN t b ON a.id = b.id WHERE a.s = 'x1'";
    assert_near(database.estimate(join), 445.0);
    assert_eq!(database.sandbox.files(""), [""; 0]);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn damaged_ones_are_passed_over_and_wrong_ones_change_no_answer() {
    let database = Database::with("CREATE TABLE t USING parquet AS SELECT 5 a, 6 b, 7 c, 8 d");
    let figures = [
        ("totalSize", "1"),
        ("numRows", "0"),
        ("colStats.a.version", "1"),
        ("colStats.a.distinctCount", "9223372036854775807"),
        ("colStats.a.min", "100"),
        ("colStats.a.max", "200"),
        ("colStats.a.histogram.numParts", "99999999999"),
        ("colStats.b.version", "2"),
        ("colStats.b.distinctCount", "3"),
        ("colStats.b.nullCount", "-4"),
        ("colStats.b.min", "soon"),
        ("colStats.b.histogram", "TFo0QmxvY2sm////"),
        ("colStats.c.version", "3"),
        ("colStats.c.distinctCount", "3"),
        ("colStats.d.version", "2"),
        ("colStats.d.distinctCount", "many"),
    ];
    for (key, value) in figures {
        database.set_parameters("t", &[(&format!("spark.sql.statistics.{key}"), value)]);
    }

    let columns = &database.shown("t")["column_statistics"];
    assert_eq!(columns["a"]["min"], "100");
    assert_eq!(columns["b"]["distinct_count"], 3);
    assert_eq!(columns["b"]["min"], json!(null));
    assert_eq!(columns["c"]["distinct_count"], json!(null));
    assert_eq!(columns["d"]["distinct_count"], json!(null));
    let query = "SELECT count(*), min(x.a) FROM t x JOIN t y USING (b) WHERE x.a < 10";
    assert_eq!(database.rows(&format!("SET cbo = on; {query}")), "1\t5");
    assert!(database.rows("DESC FORMATTED t").contains("in bytes"));
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn those_of_hive_are_shown_and_used() {
    let database = Database::with(
        "CREATE TABLE t (n INT, d DECIMAL(9, 2), day DATE, s STRING, b BOOLEAN) STORED AS TEXTFILE;
         INSERT INTO t VALUES (1, 1, NULL, 'a', true);
         CREATE TABLE parts (n INT) PARTITIONED BY (p INT) STORED AS TEXTFILE;
         ALTER TABLE parts ADD PARTITION (p = 1) PARTITION (p = 2)",
    );
    database.set_parameters("t", &[("numRows", "1000")]);
    let name = &database.name;
    let id = database.id_of("t");
    let columns = [
        ("n", "int", "LONG_LOW_VALUE = 0, LONG_HIGH_VALUE = 99"),
        (
            "d",
            "decimal(9,2)",
            "BIG_DECIMAL_LOW_VALUE = '-1.5', BIG_DECIMAL_HIGH_VALUE = '300'",
        ),
        ("day", "date", "LONG_LOW_VALUE = -1, LONG_HIGH_VALUE = 31"),
        ("s", "string", "AVG_COL_LEN = 2.5, MAX_COL_LEN = 9"),
        ("b", "boolean", "NUM_TRUES = 1000, NUM_FALSES = 0"),
    ];
    let common = format!(
        "CS_ID = uuid_short(), DB_NAME = '{name}', LAST_ANALYZED = 1, \
         NUM_DISTINCTS = 50"
    );
    for (column, kind, figures) in columns {
        mariadb(&format!(
            "INSERT INTO TAB_COL_STATS SET {common}, TBL_ID = {id}, TABLE_NAME = 't', \
             COLUMN_NAME = '{column}', COLUMN_TYPE = '{kind}', NUM_NULLS = 0, {figures}"
        ));
    }
    for value in [1, 2] {
        mariadb(&format!(
            "INSERT INTO PART_COL_STATS SET {common}, TABLE_NAME = 'parts', COLUMN_NAME = 'n', \
             COLUMN_TYPE = 'int', PARTITION_NAME = 'p={value}', NUM_NULLS = 3, \
             LONG_LOW_VALUE = {value}, LONG_HIGH_VALUE = {value}00, PART_ID = \
             (SELECT PART_ID FROM PARTITIONS WHERE TBL_ID = {} AND PART_NAME = 'p={value}')",
            database.id_of("parts")
        ));
    }

    let shown = database.shown("t");
    assert_eq!(shown["num_rows"], 1000);
    let bounds = |column: &str| {
        let figures = &shown["column_statistics"][column];
        json!([figures["min"], figures["max"]])
    };
    assert_eq!(bounds("d"), json!(["-1.50", "300.00"]));
    assert_eq!(bounds("day"), json!(["1969-12-31", "1970-02-01"]));
    assert_eq!(bounds("b"), json!(["true", "true"]));
    assert_eq!(shown["column_statistics"]["s"]["avg_len"], 3);
    assert_near(database.estimate("SELECT * FROM t WHERE n < 25"), 250.0);
    assert_near(database.estimate("SELECT * FROM t WHERE s = 'a'"), 20.0);
    assert_eq!(database.rows("SET cbo = on; SELECT count(*) FROM t"), "1");

    let described = database.rows("DESC FORMATTED parts n");
    assert!(
        described.contains("min\t1\nmax\t200\nnum_nulls\t6"),
        "{described}"
    );
}
