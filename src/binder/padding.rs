//! CHAR(n) columns, which Spark pads with spaces, along with what they are compared to.

use std::sync::Arc;

use super::Binder;
use super::scope::Relation;
use crate::catalog::Snapshot;
use crate::error::Result;
use crate::expr::{Comparison, Expr, Function};
use crate::plan::Plan;
use crate::sql::Length;
use crate::types::Type;

fn padded(text: Expr, length: usize) -> Expr {
    let pad = Function::of_rows("pad", Type::String, |row| {
        let missing = (row.int(1) as usize).saturating_sub(row.text(0).chars().count());
        [row.text(0), &" ".repeat(missing)].concat()
    });
    pad.call(vec![text, Expr::bigint(length as i64)]).folded()
}

impl Binder<'_> {
    /// A managed table's values were padded when they were written.
    pub(super) fn scan(&mut self, source: Arc<Snapshot>) -> Relation {
        let (plan, is_padded) = (Plan::scan(source.clone()), source.table.kind() == "MANAGED");
        let mut outputs = Vec::new();
        for (column, definition) in plan.columns.iter().zip(&source.table.definition.columns) {
            let mut output = (column.clone(), column.expr());
            if let Some(Length::Char(length)) = definition.length {
                if !is_padded {
                    output = (column.twin(), padded(column.expr(), length));
                }
                self.char_lengths.insert(output.0.clone(), length);
            }
            outputs.push(output);
        }
        Relation::of(plan.project(source.table.order().into_iter().map(|place| outputs[place].clone()).collect()))
    }

    /// Brings operands to one length, if one is a CHAR column and all others are such columns or
    /// constant strings.
    pub(super) fn equally_padded(&self, operands: &mut [Expr]) {
        let declared = |operand: &Expr| self.char_lengths.get(operand.as_column()?).copied();
        let length = |operand: &Expr| match operand.as_text() {
            Some(text) => Some(text.chars().count()),
            None => declared(operand).or(operand.is_null_literal().then_some(0)),
        };
        if !operands.iter().any(|operand| declared(operand).is_some()) {
            return;
        }
        let Some(lengths) = operands.iter().map(length).collect::<Option<Vec<_>>>() else { return };
        let longest = lengths.iter().copied().max().unwrap_or(0);
        for (operand, length) in operands.iter_mut().zip(lengths) {
            if length < longest && !operand.is_null_literal() {
                *operand = padded(operand.clone(), longest);
            }
        }
    }

    pub(super) fn compare(&self, left: Expr, comparison: Comparison, right: Expr) -> Result<Expr> {
        let mut operands = [left, right];
        self.equally_padded(&mut operands);
        let [left, right] = operands;
        self.environment.compare(left, comparison, right)
    }
}
