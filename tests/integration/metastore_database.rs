//! A database of the Hive metastore that a test changes with both engines.

use std::process::Command;

use crate::harness::{Output, Sandbox};
use crate::servers::{Spark, mariadb, metastore, unique_name};

/// A new database in the metastore, and both engines in it.
pub struct Shared {
    pub sandbox: Sandbox,
    pub spark: Spark,
    pub database: String,
}

impl Shared {
    /// Its folder is in HDFS.
    pub fn new() -> Shared {
        Shared::at(|_| String::new())
    }

    pub fn local() -> Shared {
        Shared::at(|sandbox| format!("LOCATION 'file:{}'", sandbox.path("db").display()))
    }

    fn at(location: impl FnOnce(&Sandbox) -> String) -> Shared {
        let shared = Shared {
            sandbox: Sandbox::new(),
            spark: Spark::connect(),
            database: unique_name("ddl"),
        };
        let database = &shared.database;
        let creation = format!("CREATE DATABASE {database} {}", location(&shared.sandbox));
        let output = Output::from(shared.command(&["-e", &creation]).output().unwrap());
        assert_eq!(output.code, 0, "{}", output.err);
        shared.spark.run(&format!("USE {database}"));
        shared
    }

    /// The program, in the name of the user who started the servers.
    pub fn command(&self, flags: &[&str]) -> Command {
        let user = Output::from(Command::new("id").arg("-un").output().unwrap()).out;
        let setting = format!("hive.metastore.uris={}", metastore());
        let mut command = self
            .sandbox
            .command(&["--conf", &setting, "--format", "raw"]);
        command.env("HADOOP_USER_NAME", user.trim()).args(flags);
        command
    }

    pub fn run(&self, script: &str) -> Output {
        let script = format!("USE {}; {script}", self.database);
        self.command(&["-e", &script]).output().unwrap().into()
    }

    #[track_caller]
    pub fn sql(&self, script: &str) -> String {
        self.run(script).rows()
    }

    #[track_caller]
    pub fn assert_refused(&self, script: &str, part: &str) {
        let output = self.run(script);
        assert!(
            output.code != 0 && output.err.contains(part),
            "{script}: {}",
            output.err
        );
    }

    #[track_caller]
    pub fn assert_both(&self, query: &str, rows: &str) {
        assert_eq!(self.sql(query), rows, "costql");
        assert_eq!(self.spark.rows(query), rows, "Spark");
    }

    /// What MariaDB holds of the database's tables, without names, times and figures that vary.
    pub fn records(&self) -> Vec<String> {
        const PARTS: [(&str, &str); 7] = [
            (
                "TBL_TYPE, VIEW_EXPANDED_TEXT, INPUT_FORMAT, OUTPUT_FORMAT, LOCATION, NUM_BUCKETS, SLIB",
                "JOIN SDS USING (SD_ID) JOIN SERDES USING (SERDE_ID)",
            ),
            ("PARAM_KEY, PARAM_VALUE", "JOIN TABLE_PARAMS USING (TBL_ID)"),
            (
                "PARAM_KEY, PARAM_VALUE",
                "JOIN SDS USING (SD_ID) JOIN SERDE_PARAMS USING (SERDE_ID)",
            ),
            (
                "INTEGER_IDX, COLUMN_NAME, TYPE_NAME, COMMENT",
                "JOIN SDS USING (SD_ID) JOIN COLUMNS_V2 USING (CD_ID)",
            ),
            (
                "INTEGER_IDX, PKEY_NAME, PKEY_TYPE",
                "JOIN PARTITION_KEYS USING (TBL_ID)",
            ),
            ("BUCKET_COL_NAME", "JOIN BUCKETING_COLS USING (SD_ID)"),
            (
                "PART_NAME, LOCATION, INPUT_FORMAT",
                "JOIN PARTITIONS p USING (TBL_ID) JOIN SDS s ON s.SD_ID = p.SD_ID",
            ),
        ];
        const VARYING: [&str; 7] = [
            "transient_lastDdlTime",
            "numFiles",
            "totalSize",
            "view.sqlConfig",
            // Spark adds this to a Hive table that it alters, and reads it only for a data source's.
            "o\tspark.sql.partitionProvider",
            "h\tspark.sql.partitionProvider",
            "COLUMN_STATS_ACCURATE",
        ];
        let database = &self.database;
        let queries = PARTS.map(|(columns, joins)| {
            format!(
                "SELECT TBL_NAME, {columns} FROM TBLS t {joins}
                 WHERE DB_ID = (SELECT DB_ID FROM DBS WHERE NAME = '{database}');"
            )
        });
        let text = mariadb(&queries.concat()).replace(database, "db");
        let lines = text
            .lines()
            .filter(|line| !VARYING.iter().any(|key| line.contains(key)));
        let mut lines: Vec<_> = lines.map(with_sorted_json).collect();
        lines.sort();
        lines
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let script = format!("DROP DATABASE IF EXISTS {} CASCADE", self.database);
        _ = self.spark.try_rows(&script);
    }
}

/// A line whose last cell may be JSON, with the keys of that in one order.
fn with_sorted_json(line: &str) -> String {
    let (start, last) = line.rsplit_once('\t').unwrap();
    let Ok(mut json) = serde_json::from_str::<serde_json::Value>(last) else {
        return line.to_owned();
    };
    json.sort_all_objects();
    format!("{start}\t{json}")
}
