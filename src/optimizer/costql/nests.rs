//! Chooses how outer joins are nested. `nesting/` says which nestings are legal.
//!
//! The nest's inputs are planned once. Each nesting that is tried is then planned as if the query
//! were written so, with a search in each of its regions. The cheapest so far is varied next.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use itertools::Itertools;

use super::nesting::{Nesting, is_in_nest};
use super::{CostqlPlanner, Planned, Signature};
use crate::base::settings;
use crate::optimizer::cost::Size;
use crate::optimizer::estimate::Profile;
use crate::optimizer::region::topmost_join;
use crate::optimizer::rewrite::{guards, prune_columns};
use crate::plan::reasons::OrderCosts;
use crate::plan::{NestingSearch, Plan};

/// Another nesting must cost at most this share of the written one. Each is estimated by itself,
/// so a smaller difference may be noise. It is arbitrary.
const MAX_COST_SHARE: f64 = 0.9;
/// The number of other nestings that are tried for the cheapest nest, and for the dearest.
const MIN_TRIED: usize = 4;
const MAX_TRIED: usize = 12;
/// Between those, one more is tried for each this many nanoseconds that the best plan spends on a
/// join. Planning a join again can take 20 ms where its samples must be compared anew.
const COST_PER_TRY: f64 = 5e7;

/// The profiles of the planned inputs of the nest whose nestings are being tried.
pub(super) type NestInputs = HashMap<Signature, Rc<Profile>>;

impl CostqlPlanner<'_> {
    /// Plans the nest at the top of `plan`, or hands the plan back if it has no other nesting.
    /// While nestings are being tried, it recognizes their inputs, which are planned already.
    #[expect(clippy::result_large_err, reason = "the plan is only handed back")]
    pub(super) fn plan_nest(&mut self, plan: Plan) -> Result<Planned, Plan> {
        if let Some(inputs) = &self.nest_inputs {
            return match inputs.get(&Signature::new(&plan)) {
                Some(profile) if plan.estimate.is_some() => Ok(Planned {
                    plan,
                    profile: profile.clone(),
                }),
                _ => Err(plan),
            };
        }
        let has_choice = self.settings.is_on(settings::JOIN_REORDER)
            && Nesting::of(&plan).is_some_and(|nesting| !nesting.neighbours(None).is_empty());
        if !has_choice {
            return Err(plan);
        }

        // Nestings are compared by their joins alone.
        self.aggregate_above = None;
        let mut inputs = NestInputs::new();
        let written = self.with_planned_inputs(plan, &mut inputs);
        self.nest_inputs = Some(inputs);
        let planned = self.cheapest_nesting(written);
        self.nest_inputs = None;
        Ok(planned)
    }

    fn with_planned_inputs(&mut self, plan: Plan, inputs: &mut NestInputs) -> Plan {
        if is_in_nest(&plan) {
            return plan.map_inputs(|input| self.with_planned_inputs(input, inputs));
        }
        let Planned { plan, profile } = self.visit(plan);
        inputs.insert(Signature::new(&plan), profile);
        plan
    }

    fn cheapest_nesting(&mut self, written: Plan) -> Planned {
        let tables = count_inputs(&written);
        let start = Nesting::of(&written);
        let mut best = self.visit(written);
        let written_cost = self.nest_cost(&best.plan);
        let mut costs = OrderCosts {
            chosen: written_cost,
            written: written_cost,
        };

        let mut seen: HashSet<_> = start.iter().map(Nesting::borders).collect();
        let mut pending = Vec::from_iter(start.map(|nesting| (nesting, written_cost)));
        let mut tried = 0;
        'search: while let Some(cheapest) = pending
            .iter()
            .position_min_by(|(_, a), (_, b)| a.total_cmp(b))
        {
            let (varied, _) = pending.remove(cheapest);
            for nesting in varied.neighbours(None) {
                if tried >= affordable_tries(costs.chosen, tables) {
                    break 'search;
                }
                if !seen.insert(nesting.borders()) {
                    continue;
                }
                tried += 1;
                let planned = self.visit(nesting.to_plan());
                let cost = self.nest_cost(&planned.plan);
                if cost < costs.chosen.min(MAX_COST_SHARE * written_cost) {
                    best = planned;
                    costs.chosen = cost;
                }
                pending.push((nesting, cost));
            }
        }

        if let Some(join) = topmost_join(&mut best.plan) {
            join.nesting = Some(Box::new(NestingSearch {
                tables,
                compared: tried + 1,
                costs,
            }));
        }
        best
    }

    /// The cost of a planned nest's joins, without that of its output, which all nestings share.
    fn nest_cost(&self, plan: &Plan) -> f64 {
        let mut sized = prune_columns(guards::finalize(plan.clone()));
        self.assign_sizes(&mut sized);
        self.cost_of_joins(&sized, true)
    }

    fn cost_of_joins(&self, plan: &Plan, is_output: bool) -> f64 {
        if !is_in_nest(plan) {
            return 0.0;
        }
        let (Some(join), [left, right]) = (plan.as_join(), &plan.inputs[..]) else {
            return self.cost_of_joins(plan.input(), is_output);
        };

        let nothing = Size::new(0.0, 0.0);
        let size = |plan: &Plan| plan.estimate.map_or(nothing, Size::from);
        let output = if is_output { nothing } else { size(plan) };
        let (keys, _) = join.split(&left.columns, &right.columns);
        let sides = [size(left), size(right)];
        let own_cost = self.model.join_cost(sides, output, !keys.is_empty());
        own_cost + self.cost_of_joins(left, false) + self.cost_of_joins(right, false)
    }
}

fn affordable_tries(best_cost: f64, tables: usize) -> usize {
    let earned = best_cost / tables as f64 / COST_PER_TRY;
    MIN_TRIED.saturating_add(earned as usize).min(MAX_TRIED)
}

fn count_inputs(plan: &Plan) -> usize {
    if is_in_nest(plan) {
        plan.inputs.iter().map(count_inputs).sum()
    } else {
        1
    }
}
