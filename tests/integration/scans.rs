//! A scan reads only the rows and the members that a query needs, and that changes no answer.

use serde_json::json;

use crate::harness::Sandbox;

/// `written` has NULLs at every level of its structs, and `stored` is a Parquet copy of it.
const NESTED: &str = "
    CREATE VIEW written AS SELECT id,
      if(id % 7 = 0, NULL, named_struct(
        'a', if(id % 5 = 0, NULL, id % 100),
        'b', concat('a string that no view holds ', id),
        'flag', id % 3 = 0,
        'inner', if(id % 11 = 0, NULL, named_struct('m', map('k', id), 'x', nullif(id % 4, 1))),
        'tags', array(id, NULL))) AS rec,
      if(id % 13 = 0, NULL, slice(array(
        named_struct('name', concat('n', id % 9), 'price', id * 0.5),
        NULL,
        named_struct('name', NULL, 'price', 1.5)), 1, cast(id % 4 AS INT))) AS items
    FROM range(9000);
    CREATE TABLE stored AS FROM written;";

#[test]
fn only_the_members_that_are_used_are_read() {
    let cases = [
        ("sum(rec.a), count(rec.a) FROM @", Some("rec.a")),
        (
            "max(rec.b), count_if(rec.flag) FROM @ WHERE rec.a = 3",
            Some("rec.a, rec.b, rec.flag"),
        ),
        (
            "sum(rec.inner.x) FROM @ WHERE id % 17 = 1",
            Some("rec.inner.x"),
        ),
        ("count_if(rec IS NULL), sum(rec.a) FROM @", Some("rec.a")),
        (
            "count_if(rec.inner IS NULL) FROM @",
            Some("shape of rec.inner"),
        ),
        (
            "sum(rec.inner.m['k']), sum(rec.tags[0]) FROM @",
            Some("rec.inner.m, rec.tags"),
        ),
        ("sum(size(items)) FROM @", Some("shape of items")),
        (
            "max(items.price), max(get(items, 0).price) FROM @",
            Some("items.price"),
        ),
        (
            "count(*), count(item.name) FROM @ LATERAL VIEW OUTER explode(items) AS item",
            Some("items.name"),
        ),
        (
            "sum(r.a) FROM (SELECT id, rec AS r FROM @ ORDER BY id LIMIT 50) \
             RIGHT JOIN range(30, 70) USING (id)",
            Some("rec.a"),
        ),
        ("max(to_json(rec)), sum(rec.a) FROM @", None),
        ("rec, rec.a FROM @ WHERE id = 8", None),
        ("count(DISTINCT rec), max(rec.a) FROM @", None),
    ];
    let sandbox = Sandbox::new();
    sandbox.sql(NESTED);
    for (query, fields) in cases {
        let over = |table| format!("SELECT {}", query.replace('@', table));
        let (stored, written) = (over("stored"), over("written"));
        let output = sandbox.sql(&format!(
            "SET cbo = on; SELECT '~'; {stored}; SELECT '~'; {written}; SELECT '~'; EXPLAIN {stored}"
        ));
        let parts: Vec<&str> = output.split('~').collect();
        assert_eq!(parts[1], parts[2], "{query}");
        let shown = parts[3].split_once("ReadFields: [");
        let shown = shown.and_then(|(_, rest)| rest.split(']').next());
        assert_eq!(shown, fields, "{query}");
    }
}

#[test]
fn a_member_that_a_file_lacks_is_null_and_its_struct_is_not() {
    let sandbox = Sandbox::new();
    let output = sandbox.sql(
        "INSERT OVERWRITE DIRECTORY 'old' USING parquet
         SELECT if(id = 0, NULL, named_struct('B', 'text', 'A', cast(id AS INT))) AS rec,
                array(named_struct('x', id)) AS items FROM range(3);
         CREATE TABLE t (rec STRUCT<added: INT, a: BIGINT, b: STRING>,
                         items ARRAY<STRUCT<added: INT, x: BIGINT>>) USING parquet LOCATION 'old';
         SELECT count(rec.added), sum(rec.a) FROM t;
         SELECT count(rec.added), count_if(rec IS NULL) FROM t;
         SELECT max(items.added) FROM t",
    );
    assert_eq!(output, "0\t3\n0\t1\n[null]");
}

/// The first rows of `facts` all have a partner, so a filter rests there and must start again.
#[test]
fn run_time_filters_on_every_type_of_key_change_no_answer() {
    let sandbox = Sandbox::new();
    let keys = [
        "cast(k AS SMALLINT)",
        "k * 1000000007",
        "cast(k / 4 AS DECIMAL(12, 2))",
        "timestamp_seconds(k)",
        "concat('key ', k)",
    ];
    let columns = keys
        .iter()
        .zip(0..)
        .map(|(key, n)| format!("{key} AS k{n}"));
    let columns = columns.collect::<Vec<_>>().join(", ");
    sandbox.sql(&format!(
        "CREATE TABLE facts AS SELECT id, {columns}
         FROM (SELECT id, if(id < 20000, id % 10, nullif(id % 900, 7)) AS k FROM range(60000));
         CREATE TABLE wanted AS SELECT {columns} FROM (SELECT nullif(id, 10) AS k FROM range(11));
         ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS"
    ));
    let matches = |id: &u64| *id < 20000 || (id % 900 < 10 && id % 900 != 7);
    let expected: u64 = (0..60000).filter(matches).sum();
    for n in 0..keys.len() {
        let query = format!("SELECT sum(id) FROM facts JOIN wanted USING (k{n})");
        let output = sandbox.sql(&format!("SET cbo = on; EXPLAIN {query}; {query}"));
        assert!(
            output.contains(&format!("RuntimeFilters: [k{n}]")),
            "{output}"
        );
        assert_eq!(output.lines().last(), Some(&*expected.to_string()));
    }
}

/// The planner `off` gives its scans no bound. Each key has ties, and the table has several files.
#[test]
fn a_scan_that_keeps_only_the_top_rows_gives_the_sort_all_that_it_needs() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE TABLE t USING parquet OPTIONS (maxRecordsPerFile 9000) AS
         SELECT id, id div 3 AS rising, if(id % 5000 = 7, NULL, id * 7919 % 5003) AS few_nulls,
           if(id % 9000 = 1, id, NULL) AS few_values, concat('a long name ', id % 1201) AS name,
           CASE id % 7000 WHEN 1 THEN double('NaN') WHEN 2 THEN -double('NaN') WHEN 3 THEN -0D
             ELSE double(id % 4001) END AS ratio
         FROM range(21000)",
    );
    let orders = [
        "rising DESC",
        "few_nulls",
        "few_nulls DESC NULLS FIRST",
        "few_nulls NULLS LAST",
        "few_values",
        "few_values DESC",
        "name DESC",
        "ratio",
        "ratio DESC",
    ];
    let query =
        |order| format!("SELECT * FROM t WHERE id <> 20999 ORDER BY {order}, id LIMIT 6 OFFSET 2");
    let script = orders.map(query).join(";");
    let under = |setting| sandbox.sql(&format!("SET cbo = {setting}; SELECT '~'; {script}"));
    assert_eq!(
        under("on").split('~').nth(1),
        under("off").split('~').nth(1)
    );

    let plan = |query: &str| sandbox.sql(&format!("SET cbo = on; EXPLAIN ANALYZE {query}"));
    let bounded = plan(&query("rising"));
    assert!(bounded.contains("TopFilter: 8 by rising ASC"), "{bounded}");
    assert!(bounded.contains("row groups skipped 2 of 3"), "{bounded}");
    // The division must fail on a row that is not among the first.
    let failing = "SELECT * FROM (SELECT id, 1 / (id - 20000) FROM t) ORDER BY id LIMIT 3";
    let output = sandbox.run(&["--cbo"], failing);
    assert!(output.err.contains("DIVIDE_BY_ZERO"), "{}", output.err);
}

/// Each condition leaves so few rows that the other columns' indices stay packed.
#[test]
fn a_few_rows_among_runs_and_nulls_are_found() {
    let sandbox = Sandbox::new();
    sandbox.sql(
        "CREATE VIEW written AS SELECT id, if(id % 23 = 0, NULL, id div 11 % 300) AS runs,
           if(id % 2 = 0, NULL, id % 97) AS mixed, cast(nullif(id % 1013, 5) AS DECIMAL(9, 2)) AS price
         FROM range(45000);
         CREATE TABLE stored AS FROM written",
    );
    for condition in [
        "runs = 7",
        "runs IS NULL OR runs = 1",
        "mixed < 9 AND runs > 100",
    ] {
        let over = |table| {
            sandbox.sql(&format!(
                "SET cbo = on;
                 SELECT sum(id), sum(runs * id), count(mixed), sum(price) FROM {table} WHERE {condition}"
            ))
        };
        assert_eq!(over("stored"), over("written"), "{condition}");
    }
}

/// The table's member `b` is the file's `a`, and its `a` is the file's `b`.
#[test]
fn the_members_of_a_delta_table_are_found_by_their_physical_names() {
    let sandbox = Sandbox::new();
    let file = sandbox.sql(
        "INSERT OVERWRITE DIRECTORY 'd' USING parquet
         SELECT if(id = 0, NULL, named_struct('a', id, 'b', 10 * id)) AS p FROM range(4);
         SELECT DISTINCT _metadata.file_name, _metadata.file_size FROM parquet.`d`",
    );
    let field = |name: &str, physical: &str, id: u32, data_type| {
        let metadata =
            json!({"delta.columnMapping.id": id, "delta.columnMapping.physicalName": physical});
        json!({"name": name, "type": data_type, "nullable": true, "metadata": metadata})
    };
    let members = [
        field("a", "b", 2, json!("long")),
        field("b", "a", 3, json!("long")),
    ];
    let rec = field("rec", "p", 1, json!({"type": "struct", "fields": members}));
    let mut log = vec![
        json!({"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}}),
        json!({"metaData": {
            "id": "t", "format": {"provider": "parquet", "options": {}}, "partitionColumns": [],
            "schemaString": json!({"type": "struct", "fields": [rec]}).to_string(),
            "configuration": {"delta.columnMapping.mode": "name"},
        }}),
    ];
    for (name, size) in file.lines().filter_map(|line| line.split_once('\t')) {
        log.push(json!({"add": {
            "path": name, "size": size.parse::<u64>().unwrap(),
            "partitionValues": {}, "modificationTime": 1, "dataChange": true,
        }}));
    }
    let lines: Vec<String> = log.iter().map(ToString::to_string).collect();
    sandbox.write("d/_delta_log/00000000000000000000.json", lines.join("\n"));

    // The last query makes the estimator ask the log for the bounds of a struct.
    let output = sandbox.sql(
        "SET cbo = on; SELECT '~'; SELECT sum(rec.a) FROM delta.`d`;
         SELECT sum(rec.b), count_if(rec IS NULL) FROM delta.`d`;
         SELECT count(r.a) FROM (SELECT rec r FROM delta.`d` UNION SELECT rec FROM delta.`d`)",
    );
    assert_eq!(output.split('~').nth(1), Some("\n60\n6\t1\n3"));
}
