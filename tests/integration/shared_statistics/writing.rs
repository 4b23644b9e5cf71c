//! What ANALYZE writes to the metastore.

use itertools::Itertools;

use super::{Database, HISTOGRAMS};
use crate::servers::mariadb;

impl Database {
    /// All that the metastore has of a table and its partitions, but for Spark's statistics.
    fn other_records(&self, table: &str) -> String {
        let id = self.id_of(table);
        let others = "PARAM_KEY NOT LIKE 'spark.sql.statistics.%' ORDER BY 1, 2";
        let storages = format!(
            "SD_ID IN (SELECT SD_ID FROM TBLS WHERE TBL_ID = {id} \
             UNION SELECT SD_ID FROM PARTITIONS WHERE TBL_ID = {id})"
        );
        mariadb(&format!(
            "SELECT * FROM TBLS WHERE TBL_ID = {id};
             SELECT * FROM TABLE_PARAMS WHERE TBL_ID = {id} AND {others};
             SELECT * FROM PARTITIONS WHERE TBL_ID = {id} ORDER BY PART_ID;
             SELECT PARTITION_PARAMS.* FROM PARTITION_PARAMS JOIN PARTITIONS USING (PART_ID)
               WHERE TBL_ID = {id} AND {others};
             SELECT * FROM SDS JOIN SERDES USING (SERDE_ID) LEFT JOIN SERDE_PARAMS USING (SERDE_ID)
               WHERE {storages} ORDER BY SD_ID, PARAM_KEY;
             SELECT COLUMNS_V2.* FROM COLUMNS_V2 JOIN SDS USING (CD_ID)
               WHERE {storages} ORDER BY SD_ID, INTEGER_IDX"
        ))
    }

    fn partition_rows(&self, table: &str) -> String {
        mariadb(&format!(
            "SELECT count(*), sum(PARAM_VALUE) FROM PARTITION_PARAMS JOIN PARTITIONS USING (PART_ID) \
             WHERE TBL_ID = {} AND PARAM_KEY = 'spark.sql.statistics.numRows'",
            self.id_of(table)
        ))
    }
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn every_type_is_written_as_spark_writes_it() {
    let database = Database::with(
        "CREATE TABLE t USING parquet AS
         SELECT id - 2 AS id, id > 1 AS Flag, cast(id * 2 + 1 AS FLOAT) / 10 AS d,
           cast((id * 2 + 1) / 10 AS FLOAT) AS f, cast(id / 1e9 AS DECIMAL(38, 18)) AS tiny,
           date_add(DATE '1500-01-01', int(id) * 99999) AS day, timestamp_micros(id * 1000007) AS at,
           timestamp_seconds(-id) AS early, 'v' || id AS `id.text`,
           cast('v' || id AS BINARY) AS bytes, cast(NULL AS INT) AS nothing
         FROM range(0, 4, 1, 1);
         ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    let of_spark = database.spark_keys("t");
    let id = database.id_of("t");
    mariadb(&format!(
        "DELETE FROM TABLE_PARAMS WHERE TBL_ID = {id} AND PARAM_KEY LIKE 'spark.sql.statistics.%'"
    ));
    let before = database.other_records("t");
    database.run("SET TIME ZONE 'Asia/Tokyo'; ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS");
    assert_eq!(database.spark_keys("t"), of_spark);

    database.run(&format!(
        "{HISTOGRAMS}; ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS"
    ));
    assert_eq!(database.other_records("t"), before);
    let plan = database.spark.rows(
        "SET spark.sql.cbo.enabled = true;
         EXPLAIN COST SELECT * FROM t WHERE f <= 0.7f AND f >= 0.1f AND tiny <= 0.000000003
           AND day >= DATE '1500-01-01' AND at <= timestamp_micros(3000021) AND id <= 1",
    );
    assert!(plan.contains("rowCount=4"), "{plan}");
    assert!(
        database
            .spark
            .rows("DESC FORMATTED t day")
            .contains("num_of_bins: 254")
    );
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn spark_plans_with_our_histograms() {
    let database = Database::with(
        "CREATE TABLE t USING parquet AS
         SELECT if(id % 2 = 0, 7, sqrt(id)) AS x, id AS `x.y`, if(id = 1, double('NaN'), id) AS odd
         FROM range(0, 4000, 1, 1)",
    );
    let analyze = |bins: usize, columns: &str| {
        database.run(&format!(
            "{HISTOGRAMS}; SET spark.sql.statistics.histogram.numBins = {bins};
             ANALYZE TABLE t COMPUTE STATISTICS FOR COLUMNS {columns}"
        ))
    };
    assert!(
        analyze(4000, "x, `x.y`, odd")
            .err
            .contains("statistics of odd in")
    );
    let keys = database.spark_keys("t");
    assert!(keys.contains("colStats.x.histogram.part.2="));
    assert!(
        keys.lines()
            .all(|line| line.split_once('=').unwrap().1.len() <= 4000)
    );
    let plan = database.spark.rows(
        "SET spark.sql.cbo.enabled = true; EXPLAIN COST SELECT * FROM t WHERE x = 7 AND odd > 5",
    );
    assert!(plan.contains("rowCount=2.00E+3"), "{plan}");
    assert_eq!(
        database.shown("t")["column_statistics"]["odd"]["max"],
        "NaN"
    );

    analyze(4, "x");
    let keys = database.spark_keys("t");
    assert!(!keys.contains("colStats.x.histogram."));
    assert!(keys.contains("colStats.x.y.histogram.part.0="));
    let describe = "DESC FORMATTED t x";
    assert_eq!(database.spark.rows(describe), database.rows(describe));
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn partitions_get_their_sizes_and_nothing_else_changes() {
    let more = (3..120).map(|value| format!("PARTITION (p = 'a/{value}')"));
    let database = Database::with(&format!(
        "CREATE TABLE t (n BIGINT) PARTITIONED BY (p STRING) STORED AS PARQUET;
         INSERT INTO t PARTITION (p = 'a/1') SELECT * FROM range(0, 5, 1, 1);
         INSERT INTO t PARTITION (p = NULL) SELECT * FROM range(0, 7, 1, 1);
         ALTER TABLE t ADD {}",
        more.format(" ")
    ));
    let before = database.other_records("t");
    database.run("ANALYZE TABLE t PARTITION (p = 'a/1') COMPUTE STATISTICS");
    assert_eq!(database.partition_rows("t"), "1\t5");
    assert_eq!(database.spark_keys("t"), "");
    let described = database
        .spark
        .rows("DESC FORMATTED t PARTITION (p = 'a/1')");
    assert!(described.contains(" bytes, 5 rows"), "{described}");

    database.run(
        "ANALYZE TABLE t PARTITION (p) COMPUTE STATISTICS;
         ANALYZE TABLE t PARTITION (p) COMPUTE STATISTICS NOSCAN;
         ANALYZE TABLE t COMPUTE STATISTICS; ANALYZE TABLE t COMPUTE STATISTICS NOSCAN",
    );
    assert_eq!(database.partition_rows("t"), "119\t12");
    assert!(
        database
            .spark_keys("t")
            .starts_with("numRows=12\ntotalSize=")
    );
    assert_eq!(database.other_records("t"), before);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn figures_that_would_fail_sparks_planner_stay_local() {
    let database = Database::with(
        "CREATE TABLE t USING parquet AS
         SELECT id, TIMESTAMP_NTZ '2020-01-02' AS local, collate('a' || id, 'UTF8_LCASE') AS name
         FROM range(0, 4, 1, 1)",
    );
    let output = database.run("ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS");
    assert!(output.err.contains("statistics of local, name in"));
    let plan = database.spark.rows(
        "SET spark.sql.cbo.enabled = true;
         EXPLAIN COST SELECT * FROM t WHERE local > '2020-01-01' AND name > 'A' AND id = 1",
    );
    assert!(plan.contains("rowCount=1)"), "{plan}");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn rows_that_lack_a_column_count_with_its_default() {
    for format in ["parquet", "json", "csv"] {
        let database = Database::with(&format!(
            "CREATE TABLE t USING {format} AS SELECT id FROM range(0, 3, 1, 1);
             ALTER TABLE t ADD COLUMNS (tier INT DEFAULT 5, name STRING DEFAULT 'none')"
        ));
        database.run(
            "INSERT INTO t VALUES (3, NULL, NULL); INSERT INTO t VALUES (4, 6, 'x');
             ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS",
        );
        let query = "SELECT * FROM t WHERE id > 1 ORDER BY id";
        let rows = "2\t5\tnone\n3\tNULL\tNULL\n4\t6\tx";
        assert_eq!(database.rows(query), rows, "{format}");
        assert_eq!(database.spark.rows(query), rows, "{format}");
        assert_eq!(database.rows("SELECT count(*) FROM t WHERE tier = 5"), "3");

        let keys = database.spark_keys("t");
        for key in ["tier.min=5", "tier.nullCount=1", "name.maxLen=4"] {
            assert!(keys.contains(key), "{format}: {keys}");
        }
    }
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_table_that_fails_does_not_stop_the_analysis_of_the_others() {
    let database = Database::with("CREATE TABLE sound USING parquet AS SELECT 1 AS id");
    database.sandbox.write("broken/part-0.parquet", "no footer");
    let output = database.run(&format!(
        "CREATE TABLE broken (id INT) STORED AS PARQUET LOCATION 'file:{}';
         ANALYZE TABLES COMPUTE STATISTICS",
        database.sandbox.path("broken").display()
    ));
    let skipped = format!("Skipped {}.broken: ", database.name);
    assert!(output.err.contains(&skipped), "{}", output.err);
    assert!(database.spark_keys("sound").starts_with("numRows=1\n"));
}
