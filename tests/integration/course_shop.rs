//! The lesson of `costql --demo` where it is meant to happen: Spark's tables, in HDFS, behind a
//! Hive metastore on MariaDB.

use itertools::Itertools;

use crate::harness::{PLANNERS, Sandbox};
use crate::servers::{Spark, hdfs, mariadb, metastore, unique_name};

const LESSON: &str = include_str!("../../sample_data/course_shop.sql");

/// The lesson's statements that start with these words, as one script.
fn lesson_statements(start: &str) -> String {
    let code = LESSON.lines().filter(|line| !line.starts_with("--"));
    let code = code.collect_vec().join("\n");
    let statements = code.split(';').map(str::trim);
    statements.filter(|text| text.starts_with(start)).join(";")
}

/// The value of a statistic of `course_pay`, as the metastore's database holds it.
fn stored_statistic(database: &str, key: &str) -> String {
    mariadb(&format!(
        "SELECT PARAM_VALUE FROM TABLE_PARAMS JOIN TBLS USING (TBL_ID) JOIN DBS USING (DB_ID)
        WHERE NAME = '{database}' AND TBL_NAME = 'course_pay'
        AND PARAM_KEY = 'spark.sql.statistics.{key}'"
    ))
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn spark_plans_a_broadcast_once_costql_has_analyzed_its_tables() {
    let shop = unique_name("shop");
    let views = lesson_statements("CREATE OR REPLACE TEMPORARY VIEW");

    // Spark writes the shop's tables to HDFS, as partitioned snappy Parquet.
    let spark = Spark::connect();
    spark.run(&format!("CREATE DATABASE {shop}; USE {shop}"));
    spark.run(&lesson_statements("CREATE OR REPLACE TABLE").replace(" OR REPLACE", ""));
    let file = spark.rows("SELECT input_file_name() FROM course_pay LIMIT 1");
    assert!(file.starts_with(&hdfs()), "{file}");
    assert!(file.contains("/dt=20190722/dn=webA/"), "{file}");
    assert!(file.ends_with(".snappy.parquet"), "{file}");

    // Without statistics it plans a sort-merge join, and its CBO cannot help.
    spark.run("SET spark.sql.autoBroadcastJoinThreshold = 100k");
    spark.run(&views);
    for is_on in [false, true] {
        spark.run(&format!("SET spark.sql.cbo.enabled = {is_on}"));
        let plan = spark.rows("EXPLAIN SELECT * FROM one_order");
        assert!(plan.contains("SortMergeJoin"), "{plan}");
    }
    assert_eq!(stored_statistic(&shop, "numRows"), "");

    // costql analyzes the tables through the metastore.
    let sandbox = Sandbox::new();
    let uris = metastore();
    let connect = format!("SET spark.hadoop.hive.metastore.uris = {uris}; USE {shop}");
    let costql = |script: &str| {
        let printed = sandbox.sql(&format!("{connect}; {script}"));
        printed.lines().last().unwrap_or_default().to_owned()
    };
    costql("ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS");

    // The figures are in MariaDB, and Spark shows them.
    let stored = |key| stored_statistic(&shop, key);
    assert_eq!(stored("numRows"), "200000");
    assert_eq!(stored("colStats.paymoney.min"), "40.00");
    assert_eq!(stored("colStats.paymoney.max"), "136.00");
    let table = spark.rows("DESC FORMATTED course_pay");
    let totals = format!("Statistics\t{} bytes, 200000 rows", stored("totalSize"));
    assert!(table.contains(&totals), "{table}");
    let column = spark.rows("DESC FORMATTED course_pay paymoney");
    let figures = "min\t40.00\nmax\t136.00\nnum_nulls\t0\ndistinct_count\t97\n";
    assert!(column.contains(figures), "{column}");

    // Spark's CBO now knows that one order is tiny. A view keeps the plan that it was made with.
    spark.run(&views);
    let plan = spark.rows("EXPLAIN SELECT * FROM one_order");
    assert!(plan.contains("BroadcastHashJoin"), "{plan}");
    assert!(!plan.contains("SortMergeJoin"), "{plan}");

    // Both engines give the same rows.
    for (view, row) in [("one_order", "0\t40.00"), ("five_courses", "100\t8760.00")] {
        let query = format!("SELECT * FROM {view}");
        assert_eq!(spark.rows(&query), row);
        for planner in PLANNERS {
            assert_eq!(costql(&format!("{planner}; {views}; {query}")), row);
        }
    }
}
