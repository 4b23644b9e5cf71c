//! The exchanges that cross the network.
//!
//! A stage runs as one task on each worker, or as a single task, and its rows go to the stage above
//! it. Every process lowers the whole plan, and each such exchange becomes two loose ends: the
//! stage's `output`, and an operator that reads its `inlet`. `cluster` connects the two, and runs
//! only the ends that belong to its process.

use std::iter;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::BooleanArray;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column as ColumnExpr;
use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::repartition::RepartitionExec;
use futures::{StreamExt, TryStreamExt, future};

use super::columns::evaluate;
use super::exchange::{collect_partitions, compile_keys, single_partition};
use super::lower::Lowering;
use super::program::Root;
use super::{Exec, custom};
use crate::base::error::{Error, Result};
use crate::base::wire;
use crate::expr::compile::{Compiled, batch_of};
use crate::plan::physical::{Distribution, PhysicalPlan, Routing, Stage};

/// A stage, ready to be connected to the stage above it.
pub struct LoweredStage {
    pub number: usize,
    pub tasks: usize,
    pub route: NetworkRoute,
    /// The rows of one task, as they are sent.
    pub output: Exec,
    /// Where the stage above looks for the rows.
    pub inlet: Arc<Inlet>,
    /// The numbers of the stages that this one reads.
    pub input_stages: Vec<usize>,
}

/// Where the rows of a stage are sent.
pub enum NetworkRoute {
    /// To a single task, which gets a partition from each sender.
    Gather,
    /// To every task, in one partition.
    Broadcast,
    /// By the hash of the sent columns at the positions `keys`, into `partitions` in each task.
    Shuffle { keys: Vec<usize>, partitions: usize },
}

/// The receiving end of a stage. `cluster` connects it when the stage above starts.
pub type Inlet = OnceLock<InletConnection>;

/// What a connected [`Inlet`] reads from.
pub struct InletConnection {
    /// The operator of `datafusion-distributed` that takes the rows off the network.
    pub network: Exec,
    /// The context in which that operator runs.
    pub context: Arc<TaskContext>,
}

/// The schema of rows on the network, where columns are named by their positions.
pub fn network_schema(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let mut fields = Vec::new();
    for (position, data_type) in types.into_iter().enumerate() {
        fields.push(Field::new(position.to_string(), data_type, true));
    }
    Arc::new(Schema::new(fields))
}

/// Partitions rows of a [`network_schema`] by the hash of the columns at the positions `keys`.
pub fn hash_partitioning(keys: &[usize], partitions: usize) -> Partitioning {
    let column = |position: &usize| -> Compiled {
        Arc::new(ColumnExpr::new(&position.to_string(), *position))
    };
    Partitioning::Hash(keys.iter().map(column).collect(), partitions)
}

/// The numbers of the stages that are read by the stage whose top is `plan`.
pub fn input_stages(plan: &PhysicalPlan) -> Vec<usize> {
    let nodes = plan.nodes_in_stage().into_iter();
    let stages = nodes.filter_map(PhysicalPlan::stage);
    stages.map(|stage| stage.number).collect()
}

impl Lowering<'_> {
    pub(super) fn lower_network_exchange(
        &mut self,
        plan: &PhysicalPlan,
        routing: &Routing,
        stage: Stage,
        input: Exec,
    ) -> Result<Exec> {
        let schema = input.schema();
        let sender = &plan.input().distribution;
        let (route, output) = match routing {
            Routing::SinglePartition | Routing::SingleTask => {
                let rows = single_partition(input, sender);
                (NetworkRoute::Gather, encode(rows, Vec::new())?)
            }
            Routing::Broadcast => {
                let rows = collect_partitions(input, sender);
                (NetworkRoute::Broadcast, encode(rows, Vec::new())?)
            }
            Routing::Hash(keys) => {
                let keys = compile_keys(keys, &plan.columns)?;
                encode_for_shuffle(input, keys, plan.distribution.partitions_per_task)?
            }
        };
        let lowered = LoweredStage {
            number: stage.number,
            tasks: stage.tasks,
            route,
            output,
            inlet: Arc::default(),
            input_stages: input_stages(plan.input()),
        };

        let received = lowered.receive(schema)?;
        self.instruments.node(plan.id).inlet = Some(lowered.inlet.clone());
        self.stages.push(lowered);
        if *routing == Routing::SinglePartition {
            Ok(collect_partitions(received, sender))
        } else {
            Ok(received)
        }
    }

    /// Lowers the stage in which each task computes its part of a shared `result` from `source`.
    /// It sends no rows: the part stays in the task's job, where the same task of each later stage
    /// finds it.
    pub(super) fn lower_result_stage(
        &mut self,
        source: &PhysicalPlan,
        stage: Stage,
        result: Exec,
    ) -> Result<()> {
        let compute = custom::operator(Arc::new(Schema::empty()), 1, move |_, context, _| {
            // All partitions are stored before any gives a batch.
            let first_batch = result.execute(0, context)?.take(1);
            Ok(first_batch.try_filter(|_| future::ready(false)).boxed())
        });
        let (mut lowered, exec) = gather_from_tasks(compute, stage.tasks)?;
        lowered.number = stage.number;
        lowered.input_stages = input_stages(source);
        self.stages.push(lowered);
        self.result_roots.push(Root {
            exec,
            input_stages: vec![stage.number],
            results: Vec::new(),
        });
        Ok(())
    }
}

/// Makes `source` a stage of `tasks` tasks. Returns it, and an operator that gathers its rows in no
/// particular order.
pub fn gather_from_tasks(source: Exec, tasks: usize) -> Result<(LoweredStage, Exec)> {
    let schema = source.schema();
    let distribution = Distribution {
        has_independent_partitions: false,
        ..Distribution::source(tasks, custom::partition_count(&source))
    };
    let stage = LoweredStage {
        number: 1,
        tasks,
        route: NetworkRoute::Gather,
        output: encode(single_partition(source, &distribution), Vec::new())?,
        inlet: Arc::default(),
        input_stages: Vec::new(),
    };
    let gathered = single_partition(stage.receive(schema)?, &distribution);
    Ok((stage, gathered))
}

/// The network can hash only columns, so a key that is not one is sent as an extra column.
fn encode_for_shuffle(
    input: Exec,
    keys: Vec<Compiled>,
    partitions: usize,
) -> Result<(NetworkRoute, Exec)> {
    let width = input.schema().fields().len();
    let mut positions = Vec::new();
    let mut extra_columns = Vec::new();
    for key in keys {
        if let Some(column) = key.downcast_ref::<ColumnExpr>() {
            positions.push(column.index());
        } else {
            positions.push(width + extra_columns.len());
            extra_columns.push(key);
        }
    }
    let route = NetworkRoute::Shuffle {
        keys: positions,
        partitions,
    };
    Ok((route, encode(input, extra_columns)?))
}

/// Gives rows their network schema, with the `extra_columns` after their own. Rows without columns
/// get one of NULLs, by which they can be counted.
fn encode(input: Exec, extra_columns: Vec<Compiled>) -> Result<Exec> {
    let input_schema = input.schema();
    let mut types = Vec::new();
    for field in input_schema.fields() {
        types.push(field.data_type().clone());
    }
    for expr in &extra_columns {
        types.push(expr.data_type(&input_schema)?);
    }
    if types.is_empty() {
        types.push(DataType::Boolean);
    }

    let schema = network_schema(types);
    Ok(custom::flat_map(input, schema.clone(), move |batch| {
        let mut arrays = batch.columns().to_vec();
        for expr in &extra_columns {
            arrays.push(evaluate(expr, &batch)?);
        }
        if arrays.is_empty() {
            arrays.push(Arc::new(BooleanArray::new_null(batch.num_rows())));
        }
        let encoded = batch_of(schema.clone(), arrays, batch.num_rows());
        Ok(iter::once(encoded))
    }))
}

impl LoweredStage {
    /// What a task of the stage above gets: the rows with their original `schema`.
    fn receive(&self, schema: SchemaRef) -> Result<Exec> {
        let arriving = match &self.route {
            NetworkRoute::Gather => self.read_inlet(self.tasks),
            NetworkRoute::Broadcast | NetworkRoute::Shuffle { partitions: 1, .. } => {
                self.read_inlet(1)
            }
            // The arriving partitions share one network buffer. If an operator left one of them
            // unread, its rows would fill the buffer and stall the others. So a local exchange
            // reads them all.
            NetworkRoute::Shuffle { keys, partitions } => Arc::new(RepartitionExec::try_new(
                self.read_inlet(*partitions),
                hash_partitioning(keys, *partitions),
            )?),
        };
        Ok(custom::flat_map(arriving, schema.clone(), move |batch| {
            let arrays = batch.columns()[..schema.fields().len()].to_vec();
            let decoded = batch_of(schema.clone(), arrays, batch.num_rows());
            Ok(iter::once(decoded))
        }))
    }

    fn read_inlet(&self, partitions: usize) -> Exec {
        let inlet = self.inlet.clone();
        custom::operator(self.output.schema(), partitions, move |partition, _, _| {
            let Some(InletConnection { network, context }) = inlet.get() else {
                return Err(Error::internal("A stage was read too early").into());
            };
            let batches = network.execute(partition, context.clone())?;
            Ok(batches
                .map_err(|cause| wire::envelope::open_stage_error(&cause).into())
                .boxed())
        })
    }
}
