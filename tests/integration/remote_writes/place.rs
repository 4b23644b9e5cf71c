//! A remote folder for one test, and a way into it that does not go through costql.

// Some of it serves only the tests that kill the program.
#![cfg_attr(
    not(all(feature = "test-hooks", target_os = "linux")),
    allow(dead_code)
)]

use std::sync::Arc;

use futures::TryStreamExt;
use hdfs_native::{Client, ClientBuilder};
use hdfs_native_object_store::HdfsObjectStore;
use itertools::Itertools;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::runtime::Runtime;

use super::relay;
use crate::harness::{Output, Sandbox};
use crate::servers::{hdfs, unique_name};

const AZURITE_ACCOUNT: &str = "devstoreaccount1";
/// The key that Azurite publishes for that account.
const AZURITE_KEY: &str =
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";
const KILLED: i32 = 137;

#[derive(Clone)]
pub struct Place {
    pub url: String,
    /// The statements that let costql reach it.
    pub setup: String,
    prefix: String,
    store: Arc<dyn ObjectStore>,
    /// `None` for a bucket.
    name_node: Option<Client>,
    runtime: Arc<Runtime>,
}

pub fn s3_server() -> String {
    std::env::var("COSTQL_TEST_S3").expect("run under .ci/with-servers")
}

pub fn s3_setup(endpoint: &str) -> String {
    format!(
        "SET fs.s3a.endpoint = {endpoint}; SET fs.s3a.access.key = tester; \
         SET fs.s3a.secret.key = tester-secret;"
    )
}

impl Place {
    fn new(top: &str, setup: String, store: Arc<dyn ObjectStore>) -> Place {
        let prefix = format!("tmp/{}", unique_name("writes"));
        Place {
            url: format!("{top}/{prefix}"),
            setup,
            prefix,
            store,
            name_node: None,
            runtime: Arc::new(Runtime::new().unwrap()),
        }
    }

    pub fn hdfs() -> Place {
        let runtime = Arc::new(Runtime::new().unwrap());
        let builder = ClientBuilder::new()
            .with_url(hdfs())
            .with_config_dir("/dev/null")
            .with_io_runtime(runtime.handle().clone());
        let client = builder.build().unwrap();
        let store = Arc::new(HdfsObjectStore::new(client.clone()));
        Place {
            name_node: Some(client),
            runtime,
            ..Place::new(&hdfs(), String::new(), store)
        }
    }

    fn in_s3_server(scheme: &str, bucket: &str, setup: String) -> Place {
        let builder = AmazonS3Builder::new()
            .with_endpoint(s3_server())
            .with_allow_http(true)
            .with_bucket_name(bucket)
            .with_access_key_id("tester")
            .with_secret_access_key("tester-secret");
        let store = Arc::new(builder.build().unwrap());
        Place::new(&format!("{scheme}://{bucket}"), setup, store)
    }

    pub fn s3() -> Place {
        Place::in_s3_server("s3a", "private", s3_setup(&s3_server()))
    }

    /// Google's protocol is close enough to S3's for that server to stand in.
    pub fn google() -> Place {
        let setup = format!("SET fs.gs.storage.root.url = {};", relay::start(|_| false));
        Place::in_s3_server("gs", "public", setup)
    }

    /// A new folder in the same store.
    pub fn another(&self) -> Place {
        let name = unique_name("table");
        Place {
            url: format!("{}/{name}", self.url),
            prefix: format!("{}/{name}", self.prefix),
            ..self.clone()
        }
    }

    pub fn azure() -> Place {
        let server = std::env::var("COSTQL_TEST_AZURE").expect("run under .ci/with-servers");
        let builder = MicrosoftAzureBuilder::new()
            .with_endpoint(format!("{server}/{AZURITE_ACCOUNT}"))
            .with_allow_http(true)
            .with_account(AZURITE_ACCOUNT)
            .with_access_key(AZURITE_KEY)
            .with_container_name("lake");
        let setup = format!(
            "SET fs.azure.abfs.endpoint = {server}; SET fs.azure.account.key = {AZURITE_KEY};"
        );
        let top = format!("abfss://lake@{AZURITE_ACCOUNT}.dfs.core.windows.net");
        Place::new(&top, setup, Arc::new(builder.build().unwrap()))
    }

    pub fn all() -> [Place; 4] {
        [Place::hdfs(), Place::s3(), Place::azure(), Place::google()]
    }

    fn key(&self, path: &str) -> Key {
        Key::parse(format!("{}/{path}", self.prefix)).unwrap()
    }

    /// The paths of all files in and below a folder, hidden or not.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let top = self.key(folder);
        let listing = async { self.store.list(Some(&top)).try_collect::<Vec<_>>().await };
        let objects = self.runtime.block_on(listing).unwrap();
        let inside = |key: String| key[top.as_ref().len() + 1..].to_owned();
        let keys = objects.iter().map(|object| object.location.to_string());
        keys.map(inside).sorted().collect()
    }

    /// Those that other engines read.
    pub fn visible_files(&self, folder: &str) -> Vec<String> {
        let mut files = self.files(folder);
        files.retain(|path| !path.split('/').any(|name| name.starts_with('.')));
        files
    }

    /// All files, without the random parts of their names.
    pub fn layout(&self, folder: &str) -> Vec<String> {
        let start = |path: &String| path.split("part-").next().unwrap().to_owned();
        self.files(folder).iter().map(start).collect()
    }

    pub fn read(&self, path: &str) -> String {
        let bytes = async { self.store.get(&self.key(path)).await?.bytes().await };
        String::from_utf8(self.runtime.block_on(bytes).unwrap().into()).unwrap()
    }

    pub fn write(&self, path: &str, text: &str) {
        let key = self.key(path);
        let put = self.store.put(&key, text.to_owned().into());
        self.runtime.block_on(put).unwrap();
    }

    pub fn delete(&self, path: &str) {
        let key = self.key(path);
        self.runtime.block_on(self.store.delete(&key)).unwrap();
    }

    /// Creates the folder in HDFS, such that every user may write to it.
    pub fn open_to_all(&self) {
        let path = format!("/{}", self.prefix);
        let name_node = self.name_node.as_ref().unwrap();
        let creation = name_node.mkdirs(&path, 0o777, true);
        self.runtime.block_on(creation).unwrap();
    }

    pub fn set_permission(&self, path: &str, permission: u32) {
        let path = format!("/{}", self.key(path));
        let name_node = self.name_node.as_ref().unwrap();
        let change = name_node.set_permission(&path, permission);
        self.runtime.block_on(change).unwrap();
    }

    /// Makes a file in HDFS look as if it was written long ago.
    pub fn backdate(&self, path: &str) {
        let path = format!("/{}", self.key(path));
        let name_node = self.name_node.as_ref().unwrap();
        let change = name_node.set_times(&path, 1000, 1000);
        self.runtime.block_on(change).unwrap();
    }

    /// A script with its setup, and with the folder's URL in place of `@`.
    pub fn script(&self, script: &str) -> String {
        format!("{} {}", self.setup, script.replace('@', &self.url))
    }

    #[track_caller]
    pub fn sql(&self, sandbox: &Sandbox, script: &str) -> String {
        sandbox.sql(&self.script(script))
    }

    #[track_caller]
    pub fn assert_error(&self, sandbox: &Sandbox, script: &str, part: &str) {
        sandbox.assert_error_contains(&self.script(script), part);
    }

    /// Runs a script on a new warehouse, with no right to change anything in HDFS or S3.
    #[track_caller]
    pub fn read_only_sql(&self, script: &str) -> String {
        let is_change = |line: &str| !line.starts_with("GET") && !line.starts_with("HEAD");
        let setup = s3_setup(&relay::start(is_change));
        let script = format!("{setup} {}", script.replace('@', &self.url));
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&["--format", "raw", "-e", &script]);
        Output::from(command.env("HADOOP_USER_NAME", "guest").output().unwrap()).rows()
    }

    /// Runs a script up to one of its steps. Returns whether it had so many.
    #[track_caller]
    pub fn kill_at(&self, sandbox: &Sandbox, script: &str, step: usize) -> bool {
        let mut command = sandbox.command(&["-e", &self.script(script)]);
        command.env("COSTQL_CRASH_AT", step.to_string());
        let output = Output::from(command.output().unwrap());
        assert!([0, KILLED].contains(&output.code), "{}", output.err);
        output.code == KILLED
    }

    /// Makes the writes to a folder look like those of a process on another machine.
    pub fn estrange_writers(&self, folder: &str) {
        for file in self.files(folder) {
            let path = format!("{folder}/{file}");
            if file.contains(".costql-write-") && !file.contains(".files/") {
                let text = self.read(&path);
                self.write(&path, &text.replace("\"machine\"", "\"was\""));
            }
        }
    }
}
