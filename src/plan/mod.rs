//! The plans of a query.
//!
//! The *logical plan* is a tree of relational operators ([`Plan`]). The binder builds it, and the
//! optimizer rearranges it and adds estimates and join strategies. The [`physical`] plan is then
//! made from it, and says exactly how it runs.
//!
//! Operators refer to their input's columns by identity, not by position. So a rule can move an
//! operator, or drop a column, without renumbering anything.

mod adaptation;
pub mod decorrelate;
mod estimate;
pub mod fingerprint;
pub mod identity;
mod join;
pub mod keys;
pub mod lookup;
mod node;
pub mod physical;
pub mod reasons;
mod recursion;
mod shared;
mod spread;
mod written;

use std::sync::Arc;

use itertools::Itertools;

use crate::base::interrupt;
use crate::catalog::TableSource;
use crate::expr::{AggregateCall, Column, Expr, Parameter};
use crate::formats::Defaults;
use crate::statistics::history::Counts;
pub use adaptation::*;
pub use estimate::*;
use identity::Identity;
pub use join::*;
pub use node::*;
pub use recursion::*;
pub use shared::*;
pub use spread::Spread;
pub use written::*;

/// The logical plans of one statement's query.
#[derive(Clone, Default)]
pub struct Query {
    /// The main plan, which outputs one column for each of `names`.
    pub plan: Plan,
    pub names: Vec<String>,
    /// The uncorrelated scalar subqueries, in an order in which each reads only earlier ones.
    pub subqueries: Vec<(Parameter, Plan)>,
    /// The plans that [`Node::Shared`] reads, in an order in which each reads only earlier ones.
    pub shared: Vec<Plan>,
    /// The FROM clauses as they were written. They are kept only for EXPLAIN.
    pub from_clauses: Vec<FromClause>,
    /// The collation of each output column. It is empty if the query reads no collated column.
    pub collations: Vec<Option<String>>,
    /// The row counts of earlier queries, if it is to use those and add its own.
    pub history: Option<Counts>,
}

/// A logical operator, with the plans of its inputs.
#[derive(Clone)]
pub struct Plan {
    pub node: Node,
    pub inputs: Vec<Plan>,
    /// Which rows it gives. Only a query that uses the history has this, once it is rewritten.
    pub identity: Option<Arc<Identity>>,
    /// The output, in which no column appears twice.
    pub columns: Vec<Column>,
    /// What the optimizer expects of the output, once it has run.
    pub estimate: Option<Estimate>,
    /// What an abandoned run of the query has shown of the output.
    pub observed: Option<ObservedRows>,
}

impl Query {
    /// The shared plans, then the subqueries' plans, then the main plan.
    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        let subqueries = self.subqueries.iter().map(|(_, plan)| plan);
        self.shared.iter().chain(subqueries).chain([&self.plan])
    }

    pub fn plans_mut(&mut self) -> impl Iterator<Item = &mut Plan> {
        let subqueries = self.subqueries.iter_mut().map(|(_, plan)| plan);
        let shared = self.shared.iter_mut();
        shared.chain(subqueries).chain([&mut self.plan])
    }
}

impl Default for Plan {
    fn default() -> Self {
        Plan::one_row()
    }
}

/// Building plans. Most of these put a new operator on top of `self`.
impl Plan {
    pub fn new(node: Node, inputs: Vec<Plan>, columns: Vec<Column>) -> Plan {
        Plan {
            node,
            inputs,
            identity: None,
            columns,
            estimate: None,
            observed: None,
        }
    }

    /// One row without columns, which is what a SELECT without FROM reads.
    pub fn one_row() -> Plan {
        let node = Node::Values {
            arrays: Vec::new(),
            rows: 1,
        };
        Plan::new(node, Vec::new(), Vec::new())
    }

    /// Reads all the files and all the columns of a table.
    pub fn scan(source: TableSource) -> Plan {
        let definitions = source.table().definition.columns.iter();
        let columns = definitions
            .map(|column| Column::new(column.name.as_str(), column.data_type.clone()))
            .collect_vec();
        let scan = Scan {
            table_columns: columns.clone().into(),
            kept_files: source.listed_files().cloned(),
            source,
            partition_filters: Vec::new(),
            defaults: Defaults::default(),
            alias: None,
        };
        Plan::new(Node::Scan(scan), Vec::new(), columns)
    }

    /// Puts a node that keeps the columns on top.
    pub fn under(self, node: Node) -> Plan {
        self.extended(node, Vec::new())
    }

    /// Puts a node that outputs the `added` columns after its input's on top.
    pub fn extended(self, node: Node, added: Vec<Column>) -> Plan {
        let columns = [self.columns.clone(), added].concat();
        Plan::new(node, vec![self], columns)
    }

    /// Keeps the rows that meet `conditions`. A filter that is already on top gets them added.
    pub fn filter(mut self, conditions: Vec<Expr>) -> Plan {
        if conditions.is_empty() {
            return self;
        }
        if let Node::Filter(earlier) = &mut self.node {
            earlier.extend(conditions);
            self.identity = None;
            return self;
        }
        self.under(Node::Filter(conditions))
    }

    /// Computes each output column from its expression, unless that would change nothing.
    pub fn project(self, outputs: Vec<(Column, Expr)>) -> Plan {
        let passes_on = |((output, expr), input): (&(Column, Expr), &Column)| {
            output == input && expr.as_column() == Some(input)
        };
        if outputs.len() == self.columns.len() && outputs.iter().zip(&self.columns).all(passes_on) {
            return self;
        }
        let (columns, exprs) = without_repeated_columns(outputs);
        Plan::new(Node::Project(exprs), vec![self], columns)
    }

    /// Keeps only `columns`, in that order.
    pub fn select(self, columns: &[Column]) -> Plan {
        self.project(passed_on(columns))
    }

    /// Computes the `added` columns, and keeps the others.
    pub fn with_columns(self, added: Vec<(Column, Expr)>) -> Plan {
        let mut outputs = passed_on(&self.columns);
        outputs.extend(added);
        self.project(outputs)
    }

    /// Groups by `keys`. Each key and each call comes with the column that is to hold it.
    pub fn aggregate(self, keys: Vec<(Column, Expr)>, calls: Vec<(Column, AggregateCall)>) -> Plan {
        let (mut columns, keys) = without_repeated_columns(keys);
        let (results, calls): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
        columns.extend(results);
        Plan::new(Node::Aggregate { keys, calls }, vec![self], columns)
    }

    pub fn distinct(self) -> Plan {
        let keys = passed_on(&self.columns);
        self.aggregate(keys, Vec::new())
    }

    pub fn limit(self, fetch: usize) -> Plan {
        self.under(Node::Limit {
            skip: 0,
            fetch: Some(fetch),
        })
    }

    pub fn join(self, join: Join, right: Plan) -> Plan {
        let columns = join.kind.output(&self.columns, &right.columns);
        Plan::new(Node::Join(join), vec![self, right], columns)
    }

    /// Replaces each input by what `change` makes of it.
    pub fn map_inputs(mut self, change: impl FnMut(Plan) -> Plan) -> Plan {
        interrupt::checkpoint();
        self.inputs = self.inputs.into_iter().map(change).collect();
        self
    }

    /// Brings the columns of a node that passes on its inputs' columns in line with them, after the
    /// inputs have changed.
    pub fn refreshed(mut self) -> Plan {
        let input_and_last = |added: usize| {
            let added_columns = &self.columns[self.columns.len() - added..];
            [&self.input().columns, added_columns].concat()
        };
        self.columns = match &self.node {
            Node::Filter(_) | Node::Sort { .. } | Node::Limit { .. } | Node::Repartition(_) => {
                self.input().columns.clone()
            }
            Node::Window { calls, .. } => input_and_last(calls.len()),
            Node::Generate { collection, .. } => input_and_last(generated_width(collection)),
            Node::Join(join) => {
                let kind = &join.kind;
                kind.output(&self.inputs[0].columns, &self.inputs[1].columns)
            }
            _ => return self,
        };
        self
    }
}

/// Looking at plans.
impl Plan {
    /// The input of an operator that has one.
    pub fn input(&self) -> &Plan {
        &self.inputs[0]
    }

    pub fn as_join(&self) -> Option<&Join> {
        match &self.node {
            Node::Join(join) => Some(join),
            _ => None,
        }
    }

    /// The column to hold `expr` above this plan: the column itself if it is one of the plan's, and
    /// else a new one.
    pub fn column_for(&self, expr: &Expr) -> Column {
        match expr.as_column() {
            Some(column) if self.columns.contains(column) => column.clone(),
            _ => Column::holding(expr),
        }
    }

    /// Whether its form alone shows that it outputs at most one row.
    pub fn has_at_most_one_row(&self) -> bool {
        match &self.node {
            Node::Project(_) | Node::Filter(_) => self.input().has_at_most_one_row(),
            Node::Aggregate { keys, .. } => keys.is_empty(),
            Node::Limit { fetch, .. } => fetch.is_some_and(|rows| rows <= 1),
            Node::Values { rows, .. } => *rows <= 1,
            _ => false,
        }
    }

    /// This node and all below it, each before its inputs.
    pub fn nodes(&self) -> impl Iterator<Item = &Plan> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let plan = pending.pop()?;
            pending.extend(plan.inputs.iter().rev());
            Some(plan)
        })
    }

    /// Whether this node or any below it passes `test`.
    pub fn contains(&self, test: &mut impl FnMut(&Plan) -> bool) -> bool {
        test(self) || self.inputs.iter().any(|input| input.contains(test))
    }

    /// Whether any expression at or below this node passes `test`.
    pub fn has_expr(&self, test: impl Fn(&Expr) -> bool) -> bool {
        self.contains(&mut |plan| plan.node.exprs().into_iter().any(&test))
    }
}

/// Each of `columns` as an output that is passed on as it is.
fn passed_on(columns: &[Column]) -> Vec<(Column, Expr)> {
    let output = |column: &Column| (column.clone(), column.expr());
    columns.iter().map(output).collect()
}

/// Splits `outputs` into columns and expressions, keeping only the first output of each column.
fn without_repeated_columns(outputs: Vec<(Column, Expr)>) -> (Vec<Column>, Vec<Expr>) {
    let outputs = outputs.into_iter();
    outputs.unique_by(|(column, _)| column.clone()).unzip()
}
