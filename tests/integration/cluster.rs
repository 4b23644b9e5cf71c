//! Queries and ANALYZE on workers, and their faults.

mod access;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::time::Duration;

use itertools::Itertools;
use serde_json::Value;

use crate::harness::{Output, PLANNERS, Sandbox};
use crate::workers::Workers;
use crate::{delta, shortcuts};

/// This query takes seconds, and gives no row before its end.
const LONG_QUERY: &str = "SELECT count(*), sum(n) FROM (SELECT id % 1000, count(*) AS n \
    FROM range(40000000) GROUP BY 1)";

fn with_sales() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql(shortcuts::TABLES);
    sandbox
}

fn signal(process: &Child, name: &str) {
    let pid = process.id().to_string();
    let status = Command::new("kill").args([name, &pid]).status().unwrap();
    assert!(status.success());
}

/// Waits until each worker runs so many statements.
fn wait_until_running(workers: &Workers, statements: u64) {
    const MAX_POLLS: usize = 1500;
    for _ in 0..MAX_POLLS {
        std::thread::sleep(Duration::from_millis(20));
        let running = workers.shown("running");
        if running.iter().all(|count| *count == statements) {
            return;
        }
    }
    panic!("the workers never came to run {statements} statements");
}

/// Starts a shell, and returns once the workers have begun its `script`.
fn start_on_workers(sandbox: &Sandbox, workers: &Workers, script: &str) -> Child {
    let script = format!("{}; {script}", workers.setup());
    let flags = ["--format", "raw", "-e", &script];
    let shell = sandbox.command(&flags).spawn().unwrap();
    wait_until_running(workers, 1);
    shell
}

fn wait_for(shell: Child) -> Output {
    shell.wait_with_output().unwrap().into()
}

#[test]
fn workers_give_the_answers_of_one_process() {
    let sandbox = with_sales();
    let workers = Workers::start(3);
    let queries = [
        "SELECT note, count(*), sum(price), max(day), count(DISTINCT item), count(DISTINCT code) \
         FROM sale GROUP BY note ORDER BY 1",
        "SELECT count(*), sum(price) FROM sale JOIN small ON item = id WHERE kind = 7",
        "SELECT count(*) FROM sale JOIN refund USING (item)",
        "SELECT count(*), count(id), count(item) FROM small FULL JOIN refund ON id = item + 500",
        "SELECT count(*), count(item) FROM small LEFT JOIN refund ON id > item + 990",
        "SELECT count(*), count(item) FROM refund LEFT JOIN small ON item BETWEEN id AND id + 2",
        "SELECT count(*) FROM refund WHERE (item, shop) NOT IN (SELECT id, kind FROM small)",
        "SELECT count(*) FROM refund WHERE item NOT IN (SELECT id FROM small)",
        "SELECT count(*) FROM refund WHERE item NOT IN (SELECT item FROM sale)",
        "SELECT count(*) FROM refund WHERE amount > (SELECT avg(price) FROM sale \
         WHERE item < (SELECT min(id) + 9 FROM small))",
        "SELECT shop, max(r) FROM (SELECT shop, rank() OVER (PARTITION BY shop \
         ORDER BY item) AS r FROM refund) GROUP BY ROLLUP (shop) ORDER BY 1",
        "SELECT count(*), sum(item) FROM (SELECT item FROM refund UNION ALL SELECT 5 UNION ALL \
         SELECT max(id) FROM small)",
        "SELECT code, day FROM sale ORDER BY code, day LIMIT 3 OFFSET 2",
        "SELECT count(*) FROM (SELECT * FROM sale LIMIT 100000)",
        "SELECT id FROM range(300000) WHERE id % 70000 = 1",
        "SELECT sum(6 DIV amount) FROM refund JOIN small ON item = id WHERE amount <> 0 \
         AND 6 / amount > 1",
        "SELECT sum(size(filter(array(id, kind), x -> x > 20))), max(current_user() || id), \
         count(DISTINCT uuid()) FROM small",
        "SELECT sum(aggregate(map_values(map_filter(map(id, kind), (k, v) -> k > v)), 0L, \
         (a, x) -> a + x)), max(hex(hmac(string(id), 'a'))), min(length(randstr(3))) FROM small",
        "SELECT count(DISTINCT monotonically_increasing_id()) FROM sale",
        "SELECT round(sum(rand(7)), 9) FROM small",
        "CREATE OR REPLACE TEMPORARY VIEW v AS SELECT * FROM small WHERE kind = 1; \
         SELECT count(*) FROM v, sys.tbls",
    ];
    let script = format!(
        "SET TIME ZONE 'Asia/Tokyo'; {}; SELECT max(unix_timestamp(day)) FROM sale",
        queries.join(";")
    );
    let expected = sandbox.sql(&script);
    for planner in PLANNERS {
        assert_eq!(
            sandbox.sql(&format!("{}; {planner}; {script}", workers.setup())),
            expected,
            "{planner}"
        );
    }
    let lone = format!(
        "{}; SET costql.cluster.workers = {}",
        workers.setup(),
        workers.addresses[0]
    );
    assert_eq!(
        sandbox.sql(&format!("{lone}; SET cbo = on; {script}")),
        expected
    );
    assert!(workers.have_all_worked());
    wait_until_running(&workers, 0);
}

#[test]
fn each_worker_draws_other_random_values() {
    let workers = Workers::start(3);
    let query = "SELECT count(DISTINCT r) FROM (SELECT rand() AS r FROM range(300000))";
    // Two of so many doubles are equal by chance once in 200,000 runs.
    let distinct = Sandbox::new().sql(&format!("{}; {query}", workers.setup()));
    assert_eq!(distinct, "300000");
    assert!(workers.have_all_worked());
}

#[test]
fn a_workers_error_is_the_querys() {
    let sandbox = with_sales();
    let workers = Workers::start(2);
    sandbox.sql("CREATE TABLE narrow (n TINYINT)");
    for failing in [
        "SELECT max(item * 2147483647), note FROM sale GROUP BY note",
        "SELECT sum(code) FROM sale WHERE code > 0",
        "SELECT count(*) FROM refund JOIN small ON item = id WHERE id / amount > 1",
        "INSERT INTO narrow SELECT id FROM small",
        "SET costql.memory.limit = 1m; \
         SELECT size(collect_list(id)) FROM (SELECT id FROM range(2000000) LIMIT 1999999)",
    ] {
        let [on_workers, in_shell] =
            [&workers.setup(), ""].map(|setup| sandbox.error(&format!("{setup}; {failing}")));
        let class = |error: &str| error.split(' ').next().map(str::to_owned);
        assert_eq!(class(&on_workers), class(&in_shell), "{on_workers}");
    }
    let write = "INSERT INTO narrow SELECT kind FROM small; \
                 INSERT INTO narrow SELECT 1 FROM small; CREATE TABLE copy AS FROM narrow; \
                 SELECT sum(n) FROM copy";
    assert_eq!(
        sandbox.sql(&format!("{}; {write}", workers.setup())),
        "25500"
    );
}

/// An expression that gives about 100 bytes for each `id`, which do not compress.
fn random_bytes() -> String {
    format!(
        "array({})",
        (0..12)
            .map(|seed| format!("xxhash64(id, {seed})"))
            .join(", ")
    )
}

#[test]
fn a_large_broadcast_goes_once_to_each_other_worker() {
    let workers = Workers::start(3);
    let noise = random_bytes();
    let query = format!(
        "SELECT /*+ BROADCAST(b) */ max(noise[int(id % 12)]) FROM range(9) \
         JOIN (SELECT id, {noise} AS noise FROM range(300000)) b USING (id)"
    );
    let document = Sandbox::new()
        .documents(&format!(
            "{}; EXPLAIN ANALYZE FORMAT JSON {query}",
            workers.setup()
        ))
        .remove(0);
    let bytes_of_broadcast = 300_000.0 * 104.0;
    let copies = document["cluster"]["bytes_sent"].as_f64().unwrap() / bytes_of_broadcast;
    assert_eq!(copies.round(), 2.0);
}

#[test]
fn a_partition_that_its_join_never_reads_holds_up_no_other() {
    let workers = Workers::start(2);
    let noise = random_bytes();
    let query = |hot: u32| {
        format!(
            "SELECT /*+ SHUFFLE_HASH(y) */ count(*), max(noise[int(k)]) != 0
            FROM (SELECT {noise} AS noise, double(if(id % 1000 = 0, id DIV 1000 % 5, \
            {hot})) AS k FROM range(490000)) x
            JOIN (SELECT double(id) AS k FROM range(5)) y USING (k);"
        )
    };
    let script = format!(
        "{}; SET costql.threads = 8; {}{}",
        workers.setup(),
        query(100),
        query(101)
    );
    assert_eq!(Sandbox::new().sql(&script), "490\ttrue\n490\ttrue");
}

#[test]
fn workers_read_delta_tables() {
    let workers = Workers::start(2);
    delta::check_versions(&Sandbox::new(), &workers.setup(), &delta::fixtures());
    assert!(workers.have_all_worked());
}

// macOS refuses such a name.
#[cfg(target_os = "linux")]
#[test]
fn workers_read_a_file_whose_name_is_not_utf8() {
    use std::os::unix::ffi::OsStrExt;
    let sandbox = Sandbox::new();
    let workers = Workers::start(2);
    sandbox.write("menu/tea.csv", "1\n2\n");
    std::fs::write(
        sandbox
            .path("menu")
            .join(std::ffi::OsStr::from_bytes(b"caf\xe9.csv")),
        "40\n",
    )
    .unwrap();
    sandbox.sql("CREATE TABLE menu (price INT) USING csv LOCATION 'menu'");
    assert_eq!(
        sandbox.sql(&format!("{}; SELECT sum(price) FROM menu", workers.setup())),
        "43"
    );
    assert!(workers.have_all_worked());
}

#[test]
fn explain_shows_stages_rows_and_bytes() {
    let sandbox = with_sales();
    let workers = Workers::start(3);
    let query = "SELECT max(n + id) FROM (SELECT id AS n, id % 1000 AS item FROM range(600000)) \
                 JOIN small ON item = id";
    let script = format!(
        "{}; SET cbo = on; EXPLAIN ANALYZE FORMAT JSON {query}; \
         SET spark.sql.autoBroadcastJoinThreshold = -1; EXPLAIN ANALYZE FORMAT JSON {query}",
        workers.setup()
    );
    let [broadcast, shuffled] = sandbox.documents(&script).try_into().unwrap();
    let figure = |value: &Value| value.as_u64().unwrap();
    assert!(
        figure(&broadcast["cluster"]["bytes_sent"]) * 20
            < figure(&shuffled["cluster"]["bytes_sent"])
    );
    for document in [broadcast, shuffled] {
        let shares = document["cluster"]["workers"].as_array().unwrap();
        let rows_read = shares
            .iter()
            .map(|worker| figure(&worker["rows_read"]))
            .collect_vec();
        assert!(rows_read.iter().all(|rows| *rows >= 200_000));
        assert_eq!(rows_read.iter().sum::<u64>(), 601_000);

        let mut join = &document["plan"];
        while !join["operator"].as_str().unwrap().contains("Join") {
            join = &join["children"][0];
        }
        assert_eq!(join["actual_rows"], 600_000);
    }
    let explain = |rest: &str| sandbox.sql(&format!("{}; SET cbo = on; {rest}", workers.setup()));
    assert!(
        explain(&format!("EXPLAIN {query}")).contains("Stage 1: 3 tasks, from small; broadcast")
    );
    let confined = "EXPLAIN SELECT * FROM small FULL JOIN refund ON id < item";
    assert!(explain(confined).contains("runs as a single task"));
    assert!(
        explain("RESET costql.cluster.minBytes; EXPLAIN FROM small")
            .contains("stays in the shell: its tables hold about")
    );
    let recursive = "WITH RECURSIVE t(n) AS \
                     (SELECT min(id) FROM small UNION ALL SELECT id FROM small JOIN t ON id = n + 1) \
                     SELECT count(*) FROM (FROM t LIMIT 3)";
    let plan = explain(&format!("EXPLAIN {recursive}"));
    assert!(plan.contains("stays in the shell: a recursive CTE"));
    assert_eq!(explain(recursive), "3");
}

#[test]
fn a_filter_passes_below_an_aggregate_only_if_half_a_group_can_do_no_harm() {
    let sandbox = with_sales();
    let workers = Workers::start(2);
    for (having, is_filtered) in [("count(*) > 3", true), ("100 / (count(*) - 1) > 0", false)] {
        let totals =
            format!("SELECT item, sum(price) AS total FROM sale GROUP BY item HAVING {having}");
        let query = format!(
            "SELECT id, total FROM small JOIN ({totals}) ON id = item WHERE kind = 9 ORDER BY id"
        );
        let on_workers = |verb: &str| {
            sandbox.sql(&format!(
                "{}; SET cbo = on; {verb} {query}",
                workers.setup()
            ))
        };
        assert_eq!(
            on_workers("EXPLAIN").contains("RuntimeFilters: [item]"),
            is_filtered,
            "{having}"
        );
        assert_eq!(on_workers(""), sandbox.sql(&query));
    }
}

#[test]
fn the_keys_of_a_shuffled_join_filter_the_scans_of_every_worker() {
    let sandbox = with_sales();
    let workers = Workers::start(3);
    let setup = format!(
        "{}; SET cbo = on; SET spark.sql.autoBroadcastJoinThreshold = -1",
        workers.setup()
    );
    for condition in ["s.code = m.code", "s.item = m.id", "s.note = string(m.id)"] {
        let query = format!(
            "SELECT count(*), sum(price) FROM sale s JOIN small m ON {condition} WHERE kind = 3"
        );
        assert_eq!(
            sandbox.sql(&format!("{setup}; {query}")),
            sandbox.sql(&query)
        );
    }

    let query = "SELECT max(price + id) FROM sale s JOIN small m USING (code) WHERE kind = 3";
    let plan = sandbox.sql(&format!("{setup}; EXPLAIN {query}"));
    assert!(plan.contains("ShuffledHashJoin"), "{plan}");
    assert!(plan.contains("RuntimeFilters: [code]"), "{plan}");
    // Whether the keys come before a scan stops waiting is up to the machine's load.
    let is_filtered = |_| {
        let run = sandbox.documents(&format!("{setup}; EXPLAIN ANALYZE FORMAT JSON {query}"));
        let loads = run[0]["cluster"]["workers"].as_array().unwrap().iter();
        loads
            .filter_map(|load| load["rows_read"].as_u64())
            .sum::<u64>()
            < 50_000
    };
    assert!((0..5).any(is_filtered));
}

#[test]
fn workers_compute_a_shared_result_once() {
    let sandbox = with_sales();
    let workers = Workers::start(3);
    let totals = "totals AS (SELECT item, count(*) AS n FROM refund GROUP BY item)";
    let some = "some AS (SELECT uuid() AS u, id FROM small)";
    let queries = [
        format!("WITH {totals} SELECT sum(a.n * b.n) FROM totals a JOIN totals b ON a.item = b.n"),
        format!("WITH {some} SELECT count(*) FROM some a JOIN some b USING (u)"),
        format!("WITH {some} SELECT count(*) FROM some WHERE u > (SELECT min(u) FROM some)"),
        format!(
            "WITH {some}, few AS (SELECT a.u FROM some a JOIN some b USING (u) LIMIT 7) \
             SELECT count(*), count(DISTINCT u) FROM (FROM few UNION ALL FROM few)"
        ),
        "WITH top AS (SELECT id, rand() AS r FROM small ORDER BY id DESC LIMIT 5) \
         SELECT id FROM top WHERE r <= (SELECT max(r) FROM top)"
            .to_owned(),
        "WITH none AS (SELECT rand() AS r FROM small WHERE id % 2 > 1) \
         SELECT count(*) FROM none a JOIN none b USING (r)"
            .to_owned(),
    ];
    let script = queries.join(";");
    let expected = sandbox.sql(&script);
    for planner in PLANNERS {
        let setup = format!("{}; {planner}", workers.setup());
        assert_eq!(sandbox.sql(&format!("{setup}; {script}")), expected);
    }
    for query in &queries[..2] {
        let explain = format!("{}; SET cbo = on; EXPLAIN ANALYZE {query}", workers.setup());
        let plan = sandbox.sql(&explain);
        assert_eq!(plan.matches("FileScan").count(), 1, "{plan}");
        assert!(plan.contains("kept for its readers"), "{plan}");
    }
}

#[test]
fn more_workers_make_a_broadcast_dearer() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE a AS FROM range(20000); CREATE TABLE b AS FROM range(200000); \
         ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    let strategy = |count: usize| {
        let workers = Workers::start(count);
        let explain = "SET cbo = on; EXPLAIN FORMAT JSON SELECT * FROM a JOIN b USING (id)";
        let plan =
            sandbox.documents(&format!("{}; {explain}", workers.setup()))[0]["plan"].to_string();
        ["BroadcastHashJoin", "ShuffledHashJoin"]
            .into_iter()
            .find(|name| plan.contains(name))
    };
    assert_eq!(
        [strategy(2), strategy(6)],
        [Some("BroadcastHashJoin"), Some("ShuffledHashJoin")]
    );
}

#[test]
fn workers_sample_nested_columns() {
    let workers = Workers::start(2);
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "CREATE TABLE t PARTITIONED BY (part) AS
         SELECT sequence(0, id % 99) AS ids, map('k', id % 5) AS m, id % 4 AS part FROM range(990);
         {}; ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS",
        workers.setup()
    ));
    let cases = [
        ("SELECT explode(ids) FROM t", 1.0, "sample"),
        ("SELECT 1 FROM t WHERE m['k'] = 1", 1.0, "exact"),
    ];
    crate::estimates::check(&sandbox, "", &cases);
}

#[test]
fn analyze_on_workers_stores_what_it_does_here() {
    let workers = Workers::start(3);
    let stored = |setup: &str| {
        let sandbox = with_sales();
        let all = "ANALYZE TABLE sale COMPUTE STATISTICS FOR ALL COLUMNS";
        let figures = sandbox.sql(&format!(
            "SET costql.statistics.kll.enabled = true; \
             SET spark.sql.statistics.histogram.enabled = true;
            ALTER TABLE sale DROP STATISTICS; {setup}; {all}; \
            INSERT INTO sale SELECT day, 5000, code, 1, 'new' FROM small ORDER BY id; {all};
            SELECT col_name, min, max, num_nulls, distinct_count FROM sys.column_stats \
            WHERE tbl_name = 'sale' ORDER BY 1"
        ));
        let plan = sandbox.sql(
            "SET cbo = on; EXPLAIN COST SELECT * FROM sale WHERE item < 30 AND note LIKE '%3' \
             AND price > 2",
        );
        let estimates = plan
            .lines()
            .filter(|line| line.contains("rowCount"))
            .join("\n");
        figures + &estimates
    };
    assert_eq!(stored(&workers.setup()), stored(""));
    assert!(workers.have_all_worked());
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
