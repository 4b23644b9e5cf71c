//! Writes to the partitions that a metastore has registered, wherever their folders are.

use super::place::Place;
use crate::harness::Sandbox;
use crate::servers::{Spark, metastore, unique_name};

const STATE: &str = "SELECT p, sum(id) FROM t GROUP BY p ORDER BY p; SHOW PARTITIONS t";

/// A place in HDFS whose scripts run in a new database of the metastore, and that database's name.
fn in_metastore(sandbox: &Sandbox) -> (Place, String) {
    let mut place = Place::hdfs();
    // The metastore creates folders as the sandbox's user.
    place.open_to_all();
    let database = unique_name("writes");
    place.setup = format!("SET hive.metastore.uris = {};", metastore());
    place.sql(sandbox, &format!("CREATE DATABASE {database} LOCATION '@'"));
    place.setup += &format!("USE {database};");
    (place, database)
}

/// Makes the table `t` with a partition in its usual folder, one elsewhere in HDFS, and one on this
/// machine.
fn scattered_table(place: &Place, sandbox: &Sandbox) {
    place.write("elsewhere/a.csv", "2\n");
    sandbox.write("near/a.csv", "3\n");
    let script = format!(
        "CREATE TABLE t (id INT, p INT) USING csv PARTITIONED BY (p);
        INSERT INTO t VALUES (1, 1);
        ALTER TABLE t ADD PARTITION (p = 2) LOCATION '@/elsewhere'
            PARTITION (p = 3) LOCATION 'file:{}'",
        sandbox.path("near").display()
    );
    place.sql(sandbox, &script);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn partitions_are_written_where_they_are_and_spark_reads_them() {
    let sandbox = Sandbox::new();
    let (place, database) = in_metastore(&sandbox);
    scattered_table(&place, &sandbox);
    let after = |write: &str| place.sql(&sandbox, &format!("{write}; {STATE}"));

    let append = "INSERT INTO t VALUES (10, 2), (10, 3), (10, 4)";
    assert_eq!(
        after(append),
        "1\t1\n2\t12\n3\t13\n4\t10\np=1\np=2\np=3\np=4"
    );
    let emptying = "INSERT OVERWRITE t PARTITION (p = 2) SELECT 1 WHERE false";
    assert_eq!(after(emptying), "1\t1\n3\t13\n4\t10\np=1\np=2\np=3\np=4");

    let whole =
        "INSERT OVERWRITE t SELECT id + 1, p + 1 FROM t WHERE p < 4 UNION ALL VALUES (5, 3)";
    let state = "2\t2\n3\t5\n4\t15\np=2\np=3\np=4";
    assert_eq!(after(whole), state);
    assert_eq!(place.layout(""), ["elsewhere/", "t/p=4/"]);
    assert_eq!(sandbox.files("near").len(), 1);
    assert_eq!(
        Spark::connect().rows(&format!("USE {database}; {STATE}")),
        state
    );

    assert_eq!(after("TRUNCATE TABLE t"), "p=2\np=3\np=4");
    assert!(place.files("").is_empty() && sandbox.files("near").is_empty());
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn a_folder_that_is_not_registered_is_adopted_by_an_append_and_emptied_by_an_overwrite() {
    let sandbox = Sandbox::new();
    let (place, _) = in_metastore(&sandbox);
    place.sql(
        &sandbox,
        "CREATE TABLE t (id INT, p INT) USING csv PARTITIONED BY (p)",
    );
    for folder in ["p=1", "p=2", "p=3", "notes"] {
        place.write(&format!("t/{folder}/a.csv"), "100\n");
    }
    let after = |write: &str| place.sql(&sandbox, &format!("{write}; {STATE}"));

    assert_eq!(after("INSERT INTO t VALUES (1, 1)"), "1\t101\np=1");
    let one = "INSERT OVERWRITE t PARTITION (p = 2) VALUES (2)";
    assert_eq!(after(one), "1\t101\n2\t2\np=1\np=2");
    assert_eq!(after("INSERT OVERWRITE t VALUES (4, 4)"), "4\t4\np=4");
    assert_eq!(place.layout("t"), ["notes/a.csv", "p=4/"]);

    let sharing = "ALTER TABLE t ADD PARTITION (p = 5) LOCATION '@/t/p=6'; \
        INSERT OVERWRITE t PARTITION (p = 6) VALUES (6)";
    place.write("t/p=6/a.csv", "5\n");
    place.assert_error(&sandbox, sharing, "is the folder of the partition p=5");
    assert_eq!(place.layout("t"), ["notes/a.csv", "p=4/", "p=6/a.csv"]);
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
fn files_go_back_if_the_metastore_refuses_a_partition() {
    let sandbox = Sandbox::new();
    let (place, _) = in_metastore(&sandbox);
    let create = "CREATE TABLE t (id INT, p STRING) USING csv PARTITIONED BY (p); \
                  INSERT INTO t VALUES (1, 'a')";
    place.sql(&sandbox, create);
    let before = place.files("t");

    // The metastore's column of values is too narrow for four bytes of UTF-8.
    let refused = place.script("INSERT OVERWRITE t VALUES (2, 'a'), (3, '😀')");
    sandbox.error(&refused);
    assert_eq!(place.files("t"), before);
    assert_eq!(place.sql(&sandbox, STATE), "a\t1\np=a");
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
#[cfg(all(feature = "test-hooks", target_os = "linux"))]
fn an_overwrite_of_partitions_is_killed_at_many_steps() {
    let sandbox = Sandbox::new();
    let (place, _) = in_metastore(&sandbox);
    let create = "CREATE TABLE t (id INT, p INT) USING csv PARTITIONED BY (p); \
                  INSERT INTO t VALUES (0, 0), (0, 100)";
    place.sql(&sandbox, create);

    let mut last_committed = 0;
    // Each step is taken in each of four folders, so every third is enough.
    for step in (1..).step_by(3) {
        // It replaces one partition, adds one and drops one.
        let write = format!("INSERT OVERWRITE t VALUES ({step}, {step}), ({step}, 100)");
        let was_killed = place.kill_at(&sandbox, &write, step);
        let rows = place.sql(&sandbox, "SELECT id, p FROM t ORDER BY p");
        if rows.starts_with(&format!("{step}\t")) {
            last_committed = step;
        }
        let id = last_committed;
        assert_eq!(rows, format!("{id}\t{id}\n{id}\t100"), "at step {step}");
        if !was_killed {
            assert_eq!(place.visible_files("t").len(), 2);
            break;
        }
    }
}

#[test]
#[ignore = "needs the servers: run under .ci/with-servers"]
#[cfg(all(feature = "test-hooks", target_os = "linux"))]
fn a_table_that_is_renamed_after_a_kill_keeps_the_whole_write() {
    let sandbox = Sandbox::new();
    let (place, _) = in_metastore(&sandbox);
    let create = "CREATE TABLE t (id INT, p INT) USING csv PARTITIONED BY (p); \
                  INSERT INTO t VALUES (1, 1), (2, 2)";
    place.sql(&sandbox, create);
    let is_sealed = || {
        let mut files = place.files("t").into_iter();
        files.any(|file| file.ends_with(".outcome"))
    };
    // A step of clearing up would count too, so each kill is followed by a write of nothing.
    let mut steps = 18..;
    while !is_sealed() {
        place.sql(&sandbox, "INSERT INTO t SELECT * FROM t WHERE false");
        let write = "INSERT OVERWRITE t VALUES (10, 1), (20, 2)";
        assert!(place.kill_at(&sandbox, write, steps.next().unwrap()));
    }
    let rename = "ALTER TABLE t RENAME TO u; SELECT sum(id) FROM u";
    assert_eq!(place.sql(&sandbox, rename), "30");
    assert_eq!(place.files("u"), place.visible_files("u"));
}
