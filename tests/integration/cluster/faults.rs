//! Workers that die, hang or are down, and statements that are stopped.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};

use super::{wait_for, wait_until_running};
use crate::harness::{Output, Sandbox};
use crate::workers::Workers;

/// This query takes seconds, and gives no row before its end.
const LONG_QUERY: &str = "SELECT count(*), sum(n) FROM (SELECT id % 1000, count(*) AS n \
    FROM range(40000000) GROUP BY 1)";

fn signal(process: &Child, name: &str) {
    let pid = process.id().to_string();
    let status = Command::new("kill").args([name, &pid]).status().unwrap();
    assert!(status.success());
}

/// Starts a shell, and returns once the workers have begun its `script`.
fn start_on_workers(sandbox: &Sandbox, workers: &Workers, script: &str) -> Child {
    let script = format!("{}; {script}", workers.setup());
    let flags = ["--format", "raw", "-e", &script];
    let shell = sandbox.command(&flags).spawn().unwrap();
    wait_until_running(workers, 1);
    shell
}

#[test]
fn a_query_outlasts_a_worker_that_dies_or_hangs() {
    for name in ["-KILL", "-STOP"] {
        let sandbox = Sandbox::new();
        let workers = Workers::start(3);
        let shell = start_on_workers(
            &sandbox,
            &workers,
            &format!("SET costql.cluster.timeout = 4; {LONG_QUERY}"),
        );
        signal(&workers.processes[1], name);
        let output = wait_for(shell);
        assert_eq!(output.code, 0, "{}", output.err);
        assert_eq!(output.out, "1000\t40000000\n", "{}", output.err);
        assert!(output.err.contains("runs again"), "{}", output.err);
        assert!(output.err.contains(&workers.addresses[1]), "{}", output.err);
    }
}

#[test]
fn a_loss_after_the_first_rows_is_an_error() {
    let sandbox = Sandbox::new();
    let workers = Workers::start(2);
    let mut shell = start_on_workers(&sandbox, &workers, "SELECT id FROM range(100000000000)");
    let mut rows = BufReader::new(shell.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert_eq!(rows.next().unwrap(), "0");
    signal(&workers.processes[1], "-KILL");
    assert!(
        rows.zip(1u64..)
            .all(|(row, number)| row == number.to_string())
    );
    let Output {
        code, err: error, ..
    } = wait_for(shell);
    assert_eq!(code, 1, "{error}");
    assert!(error.starts_with("[WORKER_LOST]"), "{error}");
    assert!(error.contains("only a part"), "{error}");
}

#[test]
fn ctrl_c_stops_the_workers() {
    let sandbox = Sandbox::new();
    let workers = Workers::start(2);
    let shell = start_on_workers(
        &sandbox,
        &workers,
        "SELECT sum(id % 3) FROM range(1000000000000000)",
    );
    signal(&shell, "-INT");
    assert_eq!(wait_for(shell).code, 130);
    wait_until_running(&workers, 0);
}

#[test]
fn workers_that_are_down_are_named() {
    let sandbox = Sandbox::new();
    let mut workers = Workers::start(2);
    let count = format!("{}; SELECT count(*) FROM range(9)", workers.setup());
    _ = workers.processes[0].kill();
    _ = workers.processes[0].wait();
    let output = sandbox.run(&["--format", "raw"], &count);
    assert_eq!(output.out, "9\n", "{}", output.err);
    assert!(output.err.contains(&workers.addresses[0]), "{}", output.err);
    assert_eq!(workers.shown("status"), ["down", "up"]);
    drop(workers);
    sandbox.assert_error_starts_with(&count, "[NO_WORKERS]");
    sandbox.assert_error_contains(
        "SET costql.cluster.workers = nowhere",
        "'nowhere' is not one",
    );
}
