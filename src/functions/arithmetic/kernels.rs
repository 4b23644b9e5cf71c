//! Computes `+ - * / % DIV` and the changes of sign, in each mode.
//!
//! Outside ANSI mode an integer wraps around, while a division by zero and a decimal that overflows
//! give NULL. A rule's `i64` wraps as it is narrowed to the type of the result.

use datafusion::arrow::array::{ArrayRef, Datum};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::error::ArrowError;

use super::slots::{integer_results, quotients};
use super::{Operator, divide_by_zero, overflow};
use crate::base::error::{Result, error};
use crate::base::types::Type;
use crate::expr::kernel::{Kernel, per_batch, per_row};
use crate::expr::{Call, Mode};
use crate::functions::cast::in_range;
use crate::functions::decimal::{DecimalOperation, Digits};

/// The kernel of any operator but DIV.
pub fn operator_kernel(call: &Call, operator: Operator) -> Result<Kernel> {
    let mode = call.mode;
    if let Type::Decimal(precision, scale) = call.returns
        && let Some(left) = Digits::of_type(&call.operand_types[0])
        && let Some(right) = Digits::of_type(&call.operand_types[1])
    {
        let operation = DecimalOperation::new(left, operator, right, Digits { precision, scale });
        return per_batch(move |operands, rows| operation.apply(operands, rows, mode));
    }
    let compute: ArrowOperator = match (operator, mode) {
        (Operator::Add, Mode::Legacy) => numeric::add_wrapping,
        (Operator::Subtract, Mode::Legacy) => numeric::sub_wrapping,
        (Operator::Multiply, Mode::Legacy) => numeric::mul_wrapping,
        (Operator::Add, _) => numeric::add,
        (Operator::Subtract, _) => numeric::sub,
        (Operator::Multiply, _) => numeric::mul,
        _ if call.returns.is_floating() => return float_division_kernel(call, operator),
        _ => return integer_remainder_kernel(call, operator),
    };
    arrow_kernel(call, operator, compute)
}

type ArrowOperator = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

fn arrow_kernel(call: &Call, operator: Operator, compute: ArrowOperator) -> Result<Kernel> {
    let returns = call.returns.clone();
    per_batch(move |operands, rows| {
        if let Some(results) = integer_results(operator, operands, rows) {
            return Ok(results);
        }
        compute(&operands[0], &operands[1]).map_err(|_| {
            let error = overflow(operator.symbol(), &returns);
            match returns {
                Type::TinyInt | Type::SmallInt => {
                    error!("BINARY_ARITHMETIC_OVERFLOW", "{}", error.message())
                }
                _ => error,
            }
        })
    })
}

fn float_division_kernel(call: &Call, operator: Operator) -> Result<Kernel> {
    let mode = call.mode;
    let checked = per_row(call, move |row| {
        Ok(Some(match (row.double(0), row.double(1)) {
            (_, 0.0) => return mode.no_value(|| divide_by_zero(operator)),
            (a, b) if operator == Operator::Divide => a / b,
            (a, b) if operator == Operator::PositiveRemainder && a % b < 0.0 => (a % b + b) % b,
            (a, b) => a % b,
        }))
    })?;
    if operator != Operator::Divide {
        return Ok(checked);
    }
    per_batch(move |operands, rows| match quotients(operands, rows) {
        Some(quotients) => Ok(quotients),
        None => checked(operands, rows),
    })
}

fn integer_remainder_kernel(call: &Call, operator: Operator) -> Result<Kernel> {
    let mode = call.mode;
    per_row(call, move |row| match (row.int(0), row.int(1)) {
        (_, 0) => mode.no_value(|| divide_by_zero(operator)),
        (a, b) if operator == Operator::PositiveRemainder && a.wrapping_rem(b) < 0 => {
            Ok(Some((a % b).wrapping_add(b) % b))
        }
        (a, b) => Ok(Some(a.wrapping_rem(b))),
    })
}

/// The operands are BIGINTs, or decimals of one scale.
pub fn integer_divide_kernel(call: &Call) -> Result<Kernel> {
    let operator = Operator::IntegerDivide;
    let mode = call.mode;
    per_row(call, move |row| match (row.decimal(0), row.decimal(1)) {
        (_, 0) => mode.no_value(|| divide_by_zero(operator)),
        (a, b) => narrowed(a / b, &Type::BigInt, mode, operator.symbol()).map(Some),
    })
}

/// The result of `what` as an integer or an interval. If it does not fit, it wraps around outside
/// ANSI mode.
#[inline]
pub fn narrowed(exact: i128, returns: &Type, mode: Mode, what: &str) -> Result<i64> {
    if mode == Mode::Legacy {
        return Ok(exact as i64);
    }
    in_range(exact, returns).ok_or_else(|| overflow(what, returns))
}

/// Negates a value if `negates`, which is told whether the value is negative, says so.
pub fn sign_kernel(call: &Call, negates: fn(bool) -> bool) -> Result<Kernel> {
    let exact = move |value: i128| if negates(value < 0) { -value } else { value };
    match call.returns.clone() {
        Type::Float | Type::Double => per_row(call, move |row| {
            let value = row.double(0);
            if negates(value.is_sign_negative()) {
                -value
            } else {
                value
            }
        }),
        Type::Decimal(..) => per_row(call, move |row| exact(row.decimal(0))),
        integer => {
            let name = call.name.clone();
            let mode = call.mode;
            per_row(call, move |row| {
                narrowed(exact(row.decimal(0)), &integer, mode, &name)
            })
        }
    }
}
