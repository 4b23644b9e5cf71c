//! The hash aggregate agrees with a naive model, under every planner, in any number of partitions,
//! and when it spills.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::harness::Sandbox;

const ROWS: i64 = 40_000;
const SETTINGS: [&str; 4] = [
    "SET spark.sql.cbo.enabled = false; SET costql.threads = 3",
    "SET spark.sql.cbo.enabled = true; SET costql.threads = 1",
    "SET spark.sql.cbo.enabled = true; SET costql.threads = 3",
    "SET spark.sql.cbo.enabled = true; SET costql.threads = 3; SET costql.memory.limit = 16m",
];

/// A column that is `id * factor % modulus`, or NULL in one row of `gap`.
#[derive(Clone, Copy)]
struct Scattered {
    factor: i64,
    modulus: i64,
    gap: i64,
}

impl Scattered {
    fn value(self, id: i64) -> Option<i64> {
        (id % self.gap != 0).then_some(id * self.factor % self.modulus)
    }

    fn sql(self) -> String {
        let Scattered {
            factor,
            modulus,
            gap,
        } = self;
        format!("if(id % {gap} = 0, NULL, id * {factor} % {modulus})")
    }
}

fn text(value: Option<i64>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

fn total(values: impl IntoIterator<Item = i64>) -> String {
    text(values.into_iter().sum1())
}

/// The calls that [`expected_results`] models. Padding makes the strings sort as their numbers do,
/// and fills the memory.
const CALLS: &str = "count(*), count(x), sum(x), bigint(sum(cast(x AS DECIMAL(9, 2)))), \
    bigint(sum(double(x))), min(x), bigint(max(s)), count(DISTINCT x), count(DISTINCT s), \
    sum(DISTINCT x), bit_xor(DISTINCT x), count(DISTINCT x) FILTER (WHERE id % 2 = 0), \
    sum(x) FILTER (WHERE id % 2 = 0), size(collect_list(s)), size(collect_set(x))";

fn expected_results(ids: &[i64], x: Scattered) -> String {
    let values = ids.iter().filter_map(|id| x.value(*id)).collect_vec();
    let distinct: BTreeSet<i64> = values.iter().copied().collect();
    let even = ids.iter().filter(|id| *id % 2 == 0);
    let even = even.filter_map(|id| x.value(*id)).collect_vec();
    let sum = total(values.clone());
    let results = [
        ids.len().to_string(),
        values.len().to_string(),
        sum.clone(),
        sum.clone(),
        sum,
        text(distinct.first().copied()),
        text(distinct.last().copied()),
        distinct.len().to_string(),
        distinct.len().to_string(),
        total(distinct.clone()),
        text(distinct.iter().copied().reduce(|a, b| a ^ b)),
        even.iter().unique().count().to_string(),
        total(even),
        values.len().to_string(),
        distinct.len().to_string(),
    ];
    results.join("\t")
}

fn check(key: Option<Scattered>, x: Scattered, rows: i64) {
    let mut groups: BTreeMap<Option<i64>, Vec<i64>> = BTreeMap::new();
    if key.is_none() {
        groups.insert(None, Vec::new());
    }
    for id in 0..rows {
        let group = key.and_then(|key| key.value(id));
        groups.entry(group).or_default().push(id);
    }
    let lines = groups.values().map(|ids| expected_results(ids, x));
    let expected = lines.collect_vec();

    let grouping = key.map_or(String::new(), |key| {
        format!("GROUP BY {0} ORDER BY {0}", key.sql())
    });
    let query = format!(
        "SELECT {CALLS} FROM (SELECT *, lpad(x, 120, '0') AS s FROM (SELECT id, {} AS x \
         FROM range({ROWS}) WHERE id < {rows})) {grouping}",
        x.sql()
    );
    let sandbox = Sandbox::new();
    for settings in SETTINGS {
        let output = sandbox.sql(&format!("{settings}; {query}"));
        assert_eq!(
            output.lines().count(),
            expected.len(),
            "{settings}; {query}"
        );
        for (line, expected) in output.lines().zip(&expected) {
            assert_eq!(line, expected, "{settings}; {query}");
        }
    }
}

fn scattered(factor: i64, modulus: i64, gap: i64) -> Scattered {
    Scattered {
        factor,
        modulus,
        gap,
    }
}

#[test]
fn one_group_with_many_distinct_values() {
    check(None, scattered(7919, 30_011, 13), ROWS);
}

#[test]
fn a_few_groups_with_many_repeats() {
    check(Some(scattered(3, 7, 11)), scattered(31, 1009, 5), ROWS);
}

#[test]
fn many_groups_of_which_some_have_only_nulls() {
    check(
        Some(scattered(7919, 9001, 97)),
        scattered(31, 25_013, 2),
        ROWS / 2,
    );
}

#[test]
fn no_rows() {
    check(None, scattered(1, 2, 3), 0);
    check(Some(scattered(1, 2, 3)), scattered(1, 2, 3), 0);
}

/// Runs a query under a small limit, checks that an aggregate spills, and gives the first row.
fn spilled(query: &str, threads: usize) -> String {
    let output = Sandbox::new().sql(&format!(
        "SET spark.sql.cbo.enabled = true; SET costql.threads = {threads}; \
         SET costql.memory.limit = 16m; {query}; EXPLAIN ANALYZE {query}"
    ));
    let has_spilled = |line: &str| line.contains("Aggregate") && line.contains("spill");
    assert!(output.lines().any(has_spilled), "{output}");
    output.lines().next().unwrap_or_default().to_owned()
}

#[test]
fn groups_that_spill_keep_the_order_of_their_rows() {
    let query = "SELECT count(*), count_if(a = k AND b = k + 150000 AND ids = array(a, b)) FROM (
        SELECT id % 150000 AS k, first(id) AS a, last(id) AS b, collect_list(id) AS ids
        FROM range(300000) GROUP BY 1)";
    assert_eq!(spilled(query, 1), "150000\t150000");
}

#[test]
fn the_distinct_values_of_a_single_group_spill() {
    let query = "SELECT count(DISTINCT repeat('x', 200) || id % 60000), sum(DISTINCT id % 1000), \
        first(id), count(*) FROM range(90000)";
    assert_eq!(spilled(query, 2), "60000\t499500\t0\t90000");
}

#[test]
fn a_partial_phase_that_passes_rows_on_loses_none() {
    let query = "SET spark.sql.cbo.enabled = false; SET costql.threads = 2;
        SELECT count(*), sum(n), sum(total), sum(most) FROM (SELECT id % 170000, count(*) AS n,
        sum(id) AS total, max(id) - min(id) AS most FROM range(340000) GROUP BY 1)";
    let answer = "170000\t340000\t57799830000\t28900000000";
    assert_eq!(Sandbox::new().sql(query), answer);
}

#[test]
fn an_operand_that_others_contain_is_still_guarded_by_its_filter() {
    let query = "SELECT sum(6 DIV id) FILTER (WHERE id > 0), sum(6 DIV id + 1) FILTER (WHERE id > 0), \
        sum(id * 2), sum(id * 2 * id) FROM range(4)";
    assert_eq!(Sandbox::new().sql(query), "11\t14\t12\t28");
}

#[test]
fn quantiles_and_modes_agree_with_sorting() {
    let key = scattered(7, 23, 29);
    let x = scattered(7919, 211, 3);
    let mut groups: BTreeMap<Option<i64>, Vec<i64>> = BTreeMap::new();
    for id in 0..ROWS / 2 {
        let values = groups.entry(key.value(id)).or_default();
        values.extend(x.value(id).map(|value| value - 100));
    }
    let results = |values: &mut Vec<i64>| {
        values.sort_unstable();
        let count = values.len();
        let runs = values.iter().copied().dedup_with_count();
        let runs = runs
            .sorted_by_key(|(length, _)| Reverse(*length))
            .collect_vec();
        let distinct = values.iter().dedup().collect_vec();
        let results = [
            values[(count - 1) / 2] + values[count / 2],
            values[count.div_ceil(4) - 1],
            values[count - count.div_ceil(4)],
            values[count - 1],
            *distinct[distinct.len().div_ceil(2) - 1],
            runs[0].1,
            runs[1].1,
            runs[1].0 as i64,
        ];
        results.iter().join("\t")
    };
    let expected = groups.values_mut().map(results).join("\n");
    let query = format!(
        "SELECT bigint(2 * median(x)), approx_percentile(x, 0.25), \
         bigint(percentile_disc(0.25) WITHIN GROUP (ORDER BY x DESC)), \
         approx_percentile(x, array(0, 1))[1], approx_percentile(DISTINCT x, 0.5), mode(x), \
         (approx_top_k(x, 2) FILTER (WHERE x IS NOT NULL))[1].item, \
         (approx_top_k(x, 2) FILTER (WHERE x IS NOT NULL))[1].count \
         FROM (SELECT {} AS k, {} - 100 AS x FROM range({})) GROUP BY k ORDER BY k",
        key.sql(),
        x.sql(),
        ROWS / 2
    );
    for settings in SETTINGS {
        let output = Sandbox::new().sql(&format!("{settings}; {query}"));
        assert_eq!(output, expected, "{settings}");
    }
}

#[test]
fn the_quantiles_of_a_group_that_does_not_fit_are_exact() {
    let query = "SELECT median(id - 900000), approx_percentile(id - 900000, array(0, 0.25, 1)), \
        count(*) FROM range(1200000) GROUP BY id DIV 1200000";
    let answer = "-300000.5\t[-900000, -600001, 299999]\t1200000";
    assert_eq!(spilled(query, 2), answer);
}

#[test]
fn the_counts_of_a_mode_spill() {
    let value = "repeat('x', 200) || if(id % 1000 = 0, 777, id)";
    let query = format!(
        "SELECT substr(mode({value}), 201), approx_top_k({value}, 2).count FROM range(60000)"
    );
    assert_eq!(spilled(&query, 2), "777\t[61, 1]");
}

#[test]
fn a_lone_distinct_call_needs_one_aggregate_where_groups_are_many() {
    let query = "SELECT sum(n), sum(total) FROM (SELECT count(DISTINCT x) AS n, \
        sum(DISTINCT x) AS total FROM t GROUP BY k)";
    let output = Sandbox::new().sql(&format!(
        "SET spark.sql.cbo.enabled = true; SET costql.threads = 2;
        CREATE TABLE t AS SELECT id % 100 AS k, nullif(id % 7, 3) AS x FROM range(9000);
        ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS; {query}; EXPLAIN {query}"
    ));
    assert_eq!(output.lines().next(), Some("600\t1800"));
    assert!(output.contains("count(distinct x"), "{output}");
}

#[test]
fn totals_that_outgrow_64_bits_stay_exact() {
    let query = "SELECT sum(if(id < 15000, 1, -1) * 1000000000000000L + id % 2),
        sum(cast(if(id = 20000, '1e25', '1') AS DECIMAL(28, 0)))
        FROM range(30000) GROUP BY id >= 0";
    let output = Sandbox::new().sql(&format!("SET costql.threads = 1; {query}"));
    assert_eq!(output, "15000\t10000000000000000000029999");
}

#[test]
fn distinct_values_are_remembered_as_groups_become_many() {
    let query = "SET spark.sql.cbo.enabled = true; SET costql.threads = 1;
        SELECT count(*), sum(n), sum(rows) FROM (
        SELECT if(id < 9000, 0, id % if(id < 20000, 10, 50)), count(DISTINCT id % 7) AS n,
        count(*) AS rows FROM range(40000) GROUP BY 1)";
    assert_eq!(Sandbox::new().sql(query), "50\t350\t40000");
}

#[test]
fn groups_that_a_partial_phase_outputs_early_may_come_again() {
    let query = "SET spark.sql.cbo.enabled = false; SET costql.threads = 2;
        SELECT count(*), min(n), max(n) FROM (
        SELECT id DIV 3 % 40000, count(*) AS n FROM range(360000) GROUP BY 1)";
    assert_eq!(Sandbox::new().sql(query), "40000\t9\t9");
}

#[test]
fn calls_beside_the_distinct_strings_of_all_rows_are_merged() {
    for (rows, answer) in [
        (100, "6\t100\t2450\t49.5\t99"),
        (0, "0\t0\tNULL\tNULL\tNULL"),
    ] {
        let query = format!(
            "SELECT count(DISTINCT string(nullif(id % 7, 3))), count(*), \
             sum(id) FILTER (WHERE id % 2 = 0), avg(id), max(id) FROM range(100) WHERE id < {rows}"
        );
        for settings in SETTINGS {
            assert_eq!(Sandbox::new().sql(&format!("{settings}; {query}")), answer);
        }
    }
}

/// The long delimiter makes the batches of lists be cut into slices.
#[test]
fn large_lists_are_joined_in_their_order() {
    let query = "SET costql.threads = 1;
        SELECT count(*), count_if(listed = expected) FROM (
        SELECT listagg(id, repeat('-', 20000)) WITHIN GROUP (ORDER BY hash(id)) AS listed,
        concat(min_by(id, hash(id)), repeat('-', 20000), max_by(id, hash(id))) AS expected
        FROM range(2000) GROUP BY id DIV 2)";
    assert_eq!(Sandbox::new().sql(query), "1000\t1000");
}
