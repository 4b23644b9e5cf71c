//! Finds the operators that gave only some of their rows, whose estimates cannot be judged.

use super::AnnotatedNode;
use crate::engine::Measurements;
use crate::plan::Side;
use crate::plan::physical::{Operator, PhysicalPlan, SortScope};

/// What can keep an operator from outputting all its rows.
#[derive(Clone, Copy)]
pub enum EarlyStop {
    Limit,
    EmptyBuildSide,
    /// A sort-merge join stops reading one side when the other has ended.
    EndOfOtherSide,
    RuntimeFilter,
}

impl EarlyStop {
    pub fn text(self) -> &'static str {
        match self {
            EarlyStop::Limit => "LIMIT",
            EarlyStop::EmptyBuildSide => "an empty build side",
            EarlyStop::EndOfOtherSide => "the end of the other side",
            EarlyStop::RuntimeFilter => "a run-time filter",
        }
    }
}

impl AnnotatedNode<'_> {
    /// Marks the nodes that fell short of their estimates for a known reason. `stop` is what may
    /// have stopped this node's reader.
    pub(super) fn mark_early_stops(
        &mut self,
        stop: Option<EarlyStop>,
        measurements: &Measurements,
    ) {
        for input in 0..self.children.len() {
            let input_stop = self.reason_to_stop_reading(input, stop);
            self.children[input].mark_early_stops(input_stop, measurements);
        }
        if self
            .estimated_total()
            .is_some_and(|estimate| self.output_rows() >= estimate)
        {
            return;
        }
        let mut filters = self.runtime_filters.iter();
        let is_filtered = filters.any(|filter| measurements.has_dropped_rows(*filter));
        self.cut_short_by = stop.or(is_filtered.then_some(EarlyStop::RuntimeFilter));
    }

    /// Why this node may have left a part of one `input` unread. `stop` is why its own output was.
    fn reason_to_stop_reading(&self, input: usize, stop: Option<EarlyStop>) -> Option<EarlyStop> {
        if let Operator::Limit { fetch, .. } | Operator::MergeSorted { fetch, .. } =
            self.plan.operator
            && fetch.is_some_and(|fetch| self.output_rows() >= fetch as f64)
        {
            return Some(EarlyStop::Limit);
        }

        let is_bounded = |plan: &&PhysicalPlan| matches!(&plan.operator, Operator::Scan(scan) if scan.top_rows.is_some());
        if let Operator::Sort(sort) = &self.plan.operator
            && matches!(sort.scope, SortScope::Top(_))
            && self.plan.nodes().iter().any(is_bounded)
        {
            return Some(EarlyStop::Limit);
        }

        let child = &self.children[input];
        if self.reads_to_the_end_first(input) {
            let never_started = self.output_rows() == 0.0 && child.output_rows() == 0.0;
            return stop.filter(|_| never_started);
        }

        let Some(join) = self.join() else {
            return stop;
        };
        let join_stop = match join.strategy.build_side() {
            Some(side) => {
                let is_build_side_empty = self.children[side.index()].output_rows() == 0.0;
                let is_skipped = is_build_side_empty && child.output_rows() == 0.0;
                is_skipped.then_some(EarlyStop::EmptyBuildSide)
            }
            None => {
                let has_unread_rows = child.output_rows() < child.input_rows();
                has_unread_rows.then_some(EarlyStop::EndOfOtherSide)
            }
        };
        stop.or(join_stop)
    }

    /// Whether it reads the whole of one `input` before it outputs a row.
    fn reads_to_the_end_first(&self, input: usize) -> bool {
        match &self.plan.operator {
            Operator::Sort(_) | Operator::Aggregate(_) | Operator::SharedResult(_) => true,
            Operator::Window(window) => !window.is_input_sorted,
            Operator::Join(join) => join.strategy.build_side().map(Side::index) == Some(input),
            _ => false,
        }
    }
}
