//! Puts into words why the joins have their order and their strategies.

use itertools::Itertools;

use super::annotated::{AnnotatedNode, AnnotatedQuery};
use super::finding::Finding;
use crate::base::settings::{self, Settings};
use crate::base::types::text::{bytes_text, count_text, plural};
use crate::optimizer::Planner;
use crate::plan::reasons::{
    Alternative, AvoidedRisk, OrderCosts, OrderSearch, SearchMethod, SearchObstacle, Shortcut,
    SizeVerdict, SparkCost, StrategyReason,
};
use crate::plan::{Estimate, Join, JoinKind, NestingSearch, Side};

/// The findings of the section "Why": first the order, then the strategy of each join.
pub fn reasons(plan: &AnnotatedQuery) -> Vec<Finding> {
    let orders = order_sentences(plan).into_iter().map(Finding::new);
    orders
        .chain(plan.joins().filter_map(strategy_finding))
        .collect()
}

/// `1,200 rows, 9.4 KiB`.
pub fn size_text(size: Estimate) -> String {
    let bytes = bytes_text(size.bytes);
    match size.rows {
        Some(rows) => format!("{}, {bytes}", plural(rows as usize, "row")),
        None => bytes,
    }
}

/// `f with (p + a)`.
pub fn sides_text(join: &AnnotatedNode) -> String {
    let left = join.children[0].tables_text();
    let right = join.children[1].tables_text();
    format!("{left} with {right}")
}

/// Says so if Spark would probably change the strategy of `join` as it ran.
pub fn adaptive_sentence(join: &AnnotatedNode) -> Option<String> {
    let broadcast = join.adaptive_broadcast?;
    let verb = if join.actual_rows.is_some() {
        "came to"
    } else {
        "is likely to be"
    };
    Some(format!(
        "Spark's adaptive execution would probably turn the SortMergeJoin of {} into a broadcast \
         as it ran: {} {verb} about {}.",
        sides_text(join),
        join.children[broadcast.side.index()].tables_text(),
        bytes_text(broadcast.bytes)
    ))
}

/// How each group of joins came to be in its order, or why no order was searched for.
pub fn order_sentences(plan: &AnnotatedQuery) -> Vec<String> {
    let joins = plan.joins().filter_map(AnnotatedNode::join);
    let joins = joins.map(|join| &join.logical).collect_vec();
    let searches = joins.iter().filter_map(|join| join.search.as_deref());
    let mut sentences = Vec::new();
    for search in searches {
        sentences.push(format!("Order: {}.", search_text(search)));
        sentences.extend(search.avoided_risk.map(risk_sentence));
    }
    let nestings = joins
        .iter()
        .filter_map(|join| join.nesting.as_deref().copied());
    sentences.extend(nestings.map(nesting_sentence));
    if sentences.is_empty() && !joins.is_empty() {
        let reason = reason_for_no_search(&joins, &plan.explanation.settings);
        sentences.push(format!("Order: as written, since {reason}."));
    }
    sentences
}

fn reason_for_no_search(joins: &[&Join], settings: &Settings) -> &'static str {
    if joins.len() == 1 {
        "one join has no other order"
    } else if !settings.is_on(settings::CBO) {
        "the CBO is off"
    } else if !settings.is_on(settings::JOIN_REORDER) {
        "joinReorder.enabled is false"
    } else if joins.iter().any(|join| join.is_hinted()) {
        "a join with a hint stays where it is"
    } else if joins.iter().any(|join| join.kind == JoinKind::Full) {
        if Planner::chosen_by(settings) == Planner::Spark {
            "nothing moves across a full outer join"
        } else {
            "none of these joins can safely move across a full outer join"
        }
    } else if Planner::chosen_by(settings) == Planner::Spark {
        "Spark's CBO only orders three or more tables under adjacent inner joins"
    } else {
        "other operators, such as aggregates, stand between the joins"
    }
}

fn risk_sentence(AvoidedRisk { chosen, rejected }: AvoidedRisk) -> String {
    format!(
        "Risk: another order would cost {} if its estimates held, but {} at the high ends of their \
         ranges. The chosen one would then cost {}.",
        cost_text(rejected.estimated),
        cost_text(rejected.high),
        cost_text(chosen.high)
    )
}

fn search_text(OrderSearch { tables, method, .. }: &OrderSearch) -> String {
    match method {
        SearchMethod::Exhaustive(costs) => {
            format!("DPhyp over {tables} tables. {}", order_costs_text(costs))
        }
        SearchMethod::Greedy(obstacle, costs) => format!(
            "greedy operator ordering over {tables} tables ({}). {}",
            obstacle_text(*obstacle),
            order_costs_text(costs)
        ),
        SearchMethod::Regrafted(shortcut, costs) => {
            let shortcut = match shortcut {
                Shortcut::RuntimeFilters => "run-time filters",
                Shortcut::EarlyAggregation => "aggregating before a join",
            };
            let costs = order_costs_text(costs);
            format!("DPhyp over {tables} tables, then changed to gain by {shortcut}. {costs}")
        }
        SearchMethod::Spark(costs) => format!(
            "Spark's dynamic programming over {tables} tables. Between its joins the chosen order \
             passes {}, and the written one {}",
            spark_cost_text(costs.chosen),
            spark_cost_text(costs.written)
        ),
        SearchMethod::SparkKeptWritten(obstacle) => {
            let reason = match obstacle {
                SearchObstacle::OverThreshold(_) | SearchObstacle::OverFixedLimit(_) => {
                    format!("{tables} tables are {}", obstacle_text(*obstacle))
                }
                SearchObstacle::NeedsCrossProduct => {
                    "Spark's search tries no cross product".to_owned()
                }
                _ => obstacle_text(*obstacle),
            };
            format!("as written, since {reason}")
        }
    }
}

fn nesting_sentence(search: NestingSearch) -> String {
    let NestingSearch {
        tables,
        compared,
        costs,
    } = search;
    let verdict = if costs.chosen < costs.written {
        order_costs_text(&costs)
    } else {
        format!(
            "None is clearly cheaper than the written one, at {}",
            cost_text(costs.written)
        )
    };
    format!(
        "Order: {compared} ways to nest the outer joins of {tables} tables were compared. {verdict}."
    )
}

fn obstacle_text(obstacle: SearchObstacle) -> String {
    match obstacle {
        SearchObstacle::OverThreshold(limit) => format!("more than dp.threshold, {limit}"),
        SearchObstacle::OverFixedLimit(limit) => {
            format!("more than the {limit} that are ever searched")
        }
        SearchObstacle::TooManyOrders => "too many orders to try".to_owned(),
        SearchObstacle::NeedsCrossProduct => "a cross product is needed".to_owned(),
        SearchObstacle::MissingRowCount => "a table has no row count".to_owned(),
    }
}

fn order_costs_text(costs: &OrderCosts<f64>) -> String {
    let chosen = cost_text(costs.chosen);
    let written = cost_text(costs.written);
    let are_about_equal = (0.999..1.001).contains(&(costs.written / costs.chosen));
    if are_about_equal {
        format!("The written order is as cheap as any, at {written}")
    } else {
        format!("The chosen order costs {chosen}, and the written one {written}")
    }
}

fn spark_cost_text(cost: SparkCost) -> String {
    format!("{} rows, {}", count_text(cost.rows), bytes_text(cost.bytes))
}

/// One of costql's costs, which are predicted times.
fn cost_text(nanoseconds: f64) -> String {
    let milliseconds = nanoseconds / 1e6;
    match milliseconds {
        ..0.1 => format!("{milliseconds:.3} ms"),
        ..1e4 => format!("{milliseconds:.1} ms"),
        _ => format!("{} s", count_text(milliseconds / 1e3)),
    }
}

fn strategy_finding(join: &AnnotatedNode) -> Option<Finding> {
    let review = join.review()?;
    let [left, right] = Side::BOTH.map(|side| {
        let tables = join.children[side.index()].tables_text();
        format!("{tables} [{}]", size_text(review.sides[side.index()]))
    });
    let details = strategy_verdicts(join)
        .into_iter()
        .map(|(strategy, verdict)| format!("{strategy}: {verdict}"))
        .chain(build_side_text(join))
        .collect();
    Some(Finding::new(format!("Join of {left} with {right}")).with_details(details))
}

/// Says so if the side that looks larger is built, because the other may turn out larger still.
fn build_side_text(node: &AnnotatedNode) -> Option<String> {
    let join = node.join().filter(|join| !join.logical.is_hinted())?;
    let side = join.strategy.build_side()?;
    let sides = node.review()?.sides;
    let built = sides[side.index()];
    let other = sides[side.other().index()];
    let is_safer = other.bytes < built.bytes && other.safe_bytes() > built.safe_bytes();
    (is_safer && join.logical.kind != JoinKind::NullAwareAnti).then(|| {
        format!(
            "Risk: the {} side is built, since the {} one looks smaller but may reach {}",
            side_name(side),
            side_name(side.other()),
            bytes_text(other.safe_bytes())
        )
    })
}

/// The name of each strategy that was considered for a join, and the verdict on it.
pub fn strategy_verdicts(node: &AnnotatedNode) -> Vec<(&'static str, String)> {
    let (Some(join), Some(review)) = (node.join(), node.review()) else {
        return Vec::new();
    };
    let verdict_on = |alternative: &Alternative| {
        let verdict = verdict_text(alternative, &join.logical.kind);
        (alternative.strategy.name(), verdict)
    };
    review.alternatives.iter().map(verdict_on).collect()
}

fn verdict_text(alternative: &Alternative, kind: &JoinKind) -> String {
    let mut parts = Vec::new();
    if let Some(reason) = alternative.reason {
        parts.push(reason_text(reason, kind));
    }
    if let Some(cost) = alternative.cost {
        let mut text = format!("cost {}", cost_text(cost.nanoseconds));
        if cost.network_bytes != 0.0 {
            text += &format!(", with {} over the network", bytes_text(cost.network_bytes));
        }
        parts.push(text);
    }
    let prefix = if alternative.is_chosen {
        "chosen: "
    } else {
        ""
    };
    format!("{prefix}{}", parts.join("; "))
}

fn reason_text(reason: StrategyReason, kind: &JoinKind) -> String {
    match reason {
        StrategyReason::NotIn => {
            "NOT IN needs its whole subquery in one place, whatever its size".to_owned()
        }
        StrategyReason::Hinted => "a hint asks for it".to_owned(),
        StrategyReason::NoEquality => "there is no equality to hash or sort on".to_owned(),
        StrategyReason::IndexSparesPairs => {
            "an index finds the matching rows, where another join would try many pairs".to_owned()
        }
        StrategyReason::UnmatchedRowsUnknown(side) => format!(
            "no worker could tell which rows of the {} side have no match anywhere",
            side_name(side)
        ),
        StrategyReason::SparkCannotBroadcast => {
            format!("Spark broadcasts neither side of a {} join", kind.name())
        }
        StrategyReason::BroadcastsOff => {
            "the threshold is negative, which turns broadcasts off".to_owned()
        }
        StrategyReason::BroadcastSize {
            side,
            bytes,
            limit,
            verdict,
        } => broadcast_size_text(side, bytes, limit, verdict),
        StrategyReason::BroadcastComesFirst => "a broadcast comes first".to_owned(),
        StrategyReason::HashTableMemory {
            fits,
            limit,
            has_workers,
        } => {
            let verb = if fits { "fits in" } else { "may spill from" };
            let tables = if has_workers {
                "the workers' hash tables"
            } else {
                "one hash table"
            };
            let limit = bytes_text(limit);
            format!("the smaller side {verb} the {limit} that {tables} may take")
        }
        StrategyReason::PrefersSortMerge => "preferSortMergeJoin is true".to_owned(),
        StrategyReason::HasMuchSmallerSide(has_one) => {
            let which = if has_one { "one" } else { "neither" };
            format!("{which} side is much the smaller, and small in each partition")
        }
        StrategyReason::HashJoinComesFirst => "a hash join comes first".to_owned(),
        StrategyReason::WorksAtAnySize => "it works at any size".to_owned(),
    }
}

fn broadcast_size_text(side: Side, bytes: f64, limit: f64, verdict: SizeVerdict) -> String {
    let side = side_name(side);
    let size = bytes_text(bytes);
    let limit = bytes_text(limit);
    match verdict {
        SizeVerdict::WithinThreshold => {
            format!("the {side} side, {size}, is within the threshold of {limit}")
        }
        SizeVerdict::OverThreshold => {
            format!("the {side} side, {size}, is over the threshold of {limit}")
        }
        SizeVerdict::RangeOverThreshold => {
            format!("the {side} side may reach {size}, over the threshold of {limit}")
        }
        SizeVerdict::OverMemory => {
            format!("the {side} side is over the {limit} that one hash table may take")
        }
    }
}

fn side_name(side: Side) -> &'static str {
    match side {
        Side::Left => "left",
        Side::Right => "right",
    }
}
