//! A table's stored statistics stay within their limit, whatever the table is like.

use itertools::Itertools;

use crate::estimates::check;
use crate::harness::Sandbox;

const ANALYZE: &str = "ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS";
/// An eighth of the defaults, so that small tables reach the limit.
const SMALL_LIMIT: &str = "SET costql.statistics.targetSize = 128k;
    SET costql.statistics.sample.targetSize = 48k; SET costql.statistics.sample.maxRows = 8192";

/// Makes and analyzes a table with `id`, `kind` and so many columns of `value`, in which `#` is the
/// column's number. Returns the KiB by which ANALYZE has enlarged the warehouse too.
fn analyzed(settings: &str, rows: usize, columns: usize, value: &str) -> (Sandbox, u64) {
    let column = |number: usize| format!("{value} AS c#").replace('#', &number.to_string());
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "CREATE TABLE t AS SELECT id, id % 4 AS kind, {} FROM range({rows})",
        (0..columns).map(column).join(", ")
    ));
    let metastore = sandbox.path("costql-warehouse/metastore.sqlite");
    let size = || metastore.metadata().unwrap().len();
    let before = size();
    sandbox.sql(&format!("{settings}; {ANALYZE}"));
    (sandbox, (size() - before) / 1024)
}

#[test]
fn a_wide_table_gives_up_sampled_rows_and_still_takes_appends() {
    let (sandbox, kib) = analyzed(SMALL_LIMIT, 3000, 30, "pmod(hash(id, #), 1000000)");
    assert!((96..=128).contains(&kib), "{kib}");
    let cases = [
        ("SELECT 1 FROM t WHERE kind = 1", 1.0, "exact"),
        ("SELECT 1 FROM t WHERE c7 % 2 = 0", 1.2, "sample"),
    ];
    check(&sandbox, "", &cases);

    sandbox.sql(&format!(
        "{SMALL_LIMIT}; SET costql.statistics.auto.enabled = true; INSERT INTO t SELECT * FROM t"
    ));
    check(&sandbox, "", &cases);
    let distinct = sandbox.sql("SELECT distinct_count FROM sys.column_stats WHERE col_name = 'id'");
    assert!((2900..=3100).contains(&distinct.parse::<u64>().unwrap()));
}

#[test]
fn a_tightly_packed_sample_has_every_value() {
    let column = |number: usize| {
        let value = format!("if(id % 11 = 0, NULL, hash(id, {number}) % 30000)");
        let value = match number % 4 {
            0 => format!("CAST({value} AS SMALLINT)"),
            1 => format!("CAST({value} / 100 AS DECIMAL(20, 2))"),
            2 => format!("date_from_unix_date({value})"),
            _ => format!("{value} - 4000000000000000000L"),
        };
        format!("{value} AS c{number}")
    };
    let sandbox = Sandbox::new();
    sandbox.sql(&format!(
        "{SMALL_LIMIT}; CREATE TABLE t AS SELECT id, {} FROM range(2000); {ANALYZE}",
        (0..40).map(column).join(", ")
    ));
    let metastore =
        rusqlite::Connection::open(sandbox.path("costql-warehouse/metastore.sqlite")).unwrap();
    let packed = "SELECT count(*) FROM blobs WHERE substr(data, 1, 4) = CAST('PLN1' AS BLOB)";
    assert!(
        metastore
            .query_row(packed, [], |row| row.get::<_, i64>(0))
            .unwrap()
            >= 40
    );

    for number in 0..4 {
        let value = column(number);
        let (value, name) = value.rsplit_once(" AS ").unwrap();
        let query = format!("SELECT 1 FROM t WHERE {name} <=> {value}");
        check(&sandbox, "", &[(&query, 1.01, "sample")]);
    }
}

#[test]
fn long_common_values_give_way_and_those_of_other_columns_stay() {
    let text = (0..15).map(|part| format!("sha2(concat(id % 500, ' {part}'), 256)"));
    let text = format!("concat({})", text.collect_vec().join(", "));
    let (sandbox, kib) = analyzed(SMALL_LIMIT, 2000, 1, &text);
    assert!((64..=128).contains(&kib), "{kib}");
    let cases = [
        ("SELECT 1 FROM t WHERE kind = 1", 1.0, "exact"),
        ("SELECT 1 FROM t WHERE right(c0, 1) < '8'", 1.4, "sample"),
    ];
    check(&sandbox, "", &cases);
}

#[test]
fn a_thousand_columns_keep_a_sample() {
    let (sandbox, kib) = analyzed("", 400, 1000, "hash(id, #)");
    assert!((768..=1024).contains(&kib), "{kib}");
    check(
        &sandbox,
        "",
        &[("SELECT 1 FROM t WHERE c999 % 2 = 0", 1.4, "sample")],
    );
}

#[test]
fn a_table_with_room_for_no_sample_keeps_its_figures() {
    let text = "concat(sha2(concat(id, ' #'), 512), sha2(concat(id, '-#'), 512))";
    let (sandbox, kib) = analyzed(SMALL_LIMIT, 100, 100, text);
    assert!(kib <= 128, "{kib}");
    let figures =
        "SELECT distinct_count, max_len, has_sample FROM sys.column_stats WHERE col_name = 'c9'";
    assert_eq!(sandbox.sql(figures), "100\t256\tfalse");

    sandbox.sql(&format!(
        "{SMALL_LIMIT}; INSERT INTO t SELECT * FROM t; {ANALYZE}"
    ));
    assert_eq!(sandbox.sql(figures), "100\t256\tfalse");
}
