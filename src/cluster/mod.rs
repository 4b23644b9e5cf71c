//! Runs plans on workers. `docs/cluster.md` says what is promised.
//!
//! The shell sends each worker the physical plan, once for each task that the worker is to run. The
//! worker lowers it and holds the result as a *job* (`job.rs`). The library
//! `datafusion-distributed` then starts the stages and moves their rows. It sees each stage as one
//! operator that stands for the real ones (`stage.rs`).
//!
//! | File | Its job |
//! |---|---|
//! | `members.rs` | Which of a session's workers are up |
//! | `access.rs` | Connections, with the token, the version check and TLS |
//! | `dispatch.rs` | The shell's side of a running statement |
//! | `relay.rs` | The shell's relay of the keys of run-time filters |
//! | `server.rs` | The worker's side |
//! | `query.rs`, `analysis.rs` | A query and an ANALYZE, as they are sent |

mod access;
mod analysis;
mod dispatch;
mod job;
mod members;
mod query;
mod relay;
mod server;
mod stage;

use std::sync::LazyLock;

use datafusion::arrow::array::RecordBatch;
use tokio::runtime::Runtime;

use crate::base::error::{Error, Result};
use crate::base::interrupt::Interrupt;
use crate::base::threads::STACK_BYTES;
use crate::engine::{Batches, Measurements, Program};
use crate::optimizer::physical::ClusterLayout;
use crate::plan::physical::PhysicalQuery;
pub use analysis::read_lanes;
use dispatch::Dispatch;
pub use dispatch::WorkerLoad;
use job::Work;
pub use members::{Cluster, WorkerSet};
use query::SentQuery;
pub use server::{WorkerOptions, serve};

/// Where a query runs.
pub enum Placement {
    /// In the shell, since no workers are set.
    NoWorkers,
    /// In the shell, although there are workers.
    Local(LocalReason),
    Cluster {
        workers: WorkerSet,
        layout: ClusterLayout,
    },
}

/// Why the workers are not worth asking, or could not give the right answer.
#[derive(Clone, Copy)]
pub enum LocalReason {
    ReadsNoTable,
    /// The tables hold fewer bytes than the setting `costql.cluster.minBytes`.
    SmallTables {
        bytes: f64,
        min_bytes: f64,
    },
    /// The rounds of a recursive CTE hand their rows on in one process.
    Recursion,
    /// A seeded random function must see all rows, in one order.
    SeededRandom,
    /// A table is read with credentials that its catalog has vended, which stay in the shell.
    VendedCredentials,
}

/// A running query's output. Dropping it stops the query, on the workers too.
pub struct Running {
    batches: Batches,
    dispatch: Option<Dispatch>,
    at_end: Option<EndHook>,
}

type EndHook = Box<dyn FnOnce(&Running) + Send>;

impl Placement {
    pub fn layout(&self) -> Option<ClusterLayout> {
        match self {
            Placement::Cluster { layout, .. } => Some(*layout),
            Placement::NoWorkers | Placement::Local(_) => None,
        }
    }

    /// The task for which the shell lowers the plan. It runs only the top stage, which has one.
    pub fn shell_task(&self) -> Option<usize> {
        self.layout().map(|_| 0)
    }

    /// Starts `program`, which is what the shell has lowered `query` to.
    pub fn start(
        &self,
        query: &PhysicalQuery,
        program: &Program,
        interrupt: &Interrupt,
    ) -> Result<Running> {
        if let Placement::Cluster { workers, .. } = self {
            let work = Work::Query(Box::new(SentQuery::new(query)));
            return Running::on_workers(workers, work, program, interrupt);
        }
        Ok(program.start(interrupt)?.into())
    }
}

impl Running {
    fn on_workers(
        workers: &WorkerSet,
        work: Work,
        program: &Program,
        interrupt: &Interrupt,
    ) -> Result<Running> {
        let mut dispatch = Dispatch::open(workers, work, interrupt)?;
        dispatch.relay_filters(program)?;
        let batches = program.start_with(interrupt, |root| dispatch.connect(program, root))?;
        Ok(Running {
            batches,
            dispatch: Some(dispatch),
            at_end: None,
        })
    }

    /// Has `hook` called when the last rows have been taken, unless there was an error. The workers
    /// still hold the query then.
    pub fn at_end(&mut self, hook: impl FnOnce(&Running) + Send + 'static) {
        self.at_end = Some(Box::new(hook));
    }

    /// Waits for the first rows. Until they come, a query that fails can still be run again.
    pub fn wait_for_first(&mut self) -> Result<()> {
        self.batches.wait_for_first()
    }

    /// Adds what the workers have counted of `query` to `measurements`, and says what each did.
    pub fn measure_workers(
        &self,
        query: &PhysicalQuery,
        measurements: &mut Measurements,
        interrupt: &Interrupt,
    ) -> Result<Vec<WorkerLoad>> {
        match &self.dispatch {
            Some(dispatch) => dispatch.measure_workers(query, measurements, interrupt),
            None => Ok(Vec::new()),
        }
    }
}

/// A query that runs in this process alone.
impl From<Batches> for Running {
    fn from(batches: Batches) -> Self {
        Running {
            batches,
            dispatch: None,
            at_end: None,
        }
    }
}

impl Iterator for Running {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let Some(next) = self.batches.next() else {
            self.at_end.take()?(self);
            return None;
        };
        if next.is_err() {
            // The workers stop at once, even if the caller keeps the query.
            self.dispatch = None;
            self.at_end = None;
        }
        Some(next)
    }
}

/// The threads that serve the network. They are not the engine's, so a busy process still answers.
fn network_runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        tokio::runtime::Builder::new_multi_thread()
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()
    });
    RUNTIME
        .as_ref()
        .map_err(|cause| Error::internal(format_args!("The threads could not start: {cause}")))
}

/// Blocks a statement's thread until `work` has run on the network's threads, or the statement is
/// interrupted.
fn block_on_network<T: Send + 'static>(
    interrupt: &Interrupt,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    let interrupt = interrupt.clone();
    let task = network_runtime()?.spawn(async move {
        tokio::select! {
            error = interrupt.raised() => Err(error),
            outcome = work => Ok(outcome),
        }
    });
    futures::executor::block_on(task).map_err(Error::internal)?
}
