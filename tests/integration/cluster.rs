//! The answers of queries and ANALYZE on workers.

mod access;
mod faults;
mod plans;

use std::process::Child;
use std::time::Duration;

use itertools::Itertools;

use crate::harness::{Output, PLANNERS, Sandbox};
use crate::workers::Workers;
use crate::{delta, shortcuts};

fn with_sales() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql(shortcuts::TABLES);
    sandbox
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
