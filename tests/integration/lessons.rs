//! Runs the scripts in `tests/lessons`, in which each statement is followed by what it prints, on
//! lines that start with `-->`. `UPDATE_LESSONS=1 cargo test` rewrites those lines.

use regex::Regex;

use crate::harness::{ROOT, Sandbox};

const OUTPUT_MARK: &str = "-->";

/// Masks what differs from run to run, or with the Parquet writer's version.
fn mask_unstable(text: &str, sandbox: &Sandbox) -> String {
    let patterns = [
        (
            r"\w{3} \w{3} \d\d \d\d:\d\d:\d\d UTC \d{4}|20\d\d-\d\d-\d\dT[\d:.]+Z",
            "<time>",
        ),
        (r"[1-9]\d* bytes", "<n> bytes"),
        (r#""size_in_bytes":[1-9]\d*"#, r#""size_in_bytes":<n>"#),
        (r"(, |ing: |ion: |Time: |then )[\d.]+ ms", "$1<t> ms"),
        (r", memory [\d.]+ \w+| <<slowest>>", ""),
        (r"<<slowest>>", ""),
        // The mark widens the left of two plans, also where the right one has ended.
        (r"(?m) +\|( |$)", " |$1"),
        (r"[+-][\d.]+% in bytes", "<n>% in bytes"),
        (r"(in|from) the [\d.]+ \wiB that", "$1 the <n> that"),
        (r"costql \d+\.\d+\.\d+", "costql <version>"),
    ];
    let mut text = text.replace(sandbox.path("").to_str().unwrap(), "./");
    for (pattern, mask) in patterns {
        text = Regex::new(pattern)
            .unwrap()
            .replace_all(&text, mask)
            .into_owned();
    }
    text
}

#[test]
fn a_lesson_reads_the_same_wherever_the_slowest_mark_falls() {
    for text in [
        "Sort  9  <<slowest>> | Scan  9\nScan  9              |\n",
        "Sort  9              | Scan  9\nScan  9  <<slowest>> |\n",
        "Sort  9 | Scan  9 <<slowest>>\nScan  9 |\n",
    ] {
        assert_eq!(
            mask_unstable(text, &Sandbox::new()),
            "Sort  9 | Scan  9\nScan  9 |\n"
        );
    }
}

fn check(name: &str) {
    let path = format!("{ROOT}/tests/lessons/{name}.sql");
    let sandbox = Sandbox::new();
    let written = std::fs::read_to_string(&path).unwrap();
    let script: String = written
        .split_inclusive('\n')
        .filter(|line| !line.starts_with(OUTPUT_MARK))
        .collect();
    let statements: Vec<&str> = script.split_inclusive(";\n").collect();
    let outputs = sandbox.transcript("raw", &statements);

    let mut actual = String::new();
    for (statement, output) in statements.iter().zip(outputs) {
        actual += statement;
        for line in mask_unstable(&output, &sandbox).lines() {
            let marked = format!("{OUTPUT_MARK} {}", line.replace('\t', " | "));
            actual += marked.trim_end();
            actual += "\n";
        }
    }

    if std::env::var_os("UPDATE_LESSONS").is_some() {
        std::fs::write(path, actual).unwrap();
        return;
    }
    for (number, (expected, actual)) in written.lines().zip(actual.lines()).enumerate() {
        assert_eq!(actual, expected, "line {} of {name}.sql", number + 1);
    }
    assert_eq!(actual, written);
}

macro_rules! lessons {
    ($($name:ident)*) => { $(#[test] fn $name() { check(stringify!($name)) })* };
}

lessons! {
    tables partitions analyze settings spark_plans own_plans guards explain unasked what_if writes
    lengths once subqueries views lambdas scalars variants keys
    syntax pipes names spellings view_schemas
    variables sql_functions scripting
    orc_and_avro hive buckets
    jobs catalog catalog_names corners constraints scripts collate
    ranges records_in_strings zones_and_buckets
    non_ansi policies
    join_orders
    history
    recursion
    adaptive
    aggregates generators time_windows
    times_of_day mixed_intervals counters
}

/// Runs a lesson of `sample_data` twice on one warehouse, and returns the second output.
fn run_twice(script: &str) -> String {
    let sandbox = Sandbox::new();
    let run = || {
        sandbox
            .command(&[
                "--warehouse",
                sandbox.path("w").to_str().unwrap(),
                "-f",
                script,
            ])
            .current_dir(ROOT)
            .output()
            .unwrap()
    };
    let outputs = [run(), run()];
    assert!(
        outputs.iter().all(|output| output.status.success()),
        "{}",
        String::from_utf8_lossy(&outputs[1].stderr)
    );
    String::from_utf8(outputs[1].stdout.clone()).unwrap()
}

fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else {
            panic!("no {part} in {rest}");
        };
        rest = after;
    }
}

#[test]
fn the_flights_lesson_shows_both_plan_changes() {
    let boeing = "| BOEING                        |       9 |";
    let hawaiian = "| Hawaiian Airlines Inc. |     340 |";
    let output = run_twice("sample_data/demo.sql");
    assert_in_order(
        &output,
        &[
            "distinct_count | NULL",
            "distinct_count | 4043",
            "from SortMergeJoin to BroadcastHashJoin",
            boeing,
            boeing,
            "The order changed",
            "Rows through joins: 671,144, then 2,115.",
            "The answers agree",
            hawaiian,
        ],
    );
}

#[test]
fn the_demo_shows_both_plan_changes() {
    let one_order = "|        0 | 40.00 |";
    let five_courses = "|    100 |";
    let parts = [
        "10000 rows",
        "SortMergeJoin",
        one_order,
        "BroadcastHashJoin",
        one_order,
        "SortMergeJoin [orderid]",
        five_courses,
        "Spark's dynamic programming",
        five_courses,
    ];
    assert_in_order(&run_twice("sample_data/course_shop.sql"), &parts);
}

#[test]
fn the_demo_flag_leaves_nothing_behind_and_goes_on_reading() {
    let sandbox = Sandbox::new();
    let output = sandbox.run(&["--demo"], "SELECT count(*) AS courses FROM sale_course");
    assert_eq!(output.code, 0, "{}", output.err);
    assert!(
        output.out.ends_with("|   10000 |\n+---------+\n"),
        "{}",
        output.err
    );
    assert_eq!(sandbox.files(""), [""; 0]);
}
