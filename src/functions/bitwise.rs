//! The operators `& | ^` on integers, and the shifts.

use super::arithmetic::infix;
use super::{Definition, Environment, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::kernel::{Kernel, per_row};
use crate::expr::{Call, Expr, Function};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["shiftleft"])
        .usage("(integer, bits): the bits moved left")
        .example("shiftleft(3, 2)", "12")
        .bind(shift)
        .kernel(|call| shift_kernel(call, |value, bits, _| value << bits)),
    Definition::named(&["shiftright"])
        .usage("(integer, bits): the bits moved right, keeping the sign")
        .example("shiftright(-12, 2)", "-3")
        .bind(shift)
        .kernel(|call| shift_kernel(call, |value, bits, _| value >> bits)),
    Definition::named(&["shiftrightunsigned"])
        .usage("(integer, bits): the bits moved right, filled with zeros")
        .example("shiftrightunsigned(-1, 28)", "15")
        .bind(shift)
        .kernel(|call| {
            shift_kernel(call, |value, bits, width| {
                let unsigned = value as u64 & (u64::MAX >> (64 - width));
                (unsigned >> bits) as i64
            })
        }),
];

pub static OPERATORS: &[&Function] = &[&BIT_AND, &BIT_OR, &BIT_XOR];

pub static BIT_AND: Function =
    infix("&").kernel(|call| per_row(call, |row| row.int(0) & row.int(1)));
pub static BIT_OR: Function =
    infix("|").kernel(|call| per_row(call, |row| row.int(0) | row.int(1)));
pub static BIT_XOR: Function =
    infix("^").kernel(|call| per_row(call, |row| row.int(0) ^ row.int(1)));

impl Environment {
    /// Binds one of [`BIT_AND`], [`BIT_OR`] and [`BIT_XOR`].
    pub fn bitwise(&self, left: Expr, operator: &'static Function, right: Expr) -> Result<Expr> {
        let symbol = operator.name;
        let operands = self.unify(vec![left, right], symbol)?;
        match operands[0].data_type() {
            Type::Null => Ok(Expr::null(Type::Int)),
            integer if integer.is_integral() => {
                Invocation::new(operator, operands, self).returns(integer)
            }
            other => bail!(
                "DATATYPE_MISMATCH.BINARY_OP_WRONG_TYPE",
                "{symbol} needs integers, not {}.",
                other.sql()
            ),
        }
    }
}

fn shift(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=2)?;
    let returns = match call.type_of(0) {
        Type::BigInt => Type::BigInt,
        _ => Type::Int,
    };
    call.takes(&[returns, Type::Int])?.returns_first_type()
}

/// `rule` is given the value, the distance and the type's width in bits. As in Java, only the low
/// bits of the distance count.
fn shift_kernel(call: &Call, rule: fn(i64, i64, i64) -> i64) -> Result<Kernel> {
    let width = if call.returns == Type::BigInt { 64 } else { 32 };
    per_row(call, move |row| {
        rule(row.int(0), row.int(1) & (width - 1), width)
    })
}
