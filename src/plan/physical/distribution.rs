//! How rows are spread over tasks and partitions, and the exchanges that move them.
//!
//! A *partition* is a stream of rows that one thread works on. A *task* is the part of an operator
//! that one process runs, with its own partitions. Without a cluster every operator has one task.

use serde::{Deserialize, Serialize};

use crate::expr::Expr;

/// How an operator's output is spread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Distribution {
    pub tasks: usize,
    pub partitions_per_task: usize,
    /// Each list of keys by whose hash the rows are partitioned. There can be several: after a
    /// shuffled inner join on `a = b`, they are `[a]` and `[b]`. Only the planner reads them.
    #[serde(skip)]
    pub hash_keys: Vec<Vec<Expr>>,
    /// Whether no partition waits for another. Only then can they be read one after the other,
    /// which keeps the order that the rows have in their files.
    pub has_independent_partitions: bool,
}

/// An operator that moves rows to other partitions.
#[derive(Clone, Serialize, Deserialize)]
pub struct Exchange {
    pub routing: Routing,
    pub reason: ExchangeReason,
    /// The stage below the exchange, if the rows cross the network.
    pub stage: Option<Stage>,
}

/// Where an exchange sends each row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Routing {
    /// All rows go to one partition of one task.
    SinglePartition,
    /// All rows go to one task, where those of each sending task are a partition.
    SingleTask,
    /// Every task gets all rows, in one partition.
    Broadcast,
    /// Rows with equal keys go to the same partition.
    Hash(Vec<Expr>),
}

/// Why the planner placed an exchange.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ExchangeReason {
    /// Every partition of a join's probe side needs the whole build side.
    BuildSide,
    /// Rows that a join may pair must meet in one partition.
    JoinKeys,
    /// The join's build side cannot be broadcast, so its probe side comes to one task.
    ConfinedJoin,
    /// The rows or partial results of a group must meet in one partition.
    Grouping,
    /// The rows of a window partition must meet in one partition.
    Window,
    /// So few rows are expected that one partition is faster than several.
    FewRows,
    /// A limit or a sort applies to the rows of all tasks together.
    GlobalOrder,
    /// The inputs of a union must run in equally many tasks.
    Union,
    /// On a cluster, every task keeps a part of a shared result.
    SharedResult,
    /// A loop keeps the rows of a round in one partition.
    Round,
    /// The query asks for it, with DISTRIBUTE BY or CLUSTER BY.
    Requested,
    /// The shell needs the result.
    Result,
}

/// The part of a plan between exchanges that cross the network.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stage {
    /// The stages of a query are numbered from the bottom up, starting at 1.
    pub number: usize,
    pub tasks: usize,
}

impl Distribution {
    /// The distribution of a source, whose partitions are read independently.
    pub fn source(tasks: usize, partitions_per_task: usize) -> Self {
        Self {
            tasks,
            partitions_per_task,
            hash_keys: Vec::new(),
            has_independent_partitions: true,
        }
    }

    /// The number of partitions in all tasks.
    pub fn partitions(&self) -> usize {
        self.tasks * self.partitions_per_task
    }

    /// Whether all rows that agree on `keys` are known to be in one partition.
    pub fn is_clustered_by(&self, keys: &[Expr]) -> bool {
        let is_subset = |hashed: &Vec<Expr>| hashed.iter().all(|key| keys.contains(key));
        self.hash_keys.iter().any(is_subset)
    }
}
