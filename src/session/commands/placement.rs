//! Chooses whether a statement runs in the shell or on its workers, and runs it again when a worker
//! is lost.

use super::{Command, Reply};
use crate::base::error::{ErrorClass, Result};
use crate::base::settings::{self, Settings};
use crate::catalog::TableSource;
use crate::cluster::{LocalReason, Placement, WorkerSet};
use crate::expr::Expr;
use crate::formats::DataFile;
use crate::optimizer::physical::ClusterLayout;
use crate::optimizer::{Planner, optimize};
use crate::plan::{Node, Plan, Query};

/// A table with less than this share of `costql.cluster.minBytes` is read by a single task.
const MIN_DISTRIBUTED_SCAN_SHARE: f64 = 1.0 / 32.0;

/// An optimized query, and where it is to run.
pub struct PlacedQuery {
    pub optimized: Query,
    /// The settings that it was optimized under.
    pub settings: Settings,
    pub placement: Placement,
}

impl Command<'_> {
    pub(super) fn has_workers(&self) -> bool {
        self.settings().workers().next().is_some()
    }

    /// Lets the planner see the history, if the settings allow it. Seeded random values depend on
    /// the order of the rows, so a query that draws them must get the same plan in every run.
    pub(super) fn attach_history(&self, query: &mut Query, settings: &Settings) {
        if Planner::chosen_by(settings) == Planner::Costql
            && settings.is_on(settings::HISTORY)
            && !query.plans().any(|plan| plan.has_expr(Expr::is_seeded))
        {
            query.history = Some(self.resolver().history().counts());
        }
    }

    /// Optimizes a bound query for the place where it is best run. With workers it is optimized for
    /// the shell first, since that gives the sizes of its tables after pruning.
    pub(super) fn place(&mut self, mut bound: Query, settings: Settings) -> Result<PlacedQuery> {
        self.attach_history(&mut bound, &settings);
        if !self.has_workers() {
            return Ok(PlacedQuery {
                optimized: optimize(bound, &settings, &mut self.notices)?,
                settings,
                placement: Placement::NoWorkers,
            });
        }

        let cluster = &self.state.cluster;
        let interrupt = &self.state.interrupt;
        let min_bytes = settings.number(settings::CLUSTER_MIN_BYTES);
        let mut local_settings = settings.clone();
        local_settings.reset(settings::WORKERS.name);
        let local = optimize(bound.clone(), &local_settings, &mut self.notices)?;
        let reason = reason_to_stay_local(&local, min_bytes).or_else(|| {
            let table = table_with_vended_credentials(&local)?;
            cluster.note_vended_credentials(&table);
            Some(LocalReason::VendedCredentials)
        });
        if let Some(reason) = reason {
            cluster.verify_access(&settings, interrupt)?;
            return Ok(PlacedQuery {
                optimized: local,
                settings: local_settings,
                placement: Placement::Local(reason),
            });
        }

        let workers = cluster.available_workers(&settings, interrupt)?;
        let optimized = optimize(bound, &workers.settings, &mut self.notices)?;
        // The largest scan is always distributed, or the workers would have nothing to share.
        let largest_scan = source_sizes(&optimized).into_iter().fold(0.0, f64::max);
        let layout = ClusterLayout {
            tasks: workers.tasks(),
            min_scan_bytes: largest_scan.min(min_bytes * MIN_DISTRIBUTED_SCAN_SHARE),
        };
        Ok(PlacedQuery {
            optimized,
            settings: workers.settings.clone(),
            placement: Placement::Cluster { workers, layout },
        })
    }

    /// The workers that are to read `bytes` of a table, unless the shell should read them itself.
    pub(super) fn workers_for_reading(
        &self,
        source: &TableSource,
        bytes: u64,
    ) -> Result<Option<WorkerSet>> {
        if !self.has_workers() {
            return Ok(None);
        }
        let cluster = &self.state.cluster;
        let settings = self.settings();
        if bytes == 0 || (bytes as f64) < settings.number(settings::CLUSTER_MIN_BYTES) {
            cluster.verify_access(settings, &self.state.interrupt)?;
            return Ok(None);
        }
        if source
            .listed_files()
            .is_some_and(|files| need_vended_credentials(files))
        {
            cluster.note_vended_credentials(&source.table().qualified_name());
            return Ok(None);
        }
        Ok(Some(
            cluster.available_workers(settings, &self.state.interrupt)?,
        ))
    }

    /// Runs a statement, and runs it again each time that it loses a worker, at most once for each
    /// worker. That is safe, since a statement that fails has changed nothing and output nothing.
    pub(super) fn retry_after_worker_loss(
        &mut self,
        run: impl Fn(&mut Self) -> Result<Reply>,
    ) -> Result<Reply> {
        for _ in 0..self.settings().workers().count() {
            match run(self) {
                Err(error) if error.is(ErrorClass::WorkerLost) => {
                    let cause = error.message();
                    let notice = format!("A worker was lost, so the statement runs again. {cause}");
                    self.notices.push(notice);
                }
                outcome => return outcome,
            }
        }
        run(self)
    }
}

fn reason_to_stay_local(query: &Query, min_bytes: f64) -> Option<LocalReason> {
    let sizes = source_sizes(query);
    let bytes = sizes.iter().sum();
    if sizes.is_empty() {
        Some(LocalReason::ReadsNoTable)
    } else if bytes < min_bytes {
        Some(LocalReason::SmallTables { bytes, min_bytes })
    } else if query.has_loop() {
        Some(LocalReason::Recursion)
    } else if query.plans().any(|plan| plan.has_expr(Expr::is_seeded)) {
        Some(LocalReason::SeededRandom)
    } else {
        None
    }
}

fn need_vended_credentials(files: &[DataFile]) -> bool {
    files.iter().any(|file| file.store.has_vended_credentials())
}

fn table_with_vended_credentials(query: &Query) -> Option<String> {
    let mut plans = query.plans().flat_map(Plan::nodes);
    plans.find_map(|plan| match &plan.node {
        Node::Scan(scan) if need_vended_credentials(scan.files()) => {
            Some(scan.source.table().qualified_name())
        }
        _ => None,
    })
}

/// The bytes that each scan or range is expected to give.
fn source_sizes(query: &Query) -> Vec<f64> {
    query
        .plans()
        .flat_map(Plan::nodes)
        .filter(|plan| matches!(plan.node, Node::Scan(_) | Node::Range { .. }))
        .filter_map(|plan| Some(plan.estimate?.bytes))
        .collect()
}
