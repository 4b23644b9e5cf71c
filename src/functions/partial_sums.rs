//! The functions by which a sum is put together from the groups of an aggregate below a join.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::Int64Type;

use super::arithmetic::overflow;
use crate::base::types::{MAX_PRECISION, Type};
use crate::expr::kernel::{per_batch, per_row};
use crate::expr::{Expr, Function, Notation};

/// An integer or a decimal `value`, added up `times` times, as a decimal of its own scale.
pub fn repeated(value: Expr, times: Expr, returns: Type) -> Expr {
    REPEATED.call(vec![value, times], returns)
}

pub static REPEATED: Function = Function::new("repeated")
    .printed_as("*")
    .notation(Notation::Infix)
    .can_fail()
    .kernel(|call| {
        let returns = call.returns.clone();
        per_row(call, move |row| {
            let product = row.decimal(0).checked_mul(row.int(1).into());
            let fits = |product: &i128| product.unsigned_abs() < 10_u128.pow(MAX_PRECISION.into());
            let product = product.filter(fits);
            product.ok_or_else(|| overflow("sum", &returns))
        })
    });

/// The `sum` of `count` decimals, which is NULL if it has overflowed. That becomes an error only
/// here, above the joins that might have dropped it.
pub fn unless_overflowed(sum: Expr, count: Expr) -> Expr {
    let returns = sum.data_type();
    UNLESS_OVERFLOWED.call(vec![sum, count], returns)
}

pub static UNLESS_OVERFLOWED: Function = Function::new("unless_overflowed")
    .notation(Notation::Hidden)
    .handles_nulls()
    .can_fail()
    .kernel(|call| {
        let returns = call.returns.clone();
        per_batch(move |operands, rows| {
            let sums = operands[0].expanded(rows)?;
            let counts = operands[1].expanded(rows)?;
            let mut counts = counts.as_primitive::<Int64Type>().iter().enumerate();
            let has_overflowed = |(row, count)| count > Some(0) && sums.is_null(row);
            if sums.null_count() > 0 && counts.any(has_overflowed) {
                return Err(overflow("sum", &returns));
            }
            Ok(sums)
        })
    });
