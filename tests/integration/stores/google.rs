//! Reading Google Cloud Storage. Its XML protocol is close enough to S3's for the S3 server to
//! stand in, as long as requests are unsigned.

use std::process::Command;

use serde_json::json;

use super::{assert_has, check_store, closed_address, printed, respond_and_drain};
use crate::harness::{Output, Sandbox};
use crate::s3::relay::{Relay, listen};

#[test]
#[ignore = "needs an S3 server: run under .ci/with-s3"]
fn folders_globs_and_delta_tables_read_as_local_ones_do() {
    let relay = Relay::start();
    let setup = format!(
        "SET spark.hadoop.fs.gs.storage.root.url = {}/",
        relay.server
    );
    check_store(&setup, |folder| {
        relay.upload("public", folder).replace("s3:", "gs:")
    });
}

#[test]
#[ignore = "needs openssl"]
fn a_service_accounts_key_signs_requests() {
    let server = listen(|head, client| {
        let object = "<Contents><Key>t/p=1/a.csv</Key><Size>2</Size>\
                      <LastModified>2026-01-01T00:00:00Z</LastModified></Contents>";
        let objects = if head.contains("prefix=t%2F ") {
            object
        } else {
            ""
        };
        let listing = format!("<ListBucketResult>{objects}</ListBucketResult>");
        // Every JSON Web Token starts so.
        let is_signed = head.contains("Bearer eyJ");
        respond_and_drain(
            client,
            if is_signed { "200 OK" } else { "403 Forbidden" },
            &listing,
        );
    });
    let generated = Command::new("openssl").args(["genrsa", "2048"]).output();
    let key = Output::from(generated.unwrap()).out;
    let account = json!({"private_key": key, "private_key_id": "1", "client_email": "me"});
    let sandbox = Sandbox::new();
    sandbox.write("key.json", account.to_string());
    sandbox.write("faulty.json", r#"{"private_key": "hunter"}"#);
    let read = |variables: &[(&str, &str)], setup: &str| {
        let script = format!(
            "SET fs.gs.storage.root.url = {server}; {setup};
            CREATE TEMPORARY VIEW t (a INT) USING csv OPTIONS (path 'gs://b/t'); SELECT count(*) FROM t WHERE p = 2"
        );
        printed(&sandbox, variables, &script)
    };

    let named = [("GOOGLE_APPLICATION_CREDENTIALS", "key.json")];
    assert_eq!(read(&named, ""), "0");
    assert_eq!(
        read(
            &[],
            "SET google.cloud.auth.service.account.json.keyfile = key.json"
        ),
        "0"
    );
    let inline = format!(
        "SET fs.gs.auth.service.account.private.key = `{}`",
        key.replace('\n', "\\n")
    );
    assert_eq!(read(&[], &inline), "0");
    let anonymous = read(&named, "SET fs.gs.auth.type = UNAUTHENTICATED");
    assert_has(&anonymous, &["[GCS_ACCESS_DENIED]", "no keys were given"]);
    let faulty = read(
        &named,
        "SET fs.gs.auth.service.account.json.keyfile = faulty.json",
    );
    assert_has(&faulty, &["[INVALID_GCS_CONFIGURATION]"]);
}

#[test]
fn a_dead_endpoint_is_named() {
    let closed = closed_address();
    let error = printed(
        &Sandbox::new(),
        &[("STORAGE_EMULATOR_HOST", &closed)],
        "FROM csv.`gs://b/t`",
    );
    assert_has(&error, &["[GCS_REQUEST_FAILED]", &closed, "refused"]);
}
