//! Starts a query adaptively: runs its pilots, watches its checkpoints, and changes its plan when
//! one of them is surprised. `optimizer/adaptive/mod.rs` explains the method.

use std::collections::HashSet;

use datafusion::arrow::array::RecordBatch;

use super::Command;
use super::learning::learn;
use crate::base::error::Result;
use crate::base::interrupt::{self, Interrupt};
use crate::base::progress::Progress;
use crate::base::settings::Settings;
use crate::cluster::Running;
use crate::engine::{
    Attempt, Batches, FinishedCheckpoint, HeldBytes, Measurements, Program, Surprise, Watch,
    combine_attempts,
};
use crate::optimizer::adaptive::{
    FinishedSubplan, Pilot, Remainder, can_adapt, choose_pilots, drop_contradicted_statistics,
    place_checkpoints, runs_alike,
};
use crate::optimizer::physical::{plan_physically, planned_copies};
use crate::optimizer::{plan_rewritten, review};
use crate::plan::identity::Identifier;
use crate::plan::physical::{Operator, PhysicalPlan, PhysicalQuery};
use crate::plan::{Adaptation, Cause, ObservedRows, Query, ResultSource, Thinning};

/// A running query is planned again at most this often, so that it ends however wrong its estimates
/// stay.
const MAX_REPLANNINGS: usize = 4;
/// The share of the memory limit that finished results may take while they are held for another
/// plan. They cannot spill.
const MEMORY_SHARE_OF_KEPT_RESULTS: f64 = 1.0 / 32.0;

/// What a statement has run and learned so far.
pub struct Adapter {
    settings: Settings,
    interrupt: Interrupt,
    /// Whether EXPLAIN will ask for the reasons of each plan.
    is_explained: bool,
    /// The programs that have ended or were abandoned.
    attempts: Vec<Attempt>,
    adaptations: Vec<Adaptation>,
    replannings: usize,
    /// The memory that is left for finished results.
    free_bytes: usize,
}

/// A query's remainder, with the plan by which it runs.
struct CurrentPlan {
    remainder: Remainder,
    physical: PhysicalQuery,
}

/// A query that has its final plan, and its first rows if it has any.
pub struct AdaptedQuery {
    pub batches: Batches,
    adapter: Adapter,
    plan: CurrentPlan,
    program: Program,
}

/// All that a query did, as one plan.
pub struct AdaptedRun {
    pub physical: PhysicalQuery,
    pub measurements: Measurements,
    pub adaptations: Vec<Adaptation>,
}

impl Command<'_> {
    /// Whether a bound query adapts as it runs. Workers are sent one plan, and keep to it.
    pub(super) fn adapts(&self, bound: &Query, settings: &Settings) -> bool {
        !self.has_workers() && can_adapt(bound, settings)
    }

    /// Starts a rewritten query. EXPLAIN ANALYZE has made its `first_plan` already.
    pub(super) fn start_adaptively(
        &mut self,
        mut rewritten: Query,
        first_plan: Option<&Query>,
        settings: &Settings,
    ) -> Result<AdaptedQuery> {
        let mut adapter = Adapter {
            settings: settings.clone(),
            interrupt: self.state.interrupt.clone(),
            is_explained: first_plan.is_some(),
            attempts: Vec::new(),
            adaptations: Vec::new(),
            replannings: 0,
            free_bytes: (settings.memory_limit() * MEMORY_SHARE_OF_KEPT_RESULTS) as usize,
        };
        self.attach_history(&mut rewritten, settings);
        let prepared = adapter.prepare(rewritten)?;
        let remainder = match first_plan {
            Some(query) if adapter.adaptations.is_empty() => Remainder::new(query.clone()),
            Some(_) => prepared.planned(settings, &mut Vec::new())?,
            None => prepared.planned(settings, &mut self.notices)?,
        };

        let mut plan = adapter.plan_physically(remainder)?;
        let (program, batches) = adapter.start(&mut plan)?;
        let history = self.resolver().history();
        for attempt in &adapter.attempts {
            learn(&history, &attempt.physical, &attempt.measurements);
        }
        Ok(AdaptedQuery {
            batches,
            adapter,
            plan,
            program,
        })
    }

    /// The rows of a query that nobody will explain.
    pub(super) fn stream_adapted(&self, query: AdaptedQuery) -> Running {
        let mut running = Running::from(query.batches);
        if let Some(learner) = self.learner(&query.plan.physical, &query.program) {
            running.at_end(|running| learner.learn(running));
        }
        running
    }

    /// The plan by which a query has run to its end, with what was measured of it.
    pub(super) fn finish_adapted(&self, query: AdaptedQuery) -> AdaptedRun {
        let mut attempts = query.adapter.attempts;
        let mut physical = query.plan.physical;
        let mut measurements = query.program.measurements();
        learn(&self.resolver().history(), &physical, &measurements);
        let sources = query.plan.remainder.sources();
        if !sources.is_empty() {
            attempts.push(Attempt {
                physical,
                measurements,
                sources,
            });
            (physical, measurements) = combine_attempts(&attempts);
        }
        AdaptedRun {
            physical,
            measurements,
            adaptations: query.adapter.adaptations,
        }
    }
}

/// Before the first plan.
impl Adapter {
    /// Learns what is cheap to learn of a rewritten query.
    fn prepare(&mut self, mut query: Query) -> Result<Remainder> {
        self.adaptations = drop_contradicted_statistics(&mut query);
        let pilots = choose_pilots(&query, &self.settings);
        if pilots.is_empty() {
            return Ok(Remainder::new(query));
        }
        // The history must know the pilots' results as the filters that they stand for.
        if query.history.is_some() {
            Identifier::identify(&mut query, &self.settings);
        }
        let whole = Remainder::new(query);

        // All start before any is read. One that fails is left in the query, which reports the
        // error if it gets that far.
        let started: Vec<_> = pilots
            .iter()
            .map(|pilot| self.start_pilot(pilot, &whole.query))
            .collect();
        let mut finished = Vec::new();
        for (pilot, started) in pilots.into_iter().zip(started) {
            if let Ok((physical, program, batches)) = started
                && let Some(batches) = self.hold(batches)
            {
                let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
                let estimate = physical.main.estimate.and_then(|estimate| estimate.rows);
                self.adaptations.push(Adaptation {
                    cause: Cause::Pilot,
                    tables: whole.tables_of(pilot.subplans[0]),
                    estimated_rows: estimate.unwrap_or(0.0),
                    actual_rows: rows as f64,
                    is_replanned: true,
                });
                finished.push(FinishedSubplan {
                    subplans: pilot.subplans,
                    source: self.source_in_next_attempt(&physical.main),
                    batches,
                    is_whole: true,
                });
                self.attempts.push(Attempt {
                    physical,
                    measurements: program.measurements(),
                    sources: Vec::new(),
                });
            }
            interrupt::checkpoint();
        }
        whole.without(&finished)
    }

    fn start_pilot(
        &self,
        pilot: &Pilot,
        whole: &Query,
    ) -> Result<(PhysicalQuery, Program, Batches)> {
        let query = Query {
            plan: pilot.plan.clone(),
            history: whole.history.clone(),
            ..Query::default()
        };
        let query = plan_rewritten(query, &self.settings, &mut Vec::new())?;
        let physical = plan_physically(&query, &self.settings, None)?;
        let program = Program::lower(&physical, &self.settings, None)?;
        let batches = program.start(&self.interrupt)?;
        Ok((physical, program, batches))
    }

    /// All of `batches`, unless they fail or there is no room for them.
    fn hold(&mut self, batches: Batches) -> Option<Vec<RecordBatch>> {
        let mut held = Vec::new();
        let mut bytes = HeldBytes::default();
        for batch in batches {
            let batch = batch.ok()?;
            bytes.add(&batch);
            if bytes.total > self.free_bytes {
                return None;
            }
            held.push(batch);
        }
        self.free_bytes -= bytes.total;
        Some(held)
    }

    fn source_in_next_attempt(&self, plan: &PhysicalPlan) -> ResultSource {
        ResultSource {
            attempt: self.attempts.len(),
            node: plan.id,
        }
    }
}

/// While a plan runs.
impl Adapter {
    fn plan_physically(&self, mut remainder: Remainder) -> Result<CurrentPlan> {
        if self.is_explained {
            review(&mut remainder.query, &self.settings);
        }
        let physical = plan_physically(&remainder.query, &self.settings, None)?;
        Ok(CurrentPlan {
            remainder,
            physical,
        })
    }

    /// Runs `plan` up to its first rows, and replaces it as often as that calls for.
    fn start(&mut self, plan: &mut CurrentPlan) -> Result<(Program, Batches)> {
        let interrupt = self.interrupt.clone();
        loop {
            let mut checkpoints = Vec::new();
            if self.replannings < MAX_REPLANNINGS {
                checkpoints = place_checkpoints(&plan.physical, &self.settings);
            }
            let watch = Watch::new(checkpoints, self.free_bytes);
            let program = Program::lower_watched(&plan.physical, &self.settings, &watch)?;

            let mut change = None;
            let batches = program.start_watched(watch, &interrupt, &mut |surprise, finished| {
                let measurements = program.measurements();
                let next_plan = self.reconsider(plan, &measurements, surprise, finished);
                change = next_plan.map(|next_plan| (next_plan, measurements));
                change.is_some()
            })?;
            if let Some(batches) = batches {
                return Ok((program, batches));
            }
            if let Some((next_plan, measurements)) = change {
                let abandoned = std::mem::replace(plan, next_plan);
                self.attempts.push(Attempt {
                    physical: abandoned.physical,
                    measurements,
                    sources: abandoned.remainder.sources(),
                });
                Progress::current().reset();
            }
        }
    }

    /// The plan to go on with after a surprise, if it is another than the one that is running.
    fn reconsider(
        &mut self,
        plan: &CurrentPlan,
        measurements: &Measurements,
        surprise: &Surprise,
        finished: Vec<FinishedCheckpoint>,
    ) -> Option<CurrentPlan> {
        if self.replannings == MAX_REPLANNINGS || plan.remainder.has_pending_recheck() {
            return None;
        }
        let range = surprise.checkpoint.range?;
        let rows = surprise.rows as f64;
        let kept = keepable(finished)?;
        let lost_rows = rows_scanned_outside(&kept, &plan.physical, measurements);
        if surprise.is_finished && lost_rows > range.stake(rows) {
            return None;
        }

        self.replannings += 1;
        let kept_bytes: usize = kept.iter().map(|finished| finished.bytes).sum();
        // The running plan is still right, so a failure to make another is no failure of the query.
        let next_plan = self.replan(plan, surprise, kept).ok()?;
        if next_plan.is_some() {
            self.free_bytes -= kept_bytes;
        }
        self.adaptations.push(Adaptation {
            cause: if surprise.is_finished {
                Cause::Finished
            } else {
                Cause::Overflowed
            },
            tables: plan.remainder.tables_of(surprise.checkpoint.subplan),
            estimated_rows: range.estimated_rows,
            actual_rows: rows,
            is_replanned: next_plan.is_some(),
        });
        next_plan
    }

    fn replan(
        &self,
        plan: &CurrentPlan,
        surprise: &Surprise,
        kept: Vec<FinishedCheckpoint>,
    ) -> Result<Option<CurrentPlan>> {
        let copies = planned_copies(&plan.remainder.query, &self.settings);
        let mut finished = Vec::new();
        for FinishedCheckpoint {
            checkpoint,
            batches,
            ..
        } in kept
        {
            finished.extend(batches.map(|batches| FinishedSubplan {
                subplans: copies.of(checkpoint.subplan),
                source: ResultSource {
                    attempt: self.attempts.len(),
                    node: checkpoint.node,
                },
                batches,
                is_whole: checkpoint.thinning == Thinning::Whole,
            }));
        }

        // The count matters only if the rows themselves are not kept.
        let rows = surprise.rows as f64;
        let observed = match (surprise.is_finished, surprise.checkpoint.thinning) {
            (true, Thinning::Whole) => ObservedRows::Exactly(rows),
            _ => ObservedRows::AtLeast(rows),
        };
        let mut remainder = plan.remainder.clone();
        remainder.observe(&copies.of(surprise.checkpoint.subplan), observed);
        let remainder = remainder.without(&finished)?;

        let as_running = plan_physically(&remainder.query, &self.settings, None)?;
        let replanned =
            self.plan_physically(remainder.planned(&self.settings, &mut Vec::new())?)?;
        Ok((!runs_alike(&as_running, &replanned.physical)).then_some(replanned))
    }
}

/// The finished results that another plan may read. It is `None` if there can be no other plan, since
/// it would compute again what must be computed once.
fn keepable(mut finished: Vec<FinishedCheckpoint>) -> Option<Vec<FinishedCheckpoint>> {
    let is_lost = |result: &FinishedCheckpoint| {
        result.batches.is_none() || result.checkpoint.thinning == Thinning::ThinnedInStep
    };
    let mut required = finished.iter().filter(|one| one.checkpoint.is_required);
    if required.any(is_lost) {
        return None;
    }
    // A thinned result is right only beside the build sides that thinned it. One that is computed
    // again may have other keys, if it has a LIMIT or draws random values.
    if finished.iter().any(is_lost) {
        finished.retain(|result| !is_lost(result) && result.checkpoint.thinning == Thinning::Whole);
    }
    Some(finished)
}

/// The rows that have been scanned for anything but the `kept` results. Another plan would have to
/// scan them again.
fn rows_scanned_outside(
    kept: &[FinishedCheckpoint],
    query: &PhysicalQuery,
    measurements: &Measurements,
) -> f64 {
    let roots: HashSet<_> = kept.iter().map(|result| result.checkpoint.node).collect();
    let mut rows = 0;
    let mut pending: Vec<_> = query.roots().collect();
    while let Some(plan) = pending.pop() {
        if roots.contains(&plan.id) {
            continue;
        }
        if let Operator::Scan(_) | Operator::Range { .. } = plan.operator {
            rows += measurements.node(plan.id).rows.unwrap_or(0);
        }
        pending.extend(&plan.inputs);
    }
    rows as f64
}
