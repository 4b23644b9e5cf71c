//! Writes to HDFS, S3, Azure and Google, and to the tables of a metastore.

#[cfg(all(feature = "test-hooks", target_os = "linux"))]
mod failures;
mod place;
mod registered;
mod relay;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use self::place::Place;
use crate::harness::Sandbox;
use crate::servers::{Spark, hdfs};

const PARTITIONS: &str = "SELECT p, count(*), sum(id) FROM t GROUP BY p ORDER BY p";

fn every_kind_of_write(place: &Place) {
    let sandbox = Sandbox::new();
    let after = |write: &str| place.sql(&sandbox, &format!("{write}; {PARTITIONS}"));

    let create = "CREATE TABLE t PARTITIONED BY (p) LOCATION '@/t' AS \
                  SELECT id, id % 3 AS p FROM range(6)";
    assert_eq!(after(create), "0\t2\t3\n1\t2\t5\n2\t2\t7");
    let append = "INSERT INTO t VALUES (10, 2), (20, 3)";
    assert_eq!(after(append), "0\t2\t3\n1\t2\t5\n2\t3\t17\n3\t1\t20");
    let one = "INSERT OVERWRITE t PARTITION (p = 2) SELECT sum(id) FROM t";
    assert_eq!(after(one), "0\t2\t3\n1\t2\t5\n2\t1\t45\n3\t1\t20");
    let dynamic = "SET spark.sql.sources.partitionOverwriteMode = dynamic; \
                   INSERT OVERWRITE t VALUES (1, 0), (2, 4)";
    assert_eq!(
        after(dynamic),
        "0\t1\t1\n1\t2\t5\n2\t1\t45\n3\t1\t20\n4\t1\t2"
    );
    assert_eq!(place.layout("t"), ["p=0/", "p=1/", "p=2/", "p=3/", "p=4/"]);

    let whole = "INSERT OVERWRITE t SELECT id, p % 2 FROM t";
    assert_eq!(after(whole), "0\t3\t48\n1\t3\t25");
    let branches = "FROM range(4) INSERT INTO t SELECT id, id % 2 \
                    INSERT OVERWRITE t PARTITION (p = 1) SELECT max(id) \
                    INSERT OVERWRITE DIRECTORY '@/out' USING csv SELECT count(*)";
    assert_eq!(after(branches), "0\t5\t50\n1\t1\t3");
    assert_eq!(place.layout("t"), ["p=0/", "p=0/", "p=1/"]);
    assert_eq!(place.read(&format!("out/{}", place.files("out")[0])), "4\n");

    let figures = "SET costql.statistics.auto.enabled = true;
        INSERT OVERWRITE t VALUES (1, 1); INSERT INTO t VALUES (45, 2);
        SELECT min, max, stale FROM sys.column_stats WHERE col_name = 'id'";
    assert_eq!(place.sql(&sandbox, figures), "1\t45\tfalse");

    // A bucket's folder outlasts its last file.
    assert_eq!(after("INSERT OVERWRITE t SELECT * FROM t WHERE false"), "");
    assert_eq!(after("INSERT INTO t VALUES (1, NULL)"), "NULL\t1\t1");
    assert_eq!(place.layout("t"), ["p=__HIVE_DEFAULT_PARTITION__/"]);
    assert!(
        sandbox
            .files("costql-warehouse")
            .iter()
            .all(|file| !file.contains("part-"))
    );
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn every_kind_of_write_to_hdfs() {
    every_kind_of_write(&Place::hdfs());
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn every_kind_of_write_to_s3() {
    every_kind_of_write(&Place::s3());
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn every_kind_of_write_to_azure() {
    every_kind_of_write(&Place::azure());
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn every_kind_of_write_to_google() {
    every_kind_of_write(&Place::google());
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn random_writes_to_a_bucket_give_the_rows_of_local_ones() {
    let branch = (any::<bool>(), 0..3, 0..4, 0..3).prop_map(|(overwrites, kind, count, value)| {
        let verb = if overwrites { "OVERWRITE" } else { "INTO" };
        let rows = match kind {
            0 => format!("PARTITION (p = {value}) SELECT id"),
            1 => "SELECT id, id".to_owned(),
            _ => format!("SELECT id + {value}, {value}"),
        };
        format!("INSERT {verb} t {rows} WHERE id < {count}")
    });
    let mode = prop::sample::select(&["static", "dynamic"]);
    let statement = (mode, prop::collection::vec(branch, 1..3)).prop_map(|(mode, branches)| {
        format!(
            "SET spark.sql.sources.partitionOverwriteMode = {mode}; FROM range(3) {}; {PARTITIONS};",
            branches.join(" ")
        )
    });
    let script = prop::collection::vec(statement, 16);
    let script = script.new_tree(&mut TestRunner::deterministic()).unwrap();
    let script = script.current().concat();

    let place = Place::s3();
    let [remote, local] = ["@/t", "t"].map(|location| {
        let create = "CREATE TABLE t (id INT, p INT) USING csv PARTITIONED BY (p)";
        place.sql(
            &Sandbox::new(),
            &format!("{create} LOCATION '{location}'; {script}"),
        )
    });
    assert_eq!(remote, local, "{script}");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_table_starts_in_a_missing_folder_and_loads_a_file_of_several_parts() {
    for place in Place::all() {
        let sandbox = Sandbox::new();
        let line = format!("7,{}\n", "x".repeat(9997));
        sandbox.write("large.csv", line.repeat(1000));
        place.write("small/a.csv", "1,a\n");
        let script = "CREATE TABLE t (id INT, s STRING) USING csv LOCATION '@/t'; FROM t;
            CREATE TABLE none LOCATION '@/none' AS SELECT 1 AS id WHERE false; FROM none;
            LOAD DATA LOCAL INPATH 'large.csv' INTO TABLE t; SELECT sum(id) FROM t;
            LOAD DATA INPATH '@/small' OVERWRITE INTO TABLE t; FROM t";
        assert_eq!(place.sql(&sandbox, script), "7000\n1\ta");
        assert_eq!(place.layout("t"), [""]);
        place.assert_error(
            &sandbox,
            "LOAD DATA INPATH '@/t' INTO TABLE t",
            "own folder",
        );
    }
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn spark_reads_what_was_written_to_hdfs() {
    let place = Place::hdfs();
    let sandbox = Sandbox::new();
    let mut queries = Vec::new();
    for format in ["parquet", "orc", "json", "avro"] {
        let script = format!(
            "CREATE TABLE {format}s USING {format} PARTITIONED BY (p) LOCATION '@/{format}' AS
            SELECT id, concat('é ', id % 2, '/%') AS p FROM range(10);
            INSERT OVERWRITE {format}s SELECT id * 2, p FROM {format}s;
            SELECT max(p), sum(id) FROM {format}s"
        );
        assert_eq!(place.sql(&sandbox, &script), "é 1/%\t90");
        queries.push(format!(
            "SELECT id, p FROM {format}.`{}/{format}`",
            place.url
        ));
    }
    // This Spark has no reader of Avro.
    let all = queries[..3].join(" UNION ALL ");
    let rows = Spark::connect().rows(&format!("SELECT max(p), sum(id) FROM ({all})"));
    assert_eq!(rows, "é 1/%\t270");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn files_that_are_not_the_tables_own_are_never_changed() {
    for place in [Place::hdfs(), Place::s3()] {
        let sandbox = Sandbox::new();
        place.write("delta/_delta_log/00000000000000000000.json", "{}");
        place.write("stream/_spark_metadata/0", "v1");
        place.write("loose/a.csv", "1\n");
        place.sql(
            &sandbox,
            "CREATE TABLE t PARTITIONED BY (p) LOCATION '@/t' AS SELECT 1 AS id, 1 AS p;
            CREATE TABLE part USING parquet LOCATION '@/t/p=1'",
        );
        let before = place.files("");
        for (statement, part) in [
            (
                "INSERT OVERWRITE t VALUES (2, 2)",
                "belongs to the table default.part",
            ),
            (
                "CREATE TABLE u LOCATION '@/t' AS SELECT 1",
                "LOCATION_ALREADY_EXISTS",
            ),
            (
                "CREATE TABLE u LOCATION '@/delta/u' AS SELECT 1",
                "is a Delta table",
            ),
            (
                "CREATE TABLE u (id INT) LOCATION '@/stream/u'",
                "a streaming query",
            ),
            (
                "INSERT OVERWRITE LOCAL DIRECTORY '@/u' SELECT 1",
                "Leave LOCAL out",
            ),
            (
                "INSERT OVERWRITE DIRECTORY '@/loose' SELECT * FROM csv.`@/loose`",
                "query reads",
            ),
            (
                "INSERT OVERWRITE DIRECTORY '@/loose/a.csv' SELECT 1",
                "is not a folder",
            ),
            (
                "INSERT OVERWRITE DIRECTORY '@/u/..' SELECT 1",
                "overlaps the location of",
            ),
        ] {
            place.assert_error(&sandbox, statement, part);
        }
        assert_eq!(place.files(""), before);
    }
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_folder_is_the_same_under_each_of_its_spellings() {
    let place = Place::azure();
    let sandbox = Sandbox::new();
    let create = "CREATE TABLE t LOCATION '@//x/../t/.' AS SELECT 1; SELECT * FROM parquet.`@/t`";
    assert_eq!(place.sql(&sandbox, create), "1");
    let blob = place
        .url
        .replace("abfss", "wasbs")
        .replace(".dfs.", ".blob.");
    let overwrite = format!("INSERT OVERWRITE DIRECTORY '{blob}/t' SELECT 2");
    sandbox.assert_error_contains(&(place.setup + &overwrite), "overlaps the location of");

    let mut place = Place::hdfs();
    place.write("t/a.csv", "1\n");
    let address = hdfs().replace("hdfs://", "");
    place.setup =
        format!("SET dfs.namenode.rpc-address.one = {address}; SET fs.defaultFS = hdfs://one;");
    let spelled = |host: &str| format!("{}/t", place.url.replace(&address, host));
    for (read, written) in [("one:8020", "one"), ("", "one:8020"), ("", "")] {
        let overwrite = format!(
            "INSERT OVERWRITE DIRECTORY '{}' SELECT * FROM",
            spelled(written)
        );
        let from_path = format!("{overwrite} csv.`{}`", spelled(read));
        place.assert_error(&sandbox, &from_path, "The query reads files in");
        let view = format!(
            "CREATE TEMP VIEW v USING csv OPTIONS (path '{}')",
            spelled(read)
        );
        place.assert_error(&sandbox, &format!("{view}; {overwrite} v"), "overlaps");
    }
}
