//! How a server is named, where its token goes, and what is said when it fails.

use std::net::TcpListener;

use serde_json::json;

use super::mock::{Mock, write_orders};
use crate::harness::{Output, Sandbox};
use crate::s3::relay::{listen, respond};

fn run_in_workspace(sandbox: &Sandbox, host: &str, script: &str) -> Output {
    let mut command = sandbox.command(&["--format", "raw", "-e", script]);
    command
        .env("DATABRICKS_HOST", host)
        .env("DATABRICKS_TOKEN", "pass-of-admin");
    command.output().unwrap().into()
}

fn error_at(url: &str) -> String {
    Sandbox::new().error(&format!(
        "SET spark.sql.catalog.main.uri = {url}; SET spark.sql.catalog.main.token = hunter2;
        SHOW SCHEMAS IN main"
    ))
}

#[test]
fn a_workspace_gives_its_catalogs_only_when_they_are_asked_for() {
    let sandbox = Sandbox::new();
    let mock = Mock::databricks();
    mock.add_orders(&write_orders(&sandbox, "parquet"), json!({}));
    for name in ["dev", "spark_catalog", "test"] {
        mock.create("catalogs", json!({ "name": name }));
    }

    let local =
        "CREATE DATABASE shop; CREATE TABLE shop.t AS SELECT 7 AS id; USE shop; SHOW TABLES;
        FROM spark_catalog.shop.t; FROM parquet.`parquet` LIMIT 0; FROM shop.missing";
    let output = run_in_workspace(&sandbox, &mock.url, local);
    assert_eq!(output.out, "shop\tt\tfalse\n7\n", "{}", output.err);
    assert_eq!(mock.count("GET"), 0);

    let remote = "SHOW CATALOGS; USE CATALOG main;
        SELECT note FROM shop.orders JOIN spark_catalog.shop.t USING (id)";
    let output = run_in_workspace(&sandbox, &format!("{}/?o=1", mock.url), remote);
    let expected = "dev\nmain\nspark_catalog\ntest\nprivate 1\n";
    assert_eq!(output.out, expected, "{}", output.err);

    let output = run_in_workspace(&sandbox, "not a host", "SELECT 1; SHOW CATALOGS");
    assert_eq!(output.out, "1\n");
    assert!(output.err.contains("DATABRICKS_HOST"), "{}", output.err);
}

#[test]
fn the_connectors_settings_are_followed() {
    let sandbox = Sandbox::new();
    let mock = Mock::open_source();
    let script = |settings: &[&str]| {
        let set = |setting: &&str| format!("SET spark.sql.catalog.uc.{setting};");
        format!(
            "SET spark.sql.catalog.spark_catalog = io.unitycatalog.spark.UCSingleCatalog;
            SET spark.sql.catalog.uc.uri = {}; SET spark.sql.catalog.uc.warehouse = main; {}
            SHOW SCHEMAS; SHOW SCHEMAS IN uc",
            mock.url,
            settings.iter().map(set).collect::<String>()
        )
    };
    let newer = script(&["auth.type = static", "auth.token = pass-of-admin"]);
    assert_eq!(sandbox.sql(&newer), "default\nshop");
    sandbox.assert_error_contains(&script(&[]), "needs a token");
    sandbox.assert_error_contains(&script(&["auth.type = oauth"]), "OAuth");
    sandbox.assert_error_contains(&script(&["token = a", "auth.token = b"]), "RESET one");
    let iceberg = "SET spark.sql.catalog.ice = org.apache.iceberg.spark.SparkCatalog; FROM ice.a.b";
    sandbox.assert_error_contains(iceberg, "Iceberg");

    mock.set(json!({ "busy_requests": 3 }));
    assert_eq!(sandbox.sql(&newer), "default\nshop");
    mock.set(json!({ "busy_requests": 99 }));
    sandbox.assert_error_contains(&newer, "Too many requests");
}

#[test]
fn a_token_goes_only_to_its_server_and_is_never_shown() {
    for mock in [Mock::open_source(), Mock::databricks()] {
        let refused = error_at(&mock.url);
        assert!(
            refused.contains("spark.sql.catalog.main.token"),
            "{refused}"
        );
        assert!(!refused.contains("hunter2"), "{refused}");
    }

    let elsewhere = Mock::empty(&[]);
    let moved = format!("307 Moved\r\nLocation: {}", elsewhere.url);
    let redirecting = listen(move |_, client| respond(client, &moved, ""));
    assert!(error_at(&redirecting).contains("no redirect"));

    // Only `localhost` is trusted to be loopback, though this name would lead to the mock too.
    let by_name = elsewhere.url.replace("127.0.0.1", "localhost.");
    assert!(error_at(&by_name).contains("in the clear"));
    let with_password = error_at(&elsewhere.url.replace("//", "//me:hunter3@"));
    assert!(!with_password.contains("hunter3"), "{with_password}");
    assert_eq!(elsewhere.count(""), 0);
}

#[test]
fn a_failing_server_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let answering =
        |status: &'static str, body: &'static str| listen(move |_, to| respond(to, status, body));
    let cases = [
        (listen(|_, _| ()), "cannot be reached"),
        (
            format!("http://{}", silent.local_addr().unwrap()),
            "in time",
        ),
        (answering("200 OK", "<html>"), "not of Unity Catalog's API"),
        (answering("404 Not Found", "<html>"), "404"),
        (answering("500 Oops", r#"{"message": "Disk"}"#), "Disk"),
        (
            answering("200 OK", r#"{"next_page_token": "a"}"#),
            "not end",
        ),
    ];
    for (url, reason) in cases {
        let error = error_at(&url);
        assert!(error.contains(&url) && error.contains(reason), "{error}");
    }
}

#[cfg(unix)]
#[test]
fn an_interrupt_ends_the_wait_for_a_server() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "SET spark.sql.catalog.main.uri = http://{}; FROM main.shop.orders",
        silent.local_addr().unwrap()
    );
    let sandbox = Sandbox::new();
    let shell = sandbox.command(&["-e", &script]).spawn().unwrap();
    let _request = silent.accept().unwrap();
    let mut kill = std::process::Command::new("kill");
    kill.args(["-INT", &shell.id().to_string()]);
    assert!(kill.status().unwrap().success());
    let output = Output::from(shell.wait_with_output().unwrap());
    assert_eq!(output.code, 130, "{}", output.err);
}
