//! EXPLAIN: renders plans as text, JSON, HTML or Mermaid. It decides nothing about them.
//!
//! Each node of a physical plan first gets its words (`label.rs`), and then its estimates and what
//! was measured of it (`annotated.rs`). Every format draws that one annotated tree. The sections of
//! prose under a plan are lists of `Finding`s.

mod adaptive;
mod advice;
mod annotated;
mod cluster;
mod differences;
mod digest;
mod finding;
mod for_spark;
mod json;
mod label;
mod layout;
mod logical;
mod mermaid;
mod physical;
mod picture;
mod side_by_side;
mod why;
mod write;

use std::time::Duration;

use itertools::Itertools;

use crate::base::settings::Settings;
use crate::catalog::DatabaseName;
use crate::cluster::{Placement, WorkerLoad};
use crate::engine::Measurements;
use crate::frontend::sql::ExplainMode;
use crate::optimizer::{Planner, Skew};
use crate::plan::Query;
use crate::plan::physical::{PhysicalPlan, PhysicalQuery};
pub use adaptive::Adapted;
use annotated::AnnotatedQuery;
pub use digest::Digest;
use layout::Layout;
pub use write::{WriteKind, WriteSummary};

/// All that EXPLAIN shows of one query. A multi-insert has a report for each branch.
pub struct Report {
    /// The query as the parser understood it.
    pub parsed: String,
    /// The logical plan as the binder made it.
    pub analyzed: Query,
    /// The write that would take the rows, if any.
    pub write: Option<WriteSummary>,
    /// One plan, or two to compare.
    pub plans: Vec<Explanation>,
    /// The session's settings, which the advice is about.
    pub settings: Settings,
    /// The current database, in which the advice's statements will run.
    pub database: DatabaseName,
    /// The width of the terminal that the text is for.
    pub width: Option<usize>,
}

/// One planner's plan for a query.
pub struct Explanation {
    pub optimized: Query,
    pub physical: PhysicalQuery,
    /// The settings that it was planned under.
    pub settings: Settings,
    pub placement: Placement,
    pub skews: Vec<Skew>,
    /// The time from binding to a plan that can run.
    pub planning_time: Duration,
    /// The part of that time which went into the optimized logical plan.
    pub optimizing_time: Duration,
    /// What happened when the plan ran, if it did.
    pub run: Option<Run>,
}

pub struct Run {
    pub time: Duration,
    pub digest: Digest,
    /// What all processes together counted.
    pub measurements: Measurements,
    /// What each worker did, if the plan ran on a cluster.
    pub worker_loads: Vec<WorkerLoad>,
    /// What it learned as it ran, if anything.
    pub adapted: Option<Adapted>,
}

/// A part of EXPLAIN's text.
struct Section {
    title: &'static str,
    text: String,
}

impl Explanation {
    fn planner(&self) -> Planner {
        Planner::chosen_by(&self.settings)
    }
}

impl Section {
    fn new(title: &'static str, text: String) -> Self {
        Self { title, text }
    }
}

/// A report, and the annotated tree of each of its plans.
type AnnotatedReport<'a> = (&'a Report, Vec<AnnotatedQuery<'a>>);

/// Renders the reports of one statement.
pub fn render(reports: &[Report], mode: ExplainMode) -> String {
    let write_nodes = reports.iter().map(Report::write_nodes).collect_vec();
    let annotated = reports
        .iter()
        .zip(&write_nodes)
        .map(|(report, nodes)| (report, report.annotate(nodes)))
        .collect_vec();
    match (mode, &annotated[..]) {
        (ExplainMode::Json, _) => json::document(&annotated).to_string(),
        (ExplainMode::Html, _) => picture::page(&annotated),
        (ExplainMode::Mermaid, _) => {
            mermaid::flowchart(annotated.iter().flat_map(|(_, plans)| plans))
        }
        (_, [(report, plans)]) => report.text(mode, plans),
        (_, branches) => {
            let mut texts = branches.iter().enumerate().map(|(index, (report, plans))| {
                let title = branch_title(index, branches.len());
                format!("==== {title} ====\n{}", report.text(mode, plans))
            });
            texts.join("\n\n")
        }
    }
}

fn branch_title(index: usize, count: usize) -> String {
    format!("Insert {} of {count}", index + 1)
}

impl Report {
    /// For each plan, the node of the write above it. There are none without a write.
    fn write_nodes(&self) -> Vec<PhysicalPlan> {
        let plans = self.plans.iter().filter(|_| self.write.is_some());
        plans
            .map(|plan| write::node_above(&plan.physical))
            .collect()
    }

    fn annotate<'a>(&'a self, write_nodes: &'a [PhysicalPlan]) -> Vec<AnnotatedQuery<'a>> {
        let mut plans = self.plans.iter().map(AnnotatedQuery::new).collect_vec();
        if let [before, after] = &mut plans[..] {
            differences::mark_differing_nodes(before, after);
        }
        if let Some(write) = &self.write {
            for (plan, node) in plans.iter_mut().zip(write_nodes) {
                plan.add_root(node, write.label());
            }
        }
        plans
    }

    /// The logical plan that `draw` gives, under the write if there is one.
    fn logical_tree(
        &self,
        query: &Query,
        layout: Layout,
        draw: fn(&Query, Layout) -> String,
    ) -> String {
        match &self.write {
            Some(write) => write.above(layout, |layout| draw(query, layout)),
            None => draw(query, layout),
        }
    }

    fn text(&self, mode: ExplainMode, plans: &[AnnotatedQuery]) -> String {
        let layout = Layout { width: self.width };
        let mut sections = match plans {
            [before, after] => comparison_sections(before, after, layout),
            _ => self.plan_sections(mode, &plans[0], layout),
        };
        let advice = advice::advice(self, plans);
        sections.push(Section::new("Advice", layout.bullets(&advice)));

        let text = sections
            .iter()
            .filter(|section| !section.text.is_empty())
            .map(|section| format!("== {} ==\n{}", section.title, section.text))
            .join("\n");
        text.trim_end().to_owned()
    }

    fn plan_sections(
        &self,
        mode: ExplainMode,
        plan: &AnnotatedQuery,
        layout: Layout,
    ) -> Vec<Section> {
        let explanation = plan.explanation;
        let mut sections = Vec::new();
        if mode == ExplainMode::Extended {
            let parsed = format!("{}\n", self.parsed);
            sections.push(Section::new("Parsed Logical Plan", parsed));
            let output = logical::output(&self.analyzed);
            let tree = self.logical_tree(&self.analyzed, layout, logical::tree);
            let analyzed = format!("{output}\n{tree}");
            sections.push(Section::new("Analyzed Logical Plan", analyzed));
            let optimized = self.logical_tree(&explanation.optimized, layout, logical::tree);
            sections.push(Section::new("Optimized Logical Plan", optimized));
        } else if mode == ExplainMode::Cost {
            let draw = logical::tree_with_statistics;
            let optimized = self.logical_tree(&explanation.optimized, layout, draw);
            sections.push(Section::new("Optimized Logical Plan", optimized));
        }

        let physical = if mode == ExplainMode::Formatted {
            physical::formatted(plan, layout)
        } else {
            physical::tree(plan, layout)
        };
        sections.push(Section::new("Physical Plan", physical));
        if let Some(run) = &explanation.run {
            let planning = milliseconds(explanation.planning_time);
            let execution = milliseconds(run.time);
            let times = format!("Planning: {planning}\nExecution: {execution}\n");
            sections.push(Section::new("Time", times));
        }
        sections.push(adaptive_section(plan, layout));
        sections.push(Section::new(
            "Cluster",
            layout.bullets(&cluster::findings(plan)),
        ));
        sections.push(Section::new("Why", layout.bullets(&why::reasons(plan))));
        sections
    }
}

fn comparison_sections<'a>(
    before: &AnnotatedQuery<'a>,
    after: &AnnotatedQuery<'a>,
    layout: Layout,
) -> Vec<Section> {
    let differences = differences::describe(before, after);
    let placements = [before, after].into_iter().filter_map(cluster::summary);
    vec![
        Section::new("Plans", side_by_side::render(before, after, layout)),
        Section::new("Differences", layout.bullets(&differences)),
        adaptive_section(before, layout),
        adaptive_section(after, layout),
        Section::new("Cluster", layout.bullets(&placements.collect_vec())),
    ]
}

fn adaptive_section(plan: &AnnotatedQuery, layout: Layout) -> Section {
    let findings = adaptive::findings(plan);
    Section::new("Adaptive Execution", layout.bullets(&findings))
}

fn milliseconds(time: Duration) -> String {
    format!("{:.1} ms", in_milliseconds(time))
}

fn in_milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// `[a, b, c]`.
fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items = items.into_iter().map(|item| item.to_string());
    format!("[{}]", items.format(", "))
}
