//! EXPLAIN: plans a query under one planner or two, and runs the plans if ANALYZE is asked for.

use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;

use super::assignment::Assignments;
use super::learning::learn;
use super::placement::PlacedQuery;
use super::writing::Purpose;
use super::{Command, Reply, Shape};
use crate::base::error::Result;
use crate::base::settings::{self, Settings};
use crate::engine::Program;
use crate::explain::{Adapted, Digest, Explanation, Report, Run, WriteSummary, render};
use crate::frontend::sql::{ComparedPlanner, Explain, ExplainMode, Explained, ast};
use crate::optimizer::adaptive::restore_first_estimates;
use crate::optimizer::physical::plan_physically;
use crate::optimizer::{review, rewritten};
use crate::plan::Query;

/// The first of two compared plans warms the caches for the second. That would decide between runs
/// shorter than this, so such a first plan is run again.
const SHORT_RUN: Duration = Duration::from_secs(1);

/// A plan that is explained, with its lowered form.
struct LoweredPlan<'a> {
    explanation: Explanation,
    program: Program,
    /// The query as it was bound.
    analyzed: &'a Query,
    /// A run fails on a row that these would refuse.
    assignments: Option<&'a Assignments<'a>>,
}

/// What EXPLAIN ANALYZE does with a query's rows.
#[derive(Clone, Copy, PartialEq)]
enum RowHandling {
    Discarded,
    /// They are digested, so that two plans' answers can be compared.
    Digested,
}

/// What an EXPLAIN asks for, whatever its statement.
#[derive(Clone, Copy)]
pub struct Request {
    mode: ExplainMode,
    analyze: bool,
    compared: Option<[ComparedPlanner; 2]>,
}

/// A bound query that is to be explained.
pub struct Subject<'a> {
    pub syntax: &'a ast::Query,
    pub analyzed: Query,
    pub binding_time: Duration,
    /// The write that would take its rows, if any.
    pub write: Option<WriteSummary>,
    /// What that write would do to each row.
    pub assignments: Option<&'a Assignments<'a>>,
}

impl Command<'_> {
    pub(super) fn explain(&mut self, explain: Explain) -> Result<Reply> {
        let Explain {
            mode,
            analyze,
            compared,
            subject,
        } = explain;
        let request = Request {
            mode,
            analyze,
            compared,
        };
        let reports = match subject {
            Explained::Query(query) => vec![self.report_on_query(request, &query)?],
            Explained::Insert(inserts) => {
                let inserts = self.with_defaults(inserts)?;
                self.report_on_inserts(request, &inserts)?
            }
            Explained::CreateTable(create) => vec![self.report_on_new_table(request, *create)?],
        };

        let shape = match mode {
            ExplainMode::Json => Shape::Json,
            ExplainMode::Html | ExplainMode::Mermaid => Shape::Text,
            _ => Shape::Plan,
        };
        Ok(Reply {
            has_plan: true,
            ..Reply::cell("plan", &render(&reports, mode), shape)?
        })
    }

    fn report_on_query(&mut self, request: Request, query: &ast::Query) -> Result<Report> {
        if request.analyze {
            self.prepare_statistics(query)?;
        }
        let started = Instant::now();
        let analyzed = self.bind_for(Purpose::Explain, query)?;
        let subject = Subject {
            syntax: query,
            analyzed,
            binding_time: started.elapsed(),
            write: None,
            assignments: None,
        };
        self.report(request, subject)
    }

    /// Plans a query under each planner that is asked for, and runs the plans if that is.
    pub(super) fn report(&mut self, request: Request, subject: Subject) -> Result<Report> {
        let mut all_settings = Vec::new();
        match request.compared {
            Some(planners) => {
                for planner in planners {
                    all_settings.push(self.settings_for_planner(planner)?);
                }
            }
            None => all_settings.push(self.settings().clone()),
        }
        let mut candidates = Vec::new();
        for settings in all_settings {
            candidates.push(self.plan_candidate(&subject, settings)?);
        }
        if request.analyze {
            self.run_candidates(&mut candidates)?;
        }

        let parsed = match request.mode {
            ExplainMode::Extended | ExplainMode::Html => subject.syntax.to_string(),
            _ => String::new(),
        };
        let plans = candidates
            .into_iter()
            .map(|candidate| candidate.explanation)
            .collect();
        Ok(Report {
            parsed,
            plans,
            analyzed: subject.analyzed,
            write: subject.write,
            settings: self.settings().clone(),
            database: self.state.database.clone(),
            width: self.state.terminal_width,
        })
    }

    /// The settings for a planner that EXPLAIN COMPARE names.
    fn settings_for_planner(&self, planner: ComparedPlanner) -> Result<Settings> {
        let mut settings = self.settings().clone();
        if planner == ComparedPlanner::Off {
            settings.set(settings::CBO_SHORTHAND, "off")?;
            return Ok(settings);
        }
        // With the CBO on already, reordering stays as the user has it.
        if !settings.is_on(settings::CBO) {
            settings.set(settings::CBO_SHORTHAND, "on")?;
        }
        let optimizer = match planner {
            ComparedPlanner::Spark => "spark",
            ComparedPlanner::Costql => "costql",
            ComparedPlanner::Off | ComparedPlanner::On => return Ok(settings),
        };
        settings.set(settings::OPTIMIZER.name, optimizer)?;
        Ok(settings)
    }

    fn plan_candidate<'a>(
        &mut self,
        subject: &'a Subject,
        settings: Settings,
    ) -> Result<LoweredPlan<'a>> {
        let optimizing = Instant::now();
        let PlacedQuery {
            mut optimized,
            settings,
            placement,
        } = self.place(subject.analyzed.clone(), settings)?;
        let optimizing_time = optimizing.elapsed();

        // The review is not timed, since a query that merely runs has none.
        let skews = review(&mut optimized, &settings);

        let lowering = Instant::now();
        let physical = plan_physically(&optimized, &settings, placement.layout())?;
        let program = Program::lower(&physical, &settings, placement.shell_task())?;
        let explanation = Explanation {
            planning_time: subject.binding_time + optimizing_time + lowering.elapsed(),
            optimizing_time,
            optimized,
            physical,
            settings,
            placement,
            skews,
            run: None,
        };
        Ok(LoweredPlan {
            explanation,
            program,
            analyzed: &subject.analyzed,
            assignments: subject.assignments,
        })
    }

    fn run_candidates(&mut self, candidates: &mut [LoweredPlan]) -> Result<()> {
        let rows = if candidates.len() > 1 {
            RowHandling::Digested
        } else {
            RowHandling::Discarded
        };
        for candidate in candidates.iter_mut() {
            candidate.explanation.run = Some(self.run_candidate(candidate, rows)?);
        }
        if let [first, _] = candidates
            && let Some(run) = &first.explanation.run
            && run.time < SHORT_RUN
        {
            if !self.adapts(first.analyzed, &first.explanation.settings) {
                first.lower_again()?;
            }
            first.explanation.run = Some(self.run_candidate(first, rows)?);
        }
        Ok(())
    }

    fn run_candidate(&mut self, candidate: &mut LoweredPlan, rows: RowHandling) -> Result<Run> {
        if self.adapts(candidate.analyzed, &candidate.explanation.settings) {
            return self.run_adaptively(candidate, rows);
        }
        let Explanation {
            physical,
            placement,
            ..
        } = &candidate.explanation;
        let interrupt = &self.state.interrupt;

        let started = Instant::now();
        let mut running = placement.start(physical, &candidate.program, interrupt)?;
        let digest = candidate.take_rows(&mut running, rows)?;
        let time = started.elapsed();

        let mut measurements = candidate.program.measurements();
        let worker_loads = running.measure_workers(physical, &mut measurements, interrupt)?;
        learn(&self.resolver().history(), physical, &measurements);
        Ok(Run {
            time,
            digest,
            measurements,
            worker_loads,
            adapted: None,
        })
    }

    /// Runs a query that may change its plan, and puts the plan that ran in the place of the first.
    fn run_adaptively(&mut self, candidate: &mut LoweredPlan, rows: RowHandling) -> Result<Run> {
        let Explanation {
            optimized,
            settings,
            ..
        } = &candidate.explanation;
        let rewritten = rewritten(candidate.analyzed.clone(), settings, &mut Vec::new())?;

        let started = Instant::now();
        let mut query = self.start_adaptively(rewritten, Some(optimized), settings)?;
        let digest = candidate.take_rows(&mut query.batches, rows)?;
        let time = started.elapsed();

        let mut run = self.finish_adapted(query);
        let mut adapted = None;
        if !run.adaptations.is_empty() {
            let first_plan = plan_physically(optimized, settings, None)?;
            restore_first_estimates(&mut run.physical, &first_plan);
            adapted = Some(Adapted {
                first_plan,
                adaptations: run.adaptations,
            });
        }
        candidate.explanation.physical = run.physical;
        Ok(Run {
            time,
            digest,
            measurements: run.measurements,
            worker_loads: Vec::new(),
            adapted,
        })
    }
}

impl LoweredPlan<'_> {
    fn take_rows(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        rows: RowHandling,
    ) -> Result<Digest> {
        let mut digest = Digest::default();
        for batch in batches {
            let batch = batch?;
            if let Some(assignments) = self.assignments {
                assignments.column_values(&batch)?;
            }
            if rows == RowHandling::Digested {
                digest.add(&batch)?;
            }
        }
        Ok(digest)
    }

    /// A program runs only once, so another run needs a new one.
    fn lower_again(&mut self) -> Result<()> {
        let explanation = &self.explanation;
        let task = explanation.placement.shell_task();
        self.program = Program::lower(&explanation.physical, &explanation.settings, task)?;
        Ok(())
    }
}
