//! HDFS, Azure, Google and AWS profiles. Every script names a server on loopback.

mod azure;
mod google;
mod hdfs;
mod name_node;
mod profiles;
mod writing;

use std::net::{TcpListener, TcpStream};
use std::path::Path;

use object_store::{ObjectStore, ObjectStoreExt};

use crate::harness::{Output, Sandbox, files_under};
use crate::s3::relay::respond;
use crate::{delta, folders};

/// `host:port` of a socket that was just closed.
fn closed_address() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().to_string()
}

/// Answers a request that may have a body. Closing with that unread would reset the connection.
fn respond_and_drain(mut client: TcpStream, status: &str, body: &str) {
    respond(client.try_clone().unwrap(), status, body);
    _ = std::io::copy(&mut client, &mut std::io::sink());
}

/// Copies a local folder to `prefix` in a store.
fn upload(store: &dyn ObjectStore, prefix: &str, folder: impl AsRef<Path>) {
    let folder = folder.as_ref();
    let puts = files_under(folder).into_iter().map(|name| async move {
        let key = object_store::path::Path::parse(format!("{prefix}/{name}")).unwrap();
        let bytes = std::fs::read(folder.join(name)).unwrap();
        store.put(&key, bytes.into()).await.unwrap();
    });
    block_on(futures::future::join_all(puts));
}

/// Waits for the tests' own clients, whose connections must outlive each wait.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> =
        std::sync::LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(work)
}

/// All that a script prints on either stream, with these variables set.
fn printed(sandbox: &Sandbox, variables: &[(&str, &str)], script: &str) -> String {
    let mut command = sandbox.command(&["--format", "raw", "--continue-on-error", "-e", script]);
    let output = Output::from(command.envs(variables.iter().copied()).output().unwrap());
    format!("{}{}", output.out, output.err).trim().to_owned()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    assert!(!text.contains("hunter"), "{text}");
}

/// Checks that a store gives what local files do. `put` copies a folder there, and returns its URL.
fn check_store(setup: &str, put: impl Fn(&Path) -> String) {
    let sandbox = Sandbox::new();
    folders::write_tree(&sandbox);
    folders::check_tree(&sandbox, setup, &put(&sandbox.path("data")));
    delta::check_versions(&sandbox, setup, &put(delta::fixtures().as_ref()));

    sandbox.sql(
        "CREATE TABLE local USING parquet PARTITIONED BY (p) LOCATION 'odd' AS
        SELECT id, md5(string(id)) AS s, concat('é %', id % 2, '=:/+#?') AS p FROM range(90000)",
    );
    let url = put(&sandbox.path("odd"));
    sandbox.sql(&format!(
        "{setup}; CREATE TABLE t USING parquet LOCATION '{url}'"
    ));
    let [remote, local] = ["t", "local"].map(|table| {
        sandbox.sql(&format!(
            "{setup}; SELECT p, sum(id), max(s) FROM {table} GROUP BY p ORDER BY p;
            ANALYZE TABLE {table} COMPUTE STATISTICS FOR ALL COLUMNS;
            SELECT col_name, min, max, distinct_count FROM sys.column_stats
            WHERE tbl_name = '{table}' ORDER BY 1"
        ))
    });
    assert_eq!(remote, local);
    let age = "unix_timestamp() - unix_timestamp(_metadata.file_modification_time)";
    let is_new = format!("{setup}; SELECT {age} BETWEEN -1 AND 3600 FROM t LIMIT 1");
    assert_eq!(sandbox.sql(&is_new), "true");
    assert_has(&remote, &["é %1=:/+#?\t2025000000"]);
}

#[test]
fn no_key_of_any_cloud_is_printed() {
    let script = "SET costql.shell.echo = true;
        SET fs.azure.account.key.a.dfs.core.windows.net = hunter1;
        SET spark.hadoop.fs.azure.sas.c.a.blob.core.windows.net = hunter2;
        SET google.cloud.auth.service.account.private.key = hunter3;
        SET fs.adl.oauth2.credential = hunter0;
        SET link = sv=1&sig=hunter4; SET other = 'AccountName=a;AccountKey=hunter5';
        SET; SELECT '${link} ${env:AZURE_STORAGE_KEY} ${env:AZURE_STORAGE_CONNECTION_STRING}';
        FROM csv.`abfss://c@a.dfs.core.windows.net/t?sv=1&sig=hunter6`;
        CREATE TABLE t (a INT) TBLPROPERTIES ('fs.azure.account.key' = 'hunter7');
        CREATE TABLE t (a INT) TBLPROPERTIES ('link' = 'x?sv=1&sig=hunter8');
        CREATE fs.azure.account.key 'hunter9'";
    let variables = [
        ("AZURE_STORAGE_KEY", "hunter10"),
        ("AZURE_STORAGE_CONNECTION_STRING", "AccountKey=hunter11"),
        ("AZURE_STORAGE_ENDPOINT", &closed_address()),
    ];
    let sandbox = Sandbox::new();
    assert_has(
        &printed(&sandbox, &variables, script),
        &["(redacted)", "INVALID_LOCATION"],
    );
    assert_eq!(sandbox.sql("SHOW TABLES"), "");
}
