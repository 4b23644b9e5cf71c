//! What each store is asked for when a file is written, and what it may answer.

use std::sync::{Arc, Mutex};

use super::hdfs::client;
use super::{assert_has, block_on, printed, respond_and_drain};
use crate::harness::Sandbox;
use crate::s3::relay::{KEYS, listen};
use crate::servers::{hdfs, unique_name};

fn create(url: &str) -> String {
    format!("CREATE TABLE t USING csv LOCATION '{url}' AS SELECT 7 AS a")
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn new_files_in_hdfs_get_the_rights_that_the_umask_leaves() {
    let path = format!("/tests/{}", unique_name("stores"));
    let script = format!(
        "SET fs.permissions.umask-mode = u=rwx,g=rx,o=; {}",
        create(&format!("{}{path}/t", hdfs()))
    );
    Sandbox::new().sql(&script);
    let written = block_on(client().list_status(&path, true)).unwrap();
    assert!(written.iter().any(|status| !status.isdir));
    for status in written {
        let expected = if status.isdir { 0o750 } else { 0o640 };
        assert_eq!(status.permission, expected, "{}", status.path);
    }
}

/// A server with nothing in it, which refuses every new file. Also returns the heads of those.
fn refusing(status: &'static str, code: &'static str) -> (String, Arc<Mutex<String>>) {
    let heads = Arc::new(Mutex::new(String::new()));
    let logged = heads.clone();
    let server = listen(move |head, client| {
        if head.contains("list-type=2") {
            respond_and_drain(client, "200 OK", "<ListBucketResult/>");
        } else if head.starts_with("DELETE") || head.contains("?delete") {
            respond_and_drain(
                client,
                "200 OK",
                "<DeleteResult><Deleted><Key>t</Key></Deleted></DeleteResult>",
            );
        } else if head.starts_with("HEAD") {
            respond_and_drain(client, "404 Not Found", "");
        } else {
            logged.lock().unwrap().push_str(&head);
            respond_and_drain(client, status, &format!("<Code>{code}</Code>"));
        }
    });
    (server, heads)
}

#[test]
fn a_bucket_is_asked_to_encrypt_and_its_refusals_are_explained() {
    for (status, code, expected) in [
        ("403 Forbidden", "AccessDenied", "no right to write"),
        ("403 Forbidden", "QuotaExceeded", "a quota is used up"),
    ] {
        let (server, heads) = refusing(status, code);
        let script = format!(
            "SET fs.s3a.endpoint = {server}; {KEYS}; SET fs.s3a.encryption.algorithm = SSE-KMS;
            SET fs.s3a.encryption.key = hunter; {}",
            create("s3://b/t")
        );
        assert_has(
            &printed(&Sandbox::new(), &[], &script),
            &[&server, expected],
        );
        assert!(
            heads
                .lock()
                .unwrap()
                .contains("encryption-aws-kms-key-id: hunter")
        );
    }
}

#[test]
fn a_write_to_google_without_credentials_goes_unsigned() {
    let (server, heads) = refusing("401 Unauthorized", "AuthenticationRequired");
    let script = format!(
        "SET fs.gs.storage.root.url = {server}; {}",
        create("gs://b/t")
    );
    assert_has(&Sandbox::new().error(&script), &["no keys were given"]);
    assert!(heads.lock().unwrap().starts_with("PUT"));
}
