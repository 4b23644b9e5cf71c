//! Hands the history the rows that a query's operators have given.
//!
//! A count is that of its subplan only if two things hold. Every partition of the operator has run
//! to its end (`engine/tally.rs`). And no run-time filter of a join above it has dropped rows below
//! it. The join that fills a filter would have dropped those rows itself, so from there up the
//! counts are true again.

use std::sync::Arc;

use super::Command;
use crate::base::interrupt::Interrupt;
use crate::cluster::Running;
use crate::engine::{Instruments, Measurements, Program};
use crate::plan::physical::{Operator, PhysicalPlan, PhysicalQuery, RuntimeFilterId};
use crate::statistics::history::{Count, History, Subject};

/// Learns from one run of a program. It holds none of the program's operators, nor their memory.
pub struct Learner {
    history: Arc<History>,
    query: PhysicalQuery,
    instruments: Instruments,
    interrupt: Interrupt,
}

impl Command<'_> {
    /// The learner for `program`, which `query` was lowered to, if that counts anything.
    pub(super) fn learner(&self, query: &PhysicalQuery, program: &Program) -> Option<Learner> {
        let has_subjects = query.nodes().any(|plan| plan.subject.is_some());
        has_subjects.then(|| Learner {
            history: self.resolver().history(),
            query: query.clone(),
            instruments: program.tallies(),
            interrupt: self.state.interrupt.clone(),
        })
    }
}

impl Learner {
    /// Call it when the program has ended without an error.
    pub fn learn(self, running: &Running) {
        let mut measurements = self.instruments.read();
        let asked = running.measure_workers(&self.query, &mut measurements, &self.interrupt);
        // The answer is complete, so a worker that is lost by now costs only the counts.
        if asked.is_ok() {
            learn(&self.history, &self.query, &measurements);
        }
    }
}

/// Records the true counts among the `measurements` of a query that has ended without an error.
pub fn learn(history: &History, query: &PhysicalQuery, measurements: &Measurements) {
    let mut counts = Vec::new();
    for root in query.roots() {
        collect_counts(root, measurements, &mut counts);
    }
    if !counts.is_empty() {
        history.learn(counts);
    }
}

/// Adds the true counts of `plan` and of the nodes below it. Returns the filters that have thinned
/// its output.
fn collect_counts(
    plan: &PhysicalPlan,
    measurements: &Measurements,
    counts: &mut Vec<Count>,
) -> Vec<RuntimeFilterId> {
    // The step of a loop is counted over all its rounds.
    let inputs = match plan.operator {
        Operator::Loop(_) => &plan.inputs[..1],
        _ => &plan.inputs[..],
    };
    let mut thinned_by = Vec::new();
    for input in inputs {
        thinned_by.extend(collect_counts(input, measurements, counts));
    }
    match &plan.operator {
        Operator::Scan(scan) => {
            let filters = scan.runtime_filters.iter().map(|(filter, _)| *filter);
            thinned_by.extend(filters.filter(|filter| measurements.has_dropped_rows(*filter)));
        }
        Operator::Join(join) => thinned_by.retain(|filter| !join.runtime_filters.contains(filter)),
        _ => {}
    }

    let finished = measurements.node(plan.id).finished;
    if let Some(subject) = &plan.subject
        && thinned_by.is_empty()
        && finished.partitions == plan.distribution.partitions()
    {
        counts.push(Count {
            subject: Subject::clone(subject),
            rows: finished.rows as u64,
        });
    }
    thinned_by
}
