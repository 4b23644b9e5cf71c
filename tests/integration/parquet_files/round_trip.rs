//! Any rows, of any types and in any partitions, read back as they were written. That holds for ORC
//! and Avro as it does for Parquet.

use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::harness::Sandbox;

const ROWS: usize = 12;
/// The name of a struct's member, which needs quotes.
const MEMBER: &str = "`b c`";
const ZONES: [&str; 4] = [
    "UTC",
    "America/Los_Angeles",
    "Europe/Berlin",
    "Australia/Lord_Howe",
];
/// The seconds at which clocks changed in those zones in 2024.
const CLOCK_CHANGES: [i64; 5] = [
    1_710_064_800,
    1_730_624_400,
    1_711_846_800,
    1_729_990_800,
    1_712_415_600,
];

/// A type, and expressions that can be cast to it.
#[derive(Clone, Debug)]
struct Kind {
    name: String,
    values: BoxedStrategy<String>,
}

fn kind(name: &str, values: impl Strategy<Value: ToString> + 'static) -> Kind {
    let data_type = name.to_owned();
    let cast = move |value: Option<String>| {
        format!(
            "CAST({} AS {data_type})",
            value.as_deref().unwrap_or("NULL")
        )
    };
    let values = prop::option::weighted(0.85, values.prop_map(|value| value.to_string()));
    Kind {
        name: name.to_owned(),
        values: values.prop_map(cast).boxed(),
    }
}

fn quoted(values: impl Strategy<Value: std::fmt::Debug>) -> impl Strategy<Value = String> {
    values.prop_map(|value| format!("'{value:?}'"))
}

/// Awkward strings as binary literals. None is empty, since an empty partition value is NULL.
fn texts() -> impl Strategy<Value = String> {
    let awkward = select(
        &[
            "._COPYING_",
            "_$folder$",
            "__HIVE_DEFAULT_PARTITION__",
            "%41",
            "..",
            " ",
            "\0",
            "\n",
        ][..],
    );
    let part = prop_oneof![awkward.prop_map(str::to_owned), "[ -~é😀]{1,4}"];
    let hex = |parts: Vec<String>| {
        parts
            .concat()
            .bytes()
            .map(|byte| format!("{byte:02X}"))
            .join("")
    };
    prop::collection::vec(part, 1..3).prop_map(move |parts| format!("X'{}'", hex(parts)))
}

fn atoms() -> Vec<Kind> {
    let years_1_to_9999 = -62_135_500_000_000_000..253_402_200_000_000_000i64;
    let near_change = (select(&CLOCK_CHANGES[..]), -4..4i64)
        .prop_map(|(second, step)| (second + 1800 * step) * 1_000_000);
    let instants = prop_oneof![1 => years_1_to_9999, 3 => near_change]
        .prop_map(|micros| format!("timestamp_micros({micros})"));
    let specials = select(&["'NaN'", "'-Infinity'", "'-0.0'", "'0.0'"][..]).prop_map(str::to_owned);
    vec![
        kind("TIMESTAMP", instants.clone()),
        kind("TIMESTAMP_NTZ", instants.clone()),
        kind("DATE", instants),
        kind("STRING", texts()),
        kind("BINARY", texts()),
        kind("BOOLEAN", any::<bool>()),
        kind("TINYINT", any::<i8>()),
        kind("SMALLINT", any::<i16>()),
        kind("INT", any::<i32>()),
        kind("BIGINT", quoted(any::<i64>())),
        kind("FLOAT", prop_oneof![quoted(any::<f32>()), specials.clone()]),
        kind("DOUBLE", prop_oneof![quoted(any::<f64>()), specials]),
        kind("DECIMAL(5,2)", "'-?[0-9]{1,3}\\.[0-9]{2}'"),
        kind("DECIMAL(38,20)", "'-?[0-9]{1,18}\\.[0-9]{20}'"),
        kind("INTERVAL YEAR TO MONTH", any::<i32>()),
        kind("INTERVAL DAY TO SECOND", "-?[0-9]{1,9}\\.[0-9]{6}"),
    ]
}

fn kinds() -> impl Strategy<Value = Kind> {
    select(atoms()).prop_recursive(3, 8, 2, |inner| {
        let array = |element: Kind| {
            let lists = prop::collection::vec(element.values, 0..3)
                .prop_map(|all| format!("array({})", all.join(", ")));
            kind(&format!("ARRAY<{}>", element.name), lists)
        };
        let map = |value: Kind| {
            kind(
                &format!("MAP<STRING, {}>", value.name),
                value.values.prop_map(|value| format!("map('k', {value})")),
            )
        };
        let pair = |(a, b): (Kind, Kind)| {
            let pairs = (a.values, b.values).prop_map(|(a, b)| format!("struct({a}, {b})"));
            kind(
                &format!("STRUCT<a: {}, {MEMBER}: {}>", a.name, b.name),
                pairs,
            )
        };
        prop_oneof![
            inner.clone().prop_map(array),
            inner.clone().prop_map(map),
            (inner.clone(), inner).prop_map(pair)
        ]
    })
}

/// Rows of four data columns and two partition columns, of which the last is a TIMESTAMP.
fn rows() -> impl Strategy<Value = Vec<Vec<String>>> {
    let keys = atoms()
        .into_iter()
        .filter(|kind| kind.name != "BINARY")
        .collect_vec();
    (prop::collection::vec(kinds(), 4), select(keys)).prop_flat_map(|(data, key)| {
        let columns = data.into_iter().chain([key, atoms().remove(0)]);
        prop::collection::vec(columns.map(|kind| kind.values).collect_vec(), ROWS)
    })
}

/// Writes rows to a managed and an external table, and reads them from both and from the files.
fn check_round_trip(rows: &[Vec<String>], zone: &str, format: &str) -> Result<(), TestCaseError> {
    let sandbox = Sandbox::new();
    let rows = rows
        .iter()
        .enumerate()
        .map(|(id, row)| format!("({id}, {})", row.join(", ")))
        .join(", ");
    let rows = match format {
        // Avro has no such names, and no integers narrower than INT.
        "avro" => rows
            .replace(MEMBER, "b")
            .replace("TINYINT", "INT")
            .replace("SMALLINT", "INT"),
        _ => rows,
    };
    let shown = |table: &str, keys: &str| {
        format!("SELECT typeof(struct(a, b, c, d)), a, b, c, d{keys} FROM {table} ORDER BY id")
    };
    let keys = ", k, unix_micros(ts)";
    let setup = format!(
        "SET TIME ZONE '{zone}'; \
         CREATE TEMP VIEW v AS SELECT * FROM VALUES {rows} AS v(id, a, b, c, d, k, ts);
            CREATE TABLE managed USING {format} PARTITIONED BY (k, ts) AS FROM v;
            CREATE TABLE listed USING {format} PARTITIONED BY (k, ts) LOCATION 't' AS FROM v"
    );
    let queries = [
        shown("v", keys),
        shown("managed", keys),
        shown("listed", keys),
        shown("v", ""),
        shown(&format!("{format}.`t`"), ""),
    ];
    let statements = [&setup]
        .into_iter()
        .chain(&queries)
        .map(String::as_str)
        .collect_vec();
    let outputs = sandbox.transcript("raw", &statements);
    let [
        setup_output,
        written,
        managed,
        listed,
        written_data,
        from_files,
    ] = &outputs[..]
    else {
        panic!("each statement has an output");
    };
    prop_assert_eq!(setup_output, "");
    prop_assert!(written.starts_with("struct<"), "{}", written);
    prop_assert_eq!(written, managed);
    prop_assert_eq!(written, listed);
    prop_assert_eq!(written_data, from_files);
    Ok(())
}

proptest! {
    #![proptest_config(Config {
        cases: 32,
        max_shrink_iters: 20,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn written_rows_read_back_the_same(rows in rows(), zone in select(&ZONES[..])) {
        check_round_trip(&rows, zone, "parquet")?;
    }

    #[test]
    fn orc_rows_read_back_the_same(rows in rows(), zone in select(&ZONES[..])) {
        check_round_trip(&rows, zone, "orc")?;
    }

    #[test]
    fn avro_rows_read_back_the_same(rows in rows(), zone in select(&ZONES[..])) {
        check_round_trip(&rows, zone, "avro")?;
    }
}
