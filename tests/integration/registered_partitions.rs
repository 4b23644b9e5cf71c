//! The registered partitions of a metastore's tables: which files they have, and that a statement
//! asks only for those that it needs.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use itertools::Itertools;
use regex::Regex;

use crate::harness::{PLANNERS, Sandbox};
use crate::servers::{Spark, mariadb, metastore, unique_name};
use crate::workers::Workers;

/// Stands between the shell and the metastore, and keeps all that the shell sends.
struct Proxy {
    uri: String,
    sent: Arc<Mutex<Vec<u8>>>,
}

impl Proxy {
    fn start() -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Proxy {
            uri: format!("thrift://{}", listener.local_addr().unwrap()),
            sent: Arc::default(),
        };
        let sent = proxy.sent.clone();
        std::thread::spawn(move || {
            for client in listener.incoming() {
                let sent = sent.clone();
                std::thread::spawn(move || relay(client.unwrap(), &sent));
            }
        });
        proxy
    }

    /// What was sent since the last call.
    fn take_sent(&self) -> String {
        let sent = std::mem::take(&mut *self.sent.lock().unwrap());
        String::from_utf8_lossy(&sent).into_owned()
    }
}

fn relay(mut client: TcpStream, sent: &Mutex<Vec<u8>>) {
    let mut server = TcpStream::connect(metastore().trim_start_matches("thrift://")).unwrap();
    server.set_nodelay(true).unwrap();
    client.set_nodelay(true).unwrap();
    let mut answers = server.try_clone().unwrap();
    let mut to_client = client.try_clone().unwrap();
    std::thread::spawn(move || std::io::copy(&mut answers, &mut to_client));

    let mut buffer = [0; 4096];
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        sent.lock().unwrap().extend(&buffer[..length]);
        server.write_all(&buffer[..length]).unwrap();
    }
    _ = server.shutdown(Shutdown::Both);
}

/// A database of the metastore whose tables lie in a sandbox.
struct Lake {
    sandbox: Sandbox,
    database: String,
    proxy: Proxy,
}

impl Lake {
    fn new() -> Lake {
        let lake = Lake {
            sandbox: Sandbox::new(),
            database: unique_name("partitions"),
            proxy: Proxy::start(),
        };
        let database = &lake.database;
        let folder = lake.uri("lake");
        Spark::connect().run(&format!("CREATE DATABASE {database} LOCATION '{folder}'"));
        lake
    }

    /// With a table `sale` of the days 1 to 9. Day `d` has the ids from `100 * d` on, `d` of them.
    fn with_sales() -> Lake {
        let lake = Lake::new();
        for day in 1..=9 {
            let rows = (0..day).map(|row| format!("{}\n", 100 * day + row));
            lake.sandbox.write(
                &format!("lake/sale/day={day}/rows.csv"),
                rows.format("").to_string(),
            );
        }
        lake.spark(&format!(
            "CREATE TABLE sale (id INT, day INT) USING csv PARTITIONED BY (day) LOCATION '{}';
             ALTER TABLE sale ADD {}",
            lake.uri("lake/sale"),
            (1..=9)
                .map(|day| format!("PARTITION (day = {day})"))
                .join(" ")
        ));
        lake
    }

    fn uri(&self, path: &str) -> String {
        format!("file:{}", self.sandbox.path(path).display())
    }

    #[track_caller]
    fn spark(&self, script: &str) -> String {
        Spark::connect().rows(&format!("USE {}; {script}", self.database))
    }

    fn run(&self, script: &str) -> crate::harness::Output {
        let setting = format!("spark.hadoop.hive.metastore.uris={}", self.proxy.uri);
        let script = format!("USE {}; {script}", self.database);
        self.sandbox
            .run(&["--format", "raw", "--conf", &setting], script)
    }

    #[track_caller]
    fn sql(&self, script: &str) -> String {
        self.run(script).rows()
    }

    #[track_caller]
    fn assert_error_contains(&self, script: &str, part: &str) {
        let output = self.run(script);
        assert!(
            output.code != 0 && output.err.contains(part),
            "{}",
            output.err
        );
    }

    /// The output of a script, and the days whose records it asked for, each as often as it did.
    #[track_caller]
    fn with_asked_days(&self, script: &str) -> (String, String) {
        self.proxy.take_sent();
        let output = self.sql(script);
        let sent = self.proxy.take_sent();
        // The one call for Hive's column statistics names partitions, but fetches none.
        let statistics_call = Regex::new("(?s)get_aggr_stats_for.*?(get_|$)").unwrap();
        let sent = statistics_call.replace_all(&sent, "$1");
        let name = Regex::new("day=([0-9])").unwrap();
        let days = name.captures_iter(&sent).map(|found| found[1].to_owned());
        (output, days.sorted().join(""))
    }
}

impl Drop for Lake {
    fn drop(&mut self) {
        _ = Spark::connect().try_rows(&format!("DROP DATABASE {} CASCADE", self.database));
    }
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_query_asks_only_for_the_partitions_that_it_needs() {
    let lake = Lake::with_sales();
    let cases = [
        ("SELECT sum(id) FROM sale WHERE day = 2", "401", "2"),
        (
            "SELECT count(*) FROM sale WHERE day % 4 = 1 AND id > 100",
            "14",
            "159",
        ),
        ("SELECT count(*) FROM sale WHERE day = 77", "0", ""),
        ("SELECT count(*) FROM sale WHERE 1 = 0", "0", ""),
        ("SELECT count(*) FROM sale", "45", "123456789"),
        (
            "SELECT count(*) FROM sale WHERE (day = 1 AND id = 100) OR (day = 3 AND id > 300)",
            "3",
            "13",
        ),
        (
            "CREATE TEMP VIEW late AS SELECT * FROM sale WHERE day > 5;
             SELECT count(*) FROM late WHERE day < 8",
            "13",
            "67",
        ),
        (
            "WITH totals AS (SELECT day, sum(id * 1D) AS total FROM sale GROUP BY day)
             SELECT b.total - a.total FROM totals a, totals b WHERE a.day = 1 AND b.day = 2",
            "301.0",
            "12",
        ),
        (
            "SELECT count(*) FROM sale a JOIN sale b ON a.day = b.day WHERE a.day = 3",
            "9",
            "3",
        ),
        (
            "SELECT count(*) FROM sale WHERE day IN (4, 5)
             AND id > (SELECT max(id) FROM sale WHERE day = 4)",
            "5",
            "45",
        ),
        (
            "SELECT count(*) FROM sale WHERE day = 2
             AND id + 100 IN (SELECT id FROM sale WHERE day = 3)",
            "2",
            "23",
        ),
    ];
    for planner in PLANNERS {
        for (query, rows, days) in cases {
            let (output, asked) = lake.with_asked_days(&format!("{planner}; {query}"));
            assert_eq!(output.lines().last(), Some(rows), "{planner}; {query}");
            assert_eq!(asked, days, "{planner}; {query}");
        }
    }

    let (plan, asked) = lake.with_asked_days("EXPLAIN SELECT * FROM sale WHERE day >= 8");
    assert!(plan.contains("Partitions: 2 of 9, Files: 2"), "{plan}");
    assert_eq!(asked, "89");

    // The query is planned twice, for the shell and for the workers.
    let workers = Workers::start(2);
    let query = "SELECT sum(id) FROM sale WHERE day < 3";
    let (output, asked) = lake.with_asked_days(&format!("{}; {query}", workers.setup()));
    assert_eq!(output.lines().last(), Some("501"));
    assert_eq!(asked, "12");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn other_statements_ask_for_no_more_than_they_need() {
    let lake = Lake::with_sales();
    lake.sql("ANALYZE TABLE sale COMPUTE STATISTICS FOR ALL COLUMNS");
    let cases = [
        ("SHOW PARTITIONS sale", ""),
        ("SHOW CREATE TABLE sale", ""),
        ("DESCRIBE FORMATTED sale", ""),
        ("SHOW STATISTICS FROM sale AS JSON", ""),
        ("DESCRIBE SELECT * FROM sale", ""),
        ("CREATE TEMP VIEW v AS SELECT * FROM sale", ""),
        ("DESCRIBE sale PARTITION (day = 4)", "4"),
        (
            "ANALYZE TABLE sale PARTITION (day = 5) COMPUTE STATISTICS",
            "5",
        ),
        ("INSERT INTO sale PARTITION (day = 6) VALUES (606)", "6"),
        (
            "INSERT OVERWRITE sale PARTITION (day = 1) SELECT id FROM sale WHERE day = 2",
            "12",
        ),
        ("ALTER TABLE sale DROP PARTITION (day = 9)", "9"),
        ("ALTER TABLE sale SET TBLPROPERTIES ('a' = 'b')", ""),
    ];
    for (statement, days) in cases {
        // A change asks again, in its transaction.
        let (_, asked) = lake.with_asked_days(statement);
        assert_eq!(asked.chars().dedup().join(""), days, "{statement}");
    }
    let counts =
        "SELECT day, count(*) FROM sale WHERE day IN (1, 6, 8, 9) GROUP BY day ORDER BY day";
    assert_eq!(lake.spark(counts), "1\t2\n6\t7\n8\t8");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_part_of_a_table_is_estimated_from_the_sample_of_the_whole() {
    let lake = Lake::with_sales();
    lake.sql("ANALYZE TABLE sale COMPUTE STATISTICS FOR ALL COLUMNS");
    let explain = |day: u32| {
        let query = format!("SELECT * FROM sale WHERE day >= {day} AND id % 100 = 8");
        lake.with_asked_days(&format!("SET cbo = on; EXPLAIN COST {query}"))
    };
    let (plan, asked) = explain(8);
    assert_eq!(asked, "89");
    assert!(
        plan.contains("rowCount=17") && plan.contains("rowCount=1)"),
        "{plan}"
    );
    assert!(!plan.contains("stale"), "{plan}");

    lake.sandbox.write("lake/sale/day=9/more.csv", "909\n");
    let (plan, asked) = explain(8);
    assert_eq!(asked, "89");
    assert!(
        plan.contains("stale (1 file added to these partitions)"),
        "{plan}"
    );
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn partitions_have_the_files_and_values_that_spark_finds() {
    let lake = Lake::new();
    let files = [
        ("lake/t/Month=01/Kind=a/rows.csv", "1"),
        ("lake/t/Month=01/Kind=a/_SUCCESS", "-1"),
        ("lake/t/Month=01/Kind=a/below/rows.csv", "-2"),
        ("lake/t/Month=7/Kind=unregistered/rows.csv", "-3"),
        ("lake/t/Month=2/Kind=moved/rows.csv", "-4"),
        ("else where/x=1/rows.csv", "2"),
        ("one/rows.csv", "3"),
        ("escaped/rows.csv", "4"),
        ("null/rows.csv", "5"),
    ];
    for (path, row) in files {
        lake.sandbox.write(path, row);
    }
    lake.spark(&format!(
        "CREATE TABLE t (id INT, Month INT, Kind STRING) USING csv PARTITIONED BY (Month, Kind)
         LOCATION '{root}lake/t';
         SET spark.sql.legacy.skipTypeValidationOnAlterPartition = true;
         ALTER TABLE t ADD PARTITION (Month = '01', Kind = 'a')
         PARTITION (Month = 2, Kind = 'moved') LOCATION '{root}else where/x=1'
         PARTITION (Month = 1, Kind = 'a') LOCATION '{root}one'
         PARTITION (Month = 3, Kind = 'a/b=c:100%') LOCATION '{root}escaped'
         PARTITION (Month = NULL, Kind = NULL) LOCATION '{root}null'
         PARTITION (Month = 4, Kind = 'gone') LOCATION '{root}gone'",
        root = lake.uri("")
    ));
    std::fs::remove_dir(lake.sandbox.path("gone")).unwrap();

    let all = "SELECT * FROM t ORDER BY id";
    let rows = "1\t1\ta\n2\t2\tmoved\n3\t1\ta\n4\t3\ta/b=c:100%\n5\tNULL\tNULL";
    assert_eq!(lake.sql(all), rows);
    assert_eq!(lake.spark(all), rows);
    assert_eq!(
        lake.sql("SHOW PARTITIONS t"),
        lake.spark("SHOW PARTITIONS t")
    );

    // The metastore is asked to match a plain string, and its `_` matches any character.
    lake.proxy.take_sent();
    let plain = "SELECT sum(id) FROM t WHERE kind = 'a'; SELECT sum(id) FROM t WHERE kind = '_'";
    assert_eq!(lake.sql(plain), "4\nNULL");
    assert_eq!(
        lake.proxy
            .take_sent()
            .matches("get_partition_names_ps")
            .count(),
        2
    );
    let both = "SELECT count(*) FROM t a, t b WHERE a.kind = 'a'";
    assert_eq!(lake.sql(both), "10");

    // Each condition must keep what it keeps of the rows themselves.
    let conditions = [
        "month = 1",
        "month <> 1",
        "month IS NULL",
        "kind = 'a/b=c:100%'",
        "kind = 'moved'",
        "kind LIKE '%o%'",
        "kind <=> NULL",
        "12 DIV (month - 4) < -3",
    ];
    let mut scripts = [String::new(), String::new()];
    for [first, second] in conditions.iter().array_combinations() {
        for joint in ["AND", "OR"] {
            let condition = format!("{first} {joint} {second}");
            scripts[0] += &format!("SELECT sum(id * id) FROM t WHERE {condition};");
            scripts[1] += &format!("SELECT sum(if({condition}, id * id, NULL)) FROM t;");
        }
    }
    let pruned = lake.sql(&scripts[0]);
    assert_eq!(pruned, lake.sql(&scripts[1]));
    assert!(pruned.lines().collect::<BTreeSet<_>>().len() > 5);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_partition_that_would_be_misread_is_refused_by_name() {
    let lake = Lake::new();
    for day in 1..=4 {
        lake.sandbox
            .write(&format!("lake/t/day={day}/rows"), format!("{day},x"));
    }
    lake.spark(&format!(
        "CREATE TABLE t (id INT, note STRING) PARTITIONED BY (day INT)
         ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION '{}';
         ALTER TABLE t ADD PARTITION (day = 1) PARTITION (day = 2) PARTITION (day = 3)
         PARTITION (day = 4);
         ALTER TABLE t PARTITION (day = 2) SET SERDEPROPERTIES ('field.delim' = '|');
         ALTER TABLE t PARTITION (day = 3) SET SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'",
        lake.uri("lake/t")
    ));
    // Spark would refuse to name a store that it has no client for.
    let relocate = |from: &str, to: &str| {
        mariadb(&format!(
            "UPDATE SDS SET LOCATION = '{to}' WHERE LOCATION = '{from}'"
        ));
    };
    let usual = lake.uri("lake/t/day=4");
    let unknown = format!("oss://{}/t", lake.database);
    relocate(&usual, &unknown);

    assert_eq!(lake.sql("SELECT * FROM t WHERE day = 1"), "1\tx\t1");
    assert_eq!(lake.sql("SHOW PARTITIONS t").lines().count(), 4);
    let refusals = [(2, "field.delim"), (3, "OpenCSVSerde"), (4, "oss")];
    for (day, cause) in refusals {
        let query = format!("SELECT * FROM t WHERE day IN (1, {day})");
        lake.assert_error_contains(&query, cause);
        lake.assert_error_contains(&query, &format!("partition day={day}"));
    }
    relocate(&unknown, &usual);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn the_models_of_spark_size_a_scan_as_spark_does() {
    let lake = Lake::with_sales();
    let sizes = Regex::new(r"Relation .*Statistics\((.*)\)").unwrap();
    let compare = |uses_cbo: bool| {
        let mut script = format!("SET spark.sql.cbo.enabled = {uses_cbo};");
        for condition in ["id > 0", "day = 4", "day > 6 AND id > 0"] {
            script += &format!("EXPLAIN COST SELECT * FROM sale WHERE {condition};");
        }
        let ours = lake.sql(&format!("SET costql.optimizer = spark; {script}"));
        let [ours, sparks] = [ours, lake.spark(&script)].map(|plans| {
            let found = sizes.captures_iter(&plans);
            found.map(|size| size[1].to_owned()).collect_vec()
        });
        assert_eq!(ours.len(), 3);
        assert_eq!(ours, sparks);
    };
    compare(false);
    lake.spark("ANALYZE TABLE sale COMPUTE STATISTICS FOR ALL COLUMNS");
    compare(true);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_directory_that_holds_a_partition_which_is_read_is_not_overwritten() {
    let lake = Lake::with_sales();
    lake.sandbox.write("out/rows.csv", "1\n");
    let out = lake.uri("out");
    lake.spark(&format!(
        "ALTER TABLE sale ADD PARTITION (day = 0) LOCATION '{out}'"
    ));
    lake.assert_error_contains(
        &format!("INSERT OVERWRITE DIRECTORY '{out}' USING csv SELECT id FROM sale WHERE day = 0"),
        "cannot be overwritten",
    );
    assert_eq!(lake.sandbox.files("out"), ["rows.csv"]);
}
