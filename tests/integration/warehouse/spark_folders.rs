//! A warehouse of Spark's that is opened by its folders, without a metastore.

use std::collections::BTreeMap;

use crate::harness::{Output, Sandbox};
use crate::servers::{Spark, hdfs, unique_name};

const FOLDER: &str = "lake";

/// Has tables in `lake`, laid out as Spark lays them out.
fn with_warehouse() -> Sandbox {
    let sandbox = Sandbox::new();
    let script = "
        CREATE TABLE a USING parquet LOCATION 'lake/people' AS
            SELECT id, concat('p', id) AS name FROM range(5);
        CREATE TABLE b USING parquet PARTITIONED BY (day) LOCATION 'lake/shop.db/orders' AS
            SELECT id, id % 5 AS person, date_add(DATE '2024-01-01', int(id % 2)) AS day FROM range(100)";
    let output = sandbox.run(&["--warehouse", ":memory:"], script);
    assert_eq!(output.code, 0, "{}", output.err);
    sandbox
}

fn run(sandbox: &Sandbox, flags: &[&str], script: &str) -> Output {
    sandbox.run(&[flags, &["--format", "raw"]].concat(), script)
}

#[track_caller]
fn rows(sandbox: &Sandbox, flags: &[&str], script: &str) -> String {
    run(sandbox, flags, script).rows()
}

fn contents(sandbox: &Sandbox) -> BTreeMap<String, Vec<u8>> {
    let read = |name: String| {
        let bytes = std::fs::read(sandbox.path(FOLDER).join(&name)).unwrap();
        (name, bytes)
    };
    sandbox.files(FOLDER).into_iter().map(read).collect()
}

#[test]
fn databases_and_tables_open_in_place() {
    let sandbox = with_warehouse();
    sandbox.write("cities.csv", "id,city\n3,Oslo\n");
    let script = "SHOW DATABASES; SHOW TABLES; SHOW TABLES IN shop;
        SELECT name, city, sum(o.id) FROM shop.orders o JOIN people p ON person = p.id
            JOIN cities c ON c.id = p.id WHERE day = '2024-01-02' GROUP BY ALL;
        USE shop; SHOW PARTITIONS orders; SELECT typeof(max(day)) FROM spark_catalog.shop.ORDERS";
    assert_eq!(
        rows(&sandbox, &[FOLDER, "cities.csv"], script),
        "default\nshop\ndefault\tcities\tfalse\ndefault\tpeople\tfalse\nshop\torders\tfalse\n\
         p3\tOslo\t480\nday=2024-01-01\nday=2024-01-02\ndate"
    );
    let described = rows(&sandbox, &[FOLDER], "DESC FORMATTED people; FROM sys.tbls");
    assert!(described.contains("Created Time\tUNKNOWN"), "{described}");
    assert!(!described.contains("1970-"), "{described}");
    let flags = [FOLDER, "--database", "shop"];
    assert_eq!(
        rows(&sandbox, &flags, "RESET; SELECT count(*) FROM orders"),
        "100"
    );
    assert!(!sandbox.path("costql-warehouse").exists());
}

#[test]
fn the_folder_of_one_table_is_still_that_table() {
    let sandbox = with_warehouse();
    sandbox.write("nested/v1/p=1/a.csv", "x\n7\n");
    let flags = ["lake/people", "lake/shop.db/orders", "nested"];
    let script = "SELECT count(*) FROM people; SELECT count(*) FROM orders; FROM nested";
    assert_eq!(rows(&sandbox, &flags, script), "5\n100\n7\t1");
    assert_eq!(
        rows(&sandbox, &["lake/shop.db", "-S"], "SHOW TABLES")
            .lines()
            .count(),
        1
    );

    sandbox.sql("CREATE TABLE own AS SELECT 1 AS a");
    let output = run(&sandbox, &["costql-warehouse"], "");
    assert!(output.err.contains("--warehouse"), "{}", output.err);
}

#[test]
fn nothing_in_the_folder_is_changed() {
    let sandbox = with_warehouse();
    let before = contents(&sandbox);
    let changes = [
        "INSERT INTO people VALUES (9, 'x')",
        "INSERT OVERWRITE shop.orders SELECT * FROM shop.orders",
        "TRUNCATE TABLE people",
        "DROP TABLE people",
        "DROP TABLE IF EXISTS shop.orders",
        "CREATE OR REPLACE TABLE people AS SELECT 1 AS a",
        "CREATE TABLE people (a INT)",
        "ALTER TABLE people RENAME TO folks",
        "ALTER TABLE people ADD COLUMNS (a INT)",
        "ALTER TABLE shop.orders DROP PARTITION (day = '2024-01-01')",
        "ALTER TABLE mine RENAME TO people",
        "CREATE DATABASE shop",
        "ALTER DATABASE shop SET LOCATION 'elsewhere'",
        "DROP DATABASE shop CASCADE",
        "INSERT OVERWRITE DIRECTORY 'lake/people' USING csv SELECT 1",
        "INSERT OVERWRITE DIRECTORY 'lake' USING csv SELECT 1",
        "EXPORT STATISTICS TO 'lake/people/figures.json'",
    ];
    let script = format!(
        "CREATE TABLE IF NOT EXISTS mine (a INT); {}",
        changes.join(";\n")
    );
    for flags in [
        &[FOLDER][..],
        &["--warehouse", FOLDER],
        &["--conf", "spark.sql.warehouse.dir=lake"],
    ] {
        let output = run(
            &sandbox,
            &[flags, &["--continue-on-error"]].concat(),
            &script,
        );
        let errors = output.err.lines().filter(|line| line.starts_with('['));
        assert_eq!(errors.count(), changes.len(), "{}", output.err);
        assert!(!output.err.contains("INTERNAL_ERROR"), "{}", output.err);
        assert_eq!(
            rows(&sandbox, flags, "SELECT count(*) FROM shop.orders"),
            "100"
        );
        assert!(contents(&sandbox) == before);
    }
}

#[test]
fn new_tables_and_figures_last_where_the_warehouse_does() {
    let sandbox = with_warehouse();
    let before = contents(&sandbox);
    let flags = ["--warehouse", "own", FOLDER];
    let script = "ANALYZE TABLES IN shop COMPUTE STATISTICS FOR ALL COLUMNS;
        CREATE TABLE shop.few AS SELECT id FROM shop.orders WHERE id < 3;
        INSERT INTO shop.few VALUES (10);
        CREATE VIEW shop.total AS SELECT sum(id) AS total FROM shop.few JOIN people USING (id)";
    rows(&sandbox, &flags, script);

    let script = "FROM shop.total; SHOW VIEWS IN shop; DESC FORMATTED shop.orders person";
    let shown = rows(&sandbox, &["--warehouse", "own", "./lake/"], script);
    assert!(shown.starts_with("3\nshop\ttotal\tfalse\n"), "{shown}");
    assert!(shown.contains("distinct_count\t5"), "{shown}");
    assert_eq!(
        rows(&sandbox, &flags[..2], "SELECT sum(id) FROM shop.few"),
        "13"
    );
    assert!(!rows(&sandbox, &[FOLDER], "DESC FORMATTED shop.orders").contains("100 rows"));
    rows(
        &sandbox,
        &flags,
        "DROP VIEW shop.total; DROP TABLE shop.few",
    );
    assert!(contents(&sandbox) == before);
}

#[test]
fn text_is_read_as_far_as_it_can_be_known() {
    let sandbox = Sandbox::new();
    let cases: [(&str, &str, &str); 9] = [
        (
            "bare/part-0.csv",
            "1,\"a,b\"\n2,c\n",
            "_c0 int _c1 string 1 a,b 2 c",
        ),
        (
            "titled/part-0.csv",
            "id;name\n1;a\n",
            "id int name string 1 a",
        ),
        (
            "words/part-0.csv",
            "a,b\nc,d\n",
            "_c0 string _c1 string a b c d",
        ),
        (
            "hive/000000_0",
            "1\x01a,b\n2\x01\\N\n",
            "_c0 int _c1 string 1 a,b 2 NULL",
        ),
        (
            "tabs/000000_0",
            "007\t1.5\n8\t\\N\n",
            "_c0 string _c1 double 007 1.5 8 NULL",
        ),
        (
            "orchids/000000_0",
            "ORCHID\nROSE\n",
            "_c0 string ORCHID ROSE",
        ),
        (
            "events/part-0",
            "{\"b\":1,\"a\":\"x\"}\n",
            "a string b bigint x 1",
        ),
        ("lines/part-0.txt", "a,b\n", "value string a,b"),
        (
            "zips/zip=01/part-0.json",
            "{\"a\":1}\n",
            "a bigint zip string 1 01",
        ),
    ];
    for (path, text, _) in cases {
        sandbox.write(&format!("{FOLDER}/{path}"), text);
    }
    for (path, _, expected) in cases {
        let (table, _) = path.split_once('/').unwrap();
        let shown = rows(
            &sandbox,
            &[FOLDER],
            &format!("DESC QUERY FROM {table}; FROM {table}"),
        );
        let shown = shown.replace("\tNULL\n", "\n").replace("\t\n", "\n");
        let words: Vec<&str> = shown.split_whitespace().collect();
        assert_eq!(words.join(" "), expected, "{path}");
    }
    let output = run(&sandbox, &[FOLDER], "FROM bare; FROM bare");
    assert_eq!(output.err.matches("does not record its columns").count(), 1);
}

#[test]
fn a_table_that_cannot_be_read_spoils_no_other() {
    let sandbox = with_warehouse();
    let faults = [
        ("broken/part-0.parquet", "PAR1 and no more", "broken"),
        ("empty/_SUCCESS", "", "UNABLE_TO_INFER_SCHEMA"),
        (
            "ice/metadata/v1.metadata.json",
            r#"{"format-version": 2}"#,
            "Iceberg",
        ),
        (
            "acid/delta_0000001_0000001_0000/bucket_00000",
            "ORC\0",
            "transactional",
        ),
        ("sequence/000000_0", "SEQ\x06 and more", "sequence files"),
    ];
    for (path, text, _) in faults {
        sandbox.write(&format!("{FOLDER}/{path}"), text);
    }
    for (path, _, reason) in faults {
        let (table, _) = path.split_once('/').unwrap();
        let output = run(&sandbox, &[FOLDER], &format!("FROM {table}"));
        assert!(
            output.code == 1 && output.err.contains(reason),
            "{}",
            output.err
        );
    }
    assert_eq!(rows(&sandbox, &[FOLDER], "SHOW TABLES").lines().count(), 6);
    let script = "ANALYZE TABLES COMPUTE STATISTICS; SHOW TABLE EXTENDED LIKE '*'";
    let output = run(&sandbox, &[FOLDER], script);
    assert!(
        output.code == 0 && output.out.contains("5 rows"),
        "{}",
        output.err
    );
    assert!(output.err.contains("is an Iceberg table"), "{}", output.err);
}

#[test]
fn a_delta_table_is_read_by_its_log() {
    let sandbox = Sandbox::new();
    let history = format!("{}/history", crate::delta::fixtures());
    for name in crate::harness::files_under(history.as_ref()) {
        let bytes = std::fs::read(format!("{history}/{name}")).unwrap();
        sandbox.write(&format!("{FOLDER}/history/{name}"), bytes);
    }
    assert_eq!(
        rows(&sandbox, &[FOLDER], "FROM history ORDER BY ALL"),
        sandbox.sql(&format!("FROM delta.`{history}` ORDER BY ALL"))
    );
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn what_spark_wrote_to_hdfs_gives_sparks_rows() {
    let database = unique_name("folder");
    let root = format!("{}/tmp/{database}", hdfs());
    let rows_of =
        "SELECT /*+ COALESCE(1) */ id, concat('n', id) AS name, int(id % 2) AS p FROM range(6)";
    let tables = [
        ("parts", "USING parquet PARTITIONED BY (p)"),
        ("buckets", "USING orc CLUSTERED BY (id) INTO 2 BUCKETS"),
        ("hive_text", "STORED AS TEXTFILE"),
        ("hive_avro", "STORED AS AVRO"),
    ];
    let spark = Spark::connect();
    spark.run(&format!(
        "CREATE DATABASE {database} LOCATION '{root}/{database}.db'"
    ));
    let mut queries = String::new();
    for (name, clauses) in tables {
        spark.run(&format!(
            "CREATE TABLE {database}.{name} {clauses} AS {rows_of}"
        ));
        queries += &format!("SELECT * FROM {database}.{name} ORDER BY 1;");
    }
    assert_eq!(
        rows(&Sandbox::new(), &[&root], &queries),
        spark.rows(&queries)
    );

    let folder = format!("{root}/{database}.db/parts");
    let overwrite = format!("INSERT OVERWRITE DIRECTORY '{folder}' USING csv SELECT 1");
    let output = run(&Sandbox::new(), &[&root], &overwrite);
    assert!(output.err.contains("only reads"), "{}", output.err);
}
