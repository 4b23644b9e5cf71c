//! Tables in the clouds, which only vended credentials can read.

use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use object_store::ObjectStoreExt;
use object_store::azure::MicrosoftAzureBuilder;
use serde_json::{Value, json};

use super::mock::{Mock, ORDERS, write_orders};
use crate::delta::fixtures;
use crate::harness::{Output, Sandbox, files_under};
use crate::s3::relay::{KEYS, Relay};
use crate::servers::unique_name;
use crate::workers::Workers;

const AZURE_ACCOUNT: &str = "devstoreaccount1";
const SUM: &str = "SELECT sum(id), count(DISTINCT region) FROM main.shop.orders";

fn azure_endpoint() -> String {
    let server = std::env::var("COSTQL_TEST_AZURE").unwrap();
    format!("{server}/{AZURE_ACCOUNT}")
}

fn upload_to_azure(folder: &std::path::Path) -> String {
    let store = MicrosoftAzureBuilder::new()
        .with_account(AZURE_ACCOUNT)
        .with_access_key(
            "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==",
        )
        .with_endpoint(azure_endpoint())
        .with_allow_http(true)
        .with_container_name("lake")
        .build()
        .unwrap();
    let prefix = unique_name("unity");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for name in files_under(folder) {
        let key = object_store::path::Path::parse(format!("{prefix}/{name}")).unwrap();
        let bytes = std::fs::read(folder.join(name)).unwrap();
        runtime.block_on(store.put(&key, bytes.into())).unwrap();
    }
    format!("abfss://lake@{AZURE_ACCOUNT}.dfs.core.windows.net/{prefix}")
}

/// A script with the endpoints of all three clouds.
fn in_clouds(mock: &Mock, script: &str) -> String {
    mock.as_admin(&format!(
        "SET fs.s3a.endpoint = {gate}; SET fs.gs.storage.root.url = {gate};
        SET fs.azure.abfs.endpoint = {}; {script}",
        azure_endpoint(),
        gate = mock.gate
    ))
}

fn delta() -> Value {
    json!({ "data_source_format": "DELTA" })
}

/// A mock with `orders` in S3.
fn with_orders(sandbox: &Sandbox) -> Mock {
    let mock = Mock::open_source();
    write_orders(sandbox, "parquet");
    let location = Relay::start().upload("public", sandbox.path("parquet"));
    mock.add_orders(&location, json!({}));
    mock
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn delta_and_parquet_are_joined_across_clouds_and_leave_no_secret() {
    let sandbox = Sandbox::new();
    let mock = Mock::open_source();
    write_orders(&sandbox, "parquet");
    let deletions = format!("{}/deletions", fixtures());
    let folders = [sandbox.path("parquet"), deletions.clone().into()];
    let in_s3 = folders
        .each_ref()
        .map(|folder| Relay::start().upload("public", folder));
    let in_google = in_s3.each_ref().map(|url| url.replace("s3:", "gs:"));
    let in_azure = folders.each_ref().map(|folder| upload_to_azure(folder));
    for (cloud, [parquet, log]) in [("s3", in_s3), ("google", in_google), ("azure", in_azure)] {
        mock.add_table(&format!("{cloud}_parquet"), ORDERS, &parquet, json!({}));
        mock.add_table(&format!("{cloud}_delta"), "", &log, delta());
    }

    let expected = sandbox.sql(&format!(
        "CREATE TABLE ids AS SELECT id FROM range(1000);
        SELECT count(*), sum(id) FROM delta.`{deletions}` JOIN ids USING (id)"
    ));
    let script = "USE main.shop; SET cbo = on; ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
        SELECT count(*), sum(id) FROM spark_catalog.default.ids
        JOIN s3_parquet USING (id) JOIN google_parquet USING (id) JOIN azure_parquet USING (id)
        JOIN s3_delta USING (id) JOIN google_delta USING (id) JOIN azure_delta USING (id)";
    assert_eq!(sandbox.sql(&in_clouds(&mock, script)), expected);

    let shows = "USE main.shop; SET; DESC FORMATTED azure_delta; SHOW CREATE TABLE s3_parquet;
        EXPLAIN ANALYZE FROM google_delta; SELECT input_file_name() FROM azure_parquet;
        EXPORT STATISTICS TO 'out.json' WITH SAMPLES; DESCRIBE CATALOG main";
    let output = sandbox.run(&[], in_clouds(&mock, shows));
    assert_eq!(output.code, 0, "{}", output.err);
    let mut texts = vec![output.out, output.err];
    for name in sandbox.files("") {
        let bytes = std::fs::read(sandbox.path(&name)).unwrap();
        texts.push(String::from_utf8_lossy(&bytes).into_owned());
    }
    for secret in ["pass-of", "vended-", "sig="] {
        assert!(!texts.iter().any(|text| text.contains(secret)), "{secret}");
    }
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn credentials_are_renewed_in_the_middle_of_a_scan() {
    let sandbox = Sandbox::new();
    let mock = with_orders(&sandbox);
    let history = Relay::start().upload("public", format!("{}/history", fixtures()));
    mock.add_table("history", "", &history, delta());

    // The store finds them expired long before their time.
    mock.set(json!({ "key_requests": 4 }));
    let script = format!(
        "SET costql.threads = 1; {SUM}; SELECT sum(id) FROM main.shop.history VERSION AS OF 4"
    );
    assert_eq!(sandbox.sql(&in_clouds(&mock, &script)), "499500\t4\n63");
    assert!(mock.report()["expired_requests"].as_u64() > Some(1));

    // The server refuses a renewal.
    mock.set(json!({ "key_requests": 2, "vends_left": 1 }));
    let refused = sandbox.error(&in_clouds(&mock, SUM));
    assert!(
        refused.starts_with("[INSUFFICIENT_PERMISSIONS]"),
        "{refused}"
    );
    assert!(refused.contains("not be renewed"), "{refused}");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_session_outlives_its_credentials() {
    const KEY_SECONDS: u64 = 4;

    let sandbox = Sandbox::new();
    let mock = with_orders(&sandbox);
    let location = upload_to_azure(&sandbox.path("parquet"));
    mock.add_table("copy", ORDERS, &location, json!({}));
    mock.set(json!({ "key_seconds": KEY_SECONDS }));

    let query = "SELECT sum(id) FROM main.shop.orders JOIN main.shop.copy USING (id);\n";
    let mut shell = sandbox.command(&["--format", "raw"]).spawn().unwrap();
    let mut input = shell.stdin.take().unwrap();
    let mut rows = BufReader::new(shell.stdout.take().unwrap()).lines();
    input.write_all(in_clouds(&mock, query).as_bytes()).unwrap();
    assert_eq!(rows.next().unwrap().unwrap(), "499500");

    std::thread::sleep(Duration::from_secs(KEY_SECONDS));
    input.write_all(query.as_bytes()).unwrap();
    drop(input);
    let output = Output::from(shell.wait_with_output().unwrap());
    assert_eq!(output.code, 0, "{}", output.err);
    assert_eq!(rows.next().unwrap().unwrap(), "499500");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn the_users_own_keys_never_stand_in() {
    let sandbox = Sandbox::new();
    let mock = with_orders(&sandbox);
    let relay = Relay::start();
    let private = relay.upload("private", sandbox.path("parquet"));
    // The mock vends nothing for this scheme, as a server without a role for the bucket might.
    let location = private.replace("s3:", "s3a:");
    mock.add_table("private", ORDERS, &location, json!({}));

    let own_keys = format!("SET fs.s3a.endpoint = {}; {KEYS}", relay.server);
    let unvended = mock.as_admin(&format!("{own_keys}; FROM main.shop.private"));
    sandbox.assert_error_contains(&unvended, "vends no credentials");
    let refused = mock.as_user("ann", &format!("{own_keys}; {SUM}"));
    sandbox.assert_error_contains(&refused, "lacks USE CATALOG");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn workers_get_no_credentials() {
    let sandbox = Sandbox::new();
    let mock = with_orders(&sandbox);
    let local = sandbox.path("parquet").display().to_string();
    mock.add_table("shared_disk", ORDERS, &local, json!({}));
    let workers = Workers::start(1);
    let run = |script: &str| {
        let script = in_clouds(&mock, &format!("{}; {script}", workers.setup()));
        sandbox.run(&["--format", "raw"], script)
    };

    let analyze = "ANALYZE TABLE main.shop.orders COMPUTE STATISTICS FOR ALL COLUMNS";
    for (script, rows) in [(SUM, "499500\t4\n"), (analyze, "")] {
        let output = run(script);
        assert_eq!(output.out, rows, "{}", output.err);
        assert!(output.err.contains("runs in the shell"), "{}", output.err);
    }
    assert!(!workers.have_all_worked());
    assert_eq!(
        run("SELECT sum(id) FROM main.shop.shared_disk").out,
        "499500\n"
    );
    assert!(workers.have_all_worked());
}
