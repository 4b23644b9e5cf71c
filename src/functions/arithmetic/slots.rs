//! Arithmetic on all slots of a batch, NULL or not, in loops without branches. If any slot would
//! fail, there is no result, and the caller finds out whether that slot counts.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int32Type, Int64Type};

use super::Operator;
use crate::expr::kernel::{Operand, nulls_of};

/// The sums, differences or products of INTs or of BIGINTs, unless one overflows.
pub fn integer_results(operator: Operator, operands: &[Operand], rows: usize) -> Option<ArrayRef> {
    match (operands[0].array.data_type(), operator) {
        (DataType::Int32, Operator::Add) => {
            map_slots::<Int32Type>(operands, rows, i32::overflowing_add)
        }
        (DataType::Int32, Operator::Subtract) => {
            map_slots::<Int32Type>(operands, rows, i32::overflowing_sub)
        }
        (DataType::Int32, Operator::Multiply) => {
            map_slots::<Int32Type>(operands, rows, i32::overflowing_mul)
        }
        (DataType::Int64, Operator::Add) => {
            map_slots::<Int64Type>(operands, rows, i64::overflowing_add)
        }
        (DataType::Int64, Operator::Subtract) => {
            map_slots::<Int64Type>(operands, rows, i64::overflowing_sub)
        }
        (DataType::Int64, Operator::Multiply) => {
            map_slots::<Int64Type>(operands, rows, i64::overflowing_mul)
        }
        _ => None,
    }
}

/// The quotients of DOUBLEs, unless a divisor is zero.
pub fn quotients(operands: &[Operand], rows: usize) -> Option<ArrayRef> {
    map_slots::<Float64Type>(operands, rows, |a, b| (a / b, b == 0.0))
}

/// `rule` gives a result, and whether it has failed.
fn map_slots<T: ArrowPrimitiveType>(
    operands: &[Operand],
    rows: usize,
    rule: impl Fn(T::Native, T::Native) -> (T::Native, bool),
) -> Option<ArrayRef> {
    let left: &[T::Native] = operands[0].array.as_primitive_opt::<T>()?.values();
    let right: &[T::Native] = operands[1].array.as_primitive_opt::<T>()?.values();
    let mut results = vec![T::Native::default(); rows];
    let mut has_failed = false;
    let mut apply = |slot: &mut T::Native, a, b| {
        let (result, fails) = rule(a, b);
        *slot = result;
        has_failed |= fails;
    };
    match (left, right) {
        (&[a], _) if operands[0].constant => {
            for (slot, b) in results.iter_mut().zip(right) {
                apply(slot, a, *b);
            }
        }
        (_, &[b]) if operands[1].constant => {
            for (slot, a) in results.iter_mut().zip(left) {
                apply(slot, *a, b);
            }
        }
        _ => {
            for (slot, (a, b)) in results.iter_mut().zip(left.iter().zip(right)) {
                apply(slot, *a, *b);
            }
        }
    }
    if has_failed {
        return None;
    }
    let nulls = nulls_of(operands, rows);
    Some(Arc::new(PrimitiveArray::<T>::new(results.into(), nulls)))
}
