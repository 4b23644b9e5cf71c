//! A proxy in front of the S3 server, by which tests count requests and fail some.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

use itertools::Itertools;
use object_store::ObjectStoreExt;
use object_store::aws::AmazonS3Builder;

use crate::harness::{Sandbox, files_under};

pub const KEYS: &str =
    "SET fs.s3a.access.key = tester; SET spark.hadoop.fs.s3a.secret.key = tester-secret";

pub struct Relay {
    /// The URL of the S3 server.
    pub server: String,
    /// The URL of the relay.
    pub endpoint: String,
    log: Arc<Mutex<RequestLog>>,
}

#[derive(Default)]
struct RequestLog {
    /// The first line of each request.
    requests: Vec<String>,
    /// Every request whose number is a multiple of this fails.
    failure_period: Option<usize>,
}

/// What a script printed, and the requests that it made.
pub struct Traffic {
    pub output: String,
    pub requests: Vec<String>,
}

/// Serves HTTP on loopback, and returns the URL. `answer` gets the head of each request.
pub fn listen(answer: impl Fn(String, TcpStream) + Send + Sync + Clone + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || answer(read_head(&client), client));
        }
    });
    endpoint
}

fn read_head(client: &TcpStream) -> String {
    BufReader::new(client)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .join("\r\n")
}

/// Fails a request: with a 503 if its number is even, and otherwise by breaking off the answer.
fn fail(mut client: TcpStream, head: &str, number: usize) {
    if number.is_multiple_of(2) {
        respond(client, "503 Slow Down", "");
    } else if is_listing(head) {
        _ = write!(client, "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n<List");
    }
}

fn forward(mut client: TcpStream, head: &str, address: &str) {
    let mut server = TcpStream::connect(address).unwrap();
    write!(server, "{head}\r\nConnection: close\r\n\r\n").unwrap();
    _ = std::io::copy(&mut server, &mut client);
}

pub fn respond(mut client: TcpStream, status: &str, body: &str) {
    _ = write!(
        client,
        "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
}

impl Relay {
    pub fn start() -> Relay {
        let server = std::env::var("COSTQL_TEST_S3")
            .expect("this test needs an S3 server: run it under .ci/with-s3");
        let address = server.replace("http://", "");
        let log = Arc::<Mutex<RequestLog>>::default();
        let shared_log = log.clone();
        let endpoint = listen(move |head, client| {
            let mut log = shared_log.lock().unwrap();
            let first_line = head.lines().next().unwrap_or_default();
            log.requests.push(first_line.to_owned());
            let number = log.requests.len();
            let fails = log
                .failure_period
                .is_some_and(|period| number.is_multiple_of(period));
            drop(log);

            if fails {
                fail(client, &head, number);
            } else {
                forward(client, &head, &address);
            }
        });
        Relay {
            server,
            endpoint,
            log,
        }
    }

    pub fn set_failure_period(&self, period: Option<usize>) {
        self.log.lock().unwrap().failure_period = period;
    }

    /// Copies a folder to a new prefix in a bucket, and returns its URL.
    pub fn upload(&self, bucket: &str, folder: impl AsRef<Path>) -> String {
        let builder = AmazonS3Builder::new()
            .with_endpoint(&self.server)
            .with_allow_http(true)
            .with_bucket_name(bucket);
        let store = builder
            .with_access_key_id("tester")
            .with_secret_access_key("tester-secret")
            .build()
            .unwrap();
        let prefix = uuid::Uuid::new_v4();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        for name in files_under(folder.as_ref()) {
            let key = object_store::path::Path::parse(format!("{prefix}/{name}")).unwrap();
            let bytes = std::fs::read(folder.as_ref().join(name)).unwrap();
            runtime.block_on(store.put(&key, bytes.into())).unwrap();
        }
        format!("s3://{bucket}/{prefix}")
    }

    pub fn setup(&self) -> String {
        format!("SET fs.s3a.endpoint = {}; {KEYS}", self.endpoint)
    }

    /// Runs a script that must succeed, through the relay.
    pub fn run(&self, sandbox: &Sandbox, script: &str) -> Traffic {
        self.log.lock().unwrap().requests.clear();
        let output = sandbox.sql(&format!("{}; {script}", self.setup()));
        let requests = self.log.lock().unwrap().requests.clone();
        Traffic { output, requests }
    }
}

pub fn is_listing(request: &str) -> bool {
    request.contains("list-type=2")
}
