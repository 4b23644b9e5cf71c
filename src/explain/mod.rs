//! EXPLAIN: one tree of operators, as text or JSON.

mod json;
mod logical;
mod physical;

use std::time::Duration;

use crate::engine::Program;
use crate::optimizer::Planner;
use crate::plan::Query;
use crate::sql::ExplainMode;

pub struct Explanation<'a> {
    /// The query as the parser understood it.
    pub parsed: String,
    pub analyzed: &'a Query,
    pub optimized: &'a Query,
    pub program: &'a Program,
    pub planner: Planner,
    pub planning_time: Duration,
    /// If the query was run.
    pub execution_time: Option<Duration>,
}

impl Explanation<'_> {
    pub fn render(&self, mode: ExplainMode) -> String {
        let physical = || ("Physical Plan", physical::tree(self));
        let mut sections = match mode {
            ExplainMode::Json => return json::document(self),
            ExplainMode::Simple => vec![physical()],
            ExplainMode::Formatted => vec![("Physical Plan", physical::formatted(self))],
            ExplainMode::Cost => vec![("Optimized Logical Plan", logical::tree(self.optimized, true)), physical()],
            ExplainMode::Extended => vec![
                ("Parsed Logical Plan", format!("{}\n", self.parsed)),
                (
                    "Analyzed Logical Plan",
                    format!("{}\n{}", logical::output(self.analyzed), logical::tree(self.analyzed, false)),
                ),
                ("Optimized Logical Plan", logical::tree(self.optimized, false)),
                physical(),
            ],
        };
        sections.extend(physical::join_orders(self).map(|text| ("Join Order", text)));
        sections.extend(self.execution_time.map(|time| {
            ("Time", format!("Planning: {}\nExecution: {}\n", milliseconds(self.planning_time), milliseconds(time)))
        }));
        sections
            .iter()
            .map(|(title, text)| format!("== {title} ==\n{text}"))
            .collect::<Vec<_>>()
            .join("\n")
            .trim_end()
            .to_owned()
    }
}

fn milliseconds(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1000.0)
}

/// Draws a tree as Spark does.
fn draw<T>(root: &T, children: fn(&T) -> &[T], line: &mut dyn FnMut(&T) -> String) -> String {
    fn below<T>(
        node: &T,
        indent: &str,
        children: fn(&T) -> &[T],
        line: &mut dyn FnMut(&T) -> String,
        text: &mut String,
    ) {
        text.push_str(&line(node).replace(['\n', '\r'], " "));
        text.push('\n');
        for (position, child) in children(node).iter().enumerate() {
            let (branch, stem) = if position + 1 == children(node).len() { ("+- ", "   ") } else { (":- ", ":  ") };
            text.extend([indent, branch]);
            below(child, &format!("{indent}{stem}"), children, line, text);
        }
    }
    let mut text = String::new();
    below(root, "", children, line, &mut text);
    text
}
