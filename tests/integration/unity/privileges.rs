//! Grants, and what a token without them is kept from.

use serde_json::json;

use super::mock::{GRANTS, Mock, switch_to, write_orders};
use crate::harness::Sandbox;

const SHOW: &str = "SHOW STATISTICS main.shop.orders FOR ALL COLUMNS AS JSON";

fn with_orders(mock: &Mock) -> Sandbox {
    let sandbox = Sandbox::new();
    let properties = json!({
        "spark.sql.statistics.totalSize": "5000",
        "spark.sql.statistics.numRows": "777",
    });
    let location = write_orders(&sandbox, "parquet");
    mock.add_orders(&location, json!({ "properties": properties }));
    sandbox
}

#[test]
fn a_refusal_names_the_privilege() {
    for mock in [Mock::open_source(), Mock::databricks()] {
        let sandbox = with_orders(&mock);
        let needed = ["USE CATALOG on", "USE SCHEMA on", "SELECT on"];
        for (privilege, grant) in needed.into_iter().zip(GRANTS.split(';')) {
            let error = sandbox.error(&mock.as_user("ann", SHOW));
            assert!(error.starts_with("[INSUFFICIENT_PERMISSIONS]"), "{error}");
            assert!(error.contains(privilege), "{error}");
            sandbox.sql(&mock.as_admin(grant));
        }
        sandbox.assert_output_contains(&mock.as_user("ann", SHOW), "777");
    }
}

#[test]
fn databricks_needs_one_more_privilege_for_rows_and_local_figures() {
    let mock = Mock::databricks();
    let sandbox = with_orders(&mock);
    let analyze = "ANALYZE TABLE main.shop.orders COMPUTE STATISTICS FOR ALL COLUMNS";
    sandbox.sql(&mock.as_admin(&format!("{GRANTS}; {analyze}")));

    sandbox.assert_output_contains(&mock.as_user("ann", SHOW), "777");
    let count = mock.as_user("ann", "SELECT count(*) FROM main.shop.orders");
    sandbox.assert_error_contains(&count, "EXTERNAL USE SCHEMA");
    sandbox.assert_error_contains(&mock.as_user("ann", analyze), "EXTERNAL USE SCHEMA");
    sandbox.sql(&mock.as_admin("GRANT EXTERNAL USE SCHEMA ON CATALOG main TO ann"));
    assert_eq!(sandbox.sql(&count), "1000");
}

#[test]
fn nothing_held_here_is_shown_once_select_is_revoked() {
    let mock = Mock::open_source();
    let sandbox = with_orders(&mock);
    mock.add_view("notes", "note string", "SELECT note FROM orders");
    // MODIFY keeps the definition visible. The second catalog lets the first keep all its caches.
    let setup = format!(
        "{GRANTS}; GRANT MODIFY ON main.shop.orders TO ann; GRANT SELECT ON main.shop.notes TO ann;
        SET spark.sql.catalog.admin.uri = {}; SET spark.sql.catalog.admin.warehouse = main;
        SET spark.sql.catalog.admin.token = pass-of-admin; {}; SET cbo = on;
        ANALYZE TABLE main.shop.orders COMPUTE STATISTICS FOR ALL COLUMNS;
        CREATE VIEW mine AS FROM main.shop.orders; PROFILE main.shop.orders;
        SELECT count(*) FROM mine; REVOKE SELECT ON admin.shop.orders FROM ann",
        mock.url,
        switch_to("ann")
    );
    let refused = [
        SHOW,
        "DESC FORMATTED main.shop.orders",
        "DESC FORMATTED main.shop.orders note",
        "DESC EXTENDED main.shop.orders AS JSON",
        "SHOW TBLPROPERTIES main.shop.orders",
        "SHOW PARTITIONS main.shop.orders",
        "PROFILE main.shop.orders",
        "EXPLAIN COST SELECT * FROM main.shop.orders",
        "SELECT count(*), max(id) FROM main.shop.orders",
        "SELECT count(*) FROM mine",
        "FROM main.shop.notes",
        "ANALYZE TABLE main.shop.orders COMPUTE STATISTICS",
    ];
    let silent = [
        "SHOW TABLE EXTENDED IN main.shop LIKE '*'",
        "FROM sys.column_stats",
        "FROM sys.table_params",
        "EXPORT STATISTICS FROM main.shop TO 'out.json' WITH SAMPLES",
    ];
    let statements = [&refused[..], &silent].concat();
    let statements: Vec<String> = statements.into_iter().map(str::to_owned).collect();
    let outputs = sandbox.transcript_after("raw", &mock.as_admin(&setup), &statements);
    for (statement, output) in refused.iter().zip(&outputs) {
        assert!(output.contains("lacks SELECT"), "{statement}\n{output}");
    }
    let exported = std::fs::read_to_string(sandbox.path("out.json")).unwrap_or_default();
    for output in outputs.iter().chain([&exported]) {
        assert!(!output.contains("PARSE_SYNTAX_ERROR"), "{output}");
        for figure in ["private", "777 ", "1000 ", "pass-of"] {
            assert!(!output.contains(figure), "{output}");
        }
    }

    sandbox.assert_error_contains(&mock.as_user("bo", SHOW), "lacks USE CATALOG");
    let profile = mock.as_admin("PROFILE main.shop.orders");
    sandbox.assert_output_contains(&profile, "private");
}

#[test]
fn grants_pass_through_in_each_servers_spelling() {
    let script = format!(
        "{GRANTS}; USE main.shop; GRANT select, Modify ON TABLE orders TO `a&b c@x.org`;
        GRANT CREATE TABLE ON DATABASE shop TO bo; REVOKE CREATE TABLE ON SCHEMA shop FROM bo;
        REVOKE MODIFY ON VIEW shop.orders FROM `a&b c@x.org`;
        SHOW GRANT ON CATALOG; SHOW GRANTS `a&b c@x.org` ON orders; SHOW GRANTS ON SCHEMA shop"
    );
    let on_catalog = "ann\tUSE CATALOG\tCATALOG\tmain";
    let on_table = "a&b c@x.org\tSELECT\tTABLE\tmain.shop.orders";
    let on_schema = "ann\tUSE SCHEMA\tSCHEMA\tmain.shop";
    let direct = [on_catalog, on_table, on_schema].join("\n");
    let with_inherited = [on_catalog, on_table, on_catalog, on_schema].join("\n");

    for (mock, rows) in [
        (Mock::open_source(), direct),
        (Mock::databricks(), with_inherited),
    ] {
        let sandbox = with_orders(&mock);
        assert_eq!(sandbox.sql(&mock.as_admin(&script)), rows);
        let by_ann = mock.as_user("ann", "GRANT SELECT ON main.shop.orders TO bo");
        sandbox.assert_error_starts_with(&by_ann, "[INSUFFICIENT_PERMISSIONS]");
        let errors = [
            ("GRANT FLY ON main.shop.orders TO bo", "Unknown privilege"),
            ("SHOW GRANTS ON main.shop.nothing", "not found"),
            ("SHOW GRANTS ON CATALOG spark_catalog", "no privileges"),
            ("GRANT READ VOLUME ON VOLUME main.shop.v TO bo", "ON VOLUME"),
            ("GRANT ON main.shop.orders TO bo", "a privilege"),
        ];
        for (statement, reason) in errors {
            sandbox.assert_error_contains(&mock.as_admin(statement), reason);
        }
    }
}

#[test]
fn a_definition_that_the_server_shows_can_be_described_and_no_more() {
    for mock in [Mock::open_source(), Mock::databricks()] {
        let sandbox = with_orders(&mock);
        mock.add_view("one", "a int", "SELECT 1 AS a");
        let by_ann = |script: &str| mock.as_user("ann", &format!("USE main.shop; {script}"));
        sandbox.sql(&mock.as_admin(&format!(
            "{GRANTS}; USE main.shop; REVOKE SELECT ON orders FROM ann; GRANT MODIFY ON one TO ann"
        )));
        sandbox.assert_error_contains(&by_ann("DESC orders"), "SELECT on");
        sandbox.assert_error_contains(&by_ann("FROM one"), "SELECT on");

        sandbox.sql(&mock.as_admin(
            "GRANT MODIFY ON main.shop.orders TO ann; GRANT SELECT ON main.shop.one TO ann",
        ));
        assert_eq!(sandbox.sql(&by_ann("FROM one")), "1");
        assert_eq!(
            sandbox.sql(&by_ann("SHOW COLUMNS IN orders")),
            "id\nnote\nregion"
        );
        sandbox.assert_output_contains(&by_ann("DESC orders"), "# Partition Information");
        for refused in [
            "DESC EXTENDED orders id",
            "DESC orders PARTITION (region = 1)",
            SHOW,
        ] {
            sandbox.assert_error_contains(&by_ann(refused), "SELECT on");
        }
    }
}

#[test]
fn select_is_enough_for_the_servers_figures_where_external_access_is_off() {
    let mock = Mock::databricks();
    let sandbox = with_orders(&mock);
    sandbox.sql(&mock.as_admin(&format!(
        "{GRANTS}; GRANT EXTERNAL USE SCHEMA ON CATALOG main TO ann;
        ANALYZE TABLE main.shop.orders COMPUTE STATISTICS"
    )));
    mock.set(json!({ "vend_answer": [403, { "message": "External access is disabled." }] }));
    sandbox.assert_output_contains(&mock.as_user("ann", SHOW), "777");
    let error = sandbox.error(&mock.as_user("ann", "FROM main.shop.orders"));
    assert!(
        error.contains("is disabled") && !error.contains("lacks"),
        "{error}"
    );
}
