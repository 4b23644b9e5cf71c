//! Where a plan runs: its stages, what they send, and each worker's share of the work.

use itertools::Itertools;
use serde_json::{Value, json};

use super::annotated::{AnnotatedNode, AnnotatedQuery};
use super::finding::Finding;
use super::{in_milliseconds, milliseconds};
use crate::base::settings;
use crate::base::types::text::{bytes_text, count_text, plural};
use crate::cluster::{LocalReason, Placement, WorkerLoad};
use crate::plan::physical::{Operator, Routing, Stage};

/// A stage, with the node that reads it.
struct StageView<'a> {
    stage: Stage,
    /// A stage that computes a shared result has none.
    routing: Option<&'a Routing>,
    reader: &'a AnnotatedNode<'a>,
}

/// The findings of the section "Cluster" under one plan.
pub fn findings(plan: &AnnotatedQuery) -> Vec<Finding> {
    let Some(placement) = placement_text(plan) else {
        return Vec::new();
    };
    let stage_lines = stages(plan).iter().map(StageView::line).collect();
    let headline = Finding::new(format!("The query {placement}"));
    let mut findings = vec![headline.with_verbatim_lines(stage_lines)];
    findings.extend(confined_joins(plan).into_iter().map(Finding::new));

    let loads = worker_loads(plan);
    if !loads.is_empty() {
        let total_seconds: f64 = loads.iter().map(|load| load.time.as_secs_f64()).sum();
        let lines = loads.iter().map(|load| load_line(load, total_seconds));
        findings.push(Finding::new("Each worker's share:").with_verbatim_lines(lines.collect()));
    }
    findings
}

/// One finding on where a plan runs, for a comparison.
pub fn summary(plan: &AnnotatedQuery) -> Option<Finding> {
    let planner = plan.explanation.planner().title();
    let text = format!("With {planner}, the query {}", placement_text(plan)?);
    Some(Finding::new(text).with_verbatim_lines(confined_joins(plan)))
}

/// The same facts as JSON.
pub fn document(plan: &AnnotatedQuery) -> Option<Value> {
    let addresses = match &plan.explanation.placement {
        Placement::NoWorkers => return None,
        Placement::Local(reason) => {
            let reason = local_reason_text(*reason);
            return Some(json!({ "workers": [], "stays_local_because": reason }));
        }
        Placement::Cluster { workers, .. } => workers.addresses(),
    };

    let mut workers = Vec::new();
    for (number, address) in addresses.into_iter().enumerate() {
        let mut worker = json!({ "address": address });
        if let Some(load) = worker_loads(plan).get(number) {
            worker["rows_read"] = json!(load.rows_read);
            worker["time_ms"] = json!(in_milliseconds(load.time));
            worker["bytes_received"] = json!(load.received_bytes);
        }
        workers.push(worker);
    }
    Some(json!({
        "workers": workers,
        "stages": stages(plan).iter().map(StageView::document).collect_vec(),
        "bytes_sent": total_bytes_sent(plan),
        "overrides": confined_joins(plan),
    }))
}

/// Completes "The query ...", unless no workers are set.
fn placement_text(plan: &AnnotatedQuery) -> Option<String> {
    match &plan.explanation.placement {
        Placement::NoWorkers => None,
        Placement::Local(reason) => Some(format!(
            "stays in the shell: {}.",
            local_reason_text(*reason)
        )),
        Placement::Cluster { workers, .. } => {
            let stages = plural(stages(plan).len(), "stage");
            let workers = plural(workers.addresses().len(), "worker");
            let mut text = format!("has {stages} on {workers}");
            if let Some(bytes) = total_bytes_sent(plan) {
                text += &format!(", and sent {} over the network", bytes_text(bytes as f64));
            }
            Some(text + ".")
        }
    }
}

fn local_reason_text(reason: LocalReason) -> String {
    match reason {
        LocalReason::ReadsNoTable => "it reads no table".to_owned(),
        LocalReason::SmallTables { bytes, min_bytes } => format!(
            "its tables hold about {}, and {} is {}",
            bytes_text(bytes),
            settings::CLUSTER_MIN_BYTES.name,
            bytes_text(min_bytes)
        ),
        LocalReason::Recursion => {
            "a recursive CTE runs in rounds, each of which needs all rows of the one before"
                .to_owned()
        }
        LocalReason::VendedCredentials => {
            "a table's temporary credentials are never sent to workers".to_owned()
        }
        LocalReason::SeededRandom => {
            "seeded random values and the ids of rows are given in one order, on one thread"
                .to_owned()
        }
    }
}

/// The stages of a plan, from the bottom up.
fn stages<'a>(plan: &'a AnnotatedQuery) -> Vec<StageView<'a>> {
    let mut stages = Vec::new();
    for node in plan.nodes() {
        let (stage, routing) = match &node.plan.operator {
            Operator::Exchange(exchange) => (exchange.stage, Some(&exchange.routing)),
            _ => (node.plan.result_stage(), None),
        };
        stages.extend(stage.map(|stage| StageView {
            stage,
            routing,
            reader: node,
        }));
    }
    stages.sort_by_key(|view| view.stage.number);
    stages
}

/// The bytes that crossed the network, if the query has run.
fn total_bytes_sent(plan: &AnnotatedQuery) -> Option<usize> {
    let has_run = plan.explanation.run.is_some();
    has_run.then(|| plan.nodes().map(|node| node.counters.received_bytes).sum())
}

/// A sentence for each join that does not run as widely as its strategy would have it.
fn confined_joins(plan: &AnnotatedQuery) -> Vec<String> {
    // The subqueries come first, as they run first, and each tree is listed from the top down.
    let roots = plan.roots().skip(1).chain(plan.roots().take(1));
    let nodes = roots.flat_map(|root| root.nodes().into_iter().rev());
    let confined = nodes.filter(|node| node.join().is_some_and(|join| join.is_confined));
    let sentence = |node: &AnnotatedNode| {
        format!(
            "{} {} runs as a single task: no worker could tell which rows of its build side have \
             no match anywhere, so that side is not broadcast.",
            node.label.name, node.label.gist
        )
    };
    confined.map(sentence).collect()
}

fn worker_loads<'a>(plan: &AnnotatedQuery<'a>) -> &'a [WorkerLoad] {
    match &plan.explanation.run {
        Some(run) => &run.worker_loads,
        None => &[],
    }
}

fn load_line(load: &WorkerLoad, total_seconds: f64) -> String {
    format!(
        "{}: {:.0}% of the work ({}), {} rows read, {} received",
        load.address,
        100.0 * load.time.as_secs_f64() / total_seconds.max(f64::MIN_POSITIVE),
        milliseconds(load.time),
        count_text(load.rows_read as f64),
        bytes_text(load.received_bytes as f64)
    )
}

impl StageView<'_> {
    fn bytes_sent(&self) -> Option<usize> {
        let has_run = self.routing.is_some() && self.reader.actual_rows.is_some();
        has_run.then_some(self.reader.counters.received_bytes)
    }

    fn routing_text(&self) -> &'static str {
        match self.routing {
            Some(Routing::SinglePartition | Routing::SingleTask) => "gathered",
            Some(Routing::Broadcast) => "broadcast",
            Some(Routing::Hash(_)) => "shuffled",
            None => "kept for its readers",
        }
    }

    fn line(&self) -> String {
        let mut inputs = Vec::new();
        collect_stage_inputs(&self.reader.children[0], &mut inputs);
        let mut line = format!(
            "Stage {}: {}, from {}; {}",
            self.stage.number,
            plural(self.stage.tasks, "task"),
            inputs.join(", "),
            self.routing_text()
        );
        if let Some(bytes) = self.bytes_sent() {
            line += &format!(", {} sent", bytes_text(bytes as f64));
        }
        line
    }

    fn document(&self) -> Value {
        json!({
            "number": self.stage.number,
            "tasks": self.stage.tasks,
            "output": self.routing_text(),
            "bytes_sent": self.bytes_sent(),
        })
    }
}

/// Adds the names of the tables and the stages that are read at or below `node`, within its stage.
fn collect_stage_inputs(node: &AnnotatedNode, inputs: &mut Vec<String>) {
    if let Some(stage) = node.plan.stage() {
        inputs.push(format!("stage {}", stage.number));
    } else if let Operator::SharedResult(shared) = &node.plan.operator {
        inputs.push(format!("result #{}", shared.number + 1));
    } else if let Some(relation) = &node.label.relation {
        inputs.push(relation.name.clone());
    } else {
        for child in &node.children {
            collect_stage_inputs(child, inputs);
        }
    }
}
