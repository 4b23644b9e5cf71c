//! A lowered query: starting it, and reading its rows from a thread that is not the engine's.

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::prelude::SessionConfig;
use datafusion::scalar::ScalarValue;
use futures::StreamExt;
use futures::future::{Either, select};
use tokio::runtime::Runtime;

use super::exchange::{RESULT_BUFFER_BATCHES, read_ahead, single_partition};
use super::lower::Lowering;
use super::metrics::{Instruments, Measurements};
use super::pool::Pool;
use super::relay::Relay;
use super::stages::{LoweredStage, gather_from_tasks, input_stages};
use super::watch::{FinishedCheckpoint, Surprise, Watch};
use super::{Exec, custom};
use crate::base::error::{Error, Result, catch_panic};
use crate::base::interrupt::Interrupt;
use crate::base::settings::Settings;
use crate::base::threads::STACK_BYTES;
use crate::expr::Parameter;
use crate::formats::parquet::preload::Preload;
use crate::plan::physical::{PhysicalPlan, PhysicalQuery, RuntimeFilterId};

/// A query that is ready to run once.
pub struct Program {
    /// The scalar subqueries, in the order in which they run.
    pub subqueries: Vec<(Parameter, Root)>,
    main: Root,
    /// The stages whose rows cross the network. There are none without a cluster.
    stages: Vec<LoweredStage>,
    /// The run-time filters whose keys are relayed among the processes of a cluster.
    pub relays: Vec<Arc<Relay>>,
    preloads: Vec<Arc<Preload>>,
    instruments: Instruments,
    /// What DataFusion's operators share: their settings, and the pool of memory.
    pub context: Arc<TaskContext>,
}

/// The top of one of a program's plans.
pub struct Root {
    /// Outputs all the rows, in one partition.
    pub exec: Exec,
    /// The numbers of the stages that it reads over the network.
    pub input_stages: Vec<usize>,
    /// On a cluster, these run before it, in order. Each has the workers compute a shared result.
    pub results: Vec<Root>,
}

/// A running query's output. Dropping it stops the query.
pub struct Batches {
    /// A batch that has been waited for but not yet taken.
    first: Option<RecordBatch>,
    /// This is `None` after the end or an error.
    stream: Option<SendableRecordBatchStream>,
    interrupt: Interrupt,
}

/// Decides from a surprise, and from the checkpoints that have finished, whether to give a program up.
type Judge<'a> = &'a mut dyn FnMut(&Surprise, Vec<FinishedCheckpoint>) -> bool;

impl Program {
    /// Lowers `query`. On a cluster, `task` is the task of each stage that this process runs.
    pub fn lower(
        query: &PhysicalQuery,
        settings: &Settings,
        task: Option<usize>,
    ) -> Result<Program> {
        Self::lower_with(Lowering::new(query, settings.zone(), task), settings)
    }

    /// Lowers `query` for this process alone, with the checkpoints of `watch`.
    pub fn lower_watched(
        query: &PhysicalQuery,
        settings: &Settings,
        watch: &Watch,
    ) -> Result<Program> {
        let mut lowering = Lowering::new(query, settings.zone(), None);
        lowering.taps = Some(watch.taps.clone());
        Self::lower_with(lowering, settings)
    }

    fn lower_with(mut lowering: Lowering, settings: &Settings) -> Result<Program> {
        let query = lowering.query;
        let mut subqueries = Vec::new();
        for (parameter, plan) in &query.subqueries {
            subqueries.push((parameter.clone(), lower_root(&mut lowering, plan)?));
        }
        let main = lower_root(&mut lowering, &query.main)?;
        Ok(Program {
            subqueries,
            main,
            stages: lowering.stages,
            relays: lowering.relays,
            preloads: lowering.preloads,
            instruments: lowering.instruments,
            context: task_context(settings)?,
        })
    }

    /// A program of one stage, in which each of a cluster's `tasks` outputs `batches` for each of
    /// its partitions. They are gathered in no particular order. ANALYZE runs on a cluster in this
    /// way, without a physical plan.
    pub fn gathering<I>(
        schema: SchemaRef,
        tasks: usize,
        settings: &Settings,
        batches: impl Fn(usize) -> I + Send + Sync + 'static,
    ) -> Result<Program>
    where
        I: Iterator<Item = Result<RecordBatch>> + Send + 'static,
    {
        let source = custom::source(schema, settings.threads(), batches);
        let (stage, exec) = gather_from_tasks(source, tasks)?;
        Ok(Program {
            subqueries: Vec::new(),
            main: Root {
                exec,
                input_stages: vec![stage.number],
                results: Vec::new(),
            },
            stages: vec![stage],
            relays: Vec::new(),
            preloads: Vec::new(),
            instruments: Instruments::default(),
            context: task_context(settings)?,
        })
    }

    pub fn stage(&self, number: usize) -> Result<&LoweredStage> {
        let stage = self.stages.iter().find(|stage| stage.number == number);
        stage.ok_or_else(|| Error::internal("A stage is missing from its plan"))
    }

    pub fn relay(&self, id: RuntimeFilterId) -> Result<Arc<Relay>> {
        let relay = self.relays.iter().find(|relay| relay.id == id).cloned();
        relay.ok_or_else(|| Error::internal("A run-time filter is not relayed"))
    }

    /// What this process has counted so far.
    pub fn measurements(&self) -> Measurements {
        self.instruments.read()
    }

    /// What tells, even once the program is dropped, which of its nodes have finished.
    pub fn tallies(&self) -> Instruments {
        self.instruments.tallies()
    }

    /// Starts a program that runs in this process alone.
    pub fn start(&self, interrupt: &Interrupt) -> Result<Batches> {
        self.start_with(interrupt, |root| Ok(root.exec.clone()))
    }

    /// Runs the subqueries to their end, and starts the main plan. `connect` gives what to run in
    /// the place of each root, which lets a cluster attach the stages below it.
    pub fn start_with(
        &self,
        interrupt: &Interrupt,
        connect: impl Fn(&Root) -> Result<Exec>,
    ) -> Result<Batches> {
        self.start_preloads()?;
        let start = |root: &Root| {
            for result in &root.results {
                self.start_root(connect(result)?, interrupt)?
                    .wait_for_first()?;
            }
            self.start_root(connect(root)?, interrupt)
        };
        for (parameter, root) in &self.subqueries {
            let batches = start(root)?;
            set_parameter(parameter, batches.collect::<Result<Vec<_>>>()?.last())?;
        }
        start(&self.main)
    }

    /// Runs a program that was lowered with `watch` until it has its first rows, unless `judge` gives
    /// it up before. The watch ends then, since rows that are out cannot be taken back.
    pub fn start_watched(
        &self,
        mut watch: Watch,
        interrupt: &Interrupt,
        judge: Judge,
    ) -> Result<Option<Batches>> {
        self.start_preloads()?;
        for (parameter, root) in &self.subqueries {
            let mut batches = self.start_root(root.exec.clone(), interrupt)?;
            let mut row = None;
            loop {
                match batches.next_watched(&mut watch, judge)? {
                    ControlFlow::Continue(None) => break,
                    ControlFlow::Continue(batch) => row = batch,
                    ControlFlow::Break(()) => return Ok(None),
                }
            }
            set_parameter(parameter, row.as_ref())?;
        }

        let mut batches = self.start_root(self.main.exec.clone(), interrupt)?;
        let ControlFlow::Continue(first) = batches.next_watched(&mut watch, judge)? else {
            return Ok(None);
        };
        batches.first = first;
        Ok(Some(batches))
    }

    fn start_root(&self, exec: Exec, interrupt: &Interrupt) -> Result<Batches> {
        Ok(Batches {
            first: None,
            stream: Some(self.spawn(exec, 0)?),
            interrupt: interrupt.clone(),
        })
    }

    /// Runs a partition of one of the program's operators on the engine's threads, until the stream
    /// is dropped.
    pub fn spawn(&self, exec: Exec, partition: usize) -> Result<SendableRecordBatchStream> {
        let _entered = runtime()?.enter();
        let context = self.context.clone();
        Ok(read_ahead(exec, partition, context, RESULT_BUFFER_BATCHES))
    }

    fn start_preloads(&self) -> Result<()> {
        for preload in &self.preloads {
            // A query that has ended must not keep its files open for this.
            let preload = Arc::downgrade(preload);
            runtime()?.spawn(async move {
                if let Some(preload) = preload.upgrade() {
                    // The scan that needs the pages reports any error.
                    _ = preload.pages();
                }
            });
        }
        Ok(())
    }
}

/// A scalar subquery outputs at most one `row`, and is NULL if it outputs none.
fn set_parameter(parameter: &Parameter, row: Option<&RecordBatch>) -> Result<()> {
    let value = match row {
        Some(row) => ScalarValue::try_from_array(row.column(0), 0)?,
        None => ScalarValue::try_new_null(&parameter.data_type.to_arrow())?,
    };
    // A plan that runs a second time keeps the value of its first run.
    parameter.value.get_or_init(|| value);
    Ok(())
}

fn lower_root<'a>(lowering: &mut Lowering<'a>, plan: &'a PhysicalPlan) -> Result<Root> {
    let exec = lowering.lower(plan)?;
    Ok(Root {
        exec: single_partition(exec, &plan.distribution),
        input_stages: input_stages(plan),
        results: std::mem::take(&mut lowering.result_roots),
    })
}

/// The threads that all queries of the process run on.
fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        tokio::runtime::Builder::new_multi_thread()
            .thread_stack_size(STACK_BYTES)
            .enable_time()
            .build()
    });
    RUNTIME
        .as_ref()
        .map_err(|cause| Error::internal(format_args!("The threads could not start: {cause}")))
}

pub(super) fn task_context(settings: &Settings) -> Result<Arc<TaskContext>> {
    let memory_limit = settings.memory_limit() as usize;
    let environment = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(Pool::new(memory_limit)))
        .build_arc()?;
    let config = SessionConfig::new().with_target_partitions(settings.threads());
    let context = TaskContext::default()
        .with_session_config(config)
        .with_runtime(environment);
    Ok(Arc::new(context))
}

impl Batches {
    /// Waits for the first rows. Until they come, a query that fails can still be run
    /// again, since nothing has been output.
    pub fn wait_for_first(&mut self) -> Result<()> {
        self.first = self.next().transpose()?;
        Ok(())
    }

    /// Waits for the next rows or the end, and has `judge` look at each surprise meanwhile. It breaks
    /// if `judge` gives the program up.
    fn next_watched(
        &mut self,
        watch: &mut Watch,
        judge: Judge,
    ) -> Result<ControlFlow<(), Option<RecordBatch>>> {
        while let Some(surprise) = catch_panic(|| self.wait_for_rows_or_surprise(watch))? {
            if judge(&surprise, watch.finished()) {
                // The program is stopped before the surprise lets its checkpoint go on.
                self.stream = None;
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(self.first.take()))
    }

    /// Any rows that come are put in `first`.
    fn wait_for_rows_or_surprise(&mut self, watch: &mut Watch) -> Result<Option<Surprise>> {
        while let Some(stream) = &mut self.stream {
            let interrupted = pin!(self.interrupt.raised());
            let event = select(stream.next(), watch.surprises.next());
            let batch = match futures::executor::block_on(select(interrupted, event)) {
                Either::Left((error, _)) => return Err(error),
                Either::Right((Either::Left((batch, _)), _)) => batch.transpose()?,
                Either::Right((Either::Right((surprise, _)), _)) => return Ok(surprise),
            };
            match batch {
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => {
                    self.first = Some(batch);
                    break;
                }
                None => self.stream = None,
            }
        }
        Ok(None)
    }

    /// Blocks until the stream has a batch, ends or fails, or the statement is interrupted.
    fn receive(&mut self) -> Result<Option<RecordBatch>> {
        let Some(stream) = &mut self.stream else {
            return Ok(None);
        };
        let interrupted = pin!(self.interrupt.raised());
        match futures::executor::block_on(select(interrupted, stream.next())) {
            Either::Left((error, _)) => Err(error),
            Either::Right((batch, _)) => Ok(batch.transpose()?),
        }
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    /// Gives no empty batch, and nothing after an error.
    fn next(&mut self) -> Option<Self::Item> {
        if let Some(first) = self.first.take() {
            return Some(Ok(first));
        }
        loop {
            match catch_panic(|| self.receive()) {
                Ok(Some(batch)) if batch.num_rows() == 0 => continue,
                Ok(Some(batch)) => return Some(Ok(batch)),
                end_or_error => {
                    self.stream = None;
                    return end_or_error.transpose();
                }
            }
        }
    }
}
