//! Joins the programs that a statement has run into the one plan that gave its rows.
//!
//! The last program reads the results of earlier ones as literal rows. Each of those is replaced by
//! the operators that computed it, with what was measured of them. Work that was abandoned is left
//! out.

use super::{Counters, Measurements};
use crate::plan::physical::{
    NodeId, Operator, PhysicalPlan, PhysicalQuery, RuntimeFilterId, ScanId,
};
use crate::plan::{ResultSource, Scan};

/// One program of a statement, which has ended or was abandoned.
pub struct Attempt {
    pub physical: PhysicalQuery,
    pub measurements: Measurements,
    /// Where each of its first shared results was computed.
    pub sources: Vec<ResultSource>,
}

struct Grafting<'a> {
    attempts: &'a [Attempt],
    scans: Vec<Scan>,
    /// The counters of the nodes so far, at the indexes of their new ids.
    counters: Vec<Counters>,
    /// The shared results so far, at the indexes of their new numbers.
    results: Vec<ResultSource>,
    /// The run-time filters that the kept results so far once filled.
    filled: Vec<RuntimeFilterId>,
}

/// The plan of the last of `attempts`, which must not be empty, with all that went into it.
pub fn combine_attempts(attempts: &[Attempt]) -> (PhysicalQuery, Measurements) {
    let last = attempts.len() - 1;
    let query = &attempts[last].physical;
    let mut grafting = Grafting {
        attempts,
        scans: Vec::new(),
        counters: Vec::new(),
        results: Vec::new(),
        filled: Vec::new(),
    };
    let mut subqueries = Vec::new();
    for (parameter, plan) in &query.subqueries {
        subqueries.push((parameter.clone(), grafting.copy(last, plan)));
    }
    let main = grafting.copy(last, &query.main);

    let mut has_dropped_rows = Vec::new();
    for attempt in attempts {
        let filters = (0..attempt.physical.runtime_filters).map(RuntimeFilterId);
        has_dropped_rows.extend(filters.map(|id| attempt.measurements.has_dropped_rows(id)));
    }
    let combined = PhysicalQuery {
        subqueries,
        main,
        scans: grafting.scans,
        runtime_filters: has_dropped_rows.len(),
        ..query.clone()
    };
    let measurements = Measurements::new(grafting.counters, has_dropped_rows);
    (combined, measurements)
}

impl Grafting<'_> {
    fn copy(&mut self, attempt: usize, plan: &PhysicalPlan) -> PhysicalPlan {
        let attempts = self.attempts;
        let Attempt {
            physical,
            measurements,
            ..
        } = &attempts[attempt];
        let filled_before = self.filled.len();
        let mut copy = plan.clone();
        copy.inputs = match &mut copy.operator {
            Operator::SharedResult(shared) => {
                let (number, source) = self.copy_result(attempt, shared.number);
                shared.number = number;
                source.into_iter().collect()
            }
            _ => {
                let inputs = plan.inputs.iter();
                inputs.map(|input| self.copy(attempt, input)).collect()
            }
        };

        match &mut copy.operator {
            Operator::Scan(scan) => {
                self.scans.push(physical.scan(scan.scan).clone());
                scan.scan = ScanId(self.scans.len() - 1);
                for (filter, _) in &mut scan.runtime_filters {
                    *filter = self.filter_id(attempt, *filter);
                }
            }
            Operator::FillRuntimeFilters(filters) => {
                for (filter, _) in filters {
                    *filter = self.filter_id(attempt, *filter);
                }
            }
            Operator::Join(join) => {
                for filter in &mut join.runtime_filters {
                    *filter = self.filter_id(attempt, *filter);
                }
                // It drops the rows that the filters of its kept inputs dropped earlier.
                join.runtime_filters.extend(&self.filled[filled_before..]);
            }
            _ => {}
        }
        copy.id = NodeId(self.counters.len());
        self.counters.push(measurements.node(plan.id));
        copy
    }

    /// The new number of a shared result and, for its first reader, the plan that computed it.
    fn copy_result(&mut self, attempt: usize, number: usize) -> (usize, Option<PhysicalPlan>) {
        let attempts = self.attempts;
        let Some(source) = source_of(attempts, attempt, number) else {
            return (number, None);
        };
        if let Some(known) = self.results.iter().position(|known| *known == source) {
            return (known, None);
        }
        let number = self.results.len();
        self.results.push(source);

        let mut computed = None;
        for plan in attempts[source.attempt].physical.nodes() {
            if plan.id == source.node {
                computed = Some(self.copy(source.attempt, plan));
            } else if let Operator::FillRuntimeFilters(filters) = &plan.operator
                && plan.input().id == source.node
            {
                for (filter, _) in filters {
                    self.filled.push(self.filter_id(source.attempt, *filter));
                }
            }
        }
        (number, computed)
    }

    /// The filters of all attempts are numbered through.
    fn filter_id(&self, attempt: usize, filter: RuntimeFilterId) -> RuntimeFilterId {
        let earlier = self.attempts[..attempt].iter();
        let first: usize = earlier
            .map(|earlier| earlier.physical.runtime_filters)
            .sum();
        RuntimeFilterId(first + filter.0)
    }
}

/// The node that computed the shared result to which an attempt gives this number.
fn source_of(attempts: &[Attempt], attempt: usize, number: usize) -> Option<ResultSource> {
    if let Some(source) = attempts[attempt].sources.get(number) {
        return Some(*source);
    }
    let node = attempts[attempt].physical.result_source(number)?.id;
    Some(ResultSource { attempt, node })
}
