//! Moves rows between the partitions of one process. `stages.rs` moves them between processes.

use std::sync::Arc;

use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::metrics::Count;

use super::Exec;
use super::custom::{self, partition_count};
use super::lower::Lowering;
pub use super::read_ahead::read_ahead;
use super::read_ahead::read_in_order;
use super::shuffle::shuffle;
use crate::base::error::{Error, Result};
use crate::expr::compile::{Compiled, compile_key};
use crate::expr::{Column, Expr};
use crate::plan::physical::{Distribution, Exchange, PhysicalPlan, Routing};

/// How many batches a partition of a result may run ahead of its reader.
pub const RESULT_BUFFER_BATCHES: usize = 8;
/// How many batches all the partitions of an exchange may together run ahead of its reader. With
/// few, they would run one after the other.
const EXCHANGE_BUFFER_BATCHES: usize = 256;

impl Lowering<'_> {
    pub(super) fn lower_exchange(
        &mut self,
        plan: &PhysicalPlan,
        exchange: &Exchange,
        input: Exec,
    ) -> Result<Exec> {
        if let Some(stage) = exchange.stage {
            return self.lower_network_exchange(plan, &exchange.routing, stage, input);
        }
        match &exchange.routing {
            Routing::SinglePartition => Ok(collect_partitions(input, &plan.input().distribution)),
            Routing::Hash(keys) => {
                let keys = compile_keys(keys, &plan.columns)?;
                let partitions = plan.distribution.partitions_per_task;
                let spilled = Count::new();
                let exec = shuffle(input, keys, partitions, spilled.clone());
                self.measure(plan, &exec).spilled_bytes = Some(spilled);
                Ok(exec)
            }
            Routing::SingleTask | Routing::Broadcast => {
                Err(Error::internal("An exchange between tasks has no stage"))
            }
        }
    }
}

pub fn compile_keys(keys: &[Expr], input: &[Column]) -> Result<Vec<Compiled>> {
    keys.iter().map(|key| compile_key(key, input)).collect()
}

/// All the rows of `input` in one partition, for a reader that may stop early.
pub fn single_partition(input: Exec, distribution: &Distribution) -> Exec {
    merge_partitions(input, distribution, RESULT_BUFFER_BATCHES)
}

/// All the rows of `input` in one partition, for a reader that takes them all at once.
pub fn collect_partitions(input: Exec, distribution: &Distribution) -> Exec {
    let buffer = RESULT_BUFFER_BATCHES.max(EXCHANGE_BUFFER_BATCHES / partition_count(&input));
    merge_partitions(input, distribution, buffer)
}

/// Independent partitions are output one after the other, which keeps the order of the files, while
/// each runs `buffer` batches ahead. Others must be read as their rows come, or they would wait for
/// each other forever.
fn merge_partitions(input: Exec, distribution: &Distribution, buffer: usize) -> Exec {
    let partitions = partition_count(&input);
    if partitions == 1 {
        return input;
    }
    if !distribution.has_independent_partitions {
        return Arc::new(CoalescePartitionsExec::new(input));
    }
    custom::operator(input.schema(), 1, move |_, context, _| {
        Ok(read_in_order(input.clone(), context, buffer))
    })
}
