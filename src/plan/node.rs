//! The operators of a logical plan.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;

use super::{Join, Loop, LoopRead, SharedRead};
use crate::base::types::Type;
use crate::catalog::TableSource;
use crate::expr::{AggregateCall, Column, Expr, SortKey, WindowCall};
use crate::formats::{DataFile, Defaults};

#[derive(Clone)]
pub enum Node {
    Scan(Scan),
    /// Literal rows, with an array for each column.
    Values {
        arrays: Vec<ArrayRef>,
        rows: usize,
    },
    Range {
        start: i64,
        step: i64,
        rows: u64,
    },
    /// Reads one of the query's shared plans. It has an input only while a correlated subquery is
    /// being bound.
    Shared(SharedRead),
    /// Conditions in their written order, each guarding those after it.
    Filter(Vec<Expr>),
    /// Computes an expression for each column.
    Project(Vec<Expr>),
    /// Outputs the keys, then the results of the calls.
    Aggregate {
        keys: Vec<Expr>,
        calls: Vec<AggregateCall>,
    },
    /// Outputs each row once for each list of expressions.
    Expand(Vec<Vec<Expr>>),
    /// Outputs the input's columns, then the results of the calls.
    Window {
        partition: Vec<Expr>,
        order: Vec<SortKey>,
        calls: Vec<WindowCall>,
    },
    /// Outputs a row for each element of an array or a map: the input's columns, the position, and
    /// then the element or the key and the value. If `outer`, an empty collection gives a row too.
    Generate {
        collection: Expr,
        outer: bool,
    },
    /// A sort that is not `global` orders each partition by itself.
    Sort {
        keys: Vec<SortKey>,
        global: bool,
    },
    Limit {
        skip: usize,
        fetch: Option<usize>,
    },
    /// Partitions the rows by the hash of these keys, as DISTRIBUTE BY asks.
    Repartition(Vec<Expr>),
    /// Outputs the rows of all its inputs, whose columns are matched by position.
    Union,
    Join(Join),
    Loop(Loop),
    LoopRead(LoopRead),
}

/// One use of a table in a query.
#[derive(Clone)]
pub struct Scan {
    pub source: TableSource,
    /// A column for each of the table's, and then for each fact of its files that the query asks
    /// for. The plan's own columns say which are read.
    pub table_columns: Arc<[Column]>,
    /// The files that `partition_filters` leave. It is `None` while the source is unlisted, which
    /// none is once the query has been rewritten.
    pub kept_files: Option<Arc<[DataFile]>>,
    pub partition_filters: Vec<Expr>,
    /// What its reader gives for a column that a row lacks.
    pub defaults: Defaults,
    pub alias: Option<String>,
}

impl Scan {
    /// A column that tells this use of a table from any other, in every plan of its query.
    pub fn identity(&self) -> &Column {
        &self.table_columns[0]
    }

    pub fn partition_columns(&self) -> &[Column] {
        &self.per_file_columns()[..self.source.table().partition_columns().len()]
    }

    /// The columns that have one value for each file: the partition columns, and the files' facts.
    pub fn per_file_columns(&self) -> &[Column] {
        &self.table_columns[self.source.table().data_columns().len()..]
    }

    /// The files that are read.
    pub fn files(&self) -> &[DataFile] {
        let files = self.kept_files.as_deref();
        files.expect("the rewrites have listed every scan's files")
    }

    /// The size of the files that are read.
    pub fn bytes(&self) -> u64 {
        self.files().iter().map(|file| file.size).sum()
    }

    /// Whether its files have row groups, and their reader can apply conditions as it decodes.
    pub fn reader_evaluates_conditions(&self) -> bool {
        self.source
            .file_format()
            .capabilities()
            .evaluates_predicates
    }
}

/// How many columns [`Node::Generate`] adds for `collection`.
pub fn generated_width(collection: &Expr) -> usize {
    match collection.data_type() {
        Type::Map(..) => 3,
        _ => 2,
    }
}

impl Node {
    /// The expressions that it evaluates.
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Node::Scan(_)
            | Node::Values { .. }
            | Node::Range { .. }
            | Node::Shared(_)
            | Node::Limit { .. }
            | Node::Loop(_)
            | Node::LoopRead(_)
            | Node::Union => Vec::new(),
            Node::Filter(exprs) | Node::Project(exprs) | Node::Repartition(exprs) => {
                exprs.iter().collect()
            }
            Node::Join(join) => join.conditions.iter().collect(),
            Node::Aggregate { keys, calls } => {
                let operands = calls.iter().flat_map(AggregateCall::exprs);
                keys.iter().chain(operands).collect()
            }
            Node::Expand(lists) => lists.iter().flatten().collect(),
            Node::Window {
                partition,
                order,
                calls,
            } => {
                let sort_keys = order.iter().map(|key| &key.expr);
                let operands = calls.iter().flat_map(|window| window.call.exprs());
                partition.iter().chain(sort_keys).chain(operands).collect()
            }
            Node::Generate { collection, .. } => vec![collection],
            Node::Sort { keys, .. } => keys.iter().map(|key| &key.expr).collect(),
        }
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Node::Scan(_)
            | Node::Values { .. }
            | Node::Range { .. }
            | Node::Shared(_)
            | Node::Limit { .. }
            | Node::Loop(_)
            | Node::LoopRead(_)
            | Node::Union => Vec::new(),
            Node::Filter(exprs) | Node::Project(exprs) | Node::Repartition(exprs) => {
                exprs.iter_mut().collect()
            }
            Node::Join(join) => join.conditions.iter_mut().collect(),
            Node::Aggregate { keys, calls } => {
                let operands = calls.iter_mut().flat_map(AggregateCall::exprs_mut);
                keys.iter_mut().chain(operands).collect()
            }
            Node::Expand(lists) => lists.iter_mut().flatten().collect(),
            Node::Window {
                partition,
                order,
                calls,
            } => {
                let sort_keys = order.iter_mut().map(|key| &mut key.expr);
                let operands = calls.iter_mut().flat_map(|window| window.call.exprs_mut());
                partition
                    .iter_mut()
                    .chain(sort_keys)
                    .chain(operands)
                    .collect()
            }
            Node::Generate { collection, .. } => vec![collection],
            Node::Sort { keys, .. } => keys.iter_mut().map(|key| &mut key.expr).collect(),
        }
    }
}
