//! Chooses how outer joins are nested. `nesting/` says which nestings are legal.
//!
//! The nest's inputs are planned once. Each nesting that is tried is then planned as if the query
//! were written so, with a search in each of its regions. The cheapest so far is varied next.
//!
//! That compares the samples anew for each join of each nesting, which takes too long in a large
//! nest. There the nestings are tried on the inputs' summaries alone. Only the winner is then planned
//! on the samples, where it must beat the written nesting again.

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
use crate::plan::lookup::Lookup;
use crate::plan::reasons::OrderCosts;
use crate::plan::{NestingSearch, Plan};

/// Another nesting must cost at most this share of the written one. Each is estimated by itself,
/// so a smaller difference may be noise. It is arbitrary.
const MAX_COST_SHARE: f64 = 0.9;
/// The number of other nestings that are tried for the cheapest nest, and for the dearest.
const MIN_TRIED: usize = 4;
const MAX_TRIED: usize = 12;
/// Between those, one more is tried for each this many nanoseconds that the written plan spends on
/// a join. Planning a join again can take 20 ms where its samples must be compared anew.
const COST_PER_TRY: f64 = 5e7;
/// The nestings are all tried on the samples if there are at most this many inputs, or at most this
/// many rows in their samples together. Both are arbitrary.
const MAX_SAMPLED_INPUTS: usize = 4;
const MAX_SAMPLED_ROWS: usize = 10_000;

/// The profiles of the planned inputs of the nest whose nestings are being tried.
pub(super) type NestInputs = HashMap<Signature, Rc<Profile>>;

/// A nesting that has been planned.
struct Tried {
    nesting: Nesting,
    planned: Planned,
    cost: f64,
}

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
        let Some(start) = start else {
            return best;
        };
        let written_cost = self.nest_cost(&best.plan);
        let mut costs = OrderCosts {
            chosen: written_cost,
            written: written_cost,
        };

        let tries = affordable_tries(written_cost, tables);
        let profiles = self.nest_inputs.iter().flat_map(HashMap::values);
        let sampled_rows: usize = profiles.map(|profile| profile.sample_size).sum();
        let (rival, tried) = if tables <= MAX_SAMPLED_INPUTS || sampled_rows <= MAX_SAMPLED_ROWS {
            self.cheapest_rival(start, written_cost, tries)
        } else {
            self.cheapest_rival_by_summaries(start, tries)
        };
        if let Some(rival) = rival.filter(|rival| rival.cost < MAX_COST_SHARE * written_cost) {
            best = rival.planned;
            costs.chosen = rival.cost;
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

    /// The cheapest of up to `tries` other nestings, if it beats `start`, and how many were tried.
    fn cheapest_rival(
        &mut self,
        start: Nesting,
        start_cost: f64,
        tries: usize,
    ) -> (Option<Tried>, usize) {
        let mut seen = HashSet::from([start.borders()]);
        let mut pending = vec![(start, start_cost)];
        let mut best: Option<Tried> = None;
        let mut tried = 0;
        while tried < tries
            && let Some(cheapest) = pending
                .iter()
                .position_min_by(|(_, a), (_, b)| a.total_cmp(b))
        {
            let (varied, _) = pending.remove(cheapest);
            let neighbours = varied.neighbours(None).into_iter();
            let unseen = neighbours.filter(|nesting| seen.insert(nesting.borders()));
            for nesting in unseen.take(tries - tried) {
                tried += 1;
                let rival = self.try_nesting(nesting);
                pending.push((rival.nesting.clone(), rival.cost));
                if rival.cost < best.as_ref().map_or(start_cost, |best| best.cost) {
                    best = Some(rival);
                }
            }
        }
        (best, tried)
    }

    /// The same search on summaries. The rival that it gives is planned and costed on the samples.
    fn cheapest_rival_by_summaries(
        &mut self,
        start: Nesting,
        tries: usize,
    ) -> (Option<Tried>, usize) {
        let inputs = self.nest_inputs.iter().flatten();
        let summarized = inputs.map(|(input, profile)| (input.clone(), profile.summarized()));
        let summarized = summarized.collect();
        let sampled_inputs = self.nest_inputs.replace(summarized);
        // Eager aggregation must not find a profile that lacks its sample.
        let sampled_profiles = self.profiles.clone();

        let start = self.try_nesting(start);
        let (rival, tried) = self.cheapest_rival(start.nesting, start.cost, tries);

        self.nest_inputs = sampled_inputs;
        self.profiles = sampled_profiles;
        (rival.map(|rival| self.try_nesting(rival.nesting)), tried)
    }

    fn try_nesting(&mut self, nesting: Nesting) -> Tried {
        let planned = self.visit(nesting.to_plan());
        Tried {
            nesting,
            cost: self.nest_cost(&planned.plan),
            planned,
        }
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
        let own_cost = if keys.is_empty() && join.conditions.iter().any(Lookup::may_answer) {
            self.model.indexed_join_cost(sides, output)
        } else {
            self.model.join_cost(sides, output, !keys.is_empty())
        };
        own_cost + self.cost_of_joins(left, false) + self.cost_of_joins(right, false)
    }
}

fn affordable_tries(written_cost: f64, tables: usize) -> usize {
    let earned = written_cost / tables as f64 / COST_PER_TRY;
    MIN_TRIED.saturating_add(earned as usize).min(MAX_TRIED)
}

fn count_inputs(plan: &Plan) -> usize {
    if is_in_nest(plan) {
        plan.inputs.iter().map(count_inputs).sum()
    } else {
        1
    }
}
