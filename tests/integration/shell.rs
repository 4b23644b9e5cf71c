//! The shell without a terminal: flags, scripts, output formats and exit codes.

use std::io::{BufRead, BufReader, Write};

use crate::harness::Sandbox;

const MIXED: &str = r#"SELECT 1.50 AS n, 'a,"b"|\tc' AS s, '' AS n, NULL AS z, double('NaN') AS d, array(1, NULL) AS l"#;

#[test]
fn each_format_prints_a_row_its_own_way() {
    let sandbox = Sandbox::new();
    let print = |flags: &[&str]| sandbox.run(flags, MIXED).out;
    assert_eq!(
        print(&["--format", "csv"]),
        "n,s,n,z,d,l\n1.50,\"a,\"\"b\"\"|\tc\",\"\",,NaN,\"[1, null]\"\n"
    );
    assert_eq!(
        print(&["--format", "tsv", "--no-header"]),
        "1.50\ta,\"b\"|\\tc\t\tNULL\tNaN\t[1, null]\n"
    );
    assert_eq!(
        print(&["--format", "raw"]),
        "1.50\ta,\"b\"|\tc\t\tNULL\tNaN\t[1, null]\n"
    );
    assert_eq!(
        print(&["--format", "json"]),
        r#"[{"n":1.50,"s":"a,\"b\"|\tc","n":"","z":null,"d":"NaN","l":[1,null]}]"#.to_owned()
            + "\n"
    );
    assert_eq!(
        print(&["--format", "markdown"]).lines().last(),
        Some("| 1.50 | a,\"b\"\\|\tc |  | NULL | NaN | \\[1, null] |")
    );
    assert_eq!(
        sandbox.run(&[], "SELECT 12 AS number, 'x' AS s").out,
        "+--------+---+\n| number | s |\n+--------+---+\n|     12 | x |\n+--------+---+\n"
    );
}

#[test]
fn json_prints_one_line_for_each_statement_and_none_for_comments() {
    let script = "\u{feff}-- a;\n;; CREATE TEMP VIEW v AS SELECT ';' AS `;`; /* x /* ; */ ; \
                  */ SELECT * FROM v WHERE false; SET a=b; SELECT * FROM v";
    assert_eq!(
        Sandbox::new().run(&["--format", "json"], script).out,
        "[]\n[]\n[{\"key\":\"a\",\"value\":\"b\"}]\n[{\";\":\";\"}]\n"
    );
}

#[test]
fn a_script_stops_at_its_first_error_unless_told_to_go_on() {
    let sandbox = Sandbox::new();
    let script = "SELECT 1; SELECT nope; SELECT 2";
    let stopped = sandbox.run(&["--format", "raw"], script);
    let continued = sandbox.run(&["--format", "raw", "--continue-on-error"], script);
    assert_eq!(stopped.code, 1);
    assert_eq!(stopped.out, "1\n");
    assert_eq!(continued.code, 1);
    assert_eq!(continued.out, "1\n2\n");
    assert!(
        stopped.err.starts_with("[UNRESOLVED_COLUMN"),
        "{}",
        stopped.err
    );
    assert!(
        stopped.err.ends_with("SELECT nope\n         ^\n"),
        "{}",
        stopped.err
    );
}

#[test]
fn bad_flags_exit_with_2_and_a_missing_script_with_1() {
    let code = |flags: &[&str]| Sandbox::new().run(flags, "").code;
    assert_eq!(
        [
            code(&["--format", "xml"]),
            code(&["-e", "x", "-f", "y"]),
            code(&["--conf", "x"]),
            code(&["--conf", "cbo=maybe"]),
            code(&["-f", "none.sql"])
        ],
        [2, 2, 2, 2, 1]
    );
}

#[test]
fn flags_and_the_init_file_come_before_the_script() {
    let sandbox = Sandbox::new();
    sandbox.write("init.sql", "CREATE TEMP VIEW v AS SELECT ${n} + 1");
    let output = sandbox.run(
        &[
            "--format",
            "raw",
            "--cbo",
            "--conf",
            "n=41",
            "-i",
            "init.sql",
            "-e",
            "SELECT * FROM v; SET spark.sql.cbo.joinReorder.enabled",
        ],
        "",
    );
    assert_eq!(output.out, "42\nspark.sql.cbo.joinReorder.enabled\ttrue\n");
}

#[test]
fn a_piped_statement_is_answered_before_the_input_ends() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.command(&["--format", "raw"]).spawn().unwrap();
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(b"SELECT 7;")
        .unwrap();
    assert_eq!(
        BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap(),
        "7"
    );
    assert!(child.wait().unwrap().success());
}

#[test]
fn an_endless_result_streams_and_a_closed_pipe_ends_it_quietly() {
    let sandbox = Sandbox::new();
    let mut child = sandbox
        .command(&[
            "--format",
            "raw",
            "-e",
            "SELECT * FROM range(1000000000000000)",
        ])
        .spawn()
        .unwrap();
    assert_eq!(
        BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap(),
        "0"
    );
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    assert_eq!(output.stderr, b"");
}

#[test]
fn the_library_can_interrupt_a_query_and_go_on() {
    let mut session = costql::Session::in_memory().unwrap();
    let mut outcome = session
        .execute("SELECT max(id % 7) FROM range(1000000000000000)")
        .unwrap();
    session.interrupter().raise();
    assert_eq!(
        outcome.next().unwrap().unwrap_err().class(),
        "OPERATION_CANCELED"
    );
    assert_eq!(
        session
            .execute("SELECT 1 AS one")
            .unwrap()
            .column_names()
            .collect::<Vec<_>>(),
        ["one"]
    );
}

#[test]
fn scripts_take_the_shells_commands() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "inner.sql",
        "format vertical; SELECT 1 AS a, NULL AS long_name",
    );
    sandbox.write("loop.sql", "source loop.sql");
    let output = sandbox.run(
        &[],
        "source 'inner.sql'; format csv; output rows.csv; SELECT 2 AS b; output; SELECT 3 AS c; \
         exit; SELECT 4",
    );
    assert_eq!(output.code, 0);
    assert_eq!(
        output.out,
        "-- row 1 --\na         | 1\nlong_name | NULL\nc\n3\n"
    );
    assert_eq!(
        std::fs::read_to_string(sandbox.path("rows.csv")).unwrap(),
        "b\n2\n"
    );
    for (script, cause) in [
        ("source loop.sql", "32 deep"),
        ("format xml", "markdown"),
        ("picture", "none"),
        ("help analyse", "`analyze`"),
    ] {
        sandbox.assert_error_contains(script, cause);
    }
    assert!(
        sandbox
            .run(&["--completions", "bash"], "")
            .out
            .contains("--continue-on-error")
    );
}

#[test]
fn piped_output_is_never_cut_or_coloured() {
    let output = Sandbox::new().run(&[], "SELECT id, repeat('x', 500) FROM range(300)");
    assert_eq!(output.out.matches(&"x".repeat(500)).count(), 300);
    assert!(!output.out.contains('\x1b'));
}

#[test]
fn a_script_may_end_its_lines_in_any_way() {
    let script = "-- a comment\nformat raw\nSET a = 1 -- more\n;\nSELECT ${a}, \
                  -- one\n2;\nSELECT hex('\r')";
    for line_end in ["\n", "\r\n", "\r"] {
        assert_eq!(
            Sandbox::new().run(&[], script.replace('\n', line_end)).out,
            "1\t2\n0D\n",
            "{line_end:?}"
        );
    }
}

#[test]
fn a_script_that_is_not_utf8_is_an_error_that_names_the_line() {
    let script = b"SELECT 1;\r\n\r\nSELECT 'caf\xe9';\r\nSELECT 2";
    let sandbox = Sandbox::new();
    sandbox.write("latin.sql", script);
    for (flags, input, name) in [
        (&["-f", "latin.sql"][..], &b""[..], "latin.sql"),
        (&[], b"source latin.sql", "latin.sql"),
        (&[], script, "the standard input"),
    ] {
        let output = sandbox.run(&[&["--format", "raw"], flags].concat(), input);
        assert_eq!(output.code, 1);
        assert_eq!(output.out, "1\n");
        assert!(output.err.contains("Line 3 is not UTF-8"), "{}", output.err);
        assert!(output.err.contains(name), "{}", output.err);
    }
    #[cfg(unix)]
    {
        let text = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(script);
        let output = sandbox.command(&["-e"]).arg(text).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("Line 3 is not UTF-8"));
    }
}

#[test]
fn a_command_ends_with_its_line_and_an_extension_chooses_the_format() {
    let sandbox = Sandbox::new();
    sandbox.write("inner.sql", "SELECT 1 AS a");
    let script = "output it's--new.csv -- a comment\nsource inner.sql\nOUTPUT 'a;b.JSON'\nSELECT \
                  2 AS\noutput;\noutput\nSELECT 3 AS c;\nformat tsv\noutput asked.csv\nSELECT 4 \
                  AS d, 5 AS e;\nexit\nSELECT 6";
    let output = sandbox.run(&[], script);
    assert_eq!(output.code, 0, "{}", output.err);
    assert_eq!(
        output.out, "+---+\n| c |\n+---+\n| 3 |\n+---+\n",
        "{}",
        output.err
    );
    let written = ["it's--new.csv", "a;b.JSON", "asked.csv"]
        .map(|name| std::fs::read_to_string(sandbox.path(name)).unwrap());
    assert_eq!(written, ["a\n1\n", "[{\"output\":2}]\n", "d\te\n4\t5\n"]);
    assert!(
        sandbox
            .run(&[], "output rows.parquet")
            .err
            .contains("CREATE TABLE")
    );
    assert!(!sandbox.path("rows.parquet").exists());
}

#[test]
fn help_tells_of_the_metastore_and_the_stores() {
    let sandbox = Sandbox::new();
    sandbox.assert_output_contains("help metastore", "--hive-site");
    sandbox.assert_output_contains("help hdfs", "HADOOP_CONF_DIR");
}
