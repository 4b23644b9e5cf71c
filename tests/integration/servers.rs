//! The servers that `.ci/with-servers` starts. All tests share them, so each test keeps to
//! databases and folders with a [`unique_name`].

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::process::Command;

use serde::Deserialize;

use crate::harness::Output;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run under .ci/with-servers"))
}

/// `thrift://host:port`. Its warehouse is in [`hdfs`].
pub fn metastore() -> String {
    variable("COSTQL_TEST_METASTORE")
}

/// `hdfs://host:port`.
pub fn hdfs() -> String {
    variable("COSTQL_TEST_HDFS")
}

/// A name for a database or a folder that no other test has.
pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}_{:08x}", uuid::Uuid::new_v4().as_fields().0)
}

/// Runs SQL in the metastore's own database, and returns the rows as cells between tabs.
#[track_caller]
pub fn mariadb(sql: &str) -> String {
    let mut command = Command::new("mariadb");
    command
        .args(["--no-defaults", "--batch", "--skip-column-names", "--raw"])
        .args(["--socket", &variable("COSTQL_TEST_MARIADB")])
        .args(["--execute", sql, "metastore"]);
    Output::from(command.output().unwrap()).rows()
}

/// Starts a server that passes calls on to the metastore, and refuses those whose names have a
/// `prefix`.
pub fn refusing_metastore(prefix: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let uri = format!("thrift://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            std::thread::spawn(move || relay(&client, prefix));
        }
    });
    uri
}

fn relay(mut client: &TcpStream, prefix: &str) -> std::io::Result<()> {
    let mut server = TcpStream::connect(metastore().trim_start_matches("thrift://"))?;
    let mut replies = server.try_clone()?;
    let mut to_client = client.try_clone()?;
    std::thread::spawn(move || std::io::copy(&mut replies, &mut to_client));

    // These calls are small, and so each arrives whole.
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = client.read(&mut buffer)? {
        let call = &buffer[..length];
        if !call[8..].starts_with(prefix.as_bytes()) {
            server.write_all(call)?;
            continue;
        }
        let name_and_sequence = &call[4..12 + usize::from(call[7])];
        let message = b"Permission denied: user=ada, access=WRITE";
        let exception = [12, 0, 2, 11, 0, 1, 0, 0, 0, message.len() as u8];
        let reply: [&[u8]; 5] = [
            &[0x80, 1, 0, 2],
            name_and_sequence,
            &exception,
            message,
            &[0, 0],
        ];
        client.write_all(&reply.concat())?;
    }
    server.shutdown(Shutdown::Both)
}

/// A session of the Spark that uses [`metastore`]. Its time zone is UTC.
pub struct Spark(UnixStream);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Answer {
    Rows(Vec<String>),
    Error(String),
}

impl Spark {
    pub fn connect() -> Spark {
        Spark(UnixStream::connect(variable("COSTQL_TEST_SPARK")).unwrap())
    }

    /// Runs a script up to its first error. The rows of all its statements are printed as
    /// spark-sql does, with tabs between the cells.
    pub fn try_rows(&self, script: &str) -> Result<String, String> {
        writeln!(&self.0, "{}", serde_json::Value::from(script)).unwrap();
        let mut line = String::new();
        BufReader::new(&self.0).read_line(&mut line).unwrap();
        match serde_json::from_str(&line).unwrap() {
            Answer::Rows(rows) => Ok(rows.join("\n").trim_end().to_owned()),
            Answer::Error(message) => Err(message),
        }
    }

    /// The rows of a script that must succeed.
    #[track_caller]
    pub fn rows(&self, script: &str) -> String {
        match self.try_rows(script) {
            Ok(rows) => rows,
            Err(message) => panic!("Spark failed: {message}\n{script}"),
        }
    }

    /// Runs a script that must succeed.
    #[track_caller]
    pub fn run(&self, script: &str) {
        self.rows(script);
    }
}
