//! The options that say how a table's files are written.

use crate::harness::{Sandbox, files_under};
use crate::servers::Spark;

/// Each format with its codecs, and how those end the names of files.
const CODECS: &[(&str, &str, &str)] = &[
    ("parquet", "none", ".parquet"),
    ("parquet", "GZIP", ".gz.parquet"),
    ("parquet", "zstd", ".zstd.parquet"),
    ("parquet", "lz4", ".lz4raw.parquet"),
    ("parquet", "lz4_raw", ".lz4raw.parquet"),
    ("parquet", "lzo", ".snappy.parquet"),
    ("csv", "none", ".csv"),
    ("csv", "gzip", ".csv.gz"),
    ("csv", "snappy", ".csv.snappy"),
    ("json", "deflate", ".json.deflate"),
    ("json", "lz4", ".json.lz4"),
    (
        "text",
        "org.apache.hadoop.io.compress.BZip2Codec",
        ".txt.bz2",
    ),
];

/// Writes a folder for each of [`CODECS`], with enough text for several of Hadoop's blocks. Returns
/// a query of all their rows.
fn write_with_every_codec(sandbox: &Sandbox) -> String {
    let mut queries = Vec::new();
    for (index, (format, codec, extension)) in CODECS.iter().enumerate() {
        let folder = sandbox.path(&format!("t{index}"));
        let path = folder.display();
        sandbox.sql(&format!(
            "INSERT OVERWRITE DIRECTORY '{path}' USING {format} OPTIONS (compression '{codec}')
             SELECT md5(string(id)) AS s FROM range(10000)"
        ));
        let names = files_under(&folder);
        assert!(
            names.iter().any(|name| name.ends_with(extension)),
            "{names:?}"
        );
        queries.push(format!("SELECT * FROM {format}.`file:{path}`"));
    }
    format!(
        "SELECT count(*), count(DISTINCT s) FROM ({}) AS t(s)",
        queries.join(" UNION ALL ")
    )
}

#[test]
fn every_codec_reads_back() {
    let sandbox = Sandbox::new();
    let query = write_with_every_codec(&sandbox);
    assert_eq!(sandbox.sql(&query), "120000\t10000");
}

#[test]
#[ignore = "needs Spark"]
fn spark_reads_every_codec() {
    let sandbox = Sandbox::new();
    let query = write_with_every_codec(&sandbox);
    assert_eq!(Spark::connect().rows(&query), "120000\t10000");
}

#[test]
fn a_hive_table_takes_its_codec_from_its_properties() {
    let output = Sandbox::new().sql(
        "CREATE TABLE t (a INT) STORED AS parquet TBLPROPERTIES ('parquet.compression' = 'BROTLI');
         INSERT INTO t VALUES (7);
         SELECT a, input_file_name() LIKE '%.br.parquet' FROM t",
    );
    assert_eq!(output, "7\ttrue");
}

#[test]
fn compressed_csv_keeps_the_empty_string_apart_from_null() {
    let output = Sandbox::new().sql(
        "CREATE TABLE t (a INT, s STRING) USING csv OPTIONS (compression 'gzip');
         INSERT INTO t VALUES (1, ''), (2, NULL);
         SELECT a FROM t WHERE s IS NULL",
    );
    assert_eq!(output, "2");
}

#[test]
fn invalid_values_are_refused() {
    let sandbox = Sandbox::new();
    for clause in [
        "parquet OPTIONS (compression 'zip')",
        "csv OPTIONS (compression 'zip')",
        "orc OPTIONS (maxRecordsPerFile 'few')",
        "json OPTIONS (partitionOverwriteMode 'dynamc')",
    ] {
        let script = format!("CREATE TABLE t (a INT) USING {clause}");
        sandbox.assert_error_starts_with(&script, "[INVALID_OPTION_VALUE]");
    }
}

#[test]
fn a_file_gets_at_most_max_records() {
    let output = Sandbox::new().sql(
        "SET costql.threads = 1;
         CREATE TABLE t USING parquet PARTITIONED BY (p)
         OPTIONS (maxRecordsPerFile 5000, 'parquet.bloom.filter.enabled#id' true)
         AS SELECT id, id < 10000 AS p FROM range(22000);
         SELECT p, count(*) AS n FROM (SELECT p, input_file_name() AS f FROM t)
         GROUP BY p, f ORDER BY p, n;
         SELECT count(DISTINCT id) FROM t",
    );
    let files = "false\t2000\nfalse\t5000\nfalse\t5000\ntrue\t5000\ntrue\t5000";
    assert_eq!(output, format!("{files}\n22000"));
}

#[test]
fn a_table_chooses_how_it_is_overwritten() {
    let output = Sandbox::new().sql(
        "CREATE TABLE t (a INT, p INT) USING parquet PARTITIONED BY (p)
         OPTIONS (partitionOverwriteMode 'DYNAMIC');
         INSERT INTO t VALUES (1, 1), (2, 2);
         INSERT OVERWRITE t VALUES (3, 2);
         SELECT a FROM t ORDER BY a",
    );
    assert_eq!(output, "1\n3");
}
