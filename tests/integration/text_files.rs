//! CSV, JSON and Hive's text, as other tools write them and as costql does.

mod codecs;
mod csv;
mod json;
mod round_trip;
mod serdes;

use crate::harness::Sandbox;

/// A statement that makes the view `t` over a file. `columns` and `options` may be empty.
fn view(name: &str, columns: &str, options: &str) -> String {
    let format = name.split('.').nth(1).unwrap();
    let columns = if columns.is_empty() {
        String::new()
    } else {
        format!("({columns})")
    };
    let options = if options.is_empty() {
        String::new()
    } else {
        format!(", {options}")
    };
    format!(
        "CREATE OR REPLACE TEMP VIEW t {columns} USING {format} OPTIONS (path '{name}'{options});"
    )
}

/// A file in a sandbox, and the statement that reads it as `t`.
struct Table {
    sandbox: Sandbox,
    view: String,
}

impl Table {
    fn new(name: &str, contents: impl AsRef<[u8]>, columns: &str, options: &str) -> Table {
        let sandbox = Sandbox::new();
        sandbox.write(name, contents);
        Table {
            sandbox,
            view: view(name, columns, options),
        }
    }

    /// A query's rows, with `|` between the cells.
    fn query(&self, query: &str) -> String {
        self.sandbox
            .sql(&format!("{} {query}", self.view))
            .replace('\t', "|")
    }

    fn rows(&self) -> String {
        self.query("FROM t")
    }

    fn types(&self) -> String {
        self.query("SELECT typeof(struct(*)) FROM t LIMIT 1")
    }

    #[track_caller]
    fn assert_refused(&self, parts: &[&str]) {
        let error = self.sandbox.error(&format!("{} FROM t", self.view));
        assert!(parts.iter().all(|part| error.contains(part)), "{error}");
    }
}
