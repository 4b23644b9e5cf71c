//! Statistics in a Hive metastore, beside Spark: those that we read, those that we write, and those
//! that must stay in the local warehouse.

mod local;
mod reading;
mod writing;

use std::process::Command;

use serde_json::Value;

use crate::harness::{Output, Sandbox};
use crate::servers::{Spark, mariadb, metastore, unique_name};

const HISTOGRAMS: &str = "SET spark.sql.statistics.histogram.enabled = true";

/// A database of the shared metastore, with a local warehouse beside it.
struct Database {
    name: String,
    spark: Spark,
    sandbox: Sandbox,
    /// Where costql finds the metastore.
    uri: String,
}

impl Database {
    /// Has Spark create a database, and run a script in it.
    fn with(script: &str) -> Database {
        let name = unique_name("stats");
        let spark = Spark::connect();
        spark.run(&format!("CREATE DATABASE {name}; USE {name}; {script}"));
        Database {
            name,
            spark,
            sandbox: Sandbox::new(),
            uri: metastore(),
        }
    }

    /// Runs a script that must succeed.
    #[track_caller]
    fn run(&self, script: &str) -> Output {
        let setting = format!("hive.metastore.uris={}", self.uri);
        let flags = ["--format", "raw", "-c", &setting, "--database", &self.name];
        let mut command = self.sandbox.command(&flags);
        // Spark's folders belong to the user who runs the tests.
        let user = Output::from(Command::new("whoami").output().unwrap()).out;
        command
            .env("HADOOP_USER_NAME", user.trim())
            .args(["-e", script]);
        let output = Output::from(command.output().unwrap());
        assert_eq!(output.code, 0, "{script}\n{}", output.err);
        output
    }

    #[track_caller]
    fn rows(&self, script: &str) -> String {
        self.run(script).out.trim_end().to_owned()
    }

    /// The `statistics` of SHOW STATISTICS, with all columns.
    #[track_caller]
    fn shown(&self, table: &str) -> Value {
        let text = self.rows(&format!("SHOW STATISTICS {table} FOR ALL COLUMNS AS JSON"));
        serde_json::from_str::<Value>(&text).unwrap()["statistics"].take()
    }

    /// The rows that costql's planner expects of a query, and the source of that estimate.
    #[track_caller]
    fn estimate(&self, query: &str) -> (f64, String) {
        let text = self.rows(&format!("SET cbo = on; EXPLAIN FORMAT JSON {query}"));
        let plan = &serde_json::from_str::<Value>(&text).unwrap()["plan"];
        let source = plan["estimate_source"].as_str().unwrap().to_owned();
        (plan["estimated_rows"].as_f64().unwrap(), source)
    }

    /// The SQL for a table's `TBL_ID`.
    fn id_of(&self, table: &str) -> String {
        let name = &self.name;
        format!(
            "(SELECT TBL_ID FROM TBLS JOIN DBS USING (DB_ID) \
             WHERE NAME = '{name}' AND TBL_NAME = '{table}')"
        )
    }

    /// Spark's keys of a table without their prefix, as lines of `key=value`.
    fn spark_keys(&self, table: &str) -> String {
        mariadb(&format!(
            "SELECT concat(substr(PARAM_KEY, 22), '=', PARAM_VALUE) FROM TABLE_PARAMS \
             WHERE TBL_ID = {} AND PARAM_KEY LIKE 'spark.sql.statistics.%' ORDER BY PARAM_KEY",
            self.id_of(table)
        ))
    }

    fn set_parameters(&self, table: &str, parameters: &[(&str, &str)]) {
        let id = self.id_of(table);
        for (key, value) in parameters {
            mariadb(&format!(
                "REPLACE INTO TABLE_PARAMS (TBL_ID, PARAM_KEY, PARAM_VALUE) \
                 VALUES ({id}, '{key}', '{value}')"
            ));
        }
    }

    /// Whether a text is anywhere in the bytes of the local warehouse's SQLite file.
    fn has_locally(&self, text: &str) -> bool {
        let files = self.sandbox.files("");
        let file = files.iter().find(|file| file.ends_with("metastore.sqlite"));
        let bytes = std::fs::read(self.sandbox.path(file.unwrap())).unwrap();
        bytes
            .windows(text.len())
            .any(|part| part == text.as_bytes())
    }
}
