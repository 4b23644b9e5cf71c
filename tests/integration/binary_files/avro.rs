//! Avro's types, and tables whose schema is given.

use super::{fixture, table};
use crate::harness::Sandbox;

#[test]
fn unions_enums_and_logical_types_map_as_in_spark_avro() {
    let sandbox = Sandbox::new();
    for codec in ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"] {
        assert_eq!(
            sandbox.sql(&format!(
                "SET costql.threads = 3; FROM {} ORDER BY suit",
                table("avro", codec)
            )),
            "HEARTS\tab\t-1.50\t1\tNULL\t{null, a, null}\t\
             [{1}]\t1969-01-01 00:00:00\t3600000\tNULL\n\
             SPADES\tcd\t99.99\t1099511627776\t0.5\t\
             {null, null, {2}}\t[]\t2024-01-01 00:00:00\t0\tNULL"
        );
    }
    assert_eq!(
        sandbox.sql(&format!(
            "SELECT typeof(struct(*)) FROM {} LIMIT 1",
            table("avro", "null")
        )),
        "struct<suit:string,pair:binary,price:decimal(10,2),whole:bigint,real:double,\
         choice:struct<member0:int,member1:string,member2:struct<x:int>>,\
         points:array<struct<x:int>>,clock:timestamp_ntz,hour:int,nothing:void>"
    );
}

#[test]
fn a_hive_table_has_the_hybrid_calendar_and_milliseconds() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "t/000000_0",
        std::fs::read(fixture("avro", "hive")).unwrap(),
    );
    let output = sandbox.sql(
        "CREATE TABLE t (ID INT, tiny TINYINT, price DECIMAL(4,2), day DATE, moment TIMESTAMP)
        STORED AS AVRO LOCATION 't';
        INSERT INTO t VALUES (4, 1, 1, DATE'0001-01-01', TIMESTAMP'0001-01-01 00:00:00.123456');
        FROM t ORDER BY id",
    );
    assert_eq!(
        output,
        "1\t1\t12.34\t2024-02-29\t2024-02-29 12:34:56.789\n\
         2\t-128\t-0.10\t1000-01-01\t1000-01-01 01:02:03.5\n\
         3\tNULL\tNULL\tNULL\tNULL\n\
         4\t1\t1.00\t0001-01-01\t0001-01-01 00:00:00.123"
    );
}

#[test]
fn rows_that_are_written_under_a_files_own_schema_read_back() {
    let sandbox = Sandbox::new();
    let bytes = std::fs::read(fixture("avro", "null")).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    let mut documents =
        serde_json::Deserializer::from_str(&text[text.find("{\"").unwrap()..]).into_iter();
    let schema: serde_json::Value = documents.next().unwrap().unwrap();

    let original = format!("FROM {}", table("avro", "null"));
    let copy = sandbox.sql(&format!(
        "CREATE TABLE t STORED AS AVRO TBLPROPERTIES ('avro.schema.literal' = '{schema}');
        INSERT INTO t {original}; FROM t"
    ));
    assert_eq!(copy, sandbox.sql(&original));
}

#[test]
fn a_block_with_a_wrong_count_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t USING avro OPTIONS (compression 'uncompressed') LOCATION 't' AS
        SELECT explode(array(1, 2)) AS n",
    );
    let mut bytes = std::fs::read(sandbox.first_file("t")).unwrap();
    // The block is its count, its length, two records of two bytes, and the sync marker.
    let count_offset = bytes.len() - 22;
    for (zigzag_count, fault) in [(2, "more bytes than its records"), (6, "ends too early")] {
        bytes[count_offset] = zigzag_count;
        sandbox.write("wrong.avro", &bytes);
        sandbox.assert_error_contains("SELECT count(*) FROM avro.`wrong.avro`", fault);
    }
}
