//! ORC and Avro, as other tools write them and as costql does. The files `make.sql` and `make.py`
//! beside the fixtures say what is in those.

mod avro;
mod orc;

use itertools::Itertools;

use crate::harness::{ROOT, Sandbox};

fn fixture(format: &str, name: &str) -> String {
    format!("{ROOT}/tests/fixtures/{format}/{name}.{format}")
}

/// A fixture as a query names it.
fn table(format: &str, name: &str) -> String {
    format!("{format}.`{}`", fixture(format, name))
}

#[test]
fn every_codec_reads_back_and_threads_share_a_file() {
    let codecs = [
        ("orc", &["none", "zlib", "snappy", "lzo", "lz4", "zstd"][..]),
        (
            "avro",
            &[
                "uncompressed",
                "deflate",
                "snappy",
                "zstandard",
                "bzip2",
                "xz",
            ],
        ),
    ];
    let sandbox = Sandbox::new();
    for (format, codecs) in codecs {
        for codec in codecs {
            let output = sandbox.sql(&format!(
                "SET costql.threads = 1;
                CREATE OR REPLACE TABLE t USING {format} OPTIONS (compression '{codec}') AS
                SELECT id, repeat('x', int(id % 20)) AS s FROM range(20000);
                SET costql.threads = 3;
                SELECT count(*), sum(id), sum(length(s)) FROM t"
            ));
            assert_eq!(output, "20000\t199990000\t190000", "{format} {codec}");
        }
    }
}

#[test]
fn a_file_is_an_argument_and_can_be_loaded_analyzed_and_exported() {
    for format in ["orc", "avro"] {
        let sandbox = Sandbox::new();
        sandbox.sql(&format!(
            "INSERT OVERWRITE DIRECTORY 'out' USING {format} SELECT id FROM range(5)"
        ));
        let opened = sandbox.run(&["out", "-e", "SELECT sum(id) + 1000 FROM out"], "");
        assert!(opened.out.contains("1010"), "{}", opened.err);

        let output = sandbox.sql(&format!(
            "CREATE TABLE t (id BIGINT, p INT) USING {format} PARTITIONED BY (p);
            LOAD DATA LOCAL INPATH 'out' INTO TABLE t PARTITION (p = 1);
            INSERT INTO t VALUES (9, 2);
            ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS;
            SELECT max, distinct_count FROM sys.column_stats WHERE col_name = 'id';
            SELECT sum(id * p) FROM t"
        ));
        assert_eq!(output, "9\t6\n28", "{format}");
    }
}

#[test]
fn workers_read_both_formats() {
    let sandbox = Sandbox::new();
    let workers = crate::workers::Workers::start(2);
    let groups = table("orc", "groups");
    sandbox.sql(&format!(
        "CREATE TABLE t USING avro AS SELECT id, city FROM {groups}"
    ));
    let query = format!(
        "SELECT count(t.city), sum(g.id) FROM t JOIN {groups} g USING (id) WHERE g.id > 2500"
    );
    assert_eq!(
        sandbox.sql(&format!("{}; {query}", workers.setup())),
        sandbox.sql(&query)
    );
    assert!(workers.have_all_worked());
}

/// The outcome of reading each of some versions of a file, and that version's name.
fn read_versions(format: &str, versions: impl Iterator<Item = Vec<u8>>) -> Vec<(String, String)> {
    let sandbox = Sandbox::new();
    let mut names = Vec::new();
    for (number, bytes) in versions.enumerate() {
        let name = format!("version-{number}.{format}");
        sandbox.write(&name, bytes);
        names.push(name);
    }
    let query = |name| format!("SELECT max(length(string(struct(*)))) FROM {format}.`{name}`");
    let queries = names.iter().map(query).collect_vec();
    let outputs = sandbox.transcript("raw", &queries.iter().map(String::as_str).collect_vec());
    outputs.into_iter().zip(names).collect()
}

#[test]
fn a_damaged_file_is_an_error_that_names_it() {
    const VERSIONS: usize = 60;

    for (format, name) in [
        ("orc", "types"),
        ("orc", "lzo"),
        ("orc", "positional"),
        ("avro", "hive"),
    ] {
        let whole = std::fs::read(fixture(format, name)).unwrap();
        let offsets = (1..=VERSIONS).map(|step| (whole.len() - 1) * step / VERSIONS);

        let cut = offsets.clone().map(|length| whole[..length].to_vec());
        for (output, name) in read_versions(format, cut) {
            assert!(
                output.contains("[FAILED_READ_FILE") && output.contains(&name),
                "{output}"
            );
        }

        // Neither format has checksums, so a changed byte may also just change a value.
        let changed = offsets.map(|offset| {
            let mut bytes = whole.clone();
            bytes[offset] ^= 0xFF;
            bytes
        });
        for (output, name) in read_versions(format, changed) {
            assert!(
                output.trim_end().parse::<u64>().is_ok() || output.contains(&name),
                "{output}"
            );
            assert!(!output.contains("INTERNAL_ERROR"), "{output}");
        }
    }
}
