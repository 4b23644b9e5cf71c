//! A mock of Unity Catalog for one test, with the catalog `main` and its schema `shop`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use reqwest::Method;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::harness::{ROOT, Sandbox};

const API: &str = "/api/2.1/unity-catalog";
/// The statements by which the principal `ann` comes to read `main.shop.orders`.
pub const GRANTS: &str = "GRANT USE CATALOG ON CATALOG main TO ann;
    GRANT USE SCHEMA ON SCHEMA main.shop TO ann; GRANT SELECT ON main.shop.orders TO ann";

pub struct Mock {
    process: Child,
    runtime: Runtime,
    pub url: String,
    /// The S3 endpoint that admits only vended credentials.
    pub gate: String,
}

impl Mock {
    /// One that has no catalog yet.
    pub fn empty(flags: &[&str]) -> Mock {
        let mut process = Command::new("python3")
            .args(["-B", &format!("{ROOT}/tests/servers/unity.py")])
            .args(flags)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Mock {
            url: lines.next().unwrap().unwrap(),
            gate: lines.next().unwrap().unwrap(),
            runtime: Runtime::new().unwrap(),
            process,
        }
    }

    pub fn open_source() -> Mock {
        Mock::empty(&[]).with_shop()
    }

    pub fn databricks() -> Mock {
        Mock::empty(&["--databricks"]).with_shop()
    }

    fn with_shop(self) -> Mock {
        self.create("catalogs", json!({ "name": "main" }));
        self.create("schemas", json!({ "catalog_name": "main", "name": "shop" }));
        self
    }

    fn request(&self, method: Method, path: &str, body: Value) -> Value {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let request = client
            .request(method, format!("{}{path}", self.url))
            .bearer_auth("pass-of-admin")
            .body(body.to_string());
        let text = self.runtime.block_on(async {
            let response = request.send().await.unwrap();
            response.error_for_status().unwrap().text().await.unwrap()
        });
        serde_json::from_str(&text).unwrap()
    }

    pub fn create(&self, collection: &str, object: Value) {
        self.request(Method::POST, &format!("{API}/{collection}"), object);
    }

    /// Adds an external Parquet table to `main.shop`, or what `fields` make of that. `columns` are
    /// such as `id bigint; day date PARTITION`.
    pub fn add_table(&self, name: &str, columns: &str, location: &str, fields: Value) {
        let column = |(position, text): (usize, &str)| {
            let (name, data_type) = text.split_once(' ').unwrap();
            json!({
                "name": name,
                "type_text": data_type.trim_end_matches(" PARTITION"),
                "position": position,
                "partition_index": data_type.ends_with(" PARTITION").then_some(0),
            })
        };
        let columns = columns.split_terminator("; ").enumerate().map(column);
        let mut table = json!({
            "catalog_name": "main",
            "schema_name": "shop",
            "name": name,
            "table_type": "EXTERNAL",
            "data_source_format": "PARQUET",
            "storage_location": location,
            "columns": columns.collect::<Vec<_>>(),
        });
        for (field, value) in fields.as_object().unwrap() {
            table[field] = value.clone();
        }
        self.create("tables", table);
    }

    pub fn add_orders(&self, location: &str, fields: Value) {
        self.add_table("orders", ORDERS, location, fields);
    }

    pub fn add_view(&self, name: &str, columns: &str, query: &str) {
        let fields = json!({
            "table_type": "VIEW",
            "view_definition": query,
            "data_source_format": null,
            "storage_location": null,
        });
        self.add_table(name, columns, "", fields);
    }

    /// Changes the mock's `Options`.
    pub fn set(&self, options: Value) {
        self.request(Method::PATCH, "/mock", options);
    }

    pub fn report(&self) -> Value {
        self.request(Method::GET, "/mock", json!({}))
    }

    /// How many requests so far had this text in their method and path.
    pub fn count(&self, text: &str) -> usize {
        let report = self.report();
        let requests = report["requests"].as_array().unwrap().iter();
        requests
            .filter(|request| request.as_str().unwrap().contains(text))
            .count()
    }

    /// A script that runs with a principal's token.
    pub fn as_user(&self, user: &str, script: &str) -> String {
        format!(
            "SET spark.sql.catalog.main = io.unitycatalog.spark.UCSingleCatalog;
            SET spark.sql.catalog.main.uri = {}; {}; {script}",
            self.url,
            switch_to(user)
        )
    }

    pub fn as_admin(&self, script: &str) -> String {
        self.as_user("admin", script)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

pub fn switch_to(user: &str) -> String {
    format!("SET spark.sql.catalog.main.token = pass-of-{user}")
}

pub const ORDERS: &str = "id bigint; note string; region int PARTITION";

/// Writes 1,000 rows with the columns [`ORDERS`], and returns their location.
pub fn write_orders(sandbox: &Sandbox, format: &str) -> String {
    let script = format!(
        "CREATE TABLE t USING {format} PARTITIONED BY (region) LOCATION '{format}' AS
        SELECT id, concat('private ', id % 3) AS note, int(id % 4) AS region FROM range(1000)"
    );
    let output = sandbox.run(&["--warehouse", ":memory:"], script);
    assert_eq!(output.code, 0, "{}", output.err);
    format!("file://{}", sandbox.path(format).display())
}
