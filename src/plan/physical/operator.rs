//! The operators of a physical plan.

use datafusion::arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};

use super::{Exchange, Routing, Stage};
use crate::expr::{AggregateCall, Column, Expr, SortKey, WindowCall};
use crate::formats::parts::PartialColumns;
use crate::formats::top_rows::TopRows;
use crate::plan::{Join, JoinKey, Loop, LoopRead, Side, Strategy};

#[derive(Clone, Serialize, Deserialize)]
pub enum Operator {
    Scan(FileScan),
    /// Literal rows, with an array for each column.
    Values {
        #[serde(with = "crate::base::wire::arrays")]
        arrays: Vec<ArrayRef>,
        rows: usize,
    },
    /// Outputs `rows` numbers, from `start` on and `step` apart.
    Range {
        start: i64,
        step: i64,
        rows: u64,
    },
    /// Reads a result that is computed once. One reader of each result has the plan that computes
    /// it as its input, and the others have no input.
    SharedResult(SharedResult),
    Filter {
        /// All the conditions, in their written order.
        conditions: Vec<Expr>,
        /// The conditions that this operator evaluates. The scan below applies the others.
        residual: Vec<Expr>,
    },
    /// Computes an expression for each column.
    Project {
        exprs: Vec<Expr>,
        /// Whether it only serves the operator next to it, as by computing a sort's keys. EXPLAIN
        /// shows such a projection as a part of that operator.
        is_implicit: bool,
    },
    Aggregate(Aggregate),
    /// Outputs each row once for each list of expressions.
    Expand(Vec<Vec<Expr>>),
    /// Outputs a row for each element of an array or a map. Its last columns are the element's
    /// position, then the element or the key and the value.
    Generate {
        collection: Expr,
        /// Whether an empty or NULL collection gives one row, with NULLs for the element.
        outer: bool,
    },
    Window(Window),
    GroupLimit(GroupLimit),
    Sort(Sort),
    /// Merges partitions that are sorted, and keeps at most `fetch` rows.
    MergeSorted {
        order: SortOrder,
        fetch: Option<usize>,
    },
    /// In each task, drops the first `skip` rows and then keeps at most `fetch`.
    Limit {
        skip: usize,
        fetch: Option<usize>,
        /// Whether it only caps what each task sends to the query's own limit, further up.
        is_local: bool,
    },
    Exchange(Exchange),
    /// Outputs the partitions of all its inputs, which have its own columns.
    Union,
    Join(Box<PhysicalJoin>),
    /// Its two inputs have its own columns, and one partition.
    Loop(PhysicalLoop),
    LoopRead(LoopRead),
    /// Passes on a join's build side, and adds the values of each key to a run-time filter.
    FillRuntimeFilters(Vec<(RuntimeFilterId, Expr)>),
}

/// The number of a run-time filter among those of its query, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuntimeFilterId(pub usize);

/// The number of a scan among those of its query, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScanId(pub usize);

/// Reads a table's files.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileScan {
    /// The table, with only those files that may hold a wanted row.
    pub scan: ScanId,
    /// Conditions by which row groups are skipped. Rows that fail them may still be output.
    pub pruning_conditions: Vec<Expr>,
    /// Conditions that the reader applies to each row as it decodes.
    pub decode_conditions: Vec<Expr>,
    /// The filters that joins above it fill, each with the column that it applies to.
    pub runtime_filters: Vec<(RuntimeFilterId, Column)>,
    /// Those of them that it may stop applying where they drop few rows.
    pub optional_filters: Vec<RuntimeFilterId>,
    /// The nested columns of which only some members are read.
    pub partial_columns: PartialColumns,
    /// The rows that a top-N sort above it will keep. It need not output the others.
    pub top_rows: Option<TopRows>,
    pub splitting: Splitting,
    /// Whether column chunks may be decoded early, while other threads would be idle.
    pub may_preload: bool,
}

/// How the rows of a scan are dealt out to its partitions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Splitting {
    /// Each partition reads one stretch, so that together they keep the order of the files.
    Contiguous,
    /// The partitions take turns, which shares the work more evenly. Nothing above the scan may
    /// depend on the order of its rows.
    Interleaved,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SharedResult {
    /// The result's number among those of its query, from 0.
    pub number: usize,
    pub reason: SharingReason,
    /// For each of the reader's columns, its position in the result.
    pub positions: Vec<usize>,
    /// On a cluster, the reader that has the plan also has the stage in which that runs.
    pub stage: Option<Stage>,
}

/// Why a result is computed once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SharingReason {
    /// The binder shared it, since copies might give different rows or would be too large.
    Required,
    /// The plan holds the same subplan several times, and its result is small.
    Repeated,
    /// It is a part of a loop's step, and the same in every round.
    Invariant,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PhysicalLoop {
    pub logical: Loop,
    /// The statement fails if more rounds than this give rows.
    pub max_rounds: Option<usize>,
    /// The statement fails if all rounds together give more rows than this.
    pub max_rows: Option<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Aggregate {
    pub keys: Vec<Expr>,
    pub calls: Vec<AggregateCall>,
    pub phase: AggregatePhase,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AggregatePhase {
    /// Turns rows into results, since each group is already in one partition.
    Complete,
    /// Turns each partition's rows into a state for each group, such as a sum and a count for
    /// `avg`. States have no columns in the plan, so the node lists the columns of its final phase.
    /// Only the keys among those exist at run time.
    Partial,
    /// Merges the states of the partial phase, which is directly below it or below an exchange.
    Final,
}

/// The keys of a sort.
#[derive(Clone, Serialize, Deserialize)]
pub struct SortOrder {
    pub keys: Vec<SortKey>,
    /// For each key, the input column that holds it in the form in which it is compared.
    pub columns: Vec<Column>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sort {
    pub order: SortOrder,
    pub scope: SortScope,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SortScope {
    /// Each partition is sorted by itself.
    Partition,
    /// The partitions of each task are sorted and merged into one.
    Task,
    /// Only this many first rows of each task are found, without sorting the others.
    Top(usize),
}

/// Adds the results of window functions to rows that are partitioned for them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Window {
    /// The keys of PARTITION BY, then those of ORDER BY.
    pub order: SortOrder,
    /// How many of those are the keys of PARTITION BY.
    pub partition_keys: usize,
    pub calls: Vec<WindowCall>,
    /// Whether the rows come in that order. Totals of whole partitions do not need it.
    pub is_input_sorted: bool,
}

/// Drops rows whose rank in their window partition is sure to be beyond a limit. It may keep others
/// that are beyond it too.
#[derive(Clone, Serialize, Deserialize)]
pub struct GroupLimit {
    pub partition_by: Vec<Expr>,
    /// The first key of the window's ORDER BY.
    pub first_key: SortKey,
    pub limit: usize,
    /// Whether rows with equal keys count as one, as they do for `dense_rank`.
    pub is_dense: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PhysicalJoin {
    /// The join as the logical plan has it, with its kind and the reasons for its strategy.
    pub logical: Join,
    pub strategy: Strategy,
    /// The equalities that are hashed or sorted on.
    pub keys: Vec<JoinKey>,
    /// The conditions that are checked for each pair of rows with equal keys.
    pub residual: Vec<Expr>,
    /// The filters that its build side fills. Its probe side starts only when they are complete.
    pub runtime_filters: Vec<RuntimeFilterId>,
    /// Whether it runs as a single task on a cluster, because its build side cannot be broadcast.
    pub is_confined: bool,
    /// Whether it is a shuffled hash join whose threads share one table, so that no row is moved.
    pub shares_table: bool,
}

impl Operator {
    /// The expressions that it evaluates as it runs, without those that are only shown.
    pub(super) fn evaluated_exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Operator::Scan(scan) => {
                let pruning = scan.pruning_conditions.iter_mut();
                pruning.chain(&mut scan.decode_conditions).collect()
            }
            Operator::Filter {
                residual: exprs, ..
            }
            | Operator::Project { exprs, .. }
            | Operator::Exchange(Exchange {
                routing: Routing::Hash(exprs),
                ..
            }) => exprs.iter_mut().collect(),
            Operator::Aggregate(aggregate) => {
                let operands = aggregate
                    .calls
                    .iter_mut()
                    .flat_map(AggregateCall::exprs_mut);
                aggregate.keys.iter_mut().chain(operands).collect()
            }
            Operator::Expand(lists) => lists.iter_mut().flatten().collect(),
            Operator::Generate { collection, .. } => vec![collection],
            Operator::Window(window) => {
                let calls = window.calls.iter_mut();
                calls.flat_map(|window| window.call.exprs_mut()).collect()
            }
            Operator::GroupLimit(limit) => {
                let keys = limit.partition_by.iter_mut();
                keys.chain([&mut limit.first_key.expr]).collect()
            }
            Operator::Join(join) => {
                let keys = join.keys.iter_mut();
                let keys = keys.flat_map(|key| [&mut key.left, &mut key.right]);
                keys.chain(&mut join.residual).collect()
            }
            Operator::FillRuntimeFilters(filters) => {
                filters.iter_mut().map(|(_, key)| key).collect()
            }
            // A projection below a sort computes its keys.
            Operator::Sort(_) | Operator::MergeSorted { .. } => Vec::new(),
            Operator::Values { .. }
            | Operator::Range { .. }
            | Operator::SharedResult(_)
            | Operator::Limit { .. }
            | Operator::Exchange(_)
            | Operator::Loop(_)
            | Operator::LoopRead(_)
            | Operator::Union => Vec::new(),
        }
    }
}

impl Window {
    /// The keys of PARTITION BY.
    pub fn partition_by(&self) -> impl Iterator<Item = &Expr> {
        let keys = &self.order.keys[..self.partition_keys];
        keys.iter().map(|key| &key.expr)
    }

    /// The keys of ORDER BY.
    pub fn order_by(&self) -> &[SortKey] {
        &self.order.keys[self.partition_keys..]
    }
}

impl PhysicalJoin {
    /// Whether both sides come partitioned by their keys.
    pub fn is_partitioned(&self) -> bool {
        self.strategy.is_shuffled() && !self.shares_table
    }

    /// The side that is read first. A sort-merge join builds no side, and starts with its left.
    pub fn first_side(&self) -> Side {
        self.strategy.build_side().unwrap_or(Side::Left)
    }
}
