//! Remote writes that are killed, that a store refuses half-way, or that meet each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::place::{Place, s3_setup};
use super::relay;
use crate::harness::{Output, Sandbox};

const CREATE: &str = "CREATE TABLE t USING csv PARTITIONED BY (p) LOCATION '@/t' AS \
                      SELECT id, id % 2 AS p FROM range(4)";
const OVERWRITE: &str = "INSERT OVERWRITE t SELECT id + 10, p + 1 FROM t";
/// Reads the folder as a process on another warehouse does.
const READ: &str = "SELECT count(*), sum(int(_c0)), sum(p) FROM csv.`@/t`";
const OLD: &str = "4\t6\t2";
const NEW: &str = "4\t46\t6";
/// A write spends most of its time waiting for its store.
const STEPS_AT_ONCE: usize = 5;

/// Makes the table in a new folder of the same store.
fn fresh_table(store: &Place) -> (Place, Sandbox) {
    let place = store.another();
    let sandbox = Sandbox::new();
    place.sql(&sandbox, CREATE);
    (place, sandbox)
}

/// The rows that are left when the overwrite is killed at a step, if it has so many. They must be
/// the same for a reader that cannot clear up after it, and for one that can.
fn rows_after_kill(store: &Place, step: usize) -> Option<String> {
    let (place, sandbox) = fresh_table(store);
    let old_files = place.files("t");
    if !place.kill_at(&sandbox, OVERWRITE, step) {
        return None;
    }
    let visible = place.visible_files("t");
    let has_all_old = old_files.iter().all(|file| visible.contains(file));
    let new_files = visible.iter().filter(|file| !old_files.contains(file));
    assert!(has_all_old || new_files.count() == 2, "{visible:?}");

    let rows = place.read_only_sql(READ);
    assert_eq!(place.visible_files("t"), visible);
    let script = format!("{READ}; INSERT INTO t SELECT * FROM t WHERE false");
    assert_eq!(place.sql(&sandbox, &script), rows, "at step {step}");
    if rows == OLD {
        assert_eq!(place.files("t"), old_files, "at step {step}");
    } else {
        assert_eq!(place.layout("t"), ["p=1/", "p=2/"], "at step {step}");
    }
    Some(rows)
}

/// Every kill up to some step must leave the old rows, and every later one the new rows.
fn kill_an_overwrite_at_each_step(store: &Place) {
    let mut states = Vec::new();
    while !states.contains(&None) {
        let first = states.len() + 1;
        std::thread::scope(|scope| {
            let start = |step| scope.spawn(move || rows_after_kill(store, step));
            let threads: Vec<_> = (first..first + STEPS_AT_ONCE).map(start).collect();
            states.extend(threads.into_iter().map(|thread| thread.join().unwrap()));
        });
    }
    let mut states: Vec<String> = states.into_iter().flatten().collect();
    assert!(states.len() > 12);
    states.dedup();
    assert_eq!(states, [OLD, NEW]);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn an_overwrite_in_hdfs_is_killed_at_each_step() {
    kill_an_overwrite_at_each_step(&Place::hdfs());
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn an_overwrite_in_s3_is_killed_at_each_step() {
    kill_an_overwrite_at_each_step(&Place::s3());
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_write_to_two_tables_in_azure_is_killed_at_each_step() {
    let place = Place::azure();
    let sandbox = Sandbox::new();
    place.sql(
        &sandbox,
        "CREATE TABLE a USING csv LOCATION '@/a' AS SELECT 0 AS id, '' AS s;
        CREATE TABLE b LOCATION '@/b' AS SELECT 0 AS id",
    );
    for step in 1.. {
        // The first file is large enough to wait as an incomplete upload.
        let write = format!(
            "FROM range(1) INSERT OVERWRITE a SELECT {step}, repeat('x', 300000) \
             INSERT OVERWRITE b SELECT {step}"
        );
        let was_killed = place.kill_at(&sandbox, &write, step);
        let read = "SELECT id FROM b; SELECT id FROM a; INSERT INTO a SELECT * FROM a WHERE false";
        let rows = place.sql(&sandbox, read);
        let (second, first) = rows.split_once('\n').unwrap();
        assert_eq!(first, second, "at step {step}");
        if !was_killed {
            assert_eq!(first, step.to_string());
            break;
        }
    }
    assert_eq!(place.layout(""), ["a/", "b/"]);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_writer_on_another_machine_is_left_alone_until_it_has_long_been_silent() {
    let (place, sandbox) = fresh_table(&Place::hdfs());
    let has_retired = || {
        place
            .files("t")
            .iter()
            .any(|file| file.contains("replaced"))
    };
    // The earlier steps lead up to the first rename.
    let mut steps = 11..;
    while !has_retired() {
        assert!(place.kill_at(&sandbox, OVERWRITE, steps.next().unwrap()));
    }
    place.estrange_writers("t");
    place.assert_error(&sandbox, OVERWRITE, "Another process is replacing files");
    place.sql(&sandbox, "INSERT INTO t VALUES (100, 0)");
    assert_eq!(place.sql(&sandbox, READ), "5\t106\t2");

    for file in place.files("t") {
        if file.starts_with(".costql-write-") {
            place.backdate(&format!("t/{file}"));
        }
    }
    assert_eq!(
        place.sql(&sandbox, &format!("{OVERWRITE}; {READ}")),
        "5\t156\t7"
    );
    // Should that writer come back, this keeps it from committing.
    let files = place.files("t");
    assert_eq!(place.read(&format!("t/{}", files[0])), "\"evicted\"");
    assert_eq!(files.len(), 3);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_folder_that_hdfs_guards_undoes_the_whole_overwrite() {
    let (place, sandbox) = fresh_table(&Place::hdfs());
    let before = place.files("t");
    place.set_permission("t", 0o777);
    place.set_permission("t/p=1", 0o777);

    let mut command = sandbox.command(&["-e", OVERWRITE]);
    let output = Output::from(command.env("HADOOP_USER_NAME", "guest").output().unwrap());
    assert!(output.err.contains("HDFS_ACCESS_DENIED"), "{}", output.err);
    assert_eq!(place.files("t"), before);
}

/// Runs the overwrite through a proxy that refuses some of the requests that change something. It
/// is given the number of each, from 1.
fn overwrite_with_refusals(
    sandbox: &Sandbox,
    is_refused: impl Fn(usize) -> bool + Send + Sync + 'static,
) -> (Output, usize) {
    let changes = Arc::new(AtomicUsize::new(0));
    let counted = changes.clone();
    let setup = s3_setup(&relay::start(move |line| {
        let is_change = !line.starts_with("GET") && !line.starts_with("HEAD");
        is_change && is_refused(counted.fetch_add(1, Ordering::Relaxed) + 1)
    }));
    let output = sandbox.run(&[], format!("{setup} {OVERWRITE}"));
    (output, changes.load(Ordering::Relaxed))
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_bucket_refuses_one_request_or_all_from_one_on() {
    let store = Place::s3();
    for lasts in [false, true] {
        for first in 1.. {
            let (place, sandbox) = fresh_table(&store);
            let before = place.files("t");
            let is_refused = move |number| number == first || (lasts && number > first);
            let (output, changes) = overwrite_with_refusals(&sandbox, is_refused);
            if changes < first {
                assert!(first > 6 && output.code == 0, "{}", output.err);
                break;
            }

            let is_committed = output.err.contains("The write is committed");
            if !is_committed && !lasts {
                assert_eq!(place.files("t"), before, "{}", output.err);
            }
            let expected = if is_committed { NEW } else { OLD };
            assert_eq!(place.sql(&sandbox, READ), expected, "{}", output.err);
            assert_eq!(place.visible_files("t").len(), 2, "{}", output.err);
        }
    }
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn writers_on_several_warehouses_lose_no_row_and_repeat_none() {
    for place in [Place::hdfs(), Place::s3()] {
        place.write("t/first.csv", "0\n");
        let together = |write: &str| {
            let script = format!("CREATE TABLE t (id INT) USING csv LOCATION '@/t'; {write}");
            let script = place.script(&script);
            let run = || Sandbox::new().run(&[], &script).code == 0;
            std::thread::scope(|scope| {
                let writers = [(); 3].map(|()| scope.spawn(run));
                writers.map(|writer| writer.join().unwrap())
            })
        };
        let count = || place.sql(&Sandbox::new(), "SELECT count(*) FROM csv.`@/t`");

        assert_eq!(
            together(&"INSERT INTO t VALUES (1), (2);".repeat(3)),
            [true; 3]
        );
        assert_eq!(count(), "19");
        let has_one_succeeded = together("INSERT OVERWRITE t VALUES (3)").contains(&true);
        assert_eq!(count(), if has_one_succeeded { "1" } else { "19" });
        assert_eq!(place.files("t"), place.visible_files("t"));
    }
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn rows_that_hive_has_overwritten_since_a_kill_do_not_come_back() {
    let (place, sandbox) = fresh_table(&Place::hdfs());
    let retired = || {
        let files = place.files("t").into_iter();
        files.filter(|file| file.contains("replaced")).count()
    };
    let mut steps = 11..;
    while retired() < 2 {
        let write = "INSERT OVERWRITE t VALUES (50, 0), (50, 1)";
        assert!(place.kill_at(&sandbox, write, steps.next().unwrap()));
    }
    // Hive spares hidden files. In the other partition, someone only clears the new file away.
    for file in place.visible_files("t") {
        place.delete(&format!("t/{file}"));
    }
    place.write("t/p=1/000000_0", "100\n");

    assert_eq!(place.read_only_sql(READ), "3\t102\t1");
    assert_eq!(place.sql(&sandbox, READ), "3\t102\t1");
    assert_eq!(place.visible_files("t").len(), 2);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_write_whose_plan_was_deleted_does_not_commit() {
    let (place, sandbox) = fresh_table(&Place::s3());
    let before = place.files("t");
    let rival = place.clone();
    let setup = s3_setup(&relay::start(move |line| {
        if line.starts_with("PUT") && line.contains("part-") {
            let files = rival.files("t").into_iter();
            for plan in files.filter(|file| file.starts_with(".costql-write-")) {
                rival.delete(&format!("t/{plan}"));
            }
        }
        false
    }));
    let error = sandbox.error(&format!("{setup} INSERT OVERWRITE t VALUES (7, 7)"));
    assert!(error.contains("CONCURRENT_MODIFICATION"), "{error}");
    assert_eq!(place.files("t"), before);
}
