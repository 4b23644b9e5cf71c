//! Reading what Spark and Hive have defined in a metastore. What only Hive or an older Spark would
//! write is made by editing the metastore's own database.

use crate::harness::{Output, Sandbox};
use crate::servers::{Spark, mariadb, metastore, unique_name};

/// A database of the shared metastore, which is current for both engines.
struct Database {
    name: String,
    spark: Spark,
    sandbox: Sandbox,
}

impl Database {
    /// Has Spark create a database, and run a script in it.
    fn with(script: &str) -> Database {
        let name = unique_name("metastore");
        let spark = Spark::connect();
        spark.run(&format!("CREATE DATABASE {name}; USE {name}; {script}"));
        let sandbox = Sandbox::new();
        Database {
            name,
            spark,
            sandbox,
        }
    }

    fn run(&self, script: &str) -> Output {
        let setting = format!("hive.metastore.uris={}", metastore());
        let flags = ["--format", "raw", "-c", &setting, "--database", &self.name];
        self.sandbox.run(&flags, script)
    }

    #[track_caller]
    fn rows(&self, script: &str) -> String {
        let output = self.run(script);
        assert_eq!(output.code, 0, "{script}\n{}", output.err);
        output.out.trim_end().to_owned()
    }

    #[track_caller]
    fn assert_agrees(&self, script: &str) {
        let lines = |rows: String| -> Vec<String> {
            let lines = rows.lines().map(|line| line.trim_end_matches("NULL"));
            lines.map(|line| line.trim_end().to_owned()).collect()
        };
        assert_eq!(lines(self.rows(script)), lines(self.spark.rows(script)));
    }

    /// The SQL for a column of the table's row in `TBLS`.
    fn column_of(&self, column: &str, table: &str) -> String {
        format!(
            "(SELECT {column} FROM TBLS JOIN DBS USING (DB_ID) \
             WHERE NAME = '{}' AND TBL_NAME = '{table}')",
            self.name
        )
    }

    fn set_parameter(&self, table: &str, key: &str, value: &str) {
        let id = self.column_of("TBL_ID", table);
        mariadb(&format!(
            "REPLACE INTO TABLE_PARAMS (TBL_ID, PARAM_KEY, PARAM_VALUE) \
             VALUES ({id}, '{key}', '{value}')"
        ));
    }

    fn remove_parameters(&self, table: &str, pattern: &str) {
        let id = self.column_of("TBL_ID", table);
        mariadb(&format!(
            "DELETE FROM TABLE_PARAMS WHERE TBL_ID = {id} AND PARAM_KEY REGEXP '{pattern}'"
        ));
    }

    /// Changes a column as Hive has it.
    fn set_column(&self, table: &str, column: &str, assignment: &str) {
        let storage = self.column_of("SD_ID", table);
        mariadb(&format!(
            "UPDATE COLUMNS_V2 SET {assignment} WHERE COLUMN_NAME = '{column}' \
             AND CD_ID = (SELECT CD_ID FROM SDS WHERE SD_ID = {storage})"
        ));
    }
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn tables_are_described_as_spark_describes_them() {
    let database = Database::with(
        "CREATE TABLE source (Id BIGINT COMMENT 'key', Day DATE, Name VARCHAR(9) DEFAULT 'x',
           c CHAR(3), s STRUCT<A: INT, b: ARRAY<DECIMAL(9,2)>>, n TIMESTAMP_NTZ)
         USING parquet PARTITIONED BY (Day) COMMENT 'hello' TBLPROPERTIES (a = 'b', password = 'z');
         CREATE TABLE bucketed (Id INT, x STRING) USING orc OPTIONS (maxRecordsPerFile 9)
         CLUSTERED BY (Id) SORTED BY (x) INTO 4 BUCKETS;
         CREATE TABLE serde (A INT, m MAP<STRING, CHAR(2)>) PARTITIONED BY (P STRING)
         CLUSTERED BY (A) INTO 3 BUCKETS STORED AS PARQUET;
         CREATE VIEW seen (One COMMENT 'first') WITH SCHEMA BINDING AS SELECT Id FROM source",
    );
    for table in ["source", "bucketed", "serde"] {
        database.assert_agrees(&format!(
            "DESC FORMATTED {table}; SHOW TBLPROPERTIES {table}"
        ));
    }
    database.assert_agrees("DESC seen; SHOW TBLPROPERTIES seen");
    let views = format!("{}\tseen\tfalse", database.name);
    assert_eq!(database.rows("SHOW VIEWS"), views);
    let statement = database.rows("SHOW CREATE TABLE bucketed");
    assert!(
        statement.contains("'maxRecordsPerFile' = '9'"),
        "{statement}"
    );
    assert!(!statement.contains("LOCATION"), "{statement}");

    let parameters = database.rows(&format!(
        "SELECT param_key, param_value FROM sys.table_params JOIN sys.tbls USING (tbl_id)
         WHERE db_name = '{}' AND tbl_name = 'bucketed' ORDER BY 1",
        database.name
    ));
    let stored = mariadb(&format!(
        "SELECT PARAM_KEY, PARAM_VALUE FROM TABLE_PARAMS WHERE TBL_ID = {} ORDER BY BINARY PARAM_KEY",
        database.column_of("TBL_ID", "bucketed")
    ));
    assert_eq!(parameters, stored);
    assert!(!database.sandbox.path("costql-warehouse").exists());
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn each_kind_of_table_gives_its_rows() {
    let files = Sandbox::new();
    files.write("text/a.txt", "id,name\n1,one\n");
    files.write("c s v/a.csv", "Id;Name\n1;one\n");
    files.write("old/P=a/a.json", r#"{"Id": 1}"#);
    let database = Database::with(&format!(
        r#"CREATE EXTERNAL TABLE lines (Id INT, Name STRING) ROW FORMAT DELIMITED
           FIELDS TERMINATED BY ',' LOCATION 'file:{root}/text'
           TBLPROPERTIES ('skip.header.line.count' = '1');
         CREATE TABLE commas (Id INT, Name CHAR(4)) USING csv
           OPTIONS (header true, sep ';', quoteAll true) LOCATION 'file:{root}/c s v';
         CREATE TABLE old (Id INT, P STRING) USING json PARTITIONED BY (P)
           LOCATION 'file:{root}/old';
         CREATE TABLE records STORED AS AVRO TBLPROPERTIES ('avro.schema.literal' =
           '{{"type": "record", "name": "r", "fields": [{{"name": "id", "type": "int"}}]}}');
         INSERT INTO records VALUES (7);
         CREATE TABLE grown USING parquet AS SELECT 1 AS id;
         ALTER TABLE grown ADD COLUMN tier INT DEFAULT 5;
         INSERT INTO grown VALUES (2, NULL), (3, 6)"#,
        root = files.path("").display()
    ));
    assert_eq!(database.rows("SELECT * FROM lines"), "1\tone");
    assert_eq!(database.rows("SELECT Name, Id FROM commas"), "one \t1");
    assert_eq!(database.rows("SELECT * FROM records"), "7");
    database.assert_agrees("SELECT * FROM grown ORDER BY id; SELECT id FROM grown WHERE tier = 5");

    // Before 2.1, Spark registered no partitions, and kept the schema in parts and in any order.
    assert_eq!(database.rows("SELECT * FROM old"), "");
    database.remove_parameters("old", "partitionProvider|schema$");
    for (key, value) in [
        ("numParts", "2"),
        ("part.0", r#"{"fields": [{"name": "P", "type": "str"#),
        ("part.1", r#"ing"}, {"name": "Id", "type": "integer"}]}"#),
    ] {
        database.set_parameter("old", &format!("spark.sql.sources.schema.{key}"), value);
    }
    assert_eq!(database.rows("SELECT * FROM old"), "1\ta");

    // Hive changes its own columns, and leaves Spark's copy as it was.
    assert_eq!(database.rows("SHOW COLUMNS IN lines"), "Id\nName");
    database.set_column("lines", "name", "TYPE_NAME = 'struct<1st part:string>'");
    assert_eq!(database.rows("SHOW COLUMNS IN lines"), "id\nname");
    assert_eq!(database.rows("SELECT name.`1st part` FROM lines"), "one");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_delta_table_has_the_columns_of_its_log() {
    let files = Sandbox::new();
    let schema = r#"{"type":"struct","fields":[
        {"name":"Id","type":"long","nullable":true,"metadata":{}}]}"#;
    let protocol = serde_json::json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}});
    let metadata = serde_json::json!({"metaData": {
        "id": "t", "format": {"provider": "parquet", "options": {}}, "schemaString": schema,
        "partitionColumns": [], "configuration": {}}});
    let log = "t/_delta_log/00000000000000000000.json";
    files.write(log, format!("{protocol}\n{metadata}\n"));
    let database = Database::with(&format!(
        "CREATE TABLE logged (other INT) USING csv OPTIONS (mergeSchema true) LOCATION 'file:{}'",
        files.path("t").display()
    ));
    database.set_parameter("logged", "spark.sql.sources.provider", "DELTA");
    let empty = r#"{"type":"struct","fields":[]}"#;
    database.set_parameter("logged", "spark.sql.sources.schema", empty);
    let script = "SHOW COLUMNS IN logged; SELECT count(Id) FROM logged VERSION AS OF 0";
    assert_eq!(database.rows(script), "Id\n0");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn views_are_bound_as_they_were_made() {
    let database = Database::with(
        "CREATE TABLE t (a INT) USING parquet;
         CREATE VIEW strict AS SELECT CAST('x' AS INT) AS x;
         CREATE VIEW by_hive AS SELECT count(*) AS n, CAST('x' AS INT) AS x FROM t;
         SET spark.sql.ansi.enabled = false;
         SET spark.sql.session.timeZone = Asia/Tokyo;
         SET spark.sql.parquet.mergeSchema = true;
         CREATE VIEW lenient (n, x, h) AS
         SELECT count(*) AS c, CAST('x' AS INT) AS i, hour(timestamp_seconds(0)) AS h FROM t;
         SET spark.sql.legacy.setopsPrecedence.enabled = true;
         CREATE VIEW legacy AS SELECT 1 AS one",
    );
    let script = format!("USE default; SELECT * FROM {}.lenient", database.name);
    assert_eq!(database.rows(&script), "0\tNULL\t9");
    let strict = database.run("SET spark.sql.ansi.enabled = false; SELECT * FROM strict");
    assert!(strict.err.contains("CAST_INVALID_INPUT"), "{}", strict.err);
    let legacy = database.run("SELECT * FROM legacy");
    assert!(legacy.err.contains("setopsPrecedence"), "{}", legacy.err);

    database.remove_parameters("by_hive", "^(view|spark)");
    database.set_column("by_hive", "n", "COLUMN_NAME = '_c0'");
    assert_eq!(database.rows("SELECT x, _c0 FROM by_hive"), "NULL\t0");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn what_cannot_be_read_is_listed_described_and_refused_by_name() {
    let cases = [
        ("acid", "transactional"),
        ("damaged", "spark.sql.sources.schema"),
        ("hbase", "HBaseStorageHandler"),
        ("ice", "Iceberg"),
        ("remote", "jdbc"),
        ("sequence", "SequenceFileInputFormat"),
        ("unions", "uniontype<int,string>"),
    ];
    let database = Database::with(
        "CREATE TABLE acid (a INT) STORED AS ORC; CREATE TABLE hbase (a INT) STORED AS TEXTFILE;
         CREATE TABLE ice (a INT) STORED AS TEXTFILE; CREATE TABLE remote (a INT) USING csv;
         CREATE TABLE sequence (a INT) STORED AS SEQUENCEFILE;
         CREATE TABLE unions (a INT) STORED AS ORC; CREATE TABLE damaged (a INT) USING csv;
         CREATE TABLE well (a INT) USING parquet",
    );
    let handler = "org.apache.hadoop.hive.hbase.HBaseStorageHandler";
    database.set_parameter("acid", "transactional", "true");
    database.set_parameter("damaged", "spark.sql.sources.schema", "{");
    database.set_parameter("hbase", "storage_handler", handler);
    database.set_parameter("ice", "table_type", "ICEBERG");
    database.set_parameter("remote", "spark.sql.sources.provider", "jdbc");
    database.set_column("unions", "a", "TYPE_NAME = 'uniontype<int,string>'");

    assert_eq!(database.rows("SHOW TABLES").lines().count(), 8);
    for (table, reason) in cases {
        for statement in [
            format!("SELECT * FROM {table}"),
            format!("INSERT INTO {table} VALUES (1)"),
            format!("TRUNCATE TABLE {table}"),
            format!("ANALYZE TABLE {table} COMPUTE STATISTICS"),
        ] {
            let output = database.run(&statement);
            assert_eq!(output.code, 1, "{statement}");
            assert!(output.err.contains(reason), "{statement}\n{}", output.err);
        }
        let description = database.rows(&format!("DESC FORMATTED {table}"));
        assert!(description.contains("Location\thdfs://"), "{description}");
    }
    assert!(database.rows("DESC unions").starts_with("a\tuniontype<"));
    database.rows("SHOW TABLE EXTENDED LIKE '*'");

    let analyzed = database.run("ANALYZE TABLES COMPUTE STATISTICS");
    assert!(
        analyzed.err.contains("Analyzed 1 table"),
        "{}",
        analyzed.err
    );
    assert!(analyzed.err.contains("Iceberg"), "{}", analyzed.err);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_table_may_have_its_own_mode_of_overwriting() {
    let database = Database::with(
        "CREATE TABLE t (a INT, p INT) USING parquet PARTITIONED BY (p)
         OPTIONS (partitionOverwriteMode 'dynamic')",
    );
    let rows = database.rows(
        "INSERT INTO t VALUES (1, 1), (2, 2); INSERT OVERWRITE t VALUES (3, 2);
         SELECT a FROM t ORDER BY a",
    );
    assert_eq!(rows, "1\n3");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn temporary_objects_and_paths_work_beside_a_metastore() {
    let database = Database::with("");
    let rows = database.rows(
        "CREATE TEMPORARY TABLE kept AS SELECT 1 AS a;
         CREATE TEMPORARY VIEW seen AS SELECT a + 1 AS b FROM kept;
         INSERT OVERWRITE DIRECTORY 'out' USING parquet SELECT b FROM seen;
         CREATE TEMPORARY VIEW files USING parquet OPTIONS (path 'out');
         SELECT * FROM parquet.`out`, files",
    );
    assert_eq!(rows, "2\t2");
    assert_eq!(database.spark.rows("SHOW TABLES"), "");
}

#[test]
#[ignore = "needs a metastore and Spark"]
fn partitions_defaults_and_databases_are_described_as_in_spark() {
    let database = Database::with(
        "CREATE TABLE t (k INT DEFAULT 7, p INT) USING parquet PARTITIONED BY (p)
         CLUSTERED BY (k) INTO 2 BUCKETS;
         ALTER TABLE t ADD PARTITION (p = 1)",
    );
    let name = &database.name;
    database.rows(&format!(
        "ALTER DATABASE {name} SET DBPROPERTIES (a = 'x', b = 'y')"
    ));
    database.assert_agrees(&format!("DESC DATABASE EXTENDED {name}"));

    let storage = |rows: String| -> Vec<String> {
        let lines = rows
            .lines()
            .skip_while(|line| !line.starts_with("# Storage"));
        let lines = lines.take_while(|line| !line.trim().is_empty());
        lines
            .map(|line| line.split_whitespace().collect())
            .collect()
    };
    let partition = "DESC FORMATTED t PARTITION (p = 1)";
    assert_eq!(
        storage(database.rows(partition)),
        storage(database.spark.rows(partition))
    );

    let described = database.rows("DESC EXTENDED t AS JSON");
    let described: serde_json::Value = serde_json::from_str(&described).unwrap();
    assert_eq!(described["columns"][0]["default"], "7");
}

#[test]
#[ignore = "needs a metastore and Spark"]
fn an_insert_follows_the_options_of_sparks_table() {
    let database = Database::with(
        "CREATE TABLE t (a BIGINT) USING parquet OPTIONS (compression 'zstd', maxRecordsPerFile 2)",
    );
    database.rows("INSERT INTO t SELECT * FROM range(5)");
    let files = database.spark.rows(
        "REFRESH TABLE t;
         SELECT count(DISTINCT f), every(f LIKE '%.zstd.parquet'), sum(a)
         FROM (SELECT a, input_file_name() AS f FROM t)",
    );
    assert_eq!(files, "3\ttrue\t10");
}
