//! Plans as a web page that needs no network. The page's script draws the data that is put into it.

use itertools::Itertools;
use serde_json::{Value, json};

use super::annotated::{AnnotatedNode, AnnotatedQuery};
use super::finding::Finding;
use super::json::findings_document;
use super::{
    AnnotatedReport, adaptive, advice, branch_title, differences, in_milliseconds, milliseconds,
    physical, why,
};

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
const SCRIPT: &str = include_str!("page/page.js");

pub fn page(reports: &[AnnotatedReport]) -> String {
    let mut panels = Vec::new();
    let mut sections = Vec::new();
    for (index, (report, plans)) in reports.iter().enumerate() {
        let titled = |title: &str| match reports.len() {
            1 => title.to_owned(),
            count => format!("{}: {title}", branch_title(index, count)),
        };
        for plan in plans {
            panels.push(plan_data(&titled(plan.explanation.planner().title()), plan));
        }
        sections.push(match &plans[..] {
            [before, after] => section_data(
                &titled("Differences"),
                &differences::describe(before, after),
            ),
            _ => section_data(&titled("Why"), &why::reasons(&plans[0])),
        });
        for findings in plans.iter().map(adaptive::findings) {
            if !findings.is_empty() {
                sections.push(section_data(&titled("Adaptive Execution"), &findings));
            }
        }
        sections.push(section_data(
            &titled("Advice"),
            &advice::advice(report, plans),
        ));
    }
    let data = json!({
        "query": reports.iter().map(|(report, _)| &report.parsed).join(";\n"),
        "plans": panels,
        "sections": sections,
    });
    // With no `<` in it, the data cannot end the element that holds it.
    let escaped_data = data.to_string().replace('<', "\\u003c");
    PAGE.replace("/* style */", STYLE)
        .replace("/* script */", SCRIPT)
        .replace("/* data */", &escaped_data)
}

fn section_data(title: &str, findings: &[Finding]) -> Value {
    json!({ "title": title, "points": findings_document(findings) })
}

fn plan_data(title: &str, plan: &AnnotatedQuery) -> Value {
    let run = plan.explanation.run.as_ref();
    json!({
        "title": title,
        "time": run.map(|run| milliseconds(run.time)),
        "roots": plan.roots().map(node_data).collect_vec(),
    })
}

fn node_data(node: &AnnotatedNode) -> Value {
    let mut flags = node.highlights();
    let mut details = physical::details(node);
    details.extend(why::strategy_verdicts(node));
    if let Some(sentence) = why::adaptive_sentence(node) {
        flags.push("AQE");
        details.push(("Adaptive execution", sentence));
    }
    let error = match node.cut_short_by {
        Some(_) => Some("cut short".to_owned()),
        None => node.error_text(),
    };
    json!({
        "name": node.label.name,
        "brief": node.label.gist,
        "estimated": node.estimated_rows,
        "range": node.wide_range(),
        "actual": node.actual_rows,
        "factor": node.q_error(),
        "error": error,
        "ms": node.actual_rows.map(|_| in_milliseconds(node.counters.time)),
        "differs": node.differs,
        "flags": flags,
        "details": details,
        "children": node.children.iter().map(node_data).collect_vec(),
    })
}
