//! Lessons on the estimator. Each makes up some statistics, and shows what is estimated from them.

use std::rc::Rc;

use itertools::Itertools;

use super::aggregate::{Detail, aggregate_profile};
use super::interval::ValueRange;
use super::join::join_profile;
use super::made_up::{MadeUpColumn, MadeUpTable, repeated};
use super::profile::Profile;
use crate::base::types::Type;
use crate::expr::{Column, Comparison, Expr};
use crate::functions::aggregates::count_rows;
use crate::plan::{JoinKind, Source};
use crate::statistics::numbers;

#[track_caller]
fn assert_estimate(profile: &Profile, rows: u64, source: Source) {
    let estimate = profile.estimate();
    assert_eq!(
        (estimate.rows, estimate.source),
        (Some(rows as f64), source)
    );
}

fn filter(table: &MadeUpTable, conditions: &[Expr]) -> Rc<Profile> {
    Rc::new(table.profile().filtered(conditions))
}

/// The customers of the module's essay. The first 10 of 100 have tier 1.
fn customers() -> MadeUpTable {
    MadeUpTable::new(100)
        .column("id", MadeUpColumn::complete(0..100))
        .column(
            "tier",
            MadeUpColumn::complete(repeated(&[(1, 10), (2, 90)])),
        )
        .column("city", MadeUpColumn::complete((0..100).map(|id| id % 5)))
}

/// The orders of the module's essay. The sample has 10 orders of each customer. Of its 200 orders
/// with priority 1, `hits` are those of customers with tier 1.
fn orders(hits: usize) -> MadeUpTable {
    let orders_of_each = (0..100).map(|id| (id, 1000)).collect_vec();
    let customers_of_tier_1 = (0..100).map(|row| row % 10);
    let other_customers = (0..900).map(|row| 10 + row % 90);
    let customer =
        MadeUpColumn::counted(&orders_of_each).sampled(customers_of_tier_1.chain(other_customers));

    let priorities = repeated(&[(1, hits), (2, 100 - hits), (1, 200 - hits), (2, 700 + hits)]);
    let priority = MadeUpColumn::counted(&[(1, 20_000), (2, 80_000)]).sampled(priorities);
    MadeUpTable::new(100_000)
        .column("customer", customer)
        .column("priority", priority)
}

/// Joins the orders with priority 1 to the customers with tier 1.
fn join_urgent_orders(
    orders: &MadeUpTable,
    customers: &MadeUpTable,
    kind: JoinKind,
) -> Rc<Profile> {
    let left = filter(orders, &[orders.equals("priority", 1)]);
    let right = filter(customers, &[customers.equals("tier", 1)]);
    let key = orders.expr("customer").equals(customers.expr("id"));
    Rc::new(join_profile(&left, &right, &kind, &[key]))
}

#[test]
fn the_essay_carries_its_numbers_through_filter_join_and_aggregate() {
    let orders = orders(80);
    let customers = customers();

    let urgent = filter(&orders, &[orders.equals("priority", 1)]);
    assert_estimate(&urgent, 20_000, Source::Exact);
    assert_eq!(urgent.weighted_row_count(), 200);
    assert_estimate(
        &filter(&customers, &[customers.equals("tier", 1)]),
        10,
        Source::Exact,
    );

    let joined = join_urgent_orders(&orders, &customers, JoinKind::Inner);
    assert_estimate(&joined, 7_884, Source::Sample);
    assert_eq!(joined.weighted_row_count(), 80);

    let city = customers.expr("city");
    let count = count_rows(None);
    let columns = [Column::holding(&city), Column::new("count", Type::BigInt)];
    let groups = aggregate_profile(&joined, &[city], &[count], &columns, Detail::Sample);
    assert_estimate(&groups, 5, Source::Sample);

    let counts = groups.attribute(&columns[1].expr());
    let counts = numbers(counts.sample.as_ref().unwrap());
    let is_a_fifth = |count: &f64| (count - 7_884.0 / 5.0).abs() < 1.0;
    assert_eq!(counts.into_iter().flatten().filter(is_a_fifth).count(), 5);
}

#[test]
fn a_correlation_that_chance_explains_is_ignored() {
    // Independence predicts 20 hits.
    let joined = join_urgent_orders(&orders(22), &customers(), JoinKind::Inner);
    assert_estimate(&joined, 2_000, Source::Sample);
}

#[test]
fn semi_and_anti_joins_split_the_left_side_and_an_outer_join_keeps_it() {
    let rows = |kind| join_urgent_orders(&orders(80), &customers(), kind);
    assert_estimate(&rows(JoinKind::Semi), 7_884, Source::Sample);
    assert_estimate(&rows(JoinKind::Anti), 20_000 - 7_884, Source::Sample);
    assert_estimate(&rows(JoinKind::Left), 20_000, Source::Sample);
}

#[test]
fn a_common_value_is_counted_whatever_the_sample_shows() {
    let unlucky_sample = repeated(&[(1, 50), (2, 50)]);
    let x = MadeUpColumn::counted(&[(1, 9_000), (2, 1_000)]).sampled(unlucky_sample);
    let table = MadeUpTable::new(10_000).column("x", x);
    assert_estimate(
        &filter(&table, &[table.equals("x", 2)]),
        1_000,
        Source::Exact,
    );
}

#[test]
fn a_value_that_the_sample_lacks_is_not_taken_to_be_absent() {
    let x = MadeUpColumn::up_to(10_000).sampled((1..=100).map(|row| row * 100));
    let table = MadeUpTable::new(1_000_000).column("x", x);
    assert_estimate(
        &filter(&table, &[table.equals("x", 7)]),
        100,
        Source::Summary,
    );
}

#[test]
fn the_sample_shows_that_one_condition_implies_another() {
    let tenths = (1..=10).map(|value| (value, 10_000)).collect_vec();
    let column = MadeUpColumn::counted(&tenths).sampled((0..1000).map(|row| 1 + row % 10));
    let table = MadeUpTable::new(100_000)
        .column("city", column.clone())
        .column("zip", column);

    // Independence would give 1,000 rows, and the truth is 10,000.
    let both = filter(&table, &[table.equals("city", 1), table.equals("zip", 1)]);
    assert!(
        (9_500.0..=10_000.0).contains(&both.rows()),
        "{}",
        both.rows()
    );
}

#[test]
fn without_a_sample_the_textbook_formulas_apply() {
    let facts = MadeUpTable::new(100_000)
        .column("key", MadeUpColumn::up_to(1_000))
        .column("x", MadeUpColumn::up_to(100));
    let dimension = MadeUpTable::new(2_000).column("key", MadeUpColumn::up_to(1_000));

    // An equality keeps 1 / distinct, a range its share of the values, and the two multiply.
    let quarter = facts.expr("x").compare(Comparison::LtEq, Expr::int(25));
    assert_estimate(
        &filter(&facts, &[facts.equals("key", 7)]),
        100,
        Source::Summary,
    );
    assert_estimate(
        &filter(&facts, &[facts.equals("key", 7), quarter]),
        25,
        Source::Summary,
    );

    // A join gives left rows × right rows / distinct keys.
    let key = facts.expr("key").equals(dimension.expr("key"));
    let joined = join_profile(
        &facts.profile(),
        &dimension.profile(),
        &JoinKind::Inner,
        &[key],
    );
    assert_estimate(&joined, 200_000, Source::Summary);
}

#[test]
fn a_constraint_that_both_sides_of_a_join_share_counts_once() {
    let orders = orders(80);
    let customers = customers();
    let left = filter(&orders, &[orders.equals("customer", 7)]);
    let right = filter(&customers, &[customers.equals("id", 7)]);

    // Applying the selectivity of 1% on both sides would give 10 rows.
    let key = orders.expr("customer").equals(customers.expr("id"));
    assert_estimate(
        &join_profile(&left, &right, &JoinKind::Inner, &[key]),
        1_000,
        Source::Sample,
    );
}

#[test]
fn a_guess_is_labelled_and_its_safe_size_assumes_that_no_row_is_dropped() {
    let table = MadeUpTable::new(1_000).column("x", MadeUpColumn::default());
    let filtered = filter(&table, &[table.equals("x", 7)]);
    assert_estimate(&filtered, 100, Source::Guess);
    assert_eq!(filtered.most_rows(), 1_000.0);
}

#[test]
fn appended_rows_are_found_beyond_the_old_range() {
    let id = MadeUpColumn::up_to(10_000).sampled((1..=100).map(|row| row * 100));
    let new_ids = ValueRange {
        min: 10_001.0,
        max: 15_000.0,
    };
    let table = MadeUpTable::new(10_000)
        .column("id", id)
        .with_appended(5_000, new_ids);

    // No sampled row passes, and all 5,000 new rows do.
    let is_new = table.expr("id").compare(Comparison::Gt, Expr::int(10_000));
    let rows = filter(&table, &[is_new]).rows();
    assert!((5_000.0..5_100.0).contains(&rows), "{rows}");
}
