//! What stays in the local warehouse, and for how long.

use serde_json::json;

use super::Database;
use crate::servers::refusing_metastore;

const TABLE: &str = "CREATE TABLE t USING parquet AS
                     SELECT id, id % 5 AS k, 'secret' || id % 3 AS s FROM range(0, 90, 1, 1)";
const ANALYZE: &str = "ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS";

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn what_if_figures_and_predictions_never_reach_the_metastore() {
    let database = Database::with(&format!(
        "{TABLE}; ANALYZE TABLE t COMPUTE STATISTICS FOR COLUMNS id"
    ));
    let of_spark = database.spark_keys("t");
    database.run("SET cbo = auto; SELECT count(*) FROM t WHERE s = 'secret1'");
    assert_eq!(
        database.shown("t")["column_statistics"]["s"]["distinct_count"],
        3
    );

    database.run(
        "ALTER TABLE t SCALE STATISTICS BY 1000; EXPORT STATISTICS TO 'figures.json';
         ALTER TABLE t DROP STATISTICS",
    );
    assert_eq!(database.shown("t")["num_rows"], 90);
    database.run(
        "IMPORT STATISTICS FROM 'figures.json';
         ALTER TABLE t ALTER COLUMN id SET STATISTICS (distinct_count = 77777);
         ALTER TABLE t SET TBLPROPERTIES (a = 'b')",
    );
    assert_eq!(database.estimate("SELECT * FROM t").0, 90000.0);
    assert_eq!(database.spark_keys("t"), of_spark);

    database.run("ANALYZE TABLE t COMPUTE STATISTICS FOR COLUMNS k");
    let keys = database.spark_keys("t");
    let others: Vec<_> = keys
        .lines()
        .filter(|line| !line.starts_with("colStats.k."))
        .collect();
    assert_eq!(others.join("\n"), of_spark);
    assert_eq!(database.shown("t")["num_rows"], 90);

    database.run("ALTER TABLE t SCALE STATISTICS BY 10; INSERT INTO t VALUES (1, 1, 'a')");
    assert_eq!(database.spark_keys("t"), "");
    database.run(&format!(
        "{ANALYZE}; SET cbo = auto; INSERT INTO t VALUES (1, 1, 'b')"
    ));
    let shown = database.shown("t");
    assert_eq!(shown["num_rows"], 92);
    assert_eq!(
        database.spark_keys("t"),
        format!("totalSize={}", shown["size_in_bytes"])
    );
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn the_newer_figures_are_shown() {
    let database = Database::with(TABLE);
    let filter = "SELECT * FROM t WHERE id % 9 = 0";
    database.run(ANALYZE);
    assert_eq!(database.shown("t")["collection_source"], "Manual Analyze");

    database.set_parameters(
        "t",
        &[("spark.sql.statistics.colStats.k.distinctCount", "4")],
    );
    let columns = &database.shown("t")["column_statistics"];
    assert_eq!(columns["k"]["distinct_count"], 4);
    assert_eq!(columns["s"]["max"], "secret2");
    assert_eq!(database.estimate(filter).0, 10.0);

    database.spark.run("INSERT INTO t VALUES (90, 0, 'a')");
    let shown = database.shown("t");
    assert_eq!(shown["num_rows"], json!(null));
    assert_eq!(shown["column_statistics"]["k"]["max"], json!(null));
    assert!((9.0..12.0).contains(&database.estimate(filter).0));

    database.run("ALTER TABLE t SET STATISTICS (num_rows = 5000)");
    database
        .spark
        .run("ANALYZE TABLE t COMPUTE STATISTICS FOR COLUMNS id");
    let shown = database.shown("t");
    assert_eq!(shown["num_rows"], 91);
    assert_eq!(shown["column_statistics"]["id"]["max"], "90");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn without_the_right_to_write_the_figures_are_kept_locally() {
    let mut database = Database::with(
        "CREATE TABLE t USING csv PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(0, 90, 1, 1)",
    );
    database.uri = refusing_metastore("alter_");
    for statement in [ANALYZE, "ANALYZE TABLE t PARTITION (p) COMPUTE STATISTICS"] {
        let notices = database.run(statement).err;
        assert!(notices.contains("kept locally"), "{notices}");
        assert!(notices.contains("Permission denied"), "{notices}");
    }
    assert_eq!(database.spark_keys("t"), "");
    assert_eq!(database.shown("t")["num_rows"], 90);
    assert_eq!(
        database.estimate("SELECT * FROM t WHERE id % 9 = 0").0,
        10.0
    );
    let described = database.rows("DESC FORMATTED t PARTITION (p = 1)");
    assert!(described.contains(" bytes, 45 rows"), "{described}");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn values_go_with_the_table_or_the_files_that_they_came_from() {
    let database = Database::with("CREATE TABLE other (n INT) USING parquet");
    let unrelated_write = "ANALYZE TABLE other COMPUTE STATISTICS";
    let replacements = [
        "INSERT OVERWRITE t VALUES (1, 1, 'new')",
        "DROP TABLE t; CREATE TABLE t (id BIGINT, k BIGINT, s STRING) USING parquet",
    ];
    for replacement in replacements {
        database
            .spark
            .run(&format!("DROP TABLE IF EXISTS t; {TABLE}"));
        database.run(ANALYZE);
        assert!(database.has_locally("secret2"));
        database.spark.run(replacement);
        let seen = database.rows(&format!(
            "PROFILE t; DESC FORMATTED t s; SHOW STATISTICS t FOR ALL COLUMNS AS JSON;
             EXPORT STATISTICS TO 'figures.json' WITH SAMPLES; {unrelated_write}"
        ));
        let exported = std::fs::read_to_string(database.sandbox.path("figures.json")).unwrap();
        assert!(
            !seen.contains("secret") && !exported.contains("secret"),
            "{seen}"
        );
        assert!(!database.has_locally("secret2"));
    }

    database.run(&format!(
        "INSERT INTO t VALUES (1, 1, 'secret2'), (2, 1, 'secret2'); {ANALYZE};
         ALTER TABLE t RENAME TO renamed"
    ));
    assert!(database.rows("PROFILE renamed").contains("secret2"));
    assert_eq!(
        database.shown("renamed")["column_statistics"]["s"]["has_mcv"],
        true
    );
    database.run("DROP TABLE renamed");
    assert!(!database.has_locally("secret2"));
}
