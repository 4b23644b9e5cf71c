//! Puts into words what a query learned as it ran, and how that changed its plan.

use itertools::Itertools;
use serde_json::{Value, json};

use super::annotated::AnnotatedQuery;
use super::finding::Finding;
use crate::base::types::text::{count_text, plural};
use crate::plan::physical::{AggregatePhase, Operator, PhysicalPlan, PhysicalQuery};
use crate::plan::{Adaptation, Cause};

/// How a run departed from the plan that a plain EXPLAIN shows.
pub struct Adapted {
    pub first_plan: PhysicalQuery,
    pub adaptations: Vec<Adaptation>,
}

/// The steps that only one of the first and the last plan has.
struct Changes {
    dropped: Vec<String>,
    added: Vec<String>,
}

fn adapted<'a>(plan: &AnnotatedQuery<'a>) -> Option<&'a Adapted> {
    plan.explanation.run.as_ref()?.adapted.as_ref()
}

/// The findings of the section "Adaptive Execution": each cause, and then what came of them all.
pub fn findings(plan: &AnnotatedQuery) -> Vec<Finding> {
    let Some(adapted) = adapted(plan) else {
        return Vec::new();
    };
    let sentences = adapted.adaptations.iter().map(sentence);
    let mut findings = sentences.map(Finding::new).collect_vec();

    let Changes { dropped, added } = Changes::new(&adapted.first_plan, &plan.explanation.physical);
    let before = dropped.iter().map(|step| format!("Planned: {step}."));
    let after = added.iter().map(|step| format!("Ran: {step}."));
    let details = before.chain(after).collect_vec();
    findings.push(if details.is_empty() {
        Finding::new("The joins, aggregates and run-time filters are those of the first plan.")
    } else {
        Finding::new("The plan that ran differs from the first.").with_details(details)
    });
    findings
}

pub fn document(plan: &AnnotatedQuery) -> Option<Value> {
    let adapted = adapted(plan)?;
    let cause_document = |adaptation: &Adaptation| {
        let kind = match adaptation.cause {
            Cause::Contradicted => "contradicted",
            Cause::Pilot => "pilot",
            Cause::Finished => "finished",
            Cause::Overflowed => "overflowed",
        };
        json!({
            "kind": kind,
            "tables": adaptation.tables,
            "estimated_rows": adaptation.estimated_rows as u64,
            "actual_rows": adaptation.actual_rows as u64,
            "replanned": adaptation.is_replanned,
            "text": sentence(adaptation),
        })
    };
    let changes = Changes::new(&adapted.first_plan, &plan.explanation.physical);
    Some(json!({
        "causes": adapted.adaptations.iter().map(cause_document).collect_vec(),
        "planned": changes.dropped,
        "ran": changes.added,
    }))
}

fn sentence(adaptation: &Adaptation) -> String {
    let tables = tables_text(&adaptation.tables);
    let estimated = count_text(adaptation.estimated_rows);
    let actual = plural(adaptation.actual_rows as usize, "row");
    let outcome = if adaptation.is_replanned {
        "The rest was planned again"
    } else {
        "The rest was planned again, came out the same and went on"
    };
    match adaptation.cause {
        Cause::Contradicted => format!(
            "The files of {tables} hold {actual} where its statistics record {estimated}, so it \
             was planned without them."
        ),
        Cause::Pilot => format!(
            "The filter of {tables} ran before the joins were planned, since the table has no \
             sample. It gave {actual} for an estimate of {estimated}."
        ),
        Cause::Finished => format!(
            "A join's input from {tables} gave {actual} for an estimate of {estimated}. {outcome}."
        ),
        Cause::Overflowed => format!(
            "A build side from {tables} was halted at {actual}, for an estimate of {estimated}. \
             {outcome}."
        ),
    }
}

/// `f`, or `(f + p)`.
fn tables_text(tables: &[String]) -> String {
    match tables {
        [] => "VALUES".to_owned(),
        [only] => only.clone(),
        all => format!("({})", all.join(" + ")),
    }
}

impl Changes {
    fn new(first: &PhysicalQuery, last: &PhysicalQuery) -> Self {
        let first = steps(first);
        let last = steps(last);
        let missing_from = |steps: &[String], other: &[String]| {
            let missing = steps.iter().filter(|step| !other.contains(step));
            missing.unique().cloned().collect()
        };
        Self {
            dropped: missing_from(&first, &last),
            added: missing_from(&last, &first),
        }
    }
}

/// The choices that estimates decide, in words that are the same for the same work.
fn steps(query: &PhysicalQuery) -> Vec<String> {
    let tables = |plan: &PhysicalPlan| tables_text(&tables_below(plan, query));
    let step = |plan: &PhysicalPlan| match &plan.operator {
        Operator::Join(join) => {
            let first = tables(&plan.inputs[join.first_side().index()]);
            let second = tables(&plan.inputs[join.first_side().other().index()]);
            let name = join.strategy.name();
            Some(match join.strategy.build_side() {
                Some(_) => format!("{name} that builds {first} and probes with {second}"),
                None => format!("{name} of {first} with {second}"),
            })
        }
        Operator::Aggregate(aggregate) if aggregate.phase != AggregatePhase::Partial => {
            let keys = super::list(&aggregate.keys);
            Some(format!("HashAggregate of {} by {keys}", tables(plan)))
        }
        Operator::Scan(scan) if !scan.runtime_filters.is_empty() => {
            let columns = scan.runtime_filters.iter();
            let names = columns.map(|(_, column)| column.to_string());
            let names = super::list(names.sorted().dedup());
            Some(format!("run-time filters on {names} of {}", tables(plan)))
        }
        _ => None,
    };
    query.nodes().filter_map(step).collect()
}

fn tables_below(plan: &PhysicalPlan, query: &PhysicalQuery) -> Vec<String> {
    let mut tables = Vec::new();
    let mut seen_results = Vec::new();
    let mut pending = vec![plan];
    while let Some(plan) = pending.pop() {
        match &plan.operator {
            Operator::Scan(scan) => {
                tables.push(query.scan(scan.scan).source.table().name().to_owned());
            }
            Operator::Range { rows, .. } => tables.push(format!("range({rows})")),
            Operator::SharedResult(shared) if seen_results.contains(&shared.number) => {}
            Operator::SharedResult(shared) => {
                seen_results.push(shared.number);
                pending.extend(query.result_source(shared.number));
            }
            _ => pending.extend(&plan.inputs),
        }
    }
    tables.into_iter().sorted().dedup().collect()
}
