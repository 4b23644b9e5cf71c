//! Choosing a Hive metastore, and what happens when its server fails. The servers here are fakes.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use thrift::protocol::{TBinaryInputProtocol, TInputProtocol, TType};

use crate::harness::{Output, Sandbox};

const URIS: &str = "spark.hadoop.hive.metastore.uris";
const FRAMED: &str = "hive.metastore.thrift.framed.transport.enabled";

/// What a fake does about one call.
enum Reaction {
    /// It answers with these fields of a reply.
    Reply(Vec<u8>),
    /// Likewise, and then it closes the connection.
    ReplyAndClose(Vec<u8>),
    /// It sends these bytes, whatever protocol they belong to.
    Raw(Vec<u8>),
    Silence,
    Close,
}

/// A server that reacts to each call by its method and by how often that has been called before.
struct Fake {
    uri: String,
    calls: Arc<Mutex<Vec<String>>>,
}

type React = fn(&str, usize) -> Reaction;

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
}

/// A result that is a list of one name.
fn name_list(name: &str) -> Vec<u8> {
    [vec![15, 0, 0, 11, 0, 0, 0, 1], text(name)].concat()
}

/// A reply's field with a struct, whose first field is a text: a database, or an exception.
fn record_in(field: u8, first: &str) -> Vec<u8> {
    [vec![12, 0, field, 11, 0, 1], text(first), vec![0]].concat()
}

/// A metastore whose one database is `shop`, with a table `orders` of which it has only the name.
fn usual(method: &str, _: usize) -> Reaction {
    Reaction::Reply(match method {
        "get_database" => record_in(0, "shop"),
        "get_all_tables" => name_list("orders"),
        "get_table_req" => record_in(2, "no such table"),
        _ => name_list("shop"),
    })
}

impl Fake {
    fn start(react: React) -> Fake {
        Fake::with_framing(false, react)
    }

    fn with_framing(is_framed: bool, react: React) -> Fake {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let uri = format!("thrift://{}", listener.local_addr().unwrap());
        let calls = Arc::new(Mutex::new(Vec::new()));
        let log = calls.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let log = log.clone();
                std::thread::spawn(move || serve(socket, is_framed, react, &log));
            }
        });
        Fake { uri, calls }
    }

    fn count(&self, method: &str) -> usize {
        let calls = self.calls.lock().unwrap();
        calls.iter().filter(|call| *call == method).count()
    }

    fn setting(&self) -> String {
        format!("{URIS}={}", self.uri)
    }

    fn run(&self, script: &str) -> Output {
        run(&["--conf", &self.setting()], script)
    }
}

fn serve(
    mut socket: TcpStream,
    is_framed: bool,
    react: React,
    log: &Mutex<Vec<String>>,
) -> thrift::Result<()> {
    loop {
        if is_framed {
            socket.read_exact(&mut [0; 4])?;
        }
        let mut input = TBinaryInputProtocol::new(&socket, true);
        let call = input.read_message_begin()?;
        input.skip(TType::Struct)?;
        let mut calls = log.lock().unwrap();
        let earlier = calls.iter().filter(|name| **name == call.name).count();
        calls.push(call.name.clone());
        drop(calls);

        let reaction = react(&call.name, earlier);
        match &reaction {
            Reaction::Reply(fields) | Reaction::ReplyAndClose(fields) => {
                let sequence = call.sequence_number.to_be_bytes();
                let parts = [
                    &[0x80, 1, 0, 2][..],
                    &text(&call.name),
                    &sequence,
                    fields,
                    &[0],
                ];
                let reply = parts.concat();
                if is_framed {
                    socket.write_all(&(reply.len() as u32).to_be_bytes())?;
                }
                socket.write_all(&reply)?;
            }
            Reaction::Raw(bytes) => socket.write_all(bytes)?,
            Reaction::Silence | Reaction::Close => {}
        }
        if matches!(reaction, Reaction::Close | Reaction::ReplyAndClose(_)) {
            return Ok(());
        }
    }
}

fn run(flags: &[&str], script: &str) -> Output {
    Sandbox::new().run(&[&["--format", "raw"], flags].concat(), script)
}

#[track_caller]
fn assert_fails(output: Output, parts: &[&str]) {
    assert_ne!(output.code, 0, "{}", output.out);
    for part in parts {
        assert!(output.err.contains(part), "{part}\n{}", output.err);
    }
}

fn site(properties: &[(&str, &str)]) -> String {
    let property = |(name, value): &(&str, &str)| {
        format!("<property><name>{name}</name><value>{value}</value></property>")
    };
    let properties: String = properties.iter().map(property).collect();
    format!("<configuration>{properties}</configuration>")
}

#[test]
fn each_spelling_of_the_setting_chooses_the_metastore_and_the_last_one_counts() {
    let fake = Fake::start(usual);
    for key in [URIS, "hive.metastore.uris", "spark.hive.metastore.uris"] {
        let setting = format!("{key}={}", fake.uri);
        assert_eq!(run(&["--conf", &setting], "SHOW DATABASES").out, "shop\n");
    }

    let output = fake.run("SHOW DATABASES; SET hive.metastore.uris=; SHOW DATABASES");
    assert!(output.out.starts_with("shop\n"), "{}", output.err);
    assert!(output.out.ends_with("default\n"), "{}", output.out);
}

#[test]
fn a_hive_site_counts_only_if_it_is_named() {
    let fake = Fake::with_framing(true, usual);
    let sandbox = Sandbox::new();
    let properties = [("hive.metastore.uris", fake.uri.as_str()), (FRAMED, "true")];
    sandbox.write("hive-site.xml", site(&properties));

    let mut unasked = sandbox.command(&["--format", "raw", "-e", "SHOW DATABASES"]);
    for variable in ["HADOOP_CONF_DIR", "HIVE_CONF_DIR", "SPARK_CONF_DIR"] {
        unasked.env(variable, sandbox.path(""));
    }
    assert_eq!(Output::from(unasked.output().unwrap()).out, "default\n");
    assert_eq!(fake.count("set_ugi"), 0);

    let flags = ["--format", "raw", "--hive-site", "hive-site.xml"];
    assert_eq!(sandbox.run(&flags, "SHOW DATABASES").out, "shop\n");
    let by_setting = sandbox.sql("SET costql.hive.site=hive-site.xml; SHOW DATABASES");
    assert!(by_setting.ends_with("shop"), "{by_setting}");
}

#[test]
fn a_hive_site_gives_its_settings_to_the_stores() {
    let fake = Fake::start(usual);
    let sandbox = Sandbox::new();
    // This NameNode hangs up, so that the error tells which address was tried.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let name_node = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let properties = [
        ("hive.metastore.uris", fake.uri.as_str()),
        ("fs.defaultFS", "hdfs://shop"),
        ("dfs.ha.namenodes.shop", "first"),
        ("dfs.namenode.rpc-address.shop.first", &name_node),
    ];
    sandbox.write("hive-site.xml", site(&properties));
    let query = "SELECT * FROM parquet.`hdfs:///sales`";
    let output = sandbox.run(&["--hive-site", "hive-site.xml"], query);
    assert_fails(output, &["NameNode of shop", &name_node]);
}

#[test]
fn a_configuration_that_cannot_be_followed_is_refused_with_the_reason() {
    let fake = Fake::start(usual);
    let sandbox = Sandbox::new();
    let jdbc = [("javax.jdo.option.ConnectionURL", "jdbc:mysql://db/hive")];
    sandbox.write("jdbc.xml", site(&jdbc));
    let output = sandbox.run(&["--hive-site", "jdbc.xml"], "SELECT 1");
    assert_fails(output, &["jdbc.xml has no hive.metastore.uris", "JDBC"]);
    let output = sandbox.run(&["--hive-site", "absent.xml"], "SELECT 1");
    assert_fails(output, &["absent.xml"]);

    for (setting, reason) in [
        ("hive.metastore.sasl.enabled=true", "Kerberos"),
        ("hive.metastore.use.SSL=true", "TLS"),
        ("spark.hadoop.metastore.catalog.default=spark", "catalogs"),
        ("hive.metastore.client.socket.timeout=soon", "such as 30s"),
        ("hive.metastore.uris=localhost", "thrift://host:port"),
    ] {
        assert_fails(fake.run(&format!("SET {setting}")), &[reason]);
    }
    assert_eq!(fake.count("set_ugi"), 0);
}

#[test]
fn the_demo_and_files_on_the_command_line_leave_a_metastore_alone() {
    let fake = Fake::start(usual);
    let sandbox = Sandbox::new();
    let setting = fake.setting();
    let demo = sandbox.run(&["--conf", &setting, "--demo"], "");
    assert_eq!(demo.code, 0, "{}", demo.err);
    assert_eq!(fake.count("set_ugi"), 0);
    sandbox.write("first.sql", format!("SET {setting};"));
    assert_fails(sandbox.run(&["-i", "first.sql", "--demo"], ""), &["--demo"]);

    sandbox.write("cities.csv", "name\nOslo\n");
    let flags = ["--format", "raw", "--conf", &setting, "cities.csv"];
    let output = sandbox.run(&flags, "SELECT name FROM cities");
    assert_eq!(output.out, "Oslo\n", "{}", output.err);
    assert_eq!(fake.count("create_table"), 0);
}

#[test]
fn names_are_listed_over_one_connection_and_without_their_records() {
    let fake = Fake::start(usual);
    let output = fake.run("USE shop; SHOW TABLES; SELECT * FROM order");
    assert_eq!(output.out, "shop\torders\tfalse\n");
    assert_fails(output, &[&fake.uri, "Did you mean `orders`?"]);
    assert_eq!(fake.count("set_ugi"), 1);
    assert_eq!(fake.count("get_table_req"), 1);
    assert_eq!(fake.count("get_table_objects_by_name_req"), 0);
}

#[test]
fn a_closed_connection_is_opened_again() {
    // A call is repeated once, so each server closes only one connection.
    let closing_between_calls = Fake::start(|method, earlier| match (method, earlier) {
        ("get_all_databases", 0) => Reaction::ReplyAndClose(name_list("first")),
        _ => usual(method, earlier),
    });
    let closing_during_a_call = Fake::start(|method, earlier| match (method, earlier) {
        ("get_all_databases", 0) => Reaction::Reply(name_list("first")),
        ("get_all_databases", 1) => Reaction::Close,
        _ => usual(method, earlier),
    });
    for fake in [closing_between_calls, closing_during_a_call] {
        let output = fake.run("SHOW DATABASES; SHOW DATABASES");
        assert_eq!(output.out, "first\nshop\n", "{}", output.err);
    }
}

#[test]
fn a_change_is_never_sent_twice() {
    let fake = Fake::start(|method, earlier| match method {
        "get_database" => Reaction::Reply(record_in(1, "no such database")),
        "create_database" => Reaction::Close,
        _ => usual(method, earlier),
    });
    let parts = [&fake.uri, "may or may not have carried out create_database"];
    assert_fails(fake.run("CREATE DATABASE sales"), &parts);
    assert_eq!(fake.count("create_database"), 1);
}

#[test]
fn several_uris_are_tried_in_turn() {
    let closing = Fake::start(|_, _| Reaction::Close);
    let live = Fake::start(usual);
    let both = format!("{}, {}", closing.setting(), live.uri);
    assert_eq!(run(&["--conf", &both], "SHOW DATABASES").out, "shop\n");

    let other = Fake::start(|_, _| Reaction::Close);
    let neither = format!("{},{}", closing.setting(), other.uri);
    let output = run(&["--conf", &neither], "SHOW DATABASES");
    assert_fails(output, &[&closing.uri, &other.uri, "closed the connection"]);
}

#[test]
fn a_server_that_speaks_something_else_is_named() {
    /// The start of a reply to the first call, and then `rest`.
    fn reply_with(rest: &[u8]) -> Reaction {
        Reaction::Raw([&[0x80, 1, 0, 2][..], &text("set_ugi"), &[0, 0, 0, 1], rest].concat())
    }
    let cases: [(React, &str); 5] = [
        (
            |_, _| Reaction::Raw(b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec()),
            "it is HTTP",
        ),
        (
            |_, _| Reaction::Raw([vec![4], text("Invalid status -128")].concat()),
            "demands Kerberos",
        ),
        (|_, _| reply_with(&[12, 0, 1].repeat(1000)), "levels deep"),
        (|_, _| reply_with(&[11, 0, 0, 127, 0, 0, 0]), "exceeds"),
        (
            |_, _| reply_with(&[15, 0, 0, 12, 127, 0, 0, 0]),
            "exceeding",
        ),
    ];
    for (react, reason) in cases {
        let fake = Fake::start(react);
        assert_fails(fake.run("SHOW DATABASES"), &[&fake.uri, reason]);
    }
}

#[test]
fn a_refusal_names_the_server_and_its_reason() {
    let fake = Fake::start(|method, earlier| match method {
        "get_all_databases" => Reaction::Reply(record_in(1, "Permission denied: user=ada")),
        _ => usual(method, earlier),
    });
    let parts = ["[INSUFFICIENT_PERMISSIONS]", &fake.uri, "user=ada"];
    assert_fails(fake.run("SHOW DATABASES"), &parts);
}

#[test]
fn a_silent_server_is_given_up_and_a_busy_one_is_waited_for() {
    let mute = Fake::start(|_, _| Reaction::Silence);
    let stuck = Fake::start(|method, earlier| match method {
        "set_ugi" => usual(method, earlier),
        _ => Reaction::Silence,
    });
    let busy = Fake::start(|method, earlier| {
        if method == "get_all_databases" {
            std::thread::sleep(Duration::from_secs(8));
        }
        usual(method, earlier)
    });
    std::thread::scope(|scope| {
        for fake in [&mute, &stuck] {
            let parts = [fake.uri.as_str(), "has not answered"];
            scope.spawn(move || assert_fails(fake.run("SHOW DATABASES"), &parts));
        }
        scope.spawn(|| assert_eq!(busy.run("SHOW DATABASES").out, "shop\n"));
        let script = "SET hive.metastore.client.socket.timeout=1s; SHOW DATABASES";
        assert_fails(busy.run(script), &["has not answered"]);
    });
}

#[test]
fn a_wait_can_be_interrupted() {
    let fake = Fake::start(|method, earlier| match method {
        "get_all_databases" if earlier == 0 => Reaction::Silence,
        _ => usual(method, earlier),
    });
    let mut session = costql::Session::in_memory().unwrap();
    session.execute(&format!("SET {}", fake.setting())).unwrap();
    let interrupter = session.interrupter();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while fake.count("get_all_databases") == 0 {
                std::thread::sleep(Duration::from_millis(10));
            }
            interrupter.raise();
        });
        let error = session.execute("SHOW DATABASES").err().unwrap();
        assert_eq!(error.class(), "OPERATION_CANCELED");
    });
    assert!(session.execute("SHOW DATABASES").is_ok());
}
