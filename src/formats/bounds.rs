//! Prunes by minimum and maximum. A *part* of a table, such as a row group or a file, need not be
//! read if the bounds of a column's values in it show that no row can meet a predicate.
//!
//! The predicate is turned into one on the bounds, which is evaluated for all parts at once. So
//! `x = 5` rules out the parts where `min > 5 OR max < 5`. An unknown bound is NULL, and rules out
//! nothing.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::scalar::ScalarValue;

use crate::base::types::Type;
use crate::expr::compile::Frame;
use crate::expr::{Column, Comparison, Expr};

/// An IN list with more values than this is not used for pruning, as each adds two comparisons.
const MAX_IN_LIST_VALUES: usize = 100;

/// What is known of one column in some parts. Each field has an element for each part.
pub struct Bounds {
    pub min: ArrayRef,
    pub max: ArrayRef,
    /// The number of NULLs.
    pub nulls: UInt64Array,
    /// The number of rows.
    pub rows: Vec<Option<u64>>,
}

impl Bounds {
    pub fn of_part(&self, part: usize) -> Bounds {
        Bounds {
            min: self.min.slice(part, 1),
            max: self.max.slice(part, 1),
            nulls: self.nulls.slice(part, 1),
            rows: vec![self.rows[part]],
        }
    }

    /// For each part, whether no row of it can meet `predicate`, which must be on this column.
    /// Returns `None` if the predicate is not of a form that bounds can decide.
    pub fn ruled_out(self, predicate: &Expr) -> Option<BooleanArray> {
        let column = pruning_column(predicate)?;
        if let Expr::IsNull(_) = predicate {
            return Some(self.nulls.iter().map(|nulls| nulls == Some(0)).collect());
        }

        let bounds = BoundColumns {
            min: column.twin(),
            max: column.twin(),
        };
        // A NULL meets none of the other predicates.
        let only_nulls = Column::new("empty", Type::Boolean);
        let is_ruled_out = Expr::Or(vec![
            only_nulls.expr(),
            Expr::And(vec![
                is_not_nan(&bounds.min),
                is_not_nan(&bounds.max),
                bounds.contradict(predicate),
            ]),
        ]);

        let parts = self.nulls.len();
        let has_only_nulls: BooleanArray = self
            .nulls
            .iter()
            .zip(self.rows)
            .map(|(nulls, rows)| nulls.is_some() && nulls == rows)
            .collect();
        let columns = vec![bounds.min, bounds.max, only_nulls];
        let arrays = vec![self.min, self.max, Arc::new(has_only_nulls)];
        let frame = Frame::new(columns, arrays, parts).ok()?;
        frame.passing(&[is_ruled_out]).ok()
    }
}

/// The columns that stand for a part's bounds in expressions.
struct BoundColumns {
    min: Column,
    max: Column,
}

impl BoundColumns {
    /// An expression that is true if no value between the bounds meets `predicate`.
    fn contradict(&self, predicate: &Expr) -> Expr {
        match predicate {
            Expr::Compare(comparison, _, value) => self.contradict_comparison(*comparison, value),
            Expr::In(_, values) => {
                let each_is_outside = values.iter().map(|value| {
                    let value = Expr::Literal(value.clone(), self.min.data_type.clone());
                    self.contradict_comparison(Comparison::Eq, &value)
                });
                Expr::all(each_is_outside.collect())
            }
            _ => Expr::boolean(false),
        }
    }

    fn contradict_comparison(&self, comparison: Comparison, value: &Expr) -> Expr {
        let min_is = |comparison| self.min.expr().compare(comparison, value.clone());
        let max_is = |comparison| self.max.expr().compare(comparison, value.clone());
        match comparison {
            Comparison::Eq => Expr::Or(vec![min_is(Comparison::Gt), max_is(Comparison::Lt)]),
            Comparison::Lt => min_is(Comparison::GtEq),
            Comparison::LtEq => min_is(Comparison::Gt),
            Comparison::Gt => max_is(Comparison::LtEq),
            Comparison::GtEq => max_is(Comparison::Lt),
            Comparison::NotEq | Comparison::NullSafeEq => Expr::boolean(false),
        }
    }
}

/// An expression that is true unless `bound` is NaN. Some writers let a NaN into the bounds, which
/// then say nothing.
fn is_not_nan(bound: &Column) -> Expr {
    let nan = match bound.data_type {
        Type::Float => Expr::Literal(f32::NAN.into(), Type::Float),
        Type::Double => Expr::double(f64::NAN),
        _ => return Expr::boolean(true),
    };
    // In SQL, NaN is greater than every other number.
    bound.expr().compare(Comparison::Lt, nan)
}

/// The column by whose bounds `predicate` can rule out parts, if there is one.
pub fn pruning_column(predicate: &Expr) -> Option<&Column> {
    let operand = match predicate {
        Expr::IsNull(operand) => operand,
        Expr::Not(negated) if let Expr::IsNull(operand) = &**negated => operand,
        Expr::In(operand, values) if values.len() <= MAX_IN_LIST_VALUES => operand,
        Expr::Compare(Comparison::NotEq | Comparison::NullSafeEq, ..) => return None,
        Expr::Compare(_, operand, value) if value.as_literal().is_some() => operand,
        _ => return None,
    };
    let column = operand.as_column()?;
    if column.data_type.is_nested() {
        return None;
    }
    // A float's bounds leave out NaN, so they cannot rule out a predicate that NaN meets.
    if column.data_type.is_floating() && nan_may_meet(predicate) {
        return None;
    }
    Some(column)
}

/// Whether NaN, the greatest of all numbers, may meet a predicate that [`pruning_column`] takes.
fn nan_may_meet(predicate: &Expr) -> bool {
    match predicate {
        Expr::In(..) | Expr::Compare(Comparison::Gt | Comparison::GtEq, ..) => true,
        Expr::Compare(_, _, value) => match value.as_literal() {
            Some(ScalarValue::Float32(Some(number))) => number.is_nan(),
            Some(ScalarValue::Float64(Some(number))) => number.is_nan(),
            _ => false,
        },
        _ => false,
    }
}
