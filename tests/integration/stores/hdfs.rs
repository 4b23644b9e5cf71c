//! Reading HDFS.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use hdfs_native::{Client, ClientBuilder};
use hdfs_native_object_store::HdfsObjectStore;

use super::name_node::{relay, serve, silent, throwing, with_data_node_port};
use super::{assert_has, block_on, check_store, closed_address, printed, upload};
use crate::harness::Sandbox;
use crate::servers::{hdfs, unique_name};
use crate::workers::Workers;

const STANDBY: &str = "org.apache.hadoop.ipc.StandbyException";

pub fn client() -> Client {
    let builder = ClientBuilder::new().with_config_dir("/dev/null");
    block_on(async { builder.with_url(hdfs()).build().unwrap() })
}

/// Copies a folder to `path`.
fn put_at(path: &str, folder: &Path) {
    upload(&HdfsObjectStore::new(client()), path, folder);
}

/// Copies a folder to a new one, and returns the path of that.
fn put(folder: &Path) -> String {
    let path = format!("/tests/{}", unique_name("stores"));
    put_at(&path, folder);
    path
}

/// The path of a new folder whose CSV files hold 1 and 2.
fn numbers(sandbox: &Sandbox) -> String {
    sandbox.write("numbers/p=1/a.csv", "1");
    sandbox.write("numbers/p=2/a.csv", "2");
    put(&sandbox.path("numbers"))
}

fn sum(url: &str) -> String {
    format!("SELECT sum(int(_c0)) FROM csv.`{url}`")
}

/// The settings of the name service `pair`.
fn pair(first: &str, second: &str) -> String {
    format!(
        "SET spark.hadoop.dfs.ha.namenodes.pair = a, b;
        SET dfs.namenode.rpc-address.pair.a = {first};
        SET dfs.namenode.rpc-address.pair.b = {second}"
    )
}

fn real_address() -> String {
    hdfs().replace("hdfs://", "")
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn folders_globs_and_delta_tables_read_as_local_ones_do() {
    let setup = format!("SET fs.defaultFS = {}", hdfs());
    check_store(&setup, |folder| format!("{}{}", hdfs(), put(folder)));
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn hadoops_files_name_the_default_server_for_the_shell_and_for_workers() {
    let sandbox = Sandbox::new();
    let path = numbers(&sandbox);
    sandbox.write(
        "conf/core-site.xml",
        r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
            <property><name>fs.defaultFS</name><value> hdfs://${service}/ </value><final>true</final></property>
            <xi:include href="names.xml"/>
            <xi:include href="missing.xml"><xi:fallback/></xi:include>
        </configuration>"#,
    );
    sandbox.write(
        "conf/names.xml",
        r#"<configuration><property name="service" value="${env.NOT_SET:-one}"/></configuration>"#,
    );
    sandbox.write(
        "conf/hdfs-site.xml",
        "<configuration>
            <property><name>fs.defaultFS</name><value>file:///</value></property>
            <property><name>dfs.ha.namenodes.one</name><value>a</value></property>
            <property><name>dfs.namenode.rpc-address.one.a</name><value>${env.ADDRESS}</value></property>
        </configuration>",
    );
    let folder = sandbox.path("conf").display().to_string();
    let address = real_address();
    let variables = [("HADOOP_CONF_DIR", &*folder), ("ADDRESS", &*address)];
    for start in ["hdfs://one", "hdfs://", "hdfs:", "hdfs://one/"] {
        let script = sum(&format!("{start}{path}"));
        assert_eq!(printed(&sandbox, &variables, &script), "3", "{start}");
    }

    let define = format!("CREATE TABLE t USING csv LOCATION 'hdfs:{path}'; SHOW CREATE TABLE t");
    let definition = printed(&sandbox, &variables, &define);
    assert_has(&definition, &[&format!("LOCATION 'hdfs://one{path}'")]);

    let workers = Workers::start_with(2, |command| command.envs(variables));
    let script = format!("{}; {}", workers.setup(), sum(&format!("hdfs://one{path}")));
    assert_eq!(printed(&sandbox, &variables, &script), "3");
    // A worker's own default might be another cluster, so it is told the server.
    let unconfigured = Workers::start_with(1, |command| command);
    let script = format!(
        "{}; SET fs.defaultFS = {}; {}",
        unconfigured.setup(),
        hdfs(),
        sum(&format!("hdfs://{path}"))
    );
    assert_eq!(printed(&sandbox, &[], &script), "3");

    sandbox.write("conf/names.xml", "<configuration><hunter></configuration>");
    let faulty = printed(&sandbox, &variables, &sum("hdfs:///t"));
    assert_has(&faulty, &["INVALID_HADOOP_CONFIGURATION", "names.xml"]);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_name_service_finds_the_active_name_node_and_follows_a_failover() {
    let sandbox = Sandbox::new();
    let query = sum(&format!("hdfs://pair{}", numbers(&sandbox)));
    for first in [closed_address(), silent(), throwing(STANDBY)] {
        let setup = pair(&first, &real_address());
        assert_eq!(sandbox.sql(&format!("{setup}; {query}")), "3");
    }

    // The first hangs up when blocks are first asked for, and only then does the second serve.
    let has_failed = Arc::new(AtomicBool::new(false));
    let [first, second] = [false, true].map(|serves_after| {
        let has_failed = has_failed.clone();
        let admit = move |call: &str| {
            has_failed.fetch_or(call.contains("getBlockLocations"), Ordering::SeqCst);
            has_failed.load(Ordering::SeqCst) == serves_after
        };
        relay(admit, |answer| answer)
    });
    assert_eq!(
        sandbox.sql(&format!("{}; {query}", pair(&first, &second))),
        "3"
    );
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn hidden_folders_are_not_entered_and_other_refusals_name_the_user() {
    let sandbox = Sandbox::new();
    sandbox.write("numbers/_temporary/0/a.csv", "9");
    sandbox.write("numbers/p=1/.hive-staging/a.csv", "9");
    sandbox.write("numbers/p=1/empty.csv", "");
    let path = numbers(&sandbox);
    let client = client();
    block_on(client.mkdirs(&format!("{path}/p=3"), 0o755, true)).unwrap();
    let lock =
        |name: &str| block_on(client.set_permission(&format!("{path}/{name}"), 0o700)).unwrap();
    let as_guest = |script: &str| printed(&sandbox, &[("HADOOP_USER_NAME", "guest")], script);
    let url = format!("{}{path}", hdfs());

    lock("_temporary");
    lock("p=1/.hive-staging");
    assert_eq!(as_guest(&sum(&url)), "3");
    let empty =
        format!("CREATE TABLE e (a INT) USING csv LOCATION '{url}/p=3'; SELECT count(*) FROM e");
    assert_eq!(as_guest(&empty), "0");
    assert_has(&as_guest(&sum(&format!("{url}/p=4"))), &["PATH_NOT_FOUND"]);
    for name in ["p=2/a.csv", "p=1"] {
        lock(name);
        assert_has(
            &as_guest(&sum(&url)),
            &["HDFS_ACCESS_DENIED", "user=guest", name],
        );
    }
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn the_name_node_is_asked_once_for_the_blocks_of_a_file() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t USING parquet LOCATION 'data' AS SELECT id, md5(string(id)) AS s FROM range(99000)");
    let calls = Arc::new(Mutex::new(Vec::new()));
    let logged = calls.clone();
    let admit = move |call: &str| {
        logged.lock().unwrap().push(call.to_owned());
        true
    };
    let address = relay(admit, |answer| answer);
    let path = put(&sandbox.path("data"));
    let script = format!("SELECT sum(id), sum(length(s)) FROM parquet.`hdfs://{address}{path}`");
    assert_eq!(sandbox.sql(&script), "4900450500\t3168000");

    let calls = calls.lock().unwrap();
    let located = calls
        .iter()
        .filter(|call| call.contains("getBlockLocations"));
    assert_eq!(located.count(), sandbox.files("data").len());
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_file_that_is_replaced_after_its_listing_is_not_read() {
    let sandbox = Sandbox::new();
    let path = numbers(&sandbox);
    sandbox.write("numbers/p=1/a.csv", "7");
    let folder = sandbox.path("numbers");
    let target = path.clone();
    let replace = move |call: &str| {
        if call.contains("getBlockLocations") {
            put_at(&target, &folder);
        }
        true
    };
    let address = relay(replace, |answer| answer);
    let script = sum(&format!("hdfs://{address}{path}"));
    sandbox.assert_error_contains(&script, "changed while it was read");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_dead_or_silent_data_node_is_named_as_such() {
    let sandbox = Sandbox::new();
    let path = numbers(&sandbox);
    for (data_node, reason) in [(closed_address(), "down"), (silent(), "silent")] {
        let port = data_node.rsplit(':').next().unwrap().parse().unwrap();
        let address = relay(|_| true, move |answer| with_data_node_port(&answer, port));
        let error = sandbox.error(&sum(&format!("hdfs://{address}{path}")));
        assert_has(
            &error,
            &["[HDFS_REQUEST_FAILED] The DataNodes", "a.csv", reason],
        );
    }
}

#[test]
fn a_name_node_that_fails_is_named() {
    let sandbox = Sandbox::new();
    let safe_mode = "org.apache.hadoop.hdfs.server.namenode.SafeModeException";
    for (address, reason) in [
        (closed_address(), "refused"),
        (serve(drop), "no usable answer"),
        (silent(), "silent for 10 s"),
        (throwing(STANDBY), "on standby"),
        (throwing(safe_mode), "safe mode"),
    ] {
        let error = sandbox.error(&format!("FROM delta.`hdfs://{address}/t`"));
        assert_has(&error, &["[HDFS_REQUEST_FAILED]", &address, reason]);
    }
    for location in ["hdfs://me@host/t", "hdfs://host:99999/t"] {
        sandbox.assert_error_starts_with(&sum(location), "[INVALID_LOCATION]");
    }
}
