//! Windows against naive models, over rows that a hash with a fixed seed makes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use crate::harness::Sandbox;
use crate::workers::Workers;

/// The group of rows from 90 on is long, and the others are short. The key `o` has ties and NULLs.
const READINGS: &str = "
    CREATE TABLE readings AS
    SELECT id, IF(id < 90, nullif(pmod(hash(id, 1), 9), 0), 20) AS g,
           nullif(pmod(hash(id, 2), 25), 3) AS o, nullif(pmod(hash(id, 3), 7), 2) AS x
    FROM range(240)";

#[derive(Clone, Copy)]
struct Reading {
    id: i64,
    group: Option<i64>,
    key: Option<i64>,
    value: Option<i64>,
}

/// The ends of a frame as offsets, where `None` is UNBOUNDED.
type Frame = (Option<i64>, Option<i64>);
type Model = fn(&[Option<i64>]) -> Option<f64>;

const FRAMES: [Frame; 9] = [
    (None, None),
    (None, Some(0)),
    (None, Some(-2)),
    (Some(0), None),
    (Some(3), None),
    (Some(0), Some(0)),
    (Some(-3), Some(1)),
    (Some(-40), Some(-2)),
    (Some(2), Some(5)),
];

/// Each call has `{}` in the place of its OVER clause. The last five read the order of the rows.
const CALLS: [(&str, Model); 17] = [
    ("count(x) {}", |frame| Some(sorted(frame).len() as f64)),
    ("count(*) FILTER (WHERE x > 3) {}", |frame| {
        Some(sorted(frame).iter().filter(|x| **x > 3.0).count() as f64)
    }),
    ("sum(x) {}", |frame| sorted(frame).into_iter().sum1()),
    ("sum(double(x)) {}", |frame| {
        sorted(frame).into_iter().sum1()
    }),
    ("min(x) {}", |frame| sorted(frame).first().copied()),
    ("max(string(x)) {}", |frame| sorted(frame).last().copied()),
    ("median(x) {}", |frame| percentile(&sorted(frame), 0.5)),
    ("percentile(x, 0.75, x + 1) {}", |frame| {
        let copies = |x: f64| vec![x; x as usize + 1];
        percentile(
            &sorted(frame).into_iter().flat_map(copies).collect_vec(),
            0.75,
        )
    }),
    ("mode(x) {}", |frame| {
        let counted = sorted(frame).into_iter().dedup_with_count();
        Some(counted.min_by_key(|(count, _)| Reverse(*count))?.1)
    }),
    ("approx_count_distinct(x) {}", |frame| {
        Some(sorted(frame).into_iter().dedup().count() as f64)
    }),
    ("size(collect_set(x) {})", |frame| {
        Some(sorted(frame).into_iter().dedup().count() as f64)
    }),
    ("var_pop(x) {}", |frame| {
        let values = sorted(frame);
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares = values.iter().map(|x| (x - mean).powi(2) / count);
        squares.sum1()
    }),
    ("first(x) {}", |frame| Some((*frame.first()?)? as f64)),
    ("last(x) IGNORE NULLS {}", |frame| {
        nth(frame.iter().rev(), 0)
    }),
    ("nth_value(x, 3) IGNORE NULLS {}", |frame| {
        nth(frame.iter(), 2)
    }),
    ("get(collect_list(x) {}, 1)", |frame| nth(frame.iter(), 1)),
    ("max_by(x, id, 1) {}[0]", |frame| {
        Some((*frame.last()?)? as f64)
    }),
];
const UNORDERED_CALLS: usize = 12;

fn sorted(frame: &[Option<i64>]) -> Vec<f64> {
    frame.iter().flatten().sorted().map(|x| *x as f64).collect()
}

fn nth<'a>(frame: impl Iterator<Item = &'a Option<i64>>, index: usize) -> Option<f64> {
    frame.flatten().nth(index).map(|x| *x as f64)
}

fn percentile(sorted: &[f64], share: f64) -> Option<f64> {
    let position = sorted.len().checked_sub(1)? as f64 * share;
    let [below, above] = [position.floor(), position.ceil()].map(|rank| sorted[rank as usize]);
    Some(below + position.fract() * (above - below))
}

fn numbers(line: &str) -> Vec<Option<f64>> {
    let number = |text: &str| (text != "NULL").then(|| text.parse().expect(line));
    line.split('\t').map(number).collect()
}

fn frame_text((start, end): Frame) -> String {
    let bound = |offset: Option<i64>, unbounded: &str| match offset {
        None => format!("UNBOUNDED {unbounded}"),
        Some(0) => "CURRENT ROW".to_owned(),
        Some(offset @ ..0) => format!("{} PRECEDING", -offset),
        Some(offset) => format!("{offset} FOLLOWING"),
    };
    format!(
        "BETWEEN {} AND {}",
        bound(start, "PRECEDING"),
        bound(end, "FOLLOWING")
    )
}

/// The values in the frame of `row`. ROWS are ordered by the id, and a RANGE by the key, descending.
fn frame_of(
    all: &[Reading],
    row: Reading,
    is_range: bool,
    (start, end): Frame,
) -> Vec<Option<i64>> {
    let partition = all
        .iter()
        .filter(|other| other.group == row.group)
        .collect_vec();
    let position = |of: &Reading| match is_range {
        true => of.key.map_or(1000, |key| -key),
        false => partition.partition_point(|other| other.id < of.id) as i64,
    };
    let is_inside = |other: &&&Reading| {
        let distance = position(other) - position(&row);
        let are_both_null = is_range && other.key.is_none() && row.key.is_none();
        are_both_null
            || (start.is_none_or(|start| distance >= start)
                && end.is_none_or(|end| distance <= end))
    };
    partition
        .iter()
        .filter(is_inside)
        .map(|other| other.value)
        .collect()
}

#[test]
fn every_function_over_every_frame_agrees_with_reading_the_frame_anew() {
    let cases = [false, true]
        .into_iter()
        .cartesian_product(FRAMES)
        .collect_vec();
    let calls_of = |is_range: bool| {
        &CALLS[..if is_range {
            UNORDERED_CALLS
        } else {
            CALLS.len()
        }]
    };
    let mut queries = vec!["SELECT id, g, o, x FROM readings ORDER BY id".to_owned()];
    for (is_range, frame) in &cases {
        let order = if *is_range { "o DESC RANGE" } else { "id ROWS" };
        let over = format!(
            "OVER (PARTITION BY g ORDER BY {order} {})",
            frame_text(*frame)
        );
        let calls = calls_of(*is_range)
            .iter()
            .map(|(call, _)| call.replace("{}", &over));
        queries.push(format!(
            "SELECT {} FROM readings ORDER BY id",
            { calls }.join(", ")
        ));
    }
    let outputs = Sandbox::new().transcript_after("raw", READINGS, &queries);

    let reading = |line| {
        let [id, group, key, value] = numbers(line)[..] else {
            panic!("{line}")
        };
        let integer = |number: Option<f64>| number.map(|number| number as i64);
        Reading {
            id: integer(id).unwrap(),
            group: integer(group),
            key: integer(key),
            value: integer(value),
        }
    };
    let all = outputs[0].lines().map(reading).collect_vec();
    for ((is_range, frame), output) in cases.into_iter().zip(&outputs[1..]) {
        assert_eq!(output.lines().count(), all.len(), "{output}");
        for (row, line) in all.iter().zip(output.lines()) {
            let values = frame_of(&all, *row, is_range, frame);
            for ((call, model), found) in calls_of(is_range).iter().zip_eq(numbers(line)) {
                let expected = model(&values);
                let agrees = match found.zip(expected) {
                    Some((found, expected)) => (found - expected).abs() < 1e-9,
                    None => found == expected,
                };
                let case = format!("{call} {frame:?}, range: {is_range}, row {}", row.id);
                assert!(agrees, "{case}: {found:?}, and not {expected:?}");
            }
        }
    }
}

/// The results of these calls follow from `id` alone, which runs from 0 to 59,999.
#[test]
fn frames_that_span_many_blocks_give_the_same_in_memory_and_on_disk() {
    let checks = [
        ("count(*) OVER ()", "60000"),
        ("median(id) OVER ()", "29999.5"),
        ("ntile(3) OVER (ORDER BY id)", "id DIV 20000 + 1"),
        (
            "rank() OVER (ORDER BY id DIV 9000)",
            "id DIV 9000 * 9000 + 1",
        ),
        (
            "dense_rank() OVER (ORDER BY id DIV 9000)",
            "id DIV 9000 + 1",
        ),
        (
            "lag(id, 20000, -1) OVER (ORDER BY id)",
            "greatest(id - 20000, -1)",
        ),
        (
            "lead(IF(id % 20000 = 0, id, NULL)) IGNORE NULLS OVER (ORDER BY id)",
            "nullif(id DIV 20000 * 20000 + 20000, 60000)",
        ),
        (
            "sum(id) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)",
            "(id + 59999) * (60000 - id) DIV 2",
        ),
        (
            "min(id) OVER (ORDER BY id RANGE BETWEEN 25000 PRECEDING AND 9 FOLLOWING)",
            "greatest(id - 25000, 0)",
        ),
        (
            "median(id) OVER (ORDER BY id ROWS 10000 PRECEDING)",
            "(greatest(id - 10000, 0) + id) / 2",
        ),
        ("median(id) OVER (ORDER BY id)", "id / 2"),
        (
            "percentile_approx(id DIV 7, 0) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND 40000 FOLLOWING)",
            "id DIV 7",
        ),
        ("approx_count_distinct(id % 50000) OVER ()", "50000"),
        ("mode(IF(id % 20000 = 0, 777, id)) OVER ()", "777"),
        ("sum(id) OVER (PARTITION BY id DIV 2)", "id DIV 2 * 4 + 1"),
    ];
    let mut results = checks
        .iter()
        .enumerate()
        .map(|(n, (call, _))| format!("{call} AS c{n}"));
    let mut matches = checks
        .iter()
        .enumerate()
        .map(|(n, (_, value))| format!("count_if(c{n} <=> ({value}))"));
    let query = format!(
        "SELECT {}, max(length(padding)) FROM (SELECT *, {} FROM
           (SELECT id * 7919 % 60000 AS id, lpad(id, 100, 'x') AS padding FROM range(60000)))",
        matches.join(", "),
        results.join(", ")
    );
    let expected = format!("{}100", "60000\t".repeat(checks.len()));
    for limit in ["1g", "2m"] {
        let script = format!("SET cbo = on; SET costql.memory.limit = {limit}; {query}");
        assert_eq!(Sandbox::new().sql(&script).trim(), expected, "{limit}");
    }
}

#[test]
fn large_results_come_a_few_rows_at_a_time_and_stay_with_their_rows() {
    let query = "SELECT count_if(size(a) = 20000 + g), count_if(length(s) = 70000 + g), sum(n - id)
        FROM (SELECT id, g, first(a) OVER w AS a, max(s) OVER w AS s, count(*) OVER w + g * 100 AS n
              FROM (SELECT id, id DIV 100 AS g,
                           IF(id % 100 = 0, array_repeat(7L, int(20000 + id DIV 100)), array()) AS a,
                           IF(id % 100 = 0, repeat('z', int(70000 + id DIV 100)), 'a') AS s
                    FROM range(300))
              WINDOW w AS (PARTITION BY g ORDER BY id))";
    assert_eq!(Sandbox::new().sql(query), "300\t300\t300");
}

#[test]
fn try_sum_is_null_only_over_the_frames_that_overflow() {
    let query =
        "SELECT try_sum(CAST(x AS DECIMAL(38, 0))) OVER (ORDER BY i ROWS 1 PRECEDING) DIV 1e37BD
        FROM VALUES (1, 6e37BD), (2, 6e37BD), (3, 1e37BD) AS t(i, x) ORDER BY i";
    assert_eq!(Sandbox::new().sql(query), "6\nNULL\n7");
}

#[test]
fn a_percentile_is_selected_among_more_values_than_it_holds() {
    let query = "SELECT max(a), max(b), max(c) FROM (
        SELECT median(id) OVER () AS a, percentile_approx(id % 2, 0.5) OVER () AS b,
               percentile_cont(0.25) WITHIN GROUP (ORDER BY id DESC) OVER () AS c
        FROM range(530000))";
    assert_eq!(Sandbox::new().sql(query).trim(), "264999.5\t0\t397499.25");
}

/// Each query's rows and plan, under each of the two planners.
fn by_planner(setup: &str, query: &str) -> BTreeMap<&'static str, (String, String)> {
    let run = |planner| {
        let statements = [query.to_owned(), format!("EXPLAIN {query}")];
        let setup = format!("{READINGS}; {setup}; SET cbo = {planner}");
        let outputs = Sandbox::new().transcript_after("raw", &setup, &statements);
        (planner, outputs.into_iter().collect_tuple().unwrap())
    };
    ["on", "off"].into_iter().map(run).collect()
}

#[track_caller]
fn assert_limits(setup: &str, window: &str, condition: &str, is_limited: bool) {
    let query = format!(
        "SELECT id, n FROM (SELECT *, {window} AS n FROM readings) WHERE {condition} ORDER BY id"
    );
    let outputs = by_planner(setup, &query);
    assert!(outputs["on"].0.lines().count() > 1, "{}", outputs["on"].0);
    assert_eq!(outputs["on"].0, outputs["off"].0, "{query}");
    assert_eq!(
        outputs["on"].1.contains("WindowGroupLimit"),
        is_limited,
        "{query}"
    );
    assert!(!outputs["off"].1.contains("WindowGroupLimit"));
}

#[test]
fn rows_beyond_a_wanted_rank_are_dropped_before_the_sort() {
    let more = "INSERT INTO readings SELECT id + 1000, g, o + 1, x FROM readings";
    let limited = [
        (
            "row_number() OVER (PARTITION BY g ORDER BY o DESC, id)",
            "n <= 2",
        ),
        (
            "rank() OVER (PARTITION BY g, x ORDER BY o NULLS LAST)",
            "4 > n AND id > 5",
        ),
        (
            "dense_rank() OVER (PARTITION BY g ORDER BY string(o), x)",
            "n IN (1, 3)",
        ),
        (
            "dense_rank() OVER (ORDER BY o / 2 DESC NULLS FIRST)",
            "n = 3",
        ),
    ];
    for (window, condition) in limited {
        assert_limits(more, window, condition, true);
    }
    assert_limits(more, "ntile(9) OVER (ORDER BY id)", "n = 1", false);
    assert_limits(more, "rank() OVER (ORDER BY o)", "n <= 2 OR id = 7", false);

    let workers = Workers::start(2);
    let (window, condition) = limited[0];
    assert_limits(
        &format!("{more}; {}", workers.setup()),
        window,
        condition,
        true,
    );
}

#[test]
fn totals_of_whole_partitions_need_no_sort() {
    let query = "SELECT sum(hash(id, a, b, c, d)) FROM (
        SELECT id, avg(x) OVER w AS a, min(o) FILTER (WHERE x > 4) OVER w AS b,
               count(*) OVER w AS c, round(stddev(x) OVER w, 6) AS d
        FROM readings WINDOW w AS (PARTITION BY g, string(x > 3)))";
    let outputs = by_planner("SET costql.threads = 2", query);
    assert!(
        outputs["on"].0.trim().parse::<i64>().is_ok(),
        "{}",
        outputs["on"].0
    );
    assert_eq!(outputs["on"].0, outputs["off"].0);
    assert!(!outputs["on"].1.contains("Sort"), "{}", outputs["on"].1);
    assert!(outputs["off"].1.contains("Sort"));
}
