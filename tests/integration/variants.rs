//! VARIANT columns in files and on workers. `tests/lessons/variants.sql` has the functions.

use std::fs::File;

use datafusion::parquet::basic::{LogicalType, Repetition};
use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use serde_json::json;

use crate::harness::{ROOT, Sandbox};
use crate::workers::Workers;

/// What Spark put in the columns `v`, `a`, `s` and `m` of its shredded file.
const DOCUMENTS: [&str; 6] = [
    r#"{"a":1,"b":{"c":[1,2.5,null]},"p":1.25,"s":"x"}"#,
    r#"{"a":"two","b":{"c":[],"d":true},"p":3}"#,
    r#"{"a":null,"p":100}"#,
    "NULL",
    "null",
    "{}",
];

fn shredded_file() -> String {
    format!("{ROOT}/tests/fixtures/parquet/shredded.parquet")
}

fn assert_holds_documents(sandbox: &Sandbox, table: &str) {
    for column in ["v", "a[0]", "s.x", "m['k']"] {
        let rows = sandbox.sql(&format!("SELECT {column} FROM {table} ORDER BY id"));
        assert_eq!(rows, DOCUMENTS.join("\n"), "{column} of {table}");
    }
}

#[test]
fn what_spark_shredded_is_put_together_and_can_be_written_again() {
    let sandbox = Sandbox::new();
    let shredded = format!("parquet.`{}`", shredded_file());
    assert_holds_documents(&sandbox, &shredded);
    assert_eq!(
        sandbox.sql(&format!("SELECT schema_of_variant_agg(k) FROM {shredded}")),
        "OBJECT<b: BINARY, d: DATE, e: DOUBLE, f: FLOAT, n: TIMESTAMP_NTZ, t: TIMESTAMP>"
    );

    sandbox.sql(&format!(
        "CREATE TABLE p USING parquet LOCATION 'p' AS FROM {shredded};
         CREATE TABLE j USING json AS FROM {shredded}"
    ));
    assert_holds_documents(&sandbox, "parquet.`p`");
    let rows = sandbox.sql("SELECT v FROM j ORDER BY id");
    assert_eq!(rows, DOCUMENTS.join("\n"));
}

#[test]
fn a_written_variant_is_an_annotated_group_of_required_binaries() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t LOCATION 't' AS
         SELECT parse_json('1') AS v, named_struct('value', X'00', 'metadata', X'01') AS s",
    );
    let file = File::open(sandbox.first_file("t")).unwrap();
    let footer = ParquetMetaDataReader::new()
        .parse_and_finish(&file)
        .unwrap();
    let [variant, lookalike] = footer.file_metadata().schema().get_fields() else {
        panic!("the file should have two columns");
    };
    let annotation = variant.get_basic_info().logical_type_ref();
    assert!(matches!(annotation, Some(LogicalType::Variant(_))));
    for part in variant.get_fields() {
        assert_eq!(part.get_basic_info().repetition(), Repetition::REQUIRED);
    }
    assert_eq!(lookalike.get_basic_info().logical_type_ref(), None);
}

#[test]
fn damaged_bytes_in_a_file_are_an_error() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE raw LOCATION 'raw' AS
         SELECT named_struct('value', X'0305', 'metadata', X'010000') AS v",
    );
    let view = "CREATE TEMP VIEW t (v VARIANT) USING parquet OPTIONS (path 'raw')";
    let validity = sandbox.sql(&format!("{view}; SELECT is_valid_variant(v) FROM t"));
    assert_eq!(validity, "false");
    sandbox.assert_error_starts_with(
        &format!("{view}; SELECT v:[0] FROM t"),
        "[MALFORMED_VARIANT]",
    );
}

#[test]
fn each_json_document_can_be_one_variant() {
    let sandbox = Sandbox::new();
    sandbox.write("d.json", "{\"a\": 1}\n[1, {\"b\": 2}]\n3\n{bad\n\nnull\n");
    let read = |columns: &str| {
        format!(
            "CREATE TEMP VIEW t {columns} USING json
             OPTIONS (path 'd.json', singleVariantColumn 'doc', mode 'PERMISSIVE'); FROM t"
        )
    };
    assert_eq!(
        sandbox.sql(&read("")),
        "{\"a\":1}\n[1,{\"b\":2}]\n3\nNULL\nnull"
    );
    sandbox.assert_output_contains(&read("(doc VARIANT, _corrupt_record STRING)"), "NULL\t{bad");
    sandbox.assert_error_starts_with(&read("(a INT)"), "[INVALID_SINGLE_VARIANT_COLUMN]");
}

#[test]
fn a_delta_table_may_have_shredded_variants() {
    let sandbox = Sandbox::new();
    let bytes = std::fs::read(shredded_file()).unwrap();
    let field = |name, data_type| json!({ "name": name, "type": data_type, "nullable": true, "metadata": {} });
    let fields = [field("id", "integer"), field("v", "variant")];
    let features = ["variantType", "variantShredding-preview"];
    let actions = [
        json!({ "protocol": {
            "minReaderVersion": 3, "minWriterVersion": 7,
            "readerFeatures": features, "writerFeatures": features,
        }}),
        json!({ "metaData": {
            "id": "1", "format": { "provider": "parquet", "options": {} },
            "schemaString": json!({ "type": "struct", "fields": fields }).to_string(),
            "partitionColumns": [], "configuration": {},
        }}),
        json!({ "add": {
            "path": "a.parquet", "partitionValues": {}, "size": bytes.len(),
            "modificationTime": 1, "dataChange": true,
            "stats": json!({ "numRecords": 6, "nullCount": { "id": 0, "v": 1 } }).to_string(),
        }}),
    ];
    sandbox.write("t/a.parquet", bytes);
    sandbox.write(
        "t/_delta_log/00000000000000000000.json",
        actions.map(|action| action.to_string()).join("\n"),
    );
    let rows = sandbox.sql("SELECT v FROM delta.`t` ORDER BY id");
    assert_eq!(rows, DOCUMENTS.join("\n"));
    assert_eq!(sandbox.sql("SELECT id FROM delta.`t` WHERE v IS NULL"), "4");
}

#[test]
fn workers_give_the_answers_of_the_shell() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t PARTITIONED BY (part) AS
         SELECT id, v, to_json(v) AS text, id % 4 AS part
         FROM (SELECT id, to_variant_object(named_struct('k', id % 3, 'a', array(id))) AS v
               FROM range(4000));
         ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    let workers = Workers::start(2);
    for query in [
        "SELECT v:k::int, sum(text:A[0]::int), schema_of_variant_agg(v) FROM t GROUP BY 1 ORDER BY 1",
        "SELECT variant_set(a.v, '$.b', coalesce(b.v:absent, parse_json('[7]')))
         FROM t a JOIN t b ON a.v:a[0]::int = b.id + 1 ORDER BY a.id LIMIT 3",
        "SELECT key, count(value) FROM t, LATERAL variant_explode(v) GROUP BY key ORDER BY key",
    ] {
        let on_workers = sandbox.sql(&format!("{}; SET cbo = on; {query}", workers.setup()));
        assert_eq!(on_workers, sandbox.sql(query), "{query}");
    }
    assert!(workers.have_all_worked());
}
