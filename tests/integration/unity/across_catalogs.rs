//! Names across catalogs. The second catalog is the mock of Unity Catalog.

use serde_json::json;

use super::mock::{Mock, switch_to, write_orders};
use crate::harness::Sandbox;
use crate::workers::Workers;

/// Has a `shop.orders` in the warehouse, with 10 rows, and one in `main`, with 1,000.
fn with_two_shops() -> (Sandbox, Mock) {
    let sandbox = Sandbox::new();
    let mock = Mock::open_source();
    mock.add_orders(&write_orders(&sandbox, "parquet"), json!({}));
    sandbox.sql(
        "CREATE DATABASE shop; CREATE TABLE shop.orders PARTITIONED BY (region) AS
        SELECT id, 'local' AS note, int(id % 4) AS region FROM range(10)",
    );
    (sandbox, mock)
}

#[test]
fn use_moves_between_catalogs() {
    let (sandbox, mock) = with_two_shops();
    let cases = [
        ("USE shop", "spark_catalog\tshop"),
        ("USE CATALOG spark_catalog", "spark_catalog\tshop"),
        ("USE CATALOG Main", "main\tdefault"),
        ("USE SCHEMA shop", "main\tshop"),
        (&switch_to("ann"), "main\tshop"),
        (&switch_to("admin"), "main\tshop"),
        ("USE spark_catalog", "spark_catalog\tdefault"),
        ("SET CATALOG concat('ma', 'in')", "main\tdefault"),
        ("USE spark_catalog.shop", "spark_catalog\tshop"),
        ("SET spark.sql.defaultCatalog = main", "main\tdefault"),
        ("RESET spark.sql.defaultCatalog", "spark_catalog\tdefault"),
        ("USE main.shop", "main\tshop"),
        ("RESET", "spark_catalog\tdefault"),
    ];
    let mut script = "SHOW CATALOGS; SHOW CATALOGS LIKE 'm*';".to_owned();
    let mut expected = "main\nspark_catalog\nmain".to_owned();
    for (statement, current) in cases {
        script += &format!("{statement}; SELECT current_catalog(), current_schema();");
        expected += &format!("\n{current}");
    }
    assert_eq!(sandbox.sql(&mock.as_admin(&script)), expected);
}

#[test]
fn settings_and_local_work_send_no_request() {
    let (sandbox, mock) = with_two_shops();
    let before = mock.count("");
    let script = "SHOW CATALOGS; SELECT count(*) FROM shop.orders; USE CATALOG main;
        SELECT count(*) FROM parquet.`./parquet`";
    assert_eq!(
        sandbox.sql(&mock.as_admin(script)),
        "main\nspark_catalog\n10\n1000"
    );
    assert_eq!(mock.count(""), before);
}

#[test]
fn tables_of_one_name_are_never_confused() {
    let (sandbox, mock) = with_two_shops();
    let workers = Workers::start(2);
    let queries = "
        SELECT (SELECT count(*) FROM main.shop.orders), (SELECT count(*) FROM shop.orders);
        SELECT /*+ BROADCAST(spark_catalog.shop.orders) */ max(main.shop.orders.note),
            max(spark_catalog.shop.orders.note), count(*)
        FROM main.shop.orders JOIN shop.orders
            ON main.shop.orders.id = spark_catalog.shop.orders.id;
        SELECT sum(total) FROM (SELECT region, sum(id) AS total FROM main.shop.orders GROUP BY 1
            UNION ALL SELECT region, sum(id) AS total FROM shop.orders GROUP BY 1);";
    let analyze = "ANALYZE TABLE main.shop.orders COMPUTE STATISTICS FOR ALL COLUMNS;
        ANALYZE TABLE shop.orders COMPUTE STATISTICS FOR ALL COLUMNS; SET cbo = on";
    for setup in ["SET cbo = off", analyze, &workers.setup()] {
        let script = mock.as_admin(&format!("{setup}; {queries}"));
        assert_eq!(
            sandbox.sql(&script),
            "1000\t10\nprivate 2\tlocal\t10\n499545"
        );
    }

    let join = "FROM main.shop.orders JOIN shop.orders USING (id)";
    let ambiguous = mock.as_admin(&format!("SELECT orders.note {join}"));
    sandbox.assert_error_contains(&ambiguous, "`main`.`shop`.`orders`.`note`");
    let plan = sandbox.sql(&mock.as_admin(&format!(
        "EXPLAIN SELECT /*+ SHUFFLE_HASH(main.shop.orders) */ id {join}"
    )));
    for part in [
        "BuildLeft",
        "parquet main.shop.orders",
        "parquet shop.orders",
    ] {
        assert!(plan.contains(part), "{plan}");
    }
}

#[test]
fn views_functions_and_temporary_tables_keep_their_catalog() {
    let (sandbox, mock) = with_two_shops();
    let script = "USE main.shop;
        CREATE VIEW spark_catalog.shop.theirs AS
            SELECT count(*) AS a FROM orders JOIN shop.orders USING (id);
        CREATE FUNCTION spark_catalog.shop.size() RETURN (SELECT count(*) FROM orders);
        CREATE TABLE spark_catalog.shop.copy AS SELECT id FROM orders WHERE id < 3;
        INSERT INTO spark_catalog.shop.copy SELECT max(id) FROM orders;
        CREATE GLOBAL TEMPORARY VIEW everywhere AS SELECT 1 AS a; FROM global_temp.everywhere;
        CREATE TEMPORARY TABLE orders AS SELECT 1 AS a;
        SELECT count(*) FROM orders; SELECT count(*) FROM spark_catalog.shop.orders";
    assert_eq!(sandbox.sql(&mock.as_admin(script)), "1\n1\n10");

    let script = "USE shop; FROM theirs; SELECT size(array(1)), shop.size(), sum(id) FROM copy";
    assert_eq!(sandbox.sql(&mock.as_admin(script)), "1000\n1\t1000\t1002");
    sandbox.assert_error_contains("FROM shop.theirs", "There is no catalog `main`");
}

#[test]
fn a_misspelled_catalog_gets_a_hint() {
    let (sandbox, mock) = with_two_shops();
    let cases = [
        ("FROM mian.shop.orders", "REQUIRES_SINGLE_PART_NAMESPACE"),
        ("USE CATALOG mian", "CATALOG_NOT_FOUND"),
        ("USE mian", "SCHEMA_NOT_FOUND"),
        ("USE mian.shop", "SCHEMA_NOT_FOUND"),
        ("SHOW SCHEMAS IN mian", "SCHEMA_NOT_FOUND"),
    ];
    let statements = cases.map(|(statement, _)| statement.to_owned());
    let errors = sandbox.transcript_after("raw", &mock.as_admin("SELECT 1"), &statements);
    for (error, (_, class)) in errors.iter().zip(cases) {
        assert!(
            error.contains(class) && error.contains("Did you mean `main`?"),
            "{error}"
        );
    }
}

#[test]
fn statements_that_costql_writes_name_the_right_catalog() {
    let (sandbox, mock) = with_two_shops();
    let run = |script: &str| mock.as_admin(&format!("USE main.shop; SET cbo = on; {script}"));
    let local = "spark_catalog.shop.orders";

    // Every row of `main.shop.orders` would pass.
    let check = format!("ALTER TABLE {local} ADD CONSTRAINT c CHECK (note <> 'local')");
    sandbox.assert_error_starts_with(&run(&check), "[NEW_CHECK_CONSTRAINT_VIOLATION]");
    let create = run(&format!("SHOW CREATE TABLE {local}"));
    sandbox.assert_output_contains(&create, &format!("CREATE TABLE {local}"));
    for statement in [
        format!("PROFILE {local}"),
        format!("EXPLAIN COMPARE FROM orders JOIN {local} USING (id)"),
    ] {
        let output = sandbox.run(&[], run(&statement));
        let shown = output.out + &output.err;
        assert!(shown.contains(&format!("ANALYZE TABLE {local}")), "{shown}");
    }
}
