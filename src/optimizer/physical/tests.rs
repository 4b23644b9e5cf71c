//! The physical planner's decisions, on plans with made-up estimates and no files.

use itertools::Itertools;

use super::{ClusterLayout, plan_physically};
use crate::base::settings::Settings;
use crate::base::types::Type;
use crate::base::wire;
use crate::expr::{Column, Expr};
use crate::plan::physical::{
    AggregatePhase, ExchangeReason, Operator, PhysicalQuery, SharingReason,
};
use crate::plan::{Estimate, Join, JoinKind, Node, Plan, Query, Side, Source, Strategy};

const CLUSTER: ClusterLayout = ClusterLayout {
    tasks: 3,
    min_scan_bytes: 1e6,
};

/// The decisions in a plan.
#[derive(Debug, PartialEq)]
enum Decision {
    Aggregate(AggregatePhase),
    Exchange(ExchangeReason),
    /// An exchange that crosses the network, with the number of tasks that send.
    Stage(ExchangeReason, usize),
    Share(SharingReason),
}

fn estimated(mut plan: Plan, rows: f64, source: Source) -> Plan {
    plan.estimate = Some(Estimate {
        rows: Some(rows),
        bytes: 8.0 * rows,
        spread: crate::plan::Spread::NONE,
        source,
    });
    plan
}

fn range(rows: u64) -> Plan {
    let node = Node::Range {
        start: 0,
        step: 1,
        rows,
    };
    let plan = Plan::new(node, Vec::new(), vec![Column::new("id", Type::BigInt)]);
    estimated(plan, rows as f64, Source::Exact)
}

/// The distinct values of ten million rows, which are expected to be `groups` many.
fn distinct_values(groups: f64, source: Source) -> Plan {
    estimated(range(10_000_000).distinct(), groups, source)
}

fn join(left: Plan, kind: JoinKind, strategy: Strategy, right: Plan) -> Plan {
    let equality = left.columns[0].expr().equals(right.columns[0].expr());
    let join = Join {
        strategy: Some(strategy),
        ..Join::new(kind, vec![equality])
    };
    estimated(left.join(join, right), 1e6, Source::Sample)
}

fn physical(plan: Plan, cbo: &str, cluster: Option<ClusterLayout>) -> PhysicalQuery {
    let mut settings = Settings::default();
    settings.set("cbo", cbo).unwrap();
    settings.set("costql.threads", "4").unwrap();
    settings.set("costql.memory.limit", "1g").unwrap();
    let query = Query {
        plan,
        ..Query::default()
    };
    plan_physically(&query, &settings, cluster).unwrap()
}

/// The decisions of `query`, from the bottom up.
fn decisions(query: &PhysicalQuery) -> Vec<Decision> {
    let decision = |operator: &Operator| match operator {
        Operator::Aggregate(aggregate) => Some(Decision::Aggregate(aggregate.phase)),
        Operator::SharedResult(shared) => Some(Decision::Share(shared.reason)),
        Operator::Exchange(exchange) => Some(match exchange.stage {
            Some(stage) => Decision::Stage(exchange.reason, stage.tasks),
            None => Decision::Exchange(exchange.reason),
        }),
        _ => None,
    };
    let operators = query.nodes().map(|node| &node.operator);
    operators.filter_map(decision).collect()
}

const TWO_PHASES: [Decision; 3] = [
    Decision::Aggregate(AggregatePhase::Partial),
    Decision::Exchange(ExchangeReason::Grouping),
    Decision::Aggregate(AggregatePhase::Final),
];

#[test]
fn groups_that_are_far_fewer_than_rows_are_aggregated_before_the_exchange() {
    let plan = physical(distinct_values(50_000.0, Source::Sample), "on", None);
    assert_eq!(decisions(&plan), TWO_PHASES);
}

#[test]
fn groups_that_are_nearly_as_many_as_rows_get_no_partial_phase() {
    let plan = physical(distinct_values(9e6, Source::Sample), "on", None);
    let expected = [
        Decision::Exchange(ExchangeReason::Grouping),
        Decision::Aggregate(AggregatePhase::Complete),
    ];
    assert_eq!(decisions(&plan), expected);
}

#[test]
fn neither_a_guess_nor_the_model_of_spark_drops_the_partial_phase() {
    let guessed = physical(distinct_values(9e6, Source::Guess), "on", None);
    assert_eq!(decisions(&guessed), TWO_PHASES);
    let as_in_spark = physical(distinct_values(9e6, Source::Sample), "off", None);
    assert_eq!(decisions(&as_in_spark), TWO_PHASES);
}

#[test]
fn a_side_that_is_grouped_by_its_join_key_is_not_shuffled_again() {
    let grouped = distinct_values(50_000.0, Source::Sample);
    let plan = join(
        grouped,
        JoinKind::Inner,
        Strategy::SortMerge,
        range(1_000_000),
    );
    let mut expected = Vec::from(TWO_PHASES);
    expected.push(Decision::Exchange(ExchangeReason::JoinKeys));
    assert_eq!(decisions(&physical(plan, "on", None)), expected);
}

#[test]
fn equal_small_aggregates_are_computed_once_and_different_ones_are_not() {
    let shared_reads = |right: Plan| {
        let left = distinct_values(50_000.0, Source::Sample);
        let strategy = Strategy::BroadcastHash(Side::Right);
        let plan = physical(join(left, JoinKind::Inner, strategy, right), "on", None);
        let is_shared = |decision: &Decision| *decision == Decision::Share(SharingReason::Repeated);
        decisions(&plan).into_iter().filter(is_shared).count()
    };
    assert_eq!(shared_reads(distinct_values(50_000.0, Source::Sample)), 2);

    let other_range = estimated(range(9_000_000).distinct(), 50_000.0, Source::Sample);
    assert_eq!(shared_reads(other_range), 0);
}

#[test]
fn a_join_whose_build_side_cannot_be_broadcast_runs_in_one_task() {
    let on_cluster = |kind: JoinKind| {
        let strategy = Strategy::BroadcastHash(Side::Right);
        let plan = join(range(10_000_000), kind, strategy, range(10));
        decisions(&physical(plan, "on", Some(CLUSTER)))
    };
    let broadcast = [
        Decision::Stage(ExchangeReason::BuildSide, 1),
        Decision::Stage(ExchangeReason::Result, 3),
    ];
    assert_eq!(on_cluster(JoinKind::Left), broadcast);

    let confined = [
        Decision::Stage(ExchangeReason::ConfinedJoin, 3),
        Decision::Exchange(ExchangeReason::BuildSide),
    ];
    assert_eq!(on_cluster(JoinKind::Right), confined);
}

#[test]
fn a_plan_arrives_as_it_was_sent() {
    let grouped = distinct_values(50_000.0, Source::Sample);
    let is_seven = grouped.columns[0].expr().equals(Expr::bigint(7));
    let filtered = estimated(grouped.filter(vec![is_seven]), 1.0, Source::Sample);
    let plan = join(
        filtered,
        JoinKind::Full,
        Strategy::SortMerge,
        range(1_000_000),
    );
    let sent = physical(plan, "on", Some(CLUSTER));

    let bytes = wire::pack(&sent).unwrap();
    let received: PhysicalQuery = wire::unpack(&bytes).unwrap();
    assert_eq!(wire::pack(&received).unwrap(), bytes);
    assert_eq!(decisions(&received), decisions(&sent));
    let ids = received.nodes().map(|node| node.id.0).collect_vec();
    assert_eq!(ids, (0..sent.nodes().count()).collect_vec());
}
