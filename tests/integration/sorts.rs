//! Sorts of every kind of key, in memory and on disk.

use itertools::Itertools;

use crate::harness::Sandbox;

#[test]
fn a_sort_puts_each_row_before_those_that_compare_as_later() {
    let setup = "CREATE TEMPORARY VIEW mixed AS
        SELECT id, nullif(pmod(hash(id, 1), 4), 0) AS small, xxhash64(id % 500) AS wide,
               IF(id % 9 = 0, NULL, hash(id % 70) / 7) AS fraction,
               get(array(double('nan'), double('-0.0'), 0D, double('-inf')), int(id % 5)) AS odd,
               CAST(xxhash64(id % 90) AS DECIMAL(25, 0)) * 999999 AS huge,
               nullif(concat('city ', hash(id, 2) % 5), 'city 0') AS city,
               nullif(concat(repeat('ab', int(id % 11)), repeat(chr(0), int(id % 3)),
                             IF(id % 2 = 0, '', string(hash(id % 900)))), 'ab') AS text,
               array(id % 3, nullif(id % 4, 1)) AS list, id % 2 = 0 AS flag
        FROM range(3000)";
    // A minus sign marks a key that descends, with its NULLs last.
    let orders = [
        "-small wide",
        "-fraction -wide",
        "odd -huge",
        "-city flag fraction",
        "text",
        "small -text city",
        "-list binary(text)",
    ];
    let mut queries = Vec::new();
    for order in orders {
        let keys = order.split(' ').chain(["-id"]);
        let keys = keys
            .map(|key| (key.trim_start_matches('-'), key.starts_with('-')))
            .collect_vec();
        let direction = |(key, descends): &(&str, bool)| {
            format!("{key} {}", if *descends { "DESC" } else { "ASC" })
        };
        let order = keys.iter().map(direction).join(", ");
        let side = |is_left: bool| {
            let member = |(key, descends): &(&str, bool)| match *descends == is_left {
                true => format!("array({key})"),
                false => format!("lag(array({key})) OVER (ORDER BY {order})"),
            };
            format!("struct({})", keys.iter().map(member).join(", "))
        };
        queries.push(format!(
            "SELECT count(DISTINCT id), count_if(n > 1 AND a < b) FROM (
               SELECT id, row_number() OVER (ORDER BY {order}) AS n, {} AS a, {} AS b FROM mixed)",
            side(true),
            side(false)
        ));
        queries.push(format!("SELECT id, city, list FROM mixed ORDER BY {order}"));
        queries.push(format!(
            "SELECT id, city, list FROM mixed ORDER BY {order} LIMIT 70"
        ));
    }
    let outputs = Sandbox::new().transcript_after("raw", setup, &queries);
    for (order, (counts, all, top)) in orders.iter().zip(outputs.iter().tuples()) {
        assert_eq!(counts, "3000\t2999\n", "{order}");
        assert!(top.lines().eq(all.lines().take(70)), "{order}: {top}");
    }
}

#[test]
fn the_first_rows_of_a_sort_are_found_among_many_batches_whatever_the_memory() {
    for (memory, rows) in [("1g", 10), ("1g", 9000), ("1m", 30000)] {
        let script = format!(
            "SET costql.memory.limit = {memory}; SELECT count(*), min(v), max(v) FROM (
               SELECT id * 7919 % 100000 AS v FROM range(100000)
               ORDER BY v DIV 1000 DESC, v DESC LIMIT {rows})"
        );
        let expected = format!("{rows}\t{}\t99999", 100000 - rows);
        assert_eq!(Sandbox::new().sql(&script), expected);
    }
}

#[test]
fn a_sort_that_spills_keeps_rows_with_equal_keys_in_their_order() {
    let script = "SET costql.threads = 1; SET costql.memory.limit = 1m;
        SELECT count_if(n = id % 3 * 50000 + id DIV 3 + 1)
        FROM (SELECT id, row_number() OVER (ORDER BY id % 3) AS n FROM range(150000))";
    assert_eq!(Sandbox::new().sql(script).trim(), "150000");
}
