//! Whole scripts with Spark's answers, and files that Spark wrote, as
//! `tests/differential/exchange.py --record` kept them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use serde::Deserialize;

use crate::harness::Sandbox;

#[derive(Deserialize)]
struct Script {
    name: String,
    /// The files that its folder starts with, in base 64.
    given: BTreeMap<String, String>,
    steps: Vec<(String, Answer)>,
    /// The text files that costql wrote, and that Spark read right.
    written: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Answer {
    /// The error's class. It is empty where any error will do.
    Error(String),
    /// A header and sorted rows. There are no lines for a statement that is no query.
    Lines(Vec<String>),
}

impl Answer {
    fn matches(&self, output: &str) -> bool {
        let class = regex::Regex::new(r"(?m)^\[([A-Z_][A-Z0-9_]+)[A-Z0-9_.]*\] ")
            .unwrap()
            .captures(output);
        match (self, class) {
            (Answer::Error(expected), Some(class)) => {
                expected.is_empty() || expected.split('.').next() == Some(&class[1])
            }
            (Answer::Lines(expected), None) if expected.is_empty() => true,
            (Answer::Lines(expected), None) => {
                let mut lines = output
                    .split_terminator('\n')
                    .filter(|line| !line.starts_with("Notice: "));
                lines.next() == Some(&expected[0])
                    && lines.sorted().eq(expected[1..].iter().sorted())
            }
            _ => false,
        }
    }
}

/// Runs a script, and describes each way in which costql departs from the recording.
fn differences(script: &Script, settings: &str) -> Vec<String> {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("data")).unwrap();
    for (name, contents) in &script.given {
        sandbox.write(
            &format!("data/{name}"),
            BASE64_STANDARD.decode(contents).unwrap(),
        );
    }
    let start = format!("{settings}; SET dir={}", sandbox.path("data").display());
    let statements = script.steps.iter().map(|(statement, _)| statement);
    let outputs = sandbox.transcript_after("tsv", &start, statements);

    let mut found = Vec::new();
    for ((statement, answer), output) in script.steps.iter().zip(&outputs) {
        if !answer.matches(output) {
            found.push(format!(
                "{}: {statement}\n  Spark: {answer:?}\n  costql: {output}",
                script.name
            ));
        }
    }
    if !script.written.is_empty() {
        let read = |name: &String| std::fs::read(sandbox.path(&format!("data/{name}"))).unwrap();
        let files = sandbox
            .files("data")
            .iter()
            .filter(|name| !name.starts_with(['.', '_']))
            .map(read)
            .collect_vec();
        let encoded = files.iter().map(|file| BASE64_STANDARD.encode(file));
        if !encoded.eq(script.written.values().cloned()) {
            found.push(format!(
                "{}: these are not the bytes that Spark read: {files:?}",
                script.name
            ));
        }
    }
    found
}

fn check(recorded: &str, settings: &str) {
    let scripts: Vec<Script> = recorded
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let found = scripts
        .iter()
        .flat_map(|script| differences(script, settings))
        .join("\n");
    assert!(!scripts.is_empty(), "{found}");
    assert!(found.is_empty(), "{found}");
}

#[test]
fn files_that_either_engine_wrote() {
    check(
        include_str!("../differential/answers/files.jsonl"),
        "SET cbo = off",
    );
}

#[test]
fn hives_text_tables() {
    check(
        include_str!("../differential/answers/hive.jsonl"),
        "SET cbo = off",
    );
}

#[test]
fn tables_views_and_writes() {
    check(
        include_str!("../differential/answers/writes.jsonl"),
        "SET cbo = off",
    );
}

#[test]
fn zones_with_daylight_saving() {
    check(
        include_str!("../differential/answers/zones.jsonl"),
        "SET cbo = off",
    );
}

/// With estimates, windows that fit in memory take another path.
#[test]
fn window_frames() {
    for settings in ["SET cbo = off", "SET cbo = on"] {
        check(
            include_str!("../differential/answers/frames.jsonl"),
            settings,
        );
    }
}

#[test]
fn regular_expressions() {
    check(
        include_str!("../differential/answers/regexes.jsonl"),
        "SET cbo = off",
    );
}

#[test]
fn edges_of_functions() {
    check(
        include_str!("../differential/answers/edges.jsonl"),
        "SET cbo = off",
    );
}
