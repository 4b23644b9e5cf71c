//! Unity Catalog, as the mock in `tests/servers/unity.py` plays it. This file has its definitions.

mod across_catalogs;
mod clouds;
mod connection;
mod mock;
mod privileges;

use std::process::Command;

use serde_json::json;

use self::mock::{Mock, ORDERS, write_orders};
use crate::delta::fixtures;
use crate::harness::{Output, ROOT, Sandbox};

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn the_official_client_accepts_the_mock() {
    let mock = Mock::empty(&[]);
    let mut check = Command::new(std::env::var("COSTQL_TEST_PYTHON").unwrap());
    check.args([&format!("{ROOT}/tests/servers/unity_check.py"), &mock.url]);
    let output = Output::from(check.output().unwrap());
    assert_eq!(output.code, 0, "{}", output.err);
}

#[test]
fn each_format_is_listed_and_read_without_a_local_write() {
    let sandbox = Sandbox::new();
    let formats = ["avro", "csv", "json", "orc", "parquet"];
    let locations = formats.map(|format| write_orders(&sandbox, format));
    for mock in [Mock::open_source(), Mock::databricks()] {
        let mut script = "SHOW SCHEMAS IN main; USE main.shop; SHOW TABLES;".to_owned();
        let mut listed = "shop\n".to_owned();
        for (format, location) in formats.iter().zip(&locations) {
            let fields = json!({ "data_source_format": format.to_uppercase() });
            mock.add_table(format, ORDERS, location, fields);
            script += &format!("SELECT sum(id), max(note) FROM {format} WHERE region = 1;");
            listed += &format!("shop\t{format}\tfalse\n");
        }
        let rows = ["124750\tprivate 2"; 5].join("\n");
        assert_eq!(sandbox.sql(&mock.as_admin(&script)), listed + &rows);
    }
    assert!(!sandbox.path("costql-warehouse").exists());
}

#[test]
fn definitions_follow_the_servers_records() {
    let sandbox = Sandbox::new();
    let mock = Mock::open_source();
    let run = |script: &str| sandbox.sql(&mock.as_admin(&format!("USE main.shop; {script}")));
    let folder = |name: &str| format!("file://{}", sandbox.path(name).display());

    // The columns are out of order, and their types come in each form.
    sandbox.write("a b/day=2024-01-31/0.csv", "code;price\nx;1.50\n");
    let columns = json!([
        { "name": "price", "position": 2, "type_json": "\"decimal(5,2)\"", "type_text": "decimal" },
        { "name": "day", "position": 0, "type_text": "date", "type_json": "{}", "partition_index": 0 },
        { "name": "code", "position": 1, "comment": "Why", "type_text": "varchar(3)", "type_json":
            r#"{"name": "code", "type": "string", "nullable": true, "metadata": {}}"# },
    ]);
    let properties = json!({ "header": "true", "option.sep": ";", "team": "sales" });
    let fields = json!({
        "data_source_format": "CSV", "columns": columns, "properties": properties,
        "table_type": "MANAGED", "owner": "bo",
    });
    mock.add_table(
        "Price-List?",
        "",
        &folder("a b").replace(' ', "%20"),
        fields,
    );
    assert_eq!(run("FROM `price-list?`"), "x\t1.50\t2024-01-31");
    let described = run("DESC FORMATTED `price-list?`");
    for part in [
        "code\tvarchar(3)\tWhy",
        "MANAGED",
        "Owner\tbo",
        "team=sales",
    ] {
        assert!(described.contains(part), "{described}");
    }

    sandbox.write("lines/0.txt", "a,b\n");
    let fields = json!({ "data_source_format": "TEXT" });
    mock.add_table("lines", "value string", &folder("lines"), fields);
    assert_eq!(run("FROM lines"), "a,b");

    // A Delta table's columns are its log's, even if the server has none.
    let history = format!("{}/history", fixtures());
    let fields = json!({ "data_source_format": "DELTA" });
    mock.add_table("history", "", &history, fields);
    assert_eq!(run("SELECT sum(id) FROM history VERSION AS OF 1"), "15");

    let query = "SELECT id, upper(name) FROM history VERSION AS OF 0";
    mock.add_view("early", "id bigint; shout string", query);
    assert_eq!(run("SHOW VIEWS"), "shop\tearly\tfalse");
    let join = "CREATE TABLE history AS SELECT 2 AS id;
        SELECT shout FROM main.shop.early JOIN history USING (id)";
    assert_eq!(sandbox.sql(&mock.as_admin(join)), "ROW 2");

    for missing in ["shop.nothing", "nothing.lines", "shop.`../x`", "shop.`%`"] {
        let script = mock.as_admin(&format!("FROM main.{missing}"));
        sandbox.assert_error_starts_with(&script, "[TABLE_OR_VIEW_NOT_FOUND]");
    }
}

#[test]
fn what_cannot_be_read_rightly_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let mock = Mock::open_source();
    let location = write_orders(&sandbox, "parquet");
    let masked = json!([{ "name": "id", "type_text": "bigint", "mask": { "function_name": "f" } }]);
    let coordinated = json!({ "delta.feature.catalogManaged": "supported" });
    let cases = [
        (
            json!({ "row_filter": { "function_name": "f" } }),
            "row filter",
        ),
        (json!({ "columns": masked }), "column mask on `id`"),
        (json!({ "data_source_format": "ICEBERG" }), "Iceberg"),
        (json!({ "table_type": "FOREIGN" }), "foreign table"),
        (json!({ "table_type": "METRIC_VIEW" }), "metric view"),
        (
            json!({ "data_source_format": "DELTASHARING" }),
            "DELTASHARING",
        ),
        (json!({ "properties": coordinated }), "commits"),
        (json!({ "browse_only": true }), "lacks SELECT"),
    ];
    for (index, (fields, reason)) in cases.into_iter().enumerate() {
        mock.add_table(&format!("t{index}"), ORDERS, &location, fields);
        let script = mock.as_admin(&format!("SELECT count(*) FROM main.shop.t{index}"));
        sandbox.assert_error_contains(&script, reason);
    }
    let listed = sandbox.sql(&mock.as_admin("SHOW TABLES IN main.shop"));
    assert_eq!(listed.lines().count(), 8);
}

#[test]
fn changes_are_refused_and_analyze_keeps_its_figures_here() {
    let sandbox = Sandbox::new();
    let mock = Mock::open_source();
    let properties = json!({
        "spark.sql.statistics.totalSize": "5000",
        "spark.sql.statistics.numRows": "777",
    });
    let location = write_orders(&sandbox, "parquet");
    mock.add_orders(&location, json!({ "properties": properties }));
    mock.add_table(
        "iceberg",
        ORDERS,
        &location,
        json!({ "data_source_format": "ICEBERG" }),
    );
    let files = sandbox.files("parquet");

    let changes = [
        "INSERT INTO main.shop.orders VALUES (1, 'a', 1)",
        "CREATE TABLE main.shop.copy AS SELECT 1 AS a",
        "CREATE VIEW main.shop.one AS SELECT 1 AS a",
        "CREATE SCHEMA main.more",
        "ALTER TABLE main.shop.orders SET TBLPROPERTIES (a = 'b')",
        "TRUNCATE TABLE main.shop.orders",
        "DROP TABLE main.shop.orders",
        "DROP SCHEMA main.shop CASCADE",
    ];
    let changes = changes.map(str::to_owned);
    for error in sandbox.transcript_after("raw", &mock.as_admin("SELECT 1"), &changes) {
        assert!(error.contains("only reads"), "{error}");
    }
    assert_eq!(sandbox.files("parquet"), files);

    let rows = || {
        let shown = sandbox.documents(&mock.as_admin("SHOW STATISTICS main.shop.orders AS JSON"));
        shown[0]["statistics"]["num_rows"].clone()
    };
    assert_eq!(rows(), 777);
    let analyze = mock.as_admin("ANALYZE TABLES IN main.shop COMPUTE STATISTICS FOR ALL COLUMNS");
    let output = sandbox.run(&[], analyze);
    assert_eq!(output.code, 0, "{}", output.err);
    assert!(output.err.contains("local"), "{}", output.err);
    assert!(output.err.contains("Iceberg"), "{}", output.err);
    assert_eq!(rows(), 1000);
    assert_eq!(mock.count("PATCH") + mock.count("DELETE"), 0);
}

#[test]
fn no_write_by_path_reaches_a_tables_folder() {
    let sandbox = Sandbox::new();
    let mock = Mock::open_source();
    mock.add_orders(&write_orders(&sandbox, "parquet"), json!({}));
    let files = sandbox.files("parquet");
    let overwrite = |folder| format!("INSERT OVERWRITE DIRECTORY '{folder}' USING csv SELECT 1");

    let writes = [
        overwrite("parquet"),
        overwrite("other/../parquet/region=1"),
        "DESC main.shop.orders; EXPORT STATISTICS FROM default TO 'parquet/a.json'".to_owned(),
    ];
    for write in writes {
        sandbox.assert_error_contains(&mock.as_admin(&write), "location of main.shop.orders");
    }
    assert_eq!(sandbox.files("parquet"), files);

    sandbox.sql(&mock.as_admin(&overwrite("parquet2")));
    sandbox.sql(&mock.as_user("ann", &overwrite("parquet2")));
    let half_given = "SET spark.sql.catalog.ice = org.apache.iceberg.spark.SparkCatalog";
    sandbox.sql(&format!("{half_given}; {}", overwrite("parquet2")));
    mock.set(json!({ "busy_requests": 99 }));
    sandbox.assert_error_contains(&mock.as_admin(&overwrite("parquet")), "not known whether");
}

#[test]
fn a_server_may_leave_out_what_the_specification_lets_it() {
    let sandbox = Sandbox::new();
    let mock = Mock::open_source();
    sandbox.write("prices/0.csv", "7,1.50\n");
    let local = format!("file://{}", sandbox.path("prices").display());
    let columns = json!([
        { "name": "id", "type_name": "LONG" },
        { "name": "price", "type_name": "DECIMAL", "type_precision": 5, "type_scale": 2 },
    ]);
    let mut fields = json!({ "data_source_format": "CSV", "columns": columns });
    mock.add_table("prices", "", &local, fields.clone());
    mock.add_table("remote", "", "s3://bucket/prices", fields.clone());
    fields["table_id"] = json!(null);
    mock.add_table("no_id", "", &local, fields);
    sandbox.assert_error_contains(&mock.as_admin("FROM main.shop.no_id"), "gives no id");

    let empty = json!({ "aws_temp_credentials": {}, "gcp_oauth_token": { "oauth_token": null } });
    mock.set(json!({ "vend_answer": [200, empty] }));
    let prices = mock.as_admin("FROM main.shop.prices");
    assert_eq!(sandbox.sql(&prices), "7\t1.50");
    sandbox
        .sql(&mock.as_admin("ANALYZE TABLE main.shop.prices COMPUTE STATISTICS FOR ALL COLUMNS"));

    // A failure does not show that the token has SELECT, so the local figures stay hidden.
    let statistics = mock.as_admin("SHOW STATISTICS main.shop.prices FOR ALL COLUMNS AS JSON");
    mock.set(json!({ "vend_answer": [404, { "detail": "Not here" }] }));
    sandbox.assert_error_contains(&statistics, "404");
    mock.set(json!({ "vend_answer": [400, { "error": { "message": "Only clouds" } }] }));
    sandbox.assert_error_contains(&statistics, "Only clouds");
    let remote = mock.as_admin("SHOW STATISTICS main.shop.remote AS JSON");
    sandbox.assert_error_contains(&remote, "Only clouds");
}
