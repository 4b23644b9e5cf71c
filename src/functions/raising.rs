//! `raise_error` and `assert_true`, with which a query fails on purpose.
//!
//! Both have the type of a bare NULL. Binding would take any other expression of that type for the
//! constant, so casts and CASE keep one that can fail with [`null_after`].

use datafusion::arrow::array::new_null_array;

use super::{Definition, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::Type::{self, Boolean, String as Text};
use crate::expr::kernel::{Kernel, Row, per_batch};
use crate::expr::{Call, Expr, Function, Notation};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["raise_error"])
        .usage("(message): fails the statement, if a row reaches it")
        .example("if(2 > 1, 'fine', raise_error('impossible'))", "fine")
        .bind(|call| call.takes(&[Text])?.returns(Type::Null))
        .helpers(&[&NULL_AFTER])
        .handles_nulls()
        .can_fail()
        .kernel(raise_kernel),
    Definition::named(&["assert_true"])
        .usage("(condition[, message]): NULL, or an error unless the condition is true")
        .example("assert_true(2 > 1, 'impossible')", "NULL")
        .bind(bind_assert),
];

static NULL_AFTER: Function = Function::new("null_after")
    .notation(Notation::Hidden)
    .handles_nulls()
    .kernel(|call| {
        let returns = call.returns.to_arrow();
        per_batch(move |_, rows| Ok(new_null_array(&returns, rows)))
    });

/// A NULL of the type `returns`, which first evaluates `operand` if that can fail, or reads a value
/// that may be an assertion's.
pub fn null_after(operand: Expr, returns: Type) -> Expr {
    let mut may_be_assertion = |node: &Expr| {
        matches!(node, Expr::Column(_) | Expr::Parameter(_)) && node.data_type() == Type::Null
    };
    if !operand.can_fail() && !operand.contains(&mut may_be_assertion) {
        return Expr::null(returns);
    }
    NULL_AFTER.call(vec![operand], returns)
}

/// As [`null_after`], but it reads a column of any type, since computing that may fail.
pub fn null_after_reading(operand: Expr, returns: Type) -> Expr {
    if operand.columns().is_empty() {
        return null_after(operand, returns);
    }
    NULL_AFTER.call(vec![operand], returns)
}

fn raise_kernel(_: &Call) -> Result<Kernel> {
    per_batch(|operands, rows| {
        if rows == 0 {
            return Ok(new_null_array(&Type::Null.to_arrow(), 0));
        }
        let row = Row::new(operands);
        let message = if row.is_null(0) { "null" } else { row.text(0) };
        bail!("USER_RAISED_EXCEPTION", "{message}")
    })
}

fn bind_assert(call: Invocation) -> Result<Expr> {
    let call = call.arity(1..=2)?;
    let environment = call.environment;
    let condition = environment.condition(call.operand(0), call.name)?;
    let message = match call.operands.get(1) {
        Some(message) => message.clone(),
        None => Expr::string(format!("'{condition}' is not true!")),
    };
    let failure = null_after(environment.call("raise_error", vec![message])?, Boolean);
    let checked = Expr::when(condition, Expr::boolean(true), failure);
    Ok(null_after(checked, Type::Null))
}
