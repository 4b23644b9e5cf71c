//! TIME and INTERVAL where a lesson cannot show them: in files, in each output format, on workers.

use std::fs::File;

use datafusion::parquet::basic::{LogicalType, TimeUnit};
use datafusion::parquet::file::reader::{FileReader, SerializedFileReader};

use crate::harness::Sandbox;
use crate::workers::Workers;

#[test]
fn parquet_has_nanoseconds_only_where_a_time_needs_them() {
    let sandbox = Sandbox::new();
    let folder = sandbox.path("times");
    let read = sandbox.sql(&format!(
        "INSERT OVERWRITE DIRECTORY '{0}' USING parquet
         SELECT CAST('1:2:3.5' AS TIME(3)) AS a, array(TIME '4:5') AS b, TIME '1:2:3.1234567' AS c;
         SELECT typeof(a), typeof(c), concat_ws(' ', a, b[0], c) FROM parquet.`{0}`",
        folder.display()
    ));
    assert_eq!(
        read.trim_end(),
        "time(3)\ttime(7)\t01:02:03.5 04:05:00 01:02:03.1234567"
    );

    let mut paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let path = paths.find(|path| {
        path.extension()
            .is_some_and(|extension| extension == "parquet")
    });
    let reader = SerializedFileReader::new(File::open(path.unwrap()).unwrap()).unwrap();
    let columns = reader.metadata().file_metadata().schema_descr().columns();
    let units = [TimeUnit::MICROS, TimeUnit::MICROS, TimeUnit::NANOS];
    for (column, unit) in columns.iter().zip(units) {
        assert_eq!(
            column.logical_type_ref(),
            Some(&LogicalType::time(false, unit))
        );
    }
}

#[test]
fn a_folder_that_names_a_time_is_read_as_one() {
    let sandbox = Sandbox::new();
    let read = sandbox.sql(&format!(
        "CREATE TABLE t PARTITIONED BY (slot) LOCATION '{0}' AS SELECT 1 AS n, TIME '8:5:0.5' AS slot;
         SELECT typeof(slot), slot FROM parquet.`{0}`",
        sandbox.path("slots").display()
    ));
    assert_eq!(read, "time(6)\t08:05:00.5");
}

#[test]
fn every_output_format_prints_them_as_cast_does() {
    for format in ["table", "vertical", "markdown", "raw", "csv", "tsv", "json"] {
        let query = "SELECT TIME '8:05:00.25' AS t, make_interval(1, 0, 0, 2) AS i;";
        let output = Sandbox::new().transcript(format, &[query]).concat();
        assert!(output.contains("08:05:00.25"), "{output}");
        assert!(output.contains("1 years 2 days"), "{output}");
    }
}

#[test]
fn workers_give_the_answers_of_the_shell() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t PARTITIONED BY (slot) AS
         SELECT id, time_from_millis(id * 1500) AS t, make_time(id % 4, 0, 0) AS slot
         FROM range(4000)",
    );
    let workers = Workers::start(2);
    sandbox.sql(&format!(
        "{}; ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS",
        workers.setup()
    ));
    for query in [
        "SELECT slot, min(t), max(t - slot) FROM t WHERE t > '0:30' GROUP BY slot ORDER BY slot",
        "SELECT count(*) FROM t a JOIN t b ON a.t + INTERVAL 3 SECONDS = CAST(b.t AS TIME(0))",
        "SELECT i, count(*) FROM (SELECT make_interval(0, id % 3) - make_interval(1) AS i FROM t)
         GROUP BY i ORDER BY extract(MONTH FROM i)",
        "SELECT sum(gain) FROM
         (SELECT counter_diff(id) OVER (PARTITION BY slot ORDER BY t) AS gain FROM t)",
    ] {
        let on_workers = sandbox.sql(&format!("{}; SET cbo = on; {query}", workers.setup()));
        assert_eq!(on_workers, sandbox.sql(query), "{query}");
    }
    assert!(workers.have_all_worked());
}
