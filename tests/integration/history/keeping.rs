//! Where the counts are kept, and when they go.

use std::fs::{self, File};
use std::path::Path;

use super::{CHEAP_TRIPS, last_line, recalled, recalled_after, run, with_tables};
use crate::harness::{ROOT, Sandbox};

const LOG: &str = "costql-warehouse/.history";
const KEY: &str = "costql-warehouse/.history-key";
const CHEAP_TRIP_COUNT: Option<u64> = Some(6923);
const CENTRAL_CITIES: &str = "SELECT id FROM cities WHERE zone = 0";

fn log_bytes(sandbox: &Sandbox) -> u64 {
    fs::metadata(sandbox.path(LOG)).unwrap().len()
}

#[test]
fn without_a_warehouse_the_session_learns_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("data.csv", "a\nb\na\n");
    let query = "SELECT DISTINCT * FROM csv.`data.csv`";
    assert_eq!(recalled_after(&sandbox, query, query), Some(2));
    assert_eq!(sandbox.files(""), ["data.csv"]);
}

#[test]
fn a_warehouse_of_format_1_gets_no_file() {
    let fixture = format!("{ROOT}/tests/fixtures/warehouse-1");
    let sandbox = Sandbox::with_warehouse(Path::new(&fixture));
    let query = "SELECT id FROM range(100000) WHERE hash(id) = 1";
    assert_eq!(recalled_after(&sandbox, query, query), Some(0));
    assert!(!sandbox.path(LOG).exists() && !sandbox.path(KEY).exists());
}

#[test]
fn counts_go_with_the_samples_of_any_table_that_they_depend_on() {
    let query = "SELECT id FROM trips WHERE fare > (SELECT max(id) FROM zones)";
    for statement in [
        "ALTER TABLE zones DROP STATISTICS",
        "DROP TABLE zones",
        "TRUNCATE TABLE zones",
        "INSERT OVERWRITE zones VALUES (1, 1)",
    ] {
        let sandbox = with_tables();
        run(&sandbox, CENTRAL_CITIES);
        let bytes_before = log_bytes(&sandbox);
        run(&sandbox, query);
        sandbox.sql("ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS");
        assert!(recalled(&sandbox, query).is_some());

        sandbox.sql(statement);
        assert_eq!(log_bytes(&sandbox), bytes_before, "{statement}");
        assert_eq!(recalled(&sandbox, CENTRAL_CITIES), Some(10));
    }
}

#[test]
fn the_counts_of_a_temporary_table_stay_in_its_session() {
    let sandbox = with_tables();
    let query = "SELECT id FROM scratch WHERE id % 2 = 0";
    let setup = format!("CREATE TEMPORARY TABLE scratch AS SELECT * FROM cities; {query}");
    assert_eq!(recalled_after(&sandbox, &setup, query), Some(25));
    let dropped = format!("{setup}; ALTER TABLE scratch DROP STATISTICS");
    assert_eq!(recalled_after(&sandbox, &dropped, query), None);
    assert!(!sandbox.path(LOG).exists());
}

#[test]
fn the_log_says_nothing_without_its_key_and_a_repeated_query_adds_nothing() {
    let sandbox = with_tables();
    run(&sandbox, CHEAP_TRIPS);
    let log = fs::read(sandbox.path(LOG)).unwrap();
    run(&sandbox, CHEAP_TRIPS);
    assert_eq!(fs::read(sandbox.path(LOG)).unwrap(), log);
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let key = fs::metadata(sandbox.path(KEY)).unwrap();
        assert_eq!(key.permissions().mode() & 0o077, 0);
    }

    sandbox.write(KEY, [7; 16]);
    assert_eq!(recalled(&sandbox, CHEAP_TRIPS), None);
}

#[test]
fn damaged_files_are_passed_over_and_replaced() {
    let sandbox = with_tables();
    for (file, contents) in [(LOG, &[255; 100][..]), (LOG, &[0; 100]), (KEY, &[])] {
        run(&sandbox, CENTRAL_CITIES);
        sandbox.write(file, contents);
        assert_eq!(recalled(&sandbox, CHEAP_TRIPS), None);
        run(&sandbox, CHEAP_TRIPS);
        assert_eq!(recalled(&sandbox, CHEAP_TRIPS), CHEAP_TRIP_COUNT);
    }
}

#[test]
fn a_query_that_cannot_write_keeps_its_counts_to_itself() {
    let sandbox = with_tables();
    run(&sandbox, CENTRAL_CITIES);
    let bytes_before = log_bytes(&sandbox);
    let learns_alone = || {
        assert_eq!(
            recalled_after(&sandbox, CHEAP_TRIPS, CHEAP_TRIPS),
            CHEAP_TRIP_COUNT
        );
        assert_eq!(recalled(&sandbox, CENTRAL_CITIES), Some(10));
        assert_eq!(log_bytes(&sandbox), bytes_before);
    };

    let key = File::open(sandbox.path(KEY)).unwrap();
    key.lock().unwrap();
    learns_alone();
    key.unlock().unwrap();

    let metastore = sandbox.path("costql-warehouse/metastore.sqlite");
    let mut permissions = fs::metadata(&metastore).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(metastore, permissions).unwrap();
    learns_alone();
}

#[test]
fn processes_that_run_at_once_all_leave_their_counts() {
    let sandbox = with_tables();
    run(&sandbox, CENTRAL_CITIES);
    let query = |bound: u64| format!("SELECT id FROM cities WHERE id + 0 < {bound}");
    std::thread::scope(|scope| {
        for bound in 1..=4 {
            let sandbox = &sandbox;
            scope.spawn(move || last_line(sandbox, &query(bound)));
        }
    });
    for bound in 1..=4 {
        assert_eq!(recalled(&sandbox, &query(bound)), Some(bound));
    }
}
