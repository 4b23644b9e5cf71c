//! Places checkpoints in a physical plan, and works out when each calls for another plan.
//!
//! Planning again takes about as long for each join as `costql.adaptive.minRows` rows take to pass
//! one. So a count must be both far from its estimate and of consequence: the joins above it must
//! have at least that many rows at stake for each join of the query.

use crate::base::settings::{self, Settings};
use crate::optimizer::cost::CostModel;
use crate::plan::physical::{
    Operator, PhysicalJoin, PhysicalPlan, PhysicalQuery, RuntimeFilterId, SharingReason,
};
use crate::plan::{Checkpoint, JoinKind, Side, Strategy, Thinning, ValidityRange};

/// A count is far from its estimate if they differ by this factor. It is arbitrary.
const SURPRISE_FACTOR: f64 = 8.0;
/// A build side is given up when it has this many times the rows of its probe side, or of its own
/// estimate if that already filled its memory.
const OVERFLOW_FACTOR: f64 = 2.0;
/// A build side that fits in memory is finished if it has fewer than this many times
/// `costql.adaptive.minRows`. Its rows are then known, and its work is not lost.
const MIN_ABANDONED_BUILD: f64 = 10.0;

struct Placer<'a> {
    query: &'a PhysicalQuery,
    min_rows: f64,
    /// The rows that must be at stake for the query to be planned again.
    min_stake: f64,
    /// The bytes that one hash table may hold.
    hash_bytes: f64,
    checkpoints: Vec<Checkpoint>,
}

/// What lies between a node and the root of its plan.
#[derive(Clone, Default)]
struct Above {
    /// The estimated output of the joins that its rows pass before any other work is done on them.
    joined_rows: f64,
    /// The run-time filters that those and higher joins fill.
    filters: Vec<RuntimeFilterId>,
    /// Those among them that reach it through a union or an outer join.
    filters_in_step: Vec<RuntimeFilterId>,
}

/// The checkpoints of a query: on the inputs that joins hold, on shared results and on subqueries.
pub fn place_checkpoints(query: &PhysicalQuery, settings: &Settings) -> Vec<Checkpoint> {
    let is_join = |plan: &&PhysicalPlan| matches!(plan.operator, Operator::Join(_));
    let min_rows = settings.number(settings::ADAPTIVE_MIN_ROWS);
    let mut placer = Placer {
        query,
        min_rows,
        min_stake: min_rows * query.nodes().filter(is_join).count() as f64,
        hash_bytes: CostModel::new(settings).hash_bytes,
        checkpoints: Vec::new(),
    };
    for (_, subquery) in &query.subqueries {
        placer.add(subquery, None, Thinning::Whole, false);
    }
    for root in query.roots() {
        placer.visit(root, Above::default());
    }
    placer.checkpoints
}

impl Placer<'_> {
    fn visit(&mut self, plan: &PhysicalPlan, mut above: Above) {
        match &plan.operator {
            Operator::Join(join) => return self.visit_join(plan, join, above),
            Operator::SharedResult(shared) => {
                let is_required = shared.reason == SharingReason::Required;
                if let Some(source) = plan.inputs.first() {
                    self.add(source, None, Thinning::Whole, is_required);
                }
                above = Above::default();
            }
            Operator::Union => above.filters_in_step = above.filters.clone(),
            Operator::Aggregate(_) | Operator::Limit { .. } => above.joined_rows = 0.0,
            _ => {}
        }
        for input in &plan.inputs {
            self.visit(input, above.clone());
        }
    }

    fn visit_join(&mut self, plan: &PhysicalPlan, join: &PhysicalJoin, mut above: Above) {
        above.joined_rows += rows_of(plan);
        if !matches!(join.logical.kind, JoinKind::Inner | JoinKind::Semi) {
            above.filters_in_step = above.filters.clone();
        }
        above.filters.extend(&join.runtime_filters);

        for side in Side::BOTH {
            // A sort-merge join holds both its sides.
            if join.strategy.build_side() != Some(side.other()) {
                let held = logical_input(&plan.inputs[side.index()]);
                let other_rows = rows_of(&plan.inputs[side.other().index()]);
                let thinning = thinning_of(held, &above);
                let mut range = self.range(held, join, other_rows, above.joined_rows);
                // Its estimate is that of all its rows.
                if thinning != Thinning::Whole {
                    range.min_rows = 0.0;
                }
                self.add(held, Some(range), thinning, false);
            }
            self.visit(&plan.inputs[side.index()], above.clone());
        }
    }

    fn range(
        &self,
        held: &PhysicalPlan,
        join: &PhysicalJoin,
        other_rows: f64,
        joined_rows: f64,
    ) -> ValidityRange {
        let estimated_rows = rows_of(held);
        let amplification = 1.0 + joined_rows / estimated_rows;
        let max_rows = (SURPRISE_FACTOR * estimated_rows).max(self.min_stake / amplification);

        // Fewer rows call for a cheaper strategy, or for a run-time filter. A join that has one
        // already gains all that there is to gain.
        let rows_at_stake = estimated_rows + other_rows + joined_rows;
        let can_improve = !matches!(join.strategy, Strategy::BroadcastHash(_))
            || matches!(join.logical.kind, JoinKind::Inner | JoinKind::Semi);
        let gains_by_fewer_rows =
            can_improve && join.runtime_filters.is_empty() && rows_at_stake >= self.min_stake;
        let min_rows = if gains_by_fewer_rows {
            estimated_rows / SURPRISE_FACTOR
        } else {
            0.0
        };
        ValidityRange {
            estimated_rows,
            min_rows,
            max_rows,
            stop_rows: self.stop_rows(held, join, other_rows, max_rows),
            rows_at_stake,
            amplification,
        }
    }

    /// The count at which a build side is given up: when it threatens the memory limit, or when the
    /// other side would be much the cheaper to build.
    fn stop_rows(
        &self,
        held: &PhysicalPlan,
        join: &PhysicalJoin,
        other_rows: f64,
        max_rows: f64,
    ) -> f64 {
        let is_fixed = join.logical.is_hinted() || join.logical.kind == JoinKind::NullAwareAnti;
        if is_fixed || join.strategy == Strategy::SortMerge {
            return f64::INFINITY;
        }
        let estimated_rows = rows_of(held);
        let row_bytes = held.estimate.map_or(1.0, |estimate| estimate.bytes) / estimated_rows;
        let too_large = (self.hash_bytes / row_bytes).max(OVERFLOW_FACTOR * estimated_rows);
        if has_done_its_work(held) {
            return too_large;
        }
        let too_slow = max_rows
            .max(OVERFLOW_FACTOR * other_rows)
            .max(MIN_ABANDONED_BUILD * self.min_rows);
        too_large.min(too_slow)
    }

    fn add(
        &mut self,
        plan: &PhysicalPlan,
        range: Option<ValidityRange>,
        thinning: Thinning,
        is_required: bool,
    ) {
        if let Some(subplan) = plan.origin
            && !self.is_at_hand(plan)
        {
            self.checkpoints.push(Checkpoint {
                node: plan.id,
                subplan,
                partitions: plan.distribution.partitions_per_task,
                range,
                thinning,
                is_required,
            });
        }
    }

    /// Whether `plan` only reads literal rows, such as a result that has been kept already.
    fn is_at_hand(&self, plan: &PhysicalPlan) -> bool {
        match &plan.operator {
            Operator::Values { .. } => true,
            Operator::SharedResult(shared) => {
                let source = self.query.result_source(shared.number);
                source.is_some_and(|source| self.is_at_hand(source))
            }
            Operator::Project { is_implicit, .. } => *is_implicit && self.is_at_hand(plan.input()),
            _ => false,
        }
    }
}

/// The node that gives a join's input, below the exchange and the sort that the join has added.
fn logical_input(input: &PhysicalPlan) -> &PhysicalPlan {
    match (input.origin, &input.inputs[..]) {
        (None, [below]) => logical_input(below),
        _ => input,
    }
}

fn thinning_of(plan: &PhysicalPlan, above: &Above) -> Thinning {
    let mut thinning = Thinning::Whole;
    for node in plan.nodes() {
        let Operator::Scan(scan) = &node.operator else {
            continue;
        };
        for (filter, _) in &scan.runtime_filters {
            if above.filters_in_step.contains(filter) {
                return Thinning::ThinnedInStep;
            }
            if above.filters.contains(filter) {
                thinning = Thinning::Thinned;
            }
        }
    }
    thinning
}

/// Whether most of the work of `plan` comes before its first row, and would be lost by stopping it.
fn has_done_its_work(plan: &PhysicalPlan) -> bool {
    match &plan.operator {
        Operator::Aggregate(_) | Operator::Sort(_) | Operator::SharedResult(_) => true,
        Operator::Window(_) => true,
        Operator::Join(join) => has_done_its_work(&plan.inputs[join.first_side().other().index()]),
        _ => plan.inputs.iter().any(has_done_its_work),
    }
}

/// The estimated rows of a node, and at least 1.
fn rows_of(plan: &PhysicalPlan) -> f64 {
    let rows = plan.estimate.and_then(|estimate| estimate.rows);
    rows.unwrap_or(1.0).max(1.0)
}
