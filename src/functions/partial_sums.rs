//! The function by which a sum is put together from the groups of an aggregate below a join.

use super::arithmetic::overflow;
use crate::base::types::{MAX_PRECISION, Type};
use crate::expr::kernel::per_row;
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
