//! The operators that run, as JSON.

use serde_json::{Value, json};

use super::Explanation;
use crate::engine::Operator;

pub fn document(explanation: &Explanation) -> String {
    let (program, has_run) = (explanation.program, explanation.execution_time.is_some());
    let mut document = json!({
        "plan": node(&program.root, has_run),
        "subqueries": program.subqueries.iter().map(|(_, root)| node(root, has_run)).collect::<Vec<_>>(),
        "planner": explanation.planner.name(),
        "planning_ms": explanation.planning_time.as_secs_f64() * 1000.0,
    });
    if let Some(time) = explanation.execution_time {
        document["execution_ms"] = json!(time.as_secs_f64() * 1000.0);
    }
    document.to_string()
}

/// A whole number where a double holds it exactly.
fn count(value: f64) -> Value {
    if value < 9e15 { json!(value as u64) } else { json!(value) }
}

fn node(operator: &Operator, has_run: bool) -> Value {
    let rows = operator.estimate.and_then(|estimate| estimate.rows);
    let mut node = json!({ "operator": operator.name });
    if let Some(table) = &operator.table {
        node["table"] = json!(table);
    }
    node["estimated_rows"] = json!(rows.map(count));
    node["estimated_bytes"] = json!(operator.estimate.map(|estimate| count(estimate.bytes)));
    node["estimate_source"] = json!(rows.and(operator.estimate).map(|estimate| estimate.source.name()));
    if has_run {
        node["actual_rows"] = json!(operator.actual_rows());
        node["time_ms"] = json!(operator.time().as_secs_f64() * 1000.0);
        if let Some((all, skipped)) = &operator.row_groups {
            (node["row_groups"], node["row_groups_skipped"]) = (json!(all.value()), json!(skipped.value()));
        }
    }
    node["arguments"] = json!(operator.arguments);
    node["details"] = operator.details.iter().map(|(name, value)| (*name, value.as_str())).collect();
    node["children"] = operator.children.iter().map(|child| self::node(child, has_run)).collect();
    node
}
