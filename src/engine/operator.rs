//! The tree that EXPLAIN draws. Each node is made along with the DataFusion operator that it names.

use std::time::Duration;

use datafusion::physical_plan::metrics::Count;

use super::Exec;
use crate::plan::Estimate;

pub struct Operator {
    /// Spark's name.
    pub name: &'static str,
    /// What follows the name on its line of a plan.
    pub arguments: String,
    /// What FORMATTED puts beside the name in the tree.
    pub label: String,
    /// What FORMATTED and JSON list.
    pub details: Vec<(&'static str, String)>,
    pub table: Option<String>,
    pub estimate: Option<Estimate>,
    pub children: Vec<Operator>,
    /// A Parquet scan's row groups: all that it came to, and those that it skipped.
    pub row_groups: Option<(Count, Count)>,
    /// Nothing for an operator that only passes on what its children count.
    pub(super) exec: Option<Exec>,
}

impl Operator {
    pub(super) fn new(
        name: &'static str,
        arguments: String,
        exec: &Exec,
        estimate: Option<Estimate>,
        children: Vec<Operator>,
    ) -> Self {
        Self {
            name,
            arguments,
            label: String::new(),
            details: Vec::new(),
            table: None,
            estimate,
            children,
            row_groups: None,
            exec: Some(exec.clone()),
        }
    }

    /// The rows that it has output so far.
    pub fn actual_rows(&self) -> usize {
        match &self.exec {
            Some(exec) => exec.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0),
            None => self.children.iter().map(Operator::actual_rows).sum(),
        }
    }

    /// Summed over its partitions, without its children's.
    pub fn time(&self) -> Duration {
        let Some(metrics) = self.exec.as_ref().and_then(|exec| exec.metrics()) else { return Duration::ZERO };
        // An exchange keeps the time of its hashing apart.
        let hashing = metrics.sum_by_name("repartition_time").map_or(0, |time| time.as_usize());
        Duration::from_nanos((metrics.elapsed_compute().unwrap_or(0) + hashing) as u64)
    }
}
