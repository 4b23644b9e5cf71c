//! JSON files. Where a mode is named, the rows are those that Spark 4.3 reads.

use super::Table;
use crate::harness::Sandbox;

fn json(contents: impl AsRef<[u8]>, columns: &str, options: &str) -> Table {
    Table::new("t.json", contents, columns, options)
}

#[test]
fn numbers_keep_their_digits() {
    let contents = r#"{"d": 12345678901234567.123456789012345678, "s": 1.10, "o": {"a": 1.50}, "f": 16777217.0000000001}"#;
    let rows = json(
        contents,
        "d DECIMAL(38, 18), s STRING, o STRING, f FLOAT",
        "",
    )
    .rows();
    assert_eq!(
        rows,
        r#"12345678901234567.123456789012345678|1.10|{"a": 1.50}|1.6777218E7"#
    );
    assert_eq!(
        json(r#"{"n": 89014103211118510721}"#, "", "").rows(),
        "89014103211118510721"
    );
}

#[test]
fn single_quotes_nan_seconds_and_repeated_keys_are_read_as_in_spark() {
    let contents = r#"{'s': 'it\'s "\u00e9\ud83d\ude00"', "d": NaN, "e": "-INF", "t": 1577934245, "i": 1, "i": 2, "K": 3}"#;
    let table = json(
        contents,
        "s STRING, d DOUBLE, e DOUBLE, t TIMESTAMP, i INT, k INT",
        "mode 'FAILFAST'",
    );
    assert_eq!(
        table.query("SET TIME ZONE 'UTC'; FROM t"),
        "it's \"é😀\"|NaN|-Infinity|2020-01-02 03:04:05|2|NULL"
    );
}

#[test]
fn a_broken_line_costs_no_other() {
    let contents =
        b"{\"a\":1}\n{\"a\":\n{\"a\":3},\n5\n\n[{\"a\":4},{\"a\":\"x\"}]\r{\"a\":\"\xc3\n{\"a\":6}";
    let kept = "1|NULL\nNULL|{\"a\":\n3|NULL\nNULL|5\n4|[{\"a\":4},{\"a\":\"x\"}]\nNULL|[{\"a\":4},{\"a\":\"x\"}]\nNULL|{\"a\":\"\u{fffd}\n6|NULL";
    assert_eq!(
        json(
            contents,
            "a INT, _corrupt_record STRING",
            "mode 'PERMISSIVE'"
        )
        .rows(),
        kept
    );
    assert_eq!(
        json(contents, "a INT", "mode 'DROPMALFORMED'").rows(),
        "1\n3\n6"
    );
    json(contents, "a INT", "").assert_refused(&["Line 2", "PERMISSIVE"]);
    assert_eq!(
        json(contents, "", "mode 'PERMISSIVE'").types(),
        "struct<_corrupt_record:string,a:string>"
    );
    assert_eq!(
        json(contents, "", "mode 'DROPMALFORMED'").types(),
        "struct<a:string>"
    );
}

#[test]
fn a_misfit_costs_a_struct_its_field_and_an_array_or_a_map_everything() {
    let contents = r#"{"s":{"x":"q","y":1},"l":[1,"q"],"m":{"k":"q","j":1},"ls":[{"x":"q"},{"x":2}],"i":"1","d":2020}"#;
    let columns = "s STRUCT<x: INT, y: INT>, l ARRAY<INT>, m MAP<STRING, INT>, \
                   ls ARRAY<STRUCT<x: INT>>, i INT, d DATE";
    assert_eq!(
        json(contents, columns, "mode 'PERMISSIVE'").rows(),
        "{null, 1}|NULL|NULL|[{null}, {2}]|NULL|NULL"
    );
    json("{\"a\": 1}\n{\n\"a\": true}", "a INT", "")
        .assert_refused(&["Line 3", "true does not fit `a`"]);
}

#[test]
fn documents_may_span_lines_or_share_one() {
    let rows: Vec<_> = (0..20_000)
        .map(|id| format!("  {{\n    \"id\": {id}\n  }}"))
        .collect();
    let array = format!("[\n{}\n]\n{{\"id\": 1}} {{\"id\": 2}}", rows.join(",\n"));
    for options in ["", "multiLine true"] {
        assert_eq!(
            json(&array, "", options).query("SELECT count(*), sum(id) FROM t"),
            "20002|199990003"
        );
    }
    let broken = "[{\"a\":1},\n{\"a\":2]";
    assert_eq!(
        json(broken, "a INT, _corrupt_record STRING", "multiLine true").rows(),
        format!("NULL|{broken}")
    );
    assert_eq!(
        json("{\n\"a\":1}", "a INT", "multiLine false, mode 'PERMISSIVE'").rows(),
        "NULL\nNULL"
    );
}

#[test]
fn types_are_inferred_as_in_spark() {
    let contents = r#"{"a": 9223372036854775808, "b": "", "c": {}, "d": [1], "e": NaN, "f": 9223372036854775808}
        {"a": 1, "b": 1, "c": {}, "d": {"x": 1}, "e": 1, "g": [[1], [1.5]]}"#;
    assert_eq!(
        json(contents, "", "").types(),
        "struct<a:decimal(20,0),b:bigint,d:string,e:double,f:decimal(19,0),g:array<array<double>>>"
    );
    assert_eq!(json("{\"a\":1}\n{\"A\":2}", "", "").rows(), "1\nNULL");
    json(r#"{"s": {"a": 1, "A": 2}}"#, "", "").assert_refused(&["COLUMN_ALREADY_EXISTS"]);
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth: usize| format!("{{\"a\": {}{}}}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(
        json(nested(999), "", "").query("SELECT length(string(a)) FROM t"),
        "1998"
    );
    json(nested(100_000), "", "").assert_refused(&["1,000 levels"]);
    let lengths = Sandbox::new().sql(
        "SELECT length(get_json_object(repeat('[', n) || repeat(']', n), '$[*][*]')) \
         FROM VALUES (1001), (1000) t(n);
        SELECT length(get_json_object(repeat('[', n) || repeat(']', n), '$')) \
        FROM VALUES (1001), (1000) t(n)",
    );
    assert_eq!(lengths, "NULL\nNULL\nNULL\n2000");
}

#[test]
fn get_json_object_follows_spark_and_loses_no_digit() {
    let cases = [
        (
            r#"{"a":100000000000000000001}"#,
            "$.a",
            "100000000000000000001",
        ),
        (
            r#"{"a":[1.10, 1e2, -0, 0.1234567890123456789012]}"#,
            "$.a",
            "[1.1,100.0,0,0.1234567890123456789012]",
        ),
        ("{'a':'x'} junk", "$['a']", "x"),
        (r#"{"a":null,"a":2,"a":3}"#, "$.a", "2"),
        (r#"{"a":1,"a":"😀"}"#, "$", r#"{"a":1,"a":"\uD83D\uDE00"}"#),
        (r#"{"a":1,"b":"#, "$.a", "NULL"),
        (r#"{"a":NaN}"#, "$.a", "NULL"),
        (r#"{"a":1}"#, "$.*", "NULL"),
        ("[[1,2],[3,[4]],5]", "$[*][*]", "[1,2,3,4,5]"),
        ("[[1,2],[3,[4]],5]", "$[*][0]", "[1,3]"),
        (r#"[{"a":"x"},{"b":1}]"#, "$[*].a", r#""x""#),
        (
            r#"[{"a":[{"b":1},{"b":2}]},{"a":[{"b":3}]},{"a":[]}]"#,
            "$[*].a[*].b",
            "[[1,2],[3],[]]",
        ),
    ];
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"\'"));
    let script = cases.map(|(json, path, _)| {
        format!(
            "SELECT get_json_object({}, {});",
            quoted(json),
            quoted(path)
        )
    });
    assert_eq!(
        Sandbox::new().sql(&script.concat()),
        cases.map(|(.., found)| found).join("\n")
    );
}

#[test]
fn to_json_writes_keys_and_control_characters_as_spark_does() {
    let script = r"SELECT to_json(map(DATE'2020-01-02', '\u001f')), to_json(map(struct(1, 'a'), 0.00000000))";
    assert_eq!(
        Sandbox::new().sql(script),
        "{\"18263\":\"\\u001F\"}\t{\"[1,a]\":0E-8}"
    );
}

#[test]
fn keys_match_in_any_case_if_asked() {
    let contents = r#"{"ID":1,"s":{"A":1}}
        {"id":2,"Id":9,"S":{"a":2},"more":0}"#;
    let options = "readerCaseSensitive false";
    assert_eq!(
        json(contents, "id INT, s STRUCT<a: INT>", options).query("SELECT id, s.a FROM t"),
        "1|1\n2|2"
    );
    assert_eq!(
        json(contents, "", options).types(),
        "struct<ID:bigint,more:bigint,s:struct<A:bigint>>"
    );
}

/// A file of three blocks, with documents of one line and of two. It ends with `last`.
fn shared_file(last: &str) -> String {
    let filler = "x".repeat(4000);
    let document = |id: usize| match id % 3 {
        0 => format!("{{\"id\": {id}, \"s\": \"{filler}\"}}\r\n"),
        1 => format!("{{\"id\": {id}, \"s\": \"{filler}\"}}\n"),
        _ => format!("{{\"s\": \"{filler}\", \"o\":\n{{}}, \"id\": {id}}}\n"),
    };
    (0..1200).map(document).collect::<String>() + last
}

#[test]
fn threads_share_a_file_without_losing_or_repeating_a_document() {
    let lines = shared_file("");
    let array = format!(
        "[{}]",
        lines
            .trim_end()
            .replace("}\n{", "},\n{")
            .replace("}\r", "},\r")
    );
    for contents in [lines, array] {
        let table = json(contents, "id INT", "");
        let query = "SET costql.threads = 3; SELECT count(*), count(DISTINCT id) FROM t";
        assert!(table.query(query).ends_with("1200|1200"));
    }
}

#[test]
fn an_error_in_a_later_part_gives_its_line_in_the_file() {
    let table = json(shared_file("{\"id\": true}\n"), "id INT", "");
    let script = format!(
        "SET costql.threads = 3; {} SELECT sum(id) FROM t",
        table.view
    );
    table.sandbox.assert_error_contains(&script, "Line 1601 of");
}
