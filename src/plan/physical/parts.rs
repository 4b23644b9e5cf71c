//! Finds the parts of nested columns that a query reads, so that its scans can skip the others.
//!
//! In `SELECT sum(item.price) FROM orders LATERAL VIEW explode(items) AS item`, the aggregate reads
//! the member `price` of `item`. That is an element of `items`, so the scan needs only
//! `items.price`. Any use that is not understood here reads the whole value.
//!
//! The columns keep their types, and the members that are skipped come as NULLs. So no operator
//! and no estimate knows of this.

use std::collections::HashMap;

use super::{Operator, PhysicalPlan, PhysicalQuery};
use crate::base::types::Type;
use crate::expr::{Column, Expr};
use crate::formats::parts::Parts;
use crate::plan::{Scan, generated_width};

impl PhysicalQuery {
    /// Tells each scan which of its columns are only partly read.
    pub fn find_partial_columns(&mut self) {
        let mut reads = Reads::default();
        let roots = self.subqueries.iter_mut().map(|(_, plan)| plan);
        for root in roots.chain([&mut self.main]) {
            reads.add_whole(&root.columns);
            reads.visit(root, &self.scans);
        }
    }
}

/// What the operators that have been visited read of each nested column.
#[derive(Default)]
struct Reads(HashMap<Column, Parts>);

impl Reads {
    /// Visits an operator after all those that read its columns.
    fn visit(&mut self, plan: &mut PhysicalPlan, scans: &[Scan]) {
        self.add_reads_of(plan);
        if let Operator::Scan(scan) = &mut plan.operator {
            let table = &scans[scan.scan.0];
            if table.source.file_format().capabilities().reads_parts {
                let partial = |column: &Column| {
                    let parts = self.0.get(column)?;
                    let is_partial = parts.leaves_out_any(&column.data_type);
                    is_partial.then(|| (column.clone(), parts.clone()))
                };
                let stored = table.table_columns.len() - table.per_file_columns().len();
                let stored = table.table_columns[..stored].iter();
                scan.partial_columns = stored.filter_map(partial).collect();
            }
        }
        for input in &mut plan.inputs {
            self.visit(input, scans);
        }
    }

    fn add_reads_of(&mut self, plan: &mut PhysicalPlan) {
        match &plan.operator {
            Operator::Project { exprs, .. } => {
                for (column, expr) in plan.columns.iter().zip(exprs) {
                    let parts = self.0.get(column).cloned();
                    self.add(expr, parts.unwrap_or(Parts::All));
                }
                return;
            }
            Operator::Generate { collection, .. } => {
                let generated = &plan.columns[plan.columns.len() - generated_width(collection)..];
                let parts = match generated {
                    [_position, element] => self.0.get(element).cloned(),
                    _ => Some(Parts::All),
                };
                self.add(collection, parts.unwrap_or_else(Parts::shape));
                return;
            }
            Operator::Join(join) => {
                for condition in &join.logical.conditions {
                    self.add(condition, Parts::All);
                }
            }
            Operator::Sort(sort) => self.add_whole(&sort.order.columns),
            Operator::MergeSorted { order, .. } => self.add_whole(&order.columns),
            Operator::Window(window) => self.add_whole(&window.order.columns),
            // These read their input through their expressions, and pass on the rest as it is.
            Operator::Scan(_)
            | Operator::Filter { .. }
            | Operator::Aggregate(_)
            | Operator::Expand(_)
            | Operator::Limit { .. }
            | Operator::Exchange(_)
            | Operator::Union
            | Operator::FillRuntimeFilters(_) => {}
            _ => {
                for input in &plan.inputs {
                    self.add_whole(&input.columns);
                }
            }
        }
        for expr in plan.operator.evaluated_exprs_mut() {
            self.add(expr, Parts::All);
        }
    }

    fn add_whole(&mut self, columns: &[Column]) {
        for column in columns {
            self.add_to_column(column, Parts::All);
        }
    }

    fn add_to_column(&mut self, column: &Column, parts: Parts) {
        if !matches!(column.data_type, Type::Struct(_) | Type::Array(_)) {
            return;
        }
        match self.0.get_mut(column) {
            Some(known) => known.add(parts),
            None => _ = self.0.insert(column.clone(), parts),
        }
    }

    /// Adds what is read to compute these `parts` of the value of `expr`.
    fn add(&mut self, expr: &Expr, parts: Parts) {
        if let Some(column) = expr.as_column() {
            self.add_to_column(column, parts);
        } else if let Some((structs, position)) = expr.as_member() {
            self.add(structs, parts.within_member(position));
        } else if let Some((array, index)) = expr.as_array_element() {
            self.add(array, parts);
            self.add(index, Parts::All);
        } else if let Some(array) = expr.measured_array() {
            self.add(array, Parts::shape());
        } else if let Expr::IsNull(operand) = expr {
            self.add(operand, Parts::shape());
        } else {
            for child in expr.children() {
                self.add(child, Parts::All);
            }
        }
    }
}
