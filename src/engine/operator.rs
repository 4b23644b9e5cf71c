//! The tree that EXPLAIN draws. Each node is made along with the DataFusion operator that it names.

use std::sync::Arc;
use std::time::Duration;

use datafusion::physical_plan::metrics::{Count, MetricValue};

use super::Exec;
use crate::expr::Column;
use crate::files::key_filter::KeyFilter;
use crate::plan::{Estimate, Join};

/// What an operator without inputs reads.
#[derive(PartialEq, Eq, Hash)]
pub struct Relation {
    pub name: String,
    /// A scan's identity.
    pub scan: Option<Column>,
}

pub struct Operator {
    /// Spark's name.
    pub name: &'static str,
    /// What follows the name on its line of a plan.
    pub arguments: String,
    /// The gist of those, for a comparison or a picture.
    pub brief: String,
    /// What FORMATTED puts beside the name in the tree.
    pub label: String,
    /// What FORMATTED and JSON list.
    pub details: Vec<(&'static str, String)>,
    pub table: Option<String>,
    pub relation: Option<Relation>,
    pub join: Option<Join>,
    /// A limit's.
    pub(super) fetch: Option<usize>,
    pub estimate: Option<Estimate>,
    pub children: Vec<Operator>,
    /// The rows of a scan that applies the filter above it, before it does.
    pub(super) rows: Option<Count>,
    /// A Parquet scan's row groups: all that it came to, and those that it skipped.
    pub row_groups: Option<(Count, Count)>,
    /// The run-time filters, of joins above it, that apply at or below it.
    pub(super) key_filters: Vec<Arc<KeyFilter>>,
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
            brief: arguments.clone(),
            arguments,
            relation: None,
            join: None,
            fetch: None,
            label: String::new(),
            details: Vec::new(),
            table: None,
            estimate,
            key_filters: children.iter().flat_map(|child| child.key_filters.iter().cloned()).collect(),
            children,
            rows: None,
            row_groups: None,
            exec: Some(exec.clone()),
        }
    }

    /// The rows that it has output so far.
    pub fn actual_rows(&self) -> usize {
        match (&self.rows, &self.exec) {
            (Some(rows), _) => rows.value(),
            (_, Some(exec)) => exec.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0),
            _ => self.children.iter().map(Operator::actual_rows).sum(),
        }
    }

    /// The most that it held, where the engine says. A sort that does not spill holds all its rows.
    pub fn memory(&self) -> usize {
        let is_sort = self.name == "Sort" && self.spilled() == 0;
        let held = |value: &MetricValue| {
            matches!(value, MetricValue::PeakMemoryUsage { .. })
                || (is_sort && matches!(value, MetricValue::OutputBytes(_)))
        };
        self.exec
            .iter()
            .filter_map(|exec| exec.metrics()?.sum(|metric| held(metric.value())))
            .map(|bytes| bytes.as_usize())
            .sum()
    }

    pub fn spilled(&self) -> usize {
        self.exec.iter().filter_map(|exec| exec.metrics()?.spilled_bytes()).sum()
    }

    /// Whether a join above it kept rows from reaching it.
    pub fn is_filtered_at_run_time(&self) -> bool {
        self.key_filters.iter().any(|filter| filter.dropped.value() > 0)
    }

    /// Why it may have left part of an input unread. `stop` is why its own output was.
    pub fn stops_reading(&self, input: usize, stop: Option<&'static str>) -> Option<&'static str> {
        let (built, child) = (self.join.as_ref().and_then(|join| join.strategy?.built()), &self.children[input]);
        let reads_all_first = matches!(self.name, "Sort" | "TakeOrderedAndProject" | "HashAggregate" | "Materialize")
            || built.is_some_and(|side| side as usize == input);
        match built {
            _ if self.fetch.is_some_and(|fetch| self.actual_rows() >= fetch) => Some("LIMIT"),
            _ if reads_all_first => stop.filter(|_| self.actual_rows() == 0 && child.actual_rows() == 0),
            Some(side) if self.children[side as usize].actual_rows() == 0 && child.actual_rows() == 0 => {
                stop.or(Some("an empty build side"))
            }
            None if self.join.is_some()
                && child.actual_rows() < child.children.iter().map(Operator::actual_rows).sum() =>
            {
                stop.or(Some("the end of the other side"))
            }
            _ => stop,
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
