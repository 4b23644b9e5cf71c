//! costql's planner, as `spark/` is Spark's.
//!
//! It estimates a plan from the bottom up. On the way it orders each region of joins
//! (`regions.rs`), chooses how outer joins are nested (`nests.rs`), and moves aggregates below
//! joins and expansions where that pays. Last, it sizes every operator and chooses the joins'
//! strategies.

mod copies;
mod early_values;
mod fans;
mod indexes;
mod leaf_order;
pub mod nesting;
mod nests;
mod observed;
mod recall;
mod regions;
mod running;
mod shortcuts;

use std::collections::HashMap;
use std::mem;
use std::rc::Rc;
use std::slice;

use super::cost::CostModel;
use super::eager::{EagerAggregation, PartialAggregate};
use super::estimate::{
    Detail, Profile, ROW_OVERHEAD, SubqueryTracer, profile_in_detail, profile_of, round_profile,
};
use super::region::{Reach, Region};
use super::rollup::{Pregrouped, pregrouped};
use super::spark::avoid_cross_products;
use crate::base::settings::{self, Settings};
use crate::expr::{Column, Parameter};
use crate::optimizer::rewrite::{guards, prune_columns};
use crate::plan::{Estimate, Node, Plan, Source, Spread};
pub use copies::PlannedCopies;
use nests::NestInputs;
pub use recall::Recall;

/// When grouping sets are computed from the groups of all their keys, each of those groups is
/// taken to cost as much as this many rows. It is arbitrary.
const GROUP_COST_IN_ROWS: f64 = 1.2;

/// The estimate of an operator that has neither an estimate nor an input.
const ONE_ROW: Estimate = Estimate {
    rows: Some(1.0),
    bytes: 1.0,
    spread: Spread::NONE,
    source: Source::Exact,
};

/// A planned subplan, and what is known of its output.
pub struct Planned {
    pub plan: Plan,
    pub profile: Rc<Profile>,
}

/// Identifies a subplan by its columns and its cardinality. Two that agree in both are as good as
/// the same.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Signature {
    columns: Vec<Column>,
    row_bits: Option<u64>,
}

impl Signature {
    fn new(plan: &Plan) -> Signature {
        let rows = plan.estimate.and_then(|estimate| estimate.rows);
        Signature {
            columns: plan.columns.clone(),
            row_bits: rows.map(f64::to_bits),
        }
    }
}

struct CostqlPlanner<'a> {
    settings: &'a Settings,
    /// The profiles of the query's shared plans.
    shared_profiles: &'a [Rc<Profile>],
    /// The history, unless it is switched off.
    recall: Option<&'a Recall>,
    copies: &'a mut PlannedCopies,
    model: CostModel,
    /// The mean size in bytes of each column that has been met.
    widths: HashMap<Column, f64>,
    /// The profiles of the subplans so far, for eager aggregation to count groups in.
    profiles: HashMap<Signature, Rc<Profile>>,
    /// The profile and the columns of each loop's anchor, by the loop's number.
    anchors: HashMap<usize, (Rc<Profile>, Vec<Column>)>,
    /// The aggregate that reads the region which is planned next.
    aggregate_above: Option<PartialAggregate>,
    /// It is set while the nestings of some outer joins are being tried.
    nest_inputs: Option<NestInputs>,
}

/// What a plan is to its query.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    Shared,
    /// It computes this parameter, which is given its expected value.
    Subquery(&'a Parameter),
    Main,
}

/// Orders the joins of a plan, estimates its operators and chooses the joins' strategies.
pub fn plan(
    mut plan: Plan,
    role: Role,
    shared_profiles: &[Rc<Profile>],
    recall: Option<&Recall>,
    copies: &mut PlannedCopies,
    settings: &Settings,
    notices: &mut Vec<String>,
) -> Planned {
    let mut planner = CostqlPlanner {
        settings,
        shared_profiles,
        recall,
        copies,
        model: CostModel::new(settings),
        widths: HashMap::new(),
        profiles: HashMap::new(),
        anchors: HashMap::new(),
        aggregate_above: None,
        nest_inputs: None,
    };
    if !settings.is_on(settings::JOIN_REORDER) {
        plan = prune_columns(avoid_cross_products(plan));
    }

    let detail = match role {
        Role::Main => Detail::Size,
        Role::Shared | Role::Subquery(_) => Detail::Sample,
    };
    let Planned { plan, profile } = planner.visit_in_detail(plan, detail);
    if let Role::Subquery(parameter) = role {
        let tracer = SubqueryTracer {
            profile_of: &|plan| planner.profiles.get(&Signature::new(plan)).cloned(),
        };
        parameter.expected.get_or_init(|| tracer.expectation(&plan));
    }
    let mut plan = running::use_running_totals(plan);
    early_values::compute_values_early(&mut plan);
    let mut plan = prune_columns(guards::finalize(plan));
    if let Some(recall) = recall {
        recall.label(&mut plan);
    }
    planner.assign_sizes(&mut plan);
    super::choose_strategies(
        &mut plan,
        &mut |join| planner.model.choose_strategy(join),
        notices,
    );
    planner.choose_indexes(&mut plan);
    Planned { plan, profile }
}

impl CostqlPlanner<'_> {
    /// Plans a subplan by its estimates. Its inputs go through `visit`, which asks the history.
    fn plan_subplan(&mut self, plan: Plan, detail: Detail) -> Planned {
        let plan = match self.plan_nest(plan) {
            Ok(planned) => return planned,
            Err(plan) => plan,
        };
        let plan = match Region::extract(plan, Reach::Everything) {
            Ok(region) => return self.plan_region(region),
            Err(plan) => plan,
        };
        if let Node::Shared(read) = &plan.node {
            let profile = profile_of(&plan, slice::from_ref(&self.shared_profiles[read.number]));
            return self.record(plan, Rc::new(profile));
        }
        if let Node::Loop(recursion) = &plan.node {
            return self.plan_loop(recursion.number, plan);
        }
        if let Node::LoopRead(read) = &plan.node
            && let Some((anchor, anchor_columns)) = self.anchors.get(&read.number)
        {
            let profile = round_profile(read, &plan.columns, anchor, anchor_columns);
            return self.record(plan, Rc::new(profile));
        }
        // ROLLUP, CUBE and grouping sets may have a second form to choose from.
        if let Some(pregrouped) = pregrouped(&plan) {
            return self.plan_grouping_sets(plan, pregrouped, detail);
        }
        if let Some(branches) = fans::branches_of(&plan) {
            return self.plan_fans(plan, &branches, detail);
        }
        let Planned { plan, profile } = self.plan_operator(plan, detail);
        Planned {
            plan: self.aggregate_eagerly(plan),
            profile,
        }
    }

    /// Plans the inputs of an operator, and estimates it.
    fn plan_operator(&mut self, mut plan: Plan, detail: Detail) -> Planned {
        if let Some(aggregate) = PartialAggregate::on_region_under(&plan) {
            self.aggregate_above = Some(aggregate);
        }
        // These operators' sizes follow from their inputs' sizes alone.
        let input_detail = match plan.node {
            Node::Project(_) | Node::Sort { .. } | Node::Limit { .. } | Node::Union => detail,
            _ if regroups_distinct_rows(&plan) => detail,
            _ => Detail::Sample,
        };
        let inputs = mem::take(&mut plan.inputs)
            .into_iter()
            .map(|input| self.visit_in_detail(input, input_detail))
            .collect();
        self.attach_in_detail(plan, inputs, detail)
    }

    /// Plans the anchor of a loop first, since the step is planned for rows like the anchor's.
    fn plan_loop(&mut self, number: usize, mut plan: Plan) -> Planned {
        let anchor = self.visit(plan.inputs.remove(0));
        let known = (anchor.profile.clone(), anchor.plan.columns.clone());
        self.anchors.insert(number, known);
        let step = self.visit(plan.inputs.remove(0));
        self.attach_inputs(plan, vec![anchor, step])
    }

    fn attach_inputs(&mut self, operator: Plan, inputs: Vec<Planned>) -> Planned {
        self.attach_in_detail(operator, inputs, Detail::Sample)
    }

    /// Gives an operator its planned inputs, and estimates it.
    fn attach_in_detail(
        &mut self,
        mut operator: Plan,
        inputs: Vec<Planned>,
        detail: Detail,
    ) -> Planned {
        let mut profiles = Vec::new();
        for input in inputs {
            operator.inputs.push(input.plan);
            profiles.push(input.profile);
        }
        let profile = profile_in_detail(&operator, &profiles, detail);
        self.record(operator, Rc::new(profile))
    }

    /// Gives a plan the estimate of its profile, and remembers the profile.
    fn record(&mut self, mut plan: Plan, profile: Rc<Profile>) -> Planned {
        for column in &plan.columns {
            self.widths.insert(column.clone(), profile.width_of(column));
        }
        plan.estimate = Some(profile.estimate());
        self.profiles.insert(Signature::new(&plan), profile.clone());
        Planned { plan, profile }
    }

    fn aggregate_eagerly(&self, plan: Plan) -> Plan {
        let eager = EagerAggregation {
            model: &self.model,
            profile_of: &|plan| self.profiles.get(&Signature::new(plan)).cloned(),
            width_of: &|column| self.width(column),
        };
        // Weights would hide the form that running totals need, and those save more.
        if running::can_use_running_totals(&plan) {
            eager.group_plainly(plan)
        } else {
            eager.apply(plan)
        }
    }

    /// Plans an aggregate over an expansion, which copies each row once for each grouping set. The
    /// *pregrouped* form first groups the rows by the keys of all the sets, and copies only those
    /// groups (see `rollup.rs`). It is chosen if it groups fewer rows than the written form.
    fn plan_grouping_sets(
        &mut self,
        mut aggregate: Plan,
        pregrouped: Pregrouped,
        detail: Detail,
    ) -> Planned {
        let mut expansion = aggregate.inputs.remove(0);
        let input = self.visit(expansion.inputs.remove(0));
        let input_profile = input.profile.clone();
        let mut groups = self.attach_inputs(pregrouped.groups, vec![input]);

        let sets = match &expansion.node {
            Node::Expand(projections) => projections.len() as f64,
            _ => 1.0,
        };
        let written_work = sets * input_profile.rows();
        let pregrouped_work =
            input_profile.rows() + GROUP_COST_IN_ROWS * sets * groups.profile.rows();

        if pregrouped_work < written_work {
            groups.plan = self.aggregate_eagerly(groups.plan);
            let expanded = self.attach_inputs(pregrouped.expansion, vec![groups]);
            self.attach_in_detail(pregrouped.totals, vec![expanded], detail)
        } else {
            // The input was put under `groups` to estimate them, and is taken back.
            let input = Planned {
                plan: groups.plan.inputs.remove(0),
                profile: input_profile,
            };
            let expanded = self.attach_inputs(expansion, vec![input]);
            self.attach_in_detail(aggregate, vec![expanded], detail)
        }
    }

    fn width(&self, column: &Column) -> f64 {
        self.widths
            .get(column)
            .copied()
            .unwrap_or(column.data_type.default_size() as f64)
    }

    /// Gives estimates their sizes in bytes, once it is known which columns each operator passes
    /// on. An operator that was added without an estimate takes its input's.
    fn assign_sizes(&self, plan: &mut Plan) {
        for input in &mut plan.inputs {
            self.assign_sizes(input);
        }
        let estimate = plan
            .estimate
            .or_else(|| plan.inputs.first()?.estimate)
            .unwrap_or(ONE_ROW);

        let value_bytes: f64 = plan.columns.iter().map(|column| self.width(column)).sum();
        let bytes = (estimate.rows.unwrap_or(0.0) * (ROW_OVERHEAD + value_bytes)).max(1.0);
        plan.estimate = Some(Estimate { bytes, ..estimate });
    }
}

/// Whether `plan` groups by some columns of a DISTINCT, whose counts are taken in that one's input.
fn regroups_distinct_rows(plan: &Plan) -> bool {
    let Node::Aggregate { keys, .. } = &plan.node else {
        return false;
    };
    let is_distinct =
        matches!(&plan.input().node, Node::Aggregate { calls, .. } if calls.is_empty());
    is_distinct && keys.iter().all(|key| key.as_column().is_some())
}
