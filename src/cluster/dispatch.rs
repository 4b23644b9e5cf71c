//! The shell's side of a running statement: it asks for a job for each task, and hands the stages
//! to `datafusion-distributed`.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use datafusion::catalog::Session;
use datafusion::error::Result as EngineResult;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DistributedExt, RouteTasksEvent, RouteTasksEventResponse, SessionStateBuilderExt,
};
use futures::future::try_join_all;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tonic::body::Body;
use url::Url;

use super::access::{ChannelSource, worker_lost};
use super::job::{JobId, JobRequest, Work};
use super::relay::relay_keys;
use super::server::{JOB_PATH, MEASUREMENTS_PATH, path_for_job};
use super::stage::{StageCodec, stage_tree};
use super::{WorkerSet, block_on_network, network_runtime};
use crate::base::error::{Error, Result, root_cause_text};
use crate::base::interrupt::Interrupt;
use crate::base::wire;
use crate::base::wire::envelope::open_stage_error;
use crate::engine::{BatchStream, Exec, Measurements, Program, Root, custom_operator};
use crate::plan::physical::{Operator, PhysicalQuery};

/// How many bytes of one stage one process may have taken from another and not used yet.
const MAX_BUFFERED_BYTES: usize = 16 << 20;

/// A statement whose jobs the workers hold. Dropping it ends them.
pub struct Dispatch {
    statement: u128,
    workers: WorkerSet,
    /// Gets an error when a worker's job ends too early.
    loss: watch::Receiver<Option<Error>>,
    /// Each task keeps one call open. A worker ends its job when that call is dropped. The relays
    /// of run-time filters are here too, and end with them.
    open_calls: JoinSet<()>,
}

/// What one worker did for a statement.
pub struct WorkerLoad {
    pub address: String,
    pub rows_read: usize,
    /// The time in its operators, summed over its threads.
    pub time: Duration,
    pub received_bytes: usize,
}

impl Dispatch {
    /// Has each task's worker prepare its job.
    pub fn open(workers: &WorkerSet, work: Work, interrupt: &Interrupt) -> Result<Dispatch> {
        let request = JobRequest::new(work, workers.settings.clone())?;
        let request = Bytes::from(wire::pack(&request)?);
        let statement = uuid::Uuid::new_v4().as_u128();
        let ask_for_job = |task: usize| {
            let connections = workers.connections.clone();
            let url = workers.url_for(task).clone();
            let path = path_for_job(JOB_PATH, JobId { statement, task });
            let request = request.clone();
            async move { connections.call(&url, &path, request).await }
        };
        let calls = try_join_all((0..workers.tasks()).map(ask_for_job));
        let answers = block_on_network(interrupt, calls)??;

        let (loss_sender, loss) = watch::channel(None);
        let mut open_calls = JoinSet::new();
        for (task, answer) in answers.into_iter().enumerate() {
            let url = workers.url_for(task).clone();
            let watching = report_end_of_call(answer, url, loss_sender.clone());
            open_calls.spawn_on(watching, network_runtime()?.handle());
        }
        Ok(Dispatch {
            statement,
            workers: workers.clone(),
            loss,
            open_calls,
        })
    }

    /// Starts to relay the keys of the run-time filters of `program` that need it.
    pub fn relay_filters(&mut self, program: &Program) -> Result<()> {
        let statement = self.statement;
        let job = |task| {
            (
                JobId { statement, task },
                self.workers.url_for(task).clone(),
            )
        };
        let jobs: Vec<_> = (0..self.workers.tasks()).map(job).collect();
        for relay in &program.relays {
            let connections = self.workers.connections.clone();
            // If it fails, the scans go on without the filter. A lost worker is noticed anyway.
            let relaying = relay_keys(relay.clone(), connections, jobs.clone()).map(drop);
            self.open_calls
                .spawn_on(relaying, network_runtime()?.handle());
        }
        Ok(())
    }

    /// The operator that runs `root` of `program` together with the stages below it.
    pub fn connect(&self, program: &Program, root: &Root) -> Result<Exec> {
        if root.input_stages.is_empty() {
            return Ok(root.exec.clone());
        }
        let state = self.library_state(program, stage_tree(self.statement, program, root)?)?;
        // The library takes its plan from `GivenPlan`, and does not look at the logical one.
        let unused = LogicalPlan::default();
        let planning = state.query_planner().create_physical_plan(&unused, &state);
        let distributed = futures::executor::block_on(planning)?;

        let context = state.task_ctx();
        let loss = self.loss.clone();
        Ok(custom_operator(root.exec.schema(), 1, move |_, _, _| {
            let batches = distributed.execute(0, context.clone())?;
            Ok(fail_on_loss(batches, loss.clone()))
        }))
    }

    /// Sets the library up to run `stages`.
    fn library_state(&self, program: &Program, stages: Exec) -> Result<SessionState> {
        // The same task of every stage goes to one worker, where they share a job, and with it
        // their run-time filters.
        let workers = self.workers.clone();
        let route_tasks = move |stage: RouteTasksEvent| {
            let urls = (0..stage.task_count).map(|task| workers.url_for(task).clone());
            Some(Ok(RouteTasksEventResponse::new(urls.collect())))
        };
        let state = SessionStateBuilder::new()
            .with_config(SessionConfig::new().with_extension(program.context.clone()))
            .with_query_planner(Arc::new(GivenPlan(stages)))
            .with_distributed_planner()
            .with_distributed_user_codec(StageCodec::default())
            .with_distributed_channel_resolver(ChannelSource(self.workers.connections.clone()))
            .with_distributed_route_tasks_handler(route_tasks)
            .with_distributed_metrics_collection(false)?
            .with_distributed_worker_connection_buffer_budget_bytes(MAX_BUFFERED_BYTES)?
            .build();
        Ok(state)
    }

    /// Adds what each task has counted of `query` to `total`, and says what each worker did.
    pub fn measure_workers(
        &self,
        query: &PhysicalQuery,
        total: &mut Measurements,
        interrupt: &Interrupt,
    ) -> Result<Vec<WorkerLoad>> {
        let statement = self.statement;
        let ask = |task: usize| {
            let connections = self.workers.connections.clone();
            let url = self.workers.url_for(task).clone();
            let path = path_for_job(MEASUREMENTS_PATH, JobId { statement, task });
            async move {
                connections
                    .ask::<Measurements>(&url, &path, Bytes::new())
                    .await
            }
        };
        let calls = try_join_all((0..self.workers.tasks()).map(ask));
        let answers = block_on_network(interrupt, calls)??;

        let addresses = self.workers.addresses().into_iter();
        let mut loads: Vec<WorkerLoad> = addresses.map(WorkerLoad::idle).collect();
        for (task, measurements) in answers.iter().enumerate() {
            total.add(measurements);
            loads[self.workers.worker_for(task)].add(query, measurements);
        }
        Ok(loads)
    }
}

impl WorkerLoad {
    fn idle(address: String) -> Self {
        Self {
            address,
            rows_read: 0,
            time: Duration::ZERO,
            received_bytes: 0,
        }
    }

    fn add(&mut self, query: &PhysicalQuery, measurements: &Measurements) {
        for node in query.nodes() {
            let counters = measurements.node(node.id);
            if node.inputs.is_empty() && !matches!(node.operator, Operator::SharedResult(_)) {
                self.rows_read += counters.rows.unwrap_or(0);
            }
            self.time += counters.time;
            self.received_bytes += counters.received_bytes;
        }
    }
}

/// The answer to a request for a job never ends while the worker lives. If it does, the worker is
/// reported as lost.
async fn report_end_of_call(answer: Body, url: Url, loss: watch::Sender<Option<Error>>) {
    let cause = match answer.collect().await {
        Ok(_) => "it hung up".to_owned(),
        Err(cause) => root_cause_text(&cause),
    };
    loss.send_replace(Some(worker_lost(&url, cause)));
}

/// Passes `batches` on until a worker is lost. The library might wait for that one forever.
fn fail_on_loss(
    batches: SendableRecordBatchStream,
    loss: watch::Receiver<Option<Error>>,
) -> BatchStream {
    let batches = batches.map_err(|cause| open_stage_error(&cause));
    let guarded = stream::try_unfold((batches, loss), async |(mut batches, mut loss)| {
        let lost = async { loss.wait_for(Option::is_some).await.ok()?.clone() };
        let next = tokio::select! {
            biased;
            Some(error) = lost => return Err(error.into()),
            next = batches.try_next() => next?,
        };
        Ok(next.map(|batch| (batch, (batches, loss))))
    });
    guarded.boxed()
}

/// A planner that always gives one plan. The library prepares the stages of whatever its inner
/// planner gives it.
#[derive(Debug)]
struct GivenPlan(Exec);

#[async_trait::async_trait]
impl QueryPlanner for GivenPlan {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> EngineResult<Exec> {
        Ok(self.0.clone())
    }
}
