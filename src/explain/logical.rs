//! Logical plans as text, in Spark's terms.

use itertools::Itertools;

use super::label::{conjunction, loop_arguments, named_list};
use super::layout::{Layout, TreeLine};
use super::list;
use crate::base::types::text::{bytes_text, three_digits};
use crate::plan::{Join, Node, Plan, Query, Scan};

/// The names and the types of the query's columns.
pub fn output(query: &Query) -> String {
    let columns = query.names.iter().zip(&query.plan.columns);
    columns
        .map(|(name, column)| format!("{name}: {}", column.data_type))
        .join(", ")
}

pub fn tree(query: &Query, layout: Layout) -> String {
    draw_trees(query, layout, |_| String::new())
}

/// The tree of EXPLAIN COST.
pub fn tree_with_statistics(query: &Query, layout: Layout) -> String {
    draw_trees(query, layout, statistics)
}

fn draw_trees(query: &Query, layout: Layout, suffix_of: fn(&Plan) -> String) -> String {
    let line_of = |plan: &Plan| TreeLine {
        heading: heading(plan),
        suffix: suffix_of(plan),
    };
    let draw = |plan: &Plan| layout.tree(plan, |plan| &plan.inputs, line_of);

    let mut text = draw(&query.plan);
    for (parameter, plan) in &query.subqueries {
        text += &format!("\nSubquery scalar-subquery#{}\n", parameter.number);
        text += &draw(plan);
    }
    for (plan, number) in query.shared.iter().zip(1..) {
        text += &format!("\nCTERelationDef {number}\n");
        text += &draw(plan);
    }
    text
}

fn statistics(plan: &Plan) -> String {
    let Some(estimate) = plan.estimate else {
        return String::new();
    };
    let mut figures = format!("sizeInBytes={}", bytes_text(estimate.bytes));
    if let Some(rows) = estimate.rows {
        figures += &format!(", rowCount={}", three_digits(rows));
    }
    format!(", Statistics({figures})")
}

fn heading(plan: &Plan) -> String {
    let columns = list(&plan.columns);
    match &plan.node {
        Node::Scan(scan) => scan_heading(scan, &columns),
        Node::Values { .. } => format!("LocalRelation {columns}"),
        Node::Range { start, step, rows } => {
            format!("Range (start={start}, step={step}, rows={rows})")
        }
        Node::Shared(read) => format!("CTERelationRef {}, {columns}", read.number + 1),
        Node::Filter(conditions) => format!("Filter {}", conjunction(conditions)),
        Node::Project(exprs) => format!("Project {}", named_list(&plan.columns, exprs)),
        Node::Aggregate { keys, calls } => format!("Aggregate {}, {}", list(keys), list(calls)),
        Node::Expand(lists) => format!("Expand {}", list(lists.iter().map(list))),
        Node::Window {
            partition,
            order,
            calls,
        } => {
            let calls = list(calls.iter().map(|window| &window.call));
            format!("Window {calls}, {}, {}", list(partition), list(order))
        }
        Node::Generate { collection, outer } => format!("Generate explode({collection}), {outer}"),
        Node::Sort { keys, global } => format!("Sort {}, {global}", list(keys)),
        Node::Limit { skip, fetch } => match fetch {
            Some(fetch) if *skip == 0 => format!("Limit {fetch}"),
            Some(fetch) => format!("Limit {fetch}, Offset {skip}"),
            None => format!("Offset {skip}"),
        },
        Node::Repartition(keys) => format!("RepartitionByExpression {}", list(keys)),
        Node::Union => "Union".to_owned(),
        Node::Join(join) => join_heading(join),
        Node::Loop(recursion) => format!("UnionLoop {}", loop_arguments(recursion, &plan.columns)),
        Node::LoopRead(read) => format!("UnionLoopRef {} {columns}", read.name),
    }
}

fn scan_heading(scan: &Scan, columns: &str) -> String {
    let table = scan.source.table().qualified_name();
    let format = scan.source.storage().provider.name();
    let mut heading = format!("Relation {table}{columns} {format}");
    if !scan.partition_filters.is_empty() {
        heading += &format!(
            ", PartitionFilters: {}",
            conjunction(&scan.partition_filters)
        );
    }
    heading
}

fn join_heading(join: &Join) -> String {
    let mut heading = format!("Join {}", join.kind.name());
    if !join.conditions.is_empty() {
        heading += &format!(", {}", conjunction(&join.conditions));
    }
    for (name, hint) in ["leftHint", "rightHint"].into_iter().zip(join.hints) {
        if let Some(hint) = hint {
            heading += &format!(", {name}={}", hint.name());
        }
    }
    heading
}
