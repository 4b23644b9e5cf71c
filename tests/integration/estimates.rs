//! Estimates against the truth. Each case states the factor by which it may be off, and its source.

use crate::harness::Sandbox;

/// Each case is a query, the largest factor by which its estimate may be off, and the source that
/// the estimate must have.
pub fn check(sandbox: &Sandbox, settings: &str, cases: &[(&str, f64, &str)]) {
    let mut script =
        format!("SET cbo = on; SET costql.statistics.history.enabled = false; {settings};");
    for (query, ..) in cases {
        script += &format!("EXPLAIN FORMAT JSON {query}; SELECT count(*) FROM ({query});");
    }
    let documents = sandbox.documents(&script);
    assert_eq!(documents.len(), 2 * cases.len());

    let mut misses = String::new();
    for ((query, max_error, expected_source), pair) in cases.iter().zip(documents.chunks(2)) {
        let plan = &pair[0]["plan"];
        let source = &plan["estimate_source"];
        let estimate = plan["estimated_rows"].as_f64().unwrap().max(1.0);
        let truth = pair[1].as_f64().unwrap().max(1.0);
        let error = (estimate / truth).max(truth / estimate);
        if error > *max_error || source != expected_source {
            misses += &format!("{estimate} from {source} for {truth}: {query}\n");
        }
    }
    assert_eq!(misses, "");
}

#[test]
fn on_the_flights() {
    let cases = [
        ("SELECT 1 FROM flights WHERE dest = 'HNL'", 1.0, "exact"),
        (
            "SELECT 1 FROM flights WHERE dest = 'HNL' AND distance > 4000",
            1.05,
            "sample",
        ),
        (
            "SELECT 1 FROM flights WHERE tailnum LIKE 'N5%' AND abs(dep_delay - arr_delay) < 5",
            1.1,
            "sample",
        ),
        (
            "SELECT 1 FROM flights WHERE carrier IN ('AA', 'UA') OR air_time > 300",
            1.05,
            "sample",
        ),
        (
            "SELECT 1 FROM flights WHERE dep_delay <> 0 AND 60 / dep_delay > 1 \
             AND 60 / (month - 13) < 0",
            1.05,
            "sample",
        ),
        (
            "SELECT 1 FROM flights JOIN planes USING (tailnum) WHERE seats > 300 \
             AND distance > 2000",
            1.15,
            "sample",
        ),
        (
            "SELECT 1 FROM flights JOIN weather USING (origin, month, day, hour) WHERE visib < 1 \
             AND dep_delay > 60",
            1.3,
            "sample",
        ),
        (
            "SELECT 1 FROM flights f JOIN planes p ON f.tailnum = p.tailnum \
             WHERE f.year - p.year > 25",
            1.15,
            "sample",
        ),
        (
            "SELECT 1 FROM flights f JOIN planes p USING (tailnum) WHERE (origin = 'LGA' \
             AND seats > 250) OR (origin = 'EWR' AND seats < 60)",
            1.15,
            "sample",
        ),
        (
            "SELECT 1 FROM flights a JOIN flights b USING (tailnum, month, day) \
             WHERE a.carrier = 'EV'",
            1.5,
            "sample",
        ),
        (
            "SELECT 1 FROM flights LEFT JOIN planes p USING (tailnum) WHERE p.tailnum IS NULL",
            1.1,
            "sample",
        ),
        (
            "SELECT 1 FROM flights ANTI JOIN airports ON dest = faa",
            1.05,
            "sample",
        ),
        // This is a known weakness. A plane that never flies to LAX in the sample is still thought
        // to do so now and then.
        (
            "SELECT 1 FROM planes WHERE tailnum IN (SELECT tailnum FROM flights \
             WHERE dest = 'LAX')",
            2.3,
            "sample",
        ),
        (
            "SELECT 1 FROM airports a FULL JOIN (SELECT DISTINCT dest FROM flights) ON dest = faa",
            1.05,
            "sample",
        ),
        (
            "SELECT 1 FROM airports a JOIN airports b ON a.alt BETWEEN b.alt - 10 AND b.alt + 10",
            1.3,
            "sample",
        ),
        (
            "SELECT DISTINCT dest, distance, origin FROM flights",
            1.15,
            "sample",
        ),
        (
            "SELECT DISTINCT manufacturer, carrier FROM flights JOIN planes USING (tailnum)",
            1.3,
            "sample",
        ),
        (
            "SELECT dest FROM flights GROUP BY dest HAVING count(*) > 5000 \
             AND avg(distance) > 700",
            1.15,
            "sample",
        ),
        (
            "SELECT origin, month FROM flights GROUP BY ROLLUP (origin, month)",
            1.05,
            "sample",
        ),
        (
            "SELECT dest FROM flights UNION SELECT origin FROM flights",
            1.1,
            "sample",
        ),
        (
            "SELECT faa FROM airports EXCEPT SELECT dest FROM flights",
            1.05,
            "sample",
        ),
        (
            "SELECT 1 FROM flights QUALIFY row_number() OVER (PARTITION BY dest \
             ORDER BY dep_delay) <= 3",
            1.1,
            "sample",
        ),
        (
            "SELECT 1 FROM flights JOIN (SELECT dest, count(*) AS n FROM flights \
             GROUP BY dest) USING (dest) WHERE n > 10000",
            1.15,
            "sample",
        ),
        (
            "SELECT 1 FROM (SELECT * FROM flights LIMIT 500) JOIN airlines USING (carrier)",
            1.0,
            "sample",
        ),
    ];
    check(&Sandbox::with_flights(), "", &cases);
}

const ORDERS: &str = "
    CREATE TABLE orders PARTITIONED BY (day) AS
    SELECT id, if(id % 2 = 0, 0, id % 20000) AS customer, id % 10 AS kind, id * id AS square, \
    if(id < 100000, 0, 1 + id % 200) AS day FROM range(120000);
    CREATE TABLE customers AS SELECT id, id % 50 AS region FROM range(20000);
    CREATE TABLE strangers AS SELECT id FROM range(50000, 60000);
    CREATE TABLE nobody (id BIGINT);";

#[test]
fn where_a_thin_sample_runs_dry() {
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "{ORDERS} SET costql.statistics.sample.maxRows = 4000; \
         ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS"
    ));
    let cases = [
        ("SELECT 1 FROM orders WHERE id = 777", 1.0, "summary"),
        (
            "SELECT 1 FROM orders WHERE square BETWEEN 1000000000 AND 1001000000",
            2.0,
            "summary",
        ),
        ("SELECT 1 FROM orders WHERE day = 77", 1.0, "exact"),
        (
            "SELECT 1 FROM orders WHERE day = 77 AND id >= 110000",
            1.2,
            "sample",
        ),
        (
            "SELECT 1 FROM orders JOIN customers c ON customer = c.id",
            1.02,
            "sample",
        ),
        (
            "SELECT 1 FROM orders JOIN customers c ON customer = c.id WHERE c.id = 0",
            1.15,
            "sample",
        ),
        (
            "SELECT 1 FROM orders JOIN customers c ON customer = c.id WHERE c.id = 4321",
            1.5,
            "summary",
        ),
        (
            "SELECT 1 FROM orders JOIN customers c ON customer = c.id WHERE c.id BETWEEN 100 \
             AND 1099",
            1.3,
            "sample",
        ),
        (
            "SELECT 1 FROM orders JOIN strangers s ON customer = s.id",
            1.0,
            "sample",
        ),
        (
            "SELECT 1 FROM orders JOIN nobody USING (id)",
            1.0,
            "summary",
        ),
    ];
    check(&sandbox, "", &cases);
}

#[test]
fn from_summaries_alone() {
    let sandbox = Sandbox::new();
    let settings = "SET costql.statistics.sample.maxRows = 0; \
                    SET costql.statistics.mcv.enabled = false; \
                    SET spark.sql.statistics.histogram.enabled = true";
    sandbox.sql(&format!(
        "{ORDERS} {settings}; ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS"
    ));
    let cases = [
        ("SELECT 1 FROM orders WHERE customer = 0", 1.05, "summary"),
        (
            "SELECT 1 FROM orders WHERE square < 100000000 AND kind IN (1, 2)",
            1.1,
            "summary",
        ),
        (
            "SELECT 1 FROM orders JOIN customers c ON customer = c.id",
            1.05,
            "summary",
        ),
        (
            "SELECT 1 FROM orders o JOIN customers c ON o.id = c.id WHERE region = 3",
            1.05,
            "summary",
        ),
        (
            "SELECT 1 FROM orders a JOIN (SELECT * FROM orders LIMIT 10) b USING (customer)",
            3.0,
            "summary",
        ),
        ("SELECT DISTINCT kind FROM orders", 1.0, "summary"),
    ];
    check(&sandbox, "", &cases);
}

#[test]
fn from_footers_and_from_stale_statistics() {
    let sandbox = Sandbox::new();
    sandbox.sql(ORDERS);
    let cases = [
        ("SELECT 1 FROM customers WHERE id < 5000", 1.01, "footer"),
        ("SELECT 1 FROM orders WHERE day = 0", 1.0, "footer"),
        (
            "SELECT 1 FROM orders JOIN customers c ON customer = c.id",
            1.3,
            "footer",
        ),
    ];
    check(&sandbox, "", &cases);
    sandbox.sql(
        "ANALYZE TABLE customers COMPUTE STATISTICS FOR ALL COLUMNS; \
         INSERT INTO customers SELECT id, id % 50 FROM range(20000, 60000)",
    );
    check(
        &sandbox,
        "",
        &[(
            "SELECT 1 FROM customers WHERE region % 7 = 0",
            1.05,
            "footer",
        )],
    );
}

#[test]
fn groups_are_counted_with_their_nulls() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t AS SELECT id % 5000 AS k, string(NULL) AS unused, if(id % 3 = 0, 1, \
         NULL) AS flag FROM range(200000);
        ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS",
    );
    check(
        &sandbox,
        "",
        &[
            ("SELECT DISTINCT k, unused FROM t", 1.1, "sample"),
            ("SELECT DISTINCT k, flag FROM t", 1.1, "sample"),
        ],
    );
}
