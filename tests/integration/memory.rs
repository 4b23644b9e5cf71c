//! Writes and wide values stay within the memory limit, and give the same rows under any limit.

use itertools::Itertools;
use serde_json::Value;

use crate::harness::Sandbox;

#[test]
fn each_partition_gets_one_file_with_its_rows_in_order() {
    let rows = "SELECT id, concat('a string too long to inline ', id) AS s, array(id, NULL) AS a, \
                nullif(id % 301, 5) AS p FROM range(20000)";
    let summary = "count(*), count(DISTINCT p), sum(hash(id, s, a, p))";
    // The rows that wait for their files fit in the first limit, and spill twice under the second.
    for (format, limit) in [("parquet", "200m"), ("parquet", "100k"), ("json", "100k")] {
        let sandbox = Sandbox::new();
        sandbox.sql(&format!(
            "SET costql.memory.limit = {limit};
             CREATE TABLE t USING {format} PARTITIONED BY (p) LOCATION 't' AS {rows}"
        ));
        assert_eq!(sandbox.files("t").len(), 301, "{format} {limit}");
        assert_eq!(
            sandbox.sql(&format!("SELECT {summary} FROM t")),
            sandbox.sql(&format!("SELECT {summary} FROM ({rows})"))
        );
        let ids = (300..20000).step_by(301).join("\n");
        assert_eq!(sandbox.sql("SELECT id FROM t WHERE p = 300"), ids);
    }
}

#[test]
fn each_bucket_of_each_partition_gets_one_sorted_file() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "SET costql.memory.limit = 1m;
         CREATE TABLE t (id BIGINT, p BIGINT) USING csv PARTITIONED BY (p)
         CLUSTERED BY (id) SORTED BY (id) INTO 8 BUCKETS LOCATION 't';
         INSERT INTO t SELECT 9999 - id, id % 5 FROM range(10000)",
    );
    let files = sandbox.files("t");
    assert_eq!(files.len(), 40);
    for file in files {
        let text = std::fs::read_to_string(sandbox.path("t").join(&file)).unwrap();
        let ids = text.lines().map(|line| line.parse::<i64>().unwrap());
        assert!(ids.is_sorted(), "{file}");
    }
}

#[test]
fn trying_an_expression_on_some_rows_changes_no_answer() {
    let sandbox = Sandbox::new();
    let plain = "SELECT monotonically_increasing_id() AS n, rand(7) AS r FROM range(600)";
    let wide = "SELECT array_repeat(monotonically_increasing_id(), 5000)[0] AS n, \
                array_repeat(rand(7), 5000)[0] AS r FROM range(600)";
    assert_eq!(sandbox.sql(wide), sandbox.sql(plain));

    let guarded = "SELECT sum(length(repeat('x', CAST(60 DIV (id % 4) AS INT)))) \
                   FILTER (WHERE id % 4 > 0) FROM range(1000)";
    assert_eq!(sandbox.sql(guarded), "27500");
    sandbox.assert_error_starts_with(
        "SELECT repeat('x', CAST(1 DIV (id - 500) AS INT)) FROM range(1000)",
        "[DIVIDE_BY_ZERO]",
    );
}

#[test]
fn explode_repeats_a_row_that_holds_large_nested_values() {
    let query = "SELECT count(*), sum(n), sum(size(m[1].inner)), sum(length(b))
        FROM (SELECT map(1, named_struct('inner', array_repeat(id, 3000))) AS m,
                     CAST(repeat('b', CAST(id AS INT) * 9000) AS BINARY) AS b FROM range(3))
        LATERAL VIEW explode(sequence(1, 400)) AS n WHERE n > size(m)";
    assert_eq!(Sandbox::new().sql(query), "1197\t240597\t3591000\t10773000");
}

#[test]
fn what_is_read_of_an_array_is_computed_before_it_is_exploded() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t AS SELECT id, named_struct('n', nullif(id, 2), 'items',
           CASE WHEN id > 1 THEN sequence(1, id) WHEN id = 1 THEN array() END) AS o FROM range(6)",
    );
    let once = "t LATERAL VIEW explode(o.items) AS e";
    let twice = "t LATERAL VIEW OUTER explode(o.items) AS e LATERAL VIEW explode(array(e, 1)) AS f";
    let queries = [
        format!("SELECT id, e, size(o.items), o.n, o IS NULL FROM {once}"),
        format!("SELECT * FROM {once} WHERE e < size(o.items) AND o.n + e > 4"),
        format!("SELECT o.n, sum(e * size(o.items)) FROM {twice} WHERE f <> o.n GROUP BY o.n"),
        // The rows for which this fails have no elements.
        format!("SELECT o.items[1] + e FROM {once}"),
    ];
    for query in &queries {
        let rows_with = |cbo: &str| {
            let rows = sandbox.sql(&format!("SET cbo = {cbo}; {query}"));
            rows.lines().sorted().join("\n")
        };
        assert_eq!(rows_with("on"), rows_with("off"), "{query}");
    }
    let plan = sandbox.sql(&format!("SET cbo = on; EXPLAIN {}", queries[0]));
    let (_, below) = plan.split_once("Generate").unwrap();
    assert!(below.contains("size("), "{plan}");
}

#[test]
fn the_inputs_of_a_long_union_take_turns() {
    let input = |n: usize| format!("SELECT id FROM range({}, {})", 3 * n, 3 * n + 3);
    let union = (0..40).map(input).join(" UNION ALL ");
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.sql(&union), (0..120).join("\n"));
    let totals = format!("SELECT count(DISTINCT id), sum(id) FROM ({union})");
    assert_eq!(sandbox.sql(&totals), "120\t7140");
}

/// Each of these took over 800 MB in batches of the usual length, or with all its files open.
#[test]
#[cfg(target_os = "linux")]
fn the_process_stays_near_its_limit() {
    use std::io::{BufRead, BufReader, Write};

    let long = "repeat('0123456789', 10000 + CAST(id % 2 AS INT))";
    let columns = (0..200).map(|n| format!("id + {n} AS c{n}")).join(", ");
    let cases = [
        (
            format!(
                "SET cbo = on;
                 SELECT count(*) FROM range(9000) WHERE octet_length({long}) > 100000"
            ),
            "4500",
        ),
        (
            format!("SELECT sum(octet_length({long})) FROM range(9000)"),
            "900045000",
        ),
        (
            format!("SELECT count(*) FROM range(9000) WHERE octet_length({long}) > 100000"),
            "4500",
        ),
        (
            "SELECT sum(size(a)) FROM (SELECT sequence(id, id + 12999) AS a FROM range(1))
             LATERAL VIEW explode(a) AS n WHERE n >= 0"
                .to_owned(),
            "169000000",
        ),
        (
            format!(
                "CREATE TABLE t PARTITIONED BY (id) AS SELECT {columns}, id FROM range(60);
                 SELECT max(c199) FROM t"
            ),
            "258",
        ),
    ];
    for (script, answer) in cases {
        let sandbox = Sandbox::new();
        let flags = ["--format", "raw", "--conf", "costql.memory.limit=100m"];
        let mut child = sandbox.command(&flags).spawn().unwrap();
        writeln!(child.stdin.as_mut().unwrap(), "{script};").unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), answer, "{script}");

        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let mut words = status.split_whitespace();
        words.find(|word| *word == "VmHWM:");
        let peak_mib = words.next().unwrap().parse::<usize>().unwrap() >> 10;
        child.wait().unwrap();
        assert!(peak_mib < 400, "{peak_mib} MiB: {script}");
    }
}

#[test]
fn a_table_with_a_very_long_value_is_printed_in_pages() {
    let query = "SELECT if(id = 900, repeat('x', 50000), 'y') AS s FROM range(1000)";
    let output = Sandbox::new().run(&[], query).out;
    assert_eq!(output.matches("| y").count(), 999);
    assert_eq!(output.matches("| s").count(), 2);
}

#[test]
fn a_spill_without_a_temporary_folder_says_what_to_do() {
    let sandbox = Sandbox::new();
    let script = "SET costql.memory.limit = 100k;
        CREATE TABLE t PARTITIONED BY (p) AS SELECT id, id % 50 AS p FROM range(20000)";
    let mut command = sandbox.command(&["-e", script]);
    let output = command
        .env("TMPDIR", sandbox.path("none"))
        .output()
        .unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(error.starts_with("[FAILED_SPILL]"), "{error}");
    assert_eq!(sandbox.sql("SHOW TABLES"), "");
}

#[test]
fn the_json_tree_of_a_run_holds_its_scalar_subqueries() {
    fn rows_of_ranges(node: &Value) -> u64 {
        let below = node["children"].as_array().unwrap().iter();
        let own = node["actual_rows"]
            .as_u64()
            .filter(|_| node["operator"] == "Range");
        own.unwrap_or(0) + below.map(rows_of_ranges).sum::<u64>()
    }
    let documents = Sandbox::new().documents(
        "EXPLAIN ANALYZE FORMAT JSON
         SELECT count(*) FROM range(10) WHERE id > (SELECT avg(id) FROM range(1000))",
    );
    assert_eq!(rows_of_ranges(&documents[0]["plan"]), 1010);
    assert_eq!(rows_of_ranges(&documents[0]["subqueries"][0]), 1000);
}
