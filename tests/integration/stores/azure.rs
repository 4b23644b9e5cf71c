//! Reading Azure, on Azurite.

use std::path::Path;
use std::process::Command;

use object_store::azure::MicrosoftAzureBuilder;

use super::{assert_has, check_store, closed_address, printed, respond_and_drain, upload};
use crate::harness::{Output, Sandbox};
use crate::s3::relay::listen;
use crate::servers::unique_name;

/// The key that Microsoft publishes for its emulators.
const KEY: &str =
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";
const SERVER: &str = "devstoreaccount1.dfs.core.windows.net";

fn endpoint() -> String {
    std::env::var("COSTQL_TEST_AZURE").expect("this test needs Azurite: run under .ci/with-servers")
}

/// Copies a folder to a new prefix in the container `lake`, and returns that prefix.
fn put(folder: &Path) -> String {
    let builder = MicrosoftAzureBuilder::new()
        .with_endpoint(format!("{}/devstoreaccount1", endpoint()))
        .with_allow_http(true)
        .with_account("devstoreaccount1")
        .with_container_name("lake")
        .with_access_key(KEY);
    let prefix = unique_name("stores");
    upload(&builder.build().unwrap(), &prefix, folder);
    prefix
}

/// A shared access signature of the account, with which one can read and list.
fn signature() -> String {
    let program = r"import base64, hmac, sys, urllib.parse
text = b'devstoreaccount1\nrl\nb\nsco\n\n2099-01-01T00:00:00Z\n\n\n2019-12-12\n'
digest = hmac.digest(base64.b64decode(sys.argv[1]), text, 'sha256')
print(urllib.parse.quote_plus(base64.b64encode(digest)))";
    let python = Command::new("python3").args(["-c", program, KEY]).output();
    let digest = Output::from(python.unwrap()).out;
    format!(
        "sv=2019-12-12&ss=b&srt=sco&sp=rl&se=2099-01-01T00%3A00%3A00Z&sig={}",
        digest.trim()
    )
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn folders_globs_and_delta_tables_read_as_local_ones_do() {
    let setup = format!(
        "SET fs.azure.abfs.endpoint = {}; SET fs.azure.always.use.https = false;
        SET spark.hadoop.fs.azure.account.key.{SERVER} = {KEY}",
        endpoint().replace("http://", "")
    );
    check_store(&setup, |folder| {
        format!("abfss://lake@{SERVER}/{}", put(folder))
    });
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn keys_and_signatures_come_from_settings_or_variables() {
    let sandbox = Sandbox::new();
    sandbox.write("data/p=1/a.csv", "7");
    let prefix = put(&sandbox.path("data"));
    let endpoint = endpoint();
    let read = |container: &str, variable: (&str, &str), setup: &str| {
        let url = format!("wasbs://{container}@devstoreaccount1.blob.core.windows.net/{prefix}");
        let variables = [("AZURE_STORAGE_ENDPOINT", &*endpoint), variable];
        printed(&sandbox, &variables, &format!("{setup}; FROM csv.`{url}`"))
    };
    let none = ("AZURE_STORAGE_ACCOUNT", "devstoreaccount1");
    let signature = signature();
    let connection = format!("AccountName=devstoreaccount1;AccountKey={KEY}");
    for (variable, setup) in [
        (("AZURE_STORAGE_KEY", KEY), String::new()),
        (
            ("AZURE_STORAGE_CONNECTION_STRING", &connection),
            String::new(),
        ),
        (("AZURE_STORAGE_SAS_TOKEN", &signature), String::new()),
        (none, format!("SET fs.azure.account.key.{SERVER} = {KEY}")),
        (
            none,
            format!("SET fs.azure.sas.lake.{SERVER} = ?{signature}"),
        ),
        (
            none,
            format!(
                "SET fs.azure.account.auth.type = SAS; SET fs.azure.sas.fixed.token = {signature}"
            ),
        ),
    ] {
        assert_eq!(read("lake", variable, &setup), "7\t1", "{setup}");
    }

    let of_another = format!("SET fs.azure.account.key.other.dfs.core.windows.net = {KEY}");
    assert_has(
        &read("lake", none, &of_another),
        &["AZURE_ACCESS_DENIED", "no keys were given"],
    );
    for (key, expected) in [
        ("hunter22", "refuses these keys"),
        ("hunter!", "not Base64"),
    ] {
        assert_has(&read("lake", ("AZURE_STORAGE_KEY", key), ""), &[expected]);
    }
    let wrong = ("AZURE_STORAGE_SAS_TOKEN", &*format!("{signature}hunter"));
    assert_has(&read("lake", wrong, ""), &["AZURE_ACCESS_DENIED"]);
    assert_has(
        &read("pond", ("AZURE_STORAGE_KEY", KEY), ""),
        &["no container `pond`"],
    );
}

/// A blob in a listing. A hierarchical namespace lists folders too.
fn blob(name: &str, size: usize, kind: &str) -> String {
    format!(
        "<Blob><Name>{name}</Name><Properties><Last-Modified>Thu, 01 Jan 2026 00:00:00 GMT\
         </Last-Modified><Content-Length>{size}</Content-Length><Content-Type>a/b</Content-Type>\
         <ResourceType>{kind}</ResourceType></Properties></Blob>"
    )
}

#[test]
fn a_client_secret_is_exchanged_for_a_token() {
    let server = listen(|head, client| {
        let blobs = [
            blob("t/p=1", 0, "directory"),
            blob("t/p=1/a.csv", 2, "file"),
            blob("t/p=2", 0, "directory"),
        ];
        let blobs = if head.contains("prefix=t%2F ") {
            blobs.concat()
        } else {
            String::new()
        };
        let listing = format!("<EnumerationResults><Blobs>{blobs}</Blobs></EnumerationResults>");
        let (status, body) = if head.starts_with("POST /right/oauth2/") {
            (
                "200 OK",
                r#"{"access_token":"hunter-token","expires_in":3600}"#,
            )
        } else if head.contains("Bearer hunter-token") {
            ("200 OK", &*listing)
        } else {
            ("401 Unauthorized", "hunter")
        };
        respond_and_drain(client, status, body);
    });
    let script = |tenant: &str| {
        format!(
            "SET fs.azure.abfs.endpoint = {server}; SET fs.azure.account.auth.type.{SERVER} = OAuth;
            SET fs.azure.account.oauth.provider.type =
                org.apache.hadoop.fs.azurebfs.oauth2.ClientCredsTokenProvider;
            SET fs.azure.account.oauth2.client.id = me;
            SET fs.azure.account.oauth2.client.secret = hunter2;
            SET fs.azure.account.oauth2.client.endpoint = {server}/{tenant}/oauth2/token;
            CREATE OR REPLACE TABLE t (a INT, p INT) USING csv PARTITIONED BY (p)
                LOCATION 'abfs://lake@{SERVER}/t';
            SHOW PARTITIONS t"
        )
    };
    assert_eq!(printed(&Sandbox::new(), &[], &script("right")), "p=1");
    let refused = printed(&Sandbox::new(), &[], &script("wrong"));
    assert_has(
        &refused,
        &["[AZURE_ACCESS_DENIED] Signing in to Azure", "401"],
    );
}

#[test]
fn a_dead_endpoint_and_a_malformed_location_are_named() {
    let sandbox = Sandbox::new();
    let closed = closed_address();
    let script = format!(
        "SET fs.azure.abfs.endpoint = http://{closed}; SET fs.azure.sas.fixed.token = sv=1&sig=hunter;
        FROM delta.`abfss://lake@{SERVER}/t`"
    );
    assert_has(
        &sandbox.error(&script),
        &["[AZURE_REQUEST_FAILED]", &closed, "refused"],
    );
    sandbox.assert_error_starts_with("FROM csv.`abfss://lake/t`", "[INVALID_LOCATION]");
    sandbox.assert_error_contains(
        "FROM csv.`abfss://c@a.dfs.invalid/t`",
        "none of Azure's clouds",
    );
}
