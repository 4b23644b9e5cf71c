//! Plans as JSON.

use itertools::Itertools;
use serde_json::{Value, json};

use super::annotated::{AnnotatedNode, AnnotatedQuery, AnnotatedTree};
use super::finding::Finding;
use super::{
    AnnotatedReport, Report, adaptive, advice, cluster, differences, in_milliseconds, why,
};

/// A double holds every whole number below this exactly.
const MAX_EXACT_COUNT: f64 = 9e15;
/// The keys of an operator that tell of its output.
const ROW_KEYS: [&str; 7] = [
    "estimated_rows",
    "estimated_rows_low",
    "estimated_rows_high",
    "estimated_bytes",
    "estimate_source",
    "actual_rows",
    "cut_short_by",
];

/// The document of a statement. That of a multi-insert lists its branches' under `inserts`.
pub fn document(reports: &[AnnotatedReport]) -> Value {
    let documents = reports
        .iter()
        .map(|(report, plans)| report_document(report, plans));
    match documents.exactly_one() {
        Ok(document) => document,
        Err(documents) => json!({ "inserts": documents.collect_vec() }),
    }
}

/// The last plan's fields are at the top. The plan that it is compared with is under `before`.
fn report_document(report: &Report, plans: &[AnnotatedQuery]) -> Value {
    let mut document = plan_document(&plans[plans.len() - 1]);
    if let [before, after] = plans {
        document["before"] = plan_document(before);
        document["differences"] = findings_document(&differences::describe(before, after));
        document["answers_agree"] = json!(differences::answers_agree(before, after));
    }
    document["advice"] = findings_document(&advice::advice(report, plans));
    document
}

pub fn findings_document(findings: &[Finding]) -> Value {
    let document = |finding: &Finding| {
        let has_sql = !finding.verbatim_lines.is_empty();
        json!({
            "text": finding.text,
            "details": finding.details,
            "sql": has_sql.then(|| finding.verbatim_lines.join("\n")),
        })
    };
    findings.iter().map(document).collect()
}

fn plan_document(plan: &AnnotatedQuery) -> Value {
    let explanation = plan.explanation;
    let mut document = json!({
        "plan": node_document(&plan.trees[0].root),
        "subqueries": plan.roots().skip(1).map(node_document).collect_vec(),
        "planner": explanation.planner().name(),
        "planning_ms": in_milliseconds(explanation.planning_time),
        "optimizing_ms": in_milliseconds(explanation.optimizing_time),
        "why": findings_document(&why::reasons(plan)),
    });
    if let Some(cluster) = cluster::document(plan) {
        document["cluster"] = cluster;
    }
    if let Some(adaptive) = adaptive::document(plan) {
        document["adaptive"] = adaptive;
    }
    if let Some(run) = &explanation.run {
        document["execution_ms"] = json!(in_milliseconds(run.time));
        document["rows_through_joins"] = count(plan.rows_through_joins());
        // A tree that is walked for its times must hold all the work, as Spark's does.
        if let Value::Array(children) = &mut document["plan"]["children"] {
            children.extend(plan.trees.iter().skip(1).map(subquery_document));
        }
    }
    document
}

/// An operator that stands for a scalar subquery. It passes on the rows of its one child, and does
/// no work.
fn subquery_document(tree: &AnnotatedTree) -> Value {
    let root = node_document(&tree.root);
    let mut document = json!({
        "operator": "Subquery",
        "arguments": tree.title,
        "details": {},
        "time_ms": 0.0,
        "memory_bytes": 0,
        "spilled_bytes": 0,
    });
    for key in ROW_KEYS {
        document[key] = root[key].clone();
    }
    document["children"] = json!([root]);
    document
}

/// A count as a whole number, unless it is too large to be one exactly.
fn count(value: f64) -> Value {
    if value < MAX_EXACT_COUNT {
        json!(value as u64)
    } else {
        json!(value)
    }
}

fn node_document(node: &AnnotatedNode) -> Value {
    let label = &node.label;
    let mut document = json!({ "operator": label.name });
    if let Some(table) = &label.table {
        document["table"] = json!(table);
    }

    let estimate = node.plan.estimate;
    let row_estimate = estimate.filter(|estimate| estimate.rows.is_some());
    document["estimated_rows"] = json!(node.estimated_rows.map(count));
    let range = node.range();
    document["estimated_rows_low"] = json!(range.map(|(low, _)| count(low)));
    document["estimated_rows_high"] = json!(range.map(|(_, high)| count(high)));
    document["estimated_bytes"] = json!(estimate.map(|estimate| count(estimate.bytes)));
    document["estimate_source"] = json!(row_estimate.map(|estimate| estimate.source.name()));

    let counters = &node.counters;
    if let Some(rows) = node.actual_rows {
        document["actual_rows"] = count(rows);
        document["cut_short_by"] = json!(node.cut_short_by.map(|stop| stop.text()));
        document["time_ms"] = json!(in_milliseconds(counters.time));
        document["memory_bytes"] = json!(counters.memory_bytes);
        document["spilled_bytes"] = json!(counters.spilled_bytes);
        if counters.rounds > 0 {
            document["rounds"] = json!(counters.rounds);
        }
        if let Some(row_groups) = counters.row_groups {
            document["row_groups"] = json!(row_groups);
            document["row_groups_skipped"] = json!(counters.skipped_row_groups);
        }
    }
    if let Some(stage) = node.plan.stage() {
        document["stage"] = json!({ "number": stage.number, "tasks": stage.tasks });
        document["bytes_sent"] = json!(node.actual_rows.map(|_| counters.received_bytes));
    }

    document["arguments"] = json!(label.arguments);
    document["details"] = label.details.iter().cloned().collect();
    document["children"] = node.children.iter().map(node_document).collect();
    document
}
