//! CHAR(n) columns, which Spark pads with spaces, along with what they are compared to.
//!
//! A CHAR is a STRING whose column carries a declared length. Its values are padded to that length
//! as they are scanned. In a comparison, both sides are padded to the longer one's length, so that
//! `c = 'a'` holds for the CHAR(3) value `'a  '`.

use std::sync::Arc;

use super::Binder;
use super::relation::Relation;
use crate::base::error::Result;
use crate::base::types::Length;
use crate::catalog::TableSource;
use crate::expr::{Column, Comparison, Expr};
use crate::functions::collation::spread_explicit_collation;
use crate::functions::lengths::pad;
use crate::plan::Plan;

impl Binder<'_> {
    /// Compares two values, with CHARs padded and both cast to a common type.
    pub(super) fn compare(&self, left: Expr, comparison: Comparison, right: Expr) -> Result<Expr> {
        let mut operands = [left, right];
        pad_to_same_length(&mut operands);
        spread_explicit_collation(&mut operands)?;
        let [left, right] = operands;
        self.environment.compare(left, comparison, right)
    }

    /// Scans a table, with its columns in their declared order and its CHARs padded.
    pub(super) fn padded_scan(&mut self, source: TableSource) -> Result<Relation> {
        // The values that a managed table wrote itself are padded already.
        let is_padded = source.storage().managed && !source.storage().has_foreign_files;
        let definitions = &source.table().definition.columns;
        let mut scan = Plan::scan(source.clone());
        for (column, definition) in scan.columns.iter_mut().zip(definitions) {
            column.length = definition.length.clone().map(Arc::new);
        }

        let values = self.column_values(&source, &mut scan)?;
        let mut outputs: Vec<(Column, Expr)> = Vec::new();
        for (column, value) in scan.columns.iter().zip(values) {
            let value = match &column.length {
                Some(length) if length.pads() && !is_padded => pad(value, length),
                _ => value,
            };
            match value.as_column() {
                Some(_) => outputs.push((column.clone(), value)),
                None => outputs.push((column.twin(), value)),
            }
        }
        let declared_order = source.table().order().into_iter();
        let outputs = declared_order.map(|index| outputs[index].clone()).collect();
        Ok(Relation::from_plan(scan.project(outputs)))
    }
}

/// Pads the operands of a comparison or of IN to one length, if a CHAR column is compared only with
/// constant strings, or only with other CHAR columns.
pub fn pad_to_same_length(operands: &mut [Expr]) {
    let Some(length) = common_length(operands) else {
        return;
    };
    for operand in operands {
        if !operand.is_null_literal() && declared_length(operand) != Some(&length) {
            *operand = pad(operand.clone(), &length);
        }
    }
}

fn common_length(operands: &[Expr]) -> Option<Length> {
    // The column is the first operand, or in a comparison of two, either one.
    let (column, others) = match operands {
        [left, right] if declared_length(left).is_none() => (right, std::slice::from_ref(left)),
        _ => operands.split_first()?,
    };
    let column_length = declared_length(column)?;

    let widest_by = |length_of: fn(&Expr) -> Option<Length>| {
        let mut widest = column_length.clone();
        for other in others.iter().filter(|other| !other.is_null_literal()) {
            widest = wider(&widest, &length_of(other)?)?;
        }
        Some(widest)
    };
    widest_by(constant_length).or_else(|| widest_by(|other| declared_length(other).cloned()))
}

/// The length at which two values are compared, in those of their parts where both are CHARs.
fn wider(left: &Length, right: &Length) -> Option<Length> {
    match (left, right) {
        (Length::Char(left), Length::Char(right)) => Some(Length::Char(*left.max(right))),
        (Length::Members(left), Length::Members(right)) => {
            let members = left
                .iter()
                .zip(right)
                .map(|(left, right)| wider(left.as_ref()?, right.as_ref()?));
            Length::of_members(members.collect())
        }
        _ => None,
    }
}

/// The declared length of `operand`, if it is a column that is or holds a CHAR.
fn declared_length(operand: &Expr) -> Option<&Length> {
    let length = operand.as_column()?.length.as_deref()?;
    length.pads().then_some(length)
}

/// A constant string counts as a CHAR of its own length.
fn constant_length(operand: &Expr) -> Option<Length> {
    Some(Length::Char(operand.as_text()?.chars().count()))
}
