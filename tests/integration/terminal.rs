//! The prompt, through a pseudo-terminal.

use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::harness::Sandbox;

/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(120);
const ROWS: u16 = 200;

#[derive(PartialEq)]
enum Colour {
    On,
    Off,
}

/// A running shell, and an emulated screen that shows what it has written.
struct Terminal {
    child: Box<dyn Child>,
    keys: Box<dyn Write>,
    output: Receiver<Vec<u8>>,
    screen: vt100::Parser,
    /// All that the shell has written, with its escape sequences.
    bytes: Vec<u8>,
    _master: Box<dyn MasterPty>,
}

impl Terminal {
    fn open(sandbox: &Sandbox, cols: u16, flags: &[&str], colour: Colour) -> Self {
        let pair = native_pty_system()
            .openpty(PtySize {
                rows: ROWS,
                cols,
                ..Default::default()
            })
            .unwrap();
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_costql"));
        command.args(flags);
        command.cwd(sandbox.path(""));
        command.env_clear();
        command.env("TERM", "xterm");
        command.env("COSTQL_HISTORY", "history");
        command.env("PATH", "/nowhere");
        if colour == Colour::Off {
            command.env("NO_COLOR", "1");
        }

        let mut reader = pair.master.try_clone_reader().unwrap();
        let (sender, output) = channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                _ = sender.send(buffer[..count].to_vec());
            }
        });
        let child = pair.slave.spawn_command(command).unwrap();
        let keys = pair.master.take_writer().unwrap();
        let mut terminal = Self {
            child,
            keys,
            output,
            screen: vt100::Parser::new(ROWS.try_into().unwrap(), cols.try_into().unwrap(), 0),
            bytes: Vec::new(),
            _master: pair.master,
        };
        terminal.wait_for_prompt("");
        terminal
    }

    /// Waits until the text on the screen is ready, and returns it.
    fn wait(&mut self, is_ready: impl Fn(&str) -> bool) -> String {
        loop {
            let text = self.screen.screen().contents();
            if is_ready(text.trim_end()) {
                return text;
            }
            let bytes = self
                .output
                .recv_timeout(PATIENCE)
                .unwrap_or_else(|_| panic!("the screen stayed:\n{text}"));
            self.screen.process(&bytes);
            self.bytes.extend(bytes);
        }
    }

    fn wait_for_prompt(&mut self, after: &str) -> String {
        self.wait(|text| text.contains(after) && text.contains('\n') && text.ends_with('>'))
    }

    fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    /// Clears the line with Ctrl-E and Ctrl-U, types `keys`, and waits for the line to end so.
    fn completes(&mut self, keys: &str, ending: &str) {
        self.press(&format!("\x05\x15{keys}"));
        self.wait(|text| text.ends_with(ending));
    }

    /// Clears the line and the screen, enters `line`, and returns the screen at the next prompt.
    fn enter(&mut self, line: &str) -> String {
        self.press("\x05\x15\x0c");
        self.wait(|text| !text.contains('\n') && text.ends_with('>'));
        self.press(&format!("{line}\r"));
        self.wait_for_prompt("")
    }

    fn is_styled(&self) -> bool {
        regex::bytes::Regex::new(r"\x1b\[[1-9][\d;]*m")
            .unwrap()
            .is_match(&self.bytes)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
    }
}

#[test]
fn a_statement_spans_lines_and_is_found_again_in_the_next_process() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, 80, &[], Colour::On);
    assert!(terminal.enter("SELECT 40 +").contains("...>"));
    assert!(
        terminal
            .enter("2 AS answer;")
            .contains("|     42 |\n+--------+\n1 row in ")
    );
    assert!(
        terminal
            .enter("SELEC 1;")
            .contains("Did you mean `SELECT`?")
    );
    assert!(
        terminal
            .enter("SET cbo = on; USE sys;")
            .contains("sys (cbo on)>")
    );
    assert!(terminal.is_styled());
    terminal.press("quit\r");
    assert!(terminal.child.wait().unwrap().success());

    let mut terminal = Terminal::open(&sandbox, 80, &[], Colour::Off);
    terminal.completes("\x1b[A\x1b[A", "SET cbo = on; USE sys;");
    terminal.completes("\x12answ", "2 AS answer;");
    terminal.press("\r");
    terminal.wait_for_prompt("|     42 |");
    assert!(!terminal.is_styled());
}

#[test]
fn tab_completes_what_fits_the_place() {
    let sandbox = Sandbox::with_flights();
    sandbox.write("my data/cities.csv", "");
    let mut terminal = Terminal::open(&sandbox, 120, &[], Colour::On);
    for (keys, ending) in [
        ("expl\t", "explain"),
        ("SELECT * FROM wea\t", "FROM weather"),
        ("SELECT * FROM sys.col\t", "sys.column_stats"),
        ("USE def\t", "USE default"),
        ("USE CATALOG sp\t", "CATALOG spark_catalog"),
        ("USE spark_catalog.def\t", "spark_catalog.default"),
        ("FROM spark_catalog.default.wea\t", "default.weather"),
        ("SELECT * FROM planes WHERE manu\t", "WHERE manufacturer"),
        (
            "SELECT  FROM flights AS f, planes \
             p\x01\x1b[C\x1b[C\x1b[C\x1b[C\x1b[C\x1b[C\x1b[Cp.s\x09e\t",
            "SELECT p.seats FROM flights AS f, planes p",
        ),
        ("SELECT months_b\t", "months_between("),
        ("SET spark.sql.autoB\t", "autoBroadcastJoinThreshold"),
        ("SET costql.optimizer = s\t", "= spark"),
        (
            "CREATE TABLE c USING csv LOCATION 'my\tc\t",
            "'my data/cities.csv",
        ),
        ("SELECT * FROM csv.`my\t", "csv.`my data/"),
    ] {
        terminal.completes(keys, ending);
    }
    terminal.enter("SELECT * FROM airports");
    terminal.completes("WHERE tzo\t", "WHERE tzone");
}

#[test]
fn tab_does_without_a_server_that_never_answers() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let setting = format!("spark.hadoop.hive.metastore.uris=thrift://{address}");
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, 120, &["--conf", &setting], Colour::Off);
    terminal.completes("SELECT a FROM t WHERE months_b\t", "months_between(");
}

#[test]
fn ctrl_c_stops_any_work_and_keeps_the_shell() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t AS SELECT 1L AS id; ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    sandbox.write("rows/0.csv", "1,some text\n".repeat(1_000_000));
    for copy in 1..2000 {
        let link = sandbox.path(&format!("rows/{copy}.csv"));
        std::fs::hard_link(sandbox.path("rows/0.csv"), link).unwrap();
    }
    let pairs = (0..16).flat_map(|a| (0..a).map(move |b| format!(" AND t{a}.id < t{b}.id")));
    let tables: Vec<_> = (0..16).map(|table| format!("t t{table}")).collect();
    sandbox.write(
        "plan.sql",
        format!(
            "EXPLAIN SELECT 1 FROM {} WHERE true{}",
            tables.join(", "),
            pairs.collect::<String>()
        ),
    );
    let mut terminal = Terminal::open(
        &sandbox,
        100,
        &[
            "--cbo",
            "--conf",
            "costql.optimizer=spark",
            "--conf",
            "spark.sql.cbo.joinReorder.dp.threshold=16",
        ],
        Colour::On,
    );
    terminal.enter("CREATE TABLE big (a INT, b STRING) USING csv LOCATION 'rows';");
    let before = sandbox.files("costql-warehouse");
    for (endless, progress) in [
        ("SELECT max(id) FROM range(1000000000000000);", "% read"),
        (
            "INSERT OVERWRITE t SELECT * FROM range(1000000000000000);",
            "% read",
        ),
        (
            "ANALYZE TABLE big COMPUTE STATISTICS FOR ALL COLUMNS;",
            "% read",
        ),
        ("source plan.sql", "Working"),
    ] {
        terminal.enter("");
        terminal.press(&format!("{endless}\r"));
        terminal.wait(|text| {
            !text.ends_with(endless)
                && text.contains(endless)
                && text.lines().last().unwrap().contains(progress)
        });
        terminal.press("\x03");
        let after = terminal.wait_for_prompt("[OPERATION_CANCELED]");
        assert!(!after.contains("% read"), "{after}");
    }
    assert!(
        terminal
            .enter("SELECT sum(id), (SELECT count(*) FROM sys.column_stats) AS analyzed FROM t;")
            .contains("|       1 |        1 |")
    );
    assert_eq!(sandbox.files("costql-warehouse"), before);
}

#[test]
fn results_and_plans_fit_the_terminal() {
    let sandbox = Sandbox::with_flights();
    let mut terminal = Terminal::open(&sandbox, 80, &["--cbo"], Colour::On);
    let mut fitted = |line: &str| {
        let text = terminal.enter(line);
        assert!(
            (1..ROWS).all(|row| !terminal.screen.screen().row_wrapped(row)),
            "{text}"
        );
        text
    };
    let long = fitted("SELECT * FROM flights;");
    assert!(
        long.contains("columns fit. To see all: format vertical\nThe first 40 of 336,776 rows."),
        "{long}"
    );
    let odd = fitted(r"VALUES ('世界', 7), ('NULL', 100), (NULL, NULL), ('\u001b[2J\n', 1);");
    assert!(
        odd.contains(
            "| 世界        |    7 |\n| 'NULL'      |  100 |\n| NULL        | NULL |\n| \
             \\u{1b}[2J\\n |    1 |"
        ),
        "{odd}"
    );
    assert!(fitted("SELECT repeat('long ', 99) AS a, 1 AS b;").contains("… | 1 |"));
    let join = "SELECT 1 FROM flights JOIN planes USING (tailnum);";
    assert!(fitted(&format!("EXPLAIN {join}")).contains("(exact)]"));
    assert!(fitted(&format!("EXPLAIN COMPARE {join}")).contains("\n\ncostql's CBO"));
    assert!(fitted("PROFILE planes;").contains("▁▁▁▁▁▃▃█▇▃"));

    let wide =
        Terminal::open(&sandbox, 200, &[], Colour::On).enter(&format!("EXPLAIN COMPARE {join}"));
    assert!(
        wide.lines()
            .any(|line| line.starts_with("CBO off") && line.contains("| costql's CBO")),
        "{wide}"
    );
}

#[test]
fn files_on_the_command_line_become_tables_that_leave_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "2020 Cities.csv",
        "name,people\nOslo,700000\nBergen,290000\n",
    );
    let mut terminal = Terminal::open(&sandbox, 100, &["2020 Cities.csv"], Colour::On);
    terminal.wait_for_prompt("Tables: t_2020_cities.");
    assert!(
        terminal
            .enter("ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS; PROFILE t_2020_cities;")
            .contains("290000 to 700000")
    );
    assert!(terminal.enter("help analyze").contains("FOR ALL COLUMNS"));
    terminal.press("\x04");
    assert!(terminal.child.wait().unwrap().success());
    assert_eq!(sandbox.files(""), ["2020 Cities.csv", "history"]);
}

#[test]
fn a_secret_is_not_kept_in_the_history() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, 80, &[], Colour::Off);
    terminal.press("SET fs.s3a.secret.key = hunter2;\r");
    terminal.wait_for_prompt("(redacted)");
    terminal.press("SELECT 40 + 2;\r");
    terminal.wait_for_prompt("1 row");
    let history = std::fs::read_to_string(sandbox.path("history")).unwrap();
    assert!(history.contains("40 + 2"), "{history}");
    assert!(!history.contains("hunter2"), "{history}");
}

#[test]
fn the_prompt_names_the_metastore_for_as_long_as_it_is_in_use() {
    // Nothing is sent to it before a statement needs it.
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let uri = format!("thrift://{}", server.local_addr().unwrap());
    let setting = format!("hive.metastore.uris={uri}");
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, 80, &["--conf", &setting], Colour::Off);

    let screen = terminal.wait_for_prompt(&format!("spark_catalog is the metastore {uri}."));
    assert!(screen.contains(&format!("\n{uri} default (cbo off)>")));
    let screen = terminal.enter("RESET hive.metastore.uris;");
    assert!(screen.contains("\ndefault (cbo off)>"), "{screen}");
}
