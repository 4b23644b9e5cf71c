//! Tables in S3, on the server that `.ci/with-s3` starts. Every script names a loopback endpoint.

pub mod relay;

use std::net::TcpListener;

use self::relay::{KEYS, Relay, Traffic, is_listing, listen, respond};
use crate::harness::{PLANNERS, ROOT, Sandbox};
use crate::workers::Workers;
use crate::{delta, folders};

/// Makes the table `local`, and its copy `t` in S3. Also returns the URL of the copy.
fn partitioned(relay: &Relay, format: &str) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "CREATE TABLE local USING {format} PARTITIONED BY (p) LOCATION 'data' AS
        SELECT id, string(id % 9) AS s, concat('é ', id % 4, '/') AS p FROM range(40000)"
    ));
    sandbox.write("data/_SUCCESS", "");
    let url = relay
        .upload("private", sandbox.path("data"))
        .replace("s3:", "s3a:");
    relay.run(
        &sandbox,
        &format!("CREATE TABLE t (id BIGINT, s STRING) USING {format} LOCATION '{url}/'"),
    );
    (sandbox, url)
}

#[test]
#[ignore = "needs an S3 server: run under .ci/with-s3"]
fn each_format_gives_the_answers_and_statistics_of_its_local_files() {
    let relay = Relay::start();
    for format in ["parquet", "csv", "json", "orc", "avro"] {
        let (sandbox, url) = partitioned(&relay, format);
        let [remote, local] = ["t", "local"].map(|table| {
            let script = format!(
                "SELECT p, sum(id), max(s) FROM {table} GROUP BY p ORDER BY p; \
                 SHOW PARTITIONS {table};
                ANALYZE TABLE {table} COMPUTE STATISTICS FOR ALL COLUMNS;
                SELECT col_name, min, max, distinct_count FROM sys.column_stats \
                WHERE tbl_name = '{table}' ORDER BY 1;
                SET cbo = on; \
                SELECT count(*) FROM {table} a JOIN {table} b USING (id) WHERE a.s = '3'"
            );
            relay.run(&sandbox, &script).output
        });
        assert!(remote == local, "{remote}\n{local}");
        assert!(remote.ends_with("\n4445"), "{remote}\n{local}");

        let glob = format!("SELECT count(*) FROM {format}.`{url}/p=*[12]*2F`");
        assert_eq!(relay.run(&sandbox, &glob).output, "20000");
        let definition = relay.run(&sandbox, "SHOW CREATE TABLE t").output;
        assert!(definition.contains(&format!("LOCATION '{url}'")));
    }
}

#[test]
#[ignore = "needs an S3 server: run under .ci/with-s3"]
fn delta_tables_give_the_rows_that_deltalake_reads() {
    let relay = Relay::start();
    let sandbox = Sandbox::new();
    let url = relay.upload("private", delta::fixtures());
    delta::check_versions(&sandbox, &relay.setup(), &url);
    let folders = std::fs::read_dir(format!("{}/mapped_by_id", delta::fixtures())).unwrap();
    let random_folder = folders
        .map(|entry| entry.unwrap().file_name())
        .find(|name| name != "_delta_log")
        .unwrap();
    for folder in [
        "history",
        "partitioned/day=2024-02-29",
        &format!("mapped_by_id/{}", random_folder.display()),
    ] {
        sandbox.assert_error_contains(
            &format!("{}; FROM parquet.`{url}/{folder}`", relay.setup()),
            "is a Delta table",
        );
    }
    let setup = format!(
        "CREATE OR REPLACE TABLE t USING delta LOCATION '{url}/history'; \
         ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS"
    );
    let [once, again] = ["", "EXPLAIN SELECT * FROM t WHERE id > 3"].map(|more| {
        relay
            .run(&sandbox, &format!("SET cbo = on; {setup}; {more}"))
            .requests
    });
    assert!(again.len() == once.len() + 1, "{again:#?}");
    assert!(is_listing(&again[once.len()]), "{again:#?}");
}

#[test]
#[ignore = "needs an S3 server: run under .ci/with-s3"]
fn workers_read_with_their_own_keys() {
    let relay = Relay::start();
    let (sandbox, _) = partitioned(&relay, "parquet");
    let with_secret = |secret: &'static str| {
        let keys = [
            ("AWS_ACCESS_KEY_ID", "tester"),
            ("AWS_SECRET_ACCESS_KEY", secret),
        ];
        Workers::start_with(2, |command| {
            command.env("AWS_ENDPOINT_URL", &relay.server).envs(keys)
        })
    };
    let right = with_secret("tester-secret");
    let wrong = with_secret("hunter2");
    let script = |workers: &Workers| {
        let read = "ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS; \
                    SELECT sum(id), count(DISTINCT p) FROM t";
        format!("{}; {}; {read}", relay.setup(), workers.setup())
    };
    sandbox.assert_error_contains(&script(&wrong), "finds the secret key wrong");
    assert_eq!(sandbox.sql(&script(&right)), "799980000\t4");
    let setup = format!("{}; {}", relay.setup(), right.setup());
    delta::check_versions(
        &sandbox,
        &setup,
        &relay.upload("private", delta::fixtures()),
    );
}

#[test]
#[ignore = "needs an S3 server: run under .ci/with-s3"]
fn planning_costs_a_listing_and_one_partition_is_read_alone() {
    let relay = Relay::start();
    let (sandbox, _) = partitioned(&relay, "parquet");
    relay.run(
        &sandbox,
        "ANALYZE TABLE t COMPUTE STATISTICS FOR COLUMNS id, p",
    );
    for planner in PLANNERS {
        let query = "SELECT count(*) FROM t a JOIN t b USING (id) WHERE a.p = 'é 1/' \
                     AND a.id < 5 AND b.s = '1'";
        let requests = relay
            .run(&sandbox, &format!("{planner}; EXPLAIN {query}"))
            .requests;
        assert!(
            matches!(&requests[..], [only] if is_listing(only)),
            "{requests:#?}"
        );
    }
    let Traffic { output, requests } = relay.run(
        &sandbox,
        "SET cbo = on; SELECT count(s), max(id) FROM t WHERE p = 'é 2/'",
    );
    // The requests are for the listing, the footer and the columns.
    assert_eq!(output, "10000\t39998", "{requests:#?}");
    assert_eq!(requests.len(), 3, "{requests:#?}");
    assert!(
        requests[1..]
            .iter()
            .all(|request| request.contains("%202%252F/")),
        "{requests:#?}"
    );
}

#[test]
#[ignore = "needs an S3 server: run under .ci/with-s3"]
fn a_listing_of_over_a_thousand_keys_is_whole() {
    let relay = Relay::start();
    let sandbox = Sandbox::new();
    for number in 0..1100 {
        sandbox.write(&format!("many/n={number}/part.csv"), "7\n");
    }
    let url = relay.upload("private", sandbox.path("many"));
    let Traffic { output, requests } = relay.run(
        &sandbox,
        &format!("SELECT n, _c0 FROM csv.`{url}` WHERE n % 999 = 0 ORDER BY n"),
    );
    let is_about_table_formats = |request: &str| {
        ["_delta_log", ".hoodie", "metadata"]
            .iter()
            .any(|name| request.contains(name))
    };
    assert_eq!(output, "0\t7\n999\t7");
    assert_eq!(
        requests
            .iter()
            .filter(|request| is_listing(request) && !is_about_table_formats(request))
            .count(),
        2
    );
}

#[test]
#[ignore = "needs an S3 server: run under .ci/with-s3"]
fn globs_markers_and_logs_mean_what_they_do_in_local_folders() {
    let relay = Relay::start();
    let sandbox = Sandbox::new();
    folders::write_tree(&sandbox);
    let url = relay.upload("private", sandbox.path("data"));
    folders::check_tree(&sandbox, &relay.setup(), &url);
}

#[test]
#[ignore = "needs an S3 server: run under .ci/with-s3"]
fn a_folder_may_be_empty_or_have_brackets_in_its_name() {
    let relay = Relay::start();
    let sandbox = Sandbox::new();
    sandbox.write("data/b[1]/a.csv", "1");
    sandbox.write("data/b1/a.csv", "2");
    sandbox.write("data/empty/_SUCCESS", "");
    let url = relay.upload("private", sandbox.path("data"));
    let script = format!(
        "FROM csv.`{url}/b[1]`; FROM csv.`{url}/b[12]`; \
         CREATE TABLE e (a INT) USING csv LOCATION '{url}/empty'; SELECT count(*) FROM e"
    );
    assert_eq!(relay.run(&sandbox, &script).output, "1\n2\n0");
}

#[test]
#[ignore = "needs an S3 server: run under .ci/with-s3"]
fn a_partition_may_have_its_own_location_inside_the_tables_folder() {
    let relay = Relay::start();
    let sandbox = Sandbox::new();
    sandbox.write("data/p=1/a.csv", "10");
    sandbox.write("data/late/a.csv", "20");
    let url = relay.upload("private", sandbox.path("data"));
    let script = format!(
        "CREATE TABLE t (a INT, p INT) USING csv PARTITIONED BY (p) LOCATION '{url}';
        ALTER TABLE t ADD PARTITION (p = 2) LOCATION '{url}/late';
        SELECT a + p FROM t ORDER BY p"
    );
    assert_eq!(relay.run(&sandbox, &script).output, "11\n22");
}

#[test]
#[ignore = "needs an S3 server: run under .ci/with-s3"]
fn keys_come_from_variables_too_and_a_public_bucket_needs_none() {
    let relay = Relay::start();
    let sandbox = Sandbox::new();
    sandbox.write(
        "data/planes.parquet",
        std::fs::read(format!("{ROOT}/sample_data/planes.parquet")).unwrap(),
    );
    let [private, public] =
        ["private", "public"].map(|bucket| relay.upload(bucket, sandbox.path("data")));
    let count = |url: &str, keys: &[(&str, &str)]| {
        let mut command = sandbox.command(&[
            "--format",
            "raw",
            &format!("{url}/planes.parquet"),
            "-e",
            "SELECT count(*) FROM planes",
        ]);
        let output = command
            .env("AWS_ENDPOINT_URL", &relay.endpoint)
            .envs(keys.iter().copied())
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let keys = |id, secret| [("AWS_ACCESS_KEY_ID", id), ("AWS_SECRET_ACCESS_KEY", secret)];
    assert_eq!(
        [
            count(&public, &[]),
            count(&private, &keys("tester", "tester-secret"))
        ],
        ["3322\n", "3322\n"]
    );
    for (error, expected) in [
        (count(&private, &[]), "no keys were given"),
        (
            count(&private, &keys("nobody", "tester-secret")),
            "does not know the access key",
        ),
        (
            count(&private, &keys("tester", "hunter2")),
            "finds the secret key wrong",
        ),
        (
            count("s3://no-such-bucket", &keys("tester", "tester-secret")),
            "no bucket `no-such-bucket`",
        ),
        (
            count("s3://public/nowhere", &[]),
            "There is nothing at s3://public/nowhere/planes.parquet",
        ),
    ] {
        assert!(error.contains(expected), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
        assert!(!error.contains("tester-secret"), "{error}");
    }
}

#[test]
#[ignore = "needs an S3 server: run under .ci/with-s3"]
fn a_passing_fault_is_retried_and_no_key_is_stored() {
    let relay = Relay::start();
    let (sandbox, _) = partitioned(&relay, "parquet");
    relay.set_failure_period(Some(3));
    let script = "EXPLAIN FROM t; EXPLAIN FROM t; SELECT sum(id) FROM t";
    let output = relay.run(&sandbox, script).output;
    assert_eq!(output.lines().last(), Some("799980000"));

    relay.set_failure_period(None);
    let requests = relay
        .run(
            &sandbox,
            "EXPORT STATISTICS TO 'export.json' WITH SAMPLES; DROP TABLE t",
        )
        .requests;
    let kept = ["export.json", "costql-warehouse/metastore.sqlite"]
        .map(|name| std::fs::read(sandbox.path(name)).unwrap());
    assert!(requests.is_empty());
    assert!(!String::from_utf8_lossy(&kept.concat()).contains("tester"));
}

#[test]
fn a_dead_endpoint_and_other_schemes_are_named() {
    let closed = format!(
        "http://{}",
        TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
    );
    for format in ["parquet", "delta"] {
        let error = Sandbox::new().error(&format!(
            "{KEYS}; SET fs.s3a.endpoint = {closed}; FROM {format}.`s3://b/t`"
        ));
        assert!(
            error.starts_with(&format!("[S3_REQUEST_FAILED] {closed}")),
            "{error}"
        );
        assert!(error.contains("refused"), "{error}");
    }
    Sandbox::new().assert_error_contains(
        "CREATE TABLE t USING csv LOCATION 'oss://b/t'",
        "oss: locations",
    );
}

#[test]
fn no_secret_is_printed() {
    let repeating = listen(|head, client| {
        respond(
            client,
            "400 Bad Request",
            &format!("<Code>Odd</Code><Request>{head}</Request>"),
        )
    });
    let script = format!(
        "SET costql.shell.echo = true; SET fs.s3a.endpoint = {repeating}; \
         SET fs.s3a.access.key = hunter1;
        SET spark.hadoop.fs.s3a.secret.key =\nhunter2; \
        SET `fs.s3a.bucket.b.session.token` = hunter3;
        SET; SET -v; SET spark.hadoop.fs.s3a.secret.key; \
        SELECT '${{fs.s3a.access.key}} ${{env:AWS_SESSION_TOKEN}}'; \
        SELECT '${{env:AWS_SESSION_TOKEN}}'; FROM csv.`s3://b/t`;
        SET fs.s3a.secret.key hunter4; FROM csv.`s3a://id:hunter/5@b/t`; \
        CREATE TABLE t (a INT) TBLPROPERTIES ('fs.s3a.secret.key' = 'hunter6');
        CREATE TABLE t USING csv OPTIONS ('fs.s3a.secret.key' 'hunter7') LOCATION 's3://b/t'; \
        CREATE fs.s3a.secret.key 'hunter8'"
    );
    let mut command = Sandbox::new().command(&[
        "--continue-on-error",
        "--warehouse",
        ":memory:",
        "-e",
        &script,
    ]);
    let output = command
        .current_dir(ROOT)
        .env("AWS_SESSION_TOKEN", "hunter9")
        .output()
        .unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!printed.contains("hunter"), "{printed}");
    assert!(printed.contains("answers Odd"), "{printed}");
    assert!(printed.contains("(redacted)"), "{printed}");
}
