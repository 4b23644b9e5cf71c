//! Files of one row, with the schemas and the footers of other writers.

use std::sync::Arc;

use datafusion::parquet::column::writer::ColumnWriter;
use datafusion::parquet::data_type::Int96;
use datafusion::parquet::file::metadata::KeyValue;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::parser::parse_message_type;
use datafusion::parquet::schema::types::SchemaDescriptor;

use crate::harness::Sandbox;

/// The Julian day of 31 December 9999.
const LAST_JULIAN_DAY: u32 = 5_373_484;

/// Writes `t.parquet`. Its numbers count up from `first`, and each innermost list has one element.
fn write(sandbox: &Sandbox, fields: &str, first: i32, footer: &[(&str, &str)]) {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {fields} }}")).unwrap());
    let footer = footer
        .iter()
        .map(|(key, value)| KeyValue::new(key.to_string(), value.to_string()));
    let properties = WriterProperties::builder()
        .set_key_value_metadata(Some(footer.collect()))
        .build();
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema.clone(), properties.into()).unwrap();
    let mut group = file.next_row_group().unwrap();
    for (leaf, number) in SchemaDescriptor::new(schema).columns().iter().zip(first..) {
        let mut column = group.next_column().unwrap().unwrap();
        let defined = Some(&[leaf.max_def_level()][..]);
        let written = match column.untyped() {
            ColumnWriter::Int32ColumnWriter(writer) => {
                writer.write_batch(&[number], defined, Some(&[0]))
            }
            ColumnWriter::Int64ColumnWriter(writer) => {
                writer.write_batch(&[number.into()], defined, Some(&[0]))
            }
            ColumnWriter::ByteArrayColumnWriter(writer) => {
                writer.write_batch(&["x".into()], defined, Some(&[0]))
            }
            ColumnWriter::Int96ColumnWriter(writer) => writer.write_batch(
                &[Int96::from(vec![0, 0, LAST_JULIAN_DAY])],
                defined,
                Some(&[0]),
            ),
            _ => panic!("{fields} has a type that this cannot write"),
        };
        written.and_then(|_| column.close()).unwrap();
    }
    group.close().unwrap();
    sandbox.write("t.parquet", file.into_inner().unwrap());
}

const TYPED: &str = "SELECT typeof(a), a FROM parquet.`t.parquet`";

#[test]
fn lists_of_older_writers_have_the_elements_that_spark_finds() {
    let sandbox = Sandbox::new();
    for (inner, expected) in [
        ("repeated int32 element;", "array<int>\t[1]"),
        (
            "repeated group bag { optional int32 array_element; }",
            "array<int>\t[1]",
        ),
        (
            "repeated group array { required int32 x; }",
            "array<struct<x:int>>\t[{1}]",
        ),
        (
            "repeated group a_tuple { required int32 x; }",
            "array<struct<x:int>>\t[{1}]",
        ),
        (
            "repeated group pair { required int32 x; optional int32 y; }",
            "array<struct<x:int,y:int>>\t[{1, 2}]",
        ),
        (
            "repeated group array { repeated int32 x; }",
            "array<struct<x:array<int>>>\t[{[1]}]",
        ),
        (
            "repeated group array (LIST) { repeated group array (LIST) { repeated int32 array; \
             } }",
            "array<array<array<int>>>\t[[[1]]]",
        ),
        (
            "repeated group array (MAP) { repeated group map (MAP_KEY_VALUE) { required int32 k; \
             optional int32 v; } }",
            "array<map<int,int>>\t[{1 -> 2}]",
        ),
        (
            "repeated int96 array;",
            "array<timestamp>\t[9999-12-31 00:00:00]",
        ),
    ] {
        write(
            &sandbox,
            &format!("optional group a (LIST) {{ {inner} }}"),
            1,
            &[],
        );
        assert_eq!(sandbox.sql(TYPED), expected, "{inner}");
    }
}

#[test]
fn logical_types_are_sparks_or_are_refused() {
    let sandbox = Sandbox::new();
    for (field, expected) in [
        ("optional binary a (ENUM);", "string\tx"),
        ("repeated binary a (JSON);", "array<string>\t[x]"),
        ("optional binary a (BSON);", "binary\tx"),
        ("optional int32 a (UINT_32);", "bigint\t4294967295"),
        (
            "optional int64 a (UINT_64);",
            "decimal(20,0)\t18446744073709551615",
        ),
        (
            "optional int64 a (TIMESTAMP_MILLIS);",
            "timestamp\t1969-12-31 23:59:59.999",
        ),
        (
            "optional int64 a (TIMESTAMP(NANOS,false));",
            "timestamp_ntz\t1969-12-31 23:59:59.999999",
        ),
        (
            "optional group a (MAP_KEY_VALUE) { repeated group map { required int32 k; \
             repeated int32 v; } }",
            "map<int,array<int>>\t{-1 -> [0]}",
        ),
    ] {
        write(&sandbox, field, -1, &[]);
        assert_eq!(sandbox.sql(TYPED), expected, "{field}");
    }
    write(&sandbox, "optional int32 a (TIME_MILLIS);", 1, &[]);
    assert_eq!(sandbox.sql(TYPED), "time(6)\t00:00:00.001");
}

#[test]
fn fields_that_differ_only_in_case_keep_their_own_values() {
    let sandbox = Sandbox::new();
    write(
        &sandbox,
        "optional group a { optional int32 x; optional int32 X; } optional int32 bb; \
         optional int32 BB;",
        1,
        &[],
    );
    assert_eq!(sandbox.sql("FROM parquet.`t.parquet`"), "{1, 2}\t3\t4");
    let error = sandbox.error("CREATE TABLE t (Bb INT) USING parquet LOCATION 't.parquet'; FROM t");
    assert!(error.contains("any of `bb` and `BB`"), "{error}");
}

#[test]
fn the_calendar_is_the_footers_or_else_the_options() {
    /// 1 January of the year 1, in the Julian calendar.
    const FIRST_DAY: i32 = -719_164;
    let sandbox = Sandbox::new();
    let script = "SELECT a FROM parquet.`t.parquet`;
        CREATE TEMP VIEW v USING parquet OPTIONS (path 't.parquet', datetimeRebaseMode 'LEGACY');
        SELECT a FROM v WHERE a > DATE'0000-01-01'";
    for (version, expected) in [
        (None, "0000-12-30\n0001-01-01"),
        (Some("2.4.8"), "0001-01-01\n0001-01-01"),
        (Some("3.0.0"), "0000-12-30\n0000-12-30"),
    ] {
        let footer = Vec::from_iter(version.map(|version| ("org.apache.spark.version", version)));
        write(&sandbox, "optional int32 a (DATE);", FIRST_DAY, &footer);
        assert_eq!(sandbox.sql(script), expected, "{version:?}");
    }
}

#[test]
fn sparks_schema_is_believed_where_it_fits_the_file() {
    let sandbox = Sandbox::new();
    let padded = r#""string", "metadata": {"__CHAR_VARCHAR_TYPE_STRING": "char(3)"}"#;
    for (field, declared, expected) in [
        ("optional binary a (UTF8);", padded, "x  |"),
        ("optional binary a;", padded, "x  |"),
        ("optional int32 a;", padded, "1|"),
        (
            "optional int32 a;",
            r#""interval month""#,
            "INTERVAL '1' MONTH|",
        ),
        ("optional int32 a;", r#""interval day""#, "1|"),
        (
            "optional int32 a;",
            r#"{"type": "udt", "sqlType": "interval month"}"#,
            "INTERVAL '1' MONTH|",
        ),
        ("optional int32 a;", "no JSON", "1|"),
    ] {
        let schema =
            format!(r#"{{"type": "struct", "fields": [{{"name": "a", "type": {declared}}}]}}"#);
        write(
            &sandbox,
            field,
            1,
            &[("org.apache.spark.sql.parquet.row.metadata", &schema)],
        );
        assert_eq!(
            sandbox.sql("SELECT string(a) || '|' FROM parquet.`t.parquet`"),
            expected,
            "{declared}"
        );
    }
}
