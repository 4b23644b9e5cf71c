//! Plans a subplan of which an abandoned run has shown the cardinality.

use std::rc::Rc;

use super::{CostqlPlanner, Planned};
use crate::optimizer::estimate::Profile;
use crate::plan::{Node, ObservedRows, Plan, Source};

/// A build side that was halted is taken to have this many times the rows that had come. It is
/// arbitrary.
const UNSEEN_ROWS_FACTOR: f64 = 4.0;

impl CostqlPlanner<'_> {
    /// The count is that of the subplan as a whole, so no region reaches into it.
    pub(super) fn plan_observed(&mut self, plan: Plan, observed: ObservedRows) -> Planned {
        let Planned { plan, profile } = self.visit(plan);
        let profile = match observed {
            ObservedRows::Exactly(rows) => {
                Profile::clone(&profile).with_known_rows(rows, Source::Exact)
            }
            // The finished results within it have set the estimate right, so the count is dropped.
            ObservedRows::AtLeast(rows) if rows <= profile.rows() => {
                return Planned { plan, profile };
            }
            ObservedRows::AtLeast(rows) => {
                Profile::clone(&profile).with_rows(UNSEEN_ROWS_FACTOR * rows, Source::Guess)
            }
        };
        let mut planned = self.record(plan, Rc::new(profile));

        // Projections come and go, so the operator below them carries the count to the next plan.
        let estimate = planned.plan.estimate;
        let mut plan = &mut planned.plan;
        while let Node::Project(_) = plan.node {
            plan = &mut plan.inputs[0];
            plan.estimate = estimate;
        }
        plan.observed = Some(observed);
        planned
    }
}
