//! Secrets and old values stay out of sight.

use std::io::{BufRead, BufReader, Write};

use crate::harness::{ROOT, Sandbox};

const METASTORE: &str = "costql-warehouse/metastore.sqlite";
const ANALYZE: &str = "ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS";

fn file_contains(sandbox: &Sandbox, file: &str, text: &str) -> bool {
    String::from_utf8_lossy(&std::fs::read(sandbox.path(file)).unwrap()).contains(text)
}

#[test]
fn no_secret_is_shown_or_stored() {
    let script = "SET costql.shell.echo = true;
        SET fs.azure.account.oauth2.client.secret = hunter1;
        SET my.PASSWORD=hunter2; SET `api-token` = hunter3; /* a key */ SET a.accessKey = hunter4;
        SET source = jdbc:postgresql://db/x?user=me&password=hunter5; \
        SET site = https://me:hunter6@example.com/;
        SET note = hunter7 is the secret; SET my.password hunter8;
        SET; SET -v; SET source; SET note; SET my.PASSWORD; \
        SELECT '${my.PASSWORD} ${source} ${site}';
        CREATE DATABASE d WITH DBPROPERTIES ('db.password' = 'hunter9');
        CREATE DATABASE d WITH DBPROPERTIES ('source' = 'jdbc:x;password=hunter10');
        CREATE TABLE t (a INT) TBLPROPERTIES ('api.token' = 'hunter11');
        CREATE TABLE t (a INT) USING csv OPTIONS (sep ';', quote ')', password 'hunter12');
        CREATE TABLE t (a INT) TBLPROPERTIES ('api.token' 'hunter13' 'hunter14');
        CREATE VIEW v TBLPROPERTIES ('secret' = 'hunter15') AS SELECT 1;
        CREATE TABLE t (a INT) TBLPROPERTIES ('source' = 'host=db password = hunter17');
        SET costql.cluster.workers = http://me:hunter18@example.com; RESET my.secret = hunter19;
        CREATE TABLE t (a INT); \
        ALTER TABLE t SET TBLPROPERTIES ('site' = 'ftp://me:hunter16@example.com')";
    let sandbox = Sandbox::new();
    let output = sandbox.run(&["--format", "raw", "--continue-on-error"], script);
    let printed = output.out + &output.err;
    assert!(!printed.contains("hunter"), "{printed}");
    assert_eq!(
        printed.matches("which costql never stores").count(),
        7,
        "{printed}"
    );
    assert!(!file_contains(&sandbox, METASTORE, "hunter"));
}

#[test]
fn a_mistyped_flag_does_not_repeat_its_secret() {
    let output = Sandbox::new().run(&["--conf", "fs.s3a.secret.key:hunter2"], "");
    assert!(output.err.contains("it has no ="), "{}", output.err);
    assert!(!output.err.contains("hunter2"), "{}", output.err);
}

#[test]
fn no_comment_hides_a_secret() {
    let script = "SET costql.shell.echo = true;
        CREATE TABLE t (a INT) TBLPROPERTIES /* é */ ('password' = 'hunter1');
        CREATE TABLE t (a INT) TBLPROPERTIES ('a' = 'b', -- (note)
            'password' = 'hunter2');
        CREATE TABLE t (a INT) TBLPROPERTIES ('a' = 'b', \
        /* it's /* so */ ) */ 'password' = 'hunter3');
        CREATE TABLE t (a INT) TBLPROPERTIES (`a)` = 'b', 'password' = 'hunter4');
        SET /* a = b; */ my.password = hunter5";
    let output = Sandbox::new().run(&["--format", "raw", "--continue-on-error"], script);
    let printed = output.out + &output.err;
    assert!(!printed.contains("hunter"), "{printed}");
    assert!(printed.matches("never stores").count() == 4, "{printed}");
}

#[test]
fn a_secret_of_the_environment_is_withheld() {
    let sandbox = Sandbox::new();
    let script =
        "CREATE TABLE t (a INT) TBLPROPERTIES ('a' = '${env:DB_PASSWORD}', 'b' = '${env:DB}', \
         'c' = '${env:USER}');
        SET plain = ${env:DB_PASSWORD}; SET plain; SHOW TBLPROPERTIES t";
    let variables = [
        ("DB_PASSWORD", "hunter1"),
        ("DB", "postgres://me:hunter2@example.com"),
    ];
    let output = sandbox
        .command(&["--format", "raw", "-e", script])
        .envs(variables)
        .output()
        .unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!printed.contains("hunter"), "{printed}");
    assert!(printed.contains("c\tada"), "{printed}");
    assert!(printed.contains("withheld"), "{printed}");
    assert!(!file_contains(&sandbox, METASTORE, "hunter"));
}

#[test]
fn words_that_only_sound_secret_stay_usable() {
    let sandbox = Sandbox::new();
    let script = "SET name = tokens; CREATE TABLE ${name} TBLPROPERTIES ('note' = 'no secret') \
                  AS SELECT 1 AS token;
        SELECT token FROM tokens WHERE token = 1; SHOW TBLPROPERTIES tokens";
    assert_eq!(sandbox.sql(script), "1\nnote\t*********(redacted)");
    sandbox.assert_error_contains("SELECT token FROM tokens WHERE token = 1 1", "WHERE token");
}

#[test]
fn a_secret_that_format_1_stored_is_not_shown() {
    let sandbox =
        Sandbox::with_warehouse(format!("{ROOT}/tests/fixtures/warehouse-1-text").as_ref());
    let metastore = rusqlite::Connection::open(sandbox.path(METASTORE)).unwrap();
    metastore
        .execute(
            "UPDATE tables SET definition = json_set(definition, '$.properties.token', 'hunter3')",
            [],
        )
        .unwrap();
    let printed = sandbox.sql(
        "DESC DATABASE vault; DESC EXTENDED kept; DESC EXTENDED kept AS JSON; \
         SHOW CREATE TABLE kept;
        SHOW TBLPROPERTIES kept; SHOW TBLPROPERTIES kept ('token'); \
        SELECT * FROM sys.table_params WHERE tbl_id = 1",
    );
    assert!(!printed.contains("hunter"), "{printed}");
    assert!(printed.matches("(redacted)").count() == 7, "{printed}");
}

#[test]
fn old_values_go_with_their_rows() {
    for statement in [
        "TRUNCATE TABLE t",
        "TRUNCATE TABLE t PARTITION (p = 0)",
        "ALTER TABLE t DROP PARTITION (p = 0)",
        "INSERT OVERWRITE t VALUES ('new', 1)",
        "INSERT OVERWRITE t PARTITION (p = 0) VALUES ('new')",
        "SET cbo = auto; INSERT OVERWRITE t VALUES ('new', 1)",
        "CREATE OR REPLACE TABLE t AS SELECT 'new' AS name",
        "DROP TABLE t; CREATE TABLE t (name STRING)",
    ] {
        let sandbox = Sandbox::new();
        sandbox.sql(&format!(
            "CREATE TABLE t PARTITIONED BY (p) AS \
             SELECT if(id % 2 = 0, 'patient' || id % 10, 'other') AS name, int(id % 2) AS p
            FROM range(1000); {ANALYZE}; CREATE TABLE u AS SELECT 1 AS id; {ANALYZE}"
        ));
        assert!(file_contains(&sandbox, METASTORE, "patient"));
        let printed = sandbox.sql(&format!(
            "{statement}; PROFILE t; FROM sys.column_stats; \
             EXPORT STATISTICS TO 'export.json' WITH SAMPLES"
        ));
        assert!(!printed.contains("patient"), "{statement}: {printed}");
        for file in sandbox
            .files("")
            .iter()
            .filter(|file| !file.starts_with("costql-warehouse/t/p=1"))
        {
            assert!(
                !file_contains(&sandbox, file, "patient"),
                "{statement}: {file}"
            );
        }
    }
}

#[cfg(unix)]
#[test]
fn a_temporary_warehouse_is_private() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::new();
    let flags = ["--warehouse", ":memory:", "--format", "raw"];
    let mut shell = sandbox
        .command(&flags)
        .env("TMPDIR", sandbox.path(""))
        .spawn()
        .unwrap();
    writeln!(
        shell.stdin.as_mut().unwrap(),
        "CREATE TABLE t AS SELECT 1 AS id; FROM t;"
    )
    .unwrap();
    BufReader::new(shell.stdout.as_mut().unwrap())
        .lines()
        .next();
    let entries = std::fs::read_dir(sandbox.path("")).unwrap().flatten();
    let modes: Vec<u32> = entries
        .map(|entry| entry.metadata().unwrap().permissions().mode() & 0o777)
        .collect();
    assert!(shell.wait().unwrap().success());
    assert_eq!(modes, [0o700]);
}

#[test]
fn old_values_leave_every_table_that_read_them() {
    let sandbox = Sandbox::new();
    sandbox.write("data/a.csv", "patient\n");
    sandbox.write("a.csv", "bystander\n");
    let script =
        "CREATE TABLE t USING csv LOCATION 'data'; CREATE TABLE twin USING csv LOCATION 'data';
        CREATE TABLE near USING csv LOCATION '*.csv'; \
        ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
        INSERT OVERWRITE t VALUES ('new'); SELECT tbl_name FROM sys.column_stats";
    assert_eq!(sandbox.sql(script), "near");
    assert!(!file_contains(&sandbox, METASTORE, "patient"));
}

#[test]
fn the_migration_erases_the_values_of_rows_that_are_gone() {
    let sandbox = Sandbox::with_warehouse(format!("{ROOT}/tests/fixtures/warehouse-1").as_ref());
    let metastore = rusqlite::Connection::open(sandbox.path(METASTORE)).unwrap();
    // This is what TRUNCATE did in format 1.
    let truncate = "UPDATE tables SET contents = json_set(contents, '$.files', json('[]')) \
                    WHERE name = 'orders'";
    metastore.execute(truncate, []).unwrap();
    let count = "SELECT count(*) FROM sys.column_stats WHERE tbl_name = 'orders'";
    assert_eq!(
        sandbox.sql(&format!("{count}; CREATE TABLE later (a INT); {count}")),
        "3\n0"
    );
}
