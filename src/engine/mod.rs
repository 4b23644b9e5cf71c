//! The engine: runs a physical plan exactly as the optimizer made it.
//!
//! *Lowering* (`lower.rs`) turns each node of the plan into an [`Exec`], which is one of
//! DataFusion's operators or one of ours (`custom.rs`). It decides nothing that EXPLAIN shows. The
//! result is a [`Program`], which streams its rows once and can then say what each node did.
//!
//! An `Exec` has one or more partitions. Each is a stream of Arrow batches, which runs when it is
//! polled.

mod aggregate;
mod attempts;
mod clock;
mod columns;
mod custom;
mod exchange;
mod expand;
mod hash_join;
mod join;
mod keys;
mod loops;
mod lower;
mod metrics;
mod nested_loop;
mod not_in;
mod pacing;
mod pool;
mod program;
mod range_join;
mod read_ahead;
mod rebatch;
mod regroup;
mod relay;
mod runtime_filters;
mod scan;
mod shuffle;
mod sort;
pub(crate) mod spill;
mod splits;
mod stages;
mod stored;
mod tally;
mod watch;
mod window;
mod workspace;

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;

pub use attempts::{Attempt, combine_attempts};
pub use custom::{BatchStream, operator as custom_operator, partition_count, unordered_properties};
pub use metrics::{Counters, Instruments, Measurements};
pub use program::{Batches, Program, Root};
pub use regroup::RegroupingWriter;
pub use relay::{KeyShare, Relay};
pub use stages::{
    Inlet, InletConnection, LoweredStage, NetworkRoute, hash_partitioning, network_schema,
};
pub use watch::{FinishedCheckpoint, HeldBytes, Surprise, Watch};

/// An operator that can run, with its inputs.
pub type Exec = Arc<dyn ExecutionPlan>;
