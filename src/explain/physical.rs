//! The physical plan as text.

use std::collections::HashMap;

use itertools::Itertools;

use super::annotated::{AnnotatedNode, AnnotatedQuery};
use super::layout::{Layout, TreeLine};
use super::milliseconds;
use crate::base::types::text::{bytes_text, count_text};
use crate::plan::physical::{NodeId, Operator};

/// Something that was expected or measured of an operator.
struct Figure {
    /// Its name in a list of details.
    name: &'static str,
    /// What goes before its value on the operator's line.
    prefix: &'static str,
    value: String,
}

/// A line for each operator, with its arguments and its figures.
pub fn tree(plan: &AnnotatedQuery, layout: Layout) -> String {
    draw_trees(plan, layout, |node| {
        let figures = figures(node)
            .iter()
            .map(|figure| format!("{}{}", figure.prefix, figure.value))
            .join(", ");
        let suffix = if figures.is_empty() {
            String::new()
        } else {
            format!("  [{figures}]{}", highlights_text(node))
        };
        TreeLine {
            heading: node.heading(&node.label.arguments),
            suffix,
        }
    })
}

/// A tree of numbered names, then a block of details for each number.
pub fn formatted(plan: &AnnotatedQuery, layout: Layout) -> String {
    let numbers: HashMap<NodeId, usize> = plan.nodes().map(|node| node.plan.id).zip(1..).collect();
    let mut text = draw_trees(plan, layout, |node| TreeLine {
        heading: node.heading(&node.label.qualifier),
        suffix: format!(" ({}){}", numbers[&node.plan.id], highlights_text(node)),
    });
    for node in plan.nodes() {
        let heading = match node.plan.operator {
            Operator::Scan(_) => node.heading(&node.label.qualifier),
            _ => node.label.name.to_owned(),
        };
        text += &format!("\n({}) {heading}\n", numbers[&node.plan.id]);
        for (name, value) in details(node) {
            text += &format!("{name}: {value}\n");
        }
    }
    text
}

/// All that is known of an operator, by name.
pub fn details(node: &AnnotatedNode) -> Vec<(&'static str, String)> {
    let label = &node.label;
    let mut details = label.details.clone();
    if details.is_empty() && !label.arguments.is_empty() {
        let name = match node.plan.operator {
            Operator::Filter { .. } => "Condition",
            _ => "Arguments",
        };
        details.push((name, label.arguments.clone()));
    }
    for figure in figures(node) {
        details.push((figure.name, figure.value));
    }
    details
}

fn draw_trees(
    plan: &AnnotatedQuery,
    layout: Layout,
    line_of: impl Fn(&AnnotatedNode) -> TreeLine,
) -> String {
    let mut text = String::new();
    for tree in &plan.trees {
        if let Some(title) = &tree.title {
            text += &format!("\n{title}\n");
        }
        text += &layout.tree(&tree.root, |node| &node.children, &line_of);
    }
    text
}

fn highlights_text(node: &AnnotatedNode) -> String {
    let highlights = node.highlights().into_iter();
    highlights.map(|text| format!(" <<{text}>>")).collect()
}

fn figures(node: &AnnotatedNode) -> Vec<Figure> {
    let mut figures = Vec::new();
    let mut add = |name, prefix, value| {
        figures.push(Figure {
            name,
            prefix,
            value,
        });
    };

    if let Some(rows) = node.estimated_rows {
        let mut estimate = count_text(rows);
        if let Some(source) = node.source {
            let range = node.range_text().map(|range| format!(", {range}"));
            estimate += &format!(" ({}{})", source.name(), range.unwrap_or_default());
        }
        add("Estimated rows", "estimated ", estimate);
    }
    let Some(actual_rows) = node.actual_rows else {
        return figures;
    };

    add("Actual rows", "actual ", count_text(actual_rows));
    if node.counters.rounds > 0 {
        add("Rounds", "rounds ", count_text(node.counters.rounds as f64));
    }
    if let Some(error) = node.error_text() {
        add("Estimate is", "", error);
    }
    if let Some(stop) = node.cut_short_by {
        add("Cut short by", "cut short by ", stop.text().to_owned());
    }
    let counters = &node.counters;
    add("Time", "", milliseconds(counters.time));
    let sizes = [
        ("Memory", "memory ", counters.memory_bytes),
        ("Spilled", "spilled ", counters.spilled_bytes),
        ("Sent", "sent ", counters.received_bytes),
    ];
    for (name, prefix, bytes) in sizes {
        if bytes > 0 {
            add(name, prefix, bytes_text(bytes as f64));
        }
    }
    if let Some(row_groups) = counters.row_groups {
        let skipped = format!("{} of {row_groups}", counters.skipped_row_groups);
        add("Row groups skipped", "row groups skipped ", skipped);
    }
    figures
}
