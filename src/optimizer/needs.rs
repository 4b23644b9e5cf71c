//! The columns whose statistics a query's plan depends on: those that it filters, joins or groups
//! on or explodes, traced down to the tables that they come from.

use std::collections::HashSet;

use indexmap::IndexMap;

use crate::catalog::TableSource;
use crate::expr::{Column, Expr};
use crate::plan::{Node, Plan, Query, Scan};
use crate::statistics::nested::is_nested_column;

/// Walks plans from the top down.
#[derive(Default)]
struct Tracer {
    /// The columns by which the operators so far decide.
    deciding: HashSet<Column>,
    /// Each table by its name, with the names of its deciding columns.
    tables: IndexMap<String, (TableSource, Vec<String>)>,
}

/// Each table that a query reads, with the names of the columns that it filters, joins or groups
/// on.
pub fn deciding_columns(query: &Query) -> Vec<(TableSource, Vec<String>)> {
    // A shared plan is visited after all of its readers.
    let unshared = query.plans().skip(query.shared.len());
    let mut tracer = Tracer::default();
    for plan in unshared.chain(query.shared.iter().rev()) {
        tracer.visit(plan);
    }
    tracer.tables.into_values().collect()
}

impl Tracer {
    fn visit(&mut self, plan: &Plan) {
        if let Node::Scan(scan) = &plan.node {
            self.add_table(scan);
        }
        let deciding = self.deciding_inputs(plan);
        self.deciding.extend(deciding);
        for input in &plan.inputs {
            self.visit(input);
        }
    }

    /// The columns of an operator's inputs that it decides by, or computes a deciding column from.
    fn deciding_inputs(&self, plan: &Plan) -> Vec<Column> {
        let output = &plan.columns;
        match &plan.node {
            Node::Filter(_) | Node::Join(_) | Node::Generate { .. } => plan
                .node
                .exprs()
                .into_iter()
                .flat_map(Expr::columns)
                .collect(),
            Node::Aggregate { keys, .. } => keys.iter().flat_map(Expr::columns).collect(),
            Node::Project(exprs) => self.through_exprs(output, exprs),
            Node::Expand(projections) => projections
                .iter()
                .flat_map(|exprs| self.through_exprs(output, exprs))
                .collect(),
            Node::Shared(read) => self.through_columns(output, &read.sources),
            Node::Union | Node::Loop(_) => {
                let inputs = plan.inputs.iter();
                inputs
                    .flat_map(|input| self.through_columns(output, &input.columns))
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// The columns read by those of `exprs` that compute a deciding column of `output`.
    fn through_exprs(&self, output: &[Column], exprs: &[Expr]) -> Vec<Column> {
        output
            .iter()
            .zip(exprs)
            .filter(|(column, _)| self.deciding.contains(column))
            .flat_map(|(_, expr)| expr.columns())
            .collect()
    }

    /// Those of `sources` that become a deciding column of `output`.
    fn through_columns(&self, output: &[Column], sources: &[Column]) -> Vec<Column> {
        let exprs: Vec<Expr> = sources.iter().map(Column::expr).collect();
        self.through_exprs(output, &exprs)
    }

    fn add_table(&mut self, scan: &Scan) {
        let (_, names) = self
            .tables
            .entry(scan.source.table().qualified_name())
            .or_insert_with(|| (scan.source.clone(), Vec::new()));
        for column in &scan.table_columns[..scan.source.table().definition.columns.len()] {
            let name = column.name.to_string();
            let data_type = &column.data_type;
            let is_needed = self.deciding.contains(column)
                && (data_type.has_statistics() || is_nested_column(data_type));
            if is_needed && !names.contains(&name) {
                names.push(name);
            }
        }
    }
}
